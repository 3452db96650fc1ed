//! The error and gamma functions.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use sumac_array::{DType, Result};
use sumac_engine::simd;
use sumac_graph::Tensor;
use sumac_runtime::Def;

use super::arithmetic::{COPYSIGN, FLOOR, RINT};
use super::exponential::LOG1P;
use super::special_math::{self, BERNOULLI, WINITZKI};
use super::trigonometric::{SIN, TAN};
use super::{complement, map1, map2, over};

entries! {
    ERF = float_op!("erf", cost 24, [x] { use simd::transcendental::ERF; })
    .partial(|p| bell(p.x()))
    .exports("chlo.erf", "math.erf")
    => Def::scalar("erf(x)", "The error function.", &ERF).examples(&[("round(erf(0.5), 6)", "0.5205")]);

    ERFC = float_op!("erfc", cost 80, [x] { [f32, f64] -> T { libm::erfc(x as f64) as T } })
    .partial(|p| bell(p.x())?.neg())
    .exports("chlo.erfc", "")
    .expands(|args| in_f64(args[0], erfc_by_fraction))
    => Def::scalar("erfc(x)", "`1 - erf(x)`, accurate for large `x`.", &ERFC)
        .examples(&[("round(erfc(0.5), 6)", "0.4795")]);

    ERFINV = float_op!("erfinv", cost 300, [x] { [f32, f64] -> T { special_math::erfinv(x as f64) as T } })
    .partial(|p| over(1.0, &bell(p.out)?))
    .exports("chlo.erf_inv", "")
    .expands(|args| in_f64(args[0], erfinv_by_halley))
    => Def::scalar("erfinv(y)", "The inverse of `erf`.", &ERFINV).examples(&[("round(erfinv(0.5), 6)", "0.476936")]);

    GAMMA = float_op!("gamma", cost 200, [x] { [f32, f64] -> T { special_math::gamma(x as f64) as T } })
    .partial(|p| p.out.mul(map1(&DIGAMMA, p.x())?))
    .expands(|args| in_f64(args[0], gamma_by_logarithm))
    => Def::scalar("gamma(z)", "The gamma function: `gamma(n + 1)` is `n` factorial.", &GAMMA)
        .examples(&[("gamma(5.0)", "24.0")]);

    GAMMALN = float_op!("gammaln", cost 100, [x] { [f32, f64] -> T { special_math::gammaln(x as f64) as T } })
    .partial(|p| map1(&DIGAMMA, p.x()))
    .exports("chlo.lgamma", "")
    .expands(|args| in_f64(args[0], gammaln_by_stirling))
    => Def::scalar("gammaln(x)", "`log(abs(gamma(x)))`, without overflow.", &GAMMALN)
        .examples(&[("round(gammaln(10.0), 6)", "12.801827")]);

    DIGAMMA = float_op!("digamma", cost 200, [x] { [f32, f64] -> T { special_math::digamma(x as f64) as T } })
    .partial(|p| map2(&POLYGAMMA, &1.into(), p.x()))
    .exports("chlo.digamma", "")
    .expands(|args| in_f64(args[0], digamma_by_series))
    => Def::scalar("digamma(z)", "The derivative of `gammaln`.", &DIGAMMA)
        .examples(&[("round(digamma(1.0), 6)", "-0.577216")]);

    /// Of (order, x): the derivatives of [`DIGAMMA`].
    POLYGAMMA = float_op!("polygamma", cost 300, [n, x] {
        [f32, f64] -> T { special_math::polygamma(n as f64, x as f64) as T }
    })
    .partial(|p| if p.wrt == 0 { Ok(0.into()) } else { map2(&POLYGAMMA, &p.x().add(1)?, p.y()) })
    .exports("chlo.polygamma", "");
}

/// The slope of `erf`.
fn bell(x: &Tensor) -> Result<Tensor> {
    x.mul(x)?.neg()?.exp()?.mul(FRAC_2_SQRT_PI)
}

// The rest writes these functions with simpler ones, for the dialects that lack them.

fn in_f64(x: &Tensor, function: fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    function(&x.cast(DType::F64)?)?.cast(x.dtype())
}

