//! The custom calls to LAPACK that JAX writes for the CPU. The last result of a factorisation is 0 where it has worked.

use super::layout::ramp;
use super::machine::Call;
use super::matrices::{Triangular, factor_cholesky, factor_lu, hermitian, lower_mask, sides};
use crate::arithmetic::{Fold, convert};
use sumac_array::{DType, Result, bail};
use sumac_graph::{Reducer, Tensor};

pub type Routine = fn(&mut Call) -> Result<Vec<Tensor>>;

/// For a target such as `lapack_dgetrf_ffi`.
pub fn routine(target: &str) -> Option<Routine> {
    let name = target.strip_prefix("lapack_")?.strip_suffix("_ffi")?.strip_prefix(['s', 'd', 'c', 'z'])?;
    Some(match name {
        "getrf" => getrf,
        "potrf" => potrf,
        "trsm" => trsm,
        "syevd" | "heevd" => syevd,
        "gesdd" => gesdd,
        _ => return None,
    })
}

/// One of LAPACK's options, which is the code of a letter among `choices`.
fn option(c: &Call, name: &str, choices: &str) -> Result<char> {
    let place = if c.attributes().has("mhlo.backend_config") { "mhlo.backend_config" } else { "backend_config" };
    let code = c.attributes().record(place)?.int(name)?;
    match choices.chars().find(|&letter| letter as i64 == code) {
        Some(letter) => Ok(letter),
        None => bail!("the option `{name}` cannot be {code}"),
    }
}

/// For each matrix, whether any of its elements is marked.
fn anywhere(marks: &Tensor) -> Result<Tensor> {
    marks.reduce(Reducer::Any, &[marks.rank() - 2, marks.rank() - 1])
}

fn getrf(c: &mut Call) -> Result<Vec<Tensor>> {
    let a = c.tensor(0)?;
    let ([m, n], factors) = (sides(&a)?, factor_lu(c.machine, &a)?);
    // The status is the first zero pivot, counting from 1.
    let (rows, none) = (ramp(m, 0, 2)?, m as i64 + 1);
    let zeros = rows.eq(Tensor::iota(n)?)?.and(factors[0].eq(0)?)?.select(rows.add(1)?, none)?;
    let status = Fold::Min.reduce(&zeros, &[a.rank() - 2, a.rank() - 1])?.minimum(none)?.modulo(none)?;
    Ok(vec![factors[0].clone(), convert(&factors[1].add(1)?, DType::I32)?, convert(&status, DType::I32)?])
}

fn potrf(c: &mut Call) -> Result<Vec<Tensor>> {
    let (a, lower) = (c.tensor(0)?, option(c, "uplo", "LU")? == 'L');
    let factor = factor_cholesky(c.machine, &a, lower)?;
    let is_written = if lower { lower_mask(&a, 0)? } else { lower_mask(&a, -1)?.not()? };
    Ok(vec![is_written.select(&factor, &a)?, convert(&anywhere(&factor.ne(&factor)?)?, DType::I32)?])
}

/// Older modules have a third operand, by which the result is multiplied.
fn trsm(c: &mut Call) -> Result<Vec<Tensor>> {
    let ([a, b], form) = (c.first()?, option(c, "trans_x", "NTC")?);
    let system = Triangular {
        left: option(c, "side", "LR")? == 'L',
        lower: option(c, "uplo", "LU")? == 'L',
        unit: option(c, "diag", "UN")? == 'U',
        transposed: form != 'N',
        conjugated: form == 'C',
    };
    let x = system.solve(c.machine, &a, &b)?;
    Ok(vec![c.tensors(2..)?.iter().try_fold(x, |x, scale| x.mul(scale))?])
}

/// The matrices with zeros in place of each that is not finite, and the status that says which those are.
fn finite(a: &Tensor) -> Result<(Tensor, Tensor)> {
    sides(a)?;
    let is_bad = anywhere(&a.stop_gradient().abs()?.lt(f64::INFINITY)?.not()?)?;
    Ok((is_bad.reshape(&[is_bad.shape(), &[1, 1]].concat())?.select(0, a)?, convert(&is_bad, DType::I32)?))
}

fn syevd(c: &mut Call) -> Result<Vec<Tensor>> {
    let (a, status) = finite(&hermitian(&c.tensor(0)?, option(c, "uplo", "LU")? == 'L')?)?;
    if option(c, "mode", "NV")? == 'N' {
        return Ok(vec![a.clone(), c.library("eigvalsh", &[&a])?, status]);
    }
    let pair = c.machine.library_results("eigh", vec![a.into()])?;
    Ok(pair.into_iter().rev().chain([status]).collect())
}

/// The first result is LAPACK's workspace.
fn gesdd(c: &mut Call) -> Result<Vec<Tensor>> {
    let ((a, status), mode) = (finite(&c.tensor(0)?)?, option(c, "mode", "ASN")?);
    let [u, s, vh] = if mode == 'N' {
        let unset = |at: usize| Tensor::zeros(&c.result(at)?.static_shape().unwrap_or_default(), a.dtype());
        let (u, vh) = (unset(2)?, unset(3)?);
        [u, c.library("svdvals", &[&a])?, vh]
    } else {
        let parts = c.machine.library_results("svd", vec![a.clone().into(), (mode == 'A').into()])?;
        [0, 1, 2].map(|at| parts[at].clone())
    };
    Ok(vec![a, s, u, vh, status])
}
