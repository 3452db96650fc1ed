//! The layers of neural networks. Convolutions and pools are a view of windows, then a contraction or reduction.

use sumac_array::{DType, Result, Scalar, Shape, Step, View, bail, shape};
use sumac_graph::{Class, Labels, Reducer, Tensor, kept_shape};
use sumac_math::{isfinite, mean, pad, shifted_logsumexp};
use sumac_runtime::{Args, Def, Value};

pub(crate) const DEFS: &[Def] = &[
    Def::native("softmax(x, *, axis=-1)", "`exp(x) / sum(exp(x))` along an axis, without overflow.", |_, a| along_axes(a, softmax))
        .examples(&[("round(softmax([1.0, 2.0]), 4)", "[0.2689, 0.7311]")]),
    Def::native("log_softmax(x, *, axis=-1)", "`log(softmax(x))`, accurate even where `softmax` is 0 or 1.", |_, a| {
        along_axes(a, log_softmax)
    })
    .examples(&[("round(log_softmax([1.0, 2.0]), 4)", "[-1.3133, -0.3133]")]),
    Def::native("one_hot(labels, n, *, dtype=f64)", "A new last axis of length `n`, with 1 at each label and 0 elsewhere. With no `dtype` it is weak.", |_, a| {
        let mask = one_hot(&a.tensor(0)?, a.size(1)?)?;
        Ok(if a.was_passed(2) { mask.cast(a.dtype(2)?)? } else { mask.inexact()? }.into())
    })
    .examples(&[("one_hot([2, 0], 3)", "[[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]")]),
    Def::native(
        "conv(x, w, stride=1, padding=0, dilation=1, groups=1)",
        "Slides the filters `w`, of shape (size…, in, out), over `x`, of shape (batch, size…, channels), with no flip. \
         There are 1 to 3 spatial axes. `padding` is \"same\", \"valid\", or zeros to add: a width or (before, after) per axis.",
        |_, a| Ok(conv(a)?.into()),
    )
    .examples(&[("conv([[[1.0], [2.0], [3.0]]], [[[1.0]], [[10.0]]])", "[[[21.0], [32.0]]]")]),
    Def::native(
        "max_pool(x, size, stride=size, padding=0)",
        "The maximum of each window of `x`, of shape (batch, size…, channels). `padding` is as for `conv`, but never wins.",
        |_, a| pool(a, lowest, |windows, axes| windows.reduce(Reducer::Max, axes)),
    )
    .examples(&[("max_pool([[[1.0], [4.0], [3.0], [2.0]]], 2)", "[[[4.0], [3.0]]]")]),
    Def::native(
        "avg_pool(x, size, stride=size, padding=0)",
        "The mean of each window of `x`, of shape (batch, size…, channels). `padding` is as for `conv`, and its zeros count.",
        |_, a| pool(a, |dtype| Scalar::I64(0).wrapping_cast(dtype), mean),
    )
    .examples(&[("avg_pool([[[1.0], [4.0], [3.0], [7.0]]], 2)", "[[[2.5], [5.0]]]")]),
];

fn along_axes(a: &Args, apply: fn(&Tensor, &[usize]) -> Result<Tensor>) -> Result<Value> {
    let x = a.tensor(0)?;
    Ok(apply(&x, &a.axes("axis", x.rank())?)?.into())
}

/// The shift changes nothing, but it is differentiated all the same. Where the largest element has nearly all the
/// weight, its own slope cancels to rounding, and this way it gets what is left: the negative of the others' slopes.
fn peak(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    x.real()?.reduce_keeping(Reducer::Max, axes)
}

/// `exp(x)`, scaled to add up to 1 along `axes`.
fn softmax(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let x = x.inexact()?;
    if x.size() == 0 {
        return Ok(x);
    }
    let weights = x.sub(peak(&x, axes)?)?.exp()?;
    weights.div(weights.reduce_keeping(Reducer::Sum, axes)?)
}

/// The logarithm of [`softmax`].
fn log_softmax(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let x = x.inexact()?;
    if x.size() == 0 {
        return Ok(x);
    }
    let peak = peak(&x, axes)?;
    let shifted = x.sub(isfinite(&peak)?.select(peak, 0)?)?;
    shifted.sub(shifted_logsumexp(&shifted, axes)?.reshape(&kept_shape(x.shape(), axes))?)
}

