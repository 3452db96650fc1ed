//! Writing into a part of a value. A write that fails leaves the value as it was.

use std::rc::Rc;

use sumac_array::{Array, Result, Shape, Strides, bail, shape};
use sumac_graph::{Combine, Index, Tensor};
use sumac_runtime::Value;
use sumac_syntax::ast::BinaryOp;

use crate::select::{self, Key};

type Operator<'a> = &'a mut dyn FnMut(Value, Value) -> Result<Value>;

/// What to put in a place.
pub struct Change<'a> {
    pub value: Value,
    /// For `+=` and its kin: the operator, and how to apply it to the old value and `value`.
    pub update: Option<(BinaryOp, Operator<'a>)>,
}

impl Change<'_> {
    fn applied(self, old: impl FnOnce() -> Result<Value>) -> Result<Value> {
        match self.update {
            Some((_, apply)) => apply(old()?, self.value)?.computed(),
            None => self.value.computed(),
        }
    }
}

pub fn assign(target: &mut Value, path: &[Key], change: Change) -> Result<()> {
    let Some((key, rest)) = path.split_first() else {
        *target = change.applied(|| Ok(target.clone()))?;
        return Ok(());
    };
    if !rest.is_empty() {
        return descend(target, key, rest, change);
    }
    if let (Value::Sparse(matrix), Key::Indices(_) | Key::Part(..)) = (&mut *target, key) {
        return crate::sparse::write(matrix, key, change);
    }
    if let (Key::Indices(indices) | Key::Part(indices, _), true) = (key, target.is_numeric()) {
        let part = if let Key::Part(_, bound) = key { Some(&bound[..]) } else { None };
        return match target {
            Value::Tensor(tensor) => write(tensor, indices, part, change),
            _ => {
                let mut tensor = target.to_tensor()?.typed();
                write(&mut tensor, indices, part, change)?;
                *target = tensor.into();
                Ok(())
            }
        };
    }
    let value = change.applied(|| select::get(target, key))?;
    replace(target, key, value)
}

/// The value that `path` leads to, if it leads through records and tuples alone.
pub fn part_mut<'v>(value: &'v mut Value, path: &[Key]) -> Option<&'v mut Value> {
    path.iter().try_fold(value, |value, key| match (value, key) {
        (Value::Record(record), _) => Rc::make_mut(record).get_mut(key.name()?),
        (Value::Tuple(items), Key::Indices(indices)) if let [Index::At(at)] = indices[..] => {
            let at = select::position(at, items.len()).ok()?;
            Rc::make_mut(items).get_mut(at)
        }
        _ => None,
    })
}

/// Whether both are one and the same container, rather than merely equal.
pub fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Tensor(a), Value::Tensor(b)) => {
            let layout = |array: &Array| {
                (array.as_ptr(), array.dtype(), Shape::from_slice(array.shape()), Strides::from_slice(array.strides()))
            };
            a.same(b) || a.ready().zip(b.ready()).is_some_and(|(a, b)| layout(a) == layout(b))
        }
        (Value::Tuple(a), Value::Tuple(b)) => Rc::ptr_eq(a, b),
        (Value::Record(a), Value::Record(b)) => Rc::ptr_eq(a, b),
        (Value::Table(a), Value::Table(b)) => Rc::ptr_eq(a, b),
        (Value::TextArray(a), Value::TextArray(b)) => Rc::ptr_eq(a, b),
        _ => false,
    }
}

fn descend(target: &mut Value, key: &Key, rest: &[Key], change: Change) -> Result<()> {
    let is_plain = |indices: &[Index]| indices.iter().all(|index| matches!(index, Index::At(_)));
    let inner = match (&mut *target, key, rest) {
        (Value::Record(record), ..) => key.name().and_then(|name| Rc::make_mut(record).get_mut(name)),
        (Value::Table(table), _, [Key::Indices(_) | Key::Part(..)]) => {
            key.name().and_then(|name| Rc::make_mut(table).column_mut(name))
        }
        (Value::Tuple(items), Key::Indices(indices), _) if let [Index::At(at)] = indices[..] => {
            let at = select::position(at, items.len())?;
            Rc::make_mut(items).get_mut(at)
        }
        (Value::Tensor(_), Key::Indices(first), [Key::Indices(second)]) if is_plain(first) && is_plain(second) => {
            return assign(target, &[Key::Indices(first.iter().chain(second).cloned().collect())], change);
        }
        _ => None,
    };
    if let Some(inner) = inner {
        return assign(inner, rest, change);
    }
    let mut part = select::get(target, key)?;
    assign(&mut part, rest, change)?;
    assign(target, std::slice::from_ref(key), Change { value: part, update: None })
}

