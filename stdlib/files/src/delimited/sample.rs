//! A table's first rows as one delimiter splits them, with their usual width and their numeric columns.

use super::cell::{Cell, classify};
use super::records::{Delimiter, Field, Record, Records};

const SAMPLE_ROWS: usize = 500;
/// A sample of long rows stops here, once it has a few of them.
pub(super) const SAMPLE_BYTES: usize = 1 << 20;

pub(super) struct Row<'a> {
    pub fields: Vec<Field<'a>>,
    pub cells: Vec<Cell>,
    pub text: &'a [u8],
    pub offset: usize,
    pub line: usize,
    /// The offset and line count where the row ends.
    pub end: (usize, usize),
    pub after_gap: bool,
    /// The comment just above, split into cells.
    pub comment: Vec<Field<'a>>,
}

impl Row<'_> {
    /// The number of cells up to the last that is not empty.
    pub fn filled(&self) -> usize {
        self.fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| cell.is_number()).count()
    }

    pub fn words(&self) -> usize {
        self.cells.iter().filter(|&&cell| cell == Cell::Word).count()
    }

    pub fn is_word(&self, column: usize) -> bool {
        self.cells.get(column) == Some(&Cell::Word)
    }

    pub fn is_all_numbers(&self) -> bool {
        self.numbers() > 0 && self.words() == 0
    }

    pub fn names(&self) -> Vec<String> {
        self.fields.iter().map(|field| field.text().trim().to_owned()).collect()
    }
}

/// The sample as one delimiter splits it.
pub(super) struct Reading<'a> {
    pub delimiter: Delimiter,
    pub rows: Vec<Row<'a>>,
    pub width: usize,
    pub needed: usize,
    /// The columns whose later cells are mostly numbers or bools.
    pub numeric: Vec<usize>,
    /// The offset and line count at the end of the sample.
    pub end: (usize, usize),
}

impl<'a> Reading<'a> {
    pub fn new(text: &'a [u8], start: (usize, usize), delimiter: Delimiter) -> Self {
        let mut records = Records::new(text, delimiter);
        (records.offset, records.lines) = start;
        let (mut rows, mut fields, mut comment, mut after_gap) = (Vec::<Row>::new(), Vec::new(), Vec::new(), false);
        let mut end = start;
        while rows.len() < SAMPLE_ROWS
            && (rows.len() < 4 || end.0 - start.0 < SAMPLE_BYTES)
            && let Some(record @ (Record::Cells | Record::Comment)) = records.next(&mut fields)
        {
            let ((offset, before), text) = (end, text[end.0..records.offset].trim_ascii());
            end = (records.offset, records.lines);
            // A column of row numbers is often headed `#`.
            let is_header = rows.is_empty() && fields.len() > 1 && fields[0].bytes == b"#";
            // Among one column's numbers `""` is a missing value; under a title it is an empty row.
            let is_empty_cell = fields.len() == 1 && fields[0].quoted && rows.last().is_none_or(|row| row.words() == 0);
            let is_foreign_comment = delimiter == Delimiter::Spaces && rows.is_empty() && is_foreign_comment(&fields);
            if is_foreign_comment
                || record == Record::Comment && !(is_header && matches!(delimiter, Delimiter::Byte(b',' | b';' | b'|')))
            {
                comment = fields.clone();
            } else if fields.iter().all(Field::is_empty) && !is_empty_cell {
                after_gap = true;
            } else if !is_rule(text) {
                let cells = fields.iter().map(|field| classify(field.bytes)).collect();
                let (fields, comment) = (fields.clone(), std::mem::take(&mut comment));
                rows.push(Row { fields, cells, text, offset, line: before + 1, end, after_gap, comment });
                after_gap = false;
            }
        }
        let mut reading = Reading { delimiter, width: usual_width(&rows), rows, needed: 0, numeric: Vec::new(), end };
        reading.measure();
        reading
    }

    fn measure(&mut self) {
        let full: Vec<&Row> = self.rows.iter().filter(|row| row.fields.len() == self.width).collect();
        let filled = full.iter().map(|row| row.filled()).max().unwrap_or(self.width);
        // Only a trailing delimiter may be left out. Rows that all end in an empty cell have one.
        self.needed = filled.max(self.width.saturating_sub(1)).max(1);
        let later = &full[full.len() / 2..];
        let is_numeric = |&column: &usize| {
            let count = |rows: &[&Row]| {
                let values = rows.iter().filter(|row| matches!(row.cells[column], Cell::Bool(_)));
                let values = values.count() + rows.iter().filter(|row| row.cells[column].is_number()).count();
                (values, rows.iter().filter(|row| row.is_word(column)).count())
            };
            [count(later), count(&full[full.len().min(1)..])].iter().any(|&(values, words)| values >= words.max(1))
        };
        self.numeric = (0..self.width).filter(is_numeric).collect();
    }

    pub fn fits(&self, row: &Row) -> bool {
        row.fields.len() >= self.needed && row.filled() <= self.width
    }
}

/// The commonest number of cells. Rows of numbers count for more, and lone cells only if there is nothing else.
fn usual_width(rows: &[Row]) -> usize {
    let mut votes: Vec<(usize, f64)> = Vec::new();
    for row in rows.iter().filter(|row| row.fields.len() > 1) {
        let weight = 1.0 + 0.9 * row.numbers() as f64 / row.fields.len() as f64;
        match votes.iter_mut().find(|(width, _)| *width == row.fields.len()) {
            Some((_, total)) => *total += weight,
            None => votes.push((row.fields.len(), weight)),
        }
    }
    votes.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(1, |&(width, _)| width)
}

/// MATLAB's, Fortran's and C's comments, whose mark would otherwise pass for the name of a column.
fn is_foreign_comment(fields: &[Field]) -> bool {
    fields.len() > 1 && matches!(fields[0].bytes, b"%" | b"%%" | b"!" | b"//") && !fields[0].quoted
}

/// A line such as `-----` or `|---|---|` under a header, or a Markdown fence.
pub(super) fn is_rule(text: &[u8]) -> bool {
    let is_ruled = text.iter().all(|byte| b"-=+|:,; \t\r\n".contains(byte));
    text.starts_with(b"```") || (is_ruled && text.windows(3).any(|run| matches!(run, b"---" | b"===")))
}
