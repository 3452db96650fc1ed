//! An SVG document. Its unit is a tenth of a pixel, so that coordinates are short integers.

use base64::prelude::{BASE64_STANDARD, Engine};
use sumac_array::{Result, interrupt};

use super::png;
use crate::color::Color;
use crate::geometry::{Point, Rect, Run, Shape};
use crate::style::Pen;
use crate::text::Face;

const UNITS: f64 = 10.0;
/// The size that a document stays under, if its images can make up for its shapes.
const TARGET: usize = 950_000;

pub(super) fn document((width, height): (u32, u32), shapes: &[Shape]) -> Result<String> {
    let mut parts =
        shapes.iter().map(|shape| interrupt::check().map(|()| element(shape))).collect::<Result<Vec<_>>>()?;
    let area = |shape: &Shape| if let Shape::Image { bitmap, .. } = shape { bitmap.pixels.len() } else { 0 };
    let room = TARGET.saturating_sub(parts.iter().map(String::len).sum()).max(TARGET / 4) * 3 / 4;
    let total: usize = shapes.iter().map(area).sum();
    for (part, shape) in parts.iter_mut().zip(shapes) {
        if let Shape::Image { rect, bitmap } = shape {
            let data = BASE64_STANDARD.encode(png::encode_within(bitmap, (room * area(shape) / total).max(2000))?);
            *part = format!(
                "<image {} preserveAspectRatio=\"none\" xlink:href=\"data:image/png;base64,{data}\"/>\n",
                sides(*rect)
            );
        }
    }
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" xmlns:xlink=\"http://www.w3.org/1999/xlink\" width=\"{width}\" \
         height=\"{height}\" viewBox=\"0 0 {} {}\" stroke-linejoin=\"round\" stroke-linecap=\"round\" \
         font-family=\"DejaVu Sans, Verdana, sans-serif\">\n{}</svg>\n",
        units(width.into()),
        units(height.into()),
        parts.concat()
    ))
}

fn units(length: f64) -> i64 {
    (length * UNITS).round() as i64
}

/// For widths and sizes, where a tenth of a pixel would show.
fn fine(length: f64) -> f64 {
    units(10.0 * length) as f64 / 10.0
}

fn points(points: &[Point]) -> String {
    points.iter().map(|&(x, y)| format!("{},{}", units(x), units(y))).collect::<Vec<_>>().join(" ")
}

fn sides(rect: Rect) -> String {
    let [left, top, right, bottom] = [rect.left, rect.top, rect.right, rect.bottom].map(units);
    format!("x=\"{left}\" y=\"{top}\" width=\"{}\" height=\"{}\"", right - left, bottom - top)
}

/// `what` is "fill" or "stroke".
fn paint(what: &str, color: Color) -> String {
    let Color([red, green, blue, alpha]) = color;
    let hue = format!(" {what}=\"#{red:02X}{green:02X}{blue:02X}\"");
    match alpha {
        0 => format!(" {what}=\"none\""),
        255 => hue,
        _ => format!("{hue} {what}-opacity=\"{:.3}\"", color.opacity()),
    }
}

fn stroke(pen: Option<Pen>) -> String {
    let Some(pen) = pen else { return String::new() };
    let pattern: Vec<String> = pen.pattern().into_iter().map(|length| fine(length).to_string()).collect();
    let dashes =
        if pattern.is_empty() { String::new() } else { format!(" stroke-dasharray=\"{}\"", pattern.join(" ")) };
    format!("{} stroke-width=\"{}\"{dashes}", paint("stroke", pen.color), fine(pen.width))
}

/// Empty for an image, whose size depends on what the rest leaves.
fn element(shape: &Shape) -> String {
    match shape {
        Shape::Path { points: path, pen } => {
            format!("<polyline fill=\"none\"{} points=\"{}\"/>\n", stroke(Some(*pen)), points(path))
        }
        Shape::Polygon { rings, color, edge } => {
            let outline = match &rings[..] {
                [ring] => format!("polygon points=\"{}\"", points(ring)),
                _ => {
                    format!("path d=\"{}\"", rings.iter().map(|ring| format!("M{}Z", points(ring))).collect::<String>())
                }
            };
            format!("<{outline}{}{}/>\n", paint("fill", *color), stroke(*edge))
        }
        Shape::Box { rect, color } => format!("<rect {}{}/>\n", sides(*rect), paint("fill", *color)),
        Shape::Dot { center: (x, y), radius, color, edge } => {
            let (x, y, radius) = (units(*x), units(*y), fine(*radius));
            format!("<circle cx=\"{x}\" cy=\"{y}\" r=\"{radius}\"{}{}/>\n", paint("fill", *color), stroke(*edge))
        }
        Shape::Text(run) => text(run),
        Shape::Image { .. } => String::new(),
    }
}

fn text(Run { text, face, size, color, at, align, angle }: &Run) -> String {
    let (x, y, anchor) = (units(at.0), units(at.1), ["start", "middle", "end"][*align as usize]);
    let face = match face {
        Face::Regular => "",
        Face::Italic => " font-style=\"italic\"",
        Face::Bold => " font-weight=\"bold\"",
    };
    let turn = if *angle == 0.0 { String::new() } else { format!(" transform=\"rotate({} {x} {y})\"", -angle) };
    let spaces = if text.trim() != text || text.contains("  ") { " xml:space=\"preserve\"" } else { "" };
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let look = format!("font-size=\"{}\"{face}{}", fine(*size), paint("fill", *color));
    format!("<text x=\"{x}\" y=\"{y}\" text-anchor=\"{anchor}\" {look}{turn}{spaces}>{text}</text>\n")
}
