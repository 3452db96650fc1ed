//! Medians and quantiles, read from sorted lanes.

use sumac_array::{DType, Result, Scalar, Shape, bail, shape};
use sumac_graph::{CastMode, Class, Reducer, Tensor, common_dtype, kept_shape};
use sumac_runtime::{Args, Def, Value};

use crate::reduce::{count, reduced};
use crate::scalar::arithmetic::{CEIL, FLOOR, RINT};
use crate::scalar::logic::{isfinite, isnan};
use crate::scalar::map1;
use crate::shaping::{along, resized};
use crate::sorting::{argsort, sort};
use crate::take::take_along_axis;
use crate::whole::{slack, snapped};

pub(crate) const DEFS: &[Def] = &[
    Def::native("median(a, *, axis=none, keepdims=false)", "The middle value. NaN propagates.", |_, a| reduced(a, median))
        .examples(&[("median([7.0, 1.0, 2.0, 4.0])", "3.0")]),
    Def::native(
        "quantile(a, q, *, axis=none, method=\"linear\", keepdims=false, weights=none)",
        "The value below which a fraction `q` of the elements lie. The axes of `q` come first. The methods are NumPy's; \
         `weights` go with \"inverted_cdf\".",
        |_, a| quantile(a, 1.0),
    )
    .examples(&[("quantile([1.0, 2.0, 4.0], 0.75)", "3.0")]),
    Def::native("percentile(a, q, *, axis=none, method=\"linear\", keepdims=false, weights=none)", "`quantile`, with `q` from 0 to 100.", |_, a| {
        quantile(a, 100.0)
    })
    .examples(&[("percentile([1.0, 2.0, 4.0], [25.0, 75.0])", "[1.5, 3.0]")]),
];

pub(crate) const REDUCE: &[Def] =
    &[Def::native("nanmedian(a, *, axis=none, keepdims=false)", "`median`, leaving out NaN.", |_, a| {
        reduced(a, nanmedian)
    })
    .examples(&[("nanmedian([1.0, nan, 3.0])", "2.0")])];

const METHODS: [&str; 13] = [
    "linear",
    "lower",
    "higher",
    "nearest",
    "midpoint",
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "median_unbiased",
    "normal_unbiased",
];

/// The elements along `axes` as one first axis.
fn lanes(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let others: Shape = (0..x.rank()).filter(|axis| !axes.contains(axis)).collect();
    let shape: Shape = [count(x, axes)].into_iter().chain(others.iter().map(|&axis| x.shape()[axis])).collect();
    x.permute(&[axes, &others].concat())?.reshape(&shape)
}

/// [`lanes`], sorted. An empty lane becomes one NaN.
fn sorted_lanes(x: &Tensor, axes: &[usize], function: &str) -> Result<Tensor> {
    Class::Ordered.check(function, x.dtype())?;
    match lanes(x, axes)? {
        empty if count(x, axes) == 0 => {
            Tensor::full(&resized(empty.shape(), 0, 1), Scalar::F64(f64::NAN).cast(x.dtype().inexact())?)
        }
        lanes => sort(&lanes, 0, false),
    }
}

/// NaN for each lane that holds one, which sorting has put last.
fn propagate_nan(sorted: &Tensor, result: Tensor) -> Result<Tensor> {
    let last = sorted.pick(0, sorted.shape()[0] - 1)?;
    if last.dtype().is_float() { isnan(&last)?.select(last, result) } else { Ok(result) }
}

/// The mean of two numbers, even where their sum overflows.
fn halfway(low: &Tensor, high: &Tensor) -> Result<Tensor> {
    let (low, high) = (low.inexact()?, high.inexact()?);
    let sum = low.add(&high)?;
    isfinite(&sum)?.select(sum.mul(0.5)?, low.mul(0.5)?.add(high.mul(0.5)?)?)
}

