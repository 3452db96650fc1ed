//! Reading a value as the Rust type that a caller needs, and stacking values into an array.

use sumac_array::{Array, DType, Element, Error, Result, Scalar, Shape, bail, error, memory, shape, with_dtype};
use sumac_graph::{Index, Kind, Tensor, Typing};

use crate::{Text, TextArray, Value};

impl Value {
    #[cold]
    fn expected(&self, what: &str) -> Error {
        let error = error!("expected {what}, found {}", self.describe());
        match self {
            Value::Table(_) => error.with_hint("take a column with `t.name`, or all of them with `array(t)`"),
            _ => error,
        }
    }

    /// The array of numbers. As in NumPy, a tuple is stacked.
    #[inline]
    pub fn to_tensor(&self) -> Result<Tensor> {
        match (self, self.as_scalar()) {
            (Value::Tensor(tensor), _) => Ok(tensor.clone()),
            (_, Some(scalar)) if self.is_weak() => Ok(Tensor::scalar(scalar).weak()),
            (_, Some(scalar)) => Ok(Tensor::scalar(scalar)),
            (Value::Tuple(items), _) => stack(items)?.to_tensor(),
            (Value::Sparse(matrix), _) => matrix.dense(),
            (Value::SparseEntry(entry), _) => entry.dense(),
            _ => Err(self.expected("an array of numbers")),
        }
    }

    /// As [`Value::to_tensor`], but an unshared array stays unshared.
    #[inline]
    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            other => other.to_tensor(),
        }
    }

    /// The computed elements. Fails on a value that a transform is tracing.
    pub fn to_array(&self) -> Result<Array> {
        self.to_tensor()?.array()
    }

    /// The number in an array of rank 0.
    #[inline]
    pub fn to_scalar(&self) -> Result<Scalar> {
        self.scalar_where("a number", |_| true)
    }

    #[inline]
    fn scalar_where(&self, what: &str, accepts: impl Fn(DType) -> bool) -> Result<Scalar> {
        match (self, self.as_scalar()) {
            (_, Some(scalar)) if accepts(scalar.dtype()) => Ok(scalar),
            (Value::Tensor(tensor), _) if tensor.shape().is_empty() && accepts(tensor.dtype()) => tensor.item(),
            (Value::SparseEntry(entry), _) => entry.dense()?.item(),
            (_, Some(scalar)) => bail!("expected {what}, found {}", crate::show_scalar(scalar)),
            _ => Err(self.expected(what)),
        }
    }

    pub fn to_bool(&self) -> Result<bool> {
        Ok(self.scalar_where("true or false", DType::is_bool)?.is_true())
    }

    pub fn to_int(&self) -> Result<i64> {
        Ok(i64::from_scalar(self.scalar_where("an integer", DType::is_integer)?.cast(DType::I64)?))
    }

    /// An integer that is not negative.
    pub fn to_size(&self) -> Result<usize> {
        let value = self.to_int()?;
        usize::try_from(value).map_err(|_| error!("expected an integer that is not negative, found {value}"))
    }

    pub fn to_float(&self) -> Result<f64> {
        Ok(self.scalar_where("a real number", |dtype| !dtype.is_complex())?.to_f64())
    }

    pub fn to_text(&self) -> Result<&str> {
        self.as_text().ok_or_else(|| self.expected("text"))
    }

    pub fn to_dtype(&self) -> Result<DType> {
        match self {
            Value::DType(dtype) => Ok(*dtype),
            _ => Err(self.expected("a dtype").with_hint("the dtypes are bool, i32, i64, u32, u64, f32, f64 and c128")),
        }
    }

    /// One integer, or a tuple or vector of them.
    pub fn to_ints(&self) -> Result<Vec<i64>> {
        match (self, self.shape()) {
            (Value::Tuple(items), _) => items.iter().map(Value::to_int).collect(),
            (Value::Tensor(tensor), Some(&[length])) if length == 0 || tensor.dtype().is_integer() => {
                memory::check(length * size_of::<i64>())?;
                tensor.array()?.scalars().map(|scalar| Value::from(scalar).to_int()).collect()
            }
            (_, Some([])) => Ok(vec![self.to_int()?]),
            _ => Err(self.expected("an integer, or a tuple of them")),
        }
    }

    /// The items of a tuple, or the slices along an array's first axis.
    pub fn to_items(&self) -> Result<Vec<Value>> {
        if let Value::Tuple(items) = self {
            return Ok(items.to_vec());
        }
        let count = self.walk_length()?;
        let each = if self.shape().is_some_and(|shape| shape.len() == 1) { size_of::<Value>() } else { 256 };
        memory::check(count.saturating_mul(each))?;
        let computed = self.clone().computed()?;
        (0..count).map(|at| sumac_array::interrupt::check().and_then(|()| computed.item_at(at))).collect()
    }

    /// How many items `for` would walk.
    pub fn walk_length(&self) -> Result<usize> {
        match self {
            Value::Record(_) => bail!("cannot walk over a record"; "`fields(r)` gives its names"),
            Value::Text(_) | Value::Tuple(_) | Value::Table(_) => self.count(),
            _ if self.shape().is_some_and(|shape| !shape.is_empty()) => self.count(),
            _ if self.dtype().is_some_and(DType::is_integer) => {
                bail!("cannot walk over {}", self.describe(); "to count, write a range: `0..n`")
            }
            _ => bail!("cannot walk over {}", self.describe()),
        }
    }

    /// The item at a position below [`Value::walk_length`]. A table's row is a record.
    pub fn item_at(&self, at: usize) -> Result<Value> {
        let item = match self {
            Value::Tuple(items) => items.get(at).cloned(),
            Value::Text(text) => text.letter(at).map(|letter| letter.to_string().into()),
            Value::Tensor(tensor) if tensor.shape().first().is_some_and(|&length| at < length) => {
                match tensor.ready().and_then(|array| array.get(&[at])) {
                    Some(scalar) => Some(Value::from_scalar(scalar, tensor.is_weak() && tensor.dtype().is_inexact())),
                    None => Some(tensor.pick(0, at)?.into()),
                }
            }
            Value::Sparse(matrix) if at < matrix.shape()[0] => Some(matrix.get(&[Index::At(at as i64)])?.into()),
            Value::TextArray(texts) if at < texts.shape()[0] => {
                let rest = &texts.shape()[1..];
                let size: usize = rest.iter().product();
                Some(Value::from_texts(rest, texts.items()[at * size..][..size].to_vec()))
            }
            Value::Table(table) => {
                let cells = table.columns().values().iter().map(|column| column.item_at(at));
                Some(crate::Record::from_parts(table.names().to_vec(), cells.collect::<Result<_>>()?).into())
            }
            _ => None,
        };
        item.ok_or_else(|| error!("index {at} is out of range for {}", self.describe()))
    }

    /// Text, or an array of it. `shape` must count exactly the items.
    pub fn from_texts(shape: &[usize], mut items: Vec<Text>) -> Value {
        match shape {
            [] if items.len() == 1 => items.swap_remove(0).into(),
            _ => TextArray::new(shape, items).into(),
        }
    }

    /// The elements of text or of a text array.
    pub fn as_texts(&self) -> Option<&[Text]> {
        match self {
            Value::Text(text) => Some(std::slice::from_ref(text)),
            Value::TextArray(texts) => Some(texts.items()),
            _ => None,
        }
    }
}

