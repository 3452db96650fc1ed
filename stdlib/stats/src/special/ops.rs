//! The special functions as elementwise operations, with their derivatives.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2, TAU};

use sumac_array::{DType, Result};
use sumac_graph::{Class, Partial, ScalarOp, Tensor, Typing};
use sumac_math::{DIGAMMA, ERFC, ERFINV, GAMMALN, LOG1P};

use super::densities::{self, Share};
use super::{bessel, counting, tails};

/// An operation on floats, from an expression in `f64` and what it costs in additions.
macro_rules! in_f64 {
    ($name:literal, cost $cost:literal, [$($x:ident),+] $value:expr) => {{
        #[inline(never)]
        fn value($($x: f64),+) -> f64 {
            $value
        }
        sumac_engine::func! { static FUNC = $name, cost $cost, [$($x),+] { [f32, f64] -> T { value($($x as f64),+) as T } } }
        sumac_graph::ScalarOp::float($name, &FUNC)
    }};
}
pub(crate) use in_f64;

fn map(op: &'static ScalarOp, args: &[Tensor]) -> Result<Tensor> {
    Tensor::map(op, &args.iter().collect::<Vec<_>>())
}

fn map1(op: &'static ScalarOp, x: &Tensor) -> Result<Tensor> {
    Tensor::map(op, &[x])
}

fn over(numerator: f64, x: &Tensor) -> Result<Tensor> {
    Tensor::from(numerator).div(x)
}

fn log_complement(x: &Tensor) -> Result<Tensor> {
    map1(&LOG1P, &x.neg()?)
}

/// The slope in a parameter that has no closed form, by central differences of the eighth order. It is right to about
/// twelve digits, given the `rate` at which the function changes by its own size.
fn differenced(args: &[Tensor], wrt: usize, rate: &Tensor, f: impl Fn(&[Tensor]) -> Result<Tensor>) -> Result<Tensor> {
    const WEIGHTS: [f64; 4] = [4.0 / 5.0, -1.0 / 5.0, 4.0 / 105.0, -1.0 / 280.0];
    let step = over(0.03, &rate.stop_gradient().cast(DType::F64)?)?;
    let moved = |steps: i64| {
        let mut args: Vec<Tensor> = args.iter().map(|arg| arg.cast(DType::F64)).collect::<Result<_>>()?;
        args[wrt] = args[wrt].add(step.mul(steps)?)?;
        f(&args)
    };
    let add = |sum: Tensor, (k, weight): (i64, f64)| sum.add(moved(k)?.sub(moved(-k)?)?.mul(weight)?);
    (1..).zip(WEIGHTS).try_fold(0.into(), add)?.div(&step)?.cast(args[wrt].dtype())
}

/// The rate at which a tail changes with a `shape` parameter, at a point that is `ratio` times the usual one.
fn shape_rate(shape: &Tensor, ratio: &Tensor) -> Result<Tensor> {
    ratio.log()?.abs()?.minimum(750)?.add(over(1.0, shape)?)?.add(over(1.0, &shape.sqrt()?)?)
}

fn normal_density(x: &Tensor) -> Result<Tensor> {
    x.mul(x)?.mul(-0.5)?.exp()?.div(TAU.sqrt())
}

pub static NDTR: ScalarOp = in_f64!("ndtr", cost 80, [x] tails::ndtr(x))
    .partial(|p| normal_density(p.x()))
    .expands(|args| map1(&ERFC, &args[0].mul(-FRAC_1_SQRT_2)?)?.mul(0.5));

pub static NDTRI: ScalarOp = in_f64!("ndtri", cost 300, [p] tails::ndtri(p))
    .partial(|p| over(1.0, &normal_density(p.out)?))
    .expands(|args| map1(&ERFINV, &args[0].mul(2)?.sub(1)?)?.mul(SQRT_2));

pub static BETALN: ScalarOp =
    in_f64!("betaln", cost 300, [a, b] densities::betaln(a, b)).partial(|p| betaln_slope(p.args, p.wrt)).expands(
        |args| map1(&GAMMALN, args[0])?.add(map1(&GAMMALN, args[1])?)?.sub(map1(&GAMMALN, &args[0].add(args[1])?)?),
    );

/// `digamma(to) - digamma(from)`, given `step`, which is `to - from` before rounding. Far out the two cancel, so there
/// their asymptotic series are subtracted term by term.
fn digamma_rise(from: &Tensor, to: &Tensor, step: &Tensor) -> Result<Tensor> {
    let (u, v) = (over(1.0, from)?, over(1.0, to)?);
    let share = step.mul(&u)?;
    let higher = u.mul(&u)?.add(v.mul(&v)?)?.div(-120)?.add(1.0 / 12.0)?.mul(u.add(&v)?)?;
    let series = map1(&LOG1P, &share)?.add(share.mul(&v)?.mul(higher.add(0.5)?)?)?;
    let is_far = from.gt(400)?.and(share.abs()?.lt(0.5)?)?;
    is_far.select(series, map1(&DIGAMMA, to)?.sub(map1(&DIGAMMA, from)?)?)
}

