//! What training a network needs beyond arrays and `grad`: trees of parameters, rules of one's own, and layers.

mod networks;
mod rules;

use sumac_runtime::{Def, Family, Module, Value, tree_map_with_path};

pub static FAMILIES: &[Family] = &[
    Family::new("Transforms", TREES),
    Family::new("Transforms", rules::DEFS),
    Family::new("Networks", networks::DEFS),
    Family::new("Networks", LAYERS),
];

const TREES: &[Def] = &[
    Def::native(
        "tree_leaves(tree)",
        "A tuple of what nested tuples and records hold, in order, without any `none`.",
        |_, a| {
            let mut leaves = Vec::new();
            tree_map_with_path(&[a.take(0)], &mut |_, found| {
                sumac_array::memory::check(leaves.len() * 2 * size_of::<Value>())?;
                leaves.extend(found);
                Ok(Value::None)
            })?;
            Ok(leaves.into())
        },
    )
    .examples(&[("tree_leaves({w: [1.0, 2.0], more: (3, none)})", "([1.0, 2.0], 3)")]),
    Def::native(
        "tree_map_with_path(f, tree, *others)",
        "As `tree_map`, but `f` first gets the path to the leaf: a tuple of field names and positions.",
        |host, a| {
            let (function, trees) = (a.function(0)?, [&[a.value(1).clone()], a.rest()].concat());
            tree_map_with_path(&trees, &mut |path, leaves| {
                host.call(&function, [vec![path.to_vec().into()], leaves].concat())
            })
        },
    )
    .examples(&[(
        "tree_map_with_path((path, leaf) => path, {layers: ({w: 1.0},)})",
        "{layers: ({w: (\"layers\", 0, \"w\")},)}",
    )]),
];

static CODE: Module = Module::new(&[include_str!("layers.sm"), include_str!("images.sm")]);

const LAYERS: &[Def] = &[
    Def::source("silu(x)", "The sigmoid linear unit, `x * sigmoid(x)`.", &CODE)
        .aliases(&["swish"])
        .examples(&[("round(silu(1.0), 6)", "0.731059")]),
    Def::source("softplus(x)", "`log(1 + exp(x))`, without overflow.", &CODE)
        .examples(&[("round(softplus([0.0, 800.0]), 6)", "[0.693147, 800.0]")]),
    Def::source(
        "layer_norm(x, weight=none, bias=none, *, eps=1e-5, axis=-1)",
        "Shifts and scales `x` to mean 0 and variance 1 along `axis`, then multiplies by `weight` and adds `bias`.",
        &CODE,
    )
    .examples(&[("round(layer_norm([1.0, 2.0, 6.0], [1.0, 1.0, 2.0], 0.5), 3)", "[-0.426, 0.037, 3.277]")]),
    Def::source(
        "top_k(x, k, *, axis=-1)",
        "`(values, positions)` of the `k` largest elements along an axis, the largest first, and of equals the earliest.",
        &CODE,
    )
    .examples(&[("top_k([1.0, 5.0, 3.0], 2)", "([5.0, 3.0], [1, 2])")]),
    Def::source(
        "conv_transpose(x, w, stride=1, padding=\"valid\", dilation=1, *, transpose_kernel=false)",
        "Enlarges `x` by spreading its elements `stride` apart, then applies `conv`, as JAX does. `padding` is \"same\", \
         \"valid\", or the zeros to add then. With `transpose_kernel`, `w` is flipped and has shape (size…, out, in), \
         which gives the transpose of a `conv` with those filters.",
        &CODE,
    )
    .examples(&[("conv_transpose([[[1.0], [2.0]]], [[[1.0]], [[10.0]]], 2)", "[[[10.0], [1.0], [20.0], [2.0]]]")]),
    Def::source(
        "resize(image, shape, method=\"linear\", antialias=true)",
        "Resamples an image to a new shape, as `jax.image.resize` does. The methods are \"nearest\", \"linear\", \"cubic\", \
         \"lanczos3\" and \"lanczos5\". With `antialias`, shrinking averages all that a pixel covers.",
        &CODE,
    )
    .examples(&[("resize([0.0, 4.0], (4,))", "[0.0, 1.0, 3.0, 4.0]")]),
];
