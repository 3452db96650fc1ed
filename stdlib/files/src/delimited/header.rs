//! Tells a table's header from the titles above it and the data below it.

use sumac_array::Error;

use super::cell::{self, Cell, Number};
use super::records::{Delimiter, Field};
use super::sample::{Reading, Row};

/// Where the table is among a reading's rows.
pub(super) struct Placement {
    pub header: Option<usize>,
    pub data: usize,
    pub doubt: Option<Error>,
}

impl Reading<'_> {
    pub fn place(&self, header: Option<bool>) -> Placement {
        let fitting: Vec<usize> = (0..self.rows.len()).filter(|&index| self.fits(&self.rows[index])).collect();
        let Some(&first) = fitting.first() else {
            return Placement { header: None, data: 0, doubt: None };
        };
        if header != Some(false) && self.has_row_names() {
            return Placement { header: Some(0), data: 1, doubt: None };
        }
        let is_title = |row: &Row| self.needed > 1 && row.filled() == 1 && row.words() == 1;
        let widest = fitting.iter().map(|&index| self.rows[index].words()).max().unwrap_or(0);
        let top = fitting.iter().copied().find(|&index| !is_title(&self.rows[index])).unwrap_or(first);
        let named = |index| Placement { header: Some(index), data: index + 1, doubt: None };
        let unnamed = |index| Placement { header: None, data: index, doubt: None };
        if header == Some(false) {
            return unnamed(top);
        }
        if self.numeric.is_empty() {
            let is_empty_matrix = widest == 0 && header.is_none();
            let top = if self.width == 1 { self.after_titles(top) } else { top };
            return if is_empty_matrix { unnamed(top) } else { named(top) };
        }
        let words_in = |row: &Row| self.numeric.iter().filter(|&&column| row.is_word(column)).count();
        let is_data = |&index: &usize| words_in(&self.rows[index]) == 0 && !is_title(&self.rows[index]);
        let data = fitting.iter().copied().find(is_data).unwrap_or(self.rows.len());
        let above: Vec<usize> = fitting.iter().copied().filter(|index| (top..data).contains(index)).collect();
        if above.is_empty() {
            return self.place_without_words(data.min(top), header);
        }
        // Candidates name every numeric column. The last unbroken run of them holds the header.
        let is_complete = |index: usize| words_in(&self.rows[index]) == self.numeric.len();
        let Some(last) = above.iter().copied().rfind(|&index| is_complete(index)) else {
            let row = &self.rows[above[0]];
            // Numbers as names come after a word in the corner, or are whole.
            let has_fraction = row.cells.iter().any(|cell| matches!(cell, Cell::Marked(..)));
            if header.is_none() && has_fraction && row.cells[0].is_number() {
                return unnamed(above[0]);
            }
            let doubt = (header.is_none() && row.numbers() > 0 && !counts_up(row)).then(|| {
                Error::new(format!("line {} mixes words and numbers; it was read as the header", row.line))
                    .with_hint("pass header=true to confirm that, or header=false")
            });
            return Placement { doubt, ..named(above[0]) };
        };
        let joins = |index: usize| {
            let (row, next) = (&self.rows[index], &self.rows[index + 1]);
            let blanks = |row: &Row| self.width.saturating_sub(row.fields.iter().filter(|f| !f.is_empty()).count());
            above.contains(&index)
                && is_complete(index)
                && !next.after_gap
                && blanks(row) <= blanks(next)
                && !is_caption(row)
        };
        let run = (0..last).rev().take_while(|&index| joins(index)).count();
        let is_set_off = last == top || self.rows[last].after_gap || self.rows[last - 1].numbers() == 0;
        match run {
            _ if last + 1 < data && self.is_units(&self.rows[last + 1]) => self.with_units(last),
            0 if is_set_off || !above.contains(&(last - 1)) => named(last),
            1.. if self.is_units(&self.rows[last]) => self.with_units(last - 1),
            // With one numeric column, a row that has a word there is as likely data as a header.
            1.. if self.numeric.len() == 1 => named(last - run),
            1.. if self.delimiter == Delimiter::Spaces => named(last),
            _ => {
                let (upper, lower) = (self.rows[if run > 0 { last - 1 } else { top }].line, self.rows[last].line);
                let doubt = Error::new(format!("lines {upper} and {lower} could each be the header; {lower} was used"))
                    .with_hint(format!("pass skip={} to confirm that, or start line {lower} with #", lower - 1));
                Placement { doubt: Some(doubt), ..named(last) }
            }
        }
    }

    /// R's `write.table` quotes the names of rows and columns, and gives the column of row names no name.
    fn has_row_names(&self) -> bool {
        let [names, rows @ ..] = &self.rows[..] else { return false };
        names.fields.len() + 1 == self.width
            && names.fields.len() > 1
            && names.fields.iter().all(|field| field.quoted)
            && rows.iter().all(|row| row.fields.len() == self.width && row.fields[0].quoted && !row.after_gap)
    }

    /// A name for each column, from the header `row`.
    pub fn names_in(&self, row: &Row) -> Vec<String> {
        let unnamed = self.has_row_names().then(String::new);
        unnamed.into_iter().chain(row.names()).collect()
    }

    /// In one column of text, a line or two set off by an empty line are a title.
    fn after_titles(&self, top: usize) -> usize {
        let gaps: Vec<usize> = (top + 1..self.rows.len()).filter(|&index| self.rows[index].after_gap).collect();
        match gaps[..] {
            [gap] if gap == top + 1 && gap + 1 < self.rows.len() && is_caption(&self.rows[top]) => gap,
            _ => top,
        }
    }

    /// The first row has numbers wherever the data has.
    fn place_without_words(&self, top: usize, header: Option<bool>) -> Placement {
        let row = &self.rows[top];
        let rest = &self.rows[top + 1..];
        // pandas leaves the corner empty above its row labels, and numbers its columns.
        let corner = row.fields[0].is_empty() && !rest.is_empty() && rest.iter().all(|row| !row.fields[0].is_empty());
        let names_empty_column = (0..self.width)
            .any(|column| row.is_word(column) && rest.iter().all(|row| row.cells.get(column) == Some(&Cell::Missing)));
        let is_quoted = |row: &Row| row.fields.iter().all(|field| field.quoted);
        if is_quoted(row) && !rest.is_empty() && !rest.iter().any(is_quoted) && !row.text.contains(&b' ') {
            return Placement { header: Some(top), data: top + 1, doubt: None };
        }
        let is_header = match header {
            Some(_) => self.comment_header(row).is_none(),
            None => counts_up(row) && (corner || row.words() > 0) || (names_empty_column && !rest.is_empty()),
        };
        let doubt = (header.is_none() && row.words() > 0).then(|| {
            let reading = if is_header { "as the header" } else { "as data, and the columns were numbered" };
            Error::new(format!("line {} mixes words and numbers; it was read {reading}", row.line))
                .with_hint("pass header=true or header=false to settle it")
        });
        Placement { header: is_header.then_some(top), data: top + usize::from(is_header), doubt }
    }

    /// The names in a comment such as `# x y z` just above the data.
    pub fn comment_header(&self, row: &Row) -> Option<Vec<String>> {
        let mut names: Vec<String> = row.comment.iter().map(|field| field.text().into_owned()).collect();
        let first = names.first_mut()?;
        *first = first.trim_start_matches(['#', '%', '!', '/']).trim().to_owned();
        if first.is_empty() && names.len() > self.width {
            names.remove(0);
        }
        (names.len() == self.width).then_some(names)
    }

    fn is_units(&self, row: &Row) -> bool {
        let is_unit =
            |field: &Field| matches!(field.bytes, [b'(' | b'[', .., b')' | b']']) || cell::is_unit(&field.text());
        let names_one = row.text.iter().any(|&byte| byte.is_ascii_alphabetic() || byte == b'%');
        let is_dashes = self.width > 1 && row.fields.iter().all(|field| matches!(field.bytes, b"" | b"-"));
        let has_label = row.fields.iter().enumerate().any(|(column, field)| {
            !self.numeric.contains(&column) && matches!(field.bytes, [letter] if letter.is_ascii_alphabetic())
        });
        row.numbers() == 0 && (names_one || is_dashes) && !has_label && row.fields.iter().all(is_unit)
    }

    fn with_units(&self, header: usize) -> Placement {
        let (names, units) = (self.rows[header].line, self.rows[header + 1].line);
        let doubt = Error::new(format!("line {units} was taken for the units of line {names}, and left out"))
            .with_hint(format!("if line {units} is the header, pass skip={}", units - 1));
        Placement { header: Some(header), data: header + 2, doubt: Some(doubt) }
    }

    /// Names that hold single spaces, set apart by tabs or several spaces: `Time (s)   Voltage (V)`.
    pub fn spaced_names(&self, row: &Row) -> Option<Vec<String>> {
        let text = String::from_utf8_lossy(row.text).replace('\t', "  ");
        let names: Vec<_> = text.split("  ").map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        (self.delimiter == Delimiter::Spaces && row.numbers() == 0 && names.len() == self.width).then_some(names)
    }
}

/// A line such as `Operator:` or a title of several words, as opposed to a row of names.
fn is_caption(row: &Row) -> bool {
    let first = row.fields[0].bytes;
    first.ends_with(b":") || (row.filled() == 1 && first.contains(&b' '))
}

/// Whether a row's numbers are whole and evenly spaced, as years or column numbers are.
fn counts_up(row: &Row) -> bool {
    let integers = row.cells.iter().filter(|cell| cell.is_number()).map(|cell| match cell {
        Cell::Plain(Number::Integer(value)) => Some(*value),
        _ => None,
    });
    let Some(integers) = integers.collect::<Option<Vec<i64>>>() else { return false };
    let is_years = integers.iter().all(|year| (1800..2200).contains(year));
    let steps_by_one = integers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    integers.len() > 1 && (is_years && integers.is_sorted_by(|a, b| a < b) || steps_by_one && integers[0] == 0)
}
