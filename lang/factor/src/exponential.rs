//! The matrix exponential, by scaling and squaring a Padé approximant (Al-Mohy and Higham, 2009).

use faer::Mat;

use crate::Failure;
use crate::balance::{Balanced, shifted};
use crate::dense::{Left, check_finite, one_norm, product, scaled, store};
use crate::number::{Number, exponent, power_of_two};
use crate::solve::Factors;

const DEGREE: usize = 13;
/// The approximant is exact to rounding for matrices whose powers grow no faster than this.
const REACH: f64 = 4.25;

/// The coefficients of the approximant's numerator, from the constant up.
fn coefficients() -> [f64; DEGREE + 1] {
    let mut c = [1.0; DEGREE + 1];
    for j in 1..=DEGREE {
        c[j] = c[j - 1] * (DEGREE + 1 - j) as f64 / (j * (2 * DEGREE + 1 - j)) as f64;
    }
    c
}

fn times<T: Number>(a: &Mat<T>, b: &Mat<T>) -> Mat<T> {
    product(Left::Plain, a.as_ref(), b.as_ref())
}

/// How often to halve `a`. The norms of its powers can be far below the powers of its norm, and each needless
/// squaring loses accuracy.
fn halvings<T: Number>(a: &Mat<T>) -> i64 {
    let norm = one_norm(a);
    if norm <= REACH {
        return 0;
    }
    let shift = exponent(norm);
    let unit = scaled(a.as_ref(), power_of_two(-shift));
    let second = times(&unit, &unit);
    let fourth = times(&second, &second);
    let root = |power: &Mat<T>, k: f64| one_norm(power).max(f64::MIN_POSITIVE).powf(1.0 / k);
    let growth = root(&times(&fourth, &second), 6.0).max(root(&times(&fourth, &fourth), 8.0));
    let by_growth = (growth / REACH).log2();

    // Powers that are small through cancellation are not small in rounding error: bound the first neglected term,
    // 8.8e-36 |a|^27, with the entries' sizes.
    let n = a.nrows();
    let mut sums = vec![1.0; n];
    for _ in 0..2 * DEGREE + 1 {
        sums = (0..n).map(|j| unit.col_as_slice(j).iter().zip(&sums).map(|(x, sum)| x.size() * sum).sum()).collect();
    }
    let neglected = 8.8e-36 * sums.into_iter().fold(0.0, f64::max) / one_norm(&unit);
    let by_rounding = (neglected / (f64::EPSILON / 2.0)).log2() / (2 * DEGREE) as f64;
    (by_growth.max(by_rounding).ceil() as i64 + shift).max(0)
}

pub(crate) fn exponential<T: Number>(n: usize, a: &[T], result: &mut [T]) -> Result<(), Failure> {
    check_finite(a)?;
    if n == 0 {
        return Ok(());
    }
    let balanced = Balanced::new(n, a);
    let given = &balanced.matrix;
    let squarings = halvings(given);
    let a = scaled(given.as_ref(), power_of_two(-squarings));
    let second = times(&a, &a);
    let fourth = times(&second, &second);
    let sixth = times(&fourth, &second);
    let c = coefficients();
    // The sum of `c[first + 2 k] a^(2 k)` for `k` up to six.
    let series = |first: usize| {
        let terms = |k: usize, i: usize, j: usize| {
            second[(i, j)].times(c[k]) + fourth[(i, j)].times(c[k + 2]) + sixth[(i, j)].times(c[k + 4])
        };
        let high = times(&sixth, &Mat::from_fn(n, n, |i, j| terms(first + 8, i, j)));
        Mat::from_fn(n, n, |i, j| {
            high[(i, j)] + terms(first + 2, i, j) + T::ONE.times(if i == j { c[first] } else { 0.0 })
        })
    };
    let (even, odd) = (series(0), times(&a, &series(1)));
    let mut power = Mat::from_fn(n, n, |i, j| even[(i, j)] + odd[(i, j)]);
    store(result, Mat::from_fn(n, n, |i, j| even[(i, j)] - odd[(i, j)]).as_ref(), 1.0);
    // This factors the transpose, where pivoting stays within the blocks and so keeps the zeros exact.
    Factors::new(n, result).ok_or(Failure::NoConvergence)?.solve(power.as_mut());

    // An entry that is a block of its own is known exactly at every stage, which stops errors from doubling with it.
    for remaining in (0..=squarings).rev() {
        for i in (0..n).filter(|&i| balanced.is_alone[i]) {
            let x = shifted(given[(i, i)], -remaining);
            power[(i, i)] = T::from_parts(x.im().cos(), x.im().sin()).times(x.re().exp());
        }
        if remaining > 0 {
            power = times(&power, &power);
        }
    }
    balanced.undo(&power, result);
    Ok(())
}
