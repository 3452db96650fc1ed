//! Text that is set but not yet placed: runs of letters and a formula's strokes, around a baseline.

use super::Face;
use crate::color::{Color, INK};
use crate::geometry::{Align, Point, Rect, Run, Shape, turned};
use crate::style::Pen;

/// The room that a line takes above and below its baseline, and from one baseline to the next, in ems.
pub(super) const ASCENT: f64 = 0.76;
pub(super) const DESCENT: f64 = 0.24;
const LEADING: f64 = 1.2;

#[derive(Default)]
pub(crate) struct Block {
    pub(super) runs: Vec<Run>,
    /// Paths, with their widths.
    pub(super) strokes: Vec<(Vec<Point>, f64)>,
    pub width: f64,
    pub above: f64,
    pub below: f64,
    /// Each run is a whole line, which is aligned by itself. It then stays in place in an SVG viewer's own font.
    pub(super) is_plain: bool,
}

pub(super) fn run(text: String, face: Face, size: f64, at: Point) -> Run {
    Run { text, face, size, color: INK, at, align: Align::Start, angle: 0.0 }
}

impl Block {
    pub(super) fn of_lines(lines: impl Iterator<Item = String>, size: f64) -> Block {
        let line = |(row, text)| run(text, Face::Regular, size, (0.0, row as f64 * LEADING * size));
        let runs: Vec<Run> = lines.enumerate().map(line).filter(|run| !run.text.is_empty()).collect();
        let Some(last) = runs.last() else { return Block::default() };
        let width = runs.iter().map(|run| run.face.width(&run.text, size)).fold(0.0, f64::max);
        let (above, below) = (ASCENT * size, last.at.1 + DESCENT * size);
        Block { runs, strokes: Vec::new(), width, above, below, is_plain: true }
    }

    pub fn height(&self) -> f64 {
        self.above + self.below
    }

    /// Takes in another block, whose baseline starts at `(x, y)`.
    pub(super) fn add(&mut self, other: Block, (x, y): Point) {
        let moved = |point: Point| (point.0 + x, point.1 + y);
        self.runs.extend(other.runs.into_iter().map(|run| Run { at: moved(run.at), ..run }));
        let strokes = other.strokes.into_iter();
        self.strokes.extend(strokes.map(|(points, width)| (points.into_iter().map(moved).collect(), width)));
        self.width = self.width.max(x + other.width);
        (self.above, self.below) = (self.above.max(other.above - y), self.below.max(other.below + y));
    }

    /// The start of the baseline, from the point that `align` names across and down the block.
    fn origin(&self, [across, down]: [Align; 2]) -> Point {
        // The middle is that of the digits, which have nothing below the baseline.
        let lowered = if down == Align::Middle { self.runs.first().map_or(0.0, |run| 0.1 * run.size) } else { 0.0 };
        (-across.share() * self.width, self.above - down.share() * self.height() + lowered)
    }

    /// What [`Block::place`] would cover.
    pub fn bounds(&self, at: Point, align: [Align; 2], angle: f64) -> Rect {
        let (x, y) = self.origin(align);
        let upright = Rect { left: x, top: y - self.above, right: x + self.width, bottom: y + self.below };
        Rect::around(upright.corners().map(|corner| turned(at, corner, angle)))
    }

    /// Puts the point that `align` names at `at`, and turns the block about it by `angle` degrees.
    pub fn place(self, at: Point, align: [Align; 2], angle: f64, color: Color, shapes: &mut Vec<Shape>) {
        let (x, y) = self.origin(align);
        let (x, align) = if self.is_plain { (0.0, align[0]) } else { (x, Align::Start) };
        let moved = |point: Point| turned(at, (point.0 + x, point.1 + y), angle);
        shapes.extend(
            self.runs.into_iter().map(|run| Shape::Text(Run { at: moved(run.at), align, angle, color, ..run })),
        );
        shapes.extend(self.strokes.into_iter().map(|(points, width)| Shape::Path {
            points: points.into_iter().map(moved).collect(),
            pen: Pen::solid(width, color),
        }));
    }
}
