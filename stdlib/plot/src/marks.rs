//! Turns a panel's layers into shapes: clipped to the axes, with gaps where values are missing, and bounded in number.

use sumac_array::{Result, interrupt, memory};

use crate::budget::{self, SHAPE_COST, VERTEX_COST};
use crate::color::{self, Color};
use crate::contour;
use crate::density::Density;
use crate::figure::{Bars, Dots, Layer, Mark, Series};
use crate::frame::Frame;
use crate::geometry::{Point, Rect, Shape};
use crate::grid::Grid;

pub(crate) const LINE_WIDTH: f64 = 1.8;
pub(crate) const BAND_OPACITY: f64 = 0.25;
const PIXELS_PER_POINT: f64 = 96.0 / 72.0;

/// The steps that one panel may spend on drawing tangled lines.
const STEPS: f64 = 2e7;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Medium {
    Picture,
    /// The unit is a braille dot, and only the hue of a mark shows.
    Braille,
}

struct Painter<'a> {
    frame: &'a Frame<'a>,
    rect: Rect,
    medium: Medium,
    /// What the current layer may cost.
    budget: usize,
    shapes: Vec<Shape>,
    /// With the position among the shapes at which it was first needed.
    density: Option<(usize, Density)>,
}

/// `budget` is what each layer may cost.
pub(crate) fn draw(frame: &Frame, rect: Rect, medium: Medium, budget: usize) -> Result<Vec<Shape>> {
    let layers = &frame.panel.layers;
    let mut painter = Painter { frame, rect, medium, budget: 0, shapes: Vec::new(), density: None };
    let count = |is: fn(&Mark) -> bool, layers: &[Layer]| layers.iter().filter(|layer| is(&layer.mark)).count();
    // Fills go under lines and points, in whatever order they were added.
    let mut order: Vec<usize> = (0..layers.len()).collect();
    order.sort_by_key(|&at| match layers[at].mark {
        Mark::Cells { .. } => 0,
        Mark::Band(_) | Mark::Bars(_) | Mark::Histogram(_) => 1,
        _ => 2,
    });
    for at in order {
        interrupt::check()?;
        let (layer, color) = (&layers[at], frame.colors[at]);
        memory::check(64 * layer.y.len())?;
        painter.budget = budget;
        match &layer.mark {
            Mark::Line => painter.line(layer, color),
            Mark::Scatter(dots) => painter.scatter(layer, dots, color)?,
            Mark::Bars(bars) => {
                let takes_room = |mark: &Mark| matches!(mark, Mark::Bars(Bars { width: None, bottoms: None, .. }));
                let place = (count(takes_room, &layers[..=at]).max(1) - 1, count(takes_room, layers).max(1));
                painter.bars(layer, bars, place, color);
            }
            Mark::Histogram(_) => {
                let is_alone = count(|mark| matches!(mark, Mark::Histogram(_)), layers) == 1;
                let bins =
                    layer.x.windows(2).zip(layer.y.iter()).map(|(edges, &count)| [edges[0], edges[1], 0.0, count]);
                painter.columns(bins, color.faded(if is_alone { 0.9 } else { 0.55 }), true);
            }
            Mark::ErrorBars { x, y } => painter.error_bars(layer, x.as_deref(), y.as_deref(), color)?,
            Mark::Band(other) => painter.band(layer, other, color.faded(BAND_OPACITY)),
            Mark::Cells { grid, .. } => painter.cells(layer, grid)?,
            Mark::Contour { grid, levels, .. } => painter.contours(layer, grid, levels, color)?,
        }
    }
    if let Some((position, density)) = painter.density {
        painter.shapes.insert(position, density.into_shape());
    }
    Ok(painter.shapes)
}

