//! Estimates a condition number from a few solves, by Hager's method.

use faer::MatMut;

use crate::dense::{Left, probe, total_size};
use crate::number::Number;

/// A lower bound, rarely off by more than a factor of three, on `norm` times the 1-norm of the inverse that `solve`
/// applies. It is infinite if a solve overflows. An estimate below `ample` is not refined.
pub(crate) fn estimate<T: Number>(n: usize, norm: f64, ample: f64, solve: &dyn Fn(Left, MatMut<T>)) -> f64 {
    // The textbook start, all ones, is orthogonal to the null vector of many structured matrices.
    let mut x = probe::<T>(n);
    let mut best = 0.0;
    for _ in 0..4 {
        let before = total_size(x.col_as_slice(0));
        solve(Left::Plain, x.as_mut());
        let growth = total_size(x.col_as_slice(0)) / before;
        x.col_as_slice_mut(0).iter_mut().for_each(|value| *value = value.phase());
        solve(Left::Adjoint, x.as_mut());
        let slopes = x.col_as_slice_mut(0);
        if !(growth + total_size(slopes)).is_finite() {
            return f64::INFINITY;
        }
        let steepest = (0..n).max_by(|&i, &j| slopes[i].size().total_cmp(&slopes[j].size())).unwrap_or(0);
        let found = norm * growth.max(slopes[steepest].modulus());
        if found <= best || found < ample {
            return found.max(best);
        }
        best = found;
        slopes.fill(T::ZERO);
        slopes[steepest] = T::ONE;
    }
    best
}
