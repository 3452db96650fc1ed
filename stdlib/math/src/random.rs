//! Random draws. Each call takes one stream, and is fresh for every element under `vmap` and index notation.

use std::f64::consts::FRAC_1_SQRT_2;
use std::marker::PhantomData;

use rustc_hash::FxHashMap;
use sumac_array::{Array, C128, DType, Element, Result, Scalar, Shape, bail, interrupt, memory, shape};
use sumac_graph::{
    CastMode, Class, Reducer, ScalarOp, Tensor, Type, check, is_batching, is_checking, is_compiling, is_staging, ops,
    per_element, require_unbatched,
};
use sumac_runtime::{Args, Def, Host, RandomStream, Value};

use crate::create::new_shape;
use crate::random_bits::{Words, ZIGGURAT, fill};
use crate::random_draw::{BELOW, Draw, NORMAL, Sampler, UNIFORM, stream_of};
use crate::random_export::Key;
use crate::search::searchsorted;
use crate::sorting::argsort;
use crate::take::take_items;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "seed(n, stream=0)",
        "Makes the draws that follow repeatable, on any machine. Each call that draws takes the next stream.",
        |host, a| {
            require_unbatched("seed")?;
            let word = |at: usize| match a.scalar(at)? {
                Scalar::U64(word) => Ok(word),
                _ => a.size(at).map(|word| word as u64),
            };
            host.seed(RandomStream { seed: word(0)?, stream: word(1)? });
            Ok(Value::None)
        },
    )
    .input()
    .examples(&[("seed(1); x = rand(); seed(1); x == rand()", "true")]),
    Def::native("rand(*shape, dtype=f64)", "Uniform random numbers from 0 up to, but not including, 1.", |host, a| {
        if is_one_number(a) {
            return Ok(Words::only(host.next_stream()).uniform().into());
        }
        Ok(standard_uniform(host, a, &new_shape(a)?, a.dtype(1)?)?.into())
    })
    .random()
    .examples(&[("seed(0); round(rand(2), 3)", "[0.012, 0.242]")]),
    Def::native("randn(*shape, dtype=f64)", "Normal random numbers with mean 0 and variance 1.", |host, a| {
        if is_one_number(a) {
            return Ok(Words::only(host.next_stream()).normal(&ZIGGURAT).into());
        }
        Ok(standard_normal(host, a, &new_shape(a)?, a.dtype(1)?)?.into())
    })
    .random()
    .examples(&[("seed(0); round(randn(2), 3)", "[0.016, -0.289]")]),
    Def::native(
        "randint(lo, hi=none, size=none, *, dtype=i64)",
        "Random integers from `lo` up to, but not including, `hi`. One argument is `hi`.",
        randint,
    )
    .random()
    .examples(&[("seed(0); randint(1, 7, 5)", "[1, 2, 1, 4, 4]")]),
    Def::native(
        "uniform(low=0.0, high=1.0, size=none, *, dtype=f64)",
        "Uniform random numbers from `low` to `high`.",
        |host, a| {
            let (low, high, shape) = parameters(a)?;
            let unit = standard_uniform(host, a, &shape, low.dtype())?;
            let span = high.sub(&low)?;
            if !span.ge(0)?.and(span.lt(f64::INFINITY)?)?.holds_everywhere()? {
                bail!("`uniform` needs a finite range, with `low` at most `high`"; "for several numbers, pass `size=`");
            }
            Ok(unit.mul(span)?.add(low)?.into())
        },
    )
    .random()
    .examples(&[("seed(0); round(uniform(10.0, 20.0, 2), 2)", "[10.12, 12.42]")]),
    Def::native(
        "normal(loc=0.0, scale=1.0, size=none, *, dtype=f64)",
        "Normal random numbers with this mean and standard deviation.",
        |host, a| {
            let (mean, deviation, shape) = parameters(a)?;
            if !deviation.lt(0)?.not()?.holds_everywhere()? {
                bail!("the `scale` of `normal` is a standard deviation, so it cannot be negative");
            }
            Ok(standard_normal(host, a, &shape, mean.dtype())?.mul(deviation)?.add(mean)?.into())
        },
    )
    .random()
    .examples(&[("seed(0); round(normal(100.0, 15.0, 2), 1)", "[100.2, 95.7]")]),
    Def::native(
        "choice(a, size=none, replace=true, p=none)",
        "Random items of an array or rows of a table, or integers below `a`. `p` gives their probabilities.",
        choice,
    )
    .random()
    .examples(&[("seed(0); choice([\"heads\", \"tails\"], 3)", "[\"heads\", \"heads\", \"heads\"]")]),
    Def::native(
        "permutation(x)",
        "The items of an array or rows of a table, or the integers below `x`, in random order.",
        |host, a| {
            let count = population(a)?;
            let pick = move |_: Option<&Array>, stream| distinct(count, count, stream);
            let order = positions(host, a, &[count], None, pick, |key| key.distinct(count, count))?;
            chosen(a, &order)
        },
    )
    .random()
    .examples(&[("seed(0); permutation([1.0, 2.0, 3.0, 4.0, 5.0])", "[1.0, 2.0, 3.0, 5.0, 4.0]")]),
];