fn betaln_slope(args: &[Tensor], wrt: usize) -> Result<Tensor> {
    digamma_rise(&args[wrt], &args[0].add(&args[1])?, &args[1 - wrt])?.neg()
}

pub static COMB: ScalarOp = in_f64!("comb", cost 300, [n, k] counting::comb(n, k)).partial(|p| {
    let rest = p.x().sub(p.y())?;
    let step = if p.wrt == 0 { p.y().clone() } else { p.y().sub(&rest)? };
    let own = digamma_rise(&rest.add(1)?, &p.args[p.wrt].add(1)?, &step)?;
    p.out.mul_or_zero(if p.wrt == 0 { own } else { own.neg()? })
});

sumac_engine::func! {
    static COUNT = "comb", cost 300, [n, k] {
        [i64] -> T { counting::exact_comb(n, k).unwrap_or(0) } fail if (counting::exact_comb(n, k).is_none()) {
            format!("integer overflow in comb({n}, {k})")
        }
    }
}
pub static EXACT_COMB: ScalarOp = ScalarOp::new("comb", &COUNT, Typing::Arithmetic, Class::Integer);

/// Of (shape, x), for a scale of 1.
pub static GAMMA_LOGPDF: ScalarOp = in_f64!("gamma_logpdf", cost 200, [a, x] densities::gamma_logpdf(a, x))
    .partial(|p| match p.wrt {
        0 => p.y().log()?.sub(map1(&DIGAMMA, p.x())?),
        _ => power_slope(p.x(), p.y())?.sub(1),
    })
    .expands(|args| {
        let inside = args[0].sub(1)?.mul_or_zero(args[1].log()?)?.sub(args[1])?.sub(map1(&GAMMALN, args[0])?)?;
        args[1].lt(0)?.or(args[1].eq(f64::INFINITY)?)?.select(f64::NEG_INFINITY, inside)
    });

/// The slope of `(a - 1) log(x)`, which is 0 for an `a` of 1 even at 0.
fn power_slope(a: &Tensor, x: &Tensor) -> Result<Tensor> {
    a.sub(1)?.div(a.eq(1)?.and(x.eq(0)?)?.select(1, x)?)
}

/// Of (a, b, x).
pub static BETA_LOGPDF: ScalarOp = in_f64!("beta_logpdf", cost 400, [a, b, x] densities::beta_logpdf(a, b, x))
    .partial(|p| match (p.wrt, &p.args[2]) {
        (0, x) => x.log()?.sub(betaln_slope(p.args, 0)?),
        (1, x) => log_complement(x)?.sub(betaln_slope(p.args, 1)?),
        (_, x) => power_slope(p.x(), x)?.sub(power_slope(p.y(), &Tensor::from(1).sub(x)?)?),
    })
    .expands(|args| {
        let powers =
            args[0].sub(1)?.mul_or_zero(args[2].log()?)?.add(args[1].sub(1)?.mul_or_zero(log_complement(args[2])?)?)?;
        args[2].lt(0)?.or(args[2].gt(1)?)?.select(f64::NEG_INFINITY, powers.sub(Tensor::map(&BETALN, &args[..2])?)?)
    });

/// The slope of the lower tail at (shape, x). The smaller tail is the one that has the digits to difference.
fn gamma_slope(args: &[Tensor], wrt: usize) -> Result<Tensor> {
    if wrt == 1 {
        return map(&GAMMA_LOGPDF, args)?.exp();
    }
    let is_lower = map(&GAMMAINC, args)?.lt(0.5)?;
    let smaller = |args: &[Tensor]| is_lower.select(map(&GAMMAINC, args)?, map(&GAMMAINCC, args)?.neg()?);
    differenced(args, 0, &shape_rate(&args[0], &args[1].div(&args[0])?)?, smaller)
}

pub static GAMMAINC: ScalarOp =
    in_f64!("gammainc", cost 500, [a, x] tails::gamma_tails(a, x)[0]).partial(|p| gamma_slope(p.args, p.wrt));

pub static GAMMAINCC: ScalarOp =
    in_f64!("gammaincc", cost 500, [a, x] tails::gamma_tails(a, x)[1]).partial(|p| gamma_slope(p.args, p.wrt)?.neg());

/// The slope of a point that keeps its lower tail, the last argument, as that or a parameter changes.
fn quantile_slope(p: &Partial, slope: fn(&[Tensor], usize) -> Result<Tensor>) -> Result<Tensor> {
    let last = p.args.len() - 1;
    let at = [&p.args[..last], std::slice::from_ref(p.out)].concat();
    let density = slope(&at, last)?;
    if p.wrt == last { over(1.0, &density) } else { p.out.eq(0)?.select(0, slope(&at, p.wrt)?.div(density)?.neg()?) }
}

