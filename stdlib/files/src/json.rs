//! JSON: lists of numbers are arrays, objects are records, and a list of objects is a table.

mod write;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io::BufReader;

use serde_json::Value as Json;
use sumac_array::{Array, Error, Result, Scalar, bail, error, interrupt, memory, shape};
use sumac_runtime::{Record, Table, Text, TextArray, Value};

pub(crate) use self::write::{write, write_lines};
use crate::encoding;
use crate::input::{Input, io_error, quote};

/// Python writes these bare, and we write the last two. JSON parsers refuse them, so they are parsed as marked text.
const NON_FINITE: [(&str, &str, f64); 5] = [
    ("NaN", "\0nan", f64::NAN),
    ("Infinity", "\0inf", f64::INFINITY),
    ("-Infinity", "\0-inf", f64::NEG_INFINITY),
    ("1e999", "\0inf", f64::INFINITY),
    ("-1e999", "\0-inf", f64::NEG_INFINITY),
];

/// A file of several values is a list of them. With `as_lines`, so is a file of one.
pub(crate) fn read(input: &mut Input, label: Option<&str>, as_lines: bool) -> Result<Value> {
    let text = encoding::read_all(input, label)?;
    let items = memchr::memchr3_iter(b',', b'[', b'{', text.as_bytes()).count();
    memory::check((2 * size_of::<Json>()).saturating_mul(items).saturating_add(2 * text.len()))?;
    let source = BufReader::new(Input::from_bytes(mark_non_finite(&text).into_owned().into_bytes()));
    let documents = serde_json::Deserializer::from_reader(source).into_iter();
    let mut documents: Vec<Json> = documents.collect::<Result<_, _>>().map_err(syntax_error)?;
    input.warnings.extend(rounded_integer(&text));
    input.warnings.extend(repeated_key(&text, &documents));
    match documents.len() {
        0 if !as_lines => bail!("it is empty"),
        1 if !as_lines => value_of(&documents.remove(0), &mut input.warnings),
        _ => value_of(&Json::Array(documents), &mut input.warnings),
    }
}

fn syntax_error(error: serde_json::Error) -> Error {
    match error {
        _ if error.is_io() => io_error(error.into()),
        _ if error.is_eof() => error!("the file is truncated: it ends at line {} inside a value", error.line()),
        _ => error!("it is not valid JSON: {error}"),
    }
}

fn mark_non_finite(text: &str) -> Cow<'_, str> {
    if !NON_FINITE.iter().any(|(word, ..)| text.contains(word)) {
        return Cow::Borrowed(text);
    }
    let mut marked = String::with_capacity(text.len());
    for (_, token) in tokens(text) {
        match NON_FINITE.iter().find(|(word, ..)| *word == token) {
            Some((_, mark, _)) => marked.push_str(&Json::from(*mark).to_string()),
            None => marked.push_str(token),
        }
    }
    Cow::Owned(marked)
}

/// The parser gives the nearest float for an integer of more than 64 bits.
fn rounded_integer(text: &str) -> Option<Error> {
    text.as_bytes().split(|byte| !byte.is_ascii_digit()).find(|digits| digits.len() >= 19)?;
    let is_rounded = |&(_, token): &(usize, &str)| {
        let is_integer = token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let is_long = is_integer && token.parse::<i64>().is_err() && token.parse::<u64>().is_err();
        is_long && token.parse::<f64>().is_ok_and(|float| format!("{float:.0}") != token)
    };
    let (offset, token) = tokens(text).find(is_rounded)?;
    let line = text[..offset].matches('\n').count() + 1;
    Some(error!("line {line}: the integer {} is too long for 64 bits, and was rounded to f64", quote(token);
        "in quotes it would be text, and keep every digit"))
}

