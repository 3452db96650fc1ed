//! The quick way through a row of bare words, and of numbers as programs print them. It gives up at anything else, and
//! the row is then split and classified in full.

use super::cell::{Decimal, Number};
use super::column::{Sort, Storage};
use super::records::Delimiter;

/// `5^27` is the last power that fits in 63 bits.
const FIVES: [u64; 28] = {
    let (mut powers, mut at) = ([1; 28], 1);
    while at < powers.len() {
        powers[at] = 5 * powers[at - 1];
        at += 1;
    }
    powers
};

/// Each column's decimal mark, or `None` for words. There are none if a column needs the full way.
pub(super) fn marks(storage: &[Storage], delimiter: Delimiter) -> Option<Vec<Option<u8>>> {
    let mark = |storage: &Storage| match (storage, delimiter) {
        (Storage::Numbers(Decimal::Point), _) => Some(Some(b'.')),
        (Storage::Numbers(Decimal::Comma), _) if delimiter != Delimiter::Byte(b',') => Some(Some(b',')),
        (Storage::Words, Delimiter::Byte(b',' | b';' | b'\t')) => Some(None),
        _ => None,
    };
    storage.iter().map(mark).collect()
}

/// Reads the row at `at` into `cells`, and gives the offset of the next. A word's number is its offset.
#[inline]
pub(super) fn row(
    text: &[u8],
    mut at: usize,
    delimiter: Delimiter,
    marks: &[Option<u8>],
    cells: &mut [(Sort, Number)],
) -> Option<usize> {
    let separator = if let Delimiter::Byte(byte) = delimiter { byte } else { b' ' };
    for (column, (cell, &mark)) in cells.iter_mut().zip(marks).enumerate() {
        if column > 0 {
            at += (*text.get(at)? == separator).then_some(1)?;
        }
        while *text.get(at)? == b' ' {
            at += 1;
        }
        *cell = match (mark, text[at]) {
            (Some(_), b',' | b';' | b'\t' | b'\r' | b'\n') if column > 0 && separator != b' ' => {
                (Sort::Empty, Number::Float(f64::NAN))
            }
            (Some(mark), _) => number(text, &mut at, mark)?,
            (None, first) if first.is_ascii_alphanumeric() || !first.is_ascii() => {
                let start = at;
                at += memchr::memchr3(separator, b'\n', b'\r', &text[at..])?;
                (Sort::Word, Number::Integer(start as i64))
            }
            (None, _) => return None,
        };
    }
    match text.get(at..at + 2)? {
        [b'\n', _] => Some(at + 1),
        [b'\r', b'\n'] => Some(at + 2),
        _ => None,
    }
}

#[inline(always)]
fn number(text: &[u8], at: &mut usize, mark: u8) -> Option<(Sort, Number)> {
    let (start, negative) = (*at, text[*at] == b'-');
    *at += usize::from(negative);
    let (first, mut mantissa) = (*text.get(*at)?, 0);
    let whole = digits(text, at, &mut mantissa).filter(|&count| count > 0)?;
    if text[*at] != mark {
        // The full reading takes note of leading zeros, and of integers that may not fit a float.
        let value = if negative { (mantissa as i64).wrapping_neg() } else { mantissa as i64 };
        return (whole <= 15 && (first != b'0' || whole == 1)).then_some((Sort::Plain, Number::Integer(value)));
    }
    *at += 1;
    let decimals = digits(text, at, &mut mantissa).filter(|&count| count > 0)?;
    let (mut scale, mut is_ambiguous) = (decimals as i64, decimals == 3 && whole <= 3 && first != b'0');
    if text[*at] | 0x20 == b'e' {
        let sign = *text.get(*at + 1)?;
        *at += 1 + usize::from(matches!(sign, b'+' | b'-'));
        let mut exponent = 0;
        digits(text, at, &mut exponent).filter(|count| (1..=4).contains(count))?;
        (scale, is_ambiguous) = (scale + if sign == b'-' { exponent as i64 } else { -(exponent as i64) }, false);
    }
    let value = if whole + decimals <= 19 && (0..FIVES.len() as i64).contains(&scale) {
        f64::from_bits(quotient(mantissa, scale as usize).to_bits() | u64::from(negative) << 63)
    } else {
        fast_float2::parse(&text[start..*at]).ok()?
    };
    let sort = match (mark == b'.', is_ambiguous) {
        (true, false) => Sort::Point,
        (true, true) => Sort::AmbiguousPoint,
        (false, false) => Sort::Comma,
        (false, true) => Sort::AmbiguousComma,
    };
    Some((sort, Number::Float(value)))
}

/// Appends a run of digits to `value`, eight at a time, and counts them. A byte that is not a digit is then at `at`.
#[inline(always)]
fn digits(text: &[u8], at: &mut usize, value: &mut u64) -> Option<usize> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let start = *at;
    loop {
        let word = u64::from_le_bytes(*text.get(*at..)?.first_chunk()?) ^ (0x30 * EACH);
        // A byte above 9 gets its top bit set. A carry can only spoil the bytes after the first such.
        let count = ((word.wrapping_add(0x76 * EACH) | word) & (0x80 * EACH)).trailing_zeros() / 8;
        let mut run = word.unbounded_shl(64 - 8 * count);
        run = (run * 10 + (run >> 8)) & 0x00ff_00ff_00ff_00ff;
        run = (run * 100 + (run >> 16)) & 0x0000_ffff_0000_ffff;
        run = (run * 10_000 + (run >> 32)) & 0xffff_ffff;
        *value = value.wrapping_mul(FIVES[count as usize] << count).wrapping_add(run);
        *at += count as usize;
        if count < 8 {
            return Some(*at - start);
        }
    }
}

/// `mantissa / 10^scale`, correctly rounded: 62 or 63 bits of the quotient by `5^scale`, and one for any remainder.
#[inline(always)]
fn quotient(mantissa: u64, scale: usize) -> f64 {
    let power_of_two = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
    // Short numbers need only one division of exact floats.
    if mantissa < 1_000_000_000_000 && scale <= 22 {
        return mantissa as i64 as f64 / FIVES[scale] as i64 as f64 * power_of_two(-(scale as i64));
    }
    let (up, down) = (mantissa.leading_zeros().min(63), FIVES[scale].leading_zeros());
    let (dividend, divisor) = (u128::from(mantissa << up) << 62, FIVES[scale] << down);
    let bits = (dividend / u128::from(divisor)) as u64;
    let sticky = u64::from(u128::from(bits) * u128::from(divisor) != dividend);
    (bits | sticky) as i64 as f64 * power_of_two(i64::from(down) - i64::from(up) - 62 - scale as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_round_as_the_standard_parser_does() {
        let mut state = 7u64;
        let mut random = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            state >> 11
        };
        let mut texts = ["9007199254740993.0", "9007199254740992.9", "4503599627370497.5", "-0.0", "0.0e-24"]
            .map(String::from)
            .to_vec();
        for _ in 0..100_000 {
            let value = (random() as f64 / 2f64.powi(52) - 1.0) * 10f64.powi((random() % 30) as i32 - 15);
            let decimals = 1 + random() as usize % 22;
            texts.push(if random() % 2 == 0 { format!("{value:.decimals$}") } else { format!("{value:.decimals$e}") });
        }
        for text in texts {
            let (padded, mut at) = (format!("{text},:9é/1234567"), 0);
            let Some((_, Number::Float(value))) = number(padded.as_bytes(), &mut at, b'.') else { panic!("{text}") };
            assert_eq!((value.to_bits(), at), (text.parse::<f64>().unwrap().to_bits(), text.len()), "{text}");
        }
    }
}
