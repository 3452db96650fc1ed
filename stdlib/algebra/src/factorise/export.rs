//! Factorisations as loops of plain tensor operations, for dialects that have no operation for them.
//!
//! Exported code cannot fail, so a matrix that Sumac would refuse gives NaN there.

use sumac_array::{Array, Result};
use sumac_graph::{
    Batching, Cotangent, Dialect, Linearized, Opaque, Operand, Pullback, Reducer, Tensor, Type, for_loop,
};

use super::triangular;
use crate::matrix::{Matrices, as_column};

/// Row `at` of each matrix, where `at` may differ between them and need not be known.
fn row(a: &Tensor, at: &Tensor) -> Result<Tensor> {
    as_column(&Tensor::iota(a.rows())?)?.eq(at)?.select(a, 0)?.reduce_keeping(Reducer::Sum, &[a.rank() - 2])
}

fn column(a: &Tensor, at: &Tensor) -> Result<Tensor> {
    Tensor::iota(a.columns())?.eq(at)?.select(a, 0)?.reduce_keeping(Reducer::Sum, &[a.rank() - 1])
}

/// Gauss-Jordan elimination with row pivoting. Gives `inv(a) b`, and a column of pivots whose product is `det(a)`.
pub(super) fn eliminate(a: &Tensor, b: &Tensor) -> Result<(Tensor, Tensor)> {
    let (n, axis) = (a.rows(), a.rank() - 2);
    if n == 0 {
        return Ok((b.clone(), a.reduce_keeping(Reducer::Sum, &[axis + 1])?));
    }
    let state = for_loop(n, &[a.beside(b)?, a.split_columns(1)?.0], &mut |step, state| {
        let (work, rows) = (&state[0], as_column(&Tensor::iota(n)?)?);
        let candidates = rows.ge(step)?.select(column(work, step)?.stop_gradient().abs()?, -1)?;
        let best = candidates.reduce_keeping(Reducer::ArgMax, &[axis])?;
        let (chosen, swapped) = (row(work, &best)?, rows.eq(&best)?.select(row(work, step)?, work)?);
        let pivot = column(&chosen, step)?;
        let unit_row = chosen.div(pivot.eq(0)?.select(1, &pivot)?)?;
        let reduced = swapped.sub(column(&swapped, step)?.mul(&unit_row)?)?;
        let (here, signed) = (rows.eq(step)?, best.eq(step)?.select(&pivot, pivot.neg()?)?);
        Ok(vec![here.select(unit_row, reduced)?, here.select(signed, &state[1])?])
    })?;
    let singular = state[1].eq(0)?.reduce_keeping(Reducer::Any, &[axis])?;
    Ok((singular.select(f64::NAN, state[0].split_columns(n)?.1)?, state[1].clone()))
}

/// The results of `det`, or of `slogdet`.
pub(super) fn determinant(a: &Tensor, logarithmic: bool) -> Result<Vec<Tensor>> {
    let (pivots, axes) = (eliminate(a, &a.split_columns(0)?.0)?.1, [a.rank() - 2, a.rank() - 1]);
    if !logarithmic {
        return Ok(vec![pivots.reduce(Reducer::Prod, &axes)?]);
    }
    let sizes = pivots.abs()?;
    Ok(vec![pivots.div(sizes.eq(0)?.select(1, &sizes)?)?.reduce(Reducer::Prod, &axes)?, sizes.log()?.sum(&axes)?])
}

/// The lower Cholesky factor.
pub(super) fn cholesky(dialect: Dialect, a: &Tensor) -> Result<Tensor> {
    if a.size() == 0 {
        return Ok(a.clone());
    }
    let factor = match dialect {
        Dialect::StableHlo => Tensor::call_one(StableHloCholesky, std::slice::from_ref(a))?,
        Dialect::Linalg => for_loop(a.rows(), std::slice::from_ref(a), &mut |step, state| {
            let (places, current) = (Tensor::iota(a.rows())?, column(&state[0], step)?);
            let finished =
                as_column(&places)?.ge(step)?.select(&current, 0)?.div(row(&current, step)?.real()?.sqrt()?)?;
            Ok(vec![places.eq(step)?.select(&finished, state[0].sub(finished.mul(finished.adjoint()?)?)?)?])
        })?
        .swap_remove(0),
    };
    factor.lower(0)
}

/// `stablehlo.cholesky`, which leaves anything at all in the upper triangle.
struct StableHloCholesky;

impl Opaque for StableHloCholesky {
    fn name(&self) -> &str {
        "cholesky"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![triangular::cholesky(&inputs[0].clone().into())?.array()?])
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let linear = Linearized::new(at.inputs, &mut |a| Ok(vec![triangular::cholesky(&a[0])?]))?;
        Ok(vec![linear.pull_in_rule(&[at.masked(0)?])?.pop()])
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }

    fn spell(&self, _: Dialect, operands: &[Operand], _: &[String]) -> Option<String> {
        let Operand { name, type_text, .. } = operands.first()?;
        Some(format!("stablehlo.cholesky {name}, lower = true : {type_text}"))
    }
}
