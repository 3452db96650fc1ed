//! The session, as its callers see it.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use sumac_session::array::interrupt::Flag;

use crate::link::{Link, Workers};
use crate::{Array, Error, Event, Output, Value};

/// Names and their history. An error leaves them as the statements that had finished made them.
///
/// The code runs on a thread of the session's own, so it needs nothing of the caller's stack. A clone is the same
/// session, and calls from several threads take turns.
#[derive(Clone)]
pub struct Session(Arc<Link>);

impl Default for Session {
    fn default() -> Session {
        Session::new()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

impl Session {
    /// A session with no names, whose parallel loops use rayon's global pool.
    pub fn new() -> Session {
        Session(Link::start(Workers::Global))
    }

    /// A session with a pool of its own: of so many threads, or with `None`, of one for each core. Its parallel loops
    /// start sooner, and it works in the child of a `fork`.
    pub fn with_threads(threads: Option<usize>) -> Session {
        Session(Link::start(Workers::Own(threads)))
    }

    /// Runs statements and commands, as one cell of a notebook. If there is a listener, the output goes there instead.
    pub fn run(&mut self, code: &str) -> Result<Output, Error> {
        let code = code.to_owned();
        self.0.ask(move |evaluator| evaluator.run(&code))
    }

    /// The value of an expression, which must be an array. It changes no name, prints nothing and uses up no random
    /// numbers.
    pub fn eval(&mut self, expression: &str) -> Result<Array, Error> {
        let expression = expression.to_owned();
        self.0.ask(move |evaluator| evaluator.session.evaluate(&expression)?.to_array().map(Array))
    }

    /// The value of an expression of any kind. It runs as a statement would, with its draws, files and output.
    pub fn value(&mut self, expression: &str) -> Result<Value, Error> {
        let expression = expression.to_owned();
        self.0.ask(move |evaluator| evaluator.compute(&expression))
    }

    /// The value of a name, if the session has given it one.
    pub fn get(&mut self, name: &str) -> Result<Option<Value>, Error> {
        let name = name.to_owned();
        self.0.ask(move |evaluator| evaluator.get(&name))
    }

    /// Gives a name a value.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<(), Error> {
        let (name, value) = (name.to_owned(), value.into());
        self.0.ask(move |evaluator| evaluator.set(&name, value))
    }

    /// Deletes a name, and gives whether there was one.
    pub fn remove(&mut self, name: &str) -> Result<bool, Error> {
        let name = name.to_owned();
        self.0.ask(move |evaluator| Ok(evaluator.session.remove(&name)))
    }

    /// The names that have values, oldest first.
    pub fn names(&mut self) -> Result<Vec<String>, Error> {
        self.0.ask(|evaluator| Ok(evaluator.session.names()))
    }

    /// Has `listener` hear what later calls report, as it happens, on the thread that made the call. Calls of the
    /// session's functions count too. By giving `Break` it interrupts the call.
    pub fn set_listener(
        &mut self,
        listener: impl Fn(Event) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        self.0.set_listener(Arc::new(listener))
    }

    /// A handle that stops this session's code.
    pub fn interrupter(&self) -> Interrupter {
        Interrupter(self.0.interrupt.clone())
    }
}

/// Stops a session's running code from another thread or a signal handler.
#[derive(Clone, Debug)]
pub struct Interrupter(Flag);

impl Interrupter {
    /// Makes the running call fail soon. It does nothing to a later call.
    pub fn interrupt(&self) {
        self.0.raise();
    }
}