impl Painter<'_> {
    #[inline]
    fn x(&self, value: f64) -> f64 {
        self.rect.left + self.frame.x.axis.share(value) * self.rect.width()
    }

    #[inline]
    fn y(&self, value: f64) -> f64 {
        self.rect.bottom - self.frame.y.axis.share(value) * self.rect.height()
    }

    /// As [`Painter::y`], but the foot of a bar or band that a log axis lacks lies beyond its low end.
    fn y_or_floor(&self, value: f64) -> f64 {
        let axis = self.frame.y.axis;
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
        let fineness = if self.medium == Medium::Braille { 0.999 } else { 2.0 };
        &mut self.density.get_or_insert_with(|| (self.shapes.len(), Density::new(self.rect, fineness))).1
    }

    fn shade(&self) -> impl Fn(f64) -> Color + use<> {
        let shading = self.frame.shading.map(|(axis, colormap)| (axis, colormap.table()));
        move |value| shading.as_ref().map_or(color::CLEAR, |(axis, table)| table(axis.share(value)))
    }

    /// Paths that are already clipped. One of a single point is a dot, or a value between two gaps would vanish.
    fn stroke(&mut self, paths: Vec<Vec<Point>>, width: f64, color: Color) {
        let cost: usize = paths.iter().map(|path| SHAPE_COST + VERTEX_COST * path.len()).sum();
        if cost > self.budget {
            let steps =
                STEPS / self.frame.panel.layers.len() as f64 * (self.budget as f64 / budget::FIGURE as f64).max(0.2);
            return self.density().paths(&paths, color, steps);
        }
        self.shapes.extend(paths.into_iter().map(|points| match points[..] {
            [center] => Shape::Dot { center, radius: 1.2 * width, color },
            _ => Shape::Path { points, width, color },
        }));
    }

    fn clip(&self, points: &[Point]) -> Vec<Vec<Point>> {
        let mut paths: Vec<Vec<Point>> = Vec::new();
        for run in points.split(|point| point.0.is_nan() || point.1.is_nan()) {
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

    fn line(&mut self, layer: &Layer, color: Color) {
        let paths = self.clip(&self.points(&layer.x, &layer.y));
        let is_crowded = layer.y.len() as f64 > 4.0 * self.rect.width() || self.frame.panel.layers.len() > 16;
        self.stroke(paths, if is_crowded { 1.1 } else { LINE_WIDTH }, color);
    }

    fn scatter(&mut self, layer: &Layer, Dots { shades, sizes }: &Dots, color: Color) -> Result<()> {
        let (rect, shade) = (self.rect, self.shade());
        let tint = |at: usize| shades.as_ref().map_or(color, |(values, _)| shade(values[at]));
        let points = self.points(&layer.x, &layer.y);
        let shows = |&at: &usize| {
            rect.contains(points[at]) && tint(at) != color::CLEAR && sizes.as_ref().is_none_or(|sizes| sizes[at] > 0.0)
        };
        let mut dots = (0..points.len()).filter(shows);
        if dots.clone().nth(self.budget / SHAPE_COST).is_some() && self.medium == Medium::Picture {
            let density = self.density();
            density.is_opaque |= shades.is_some();
            return dots.try_for_each(|at| interrupt::check().map(|()| density.dot(points[at], tint(at))));
        }
        let scatters = self.frame.panel.layers.iter().filter(|layer| matches!(layer.mark, Mark::Scatter(_)));
        let crowd: usize = scatters.map(|layer| layer.y.len()).sum();
        let (radius, opacity) = match crowd {
            0..=100 => (3.4, 0.9),
            101..=1000 => (2.6, 0.75),
            _ => (1.8, 0.6),
        };
        let opacity = if shades.is_some() { 1.0 } else { opacity };
        let radius = |at: usize| sizes.as_ref().map_or(radius, |sizes| sizes[at].sqrt() / 2.0 * PIXELS_PER_POINT);
        self.shapes.extend(dots.map(|at| Shape::Dot {
            center: points[at],
            radius: radius(at),
            color: tint(at).faded(opacity),
        }));
        Ok(())
    }

    /// Several bar layers stand side by side: this is number `index` of `count`.
    fn bars(&mut self, layer: &Layer, bars: &Bars, (index, count): (usize, usize), color: Color) {
        let (room, share) = (self.frame.bar_width, self.frame.bar_width / count as f64);
        let (offset, width) =
            bars.width.map_or((index as f64 * share - room / 2.0, share), |width| (-width / 2.0, width));
        let bar = |at: usize| {
            let left = layer.x[at] + offset;
            [left, left + width, bars.bottoms.as_ref().map_or(0.0, |bottoms| bottoms[at]), layer.y[at]]
        };
        match &bars.colors {
            Some(colors) => {
                (0..layer.y.len()).for_each(|at| self.columns([bar(at)].into_iter(), colors[at], count > 1))
            }
            None => self.columns((0..layer.y.len()).map(bar), color, count > 1),
        }
    }

    /// Boxes, each as its left, right, foot and top. Those narrower than a pixel merge into the tallest, both up and down.
    fn columns(&mut self, bars: impl Iterator<Item = [f64; 4]>, color: Color, set_apart: bool) {
        let rect = self.rect;
        let (mut boxes, mut slivers) = (Vec::new(), vec![None::<(f64, f64)>; rect.width() as usize + 1]);
        for [left, right, foot, top] in bars {
            let (left, right, foot, top) = (self.x(left), self.x(right), self.y_or_floor(foot), self.y(top));
            if [left, right, foot, top].iter().any(|side| side.is_nan())
                || left.max(right) < rect.left
                || left.min(right) > rect.right
            {
                continue;
            }
            let mut bar = Rect::between(rect.clamp((left, top)), rect.clamp((right, foot)));
            if bar.width() >= 1.0 {
                let gap = if set_apart && bar.width() > 4.0 { 0.5 } else { 0.0 };
                // Neighbours that meet inside a pixel would show a seam.
                let edge = |x: f64| if set_apart && gap == 0.0 { x.round() } else { x };
                (bar.left, bar.right) = (edge(bar.left + gap), edge(bar.right - gap));
                boxes.extend((bar.height() > 0.0).then_some(bar));
            } else if let Some(sliver) = slivers.get_mut((bar.center().0 - rect.left) as usize) {
                *sliver = Some(sliver.map_or((bar.top, bar.bottom), |old| (old.0.min(bar.top), old.1.max(bar.bottom))));
            }
        }
        // Bars at one position hide each other, so the extreme ones stand for all.
        if boxes.len() > slivers.len() {
            boxes.sort_by(|a: &Rect, b| a.left.total_cmp(&b.left));
            boxes.dedup_by(|next, kept| {
                let is_same = next.left == kept.left;
                if is_same {
                    (kept.top, kept.bottom) = (kept.top.min(next.top), kept.bottom.max(next.bottom));
                }
                is_same
            });
        }
        self.shapes.extend(boxes.into_iter().map(|rect| Shape::Box { rect, color }));
        self.fill_columns(&slivers, color);
    }

    /// Fills each column of pixels between the two heights given for it.
    fn fill_columns(&mut self, columns: &[Option<(f64, f64)>], color: Color) {
        let mut left = self.rect.left;
        for run in columns.chunk_by(|a, b| a.is_some() == b.is_some()) {
            let spans = || run.iter().flatten().enumerate().map(|(at, &span)| (left + at as f64, span));
            let mut points: Vec<Point> = spans().flat_map(|(x, (top, _))| [(x, top), (x + 1.0, top)]).collect();
            let floor: Vec<Point> = spans().flat_map(|(x, (_, bottom))| [(x, bottom), (x + 1.0, bottom)]).collect();
            points.extend(floor.into_iter().rev());
            left += run.len() as f64;
            self.fill(points, color);
        }
    }

    fn fill(&mut self, points: Vec<Point>, color: Color) {
        let points = self.rect.clip_polygon(points);
        if points.len() > 2 {
            self.shapes.push(Shape::Polygon { points, color });
        }
    }

    fn error_bars(
        &mut self,
        layer: &Layer,
        x: Option<&[Series; 2]>,
        y: Option<&[Series; 2]>,
        color: Color,
    ) -> Result<()> {
        let (rect, centers) = (self.rect, self.points(&layer.x, &layer.y));
        let cap = if centers.len() <= 150 && self.medium == Medium::Picture { 3.0 } else { 0.0 };
        let mut paths = Vec::new();
        let mut add = |from: Point, to: Point, (dx, dy): Point| {
            if [from.0, from.1, to.0, to.1].iter().any(|coordinate| coordinate.is_nan()) {
                return;
            }
            paths.extend(rect.clip_segment(from, to).map(|(from, to)| vec![from, to]));
            let ends = [from, to].into_iter().filter(|&end| cap > 0.0 && rect.contains(end));
            paths.extend(ends.map(|(x, y)| vec![(x - dx, y - dy), (x + dx, y + dy)]));
        };
        for (at, &(across, up)) in centers.iter().enumerate().filter(|(_, p)| !p.0.is_nan() && !p.1.is_nan()) {
            if let Some([low, high]) = y {
                add((across, self.y_or_floor(low[at])), (across, self.y(high[at])), (cap, 0.0));
            }
            if let Some([low, high]) = x {
                let left = if self.frame.x.axis.is_log && low[at] <= 0.0 { rect.left - 9.0 } else { self.x(low[at]) };
                add((left, up), (self.x(high[at]), up), (0.0, cap));
            }
        }
        self.budget /= 2;
        self.stroke(paths, 1.2, color);
        self.scatter(layer, &Dots::default(), color)
    }

    fn band(&mut self, layer: &Layer, other: &[f64], color: Color) {
        let edges = layer.x.iter().zip(layer.y.iter()).zip(other);
        let edges: Vec<[f64; 3]> =
            edges.map(|((&x, &a), &b)| [self.x(x), self.y_or_floor(a), self.y_or_floor(b)]).collect();
        let runs = || edges.split(|edge| edge.iter().any(|value| value.is_nan())).filter(|run| !run.is_empty());
        if 2 * VERTEX_COST * edges.len() + SHAPE_COST * runs().count() <= self.budget.min(50_000) {
            for run in runs() {
                let back = run.iter().rev().map(|&[x, _, b]| (x, b));
                self.fill(run.iter().map(|&[x, a, _]| (x, a)).chain(back).collect(), color);
            }
            return;
        }
        let mut columns = vec![None::<(f64, f64)>; self.rect.width() as usize + 1];
        let last = columns.len() as f64 - 1.0;
        for pair in runs().flat_map(|run| run.windows(2)) {
            let [from, to] = [pair[0][0], pair[1][0]].map(|x| x - self.rect.left);
            if from.max(to) < 0.0 || from.min(to) > last {
                continue;
            }
            let (first, last) = (from.min(to).max(0.0) as usize, from.max(to).min(last) as usize);
            for (at, column) in columns.iter_mut().enumerate().take(last + 1).skip(first) {
                // The segment's heights where it enters and leaves this column.
                for x in [at as f64, at as f64 + 1.0] {
                    let share = if from == to { x - at as f64 } else { ((x - from) / (to - from)).clamp(0.0, 1.0) };
                    let [a, b] = [1, 2].map(|edge| pair[0][edge] + share * (pair[1][edge] - pair[0][edge]));
                    let (top, bottom) = column.unwrap_or((a, a));
                    *column = Some((top.min(a).min(b), bottom.max(a).max(b)));
                }
            }
        }
        self.fill_columns(&columns, color);
    }

    fn cells(&mut self, layer: &Layer, grid: &Grid) -> Result<()> {
        let rect = self.rect;
        // Large cells need sharp edges; small ones gain nothing from more pixels but bytes.
        let is_coarse = (grid.rows * grid.cols) as f64 * 4.0 < rect.width() * rect.height();
        let fineness: f64 = if is_coarse && self.medium == Medium::Picture { 2.0 } else { 1.0 };
        let fineness = fineness.min((4e6 / (rect.width() * rect.height())).sqrt());
        let [width, height] = [rect.width(), rect.height()].map(|side| (side * fineness).round().max(1.0));
        let across: Vec<f64> = layer.x.iter().map(|&x| self.frame.x.axis.share(x) * width).collect();
        let down: Vec<f64> = layer.y.iter().map(|&y| (1.0 - self.frame.y.axis.share(y)) * height).collect();
        let bitmap = grid.resample((width as usize, height as usize), &across, &down, &self.shade())?;
        self.shapes.push(Shape::Image { rect, bitmap });
        Ok(())
    }

    fn contours(&mut self, layer: &Layer, grid: &Grid, levels: &[f64], color: Color) -> Result<()> {
        let shade = self.shade();
        self.budget /= levels.len().max(1);
        for &level in levels {
            interrupt::check()?;
            let place = |path: Vec<Point>| path.into_iter().map(|(x, y)| (self.x(x), self.y(y))).collect::<Vec<_>>();
            let paths = contour::paths(grid, &layer.x, &layer.y, level).into_iter().map(place);
            let paths = paths.flat_map(|path| self.clip(&path)).collect();
            match color {
                color::CLEAR => self.stroke(paths, 1.5, shade(level)),
                _ => self.stroke(paths, 1.0, color),
            }
        }
        Ok(())
    }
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
