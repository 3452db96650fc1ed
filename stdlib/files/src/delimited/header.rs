//! Tells a table's header from the titles above it and the data below it.

use super::cell::{self, Cell, Sort};
use super::records::{Delimiter, Field};
use super::sample::{Reading, Row};

/// Where the table is among a reading's rows.
#[derive(Default)]
pub(super) struct Placement {
    /// The header, or the first row of data if there is none.
    pub top: usize,
    pub has_header: bool,
    /// The first row has numbers that may be names, so `has_header` is a guess.
    pub is_unsure: bool,
    pub has_units: bool,
}

impl Placement {
    pub fn data(&self) -> usize {
        self.top + usize::from(self.has_header) + usize::from(self.has_units)
    }
}

impl Reading<'_> {
    pub fn place(&self, header: Option<bool>) -> Placement {
        if header != Some(false) && self.has_row_names() {
            return Placement { has_header: true, ..Placement::default() };
        }
        let fitting: Vec<usize> = (0..self.rows.len()).filter(|&index| self.fits(&self.rows[index])).collect();
        let titles = fitting.windows(2).take_while(|pair| self.is_title(pair[0], pair[1], header)).count();
        let Some(&first) = fitting.get(titles) else { return Placement::default() };
        if header == Some(false) {
            return Placement { top: first, ..Placement::default() };
        }
        let top = self.later_header(&fitting[titles..]).unwrap_or(first);
        let row = &self.rows[top];
        let (has_names, is_unsure) = self.has_names(top);
        let has_header = has_names || (header.is_some() && self.remark_names().is_none());
        let has_units =
            has_header && row.values() == 0 && self.rows.get(top + 1).is_some_and(|next| self.is_units(next));
        Placement { top, has_header, is_unsure: is_unsure && header.is_none(), has_units }
    }

    /// A title that a spreadsheet padded with delimiters: one word cell, which the next row does not go on from.
    fn is_title(&self, index: usize, next: usize, header: Option<bool>) -> bool {
        let (row, below) = (&self.rows[index], &self.rows[next]);
        let Some(column) =
            (0..self.width).find(|&column| row.is_word(column)).filter(|_| row.filled() == 1 && self.width > 1)
        else {
            return false;
        };
        let is_phrase = row.fields[column].bytes.contains(&b' ');
        // pandas leaves the corner empty, so `,x` names a column.
        let is_leftmost = below.fields[..column].iter().all(Field::is_empty);
        let is_unlike_data = self.numeric.contains(&column) || (header != Some(false) && self.has_names(next).0);
        let is_another = below.filled() == 1 && below.is_word(column) && self.rows.iter().any(|row| row.filled() > 1);
        (below.after_gap && (is_leftmost || is_phrase))
            || (is_leftmost && (self.width > 2 || is_phrase) && (is_another || is_unlike_data && below.filled() > 1))
    }

    /// A row that names all numeric columns, under notes that are set off from it or are padded to its width.
    fn later_header(&self, fitting: &[usize]) -> Option<usize> {
        let is_data = |row: &Row| row.values() > 0 && !self.numeric.iter().any(|&column| row.is_word(column));
        let above: Vec<&Row> = fitting.iter().map(|&index| &self.rows[index]).take_while(|row| !is_data(row)).collect();
        let is_header = |&at: &usize| {
            let row = above[at];
            let is_padded =
                |note: &&Row| (1..self.width).any(|column| note.fields[column].is_empty() && row.is_word(column));
            let is_complete = row.values() == 0 && self.numeric.iter().all(|&column| row.is_word(column));
            let is_prose = self.delimiter == Delimiter::Spaces && self.numeric.len() > 1;
            is_complete && !self.is_units(row) && (row.after_gap || is_prose || above[..at].iter().all(is_padded))
        };
        (1..above.len()).rfind(is_header).filter(|_| !self.numeric.is_empty()).map(|at| fitting[at])
    }

    /// Whether a row is a header, and whether that is a guess.
    fn has_names(&self, index: usize) -> (bool, bool) {
        let (row, rest) = (&self.rows[index], &self.rows[index + 1..]);
        let is_quoted = |row: &Row| row.fields.iter().all(|field| field.quoted);
        let heads_numbers = self.numeric.iter().any(|&column| row.is_word(column));
        // A date or a time is a name only above numbers.
        let is_time = |field: &Field| {
            field.bytes.first().is_some_and(u8::is_ascii_digit)
                && field.bytes.iter().all(|byte| b"0123456789-/.:+ TZ".contains(byte))
        };
        let has_name = heads_numbers
            || row.fields.iter().enumerate().any(|(column, field)| row.is_word(column) && !is_time(field));
        if (row.values() == 0 && has_name) || (is_quoted(row) && !rest.is_empty() && !rest.iter().any(is_quoted)) {
            return (true, false);
        }
        let below = |column: usize| rest.iter().filter_map(move |row| row.cells.get(column));
        // Numbers that are names are whole, and unlike those under them.
        let is_label = |(column, cell): (usize, &Cell)| match cell.integer() {
            Some(_) => {
                below(column).all(|under| under.sort != Sort::Plain) || is_year(cell) && !below(column).any(is_year)
            }
            None => !cell.is_value(),
        };
        let has_corner =
            row.fields[0].is_empty() && !rest.is_empty() && rest.iter().all(|row| !row.fields[0].is_empty());
        let is_measured =
            row.cells[0].is_value() && row.cells.iter().any(|cell| matches!(cell.sort, Sort::Point | Sort::Comma));
        let has_labels = !rest.is_empty() && row.cells.iter().enumerate().all(is_label);
        // pandas numbers the columns of a matrix. Two such numbers could well be a first point.
        let is_numbered = has_labels && counts_up(row) && row.values() == self.width;
        let is_matrix = rest.iter().flat_map(|row| &row.cells).all(|cell| cell.integer().is_some());
        let is_header =
            (heads_numbers && !is_measured) || (has_name && has_labels) || ((has_name || has_corner) && counts_up(row));
        (
            is_header || is_numbered && self.width > 2 && !is_matrix,
            is_numbered || has_name && !(heads_numbers && counts_up(row)),
        )
    }

    /// R's `write.table` quotes the names of rows and columns, and gives the column of row names no name.
    fn has_row_names(&self) -> bool {
        let [names, rows @ ..] = &self.rows[..] else { return false };
        names.fields.len() + 1 == self.width
            && names.fields.len() > 1
            && names.fields.iter().all(|field| field.quoted)
            && rows.iter().all(|row| row.fields.len() == self.width && row.fields[0].quoted && !row.after_gap)
    }

    /// For each column, whether it is [marked](are_marked) as text, and stays in quotes throughout the sample.
    pub fn marked_as_text(&self, place: &Placement) -> Vec<bool> {
        let rows = self.rows.get(place.data()..).unwrap_or_default();
        let Some(first) = rows.first() else { return Vec::new() };
        let is_quoted = |column: usize| rows.iter().all(|row| row.fields.get(column).is_some_and(|cell| cell.quoted));
        let marked = are_marked(&self.rows[place.top].fields, &first.fields);
        marked.into_iter().enumerate().map(|(column, is_marked)| is_marked && is_quoted(column)).collect()
    }

    /// A name for each column, from the header `row`.
    pub fn names_in(&self, row: &Row) -> Vec<String> {
        let names = row.fields.iter().map(|field| field.text().trim().to_owned());
        self.has_row_names().then(String::new).into_iter().chain(names).collect()
    }

    /// The names in a comment such as `# x y z` above the data.
    pub fn remark_names(&self) -> Option<Vec<String>> {
        let mut names = self.names_in(self.remark.as_ref()?);
        let first = names.first_mut()?;
        *first = first.trim_start_matches(['#', '%', '!', '/']).trim().to_owned();
        if first.is_empty() && names.len() > self.width {
            names.remove(0);
        }
        (names.len() == self.width).then_some(names)
    }

    /// Names that hold single spaces, set apart by tabs or several spaces: `Time (s)   Voltage (V)`.
    pub fn spaced_names(&self, row: &Row) -> Option<Vec<String>> {
        let text = String::from_utf8_lossy(row.text).replace('\t', "  ");
        let names: Vec<_> = text.split("  ").map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        (self.delimiter == Delimiter::Spaces && row.values() == 0 && names.len() == self.width).then_some(names)
    }

    /// A row with a unit such as `m/s` or `[kg]` above numbers, and nothing of its own in the other columns.
    fn is_units(&self, row: &Row) -> bool {
        let is_bracketed = |field: &Field| matches!(field.bytes, [b'(' | b'[', .., b')' | b']']);
        let is_unit = |(column, field): (usize, &Field)| {
            let is_symbol = self.numeric.contains(&column) && cell::is_unit(&field.text());
            is_bracketed(field) || is_symbol || matches!(field.bytes, b"" | b"-")
        };
        let names_one = row.text.iter().any(|&byte| byte.is_ascii_alphabetic() || byte == b'%');
        names_one && row.values() == 0 && !self.numeric.is_empty() && row.fields.iter().enumerate().all(is_unit)
    }
}

