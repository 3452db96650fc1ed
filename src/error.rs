//! The error of every call.

use std::fmt;

use sumac_session::{Diagnostic, array};

/// An error in a program or its data. `Display` gives the message, the marked source and the hint.
#[derive(Clone)]
pub struct Error(pub(crate) Diagnostic);

impl Error {
    /// An error for a [function of your own](crate::Function::new) to fail with.
    pub fn new(message: impl Into<String>) -> Error {
        Error::of(array::Error::new(message))
    }

    /// The error with which a function of your own stops the program, so that no `try` catches it.
    pub fn interrupted() -> Error {
        Error::of(array::Error::interrupted())
    }

    /// What went wrong, without its place or hint.
    pub fn message(&self) -> &str {
        self.0.message()
    }

    /// Whether an [`Interrupter`](crate::Interrupter) stopped the program.
    pub fn is_interrupt(&self) -> bool {
        self.0.is_interrupt()
    }

    pub(crate) fn of(error: array::Error) -> Error {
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
