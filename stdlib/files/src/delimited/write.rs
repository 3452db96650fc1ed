//! Writes a table, a matrix or a vector as delimited text that reads back the same.

use std::io::{self, Write};

use sumac_array::{Array, DType, Error, Result, Scalar, bail, error, shape};
use sumac_runtime::{Table, Text, Value};

use super::cell::{Sort, classify, is_formula};
use super::column::Evidence;
use super::header::are_marked;
use super::records::{Delimiter, Records};
use crate::input::{io_error, quote};

/// Cells to be written, in row-major order.
pub(crate) enum Column<'a> {
    Numbers(Array),
    Text(&'a [Text]),
}

impl<'a> Column<'a> {
    pub fn of_table(table: &'a Table) -> Result<Vec<Column<'a>>> {
        table.columns().values().iter().map(Column::of).collect()
    }

    fn of(value: &'a Value) -> Result<Column<'a>> {
        if let Value::TextArray(texts) = value {
            return Ok(Column::Text(texts.items()));
        }
        let array = value.to_array()?;
        if array.dtype() == DType::C128 {
            bail!("this format has no complex numbers"; "save the real and imaginary parts as columns, or use .npy");
        }
        Ok(Column::Numbers(array))
    }

    /// Whether every `step`th cell from `first` on is text that `load` would take for numbers.
    fn loses_type(&self, first: usize, step: usize, delimiter: u8) -> bool {
        let (Column::Text(texts), mut evidence) = (self, Evidence::default()) else { return false };
        for text in texts.iter().skip(first).step_by(step) {
            let cell = classify(text.as_bytes());
            if matches!(cell.sort, Sort::Word | Sort::Code) || is_formula(text) {
                return false;
            }
            evidence.note(cell, 0);
        }
        let decimal = evidence.decimal(Delimiter::Byte(delimiter));
        !evidence.is_blank() && evidence.stray(decimal, delimiter == b',', false).is_none()
    }

    /// A row that starts with `""` cannot be taken for a blank one.
    fn write(
        &self,
        out: &mut dyn Write,
        position: usize,
        column: usize,
        style: Style,
        is_marked: bool,
    ) -> io::Result<()> {
        match self {
            Column::Text(texts) => {
                style.write_text(out, &texts[position], is_marked || column == 0 && texts[position].is_empty())
            }
            Column::Numbers(array) => match array.get_flat(position) {
                Some(Scalar::F32(value)) => write!(out, "{:?}", f64::from(value)),
                Some(scalar) => write!(out, "{scalar}"),
                None => Ok(()),
            },
        }
    }
}

#[derive(Clone, Copy)]
struct Style {
    delimiter: u8,
    width: usize,
}

pub(crate) fn write(out: &mut dyn Write, value: &Value, delimiter: u8, warnings: &mut Vec<Error>) -> Result<()> {
    match value {
        Value::Table(table) => write_table(out, table, delimiter, warnings),
        Value::Record(record) => write_table(out, &Table::new((**record).clone())?, delimiter, warnings),
        Value::Text(_) => bail!("this format holds a table, not text"; "use `write_text(path, text)`"),
        _ => {
            let cells = Column::of(value)?;
            let lengths = match (&cells, value) {
                (Column::Numbers(array), _) => array.shape(),
                (_, Value::TextArray(texts)) => texts.shape(),
                _ => &[],
            };
            let (rows, width) = match *lengths {
                [] => (1, 1),
                [rows] => (rows, 1),
                [_, 0] => (0, 0),
                [rows, width] => (rows, width),
                _ => {
                    bail!("delimited text holds at most two axes, and this array has shape {}", shape::format(lengths);
                    "reshape it, or save it as .npy")
                }
            };
            if (0..width).any(|column| cells.loses_type(column, width, delimiter)) {
                warnings.push(error!("this text will not load as text, since the format has no types";
                    "load it with types=\"text\", or save it as .npy"));
            }
            let style = Style { delimiter, width };
            let row =
                |row| style.write_row(out, &|out, column| cells.write(out, row * width + column, column, style, false));
            (0..rows).try_for_each(row).map_err(io_error)
        }
    }
}

fn write_table(out: &mut dyn Write, table: &Table, delimiter: u8, warnings: &mut Vec<Error>) -> Result<()> {
    let columns = Column::of_table(table)?;
    let (names, style) = (table.names(), Style { delimiter, width: columns.len() });
    let marks: Vec<bool> = columns.iter().map(|column| column.loses_type(0, 1, delimiter)).collect();
    // Quotes also mark a header that would pass for data.
    let is_odd = names.iter().any(|name| classify(name.as_bytes()).sort != Sort::Word);
    let header = |out: &mut dyn Write| {
        style.write_row(out, &|out, column| style.write_text(out, &names[column], is_odd || marks[column]))
    };
    let row = |out: &mut dyn Write, row| {
        style.write_row(out, &|out, column| columns[column].write(out, row, column, style, marks[column]))
    };
    if marks.contains(&true) {
        let (mut text, mut fields) = (Vec::new(), [Vec::new(), Vec::new()]);
        header(&mut text).and_then(|()| row(&mut text, 0)).map_err(io_error)?;
        let mut records = Records { text: &text, delimiter: Delimiter::Byte(delimiter), offset: 0 };
        fields.iter_mut().for_each(|fields| _ = records.read(fields));
        let kept = are_marked(&fields[0], &fields[1]);
        let lost = (0..names.len()).filter(|&column| marks[column] && kept.get(column) != Some(&true));
        let lost: Vec<String> = lost.map(|column| quote(&names[column])).collect();
        if !lost.is_empty() {
            warnings
                .push(error!("the text in {} will not load as text, since the format has no types", lost.join(", ");
                "load it with types={{{}: \"text\"}}, or save it as .parquet", lost.join(": \"text\", ")));
        }
    }
    header(out).and_then(|()| (0..table.rows()).try_for_each(|at| row(out, at))).map_err(io_error)
}

impl Style {
    fn write_row(self, out: &mut dyn Write, cell: &dyn Fn(&mut dyn Write, usize) -> io::Result<()>) -> io::Result<()> {
        for column in 0..self.width {
            if column > 0 {
                out.write_all(&[self.delimiter])?;
            }
            cell(out, column)?;
        }
        out.write_all(b"\n")
    }

    /// Quotes whatever any reader might split at, and puts an apostrophe before what a spreadsheet would run.
    fn write_text(self, out: &mut dyn Write, text: &str, always_quote: bool) -> io::Result<()> {
        let guard = if is_formula(text) { "'" } else { "" };
        let spaces_matter = self.width == 1 || self.delimiter == b' ';
        let needs_quotes = text.bytes().any(|byte| byte == self.delimiter || b",;|\t\"\n\r".contains(&byte))
            || text.starts_with('#')
            || text.trim() != text
            || (spaces_matter && (text.is_empty() || text.contains(' ')));
        if always_quote || needs_quotes {
            write!(out, "\"{guard}{}\"", text.replace('"', "\"\""))
        } else {
            write!(out, "{guard}{text}")
        }
    }
}
