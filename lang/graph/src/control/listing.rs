//! A function as one list of primitives, with both sides of each branch, for a solver that has to see inside it.

use sumac_array::{ErrorKind, Result, Shape};

use super::vmap::open;
use crate::dispatch::batch;
use crate::dispatch::level::{Level, Transform, check_depth};
use crate::dispatch::stage::Builder;
use crate::{Program, Tensor, TensorFn, Type};

/// Records `f` as `vmap` would run it on one item, so the program's arguments and results have a first axis of length
/// one. What does not depend on the arguments is computed as usual; where a transform traces that, it is given too,
/// and the program takes it after the arguments. It fails if `f` cannot be vectorised.
pub fn list(inputs: &[Type], f: TensorFn) -> Result<(Program, Vec<Tensor>)> {
    check_depth()?;
    let builder = Builder::new(None);
    let _listing = Level::open(|_| Transform::Listing);
    let (axes, _batch) = open(std::slice::from_ref(&(0..1)), &[1], &[None]);
    let level = axes[0].level;
    let item = |ty: &Type| {
        let shape: Shape = [1].into_iter().chain(ty.shape.iter().copied()).collect();
        batch::wrap(level, builder.parameter(Type { shape, dtype: ty.dtype }))
    };
    let outputs = f(&inputs.iter().map(item).collect::<Vec<_>>()).map_err(|error| match error.kind() {
        ErrorKind::NeedsLoop(_) => error.with_kind(ErrorKind::Program),
        _ => error,
    })?;
    builder.finish(&outputs.iter().map(|output| batch::unwrap_whole(output, level, 1)).collect::<Result<Vec<_>>>()?)
}
