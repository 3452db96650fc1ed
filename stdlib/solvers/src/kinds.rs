//! The kinds of switch in a function: its comparisons, its steps such as `floor`, its choices and its kinks.
//!
//! Each switch has a level, which is constant between the points where it switches, and a gap, which is zero there.

use std::f64::consts::TAU;

use sumac_array::{Array, DType, Result};
use sumac_graph::{Prim, Reducer, Tensor, Type, bind_any};
use sumac_runtime::{Args, Host, Value};

use super::packing::join;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// The result is the level, and the gap is the first operand less any second.
    Comparison,
    /// The result is the level, which changes where the operand, or the quotient of two, is a whole number.
    Step,
    Rounding,
    Remainder,
    Search,
    /// The result is the position of the greatest or least along an axis, and the gap its lead over the next.
    Choice(Reducer, usize),
    /// The result jumps where the second operand changes sign.
    CopySign,
    /// The result of `atan2` may jump by a turn where the first operand changes sign.
    Angle,
    /// Only the result's slope jumps, which matters to second derivatives.
    Kink(Kink),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kink {
    Size,
    Greater,
    Less,
}

impl Kind {
    /// Of a primitive, given its first operand.
    pub fn of(prim: &Prim, first: &Type) -> Option<Kind> {
        let dtype = first.dtype;
        let name = match prim {
            Prim::Map(op) if dtype.is_float() => op.name,
            Prim::Cast(to, _) if dtype.is_float() && to.is_integer() => "trunc",
            Prim::Call(op) if dtype.is_float() && op.name() == "searchsorted" => {
                return matches!(first.shape[..], [length] if length > 0).then_some(Kind::Search);
            }
            Prim::Reduce(reducer @ (Reducer::ArgMax | Reducer::ArgMin), axes) if dtype.is_float() => {
                return (first.shape[axes[0]] > 1).then_some(Kind::Choice(*reducer, axes[0]));
            }
            _ => return None,
        };
        match name {
            "<" | "<=" | "sign" => Some(Kind::Comparison),
            "floor" | "ceil" | "trunc" | "//" => Some(Kind::Step),
            "rint" => Some(Kind::Rounding),
            "%" | "fmod" | "fract" => Some(Kind::Remainder),
            "copysign" => Some(Kind::CopySign),
            "atan2" => Some(Kind::Angle),
            "abs" => Some(Kind::Kink(Kink::Size)),
            "relu" | "maximum" | "fmax" => Some(Kind::Kink(Kink::Greater)),
            "minimum" | "fmin" => Some(Kind::Kink(Kink::Less)),
            _ => None,
        }
    }

    pub fn is_kink(self) -> bool {
        matches!(self, Kind::Kink(_))
    }

    /// Whether the result changes only with the level.
    pub fn is_flat(self) -> bool {
        !matches!(self, Kind::Remainder | Kind::CopySign | Kind::Angle | Kind::Kink(_))
    }

    pub fn level(self, operands: &[Tensor], result: &Tensor) -> Result<Tensor> {
        match self {
            Kind::CopySign | Kind::Angle | Kind::Kink(_) => self.gap(operands, result)?.lt(0)?,
            Kind::Remainder => nearest(&operands[0].sub(result)?.div(divisor(operands))?)?,
            _ => result.clone(),
        }
        .cast(DType::F64)
    }

    pub fn gap(self, operands: &[Tensor], result: &Tensor) -> Result<Tensor> {
        match self {
            Kind::Comparison | Kind::Kink(_) => difference(operands)?,
            Kind::CopySign => operands[1].broadcast_to(result.shape())?,
            Kind::Angle => operands[0].broadcast_to(result.shape())?,
            Kind::Step | Kind::Rounding | Kind::Remainder => {
                let quotient =
                    operands[0].div(divisor(operands))?.add(if self == Kind::Rounding { 0.5 } else { 0.0 })?;
                quotient.sub(nearest(&quotient)?)?
            }
            Kind::Choice(reducer, axis) => {
                let scores = if reducer == Reducer::ArgMax { operands[0].clone() } else { operands[0].neg()? };
                let scores = scores.move_axis(axis, scores.rank() - 1)?;
                let (last, count) = (result.rank(), operands[0].shape()[axis]);
                let is_chosen = result.expand_dims(last)?.eq(Array::from_fn(&[count], |at| at as i64)?)?;
                let best = |among: &Tensor| among.select(&scores, f64::NEG_INFINITY)?.reduce(Reducer::Max, &[last]);
                best(&is_chosen)?.sub(best(&is_chosen.not()?)?)?
            }
            Kind::Search => {
                let from = |knot: Tensor| operands[1].sub(operands[0].gather(&[knot])?);
                let below = from(result.sub(1)?.maximum(0)?)?;
                let above = from(result.minimum(operands[0].size() as i64 - 1)?)?;
                below.abs()?.lt(above.abs()?)?.select(below, above)?
            }
        }
        .cast(DType::F64)
    }

