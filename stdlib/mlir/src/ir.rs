//! A parsed module: functions, regions, operations and attributes, always in the terms of the generic form.

use crate::affine::AffineMap;
use crate::types::Type;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;
use sumac_array::{Array, Error, Result, Scalar};

/// An SSA value, numbered within its function.
pub type ValueId = usize;

/// Stands for "see the next operand" in lists that mix numbers and values, as in MLIR.
pub const DYNAMIC: i64 = i64::MIN;

#[derive(Default)]
pub struct Module {
    pub functions: Vec<Function>,
    pub by_name: FxHashMap<String, usize>,
    /// The values of the constant `memref.global`s.
    pub globals: FxHashMap<String, Array>,
}

pub struct Function {
    pub name: String,
    pub line: usize,
    pub parameters: Vec<Port>,
    pub results: Vec<Port>,
    /// Absent for a declaration.
    pub body: Option<Region>,
    /// The type of each value, by `ValueId`.
    pub types: Vec<Type>,
}

/// A parameter or result of a function.
#[derive(Clone)]
pub struct Port {
    pub ty: Type,
    /// A signless integer that carries `sumac.unsigned`.
    pub unsigned: bool,
    /// Whether it carries `sumac.stream`, and so names a random stream.
    pub is_stream: bool,
}

impl Port {
    pub fn new(ty: Type, marks: &Attributes) -> Port {
        Port { ty, unsigned: marks.has("sumac.unsigned"), is_stream: marks.has(crate::export::STREAM_MARK) }
    }
}

/// A region of one block.
#[derive(Default)]
pub struct Region {
    pub arguments: Vec<ValueId>,
    pub ops: Vec<Op>,
    /// The operands of the terminator.
    pub yields: Vec<ValueId>,
}

impl Region {
    /// The op of this region that gives `value`.
    pub fn definition(&self, value: ValueId) -> Option<&Op> {
        let position = self.ops.partition_point(|op| op.results.end <= value);
        self.ops.get(position).filter(|op| op.results.contains(&value))
    }

    /// Calls `visit` on every op, however deep, before the ops inside it.
    pub fn walk(&self, visit: &mut dyn FnMut(&Op) -> Result<()>) -> Result<()> {
        self.ops
            .iter()
            .try_for_each(|op| visit(op).and_then(|()| op.regions.iter().try_for_each(|inner| inner.walk(visit))))
    }

    /// How many times ops and terminators read `value`.
    pub fn reads(&self, value: ValueId) -> usize {
        let among = |values: &[ValueId]| values.iter().filter(|&&read| read == value).count();
        let in_op = |op: &Op| among(&op.operands) + op.regions.iter().map(|inner| inner.reads(value)).sum::<usize>();
        among(&self.yields) + self.ops.iter().map(in_op).sum::<usize>()
    }
}

pub struct Op {
    pub name: &'static str,
    /// The position of the op's definition, as `Grammar::id` gave it.
    pub id: usize,
    pub line: usize,
    pub operands: Vec<ValueId>,
    pub results: Range<ValueId>,
    pub attributes: Attributes,
    pub regions: Vec<Region>,
    /// Values of the enclosing region that nothing reads after this op.
    pub last_uses: Vec<ValueId>,
}

#[derive(Clone)]
pub enum Attribute {
    Unit,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A string, a symbol, a keyword or the case of an enumeration.
    Text(String),
    List(Vec<Attribute>),
    Record(Attributes),
    /// Dense elements, or one number with its type.
    Dense(Array, Type),
    Type(Type),
    Map(Rc<AffineMap>),
    /// An alias's value, shared so that aliases of aliases cost no more than their text.
    Shared(Rc<Attribute>),
}

impl Attribute {
    pub fn resolved(&self) -> &Attribute {
        match self {
            Attribute::Shared(inner) => inner,
            other => other,
        }
    }

    /// Whether both certainly mean the same. It looks only at what elementwise ops carry.
    pub fn equals(&self, other: &Attribute) -> bool {
        match (self.resolved(), other.resolved()) {
            (Attribute::Text(a), Attribute::Text(b)) => a == b,
            (Attribute::Int(a), Attribute::Int(b)) => a == b,
            (Attribute::List(a), Attribute::List(b)) => a.is_empty() && b.is_empty(),
            (Attribute::Dense(a, _), Attribute::Dense(b, _)) => a.size() <= 1 && a.same_bits(b),
            _ => false,
        }
    }

    pub fn from_ints(values: impl IntoIterator<Item = i64>) -> Attribute {
        Attribute::List(values.into_iter().map(Attribute::Int).collect())
    }

    pub fn as_int(&self) -> Option<i64> {
        match self.resolved() {
            Attribute::Int(value) => Some(*value),
            Attribute::Bool(value) => Some(i64::from(*value)),
            Attribute::Dense(array, _) if array.rank() == 0 => integers(array)?.pop(),
            _ => None,
        }
    }

