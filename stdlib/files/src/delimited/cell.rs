//! What one cell says: a number as people write them, a bool, a missing value or a word.

use super::number::{integer, leading};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Number {
    Integer(i64),
    Float(f64),
    /// Written as an integer, but too large for `i64`.
    Huge(f64),
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Sort {
    Empty,
    Missing,
    /// A spreadsheet's error, such as `#DIV/0!`.
    Failed,
    Bool,
    /// A number that does not depend on the decimal mark.
    Plain,
    /// A number only if this is the decimal mark: `1.5`, `1.234,5`.
    Point,
    Comma,
    /// `1.234` or `1,234`: a fraction if this is the decimal mark, else thousands.
    AmbiguousPoint,
    AmbiguousComma,
    /// An integer with thousands marks that could as well be an address, a list or a telephone number:
    /// `192.168.100.200`, `101,102,103`, `+49 170 123`.
    ListedPoint,
    ListedComma,
    ListedSpace,
    /// Digits with a leading zero, as in `007`.
    Code,
    Word,
    /// An integer that `f64` would round. A column counts it as this beside its own sort.
    Long,
}

pub(super) const NUMBERS: [Sort; 8] = [
    Sort::Plain,
    Sort::Point,
    Sort::Comma,
    Sort::AmbiguousPoint,
    Sort::AmbiguousComma,
    Sort::ListedPoint,
    Sort::ListedComma,
    Sort::ListedSpace,
];

#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub sort: Sort,
    /// An ambiguous one is given as a fraction.
    pub number: Number,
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
    pub fn of(sort: Sort) -> Cell {
        Cell { sort, number: Number::Float(f64::NAN) }
    }

    /// Whether it is data that could hardly be a name.
    pub fn is_value(self) -> bool {
        NUMBERS.contains(&self.sort) || matches!(self.sort, Sort::Bool | Sort::Code)
    }

    pub fn integer(self) -> Option<i64> {
        if let (Sort::Plain, Number::Integer(value)) = (self.sort, self.number) { Some(value) } else { None }
    }

    /// The cell's value in a column with this mark.
    #[inline]
    pub fn under(self, decimal: Decimal) -> Number {
        let thousands = if decimal == Decimal::Point { Sort::AmbiguousComma } else { Sort::AmbiguousPoint };
        if self.sort == thousands { Number::Integer((self.number.to_f64() * 1e3).round() as i64) } else { self.number }
    }
}

const MISSING: [&[u8]; 7] = [b"NA", b"N/A", b"null", b"#N/A", b"#NA", b"<NA>", b"#NV"];
const FAILED: [&[u8]; 8] = [b"#DIV/0!", b"#VALUE!", b"#REF!", b"#NUM!", b"#NAME?", b"#NULL!", b"#SPILL!", b"#CALC!"];

