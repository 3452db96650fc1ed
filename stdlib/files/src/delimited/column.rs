//! A column being read: its cells, the evidence of what they are, and the type that the evidence settles on.

use sumac_array::Error;

use super::cell::{self, Cell, Decimal, Number};
use super::records::{Delimiter, Field};
use crate::input::quote;

/// How a column's cells are stored on one pass over the file.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Storage {
    Numbers(Decimal),
    Text,
}

/// The cells of one column within one block of the file.
pub(super) enum Cells {
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Text(Vec<String>),
}

/// How often one sort of cell occurs, and the first of them.
#[derive(Default, Clone)]
struct Sighting {
    count: usize,
    line: usize,
    text: Box<str>,
}

#[derive(Clone, Copy)]
pub(super) enum Sort {
    Empty,
    Missing,
    Failed,
    Bool,
    Plain,
    Point,
    Comma,
    AmbiguousPoint,
    AmbiguousComma,
    Word,
    /// An integer that `f64` would round. It is also counted as a number.
    Long,
}

#[derive(Default, Clone)]
pub(super) struct Evidence([Sighting; Sort::Long as usize + 1]);

/// What the whole file says about the decimal mark.
#[derive(Clone, Copy)]
pub(super) struct Convention {
    given: Option<Decimal>,
    seen: Option<Decimal>,
    delimiter: Delimiter,
}

impl Sighting {
    #[cold]
    fn first(field: Field, line: usize) -> Sighting {
        Sighting { count: 0, line, text: field.text().chars().take(41).collect::<String>().into() }
    }
}

impl Cells {
    pub fn new(storage: Storage, capacity: usize) -> Self {
        match storage {
            Storage::Numbers(_) => Cells::Integers(Vec::with_capacity(capacity)),
            Storage::Text => Cells::Text(Vec::with_capacity(capacity)),
        }
    }

    #[inline]
    pub fn push(&mut self, storage: Storage, cell: Cell, field: Field) {
        match (storage, &mut *self) {
            (Storage::Numbers(decimal), _) => self.push_number(cell.number(decimal)),
            (_, Cells::Text(texts)) => texts.push(unguarded(&field.text()).to_owned()),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn push_number(&mut self, number: Number) {
        match (&mut *self, number) {
            (Cells::Floats(floats), Number::Float(value) | Number::Huge(value)) => floats.push(value),
            (Cells::Floats(floats), Number::Integer(value)) => floats.push(value as f64),
            (Cells::Integers(integers), Number::Integer(value)) => integers.push(value),
            (Cells::Integers(integers), Number::Float(value) | Number::Huge(value)) => {
                let mut floats = Vec::with_capacity(integers.capacity());
                floats.extend(integers.iter().map(|&value| value as f64));
                floats.push(value);
                *self = Cells::Floats(floats);
            }
            (Cells::Text(_), _) => {}
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Cells::Integers(integers) => 8 * integers.len(),
            Cells::Floats(floats) => 8 * floats.len(),
            Cells::Text(texts) => texts.iter().map(|text| text.len() + 48).sum(),
        }
    }
}

/// Takes off the apostrophe that `save` puts before text that a spreadsheet would run.
pub(super) fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| cell::is_formula(rest)).unwrap_or(text)
}

impl Evidence {
    #[inline]
    pub fn note(&mut self, cell: Cell, field: Field, line: usize) {
        let sort = match cell {
            Cell::Missing if field.is_empty() => Sort::Empty,
            Cell::Missing => Sort::Missing,
            Cell::Failed => Sort::Failed,
            Cell::Bool(_) => Sort::Bool,
            Cell::Plain(_) => Sort::Plain,
            Cell::Marked(Decimal::Point, _) => Sort::Point,
            Cell::Marked(Decimal::Comma, _) => Sort::Comma,
            Cell::Ambiguous { mark: Decimal::Point, .. } => Sort::AmbiguousPoint,
            Cell::Ambiguous { mark: Decimal::Comma, .. } => Sort::AmbiguousComma,
            Cell::Word => Sort::Word,
        };
        self.sight(sort, field, line);
        if let Cell::Plain(number) | Cell::Marked(_, number) = cell {
            match number {
                Number::Integer(value) if value.unsigned_abs() >> value.trailing_zeros().min(63) < 1 << 53 => {}
                Number::Integer(_) | Number::Huge(_) => self.sight(Sort::Long, field, line),
                Number::Float(_) => {}
            }
        }
    }

    #[inline]
    fn sight(&mut self, sort: Sort, field: Field, line: usize) {
        if !self.has(sort) {
            self.0[sort as usize] = Sighting::first(field, line);
        }
        self.tally(sort);
    }

    /// Counts one more cell of a sort that has been seen.
    #[inline]
    pub fn tally(&mut self, sort: Sort) {
        self.0[sort as usize].count += 1;
    }

    /// Adds the evidence of a later block, which has `lines_before` lines before it.
    pub fn merge(&mut self, later: Evidence, lines_before: usize) {
        for (sighting, later) in self.0.iter_mut().zip(later.0) {
            if sighting.count == 0 {
                (sighting.line, sighting.text) = (later.line + lines_before, later.text);
            }
            sighting.count += later.count;
        }
    }

    fn count(&self, sorts: &[Sort]) -> usize {
        sorts.iter().map(|&sort| self.0[sort as usize].count).sum()
    }