    /// The result at the level `held`, or at its own where that is NaN. Steps never run on past a kink that `is_timed`,
    /// so only its slope is held, and `sqrt(max(1 - t, 0))` has a value at the last of them.
    pub fn at_level(self, operands: &[Tensor], result: Tensor, held: &Tensor, is_timed: bool) -> Result<Tensor> {
        let level = self.level(operands, &result)?;
        let kept = held.ne(held)?.select(&level, held)?;
        match self {
            Kind::Remainder => result.add(level.sub(kept)?.mul(divisor(operands))?)?,
            Kind::CopySign => kept.eq(level)?.select(&result, result.neg()?)?,
            Kind::Angle => result.add(operands[1].lt(0)?.select(level.sub(kept)?.mul(TAU)?, 0)?)?,
            Kind::Kink(kink) => {
                let (first, second) = (&operands[0], operands.get(1).cloned().unwrap_or(0.into()));
                let (is_below, gap) = (kept.ne(0)?, difference(operands)?);
                let branch = match kink {
                    Kink::Size => is_below.select(first.neg()?, first)?,
                    Kink::Greater => is_below.select(second, first)?,
                    Kink::Less => is_below.select(first, second)?,
                };
                let is_own = gap.ne(&gap)?.or(kept.eq(level)?.and(gap.ne(0)?)?)?;
                let offset = if is_timed { result.sub(&branch)?.stop_gradient() } else { 0.into() };
                is_own.select(&result, branch.add(offset)?)?
            }
            _ => kept,
        }
        .cast(result.dtype())
    }
}

fn difference(operands: &[Tensor]) -> Result<Tensor> {
    operands.get(1).map_or(Ok(operands[0].clone()), |other| operands[0].sub(other))
}

fn divisor(operands: &[Tensor]) -> Tensor {
    operands.get(1).cloned().unwrap_or(1.into())
}

fn nearest(x: &Tensor) -> Result<Tensor> {
    x.add(0.5)?.floor_div(1)
}

type Part = fn(&Tensor) -> Result<Tensor>;

/// The operand of a primitive that is no switch, and the part of it at whose zeros a function may jump all the same,
/// as `x / norm(x)` does.
fn singular_part(prim: &Prim, first: DType) -> Option<(usize, Part)> {
    let Prim::Map(op) = prim else { return None };
    match op.name {
        "log" | "sqrt" | "^" if first.is_complex() => Some((0, Tensor::imag)),
        "^" | "rsqrt" if first.is_float() => Some((0, Tensor::real)),
        "/" => Some((1, Tensor::real)),
        _ => None,
    }
}

/// The gaps that `f()` comes to, as far as they have derivatives: those of its switches other than kinks, and those of
/// its singular points.
pub(super) fn gaps_met(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    super::modules::interpreted()?;
    let may_jump = |prim: &Prim, first: &Tensor| {
        Kind::of(prim, &first.ty()).is_some_and(|kind| !kind.is_kink()) || singular_part(prim, first.dtype()).is_some()
    };
    let (outcome, seen) = sumac_graph::observe(may_jump, || host.call(args.value(0), Vec::new()));
    outcome?;
    let (mut gaps, mut singular) = (Vec::new(), Vec::new());
    for (prim, operands) in seen {
        if let Some(kind) = Kind::of(&prim, &operands[0].ty()) {
            gaps.push(kind.gap(&operands, &bind_any(&prim, operands.clone())?[0])?);
        } else if let Some((at, part)) = singular_part(&prim, operands[0].dtype()) {
            singular.push(part(&operands[at])?.cast(DType::F64)?);
        }
    }
    Ok(Value::tuple([join(&gaps)?, join(&singular)?]))
}
