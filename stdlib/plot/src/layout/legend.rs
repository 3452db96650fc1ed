//! The legend: its entries and their swatches, and the place where it hides the least.

use crate::color::{self, GRID_LINE, INK};
use crate::figure::LegendPlace;
use crate::frame::Frame;
use crate::geometry::{Align, Point, Rect, Shape};
use crate::layer::Mark;
use crate::marks::{self, BAND_OPACITY, DOT_RADIUS, LINE_WIDTH, Medium, THIN_WIDTH};
use crate::style::{Marker, Pen, Style};
use crate::text::{Block, Label};

/// In ems: a swatch's length and the gap after it, the room inside the frame, and that between frame and axes.
const SWATCH: f64 = 1.9;
const GAP: f64 = 0.5;
const INSET: f64 = 0.35;
const BORDER: f64 = 0.45;

struct Entry<'a> {
    text: Block,
    /// With its length.
    swatch: Option<(&'a Mark, Style, f64)>,
    /// Its left and its middle, from the legend's corner.
    at: Point,
}

pub(super) struct Legend<'a> {
    pub place: LegendPlace,
    pub width: f64,
    pub height: f64,
    entries: Vec<Entry<'a>>,
    medium: Medium,
}

/// In ems. A line needs the whole length to show its dashes.
fn swatch_length(mark: &Mark, style: Style) -> f64 {
    let is_long = matches!(
        mark,
        Mark::Line(_) | Mark::Rules { .. } | Mark::Contour { .. } | Mark::ErrorBars { .. } | Mark::Arrows(_)
    );
    if is_long && style.pen(1.0).is_some() { SWATCH } else { 1.1 }
}

