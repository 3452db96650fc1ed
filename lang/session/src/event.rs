//! What passes between a session and its front end.

use sumac_array::{Array, Result};

use crate::{Diagnostic, Shown};

/// Something that running code reports, as it happens.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// Text for standard output, with its own newlines.
    Print(&'a str),
    /// A value displayed by `show` or by a command.
    Show(&'a Shown),
    /// A value displayed by `show(value, update=true)`, which takes the place of this run's last such value.
    Update(&'a Shown),
    /// The value of the last statement.
    Result(&'a Shown),
    Warning(&'a Diagnostic),
    /// Long work has got this far. The front end decides when that deserves a bar.
    Progress {
        label: &'a str,
        done: u64,
        total: Option<u64>,
    },
    ProgressEnd,
    /// One line that names what this input has made stale.
    Stale(&'a str),
}

/// Receives a session's events.
pub type Sink<'a> = &'a mut dyn FnMut(Event<'_>);

/// What the front end should do after input has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Quit,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RunOptions {
    /// Shows no result, leaves `_` alone, and adds no note about stale names.
    pub silent: bool,
}

/// Runs the code of `%%rust` cells.
pub trait RustCells {
    /// Runs `code` with `inputs` defined, and gives one array for each of `outputs`.
    fn run(
        &mut self,
        code: &str,
        inputs: &[(String, Array)],
        outputs: &[String],
        print: &mut dyn FnMut(&str),
    ) -> Result<Vec<Array>>;

    /// Forgets the items of earlier cells.
    fn reset(&mut self);
}
