//! Contractions: sums of products over labelled axes, from a dot product to a convolution.

mod describe;
mod gemm;
mod integer;
mod order;
mod product;
mod range;
mod small;
mod subnormal;

use smallvec::SmallVec;
use sumac_array::{Array, DType, Result, Shape, View, bail, shape};

pub use self::small::SmallProduct;
use crate::explain::{note, note_whole};
use crate::{CastMode, Lazy, Reducer, funcs};

type Labels = SmallVec<[u32; 4]>;

/// An array with a label on each axis.
#[derive(Clone)]
struct Factor {
    array: Array,
    labels: Labels,
}

impl Factor {
    fn axis(&self, label: u32) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn stride(&self, label: u32) -> isize {
        self.axis(label).map_or(0, |axis| self.array.strides()[axis])
    }

    fn as_dtype(&self, dtype: DType) -> Result<Factor> {
        Ok(Factor { array: convert(&self.array, dtype, CastMode::Checked)?, labels: self.labels.clone() })
    }

    /// Broadcast and permuted to have these labels, which include its own.
    fn spread(&self, labels: &[u32], lengths: &Lengths) -> Result<Array> {
        let places = self.labels.iter().filter_map(|own| labels.iter().position(|label| label == own));
        self.array.view(&View::spread(self.array.shape(), &lengths.shape(labels), places))
    }

    /// Without the axes that `drop` picks, along which it must not vary.
    fn without(&self, drop: impl Fn(u32, usize) -> bool) -> Result<Factor> {
        let kept: Shape = (0..self.labels.len()).filter(|&axis| !drop(self.labels[axis], axis)).collect();
        Ok(Factor { array: self.array.permute(&kept)?, labels: kept.iter().map(|&axis| self.labels[axis]).collect() })
    }
}

/// The length of each label's axes.
struct Lengths(SmallVec<[(u32, usize); 8]>);

impl Lengths {
    fn of(&self, label: u32) -> usize {
        self.0.iter().find(|entry| entry.0 == label).map_or(1, |entry| entry.1)
    }

    fn shape(&self, labels: &[u32]) -> Shape {
        labels.iter().map(|&label| self.of(label)).collect()
    }
}

fn has_repeats(labels: &[u32]) -> bool {
    (1..labels.len()).any(|k| labels[..k].contains(&labels[k]))
}

fn check(operands: &[(&Array, &[u32])], output: &[u32]) -> Result<(DType, Lengths)> {
    let Some(dtype) = operands.first().map(|(array, _)| array.dtype()) else { bail!("a contraction needs an operand") };
    let mut lengths = Lengths(SmallVec::new());
    for &(array, labels) in operands {
        if array.dtype() != dtype || array.rank() != labels.len() || has_repeats(labels) {
            bail!("a contraction needs operands of one dtype, with a different label on each axis");
        }
        for (&label, &length) in labels.iter().zip(array.shape()) {
            match lengths.0.iter().find(|entry| entry.0 == label) {
                Some(&(_, other)) if other != length => bail!("cannot contract axes of lengths {other} and {length}"),
                Some(_) => {}
                None => lengths.0.push((label, length)),
            }
        }
    }
    if has_repeats(output) || !output.iter().all(|&label| lengths.0.iter().any(|entry| entry.0 == label)) {
        bail!("each axis of a contraction's result needs a different label, which some operand has");
    }
    Ok((dtype, lengths))
}

/// The sum, over every label that `output` lacks, of the product of the operands' elements. A signed result that does
/// not fit is an error, unless `wrapping`. On bools, the product is `and` and the sum is `or`.
pub fn contract(operands: &[(&Array, &[u32])], output: &[u32], wrapping: bool) -> Result<Array> {
    let (dtype, lengths) = check(operands, output)?;
    let shape = lengths.shape(output);
    if operands.iter().any(|(array, _)| array.size() == 0) {
        return Array::zeros(&shape, dtype);
    }
    shape::checked_size(&shape)?;
    let mut factors: SmallVec<[Factor; 2]> = SmallVec::new();
    for &(array, labels) in operands {
        let factor = Factor { array: array.clone(), labels: Labels::from_slice(labels) };
        factors.push(if array.shape().contains(&1) {
            factor.without(|_, axis| array.shape()[axis] == 1)?
        } else {
            factor
        });
    }
    // An output axis along which no factor varies is computed once, and broadcast.
    let varies = |label: &u32| factors.iter().any(|factor| factor.stride(*label) != 0);
    let (wanted, constant): (Labels, Labels) = output.iter().copied().partition(varies);
    let repeats = factors.len() == 2 && constant.iter().any(|&label| lengths.of(label) > 1);
    let compute = |factors: &[Factor]| {
        let reduced = factors.iter().map(|factor| factor.without(|label, _| constant.contains(&label)));
        let factors = if constant.is_empty() { factors.into() } else { reduced.collect::<Result<_>>()? };
        if dtype.is_signed() && !wrapping && operands.len() > 2 {
            integer::several(factors, &wanted, &lengths)
        } else if dtype.is_inexact() && range::is_regrouped(&factors, &wanted) {
            regrouped(factors, &wanted, &lengths)
        } else {
            order::contract_all(factors, &wanted, &lengths, wrapping)
        }
    };
    let result = if repeats {
        let whole = || describe::pair(&factors[0], &factors[1], output, &lengths);
        note_whole(|| whole() + ", whose repeated rows or columns are computed once", || compute(&factors))?
    } else {
        compute(&factors)?
    };
    if result.labels[..] == *output { Ok(result.array) } else { result.spread(output, &lengths) }
}

