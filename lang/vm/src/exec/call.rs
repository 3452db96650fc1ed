//! Calling functions of every kind.

use std::any::Any;
use std::rc::Rc;

use sumac_array::{DType, Error, Result, bail, error, site};
use sumac_graph::Tensor;
use sumac_runtime::{Args, Body, Closure, Effect, Function, LibraryFunction, Name, Signature, Tree, Value};

use super::step::spread;
use super::{Frame, Machine, finished};
use crate::bytecode::{Detail, Instr, Proto, ProtoKind, Reg, flag};
use crate::globals::is_set;
use crate::vm::{Reentrant, stack_position};
use crate::{hints, operators, report};

pub const MAX_CALL_DEPTH: usize = 10_000;
/// In nanoseconds, with a short body.
const CALL_COST: u64 = 40;
/// The same for a library function that is written in Sumac.
const LIBRARY_COST: u64 = 10_000;
/// In an export that keeps its checks, these are checks like any other.
const CHECKS: [&str; 3] = ["assert", "assert_close", "error"];

#[inline(always)]
pub fn proto_of(closure: &Closure) -> Option<&Proto> {
    (&*closure.code as &dyn Any).downcast_ref()
}

fn field<'v>(value: &'v Value, name: &str) -> Option<&'v Value> {
    value.as_record().or(value.as_table().map(|table| table.columns()))?.get(name)
}

#[cold]
fn too_deep() -> Error {
    error!("calls are nested too deep: the limit on call depth is {MAX_CALL_DEPTH}";
        "check that the recursion reaches its base case, or write a loop")
}

#[cold]
fn unused(function: &str, result: &Value) -> Error {
    let hint = match result {
        Value::Object(_) => "to display it here, write `show(…)`".to_owned(),
        _ => format!("`{function}` changes nothing, but gives a new value: print it, or write `x = {function}(x, …)`"),
    };
    error!("the result of `{function}` is unused, so the call has no effect").with_hint(hint)
}

