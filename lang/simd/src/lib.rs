//! Sumac's inner loops: each is compiled once per instruction set and chosen at run time.
//!
//! Apart from matrix products, every loop fixes its own order of operations and its own rounding, so on one machine
//! results have the same bits at every [`Isa`] and one element at a time.

pub mod casts;
pub mod combine;
pub mod complex;
mod deviations;
pub mod fold;
mod isa;
pub mod linear;
mod math;
pub mod moves;
mod pack;
mod power;
pub mod products;
#[cfg(target_arch = "x86_64")]
pub mod quicksort;
mod real;
mod register;
mod table;
pub mod tables;
pub mod transcendental;
mod vector;

pub use isa::{Body, Isa, Versions};
pub use math::{cos, cos_near, erf, exp, expm1, is_far, log, log1p, power_of_two, sigmoid, sin, sin_near, split, tanh};
pub use num_complex::Complex64 as C128;
pub use power::Power;
pub use real::Real;
pub use table::{Direct, Formula, Lane, LaneType, Loop, Operands, Table};
pub use vector::{finish_streaming, prefetch, stream};
