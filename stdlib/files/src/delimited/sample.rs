//! A table's first rows as one delimiter splits them, with their usual width and their numeric columns.

use super::cell::{Cell, Sort, classify};
use super::records::{Delimiter, Field, Records, is_blank};

const SAMPLE_ROWS: usize = 500;
/// A sample of long rows stops here, once it has a few of them.
const SAMPLE_BYTES: usize = 1 << 20;

pub(super) struct Row<'a> {
    pub fields: Vec<Field<'a>>,
    pub cells: Vec<Cell>,
    pub text: &'a [u8],
    pub start: usize,
    pub end: usize,
    pub after_gap: bool,
}

impl Row<'_> {
    pub fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    /// The number of cells up to the last that is not empty.
    fn reach(&self) -> usize {
        self.fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn values(&self) -> usize {
        self.cells.iter().filter(|cell| cell.is_value()).count()
    }

    pub fn words(&self) -> usize {
        self.cells.iter().filter(|cell| cell.sort == Sort::Word).count()
    }

    pub fn is_word(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(|cell| cell.sort == Sort::Word)
    }

    pub fn is_all_values(&self) -> bool {
        self.values() > 0 && self.words() == 0
    }

    /// Whether the line is a comment if it stands above the table, whatever its width.
    fn is_remark(&self, delimiter: Delimiter) -> bool {
        match self.text {
            [b'`', b'`', b'`', ..] | [b'#', b' ' | b'#' | b'!', ..] | [b'#'] => true,
            [b'#', b'0'..=b'9', ..] => false,
            // MATLAB's, Fortran's and C's marks would otherwise pass for the name of a column.
            [b'%' | b'!', b' ' | b'%', ..] | [b'/', b'/', b' ', ..] => delimiter == Delimiter::Spaces,
            line => delimiter == Delimiter::Spaces && is_marked(line),
        }
    }
}

/// The sample as one delimiter splits it.
pub(super) struct Reading<'a> {
    pub delimiter: Delimiter,
    pub rows: Vec<Row<'a>>,
    /// The last comment above the rows.
    pub remark: Option<Row<'a>>,
    /// The offset of a line whose quote is never closed, which ends the sample.
    pub open_quote: Option<usize>,
    pub width: usize,
    /// The columns whose later cells are mostly values.
    pub numeric: Vec<usize>,
}

impl<'a> Reading<'a> {
    pub fn new(text: &'a [u8], offset: usize, delimiter: Delimiter) -> Self {
        let (mut records, mut fields) = (Records { text, delimiter, offset }, Vec::new());
        let (mut rows, mut remark, mut after_gap, mut size) = (Vec::<Row>::new(), None, false, 0);
        let (mut has_begun, mut open_quote) = (false, None);
        while records.offset < text.len() && rows.len() < SAMPLE_ROWS && (rows.len() < 4 || size < SAMPLE_BYTES) {
            let start = records.offset;
            let is_closed = records.read(&mut fields);
            // Among one column's cells `""` is a missing value; under a title it is an empty row.
            if is_closed && (is_blank(&fields) || rows.len() == 1 && fields.iter().all(Field::is_empty)) {
                after_gap = true;
                continue;
            }
            let cells = fields.iter().map(|field| classify(field.bytes)).collect();
            let (end, line) = (records.offset, text[start..records.offset].trim_ascii());
            let row = Row { fields: fields.clone(), cells, text: line, start, end, after_gap };
            if !has_begun && row.is_remark(delimiter) {
                remark = Some(row);
            } else if !is_closed && !is_marked(line) {
                open_quote = Some(start);
                break;
            } else if is_closed {
                has_begun |= row.filled() > 1 || row.values() > 0;
                (after_gap, size) = (false, size + line.len());
                rows.push(row);
            }
        }
        let width = usual_width(&rows);
        rows.retain(|row| !is_comment(row.text, row.fields.len(), width, delimiter));
        let mut reading = Reading { delimiter, rows, remark, open_quote, width, numeric: Vec::new() };
        let full: Vec<&Row> = reading.rows.iter().filter(|row| reading.fits(row)).collect();
        let is_numeric = |&column: &usize| {
            [full.len() / 2, full.len().min(1)].into_iter().any(|from| {
                let values =
                    full[from..].iter().filter(|row| row.cells.get(column).is_some_and(|cell| cell.is_value()));
                values.count() >= full[from..].iter().filter(|row| row.is_word(column)).count().max(1)
            })
        };
        reading.numeric = (0..width).filter(is_numeric).collect();
        if reading.remark.as_ref().is_some_and(|remark| reading.is_named_by(remark)) {
            reading.rows.splice(..0, reading.remark.take());
        }
        reading
    }

