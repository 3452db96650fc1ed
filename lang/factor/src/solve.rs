//! Square and triangular systems, with equilibration and a verdict on singularity.

use faer::MatMut;
use faer::reborrow::ReborrowMut;

use crate::dense::{Left, UPPER, check_finite, row_major, row_major_mut, substitute, total_size};
use crate::number::{Number, exponent, power_of_two, unit_scale};
use crate::{Failure, Triangle, condition, lu, small};

pub(crate) fn workspace(n: usize) -> usize {
    if n <= small::LIMIT { 0 } else { n.saturating_mul(n) }
}

pub(crate) fn solve<T: Number>(
    n: usize,
    k: usize,
    a: &[T],
    b: &mut [T],
    work: &mut [T],
    epsilon: f64,
) -> Result<(), Failure> {
    if n == 0 || small::solve(n, k, a, b, (0.1 / epsilon).min(1e8)) {
        return Ok(());
    }
    let mut own = vec![T::ZERO; n * n - workspace(n)];
    let work = if own.is_empty() { work } else { &mut own };

    // Scaling rows first can hide bad column scaling, so a matrix is singular only if every start agrees.
    let starts = [|n, _: &[T]| vec![1.0; n], arithmetic_columns, geometric_columns];
    let mut lowest = f64::INFINITY;
    for start in starts {
        let mut columns = start(n, a);
        let (rows, norm) = equilibrate(n, a, &mut columns, work)?;
        let Some(factors) = Factors::new(n, work) else { continue };
        let condition = condition::estimate(n, norm, 1e-4 / epsilon, &|left, x| factors.solve_transposed(left, x));
        if condition * epsilon < 1.0 {
            scale_rows(k, b, &rows);
            factors.solve(row_major_mut(n, k, b));
            scale_rows(k, b, &columns);
            return Ok(());
        }
        lowest = lowest.min(condition);
    }
    Err(Failure::Singular { condition: lowest })
}

fn scale_rows<T: Number>(k: usize, b: &mut [T], scales: &[f64]) {
    for (row, &scale) in b.chunks_exact_mut(k.max(1)).zip(scales) {
        row.iter_mut().for_each(|x| *x = x.times(scale));
    }
}

/// Scales that give each column a largest entry near one.
fn arithmetic_columns<T: Number>(n: usize, a: &[T]) -> Vec<f64> {
    let mut largest = vec![0.0f64; n];
    for row in a.chunks_exact(n) {
        largest.iter_mut().zip(row).for_each(|(largest, x)| *largest = largest.max(x.size()));
    }
    largest.into_iter().map(unit_scale).collect()
}

/// Curtis and Reid's column scales, which fit the exponents of the nonzero entries by least squares and so undo any
/// scaling of rows and columns together.
fn geometric_columns<T: Number>(n: usize, a: &[T]) -> Vec<f64> {
    let mut shifts = vec![0.0; n];
    for _ in 0..16 {
        let mut sums = vec![(0.0, 0.0f64); n];
        for row in a.chunks_exact(n) {
            let entries = || (0..n).filter(|&j| row[j] != T::ZERO).map(|j| (j, exponent(row[j].size()) as f64));
            let (total, count) =
                entries().fold((0.0, 0.0), |(total, count), (j, e)| (total + e - shifts[j], count + 1.0));
            for (j, e) in entries() {
                sums[j] = (sums[j].0 + e - total / count, sums[j].1 + 1.0);
            }
        }
        shifts = sums.into_iter().map(|(total, count)| total / count.max(1.0)).collect();
    }
    // No scale above one, so that nothing overflows.
    let least = shifts.iter().copied().fold(f64::INFINITY, f64::min);
    shifts.into_iter().map(|shift| power_of_two((least - shift).round() as i64)).collect()
}

