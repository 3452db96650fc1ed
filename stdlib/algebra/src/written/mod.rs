//! The linear algebra that is written in Sumac, in the `.sm` files beside this one.

mod private;

use std::cell::OnceCell;

use sumac_array::{Result, bail, shape};
use sumac_graph::Tensor;
use sumac_runtime::{Args, Def, Host, Module, Value};

use crate::matrix::{Matrices, restack, square};

const BASES: &str = include_str!("bases.sm");

static FORMS: Module = Module::new(&[BASES, include_str!("forms.sm")]).with(private::DEFS);
static RICCATI: Module = Module::new(&[BASES, include_str!("riccati.sm")]).with(private::DEFS);
static PENCILS: Module = Module::new(&[BASES, include_str!("pencils.sm")]).with(private::DEFS);
static STRUCTURED: Module = Module::new(&[include_str!("structured.sm")]);
static SPECTRA: Module =
    Module::new(&[BASES, include_str!("krylov_schur.sm"), include_str!("spectra.sm")]).with(private::DEFS);
static EXPONENTIAL: Module = Module::new(&[BASES, include_str!("exponential.sm")]).with(private::DEFS);

pub(crate) const CREATE: &[Def] = &[
    Def::source(
        "toeplitz(c, r=none)",
        "The matrix that is constant along each diagonal, with first column `c` and first row `r`: by default `conj(c)`.",
        &STRUCTURED,
    )
    .examples(&[("toeplitz([1, 2], [1, 3, 4])", "[[1, 3, 4], [2, 1, 3]]")]),
    Def::source(
        "hankel(c, r=none)",
        "The matrix that is constant along each antidiagonal, with first column `c` and last row `r`: by default zeros.",
        &STRUCTURED,
    )
    .examples(&[("hankel([1, 2], [2, 3, 4])", "[[1, 2, 3], [2, 3, 4]]")]),
    Def::source("circulant(c)", "The square matrix whose columns are `c`, each rolled one place further down.", &STRUCTURED)
        .examples(&[("circulant([1, 2, 3])[0]", "[1, 3, 2]")]),
    Def::source("hilbert(n)", "The matrix of `1 / (i + j + 1)`, which is famously ill conditioned.", &STRUCTURED)
        .examples(&[("hilbert(2)[0]", "[1.0, 0.5]")]),
];

pub(crate) const FACTORISE: &[Def] = &[
    Def::source(
        "schur(a, output=\"real\", *, sort=none)",
        "`(T, Z)` with `Z @ T @ conj(Z.T) == a`, where Z is unitary and T is upper triangular: for a real matrix, but \
         for a block of two rows at each complex pair, unless `output` is \"complex\". `sort` puts first the eigenvalues \
         that a function accepts, or those in \"lhp\", \"rhp\", \"iuc\" or \"ouc\", and adds their number to the result.",
        &FORMS,
    )
    .examples(&[("round(sort(diag(schur([[2, 1], [3, 4]])[0])), 9)", "[1.0, 5.0]")])
    .not_exportable(),
    Def::source(
        "hessenberg(a, calc_q=false)",
        "The similar matrix H that is zero below its first subdiagonal. With `calc_q`, `(H, Q)` with `Q @ H @ conj(Q.T) == a`.",
        &FORMS,
    )
    .examples(&[("round(hessenberg([[1, 2, 3], [3, 5, 6], [4, 8, 9]])[:, 0], 9)", "[1.0, -5.0, 0.0]")])
    .not_exportable(),
    Def::source(
        "null_space(A, rcond=none)",
        "Orthonormal columns that span every x with `A @ x == 0`. Singular values up to `rcond` times the largest count \
         as zero; by default, those within rounding error.",
        &FORMS,
    )
    .examples(&[("round(null_space([[3, -4]]), 9)", "[[0.8], [0.6]]")])
    .not_exportable(),
    Def::source("orth(A, rcond=none)", "Orthonormal columns that span those of `A`. `rcond` is as for `null_space`.", &FORMS)
        .examples(&[("round(orth([[3], [4]]), 9)", "[[0.6], [0.8]]")])
        .not_exportable(),
    Def::source(
        "solve_continuous_are(a, b, q, r, e=none, s=none)",
        "The stabilising X with `a.T @ X + X @ a - X @ b @ inv(r) @ b.T @ X + q == 0`. The optimal gain is \
         `solve(r, b.T @ X)`. `e` and `s` are SciPy's mass matrix and cross cost.",
        &RICCATI,
    )
    .examples(&[("round(solve_continuous_are([[1]], [[1]], [[3]], [[1]]), 9)", "[[3.0]]")])
    .not_exportable(),
    Def::source(
        "solve_discrete_are(a, b, q, r, e=none, s=none)",
        "The stabilising X with `X == a.T @ X @ a - a.T @ X @ b @ K + q`, where the optimal gain K is \
         `solve(r + b.T @ X @ b, b.T @ X @ a)`. `e` and `s` are SciPy's mass matrix and cross cost.",
        &RICCATI,
    )
    .examples(&[("round(solve_discrete_are([[1]], [[1]], [[1]], [[2]]), 9)", "[[2.0]]")])
    .not_exportable(),
];

