//! The tables of `arith`, `math`, `complex` and `affine`. Integers are signless there: each op says how it reads them.

use super::bits;
use super::machine::{Call, items};
use super::table::{MANY, OpDef, Rule, binary, library, many, one, op, test, unary};
use crate::affine::{Expression, Operator};
use crate::arithmetic::{self as exact, Fold, convert, number, on_signed, on_unsigned, signed, unsigned};
use crate::ir::Attribute;
use crate::parse::Typing::{First, Free, Pair, Predicate, Real, Result as Gives, Same, Select};
use sumac_array::{DType, Result, Scalar, bail, error};
use sumac_graph::Class::{Any, Bits, Float, Inexact, Integer};
use sumac_graph::Tensor;

const FLOAT_PREDICATES: &str = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true";
const INTEGER_PREDICATES: &str = "eq ne slt sle sgt sge ult ule ugt uge";

pub static OPS: &[OpDef] = &[
    one("arith.constant complex.constant", 0, Gives, constant),
    one("arith.select", 3, Select, select),
    binary("arith.addf complex.add", Inexact, exact::add).folds(Fold::Sum),
    binary("arith.subf complex.sub", Inexact, exact::subtract),
    binary("arith.mulf complex.mul", Inexact, exact::multiply).folds(Fold::Product),
    binary("arith.divf complex.div", Inexact, exact::divide),
    binary("arith.remf", Float, exact::remainder),
    binary("arith.maximumf arith.maxf", Float, exact::maximum).folds(Fold::Max),
    binary("arith.minimumf arith.minf", Float, exact::minimum).folds(Fold::Min),
    library("arith.maxnumf", 2, "fmax"),
    library("arith.minnumf", 2, "fmin"),
    unary("arith.negf complex.neg", Inexact, exact::negate),
    binary("arith.addi", Bits, |a, b| if a.dtype().is_bool() { a.xor(b) } else { exact::add(a, b) }).folds(Fold::Sum),
    binary("arith.subi", Bits, exact::subtract),
    binary("arith.muli", Bits, exact::multiply).folds(Fold::Product),
    binary("arith.divsi", Integer, |a, b| on_signed(a, b, &exact::divide)),
    binary("arith.divui", Integer, |a, b| on_unsigned(a, b, &exact::divide)),
    binary("arith.floordivsi", Integer, |a, b| on_signed(a, b, &exact::floor_divide)),
    binary("arith.ceildivsi", Integer, |a, b| on_signed(a, b, &exact::ceil_divide)),
    binary("arith.ceildivui", Integer, |a, b| on_unsigned(a, b, &exact::ceil_divide)),
    binary("arith.remsi", Integer, |a, b| on_signed(a, b, &exact::remainder)),
    binary("arith.remui", Integer, |a, b| on_unsigned(a, b, &exact::remainder)),
    binary("arith.maxsi", Bits, |a, b| on_signed(a, b, &exact::maximum)).folds(Fold::Max),
    binary("arith.minsi", Bits, |a, b| on_signed(a, b, &exact::minimum)).folds(Fold::Min),
    binary("arith.maxui", Bits, |a, b| on_unsigned(a, b, &exact::maximum)),
    binary("arith.minui", Bits, |a, b| on_unsigned(a, b, &exact::minimum)),
    binary("arith.andi", Bits, |a, b| a.and(b)).folds(Fold::Min),
    binary("arith.ori", Bits, |a, b| a.or(b)).folds(Fold::Max),
    binary("arith.xori", Bits, |a, b| a.xor(b)),
    binary("arith.shli", Integer, exact::shift_left),
    binary("arith.shrsi", Integer, exact::shift_right_arithmetic),
    binary("arith.shrui", Integer, exact::shift_right_logical),
    many("arith.addui_extended", 2, Pair, |c| {
        let [a, b] = c.first()?;
        let sum = exact::add(&a, &b)?;
        Ok(items([sum.clone(), unsigned(&sum)?.lt(unsigned(&a)?)?]))
    })
    .on(Integer),
    many("arith.mulsi_extended", 2, Pair, |c| wide_product(c, true).map(items)).on(Integer),
    many("arith.mului_extended", 2, Pair, |c| wide_product(c, false).map(items)).on(Integer),
    one("arith.cmpf", 2, Predicate, |c| compare_floats(predicate(c, FLOAT_PREDICATES)?, &c.tensor(0)?, &c.tensor(1)?))
        .on(Float)
        .with("predicate"),
    one("arith.cmpi", 2, Predicate, |c| {
        compare_integers(predicate(c, INTEGER_PREDICATES)?, &c.tensor(0)?, &c.tensor(1)?)
    })
    .on(Bits)
    .with("predicate"),
    one("arith.extf arith.fptosi", 1, Free, |c| convert(&c.tensor(0)?, c.dtype()?)).on(Float),
    one("arith.truncf", 1, Free, narrow).on(Float).with("roundingmode"),
    one("arith.fptoui", 1, Free, to_unsigned).on(Float),
    one("arith.extsi arith.sitofp arith.index_cast arith.trunci", 1, Free, |c| {
        resize(&signed(&c.tensor(0)?)?, c.dtype()?)
    })
    .on(Bits),
    one("arith.extui arith.uitofp arith.index_castui", 1, Free, |c| resize(&unsigned(&c.tensor(0)?)?, c.dtype()?))
        .on(Bits),
    one("arith.bitcast tensor.bitcast", 1, Free, |c| {
        let (x, dtype) = (c.tensor(0)?, c.dtype()?);
        bits::reinterpret(c.machine, &x, dtype)
    }),
    unary("math.absf", Float, exact::absolute),
    unary("math.absi", Integer, exact::absolute),
    unary("math.sqrt complex.sqrt", Inexact, Tensor::sqrt),
    unary("math.exp complex.exp", Inexact, Tensor::exp),
    unary("math.log complex.log", Inexact, Tensor::log),
    library("math.rsqrt", 1, "rsqrt"),
    library("math.cbrt", 1, "cbrt"),
    library("math.exp2", 1, "exp2"),
    library("math.expm1 complex.expm1", 1, "expm1"),
    library("math.log2", 1, "log2"),
    library("math.log10", 1, "log10"),
    library("math.log1p complex.log1p", 1, "log1p"),
    library("math.sin complex.sin", 1, "sin"),
    library("math.cos complex.cos", 1, "cos"),
    library("math.tan complex.tan", 1, "tan"),
    library("math.asin", 1, "asin"),
    library("math.acos", 1, "acos"),
    library("math.atan", 1, "atan"),
    library("math.atan2", 2, "atan2"),
    library("math.sinh", 1, "sinh"),
    library("math.cosh", 1, "cosh"),
    library("math.tanh complex.tanh", 1, "tanh"),
    library("math.asinh", 1, "asinh"),
    library("math.acosh", 1, "acosh"),
    library("math.atanh", 1, "atanh"),
    library("math.erf", 1, "erf"),
    library("math.erfc", 1, "erfc"),
    library("math.floor", 1, "floor"),
    library("math.ceil", 1, "ceil"),
    library("math.trunc", 1, "trunc"),
    library("math.roundeven", 1, "rint"),
    library("math.copysign", 2, "copysign"),
    library("math.isnan", 1, "isnan").typed(Predicate),
    library("math.isinf", 1, "isinf").typed(Predicate),
    library("math.isfinite", 1, "isfinite").typed(Predicate),
    one("math.round", 1, Same, bits::round_away).on(Float),
    one("math.fma", 3, Same, |c| super::special::fused_multiply_add(&c.first()?)).on(Float),
    binary("math.powf complex.pow", Inexact, exact::power),
    binary("math.ipowi", Integer, exact::power),
    binary("math.fpowi", Float, |a, b| a.pow(convert(b, a.dtype())?)).typed(First),
    one("math.ctpop", 1, Same, bits::population).on(Integer),
    one("math.ctlz", 1, Same, bits::leading_zeros).on(Integer),
    one("math.cttz", 1, Same, bits::trailing_zeros).on(Integer),
    binary("complex.create", Float, |a, b| a.complex(b)).typed(Gives),
    op("complex.re", 1, Real, Rule::Unary(Tensor::real)),
    op("complex.im", 1, Real, Rule::Unary(Tensor::imag)),
    op("complex.abs", 1, Real, Rule::Unary(Tensor::abs)),
    op("complex.angle", 1, Real, Rule::Library("angle")),
    unary("complex.conj", Inexact, Tensor::conj),
    unary("complex.sign", Inexact, exact::sign),
    unary("complex.rsqrt", Inexact, |z| Tensor::from(1).div(z.sqrt()?)),
    one("complex.atan2", 2, Same, |c| super::stablehlo::complex_atan2(&c.tensors(..)?)).on(Inexact),
    test("complex.eq", Any, |a, b| a.eq(b)),
    test("complex.neq", Any, |a, b| a.ne(b)),
    one("affine.apply affine.min", 0, Free, |c| affine(c, Fold::Min)).up_to(MANY),
    one("affine.max", 0, Free, |c| affine(c, Fold::Max)).up_to(MANY),
];

