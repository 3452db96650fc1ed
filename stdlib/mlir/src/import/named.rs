//! The table of `linalg`: each named op is its indexing maps and a known body.

use super::arith::resize;
use super::layout::{check_axes, other_axes, spread};
use super::linalg::{Generic, Mapped, loop_lengths};
use super::machine::{Call, Item};
use super::table::{self, MANY, OpDef, Rule, many, one, op};
use crate::affine::{AffineMap, Expression};
use crate::arithmetic::{self as exact, Fold, convert, number, signed, unsigned};
use crate::ir::Op;
use crate::parse::Typing::{Free, Result as Gives};
use sumac_array::{DType, Result, bail, error, shape};
use sumac_graph::Tensor;

/// What a named op does at each point of its loops.
#[derive(Clone, Copy)]
pub enum Body {
    /// Adds the product of the two inputs, less their zero points if it has four.
    Products,
    /// Folds the first input in; the second gives only the window's shape.
    Pool(Fold),
    PoolUnsigned(Fold),
}

/// `axes` has a word for each operand and a letter for each axis. An input's letter whose capital stands in the second
/// word is a window: the letter's loop times the stride, plus the capital's loop times the dilation.
const fn product(names: &'static str, axes: &'static str) -> OpDef {
    op(names, 3, Free, Rule::Structured(axes, Body::Products)).up_to(5)
}

const fn pool(names: &'static str, axes: &'static str, body: Body) -> OpDef {
    op(names, 3, Free, Rule::Structured(axes, body))
}

