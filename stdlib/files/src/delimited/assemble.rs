//! From the columns that a pass has read to a table, a matrix or a vector, with the warnings that they call for.

use sumac_array::{Array, DType, Error, Result, error, with_dtype};
use sumac_runtime::{Table, TextArray, TextBatch, Value};

use super::cell::{Decimal, Sort};
use super::column::{Evidence, Sighting, Storage};
use super::layout::Layout;
use super::plan::Plan;
use super::records::{Delimiter, Records, line_at};
use super::scan::{Scan, Scanned};
use super::{Options, Type};
use crate::elements::cast;
use crate::input::quote;

const MAX_WARNINGS: usize = 8;
const SETTLE: &str = "pass decimal=\".\" or decimal=\",\" to settle it, or make the column text with types=";
const CORRECT: &str = "correct the cell, or write NA for a missing value; if the table starts further down, pass skip=";

pub(crate) struct Columns {
    fields: Vec<(String, Value)>,
    is_table: bool,
}

pub(super) fn assemble(
    text: &[u8],
    layout: &Layout,
    (scan, plans): (Scan, Vec<Plan>),
    options: &Options,
    warnings: &mut Vec<Error>,
) -> Result<Columns> {
    let more = |count: usize| if count > 1 { format!(" ({} more like it)", count - 1) } else { String::new() };
    if let Sighting { count: count @ 1.., row } = scan.empty_rows {
        warnings.push(error!("line {} is empty, and was read as missing data{}", line_at(text, row), more(count);
            "delete the line if it only sets rows apart"));
    }
    let is_text = |plan: &Plan| plan.storage.is_text();
    let is_table =
        layout.header.is_some() || layout.width > 1 && (plans.iter().any(is_text) || !options.types.is_empty());
    let is_float = |column: &Scanned| column.numbers.dtype() == DType::F64;
    let kept = scan.columns.iter().zip(&plans).filter(|(_, plan)| plan.name.is_some());
    let is_float_matrix = !is_table && kept.clone().any(|(column, _)| is_float(column));
    let mut marks: Vec<Decimal> = kept.filter_map(|(column, _)| column.evidence.mark()).collect();
    marks.sort_unstable();
    marks.dedup();
    let (mut fields, mut hidden) = (Vec::new(), 0);
    for (index, (column, plan)) in scan.columns.into_iter().zip(&plans).enumerate() {
        let (Some(name), evidence) = (&plan.name, &column.evidence) else { continue };
        let about = |sort: Sort, what: &str| {
            let (Sighting { count, row }, mut cells) = (evidence.0[sort as usize], Vec::new());
            Records { text, delimiter: layout.delimiter, offset: row }.read(&mut cells);
            let cell = quote(&cells.get(index).copied().unwrap_or_default().text());
            error!("line {}: {cell} in column {} {what}{}", line_at(text, row), quote(name), more(count))
        };
        let is_rounded = !is_text(plan) && plan.given.is_none() && (is_float_matrix || is_float(&column));
        let doubts = [
            doubt(evidence, plan, layout.delimiter, &marks).filter(|_| is_text(plan) || options.decimal.is_none()),
            (!is_text(plan)).then_some((Sort::Failed, "is a spreadsheet error, and was read as NaN", CORRECT)),
            is_rounded.then_some((
                Sort::Long,
                "has too many digits for f64, and was rounded",
                "types= can make it text",
            )),
        ];
        for (sort, what, hint) in doubts.into_iter().flatten().filter(|doubt| evidence.has(doubt.0)) {
            hidden += usize::from(warnings.len() >= MAX_WARNINGS);
            warnings.extend((hidden == 0).then(|| about(sort, what).with_hint(hint)));
        }
        let value = match plan.given {
            _ if is_text(plan) => TextArray::vector(TextBatch::join(column.texts)).into(),
            Some(Type::Number(dtype)) => {
                let gaps = [Sort::Empty, Sort::Missing, Sort::Failed].into_iter().filter(|_| !dtype.is_float());
                let long = (is_float(&column) && !dtype.is_float()).then_some(Sort::Long);
                if let Some(sort) = plan.stray.into_iter().chain(gaps).chain(long).find(|&sort| evidence.has(sort)) {
                    return Err(about(sort, &format!("cannot be read as {dtype}")));
                }
                convert(column.numbers, dtype).map_err(|error| error.context(format_args!("column {}", quote(name))))?
            }
            _ if evidence.is_bool() => cast(column.numbers, DType::Bool)?.into(),
            _ => column.numbers.into(),
        };
        fields.push((name.clone(), value));
    }
    warnings.extend((hidden > 0).then(|| error!("{hidden} more warnings are not shown")));
    Ok(Columns { fields, is_table })
}

