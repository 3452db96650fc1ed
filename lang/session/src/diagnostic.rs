//! Errors and warnings, ready to show: they own the source lines that they mark.

use std::fmt;
use std::ops::Range;

use annotate_snippets::renderer::AnsiColor;
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use sumac_array::{Error, ErrorKind};

use crate::escape::printable;

/// Holds the place of `file:line:column`, which the renderer would count within a clipped line.
/// No printable message contains it.
const ORIGIN: &str = "\u{fffe}";

/// Jupyter draws bold or bright colours in darker shades, which its dark theme hides.
const COLOURED: Renderer = Renderer::styled()
    .error(AnsiColor::Red.on_default())
    .warning(AnsiColor::Yellow.on_default())
    .note(AnsiColor::Green.on_default())
    .help(AnsiColor::Cyan.on_default())
    .line_num(AnsiColor::Blue.on_default());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Syntax,
    Program,
    Memory,
    Interrupted,
    /// A panic: a fault in Sumac, not in the program.
    Internal,
    Warning,
}

/// An error or a warning. `Display` gives it in full, without colour.
#[derive(Clone)]
pub struct Diagnostic(pub(crate) Box<Parts>);

#[derive(Clone)]
pub(crate) struct Parts {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
    pub excerpt: Option<Excerpt>,
    /// The calls that led there, innermost first.
    pub notes: Vec<String>,
}

/// A few short lines of source, and where they come from.
#[derive(Clone)]
pub(crate) struct Excerpt {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub first_line: usize,
    pub text: String,
    pub marks: Vec<(Range<usize>, String)>,
}

impl Diagnostic {
    pub(crate) fn new(kind: Kind, message: impl Into<String>, hint: Option<String>) -> Diagnostic {
        Diagnostic(Box::new(Parts { kind, message: message.into(), hint, excerpt: None, notes: Vec::new() }))
    }

    /// What went wrong, without its place or hint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to write instead.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The file, line and column, counted from 1.
    pub fn location(&self) -> Option<(&str, usize, usize)> {
        self.0.excerpt.as_ref().map(|excerpt| (excerpt.file.as_str(), excerpt.line, excerpt.column))
    }

    /// `SyntaxError`, `Error`, `MemoryError`, `Interrupted`, `InternalError` or `Warning`.
    pub fn kind_name(&self) -> &'static str {
        match self.0.kind {
            Kind::Syntax => "SyntaxError",
            Kind::Program => "Error",
            Kind::Memory => "MemoryError",
            Kind::Interrupted => "Interrupted",
            Kind::Internal => "InternalError",
            Kind::Warning => "Warning",
        }
    }

    pub fn is_interrupt(&self) -> bool {
        self.0.kind == Kind::Interrupted
    }

    /// The message, the marked source, the calls that led there and the hint. It ends without a newline.
    pub fn render(&self, color: bool) -> String {
        let Parts { kind, message, hint, excerpt, notes } = &*self.0;
        let level = if *kind == Kind::Warning { Level::WARNING } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(printable(message)));
        if let Some(Excerpt { first_line, text, marks, .. }) = excerpt {
            let marks = marks.iter().map(|(range, label)| {
                let label = Some(printable(label)).filter(|label| !label.is_empty());
                AnnotationKind::Primary.span(range.clone()).label(label)
            });
            group = group.element(Snippet::source(text).path(ORIGIN).line_start(*first_line).annotations(marks));
        }
        let group = group
            .elements(notes.iter().map(|note| Level::NOTE.message(printable(note))))
            .elements(hint.iter().map(|hint| Level::HELP.with_name("hint").message(printable(hint))));
        let mut rendered = if color { COLOURED } else { Renderer::plain() }.render(&[group]);
        if let (Some((file, line, column)), Some(start)) = (self.location(), rendered.find(ORIGIN)) {
            let end = rendered[start..].find('\n').map_or(rendered.len(), |length| start + length);
            rendered.replace_range(start..end, &format!("{}:{line}:{column}", printable(file)));
        }
        rendered
    }
}

/// Without a place in the source.
impl From<Error> for Diagnostic {
    fn from(error: Error) -> Diagnostic {
        let kind = match error.kind() {
            ErrorKind::Memory => Kind::Memory,
            ErrorKind::Interrupted => Kind::Interrupted,
            _ => Kind::Program,
        };
        Diagnostic::new(kind, error.message(), error.hint().map(str::to_owned))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Diagnostic {}
