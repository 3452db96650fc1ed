//! When the operators succeed on integers, for an export that keeps its checks.

use sumac_array::Result;

use super::ops;
use crate::Tensor;
use crate::dispatch::failures::{fits, lowest, size};

pub(crate) fn sum_fits(args: &[&Tensor]) -> Result<Tensor> {
    let sum = Tensor::map(&ops::WRAPPING_ADD, args)?;
    args[0].xor(&sum)?.and(args[1].xor(&sum)?)?.ge(0)
}

pub(crate) fn difference_fits(args: &[&Tensor]) -> Result<Tensor> {
    args[0].xor(args[1])?.and(args[0].xor(Tensor::map(&ops::WRAPPING_SUB, args)?)?)?.ge(0)
}

pub(crate) fn product_fits(args: &[&Tensor]) -> Result<Tensor> {
    fits(&size(args[0])?.mul(size(args[1])?)?, args[0].dtype())
}

pub(crate) fn power_fits(args: &[&Tensor]) -> Result<Tensor> {
    args[1].ge(0)?.and(fits(&size(args[0])?.pow(size(args[1])?)?, args[0].dtype())?)
}

pub(crate) fn negative_fits(args: &[&Tensor]) -> Result<Tensor> {
    args[0].ne(lowest(args[0].dtype()))
}

pub(crate) fn quotient_fits(args: &[&Tensor]) -> Result<Tensor> {
    let divides = args[1].ne(0)?;
    if args[0].dtype().is_signed() { divides.and(negative_fits(args)?.or(args[1].ne(-1)?)?) } else { Ok(divides) }
}
