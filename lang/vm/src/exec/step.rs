//! Running any one instruction, on values of any kind.

use std::rc::Rc;

use sumac_array::{Result, bail, error, memory, shape, site};
use sumac_graph::Tensor;
use sumac_runtime::{Body, Closure, Function, Listing, Record, Tuple, Value, stack};
use sumac_syntax::ast::{BinaryOp, UnaryOp};

use super::{Frame, Machine, Values, comprehension, finished};
use crate::bytecode::{Detail, Instr, ListArgument, Op, ProtoKind, flag};
use crate::globals::{Found, is_set};
use crate::{hints, membership, operators, report};

/// What comes after an instruction.
pub enum Flow {
    Next,
    Jump(usize),
    Return(Value),
    Fork(Box<Fork>),
    /// A pass of a loop that is being exported has ended, with this bool for whether another follows.
    Passed(Value),
}

/// A branch on a condition that varies along an index, or is being exported.
pub struct Fork {
    pub condition: Tensor,
    /// Where to go when it is false, and when it is true.
    pub targets: [usize; 2],
}

/// Replaces each value that is marked by its items.
pub fn spread(values: Values, marks: &[bool]) -> Result<Values> {
    if marks.is_empty() {
        return Ok(values);
    }
    let mut all = Values::new();
    for (value, &is_spread) in values.into_iter().zip(marks) {
        match value {
            Value::Tuple(items) if is_spread => all.extend(std::mem::take(&mut Rc::unwrap_or_clone(items).0)),
            _ if is_spread => all.extend(value.to_items()?),
            _ => all.push(value),
        }
        memory::check(all.len() * 2 * size_of::<Value>())?;
    }
    Ok(all)
}

fn all_finished(values: Values) -> Result<Vec<Value>> {
    values.into_iter().map(finished).collect()
}