/// Which columns a header and a first row mark as text. Many programs quote numbers, but they quote every name, every
/// cell, or only what needs it. The mark is needless quotes on both, beside a column that has none.
pub(super) fn are_marked(names: &[Field], cells: &[Field]) -> Vec<bool> {
    let is_simple = |field: &Field| {
        !field.is_empty() && field.bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._+-".contains(byte))
    };
    let pairs = || names.iter().zip(cells);
    let has_bare = pairs().any(|(name, cell)| !name.is_empty() && !name.quoted && !cell.quoted);
    pairs().map(|(name, cell)| has_bare && name.quoted && cell.quoted && (is_simple(name) || is_simple(cell))).collect()
}

fn is_year(cell: &Cell) -> bool {
    matches!(cell.integer(), Some(1800..2200))
}

/// Whether a row's numbers are rising years, or count from 0 as column numbers do.
fn counts_up(row: &Row) -> bool {
    let numbers: Vec<_> = row.cells.iter().filter(|cell| cell.is_value()).collect();
    let are_years = numbers.iter().all(|cell| is_year(cell)) && numbers.is_sorted_by(|a, b| a.integer() < b.integer());
    numbers.len() > 1 && (are_years || numbers.iter().zip(0..).all(|(cell, at)| cell.integer() == Some(at)))
}
