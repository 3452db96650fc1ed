//! Making a matrix from a list of entries in any order, whose repeats add.

use std::rc::Rc;

use sumac_array::{Array, DType, Result, View, bail, shape, threads};
use sumac_graph::Tensor;

use crate::bands::{JOB, bands, for_each_part};
use crate::moves::Moves;
use crate::pattern::{Builder, check_room};
use crate::{Pattern, Sparse};

/// Each thread reads every entry to find its own, so more of them gain nothing.
const MOST_SORTERS: usize = 8;

fn check_range(indices: &[i64], length: usize, what: &str) -> Result<()> {
    if indices.iter().fold(0, |last, &index| last.max(index as u64)) >= length as u64
        && let Some(index) = indices.iter().find(|&&index| index as u64 >= length as u64)
    {
        bail!("{what} {index} is out of range for a matrix with {length} {what}s"; "rows and columns count from 0");
    }
    Ok(())
}

/// Each entry as its column above its place in the list, sorted by row and then by that; and where each row starts.
fn sorted(height: usize, rows: &[i64], columns: &[i64]) -> Result<(Array, Vec<u32>)> {
    let mut starts = vec![0u32; height + 1];
    rows.iter().for_each(|&row| starts[row as usize + 1] += 1);
    (0..height).for_each(|row| starts[row + 1] += starts[row]);
    let firsts = bands(&starts, rows.len().div_ceil(threads::count().min(MOST_SORTERS)).max(JOB) * 33 / 32);
    let cuts: Vec<usize> = firsts.iter().map(|&row| starts[row] as usize).collect();
    let mut keys = Array::zeros(&[rows.len()], DType::U64)?;
    for_each_part(keys.values_mut::<u64>()?, &cuts, &|band, part| {
        let (first, end) = (firsts[band], firsts[band + 1]);
        let mut next: Vec<u32> = starts[first..end].iter().map(|start| start - starts[first]).collect();
        // Picking out the band's entries first needs no branch, so the scattered writes can overlap.
        let mut own = [0u32; 1025];
        for (block, chunk) in rows.chunks(1024).enumerate() {
            let mut count = 0;
            for (k, &row) in chunk.iter().enumerate() {
                own[count] = (block * 1024 + k) as u32;
                count += usize::from((row as usize).wrapping_sub(first) < end - first);
            }
            for &k in &own[..count] {
                let slot = &mut next[rows[k as usize] as usize - first];
                part[*slot as usize] = (columns[k as usize] as u64) << 32 | u64::from(k);
                *slot += 1;
            }
        }
        let mut start = 0;
        next.iter().for_each(|&end| part[std::mem::replace(&mut start, end as usize)..end as usize].sort_unstable());
        Ok(())
    })?;
    Ok((keys, starts))
}

/// Builds the pattern from what [`sorted`] gave, and calls `visit(keys, k, entry, is_new)` for each key in turn. That may
/// overwrite the keys that it has been called for.
fn merge_repeats(
    shape: [usize; 2],
    keys: &mut [u64],
    starts: &[u32],
    mut visit: impl FnMut(&mut [u64], usize, usize, bool),
) -> Result<Rc<Pattern>> {
    let (mut builder, mut count) = (Builder::new(shape, keys.len())?, 0);
    for pair in starts.windows(2) {
        let mut last = u32::MAX;
        for k in pair[0] as usize..pair[1] as usize {
            let column = (keys[k] >> 32) as u32;
            let is_new = std::mem::replace(&mut last, column) != column;
            if is_new {
                builder.push(column);
                count += 1;
            }
            visit(keys, k, count - 1, is_new);
        }
        builder.end_row()?;
    }
    Ok(builder.finish())
}

impl Sparse {
    /// The matrix with `values[k]` added at `(rows[k], columns[k])`, in the order of `k`.
    pub fn assemble(shape: [usize; 2], rows: &[i64], columns: &[i64], values: &Tensor) -> Result<Sparse> {
        if values.shape() != [rows.len()] || columns.len() != rows.len() {
            let found = shape::format(values.shape());
            bail!("{} rows and {} columns do not go with values of shape {found}", rows.len(), columns.len());
        }
        check_room(shape, rows.len())?;
        check_range(rows, shape[0], "row")?;
        check_range(columns, shape[1], "column")?;
        let (mut keys, starts) = sorted(shape[0], rows, columns)?;
        if values.dtype() == DType::F64 && !values.is_traced() {
            // No derivative needs the order, so the sums take the place of the keys.
            let known = values.array()?;
            let known = known.values::<f64>()?;
            let pattern = merge_repeats(shape, keys.values_mut()?, &starts, |keys, k, entry, is_new| {
                let value = known[keys[k] as u32 as usize];
                keys[entry] = if is_new { value } else { f64::from_bits(keys[entry]) + value }.to_bits();
            })?;
            let sums = keys.bitcast(DType::F64)?.view(&View::slice(keys.shape(), 0, 0, pattern.len(), 1))?;
            let sums = if pattern.len() < rows.len() / 8 * 7 { sums.copy()? } else { sums };
            return Sparse::new(pattern, Tensor::from(sums).made_of([values]));
        }
        let (mut from, mut to) = (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
        let pattern = merge_repeats(shape, keys.values_mut()?, &starts, |keys, k, entry, _| {
            from.push(keys[k] as u32);
            to.push(entry as u32);
        })?;
        drop(keys);
        let picks = Moves::picking(from, rows.len());
        let moves = if pattern.len() == rows.len() { picks } else { picks.adding(to, pattern.len()) };
        Sparse::new(pattern, moves.apply(values)?)
    }
}