fn attribute_tensor(value: &Attribute, depth: usize) -> Result<Tensor> {
    Ok(match value.resolved() {
        Attribute::Dense(array, _) => array.clone().into(),
        Attribute::Bool(value) => Tensor::scalar(Scalar::Bool(*value)),
        Attribute::Int(value) => Tensor::scalar(Scalar::I64(*value)),
        Attribute::Float(value) => Tensor::scalar(Scalar::F64(*value)),
        Attribute::List(parts) if depth == 0 => {
            Tensor::stack(&parts.iter().map(|part| attribute_tensor(part, 1)).collect::<Result<Vec<_>>>()?, 0)?
        }
        _ => bail!("the attribute `value` must be a number or dense elements"),
    })
}

pub fn constant(c: &mut Call) -> Result<Tensor> {
    let value =
        attribute_tensor(c.attributes().get("value").ok_or_else(|| error!("the attribute `value` is missing"))?, 0)?;
    // The generic form of a complex constant lists its two parts.
    if c.op.name == "complex.constant" && value.shape() == [2] {
        value.pick(0, 0)?.complex(value.pick(0, 1)?)
    } else {
        Ok(value)
    }
}

pub fn select(c: &mut Call) -> Result<Tensor> {
    let [condition, yes, no] = c.first()?;
    if !condition.dtype().is_bool() {
        bail!("the condition must be i1, not {}", condition.dtype());
    }
    condition.select(yes, no)
}

