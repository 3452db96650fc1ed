//! The matrix of cofactors, which is the derivative of `det` at any rank.

use sumac_array::{Array, Result};
use sumac_factor::Failure;
use sumac_graph::{Batching, Cotangent, Dialect, Opaque, Pullback, Reducer, Tensor, Type};

use super::svd;
use super::systems::{det, solve_gradient};
use crate::matrix::{Matrices, as_column, as_entry, as_row, diagonal_matrix, identity, on_diagonal, restack};

pub(super) struct Cofactors;

/// `inv(a).T`.
fn inverse_transposed(a: &Tensor) -> Result<Tensor> {
    let unit = restack(&identity(a.rows(), a.rows(), a.dtype())?, a.stack_shape())?;
    solve_gradient("det", a, &unit)?.matrix_transpose()
}

/// The cofactors of `u @ x @ vh`, given those of `x`.
fn turned(u: &Tensor, cofactors: &Tensor, vh: &Tensor) -> Result<Tensor> {
    as_entry(&det(u)?.mul(det(vh)?)?)?.mul(u.conj()?.matmul(cofactors)?.matmul(&vh.conj()?)?)
}

/// In a form that never divides.
fn by_singular_values(a: &Tensor) -> Result<Tensor> {
    let [u, values, vh] = svd::thin("det", a)?;
    let others = on_diagonal(a.rows(), a.rows())?.select(1, as_row(&values)?)?;
    turned(&u, &diagonal_matrix(&others.reduce(Reducer::Prod, &[a.rank() - 1])?)?, &vh)
}

/// How the cofactors of `u * values @ vh` change along `step`.
fn change_by_singular_values([u, values, vh]: &[Tensor; 3], step: &Tensor) -> Result<Tensor> {
    let (last, same) = (u.rank() - 1, on_diagonal(u.rows(), u.rows())?);
    // At (i, j), the product of all the values but those two.
    let left_out = same.expand_dims(1)?.or(&same)?;
    let others = left_out.select(1, as_row(&as_row(values)?)?)?.reduce(Reducer::Prod, &[last + 1])?;
    let (others, step) = (same.select(0, others)?, u.adjoint()?.matmul(step)?.matmul(&vh.adjoint()?)?);
    let diagonal = others.matmul(&as_column(&step.only_diagonal()?.sum(&[last])?)?)?;
    turned(u, &same.select(diagonal, others.mul(step.matrix_transpose()?)?.neg()?)?, vh)
}

fn change_by_inverse(a: &Tensor, step: &Tensor) -> Result<Tensor> {
    let inverse = inverse_transposed(a)?;
    let trace = inverse.mul(step)?.reduce_keeping(Reducer::Sum, &[a.rank() - 2, a.rank() - 1])?;
    as_entry(&det(a)?)?.mul(trace.mul(&inverse)?.sub(inverse.matmul(&step.matrix_transpose()?)?.matmul(&inverse)?)?)
}

impl Opaque for Cofactors {
    fn name(&self) -> &str {
        "det"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![inputs[0].clone()])
    }

    /// The inputs are the matrices and their determinants.
    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let a = Tensor::from(inputs[0].clone());
        // A determinant may be out of range where the cofactors are not.
        let smallest = if a.dtype().size() == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let in_range = inputs[1].scalars().all(|value| (smallest..f64::INFINITY).contains(&value.to_c128().norm()));
        let cofactors = match in_range.then(|| inverse_transposed(&a)) {
            Some(Ok(inverse)) => as_entry(&inputs[1].clone().into())?.mul(inverse)?,
            Some(Err(error)) if error.payload::<Failure>().is_none() => return Err(error),
            _ => by_singular_values(&a)?,
        };
        Ok(vec![cofactors.array()?])
    }

    /// The second derivative of `det` is symmetric, so it is its own transpose. The inverse's form loses digits near a
    /// singular matrix, and the other has no derivative where singular values repeat, so each serves where it is sound.
    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let (a, step) = (&at.inputs[0], at.cotangent(0)?);
        if a.size() == 0 {
            return Ok(vec![None, None]);
        }
        let change = if a.is_staged() {
            change_by_inverse(a, &step)?
        } else {
            let (factors, axis) = (svd::thin("det", a)?, a.rank() - 2);
            let is_regular = as_entry(&factors[1].pick(axis, a.rows() - 1)?.gt(factors[1].pick(axis, 0)?.mul(1e-3)?)?)?;
            let regular = is_regular.select(a, identity(a.rows(), a.rows(), a.dtype())?)?;
            is_regular.select(change_by_inverse(&regular, &step)?, change_by_singular_values(&factors, &step)?)?
        };
        at.by_problem(a.rank() - 2, vec![Some(change), None])
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }

    /// Neither dialect has an SVD, so an exported gradient is NaN at a singular matrix.
    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(inverse_transposed(&inputs[0]).and_then(|inverse| Ok(vec![as_entry(&det(&inputs[0])?)?.mul(inverse)?])))
    }
}
