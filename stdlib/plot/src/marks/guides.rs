//! What comments on the data: rules, stripes and notes.

use super::{Painter, THIN_WIDTH};
use crate::geometry::{Align, Point, Rect, Shape, is_gap};
use crate::layer::{Layer, Note, Place};
use crate::style::{Pen, Style};
use crate::text::Label;

/// A filled arrow. One too short for its head shrinks as a whole, down to a dot.
pub(crate) fn arrow(tail: Point, tip: Point, pen: Pen) -> Shape {
    let (dx, dy) = (tip.0 - tail.0, tip.1 - tail.1);
    let length = dx.hypot(dy);
    if length < pen.width.max(0.5) {
        return Shape::Dot { center: tail, radius: 0.5 * pen.width, color: pen.color, edge: None };
    }
    let head = (3.0 + 2.6 * pen.width).min(0.7 * length);
    let shaft = (pen.width / 2.0).min(head / 7.0);
    let side = [(length, shaft), (0.85 * head, shaft), (head, 0.36 * head)];
    let outline = side.into_iter().chain([(0.0, 0.0)]).chain(side.into_iter().rev().map(|(back, out)| (back, -out)));
    let place = |(back, out): Point| (tip.0 - (back * dx + out * dy) / length, tip.1 - (back * dy - out * dx) / length);
    Shape::polygon(outline.map(place).collect(), pen.color)
}

impl Painter<'_> {
    fn at_shares(&self, (across, up): Point) -> Point {
        (self.rect.left + across * self.rect.width(), self.rect.bottom - up * self.rect.height())
    }

    /// The two ends of the line at each of a guide's values.
    fn crossings(&self, layer: &Layer, reach: [f64; 2]) -> Vec<[Point; 2]> {
        let ends = reach.map(|share| self.at_shares((share, share)));
        let upright = layer.x.iter().map(|&x| ends.map(|end| (self.x(x), end.1)));
        upright.chain(layer.y.iter().map(|&y| ends.map(|end| (end.0, self.y(y))))).collect()
    }

    pub(super) fn rules(&mut self, layer: &Layer, reach: [f64; 2], style: Style) {
        if let Some(pen) = style.pen(self.medium.scaled(THIN_WIDTH)) {
            self.stroke(
                self.crossings(layer, reach).into_iter().filter_map(|[from, to]| self.segment(from, to)).collect(),
                pen,
            );
        }
    }

    pub(super) fn span(&mut self, layer: &Layer, reach: [f64; 2], style: Style) {
        let corners = self.crossings(layer, reach).concat();
        let rect = Rect::around(corners.iter().map(|&corner| self.rect.clamp(corner)));
        if !corners.iter().any(is_gap) && rect.width() > 0.0 && rect.height() > 0.0 {
            self.shapes.push(Shape::polygon(rect.corners().to_vec(), style.ink(0.18)));
        }
    }

    pub(super) fn note(&mut self, layer: &Layer, note: &Note, style: Style) {
        let em = note.size.unwrap_or(self.medium.em);
        let locate = |place: Place, target: Point| match place {
            Place::Data(at) => (self.x(layer.x[at]), self.y(layer.y[at])),
            Place::Shares(shares) => self.at_shares(shares),
            Place::Offset((right, up)) if self.medium.is_braille => (target.0 + right / 4.0, target.1 - up / 4.0),
            Place::Offset((right, up)) => (target.0 + right, target.1 - up),
        };
        let target = locate(note.target, (0.0, 0.0));
        let mut at = note.place.map_or(target, |place| locate(place, target));
        if is_gap(&at) || (matches!(note.target, Place::Data(_)) && !self.rect.contains(target)) {
            return;
        }
        let mut align = [note.align[0].unwrap_or(Align::Start), note.align[1].unwrap_or(Align::End)];
        let label = if self.medium.is_braille { Label::Plain(note.text.plain()) } else { note.text.clone() };
        let block = label.set(if self.medium.is_braille { 3.5 } else { em });
        // Left to itself, a note stands beside its point, on the side that has room.
        if note.place.is_none() && matches!((note.target, note.align), (Place::Data(_), [None, None])) {
            let gap = 0.4 * block.above.min(em);
            let goes_left = at.0 + 1.5 * gap + block.width > self.rect.right;
            align[0] = if goes_left { Align::End } else { Align::Start };
            at = (at.0 + gap * if goes_left { -1.5 } else { 1.5 }, at.1 - gap / 2.0);
        }
        // Text stays about within the axes, unless shares of them place it outside.
        let bounds = block.bounds(at, align, note.angle);
        if !matches!(note.place.unwrap_or(note.target), Place::Shares(_)) || self.medium.is_braille {
            at.0 += (self.rect.right - bounds.right).min(0.0).max(self.rect.left - bounds.left);
            at.1 += (self.rect.bottom - bounds.bottom)
                .min(0.0)
                .max(self.rect.top - 0.6 * block.above.min(self.medium.em) - bounds.top);
        }
        let halo = block.bounds(at, align, note.angle).grown(0.15 * em);
        if note.has_arrow && !halo.contains(target) {
            let (_, tail) = halo.clip_segment(halo.center(), target).unwrap_or((at, at));
            let short = (2.0 / (target.0 - tail.0).hypot(target.1 - tail.1)).min(0.5);
            let tip = (target.0 + short * (tail.0 - target.0), target.1 + short * (tail.1 - target.1));
            let pen = Pen::solid(self.medium.scaled(1.0), style.ink(1.0));
            self.shapes.push(if self.medium.is_braille { Shape::line(tail, tip, pen) } else { arrow(tail, tip, pen) });
        }
        block.place(at, align, note.angle, style.ink(1.0), &mut self.shapes);
    }
}
