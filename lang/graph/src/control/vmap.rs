//! Running a body for every value of some batch axes: `vmap` and index notation are one mechanism.

use std::cell::Cell;
use std::ops::Range;

use sumac_array::{Array, DType, ErrorKind, Result, Scoped, Shape, bail, interrupt, memory, shape};

use crate::dispatch::batch;
use crate::dispatch::level::{Level, Transform, batch_levels, check_depth, is_compiling};
use crate::{Axis, Kind, Tensor, TensorFn, Typing};

/// Runs one body for given axes, and returns its results for one item.
pub(crate) type Body<'a> = &'a mut dyn FnMut(&[Axis]) -> Result<Vec<Tensor>>;

thread_local! {
    static SINGLY: Cell<bool> = const { Cell::new(false) };
}

/// Whether code that is being compiled has had to take the items of an index or `vmap` one at a time.
pub fn is_compiling_singly() -> bool {
    SINGLY.get()
}

pub(crate) fn lengths(ranges: &[Range<i64>]) -> Result<Shape> {
    check_depth()?;
    let lengths: Shape = ranges.iter().map(|range| range.end.saturating_sub(range.start).max(0) as usize).collect();
    shape::checked_size(&lengths)?;
    Ok(lengths)
}

/// Opens a level for each axis that has no fixed position.
pub(crate) fn open(ranges: &[Range<i64>], lengths: &[usize], positions: &[Option<usize>]) -> (Vec<Axis>, Vec<Level>) {
    let mut levels = Vec::new();
    let axis = |((range, &length), position): ((&Range<i64>, &usize), &Option<usize>)| match position {
        Some(position) => Axis { level: 0, start: range.start + *position as i64, length: 1 },
        None => {
            let level = Level::open(|_| Transform::Batch { length });
            let axis = Axis { level: level.0, start: range.start, length };
            levels.push(level);
            axis
        }
    };
    (ranges.iter().zip(lengths).zip(positions).map(axis).collect(), levels)
}

/// Which of `axes` must become a loop, if that is what the error asks.
pub(crate) fn needs_loop(error: &sumac_array::Error, axes: &[Axis]) -> Option<usize> {
    axes.iter().position(|axis| error.kind() == ErrorKind::NeedsLoop(axis.level))
}

/// Runs `body` over every combination of the ranges, and returns its results with one leading axis per range.
/// It runs once, vectorised, except along the axes that turn out to need a loop.
pub fn tabulate(ranges: &[Range<i64>], body: Body) -> Result<Vec<Tensor>> {
    tabulate_from(ranges, vec![false; ranges.len()], body)
}

pub(crate) fn tabulate_from(ranges: &[Range<i64>], mut looping: Vec<bool>, body: Body) -> Result<Vec<Tensor>> {
    let lengths = lengths(ranges)?;
    'attempt: loop {
        let looped: Shape = (0..ranges.len()).filter(|&k| looping[k]).collect();
        let counts: Shape = looped.iter().map(|&k| lengths[k]).collect();
        if counts.contains(&0) {
            return Ok(vec![Tensor::zeros(&lengths, DType::F64)?]);
        }
        // Each pass of the loops leaves a tensor, of about this many bytes at least.
        memory::check(counts.iter().product::<usize>().saturating_mul(256))?;
        let _singly = (!looped.is_empty() && is_compiling()).then(|| Scoped::set(&SINGLY, true));
        let mut at: Shape = looped.iter().map(|_| 0).collect();
        let mut columns: Vec<Vec<(Tensor, Kind)>> = Vec::new();
        loop {
            let mut positions = vec![None; ranges.len()];
            looped.iter().zip(&at).for_each(|(&k, &position)| positions[k] = Some(position));
            let (axes, levels) = open(ranges, &lengths, &positions);
            let results = match body(&axes) {
                Ok(results) => results,
                Err(error) => {
                    looping[needs_loop(&error, &axes).ok_or(error)?] = true;
                    continue 'attempt;
                }
            };
            drop(levels);
            if !columns.is_empty() && columns.len() != results.len() {
                bail!("the results for different items do not have the same structure");
            }
            columns.resize_with(results.len(), Vec::new);
            for (column, result) in columns.iter_mut().zip(results) {
                let kind = result.kind();
                let mut open_axes = axes.iter().rev().filter(|axis| axis.level != 0);
                let whole =
                    open_axes.try_fold(result, |item, axis| batch::unwrap_whole(&item, axis.level, axis.length))?;
                column.push((if looped.is_empty() { whole } else { whole.computed()? }, kind));
            }
            interrupt::check()?;
            if !shape::advance(&mut at, &counts) {
                return columns.iter().map(|column| assemble(column, &looping, &counts)).collect();
            }
        }
    }
}

