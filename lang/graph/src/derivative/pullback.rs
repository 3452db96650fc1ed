//! The derivative rule of every primitive.

use sumac_array::{DType, Result, Scalar, Shape, View, bail};
use sumac_engine::{Combine, Reducer};

use super::sums::{Cotangents, Place};
use crate::dispatch::opaque::no_rule;
use crate::dispatch::recording::{Applied, Input};
use crate::operations::reduce::kept_shape;
use crate::{Contraction, Cotangent, Derivative, Labels, Linearized, Partial, Prim, ScalarOp, Tensor};

/// Whether the rule multiplies by anything that could be infinite or NaN, rather than only moving and adding.
pub(crate) fn has_slope(prim: &Prim) -> bool {
    match prim {
        Prim::Map(op) => matches!(op.derivative, Derivative::Partial(_) | Derivative::Pullback(_)),
        Prim::Reduce(reducer, _) | Prim::Scan { reducer, .. } => *reducer == Reducer::Prod,
        Prim::Contract(_) | Prim::Call(_) => true,
        _ => false,
    }
}

/// Passes the cotangent of a primitive's one result on to its operands.
pub(crate) fn apply(applied: &Applied, cotangent: Cotangent, sums: &mut Cotangents) -> Result<()> {
    let Applied { prim, inputs, saved, .. } = applied;
    let (first, shape) = (&inputs[0], &inputs[0].ty.shape);
    match prim {
        Prim::Map(op) => inputs
            .iter()
            .enumerate()
            .try_for_each(|(wrt, input)| sums.give(input, || scalar(op, saved, wrt, &cotangent))),
        Prim::Select => {
            sums.give(&inputs[1], || cotangent.only_where(&saved[0]))?;
            sums.give(&inputs[2], || cotangent.only_where(&saved[0].not()?))
        }
        Prim::Cast(..) => sums.give(first, || Ok(cotangent)),
        Prim::Reduce(reducer, axes) => sums.give(first, || reduce(*reducer, axes, shape, saved, &cotangent)),
        Prim::View(view) => match view.as_spread(shape) {
            Some(places) => {
                sums.give(first, || cotangent.rearranged(|x, merge| gather_spread(x, merge, &places, shape)))
            }
            None => sums.accumulate(first, Place::View(view), &cotangent),
        },
        Prim::Reshape(_) => sums.give(first, || cotangent.rearranged(|x, _| x.reshape_unchecked(shape))),
        Prim::Contract(contraction) => (0..inputs.len())
            .try_for_each(|wrt| sums.give(&inputs[wrt], || contract(contraction, saved, wrt, &cotangent))),
        Prim::Concat(axis) => {
            let mut stop = 0;
            inputs.iter().try_for_each(|input| {
                stop += input.ty.shape[*axis];
                sums.give(input, || cotangent.rearranged(|x, _| x.slice(*axis, stop - input.ty.shape[*axis], stop)))
            })
        }
        Prim::Gather => sums.accumulate(first, Place::Indices(saved), &cotangent),
        Prim::Update(view, combine) => write(Place::View(view), *combine, inputs, saved, cotangent, sums),
        Prim::Scatter(combine) => {
            let (indices, saved) = saved.split_at(inputs.len() - 2);
            write(Place::Indices(indices), *combine, inputs, saved, cotangent, sums)
        }
        &Prim::Scan { reducer, axis, reverse } => sums.give(first, || match saved.first() {
            None => cotangent.rearranged(|x, merge| match merge {
                Reducer::Any => x.cast(DType::I64)?.scan(Reducer::WrappingSum, axis, !reverse)?.gt(0),
                _ => x.scan(reducer, axis, !reverse),
            }),
            Some(x) => {
                let doubling = &mut |x: &[Tensor]| Ok(vec![scan_by_doubling(&x[0], reducer, axis, reverse)?]);
                Ok(Linearized::new(std::slice::from_ref(x), doubling)?.pull_in_rule(&[cotangent])?.remove(0))
            }
        }),
        Prim::StopGradient | Prim::Call(_) => Ok(()),
    }
}

pub(crate) fn scalar(op: &ScalarOp, saved: &[Tensor], wrt: usize, cotangent: &Cotangent) -> Result<Cotangent> {
    let partial = saved.split_last().map(|(out, args)| Partial { args, out, wrt });
    let Cotangent { value, used } = cotangent;
    match (op.derivative, partial) {
        (Derivative::Zero, _) => Cotangent::unused(&value.ty()),
        (Derivative::Linear(rule), _) => Ok(Cotangent { value: rule(value, wrt)?, used: used.clone() }),
        (Derivative::Partial(rule), Some(partial)) => cotangent.times(rule(&partial)?),
        (Derivative::Picks(rule), Some(partial)) => {
            let value = match partial.args {
                [a, b] => value.mul(a.eq(b)?.select(Tensor::from(0.5).cast(value.dtype())?, 1)?)?,
                _ => value.clone(),
            };
            Cotangent { value, used: used.clone() }.only_where(&rule(&partial)?)
        }
        (Derivative::Pullback(rule), Some(partial)) => Cotangent::masked(rule(value, &partial)?, used.clone()),
        _ => Err(no_rule(op.name)),
    }
}

