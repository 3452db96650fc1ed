//! The inner loops of matrix products. They use fused multiply-adds, so their last bits depend on the [`Isa`].
//!
//! The left operand is read where it lies, through a pointer per row and a list of runs along the summed axis. That is
//! what lets a convolution, or a product over several axes, run without first copying it into a matrix.

// Constant indices are what keep the sums in registers.
#![allow(clippy::needless_range_loop)]

use crate::vector::{Vector, prefetch};
use crate::{C128, Isa, LaneType};

/// The most rows in one [`Strip`].
pub const ROWS: usize = 6;
/// With a summed axis of at most this length, each result of a [`Blend`] is one chain, as that of a [`Strip`] is.
pub const CHAINED: usize = 8;

/// `length` positions of the summed axis, which start `offset` elements into each row of `A`.
#[derive(Clone, Copy)]
pub struct Run {
    pub offset: isize,
    pub length: usize,
}

/// A few rows of `C = A B` or `C += A B`. Distances are in elements, and everything that they reach must be valid.
pub struct Strip<'a> {
    pub rows: usize,
    pub columns: usize,
    /// Past `rows`, any of the rows again.
    pub a: [*const u8; ROWS],
    pub runs: &'a [Run],
    /// Between positions of a run.
    pub a_step: isize,
    /// From a row to the same row of the strip that will run next. It is only a hint.
    pub a_ahead: isize,
    /// In panels of [`Products::panel_width`] neighbouring columns.
    pub b: *const u8,
    /// Between positions of the summed axis, which go on from run to run.
    pub b_step: isize,
    pub panel_step: isize,
    /// Each row's columns are neighbours.
    pub c: [*mut u8; ROWS],
    pub accumulate: bool,
}

/// `y = A x`, where the `length` elements of `x`, and of each row of `A`, are neighbours.
pub struct Dots {
    pub rows: usize,
    pub length: usize,
    pub a: *const u8,
    pub a_pitch: isize,
    pub x: *const u8,
    pub y: *mut u8,
    pub y_step: isize,
}

/// `y = x B` or `y += x B`, where the `columns` elements of `y`, and of each row of `B`, are neighbours.
pub struct Blend {
    pub rows: usize,
    pub columns: usize,
    pub x: *const u8,
    pub x_step: isize,
    pub b: *const u8,
    pub b_pitch: isize,
    pub y: *mut u8,
    pub accumulate: bool,
}

/// The loops for one element type with one instruction set.
pub struct Products {
    pub panel_width: usize,
    pub strip: unsafe fn(&Strip),
    pub dots: unsafe fn(&Dots),
    pub blend: unsafe fn(&Blend),
}

/// `M` rows by `N` vectors of the result, of which the last has `last` columns if `PARTIAL`. A `STEP` other than 0
/// says that it is the strip's `a_step`, and that `B` is packed.
///
/// # Safety
/// As for [`rows`]. The tile's columns, from `column` on, must be the strip's, and `b` must point at the first of them.
#[inline(always)]
unsafe fn tile<V: Vector, const M: usize, const N: usize, const PARTIAL: bool, const STEP: isize>(
    strip: &Strip,
    mut b: *const V::Element,
    column: usize,
    last: usize,
) {
    // SAFETY: the tile is inside the strip, and a partial vector touches only its own columns.
    unsafe {
        let c = |row: usize| strip.c[row].cast::<V::Element>().wrapping_add(column);
        let mut sums = [[V::splat(V::Element::default()); N]; M];
        for row in 0..M {
            prefetch(c(row).wrapping_add(N * V::LANES - 1).cast());
        }
        let (a_step, b_step) = if STEP == 0 { (strip.a_step, strip.b_step) } else { (STEP, (N * V::LANES) as isize) };
        // The tiles take turns to fetch the rows of the next strip.
        let ahead = strip.a[column / (N * V::LANES) % M].cast::<V::Element>().wrapping_offset(strip.a_ahead);
        for run in strip.runs {
            let (mut at, mut left) = (run.offset, run.length);
            // A closure would not be compiled for the vector's instruction set.
            macro_rules! step {
                ($at:expr, $b:expr) => {
                    let mut right = sums[0];
                    for n in 0..N {
                        let from = $b.add(n * V::LANES);
                        right[n] = if PARTIAL && n == N - 1 { V::load_first(from, last) } else { V::load(from) };
                    }
                    for row in 0..M {
                        let left = V::splat(*strip.a[row].cast::<V::Element>().offset($at));
                        for n in 0..N {
                            sums[row][n] = sums[row][n].add_product(left, right[n]);
                        }
                    }
                };
            }
            while STEP != 0 && left >= 4 {
                prefetch(ahead.wrapping_offset(at).cast());
                for k in 0..4 {
                    for line in 0..N * size_of::<V>() / 64 {
                        prefetch(b.wrapping_offset((k + 8) * b_step).cast::<u8>().wrapping_add(64 * line));
                    }
                    step!(at + k * a_step, b.offset(k * b_step));
                }
                (at, b, left) = (at + 4 * a_step, b.wrapping_offset(4 * b_step), left - 4);
            }
            for _ in 0..left {
                step!(at, b);
                (at, b) = (at + a_step, b.wrapping_offset(b_step));
            }
        }
        for row in 0..M {
            if row == strip.rows {
                break;
            }
            for n in 0..N {
                let (to, sum) = (c(row).wrapping_add(n * V::LANES), sums[row][n]);
                if PARTIAL && n == N - 1 {
                    (if strip.accumulate { sum.add(V::load_first(to, last)) } else { sum }).store_first(to, last);
                } else {
                    (if strip.accumulate { sum.add(V::load(to)) } else { sum }).store(to);
                }
            }
        }
    }
}

