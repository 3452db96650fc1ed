//! Taking elements by position, and finding the positions that a mask marks.

use sumac_array::{DType, Result, Shape, bail, memory, shape};
use sumac_graph::{Class, Index, Tensor};
use sumac_runtime::{Args, Def, Record, Table, Value};

use crate::shaping::{along, axis_or_ravel};
use crate::text::rearranged;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "nonzero(a)",
        "The positions of the elements that are true or not zero: a vector for each axis.",
        |_, a| nonzero(&a.tensor(0)?),
    )
    .not_exportable()
    .examples(&[("nonzero([0, 4, 5])", "([1, 2],)")]),
    Def::native(
        "take(a, indices, *, axis=none, mode=\"raise\")",
        "The elements at these positions of an axis. With `mode=\"wrap\"` or `\"clip\"`, no position is out of range.",
        |_, a| {
            rearranged(a, |x| {
                let ((x, axis), positions) = (axis_or_ravel(x, a)?, positions(a)?);
                let length = x.shape()[axis].max(1) as i64;
                match a.choice("mode", &["raise", "wrap", "clip"])? {
                    0 => take(&x, &positions, axis),
                    1 => take(&x, &positions.modulo(length)?, axis),
                    _ => take(&x, &positions.minimum(length - 1)?.maximum(0)?, axis),
                }
            })
        },
    )
    .examples(&[("take([10.0, 20.0, 30.0], [2, 0])", "[30.0, 10.0]")]),
    Def::native(
        "take_along_axis(arr, indices, axis=-1)",
        "Takes from each lane of an axis by that lane's own positions, such as those of `argsort`.",
        |_, a| {
            rearranged(a, |x| {
                let (x, axis) = axis_or_ravel(x, a)?;
                take_along_axis(&x, &positions(a)?, axis)
            })
        },
    )
    .examples(&[("take_along_axis([1.0, 2.0; 3.0, 4.0], [[1], [0]], axis=1)", "[[2.0], [3.0]]")]),
];

fn positions(a: &Args) -> Result<Tensor> {
    let positions = a.tensor("indices")?;
    if positions.size() > 0 {
        Class::Integer.check(a.name(), positions.dtype()).map_err(|error| a.blame("indices", error))?;
    }
    positions.cast(DType::I64)
}

pub(crate) fn nonzero(x: &Tensor) -> Result<Value> {
    if x.rank() == 0 {
        bail!("a scalar has no positions"; "put it in brackets: `[x]`");
    }
    Ok(Value::tuple(x.nonzero()?))
}

/// Picks integer `positions` along one axis; negatives count from the end.
pub(crate) fn take(x: &Tensor, positions: &Tensor, axis: usize) -> Result<Tensor> {
    let mut indices = vec![Index::ALL; axis];
    indices.push(Index::Array(positions.clone()));
    x.get(&indices)
}

/// NumPy's `take_along_axis`.
pub(crate) fn take_along_axis(x: &Tensor, positions: &Tensor, axis: usize) -> Result<Tensor> {
    if positions.rank() != x.rank() {
        let (own, given) = (shape::format(x.shape()), shape::format(positions.shape()));
        bail!("`take_along_axis` needs as many axes in the indices, {given}, as in the array, {own}";
            "keep the axis with `keepdims=true`, or add one with `[:, none]`");
    }
    let index =
        |k: usize| if k == axis { Ok(positions.clone()) } else { along(&Tensor::iota(x.shape()[k])?, k, x.rank()) };
    x.get(&(0..x.rank()).map(|k| index(k).map(Index::Array)).collect::<Result<Vec<_>>>()?)
}

/// Picks from the first axis of an array, the rows of a table, or the items of a tuple.
pub fn take_items(items: &Value, positions: &Tensor) -> Result<Value> {
    if items.is_numeric() {
        return Ok(take(&items.to_tensor()?, positions, 0)?.into());
    }
    if positions.rank() > 1 && items.shape().is_none() {
        bail!("cannot arrange the items of {} in shape {}", items.describe(), shape::format(positions.shape()));
    }
    if let Value::Table(table) = items {
        let columns = table.columns().values().iter().map(|column| take_items(column, positions));
        let record = Record::from_parts(table.names().to_vec(), columns.collect::<Result<_>>()?);
        return Ok(if positions.rank() == 0 { record.into() } else { Table::new(record)?.into() });
    }
    let positions = positions.array()?;
    let places = positions.values::<i64>()?;
    match items {
        Value::TextArray(texts) => {
            let shape: Shape = positions.shape().iter().chain(&texts.shape()[1..]).copied().collect();
            shape::check_rank(shape.len())?;
            memory::check(shape::checked_size(&shape)?.saturating_mul(8))?;
            let each: usize = texts.shape()[1..].iter().product();
            let picked = places.iter().flat_map(|&place| &texts.items()[place as usize * each..][..each]);
            Ok(Value::from_texts(&shape, picked.cloned().collect()))
        }
        _ if positions.rank() == 0 => items.item_at(places[0] as usize),
        _ => Value::tuple_of(places.len(), |k| items.item_at(places[k] as usize)),
    }
}