pub static OPS: &[OpDef] = &[
    many("linalg.generic", 0, Free, |c| with_body(c, &declared_maps(c)?)).up_to(MANY),
    many("linalg.map", 1, Free, |c| {
        let rank = c.tensor(0)?.rank();
        with_body(c, &vec![AffineMap::picking(rank, 0..rank); c.operands.len()])
    })
    .up_to(MANY),
    many("linalg.reduce", 2, Free, |c| {
        let (rank, axes, count) = (c.tensor(0)?.rank(), c.attributes().sizes("dimensions")?, input_count(c.op));
        check_axes(&axes, rank)?;
        let map = |operand| AffineMap::picking(rank, other_axes(if operand < count { &[] } else { &axes }, rank));
        with_body(c, &(0..c.operands.len()).map(map).collect::<Vec<_>>())
    })
    .up_to(MANY),
    one("linalg.index", 0, Gives, |c| {
        let dimension = c.attributes().size("dim")?;
        c.machine.indices.get(dimension).cloned().ok_or_else(|| error!("there is no loop d{dimension} here"))
    })
    .with("dim"),
    many("linalg.fill", 2, Free, |c| {
        let (value, output) = (c.tensor(0)?, c.tensor(1)?);
        deliver(c, vec![spread(&cast(c, &value, output.dtype())?, output.shape(), &[])?])
    }),
    many("linalg.transpose", 2, Free, |c| deliver(c, vec![c.tensor(0)?.permute(&c.attributes().sizes("permutation")?)?])),
    many("linalg.broadcast", 2, Free, |c| {
        let ([x, output], added) = (c.first()?, c.attributes().sizes("dimensions")?);
        deliver(c, vec![spread(&x, output.shape(), &other_axes(&added, output.rank()))?])
    }),
    many("linalg.softmax", 2, Free, |c| {
        let (x, axis) = (c.tensor(0)?, c.attributes().sizes("dimension")?);
        let axis = sumac_runtime::Value::from_shape(&axis).item_at(0)?;
        let result = c.machine.library_named("softmax", vec![x.into(), axis], &["axis"])?;
        deliver(c, vec![result])
    }),
    many(
        "linalg.copy linalg.add linalg.sub linalg.mul linalg.div linalg.div_unsigned linalg.max linalg.min linalg.powf linalg.select \
         linalg.abs linalg.negf linalg.exp linalg.log linalg.sqrt linalg.rsqrt linalg.square linalg.reciprocal linalg.tanh linalg.erf \
         linalg.floor linalg.ceil linalg.round linalg.elemwise_unary linalg.elemwise_binary linalg.elementwise",
        2,
        Free,
        pointwise,
    )
    .up_to(4),
    product("linalg.dot", "k k "),
    product("linalg.matvec", "mk k m"),
    product("linalg.vecmat", "k kn n"),
    product("linalg.matmul linalg.quantized_matmul linalg.contract", "mk kn mn"),
    product("linalg.matmul_transpose_a", "km kn mn"),
    product("linalg.matmul_transpose_b", "mk nk mn"),
    product("linalg.batch_matmul linalg.quantized_batch_matmul", "bmk bkn bmn"),
    product("linalg.batch_matmul_transpose_a", "bkm bkn bmn"),
    product("linalg.batch_matmul_transpose_b", "bmk bnk bmn"),
    product("linalg.batch_matvec", "bmk bk bm"),
    product("linalg.batch_vecmat", "bk bkn bn"),
    product("linalg.batch_reduce_matmul", "bmk bkn mn"),
    product("linalg.mmt4d", "mkxz nkyz mnxy"),
    product("linalg.batch_mmt4d", "bmkxz bnkyz bmnxy"),
    product("linalg.conv_1d", "w W w"),
    product("linalg.conv_2d", "hw HW hw"),
    product("linalg.conv_3d", "dhw DHW dhw"),
    product("linalg.conv_1d_nwc_wcf", "nwc Wcf nwf"),
    product("linalg.conv_1d_ncw_fcw", "ncw fcW nfw"),
    product("linalg.conv_2d_nhwc_hwcf linalg.conv_2d_nhwc_hwcf_q", "nhwc HWcf nhwf"),
    product("linalg.conv_2d_nhwc_fhwc linalg.conv_2d_nhwc_fhwc_q", "nhwc fHWc nhwf"),
    product("linalg.conv_2d_nchw_fchw linalg.conv_2d_nchw_fchw_q", "nchw fcHW nfhw"),
    product("linalg.conv_2d_ngchw_fgchw", "ngchw fgcHW ngfhw"),
    product("linalg.conv_2d_ngchw_gfchw linalg.conv_2d_ngchw_gfchw_q", "ngchw gfcHW ngfhw"),
    product("linalg.conv_2d_nhwgc_gfhwc linalg.conv_2d_nhwgc_gfhwc_q", "nhwgc gfHWc nhwgf"),
    product("linalg.conv_3d_ndhwc_dhwcf linalg.conv_3d_ndhwc_dhwcf_q", "ndhwc DHWcf ndhwf"),
    product("linalg.conv_3d_ncdhw_fcdhw", "ncdhw fcDHW nfdhw"),
    product("linalg.depthwise_conv_1d_nwc_wc", "nwc Wc nwc"),
    product("linalg.depthwise_conv_1d_ncw_cw", "ncw cW ncw"),
    product("linalg.depthwise_conv_1d_nwc_wcm", "nwc Wcm nwcm"),
    product("linalg.depthwise_conv_2d_nhwc_hwc linalg.depthwise_conv_2d_nhwc_hwc_q", "nhwc HWc nhwc"),
    product("linalg.depthwise_conv_2d_nchw_chw", "nchw cHW nchw"),
    product("linalg.depthwise_conv_2d_nhwc_hwcm linalg.depthwise_conv_2d_nhwc_hwcm_q", "nhwc HWcm nhwcm"),
    product("linalg.depthwise_conv_3d_ndhwc_dhwc", "ndhwc DHWc ndhwc"),
    product("linalg.depthwise_conv_3d_ncdhw_cdhw", "ncdhw cDHW ncdhw"),
    product("linalg.depthwise_conv_3d_ndhwc_dhwcm", "ndhwc DHWcm ndhwcm"),
    pool("linalg.pooling_nwc_sum", "nwc W nwc", Body::Pool(Fold::Sum)),
    pool("linalg.pooling_nwc_max", "nwc W nwc", Body::Pool(Fold::Max)),
    pool("linalg.pooling_nwc_min", "nwc W nwc", Body::Pool(Fold::Min)),
    pool("linalg.pooling_nwc_max_unsigned", "nwc W nwc", Body::PoolUnsigned(Fold::Max)),
    pool("linalg.pooling_nwc_min_unsigned", "nwc W nwc", Body::PoolUnsigned(Fold::Min)),
    pool("linalg.pooling_ncw_sum", "ncw W ncw", Body::Pool(Fold::Sum)),
    pool("linalg.pooling_ncw_max", "ncw W ncw", Body::Pool(Fold::Max)),
    pool("linalg.pooling_nhwc_sum", "nhwc HW nhwc", Body::Pool(Fold::Sum)),
    pool("linalg.pooling_nhwc_max", "nhwc HW nhwc", Body::Pool(Fold::Max)),
    pool("linalg.pooling_nhwc_min", "nhwc HW nhwc", Body::Pool(Fold::Min)),
    pool("linalg.pooling_nhwc_max_unsigned", "nhwc HW nhwc", Body::PoolUnsigned(Fold::Max)),
    pool("linalg.pooling_nhwc_min_unsigned", "nhwc HW nhwc", Body::PoolUnsigned(Fold::Min)),
    pool("linalg.pooling_nchw_sum", "nchw HW nchw", Body::Pool(Fold::Sum)),
    pool("linalg.pooling_nchw_max", "nchw HW nchw", Body::Pool(Fold::Max)),
    pool("linalg.pooling_ndhwc_sum", "ndhwc DHW ndhwc", Body::Pool(Fold::Sum)),
    pool("linalg.pooling_ndhwc_max", "ndhwc DHW ndhwc", Body::Pool(Fold::Max)),
    pool("linalg.pooling_ndhwc_min", "ndhwc DHW ndhwc", Body::Pool(Fold::Min)),
];

