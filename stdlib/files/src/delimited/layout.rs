//! Works out a table's layout from its first rows: the delimiter, the header, and where the data starts.

use sumac_array::{Error, Result};

use super::Options;
use super::cell::Decimal;
use super::records::{Delimiter, Records};
use super::sample::{Reading, Row};
use crate::input::quote;

pub(super) struct Layout {
    pub delimiter: Delimiter,
    /// The number of columns. Rows may add empty cells.
    pub width: usize,
    /// Rows may stop after this many cells: the rest come from trailing delimiters.
    pub needed: usize,
    pub header: Option<Vec<String>>,
    /// The offset of the first row of data, and the number of lines before it.
    pub start: (usize, usize),
    /// The offset at which the rows that were looked at end.
    pub sample_end: usize,
    /// The first column holds text, so a row of full width that starts like `#ff0000` is data.
    pub hash_rows: bool,
    pub warnings: Vec<Error>,
}

fn skipping(text: &[u8], skip: usize) -> Records<'_> {
    let mut lines = Records::new(text, Delimiter::Absent);
    while lines.lines < skip && lines.offset < text.len() {
        lines.skip_line();
    }
    lines
}

/// The number of lines, up to `most`, that are not skipped, empty or comments.
pub(super) fn count_rows(text: &[u8], skip: usize, most: usize) -> usize {
    let mut lines = skipping(text, skip);
    let all = std::iter::from_fn(|| (lines.offset < text.len()).then(|| lines.skip_line().trim_ascii()));
    all.filter(|line| !matches!(line, [] | [b'#', ..])).take(most).count()
}

pub(super) fn sniff(text: &[u8], options: &Options) -> Result<Layout> {
    let mut lines = skipping(text, options.skip);
    let mut start = (lines.offset, lines.lines);
    let mut delimiter = options.delimiter;
    // Excel's way to declare the delimiter.
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', byte @ ..=127] = lines.skip_line() {
        delimiter = delimiter.or(Some(Delimiter::Byte(*byte)));
        start = (lines.offset, lines.lines);
    }
    let reading = match delimiter {
        Some(delimiter) => Reading::new(text, start, delimiter),
        None => best_reading(text, start, options),
    };
    reading.into_layout(options, delimiter.is_none())
}

fn best_reading<'a>(text: &'a [u8], start: (usize, usize), options: &Options) -> Reading<'a> {
    let whole_lines = Reading::new(text, start, Delimiter::Absent);
    let mut best: Option<(f64, Reading)> = None;
    let bytes = [b'\t', b';', b'|', b','].into_iter().filter(|&byte| memchr::memchr(byte, text).is_some());
    for delimiter in bytes.map(Delimiter::Byte).chain([Delimiter::Spaces]) {
        if delimiter == Delimiter::Byte(b',') && whole_lines.is_decimal_comma_column(options) {
            continue;
        }
        let reading = Reading::new(text, start, delimiter);
        if let Some(score) = reading.score(options)
            && best.as_ref().is_none_or(|(best, _)| score > *best)
        {
            best = Some((score, reading));
        }
    }
    best.map_or(whole_lines, |(_, reading)| reading)
}

