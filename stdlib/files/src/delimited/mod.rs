//! Delimited text. The first rows give the layout; then passes over the text run until every column is stored in the
//! way that its cells call for. One pass is the rule: a second follows only if a late cell changes a column's type.

mod assemble;
mod cell;
mod column;
mod header;
mod layout;
mod number;
mod plan;
mod records;
mod sample;
mod scan;
#[cfg(test)]
mod tests;
mod totals;
mod write;

use std::collections::BTreeMap;
use std::ops::Range;

use sumac_array::{DType, Error, Result, bail};
use sumac_runtime::Value;

use self::assemble::{Columns, assemble};
pub(crate) use self::cell::Decimal;
use self::column::Storage;
use self::layout::Layout;
use self::plan::Plan;
pub(crate) use self::records::Delimiter;
use self::scan::Scan;
use self::totals::Total;
pub(crate) use self::write::{Column, write};
use crate::encoding;
use crate::input::Input;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Type {
    Text,
    Number(DType),
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub delimiter: Option<Delimiter>,
    /// The delimiter that the file's extension stands for.
    pub standard: Option<u8>,
    pub decimal: Option<Decimal>,
    pub header: Option<bool>,
    pub skip: usize,
    pub types: BTreeMap<String, Type>,
    pub every_type: Option<Type>,
    /// Whether a last row of sums is kept.
    pub totals: bool,
    pub encoding: Option<String>,
    /// The text spells a worksheet, on which a table may stand anywhere.
    pub is_sheet: bool,
}

pub(crate) fn read(input: &mut Input, options: &Options) -> Result<Value> {
    let bytes = input.contents()?;
    let text = encoding::decode(&bytes, options.encoding.as_deref(), &mut input.warnings)?;
    let columns = parse(text.as_bytes(), options, &mut input.warnings)?;
    drop(text);
    drop(bytes);
    columns.join()
}

pub(crate) fn parse(text: &[u8], options: &Options, warnings: &mut Vec<Error>) -> Result<Columns> {
    let layout = layout::find(text, options, warnings)?;
    if layout.body.is_empty() && layout.header.is_none() {
        bail!("it has no rows{}", if options.skip > 0 { " after those skipped" } else { "" });
    }
    if let Some(total) = Total::find(text, &layout).filter(|_| !options.totals)
        && let Ok(above) = settle(text, &layout, total.above.clone(), options)
        && total.is_sum_of(&above.0, text, warnings)
    {
        return assemble(text, &layout, above, options, warnings);
    }
    assemble(text, &layout, settle(text, &layout, layout.body.clone(), options)?, options, warnings)
}

/// Reads the rows in `body`. A pass over the sample says how to store the columns.
fn settle(text: &[u8], layout: &Layout, body: Range<usize>, options: &Options) -> Result<(Scan, Vec<Plan>)> {
    let mut storage = vec![Storage::Numbers(Decimal::Point); layout.width];
    let mut rows = body.start..layout.sample_end.clamp(body.start, body.end);
    loop {
        let scan = scan::scan(text, layout, rows.clone(), &storage)?;
        let plans = plan::plan(&scan, layout, options)?;
        let mut columns = scan.columns.iter().zip(&storage).zip(&plans);
        if rows == body && columns.all(|((column, &used), plan)| column.evidence.is_served_by(used, plan.storage)) {
            return Ok((scan, plans));
        }
        (rows, storage) = (body.clone(), plans.iter().map(|plan| plan.storage).collect());
    }
}
