//! Joining and repeating arrays.

use sumac_array::{Array, DType, Result, Shape, bail, interrupt, shape};
use sumac_graph::Tensor;
use sumac_runtime::{Args, Def, Record, Table, Value};

use crate::shaping::{axis_or_ravel, resized, with_rank};
use crate::take::take;
use crate::text::{Alphabet, rearranged};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "concat([arrays], *, axis=0, dtype=none)",
        "Joins arrays along an existing axis, or tables by rows.",
        |_, a| {
            if let Some(tables @ [Value::Table(first), ..]) = a.value(0).as_tuple() {
                return concat_tables(first, tables, a);
            }
            joined(a, |parts| match a.is_none("axis") {
                true => Tensor::concat(&each(parts, Tensor::ravel)?, 0),
                false if parts[0].rank() == 0 => Tensor::concat(parts, 0),
                false => Tensor::concat(parts, a.axis("axis", parts[0].rank())?),
            })
        },
    )
    .aliases(&["concatenate"])
    .examples(&[("concat([[1.0, 2.0], [3.0]])", "[1.0, 2.0, 3.0]")]),
    Def::native("stack([arrays], *, axis=0, dtype=none)", "Joins arrays of one shape along a new axis.", |_, a| {
        joined(a, |parts| Tensor::stack(parts, a.axis("axis", parts[0].rank() + 1)?))
    })
    .examples(&[("stack([[1.0, 2.0], [3.0, 4.0]], axis=1)", "[[1.0, 3.0], [2.0, 4.0]]")]),
    Def::native("hstack([tup], *, dtype=none)", "Joins vectors end to end, or matrices side by side.", |_, a| {
        joined(a, |parts| Tensor::concat(&each(parts, |part| with_rank(part, 1))?, usize::from(parts[0].rank() > 1)))
    })
    .examples(&[("hstack([[1.0, 2.0], 3.0])", "[1.0, 2.0, 3.0]")]),
    Def::native("vstack([tup], *, dtype=none)", "Joins arrays one below another; a vector is a row.", |_, a| {
        joined(a, |parts| Tensor::concat(&each(parts, |part| with_rank(part, 2))?, 0))
    })
    .examples(&[("vstack([[1.0, 2.0], [3.0, 4.0]])", "[[1.0, 2.0], [3.0, 4.0]]")]),
    Def::native("column_stack([tup], *, dtype=none)", "Joins arrays side by side; a vector is a column.", |_, a| {
        let upright = |part: &Tensor| if part.rank() < 2 { part.reshape(&[part.size(), 1]) } else { Ok(part.clone()) };
        joined(a, |parts| Tensor::concat(&each(parts, upright)?, 1))
    })
    .examples(&[("column_stack([[1.0, 2.0], [3.0, 4.0]])", "[[1.0, 3.0], [2.0, 4.0]]")]),
    Def::native(
        "block([[arrays]])",
        "Builds an array from nested lists of blocks: `block([[A, B], [C, D]])`.",
        |_, a| {
            let (depth, rank) = block_extent(a.value(0), 0)?;
            Ok(block(a.value(0), depth, rank.max(depth))?.into())
        },
    )
    .examples(&[("block([[eye(1), 2.0], [3.0, 4.0]])", "[[1.0, 2.0], [3.0, 4.0]]")]),
    Def::native(
        "roll(a, shift, *, axis=none)",
        "Shifts the elements along an axis; those that leave come round again.",
        |_, a| rearranged(a, |x| roll_as_asked(x, a)),
    )
    .examples(&[("roll([1.0, 2.0, 3.0], 1)", "[3.0, 1.0, 2.0]")]),
    Def::native("tile(A, *reps)", "Repeats a whole array, a number of times along each axis.", |_, a| {
        rearranged(a, |x| tile(x, &a.shape(1)?))
    })
    .examples(&[("tile([1.0, 2.0], 2)", "[1.0, 2.0, 1.0, 2.0]")]),
    Def::native(
        "repeat(a, repeats, *, axis=none)",
        "Repeats each element: all equally often, or each by its own count.",
        |_, a| {
            rearranged(a, |x| {
                let (x, axis) = axis_or_ravel(x, a)?;
                repeat(&x, axis, &a.tensor(1)?)
            })
        },
    )
    .examples(&[("repeat([1.0, 2.0], 2)", "[1.0, 1.0, 2.0, 2.0]")]),
];

