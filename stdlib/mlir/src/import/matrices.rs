//! Factorisations and triangular solves as XLA means them: a matrix that the library refuses gives NaN or infinity.
//!
//! The library goes first. Only where it raises an error do the textbook loops here run, in which IEEE arithmetic decides.

use super::layout::ramp;
use super::machine::{Call, Machine};
use sumac_array::{DType, ErrorKind, Result, bail, shape};
use sumac_graph::{Reducer, Tensor, for_loop, is_compiling};

/// `quick`, unless that is an error of the data. Compiled code hands such a case to the interpreter.
fn or_else<T>(quick: Result<T>, slowly: impl FnOnce() -> Result<T>) -> Result<T> {
    match quick {
        Err(error) if error.kind() == ErrorKind::Program && !is_compiling() => slowly(),
        other => other,
    }
}

pub fn sides(a: &Tensor) -> Result<[usize; 2]> {
    match a.shape().last_chunk() {
        Some(&sides) if a.dtype().is_inexact() => Ok(sides),
        _ => bail!("expected matrices of floats, found {}", a.ty()),
    }
}

/// Ones on and below the diagonal of the last two axes, moved up by `offset`.
pub fn lower_mask(a: &Tensor, offset: i64) -> Result<Tensor> {
    match sides(a)? {
        [rows, columns] if rows == columns => ramp(columns, 1, 2)?.le(ramp(rows, 0, 2)?.add(offset)?),
        _ => bail!("expected square matrices, found shape {}", shape::format(a.shape())),
    }
}

pub fn adjoint(a: &Tensor) -> Result<Tensor> {
    a.matrix_transpose()?.conj()
}

/// The Hermitian matrices that one triangle of `a` stands for.
pub fn hermitian(a: &Tensor, lower: bool) -> Result<Tensor> {
    let (through, below) = (lower_mask(a, 0)?, lower_mask(a, -1)?);
    let a = if lower { a.clone() } else { adjoint(a)? };
    below.select(&a, through.select(a.real()?, adjoint(&a)?)?)
}

/// Row `at` of each matrix, where `at` may differ between them.
fn row(a: &Tensor, at: &Tensor) -> Result<Tensor> {
    ramp(sides(a)?[0], 0, 2)?.eq(at)?.select(a, 0)?.reduce_keeping(Reducer::Sum, &[a.rank() - 2])
}

fn column(a: &Tensor, at: &Tensor) -> Result<Tensor> {
    row(&a.matrix_transpose()?, at)?.matrix_transpose()
}

/// The factor in the triangle that is read, and zeros in the other. A matrix that has none gives NaN throughout.
pub fn factor_cholesky(machine: &mut Machine, a: &Tensor, lower: bool) -> Result<Tensor> {
    let whole = hermitian(a, lower)?;
    let factor = or_else(machine.library("cholesky", &[&whole]), || {
        let (count, axes) = (sides(a)?[0], [a.rank() - 2, a.rank() - 1]);
        let last = for_loop(count, std::slice::from_ref(&whole), &mut |step, state| {
            let current = column(&state[0], step)?;
            let finished =
                ramp(count, 0, 2)?.ge(step)?.select(current.div(row(&current, step)?.real()?.sqrt()?)?, 0)?;
            let (places, rest) = (Tensor::iota(count)?, state[0].sub(finished.mul(adjoint(&finished)?)?)?);
            Ok(vec![places.eq(step)?.select(&finished, places.gt(step)?.select(rest, &state[0])?)?])
        })?;
        last[0].ne(&last[0])?.reduce_keeping(Reducer::Any, &axes)?.select(f64::NAN, &last[0])
    })?;
    if lower { Ok(factor) } else { adjoint(&factor) }
}

pub fn cholesky(c: &mut Call) -> Result<Tensor> {
    let (a, lower) = (c.tensor(0)?, c.attributes().flag("lower")?);
    factor_cholesky(c.machine, &a, lower)
}

