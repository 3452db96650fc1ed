//! Slices whose bounds vary, and the few things that can be done with an array whose length does.

use sumac_array::{DType, Result, Scalar, Shape, bail};
use sumac_compiler::{Control, is_placeholder, window};
use sumac_graph::{Combine, Index, Prim, Tensor, ops};
use sumac_runtime::{Body, Def, Function, Value};
use sumac_syntax::ast::BinaryOp;

use super::super::step::Flow;
use super::step::{find, is_ragged, is_staged};
use super::{Frame, Machine, lengths};
use crate::bytecode::{Detail, Instr, Op, Reg, Selector, Sub, flag};
use crate::select::{self, Key};
use crate::store::{self, Change};
use crate::{flow, operators};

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

enum Subscript {
    At(Value),
    Slice(Option<Value>, Option<Value>),
    /// The range of an index, which never wraps or clips.
    Range(Value, Value),
}

/// A window into an array, and the subscripts that drop its axes of one position.
struct Part {
    starts: Vec<Tensor>,
    shape: Shape,
    kept: Vec<Index>,
}

pub fn integer(value: &Value) -> Result<Tensor> {
    operators::check_bound(value)?;
    let tensor = value.to_tensor()?;
    if tensor.is_batched() {
        tensor.item()?;
    }
    Ok(tensor.cast(DType::I64)?.weak())
}

fn wrapping(op: &'static sumac_graph::ScalarOp, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Tensor::map(op, &[a, b])?.computed()
}

