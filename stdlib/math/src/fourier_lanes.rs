//! Fourier transforms of each lane along the last axis of a computed array.

use std::cell::RefCell;
use std::f64::consts::PI;
use std::sync::Arc;

use rustfft::{Fft, FftDirection, FftPlanner};
use sumac_array::{Array, C128, DType, Result, aside, interrupt, memory, threads};

use crate::shaping::resized;

/// Whether a length has only small prime factors.
fn is_smooth(mut length: usize) -> bool {
    for prime in [2, 3, 5, 7] {
        while length.is_multiple_of(prime) {
            length /= prime;
        }
    }
    length == 1
}

/// Runs a transform of `x`. One lane of millions of points takes too long for an interrupt to wait.
pub(crate) fn run(x: Array, transform: impl FnOnce(&Array) -> Result<Array> + Send + 'static) -> Result<Array> {
    let length = x.shape()[x.rank() - 1];
    // Half of a real signal's spectrum has one point more.
    let is_long = length > 1 << 21 || (length > 1 << 18 && !is_smooth(length) && !is_smooth(length - 1));
    if is_long { aside(move || transform(&x)) } else { transform(&x) }
}

fn plan(length: usize, direction: FftDirection) -> Result<Arc<dyn Fft<f64>>> {
    /// The planner keeps every plan's tables, so it starts again once it has planned this many points.
    const KEPT_POINTS: usize = 1 << 23;
    thread_local!(static PLANNER: RefCell<(FftPlanner<f64>, Vec<usize>)> = RefCell::new((FftPlanner::new(), Vec::new())));
    // A prime length is done as a convolution some four times as long, with tables and scratch to match.
    memory::check(length.saturating_mul(size_of::<C128>() * if is_smooth(length) { 3 } else { 16 }))?;
    PLANNER.with_borrow_mut(|(planner, lengths)| {
        if !lengths.contains(&length) {
            if lengths.iter().sum::<usize>() + length > KEPT_POINTS {
                (*planner, *lengths) = (FftPlanner::new(), Vec::new());
            }
            lengths.push(length);
        }
        Ok(planner.plan_fft(length, direction))
    })
}

/// Runs `work` on each lane of `values` with its number, and with the scratch memory that `plan` needs.
fn for_each_lane(
    values: &mut [C128],
    length: usize,
    plan: &dyn Fft<f64>,
    work: impl Fn(usize, &mut [C128], &mut [C128]) + Sync,
) -> Result<()> {
    const POINTS_PER_JOB: usize = 1 << 14;
    let lanes = POINTS_PER_JOB.div_ceil(length);
    interrupt::check()?;
    threads::for_each_item(values.chunks_mut(lanes * length), &|job, values| {
        let mut scratch = vec![C128::ZERO; plan.get_inplace_scratch_len()];
        (job * lanes..).zip(values.chunks_mut(length)).for_each(|(number, lane)| work(number, lane, &mut scratch));
        Ok(())
    })
}

/// The transform of complex lanes. The inverse divides by their length.
pub(crate) fn complex(x: &Array, direction: FftDirection) -> Result<Array> {
    let (mut result, length) = (x.copy()?, x.shape()[x.rank() - 1]);
    if result.size() == 0 {
        return Ok(result);
    }
    let plan = plan(length, direction)?;
    for_each_lane(result.values_mut()?, length, &*plan, |_, lane, scratch| {
        plan.process_with_scratch(lane, scratch);
        if direction == FftDirection::Inverse {
            lane.iter_mut().for_each(|value| *value /= length as f64);
        }
    })?;
    Ok(result)
}

/// `exp(-i pi k / half)` for `k` up to `half`. Each is a product from two short tables, which spares a sine and cosine
/// for every point.
fn twiddles(half: usize) -> impl Fn(usize) -> C128 + Sync {
    let bits = half.ilog2() / 2;
    let turn = |k: usize| C128::cis(-PI * k as f64 / half as f64);
    let fine: Vec<C128> = (0..1 << bits).map(turn).collect();
    let coarse: Vec<C128> = (0..=half >> bits).map(|k| turn(k << bits)).collect();
    move |k| coarse[k >> bits] * fine[k & (fine.len() - 1)]
}

/// The spectra of real lanes of even length, up to the highest frequency. The even and odd samples go through one
/// transform of half the length, as real and imaginary parts, and their spectra are then told apart by symmetry.
pub(crate) fn from_real(x: &Array) -> Result<Array> {
    let (last, samples) = (x.rank() - 1, x.values::<f64>()?);
    let (half, pairs) = (x.shape()[last] / 2, bytemuck::cast_slice::<f64, C128>(&samples));
    let (plan, twiddle) = (plan(half, FftDirection::Forward)?, twiddles(half));
    let mut spectra = Array::zeros(&resized(x.shape(), last, half + 1), DType::C128)?;
    for_each_lane(spectra.values_mut()?, half + 1, &*plan, |number, lane, scratch| {
        lane[..half].copy_from_slice(&pairs[number * half..][..half]);
        plan.process_with_scratch(&mut lane[..half], scratch);
        (lane[0], lane[half]) = ((lane[0].re + lane[0].im).into(), (lane[0].re - lane[0].im).into());
        for k in 1..=half / 2 {
            let (own, mirror) = (lane[k] * 0.5, lane[half - k].conj() * 0.5);
            let (even, odd) = (own + mirror, (own - mirror) * -C128::I * twiddle(k));
            (lane[k], lane[half - k]) = (even + odd, (even - odd).conj());
        }
    })?;
    Ok(spectra)
}

/// The inverse of [`from_real`].
pub(crate) fn to_real(x: &Array) -> Result<Array> {
    let (last, spectra) = (x.rank() - 1, x.values::<C128>()?);
    let half = x.shape()[last] - 1;
    let (plan, twiddle, scale) = (plan(half, FftDirection::Inverse)?, twiddles(half), 0.5 / half as f64);
    let mut signals = Array::zeros(&resized(x.shape(), last, 2 * half), DType::F64)?;
    for_each_lane(bytemuck::cast_slice_mut(signals.values_mut::<f64>()?), half, &*plan, |number, lane, scratch| {
        let spectrum = &spectra[number * (half + 1)..][..=half];
        lane[0] = C128::new(spectrum[0].re + spectrum[half].re, spectrum[0].re - spectrum[half].re) * scale;
        for k in 1..=half / 2 {
            let (own, mirror) = (spectrum[k] * scale, spectrum[half - k].conj() * scale);
            let (even, odd) = (own + mirror, (own - mirror) * C128::I * twiddle(k).conj());
            (lane[k], lane[half - k]) = (even + odd, (even - odd).conj());
        }
        plan.process_with_scratch(lane, scratch);
    })?;
    Ok(signals)
}
