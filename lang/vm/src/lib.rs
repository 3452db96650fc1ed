//! Sumac's bytecode compiler and virtual machine.
//!
//! [`Vm::run`] compiles one top-level statement to register bytecode and runs it against a table of [`Globals`].
//! Scalars and single elements never leave the dispatch loop, or the machine code that replaces it where it is hot;
//! everything else becomes operations on tensors.

mod affine;
mod bytecode;
mod compile;
mod exec;
mod flow;
mod globals;
mod hints;
mod inference;
mod membership;
mod operators;
mod report;
mod select;
mod sparse;
mod store;
mod vm;
mod world;

pub use globals::Globals;
pub use hints::{ARRAY_PROPERTIES, PREDEFINED, closest_predefined};
pub use report::{Call, Location, Report, SourceId};
pub use vm::{Outcome, Position, Vm, definition, native_with_vm};
pub use world::World;
