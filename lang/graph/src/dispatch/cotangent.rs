//! Cotangents, which know what was not used.

use sumac_array::{DType, Result, Scalar, Shape};
use sumac_engine::Reducer;

use crate::{Tensor, Type};

/// The derivative of a result by one value.
///
/// An element that the result never used, or used only in a branch not taken, contributes exactly 0 whatever its slope.
/// Any other zero is a number like the rest: times an infinite slope it gives NaN.
#[derive(Clone)]
pub struct Cotangent {
    /// Zero wherever it is not used.
    pub value: Tensor,
    /// A mask that broadcasts to the value's shape; `None` if all of it is used.
    pub used: Option<Tensor>,
}

impl From<Tensor> for Cotangent {
    fn from(value: Tensor) -> Cotangent {
        Cotangent { value, used: None }
    }
}

impl Cotangent {
    pub fn unused(ty: &Type) -> Result<Cotangent> {
        Ok(Cotangent { value: Tensor::zeros(&ty.shape, ty.dtype)?, used: Some(Tensor::scalar(Scalar::Bool(false))) })
    }

    /// A seed from a program, whose zeros leave results out; unless it may be differentiated in turn.
    pub fn seed(value: &Tensor) -> Result<Cotangent> {
        let may_vary = value.dtype().is_inexact() && (value.is_taped() || value.is_staged());
        if may_vary || value.known_scalar().is_some_and(Scalar::is_true) {
            return Ok(value.clone().into());
        }
        Ok(Cotangent { value: value.clone(), used: Some(value.ne(0)?) })
    }

    /// `value` where it is `used`, whatever it holds elsewhere.
    pub fn masked(value: Tensor, used: Option<Tensor>) -> Result<Cotangent> {
        let value = used.as_ref().map_or(Ok(value.clone()), |used| used.select(&value, Scalar::zero(value.dtype())))?;
        Ok(Cotangent { value, used })
    }

    /// The mask, in the value's shape.
    pub fn mask(&self) -> Result<Tensor> {
        match &self.used {
            Some(used) => used.broadcast_to(self.value.shape()),
            None => Tensor::ones(self.value.shape(), DType::Bool),
        }
    }

    /// The mask with the value's rank, though its axes may still have length 1.
    pub(crate) fn aligned_mask(&self) -> Result<Option<Tensor>> {
        let aligned = |used: &Tensor| {
            let units = (used.rank()..self.value.rank()).map(|_| 1);
            used.reshape_unchecked(&units.chain(used.shape().iter().copied()).collect::<Shape>())
        };
        self.used.as_ref().map(aligned).transpose()
    }

    pub(crate) fn times(&self, slope: impl Into<Tensor>) -> Result<Cotangent> {
        Cotangent::masked(self.value.mul(slope)?, self.used.clone())
    }

    /// What reaches the branch that is `taken` in these places.
    pub(crate) fn only_where(&self, taken: &Tensor) -> Result<Cotangent> {
        let used = self.used.as_ref().map_or(Ok(taken.clone()), |used| used.and(taken))?;
        Ok(Cotangent { used: Some(used), ..Cotangent::masked(self.value.clone(), Some(taken.clone()))? })
    }

    /// Moves the value's elements and the mask's alike. Where `rearrange` merges some, it must use the reducer given.
    pub fn rearranged(&self, rearrange: impl Fn(&Tensor, Reducer) -> Result<Tensor>) -> Result<Cotangent> {
        let used = match &self.used {
            Some(used) if used.rank() > 0 => Some(rearrange(&self.mask()?, Reducer::Any)?),
            same_for_all => same_for_all.clone(),
        };
        Ok(Cotangent { value: rearrange(&self.value, Reducer::Sum)?, used })
    }

    /// Undoes a broadcast from `shape`.
    pub(crate) fn sum_to(self, shape: &[usize]) -> Result<Cotangent> {
        if self.value.shape() == shape {
            return Ok(self);
        }
        let extra = self.value.rank() - shape.len();
        let merged = |used: Tensor| {
            let is_merged = |&k: &usize| used.shape()[k] != 1 && (k < extra || shape[k - extra] == 1);
            let kept = used.reduce_keeping(Reducer::Any, &(0..used.rank()).filter(is_merged).collect::<Shape>())?;
            kept.reshape_unchecked(&kept.shape()[extra..])
        };
        Ok(Cotangent { value: self.value.sum_to(shape)?, used: self.aligned_mask()?.map(merged).transpose()? })
    }

    pub(crate) fn add(&self, other: &Cotangent) -> Result<Cotangent> {
        let used = self.used.as_ref().zip(other.used.as_ref()).map(|(a, b)| a.or(b)).transpose()?;
        Ok(Cotangent { value: self.value.add(&other.value)?, used })
    }
}
