//! Where the order that a contraction chose gives something else than its terms as written: at the ends of the range
//! of floats, and at infinities.

use sumac_array::{Array, DType, Result, Scalar};

use super::order::contract_all;
use super::{Factor, Lengths};
use crate::explain::silently;
use crate::{CastMode, Lazy, Reducer, funcs};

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

fn exponent_limit(dtype: DType) -> f64 {
    f64::from(if dtype == DType::F32 { f32::MAX_EXP } else { f64::MAX_EXP } - 2)
}

fn sizes(array: &Array) -> Result<Lazy> {
    Lazy::map(&funcs::ABS, &[&array.clone().into()])
}

fn number(value: f64, dtype: DType) -> Lazy {
    Array::scalar(Scalar::F64(value).wrapping_cast(dtype.real())).into()
}

/// Whether no element is tiny or not finite, so that the factors need no look.
pub(super) fn is_ordinary(result: &Array) -> Result<bool> {
    silently(|| {
        let found = sizes(result)?;
        Ok(exponent(&found, Reducer::Max)?.is_finite()
            && exponent(&found, Reducer::Min)? > -exponent_limit(result.dtype()) / 2.0)
    })
}

pub(super) fn may_have_left_range(factors: &[Factor], terms: f64, dtype: DType) -> Result<bool> {
    let (limit, number) = (exponent_limit(dtype), |value| number(value, dtype));
    silently(|| {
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

/// The result, with NaN where its infinite terms differ in sign or have a factor of zero, which `inf * (2 - 1)` hides.
/// Contractions count those terms and add up their signs, so this takes a few times the work and not that of the loops.
pub(super) fn with_undefined_sums(result: Factor, factors: &[Factor], lengths: &Lengths) -> Result<Factor> {
    let dtype = result.array.dtype();
    let (zero, infinity) = (number(0.0, dtype), number(f64::INFINITY, dtype));
    let count = |test, a: &Lazy, b: &Lazy| Lazy::map(test, &[a, b])?.cast(DType::F64, CastMode::Checked);
    silently(|| {
        if dtype.is_complex() || exponent(&count(&funcs::EQ, &sizes(&result.array)?, &infinity)?, Reducer::Max)? < 0.0 {
            return Ok(result);
        }
        // The sum of `weight`'s products over the terms that have an infinite factor.
        let of_infinite = |weight: &dyn Fn(&Lazy) -> Result<Lazy>| {
            let [all, finite] = [&funcs::LE, &funcs::LT].map(|is_within| {
                let weighed = |Factor { array, labels }: &Factor| {
                    let counts = count(is_within, &sizes(array)?, &infinity)?;
                    let array = Lazy::map(&funcs::MUL, &[&counts, &weight(&array.clone().into())?])?.into_array()?;
                    Ok(Factor { array, labels: labels.clone() })
                };
                let sums =
                    contract_all(factors.iter().map(weighed).collect::<Result<_>>()?, &result.labels, lengths, false)?;
                sums.spread(&result.labels, lengths).map(Lazy::from)
            });
            Lazy::map(&funcs::SUB, &[&all?, &finite?])
        };
        let terms = of_infinite(&|_| Ok(number(1.0, DType::F64)))?;
        let signs =
            of_infinite(&|x| Lazy::map(&funcs::SUB, &[&count(&funcs::LT, &zero, x)?, &count(&funcs::LT, x, &zero)?]))?;
        let agree = Lazy::map(&funcs::EQ, &[&Lazy::map(&funcs::ABS, &[&signs])?, &terms])?;
        let array = Lazy::select(&agree, &result.array.into(), &number(f64::NAN, dtype))?.into_array()?;
        Ok(Factor { array, labels: result.labels })
    })
}
