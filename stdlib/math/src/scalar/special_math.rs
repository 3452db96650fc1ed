//! The special functions that `libm` lacks: the polygamma functions, Hurwitz's zeta and the inverse error function.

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
    if x > 0.0 { -power_sum(0.0, x, |_| 1.0) } else { reflected(0, x) }
}

/// The `order`th derivative of digamma.
pub(crate) fn polygamma(order: f64, x: f64) -> f64 {
    match order {
        _ if order < 0.0 || order.fract() != 0.0 => f64::NAN,
        0.0 => digamma(x),
        _ if order <= HIGHEST_ORDER as f64 => reflected(order as i32, x),
        _ => gamma(order + 1.0) * zeta(order + 1.0, x) * if order % 2.0 == 0.0 { -1.0 } else { 1.0 },
    }
}

/// Polygamma of a low order `n`. A negative `x` is reflected.
fn reflected(n: i32, x: f64) -> f64 {
    if x.is_nan() || x == f64::NEG_INFINITY {
        return f64::NAN;
    }
    if x >= 0.0 {
        return (1..=n).fold(-power_sum(n.into(), x, |x| x.powi(-n)), |product, k| product * f64::from(-k));
    }
    let (offset, sign) = (x - x.round(), if n % 2 == 0 { 1.0 } else { -1.0 });
    if offset == 0.0 {
        return if n % 2 == 1 { f64::INFINITY } else { f64::NAN };
    }
    sign * reflected(n, 1.0 - x) - PI.powi(n + 1) * cotangent_derivative(n as usize, PI * offset)
}

/// Hurwitz's `Σ (q + k)^-s`.
pub fn zeta(s: f64, q: f64) -> f64 {
    match () {
        () if s == 1.0 => f64::INFINITY,
        () if q <= 0.0 && q.fract() == 0.0 => {
            if s > 1.0 && s % 2.0 == 0.0 {
                f64::INFINITY
            } else {
                f64::NAN
            }
        }
        () if s.is_nan() || s < 1.0 || q < -1e6 || (q < 0.0 && s.fract() != 0.0) => f64::NAN,
        () => power_sum(s - 1.0, q, |x| x.powf(1.0 - s)),
    }
}

/// `Σ (x + k)^-(order + 1)` by Euler and Maclaurin's summation, where `power` gives `x^-order`. For order 0, which
/// diverges, it is the negative of digamma. Inlined, so that that order folds the powers away.
#[inline(always)]
fn power_sum(order: f64, mut x: f64, power: impl Fn(f64) -> f64) -> f64 {
    // Terms are added one by one up to where the asymptotic series is exact, unless they vanish before that.
    let mut sum = 0.0;
    while x < 10.0 + 2.0 * order {
        let term = power(x) / x;
        sum += term;
        if order > 0.0 && x > 0.0 && (term <= 1e-18 * sum.abs() || !sum.is_finite()) {
            return sum;
        }
        x += 1.0;
    }
    let (edge, inverse_square) = (power(x), x.powi(-2));
    sum += if order == 0.0 { -x.ln() } else { edge / order } + 0.5 * edge / x;
    let mut factor = edge * inverse_square * (order + 1.0) / 2.0;
    for (k, bernoulli) in BERNOULLI.iter().enumerate() {
        let degree = 2.0 * (k + 1) as f64;
        sum += bernoulli * factor;
        factor *= (order + degree) * (order + degree + 1.0) / ((degree + 1.0) * (degree + 2.0)) * inverse_square;
    }
    sum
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