/// Puts a finished value in a container other than an array of numbers.
fn replace(target: &mut Value, key: &Key, value: Value) -> Result<()> {
    match (&mut *target, key) {
        (Value::Record(record), _) if let Some(name) = key.name() => Rc::make_mut(record).set(name, value),
        (Value::Table(table), _) if let Some(name) = key.name() => {
            let column = match value.shape() {
                Some([]) if value.is_numeric() => value.to_tensor()?.broadcast_to(&[table.rows()])?.into(),
                Some([]) => select::broadcast_texts(&value, &[table.rows()])?.into(),
                _ => value,
            };
            Rc::make_mut(table).set(name, &column)?;
        }
        (Value::Table(_), _) => bail!("a table is written a column at a time"; "write `t.name[rows] = value`"),
        (Value::Tuple(items), Key::Indices(indices)) if indices.len() == 1 => {
            let chosen = select::selected(&[items.len()], indices)?;
            let Some(at) = chosen.get(&[]).and_then(|at| at.to_integer()) else {
                bail!("a tuple is written one item at a time"; "build a new one, as in `(...t[:k], x)`");
            };
            Rc::make_mut(items)[at as usize] = value;
        }
        (Value::TextArray(texts), Key::Indices(indices) | Key::Part(indices, _)) => {
            if value.as_texts().is_none() {
                bail!("an array of text cannot hold {}", value.describe(); "`str(x)` makes text");
            }
            let chosen = select::selected(texts.shape(), indices)?;
            let values = select::broadcast_texts(&value, chosen.shape())?;
            let items = Rc::make_mut(texts).items_mut();
            chosen
                .values::<i64>()?
                .iter()
                .zip(values.items())
                .for_each(|(&at, text)| items[at as usize] = text.clone());
        }
        (_, Key::Field(name)) => {
            bail!("cannot set `{name}` of {}", target.describe(); "only records and tables have fields to set")
        }
        _ => {
            select::get(target, key)?;
            bail!("cannot write into {} in this way", target.describe());
        }
    }
    Ok(())
}

fn write(tensor: &mut Tensor, indices: &[Index], part: Option<&[usize]>, mut change: Change) -> Result<()> {
    if !change.value.is_numeric() && change.value.as_tuple().is_none() {
        bail!("an array of {} cannot hold {}", tensor.dtype(), change.value.describe(); "a tuple holds any values");
    }
    let mut value = change.value.take().into_tensor()?;
    if let Some(bound) = part {
        value = align(&value, indices, bound, tensor.rank())?;
    }
    let scatters = indices
        .iter()
        .any(|index| matches!(index, Index::Array(at) | Index::Strict(at) if at.dtype().is_integer() && at.rank() > 0));
    let keeps_dtype = value.dtype() == tensor.dtype() && !tensor.dtype().is_bool();
    let is_taped = tensor.is_taped() || value.is_taped();
    let combine = match &change.update {
        None => Combine::Set,
        Some((BinaryOp::Add, _)) if scatters || keeps_dtype => Combine::Add,
        // Only a repeat needs the multiplying scatter, which has no derivative.
        Some((BinaryOp::Mul, _)) if scatters && (!is_taped || has_repeats(tensor, indices)?) => Combine::Mul,
        Some((BinaryOp::Sub, _)) if scatters => {
            value = value.cast_for_storing(tensor.dtype())?.neg()?;
            Combine::Add
        }
        Some((op, _)) => {
            if scatters && has_repeats(tensor, indices)? {
                bail!("`{}=` cannot be applied to an index that is repeated", op.spelling();
                    "`+=`, `-=` and `*=` accumulate repeated indices; otherwise write a loop");
            }
            change.value = value.into();
            value = change.applied(|| Ok(tensor.get(indices)?.into()))?.into_tensor()?;
            Combine::Set
        }
    };
    value = value.computed()?;
    // A value that is a view of the target would make the write copy all of the target, rather than just itself.
    if let (Some(own), Some(whole)) = (value.ready(), tensor.ready())
        && own.buffer_id() == whole.buffer_id()
        && own.size() < whole.size()
    {
        value = own.copy()?.into();
    }
    tensor.set(indices, &value, combine)
}

fn has_repeats(tensor: &Tensor, indices: &[Index]) -> Result<bool> {
    let mut chosen = select::selected(tensor.shape(), indices)?.values::<i64>()?.into_owned();
    chosen.sort_unstable();
    Ok(chosen.windows(2).any(|pair| pair[0] == pair[1]))
}

/// Lays the body's values, whose first axes are the indices, out like the part that the subscripts select.
fn align(values: &Tensor, indices: &[Index], bound: &[usize], rank: usize) -> Result<Tensor> {
    let is_scatter = !bound.iter().all(|&at| matches!(indices[at], Index::Slice { .. }));
    let taken = indices.iter().filter(|index| !matches!(index, Index::NewAxis | Index::Ellipsis)).count();
    let whole_axes = rank.saturating_sub(taken);
    // For each axis of the part, whether an index runs along it.
    let mut is_index = if is_scatter { vec![true; bound.len()] } else { Vec::new() };
    for (at, index) in indices.iter().enumerate() {
        match index {
            Index::Slice { .. } | Index::NewAxis => is_index.push(!is_scatter && bound.contains(&at)),
            Index::Ellipsis => is_index.resize(is_index.len() + whole_axes, false),
            Index::Array(positions) if positions.rank() > 0 => {
                bail!("an array cannot be a subscript of a partial update"; "index it, as in `x[order[i], i in 0..n]`")
            }
            _ => {}
        }
    }
    if !indices.iter().any(|index| matches!(index, Index::Ellipsis)) {
        is_index.resize(is_index.len() + whole_axes, false);
    }
    let (lengths, own) = values.shape().split_at(bound.len());
    let Some(missing) = is_index.len().checked_sub(values.rank()) else {
        bail!("the body gives values of shape {}, which do not fit the place that they go to", shape::format(own));
    };
    let padded: Shape =
        lengths.iter().copied().chain(std::iter::repeat_n(1, missing)).chain(own.iter().copied()).collect();
    let (mut leading, mut others) = (0.., bound.len()..);
    let order: Shape =
        is_index.iter().filter_map(|&is_index| if is_index { leading.next() } else { others.next() }).collect();
    values.reshape(&padded)?.permute(&order)
}
