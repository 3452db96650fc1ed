//! The value of an expression.

use std::any::Any;
use std::fmt;
use std::rc::Rc;

use sumac_array::{Array, C128, DType, Result, Scalar, bail, interrupt, memory, shape};
use sumac_graph::Tensor;
use sumac_sparse::{Entry, Sparse};

use crate::{Function, Name, Record, Table, Text, TextArray, Tuple};

/// How deep code that walks nested tuples and records will go.
pub const MAX_DEPTH: usize = 200;

/// Sixteen bytes. Real scalars are unboxed; build values with `.into()`, which keeps them so.
///
/// The variants that own nothing come first, so that one comparison of the tag tells whether a value needs dropping.
#[derive(Clone, Debug, Default)]
#[repr(u8)]
pub enum Value {
    /// A register or parameter that holds nothing yet. Programs and library functions never see it.
    Unset,
    #[default]
    None,
    Bool(bool),
    /// An `i64`, after whether it is weak.
    Int(bool, i64),
    /// An `f64`, after whether it is weak.
    Float(bool, f64),
    F32(f32),
    I32(i32),
    U32(u32),
    U64(u64),
    DType(DType),
    /// Any other array of numbers: of higher rank, complex, pending, or traced by a transform.
    Tensor(Tensor),
    Text(Text),
    TextArray(Rc<TextArray>),
    Tuple(Rc<Tuple>),
    Record(Rc<Record>),
    Table(Rc<Table>),
    Function(Rc<Function>),
    Object(Rc<Box<dyn Object>>),
    /// A matrix of numbers like any other: code that does not know better reads a dense copy of it.
    Sparse(Rc<Sparse>),
    /// `A[i, j]` of a sparse matrix in the body of an index expression: a number like any other, in the same way.
    SparseEntry(Rc<Entry>),
}

const _: () = assert!(size_of::<Value>() == 16);

/// A kind of value that a library crate defines, such as a plot.
pub trait Object: Any {
    /// As a noun: `"plot"`.
    fn kind(&self) -> &'static str;

    /// What `print` gives.
    fn summary(&self) -> String {
        format!("<{}>", self.kind())
    }

    /// `self + other`, if this kind has a sum.
    fn add(&self, _other: &Value) -> Option<Result<Value>> {
        None
    }

    /// The tuple that it stands for, made only if a program unpacks or indexes it.
    fn unpacked(&self) -> Option<Result<Value>> {
        None
    }

    /// A picture in characters, if this kind is shown as one.
    fn drawn(&self, _columns: usize, _rows: usize, _color: bool) -> Option<String> {
        None
    }

    /// The bytes of a file in `format` (a lower-case extension), if this kind can be saved so.
    /// What the file cannot hold goes to the warnings.
    fn encode(
        &self,
        _format: &str,
        _dpi: Option<f64>,
        _warnings: &mut Vec<sumac_array::Error>,
    ) -> Option<Result<Vec<u8>>> {
        None
    }
}

impl fmt::Debug for dyn Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary())
    }
}

impl Value {
    /// An integer that takes the type of what it meets, as literals, lengths and indices do.
    #[inline]
    pub const fn weak_int(value: i64) -> Value {
        Value::Int(true, value)
    }

    #[inline]
    pub const fn weak_float(value: f64) -> Value {
        Value::Float(true, value)
    }

    /// A length or count, which is weak.
    #[inline]
    pub const fn length(length: usize) -> Value {
        Value::weak_int(length as i64)
    }

    /// A tuple of weak lengths.
    pub fn from_shape(shape: &[usize]) -> Value {
        Value::tuple(shape.iter().map(|&length| Value::length(length)))
    }

    #[inline]
    pub fn from_scalar(scalar: Scalar, weak: bool) -> Value {
        match scalar {
            Scalar::Bool(v) => Value::Bool(v),
            Scalar::I32(v) => Value::I32(v),
            Scalar::I64(v) => Value::Int(weak, v),
            Scalar::U32(v) => Value::U32(v),
            Scalar::U64(v) if !weak => Value::U64(v),
            Scalar::F32(v) => Value::F32(v),
            Scalar::F64(v) => Value::Float(weak, v),
            // A weak `u64` is a literal too large for `i64`.
            Scalar::U64(_) | Scalar::C128(_) => Value::Tensor(Tensor::scalar(scalar).with_weak(weak)),
        }
    }

