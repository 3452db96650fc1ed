//! A value at each node of a grid: coloured cells, contour lines and filled contours.

use sumac_array::{Result, interrupt};

use super::Painter;
use crate::budget::VERTEX_COST;
use crate::color::{self, Color};
use crate::contour::{self, Bordered};
use crate::geometry::{Point, Shape};
use crate::grid::{self, Grid};
use crate::layer::Layer;
use crate::style::Style;

impl Painter<'_> {
    /// The width and height of a picture of the axes with `fineness` dots to the pixel, within a bound.
    pub(super) fn picture_size(&self, fineness: f64) -> [f64; 2] {
        let (width, height) = (self.rect.width(), self.rect.height());
        let fineness = fineness.min((1e6 * self.medium.detail.clamp(2.0, 4.0).powi(2) / (width * height)).sqrt());
        [width, height].map(|side| (side * fineness).round().max(1.0))
    }

    /// `edges` are those of the cells along x and along y.
    pub(super) fn cells(
        &mut self,
        edges: [&[f64]; 2],
        grid: &Grid,
        style: Style,
        shade: &dyn Fn(f64) -> Color,
    ) -> Result<()> {
        let rect = self.rect;
        // Large cells need sharp edges; on a screen, small ones gain nothing from more pixels but bytes.
        let is_coarse = (grid.rows * grid.cols) as f64 * 4.0 < rect.width() * rect.height();
        let [width, height] =
            self.picture_size(if is_coarse || self.medium.detail > 2.0 { self.medium.detail } else { 1.0 });
        let across: Vec<f64> = edges[0].iter().map(|&x| self.frame.x.axis.share(x) * width).collect();
        let down: Vec<f64> = edges[1].iter().map(|&y| (1.0 - self.y_axis.share(y)) * height).collect();
        let mut bitmap = grid.resample((width as usize, height as usize), &across, &down, shade)?;
        if let Some(alpha) = style.alpha {
            bitmap.pixels.iter_mut().for_each(|pixel| *pixel = pixel.faded(alpha));
        }
        self.shapes.push(Shape::Image { rect, bitmap });
        Ok(())
    }

    fn placed(&self, path: Vec<Point>) -> Vec<Point> {
        path.into_iter().map(|(x, y)| (self.x(x), self.y(y))).collect()
    }

    pub(super) fn contours(&mut self, layer: &Layer, grid: &Grid, levels: &[f64], style: Style) -> Result<()> {
        let (shade, width) = (self.shade(), self.medium.scaled(if style.color.is_some() { 1.0 } else { 1.5 }));
        self.budget /= levels.len().max(1);
        for &level in levels {
            interrupt::check()?;
            let Some(pen) = Style { color: style.color.or(Some(shade(level))), ..style }.pen(width) else { break };
            let paths = contour::paths(grid, &layer.x, &layer.y, level).into_iter();
            self.stroke(paths.flat_map(|path| self.clip(&self.placed(path))).collect(), pen);
        }
        Ok(())
    }

    /// `levels` rise. What is below the first or above the last stays blank.
    pub(super) fn filled_contours(&mut self, layer: &Layer, grid: &Grid, levels: &[f64], style: Style) -> Result<()> {
        let Some(scale) = &self.frame.colors else { return Ok(()) };
        let colors: Vec<Color> = levels.windows(2).map(|pair| scale.band(pair[0], pair[1])).collect();
        let Some(outlines) = self.outlines(layer, grid, levels)? else {
            let shade = |value: f64| {
                let band = levels.partition_point(|&level| level < value).checked_sub(usize::from(value != levels[0]));
                band.and_then(|band| colors.get(band)).copied().unwrap_or(color::CLEAR)
            };
            let (x, y) = (grid::edges(&layer.x, self.frame.x.axis.is_log)?, grid::edges(&layer.y, self.y_axis.is_log)?);
            return self.cells([&x, &y], grid, style, &shade);
        };
        for (at, &color) in colors.iter().enumerate() {
            // Opaque bands are stacked, each reaching to the last level, since bands that only meet show a seam.
            let holes = &outlines[if style.alpha.is_some_and(|alpha| alpha < 1.0) { at + 1 } else { colors.len() }];
            let holes = holes.iter().map(|ring| ring.iter().rev().copied().collect());
            let rings: Vec<Vec<Point>> = outlines[at].iter().cloned().chain(holes).collect();
            if !rings.is_empty() {
                self.shapes.push(Shape::Polygon { rings, color: color.faded(style.alpha.unwrap_or(1.0)), edge: None });
            }
        }
        Ok(())
    }

    /// The clipped rings around the ground above each level, unless the medium needs a picture or they cost too much.
    fn outlines(&self, layer: &Layer, grid: &Grid, levels: &[f64]) -> Result<Option<Vec<Vec<Vec<Point>>>>> {
        let (bordered, mut outlines, mut cost) = (Bordered::new(grid, &layer.x, &layer.y), Vec::new(), 0);
        for (at, &level) in levels.iter().enumerate() {
            interrupt::check()?;
            // The lowest band holds its lower level too.
            let rings = bordered.rings(if at == 0 { level.next_down() } else { level });
            let rings: Vec<Vec<Point>> = rings.into_iter().map(|ring| self.placed(ring)).collect();
            let copies = if at + 1 == levels.len() { levels.len() } else { 1 };
            cost += copies * VERTEX_COST * rings.iter().map(Vec::len).sum::<usize>();
            if cost > self.budget || self.medium.is_braille || rings.iter().flatten().any(crate::geometry::is_gap) {
                return Ok(None);
            }
            outlines.push(
                rings.into_iter().map(|ring| self.rect.clip_polygon(ring)).filter(|ring| ring.len() > 2).collect(),
            );
        }
        Ok(Some(outlines))
    }
}
