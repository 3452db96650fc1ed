//! Writes a record as a level 5 MAT-file, which MATLAB, Octave and SciPy all read.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sumac_array::{Array, C128, DType, Result, bail, interrupt, memory};
use sumac_runtime::{Record, Sparse, Value};

use super::MAX_NESTING;
use super::level5::{CELL, CHAR, COMPLEX, COMPRESSED, LOGICAL, MATRIX, SPARSE, STRUCT, UTF8};
use crate::elements::{self, from_column_major};
use crate::input::{io_error, quote};

const INT8: u32 = 1;
const INT32: u32 = 5;
const UINT32: u32 = 6;
const LONGEST_NAME: usize = 63;

pub(crate) fn write(out: &mut dyn Write, value: &Value, compress: bool) -> Result<()> {
    let variables = match value {
        Value::Record(record) => record,
        Value::Table(table) => table.columns(),
        _ => bail!("a mat file holds a record of variables, not {}", value.describe(); "name them: {{x: x, y: y}}"),
    };
    let header = format!("{:116}\0\0\0\0\0\0\0\0\0\x01IM", "MATLAB 5.0 MAT-file, written by Sumac");
    out.write_all(header.as_bytes()).map_err(io_error)?;
    for (name, variable) in variables.iter() {
        let mut bytes = Vec::new();
        check_name(name)?;
        matrix(&mut bytes, name, variable, value.as_table().is_some(), 0)
            .map_err(|error| error.context(format_args!("in the field {}", quote(name))))?;
        if compress {
            let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
            bytes
                .chunks(1 << 20)
                .try_for_each(|part| interrupt::check().and(encoder.write_all(part).map_err(io_error)))?;
            bytes = encoder.finish().map_err(io_error)?;
            out.write_all([COMPRESSED, bytes.len() as u32].map(u32::to_le_bytes).as_flattened()).map_err(io_error)?;
        }
        out.write_all(&bytes).map_err(io_error)?;
    }
    Ok(())
}

fn check_name(name: &str) -> Result<()> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || !name.starts_with(char::is_alphabetic) || name.len() > LONGEST_NAME {
        bail!("{} is not a name that MATLAB allows", quote(name);
            "a name is a letter and up to 62 more letters, digits or underscores");
    }
    Ok(())
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > i32::MAX as usize {
        bail!("a variable in a mat file has at most 2 GiB"; "save it as .h5, which MATLAB's `h5read` opens");
    }
    memory::check(bytes)
}

/// Appends a tag, what `fill` appends, and the padding to eight bytes.
fn element(out: &mut Vec<u8>, kind: u32, fill: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    out.extend([kind, 0].map(u32::to_le_bytes).as_flattened());
    let start = out.len();
    fill(out)?;
    check_size(out.len())?;
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_le_bytes());
    out.resize(out.len().next_multiple_of(8), 0);
    Ok(())
}

fn bytes(out: &mut Vec<u8>, kind: u32, bytes: &[u8]) -> Result<()> {
    element(out, kind, |out| out.write_all(bytes).map_err(io_error))
}

