//! The dispatch loop: the fast paths for scalars, single elements, jumps and calls.
//!
//! Each fast path gives exactly what [`Machine::step`] would, and leaves every failure to it.

use std::hint::cold_path;

use sumac_array::Result;
use sumac_runtime::{Function, Value};
use sumac_syntax::ast::{BinaryOp, CompareOp, UnaryOp};

use super::call::proto_of;
use super::elements::{get_element, set_element};
use super::registers::{Registers, clear};
use super::step::Flow;
use super::{Frame, Machine, quick, trace};
use crate::bytecode::{Instr, Op, Proto, Reg, flag, last};
use crate::globals::is_set;
use crate::operators::holds;

/// How many quick passes of a loop may go by between looks at the interrupt flag and the clock.
const FUEL: i32 = 4096;

/// Floored division and its remainder, for a positive divisor. Dividing 32 bits is several times quicker.
#[inline(always)]
fn divide(x: i64, y: i64) -> Option<(i64, i64)> {
    match (u32::try_from(x), u32::try_from(y)) {
        _ if y <= 0 => None,
        (Ok(x), Ok(y)) => Some(((x / y).into(), (x % y).into())),
        _ => Some((x.div_euclid(y), x.rem_euclid(y))),
    }
}

#[inline(always)]
fn other_binary(op: BinaryOp, left: &Value, right: &Value) -> Option<Value> {
    Some(match (op, left, right) {
        (BinaryOp::Pow, &Value::Float(weak, x), &Value::Int(_, 2)) => Value::Float(weak, x * x),
        (BinaryOp::Pow, &Value::Int(v, x), &Value::Int(w, 2)) => Value::Int(v & w, x.checked_mul(x)?),
        (BinaryOp::BitAnd, &Value::Int(v, x), &Value::Int(w, y)) => Value::Int(v & w, x & y),
        (BinaryOp::BitOr, &Value::Int(v, x), &Value::Int(w, y)) => Value::Int(v & w, x | y),
        (BinaryOp::Shl, &Value::Int(v, x), &Value::Int(w, y @ 0..64)) => Value::Int(v & w, x << y),
        (BinaryOp::Shr, &Value::Int(v, x), &Value::Int(w, y @ 0..64)) => Value::Int(v & w, x >> y),
        (BinaryOp::BitAnd, &Value::Bool(x), &Value::Bool(y)) => Value::Bool(x & y),
        (BinaryOp::BitOr, &Value::Bool(x), &Value::Bool(y)) => Value::Bool(x | y),
        _ => return None,
    })
}

#[inline(always)]
fn compare(op: CompareOp, left: &Value, right: &Value) -> Option<bool> {
    Some(match (left, right) {
        (&Value::Int(_, x), &Value::Int(_, y)) => holds(op, x, y),
        (&Value::Float(_, x), &Value::Float(_, y)) => holds(op, x, y),
        (&Value::Float(_, x), &Value::Int(_, y)) => holds(op, x, y as f64),
        (&Value::Int(_, x), &Value::Float(_, y)) => holds(op, x as f64, y),
        _ => return None,
    })
}

