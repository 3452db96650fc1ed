//! Sumac's library of array functions: those of NumPy but for its linear algebra.
//!
//! A function is one entry: a scalar op with its loops and rules, a composite of tensor operations (which fuses,
//! differentiates, batches and exports by itself), or an opaque operation with its rules.

mod covariance;
mod create;
mod fourier;
mod fourier_lanes;
mod groups;
mod histogram;
mod interpolate;
mod joining;
mod padding;
mod philox;
mod quantiles;
mod random;
mod random_bits;
mod random_draw;
mod random_export;
mod reduce;
mod scalar;
mod scan;
mod search;
mod shaping;
mod signal;
mod sorting;
mod splitting;
mod take;
mod text;
mod whole;

use sumac_runtime::Family;

pub use create::{integer_range, tril, triu};
pub use padding::pad;
pub use reduce::{mean, shifted_logsumexp, squared_size};
pub use scalar::exponential::LOG1P;
pub use scalar::logic::{isclose, isfinite};
pub use scalar::special::{DIGAMMA, ERFC, ERFINV, GAMMALN, POLYGAMMA};
pub use scalar::special_math::zeta;
pub use shaping::diagonal;
pub use take::take_items;

pub static FAMILIES: &[Family] = &[
    Family::new("Create", create::DEFS),
    Family::new("Shape", shaping::DEFS),
    Family::new("Shape", joining::DEFS),
    Family::new("Shape", splitting::DEFS),
    Family::new("Shape", padding::DEFS),
    Family::new("Arithmetic", scalar::arithmetic::DEFS),
    Family::new("Arithmetic", scalar::arithmetic::OPS),
    Family::new("Transcendental", scalar::exponential::DEFS),
    Family::new("Transcendental", scalar::exponential::OPS),
    Family::new("Transcendental", scalar::trigonometric::OPS),
    Family::new("Transcendental", scalar::trigonometric::DEFS),
    Family::new("Transcendental", scalar::special::OPS),
    Family::new("Transcendental", scalar::activation::TRANSCENDENTAL),
    Family::new("Complex", scalar::complex::DEFS),
    Family::new("Logic", scalar::logic::DEFS),
    Family::new("Logic", scalar::logic::OPS),
    Family::new("Bits", scalar::bits::DEFS),
    Family::new("Bits", scalar::bits::OPS),
    Family::new("Reduce", reduce::DEFS),
    Family::new("Reduce", quantiles::REDUCE),
    Family::new("Scan", scan::DEFS),
    Family::new("Order", sorting::DEFS),
    Family::new("Order", search::DEFS),
    Family::new("Order", groups::ORDER),
    Family::new("Order", take::DEFS),
    Family::new("Statistics", quantiles::DEFS),
    Family::new("Statistics", covariance::DEFS),
    Family::new("Statistics", histogram::DEFS),
    Family::new("Statistics", groups::STATISTICS),
    Family::new("Signal", fourier::DEFS),
    Family::new("Signal", signal::DEFS),
    Family::new("Signal", interpolate::DEFS),
    Family::new("Networks", scalar::activation::OPS),
    Family::new("Networks", scalar::activation::DEFS),
    Family::new("Random", random::DEFS),
];
