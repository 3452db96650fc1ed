//! From a recorded program to a [`Unit`] that is ready to be emitted.

mod accesses;
mod carry;
mod flatten;
mod fuse;
mod products;
mod prune;
mod ranges;
mod rewrite;
mod scopes;
mod storage;

use sumac_array::Result;
use sumac_graph::Program;

pub(crate) use self::accesses::combiner;
pub(crate) use self::fuse::{Way, takes_vectors, way};
pub use self::storage::Copies;
pub(crate) use self::storage::{Storage, outer_reads};
use crate::ir::Unit;

/// The program's outputs, if it gets to its end, are the values of exit 0. The inputs marked `movable` may be written.
pub(crate) fn lower(program: &Program, movable: &[bool]) -> Result<(Unit, Storage)> {
    let mut unit = flatten::flatten(program)?;
    for pass in [prune::prune, carry::carry, fuse::fuse] {
        if cfg!(debug_assertions) {
            unit.verify();
        }
        pass(&mut unit);
    }
    let storage = Storage::new(&mut unit, movable)?;
    Ok((unit, storage))
}
