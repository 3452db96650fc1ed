//! Sumac's compiler: from a recorded [`Program`](sumac_graph::Program) to machine code.
//!
//! A program is made of the graph's primitives and of the [`Control`] operations here, which add branches, loops, ways
//! out and arrays of varying length. `reverse` differentiates those. The `passes` turn a program into a flat `ir`,
//! simplify it, fuse it and find which arrays can be written in place, and `emit` writes it out for Cranelift.
//!
//! Compiled code raises no error and gives no warning. It leaves by an exit, with the values from which the
//! interpreter can do the same work again.

mod code;
mod control;
mod emit;
mod evaluate;
mod executable;
mod higher;
mod imported;
mod ir;
mod nests;
mod parallel;
mod passes;
mod prepared;
mod remembered;
mod repeated;
mod reverse;
mod routines;
mod run;
mod tangent;
mod tiled;
mod wide;

pub use code::{POLICY, Policy};
pub use control::{Control, ROOM, branch, integer, is_placeholder, placeholder, varies, window};
pub use executable::{Datum, Executable, Input, Left};
pub use ir::TINY;
pub use nests::record_nest;
pub use parallel::tabulate;
pub use passes::Copies;
pub use prepared::Prepared;
pub use remembered::Remembered;
pub use repeated::Repeated;
pub use run::{Whole, run_once};
