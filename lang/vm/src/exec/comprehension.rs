//! The items of a comprehension so far: a tuple or, while they are numbers of one kind, an array that compiled code can
//! append to. The array's weakness is that of each item, integers too.

use std::rc::Rc;

use sumac_array::{Array, Result, memory};
use sumac_graph::Tensor;
use sumac_runtime::Value;

use super::trace::is_transforming;

/// Larger items cost more to make than to keep.
const MOST_ELEMENTS: usize = 16;

/// Whether the item can be the next of these rows.
pub(super) fn is_like(rows: &Tensor, item: &Value) -> bool {
    (item.dtype(), item.is_weak(), item.shape()) == (Some(rows.dtype()), rows.is_weak(), Some(&rows.shape()[1..]))
}

/// `takes_arrays` says whether items other than scalars are worth gathering in an array.
fn as_row(item: &Value, takes_arrays: bool) -> Option<Array> {
    match item {
        Value::Tensor(tensor) if takes_arrays && tensor.size() <= MOST_ELEMENTS && tensor.rank() <= 2 => {
            tensor.ready().filter(|_| !tensor.is_traced()).cloned()
        }
        _ => item.as_scalar().map(Array::scalar),
    }
}

pub(super) fn push(items: &mut Value, item: Value, takes_arrays: bool) -> Result<()> {
    let may_gather = || !is_transforming() && !sumac_graph::is_staging();
    if let Value::Tuple(own) = items
        && let [first] = &own[..]
        && let Some(row) = as_row(first, takes_arrays).filter(|_| may_gather())
    {
        *items = Value::Tensor(Tensor::from(row).expand_dims(0)?.computed()?.with_weak(first.is_weak()));
    }
    if let Value::Tensor(rows) = items {
        if let Some(row) = as_row(&item, takes_arrays).filter(|_| is_like(rows, &item)) {
            let mut longer = rows.array()?;
            longer.push(&row)?;
            *rows = Tensor::from(longer).with_weak(item.is_weak());
            return Ok(());
        }
        *items = as_tuple(items.clone())?;
    }
    if let Value::Tuple(items) = items {
        if items.len() == items.capacity() {
            memory::check(items.len() * if item.owns_memory() { 512 } else { 4 * size_of::<Value>() })?;
        }
        Rc::make_mut(items).push(item);
    }
    Ok(())
}

pub(super) fn as_tuple(items: Value) -> Result<Value> {
    let Value::Tensor(rows) = &items else { return Ok(items) };
    let (array, count) = (rows.array()?, rows.shape()[0]);
    memory::check(count.saturating_mul(if rows.rank() > 1 { 512 } else { size_of::<Value>() }))?;
    let item = |at: usize| match array.get(&[at]) {
        Some(scalar) => Ok(Value::from_scalar(scalar, rows.is_weak())),
        None => Ok(rows.pick(0, at)?.with_weak(rows.is_weak()).into()),
    };
    Ok((0..count).map(item).collect::<Result<Vec<_>>>()?.into())
}
