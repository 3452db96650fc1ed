//! Marks too many to draw one by one are counted into pixels. Every mark shows, and crowded places are darker.

use crate::color::{self, Color};
use crate::geometry::{Bitmap, Point, Rect, Shape};

pub(crate) struct Density {
    rect: Rect,
    /// Cells per pixel along each side.
    fineness: f64,
    width: usize,
    height: usize,
    /// How many marks hit each cell, and the colour of the last.
    cells: Vec<(u32, Color)>,
    /// Colours carry values, so they must not be lightened.
    pub is_opaque: bool,
}

impl Density {
    pub fn new(rect: Rect, fineness: f64) -> Density {
        let fineness = fineness.min((1.3e6 / (rect.width() * rect.height()).max(1.0)).sqrt());
        let [width, height] = [rect.width(), rect.height()].map(|side| ((side * fineness).round() as usize).max(1));
        Density { rect, fineness, width, height, cells: vec![(0, color::CLEAR); width * height], is_opaque: false }
    }

    #[inline]
    fn locate(&self, (x, y): Point) -> Point {
        ((x - self.rect.left) * self.fineness, (y - self.rect.top) * self.fineness)
    }

    #[inline]
    fn hit(&mut self, x: f64, y: f64, color: Color) {
        let cell = &mut self.cells[(y as usize).min(self.height - 1) * self.width + (x as usize).min(self.width - 1)];
        *cell = (cell.0.saturating_add(1), color);
    }

    /// A square about two pixels wide, so that a lone outlier can be seen.
    pub fn dot(&mut self, center: Point, color: Color) {
        let ((x, y), side) = (self.locate(center), (2.0 * self.fineness).round().max(1.0));
        for (dx, dy) in (0..side as u8).flat_map(|dy| (0..side as u8).map(move |dx| (dx, dy))) {
            self.hit(x + f64::from(dx) + 0.5 - side / 2.0, y + f64::from(dy) + 0.5 - side / 2.0, color);
        }
    }

    /// A rectangle that reaches `(dx, dy)` pixels from its centre, and covers at least one cell.
    pub fn patch(&mut self, center: Point, (dx, dy): Point, color: Color) {
        let ((x, y), fineness) = (self.locate(center), self.fineness);
        let cells = |middle: f64, half: f64, count: usize| {
            let first = ((middle - half * fineness).round() as usize).min(count - 1);
            first..((middle + half * fineness).round() as usize).clamp(first + 1, count)
        };
        for row in cells(y, dy, self.height) {
            self.cells[row * self.width..][cells(x, dx, self.width)].fill((1, color));
        }
    }

    /// Draws paths. Past a budget of work, long segments are dotted: they then lie so thick that the dots fill in.
    pub fn paths(&mut self, paths: &[Vec<Point>], color: Color, budget: f64) {
        let segments = || paths.iter().flat_map(|path| path.windows(2));
        let length = |pair: &[Point]| (pair[1].0 - pair[0].0).abs().max((pair[1].1 - pair[0].1).abs()) * self.fineness;
        let stride = (segments().map(length).sum::<f64>() / budget).max(1.0);
        let mut phase = 0.0;
        for pair in segments() {
            let (from, to) = (self.locate(pair[0]), self.locate(pair[1]));
            let length = (to.0 - from.0).abs().max((to.1 - from.1).abs());
            // A segment that is rare for its length, as a spike's is, keeps its ends at least.
            self.hit(from.0, from.1, color);
            self.hit(to.0, to.1, color);
            phase = (phase + 0.618_034) % 1.0;
            let (dx, dy, mut along) = ((to.0 - from.0) / length, (to.1 - from.1) / length, phase * stride);
            while along < length {
                self.hit(from.0 + along * dx, from.1 + along * dy, color);
                along += stride;
            }
        }
        paths.iter().filter(|path| path.len() == 1).for_each(|path| self.dot(path[0], color));
    }

    pub fn into_shape(self) -> Shape {
        // Few levels keep the picture small as a PNG.
        const LEVELS: f64 = 6.0;
        let most = f64::from(self.cells.iter().map(|cell| cell.0).max().unwrap_or(0).max(2)).ln();
        let shade = |&(count, color): &(u32, Color)| match count {
            0 => color::CLEAR,
            _ if self.is_opaque => color,
            _ => color.faded(0.45 + 0.55 * (f64::from(count).ln() / most * LEVELS).round() / LEVELS),
        };
        let bitmap = Bitmap { width: self.width, height: self.height, pixels: self.cells.iter().map(shade).collect() };
        Shape::Image { rect: self.rect, bitmap }
    }
}
