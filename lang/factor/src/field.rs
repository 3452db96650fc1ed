//! The factorisations as other crates see them: one trait, compiled here for each of its two types.

use num_complex::Complex64;

use crate::{
    Determinant, Failure, Symmetry, Triangle, cholesky, eigen, exponential, least_squares, lu, qr, solve, svd,
};

/// Declares each routine once, as a method of `Field` and as that method's body for both types.
macro_rules! routines {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $kind:ty),*) -> $result:ty = $body:path;)*) => {
        /// A number type that matrices can be factorised over. Matrices are dense and row-major, `a` is `m` by `n`
        /// (or `n` by `n`), and any size may be zero. A slice of the wrong length is the caller's bug, and panics.
        pub trait Field: Copy + Send + Sync + 'static {
            $($(#[$doc])* fn $name($($arg: $kind),*) -> $result;)*
        }
        impl Field for f64 {
            $(#[inline(never)] fn $name($($arg: $kind),*) -> $result { $body($($arg),*) })*
        }
        impl Field for Complex64 {
            $(#[inline(never)] fn $name($($arg: $kind),*) -> $result { $body($($arg),*) })*
        }
    };
}

routines! {
    /// Replaces the `n` by `k` matrix `b` with `inv(a) b`. The matrix is singular if its condition estimate exceeds
    /// `1 / epsilon`. `work` has [`Field::solve_workspace`] elements.
    fn solve(n: usize, k: usize, a: &[Self], b: &mut [Self], work: &mut [Self], epsilon: f64)
        -> Result<(), Failure> = solve::solve;
    /// How many elements of workspace [`Field::solve`] takes: none for small matrices.
    fn solve_workspace(n: usize) -> usize = solve::workspace;
    /// Replaces the `n` by `k` matrix `b` with `inv(t) b`, where `t` is a triangle of `a`.
    fn solve_triangular(n: usize, k: usize, a: &[Self], triangle: Triangle, b: &mut [Self])
        -> Result<(), Failure> = solve::triangular;
    /// The determinant, which is exactly zero if elimination meets a zero pivot.
    fn determinant(n: usize, a: &[Self]) -> Result<Determinant<Self>, Failure> = lu::determinant;
    /// LAPACK's `getrf`: both factors in one `m` by `n` matrix, and the row that each of the first `min(m, n)` rows
    /// was swapped with. Singular matrices factorise too.
    fn lu(m: usize, n: usize, a: &[Self], packed: &mut [Self], swaps: &mut [usize]) -> Result<(), Failure> = lu::lu;
    /// Writes the *transpose* (not conjugated) of the lower factor `l`, where `a = l l^H`.
    fn cholesky(n: usize, a: &[Self], transposed: &mut [Self]) -> Result<Symmetry, Failure> = cholesky::cholesky;
    /// Householder QR with LAPACK's signs. `r` is `k` by `n` and `q` is `m` by `k`, where `k` is `min(m, n)` or `m`.
    fn qr(m: usize, n: usize, k: usize, a: &[Self], q: Option<&mut [Self]>, r: &mut [Self])
        -> Result<(), Failure> = qr::qr;
    /// Descending singular values and, if asked for, `(u, v^H)`: square if `full`, else thin. The largest component
    /// of each column of `u` is positive.
    fn svd(m: usize, n: usize, a: &[Self], full: bool, values: &mut [f64], vectors: Option<(&mut [Self], &mut [Self])>)
        -> Result<(), Failure> = svd::svd;
    /// The `n` by `m` pseudo-inverse, ignoring singular values up to `cutoff` times the largest.
    fn pseudo_inverse(m: usize, n: usize, a: &[Self], cutoff: f64, inverse: &mut [Self])
        -> Result<(), Failure> = svd::pseudo_inverse;
    /// Ascending eigenvalues of the Hermitian matrix in the lower triangle of `a` and, if asked for, eigenvectors as
    /// columns, each with its largest component positive.
    fn eigh(n: usize, a: &[Self], values: &mut [f64], vectors: Option<&mut [Self]>)
        -> Result<Symmetry, Failure> = eigen::hermitian;
    /// Eigenvalues of any square matrix and, if asked for, unit eigenvectors as columns, each with its largest
    /// component positive.
    fn eig(n: usize, a: &[Self], values: &mut [Complex64], vectors: Option<&mut [Complex64]>)
        -> Result<(), Failure> = eigen::general;
    /// Writes the `n` by `k` least-squares solution of least norm for the finite `m` by `k` matrix `b`, and returns
    /// the rank: how many singular values of the equilibrated matrix exceed `cutoff` times the largest.
    fn least_squares(m: usize, n: usize, k: usize, a: &[Self], b: &[Self], cutoff: f64, x: &mut [Self])
        -> Result<usize, Failure> = least_squares::least_squares;
    /// The matrix exponential. Entries too large for the type come out as infinity or NaN.
    fn exponential(n: usize, a: &[Self], result: &mut [Self]) -> Result<(), Failure> = exponential::exponential;
}
