//! Products, and the functions that take matrices apart or put them together.

use sumac_array::{Result, bail, shape};
use sumac_graph::{Index, Tensor};
use sumac_runtime::{Args, Host, Sparse, Value};

fn rank(value: &Value) -> Option<usize> {
    value.shape().filter(|_| value.is_numeric()).map(<[usize]>::len)
}

fn found(result: Result<impl Into<Value>>) -> Result<Option<Value>> {
    result.map(|result| Some(result.into()))
}

pub(super) fn product(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let (a, b) = (args.read(0, Value::to_operand)?, args.read(1, Value::to_operand)?);
    match (args.name(), a.shape().len(), b.shape().len()) {
        ("dot", 0, _) | ("dot", _, 0) => Ok(Sparse::map(&sumac_graph::ops::MUL, &[a, b])?.map(Value::from)),
        ("dot", _, 3..) => Ok(None),
        _ => found(a.matmul(&b)),
    }
}

pub(super) fn power(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let base = args.value(0).as_sparse().filter(|matrix| matrix.shape()[0] == matrix.shape()[1]);
    let (Some(base), Ok(count)) = (base, u64::try_from(args.int("n")?)) else { return Ok(None) };
    if count == 0 {
        return found(Sparse::from_diagonals(*base.shape(), &[(0, Tensor::ones(&[], base.dtype())?)]));
    }
    found((0..count.ilog2()).rev().try_fold(base.clone(), |power, bit| match power.times_sparse(&power)? {
        square if count >> bit & 1 == 1 => square.times_sparse(base),
        square => Ok(square),
    }))
}

/// A matrix, or a vector or number as one row.
fn as_matrix(value: &Value) -> Result<Sparse> {
    match rank(value) {
        Some(2) => value.to_sparse(),
        _ => value.to_tensor().and_then(|row| Sparse::from_dense(&row.reshape(&[1, row.size()])?)),
    }
}

pub(super) fn kron(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    match (rank(args.value(0)), rank(args.value(1))) {
        (Some(..=2), Some(..=2)) => found(as_matrix(args.value(0))?.kron(&as_matrix(args.value(1))?)),
        _ => Ok(None),
    }
}

pub(super) fn transpose(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(matrix) = args.value(0).as_sparse() else { return Ok(None) };
    let swaps = match args.name() {
        "swapaxes" => args.axis(1, 2)? != args.axis(2, 2)?,
        _ if args.rest().iter().all(Value::is_none) => true,
        _ => match args.axes(1, 2)?[..] {
            [first, _] => first == 1,
            _ => return Ok(None),
        },
    };
    found(if swaps { matrix.transpose() } else { Ok(matrix.clone()) })
}

pub(super) fn flip(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let (Some(matrix), axes) = (args.value(0).as_sparse(), args.axes("axis", 2)?) else { return Ok(None) };
    found(matrix.get(&[0, 1].map(|axis| Index::Slice {
        start: None,
        stop: None,
        step: axes.contains(&axis).then_some(-1),
    })))
}

pub(super) fn triangle(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let (Some(matrix), k, is_lower) = (args.value(0).as_sparse(), args.int("k")?, args.name() == "tril") else {
        return Ok(None);
    };
    let offset = |row: usize, column: usize| column as i64 - row as i64;
    found(matrix.filter(|row, column| if is_lower { offset(row, column) <= k } else { offset(row, column) >= k }))
}

pub(super) fn diagonal(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let (Some(matrix), offset) = (args.value(0).as_sparse(), args.int(1)?) else { return Ok(None) };
    let entries = match if args.name() == "diag" { (0, 1) } else { (args.axis("axis1", 2)?, args.axis("axis2", 2)?) } {
        (0, 1) => matrix.diagonal(offset)?,
        (1, 0) => matrix.diagonal(offset.saturating_neg())?,
        _ => return Ok(None),
    };
    match host.library().function("sum").cloned().filter(|_| args.name() == "trace") {
        Some(sum) => {
            host.call_named(&sum, vec![entries.into(), args.value("dtype").clone()], &["dtype".into()]).map(Some)
        }
        None => Ok(Some(entries.into())),
    }
}

pub(super) fn concat(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let (axis, least_rank) = match args.name() {
        "concat" if args.is_none("axis") => return Ok(None),
        "concat" => (args.axis("axis", 2)?, 2),
        "hstack" => (1, 2),
        "vstack" => (0, 0),
        _ => (1, 0),
    };
    let fits = |part: &Value| rank(part).is_some_and(|rank| (least_rank..=2).contains(&rank));
    let Some(parts) = args.value(0).as_tuple().filter(|parts| !parts.is_empty() && parts.iter().all(fits)) else {
        return Ok(None);
    };
    let dtype = args.optional("dtype", Args::dtype)?;
    let prepared = |part: &Value| {
        let matrix = if axis == 1 && rank(part) < Some(2) { as_matrix(part)?.transpose()? } else { as_matrix(part)? };
        dtype.map_or_else(|| Ok(matrix.clone()), |dtype| matrix.with_values(matrix.values().cast_for_storing(dtype)?))
    };
    found(Sparse::concat(&parts.iter().map(prepared).collect::<Result<Vec<_>>>()?, axis))
}

/// As SciPy's `block_array`, it takes `none` for a block of zeros whose size the others in its row and column tell.
pub(super) fn block(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(items) = args.value(0).as_tuple() else { return Ok(None) };
    let rows: Vec<&[Value]> = items.iter().map(Value::as_tuple).collect::<Option<_>>().unwrap_or_else(|| vec![items]);
    let fits = |part: &Value| part.is_none() || rank(part).is_some_and(|rank| rank <= 2);
    if rows.is_empty() || rows.iter().any(|row| row.is_empty() || !row.iter().all(fits)) {
        return Ok(None);
    }
    let converted =
        |row: &&[Value]| row.iter().map(|part| (!part.is_none()).then(|| as_matrix(part)).transpose()).collect();
    let rows: Vec<Vec<Option<Sparse>>> = rows.iter().map(converted).collect::<Result<_>>()?;
    let (mut placed, mut whole) = (Vec::new(), [0, 0]);
    for (i, row) in rows.iter().enumerate() {
        let mut size = [row.iter().flatten().next().map_or(0, |part| part.shape()[0]), 0];
        for (j, part) in row.iter().enumerate() {
            let Some(model) = part.as_ref().or_else(|| rows.iter().find_map(|row| row.get(j)?.as_ref())) else {
                bail!("`block` cannot tell how wide column {j} is: it holds only `none`");
            };
            if let Some(part) = part {
                if part.shape()[0] != size[0] {
                    let found = shape::format(part.shape());
                    bail!("row {i} of `block` is {} high, but one of its blocks has shape {found}", size[0]);
                }
                placed.push(([whole[0], size[1]], part.clone()));
            }
            size[1] += model.shape()[1];
        }
        if row.iter().all(Option::is_none) {
            bail!("`block` cannot tell how high row {i} is: it holds only `none`");
        }
        if i > 0 && size[1] != whole[1] {
            bail!("row {i} of `block` is {} wide, but the rows above it are {} wide", size[1], whole[1]);
        }
        whole = [whole[0] + size[0], size[1]];
    }
    found(Sparse::from_blocks(whole, &placed))
}
