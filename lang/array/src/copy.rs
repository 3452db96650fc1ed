//! Filling new memory: with zeros, or with a strided array in row-major order.

use smallvec::{SmallVec, smallvec};

use crate::shape::advance;
use crate::{Array, Element, Result, Shape, interrupt, threads, with_dtype};

const PARALLEL: usize = 1 << 17;
/// Filling this many bytes takes long enough to heed an interrupt.
const LONG: usize = 64 << 20;
/// The side of the squares in which a transposed source is read, so that its cache lines are used whole.
const BLOCK: usize = 32;

type Axes = SmallVec<[(usize, isize); 4]>;

/// Runs the jobs of filling so many bytes.
fn in_parts(jobs: usize, bytes: usize, job: &(dyn Fn(usize) + Sync)) -> Result<()> {
    let run = || {
        threads::for_each(jobs, &|k| {
            job(k);
            Ok(())
        })
    };
    if bytes >= LONG { run() } else { interrupt::shielded(run) }
}

/// # Safety
/// `target` must have room for this many bytes, which nothing else uses.
#[inline]
pub(crate) unsafe fn clear(target: *mut u8, bytes: usize) -> Result<()> {
    const PART: usize = 8 * PARALLEL;
    let address = target as usize;
    // SAFETY: passed on from the caller, for parts that lie within `bytes` and do not overlap.
    let fill = |start: usize, length: usize| unsafe { (address as *mut u8).add(start).write_bytes(0, length) };
    if bytes < 2 * PART {
        fill(0, bytes);
        return Ok(());
    }
    in_parts(bytes.div_ceil(PART), bytes, &|k| fill(k * PART, PART.min(bytes - k * PART)))
}

/// (length, stride) per axis, without unit axes, and with neighbours merged where they form one run.
fn runs(array: &Array) -> Axes {
    let mut axes = Axes::new();
    for (&length, &stride) in array.shape().iter().zip(array.strides()).filter(|(length, _)| **length != 1) {
        match axes.last_mut() {
            Some(last) if last.1 == stride * length as isize => *last = (last.0 * length, stride),
            _ => axes.push((length, stride)),
        }
    }
    while axes.len() < 2 {
        axes.insert(0, (1, 0));
    }
    axes
}

/// # Safety
/// `target` must have room for all of `source`'s elements, and must not overlap it.
pub(crate) unsafe fn pack(source: &Array, target: *mut u8) -> Result<()> {
    if source.size() == 0 {
        return Ok(());
    }
    // SAFETY: passed on from the caller.
    with_dtype!(source.dtype(), T => unsafe { pack_as::<T>(source, target.cast()) })
}

/// # Safety
/// As for [`pack`]. The source must not be empty, and `T` must be its element type.
unsafe fn pack_as<T: Element>(source: &Array, target: *mut T) -> Result<()> {
    let mut axes = runs(source);
    let (from, to) = (source.as_ptr() as usize, target as usize);
    if source.size() < PARALLEL {
        // SAFETY: the axes describe the source, and the caller vouches for the target.
        unsafe { pack_axes(from as *const T, &axes, target) };
        return Ok(());
    }
    axes.retain(|axis| axis.0 != 1);
    let (length, stride) = axes[0];
    let item = source.size() / length;
    let chunk = (PARALLEL / 4).div_ceil(item).next_multiple_of(if stride == 1 { BLOCK } else { 1 });
    in_parts(length.div_ceil(chunk), source.size() * size_of::<T>(), &|k| {
        let mut part = axes.clone();
        part[0].0 = chunk.min(length - k * chunk);
        if part.len() == 1 {
            part.insert(0, (1, 0));
        }
        // SAFETY: each job reads its own items of the first axis, and writes its own part of the target.
        unsafe {
            pack_axes(
                (from as *const T).offset((k * chunk) as isize * stride),
                &part,
                (to as *mut T).add(k * chunk * item),
            )
        };
    })
}

/// # Safety
/// All that the `axes`, as (length, stride), reach from `source` must be valid. `target` must have room for that many
/// elements, and must not overlap them.
unsafe fn pack_axes<T: Element>(source: *const T, axes: &[(usize, isize)], mut target: *mut T) {
    let (outer, &[(rows, row_stride), (columns, column_stride)]) = axes.split_at(axes.len() - 2) else { return };
    let lengths: Shape = outer.iter().map(|axis| axis.0).collect();
    let mut index: Shape = smallvec![0; outer.len()];
    let width = if column_stride.abs() > row_stride.abs() && rows > 1 { BLOCK } else { columns };
    loop {
        let start: isize = index.iter().zip(outer).map(|(&position, axis)| position as isize * axis.1).sum();
        for top in (0..rows).step_by(BLOCK) {
            for left in (0..columns).step_by(width) {
                let count = width.min(columns - left);
                for row in top..rows.min(top + BLOCK) {
                    // SAFETY: `row` and `left + count` are inside the last two axes, on both sides.
                    unsafe {
                        let from = source.offset(start + row as isize * row_stride + left as isize * column_stride);
                        let to = target.add(row * columns + left);
                        match column_stride {
                            1 => to.copy_from_nonoverlapping(from, count),
                            0 => (0..count).for_each(|k| to.add(k).write(*from)),
                            _ => (0..count).for_each(|k| to.add(k).write(*from.offset(k as isize * column_stride))),
                        }
                    }
                }
            }
        }
        target = target.wrapping_add(rows * columns);
        if !advance(&mut index, &lengths) {
            return;
        }
    }
}
