//! A mark at each point: markers, a matrix's entries, and arrows.

use sumac_array::{Result, interrupt};

use super::{DOT_RADIUS, Painter, arrow};
use crate::budget::SHAPE_COST;
use crate::color;
use crate::geometry::{Rect, Shape, is_gap};
use crate::layer::{Arrows, Dots, Layer, Mark};
use crate::style::{Marker, PIXELS_PER_POINT, Pen, Style};

impl Painter<'_> {
    pub(super) fn scatter(&mut self, layer: &Layer, Dots { shades, sizes }: &Dots, style: Style) -> Result<()> {
        let (rect, shade, own) = (self.rect, self.shade(), style.color.unwrap_or(color::CLEAR));
        let tint = |at: usize| shades.as_ref().map_or(own, |(values, _)| shade(values[at]));
        let points = self.points(&layer.x, &layer.y);
        let shows = |&at: &usize| {
            rect.contains(points[at]) && tint(at) != color::CLEAR && sizes.as_ref().is_none_or(|sizes| sizes[at] > 0.0)
        };
        let mut dots = (0..points.len()).filter(shows);
        if dots.clone().nth(self.budget / SHAPE_COST).is_some() && !self.medium.is_braille {
            let density = self.density();
            density.is_opaque |= shades.is_some();
            return dots.try_for_each(|at| interrupt::check().map(|()| density.dot(points[at], tint(at))));
        }
        let scatters = self.frame.panel.layers.iter().filter(|layer| matches!(layer.mark, Mark::Scatter(_)));
        let crowd =
            if let Mark::Scatter(_) = layer.mark { scatters.map(|layer| layer.y.len()).sum() } else { points.len() };
        let (radius, opacity) = match crowd {
            0..=100 => (DOT_RADIUS, 0.9),
            101..=1000 => (2.6, 0.75),
            _ => (1.8, 0.6),
        };
        let opacity = style.alpha.unwrap_or(if shades.is_some() { 1.0 } else { opacity });
        let radius = style.marker_size.map_or(self.medium.scaled(radius), |size| size / 2.0);
        let marker = style.marker.filter(|_| !self.medium.is_braille).unwrap_or(Marker::CIRCLE);
        let face = style.marker_face.filter(|_| !self.medium.is_braille).map(|face| face.faded(opacity));
        for at in dots {
            let radius = sizes.as_ref().map_or(radius, |sizes| sizes[at].sqrt() / 2.0 * PIXELS_PER_POINT);
            marker.stamp(points[at], radius, tint(at).faded(opacity), face, &mut self.shapes);
        }
        Ok(())
    }

    /// A square for each entry, which nearly fills its cell and is never too small to see.
    pub(super) fn pattern(&mut self, layer: &Layer, style: Style) -> Result<()> {
        if style.has_marker() || style.marker_size.is_some() {
            return self.scatter(
                layer,
                &Dots::default(),
                Style { marker: style.marker.or(Some(Marker('s'))), ..style },
            );
        }
        let (rect, color, least) = (self.rect, style.ink(1.0), if self.medium.is_braille { 0.0 } else { 0.6 });
        let half = |cell: f64| (cell.abs() * if cell.abs() > 4.0 { 0.42 } else { 0.5 }).max(least);
        let (dx, dy) = (half(self.x(1.0) - self.x(0.0)), half(self.y(1.0) - self.y(0.0)));
        let mut centers = self.points(&layer.x, &layer.y);
        centers.retain(|&center| rect.contains(center));
        if centers.len() > self.budget / SHAPE_COST {
            let density = self.density();
            density.is_opaque = true;
            return centers
                .iter()
                .try_for_each(|&center| interrupt::check().map(|()| density.patch(center, (dx, dy), color)));
        }
        let square = |&(x, y): &(f64, f64)| Rect::between(rect.clamp((x - dx, y - dy)), rect.clamp((x + dx, y + dy)));
        self.shapes.extend(centers.iter().map(|center| Shape::Box { rect: square(center), color }));
        Ok(())
    }

    pub(super) fn arrows(&mut self, layer: &Layer, Arrows { tips, shades }: &Arrows, style: Style) {
        let (tails, tips, shade) = (self.points(&layer.x, &layer.y), self.points(&tips[0], &tips[1]), self.shade());
        let tint = |at: usize| {
            Style { color: style.color.or(shades.as_ref().map(|(values, _)| shade(values[at]))), ..style }.ink(1.0)
        };
        let shown: Vec<usize> =
            (0..tails.len()).filter(|&at| self.rect.contains(tails[at]) && !is_gap(&tips[at])).collect();
        let spacing = (self.rect.width() * self.rect.height() / shown.len().max(1) as f64).sqrt();
        let width = style.width.unwrap_or((spacing / 16.0).clamp(0.6, self.medium.scaled(1.6)));
        let is_crowd = shown.len() > self.budget / SHAPE_COST;
        for at in shown {
            let Some(path) = self.segment(tails[at], tips[at]) else { continue };
            if is_crowd || self.medium.is_braille {
                let density = self.density();
                density.is_opaque = true;
                density.paths(&[path], tint(at), f64::MAX);
            } else {
                self.shapes.push(arrow(path[0], path[1], Pen::solid(width, tint(at))));
            }
        }
    }
}
