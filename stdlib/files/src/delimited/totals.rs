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
/// They may stand beside such a word, and leave its meaning as it is.
const QUALIFIERS: &str = "grand overall all general général generale geral";
/// A label such as `Total SE` may be a name, so its sums must have too many digits to agree by chance.
const CONVINCING_DIGITS: usize = 4;
const STAYS: &str = "`t[:-1]` leaves it out, and totals=true keeps it without this warning";

pub(super) struct Total<'a> {
    /// The rows before it.
    pub above: Range<usize>,
    start: usize,
    label: String,
    /// Whether the label says nothing but that it is a total.
    is_bare: bool,
    fields: Vec<Field<'a>>,
}

impl<'a> Total<'a> {
    /// The last row, if its first cell that is filled has a word for a total.
    pub fn find(text: &'a [u8], layout: &Layout) -> Option<Total<'a>> {
        let (start, fields) = layout.last_line(text, layout.body.clone());
        let label = fields.iter().find(|field| !field.is_empty())?.text().into_owned();
        let is_in = |list: &str, word: &str| list.split_whitespace().any(|known| known == word);
        let lower = label.to_lowercase();
        let words = || lower.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
        let is_bare = words().all(|word| is_in(LABELS, word) || is_in(QUALIFIERS, word));
        let above = layout.without_trailer(text, layout.body.start..start);
        let is_labelled = words().any(|word| is_in(LABELS, word));
        (is_labelled && fields.len() >= layout.width && !above.is_empty()).then_some(Total {
            above,
            start,
            label,
            is_bare,
            fields,
        })
    }

    /// Whether it has numbers, and each is its column's sum to the decimals that it shows, and not by chance.
    /// Says which it is.
    pub fn is_sum_of(&self, scan: &Scan, text: &[u8], warnings: &mut Vec<Error>) -> bool {
        let cells =
            self.fields.iter().zip(&scan.columns).filter(|(field, _)| NUMBERS.contains(&classify(field.bytes).sort));
        let (mut has_terms, mut digits) = (false, 0);
        let verdicts = cells.map(|(field, column)| {
            let numbers = || column.numbers.scalars().map(|number| number.to_f64()).filter(|number| !number.is_nan());
            if numbers().filter(|&number| number != 0.0).nth(1).is_some() {
                has_terms = true;
                digits += field.bytes.iter().filter(|byte| matches!(byte, b'1'..=b'9')).count();
            }
            let (sum, size) = numbers().fold((0.0, 0.0), |(sum, size), number| (sum + number, size + number.abs()));
            [(Decimal::Point, b'.'), (Decimal::Comma, b',')].into_iter().any(|(decimal, mark)| {
                let decimals = field.bytes.iter().rev().position(|&byte| byte == mark);
                let rounding = decimals.map_or(0.0, |decimals| 0.5 * 0.1f64.powi(decimals as i32));
                (classify(field.bytes).under(decimal).to_f64() - sum).abs() <= rounding + 1e-12 * size
            })
        });
        let Some(is_sum) = verdicts.reduce(|all, this| all && this) else { return false };
        let (line, label) = (line_at(text, self.start), quote(&self.label));
        let is_sure = has_terms && (self.is_bare || digits >= CONVINCING_DIGITS);
        warnings.push(match is_sum {
            true if !is_sure => {
                error!("line {line}, {label}, equals the sums above it, but may do so by chance, so it stays";
                "{STAYS}")
            }
            true => error!("line {line}, {label}, holds the sums of the rows above it, and was left out";
                "totals=true keeps it"),
            false => error!("line {line} is labelled {label}, but is not the sum of the rows above it, so it stays";
                "{STAYS}"),
        });
        is_sum && is_sure
    }
}
