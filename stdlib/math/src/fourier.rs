//! Discrete Fourier transforms.

use std::f64::consts::PI;

use rustfft::FftDirection;
use sumac_array::{Array, DType, Result, Shape, bail, shape};
use sumac_graph::{Batching, Class, Cotangent, Dialect, Opaque, Operand, Pullback, Tensor, Type};
use sumac_runtime::{Args, Def, Value};

use crate::fourier_lanes;
use crate::joining::roll;
use crate::padding::pad_axis;
use crate::scalar::map1;
use crate::scalar::trigonometric::{COS, SIN};
use crate::sorting::along_last;
use crate::text::rearranged;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "fft(a, n=none, *, axis=-1, norm=none)",
        "The discrete Fourier transform along an axis, which is first cut or padded to `n` points.",
        |_, a| along_one(a, fft, FftDirection::Forward),
    )
    .examples(&[("fft([1.0, 2.0, 3.0, 5.0])", "[(11+0j), (-2+3j), (-3+0j), (-2-3j)]")]),
    Def::native("ifft(a, n=none, *, axis=-1, norm=none)", "The inverse of `fft`.", |_, a| {
        along_one(a, ifft, FftDirection::Inverse)
    })
    .examples(&[("ifft([3.0, 1.0])", "[(2+0j), (1+0j)]")]),
    Def::native(
        "rfft(a, n=none, *, axis=-1, norm=none)",
        "`fft` of real input, without the negative frequencies.",
        |_, a| along_one(a, rfft, FftDirection::Forward),
    )
    .examples(&[("rfft([1.0, 2.0, 3.0, 5.0])", "[(11+0j), (-2+3j), (-3+0j)]")]),
    Def::native(
        "irfft(a, n=none, *, axis=-1, norm=none)",
        "The inverse of `rfft`. Give `n` if the signal's length was odd.",
        |_, a| along_one(a, irfft, FftDirection::Inverse),
    )
    .examples(&[("irfft([8.0, 2.0, 0.0])", "[3.0, 2.0, 1.0, 2.0]")]),
    Def::native("fft2(a, s=none, axes=none, norm=none)", "`fft` along the last two axes, or along `axes`.", |_, a| {
        along_several(a, Some(2), fft, FftDirection::Forward)
    })
    .examples(&[("real(fft2([1.0, 2.0; 3.0, 5.0]))", "[[11.0, -3.0], [-5.0, 1.0]]")]),
    Def::native("ifft2(a, s=none, axes=none, norm=none)", "The inverse of `fft2`.", |_, a| {
        along_several(a, Some(2), ifft, FftDirection::Inverse)
    })
    .examples(&[("real(ifft2([11.0, -3.0; -5.0, 1.0]))", "[[1.0, 2.0], [3.0, 5.0]]")]),
    Def::native("fftn(a, s=none, axes=none, norm=none)", "`fft` along every axis, or along `axes`.", |_, a| {
        along_several(a, None, fft, FftDirection::Forward)
    })
    .examples(&[("real(fftn([[[1.0, 2.0]], [[3.0, 5.0]]]))", "[[[11.0, -3.0]], [[-5.0, 1.0]]]")]),
    Def::native("ifftn(a, s=none, axes=none, norm=none)", "The inverse of `fftn`.", |_, a| {
        along_several(a, None, ifft, FftDirection::Inverse)
    })
    .examples(&[("real(ifftn([[[11.0, -3.0]], [[-5.0, 1.0]]]))", "[[[1.0, 2.0]], [[3.0, 5.0]]]")]),
    Def::native(
        "fftfreq(n, d=1.0)",
        "The frequency of each element of an `fft` of `n` samples that lie `d` apart.",
        |_, a| {
            let (n, counts) = (a.int(0)?, Tensor::iota(points(a.size(0)?)?)?);
            frequencies(&counts.lt(n - n / 2)?.select(&counts, counts.sub(n)?)?, a)
        },
    )
    .examples(&[("fftfreq(4, 0.5)", "[0.0, 0.5, -1.0, -0.5]")]),
    Def::native(
        "rfftfreq(n, d=1.0)",
        "The frequency of each element of an `rfft` of `n` samples that lie `d` apart.",
        |_, a| frequencies(&Tensor::iota(points(a.size(0)?)? / 2 + 1)?, a),
    )
    .examples(&[("rfftfreq(4, 0.5)", "[0.0, 0.5, 1.0]")]),
    Def::native("fftshift(x, axes=none)", "Moves the zero frequency to the middle.", |_, a| shifted(a, 1))
        .examples(&[("fftshift([0.0, 1.0, -2.0, -1.0])", "[-2.0, -1.0, 0.0, 1.0]")]),
    Def::native("ifftshift(x, axes=none)", "The inverse of `fftshift`.", |_, a| shifted(a, -1))
        .examples(&[("ifftshift([-1.0, 0.0, 1.0])", "[0.0, 1.0, -1.0]")]),
];

