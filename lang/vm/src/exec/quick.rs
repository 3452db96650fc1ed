//! Fast paths that are too long to stand in the dispatch loop. `None` leaves the instruction to the general path.

use std::rc::Rc;

use sumac_array::{DType, Scalar};
use sumac_runtime::{Body, Function, Value};
use sumac_syntax::ast::BinaryOp;

use super::elements::{get_element, set_element_of, updated};
use super::registers::{Registers, clear, put};
use crate::bytecode::{Detail, Group, Instr, Op, Proto, Selector, flag};

/// A record's field, or one element of an array of any rank.
#[inline(never)]
pub fn get(mut regs: Registers, proto: &Proto, instr: &Instr) -> Option<()> {
    let group = proto.group(instr);
    let Detail::Path(path) = &group.detail else { return None };
    if let (Value::Record(record), Selector::Field(name)) = (regs.get(instr.b), &path[0]) {
        regs.finish(instr, record.get(name)?.clone());
        return Some(());
    }
    get_element(regs, instr, &group.plain_subscripts(&path[0])?)
}

/// Writes a scalar field or one element, inside any records that nothing shares.
#[inline(never)]
pub fn set(mut regs: Registers, proto: &Proto, instr: &Instr) -> Option<()> {
    let group = proto.group(instr);
    let Detail::Path(path) = &group.detail else { return None };
    let indices = group.plain_subscripts(path.last()?);
    let (mut place, others) = regs.split(instr.a);
    for selector in &path[..path.len() - usize::from(indices.is_some())] {
        let (Value::Record(record), Selector::Field(name)) = (place, selector) else { return None };
        place = Rc::get_mut(record)?.get_mut(name)?;
    }
    let value = match (&indices, &*place, others.get(instr.b)?) {
        (Some(indices), ..) => return set_element_of(place, others, instr, indices),
        (_, _, value) if !instr.has(flag::UPDATE) && !value.owns_memory() => value.clone(),
        (_, &Value::Float(v, old), &Value::Float(w, value)) => Value::Float(v & w, updated(instr, old, value)?),
        (_, &Value::Float(v, old), &Value::Int(_, value)) => Value::Float(v, updated(instr, old, value as f64)?),
        (_, &Value::Int(v, old), &Value::Int(w, value)) if instr.binary() == BinaryOp::Add => {
            Value::Int(v & w, old.checked_add(value)?)
        }
        _ => return None,
    };
    put(place, value);
    Some(())
}

/// Unpacks a tuple, or adds a scalar to one that has room.
#[inline(never)]
pub fn tuple(mut regs: Registers, instr: &Instr) -> Option<()> {
    match (instr.op, regs.get(instr.b)) {
        (Op::Unpack, Value::Tuple(items)) if items.len() == instr.d as usize => {
            regs.transfer(instr.a, instr.b, instr.last != 0);
        }
        (Op::Item, Value::Tuple(items)) => regs.finish(instr, items.get(instr.d as usize)?.clone()),
        (Op::Push, item) if !item.owns_memory() => {
            let (item, Value::Tuple(items)) = (item.clone(), regs.get_mut(instr.a)) else { return None };
            Rc::get_mut(items).filter(|items| (2..items.capacity()).contains(&items.len()))?.push(item);
        }
        _ => return None,
    }
    Some(())
}

/// Steps a loop over a vector or a tuple, and gives whether there was an item.
#[inline(never)]
pub fn next_item(mut regs: Registers, instr: &Instr) -> Option<bool> {
    let &Value::Int(_, at) = regs.get(instr.b) else { return None };
    let item = match regs.get(instr.c) {
        Value::Tuple(items) if !instr.has(flag::ZIPPED) => items.get(at as usize).cloned(),
        Value::Tensor(vector) if vector.rank() == 1 && !vector.is_weak() => {
            vector.ready()?.get(&[at as usize]).map(Value::from)
        }
        _ => return None,
    };
    let Some(item) = item else { return Some(false) };
    regs.set(instr.a, item);
    regs.set(instr.b, Value::weak_int(at + 1));
    Some(true)
}

/// A conversion or scalar function of unboxed numbers, or a library function's own shortcut.
#[inline(always)]
pub fn call(regs: Registers, proto: &Proto, instr: &Instr) -> Option<()> {
    match regs.get(instr.b) {
        Value::Function(function) if !matches!(**function, Function::Library(_)) => None,
        _ => call_library(regs, proto.group(instr), instr),
    }
}

#[inline(never)]
fn call_library(mut regs: Registers, group: &Group, instr: &Instr) -> Option<()> {
    let (callee, count) = (regs.get(instr.b), group.operands.len());
    if !group.is_plain_call() || !(1..=3).contains(&count) || instr.has(flag::DROPPED) {
        return None;
    }
    let args: [&Value; 3] = std::array::from_fn(|at| regs.get(group.operands[at.min(count - 1)].reg));
    if let (Some(Function::Library(function)), 1, &Value::Float(weak, x)) = (callee.as_function(), count, args[0])
        && let (Body::Scalar(op), None) = (function.def.body, function.def.shortcut)
        && op.func.arity() == 1
        && op.output(DType::F64).is_ok()
        && let Ok(Scalar::F64(result)) = op.func.apply(&[Scalar::F64(x)])
    {
        // The commonest case needs no promotion.
        regs.finish(instr, Value::Float(weak, result));
        return Some(());
    }
    let value = match (callee, callee.as_function()) {
        (&Value::DType(dtype), _) if count == 1 => args[0].as_scalar()?.cast(dtype).ok()?.into(),
        (_, Some(Function::Library(function))) => {
            match (function.def.shortcut.and_then(|shortcut| shortcut(&args[..count])), function.def.body) {
                (Some(value), _) => value,
                (None, Body::Scalar(op)) if count == function.signature.params.len() => {
                    let mut scalars = [(Scalar::Bool(false), false); 3];
                    for (scalar, arg) in scalars.iter_mut().zip(&args[..count]) {
                        *scalar = (arg.as_scalar()?, arg.is_weak());
                    }
                    let (result, weak) = op.apply(&scalars[..count]).ok()?;
                    Value::from_scalar(result, weak)
                }
                _ => return None,
            }
        }
        _ => return None,
    };
    for operand in group.operands.iter().filter(|operand| operand.last) {
        if regs.get(operand.reg).owns_memory() {
            clear(regs.get_mut(operand.reg));
        }
    }
    regs.finish(instr, value);
    Some(())
}
