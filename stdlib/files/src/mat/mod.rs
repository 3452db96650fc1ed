//! MATLAB's `.mat` files, as a record of variables: which version a file has, and the values that all versions share.

mod level4;
mod level5;
mod v7_3;
mod write;

use sumac_array::{Array, DType, Error, Result, bail, error, interrupt, memory, shape};
use sumac_runtime::{Text, TextArray, Value};

pub(crate) use self::write::write;
use crate::elements::Endian;
use crate::input::{Input, quote};
use crate::sparse;

const MAX_NESTING: usize = 32;

pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let header = input.head(128)?;
    let variables = match header.get(124..) {
        // Later versions start with text.
        _ if header.iter().take(4).any(|&byte| byte == 0) => level4::read(input)?,
        Some([0, 1, b'I', b'M']) => level5::read(input, Endian::Little)?,
        Some([1, 0, b'M', b'I']) => level5::read(input, Endian::Big)?,
        Some([0, 2, b'I', b'M']) => v7_3::read(input)?,
        _ if header.len() < 128 => bail!("the file is truncated: it ends inside its header"),
        _ => bail!("it is not a MAT-file"; "if it is text, as Octave saves by default, save it again with -v7"),
    };
    Ok(Value::record(variables))
}

/// The warning for an object or a function handle. In a cell or a struct, `none` takes its place.
fn left_out(variable: &str) -> Error {
    error!("an object or function in {} was left out", quote(variable);
        "in MATLAB, convert it with `struct`, `table2struct` or `cellstr`, and save it again")
}

/// A sparse matrix from its compressed columns.
fn sparse(shape: &[usize], rows: &Array, starts: &Array, values: &Array) -> Result<Value> {
    let &[height, width] = shape else { return Err(sparse::damaged()) };
    let (columns, rows) = sparse::expand(width, starts, rows)?;
    sparse::assemble([height, width], &rows, &columns, values)
}

/// Sizes or indices, of whatever type they are stored as.
fn counts(numbers: &Array) -> Result<Vec<usize>> {
    memory::check(8 * numbers.size())?;
    let counts =
        numbers.scalars().map(|scalar| usize::try_from(scalar.exact_cast(DType::I64).ok()?.to_integer()?).ok());
    counts.collect::<Option<_>>().ok_or_else(|| error!("the file is damaged: a size or index is not a whole number"))
}

/// A character array, from its column-major codes: one text for each run along its last axis, as SciPy reads it.
fn text(codes: &[u32], shape: &[usize]) -> Result<Value> {
    let spell = |codes: &mut dyn Iterator<Item = &u32>| {
        // A code is a UTF-16 unit, or a whole character.
        let units = codes.flat_map(|&code| match char::from_u32(code) {
            Some(character) => character.encode_utf16(&mut [0; 2]).to_vec(),
            None => vec![code as u16],
        });
        String::from_utf16_lossy(&units.collect::<Vec<u16>>())
    };
    let lengths = shape.split_last().map_or(shape, |(_, lengths)| lengths);
    let count = lengths.iter().fold(1, |count: usize, &length| count.saturating_mul(length));
    if count <= 1 || codes.len() < count {
        return Ok(spell(&mut codes.iter()).into());
    }
    memory::check(64 * count)?;
    let mut index = vec![0; lengths.len()];
    let next = |_| {
        let start = index.iter().zip(lengths).rev().fold(0, |start, (at, length)| start * length + at);
        shape::advance(&mut index, lengths);
        Text::from(spell(&mut codes[start..].iter().step_by(count)).trim_end())
    };
    Ok(TextArray::new(lengths, (0..count).map(next).collect()).into())
}

fn codes(numbers: &Array) -> Result<Vec<u32>> {
    memory::check(8 * numbers.size())?;
    Ok(numbers.scalars().map(|code| code.to_f64() as u32).collect())
}

/// A cell array, from its column-major items. A row or a column is a tuple, and a matrix is a tuple of its rows.
fn cells(items: Vec<Value>, shape: &[usize]) -> Result<Value> {
    fn nest(items: &[Value], start: usize, stride: usize, shape: &[usize]) -> Value {
        match shape {
            [] => items[start].clone(),
            [length, rest @ ..] => {
                Value::tuple((0..*length).map(|at| nest(items, start + at * stride, stride * length, rest)))
            }
        }
    }
    interrupt::check()?;
    if shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length)) != Some(items.len()) {
        bail!("the file is damaged: a cell or struct array does not have as many items as its shape says");
    }
    let is_vector = items.is_empty() || shape.iter().filter(|&&length| length != 1).count() <= 1;
    Ok(if is_vector { items.into() } else { nest(&items, 0, 1, shape) })
}

/// One struct is a record, and several are arranged as cells are.
fn structs(mut records: Vec<Value>, shape: &[usize]) -> Result<Value> {
    if records.len() == 1 { Ok(records.remove(0)) } else { cells(records, shape) }
}
