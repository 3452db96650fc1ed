//! Reductions. All are composed of the graph's primitives, so they fuse with the work around them.

use sumac_array::{DType, Result, Scalar, bail, shape};
use sumac_graph::{CastMode, Class, Reducer, ScalarOp, Tensor, kept_shape, ops};
use sumac_runtime::{Args, Def, Value};

use crate::scalar::arithmetic::FLOOR;
use crate::scalar::exponential::{EXP2, LOG1P, LOG2};
use crate::scalar::logic::{isfinite, isnan};
use crate::scalar::map1;
use crate::text::rearranged;

pub(crate) const DEFS: &[Def] = &[
    Def::native("sum(a, *, axis=none, dtype=none, keepdims=false, initial=none)", "Adds up elements, pairwise for accuracy.", |_, a| {
        in_dtype(a, |x, axes| with_initial(a, &ops::ADD, x.sum(axes)?))
    })
    .examples(&[("sum([1.0, 2.0; 3.0, 4.0], axis=0)", "[4.0, 6.0]"), ("sum([1, 2, 3])", "6")]),
    Def::native("prod(a, *, axis=none, dtype=none, keepdims=false, initial=none)", "Multiplies elements.", |_, a| {
        in_dtype(a, |x, axes| with_initial(a, &ops::MUL, x.reduce(Reducer::Prod, axes)?))
    })
    .examples(&[("prod([2.0, 3.0, 4.0])", "24.0")]),
    Def::native(
        "max(a, *others, axis=none, keepdims=false, initial=none)",
        "The largest element, or the largest of several scalars. NaN propagates. `maximum` compares arrays pair by pair.",
        |_, a| extreme(a, Reducer::Max),
    )
    .shortcut(|args| of_two_scalars(&ops::MAXIMUM, args))
    .examples(&[("max([1.0, 5.0; 7.0, 2.0], axis=1)", "[5.0, 7.0]"), ("max(3, 8)", "8")]),
    Def::native(
        "min(a, *others, axis=none, keepdims=false, initial=none)",
        "The smallest element, or the smallest of several scalars. NaN propagates. `minimum` compares arrays pair by pair.",
        |_, a| extreme(a, Reducer::Min),
    )
    .shortcut(|args| of_two_scalars(&ops::MINIMUM, args))
    .examples(&[("min([1.0, 5.0; 7.0, 2.0], axis=1)", "[1.0, 2.0]"), ("min(3, 8)", "3")]),
    Def::native("mean(a, *, axis=none, dtype=none, keepdims=false)", "The arithmetic mean.", |_, a| in_dtype(a, mean))
        .examples(&[("mean([1.0, 2.0, 6.0])", "3.0")]),
    Def::native(
        "var(a, *, axis=none, dtype=none, ddof=0, keepdims=false)",
        "The variance: squared deviations from the mean, summed and divided by `n - ddof`.",
        |_, a| in_dtype(a, |x, axes| var(x, axes, a.float("ddof")?)),
    )
    .examples(&[("var([1.0, 2.0, 6.0], ddof=1)", "7.0")]),
    Def::native("std(a, *, axis=none, dtype=none, ddof=0, keepdims=false)", "The standard deviation: the root of `var`.", |_, a| {
        in_dtype(a, |x, axes| deviation(x, axes, a.float("ddof")?, var))
    })
    .examples(&[("std([1.0, 5.0])", "2.0")]),
    Def::native("any(a, *, axis=none, keepdims=false)", "Whether some element is true, or not zero.", |_, a| {
        reduced(a, |x, axes| x.reduce(Reducer::Any, axes))
    })
    .examples(&[("any([1, 2] > 1)", "true")]),
    Def::native("all(a, *, axis=none, keepdims=false)", "Whether every element is true, or not zero.", |_, a| {
        reduced(a, |x, axes| x.reduce(Reducer::All, axes))
    })
    .examples(&[("all([1, 2] > 1)", "false")]),
    Def::native("argmax(a, *, axis=none, keepdims=false)", "The position of the first largest element, or first NaN.", |_, a| {
        position_of(a, Reducer::ArgMax)
    })
    .examples(&[("argmax([1.0, 7.0, 3.0])", "1")]),
    Def::native("argmin(a, *, axis=none, keepdims=false)", "The position of the first smallest element, or first NaN.", |_, a| {
        position_of(a, Reducer::ArgMin)
    })
    .examples(&[("argmin([4.0, 7.0, 3.0])", "2")]),
    Def::native("count_nonzero(a, *, axis=none, keepdims=false)", "How many elements are true, or not zero.", |_, a| {
        reduced(a, |x, axes| x.cast(DType::Bool)?.sum(axes))
    })
    .examples(&[("count_nonzero([0, 3, 5])", "2")]),
    Def::native(
        "logsumexp(a, *, axis=none, b=none, keepdims=false)",
        "`log(sum(exp(a)))` without overflow; with weights, `log(sum(b * exp(a)))`.",
        |_, a| {
            let Some(weights) = a.optional("b", Args::tensor)? else { return reduced(a, logsumexp) };
            let x = a.tensor(0)?.inexact()?;
            let x = x.broadcast_to(&shape::broadcast(x.shape(), weights.shape())?)?;
            Ok(over_axes(&x, a, |x, axes| weighted_logsumexp(x, axes, &weights))?.into())
        },
    )
    .examples(&[("round(logsumexp([1.0, 2.0]), 6)", "2.313262"), ("logsumexp([1000, 0])", "1000.0")]),
    Def::native("nansum(a, *, axis=none, dtype=none, keepdims=false)", "`sum`, leaving out NaN.", |_, a| {
        let x = a.tensor(0)?;
        reduced_in_dtype(&without_nan(&x, 0.0)?, a, |x, axes| x.sum(axes))
    })
    .examples(&[("nansum([1.0, nan, 3.0])", "4.0")]),
    Def::native("nanmean(a, *, axis=none, dtype=none, keepdims=false)", "`mean`, leaving out NaN.", |_, a| in_dtype(a, nanmean))
        .examples(&[("nanmean([1.0, nan, 3.0])", "2.0")]),
    Def::native("nanvar(a, *, axis=none, dtype=none, ddof=0, keepdims=false)", "`var`, leaving out NaN.", |_, a| {
        in_dtype(a, |x, axes| nanvar(x, axes, a.float("ddof")?))
    })
    .examples(&[("nanvar([1.0, nan, 5.0])", "4.0")]),
    Def::native("nanstd(a, *, axis=none, dtype=none, ddof=0, keepdims=false)", "`std`, leaving out NaN.", |_, a| {
        in_dtype(a, |x, axes| deviation(x, axes, a.float("ddof")?, nanvar))
    })
    .examples(&[("nanstd([1.0, nan, 5.0])", "2.0")]),
    Def::native("nanmax(a, *, axis=none, keepdims=false)", "`max`, leaving out NaN.", |_, a| {
        reduced(a, |x, axes| nan_extreme(x, axes, Reducer::Max, f64::NEG_INFINITY))
    })
    .examples(&[("nanmax([1.0, nan, 3.0])", "3.0")]),
    Def::native("nanmin(a, *, axis=none, keepdims=false)", "`min`, leaving out NaN.", |_, a| {
        reduced(a, |x, axes| nan_extreme(x, axes, Reducer::Min, f64::INFINITY))
    })
    .examples(&[("nanmin([1.0, nan, 3.0])", "1.0")]),
];

