//! Factorisations, built on faer. No faer type and no generic function crosses this crate's border.
//!
//! Products take raw strided memory. Factorisations are methods of [`Field`] on dense row-major slices: they check
//! that their input is finite, scale it where the algorithm needs that, and report singularity. They exist for `f64`
//! and complex numbers only; like NumPy, callers widen `f32`, which is more accurate and keeps the build short.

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
mod number;
mod parallel;
mod qr;
mod small;
mod solve;
mod svd;
#[cfg(test)]
mod tests;
mod tridiagonal;

pub use field::{Determinant, Failure, Field, Symmetry, Triangle};
pub use gemm::{Gemm, gemm_c128, gemm_f32, gemm_f64};
use parallel::{threads_for, threads_if};
