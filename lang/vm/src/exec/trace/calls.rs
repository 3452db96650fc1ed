//! Tracing calls: a function is written into its caller, unless it calls itself.

use std::rc::Rc;

use sumac_array::{Result, bail, error};
use sumac_compiler::{Control, TINY};
use sumac_graph::{Recorder, Tensor, Type};
use sumac_runtime::{Function, Value};

use super::flow::{RESULT, Stretch};
use super::form::{Either, Form, identical};
use super::step::{find, is_special, replaced};
use super::{Frame, Machine};
use crate::bytecode::Reg;

/// How deep calls are written into each other.
pub const MOST_NESTED: usize = 48;
/// How many calls deep a recursion goes in compiled code. The interpreter leaves room for them when it enters.
pub const MOST_RECURSIVE: usize = 4000;
const MOST_ROUNDS: usize = 6;

/// A function that is being traced.
pub struct Activation {
    function: Rc<Function>,
    mode: Mode,
}

enum Mode {
    /// It is not known to call itself.
    Plain,
    /// It has just been found to.
    Found,
    /// Its calls of itself are written out, as suits a walk over nested tuples.
    Written,
    Procedure(Procedure),
}

/// The forms are of tuples, whose last item is the count of draws.
struct Procedure {
    arguments: Form,
    /// Not known until a path without recursion has been traced.
    result: Option<Form>,
    is_stable: bool,
    /// The most calls from it to itself.
    cycle: usize,
}

fn is_same(a: &Function, b: &Function) -> bool {
    matches!((a, b), (Function::Closure(a), Function::Closure(b))
        if Rc::ptr_eq(&a.code, &b.code) && a.captures.iter().zip(b.captures.iter()).all(|(a, b)| identical(a, b)))
}

fn require_tiny(form: &Form) -> Result<Vec<Type>> {
    let types = form.types();
    if types.iter().any(|ty| ty.shape.iter().product::<usize>() > TINY) {
        bail!("it passes large arrays through a recursion");
    }
    Ok(types)
}

