//! Triangular systems and the Cholesky factorisation.

use smallvec::smallvec;
use sumac_array::{Error, Result, bail, error};
use sumac_factor::{Symmetry, Triangle};
use sumac_graph::{Dialect, Operand, Pullback, Reducer, Tensor, Type, check};
use sumac_runtime::{Args, Def, Host, Value};

use super::export;
use super::routine::{Entry, Outputs, Routine, Sizes, Types, Verdict, apply, check_sides, first, share_matrix};
use crate::matrix::{Matrices, identity, solve_with, square};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "solve_triangular(a, b, trans=0, lower=none, unit_diagonal=false)",
        "Solves `a @ x == b` for a triangular matrix. It finds which triangle is filled; a full matrix needs `lower=`. \
         `trans` is \"T\" or 1 to solve with the transpose, and \"C\" or 2 for the conjugate transpose.",
        |_, args| {
            let transform = Transform::read(args)?;
            let side = match args.optional("lower", Args::flag)? {
                None => Side::Filled,
                Some(lower) => Side::of(lower == (transform == Transform::None)),
            };
            let routine = Substitute::strict("solve_triangular", side, args.flag("unit_diagonal")?);
            let a = transform.apply(&square(routine.name, &args.tensor("a")?)?)?;
            Ok(routine.solve(&a, &args.tensor("b")?)?.into())
        },
    )
    .examples(&[("solve_triangular([[2, 0], [1, 4]], [2, 9])", "[1.0, 2.0]")]),
    Def::native(
        "cholesky(a, *, upper=false)",
        "The lower triangular L with `L @ conj(L.mT) == a`, for a symmetric or Hermitian positive definite matrix; \
         with `upper`, its conjugate transpose. Only that triangle of `a` is read.",
        |host, args| {
            let a = square("cholesky", &args.tensor("a")?)?;
            Ok(match args.flag("upper")? {
                // The transposed factor of the transposed matrix.
                true => apply(Cholesky, &[a.matrix_transpose()?], Some(host))?.swap_remove(0),
                false => apply(Cholesky, &[a], Some(host))?[0].matrix_transpose()?,
            }
            .into())
        },
    )
    .examples(&[("cholesky([[4, 2], [2, 10]])[1]", "[1.0, 3.0]")]),
    Def::native("cho_solve(L, b)", "Solves `a @ x == b`, given the lower factor `L = cholesky(a)`.", cho_solve)
        .examples(&[("cho_solve(cholesky([[4, 2], [2, 10]]), [8, 22])", "[1.0, 2.0]")]),
];

/// SciPy's `trans`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transform {
    None,
    Transpose,
    Adjoint,
}

impl Transform {
    pub fn read(args: &Args) -> Result<Transform> {
        let code = match args.value("trans").as_text() {
            Some(_) => args.choice("trans", &["N", "T", "C"])?,
            None => args.size("trans")?,
        };
        let known = [Transform::None, Transform::Transpose, Transform::Adjoint].get(code).copied();
        known.ok_or_else(|| args.blame("trans", error!("expected 0, 1 or 2, found {code}")))
    }

    pub fn apply(self, a: &Tensor) -> Result<Tensor> {
        match self {
            Transform::None => Ok(a.clone()),
            Transform::Transpose => a.matrix_transpose(),
            Transform::Adjoint => a.adjoint(),
        }
    }
}

/// Which triangle a solve reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Lower,
    Upper,
    /// Whichever is not all zeros, in each matrix.
    Filled,
    /// The lower, and the upper must be all zeros.
    OnlyLower,
}

impl Side {
    pub fn of(lower: bool) -> Side {
        if lower { Side::Lower } else { Side::Upper }
    }

