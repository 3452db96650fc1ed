//! Splits text into records and cells: delimiters, quotes and every kind of line end.

use std::borrow::Cow;
use std::fmt;

use memchr::{memchr, memchr2, memchr3};

use super::cell::Cell;
use super::number;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Delimiter {
    Byte(u8),
    /// Runs of spaces and tabs.
    Spaces,
    /// Each line is one cell.
    Absent,
}

impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Delimiter::Byte(byte) => write!(f, "{:?}", char::from(byte).to_string()),
            _ => f.write_str("spaces"),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Field<'a> {
    /// Without the padding or the quotes around it.
    pub bytes: &'a [u8],
    pub quoted: bool,
}

impl Field<'_> {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn text(&self) -> Cow<'_, str> {
        let text = String::from_utf8_lossy(self.bytes);
        if self.quoted && memchr2(b'"', b'\r', self.bytes).is_some() {
            return text.replace("\"\"", "\"").replace("\r\n", "\n").replace('\r', "\n").into();
        }
        text
    }
}

/// Whether a record holds only delimiters. Writers tell a row of empty text from that by quoting one cell.
pub(super) fn is_blank(fields: &[Field]) -> bool {
    fields.iter().all(Field::is_empty) && fields.iter().filter(|field| field.quoted).count() != 1
}

#[derive(Clone, Copy)]
pub(super) struct Records<'a> {
    pub text: &'a [u8],
    pub delimiter: Delimiter,
    /// The offset of the next record.
    pub offset: usize,
}

impl<'a> Records<'a> {
    /// Reads one record into `fields`. False if a quote opens and never closes; the offset is then that of the next line.
    pub fn read(&mut self, fields: &mut Vec<Field<'a>>) -> bool {
        fields.clear();
        self.read_by(|records| records.field().map(|field| fields.push(field)))
    }

    /// As [`Records::read`], with each cell read by `cell`.
    #[inline(always)]
    pub fn read_by(&mut self, mut cell: impl FnMut(&mut Self) -> Option<()>) -> bool {
        let start = self.offset;
        self.skip_padding();
        loop {
            if cell(self).is_none() {
                self.offset = start;
                self.skip_line();
                return false;
            }
            if self.at_line_end() {
                break;
            }
            self.offset += usize::from(self.delimiter != Delimiter::Spaces);
            self.skip_padding();
            if self.delimiter == Delimiter::Spaces
                && (self.at_line_end() || self.text[self.offset..].starts_with(b"# "))
            {
                break;
            }
        }
        self.skip_line();
        true
    }

    /// Passes over the rest of a line, whatever it holds.
    #[inline]
    pub fn skip_line(&mut self) -> &'a [u8] {
        let rest = &self.text[self.offset..];
        let (line, after) =
            rest.split_at(if self.at_line_end() { 0 } else { memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()) });
        // Python's `csv` module on Windows doubles the CR.
        self.offset += line.len()
            + match after {
                [b'\r', b'\r', b'\n', ..] => 3,
                [b'\r', b'\n', ..] => 2,
                _ => after.len().min(1),
            };
        line
    }

    fn at_line_end(&self) -> bool {
        matches!(self.text.get(self.offset), None | Some(b'\n' | b'\r'))
    }

    fn skip_padding(&mut self) {
        while let Some(&byte @ (b' ' | b'\t')) = self.text.get(self.offset)
            && self.delimiter != Delimiter::Byte(byte)
        {
            self.offset += 1;
        }
    }

    /// Reads the next cell, if it is a bare number and nothing more.
    #[inline(always)]
    pub fn number(&mut self) -> Option<Cell> {
        let rest = &self.text[self.offset..];
        let separator = if let Delimiter::Byte(byte) = self.delimiter { byte } else { b'\n' };
        let (cell, len) = number::leading(rest, separator != b',')?;
        let is_whole = rest.get(len).is_none_or(|&next| {
            next == separator
                || matches!((next, self.delimiter), (b'\n' | b'\r', _) | (b' ' | b'\t', Delimiter::Spaces))
        });
        self.offset += is_whole.then_some(len)?;
        Some(cell)
    }

    #[inline(always)]
    pub fn field(&mut self) -> Option<Field<'a>> {
        let start = self.offset;
        if self.text.get(start) == Some(&b'"') {
            let mut close = start + 1;
            loop {
                close += memchr(b'"', &self.text[close..])?;
                if self.text.get(close + 1) != Some(&b'"') {
                    break;
                }
                close += 2;
            }
            self.offset = close + 1;
            if self.bare().is_empty() {
                return Some(Field { bytes: &self.text[start + 1..close], quoted: true });
            }
            // Text goes on after the closing quote, so the quotes are part of the cell.
            self.offset = start;
        }
        Some(Field { bytes: self.bare(), quoted: false })
    }

    #[inline(always)]
    fn bare(&mut self) -> &'a [u8] {
        let rest = &self.text[self.offset..];
        let end = match self.delimiter {
            Delimiter::Byte(delimiter) => memchr3(delimiter, b'\n', b'\r', rest),
            Delimiter::Spaces => rest.iter().position(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')),
            Delimiter::Absent => memchr2(b'\n', b'\r', rest),
        };
        let bytes = &rest[..end.unwrap_or(rest.len())];
        self.offset += bytes.len();
        bytes.trim_ascii_end()
    }
}

pub(super) fn count_line_ends(text: &[u8]) -> usize {
    let is_alone = |&at: &usize| !matches!(text[at + 1..], [b'\n', ..] | [b'\r', b'\n', ..]);
    memchr::memchr_iter(b'\n', text).count() + memchr::memchr_iter(b'\r', text).filter(is_alone).count()
}

pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    count_line_ends(&text[..offset]) + 1
}
