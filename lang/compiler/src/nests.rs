//! Recording loops that fill arrays, one item in each pass.

use std::rc::Rc;
use std::slice;

use sumac_array::Result;
use sumac_graph::{Combine, Opaque, Recorder, Tensor, Type};

use crate::control::{Control, integer, varies};

/// Gives the results for the item at a position, which is not known.
pub(crate) type Body<'a> = &'a mut dyn FnMut(&Tensor) -> Result<Vec<Tensor>>;

/// Gives the arrays that are being filled, as the running program has them, from their types.
type Stacks<'a> = &'a dyn Fn(&[Type]) -> Result<Vec<Tensor>>;

/// Records a nest of loops with these `counts`, which puts what `body` gives for each combination of counters in arrays
/// whose first `lengths` are no smaller.
pub fn record_nest(
    counts: &[Tensor],
    lengths: &[usize],
    body: &mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let blank = |ty: &Type| match varies(&ty.shape) {
        true => Control::Undefined(ty.clone()).apply_one(&[]),
        false => Tensor::zeros(&ty.shape, ty.dtype),
    };
    fill(counts, &[], &|types| types.iter().map(blank).collect(), &mut |counters, stacks| {
        let results = body(counters)?;
        let stacked = |result: &Tensor| Type::new(&[lengths, result.shape()].concat(), result.dtype());
        let place = |(stack, result): (Tensor, &Tensor)| {
            let part = result.reshape(&[&vec![1; lengths.len()], result.shape()].concat())?;
            let starts = counters.iter().cloned().chain((0..result.rank()).map(|_| 0.into()));
            let operands: Vec<Tensor> = [stack, part].into_iter().chain(starts).collect();
            Ok(Control::Place(Combine::Set).apply_one(&operands)?.made_of([result]))
        };
        stacks(&results.iter().map(stacked).collect::<Vec<_>>())?.into_iter().zip(&results).map(place).collect()
    })
}

type Pass<'a> = dyn FnMut(&[Tensor], Stacks) -> Result<Vec<Tensor>> + 'a;

fn fill(counts: &[Tensor], counters: &[Tensor], stacks: Stacks, pass: &mut Pass) -> Result<Vec<Tensor>> {
    let Some((count, inner)) = counts.split_first() else { return pass(counters, stacks) };
    let recorder = Recorder::default();
    let counters = [counters, &[recorder.parameter(integer()).weak()]].concat();
    let own = |types: &[Type]| Ok(types.iter().map(|ty| recorder.parameter(ty.clone())).collect());
    let outputs = recorder.enter(|| Control::Poll.apply(&[]).and_then(|_| fill(inner, &counters, &own, pass)))?;
    let (body, captured) = recorder.finish(&[&[true.into()], &outputs[..]].concat())?;
    let inputs = [vec![0.into(), count.clone()], stacks(&body.output_types()[1..])?, captured].concat();
    let filled = Control::Loop { body, keeps_records: false }.apply(&inputs)?.split_off(1);
    Ok(filled.into_iter().zip(&outputs).map(|(stack, like)| stack.with_weak(like.is_weak())).collect())
}

/// One loop, over the `count` items from `first`.
pub(crate) fn record_loop(first: &Tensor, count: &Tensor, rows: usize, body: Body) -> Result<Vec<Tensor>> {
    record_nest(slice::from_ref(count), &[rows], &mut |counters| {
        body(&Tensor::map(&sumac_graph::ops::WRAPPING_ADD, &[&counters[0], first])?.weak())
    })
}

/// The batching rule of an operation that goes its own way for each item.
pub(crate) fn for_each_item(
    op: &Rc<dyn Opaque>,
    inputs: &[Tensor],
    batched: &[bool],
    length: usize,
) -> Result<Vec<Tensor>> {
    record_loop(&0.into(), &(length as i64).into(), length, &mut |position| {
        let item = |(input, &batched): (&Tensor, &bool)| {
            if batched { input.gather(slice::from_ref(position)) } else { Ok(input.clone()) }
        };
        Tensor::call_shared(op, &inputs.iter().zip(batched).map(item).collect::<Result<Vec<_>>>()?)
    })
}
