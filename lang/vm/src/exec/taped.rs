//! Quick paths for `f64` scalars and single elements while a gradient is being recorded.
//!
//! Each gives what [`Machine::step`] would. A dead number stays in its register, so that the next result there can
//! use its allocation.

use sumac_graph::{Number, ScalarOp, ops};
use sumac_runtime::Value;
use sumac_syntax::ast::BinaryOp;

use super::{Frame, Machine};
use crate::bytecode::{Instr, Op, flag, last};

#[inline]
fn number(value: &Value) -> Option<Number> {
    match *value {
        Value::Tensor(ref tensor) => Number::of(tensor),
        Value::Float(weak, value) => Some(Number::constant(value, weak)),
        Value::Int(_, value) => Some(Number::constant(value as f64, true)),
        _ => None,
    }
}

/// A typed `f64` or `i64` beside a weak `f64` is still `f64`, so no promotion is needed.
#[inline]
fn binary(op: &'static ScalarOp, left: &Value, right: &Value) -> Option<Number> {
    Number::apply(op, &number(left)?, Some(&number(right)?))
}

fn arithmetic(op: BinaryOp) -> Option<&'static ScalarOp> {
    match op {
        BinaryOp::Add => Some(&ops::ADD),
        BinaryOp::Sub => Some(&ops::SUB),
        BinaryOp::Mul => Some(&ops::MUL),
        BinaryOp::Div => Some(&ops::DIV),
        BinaryOp::Pow => Some(&ops::POW),
        _ => None,
    }
}

impl Machine<'_> {
    /// Runs the instruction if it has a quick path on a tape.
    #[inline(never)]
    pub(super) fn step_taped(&mut self, frame: Frame, instr: &Instr) -> Option<()> {
        let operand = |reg| self.get(frame, reg);
        let result = match instr.op {
            Op::Add => binary(&ops::ADD, operand(instr.b), operand(instr.c))?,
            Op::Sub => binary(&ops::SUB, operand(instr.b), operand(instr.c))?,
            Op::Mul => binary(&ops::MUL, operand(instr.b), operand(instr.c))?,
            Op::Div => binary(&ops::DIV, operand(instr.b), operand(instr.c))?,
            Op::Binary => binary(arithmetic(instr.binary())?, operand(instr.b), operand(instr.c))?,
            Op::Negate => Number::apply(&ops::NEG, &number(operand(instr.b))?, None)?,
            Op::Call => self.call_taped(frame, instr)?,
            Op::Get1 | Op::Get2 => {
                let Value::Tensor(array) = operand(instr.b) else { return None };
                let (index, rank) = self.element_index(frame, instr)?;
                let element = Number::read(array, &index[..rank])?;
                if instr.last & last::B != 0 {
                    self.set(frame, instr.b, Value::Unset);
                }
                element
            }
            Op::Set1 | Op::Set2 if !instr.has(flag::GLOBAL) => return self.set_taped(frame, instr),
            _ => return None,
        };
        match &mut self.vm.stack[frame.at(instr.a)] {
            Value::Tensor(old) => result.replace(old),
            slot => *slot = Value::Tensor(result.into()),
        }
        Some(())
    }

    #[inline]
    fn element_index(&self, frame: Frame, instr: &Instr) -> Option<([i64; 2], usize)> {
        let position = |reg| if let &Value::Int(_, position) = self.get(frame, reg) { Some(position) } else { None };
        match instr.op {
            Op::Get1 | Op::Set1 => Some(([position(instr.c)?, 0], 1)),
            _ => Some(([position(instr.c)?, position(instr.d)?], 2)),
        }
    }

    fn call_taped(&self, frame: Frame, instr: &Instr) -> Option<Number> {
        let (op, group) = (self.get(frame, instr.b).as_function()?.def()?.scalar_op()?, frame.proto.group(instr));
        let is_plain = group.is_plain_call() && !instr.has(flag::DROPPED);
        match &group.operands[..] {
            _ if !is_plain || group.operands.len() != op.func.arity() => None,
            [x] => Number::apply(op, &number(self.get(frame, x.reg))?, None),
            [x, y] => binary(op, self.get(frame, x.reg), self.get(frame, y.reg)),
            _ => None,
        }
    }

    fn set_taped(&mut self, frame: Frame, instr: &Instr) -> Option<()> {
        let ((index, rank), mut value) = (self.element_index(frame, instr)?, number(self.get(frame, instr.b))?);
        let Value::Tensor(array) = &mut self.vm.stack[frame.at(instr.a)] else { return None };
        if instr.has(flag::UPDATE) {
            value = Number::apply(arithmetic(instr.binary())?, &Number::read(array, &index[..rank])?, Some(&value))?;
        }
        value.write(array, &index[..rank])
    }
}