/// Both triangles in one matrix, and the row, from 0, that each row was swapped with.
pub fn factor_lu(machine: &mut Machine, a: &Tensor) -> Result<Vec<Tensor>> {
    let ([m, n], down) = (sides(a)?, a.rank() - 2);
    let slowly = || {
        let swaps = Tensor::zeros(&[&a.shape()[..down], &[m.min(n)]].concat(), DType::I64)?;
        for_loop(m.min(n), &[a.clone(), swaps], &mut |step, state| {
            let (work, rows, columns) = (&state[0], ramp(m, 0, 2)?, Tensor::iota(n)?);
            let candidates = rows.ge(step)?.select(column(work, step)?.stop_gradient().abs()?, -1)?;
            let best = candidates.reduce_keeping(Reducer::ArgMax, &[down])?;
            let chosen = row(work, &best)?;
            let swapped = rows.eq(step)?.select(&chosen, rows.eq(&best)?.select(row(work, step)?, work)?)?;
            let pivot = column(&chosen, step)?;
            let factors = column(&swapped, step)?.div(pivot.eq(0)?.select(1, &pivot)?)?;
            let below = columns.eq(step)?.select(&factors, swapped.sub(factors.mul(&chosen)?)?)?;
            let swaps = Tensor::iota(m.min(n))?.eq(step)?.select(best.pick(down, 0)?, &state[1])?;
            Ok(vec![rows.gt(step)?.and(columns.ge(step)?)?.select(below, &swapped)?, swaps])
        })
    };
    if sumac_graph::is_exporting() {
        slowly()
    } else {
        or_else(machine.library_results("lu_factor", vec![a.clone().into()]), slowly)
    }
}

pub struct Triangular {
    /// Whether the matrix stands on the left of the unknown.
    pub left: bool,
    pub lower: bool,
    pub unit: bool,
    pub transposed: bool,
    pub conjugated: bool,
}

impl Triangular {
    pub fn solve(&self, machine: &mut Machine, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let (through, below) = (lower_mask(a, 0)?, lower_mask(a, -1)?);
        let a = if self.unit { through.xor(&below)?.select(1, a)? } else { a.clone() };
        let a = if self.lower { through.select(a, 0)? } else { below.select(0, a)? };
        let a = if self.conjugated { a.conj()? } else { a };
        // `x a = b` is `aᵀ xᵀ = bᵀ`.
        let flipped = self.transposed == self.left;
        let turn = |x: Tensor, turned: bool| if turned { x.matrix_transpose() } else { Ok(x) };
        let (a, b, lower) = (turn(a, flipped)?, turn(b.clone(), !self.left)?, self.lower != flipped);
        let count = sides(&a)?[0];
        if b.dtype() != a.dtype() || b.rank() != a.rank() || b.shape()[..b.rank() - 1] != a.shape()[..a.rank() - 1] {
            bail!("{} does not fit the right-hand side, {}", a.ty(), b.ty());
        }
        let arguments = vec![a.clone().into(), b.clone().into(), lower.into()];
        let x = or_else(machine.library_named("solve_triangular", arguments, &["lower"]), || {
            let last = for_loop(count, std::slice::from_ref(&b), &mut |pass, state| {
                let step = if lower { pass.clone() } else { Tensor::from(count as i64 - 1).sub(pass)? };
                let (rows, weights) = (ramp(count, 0, 2)?, column(&a, &step)?);
                let solved = row(&state[0], &step)?.div(row(&weights, &step)?)?;
                let is_later = if lower { rows.gt(&step)? } else { rows.lt(&step)? };
                let rest = is_later.select(state[0].sub(weights.mul(&solved)?)?, &state[0])?;
                Ok(vec![rows.eq(&step)?.select(solved, rest)?])
            })?;
            Ok(last[0].clone())
        })?;
        turn(x, !self.left)
    }
}

pub fn triangular_solve(c: &mut Call) -> Result<Tensor> {
    let ([a, b], attributes) = (c.first()?, c.attributes());
    let (transposed, conjugated) = match attributes.text("transpose_a")? {
        "NO_TRANSPOSE" => (false, false),
        "TRANSPOSE" => (true, false),
        "ADJOINT" => (true, true),
        other => bail!("`transpose_a` cannot be `{}`", other.escape_debug()),
    };
    let (left, lower, unit) =
        (attributes.flag("left_side")?, attributes.flag("lower")?, attributes.flag("unit_diagonal")?);
    Triangular { left, lower, unit, transposed, conjugated }.solve(c.machine, &a, &b)
}
