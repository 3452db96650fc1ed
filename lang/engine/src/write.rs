//! Writing into part of an array: through a view, at listed positions, or piece by piece.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;
use sumac_array::shape::{self, contiguous_strides};
use sumac_array::{Array, DType, Error, Result, Shape, View, bail, error, interrupt};
use sumac_simd::combine::{CombineRows, Rows};

use crate::eager::{self, overflow};
use crate::func::kind;
use crate::strided::{self, Axes, Axis, Shared, broadcast_strides};
use crate::tuning::JOB;
use crate::{Combine, Lazy, note, unchecked};

/// A write of values into a target. The axes' strides are (target, values).
#[derive(Clone, Copy)]
struct Write {
    routine: CombineRows,
    size: usize,
    target: Shared,
    values: Shared,
}

fn routine(combine: Combine, target: DType, values: DType) -> Result<CombineRows> {
    let found = combine.find(kind(target)).filter(|_| target == values);
    found.ok_or_else(|| error!("cannot update an array of {target} with {values} by {combine:?}"))
}

fn can_fail(combine: Combine, dtype: DType) -> bool {
    matches!(combine, Combine::Add | Combine::Mul) && dtype.is_signed()
}

fn overflowed(combine: Combine, dtype: DType) -> Error {
    overflow(if combine == Combine::Add { "+=" } else { "*=" }, dtype)
}

fn require_broadcast(from: &[usize], to: &[usize]) -> Result<()> {
    let fits = from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(|(&a, &b)| a == b || a == 1);
    if !fits {
        bail!("cannot store a value of shape {} in a part of shape {}", shape::format(from), shape::format(to));
    }
    Ok(())
}

impl Write {
    /// Writes one item of shape `axes` at each offset, taking the items of the values `pitch` apart. Gives false on
    /// overflow.
    ///
    /// # Safety
    /// Everything reached must be valid, and the target's part must be this call's alone.
    unsafe fn items(self, offsets: &[isize], pitch: isize, axes: &[Axis<2>]) -> bool {
        let (row, outer) = axes.split_last().unwrap_or((&Axis::UNIT, &[]));
        let mut fits = true;
        strided::walk(outer, |[to, from]| {
            let rows = Rows {
                target: self.target.at(to, self.size),
                offsets,
                target_stride: row.strides[0],
                values: self.values.at(from, self.size),
                value_pitch: pitch,
                value_stride: row.strides[1],
                columns: row.length,
            };
            // SAFETY: passed on from the caller.
            fits &= unsafe { (self.routine)(&rows) };
        });
        fits
    }

    /// Writes through any strides, on several threads if the outermost loop's items cannot meet. Gives false on
    /// overflow.
    ///
    /// # Safety
    /// Everything reached must be valid, and the target must be this call's alone.
    unsafe fn strided(self, axes: impl Iterator<Item = Axis<2>>) -> bool {
        let mut axes: Axes<2> = axes.filter(|axis| axis.length != 1).collect();
        // Between equal strides, as in a window, the longer loop goes inside.
        axes.sort_by_key(|axis| (Reverse(axis.strides[0].unsigned_abs().wrapping_sub(1)), axis.length));
        let axes = strided::merged(axes);
        let span = |axis: &Axis<2>| (axis.length - 1) * axis.strides[0].unsigned_abs();
        let total = strided::volume(&axes);
        if total < 2 * JOB || axes[0].strides[0].unsigned_abs() <= axes[1..].iter().map(span).sum() {
            // SAFETY: passed on from the caller.
            return total == 0 || unsafe { self.items(&[0], 0, &axes) };
        }
        let (outer, fits) = (axes[0], AtomicBool::new(true));
        let per_job = JOB.div_ceil(total / outer.length);
        (0..outer.length.div_ceil(per_job)).into_par_iter().for_each(|job| {
            let (mut part, first) = (axes.clone(), job * per_job);
            part[0].length = per_job.min(outer.length - first);
            let values = Shared::new(self.values.at(first as isize * outer.strides[1], self.size));
            // SAFETY: the outer stride exceeds an item's span, so each job has its own part of the target.
            let part_fits = unsafe { Write { values, ..self }.items(&[first as isize * outer.strides[0]], 0, &part) };
            fits.fetch_and(part_fits, Relaxed);
        });
        fits.into_inner()
    }
}

/// Combines `value`, broadcast to the view's shape, into that view of `target`. It works in place if the target is
/// unshared, accumulates where the view overlaps itself, and leaves the target as it was if it fails.
pub fn update(target: &mut Array, view: &View, value: &Lazy, combine: Combine) -> Result<()> {
    let dtype = target.dtype();
    let routine = routine(combine, dtype, value.dtype())?;
    require_broadcast(value.shape(), &view.shape)?;
    view.check(target.shape())?;
    // Computing these first also drops their own references to the target.
    let value = value.array()?;
    unchecked::flush()?;
    if shape::checked_size(&view.shape)? == 0 {
        return Ok(());
    }
    note(|| format!("update {} of {} {dtype}", shape::format(&view.shape), shape::format(target.shape())));
    let saved = if can_fail(combine, dtype) { Some(target.view(view)?.copy()?) } else { None };
    let start = Shared::new(target.make_mut()?);
    let (strides, offset) = view.layout(target.strides());
    let (size, values) = (dtype.size(), Shared::new(value.as_ptr()));
    let write = Write { routine, size, target: Shared::new(start.at(offset, size)), values };
    // SAFETY: the view fits the target, which is unshared, so the value lies elsewhere; and the value broadcasts.
    let fits = unsafe { write.strided(strided::zip(&view.shape, [&strides, &broadcast_strides(value, &view.shape)])) };
    match saved {
        Some(saved) if !fits => update(target, view, &saved.into(), Combine::Set).and(Err(overflowed(combine, dtype))),
        _ => Ok(()),
    }
}