/// A vector is a row, unless it is a table's column.
fn matrix(out: &mut Vec<u8>, name: &str, value: &Value, is_column: bool, depth: usize) -> Result<()> {
    interrupt::check()?;
    if depth > MAX_NESTING {
        bail!("the value nests more than {MAX_NESTING} deep");
    }
    let by_columns = value.as_sparse().map(|matrix| matrix.pruned()?.transpose()).transpose()?;
    // MATLAB refuses a sparse matrix with no room for an entry.
    let room = by_columns.as_ref().map_or(0, |matrix| matrix.pattern().len().max(1) as u32);
    let start = |out: &mut Vec<u8>, flags: u32, shape: &[usize]| {
        let shape = match *shape {
            [] => vec![1, 1],
            [length] if is_column => vec![length, 1],
            [length] => vec![1, length],
            _ => shape.to_vec(),
        };
        shape.iter().try_for_each(|&length| if length > i32::MAX as usize { check_size(length) } else { Ok(()) })?;
        bytes(out, UINT32, [flags, room].map(u32::to_le_bytes).as_flattened())?;
        bytes(out, INT32, &shape.iter().flat_map(|&length| (length as u32).to_le_bytes()).collect::<Vec<u8>>())?;
        bytes(out, INT8, name.as_bytes())
    };
    element(out, MATRIX, |out| match value {
        Value::Text(text) => {
            start(out, CHAR, &[usize::from(!text.is_empty()), text.chars().count()])?;
            bytes(out, UTF8, text.as_bytes())
        }
        Value::TextArray(texts) => {
            start(out, CELL, texts.shape())?;
            let order = from_column_major(Array::from_fn(texts.shape(), |at| at as u64)?)?;
            let item = |&at: &u64| matrix(out, "", &texts.items()[at as usize].clone().into(), false, depth + 1);
            order.values::<u64>()?.iter().try_for_each(item)
        }
        Value::Tuple(items) => {
            start(out, CELL, &[items.len()])?;
            items.iter().try_for_each(|item| matrix(out, "", item, false, depth + 1))
        }
        Value::Record(record) => start(out, STRUCT, &[]).and_then(|()| fields(out, record, false, depth)),
        Value::Table(table) => start(out, STRUCT, &[]).and_then(|()| fields(out, table.columns(), true, depth)),
        _ if let Some(matrix) = &by_columns => {
            let (values, flags, kind) = sparse_values(matrix)?;
            check_size(matrix.bytes())?;
            start(out, SPARSE | flags, &[matrix.shape()[1], matrix.shape()[0]])?;
            for indices in [matrix.pattern().columns(), matrix.pattern().starts()] {
                element(out, INT32, |out| elements::write(out, &Array::vector(indices)?))?;
            }
            numbers(out, kind, values)
        }
        _ => {
            let array = if value.is_none() { Array::zeros(&[0, 0], DType::F64)? } else { value.to_array()? };
            check_size(array.size().saturating_mul(array.dtype().size()))?;
            let (flags, kind) = match array.dtype() {
                DType::Bool => (9 | LOGICAL, 2),
                DType::I32 => (12, INT32),
                DType::U32 => (13, UINT32),
                DType::I64 => (14, 12),
                DType::U64 => (15, 13),
                DType::F32 => (7, 7),
                DType::F64 => (6, 9),
                DType::C128 => (6 | COMPLEX, 9),
            };
            start(out, flags, array.shape())?;
            numbers(out, kind, from_column_major(array)?)
        }
    })
}

/// The values as MATLAB's sparse matrices hold them, with the matrix's flags and the type of their element.
fn sparse_values(matrix: &Sparse) -> Result<(Array, u32, u32)> {
    let values = matrix.values().array()?;
    if let Some(lost) = values.scalars().find(|x| x.to_integer().is_some_and(|n| x.to_f64() as i128 != n)) {
        bail!("MATLAB's sparse matrices hold doubles, and {lost} is not one"; "save it as .npz or .mtx");
    }
    Ok(match values.dtype() {
        DType::Bool => (values, LOGICAL, 2),
        DType::C128 => (values, COMPLEX, 9),
        _ => (elements::cast(values, DType::F64)?, 0, 9),
    })
}

/// One element, or for complex numbers one for each part.
fn numbers(out: &mut Vec<u8>, kind: u32, array: Array) -> Result<()> {
    let mut parts = vec![array];
    if let Ok(values) = parts[0].values::<C128>() {
        let part = |pick: fn(C128) -> f64| Array::from_fn(&[values.len()], |at| pick(values[at]));
        parts = vec![part(|z| z.re)?, part(|z| z.im)?];
    }
    parts.iter().try_for_each(|part| element(out, kind, |out| elements::write(out, part)))
}

fn fields(out: &mut Vec<u8>, record: &Record, are_columns: bool, depth: usize) -> Result<()> {
    const WIDTH: usize = LONGEST_NAME + 1;
    record.names().iter().try_for_each(|name| check_name(name))?;
    // MATLAB wants the width in the short form of an element, which shares the tag.
    out.extend([4 << 16 | INT32, WIDTH as u32].map(u32::to_le_bytes).as_flattened());
    let names: String = record.names().iter().map(|name| name.to_string() + &"\0".repeat(WIDTH - name.len())).collect();
    bytes(out, INT8, names.as_bytes())?;
    record.values().iter().try_for_each(|field| matrix(out, "", field, are_columns, depth + 1))
}
