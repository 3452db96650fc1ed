//! Walks over the pattern of a sparse Jacobian: rows that one product gives together, and an order for a narrow band.

use sumac_array::{Array, Result, interrupt};
use sumac_runtime::{Args, Host, Value};

/// For each of `count` keys, the values that are paired with it.
fn grouped(keys: &[i64], values: &[i64], count: usize) -> (Vec<usize>, Vec<usize>) {
    let mut starts = vec![0; count + 2];
    keys.iter().for_each(|&key| starts[key as usize + 2] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let mut members = vec![0; keys.len()];
    for (&key, &value) in keys.iter().zip(values) {
        let next = &mut starts[key as usize + 1];
        members[*next] = value as usize;
        *next += 1;
    }
    (starts, members)
}

/// The least colour for each row in turn that no row with an entry in one of its columns has.
pub(super) fn colours(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (rows, columns) = (args.array("rows")?, args.array("columns")?);
    let (rows, columns, height) = (rows.values::<i64>()?, columns.values::<i64>()?, args.size("height")?);
    let (by_row, by_column) = (grouped(&rows, &columns, height), grouped(&columns, &rows, args.size("width")?));
    let (mut colours, mut taken_for) = (vec![0; height], vec![usize::MAX; height]);
    for row in 0..height {
        interrupt::check()?;
        for &column in &by_row.1[by_row.0[row]..by_row.0[row + 1]] {
            let earlier =
                by_column.1[by_column.0[column]..by_column.0[column + 1]].iter().filter(|&&other| other < row);
            earlier.for_each(|&other| taken_for[colours[other]] = row);
        }
        colours[row] = taken_for.iter().position(|&other| other != row).unwrap_or(row);
    }
    Ok(Array::from_fn(&[height], |row| colours[row] as i64)?.into())
}

/// An order of the unknowns that keeps the entries near the diagonal: breadth first, from an end that a first such
/// walk finds. The pattern must be symmetric.
pub(super) fn narrow_order(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (rows, columns, n) = (args.array("rows")?, args.array("columns")?, args.size("n")?);
    let (starts, neighbours) = grouped(&rows.values::<i64>()?, &columns.values::<i64>()?, n);
    let walk = |roots: Vec<usize>| {
        let (mut order, mut is_seen) = (Vec::with_capacity(n), vec![false; n]);
        for root in roots {
            let mut next = order.len();
            order.extend((!std::mem::replace(&mut is_seen[root], true)).then_some(root));
            while let Some(&own) = order.get(next) {
                let around = neighbours[starts[own]..starts[own + 1]].iter().copied();
                order.extend(around.filter(|&other| !std::mem::replace(&mut is_seen[other], true)));
                next += 1;
            }
        }
        order
    };
    let order = walk(walk((0..n).collect()).into_iter().rev().collect());
    Ok(Array::from_fn(&[n], |at| order[at] as i64)?.into())
}
