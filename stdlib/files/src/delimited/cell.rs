//! What one cell says: a number as people write them, a bool, a missing value or a word.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Number {
    Integer(i64),
    Float(f64),
    /// Written as an integer, but too large for `i64`.
    Huge(f64),
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Cell {
    Missing,
    /// A spreadsheet's error, such as `#DIV/0!`.
    Failed,
    Bool(bool),
    /// A number that does not depend on the decimal mark.
    Plain(Number),
    /// A number only if this is the decimal mark: `1.5`, `1.234,5`.
    Marked(Decimal, Number),
    /// `1.234` or `1,234`: a fraction if `mark` is the decimal mark, else thousands.
    Ambiguous {
        mark: Decimal,
        digits: i64,
    },
    /// Digits with a leading zero, as in `007`.
    Code(Number),
    Word,
}

impl Number {
    pub fn to_f64(self) -> f64 {
        match self {
            Number::Integer(value) => value as f64,
            Number::Float(value) | Number::Huge(value) => value,
        }
    }
}

impl Cell {
    /// Whether it is data that could hardly be a name.
    pub fn is_value(self) -> bool {
        self.is_number() || matches!(self, Cell::Bool(_) | Cell::Code(_))
    }

    pub fn is_number(self) -> bool {
        matches!(self, Cell::Plain(_) | Cell::Marked(..) | Cell::Ambiguous { .. })
    }

    /// The cell's value in a numeric column.
    pub fn number(self, decimal: Decimal) -> Number {
        match self {
            Cell::Plain(number) | Cell::Marked(_, number) | Cell::Code(number) => number,
            // Both operands are exact, so the quotient is the correctly rounded value of the text.
            Cell::Ambiguous { mark, digits } if mark == decimal => Number::Float(digits as f64 / 1000.0),
            Cell::Ambiguous { digits, .. } => Number::Integer(digits),
            Cell::Bool(truth) => Number::Integer(truth.into()),
            Cell::Missing | Cell::Failed | Cell::Word => Number::Float(f64::NAN),
        }
    }
}

const MISSING: [&[u8]; 7] = [b"NA", b"N/A", b"null", b"#N/A", b"#NA", b"<NA>", b"#NV"];
const FAILED: [&[u8]; 8] = [b"#DIV/0!", b"#VALUE!", b"#REF!", b"#NUM!", b"#NAME?", b"#NULL!", b"#SPILL!", b"#CALC!"];

#[inline]
pub(crate) fn classify(bytes: &[u8]) -> Cell {
    let (negative, unsigned) = match bytes {
        [] => return Cell::Missing,
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, bytes),
    };
    let digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let signed = |value: i64| if negative { -value } else { value };
    match unsigned[digits..] {
        [] if digits > 1 && bytes[0] == b'0' => integer(bytes).map_or(Cell::Word, Cell::Code),
        [] if (1..=18).contains(&digits) => Cell::Plain(Number::Integer(signed(accumulate(0, unsigned)))),
        [] if digits > 0 => integer(bytes).map_or(Cell::Word, Cell::Plain),
        [mark @ (b'.' | b','), b'0'..=b'9', b'0'..=b'9', b'0'..=b'9']
            if (1..=3).contains(&digits) && unsigned[0] != b'0' =>
        {
            let mark = if mark == b'.' { Decimal::Point } else { Decimal::Comma };
            let digits = accumulate(accumulate(0, &unsigned[..digits]), &unsigned[digits + 1..]);
            Cell::Ambiguous { mark, digits: signed(digits) }
        }
        ref rest => match fast_float2::parse::<f64, _>(bytes) {
            Ok(value) if rest.first() == Some(&b'.') => Cell::Marked(Decimal::Point, Number::Float(value)),
            Ok(value) if value.is_nan() => Cell::Missing,
            Ok(value) => Cell::Plain(Number::Float(value)),
            Err(_) => unusual(bytes),
        },
    }
}

fn accumulate(start: i64, digits: &[u8]) -> i64 {
    digits.iter().fold(start, |value, digit| 10 * value + i64::from(digit - b'0'))
}

