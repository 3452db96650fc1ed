//! Solves small, plainly well-conditioned systems on the stack.

use crate::number::Number;

/// The largest order that [`solve`] takes.
pub(crate) const LIMIT: usize = 16;

/// Replaces `b` with `inv(a) b` and returns true if a cheap bound proves the condition number below `limit`.
/// Otherwise `b` is left alone for the general routine, as it is for non-finite and extremely scaled matrices.
pub(crate) fn solve<T: Number>(n: usize, k: usize, a: &[T], b: &mut [T], limit: f64) -> bool {
    // Constant orders let the compiler unroll the common cases.
    match n {
        2 => eliminate::<T, 2>(2, k, a, b, limit),
        3 => eliminate::<T, 3>(3, k, a, b, limit),
        4 => eliminate::<T, 4>(4, k, a, b, limit),
        ..=LIMIT => eliminate::<T, LIMIT>(n, k, a, b, limit),
        _ => false,
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "elimination reads best with subscripts")]
fn eliminate<T: Number, const ROOM: usize>(n: usize, k: usize, a: &[T], b: &mut [T], limit: f64) -> bool {
    let mut lu = [[T::ZERO; ROOM]; ROOM];
    let mut order: [usize; ROOM] = std::array::from_fn(|i| i);
    let mut norm = 0.0;
    for i in 0..n {
        lu[i][..n].copy_from_slice(&a[i * n..][..n]);
        norm += lu[i][..n].iter().map(|x| x.size()).sum::<f64>();
    }
    if !(1e-100..1e100).contains(&norm) {
        return false;
    }
    for j in 0..n {
        let pivot = (j + 1..n).fold(j, |best, i| if lu[i][j].size() > lu[best][j].size() { i } else { best });
        lu.swap(j, pivot);
        order.swap(j, pivot);
        for i in j + 1..n {
            let factor = lu[i][j].over(lu[j][j]);
            lu[i][j] = factor;
            for c in j + 1..n {
                lu[i][c] -= factor * lu[j][c];
            }
        }
    }

    // Substituting with sizes, where nothing cancels, bounds the row sums of the inverse from above.
    let mut bound = [1.0; ROOM];
    for i in 0..n {
        bound[i] += (0..i).map(|c| lu[i][c].size() * bound[c]).sum::<f64>();
    }
    for i in (0..n).rev() {
        bound[i] = (bound[i] + (i + 1..n).map(|c| lu[i][c].size() * bound[c]).sum::<f64>()) / lu[i][i].modulus();
    }
    if !bound[..n].iter().all(|row| row * norm < limit) {
        return false;
    }

    for column in 0..k {
        let mut x = [T::ZERO; ROOM];
        for i in 0..n {
            x[i] = (0..i).fold(b[order[i] * k + column], |sum, c| sum - lu[i][c] * x[c]);
        }
        for i in (0..n).rev() {
            x[i] = (i + 1..n).fold(x[i], |sum, c| sum - lu[i][c] * x[c]).over(lu[i][i]);
            b[i * k + column] = x[i];
        }
    }
    true
}
