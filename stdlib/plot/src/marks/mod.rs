//! Turns a panel's layers into shapes: clipped to the axes, with gaps where values are missing, and bounded in number.

mod bars;
mod fields;
mod guides;
mod lines;
mod points;
mod triangles;

use sumac_array::{Result, interrupt, memory};

pub(crate) use self::guides::arrow;
use crate::axis::Axis;
use crate::color::{self, Color};
use crate::density::Density;
use crate::frame::Frame;
use crate::geometry::{Point, Rect, Shape};
use crate::layer::{Layer, Mark};
use crate::style::Style;

/// Sizes that the user left open, in pixels beside text of the usual size.
pub(crate) const LINE_WIDTH: f64 = 1.8;
pub(crate) const THIN_WIDTH: f64 = 1.2;
pub(crate) const DOT_RADIUS: f64 = 3.4;
pub(crate) const USUAL_EM: f64 = 40.0 / 3.0;
pub(crate) const BAND_OPACITY: f64 = 0.25;

#[derive(Clone, Copy)]
pub(crate) struct Medium {
    /// The unit is a braille dot, and only the hue of a mark shows.
    pub is_braille: bool,
    /// How many of the medium's dots make a pixel.
    pub detail: f64,
    /// The size of the text, in pixels.
    pub em: f64,
}

impl Medium {
    pub const BRAILLE: Medium = Medium { is_braille: true, detail: 0.999, em: USUAL_EM };

    /// A usual size, in proportion to the text.
    pub fn scaled(self, size: f64) -> f64 {
        size * self.em / USUAL_EM
    }
}

struct Painter<'a> {
    frame: &'a Frame<'a>,
    rect: Rect,
    medium: Medium,
    /// The current layer's y axis, and what the layer may cost.
    y_axis: Axis,
    budget: usize,
    shapes: Vec<Shape>,
    /// With the position among the shapes at which it was first needed.
    density: Option<(usize, Density)>,
}

/// `budget` is what each layer may cost.
pub(crate) fn draw(frame: &Frame, rect: Rect, medium: Medium, budget: usize) -> Result<Vec<Shape>> {
    let layers = &frame.panel.layers;
    let mut painter = Painter { frame, rect, medium, y_axis: frame.y.axis, budget, shapes: Vec::new(), density: None };
    // Fills go under lines and points, and notes over all, in whatever order they were added.
    let mut order: Vec<usize> = (0..layers.len()).collect();
    order.sort_by_key(|&at| match &layers[at].mark {
        mark if mark.is_ground() => 0,
        Mark::Span { .. } => 1,
        Mark::Band(_) | Mark::Bars(_) | Mark::Histogram { .. } | Mark::Boxes(_) => 2,
        Mark::Rules { .. } => 3,
        Mark::Note(_) => 5,
        _ => 4,
    });
    for at in order {
        interrupt::check()?;
        memory::check(64 * layers[at].y.len())?;
        painter.budget = budget;
        painter.y_axis = frame.twin.as_ref().filter(|_| layers[at].is_twin).unwrap_or(&frame.y).axis;
        painter.layer(at, &layers[at], frame.styles[at])?;
    }
    if let Some((position, density)) = painter.density {
        painter.shapes.insert(position, density.into_shape());
    }
    Ok(painter.shapes)
}

impl<'a> Painter<'a> {
    fn layer(&mut self, at: usize, layer: &Layer, style: Style) -> Result<()> {
        match &layer.mark {
            Mark::Line(steps) => self.line(layer, *steps, style)?,
            Mark::Scatter(dots) => self.scatter(layer, dots, style)?,
            Mark::Stems { bottom } => self.stems(layer, *bottom, style)?,
            Mark::Bars(bars) => self.bars(at, bars, style),
            Mark::Histogram { is_outline, .. } => self.histogram(layer, *is_outline, style),
            Mark::ErrorBars { x, y, cap } => self.error_bars(layer, [x.as_deref(), y.as_deref()], *cap, style)?,
            Mark::Band(other) => self.band(layer, other, style.ink(BAND_OPACITY)),
            Mark::Boxes(boxes) => self.boxes(layer, boxes, style)?,
            Mark::Rules { reach } => self.rules(layer, *reach, style),
            Mark::Span { reach } => self.span(layer, *reach, style),
            Mark::Note(note) => self.note(layer, note, style),
            Mark::Arrows(arrows) => self.arrows(layer, arrows, style),
            Mark::Cells { grid, .. } => self.cells([&layer.x, &layer.y], grid, style, &self.shade())?,
            Mark::Contour { grid, levels, is_filled: true, .. } => self.filled_contours(layer, grid, levels, style)?,
            Mark::Contour { grid, levels, .. } => self.contours(layer, grid, levels, style)?,
            Mark::Triangles(mesh) => self.triangles(layer, mesh, style)?,
            Mark::Pattern { .. } => self.pattern(layer, style)?,
            // `layout::space` draws the panels that hold these.
            Mark::Surface { .. } => {}
        }
        Ok(())
    }

    #[inline]
    fn x(&self, value: f64) -> f64 {
        self.rect.left + self.frame.x.axis.share(value) * self.rect.width()
    }

    #[inline]
    fn y(&self, value: f64) -> f64 {
        self.rect.bottom - self.y_axis.share(value) * self.rect.height()
    }

    /// As [`Painter::y`], but the foot of a bar or band that a log axis lacks lies beyond its low end.
    fn y_or_floor(&self, value: f64) -> f64 {
        let axis = self.y_axis;
        match axis.is_log && value <= 0.0 {
            true if axis.start < axis.end => self.rect.bottom + 9.0,
            true => self.rect.top - 9.0,
            false => self.y(value),
        }
    }

    fn points(&self, x: &[f64], y: &[f64]) -> Vec<Point> {
        x.iter().zip(y).map(|(&x, &y)| (self.x(x), self.y(y))).collect()
    }

    fn density(&mut self) -> &mut Density {
        let fineness = self.medium.detail.min(3.0);
        &mut self.density.get_or_insert_with(|| (self.shapes.len(), Density::new(self.rect, fineness))).1
    }

    fn shade(&self) -> impl Fn(f64) -> Color + use<'a> {
        let scale = self.frame.colors.as_ref();
        move |value| scale.map_or(color::CLEAR, |scale| scale.color(value))
    }
}
