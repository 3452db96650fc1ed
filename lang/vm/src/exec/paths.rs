//! From an instruction's subscripts and fields to the keys that read or write a part of a value.

use smallvec::{SmallVec, smallvec};
use sumac_array::{Result, bail};
use sumac_graph::Index;
use sumac_runtime::Value;

use super::{Frame, Machine};
use crate::affine::{Affine, Linear};
use crate::bytecode::{Detail, Instr, Op, Selector, Sub, flag, last};
use crate::operators;
use crate::select::{self, Indices, Key};
use crate::store::{self, Change};

type Keys<'p> = SmallVec<[Key<'p>; 1]>;
type Operands<'a> = &'a mut dyn Iterator<Item = Value>;

fn next(operands: Operands) -> Value {
    operands.next().unwrap_or_default()
}

impl Machine<'_> {
    pub(super) fn read_part(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let base = self.b(frame, instr);
        let keys = self.keys(frame, instr, &base)?;
        select::get(&base, &keys[0]).or_else(|error| self.bound_method(&base, &keys[0]).ok_or(error))
    }

    pub(super) fn write_part(&mut self, frame: Frame, instr: &Instr) -> Result<()> {
        let value = self.b(frame, instr);
        let base = self.get(frame, instr.a).clone();
        let keys = self.keys(frame, instr, &base)?;
        let mut containers = keys[..keys.len() - 1].iter();
        if let Ok(array) =
            containers.try_fold(base, |part, key| if part.is_numeric() { Ok(part) } else { select::get(&part, key) })
        {
            self.detach_slices(frame, &array)?;
        }
        if instr.has(flag::GLOBAL) && self.get(frame, instr.a).owns_memory() && !self.get(frame, instr.a).is_callable()
        {
            self.hold(frame, instr.a);
        }
        let mut target = self.vm.stack[frame.at(instr.a)].take();
        let result = self.write_on_loan(&mut target, &keys, |this, target| {
            let mut apply = |old, new| this.binary(frame, instr, old, new);
            let update = instr.has(flag::UPDATE).then(|| (instr.binary(), &mut apply as _));
            store::assign(target, &keys, Change { value, update })
        });
        match result {
            Ok(()) if instr.has(flag::GLOBAL) => {
                self.store(frame, instr.a, target);
                Ok(())
            }
            _ => {
                self.set(frame, instr.a, target);
                result
            }
        }
    }

    fn keys<'p>(&mut self, frame: Frame<'p>, instr: &Instr, base: &Value) -> Result<Keys<'p>> {
        match instr.op {
            Op::Get1 | Op::Set1 => return Ok(smallvec![crate::sparse::key(base, self.c(frame, instr))?]),
            Op::Get2 | Op::Set2 => {
                let (first, second) = (self.c(frame, instr), self.operand(frame, instr.d, instr.last & last::D != 0));
                return Ok(smallvec![Key::Indices(smallvec![select::index(first)?, select::index(second)?])]);
            }
            _ => {}
        }
        let group = frame.proto.group(instr);
        let Detail::Path(path) = &group.detail else { unreachable!("a read or write has a path") };
        let operands = &mut self.operands(frame, group).into_iter();
        let mut keys = Keys::new();
        for selector in path {
            keys.push(match selector {
                Selector::Field(name) => Key::Field(name),
                Selector::Subscripts(subs) if matches!(subs[..], [Sub::Value]) => Key::of(next(operands))?,
                Selector::Subscripts(subs) => {
                    let is_plain = subs
                        .iter()
                        .all(|sub| matches!(sub, Sub::Value | Sub::Ellipsis | Sub::Slice { strict: false, .. }));
                    let earlier = if is_plain { &[][..] } else { &keys[..] };
                    let part = earlier.iter().try_fold(base.clone(), |part, key| select::get(&part, key))?;
                    self.subscripts(subs, operands, &part)?
                }
            });
        }
        Ok(keys)
    }

    /// `base` is needed only for the subscripts of index notation.
    fn subscripts(&mut self, subs: &[Sub], operands: Operands, base: &Value) -> Result<Key<'static>> {
        let (mut indices, mut bound) = (Indices::new(), Vec::new());
        // The bare indices, each with the length of the other axes that it subscripts.
        let mut spanning: SmallVec<[(usize, &str, i64); 3]> = SmallVec::new();
        for (at, sub) in subs.iter().enumerate() {
            indices.push(match sub {
                Sub::Value => select::index(next(operands))?,
                Sub::Ellipsis => Index::Ellipsis,
                Sub::Slice { parts, .. } => {
                    let [start, stop, step] = parts.map(|is_written| match is_written.then(|| next(operands)) {
                        None | Some(Value::None) => Ok(None),
                        Some(part) => part.to_int().map(Some).map_err(|error| error.context("in a slice")),
                    });
                    Index::Slice { start: start?, stop: stop?, step: step? }
                }
                Sub::Affine(form) => {
                    let leaves: SmallVec<[Value; 4]> = operands.take(form.leaves()).collect();
                    if let ([Value::Text(name)], [_]) = (&leaves[..], subs) {
                        return Ok(Key::Name(name.clone()));
                    }
                    self.strict_index(form, &leaves)?
                }
                Sub::Inferred { name, position } => {
                    let (index, ranges) = (next(operands), next(operands));
                    spanning.push((at, name, ranges.item_at(3 * position + 2)?.to_int()?));
                    self.strict_index(&Affine::Leaf, &[index])?
                }
                Sub::Bound => {
                    bound.push(at);
                    Index::Slice {
                        start: Some(next(operands).to_int()?),
                        stop: Some(next(operands).to_int()?),
                        step: None,
                    }
                }
                Sub::Scattered(count) => {
                    bound = vec![at; *count];
                    Index::Strict(next(operands).into_tensor()?)
                }
            });
        }
        let length_at = |at: usize| match base {
            Value::Tuple(_) | Value::Table(_) | Value::Text(_) => base.count().ok(),
            _ => base.shape().and_then(|shape| Some(shape[select::axis_of(&indices, at, shape.len())?])),
        };
        for (at, name, expected) in spanning {
            if let Some(length) = length_at(at).filter(|&length| expected >= 0 && length as i64 != expected) {
                bail!("index `{name}` has two lengths, {expected} and {length}";
                    "to run over a part, give the range: `{name} in 0..{}`", expected.min(length as i64));
            }
        }
        for (at, sub) in subs.iter().enumerate() {
            if let (Sub::Slice { strict: true, .. } | Sub::Bound, &Index::Slice { start, stop, .. }, Some(length)) =
                (sub, &indices[at], length_at(at))
                && (start != stop || !matches!(sub, Sub::Bound))
                && let Some(outside) =
                    [start, stop].into_iter().flatten().find(|end| !(0..=length as i64).contains(end))
            {
                bail!("the bound {outside} is out of range for an axis of length {length}";
                    "what depends on an index never wraps or clips: give the index a range that fits");
            }
        }
        Ok(if bound.is_empty() { Key::Indices(indices) } else { Key::Part(indices, bound) })
    }

    /// A window if the subscript is affine in the running indices; otherwise positions to gather.
    fn strict_index(&mut self, form: &Affine, leaves: &[Value]) -> Result<Index> {
        let axes = &self.vm.axes;
        let mut forms = leaves.iter().map(|leaf| match leaf {
            Value::Int(_, value) => Some(Linear::constant(*value)),
            Value::Tensor(tensor) => axes.iter().position(|(index, _)| index.same(tensor)).map(Linear::index),
            _ => None,
        });
        if let Some(linear) = form.linear(&mut forms) {
            let terms = linear.terms.iter().map(|&(axis, by)| (axes[axis].1, by)).collect();
            return Ok(Index::Affine(sumac_graph::Affine { offset: linear.constant, terms }));
        }
        Ok(match select::index(evaluate(form, &mut leaves.iter().cloned())?)? {
            Index::At(offset) => Index::Affine(sumac_graph::Affine { offset, terms: Vec::new() }),
            Index::Array(positions) => Index::Strict(positions),
            other => other,
        })
    }
}

fn evaluate(form: &Affine, leaves: Operands) -> Result<Value> {
    match form {
        Affine::Leaf => Ok(next(leaves)),
        Affine::Negated(operand) => operators::unary(sumac_syntax::ast::UnaryOp::Neg, evaluate(operand, leaves)?),
        Affine::Chain(first, rest) => rest.iter().try_fold(evaluate(first, leaves)?, |left, (op, right)| {
            operators::binary(*op, left, evaluate(right, leaves)?)
        }),
    }
}