    pub fn tuple<V: Into<Value>>(items: impl IntoIterator<Item = V>) -> Value {
        Value::Tuple(Rc::new(Tuple(items.into_iter().map(Into::into).collect())))
    }

    /// A tuple of `count` small values.
    pub fn tuple_of(count: usize, mut item: impl FnMut(usize) -> Result<Value>) -> Result<Value> {
        const BYTES_PER_ITEM: usize = 256;
        memory::check(count.saturating_mul(BYTES_PER_ITEM))?;
        Ok((0..count).map(|at| interrupt::check().and_then(|()| item(at))).collect::<Result<Vec<_>>>()?.into())
    }

    pub fn record<N: Into<Name>>(fields: impl IntoIterator<Item = (N, Value)>) -> Value {
        Record::from_iter(fields).into()
    }

    pub fn object(object: impl Object) -> Value {
        Value::Object(Rc::new(Box::new(object)))
    }

    /// Moves the value out.
    #[inline]
    pub fn take(&mut self) -> Value {
        std::mem::replace(self, Value::Unset)
    }

    /// Whether dropping the value frees or releases anything.
    #[inline(always)]
    pub fn owns_memory(&self) -> bool {
        use Value::*;
        !matches!(self, Unset | None | Bool(_) | Int(..) | Float(..) | F32(_) | I32(_) | U32(_) | U64(_) | DType(_))
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Value::None)
    }

    /// Whether this is an array of numbers, of any rank.
    #[inline]
    pub fn is_numeric(&self) -> bool {
        self.dtype().is_some()
    }

    pub fn is_callable(&self) -> bool {
        matches!(self, Value::Function(_) | Value::DType(_))
    }

    #[inline]
    pub fn is_weak(&self) -> bool {
        match self {
            Value::Int(weak, _) | Value::Float(weak, _) => *weak,
            Value::Tensor(tensor) => tensor.is_weak(),
            Value::Sparse(matrix) => matrix.values().is_weak(),
            Value::SparseEntry(entry) => entry.matrix.values().is_weak(),
            _ => false,
        }
    }

    /// The number, if it is unboxed.
    #[inline]
    pub fn as_scalar(&self) -> Option<Scalar> {
        Some(match *self {
            Value::Bool(v) => Scalar::Bool(v),
            Value::Int(_, v) => Scalar::I64(v),
            Value::Float(_, v) => Scalar::F64(v),
            Value::F32(v) => Scalar::F32(v),
            Value::I32(v) => Scalar::I32(v),
            Value::U32(v) => Scalar::U32(v),
            Value::U64(v) => Scalar::U64(v),
            _ => return None,
        })
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_tuple(&self) -> Option<&[Value]> {
        if let Value::Tuple(items) = self { Some(items) } else { None }
    }

    pub fn as_record(&self) -> Option<&Record> {
        if let Value::Record(record) = self { Some(record) } else { None }
    }

    pub fn as_table(&self) -> Option<&Table> {
        if let Value::Table(table) = self { Some(table) } else { None }
    }

    pub fn as_function(&self) -> Option<&Function> {
        if let Value::Function(function) = self { Some(function) } else { None }
    }

    pub fn as_object<T: Object>(&self) -> Option<&T> {
        let Value::Object(object) = self else { return None };
        (&***object as &dyn Any).downcast_ref()
    }

    /// The element type of an array of numbers.
    #[inline]
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Value::Tensor(tensor) => Some(tensor.dtype()),
            Value::Sparse(matrix) => Some(matrix.dtype()),
            Value::SparseEntry(entry) => Some(entry.matrix.dtype()),
            other => other.as_scalar().map(Scalar::dtype),
        }
    }

    /// The shape of an array of numbers or text.
    #[inline]
    pub fn shape(&self) -> Option<&[usize]> {
        // `&[]` points at unmapped memory, which makes comparing it a hundred times slower with AVX-512.
        static MAPPED: [usize; 8] = [0; 8];
        match self {
            Value::Tensor(tensor) => Some(tensor.shape()),
            Value::TextArray(texts) => Some(texts.shape()),
            Value::Sparse(matrix) => Some(matrix.shape()),
            Value::Text(_) | Value::SparseEntry(_) => Some(&MAPPED[..0]),
            other => other.as_scalar().map(|_| &MAPPED[..0]),
        }
    }

    /// What `len` gives.
    pub fn count(&self) -> Result<usize> {
        Ok(match (self, self.shape()) {
            (Value::Text(text), _) => text.letters(),
            (Value::Tuple(items), _) => items.len(),
            (Value::Record(record), _) => record.len(),
            (Value::Table(table), _) => table.rows(),
            (_, Some([length, ..])) => *length,
            _ => bail!("{} has no length", self.describe()),
        })
    }

    /// For messages: `an f64 array of shape (2, 3)`, `a tuple of 2 items`.
    pub fn describe(&self) -> String {
        if let (Some(dtype), Some(lengths)) = (self.dtype(), self.shape()) {
            let article = if dtype.is_signed() || dtype.is_float() { "an" } else { "a" };
            return match lengths {
                [] => format!("{article} {dtype} scalar"),
                _ if self.is_sparse() => format!("a sparse {dtype} matrix of shape {}", shape::format(lengths)),
                _ => format!("{article} {dtype} array of shape {}", shape::format(lengths)),
            };
        }
        match self {
            Value::DType(dtype) => format!("the dtype {dtype}"),
            Value::Text(_) => "text".to_owned(),
            Value::TextArray(texts) => format!("a text array of shape {}", shape::format(texts.shape())),
            Value::Tuple(items) if items.len() == 1 => "a tuple of 1 item".to_owned(),
            Value::Tuple(items) => format!("a tuple of {} items", items.len()),
            Value::Record(_) => "a record".to_owned(),
            Value::Table(_) => "a table".to_owned(),
            Value::Function(_) => "a function".to_owned(),
            Value::Object(object) => format!("a {}", object.kind()),
            _ => "none".to_owned(),
        }
    }
}