/// # Safety
/// As for [`tile`], with `N` whole vectors.
#[inline(always)]
unsafe fn whole_tile<V: Vector, const M: usize, const N: usize>(strip: &Strip, b: *const V::Element, column: usize) {
    const PACKED: isize = ROWS as isize;
    let is_hot = M == ROWS && strip.b_step == (N * V::LANES) as isize;
    // SAFETY: passed on from the caller.
    unsafe {
        match strip.a_step {
            1 if is_hot => tile::<V, M, N, false, 1>(strip, b, column, 0),
            PACKED if is_hot => tile::<V, M, N, false, PACKED>(strip, b, column, 0),
            _ => tile::<V, M, N, false, 0>(strip, b, column, 0),
        }
    }
}

/// Vectors across a panel: as many as leave registers for the operands.
const fn panel_vectors<V: Vector>() -> usize {
    V::REGISTERS / 8
}

/// # Safety
/// As [`Strip`] documents, for a strip of at most `M` rows, and the processor must have `V`'s instructions.
#[inline(always)]
unsafe fn rows<V: Vector, const M: usize>(strip: &Strip) {
    let (width, mut b) = (panel_vectors::<V>() * V::LANES, strip.b.cast::<V::Element>());
    let is_wide = const { panel_vectors::<V>() == 4 };
    let (mut column, whole) = (0, strip.columns / width * width);
    // SAFETY: each tile covers columns of the strip, from the start of a panel.
    unsafe {
        // So few rows need more columns at once to keep the multipliers busy.
        while M <= 2 && !is_wide && strip.panel_step == width as isize && column + 3 * width <= whole {
            tile::<V, M, 6, false, 0>(strip, b, column, 0);
            (column, b) = (column + 3 * width, b.wrapping_add(3 * width));
        }
        while column < whole {
            if is_wide {
                whole_tile::<V, M, 4>(strip, b, column)
            } else {
                whole_tile::<V, M, 2>(strip, b, column)
            }
            (column, b) = (column + width, b.wrapping_offset(strip.panel_step));
        }
        let left = strip.columns - column;
        let last = (left + V::LANES - 1) % V::LANES + 1;
        match left.div_ceil(V::LANES) {
            0 => {}
            1 if last == V::LANES => tile::<V, M, 1, false, 0>(strip, b, column, last),
            1 => tile::<V, M, 1, true, 0>(strip, b, column, last),
            3 if is_wide => tile::<V, M, 3, true, 0>(strip, b, column, last),
            4 if is_wide => tile::<V, M, 4, true, 0>(strip, b, column, last),
            _ => tile::<V, M, 2, true, 0>(strip, b, column, last),
        }
    }
}

