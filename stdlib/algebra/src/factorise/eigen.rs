//! Eigenvalues and eigenvectors.

use smallvec::smallvec;
use sumac_array::{C128, DType, Result, bail};
use sumac_graph::{Pullback, Reducer, Tensor, Type};
use sumac_runtime::{Args, Def, Host, Value};

use super::gaps::{Spectrum, of_used_values, used_columns};
use super::routine::{Entry, Outputs, Routine, Sizes, Types, Verdict, apply, first};
use super::systems::solve_or_nan;
use super::triangular::{asymmetry, fold_lower};
use crate::matrix::{Matrices, as_column, as_row, diagonal_matrix, identity, restack, square};
use crate::written::pencil;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "eig(a, b=none)",
        "`(w, V)` with `a @ V == V * w`, both complex. Each column of V has length 1 and its largest component \
         positive. For a symmetric matrix, `eigh` is quicker and real. With `b`, `a @ V == b @ V * w`.",
        |host, args| match args.optional("b", Args::tensor)? {
            Some(b) => pencil(host, args, [args.tensor("a")?, b], None),
            None => Ok(Value::tuple(apply(General::BOTH, &[square("eig", &args.tensor("a")?)?], None)?)),
        },
    )
    .examples(&[("eig([[2, 1], [0, 3]])[0].real", "[2.0, 3.0]")])
    .not_exportable(),
    Def::native(
        "eigvals(a, b=none)",
        "The eigenvalues that `eig` gives, as complex numbers in no set order.",
        |host, args| match args.optional("b", Args::tensor)? {
            Some(b) => pencil(host, args, [args.tensor("a")?, b], None)?.item_at(0),
            None => Ok(eigenvalues("eigvals", &args.tensor("a")?)?.into()),
        },
    )
    .examples(&[("sort(eigvals([[0, 1], [-1, 0]]).imag)", "[-1.0, 1.0]")])
    .not_exportable(),
    Def::native(
        "eigh(a, b=none, UPLO=\"L\")",
        "`(w, V)` with `a @ V == V * w`, for a symmetric or Hermitian matrix, of which it reads the lower triangle \
         (\"L\") or the upper (\"U\"), which may stand in `b`'s place. \
         w ascends; V is orthonormal, with each column's largest component positive. \
         With a positive definite `b`, `a @ V == b @ V * w` and `V.T @ b @ V` is the identity.",
        |host, args| hermitian(host, args, Hermitian { vectors: true }),
    )
    .examples(&[("eigh([[2, 1], [1, 2]])[0]", "[1.0, 3.0]")])
    .not_exportable(),
    Def::native(
        "eigvalsh(a, b=none, UPLO=\"L\")",
        "The eigenvalues of a symmetric or Hermitian matrix, ascending. See `eigh`.",
        |host, args| hermitian(host, args, Hermitian { vectors: false }),
    )
    .examples(&[("eigvalsh([[2, 1], [1, 2]])", "[1.0, 3.0]")])
    .not_exportable(),
];

/// The usual rules hold only for functions that ignore the phases of complex vectors. Ours are turned to keep their
/// largest components real, and this adds that turning's share to the `gradient`. `partners` turn with them.
pub(super) fn fix_phases(vectors: &Tensor, gradient: &Tensor, partners: Option<(&Tensor, &Tensor)>) -> Result<Tensor> {
    if !vectors.dtype().is_complex() || vectors.size() == 0 {
        return Ok(gradient.clone());
    }
    let axis = vectors.rank() - 2;
    let torque =
        |vectors: &Tensor, gradient| vectors.conj()?.mul(gradient)?.imag()?.reduce_keeping(Reducer::Sum, &[axis]);
    let mut total = torque(vectors, gradient)?;
    if let Some((partners, gradient)) = partners {
        total = total.add(torque(partners, gradient)?)?;
    }
    let real = vectors.real()?;
    let anchor = as_column(&Tensor::iota(vectors.rows())?)?.eq(real.reduce_keeping(Reducer::ArgMax, &[axis])?)?;
    let height = anchor.select(real, 0)?.reduce_keeping(Reducer::Sum, &[axis])?;
    gradient.sub(anchor.select(total.div(height)?.mul(C128::I)?, 0)?)
}

#[derive(Clone, Copy)]
struct Hermitian {
    vectors: bool,
}

impl Routine for Hermitian {
    const WORKSPACE: usize = 6;

    fn name(&self) -> &'static str {
        if self.vectors { "eigh" } else { "eigvalsh" }
    }

    fn results(&self, Sizes { n, dtype, .. }: Sizes) -> Types {
        let mut types: Types = smallvec![Type::new(&[n], dtype.real())];
        types.extend(self.vectors.then(|| Type::new(&[n, n], dtype)));
        types
    }

    fn compute<T: Entry>(&self, sizes: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        let values = outputs.next();
        Ok(asymmetry(self.name(), T::eigh(sizes.n, a, values, outputs.optional())?))
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let both =
            if self.vectors { at.outputs.to_vec() } else { apply(Hermitian { vectors: true }, at.inputs, None)? };
        let by_v = at.cotangents.get(1).and_then(Option::as_ref);
        let v = &if by_v.is_some() { both[1].clone() } else { of_used_values(&both[1], &at.masked(0)?)? };
        let mut half = v.mul(as_row(&at.cotangent(0)?)?)?;
        if let Some(by_v) = by_v {
            let mixing = v.adjoint()?.matmul(&fix_phases(v, by_v, None)?)?;
            let inverse_gaps = Spectrum::new(&both[0], used_columns(&at.masked(1)?)?)?.inverse_gaps()?;
            half = half.add(v.matmul(&mixing.sub(mixing.adjoint()?)?.mul(0.5)?.mul(inverse_gaps)?)?)?;
        }
        Ok(vec![Some(fold_lower(&half.matmul(&v.adjoint()?)?)?)])
    }
}

