//! Logarithms of the gamma and beta densities that keep their digits for large parameters, after Loader, "Fast and
//! accurate computation of binomial probabilities".

use std::f64::consts::{EULER_GAMMA, TAU};

use libm::{lgamma, log1p};

/// From here on, Stirling's series is exact.
const LARGE: f64 = 10.0;

/// `gammaln(a + 1)` less Stirling's formula, for a [`LARGE`] `a`.
fn stirling_error(a: f64) -> f64 {
    const TERMS: [f64; 7] =
        [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0, -691.0 / 360360.0, 1.0 / 156.0];
    polynomial(&TERMS, 1.0 / (a * a)) / a
}

/// The coefficients start with the constant.
pub fn polynomial(coefficients: &[f64], x: f64) -> f64 {
    coefficients.iter().rev().fold(0.0, |sum, coefficient| sum * x + coefficient)
}

/// `a log(a / mean) + mean - a`, given the `excess` of `a` over `mean`.
pub fn deviance(a: f64, mean: f64, excess: f64) -> f64 {
    let ratio = excess / (a + mean);
    if ratio.abs() < 0.2 {
        let series = (1..=12).rev().fold(0.0, |sum, k| (sum + 1.0 / f64::from(2 * k + 1)) * ratio * ratio);
        return excess * ratio + 2.0 * a * ratio * series;
    }
    let log = if (a / mean).is_normal() { (a / mean).ln() } else { a.ln() - mean.ln() };
    a * log - excess
}

/// `gammaln(1 + a)`, also where `1 + a` would round.
pub fn gammaln1p(a: f64) -> f64 {
    let kept = (1.0 + a) - 1.0;
    if a.abs() < 1e-8 {
        a * (std::f64::consts::PI.powi(2) / 12.0 * a - EULER_GAMMA)
    } else if a.abs() < 0.1 {
        lgamma(1.0 + a) * (a / kept)
    } else {
        lgamma(1.0 + a)
    }
}

/// `gammaln(x + step) - gammaln(x)`, for a small step, however tiny.
pub fn gammaln_step(x: f64, step: f64) -> f64 {
    // From 100 on, two terms of Stirling's series are enough.
    let count = (100.0 - x).max(0.0).ceil();
    let (far, passed) = (x + count, (0..count as u32).map(|k| log1p(step / (x + f64::from(k)))).sum::<f64>());
    let series = step * (1.0 / (120.0 * far.powi(4)) - 1.0 / (12.0 * far * (far + step)));
    (far - 0.5) * log1p(step / far) + step * ((far + step).ln() - 1.0) + series - passed
}

pub fn betaln(a: f64, b: f64) -> f64 {
    let (small, large) = if a < b { (a, b) } else { (b, a) };
    let sum = a + b;
    if large == f64::INFINITY && small > 0.0 {
        return f64::NEG_INFINITY;
    }
    if large < LARGE || sum < LARGE {
        return lgamma(a) + lgamma(b) - lgamma(sum);
    }
    let shared = stirling_error(large) - stirling_error(sum) - (large - 0.5) * log1p(small / large);
    if small < LARGE {
        lgamma(small) + shared + small - small * sum.ln()
    } else {
        0.5 * (TAU / small).ln() + stirling_error(small) + shared + small * (small / sum).ln()
    }
}

/// `power * log`, which is 0 for a power of 0.
fn log_of_power(power: f64, log: f64) -> f64 {
    if power == 0.0 { 0.0 } else { power * log }
}

/// The logarithm of `x^a exp(-x) / gamma(a)`, for a positive, finite `x`.
pub fn gamma_kernel(a: f64, x: f64) -> f64 {
    if a < LARGE {
        return a * x.ln() - x - lgamma(a);
    }
    0.5 * (a / TAU).ln() - stirling_error(a) - deviance(a, x, a - x)
}

pub fn gamma_logpdf(a: f64, x: f64) -> f64 {
    match x {
        _ if x < 0.0 || x == f64::INFINITY => f64::NEG_INFINITY,
        _ if a < LARGE || x == 0.0 => log_of_power(a - 1.0, x.ln()) - x - lgamma(a),
        _ => gamma_kernel(a, x) - x.ln(),
    }
}

/// A point of the unit interval, as its distance from each end. The smaller one is exact.
#[derive(Clone, Copy)]
pub struct Share(pub f64, pub f64);

impl Share {
    pub fn of_odds(odds: f64) -> Share {
        if odds > 1.0 {
            Share(1.0 / (1.0 + 1.0 / odds), 1.0 / (1.0 + odds))
        } else {
            Share(odds / (1.0 + odds), 1.0 / (1.0 + odds))
        }
    }

    fn logs(self) -> (f64, f64) {
        let Share(x, y) = self;
        if x < y { (x.ln(), log1p(-x)) } else { (log1p(-y), y.ln()) }
    }

    /// `a - (a + b) x`, from the exact distance.
    pub fn shortfall(self, a: f64, b: f64) -> f64 {
        let Share(x, y) = self;
        if x < y { (a + b).mul_add(-x, a) } else { (a + b).mul_add(y, -b) }
    }
}

/// The logarithm of `x^a (1 - x)^b / beta(a, b)`, strictly inside the unit interval.
pub fn beta_kernel(a: f64, b: f64, at: Share) -> f64 {
    if a.min(b) < LARGE {
        let (left, right) = at.logs();
        return a * left + b * right - betaln(a, b);
    }
    let (sum, excess) = (a + b, at.shortfall(a, b));
    let errors = stirling_error(sum) - stirling_error(a) - stirling_error(b);
    0.5 * (a / sum * b / TAU).ln() + errors - deviance(a, sum * at.0, excess) - deviance(b, sum * at.1, -excess)
}

pub fn beta_logpdf(a: f64, b: f64, x: f64) -> f64 {
    let at = Share(x, 1.0 - x);
    let (left, right) = at.logs();
    match x {
        _ if x < 0.0 || at.1 < 0.0 => f64::NEG_INFINITY,
        _ if a.min(b) < LARGE || x == 0.0 || x == 1.0 => {
            log_of_power(a - 1.0, left) + log_of_power(b - 1.0, right) - betaln(a, b)
        }
        _ => beta_kernel(a, b, at) - left - right,
    }
}
