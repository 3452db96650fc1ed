//! Lines, staircases, stems and error bars.

use sumac_array::Result;

use super::{LINE_WIDTH, Painter, THIN_WIDTH};
use crate::budget::{self, SHAPE_COST, VERTEX_COST};
use crate::color::AXIS_LINE;
use crate::geometry::{Point, Shape, is_gap};
use crate::layer::{Dots, Layer, Series, Steps};
use crate::style::{Dash, Pen, Style};

/// The steps that one panel may spend on drawing tangled lines.
const STEPS: f64 = 2e7;

impl Painter<'_> {
    /// Paths that are already clipped. One of a single point is a dot, or a value between two gaps would vanish.
    pub(super) fn stroke(&mut self, paths: Vec<Vec<Point>>, pen: Pen) {
        let cost: usize = paths.iter().map(|path| SHAPE_COST + VERTEX_COST * path.len()).sum();
        if cost > self.budget {
            let steps =
                STEPS / self.frame.panel.layers.len() as f64 * (self.budget as f64 / budget::FIGURE as f64).max(0.2);
            return self.density().paths(&paths, pen.color, steps);
        }
        self.shapes.extend(paths.into_iter().map(|points| match points[..] {
            [center] => Shape::Dot { center, radius: 1.2 * pen.width, color: pen.color, edge: None },
            _ => Shape::Path { points, pen },
        }));
    }

    pub(super) fn clip(&self, points: &[Point]) -> Vec<Vec<Point>> {
        let mut paths: Vec<Vec<Point>> = Vec::new();
        for run in points.split(is_gap) {
            let (run, before) = (thin(run), paths.len());
            if run.len() == 1 && self.rect.contains(run[0]) {
                paths.push(run.clone());
            }
            for (from, to) in run.windows(2).filter_map(|pair| self.rect.clip_segment(pair[0], pair[1])) {
                match paths[before..].last_mut() {
                    Some(path) if path.last() == Some(&from) => path.push(to),
                    _ => paths.push(vec![from, to]),
                }
            }
        }
        paths
    }

    /// What is inside of a segment, as a path.
    pub(super) fn segment(&self, from: Point, to: Point) -> Option<Vec<Point>> {
        let inside = (!is_gap(&from) && !is_gap(&to)).then(|| self.rect.clip_segment(from, to));
        inside.flatten().map(|(from, to)| vec![from, to])
    }

    pub(super) fn line(&mut self, layer: &Layer, steps: Option<Steps>, style: Style) -> Result<()> {
        let is_crowded = layer.y.len() as f64 > 4.0 * self.rect.width() || self.frame.panel.layers.len() > 16;
        if let Some(pen) = style.pen(self.medium.scaled(if is_crowded { 1.1 } else { LINE_WIDTH })) {
            self.budget /= 1 + usize::from(style.has_marker());
            let points = self.points(&layer.x, &layer.y);
            let paths = self.clip(&steps.map(|steps| staircase(&points, steps)).unwrap_or(points));
            self.stroke(paths, pen);
        }
        self.markers(layer, style)
    }

    /// The markers of a line, which are opaque, so that the line does not show through them.
    fn markers(&mut self, layer: &Layer, style: Style) -> Result<()> {
        if !style.has_marker() {
            return Ok(());
        }
        self.scatter(layer, &Dots::default(), Style { alpha: style.alpha.or(Some(1.0)), ..style })
    }

    pub(super) fn stems(&mut self, layer: &Layer, bottom: f64, style: Style) -> Result<()> {
        let (foot, tops) = (self.y_or_floor(bottom), self.points(&layer.x, &layer.y));
        let base = self.segment((self.rect.left, foot), (self.rect.right, foot));
        self.shapes
            .extend(base.map(|points| Shape::Path { points, pen: Pen::solid(self.medium.scaled(1.0), AXIS_LINE) }));
        self.budget /= 2;
        if let Some(pen) = style.pen(self.medium.scaled(THIN_WIDTH)) {
            self.stroke(tops.iter().filter_map(|&top| self.segment((top.0, foot), top)).collect(), pen);
        }
        self.markers(layer, style)
    }

    /// A bar between two places, with caps that reach `(dx, dy)` to each side of it.
    pub(super) fn capped(&self, from: Point, to: Point, (dx, dy): Point, paths: &mut Vec<Vec<Point>>) {
        let Some(bar) = self.segment(from, to) else { return };
        paths.push(bar);
        let ends = [from, to].into_iter().filter(|&end| dx + dy > 0.0 && self.rect.contains(end));
        paths.extend(ends.map(|(x, y)| vec![(x - dx, y - dy), (x + dx, y + dy)]));
    }

    /// Half the length of the caps of `count` error bars.
    pub(super) fn cap(&self, chosen: Option<f64>, count: usize) -> f64 {
        let usual = if count <= 150 { self.medium.scaled(3.0) } else { 0.0 };
        if self.medium.is_braille { 0.0 } else { chosen.unwrap_or(usual) }
    }

    pub(super) fn error_bars(
        &mut self,
        layer: &Layer,
        [x, y]: [Option<&[Series; 2]>; 2],
        cap: Option<f64>,
        style: Style,
    ) -> Result<()> {
        let (centers, cap, mut paths) = (self.points(&layer.x, &layer.y), self.cap(cap, layer.y.len()), Vec::new());
        for (at, &(across, up)) in centers.iter().enumerate().filter(|(_, center)| !is_gap(center)) {
            if let Some([low, high]) = y {
                self.capped((across, self.y_or_floor(low[at])), (across, self.y(high[at])), (cap, 0.0), &mut paths);
            }
            if let Some([low, high]) = x {
                let left =
                    if self.frame.x.axis.is_log && low[at] <= 0.0 { self.rect.left - 9.0 } else { self.x(low[at]) };
                self.capped((left, up), (self.x(high[at]), up), (0.0, cap), &mut paths);
            }
        }
        self.budget /= 2;
        if let Some(pen) = (Style { dash: Some(Dash::Solid), ..style }).pen(self.medium.scaled(THIN_WIDTH)) {
            self.stroke(paths, pen);
        }
        self.line(layer, None, style)
    }
}