impl Machine<'_> {
    #[inline]
    pub(super) fn step(&mut self, frame: Frame, pc: usize) -> Result<Flow> {
        if self.is_tracing() { self.step_traced(frame, pc) } else { self.step_plainly(frame, pc) }
    }

    #[inline(never)]
    pub(super) fn step_plainly(&mut self, frame: Frame, pc: usize) -> Result<Flow> {
        if let Some(place) = frame.proto.site(pc) {
            site::set(place);
        }
        let flow = self.check_limits().and_then(|()| self.perform(frame, pc));
        self.collect_warnings();
        flow.map_err(|error| report::place(error, frame.proto.locate(frame.proto.spans[pc])))
    }

    #[inline(always)]
    pub(super) fn collect_warnings(&mut self) {
        sumac_graph::take_warnings().into_iter().for_each(|warning| self.warn_once(warning));
    }

    /// Whatever a program builds, it builds by these steps, so this is where its size is watched.
    #[inline(always)]
    fn check_limits(&mut self) -> Result<()> {
        self.vm.steps = self.vm.steps.wrapping_add(1);
        if self.vm.steps == 0 {
            memory::watch()?;
        }
        self.vm.interrupt.check()
    }

    #[inline(always)]
    fn perform(&mut self, frame: Frame, pc: usize) -> Result<Flow> {
        let instr = &frame.proto.code[pc];
        let value = match instr.op {
            Op::Move => self.b(frame, instr),
            Op::Constant => frame.proto.constants[instr.d as usize].clone(),
            Op::Fetch if is_set(self.get(frame, instr.a)) => return Ok(Flow::Next),
            Op::Fetch => self.fetch(frame, pc)?,
            Op::Add | Op::Sub | Op::Mul | Op::Div | Op::FloorDiv | Op::Mod | Op::Binary => {
                let (left, right) = (self.b(frame, instr), self.c(frame, instr));
                self.binary(frame, instr, left, right)?
            }
            Op::Compare => self.compare(frame, instr)?,
            Op::In | Op::InRange => self.membership(frame, instr)?,
            Op::IsSet => is_set(self.get(frame, instr.b)).into(),
            Op::Negate | Op::Unary => operators::unary(UnaryOp::ALL[instr.operator()], self.b(frame, instr))?,
            Op::Range => operators::range(&self.b(frame, instr), &self.c(frame, instr))?,
            Op::Steps => operators::steps([instr.b, instr.c, instr.d].map(|reg| self.get(frame, reg)))?,

            Op::Jump | Op::Loop => return Ok(Flow::Jump(instr.d as usize)),
            Op::If => return branch(&self.b(frame, instr), instr, pc),
            Op::IfEq | Op::IfNe | Op::IfLt | Op::IfLe | Op::IfGt | Op::IfGe => {
                return branch(
                    &self.compare(frame, &instr.flagged(flag::LEFT_COLUMN | flag::RIGHT_COLUMN))?,
                    instr,
                    pc,
                );
            }
            Op::RangeStart => return self.start_range(frame, pc),
            Op::RangeNext => return self.next_in_range(frame, pc),
            Op::EachStart => return self.start_each(frame, instr),
            Op::EachNext => return self.next_item(frame, instr),
            Op::LoopEnd => self.end_loop(frame, instr),
            Op::Try => return self.attempt(frame, pc),
            Op::TryEnd => return self.end_attempt(frame, pc),
            Op::Return => return Ok(Flow::Return(self.b(frame, instr))),

            Op::Get1 | Op::Get2 | Op::Get => self.read_part(frame, instr)?,
            Op::Tuple | Op::List | Op::Record | Op::Format | Op::Closure => self.build(frame, instr)?,
            Op::Unpack => unpacked(self.b(frame, instr), instr.d as usize)?,
            Op::Item => self.b(frame, instr).item_at(instr.d as usize)?,
            Op::Method => self.method(frame, instr)?,
            Op::Call => self.call_instruction(frame, instr)?,

            Op::Infer => self.infer(frame, instr)?,
            Op::Hoist => self.hoist(frame, instr)?,
            Op::Over => self.over(frame, instr)?,
            Op::Lift => self.lift(frame, instr)?,
            Op::TapeStart => self.start_tape(),
            Op::Gradient => self.gradient(frame, instr)?,

            Op::Store
            | Op::CheckBool
            | Op::Discard
            | Op::Set1
            | Op::Set2
            | Op::Set
            | Op::Push
            | Op::KeepShape
            | Op::Watch
            | Op::TapeEnd => {
                return self.perform_effect(frame, instr).map(|()| Flow::Next);
            }
        };
        self.set(frame, instr.a, value);
        Ok(Flow::Next)
    }

    /// The instructions that give no result.
    fn perform_effect(&mut self, frame: Frame, instr: &Instr) -> Result<()> {
        match instr.op {
            Op::Store => {
                let value = finished(self.b(frame, instr))?;
                self.store(frame, instr.a, value);
            }
            Op::Discard => {
                if !self.b(frame, instr).is_none() && instr.has(flag::BEFORE_SIGN) {
                    return Err(hints::dropped_before_sign());
                }
                sumac_graph::flush()?;
                if instr.has(flag::DROPPED) {
                    self.warn_once(error!("this value is unused, so the statement has no effect";
                        "assign it or print it"));
                }
            }
            Op::Push => {
                let item = finished(self.b(frame, instr))?;
                comprehension::push(&mut self.vm.stack[frame.at(instr.a)], item, instr.has(flag::GATHERED))?;
            }
            Op::CheckBool => operators::check_condition(self.get(frame, instr.b), "a condition")?,
            Op::KeepShape => self.keep_shape(frame, instr)?,
            Op::Watch => self.watch(frame, instr)?,
            Op::TapeEnd => self.end_tape(frame, instr),
            _ => self.write_part(frame, instr)?,
        }
        Ok(())
    }

    pub(super) fn fetch(&mut self, frame: Frame, pc: usize) -> Result<Value> {
        match () {
            () if self.is_tracing() => self.fetch_traced(frame, pc),
            () if self.vm.watches.is_empty() => self.fetch_plainly(frame, pc),
            () => self.fetch_watched(frame, pc),
        }
    }

    pub(super) fn fetch_plainly(&mut self, frame: Frame, pc: usize) -> Result<Value> {
        let (proto, instr) = (frame.proto, &frame.proto.code[pc]);
        let found = proto.globals.read(instr.d);
        if let Found::Held(position) = found {
            self.recall(position)?;
        }
        match found {
            Found::Value(value) => return Ok(value),
            Found::Held(position)
                if let Some(value) = self.vm.stack.get(position)
                    && is_set(value) =>
            {
                return Ok(value.clone());
            }
            _ if instr.has(flag::SOFT) => return Ok(Value::Unset),
            _ => {}
        }
        let name = proto.globals.name(proto.slots[instr.a as usize].unwrap_or(instr.d));
        let is_guarded = hints::check_outer_update(&proto.globals, &name, instr.d)?;
        if let Some(value) = hints::predefined(&name).or_else(|| self.vm.library.function(&name).cloned()) {
            if value.as_function().and_then(Function::def).is_some_and(|def| matches!(def.body, Body::Constant(_))) {
                return self.call_value(&value, &mut [], &[]);
            }
            if !is_guarded {
                proto.globals.remember_predefined(instr.d, value.clone());
            }
            return Ok(value);
        }
        let mut visible = proto.globals.names();
        if proto.kind != ProtoKind::Statement {
            let assigned = proto.code.iter().filter(|instr| instr.op != Op::Fetch).flat_map(crate::flow::writes);
            let own = assigned.chain(0..proto.signature.params.len() as u32).chain(proto.captures.iter().copied());
            visible.extend(own.filter_map(|reg| proto.slots[reg as usize]).map(|slot| proto.globals.name(slot)));
        }
        if proto.kind == ProtoKind::Function && proto.captures.contains(&instr.a) {
            bail!("`{name}` is not defined yet where this function is made";
"a closure captures values, so assign `{name}` first; to call itself, it must be `fn {name}(…) {{ … }}`");
        }
        let hint = proto.hints.iter().find(|hint| hint.0 == pc).map(|hint| hint.1.as_str());
        Err(hints::unknown_name(&name, &visible, &self.vm.library, hint))
    }

    pub(super) fn binary(&mut self, frame: Frame, instr: &Instr, left: Value, mut right: Value) -> Result<Value> {
        if instr.has(flag::NEGATED) {
            right = operators::negated_exponent(&left, right)?;
        }
        if instr.has(flag::EXTENDS) && left.count().is_ok_and(|count| count == 0 || left.as_tuple().is_some()) {
            bail!("`+=` adds elementwise, and does not make {} longer", left.describe(); "write `xs = append(xs, x)`");
        }
        if instr.binary() != BinaryOp::MatMul {
            self.check_column(frame, instr, &left, &right);
        }
        operators::binary(instr.binary(), left, right)
    }

    fn compare(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let (left, right) = (self.b(frame, instr), self.c(frame, instr));
        self.check_column(frame, instr, &left, &right);
        operators::compare(instr.comparison(), left, right)
    }

    fn membership(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let (item, container) = (self.b(frame, instr), self.c(frame, instr));
        let found = match instr.op {
            Op::In => membership::contains(self, item, container)?,
            _ => membership::in_range(&item, &container, self.get(frame, instr.d))?,
        };
        if instr.has(flag::NEGATED) { operators::unary(UnaryOp::Invert, found) } else { Ok(found) }
    }

    /// Warns when an `(n, 1)` array meets an `(n,)` one, which nearly always was meant to be elementwise. The
    /// library's own code means what it says.
    #[inline]
    pub(super) fn check_column(&mut self, frame: Frame, instr: &Instr, left: &Value, right: &Value) {
        let (Value::Tensor(left), Value::Tensor(right)) = (left, right) else { return };
        let length = match (left.shape(), right.shape()) {
            (&[m, 1], &[n]) if m == n && !instr.has(flag::LEFT_COLUMN) => n,
            (&[n], &[m, 1]) if m == n && !instr.has(flag::RIGHT_COLUMN) => n,
            _ => return,
        };
        let key = (site::current(), String::new());
        let is_suspect = length > 1 && frame.proto.source.is_some();
        if is_suspect && !self.vm.warned.contains(&key) && (self.is_tracing() || self.vm.warned.insert(key)) {
            let (a, b) = (shape::format(left.shape()), shape::format(right.shape()));
            self.warn_once(error!("shapes {a} and {b} broadcast to ({length}, {length})";
                "for one result per row, drop the column's second axis: `x[:, 0]`; if all pairs are meant, write `x[:, none]` here"));
        }
    }

    /// The instructions that make a container of their operands.
    fn build(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let group = frame.proto.group(instr);
        let callee = (instr.op == Op::List).then(|| self.b(frame, instr));
        let mut values = self.operands(frame, group);
        Ok(match (&group.detail, callee) {
            (Detail::Items { argument, .. }, Some(callee)) if instr.has(flag::GATHERED) => match values.remove(0) {
                items if argument.as_ref().is_some_and(|own| takes_list(&callee, own)) => {
                    comprehension::as_tuple(items)?
                }
                Value::Tensor(rows) => rows.typed().into(),
                items => stack(items.children())?,
            },
            _ if instr.has(flag::GATHERED) => comprehension::as_tuple(values.remove(0))?,
            (Detail::Items { spread: marks, argument }, Some(callee)) => {
                let items = spread(values, marks)?;
                if let Some(item) = items.iter().find(|item| instr.has(flag::ROW) && item.shape() != Some(&[])) {
                    bail!("rows split by `;` take scalars, but this one holds {}", item.describe();
                        "to join arrays, write `block([[A, B], [C, D]])`");
                }
                match argument {
                    Some(argument) if takes_list(&callee, argument) => items.into_vec().into(),
                    _ => stack(&items)?,
                }
            }
            (Detail::Items { spread: marks, .. }, None) => all_finished(spread(values, marks)?)?.into(),
            (Detail::Fields(names), _) => Record::from_parts(names.clone(), all_finished(values)?).into(),
            (Detail::Format(reprs), _) => {
                sumac_graph::flush()?;
                let mut text = String::new();
                for (pair, &repr) in values.chunks(2).zip(reprs) {
                    let value = if repr { pair[0].to_repr()?.into() } else { pair[0].clone() };
                    let piece = value.to_formatted(pair[1].as_text().unwrap_or(""))?;
                    memory::check((text.len() + piece.len()) * 2)?;
                    text += &piece;
                }
                text.into()
            }
            (Detail::Closure(proto), _) => {
                let captures =
                    if proto.kind == ProtoKind::IndexBody { values.into_vec() } else { all_finished(values)? };
                Value::Function(Rc::new(Function::Closure(Closure { code: proto.clone(), captures: Tuple(captures) })))
            }
            _ => values.into_vec().into(),
        })
    }
}

