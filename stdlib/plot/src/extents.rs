//! How far each kind of mark reaches along the axes.

use crate::axis::Extent;
use crate::layer::{Layer, Mark};

/// Stretches `x` and `y` over a layer. Points outside `x_limits` do not count, so `xlim` zooms in on y too.
pub(crate) fn measure(layer: &Layer, bar_width: f64, x_limits: [Option<f64>; 2], x: &mut Extent, y: &mut Extent) {
    let (from, to) = (x_limits[0].unwrap_or(f64::NEG_INFINITY), x_limits[1].unwrap_or(f64::INFINITY));
    let window = from.min(to)..=from.max(to);
    // A point that is a gap on one axis does not stretch the other.
    let mut include_points = |xs: &[f64], ys: &[f64]| {
        for (&across, &up) in xs.iter().zip(ys) {
            if x.admits(across) && (y.admits(up) || matches!(layer.mark, Mark::Line(_))) {
                x.include(across);
                if window.contains(&across) {
                    y.include(up);
                }
            }
        }
    };
    match &layer.mark {
        Mark::Line(_) | Mark::Scatter(_) | Mark::Note(_) => include_points(&layer.x, &layer.y),
        Mark::Stems { bottom } => {
            include_points(&layer.x, &layer.y);
            y.include(*bottom);
        }
        Mark::Band(other) => [&layer.y, other].into_iter().for_each(|ys| include_points(&layer.x, ys)),
        Mark::Arrows(arrows) => {
            include_points(&layer.x, &layer.y);
            include_points(&arrows.tips[0], &arrows.tips[1]);
        }
        Mark::ErrorBars { x: across, y: up, .. } => {
            include_points(&layer.x, &layer.y);
            across.as_deref().into_iter().flatten().for_each(|xs| include_points(xs, &layer.y));
            up.as_deref().into_iter().flatten().for_each(|ys| include_points(&layer.x, ys));
        }
        Mark::Bars(bars) => {
            let half = bars.width.unwrap_or(bar_width) / 2.0;
            layer.x.iter().for_each(|center| x.include_all(&[center - half, *center, center + half]));
            y.include_all(&layer.y);
            y.include_all(bars.bottoms.as_deref().unwrap_or(&[0.0]));
            bars.errors.as_deref().into_iter().flatten().for_each(|ends| y.include_all(ends));
        }
        Mark::Boxes(boxes) => {
            for (center, summary) in layer.x.iter().zip(boxes.summaries.iter()) {
                x.include_all(&[center - 0.7 * boxes.width, center + 0.7 * boxes.width]);
                [&summary.whiskers[..], &summary.quartiles, &summary.outliers].iter().for_each(|ys| y.include_all(ys));
            }
        }
        Mark::Pattern { rows, cols } => {
            x.include_all(&[-0.5, *cols as f64 - 0.5]);
            y.include_all(&[-0.5, *rows as f64 - 0.5]);
        }
        Mark::Histogram { .. } => {
            x.include_all(&layer.x);
            y.include_all(&layer.y);
            y.include_all(&[0.0, if layer.y.iter().all(|&count| count == 0.0) { 1.0 } else { 0.0 }]);
        }
        Mark::Rules { .. }
        | Mark::Span { .. }
        | Mark::Cells { .. }
        | Mark::Contour { .. }
        | Mark::Triangles(_)
        | Mark::Surface { .. } => {
            x.include_all(&layer.x);
            y.include_all(&layer.y);
        }
    }
}

/// Four fifths of the least distance between bars; `usual` stands in for that distance if there is one bar.
pub(crate) fn bar_width(layers: &[Layer], usual: f64) -> f64 {
    let bars = layers.iter().filter(|layer| matches!(layer.mark, Mark::Bars(_)));
    0.8 * least_gap(bars.flat_map(|layer| layer.x.iter().copied())).unwrap_or(usual)
}

pub(crate) fn least_gap(positions: impl Iterator<Item = f64>) -> Option<f64> {
    let mut positions: Vec<f64> = positions.filter(|x| x.is_finite()).collect();
    positions.sort_unstable_by(f64::total_cmp);
    positions.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 0.0 && gap.is_finite()).reduce(f64::min)
}
