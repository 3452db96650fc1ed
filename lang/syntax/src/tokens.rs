//! A tokenizer for colours and completion, which accepts any text.

use std::ops::Range;

use crate::lexical::{NEWLINE, is_keyword, numeral, word};
use crate::string::opening;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenClass {
    Keyword,
    /// `true`, `false`, `none`, the predefined numbers and the dtypes.
    Constant,
    Number,
    /// A string with its quotes; the closing one may be missing.
    Text,
    Comment,
    Name,
    /// A name that is called.
    Function,
    Operator,
    Bracket,
    Command,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub range: Range<usize>,
    pub class: TokenClass,
}

/// The words that are coloured as constants.
pub const CONSTANTS: &[&str] = &[
    "true", "false", "none", "True", "False", "None", "pi", "inf", "nan", "bool", "i32", "i64", "u32", "u64", "f32",
    "f64", "c128",
];

/// Splits `source` into tokens, in order. Only white space lies between them.
pub fn tokenize(source: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let (mut input, mut depth, mut starts_statement) = (source, 0usize, true);
    while let Some(c) = input.chars().next() {
        if c.is_whitespace() || c == '\u{feff}' {
            starts_statement |= depth == 0 && NEWLINE.contains(&c);
            input = &input[c.len_utf8()..];
            continue;
        }
        let (rest, class) = token(input, c, starts_statement);
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        starts_statement = depth == 0 && c == ';';
        tokens.push(Token { range: source.len() - input.len()..source.len() - rest.len(), class });
        input = rest;
    }
    tokens
}

/// The class of the token that starts with `first`, and what follows it.
fn token(input: &str, first: char, starts_statement: bool) -> (&str, TokenClass) {
    if let Ok((body, open)) = opening(input) {
        return (after_string(body, open.quote), TokenClass::Text);
    }
    if let Ok((rest, name)) = word(input) {
        let class = match name {
            _ if CONSTANTS.contains(&name) => TokenClass::Constant,
            _ if is_keyword(name) => TokenClass::Keyword,
            _ if rest.starts_with('(') => TokenClass::Function,
            _ => TokenClass::Name,
        };
        return (rest, class);
    }
    if let Ok((rest, _)) = numeral(input) {
        return (rest.strip_prefix(['j', 'J']).unwrap_or(rest), TokenClass::Number);
    }
    let after = &input[first.len_utf8()..];
    match first {
        '#' => (&input[input.find(NEWLINE).unwrap_or(input.len())..], TokenClass::Comment),
        ':' | '%' if starts_statement => {
            let name = after.strip_prefix('%').unwrap_or(after);
            (word(name).map_or(name, |(rest, _)| rest), TokenClass::Command)
        }
        '(' | ')' | '[' | ']' | '{' | '}' => (after, TokenClass::Bracket),
        '.' => (input.trim_start_matches('.'), TokenClass::Operator),
        '=' | '<' | '>' | '!' | ':' | '+' | '-' | '*' | '/' | '%' | '^' | '@' | '&' | '|' => {
            let second = after.strip_prefix('=').or_else(|| after.strip_prefix('>').filter(|_| first == '='));
            (second.unwrap_or(after), TokenClass::Operator)
        }
        '~' | ',' | ';' | '?' => (after, TokenClass::Operator),
        _ => (after, TokenClass::Unknown),
    }
}

/// What follows the string whose text starts `body`. Unlike parsing it, this never recurses or fails.
pub(crate) fn after_string<'a>(mut body: &'a str, quote: &str) -> &'a str {
    loop {
        if let Some(rest) = body.strip_prefix(quote) {
            return rest;
        }
        let mut chars = body.chars();
        match chars.next() {
            None => return body,
            Some('\n' | '\r') if quote.len() == 1 => return body,
            Some('\\') => _ = chars.next(),
            Some(_) => {}
        }
        body = chars.as_str();
    }
}
