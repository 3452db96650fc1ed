//! StableHLO's reductions: over axes, over windows, and `select_and_scatter`.

use super::indexing::scatter_with;
use super::layout::{Window, check_axes, other_axes, picked, spread, windows};
use super::machine::{Call, Item, Machine, items};
use crate::arithmetic::{Fold, convert, number, splat_of};
use crate::ir::Region;
use sumac_array::{DType, Result, View, bail, interrupt, shape};
use sumac_graph::Tensor;

/// Windows of up to this many elements are summed one element after another, as the specification's interpreter and
/// XLA do. The steps fuse into one loop.
const SEQUENTIAL_WINDOW: usize = 32;

/// The inputs and the initial values, in the dtypes of the region's arguments.
fn inputs_and_initials(c: &Call) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let (count, region) = (c.operands.len() / 2, c.region(0)?);
    let promote = |(position, x): (usize, &Tensor)| convert(x, c.machine.argument_dtype(region, position % count)?);
    let mut inputs: Vec<Tensor> = c.tensors(..)?.iter().enumerate().map(promote).collect::<Result<_>>()?;
    let initials = inputs.split_off(count);
    if initials.len() != count
        || initials.iter().any(|x| x.rank() != 0)
        || inputs.iter().any(|x| x.shape() != inputs[0].shape())
    {
        bail!("a reduction takes inputs of one shape, and a scalar to start each from");
    }
    Ok((inputs, initials))
}

fn each(arrays: &[Tensor], f: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    arrays.iter().map(f).collect()
}

fn reduce_axes<'a>(
    machine: &mut Machine<'a>,
    region: &'a Region,
    inputs: &[Tensor],
    initials: &[Tensor],
    axes: &[usize],
) -> Result<Vec<Tensor>> {
    check_axes(axes, inputs[0].rank())?;
    if let Some(folds) = machine.folds(region) {
        let reduce = |((x, initial), fold): ((&Tensor, &Tensor), Fold)| fold.onto(initial, &fold.reduce(x, axes)?);
        return inputs.iter().zip(initials).zip(folds).map(reduce).collect();
    }
    let mut reduced = axes.to_vec();
    reduced.sort_unstable();
    let kept_axes = other_axes(axes, inputs[0].rank());
    let kept = picked(inputs[0].shape(), &kept_axes);
    let mut length: usize = picked(inputs[0].shape(), axes).iter().product();
    let initials = each(initials, |initial| initial.broadcast_to(&kept))?;
    if length == 0 {
        return Ok(initials);
    }
    // Neighbours are combined in pairs, so the region runs log₂ n times and sees the elements in their order.
    let mut rows =
        each(inputs, |x| x.permute(&[&reduced[..], &kept_axes].concat())?.reshape(&[&[length], &kept[..]].concat()))?;
    while length > 1 {
        let every_other = |first: usize| each(&rows, |x| x.view(&View::slice(x.shape(), 0, first, length / 2, 2)));
        let mut paired = machine.map(region, &[every_other(0)?, every_other(1)?].concat(), rows.len())?;
        for (pairs, x) in paired.iter_mut().zip(&rows) {
            *pairs = if length % 2 == 1 {
                Tensor::concat(&[pairs.clone(), x.slice(0, length - 1, length)?], 0)?
            } else {
                pairs.computed()?
            };
        }
        (rows, length) = (paired, length.div_ceil(2));
    }
    machine.map(region, &[initials, each(&rows, |x| x.pick(0, 0))?].concat(), rows.len())
}

pub fn reduce(c: &mut Call) -> Result<Vec<Item>> {
    let (inputs, initials) = inputs_and_initials(c)?;
    let (region, axes) = (c.region(0)?, c.attributes().sizes("dimensions")?);
    reduce_axes(c.machine, region, &inputs, &initials, &axes).map(items)
}

/// The windows that an op's attributes describe, and the axes along which they hold more than one element.
fn declared_windows(c: &Call, rank: usize) -> Result<(Vec<Window>, Vec<usize>)> {
    let factors = |name| c.attributes().factors(name, rank);
    let (sizes, edges) = (factors("window_dimensions")?, c.attributes().ints_or("padding", 2 * rank, 0)?);
    let list = Window::list(
        &sizes,
        &factors("window_strides")?,
        &factors("window_dilations")?,
        &factors("base_dilations")?,
        &edges,
    );
    Ok((list, (0..rank).filter(|&axis| sizes[axis] > 1).collect()))
}

/// The element at `position` of every window.
fn element(all: &Tensor, rank: usize, position: &[usize]) -> Result<Tensor> {
    let mut view = View::permute(all.shape(), &(0..rank).collect::<Vec<_>>());
    view.starts[rank..].copy_from_slice(position);
    all.view(&view)
}

/// If the windows are the prefixes of one axis, or its suffixes: that axis, and whether they are the suffixes.
fn as_scan(lengths: &[usize], list: &[Window], within: &[usize]) -> Option<(usize, bool)> {
    let &[axis] = within else { return None };
    let plain = |(other, window): (usize, &Window)| {
        (window.stride, window.dilation, window.padding.interior) == (1, 1, 0)
            && (other == axis || window.padding == Default::default())
    };
    let (edges, reach) = ((list[axis].padding.low, list[axis].padding.high), lengths[axis] as i64 - 1);
    let covers = list[axis].size == lengths[axis] && (edges == (reach, 0) || edges == (0, reach));
    (covers && list.iter().enumerate().all(plain)).then_some((axis, edges.0 == 0))
}

