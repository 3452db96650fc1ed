//! One instruction of a trace: what must be refused, and what must be traced once for each kind of its operands.

use smallvec::SmallVec;
use sumac_array::{Result, bail, site};
use sumac_runtime::{Function, Value};

use super::super::step::{Flow, Fork};
use super::filling::is_filling;
use super::flow::{GOES_ON, Slots};
use super::form::{Container, Either, Foreign, identical};
use super::version::is_transforming;
use super::{Frame, Lack, MOST_STEPS, Machine, lengths};
use crate::bytecode::{Detail, Instr, Op, ProtoKind, Reg, flag};
use crate::exec::{finished, proto_of};
use crate::flow;

/// Nanoseconds that the interpreter takes for an instruction on numbers, and for any other.
pub const QUICK: u64 = 4;
pub const SLOW: u64 = 300;

/// What fusing an operation of this size with its neighbours may save.
pub fn cost_of_elements(size: usize) -> u64 {
    size.min(1 << 15) as u64 / 4
}

/// The first part of a value, however nested, that passes the test.
pub fn find<'v>(value: &'v Value, test: &dyn Fn(&Value) -> bool) -> Option<&'v Value> {
    if test(value) { Some(value) } else { value.children().iter().find_map(|child| find(child, test)) }
}

pub fn is_staged(value: &Value) -> bool {
    matches!(value, Value::Tensor(tensor) if tensor.is_staged())
}

pub fn is_either(value: &Value) -> bool {
    value.as_object::<Either>().is_some()
}

/// Whether only the tracer knows what to do with it.
pub fn is_special(value: &Value) -> bool {
    is_either(value) || value.as_object::<Foreign>().is_some() || is_ragged(value) || is_filling(value)
}

pub fn is_ragged(value: &Value) -> bool {
    matches!(value, Value::Tensor(tensor) if lengths::varies(tensor.shape()))
}

/// The value with `new` wherever it had `old`.
pub fn replaced(value: &Value, old: &Value, new: &Value) -> Value {
    match Container::of(value) {
        _ if identical(value, old) => new.clone(),
        Some(container) if find(value, &|part| identical(part, old)).is_some() => {
            container.around(value.children().iter().map(|child| replaced(child, old, new)).collect())
        }
        _ => value.clone(),
    }
}

