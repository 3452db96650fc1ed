//! Draws shapes as anti-aliased pixels.

use ab_glyph::{Font, OutlineCurve, point};
use ab_glyph_rasterizer::Rasterizer;

use crate::color::{self, Color};
use crate::geometry::{Bitmap, Point, Rect, Run, Shape, dashes, turned};
use crate::style::Pen;
use crate::text::font::UNITS;

pub(super) struct Canvas {
    pub bitmap: Bitmap,
    scale: f64,
    /// How much of each pixel the current stroke covers; zero between strokes.
    coverage: Vec<u8>,
}

impl Canvas {
    pub fn new(size: (u32, u32), scale: f64) -> Canvas {
        let [width, height] = [size.0, size.1].map(|side| ((f64::from(side) * scale).round() as usize).max(1));
        let bitmap = Bitmap { width, height, pixels: vec![color::WHITE; width * height] };
        Canvas { bitmap, scale, coverage: vec![0; width * height] }
    }

    pub fn draw(&mut self, shape: &Shape) {
        match shape {
            Shape::Path { points, pen } => self.path(points, *pen),
            Shape::Polygon { rings, color, edge } => {
                let sides = rings.iter().flat_map(|ring| ring.iter().zip(ring.iter().cycle().skip(1)));
                let sides: Vec<Vec<Point>> = sides.map(|(&from, &to)| vec![self.place(from), self.place(to)]).collect();
                self.fill(&sides, *color);
                for (ring, pen) in rings.iter().filter_map(|ring| Some((ring, (*edge)?))) {
                    self.path(&ring.iter().chain(ring.first()).copied().collect::<Vec<_>>(), pen);
                }
            }
            Shape::Box { rect, color } => self.rectangle(*rect, *color),
            Shape::Dot { center, radius, color, edge } => {
                self.stroke(&[vec![self.place(*center); 2]], radius * self.scale, *color);
                if let Some(pen) = edge {
                    let around = (0..=36).map(|step| turned(*center, (*radius, 0.0), 10.0 * f64::from(step)));
                    self.path(&around.collect::<Vec<_>>(), *pen);
                }
            }
            Shape::Image { rect, bitmap } => self.image(*rect, bitmap),
            Shape::Text(run) => self.text(run),
        }
    }

    fn place(&self, (x, y): Point) -> Point {
        (x * self.scale, y * self.scale)
    }

    #[inline]
    fn blend(&mut self, x: usize, y: usize, Color(over): Color, coverage: f64) {
        if x >= self.bitmap.width || y >= self.bitmap.height || coverage <= 0.0 {
            return;
        }
        let weight = (f64::from(over[3]) * coverage.min(1.0) * (256.0 / 255.0) + 0.5) as u32;
        let mix =
            |under: u8, over: u8| ((u32::from(under) * (256 - weight) + u32::from(over) * weight + 128) >> 8) as u8;
        let pixel = &mut self.bitmap.pixels[y * self.bitmap.width + x].0;
        *pixel = [mix(pixel[0], over[0]), mix(pixel[1], over[1]), mix(pixel[2], over[2]), 255];
    }

    fn image(&mut self, rect: Rect, image: &Bitmap) {
        let [left, top, right, bottom] =
            [rect.left, rect.top, rect.right, rect.bottom].map(|v| (v * self.scale).round());
        // When shrinking, the most opaque of the pixels that fall together is kept, so that no outlier is lost.
        let looks = (image.width as f64 / (right - left)).ceil().clamp(1.0, 8.0) as u8;
        let offsets: Vec<f64> = (0..looks).map(|look| (f64::from(look) + 0.5) / f64::from(looks)).collect();
        for y in span(top, bottom, self.bitmap.height) {
            for x in span(left, right, self.bitmap.width) {
                let look = |dx, dy| {
                    image.sample((x as f64 + dx - left) / (right - left), (y as f64 + dy - top) / (bottom - top))
                };
                let seen = offsets.iter().flat_map(|dy| offsets.iter().map(move |dx| look(dx, dy)));
                self.blend(x, y, seen.max_by_key(|pixel| pixel.0[3]).unwrap_or(color::CLEAR), 1.0);
            }
        }
    }

    fn rectangle(&mut self, rect: Rect, color: Color) {
        let rect = Rect::around(rect.corners().map(|corner| self.place(corner)));
        let overlap = |pixel: usize, low: f64, high: f64| high.min(pixel as f64 + 1.0) - low.max(pixel as f64);
        for y in span(rect.top, rect.bottom, self.bitmap.height) {
            let tall = overlap(y, rect.top, rect.bottom);
            for x in span(rect.left, rect.right, self.bitmap.width) {
                self.blend(x, y, color, tall * overlap(x, rect.left, rect.right));
            }
        }
    }

