//! A large record, such as a model's weights, as one line for each entry.

use sumac_array::shape;
use sumac_runtime::Value;

use super::grid::{Column, Grid, Sheet, caption};
use super::{MOST_PARTS, Window, brief, field_name, inline};
use crate::escape::one_line;

const MOST_ENTRIES: usize = 1000;
const DEEPEST: usize = 8;
/// Arrays that hold more elements than this together are not worth showing at a glance.
const MOST_ELEMENTS: usize = 1000;
const WIDEST_NAME: usize = 80;

/// `None` unless the value is a record, or a tuple of records, that is too large to show part by part.
pub fn listing(value: &Value, window: Window) -> Option<Grid> {
    let is_record = |value: &Value| value.as_record().is_some();
    if !(is_record(value) || value.as_tuple()?.iter().all(is_record)) || inline::whole(value, window.width).is_some() {
        return None;
    }
    let mut entries = Vec::new();
    collect(value, String::new(), 0, &mut entries);
    let sizes = || entries.iter().filter_map(|(_, entry)| entry.shape()).map(|shape| shape.iter().product::<usize>());
    let elements = sizes().fold(0, usize::saturating_add);
    if entries.len() <= MOST_PARTS && (elements <= MOST_ELEMENTS || sizes().filter(|&size| size > 1).count() < 2) {
        return None;
    }
    let kind = if is_record(value) { "record" } else { "tuple" };
    let caption = match entries.len() {
        count @ ..=MOST_ENTRIES => format!("{kind} of {count} entries, {elements} elements"),
        _ => format!("{kind}; its first {MOST_ENTRIES} entries"),
    };
    entries.truncate(MOST_ENTRIES);
    let column = |heading: &str, cell: &dyn Fn(&str, &Value) -> String| {
        let cells = entries.iter().map(|(name, entry)| cell(name, entry)).collect();
        Column { heading: heading.to_owned(), cells, is_text: true }
    };
    let mut columns = vec![
        column("name", &|name, _| one_line(name, window.width.saturating_sub(36).clamp(20, WIDEST_NAME))),
        column("dtype", &|_, entry| match (entry.dtype(), entry.shape()) {
            (Some(dtype), _) => dtype.name().to_owned(),
            (_, shape) => shape.map_or("", |_| "text").to_owned(),
        }),
        column("shape", &|_, entry| entry.shape().map(shape::format).unwrap_or_default()),
    ];
    let used: usize = columns.iter().map(|column| column.width() + 2).sum();
    let room = window.width.saturating_sub(used + 4).max(8);
    let values = column("value", &|_, entry| match (entry, entry.shape()) {
        (Value::Table(_), _) => one_line(&self::caption(entry), room),
        (_, Some([_, ..])) => inline::whole(entry, room).unwrap_or_default(),
        _ => brief(entry, room),
    });
    columns.extend(values.cells.iter().any(|cell| !cell.is_empty()).then_some(values));
    Some(Grid { caption, sheets: vec![Sheet { label: String::new(), index: None, columns }] })
}

/// Adds what `value` holds, each with the path to it, and stops just past the most that are shown.
fn collect<'v>(value: &'v Value, path: String, depth: usize, entries: &mut Vec<(String, &'v Value)>) {
    let parts = if matches!(value, Value::Tuple(_) | Value::Record(_)) { value.children() } else { &[] };
    let is_plain_tuple =
        value.as_tuple().is_some() && parts.iter().take(MOST_ENTRIES).all(|part| part.shape() == Some(&[]));
    if parts.is_empty() || is_plain_tuple || depth == DEEPEST {
        return entries.push((path, value));
    }
    for (at, part) in parts.iter().enumerate() {
        if entries.len() > MOST_ENTRIES {
            return;
        }
        let path = match value.as_record().map(|record| &record.names()[at]) {
            Some(name) if path.is_empty() => one_line(name, WIDEST_NAME),
            Some(name) => format!("{path}.{}", field_name(name)),
            None => format!("{path}[{at}]"),
        };
        collect(part, path, depth + 1, entries);
    }
}