fn each(parts: &[Tensor], change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    parts.iter().map(change).collect()
}

fn slices(array: &Value) -> Result<Value> {
    Value::tuple_of(array.walk_length()?, |at| array.item_at(at))
}

/// Joins the list in the first argument, which `join` never finds empty.
fn joined(a: &Args, join: impl FnOnce(&[Tensor]) -> Result<Tensor>) -> Result<Value> {
    let list = a.value(0).clone();
    let list =
        if list.as_tuple().is_some() { list } else { slices(&list.computed()?).map_err(|error| a.blame(0, error))? };
    let (alphabet, parts) = Alphabet::encode(list.as_tuple().unwrap_or(&[])).map_err(|error| a.blame(0, error))?;
    if parts.is_empty() {
        bail!("`{}` needs at least one array", a.name());
    }
    match a.optional("dtype", Args::dtype)? {
        Some(dtype) if alphabet.is_text() => bail!("`{}` cannot convert text to {dtype}", a.name()),
        Some(dtype) => Ok(join(&each(&parts, |part| part.cast_for_storing(dtype))?)?.into()),
        None => alphabet.decode(join(&parts)?),
    }
}

fn concat_tables(first: &Table, tables: &[Value], a: &Args) -> Result<Value> {
    if a.is_none("axis") || a.int("axis")? != 0 || !a.is_none("dtype") {
        bail!("tables are joined by rows, with no options"; "add a column with `t.name = values`");
    }
    let column = |name: &str| {
        let own = |table: &Value| {
            table.as_table().filter(|table| table.names().len() == first.names().len())?.column(name).cloned()
        };
        let Some(parts) = tables.iter().map(own).collect::<Option<Vec<_>>>() else {
            bail!("a table can only be joined to tables with the same columns: {}", first.names().join(", "));
        };
        let (alphabet, parts) =
            Alphabet::encode(&parts).map_err(|error| error.context(format_args!("column `{name}`")))?;
        alphabet.decode(Tensor::concat(&parts, 0)?)
    };
    let columns = first.names().iter().map(|name| column(name)).collect::<Result<_>>()?;
    Ok(Table::new(Record::from_parts(first.names().to_vec(), columns))?.into())
}

/// How deeply the lists nest, and the highest rank among the blocks.
fn block_extent(blocks: &Value, level: usize) -> Result<(usize, usize)> {
    let Some(items) = blocks.as_tuple() else { return Ok((0, blocks.to_tensor()?.rank())) };
    shape::check_rank(level + 1)?;
    interrupt::check()?;
    let extents: Vec<(usize, usize)> = items.iter().map(|item| block_extent(item, level + 1)).collect::<Result<_>>()?;
    let Some(&(depth, _)) = extents.first() else { bail!("`block` cannot take an empty list") };
    if extents.iter().any(|extent| extent.0 != depth) {
        bail!("the lists of `block` must all be nested equally deep"; "write every row in brackets: `block([[A, B], [C]])`");
    }
    Ok((depth + 1, extents.iter().map(|extent| extent.1).max().unwrap_or(0)))
}

fn block(blocks: &Value, depth: usize, rank: usize) -> Result<Tensor> {
    match blocks.as_tuple() {
        Some(items) => {
            let parts: Vec<Tensor> = items.iter().map(|item| block(item, depth - 1, rank)).collect::<Result<_>>()?;
            Tensor::concat(&parts, rank - depth)
        }
        None => with_rank(&blocks.to_tensor()?, rank),
    }
}

