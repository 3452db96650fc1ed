//! NumPy's `.npy` format: numeric and text arrays, and structured vectors as tables.

mod item;

use std::io::{Read, Write};

use sumac_array::{DType, Error, Result, bail, error, interrupt, memory, shape};
use sumac_runtime::{Table, Text, Value};

use self::item::Item;
use crate::elements::{self, check_size};
use crate::input::{Input, io_error, quote};

const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// A Python literal, as far as headers use them.
#[derive(PartialEq, Debug)]
enum Literal<'a> {
    Text(&'a str),
    Word(&'a str),
    /// A tuple or list; or a dict, with its keys and values in turn.
    List(Vec<Literal<'a>>),
}

/// The payload of an error about a well-formed array whose dtype we lack. An archive's other members are still of use.
pub(crate) struct Foreign;

pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let (len, mut warnings) = (input.len(), Vec::new());
    let value = read_stream(input, len, &mut warnings)?;
    input.warnings = warnings;
    Ok(value)
}

/// Reads one array from a stream that is `len` bytes long.
pub(crate) fn read_stream(reader: &mut dyn Read, len: u64, warnings: &mut Vec<Error>) -> Result<Value> {
    let (header, used) = read_header(reader)?;
    let malformed = || error!("its header is malformed: {}", quote(header.trim()));
    let Some(Literal::List(entries)) = literal(&mut header.as_str(), 0) else { return Err(malformed()) };
    let entry = |key| entries.chunks_exact(2).find(|pair| pair[0] == Literal::Text(key)).map(|pair| &pair[1]);
    let (Some(descr), Some(Literal::List(lengths)), Some(Literal::Word(order @ ("True" | "False")))) =
        (entry("descr"), entry("shape"), entry("fortran_order"))
    else {
        return Err(malformed());
    };
    let length = |length: &Literal| match length {
        Literal::Word(digits) => digits.trim_end_matches('L').parse().ok(),
        _ => None,
    };
    let shape: Vec<usize> = lengths.iter().map(length).collect::<Option<_>>().ok_or_else(malformed)?;
    let available = len.saturating_sub(used);
    match descr {
        Literal::Text(descr) => {
            let item = Item::parse(descr)?;
            check_size(&shape, item.size(), available)?;
            item.read(reader, &shape, *order == "True", warnings)
        }
        Literal::List(fields) => read_table(reader, fields, &shape, available, warnings),
        Literal::Word(_) => Err(malformed()),
    }
}

/// The header's text, and the number of bytes up to its end.
fn read_header(reader: &mut dyn Read) -> Result<(String, u64)> {
    let mut start = Vec::new();
    reader.take(8).read_to_end(&mut start).map_err(io_error)?;
    let width = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([version, _]) => bail!("it has version {version} of the npy format, and only 1 to 3 are known"),
        _ if start.len() < 8 && MAGIC.starts_with(&start[..start.len().min(6)]) => {
            bail!("the file is truncated: it ends after {} bytes", start.len())
        }
        _ if start.starts_with(b"PK") => bail!("it is a zip archive, not an npy file"; "pass format=\"npz\""),
        _ => bail!("it is not an npy file: it does not start with NumPy's mark"),
    };
    let mut size = [0; 4];
    reader.read_exact(&mut size[..width]).map_err(io_error)?;
    let size = u32::from_le_bytes(size) as usize;
    if size > 1 << 20 {
        bail!("its header claims to be {} long", memory::format_bytes(size as f64));
    }
    let mut header = vec![0; size];
    reader.read_exact(&mut header).map_err(io_error)?;
    let text = match start[6] {
        3 => String::from_utf8_lossy(&header).into_owned(),
        _ => header.iter().map(|&byte| char::from(byte)).collect(),
    };
    Ok((text, (8 + width + size) as u64))
}

