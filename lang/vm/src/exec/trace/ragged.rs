//! What can be done with an array whose length varies, and with a range whose bounds do.

use sumac_array::{DType, Result, Shape, bail};
use sumac_compiler::{Control, is_placeholder};
use sumac_graph::Tensor;
use sumac_runtime::{Body, Def, Function, Value};
use sumac_syntax::ast::BinaryOp;

use super::super::comprehension::is_like;
use super::super::step::Flow;
use super::flow::contains;
use super::slices::{count_steps, flipped, integer};
use super::step::{find, is_ragged, is_staged, replaced};
use super::{Frame, Machine, lengths};
use crate::bytecode::{Detail, Instr, Op, Reg, flag};

/// The library's functions that make no use of their first argument's lengths, and whether it must have elements.
const BLIND: [(&str, bool); 16] = [
    ("sum", false),
    ("prod", false),
    ("any", false),
    ("all", false),
    ("cumsum", false),
    ("cumprod", false),
    ("copy", false),
    ("transpose", false),
    ("max", true),
    ("min", true),
    ("argmax", true),
    ("argmin", true),
    ("norm", true),
    ("softmax", true),
    ("log_softmax", true),
    ("logsumexp", true),
];

/// Gives `second` the lengths of `first` along these pairs of axes, or the other way round where only it has a number.
fn agree(first: &mut Tensor, second: &mut Tensor, axes: impl Iterator<Item = (usize, usize)>) -> Result<()> {
    let (mut own, mut other) = (Shape::from_slice(first.shape()), Shape::from_slice(second.shape()));
    for (a, b) in axes {
        match (is_placeholder(own[a]), is_placeholder(other[b])) {
            (_, true) => other[b] = own[a],
            (true, false) => own[a] = other[b],
            _ => {}
        }
    }
    (*first, *second) = (lengths::resized(first, own)?, lengths::resized(second, other)?);
    Ok(())
}

/// Makes two arrays broadcast. A length that varies is never stretched: where it is 1, the interpreter takes over.
pub fn agree_elementwise(first: &mut Tensor, second: &mut Tensor) -> Result<()> {
    let pairs = (0..first.rank()).rev().zip((0..second.rank()).rev());
    let pairs: Vec<_> = pairs.filter(|&(a, b)| first.shape()[a] != 1 && second.shape()[b] != 1).collect();
    agree(first, second, pairs.into_iter())
}