    fn transposed(self) -> Side {
        match self {
            Side::Lower | Side::OnlyLower => Side::Upper,
            Side::Upper => Side::Lower,
            Side::Filled => Side::Filled,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Substitute {
    name: &'static str,
    side: Side,
    unit: bool,
    /// Whether the right-hand side must be finite. A gradient need not be.
    strict: bool,
}

impl Substitute {
    pub fn strict(name: &'static str, side: Side, unit: bool) -> Substitute {
        Substitute { name, side, unit, strict: true }
    }

    /// For use within a derivative rule, or on an intermediate result.
    pub fn inner(name: &'static str, side: Side, unit: bool) -> Substitute {
        Substitute { name, side, unit, strict: false }
    }

    /// `inv(a) @ b`.
    pub fn solve(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        solve_with(self.name, a, b, &mut |a, b| first(self, &[a, b]))
    }

    /// `inv(a^H) @ b`.
    pub fn solve_adjoint(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        Substitute { side: self.side.transposed(), ..self }.solve(&a.adjoint()?, b)
    }

    /// `b @ inv(a^H)`.
    pub fn divide_by_adjoint(self, b: &Tensor, a: &Tensor) -> Result<Tensor> {
        self.solve(a, &b.adjoint()?)?.adjoint()
    }

    fn is_lower<T: Entry>(&self, n: usize, a: &[T]) -> Result<bool> {
        let filled = |part: fn(&[T], usize) -> &[T]| {
            a.chunks_exact(n.max(1)).enumerate().any(|(i, row)| part(row, i).iter().any(|&x| x != T::default()))
        };
        match self.side {
            Side::Lower => Ok(true),
            Side::Upper => Ok(false),
            _ if !filled(|row, i| &row[i + 1..]) => Ok(true),
            Side::OnlyLower => bail!("`{}` needs a lower triangular factor", self.name; "pass `cholesky(a)`, not `a`"),
            _ if !filled(|row, i| &row[..i]) => Ok(false),
            _ => bail!("`{}` was given a matrix that is not triangular", self.name;
                "say which triangle to read with `lower=true` or `lower=false`, or use `solve`"),
        }
    }

    /// For an export: lowers its flag where [`Routine::compute`] would fail.
    fn check(&self, a: &Tensor, b: &Tensor) -> Result<()> {
        let is_empty = |part: Tensor| part.eq(0)?.reduce(Reducer::All, &[a.rank() - 2, a.rank() - 1]);
        match self.side {
            Side::Lower | Side::Upper => {}
            Side::OnlyLower => check(&is_empty(a.upper(1)?)?)?,
            Side::Filled => check(&is_empty(a.upper(1)?)?.or(is_empty(a.lower(-1)?)?)?)?,
        }
        if !self.unit {
            check(&export::diagonal(a)?.ne(0)?)?;
        }
        export::check_finite(&self.read_part(a, a)?)?;
        if self.strict { export::check_finite(b) } else { Ok(()) }
    }

    /// Zeros the entries of `x` at the places of `a` that the solve does not read.
    fn read_part(&self, a: &Tensor, x: &Tensor) -> Result<Tensor> {
        let skip = i64::from(self.unit);
        match self.side {
            Side::Lower | Side::OnlyLower => x.lower(-skip),
            Side::Upper => x.upper(skip),
            // A diagonal matrix may be on its way to either shape, so both its triangles count.
            Side::Filled => {
                let filled = |part: Tensor| part.ne(0)?.reduce_keeping(Reducer::Any, &[a.rank() - 2, a.rank() - 1]);
                let either = if self.unit { x.sub(x.only_diagonal()?)? } else { x.clone() };
                filled(a.lower(-1)?)?.select(x.lower(-skip)?, filled(a.upper(1)?)?.select(x.upper(skip)?, either)?)
            }
        }
    }
}

impl Routine for Substitute {
    const WORKSPACE: usize = 0;

    fn name(&self) -> &'static str {
        self.name
    }

    fn results(&self, Sizes { n, k, dtype, .. }: Sizes) -> Types {
        smallvec![Type::new(&[n, k], dtype)]
    }

    fn compute<T: Entry>(&self, Sizes { n, k, .. }: Sizes, a: &[T], b: &[T], mut outputs: Outputs) -> Verdict {
        if self.strict {
            check_sides(self.name, b)?;
        }
        let x = outputs.next::<T>();
        x.copy_from_slice(b);
        T::solve_triangular(n, k, a, Triangle { lower: self.is_lower(n, a)?, unit: self.unit }, x)?;
        Ok(None)
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let a = &at.inputs[0];
        let by_b = Substitute { strict: false, ..*self }.solve_adjoint(a, &at.cotangent(0)?)?;
        let by_a = at.wanted[0].then(|| self.read_part(a, &by_b.neg()?.matmul(&at.outputs[0].adjoint()?)?));
        Ok(vec![by_a.transpose()?, Some(by_b)])
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool]) -> Option<Result<Tensor>> {
        share_matrix(*self, inputs, batched)
    }

    fn expand(&self, dialect: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        let a = &inputs[0];
        if let Some(Err(error)) = sumac_graph::is_checking().then(|| self.check(a, &inputs[1])) {
            return Some(Err(error));
        }
        (dialect == Dialect::Linalg || self.side == Side::Filled).then(|| {
            let read = self.read_part(a, a)?;
            let whole = if self.unit { read.add(identity(a.rows(), a.rows(), a.dtype())?)? } else { read };
            Ok(vec![export::eliminate(&whole, &inputs[1])?.0])
        })
    }

    fn spell(&self, operands: &[Operand], result: &str) -> Option<String> {
        let [a, b] = operands else { return None };
        Some(format!(
            "\"stablehlo.triangular_solve\"({}, {}) <{{left_side = true, lower = {}, \
             transpose_a = #stablehlo<transpose NO_TRANSPOSE>, unit_diagonal = {}}}> : ({}, {}) -> {result}",
            a.name,
            b.name,
            self.side != Side::Upper,
            self.unit,
            a.type_text,
            b.type_text
        ))
    }
}

fn cho_solve(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    if let Some([_, Value::Bool(_)]) = args.value("L").as_tuple() {
        bail!("`cho_solve` takes the lower factor alone, not SciPy's pair"; "write `cho_solve(cholesky(a), b)`");
    }
    let factor = square("cho_solve", &args.tensor("L")?)?;
    let half = Substitute::strict("cho_solve", Side::OnlyLower, false).solve(&factor, &args.tensor("b")?)?;
    let back = Substitute::inner("cho_solve", Side::Lower, false);
    Ok(continuing(&args.tensor("b")?, &half, |half| back.solve_adjoint(&factor, half))?.into())
}

/// Goes on from `x`, a solution for the right-hand side `b`. If `b` was one vector then `x` is a stack of vectors,
/// which a second solve would mistake for a matrix.
fn continuing(b: &Tensor, x: &Tensor, solve: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if b.rank() == 1 { solve(&crate::matrix::as_column(x)?)?.reshape(x.shape()) } else { solve(x) }
}

/// The warning for a matrix whose other triangle says something else.
pub(super) fn asymmetry(function: &str, symmetry: Symmetry) -> Option<Error> {
    (symmetry == Symmetry::Contradicted).then(|| {
        error!("`{function}` reads one triangle, but this matrix is not symmetric (or Hermitian)";
            "its symmetric part is `(a + conj(a.mT)) / 2`")
    })
}

/// Turns a gradient with respect to a Hermitian matrix into one with respect to the lower triangle that defines it.
pub(super) fn fold_lower(gradient: &Tensor) -> Result<Tensor> {
    gradient.add(gradient.adjoint()?)?.lower(-1)?.add(gradient.real()?.only_diagonal()?)
}

/// Gives the transpose of the lower factor, since that is how it comes out in row-major order.
struct Cholesky;

impl Routine for Cholesky {
    const WORKSPACE: usize = 0;