fn literal<'a>(rest: &mut &'a str, depth: usize) -> Option<Literal<'a>> {
    *rest = rest.trim_start();
    match rest.chars().next().filter(|_| depth < 8)? {
        mark @ ('\'' | '"') => {
            let (text, after) = rest[1..].split_once(mark)?;
            *rest = after;
            Some(Literal::Text(text))
        }
        '(' | '[' | '{' => {
            *rest = &rest[1..];
            let mut items = Vec::new();
            loop {
                *rest = rest.trim_start_matches([' ', ',', ':']);
                if let Some(after) = rest.strip_prefix([')', ']', '}']) {
                    *rest = after;
                    return Some(Literal::List(items));
                }
                items.push(literal(rest, depth + 1)?);
            }
        }
        _ => {
            let (word, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric())?);
            *rest = after;
            (!word.is_empty()).then_some(Literal::Word(word))
        }
    }
}

fn read_table(
    reader: &mut dyn Read,
    fields: &[Literal],
    shape: &[usize],
    available: u64,
    warnings: &mut Vec<Error>,
) -> Result<Value> {
    let mut columns = Vec::new();
    for field in fields {
        match field {
            Literal::List(parts) if let [Literal::Text(name), Literal::Text(descr)] = parts[..] => {
                // Aligned records are padded with unnamed void fields.
                let descr = if name.is_empty() { descr.replace('V', "S") } else { descr.to_owned() };
                columns.push((name, Item::parse(&descr)?));
            }
            _ => {
                return Err(
                    error!("it holds records with nested fields"; "in NumPy, save the fields one by one with savez")
                        .with_payload(Foreign),
                );
            }
        }
    }
    let (&[rows], width @ 1..) = (shape, columns.iter().map(|(_, item)| item.size()).sum::<usize>()) else {
        let shape = shape::format(shape);
        return Err(error!("it holds records of shape {shape}, and only a vector of records makes a table")
            .with_payload(Foreign));
    };
    let size = check_size(shape, width, available)?;
    memory::check(size.saturating_mul(2))?;
    let mut records = vec![0; size];
    reader.read_exact(&mut records).map_err(io_error)?;
    let (mut table, mut offset) = (Vec::new(), 0);
    for (name, item) in columns {
        interrupt::check()?;
        let range = offset..offset + item.size();
        offset = range.end;
        let bytes: Vec<u8> = records.chunks_exact(width).flat_map(|record| &record[range.clone()]).copied().collect();
        if !name.is_empty() {
            table.push((name, item.read(&mut bytes.as_slice(), &[rows], false, warnings)?));
        }
    }
    Ok(Table::new(table.into_iter().collect())?.into())
}

pub(crate) fn write(out: &mut dyn Write, value: &Value) -> Result<()> {
    match value {
        Value::Text(text) => write_texts(out, &[], std::slice::from_ref(text)),
        Value::TextArray(texts) => write_texts(out, texts.shape(), texts.items()),
        Value::Record(_) | Value::Table(_) => {
            bail!("an npy file holds one array, not {}", value.describe(); "save a record or table as .npz or .json")
        }
        _ => {
            let array = value.to_array()?;
            let descr = match array.dtype() {
                DType::Bool => "|b1",
                DType::I32 => "<i4",
                DType::I64 => "<i8",
                DType::U32 => "<u4",
                DType::U64 => "<u8",
                DType::F32 => "<f4",
                DType::F64 => "<f8",
                DType::C128 => "<c16",
            };
            write_header(out, descr, array.shape())?;
            elements::write(out, &array)
        }
    }
}

fn write_header(out: &mut dyn Write, descr: &str, shape: &[usize]) -> Result<()> {
    let entries = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {}, }}", shape::format(shape));
    // The data starts at a multiple of 64 bytes. At rank 32 the header is still far below the 65,535 of version 1.
    let width = (entries.len() + 11).next_multiple_of(64) - 11;
    let text = format!("{entries:width$}\n");
    out.write_all(&[MAGIC.as_slice(), &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat())
        .map_err(io_error)
}

fn write_texts(out: &mut dyn Write, shape: &[usize], texts: &[Text]) -> Result<()> {
    let width = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(1);
    write_header(out, &format!("<U{width}"), shape)?;
    for text in texts {
        let units = text.chars().map(u32::from).chain(std::iter::repeat(0)).take(width);
        out.write_all(&units.flat_map(u32::to_le_bytes).collect::<Vec<u8>>()).map_err(io_error)?;
    }
    Ok(())
}