/// How many elements go into each result.
pub(crate) fn count(x: &Tensor, axes: &[usize]) -> usize {
    axes.iter().map(|&axis| x.shape()[axis]).product()
}

/// Applies a reduction as the arguments `axis` and `keepdims` ask.
fn over_axes(x: &Tensor, a: &Args, reduce: impl FnOnce(&Tensor, &[usize]) -> Result<Tensor>) -> Result<Tensor> {
    let axes = a.axes("axis", x.rank())?;
    let result = reduce(x, &axes)?;
    if a.flag("keepdims")? { result.reshape(&kept_shape(x.shape(), &axes)) } else { Ok(result) }
}

pub(crate) fn reduced(a: &Args, reduce: impl FnOnce(&Tensor, &[usize]) -> Result<Tensor>) -> Result<Value> {
    Ok(over_axes(&a.tensor(0)?, a, reduce)?.into())
}

fn in_dtype(a: &Args, reduce: impl FnOnce(&Tensor, &[usize]) -> Result<Tensor>) -> Result<Value> {
    reduced_in_dtype(&a.tensor(0)?, a, reduce)
}

fn reduced_in_dtype(x: &Tensor, a: &Args, reduce: impl FnOnce(&Tensor, &[usize]) -> Result<Tensor>) -> Result<Value> {
    Ok(computed_in(x, a.optional("dtype", Args::dtype)?, |x| over_axes(x, a, reduce))?.into())
}

/// Honours a `dtype` argument: the operand is converted to it, and the result has it.
pub(crate) fn computed_in(
    x: &Tensor,
    dtype: Option<DType>,
    compute: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let Some(dtype) = dtype else { return compute(x) };
    let result = compute(&x.cast(dtype)?)?;
    let wraps = dtype.is_unsigned() && result.dtype().is_unsigned();
    result.cast_with(dtype, if wraps { CastMode::Wrapping } else { CastMode::Checked })
}