/// How many of a linalg op's operands are `ins`.
pub fn input_count(op: &Op) -> usize {
    let declared = ["operandSegmentSizes", "operand_segment_sizes"]
        .into_iter()
        .find_map(|name| op.attributes.sizes(name).ok()?.first().copied());
    let usual = if op.name == "linalg.reduce" { op.operands.len() / 2 } else { op.operands.len().saturating_sub(1) };
    declared.unwrap_or(usual).min(op.operands.len())
}

/// Writes the results that belong to memrefs, and returns those that belong to tensors.
fn deliver(c: &mut Call, results: Vec<Tensor>) -> Result<Vec<Item>> {
    let outputs = c.operands.split_off(input_count(c.op));
    if outputs.len() != results.len() {
        bail!("there are {} outputs for {} results", outputs.len(), results.len());
    }
    c.operands.clear();
    let mut tensors = Vec::new();
    for (output, result) in outputs.into_iter().zip(results) {
        match output {
            Item::MemRef(memref) => c.machine.write(&memref, result)?,
            Item::Tensor(old) if old.shape() == result.shape() => tensors.push(Item::Tensor(result)),
            _ => bail!("the result has the shape {}, which is not its output's", shape::format(result.shape())),
        }
    }
    Ok(tensors)
}

fn declared_maps(c: &Call) -> Result<Vec<AffineMap>> {
    let maps = c.attributes().list("indexing_maps")?.iter().map(|map| map.as_map().map(|map| AffineMap::clone(map)));
    maps.take(c.operands.len() + 1)
        .collect::<Option<_>>()
        .ok_or_else(|| error!("`indexing_maps` must hold affine maps"))
}

fn mapped<'m>(operands: Vec<Tensor>, maps: &'m [AffineMap]) -> Result<Vec<Mapped<'m>>> {
    if operands.len() != maps.len() {
        bail!("each of the {} operands needs one indexing map", operands.len());
    }
    Ok(operands.into_iter().zip(maps).map(|(tensor, map)| Mapped { tensor, map }).collect())
}

fn with_body(c: &mut Call, maps: &[AffineMap]) -> Result<Vec<Item>> {
    let mut inputs = mapped(c.tensors(..)?, maps)?;
    let outputs = inputs.split_off(input_count(c.op));
    if let (Ok(iterators), Some(map)) = (c.attributes().list("iterator_types"), maps.first())
        && iterators.len() != map.dimensions
    {
        bail!("there are {} iterator types for {} loops", iterators.len(), map.dimensions);
    }
    let results = Generic { inputs, outputs, body: c.region(0)? }.run(c.machine)?;
    deliver(c, results)
}

/// An input in the output's dtype, read with a sign unless the op says otherwise.
fn cast(c: &Call, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let without_sign =
        c.attributes().text("cast").is_ok_and(|cast| cast == "cast_unsigned") || c.op.name.ends_with("unsigned");
    match x.dtype() {
        own if own == dtype || own.is_inexact() => convert(x, dtype),
        _ if without_sign => resize(&unsigned(x)?, dtype),
        _ => resize(&signed(x)?, dtype),
    }
}

