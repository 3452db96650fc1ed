//! StableHLO's products, transforms and batch normalisation.

use super::layout::{check_axes, other_axes, picked, spread};
use super::machine::{Call, Item, items};
use crate::arithmetic::convert;
use sumac_array::{DType, Result, bail, error, shape};
use sumac_graph::Tensor;
use sumac_runtime::Value;

/// A contraction that wraps, in the result's dtype. Bools multiply by `and`, and add by `or`.
pub fn contract(operands: &[(&Tensor, &[u32])], output: &[u32], dtype: DType) -> Result<Tensor> {
    let mut lengths = rustc_hash::FxHashMap::default();
    for (&label, &length) in operands.iter().flat_map(|(x, labels)| labels.iter().zip(x.shape())) {
        let known = *lengths.entry(label).or_insert(length);
        if known != length {
            let shapes: Vec<String> = operands.iter().map(|(x, _)| shape::format(x.shape())).collect();
            bail!("axes that go together have the lengths {known} and {length}, in shapes {}", shapes.join(" and "));
        }
    }
    let own = operands[0].0.dtype();
    let working = match dtype {
        DType::Bool => DType::I64,
        _ if own.is_inexact() && dtype.is_inexact() => own.promote(dtype),
        _ => dtype,
    };
    let converted: Vec<Tensor> = operands.iter().map(|(x, _)| convert(x, working)).collect::<Result<_>>()?;
    let labelled: Vec<(&Tensor, &[u32])> =
        converted.iter().zip(operands).map(|(x, (_, labels))| (x, *labels)).collect();
    convert(&Tensor::contract_with(&labelled, output, working.is_signed())?, dtype)
}

fn general(a: &Tensor, b: &Tensor, batch: [&[usize]; 2], summed: [&[usize]; 2], dtype: DType) -> Result<Tensor> {
    let (left_shared, right_shared) = ([batch[0], summed[0]].concat(), [batch[1], summed[1]].concat());
    check_axes(&left_shared, a.rank())?;
    check_axes(&right_shared, b.rank())?;
    if batch[0].len() != batch[1].len() || summed[0].len() != summed[1].len() {
        bail!("both operands must have as many batching axes, and as many contracting axes");
    }
    let left: Vec<u32> = (0..a.rank() as u32).collect();
    let label = |axis: usize| {
        right_shared.iter().position(|&shared| shared == axis).map_or(a.rank() + axis, |k| left_shared[k])
    };
    let right: Vec<u32> = (0..b.rank()).map(|axis| label(axis) as u32).collect();
    let free = other_axes(&left_shared, a.rank())
        .into_iter()
        .chain(other_axes(&right_shared, b.rank()).into_iter().map(label));
    let output: Vec<u32> = batch[0].iter().copied().chain(free).map(|label| label as u32).collect();
    contract(&[(a, &left), (b, &right)], &output, dtype)
}

pub fn dot_general(c: &mut Call) -> Result<Tensor> {
    let ([a, b], numbers) = (c.first()?, c.attributes().record("dot_dimension_numbers")?);
    let batch = [numbers.sizes("lhs_batching_dimensions")?, numbers.sizes("rhs_batching_dimensions")?];
    let summed = [numbers.sizes("lhs_contracting_dimensions")?, numbers.sizes("rhs_contracting_dimensions")?];
    general(&a, &b, [&batch[0], &batch[1]], [&summed[0], &summed[1]], c.dtype()?)
}

/// The last axis of the first operand against the first axis of the second.
pub fn dot(c: &mut Call) -> Result<Tensor> {
    let [a, b] = c.first()?;
    general(&a, &b, [&[], &[]], [&[a.rank().saturating_sub(1)], &[0]], c.dtype()?)
}

pub fn einsum(c: &mut Call) -> Result<Tensor> {
    let (operands, config) = (c.tensors(..)?, c.attributes().text("einsum_config")?);
    let mut arguments = vec![Value::from(config)];
    for operand in operands {
        arguments.push(convert(&operand, c.dtype()?)?.into());
    }
    convert(&c.machine.library_named("einsum", arguments, &[])?, c.dtype()?)
}

