//! `sumac._native`: sessions and their functions as Python classes. It uses only the public Rust interface.

mod buffers;
mod calls;
mod convert;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyList, PyTuple};

use calls::{listen, request};
use convert::{from_python, record_from_python, to_python};

/// More would only exhaust the system.
const MOST_THREADS: usize = 1024;

/// Calls a function of the package's Python half, which is looked up once.
macro_rules! python {
    ($py:expr, $module:literal, $name:literal, $($argument:expr),*) => {{
        static FUNCTION: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        FUNCTION.import($py, $module, $name).and_then(|function| function.call1(($($argument,)*)))
    }};
}
use python;

/// Names and their history, read and written like a dictionary's.
///
/// `threads` is how many cores its parallel loops use; by default, all. Calls from several threads take turns.
#[pyclass(frozen, mapping, weakref, module = "sumac")]
struct Session(sumac::Session);

impl Session {
    fn ask<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut sumac::Session) -> Result<T, sumac::Error> + Send,
    ) -> PyResult<T> {
        request(py, || work(&mut self.0.clone()))
    }
}

fn missing(py: Python, name: &str) -> PyErr {
    python!(py, "sumac._errors", "MissingName", name).map_or_else(|error| error, PyErr::from_value)
}

#[pymethods]
impl Session {
    #[new]
    #[pyo3(signature = (*, threads=None))]
    fn new(py: Python, threads: Option<usize>) -> PyResult<Session> {
        if threads.is_some_and(|count| !(1..=MOST_THREADS).contains(&count)) {
            return Err(PyValueError::new_err(format!("threads must be from 1 to {MOST_THREADS}")));
        }
        request(py, || {
            let mut session = sumac::Session::with_threads(threads);
            session.set_listener(listen)?;
            Ok(Session(session))
        })
    }

    /// Runs statements and commands as one cell of a notebook, which shows its last value.
    fn run(&self, py: Python, code: &str) -> PyResult<()> {
        self.ask(py, |session| session.run(code).map(drop))
    }

    /// The value of one expression.
    fn eval<'py>(&self, py: Python<'py>, expression: &str) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, self.ask(py, |session| session.value(expression))?)
    }

    /// The names that have values, oldest first.
    fn keys(&self, py: Python) -> PyResult<Vec<String>> {
        self.ask(py, sumac::Session::names)
    }

    fn __getitem__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, self.ask(py, |session| session.get(name))?.ok_or_else(|| missing(py, name))?)
    }

    fn __setitem__(&self, py: Python, name: &str, value: &Bound<PyAny>) -> PyResult<()> {
        let value = from_python(value, 0)?;
        self.ask(py, |session| session.set(name, value))
    }

    fn __delitem__(&self, py: Python, name: &str) -> PyResult<()> {
        self.ask(py, |session| session.remove(name))?.then_some(()).ok_or_else(|| missing(py, name))
    }

    fn __contains__(&self, py: Python, name: &str) -> PyResult<bool> {
        Ok(self.keys(py)?.iter().any(|own| own == name))
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.keys(py)?)?.try_iter()
    }
}

/// A Sumac function. It reads its session's names as they are at each call, and keeps that session alive.
#[pyclass(frozen, weakref, module = "sumac")]
struct Function(sumac::Function);

#[pymethods]
impl Function {
    #[pyo3(signature = (*arguments, **named))]
    fn __call__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = arguments.py();
        let arguments = arguments.iter().map(|argument| from_python(&argument, 0)).collect::<PyResult<_>>()?;
        let named = named.map(|named| record_from_python(named, 0)).transpose()?.unwrap_or_default();
        to_python(py, request(py, || self.0.call_named(arguments, named))?)
    }

    #[getter]
    fn __name__(&self) -> &str {
        self.0.name()
    }

    fn __repr__(&self) -> String {
        format!("<sumac.Function {}>", self.0)
    }
}

/// A value that has no counterpart in Python, such as a plot. A notebook displays it, `print` draws it in characters,
/// and its session takes it back.
#[pyclass(frozen, module = "sumac")]
struct Object(sumac::Object);

#[pymethods]
impl Object {
    fn _repr_svg_(&self, py: Python) -> PyResult<Option<String>> {
        Ok(request(py, || self.0.show())?.svg)
    }

    fn __str__(&self, py: Python) -> PyResult<String> {
        Ok(request(py, || self.0.show())?.text)
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Session>()?;
    module.add_class::<Function>()?;
    module.add_class::<Object>()
}