/// What brackets do: makes an array with one new first axis. The result is typed, and `[]` is `f64`.
pub fn stack(items: &[Value]) -> Result<Value> {
    stack_nested(items, 1)
}

fn stack_nested(items: &[Value], depth: usize) -> Result<Value> {
    shape::check_rank(depth)?;
    if items.iter().any(|item| matches!(item, Value::Tuple(_))) {
        let stacked = |item: &Value| item.as_tuple().map_or(Ok(item.clone()), |inner| stack_nested(inner, depth + 1));
        return stack_nested(&items.iter().map(stacked).collect::<Result<Vec<_>>>()?, depth);
    }
    let Some(first) = items.first() else { return Ok(Array::zeros(&[0], DType::F64)?.into()) };
    let mut shape: Shape = [items.len()].into_iter().collect();
    shape.extend_from_slice(first.shape().unwrap_or(&[]));
    shape::check_rank(shape.len())?;
    for (at, item) in items.iter().enumerate() {
        let Some(own) = item.shape() else {
            bail!("an array holds numbers or text, but item {at} is {}", item.describe();
                "a tuple holds any values: `(a, b)`");
        };
        if item.is_numeric() != first.is_numeric() {
            bail!("an array cannot mix text and numbers"; "a tuple holds any values: `(a, b)`");
        }
        if own != &shape[1..] {
            bail!("ragged array: item 0 has shape {}, but item {at} has shape {}", shape::format(&shape[1..]), shape::format(own);
                "join arrays with `concat([a, b])`, or keep different shapes in a tuple: `(a, b)`");
        }
    }
    if !first.is_numeric() {
        memory::check(shape::checked_size(&shape)? * size_of::<Text>())?;
        let texts = items.iter().filter_map(Value::as_texts).flatten().cloned();
        return Ok(TextArray::new(&shape, texts.collect()).into());
    }
    let dtype = common_dtype(items)?;
    if items.iter().all(|item| !item.owns_memory()) {
        let scalar = |at: usize| items[at].as_scalar().unwrap_or(Scalar::Bool(false));
        if dtype == DType::U64 {
            (0..items.len()).try_for_each(|at| scalar(at).cast(dtype).map(drop))?;
        }
        return Ok(with_dtype!(dtype, T => Array::from_fn(&shape, |at| T::from_scalar(scalar(at)))?).into());
    }
    let tensors = items.iter().map(|item| item.to_tensor()?.cast(dtype)).collect::<Result<Vec<_>>>()?;
    Ok(Tensor::stack(&tensors, 0)?.into())
}

/// NumPy's, except that weak integers join `u64` instead of turning it into floats, and that floats promote as they do
/// in arithmetic.
fn common_dtype(items: &[Value]) -> Result<DType> {
    let has = |wanted: fn(DType) -> bool| items.iter().filter_map(Value::dtype).any(wanted);
    if has(DType::is_inexact) {
        let kind =
            |item: &Value| Some(Kind { dtype: item.dtype()?, weak: item.is_weak(), scalar: item.shape()?.is_empty() });
        return Typing::Same.resolve("[…]", items.iter().filter_map(kind));
    }
    if has(|dtype| dtype == DType::U64) {
        if items.iter().any(|item| !item.is_weak() && item.dtype().is_some_and(DType::is_signed)) {
            bail!("an array cannot mix u64 with a signed integer type"; "convert the items to one type");
        }
        return Ok(DType::U64);
    }
    Ok(items.iter().filter_map(Value::dtype).fold(DType::Bool, DType::promote))
}
