//! Sumac's plots: values that render as SVG, PNG, pixels or braille.
//!
//! `functions` makes a [`Plot`] from a program's data. `layout` and `marks` turn it into clipped, thinned shapes in
//! pixels, and `render` draws those. plotters only ever sees such pixel coordinates, never a range of data.

#![forbid(unsafe_code)]

mod axis;
mod bins;
mod budget;
mod color;
mod contour;
mod density;
mod figure;
mod font;
mod frame;
mod functions;
mod geometry;
mod grid;
mod layout;
mod marks;
mod render;
mod ticks;

pub use figure::Plot;
pub use render::Pixels;
use sumac_runtime::Family;

pub static FAMILIES: &[Family] = &[Family::new("Plots", functions::DEFS)];
