//! Bessel functions of real order and argument.
//!
//! `K` of an order near zero comes from Temme's series or Steed's continued fraction, and recurrence raises the order.
//! On the imaginary axis that gives `J` and `Y` too. Where `J` or `I` is the small solution, a Wronskian gives it.

use std::f64::consts::{EULER_GAMMA, FRAC_2_PI, PI};

use libm::{expm1, lgamma, tgamma};
use sumac_array::C128;

use super::densities::gammaln1p;
use super::tails::{continued_fraction, series};

/// The recurrence takes a step for each order.
pub const HIGHEST_ORDER: f64 = 1e5;

/// `K` of the orders `mu` and `mu + 1`, for `abs(mu) <= 0.5` and `abs(z) <= 2`.
fn temme(mu: f64, z: C128) -> [C128; 2] {
    let (plus, minus) = (expm1(-gammaln1p(mu)), expm1(-gammaln1p(-mu)));
    let (odd, even) = (if mu == 0.0 { -EULER_GAMMA } else { (minus - plus) / (2.0 * mu) }, 1.0 + (minus + plus) / 2.0);
    let log = 2f64.ln() - z.ln();
    let (power, factor) = (mu * log, if mu == 0.0 { 1.0 } else { PI * mu / (PI * mu).sin() });
    let mut f = factor * (odd * power.cosh() + even * if mu == 0.0 { log } else { power.sinh() / mu });
    let (mut p, mut q) = (0.5 * power.exp() / (1.0 + plus), 0.5 * (-power).exp() / (1.0 + minus));
    let (mut weight, mut sums) = (C128::ONE, [f, p]);
    for k in (1..=14).map(f64::from) {
        f = (k * f + p + q) / (k * k - mu * mu);
        (p, q, weight) = (p / (k - mu), q / (k + mu), weight * z * z / (4.0 * k));
        sums = [sums[0] + weight * f, sums[1] + weight * (p - k * f)];
    }
    [sums[0], sums[1] * reciprocal(z) * 2.0]
}

/// The same times `exp(z)`, for `abs(z) > 2`. The recurrence of the confluent functions runs backwards.
fn miller(mu: f64, z: C128) -> [C128; 2] {
    let (mut ratio, mut sum, inverse) = (C128::ZERO, C128::ZERO, reciprocal(z));
    for k in (1..=(8.0 + 400.0 / z.norm()) as u32).rev().map(f64::from) {
        ratio = inverse / (2.0 + (2.0 * k - ((k + 0.5).powi(2) - mu * mu) * ratio) * inverse);
        sum = ratio * ((k - 0.5).powi(2) - mu * mu) / k * (1.0 + sum);
    }
    let own = (PI / 2.0 * inverse).sqrt() / (1.0 + sum);
    [own, own * (1.0 + (mu + 0.5 + (mu * mu - 0.25) * ratio) * inverse)]
}

/// Without squaring the size, which may be extreme.
fn reciprocal(z: C128) -> C128 {
    z.conj() / z.norm() / z.norm()
}

/// Raises two neighbouring orders from `mu` to `order`. `sign` is 1 for `K` and -1 for `J` and `Y`. Gives them with
/// the logarithm of a factor that was taken out, so that nothing overflows.
fn raised(mut pair: [f64; 2], mu: f64, order: f64, x: f64, sign: f64) -> ([f64; 2], f64) {
    const LARGE: f64 = 1e100;
    let mut log = 0.0;
    for k in 1..=(order - mu).round() as u32 {
        if pair[1].abs() > LARGE && pair[1].is_finite() {
            (pair, log) = (pair.map(|value| value / LARGE), log + LARGE.ln());
        }
        let next = if pair[1].is_finite() { 2.0 * (mu + f64::from(k)) / x * pair[1] + sign * pair[0] } else { pair[1] };
        pair = [pair[1], next];
    }
    (pair, log)
}

fn times_exp(value: f64, log: f64) -> f64 {
    value * (log / 2.0).exp() * (log / 2.0).exp()
}

/// `J` for a `sign` of -1 and `I` for 1, from their power series.
fn near_zero(order: f64, x: f64, sign: f64) -> f64 {
    let first = if order < 170.0 {
        (x / 2.0).powf(order) / tgamma(order + 1.0)
    } else {
        (order * (x / 2.0).ln() - lgamma(order + 1.0)).exp()
    };
    first * series(|k| sign * x * x / (4.0 * k * (order + k)))
}

