//! StableHLO's `gather` and `scatter`, as the graph's own.

use super::control::repeat_on;
use super::layout::{check_axes, clamped, inverse, other_axes, picked, ramp, spread};
use super::machine::{Call, Item, Machine, items, lengths};
use crate::arithmetic::{Fold, convert};
use crate::ir::{Attributes, Region};
use sumac_array::{DType, Result, bail, shape};
use sumac_graph::{Combine, Reducer, Tensor};

/// The dimension numbers that both ops have, under their different names.
struct Addressing {
    /// The axes of the result, or of the updates, that step inside a slice.
    window_axes: Vec<usize>,
    /// The operand's axes that those are.
    sliced: Vec<usize>,
    /// For each axis of the operand, where a slice starts: an array over the batch, if it is not always 0.
    starts: Vec<Option<Tensor>>,
    /// The shape of the indices without the index vector.
    batch: Vec<usize>,
}

impl Addressing {
    fn new(numbers: &Attributes, names: [&str; 5], operand: &[usize], indices: &Tensor) -> Result<Addressing> {
        let [window_axes, collapsed, batching, paired, mapped] = names.map(|name| numbers.sizes(name));
        let (window_axes, collapsed, batching, paired, mapped) =
            (window_axes?, collapsed?, batching?, paired?, mapped?);
        let vector_axis = if numbers.has("index_vector_dim") { numbers.size("index_vector_dim")? } else { 0 };
        let vectors = if vector_axis == indices.rank() { indices.expand_dims(vector_axis)? } else { indices.clone() };
        check_axes(&[&paired[..], &[vector_axis]].concat(), vectors.rank())?;
        check_axes(&[&collapsed[..], &batching].concat(), operand.len())?;
        check_axes(&[&mapped[..], &batching].concat(), operand.len())?;
        let batch = picked(vectors.shape(), &other_axes(&[vector_axis], vectors.rank()));
        let sliced = other_axes(&[&collapsed[..], &batching].concat(), operand.len());
        check_axes(&window_axes, batch.len() + sliced.len())?;
        let consistent = mapped.len() == vectors.shape()[vector_axis]
            && window_axes.len() == sliced.len()
            && window_axes.is_sorted()
            && picked(operand, &batching) == picked(vectors.shape(), &paired);
        if !consistent || !indices.dtype().is_integer() {
            bail!(
                "the dimension numbers do not fit an operand of shape {} and indices that are {}",
                shape::format(operand),
                indices.ty()
            );
        }
        let mut starts = vec![None; operand.len()];
        for (component, &axis) in mapped.iter().enumerate() {
            starts[axis] = Some(vectors.pick(vector_axis, component)?);
        }
        for (&axis, &partner) in batching.iter().zip(&paired) {
            starts[axis] = Some(ramp(operand[axis], partner - usize::from(partner > vector_axis), batch.len())?);
        }
        Ok(Addressing { window_axes, sliced, starts, batch })
    }

    /// Index arrays for the operand's leading axes, over the batch and those axes' part of the slice; the axes after
    /// them are taken whole. `bound` makes an `i64` of a start, given its axis.
    fn indices(
        &self,
        operand: &[usize],
        sizes: &[usize],
        bound: &dyn Fn(&Tensor, usize) -> Result<Tensor>,
    ) -> Result<Vec<Tensor>> {
        let whole =
            |axis: usize| self.starts[axis].is_none() && sizes[axis] == operand[axis] && self.sliced.contains(&axis);
        let leading = (0..operand.len()).rfind(|&axis| !whole(axis)).map_or(0, |last| last + 1);
        let stepped = self.sliced.iter().filter(|&&axis| axis < leading).count();
        let outer = [&self.batch[..], &picked(sizes, &self.sliced[..stepped])].concat();
        let index = |axis: usize| {
            let start = match &self.starts[axis] {
                Some(start) => bound(start, axis)?.reshape(&[start.shape(), &vec![1; stepped]].concat())?,
                None => Tensor::from(0).typed(),
            };
            let index = match self.sliced.iter().position(|&sliced| sliced == axis) {
                Some(place) => start.add(ramp(sizes[axis], self.batch.len() + place, outer.len())?)?,
                None => start,
            };
            if axis == 0 { index.broadcast_to(&outer) } else { Ok(index) }
        };
        (0..leading).map(index).collect()
    }

    /// The axes of the result or the updates in our order: the batch, then the slice.
    fn order(&self) -> Vec<usize> {
        [other_axes(&self.window_axes, self.batch.len() + self.sliced.len()), self.window_axes.clone()].concat()
    }
}