    #[inline]
    pub fn has(&self, sort: Sort) -> bool {
        self.0[sort as usize].count > 0
    }

    fn numbers(&self) -> usize {
        self.count(&[Sort::Plain, Sort::Point, Sort::Comma, Sort::AmbiguousPoint, Sort::AmbiguousComma])
    }

    fn has_words(&self) -> bool {
        self.has(Sort::Word) || (self.has(Sort::Bool) && self.numbers() > 0)
    }

    pub fn is_blank(&self) -> bool {
        self.numbers() + self.count(&[Sort::Missing, Sort::Failed, Sort::Bool, Sort::Word]) == 0
    }

    pub fn is_bool(&self) -> bool {
        self.has(Sort::Bool) && !self.has_words() && self.count(&[Sort::Empty, Sort::Missing, Sort::Failed]) == 0
    }

    /// The decimal mark that this column's own numbers prove.
    fn mark(&self) -> Option<Decimal> {
        match (self.has(Sort::Point), self.has(Sort::Comma)) {
            (true, false) => Some(Decimal::Point),
            (false, true) => Some(Decimal::Comma),
            _ => None,
        }
    }

    /// The cells that contradict the decimal mark.
    fn misfits(&self, convention: Convention) -> Option<Sort> {
        let rarer = if self.count(&[Sort::Comma]) <= self.count(&[Sort::Point]) { Sort::Comma } else { Sort::Point };
        let misfit = match convention.given {
            Some(Decimal::Point) => Sort::Comma,
            Some(Decimal::Comma) => Sort::Point,
            None => rarer,
        };
        self.has(misfit).then_some(misfit)
    }

    pub fn storage(&self, convention: Convention) -> Storage {
        if self.has_words() || self.misfits(convention).is_some() {
            return Storage::Text;
        }
        // Between commas, `1,234` was quoted to keep its thousands; between other delimiters it is a fraction.
        let by_default = match convention.delimiter {
            Delimiter::Byte(b',') | Delimiter::Absent => Decimal::Point,
            _ if self.has(Sort::AmbiguousComma) && !self.has(Sort::AmbiguousPoint) => Decimal::Comma,
            _ => Decimal::Point,
        };
        Storage::Numbers(convention.given.or(self.mark()).or(convention.seen).unwrap_or(by_default))
    }

    /// Whether cells kept as `used` hold the same values as they would under `wanted`.
    pub fn is_served_by(&self, used: Storage, wanted: Storage) -> bool {
        let is_numeric = used != Storage::Text && wanted != Storage::Text;
        used == wanted || (is_numeric && self.count(&[Sort::AmbiguousPoint, Sort::AmbiguousComma]) == 0)
    }

    /// What the user should know about a finished column.
    pub fn warnings(&self, name: &str, convention: Convention, is_float: bool) -> Vec<Error> {
        let about = |sort: Sort, what: &str| {
            let Sighting { count, line, text } = &self.0[sort as usize];
            let others = if *count > 1 { format!(" ({} more like it)", count - 1) } else { String::new() };
            Error::new(format!("line {line}: {} in column {name} {what}{others}", quote(text)))
        };
        let settle = "pass decimal=\".\" or decimal=\",\" to settle it";
        let mut warnings = Vec::new();
        match self.storage(convention) {
            Storage::Text if self.has_words() => {
                let stray = if self.has(Sort::Word) { Sort::Word } else { Sort::Bool };
                if self.numbers() >= self.count(&[Sort::Word, Sort::Bool]) {
                    let hint = "correct the cell, or write NA for a missing value; `f64(where(c == \"-\", \"nan\", c))` converts a column `c`";
                    warnings.push(about(stray, "is not a number, so the column stays text").with_hint(hint));
                }
            }
            Storage::Text => warnings.extend(self.misfits(convention).map(|misfit| {
                about(misfit, "has the other decimal mark, so the column stays text")
                    .with_hint("use one decimal mark in a column, and name it with decimal=")
            })),
            Storage::Numbers(decimal) => {
                let is_guess = convention.given.or(self.mark()).or(convention.seen).is_none();

                if is_guess && self.has(Sort::AmbiguousComma) {
                    let reading = if decimal == Decimal::Comma { "a decimal comma" } else { "a thousands mark" };
                    warnings.push(about(Sort::AmbiguousComma, &format!("was read with {reading}")).with_hint(settle));
                } else if is_guess && self.has(Sort::AmbiguousPoint) && convention.is_european() {
                    warnings.push(about(Sort::AmbiguousPoint, "was read with a decimal point").with_hint(settle));
                }
                if self.has(Sort::Failed) {
                    warnings.push(about(Sort::Failed, "is a spreadsheet error, and was read as NaN"));
                }
                if is_float && self.has(Sort::Long) {
                    warnings.push(about(Sort::Long, "has too many digits for f64, and was rounded"));
                }
            }
        }
        warnings
    }
}

impl Convention {
    pub fn new(columns: &[Evidence], given: Option<Decimal>, delimiter: Delimiter) -> Self {
        let mut marks = columns.iter().filter(|column| !column.has_words()).filter_map(Evidence::mark);
        let seen = marks.next().filter(|&first| marks.all(|mark| mark == first));
        Convention { given, seen, delimiter }
    }

    /// Semicolons come from places that write `1.234` for a thousand and more.
    fn is_european(self) -> bool {
        self.delimiter == Delimiter::Byte(b';')
    }
}