impl Reading<'_> {
    /// How well the delimiter explains the sample; `None` if it makes no table.
    fn score(&self, options: &Options) -> Option<f64> {
        let first = self.rows.iter().position(|row| self.fits(row)).filter(|_| self.width > 1)?;
        let place = self.place(options.header);
        let fitting = self.rows.iter().filter(|row| self.fits(row)).count();
        let (numbers, words) = self.rows[place.data..]
            .iter()
            .filter(|row| self.fits(row))
            .fold((0, 0), |(numbers, words), row| (numbers + row.numbers(), words + row.words()));
        let is_ragged = 2 * fitting < self.rows.len() - first;
        let is_rare = 2 * fitting < self.rows.len() && (numbers == 0 || fitting == 1 && words > 0);
        let unnamed_text = place.header.is_none() && words > 0;
        if self.delimiter == Delimiter::Spaces {
            // Spaces are common inside cells, so they need better evidence than the others.
            let has_title = first > 0 && self.rows[first - 1].fields.len() == 1;
            let is_prose = numbers == 0 && (fitting < self.rows.len() || options.likely.is_some());
            let is_title = self.rows[first..].iter().all(|row| !self.fits(row) || row.words() > 0)
                && self.rows.last().is_some_and(|row| row.fields.len() == 1);
            if is_prose || is_title || (unnamed_text && has_title) || (is_ragged && numbers == 0) {
                return None;
            }
        } else if is_rare && (first > 0 || self.rows.iter().skip(1).all(|row| row.fields.len() == 1)) {
            return None;
        }
        let mut score = fitting as f64 / (self.rows.len() as f64 - 0.5 * first as f64);
        score *= 1.0 + numbers as f64 / (numbers + words).max(1) as f64;
        if unnamed_text {
            score *= 0.7;
        }
        if self.delimiter == Delimiter::Spaces && 10 * words > numbers {
            score *= 0.6;
        }
        Some(if Some(self.delimiter) == options.likely { score * 1.001 } else { score })
    }

    /// Whether whole lines such as `1,5` are numbers, and not pairs of them.
    fn is_decimal_comma_column(&self, options: &Options) -> bool {
        let first = self.rows.iter().position(|row| row.numbers() > 0).unwrap_or(self.rows.len());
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

    fn into_layout(mut self, options: &Options, guessed: bool) -> Result<Layout> {
        let place = self.place(options.header);
        let top = place.header.unwrap_or(place.data);
        let mut warnings: Vec<Error> = place.doubt.into_iter().collect();
        let mut header = place.header.map(|index| self.names_in(&self.rows[index]));
        if header.is_none()
            && let Some(row) = self.rows.get(top)
        {
            header = match options.header {
                Some(true) => self.comment_header(row),
                Some(false) => None,
                None => top.checked_sub(1).and_then(|above| self.spaced_names(&self.rows[above])),
            };
        }
        if header.is_none() || self.rows[..top].iter().any(|row| row.is_all_numbers() && row.filled() > 1) {
            self.check_preamble(top, header.is_some(), &mut warnings)?;
        }
        if guessed && self.delimiter == Delimiter::Absent && options.decimal.is_none() {
            warnings.extend(self.rare_comma(place.data));
        }
        let body = self.rows.split_off(place.data);
        let hash_rows = header.is_some() && self.width > 1 && !self.numeric.contains(&0);
        let start = match (body.first(), self.rows.last()) {
            (_, Some(last)) if header.is_some() => last.end,
            (Some(row), _) => (row.offset, row.line - 1),
            (None, _) => self.end,
        };
        let (delimiter, width, needed) = (self.delimiter, self.width, self.needed);
        Ok(Layout { delimiter, width, needed, header, start, sample_end: self.end.0, hash_rows, warnings })
    }

    /// Lines above the table are titles, unless they look like rows that have the wrong length.
    fn check_preamble(&self, top: usize, has_header: bool, warnings: &mut Vec<Error>) -> Result<()> {
        let Some(first) = self.rows.get(top) else { return Ok(()) };
        let is_header = |row: &&Row| {
            let is_prose = row.text.windows(2).any(|pair| matches!(pair, b", " | b": "));
            matches!(self.delimiter, Delimiter::Byte(_)) && row.filled() > 1 && !first.after_gap && !is_prose
        };
        let numbers = self.rows[..top].iter().find(|row| row.is_all_numbers());
        let Some(odd) = numbers.or(self.rows[..top].last().filter(is_header)) else { return Ok(()) };
        let skip = format!("if the table starts at line {}, pass skip={}", first.line, first.line - 1);
        if has_header {
            warnings.push(
                Error::new(format!("line {} holds numbers, but was taken for a title", odd.line)).with_hint(skip),
            );
            return Ok(());
        }
        let (line, cells) = (odd.line, odd.fields.len());
        let message = format!("line {} has {} cells, but line {line} has {cells}", first.line, first.fields.len());
        Err(Error::new(message).with_hint(format!("{skip}; delimiter= and decimal= say how cells are split")))
    }

    /// A comma in a few lines of one column may be a decimal mark, or a ragged row.
    fn rare_comma(&self, data: usize) -> Option<Error> {
        let body = &self.rows[data..];
        let has_comma = |row: &&Row| row.numbers() > 0 && !row.fields[0].quoted && row.text.contains(&b',');
        let row = body.iter().find(has_comma).filter(|_| 2 * body.iter().filter(has_comma).count() < body.len())?;
        let message = format!("line {}: {} was read as one number", row.line, quote(&row.fields[0].text()));
        Some(Error::new(message).with_hint("pass decimal=\",\" to confirm that, or delimiter=\",\""))
    }
}