fn staircase(points: &[Point], steps: Steps) -> Vec<Point> {
    let corners = points.windows(2).flat_map(|pair| {
        let x = match steps {
            Steps::Pre => pair[0].0,
            Steps::Post => pair[1].0,
            Steps::Mid => pair[0].0.midpoint(pair[1].0),
        };
        [(x, pair[0].1), (x, pair[1].1), pair[1]]
    });
    points.first().copied().into_iter().chain(corners).collect()
}

/// Of each run of points within one half-pixel column, keeps the first, highest, lowest and last: they look the same.
fn thin(points: &[Point]) -> Vec<Point> {
    let mut kept: Vec<Point> = Vec::new();
    for run in points.chunk_by(|a, b| (2.0 * a.0) as i64 == (2.0 * b.0) as i64) {
        let (mut top, mut bottom) = (0, 0);
        for (at, point) in run.iter().enumerate() {
            top = if point.1 < run[top].1 { at } else { top };
            bottom = if point.1 > run[bottom].1 { at } else { bottom };
        }
        kept.extend([0, top.min(bottom), top.max(bottom), run.len() - 1].map(|at| run[at]));
    }
    kept.dedup_by(|next, last| (next.0 - last.0).abs() < 0.2 && (next.1 - last.1).abs() < 0.2);
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_every_spike() {
        let mut points: Vec<Point> = (0..100_000).map(|at| (at as f64 / 200.0, (at % 7) as f64)).collect();
        (points[31_337].1, points[77_001].1) = (-500.0, 900.0);
        let kept = thin(&points);
        assert!(kept.len() <= 4000);
        assert!(kept.contains(&points[31_337]) && kept.contains(&points[77_001]));
    }
}
