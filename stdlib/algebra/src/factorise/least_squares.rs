//! Least squares and the pseudo-inverse.

use smallvec::smallvec;
use sumac_array::{Result, bail, error};
use sumac_graph::{Pullback, Tensor, Type};
use sumac_runtime::{Args, Def, Host};

use super::routine::{Entry, Outputs, Routine, Sizes, Types, Verdict, apply, check_sides, first};
use crate::matrix::{Matrices, epsilon, matrices, maybe_hermitian, solve_with};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "lstsq(A, b, rcond=none)",
        "The x that minimises `norm(A @ x - b)`, and nothing else. If many do, it is the shortest, with a warning when \
         A lacks rank. Rank counts singular values above `rcond` times the largest, once the columns are scaled alike.",
        |host, args| Ok(lstsq("lstsq", host, &args.tensor("A")?, &args.tensor("b")?, cutoff(args, "rcond")?)?.into()),
    )
    .examples(&[("lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])", "[1.0, 2.0]")])
    .not_exportable(),
    Def::native(
        "pinv(a, rcond=none, hermitian=false, *, rtol=none)",
        "The pseudo-inverse. Singular values up to `rcond` (or `rtol`) times the largest count as zero; \
         by default, those within rounding error. With `hermitian`, only the lower triangle is read.",
        |_, args| {
            let cutoff = match (cutoff(args, "rcond")?, cutoff(args, "rtol")?) {
                (Some(_), Some(_)) => bail!("`pinv` takes `rcond` or `rtol`, not both"),
                (rcond, rtol) => rcond.or(rtol),
            };
            Ok(pinv("pinv", &maybe_hermitian(args, "a")?, cutoff)?.into())
        },
    )
    .examples(&[("pinv([[2, 0], [0, 0]])[0]", "[0.5, 0.0]")])
    .not_exportable(),
];

/// Reads a relative threshold for singular values.
pub(crate) fn cutoff(args: &Args, name: &str) -> Result<Option<f64>> {
    match args.optional(name, Args::float)? {
        Some(value) if value.is_nan() || value < 0.0 => {
            Err(args.blame(name, error!("expected at least 0, found {value}")))
        }
        value => Ok(value),
    }
}

/// The singular values that rounding can make of zeros: in the factorisation, or in storing the entries.
fn rounding_level(Sizes { m, n, dtype, .. }: Sizes) -> f64 {
    (f64::EPSILON * m.max(n).max(5) as f64).max(epsilon(dtype) * (m.min(n) as f64).sqrt())
}

#[derive(Clone, Copy)]
struct LeastSquares {
    name: &'static str,
    cutoff: Option<f64>,
    /// Whether the right-hand side must be finite. A gradient need not be.
    strict: bool,
}

impl Routine for LeastSquares {
    const WORKSPACE: usize = 4;

    fn name(&self) -> &'static str {
        self.name
    }

    fn results(&self, Sizes { n, k, dtype, .. }: Sizes) -> Types {
        smallvec![Type::new(&[n, k], dtype)]
    }

    fn compute<T: Entry>(&self, sizes: Sizes, a: &[T], b: &[T], mut outputs: Outputs) -> Verdict {
        let Sizes { m, n, k, .. } = sizes;
        if self.strict {
            check_sides(self.name, b)?;
        }
        let rank = T::least_squares(m, n, k, a, b, self.cutoff.unwrap_or(rounding_level(sizes)), outputs.next())?;
        Ok((rank < m.min(n)).then(|| {
            error!("`{}` met a matrix of shape ({m}, {n}) with only rank {rank}, so this is the shortest of many solutions", self.name;
                "some columns are combinations of others, and the data cannot tell their coefficients apart")
        }))
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let (a, b, x, by_x) = (&at.inputs[0], &at.inputs[1], &at.outputs[0], at.cotangent(0)?);
        let fit = |a: &Tensor, b: &Tensor| first(LeastSquares { strict: false, ..*self }, &[a.clone(), b.clone()]);
        let adjoint = a.adjoint()?;
        let by_b = fit(&adjoint, &by_x)?;
        let by_a = at.wanted[0].then(|| {
            let through_residual = b.sub(a.matmul(x)?)?.matmul(&fit(a, &by_b)?.adjoint()?)?;
            let through_null_space = fit(&adjoint, x)?.matmul(&by_x.sub(adjoint.matmul(&by_b)?)?.adjoint()?)?;
            through_residual.add(through_null_space)?.sub(by_b.matmul(&x.adjoint()?)?)
        });
        Ok(vec![by_a.transpose()?, Some(by_b)])
    }
}

/// The least-squares solution, on behalf of the function `name`.
pub(crate) fn lstsq(
    name: &'static str,
    host: &mut dyn Host,
    a: &Tensor,
    b: &Tensor,
    cutoff: Option<f64>,
) -> Result<Tensor> {
    let routine = LeastSquares { name, cutoff, strict: true };
    solve_with(name, &matrices(name, a)?, b, &mut |a, b| Ok(apply(routine, &[a, b], Some(&mut *host))?.swap_remove(0)))
}

struct PseudoInverse {
    name: &'static str,
    cutoff: Option<f64>,
}

impl Routine for PseudoInverse {
    const WORKSPACE: usize = 8;

    fn name(&self) -> &'static str {
        self.name
    }

    fn results(&self, Sizes { m, n, dtype, .. }: Sizes) -> Types {
        smallvec![Type::new(&[n, m], dtype)]
    }

    fn compute<T: Entry>(&self, sizes: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        T::pseudo_inverse(sizes.m, sizes.n, a, self.cutoff.unwrap_or(rounding_level(sizes)), outputs.next())?;
        Ok(None)
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let (a, x, by_x) = (&at.inputs[0], &at.outputs[0], at.cotangent(0)?);
        // Grouped for a tall matrix, so that no product is larger than it; a wide one is its adjoint's case.
        let tall = |a: &Tensor, x: &Tensor, by_x: &Tensor| {
            let (xh, gh) = (x.adjoint()?, by_x.adjoint()?);
            let left = gh.matmul(&x.matmul(&xh)?)?;
            let right = xh.matmul(&x.matmul(&gh)?)?;
            let outside = left.sub(a.matmul(&x.matmul(&left)?)?)?.add(right.sub(right.matmul(&x.matmul(a)?)?)?)?;
            outside.sub(xh.matmul(&by_x.matmul(&xh)?)?)
        };
        Ok(vec![Some(match a.rows() >= a.columns() {
            true => tall(a, x, &by_x)?,
            false => tall(&a.adjoint()?, &x.adjoint()?, &by_x.adjoint()?)?.adjoint()?,
        })])
    }
}

/// The pseudo-inverse, on behalf of the function `name`.
pub(crate) fn pinv(name: &'static str, a: &Tensor, cutoff: Option<f64>) -> Result<Tensor> {
    first(PseudoInverse { name, cutoff }, &[matrices(name, a)?])
}