impl Machine<'_> {
    /// Runs a frame from its first instruction to its return, and gives the register that holds the result.
    #[inline(always)]
    pub(super) fn dispatch(&mut self, frame: Frame) -> Result<Reg> {
        self.dispatch_from(frame, 0)
    }

    pub(super) fn dispatch_from(&mut self, frame: Frame, start: usize) -> Result<Reg> {
        assert!(start < frame.proto.code.len());
        let code = frame.proto.code.as_ptr();
        macro_rules! registers {
            () => {
                // SAFETY: the instructions are this frame's, and it is made anew after each step that is given `self`.
                unsafe { self.registers(frame) }
            };
        }
        let (mut next, mut regs, mut fuel) = (code.wrapping_add(start), registers!(), FUEL);
        loop {
            // SAFETY: well-formed code ends in a return, and its jumps stay inside it.
            let instr = unsafe { &*next };
            next = next.wrapping_add(1);

            macro_rules! jump {
                () => {{
                    next = code.wrapping_add(instr.d as usize);
                    continue;
                }};
            }
            macro_rules! done {
                ($value:expr) => {{
                    regs.set(instr.a, $value);
                    continue;
                }};
            }
            macro_rules! arithmetic {
                ($op:tt, $integers:expr) => {
                    match (regs.get(instr.b), regs.get(instr.c)) {
                        (&Value::Float(v, x), &Value::Float(w, y)) => done!(Value::Float(v & w, x $op y)),
                        (&Value::Int(v, x), &Value::Int(w, y)) => {
                            if let Some(value) = $integers(v & w, x, y) {
                                done!(value)
                            }
                        }
                        (&Value::Float(v, x), &Value::Int(_, y)) => done!(Value::Float(v, x $op y as f64)),
                        (&Value::Int(_, x), &Value::Float(w, y)) => done!(Value::Float(w, x as f64 $op y)),
                        (&Value::F32(x), &Value::F32(y)) => done!(Value::F32(x $op y)),
                        (&Value::F32(x), &Value::Float(true, y)) => done!(Value::F32(x $op y as f32)),
                        (&Value::Float(true, x), &Value::F32(y)) => done!(Value::F32(x as f32 $op y)),
                        _ => {}
                    }
                };
            }
            macro_rules! branch {
                ($op:ident) => {
                    match compare(CompareOp::$op, regs.get(instr.b), regs.get(instr.c)) {
                        Some(outcome) if outcome == instr.has(flag::SENSE) => jump!(),
                        Some(_) => continue,
                        None => {}
                    }
                };
            }
            macro_rules! divided {
                ($part:tt) => {
                    if let (&Value::Int(v, x), &Value::Int(w, y)) = (regs.get(instr.b), regs.get(instr.c))
                        && let Some(parts) = divide(x, y)
                    {
                        done!(Value::Int(v & w, parts.$part))
                    }
                };
            }
            macro_rules! unless_none {
                ($attempt:expr) => {
                    if $attempt.is_some() {
                        continue;
                    }
                };
            }
            let pc = || (next.addr() - code.addr()) / size_of::<Instr>() - 1;
            let may_write = |this: &Self| !instr.has(flag::GLOBAL) || this.vm.written[instr.a as usize];

            match instr.op {
                Op::Move => {
                    regs.transfer(instr.a, instr.b, instr.last != 0);
                    continue;
                }
                Op::Fetch if is_set(regs.get(instr.a)) => continue,
                Op::Fetch if self.vm.watches.is_empty() => {
                    unless_none!(frame.proto.globals.peek(instr.d, |value| regs.share(instr.a, value)))
                }
                Op::Store if !regs.get(instr.b).owns_memory() && self.vm.written[instr.a as usize] => {
                    regs.transfer(instr.a, instr.b, true);
                    continue;
                }
                Op::Discard if instr.flags == 0 && !regs.get(instr.b).owns_memory() => continue,

                Op::Add => arithmetic!(+, |weak, x: i64, y| Some(Value::Int(weak, x.checked_add(y)?))),
                Op::Sub => arithmetic!(-, |weak, x: i64, y| Some(Value::Int(weak, x.checked_sub(y)?))),
                Op::Mul => arithmetic!(*, |weak, x: i64, y| Some(Value::Int(weak, x.checked_mul(y)?))),
                Op::Div => arithmetic!(/, |_, x, y| Some(Value::weak_float(x as f64 / y as f64))),
                Op::FloorDiv => divided!(0),
                Op::Mod => divided!(1),
                Op::Binary if !instr.has(flag::NEGATED) => {
                    if let Some(value) = other_binary(instr.binary(), regs.get(instr.b), regs.get(instr.c)) {
                        done!(value)
                    }
                }
                Op::Compare => {
                    if let Some(outcome) = compare(instr.comparison(), regs.get(instr.b), regs.get(instr.c)) {
                        done!(Value::Bool(outcome))
                    }
                }
                Op::Negate => match *regs.get(instr.b) {
                    Value::Float(weak, x) => done!(Value::Float(weak, -x)),
                    Value::Int(weak, x) if x != i64::MIN => done!(Value::Int(weak, -x)),
                    _ => {}
                },

                Op::Unary if instr.operator() == UnaryOp::Not as usize => {
                    if let &Value::Bool(outcome) = regs.get(instr.b) {
                        done!(Value::Bool(!outcome))
                    }
                }

                Op::Jump => jump!(),
                Op::Loop | Op::RangeNext | Op::EachNext if fuel > 0 && frame.proto.heat.is_due(Some(pc())) => {
                    let Some(target) = self.run_hot_loop(frame, pc())? else { return Ok(frame.proto.spare()) };
                    (next, regs) = (&raw const frame.proto.code[target], registers!());
                    continue;
                }
                Op::Loop if fuel > 0 => {
                    fuel -= 1;
                    jump!()
                }
                Op::If => match *regs.get(instr.b) {
                    Value::Bool(outcome) if outcome == instr.has(flag::SENSE) => jump!(),
                    Value::Bool(_) => continue,
                    _ => {}
                },
                Op::CheckBool if matches!(regs.get(instr.b), Value::Bool(_)) => continue,
                Op::IfEq => branch!(Eq),
                Op::IfNe => branch!(Ne),
                Op::IfLt => branch!(Lt),
                Op::IfLe => branch!(Le),
                Op::IfGt => branch!(Gt),
                Op::IfGe => branch!(Ge),
                Op::RangeNext if fuel > 0 => {
                    if let &Value::Int(_, end) = regs.get(instr.c)
                        && let Value::Int(_, counter) = regs.get_mut(instr.b)
                    {
                        let at = *counter;
                        if at >= end {
                            continue;
                        }
                        (*counter, fuel) = (at + 1, fuel - 1);
                        regs.set(instr.a, Value::weak_int(at));
                        jump!()
                    }
                }

                Op::RangeStart if self.vm.progress.is_some() && !sumac_graph::is_exporting() => {
                    if let (Value::Int(..), Value::Int(..)) = (regs.get(instr.b), regs.get(instr.c)) {
                        jump!()
                    }
                }
                Op::LoopEnd if !self.is_followed(frame.at(instr.b)) => {
                    regs.set(instr.c, Value::Bool(false));
                    done!(Value::Bool(false))
                }
                Op::EachNext if fuel > 0 => match quick::next_item(regs.lend(), instr) {
                    Some(true) => {
                        fuel -= 1;
                        jump!()
                    }
                    Some(false) => continue,
                    None => {}
                },

                Op::Get1 => unless_none!(get_element(regs.lend(), instr, &[instr.c])),
                Op::Get2 => unless_none!(get_element(regs.lend(), instr, &[instr.c, instr.d])),
                Op::Set1 if may_write(self) => unless_none!(set_element(regs.lend(), instr, &[instr.c])),
                Op::Set2 if may_write(self) => unless_none!(set_element(regs.lend(), instr, &[instr.c, instr.d])),

                Op::Get => unless_none!(quick::get(regs.lend(), frame.proto, instr)),
                Op::Set if may_write(self) => unless_none!(quick::set(regs.lend(), frame.proto, instr)),

                Op::Unpack | Op::Item | Op::Push => unless_none!(quick::tuple(regs.lend(), instr)),

                Op::Return => return Ok(instr.b),
                Op::Call => {
                    unless_none!(quick::call(regs.lend(), frame.proto, instr));
                    if self.call_closure_quickly(frame, regs.lend(), instr)? {
                        regs = registers!();
                        fuel = if matches!(regs.get(instr.a), Value::Tensor(_)) { 0 } else { (fuel - 16).max(0) };
                        continue;
                    }
                }
                _ => {}
            }

            cold_path();
            let pc = pc();
            let target = if matches!(instr.op, Op::Loop | Op::RangeNext | Op::EachNext) && fuel <= 0 {
                self.end_pass(frame, pc)?;
                fuel = FUEL;
                pc
            } else {
                let Some(target) = self.step_slowly(frame, pc)? else { return Ok(frame.proto.spare()) };
                fuel = (fuel - self.cost(frame, instr)).max(0);
                target
            };
            (next, regs) = (&raw const frame.proto.code[target], registers!());
        }
    }

    /// Gives the next instruction; `None` on a return, whose value it leaves in the frame's spare register.
    #[inline(never)]
    pub(super) fn step_slowly(&mut self, frame: Frame, pc: usize) -> Result<Option<usize>> {
        let mut flow = self.step(frame, pc)?;
        if let Flow::Fork(fork) = &flow {
            flow = self.fork(frame, pc, fork, None)?;
        }
        Ok(match flow {
            Flow::Jump(target) => Some(target),
            Flow::Return(value) => {
                self.set(frame, frame.proto.spare(), value);
                None
            }
            _ => Some(pc + 1),
        })
    }

    /// How many quick passes a slow instruction counts as. What it leaves pending ends the fuel, so that the loop's
    /// next pass computes it.
    #[inline]
    fn cost(&mut self, frame: Frame, instr: &Instr) -> i32 {
        let size = if let Value::Tensor(tensor) = self.get(frame, instr.a) { tensor.size() } else { 0 };
        self.vm.work += trace::SLOW + trace::cost_of_elements(size);
        match self.get(frame, instr.a) {
            Value::Tensor(tensor) if tensor.ready().is_none_or(|array| array.size() > 4096) => FUEL,
            _ if instr.op == Op::Call => FUEL / 16,
            _ => FUEL / 128,
        }
    }

    /// Calls a closure that gets exactly its parameters, by position. Gives whether the call was such a one.
    #[inline(always)]
    fn call_closure_quickly(&mut self, frame: Frame, regs: Registers, instr: &Instr) -> Result<bool> {
        let Value::Function(function) = regs.get(instr.b) else { return Ok(false) };
        let function = function.clone();
        let (group, Function::Closure(closure)) = (frame.proto.group(instr), &*function) else { return Ok(false) };
        let is_plain = group.is_plain_call() && !super::loans::may_lend(&regs, group);
        let takes = |proto: &&Proto| is_plain && proto.signature.params.len() == group.operands.len();
        let Some(proto) = proto_of(closure).filter(takes) else { return Ok(false) };
        let inner = self.push_frame(proto);
        // SAFETY: the operands are the caller's registers, and there is a parameter for each. Neither outlives the loop.
        let (mut outer, mut own) = unsafe { (self.registers(frame), self.registers(inner)) };
        for (reg, operand) in (0..).zip(&group.operands) {
            own.receive(reg, outer.get_mut(operand.reg), operand.last);
        }
        let result = self.run_closure(inner, &function, closure);
        if let Ok(reg) = result {
            // SAFETY: the instruction is the caller's, and the result's register the callee's.
            let (mut outer, mut own) = unsafe { (self.registers(frame), self.registers(inner)) };
            if instr.last & last::B != 0 {
                clear(outer.get_mut(instr.b));
            }
            outer.receive(instr.a, own.get_mut(reg), true);
        }
        self.pop_frame(inner);
        result.map(|_| true).map_err(|error| {
            let pc = (std::ptr::from_ref(instr).addr() - frame.proto.code.as_ptr().addr()) / size_of::<Instr>();
            crate::report::unwind(error, &proto.signature.name, frame.proto.site(pc))
        })
    }
}