fn lettered_maps(c: &Call, axes: &str) -> Result<Vec<AffineMap>> {
    let words: Vec<&str> = axes.split(' ').collect();
    let mut letters: Vec<char> = words[2].chars().collect();
    letters.extend(words[1].chars().filter(|letter| !words[2].contains(*letter)));
    let number = |letter: char| letters.iter().position(|&known| known == letter).unwrap_or(0);
    let taps: Vec<char> = words[1].chars().filter(char::is_ascii_uppercase).collect();
    let (strides, dilations) =
        (c.attributes().factors("strides", taps.len())?, c.attributes().factors("dilations", taps.len())?);
    let sliding = |letter: char| match taps.iter().position(|&tap| tap == letter.to_ascii_uppercase()) {
        Some(k) => Expression::weighted(&[(number(letter), strides[k] as i64), (number(taps[k]), dilations[k] as i64)]),
        None => Expression::input(number(letter)),
    };
    let input = AffineMap { dimensions: letters.len(), symbols: 0, results: words[0].chars().map(sliding).collect() };
    Ok([input]
        .into_iter()
        .chain(words[1..].iter().map(|word| AffineMap::picking(letters.len(), word.chars().map(number))))
        .collect())
}

/// A product, convolution or pooling.
pub fn reduction(c: &mut Call, axes: &str, body: Body) -> Result<Vec<Item>> {
    let output = c.tensor(c.operands.len() - 1)?;
    let input = |position: usize| cast(c, &c.tensor(position)?, output.dtype());
    let centred = |position: usize| {
        if c.operands.len() == 5 { exact::subtract(&input(position)?, &input(position + 2)?) } else { input(position) }
    };
    let maps = if c.attributes().has("indexing_maps") { declared_maps(c)? } else { lettered_maps(c, axes)? };
    let mut operands = mapped(vec![centred(0)?, centred(1)?, output.clone()], &maps)?;
    let lengths = loop_lengths(&operands)?;
    let result = match body {
        _ if lengths.contains(&0) => output,
        Body::Products => operands[2].add_products(&operands[0], &operands[1], &lengths)?,
        Body::Pool(fold) => operands[2].fold(fold, &operands[0].spread(&lengths)?)?,
        Body::PoolUnsigned(fold) => {
            operands[2].tensor = unsigned(&output)?;
            convert(&operands[2].fold(fold, &unsigned(&operands[0].spread(&lengths)?)?)?, output.dtype())?
        }
    };
    deliver(c, vec![result])
}

/// An elementwise op, by the rule of the scalar op that its body would hold.
fn pointwise(c: &mut Call) -> Result<Vec<Item>> {
    let output = c.tensor(c.operands.len() - 1)?;
    let function = match &c.op.name["linalg.".len()..] {
        "elemwise_unary" => c.attributes().text("fun").unwrap_or("exp"),
        "elemwise_binary" => c.attributes().text("fun").unwrap_or("add"),
        "elementwise" => c.attributes().text("kind")?,
        name => name,
    };
    let mut inputs = c.tensors(..c.operands.len() - 1)?;
    if c.attributes().has("indexing_maps") {
        let maps = declared_maps(c)?;
        let operands = mapped(c.tensors(..)?, &maps)?;
        let (lengths, Some(order)) = (loop_lengths(&operands)?, operands[inputs.len()].loops()) else {
            bail!("the output's map must be a permutation")
        };
        inputs = operands[..inputs.len()]
            .iter()
            .map(|input| input.spread(&lengths)?.permute(&order))
            .collect::<Result<_>>()?;
    }
    for input in &mut inputs[usize::from(function == "select")..] {
        *input = cast(c, input, output.dtype())?;
    }
    let scalar = match function {
        "copy" => "tensor.cast",
        "select" => "arith.select",
        "add" => "stablehlo.add",
        "sub" => "stablehlo.subtract",
        "mul" => "stablehlo.multiply",
        "div" => "stablehlo.divide",
        "max" | "max_signed" => "stablehlo.maximum",
        "min" | "min_signed" => "stablehlo.minimum",
        "div_unsigned" => "arith.divui",
        "max_unsigned" => "arith.maxui",
        "min_unsigned" => "arith.minui",
        "abs" => "stablehlo.abs",
        "negf" => "arith.negf",
        "square" => "chlo.square",
        "reciprocal" => {
            inputs.insert(0, number(1, output.dtype()));
            "arith.divf"
        }
        other => &format!("math.{other}"),
    };
    let Some(grammar) = table::grammar(scalar).filter(|grammar| grammar.operands.0 == inputs.len()) else {
        bail!("there is no elementwise function `{}` of {} inputs", function.escape_debug(), inputs.len());
    };
    let results = table::definition(grammar.id).run(&mut Call {
        machine: c.machine,
        op: c.op,
        operands: super::machine::items(inputs),
    })?;
    let results =
        results.iter().map(|result| c.machine.read(result)?.broadcast_to(output.shape())).collect::<Result<_>>()?;
    deliver(c, results)
}
