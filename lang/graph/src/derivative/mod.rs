//! Derivatives: the walk back over a tape, and the rule of every primitive.

pub mod linearized;
pub mod nan_origin;
pub mod probe;
pub mod pullback;
pub mod sums;
pub mod tape;
