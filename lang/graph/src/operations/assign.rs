//! Writing into tensors.

use sumac_array::{Result, Shape, View, bail, shape};
use sumac_engine::Combine;

use super::index::{Selection, check_mask};
use crate::dispatch::bind::write;
use crate::dispatch::prim::{broadcast_shape, gathered_shape};
use crate::{Index, Prim, Tensor};

impl Tensor {
    /// `self[indices] = value`, or with [`Combine::Add`], `+=`, which accumulates repeated indices.
    /// In place if nothing shares this tensor; on failure it keeps its value.
    pub fn set(&mut self, indices: &[Index], value: &Tensor, combine: Combine) -> Result<()> {
        if let [Index::Array(mask)] = indices
            && mask.dtype().is_bool()
            && mask.rank() + value.rank() <= self.rank()
            && matches!(combine, Combine::Set | Combine::Add)
        {
            return self.set_where(mask, value, combine);
        }
        let selection = Selection::new(self.shape(), indices, false)?;
        if selection.arrays.is_empty() {
            return self.update(&selection.view, value, combine);
        }
        let (positions, selected) = self.positions_of(&selection)?;
        let value = self.storable(value, &selected, combine)?;
        self.scatter(&positions, &value, combine)
    }

    /// One value for every place of a mask needs no positions, so it fuses and can be mapped and exported.
    fn set_where(&mut self, mask: &Tensor, value: &Tensor, combine: Combine) -> Result<()> {
        let (masked, item) = self.shape().split_at(mask.rank());
        check_mask(mask, masked)?;
        let value = self.storable(value, item, combine)?;
        let mask = mask.reshape(&masked.iter().copied().chain(item.iter().map(|_| 1)).collect::<Shape>())?;
        let result = match combine {
            Combine::Set => mask.select(value, &*self)?,
            _ => mask.select(self.add(mask.select(value, 0)?)?, &*self)?,
        };
        *self = result.computed()?.typed();
        Ok(())
    }

    /// Index arrays for this tensor's first axes that select the same elements, and the shape that they select.
    /// Whole axes at the end need none.
    fn positions_of(&self, selection: &Selection) -> Result<(Vec<Tensor>, Shape)> {
        let Selection { view, arrays, place, .. } = selection;
        let gathered = broadcast_shape(&arrays.iter().map(|array| &array.1).collect::<Vec<_>>())?;
        let whole = |back: &usize| {
            view.steps.iter().any(|step| {
                let last = step.axis + back + 1 == view.shape.len() && step.source + back + 1 == self.rank();
                last && step.axis >= *place && step.by == 1 && view.shape[step.axis] == self.shape()[step.source]
            })
        };
        let tail = (0..).take_while(whole).count();
        let selected: Shape = [&view.shape[..*place], &gathered, &view.shape[*place..]].concat().into();
        let outer = &selected[..selected.len() - tail];
        let along = |positions: &Tensor, end: usize| {
            positions.view(&View::spread(positions.shape(), outer, end - positions.rank()..end))
        };
        let positions = (0..self.rank() - tail).map(|source| {
            let start = view.starts[source] as i64;
            match (arrays.iter().find(|array| array.0 == source), view.steps.iter().find(|step| step.source == source))
            {
                (Some((_, positions)), _) => along(positions, place + gathered.len()),
                (None, Some(step)) => {
                    let end = step.axis + 1 + if step.axis < *place { 0 } else { gathered.len() };
                    along(&Tensor::iota(view.shape[step.axis])?.mul(step.by as i64)?.add(start)?, end)
                }
                (None, None) => Ok(Tensor::from(start)),
            }
        });
        Ok((positions.collect::<Result<_>>()?, selected.clone()))
    }

    /// `value` in this tensor's dtype and the given shape.
    fn storable(&self, value: &Tensor, shape: &[usize], combine: Combine) -> Result<Tensor> {
        if self.dtype().is_bool() && matches!(combine, Combine::Add | Combine::Mul) {
            bail!("cannot do arithmetic in place on an array of bool"; "convert the array with `i64(…)`");
        }
        let value = value.cast_for_storing(self.dtype())?;
        if value.shape() == shape {
            return Ok(value);
        }
        let units = value.shape().iter().take_while(|&&length| length == 1).count();
        let trimmed = value.reshape(&value.shape()[units.min(value.rank().saturating_sub(shape.len()))..])?;
        if shape::broadcast(trimmed.shape(), shape).ok().as_deref() != Some(shape) {
            bail!(
                "cannot store a value of shape {} in a place of shape {}",
                shape::format(value.shape()),
                shape::format(shape)
            );
        }
        // Computed before it is spread, so that the broadcast takes no memory.
        trimmed.computed()?.broadcast_to(shape)
    }

    /// Combines `value`, broadcast, into a view. `Add` accumulates where the view overlaps itself.
    pub fn update(&mut self, view: &View, value: &Tensor, combine: Combine) -> Result<()> {
        view.check(self.shape())?;
        let value = self.storable(value, &view.shape, combine)?;
        write(&Prim::Update(view.clone(), combine), self, &[&value])
    }

    /// The inverse of [`Tensor::gather`]: combines `value`, broadcast, into what the indices select.
    pub fn scatter(&mut self, indices: &[Tensor], value: &Tensor, combine: Combine) -> Result<()> {
        if indices.is_empty() {
            return self.update(&View::identity(self.shape()), value, combine);
        }
        let indices: Vec<&Tensor> = indices.iter().collect();
        let value = self.storable(value, &gathered_shape(self.shape(), &indices)?, combine)?;
        write(&Prim::Scatter(combine), self, &[&[&value], &indices[..]].concat())
    }
}
