//! Values to and from Python's objects. The common kinds are done here, and the rest go through `sumac._convert`.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyString, PyTuple};
use sumac::{Array, C128, Record, Sparse, TextArray, Value};

use crate::calls::{raised, wrap};
use crate::{Function, Object, buffers, python};

/// Sumac's own limit.
const MOST_DEPTH: usize = 200;

pub fn from_python(object: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    if depth > MOST_DEPTH {
        return Err(PyValueError::new_err(format!("a value for Sumac may nest at most {MOST_DEPTH} deep")));
    }
    let py = object.py();
    Ok(if let Ok(number) = object.cast_exact::<PyFloat>() {
        Value::Float(number.value())
    } else if let Some(array) = buffers::copy_of(object)? {
        Value::Array(array)
    } else if object.is_none() {
        Value::None
    } else if let Ok(flag) = object.cast::<PyBool>() {
        Value::Bool(flag.is_true())
    } else if object.is_instance_of::<PyInt>() {
        match (object.extract::<i64>(), object.extract::<u64>()) {
            (Ok(number), _) => Value::Int(number),
            (_, Ok(number)) => Value::Array(Array::new(&[], &[number]).map_err(|error| raised(py, &error))?),
            _ => return Err(PyOverflowError::new_err("Sumac's integers have 64 bits; convert this one with float()")),
        }
    } else if let Ok(number) = object.cast_exact::<PyComplex>() {
        Value::Complex(C128::new(number.real(), number.imag()))
    } else if let Ok(text) = object.cast::<PyString>() {
        Value::Text(text.to_str()?.to_owned())
    } else if let Ok(items) = object.cast::<PyTuple>() {
        py.check_signals()?;
        Value::Tuple(items.iter().map(|item| from_python(&item, depth + 1)).collect::<PyResult<_>>()?)
    } else if let Ok(fields) = object.cast_exact::<PyDict>() {
        Value::Record(record_from_python(fields, depth)?)
    } else if let Ok(function) = object.cast::<Function>() {
        Value::Function(function.get().0.clone())
    } else if let Ok(own) = object.cast::<Object>() {
        Value::Object(own.get().0.clone())
    } else {
        let (kind, parts): (String, Bound<PyAny>) = python!(py, "sumac._convert", "simplify", object)?.extract()?;
        from_parts(&kind, &parts, depth)?
    })
}

/// Reads what `simplify` gave.
fn from_parts(kind: &str, parts: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    let refused = |error: sumac::Error| raised(parts.py(), &error);
    let array = |object: &Bound<PyAny>| {
        buffers::copy_of(object)?.ok_or_else(|| PyTypeError::new_err("this array has no counterpart in Sumac"))
    };
    Ok(match kind {
        "array" => Value::Array(array(parts)?),
        "dtype" => Value::DType(array(parts)?.dtype()),
        "table" => Value::Table(record_from_python(parts.cast()?, depth)?),
        "texts" => {
            let (shape, items): (Vec<usize>, Vec<String>) = parts.extract()?;
            Value::TextArray(TextArray::new(&shape, items).map_err(refused)?)
        }
        "sparse" => {
            let (shape, starts, columns, values): ([usize; 2], _, _, _) = parts.extract()?;
            let indices = |object: Bound<PyAny>| array(&object)?.to_vec::<u32>().map_err(refused);
            let values: Bound<PyAny> = values;
            Value::Sparse(Sparse::new(shape, indices(starts)?, indices(columns)?, array(&values)?).map_err(refused)?)
        }
        "function" => {
            let (name, callable): (String, Py<PyAny>) = parts.extract()?;
            Value::Function(wrap(&name, callable))
        }
        _ => from_python(parts, depth)?,
    })
}

pub fn record_from_python(fields: &Bound<PyDict>, depth: usize) -> PyResult<Record> {
    fields.py().check_signals()?;
    // Converting a field may run Python, which could change the dictionary.
    let fields: Vec<_> = fields.iter().collect();
    let field = |(name, value): (Bound<PyAny>, Bound<PyAny>)| match name.cast::<PyString>() {
        Ok(name) => Ok((name.to_str()?.to_owned(), from_python(&value, depth + 1)?)),
        Err(_) => Err(PyTypeError::new_err(format!("the keys of a dict for Sumac must be str, but one is {name:?}"))),
    };
    fields.into_iter().map(field).collect()
}

pub fn to_python(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    let vector =
        |indices: Vec<u32>| buffers::view_of(py, Array::new(&[indices.len()], &indices).map_err(|e| raised(py, &e))?);
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Int(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Complex(number) => Ok(PyComplex::from_doubles(py, number.re, number.im).into_any()),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Array(array) if array.shape().is_empty() => buffers::view_of(py, array)?.get_item(()),
        Value::Array(array) => buffers::view_of(py, array),
        Value::Tuple(items) => {
            let items = items.into_iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?;
            Ok(PyTuple::new(py, items)?.into_any())
        }
        Value::Record(fields) => Ok(record_to_python(py, fields)?.into_any()),
        Value::Table(columns) => python!(py, "sumac._convert", "frame", record_to_python(py, columns)?),
        Value::TextArray(texts) => python!(py, "sumac._convert", "texts", texts.shape(), texts.items()),
        Value::DType(dtype) => python!(py, "numpy", "dtype", buffers::numpy_name(dtype)?),
        Value::Sparse(matrix) => {
            let (shape, (starts, columns, values)) = (matrix.shape(), matrix.into_parts());
            python!(
                py,
                "sumac._convert",
                "sparse",
                shape,
                vector(starts)?,
                vector(columns)?,
                buffers::view_of(py, values)?
            )
        }
        Value::Function(function) => Function(function).into_bound_py_any(py),
        Value::Object(object) => Object(object).into_bound_py_any(py),
        _ => Err(PyTypeError::new_err("this value has no counterpart in Python")),
    }
}

pub fn record_to_python(py: Python<'_>, fields: Record) -> PyResult<Bound<'_, PyDict>> {
    let dictionary = PyDict::new(py);
    fields.into_iter().try_for_each(|(name, value)| dictionary.set_item(name, to_python(py, value)?))?;
    Ok(dictionary)
}
