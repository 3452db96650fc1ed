//! Stable sorting of real arrays along their last axis, with NaN last, by way of unsigned keys.

mod radix;

use sumac_array::interrupt::{self, Flag};
use sumac_array::{Array, DType, Element, Result, bail, shape, threads};

use crate::note;
use crate::tuning::JOB;

const SIGN: u64 = 1 << 63;
const NAN_KEY: u64 = u64::MAX;

/// A real element. Keys order as elements do, and equal elements have equal keys.
trait Keyed: Element {
    const IS_FLOAT: bool;

    /// Reversed if `flip` is all ones, except that NaN stays last.
    fn key(self, flip: u64) -> u64;
    /// Undoes `key(0)`, up to the sign of a zero and the bits of a NaN.
    fn from_key(key: u64) -> Self;
}

macro_rules! keyed {
    ($($element:ty, $is_float:literal, |$x:ident| $key:expr, |$bits:ident| $back:expr;)*) => {$(
        impl Keyed for $element {
            const IS_FLOAT: bool = $is_float;

            #[inline(always)]
            #[allow(clippy::eq_op)]
            fn key(self, flip: u64) -> u64 {
                let $x = self;
                if self != self { NAN_KEY } else { $key ^ flip }
            }

            #[inline(always)]
            fn from_key($bits: u64) -> Self {
                $back
            }
        }
    )*};
}

#[inline(always)]
fn float_key(x: f64) -> u64 {
    let bits = (x + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | SIGN)
}

#[inline(always)]
fn key_float(key: u64) -> f64 {
    f64::from_bits(key ^ ((!key as i64 >> 63) as u64 | SIGN))
}

keyed! {
    bool, false, |x| u64::from(x), |key| key != 0;
    u32, false, |x| u64::from(x), |key| key as u32;
    u64, false, |x| x, |key| key;
    i32, false, |x| i64::from(x) as u64 ^ SIGN, |key| key as i32;
    i64, false, |x| x as u64 ^ SIGN, |key| (key ^ SIGN) as i64;
    f32, true, |x| float_key(x.into()), |key| key_float(key) as f32;
    f64, true, |x| float_key(x), |key| key_float(key);
}

macro_rules! by_dtype {
    ($function:ident, $array:ident, $descending:ident) => {{
        let name = stringify!($function).trim_end_matches("_as");
        note(|| format!("{name} {} {}", shape::format($array.shape()), $array.dtype()));
        let flip = if $descending { u64::MAX } else { 0 };
        match $array.dtype() {
            DType::Bool => $function::<bool>($array, flip),
            DType::I32 => $function::<i32>($array, flip),
            DType::I64 => $function::<i64>($array, flip),
            DType::U32 => $function::<u32>($array, flip),
            DType::U64 => $function::<u64>($array, flip),
            DType::F32 => $function::<f32>($array, flip),
            DType::F64 => $function::<f64>($array, flip),
            DType::C128 => bail!("`{name}` needs real numbers here"),
        }
    }};
}

/// Sorts each lane along the last axis.
pub fn sort(array: &Array, descending: bool) -> Result<Array> {
    by_dtype!(sort_as, array, descending)
}

/// The `i64` positions that would sort each lane along the last axis.
pub fn argsort(array: &Array, descending: bool) -> Result<Array> {
    by_dtype!(argsort_as, array, descending)
}

/// Sets each target from its source and its position, on several threads if there are many.
fn convert<A: Copy + Sync, B: Send>(
    sources: &[A],
    targets: &mut [B],
    f: impl Fn(A, usize) -> B + Copy + Sync,
) -> Result<()> {
    threads::for_each_item(sources.chunks(JOB).zip(targets.chunks_mut(JOB)), &move |job, (sources, targets)| {
        for (k, (&source, target)) in sources.iter().zip(targets).enumerate() {
            *target = f(source, job * JOB + k);
        }
        Ok(())
    })
}