pub(crate) fn gamma_quantile_slope(p: &Partial) -> Result<Tensor> {
    quantile_slope(p, gamma_slope)
}

/// Of (shape, the probability below).
pub static GAMMA_PPF: ScalarOp =
    in_f64!("gamma_ppf", cost 2000, [a, p] tails::gamma_quantile(a, p, false)).partial(gamma_quantile_slope);

/// Of (shape, the probability above).
pub static GAMMA_ISF: ScalarOp = in_f64!("gamma_isf", cost 2000, [a, p] tails::gamma_quantile(a, p, true))
    .partial(|p| if p.wrt == 0 { gamma_quantile_slope(p) } else { gamma_quantile_slope(p)?.neg() });

/// The slope of the lower tail at (a, b, odds).
fn odds_slope(args: &[Tensor], wrt: usize) -> Result<Tensor> {
    let mirrored = |args: &[Tensor], keep: &Tensor, own: &Tensor, other: &Tensor| {
        Ok::<_, sumac_array::Error>([
            keep.select(&args[0], &args[1])?,
            keep.select(&args[1], &args[0])?,
            keep.select(own, other)?,
        ])
    };
    let rest = over(1.0, &args[2].add(1)?)?;
    if wrt == 2 {
        let nearer = mirrored(args, &args[2].lt(1)?, &args[2].mul(&rest)?, &rest)?;
        return map(&BETA_LOGPDF, &nearer)?.add(rest.log()?.mul(2)?)?.exp();
    }
    let is_lower = map(&ODDS_CDF, args)?.lt(0.5)?;
    let smaller = |args: &[Tensor]| {
        map(&ODDS_CDF, &mirrored(args, &is_lower, &args[2], &over(1.0, &args[2])?)?)?.mul(is_lower.select(1, -1)?)
    };
    let share = if wrt == 0 { over(1.0, &over(1.0, &args[2])?.add(1)?)? } else { rest };
    let ratio = share.mul(args[0].add(&args[1])?)?.div(&args[wrt])?;
    differenced(args, wrt, &shape_rate(&args[wrt], &ratio)?, smaller)
}

/// `betainc` of (a, b, x / (1 - x)). The odds keep their digits at both ends, and their reciprocal gives the other tail.
pub static ODDS_CDF: ScalarOp = in_f64!("odds_cdf", cost 1000, [a, b, r] tails::beta_lower(a, b, Share::of_odds(r)))
    .partial(|p| odds_slope(p.args, p.wrt));

pub static ODDS_PPF: ScalarOp =
    in_f64!("odds_ppf", cost 5000, [a, b, p] tails::odds_quantile(a, b, p)).partial(|p| quantile_slope(p, odds_slope));

pub static BETAINC: ScalarOp = in_f64!("betainc", cost 1000, [a, b, x] tails::beta_lower(a, b, Share(x, 1.0 - x)))
    .partial(|p| match p.wrt {
        2 => map(&BETA_LOGPDF, p.args)?.exp(),
        _ => odds_slope(&[p.x().clone(), p.y().clone(), p.args[2].div(Tensor::from(1).sub(&p.args[2])?)?], p.wrt),
    });

/// The slope in `x` is a sum of the two neighbouring orders, with these weights.
fn bessel_slope(op: &'static ScalarOp, p: &Partial, [below, above]: [f64; 2]) -> Result<Tensor> {
    if p.wrt == 0 {
        let rate = p.x().abs()?.add(1)?.mul(2)?.div(p.y().abs()?)?.log()?.maximum(0)?.minimum(750)?.add(2)?;
        return differenced(p.args, 0, &rate, |args| map(op, args));
    }
    let neighbour = |by: i64| Tensor::map(op, &[&p.x().add(by)?, p.y()]);
    neighbour(-1)?.mul(below)?.add(neighbour(1)?.mul(above)?)
}

macro_rules! bessel_op {
    ($op:ident = $name:literal, $function:path, $weights:expr) => {
        pub static $op: ScalarOp = {
            sumac_engine::func! {
                static FUNC = $name, cost 2000, [v, x] {
                    [f32, f64] -> T { $function(v as f64, x as f64) as T } fail if (v.abs() as f64 > bessel::HIGHEST_ORDER) {
                        format!("the order `v` of `{}` is at most {} in size, not {v}", $name, bessel::HIGHEST_ORDER)
                    }
                }
            }
            ScalarOp::float($name, &FUNC).partial(|p| bessel_slope(&$op, p, $weights))
        };
    };
}

bessel_op!(JV = "jv", bessel::jv, [0.5, -0.5]);
bessel_op!(YV = "yv", bessel::yv, [0.5, -0.5]);
bessel_op!(IV = "iv", bessel::iv, [0.5, 0.5]);
bessel_op!(KV = "kv", bessel::kv, [-0.5, -0.5]);
