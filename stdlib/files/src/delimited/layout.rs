//! A table's layout: the delimiter, the header, and where the data starts and ends. Text that is a valid table with
//! its extension's delimiter is read that way. Only other text has its delimiter guessed.

use std::collections::HashSet;
use std::ops::Range;

use sumac_array::{Error, Result, bail, error, memory};

use super::Options;
use super::cell::Decimal;
use super::header::Placement;
use super::records::{Delimiter, Field, Records, is_blank, line_at};
use super::sample::{Reading, Row, is_comment};
use crate::input::quote;

pub(super) struct Layout {
    pub delimiter: Delimiter,
    pub width: usize,
    pub header: Option<Vec<String>>,
    /// The columns that their quotes mark as text.
    pub marked: Vec<bool>,
    /// From the first row of data to the end of the last.
    pub body: Range<usize>,
    /// The offset at which the rows that were looked at end.
    pub sample_end: usize,
    /// Columns at the sides with neither a name nor a value are a frame or an indent, and no part of the table.
    pub has_margins: bool,
}

pub(super) fn find(text: &[u8], options: &Options, warnings: &mut Vec<Error>) -> Result<Layout> {
    let mut lines = Records { text, delimiter: Delimiter::Absent, offset: 0 };
    (0..options.skip.min(text.len())).for_each(|_| _ = lines.skip_line());
    let (mut start, mut delimiter) = (lines.offset, options.delimiter);
    // Excel's way to declare the delimiter.
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', byte @ ..=127] = lines.skip_line() {
        (start, delimiter) = (lines.offset, delimiter.or(Some(Delimiter::Byte(*byte))));
    }
    // Each candidate delimiter splits the sample into cells, however long its first lines are.
    (0..4).for_each(|_| _ = lines.skip_line());
    memory::check(128 * text[start..lines.offset].iter().filter(|byte| b",;|\t ".contains(byte)).count())?;
    let reading = match delimiter {
        Some(delimiter) => Reading::new(text, start, delimiter),
        None => standard(text, start, options, warnings).unwrap_or_else(|| guess(text, start, options)),
    };
    reading.layout(text, options, warnings)
}

/// The reading by the extension's delimiter, or by tabs if it has none, if that gives a valid table of several columns.
fn standard<'a>(text: &'a [u8], start: usize, options: &Options, warnings: &mut Vec<Error>) -> Option<Reading<'a>> {
    let read = |byte| Some(Reading::new(text, start, Delimiter::Byte(byte))).filter(|r| r.width > 1 && r.is_valid());
    let reading = read(options.standard.unwrap_or(b'\t'))?;
    if options.standard != Some(b',') {
        // Tabs may only line up what commas part.
        let is_padding = reading.rows.iter().all(|row| row.fields[0].bytes.ends_with(b",") && !row.fields[0].quoted);
        return Some(reading).filter(|_| options.standard.is_some() || !is_padding);
    }
    // `1,5;2,5` is valid both ways, but its commas are decimal marks.
    let is_rival = |rival: &Reading| rival.share_of_values(0) > 0.0 && rival.rows[0].start <= reading.rows[0].start;
    let Some(rival) = read(b';').or_else(|| read(b'\t')).filter(is_rival) else {
        return Some(reading);
    };
    if rival.rows[0].values() > 0 {
        return Some(if rival.share_of_values(0) >= reading.share_of_values(0) { rival } else { reading });
    } else if rival.share_of_values(1) > reading.share_of_values(1) {
        warnings.push(error!("it was split at commas, but {} would split it evenly too", rival.delimiter;
            "pass delimiter= to say which"));
    }
    Some(reading)
}

fn guess<'a>(text: &'a [u8], start: usize, options: &Options) -> Reading<'a> {
    let whole_lines = Reading::new(text, start, Delimiter::Absent);
    let is_unsplit = |byte: u8| whole_lines.rows.iter().all(|row| row.fields[0].quoted || !row.text.contains(&byte));
    let is_valid_column = options.standard.is_some_and(is_unsplit);
    let mut best: Option<(f64, Reading)> = None;
    for delimiter in [b'\t', b';', b'|', b','].map(Delimiter::Byte).into_iter().chain([Delimiter::Spaces]) {
        if delimiter == Delimiter::Byte(b',') && whole_lines.is_decimal_comma_column(options) {
            continue;
        }
        let reading = Reading::new(text, start, delimiter);
        let is_lone_column = delimiter == Delimiter::Spaces && options.standard.is_none() && reading.width == 1;
        let score = if is_lone_column { Some(0.0) } else { reading.score(options, is_valid_column) };
        if let Some(score) = score.filter(|&score| best.as_ref().is_none_or(|(best, _)| score > *best)) {
            best = Some((score, reading));
        }
    }
    best.map_or(whole_lines, |(_, reading)| reading)
}

