//! Factorisations, built on faer. No faer type and no generic function crosses this crate's border.
//!
//! Products take raw strided memory. Factorisations are methods of [`Field`] on dense row-major slices: they check
//! that their input is finite, scale it where the algorithm needs that, and report singularity. They exist for `f64`
//! and complex numbers only; like NumPy, callers widen `f32`, which is more accurate and keeps the build short.

mod balance;
mod cholesky;
mod condition;
mod dense;
mod eigen;
mod exponential;
mod field;
mod gemm;
mod hermitian;
mod least_squares;
mod lu;
mod matrix_functions;
mod number;
mod parallel;
mod qr;
mod schur;
mod small;
mod solve;
mod sparse;
mod svd;
mod terms;
#[cfg(test)]
mod tests;
mod tridiagonal;

pub use field::Field;
pub use gemm::{Gemm, gemm_c128, gemm_f32, gemm_f64, warm_up};
pub use matrix_functions::{logarithm, square_root, sylvester};
use parallel::{threads_for, threads_if};
pub use schur::{complex_schur, real_schur};
pub use sparse::{Analysis, Factors, Method, Rows, SparseFailure, SparseField};
pub use terms::{Determinant, Failure, Symmetry, Triangle};
