//! The kinds of switch in a function: its comparisons, its steps such as `floor`, its choices and its kinks.
//!
//! Each switch has a level, which is constant between the points where it switches, and a gap, which is zero there.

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
    /// The result is left as it is. Of the state, these are too many and too mild to stop at.
    Kink,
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
            "abs" | "relu" | "maximum" | "minimum" | "fmax" | "fmin" => Some(Kind::Kink),
            _ => None,
        }
    }

    pub fn level(self, operands: &[Tensor], result: &Tensor) -> Result<Tensor> {
        match self {
            Kind::Kink => difference(operands)?.lt(0)?,
            Kind::Remainder => nearest(&operands[0].sub(result)?.div(divisor(operands))?)?,
            _ => result.clone(),
        }
        .cast(DType::F64)
    }

    pub fn gap(self, operands: &[Tensor], result: &Tensor) -> Result<Tensor> {
        match self {
            Kind::Comparison | Kind::Kink => difference(operands)?,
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

    /// The result at the level `held`, or at its own where that is NaN.
    pub fn at_level(self, operands: &[Tensor], result: Tensor, held: &Tensor) -> Result<Tensor> {
        if self == Kind::Kink {
            return Ok(result);
        }
        let level = self.level(operands, &result)?;
        let kept = held.ne(held)?.select(&level, held)?;
        match self {
            Kind::Remainder => result.add(level.sub(kept)?.mul(divisor(operands))?)?,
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

/// The gaps of the switches that `f()` comes to, other than kinks, as far as they have derivatives.
pub(super) fn gaps_met(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    super::modules::interpreted()?;
    let may_jump = |prim: &Prim, first: &Tensor| Kind::of(prim, &first.ty()).is_some_and(|kind| kind != Kind::Kink);
    let (outcome, seen) = sumac_graph::observe(may_jump, || host.call(args.value(0), Vec::new()));
    outcome?;
    let mut gaps = Vec::new();
    for (prim, operands) in seen {
        let (kind, result) = (Kind::of(&prim, &operands[0].ty()), bind_any(&prim, operands.clone())?);
        gaps.extend(kind.map(|kind| kind.gap(&operands, &result[0])).transpose()?);
    }
    Ok(join(&gaps)?.into())
}