fn one_hot(labels: &Tensor, classes: usize) -> Result<Tensor> {
    if labels.size() > 0 {
        Class::Bits.check("one_hot", labels.dtype()).map_err(|error| error.with_hint("convert with `i64(…)`"))?;
    }
    let labels = labels.cast(DType::I64)?;
    if labels.is_batched() {
        // Checking element by element keeps vectorised code vectorised, and spares those that an `if` leaves out.
        let checked = Tensor::iota(classes)?.get(&[sumac_graph::Index::Strict(labels)])?;
        return checked.expand_dims(checked.rank())?.eq(Tensor::iota(classes)?);
    }
    if !labels.ge(0)?.and(labels.lt(classes as i64)?)?.holds_everywhere()? {
        let [low, high] = [Reducer::Min, Reducer::Max].map(|end| labels.reduce_all(end)?.item());
        bail!("the labels of `one_hot` must lie in the range 0..{classes}, but they run from {} to {}", low?, high?);
    }
    labels.expand_dims(labels.rank())?.eq(Tensor::iota(classes)?)
}

/// How many spatial axes an input has.
fn spatial_rank(x: &Tensor, a: &Args) -> Result<usize> {
    if !(3..=5).contains(&x.rank()) {
        bail!("`{}` takes an input of shape (batch, size…, channels) with 1 to 3 sizes, not {}", a.name(), shape::format(x.shape());
            "add axes of length 1, as in `x[none, ..., none]`");
    }
    Ok(x.rank() - 2)
}

/// A positive number for each spatial axis, from one for all or one for each.
fn per_axis(a: &Args, name: &str, rank: usize) -> Result<Shape> {
    let given = a.ints(name)?;
    if (given.len() != 1 && given.len() != rank) || given.iter().any(|&number| number < 1) {
        bail!("the `{name}` of `{}` is a positive integer, or one for each of {rank} spatial axes", a.name());
    }
    Ok(given.iter().cycle().take(rank).map(|&number| number as usize).collect())
}

/// How a window moves along one spatial axis.
#[derive(Clone, Copy)]
struct Slide {
    size: usize,
    stride: usize,
    dilation: usize,
}

impl Slide {
    fn extent(self) -> usize {
        (self.size - 1).saturating_mul(self.dilation).saturating_add(1)
    }
}

/// A view with the axes (batch, places…, offsets in the window…, channels).
fn windows(x: &Tensor, slides: &[Slide], function: &str) -> Result<Tensor> {
    let rank = slides.len();
    let mut view = View { shape: vec![0; 2 * rank + 2].into(), starts: vec![0; rank + 2].into(), ..View::default() };
    let mut lay = |axis: usize, length: usize, source: usize, by: usize| {
        view.shape[axis] = length;
        view.steps.push(Step { axis, source, by: if length > 1 { by as isize } else { 1 } });
    };
    lay(0, x.shape()[0], 0, 1);
    for (source, slide) in (1..).zip(slides) {
        let Some(room) = x.shape()[source].checked_sub(slide.extent()) else {
            bail!("the window of `{function}` spans {} along axis {source}, which has length {}", slide.extent(), x.shape()[source];
                "the layout is channels last: (batch, size…, channels)");
        };
        lay(source, room / slide.stride + 1, source, slide.stride);
        lay(source + rank, slide.size, source, slide.dilation);
    }
    lay(2 * rank + 1, x.shape()[rank + 1], rank + 1, 1);
    x.view(&view)
}

fn lowest(dtype: DType) -> Scalar {
    match dtype {
        DType::I32 => Scalar::I32(i32::MIN),
        DType::I64 => Scalar::I64(i64::MIN),
        _ if dtype.is_inexact() => Scalar::F64(f64::NEG_INFINITY).wrapping_cast(dtype),
        _ => Scalar::I64(0).wrapping_cast(dtype),
    }
}

fn pool(a: &Args, filler: fn(DType) -> Scalar, reduce: fn(&Tensor, &[usize]) -> Result<Tensor>) -> Result<Value> {
    let x = a.tensor(0)?;
    let rank = spatial_rank(&x, a)?;
    let (sizes, strides) =
        (per_axis(a, "size", rank)?, per_axis(a, if a.is_none("stride") { "size" } else { "stride" }, rank)?);
    let slides: Vec<Slide> =
        sizes.iter().zip(strides).map(|(&size, stride)| Slide { size, stride, dilation: 1 }).collect();
    let widths = [vec![(0, 0)], padding(a, &x.shape()[1..=rank], &slides)?].concat();
    let x = match widths.iter().all(|&width| width == (0, 0)) {
        true => x,
        false => {
            let inside = pad(&Tensor::ones(&[&[1], &x.shape()[1..=rank], &[1]].concat(), DType::Bool)?, &widths)?;
            inside.select(pad(&x, &widths)?, Tensor::scalar(filler(x.dtype())))?.computed()?
        }
    };
    Ok(reduce(&windows(&x, &slides, a.name())?, &(rank + 1..=2 * rank).collect::<Shape>())?.into())
}

