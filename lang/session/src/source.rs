//! The texts that have been run, kept for as long as an error could point into them.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;
use sumac_array::Error;
use sumac_syntax::SyntaxError;
use sumac_syntax::ast::{Block, Span};
use sumac_vm::{Call, Location, Report, SourceId};

use crate::diagnostic::{Diagnostic, Excerpt};

/// An excerpt has at most this many lines, and a line at most this many bytes.
const MOST_LINES: usize = 12;
const LONGEST_LINE: usize = 240;

/// What the VM has bits for.
const MOST_IDS: u32 = 1 << 23;

pub struct Source {
    pub id: u32,
    /// What errors call it.
    pub name: String,
    pub text: String,
    /// The file, if it is one. Imports are relative to its folder.
    pub path: Option<PathBuf>,
}

/// Finds sources by id. History owns them: each function was made by a statement that its holder derives from.
#[derive(Default)]
pub struct Sources {
    by_id: FxHashMap<u32, Weak<Source>>,
    /// Each text that an imported file has had.
    kept: FxHashMap<PathBuf, Vec<Rc<Source>>>,
    last_id: u32,
    /// The size at which the table is next cleared of dropped sources.
    sweep_at: usize,
}

impl Sources {
    pub fn add(&mut self, name: &str, text: &str, path: Option<PathBuf>) -> Rc<Source> {
        if self.by_id.len() >= self.sweep_at {
            self.by_id.retain(|_, source| source.strong_count() > 0);
            self.sweep_at = 2 * self.by_id.len() + 64;
        }
        self.last_id = (self.last_id + 1) % MOST_IDS;
        while self.by_id.contains_key(&self.last_id) {
            self.last_id = (self.last_id + 1) % MOST_IDS;
        }
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).to_owned();
        let source = Rc::new(Source { id: self.last_id, name: name.to_owned(), text, path });
        self.by_id.insert(source.id, Rc::downgrade(&source));
        source
    }

    /// Adds an imported file, which stays for good, unless the same one is there.
    pub fn keep(&mut self, path: &Path, text: &str) -> Rc<Source> {
        let is_same = |source: &&Rc<Source>| source.text == text.trim_start_matches('\u{feff}');
        if let Some(same) = self.kept.get(path).and_then(|versions| versions.iter().rfind(is_same)) {
            return same.clone();
        }
        let source = self.add(&path.to_string_lossy(), text, Some(path.to_owned()));
        self.kept.entry(path.to_owned()).or_default().push(source.clone());
        source
    }

    pub fn get(&self, id: u32) -> Option<Rc<Source>> {
        self.by_id.get(&id)?.upgrade()
    }

    /// The error with its source lines and the calls that led there.
    pub fn diagnose(&self, error: Error) -> Diagnostic {
        let (Report { labels, calls, omitted }, location) = (Report::of(&error), error.site().and_then(Location::of));
        let mut diagnostic = Diagnostic::from(error);
        let located = location.into_iter().chain(calls.iter().map(|call| call.location));
        if let Some((source, focus)) = located.filter_map(|at| Some((self.get(at.source.0)?, at.span))).next() {
            let here = labels.into_iter().filter(|(at, _)| at.source.0 == source.id);
            let mut marks: Vec<_> = here.map(|(at, label)| (at.span, label)).collect();
            if marks.is_empty() {
                marks.push((focus, String::new()));
            }
            diagnostic.0.excerpt = Some(source.excerpt(focus, &marks));
        }
        // Functions that call each other in turn would fill the page.
        let mut distinct: Vec<Call> = Vec::new();
        for call in calls {
            match distinct.iter_mut().find(|seen| seen.location == call.location && seen.function == call.function) {
                Some(seen) => seen.repeats += call.repeats,
                None => distinct.push(call),
            }
        }
        let note = |Call { function, location, repeats }: &Call| {
            let place =
                self.get(location.source.0).map(|source| format!(", called at {}", source.place(location.span)));
            let times = if *repeats > 1 { format!(" ({repeats} times)") } else { String::new() };
            format!("in `{function}`{}{times}", place.unwrap_or_default())
        };
        diagnostic.0.notes =
            distinct.iter().map(note).chain((omitted > 0).then(|| format!("and {omitted} more calls"))).collect();
        diagnostic
    }
}

impl Source {
    pub fn parse(&self) -> Result<Block, SyntaxError> {
        sumac_syntax::parse(&self.text)
    }

    /// Places an error here, unless it has a place.
    pub fn blame(&self, error: Error, span: Span) -> Error {
        error.at(Location { source: SourceId(self.id), span }.into())
    }

    pub fn syntax_error(&self, SyntaxError { message, hint, span, .. }: SyntaxError) -> Error {
        self.blame(hint.into_iter().fold(Error::new(message), Error::with_hint), span)
    }

    pub fn slice(&self, span: Span) -> &str {
        self.text.get(span.range()).unwrap_or_default()
    }

    /// `file:line:column`.
    pub fn place(&self, span: Span) -> String {
        let (line, column) = self.line_and_column(self.range(span).start);
        format!("{}:{line}:{column}", self.name)
    }

    pub fn line_of(&self, span: Span) -> usize {
        self.line_and_column(self.range(span).start).0
    }

    fn range(&self, span: Span) -> Range<usize> {
        let start = self.text.floor_char_boundary(span.start as usize);
        start..self.text.ceil_char_boundary(span.end as usize).max(start)
    }

    fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let line = self.text[..offset].bytes().filter(|&byte| byte == b'\n').count() + 1;
        (line, self.text[self.lines_around(offset..offset).start..offset].chars().count() + 1)
    }

    fn lines_around(&self, range: Range<usize>) -> Range<usize> {
        let start = self.text[..range.start].rfind('\n').map_or(0, |at| at + 1);
        start..self.text[range.end..].find('\n').map_or(self.text.len(), |at| range.end + at)
    }

    /// The lines that `marks` lie in, or if those are too much, the part of a line around `focus`.
    pub fn excerpt(&self, focus: Span, marks: &[(Span, String)]) -> Excerpt {
        let focus = self.range(focus);
        let marks: Vec<_> = marks.iter().map(|(span, label)| (self.range(*span), label.clone())).collect();
        let covered =
            marks.iter().fold(focus.clone(), |all, (range, _)| all.start.min(range.start)..all.end.max(range.end));
        let mut window = self.lines_around(covered);
        let (mut before, mut after) = ("", "");
        if self.text[window.clone()].lines().enumerate().any(|(at, line)| at >= MOST_LINES || line.len() > LONGEST_LINE)
        {
            let line = self.lines_around(focus.start..focus.start);
            let start = self.text.floor_char_boundary(focus.start.saturating_sub(LONGEST_LINE / 5)).max(line.start);
            window = start..self.text.floor_char_boundary(start + LONGEST_LINE / 2).min(line.end);
            before = if window.start > line.start { "…" } else { "" };
            after = if window.end < line.end { "…" } else { "" };
        }
        let shown = self.text[window.clone()].trim_end_matches('\r');
        let shift = |offset: usize| offset.saturating_sub(window.start).min(shown.len()) + before.len();
        let inside = marks.into_iter().filter(|(range, _)| range.start <= window.end && range.end >= window.start);
        let (line, column) = self.line_and_column(focus.start);
        Excerpt {
            file: self.name.clone(),
            line,
            column,
            first_line: self.line_and_column(window.start).0,
            text: format!("{before}{shown}{after}"),
            marks: inside.map(|(range, label)| (shift(range.start)..shift(range.end), label)).collect(),
        }
    }
}
