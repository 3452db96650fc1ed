//! Solvers of linear systems that need only products with the matrix.

mod krylov;
pub(crate) mod systems;