type Transform = fn(&Tensor, Option<usize>, usize) -> Result<Tensor>;

fn points(count: usize) -> Result<usize> {
    if count == 0 {
        bail!("a Fourier transform needs at least one point");
    }
    Ok(count)
}

fn frequencies(counts: &Tensor, a: &Args) -> Result<Value> {
    let spacing = a.tensor("d")?;
    if spacing.rank() > 0 {
        bail!("the spacing `d` must be a scalar, not {}", a.value("d").describe());
    }
    Ok(counts.div(spacing.mul(a.float("n")?)?)?.into())
}

fn shifted(a: &Args, direction: i64) -> Result<Value> {
    let half_way = |x: Tensor, &axis: &usize| roll(&x, direction * (x.shape()[axis] / 2) as i64, axis);
    rearranged(a, |x| a.axes("axes", x.rank())?.iter().try_fold(x.clone(), half_way))
}

/// Applies a transform to one axis, scaled as the argument `norm` asks.
fn normalized(
    x: &Tensor,
    n: Option<usize>,
    axis: usize,
    transform: Transform,
    direction: FftDirection,
    a: &Args,
) -> Result<Tensor> {
    let power = a.optional("norm", |a, key| a.choice(key, &["backward", "ortho", "forward"]))?.unwrap_or(0);
    let result = transform(x, n, axis)?;
    let length = match direction {
        FftDirection::Forward => n.unwrap_or(x.shape()[axis]),
        FftDirection::Inverse => result.shape()[axis],
    };
    let scale = if power == 1 { (length as f64).sqrt() } else { length as f64 };
    match (power, direction) {
        (0, _) => Ok(result),
        (_, FftDirection::Forward) => result.div(scale),
        (_, FftDirection::Inverse) => result.mul(scale),
    }
}

fn along_one(a: &Args, transform: Transform, direction: FftDirection) -> Result<Value> {
    let x = a.tensor(0)?;
    Ok(normalized(&x, a.optional("n", Args::size)?, a.axis("axis", x.rank())?, transform, direction, a)?.into())
}

/// Without `axes`, it takes the last `count`; or else one for each length in `s`, or all.
fn along_several(a: &Args, count: Option<usize>, transform: Transform, direction: FftDirection) -> Result<Value> {
    let (x, lengths) = (a.tensor(0)?, a.optional("s", Args::shape)?);
    let count = count.or(lengths.as_ref().map(|lengths| lengths.len())).unwrap_or(x.rank());
    let axes: Shape = match a.is_none("axes") {
        true if x.rank() < count => {
            bail!("`{}` needs {count} axes, but the shape is {}", a.name(), shape::format(x.shape()))
        }
        true => (x.rank() - count..x.rank()).collect(),
        false => a.axes("axes", x.rank())?,
    };
    if let Some(lengths) = lengths.as_ref().filter(|lengths| lengths.len() != axes.len()) {
        bail!("`{}` was given {} lengths for {} axes", a.name(), lengths.len(), axes.len());
    }
    let step = |x: Tensor, k: usize| {
        normalized(&x, lengths.as_ref().map(|lengths| lengths[k]), axes[k], transform, direction, a)
    };
    Ok((0..axes.len()).rev().try_fold(x, step)?.into())
}

/// Cuts an axis to `length`, or pads it with zeros.
fn fitted(x: &Tensor, length: Option<usize>, axis: usize) -> Result<Tensor> {
    let own = x.shape()[shape::axis(axis as i64, x.rank())?];
    let length = points(length.unwrap_or(own))?;
    pad_axis(&x.slice(axis, 0, length.min(own))?, axis, 0, length.saturating_sub(own))
}

fn complex_transform(x: &Tensor, n: Option<usize>, axis: usize, direction: FftDirection) -> Result<Tensor> {
    along_last(&fitted(x, n, axis)?.cast(DType::C128)?, axis, |x| Tensor::call_one(Fourier(direction), &[x]))
}

/// NumPy's `fft`, of `n` points.
pub(crate) fn fft(x: &Tensor, n: Option<usize>, axis: usize) -> Result<Tensor> {
    complex_transform(x, n, axis, FftDirection::Forward)
}

/// NumPy's `ifft`, of `n` points.
pub(crate) fn ifft(x: &Tensor, n: Option<usize>, axis: usize) -> Result<Tensor> {
    complex_transform(x, n, axis, FftDirection::Inverse)
}