/// Writes `diag(rows) a diag(columns)` to `work`, choosing `rows` and then adjusting `columns`, all powers of two,
/// so that no row or column is small. Returns `rows` and the result's largest row sum.
fn equilibrate<T: Number>(n: usize, a: &[T], columns: &mut [f64], work: &mut [T]) -> Result<(Vec<f64>, f64), Failure> {
    let (mut rows, mut sums, mut norm) = (Vec::with_capacity(n), vec![0.0; n], 0.0f64);
    for (source, target) in a.chunks_exact(n).zip(work.chunks_exact_mut(n)) {
        target.iter_mut().zip(source).zip(&*columns).for_each(|((target, x), &scale)| *target = x.times(scale));
        let total = total_size(target);
        if !total.is_finite() {
            check_finite(source)?;
        }
        let scale = unit_scale(total);
        for (x, sum) in target.iter_mut().zip(&mut sums) {
            *x = x.times(scale);
            *sum += x.size();
        }
        rows.push(scale);
        norm = norm.max((total * scale).min(4.0));
    }
    // Columns within a modest factor of each other are not worth a second pass.
    if sums.iter().any(|&sum| sum < 1.0 / 16.0) {
        sums.iter_mut().for_each(|sum| *sum = unit_scale(*sum));
        columns.iter_mut().zip(&sums).for_each(|(column, scale)| *column *= scale);
        norm = 0.0;
        for row in work.chunks_exact_mut(n) {
            row.iter_mut().zip(&sums).for_each(|(x, &scale)| *x = x.times(scale));
            norm = norm.max(total_size(row));
        }
    }
    Ok((rows, norm))
}

/// `p a^T = l u`. Factorising the transpose lets faer work on the row-major matrix as it lies.
pub(crate) struct Factors<'a, T> {
    packed: &'a [T],
    swaps: Vec<usize>,
}

const UNIT_LOWER: Triangle = Triangle { lower: true, unit: true };

impl<'a, T: Number> Factors<'a, T> {
    /// Factorises the row-major `a` in place, unless a pivot is zero.
    pub(crate) fn new(n: usize, a: &'a mut [T]) -> Option<Self> {
        let mut swaps = vec![0; n];
        lu::factorise(n, n, a, &mut swaps).then_some(Factors { packed: a, swaps })
    }

    /// Replaces `b` with `inv(a) b`.
    pub(crate) fn solve(&self, mut b: MatMut<T>) {
        let transposed = row_major(b.nrows(), b.nrows(), self.packed);
        substitute(Left::Plain, transposed, Triangle { lower: true, unit: false }, b.rb_mut());
        substitute(Left::Plain, transposed, Triangle { lower: false, unit: true }, b.rb_mut());
        self.swaps.iter().enumerate().rev().for_each(|(i, &j)| faer::perm::swap_rows_idx(b.rb_mut(), i, j));
    }

    /// Replaces `b` with `inv(a^T) b`, or applies the adjoint of that inverse.
    fn solve_transposed(&self, left: Left, mut b: MatMut<T>) {
        let packed = row_major(b.nrows(), b.nrows(), self.packed).transpose();
        if left == Left::Plain {
            self.swaps.iter().enumerate().for_each(|(i, &j)| faer::perm::swap_rows_idx(b.rb_mut(), i, j));
            substitute(left, packed, UNIT_LOWER, b.rb_mut());
            substitute(left, packed, UPPER, b);
        } else {
            substitute(left, packed, UPPER, b.rb_mut());
            substitute(left, packed, UNIT_LOWER, b.rb_mut());
            self.swaps.iter().enumerate().rev().for_each(|(i, &j)| faer::perm::swap_rows_idx(b.rb_mut(), i, j));
        }
    }
}

pub(crate) fn triangular<T: Number>(
    n: usize,
    k: usize,
    a: &[T],
    triangle: Triangle,
    b: &mut [T],
) -> Result<(), Failure> {
    let beside = |i: usize| if triangle.lower { 0..i } else { i + 1..n };
    for (i, row) in a.chunks_exact(n.max(1)).enumerate() {
        check_finite(&row[beside(i)])?;
        if !triangle.unit {
            check_finite(&row[i..=i])?;
            if row[i] == T::ZERO {
                return Err(Failure::ZeroDiagonal { index: i });
            }
        }
    }
    // faer multiplies by reciprocals, which a subnormal number does not have.
    if n > small::LIMIT && (triangle.unit || (0..n).all(|i| a[i * n + i].size().is_normal())) {
        substitute(Left::Plain, row_major(n, n, a), triangle, row_major_mut(n, k, b));
        return Ok(());
    }
    for step in 0..n {
        let i = if triangle.lower { step } else { n - 1 - step };
        for column in 0..k {
            let rest = beside(i).fold(b[i * k + column], |sum, j| sum - a[i * n + j] * b[j * k + column]);
            b[i * k + column] = if triangle.unit { rest } else { rest.over(a[i * n + i]) };
        }
    }
    Ok(())
}
