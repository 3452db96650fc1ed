//! Sumac's graph: tensors, the few primitives that every operation is made of, and the transforms over them.
//!
//! A [`Tensor`] is either a value of the engine, computed or pending, or a tracer of a transform: a gradient
//! [`Tape`], a batch [`Axis`], or a [`Program`] being staged for export or compiling. Each transform has a level, later ones
//! higher. A primitive goes to the highest level among its operands, whose rule passes it down, so transforms compose.
//!
//! The folders are layers, and each imports only from those before it: `dispatch`, `operations`, `derivative`, `control`.
//! The one way back up is that rules, such as those for batching, are written with the methods of [`Tensor`].

mod control;
mod derivative;
mod dispatch;
mod operations;

pub use control::branch::{Cond, Fork, cond};
pub use control::listing::list;
pub use control::loops::{For, While, for_loop, try_stage_for, while_loop};
pub use control::product_sum::{mean_of_products, sum_of_products};
pub use control::recorder::{Recorder, record_unless_failed};
pub use control::vmap::{every_item, is_compiling_singly, per_element, stacked_kind, tabulate, vmap};
pub use derivative::linearized::{Linearized, jvp};
pub use derivative::probe::Probe;
pub use derivative::tape::{Tape, check_objective};
pub use dispatch::ambient::{
    Checks, check, drawing_from, is_checking, mark_failure, take_stream, unchecked, upcoming_stream,
};
pub use dispatch::bind::bind_any;
pub use dispatch::cotangent::Cotangent;
pub use dispatch::guard::is_guarded;
pub use dispatch::level::{
    is_batching, is_compiling, is_differentiating, is_exporting, is_listing, is_staging, is_staging_control_flow,
    require_unbatched,
};
pub use dispatch::observer::{is_observed, observe};
pub use dispatch::opaque::{Batching, Opaque, Operand, Pullback, Recorded, Shortcut};
pub use dispatch::open_tapes::{derivative_order, without_derivatives};
pub use dispatch::prim::{Contraction, Labels, Prim, Type};
pub use dispatch::promote::{Class, Kind, Typing, common_dtype};
pub use dispatch::scalar_op::{Derivative, Partial, ScalarOp, Spelling};
pub use dispatch::stage::{Dialect, Equation, Export, Program, Var, export, stage};
pub use dispatch::tensor::{Tensor, TensorFn, values_wanted};
pub use dispatch::warnings::{take_warnings, without_warnings};
pub use operations::axis::Axis;
pub use operations::check::Check;
pub use operations::index::{Affine, Index};
pub use operations::ops;
pub use operations::reduce::kept_shape;
pub use sumac_engine::{
    CastMode, Combine, Func, Lazy, Reducer, Remote, discard_pending, explain, flush, note, note_compiling,
};
