//! Contractions of integers, which are exact.

use sumac_array::{Array, DType, ErrorKind, Result, Scalar, threads};

use super::order::{Factors, contract_all};
use super::{Factor, Labels, Lengths, convert, fused};
use crate::eager::overflow;
use crate::strided::{self, Axes, Axis, Shared};
use crate::tuning::JOB;
use crate::{CastMode, Lazy, Reducer, funcs};

/// Below this many multiplications, the plain loops are the quickest way.
const FEW: f64 = 4096.0;

pub(super) fn pair(a: &Factor, b: &Factor, wanted: &[u32], lengths: &Lengths, wrapping: bool) -> Result<Factor> {
    let dtype = a.array.dtype();
    let all = a.labels.iter().chain(b.labels.iter().filter(|label| !a.labels.contains(label))).copied();
    let summed: Labels = all.clone().filter(|label| !wanted.contains(label)).collect();
    let count = |labels: &mut dyn Iterator<Item = u32>| labels.map(|label| lengths.of(label) as f64).product::<f64>();
    let (work, is_checked) = (count(&mut all.clone()), dtype.is_signed() && !wrapping);
    let mut bound = f64::INFINITY;
    if work > FEW {
        bound = largest(&a.array)? * largest(&b.array)? * count(&mut summed.iter().copied());
    }
    let reuses_operands = work > 8.0 * (a.array.size() + b.array.size()) as f64;
    if bound < 2f64.powi(52) && reuses_operands {
        // Floats hold every partial sum exactly, and have far quicker loops.
        let float = |factor: &Factor| -> Result<Factor> {
            Ok(Factor { array: convert(&factor.array, DType::F64, CastMode::Wrapping)?, labels: factor.labels.clone() })
        };
        let result = super::inexact_pair(&float(a)?, &float(b)?, wanted, lengths)?;
        let wide = Lazy::from(result.array).cast(DType::I64, CastMode::Wrapping)?;
        let narrow = wide.cast(dtype, if is_checked { CastMode::Checked } else { CastMode::Wrapping })?.into_array();
        let is_overflow = |error: &sumac_array::Error| error.kind() == ErrorKind::Program;
        let array = narrow.map_err(|error| if is_overflow(&error) { overflow("@", dtype) } else { error })?;
        return Ok(Factor { array, labels: result.labels });
    }
    if !is_checked || bound < 0.99 * 2f64.powi(8 * dtype.size() as i32 - 1) {
        return fused(&[a, b], wanted, lengths, true);
    }
    let labels: Labels = wanted.iter().copied().filter(|&label| all.clone().any(|own| own == label)).collect();
    let shape = lengths.shape(&labels);
    let axis = |&label: &u32| Axis { length: lengths.of(label), strides: [a.stride(label), b.stride(label)] };
    let (kept, summed): (Axes<2>, Axes<2>) = (labels.iter().map(axis).collect(), summed.iter().map(axis).collect());
    let array = match dtype {
        DType::I32 => exact::<i32>(&a.array, &b.array, &kept, &summed, &shape),
        _ => exact::<i64>(&a.array, &b.array, &kept, &summed, &shape),
    };
    Ok(Factor { array: array?, labels })
}

/// Contracts three or more signed factors. Only the result has to fit, whatever the order makes on the way.
pub(super) fn several(factors: Factors, wanted: &[u32], lengths: &Lengths) -> Result<Factor> {
    let contract = |change: &dyn Fn(Lazy) -> Result<Lazy>, wrapping| {
        let changed = factors.iter().map(|factor| {
            Ok(Factor { array: change(factor.array.clone().into())?.into_array()?, labels: factor.labels.clone() })
        });
        let result = contract_all(changed.collect::<Result<_>>()?, wanted, lengths, wrapping)?;
        result.spread(wanted, lengths)
    };
    let wide = |factor: Lazy| factor.cast(DType::I64, CastMode::Wrapping);
    let float = |factor: Lazy| factor.cast(DType::F64, CastMode::Wrapping);
    let exact = match contract(&wide, false) {
        Err(error) if error.kind() == ErrorKind::Program => {
            // Wrapping gives the result modulo 2^64, and floats tell whether any multiple of that is missing.
            let terms: f64 =
                lengths.0.iter().filter(|entry| !wanted.contains(&entry.0)).map(|entry| entry.1 as f64).sum();
            let sizes = contract(&|factor| Lazy::map(&funcs::ABS, &[&float(factor)?]), false)?;
            let rounding = largest(&sizes)? * f64::EPSILON * (terms + 2.0 * factors.len() as f64);
            let (wrapped, near) = (contract(&wide, true)?, contract(&float, false)?);
            let agree = wrapped
                .scalars()
                .zip(near.scalars())
                .all(|(a, b)| (a.to_f64() - b.to_f64()).abs() + rounding < 2f64.powi(63));
            if agree { wrapped } else { return Err(error) }
        }
        result => result?,
    };
    Ok(Factor { array: convert(&exact, factors[0].array.dtype(), CastMode::Checked)?, labels: wanted.into() })
}

fn largest(array: &Array) -> Result<f64> {
    let axes: Vec<usize> = (0..array.rank()).collect();
    let extreme = |reducer| -> Result<f64> {
        let value = Lazy::from(array.clone()).reduce(reducer, &axes)?.into_array()?.get(&[]);
        Ok(value.map_or(0.0, Scalar::to_f64).abs())
    };
    Ok(extreme(Reducer::Max)?.max(extreme(Reducer::Min)?))
}

/// The plain loops, with sums wide enough for anything.
fn exact<T>(a: &Array, b: &Array, kept: &[Axis<2>], summed: &[Axis<2>], shape: &[usize]) -> Result<Array>
where
    T: sumac_array::Element + Into<i128> + TryFrom<i128>,
{
    // SAFETY: the jobs write every element, or fail.
    let result = unsafe { Array::uninit(shape, T::DTYPE)? };
    let [a, b, c] = [a, b, &result].map(|array| Shared::new(array.as_ptr()));
    let (count, per_job) = (result.size(), JOB.div_ceil(strided::volume(summed)));
    threads::for_each(count.div_ceil(per_job), &|job| {
        for position in job * per_job..count.min((job + 1) * per_job) {
            let [left, right] = strided::offsets_at(kept, position);
            let (mut sum, mut wraps) = (0i128, 0i64);
            strided::walk(summed, |[i, j]| {
                // SAFETY: the offsets are those of elements of the operands.
                let (x, y) = unsafe {
                    (*a.at(left + i, size_of::<T>()).cast::<T>(), *b.at(right + j, size_of::<T>()).cast::<T>())
                };
                let term = x.into() * y.into();
                let (next, wrapped) = sum.overflowing_add(term);
                (sum, wraps) = (next, wraps + i64::from(wrapped) * term.signum() as i64);
            });
            let value = T::try_from(sum).ok().filter(|_| wraps == 0).ok_or_else(|| overflow("@", T::DTYPE))?;
            // SAFETY: this position belongs to this job.
            unsafe { c.at(position as isize, size_of::<T>()).cast::<T>().write(value) };
        }
        Ok(())
    })?;
    Ok(result)
}