    /// The numbers of a list, a list of lists or dense elements, flattened.
    pub fn as_ints(&self) -> Option<Vec<i64>> {
        match self.resolved() {
            Attribute::Dense(array, _) => integers(array),
            Attribute::List(items) => {
                let mut all = Vec::with_capacity(items.len());
                for item in items {
                    match item.resolved() {
                        Attribute::List(row) if row.len() <= 64 => {
                            all.extend(row.iter().map(Attribute::as_int).collect::<Option<Vec<_>>>()?)
                        }
                        one => all.push(one.as_int()?),
                    }
                }
                Some(all)
            }
            one => Some(vec![one.as_int()?]),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self.resolved() {
            Attribute::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Attribute]> {
        match self.resolved() {
            Attribute::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_record(&self) -> Option<&Attributes> {
        match self.resolved() {
            Attribute::Record(fields) => Some(fields),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&Rc<AffineMap>> {
        match self.resolved() {
            Attribute::Map(map) => Some(map),
            _ => None,
        }
    }
}

/// Lists of integers describe axes, so a splat that claims millions of them is not one.
fn integers(array: &Array) -> Option<Vec<i64>> {
    if array.size() > 1 << 16 || array.dtype().is_inexact() {
        return None;
    }
    array.scalars().map(|value| i64::try_from(value.to_integer()?).ok()).collect()
}

/// Named attributes. An op has few, so a list is quicker than a map.
#[derive(Clone, Default)]
pub struct Attributes(Vec<(String, Attribute)>);

impl Attributes {
    pub fn push(&mut self, name: impl Into<String>, value: Attribute) {
        self.0.push((name.into(), value));
    }

    pub fn extend(&mut self, other: Attributes) {
        self.0.extend(other.0);
    }

    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.resolved())
    }

    pub fn equals(&self, other: &Attributes) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| a.0 == b.0 && a.1.equals(&b.1))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    fn read<'a, T>(&'a self, name: &str, kind: &str, read: impl Fn(&'a Attribute) -> Option<T>) -> Result<T> {
        let value = self.get(name).ok_or_else(|| Error::new(format!("the attribute `{name}` is missing")))?;
        read(value).ok_or_else(|| Error::new(format!("the attribute `{name}` must be {kind}")))
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        self.read(name, "an integer", Attribute::as_int)
    }

    pub fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        if self.has(name) { self.int(name) } else { Ok(default) }
    }

    pub fn size(&self, name: &str) -> Result<usize> {
        self.read(name, "an integer that is not negative", |value| usize::try_from(value.as_int()?).ok())
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(matches!(self.get(name), Some(Attribute::Unit)) || self.int_or(name, 0)? != 0)
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        self.read(name, "a number", |value| match value {
            Attribute::Float(value) => Some(*value),
            Attribute::Dense(array, _) if array.rank() == 0 => array.get(&[]).map(Scalar::to_f64),
            other => other.as_int().map(|value| value as f64),
        })
    }

    /// A list of integers; an absent one is empty.
    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        if self.has(name) { self.read(name, "a list of integers", Attribute::as_ints) } else { Ok(Vec::new()) }
    }

    /// A list of lengths or axes; an absent one is empty.
    pub fn sizes(&self, name: &str) -> Result<Vec<usize>> {
        let negative = |_| Error::new(format!("the attribute `{name}` holds a negative number"));
        self.ints(name)?.into_iter().map(|value| usize::try_from(value).map_err(negative)).collect()
    }

    /// Exactly `count` integers, each `default` if the attribute is absent.
    pub fn ints_or(&self, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
        let values = if self.has(name) { self.ints(name)? } else { vec![default; count] };
        if values.len() != count {
            return Err(Error::new(format!("the attribute `{name}` needs {count} numbers, not {}", values.len())));
        }
        Ok(values)
    }

    /// Exactly `count` positive integers, each 1 if the attribute is absent.
    pub fn factors(&self, name: &str, count: usize) -> Result<Vec<usize>> {
        let positive = |value: i64| usize::try_from(value).ok().filter(|value| (1..=1 << 40).contains(value));
        let values: Option<_> = self.ints_or(name, count, 1)?.into_iter().map(positive).collect();
        values.ok_or_else(|| Error::new(format!("the attribute `{name}` must hold positive numbers")))
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.read(name, "a name", Attribute::as_text)
    }

    pub fn list(&self, name: &str) -> Result<&[Attribute]> {
        self.read(name, "a list", Attribute::as_list)
    }

    pub fn record(&self, name: &str) -> Result<&Attributes> {
        self.read(name, "a set of named fields", Attribute::as_record)
    }

    pub fn map(&self, name: &str) -> Result<&Rc<AffineMap>> {
        self.read(name, "an affine map", Attribute::as_map)
    }

    pub fn dense(&self, name: &str) -> Result<&Array> {
        self.read(name, "a constant with a type", |value| match value {
            Attribute::Dense(array, _) => Some(array),
            _ => None,
        })
    }
}