/// Adds `by` times an integer to a sum of terms, following how it was computed as far as that is linear.
fn expand(value: &Tensor, by: i64, depth: usize, constant: &mut i64, terms: &mut Vec<((usize, usize), i64)>) {
    let known = |value: &Tensor| value.known_scalar().and_then(Scalar::to_integer).map(|known| known as i64);
    if let Some(known) = known(value) {
        *constant = constant.wrapping_add(known.wrapping_mul(by));
        return;
    }
    let parts = match value.definition().filter(|_| depth < 8) {
        Some((Prim::Map(op), operands)) if operands.len() == 2 => {
            let (a, b) = (&operands[0], &operands[1]);
            let is = |other: &'static sumac_graph::ScalarOp| std::ptr::eq(op, other);
            match (known(a), known(b)) {
                _ if is(&ops::ADD) || is(&ops::WRAPPING_ADD) => vec![(a.clone(), 1), (b.clone(), 1)],
                _ if is(&ops::SUB) => vec![(a.clone(), 1), (b.clone(), -1)],
                (Some(factor), _) if is(&ops::MUL) => vec![(b.clone(), factor)],
                (_, Some(factor)) if is(&ops::MUL) => vec![(a.clone(), factor)],
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    };
    parts.iter().for_each(|(part, factor)| expand(part, by.wrapping_mul(*factor), depth + 1, constant, terms));
    if parts.is_empty() {
        let identity = value.identity().unwrap_or((0, terms.len()));
        match terms.iter_mut().find(|term| term.0 == identity) {
            Some(term) => term.1 = term.1.wrapping_add(by),
            None => terms.push((identity, by)),
        }
    }
}

/// `stop - start`, if that is always the same.
pub fn fixed_width(start: &Tensor, stop: &Tensor) -> Option<usize> {
    let (mut width, mut terms) = (0, Vec::new());
    expand(stop, 1, 0, &mut width, &mut terms);
    expand(start, -1, 0, &mut width, &mut terms);
    usize::try_from(width).ok().filter(|_| terms.iter().all(|term| term.1 == 0))
}

/// Where a slice of an axis starts, and its length.
fn resolve(start: Option<&Value>, stop: Option<&Value>, length: usize) -> Result<(Tensor, usize)> {
    let whole = lengths::of(length);
    let (start, stop) = (start.map(integer).transpose()?, stop.map(integer).transpose()?);
    if let (Some(start), Some(stop)) = (&start, &stop)
        && start.is_staged()
        && let Some(width) = fixed_width(start, stop).filter(|&width| width <= length)
    {
        // Where it would be clipped, the interpreter takes over.
        start.ge(0)?.and(stop.le(&whole)?)?.holds_everywhere()?;
        return Ok((start.clone(), width));
    }
    let clipped = |bound: &Tensor| {
        let from_end = wrapping(&ops::WRAPPING_ADD, bound, &whole)?.maximum(0)?;
        match bound.known_scalar() {
            Some(known) if known.to_f64() < 0.0 => from_end.computed(),
            Some(_) => bound.minimum(&whole)?.computed(),
            None => bound.lt(0)?.select(from_end, bound.minimum(&whole)?),
        }
    };
    let (start, stop) = match (start, stop) {
        (None, None) => return Ok((0.into(), length)),
        (start, stop) => {
            (start.as_ref().map_or(Ok(0.into()), clipped)?, stop.as_ref().map_or(Ok(whole.clone()), clipped)?)
        }
    };
    let count = wrapping(&ops::WRAPPING_SUB, &stop, &start)?.maximum(0)?.computed()?;
    Ok((start, if count.is_staged() { lengths::declare(&count)? } else { Value::from(count).to_size()? }))
}

impl Part {
    fn new(shape: &[usize], subscripts: &[Subscript]) -> Result<Part> {
        if subscripts.len() > shape.len() {
            bail!("it has too many subscripts");
        }
        let mut part = Part { starts: Vec::new(), shape: Shape::new(), kept: Vec::new() };
        for (axis, &length) in shape.iter().enumerate() {
            let ((start, length), kept) = match subscripts.get(axis) {
                Some(Subscript::At(at)) => {
                    ((wrapping(&ops::INDEX_WRAP, &integer(at)?, &lengths::of(length))?, 1), Index::At(0))
                }
                Some(Subscript::Slice(start, stop)) => (resolve(start.as_ref(), stop.as_ref(), length)?, Index::ALL),
                Some(Subscript::Range(start, stop)) => {
                    let (first, last) = (integer(start)?, integer(stop)?);
                    if !first.ge(0)?.and(last.le(lengths::of(length))?)?.holds_everywhere()? {
                        bail!("a bound is out of range");
                    }
                    (resolve(Some(start), Some(stop), length)?, Index::ALL)
                }
                None => ((0.into(), length), Index::ALL),
            };
            part.starts.push(start);
            part.shape.push(length);
            part.kept.push(kept);
        }
        Ok(part)
    }

    fn read(&self, array: &Tensor) -> Result<Tensor> {
        Ok(window(array, &self.starts, &self.shape)?.get(&self.kept)?.made_of([array]))
    }
}

/// What a `for` finds at this position.
pub fn item(items: &Tensor, at: &Tensor) -> Result<Value> {
    if lengths::varies(items.shape()) {
        return Ok(Part::new(items.shape(), &[Subscript::At(at.clone().into())])?.read(items)?.into());
    }
    Ok(items.get(&[Index::Strict(at.clone())])?.into())
}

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
fn agree_elementwise(first: &mut Tensor, second: &mut Tensor) -> Result<()> {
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

    /// [`operators::steps`] for bounds that vary. A step that varies is taken to be positive.
    fn traced_steps(&mut self, frame: Frame, instr: &Instr) -> Result<Option<Value>> {
        let bounds = [instr.b, instr.c, instr.d].map(|reg| self.get(frame, reg));
        if !bounds.into_iter().any(is_staged) {
            return Ok(None);
        }
        let [start, end, step] = bounds.map(integer);
        let (start, end, step) = (start?, end?, step?);
        let is_downward = step.known_scalar().is_some_and(|step| step.to_f64() < 0.0);
        let (span, size) = if is_downward { (start.sub(&end)?, step.neg()?) } else { (end.sub(&start)?, step.clone()) };
        if !size.gt(0)?.holds_everywhere()? {
            bail!("a range's step cannot be zero");
        }
        let length = span.add(size.sub(1)?)?.floor_div(&size)?.maximum(0)?;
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
                self.append(&callee, self.get(frame, list).clone(), self.get(frame, item).clone())?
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

    fn append(&mut self, function: &Value, list: Value, item: Value) -> Result<Value> {
        let (Value::Tensor(list), None) = (list, find(&item, &is_ragged)) else {
            bail!("it appends an array whose length varies")
        };
        let item = item.into_tensor()?;
        if lengths::varies(&list.shape()[1..]) {
            bail!("it appends to an array whose rows vary in length");
        }
        let ((dtype, is_weak), length) =
            (self.kind_after_append(function, &list, 1, &item)?, lengths::of(list.shape()[0]));
        // An empty array may become one of any kind.
        if self.kind_after_append(function, &list, 0, &item)? != (dtype, is_weak) {
            length.gt(0)?.holds_everywhere()?;
        }
        if dtype != Some(list.dtype()) {
            bail!("it changes the dtype of an array whose length varies");
        }
        let (longer, item) = (lengths::declare(&super::loops::successor(&length)?)?, item.cast(list.dtype())?);
        self.note_write();
        Ok(Control::Append(longer).apply_one(&[list, item])?.with_weak(is_weak).into())
    }

    /// The fields that lead to the array, and its subscripts, if those are integers and slices without steps.
    fn subscripts_of<'p>(&self, frame: Frame<'p>, instr: &Instr) -> Option<(Vec<Key<'p>>, Vec<Subscript>)> {
        let at = |reg: Reg| Subscript::At(self.get(frame, reg).clone());
        let (fields, subscripts) = match instr.op {
            Op::Get1 | Op::Set1 => (Vec::new(), vec![at(instr.c)]),
            Op::Get2 | Op::Set2 => (Vec::new(), vec![at(instr.c), at(instr.d)]),
            _ => {
                let group = frame.proto.group(instr);
                let Detail::Path(path) = &group.detail else { return None };
                let (Selector::Subscripts(subs), earlier) = path.split_last()? else { return None };
                let field = |selector: &'p Selector| {
                    if let Selector::Field(name) = selector { Some(Key::Field(name)) } else { None }
                };
                let mut operands = group.operands.iter().map(|operand| self.get(frame, operand.reg).clone());
                let subscript = |sub: &Sub| match sub {
                    Sub::Value => operands.next().map(Subscript::At),
                    Sub::Bound if subs.iter().all(|sub| matches!(sub, Sub::Value | Sub::Bound)) => {
                        Some(Subscript::Range(operands.next()?, operands.next()?))
                    }
                    Sub::Slice { parts: [start, stop, false], strict: false } => {
                        let mut bound = |is_written: bool| {
                            is_written.then(|| operands.next()).flatten().filter(|bound| !bound.is_none())
                        };
                        Some(Subscript::Slice(bound(*start), bound(*stop)))
                    }
                    _ => None,
                };
                (
                    earlier.iter().map(field).collect::<Option<_>>()?,
                    subs.iter().map(subscript).collect::<Option<Vec<_>>>()?,
                )
            }
        };
        let is_integer = |subscript: &Subscript| match subscript {
            Subscript::At(Value::Tensor(at)) if at.is_batched() => false,
            Subscript::At(at) => operators::check_bound(at).is_ok(),
            Subscript::Slice(..) | Subscript::Range(..) => true,
        };
        subscripts.iter().all(is_integer).then_some((fields, subscripts))
    }

    fn is_whole_view(&self, frame: Frame, instr: &Instr) -> bool {
        let is_whole = |selector: &Selector| match selector {
            Selector::Field(name) => ["T", "H", "real", "imag"].contains(&&**name),
            Selector::Subscripts(subs) => subs
                .iter()
                .all(|sub| matches!(sub, Sub::Value | Sub::Ellipsis | Sub::Slice { parts: [false, false, false], .. })),
        };
        flow::operands(instr, &frame.proto.groups).all(|reg| reg == instr.b || self.get(frame, reg).is_none())
            && (instr.op != Op::Get
                || matches!(&frame.proto.group(instr).detail, Detail::Path(path) if path.iter().all(is_whole)))
    }

    fn step_on_window(&mut self, frame: Frame, instr: &Instr, has_ragged: bool) -> Result<Option<Flow>> {
        let is_write = matches!(instr.op, Op::Set1 | Op::Set2 | Op::Set);
        let base = self.get(frame, if is_write { instr.a } else { instr.b }).clone();
        let found = self.subscripts_of(frame, instr).and_then(|(fields, subscripts)| {
            let Value::Tensor(array) =
                fields.iter().try_fold(base.clone(), |part, key| select::get(&part, key)).ok()?
            else {
                return None;
            };
            Some((fields, subscripts, array))
        });
        let Some((fields, subscripts, array)) = found else {
            // A view that keeps every axis whole, such as a transpose, is checked when it is compiled.
            if !is_write && base.is_numeric() && self.is_whole_view(frame, instr) {
                return Ok(None);
            }
            // A tuple or record holds any value, but nothing else is known to be safe.
            let ragged = flow::operands(instr, &frame.proto.groups).filter(|&reg| is_ragged(self.get(frame, reg)));
            let is_whole = instr.op == Op::Set1
                || matches!(&frame.proto.groups.get(instr.d as usize), Some(group) if instr.op == Op::Set && matches!(&group.detail, Detail::Path(path) if path.iter().all(|selector| matches!(selector, Selector::Field(_)))));
            if has_ragged && !(is_whole && !base.is_numeric() && ragged.into_iter().all(|reg| reg == instr.b)) {
                bail!("it does this with an array whose length varies");
            }
            return Ok(None);
        };
        let varies = |subscript: &Subscript| match subscript {
            Subscript::Slice(start, stop) => start.iter().chain(stop).any(is_staged),
            Subscript::Range(start, stop) => is_staged(start) || is_staged(stop),
            // To write a column, the graph would list the position of each element.
            Subscript::At(at) => {
                is_write && is_staged(at) && subscripts.iter().any(|other| matches!(other, Subscript::Slice(..)))
            }
        };
        let has_ragged = lengths::varies(array.shape()) || (is_write && is_ragged(self.get(frame, instr.b)));
        if !has_ragged && !subscripts.iter().any(varies) {
            return Ok(None);
        }
        let part = Part::new(array.shape(), &subscripts)?;
        let mut old = part.read(&array)?;
        if !is_write {
            self.set(frame, instr.a, old.into());
            return Ok(Some(Flow::Next));
        }
        let (mut value, shape) = (self.get(frame, instr.b).to_tensor()?, Shape::from_slice(old.shape()));
        if subscripts.iter().any(|subscript| matches!(subscript, Subscript::Range(..))) && value.rank() != shape.len() {
            bail!("it writes rows over a range that varies");
        }
        if instr.has(flag::UPDATE) {
            agree_elementwise(&mut old, &mut value)?;
            value = self.binary(instr, old.into(), value.into())?.into_tensor()?;
        }
        let Some(missing) = shape.len().checked_sub(value.rank()) else { bail!("its value does not fit") };
        let fitted = value.shape().iter().zip(&shape[missing..]);
        let fitted = fitted.map(
            |(&own, &length)| if own != 1 && (is_placeholder(own) || is_placeholder(length)) { length } else { own },
        );
        let value =
            lengths::resized(&value, fitted.collect())?.cast_for_storing(array.dtype())?.broadcast_to(&shape)?;
        let units: Vec<Index> = part
            .kept
            .iter()
            .map(|kept| if matches!(kept, Index::At(_)) { Index::NewAxis } else { Index::ALL })
            .collect();
        let written =
            Control::Place(Combine::Set).apply_one(&[vec![array, value.get(&units)?], part.starts].concat())?;
        let mut base = base;
        store::assign(&mut base, &fields, Change { value: written.into(), update: None })?;
        self.set(frame, instr.a, base);
        Ok(Some(Flow::Next))
    }
}