/// Stacks the results of the loops' passes, and puts looped and vectorised axes back in their order.
/// With each comes the kind of one item, so that a literal gives way to the other items however the body ran.
fn assemble(passes: &[(Tensor, Kind)], looping: &[bool], counts: &[usize]) -> Result<Tensor> {
    let kinds = passes.iter().map(|pass| pass.1);
    let dtype = if counts.is_empty() { passes[0].1.dtype } else { Typing::Same.resolve("stack", kinds.clone())? };
    let weak = dtype.is_inexact() && Kind::of_result(dtype, false, kinds).weak;
    let passes: Vec<Tensor> = passes.iter().map(|pass| pass.0.cast(dtype)).collect::<Result<_>>()?;
    if counts.is_empty() {
        shape::check_rank(passes[0].rank())?;
        let is_constant = |array: &&Array| array.size() > 1 && array.strides().iter().all(|&stride| stride == 0);
        if let Some(array) = passes[0].ready().filter(is_constant) {
            sumac_engine::note(|| format!("fill {} {}", shape::format(array.shape()), array.dtype()));
        }
        return Ok(passes[0].clone().with_weak(weak));
    }
    let stacked = Tensor::stack(&passes, 0)?.reshape(&[counts, passes[0].shape()].concat())?;
    let (mut looped, mut vectorised) = (0..counts.len(), counts.len()..looping.len());
    let leading = looping.iter().filter_map(|&is_loop| if is_loop { looped.next() } else { vectorised.next() });
    Ok(stacked.permute(&leading.chain(looping.len()..stacked.rank()).collect::<Shape>())?.with_weak(weak))
}

/// What an index expression makes of `items`: floats are as weak as those are, and integers are typed.
pub(crate) fn like_items(whole: Tensor, items: &[Tensor]) -> Tensor {
    if whole.dtype().is_inexact() { whole.made_of(items) } else { whole.typed() }
}

/// Maps `f` over the first axis of the inputs marked in `mapped`; the others are passed whole.
pub fn vmap(inputs: &[Tensor], mapped: &[bool], f: TensorFn) -> Result<Vec<Tensor>> {
    let mut lengths = inputs.iter().zip(mapped).filter(|(_, mapped)| **mapped).map(|(input, _)| input.shape().first());
    let Some(Some(&length)) = lengths.next() else { bail!("`vmap` needs an argument with an axis to map over") };
    match lengths.find(|other| *other != Some(&length)) {
        Some(Some(other)) => bail!("`vmap` maps over axes of different lengths, {length} and {other}"),
        Some(None) => bail!("`vmap` cannot map over a scalar"; "give `none` for it in `in_axes`"),
        None => {}
    }
    let stacks = tabulate(std::slice::from_ref(&(0..length as i64)), &mut |axes| {
        let item = |(input, &mapped): (&Tensor, &bool)| match (mapped, axes[0].fixed()) {
            (false, _) => Ok(input.clone()),
            (true, Some(position)) => input.pick(0, position as usize),
            (true, None) => Ok(axes[0].item_of(input)?.made_of([input])),
        };
        f(&inputs.iter().zip(mapped).map(item).collect::<Result<Vec<_>>>()?)
    })?;
    Ok(stacks.into_iter().map(|stack| stacked_kind(stack, inputs)).collect())
}

/// A result of mapping over `inputs`. An item of an array of integers gives way to floats, but the array does not, nor
/// what is made of it.
pub fn stacked_kind(stack: Tensor, inputs: &[Tensor]) -> Tensor {
    if stack.dtype().is_inexact() && stack.clone().made_of(inputs).is_weak() { stack } else { stack.typed() }
}

/// A tensor of `shape` that differs for every item of the running batch levels, as a random draw must.
/// `make` gets the shape with one more leading axis per level.
pub fn per_element(shape: &[usize], make: impl FnOnce(&[usize]) -> Result<Array>) -> Result<Tensor> {
    let levels = batch_levels();
    let whole: Shape = levels.iter().map(|level| level.1).chain(shape.iter().copied()).collect();
    shape::checked_size(&whole)?;
    Ok(levels.iter().fold(make(&whole)?.into(), |stack, level| batch::wrap(level.0, stack)))
}

/// The inverse of [`per_element`], as a constant: what `tensor` is for every item of the running batch levels, with one
/// leading axis per level.
pub fn every_item(tensor: &Tensor) -> Result<Tensor> {
    let unwrap = |item: Tensor, &(level, length): &(u32, usize)| batch::unwrap_whole(&item, level, length);
    batch_levels().iter().rev().try_fold(tensor.stop_gradient(), unwrap)
}
