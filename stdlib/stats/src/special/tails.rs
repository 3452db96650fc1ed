//! The tails of the normal, gamma and beta distributions, and their inverses.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use libm::{erf, erfc, expm1};

use super::densities::{Share, beta_kernel, deviance, gamma_kernel, gammaln_step, gammaln1p, polynomial};

/// Enough for any series or fraction here while its parameters are below 1e14.
const MOST_TERMS: u32 = 1_000_000;

pub fn ndtr(x: f64) -> f64 {
    0.5 * erfc(-x * FRAC_1_SQRT_2)
}

pub fn ndtri(p: f64) -> f64 {
    let tail = p.min(1.0 - p);
    if p == 0.5 || tail <= 0.0 || p.is_nan() {
        return if p == 0.5 {
            0.0
        } else if tail == 0.0 {
            f64::INFINITY.copysign(p - 0.5)
        } else {
            f64::NAN
        };
    }
    // Hastings's form has three digits, and each of Halley's steps triples them.
    let t = (-2.0 * tail.ln()).sqrt();
    let mut x =
        polynomial(&[2.515517, 0.802853, 0.010328], t) / polynomial(&[1.0, 1.432788, 0.189269, 0.001308], t) - t;
    for _ in 0..2 {
        let excess = if tail > 0.25 { 0.5 * erf(x * FRAC_1_SQRT_2) - (tail - 0.5) } else { ndtr(x) - tail };
        let step = excess / (-0.5 * x * x).exp() * TAU.sqrt();
        x -= step / (1.0 + 0.5 * x * step);
    }
    x.copysign(p - 0.5)
}

/// `first + n(1) / (d(1) + n(2) / (d(2) + …))`, by Lentz's method.
pub fn continued_fraction(first: f64, term: impl Fn(f64) -> (f64, f64)) -> f64 {
    let nonzero = |x: f64| if x == 0.0 { 1e-150 } else { x };
    let (mut value, mut up, mut down) = (nonzero(first), nonzero(first), 0.0);
    for k in 1..MOST_TERMS {
        let (numerator, denominator) = term(k.into());
        (up, down) = (nonzero(denominator + numerator / up), 1.0 / nonzero(denominator + numerator * down));
        value *= up * down;
        if (up * down - 1.0).abs() <= f64::EPSILON || value.is_nan() {
            return value;
        }
    }
    f64::NAN
}

/// `1 + r(1) + r(1) r(2) + …`.
pub fn series(ratio: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut term) = (1.0, 1.0);
    for k in 1..MOST_TERMS {
        term *= ratio(k.into());
        if sum + term == sum || term.is_nan() {
            return sum + term;
        }
        sum += term;
    }
    f64::NAN
}

/// The probabilities below and above `x`, each with its own full precision.
pub fn gamma_tails(a: f64, x: f64) -> [f64; 2] {
    let infinite = f64::INFINITY;
    match (a, x) {
        _ if !(a >= 0.0 && x >= 0.0) || (a == x && (a == 0.0 || a == infinite)) => [f64::NAN; 2],
        _ if x == 0.0 || a == infinite => [0.0, 1.0],
        _ if a == 0.0 || x == infinite => [1.0, 0.0],
        _ if a > 1e4 && (x - a).abs() < 0.1 * a => uniform_expansion(a, x),
        _ if a < 1.0 && x < 1.5 => {
            let power = a * x.ln() - gammaln1p(a);
            let rest = -a * x / (a + 1.0) * series(|k| -x * (a + k) / ((a + k + 1.0) * (k + 1.0)));
            [power.exp() * (1.0 + rest), -expm1(power) - power.exp() * rest]
        }
        _ if x < a + 0.5 => {
            let lower = gamma_kernel(a, x).exp() / a * series(|k| x / (a + k));
            [lower, 1.0 - lower]
        }
        _ => {
            let (kernel, first) = (gamma_kernel(a, x).exp(), x - a + 1.0);
            let upper = if kernel == 0.0 {
                0.0
            } else {
                kernel / continued_fraction(first, |k| (k * (a - k), first + 2.0 * k))
            };
            [1.0 - upper, upper]
        }
    }
}

/// Temme's expansion (DLMF 8.12), for a large `a` near `x`, where the series would take `sqrt(a)` terms.
fn uniform_expansion(a: f64, x: f64) -> [f64; 2] {
    const TERMS: [&[f64]; 3] = [
        &[
            -1.0 / 3.0,
            1.0 / 12.0,
            -2.0 / 135.0,
            1.0 / 864.0,
            1.0 / 2835.0,
            -139.0 / 777600.0,
            1.0 / 25515.0,
            -571.0 / 261273600.0,
        ],
        &[-1.0 / 540.0, -1.0 / 288.0, 1.0 / 378.0, -77.0 / 77760.0, 1.0 / 4860.0],
        &[25.0 / 6048.0, -139.0 / 51840.0, 1.0 / 1296.0],
    ];
    let exponent = deviance(a, x, a - x);
    let root = exponent.sqrt().copysign(x - a);
    let sum = polynomial(&TERMS.map(|terms| polynomial(terms, root * (2.0 / a).sqrt())), 1.0 / a);
    let correction = (-exponent).exp() / (TAU * a).sqrt() * sum;
    [0.5 * erfc(-root) - correction, 0.5 * erfc(root) + correction]
}

