//! Recursive filters along the last axis, in the transposed second direct form.

use std::ops::{Add, Mul, Sub};

use sumac_array::{Array, C128, DType, Element, Result, Shape, interrupt, threads};
use sumac_graph::{Batching, Opaque, Pullback, Tensor, Type};
use sumac_runtime::{Args, Value};

/// How many samples are filtered between looks at the interrupt flag.
const STRETCH: usize = 1 << 14;

/// `filtered(b, a, x, state)`. `b` and `a` have one length, `a[0]` is 1, and each lane has a state that is one shorter.
pub(crate) fn filtered(a: &Args) -> Result<Value> {
    let inputs = (0..4).map(|at| a.tensor(at)).collect::<Result<Vec<_>>>()?;
    let dtype = if inputs.iter().any(|input| input.dtype().is_complex()) { DType::C128 } else { DType::F64 };
    Ok(Tensor::call_one(Filter, &inputs.iter().map(|input| input.cast(dtype)).collect::<Result<Vec<_>>>()?)?.into())
}

/// The coefficients may have the first of the signal's leading axes too.
struct Filter;

fn last(x: &Array) -> usize {
    x.shape()[x.rank() - 1]
}

/// Runs `work` on stretches of each lane in turn, with the lane's number and its state.
fn each_lane<T: Element>(
    y: &mut Array,
    states: &mut Array,
    work: impl Fn(usize, &mut [T], &mut [T]) + Sync,
) -> Result<()> {
    let (length, order, flag) = (last(y).max(1), last(states), interrupt::current());
    let lanes = STRETCH.div_ceil(length);
    let jobs = y.values_mut::<T>()?.chunks_mut(lanes * length).zip(states.values_mut::<T>()?.chunks_mut(lanes * order));
    threads::for_each_item(jobs, &|job, (y, states)| {
        for (number, (lane, state)) in (job * lanes..).zip(y.chunks_mut(length).zip(states.chunks_mut(order))) {
            for stretch in lane.chunks_mut(STRETCH.div_ceil(order)) {
                flag.check()?;
                work(number, stretch, state);
            }
        }
        Ok(())
    })
}

fn run<T: Element + Add<Output = T> + Sub<Output = T> + Mul<Output = T>>(inputs: &[Array]) -> Result<Array> {
    let (b, a, width) = (inputs[0].values::<T>()?, inputs[1].values::<T>()?, last(&inputs[0]));
    let (mut y, mut states) = (inputs[2].copy()?, inputs[3].copy()?);
    let lanes_per_filter = (states.size() / (width - 1) / (b.len() / width).max(1)).max(1);
    each_lane(&mut y, &mut states, |lane, samples: &mut [T], state| {
        let start = lane / lanes_per_filter * width;
        let (b, a, order) = (&b[start..][..width], &a[start..][..width], width - 1);
        if a[1..].iter().all(|&weight| weight == T::default()) {
            return feed_forward(b, samples, state);
        }
        for sample in samples {
            let (x, y) = (*sample, state[0] + b[0] * *sample);
            for k in 1..order {
                state[k - 1] = state[k] + b[k] * x - a[k] * y;
            }
            (state[order - 1], *sample) = (b[order] * x - a[order] * y, y);
        }
    })?;
    Ok(y)
}

/// Without feedback a NaN or an infinity passes, where zero times it would stay in the state for ever.
fn feed_forward<T: Element + Add<Output = T> + Mul<Output = T>>(b: &[T], samples: &mut [T], state: &mut [T]) {
    let order = b.len() - 1;
    // A lone gain comes padded with a zero.
    let is_gain = order == 1 && b[1] == T::default();
    for sample in samples {
        let (x, y) = (*sample, state[0] + b[0] * *sample);
        for k in 1..order {
            state[k - 1] = state[k] + b[k] * x;
        }
        (state[order - 1], *sample) = (if is_gain { b[1] } else { b[order] * x }, y);
    }
}

