//! Nested tuples and records of arrays: taking them apart for a transform, and computing what is pending in them.

use std::rc::Rc;

use rustc_hash::FxHashSet;
use sumac_array::{Error, ErrorKind, Result, bail, interrupt, memory};
use sumac_graph::Tensor;
use sumac_sparse::{Pattern, Sparse};

use crate::{Function, MAX_DEPTH, Name, Record, Table, Value};

/// A value with its numeric arrays taken out.
#[derive(Clone, Debug)]
pub enum Tree {
    Leaf,
    /// A sparse matrix, whose one array is its values.
    Sparse(Rc<Pattern>),
    /// Anything that holds no numbers: text, `none`, a function.
    Fixed(Value),
    Tuple(Vec<Tree>),
    Record(Vec<Name>, Vec<Tree>),
    Table(Vec<Name>, Vec<Tree>),
}

impl Tree {
    /// The structure, and the arrays in field order.
    pub fn flatten(value: &Value) -> Result<(Tree, Vec<Tensor>)> {
        let mut leaves = Vec::new();
        Ok((Tree::flatten_into(value, false, &mut leaves, 0)?, leaves))
    }

    /// As [`Tree::flatten`], with a dense copy of each sparse matrix: for a transform whose result shows the arrays'
    /// shapes, as a gradient does.
    pub fn flatten_dense(value: &Value) -> Result<(Tree, Vec<Tensor>)> {
        let mut leaves = Vec::new();
        Ok((Tree::flatten_into(value, true, &mut leaves, 0)?, leaves))
    }

    fn flatten_into(value: &Value, is_dense: bool, leaves: &mut Vec<Tensor>, depth: usize) -> Result<Tree> {
        check_depth(depth)?;
        let mut children = |values: &[Value]| -> Result<Vec<Tree>> {
            memory::check((leaves.len() + values.len()) * 256)?;
            values.iter().map(|child| Tree::flatten_into(child, is_dense, leaves, depth + 1)).collect()
        };
        Ok(match value {
            Value::Tuple(items) => Tree::Tuple(children(items)?),
            Value::Record(record) => Tree::Record(record.names().to_vec(), children(record.values())?),
            Value::Table(table) => Tree::Table(table.names().to_vec(), children(table.columns().values())?),
            Value::Sparse(matrix) if !is_dense => {
                leaves.push(matrix.values().clone());
                Tree::Sparse(matrix.pattern().clone())
            }
            _ if value.is_numeric() => {
                leaves.push(value.to_tensor()?);
                Tree::Leaf
            }
            _ => Tree::Fixed(value.clone()),
        })
    }

    /// How many arrays were taken out.
    pub fn leaves(&self) -> usize {
        match self {
            Tree::Leaf | Tree::Sparse(_) => 1,
            Tree::Fixed(_) => 0,
            Tree::Tuple(children) | Tree::Record(_, children) | Tree::Table(_, children) => {
                children.iter().map(Tree::leaves).sum()
            }
        }
    }

    /// Puts values where the arrays were. A table whose columns no longer make one becomes a record.
    pub fn rebuild<V: Into<Value>>(&self, leaves: impl IntoIterator<Item = V>) -> Value {
        self.rebuild_from(&mut leaves.into_iter().map(Into::into))
    }

    fn rebuild_from(&self, leaves: &mut dyn Iterator<Item = Value>) -> Value {
        let mut values = |children: &[Tree]| children.iter().map(|child| child.rebuild_from(leaves)).collect();
        match self {
            Tree::Tuple(children) => <Value as From<Vec<Value>>>::from(values(children)),
            Tree::Record(names, children) => Record::from_parts(names.clone(), values(children)).into(),
            Tree::Table(names, children) => {
                let columns = Record::from_parts(names.clone(), values(children));
                Table::new(columns.clone()).map_or(columns.into(), Value::from)
            }
            Tree::Fixed(value) => value.clone(),
            Tree::Leaf => leaves.next().unwrap_or_default(),
            Tree::Sparse(pattern) => {
                let values = leaves.next().unwrap_or_default();
                values
                    .to_tensor()
                    .and_then(|values| Sparse::holding(pattern.clone(), values))
                    .map_or(values, Value::from)
            }
        }
    }
}

impl PartialEq for Tree {
    fn eq(&self, other: &Tree) -> bool {
        match (self, other) {
            (Tree::Leaf, Tree::Leaf) => true,
            (Tree::Sparse(a), Tree::Sparse(b)) => a == b,
            (Tree::Tuple(a), Tree::Tuple(b)) => a == b,
            (Tree::Record(m, a), Tree::Record(n, b)) | (Tree::Table(m, a), Tree::Table(n, b)) => m == n && a == b,
            (Tree::Fixed(a), Tree::Fixed(b)) => match (a, b) {
                (Value::None, Value::None) | (Value::Unset, Value::Unset) => true,
                (Value::DType(a), Value::DType(b)) => a == b,
                (Value::Text(a), Value::Text(b)) => a == b,
                (Value::TextArray(a), Value::TextArray(b)) => a == b,
                (Value::Function(a), Value::Function(b)) => Rc::ptr_eq(a, b),
                (Value::Object(a), Value::Object(b)) => Rc::ptr_eq(a, b),
                _ => false,
            },
            _ => false,
        }
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!("tuples and records are nested more than {MAX_DEPTH} deep");
    }
    interrupt::check()
}

