//! Sparse matrices: a concrete [`Pattern`] of positions, and an ordinary tensor of the values there.
//!
//! Work on patterns is plain Rust. Work on values is tensor operations and opaque operations that hold a pattern, so
//! every transform passes through a sparse matrix with no rule of its own. A stored value may be zero: results never
//! depend on that, except that an absent zero times infinity is zero.

mod assemble;
mod bands;
mod elementwise;
mod lanes;
mod matrix;
mod moves;
mod notation;
mod pattern;
mod product;
mod read;
mod sparse_product;
mod structure;
mod subscripts;
mod term;
mod used;
mod write;

pub use elementwise::Operand;
pub use lanes::Lanes;
pub use matrix::{NeedsDense, Sparse};
pub use notation::Entry;
pub use pattern::Pattern;
pub use product::{product, sampled};