fn hermitian(host: &mut dyn Host, args: &Args, routine: Hermitian) -> Result<Value> {
    // NumPy's second parameter is the triangle, and SciPy's is the second matrix.
    let has_matrix = !args.is_none("b") && args.value("b").as_text().is_none();
    let has_triangle = !has_matrix && !args.is_none("b");
    if has_triangle && args.was_passed("UPLO") {
        bail!("`{}` got two values for `UPLO`", args.name());
    }
    let is_lower = args.choice(if has_triangle { "b" } else { "UPLO" }, &["L", "U"])? == 0;
    let read =
        |name| square(routine.name(), &args.tensor(name)?).and_then(|a| if is_lower { Ok(a) } else { a.adjoint() });
    if has_matrix {
        return pencil(host, args, [read("a")?, read("b")?], Some(routine.vectors));
    }
    let mut results = apply(routine, &[read("a")?], Some(host))?;
    Ok(if routine.vectors { Value::tuple(results) } else { results.swap_remove(0).into() })
}

struct General {
    name: &'static str,
    vectors: bool,
}

impl General {
    const BOTH: General = General { name: "eig", vectors: true };
}

impl Routine for General {
    const WORKSPACE: usize = 8;

    fn name(&self) -> &'static str {
        self.name
    }

    fn results(&self, Sizes { n, .. }: Sizes) -> Types {
        let mut types: Types = smallvec![Type::new(&[n], DType::C128)];
        types.extend(self.vectors.then(|| Type::new(&[n, n], DType::C128)));
        types
    }

    fn compute<T: Entry>(&self, sizes: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        let values = outputs.next();
        T::eig(sizes.n, a, values, outputs.optional())?;
        Ok(None)
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let [values, v] = at.outputs else { bail!("internal error: `{}` kept no eigenvectors", self.name) };
        let is_defective = defective(self.name, &at.inputs[0], values, v, &at.masked(0)?.mask()?)?;
        let mut core = diagonal_matrix(&at.cotangent(0)?)?.mul(is_defective.select(f64::NAN, 1)?)?;
        if let Some(Some(by_v)) = at.cotangents.get(1) {
            let mixing = v.adjoint()?.matmul(&fix_phases(v, by_v, None)?)?;
            // Each vector keeps its length, so the gradient along it has no effect.
            let along = v.adjoint()?.matmul(v)?.matmul(&mixing.real()?.only_diagonal()?)?;
            let inverse_gaps = Spectrum::new(values, used_columns(&at.masked(1)?)?)?.inverse_gaps()?;
            core = core.add(mixing.sub(along)?.mul(inverse_gaps.conj()?)?)?;
        }
        let gradient = solve_or_nan(self.name, &v.adjoint()?, &core.matmul(&v.adjoint()?)?)?;
        Ok(vec![Some(if at.inputs[0].dtype().is_complex() { gradient } else { gradient.real()? })])
    }
}

/// A column that says which of the `used` values repeat and lack vectors of their own, as in a Jordan block. They move
/// as a root of a change, so their slopes are infinite, and the formula would give what is left when those cancel.
fn defective(name: &'static str, a: &Tensor, values: &Tensor, vectors: &Tensor, used: &Tensor) -> Result<Tensor> {
    const WORST_CONDITION: f64 = 1e4;
    let (v, n) = (vectors.stop_gradient(), vectors.rows());
    let left = solve_or_nan(name, &v, &restack(&identity(n, n, v.dtype())?, v.stack_shape())?)?;
    let conditions = left.abs()?.reduce_keeping(Reducer::Sum, &[v.rank() - 1])?;
    let spectrum = Spectrum::new(values, as_row(used)?)?;
    // Rounding the matrix splits such values, by about as much as it can move each of them. Unlike their conditions,
    // this reach does not grow when the matrix is merely scaled badly.
    let shares = left.abs()?.matmul(&a.stop_gradient().abs()?)?.mul(v.abs()?.matrix_transpose()?)?;
    let reach = shares.reduce_keeping(Reducer::Sum, &[v.rank() - 1])?.mul(16.0 * f64::EPSILON)?;
    spectrum.repeats()?.or(spectrum.blend(&reach)?)?.and(conditions.gt(WORST_CONDITION * n as f64)?)
}

/// The eigenvalues, on behalf of the function `name`.
pub(crate) fn eigenvalues(name: &'static str, a: &Tensor) -> Result<Tensor> {
    let a = square(name, a)?;
    // The derivative needs the vectors, and a second run might find them in another order.
    first(General { name, vectors: a.is_taped() }, &[a])
}
