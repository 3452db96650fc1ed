//! Reading and writing one element of a computed array, with no allocation. `None` leaves it to the general path.

use sumac_array::{Array, DType};
use sumac_runtime::Value;
use sumac_syntax::ast::BinaryOp;

use super::registers::{Others, Registers};
use crate::bytecode::{Instr, Reg, flag};

/// The distance in elements to a position on one axis, which counts from the end if it is negative.
#[inline(always)]
fn offset(index: &Value, length: usize, stride: isize) -> Option<isize> {
    let &Value::Int(_, at) = index else { return None };
    let at = if at < 0 { at + length as i64 } else { at };
    ((at as usize) < length).then(|| at as isize * stride)
}

#[inline(always)]
fn locate<'a>(array: &Array, read: impl Fn(Reg) -> Option<&'a Value>, indices: &[Reg]) -> Option<isize> {
    let (shape, strides) = (array.shape(), array.strides());
    if shape.len() != indices.len() || strides.len() != indices.len() {
        return None;
    }
    (0..indices.len()).try_fold(0, |sum, axis| Some(sum + offset(read(indices[axis])?, shape[axis], strides[axis])?))
}

#[inline(always)]
pub fn get_element(mut regs: Registers, instr: &Instr, indices: &[Reg]) -> Option<()> {
    let tensor = match (regs.get(instr.b), indices) {
        (Value::Tensor(tensor), _) => tensor,
        (Value::Tuple(items), &[index]) => {
            regs.finish(instr, items[offset(regs.get(index), items.len(), 1)? as usize].clone());
            return Some(());
        }
        _ => return None,
    };
    let array = tensor.ready()?;
    let (at, data, weak) = (locate(array, |reg| Some(regs.get(reg)), indices)?, array.as_ptr(), tensor.is_weak());
    macro_rules! load {
        ($rust:ty, $make:expr) => {{
            // SAFETY: `locate` gave a position inside the array, whose dtype is this type.
            let element = unsafe { data.cast::<$rust>().offset(at).read() };
            regs.finish(instr, $make(element));
        }};
    }
    match array.dtype() {
        DType::F64 => load!(f64, |element| Value::Float(weak, element)),
        DType::I64 => load!(i64, |element| Value::Int(false, element)),
        DType::Bool => load!(bool, Value::Bool),
        DType::F32 => load!(f32, Value::F32),
        DType::I32 => load!(i32, Value::I32),
        DType::U32 => load!(u32, Value::U32),
        DType::U64 => load!(u64, Value::U64),
        DType::C128 => return None,
    }
    Some(())
}

#[inline(always)]
pub fn set_element(mut regs: Registers, instr: &Instr, indices: &[Reg]) -> Option<()> {
    let (target, others) = regs.split(instr.a);
    set_element_of(target, others, instr, indices)
}

/// Applies `+=` and its kin to floats.
#[inline(always)]
pub fn updated(instr: &Instr, old: f64, value: f64) -> Option<f64> {
    match instr.has(flag::UPDATE).then(|| instr.binary()) {
        None => Some(value),
        Some(BinaryOp::Add) => Some(old + value),
        Some(BinaryOp::Sub) => Some(old - value),
        Some(BinaryOp::Mul) => Some(old * value),
        Some(BinaryOp::Div) => Some(old / value),
        _ => None,
    }
}

#[inline(always)]
pub fn set_element_of(target: &mut Value, others: Others, instr: &Instr, indices: &[Reg]) -> Option<()> {
    let (Value::Tensor(tensor), value) = (target, others.get(instr.b)?) else { return None };
    tensor.ready()?;
    let array = tensor.array_mut().ok().filter(|array| array.is_unique())?;
    // A view may show one element in several places.
    if !matches!((array.shape(), array.strides()), (_, [1])) && !array.is_contiguous() {
        return None;
    }
    let (at, data) = (locate(array, |reg| others.get(reg), indices)?, array.as_ptr().cast_mut());
    let update = instr.has(flag::UPDATE).then(|| instr.binary());
    macro_rules! store {
        ($rust:ty, $old:pat => $new:expr) => {{
            // SAFETY: `locate` gave a position inside the array, whose dtype is this type and whose buffer is unshared.
            let element = unsafe { &mut *data.cast::<$rust>().offset(at) };
            let $old = *element;
            *element = $new;
        }};
    }
    match (array.dtype(), value, update) {
        (DType::F64, &Value::Float(_, value), _) => store!(f64, old => updated(instr, old, value)?),
        (DType::F64, &Value::Int(_, value), _) => store!(f64, old => updated(instr, old, value as f64)?),
        (DType::I64, &Value::Int(_, value), None) => store!(i64, _ => value),
        (DType::I64, &Value::Int(_, value), Some(BinaryOp::Add)) => store!(i64, old => old.checked_add(value)?),
        (DType::I64, &Value::Int(_, value), Some(BinaryOp::Sub)) => store!(i64, old => old.checked_sub(value)?),
        (DType::Bool, &Value::Bool(value), None) => store!(bool, _ => value),
        (DType::F32, &Value::F32(value), None) => store!(f32, _ => value),
        (DType::I32, &Value::I32(value), None) => store!(i32, _ => value),
        _ => return None,
    }
    Some(())
}