fn narrow(c: &mut Call) -> Result<Tensor> {
    // The custom form names the mode, and the generic form numbers it.
    let mode = c.attributes().get("roundingmode");
    if mode.is_some_and(|mode| mode.as_text() != Some("to_nearest_even") && mode.as_int() != Some(0)) {
        bail!("the only rounding mode here is `to_nearest_even`");
    }
    convert(&c.tensor(0)?, c.dtype()?)
}

/// The low and the high half of the product.
pub fn wide_product(c: &Call, with_sign: bool) -> Result<[Tensor; 2]> {
    let [a, b] = c.first()?;
    Ok([exact::multiply(&a, &b)?, exact::multiply_high(&a, &b, with_sign)?])
}

/// Narrowing to one bit keeps the lowest.
pub fn resize(x: &Tensor, dtype: DType) -> Result<Tensor> {
    if dtype.is_bool() && !x.dtype().is_bool() { x.and(1)?.ne(0) } else { convert(x, dtype) }
}

pub fn to_unsigned(c: &mut Call) -> Result<Tensor> {
    let dtype = c.dtype()?;
    convert(&convert(&c.tensor(0)?, unsigned(&number(0, dtype))?.dtype())?, dtype)
}

/// The custom form names a predicate, and the generic form numbers it.
fn predicate(c: &Call, names: &'static str) -> Result<&'static str> {
    let found = match c.attributes().get("predicate") {
        Some(Attribute::Text(written)) => names.split(' ').find(|name| name == written),
        Some(Attribute::Bool(value)) => names.split(' ').find(|name| *name == value.to_string()),
        _ => names.split(' ').nth(c.attributes().size("predicate")?),
    };
    found.ok_or_else(|| error!("the predicate must be one of: {names}"))
}

fn relation(name: &str, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match name {
        "eq" => a.eq(b),
        "ne" => a.ne(b),
        "lt" => a.lt(b),
        "le" => a.le(b),
        "gt" => a.gt(b),
        _ => a.ge(b),
    }
}

/// `predicate` is one of `arith.cmpi`'s.
pub fn compare_integers(predicate: &str, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match predicate.split_at(predicate.len() - 2) {
        ("u", name) => relation(name, &unsigned(a)?, &unsigned(b)?),
        (_, name) => relation(name, &signed(a)?, &signed(b)?),
    }
}

/// `predicate` is one of `arith.cmpf`'s.
pub fn compare_floats(predicate: &str, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let unordered = || a.ne(a)?.or(b.ne(b)?);
    match predicate {
        "true" | "false" => {
            Tensor::full(&sumac_array::shape::broadcast(a.shape(), b.shape())?, Scalar::Bool(predicate == "true"))
        }
        "uno" => unordered(),
        "ord" => unordered()?.not(),
        "one" => a.lt(b)?.or(a.gt(b)?),
        "une" => a.ne(b),
        _ if predicate.starts_with('u') => relation(&predicate[1..], a, b)?.or(unordered()?),
        _ => relation(&predicate[1..], a, b),
    }
}

/// The expression's value for `i64` inputs that broadcast together.
pub fn evaluate(expression: &Expression, inputs: &[Tensor]) -> Result<Tensor> {
    let value = expression.fold(
        |value| Ok(number(value, DType::I64)),
        |input| inputs.get(input).cloned().ok_or_else(|| error!("the affine map has more inputs than the op gives it")),
        |operator, a, b| match operator {
            Operator::Add => exact::add(&a, &b),
            Operator::Multiply => exact::multiply(&a, &b),
            Operator::FloorDivide => exact::floor_divide(&a, &b),
            Operator::CeilDivide => exact::ceil_divide(&a, &b),
            Operator::Modulo => exact::modulo(&a, &b),
        },
    )?;
    value.ok_or_else(|| error!("the affine map has an empty result"))
}

fn affine(c: &mut Call, fold: Fold) -> Result<Tensor> {
    let inputs = c.tensors(..)?;
    let mut values = c.attributes().map("map")?.results.iter().map(|result| evaluate(result, &inputs));
    let first = values.next().ok_or_else(|| error!("the affine map has no results"))?;
    values.try_fold(first?, |extreme, value| fold.apply(&extreme, &value?))
}
