//! Tracing loops: a pass is traced again until the forms of what it carries stay the same.

use sumac_array::{DType, Result, bail};
use sumac_compiler::Control;
use sumac_graph::{Recorder, Tensor, Type, ops, values_wanted};
use sumac_runtime::Value;
use sumac_syntax::ast::CompareOp;

use super::flow::{DRAWS, Ending, GOES_ON, RESULT, RETURNED, Slots, Stretch};
use super::form::{Either, Form, MOST_PARTS};
use super::{Frame, Machine, lengths};
use crate::bytecode::{Instr, LoopExtent, Op, Proto};
use crate::exec::loops::{each_walked, sequences};
use crate::{flow, operators};

/// A loop of up to this many instructions in all is written out.
const SHORT: usize = 96;
/// So is one of up to this many passes, if a pass needs to know its counter.
const MOST_UNROLLED: usize = 64;
/// Forms only grow, and seldom more than twice.
const MOST_ROUNDS: usize = 8;
/// What the cost of a pass is multiplied by when the count is not known.
const USUAL_PASSES: u64 = 8;

/// The loop that is entered by coming to `pc` from outside: a `for`'s turn, or a `while`'s condition.
pub fn starting_at(proto: &Proto, pc: usize, within: Option<LoopExtent>) -> Option<LoopExtent> {
    let inner = proto.loops.iter().rev().filter(|extent| within.is_none_or(|outer| extent.exit < outer.exit));
    inner.copied().find(|extent| pc == if turn(proto, *extent).op == Op::Loop { extent.head } else { extent.exit - 1 })
}

/// The instruction that jumps back.
pub fn turn(proto: &Proto, extent: LoopExtent) -> Instr {
    proto.code[extent.exit - 1]
}

pub fn successor(counter: &Tensor) -> Result<Tensor> {
    Ok(Tensor::map(&ops::WRAPPING_ADD, &[counter, &1.into()])?.weak())
}

/// What [`Machine::loop_once`] found.
enum Round {
    Done(Option<Slots>),
    /// The first pass changes types, so it is better traced by itself.
    Peel,
}

