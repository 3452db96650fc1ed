//! Reads the elements of a constant. Nothing is allocated until the text has shown that it holds them.

use super::token;
use crate::types;
use nom::Parser;
use nom::branch::alt;
use nom::character::complete::{char, multispace0};
use nom::sequence::{delimited, preceded, separated_pair};
use sumac_array::{Array, C128, DType, Element, Scalar, shape, with_dtype};

type Read<T> = Result<T, String>;

/// The value of a decimal or hexadecimal integer.
pub fn integer(text: &str) -> Option<i128> {
    let digits = text.trim_start_matches('-');
    let size = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok()?,
        None => digits.parse().ok()?,
    };
    Some(if text.starts_with('-') { -i128::from(size) } else { i128::from(size) })
}

/// A signless integer may be written signed or unsigned, and a float in hexadecimal gives its bits.
fn number(text: &str, dtype: DType) -> Option<Scalar> {
    let bits = || integer(text).filter(|_| text.starts_with("0x"));
    let whole = |width: u32| integer(text).filter(|value| (-(1 << (width - 1))..1 << width).contains(value));
    Some(match dtype {
        DType::Bool => Scalar::Bool(text == "true" || (text != "false" && whole(1)? != 0)),
        DType::I32 => Scalar::I32(whole(32)? as i32),
        DType::I64 => Scalar::I64(whole(64)? as i64),
        DType::U32 => Scalar::U32(integer(text)?.try_into().ok()?),
        DType::U64 => Scalar::U64(integer(text)?.try_into().ok()?),
        DType::F32 => Scalar::F32(match bits() {
            Some(bits) => f32::from_bits(bits.try_into().ok()?),
            None => text.parse().ok()?,
        }),
        DType::F64 | DType::C128 => Scalar::F64(match bits() {
            Some(bits) => f64::from_bits(bits.try_into().ok()?),
            None => text.parse().ok()?,
        }),
    })
}

fn element(text: &str, dtype: DType) -> Read<(&str, Scalar)> {
    let part = || delimited(multispace0, alt((token::number, token::word)), multispace0);
    let read = if dtype.is_complex() {
        let parsed = delimited(preceded(multispace0, char('(')), separated_pair(part(), char(','), part()), char(')'))
            .parse(text);
        parsed.ok().and_then(|(rest, (re, im))| {
            Some((rest, Scalar::C128(C128::new(number(re, dtype)?.to_f64(), number(im, dtype)?.to_f64()))))
        })
    } else {
        part().parse(text).ok().and_then(|(rest, written)| Some((rest, number(written, dtype)?)))
    };
    read.ok_or_else(|| {
        let found: String = text.trim_start().chars().take_while(|c| !matches!(c, ',' | ']' | '\n')).take(24).collect();
        format!("`{}` is not a value of {}", found.escape_debug(), types::spelling(dtype))
    })
}

/// What stands inside `dense<…>`: one value for all, nested lists, or bytes in hexadecimal.
pub fn elements(text: &str, shape: &[usize], element_type: types::Element) -> Read<Array> {
    let (text, dtype) = (text.trim(), element_type.dtype());
    if let Some(hex) = text.strip_prefix("\"0x").and_then(|text| text.strip_suffix('"')) {
        return from_hex(hex, shape, element_type);
    }
    if element_type == types::Element::NarrowComplex && !text.is_empty() {
        let is_one = text.starts_with('(');
        let lengths = if is_one { vec![2] } else { [shape, &[2]].concat() };
        let parts = lists::<f32>(&text.replace('(', "[").replace(')', "]"), &lengths)?;
        let pairs = parts.as_slice::<f32>().unwrap_or_default();
        let number = |at: usize| C128::new(pairs[2 * at].into(), pairs[2 * at + 1].into());
        let array = if is_one { Array::splat(shape, Scalar::C128(number(0))) } else { Array::from_fn(shape, number) };
        return array.map_err(|error| error.to_string());
    }
    if text.starts_with('[') {
        return with_dtype!(dtype, T => lists::<T>(text, shape));
    }
    if text.is_empty() && shape.contains(&0) {
        return Array::zeros(shape, dtype).map_err(|error| error.to_string());
    }
    match element(text, dtype)? {
        ("", value) => Array::splat(shape, value).map_err(|error| error.to_string()),
        _ => Err("several values must stand in brackets".into()),
    }
}

