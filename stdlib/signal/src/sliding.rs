//! Windows that slide along a signal: a view of them all, and the median of each.

use sumac_array::{Array, DType, Result, Step, View, interrupt, threads};
use sumac_runtime::{Args, Value};

/// `frames(x, size, step)`: the last axis becomes the frames, and then the samples of each. It has at least one frame.
pub(crate) fn frames(a: &Args) -> Result<Value> {
    let (x, size, step) = (a.tensor(0)?.computed()?, a.size(1)?, a.size(2)?);
    let (mut view, time) = (View::identity(x.shape()), x.rank() - 1);
    let count = (x.shape()[time] - size) / step + 1;
    (view.shape[time], view.steps[time].by) = (count, if count > 1 { step as isize } else { 1 });
    view.shape.push(size);
    view.steps.push(Step { axis: time + 1, source: time, by: 1 });
    Ok(x.view(&view)?.into())
}

/// Orders floats as integers, with NaN last. It is its own inverse.
fn ordered(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// `running_median(x, size)`: the upper median of each run of a vector of floats; `none` if that is traced.
pub(crate) fn running_median(a: &Args) -> Result<Value> {
    let (x, size) = (a.tensor(0)?, a.size(1)?);
    if !x.is_plain() {
        return Ok(Value::None);
    }
    let samples = x.cast(DType::F64)?.array()?;
    let (samples, flag) = (samples.values::<f64>()?, interrupt::current());
    let key = |x: &f64| if x.is_nan() { i64::MAX } else { ordered(x.to_bits() as i64) };
    let (mut medians, job) = (Array::zeros(&[samples.len() + 1 - size], DType::F64)?, (8 * size).max(1 << 14));
    threads::for_each_item(medians.values_mut::<f64>()?.chunks_mut(job), &|number, medians| {
        let samples = &samples[number * job..];
        let mut sorted: Vec<i64> = samples[..size].iter().map(key).collect();
        sorted.sort_unstable();
        for (at, median) in medians.iter_mut().enumerate() {
            if at % 1024 == 0 {
                flag.check()?;
            }
            *median = f64::from_bits(ordered(sorted[size / 2]) as u64);
            let (leaving, Some(entering)) = (key(&samples[at]), samples.get(at + size).map(key)) else { break };
            let (from, to) =
                (sorted.partition_point(|&key| key < leaving), sorted.partition_point(|&key| key < entering));
            // Those between the two places move one towards the gap.
            let rises = usize::from(to > from);
            let (low, place) = (from.min(to), to - rises);
            sorted.copy_within(low + rises..from.max(to), low + 1 - rises);
            sorted[place] = entering;
        }
        Ok(())
    })?;
    Ok(sumac_graph::Tensor::from(medians).cast(x.dtype())?.into())
}
