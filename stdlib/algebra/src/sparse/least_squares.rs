//! Sparse least squares, by the cheapest way that the matrix's condition allows.

use sumac_array::{DType, ErrorKind, Result, error};
use sumac_graph::{Reducer, Tensor};
use sumac_runtime::{Args, Host, Sparse, Value};

use super::systems::{System, is_unsolvable};
use crate::factorise::triangular::Transform;
use crate::iterative::systems::Settings;

/// The normal equations serve up to a condition number of one over this, so that each refinement gains five digits.
const NORMAL_LIMIT: f64 = 1e-11;
const REFINEMENTS: usize = 4;
/// A hard problem of up to this many elements is left to the dense function, which can tell its rank.
const DENSE_LIMIT: usize = 1 << 22;
/// The weight of the residual in the augmented system, whose condition is best with one near the least singular value.
const RESIDUAL_WEIGHT: f64 = 1e-8;

/// `None` if this way cannot solve the problem.
fn attempt(outcome: Result<Tensor>) -> Result<Option<Tensor>> {
    match outcome {
        Err(error) if is_unsolvable(&error) || error.kind() == ErrorKind::Memory => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A matrix with its largest entry near one, and its adjoint.
struct Problem {
    a: Sparse,
    adjoint: Sparse,
    is_tall: bool,
}

impl Problem {
    fn by_normal_equations(&self, b: &Tensor) -> Result<Tensor> {
        let Problem { a, adjoint, is_tall } = self;
        let gram = if *is_tall { adjoint.times_sparse(a)? } else { a.times_sparse(adjoint)? };
        let system = System::new("lstsq", &gram, NORMAL_LIMIT)?.definite();
        let fit = |b: &Tensor| match is_tall {
            true => system.solve(&adjoint.times(b)?, Transform::None),
            false => adjoint.times(&system.solve(b, Transform::None)?),
        };
        (1..REFINEMENTS).try_fold(fit(b)?, |x, _| x.add(fit(&b.sub(a.times(&x)?)?)?))
    }

    /// Björck's system for the residual and the solution together, which never squares the condition number.
    fn by_augmented_system(&self, b: &Tensor) -> Result<Tensor> {
        let (tall, wide) = if self.is_tall { (&self.a, &self.adjoint) } else { (&self.adjoint, &self.a) };
        let (&[m, n], axis) = (tall.shape(), b.rank().saturating_sub(2));
        let weights = Sparse::from_diagonals([m, m], &[(0, RESIDUAL_WEIGHT.into())])?;
        let whole =
            Sparse::from_blocks([m + n; 2], &[([0, 0], weights), ([0, m], tall.clone()), ([m, 0], wide.clone())])?;
        let mut shape = b.shape().to_vec();
        shape[axis] = self.a.shape()[1];
        let zeros = Tensor::zeros(&shape, b.dtype())?;
        let sides = Tensor::concat(&if self.is_tall { [b.clone(), zeros] } else { [zeros, b.clone()] }, axis)?;
        let system = System::new("lstsq", &whole, f64::EPSILON)?;
        let first = system.solve(&sides, Transform::None)?;
        let both = first.add(system.solve(&sides.sub(whole.times(&first)?)?, Transform::None)?)?;
        if self.is_tall { both.slice(axis, m, m + n) } else { both.slice(axis, 0, m) }
    }

    /// Conjugate gradients on the normal equations never leave the row space, so they find the shortest solution
    /// whatever the rank.
    fn by_iteration(&self, b: &Tensor) -> Result<Tensor> {
        let (axis, n) = (b.rank().saturating_sub(2), self.a.shape()[1]);
        let sides = self.adjoint.times(b)?.move_axis(axis, 0)?;
        let (columns, gram) =
            (sides.reshape(&[n, sides.size() / n])?, |x: &Tensor| self.adjoint.times(&self.a.times(x)?));
        let solve = |k| match Settings::definite("lstsq", n).solve(&gram, None, &columns.pick(1, k)?, None)? {
            (x, None) => Ok(x),
            (_, Some(failure)) => {
                Err(error!("{failure}"; "add a small multiple of `speye(n)` below the matrix, and zeros below `b`"))
            }
        };
        let solutions = (0..columns.shape()[1]).map(solve).collect::<Result<Vec<_>>>()?;
        Tensor::stack(&solutions, 1)?.reshape(sides.shape())?.move_axis(0, axis)
    }
}

pub(super) fn lstsq(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(matrix) = args.value("A").as_sparse().filter(|matrix| !matrix.pattern().is_empty()) else {
        return Ok(None);
    };
    let (b, &[m, n]) = (args.tensor("b")?, matrix.shape());
    if !args.is_none("rcond") || b.shape().get(b.rank().saturating_sub(2)) != Some(&m) {
        return Ok(None);
    }
    let dtype = matrix.dtype().inexact().promote(b.dtype().inexact());
    let values = matrix.values().cast(matrix.dtype().promote(DType::F64))?;
    let largest = values.stop_gradient().abs()?.reduce_all(Reducer::Max)?.item()?.to_f64();
    let scale = if largest.is_normal() { (-largest.log2().round()).exp2() } else { 1.0 };
    let a = matrix.with_values(values.mul(scale)?)?;
    let (problem, b) =
        (Problem { adjoint: a.conj()?.transpose()?, a, is_tall: m >= n }, b.cast(dtype.promote(DType::F64))?);
    let mut x = match m == n {
        true => attempt(System::new("lstsq", &problem.a, f64::EPSILON * n as f64)?.solve(&b, Transform::None))?,
        false => attempt(problem.by_normal_equations(&b))?,
    };
    if x.is_none() && matrix.size() > DENSE_LIMIT {
        x = attempt(problem.by_augmented_system(&b))?;
        if x.is_none() {
            x = Some(problem.by_iteration(&b)?);
            host.warn(error!("`lstsq` met a matrix of shape ({m}, {n}) that lacks rank, so this is the shortest of many solutions";
                "some columns are combinations of others, and the data cannot tell their coefficients apart"));
        }
    }
    x.map(|x| Ok(x.mul(scale)?.cast(dtype)?.into())).transpose()
}