/// Moves element `k` of an axis to `k + shift`, round its end.
pub(crate) fn roll(x: &Tensor, shift: i64, axis: usize) -> Result<Tensor> {
    let length = x.shape()[axis];
    match shift.rem_euclid(length.max(1) as i64) as usize {
        0 => Ok(x.clone()),
        shift => Tensor::concat(&[x.slice(axis, length - shift, length)?, x.slice(axis, 0, length - shift)?], axis),
    }
}

fn roll_as_asked(x: &Tensor, a: &Args) -> Result<Tensor> {
    let (source, axes) = if a.is_none("axis") { (x.ravel()?, vec![0]) } else { (x.clone(), a.ints("axis")?) };
    // A shift that varies along an index, or is an exported function's argument, has to gather.
    if let (Value::Tensor(shift), &[axis]) = (a.value(1), &axes[..])
        && shift.is_traced()
        && shift.rank() == 0
        && shift.dtype().is_signed()
    {
        let axis = shape::axis(axis, source.rank())?;
        let length = source.shape()[axis].max(1) as i64;
        let positions = Tensor::iota(source.shape()[axis])?.sub(shift.modulo(length)?)?;
        return take(&source, &positions, axis)?.reshape(x.shape());
    }
    let shifts = a.ints(1)?;
    let Ok(count) = shape::broadcast(&[shifts.len()], &[axes.len()]) else {
        bail!("`roll` was given {} shifts for {} axes", shifts.len(), axes.len());
    };
    let mut steps = shifts.iter().cycle().zip(axes.iter().cycle()).take(count[0]);
    let rolled = steps.try_fold(source, |x, (&shift, &axis)| {
        interrupt::check()?;
        roll(&x, shift, shape::axis(axis, x.rank())?)
    });
    rolled?.reshape(x.shape())
}

/// Repeats along `axis` by broadcasting a new axis at `inner`: before it for whole copies, after it for elements.
fn stretch(x: &Tensor, axis: usize, inner: usize, times: usize) -> Result<Tensor> {
    if times == 1 {
        return Ok(x.clone());
    }
    let unit = x.expand_dims(inner)?;
    let copies = unit.broadcast_to(&resized(unit.shape(), inner, times))?;
    copies.reshape(&resized(x.shape(), axis, x.shape()[axis].saturating_mul(times)))
}

fn tile(x: &Tensor, repeats: &Shape) -> Result<Tensor> {
    let x = with_rank(x, repeats.len())?;
    let mut axes = (0..x.rank()).rev().zip(repeats.iter().rev());
    axes.try_fold(x.clone(), |x, (axis, &times)| stretch(&x, axis, axis, times))
}

fn repeat(x: &Tensor, axis: usize, counts: &Tensor) -> Result<Tensor> {
    let length = x.shape()[axis];
    if counts.dtype().is_inexact() && counts.size() > 0 {
        bail!("`repeat` takes integer counts, not {}", counts.dtype());
    }
    if counts.rank() > 1 || (counts.size() != 1 && counts.size() != length) {
        bail!("`repeat` needs one count, or {length}, but the counts have shape {}", shape::format(counts.shape()));
    }
    let counts = counts.cast(DType::I64)?.array()?;
    let counts = counts.values::<i64>()?;
    if let Some(negative) = counts.iter().find(|&&count| count < 0) {
        bail!("`repeat` cannot take the negative count {negative}");
    }
    if let [times] = *counts {
        return stretch(x, axis, axis + 1, times as usize);
    }
    let total = counts.iter().fold(0usize, |total, &count| total.saturating_add(count as usize));
    let mut sources =
        counts.iter().zip(0i64..).flat_map(|(&count, source)| std::iter::repeat_n(source, count as usize));
    take(x, &Array::from_fn(&[total], |_| sources.next().unwrap_or(0))?.into(), axis)
}
