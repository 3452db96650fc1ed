//! Functions that transform functions: derivatives and `vmap`.

mod call;
mod derivatives;
mod mapping;

use sumac_runtime::{Def, Tree};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "grad(f, *, argnums=0, has_aux=false)",
        "The function that gives the gradient of `f`, whose result is one real number, with respect to the argument \
         at `argnums`, or to each of a tuple of them. Arguments may be nested tuples and records. With `has_aux`, `f` \
         returns `(value, extra)` and the result is `(gradient, extra)`. `grad(y, a)` gives the gradient of a value \
         already computed, by the name `a`.",
        |_, args| derivatives::grad(args, false),
    )
    .examples(&[("grad(x => x^3)(2)", "12.0"), ("grad((a, b) => a * b, argnums=(0, 1))(2.0, 5.0)", "(5.0, 2.0)")]),
    Def::native(
        "value_and_grad(f, *, argnums=0, has_aux=false)",
        "As `grad`, but the function gives `(value, gradient)` for the price of the gradient.",
        |_, args| derivatives::grad(args, true),
    )
    .examples(&[("value_and_grad(x => x^2)(3.0)", "(9.0, 6.0)")]),
    Def::native(
        "jacobian(f, *, argnums=0)",
        "The function that gives every partial derivative of `f`: the result's axes, then the argument's. It runs \
         forwards or backwards, whichever takes fewer passes.",
        |_, args| derivatives::jacobian(args, 1),
    )
    .aliases(&["jacfwd", "jacrev"])
    .examples(&[("jacobian(x => x * x[0])([2.0, 3.0])", "[[4.0, 0.0], [3.0, 2.0]]")]),
    Def::native("hessian(f, *, argnums=0)", "The function that gives the second derivatives of `f`.", |_, args| {
        derivatives::jacobian(args, 2)
    })
    .examples(&[("hessian(x => x[0]^2 * x[1])([1.0, 2.0])", "[[4.0, 2.0], [2.0, 0.0]]")]),
    Def::native(
        "jvp(f, [primals], [tangents])",
        "`(f(...primals), change)`: the value of `f`, and its derivative in the direction of `tangents`. Both are \
         tuples with one item per argument.",
        derivatives::jvp,
    )
    .examples(&[("jvp(x => x^2, (3.0,), (0.5,))", "(9.0, 3.0)")]),
    Def::native(
        "vjp(f, *primals, has_aux=false)",
        "`(f(...primals), back)`, where `back(cotangent)` gives a tuple with the cotangent of each argument.",
        derivatives::vjp,
    )
    .examples(&[("vjp(x => 2 * x, [1.0, 2.0])[1]([1.0, 10.0])", "([2.0, 20.0],)")]),
    Def::native(
        "vmap(f, in_axes=0, out_axes=0)",
        "The function that applies `f` to each item along an axis of its arguments, all at once, and stacks the \
         results along `out_axes`. `in_axes` is an axis, `none` for an argument that is passed whole, or a tuple of \
         those with one item per argument.",
        |_, args| mapping::vmap(args),
    )
    .examples(&[("vmap((row, w) => row @ w, in_axes=(0, none))([1, 2; 3, 4], [10, 1])", "[12, 34]")]),
    Def::native("stop_gradient(x)", "`x`, as a constant: no derivative passes through it.", |_, args| {
        let (tree, leaves) = Tree::flatten(args.value("x"))?;
        Ok(tree.rebuild(leaves.iter().map(|leaf| leaf.stop_gradient())))
    })
    .examples(&[("grad(x => x * stop_gradient(x))(3.0)", "3.0"), ("stop_gradient([1.5, 2.5])", "[1.5, 2.5]")]),
];