    fn name(&self) -> &'static str {
        "cholesky"
    }

    fn results(&self, Sizes { n, dtype, .. }: Sizes) -> Types {
        smallvec![Type::new(&[n, n], dtype)]
    }

    fn compute<T: Entry>(&self, sizes: Sizes, a: &[T], _: &[T], mut outputs: Outputs) -> Verdict {
        Ok(asymmetry("cholesky", T::cholesky(sizes.n, a, outputs.next())?))
    }

    fn gradients(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let factor = at.outputs[0].matrix_transpose()?;
        let product = factor.adjoint()?.matmul(&at.cotangent(0)?.matrix_transpose()?)?;
        let middle = product.lower(0)?.sub(product.only_diagonal()?.mul(0.5)?)?;
        let lower = Substitute::inner("cholesky", Side::Lower, false);
        // This is the adjoint of inv(L^H) middle inv(L), which folds to the same.
        Ok(vec![Some(fold_lower(&lower.solve_adjoint(&factor, &lower.solve_adjoint(&factor, &middle)?.adjoint()?)?)?)])
    }

    fn expand(&self, dialect: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(export::cholesky(dialect, &inputs[0]).and_then(|factor| Ok(vec![factor.matrix_transpose()?])))
    }
}

/// The lower Cholesky factor, from the lower triangle of `a`. A matrix that is not positive definite is an error.
pub(crate) fn cholesky(a: &Tensor) -> Result<Tensor> {
    first(Cholesky, &[square("cholesky", a)?])?.matrix_transpose()
}
