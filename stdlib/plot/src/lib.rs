//! Sumac's plots: values that render as SVG, PDF, PNG, pixels or braille.
//!
//! `functions` makes a [`Plot`] from a program's data. `layout` and `marks` turn it into clipped, thinned shapes in
//! pixels, and `render` writes the same shapes in each format.

#![forbid(unsafe_code)]

mod axis;
mod bins;
mod budget;
mod color;
mod colormap;
mod contour;
mod dates;
mod density;
mod extents;
mod figure;
mod frame;
mod functions;
mod geometry;
mod grid;
mod layer;
mod layout;
mod marks;
mod render;
mod scale;
mod sharing;
mod style;
mod text;
mod ticks;

pub use figure::Plot;
pub use render::Pixels;
use sumac_runtime::Family;

pub static FAMILIES: &[Family] = &[Family::new("Plots", functions::DEFS)];