impl Machine<'_> {
    pub(super) fn method(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let Detail::Method(name) = &frame.proto.group(instr).detail else { unreachable!("a method has a name") };
        let receiver = self.get(frame, instr.b);
        field(receiver, name).or_else(|| self.vm.library.function(name)).cloned().ok_or_else(|| {
            let is_own = frame.proto.globals.get(name).is_some_and(|own| own.is_callable());
            hints::no_method(receiver, name, &self.vm.library, is_own)
        })
    }

    pub(super) fn call_instruction(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let group = frame.proto.group(instr);
        let Detail::Call(site) = &group.detail else { unreachable!("a call has a site") };
        let callee = self.b(frame, instr);
        let mut args = spread(self.operands(frame, group), &site.spread)?;
        if site.method.as_ref().is_some_and(|name| field(&args[0], name).is_some()) {
            args.remove(0);
        }
        if !callee.is_callable() {
            let name = site.callee.as_deref().or(site.method.as_deref());
            return Err(hints::not_callable(&callee, name, &self.vm.library));
        }
        let Some(Function::Library(function)) = callee.as_function() else {
            if let (true, Value::DType(dtype)) = (instr.has(flag::DROPPED), &callee) {
                self.warn_once(unused(dtype.name(), &Value::None));
            }
            let call = |this: &mut Self, args: &mut [Value]| this.call_value(&callee, args, &site.names);
            return match &site.home {
                Some(home) => self.lend(frame, home, &mut args, call),
                None => call(self, &mut args),
            };
        };
        if matches!(function.def.effect, Effect::Input | Effect::Output) && !sumac_graph::is_batching() {
            self.finish_frame(frame)?;
        }
        if let (true, Some(first)) = (function.def.in_place, args.first()) {
            self.detach_slices(frame, first)?;
        }
        if let (Body::Scalar(_), [left, right]) = (function.def.body, &args[..]) {
            self.check_column(frame, instr, left, right);
        }
        let result = match function.def.body {
            Body::Native(body)
                if function.def.in_place
                    && let Some(home) = &site.home =>
            {
                let mut bound = bind_finished(&function.signature, &mut args, &site.names)?;
                self.call_in_place(frame, home, body, &mut bound)?
            }
            _ => self.call_library(function, &mut args, &site.names)?,
        };
        if instr.has(flag::DROPPED) && function.def.effect == Effect::Pure && !result.is_none() {
            self.warn_once(unused(function.def.name, &result));
        }
        Ok(result)
    }

    /// `site::current()` is the call, before and after.
    pub(super) fn call_value(&mut self, callee: &Value, args: &mut [Value], names: &[Name]) -> Result<Value> {
        if stack_position() < self.vm.stack_floor {
            return Err(too_deep());
        }
        let function = match (callee, &mut *args) {
            (Value::Function(function), _) => function,
            (Value::DType(dtype), [value]) if names.iter().all(|name| &**name == "x") => {
                if value.dtype().is_some_and(DType::is_complex) && !dtype.is_complex() && !dtype.is_bool() {
                    self.warn_once(
                        error!("converting to {dtype} drops the imaginary part"; "take `real(…)` or `abs(…)` first"),
                    );
                }
                return operators::convert(value.take(), *dtype);
            }
            (Value::DType(dtype), _) => {
                bail!("`{dtype}` converts one value"; "write `{dtype}(x)` or `{dtype}([a, b])`")
            }
            _ => return Err(hints::not_callable(callee, None, &self.vm.library)),
        };
        let closure = match &**function {
            Function::Library(function) => return self.call_library(function, args, names),
            Function::Native(native) => {
                return settled((native.body)(self, &mut Args::bind(&native.signature, args, names)?)?);
            }
            Function::Closure(closure) => closure,
        };
        let caller = site::current();
        let result = match (proto_of(closure), (&*closure.code as &dyn Any).downcast_ref::<Reentrant>()) {
            (Some(proto), _) => {
                let frame = self.push_frame(proto);
                self.bind(frame, closure, args, names).inspect_err(|_| self.pop_frame(frame))?;
                let result = self.run_closure(frame, function, closure).map(|reg| self.vm.stack[frame.at(reg)].take());
                self.pop_frame(frame);
                result
            }
            (_, Some(_)) if self.is_tracing() => bail!("it runs statements of the session again"),
            (_, Some(code)) => {
                (code.body)(self.vm, self.world, &mut Args::bind(function.signature(), args, names)?).and_then(settled)
            }
            _ => bail!("this function belongs to another virtual machine"),
        };
        site::set(caller);
        let is_named = proto_of(closure).is_none_or(|proto| proto.kind == ProtoKind::Function);
        result.map_err(|error| if is_named { report::unwind(error, function.name(), Some(caller)) } else { error })
    }

    fn bind(&mut self, frame: Frame, closure: &Closure, args: &mut [Value], names: &[Name]) -> Result<()> {
        let signature = &frame.proto.signature;
        let slots = &mut self.vm.stack[frame.base..][..signature.params.len()];
        signature.bind(args, names, slots)?;
        let optional = slots.iter_mut().zip(&signature.params).filter(|(_, param)| param.default.is_some());
        for ((slot, _), default) in optional.zip(closure.captures.iter()).filter(|((slot, _), _)| !is_set(slot)) {
            *slot = default.clone();
        }
        Ok(())
    }

    /// Runs a frame whose parameters are in place, and gives the register of its result.
    #[inline(always)]
    pub(super) fn run_closure(&mut self, frame: Frame, callee: &Rc<Function>, closure: &Closure) -> Result<Reg> {
        // SAFETY: it takes only the captures and the function itself, before the frame runs.
        let (proto, mut regs) = (frame.proto, unsafe { self.registers(frame) });
        for (&reg, value) in proto.captures.iter().rev().zip(closure.captures.iter().rev()) {
            regs.share(reg, value);
        }
        if let Some(own) = proto.own {
            regs.set(own, Value::Function(callee.clone()));
        }
        let counts = usize::from(proto.kind == ProtoKind::Function);
        self.vm.depth += counts;
        self.vm.work += CALL_COST;
        let result = if self.vm.depth > MAX_CALL_DEPTH || stack_position() < self.vm.stack_floor {
            Err(too_deep())
        } else if self.vm.interrupt.is_raised() {
            Err(Error::interrupted())
        } else if self.is_tracing() {
            self.trace_call(frame, callee)
        } else if proto.heat.is_due(None) {
            self.run_hot_call(frame, callee)
                .and_then(|has_run| if has_run { Ok(proto.spare()) } else { self.dispatch(frame) })
        } else {
            self.dispatch(frame)
        };
        self.vm.depth -= counts;
        self.leave_loops(frame);
        result
    }

    fn call_library(&mut self, function: &LibraryFunction, args: &mut [Value], names: &[Name]) -> Result<Value> {
        let (def, signature) = (function.def, &function.signature);
        if def.effect != Effect::Pure {
            if self.is_tracing() && def.effect != Effect::Random && def.name != "assert" {
                bail!("`{}` has an effect", def.name);
            }
            if let (Some(has_effects), Effect::Random | Effect::Output) = (&mut self.vm.hoisting, def.effect) {
                *has_effects = true;
            }
            if def.effect == Effect::Output && (self.world.is_replaying() || self.vm.hoisting.is_some()) {
                return Ok(Value::None);
            }
            // An export reads files and checks known values as it is made. Other inputs refuse for themselves.
            let is_input = def.effect == Effect::Input && !(sumac_graph::is_checking() && CHECKS.contains(&def.name));
            if is_input {
                self.note_input();
            }
            if def.effect == Effect::Output || (is_input && sumac_graph::is_batching()) {
                sumac_graph::require_unbatched(def.name)?;
            }
            if def.effect == Effect::Output && sumac_graph::is_differentiating() {
                // No derivative can pass through output, so it gets the plain values.
                for arg in args.iter_mut() {
                    let (tree, leaves) = Tree::flatten(arg)?;
                    *arg = tree.rebuild(leaves.iter().map(Tensor::stop_gradient));
                }
            }
            sumac_graph::flush()?;
        }
        sumac_array::threads::spread();
        if let Some(result) = function.call_on_sparse(self, args, names) {
            return result.and_then(settled);
        }
        match def.body {
            Body::Scalar(op)
                if names.is_empty() && args.len() == signature.params.len() && args.iter().all(Value::is_numeric) =>
            {
                operators::elementwise(op, args)
            }
            Body::Scalar(op) => {
                let bound = Args::bind(signature, args, names)?;
                let tensors = (0..signature.params.len()).map(|at| bound.tensor(at).map(Value::from));
                operators::elementwise(op, &tensors.collect::<Result<Vec<_>>>()?)
            }
            // Nothing pending goes in, so there is no need to search what comes out, however large it has grown.
            Body::Native(body) if def.in_place => body(self, &mut bind_finished(signature, args, names)?),
            Body::Native(body) | Body::Constant(body) => settled(body(self, &mut Args::bind(signature, args, names)?)?),
            Body::Source(module) => {
                // Its real work depends on what earlier statements have compiled.
                let work = self.vm.work + LIBRARY_COST;
                let result = self.call_source(function, module, args, names);
                self.vm.work = work;
                result
            }
        }
    }
}

fn bind_finished<'s>(signature: &'s Signature, args: &mut [Value], names: &[Name]) -> Result<Args<'s>> {
    for arg in args.iter_mut() {
        *arg = finished(arg.take())?;
    }
    Args::bind(signature, args, names)
}

/// A native function's result, with nothing pending inside a container.
#[inline]
fn settled(result: Value) -> Result<Value> {
    if !matches!(result, Value::Tensor(_)) {
        result.force()?;
    }
    Ok(result)
}