enum Stream {
    Known(RandomStream),
    /// An exported function is told its stream when it runs.
    Exported(Key),
}

fn next_stream(host: &mut dyn Host, a: &Args) -> Result<Stream> {
    if is_compiling() {
        bail!("`{}` is not compiled in this form", a.name());
    }
    let Some(key) = sumac_graph::take_stream()? else { return Ok(Stream::Known(host.next_stream())) };
    // A lifted statement repeats the draws that it made, so those can be constants of the module.
    Ok(match key.each_ref().map(Tensor::known_scalar) {
        [Some(Scalar::U64(seed)), Some(Scalar::U64(stream))] => Stream::Known(RandomStream { seed, stream }),
        _ => Stream::Exported(Key(key)),
    })
}

impl Stream {
    fn key(self) -> Key {
        match self {
            Stream::Known(known) => Key([known.seed, known.stream].map(|word| Scalar::U64(word).into())),
            Stream::Exported(key) => key,
        }
    }
}

/// Whether this is a bare `rand()` or `randn()`, which scalar loops call too often to make an array for.
fn is_one_number(a: &Args) -> bool {
    a.rest().is_empty() && !a.was_passed(1) && !is_batching() && !is_staging()
}

/// `exported` is `sample` as tensor operations.
fn draw<T: Element>(
    host: &mut dyn Host,
    a: &Args,
    shape: &[usize],
    exported: fn(&Key, &[usize], DType) -> Result<Tensor>,
    sample: impl Sampler<T>,
) -> Result<Tensor> {
    if is_compiling() {
        return draw_traced(host, shape, 0.into(), sample);
    }
    match next_stream(host, a)? {
        Stream::Known(stream) => draw_from(shape, stream, |words| sample(words, 0)),
        Stream::Exported(key) => exported(&key, shape, T::DTYPE),
    }
}

fn draw_from<T: Element>(
    shape: &[usize],
    stream: RandomStream,
    sample: impl Fn(&mut Words) -> T + Sync,
) -> Result<Tensor> {
    per_element(shape, |whole| fill(whole, stream, sample))
}

fn draw_traced<T: Element>(
    host: &mut dyn Host,
    shape: &[usize],
    parameter: Tensor,
    sample: impl Sampler<T>,
) -> Result<Tensor> {
    let [seed, stream] = host.next_traced_stream()?;
    Tensor::call_one(Draw { shape: shape.into(), sample, element: PhantomData }, &[seed, stream, parameter])
}

fn draw_one_traced(host: &mut dyn Host, op: &'static ScalarOp, parameter: Tensor) -> Result<Tensor> {
    let [seed, stream] = host.next_traced_stream()?;
    Ok(Tensor::map(op, &[&seed, &stream, &parameter])?.typed())
}

fn below_traced(host: &mut dyn Host, shape: &[usize], count: Tensor) -> Result<Tensor> {
    match shape {
        [] => draw_one_traced(host, &BELOW, count),
        _ => draw_traced(host, shape, count, |words: &mut Words, count| words.below(count) as i64),
    }
}

fn standard_uniform(host: &mut dyn Host, a: &Args, shape: &[usize], dtype: DType) -> Result<Tensor> {
    match dtype {
        DType::F64 if is_compiling() && shape.is_empty() => draw_one_traced(host, &UNIFORM, 0.into()),
        DType::F64 => draw(host, a, shape, Key::uniform, |words: &mut Words, _| words.uniform()),
        DType::F32 => draw(host, a, shape, Key::uniform, |words: &mut Words, _| words.uniform_f32()),
        other => bail!("`rand` makes {} values, not {other}", Class::Float.name(); "`randint` makes integers"),
    }
}

