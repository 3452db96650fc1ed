//! Writes a figure's shapes as SVG, as PDF, as anti-aliased pixels, or as braille.

mod braille;
mod braille_dots;
mod canvas;
mod pdf;
mod pdf_fonts;
mod png;
mod svg;

use sumac_array::{Error, Result, bail, error, interrupt, memory};

use self::canvas::Canvas;
use crate::geometry::{Bitmap, Shape};
use crate::{Plot, layout};

const MAX_PIXELS: f64 = 64e6;
/// A pixel of a figure's size is 1/96 inch.
const PIXELS_PER_INCH: f64 = 96.0;
/// The resolution of the pictures inside a PDF file, which is what journals ask for.
const PRINT_DPI: f64 = 300.0;

/// An opaque picture, row by row.
pub struct Pixels {
    pub width: u32,
    pub height: u32,
    pub rgba: Vec<u8>,
}

impl Plot {
    pub fn svg(&self) -> Result<String> {
        svg::document(self.size(), &layout::shapes(self, 2.0)?)
    }

    /// `dpi` is the resolution of what is drawn as a picture, such as a heat map.
    pub(crate) fn pdf(&self, dpi: Option<f64>, warnings: &mut Vec<Error>) -> Result<Vec<u8>> {
        let shapes = layout::shapes(self, scale_of(dpi.unwrap_or(PRINT_DPI))?)?;
        warnings.extend(missing_letter(&shapes));
        pdf::document(self.size(), &shapes)
    }

    /// A PNG file with `scale` pixels to each CSS pixel, or as near as is allowed.
    pub fn png(&self, scale: f64) -> Result<Vec<u8>> {
        let scale = scale.min(self.finest());
        png::encode_figure(&self.bitmap(scale, &mut Vec::new())?, scale)
    }

    pub(crate) fn png_at(&self, dpi: Option<f64>, warnings: &mut Vec<Error>) -> Result<Vec<u8>> {
        let scale = dpi.map_or(Ok(self.finest().min(2.0)), scale_of)?;
        if scale > self.finest() {
            bail!("a PNG has at most {} million pixels", MAX_PIXELS / 1e6;
                "at this size, dpi can be up to {}", (self.finest() * PIXELS_PER_INCH).floor());
        }
        png::encode_figure(&self.bitmap(scale, warnings)?, scale)
    }

    pub fn pixels(&self, scale: f64) -> Result<Pixels> {
        let Bitmap { width, height, pixels } = self.bitmap(scale.max(0.05).min(self.finest()), &mut Vec::new())?;
        Ok(Pixels {
            width: width as u32,
            height: height as u32,
            rgba: pixels.iter().flat_map(|pixel| pixel.0).collect(),
        })
    }

    /// Text with axes, each panel within `cols` by `rows` characters. Panels stack. `color` allows ANSI colours.
    pub fn braille(&self, cols: usize, rows: usize, color: bool) -> String {
        braille::figure(self, cols, rows, color).unwrap_or_else(|error| format!("{} ({error})", self.summary()))
    }

    fn finest(&self) -> f64 {
        (MAX_PIXELS / (f64::from(self.size().0) * f64::from(self.size().1))).sqrt()
    }

    fn bitmap(&self, scale: f64, warnings: &mut Vec<Error>) -> Result<Bitmap> {
        memory::check((12.0 * MAX_PIXELS * (scale / self.finest()).powi(2)) as usize)?;
        let mut canvas = Canvas::new(self.size(), scale);
        let shapes = layout::shapes(self, scale.max(2.0))?;
        warnings.extend(missing_letter(&shapes));
        for shape in shapes {
            interrupt::check()?;
            canvas.draw(&shape);
        }
        Ok(canvas.bitmap)
    }
}

fn missing_letter(shapes: &[Shape]) -> Option<Error> {
    let letter = shapes.iter().find_map(|shape| match shape {
        Shape::Text(run) => run.text.chars().find(|&letter| !run.face.has(letter)),
        _ => None,
    })?;
    Some(error!("the built-in font has no `{letter}`, so a box is drawn in its place";
        "an svg file leaves its text to the viewer's fonts"))
}

fn scale_of(dpi: f64) -> Result<f64> {
    if !(10.0..=2400.0).contains(&dpi) {
        bail!("dpi= must be from 10 to 2400, not {dpi}");
    }
    Ok(dpi / PIXELS_PER_INCH)
}
