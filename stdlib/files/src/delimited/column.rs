//! The evidence of what a column's cells are, and the type that it settles on.

use super::cell::{Cell, Decimal, NUMBERS, Number, Sort};
use super::records::Delimiter;

/// How a column's cells are stored on one pass over the file.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Storage {
    Numbers(Decimal),
    Text,
    /// Text with so few numbers that they are no longer looked for.
    Words,
}

impl Storage {
    pub fn is_text(self) -> bool {
        !matches!(self, Storage::Numbers(_))
    }
}

/// How often something occurs, and the offset of the first row that has it.
#[derive(Default, Clone, Copy)]
pub(super) struct Sighting {
    pub count: usize,
    pub row: usize,
}

impl Sighting {
    #[inline(always)]
    pub fn add(&mut self, later: Sighting) {
        if self.count == 0 {
            self.row = later.row;
        }
        self.count += later.count;
    }
}

#[derive(Default, Clone)]
pub(super) struct Evidence(pub [Sighting; Sort::Long as usize + 1]);

impl Evidence {
    #[inline(always)]
    pub fn note(&mut self, cell: Cell, row: usize) {
        self.0[cell.sort as usize].add(Sighting { count: 1, row });
        match cell.number {
            Number::Integer(value) if value.unsigned_abs() >> value.trailing_zeros().min(63) < 1 << 53 => {}
            Number::Integer(_) | Number::Huge(_) => self.0[Sort::Long as usize].add(Sighting { count: 1, row }),
            Number::Float(_) => {}
        }
    }

    pub fn count(&self, sorts: &[Sort]) -> usize {
        sorts.iter().map(|&sort| self.0[sort as usize].count).sum()
    }

    pub fn has(&self, sort: Sort) -> bool {
        self.count(&[sort]) > 0
    }

    pub fn numbers(&self) -> usize {
        self.count(&NUMBERS)
    }

    /// Whether all its numbers are of this sort.
    pub fn is_all(&self, sort: Sort) -> bool {
        self.count(&[sort]) == self.numbers()
    }

    pub fn is_blank(&self) -> bool {
        self.0.iter().skip(Sort::Empty as usize + 1).all(|sighting| sighting.count == 0)
    }

    pub fn is_bool(&self) -> bool {
        self.has(Sort::Bool) && self.count(&[Sort::Empty, Sort::Missing, Sort::Failed]) == 0
    }

    /// The decimal mark that the column's own cells show.
    pub fn mark(&self) -> Option<Decimal> {
        match (self.count(&[Sort::Point]), self.count(&[Sort::Comma])) {
            (0, 0) => None,
            (points, commas) => Some(if commas > points { Decimal::Comma } else { Decimal::Point }),
        }
    }

    /// Between commas, `1,234` was quoted to keep its thousands; between other delimiters it is a fraction.
    pub fn decimal(&self, delimiter: Delimiter) -> Decimal {
        let is_fraction = self.has(Sort::AmbiguousComma) && !self.has(Sort::AmbiguousPoint);
        let is_fraction = is_fraction && !matches!(delimiter, Delimiter::Byte(b',') | Delimiter::Absent);
        self.mark().unwrap_or(if is_fraction { Decimal::Comma } else { Decimal::Point })
    }

    /// A sort of cell that is no number under this mark. Between commas, a point never marks thousands unasked.
    /// What may be a list is a number only if numbers `are_expected`, or another cell bears that out.
    pub fn stray(&self, decimal: Decimal, points_are_decimal: bool, are_expected: bool) -> Option<Sort> {
        let strays = [
            (Sort::Word, true),
            (Sort::Bool, self.numbers() > 0),
            (Sort::Comma, decimal == Decimal::Point),
            (Sort::Point, decimal == Decimal::Comma),
            (Sort::AmbiguousPoint, decimal == Decimal::Comma && points_are_decimal),
            (Sort::ListedPoint, decimal == Decimal::Point),
            (Sort::ListedComma, decimal == Decimal::Comma || !(are_expected || self.has(Sort::Point))),
            (Sort::ListedSpace, !are_expected && self.is_all(Sort::ListedSpace)),
        ];
        strays.into_iter().find(|&(sort, is_stray)| is_stray && self.has(sort)).map(|(sort, _)| sort)
    }

    /// Whether cells kept as `used` hold the same values as they would under `wanted`.
    pub fn is_served_by(&self, used: Storage, wanted: Storage) -> bool {
        let is_ambiguous = self.count(&[Sort::AmbiguousPoint, Sort::AmbiguousComma]) > 0;
        used.is_text() == wanted.is_text() && (used == wanted || used.is_text() || !is_ambiguous)
    }
}