fn standard_normal(host: &mut dyn Host, a: &Args, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let ziggurat = &*ZIGGURAT;
    match dtype {
        DType::F64 if is_compiling() && shape.is_empty() => draw_one_traced(host, &NORMAL, 0.into()),
        DType::F64 => draw(host, a, shape, Key::normal, move |words: &mut Words, _| words.normal(ziggurat)),
        DType::F32 => draw(host, a, shape, Key::normal, move |words: &mut Words, _| words.normal(ziggurat) as f32),
        DType::C128 => draw(host, a, shape, Key::normal, move |words: &mut Words, _| {
            let part =
                |offset: usize| Words::at(words.stream(), 2 * words.position + offset).normal(ziggurat) * FRAC_1_SQRT_2;
            C128::new(part(0), part(1))
        }),
        other => bail!("`randn` makes {} values, not {other}", Class::Inexact.name(); "`randint` makes integers"),
    }
}

/// The shape of a draw with these parameters, which must broadcast to any `size` given.
fn draw_shape(a: &Args, first: &Tensor, second: &Tensor) -> Result<Shape> {
    let own = shape::broadcast(first.shape(), second.shape())?;
    let Some(size) = a.optional("size", Args::shape)? else { return Ok(own) };
    if shape::broadcast(&own, &size).ok().as_ref() != Some(&size) {
        bail!(
            "the parameters of `{}` have shape {}, which does not fit size {}",
            a.name(),
            shape::format(&own),
            shape::format(&size)
        );
    }
    Ok(size)
}

/// The first two arguments in the `dtype` to draw, and the shape to draw.
fn parameters(a: &Args) -> Result<(Tensor, Tensor, Shape)> {
    let dtype = a.dtype("dtype")?;
    Class::Float.check(a.name(), dtype).map_err(|error| a.blame("dtype", error))?;
    let [first, second] = [0, 1].map(|at| {
        let parameter = a.tensor(at)?;
        Class::Ordered.check(a.name(), parameter.dtype())?;
        parameter.cast(dtype)
    });
    let (first, second) = (first?, second?);
    let shape = draw_shape(a, &first, &second)?;
    Ok((first, second, shape))
}

fn randint(host: &mut dyn Host, a: &mut Args) -> Result<Value> {
    let (low, high) = if a.is_none(1) { (0.into(), a.tensor(0)?) } else { (a.tensor(0)?, a.tensor(1)?) };
    let (shape, dtype) = (draw_shape(a, &low, &high)?, a.dtype("dtype")?);
    [low.dtype(), high.dtype()].into_iter().try_for_each(|given| Class::Integer.check("randint", given))?;
    Class::Bits.check("randint", dtype)?;
    if is_compiling() && [&low, &high].iter().all(|bound| bound.rank() == 0) && dtype == DType::I64 {
        let low = low.cast(dtype)?;
        let count = high.cast(dtype)?.sub(&low)?.computed()?;
        if count.gt(0)?.holds_everywhere()? {
            let drawn = below_traced(host, &shape, count)?;
            return Ok(Tensor::map(&ops::WRAPPING_ADD, &[&drawn, &low])?.typed().into());
        }
    }
    let is_unknown = |bound: &Tensor| bound.is_staged() && !bound.is_batched();
    if !is_compiling() && (is_unknown(&low) || is_unknown(&high)) {
        let [first, last] = [low.cast(dtype)?, high.sub(1)?.cast(dtype)?];
        first.le(&last)?.holds_everywhere()?;
        let [first, last] = [first, last].map(|end| end.cast_with(DType::U64, CastMode::Wrapping));
        let (first, key) = (first?, next_stream(host, a)?.key());
        return from_first(&key.below(&shape, &last?.sub(&first)?.add(1)?)?, &first, dtype);
    }
    // One pair of bounds for all, or one for each element.
    let spread =
        if low.size() == 1 && high.size() == 1 { shape::broadcast(low.shape(), high.shape())? } else { shape.clone() };
    let (low, high) = (low.array()?.broadcast_to(&spread)?, high.array()?.broadcast_to(&spread)?);
    memory::check(low.size().saturating_mul(16))?;
    let range = |(low, high): (Scalar, Scalar)| {
        let (first, end) = (low.to_integer().unwrap_or(0), high.to_integer().unwrap_or(0));
        if first >= end {
            bail!("`randint` needs `lo` below `hi`, but they are {first} and {end}"; "`hi` itself is never drawn");
        }
        let (least, most) = match dtype {
            DType::Bool => (0, 1),
            _ if dtype.is_signed() => (-1 << (8 * dtype.size() - 1), (1 << (8 * dtype.size() - 1)) - 1),
            _ => (0, (1 << (8 * dtype.size())) - 1),
        };
        if first < least || end - 1 > most {
            bail!("`randint` cannot draw from {first}..{end} in {dtype}");
        }
        Ok((first as i64, (end - first) as u64))
    };
    let ranges: Vec<(i64, u64)> = low.scalars().zip(high.scalars()).map(range).collect::<Result<_>>()?;
    let stream = match next_stream(host, a)? {
        Stream::Known(stream) => stream,
        Stream::Exported(key) => {
            let part = |of: fn((i64, u64)) -> u64| Array::from_fn(&spread, |at| of(ranges[at])).map(Tensor::from);
            return from_first(&key.below(&shape, &part(|range| range.1)?)?, &part(|range| range.0 as u64)?, dtype);
        }
    };
    let drawn = draw_from(&shape, stream, |words| {
        let (first, count) = if ranges.len() == 1 { ranges[0] } else { ranges[words.position % ranges.len()] };
        first.wrapping_add(words.below(count) as i64)
    })?;
    Ok(drawn.cast_with(dtype, CastMode::Wrapping)?.into())
}