/// A scan by any region, in log₂ n steps that each reach twice as far back.
fn scan<'a>(
    machine: &mut Machine<'a>,
    region: &'a Region,
    inputs: &[Tensor],
    axis: usize,
    reverse: bool,
) -> Result<Vec<Tensor>> {
    let (length, mut totals) = (inputs[0].shape()[axis], inputs.to_vec());
    for reach in std::iter::successors(Some(1), |reach| Some(reach * 2)).take_while(|&reach| reach < length) {
        let (earlier, later) =
            (each(&totals, |x| x.slice(axis, 0, length - reach))?, each(&totals, |x| x.slice(axis, reach, length))?);
        let combined = machine.map(region, &[earlier, later].concat(), totals.len())?;
        for (total, combined) in totals.iter_mut().zip(combined) {
            let parts = if reverse {
                [combined, total.slice(axis, length - reach, length)?]
            } else {
                [total.slice(axis, 0, reach)?, combined]
            };
            *total = Tensor::concat(&parts, axis)?;
        }
    }
    Ok(totals)
}

pub fn reduce_window(c: &mut Call) -> Result<Vec<Item>> {
    let (inputs, initials) = inputs_and_initials(c)?;
    let (region, lengths, rank) = (c.region(0)?, inputs[0].shape(), inputs[0].rank());
    let (list, within) = declared_windows(c, rank)?;
    let sizes: Vec<usize> = within.iter().map(|&axis| list[axis].size).collect();
    let folds = c.machine.folds(region);
    let exact = folds.as_ref().is_some_and(|folds| folds.iter().all(|fold| matches!(fold, Fold::Max | Fold::Min)));
    let sequential = shape::checked_size(&sizes)? <= SEQUENTIAL_WINDOW && !exact && !sumac_graph::is_exporting();
    if !sequential && let Some((axis, reverse)) = as_scan(lengths, &list, &within) {
        // Padding repeats the initial value, which a scan may leave out only if it changes nothing.
        match folds.as_deref() {
            Some(&[fold]) if splat_of(&initials[0]) == Some(fold.identity(inputs[0].dtype())) => {
                return Ok(items([fold.scan(&inputs[0], axis, reverse)?]));
            }
            None if initials
                .iter()
                .all(|initial| splat_of(initial).is_some_and(|value| value.to_f64().is_infinite())) =>
            {
                let totals = scan(c.machine, region, &inputs, axis, reverse)?;
                let initials = each(&initials, |initial| initial.broadcast_to(lengths))?;
                return c.machine.map(region, &[initials, totals].concat(), inputs.len()).map(items);
            }
            _ => {}
        }
    }
    let all: Vec<Tensor> =
        inputs.iter().zip(&initials).map(|(x, fill)| windows(x, fill, &list, &within)).collect::<Result<_>>()?;
    if !sequential || all[0].size() == 0 {
        return reduce_axes(c.machine, region, &all, &initials, &(rank..all[0].rank()).collect::<Vec<_>>()).map(items);
    }
    let mut totals = each(&initials, |initial| initial.broadcast_to(&all[0].shape()[..rank]))?;
    let mut position = vec![0; sizes.len()];
    loop {
        totals = c.machine.map(region, &[totals, each(&all, |x| element(x, rank, &position))?].concat(), all.len())?;
        if !shape::advance(&mut position, &sizes) {
            return Ok(items(totals));
        }
    }
}

pub fn select_and_scatter(c: &mut Call) -> Result<Tensor> {
    let ([x, source, initial], select, scatter) = (c.first()?, c.region(0)?, c.region(1)?);
    let (list, within) = declared_windows(c, x.rank())?;
    let values = windows(&x.stop_gradient(), &number(0, x.dtype()), &list, &within)?;
    // Padding has the position -1: it is never chosen over an element, and the scatter skips it.
    let positions = windows(&Tensor::iota(x.size())?.reshape(x.shape())?, &number(-1, DType::I64), &list, &within)?;
    let (counts, sizes) = values.shape().split_at(x.rank());
    if source.shape() != counts {
        bail!(
            "the source has the shape {}, but the windows have {}",
            shape::format(source.shape()),
            shape::format(counts)
        );
    }
    let blank = spread(&initial, &[x.size()], &[])?;
    if values.size() == 0 {
        return blank.reshape(x.shape());
    }
    let mut at = vec![0; sizes.len()];
    let (mut best, mut chosen) = (element(&values, x.rank(), &at)?, element(&positions, x.rank(), &at)?);
    while shape::advance(&mut at, sizes) {
        interrupt::check()?;
        let (value, position) = (element(&values, x.rank(), &at)?, element(&positions, x.rank(), &at)?);
        let holds = c.machine.map(select, &[best.clone(), value.clone()], 1)?.remove(0);
        let keeps = position.lt(0)?.or(chosen.ge(0)?.and(holds)?)?.computed()?;
        (best, chosen) = (keeps.select(best, value)?.computed()?, keeps.select(chosen, position)?.computed()?);
    }
    scatter_with(c.machine, scatter, vec![blank], &[chosen], &[source], false)?.remove(0).reshape(x.shape())
}