/// Contracts floats in the order of least work, unless that overflows or underflows where the terms themselves need not.
fn regrouped(factors: order::Factors, wanted: &[u32], lengths: &Lengths) -> Result<Factor> {
    let result = order::contract_all(factors.clone(), wanted, lengths, false)?;
    if range::is_ordinary(&result.array)? {
        return Ok(result);
    }
    let summed = lengths.0.iter().filter(|(label, _)| !wanted.contains(label));
    if !range::may_have_left_range(&factors, summed.map(|&(_, length)| length as f64).product(), result.array.dtype())?
    {
        return range::with_undefined_sums(result, &factors, lengths);
    }
    if result.array.dtype() != DType::F32 {
        return fused(&factors.iter().collect::<Vec<_>>(), wanted, lengths, false);
    }
    let wide = factors.iter().map(|factor| factor.as_dtype(DType::F64)).collect::<Result<_>>()?;
    regrouped(wide, wanted, lengths)?.as_dtype(DType::F32)
}

fn convert(array: &Array, dtype: DType, mode: CastMode) -> Result<Array> {
    Lazy::from(array.clone()).cast(dtype, mode)?.into_array()
}

/// NumPy's `matmul` on arrays of rank 1 or 2.
pub fn matmul(a: &Array, b: &Array) -> Result<Array> {
    let matches = |k: usize| b.shape().first() == Some(&k) && a.rank() <= 2 && b.rank() <= 2 && a.dtype() == b.dtype();
    if !a.shape().last().is_some_and(|&depth| matches(depth)) {
        bail!("cannot multiply shapes {} and {}", shape::format(a.shape()), shape::format(b.shape()));
    }
    let (left, right) = (2 - a.rank(), b.rank() - 1);
    let (own, other, output) = (&[0, 1][left..], &[1, 2][..=right], &[0, 2][left..=right]);
    let described = [(a.shape(), a.strides(), own), (b.shape(), b.strides(), other)];
    let Some(small) = SmallProduct::plan(a.dtype(), described, output) else {
        return contract(&[(a, own), (b, other)], output, false);
    };
    let shape = &[a.shape()[0], b.shape()[right]][left..=right];
    note(|| describe::product(describe::name(false, a.rank() > 1, b.rank() > 1), a, b, shape));
    // SAFETY: the plan is for these arrays, and it writes the whole result.
    unsafe {
        let result = Array::uninit(shape, a.dtype())?;
        small.run([a.as_ptr(), b.as_ptr()], result.as_ptr().cast_mut());
        Ok(result)
    }
}

/// Multiplies and sums in one fused loop. The result has `wanted`'s order.
fn fused(factors: &[&Factor], wanted: &[u32], lengths: &Lengths, wrapping: bool) -> Result<Factor> {
    let has = |label: &u32| factors.iter().any(|factor| factor.labels.contains(label));
    let kept: Labels = wanted.iter().copied().filter(has).collect();
    let mut labels = kept.clone();
    for &label in factors.iter().flat_map(|factor| &factor.labels) {
        if !labels.contains(&label) {
            labels.push(label);
        }
    }
    let (times, sum) = match factors[0].array.dtype() {
        DType::Bool => (&funcs::AND, Reducer::Any),
        _ if wrapping => (&funcs::WRAPPING_MUL, Reducer::WrappingSum),
        _ => (&funcs::MUL, Reducer::Sum),
    };
    let mut product = Lazy::from(factors[0].spread(&labels, lengths)?);
    for factor in &factors[1..] {
        product = Lazy::map(times, &[&product, &factor.spread(&labels, lengths)?.into()])?;
    }
    let summed: Shape = (kept.len()..labels.len()).collect();
    Ok(Factor { array: product.reduce(sum, &summed)?.into_array()?, labels: kept })
}

/// Contracts two factors, keeping those of their labels that are `wanted`, in that order if it comes free.
fn pair(a: &Factor, b: &Factor, wanted: &[u32], lengths: &Lengths, wrapping: bool) -> Result<Factor> {
    let dtype = a.array.dtype();
    let is_summed = |label: &u32| !wanted.contains(label);
    if !a.labels.iter().chain(&b.labels).any(is_summed) {
        return fused(&[a, b], wanted, lengths, wrapping);
    }
    note_whole(
        || describe::pair(a, b, wanted, lengths),
        || match dtype {
            DType::Bool => fused(&[a, b], wanted, lengths, wrapping),
            _ if dtype.is_integer() => integer::pair(a, b, wanted, lengths, wrapping),
            _ => inexact_pair(a, b, wanted, lengths),
        },
    )
}

fn inexact_pair(a: &Factor, b: &Factor, wanted: &[u32], lengths: &Lengths) -> Result<Factor> {
    for (own, other) in [(a, b), (b, a)] {
        let is_needed = |label: &u32| wanted.contains(label) || other.labels.contains(label);
        if !own.labels.iter().all(is_needed) {
            let needed: Labels = own.labels.iter().copied().filter(is_needed).collect();
            return inexact_pair(&fused(&[own], &needed, lengths, false)?, other, wanted, lengths);
        }
    }
    product::multiply(a, b, wanted, lengths)
}
