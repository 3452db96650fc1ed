//! The parser's position in the text, its aliases, and the steps that every production is made of.

use super::grammar::Grammar;
use super::scope::Scopes;
use super::token;
use crate::ir::{Attribute, Module};
use crate::types::Type;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;

/// How deep regions, attributes, types and affine expressions may nest, all counted together.
pub const MAX_NESTING: usize = 200;

/// Why the text is not a module.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

pub type Parsed<T> = Result<T, Fault>;

pub struct Cursor<'a> {
    text: &'a str,
    /// What is left; it never starts with white space or a comment.
    pub rest: &'a str,
    /// How much text was left before the white space that was last skipped, and how much after it.
    gap: (usize, usize),
    /// An offset and its line, so that counting lines reads the text once.
    counted: Cell<(usize, usize)>,
    pub depth: usize,
    pub grammar: &'a dyn Fn(&str) -> Option<Grammar>,
    pub attribute_aliases: FxHashMap<&'a str, (Rc<Attribute>, usize)>,
    pub type_aliases: FxHashMap<&'a str, Type>,
    /// The hexadecimal blobs of the file's trailing resource section.
    pub resources: FxHashMap<&'a str, &'a str>,
    /// The deepest nesting reached since it was last reset, aliases included.
    pub deepest: usize,
    pub scopes: Scopes<'a>,
    pub module: Module,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, grammar: &'a dyn Fn(&str) -> Option<Grammar>) -> Self {
        let mut cursor = Cursor {
            text,
            rest: text,
            gap: (0, 0),
            counted: Cell::new((0, 1)),
            depth: 0,
            grammar,
            attribute_aliases: FxHashMap::default(),
            type_aliases: FxHashMap::default(),
            resources: FxHashMap::default(),
            deepest: 0,
            scopes: Scopes::default(),
            module: Module::default(),
        };
        cursor.advance(text.trim_start_matches('\u{feff}'));
        cursor
    }

    /// Moves to `rest`, which must be a suffix of the text.
    pub fn advance(&mut self, rest: &'a str) {
        let (before, rest) = (rest.len(), rest.trim_ascii_start());
        self.rest = if rest.starts_with("//") { token::trivia(rest).map_or(rest, |(rest, _)| rest) } else { rest };
        self.gap = (before, self.rest.len());
    }

    pub fn line(&self) -> usize {
        self.line_at(self.rest.len())
    }

    fn line_at(&self, left: usize) -> usize {
        let offset = self.text.len() - left;
        let (known, line) = self.counted.get();
        let breaks = |from: usize, to: usize| self.text.as_bytes()[from..to].iter().filter(|&&b| b == b'\n').count();
        let line = if offset >= known { line + breaks(known, offset) } else { line - breaks(offset, known) };
        self.counted.set((offset, line));
        line
    }

    /// Blames the token just read, or the one that the parser went back to.
    pub fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        let left = if self.rest.len() == self.gap.1 { self.gap.0 } else { self.rest.len() };
        Err(Fault { line: self.line_at(left), message: message.into() })
    }

    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        let found: String = self.rest.chars().take_while(|c| !c.is_whitespace()).take(24).collect();
        if self.rest.is_empty() {
            let line = self.text.trim_end().lines().count().max(1);
            return Err(Fault { line, message: format!("expected {what}, but the text ends") });
        }
        let found = found.escape_debug().to_string().replace("\\\"", "\"");
        Err(Fault { line: self.line(), message: format!("expected {what}, found `{found}`") })
    }

    /// Runs a token's parser, and moves past the token if it is there.
    pub fn take<T>(&mut self, mut parser: impl nom::Parser<&'a str, Output = T, Error = ()>) -> Option<T> {
        let (rest, value) = parser.parse(self.rest).ok()?;
        self.advance(rest);
        Some(value)
    }

    pub fn need<T>(&mut self, parser: impl nom::Parser<&'a str, Output = T, Error = ()>, what: &str) -> Parsed<T> {
        self.take(parser).map_or_else(|| self.expected(what), Ok)
    }

    pub fn sees(&self, punctuation: &str) -> bool {
        self.rest.starts_with(punctuation)
    }

    pub fn eat(&mut self, punctuation: &str) -> bool {
        self.rest.strip_prefix(punctuation).map(|rest| self.advance(rest)).is_some()
    }

    pub fn expect(&mut self, punctuation: &str) -> Parsed<()> {
        if self.eat(punctuation) { Ok(()) } else { self.expected(&format!("`{punctuation}`")) }
    }

    pub fn sees_word(&self, word: &str) -> bool {
        self.rest.strip_prefix(word).is_some_and(|rest| !rest.starts_with(token::continues_word))
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        self.sees_word(word) && self.eat(word)
    }

    pub fn expect_word(&mut self, word: &str) -> Parsed<()> {
        if self.eat_word(word) { Ok(()) } else { self.expected(&format!("`{word}`")) }
    }

    /// Skips from an opening bracket to its partner, and returns what lies between.
    pub fn skip_brackets(&mut self) -> Parsed<&'a str> {
        self.take(token::bracketed).map_or_else(|| self.fail("this bracket is never closed"), Ok)
    }

    pub fn skip_location(&mut self) -> Parsed<()> {
        if self.eat_word("loc") {
            self.skip_brackets()?;
        }
        Ok(())
    }

    /// Notes that the text reaches `levels` below the current depth.
    pub fn reach(&mut self, levels: usize) -> Parsed<()> {
        self.deepest = self.deepest.max(self.depth + levels);
        if self.depth + levels > MAX_NESTING {
            return self.fail(format!("this is nested more than {MAX_NESTING} deep"));
        }
        Ok(())
    }

    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.reach(1)?;
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    /// One or more items with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items between `open` and `close`.
    pub fn list<T>(&mut self, open: &str, close: &str, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.expect(open)?;
        if self.eat(close) {
            return Ok(Vec::new());
        }
        let items = self.nested(|cursor| cursor.separated(item))?;
        if self.eat(close) { Ok(items) } else { self.expected(&format!("`,` or `{close}`")) }
    }
}
