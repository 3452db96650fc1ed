//! What is filled between two heights: bars, histograms, boxes and bands.

use sumac_array::Result;

use super::{Painter, THIN_WIDTH};
use crate::budget::{SHAPE_COST, VERTEX_COST};
use crate::color::{self, Color};
use crate::geometry::{Point, Rect, Shape};
use crate::layer::{Bars, Boxes, Dots, Layer, Mark, Series};
use crate::style::{Pen, Style};

impl Painter<'_> {
    /// The layer at position `at`. Several bar layers stand side by side.
    pub(super) fn bars(&mut self, at: usize, bars: &Bars, style: Style) {
        let layers = &self.frame.panel.layers;
        let takes_room = |layer: &&Layer| matches!(layer.mark, Mark::Bars(Bars { width: None, bottoms: None, .. }));
        let [rank, count] = [&layers[..=at], layers].map(|layers| layers.iter().filter(takes_room).count().max(1));
        let (layer, room, share) = (&layers[at], self.frame.bar_width, self.frame.bar_width / count as f64);
        let (offset, width) =
            bars.width.map_or(((rank - 1) as f64 * share - room / 2.0, share), |width| (-width / 2.0, width));
        let bar = |at: usize| {
            let left = layer.x[at] + offset;
            [left, left + width, bars.bottoms.as_ref().map_or(0.0, |bottoms| bottoms[at]), layer.y[at]]
        };
        match &bars.colors {
            Some(colors) => (0..layer.y.len()).for_each(|at| {
                self.columns([bar(at)].into_iter(), Style { color: Some(colors[at]), ..style }.ink(1.0), count > 1)
            }),
            None => self.columns((0..layer.y.len()).map(bar), style.ink(1.0), count > 1),
        }
        if let Some([low, high]) = bars.errors.as_deref() {
            let (mut paths, cap) = (Vec::new(), self.cap(None, low.len()));
            for (at, x) in layer.x.iter().map(|x| self.x(x + offset + width / 2.0)).enumerate() {
                self.capped((x, self.y_or_floor(low[at])), (x, self.y(high[at])), (cap, 0.0), &mut paths);
            }
            self.stroke(paths, Pen::solid(self.medium.scaled(THIN_WIDTH), color::INK));
        }
    }

    pub(super) fn histogram(&mut self, layer: &Layer, is_outline: bool, style: Style) {
        let bins = layer.x.windows(2).zip(layer.y.iter());
        if !is_outline {
            let is_filled = |layer: &&Layer| matches!(layer.mark, Mark::Histogram { is_outline: false, .. });
            let is_alone = self.frame.panel.layers.iter().filter(is_filled).count() == 1;
            let bins = bins.map(|(edges, &count)| [edges[0], edges[1], 0.0, count]);
            return self.columns(bins, style.ink(if is_alone { 0.9 } else { 0.55 }), true);
        }
        let tops = bins.flat_map(|(edges, &count)| [(edges[0], count), (edges[1], count)]);
        let [first, last] = [layer.x.first(), layer.x.last()].map(|edge| edge.map(|&x| (x, 0.0)));
        let outline: Vec<Point> =
            first.into_iter().chain(tops).chain(last).map(|(x, y)| (self.x(x), self.y_or_floor(y))).collect();
        if let Some(pen) = style.pen(self.medium.scaled(1.5)) {
            self.stroke(self.clip(&outline), pen);
        }
    }

    pub(super) fn boxes(&mut self, layer: &Layer, boxes: &Boxes, style: Style) -> Result<()> {
        let pen =
            Pen::solid(style.width.unwrap_or(self.medium.scaled(THIN_WIDTH)), Style { alpha: None, ..style }.ink(1.0));
        let mut outliers = Vec::new();
        for ((&center, &median), summary) in layer.x.iter().zip(layer.y.iter()).zip(boxes.summaries.iter()) {
            let [left, middle, right] = [-0.5, 0.0, 0.5].map(|side| self.x(center + side * boxes.width));
            let ([low, high], median) = (summary.quartiles.map(|y| self.y_or_floor(y)), self.y(median));
            let outline = [(left, low), (right, low), (right, high), (left, high), (left, low)];
            if outline.iter().any(crate::geometry::is_gap) {
                continue;
            }
            if !self.medium.is_braille {
                self.fill(outline[..4].to_vec(), style.ink(0.3));
            }
            let mut paths = self.clip(&outline);
            for (from, to) in [low, high].into_iter().zip(summary.whiskers.map(|y| self.y_or_floor(y))) {
                paths.extend(self.segment((middle, from), (middle, to)));
                paths.extend(self.segment((left.midpoint(middle), to), (middle.midpoint(right), to)));
            }
            self.shapes.extend(paths.into_iter().map(|points| Shape::Path { points, pen }));
            // The round ends of the thicker line must not stick out of the box.
            let inset = (pen.width / 2.0).min((right - left).abs() / 2.0).copysign(right - left);
            let median = self.segment((left + inset, median), (right - inset, median));
            self.shapes.extend(median.map(|points| Shape::Path { points, pen: Pen { width: 1.8 * pen.width, ..pen } }));
            outliers.extend(summary.outliers.iter().map(|&value| [center, value]));
        }
        let [x, y] = [0, 1].map(|axis| Series::from_fn(outliers.len(), |at| outliers[at][axis]));
        let marker_size = Some(self.medium.scaled(4.6));
        let style = Style { marker_size, marker_face: Some(color::CLEAR), alpha: Some(1.0), ..style };
        self.scatter(&Layer::new(Mark::Scatter(Dots::default()), x?, y?), &Dots::default(), style)
    }

    /// Boxes, each as its left, right, foot and top. Those narrower than a pixel merge into the tallest, both up and down.
    pub(super) fn columns(&mut self, bars: impl Iterator<Item = [f64; 4]>, color: Color, set_apart: bool) {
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
            self.shapes.push(Shape::polygon(points, color));
        }
    }

    pub(super) fn band(&mut self, layer: &Layer, other: &[f64], color: Color) {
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
}
