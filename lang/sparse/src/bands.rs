//! Sharing the parts of one output among the threads.

use sumac_array::{Result, threads};

/// About how many entries make a job worth handing to another thread.
pub(crate) const JOB: usize = 1 << 15;

/// Runs `job(k, &mut data[cuts[k]..cuts[k + 1]])` for each part. The cuts ascend from zero.
pub(crate) fn for_each_part<T: Send>(
    mut data: &mut [T],
    cuts: &[usize],
    job: &(dyn Fn(usize, &mut [T]) -> Result<()> + Sync),
) -> Result<()> {
    threads::for_each_item(cuts.windows(2).filter_map(|pair| data.split_off_mut(..pair[1] - pair[0])), job)
}

/// Cuts rows that begin at `starts` into bands of about `entries` entries each. Gives the first row of each band, then
/// the number of rows.
pub(crate) fn bands(starts: &[u32], entries: usize) -> Vec<usize> {
    let (rows, mut cuts) = (starts.len() - 1, vec![0]);
    while let Some(&first) = cuts.last().filter(|&&first| first < rows) {
        let most = starts[first] as usize + entries;
        cuts.push(first + 1 + starts[first + 2..].partition_point(|&end| end as usize <= most));
    }
    cuts
}
