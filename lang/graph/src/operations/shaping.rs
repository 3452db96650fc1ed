//! Views, reshapes and joins.

use sumac_array::{Result, Shape, Step, View, bail, shape};

use crate::dispatch::bind::bind;
use crate::{Prim, Tensor, common_dtype};

impl Tensor {
    /// Any affine view, which must lie inside this tensor.
    pub fn view(&self, view: &View) -> Result<Tensor> {
        shape::check_rank(view.shape.len())?;
        shape::checked_size(&view.shape)?;
        view.check(self.shape())?;
        self.view_unchecked(view.clone())
    }

    /// For the rules of transforms, whose views are right by construction and may pass the limit on rank.
    pub(crate) fn view_unchecked(&self, view: View) -> Result<Tensor> {
        let stays = |step: &Step| step.axis == step.source && step.by == 1;
        if *view.shape == *self.shape() && view.steps.len() == self.rank() && view.steps.iter().all(stays) {
            return Ok(self.clone());
        }
        Ok(bind(&Prim::View(view), &[self])?.made_of([self]))
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Tensor> {
        shape::check_rank(shape.len())?;
        if shape::checked_size(shape)? != self.size() {
            let (from, to) = (shape::format(self.shape()), shape::format(shape));
            bail!("cannot reshape {from}, which has {} elements, into {to}", self.size());
        }
        let reshaped = self.reshape_unchecked(shape)?;
        self.square().into_iter().try_fold(reshaped, |length, square| length.with_square(|| square.reshape(shape)))
    }

    pub(crate) fn reshape_unchecked(&self, shape: &[usize]) -> Result<Tensor> {
        if shape == self.shape() {
            return Ok(self.clone());
        }
        Ok(bind(&Prim::Reshape(Shape::from_slice(shape)), &[self])?.made_of([self]))
    }

    pub fn ravel(&self) -> Result<Tensor> {
        self.reshape(&[self.size()])
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Tensor> {
        if shape::broadcast(self.shape(), shape).ok().as_deref() != Some(shape) {
            bail!("cannot broadcast shape {} to {}", shape::format(self.shape()), shape::format(shape));
        }
        self.view(&View::broadcast(self.shape(), shape))
    }

    /// Axis `k` of the result is axis `order[k]` of this tensor.
    pub fn permute(&self, order: &[usize]) -> Result<Tensor> {
        if order.len() != self.rank() || !(0..order.len()).all(|axis| order.contains(&axis)) {
            bail!(
                "axes {} are not an ordering of the axes of shape {}",
                shape::format(order),
                shape::format(self.shape())
            );
        }
        self.view_unchecked(View::permute(self.shape(), order))
    }

    /// All axes reversed.
    pub fn transpose(&self) -> Result<Tensor> {
        self.permute(&(0..self.rank()).rev().collect::<Shape>())
    }

    /// The last two axes swapped.
    pub fn matrix_transpose(&self) -> Result<Tensor> {
        if self.rank() < 2 {
            bail!("a matrix transpose needs at least two axes, but the shape is {}", shape::format(self.shape()));
        }
        self.move_axis(self.rank() - 1, self.rank() - 2)
    }

    pub fn move_axis(&self, from: usize, to: usize) -> Result<Tensor> {
        self.check_axis(from.max(to))?;
        let mut order: Shape = (0..self.rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.permute(&order)
    }

    /// Inserts a unit axis at `axis`.
    pub fn expand_dims(&self, axis: usize) -> Result<Tensor> {
        shape::axis(axis as i64, self.rank() + 1)?;
        let mut shape = Shape::from_slice(self.shape());
        shape.insert(axis, 1);
        self.reshape(&shape)
    }

    /// Positions `start..stop` of one axis.
    pub fn slice(&self, axis: usize, start: usize, stop: usize) -> Result<Tensor> {
        self.check_axis(axis)?;
        self.view(&View::slice(self.shape(), axis, start, stop.saturating_sub(start), 1))
    }

    /// One position of one axis, which the result lacks.
    pub fn pick(&self, axis: usize, position: usize) -> Result<Tensor> {
        self.check_axis(axis)?;
        self.view(&View::pick(self.shape(), axis, position))
    }

    pub fn flip(&self, axis: usize) -> Result<Tensor> {
        self.check_axis(axis)?;
        let length = self.shape()[axis];
        self.view(&View::slice(self.shape(), axis, length.saturating_sub(1), length, -1))
    }

    pub(crate) fn check_axis(&self, axis: usize) -> Result<()> {
        shape::axis(axis as i64, self.rank()).map(drop)
    }

    /// Joins along an existing axis, in the common dtype.
    pub fn concat(parts: &[Tensor], axis: usize) -> Result<Tensor> {
        let Some(first) = parts.first() else { bail!("there are no arrays to join") };
        if first.rank() == 0 {
            bail!("cannot join scalars along an axis"; "use `stack`, or brackets: `[a, b]`");
        }
        first.check_axis(axis)?;
        let matches = |part: &Tensor| {
            part.rank() == first.rank() && (0..first.rank()).all(|k| k == axis || part.shape()[k] == first.shape()[k])
        };
        if let Some(odd) = parts.iter().find(|part| !matches(part)) {
            let (a, b) = (shape::format(first.shape()), shape::format(odd.shape()));
            bail!("cannot join shapes {a} and {b} along axis {axis}: every other axis must have the same length");
        }
        let mut joined = Shape::from_slice(first.shape());
        joined[axis] = parts.iter().fold(0, |length, part| part.shape()[axis].saturating_add(length));
        shape::checked_size(&joined)?;
        let dtype = common_dtype("concat", parts)?;
        let cast: Vec<Tensor> = parts.iter().map(|part| part.cast(dtype)).collect::<Result<_>>()?;
        match cast.as_slice() {
            [_] => Ok(first.clone()),
            _ => Ok(bind(&Prim::Concat(axis), &cast.iter().collect::<Vec<_>>())?.made_of(parts)),
        }
    }

    /// Joins along a new axis, in the common dtype. Scalars give a typed array, as they do in brackets.
    pub fn stack(items: &[Tensor], axis: usize) -> Result<Tensor> {
        if let Some(odd) = items.iter().find(|item| item.shape() != items[0].shape()) {
            let (a, b) = (shape::format(items[0].shape()), shape::format(odd.shape()));
            bail!("cannot stack ragged items: shape {a} and shape {b}"; "a tuple, `(a, b)`, holds items of any shapes");
        }
        let dtype = common_dtype("stack", items)?;
        let parts: Vec<Tensor> = items.iter().map(|item| item.cast(dtype)?.expand_dims(axis)).collect::<Result<_>>()?;
        let stacked = Tensor::concat(&parts, axis)?;
        Ok(if stacked.rank() == 1 { stacked } else { stacked.made_of(items) })
    }

    /// Picks along the first `indices.len()` axes. The indices are `i64`, in range, and broadcast together; the
    /// result has their shape, then the remaining axes.
    pub fn gather(&self, indices: &[Tensor]) -> Result<Tensor> {
        let operands: Vec<&Tensor> = [self].into_iter().chain(indices).collect();
        crate::dispatch::prim::gathered_shape(self.shape(), &operands[1..])?;
        if indices.is_empty() { Ok(self.clone()) } else { Ok(bind(&Prim::Gather, &operands)?.made_of([self])) }
    }
}
