//! What a tensor and a primitive are, and how each primitive finds its transform.
//!
//! A tracer holds what its transform records into, and that holds tensors, so these files define one another.

pub mod ambient;
pub mod batch;
pub mod bind;
pub mod cotangent;
pub mod failures;
pub mod guard;
pub mod level;
pub mod observer;
pub mod opaque;
pub mod open_tapes;
pub mod prim;
pub mod promote;
pub mod recording;
pub mod scalar_op;
pub mod stage;
pub mod tensor;
pub mod warnings;
