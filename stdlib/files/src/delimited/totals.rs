//! A last row of sums, which would double every later sum if it were read as data.

use std::ops::Range;

use sumac_array::{Error, error};

use super::cell::{Decimal, NUMBERS, classify};
use super::layout::Layout;
use super::records::{Field, line_at};
use super::scan::Scan;
use crate::input::quote;

const LABELS: &str = "total totals totale totaal totalt sum sums summe summa suma soma somme gesamt gesamtsumme \
                      insgesamt razem итого всего 合計 合计 总计 합계";

pub(super) struct Total<'a> {
    /// The rows before it.
    pub above: Range<usize>,
    start: usize,
    label: String,
    fields: Vec<Field<'a>>,
}

impl<'a> Total<'a> {
    /// The last row, if its first cell that is filled has a word for a total.
    pub fn find(text: &'a [u8], layout: &Layout) -> Option<Total<'a>> {
        let (start, fields) = layout.last_line(text, layout.body.clone());
        let label = fields.iter().find(|field| !field.is_empty())?.text().into_owned();
        let is_total = |word: &str| LABELS.split_whitespace().any(|known| known == word);
        let above = layout.without_trailer(text, layout.body.start..start);
        let is_labelled = label.to_lowercase().split(|character: char| !character.is_alphabetic()).any(is_total);
        (is_labelled && fields.len() >= layout.width && !above.is_empty()).then_some(Total {
            above,
            start,
            label,
            fields,
        })
    }

    /// Whether it has numbers, and each is its column's sum to the decimals that it shows. Says which it is.
    pub fn is_sum_of(&self, scan: &Scan, text: &[u8], warnings: &mut Vec<Error>) -> bool {
        let cells =
            self.fields.iter().zip(&scan.columns).filter(|(field, _)| NUMBERS.contains(&classify(field.bytes).sort));
        let verdicts = cells.map(|(field, column)| {
            let numbers = column.numbers.scalars().map(|number| number.to_f64()).filter(|number| !number.is_nan());
            let (sum, size) = numbers.fold((0.0, 0.0), |(sum, size), number| (sum + number, size + number.abs()));
            [(Decimal::Point, b'.'), (Decimal::Comma, b',')].into_iter().any(|(decimal, mark)| {
                let decimals = field.bytes.iter().rev().position(|&byte| byte == mark);
                let rounding = decimals.map_or(0.0, |decimals| 0.5 * 0.1f64.powi(decimals as i32));
                (classify(field.bytes).under(decimal).to_f64() - sum).abs() <= rounding + 1e-12 * size
            })
        });
        let Some(is_sum) = verdicts.reduce(|all, this| all && this) else { return false };
        let (line, label) = (line_at(text, self.start), quote(&self.label));
        warnings.push(match is_sum {
            true => error!("line {line}, {label}, holds the sums of the rows above it, and was left out";
                "totals=true keeps it"),
            false => error!("line {line} is labelled {label}, but is not the sum of the rows above it, so it stays";
                "`t[:-1]` leaves it out, and totals=true keeps it without this warning"),
        });
        is_sum
    }
}