/// The zeros to add before and after each spatial axis.
fn padding(a: &Args, lengths: &[usize], slides: &[Slide]) -> Result<Vec<(usize, usize)>> {
    if a.value("padding").as_text().is_some() {
        let same = a.choice("padding", &["same", "valid", "SAME", "VALID"])? % 2 == 0;
        let widths = lengths.iter().zip(slides).map(|(&length, slide)| {
            let last_start = length.div_ceil(slide.stride).saturating_sub(1) * slide.stride;
            let total = if same { last_start.saturating_add(slide.extent()).saturating_sub(length) } else { 0 };
            (total / 2, total - total / 2)
        });
        return Ok(widths.collect());
    }
    let given = a.tensor("padding")?;
    let pairs = if given.rank() == 1 { given.expand_dims(1)? } else { given }.broadcast_to(&[lengths.len(), 2]);
    match pairs.and_then(|pairs| Value::from(pairs.ravel()?).to_ints()) {
        Ok(widths) if widths.iter().all(|&width| width >= 0) => {
            Ok(widths.chunks(2).map(|pair| (pair[0] as usize, pair[1] as usize)).collect())
        }
        Err(error) if error.kind() != sumac_array::ErrorKind::Program => Err(error),
        _ => bail!(
            "the `padding` of `{}` is \"same\", \"valid\", one width, or a width or pair for each of {} spatial axes",
            a.name(),
            lengths.len()
        ),
    }
}

fn conv(a: &Args) -> Result<Tensor> {
    let (x, filters, groups) = (a.tensor(0)?, a.tensor(1)?, a.size("groups")?);
    let rank = spatial_rank(&x, a)?;
    let shapes =
        format!("`x` has shape {} and `w` has shape {}", shape::format(x.shape()), shape::format(filters.shape()));
    let (sizes, channels) = filters.shape().split_at(filters.rank().saturating_sub(2));
    let (&[inputs, outputs], true) = (channels, sizes.len() == rank && !sizes.contains(&0)) else {
        bail!("`conv` needs filters of shape (size…, in, out) with {rank} sizes that are not zero, but {shapes}");
    };
    if groups == 0 || inputs.checked_mul(groups) != Some(x.shape()[rank + 1]) || !outputs.is_multiple_of(groups) {
        bail!("the channels of `conv` do not match with `groups={groups}`: {shapes}";
            "`x` is (batch, size…, channels) and `w` is (size…, channels / groups, out), where `groups` divides `out`");
    }
    let (strides, dilations) = (per_axis(a, "stride", rank)?, per_axis(a, "dilation", rank)?);
    let slides: Vec<Slide> =
        (0..rank).map(|k| Slide { size: sizes[k], stride: strides[k], dilation: dilations[k] }).collect();
    let widths = [vec![(0, 0)], padding(a, &x.shape()[1..=rank], &slides)?].concat();
    let patches = windows(&pad(&x, &widths)?.computed()?, &slides, "conv")?;

    let (places, offsets) = (0..=rank as u32, rank as u32 + 1..=2 * rank as u32);
    let [group, input, output] = [10, 11, 12];
    let labels = |axes: std::ops::RangeInclusive<u32>, last: &[u32]| -> Labels {
        axes.chain(last.iter().copied().filter(|&label| label != group || groups > 1)).collect()
    };
    // With groups, a channel axis is split into the group and the channel within it.
    let grouped = |x: &Tensor, each: usize| match groups {
        1 => Ok(x.clone()),
        _ => {
            let (mut view, last) = (View::identity(x.shape()), x.rank() - 1);
            (view.shape[last], view.steps[last].by) = (groups, each as isize);
            view.shape.push(each);
            view.steps.push(Step { axis: last + 1, source: last, by: 1 });
            x.view(&view)
        }
    };
    let operands = [
        (&grouped(&patches, inputs)?, &labels(0..=2 * rank as u32, &[group, input])[..]),
        (&grouped(&filters, outputs / groups)?, &labels(offsets, &[input, group, output])[..]),
    ];
    Tensor::contract(&operands, &labels(places, &[group, output]))?
        .reshape(&[&patches.shape()[..=rank], &[outputs]].concat())
}
