//! The `in` operator.

use sumac_array::{Result, bail};
use sumac_graph::Reducer;
use sumac_runtime::{Host, Value};

use crate::operators::equal;

/// `item in container`. An array of items gives an answer for each.
pub fn contains(host: &mut dyn Host, item: Value, container: Value) -> Result<Value> {
    let is_single = |value: &Value| value.shape() == Some(&[]);
    Ok(match (&item, &container) {
        (Value::Text(part), Value::Text(text)) => text.contains(&**part).into(),
        (Value::Text(text), Value::TextArray(texts)) => texts.items().contains(text).into(),
        (Value::Text(name), Value::Record(record)) => record.get(name).is_some().into(),
        (Value::Text(name), Value::Table(table)) => table.column(name).is_some().into(),
        (Value::Tensor(_) | Value::TextArray(_), Value::Tuple(items))
            if items.iter().all(|other| is_single(other) && other.is_numeric() == item.is_numeric()) =>
        {
            host.call_library("isin", vec![item, container])?
        }
        (_, Value::Tuple(items)) => {
            let found = items.iter().map(|other| equal(&item, other, 0)).find(|found| !matches!(found, Ok(false)));
            found.unwrap_or(Ok(false))?.into()
        }
        (_, Value::Tensor(values)) if is_single(&item) && item.is_numeric() && values.rank() > 0 => {
            values.eq(item.to_tensor()?)?.reduce_all(Reducer::Any)?.into()
        }
        _ if item.shape().is_some() && container.shape().is_some_and(|shape| !shape.is_empty()) => {
            host.call_library("isin", vec![item, container])?
        }
        _ => bail!("cannot look for {} in {}", item.describe(), container.describe();
            "`in` finds an item in an array or a tuple, text in text, or a name in a record or a table"),
    })
}

/// `item in start..end`, without making the range.
pub fn in_range(item: &Value, start: &Value, end: &Value) -> Result<Value> {
    [start, end].into_iter().try_for_each(crate::operators::check_bound)?;
    if let (Value::Int(_, item), Value::Int(_, start), Value::Int(_, end)) = (item, start, end) {
        return Ok((start..end).contains(&item).into());
    }
    let item = item.to_tensor()?;
    let inside = item.ge(start.to_tensor()?)?.and(item.lt(end.to_tensor()?)?)?;
    Ok(if item.dtype().is_float() { inside.and(item.modulo(1)?.eq(0)?)? } else { inside }.into())
}