/// The probability below a point, by the continued fraction of DiDonato and Morris.
pub fn beta_lower(a: f64, b: f64, at: Share) -> f64 {
    let Share(x, y) = at;
    if !(a > 0.0 && b > 0.0 && x >= 0.0 && y >= 0.0 && (a + b).is_finite()) {
        return f64::NAN;
    }
    let tail = |a: f64, b: f64, at: Share| {
        let (x, shortfall) = (at.0, at.shortfall(a, b) + 1.0);
        let kernel = if x == 0.0 { 0.0 } else { beta_kernel(a, b, at).exp() };
        let term = |m: f64| {
            let (odd, weight) = (a + (2.0 * m - 1.0), m * (b - m) * x);
            let numerator = (a + (m - 1.0)) / odd * ((a + b + (m - 1.0)) * x / odd) * weight;
            (numerator, m + weight / odd + (a + m) / (odd + 2.0) * (shortfall + m * (2.0 - x)))
        };
        if kernel == 0.0 { 0.0 } else { kernel / continued_fraction(a / (a + 1.0) * shortfall, term) }
    };
    if x * (b + 1.0) < y * (a + 1.0) {
        tail(a, b, at)
    } else if b < 0.01 {
        // Nearly all the mass lies at the far end, so the complement comes from that end's power series.
        let power = b * y.ln() - gammaln1p(b) + gammaln_step(a, b);
        let rest =
            b * y * (1.0 - a) / (b + 1.0) * series(|k| y * (k + 1.0 - a) * (b + k) / ((b + k + 1.0) * (k + 1.0)));
        -expm1(power) - power.exp() * rest
    } else {
        1.0 - tail(b, a, Share(y, x))
    }
}

/// The positive `x` at which a tail is `p`. `at` gives the tail, and its slope in `log(x)`.
///
/// The logarithm of each tail here is concave in `log(x)`, so Newton's method converges. Where the tail underflows,
/// bisection takes over.
fn invert(p: f64, is_rising: bool, start: f64, at: impl Fn(f64) -> (f64, f64)) -> f64 {
    if !(p > 0.0 && start > 0.0) {
        return if p != 0.0 {
            f64::NAN
        } else if is_rising {
            0.0
        } else {
            f64::INFINITY
        };
    }
    let (mut low, mut high, mut x) = (5e-324, f64::MAX, start);
    for _ in 0..200 {
        let (tail, slope) = at(x);
        if tail.is_nan() {
            return tail;
        }
        *if (tail < p) == is_rising { &mut low } else { &mut high } = x;
        let step = (p / tail).ln() * tail / slope;
        let next = x * step.exp();
        if step.abs() < 1e-9 && (p / tail - 1.0).abs() < 1e-7 {
            return next;
        }
        let next = if low < next && next < high { next } else { low.sqrt() * high.sqrt() };
        if next == x || next == low || next == high {
            break;
        }
        x = next;
    }
    if x < 1e-322 {
        0.0
    } else if x > 0.99 * f64::MAX {
        f64::INFINITY
    } else {
        x
    }
}

/// Where the probability below, or above, is `p`.
pub fn gamma_quantile(a: f64, p: f64, is_upper: bool) -> f64 {
    let (p, is_upper) = if p > 0.5 { (1.0 - p, !is_upper) } else { (p, is_upper) };
    let sign = if is_upper { -1.0 } else { 1.0 };
    let wilson_hilferty = a * (1.0 - 1.0 / (9.0 * a) + sign * ndtri(p) / (3.0 * a.sqrt())).powi(3);
    let start = if wilson_hilferty > 0.0 && wilson_hilferty.is_finite() { wilson_hilferty } else { a };
    invert(p, !is_upper, start, |x| (gamma_tails(a, x)[usize::from(is_upper)], sign * gamma_kernel(a, x).exp()))
}

/// The odds below which the probability is `p`.
pub fn odds_quantile(a: f64, b: f64, p: f64) -> f64 {
    if p > 0.5 {
        return 1.0 / odds_quantile(b, a, 1.0 - p);
    }
    invert(p, true, a / b, |odds| {
        let at = Share::of_odds(odds);
        (beta_lower(a, b, at), beta_kernel(a, b, at).exp())
    })
}
