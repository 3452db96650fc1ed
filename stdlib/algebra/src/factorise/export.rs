//! Factorisations as loops of plain tensor operations, for dialects that have no operation for them.
//!
//! Exported code cannot fail, so a matrix that Sumac would refuse gives NaN there. An export that keeps its checks lowers
//! its flag too, also for a matrix that is merely close to being refused, and like the routines it computes in `f64`.

use sumac_array::{Array, DType, Result};
use sumac_graph::{
    Batching, Cotangent, Dialect, Linearized, Opaque, Operand, Pullback, Reducer, Tensor, Type, check, for_loop,
    is_checking,
};

use super::triangular;
use crate::matrix::{Matrices, as_column, epsilon, identity, on_diagonal, restack};

/// How many times closer than a routine's own limit a matrix may come before the routine has to judge it.
const MARGIN: f64 = 16.0;

pub(super) fn check_finite(x: &Tensor) -> Result<()> {
    if is_checking() { check(&x.abs()?.lt(f64::INFINITY)?) } else { Ok(()) }
}

fn widened(x: &Tensor) -> Result<Tensor> {
    if is_checking() && x.dtype() == DType::F32 { x.cast(DType::F64) } else { Ok(x.clone()) }
}

/// The diagonal of each matrix.
pub(super) fn diagonal(a: &Tensor) -> Result<Tensor> {
    on_diagonal(a.rows(), a.rows())?.select(a, 0)?.sum(&[a.rank() - 1])
}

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

/// `inv(a) b`. The check is of the condition number once the rows and then the columns have been scaled.
pub(super) fn solve(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if !is_checking() || a.size() == 0 {
        return Ok(eliminate(a, b)?.0);
    }
    let (n, down, across) = (a.rows(), a.rank() - 2, a.rank() - 1);
    let rows = widened(&a.stop_gradient().abs()?.reduce_keeping(Reducer::Max, &[across])?)?;
    let (scaled, unit) = (widened(a)?.div(&rows)?, restack(&identity(n, n, rows.dtype())?, a.stack_shape())?);
    let (inverse, x) = eliminate(&scaled, &unit.beside(&widened(b)?.div(&rows)?)?)?.0.split_columns(n)?;
    let columns = scaled.abs()?.reduce_keeping(Reducer::Max, &[down])?;
    let norm = |sizes: Tensor| sizes.sum(&[across])?.reduce(Reducer::Max, &[down]);
    let condition = norm(scaled.abs()?.div(&columns)?)?.mul(norm(inverse.abs()?.mul(columns.matrix_transpose()?)?)?)?;
    check(&condition.lt(1.0 / (MARGIN * epsilon(a.dtype())))?)?;
    x.cast(a.dtype())
}

/// The results of `det`, or of `slogdet`.
pub(super) fn determinant(a: &Tensor, logarithmic: bool) -> Result<Vec<Tensor>> {
    check_finite(a)?;
    let (wide, axes) = (widened(a)?, [a.rank() - 2, a.rank() - 1]);
    let pivots = eliminate(&wide, &wide.split_columns(0)?.0)?.1;
    if !logarithmic {
        return Ok(vec![pivots.reduce(Reducer::Prod, &axes)?.cast(a.dtype())?]);
    }
    let sizes = pivots.abs()?;
    let sign = pivots.div(sizes.eq(0)?.select(1, &sizes)?)?.reduce(Reducer::Prod, &axes)?;
    Ok(vec![sign.cast(a.dtype())?, sizes.log()?.sum(&axes)?.cast(a.dtype().real())?])
}

/// The lower Cholesky factor.
pub(super) fn cholesky(dialect: Dialect, a: &Tensor) -> Result<Tensor> {
    if a.size() == 0 {
        return Ok(a.clone());
    }
    check_finite(a)?;
    let (dtype, a) = (a.dtype(), &widened(a)?);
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
    if is_checking() {
        let least = diagonal(a)?.abs()?.mul(MARGIN * a.rows() as f64 * f64::EPSILON)?;
        check(&diagonal(&factor)?.abs()?.pow(2)?.gt(least)?)?;
    }
    factor.lower(0)?.cast(dtype)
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
