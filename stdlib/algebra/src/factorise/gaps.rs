//! Dividing by the gaps between eigenvalues or singular values, as the derivatives of their vectors do.
//!
//! Where values repeat, to within rounding, their vectors are arbitrary. A derivative that uses those is NaN.

use sumac_array::Result;
use sumac_graph::{Cotangent, Reducer, Tensor};

use crate::matrix::{Matrices, as_row, epsilon, on_diagonal};

/// A row that says which columns have an element that is used.
pub(super) fn used_columns(by_vectors: &Cotangent) -> Result<Tensor> {
    by_vectors.mask()?.reduce_keeping(Reducer::Any, &[by_vectors.value.rank() - 2])
}

/// The columns of `vectors` whose values are used, and zeros for the others, which so stay out of higher derivatives.
pub(super) fn of_used_values(vectors: &Tensor, by_values: &Cotangent) -> Result<Tensor> {
    if by_values.used.is_some() { as_row(&by_values.mask()?)?.select(vectors, 0) } else { Ok(vectors.clone()) }
}

pub(super) struct Spectrum {
    /// As a row.
    values: Tensor,
    /// A row that says whose vectors are used.
    used: Tensor,
    /// The error of a factorisation, with room for what a few digits of a quotient need.
    noise: Tensor,
}

impl Spectrum {
    pub fn new(values: &Tensor, used: Tensor) -> Result<Spectrum> {
        let sizes = as_row(&values.stop_gradient().abs()?)?;
        let largest = if sizes.size() == 0 { sizes } else { sizes.reduce_keeping(Reducer::Max, &[values.rank()])? };
        Ok(Spectrum { values: as_row(values)?, used, noise: largest.mul(1024.0 * f64::EPSILON)? })
    }

    fn is_lost(&self, divisors: &Tensor) -> Result<Tensor> {
        // Values in `f32` were computed in `f64`, and then rounded.
        let rounding = self.values.stop_gradient().abs()?.mul(8.0 * epsilon(self.values.dtype()))?;
        divisors.stop_gradient().abs()?.le(self.noise.add(rounding)?)
    }

    fn invert(&self, divisors: &Tensor, used: &Tensor) -> Result<Tensor> {
        used.select(Tensor::from(1).div(self.is_lost(divisors)?.select(f64::NAN, divisors)?)?, 0)
    }

    /// A column that says which of the used values repeat.
    pub fn repeats(&self) -> Result<Tensor> {
        self.used_among(self.is_lost(&self.values.sub(self.column()?)?)?)
    }

    /// A column that says which of the used values lie within the `reach` of another, and that within theirs.
    pub fn blend(&self, reach: &Tensor) -> Result<Tensor> {
        let gaps = self.values.sub(self.column()?)?.stop_gradient().abs()?;
        self.used_among(gaps.le(reach.minimum(reach.matrix_transpose()?)?)?)
    }

    fn used_among(&self, pairs: Tensor) -> Result<Tensor> {
        let pairs = pairs.and(self.used_pairs(false)?)?;
        pairs.reduce_keeping(Reducer::Any, &[pairs.rank() - 1])?.and(self.used.matrix_transpose()?)
    }

    fn used_pairs(&self, with_diagonal: bool) -> Result<Tensor> {
        let (pairs, n) = (self.used.or(self.used.matrix_transpose()?)?, self.values.columns());
        if with_diagonal { Ok(pairs) } else { pairs.and(on_diagonal(n, n)?.not()?) }
    }

    fn column(&self) -> Result<Tensor> {
        self.values.matrix_transpose()
    }

    /// `1 / values[j]`, as a row.
    pub fn inverses(&self) -> Result<Tensor> {
        self.invert(&self.values, &self.used)
    }

    /// `1 / (values[j] - values[i])` at `(i, j)`, and zero on the diagonal.
    pub fn inverse_gaps(&self) -> Result<Tensor> {
        self.invert(&self.values.sub(self.column()?)?, &self.used_pairs(false)?)
    }

    /// `1 / (values[j] + values[i])` at `(i, j)`.
    pub fn inverse_sums(&self, with_diagonal: bool) -> Result<Tensor> {
        self.invert(&self.values.add(self.column()?)?, &self.used_pairs(with_diagonal)?)
    }
}