/// The ratio of `J` or `I` of the next order to that of this one.
fn next_ratio(order: f64, x: f64, sign: f64) -> f64 {
    1.0 / continued_fraction(2.0 * (order + 1.0) / x, |k| (sign, 2.0 * (order + 1.0 + k) / x))
}

/// `J` and `Y`, for an order and an argument that are not negative.
fn ordinary(order: f64, x: f64) -> [f64; 2] {
    if x == 0.0 || x == f64::INFINITY {
        return if x == 0.0 { [f64::from(order == 0.0), f64::NEG_INFINITY] } else { [0.0; 2] };
    }
    let (mu, z) = (order - order.round(), C128::new(0.0, -x));
    let [own, next] = if x <= 2.0 { temme(mu, z) } else { miller(mu, z).map(|scaled| scaled * C128::cis(x)) };
    let turn = C128::cis(-PI * mu / 2.0) * FRAC_2_PI;
    let (own, next) = (own * turn * -C128::I, -next * turn);
    let (y, log) = raised([own.im, next.im], mu, order, x, -1.0);
    let j = match x {
        _ if x <= 2.0 => near_zero(order, x, -1.0),
        _ if order <= x => raised([own.re, next.re], mu, order, x, -1.0).0[0],
        _ => times_exp(FRAC_2_PI / x / (next_ratio(order, x, -1.0) * y[0] - y[1]), -log),
    };
    [j, times_exp(y[0], log)]
}

/// `I` and `K`, for an order and an argument that are not negative.
fn modified(order: f64, x: f64) -> [f64; 2] {
    if x == 0.0 || x > 10.0 * (order + 100.0) {
        return if x == 0.0 { [f64::from(order == 0.0), f64::INFINITY] } else { [f64::INFINITY, 0.0] };
    }
    let mu = order - order.round();
    let (start, scale) = if x <= 2.0 { (temme(mu, x.into()), 0.0) } else { (miller(mu, x.into()), -x) };
    let (k, log) = raised(start.map(|value| value.re), mu, order, x, 1.0);
    let by_wronskian = || times_exp(1.0 / (x * (k[1] + next_ratio(order, x, 1.0) * k[0])), -log - scale);
    [if x <= 2.0 { near_zero(order, x, 1.0) } else { by_wronskian() }, times_exp(k[0], log + scale)]
}

/// `weight * sin(pi * turns)`, which is exactly 0 for whole turns, whatever the weight.
fn by_sine(turns: f64, weight: f64) -> f64 {
    let (whole, sign) = (turns.round(), if turns.round() % 2.0 == 0.0 { 1.0 } else { -1.0 });
    if turns == whole { 0.0 } else { sign * (PI * (turns - whole)).sin() * weight }
}

/// Checks the domain. A negative argument has a real value only for `J` and `I` of whole order.
fn within(order: f64, x: f64, is_entire: bool, compute: fn(f64, f64) -> f64) -> f64 {
    match x {
        _ if x.is_nan() || order.is_nan() || order.abs() > HIGHEST_ORDER => f64::NAN,
        _ if x >= 0.0 => compute(order, x),
        _ if is_entire && order.fract() == 0.0 => by_sine(order + 0.5, compute(order, -x)),
        _ => f64::NAN,
    }
}

pub fn jv(order: f64, x: f64) -> f64 {
    within(order, x, true, |order, x| {
        let [j, y] = ordinary(order.abs(), x);
        if order < 0.0 { by_sine(order + 0.5, j) + by_sine(order, y) } else { j }
    })
}

pub fn yv(order: f64, x: f64) -> f64 {
    within(order, x, false, |order, x| {
        let [j, y] = ordinary(order.abs(), x);
        if order < 0.0 { by_sine(order + 0.5, y) - by_sine(order, j) } else { y }
    })
}

pub fn iv(order: f64, x: f64) -> f64 {
    within(order, x, true, |order, x| {
        let [i, k] = modified(order.abs(), x);
        if order < 0.0 { i - FRAC_2_PI * by_sine(order, k) } else { i }
    })
}

pub fn kv(order: f64, x: f64) -> f64 {
    within(order, x, false, |order, x| modified(order.abs(), x)[1])
}