/// The cells that leave a column's type or decimal mark in doubt, what became of them, and a hint. The `marks` that all
/// the columns show never change a reading: they only decide whether it needs a warning.
fn doubt(
    evidence: &Evidence,
    plan: &Plan,
    delimiter: Delimiter,
    marks: &[Decimal],
) -> Option<(Sort, &'static str, &'static str)> {
    let is_disputed = marks.iter().any(|&mark| mark != plan.decimal);
    let is_unsure = evidence.mark().is_none() && (is_disputed || marks.is_empty());
    let has_commas = matches!(delimiter, Delimiter::Byte(b',') | Delimiter::Absent);
    let is_rare = delimiter == Delimiter::Absent && 2 * evidence.count(&[Sort::Comma]) < evidence.numbers();
    Some(match (plan.storage, plan.stray, plan.decimal) {
        (Storage::Text, Some(sort @ (Sort::Word | Sort::Bool)), _) => {
            (sort, "is not a number, so the column stays text", CORRECT)
        }
        (Storage::Text, Some(sort @ (Sort::ListedPoint | Sort::ListedComma | Sort::ListedSpace)), _) => {
            (sort, "may be a list or a code, so the column stays text", SETTLE)
        }
        (Storage::Text, Some(sort), _) => (sort, "has the other decimal mark, so the column stays text", SETTLE),
        (Storage::Text | Storage::Words, ..) => return None,
        (.., Decimal::Comma) if is_unsure => (Sort::AmbiguousComma, "was read with a decimal comma", SETTLE),
        _ if is_unsure && evidence.has(Sort::AmbiguousComma) => {
            (Sort::AmbiguousComma, "was read with a thousands mark", SETTLE)
        }
        _ if has_commas => return (is_disputed || is_rare).then_some((Sort::Comma, "was read as one number", SETTLE)),
        _ if is_unsure && (is_disputed || delimiter == Delimiter::Byte(b';')) => {
            (Sort::AmbiguousPoint, "was read with a decimal point", SETTLE)
        }
        _ => return None,
    })
}

/// A column in the dtype that was asked for. Only a float may round.
fn convert(cells: Array, dtype: DType) -> Result<Value> {
    let converted = cast(cells.clone(), dtype)?;
    let changed = cells.scalars().zip(converted.scalars()).position(|(cell, now)| cell.to_f64() != now.to_f64());
    match changed.filter(|_| !dtype.is_float()).and_then(|row| Some((row, cells.get_flat(row)?))) {
        Some((row, cell)) => Err(error!("row {row}: {cell} cannot be read as {dtype}")),
        None => Ok(converted.into()),
    }
}

impl Columns {
    /// A table; or without names or text, the columns side by side.
    pub fn join(mut self) -> Result<Value> {
        if self.is_table {
            return Ok(Table::new(self.fields.into_iter().collect())?.into());
        } else if self.fields.len() == 1 {
            return Ok(self.fields.remove(0).1);
        }
        let dtype =
            self.fields.iter().filter_map(|(_, column)| column.dtype()).reduce(DType::promote).unwrap_or(DType::F64);
        let columns =
            self.fields.into_iter().map(|(_, column)| cast(column.to_array()?, dtype)).collect::<Result<Vec<_>>>()?;
        with_dtype!(dtype, T => {
            let columns = columns.iter().map(Array::values::<T>).collect::<Result<Vec<_>>>()?;
            let mut matrix = Array::zeros(&[columns[0].len(), columns.len()], dtype)?;
            for (row, slots) in matrix.values_mut::<T>()?.chunks_exact_mut(columns.len()).enumerate() {
                slots.iter_mut().zip(&columns).for_each(|(slot, column)| *slot = column[row]);
            }
            Ok(matrix.into())
        })
    }
}
