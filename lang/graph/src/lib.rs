//! Sumac's graph: tensors, the few primitives that every operation is made of, and the transforms over them.
//!
//! A [`Tensor`] is either a value of the engine, computed or pending, or a tracer of a transform: a gradient
//! [`Tape`], a batch [`Axis`], or a [`Program`] being staged for export or compiling. Each transform has a level, later ones
//! higher. A primitive goes to the highest level among its operands, whose rule passes it down, so transforms compose.

mod assign;
mod axis;
mod batch;
mod bind;
mod branch;
mod contract;
mod cotangents;
mod derivative;
mod elementwise;
mod index;
mod kink;
mod level;
mod listing;
mod loops;
mod nan_origin;
mod opaque;
pub mod ops;
mod prim;
mod probe;
mod product_sum;
mod promote;
mod pullback;
mod recorder;
mod recording;
mod reduce;
mod scalar_op;
mod shaping;
mod stage;
mod tape;
mod tensor;
mod warnings;

pub use axis::{Axis, every_item, per_element, stacked_kind, tabulate, vmap};
pub use bind::bind_any;
pub use branch::{Cond, Fork, cond, is_guarded};
pub use cotangents::Cotangent;
pub use derivative::{Linearized, TensorFn, jvp};
pub use index::{Affine, Index};
pub use level::{
    is_batching, is_compiling, is_differentiating, is_exporting, is_listing, is_staging, is_staging_control_flow,
    require_unbatched,
};
pub use listing::list;
pub use loops::{For, While, for_loop, try_stage_for, while_loop};
pub use opaque::{Batching, Opaque, Operand, Pullback, Recorded, Shortcut};
pub use prim::{Contraction, Labels, Prim, Type};
pub use probe::Probe;
pub use product_sum::{mean_of_products, sum_of_products};
pub use promote::{Class, Kind, Typing, common_dtype};
pub use recorder::{Check, Recorder, record_unless_failed, values_wanted};
pub use recording::{derivative_order, without_derivatives};
pub use reduce::kept_shape;
pub use scalar_op::{Derivative, Partial, ScalarOp, Spelling};
pub use stage::{Dialect, Equation, Program, Var, stage};
pub use sumac_engine::{CastMode, Combine, Func, Lazy, Reducer, discard_pending, explain, flush, note, note_compiling};
pub use tape::{Tape, check_objective};
pub use tensor::Tensor;
pub use warnings::{take_warnings, without_warnings};