pub fn fft(c: &mut Call) -> Result<Tensor> {
    let (mut x, kind, lengths) = (c.tensor(0)?, c.attributes().text("fft_type")?, c.attributes().sizes("fft_length")?);
    let Some(&length) = lengths.last().filter(|_| lengths.len() <= x.rank()) else {
        bail!("cannot transform {} axes of shape {}", lengths.len(), shape::format(x.shape()));
    };
    let (first, last) = (x.rank() - lengths.len(), x.rank() - 1);
    let mut along = |x: Tensor, function: &str, axis: usize| {
        let arguments = vec![
            x.into(),
            Value::length(if axis == last { length } else { lengths[axis - first] }),
            Value::length(axis),
        ];
        c.machine.library_named(function, arguments, &["n", "axis"])
    };
    match kind {
        "FFT" => (first..=last).try_fold(x, |x, axis| along(x, "fft", axis)),
        "IFFT" => (first..=last).try_fold(x, |x, axis| along(x, "ifft", axis)),
        "RFFT" => {
            x = along(x, "rfft", last)?;
            (first..last).try_fold(x, |x, axis| along(x, "fft", axis))
        }
        "IRFFT" => {
            x = (first..last).try_fold(x, |x, axis| along(x, "ifft", axis))?;
            along(x, "irfft", last)
        }
        other => Err(error!("there is no transform `{}`", other.escape_debug())),
    }
}

/// The feature axis of a batch normalisation's operand.
struct Features {
    lengths: Vec<usize>,
    axis: usize,
    others: Vec<usize>,
    epsilon: f64,
}

impl Features {
    fn new(c: &Call) -> Result<Features> {
        let (lengths, axis) = (c.tensor(0)?.shape().to_vec(), c.attributes().size("feature_index")?);
        check_axes(&[axis], lengths.len())?;
        Ok(Features {
            others: other_axes(&[axis], lengths.len()),
            lengths,
            axis,
            epsilon: c.attributes().float("epsilon")?,
        })
    }

    fn spread(&self, per_feature: &Tensor) -> Result<Tensor> {
        spread(per_feature, &self.lengths, &[self.axis])
    }

    fn mean(&self, x: &Tensor) -> Result<Tensor> {
        x.sum(&self.others)?.div(picked(&self.lengths, &self.others).iter().product::<usize>() as f64)
    }

    fn deviation(&self, variance: &Tensor) -> Result<Tensor> {
        self.spread(&variance.add(self.epsilon)?.sqrt()?)
    }

    fn normalise(&self, [x, scale, offset, mean, variance]: &[Tensor; 5]) -> Result<Tensor> {
        x.sub(self.spread(mean)?)?.div(self.deviation(variance)?)?.mul(self.spread(scale)?)?.add(self.spread(offset)?)
    }
}

pub fn batch_norm_inference(c: &mut Call) -> Result<Tensor> {
    Features::new(c)?.normalise(&c.first()?)
}

pub fn batch_norm_training(c: &mut Call) -> Result<Vec<Item>> {
    let (features, [x, scale, offset]) = (Features::new(c)?, c.first()?);
    let mean = features.mean(&x)?;
    let centred = x.sub(features.spread(&mean)?)?;
    let variance = features.mean(&centred.mul(&centred)?)?;
    Ok(items([features.normalise(&[x, scale, offset, mean.clone(), variance.clone()])?, mean, variance]))
}

pub fn batch_norm_grad(c: &mut Call) -> Result<Vec<Item>> {
    let (features, [x, scale, mean, variance, cotangent]) = (Features::new(c)?, c.first()?);
    let deviation = features.deviation(&variance)?;
    let normalised = x.sub(features.spread(&mean)?)?.div(&deviation)?;
    let weighted = cotangent.mul(&normalised)?;
    let explained = normalised
        .mul(features.spread(&features.mean(&weighted)?)?)?
        .add(features.spread(&features.mean(&cotangent)?)?)?;
    let for_operand = cotangent.sub(explained)?.mul(features.spread(&scale)?)?.div(deviation)?;
    Ok(items([for_operand, weighted.sum(&features.others)?, cotangent.sum(&features.others)?]))
}
