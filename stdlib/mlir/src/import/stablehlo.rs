//! The table of StableHLO, with the rules that fit in a line or two. Control flow is in `control`.

use super::arith::{constant, select};
use super::layout::{self, Block, check_axes, spread};
use super::machine::{Call, Item, items, length, lengths};
use super::table::{MANY, OpDef, Rule, binary, library, many, one, op, unary};
use super::{bits, convolution, indexing, matrices, products, random, reduction, sorting};
use crate::arithmetic::{self as exact, Fold, convert, less, number};
use crate::parse::Typing::{Each, Effect, First, Free, Predicate, Result as Gives, Same, Select};
use sumac_array::{DType, Result, bail, error};
use sumac_graph::Class::{Any, Bits, Float, Inexact, Integer, Ordered};
use sumac_graph::Tensor;

pub static OPS: &[OpDef] = &[
    binary("stablehlo.add", Any, exact::add).folds(Fold::Sum),
    binary("stablehlo.multiply", Any, exact::multiply).folds(Fold::Product),
    binary("stablehlo.maximum", Any, exact::maximum).folds(Fold::Max),
    binary("stablehlo.minimum", Any, exact::minimum).folds(Fold::Min),
    binary("stablehlo.and", Bits, |a, b| a.and(b)).folds(Fold::Min),
    binary("stablehlo.or", Bits, |a, b| a.or(b)).folds(Fold::Max),
    binary("stablehlo.xor", Bits, |a, b| a.xor(b)),
    binary("stablehlo.subtract", Any, exact::subtract),
    binary("stablehlo.divide", Any, exact::divide),
    binary("stablehlo.remainder", Ordered, exact::remainder),
    binary("stablehlo.power", Any, exact::power),
    binary("stablehlo.shift_left", Integer, exact::shift_left),
    binary("stablehlo.shift_right_logical", Integer, exact::shift_right_logical),
    binary("stablehlo.shift_right_arithmetic", Integer, exact::shift_right_arithmetic),
    binary("stablehlo.complex", Float, |a, b| a.complex(b)).typed(Gives),
    unary("stablehlo.not", Bits, Tensor::not),
    unary("stablehlo.negate", Any, exact::negate),
    unary("stablehlo.sign", Any, exact::sign),
    unary("stablehlo.abs", Any, exact::absolute).typed(Free),
    unary("stablehlo.real", Inexact, Tensor::real).typed(Free),
    unary("stablehlo.imag", Inexact, Tensor::imag).typed(Free),
    unary("stablehlo.sqrt", Inexact, Tensor::sqrt),
    unary("stablehlo.exponential", Inexact, Tensor::exp),
    unary("stablehlo.log", Inexact, Tensor::log),
    library("stablehlo.exponential_minus_one", 1, "expm1"),
    library("stablehlo.log_plus_one", 1, "log1p"),
    library("stablehlo.sine", 1, "sin"),
    library("stablehlo.cosine", 1, "cos"),
    library("stablehlo.tan chlo.tan", 1, "tan"),
    library("stablehlo.tanh", 1, "tanh"),
    library("stablehlo.floor", 1, "floor"),
    library("stablehlo.ceil", 1, "ceil"),
    library("stablehlo.round_nearest_even", 1, "rint"),
    one("stablehlo.rsqrt", 1, Same, |c| real_or(c, "rsqrt", |z| Tensor::from(1).div(z[0].sqrt()?))).on(Inexact),
    one("stablehlo.cbrt", 1, Same, |c| real_or(c, "cbrt", |z| z[0].pow(1.0 / 3.0))).on(Inexact),
    one("stablehlo.logistic", 1, Same, |c| real_or(c, "sigmoid", |z| Tensor::from(1).div(z[0].neg()?.exp()?.add(1)?))).on(Inexact),
    one("stablehlo.atan2", 2, Same, |c| real_or(c, "atan2", complex_atan2)).on(Inexact),
    one("stablehlo.round_nearest_afz", 1, Same, bits::round_away).on(Float),
    op("stablehlo.is_finite", 1, Predicate, Rule::Library("isfinite")).on(Float),
    one("stablehlo.popcnt", 1, Same, bits::population).on(Integer),
    one("stablehlo.count_leading_zeros", 1, Same, bits::leading_zeros).on(Integer),
    one("stablehlo.reduce_precision", 1, Same, bits::reduce_precision).on(Float).with("format="),
    one("stablehlo.compare", 2, Predicate, compare).with("comparison_direction compare_type"),
    one("stablehlo.select", 3, Select, select),
    one("stablehlo.clamp", 3, Free, |c| {
        let [low, x, high] = c.first()?;
        layout::same_dtype(&low, &x).and(layout::same_dtype(&high, &x))?;
        exact::minimum(&exact::maximum(&x, &low)?, &high)
    }),
    one("stablehlo.convert", 1, Free, |c| {
        let (x, dtype) = (c.tensor(0)?, c.dtype()?);
        convert(&if dtype.is_complex() { x } else { x.real()? }, dtype)
    }),
    one("stablehlo.bitcast_convert", 1, Free, |c| {
        let (x, dtype) = (c.tensor(0)?, c.dtype()?);
        if c.has_narrow_complex() {
            bail!("`complex<f32>` is computed as `complex<f64>`, so its bits are not at hand");
        }
        bits::bitcast(c.machine, &x, dtype)
    }),
    one("stablehlo.constant chlo.constant", 0, Gives, constant),
    one("stablehlo.iota", 0, Gives, |c| iota(c, &c.shape()?)).with("dim=iota_dimension"),
    one("stablehlo.dynamic_iota", 1, Free, |c| iota(c, &lengths(&c.tensor(0)?)?)).with("dim=iota_dimension"),
    one("stablehlo.reshape", 1, Free, |c| c.tensor(0)?.reshape(&c.shape()?)),
    one("stablehlo.dynamic_reshape", 2, Free, |c| c.tensor(0)?.reshape(&lengths(&c.tensor(1)?)?)),
    one("stablehlo.broadcast", 1, Free, |c| {
        let x = c.tensor(0)?;
        x.broadcast_to(&[&c.attributes().sizes("broadcast_sizes")?, x.shape()].concat())
    })
    .with("sizes=broadcast_sizes"),
    one("stablehlo.broadcast_in_dim", 1, Free, |c| broadcast(c, &c.shape()?)).with("dims=broadcast_dimensions"),
    one("stablehlo.dynamic_broadcast_in_dim", 2, Free, |c| broadcast(c, &lengths(&c.tensor(1)?)?)).with("dims=broadcast_dimensions"),
    one("stablehlo.transpose", 1, Free, |c| c.tensor(0)?.permute(&c.attributes().sizes("permutation")?)).with("dims=permutation"),
    one("stablehlo.reverse", 1, Same, |c| {
        let (x, axes) = (c.tensor(0)?, c.attributes().sizes("dimensions")?);
        check_axes(&axes, x.rank())?;
        axes.into_iter().try_fold(x, |x, axis| x.flip(axis))
    })
    .with("dims=dimensions"),
    one("stablehlo.concatenate", 1, Free, |c| layout::concatenate(&c.tensors(..)?, c.attributes().size("dimension")?)).up_to(MANY).with("dim=dimension"),
    one("stablehlo.slice", 1, Free, |c| {
        let sizes = |name| c.attributes().sizes(name);
        layout::slice(&c.tensor(0)?, &sizes("start_indices")?, &sizes("limit_indices")?, &sizes("strides")?)
    }),
    one("stablehlo.real_dynamic_slice", 4, Free, |c| {
        let [x, starts, limits, strides] = c.first()?;
        layout::slice(&x, &lengths(&starts)?, &lengths(&limits)?, &lengths(&strides)?)
    }),
    one("stablehlo.dynamic_slice", 1, Free, |c| {
        let x = c.tensor(0)?;
        Block::new(x.shape(), &c.tensors(1..)?, &c.attributes().sizes("slice_sizes")?, &vec![1; x.rank()], true)?.read(&x)
    })
    .up_to(MANY)
    .with("sizes=slice_sizes"),
    one("stablehlo.dynamic_update_slice", 2, Free, |c| {
        let (x, update) = (c.take(0)?, c.tensor(1)?);
        Block::new(x.shape(), &c.tensors(2..)?, update.shape(), &vec![1; x.rank()], true)?.write(x, &update)
    })
    .up_to(MANY),
    one("stablehlo.pad", 2, Free, |c| {
        let ints = |name| c.attributes().ints(name);
        let padding = layout::paddings(&ints("edge_padding_low")?, &ints("edge_padding_high")?, &ints("interior_padding")?)?;
        layout::pad(&c.tensor(0)?, &c.tensor(1)?, &padding)
    })
    .with("low=edge_padding_low high=edge_padding_high interior=interior_padding"),
    one("stablehlo.dynamic_pad", 5, Free, layout::dynamic_pad),
    one("stablehlo.get_dimension_size", 1, Free, |c| Ok(number(axis_length(c)? as i64, DType::I32))).with("dim=dimension"),
    one("stablehlo.set_dimension_size", 2, Free, |c| {
        c.tensor(0)?.slice(c.attributes().size("dimension")?, 0, length(&c.tensor(1)?)?)
    })
    .with("dim=dimension"),
    one("stablehlo.gather stablehlo.dynamic_gather", 2, Free, indexing::gather).up_to(3),
    many("stablehlo.scatter", 3, Free, indexing::scatter).up_to(MANY),
    one("stablehlo.torch_index_select", 2, Free, indexing::torch_index_select),
    many("stablehlo.reduce", 2, Free, reduction::reduce).up_to(MANY),
    many("stablehlo.reduce_window", 2, Free, reduction::reduce_window).up_to(MANY),
    one("stablehlo.select_and_scatter", 3, Free, reduction::select_and_scatter),
    many("stablehlo.sort", 1, Free, sorting::sort).up_to(MANY),
    many("stablehlo.map", 1, Free, |c| {
        let (region, inputs) = (c.region(0)?, c.tensors(..)?);
        c.machine.map(region, &inputs, 1).map(items)
    })
    .up_to(MANY),
    one("stablehlo.dot_general", 2, Free, products::dot_general).with("precision= algorithm="),
    one("stablehlo.dot", 2, Free, products::dot).with("precision="),
    one("stablehlo.einsum stablehlo.unary_einsum", 1, Free, products::einsum).up_to(2).with("config=einsum_config"),
    one("stablehlo.convolution stablehlo.dynamic_conv", 2, Free, convolution::convolution).up_to(3),
    one("stablehlo.cholesky", 1, Same, matrices::cholesky).on(Inexact).with("lower="),
    one("stablehlo.triangular_solve", 2, Free, matrices::triangular_solve).on(Inexact),
    one("stablehlo.fft", 1, Free, products::fft).on(Inexact).with("type=fft_type length=fft_length"),
    one("stablehlo.batch_norm_inference", 5, Free, products::batch_norm_inference).on(Float),
    many("stablehlo.batch_norm_training", 3, Free, products::batch_norm_training).on(Float),
    many("stablehlo.batch_norm_grad", 5, Free, products::batch_norm_grad).on(Float),
    many("stablehlo.rng_bit_generator", 1, Free, random::rng_bit_generator).with("algorithm=rng_algorithm"),
    one("stablehlo.rng", 3, Free, random::rng).with("distribution=rng_distribution"),
    many("stablehlo.tuple", 0, Gives, |c| Ok(vec![Item::Tuple(c.operands.clone())])).up_to(MANY),
    many("stablehlo.get_tuple_element", 1, Free, |c| match &c.operands[0] {
        Item::Tuple(items) if let [index] = c.attributes().sizes("index")?[..] && index < items.len() => Ok(vec![items[index].clone()]),
        _ => bail!("the operand has no such element"),
    })
    .with("index"),
    many("stablehlo.optimization_barrier", 0, Each, |c| Ok(std::mem::take(&mut c.operands))).up_to(MANY),
    many("stablehlo.create_token stablehlo.after_all", 0, Gives, |_| Ok(vec![Item::Tuple(Vec::new())])).up_to(MANY),
    one("stablehlo.replica_id stablehlo.partition_id", 0, Gives, |_| Ok(number(0, DType::U32))),
    many(
        "stablehlo.all_reduce stablehlo.all_gather stablehlo.all_to_all stablehlo.reduce_scatter stablehlo.collective_broadcast \
         stablehlo.collective_permute stablehlo.cross-replica-sum",
        1,
        Free,
        collective,
    )
    .up_to(MANY),
    one("sdy.sharding_constraint sdy.reshard sdy.propagation_barrier", 1, First, |c| c.tensor(0)).with("allowed_direction="),
    many("sdy.sharding_group", 1, Effect, |_| Ok(Vec::new())).with("group_id="),
];

