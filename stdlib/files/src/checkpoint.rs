//! Nested values in files that hold only named arrays.
//!
//! Each array is stored under its path, as in `layers.0.w`, so that any program can read it. An outline in JSON says how
//! they nest. In it an array is its name, `none` is `null`, a tuple is a list, and all else is `{kind: contents}`.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value as Json, json};
use sumac_array::{Array, C128, DType, Error, Result, bail, error, interrupt, memory, shape};
use sumac_runtime::{Record, Table, Text, Value};

use crate::input::quote;
use crate::sparse;

/// A level takes two in the outline, and `serde_json` reads 128.
pub(crate) const MAX_NESTING: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Npz,
    /// It lacks text and complex numbers.
    Safetensors,
    /// Paths are those of groups, whose members have no order.
    Hdf5,
}

pub(crate) struct Flat {
    /// Arrays of numbers or text, by path.
    pub leaves: Vec<(String, Value)>,
    /// Absent if the leaves, as a record, are the whole value.
    pub outline: Option<String>,
}

struct Flattener {
    style: Style,
    leaves: Vec<(String, Value)>,
    taken: HashSet<String>,
}

pub(crate) fn flatten(value: &Value, style: Style) -> Result<Flat> {
    let mut flattener = Flattener { style, leaves: Vec::new(), taken: HashSet::from(["__metadata__".to_owned()]) };
    let outline = match value {
        Value::Table(table) if style != Style::Hdf5 => json!({"record": flattener.fields(table.columns(), None, 0)?}),
        Value::Record(_) | Value::Table(_) | Value::Tuple(_) | Value::Sparse(_) => flattener.node(value, None, 0)?,
        _ => bail!("this format holds a record or a tuple of arrays, not {}", value.describe();
            "name the arrays: {{x: x, y: y}}"),
    };
    let is_plain = |fields: &Map<_, _>| fields.iter().all(|(name, node): (&String, &Json)| node == name.as_str());
    let is_needed = match style {
        // A sparse matrix alone is as SciPy writes it, and a record with the same fields must not pass for one.
        Style::Npz if value.is_sparse() => false,
        _ => style == Style::Hdf5 || sparse::is_scipys(value) || !outline["record"].as_object().is_some_and(is_plain),
    };
    Ok(Flat { leaves: flattener.leaves, outline: is_needed.then(|| outline.to_string()) })
}

impl Flattener {
    fn node(&mut self, value: &Value, path: Option<&str>, depth: usize) -> Result<Json> {
        interrupt::check()?;
        memory::watch()?;
        if depth > MAX_NESTING {
            bail!("the value nests more than {MAX_NESTING} deep");
        }
        let key = path.unwrap_or_default();
        Ok(match value {
            Value::None => Json::Null,
            Value::DType(dtype) => json!({"dtype": dtype.name()}),
            Value::Record(record) => json!({"record": self.fields(record, path, depth)?}),
            Value::Table(table) => json!({"table": self.fields(table.columns(), path, depth)?}),
            Value::Sparse(matrix) => json!({"sparse": self.fields(&sparse::to_scipy(matrix)?, path, depth)?}),
            Value::Tuple(items) => {
                let child = |(at, item): (usize, &Value)| self.child(&at.to_string(), item, path, depth);
                items.iter().enumerate().map(child).collect::<Result<_>>()?
            }
            _ if let (Some(texts), Style::Safetensors) = (value.as_texts(), self.style) => {
                json!({"text": [value.shape(), texts.iter().map(Text::as_str).collect::<Vec<_>>()]})
            }
            _ if value.dtype() == Some(DType::C128) && self.style == Style::Safetensors => {
                let array = value.to_array()?;
                let pairs = [array.shape(), &[2]].concat();
                let pairs = Array::from_slice::<f64>(&pairs, bytemuck::cast_slice(&array.values::<C128>()?))?;
                self.leaves.push((key.to_owned(), pairs.into()));
                json!({"complex": key})
            }
            _ if value.shape().is_none() => bail!("{} is {}, which cannot be saved", quote(key), value.describe()),
            _ => {
                self.leaves.push((key.to_owned(), value.clone()));
                // A literal or a mask such as `where(m, 0, -inf)` takes the dtype of what it meets, and must still do so when a run is resumed.
                if value.is_weak() { json!({"weak": key}) } else { key.into() }
            }
        })
    }

