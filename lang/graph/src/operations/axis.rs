//! A batch axis as an index: its values, and the items of tensors along it.

use sumac_array::{Array, Result, Step, View};

use crate::Tensor;
use crate::dispatch::batch;
use crate::dispatch::level::innermost_builder;
use crate::dispatch::tensor::Repr;

/// An index, while its body runs: either all of its values at once, or one of them in a plain loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// Zero in a plain loop.
    pub(crate) level: u32,
    pub(crate) start: i64,
    pub(crate) length: usize,
}

impl Axis {
    /// The index's value, if the body is running as a plain loop.
    pub fn fixed(&self) -> Option<i64> {
        (self.level == 0).then_some(self.start)
    }

    /// The index as a weak `i64` scalar.
    pub fn index(&self) -> Result<Tensor> {
        if let Some(value) = self.fixed() {
            return Ok(value.into());
        }
        let values = if self.length <= 1 << 12 {
            Array::from_fn(&[self.length], |k| self.start + k as i64)?.into()
        } else {
            let start = Tensor::from(self.start).typed();
            crate::dispatch::bind::bind(
                &crate::Prim::Map(&crate::ops::WRAPPING_ADD),
                &[&Tensor::iota(self.length)?, &start],
            )?
        };
        Ok(batch::wrap(self.level, values).weak())
    }

    /// The index's first value.
    pub fn start(&self) -> i64 {
        self.start
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// Whether `tensor` differs between the values of this index.
    pub fn varies(&self, tensor: &Tensor) -> bool {
        tensor.layers().any(|layer| matches!(layer.repr(), Repr::Batched { level, .. } if *level == self.level))
    }

    /// The inverse of [`Axis::item_of`]: what `tensor` is for each value of this index, along a new first axis. `None`
    /// if a derivative that is being taken inside the index's body traces it.
    pub fn items(&self, tensor: &Tensor) -> Result<Option<Tensor>> {
        match tensor.live().repr() {
            Repr::Batched { level, stack } if *level > self.level => {
                self.items(stack)?.map(|items| Ok(batch::wrap(*level, items.move_axis(1, 0)?))).transpose()
            }
            Repr::Taped { .. } if self.varies(tensor) => Ok(None),
            _ => batch::unwrap_whole(tensor, self.level, self.length).map(Some),
        }
    }

    /// The item of `stack` that belongs to this axis, whose length is that of `stack`'s first.
    pub fn item_of(&self, stack: &Tensor) -> Result<Tensor> {
        let stack = stack.live();
        let enclosed = innermost_builder().is_some_and(|builder| builder.level > self.level);
        match stack.repr() {
            _ if stack.level() < self.level && !(enclosed && stack.is_traced()) => {
                Ok(batch::wrap(self.level, stack.clone()))
            }
            Repr::Batched { level, stack: inner } if *level == self.level && !enclosed => {
                let mut diagonal = View::pick(inner.shape(), 0, 0);
                diagonal.steps.push(Step { axis: 0, source: 0, by: 1 });
                Ok(batch::wrap(self.level, inner.view_unchecked(diagonal)?))
            }
            Repr::Batched { level, stack: inner } if !enclosed => {
                Ok(batch::wrap(*level, self.item_of(&inner.move_axis(1, 0)?)?))
            }
            _ => stack.gather(&[batch::wrap(self.level, Tensor::iota(self.length)?)]),
        }
    }
}