fn from_first(offsets: &Tensor, first: &Tensor, dtype: DType) -> Result<Value> {
    Ok(offsets.cast_with(DType::U64, CastMode::Wrapping)?.add(first)?.cast_with(dtype, CastMode::Wrapping)?.into())
}

fn is_count(value: &Value) -> bool {
    value.is_numeric() && value.shape() == Some(&[])
}

/// How many items the first argument offers.
fn population(a: &Args) -> Result<usize> {
    match a.value(0) {
        count if is_count(count) => a.size(0),
        Value::Text(_) => bail!("`{}` takes an array or a count, not one text", a.name()),
        _ => a.read(0, Value::walk_length),
    }
}

fn chosen(a: &Args, positions: &Tensor) -> Result<Value> {
    if is_count(a.value(0)) { Ok(positions.clone().into()) } else { take_items(a.value(0), positions) }
}

/// The first `wanted` places of a Fisher-Yates shuffle of `0..count`.
fn distinct(count: usize, wanted: usize, stream: RandomStream) -> Result<Tensor> {
    per_element(&[wanted], |whole| {
        let partner = |words: &mut Words| {
            let place = words.position % wanted;
            (place as u64 + words.below((count - place) as u64)) as i64
        };
        let mut picks = fill(whole, stream, partner)?;
        let dense = count / 8 <= wanted;
        memory::check(if dense { count * 8 } else { wanted * 40 })?;
        for lane in picks.values_mut::<i64>()?.chunks_mut(wanted.max(1)) {
            let mut deck: Vec<i64> = if dense { (0..count as i64).collect() } else { Vec::new() };
            let mut moved = FxHashMap::default();
            for (place, pick) in lane.iter_mut().enumerate() {
                if place % (1 << 16) == 0 {
                    interrupt::check()?;
                }
                if dense {
                    deck.swap(place, *pick as usize);
                    *pick = deck[place];
                } else {
                    let own = moved.get(&(place as i64)).copied().unwrap_or(place as i64);
                    *pick = moved.insert(*pick, own).unwrap_or(*pick);
                }
            }
        }
        Ok(picks)
    })
}

/// The positions that `pick` draws, given any weights. Compiled code calls it when it knows the stream, and exported
/// code has `exported` in its place.
fn positions(
    host: &mut dyn Host,
    a: &Args,
    shape: &[usize],
    weights: Option<Tensor>,
    pick: impl Fn(Option<&Array>, RandomStream) -> Result<Tensor> + 'static,
    exported: impl FnOnce(&Key) -> Result<Tensor>,
) -> Result<Tensor> {
    if !is_compiling() {
        let is_unknown = weights.as_ref().is_some_and(|weights| weights.is_staged() && !weights.is_batched());
        let known = weights.filter(|_| !is_unknown).map(|weights| weights.peek()).transpose()?;
        return match next_stream(host, a)? {
            Stream::Known(stream) if !is_unknown => pick(known.as_ref(), stream),
            // A trial draw refuses what is known to be wrong.
            other => pick(known.as_ref(), RandomStream { seed: 0, stream: 0 }).and_then(|_| exported(&other.key())),
        };
    }
    let inputs: Vec<Tensor> =
        host.next_traced_stream()?.into_iter().chain(weights.map(|own| own.stop_gradient())).collect();
    Tensor::from_plain(&inputs, Type::new(shape, DType::I64), move |inputs| {
        pick(inputs.get(2), stream_of(inputs))?.array()
    })
}

/// How far from one the sum of probabilities may be.
fn tolerance(dtype: DType) -> f64 {
    if dtype == DType::F32 { 3.5e-4 } else { 1.5e-8 }
}