/// The median along `axes`, which the result lacks.
pub(crate) fn median(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let sorted = sorted_lanes(x, axes, "median")?;
    let length = sorted.shape()[0];
    propagate_nan(&sorted, halfway(&sorted.pick(0, (length - 1) / 2)?, &sorted.pick(0, length / 2)?)?)
}

fn nanmedian(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let sorted = sorted_lanes(x, axes, "nanmedian")?;
    let present = sorted.eq(&sorted)?.sum(&[0])?.maximum(1)?.expand_dims(0)?;
    let middle = |count: Tensor| take_along_axis(&sorted, &count.floor_div(2)?, 0)?.pick(0, 0);
    halfway(&middle(present.sub(1)?)?, &middle(present)?)
}

/// Where in a sorted lane of `n` elements quantile `q` lies, by Hyndman and Fan's definitions.
fn position(method: &str, q: &Tensor, n: f64, slack: f64) -> Result<Tensor> {
    let continuous = |alpha: f64, beta: f64| q.mul(n)?.add(q.mul(1.0 - alpha - beta)?.add(alpha)?)?.sub(1);
    let between = |x: Tensor| map1(&FLOOR, &x)?.add(map1(&CEIL, &x)?)?.mul(0.5);
    // Ranks change at whole numbers or at halves, which rounding must not carry the product across.
    let rank = |count: f64| {
        let twice = q.mul(2.0 * count)?;
        snapped(&twice, &twice.mul(slack)?)?.mul(0.5)
    };
    match method {
        "linear" => rank(n - 1.0),
        "lower" => map1(&FLOOR, &rank(n - 1.0)?),
        "higher" => map1(&CEIL, &rank(n - 1.0)?),
        "nearest" => map1(&RINT, &rank(n - 1.0)?),
        "midpoint" => between(rank(n - 1.0)?),
        "inverted_cdf" => map1(&CEIL, &rank(n)?)?.sub(1),
        "averaged_inverted_cdf" => between(rank(n)?)?.sub(0.5),
        "closest_observation" => map1(&RINT, &rank(n)?)?.sub(1),
        "interpolated_inverted_cdf" => continuous(0.0, 1.0),
        "hazen" => continuous(0.5, 0.5),
        "weibull" => continuous(0.0, 0.0),
        "median_unbiased" => continuous(1.0 / 3.0, 1.0 / 3.0),
        _ => continuous(0.375, 0.375),
    }
}

/// Exact at both ends, monotonic, and right beside an infinity.
fn interpolate(low: &Tensor, high: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let (gap, rest) = (high.sub(low)?, Tensor::from(1).sub(weight)?);
    let usual = weight.lt(0.5)?.select(low.add(gap.mul(weight)?)?, high.sub(gap.mul(&rest)?)?)?;
    isfinite(&gap)?.select(usual, rest.mul(low)?.add(weight.mul_or_zero(high)?)?)
}

/// Of a vector that is not empty and has no NaN.
pub(crate) fn interquartile_range(x: &Tensor) -> Result<Tensor> {
    let sorted = sort(x, 0, false)?;
    let at = |q: f64| {
        let place = q * (x.size() - 1) as f64;
        interpolate(&sorted.pick(0, place as usize)?, &sorted.pick(0, place.ceil() as usize)?, &place.fract().into())
    };
    at(0.75)?.sub(at(0.25)?)
}

/// The share of each lane's weight that lies up to each of its elements, once they are sorted.
fn weight_shares(x: &Tensor, axes: &[usize], a: &Args) -> Result<Tensor> {
    let (given, values) = (a.tensor("weights")?, lanes(x, axes)?);
    Class::Ordered.check(a.name(), given.dtype())?;
    let weights = if given.shape() == x.shape() {
        lanes(&given, axes)?
    } else if given.shape().iter().eq(axes.iter().map(|&axis| &x.shape()[axis])) && !a.is_none("axis") {
        along(&given.ravel()?, 0, values.rank())?
    } else {
        let (own, given) = (shape::format(x.shape()), shape::format(given.shape()));
        bail!("`weights` must have the data's shape, {own}, or that of its `axis`, not {given}");
    };
    let weights = weights.stop_gradient().cast(DType::F64)?;
    let total = weights.sum(&[0])?;
    if !weights.ge(0)?.holds_everywhere()? || !total.gt(0)?.and(isfinite(&total)?)?.holds_everywhere()? {
        bail!("`weights` must be finite and not negative, and cannot all be zero");
    }
    let running = take_along_axis(&weights, &argsort(&values, 0, false)?, 0)?.scan(Reducer::Sum, 0, false)?;
    running.div(running.pick(0, values.shape()[0] - 1)?)
}

