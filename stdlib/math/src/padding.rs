//! Padding an array's edges.

use sumac_array::{DType, Result, Scalar, Shape, bail, memory, shape};
use sumac_graph::{Reducer, Tensor};
use sumac_runtime::{Args, Def};

use crate::create::linspace;
use crate::quantiles::median;
use crate::reduce::mean;
use crate::scalar::arithmetic::{FLOOR, RINT};
use crate::scalar::map1;
use crate::shaping::resized;
use crate::take::take;

pub(crate) const DEFS: &[Def] = &[Def::native(
    "pad(array, pad_width, mode=\"constant\", *, constant_values=0, end_values=0)",
    "Adds elements before and after each axis. `pad_width` is one width, a pair, or a pair per axis. The modes are \
     constant, edge, reflect, symmetric, wrap, linear_ramp, maximum, minimum, mean and median.",
    |_, a| Ok(pad_as_asked(a)?.into()),
)
.examples(&[
    ("pad([1.0, 2.0], (1, 2))", "[0.0, 1.0, 2.0, 0.0, 0.0]"),
    ("pad([1.0, 2.0, 3.0], 2, mode=\"reflect\")", "[3.0, 2.0, 1.0, 2.0, 3.0, 2.0, 1.0]"),
])];

const MODES: [&str; 10] =
    ["constant", "edge", "reflect", "symmetric", "wrap", "linear_ramp", "maximum", "minimum", "mean", "median"];

/// Pads each axis with zeros, by its (before, after) widths.
pub fn pad(x: &Tensor, widths: &[(usize, usize)]) -> Result<Tensor> {
    widths.iter().enumerate().try_fold(x.clone(), |x, (axis, &(before, after))| pad_axis(&x, axis, before, after))
}

/// Pads one axis with zeros.
pub(crate) fn pad_axis(x: &Tensor, axis: usize, before: usize, after: usize) -> Result<Tensor> {
    surround(x, axis, [before, after], |_, _| Ok(Tensor::scalar(Scalar::zero(x.dtype()))))
}

/// `border` gives, for a side (0 or 1) and its width, what broadcasts to that border.
fn surround(
    x: &Tensor,
    axis: usize,
    widths: [usize; 2],
    border: impl Fn(usize, usize) -> Result<Tensor>,
) -> Result<Tensor> {
    let mut parts = vec![x.clone()];
    for (side, width) in widths.into_iter().enumerate().filter(|&(_, width)| width > 0) {
        parts.insert(side * parts.len(), border(side, width)?.broadcast_to(&resized(x.shape(), axis, width))?);
    }
    Tensor::concat(&parts, axis)
}

/// An argument with one value for each side of each axis.
fn per_side(a: &Args, name: &str, rank: usize) -> Result<Tensor> {
    a.read(name, |value| {
        let given = value.to_tensor()?;
        given.broadcast_to(&[rank, 2]).or_else(|_| {
            bail!(
                "expected one value, a pair, or a pair for each of {rank} axes, found shape {}",
                shape::format(given.shape())
            )
        })
    })
}

fn pad_as_asked(a: &Args) -> Result<Tensor> {
    let (mut x, mode) = (a.tensor(0)?, MODES[a.choice("mode", &MODES)?]);
    for (option, own_mode) in [("constant_values", "constant"), ("end_values", "linear_ramp")] {
        if a.was_passed(option) && mode != own_mode {
            bail!("`{option}` goes with `mode=\"{own_mode}\"`, not with \"{mode}\"");
        }
    }
    let widths = per_side(a, "pad_width", x.rank())?;
    if !widths.dtype().is_integer() {
        bail!("`pad` takes integer widths, not {}", widths.dtype());
    }
    let widths = widths.cast(DType::I64)?.array()?;
    let widths = widths.values::<i64>()?;
    if let Some(negative) = widths.iter().find(|&&width| width < 0) {
        bail!("`pad` cannot take the negative width {negative}"; "to trim an array, slice it");
    }
    let lengths = x.shape().iter().zip(widths.chunks(2));
    let padded = lengths.map(|(length, pair)| length.saturating_add(pair[0] as usize).saturating_add(pair[1] as usize));
    memory::check(shape::checked_size(&padded.collect::<Shape>())?.saturating_mul(x.dtype().size()))?;
    let values = per_side(a, if mode == "constant" { "constant_values" } else { "end_values" }, x.rank())?;
    let values = values.cast_for_storing(x.dtype())?;
    for (axis, pair) in widths.chunks(2).enumerate() {
        x = surround(&x, axis, [pair[0] as usize, pair[1] as usize], |side, width| {
            border(&x, axis, mode, side, width, &values.pick(0, axis)?.pick(0, side)?)
        })?;
    }
    Ok(x)
}

fn border(x: &Tensor, axis: usize, mode: &str, side: usize, width: usize, value: &Tensor) -> Result<Tensor> {
    let length = x.shape()[axis] as i64;
    if mode == "constant" {
        return Ok(value.clone());
    }
    if length == 0 {
        bail!("cannot pad an empty axis with `mode=\"{mode}\"`: the shape is {}", shape::format(x.shape()));
    }
    let positions = || Tensor::iota(width)?.add(if side == 0 { -(width as i64) } else { length });
    let mirrored = |period: i64, far_end: i64| {
        let phase = positions()?.modulo(period.max(1))?;
        take(x, &phase.minimum(Tensor::from(far_end).sub(&phase)?)?, axis)
    };
    let stored = |exact: Tensor, rounding| match x.dtype().is_inexact() {
        true => exact.cast(x.dtype()),
        false => map1(rounding, &exact)?.cast(x.dtype()),
    };
    let edge = x.pick(axis, side * (length as usize - 1))?;
    match mode {
        "edge" => edge.expand_dims(axis),
        "reflect" => mirrored(2 * length - 2, 2 * length - 2),
        "symmetric" => mirrored(2 * length, 2 * length - 1),
        "wrap" => take(x, &positions()?.modulo(length)?, axis),
        "linear_ramp" => {
            let ramp = stored(linspace(value, &edge, width, false)?.0.move_axis(0, axis)?, &FLOOR)?;
            if side == 0 { Ok(ramp) } else { ramp.flip(axis) }
        }
        "maximum" => x.reduce_keeping(Reducer::Max, &[axis]),
        "minimum" => x.reduce_keeping(Reducer::Min, &[axis]),
        "mean" => stored(mean(x, &[axis])?.expand_dims(axis)?, &RINT),
        _ => stored(median(x, &[axis])?.expand_dims(axis)?, &RINT),
    }
}
