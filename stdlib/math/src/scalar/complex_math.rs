//! Complex functions in forms that neither overflow nor cancel, with C99's branch cuts.

use std::f64::consts::{FRAC_PI_2, LN_2};

use sumac_array::C128;
use sumac_engine::simd::complex::{divide, exp, log, sqrt};

/// Beyond this a square may overflow, and 1 no longer counts beside the argument.
const HUGE: f64 = 1e150;

fn is_huge(z: C128) -> bool {
    z.re.abs() > HUGE || z.im.abs() > HUGE
}

/// `-i f(iz)` for an odd function that is real on the real axis. Swapping the parts keeps the signs of zeros.
pub(crate) fn turned(f: fn(C128) -> C128, z: C128) -> C128 {
    let result = f(C128::new(z.im, z.re));
    C128::new(result.im, result.re)
}

pub(crate) fn sign(z: C128) -> C128 {
    let largest = z.re.abs().max(z.im.abs());
    if z == C128::ZERO {
        return C128::ZERO;
    }
    match (z.re.is_infinite(), z.im.is_infinite()) {
        (true, false) => C128::new(z.re.signum(), 0.0),
        (false, true) => C128::new(0.0, z.im.signum()),
        _ => (z / largest) / (z / largest).norm(),
    }
}

/// `(sinh(x) a, cosh(x) b)`, either of which may be finite though `cosh(x)` is not.
fn hyperbolic_products(x: f64, a: f64, b: f64) -> (f64, f64) {
    if x.abs() > 700.0 {
        let root = (x.abs() / 2.0).exp();
        let scaled = |factor: f64| if factor == 0.0 { factor } else { factor * root * 0.5 * root };
        return (scaled(a * x.signum()), scaled(b));
    }
    (x.sinh() * a, x.cosh() * b)
}

pub(crate) fn sinh(z: C128) -> C128 {
    let (re, im) = hyperbolic_products(z.re, z.im.cos(), z.im.sin());
    C128::new(if z.re == 0.0 && re.is_nan() { z.re } else { re }, if z.im == 0.0 { z.im } else { im })
}

pub(crate) fn cosh(z: C128) -> C128 {
    let (im, re) = hyperbolic_products(z.re, z.im.sin(), z.im.cos());
    C128::new(re, if im.is_nan() && (z.re == 0.0 || z.im == 0.0) { 0.0 } else { im })
}

pub(crate) fn tanh(z: C128) -> C128 {
    if z.im == 0.0 {
        return C128::new(z.re.tanh(), z.im);
    }
    if z.re.abs() > 22.0 && (z.im.is_finite() || z.re.is_infinite()) {
        let wave = if z.im.is_finite() { z.im.sin() * z.im.cos() } else { 0.0 };
        return C128::new(z.re.signum(), 4.0 * wave * (-2.0 * z.re.abs()).exp());
    }
    let (tangent, sinh) = (z.im.tan(), z.re.sinh());
    let secant_squared = 1.0 + tangent * tangent;
    C128::new(secant_squared * z.re.cosh() * sinh, tangent) / (1.0 + secant_squared * sinh * sinh)
}

/// `sqrt(1 - z)` and `sqrt(1 + z)`, from which Kahan builds the inverse functions.
fn roots_about_one(z: C128) -> (C128, C128) {
    (sqrt(C128::new(1.0 - z.re, -z.im)), sqrt(C128::new(1.0 + z.re, z.im)))
}

pub(crate) fn asin(z: C128) -> C128 {
    if is_huge(z) {
        return C128::new(z.re.atan2(z.im.abs()), (log(z).re + LN_2).copysign(z.im));
    }
    let (a, b) = roots_about_one(z);
    C128::new(z.re.atan2(a.re * b.re - a.im * b.im), libm::asinh(a.re * b.im - a.im * b.re))
}

pub(crate) fn acos(z: C128) -> C128 {
    if is_huge(z) {
        return C128::new(z.im.abs().atan2(z.re), -(log(z).re + LN_2).copysign(z.im));
    }
    let (a, b) = roots_about_one(z);
    C128::new(2.0 * a.re.atan2(b.re), libm::asinh(b.re * a.im - b.im * a.re))
}

pub(crate) fn acosh(z: C128) -> C128 {
    let angle = acos(z);
    C128::new(angle.im.abs(), angle.re.copysign(z.im))
}

pub(crate) fn atanh(z: C128) -> C128 {
    let (x, y) = (z.re.abs(), z.im);
    if is_huge(z) {
        let re = if z.is_finite() { divide(C128::ONE, z).re } else { 0f64.copysign(z.re) };
        return C128::new(re, if y.is_nan() { y } else { FRAC_PI_2.copysign(y) });
    }
    let distance = (1.0 - x).hypot(y);
    let re = match distance < 1.0 / HUGE {
        true => (LN_2 - distance.ln()) / 2.0,
        false => (4.0 * x / distance / distance).ln_1p() / 4.0,
    };
    C128::new(re.copysign(z.re), (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y) / 2.0)
}

pub(crate) fn expm1(z: C128) -> C128 {
    if z.re.abs() < 1.0 {
        let half_sine = (z.im / 2.0).sin();
        return C128::new(z.re.exp_m1() * z.im.cos() - 2.0 * half_sine * half_sine, z.re.exp() * z.im.sin());
    }
    exp(z) - 1.0
}

pub(crate) fn log1p(z: C128) -> C128 {
    if z.norm() < 0.5 {
        return C128::new((z.re * (2.0 + z.re) + z.im * z.im).ln_1p() / 2.0, z.im.atan2(1.0 + z.re));
    }
    log(z + 1.0)
}

pub(crate) fn sigmoid(z: C128) -> C128 {
    if z.re > 0.0 { divide(C128::ONE, exp(-z) + 1.0) } else { divide(exp(z), exp(z) + 1.0) }
}
