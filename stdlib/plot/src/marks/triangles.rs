//! A mesh of coloured triangles: as polygons where they are flat and few, and else as a picture.

use sumac_array::{Result, interrupt};

use super::Painter;
use crate::budget::FACET_COST;
use crate::color::{self, Color};
use crate::geometry::{Bitmap, Point, Rect, Shape, is_gap};
use crate::layer::{Layer, Mesh};
use crate::style::{Pen, Style};

impl Painter<'_> {
    pub(super) fn triangles(&mut self, layer: &Layer, mesh: &Mesh, style: Style) -> Result<()> {
        let (points, shade, alpha) = (self.points(&layer.x, &layer.y), self.shade(), style.alpha.unwrap_or(1.0));
        let facets = mesh.corners.iter().enumerate().map(|(at, corners)| {
            let values = if mesh.is_smooth { corners.map(|corner| mesh.values[corner]) } else { [mesh.values[at]; 3] };
            (corners.map(|corner| points[corner]), values)
        });
        let facets =
            facets.filter(|(corners, values)| !corners.iter().any(is_gap) && values.iter().all(|v| v.is_finite()));
        let edge = mesh.edge.filter(|_| !self.medium.is_braille);
        let edge = edge.map(|color| Pen::solid(style.width.unwrap_or(self.medium.scaled(0.5)), color));
        if !mesh.is_smooth && !self.medium.is_braille && mesh.corners.len() * FACET_COST <= self.budget {
            for (corners, [value, ..]) in facets {
                let (ring, color) = (self.rect.clip_polygon(corners.to_vec()), shade(value).faded(alpha));
                // An edge of its own colour covers the seam between one triangle and the next.
                let edge = edge.or((alpha == 1.0).then_some(Pen::solid(0.6, color)));
                self.shapes.extend((ring.len() > 2).then(|| Shape::Polygon { rings: vec![ring], color, edge }));
            }
            return Ok(());
        }
        let (rect, [width, height]) = (self.rect, self.picture_size(self.medium.detail));
        let mut bitmap = Bitmap::from_fn(width as usize, height as usize, |_, _| color::CLEAR);
        let local = |(x, y): Point| ((x - rect.left) / rect.width() * width, (y - rect.top) / rect.height() * height);
        let mut outlines = Vec::new();
        for (corners @ [a, b, c], values) in facets {
            interrupt::check()?;
            paint(&mut bitmap, corners.map(local), values, |value| shade(value).faded(alpha));
            if edge.is_some() {
                outlines.extend(self.clip(&[a, b, c, a]));
            }
        }
        self.shapes.push(Shape::Image { rect, bitmap });
        if let Some(pen) = edge {
            self.stroke(outlines, pen);
        }
        Ok(())
    }
}

/// Colours each pixel whose centre is in the triangle, by the value that the corners give there.
fn paint(bitmap: &mut Bitmap, corners: [Point; 3], values: [f64; 3], shade: impl Fn(f64) -> Color) {
    let bounds = Rect::around(corners);
    let centers = |low: f64, high: f64, count: usize| (low - 0.5).ceil() as usize..((high + 0.5) as usize).min(count);
    for row in centers(bounds.top, bounds.bottom, bitmap.height) {
        let y = row as f64 + 0.5;
        // Where the row meets each side, and the value there. Neighbours take a side the same way up, and so agree.
        let crossings = [(0, 1), (1, 2), (2, 0)].into_iter().filter_map(|(a, b)| {
            let (a, b) = if corners[a].1 < corners[b].1 { (a, b) } else { (b, a) };
            let share = (y - corners[a].1) / (corners[b].1 - corners[a].1);
            let between = |from: f64, to: f64| from * (1.0 - share) + to * share;
            (0.0..=1.0).contains(&share).then(|| (between(corners[a].0, corners[b].0), between(values[a], values[b])))
        });
        let by_x = |a: &Point, b: &Point| a.0.total_cmp(&b.0);
        let (Some(left), Some(right)) = (crossings.clone().min_by(by_x), crossings.max_by(by_x)) else { continue };
        for column in centers(left.0, right.0, bitmap.width) {
            let share = (column as f64 + 0.5 - left.0) / (right.0 - left.0).max(1e-9);
            bitmap.pixels[row * bitmap.width + column] = shade(left.1 * (1.0 - share) + right.1 * share);
        }
    }
}
