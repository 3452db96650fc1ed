//! Reading a part of a value: fields, properties and subscripts.

use smallvec::SmallVec;
use sumac_array::{Array, DType, Result, bail, error, memory, shape};
use sumac_graph::{Index, Tensor};
use sumac_runtime::{Record, Table, Text, TextArray, Value};

use crate::hints;

pub type Indices = SmallVec<[Index; 3]>;

/// One step into a value.
pub enum Key<'a> {
    /// `.name`
    Field(&'a str),
    /// `["name"]`
    Name(Text),
    /// `[["x", "y"]]`
    Names(Vec<Text>),
    Indices(Indices),
    /// The left side of a partial update: for each index, which subscript it ranges over.
    Part(Indices, Vec<usize>),
}

impl Key<'_> {
    /// The key that a lone subscript stands for. A tuple is a subscript for each axis, as in NumPy.
    pub fn of(subscript: Value) -> Result<Key<'static>> {
        Ok(match &subscript {
            Value::Text(name) => Key::Name(name.clone()),
            Value::TextArray(names) => Key::Names(names.items().to_vec()),
            Value::Tuple(items) => Key::Indices(items.iter().cloned().map(index).collect::<Result<_>>()?),
            _ => Key::Indices([index(subscript)?].into_iter().collect()),
        })
    }

    /// A copy to keep, if it is a name or plain subscripts.
    pub fn owned(&self) -> Option<Key<'static>> {
        if let Key::Indices(indices) = self {
            Some(Key::Indices(indices.clone()))
        } else {
            Some(Key::Name(self.name()?.into()))
        }
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Key::Field(name) => Some(name),
            Key::Name(name) => Some(name),
            _ => None,
        }
    }
}

pub fn index(subscript: Value) -> Result<Index> {
    Ok(match subscript {
        Value::Int(_, at) => Index::At(at),
        Value::None => Index::NewAxis,
        Value::Tuple(_) => Index::Array(subscript.into_tensor()?),
        _ if subscript.is_numeric() => Index::Array(subscript.into_tensor()?),
        _ => {
            bail!("an index must be an integer, a slice, a mask or an array of integers, not {}", subscript.describe())
        }
    })
}

/// The axis of an array of this rank that the subscript at `position` applies to.
pub fn axis_of(indices: &[Index], position: usize, rank: usize) -> Option<usize> {
    let (before, after) = indices.split_at(position);
    let axis = match before.iter().any(|index| matches!(index, Index::Ellipsis)) {
        true => rank.checked_sub(after.iter().map(Index::width).sum())?,
        false => before.iter().map(Index::width).sum(),
    };
    (axis < rank).then_some(axis)
}

pub fn get(base: &Value, key: &Key) -> Result<Value> {
    match (base, key) {
        (Value::Table(table), Key::Field(name)) if &**name == "shape" && table.columns().get(name).is_none() => {
            Ok(Value::from_shape(&[table.rows(), table.names().len()]))
        }
        (Value::Record(_) | Value::Table(_), _) if let Some(name) = key.name() => {
            let fields = base.as_record().or(base.as_table().map(Table::columns));
            fields.and_then(|fields| fields.get(name)).cloned().ok_or_else(|| hints::no_field(base, name))
        }
        (Value::Sparse(matrix), Key::Field(name)) if let Some(part) = crate::sparse::property(matrix, name) => part,
        (_, Key::Field(name)) => property(base, name),
        (Value::Table(_) | Value::Record(_), Key::Names(names)) => {
            let chosen = names.iter().map(|name| Ok((name.as_str(), get(base, &Key::Name(name.clone()))?)));
            let fields: Record = chosen.collect::<Result<_>>()?;
            Ok(if base.as_table().is_some() { Table::new(fields)?.into() } else { fields.into() })
        }
        (Value::Record(_), _) => bail!("a record is indexed by a field's name"; "write `r.name` or `r[\"name\"]`"),
        (_, Key::Indices(indices) | Key::Part(indices, _)) => subscripted(base, indices),
        _ => bail!("only records and tables are indexed by text, but this is {}", base.describe()),
    }
}

fn property(base: &Value, name: &str) -> Result<Value> {
    let Some(shape) = base.shape() else { return Err(hints::no_field(base, name)) };
    Ok(match (name, base.dtype()) {
        ("shape", _) => Value::from_shape(shape),
        ("ndim", _) => shape.len().into(),
        ("size", _) => shape.iter().product::<usize>().into(),
        ("dtype", Some(dtype)) => dtype.into(),
        ("T", Some(_)) => base.to_tensor()?.transpose()?.into(),
        ("mT", Some(_)) => base.to_tensor()?.matrix_transpose()?.into(),
        ("real", Some(_)) => base.to_tensor()?.real()?.into(),
        ("imag", Some(_)) => base.to_tensor()?.imag()?.into(),
        ("T", None) => pick_texts(base, &positions(shape)?.transpose()?.array()?)?,
        _ => return Err(hints::no_field(base, name)),
    })
}

