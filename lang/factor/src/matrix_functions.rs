//! What is computed from the triangle of a Schur form: the square root, the logarithm, and Sylvester's equation.
//!
//! Matrices are row-major and complex. Where the input and the answer are both real, no imaginary part is left.

use faer::Mat;
use num_complex::Complex64;

use crate::Failure;
use crate::dense::{Left, UPPER, adjoint, check_finite, largest_size, one_norm, product, row_major, store, substitute};
use crate::number::Number;
use crate::schur::Schur;

type Matrix = Mat<Complex64>;

const SINGULAR: Failure = Failure::Singular { condition: f64::INFINITY };

fn is_real(a: &[Complex64]) -> bool {
    a.iter().all(|x| x.im == 0.0)
}

/// Writes `left middle right^H`.
fn write_product(left: &Matrix, middle: &Matrix, right: &Matrix, is_real: bool, result: &mut [Complex64]) {
    let half = product(Left::Plain, left.as_ref(), middle.as_ref());
    store(result, product(Left::Plain, half.as_ref(), adjoint(right.as_ref()).as_ref()).as_ref(), 1.0);
    if is_real {
        result.iter_mut().for_each(|x| x.im = 0.0);
    }
}

/// The Schur form, for a function that is cut along the negative axis; and how far rounding may have moved an entry.
/// An eigenvalue within rounding of that axis is put on it, or at zero.
fn beside_the_cut(n: usize, a: &[Complex64]) -> Result<(Schur<Complex64>, f64), Failure> {
    let mut schur = Schur::complex(n, a)?;
    let is_exact = (0..n).all(|i| a[i * n..][..i].iter().all(|&x| x == Complex64::ZERO));
    let noise = if is_exact { 0.0 } else { n as f64 * f64::EPSILON * one_norm(&schur.t) };
    for k in 0..n {
        let value = &mut schur.t[(k, k)];
        if value.re <= 0.0 && value.im.abs() <= noise {
            *value = Complex64::new(if -value.re <= noise { 0.0 } else { value.re }, 0.0);
        }
    }
    Ok((schur, noise))
}

fn has_negative_value(t: &Matrix) -> bool {
    (0..t.nrows()).any(|k| t[(k, k)].re < 0.0 && t[(k, k)].im == 0.0)
}

/// The principal root, free of the loss that the polar form has beside the negative axis.
fn root(x: Complex64) -> Complex64 {
    let large = (x.re.abs() / 2.0 + x.norm() / 2.0).sqrt();
    match x.re >= 0.0 {
        _ if large == 0.0 => Complex64::ZERO,
        true => Complex64::new(large, x.im / (2.0 * large)),
        false => Complex64::new(x.im.abs() / (2.0 * large), large.copysign(x.im)),
    }
}

/// Björck and Hammarling's recurrence for the square root of a triangle, in place.
fn take_root(t: &mut Matrix, noise: f64) -> Result<(), Failure> {
    for j in 0..t.ncols() {
        let mut column = t.col_as_slice(j)[..=j].to_vec();
        column[j] = root(column[j]);
        for i in (0..j).rev() {
            let found = match t[(i, i)] + column[j] {
                Complex64::ZERO if column[i].size() <= noise => Complex64::ZERO,
                Complex64::ZERO => return Err(SINGULAR),
                sum => column[i].over(sum),
            };
            column[i] = found;
            column[..i].iter_mut().zip(t.col_as_slice(i)).for_each(|(x, factor)| *x -= factor * found);
        }
        t.col_as_slice_mut(j)[..=j].copy_from_slice(&column);
    }
    Ok(())
}

/// The principal square root. The failure is `Singular` for a singular matrix that has none.
pub fn square_root(n: usize, a: &[Complex64], result: &mut [Complex64]) -> Result<(), Failure> {
    let (Schur { mut t, z }, noise) = beside_the_cut(n, a)?;
    let is_real = is_real(a) && !has_negative_value(&t);
    take_root(&mut t, noise)?;
    write_product(&z, &t, &z, is_real, result);
    check_finite(result).map_err(|_| SINGULAR)
}

