//! Quick paths for small `f64` arrays, on which promotion, planning and allocation would cost more than the work.
//!
//! The four operators are plain IEEE here as in the engine, so the bits are the same. `None` leaves the instruction
//! to the general path.

use sumac_array::{Array, DType, View, shape};
use sumac_runtime::Value;
use sumac_syntax::ast::BinaryOp;

use super::elements::target;
use super::registers::{Registers, clear};
use crate::bytecode::{Detail, Instr, Op, Proto, Reg, Selector, flag, last};

const MOST_ELEMENTS: usize = 128;

#[inline(always)]
fn small(value: &Value) -> Option<&Array> {
    let Value::Tensor(tensor) = value else { return None };
    tensor.ready().filter(|array| array.rank() > 0 && array.size() <= MOST_ELEMENTS && !tensor.is_weak())
}

#[derive(Clone, Copy)]
enum Operand<'a> {
    Number(f64),
    Elements(&'a [f64], &'a [usize]),
}

impl Operand<'_> {
    #[inline(always)]
    fn of(value: &Value) -> Option<Operand<'_>> {
        match *value {
            Value::Float(_, number) => Some(Operand::Number(number)),
            Value::Int(_, number) => Some(Operand::Number(number as f64)),
            _ => small(value).and_then(|array| Some(Operand::Elements(array.as_slice()?, array.shape()))),
        }
    }

    #[inline(always)]
    fn at(self, position: usize) -> f64 {
        match self {
            Operand::Number(number) => number,
            Operand::Elements(elements, _) => elements[position],
        }
    }
}

/// `may_write` says that a write needs no bookkeeping for a top-level name.
#[inline(never)]
pub fn perform(regs: Registers, proto: &Proto, instr: &Instr, may_write: bool) -> Option<()> {
    let result: Value = match instr.op {
        Op::Add => return arithmetic(regs, instr, |x, y| x + y),
        Op::Sub => return arithmetic(regs, instr, |x, y| x - y),
        Op::Mul => return arithmetic(regs, instr, |x, y| x * y),
        Op::Div => return arithmetic(regs, instr, |x, y| x / y),
        Op::Binary if instr.binary() == BinaryOp::MatMul => {
            let (left, right) = (regs.get(instr.b), regs.get(instr.c));
            let (Value::Tensor(a), Value::Tensor(b)) = (left, right) else { return None };
            // An integer product can fail, and then needs its place in the source.
            small(left).and(small(right)).filter(|array| array.dtype().is_float())?;
            let product = a.matmul(b).ok().filter(|product| product.ready().is_some())?;
            release(regs, instr.c, instr.last & last::C != 0);
            product.into()
        }
        Op::Get1 => {
            let (Value::Tensor(tensor), &Value::Int(_, at)) = (regs.get(instr.b), regs.get(instr.c)) else {
                return None;
            };
            let array = tensor.ready().filter(|array| array.rank() > 1 && !tensor.is_weak())?;
            let at = usize::try_from(at).ok().filter(|&at| at < array.shape()[0])?;
            array.view(&View::pick(array.shape(), 0, at)).ok()?.into()
        }
        Op::List => {
            let group = proto.group(instr);
            let is_plain = matches!(&group.detail, Detail::Items { spread, argument: None } if spread.is_empty());
            let float =
                |at: usize| if let &Value::Float(_, x) = regs.get(group.operands[at].reg) { Some(x) } else { None };
            (is_plain && (0..group.operands.len()).all(|at| float(at).is_some())).then_some(())?;
            Value::Tensor(Array::from_fn(&[group.operands.len()], |at| float(at).unwrap_or_default()).ok()?.into())
        }
        Op::Set1 if may_write => return set_row(regs, instr),
        Op::Get => {
            let Detail::Path(path) = &proto.group(instr).detail else { return None };
            let matrix = small(regs.get(instr.b)).filter(|array| array.rank() == 2)?;
            matches!(&path[0], Selector::Field(name) if &**name == "T").then(|| matrix.permute(&[1, 0]).ok())??.into()
        }
        _ => return None,
    };
    regs.finish(instr, result);
    Some(())
}

/// `A[i] = row`.
fn set_row(regs: Registers, instr: &Instr) -> Option<()> {
    let Value::Tensor(tensor) = target(regs, instr, &[instr.c])? else { return None };
    let (Operand::Elements(row, shape), &Value::Int(_, at)) = (Operand::of(regs.get(instr.b))?, regs.get(instr.c))
    else {
        return None;
    };
    let (&rows, rest) = tensor.ready()?.shape().split_first()?;
    let at = usize::try_from(at).ok().filter(|&at| at < rows && rest == shape && !instr.has(flag::UPDATE))?;
    let array = tensor.array_mut().ok().filter(|array| array.is_unique() && array.dtype() == DType::F64)?;
    array.values_mut().ok()?[at * row.len()..][..row.len()].copy_from_slice(row);
    release(regs, instr.b, instr.last & last::B != 0);
    Some(())
}

#[inline(always)]
fn release(regs: Registers, reg: Reg, is_last: bool) {
    if is_last && regs.get(reg).owns_memory() {
        clear(regs.get_mut(reg));
    }
}

/// The elements of an array that this instruction is the last to use, if nothing shares them.
#[inline(always)]
fn reusable<'a>(regs: Registers, reg: Reg, is_last: bool) -> Option<&'a mut [f64]> {
    let Value::Tensor(tensor) = regs.get_mut(reg) else { return None };
    is_last.then(|| tensor.array_mut().ok().filter(|array| array.is_unique())?.values_mut().ok())?
}

#[inline(always)]
fn arithmetic(regs: Registers, instr: &Instr, op: impl Fn(f64, f64) -> f64) -> Option<()> {
    let operands = || Some((Operand::of(regs.get(instr.b))?, Operand::of(regs.get(instr.c))?));
    let shape = match operands()? {
        (Operand::Elements(_, a), Operand::Elements(_, b)) if !a.iter().eq(b) => return None,
        (Operand::Elements(_, shape), _) | (_, Operand::Elements(_, shape)) => shape,
        _ => return None,
    };
    sumac_graph::note(|| format!("generic {} f64: {}", shape::format(shape), instr.binary().spelling()));
    let is_last = |bit: u8| instr.last & bit != 0;
    let home = if let Some(elements) = reusable(regs, instr.b, is_last(last::B) && instr.b != instr.c) {
        let right = Operand::of(regs.get(instr.c))?;
        elements.iter_mut().enumerate().for_each(|(at, element)| *element = op(*element, right.at(at)));
        release(regs, instr.c, is_last(last::C));
        instr.b
    } else if let Some(elements) = reusable(regs, instr.c, is_last(last::C) && instr.b != instr.c) {
        let left = Operand::of(regs.get(instr.b))?;
        elements.iter_mut().enumerate().for_each(|(at, element)| *element = op(left.at(at), *element));
        release(regs, instr.b, is_last(last::B));
        instr.c
    } else {
        // Looking for room may have given an operand a new header, so both are read again.
        let (left, right) = operands()?;
        let ((Operand::Elements(_, shape), _) | (_, Operand::Elements(_, shape))) = (left, right) else { return None };
        let result = Array::from_fn(shape, |at| op(left.at(at), right.at(at))).ok()?;
        release(regs, instr.c, is_last(last::C));
        regs.finish(instr, Value::Tensor(result.into()));
        return Some(());
    };
    regs.transfer(instr.a, regs, home, true);
    Some(())
}
