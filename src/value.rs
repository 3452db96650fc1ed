//! Values of every kind, in a form that can cross threads.

use sumac_session::array::shape;

use crate::{Array, C128, DType, Error, Function, Object};

/// A value on its way into or out of a session. It may nest 200 deep.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Value {
    /// `none`.
    #[default]
    None,
    /// `true` or `false`.
    Bool(bool),
    /// A weak integer: as a literal does, it takes the dtype of what it meets.
    Int(i64),
    /// A weak float.
    Float(f64),
    /// A weak complex number.
    Complex(C128),
    /// An array of numbers. With the shape `[]`, it is a number that keeps its dtype.
    Array(Array),
    /// A sparse matrix.
    Sparse(Sparse),
    /// One text.
    Text(String),
    /// An array of text.
    TextArray(TextArray),
    /// A tuple.
    Tuple(Vec<Value>),
    /// A record.
    Record(Record),
    /// A table: each field is a vector of numbers or text, and all have one length.
    Table(Record),
    /// A dtype, such as `f32`.
    DType(DType),
    /// A function.
    Function(Function),
    /// Anything else, such as a plot.
    Object(Object),
}

impl Value {
    /// The array, if this is one, or a number or bool.
    pub fn to_array(&self) -> Option<Array> {
        match self {
            Value::Array(array) => Some(array.clone()),
            Value::Bool(value) => Array::new(&[], &[*value]).ok(),
            Value::Int(value) => Array::new(&[], &[*value]).ok(),
            Value::Float(value) => Array::new(&[], &[*value]).ok(),
            Value::Complex(value) => Array::new(&[], &[*value]).ok(),
            _ => None,
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

conversions!(
    bool => Bool, i32 => Int, i64 => Int, f64 => Float, C128 => Complex, Array => Array, Sparse => Sparse,
    &str => Text, String => Text, TextArray => TextArray, Vec<Value> => Tuple, Record => Record, DType => DType,
    Function => Function, Object => Object
);

/// Named values, in order: the fields of a record, the columns of a table, or a call's named arguments. Of two with one
/// name, the later counts.
#[derive(Clone, Debug, Default)]
pub struct Record(Vec<(String, Value)>);

impl Record {
    /// The value of a field.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().rfind(|field| field.0 == name).map(|field| &field.1)
    }

    /// The names, with their values.
    pub fn fields(&self) -> &[(String, Value)] {
        &self.0
    }
}

impl<N: Into<String>, V: Into<Value>> FromIterator<(N, V)> for Record {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(fields: I) -> Record {
        Record(fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl IntoIterator for Record {
    type Item = (String, Value);
    type IntoIter = std::vec::IntoIter<(String, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// An array of text, of any rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextArray {
    pub(crate) shape: Vec<usize>,
    pub(crate) items: Vec<String>,
}

impl TextArray {
    /// `items` are in row-major order.
    pub fn new(shape: &[usize], items: Vec<String>) -> Result<TextArray, Error> {
        shape::check_rank(shape.len()).map_err(Error::of)?;
        if shape::checked_size(shape).map_err(Error::of)? != items.len() {
            return Err(Error::new(format!("{} texts do not fill shape {}", items.len(), shape::format(shape))));
        }
        Ok(TextArray { shape: shape.to_vec(), items })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The texts, in row-major order.
    pub fn items(&self) -> &[String] {
        &self.items
    }
}

/// A sparse matrix, in compressed rows. In one that a session gives, the columns of each row ascend.
#[derive(Clone, Debug)]
pub struct Sparse(pub(crate) Box<Rows>);

#[derive(Clone, Debug)]
pub(crate) struct Rows {
    pub shape: [usize; 2],
    pub starts: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Array,
}

impl Sparse {
    /// Row `i` has the entries from `starts[i]` up to `starts[i + 1]`, in any order. Those in one place add up.
    pub fn new(shape: [usize; 2], starts: Vec<u32>, columns: Vec<u32>, values: Array) -> Result<Sparse, Error> {
        let ends = (starts.first(), starts.last().map(|&last| last as usize));
        let fault = if values.shape() != [columns.len()] {
            "needs one value for each column index"
        } else if starts.len().checked_sub(1) != Some(shape[0]) {
            "needs one start for each row, and one more"
        } else if ends != (Some(&0), Some(columns.len())) || !starts.is_sorted() {
            "needs starts that ascend from zero to the number of entries"
        } else if columns.iter().any(|&column| column as usize >= shape[1]) {
            "has a column index that is out of range"
        } else {
            return Ok(Sparse(Box::new(Rows { shape, starts, columns, values })));
        };
        Err(Error::new(format!("a sparse matrix of shape {} {fault}", shape::format(&shape))))
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.0.shape
    }

    /// Where each row begins among the entries, and then their number.
    pub fn starts(&self) -> &[u32] {
        &self.0.starts
    }

    /// The column of each entry.
    pub fn columns(&self) -> &[u32] {
        &self.0.columns
    }

    /// The value of each entry.
    pub fn values(&self) -> &Array {
        &self.0.values
    }

    /// The starts, the columns and the values.
    pub fn into_parts(self) -> (Vec<u32>, Vec<u32>, Array) {
        (self.0.starts, self.0.columns, self.0.values)
    }
}