fn takes_list(callee: &Value, argument: &ListArgument) -> bool {
    let param = callee
        .as_function()
        .and_then(|callee| callee.signature().receiver(argument.position, argument.name.as_deref()));
    param.is_some_and(|param| param.listing == Listing::Nested || (param.listing == Listing::Outer && !argument.nested))
}

fn unpacked(value: Value, count: usize) -> Result<Value> {
    if let Value::Object(object) = &value
        && let Some(items) = object.unpacked()
    {
        return unpacked(items?, count);
    }
    match value.walk_length() {
        Ok(found) if found == count => finished(value),
        Ok(_) => bail!("cannot unpack {} into {count} names", value.describe()),
        Err(_) => bail!("cannot unpack {} into {count} names", value.describe(); "only tuples and arrays unpack"),
    }
}

/// Follows a conditional jump, or forks if the condition is not one known bool.
pub fn branch(condition: &Value, instr: &Instr, pc: usize) -> Result<Flow> {
    operators::check_condition(condition, "a condition")?;
    let mut targets = [pc + 1; 2];
    targets[usize::from(instr.has(flag::SENSE))] = instr.d as usize;
    match condition {
        Value::Tensor(condition) if condition.is_traced() => {
            Ok(Flow::Fork(Box::new(Fork { condition: condition.clone(), targets })))
        }
        _ => Ok(Flow::Jump(targets[usize::from(condition.to_bool()?)])),
    }
}
