//! Sumac, an array language, embedded in Rust.
//!
//! ```
//! use sumac::{Array, Session};
//!
//! let mut session = Session::new();
//! session.set("x", Array::new(&[3], &[1.0, 2.0, 3.0])?)?;
//! session.run("loss = sum(x^2)")?;
//! assert_eq!(session.eval("grad(loss, x)")?.to_vec::<f64>()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), sumac::Error>(())
//! ```
//!
//! This crate is the whole stable interface. The `sumac-*` crates under it may change in any release, and so may the
//! wording of errors and the layout of shown values.

#![warn(missing_docs)]

use std::fmt;
use std::sync::mpsc::{self, Sender};

use sumac_session::array::interrupt::Flag;
use sumac_session::{Diagnostic, Event, Shown, Window, array};

/// A complex number: `Complex<f64>` of the `num-complex` crate, version 0.4.
pub type C128 = array::C128;

/// A Rust type that arrays can hold. Only Sumac can implement it.
pub trait Element: sealed::Stored {}

/// Keeps the array crate's own trait out of the interface.
mod sealed {
    use super::array::{self, Array, Result};

    pub trait Stored: Copy {
        fn store(shape: &[usize], values: &[Self]) -> Result<Array>;
        fn fetch(array: &Array) -> Result<Vec<Self>>;
    }

    impl<T: array::Element> Stored for T {
        fn store(shape: &[usize], values: &[T]) -> Result<Array> {
            Array::from_slice(shape, values)
        }

        fn fetch(array: &Array) -> Result<Vec<T>> {
            array.values().map(|values| values.into_owned())
        }
    }
}

macro_rules! dtypes {
    ($($variant:ident = $element:ty),*) => {
        /// The type of an array's elements. `Display` gives its name in Sumac.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("[`", stringify!($element), "`]")] $variant),*
        }

        impl DType {
            fn of(dtype: array::DType) -> DType {
                match dtype {
                    $(array::DType::$variant => DType::$variant),*
                }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(DType::$variant => array::DType::$variant.name()),*
                })
            }
        }

        $(impl Element for $element {})*
    };
}

dtypes!(Bool = bool, I32 = i32, I64 = i64, U32 = u32, U64 = u64, F32 = f32, F64 = f64, C128 = C128);

/// An error in a program or its data. `Display` gives the message, the marked source and the hint.
#[derive(Clone)]
pub struct Error(Diagnostic);

impl Error {
    /// What went wrong, without its place or hint.
    pub fn message(&self) -> &str {
        self.0.message()
    }

    /// Whether an [`Interrupter`] stopped the program.
    pub fn is_interrupt(&self) -> bool {
        self.0.is_interrupt()
    }

    fn of(error: array::Error) -> Error {
        Error(error.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

/// An array of numbers or bools, of any rank. Cloning it, or passing it to a session, copies no elements.
#[derive(Clone, Debug)]
pub struct Array(array::Array);

impl Array {
    /// Copies `values`, which are in row-major order. The shape `&[]` makes a scalar.
    pub fn new<T: Element>(shape: &[usize], values: &[T]) -> Result<Array, Error> {
        T::store(shape, values).map(Array).map_err(Error::of)
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        DType::of(self.0.dtype())
    }

    /// The elements in row-major order. `T` must be the element type: nothing is converted.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>, Error> {
        T::fetch(&self.0).map_err(Error::of)
    }

    /// Prints the array in the form that evcxr's REPL and notebooks show as a table.
    pub fn evcxr_display(&self) {
        let html = Shown::from(self.0.clone()).html().map(|html| ("text/html", html));
        for (mime_type, content) in html.into_iter().chain([("text/plain", self.to_string())]) {
            println!("EVCXR_BEGIN_CONTENT {mime_type}\n{content}\nEVCXR_END_CONTENT");
        }
    }
}

/// The grid that the REPL shows.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Shown::from(self.0.clone()).summary())
    }
}

/// What a piece of code wrote.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// What a script would write to standard output, the last statement's value included.
    pub text: String,
    /// Each warning, with its marked source.
    pub warnings: Vec<String>,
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

type Job = Box<dyn FnOnce(&mut sumac_session::Session) + Send>;

/// Names and their history. An error leaves them as the statements that had finished made them.
///
/// The code runs on a thread of the session's own, so it needs nothing of the caller's stack.
#[derive(Debug)]
pub struct Session {
    jobs: Sender<Job>,
    interrupt: Flag,
}

impl Default for Session {
    fn default() -> Session {
        Session::new()
    }
}

impl Session {
    /// A session with no names.
    pub fn new() -> Session {
        let (jobs, queue) = mpsc::channel::<Job>();
        let interrupt = Flag::default();
        let flag = interrupt.clone();
        let serve = move || {
            let mut session = sumac_session::Session::new(sumac_stdlib::library());
            session.set_interrupt_flag(flag);
            queue.into_iter().for_each(|job| job(&mut session));
        };
        // If a thread cannot start, the queue closes, and each call reports that.
        let _ = std::thread::Builder::new().spawn(move || sumac_session::on_big_stack(serve));
        Session { jobs, interrupt }
    }

    /// Runs statements and commands, as one cell of a notebook.
    pub fn run(&mut self, code: &str) -> Result<Output, Error> {
        let code = code.to_owned();
        self.ask(move |session| {
            let mut output = Output::default();
            session.run("code", &code, &mut |event| match event {
                Event::Print(text) => output.text += text,
                Event::Show(shown) | Event::Update(shown) | Event::Result(shown) => {
                    output.text += &(shown.text(Window::default()) + "\n")
                }
                Event::Warning(warning) => output.warnings.push(warning.to_string()),
                Event::Progress { .. } | Event::ProgressEnd | Event::Stale(_) => {}
            })?;
            Ok(output)
        })
    }

    /// The value of an expression, which must be an array. It changes no name and prints nothing.
    pub fn eval(&mut self, expression: &str) -> Result<Array, Error> {
        let expression = expression.to_owned();
        self.ask(move |session| session.evaluate(&expression)?.to_array().map(Array))
    }

    /// Gives a name a value.
    pub fn set(&mut self, name: &str, value: Array) -> Result<(), Error> {
        let name = name.to_owned();
        self.ask(move |session| session.define(&name, value.0))
    }

    /// A handle that stops this session's code.
    pub fn interrupter(&self) -> Interrupter {
        Interrupter(self.interrupt.clone())
    }

    fn ask<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut sumac_session::Session) -> Result<T, Diagnostic> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = mpsc::channel();
        self.interrupt.clear();
        let _ = self.jobs.send(Box::new(move |session| _ = reply.send(job(session))));
        answer.recv().map_err(|_| Error::of(array::Error::new("the session's thread is not running")))?.map_err(Error)
    }
}

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;
