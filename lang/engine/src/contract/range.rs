//! Whether the order that a contraction chose may have left the range of floats, where its terms as written do not.

use sumac_array::{Array, DType, Result, Scalar};

use super::Factor;
use crate::explain::silently;
use crate::{Lazy, Reducer, funcs};

/// Whether contracting does anything but multiply each term's factors and add the terms up.
pub(super) fn is_regrouped(factors: &[Factor], wanted: &[u32]) -> bool {
    let sums_alone = |own: &Factor, other: &Factor| {
        own.labels.iter().any(|label| !wanted.contains(label) && !other.labels.contains(label))
    };
    match factors {
        [a, b] => sums_alone(a, b) || sums_alone(b, a),
        _ => factors.len() > 2,
    }
}

/// The binary exponent that `reducer` finds among `sizes`.
fn exponent(sizes: &Lazy, reducer: Reducer) -> Result<f64> {
    let extreme = sizes.reduce(reducer, &(0..sizes.shape().len()).collect::<Vec<_>>())?.into_array()?;
    Ok(extreme.get(&[]).map_or(0.0, Scalar::to_f64).log2())
}

/// The factors are looked at only if the result has an element that is tiny or not finite.
pub(super) fn may_have_left_range(factors: &[Factor], terms: f64, result: &Array) -> Result<bool> {
    let limit = f64::from(if result.dtype() == DType::F32 { f32::MAX_EXP } else { f64::MAX_EXP } - 2);
    let sizes = |array: &Array| Lazy::map(&funcs::ABS, &[&array.clone().into()]);
    let number = |value: f64| Lazy::from(Array::scalar(Scalar::F64(value).wrapping_cast(result.dtype().real())));
    silently(|| {
        let found = sizes(result)?;
        if exponent(&found, Reducer::Max)?.is_finite() && exponent(&found, Reducer::Min)? > -limit / 2.0 {
            return Ok(false);
        }
        // Bounds on the exponent of a product of any of the factors' finite elements that are not zero.
        let (mut highest, mut lowest) = (0.0, 0.0);
        for factor in factors {
            let sizes = sizes(&factor.array)?;
            let one_unless = |a: &Lazy, b: &Lazy| Lazy::select(&Lazy::map(&funcs::LT, &[a, b])?, &sizes, &number(1.0));
            highest += exponent(&one_unless(&sizes, &number(f64::INFINITY))?, Reducer::Max)?.max(0.0);
            lowest += exponent(&one_unless(&number(0.0), &sizes)?, Reducer::Min)?.min(0.0);
        }
        // What underflows matters only if large factors would have brought it back.
        Ok(highest + terms.log2() > limit || (lowest < -limit && highest > limit / 4.0))
    })
}
