//! Factorisations and the functions made from them. Each is a [`routine::Routine`] on one matrix, with its derivative.

mod cofactors;
pub(crate) mod eigen;
pub(crate) mod exponential;
mod export;
mod gaps;
pub(crate) mod least_squares;
pub(crate) mod lu;
pub(crate) mod qr;
pub(crate) mod reorder;
pub(crate) mod routine;
pub(crate) mod schur;
pub(crate) mod svd;
pub(crate) mod systems;
pub(crate) mod triangular;
