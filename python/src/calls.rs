//! A call into Sumac without the GIL, and the Python that runs meanwhile: output, signal handlers and callables.

use std::cell::RefCell;
use std::ops::ControlFlow;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use sumac::{Event, Record, Shown, Value};

use crate::convert::{from_python, record_to_python, to_python};
use crate::python;

/// What Python has done during the innermost call of this thread.
#[derive(Default)]
struct Meanwhile {
    /// The exception that stops the call.
    stop: Option<PyErr>,
    /// The last exception of a callable, with the words in which Sumac was told of it.
    failure: Option<(String, PyErr)>,
    /// The display that updates go to.
    live: Option<Py<PyAny>>,
}

thread_local!(static MEANWHILE: RefCell<Meanwhile> = RefCell::default());

/// Runs `work` without the GIL.
pub fn request<T: Send>(py: Python, work: impl FnOnce() -> Result<T, sumac::Error> + Send) -> PyResult<T> {
    let outer = MEANWHILE.take();
    let result = py.detach(work);
    let Meanwhile { stop, failure, live } = MEANWHILE.replace(outer);
    let finished = live.map(|live| live.call_method0(py, "finish")).transpose();
    if let Some(stop) = stop.or(finished.err()) {
        return Err(stop);
    }
    result.map_err(|error| {
        let raised = raised(py, &error);
        if let Some((_, cause)) = failure.filter(|(words, _)| error.message().ends_with(words)) {
            raised.set_cause(py, Some(cause));
        }
        raised
    })
}

/// The error as a `sumac.Error`.
pub fn raised(py: Python, error: &sumac::Error) -> PyErr {
    let text = error.to_string();
    let text = text.strip_prefix("error: ").unwrap_or(&text);
    python!(py, "sumac._errors", "Error", text, error.message()).map_or_else(|error| error, PyErr::from_value)
}

/// Keeps the first exception that stops the call.
fn stop_with(error: PyErr) {
    let first = MEANWHILE.with_borrow_mut(|meanwhile| meanwhile.stop.take()).unwrap_or(error);
    MEANWHILE.with_borrow_mut(|meanwhile| meanwhile.stop = Some(first));
}

pub fn listen(event: Event) -> ControlFlow<()> {
    Python::attach(|py| report(py, event).map_err(stop_with)).map_or(ControlFlow::Break(()), ControlFlow::Continue)
}

fn report(py: Python, event: Event) -> PyResult<()> {
    let forms = |shown: Shown| (shown.text, shown.summary, shown.html, shown.svg);
    match event {
        Event::Print(text) => python!(py, "sumac._output", "write", text).map(drop),
        Event::Warning(text) => python!(py, "sumac._output", "warn", text).map(drop),
        Event::Show(shown) => python!(py, "sumac._output", "show", forms(shown)).map(drop),
        Event::Update(shown) => {
            let live = MEANWHILE.with_borrow_mut(|meanwhile| meanwhile.live.take());
            let live = python!(py, "sumac._output", "update", live, forms(shown))?.unbind();
            MEANWHILE.with_borrow_mut(|meanwhile| meanwhile.live = Some(live));
            Ok(())
        }
        _ => py.check_signals(),
    }
}

/// A Python callable as a function for Sumac.
pub fn wrap(name: &str, callable: Py<PyAny>) -> sumac::Function {
    sumac::Function::new(name, move |arguments, named| {
        Python::attach(|py| {
            call(callable.bind(py), arguments, named).map_err(|error| {
                if !error.is_instance_of::<PyException>(py) {
                    stop_with(error);
                    return sumac::Error::interrupted();
                }
                let words = error.to_string().lines().next().unwrap_or_default().to_owned();
                let _earlier = MEANWHILE.with_borrow_mut(|meanwhile| meanwhile.failure.replace((words.clone(), error)));
                sumac::Error::new(words)
            })
        })
    })
}

fn call(callable: &Bound<PyAny>, arguments: Vec<Value>, named: Record) -> PyResult<Value> {
    let py = callable.py();
    let arguments = arguments.into_iter().map(|argument| to_python(py, argument)).collect::<PyResult<Vec<_>>>()?;
    from_python(&callable.call(PyTuple::new(py, arguments)?, Some(&record_to_python(py, named)?))?, 0)
}
