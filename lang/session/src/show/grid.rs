//! Picks the elements of an array or table that fit a window, and labels them.

use sumac_array::{Array, Scalar, shape};
use sumac_runtime::{Table, Text, Value};
use unicode_width::UnicodeWidthStr;

use super::{Window, number};
use crate::escape::one_line;

const WIDEST_TEXT: usize = 32;
const MOST_SLICES: usize = 4;
const MOST_COLUMNS: usize = 40;

#[derive(Clone)]
pub struct Grid {
    pub caption: String,
    pub sheets: Vec<Sheet>,
}

/// A matrix, or one labelled slice of a higher rank. One without columns marks slices left out.
#[derive(Clone)]
pub struct Sheet {
    pub label: String,
    /// The row indices, where there are any.
    pub index: Option<Vec<String>>,
    pub columns: Vec<Column>,
}

#[derive(Clone)]
pub struct Column {
    pub heading: String,
    pub cells: Vec<String>,
    /// Whether it is aligned on the left.
    pub is_text: bool,
}

impl Column {
    pub fn width(&self) -> usize {
        self.cells.iter().map(String::as_str).chain(self.heading.lines()).map(str::width).max().unwrap_or(0)
    }
}

/// Up to `most` positions from both ends of an axis; `None` stands for those left out.
pub fn edges(length: usize, most: usize) -> Vec<Option<usize>> {
    if length <= most {
        return (0..length).map(Some).collect();
    }
    (0..most.div_ceil(2)).map(Some).chain([None]).chain((length - most / 2..length).map(Some)).collect()
}

pub fn caption(value: &Value) -> String {
    let count = |n: usize, noun| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
    match value {
        Value::Table(table) => {
            format!("table of {}, {}", count(table.rows(), "row"), count(table.names().len(), "column"))
        }
        _ if let Some(summary) = value.sparse_summary() => summary,
        Value::Sparse(matrix) => format!("sparse {} {}", matrix.dtype(), shape::format(matrix.shape())),
        _ => format!("{} {}", element_type(value), shape::format(value.shape().unwrap_or_default())),
    }
}

fn element_type(value: &Value) -> &'static str {
    value.dtype().map_or("text", |dtype| dtype.name())
}

/// The elements of an array of numbers or text.
enum Elements<'a> {
    /// With the significant digits that each gets at least.
    Numbers(Array, usize),
    Texts(&'a [Text]),
}

