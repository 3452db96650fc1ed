//! Linear least squares: equilibrated QR, refined with double-double residuals; the SVD when rank is in doubt.

use faer::linalg::svd::ComputeSvdVectors as Vectors;
use faer::{Mat, MatRef};

use crate::dense::{
    self, Left, UPPER, adjoint, check_finite, largest_size, length, one_norm, product, row_major, substitute,
};
use crate::number::{Number, unit_scale};
use crate::qr::Qr;
use crate::svd::Svd;
use crate::{Failure, condition};

/// Refinement is skipped for a problem of more multiply-adds than this, if it is well conditioned.
const CHEAP: usize = 100_000;

pub(crate) fn least_squares<T: Number>(
    m: usize,
    n: usize,
    k: usize,
    a: &[T],
    b: &[T],
    cutoff: f64,
    x: &mut [T],
) -> Result<usize, Failure> {
    check_finite(a)?;
    x.fill(T::ZERO);
    if m == 0 || n == 0 {
        return Ok(0);
    }
    let given = row_major(m, n, a);
    let (b, sides) = unit_columns(dense::scaled(row_major(m, k, b), 1.0));
    let mut write = |solution: Mat<T>, scales: &[f64]| {
        for (i, row) in x.chunks_exact_mut(k.max(1)).enumerate() {
            for (j, target) in row.iter_mut().enumerate() {
                *target = solution[(i, j)].times(scales.get(i).copied().unwrap_or(1.0)).times(1.0 / sides[j]);
            }
        }
    };
    if m < n {
        let (tall, rows) = unit_columns(adjoint(given));
        let factors = Qr::new(tall);
        if full_rank_condition(&factors, cutoff)?.is_some() {
            write(least_norm(&factors, n, Mat::from_fn(m, k, |i, j| b[(i, j)].times(rows[i]))), &[]);
            return Ok(m);
        }
    }
    let (a, columns) = unit_columns(dense::scaled(given, 1.0));
    if m >= n {
        let factors = Qr::new(a.clone());
        if let Some(condition) = full_rank_condition(&factors, cutoff)? {
            let mut rotated = b.clone();
            factors.apply(Left::Adjoint, rotated.as_mut());
            let mut solution = dense::scaled(rotated.get(..n, ..), 1.0);
            substitute(Left::Plain, factors.r.as_ref(), UPPER, solution.as_mut());
            // Refining many columns is slow, and gains least for a square system, which leaves no residual.
            let harmless = if m == n && k > 8 { 1e4 } else { 100.0 } * n as f64;
            if condition > harmless || (m * n).saturating_mul(k) <= CHEAP {
                (0..k).for_each(|j| refine(&a, &factors, b.col_as_slice(j), solution.col_as_slice_mut(j)));
            }
            write(solution, &columns);
            return Ok(n);
        }
    }
    let (solution, rank) = deficient(a, &columns, b.as_ref(), cutoff)?;
    write(solution, &[]);
    Ok(rank)
}

/// Scales each column by a power of two to a norm near one, and returns the factors too.
fn unit_columns<T: Number>(mut a: Mat<T>) -> (Mat<T>, Vec<f64>) {
    let scales: Vec<f64> = (0..a.ncols()).map(|j| unit_scale(length(a.get(.., j..j + 1)))).collect();
    for (j, &scale) in scales.iter().enumerate() {
        a.col_as_slice_mut(j).iter_mut().for_each(|x| *x = x.times(scale));
    }
    (a, scales)
}

/// The condition estimate of a tall matrix, or `None` if it lacks rank.
fn full_rank_condition<T: Number>(factors: &Qr<T>, cutoff: f64) -> Result<Option<f64>, Failure> {
    let (r, n) = (&factors.r, factors.r.ncols());
    let estimate = condition::estimate(n, one_norm(r), 0.0, &|left, x| substitute(left, r.as_ref(), UPPER, x));
    // The estimate is in the 1-norm, which can be `n` times below the ratio of singular values.
    let full = estimate * cutoff * 10.0 * (n as f64) < 1.0
        || estimate.is_finite() && Svd::new(r.clone(), Vectors::No)?.rank(cutoff) == n;
    Ok(full.then_some(estimate))
}

/// The shortest `x` of `n` rows with `(q r)^H x = b`.
fn least_norm<T: Number>(factors: &Qr<T>, n: usize, mut b: Mat<T>) -> Mat<T> {
    substitute(Left::Adjoint, factors.r.as_ref(), UPPER, b.as_mut());
    factors.expand(n, b.ncols(), b.as_ref())
}

