//! Running reductions.

use sumac_array::{Array, DType, Result, bail, interrupt, shape, threads};
use sumac_simd::fold::{Folds, Scan};

use crate::eager::overflow;
use crate::func::kind;
use crate::strided::Shared;
use crate::tuning::{JOB, SMALL};
use crate::{Reducer, note};

/// The most neighbouring lanes that are scanned side by side.
const WIDTH: usize = JOB.isqrt() * 4;

fn folds_for(reducer: Reducer, dtype: DType) -> Option<&'static Folds> {
    let keeps_dtype = !matches!(reducer, Reducer::ArgMax | Reducer::ArgMin | Reducer::Deviations);
    Folds::find(reducer, kind(dtype)).filter(|_| keeps_dtype)
}

/// A [`scan`] along the rows of a small, row-major array, which needs no memory but its result.
pub struct SmallScan {
    folds: &'static Folds,
    count: usize,
    length: usize,
    size: usize,
    reverse: bool,
}

impl SmallScan {
    pub fn plan(reducer: Reducer, dtype: DType, shape: &[usize], axis: usize, reverse: bool) -> Option<SmallScan> {
        let (folds, count) = (folds_for(reducer, dtype)?, shape.iter().product());
        let plan = SmallScan { folds, count, length: *shape.last()?, size: dtype.size(), reverse };
        (axis + 1 == shape.len() && (1..=SMALL).contains(&count)).then_some(plan)
    }

    /// Gives false if a result does not fit its type.
    ///
    /// # Safety
    /// `elements` must be as they were described, and `result` must have room for as many.
    #[inline]
    pub unsafe fn run(&self, elements: *const u8, result: *mut u8) -> bool {
        let (first, pitch) = if self.reverse { (self.length - 1, -1) } else { (0, 1) };
        (first..self.count).step_by(self.length).all(|at| {
            let (mut room, at) = (0u128, at * self.size);
            let accumulators = (&raw mut room).cast();
            // SAFETY: the row is inside both arrays, and has an accumulator.
            unsafe {
                (self.folds.start)(accumulators, 1);
                let (output, elements) = (result.add(at), elements.add(at));
                (self.folds.scan)(&Scan { output, elements, accumulators, rows: self.length, columns: 1, pitch })
            }
        })
    }
}

/// The reduction of each prefix along `axis`, or of each suffix if `reverse`.
pub fn scan(array: &Array, reducer: Reducer, axis: usize, reverse: bool) -> Result<Array> {
    let (dtype, name) = (array.dtype(), reducer.name());
    let Some(folds) = folds_for(reducer, dtype) else {
        bail!("a running `{name}` is not defined for {dtype}");
    };
    let Some(&length) = array.shape().get(axis) else {
        bail!("axis {axis} is out of range for an array of rank {}", array.rank());
    };
    note(|| format!("scan {} {dtype}: {name} along axis {axis}", shape::format(array.shape())));
    let array = array.contiguous()?;
    if array.size() == 0 {
        return Ok(array);
    }
    // SAFETY: the strips below cover every element.
    let result = unsafe { Array::uninit(array.shape(), dtype)? };
    let (source, target, flag) = (Shared::new(array.as_ptr()), Shared::new(result.as_ptr()), interrupt::current());
    let inner: usize = array.shape()[axis + 1..].iter().product();
    let (per_item, width) = (inner.div_ceil(WIDTH), inner.min(WIDTH));
    let (strips, per_job) = (array.size() / (length * inner) * per_item, JOB.div_ceil(length * width));
    threads::for_each(strips.div_ceil(per_job), &|job| {
        let mut room = vec![0u128; width];
        let accumulators = room.as_mut_ptr().cast();
        for strip in job * per_job..strips.min((job + 1) * per_job) {
            let (item, left) = (strip / per_item, strip % per_item * WIDTH);
            let columns = width.min(inner - left);
            // SAFETY: there is room for an accumulator per column.
            unsafe { (folds.start)(accumulators, columns) };
            for done in (0..length).step_by(JOB / width) {
                flag.check()?;
                let row = if reverse { length - 1 - done } else { done };
                let first = ((item * length + row) * inner + left) as isize;
                let part = Scan {
                    output: target.at(first, dtype.size()),
                    elements: source.at(first, dtype.size()),
                    accumulators,
                    rows: (JOB / width).min(length - done),
                    columns,
                    pitch: if reverse { -(inner as isize) } else { inner as isize },
                };
                // SAFETY: the rows are inside this strip, which no other job has.
                if !unsafe { (folds.scan)(&part) } {
                    return Err(overflow(&format!("cum{name}"), dtype));
                }
            }
        }
        Ok(())
    })?;
    Ok(result)
}