pub(crate) const SPARSE: &[Def] = &[
    Def::source(
        "eigsh(A, k=6, M=none, sigma=none, which=\"LM\", v0=none, *, tol=1e-12, maxiter=none, return_eigenvectors=true)",
        "`(w, V)`: k eigenvalues of a large symmetric matrix, ascending, with `A @ V == M @ V * w`. `which` picks the \
         largest or smallest in magnitude (\"LM\", \"SM\") or in value (\"LA\", \"SA\"), or both ends (\"BE\"). With \
         `sigma` it applies to `1 / (w - sigma)`, so by default it picks the nearest. `A` may be a function that applies the \
         matrix to vectors like `v0`, whose values do not matter.",
        &SPECTRA,
    )
    .examples(&[("round(eigsh([[2, 1], [1, 2]], 1)[0], 9)", "[3.0]")])
    .not_exportable(),
    Def::source(
        "eigs(A, k=6, M=none, sigma=none, which=\"LM\", v0=none, *, tol=1e-12, maxiter=none, return_eigenvectors=true)",
        "As `eigsh`, for any square matrix. The results are complex, and the most wanted comes first. `which` picks the \
         largest or smallest magnitude (\"LM\", \"SM\"), real part (\"LR\", \"SR\") or imaginary part (\"LI\", \"SI\").",
        &SPECTRA,
    )
    .examples(&[("eigs([[2, 1], [0, 3]], 1)[0].real", "[3.0]")])
    .not_exportable(),
    Def::source(
        "svds(A, k=6, which=\"LM\", *, tol=1e-12, maxiter=none, return_singular_vectors=true)",
        "`(U, s, Vh)` as from `svd`, for the k largest (\"LM\") or smallest (\"SM\") singular values of a large matrix. \
         They come largest first.",
        &SPECTRA,
    )
    .examples(&[("svds([[3, 0], [0, 4]], 1)[1]", "[4.0]")])
    .not_exportable(),
    Def::source(
        "expm_multiply(A, B, start=none, stop=none, num=50, endpoint=true)",
        "`expm(A) @ B`, from products with `A` alone. With `start` and `stop`, `expm(t * A) @ B` for each t of that \
         `linspace`, along a new first axis.",
        &EXPONENTIAL,
    )
    .examples(&[("expm_multiply([[0, 2], [0, 0]], [1, 1])", "[3.0, 1.0]")])
    .not_exportable(),
];

static PENCIL_SOLVERS: [Def; 2] = [
    Def::source("general_pencil(a, b)", "", &PENCILS),
    Def::source("hermitian_pencil(a, b, has_vectors)", "", &PENCILS),
];

/// The eigenproblem `a v = w b v`. A Hermitian one says whether it `has_vectors`, and is read from lower triangles.
pub(crate) fn pencil(
    host: &mut dyn Host,
    args: &Args,
    [a, b]: [Tensor; 2],
    has_vectors: Option<bool>,
) -> Result<Value> {
    thread_local! {
        static FUNCTIONS: [OnceCell<Value>; 2] = Default::default();
    }
    let (a, b) = (square(args.name(), &a)?, square(args.name(), &b)?);
    if a.rows() != b.rows() {
        let (first, second) = (shape::format(a.shape()), shape::format(b.shape()));
        bail!("`{}` needs two matrices of one size, but the shapes are {first} and {second}", args.name());
    }
    let (stack, which) = (shape::broadcast(a.stack_shape(), b.stack_shape())?, usize::from(has_vectors.is_some()));
    let function = FUNCTIONS.with(|all| all[which].get_or_init(|| (&PENCIL_SOLVERS[which]).into()).clone());
    let matrices = [restack(&a, &stack)?.into(), restack(&b, &stack)?.into()];
    host.call(&function, matrices.into_iter().chain(has_vectors.map(Value::from)).collect())
}