/// Calls `f` on the corresponding leaves of `trees`, which must be nested like the first. `none` stays `none`.
pub fn tree_map(trees: &[Value], f: &mut dyn FnMut(Vec<Value>) -> Result<Value>) -> Result<Value> {
    tree_map_with_path(trees, &mut |_, leaves| f(leaves))
}

/// Takes a leaf's path, as field names and positions, and that leaf of each tree.
type Visit<'a> = &'a mut dyn FnMut(&[Value], Vec<Value>) -> Result<Value>;

pub fn tree_map_with_path(trees: &[Value], f: Visit) -> Result<Value> {
    map_nested(trees.to_vec(), f, &mut Vec::new())
}

/// Where a difference lies: ` at .layers[1].w`, or nothing at the root.
fn at_path(path: &[Value]) -> String {
    let step = |key: &Value| {
        key.as_text().map_or_else(|| format!("[{}]", key.to_int().unwrap_or(0)), |name| format!(".{name}"))
    };
    if path.is_empty() { String::new() } else { format!(" at {}", path.iter().map(step).collect::<String>()) }
}

fn map_nested(trees: Vec<Value>, f: Visit, path: &mut Vec<Value>) -> Result<Value> {
    check_depth(path.len())?;
    let first = match trees.first() {
        None | Some(Value::None) => return Ok(Value::None),
        Some(first @ (Value::Tuple(_) | Value::Record(_))) => first,
        // Shapes that differ show only when `f` fails, and the path is then what a program needs to know.
        Some(_) if trees.iter().any(|tree| tree.shape() != trees[0].shape()) && !path.is_empty() => {
            let named = |error: Error| {
                if error.kind() == ErrorKind::Program { error.context(at_path(path).trim()) } else { error }
            };
            return f(path, trees).map_err(named);
        }
        Some(_) => return f(path, trees),
    };
    if let Some(difference) = trees.iter().find_map(|other| outer_difference(first, other)) {
        bail!("the structures differ{}: {difference}", at_path(path));
    }
    let (names, mut values) = (first.as_record().map(Record::names), Vec::with_capacity(first.children().len()));
    for at in 0..first.children().len() {
        let child = |tree: &Value| match names.zip(tree.as_record()) {
            Some((names, record)) => record.get(&names[at]).cloned().unwrap_or_default(),
            None => tree.children()[at].clone(),
        };
        path.push(names.map_or(Value::length(at), |names| Value::from(&*names[at])));
        values.push(map_nested(trees.iter().map(child).collect(), f, path)?);
        path.pop();
    }
    Ok(match names {
        Some(names) => Record::from_parts(names.to_vec(), values).into(),
        None => values.into(),
    })
}

/// How `other` fails to be a container like `first`, whatever the two hold.
fn outer_difference(first: &Value, other: &Value) -> Option<String> {
    match (first, other) {
        (Value::Tuple(a), Value::Tuple(b)) if a.len() == b.len() => None,
        (Value::Record(a), Value::Record(b)) if a.names() == b.names() => None,
        (Value::Record(a), Value::Record(b)) => {
            let odd = a.names().iter().chain(b.names()).find(|name| a.get(name).is_none() || b.get(name).is_none())?;
            Some(format!("only one record has the field `{odd}`"))
        }
        _ => Some(format!("{} against {}", first.describe(), other.describe())),
    }
}

impl Value {
    /// Computes every pending array inside the value, closures' captures included.
    pub fn force(&self) -> Result<()> {
        match self {
            Value::Tensor(tensor) => tensor.force(),
            Value::Sparse(matrix) => matrix.values().force(),
            Value::Tuple(_) | Value::Record(_) | Value::Table(_) | Value::Function(_) => self.force_nested(),
            _ => Ok(()),
        }
    }

    fn force_nested(&self) -> Result<()> {
        // Sharing can make a small value exponentially large as a tree, so each container is visited once.
        let mut seen = FxHashSet::default();
        let mut queue = Vec::new();
        let mut next = Some(self);
        while let Some(container) = next {
            for child in container.children() {
                if let Value::Tensor(tensor) = child {
                    tensor.force()?;
                } else if !child.children().is_empty() && seen.insert(child.children().as_ptr()) {
                    queue.push(child);
                }
            }
            next = queue.pop();
        }
        Ok(())
    }

    /// The values directly inside this one.
    pub fn children(&self) -> &[Value] {
        match self {
            Value::Tuple(items) => items,
            Value::Record(record) => record.values(),
            Value::Table(table) => table.columns().values(),
            Value::Function(function) => match &**function {
                Function::Closure(closure) => &closure.captures,
                _ => &[],
            },
            _ => &[],
        }
    }

    /// The value with nothing pending in it; a scalar is unboxed.
    pub fn computed(self) -> Result<Value> {
        self.force()?;
        Ok(match self {
            Value::Tensor(tensor) => tensor.computed()?.into(),
            other => other,
        })
    }
}