fn subscripted(base: &Value, indices: &[Index]) -> Result<Value> {
    match (base, indices) {
        (Value::Tensor(tensor), _) => Ok(tensor.get(indices)?.into()),
        (Value::Sparse(matrix), _) => crate::sparse::get(matrix, indices),
        (Value::Object(object), _) if let Some(items) = object.unpacked() => subscripted(&items?, indices),
        (Value::Tuple(_) | Value::Table(_) | Value::TextArray(_) | Value::Text(_), &[Index::At(at)]) => {
            base.item_at(position(at, base.count()?)?)
        }
        (Value::TextArray(texts), _) => pick_texts(base, &selected(texts.shape(), indices)?),
        (Value::Tuple(_) | Value::Text(_) | Value::Table(_), [only]) if !matches!(only, Index::NewAxis) => {
            sequence_part(base, only)
        }
        (Value::Table(_), _) => {
            bail!("a table takes one subscript, which picks rows"; "write `t[rows].name`, or `array(t)[i, j]`")
        }
        (Value::Tuple(_) | Value::Text(_), _) => bail!("{} takes one subscript", base.describe(); "write `t[i][j]`"),
        _ if base.is_numeric() => Ok(base.to_tensor()?.get(indices)?.into()),
        (Value::Function(_), _) => bail!("a function cannot be indexed"; "call it with parentheses: `f(x)`"),
        _ => bail!("{} cannot be indexed", base.describe()),
    }
}

/// Items of a tuple, letters of text, or rows of a table.
fn sequence_part(base: &Value, index: &Index) -> Result<Value> {
    let chosen = selected(&[base.count()?], std::slice::from_ref(index))?;
    if chosen.rank() > 1 {
        bail!("{} cannot be indexed by an array of shape {}", base.describe(), shape::format(chosen.shape()));
    }
    let picks = chosen.values::<i64>()?;
    match base {
        _ if chosen.rank() == 0 => base.item_at(picks[0] as usize),
        Value::Text(text) => Ok(picks.iter().filter_map(|&at| text.letter(at as usize)).collect::<String>().into()),
        Value::Table(table) => {
            let rows = [if matches!(index, Index::Slice { .. }) {
                index.clone()
            } else {
                Index::Array(chosen.clone().into())
            }];
            let columns = table.columns().values().iter().map(|column| subscripted(column, &rows)?.computed());
            Ok(Table::new(Record::from_parts(table.names().to_vec(), columns.collect::<Result<_>>()?))?.into())
        }
        _ => Ok(picks.iter().map(|&at| base.item_at(at as usize)).collect::<Result<Vec<_>>>()?.into()),
    }
}

/// Counts a negative index from the end.
pub fn position(at: i64, length: usize) -> Result<usize> {
    let position = usize::try_from(if at < 0 { at + length as i64 } else { at }).ok();
    position
        .filter(|&position| position < length)
        .ok_or_else(|| error!("index {at} is out of range for length {length}"))
}

/// An array of its own row-major positions: indexing it tells what the same subscripts select from anything else.
fn positions(shape: &[usize]) -> Result<Tensor> {
    Tensor::iota(shape.iter().product())?.reshape(shape)
}

pub fn selected(shape: &[usize], indices: &[Index]) -> Result<Array> {
    positions(shape)?.get(indices)?.cast(DType::I64)?.array()
}

fn pick_texts(base: &Value, chosen: &Array) -> Result<Value> {
    memory::check(chosen.size() * size_of::<Text>())?;
    let texts = base.as_texts().unwrap_or(&[]);
    Ok(Value::from_texts(
        chosen.shape(),
        chosen.values::<i64>()?.iter().map(|&at| texts[at as usize].clone()).collect(),
    ))
}

/// Text, or an array of it, repeated to fill `shape`.
pub fn broadcast_texts(texts: &Value, shape: &[usize]) -> Result<TextArray> {
    let whole = pick_texts(texts, &positions(texts.shape().unwrap_or(&[]))?.broadcast_to(shape)?.ravel()?.array()?)?;
    Ok(TextArray::vector(whole.as_texts().unwrap_or(&[]).to_vec()))
}
