//! When each primitive succeeds, as tensor operations that cannot fail themselves.
//!
//! A condition may be false for a few operands that would succeed, since whoever finds it false runs the code again
//! to get the error. It is never true for operands that fail.

use sumac_array::{DType, Result, Scalar};
use sumac_engine::{CastMode, Combine, Reducer};

use super::bind::bind_any;
use crate::{Prim, Tensor};

/// Bools that are all true if the primitive succeeds; `None` if it always does.
pub(crate) fn succeeds(prim: &Prim, args: &[&Tensor]) -> Result<Option<Tensor>> {
    let dtype = args[0].dtype();
    let typed: Vec<Tensor> = args.iter().map(|&arg| arg.clone().typed()).collect();
    let holds = match prim {
        Prim::Map(op) if let Some(requirement) = op.requirement.filter(|_| op.func.can_fail(dtype)) => {
            requirement(&typed.iter().collect::<Vec<_>>())
        }
        &Prim::Cast(to, mode) if !to.is_inexact() => return converts(&typed[0].stop_gradient().real()?, to, mode),
        _ if !dtype.is_signed() => return Ok(None),
        Prim::Reduce(Reducer::Sum | Reducer::Prod, _) | Prim::Scan { reducer: Reducer::Sum | Reducer::Prod, .. } => {
            sizes_fit(prim, &typed, 1)
        }
        Prim::Contract(contraction) if !contraction.wrapping => sizes_fit(prim, &typed, typed.len()),
        // A small write must not cost a pass over its target.
        Prim::Update(_, Combine::Add) | Prim::Scatter(Combine::Add)
            if (1..typed[0].size() / 8).contains(&typed[1].size()) =>
        {
            let old =
                if let Prim::Update(view, _) = prim { typed[0].view(view)? } else { typed[0].gather(&typed[2..])? };
            fits(&size(&old)?.reduce_all(Reducer::Max)?.add(size(&typed[1])?.reduce_all(Reducer::Sum)?)?, dtype)
        }
        Prim::Update(_, Combine::Add | Combine::Mul) | Prim::Scatter(Combine::Add | Combine::Mul) => {
            sizes_fit(prim, &typed, 2)
        }
        _ => return Ok(None),
    };
    holds.map(Some)
}

pub(crate) fn size(x: &Tensor) -> Result<Tensor> {
    x.cast(DType::F64)?.abs()
}

fn highest(dtype: DType) -> Tensor {
    Tensor::scalar(Scalar::F64(f64::INFINITY).wrapping_cast(dtype))
}

pub(crate) fn lowest(dtype: DType) -> Tensor {
    Tensor::scalar(Scalar::F64(f64::NEG_INFINITY).wrapping_cast(dtype))
}

/// Whether an integer of about this size fits, with room for the estimate's rounding.
pub(crate) fn fits(size: &Tensor, dtype: DType) -> Result<Tensor> {
    size.lt(2f64.powi(8 * dtype.size() as i32 - 1) * (1.0 - 1e-10))
}

/// Applies the primitive to the sizes of its first `count` operands, which bounds its result and every partial one.
fn sizes_fit(prim: &Prim, args: &[Tensor], count: usize) -> Result<Tensor> {
    let sizes = args[..count].iter().map(size).chain(args[count..].iter().cloned().map(Ok));
    fits(&bind_any(prim, sizes.collect::<Result<_>>()?)?[0], args[0].dtype())
}

fn converts(x: &Tensor, to: DType, mode: CastMode) -> Result<Option<Tensor>> {
    let from = x.dtype();
    if mode == CastMode::Wrapping || from.promote(to) == to || (to.is_bool() && mode == CastMode::Checked) {
        return Ok(None);
    }
    let converted = x.cast_with(to, CastMode::Wrapping)?;
    let is_exact = || converted.cast_with(from, CastMode::Wrapping)?.eq(x);
    let holds = match () {
        () if to.is_bool() => is_exact()?,
        () if from.is_integer() => is_exact()?.and(x.lt(0)?.eq(converted.lt(0)?)?)?,
        () => {
            let (x, low) = (x.cast(DType::F64)?, lowest(to).cast(DType::F64)?);
            let inside = x.gt(low.sub(1)?)?.or(x.eq(low)?)?.and(x.lt(highest(to).cast(DType::F64)?.add(1)?)?)?;
            if mode == CastMode::Exact { inside.and(is_exact()?)? } else { inside }
        }
    };
    Ok(Some(holds))
}
