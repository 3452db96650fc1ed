//! Lengths at zero: `abs`, `hypot`, `norm` and `std` have slope 0 and no second derivative there, but their squares
//! are smooth.

use std::rc::Rc;

use sumac_array::Result;

use crate::dispatch::tensor::Repr;
use crate::{ScalarOp, Tensor, ops};

impl Tensor {
    /// Zero, with a derivative of NaN: the slope of a length at zero.
    pub fn kink(&self) -> Result<Tensor> {
        Tensor::map(&ops::KINK, &[self, &0.into()])
    }

    /// This length as what its slopes are divided by: where it is zero, a 1 with a derivative of NaN.
    pub fn as_divisor(&self) -> Result<Tensor> {
        self.eq(0)?.select(self.kink()?.add(1)?, self)
    }

    /// The root of a sum of squares, with slope 0 at 0.
    pub fn length(&self) -> Result<Tensor> {
        Tensor::map(&ops::LENGTH, &[self])
    }

    /// This length, which remembers its `square` if a second derivative is being taken.
    pub fn with_square(mut self, square: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
        if self.layers().filter(|layer| matches!(layer.repr(), Repr::Taped { .. })).count() > 1 {
            Rc::make_mut(&mut self.0).square = Some(square()?);
        }
        Ok(self)
    }

    #[inline]
    pub(crate) fn square(&self) -> Option<&Tensor> {
        self.0.square.as_ref()
    }
}

/// The `result` of `op`. If that is a power of a length, it comes from the length's square where the length is zero.
#[inline]
pub(crate) fn smoothed(op: &ScalarOp, args: &[&Tensor], result: Tensor) -> Result<Tensor> {
    if let Some(square) = op.square {
        return result.with_square(|| square(args));
    }
    let Some(square) = args[0].square() else { return Ok(result) };
    let power = match args {
        [a, b] if op.is(&ops::MUL) && a.same(b) => 2.0,
        [_, b] if op.is(&ops::POW) && !b.dtype().is_complex() => b.known_scalar().map_or(0.0, |power| power.to_f64()),
        _ => 0.0,
    };
    if power >= 2.0 { args[0].eq(0)?.select(square.pow(power / 2.0)?, result) } else { Ok(result) }
}
