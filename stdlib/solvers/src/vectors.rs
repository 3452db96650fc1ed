//! Plain vectors for the solvers' inner loops, and reading them from the records that the Sumac code passes.

use std::rc::Rc;

use sumac_array::{Array, DType, Result, error};
use sumac_runtime::Value;

/// The elements of an array, as `f64`.
#[derive(Clone)]
pub(crate) struct Floats(Rc<[f64]>);

impl Floats {
    /// Any derivative is left behind.
    pub fn of(value: &Value) -> Result<Floats> {
        Ok(Floats(value.to_tensor()?.stop_gradient().cast(DType::F64)?.array()?.values::<f64>()?.into()))
    }
}

impl std::ops::Deref for Floats {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.0
    }
}

pub(crate) fn vector(values: &[f64]) -> Result<Value> {
    Array::vector(values).map(Value::from)
}

pub(crate) trait Fields {
    fn field(&self, name: &str) -> Result<&Value>;

    fn number(&self, name: &str) -> Result<f64> {
        self.field(name)?.to_float()
    }

    fn floats(&self, name: &str) -> Result<Floats> {
        Floats::of(self.field(name)?)
    }
}

impl Fields for Value {
    fn field(&self, name: &str) -> Result<&Value> {
        let found = self.as_record().and_then(|record| record.get(name));
        found.ok_or_else(|| error!("internal error: a solver's record lacks `{name}`"))
    }
}

/// The greatest of these sizes, or NaN if one is.
pub(crate) fn greatest(sizes: impl IntoIterator<Item = f64>) -> f64 {
    sizes.into_iter().fold(0.0, |most, size| if size > most || size.is_nan() { size } else { most })
}

/// The sum of `term` over the positions of slices of one length, in lanes that the processor can add side by side.
#[inline(always)]
pub(crate) fn total<const N: usize>(slices: [&[f64]; N], term: impl Fn([f64; N]) -> f64) -> f64 {
    let (mut sums, count) = ([0.0; 8], slices[0].len() / 8);
    let blocks = slices.map(|slice| &slice.as_chunks::<8>().0[..count]);
    for block in 0..count {
        sums.iter_mut().enumerate().for_each(|(lane, sum)| *sum += term(blocks.map(|own| own[block][lane])));
    }
    (8 * count..slices[0].len()).map(|at| term(slices.map(|slice| slice[at]))).chain(sums).sum()
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    total([a, b], |[a, b]| a * b)
}

/// It neither overflows nor underflows before its result does.
pub(crate) fn norm(x: &[f64]) -> f64 {
    let squares = dot(x, x);
    if (1e-280..1e280).contains(&squares) {
        return squares.sqrt();
    }
    match greatest(x.iter().map(|own| own.abs())) {
        top if top > 0.0 && top.is_finite() => top * total([x], |[own]| (own / top) * (own / top)).sqrt(),
        top => top,
    }
}