impl Reading<'_> {
    fn share_of_values(&self, from: usize) -> f64 {
        let rows = self.rows.iter().skip(from).filter(|row| self.fits(row));
        let (values, words) = rows.fold((0, 0), |(values, words), row| (values + row.values(), words + row.words()));
        values as f64 / (values + words).max(1) as f64
    }

    /// How well the delimiter explains the sample; `None` if it makes no table. If the lines are a valid table of one
    /// column as they stand, it takes more.
    fn score(&self, options: &Options, is_valid_column: bool) -> Option<f64> {
        let first = self.rows.iter().position(|row| self.fits(row)).filter(|_| self.width > 1)?;
        let place = self.place(options.header);
        let (fitting, count) = (self.rows.iter().filter(|row| self.fits(row)).count(), self.rows.len());
        let (is_spaced, values) = (self.delimiter == Delimiter::Spaces, self.share_of_values(place.data()));
        let has_name_above = first > 0 && self.rows[first - 1].fields.len() == 1;
        let has_own_header = place.has_header && !place.is_unsure && values > 0.0;
        let is_named_column = first == 1 && !self.rows[1].after_gap && !has_own_header;
        // Spaces are common inside cells, so they need better evidence than the others.
        let is_refused = match is_spaced {
            _ if is_valid_column && is_named_column => true,
            true if values == 0.0 => fitting < count || options.standard.is_some(),
            true => values < 1.0 && (is_valid_column || has_name_above && !place.has_header),
            false => {
                2 * fitting < count && (values == 0.0 || fitting == 1 && values < 1.0) && (first > 0 || fitting == 1)
            }
        };
        let mut weight = if !place.has_header && values < 1.0 { 0.7 } else { 1.0 };
        weight *= if is_spaced && values < 0.9 { 0.6 } else { 1.0 };
        (!is_refused).then_some(weight * (1.0 + values) * fitting as f64 / (count as f64 - 0.5 * first as f64))
    }

    /// Whether whole lines such as `1,5` are numbers, and not pairs of them.
    fn is_decimal_comma_column(&self, options: &Options) -> bool {
        let first = self.rows.iter().position(|row| row.values() > 0).unwrap_or(self.rows.len());
        let body = &self.rows[first..];
        let is_name = |row: &Row| !row.text.contains(&b',') && row.text.split(|&byte| byte == b' ').count() <= 2;
        let has_name = first > 0 && body.first().is_some_and(|row| !row.after_gap) && is_name(&self.rows[first - 1]);
        let with_comma = body.iter().filter(|row| row.text.contains(&b',')).count();
        let is_one_column = match options.decimal {
            Some(decimal) => decimal == Decimal::Comma,
            None => has_name && (with_comma < body.len() || !self.rows[first - 1].text.ends_with(b":")),
        };
        is_one_column && !body.is_empty() && body.iter().all(|row| row.words() == 0)
    }

    fn layout(&self, text: &[u8], options: &Options, warnings: &mut Vec<Error>) -> Result<Layout> {
        let place = self.place(options.header);
        let header = match options.header {
            _ if place.has_header => Some(self.names_in(&self.rows[place.top])),
            Some(true) => self.remark_names(),
            None if place.top > 0 => self.spaced_names(&self.rows[place.top - 1]),
            _ => None,
        };
        let mut start = self.rows.get(place.top).map(|row| row.start).or(self.open_quote).unwrap_or(text.len());
        let has_margins = match options.is_sheet {
            true => start > 0,
            false => options.standard.is_none() || self.delimiter == Delimiter::Byte(b'|'),
        };
        if place.has_header || header.is_none() {
            self.report(text, &place, warnings)?;
        }
        if place.has_header {
            let mut lines = Records { text, delimiter: self.delimiter, offset: self.rows[place.data() - 1].end };
            let (mut fields, mut is_first) = (Vec::new(), place.data() < self.rows.len());
            start = lines.offset;
            while start < text.len() && lines.read(&mut fields) && is_blank(&fields) {
                if fields.len() > 1 && std::mem::take(&mut is_first) {
                    warnings
                        .push(error!("line {}, under the header, is empty, and was left out", line_at(text, start)));
                }
                start = lines.offset;
            }
        }
        let repeated = header.iter().flat_map(|names| {
            let mut seen = HashSet::new();
            names.iter().find(move |name| !name.is_empty() && !seen.insert(*name))
        });
        warnings.extend(repeated.map(|name| error!("the header repeats {}, so later ones got a number", quote(name))));
        let sample_end = self.rows.last().map_or(start, |row| row.end);
        let marked = if place.has_header && !options.is_sheet { self.marked_as_text(&place) } else { Vec::new() };
        let Reading { delimiter, width, .. } = *self;
        let mut layout = Layout { delimiter, width, header, marked, body: 0..0, sample_end, has_margins };
        layout.body = layout.without_trailer(text, start..text.len());
        Ok(layout)
    }

    /// Says what was guessed or left out. Lines above the table are titles, unless they look like rows.
    fn report(&self, text: &[u8], place: &Placement, warnings: &mut Vec<Error>) -> Result<()> {
        let Some(first) = self.rows.get(place.top) else { return Ok(()) };
        let (line, above) = (line_at(text, first.start), &self.rows[..place.top]);
        if place.is_unsure {
            let reading = if place.has_header { "as the header" } else { "as data, and the columns were numbered" };
            warnings.push(error!("line {line} could be names or data; it was read {reading}";
                "pass header=true or header=false to settle it"));
        } else if place.has_units {
            let units = line_at(text, self.rows[place.top + 1].start);
            warnings.push(error!("line {units} was taken for the units of line {line}, and left out";
                "if line {units} is the header, pass skip={}", units - 1));
        }
        let is_row = |row: &&Row| {
            let is_prose = row.text.windows(2).any(|pair| matches!(pair, b", " | b": "));
            let is_near = self.fits(row) || !(first.after_gap || is_prose);
            matches!(self.delimiter, Delimiter::Byte(_)) && row.filled() > 1 && is_near
        };
        let numbers = above.iter().find(|row| row.is_all_values() && (row.filled() > 1 || !place.has_header));
        let Some(odd) = numbers.or(above.last().filter(is_row)) else { return Ok(()) };
        let skip = format!("if the table starts at line {line}, pass skip={}", line - 1);
        let other = line_at(text, odd.start);
        if !place.has_header {
            bail!("line {line} has {} cells, but line {other} has {}", first.fields.len(), odd.fields.len();
                "{skip}; delimiter= and decimal= say how cells are split");
        }
        warnings.push(error!("line {other} has several cells, but was taken for a title"; "{skip}"));
        Ok(())
    }
}

