//! Reading and writing slices whose bounds vary.

use sumac_array::{DType, Result, Scalar, Shape, bail};
use sumac_compiler::{Control, is_placeholder, window};
use sumac_graph::{Combine, Index, Prim, Tensor, ops};
use sumac_runtime::Value;

use super::super::step::Flow;
use super::ragged::agree_elementwise;
use super::step::{is_ragged, is_staged};
use super::{Frame, Machine, lengths};
use crate::bytecode::{Detail, Instr, Op, Reg, Selector, Sub, flag};
use crate::select::{self, Key};
use crate::store::{self, Change};
use crate::{flow, operators};

enum Subscript {
    At(Value),
    Slice(Option<Value>, Option<Value>),
    Stepped(Option<Value>, Option<Value>, Value),
    /// The range of an index, which never wraps or clips.
    Range(Value, Value),
}

/// A window into an array, and the subscripts that drop its axes of one position.
struct Part {
    /// If any axis has a step, those follow.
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

/// A bound on an axis of length `whole`, counted from the start and brought within the limits.
fn clipped(bound: &Tensor, whole: &Tensor, [lowest, highest]: [&Tensor; 2]) -> Result<Tensor> {
    let from_end = wrapping(&ops::WRAPPING_ADD, bound, whole)?.maximum(lowest)?;
    match bound.known_scalar() {
        Some(known) if known.to_f64() < 0.0 => from_end.computed(),
        Some(_) => bound.minimum(highest)?.computed(),
        None => bound.lt(0)?.select(from_end, bound.minimum(highest)?),
    }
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
    let clipped = |bound: &Tensor| clipped(bound, &whole, [&0.into(), &whole]);
    let (start, stop) = match (start, stop) {
        (None, None) => return Ok((0.into(), length)),
        (start, stop) => {
            (start.as_ref().map_or(Ok(0.into()), clipped)?, stop.as_ref().map_or(Ok(whole.clone()), clipped)?)
        }
    };
    let count = wrapping(&ops::WRAPPING_SUB, &stop, &start)?.maximum(0)?;
    Ok((start, length_of(count)?))
}

/// The same for a slice with a step.
fn resolve_stepped(bounds: [Option<&Value>; 2], step: &Tensor, length: usize) -> Result<(Tensor, usize)> {
    let (whole, lowest) = (lengths::of(length), Tensor::from(-i64::from(is_downward(step))));
    let highest = wrapping(&ops::WRAPPING_ADD, &whole, &lowest)?;
    let clipped = |bound: Option<&Value>, otherwise: &Tensor| match bound {
        Some(own) => clipped(&integer(own)?, &whole, [&lowest, &highest]),
        None => Ok(otherwise.clone()),
    };
    let (first, last) = if is_downward(step) { (&highest, &lowest) } else { (&lowest, &highest) };
    let (start, stop) = (clipped(bounds[0], first)?, clipped(bounds[1], last)?);
    Ok((start.maximum(0)?, length_of(count_steps(&start, &stop, step)?)?))
}

/// A step that varies is taken to be positive.
fn is_downward(step: &Tensor) -> bool {
    step.known_scalar().is_some_and(|step| step.to_f64() < 0.0)
}

/// The length of `range(start, end, step)`.
pub fn count_steps(start: &Tensor, end: &Tensor, step: &Tensor) -> Result<Tensor> {
    let (span, size) = if is_downward(step) { (start.sub(end)?, step.neg()?) } else { (end.sub(start)?, step.clone()) };
    if !size.gt(0)?.holds_everywhere()? {
        bail!("a step cannot be zero");
    }
    span.add(size.sub(1)?)?.floor_div(&size)?.maximum(0)
}

fn length_of(count: Tensor) -> Result<usize> {
    let count = count.computed()?;
    if count.is_staged() { lengths::declare(&count) } else { Value::from(count).to_size() }
}

/// A vector whose length varies, from its end.
pub fn flipped(vector: &Tensor) -> Result<Tensor> {
    let last = wrapping(&ops::WRAPPING_SUB, &lengths::of(vector.shape()[0]), &1.into())?.maximum(0)?;
    Ok(window(vector, &[last, (-1).into()], vector.shape())?.made_of([vector]))
}

impl Part {
    fn new(shape: &[usize], subscripts: &[Subscript]) -> Result<Part> {
        if subscripts.len() > shape.len() {
            bail!("it has too many subscripts");
        }
        let mut part = Part { starts: Vec::new(), shape: Shape::new(), kept: Vec::new() };
        let mut steps: Vec<Tensor> = Vec::new();
        for (axis, &length) in shape.iter().enumerate() {
            let ((start, length), kept) = match subscripts.get(axis) {
                Some(Subscript::At(at)) => {
                    ((wrapping(&ops::INDEX_WRAP, &integer(at)?, &lengths::of(length))?, 1), Index::At(0))
                }
                Some(Subscript::Slice(start, stop)) => (resolve(start.as_ref(), stop.as_ref(), length)?, Index::ALL),
                Some(Subscript::Stepped(start, stop, step)) => {
                    steps.resize(shape.len(), 1.into());
                    steps[axis] = integer(step)?;
                    (resolve_stepped([start.as_ref(), stop.as_ref()], &steps[axis], length)?, Index::ALL)
                }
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
        part.starts.extend(steps);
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

impl Machine<'_> {
    /// The fields that lead to the array, and its subscripts, if those are integers and slices.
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
                    Sub::Slice { parts: [start, stop, step], strict: false } => {
                        let mut bound = |is_written: bool| {
                            is_written.then(|| operands.next()).flatten().filter(|bound| !bound.is_none())
                        };
                        Some(match (bound(*start), bound(*stop), bound(*step)) {
                            (start, stop, None) => Subscript::Slice(start, stop),
                            (start, stop, Some(step)) => Subscript::Stepped(start, stop, step),
                        })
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
            Subscript::Slice(..) | Subscript::Stepped(..) | Subscript::Range(..) => true,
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

    pub(super) fn step_on_window(&mut self, frame: Frame, instr: &Instr, has_ragged: bool) -> Result<Option<Flow>> {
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
            Subscript::Stepped(start, stop, step) => start.iter().chain(stop).chain([step]).any(is_staged),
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
            self.note_slice(array, &old);
            self.set(frame, instr.a, old.into());
            return Ok(Some(Flow::Next));
        }
        let (mut value, shape) = (self.get(frame, instr.b).to_tensor()?, Shape::from_slice(old.shape()));
        if subscripts.iter().any(|subscript| matches!(subscript, Subscript::Range(..))) && value.rank() != shape.len() {
            bail!("it writes rows over a range that varies");
        }
        if instr.has(flag::UPDATE) {
            agree_elementwise(&mut old, &mut value)?;
            value = self.binary(frame, instr, old.into(), value.into())?.into_tensor()?;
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
