//! The derivative rule of every primitive.

use std::ops::Range;

use sumac_array::{DType, Error, Result, Scalar, Shape, View, bail, error};
use sumac_engine::{Combine, Reducer};

use crate::cotangents::Cotangents;
use crate::reduce::kept_shape;
use crate::tape::{Applied, Input};
use crate::{Contraction, Derivative, Labels, Linearized, Partial, Prim, ScalarOp, Tensor};

/// What the tape must save for a rule. Writes always save their indices.
pub(crate) enum Needs {
    Nothing,
    Operands(Range<usize>),
    /// The operands and the result; for a write, the old target and the value.
    All,
}

pub(crate) fn needs(prim: &Prim) -> Needs {
    match prim {
        Prim::Map(ScalarOp { derivative: Derivative::Partial(_) | Derivative::Pullback(_), .. })
        | Prim::Reduce(Reducer::Max | Reducer::Min | Reducer::Prod | Reducer::WrappingProd, _)
        | Prim::Update(_, Combine::Mul | Combine::Max | Combine::Min)
        | Prim::Scatter(Combine::Mul | Combine::Max | Combine::Min) => Needs::All,
        Prim::Scan { reducer: Reducer::Sum | Reducer::WrappingSum, .. } => Needs::Nothing,
        Prim::Select | Prim::Scan { .. } => Needs::Operands(0..1),
        Prim::Contract(_) => Needs::Operands(0..usize::MAX),
        Prim::Gather => Needs::Operands(1..usize::MAX),
        _ => Needs::Nothing,
    }
}

/// Passes the cotangent of a primitive's one result on to its operands.
pub(crate) fn apply(applied: &Applied, cotangent: Tensor, sums: &mut Cotangents) -> Result<()> {
    let Applied { prim, inputs, saved, .. } = applied;
    let first = &inputs[0];
    match prim {
        Prim::Map(op) => inputs
            .iter()
            .enumerate()
            .try_for_each(|(wrt, input)| sums.give(input, || scalar(op, saved, wrt, &cotangent))),
        Prim::Select => {
            sums.give(&inputs[1], || saved[0].select(&cotangent, 0))?;
            sums.give(&inputs[2], || saved[0].select(0, &cotangent))
        }
        Prim::Cast(..) => sums.give(first, || Ok(cotangent)),
        Prim::Reduce(reducer, axes) => sums.give(first, || reduce(*reducer, axes, &first.ty.shape, saved, &cotangent)),
        Prim::View(view) => match view.as_spread(&first.ty.shape) {
            Some(places) => sums.give(first, || gather_spread(&cotangent, &places, &first.ty.shape)),
            None => sums.accumulate(first, |sum| sum.update(view, &cotangent, Combine::Add)),
        },
        Prim::Reshape(_) => sums.give(first, || cotangent.reshape_unchecked(&first.ty.shape)),
        Prim::Contract(contraction) => (0..inputs.len())
            .try_for_each(|wrt| sums.give(&inputs[wrt], || contract(contraction, saved, wrt, &cotangent))),
        Prim::Concat(axis) => {
            let mut stop = 0;
            inputs.iter().try_for_each(|input| {
                stop += input.ty.shape[*axis];
                sums.give(input, || cotangent.slice(*axis, stop - input.ty.shape[*axis], stop))
            })
        }
        Prim::Gather => sums.accumulate(first, |sum| sum.scatter(saved, &cotangent, Combine::Add)),
        Prim::Update(view, combine) => write(Place::View(view), *combine, inputs, saved, cotangent, sums),
        Prim::Scatter(combine) => {
            let (indices, saved) = saved.split_at(inputs.len() - 2);
            write(Place::Indices(indices), *combine, inputs, saved, cotangent, sums)
        }
        &Prim::Scan { reducer, axis, reverse } => sums.give(first, || match saved.first() {
            None => cotangent.scan(reducer, axis, !reverse),
            Some(x) => {
                let doubling = &mut |x: &[Tensor]| Ok(vec![scan_by_doubling(&x[0], reducer, axis, reverse)?]);
                Ok(Linearized::new(std::slice::from_ref(x), doubling)?.pull(&[cotangent])?.remove(0))
            }
        }),
        Prim::StopGradient | Prim::Call(_) => Ok(()),
    }
}