impl<'a> Elements<'a> {
    fn of(value: &'a Value, digits: usize) -> Option<Elements<'a>> {
        match value {
            Value::Tensor(tensor) => tensor.peek().ok().map(|array| Elements::Numbers(array, digits)),
            Value::Sparse(matrix) => {
                matrix.dense().and_then(|copy| copy.peek()).ok().map(|array| Elements::Numbers(array, digits))
            }
            _ => value.as_texts().map(Elements::Texts),
        }
    }

    /// The cells at row-major `positions`, formatted alike.
    fn column(&self, heading: String, positions: impl Iterator<Item = Option<usize>>, gap: &str) -> Column {
        let positions: Vec<_> = positions.collect();
        let present = positions.iter().flatten();
        let mut cells = match self {
            Elements::Numbers(array, digits) => {
                let (present, breadth): (Vec<usize>, _) = (present.copied().collect(), array.shape()[array.rank() - 1]);
                let row = |k: usize| {
                    let shown = edges(if array.rank() > 1 { breadth } else { 0 }, MOST_COLUMNS).into_iter().flatten();
                    shown.filter_map(|j| array.get_flat(present[k] / breadth * breadth + j)).collect()
                };
                let numbers: Vec<Scalar> = present.iter().filter_map(|&at| array.get_flat(at)).collect();
                number::column(&numbers, *digits, &row)
            }
            Elements::Texts(texts) => {
                present.filter_map(|&at| texts.get(at)).map(|text| one_line(text, WIDEST_TEXT)).collect()
            }
        };
        if let Some(at) = positions.iter().position(Option::is_none) {
            cells.insert(at.min(cells.len()), gap.to_owned());
        }
        Column { heading, cells, is_text: matches!(self, Elements::Texts(_)) }
    }
}

impl Grid {
    /// The grid of a table, or of an array of rank 1 or more.
    pub fn of(value: &Value, window: Window, digits: usize) -> Option<Grid> {
        let rows = window.height.saturating_sub(8).clamp(4, 20);
        let sheets = match (value, value.shape()) {
            (Value::Table(table), _) if table.names().is_empty() => Vec::new(),
            (Value::Table(table), _) => vec![table_sheet(table, rows, window.width, digits)],
            (Value::Sparse(matrix), _) if value.sparse_summary().is_some() => {
                entry_sheet(matrix, rows.min(10), digits).into_iter().collect()
            }
            (_, None | Some([])) => return None,
            (_, Some(lengths)) if lengths.contains(&0) => Vec::new(),
            (_, Some(&[length])) => vec![vector_sheet(&Elements::of(value, digits)?, length, window.width)],
            (_, Some(lengths)) => slices(&Elements::of(value, digits)?, lengths, rows, window.width),
        };
        Some(Grid { caption: caption(value), sheets })
    }
}

/// The first and last entries of a sparse matrix, if it has any.
fn entry_sheet(matrix: &sumac_runtime::Sparse, most_rows: usize, digits: usize) -> Option<Sheet> {
    let (pattern, values) = (matrix.pattern(), Elements::Numbers(matrix.values().peek().ok()?, digits));
    let shown = edges(pattern.len(), most_rows);
    let place = |(row, column)| format!("[{row}, {column}]");
    let index = shown.iter().map(|at| at.map_or("⋮".to_owned(), |at| place(pattern.place(at)))).collect();
    let columns = vec![values.column("value".to_owned(), shown.iter().copied(), "⋮")];
    (!pattern.is_empty()).then(|| Sheet { label: String::new(), index: Some(index), columns })
}

fn vector_sheet(elements: &Elements, length: usize, width: usize) -> Sheet {
    let positions = edges(length, MOST_COLUMNS);
    let Column { cells, is_text, .. } = elements.column(String::new(), positions.iter().copied(), "…");
    let column = |(at, cell): (&Option<usize>, String)| {
        let cell = if is_text { cell } else { cell.split_whitespace().collect::<Vec<_>>().join(" ") };
        Some(Column { heading: (*at)?.to_string(), cells: vec![cell], is_text })
    };
    fit(
        Sheet { label: String::new(), index: None, columns: positions.iter().zip(cells).filter_map(column).collect() },
        length,
        width,
    )
}

fn slices(elements: &Elements, lengths: &[usize], most_rows: usize, width: usize) -> Vec<Sheet> {
    let (outer, &[height, breadth]) = lengths.split_at(lengths.len() - 2) else { return Vec::new() };
    let count: usize = outer.iter().product();
    let rows = edges(height, if count > 1 { most_rows.min(6) } else { most_rows });
    let sheet = |slice: Option<usize>| {
        let Some(slice) = slice else {
            return Sheet {
                label: format!("⋮ {} more slices", count - MOST_SLICES), index: None, columns: Vec::new()
            };
        };
        let column = |j: usize| {
            let positions = rows.iter().map(|i| Some((slice * height + (*i)?) * breadth + j));
            elements.column(j.to_string(), positions, "⋮")
        };
        let columns = edges(breadth, MOST_COLUMNS).into_iter().flatten().map(column).collect();
        fit(Sheet { label: slice_label(outer, slice), index: Some(row_labels(&rows)), columns }, breadth, width)
    };
    edges(count, if count <= MOST_SLICES + 2 { count } else { MOST_SLICES }).into_iter().map(sheet).collect()
}

fn slice_label(outer: &[usize], mut slice: usize) -> String {
    let mut label = String::new();
    for &length in outer.iter().rev() {
        label.insert_str(0, &format!("{}, ", slice % length));
        slice /= length;
    }
    if outer.is_empty() { label } else { format!("[{label}:, :]") }
}

fn row_labels(rows: &[Option<usize>]) -> Vec<String> {
    rows.iter().map(|row| row.map_or("⋮".to_owned(), |row| row.to_string())).collect()
}

fn table_sheet(table: &Table, most_rows: usize, width: usize, digits: usize) -> Sheet {
    let rows = edges(table.rows(), most_rows);
    let column = |at: usize| {
        let value = &table.columns().values()[at];
        let heading = format!("{}\n{}", one_line(&table.names()[at], WIDEST_TEXT), element_type(value));
        if value.shape().is_some_and(|lengths| lengths.len() == 1) {
            return Some(Elements::of(value, digits)?.column(heading, rows.iter().copied(), "⋮"));
        }
        let cell = |row: &Option<usize>| match row.map(|row| value.item_at(row)) {
            Some(Ok(item)) => super::brief(&item, WIDEST_TEXT),
            _ => "⋮".to_owned(),
        };
        Some(Column { heading, cells: rows.iter().map(cell).collect(), is_text: true })
    };
    let columns = edges(table.names().len(), MOST_COLUMNS).into_iter().flatten().filter_map(column).collect();
    fit(Sheet { label: String::new(), index: Some(row_labels(&rows)), columns }, table.names().len(), width)
}

/// Drops middle columns until the sheet fits `width`, and marks the gap if any of all `total` are missing.
fn fit(mut sheet: Sheet, total: usize, width: usize) -> Sheet {
    // Each column has a space on both sides; the frame and the rule after the index take the rest.
    let index = sheet.index.iter().flatten().map(|label| label.width() + 3).max().unwrap_or(0);
    let needed = |columns: &[Column]| {
        let gap = if columns.len() < total { 3 } else { 0 };
        2 + index + gap + columns.iter().map(|column| column.width() + 2).sum::<usize>()
    };
    while sheet.columns.len() > 1 && needed(&sheet.columns) > width {
        sheet.columns.remove(sheet.columns.len() / 2);
    }
    if sheet.columns.len() < total {
        let cells = vec!["…".to_owned(); sheet.columns.first().map_or(0, |column| column.cells.len())];
        sheet
            .columns
            .insert(sheet.columns.len().div_ceil(2), Column { heading: "…".to_owned(), cells, is_text: false });
    }
    sheet
}