fn integer(bytes: &[u8]) -> Option<Number> {
    let text = std::str::from_utf8(bytes).ok()?;
    text.parse().map(Number::Integer).ok().or_else(|| text.parse().map(Number::Huge).ok())
}

/// All that is not a number as a program would print it.
fn unusual(bytes: &[u8]) -> Cell {
    let trimmed = bytes.trim_ascii();
    if trimmed.len() != bytes.len() {
        return classify(trimmed);
    }
    if matches!(bytes, [b'0'..=b'9' | b'-' | b'+' | b'.' | b',', ..]) && bytes.is_ascii() {
        return punctuated(bytes);
    }
    let is = |word: &&[u8]| bytes.eq_ignore_ascii_case(word);
    if is(&b"true".as_slice()) || is(&b"false".as_slice()) {
        Cell::Bool(bytes.len() == 4)
    } else if MISSING.iter().any(is) {
        Cell::Missing
    } else if FAILED.iter().any(is) {
        Cell::Failed
    } else if bytes.is_ascii() || bytes.len() > 100 {
        Cell::Word
    } else {
        let plain: Option<Vec<u8>> = String::from_utf8_lossy(bytes).chars().map(ascii_twin).collect();
        plain.map_or(Cell::Word, |plain| classify(&plain))
    }
}

/// The ASCII for typographic signs and spaces and for full-width forms.
fn ascii_twin(character: char) -> Option<u8> {
    match character {
        '\u{2212}' | '\u{2013}' => Some(b'-'),
        '\u{a0}' | '\u{202f}' | '\u{2009}' | '\u{3000}' => Some(b' '),
        '\u{2019}' => Some(b'\''),
        '\u{ff01}'..='\u{ff5e}' => u8::try_from(u32::from(character) - 0xfee0).ok(),
        _ => u8::try_from(character).ok().filter(u8::is_ascii),
    }
}

/// Numbers with a decimal comma, thousands marks or Fortran's exponent.
fn punctuated(bytes: &[u8]) -> Cell {
    match (with_decimal(bytes, b'.'), with_decimal(bytes, b',')) {
        (Some(number), Some(_)) => Cell::Plain(number),
        (Some(number), None) => Cell::Marked(Decimal::Point, number),
        (None, Some(number)) => Cell::Marked(Decimal::Comma, number),
        (None, None) => Cell::Word,
    }
}

fn with_decimal(bytes: &[u8], decimal: u8) -> Option<Number> {
    let mut buffer = [0; 80];
    let plain = buffer.get_mut(..bytes.len())?;
    let sign = usize::from(matches!(bytes.first(), Some(b'-' | b'+')));
    let is_group_mark = |byte: u8| byte != decimal && matches!(byte, b'.' | b',' | b' ' | b'\'');
    let whole_len = bytes[sign..].iter().take_while(|&&byte| byte.is_ascii_digit() || is_group_mark(byte)).count();
    let (whole, rest) = bytes[sign..].split_at(whole_len);
    if let Some(&mark) = whole.iter().find(|&&byte| is_group_mark(byte))
        && !is_grouped(whole, mark)
    {
        return None;
    }
    // `3d6` is more likely a label than 3000000, and `1,` a number with a delimiter stuck to it.
    let is_label = matches!(rest, [b'd' | b'D', b'0'..=b'9', ..]);
    if is_label || rest == b"," || rest.iter().any(|&byte| is_group_mark(byte)) {
        return None;
    }
    let kept = bytes.iter().filter(|&&byte| !is_group_mark(byte)).map(|&byte| match byte {
        b',' => b'.',
        b'd' | b'D' => b'e',
        _ => byte,
    });
    let len = plain.iter_mut().zip(kept).map(|(slot, byte)| *slot = byte).count();
    if rest.is_empty() { integer(&plain[..len]) } else { fast_float2::parse(&plain[..len]).ok().map(Number::Float) }
}

