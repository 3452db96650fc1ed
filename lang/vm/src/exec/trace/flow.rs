//! Tracing a stretch of bytecode, with both sides of each branch whose condition varies.

use sumac_array::{Result, bail};
use sumac_graph::{Recorder, Tensor};
use sumac_runtime::{Function, Value};

use super::super::step::{Flow, Fork};
use super::form::{Form, identical};
use super::{Frame, Machine, loops};
use crate::bytecode::{LoopExtent, Op};
use crate::flow::{self, Liveness};

/// The slots that follow those of the registers. Whether the loop goes on, at the end of a pass.
pub const GOES_ON: usize = 0;
pub const RETURNED: usize = 1;
pub const RESULT: usize = 2;
pub const DRAWS: usize = 3;
const EXTRA: usize = 4;

/// The state at the end of a stretch. A slot that nothing will read is empty.
#[derive(Clone)]
pub struct Slots(pub Vec<Option<Value>>);

impl Slots {
    pub fn empty(frame: Frame) -> Slots {
        Slots(vec![None; frame.proto.template.len() + EXTRA])
    }

    pub fn position(&self, extra: usize) -> usize {
        self.0.len() - EXTRA + extra
    }

    pub fn extra(&self, extra: usize) -> Option<&Value> {
        self.0[self.position(extra)].as_ref()
    }

    pub fn with(mut self, extra: usize, value: impl Into<Value>) -> Slots {
        let at = self.position(extra);
        self.0[at] = Some(value.into());
        self
    }

    /// Whether the loop goes on, or the function has returned.
    pub fn flag(&self, extra: usize) -> Value {
        self.extra(extra).cloned().unwrap_or(Value::Bool(false))
    }
}

/// How a stretch ended; `None` if the code always leaves it by an exit.
pub type Ending = Result<Option<Slots>>;

#[derive(Clone, Copy)]
pub struct Stretch {
    /// The loop whose pass it is part of. The end of that pass ends it, as a return does.
    pub within: Option<LoopExtent>,
    pub until: Option<usize>,
}

pub fn live_before(frame: Frame, pc: usize) -> flow::RegisterSet {
    frame.proto.liveness.get_or_init(|| Liveness::new(frame.proto)).before(frame.proto, pc)
}

/// Whether `part` is `whole`, or lies in it.
pub fn contains(whole: &Value, part: &Value) -> bool {
    identical(whole, part) || whole.children().iter().take(64).any(|child| contains(child, part))
}

