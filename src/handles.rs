//! Functions and objects, which stay on their session's thread and are reached through handles.

use std::fmt;
use std::sync::Arc;

use crate::link::Link;
use crate::{Error, Record, Shown, Value};

/// A value that a session keeps for as long as this lives. It keeps the session alive in turn.
pub(crate) struct Handle {
    pub link: Arc<Link>,
    pub id: u64,
    pub description: String,
}

impl Drop for Handle {
    fn drop(&mut self) {
        let id = self.id;
        self.link.tell(move |evaluator| evaluator.release(id));
    }
}

type Body = dyn Fn(Vec<Value>, Record) -> Result<Value, Error> + Send + Sync;

/// A function of a session, or one of your own for Sumac to call.
#[derive(Clone)]
pub struct Function(pub(crate) Callee);

#[derive(Clone)]
pub(crate) enum Callee {
    Held(Arc<Handle>),
    Own { name: Arc<str>, body: Arc<Body> },
}

impl Function {
    /// Makes `body` a function that takes any arguments, by position and by name.
    ///
    /// It runs on the thread that called the session, and may not call that session itself. It has no derivative, and
    /// under an index or `vmap` it is called once for each item.
    pub fn new(
        name: &str,
        body: impl Fn(Vec<Value>, Record) -> Result<Value, Error> + Send + Sync + 'static,
    ) -> Function {
        Function(Callee::Own { name: name.into(), body: Arc::new(body) })
    }

    /// The function's own name.
    pub fn name(&self) -> &str {
        match &self.0 {
            Callee::Held(handle) => handle.description.split('(').next().unwrap_or_default(),
            Callee::Own { name, .. } => name,
        }
    }

    /// Calls it. A session's function reads that session's names as they are now.
    pub fn call(&self, arguments: impl IntoIterator<Item = Value>) -> Result<Value, Error> {
        self.call_named(arguments.into_iter().collect(), Record::default())
    }

    /// Calls it with some arguments by name.
    pub fn call_named(&self, arguments: Vec<Value>, named: Record) -> Result<Value, Error> {
        match &self.0 {
            Callee::Own { body, .. } => body(arguments, named),
            Callee::Held(handle) => {
                let id = handle.id;
                handle.link.ask(move |evaluator| evaluator.call(id, arguments, named))
            }
        }
    }
}

/// The name and the parameters.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Callee::Held(handle) => f.pad(&handle.description),
            Callee::Own { name, .. } => write!(f, "{name}(…)"),
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<fn {self}>")
    }
}

/// A value that has no counterpart in Rust, such as a plot. It can be shown, and given back to its session.
#[derive(Clone)]
pub struct Object(pub(crate) Arc<Handle>);

impl Object {
    /// The forms in which it is displayed.
    pub fn show(&self) -> Result<Shown, Error> {
        let id = self.0.id;
        self.0.link.ask(move |evaluator| evaluator.show(id))
    }
}

/// One line that says what it is.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.description)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