impl Machine<'_> {
    /// The counter's next value and its end. A `while` counts without end.
    pub(super) fn bounds(&mut self, frame: Frame, extent: LoopExtent) -> Result<[Value; 2]> {
        let turn = turn(frame.proto, extent);
        let bounds = match (turn.op, self.get(frame, turn.c)) {
            (Op::Loop, _) => [Value::weak_int(0), Value::weak_int(i64::MAX)],
            (Op::RangeNext, end) => [self.get(frame, turn.b).clone(), end.clone()],
            (_, items) => {
                let [first, others @ ..] = sequences(&turn, items) else { unreachable!("a loop walks something") };
                let shorter = |least: Tensor, other: &Value| least.minimum(lengths::of(other.count()?))?.computed();
                [self.get(frame, turn.b).clone(), others.iter().try_fold(lengths::of(first.count()?), shorter)?.into()]
            }
        };
        for bound in &bounds {
            if matches!(bound, Value::Tensor(bound) if bound.is_batched()) {
                bound.to_int()?;
            }
        }
        Ok(bounds)
    }

    /// The whole of a loop, from its turn.
    pub(super) fn repeat(&mut self, frame: Frame, extent: LoopExtent) -> Ending {
        let (turn, body) = (turn(frame.proto, extent), &frame.proto.code[extent.head..extent.exit - 1]);
        let count = match self.bounds(frame, extent)? {
            [Value::Int(_, start), Value::Int(_, end)] => Some(end.saturating_sub(start).max(0) as usize),
            _ => None,
        };
        let is_plain = |instr: &Instr| !matches!(instr.op, Op::Loop | Op::RangeNext | Op::EachNext | Op::Call);
        let is_short =
            |count: usize| count <= 1 || (count.saturating_mul(body.len()) <= SHORT && body.iter().all(is_plain));
        let are_arrays = || sequences(&turn, self.get(frame, turn.c)).iter().all(|own| matches!(own, Value::Tensor(_)));
        if count.is_some_and(is_short) || (turn.op == Op::EachNext && !are_arrays()) {
            return self.unroll(frame, extent, MOST_PARTS);
        }
        let (saved, wanted) = (self.all_slots(frame), values_wanted());
        let may_unroll = turn.op == Op::Loop || count.is_some_and(|count| count <= MOST_UNROLLED);
        let rolled = self.tentatively(|this| {
            let ending = this.unroll(frame, extent, 0)?;
            if may_unroll && values_wanted() > wanted {
                bail!("it needs to know a value that varies");
            }
            Ok(ending)
        });
        match rolled {
            Err(error) if may_unroll && error.is_failure() && !self.tracer().is_unwinding => {
                self.install(frame, &saved);
                let wanted = values_wanted();
                let unrolled = self.tentatively(|this| match this.unroll(frame, extent, MOST_UNROLLED)? {
                    _ if values_wanted() > wanted => Err(error),
                    ending => Ok(ending),
                });
                unrolled.or_else(|_| {
                    self.install(frame, &saved);
                    self.unroll(frame, extent, 0)
                })
            }
            ending => ending,
        }
    }

    /// Writes out passes for as long as it is known that they run, up to `most`; the rest is one loop.
    fn unroll(&mut self, frame: Frame, extent: LoopExtent, mut most: usize) -> Ending {
        let mut may_peel = most == 0;
        loop {
            let [counter, end] = self.bounds(frame, extent)?;
            let has_next = operators::compare(CompareOp::Lt, counter.clone(), end.clone())?;
            if let Value::Bool(false) = has_next {
                return Ok(Some(self.finished_loop(frame, extent)));
            }
            let is_known = matches!(has_next, Value::Bool(_));
            if most == 0 || !is_known {
                match self.loop_once(frame, extent, [counter.clone(), end], std::mem::take(&mut may_peel))? {
                    Round::Done(ending) => return Ok(ending),
                    Round::Peel if is_known => {}
                    Round::Peel => {
                        return self.choose(frame, &has_next, &mut |this, has_next| match has_next {
                            true => this
                                .pass(frame, extent, &counter)?
                                .map_or(Ok(None), |slots| this.rest(frame, extent, &slots, 0)),
                            false => Ok(Some(this.finished_loop(frame, extent))),
                        });
                    }
                }
            }
            most = most.saturating_sub(1);
            let Some(slots) = self.pass(frame, extent, &counter)? else { return Ok(None) };
            if !matches!(slots.flag(GOES_ON), Value::Bool(true)) {
                let is_for = turn(frame.proto, extent).op != Op::Loop;
                return self.rest(frame, extent, &slots, if is_for { most } else { 0 });
            }
            self.install(frame, &slots);
        }
    }

    /// What follows a pass that was written out, and ended with these slots.
    fn rest(&mut self, frame: Frame, extent: LoopExtent, slots: &Slots, most: usize) -> Ending {
        self.install(frame, slots);
        self.choose(frame, &slots.flag(GOES_ON), &mut |this, goes_on| match goes_on {
            true if most > 0 => this.unroll(frame, extent, most),
            true => {
                let bounds = this.bounds(frame, extent)?;
                this.whole_loop(frame, extent, bounds)
            }
            false => {
                let mut left = this.finished_loop(frame, extent).with(RETURNED, slots.flag(RETURNED));
                let at = left.position(RESULT);
                left.0[at] = slots.0[at].clone();
                left.0
                    .iter_mut()
                    .zip(&slots.0)
                    .filter(|(_, before)| before.is_none())
                    .for_each(|(slot, _)| *slot = None);
                Ok(Some(left))
            }
        })
        .map(|ending| ending.map(|slots| without_counter(slots, turn(frame.proto, extent))))
    }

    fn finished_loop(&mut self, frame: Frame, extent: LoopExtent) -> Slots {
        without_counter(self.slots_at(frame, extent.exit).with(RETURNED, false), turn(frame.proto, extent))
    }

    fn pass(&mut self, frame: Frame, extent: LoopExtent, counter: &Value) -> Ending {
        let turn = turn(frame.proto, extent);
        if turn.op != Op::Loop {
            let item_of = |sequence: &Value| match sequence {
                Value::Tensor(items) if matches!(counter, Value::Tensor(_)) || lengths::varies(items.shape()) => {
                    super::slices::item(items, &counter.to_tensor()?)
                }
                items => items.item_at(counter.to_size()?),
            };
            let item = match turn.op {
                Op::RangeNext => counter.to_tensor()?.weak().into(),
                _ => each_walked(&turn, self.get(frame, turn.c), item_of)?,
            };
            self.set(frame, turn.a, item);
            self.set(frame, turn.b, successor(&counter.to_tensor()?)?.computed()?.into());
        }
        self.trace(frame, extent.head, Stretch { within: Some(extent), until: None })
    }

    /// The passes between these bounds, as one loop. A `for`'s counter ends where the loop stopped.
    pub(super) fn whole_loop(&mut self, frame: Frame, extent: LoopExtent, bounds: [Value; 2]) -> Ending {
        match self.loop_once(frame, extent, bounds, false)? {
            Round::Done(ending) => Ok(ending),
            Round::Peel => unreachable!("no pass may be peeled"),
        }
    }

    fn loop_once(&mut self, frame: Frame, extent: LoopExtent, bounds: [Value; 2], may_peel: bool) -> Result<Round> {
        let (turn, saved) = (turn(frame.proto, extent), self.all_slots(frame));
        let runs = matches!(bounds, [Value::Int(_, start), Value::Int(_, end)] if start < end);
        let first = self.slots_at(frame, extent.exit - 1).with(GOES_ON, true).with(RETURNED, false);
        let is_own = |reg: u32| turn.op != Op::Loop && [turn.a, turn.b].contains(&reg);
        let written = frame.proto.code[extent.head..extent.exit].iter().flat_map(flow::writes);
        let mut carried: Vec<usize> = written.filter(|&reg| !is_own(reg)).map(|reg| reg as usize).collect();
        carried.sort_unstable();
        carried.dedup();
        carried.extend([GOES_ON, RETURNED, RESULT, DRAWS].map(|extra| first.position(extra)));
        let initial = |&slot: &usize| match &first.0[slot] {
            Some(value) if value.is_numeric() && slot <= first.position(GOES_ON) => Form::open(value).map(Some),
            value => Ok(value.clone().map(Form::Fixed)),
        };
        let mut forms: Vec<Option<Form>> = carried.iter().map(initial).collect::<Result<_>>()?;
        let (cost_before, failures) = (self.tracer().cost, self.tracer().failures.len());

        for _ in 0..MOST_ROUNDS {
            let recorder = Recorder::default();
            let counter = recorder.parameter(Type::new(&[], DType::I64)).weak();
            let parameters =
                |form: &Form| form.types().into_iter().map(|ty| recorder.parameter(ty)).collect::<Vec<_>>();
            self.tracer().cost = 0;
            self.tracer().failures.truncate(failures);
            let ending = self.within(&recorder, |this| {
                let mut state = saved.clone();
                for (&slot, form) in carried.iter().zip(&forms).filter(|(slot, _)| first.0[**slot].is_some()) {
                    let form = form.as_ref().expect("a slot with a value has a form");
                    state.0[slot] = Some(this.build_traced(form, &mut parameters(form).into_iter())?);
                }
                this.install(frame, &state);
                if turn.op != Op::Loop {
                    this.set(frame, turn.b, counter.clone().into());
                }
                this.mark(frame, extent.exit - 1)?;
                Control::Poll.apply(&[])?;
                this.pass(frame, extent, &counter.clone().into())
            });
            self.install(frame, &saved);
            let ending = ending?;
            let last = |slot: usize| ending.as_ref().and_then(|slots| slots.0[slot].as_ref());
            let mut is_stable = true;
            for (&slot, form) in carried.iter().zip(&mut forms) {
                match (last(slot), first.0[slot].is_some()) {
                    (Some(value), true) => is_stable &= !form.as_mut().map_or(Ok(false), |form| form.widen(value))?,
                    (value, false) => {
                        *form = value.map(|value| Form::keeping(value, &|part| !part.owns_memory())).transpose()?
                    }
                    (None, true) => {}
                }
            }
            if !is_stable {
                if may_peel && forms.iter().flatten().any(Form::changes_type) {
                    self.tracer().cost = cost_before;
                    self.tracer().failures.truncate(failures);
                    return Ok(Round::Peel);
                }
                continue;
            }

            // What no pass reads comes last among the state, so that its parameters can be added now.
            let mut state: Vec<(usize, &Form)> =
                carried.iter().zip(&forms).filter_map(|(&slot, form)| Some((slot, form.as_ref()?))).collect();
            state.sort_by_key(|(slot, _)| first.0[*slot].is_none());
            state.iter().filter(|(slot, _)| first.0[*slot].is_none()).for_each(|(_, form)| _ = parameters(form));
            let mut outputs = vec![last(first.position(GOES_ON)).map_or(Ok(false.into()), Value::to_tensor)?];
            if outputs[0].is_batched() {
                outputs[0].item()?;
            }
            self.within(&recorder, |_| {
                state.iter().try_for_each(|(slot, form)| form.take_apart(last(*slot), &mut outputs))
            })?;
            let (body, captured) = recorder.finish(&outputs)?;
            let mut inputs = vec![bounds[0].to_tensor()?, bounds[1].to_tensor()?];
            state.iter().try_for_each(|(slot, form)| form.take_apart(first.0[*slot].as_ref(), &mut inputs))?;
            inputs.extend(captured);
            let mut results = Control::Loop { body, keeps_records: false }.apply(&inputs)?.into_iter();

            let count = results.next().map(Tensor::weak);
            let mut slots = saved.clone();
            carried.iter().for_each(|&slot| slots.0[slot] = None);
            for (slot, form) in state {
                let value = self.build_traced(form, &mut results)?;
                slots.0[slot] = Some(last(slot).filter(|_| runs).map_or(value.clone(), |last| narrowed(value, last)));
            }
            if turn.op != Op::Loop {
                slots.0[turn.b as usize] = count.clone().map(Value::from);
            }
            let passes = match bounds {
                [Value::Int(_, start), Value::Int(_, end)] if turn.op != Op::Loop => end.abs_diff(start),
                _ => USUAL_PASSES,
            };
            let tracer = self.tracer();
            tracer.is_guess |= !runs && tracer.scope > 1;
            (tracer.sources.pass_cost, tracer.count) = (tracer.cost, count);
            (tracer.cost, tracer.needs_mark) = (tracer.cost.saturating_mul(passes).saturating_add(cost_before), true);
            return Ok(Round::Done(Some(slots)));
        }
        bail!("the kinds of its values keep changing")
    }
}

/// After a loop, nothing needs the values of its counter and its variable.
fn without_counter(mut slots: Slots, turn: Instr) -> Slots {
    if turn.op != Op::Loop {
        [turn.a, turn.b].into_iter().for_each(|reg| slots.0[reg as usize] = None);
    }
    slots
}

/// What a loop that has run leaves is of the kind that its `last` pass gave.
fn narrowed(value: Value, last: &Value) -> Value {
    let is_like = |variant: &&Value| {
        last.is_numeric()
            && (variant.dtype(), variant.is_weak(), variant.shape()) == (last.dtype(), last.is_weak(), last.shape())
    };
    value.as_object::<Either>().and_then(|either| either.variants.iter().find(is_like)).cloned().unwrap_or(value)
}
