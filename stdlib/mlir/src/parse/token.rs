//! MLIR's tokens, as nom parsers.

use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_till, take_while, take_while_m_n, take_while1};
use nom::character::complete::{char, digit0, digit1, hex_digit1, multispace1, one_of, satisfy};
use nom::combinator::{map_res, opt, value};
use nom::multi::{fold_many0, many0_count};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};

pub type Lexed<'a, T> = IResult<&'a str, T, ()>;

pub fn continues_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '.')
}

/// The text that `parser` consumes. nom 8.0's own `recognize` cuts a token short when it ends the input.
fn recognize<'a>(mut parser: impl Parser<&'a str, Error = ()>) -> impl Parser<&'a str, Output = &'a str, Error = ()> {
    move |input: &'a str| {
        parser.parse(input).map(|(rest, _)| input.split_at(input.len() - rest.len())).map(|(text, rest)| (rest, text))
    }
}

/// White space and comments.
pub fn trivia(input: &str) -> Lexed<'_, usize> {
    many0_count(alt((multispace1, preceded(tag("//"), take_till(|c| c == '\n'))))).parse(input)
}

/// A keyword, or the name of an op or attribute.
pub fn word(input: &str) -> Lexed<'_, &str> {
    recognize((satisfy(|c| c.is_ascii_alphabetic() || c == '_'), take_while(continues_word))).parse(input)
}

/// The name that follows `sigil`, as in `%0`, `^bb0`, `#map` and `!t`.
pub fn marked<'a>(sigil: char) -> impl Parser<&'a str, Output = &'a str, Error = ()> {
    preceded(char(sigil), take_while1(move |c| continues_word(c) || (c == '-' && sigil == '%')))
}

/// A use of a value, `%name` or `%name#2`.
pub fn value_use(input: &str) -> Lexed<'_, (&str, Option<usize>)> {
    (marked('%'), opt(preceded(char('#'), natural))).parse(input)
}

pub fn natural(input: &str) -> Lexed<'_, usize> {
    map_res(digit1, str::parse).parse(input)
}

/// The text of an integer or a float, decimal or hexadecimal.
pub fn number(input: &str) -> Lexed<'_, &str> {
    let exponent = (one_of("eE"), opt(one_of("+-")), digit1);
    let decimal = recognize((digit1, opt((char('.'), digit0)), opt(exponent)));
    recognize((opt(char('-')), alt((recognize((tag("0x"), hex_digit1)), decimal)))).parse(input)
}

/// A string without escapes, which can be borrowed however long it is.
pub fn plain_string(input: &str) -> Lexed<'_, &str> {
    delimited(char('"'), take_till(|c| matches!(c, '"' | '\\' | '\n')), char('"')).parse(input)
}

pub fn string(input: &str) -> Lexed<'_, String> {
    enum Piece<'a> {
        Text(&'a str),
        Byte(u8),
    }
    let byte = map_res(take_while_m_n(2, 2, |c: char| c.is_ascii_hexdigit()), |hex| u8::from_str_radix(hex, 16));
    let named = alt((value(b'\n', char('n')), value(b'\t', char('t')), one_of("\"\\").map(|c| c as u8)));
    let piece = alt((is_not("\"\\\n").map(Piece::Text), preceded(char('\\'), alt((byte, named))).map(Piece::Byte)));
    let bytes = fold_many0(piece, Vec::new, |mut bytes, piece| {
        match piece {
            Piece::Text(text) => bytes.extend_from_slice(text.as_bytes()),
            Piece::Byte(byte) => bytes.push(byte),
        }
        bytes
    });
    delimited(char('"'), bytes, char('"')).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).parse(input)
}

/// `@name` or `@"any name"`.
pub fn symbol(input: &str) -> Lexed<'_, String> {
    alt((marked('@').map(str::to_owned), preceded(char('@'), string))).parse(input)
}

/// Everything from an opening bracket to its partner, which is how unknown attributes and locations are skipped.
pub fn bracketed(input: &str) -> Lexed<'_, &str> {
    let bytes = input.as_bytes();
    let (mut depth, mut at) = (0usize, 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            _ if depth == 0 => break,
            b'-' | b'>' if matches!(&bytes[at..], [b'-', b'>', ..] | [b'>', b'=', b' ', b'0', ..]) => at += 1,
            b')' | b']' | b'}' | b'>' if depth == 1 => return Ok((&input[at + 1..], &input[1..at])),
            b')' | b']' | b'}' | b'>' => depth -= 1,
            b'"' => {
                let text = &input[at..];
                let rest = plain_string(text).map(|(rest, _)| rest).or_else(|_| string(text).map(|(rest, _)| rest))?;
                at = input.len() - rest.len() - 1;
            }
            _ => {}
        }
        at += 1;
    }
    Err(nom::Err::Error(()))
}