impl Machine<'_> {
    #[inline(never)]
    pub(in crate::exec) fn step_traced(&mut self, frame: Frame, pc: usize) -> Result<Flow> {
        let instr = &frame.proto.code[pc];
        frame.proto.site(pc).into_iter().for_each(site::set);
        self.tracer().steps += 1;
        if self.tracer().steps > self.tracer().budget.unwrap_or(MOST_STEPS).min(MOST_STEPS) {
            self.tracer().is_unwinding = true;
            bail!("it is too long for how often it runs");
        }
        self.refuse_effects(frame, instr)?;
        let regs: SmallVec<[Reg; 4]> = flow::operands(instr, &frame.proto.groups).collect();
        let is_direct = instr.op == Op::Call && self.calls_closure(frame, instr);
        // These only pass their operands on, or a part of one that they need not look into.
        let only_moves = match instr.op {
            Op::Move | Op::Store | Op::Return | Op::LoopEnd | Op::Closure | Op::Record => true,
            Op::Tuple if instr.has(flag::GATHERED) => false,
            Op::Tuple => {
                !matches!(&frame.proto.group(instr).detail, Detail::Items { spread, .. } if !spread.is_empty())
            }
            Op::Unpack | Op::Item => self.get(frame, instr.b).as_tuple().is_some(),
            Op::Get => self.get(frame, instr.b).as_record().is_some() && regs.len() == 1,
            Op::Get1 => self.get(frame, instr.b).as_tuple().is_some() && self.get(frame, instr.c).as_scalar().is_some(),
            Op::Fetch => !is_either(self.get(frame, instr.a)),
            _ => is_direct,
        };
        let may_be_special =
            self.tracer().has_variants || self.tracer().sources.may_be_special() || lengths::any_vary();
        let first = |test: &dyn Fn(&Value) -> bool| match may_be_special && !only_moves {
            true => regs.iter().find_map(|&reg| find(self.get(frame, reg), test)).cloned(),
            false => None,
        };
        // A fetch leaves any value as it is, and only looks whether there is one.
        let is_settled = |either: &Value| {
            instr.op == Op::Fetch
                && either.as_object::<Either>().is_some_and(|own| own.variants.iter().all(crate::globals::is_set))
        };
        if let Some(either) = first(&is_either).filter(|either| !is_settled(either)) {
            return self.step_for_each_variant(frame, pc, &regs, &either);
        }
        if first(&|value| value.as_object::<Foreign>().is_some()).is_some() && instr.op != Op::Fetch {
            self.tracer().lacks.extend((instr.op == Op::Push).then_some(Lack::Rows(frame.at(instr.a))));
            bail!("it uses text, or a tuple or record, that changes in size");
        }
        if first(&is_filling).is_some() && instr.op != Op::Fetch {
            self.tracer().cost += 3 * SLOW;
            let flow = self.step_on_filling(frame, instr, &regs);
            return self.refuse_warnings().and(flow);
        }
        let has_ragged = first(&is_ragged).is_some() && instr.op != Op::Fetch;

        let is_scalar = |&reg: &Reg| self.get(frame, reg).shape().is_none_or(<[usize]>::is_empty);
        let is_quick =
            regs.iter().all(is_scalar) && !matches!(instr.op, Op::Tuple | Op::List | Op::Record | Op::Closure);
        let is_element =
            matches!(instr.op, Op::Get1 | Op::Get2 | Op::Set1 | Op::Set2 | Op::Move | Op::Fetch | Op::Store);
        let cost = match instr.op {
            Op::Move | Op::Fetch | Op::Store => QUICK,
            _ if is_transforming()
                && regs.iter().any(|&reg| matches!(self.vm.stack[frame.at(reg)], Value::Tensor(_))) =>
            {
                2 * SLOW
            }
            Op::Get | Op::Set if regs.len() > 2 => 2 * SLOW,
            op => (if op == Op::Call { SLOW / 4 } else { 0 }) + if is_quick || is_element { QUICK } else { SLOW },
        };
        let tracer = self.tracer();
        tracer.cost += cost;
        tracer.is_direct = is_direct;
        let grows = || self.get(frame, instr.b).as_function().and_then(Function::def).is_some_and(|def| def.in_place);
        if matches!(instr.op, Op::Set1 | Op::Set2 | Op::Set) || (instr.op == Op::Call && grows()) {
            self.note_write();
        }
        let flow =
            self.step_on_parts(frame, pc, has_ragged).transpose().unwrap_or_else(|| self.step_plainly(frame, pc));
        // A path that only some items take cannot leave by itself, since the interpreter draws for all of them.
        let is_outside = self.may_draw() && self.tracer().seed.is_some();
        if is_outside && std::mem::take(&mut self.tracer().has_refused_draw) && flow.is_ok() {
            return Err(super::refused_draw());
        }
        let flow = self.refuse_warnings().and(flow)?;
        for reg in flow::writes(instr) {
            let value = finished(self.vm.stack[frame.at(reg)].take())?;
            if let (Value::Tensor(tensor), false) = (&value, is_element || instr.op == Op::Set || is_ragged(&value)) {
                self.tracer().cost += cost_of_elements(tensor.size());
            }
            if instr.op == Op::TapeStart {
                let tracer = self.tracer();
                tracer.tapes.push((value.clone(), tracer.scope));
            }
            self.set(frame, reg, value);
        }
        sumac_graph::flush().map(|()| flow)
    }

    fn refuse_warnings(&mut self) -> Result<()> {
        self.collect_warnings();
        if std::mem::take(&mut self.tracer().has_warned) {
            bail!("it gives a warning");
        }
        Ok(())
    }

    pub(super) fn note_write(&mut self) {
        let tracer = self.tracer();
        (tracer.needs_mark, tracer.writes) = (true, tracer.writes + 1);
        tracer.root.iter_mut().for_each(|root| root.writes.push((site::current(), root.pc)));
    }

    fn calls_closure(&self, frame: Frame, instr: &Instr) -> bool {
        let is_plain = matches!(&frame.proto.group(instr).detail, Detail::Call(site) if site.spread.is_empty() && site.method.is_none());
        is_plain
            && matches!(self.get(frame, instr.b).as_function(), Some(Function::Closure(closure)) if proto_of(closure).is_some())
    }

    /// Refuses what would change anything but the registers.
    fn refuse_effects(&mut self, frame: Frame, instr: &Instr) -> Result<()> {
        let is_statement = frame.proto.kind == ProtoKind::Statement;
        let assigned = match instr.op {
            Op::Store => Some(instr.a),
            Op::Set1 | Op::Set2 | Op::Set if instr.has(flag::GLOBAL) => Some(instr.a),
            Op::Watch if instr.has(flag::GLOBAL) => {
                let is_held = |slot| frame.proto.globals.is_held_at(slot, frame.at(instr.a));
                Some(instr.a).filter(|&reg| !frame.proto.slots[reg as usize].is_some_and(is_held))
            }
            Op::Call if is_statement && let Detail::Call(site) = &frame.proto.group(instr).detail => {
                site.home.as_ref().map(|home| home.variable).filter(|&reg| frame.proto.slots[reg as usize].is_some())
            }
            _ => None,
        };
        if let Some(reg) = assigned.filter(|&reg| !self.vm.written[reg as usize]) {
            self.tracer().lacks.push(Lack::Written(reg));
            bail!("it has not run yet");
        }
        let has_function = |reg: Reg| {
            find(self.get(frame, reg), &|part| matches!(part.as_function(), Some(Function::Closure(_)))).is_some()
        };
        match instr.op {
            Op::Try | Op::TryEnd => bail!("`try` is not compiled"),
            Op::Format
                if flow::operands(instr, &frame.proto.groups)
                    .any(|reg| find(self.get(frame, reg), &is_staged).is_some()) =>
            {
                bail!("it makes text of a number")
            }
            Op::Lift => bail!("it looks into the session's history"),
            Op::Compare | Op::IfEq | Op::IfNe | Op::In if has_function(instr.b) && has_function(instr.c) => {
                bail!("it compares functions")
            }
            Op::Watch | Op::Gradient | Op::TapeEnd => {
                let tape = self.get(frame, instr.b).clone();
                let tracer = self.tracer();
                if !tracer.tapes.iter().any(|(own, scope)| identical(own, &tape) && *scope == tracer.scope) {
                    bail!("its `grad(y, a)` lies in a branch");
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Traces the instruction in a branch for each kind that `either`, a part of its operands, may be of.
    fn step_for_each_variant(&mut self, frame: Frame, pc: usize, regs: &[Reg], either: &Value) -> Result<Flow> {
        let Some(Either { tag, variants }) = either.as_object() else { unreachable!("it was found as one") };
        let (instr, originals) = (&frame.proto.code[pc], self.all_slots(frame));
        let changed: SmallVec<[Reg; 2]> = flow::changes(instr)
            .chain((instr.op == Op::RangeStart).then_some([instr.b, instr.c]).into_iter().flatten())
            .collect();
        let target = instr.d as usize;
        let mut one = |this: &mut Self, variant: &Value| {
            regs.iter().for_each(|&reg| this.set(frame, reg, replaced(this.get(frame, reg), either, variant)));
            let jumps = match this.step_traced(frame, pc)? {
                Flow::Fork(fork) if fork.targets[1] == target => fork.condition.into(),
                Flow::Fork(fork) => fork.condition.not()?.into(),
                flow => Value::Bool(matches!(flow, Flow::Jump(to) if to == target)),
            };
            let mut slots =
                Slots::empty(frame).with(GOES_ON, jumps).with(super::flow::DRAWS, this.tracer().draws.clone());
            changed.iter().for_each(|&reg| slots.0[reg as usize] = Some(this.get(frame, reg).clone()));
            Ok(Some(slots))
        };
        let Some(slots) = self.among(frame, tag, variants, &mut one)? else {
            bail!("it fails for every kind of value")
        };
        self.install(frame, &originals);
        self.install(frame, &slots);
        Ok(match slots.flag(GOES_ON) {
            Value::Tensor(condition) => Flow::Fork(Box::new(Fork { condition, targets: [pc + 1, target] })),
            Value::Bool(true) => Flow::Jump(target),
            _ => Flow::Next,
        })
    }

    fn among(
        &mut self,
        frame: Frame,
        tag: &sumac_graph::Tensor,
        variants: &[Value],
        one: &mut dyn FnMut(&mut Self, &Value) -> super::flow::Ending,
    ) -> super::flow::Ending {
        let (last, others) = variants.split_last().expect("there is a variant");
        if others.is_empty() {
            return one(self, last);
        }
        self.choose(frame, &tag.eq(others.len() as i64)?.into(), &mut |this, is_last| match is_last {
            true => one(this, last),
            false => this.among(frame, tag, others, one),
        })
    }
}