/// The first element with weight at which a lane's share of it reaches `q`.
fn weighted_quantile(sorted: &Tensor, shares: &Tensor, q: &Tensor) -> Result<Tensor> {
    let wanted = along(&q.ravel()?, 0, sorted.rank() + 1)?;
    let places = shares.lt(wanted)?.or(shares.eq(0)?)?.sum(&[1])?;
    take_along_axis(sorted, &places, 0)?.reshape(&[q.shape(), &sorted.shape()[1..]].concat())
}

/// The quantiles `q` of each sorted lane. An interpolated result has `dtype`.
fn plain_quantile(sorted: &Tensor, q: &Tensor, method: &str, dtype: DType, slack: f64) -> Result<Tensor> {
    let last = sorted.shape()[0] as i64 - 1;
    let place = position(method, q, last as f64 + 1.0, slack)?;
    let place = place.lt(0)?.select(0, place.gt(last)?.select(last, &place)?)?;
    let below = place.cast_with(DType::I64, CastMode::Wrapping)?.maximum(0)?;
    let low = sorted.gather(std::slice::from_ref(&below))?;
    if ["lower", "higher", "nearest", "inverted_cdf", "closest_observation"].contains(&method) {
        return Ok(low);
    }
    let column: Shape = q.shape().iter().copied().chain(sorted.shape()[1..].iter().map(|_| 1)).collect();
    let high = sorted.gather(&[below.add(1)?.minimum(last)?])?;
    interpolate(&low.cast(dtype)?, &high.cast(dtype)?, &place.sub(below)?.cast(dtype)?.reshape(&column)?)
}

fn quantile(a: &Args, whole: f64) -> Result<Value> {
    let (x, given) = (a.tensor(0)?, a.tensor("q")?);
    let (axes, method) = (a.axes("axis", x.rank())?, METHODS[a.choice("method", &METHODS)?]);
    Class::Ordered.check(a.name(), given.dtype())?;
    if !given.ge(0)?.and(given.le(whole)?)?.holds_everywhere()? {
        bail!("the `q` of `{}` must lie between 0 and {whole}", a.name(); "`quantile` takes fractions, and `percentile` percentages");
    }
    let (sorted, q) = (sorted_lanes(&x, &axes, a.name())?, given.cast(DType::F64)?.div(whole)?);
    let result = if a.is_none("weights") {
        plain_quantile(
            &sorted,
            &q,
            method,
            common_dtype(a.name(), [&sorted.inexact()?, &given.inexact()?])?,
            slack([&given]),
        )?
    } else if method == "inverted_cdf" && count(&x, &axes) > 0 {
        // The shares are running sums, whose rounding grows with their length.
        let reach = slack([&given]) + slack([]) * (count(&x, &axes) as f64).sqrt();
        weighted_quantile(&sorted, &weight_shares(&x, &axes, a)?, &q.mul(1.0 - reach)?)?
    } else {
        bail!("`weights` need at least one element, and `method=\"inverted_cdf\"`");
    };
    let result = propagate_nan(&sorted, result)?;
    shape::check_rank(result.rank())?;
    match a.flag("keepdims")? {
        true => Ok(result.reshape(&[given.shape(), &kept_shape(x.shape(), &axes)].concat())?.into()),
        false => Ok(result.into()),
    }
}
