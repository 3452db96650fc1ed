//! The special functions that `libm` lacks: the polygamma functions and the inverse error function.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

/// The Bernoulli numbers B2, B4, … B16.
pub(crate) const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];

/// The constant of Winitzki's closed form for `erf`, whose inverse is right to two parts in a thousand.
pub(crate) const WINITZKI: f64 = 0.147;

const HIGHEST_ORDER: usize = 30;

/// The positive zero of digamma, as a sum of two floats.
const DIGAMMA_ZERO: [f64; 2] = [1.4616321449683622, 9.549995429965697e-17];

pub(crate) fn gamma(x: f64) -> f64 {
    if x == f64::NEG_INFINITY { f64::NAN } else { libm::tgamma(x) }
}

pub(crate) fn gammaln(x: f64) -> f64 {
    if x == f64::NEG_INFINITY { x } else { libm::lgamma(x) }
}

pub(crate) fn digamma(x: f64) -> f64 {
    // Near its zero the general form cancels, so a Taylor series takes over.
    let offset = (x - DIGAMMA_ZERO[0]) - DIGAMMA_ZERO[1];
    if offset.abs() < 0.01 {
        let term = |order: usize| polygamma(order as f64, DIGAMMA_ZERO[0]);
        return (1..=8).rev().fold(0.0, |rest, order| (term(order) + rest) * offset / order as f64);
    }
    if x > 0.0 { polygamma_of_positive(0.0, x) } else { polygamma(0.0, x) }
}

/// The `order`th derivative of digamma.
pub(crate) fn polygamma(order: f64, x: f64) -> f64 {
    if !(0.0..=HIGHEST_ORDER as f64).contains(&order) || x.is_nan() || x == f64::NEG_INFINITY {
        return f64::NAN;
    }
    let n = order as i32;
    let sign = if n % 2 == 0 { 1.0 } else { -1.0 };
    if x < 0.0 {
        let offset = x - x.round();
        if offset == 0.0 {
            return if n % 2 == 1 { f64::INFINITY } else { f64::NAN };
        }
        return sign * polygamma(order, 1.0 - x) - PI.powi(n + 1) * cotangent_derivative(n as usize, PI * offset);
    }
    polygamma_of_positive(order, x)
}

/// Inlined, so that digamma's order of zero folds the powers away.
#[inline(always)]
fn polygamma_of_positive(order: f64, mut x: f64) -> f64 {
    let n = order as i32;
    // The recurrence moves up to where the asymptotic series is exact. Both are in units of `(-1)^(n + 1) n!`.
    let mut sum = 0.0;
    while x < 10.0 + 2.0 * order {
        sum += x.powi(-n - 1);
        x += 1.0;
    }
    sum += if n == 0 { -x.ln() } else { x.powi(-n) / order } + 0.5 * x.powi(-n - 1);
    let (mut factor, inverse_square) = (x.powi(-n - 2) * (order + 1.0) / 2.0, x.powi(-2));
    for (k, bernoulli) in BERNOULLI.iter().enumerate() {
        let degree = 2.0 * (k + 1) as f64;
        sum += bernoulli * factor;
        factor *= (order + degree) * (order + degree + 1.0) / ((degree + 1.0) * (degree + 2.0)) * inverse_square;
    }
    (1..=n).fold(-sum, |product, k| product * f64::from(-k))
}

/// Every derivative of the cotangent is a polynomial in it.
fn cotangent_derivative(order: usize, angle: f64) -> f64 {
    let mut coefficients = [0.0; HIGHEST_ORDER + 3];
    coefficients[1] = 1.0;
    for degree in 1..=order {
        let old = std::mem::replace(&mut coefficients, [0.0; HIGHEST_ORDER + 3]);
        for power in 1..=degree {
            coefficients[power - 1] -= power as f64 * old[power];
            coefficients[power + 1] -= power as f64 * old[power];
        }
    }
    let cotangent = 1.0 / angle.tan();
    coefficients[..=order].iter().rev().fold(coefficients[order + 1], |sum, term| sum * cotangent + term)
}

pub(crate) fn erfinv(y: f64) -> f64 {
    let size = y.abs();
    if size >= 1.0 || y.is_nan() {
        return if size == 1.0 { f64::INFINITY.copysign(y) } else { f64::NAN };
    }
    let mut x = size / FRAC_2_SQRT_PI;
    if size > 0.01 {
        let log = ((1.0 - size) * (1.0 + size)).ln();
        let middle = 2.0 / (PI * WINITZKI) + log / 2.0;
        x = ((middle * middle - log / WINITZKI).sqrt() - middle).sqrt();
    }
    // Each of Halley's steps triples the digits. In the tail only `erfc` has digits to compare.
    for _ in 0..if size > 0.9 { 3 } else { 2 } {
        let excess = if size > 0.5 { (1.0 - size) - libm::erfc(x) } else { libm::erf(x) - size };
        let step = excess / (FRAC_2_SQRT_PI * (-x * x).exp());
        x -= step / (1.0 + x * step);
    }
    x.copysign(y)
}