/// Takes the argument `initial` into a sum or a product.
fn with_initial(a: &Args, op: &'static ScalarOp, total: Tensor) -> Result<Tensor> {
    match a.optional("initial", Args::tensor)? {
        None => Ok(total),
        Some(initial) if initial.rank() == 0 => Tensor::map(op, &[&initial, &total.typed()]),
        Some(_) => bail!("`initial` must be a scalar, but it is {}", a.value("initial").describe()),
    }
}

fn extreme(a: &Args, reducer: Reducer) -> Result<Value> {
    let op = if reducer == Reducer::Max { &ops::MAXIMUM } else { &ops::MINIMUM };
    if a.rest().is_empty() {
        let initial = a.optional("initial", Args::tensor)?;
        let reduce = |x: &Tensor, axes: &[usize]| match &initial {
            None => x.reduce(reducer, axes),
            Some(initial) if count(x, axes) == 0 => Tensor::map(op, &[&x.sum(axes)?.cast(x.dtype())?, initial])
                .and_then(|result| initial.cast(result.dtype())?.broadcast_to(result.shape())),
            Some(initial) => Tensor::map(op, &[&x.reduce(reducer, axes)?, initial]),
        };
        return if initial.is_some() { reduced(a, reduce) } else { rearranged(a, |x| over_axes(x, a, reduce)) };
    }
    let scalars = || [a.value(0)].into_iter().chain(a.rest());
    if let Some(array) = scalars().find(|value| value.shape() != Some(&[])) {
        bail!("`{}` of several arguments takes scalars, not {}", a.name(), array.describe();
            "write `{}(x, axis=0)` to reduce along an axis, or `{}(x, y)` to compare element by element", a.name(), op.name);
    }
    if let Some(option) = (2..a.values().len()).find(|&at| a.was_passed(at)) {
        bail!("`{}` of several scalars takes no `{}`", a.name(), a.signature().params[option].name);
    }
    a.rest().iter().try_fold(a.value(0).clone(), |best, next| match (of_two_scalars(op, &[&best, next]), &best, next) {
        (Some(result), ..) => Ok(result),
        (_, Value::Text(x), Value::Text(y)) => {
            Ok(if reducer == Reducer::Max { x.max(y) } else { x.min(y) }.clone().into())
        }
        _ => Ok(Tensor::map(op, &[&best.to_tensor()?, &next.to_tensor()?])?.into()),
    })
}

fn position_of(a: &Args, reducer: Reducer) -> Result<Value> {
    let (_, [x]) = crate::text::Alphabet::arguments(a, [0])?;
    let whole = a.is_none("axis");
    Ok(over_axes(&x, a, |x, axes| if whole { x.reduce_all(reducer) } else { x.reduce(reducer, axes) })?.into())
}

/// The mean along `axes`, which the result lacks.
pub fn mean(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    x.inexact()?.sum(axes)?.div(count(x, axes) as f64)
}

/// `abs(x)^2`, without the root.
pub fn squared_size(x: &Tensor) -> Result<Tensor> {
    if x.dtype().is_complex() { squared_size(&x.real()?)?.add(squared_size(&x.imag()?)?) } else { x.mul(x) }
}

/// The variance along `axes`, from deviations about the mean, so that a large offset costs no digits.
pub(crate) fn var(x: &Tensor, axes: &[usize], ddof: f64) -> Result<Tensor> {
    // The reducer reads memory once, where the plain form reads it twice; but it is slow on short axes.
    let squares = if x.is_plain() && !x.dtype().is_complex() && count(x, axes) >= 64 {
        x.inexact()?.reduce(Reducer::Deviations, axes)?
    } else {
        squared_size(&x.sub(mean(x, axes)?.reshape(&kept_shape(x.shape(), axes))?)?)?.sum(axes)?
    };
    squares.div((count(x, axes) as f64 - ddof).max(0.0))
}

