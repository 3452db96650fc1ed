//! A history that a loop appends to while a derivative is being taken. Derivatives need fixed shapes, so it is an array
//! with room to spare, and a count of the rows in use.

use std::slice;

use sumac_array::{Result, bail};
use sumac_graph::{Combine, Tensor, Type, ops};
use sumac_runtime::{Function, Object, Value};

use super::super::step::Flow;
use super::loops::successor;
use super::step::is_special;
use super::{Frame, Machine};
use crate::bytecode::{Instr, Op, Reg};

pub struct Filling {
    pub rows: Tensor,
    pub length: Tensor,
}

impl Object for Filling {
    fn kind(&self) -> &'static str {
        "array that grows"
    }
}

pub fn is_filling(value: &Value) -> bool {
    value.as_object::<Filling>().is_some()
}

/// The array with zeros after it, if it has rows and there is room for more in one of this type.
pub fn padded(value: &Value, ty: &Type) -> Option<[Value; 2]> {
    let Value::Tensor(rows) = value else { return None };
    let (&length, row) = rows.shape().split_first()?;
    ((1..ty.shape[0]).contains(&length) && *row == ty.shape[1..] && rows.dtype() == ty.dtype).then_some(())?;
    let room = Tensor::zeros(&[&[ty.shape[0] - length], row].concat(), ty.dtype).ok()?;
    Some([Tensor::concat(&[rows.clone(), room], 0).ok()?.into(), Value::length(length)])
}

impl Machine<'_> {
    /// Traces `append`, `len` or the reading of one row.
    pub(super) fn step_on_filling(&mut self, frame: Frame, instr: &Instr, regs: &[Reg]) -> Result<Flow> {
        let operands: Vec<Value> = regs.iter().map(|&reg| self.get(frame, reg).clone()).collect();
        let callee = self.get(frame, instr.b).clone();
        let is_call = instr.op == Op::Call && frame.proto.group(instr).is_plain_call();
        let name = callee.as_function().and_then(Function::def).filter(|_| is_call).map(|def| def.name);
        let operands: Vec<&Value> = operands.iter().filter(|operand| !operand.is_callable()).collect();
        let value = match (name, operands.first().and_then(|first| first.as_object()), &operands[..]) {
            (Some("len"), Some(Filling { length, .. }), [_]) => length.clone().into(),
            (Some("append"), Some(Filling { rows, length }), [_, item]) if item.is_numeric() && !is_special(item) => {
                let item = item.to_tensor()?;
                let (dtype, is_weak) = self.kind_after_append(&callee, rows, 1, &item)?;
                if dtype != Some(rows.dtype()) {
                    bail!("it changes the dtype of an array whose length varies");
                }
                let mut rows = rows.clone();
                rows.scatter(slice::from_ref(length), &item.cast(rows.dtype())?, Combine::Set)?;
                Value::object(Filling { rows: rows.with_weak(is_weak), length: successor(length)? })
            }
            (None, Some(Filling { rows, length }), [_, at]) if instr.op == Op::Get1 => {
                let position = Tensor::map(&ops::INDEX_WRAP, &[&super::slices::integer(at)?, length])?;
                super::slices::item(rows, &position)?
            }
            _ => bail!("it takes a derivative through this use of an array that grows"),
        };
        self.set(frame, instr.a, value);
        Ok(Flow::Next)
    }
}