impl Opaque for Filter {
    fn name(&self) -> &str {
        "lfilter"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![inputs[2].clone()])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![if inputs[2].dtype().is_complex() { run::<C128>(inputs)? } else { run::<f64>(inputs)? }])
    }

    /// The transpose of a filter is the same filter, backwards in time.
    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let [b, a, x, state] = at.inputs else { unreachable!("a filter has four inputs") };
        let (time, width) = (x.rank() - 1, b.shape()[b.rank() - 1]);
        let (length, reversed) = (x.shape()[time], at.cotangent(0)?.flip(time)?);
        let backwards = |b: &Tensor| {
            Tensor::call_one(Filter, &[b.clone(), a.clone(), reversed.clone(), state.zeros_like()?])?.flip(time)
        };
        let signal = at.wanted[2].then(|| backwards(b)).transpose()?;
        if !(at.wanted[0] || at.wanted[1] || at.wanted[3]) {
            return Ok(vec![None, None, signal, None]);
        }
        let through_poles = backwards(&Tensor::iota(width)?.eq(0)?.cast(b.dtype())?.broadcast_to(b.shape())?)?;
        let summed: Shape = (b.rank() - 1..=time).collect();
        let at_each_lag = |series: &Tensor| {
            let lagged = |lag: usize| {
                through_poles.slice(time, lag, length)?.mul_or_zero(series.slice(time, 0, length - lag)?)?.sum(&summed)
            };
            Tensor::stack(&(0..width).map(|lag| lagged(lag.min(length))).collect::<Result<Vec<_>>>()?, b.rank() - 1)
        };
        let padded =
            || Tensor::concat(&[through_poles.slice(time, 0, length.min(width - 1))?, state.zeros_like()?], time);
        Ok(vec![
            at.wanted[0].then(|| at_each_lag(x)).transpose()?,
            at.wanted[1]
                .then(|| Tensor::iota(width)?.eq(0)?.select(0, at_each_lag(&at.outputs[0])?.neg()?))
                .transpose()?,
            signal,
            at.wanted[3].then(|| padded()?.slice(time, 0, width - 1)).transpose()?,
        ])
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }
}

/// `cascade(sos, x, states)`: the signal through all the sections, and their last states, which have shape (lanes…,
/// sections, 2). Sections that run together hide each other's latency. Gives `none` for what is traced or complex.
pub(crate) fn cascade(a: &Args) -> Result<Value> {
    let inputs = [a.tensor(0)?, a.tensor(1)?, a.tensor(2)?];
    if inputs.iter().any(|input| !input.is_plain() || input.dtype().is_complex()) {
        return Ok(Value::None);
    }
    let [sos, x, states] = inputs.map(|input| input.cast(DType::F64)?.array());
    let (sos, mut y, shaped) = (sos?, x?.copy()?, states?);
    let sections = sos.values::<f64>()?;
    let mut states = shaped.reshape(&[shaped.size() / (sections.len() / 3), sections.len() / 3])?.copy()?;
    each_lane(&mut y, &mut states, |_, samples, state| {
        for (group, state) in sections.chunks(4 * 6).zip(state.chunks_mut(4 * 2)) {
            [biquads::<1>, biquads::<2>, biquads::<3>, biquads::<4>][group.len() / 6 - 1](group, state, samples);
        }
    })?;
    Ok(Value::tuple([y, states.reshape(shaped.shape())?]))
}

fn biquads<const N: usize>(sections: &[f64], saved: &mut [f64], samples: &mut [f64]) {
    let sections: [[f64; 6]; N] = std::array::from_fn(|k| sections.as_chunks().0[k]);
    let mut states: [[f64; 2]; N] = std::array::from_fn(|k| saved.as_chunks().0[k]);
    for sample in samples {
        for ([b0, b1, b2, _, a1, a2], state) in sections.iter().zip(&mut states) {
            let (x, y) = (*sample, b0 * *sample + state[0]);
            (*state, *sample) = ([(b1 * x + state[1]) - a1 * y, b2 * x - a2 * y], y);
        }
    }
    saved.copy_from_slice(states.as_flattened());
}
