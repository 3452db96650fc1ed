//! Sparse matrices as values, and the methods by which library functions take them with no dense copy.

use std::rc::Rc;

use sumac_array::{Result, shape};
use sumac_sparse::{Entry, NeedsDense, Operand, Sparse};

use crate::{Args, Body, Host, LibraryFunction, Name, Tree, Value};

/// A matrix of more elements than this is shown as a summary.
const MOST_SHOWN: usize = 10_000;

/// How library functions take sparse arguments. A function that has none reads a dense copy of each.
#[derive(Clone, Copy)]
pub struct SparseMethod {
    /// The functions' names, with spaces between.
    pub names: &'static str,
    /// Gives what the function gives for the dense matrices, or else `None`, with the arguments as they were.
    pub body: fn(&mut dyn Host, &mut Args) -> Result<Option<Value>>,
}

impl LibraryFunction {
    /// Answers a call that has a sparse argument: by the function's method if it has one, and otherwise by its body,
    /// which is named if a dense copy does not fit. `None` leaves the call, and the arguments, to the caller.
    #[inline]
    pub fn call_on_sparse(&self, host: &mut dyn Host, args: &[Value], names: &[Name]) -> Option<Result<Value>> {
        // Only a function with a method has its lists searched, so that growing a list stays linear.
        let depth = if self.sparse.is_some() { 2 } else { 0 };
        let applies = args.iter().any(|arg| arg.holds_sparse(depth)) && !self.def.in_place;
        applies.then(|| {
            self.run_on_sparse(host, args, names).map_err(|e| NeedsDense::blame(self.def.name, e)).transpose()
        })?
    }

    fn run_on_sparse(&self, host: &mut dyn Host, args: &[Value], names: &[Name]) -> Result<Option<Value>> {
        let mut args = Args::bind(&self.signature, &mut args.to_vec(), names)?;
        match (self.sparse.map(|method| (method.body)(host, &mut args)).transpose()?.flatten(), self.def.body) {
            (None, Body::Native(body)) => body(host, &mut args).map(Some),
            (result, _) => Ok(result),
        }
    }
}

impl Value {
    pub fn as_sparse(&self) -> Option<&Sparse> {
        if let Value::Sparse(matrix) = self { Some(matrix) } else { None }
    }

    /// Whether it is a sparse matrix, or an entry of one in index notation.
    #[inline]
    pub fn is_sparse(&self) -> bool {
        matches!(self, Value::Sparse(_) | Value::SparseEntry(_))
    }

    #[inline]
    fn holds_sparse(&self, depth: usize) -> bool {
        match self {
            Value::Tuple(items) if depth > 0 => items.iter().any(|item| item.holds_sparse(depth - 1)),
            _ => matches!(self, Value::Sparse(_)),
        }
    }

    /// The array of numbers, as it is stored.
    pub fn to_operand(&self) -> Result<Operand> {
        self.as_sparse()
            .map_or_else(|| self.to_tensor().map(Operand::Dense), |matrix| Ok(Operand::Sparse(matrix.clone())))
    }

    /// The matrix in sparse form, however it is stored.
    pub fn to_sparse(&self) -> Result<Sparse> {
        self.as_sparse().map_or_else(|| Sparse::from_dense(&self.to_tensor()?), |matrix| Ok(matrix.clone()))
    }

    /// The value with a dense copy in place of each sparse matrix inside it.
    pub fn densified(&self) -> Result<Value> {
        let (tree, leaves) = Tree::flatten_dense(self)?;
        Ok(tree.rebuild(leaves))
    }

    /// What stands for a sparse matrix that is too large to show as a dense one.
    pub fn sparse_summary(&self) -> Option<String> {
        let matrix = self.as_sparse().filter(|matrix| matrix.size() > MOST_SHOWN)?;
        let (dtype, shape, count) = (matrix.dtype(), shape::format(matrix.shape()), matrix.pattern().len());
        Some(format!("sparse {dtype} {shape}, {count} {}", if count == 1 { "entry" } else { "entries" }))
    }
}

impl From<Sparse> for Value {
    fn from(matrix: Sparse) -> Value {
        Value::Sparse(Rc::new(matrix))
    }
}

impl From<Entry> for Value {
    fn from(entry: Entry) -> Value {
        Value::SparseEntry(Rc::new(entry))
    }
}

impl From<Operand> for Value {
    fn from(operand: Operand) -> Value {
        match operand {
            Operand::Sparse(matrix) => matrix.into(),
            Operand::Dense(tensor) => tensor.into(),
        }
    }
}