/// The root of a variance, with slope 0 where that is 0. Dividing the data by a power of two is exact, and keeps their
/// squares from overflowing or vanishing; known values show whether it can be spared.
fn deviation(
    x: &Tensor,
    axes: &[usize],
    ddof: f64,
    variance: fn(&Tensor, &[usize], f64) -> Result<Tensor>,
) -> Result<Tensor> {
    let square = || variance(x, axes, ddof);
    if !x.dtype().is_inexact() || x.size() == 0 {
        return square()?.length();
    }
    // The scale's exponent is bounded, so that cotangents have room on their way through it.
    let (smallest, bound) = if x.dtype() == DType::F32 { (1e-15, 90) } else { (1e-145, 800) };
    let scaled = || {
        let peak = finite_peak(&without_nan(&x.stop_gradient().abs()?, 0.0)?, axes)?;
        let scale = map1(&EXP2, &map1(&FLOOR, &map1(&LOG2, &peak)?)?.maximum(-bound)?.minimum(bound)?)?;
        let scaled = variance(&x.div(&scale)?, axes, ddof)?.length()?;
        scaled.mul(scale.reshape(scaled.shape())?)?.with_square(square)
    };
    if !x.can_branch() {
        return scaled();
    }
    let plain = square()?.length()?.computed()?;
    plain.if_within(smallest, &|| plain.clone().with_square(square), &scaled)
}

/// The largest element along `axes`, which stay with length 1, as a constant; zero where it is not finite.
fn finite_peak(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    if count(x, axes) == 0 {
        return Tensor::zeros(&kept_shape(x.shape(), axes), x.dtype().real());
    }
    let peak = x.stop_gradient().real()?.reduce_keeping(Reducer::Max, axes)?;
    isfinite(&peak)?.select(peak, 0)
}

/// `log(sum(exp(x)))` for an `x` whose largest element is 0. Keeping that element's 1 out of the sum saves the digits
/// of small terms.
pub fn shifted_logsumexp(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let peaks = x.eq(0)?.cast(x.dtype())?;
    map1(&LOG1P, &x.exp()?.sub(&peaks)?.sum(axes)?.add(peaks.sum(axes)?.sub(1)?)?)
}

/// `log(sum(exp(x)))` along `axes`, which the result lacks.
pub(crate) fn logsumexp(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let x = x.inexact()?;
    let peak = finite_peak(&x, axes)?;
    let excess = shifted_logsumexp(&x.sub(&peak)?, axes)?;
    excess.add(peak.reshape(excess.shape())?)
}

/// A term of weight 0 adds nothing, however large it is, but the weight has its slope.
fn weighted_logsumexp(x: &Tensor, axes: &[usize], weights: &Tensor) -> Result<Tensor> {
    let peak = finite_peak(&weights.eq(0)?.select(f64::NEG_INFINITY, x)?, axes)?;
    let terms = x.sub(&peak)?.exp()?;
    let terms = weights.ne(0)?.or(isfinite(&terms)?)?.select(&terms, terms.stop_gradient())?;
    let excess = weights.mul_or_zero(terms)?.sum(axes)?.log()?;
    excess.add(peak.reshape(excess.shape())?)
}

fn without_nan(x: &Tensor, replacement: f64) -> Result<Tensor> {
    if x.dtype().is_inexact() { isnan(x)?.select(replacement, x) } else { Ok(x.clone()) }
}

/// How many elements are not NaN, in the dtype of `x`'s real part.
fn present(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    x.eq(x)?.sum(axes)?.cast(x.dtype().inexact().real())
}

fn nanmean(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    without_nan(&x.inexact()?, 0.0)?.sum(axes)?.div(present(x, axes)?)
}

fn nanvar(x: &Tensor, axes: &[usize], ddof: f64) -> Result<Tensor> {
    let deviations = isnan(x)?.select(0, x.sub(nanmean(x, axes)?.reshape(&kept_shape(x.shape(), axes))?)?)?;
    let freedom = present(x, axes)?.sub(ddof)?;
    freedom.gt(0)?.select(squared_size(&deviations)?.sum(axes)?.div(&freedom)?, f64::NAN)
}

fn nan_extreme(x: &Tensor, axes: &[usize], reducer: Reducer, neutral: f64) -> Result<Tensor> {
    Class::Ordered.check(if reducer == Reducer::Max { "nanmax" } else { "nanmin" }, x.dtype())?;
    let extreme = without_nan(x, neutral)?.reduce(reducer, axes)?;
    match x.dtype().is_float() {
        true => isnan(x)?
            .reduce(Reducer::All, axes)?
            .select(Tensor::scalar(Scalar::F64(f64::NAN).cast(x.dtype())?), extreme),
        false => Ok(extreme),
    }
}

/// `max(a, b)` or `min(a, b)` as scalar loops call it, with no allocation.
fn of_two_scalars(op: &'static sumac_graph::ScalarOp, args: &[&Value]) -> Option<Value> {
    let [a, b] = args else { return None };
    let (value, weak) = op.apply(&[(a.as_scalar()?, a.is_weak()), (b.as_scalar()?, b.is_weak())]).ok()?;
    Some(Value::from_scalar(value, weak))
}
