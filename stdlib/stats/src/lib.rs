//! Sumac's statistics: special functions, probability distributions, hypothesis tests and regression.
//!
//! The special functions and samplers are scalar operations in Rust. All that is made of them is written in Sumac.

mod distributions;
mod inference;
mod special;

use sumac_runtime::Family;

pub static FAMILIES: &[Family] = &[
    Family::new("Transcendental", special::DEFS),
    Family::new("Distributions", distributions::DEFS),
    Family::new("Inference", inference::DEFS),
];
