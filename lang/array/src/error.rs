//! The error type of every layer.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::Site;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the layers above need to know about an error in order to handle it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A fault in the program or its data.
    Program,
    Memory,
    Interrupted,
    /// A value that varies along this batch level was needed as a single one, so that level must run as a loop.
    NeedsLoop(u32),
}

/// A message for the user, one pointer wide.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    site: Option<Site>,
    payload: Option<Arc<dyn Any + Send + Sync>>,
}

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Error {
        let details =
            Details { kind: ErrorKind::Program, message: message.into(), hint: None, site: None, payload: None };
        Error(Box::new(details))
    }

    pub fn interrupted() -> Error {
        Error::new("interrupted").with_kind(ErrorKind::Interrupted)
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Error {
        self.0.kind = kind;
        self
    }

    /// Says what to write instead.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Error {
        self.0.hint = Some(hint.into());
        self
    }

    /// Places the error in the source, unless it has a place already.
    pub fn at(mut self, site: Site) -> Error {
        self.0.site.get_or_insert(site);
        self
    }

    /// Puts `context: ` before the message of a program error.
    pub fn context(mut self, context: impl fmt::Display) -> Error {
        if self.0.kind != ErrorKind::Interrupted {
            self.0.message = format!("{context}: {}", self.0.message);
        }
        self
    }

    /// Attaches what a higher layer knows, such as source labels and the call stack.
    pub fn with_payload(mut self, payload: impl Any + Send + Sync) -> Error {
        self.0.payload = Some(Arc::new(payload));
        self
    }

    pub fn payload<T: Any>(&self) -> Option<&T> {
        self.0.payload.as_ref()?.downcast_ref()
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the work itself has failed, rather than being stopped or asking to be run in another way.
    pub fn is_failure(&self) -> bool {
        matches!(self.kind(), ErrorKind::Program | ErrorKind::Memory)
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub fn site(&self) -> Option<Site> {
        self.0.site
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind(), self.message())
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`]: `error!("message {x}")`, or with a hint, `error!("message {}", x; "write {y}")`.
#[macro_export]
macro_rules! error {
    ($($message:expr),+ ; $($hint:expr),+ $(,)?) => {
        $crate::Error::new(format!($($message),+)).with_hint(format!($($hint),+))
    };
    ($($message:expr),+ $(,)?) => {
        $crate::Error::new(format!($($message),+))
    };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($tokens:tt)+) => {
        return Err($crate::error!($($tokens)+))
    };
}
