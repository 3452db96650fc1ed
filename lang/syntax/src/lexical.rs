//! The smallest pieces: white space, words and numbers.

use nom::Parser as _;
use nom::branch::alt;
use nom::bytes::complete::{tag_no_case, take_while, take_while1};
use nom::character::complete::{char, one_of, satisfy};
use nom::combinator::{not, opt, recognize};
use nom::multi::many0_count;

use crate::ast::{Expr, ExprKind, Ident};
use crate::parser::{Parsed, Parser, error, hinted};

pub const KEYWORDS: &[&str] = &[
    "fn", "return", "if", "else", "for", "in", "while", "break", "continue", "and", "or", "not", "true", "false",
    "none", "try", "catch",
];

pub(crate) const RESERVED: &[&str] = &["match"];

pub(crate) const NEWLINE: [char; 2] = ['\n', '\r'];

pub(crate) fn is_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word) || RESERVED.contains(&word)
}

pub(crate) fn is_name_start(c: char) -> bool {
    c == '_' || unicode_ident::is_xid_start(c)
}

/// Whether `c` can continue a name.
pub fn is_name_char(c: char) -> bool {
    unicode_ident::is_xid_continue(c)
}

/// Whether `text` can be the name of a variable.
pub fn is_name(text: &str) -> bool {
    word(text).is_ok_and(|(rest, _)| rest.is_empty()) && !is_keyword(text)
}

/// Skips spaces and a comment, up to the end of the line.
pub(crate) fn space(input: &str) -> &str {
    let rest = &input[input.bytes().take_while(|b| matches!(b, b' ' | b'\t' | b'\x0c')).count()..];
    if rest.starts_with('#') { &rest[rest.find(NEWLINE).unwrap_or(rest.len())..] } else { rest }
}

/// Skips spaces, comments and newlines.
pub(crate) fn blank(mut input: &str) -> &str {
    loop {
        input = space(input);
        match input.as_bytes().first() {
            Some(b'\n' | b'\r') => input = &input[1..],
            _ => return input,
        }
    }
}

/// Whether nothing more of the statement follows.
pub(crate) fn at_statement_end(input: &str) -> bool {
    matches!(space(input).as_bytes().first(), None | Some(b'\n' | b'\r' | b';' | b'}'))
}

/// A name or a keyword.
pub(crate) fn word(input: &str) -> Parsed<'_, &str> {
    recognize((satisfy(is_name_start), take_while(is_name_char))).parse(input)
}

/// What follows `keyword`, if the input starts with it as a whole word.
pub(crate) fn keyword<'a>(input: &'a str, keyword: &str) -> Option<&'a str> {
    input.strip_prefix(keyword).filter(|rest| !rest.starts_with(is_name_char))
}

/// What follows a `=` that is not part of `==` or `=>`.
pub(crate) fn equals_sign(input: &str) -> Option<&str> {
    input.strip_prefix('=').filter(|rest| !rest.starts_with(['=', '>']))
}

fn digits(input: &str, radix: u32) -> Parsed<'_, &str> {
    let run = || take_while1(move |c: char| c.is_digit(radix));
    recognize((run(), many0_count((char('_'), run())))).parse(input)
}

fn decimal_digits(input: &str) -> Parsed<'_, &str> {
    digits(input, 10)
}

/// The text of a number, without a `j`.
pub(crate) fn numeral(input: &str) -> Parsed<'_, &str> {
    let based = |prefix, radix| recognize((tag_no_case(prefix), opt(char('_')), move |i| digits(i, radix)));
    // In `1..n` the dot belongs to the range.
    let fraction = (char('.'), not(char('.')), opt(decimal_digits));
    let mantissa = alt((recognize((decimal_digits, opt(fraction))), recognize((char('.'), decimal_digits))));
    let exponent = (one_of("eE"), opt(one_of("+-")), decimal_digits);
    alt((based("0x", 16), based("0b", 2), based("0o", 8), recognize((mantissa, opt(exponent))))).parse(input)
}

impl<'a> Parser<'a> {
    /// Any word, keywords included, as after a `.`.
    pub(crate) fn label(self, input: &'a str, expected: &str) -> Parsed<'a, Ident> {
        let (rest, name) = word(input).map_err(|_| self.unexpected(input, expected))?;
        Ok((rest, Ident { name: name.into(), span: self.span(input, rest) }))
    }

    pub(crate) fn name(self, input: &'a str, expected: &str) -> Parsed<'a, Ident> {
        let (rest, ident) = self.label(input, expected)?;
        if is_keyword(&ident.name) {
            return Err(error(ident.span, format!("expected {expected}, but `{}` is a keyword", ident.name)));
        }
        Ok((rest, ident))
    }

    pub(crate) fn number(self, input: &'a str) -> Parsed<'a, Expr> {
        let (after, text) = numeral(input)?;
        let radix = match text.as_bytes() {
            [b'0', b'x' | b'X', ..] => 16,
            [b'0', b'b' | b'B', ..] => 2,
            [b'0', b'o' | b'O', ..] => 8,
            _ => 10,
        };
        let imaginary = after.strip_prefix(['j', 'J']).filter(|rest| radix == 10 && !rest.starts_with(is_name_char));
        let rest = imaginary.unwrap_or(after);
        let span = self.span(input, rest);
        if rest.starts_with(is_name_char) {
            return Err(self.run_on_number(input, text, rest));
        }
        let plain = if text.contains('_') { text.replace('_', "").into() } else { std::borrow::Cow::Borrowed(text) };
        let kind = if radix == 10 && (imaginary.is_some() || text.contains(['.', 'e', 'E'])) {
            let value = plain.parse().map_err(|_| error(span, "this is not a number"))?;
            if imaginary.is_some() { ExprKind::Imaginary(value) } else { ExprKind::Float(value) }
        } else {
            let value = u64::from_str_radix(if radix == 10 { &plain } else { &plain[2..] }, radix)
                .map_err(|_| hinted(span, "this integer overflows 64 bits", "write it as a float, such as `1e20`"))?;
            if radix == 10 && value != 0 && text.starts_with('0') {
                return Err(hinted(
                    span,
                    "an integer cannot start with 0",
                    format!("write `{value}`; octal starts with `0o`"),
                ));
            }
            ExprKind::Int(value)
        };
        Ok((rest, Expr { kind, span }))
    }

    /// The error for letters straight after the number `text`.
    fn run_on_number(self, input: &'a str, text: &str, rest: &'a str) -> crate::parser::Failure {
        let end = rest.trim_start_matches(is_name_char);
        let suffix = &rest[..rest.len() - end.len()];
        let span = self.span(input, end);
        let hint = match suffix {
            "i" | "im" => format!("write `{text}j` for an imaginary number, or `{text} * {suffix}` for a product"),
            "f32" | "f64" | "i32" | "i64" | "u32" | "u64" => format!("write `{suffix}({text})`"),
            _ if text.ends_with('.') => format!("write `({}).{suffix}`", text.trim_end_matches('.')),
            _ if suffix.starts_with(|c: char| c == '_' || c.is_ascii_digit()) => {
                return error(span, "this is not a number");
            }
            _ => format!("a product needs its `*`: `{text} * {suffix}`"),
        };
        hinted(span, "this is not a number", hint)
    }
}
