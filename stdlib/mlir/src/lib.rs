//! MLIR in and out: StableHLO, linalg and SPIR-V text become functions on the graph, and staged programs become text.

mod affine;
mod arithmetic;
mod export;
mod import;
mod ir;
mod parse;
mod types;

pub use export::{FAMILIES, Module, Sharding, write_module};
pub use import::{load, run_main};