fn lists<T: Element>(mut text: &str, shape: &[usize]) -> Read<Array> {
    let mismatch = || format!("this constant does not hold the shape {} that its type claims", shape::format(shape));
    let mut values: Vec<T> = Vec::new();
    // How many items each open list has so far.
    let mut counts: Vec<usize> = Vec::new();
    loop {
        text = text.trim_ascii_start();
        if counts.len() < shape.len() && text.starts_with('[') {
            counts.push(0);
            text = text[1..].trim_ascii_start();
            if !text.starts_with(']') {
                continue;
            }
        } else if counts.len() == shape.len() && !text.starts_with('[') {
            let (rest, value) = element(text, T::DTYPE)?;
            values.push(T::from_scalar(value));
            counts.last_mut().into_iter().for_each(|count| *count += 1);
            text = rest.trim_ascii_start();
        } else {
            return Err(mismatch());
        }
        while let Some(rest) = text.strip_prefix(']') {
            if counts.pop().is_none_or(|count| count != shape[counts.len()]) {
                return Err(mismatch());
            }
            counts.last_mut().into_iter().for_each(|count| *count += 1);
            text = rest.trim_ascii_start();
        }
        if counts.is_empty() && text.is_empty() {
            return Array::from_slice(shape, &values).map_err(|error| error.to_string());
        }
        text = text.strip_prefix(',').filter(|_| !counts.is_empty()).ok_or("expected `,` or `]` in this constant")?;
    }
}

/// Little-endian bytes, of one element or of all. Bools take a bit each, or a byte each.
pub fn from_hex(hex: &str, shape: &[usize], element_type: types::Element) -> Read<Array> {
    let (dtype, is_narrow) = (element_type.dtype(), element_type == types::Element::NarrowComplex);
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let pairs = hex.as_bytes().chunks(2).map(|pair| Some(digit(pair[0])? << 4 | digit(*pair.get(1)?)?));
    let bytes: Vec<u8> = pairs.collect::<Option<_>>().ok_or("this constant is not made of hexadecimal bytes")?;
    let (size, width) = (shape.iter().product::<usize>(), if is_narrow { 8 } else { dtype.size() });
    let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|k| if k < width { bytes[at + k] } else { 0 }));
    let scalar = |position: usize| match (dtype, word(position * width)) {
        (DType::F32, bits) => Scalar::F32(f32::from_bits(bits as u32)),
        (DType::F64, bits) => Scalar::F64(f64::from_bits(bits)),
        (_, both) if is_narrow => {
            let [re, im] = [both, both >> 32].map(|bits| f32::from_bits(bits as u32).into());
            Scalar::C128(C128::new(re, im))
        }
        (DType::C128, re) => Scalar::C128(C128::new(f64::from_bits(re), f64::from_bits(word(position * width + 8)))),
        (_, bits) => Scalar::U64(bits).wrapping_cast(dtype),
    };
    let array = if dtype.is_bool() && bytes.len() == size.div_ceil(8) {
        Array::from_fn(shape, |position| bytes[position / 8] >> (position % 8) & 1 == 1)
    } else if size.checked_mul(width) == Some(bytes.len()) {
        with_dtype!(dtype, T => Array::from_fn(shape, |position| T::from_scalar(scalar(position))))
    } else if bytes.len() == width {
        Array::splat(shape, scalar(0))
    } else {
        return Err(format!(
            "this constant holds {} bytes, but its type claims {size} elements of {width}",
            bytes.len()
        ));
    };
    array.map_err(|error| error.to_string())
}