/// The inverse of [`Lazy::gather`], with the guarantees of [`update`]. Repeated positions are combined in order.
pub fn scatter(target: &mut Array, indices: &[Array], value: &Array, combine: Combine) -> Result<()> {
    let dtype = target.dtype();
    let routine = routine(combine, dtype, value.dtype())?;
    if indices.len() > target.rank() {
        bail!("an array of rank {} cannot take {} indices", target.rank(), indices.len());
    }
    let positions = indices.iter().try_fold(Shape::new(), |common, index| shape::broadcast(&common, index.shape()))?;
    let item = Shape::from_slice(&target.shape()[indices.len()..]);
    let whole: Shape = positions.iter().chain(&item).copied().collect();
    require_broadcast(value.shape(), &whole)?;
    let strides = contiguous_strides(target.shape());
    let offsets = eager::locate(indices, &positions, target.shape(), &strides)?;
    if shape::checked_size(&whole)? == 0 {
        return Ok(());
    }
    note(|| format!("scatter {} into {} {dtype}", shape::format(&whole), shape::format(target.shape())));
    let saved = if can_fail(combine, dtype) { Some(eager::gather(target, indices, &positions, &whole)?) } else { None };
    let value_strides = broadcast_strides(value, &whole);
    let (by_position, within_item) = value_strides.split_at(positions.len());
    let axes = strided::merged(strided::zip(&item, [&strides[indices.len()..], within_item]));
    let mut runs = strided::merged(strided::zip(&positions, [by_position]));
    let run = runs.pop().unwrap_or(Axis::UNIT);
    let (start, size) = (Shared::new(target.make_mut()?), dtype.size());
    let (mut batches, mut fits) = (offsets.chunks(run.length), true);
    strided::walk(&runs, |[from]| {
        let write =
            Write { routine, size, target: start, values: Shared::new(Shared::new(value.as_ptr()).at(from, size)) };
        // SAFETY: each offset is that of an item of the target, which is now row-major and unshared.
        fits &= unsafe { write.items(batches.next().unwrap_or(&[]), run.strides[0], &axes) };
    });
    match saved {
        Some(saved) if !fits => scatter(target, indices, &saved, Combine::Set).and(Err(overflowed(combine, dtype))),
        _ => Ok(()),
    }
}

/// Joins arrays of one dtype whose shapes differ only along `axis`.
pub fn concat(parts: &[Array], axis: usize) -> Result<Array> {
    let Some(first) = parts.first().filter(|first| axis < first.rank()) else {
        bail!("joining needs at least one array that has an axis {axis}");
    };
    let (dtype, mut whole) = (first.dtype(), Shape::from_slice(first.shape()));
    whole[axis] = 0;
    for part in parts {
        let agrees = part.rank() == whole.len() && (0..whole.len()).all(|k| k == axis || part.shape()[k] == whole[k]);
        if !agrees || part.dtype() != dtype {
            let (a, b) = (shape::format(first.shape()), shape::format(part.shape()));
            bail!("cannot join {dtype} of shape {a} and {} of shape {b} along axis {axis}", part.dtype());
        }
        whole[axis] = whole[axis].saturating_add(part.shape()[axis]);
    }
    note(|| format!("concat {} {dtype}", shape::format(&whole)));
    // A loop that adds a little at a time, as `append` does under a transform, gets room to grow from its second pass on.
    let added = if let ([first, more], 0) = (parts, axis) {
        Some(more).filter(|more| 8 * more.size() <= first.size())
    } else {
        None
    };
    if let Some(more) = added.filter(|_| first.is_growing()) {
        let mut result = first.clone();
        return result.extend(more).map(|()| result);
    }
    let (routine, size) = (routine(Combine::Set, dtype, dtype)?, dtype.size());
    // SAFETY: the parts fill the new array, each its own stretch of the axis.
    unsafe {
        let mut result = Array::uninit(&whole, dtype)?;
        let mut target = Shared::new(result.as_ptr());
        for part in parts.iter().filter(|part| part.size() > 0) {
            let axes = strided::zip(part.shape(), [result.strides(), part.strides()]);
            if part.size() < 2 * JOB {
                strided::copy(size, target.at(0, 0), part.as_ptr(), axes);
            } else {
                interrupt::check()?;
                Write { routine, size, target, values: Shared::new(part.as_ptr()) }.strided(axes);
            }
            target = Shared::new(target.at(part.shape()[axis] as isize * result.strides()[axis], size));
        }
        if added.is_some() {
            result.expect_growth();
        }
        Ok(result)
    }
}