impl Machine<'_> {
    pub(super) fn all_slots(&mut self, frame: Frame) -> Slots {
        let mut slots = Slots::empty(frame);
        slots.0.iter_mut().zip(&self.vm.stack[frame.registers()]).for_each(|(slot, value)| *slot = Some(value.clone()));
        slots.with(DRAWS, self.tracer().draws.clone())
    }

    /// The slots that matter just before the instruction at `pc`.
    pub(super) fn slots_at(&mut self, frame: Frame, pc: usize) -> Slots {
        let (live, mut slots) = (live_before(frame, pc), Slots::empty(frame));
        for (reg, value) in (0..).zip(&self.vm.stack[frame.registers()]).filter(|(reg, _)| live.contains(*reg)) {
            slots.0[reg as usize] = Some(value.clone());
        }
        slots.with(DRAWS, self.tracer().draws.clone())
    }

    pub(super) fn install(&mut self, frame: Frame, slots: &Slots) {
        for (register, slot) in self.vm.stack[frame.registers()].iter_mut().zip(&slots.0) {
            slot.iter().for_each(|value| *register = value.clone());
        }
        slots.extra(DRAWS).into_iter().for_each(|draws| self.tracer().draws = draws.clone());
    }

    fn returning(&mut self, frame: Frame, result: Value) -> Slots {
        let slots = Slots::empty(frame).with(DRAWS, self.tracer().draws.clone());
        slots.with(GOES_ON, false).with(RETURNED, true).with(RESULT, result)
    }

    pub(super) fn trace(&mut self, frame: Frame, mut pc: usize, stretch: Stretch) -> Ending {
        loop {
            self.trim(frame, pc)?;
            if self.tracer().needs_mark {
                self.mark(frame, pc)?;
            }
            if stretch.until == Some(pc) {
                return Ok(Some(self.slots_at(frame, pc)));
            }
            if let Some(extent) = stretch.within.filter(|extent| pc + 1 == extent.exit || pc == extent.exit) {
                return Ok(Some(self.slots_at(frame, pc).with(GOES_ON, pc != extent.exit).with(RETURNED, false)));
            }
            let before = self.is_root(frame).then(|| self.all_slots(frame));
            let flow = self.tentatively(|this| this.advance(frame, pc, stretch));
            match (flow, before) {
                (Ok(Next::At(next)), _) => pc = next,
                (Ok(Next::Ended(ending)), _) => return Ok(ending),
                (Err(error), None) => return Err(error),
                (Err(error), Some(before)) => {
                    self.install(frame, &before);
                    return self.leave(error, Some((frame, pc))).map(|()| None);
                }
            }
        }
    }

    /// Traces one instruction, or the whole loop or branch that it starts.
    fn advance(&mut self, frame: Frame, pc: usize, stretch: Stretch) -> Result<Next> {
        if let Some(extent) = loops::starting_at(frame.proto, pc, stretch.within) {
            let Some(slots) = self.repeat(frame, extent)? else { return Ok(Next::Ended(None)) };
            self.install(frame, &slots);
            let result = slots.extra(RESULT).cloned().unwrap_or_default();
            return Ok(match slots.flag(RETURNED) {
                Value::Bool(false) => Next::At(extent.exit),
                returned => {
                    Next::Ended(self.choose(frame, &returned, &mut |this, has_returned| match has_returned {
                        true => Ok(Some(this.returning(frame, result.clone()))),
                        false => this.trace(frame, extent.exit, stretch),
                    })?)
                }
            });
        }
        if let Some(root) = self.tracer().root.as_mut().filter(|root| root.base == frame.base) {
            root.pc = pc;
            if root.refused.contains(&pc) {
                bail!("it writes into a large array inside a call");
            }
        }
        if self.makes_message(frame, pc) {
            self.set(frame, frame.proto.code[pc].a, "".into());
            return self.advance(frame, pc + 1, stretch);
        }
        Ok(match self.step(frame, pc)? {
            Flow::Jump(target) => Next::At(target),
            Flow::Return(result) => Next::Ended(Some(self.returning(frame, result))),
            Flow::Fork(fork) if fork.condition.is_batched() => match self.fork(frame, pc, &fork, None)? {
                Flow::Jump(target) => Next::At(target),
                Flow::Return(result) => Next::Ended(Some(self.returning(frame, result))),
                _ => Next::At(pc + 1),
            },
            Flow::Fork(fork) => self.trace_fork(frame, pc, &fork, stretch)?,
            _ => Next::At(pc + 1),
        })
    }

    /// Whether this instruction formats the message of an `assert`, which only the interpreter will ever show.
    fn makes_message(&self, frame: Frame, pc: usize) -> bool {
        let [format, call, ..] = &frame.proto.code[pc..] else { return false };
        (format.op, call.op) == (Op::Format, Op::Call)
            && self.get(frame, call.b).as_function().and_then(Function::def).is_some_and(|def| def.name == "assert")
            && matches!(&frame.proto.group(call).operands[..], [_, message] if message.reg == format.a && message.last)
    }

    /// Where a side breaks, continues or returns, the other takes the rest of the stretch with it.
    fn trace_fork(&mut self, frame: Frame, pc: usize, fork: &Fork, stretch: Stretch) -> Result<Next> {
        let end = stretch.within.map_or(frame.proto.code.len(), |extent| extent.exit);
        let point = flow::meeting_point(frame.proto, pc).filter(|&point| point < end);
        let sides = Stretch { until: point.or(stretch.until), ..stretch };
        let ending = self.choose(frame, &fork.condition.clone().into(), &mut |this, taken| {
            this.trace(frame, fork.targets[usize::from(taken)], sides)
        })?;
        Ok(match (ending, point) {
            (Some(slots), Some(point)) => {
                self.install(frame, &slots);
                Next::At(point)
            }
            (ending, _) => Next::Ended(ending),
        })
    }

    /// Traces `side` for both values of a bool, from the present state, and merges how they end.
    pub(super) fn choose(
        &mut self,
        frame: Frame,
        condition: &Value,
        side: &mut dyn FnMut(&mut Self, bool) -> Ending,
    ) -> Ending {
        let condition = match condition {
            Value::Tensor(condition) if condition.is_staged() && !condition.is_batched() => condition,
            known => return side(self, known.to_bool()?),
        };
        let (saved, recorders) = (self.all_slots(frame), [Recorder::default(), Recorder::default()]);
        let (needed_mark, cost_before) = (self.tracer().needs_mark, self.tracer().cost);
        let (mut endings, mut needs_mark, mut cost) = (Vec::new(), needed_mark, cost_before);
        for (recorder, taken) in recorders.iter().zip([true, false]) {
            // A mark inside a side ends with it.
            let writes = self.tracer().writes;
            let ending = self.within(recorder, |this| {
                this.tentatively(|this| side(this, taken)).or_else(|error| this.leave(error, None).map(|()| None))
            });
            self.install(frame, &saved);
            let tracer = self.tracer();
            if let Ok(Some(_)) = ending {
                (needs_mark, cost) = (needs_mark | (tracer.writes > writes), cost.max(tracer.cost));
            }
            (tracer.needs_mark, tracer.cost) = (needed_mark, cost_before);
            endings.push(ending?);
        }
        (self.tracer().needs_mark, self.tracer().cost) = (needs_mark, cost);

        let value = |side: usize, slot: usize| endings[side].as_ref().and_then(|slots: &Slots| slots.0[slot].as_ref());
        let mut forms = Vec::new();
        for (slot, before) in saved.0.iter().enumerate() {
            forms.push(match (value(0, slot), value(1, slot)) {
                (Some(yes), Some(no)) => {
                    let mut form = Form::Fixed(yes.clone());
                    form.widen(no)?;
                    Some(form)
                }
                (None, None) => None,
                (Some(only), None) | (None, Some(only)) => Some(Form::keeping(only, &|part| {
                    !part.owns_memory() || before.as_ref().is_some_and(|before| contains(before, part))
                })?),
            });
        }
        let mut finish = |side: usize| {
            let mut leaves = Vec::new();
            self.within(&recorders[side], |_| {
                let mut present = forms.iter().enumerate().filter_map(|(slot, form)| Some((slot, form.as_ref()?)));
                present.try_for_each(|(slot, form)| form.take_apart(value(side, slot), &mut leaves))
            })?;
            recorders[side].finish(&leaves)
        };
        let merged: Vec<Tensor> = sumac_compiler::branch(condition, [finish(0)?, finish(1)?])?;
        if endings.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut merged = merged.into_iter();
        let slots = forms.iter().map(|form| form.as_ref().map(|form| self.build_traced(form, &mut merged)).transpose());
        Ok(Some(Slots(slots.collect::<Result<_>>()?)))
    }
}

enum Next {
    At(usize),
    Ended(Option<Slots>),
}
