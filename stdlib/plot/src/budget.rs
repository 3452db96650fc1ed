//! Shares a figure's size in bytes among its layers. A layer that would pass its share becomes a picture of its density.

use crate::figure::Panel;
use crate::layer::{Layer, Mark};

/// What a shape and a vertex cost in an SVG file.
pub(crate) const SHAPE_COST: usize = 100;
pub(crate) const VERTEX_COST: usize = 10;
/// A triangle or quadrilateral with its edge.
pub(crate) const FACET_COST: usize = 130;
/// What the shapes of a whole figure may cost.
pub(crate) const FIGURE: usize = 450_000;

/// The most that each layer may cost. Small layers get all that they need, and the others share the rest equally.
pub(crate) fn per_layer(panels: &[&Panel]) -> usize {
    let mut needs: Vec<usize> = panels.iter().flat_map(|panel| &panel.layers).map(need).collect();
    needs.sort_unstable();
    let mut left = FIGURE;
    for (served, &need) in needs.iter().enumerate() {
        let share = left / (needs.len() - served);
        if need > share || served + 1 == needs.len() {
            return share;
        }
        left -= need;
    }
    left
}

/// About what a layer costs if nothing of it is thinned or clipped.
fn need(layer: &Layer) -> usize {
    let points = layer.y.len();
    let pieces = || 1 + layer.x.iter().chain(layer.y.iter()).filter(|value| !value.is_finite()).count();
    match &layer.mark {
        // A line and its markers get half of the share each.
        Mark::Line(_) if layer.style.marker.is_some() => 2 * (SHAPE_COST + 2 * VERTEX_COST) * (points + 1),
        Mark::Line(steps) => VERTEX_COST * points * if steps.is_some() { 3 } else { 1 } + SHAPE_COST * pieces(),
        Mark::Stems { .. } => 2 * (SHAPE_COST + 2 * VERTEX_COST) * points,
        Mark::Rules { .. } => (SHAPE_COST + 2 * VERTEX_COST) * (points + layer.x.len()),
        Mark::Boxes(boxes) => boxes.summaries.iter().map(|summary| SHAPE_COST * summary.outliers.len()).sum(),
        Mark::Triangles(mesh) => FACET_COST * mesh.corners.len(),
        Mark::Surface { .. } => FACET_COST * points,
        Mark::Band(_) => 2 * VERTEX_COST * points + SHAPE_COST * pieces(),
        Mark::Scatter(_) | Mark::Arrows(_) | Mark::Pattern { .. } => SHAPE_COST * points,
        // A bar and two caps along each axis, in the half of the share that the dots leave.
        Mark::ErrorBars { x, y, .. } => {
            2 * 3
                * (SHAPE_COST + 2 * VERTEX_COST)
                * points
                * (usize::from(x.is_some()) + usize::from(y.is_some())).max(1)
        }
        Mark::Contour { grid, levels, .. } => VERTEX_COST * (grid.values.len() + 400) * levels.len(),
        Mark::Note(_) | Mark::Span { .. } => 0,
        // These merge what is finer than a pixel, so they need no share.
        Mark::Bars(_) | Mark::Histogram { .. } | Mark::Cells { .. } => 0,
    }
}
