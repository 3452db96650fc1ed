//! Reductions and scans.

use sumac_array::{DType, Result, Shape, bail, shape};
use sumac_engine::Reducer;

use crate::dispatch::bind::bind;
use crate::dispatch::guard::{checked_in_branch, guarded};
use crate::{Class, Prim, Tensor};

impl Tensor {
    /// This tensor in the dtype that `reducer` works in: sums and products widen as NumPy's do.
    fn reducible(&self, reducer: Reducer) -> Result<Tensor> {
        if !reducer.has_identity() {
            Class::Ordered.check(reducer.name(), self.dtype())?;
        }
        match (reducer, self.dtype()) {
            (Reducer::Any | Reducer::All, _) => self.cast(DType::Bool),
            (Reducer::Sum | Reducer::Prod, DType::Bool | DType::I32 | DType::I64) => guarded(&self.cast(DType::I64)?),
            (Reducer::Sum | Reducer::Prod, DType::U32) => self.cast(DType::U64),
            _ => Ok(self.clone().typed()),
        }
    }

    /// Reduces along `axes`, which the result lacks. `ArgMax` and `ArgMin` take exactly one.
    pub fn reduce(&self, reducer: Reducer, axes: &[usize]) -> Result<Tensor> {
        let mut axes = Shape::from_slice(axes);
        axes.sort_unstable();
        axes.iter().try_for_each(|&axis| self.check_axis(axis))?;
        let name = reducer.name();
        if let Some(twice) = axes.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!("`{name}` was given axis {} twice", twice[0]);
        }
        let finds_position = matches!(reducer, Reducer::ArgMax | Reducer::ArgMin);
        if finds_position && axes.len() != 1 {
            bail!("`{name}` works along one axis");
        }
        if !reducer.has_identity() && axes.iter().any(|&axis| self.shape()[axis] == 0) {
            bail!("`{name}` of an empty axis has no value: the shape is {}", shape::format(self.shape()));
        }
        let operand = self.reducible(reducer)?;
        if axes.is_empty() {
            return Ok(operand.made_of([self]));
        }
        let result = bind(&Prim::Reduce(reducer, axes), &[&operand]);
        let result = if operand.dtype().is_signed() { checked_in_branch(result) } else { result }?;
        Ok(if finds_position { result } else { result.made_of([self]) })
    }

    /// As [`Tensor::reduce`], but leaves the axes in place with length 1.
    pub fn reduce_keeping(&self, reducer: Reducer, axes: &[usize]) -> Result<Tensor> {
        self.reduce(reducer, axes)?.reshape_unchecked(&kept_shape(self.shape(), axes))
    }

    /// Reduces every element to one.
    pub fn reduce_all(&self, reducer: Reducer) -> Result<Tensor> {
        match reducer {
            Reducer::ArgMax | Reducer::ArgMin => self.ravel()?.reduce(reducer, &[0]),
            _ => self.reduce(reducer, &(0..self.rank()).collect::<Shape>()),
        }
    }

    pub fn sum(&self, axes: &[usize]) -> Result<Tensor> {
        self.reduce(Reducer::Sum, axes)
    }

    /// Undoes a broadcast from `shape` by summing.
    pub fn sum_to(&self, shape: &[usize]) -> Result<Tensor> {
        if self.shape() == shape {
            return Ok(self.clone());
        }
        let extra = self.rank().saturating_sub(shape.len());
        let axes: Shape = (0..self.rank()).filter(|&k| k < extra || shape[k - extra] != self.shape()[k]).collect();
        self.sum(&axes)?.reshape(shape)
    }

    /// The running reduction along `axis`, from its end if `reverse`.
    pub fn scan(&self, reducer: Reducer, axis: usize, reverse: bool) -> Result<Tensor> {
        self.check_axis(axis)?;
        Ok(bind(&Prim::Scan { reducer, axis, reverse }, &[&self.reducible(reducer)?])?.made_of([self]))
    }
}

/// `shape` with `axes` of length 1.
pub fn kept_shape(shape: &[usize], axes: &[usize]) -> Shape {
    shape.iter().enumerate().map(|(axis, &length)| if axes.contains(&axis) { 1 } else { length }).collect()
}
