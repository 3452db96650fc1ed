//! Products and quotients that are whole numbers but for rounding, as `0.29 * 100` is.

use sumac_array::{DType, Result};
use sumac_graph::Tensor;

use crate::scalar::arithmetic::RINT;
use crate::scalar::map1;

/// The relative error that a few roundings leave in what is made from these numbers.
pub(crate) fn slack<'a>(numbers: impl IntoIterator<Item = &'a Tensor>) -> f64 {
    let is_single = numbers.into_iter().any(|number| number.dtype() == DType::F32);
    2.0 * if is_single { f32::EPSILON.into() } else { f64::EPSILON }
}

/// `x`, or the nearest whole number where that is within `reach`. Slopes are those of `x`.
pub(crate) fn snapped(x: &Tensor, reach: &Tensor) -> Result<Tensor> {
    let known = x.stop_gradient();
    let gap = map1(&RINT, &known)?.sub(&known)?;
    x.add(gap.abs()?.le(reach.stop_gradient())?.select(&gap, 0)?)
}

/// How many of `first`, `first + stride`, … come before `last`. One that is `last` but for rounding does not.
pub(crate) fn steps_before(first: f64, last: f64, stride: f64, slack: f64) -> usize {
    /// Bounds too coarse to place within this share of a step are taken as exact.
    const FURTHEST: f64 = 0.05;
    let steps = (last - first) / stride;
    let reach = (slack * (first.abs().max(last.abs()) / stride.abs() + steps)).min(FURTHEST);
    let count = if steps > 0.0 { (steps - reach).ceil().max(1.0) } else { 0.0 };
    let reaches_last = count > 1.0 && (last - ((count - 1.0) * stride + first)) * stride.signum() <= 0.0;
    count as usize - usize::from(reaches_last)
}