    fn text(&mut self, run: &Run) {
        let ((letters, width), size) = (run.face.typeset(&run.text), run.size * self.scale);
        // A baseline on the edge of a row or column of pixels is sharper.
        let (x, y) = self.place(run.at);
        let origin = if run.angle == 0.0 { (x, y.round()) } else { (x.round(), y) };
        for letter in letters {
            let Some(outline) = run.face.font().outline(letter.glyph) else { continue };
            let start = letter.offset - run.align.share() * width;
            let place = |p: &ab_glyph::Point| {
                turned(origin, (size * (start + f64::from(p.x) / UNITS), -size * f64::from(p.y) / UNITS), run.angle)
            };
            let curve = |curve: &OutlineCurve| match curve {
                OutlineCurve::Line(a, b) => [a, b].map(place).to_vec(),
                OutlineCurve::Quad(a, b, c) => [a, b, c].map(place).to_vec(),
                OutlineCurve::Cubic(a, b, c, d) => [a, b, c, d].map(place).to_vec(),
            };
            self.fill(&outline.curves.iter().map(curve).collect::<Vec<_>>(), run.color);
        }
    }

    /// Fills what Bézier curves enclose. Each is its two, three or four points, in pixels of the bitmap.
    fn fill(&mut self, curves: &[Vec<Point>], color: Color) {
        let bounds = Rect::around(curves.iter().flatten().copied());
        let (left, top) = (bounds.left.floor(), bounds.top.floor());
        if curves.is_empty() || color.0[3] == 0 || left > self.bitmap.width as f64 || top > self.bitmap.height as f64 {
            return;
        }
        let mut raster = Rasterizer::new((bounds.right - left) as usize + 2, (bounds.bottom - top) as usize + 2);
        let local = |(x, y): Point| point((x - left) as f32, (y - top) as f32);
        for curve in curves {
            match curve[..] {
                [a, b] => raster.draw_line(local(a), local(b)),
                [a, b, c] => raster.draw_quad(local(a), local(b), local(c)),
                [a, b, c, d] => raster.draw_cubic(local(a), local(b), local(c), local(d)),
                _ => {}
            }
        }
        raster.for_each_pixel_2d(|x, y, covered| {
            let (x, y) = (left + f64::from(x), top + f64::from(y));
            if x >= 0.0 && y >= 0.0 {
                self.blend(x as usize, y as usize, color, covered.into());
            }
        });
    }

    fn path(&mut self, points: &[Point], pen: Pen) {
        let mut pieces = dashes(points, &pen.pattern());
        pieces.iter_mut().flatten().for_each(|point| *point = self.place(*point));
        self.stroke(&pieces, pen.width * self.scale / 2.0, pen.color);
    }

    /// Covers all within `radius` of the paths, so that joints and ends are round and no pixel is painted twice.
    fn stroke(&mut self, paths: &[Vec<Point>], radius: f64, color: Color) {
        // A line thinner than a pixel is a pixel wide, and fainter.
        let color = color.faded((2.0 * radius).min(1.0));
        let (width, reach, mut touched) = (self.bitmap.width, radius.max(0.5) + 0.5, Vec::new());
        for pair in paths.iter().flat_map(|path| path.windows(2)) {
            let (from, (dx, dy)) = (pair[0], (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1));
            let inverse = 1.0 / (dx * dx + dy * dy).max(1e-12);
            for y in span(from.1 + dy.min(0.0) - reach, from.1 + dy.max(0.0) + reach, self.bitmap.height) {
                let down = y as f64 + 0.5 - from.1;
                // Only the part of the segment within reach of this row matters.
                let x_at = |down: f64| from.0 + dx * (down / dy).clamp(0.0, 1.0);
                let (a, b) = if dy == 0.0 { (from.0, from.0 + dx) } else { (x_at(down - reach), x_at(down + reach)) };
                for x in span(a.min(b) - reach, a.max(b) + reach, width) {
                    let cell = &mut self.coverage[y * width + x];
                    if *cell == 255 {
                        continue;
                    }
                    let across = x as f64 + 0.5 - from.0;
                    let along = ((across * dx + down * dy) * inverse).clamp(0.0, 1.0);
                    let (off_x, off_y) = (across - along * dx, down - along * dy);
                    let covered = ((reach - (off_x * off_x + off_y * off_y).sqrt()) * 255.0) as u8;
                    if *cell == 0 && covered > 0 {
                        touched.push(y * width + x);
                    }
                    *cell = covered.max(*cell);
                }
            }
        }
        for at in touched {
            let covered = std::mem::take(&mut self.coverage[at]);
            self.blend(at % width, at / width, color, f64::from(covered) / 255.0);
        }
    }
}

/// The pixels from `low` to `high` among `count`.
fn span(low: f64, high: f64, count: usize) -> std::ops::Range<usize> {
    (low.max(0.0) as usize)..(high.ceil().max(0.0) as usize).min(count)
}