impl Layout {
    /// The start and the cells of the last line among `rows`. There are no cells if it is not a whole record.
    pub fn last_line<'a>(&self, text: &'a [u8], rows: Range<usize>) -> (usize, Vec<Field<'a>>) {
        let ends = text[rows.clone()].iter().rev().take_while(|byte| b"\r\n\x1a".contains(byte)).count();
        let text = &text[..rows.end - ends];
        let offset = memchr::memrchr2(b'\n', b'\r', &text[rows.start..]).map_or(rows.start, |at| rows.start + at + 1);
        let mut fields = Vec::new();
        let is_closed = Records { text, delimiter: self.delimiter, offset }.read(&mut fields);
        (offset, if is_closed { fields } else { Vec::new() })
    }

    /// `rows` up to the end of the last that holds data. Old programs end a file with Ctrl-Z.
    pub fn without_trailer(&self, text: &[u8], mut rows: Range<usize>) -> Range<usize> {
        let is_fenced = text.trim_ascii_start().starts_with(b"```");
        while !rows.is_empty() {
            let (start, fields) = self.last_line(text, rows.clone());
            let line = text[start..rows.end].trim_ascii();
            let is_note = is_comment(line, fields.len(), self.width, self.delimiter) || (is_fenced && line == b"```");
            // A line with a quote may be the end of a cell of several lines.
            if fields.is_empty() || !(is_blank(&fields) || is_note && !line.contains(&b'"')) {
                let len = text[start..rows.end].iter().take_while(|byte| !b"\r\n\x1a".contains(byte)).count();
                return rows.start..start + len;
            }
            rows.end = start;
        }
        rows
    }
}
