//! Polynomials, as coefficients from the highest power down.

use sumac_array::{DType, Result, bail, error, interrupt, shape};
use sumac_graph::{Reducer, Tensor};
use sumac_runtime::{Args, Def, Host, Value};

use crate::factorise::least_squares::{cutoff, lstsq, pinv};
use crate::factorise::svd;
use crate::matrix::{Matrices, as_column};
use crate::roots::roots;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "polyfit(x, y, deg, rcond=none, full=false, w=none, cov=false)",
        "The least-squares polynomial of degree `deg`, highest power first; one for each column of a matrix `y`. \
         `w` weights the residuals (use 1/sigma). With `cov` true or \"unscaled\", also the coefficients' covariance. \
         With `full`, also NumPy's sums of squared residuals, rank, singular values and `rcond`.",
        polyfit,
    )
    .examples(&[("polyfit([0, 1, 2], [1, 3, 5], 1)", "[2.0, 1.0]")])
    .not_exportable(),
    Def::native("polyval(p, x)", "The value at `x` of the polynomial `p`, highest power first.", |_, args| {
        let (p, x) = (args.tensor("p")?, args.tensor("x")?);
        let Some(&terms) = p.shape().first() else { bail!("`polyval` needs a vector of coefficients, not one number") };
        // Starting from the first coefficient rather than from zero keeps an infinite `x` from making NaN.
        let mut value = x.zeros_like()?.with_weak(x.is_weak());
        for at in 0..terms {
            interrupt::check()?;
            value = if at == 0 { value } else { value.mul(&x)? }.add(p.pick(0, at)?)?;
        }
        Ok(value.into())
    })
    .examples(&[("polyval([1, 0, -1], [0, 2, 3])", "[-1, 3, 8]")]),
    Def::native("roots(p)", "The roots of the polynomial `p`, highest power first, as complex numbers.", roots)
        .examples(&[("round(sort(roots([1, -3, 2]).real), 9)", "[1.0, 2.0]")])
        .not_exportable(),
];

fn polyfit(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let wide = |name| args.tensor(name).and_then(|x| x.cast(x.dtype().promote(DType::F64)));
    let (x, given, terms) = (wide("x")?, wide("y")?, args.size("deg")?.saturating_add(1));
    let count = x.size();
    if x.rank() != 1 || count == 0 || given.rank() > 2 || given.shape().first() != Some(&count) {
        bail!(
            "`polyfit` needs a vector `x` with one row of `y` for each element, but the shapes are {} and {}",
            shape::format(x.shape()),
            shape::format(given.shape())
        );
    }
    let powers = as_column(&x)?.broadcast_to(&[count, terms - 1])?;
    let mut design = Tensor::ones(&[count, 1], x.dtype())?.beside(&powers)?.scan(Reducer::Prod, 1, false)?.flip(1)?;
    let mut y = if given.rank() == 1 { as_column(&given)? } else { given.clone() };
    if let Some(w) = args.optional("w", Args::tensor)? {
        if w.shape() != x.shape() {
            bail!(
                "`polyfit` needs one weight for each of the {count} points, but `w` has shape {}",
                shape::format(w.shape())
            );
        }
        (design, y) = (design.mul(as_column(&w)?)?, y.mul(as_column(&w)?)?);
    }
    let coefficients = lstsq("polyfit", host, &design, &y, cutoff(args, "rcond")?)?;
    let like_y =
        |result: &Tensor| if given.rank() == 1 { result.pick(result.rank() - 1, 0) } else { Ok(result.clone()) };
    if terms > count {
        host.warn(error!("{count} points cannot determine a polynomial of degree {}", terms - 1;
            "this is the one with the smallest coefficients"));
    }
    let squared_misfit = || squared_columns(&design.matmul(&coefficients)?.sub(&y)?);
    let is_unscaled = args.value("cov").as_text().is_some() && args.choice("cov", &["unscaled"])? == 0;
    let extras = match (args.flag("full")?, is_unscaled || args.flag("cov")?) {
        (false, false) => return Ok(like_y(&coefficients)?.into()),
        (true, true) => bail!("`polyfit` takes `full` or `cov`, not both"),
        (true, false) => diagnostics(&design, squared_misfit()?, cutoff(args, "rcond")?)?.to_vec(),
        _ if is_unscaled => vec![like_y(&covariance(&design, 1.0.into())?)?],
        _ if count <= terms => bail!("estimating the covariance takes more than {terms} points, but there are {count}"),
        _ => vec![like_y(&covariance(&design, squared_misfit()?.div((count - terms) as f64)?)?)?],
    };
    Ok(Value::tuple([like_y(&coefficients)?].into_iter().chain(extras)))
}

/// The squared length of each column.
fn squared_columns(x: &Tensor) -> Result<Tensor> {
    x.abs()?.pow(2)?.sum(&[0])
}

/// The coefficients' covariance, with a last axis for the `variance` of each fit.
fn covariance(design: &Tensor, variance: Tensor) -> Result<Tensor> {
    let scale = design.stop_gradient().abs()?.reduce(Reducer::Max, &[0])?.maximum(f64::MIN_POSITIVE)?;
    let spread = pinv("polyfit", &design.div(&scale)?, Some(0.0))?.div(as_column(&scale)?)?;
    as_column(&spread.matmul(&spread.adjoint()?)?)?.mul(variance)
}

/// What `full=true` adds. As in NumPy, the singular values are those of the design with columns of length one, and
/// there are residuals only if the fit is overdetermined.
fn diagnostics(design: &Tensor, residuals: Tensor, cutoff: Option<f64>) -> Result<[Tensor; 4]> {
    let lengths = squared_columns(design)?.sqrt()?.maximum(f64::MIN_POSITIVE)?;
    let values = svd::values("polyfit", &design.div(lengths)?)?;
    let cutoff = cutoff.unwrap_or(design.rows() as f64 * f64::EPSILON);
    let rank = values.gt(values.pick(0, 0)?.mul(cutoff)?)?.sum(&[0])?;
    let is_overdetermined = design.rows() > design.columns() && rank.eq(design.columns() as i64)?.item()?.is_true();
    Ok([if is_overdetermined { residuals } else { residuals.slice(0, 0, 0)? }, rank, values, cutoff.into()])
}