/// Calls `work` with each lane, the same lane of the result, and room for `words` words per element.
fn for_each_lane<T: Element, R: Element>(
    array: &Array,
    words: usize,
    work: impl Fn(&[T], &mut [R], &mut [u64], &Flag) -> Result<()> + Sync,
) -> Result<Array> {
    let (values, length) = (array.values::<T>()?, array.shape().last().map_or(1, |&length| length.max(1)));
    // SAFETY: both sorts fill each lane of the result, and write their spare words before they read them.
    let (mut result, flag) = (unsafe { room::<R>(array.shape())? }, interrupt::current());
    let chunk = if length > JOB * 16 { values.len().max(1) } else { (JOB / 4).next_multiple_of(length) };
    let jobs = values.chunks(chunk).zip(result.values_mut::<R>()?.chunks_mut(chunk));
    threads::for_each_item(jobs, &|_, (values, results)| {
        // SAFETY: as above.
        let mut spare = unsafe { room::<u64>(&[words, length])? };
        let spare = spare.values_mut()?;
        flag.check()?;
        values.chunks(length).zip(results.chunks_mut(length)).try_for_each(|(lane, out)| work(lane, out, spare, &flag))
    })?;
    Ok(result)
}

/// # Safety
/// Each element must be written before it is read.
unsafe fn room<T: Element>(shape: &[usize]) -> Result<Array> {
    // SAFETY: passed on from the caller. Only bools have invalid bit patterns, and those start as zeros.
    if T::DTYPE.is_bool() { Array::zeros(shape, T::DTYPE) } else { unsafe { Array::uninit(shape, T::DTYPE) } }
}

/// Equal keys cannot be told apart, so their sort need not be stable.
fn sort_keys(keys: &mut [u64], spare: &mut [u64], are_floats: bool, flag: &Flag) -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    {
        use sumac_simd::quicksort::Quicksort;

        fn in_parallel(quick: Quicksort, keys: &mut [u64], depth: u32, flag: &Flag) -> Result<()> {
            if keys.len() <= JOB {
                quick.sort(keys, depth);
                return Ok(());
            }
            flag.check()?;
            let Some(parts) = quick.split(keys, depth) else { return Ok(()) };
            threads::for_each_item(parts, &|_, part| in_parallel(quick, part, depth - 1, flag))
        }
        if let Some(quick) = Quicksort::available() {
            return if keys.is_sorted() { Ok(()) } else { in_parallel(quick, keys, Quicksort::depth_for(keys), flag) };
        }
    }
    radix::sort(keys, spare, are_floats, flag)
}

fn sort_as<T: Keyed>(array: &Array, flip: u64) -> Result<Array> {
    for_each_lane(array, 2, |lane: &[T], sorted: &mut [T], spare, flag| {
        let (keys, spare) = spare.split_at_mut(lane.len());
        convert(lane, keys, move |value, _| value.key(flip))?;
        sort_keys(keys, spare, T::IS_FLOAT, flag)?;
        convert(keys, sorted, move |key, _| T::from_key(key ^ flip))?;
        // Zeros and NaNs have lost their own bits, and get them back in their first order.
        for key in [T::default().key(flip), NAN_KEY].into_iter().filter(|_| T::IS_FLOAT) {
            let places = keys.partition_point(|&other| other < key)..keys.partition_point(|&other| other <= key);
            let originals = lane.iter().filter(|value| value.key(flip) == key);
            sorted[places].iter_mut().zip(originals).for_each(|(place, original)| *place = *original);
        }
        Ok(())
    })
}

fn argsort_as<T: Keyed>(array: &Array, flip: u64) -> Result<Array> {
    for_each_lane(array, 4, |lane: &[T], order: &mut [i64], spare, flag| {
        let (pairs, spare) = spare.as_chunks_mut::<2>().0.split_at_mut(lane.len());
        convert(lane, pairs, move |value, position| [value.key(flip), position as u64])?;
        radix::sort(pairs, spare, T::IS_FLOAT, flag)?;
        convert(pairs, order, |[_, position], _| position as i64)?;
        Ok(())
    })
}