pub fn gather(c: &mut Call) -> Result<Tensor> {
    let [x, indices] = c.first()?;
    let sizes = if c.operands.len() > 2 { lengths(&c.tensor(2)?)? } else { c.attributes().sizes("slice_sizes")? };
    let names = [
        "offset_dims",
        "collapsed_slice_dims",
        "operand_batching_dims",
        "start_indices_batching_dims",
        "start_index_map",
    ];
    let addressing = Addressing::new(c.attributes().record("dimension_numbers")?, names, x.shape(), &indices)?;
    if sizes.len() != x.rank() || sizes.iter().zip(x.shape()).any(|(size, length)| size > length) {
        bail!("slices of shape {} do not fit in shape {}", shape::format(&sizes), shape::format(x.shape()));
    }
    let gathered = [&addressing.batch[..], &picked(&sizes, &addressing.sliced)].concat();
    let slices = if x.size() == 0 || gathered.contains(&0) {
        Tensor::zeros(&gathered, x.dtype())?
    } else {
        let bound = |start: &Tensor, axis: usize| clamped(start, x.shape()[axis] - sizes[axis].max(1));
        x.gather(&addressing.indices(x.shape(), &sizes, &bound)?)?.broadcast_to(&gathered)?
    };
    slices.permute(&inverse(&addressing.order()))
}

pub fn scatter(c: &mut Call) -> Result<Vec<Item>> {
    let count = c.operands.len() / 2;
    let (indices, updates) = (c.tensor(count)?, c.tensors(count + 1..)?);
    let targets: Vec<Tensor> = (0..count).map(|position| c.take(position)).collect::<Result<_>>()?;
    let operand = targets[0].shape().to_vec();
    let names = [
        "update_window_dims",
        "inserted_window_dims",
        "input_batching_dims",
        "scatter_indices_batching_dims",
        "scatter_dims_to_operand_dims",
    ];
    let addressing = Addressing::new(c.attributes().record("scatter_dimension_numbers")?, names, &operand, &indices)?;
    let updates: Vec<Tensor> =
        updates.iter().map(|update| update.permute(&addressing.order())).collect::<Result<_>>()?;
    let fits = updates.len() == count
        && targets.iter().all(|target| target.shape() == operand)
        && updates
            .iter()
            .all(|update| update.shape() == updates[0].shape() && update.shape().starts_with(&addressing.batch));
    if !fits {
        bail!("the updates do not fit the indices, whose batch has the shape {}", shape::format(&addressing.batch));
    }
    let mut sizes = vec![1; operand.len()];
    addressing
        .sliced
        .iter()
        .zip(&updates[0].shape()[addressing.batch.len()..])
        .for_each(|(&axis, &size)| sizes[axis] = size);
    // Far-off starts come just near enough that adding to them cannot overflow.
    let bound = |start: &Tensor, _| match start.dtype() {
        DType::U64 => clamped(start, 1 << 60),
        DType::I64 => start.minimum(1i64 << 60),
        _ => convert(start, DType::I64),
    };
    let mut indices = addressing.indices(&operand, &sizes, &bound)?;
    let (region, unique) = (c.region(0)?, c.attributes().flag("unique_indices")?);
    if !indices.is_empty() {
        return scatter_with(c.machine, region, targets, &indices, &updates, unique).map(items);
    }
    // Every update covers the whole operand, which gets a unit axis to index.
    indices.push(Tensor::zeros(&addressing.batch, DType::I64)?);
    let targets = targets.iter().map(|target| target.expand_dims(0)).collect::<Result<_>>()?;
    let results = scatter_with(c.machine, region, targets, &indices, &updates, unique)?;
    results.iter().map(|result| result.pick(0, 0).map(Item::Tensor)).collect()
}

/// Combines `updates` into the targets by a region, and skips those whose indices are out of range.
/// The first index array has the shape of the updates' leading axes.
pub fn scatter_with<'a>(
    machine: &mut Machine<'a>,
    region: &'a Region,
    targets: Vec<Tensor>,
    indices: &[Tensor],
    updates: &[Tensor],
    unique: bool,
) -> Result<Vec<Tensor>> {
    let promote = |(position, x): (usize, Tensor)| convert(&x, machine.argument_dtype(region, position)?);
    let targets: Vec<Tensor> = targets.into_iter().enumerate().map(promote).collect::<Result<_>>()?;
    let updates: Vec<Tensor> = updates.iter().cloned().enumerate().map(promote).collect::<Result<_>>()?;
    let operand = targets[0].shape().to_vec();
    if operand.contains(&0) || updates[0].size() == 0 {
        return Ok(targets);
    }
    let within =
        |all: Tensor, (index, &length): (&Tensor, &usize)| all.and(index.ge(0)?.and(index.lt(length as i64)?)?);
    let inside = indices.iter().zip(&operand).try_fold(Tensor::from(true), within)?;
    if !inside.is_traced() && inside.reduce_all(Reducer::All)?.item()?.is_true() {
        return combine(machine, region, targets, indices, &updates, unique);
    }
    // What falls outside goes to a spare row, which is then cut off.
    let mut routed: Vec<Tensor> =
        indices.iter().zip(&operand).map(|(index, &length)| clamped(index, length - 1)).collect::<Result<_>>()?;
    routed[0] = inside.select(&routed[0], operand[0] as i64)?;
    let extend = |target: &Tensor| Tensor::concat(&[target.clone(), target.slice(0, 0, 1)?], 0);
    let extended = targets.iter().map(extend).collect::<Result<_>>()?;
    combine(machine, region, extended, &routed, &updates, unique)?
        .iter()
        .map(|result| result.slice(0, 0, operand[0]))
        .collect()
}