/// The library's function for floats, and a formula for complex numbers.
fn real_or(c: &mut Call, function: &str, complex: fn(&[Tensor]) -> Result<Tensor>) -> Result<Tensor> {
    let operands = c.tensors(..)?;
    if operands[0].dtype().is_complex() {
        complex(&operands)
    } else {
        c.library(function, &operands.iter().collect::<Vec<_>>())
    }
}

pub fn complex_atan2(z: &[Tensor]) -> Result<Tensor> {
    let (y, x, i) = (&z[0], &z[1], sumac_array::C128::I);
    x.add(y.mul(i)?)?.div(x.mul(x)?.add(y.mul(y)?)?.sqrt()?)?.log()?.mul(-i)
}

pub fn compare(c: &mut Call) -> Result<Tensor> {
    let [mut a, mut b] = c.first()?;
    if c.attributes().text("compare_type").is_ok_and(|kind| kind == "TOTALORDER") {
        (a, b) = (bits::total_order(c.machine, &a)?, bits::total_order(c.machine, &b)?);
    }
    let at_most = |a: &Tensor, b: &Tensor| if a.dtype().is_complex() { less(a, b)?.or(a.eq(b)?) } else { a.le(b) };
    match c.attributes().text("comparison_direction")? {
        "EQ" => a.eq(b),
        "NE" => a.ne(b),
        "LT" => less(&a, &b),
        "GT" => less(&b, &a),
        "LE" => at_most(&a, &b),
        "GE" => at_most(&b, &a),
        other => bail!("there is no comparison `{}`", other.escape_debug()),
    }
}

fn iota(c: &Call, lengths: &[usize]) -> Result<Tensor> {
    layout::iota(lengths, c.attributes().size("iota_dimension")?, c.dtype()?)
}

fn broadcast(c: &Call, lengths: &[usize]) -> Result<Tensor> {
    spread(&c.tensor(0)?, lengths, &c.attributes().sizes("broadcast_dimensions")?)
}

fn axis_length(c: &Call) -> Result<usize> {
    let axis = c.attributes().size("dimension")?;
    c.tensor(0)?.shape().get(axis).copied().ok_or_else(|| error!("the operand has no axis {axis}"))
}

/// Among the one process that there is, a collective gives its operands back.
fn collective(c: &mut Call) -> Result<Vec<Item>> {
    let members = [c.attributes().ints("replica_groups")?, c.attributes().ints("source_target_pairs")?].concat();
    if members.iter().any(|&member| member > 0) {
        bail!("this needs several processes, and a module runs here as one"; "run it on XLA, as examples/run_xla.py does");
    }
    let silent = members.is_empty() && c.op.name == "stablehlo.collective_permute";
    c.tensors(..)?.iter().map(|x| if silent { x.zeros_like() } else { Ok(x.clone()) }.map(Item::Tensor)).collect()
}
