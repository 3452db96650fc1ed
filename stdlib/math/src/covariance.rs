//! Covariance and correlation.

use sumac_array::{DType, Result, bail, shape};
use sumac_graph::{Reducer, Tensor};
use sumac_runtime::{Args, Def, Value};

use crate::create::table_matrix;
use crate::reduce::mean;
use crate::shaping::{diagonal, with_rank};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "cov(m, y=none, rowvar=none, bias=false, *, ddof=none, fweights=none, aweights=none)",
        "The covariance matrix of vectors, or of a table's columns. For a matrix, `rowvar` says whether the rows or the \
         columns are the variables.",
        |_, a| Ok(unwrapped(cov(a)?)?.into()),
    )
    .examples(&[("cov([1.0, 2.0, 3.0], [2.0, 4.0, 9.0])", "[[1.0, 3.5], [3.5, 13.0]]")]),
    Def::native(
        "corrcoef(x, y=none, rowvar=none)",
        "Pearson's correlation matrix of vectors, or of a table's columns. For a matrix, `rowvar` says whether the rows \
         or the columns are the variables.",
        |_, a| Ok(unwrapped(corrcoef(&variables(a)?)?)?.into()),
    )
    .examples(&[("round(corrcoef([1.0, 2.0, 3.0], [2.0, 4.0, 9.0]), 3)", "[[1.0, 0.971], [0.971, 1.0]]")]),
];

/// The result for a single variable is a scalar.
fn unwrapped(matrix: Tensor) -> Result<Tensor> {
    if matrix.size() == 1 { matrix.reshape(&[]) } else { Ok(matrix) }
}

/// The first two arguments as a matrix with a row for each variable, shifted to start at zero.
fn variables(a: &Args) -> Result<Tensor> {
    let rowvar = a.optional("rowvar", Args::flag)?;
    let rows = |at: usize| {
        let x = match a.value(at) {
            Value::Table(_) if rowvar == Some(true) => {
                bail!("a table's variables are its columns, so `rowvar` cannot be true")
            }
            Value::Table(table) => return table_matrix(table)?.transpose(),
            _ => a.tensor(at)?,
        };
        match (x.rank(), rowvar) {
            (0 | 1, _) => with_rank(&x, 2),
            (2, Some(false)) => x.transpose(),
            (2, None) if a.is_none(1) => {
                bail!("`{}` of a matrix needs `rowvar=`: the shape is {}", a.name(), shape::format(x.shape());
                "write `rowvar=false` if each column is a variable, or `rowvar=true` if each row is")
            }
            (2, _) => Ok(x),
            _ => bail!("`{}` takes vectors or matrices, not shape {}", a.name(), shape::format(x.shape())),
        }
    };
    let parts: Vec<Tensor> = (0..if a.is_none(1) { 1 } else { 2 }).map(rows).collect::<Result<_>>()?;
    if let [x, y] = &parts[..]
        && x.shape()[1] != y.shape()[1]
    {
        bail!(
            "`{}` needs equally many observations of each variable, not {} and {}",
            a.name(),
            x.shape()[1],
            y.shape()[1]
        );
    }
    let widened = |part: &Tensor| part.cast(part.dtype().promote(DType::F64));
    let x = Tensor::concat(&parts.iter().map(widened).collect::<Result<Vec<_>>>()?, 0)?;
    // A mean rounds, and would give a constant variable deviations. Less its first value, it is exactly zero.
    if x.size() == 0 { Ok(x) } else { x.sub(x.slice(1, 0, 1)?.stop_gradient()) }
}

fn observation_weights(a: &Args, name: &str, count: usize) -> Result<Option<Tensor>> {
    let Some(weights) = a.optional(name, Args::tensor)? else { return Ok(None) };
    if weights.shape() != [count] {
        bail!(
            "`{name}` needs a weight for each of {count} observations, but has shape {}",
            shape::format(weights.shape())
        );
    }
    if !weights.ge(0)?.holds_everywhere()? {
        bail!("`{name}` cannot be negative or NaN");
    }
    weights.cast(DType::F64).map(Some)
}

fn cov(a: &Args) -> Result<Tensor> {
    let x = variables(a)?;
    let count = x.shape()[1];
    let ddof = a.optional("ddof", Args::float)?.unwrap_or(if a.flag("bias")? { 0.0 } else { 1.0 });
    let (repeats, trust) = (observation_weights(a, "fweights", count)?, observation_weights(a, "aweights", count)?);
    if repeats.is_none() && trust.is_none() {
        let deviations = x.sub(mean(&x, &[1])?.expand_dims(1)?)?;
        return deviations.matmul(&deviations.conj()?.transpose()?)?.div((count as f64 - ddof).max(0.0));
    }
    let trust = trust.unwrap_or(1.0.into());
    let weights = repeats.unwrap_or(1.0.into()).mul(&trust)?;
    let total = weights.sum(&[0])?;
    let deviations = x.sub(x.mul(&weights)?.sum(&[1])?.div(&total)?.expand_dims(1)?)?;
    let freedom = total.sub(weights.mul(trust)?.sum(&[0])?.mul(ddof)?.div(&total)?)?.maximum(0)?;
    deviations.matmul(&deviations.mul(weights)?.conj()?.transpose()?)?.div(freedom)
}

fn corrcoef(x: &Tensor) -> Result<Tensor> {
    let mut deviations = x.sub(mean(x, &[1])?.expand_dims(1)?)?;
    if x.size() > 0 {
        // Correlation ignores scale, so huge and tiny data need not overflow or vanish.
        deviations = deviations.div(deviations.stop_gradient().abs()?.reduce_keeping(Reducer::Max, &[1])?)?;
    }
    let products = deviations.matmul(&deviations.conj()?.transpose()?)?;
    let squares = diagonal(&products, 0, 0, 1)?.real()?;
    let r = products.div(squares.expand_dims(1)?.mul(&squares)?.sqrt()?)?;
    // Rounding can leave a coefficient just outside its range.
    let limited = |r: Tensor| r.gt(1)?.select(1, r.lt(-1)?.select(-1, &r)?);
    if r.dtype().is_complex() { limited(r.real()?)?.complex(limited(r.imag()?)?) } else { limited(r) }
}