/// Groups of three, or India's groups of two before the last.
fn is_grouped(whole: &[u8], mark: u8) -> bool {
    let groups = || whole.split(|&byte| byte == mark);
    let last = groups().count() - 1;
    let fits = |middle: usize| {
        groups().enumerate().all(|(index, group)| {
            group.iter().all(u8::is_ascii_digit)
                && match index {
                    0 => (1..=middle).contains(&group.len()) && group[0] != b'0',
                    _ => group.len() == if index == last { 3 } else { middle },
                }
        })
    };
    fits(3) || (mark == b',' && fits(2))
}

/// Whether a cell is made of unit symbols, as `m/s`, `°C`, `%` and `-` are.
pub(crate) fn is_unit(text: &str) -> bool {
    const UNITS: &str = "s m g l L A V W J N K C F T Hz Pa bar mol M eV Ω ohm Wh Ah B sec min h d yr deg degC rad dB \
                         ppm ppb rpm psi ft in lb mph px au counts USD EUR GBP";
    let is_base = |symbol: &str| UNITS.split_whitespace().any(|unit| unit == symbol);
    let prefixes = ['p', 'n', 'u', 'µ', 'μ', 'm', 'c', 'h', 'k', 'M', 'G'];
    let mut symbols = text.split(|character: char| !character.is_alphabetic()).filter(|symbol| !symbol.is_empty());
    symbols.all(|symbol| is_base(symbol) || symbol.strip_prefix(prefixes).is_some_and(is_base))
}

/// Whether a spreadsheet would run this text, once any guarding apostrophes are off.
pub(crate) fn is_formula(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    let opens = bare.starts_with(['\t', '\r']) || bare.trim_start().starts_with(['=', '+', '-', '@']);
    opens && !bare.parse::<f64>().is_ok_and(f64::is_finite)
}

/// Takes off the apostrophe that `save` puts before such text.
pub(super) fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::{Cell::*, Decimal::*, Number::*, *};

    #[test]
    fn cells_are_read_as_people_write_them() {
        let cases = [
            ("-12", Plain(Integer(-12))),
            ("-9223372036854775808", Plain(Integer(i64::MIN))),
            ("9223372036854775808", Plain(Huge(2f64.powi(63)))),
            ("007", Code(Integer(7))),
            ("1e3", Plain(Float(1000.0))),
            ("-inf", Plain(Float(f64::NEG_INFINITY))),
            ("1 234", Plain(Integer(1234))),
            ("0.123", Marked(Point, Float(0.123))),
            ("1.5D+03", Marked(Point, Float(1500.0))),
            ("1,234.5", Marked(Point, Float(1234.5))),
            ("1,234,567", Marked(Point, Integer(1_234_567))),
            ("12,34,567", Marked(Point, Integer(1_234_567))),
            ("1'234.5", Marked(Point, Float(1234.5))),
            ("\u{2212}2,25", Marked(Comma, Float(-2.25))),
            ("1.234,5", Marked(Comma, Float(1234.5))),
            ("1\u{a0}234,5", Marked(Comma, Float(1234.5))),
            ("1,5E-3", Marked(Comma, Float(0.0015))),
            ("-1,234", Ambiguous { mark: Comma, digits: -1234 }),
            ("１２", Plain(Integer(12))),
            ("TRUE", Bool(true)),
            ("#N/A", Missing),
            ("NaN", Missing),
            ("#DIV/0!", Failed),
        ];
        for (text, cell) in cases {
            assert_eq!(classify(text.as_bytes()), cell, "{text}");
        }
        for word in
            ["-", ".", "1,", "3d6", "1,2,3", "01.02.2024", "2024-01-02", "12:30", "1 2", "5 kg", "1.234,5.6", "é"]
        {
            assert_eq!(classify(word.as_bytes()), Word, "{word}");
        }
    }

    #[test]
    fn three_decimals_round_as_the_standard_parser_does() {
        for digits in (1000..1_000_000).step_by(37) {
            let text = format!("{}.{:03}", digits / 1000, digits % 1000);
            assert_eq!(classify(text.as_bytes()).number(Point), Float(text.parse().unwrap()));
        }
    }
}
