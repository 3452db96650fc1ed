//! Reductions of small arrays, which are planned in a few steps and run in one tile.

use std::mem::MaybeUninit;

use smallvec::SmallVec;
use sumac_array::shape::contiguous_strides;
use sumac_array::{C128, DType, Shape};
use sumac_simd::fold::{Folds, Tile};

use crate::Reducer;
use crate::func::kind;
use crate::strided::{self, Axes};
use crate::tuning::{LONGEST_CHAIN, SMALL};

/// A reduction of an array of a given shape and layout into a row-major result.
#[derive(Clone)]
pub struct SmallReduction {
    folds: &'static Folds,
    size: usize,
    results: usize,
    /// How many elements go into each result.
    terms: usize,
    /// Whether the terms of a result lie a row apart, and are added in order. Otherwise they make a row.
    is_down: bool,
    /// The copy that makes them a row, if they do not yet.
    reordering: Option<Axes<2>>,
}

impl SmallReduction {
    /// Up to this many elements, the terms of each result are always folded as one row.
    pub const IN_ROWS: usize = 16;

    /// The plan for reducing `axes`, which are in increasing order, if the array is small and not empty.
    pub fn plan(
        reducer: Reducer,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        axes: &[usize],
    ) -> Option<SmallReduction> {
        let count = shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length))?;
        let folds = Folds::find(reducer, kind(dtype)).filter(|_| (1..=SMALL).contains(&count) && !axes.is_empty())?;
        let terms: usize = axes.iter().map(|&axis| shape[axis]).product();
        let is_dense = |shape: &[usize], strides: &[isize]| {
            contiguous_strides(shape).iter().zip(strides).zip(shape).all(|((a, b), &length)| a == b || length == 1)
        };
        let is_down = axes[axes.len() - 1] == axes.len() - 1
            && (count > SmallReduction::IN_ROWS && count / terms >= 4 && terms <= LONGEST_CHAIN)
            && reducer != Reducer::Deviations
            && is_dense(shape, strides);
        let order = || (0..shape.len()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied());
        let lengths: Shape = order().map(|axis| shape[axis]).collect();
        let moved: SmallVec<[isize; 4]> = order().map(|axis| strides[axis]).collect();
        let reordering = (!is_down && !is_dense(&lengths, &moved))
            .then(|| strided::zip(&lengths, [&contiguous_strides(&lengths), &moved]).collect());
        Some(SmallReduction { folds, size: dtype.size(), results: count / terms, terms, is_down, reordering })
    }

    /// Gives false if a result does not fit its type.
    ///
    /// # Safety
    /// `elements` must be as they were described, and `result` must have room for the results.
    #[inline]
    pub unsafe fn run(&self, mut elements: *const u8, result: *mut u8) -> bool {
        let &SmallReduction { folds, size, results, terms, .. } = self;
        let mut reordered = SmallVec::<[MaybeUninit<C128>; 64]>::new();
        let mut room = SmallVec::<[MaybeUninit<u128>; 64]>::with_capacity(results);
        let accumulators = room.as_mut_ptr().cast();
        // SAFETY: the copy has room for every element, the tile is dense, and each result has an accumulator.
        unsafe {
            if let Some(axes) = &self.reordering {
                reordered.reserve_exact((results * terms * size).div_ceil(size_of::<C128>()));
                strided::copy(size, reordered.as_mut_ptr().cast(), elements, axes.iter().copied());
                elements = reordered.as_ptr().cast();
            }
            (folds.start)(accumulators, results);
            let tile = Tile { accumulators, row_step: 1, elements, rows: results, columns: terms, position: 0 };
            match self.is_down {
                true => folds.down.run(&Tile { row_step: 0, rows: terms, columns: results, ..tile }),
                false => folds.across.run(&tile),
            };
            (folds.finish)(result, 1, accumulators, results)
        }
    }
}