/// Rank is judged on the equilibrated `a`, but the norm to minimise is that of the unscaled solution.
fn deficient<T: Number>(a: Mat<T>, columns: &[f64], b: MatRef<T>, cutoff: f64) -> Result<(Mat<T>, usize), Failure> {
    let n = a.ncols();
    let present: Vec<bool> = (0..n).map(|j| largest_size(a.col_as_slice(j)) > 0.0).collect();
    let svd = Svd::new(a, Vectors::Thin)?;
    let rank = svd.rank(cutoff);
    let projected = product(Left::Adjoint, svd.u.get(.., ..rank), b);
    let targets = Mat::from_fn(rank, b.ncols(), |i, j| projected[(i, j)].times(1.0 / svd.values[i]));
    // Householder QR copes with rows of very different sizes only if the large ones come first.
    let mut order: Vec<usize> = (0..n).filter(|&j| present[j]).collect();
    order.sort_by(|&i, &j| columns[i].total_cmp(&columns[j]));
    let constraints = Mat::from_fn(order.len(), rank, |i, j| svd.v[(order[i], j)].times(1.0 / columns[order[i]]));
    let sorted = least_norm(&Qr::new(constraints), order.len(), targets);
    let mut solution = Mat::zeros(n, b.ncols());
    for (i, &place) in order.iter().enumerate() {
        (0..b.ncols()).for_each(|j| solution[(place, j)] = sorted[(i, j)]);
    }
    Ok((solution, rank))
}

/// Björck's refinement of `r + a x = b`, `a^H r = 0`. Correcting `x` and the residual `r` together removes the error
/// that grows with the square of the condition number.
fn refine<T: Number>(a: &Mat<T>, factors: &Qr<T>, b: &[T], x: &mut [T]) {
    let (m, n) = a.shape();
    let mut r = Mat::from_fn(m, 1, |i, _| b[i]);
    dense::subtract_product(r.as_mut(), a.as_ref(), MatRef::from_column_major_slice(x, n, 1));
    let mut previous = f64::INFINITY;
    for _ in 0..8 {
        let residual = r.col_as_slice_mut(0);
        let mut rows: Vec<Wide<T>> = b.iter().zip(&*residual).map(|(&b, &r)| Wide::from(b).minus(r, T::ONE)).collect();
        let mut slope = Mat::zeros(n, 1);
        for (j, &weight) in x.iter().enumerate() {
            let column = a.col_as_slice(j);
            rows.iter_mut().zip(column).for_each(|(row, &entry)| *row = row.minus(entry, weight));
            let terms = column.iter().zip(&*residual);
            slope[(j, 0)] = terms.fold(Wide::from(T::ZERO), |sum, (entry, &r)| sum.minus(entry.conjugate(), r)).value();
        }
        let mut change = Mat::from_fn(m, 1, |i, _| rows[i].value());
        substitute(Left::Adjoint, factors.r.as_ref(), UPPER, slope.as_mut());
        factors.apply(Left::Adjoint, change.as_mut());
        let mut step = Mat::from_fn(n, 1, |i, _| change[(i, 0)] - slope[(i, 0)]);
        substitute(Left::Plain, factors.r.as_ref(), UPPER, step.as_mut());
        let size = length(step.as_ref());
        if size.is_nan() || size >= 0.5 * previous {
            return;
        }
        x.iter_mut().zip(step.col_as_slice(0)).for_each(|(x, &step)| *x += step);
        if size <= f64::EPSILON * largest_size(x) {
            return;
        }
        change.col_as_slice_mut(0)[..n].copy_from_slice(slope.col_as_slice(0));
        factors.apply(Left::Plain, change.as_mut());
        residual.iter_mut().zip(change.col_as_slice(0)).for_each(|(r, &change)| *r += change);
        previous = size;
    }
}

/// A running sum together with the rounding errors made so far: about twice the working precision.
#[derive(Clone, Copy)]
struct Wide<T> {
    sum: T,
    error: T,
}

impl<T: Number> Wide<T> {
    fn from(sum: T) -> Self {
        Wide { sum, error: T::ZERO }
    }

    fn value(self) -> T {
        self.sum + self.error
    }

    #[inline(always)]
    fn minus(self, a: T, b: T) -> Self {
        let (mut re, mut im) = ((self.sum.re(), self.error.re()), (self.sum.im(), self.error.im()));
        re = add_product(re, -a.re(), b.re());
        if !T::IS_REAL {
            re = add_product(re, a.im(), b.im());
            im = add_product(add_product(im, -a.re(), b.im()), -a.im(), b.re());
        }
        Wide { sum: T::from_parts(re.0, im.0), error: T::from_parts(re.1, im.1) }
    }
}

/// Adds `a b` by Dekker's exact product and Knuth's exact sum; `mul_add` is very slow without hardware support.
#[inline(always)]
fn add_product((sum, error): (f64, f64), a: f64, b: f64) -> (f64, f64) {
    let halves = |x: f64| {
        let spread = x * 134_217_729.0;
        let high = spread - (spread - x);
        (high, x - high)
    };
    let (product, (a_high, a_low), (b_high, b_low)) = (a * b, halves(a), halves(b));
    let product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
    let total = sum + product;
    let added = total - sum;
    (total, error + ((sum - (total - added)) + (product - added) + product_error))
}
