//! What the line editor asks while one types: completions, hints, colours and whether the input is finished.

use std::borrow::Cow;
use std::cell::Cell;

use rustyline::Context;
use rustyline::completion::Completer;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{self, Hinter, HistoryHinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use sumac_session::{Completeness, Session, completeness, one_line};

use crate::keys::{CONTINUATION, PROMPT, Retyping, has_margins};
use crate::syntax_colours::{faint, paint, styled};
use crate::terminal;

pub struct Assistant {
    pub session: Session,
    colour: bool,
    retyping: Retyping,
    /// Off for the last drawing of an input, so that no mark stays behind on the screen.
    marks_brackets: Cell<bool>,
}

impl Assistant {
    pub fn new(session: Session, colour: bool, retyping: Retyping) -> Assistant {
        Assistant { session, colour, retyping, marks_brackets: Cell::new(false) }
    }
}

impl rustyline::Helper for Assistant {}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(&self, input: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        if let Some((deleted, text)) = self.retyping.take() {
            return Ok((cursor.saturating_sub(deleted), vec![text]));
        }
        let found = self.session.complete(input, cursor);
        let texts = found.items.into_iter().map(|item| item.text).filter(|text| !text.contains(char::is_control));
        Ok((found.range.start.min(cursor), texts.collect()))
    }
}

pub enum Hint {
    /// The rest of an earlier input, which the right arrow accepts.
    Earlier(String),
    Signature(String),
}

impl hint::Hint for Hint {
    fn display(&self) -> &str {
        let (Hint::Earlier(text) | Hint::Signature(text)) = self;
        text
    }

    fn completion(&self) -> Option<&str> {
        matches!(self, Hint::Earlier(_)).then(|| self.display())
    }
}

impl Hinter for Assistant {
    type Hint = Hint;

    fn hint(&self, input: &str, cursor: usize, context: &Context) -> Option<Hint> {
        if let Some(signature) = self.session.signature_hint(input, cursor) {
            let line = input.rsplit('\n').next().unwrap_or(input);
            let used = line.chars().count() + if input.contains('\n') { 0 } else { PROMPT.len() };
            let room =
                terminal::window(terminal::Stream::Output)?.columns.checked_sub(used + 1).filter(|&room| room > 12)?;
            // Written as a comment, it is not mistaken for input even without colour.
            return Some(Hint::Signature(one_line(&format!("  # {signature}"), room)));
        }
        let rest = self.colour.then(|| HistoryHinter::new().hint(input, cursor, context))??;
        (!rest.contains('\n')).then_some(Hint::Earlier(rest))
    }
}

impl Highlighter for Assistant {
    fn highlight<'a>(&self, input: &'a str, cursor: usize) -> Cow<'a, str> {
        let is_rust = input.starts_with(":rust") || input.starts_with("%%rust");
        let text = match self.colour && !is_rust {
            true => paint(input, self.marks_brackets.get().then_some(cursor)),
            false => input.to_owned(),
        };
        if !has_margins(input) {
            return text.into();
        }
        let prompt = format!("{:>1$}", "...> ", PROMPT.len());
        text.replace(CONTINUATION, &format!("\n{}", if self.colour { faint(&prompt) } else { prompt })).into()
    }

    fn highlight_prompt<'a, 's: 'a, 'p: 'a>(&'s self, prompt: &'p str, default: bool) -> Cow<'a, str> {
        if self.colour && default { styled("1;31", prompt).into() } else { prompt.into() }
    }

    fn highlight_hint<'a>(&self, hint: &'a str) -> Cow<'a, str> {
        if self.colour { faint(hint).into() } else { hint.into() }
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        self.marks_brackets.set(kind != CmdKind::ForcedRefresh);
        true
    }
}

/// Decides where an input ends when there is no line editing, as on a dumb terminal.
impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match completeness(context.input()) {
            Completeness::Incomplete => ValidationResult::Incomplete,
            Completeness::Complete | Completeness::Invalid => ValidationResult::Valid(None),
        })
    }
}
