//! Walking and copying raw strided memory.

use smallvec::{SmallVec, smallvec};
use sumac_array::{Array, DType, Shape};
use sumac_simd::moves::{Block, Moves};

// A dtype whose size has no loops fails to compile.
const _: () = {
    let mut k = 0;
    while k < DType::ALL.len() {
        Moves::for_size(DType::ALL[k].size());
        k += 1;
    }
};

/// A loop over `length` positions that moves through `N` arrays at once, by strides in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis<const N: usize> {
    pub length: usize,
    pub strides: [isize; N],
}

/// Outermost first.
pub(crate) type Axes<const N: usize> = SmallVec<[Axis<N>; 4]>;

impl<const N: usize> Axis<N> {
    pub const UNIT: Axis<N> = Axis { length: 1, strides: [0; N] };
}

/// The same positions in the same order, without unit axes, and with neighbours merged where they form one run.
#[inline]
pub(crate) fn merged<const N: usize>(axes: impl IntoIterator<Item = Axis<N>>) -> Axes<N> {
    let mut runs = Axes::new();
    for axis in axes.into_iter().filter(|axis| axis.length != 1) {
        match runs.last_mut() {
            Some(last) if (0..N).all(|k| last.strides[k] == axis.strides[k] * axis.length as isize) => {
                *last = Axis { length: last.length * axis.length, strides: axis.strides };
            }
            _ => runs.push(axis),
        }
    }
    runs
}

/// The axes of `shape` in each of several arrays.
#[inline]
pub(crate) fn zip<const N: usize>(shape: &[usize], strides: [&[isize]; N]) -> impl Iterator<Item = Axis<N>> {
    shape.iter().enumerate().map(move |(k, &length)| Axis { length, strides: strides.map(|strides| strides[k]) })
}

pub(crate) fn volume<const N: usize>(axes: &[Axis<N>]) -> usize {
    axes.iter().map(|axis| axis.length).product()
}

/// The distances, in each array, of the element at a row-major position.
#[inline]
pub(crate) fn offsets_at<const N: usize>(axes: &[Axis<N>], mut position: usize) -> [isize; N] {
    let mut offsets = [0; N];
    for (depth, axis) in axes.iter().enumerate().rev() {
        let index;
        (index, position) = if depth == 0 { (position, 0) } else { (position % axis.length, position / axis.length) };
        let index = index as isize;
        (0..N).for_each(|k| offsets[k] += index * axis.strides[k]);
    }
    offsets
}

/// Visits each position's distances in row-major order.
#[inline]
pub(crate) fn walk<const N: usize>(axes: &[Axis<N>], mut visit: impl FnMut([isize; N])) {
    let Some((inner, outer)) = axes.split_last() else { return visit([0; N]) };
    let mut index: Shape = smallvec![0; outer.len()];
    let mut start = [0; N];
    for _ in 0..volume(outer) {
        for position in 0..inner.length as isize {
            visit(std::array::from_fn(|k| start[k] + position * inner.strides[k]));
        }
        for (position, axis) in index.iter_mut().zip(outer).rev() {
            *position += 1;
            let moved = if *position < axis.length { 1 } else { 1 - std::mem::take(position) as isize };
            (0..N).for_each(|k| start[k] += moved * axis.strides[k]);
            if *position != 0 {
                break;
            }
        }
    }
}

/// Copies elements of `size` bytes on this thread. The strides are (target, source).
///
/// # Safety
/// Every element that the axes reach must be valid, and the two sides must not overlap.
#[inline]
pub(crate) unsafe fn copy(size: usize, target: *mut u8, source: *const u8, axes: impl IntoIterator<Item = Axis<2>>) {
    let mut axes = merged(axes);
    let (columns, rows) = (axes.pop().unwrap_or(Axis::UNIT), axes.pop().unwrap_or(Axis::UNIT));
    walk(&axes, |[to, from]| {
        let block = Block {
            target: target.wrapping_offset(to * size as isize),
            target_strides: [rows.strides[0], columns.strides[0]],
            source: source.wrapping_offset(from * size as isize),
            source_strides: [rows.strides[1], columns.strides[1]],
            rows: rows.length,
            columns: columns.length,
        };
        // SAFETY: the block is part of what the axes reach.
        unsafe { Moves::for_size(size).copy.run(&block) };
    });
}

/// An array's stride along each axis of a shape that it broadcasts to.
#[inline]
pub(crate) fn broadcast_strides(array: &Array, shape: &[usize]) -> sumac_array::Strides {
    let mut strides = smallvec![0; shape.len()];
    let own = array.shape().iter().zip(array.strides()).rev();
    for (slot, (&length, &stride)) in <[isize]>::iter_mut(&mut strides).rev().zip(own) {
        *slot = if length == 1 { 0 } else { stride };
    }
    strides
}

/// An address that jobs on several threads may hold. Each use says why its accesses do not race.
#[derive(Clone, Copy)]
pub(crate) struct Shared(*mut u8);

// SAFETY: an address alone permits nothing; reading and writing through it are unsafe.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    pub fn new(address: *const u8) -> Shared {
        Shared(address.cast_mut())
    }

    /// The address `elements` further on, for elements of `size` bytes.
    #[inline]
    pub fn at(self, elements: isize, size: usize) -> *mut u8 {
        self.0.wrapping_offset(elements.wrapping_mul(size as isize))
    }
}