    fn fields(&mut self, record: &Record, path: Option<&str>, depth: usize) -> Result<Map<String, Json>> {
        record.iter().map(|(name, field)| Ok((name.to_string(), self.child(name, field, path, depth)?))).collect()
    }

    /// The outline has the true name, so a path that is taken, or that the format forbids, may differ from it.
    fn child(&mut self, name: &str, value: &Value, parent: Option<&str>, depth: usize) -> Result<Json> {
        let (name, separator) = match (self.style, name) {
            (Style::Hdf5, "" | ".") => ("_".to_owned(), '/'),
            (Style::Hdf5, _) => (name.replace(['/', '\0'], "_"), '/'),
            _ => (name.to_owned(), '.'),
        };
        let mut path = parent.map_or(name.clone(), |parent| format!("{parent}{separator}{name}"));
        while !self.taken.insert(path.clone()) {
            path = format!("{path}_{}", self.taken.len());
        }
        self.node(value, Some(&path), depth + 1)
    }
}

/// The value that the outline describes. There is none without an outline, or if another program has since changed which
/// arrays the file holds.
pub(crate) fn rebuild(outline: Option<&str>, leaves: &[(String, Value)], warnings: &mut Vec<Error>) -> Option<Value> {
    let mut unused: HashMap<&str, &Value> = leaves.iter().map(|(name, leaf)| (name.as_str(), leaf)).collect();
    let value = serde_json::from_str(outline?).ok().and_then(|outline| build(&outline, &mut unused));
    let value = value.filter(|_| unused.is_empty());
    if value.is_none() {
        warnings.push(error!("its arrays are not those that it was saved with, so they are given as they are stored"));
    }
    value
}

fn build(node: &Json, leaves: &mut HashMap<&str, &Value>) -> Option<Value> {
    let (kind, contents) = match node {
        Json::Null => return Some(Value::None),
        Json::String(key) => return leaves.remove(key.as_str()).cloned(),
        Json::Array(items) => {
            return items.iter().map(|item| build(item, leaves)).collect::<Option<Vec<_>>>().map(Value::from);
        }
        _ => node.as_object()?.iter().next()?,
    };
    let mut fields = || {
        let fields = contents.as_object()?.iter().map(|(name, field)| Some((name.as_str(), build(field, leaves)?)));
        fields.collect::<Option<Record>>()
    };
    Some(match kind.as_str() {
        "record" => fields()?.into(),
        "table" => Table::new(fields()?).ok()?.into(),
        "sparse" => {
            let parts = fields()?;
            let is_weak = parts.get("data")?.is_weak();
            let matrix = sparse::from_scipy(&parts.into()).ok()??.to_sparse().ok()?;
            matrix.with_values(matrix.values().clone().with_weak(is_weak)).ok()?.into()
        }
        "dtype" => DType::from_name(contents.as_str()?)?.into(),
        "weak" => {
            let leaf = build(contents, leaves)?;
            match leaf.as_scalar() {
                Some(scalar) => Value::from_scalar(scalar, true),
                None => leaf.into_tensor().ok()?.weak().into(),
            }
        }
        "complex" => {
            let pairs = build(contents, leaves)?.to_array().ok()?;
            let [lengths @ .., 2] = pairs.shape() else { return None };
            let parts = pairs.values::<f64>().ok()?;
            Array::from_fn(lengths, |at| C128::new(parts[2 * at], parts[2 * at + 1])).ok()?.into()
        }
        "text" => {
            let (lengths, texts): (Vec<usize>, Vec<String>) = serde_json::from_value(contents.clone()).ok()?;
            shape::check_rank(lengths.len()).ok()?;
            (shape::checked_size(&lengths).ok()? == texts.len()).then_some(())?;
            Value::from_texts(&lengths, texts.into_iter().map(Text::from).collect())
        }
        _ => return None,
    })
}