pub(crate) fn scalar(op: &ScalarOp, saved: &[Tensor], wrt: usize, cotangent: &Tensor) -> Result<Tensor> {
    let partial = saved.split_last().map(|(out, args)| Partial { args, out, wrt });
    match (op.derivative, partial) {
        (Derivative::Zero, _) => cotangent.zeros_like(),
        (Derivative::Linear(rule), _) => rule(cotangent, wrt),
        (Derivative::Partial(rule), Some(partial)) => cotangent.mul_or_zero(rule(&partial)?),
        (Derivative::Pullback(rule), Some(partial)) => rule(cotangent, &partial),
        _ => Err(no_rule(op.name)),
    }
}

pub(crate) fn no_rule(function: &str) -> Error {
    error!("`{function}` has no derivative rule"; "if its argument should count as a constant, wrap it in `stop_gradient(…)`")
}

fn reduce(reducer: Reducer, axes: &[usize], shape: &[usize], saved: &[Tensor], cotangent: &Tensor) -> Result<Tensor> {
    let kept = kept_shape(shape, axes);
    let cotangent = cotangent.reshape_unchecked(&kept)?;
    match (reducer, saved) {
        (Reducer::Max | Reducer::Min, [x, out]) => {
            // Ties share the cotangent equally.
            let wins = x.eq(out.reshape_unchecked(&kept)?)?.or(x.ne(x)?)?;
            wins.select(cotangent.div(wins.cast(x.dtype())?.reduce_keeping(Reducer::Sum, axes)?)?, 0)
        }
        (_, [x, _]) => cotangent.mul_or_zero(product_of_others(x, axes)?),
        _ => cotangent.view_unchecked(View::broadcast(&kept, shape)),
    }
}

/// For each element, the product of the others along `axes`. It never divides, so zeros are no trouble.
fn product_of_others(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    if x.size() == 0 {
        return x.zeros_like();
    }
    let order: Shape = axes.iter().copied().chain((0..x.rank()).filter(|axis| !axes.contains(axis))).collect();
    let length: usize = axes.iter().map(|&axis| x.shape()[axis]).product();
    let moved = x.permute(&order)?;
    let lanes = moved.reshape(&[length, x.size() / length])?;
    let one = Tensor::ones(&[1, x.size() / length], x.dtype())?;
    let before = Tensor::concat(&[one.clone(), lanes.slice(0, 0, length - 1)?], 0)?.scan(Reducer::Prod, 0, false)?;
    let after = Tensor::concat(&[lanes.slice(0, 1, length)?, one], 0)?.scan(Reducer::Prod, 0, true)?;
    before.mul(after)?.reshape(moved.shape())?.view(&View::spread(moved.shape(), x.shape(), order))
}

/// The same scan from elementwise steps, which have derivatives.
fn scan_by_doubling(x: &Tensor, reducer: Reducer, axis: usize, reverse: bool) -> Result<Tensor> {
    let length = x.shape()[axis];
    let mut x = if reverse { x.flip(axis)? } else { x.clone() };
    for reach in (0..usize::BITS).map(|power| 1 << power).take_while(|&reach| reach < length) {
        let (earlier, later) = (x.slice(axis, 0, length - reach)?, x.slice(axis, reach, length)?);
        let combined = match reducer {
            Reducer::Max => earlier.maximum(later)?,
            Reducer::Min => earlier.minimum(later)?,
            _ => earlier.mul(later)?,
        };
        x = Tensor::concat(&[x.slice(axis, 0, reach)?, combined], axis)?;
    }
    if reverse { x.flip(axis) } else { Ok(x) }
}

/// Undoes a view that only permutes and broadcasts.
fn gather_spread(cotangent: &Tensor, places: &[Option<usize>], shape: &[usize]) -> Result<Tensor> {
    let broadcast: Shape = (0..cotangent.rank()).filter(|&axis| !places.contains(&Some(axis))).collect();
    let order: Shape =
        places.iter().flatten().map(|&axis| axis - broadcast.iter().filter(|&&gone| gone < axis).count()).collect();
    cotangent.sum(&broadcast)?.permute(&order)?.reshape_unchecked(shape)
}

