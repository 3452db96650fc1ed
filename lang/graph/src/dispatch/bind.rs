//! Dispatch: each primitive goes to the highest transform among its operands, or else to the engine.

use std::rc::Rc;

use smallvec::SmallVec;
use sumac_array::{Array, Result, error};
use sumac_engine::Lazy;

use super::batch;
use super::level;
use super::observer::notice;
use super::recording::Recording;
use super::stage::Builder;
use super::tensor::Repr;
use crate::{Opaque, Prim, Tensor};

enum Handler {
    Engine,
    Tape(Rc<Recording>),
    Batch { level: u32, length: usize },
    Stage(Rc<Builder>),
}

fn handler<'a>(args: impl Iterator<Item = &'a Tensor>) -> Handler {
    let Some(top) = args.map(Tensor::live).max_by_key(|arg| arg.level()).filter(|top| top.is_traced()) else {
        return Handler::Engine;
    };
    // Inside a staged branch or loop body, work on outer tracers belongs to that body too.
    if let Some(builder) = level::innermost_builder().filter(|builder| builder.level >= top.level()) {
        return Handler::Stage(builder);
    }
    match top.repr() {
        Repr::Value(_) => Handler::Engine,
        Repr::Taped { tape, .. } => Handler::Tape(tape.clone()),
        Repr::Batched { level, stack } => Handler::Batch { level: *level, length: stack.shape()[0] },
        Repr::Staged { builder, .. } => Handler::Stage(builder.clone()),
    }
}

/// Applies a primitive that has one result and writes nothing. The result is typed.
#[inline]
pub(crate) fn bind(prim: &Prim, args: &[&Tensor]) -> Result<Tensor> {
    match args.iter().map(|arg| arg.lazy()).collect::<Option<SmallVec<[&Lazy; 4]>>>() {
        Some(values) => prim.run(&values).map(Tensor::from),
        None => bind_traced(prim, args),
    }
}

fn bind_traced(prim: &Prim, args: &[&Tensor]) -> Result<Tensor> {
    match handler(args.iter().copied()) {
        Handler::Tape(tape) => {
            notice(prim, args.iter().copied());
            tape.bind(prim, args)
        }
        Handler::Batch { level, length } => batch::bind(level, length, prim, args),
        Handler::Stage(builder) => builder.bind(prim, args),
        Handler::Engine => Err(error!("internal error: a tracer has no transform")),
    }
}

/// Applies `Update` or `Scatter`, in place if nothing shares the target. On failure the target keeps its value.
/// The target becomes typed.
pub(crate) fn write(prim: &Prim, target: &mut Tensor, rest: &[&Tensor]) -> Result<()> {
    if !target.live().same(target) {
        *target = target.live().clone();
    }
    if target.is_weak() || target.square().is_some() {
        *target = Tensor::new(target.repr().clone());
    }
    match handler([&*target].into_iter().chain(rest.iter().copied())) {
        Handler::Engine => prim.run_write(target, rest),
        Handler::Tape(tape) => tape.write(prim, target, rest),
        Handler::Batch { level, length } => batch::write(level, length, prim, target, rest),
        Handler::Stage(builder) => {
            *target = builder.bind(prim, &[&[&*target], rest].concat())?;
            Ok(())
        }
    }
}

/// Applies any primitive.
pub fn bind_any(prim: &Prim, mut args: Vec<Tensor>) -> Result<Vec<Tensor>> {
    match prim {
        Prim::Call(op) => Tensor::call_shared(op, &args),
        Prim::StopGradient => Ok(vec![args[0].stop_gradient()]),
        Prim::Update(..) | Prim::Scatter(_) => {
            let mut target = args.remove(0);
            write(prim, &mut target, &args.iter().collect::<Vec<_>>())?;
            Ok(vec![target])
        }
        _ => Ok(vec![bind(prim, &args.iter().collect::<Vec<_>>())?]),
    }
}

impl Tensor {
    /// Applies an opaque operation.
    pub fn call(op: impl Opaque, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        if inputs.iter().any(Tensor::is_traced) || op.is_control() {
            return Tensor::call_shared(&(Rc::new(op) as Rc<dyn Opaque>), inputs);
        }
        run(&op, inputs)
    }

    /// Applies an opaque operation that has one result.
    pub fn call_one(op: impl Opaque, inputs: &[Tensor]) -> Result<Tensor> {
        Tensor::call(op, inputs)?.pop().ok_or_else(|| error!("internal error: an operation gave no result"))
    }

    pub fn call_shared(op: &Rc<dyn Opaque>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        match handler(inputs.iter()) {
            Handler::Engine => match op.is_control().then(level::innermost_builder).flatten() {
                Some(builder) => builder.call(op, inputs),
                None => run(&**op, inputs),
            },
            Handler::Tape(tape) => {
                notice(&Prim::Call(op.clone()), inputs.iter());
                tape.call(op, inputs)
            }
            Handler::Batch { level, length } => super::guard::unguarded(|| batch::call(level, length, op, inputs)),
            Handler::Stage(builder) => builder.call(op, inputs),
        }
    }
}

fn run(op: &dyn Opaque, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let arrays: SmallVec<[Array; 3]> = inputs.iter().map(Tensor::array).collect::<Result<_>>()?;
    sumac_engine::note(|| {
        let types: Vec<String> = inputs.iter().map(|input| input.ty().to_string()).collect();
        format!("{} {}", op.name(), types.join(", "))
    });
    Ok(op.run(&arrays)?.into_iter().map(Tensor::from).collect())
}
