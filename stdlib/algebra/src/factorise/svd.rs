//! The singular value decomposition, and rank.

use smallvec::smallvec;
use sumac_array::{DType, Result, bail};
use sumac_graph::{Pullback, Reducer, Tensor, Type};
use sumac_runtime::{Args, Def, Host, Value};

use super::eigen::fix_phases;
use super::gaps::{Spectrum, of_used_values, used_columns};
use super::routine::{Entry, Outputs, Routine, Sizes, Types, Verdict, apply, first};
use crate::matrix::{Matrices, as_column, as_row, diagonal_matrix, epsilon, matrices, maybe_hermitian};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "svd(a, full_matrices=false, compute_uv=true, hermitian=false)",
        "`(U, s, Vh)` with `(U * s) @ Vh == a` and s descending. It is thin unless `full_matrices` is true. \
         The largest component of each column of U is positive. With `hermitian`, only the lower triangle is read.",
        |_, args| {
            let (a, full) = (maybe_hermitian(args, "a")?, args.flag("full_matrices")?);
            Ok(if args.flag("compute_uv")? {
                Value::tuple(factors("svd", &a, full)?)
            } else {
                values("svd", &a)?.into()
            })
        },
    )
    .examples(&[("svd([[0, 2], [-3, 0]])[1]", "[3.0, 2.0]")])
    .not_exportable(),
    Def::native("svdvals(x)", "The singular values, descending.", |_, args| {
        Ok(values("svdvals", &args.tensor("x")?)?.into())
    })
    .examples(&[("svdvals([[3], [4]])", "[5.0]")])
    .not_exportable(),
    Def::native(
        "matrix_rank(A, tol=none, hermitian=false, *, rtol=none)",
        "How many singular values exceed `tol`, or `rtol` times the largest; by default, those above rounding error. \
         With `hermitian`, only the lower triangle is read.",
        matrix_rank,
    )
    .examples(&[("matrix_rank([[1, 2], [2, 4]])", "1")])
    .not_exportable(),
];

/// Gives the values, then U and Vh if `vectors`.
struct Svd {
    name: &'static str,
    vectors: bool,
    full: bool,
}

impl Routine for Svd {
    const WORKSPACE: usize = 8;

    fn name(&self) -> &'static str {
        self.name
    }

    fn results(&self, Sizes { m, n, dtype, .. }: Sizes) -> Types {
        let (left, right) = if self.full { (m, n) } else { (m.min(n), m.min(n)) };
        let mut types: Types = smallvec![Type::new(&[m.min(n)], dtype.real())];
        if self.vectors {
            types.extend([Type::new(&[m, left], dtype), Type::new(&[right, n], dtype)]);
        }
        types
    }

    fn compute<T: Entry>(&self, Sizes { m, n, .. }: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        let values = outputs.next();
        T::svd(m, n, a, self.full, values, outputs.optional().zip(outputs.optional()))?;
        Ok(None)
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let a = &at.inputs[0];
        let k = a.rows().min(a.columns());
        let [u, values, vh] = if self.vectors && (!self.full || a.rows() == a.columns()) {
            [1, 0, 2].map(|place| at.outputs[place].clone())
        } else {
            thin(self.name, a)?
        };
        let given = |place: usize| at.cotangents.get(place).cloned().flatten();
        let (by_u, by_vh) = match (given(1), given(2)) {
            (None, None) => {
                let by_values = at.masked(0)?;
                let (u, v) = (of_used_values(&u, &by_values)?, of_used_values(&vh.adjoint()?, &by_values)?);
                return Ok(vec![Some(u.mul(as_row(&by_values.value)?)?.matmul(&v.adjoint()?)?)]);
            }
            (by_u, by_vh) => (by_u.map_or_else(|| u.zeros_like(), Ok)?, by_vh.map_or_else(|| vh.zeros_like(), Ok)?),
        };
        if by_u.columns() > k || by_vh.rows() > k {
            bail!("the extra singular vectors of `full_matrices=true` are arbitrary, so they have no derivative";
                "leave out `full_matrices`");
        }
        let (v, by_v) = (vh.adjoint()?, by_vh.adjoint()?);
        let by_u = fix_phases(&u, &by_u, Some((&v, &by_v)))?;
        let (left, right) = (u.adjoint()?.matmul(&by_u)?, vh.matmul(&by_v)?);
        let skew = |x: Tensor| x.sub(x.adjoint()?)?.mul(0.5);
        let used_of_u = given(1).map(|_| used_columns(&at.masked(1)?));
        let used_of_v = given(2).map(|_| used_columns(&at.masked(2)?.rearranged(|x, _| x.matrix_transpose())?));
        let used = used_of_u.into_iter().chain(used_of_v).try_fold(false.into(), |all: Tensor, used| all.or(used?))?;
        let spectrum = Spectrum::new(&values, used)?;
        // Partial fractions of 1 / (s_j^2 - s_i^2), so that nothing is squared.
        let core = skew(left.add(&right)?)?
            .mul(spectrum.inverse_gaps()?)?
            .add(skew(left.sub(&right)?)?.mul(spectrum.inverse_sums(a.dtype().is_complex())?)?)?
            .add(diagonal_matrix(&at.cotangent(0)?)?)?;
        let mut gradient = u.matmul(&core)?.matmul(&vh)?;
        // The longer vectors can also turn out of the space that they span.
        let inverse = spectrum.inverses()?;
        if a.rows() > k {
            gradient = gradient.add(by_u.sub(u.matmul(&left)?)?.mul(inverse)?.matmul(&vh)?)?;
        } else if a.columns() > k {
            gradient = gradient.add(u.matmul(&by_v.sub(v.matmul(&right)?)?.mul(inverse)?.adjoint()?)?)?;
        }
        Ok(vec![Some(gradient)])
    }
}

fn factors(name: &'static str, a: &Tensor, full: bool) -> Result<[Tensor; 3]> {
    let results = apply(Svd { name, vectors: true, full }, &[matrices(name, a)?], None)?;
    Ok([1, 0, 2].map(|place| results[place].clone()))
}

/// `[u, s, vh]`, on behalf of the function `name`.
pub(super) fn thin(name: &'static str, a: &Tensor) -> Result<[Tensor; 3]> {
    factors(name, a, false)
}

/// The singular values, on behalf of the function `name`.
pub(crate) fn values(name: &'static str, a: &Tensor) -> Result<Tensor> {
    first(Svd { name, vectors: false, full: false }, &[matrices(name, a)?])
}

fn matrix_rank(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let mut a = maybe_hermitian(args, "A")?.stop_gradient();
    if a.rank() < 2 {
        a = a.reshape(&[1, a.size()])?;
    }
    let (values, axis) = (values("matrix_rank", &a)?, a.rank() - 2);
    let largest = if values.shape()[axis] == 0 { Tensor::from(0.0) } else { values.reduce(Reducer::Max, &[axis])? };
    let threshold = match (args.optional("tol", Args::tensor)?, args.optional("rtol", Args::tensor)?) {
        (Some(_), Some(_)) => bail!("`matrix_rank` takes `tol` or `rtol`, not both"),
        (Some(tol), None) => tol,
        (None, Some(rtol)) => largest.mul(rtol)?,
        (None, None) => largest.mul(a.rows().max(a.columns()) as f64 * epsilon(values.dtype()))?,
    };
    let counted = values.gt(as_column(&threshold)?)?.cast(DType::I64)?;
    Ok(counted.sum(&[counted.rank() - 1])?.into())
}