impl Machine<'_> {
    /// Traces a frame whose parameters are in place, and gives the register of its result.
    #[inline(never)]
    pub(in crate::exec) fn trace_call(&mut self, frame: Frame, function: &Rc<Function>) -> Result<Reg> {
        let is_direct = std::mem::take(&mut self.tracer().is_direct);
        let mut result = self.trace_activation(frame, function)?;
        // The library knows nothing of values that only the tracer can use.
        while let Some(special) = find(&result, &is_special).filter(|_| !is_direct) {
            let Some(Either { tag, variants }) = special.as_object() else {
                bail!("it gives the library a value that varies in size")
            };
            let rank = |variant: &Value| (variant.dtype().map(|dtype| dtype.is_inexact()), !variant.is_weak());
            let (at, usual) =
                variants.iter().enumerate().max_by_key(|(_, variant)| rank(variant)).expect("there is a variant");
            tag.eq(at as i64)?.holds_everywhere()?;
            result = replaced(&result, special, usual);
        }
        self.set(frame, frame.proto.spare(), result);
        Ok(frame.proto.spare())
    }

    pub(super) fn trace_activation(&mut self, frame: Frame, function: &Rc<Function>) -> Result<Value> {
        let tracer = self.tracer();
        if tracer.calls.len() >= MOST_NESTED {
            tracer.is_unwinding = true;
            bail!("its calls are nested too deep");
        }
        let earlier = tracer.calls.iter().rposition(|call| is_same(&call.function, function));
        match earlier.map(|at| (at, &mut tracer.calls[at].mode)) {
            Some((_, mode @ Mode::Plain)) => {
                (*mode, tracer.is_unwinding) = (Mode::Found, true);
                bail!("it calls itself");
            }
            Some((at, Mode::Procedure(_))) => return self.recur(frame, at),
            Some(_) => return self.trace_as(frame, function, Mode::Written).0,
            None => {}
        }
        let saved = self.all_slots(frame);
        let mut is_recursive = false;
        let plain = self.tentatively(|this| {
            let (result, mode) = this.trace_as(frame, function, Mode::Plain);
            is_recursive = matches!(mode, Mode::Found);
            result
        });
        if !is_recursive {
            return plain;
        }
        self.tracer().is_unwinding = false;
        self.install(frame, &saved);
        let wanted = sumac_graph::values_wanted();
        let procedure = self.tentatively(|this| match this.trace_procedure(frame, function)? {
            _ if sumac_graph::values_wanted() > wanted => bail!("it needs to know a value that varies"),
            result => Ok(result),
        });
        procedure.or_else(|error| {
            self.tracer().is_unwinding = false;
            self.install(frame, &saved);
            let written = self.trace_as(frame, function, Mode::Written).0;
            self.tracer().is_unwinding = false;
            written.map_err(|_| error)
        })
    }

    fn trace_as(&mut self, frame: Frame, function: &Rc<Function>, mode: Mode) -> (Result<Value>, Mode) {
        self.tracer().calls.push(Activation { function: function.clone(), mode });
        let failures = self.tracer().failures.len();
        self.fetch_early(frame, 0..frame.proto.code.len());
        let ending = self.trace(frame, 0, Stretch { within: None, until: None });
        let mode = self.tracer().calls.pop().map_or(Mode::Plain, |call| call.mode);
        let result = ending.and_then(|ending| match ending {
            Some(slots) => {
                self.install(frame, &slots);
                Ok(slots.extra(RESULT).cloned().unwrap_or_default())
            }
            None => Err(self.tracer().failures.drain(failures..).next().unwrap_or_else(|| error!("it always fails"))),
        });
        (result, mode)
    }

    fn arguments(&mut self, frame: Frame) -> Value {
        let draws = self.tracer().draws.clone();
        Value::tuple(self.vm.stack[frame.base..][..frame.proto.signature.params.len()].iter().cloned().chain([draws]))
    }

    /// The result of a call from its form and tensors.
    fn take_result(&mut self, form: &Form, leaves: Vec<Tensor>) -> Result<Value> {
        let both = self.build_traced(form, &mut leaves.into_iter())?;
        self.tracer().draws = both.item_at(1)?;
        both.item_at(0)
    }

    fn recur(&mut self, frame: Frame, at: usize) -> Result<Value> {
        let arguments = self.arguments(frame);
        let tracer = self.tracer();
        let (cycle, inner) = (tracer.calls.len() - at, &tracer.calls[at + 1..]);
        let is_innermost = !inner.iter().any(|call| matches!(call.mode, Mode::Procedure(_)));
        let Mode::Procedure(procedure) = &mut tracer.calls[at].mode else { unreachable!("it was found as one") };
        procedure.cycle = procedure.cycle.max(cycle);
        let has_changed = procedure.arguments.widen(&arguments);
        let is_tree = |form: &Form| matches!(form, Form::Either(variants) if variants.iter().any(|own| matches!(own, Form::Tree(..))));
        if has_changed.is_err() || !is_innermost || procedure.arguments.any(&is_tree) {
            tracer.is_unwinding = true;
            bail!("its recursion changes the kinds of its arguments");
        }
        procedure.is_stable &= !has_changed? && procedure.result.is_some();
        let Some(result) = procedure.result.clone().filter(|_| procedure.is_stable) else {
            bail!("its result is not known yet")
        };
        let mut leaves = Vec::new();
        procedure.arguments.clone().take_apart(Some(&arguments), &mut leaves)?;
        let results = Control::Recur(require_tiny(&result)?).apply(&leaves)?;
        self.take_result(&result, results)
    }

    fn trace_procedure(&mut self, frame: Frame, function: &Rc<Function>) -> Result<Value> {
        let (saved, given, failures) = (self.all_slots(frame), self.arguments(frame), self.tracer().failures.len());
        let mut known = Procedure { arguments: Form::Fixed(given.clone()), result: None, is_stable: true, cycle: 1 };
        for _ in 0..MOST_ROUNDS {
            let recorder = Recorder::default();
            let parameters: Vec<Tensor> =
                require_tiny(&known.arguments)?.into_iter().map(|ty| recorder.parameter(ty)).collect();
            let arity = parameters.len();
            self.tracer().failures.truncate(failures);
            let (result, mode) = self.within(&recorder, |this| {
                match this.build_traced(&known.arguments, &mut parameters.into_iter()) {
                    Ok(arguments) => {
                        let (draws, own) = arguments.children().split_last().expect("there is a count");
                        this.vm.stack[frame.base..][..own.len()].clone_from_slice(own);
                        this.tracer().draws = draws.clone();
                    }
                    Err(error) => return (Err(error), Mode::Plain),
                }
                this.trace_as(frame, function, Mode::Procedure(Procedure { is_stable: true, ..known }))
            });
            let draws = self.tracer().draws.clone();
            self.install(frame, &saved);
            let Mode::Procedure(found) = mode else { return result };
            known = found;
            // While the first arguments are all fixed, the one path that is traced may well be the recursive one.
            if result.is_err() && !known.is_stable && !self.tracer().is_unwinding {
                continue;
            }
            let result = Value::tuple([result?, draws]);
            let form = match &mut known.result {
                Some(form) => form,
                none => none.insert(Form::keeping(&result, &|part| !part.owns_memory())?),
            };
            if form.widen(&result)? || !known.is_stable {
                continue;
            }
            let (mut outputs, mut inputs) = (Vec::new(), Vec::new());
            self.within(&recorder, |_| form.take_apart(Some(&result), &mut outputs))?;
            let (body, captured) = recorder.finish(&outputs)?;
            known.arguments.take_apart(Some(&given), &mut inputs)?;
            inputs.extend(captured);
            let results =
                Control::Procedure { body, arity, calls_left: MOST_RECURSIVE / known.cycle }.apply(&inputs)?;
            let tracer = self.tracer();
            tracer.cost = tracer.cost.saturating_mul(64);
            return self.take_result(form, results);
        }
        bail!("the kinds of its values keep changing")
    }
}