/// # Safety
/// All that `dots` describes must be valid, with `M` rows from `first` that are `gap` apart, and the processor must have
/// `V`'s instructions.
#[inline(always)]
unsafe fn dot_rows<V: Vector, const M: usize>(dots: &Dots, first: usize, gap: usize) {
    const N: usize = 2;
    // SAFETY: the rows are among those of `dots`, and no load passes `length`.
    unsafe {
        let a = |row: usize| dots.a.cast::<V::Element>().offset((first + row * gap) as isize * dots.a_pitch);
        let (x, mut at) = (dots.x.cast::<V::Element>(), 0);
        let mut sums = [[V::splat(V::Element::default()); N]; M];
        while at + N * V::LANES <= dots.length {
            for n in 0..N {
                let right = V::load(x.add(at));
                for row in 0..M {
                    sums[row][n] = sums[row][n].add_product(V::load(a(row).add(at)), right);
                }
                at += V::LANES;
            }
        }
        while at < dots.length {
            let count = V::LANES.min(dots.length - at);
            let right = V::load_first(x.add(at), count);
            for row in 0..M {
                sums[row][0] = sums[row][0].add_product(V::load_first(a(row).add(at), count), right);
            }
            at += count;
        }
        for row in 0..M {
            let y = dots.y.cast::<V::Element>().offset((first + row * gap) as isize * dots.y_step);
            y.write(sums[row][0].add(sums[row][1]).sum());
        }
    }
}

/// `N` vectors of the result from `column` on, each summed in `CHAINS` chains. If `N` is 1, it has `last` columns.
///
/// # Safety
/// All that `blend` describes must be valid, with those columns, and the processor must have `V`'s instructions.
#[inline(always)]
unsafe fn blend_columns<V: Vector, const N: usize, const CHAINS: usize>(blend: &Blend, column: usize, last: usize) {
    let (mut x, mut b) = (blend.x.cast::<V::Element>(), blend.b.cast::<V::Element>().wrapping_add(column));
    // SAFETY: each step takes one of the rows, and a partial vector touches only its own columns.
    unsafe {
        let mut sums = [[V::splat(V::Element::default()); N]; CHAINS];
        macro_rules! step {
            ($chain:expr) => {
                for n in 0..N {
                    let right = if N == 1 { V::load_first(b, last) } else { V::load(b.add(n * V::LANES)) };
                    sums[$chain][n] = sums[$chain][n].add_product(V::splat(*x), right);
                }
                (x, b) = (x.wrapping_offset(blend.x_step), b.wrapping_offset(blend.b_pitch));
            };
        }
        for _ in 0..blend.rows / CHAINS {
            for chain in 0..CHAINS {
                step!(chain);
            }
        }
        for _ in 0..blend.rows % CHAINS {
            step!(0);
        }
        for n in 0..N {
            let (mut total, to) = (sums[0][n], blend.y.cast::<V::Element>().add(column + n * V::LANES));
            for chain in 1..CHAINS {
                total = total.add(sums[chain][n]);
            }
            if blend.accumulate {
                total = total.add(V::load_first(to, last));
            }
            if last == V::LANES { total.store(to) } else { total.store_first(to, last) }
        }
    }
}

/// # Safety
/// All that `blend` describes must be valid, and the processor must have `V`'s instructions.
#[inline(always)]
unsafe fn blend_rows<V: Vector, const N: usize, const CHAINS: usize>(blend: &Blend) {
    let mut column = 0;
    // SAFETY: each call covers columns of the result.
    unsafe {
        while column + N * V::LANES <= blend.columns {
            blend_columns::<V, N, CHAINS>(blend, column, V::LANES);
            column += N * V::LANES;
        }
        while column < blend.columns {
            blend_columns::<V, 1, CHAINS>(blend, column, V::LANES.min(blend.columns - column));
            column += V::LANES;
        }
    }
}

