//! Writes values as valid JSON, whole or a line for each item.

use std::io::{self, Write};

use sumac_array::{Array, Result, Scalar, bail};
use sumac_runtime::{Table, Value};

use crate::delimited::Column;
use crate::input::io_error;

/// Deeper values could not be read back: `serde_json` stops at 128.
const MAX_NESTING: usize = 90;

pub(crate) fn write(out: &mut dyn Write, value: &Value) -> Result<()> {
    write_value(out, value, 0)?;
    out.write_all(b"\n").map_err(io_error)
}

/// One line for each row of a table or an array, or each item of a tuple.
pub(crate) fn write_lines(out: &mut dyn Write, value: &Value) -> Result<()> {
    match value {
        Value::Table(table) => {
            let columns = Column::of_table(table)?;
            (0..table.rows()).try_for_each(|row| {
                write_row(out, table, &columns, row)?;
                out.write_all(b"\n").map_err(io_error)
            })
        }
        Value::Record(_) => write(out, value),
        _ => (0..value.walk_length()?).try_for_each(|at| {
            write_value(out, &value.item_at(at)?, 1)?;
            out.write_all(b"\n").map_err(io_error)
        }),
    }
}

fn write_row(out: &mut dyn Write, table: &Table, columns: &[Column], row: usize) -> Result<()> {
    write_list(out, "{, }", columns.len(), &|out, at| {
        write_key(out, &table.names()[at])?;
        match &columns[at] {
            Column::Numbers(array) => write_element(out, array, row),
            Column::Text(texts) => write_text(out, &texts[row]),
        }
    })
}

fn write_value(out: &mut dyn Write, value: &Value, depth: usize) -> Result<()> {
    if depth > MAX_NESTING {
        bail!("the value nests more than {MAX_NESTING} deep");
    }
    match value {
        Value::None => out.write_all(b"null").map_err(io_error),
        Value::Text(text) => write_text(out, text),
        Value::TextArray(texts) => write_nested(out, texts.shape(), 0, &|out, at| write_text(out, &texts.items()[at])),
        Value::Tuple(items) => write_list(out, "[, ]", items.len(), &|out, at| write_value(out, &items[at], depth + 1)),
        Value::Record(record) => write_list(out, "{, }", record.len(), &|out, at| {
            write_key(out, &record.names()[at])?;
            write_value(out, &record.values()[at], depth + 1)
        }),
        Value::Table(table) => {
            let columns = Column::of_table(table)?;
            // A line of a `.jsonl` file must stay one line.
            let marks = if depth == 0 { "[,\n ]" } else { "[, ]" };
            write_list(out, marks, table.rows(), &|out, row| write_row(out, table, &columns, row))
        }
        _ => {
            let array = value.to_array()?;
            write_nested(out, array.shape(), 0, &|out, at| write_element(out, &array, at))
        }
    }
}

type Item<'a> = &'a dyn Fn(&mut dyn Write, usize) -> Result<()>;

/// `marks` is the opening bracket, the separator and the closing bracket.
fn write_list(out: &mut dyn Write, marks: &str, count: usize, item: Item) -> Result<()> {
    let (open, rest) = marks.as_bytes().split_at(1);
    let (separator, close) = rest.split_at(rest.len() - 1);
    out.write_all(open).map_err(io_error)?;
    for at in 0..count {
        if at > 0 {
            out.write_all(separator).map_err(io_error)?;
        }
        item(out, at)?;
    }
    out.write_all(close).map_err(io_error)
}

fn write_nested(out: &mut dyn Write, shape: &[usize], position: usize, leaf: Item) -> Result<()> {
    match shape {
        [] => leaf(out, position),
        [length, rest @ ..] => {
            write_list(out, "[, ]", *length, &|out, at| write_nested(out, rest, position * length + at, leaf))
        }
    }
}

fn write_key(out: &mut dyn Write, name: &str) -> Result<()> {
    write_text(out, name)?;
    out.write_all(b": ").map_err(io_error)
}

fn write_text(out: &mut dyn Write, text: &str) -> Result<()> {
    serde_json::to_writer(out, text).map_err(|error| io_error(io::Error::from(error)))
}

fn write_element(out: &mut dyn Write, array: &Array, position: usize) -> Result<()> {
    let written = match array.get_flat(position) {
        Some(Scalar::C128(_)) => bail!("JSON has no complex numbers"; "save {{re: z.real, im: z.imag}}, or use .npz"),
        Some(scalar) if scalar.dtype().is_float() => match scalar.to_f64() {
            value if value.is_nan() => write!(out, "null"),
            value if value.is_infinite() => write!(out, "{}1e999", if value < 0.0 { "-" } else { "" }),
            value => write!(out, "{value:?}"),
        },
        Some(scalar) => write!(out, "{scalar}"),
        None => Ok(()),
    };
    written.map_err(io_error)
}