/// The parser keeps only the last value of a key that an object repeats.
fn repeated_key(text: &str, documents: &[Json]) -> Option<Error> {
    fn keys(json: &Json) -> usize {
        match json {
            Json::Array(items) => items.iter().map(keys).sum(),
            Json::Object(fields) => fields.len() + fields.values().map(keys).sum::<usize>(),
            _ => 0,
        }
    }
    let kept: usize = documents.iter().map(keys).sum();
    if memchr::memchr_iter(b':', text.as_bytes()).count() == kept
        || tokens(text).filter(|token| token.1 == ":").count() == kept
    {
        return None;
    }
    let (mut objects, mut key) = (Vec::new(), "");
    let (offset, _) = tokens(text).find(|&(_, token)| {
        match token {
            "{" => objects.push(HashSet::new()),
            "}" => _ = objects.pop(),
            ":" => return objects.last_mut().is_some_and(|keys| !keys.insert(serde_json::from_str::<Json>(key).ok())),
            _ if token.starts_with('"') => key = token,
            _ => {}
        }
        false
    })?;
    let line = text[..offset].matches('\n').count() + 1;
    Some(error!("line {line}: the key {} is repeated, and only its last value was kept", quote(key.trim_matches('"'))))
}

/// Strings, words and single characters, each with its offset.
fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_word = |character: char| character.is_ascii_alphanumeric() || matches!(character, '-' | '+' | '.');
    let mut offset = 0;
    std::iter::from_fn(move || {
        let rest = &text[offset..];
        let first = rest.chars().next()?;
        let len = if first == '"' {
            let mut escaped = false;
            let closes = |character| {
                !std::mem::replace(&mut escaped, false) && {
                    escaped = character == '\\';
                    character == '"'
                }
            };
            rest[1..].find(closes).map_or(rest.len(), |at| at + 2)
        } else {
            rest.find(|character| !is_word(character)).unwrap_or(rest.len()).max(first.len_utf8())
        };
        offset += len;
        Some((offset - len, &rest[..len]))
    })
}

fn scalar(json: &Json) -> Option<Scalar> {
    match json {
        Json::Bool(truth) => Some(Scalar::Bool(*truth)),
        Json::Number(number) => {
            number.as_i64().map(Scalar::I64).or(number.as_u64().map(Scalar::U64)).or(number.as_f64().map(Scalar::F64))
        }
        Json::String(text) if text.starts_with('\0') => {
            NON_FINITE.iter().find(|(_, mark, _)| mark == text).map(|&(.., value)| Scalar::F64(value))
        }
        _ => None,
    }
}

fn value_of(json: &Json, warnings: &mut Vec<Error>) -> Result<Value> {
    interrupt::check()?;
    if let Some(scalar) = scalar(json) {
        // JSON has no dtypes, so a setting such as an epsilon is as weak as a literal.
        return Ok(Value::from_scalar(scalar, scalar.dtype().is_float()));
    }
    Ok(match json {
        Json::String(text) => Value::Text(text.as_str().into()),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(name, field)| Ok((name.as_str(), value_of(field, warnings)?)));
            fields.collect::<Result<Record>>()?.into()
        }
        Json::Array(items) => {
            let (mut lengths, mut leaves) = (Vec::new(), Vec::new());
            for level in std::iter::successors(Some(items), |items| items.first()?.as_array()) {
                lengths.push(level.len());
            }
            if lengths.len() <= shape::MAX_RANK
                && flatten(json, &lengths, &mut leaves)
                && let Some(array) = array_of(&leaves, &lengths, warnings)?
            {
                return Ok(array);
            }
            match table_of(items, warnings)? {
                Some(table) => table,
                None => Value::tuple(items.iter().map(|item| value_of(item, warnings)).collect::<Result<Vec<_>>>()?),
            }
        }
        _ => Value::None,
    })
}

/// Collects the leaves, if the lists nest to exactly this shape.
fn flatten<'a>(json: &'a Json, shape: &[usize], leaves: &mut Vec<&'a Json>) -> bool {
    match (json, shape) {
        (Json::Array(items), [length, rest @ ..]) => {
            items.len() == *length && items.iter().all(|item| flatten(item, rest, leaves))
        }
        (Json::Array(_) | Json::Object(_), []) | (_, [_, ..]) => false,
        (_, []) => {
            leaves.push(json);
            true
        }
    }
}

