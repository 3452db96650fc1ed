//! One program for each of many items: on all cores when it runs at once, and as a loop when it is being recorded.

use std::rc::Rc;
use std::slice;
use std::sync::{Mutex, PoisonError};

use sumac_array::{Array, Result, Scalar, error, interrupt, threads};
use sumac_graph::{Combine, Opaque, Recorder, Tensor, Type};

use crate::control::{Control, integer, varies};
use crate::executable::{Context, Datum, Input, Prepared, Workspace};
use crate::run::Whole;

/// The most items in one thread's turn.
pub const ITEMS_PER_JOB: usize = 256;
/// What recursion may use of a worker's stack.
const WORKER_STACK: usize = 1 << 20;

/// Gives the results for the item at a position, which is not known.
type Body<'a> = &'a mut dyn FnMut(&Tensor) -> Result<Vec<Tensor>>;

/// Gives the arrays that are being filled, as the running program has them, from their types.
type Stacks<'a> = &'a dyn Fn(&[Type]) -> Result<Vec<Tensor>>;

/// Records a nest of loops with these `counts`, which puts what `body` gives for each combination of counters in arrays
/// whose first `lengths` are no smaller.
pub fn record_nest(
    counts: &[Tensor],
    lengths: &[usize],
    body: &mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let blank = |ty: &Type| match varies(ty) {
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
fn record_loop(first: &Tensor, count: &Tensor, rows: usize, body: Body) -> Result<Vec<Tensor>> {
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

/// The results of `body` for `count` items, stacked. It is recorded once, and must have no effects.
pub fn tabulate(count: usize, stack_floor: usize, body: Body) -> Result<Vec<Tensor>> {
    if sumac_graph::is_compiling() {
        return record_loop(&0.into(), &(count as i64).into(), count, body);
    }
    let is_plain = !sumac_graph::is_differentiating() && !sumac_graph::is_batching();
    let rows = if is_plain { count.div_ceil(8 * threads::count()).clamp(1, ITEMS_PER_JOB) } else { count };
    let recorder = Recorder::default();
    let [first, length] = [(); 2].map(|()| recorder.parameter(integer()));
    let stacks = recorder.enter(|| record_loop(&first, &length, rows, body))?;
    let (program, captured) = recorder.finish(&stacks)?;
    let like = |results: Vec<Tensor>| {
        results.into_iter().zip(&stacks).map(|(own, like)| own.with_weak(like.is_weak())).collect()
    };
    if !is_plain {
        return Whole::new(program, stack_floor)
            .apply(&[vec![0.into(), (count as i64).into()], captured].concat())
            .map(like);
    }

    let executable = Prepared::new(&program, vec![Input::default(); 2])?.compile()?;
    let (compiled, flag, jobs) = (&executable.compiled, interrupt::current(), count.div_ceil(rows));
    let (workspaces, parts) = (Mutex::new(Vec::<Workspace>::new()), Mutex::new(vec![Vec::new(); jobs]));
    let run = |job: usize, calls: &[Rc<dyn Opaque>]| {
        let mut workspace = workspaces.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        let (first, length) = (job * rows, rows.min(count - job * rows));
        let stack_floor = (&raw const first).addr().saturating_sub(WORKER_STACK);
        let context = Context { calls, records: &mut Vec::new(), interrupt: &flag, stack_floor };
        let left = compiled.run(
            &mut workspace,
            &mut [first, length].map(|n| Datum::Scalar(Scalar::I64(n as i64))),
            context,
        )?;
        workspaces.lock().unwrap_or_else(PoisonError::into_inner).push(workspace);
        left.exit.ok_or_else(|| error!("compiled code has failed"))?;
        parts.lock().unwrap_or_else(PoisonError::into_inner)[job] =
            left.values.into_iter().map(Datum::into_array).collect::<Vec<Array>>();
        Ok(())
    };
    // An opaque operation belongs to this thread.
    match &executable.calls[..] {
        [] => threads::for_each(jobs, &|job| run(job, &[]))?,
        calls => (0..jobs).try_for_each(|job| run(job, calls))?,
    }
    let parts = parts.into_inner().unwrap_or_else(PoisonError::into_inner);
    let join = |at: usize| {
        let column: Vec<Tensor> = parts.iter().map(|part| part[at].clone().into()).collect();
        Tensor::concat(&column, 0)?.slice(0, 0, count)
    };
    (0..stacks.len()).map(join).collect::<Result<_>>().map(like)
}