/// In the tail, Laplace's continued fraction.
fn erfc_by_fraction(x: &Tensor) -> Result<Tensor> {
    let fraction = (1..=30).rev().try_fold(x.clone(), |rest, k| over(f64::from(k) / 2.0, &rest)?.add(x))?;
    x.gt(2.5)?.select(bell(x)?.div(fraction.mul(2)?)?, complement(&map1(&ERF, x)?)?)
}

fn erfinv_by_halley(y: &Tensor) -> Result<Tensor> {
    let size = y.abs()?;
    let log = map1(&LOG1P, &y.mul(y)?.neg()?)?;
    let middle = log.mul(0.5)?.add(2.0 / (PI * WINITZKI))?;
    let mut x = middle.mul(&middle)?.sub(log.div(WINITZKI)?)?.sqrt()?.sub(&middle)?.abs()?.sqrt()?;
    for _ in 0..3 {
        let excess = size.gt(0.5)?.select(complement(&size)?.sub(map1(&ERFC, &x)?)?, map1(&ERF, &x)?.sub(&size)?)?;
        let step = excess.div(bell(&x)?)?;
        x = x.sub(step.div(x.mul(&step)?.add(1)?)?)?;
    }
    map2(&COPYSIGN, &size.eq(1)?.select(f64::INFINITY, x)?, y)
}

fn gamma_by_logarithm(x: &Tensor) -> Result<Tensor> {
    let (size, floor) = (map1(&GAMMALN, x)?.exp()?, map1(&FLOOR, x)?);
    let odd = map1(&FLOOR, &floor.mul(0.5)?)?.mul(2)?.ne(&floor)?;
    x.lt(0)?.select(floor.eq(x)?.select(f64::NAN, odd.select(size.neg()?, &size)?)?, &size)
}

/// How far the recurrences move an argument before the asymptotic series take over.
const SHIFT: i64 = 8;

/// `Σ weight(2k) B(2k) / z^(2k)`.
fn bernoulli_series(z: &Tensor, weight: fn(f64) -> f64) -> Result<Tensor> {
    let square = z.mul(z)?;
    let step = |rest: Tensor, (k, number): (usize, &f64)| rest.add(number * weight(2.0 * (k + 1) as f64))?.div(&square);
    BERNOULLI.iter().enumerate().rev().try_fold(0.into(), step)
}

/// `pi * x`, less whole half turns.
fn reduced_angle(x: &Tensor) -> Result<Tensor> {
    x.sub(map1(&RINT, x)?)?.mul(PI)
}

fn gammaln_by_stirling(x: &Tensor) -> Result<Tensor> {
    let positive = x.lt(0)?.select(complement(x)?, x)?;
    let z = positive.add(SHIFT)?;
    let series = bernoulli_series(&z, |degree| 1.0 / (degree * (degree - 1.0)))?.mul(&z)?;
    let stirling = z.sub(0.5)?.mul(z.log()?)?.sub(&z)?.add((2.0 * PI).ln() / 2.0)?.add(series)?;
    let value = (0..SHIFT).try_fold(stirling, |sum, k| sum.sub(positive.add(k)?.log()?))?;
    let reflected = over(PI, &map1(&SIN, &reduced_angle(x)?)?.abs()?)?.log()?.sub(&value)?;
    x.abs()?.eq(f64::INFINITY)?.select(x, x.lt(0)?.select(reflected, value)?)
}

fn digamma_by_series(x: &Tensor) -> Result<Tensor> {
    let positive = x.lt(0)?.select(complement(x)?, x)?;
    let z = positive.add(SHIFT)?;
    let series = z.log()?.sub(over(0.5, &z)?)?.sub(bernoulli_series(&z, |degree| 1.0 / degree)?)?;
    let value = (0..SHIFT).try_fold(series, |sum, k| sum.sub(over(1.0, &positive.add(k)?)?))?;
    let angle = reduced_angle(x)?;
    x.lt(0)?.select(angle.eq(0)?.select(f64::NAN, value.sub(over(PI, &map1(&TAN, &angle)?)?)?)?, value)
}