fn overwrite(targets: Vec<Tensor>, indices: &[Tensor], values: &[Tensor]) -> Result<Vec<Tensor>> {
    let write = |(mut target, value): (Tensor, &Tensor)| target.scatter(indices, value, Combine::Set).map(|()| target);
    targets.into_iter().zip(values).map(write).collect()
}

fn combine<'a>(
    machine: &mut Machine<'a>,
    region: &'a Region,
    targets: Vec<Tensor>,
    indices: &[Tensor],
    updates: &[Tensor],
    unique: bool,
) -> Result<Vec<Tensor>> {
    if region.arguments.get(targets.len()..) == Some(&region.yields) {
        return overwrite(targets, indices, updates);
    }
    if let Some(folds) = machine.folds(region) {
        let scatter = |((target, update), fold): ((Tensor, &Tensor), Fold)| fold.scatter(target, indices, update);
        return targets.into_iter().zip(updates).zip(folds).map(scatter).collect();
    }
    let apply = |machine: &mut Machine<'a>, targets: Vec<Tensor>, indices: &[Tensor], updates: &[Tensor]| {
        let old = targets.iter().map(|target| target.gather(indices)).chain(updates.iter().cloned().map(Ok));
        let new = machine.map(region, &old.collect::<Result<Vec<_>>>()?, targets.len())?;
        overwrite(targets, indices, &new)
    };
    if unique {
        return apply(machine, targets, indices, updates);
    }
    let (outer, count) = (indices[0].shape(), indices[0].size());
    let indices: Vec<Tensor> =
        indices.iter().map(|index| index.broadcast_to(outer)?.ravel()?.computed()).collect::<Result<_>>()?;
    let rows = |update: &Tensor| update.reshape(&[&[count], &update.shape()[outer.len()..]].concat())?.computed();
    let updates: Vec<Tensor> = updates.iter().map(rows).collect::<Result<_>>()?;
    repeat_on(machine, count, targets, &mut |machine, row, targets| {
        let at = |arrays: &[Tensor]| {
            arrays.iter().map(|array| array.gather(std::slice::from_ref(row))).collect::<Result<Vec<_>>>()
        };
        apply(machine, targets, &at(&indices)?, &at(&updates)?)
    })
}

/// `x` with `axis` replaced by the positions in `order`, which has the same rank.
pub fn take_along(x: &Tensor, order: &Tensor, axis: usize) -> Result<Tensor> {
    let index = |other: usize| if other == axis { Ok(order.clone()) } else { ramp(x.shape()[other], other, x.rank()) };
    x.gather(&(0..x.rank()).map(index).collect::<Result<Vec<_>>>()?)
}

pub fn torch_index_select(c: &mut Call) -> Result<Tensor> {
    let [x, index] = c.first()?;
    let axis = shape::axis(c.attributes().int("dim")?, x.rank())?;
    let batch = c.attributes().int("batch_dims")?;
    let batch = super::machine::to_length(if batch < 0 { batch + index.rank() as i64 } else { batch })?;
    if batch > axis.min(index.rank()) || x.shape()[axis] == 0 {
        bail!("cannot select along axis {axis} of shape {} with {batch} batch axes", shape::format(x.shape()));
    }
    let outer = [&x.shape()[..axis], &index.shape()[batch..]].concat();
    let mut indices: Vec<Tensor> = (0..axis).map(|k| ramp(outer[k], k, outer.len())).collect::<Result<_>>()?;
    indices.push(spread(
        &clamped(&index, x.shape()[axis] - 1)?,
        &outer,
        &(0..batch).chain(axis..outer.len()).collect::<Vec<_>>(),
    )?);
    x.gather(&indices)
}