/// NumPy's `rfft`, of `n` points.
pub(crate) fn rfft(x: &Tensor, n: Option<usize>, axis: usize) -> Result<Tensor> {
    Class::Ordered.check("rfft", x.dtype()).map_err(|error| error.with_hint("use `fft`"))?;
    let x = fitted(x, n, axis)?;
    let length = x.shape()[axis];
    if suits_halving(&x, length) {
        return halved(&x.cast(DType::F64)?, axis, (length / 2 + 1, DType::C128), fourier_lanes::from_real);
    }
    fft(&x, None, axis)?.slice(axis, 0, length / 2 + 1)
}

/// Whether real signals of this length can take the transforms that cost half as much, which have no rules of their own.
fn suits_halving(x: &Tensor, length: usize) -> bool {
    length >= 64 && length.is_multiple_of(2) && x.size() > 0 && x.is_plain()
}

/// One of those transforms, whose lanes come out with this length and dtype.
fn halved(x: &Tensor, axis: usize, lanes: (usize, DType), transform: fn(&Array) -> Result<Array>) -> Result<Tensor> {
    along_last(x, axis, |x| {
        let ty = Type::new(&[&x.shape()[..x.rank() - 1], &[lanes.0]].concat(), lanes.1);
        Tensor::from_plain(&[x], ty, move |x| fourier_lanes::run(x[0].clone(), transform))
    })
}

/// NumPy's `irfft`, giving `n` points.
pub(crate) fn irfft(x: &Tensor, n: Option<usize>, axis: usize) -> Result<Tensor> {
    let own = x.shape()[shape::axis(axis as i64, x.rank())?];
    let n = points(n.unwrap_or(2 * own.saturating_sub(1)))?;
    let half = fitted(&x.cast(DType::C128)?, Some(n / 2 + 1), axis)?;
    let signal = if suits_halving(&half, n) {
        halved(&half, axis, (n, DType::F64), fourier_lanes::to_real)?
    } else {
        let mirror = half.slice(axis, 1, n.div_ceil(2))?.flip(axis)?.conj()?;
        ifft(&Tensor::concat(&[half, mirror], axis)?, None, axis)?.real()?
    };
    if x.dtype() == DType::F32 { signal.cast(DType::F32) } else { Ok(signal) }
}

/// The transform of the last axis, which is not empty. The inverse divides by its length.
struct Fourier(FftDirection);

impl Opaque for Fourier {
    fn name(&self) -> &str {
        if self.0 == FftDirection::Forward { "fft" } else { "ifft" }
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let direction = self.0;
        Ok(vec![fourier_lanes::run(inputs[0].clone(), move |x| fourier_lanes::complex(x, direction))?])
    }

    /// The transform's matrix is symmetric.
    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        at.by_problem(at.inputs[0].rank() - 1, vec![Some(Tensor::call_one(Fourier(self.0), &[at.cotangent(0)?])?)])
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }

    /// Linalg has no transform, so there it is a product with the matrix.
    fn expand(&self, dialect: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        let by_matrix = |x: &Tensor| {
            let length = x.shape()[x.rank() - 1];
            let (counts, n) = (Tensor::iota(length)?, length as f64);
            let turns = counts.expand_dims(1)?.mul(&counts)?.modulo(length as i64)?.div(n)?;
            let angles = turns.mul(if self.0 == FftDirection::Forward { -2.0 * PI } else { 2.0 * PI })?;
            let (cosines, sines) = (map1(&COS, &angles)?, map1(&SIN, &angles)?);
            let rows = x.reshape(&[x.size() / length, length])?;
            let (re, im) = (rows.real()?, rows.imag()?);
            let scale = if self.0 == FftDirection::Forward { 1.0 } else { 1.0 / n };
            let real = re.matmul(&cosines)?.sub(im.matmul(&sines)?)?.mul(scale)?;
            Ok(vec![real.complex(re.matmul(&sines)?.add(im.matmul(&cosines)?)?.mul(scale)?)?.reshape(x.shape())?])
        };
        (dialect == Dialect::Linalg).then(|| by_matrix(&inputs[0]))
    }

    fn spell(&self, _: Dialect, operands: &[Operand], results: &[String]) -> Option<String> {
        let (Operand { name, type_text, ty }, kind) = (&operands[0], self.name().to_uppercase());
        Some(format!(
            "stablehlo.fft {name}, type = {kind}, length = [{}] : ({type_text}) -> {}",
            ty.shape.last()?,
            results[0]
        ))
    }
}
