//! What runs a function that it is given: over batch axes, in branches and loops, or to record it.

pub mod branch;
mod jacobian;
pub mod listing;
pub mod loops;
pub mod product_sum;
pub mod recorder;
pub mod vmap;
