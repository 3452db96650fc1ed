//! Sumac's session: evaluation, history, commands and display. Front ends need no other crate.

mod commands;
mod complete;
mod context;
mod diagnostic;
mod escape;
mod evaluator;
mod event;
mod exchange;
mod functions;
mod help;
mod history;
mod live;
mod refresh;
mod replay;
mod session;
mod show;
mod source;
mod world;

pub use complete::{Completion, CompletionKind, Completions};
pub use diagnostic::Diagnostic;
pub use escape::{markup, one_line, printable};
pub use evaluator::{Limits, on_big_stack, on_evaluator, parse_size};
pub use event::{Event, Flow, RunOptions, RustCells, Sink};
pub use exchange::Origin;
pub use session::Session;
pub use show::{Shown, Window};
pub use sumac_array as array;
pub use sumac_runtime::Library;
pub use sumac_syntax::{CONSTANTS, Completeness, KEYWORDS, Token, TokenClass, completeness, tokenize};