pub(super) fn classify(bytes: &[u8]) -> Cell {
    let bytes = bytes.trim_ascii();
    let is = |word: &[u8]| bytes.eq_ignore_ascii_case(word);
    match bytes {
        [] => Cell::of(Sort::Empty),
        _ if let Some((cell, _)) = leading(bytes, true).filter(|&(_, len)| len == bytes.len()) => cell,
        _ if bytes.len() > 100 => Cell::of(Sort::Word),
        _ if is(b"true") || is(b"false") => Cell { sort: Sort::Bool, number: Number::Integer(is(b"true").into()) },
        _ if MISSING.into_iter().any(is) => Cell::of(Sort::Missing),
        _ if FAILED.into_iter().any(is) => Cell::of(Sort::Failed),
        // Numbers with thousands marks or Fortran's exponent, and infinities.
        _ if bytes.is_ascii() => match (with_decimal(bytes, b'.'), with_decimal(bytes, b',')) {
            (Some(number), _) if number.to_f64().is_nan() => Cell::of(Sort::Missing),
            (Some(number), _) | (_, Some(number)) if let Some(sort) = listed(bytes) => Cell { sort, number },
            (Some(number), Some(_)) => Cell { sort: Sort::Plain, number },
            (Some(number), None) => Cell { sort: Sort::Point, number },
            (None, Some(number)) => Cell { sort: Sort::Comma, number },
            (None, None) => Cell::of(Sort::Word),
        },
        _ => {
            let plain: Option<Vec<u8>> = String::from_utf8_lossy(bytes).chars().map(ascii_twin).collect();
            plain.map_or(Cell::of(Sort::Word), |plain| classify(&plain))
        }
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

fn with_decimal(bytes: &[u8], decimal: u8) -> Option<Number> {
    let mut buffer = [0; 100];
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

/// The sort of a number whose three or more groups could each stand alone.
fn listed(bytes: &[u8]) -> Option<Sort> {
    let digits = bytes.strip_prefix(b"+").unwrap_or(bytes);
    let mark = *digits.iter().find(|byte| !byte.is_ascii_digit())?;
    let groups = || digits.split(|&byte| byte == mark);
    if groups().count() < 3 || !groups().flatten().all(u8::is_ascii_digit) {
        return None;
    }
    let are_full = bytes[0] != b'+' && groups().all(|group| matches!(group, [b'1'..=b'9', _, _]));
    let is_address = || groups().count() == 4 && groups().all(|group| group.len() < 3 || group <= b"255".as_slice());
    match mark {
        b'.' if are_full || is_address() => Some(Sort::ListedPoint),
        b',' if are_full => Some(Sort::ListedComma),
        b' ' if bytes[0] == b'+' || groups().all(|group| group.len() == 3) => Some(Sort::ListedSpace),
        _ => None,
    }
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
    use super::{Number::*, Sort::*, *};

    #[test]
    fn cells_are_read_as_people_write_them() {
        let cases = [
            ("-12", Plain, Integer(-12)),
            ("-9223372036854775808", Plain, Integer(i64::MIN)),
            ("9223372036854775808", Plain, Huge(2f64.powi(63))),
            ("007", Code, Integer(7)),
            ("1e3", Plain, Float(1000.0)),
            ("-inf", Plain, Float(f64::NEG_INFINITY)),
            ("1 234", Plain, Integer(1234)),
            ("0.123", Point, Float(0.123)),
            ("1.5D+03", Point, Float(1500.0)),
            ("1,234.5", Point, Float(1234.5)),
            ("1,234,567", Point, Integer(1_234_567)),
            ("12,34,567", Point, Integer(1_234_567)),
            ("1'234.5", Point, Float(1234.5)),
            ("\u{2212}2,25", Comma, Float(-2.25)),
            ("1.234,5", Comma, Float(1234.5)),
            ("1\u{a0}234,5", Comma, Float(1234.5)),
            ("1,5E+3", Comma, Float(1500.0)),
            ("-1,234", AmbiguousComma, Integer(-1234)),
            ("１２", Plain, Integer(12)),
            ("TRUE", Bool, Integer(1)),
        ];
        for (text, sort, number) in cases {
            let cell = classify(text.as_bytes());
            assert_eq!((cell.sort, cell.under(Decimal::Point)), (sort, number), "{text}");
        }
        assert_eq!(["#N/A", "NaN", "#DIV/0!"].map(|text| classify(text.as_bytes()).sort), [Missing, Missing, Failed]);
        for word in
            ["-", ".", "1,", "3d6", "1,2,3", "01.02.2024", "2024-01-02", "12:30", "1 2", "5 kg", "1.234,5.6", "é"]
        {
            assert_eq!(classify(word.as_bytes()).sort, Word, "{word}");
        }
    }

    #[test]
    fn three_decimals_are_exact_under_either_mark() {
        for digits in (1000..1_000_000).step_by(37) {
            let text = format!("{}.{:03}", digits / 1000, digits % 1000);
            let readings = [Decimal::Point, Decimal::Comma].map(|mark| classify(text.as_bytes()).under(mark));
            assert_eq!(readings, [Float(text.parse().unwrap()), Integer(digits)]);
        }
    }
}
