//! String literals: plain, raw, triple-quoted and formatted.

use nom::Parser as _;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_while_m_n};
use nom::combinator::success;
use nom::sequence::preceded;

use crate::ast::{Expr, ExprKind, FormatPart};
use crate::lexical::{NEWLINE, blank, equals_sign};
use crate::parser::{Layout, Parsed, Parser, error, failure, hinted};

/// How a string opens.
#[derive(Clone, Copy)]
pub(crate) struct Opening<'a> {
    pub quote: &'a str,
    pub raw: bool,
    pub formatted: bool,
}

pub(crate) fn opening(input: &str) -> Parsed<'_, Opening<'_>> {
    let prefix = alt((tag("rf"), tag("fr"), tag("f"), tag("r"), success("")));
    let quote = alt((tag("\"\"\""), tag("'''"), tag("\""), tag("'")));
    (prefix, quote)
        .map(|(prefix, quote): (&str, &str)| Opening {
            quote,
            raw: prefix.contains('r'),
            formatted: prefix.contains('f'),
        })
        .parse(input)
}

/// The digits of `\xHH`, `\uHHHH` or `\UHHHHHHHH`, after the backslash.
fn code_point(input: &str) -> Parsed<'_, &str> {
    let hex = |count| take_while_m_n(count, count, |c: char| c.is_ascii_hexdigit());
    alt((preceded(tag("x"), hex(2)), preceded(tag("u"), hex(4)), preceded(tag("U"), hex(8)))).parse(input)
}

fn flush(text: &mut String, parts: &mut Vec<FormatPart>) {
    if !text.is_empty() {
        parts.push(FormatPart::Text(std::mem::take(text).into()));
    }
}

impl<'a> Parser<'a> {
    pub(crate) fn string(self, start: &'a str) -> Parsed<'a, Expr> {
        let (mut input, open) = opening(start)?;
        let multiline = open.quote.len() == 3;
        let (mut text, mut parts) = (String::new(), Vec::new());
        let rest = loop {
            if let Some(rest) = input.strip_prefix(open.quote) {
                break rest;
            }
            let Some(c) = input.chars().next().filter(|c| multiline || !NEWLINE.contains(c)) else {
                let hint = match start.split_at(1) {
                    (name @ ("r" | "f"), _) if open.quote == "'" => {
                        format!("end it with '; the transpose is `{name}.T`")
                    }
                    _ => format!("end it with {}; a line break inside is written \\n", open.quote),
                };
                return Err(failure(self.span(start, input), "this string is never closed", Some(hint), multiline));
            };
            let after = &input[c.len_utf8()..];
            input = match c {
                '\\' if open.raw => {
                    let kept = 1 + usize::from(after.starts_with(['\\', '"', '\'']));
                    text.push_str(&input[..kept]);
                    &input[kept..]
                }
                '\\' => self.escape(input, &mut text)?.0,
                '\r' if after.starts_with('\n') => after,
                '{' | '}' if open.formatted && after.starts_with(c) => {
                    text.push(c);
                    &after[1..]
                }
                '{' if open.formatted => {
                    flush(&mut text, &mut parts);
                    self.field(input, open, &mut parts)?.0
                }
                '}' if open.formatted => {
                    return Err(hinted(self.span_of(input, 1), "this `}` closes nothing", "write `}}` for a brace"));
                }
                _ => {
                    text.push(c);
                    after
                }
            };
        };
        let kind = if open.formatted {
            flush(&mut text, &mut parts);
            ExprKind::Format(parts)
        } else {
            ExprKind::Text(text.into())
        };
        Ok((rest, Expr { kind, span: self.span(start, rest) }))
    }

    /// As in Python, a backslash before a character that has no escape stays.
    fn escape(self, backslash: &'a str, text: &mut String) -> Parsed<'a, ()> {
        let input = &backslash[1..];
        let meant = match input.as_bytes().first() {
            Some(b'n') => '\n',
            Some(b't') => '\t',
            Some(b'r') => '\r',
            Some(b'a') => '\x07',
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'v') => '\x0b',
            Some(&same @ (b'\\' | b'"' | b'\'')) => char::from(same),
            Some(b'\n' | b'\r') => return Ok((input.strip_prefix("\r\n").unwrap_or(&input[1..]), ())),
            Some(b'0'..=b'7') => {
                let (rest, digits) = take_while_m_n(1, 3, |c: char| c.is_digit(8)).parse(input)?;
                text.extend(u32::from_str_radix(digits, 8).ok().and_then(char::from_u32));
                return Ok((rest, ()));
            }
            Some(b'x' | b'u' | b'U') => {
                let decoded = code_point(input)
                    .ok()
                    .and_then(|(rest, digits)| Some((rest, char::from_u32(u32::from_str_radix(digits, 16).ok()?)?)));
                let hint = "write `\\\\` for a backslash, or use a raw string: r\"…\"";
                let (rest, c) = decoded
                    .ok_or_else(|| hinted(self.span_of(backslash, 2), "this escape names no character", hint))?;
                text.push(c);
                return Ok((rest, ()));
            }
            _ => {
                text.push('\\');
                return Ok((input, ()));
            }
        };
        text.push(meant);
        Ok((&input[1..], ()))
    }

    /// `{value=!r:spec}`, from its opening brace.
    fn field(self, brace: &'a str, open: Opening<'a>, parts: &mut Vec<FormatPart>) -> Parsed<'a, ()> {
        let inner = self.inside(brace, if open.quote.len() == 3 { Layout::Parentheses } else { Layout::Lines })?;
        let unclosed = || hinted(self.span_of(brace, 1), "this `{` is never closed", "write `{{` for a brace");
        let first = inner.skip(&brace[1..]);
        if let Some(rest) = first.strip_prefix('}') {
            return Err(hinted(self.span(brace, rest), "this field is empty", "put the value inside: f\"{x}\""));
        }
        let (rest, value) =
            inner.expression(first).map_err(|fault| if first.starts_with(open.quote) { unclosed() } else { fault })?;
        let mut input = inner.skip(rest);
        let mut labelled = false;
        if let Some(rest) = equals_sign(input) {
            input = blank(rest);
            labelled = true;
            parts.push(FormatPart::Text(brace[1..brace.len() - input.len()].into()));
        }
        let mut repr = labelled && !input.starts_with(':');
        if let Some(rest) = input.strip_prefix('!') {
            repr = rest.starts_with('r');
            input =
                rest.strip_prefix(['r', 's']).ok_or_else(|| error(self.span_of(input, 1), "expected `!r` or `!s`"))?;
        }
        let (mut text, mut spec) = (String::new(), Vec::new());
        if let Some(rest) = input.strip_prefix(':') {
            input = rest;
            while let Some(c) =
                input.chars().next().filter(|&c| c != '}' && c != '\n' && !input.starts_with(open.quote))
            {
                if c == '{' {
                    flush(&mut text, &mut spec);
                    input = inner.field(input, open, &mut spec)?.0;
                } else {
                    text.push(c);
                    input = &input[c.len_utf8()..];
                }
            }
            flush(&mut text, &mut spec);
        }
        let Some(rest) = input.strip_prefix('}') else {
            let ended = input.is_empty() || input.starts_with(open.quote) || input.starts_with(NEWLINE);
            return Err(if ended { unclosed() } else { inner.unexpected(input, "`}`") });
        };
        parts.push(FormatPart::Field { value, spec, repr });
        Ok((rest, ()))
    }
}