fn probabilities(given: &Array) -> Result<Array> {
    let weights = Tensor::from(given.clone()).cast(DType::F64)?.array()?.contiguous()?;
    let values = weights.values::<f64>()?;
    if !values.iter().all(|&weight| weight >= 0.0) {
        bail!("the probabilities `p` cannot be negative or NaN");
    }
    let total: f64 = values.iter().sum();
    if (total - 1.0).abs() > tolerance(given.dtype()) {
        bail!("the probabilities `p` add up to {total}, not 1"; "write `p=w / sum(w)`");
    }
    drop(values);
    Ok(weights)
}

fn choice(host: &mut dyn Host, a: &mut Args) -> Result<Value> {
    let (count, shape) = (population(a)?, a.optional("size", Args::shape)?.unwrap_or_default());
    let (weights, replace) = (a.optional("p", Args::tensor)?, a.flag("replace")?);
    if let Some(given) = &weights {
        Class::Ordered.check("choice", given.dtype())?;
        if given.shape() != [count] {
            bail!("`choice` has {count} items to choose from, but `p` has shape {}", shape::format(given.shape()));
        }
    }
    if is_compiling()
        && replace
        && count > 0
        && let Some(picked) = pick_traced(host, a, count, &shape, weights.as_ref())?
    {
        return chosen(a, &picked);
    }
    let (wanted, own_shape) = (shape::checked_size(&shape)?, shape.clone());
    let known = move |weights: Option<&Array>, stream| pick(count, &own_shape, replace, weights, stream);
    let picked = positions(host, a, &shape, weights.clone(), known, |key| match weights {
        None if replace => key.below(&shape, &Scalar::U64(count as u64).into()),
        None => key.distinct(count, wanted)?.reshape(&shape),
        Some(given) => {
            let weights = given.stop_gradient().cast(DType::F64)?;
            if is_checking() {
                check(&weights.ge(0)?)?;
                check(&weights.reduce_all(Reducer::Sum)?.sub(1)?.abs()?.lt(0.999 * tolerance(given.dtype()))?)?;
                check(&weights.gt(0)?.reduce_all(Reducer::Sum)?.ge(if replace { 0 } else { wanted as i64 })?)?;
            }
            key.weighted(&weights, &shape, replace)
        }
    })?;
    chosen(a, &picked)
}

/// What [`pick`] gives with replacement, by operations that compile; nothing if the weights are known to be wrong.
fn pick_traced(
    host: &mut dyn Host,
    a: &Args,
    count: usize,
    shape: &[usize],
    weights: Option<&Tensor>,
) -> Result<Option<Tensor>> {
    let Some(given) = weights else { return below_traced(host, shape, (count as i64).into()).map(Some) };
    let weights = given.stop_gradient().cast(DType::F64)?;
    let running = weights.scan(Reducer::Sum, 0, false)?;
    let total = running.pick(0, count - 1)?;
    if !(weights.ge(0)?.holds_everywhere()? && total.sub(1)?.abs()?.le(tolerance(given.dtype()))?.holds_everywhere()?) {
        return Ok(None);
    }
    searchsorted(&running.div(total)?, &standard_uniform(host, a, shape, DType::F64)?, true, "choice").map(Some)
}

fn pick(count: usize, shape: &[usize], replace: bool, weights: Option<&Array>, stream: RandomStream) -> Result<Tensor> {
    let (wanted, mut weights) = (shape::checked_size(shape)?, weights.map(probabilities).transpose()?);
    let weights = weights.as_mut().map(Array::values_mut::<f64>).transpose()?;
    let possible = weights.as_ref().map_or(count, |weights| weights.iter().filter(|&&weight| weight > 0.0).count());
    if wanted > possible && (!replace || possible == 0) {
        bail!("`choice` cannot draw {wanted} {}from {possible}", if replace { "" } else { "different items " });
    }
    Ok(match (weights, replace) {
        (None, true) => draw_from(shape, stream, |words| words.below(count as u64) as i64)?,
        (None, false) => distinct(count, wanted, stream)?.reshape(shape)?,
        (Some(running), true) => {
            (1..count).for_each(|at| running[at] += running[at - 1]);
            let total = running[count - 1];
            draw_from(shape, stream, |words| running.partition_point(|&sum| sum / total <= words.uniform()) as i64)?
        }
        // The items whose exponential clocks, each running at its own rate, ring first.
        (Some(rates), false) => {
            let times =
                draw_from(&[count], stream, |words| -libm::log(1.0 - words.uniform()) / rates[words.position % count])?;
            argsort(&times, 0, false)?.slice(0, 0, wanted)?.reshape(shape)?
        }
    })
}
