//! MLIR in and out: StableHLO, linalg and SPIR-V text become functions on the graph, and staged programs become text.

mod affine;
mod arithmetic;
mod export;
mod import;
mod ir;
mod parse;
mod types;

pub use export::FAMILIES;
pub use import::{load, run_main};
