//! The scalar functions that operators and the graph's own rules need. The library defines the rest.

use sumac_array::{C128, Result};
use sumac_engine::funcs;

use super::requirements;
use crate::Class::{Any, Bits, Float, Inexact, Integer, Ordered};
use crate::Derivative::{Linear, Picks, Zero};
use crate::Typing::{Arithmetic, Bitwise, Compare, Same};
use crate::{Partial, ScalarOp, Tensor};

const fn sum(func: &'static crate::Func) -> ScalarOp {
    ScalarOp::new("+", func, Arithmetic, Any)
        .derivative(Linear(|cotangent, _| Ok(cotangent.clone())))
        .exports_by_dtype("stablehlo.add", ["arith.addf", "arith.addi", "arith.addi", "complex.add"])
}

const fn difference(func: &'static crate::Func) -> ScalarOp {
    ScalarOp::new("-", func, Arithmetic, Any)
        .derivative(Linear(|cotangent, wrt| if wrt == 0 { Ok(cotangent.clone()) } else { cotangent.neg() }))
        .exports_by_dtype("stablehlo.subtract", ["arith.subf", "arith.subi", "arith.subi", "complex.sub"])
}

const fn product(func: &'static crate::Func) -> ScalarOp {
    ScalarOp::new("*", func, Arithmetic, Any)
        .partial(|p| Ok(p.args[1 - p.wrt].clone()))
        .exports_by_dtype("stablehlo.multiply", ["arith.mulf", "arith.muli", "arith.muli", "complex.mul"])
}

pub static ADD: ScalarOp = sum(&funcs::ADD).requires(requirements::sum_fits);
pub static SUB: ScalarOp = difference(&funcs::SUB).requires(requirements::difference_fits);
pub static MUL: ScalarOp = product(&funcs::MUL).requires(requirements::product_fits);
pub static WRAPPING_ADD: ScalarOp = sum(&funcs::WRAPPING_ADD);
pub static WRAPPING_SUB: ScalarOp = difference(&funcs::WRAPPING_SUB);
pub static WRAPPING_MUL: ScalarOp = product(&funcs::WRAPPING_MUL);

/// `a * b`, but zero wherever `a` is, for weights that leave a term out even if it is infinite.
pub static MUL_OR_ZERO: ScalarOp =
    ScalarOp::float("*", &funcs::MUL_OR_ZERO).partial(|p| Ok(p.args[1 - p.wrt].clone())).expands(|args| {
        let product = args[0].mul(args[1])?;
        args[0].eq(0)?.and(product.ne(&product)?)?.select(0, product)
    });

/// Of (x, 0): see [`Tensor::kink`].
pub static KINK: ScalarOp = product(&funcs::MUL).partial(|_| Ok(f64::NAN.into()));

pub static DIV: ScalarOp = ScalarOp::float("/", &funcs::DIV)
    .partial(|p| if p.wrt == 0 { Tensor::from(1).div(p.y()) } else { p.out.div(p.y())?.neg() })
    .exports_by_dtype("stablehlo.divide", ["arith.divf", "", "", "complex.div"]);

pub static FLOOR_DIV: ScalarOp =
    ScalarOp::new("//", &funcs::FLOOR_DIV, Arithmetic, Ordered).requires(requirements::quotient_fits).derivative(Zero);

pub static MOD: ScalarOp = ScalarOp::new("%", &funcs::MOD, Arithmetic, Ordered)
    .requires(|args| args[1].ne(0))
    .partial(|p| if p.wrt == 0 { Ok(1.into()) } else { p.x().floor_div(p.y())?.neg() });

pub static POW: ScalarOp = ScalarOp::new("^", &funcs::POW, Arithmetic, Any)
    .requires(requirements::power_fits)
    .partial(power_partial)
    .exports_by_dtype("stablehlo.power", ["math.powf", "math.ipowi", "math.ipowi", "complex.pow"]);

