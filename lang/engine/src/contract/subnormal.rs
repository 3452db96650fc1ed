//! Products of subnormal `f32`s, each of which takes many processors a hundred times as long. In `f64` they are normal.

use sumac_array::{Array, DType};

/// How many elements of each operand are looked at.
const SAMPLE: usize = 48;
/// A smaller product would notice the look.
const LEAST_WORK: usize = 1 << 14;

/// Whether a sample has a subnormal element, and its largest size.
fn sample(array: &Array) -> (bool, f64) {
    let element = |number: usize| {
        // Each axis is walked in steps of another irrational share of its length.
        let steps = [0x9e37_79b9_usize, 0x6a09_e667, 0xbb67_ae85].into_iter().cycle();
        let places = array.shape().iter().zip(array.strides()).zip(steps);
        let offset = places
            .map(|((&length, &stride), step)| ((((number * step) as u32 as usize) * length) >> 32) as isize * stride);
        // SAFETY: the position is inside each axis, and the elements are `f32`s.
        unsafe { array.as_ptr().cast::<f32>().offset(offset.sum()).read() }.abs()
    };
    let (is_subnormal, largest) =
        (0..SAMPLE).map(element).fold((false, 0f32), |so_far, x| (so_far.0 | x.is_subnormal(), so_far.1.max(x)));
    (is_subnormal, largest.into())
}

/// Whether subnormal numbers would slow a product of this many terms, of arrays that are not empty.
pub(super) fn is_slowed(a: &Array, b: &Array, work: usize) -> bool {
    if a.dtype() != DType::F32 || work < LEAST_WORK {
        return false;
    }
    let (a, b) = (sample(a), sample(b));
    a.0 || b.0 || (a.1 * b.1 > 0.0 && a.1 * b.1 < f64::from(f32::MIN_POSITIVE) * 16.0)
}
