//! What the evidence of a pass and the options make of each column: its name, its type and its decimal mark.

use std::collections::HashSet;

use sumac_array::{Result, bail};

use super::cell::{Decimal, Sort, unguarded};
use super::column::Storage;
use super::layout::Layout;
use super::records::Delimiter;
use super::scan::{Scan, Scanned};
use super::{Options, Type};
use crate::input::quote;

pub(super) struct Plan {
    /// There is none for a margin.
    pub name: Option<String>,
    pub given: Option<Type>,
    pub decimal: Decimal,
    /// A sort of cell that is no number under that mark.
    pub stray: Option<Sort>,
    pub storage: Storage,
}

pub(super) fn plan(scan: &Scan, layout: &Layout, options: &Options) -> Result<Vec<Plan>> {
    let written =
        |column: usize| layout.header.iter().flat_map(|names| names.get(column)).next().map_or("", |n| unguarded(n));
    let is_real = |&column: &usize| !scan.columns[column].evidence.is_blank() || !written(column).is_empty();
    let kept = match ((0..layout.width).find(is_real), (0..layout.width).rfind(is_real)) {
        (Some(first), Some(last)) if layout.has_margins => first..last + 1,
        _ => 0..layout.width,
    };
    let names = distinct_names(kept.clone().map(written));
    if let Some(name) = options.types.keys().find(|name| !names.contains(name)) {
        let known = names.iter().take(20).map(|name| quote(name)).collect::<Vec<_>>().join(", ");
        bail!("types= names {}, which is not a column", quote(name); "the columns are {known}");
    }
    let column = |(index, Scanned { evidence, .. }): (usize, &Scanned)| {
        let name = kept.contains(&index).then(|| names[index - kept.start].clone());
        let given = name.as_ref().and_then(|name| options.types.get(name).copied().or(options.every_type));
        let given = given.or((layout.marked.get(index) == Some(&true)).then_some(Type::Text));
        let decimal = options.decimal.unwrap_or(evidence.decimal(layout.delimiter));
        let points_are_decimal = options.decimal.is_none() && layout.delimiter == Delimiter::Byte(b',');
        let stray = evidence.stray(decimal, points_are_decimal, options.decimal.is_some() || given.is_some());
        let is_addresses = evidence.has(Sort::ListedPoint) && evidence.is_all(Sort::ListedPoint);
        let storage = match given {
            Some(Type::Number(_)) => Storage::Numbers(decimal),
            None if stray.is_none() && !evidence.has(Sort::Code) => Storage::Numbers(decimal),
            None if is_addresses => Storage::Words,
            None if evidence.count(&[Sort::Word, Sort::Code, Sort::Bool]) <= evidence.numbers() => Storage::Text,
            _ => Storage::Words,
        };
        Plan { name, given, decimal, stray, storage }
    };
    Ok(scan.columns.iter().enumerate().map(column).collect())
}

/// Numbers the columns that have no name, and the later ones of those that share a name.
fn distinct_names<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let written: HashSet<&str> = names.clone().collect();
    let mut taken = HashSet::new();
    let name_column = |(position, name): (usize, &str)| {
        let mut unique = if name.is_empty() { format!("column{}", position + 1) } else { name.to_owned() };
        while taken.contains(&unique) || (unique != name && written.contains(unique.as_str())) {
            unique = format!("{unique}_{}", position + 1);
        }
        taken.insert(unique.clone());
        unique
    };
    names.enumerate().map(name_column).collect()
}