impl<'a> Legend<'a> {
    /// For axes of this width and height. What does not fit is counted in a last entry.
    pub fn new(frame: &Frame<'a>, medium: Medium, cell: Rect, (width, height): Point) -> Legend<'a> {
        let (em, total) = (medium.em, frame.legend().count());
        let place = if total == 0 { LegendPlace::Hidden } else { frame.panel.legend.unwrap_or(LegendPlace::Above) };
        let mut legend = Legend { place, width: 0.0, height: 0.0, entries: Vec::new(), medium };
        let (is_flowing, edges) = (place == LegendPlace::Above, 2.0 * (INSET + BORDER) * em);
        let (width, height) = match place {
            LegendPlace::Hidden => return legend,
            LegendPlace::Above => (width.max(cell.width() / 2.0), (cell.height() / 4.0).max(1.5 * em)),
            LegendPlace::Right => (cell.width() / 2.5, height),
            _ => (width - edges, height - edges),
        };
        let set = |label: &Label| label.fit(em, width - (SWATCH + GAP) * em, 1);
        let pitch = frame.legend().take(200).map(|(label, ..)| set(label).height() + 0.3 * em).fold(0.0, f64::max);
        let lines = ((height / pitch) as usize).max(1);
        let longest = frame.legend().map(|(_, mark, style)| swatch_length(mark, style)).fold(0.0, f64::max);
        // Entries fill a row and go on to the next, or else a column.
        let (mut x, mut line) = (0.0, 0);
        for (label, mark, style) in frame.legend() {
            let text = set(label);
            let key = em * if is_flowing { swatch_length(mark, style) } else { longest };
            let length = key + GAP * em + text.width;
            let left = total - legend.entries.len();
            let kept = if is_flowing && line + 1 == lines && left > 1 { 6.0 * em } else { 0.0 };
            let (next_x, next_line) = match is_flowing {
                true if x > 0.0 && x + length + kept > width => (0.0, line + 1),
                false if line == lines => (legend.width + em, 0),
                _ => (x, line),
            };
            if next_line == lines || (next_x > 0.0 && next_x + length > width && !is_flowing) {
                let replaced = if is_flowing { None } else { legend.entries.pop() };
                let text = Label::Plain(format!("+{} more", left + usize::from(replaced.is_some()))).set(em);
                let at = replaced.map_or((x, (line as f64 + 0.5) * pitch), |entry| entry.at);
                legend.width = legend.width.max(at.0 + text.width);
                legend.entries.push(Entry { text, swatch: None, at });
                break;
            }
            legend.entries.push(Entry {
                text,
                swatch: Some((mark, style, key)),
                at: (next_x, (next_line as f64 + 0.5) * pitch),
            });
            legend.width = legend.width.max(next_x + length);
            legend.height = legend.height.max((next_line + 1) as f64 * pitch);
            (x, line) = if is_flowing { (next_x + length + 1.1 * em, next_line) } else { (next_x, next_line + 1) };
        }
        legend
    }

    fn frame_at(&self, (left, top): Point) -> Rect {
        let rect = Rect { left, top, right: left + self.width, bottom: top + self.height };
        Rect {
            top: top - 0.1 * self.medium.em,
            bottom: rect.bottom + 0.1 * self.medium.em,
            ..rect.grown(INSET * self.medium.em)
        }
    }

    /// The top left corner of a legend inside the axes.
    pub fn corner_within(&self, area: Rect, marks: &[Shape]) -> Point {
        let (side, end) = ((INSET + BORDER) * self.medium.em, (0.1 + BORDER) * self.medium.em);
        let free = (area.width() - 2.0 * side - self.width, area.height() - 2.0 * end - self.height);
        let corner = |place: LegendPlace| match place {
            LegendPlace::Inside((across, down)) => {
                Some((area.left + side + across * free.0, area.top + end + down * free.1))
            }
            _ => None,
        };
        let best = || {
            let hidden =
                |&corner: &Point| marks.iter().map(|shape| overlap(shape, self.frame_at(corner))).sum::<f64>() as u64;
            LegendPlace::NAMED.into_iter().filter_map(|(_, place)| corner(place)).min_by_key(hidden)
        };
        corner(self.place).or_else(best).unwrap_or((area.left, area.top))
    }

    pub fn draw(self, corner: Point, shapes: &mut Vec<Shape>) {
        if matches!(self.place, LegendPlace::Best | LegendPlace::Inside(_)) {
            let (rings, edge) = (vec![self.frame_at(corner).corners().to_vec()], GRID_LINE.mixed(INK, 0.12));
            shapes.push(Shape::Polygon { rings, color: color::WHITE.faded(0.85), edge: Some(Pen::solid(0.8, edge)) });
        }
        let em = self.medium.em;
        for Entry { text, swatch: key, at } in self.entries {
            let (mut x, y) = (corner.0 + at.0, corner.1 + at.1);
            if let Some((mark, style, length)) = key {
                swatch(
                    mark,
                    style,
                    Rect::between((x, y - 0.38 * em), (x + length, y + 0.38 * em)),
                    self.medium,
                    shapes,
                );
                x += length + GAP * em;
            }
            text.place((x, y), [Align::Start, Align::Middle], 0.0, INK, shapes);
        }
    }
}

fn swatch(mark: &Mark, style: Style, rect: Rect, medium: Medium, shapes: &mut Vec<Shape>) {
    let (x, y) = rect.center();
    let line = |usual: f64| {
        style.pen(medium.scaled(usual)).map(|pen| Shape::line((rect.left + 1.0, y), (rect.right - 1.0, y), pen))
    };
    let patch = |opacity: f64| Shape::Box { rect, color: style.ink(opacity) };
    let thin = Pen::solid(medium.scaled(THIN_WIDTH), style.ink(1.0));
    match mark {
        Mark::Line(_) | Mark::Histogram { is_outline: true, .. } => shapes.extend(line(LINE_WIDTH)),
        Mark::Rules { .. } | Mark::Contour { .. } | Mark::Stems { .. } => shapes.extend(line(THIN_WIDTH)),
        Mark::ErrorBars { .. } => {
            shapes.push(Shape::line((x, y - 0.5 * medium.em), (x, y + 0.5 * medium.em), thin));
            shapes.extend(line(LINE_WIDTH));
        }
        Mark::Arrows(_) => shapes.push(marks::arrow((rect.left, y), (rect.right, y), thin)),
        Mark::Band(_) | Mark::Span { .. } | Mark::Boxes(_) => shapes.push(patch(BAND_OPACITY)),
        Mark::Scatter(_) | Mark::Note(_) => {}
        _ => shapes.push(patch(1.0)),
    }
    if let Some(marker) = style.marker.or(matches!(mark, Mark::Scatter(_)).then_some(Marker::CIRCLE)) {
        let radius = style.marker_size.map_or(medium.scaled(DOT_RADIUS), |size| (size / 2.0).min(0.5 * medium.em));
        marker.stamp(
            (x, y),
            radius,
            Style { alpha: style.alpha.map(|alpha| alpha.max(0.5)), ..style }.ink(1.0),
            style.marker_face,
            shapes,
        );
    }
}

/// About how many pixels of a mark lie in the rectangle. A faint fill counts for little.
fn overlap(shape: &Shape, rect: Rect) -> f64 {
    let shared = |other: Rect| Rect::around(other.corners().map(|corner| rect.clamp(corner)));
    let area = |other: Rect| shared(other).width() * shared(other).height();
    match shape {
        Shape::Path { points, pen } => {
            let inside = points.windows(2).filter_map(|pair| rect.clip_segment(pair[0], pair[1]));
            inside.map(|(from, to)| (to.0 - from.0).hypot(to.1 - from.1) * (pen.width + 6.0)).sum()
        }
        Shape::Polygon { rings, color, .. } => {
            let twice = |ring: Vec<Point>| {
                ring.iter().zip(ring.iter().cycle().skip(1)).map(|(a, b)| a.0 * b.1 - a.1 * b.0).sum::<f64>()
            };
            rings.iter().map(|ring| twice(rect.clip_polygon(ring.clone()))).sum::<f64>().abs() / 2.0 * color.opacity()
        }
        Shape::Box { rect, color } => area(*rect) * color.opacity(),
        Shape::Dot { center, radius, .. } => area(Rect::around([*center]).grown(radius + 3.0)),
        Shape::Text(run) => {
            let width = run.face.width(&run.text, run.size);
            let left = run.at.0 - run.align.share() * width;
            4.0 * area(Rect::between((left, run.at.1 - run.size), (left + width, run.at.1)))
        }
        Shape::Image { rect: whole, bitmap } => {
            let part = shared(*whole);
            let along = |low: f64, high: f64| (low as usize..high as usize).map(|at| at as f64);
            let pixels = along(part.top, part.bottom).flat_map(|y| along(part.left, part.right).map(move |x| (x, y)));
            pixels
                .map(|(x, y)| {
                    bitmap.sample((x - whole.left) / whole.width(), (y - whole.top) / whole.height()).opacity()
                })
                .sum()
        }
    }
}