macro_rules! products {
    ($vector:ty $(, $features:literal)?) => {{
        /// # Safety
        /// As for [`rows`].
        $(#[target_feature(enable = $features)])?
        #[inline(never)]
        unsafe fn of_height<const M: usize>(strip: &Strip) {
            // SAFETY: passed on from the caller.
            unsafe { rows::<$vector, M>(strip) }
        }

        /// # Safety
        /// As [`Strip`] documents, and the processor must have the vector's instructions.
        unsafe fn strip(strip: &Strip) {
            // SAFETY: passed on from the caller. Rows past the last are read but not written.
            unsafe {
                match strip.rows {
                    1 => of_height::<1>(strip),
                    2 => of_height::<2>(strip),
                    3 | 4 => of_height::<4>(strip),
                    _ => of_height::<ROWS>(strip),
                }
            }
        }

        /// # Safety
        /// All that `dots` describes must be valid, and the processor must have the vector's instructions.
        $(#[target_feature(enable = $features)])?
        unsafe fn dots(dots: &Dots) {
            // SAFETY: passed on from the caller.
            unsafe {
                // Rows that lie far apart make four long streams, which memory serves best.
                let quarter = dots.rows / 4;
                for first in 0..quarter {
                    dot_rows::<$vector, 4>(dots, first, quarter);
                }
                for row in 4 * quarter..dots.rows {
                    dot_rows::<$vector, 1>(dots, row, 0);
                }
            }
        }

        /// # Safety
        /// As for [`blend_rows`].
        $(#[target_feature(enable = $features)])?
        unsafe fn blend(blend: &Blend) {
            // SAFETY: passed on from the caller.
            unsafe {
                match blend.rows {
                    ..=CHAINED => blend_rows::<$vector, 4, 1>(blend),
                    _ => blend_rows::<$vector, 2, 4>(blend),
                }
            }
        }

        &Products { panel_width: const { panel_vectors::<$vector>() * <$vector>::LANES }, strip, dots, blend }
    }};
}

impl Products {
    /// For `f32`, `f64` or, given any other kind, complex numbers.
    #[inline]
    pub fn find(kind: LaneType) -> &'static Products {
        #[cfg(target_arch = "x86_64")]
        use std::arch::x86_64::{__m256, __m256d, __m512, __m512d};
        match (kind, Isa::current()) {
            #[cfg(target_arch = "x86_64")]
            (LaneType::F32, Isa::Avx512) => products!(__m512, "avx512f"),
            #[cfg(target_arch = "x86_64")]
            (LaneType::F64, Isa::Avx512) => products!(__m512d, "avx512f"),
            #[cfg(target_arch = "x86_64")]
            (LaneType::F32, Isa::Avx2) => products!(__m256, "avx2,fma"),
            #[cfg(target_arch = "x86_64")]
            (LaneType::F64, Isa::Avx2) => products!(__m256d, "avx2,fma"),
            (LaneType::F32, _) => products!([f32; 4]),
            (LaneType::F64, _) => products!([f64; 2]),
            _ => products!([C128; 1]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The engine's tests reach only the instruction sets that the machine has, so this one runs AVX-512's shapes of tile
    /// anywhere.
    #[test]
    fn wide_tiles_equal_the_plain_loops() {
        let products: &Products = products!([f64; 8]);
        let (depth, width) = (9, products.panel_width);
        for (rows, columns) in (1..=ROWS).flat_map(|rows| (1..=2 * width + 1).map(move |columns| (rows, columns))) {
            let a: Vec<f64> = (0..rows * depth).map(|k| (k % 7) as f64).collect();
            let b: Vec<f64> = (0..columns.div_ceil(width) * depth * width).map(|k| (k % 11) as f64).collect();
            let mut c = vec![1.0; rows * columns];
            let start = c.as_mut_ptr();
            let strip = Strip {
                rows,
                columns,
                a: std::array::from_fn(|row| a[row.min(rows - 1) * depth..].as_ptr().cast()),
                runs: &[Run { offset: 0, length: 5 }, Run { offset: 5, length: 4 }],
                a_step: 1,
                a_ahead: 0,
                b: b.as_ptr().cast(),
                b_step: width as isize,
                panel_step: (depth * width) as isize,
                c: std::array::from_fn(|row| start.wrapping_add(row * columns).cast()),
                accumulate: true,
            };
            // SAFETY: the strip describes the three vectors.
            unsafe { (products.strip)(&strip) };
            for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
                let terms = (0..depth).map(|k| a[i * depth + k] * b[(j / width * depth + k) * width + j % width]);
                assert_eq!(c[i * columns + j], 1.0 + terms.sum::<f64>());
            }
        }
    }
}