/// The positive nodes of Gauss and Legendre's rule of eight points, with their weights. Applied to the integral that
/// defines `log(1 + x)`, it is Padé's approximant, which is exact to rounding for a norm of up to [`NEAR`].
const GAUSS: [(f64, f64); 4] = [
    (0.183_434_642_495_649_8, 0.362_683_783_378_362),
    (0.525_532_409_916_329, 0.313_706_645_877_887_3),
    (0.796_666_477_413_626_7, 0.222_381_034_453_374_5),
    (0.960_289_856_497_536_3, 0.101_228_536_290_376_3),
];
const NEAR: f64 = 0.3;

/// The principal logarithm, by taking square roots until the matrix is near the identity.
pub fn logarithm(n: usize, a: &[Complex64], result: &mut [Complex64]) -> Result<(), Failure> {
    let (Schur { mut t, z }, _) = beside_the_cut(n, a)?;
    let is_real = is_real(a) && !has_negative_value(&t);
    let values: Vec<Complex64> = (0..n).map(|k| t[(k, k)]).collect();
    if values.contains(&Complex64::ZERO) {
        return Err(SINGULAR);
    }
    let shifted = |t: &Matrix, by: f64, unit: f64| Mat::from_fn(n, n, |i, j| t[(i, j)] * by + unit * f64::from(i == j));
    let mut power = 1.0f64;
    while one_norm(&shifted(&t, 1.0, -1.0)) > NEAR && power.is_finite() {
        take_root(&mut t, 0.0)?;
        power *= 2.0;
    }
    let (x, mut sum) = (shifted(&t, 1.0, -1.0), Matrix::zeros(n, n));
    for (node, weight) in GAUSS.into_iter().flat_map(|(node, weight)| [(node, weight), (-node, weight)]) {
        let mut term = x.clone();
        substitute(Left::Plain, shifted(&x, (1.0 + node) / 2.0, 1.0).as_ref(), UPPER, term.as_mut());
        sum = Mat::from_fn(n, n, |i, j| sum[(i, j)] + term[(i, j)] * (power * weight / 2.0));
    }
    values.iter().enumerate().for_each(|(k, value)| sum[(k, k)] = value.ln());
    write_product(&z, &sum, &z, is_real, result);
    check_finite(result).map_err(|_| SINGULAR)
}

/// Replaces the `m` by `n` matrix `c` with the `x` of `a x + x b = c`, or if `is_discrete`, of `x - a x b = c`, by
/// Bartels and Stewart's method. The failure is `Singular` if the eigenvalues leave no single solution.
pub fn sylvester(
    (m, a): (usize, &[Complex64]),
    (n, b): (usize, &[Complex64]),
    c: &mut [Complex64],
    is_discrete: bool,
) -> Result<(), Failure> {
    let left = Schur::complex(m, a)?;
    let is_lyapunov = m == n && (0..m * n).all(|at| b[at] == a[at % n * n + at / n].conj());
    let right = if is_lyapunov { left.adjoint() } else { Schur::complex(n, b)? };
    let (s, t, sizes) = (&left.t, &right.t, (largest_size(a), largest_size(b)));
    let is_real = is_real(a) && is_real(b) && is_real(c);
    let mut y =
        product(Left::Adjoint, left.z.as_ref(), product(Left::Plain, row_major(m, n, c), right.z.as_ref()).as_ref());
    for j in 0..n {
        // Column `j` solves `(unit + by s) y = rest`.
        let earlier = product(Left::Plain, y.get(.., ..j), t.get(..j, j..j + 1));
        let (unit, by, known, noise) = match is_discrete {
            true => {
                let noise = sizes.0 * t[(j, j)].size() + 1.0;
                (Complex64::ONE, -t[(j, j)], product(Left::Plain, s.as_ref(), earlier.as_ref()), noise)
            }
            false => (t[(j, j)], Complex64::ONE, crate::dense::scaled(earlier.as_ref(), -1.0), sizes.0 + sizes.1),
        };
        let rest = y.col_as_slice_mut(j);
        rest.iter_mut().zip(known.col_as_slice(0)).for_each(|(x, more)| *x += more);
        for i in (0..m).rev() {
            let pivot = unit + by * s[(i, i)];
            if pivot.size() <= 2.0 * f64::EPSILON * noise {
                return Err(SINGULAR);
            }
            rest[i] = rest[i].over(pivot);
            let found = by * rest[i];
            rest[..i].iter_mut().zip(s.col_as_slice(i)).for_each(|(x, factor)| *x -= factor * found);
        }
    }
    write_product(&left.z, &y, &right.z, is_real, c);
    Ok(())
}
