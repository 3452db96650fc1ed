//! LU factorisation with partial pivoting, and determinants.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::factor;
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

use crate::dense::{check_finite, copy_scaled, largest_size, row_major, store};
use crate::number::{Number, exponent, power_of_two, times_power_of_two};
use crate::parallel::{Finished, WIDTH, pipeline, suits_pipeline, wakefully};
use crate::{Determinant, Failure, small, threads_for};

/// Factorises the column-major `a` in place, and writes the row that each of the first `min(m, n)` was swapped with.
/// Returns false if a pivot was zero or too small to invert, after which a large `a` holds NaN.
pub(crate) fn factorise<T: Number>(m: usize, n: usize, a: &mut [T], swaps: &mut [usize]) -> bool {
    let threads = threads_for(m, n, m.min(n));
    if m.min(n) <= small::LIMIT {
        eliminate(m, a, swaps);
    } else if m >= n && suits_pipeline(threads) {
        pipelined(m, a, swaps, threads);
    } else {
        wakefully(threads, || blocked(MatMut::from_column_major_slice_mut(a, m, n), swaps, threads));
    }
    (0..m.min(n)).all(|j| a[j * m + j].size().is_normal())
}

fn blocked<T: Number>(a: MatMut<T>, swaps: &mut [usize], threads: Par) {
    let (m, n) = a.shape();
    let (mut order, mut position) = (vec![0usize; m], vec![0usize; m]);
    let mut scratch = MemBuffer::new(factor::lu_in_place_scratch::<usize, T>(m, n, threads, Default::default()));
    factor::lu_in_place(a, &mut order, &mut position, threads, MemStack::new(&mut scratch), Default::default());
    swaps_that_give(&order, swaps);
}

/// Each panel finds its own swaps, and applies those of the panels before it. The later ones' follow at the end.
fn pipelined<T: Number>(m: usize, a: &mut [T], swaps: &mut [usize], threads: Par) {
    let found = pipeline(threads, m, a, |panel, earlier: &[Finished<T, Vec<usize>>]| {
        let (start, width) = (earlier.len() * WIDTH, panel.len() / m);
        for (top, (columns, swaps)) in (0..).step_by(WIDTH).zip(earlier.iter().map(Finished::wait)) {
            swap_rows(m, panel, top, swaps);
            let (corner, left) = MatRef::from_column_major_slice(columns, m, WIDTH).get(top.., ..).split_at_row(WIDTH);
            let own = MatMut::from_column_major_slice_mut(panel, m, width).get_mut(top.., ..);
            let (mut upper, below) = own.split_at_row_mut(WIDTH);
            solve_unit_lower_triangular_in_place(corner, upper.rb_mut(), Par::Seq);
            matmul(below, Accum::Add, left, upper.rb(), -T::ONE, Par::Seq);
        }
        let mut swaps = vec![0; width];
        blocked(MatMut::from_column_major_slice_mut(panel, m, width).get_mut(start.., ..), &mut swaps, Par::Seq);
        swaps.into_iter().map(|row| start + row).collect()
    });
    swaps.copy_from_slice(&found.concat());
    a.par_chunks_mut(m * WIDTH).enumerate().for_each(|(index, panel)| {
        let later = swaps.len().min((index + 1) * WIDTH);
        swap_rows(m, panel, later, &swaps[later..]);
    });
}

/// Swaps row `first` with row `swaps[0]`, the next with `swaps[1]`, and so on.
fn swap_rows<T>(m: usize, columns: &mut [T], first: usize, swaps: &[usize]) {
    let moved: Vec<(usize, usize)> = (first..).zip(swaps.iter().copied()).filter(|(row, other)| row != other).collect();
    for column in columns.chunks_exact_mut(m) {
        moved.iter().for_each(|&(row, other)| column.swap(row, other));
    }
}

/// The successive swaps that bring row `order[i]` to each position `i`.
fn swaps_that_give(order: &[usize], swaps: &mut [usize]) {
    let mut row_at: Vec<usize> = (0..order.len()).collect();
    let mut position = row_at.clone();
    for (i, swap) in swaps.iter_mut().enumerate() {
        *swap = position[order[i]];
        position[row_at[i]] = *swap;
        row_at[*swap] = row_at[i];
    }
}