fn power_partial(p: &Partial) -> Result<Tensor> {
    let (base, exponent) = (p.x(), p.y());
    if p.wrt == 1 {
        return p.out.mul(base.eq(0)?.select(1, base)?.log()?);
    }
    // The slope of `x^0` is 0 at 0 too.
    match exponent.known_scalar() {
        Some(n) if !n.is_true() => Ok(0.into()),
        Some(_) => exponent.mul(base.pow(exponent.sub(1)?)?),
        None => exponent.mul(base.pow(exponent.eq(0)?.and(base.eq(0)?)?.select(1, exponent.sub(1)?)?)?),
    }
}

pub static NEG: ScalarOp = ScalarOp::new("-", &funcs::NEG, Arithmetic, Any)
    .requires(requirements::negative_fits)
    .derivative(Linear(|cotangent, _| cotangent.neg()))
    .exports_by_dtype("stablehlo.negate", ["arith.negf", "", "", "complex.neg"])
    .expands(|args| Tensor::from(0).sub(args[0]));

pub static ABS: ScalarOp = ScalarOp::new("abs", &funcs::ABS, Arithmetic, Any)
    .requires(requirements::negative_fits)
    .partial(|p| match p.x().dtype().is_complex() {
        true => p.x().conj()?.div(p.out.as_divisor()?),
        false => p.x().gt(0)?.select(1, p.x().lt(0)?.select(-1, p.x().kink()?)?),
    })
    .root_of(|args| args[0].mul(args[0].conj()?)?.real())
    .exports_by_dtype("stablehlo.abs", ["math.absf", "math.absi", "", "complex.abs"])
    .expands(|args| Ok(args[0].clone()));

pub static EQ: ScalarOp = ScalarOp::new("==", &funcs::EQ, Compare, Any)
    .exports_by_dtype("stablehlo.compare EQ,", ["arith.cmpf oeq,", "arith.cmpi eq,", "arith.cmpi eq,", "complex.eq"]);
pub static NE: ScalarOp = ScalarOp::new("!=", &funcs::NE, Compare, Any)
    .exports_by_dtype("stablehlo.compare NE,", ["arith.cmpf une,", "arith.cmpi ne,", "arith.cmpi ne,", "complex.neq"]);
pub static LT: ScalarOp = ScalarOp::new("<", &funcs::LT, Compare, Ordered)
    .exports_by_dtype("stablehlo.compare LT,", ["arith.cmpf olt,", "arith.cmpi slt,", "arith.cmpi ult,", ""]);
pub static LE: ScalarOp = ScalarOp::new("<=", &funcs::LE, Compare, Ordered)
    .exports_by_dtype("stablehlo.compare LE,", ["arith.cmpf ole,", "arith.cmpi sle,", "arith.cmpi ule,", ""]);

pub static AND: ScalarOp = ScalarOp::new("&", &funcs::AND, Bitwise, Bits)
    .exports_by_dtype("stablehlo.and", ["", "arith.andi", "arith.andi", ""]);
pub static OR: ScalarOp =
    ScalarOp::new("|", &funcs::OR, Bitwise, Bits).exports_by_dtype("stablehlo.or", ["", "arith.ori", "arith.ori", ""]);
pub static XOR: ScalarOp = ScalarOp::new("xor", &funcs::XOR, Bitwise, Bits)
    .exports_by_dtype("stablehlo.xor", ["", "arith.xori", "arith.xori", ""]);
pub static NOT: ScalarOp = ScalarOp::new("~", &funcs::NOT, Bitwise, Bits)
    .exports("stablehlo.not", "")
    .expands(|args| args[0].xor(Tensor::scalar(sumac_array::Scalar::I64(-1).wrapping_cast(args[0].dtype()))));
pub static SHL: ScalarOp = ScalarOp::new("<<", &funcs::SHL, Arithmetic, Integer).requires(|args| args[1].ge(0));
pub static SHR: ScalarOp = ScalarOp::new(">>", &funcs::SHR, Arithmetic, Integer).requires(|args| args[1].ge(0));

fn is_extreme(p: &Partial) -> Result<Tensor> {
    p.args[p.wrt].eq(p.out)?.or(p.args[p.wrt].ne(&p.args[p.wrt])?)
}

