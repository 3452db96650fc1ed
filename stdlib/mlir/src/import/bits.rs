//! Operations on the bits of numbers: reinterpreting, counting, ordering and rounding them.

use super::machine::{Call, Machine};
use crate::arithmetic::{
    Fold, convert, highest, number, shift_left, shift_right_logical, signed, subtract, unsigned, width,
};
use sumac_array::{DType, Result, bail};
use sumac_graph::Tensor;

/// The same bits as another dtype of the same width.
pub fn reinterpret(machine: &mut Machine, x: &Tensor, dtype: DType) -> Result<Tensor> {
    match x.dtype() {
        own if own == dtype => Ok(x.clone()),
        own if own.is_integer() && dtype.is_integer() && own.size() == dtype.size() => convert(x, dtype),
        _ => machine.library_named("bitcast", vec![x.stop_gradient().into(), dtype.into()], &[]),
    }
}

fn word_of(dtype: DType) -> DType {
    if dtype.size() == 4 { DType::U32 } else { DType::U64 }
}

/// To a narrower type, each element's parts make a new last axis, the least significant first; to a wider type, the
/// last axis goes.
pub fn bitcast(machine: &mut Machine, x: &Tensor, dtype: DType) -> Result<Tensor> {
    let bits = |dtype: DType| if dtype.is_bool() { 1 } else { width(dtype) };
    let (from, to) = (bits(x.dtype()), bits(dtype));
    if from == to {
        return reinterpret(machine, x, dtype);
    }
    let parts = (from.max(to) / from.min(to)) as usize;
    if from < to && x.shape().last() != Some(&parts) {
        bail!("{} needs a last axis of length {parts} to become {dtype}", x.ty());
    }
    if x.dtype().is_complex() {
        let halves = bitcast(machine, &Tensor::stack(&[x.real()?, x.imag()?], x.rank())?, dtype)?;
        return halves.reshape(&[x.shape(), &[parts]].concat());
    }
    if dtype.is_complex() {
        let outer = &x.shape()[..x.rank() - 1];
        let grouped = if parts == 2 { x.clone() } else { x.reshape(&[outer, &[2, parts / 2]].concat())? };
        let halves = bitcast(machine, &grouped, DType::F64)?;
        return halves.pick(outer.len(), 0)?.complex(halves.pick(outer.len(), 1)?);
    }
    let words = if x.dtype().is_bool() { x.clone() } else { reinterpret(machine, x, word_of(x.dtype()))? };
    let shifts = Tensor::iota(parts)?.mul(from.min(to))?;
    if from < to {
        let joined = Fold::Sum.reduce(&shift_left(&convert(&words, word_of(dtype))?, &shifts)?, &[x.rank() - 1])?;
        return reinterpret(machine, &joined, dtype);
    }
    let split = shift_right_logical(&words.expand_dims(x.rank())?, &shifts)?;
    if dtype.is_bool() { split.and(1)?.ne(0) } else { reinterpret(machine, &convert(&split, word_of(dtype))?, dtype) }
}

/// Integers that are ordered as IEEE 754's `totalOrder` orders the floats; other dtypes stay as they are.
pub fn total_order(machine: &mut Machine, x: &Tensor) -> Result<Tensor> {
    if !x.dtype().is_float() {
        return Ok(x.clone());
    }
    let bits = signed(&reinterpret(machine, x, word_of(x.dtype()))?)?;
    bits.lt(0)?.select(bits.xor(highest(bits.dtype()))?, &bits)
}

pub fn population(c: &mut Call) -> Result<Tensor> {
    let x = c.tensor(0)?;
    convert(&c.library("popcount", &[&x])?, c.dtype()?)
}

pub fn leading_zeros(c: &mut Call) -> Result<Tensor> {
    let x = c.tensor(0)?;
    let highest = c.library("find_msb", &[&unsigned(&x)?])?;
    convert(&subtract(&number(width(x.dtype()) - 1, highest.dtype()), &highest)?, x.dtype())
}

pub fn trailing_zeros(c: &mut Call) -> Result<Tensor> {
    let x = c.tensor(0)?;
    x.eq(0)?.select(width(x.dtype()), convert(&c.library("find_lsb", &[&x])?, x.dtype())?)
}

/// The widths of the exponent and the mantissa, from `format = e5m10` or from the generic form's two attributes.
fn format_widths(c: &Call) -> Result<(usize, usize)> {
    let attributes = c.attributes();
    let Ok(format) = attributes.text("format") else {
        return Ok((attributes.size("exponent_bits")?, attributes.size("mantissa_bits")?));
    };
    let parts = format.strip_prefix('e').and_then(|rest| rest.split_once('m'));
    match parts.and_then(|(exponent, mantissa)| exponent.parse().ok().zip(mantissa.parse().ok())) {
        Some(widths) => Ok(widths),
        None => bail!("a format is written like `e5m10`, not `{}`", format.escape_debug()),
    }
}

/// Rounds the mantissa to nearest, ties to even; what the narrower exponent cannot hold becomes infinite or zero.
pub fn reduce_precision(c: &mut Call) -> Result<Tensor> {
    let (x, (exponent, mantissa)) = (c.tensor(0)?, format_widths(c)?);
    let (own_exponent, own_mantissa) = if x.dtype() == DType::F32 { (8, 23) } else { (11, 52) };
    if exponent == 0 {
        bail!("the exponent needs at least one bit");
    }
    let mut rounded = x.stop_gradient();
    if mantissa < own_mantissa {
        let (bits, dropped) = (reinterpret(c.machine, &x, word_of(x.dtype()))?, (own_mantissa - mantissa) as i64);
        let bias = bits.shr(dropped)?.and(1)?.add((1i64 << (dropped - 1)) - 1)?;
        rounded = reinterpret(c.machine, &bits.add(bias)?.shr(dropped)?.shl(dropped)?, x.dtype())?;
    }
    if exponent < own_exponent {
        let (size, largest) = (rounded.abs()?, (1 << (exponent - 1)) - 1);
        let flushed = size.lt(2f64.powi(1 - largest))?.select(rounded.mul(0)?, &rounded)?;
        rounded = size.ge(2f64.powi(largest + 1))?.select(rounded.mul(f64::INFINITY)?, flushed)?;
    }
    // A format without a mantissa has no NaN.
    let rounded = x.ne(&x)?.select(if mantissa == 0 { f64::INFINITY.into() } else { x.stop_gradient() }, rounded)?;
    // Rounding passes the derivative through, as in JAX.
    if x.is_taped() {
        x.abs()?.lt(f64::INFINITY)?.select(x.sub(x.stop_gradient())?.add(&rounded)?, &rounded)
    } else {
        Ok(rounded)
    }
}

/// The nearest whole number, with halves away from zero.
pub fn round_away(c: &mut Call) -> Result<Tensor> {
    let x = c.tensor(0)?.stop_gradient();
    let whole = c.library("trunc", &[&x])?;
    x.sub(&whole)?.abs()?.ge(0.5)?.select(whole.add(crate::arithmetic::sign(&x)?)?, &whole)
}