fn contract(contraction: &Contraction, operands: &[Tensor], wrt: usize, cotangent: &Tensor) -> Result<Tensor> {
    let (mut inputs, mut tensors) = (contraction.inputs.clone(), operands.iter().collect::<Vec<_>>());
    let own = std::mem::replace(&mut inputs[wrt], contraction.output.clone());
    tensors[wrt] = cotangent;
    inputs.swap(0, wrt);
    tensors.swap(0, wrt);
    // A label that only this operand has was summed, so the cotangent is constant along it.
    let shared: Shape =
        (0..own.len()).filter(|&axis| inputs.iter().any(|labels| labels.contains(&own[axis]))).collect();
    let output: Labels = shared.iter().map(|&axis| own[axis]).collect();
    let result = Contraction { inputs, output, wrapping: contraction.wrapping }.bind_cotangent(&tensors)?;
    result.view_unchecked(View::spread(result.shape(), operands[wrt].shape(), shared))
}

/// What a write wrote to.
#[derive(Clone, Copy)]
enum Place<'a> {
    View(&'a View),
    Indices(&'a [Tensor]),
}

impl Place<'_> {
    fn read(self, tensor: &Tensor) -> Result<Tensor> {
        match self {
            Place::View(view) => tensor.view_unchecked(view.clone()),
            Place::Indices(indices) => tensor.gather(indices),
        }
    }

    fn write(self, tensor: &mut Tensor, value: &Tensor, combine: Combine) -> Result<()> {
        match self {
            Place::View(view) => tensor.update(view, value, combine),
            Place::Indices(indices) => tensor.scatter(indices, value, combine),
        }
    }
}

fn write(
    place: Place,
    combine: Combine,
    inputs: &[Input],
    saved: &[Tensor],
    mut cotangent: Tensor,
    sums: &mut Cotangents,
) -> Result<()> {
    let (target, value) = (&inputs[0], &inputs[1]);
    if let [old, written] = saved {
        if combine == Combine::Mul {
            bail!("`*=` on a repeated index has no derivative rule"; "write a loop");
        }
        // The cotangent is shared among all that equal the extreme.
        let mut new = old.clone();
        place.write(&mut new, written, combine)?;
        let (kept, won) = (old.eq(&new)?, written.eq(place.read(&new)?)?);
        let mut winners = kept.cast(old.dtype())?;
        place.write(&mut winners, &won, Combine::Add)?;
        let share = cotangent.div(winners)?;
        sums.give(value, || won.select(place.read(&share)?, 0))?;
        return sums.give(target, || kept.select(&share, 0));
    }
    sums.give(value, || {
        // Multiplying makes a copy, so that the write below finds the cotangent unshared.
        let part = place.read(&cotangent)?.mul(1)?.computed()?;
        match place {
            Place::Indices(indices) if combine == Combine::Set && indices.iter().any(|index| index.size() > 1) => {
                last_writes(indices, &target.ty.shape, &value.ty.shape)?.select(part, 0)
            }
            _ => Ok(part),
        }
    })?;
    if combine == Combine::Set && target.id.is_some() {
        place.write(&mut cotangent, &Tensor::from(0.0), Combine::Set)?;
    }
    sums.give(target, || Ok(cotangent))
}

/// Of several writes to one element only the last counts: a mask of those that do.
fn last_writes(indices: &[Tensor], target: &[usize], value: &[usize]) -> Result<Tensor> {
    let positions = &value[..value.len() + indices.len() - target.len()];
    let order = Tensor::iota(positions.iter().product())?.reshape(positions)?;
    let mut latest = Tensor::full(&target[..indices.len()], Scalar::zero(DType::I64))?;
    latest.scatter(indices, &order, Combine::Max)?;
    latest.gather(indices)?.eq(order)?.reshape(&kept_shape(value, &(positions.len()..value.len()).collect::<Shape>()))
}
