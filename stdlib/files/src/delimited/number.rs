//! Reads a number as programs print them, straight from the text and before the end of its cell is known.

use super::cell::{Cell, Number, Sort};

/// `5^27` is the last power that fits in 63 bits.
const FIVES: [u64; 28] = {
    let (mut powers, mut at) = ([1; 28], 1);
    while at < powers.len() {
        powers[at] = 5 * powers[at - 1];
        at += 1;
    }
    powers
};

/// The number that `text` starts with, and its length. A comma is a decimal mark only if `takes_comma`.
#[inline(always)]
pub(super) fn leading(text: &[u8], takes_comma: bool) -> Option<(Cell, usize)> {
    let byte = |at: usize| text.get(at).copied().unwrap_or(0);
    let (negative, sign) = (byte(0) == b'-', usize::from(matches!(byte(0), b'-' | b'+')));
    let (mut at, mut mantissa) = (sign, 0);
    let whole = digits(text, &mut at, &mut mantissa)?;
    let (mut sort, mut decimals) = (Sort::Plain, 0);
    if byte(at) == b'.' || (takes_comma && byte(at) == b',') {
        let is_point = byte(at) == b'.';
        at += 1;
        decimals = digits(text, &mut at, &mut mantissa)?;
        sort = match (is_point, decimals == 3 && whole <= 3 && byte(sign) != b'0' && byte(at) | 0x20 != b'e') {
            (true, false) => Sort::Point,
            (true, true) => Sort::AmbiguousPoint,
            (false, false) => Sort::Comma,
            (false, true) => Sort::AmbiguousComma,
        };
    }
    let mut scale = decimals as i64;
    if byte(at) | 0x20 == b'e' {
        let (is_small, mut exponent) = (byte(at + 1) == b'-', 0);
        at += 1 + usize::from(matches!(byte(at + 1), b'+' | b'-'));
        digits(text, &mut at, &mut exponent).filter(|&count| count <= 4)?;
        scale += if is_small { exponent as i64 } else { -(exponent as i64) };
    } else if decimals == 0 {
        let number = match whole {
            ..=18 => Number::Integer(if negative { -(mantissa as i64) } else { mantissa as i64 }),
            _ => integer(&text[..at])?,
        };
        return Some((Cell { sort: if byte(0) == b'0' && whole > 1 { Sort::Code } else { sort }, number }, at));
    }
    let value = if whole + decimals <= 19 && (0..FIVES.len() as i64).contains(&scale) {
        f64::from_bits(quotient(mantissa, scale as usize).to_bits() | u64::from(negative) << 63)
    } else {
        fast_float2::parse(&text[..at]).ok()?
    };
    Some((Cell { sort, number: Number::Float(value) }, at))
}

pub(super) fn integer(bytes: &[u8]) -> Option<Number> {
    let text = str::from_utf8(bytes).ok()?;
    text.parse().map(Number::Integer).ok().or_else(|| text.parse().map(Number::Huge).ok())
}

/// Appends a run of digits to `value`, eight at a time, and counts them if there are any.
#[inline(always)]
fn digits(text: &[u8], at: &mut usize, value: &mut u64) -> Option<usize> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let start = *at;
    loop {
        let padded = || text[*at..].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let word = text[*at..].first_chunk().map_or_else(padded, |&bytes| u64::from_le_bytes(bytes)) ^ (0x30 * EACH);
        // A byte above 9 gets its top bit set. A carry can only spoil the bytes after the first such.
        let count = ((word.wrapping_add(0x76 * EACH) | word) & (0x80 * EACH)).trailing_zeros() / 8;
        let mut run = word.unbounded_shl(64 - 8 * count);
        run = (run * 10 + (run >> 8)) & 0x00ff_00ff_00ff_00ff;
        run = (run * 100 + (run >> 16)) & 0x0000_ffff_0000_ffff;
        run = (run * 10_000 + (run >> 32)) & 0xffff_ffff;
        *value = value.wrapping_mul(FIVES[count as usize] << count).wrapping_add(run);
        *at += count as usize;
        if count < 8 {
            return (*at > start).then_some(*at - start);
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
            let (cell, len) = leading(format!("{text},:9é/1234567").as_bytes(), false).unwrap();
            assert_eq!((cell.number.to_f64().to_bits(), len), (text.parse::<f64>().unwrap().to_bits(), text.len()));
        }
    }
}
