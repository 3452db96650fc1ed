//! Sparse matrices as the arrays that binary files hold: compressed rows or columns, and SciPy's other layouts.

use sumac_array::{Array, DType, Error, Result, View, bail, error, memory, shape};
use sumac_runtime::{Record, Sparse, Value};

use crate::elements::cast;

const LAYOUTS: [&str; 5] = ["csr", "csc", "coo", "bsr", "dia"];

pub(crate) fn damaged() -> Error {
    error!("the file is damaged: the indices of a sparse matrix do not fit it")
}

/// Whole numbers that are not negative, of whatever type they are stored as.
pub(crate) fn indices(numbers: &Array) -> Result<Vec<i64>> {
    memory::check(16 * numbers.size())?;
    let is_whole = !numbers.dtype().is_inexact() || numbers.scalars().all(|x| x.exact_cast(DType::I64).is_ok());
    let list = cast(numbers.clone(), DType::I64)?.values::<i64>()?.into_owned();
    if is_whole && list.iter().all(|&index| index >= 0) { Ok(list) } else { Err(damaged()) }
}

/// Of `count` compressed rows or columns: which of them each entry is in, and where in that.
pub(crate) fn expand(count: usize, starts: &Array, places: &Array) -> Result<(Vec<i64>, Vec<i64>)> {
    let (starts, mut places) = (indices(starts)?, indices(places)?);
    if starts.len().checked_sub(1) != Some(count)
        || starts[0] != 0
        || !starts.is_sorted()
        || starts[count] as usize > places.len()
    {
        return Err(damaged());
    }
    places.truncate(starts[count] as usize);
    let mut lanes = Vec::with_capacity(places.len());
    (0..).zip(&starts[1..]).for_each(|(lane, &end)| lanes.resize(end as usize, lane));
    Ok((lanes, places))
}

/// The matrix of these entries, whose repeats add. There may be values to spare.
pub(crate) fn assemble(shape: [usize; 2], rows: &[i64], columns: &[i64], values: &Array) -> Result<Value> {
    let fits = |list: &[i64], length: usize| list.iter().all(|&index| (index as u64) < length as u64);
    if columns.len() != rows.len() || values.size() < rows.len() || !fits(rows, shape[0]) || !fits(columns, shape[1]) {
        return Err(damaged());
    }
    let values = values.reshape(&[values.size()])?.view(&View::slice(&[values.size()], 0, 0, rows.len(), 1))?;
    Ok(Sparse::assemble(shape, rows, columns, &values.into())?.into())
}

/// The layout, if the value is a record like those that SciPy's `save_npz` writes for a matrix.
fn layout(value: &Value) -> Option<(&Record, &str)> {
    let record = value.as_record()?;
    let layout = record.get("format")?.as_text().filter(|layout| LAYOUTS.contains(layout))?;
    let known = ["format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"];
    let is_matrix = record.get("shape")?.shape()? == [2] && record.get("data").is_some();
    (is_matrix && record.names().iter().all(|name| known.contains(&&**name))).then_some((record, layout))
}

pub(crate) fn is_scipys(value: &Value) -> bool {
    layout(value).is_some()
}

pub(crate) fn from_scipy(value: &Value) -> Result<Option<Value>> {
    let Some((record, layout)) = layout(value) else { return Ok(None) };
    let part = |name: &str| match record.get(name).filter(|part| part.is_numeric()) {
        Some(part) => part.to_array(),
        None => bail!("the file is damaged: its sparse matrix has no numbers under \"{name}\""),
    };
    let (mut values, lengths) = (part("data")?, indices(&part("shape")?)?);
    let shape @ [height, width] = [0, 1].map(|axis| lengths[axis] as usize);
    let (rows, columns) = match (layout, values.shape()) {
        ("csr", [_]) => expand(height, &part("indptr")?, &part("indices")?)?,
        ("csc", [_]) => expand(width, &part("indptr")?, &part("indices")?).map(|(columns, rows)| (rows, columns))?,
        ("coo", [_]) if record.get("coords").is_none() => (indices(&part("row")?)?, indices(&part("col")?)?),
        ("coo", [_]) => {
            let mut rows = indices(&part("coords")?)?;
            let columns = rows.split_off(rows.len() / 2);
            (rows, columns)
        }
        ("bsr", &[stored, high @ (1..), wide @ (1..)]) => {
            let (tops, lefts) = expand(height / high, &part("indptr")?, &part("indices")?)?;
            let count = shape::checked_size(&[tops.len(), high, wide])?;
            if tops.len() > stored {
                return Err(damaged());
            }
            memory::check(count.saturating_mul(16))?;
            let at = |block: i64, size: usize, within: usize| {
                block.saturating_mul(size as i64).saturating_add(within as i64)
            };
            let place = |k: usize| {
                (at(tops[k / wide / high], high, k / wide % high), at(lefts[k / wide / high], wide, k % wide))
            };
            (0..count).map(place).unzip()
        }
        ("dia", &[count, length]) => {
            let offsets = cast(part("offsets")?, DType::I64)?;
            let offsets = offsets.values::<i64>()?;
            if offsets.len() != count {
                return Err(damaged());
            }
            memory::check(values.size().saturating_mul(32))?;
            // Each value lies in its own column, and those that would fall outside the matrix are padding.
            let place = |k: usize| (((k % length) as i64).saturating_sub(offsets[k / length]), (k % length) as i64);
            let is_inside = |&k: &usize| (place(k).0 as u64) < height as u64 && k % length < width;
            let kept: Vec<i64> = (0..values.size()).filter(is_inside).map(|k| k as i64).collect();
            values = Value::from(values).to_tensor()?.ravel()?.gather(&[Array::vector(&kept)?.into()])?.array()?;
            kept.iter().map(|&k| place(k as usize)).unzip()
        }
        _ => return Err(damaged()),
    };
    assemble(shape, &rows, &columns, &values).map(Some)
}

pub(crate) fn to_scipy(matrix: &Sparse) -> Result<Record> {
    let signed = |list: &[u32]| Array::from_fn(&[list.len()], |at| list[at] as i32).map(Value::from);
    let fields = [
        ("format", "csr".into()),
        ("shape", Array::vector(&matrix.shape().map(|length| length as i64))?.into()),
        ("data", matrix.values().clone().into()),
        ("indices", signed(matrix.pattern().columns())?),
        ("indptr", signed(matrix.pattern().starts())?),
        ("_is_array", true.into()),
    ];
    Ok(fields.into_iter().collect())
}
