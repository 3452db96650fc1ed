//! The integration tests that are written in Rust, and the runner of those that are not.

mod bad_arguments;
mod calls;
mod editing;
mod embedding;
mod history;
mod interrupts;
mod refresh;
mod registry;
mod rules;
pub mod sandbox;
pub mod transcript;
