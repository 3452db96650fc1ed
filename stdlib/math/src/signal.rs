//! Windows and convolution of vectors.

use std::f64::consts::PI;

use sumac_array::{DType, Result, Step, View, bail, shape};
use sumac_graph::Tensor;
use sumac_runtime::{Args, Def};

use crate::padding::pad_axis;
use crate::scalar::logic::isfinite;
use crate::scalar::map1;
use crate::scalar::trigonometric::COS;

pub(crate) const DEFS: &[Def] = &[
    Def::native("hanning(M)", "The Hann window of `M` points: a raised cosine that is zero at both ends.", |_, a| {
        Ok(hanning(a.int(0)?.max(0) as usize)?.into())
    })
    .examples(&[("round(hanning(5), 6)", "[0.0, 0.5, 1.0, 0.5, 0.0]")]),
    Def::native(
        "convolve(a, v, mode=\"full\")",
        "The convolution of two vectors. `mode` is full (every overlap), same (the longer one's length) or valid \
         (complete overlaps only).",
        |_, a| {
            let (x, y) = (vector(a, 0)?, vector(a, 1)?);
            let (long, short) = if y.size() > x.size() { (y, x) } else { (x, y) };
            Ok(slide(&long, &short.flip(0)?, a)?.into())
        },
    )
    .examples(&[("convolve([1.0, 2.0, 3.0], [1.0, 10.0])", "[1.0, 12.0, 23.0, 30.0]")]),
    Def::native(
        "correlate(a, v, mode=\"valid\")",
        "The products of `a` with `conj(v)` slid along it. The modes are those of `convolve`.",
        |_, a| {
            let (x, y) = (vector(a, 0)?, vector(a, 1)?.conj()?);
            Ok(if y.size() > x.size() { slide(&y, &x, a)?.flip(0)? } else { slide(&x, &y, a)? }.into())
        },
    )
    .examples(&[("correlate([1.0, 2.0, 3.0], [1.0, 10.0])", "[21.0, 32.0]")]),
];

fn hanning(length: usize) -> Result<Tensor> {
    if length < 2 {
        return Tensor::ones(&[length], DType::F64);
    }
    let last = length as f64 - 1.0;
    map1(&COS, &Tensor::iota(length)?.mul(2.0)?.sub(last)?.mul(PI)?.div(last)?)?.mul(0.5)?.add(0.5)
}

pub(crate) fn vector(a: &Args, position: usize) -> Result<Tensor> {
    a.read(position, |value| match value.to_tensor()? {
        x if x.rank() <= 1 && x.size() > 0 => x.ravel(),
        x => bail!("expected a vector that is not empty, found shape {}", shape::format(x.shape())),
    })
}

/// A row for each run of `width` neighbours.
fn windows(x: &Tensor, width: usize) -> Result<Tensor> {
    let steps = [0, 1].map(|axis| Step { axis, source: 0, by: 1 });
    x.computed()?.view(&View {
        shape: [x.size() + 1 - width, width][..].into(),
        starts: [0][..].into(),
        steps: steps[..].into(),
    })
}

/// The product of `kernel` with each run of the longer `signal`, and with the runs that overhang as far as `mode` asks.
fn slide(signal: &Tensor, kernel: &Tensor, a: &Args) -> Result<Tensor> {
    let (length, width, kernel) = (signal.size(), kernel.size(), kernel.computed()?);
    let (before, after) =
        [(width - 1, width - 1), (width / 2, (width - 1) / 2), (0, 0)][a.choice("mode", &["full", "same", "valid"])?];
    let products = |signal: &Tensor| Tensor::contract(&[(&windows(signal, width)?, &[0, 1]), (&kernel, &[1])], &[0]);
    if before + after == 0 || (kernel.is_plain() && isfinite(&kernel)?.holds_everywhere()?) {
        return products(&pad_axis(signal, 0, before, after)?);
    }
    // The padding is masked, not multiplied, since zero times an infinity in the kernel would be NaN.
    let overhang = |part: Tensor, before: usize, after: usize| {
        let inside = windows(&pad_axis(&Tensor::ones(part.shape(), DType::Bool)?, 0, before, after)?, width)?;
        inside.select(windows(&pad_axis(&part, 0, before, after)?, width)?.mul(&kernel)?, 0)?.sum(&[1])
    };
    let middle = products(signal)?;
    let mut parts = vec![middle.clone()];
    let narrowed = |part: Tensor| match middle.dtype().is_unsigned() {
        true => part.cast_with(middle.dtype(), sumac_graph::CastMode::Wrapping),
        false => part.cast(middle.dtype()),
    };
    if before > 0 {
        parts.insert(0, narrowed(overhang(signal.slice(0, 0, width - 1)?, before, 0)?)?);
    }
    if after > 0 {
        parts.push(narrowed(overhang(signal.slice(0, length + 1 - width, length)?, 0, after)?)?);
    }
    Tensor::concat(&parts, 0)
}