    /// Whether a line such as `# of runs,site` is the header. Above numbers alone it is `np.savetxt`'s comment.
    fn is_named_by(&self, remark: &Row) -> bool {
        let Some(first) = self.rows.first().filter(|first| first.start == remark.end) else { return false };
        matches!(self.delimiter, Delimiter::Byte(_))
            && self.width > 1
            && (remark.fields.len(), remark.words()) == (self.width, self.width)
            && !remark.text.windows(2).any(|pair| self.delimiter == Delimiter::Byte(pair[0]) && pair[1] == b' ')
            && self.rows.iter().any(|row| row.words() > 0)
            && self.fits(first)
            && !self.numeric.iter().any(|&column| first.is_word(column))
    }

    /// A row may have more cells than the table, if they are empty.
    pub fn fits(&self, row: &Row) -> bool {
        row.fields.len() >= self.width && row.reach() <= self.width
    }

    /// Whether the rows are a table as they stand.
    pub fn is_valid(&self) -> bool {
        self.rows.iter().all(|row| row.fields.len() == self.width)
    }
}

/// The commonest number of cells. Rows of numbers count for more, and lone cells only if there is nothing else.
fn usual_width(rows: &[Row]) -> usize {
    let mut votes: Vec<(usize, f64)> = Vec::new();
    for row in rows.iter().filter(|row| row.fields.len() > 1 && !row.text.starts_with(b"# ")) {
        let weight = 1.0 + 0.9 * row.values() as f64 / row.fields.len() as f64;
        match votes.iter_mut().find(|(width, _)| *width == row.fields.len()) {
            Some((_, total)) => *total += weight,
            None => votes.push((row.fields.len(), weight)),
        }
    }
    let usual = votes.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(1, |&(width, _)| width);
    // A delimiter at the end of only some lines makes no column.
    let is_unused = rows.iter().all(|row| row.fields.len() != usual || row.reach() < usual);
    usual - usize::from(is_unused && votes.iter().any(|&(width, _)| width == usual - 1))
}

/// Whether a line starts with `#`, and not with a cell such as `#N/A`.
fn is_marked(line: &[u8]) -> bool {
    let first = line.split(|byte| b",;|\t ".contains(byte)).next().unwrap_or(line);
    line.first() == Some(&b'#') && classify(first).sort == Sort::Word
}

/// Whether a line within the table is passed over. One that has the table's width is data, however it starts, except
/// where spaces or bars draw the table: there `# a note` and `-----` cannot be rows.
pub(super) fn is_comment(line: &[u8], cells: usize, width: usize, delimiter: Delimiter) -> bool {
    let is_rule = || {
        line.iter().all(|byte| b"-=+|:,; \t".contains(byte))
            && line.windows(3).any(|run| matches!(run, b"---" | b"==="))
    };
    match (delimiter, line) {
        _ if cells != width => is_marked(line) || line.starts_with(b"```") || is_rule(),
        (Delimiter::Spaces, [b'#'] | [b'#', b' ' | b'\t', ..]) => true,
        (Delimiter::Spaces | Delimiter::Byte(b'|'), _) => is_rule(),
        _ => false,
    }
}