/// An array of numbers, bools or text, with `null` as NaN or empty text; `None` if the leaves are of mixed kinds.
fn array_of(leaves: &[&Json], shape: &[usize], warnings: &mut Vec<Error>) -> Result<Option<Value>> {
    let all = |is: &dyn Fn(&Json) -> bool| leaves.iter().all(|leaf| is(leaf));
    let array = if leaves.is_empty() {
        Array::zeros(shape, sumac_array::DType::F64)?
    } else if all(&Json::is_boolean) {
        Array::from_fn(shape, |at| leaves[at].as_bool() == Some(true))?
    } else if all(&Json::is_i64) {
        Array::from_fn(shape, |at| leaves[at].as_i64().unwrap_or(0))?
    } else if all(&Json::is_u64) {
        Array::from_fn(shape, |at| leaves[at].as_u64().unwrap_or(0))?
    } else if all(&|leaf| leaf.is_null() || leaf.is_boolean())
        || all(&|leaf| leaf.is_null() || (scalar(leaf).is_some() && !leaf.is_boolean()))
    {
        let mut integers = leaves.iter().filter_map(|leaf| scalar(leaf)?.to_integer());
        if let Some(long) = integers.find(|&integer| (integer as f64) as i128 != integer) {
            warnings.push(error!("{long} is among floats, and was rounded to f64"));
        }
        Array::from_fn(shape, |at| scalar(leaves[at]).map_or(f64::NAN, Scalar::to_f64))?
    } else if all(&|leaf| leaf.is_null() || (leaf.is_string() && scalar(leaf).is_none())) {
        let texts = leaves.iter().map(|leaf| leaf.as_str().unwrap_or("").into());
        return Ok(Some(TextArray::new(shape, texts.collect()).into()));
    } else {
        return Ok(None);
    };
    Ok(Some(array.into()))
}

/// A table, if all items are objects of plain values. A key that an object lacks counts as `null`.
fn table_of(items: &[Json], warnings: &mut Vec<Error>) -> Result<Option<Value>> {
    let (mut columns, mut positions) = (Vec::<(&str, Vec<&Json>)>::new(), HashMap::new());
    for (row, item) in items.iter().enumerate() {
        let Json::Object(fields) = item else { return Ok(None) };
        for (name, field) in fields {
            if field.is_array() || field.is_object() {
                return Ok(None);
            }
            let position = *positions.entry(name).or_insert(columns.len());
            if position == columns.len() {
                interrupt::check()?;
                memory::check((16 * items.len()).saturating_mul(position + 1))?;
                columns.push((name, vec![&Json::Null; items.len()]));
            }
            columns[position].1[row] = field;
        }
    }
    let mut fields = Vec::new();
    for (name, cells) in columns {
        let column = array_of(&cells, &[cells.len()], warnings)?;
        fields.push((name, column.unwrap_or_else(|| mixed_column(name, &cells, warnings))));
    }
    Ok(if fields.is_empty() { None } else { Some(Table::new(fields.into_iter().collect())?.into()) })
}

fn mixed_column(name: &str, cells: &[&Json], warnings: &mut Vec<Error>) -> Value {
    let spell = |cell: &Json| match (scalar(cell), cell) {
        (Some(scalar), _) => Text::from(scalar.to_string()),
        (_, cell) => cell.as_str().unwrap_or("").into(),
    };
    let is_number = |cell: &Json| scalar(cell).is_some_and(|scalar| !scalar.dtype().is_bool());
    let stray = cells.iter().position(|cell| !is_number(cell) && !cell.is_null()).unwrap_or(0);
    let (text, name) = (quote(&spell(cells[stray])), quote(name));
    warnings.push(error!("object {}: {text} in column {name} is not a number, so the column stays text", stray + 1));
    TextArray::vector(cells.iter().map(|cell| spell(cell)).collect()).into()
}