pub static MAXIMUM: ScalarOp = ScalarOp::new("maximum", &funcs::MAXIMUM, Same, Ordered)
    .derivative(Picks(is_extreme))
    .exports_by_dtype("stablehlo.maximum", ["arith.maximumf", "arith.maxsi", "arith.maxui", ""]);
pub static MINIMUM: ScalarOp = ScalarOp::new("minimum", &funcs::MINIMUM, Same, Ordered)
    .derivative(Picks(is_extreme))
    .exports_by_dtype("stablehlo.minimum", ["arith.minimumf", "arith.minsi", "arith.minui", ""]);

const ROOT: ScalarOp =
    ScalarOp::float("sqrt", &funcs::SQRT).exports_by_dtype("stablehlo.sqrt", ["math.sqrt", "", "", "complex.sqrt"]);

pub static SQRT: ScalarOp = ROOT.partial(|p| Tensor::from(0.5).div(p.out));
/// See [`Tensor::length`].
pub static LENGTH: ScalarOp = ROOT.partial(|p| p.out.eq(0)?.select(p.out.kink()?, Tensor::from(0.5).div(p.out)?));
pub static EXP: ScalarOp = ScalarOp::float("exp", &funcs::EXP)
    .partial(|p| Ok(p.out.clone()))
    .exports_by_dtype("stablehlo.exponential", ["math.exp", "", "", "complex.exp"]);
pub static LOG: ScalarOp = ScalarOp::float("log", &funcs::LOG)
    .partial(|p| Tensor::from(1).div(p.x()))
    .exports_by_dtype("stablehlo.log", ["math.log", "", "", "complex.log"]);

// The next three see complex operands only: `Tensor::conj`, `real` and `imag` answer for the other dtypes.
pub static CONJ: ScalarOp = ScalarOp::new("conj", &funcs::CONJ, Same, Inexact)
    .derivative(Linear(|cotangent, _| cotangent.conj()))
    .expands(|args| args[0].real()?.complex(args[0].imag()?.neg()?));
pub static REAL: ScalarOp = ScalarOp::new("real", &funcs::REAL, Same, Inexact)
    .derivative(Linear(|cotangent, _| cotangent.complex(0.0)))
    .exports_by_dtype("stablehlo.real", ["", "", "", "complex.re"]);
pub static IMAG: ScalarOp = ScalarOp::new("imag", &funcs::IMAG, Same, Inexact)
    .derivative(Linear(|cotangent, _| cotangent.mul(C128::new(0.0, -1.0))))
    .exports_by_dtype("stablehlo.imag", ["", "", "", "complex.im"]);
pub static COMPLEX: ScalarOp = ScalarOp::new("complex", &funcs::COMPLEX, crate::Typing::Inexact, Float)
    .derivative(Linear(|cotangent, wrt| if wrt == 0 { cotangent.real() } else { cotangent.imag()?.neg() }))
    .exports("stablehlo.complex", "complex.create");

/// Exported indices clamp, since neither dialect can fail.
fn clamp_index(args: &[&Tensor]) -> Result<Tensor> {
    args[0].minimum(args[1].sub(1)?)?.maximum(0)
}

/// Of (index, length): the index, which must be in range.
pub static INDEX: ScalarOp = ScalarOp::new("index", &funcs::INDEX, Same, Integer)
    .requires(|args| args[0].ge(0)?.and(args[0].lt(args[1])?))
    .expands(clamp_index);
/// As [`INDEX`], with negatives counting from the end.
pub static INDEX_WRAP: ScalarOp = ScalarOp::new("index", &funcs::INDEX_WRAP, Same, Integer)
    .requires(|args| args[0].ge(args[1].neg()?)?.and(args[0].lt(args[1])?))
    .expands(|args| clamp_index(&[&args[0].lt(0)?.select(args[0].add(args[1])?, args[0])?, args[1]]));
/// Of (index, length): the nearest index in range.
pub static INDEX_CLAMP: ScalarOp = ScalarOp::new("index", &funcs::INDEX_CLAMP, Same, Integer).expands(clamp_index);
