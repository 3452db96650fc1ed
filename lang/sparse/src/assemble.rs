//! Making a matrix from a list of entries in any order, whose repeats add.

use sumac_array::{Array, DType, Result, bail, shape, threads};
use sumac_graph::Tensor;

use crate::Sparse;
use crate::bands::{JOB, bands, for_each_part};
use crate::moves::Moves;
use crate::pattern::{Builder, check_room};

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
        let (keys, starts) = sorted(shape[0], rows, columns)?;
        let (mut builder, mut to, mut count) = (Builder::new(shape, rows.len())?, Vec::with_capacity(rows.len()), 0);
        let sorted = keys.values::<u64>()?;
        for pair in starts.windows(2) {
            let mut last = u32::MAX;
            for &key in &sorted[pair[0] as usize..pair[1] as usize] {
                if (key >> 32) as u32 != last {
                    (last, count) = ((key >> 32) as u32, count + 1);
                    builder.push(last);
                }
                to.push(count - 1);
            }
            builder.end_row()?;
        }
        let picks = Moves::picking(sorted.iter().map(|&key| key as u32).collect(), rows.len());
        drop(sorted);
        drop(keys);
        let moves = if count as usize == rows.len() { picks } else { picks.adding(to, count as usize) };
        Sparse::new(builder.finish(), moves.apply(values)?)
    }
}
