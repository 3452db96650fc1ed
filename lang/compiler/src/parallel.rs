//! One program for each of many items: on all cores when it runs at once, and as a loop when it is being recorded.

use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use sumac_array::{Array, Result, Scalar, error, interrupt, threads};
use sumac_graph::{Opaque, Recorder, Tensor};

use crate::control::integer;
use crate::executable::{Context, Datum, Input, Workspace};
use crate::nests::{Body, record_loop};
use crate::prepared::Prepared;
use crate::run::Whole;

/// The most items in one thread's turn.
pub const ITEMS_PER_JOB: usize = 256;
/// What recursion may use of a worker's stack.
const WORKER_STACK: usize = 1 << 20;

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