fn reduce(reducer: Reducer, axes: &[usize], shape: &[usize], saved: &[Tensor], given: &Cotangent) -> Result<Cotangent> {
    let with_axes = |x: &Tensor| {
        let mut kept = Shape::from_slice(x.shape());
        axes.iter().for_each(|&axis| kept.insert(axis, 1));
        x.reshape_unchecked(&kept)
    };
    let (value, used) = (with_axes(&given.value)?, given.aligned_mask()?.as_ref().map(with_axes).transpose()?);
    match (reducer, saved) {
        (Reducer::Max | Reducer::Min, [x, out]) => {
            // Ties share the cotangent equally.
            let wins = x.eq(with_axes(out)?)?.or(x.ne(x)?)?;
            let value = value.div(wins.cast(x.dtype())?.reduce_keeping(Reducer::Sum, axes)?)?;
            Cotangent { value, used }.only_where(&wins)
        }
        (_, [x, _]) => Cotangent { value, used }.times(product_of_others(x, axes)?),
        _ => Ok(Cotangent { value: value.view_unchecked(View::broadcast(value.shape(), shape))?, used }),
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
fn gather_spread(cotangent: &Tensor, merge: Reducer, places: &[Option<usize>], shape: &[usize]) -> Result<Tensor> {
    let broadcast: Shape = (0..cotangent.rank()).filter(|&axis| !places.contains(&Some(axis))).collect();
    let order: Shape =
        places.iter().flatten().map(|&axis| axis - broadcast.iter().filter(|&&gone| gone < axis).count()).collect();
    cotangent.reduce(merge, &broadcast)?.permute(&order)?.reshape_unchecked(shape)
}

fn contract(contraction: &Contraction, operands: &[Tensor], wrt: usize, cotangent: &Cotangent) -> Result<Cotangent> {
    let (mut inputs, mut tensors) = (contraction.inputs.clone(), operands.to_vec());
    let own = std::mem::replace(&mut inputs[wrt], contraction.output.clone());
    tensors[wrt] = cotangent.value.clone();
    inputs.swap(0, wrt);
    tensors.swap(0, wrt);
    // For an operand with these labels, which of its elements go into a result that is used.
    let mask = cotangent.aligned_mask()?;
    let used_of = |labels: &Labels| mask.as_ref().map(|mask| project(mask, &contraction.output, labels)).transpose();
    // A label that only this operand has was summed, so the cotangent is constant along it.
    let shared: Shape =
        (0..own.len()).filter(|&axis| inputs.iter().any(|labels| labels.contains(&own[axis]))).collect();
    let product = |tensors: &[Tensor]| {
        let (inputs, output) = (inputs.clone(), shared.iter().map(|&axis| own[axis]).collect());
        Contraction { inputs, output, wrapping: contraction.wrapping }.bind(&tensors.iter().collect::<Vec<_>>())
    };
    // An element that goes into no such result may be NaN, and would spoil the sums that it enters with weight zero.
    // If those are far fewer than the elements, it is quicker to see whether any is spoilt.
    let is_quicker = |other: &Tensor| other.size() / 4 > operands[wrt].size() && !tensors.iter().any(Tensor::is_traced);
    let unguarded = (mask.is_some() && tensors[1..].iter().any(is_quicker)).then(|| product(&tensors)?.computed());
    let mut is_guarded = false;
    let result = match unguarded.transpose()? {
        Some(result) if is_known_finite(&result)? => result,
        _ => {
            for (other, labels) in tensors.iter_mut().zip(&inputs).skip(1) {
                if mask.is_some() && !is_known_finite(other)? {
                    (*other, is_guarded) = (Cotangent::masked(other.clone(), used_of(labels)?)?.value, true);
                }
            }
            product(&tensors)?
        }
    };
    let value = result.view_unchecked(View::spread(result.shape(), operands[wrt].shape(), shared))?;
    if is_guarded { Cotangent::masked(value, used_of(&own)?) } else { Ok(Cotangent { value, used: used_of(&own)? }) }
}

/// Whether a guard can be spared, since it would change neither a value nor a derivative.
fn is_known_finite(operand: &Tensor) -> Result<bool> {
    match operand.layers().last().filter(|_| !operand.is_taped() && !operand.is_staged()) {
        Some(values) => Ok(values.reduce_all(Reducer::Sum)?.item()?.to_c128().is_finite()),
        None => Ok(false),
    }
}

/// A mask with the axes `from` as one with the axes `to`: it holds where it does anywhere along those that `to` lacks.
fn project(mask: &Tensor, from: &Labels, to: &Labels) -> Result<Tensor> {
    let place = |axis: usize| to.iter().position(|label| *label == from[axis]);
    let kept = mask.reduce(Reducer::Any, &(0..from.len()).filter(|&axis| place(axis).is_none()).collect::<Shape>())?;
    let places = (0..from.len()).filter_map(place);
    let mut shape: Shape = to.iter().map(|_| 1).collect();
    places.clone().zip(kept.shape()).for_each(|(place, &length)| shape[place] = length);
    kept.view_unchecked(View::spread(kept.shape(), &shape, places))
}

fn write(
    place: Place,
    combine: Combine,
    inputs: &[Input],
    saved: &[Tensor],
    mut cotangent: Cotangent,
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
        let share = Cotangent { value: cotangent.value.div(winners)?, used: cotangent.used };
        sums.give(value, || share.rearranged(|x, _| place.read(x))?.only_where(&won))?;
        return sums.give(target, || share.only_where(&kept));
    }
    sums.give(value, || {
        let part = place.copy(&cotangent)?;
        match place {
            Place::Indices(indices) if combine == Combine::Set && indices.iter().any(|index| index.size() > 1) => {
                part.only_where(&last_writes(indices, &target.ty.shape, &value.ty.shape)?)
            }
            _ => Ok(part),
        }
    })?;
    if combine == Combine::Set && target.id.is_some() {
        place.clear(&mut cotangent, sums.needs_mask(target))?;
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