impl From<Tensor> for Value {
    /// Unboxes a real scalar that is already computed.
    #[inline]
    fn from(tensor: Tensor) -> Value {
        if tensor.shape().is_empty()
            && !tensor.dtype().is_complex()
            && let Some(scalar) = tensor.ready().and_then(|array| array.get(&[]))
        {
            return Value::from_scalar(scalar, tensor.is_weak());
        }
        Value::Tensor(tensor)
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Value {
        match array.get(&[]) {
            Some(scalar) => scalar.into(),
            None => Value::Tensor(array.into()),
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::None, Into::into)
    }
}

/// Numbers convert to typed scalars; `usize` alone, being a length, is weak.
macro_rules! conversions {
    ($($from:ty: $name:pat_param => $value:expr;)*) => {$(
        impl From<$from> for Value {
            #[inline]
            fn from($name: $from) -> Value {
                $value
            }
        }
    )*};
}

conversions! {
    (): () => Value::None;
    bool: v => Value::Bool(v);
    i64: v => Value::Int(false, v);
    f64: v => Value::Float(false, v);
    usize: v => Value::length(v);
    C128: v => Scalar::C128(v).into();
    Scalar: v => Value::from_scalar(v, false);
    DType: v => Value::DType(v);
    &str: v => Value::Text(v.into());
    String: v => Value::Text(v.into());
    Text: v => Value::Text(v);
    TextArray: v => Value::TextArray(Rc::new(v));
    Vec<Value>: v => Value::Tuple(Rc::new(Tuple(v)));
    Record: v => Value::Record(Rc::new(v));
    Table: v => Value::Table(Rc::new(v));
}