/// Unblocked elimination, which steps over a column of zeros as LAPACK does.
fn eliminate<T: Number>(m: usize, a: &mut [T], swaps: &mut [usize]) {
    for (j, swap) in swaps.iter_mut().enumerate() {
        let column = &a[j * m..][..m];
        *swap = (j + 1..m).fold(j, |best, i| if column[i].size() > column[best].size() { i } else { best });
        a.chunks_exact_mut(m).for_each(|column| column.swap(j, *swap));
        let (column, right) = a[j * m..].split_at_mut(m);
        let pivot = column[j];
        if pivot == T::ZERO {
            continue;
        }
        column[j + 1..].iter_mut().for_each(|x| *x = x.over(pivot));
        for other in right.chunks_exact_mut(m) {
            let head = other[j];
            other[j + 1..].iter_mut().zip(&column[j + 1..]).for_each(|(x, &factor)| *x -= factor * head);
        }
    }
}

pub(crate) fn lu<T: Number>(m: usize, n: usize, a: &[T], packed: &mut [T], swaps: &mut [usize]) -> Result<(), Failure> {
    check_finite(a)?;
    let mut work = vec![T::ZERO; m * n];
    let load = |work: &mut [T]| copy_scaled(MatMut::from_column_major_slice_mut(work, m, n), row_major(m, n, a), 1.0);
    load(&mut work);
    if !factorise(m, n, &mut work, swaps) {
        load(&mut work);
        eliminate(m, &mut work, swaps);
    }
    store(packed, row_major(n, m, &work).transpose(), 1.0);
    Ok(())
}

/// `a` scaled by powers of two so that elimination stays in range, and the exponent taken out of its determinant.
fn equilibrated<T: Number>(n: usize, a: &[T]) -> (Vec<T>, i64) {
    let rows: Vec<i64> = a.chunks_exact(n.max(1)).map(|row| exponent(largest_size(row))).collect();
    let mut work = Vec::with_capacity(a.len());
    for (row, &shift) in a.chunks_exact(n.max(1)).zip(&rows) {
        work.extend(row.iter().map(|x| x.times(power_of_two(-shift))));
    }
    let mut total = rows.iter().sum();
    // A column that is tiny in every row may just have underflowed, so it is scaled again from the original.
    for j in (0..n).filter(|&j| (0..n).all(|i| a[i * n + j].size() * power_of_two(-rows[i]) < 1e-100)) {
        let present = (0..n).filter(|&i| a[i * n + j] != T::ZERO);
        let shift = present.map(|i| exponent(a[i * n + j].size()) - rows[i]).max().unwrap_or(0);
        for (i, row) in rows.iter().enumerate() {
            let [re, im] = [a[i * n + j].re(), a[i * n + j].im()].map(|part| times_power_of_two(part, -row - shift));
            work[i * n + j] = T::from_parts(re, im);
        }
        total += shift;
    }
    (work, total)
}

pub(crate) fn determinant<T: Number>(n: usize, a: &[T]) -> Result<Determinant<T>, Failure> {
    check_finite(a)?;
    // Read as column-major, `a` is its own transpose, which has the same determinant.
    let (mut work, shift) = equilibrated(n, a);
    let mut result = Determinant { mantissa: T::ONE, exponent: shift };
    let mut swaps = vec![0; n];
    factorise(n, n, &mut work, &mut swaps);
    for (j, &swap) in swaps.iter().enumerate() {
        let pivot = work[j * n + j];
        if pivot == T::ZERO || !pivot.finite() {
            return Ok(Determinant { mantissa: T::ZERO, exponent: 0 });
        }
        let product = result.mantissa * if swap == j { pivot } else { -pivot };
        let shift = exponent(product.size());
        result = Determinant { mantissa: product.times(power_of_two(-shift)), exponent: result.exponent + shift };
    }
    Ok(result)
}
