//! A reducer over a product, such as `sum[k](A[i, k] * B[k, j])`, as one contraction.

use std::ops::Range;

use sumac_array::{DType, Error, Result, Shape};

use super::vmap::{Body, lengths, like_items, needs_loop, open, tabulate_from};
use crate::dispatch::batch;
use crate::dispatch::level::batch_levels;
use crate::{Axis, Labels, Reducer, Tensor};

/// The sum, over every combination of the ranges, of the product of the factors that `body` returns.
/// It becomes one contraction, so the product is never formed.
pub fn sum_of_products(ranges: &[Range<i64>], body: Body) -> Result<Tensor> {
    let lengths = lengths(ranges)?;
    let (axes, levels) = open(ranges, &lengths, &vec![None; ranges.len()]);
    let mut looping = vec![false; ranges.len()];
    let attempt = body(&axes).and_then(|factors| match is_contraction(&factors)? {
        true => with_constants_multiplied(factors),
        false => Ok(vec![multiply(&factors)?]),
    });
    drop(levels);
    match attempt {
        Ok(factors) => return Ok(like_items(contract(&axes, &factors)?, &factors)),
        Err(error) => looping[needs_loop(&error, &axes).ok_or(error)?] = true,
    }
    let terms = tabulate_from(ranges, looping, &mut |axes| Ok(vec![multiply(&body(axes)?)?]))?;
    terms[0].sum(&(0..ranges.len()).collect::<Shape>())
}

/// As [`sum_of_products`], divided by the number of terms. Integer products are added as floats.
pub fn mean_of_products(ranges: &[Range<i64>], body: Body) -> Result<Tensor> {
    let sum = sum_of_products(ranges, &mut |axes| match body(axes)? {
        factors if factors.iter().any(|factor| factor.dtype().is_inexact()) => Ok(factors),
        factors => Ok(vec![multiply(&factors)?.inexact()?]),
    })?;
    sum.div(lengths(ranges)?.iter().product::<usize>() as f64)
}

/// Whether contracting gives what multiplying in order would. It does unless a product of integers can wrap or fail
/// in their own dtype, which their extremes tell.
fn is_contraction(factors: &[Tensor]) -> Result<bool> {
    let integers: Vec<&Tensor> = factors.iter().filter(|factor| factor.dtype().is_integer()).collect();
    if !factors.iter().any(|factor| factor.dtype().is_inexact())
        && (integers.iter().any(|factor| factor.dtype().is_unsigned()) || crate::dispatch::guard::is_guarded())
    {
        return Ok(false);
    }
    if integers.len() < 2 || integers.iter().any(|factor| factor.is_staged()) {
        return Ok(true);
    }
    // A pending factor with an element for every term is better fused than computed.
    let terms: f64 = batch_levels().iter().map(|level| level.1 as f64).product();
    let is_exact = integers.len() == factors.len();
    if is_exact
        && integers.iter().any(|factor| {
            factor.storage().is_none() && factor.layers().last().is_some_and(|all| all.size() as f64 >= terms)
        })
    {
        return Ok(false);
    }
    let (mut largest, mut room) = (1.0, 2f64.powi(63));
    for factor in integers {
        let values = factor.layers().last().unwrap_or(factor);
        if values.size() > 0 {
            let extreme = |reducer| Ok::<_, Error>(values.reduce_all(reducer)?.item()?.to_f64().abs());
            largest *= extreme(Reducer::Max)?.max(extreme(Reducer::Min)?).max(1.0);
        }
        if !factor.is_weak() {
            room = room.min(2f64.powi(8 * factor.dtype().size() as i32 - 1));
        }
    }
    Ok(largest < room)
}

/// Weak numbers at the front multiply in `f64`, as in the loops, before they take the dtype of the rest.
fn with_constants_multiplied(factors: Vec<Tensor>) -> Result<Vec<Tensor>> {
    match factors.iter().take_while(|factor| factor.is_weak() && factor.rank() == 0 && !factor.is_batched()).count() {
        0 | 1 => Ok(factors),
        count => Ok([&[multiply(&factors[..count])?], &factors[count..]].concat()),
    }
}

fn multiply(factors: &[Tensor]) -> Result<Tensor> {
    let Some((first, rest)) = factors.split_first() else { return Ok(1.into()) };
    rest.iter().try_fold(first.clone(), |product, factor| product.mul(factor))
}

fn contract(axes: &[Axis], factors: &[Tensor]) -> Result<Tensor> {
    if let [term] = factors {
        let terms = axes
            .iter()
            .rev()
            .try_fold(term.clone(), |item, axis| batch::unwrap_whole(&item, axis.level, axis.length))?;
        return terms.sum(&(0..axes.len()).collect::<Shape>());
    }
    let rank = crate::dispatch::prim::broadcast_shape(&factors.iter().collect::<Vec<_>>())?.len() as u32;
    let dtype = crate::Typing::Arithmetic.resolve("*", factors.iter().map(Tensor::kind))?;
    let dtype = if dtype.is_signed() { DType::I64 } else { dtype };
    let mut operands: Vec<(Tensor, Labels)> = Vec::new();
    for factor in factors {
        let (mut tensor, mut labels): (Tensor, Labels) =
            (factor.clone(), (rank - factor.rank() as u32..rank).collect());
        for (k, axis) in axes.iter().enumerate().rev() {
            if let Some(stack) = batch::stack_at(&tensor, axis.level).cloned() {
                tensor = stack;
                labels.insert(0, rank + k as u32);
            }
        }
        operands.push((tensor.cast(dtype)?, labels));
    }
    for (label, axis) in (rank..).zip(axes) {
        if !operands.iter().any(|(_, labels)| labels.contains(&label)) {
            operands.push((Tensor::ones(&[axis.length], dtype)?, [label].into_iter().collect()));
        }
    }
    let operands: Vec<(&Tensor, &[u32])> = operands.iter().map(|(tensor, labels)| (tensor, &labels[..])).collect();
    Tensor::contract(&operands, &(0..rank).collect::<Labels>())
}
