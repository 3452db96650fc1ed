//! Sumac's concrete computation: pending operations that fuse, and the eager ones that do not.
//!
//! A [`Lazy`] is an array or a graph of pending nodes. Forcing one *plans* it (`plan`): the graph is cut into stages,
//! the stages that share an axis are blocked along it, and each becomes code for registers that hold tiles. Then it *runs*
//! (`run`): the iteration space is halved recursively, which gives threads their work and sums their pairwise order.

mod contract;
mod eager;
mod explain;
mod func;
pub mod funcs;
mod lazy;
mod node;
mod picking;
mod plan;
mod reduction;
mod remote;
mod run;
mod scan;
mod scratch;
mod sort;
mod strided;
#[cfg(test)]
mod tests;
mod tuning;
mod unchecked;
mod write;

pub use contract::{SmallProduct, contract, matmul};
pub use explain::{explain, note, note_compiling};
pub use func::Func;
pub use lazy::{CastMode, Lazy};
pub use reduction::SmallReduction;
pub use remote::Remote;
pub use scan::{SmallScan, scan};
pub use simd::combine::Combine;
pub use simd::fold::Reducer;
pub use sort::{argsort, sort};
pub use sumac_simd as simd;
pub use tuning::SMALL;
pub use unchecked::{discard_pending, flush};
pub use write::{concat, scatter, update};