impl Machine<'_> {
    /// Traces the instruction if it needs more than the interpreter's step.
    pub(super) fn step_on_parts(&mut self, frame: Frame, pc: usize, has_ragged: bool) -> Result<Option<Flow>> {
        let instr = &frame.proto.code[pc];
        let value = match instr.op {
            Op::Steps => match self.traced_steps(frame, instr)? {
                Some(steps) => steps,
                None => return Ok(None),
            },
            Op::Get1 | Op::Get2 | Op::Get | Op::Set1 | Op::Set2 | Op::Set => {
                return self.step_on_window(frame, instr, has_ragged);
            }
            Op::Push => match self.get(frame, instr.a).clone() {
                Value::Tensor(rows) => self.push_row(&rows, self.get(frame, instr.b).clone())?.into(),
                _ if has_ragged => bail!("it gathers arrays whose lengths vary"),
                _ => return Ok(None),
            },
            _ if !has_ragged => return Ok(None),
            Op::Negate | Op::Unary | Op::EachStart | Op::Discard | Op::IsSet => return Ok(None),
            Op::Binary if instr.binary() == BinaryOp::MatMul => return self.agree_for_product(frame, instr.b, instr.c),
            Op::Add | Op::Sub | Op::Mul | Op::Div | Op::FloorDiv | Op::Mod | Op::Binary | Op::Compare
                if !instr.has(flag::EXTENDS) =>
            {
                return self.agree_all(frame, &[instr.b, instr.c]);
            }
            Op::Call => return self.call_on_ragged(frame, instr),
            _ => bail!("it does this with an array whose length varies"),
        };
        self.set(frame, instr.a, value);
        Ok(Some(Flow::Next))
    }

    /// [`operators::steps`] for bounds that vary.
    fn traced_steps(&mut self, frame: Frame, instr: &Instr) -> Result<Option<Value>> {
        let bounds = [instr.b, instr.c, instr.d].map(|reg| self.get(frame, reg));
        if !bounds.into_iter().any(is_staged) {
            return Ok(None);
        }
        let [start, end, step] = bounds.map(integer);
        let (start, end, step) = (start?, end?, step?);
        let length = count_steps(&start, &end, &step)?;
        Ok(Some(Value::tuple([start, step, length].map(|part| Value::from(part.weak())))))
    }

    fn agree_all(&mut self, frame: Frame, regs: &[Reg]) -> Result<Option<Flow>> {
        for (at, &first) in regs.iter().enumerate() {
            for &second in &regs[at + 1..] {
                self.agree_by(frame, [first, second], &agree_elementwise)?;
            }
        }
        Ok(None)
    }

    fn agree_by(
        &mut self,
        frame: Frame,
        regs: [Reg; 2],
        agree: &dyn Fn(&mut Tensor, &mut Tensor) -> Result<()>,
    ) -> Result<()> {
        match regs.map(|reg| self.get(frame, reg).clone()) {
            [Value::Tensor(mut first), Value::Tensor(mut second)] => {
                agree(&mut first, &mut second)?;
                regs.into_iter().zip([first, second]).for_each(|(reg, tensor)| self.set(frame, reg, tensor.into()));
            }
            values if values.iter().all(Value::is_numeric) => {}
            _ => bail!("it does this with an array whose length varies"),
        }
        Ok(())
    }

    fn agree_for_product(&mut self, frame: Frame, left: Reg, right: Reg) -> Result<Option<Flow>> {
        self.agree_by(frame, [left, right], &|left, right| match (left.rank(), right.rank()) {
            (rank @ 1..=2, 1..=2) => agree(left, right, [(rank - 1, 0)].into_iter()),
            _ => bail!("it multiplies stacks whose lengths vary"),
        })?;
        Ok(None)
    }

    fn call_on_ragged(&mut self, frame: Frame, instr: &Instr) -> Result<Option<Flow>> {
        let (group, callee) = (frame.proto.group(instr), self.get(frame, instr.b).clone());
        let regs: Vec<Reg> = group.operands.iter().map(|operand| operand.reg).collect();
        let Detail::Call(site) = &group.detail else { unreachable!("a call has a site") };
        let is_plain = site.spread.is_empty() && site.names.iter().all(|name| ["axis", "keepdims"].contains(&&**name));
        let def = callee.as_function().and_then(Function::def).filter(|_| is_plain);
        let is_vector = |reg: &Reg| self.get(frame, *reg).shape().is_some_and(|shape| shape.len() == 1);
        let value = match (def, &regs[..]) {
            (None, [_]) if matches!(callee, Value::DType(_)) => return self.agree_all(frame, &regs),
            (Some(Def { body: Body::Scalar(_), .. } | Def { name: "where", .. }), _)
                if regs.len() > 1 || def.is_some_and(|def| def.name != "where") =>
            {
                return self.agree_all(frame, &regs);
            }
            (Some(Def { name: "dot", .. }), &[left, right]) => return self.agree_for_product(frame, left, right),
            (Some(Def { name: "len", .. }), &[reg]) => lengths::of(self.get(frame, reg).count()?).into(),
            (Some(Def { name: "append", .. }), &[list, item]) => {
                let list = self.get(frame, list).clone();
                let longer = self.append(&callee, &list, self.get(frame, item).clone())?;
                // Whatever still holds the shorter array finds it in the longer one, so that no copy is needed.
                let length = lengths::of(list.count()?);
                let same = lengths::unpacked(&Control::Pack.apply_one(std::slice::from_ref(&longer))?, &length)?;
                let same = same.with_weak(list.is_weak()).into();
                self.replace_in_registers(frame, &list, &same);
                longer.into()
            }
            (Some(Def { name: "flip", .. }), [reg]) if is_vector(reg) => {
                flipped(&self.get(frame, *reg).to_tensor()?)?.into()
            }
            (Some(Def { name: "outer", .. }), [_, _]) if regs.iter().all(is_vector) => return Ok(None),
            (Some(Def { name: "mean", .. }), [reg]) if is_vector(reg) => {
                let values = self.get(frame, *reg).to_tensor()?;
                values.inexact()?.sum(&[0])?.div(lengths::of(values.shape()[0]))?.into()
            }
            (Some(def), &[reg, ..])
                if regs.len() == 1 + site.names.len()
                    && let (Value::Tensor(array), Some((_, fails))) =
                        (self.get(frame, reg), BLIND.iter().find(|own| own.0 == def.name)) =>
            {
                for &length in array.shape().iter().filter(|&&length| *fails && is_placeholder(length)) {
                    lengths::of(length).gt(0)?.holds_everywhere()?;
                }
                return Ok(None);
            }
            _ => bail!("it calls this function with an array whose length varies"),
        };
        self.set(frame, instr.a, value);
        Ok(Some(Flow::Next))
    }

    /// The dtype and weakness that the library gives to so many rows like those of `list`, with an item after them.
    pub(super) fn kind_after_append(
        &mut self,
        append: &Value,
        list: &Tensor,
        rows: usize,
        item: &Tensor,
    ) -> Result<(Option<DType>, bool)> {
        let like = |tensor: &Tensor, shape: &[usize]| -> Result<Value> {
            Ok(Tensor::zeros(shape, tensor.dtype())?.with_weak(tensor.is_weak()).into())
        };
        let mut samples = [like(list, &[&[rows], &list.shape()[1..]].concat())?, like(item, item.shape())?];
        let longer = self.call_value(append, &mut samples, &[])?;
        Ok((longer.dtype(), longer.is_weak()))
    }

    fn append(&mut self, function: &Value, list: &Value, item: Value) -> Result<Tensor> {
        let (Value::Tensor(list), None) = (list, find(&item, &is_ragged)) else {
            bail!("it appends an array whose length varies")
        };
        let item = item.into_tensor()?;
        if lengths::varies(&list.shape()[1..]) {
            bail!("it appends to an array whose rows vary in length");
        }
        let ((dtype, is_weak), length) =
            (self.kind_after_append(function, list, 1, &item)?, lengths::of(list.shape()[0]));
        // An empty array may become one of any kind.
        if self.kind_after_append(function, list, 0, &item)? != (dtype, is_weak) {
            length.gt(0)?.holds_everywhere()?;
        }
        if dtype != Some(list.dtype()) {
            bail!("it changes the dtype of an array whose length varies");
        }
        Ok(self.lengthened(list, item.cast(list.dtype())?)?.with_weak(is_weak))
    }

    fn lengthened(&mut self, list: &Tensor, item: Tensor) -> Result<Tensor> {
        let longer = lengths::declare(&super::loops::successor(&lengths::of(list.shape()[0]))?)?;
        self.note_write();
        Control::Append(longer).apply_one(&[list.clone(), item])
    }

    /// Remembers a slice for [`Self::trim`], if it is a varying number of whole rows that no transform follows.
    pub(super) fn note_slice(&mut self, whole: Tensor, part: &Tensor) {
        if let ([length, row @ ..], [count, own @ ..]) = (whole.shape(), part.shape())
            && is_placeholder(*length)
            && is_placeholder(*count)
            && row == own
            && !lengths::varies(row)
            && !part.is_batched()
            && !part.is_taped()
        {
            let tracer = self.tracer();
            tracer.slices.push(([whole.into(), part.clone().into()], tracer.scope));
        }
    }

    /// Hands the buffer of an array that nothing will read to a slice of it that is kept. So `q = q[1:]` and
    /// `q = q[:-1]` copy nothing, as in the interpreter.
    pub(super) fn trim(&mut self, frame: Frame, pc: usize) -> Result<()> {
        if self.tracer().slices.is_empty() || !self.is_root(frame) {
            return Ok(());
        }
        let live = self.slots_at(frame, pc);
        let is_kept = |part: &Value| live.0.iter().flatten().any(|value| contains(value, part));
        let mut slices = std::mem::take(&mut self.tracer().slices);
        slices.retain(|([_, part], _)| is_kept(part));
        let scope = self.tracer().scope;
        for ([_, part], _) in slices.extract_if(.., |([whole, _], own)| *own == scope && !is_kept(whole)) {
            let rows = part.to_tensor()?;
            let length = lengths::of(rows.shape()[0]);
            let own = lengths::unpacked(&Control::Trim.apply_one(std::slice::from_ref(&rows))?, &length)?;
            self.replace_in_registers(frame, &part, &own.with_weak(rows.is_weak()).into());
            self.note_write();
        }
        self.tracer().slices = slices;
        Ok(())
    }

    fn replace_in_registers(&mut self, frame: Frame, old: &Value, new: &Value) {
        self.vm.stack[frame.registers()].iter_mut().for_each(|value| *value = replaced(value, old, new));
    }

    /// Adds to the items of a comprehension.
    fn push_row(&mut self, rows: &Tensor, item: Value) -> Result<Tensor> {
        if !is_like(rows, &item) || !lengths::varies(rows.shape()) {
            bail!("its items differ in kind");
        }
        Ok(self.lengthened(rows, item.into_tensor()?)?.with_weak(rows.is_weak()))
    }
}
