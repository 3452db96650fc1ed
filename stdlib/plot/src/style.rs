//! How a layer's lines and markers look, and the format strings that say so in a few letters.

use std::f64::consts::{SQRT_2, TAU};

use sumac_array::{Result, bail};

use crate::color::{self, Color, LETTERS};
use crate::geometry::{Point, Shape};
use crate::text::printable;

pub(crate) const PIXELS_PER_POINT: f64 = 96.0 / 72.0;

/// What the user chose. Lengths are in pixels.
#[derive(Clone, Copy, Default)]
pub(crate) struct Style {
    pub color: Option<Color>,
    pub alpha: Option<f64>,
    pub dash: Option<Dash>,
    pub width: Option<f64>,
    pub marker: Option<Marker>,
    /// The diameter.
    pub marker_size: Option<f64>,
    /// A marker with a face of its own is outlined in the layer's colour.
    pub marker_face: Option<Color>,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Dash {
    Solid,
    Dashed,
    Dotted,
    Mixed,
    /// No line at all.
    Blank,
}

/// One of [`MARKERS`], or a space for none.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) struct Marker(pub char);

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Pen {
    pub width: f64,
    pub color: Color,
    pub dash: Dash,
}

/// The longer signs come first, since a format string is matched against them in order.
const DASHES: [(&str, &str, Dash); 4] = [
    ("--", "dashed", Dash::Dashed),
    ("-.", "dashdot", Dash::Mixed),
    ("-", "solid", Dash::Solid),
    (":", "dotted", Dash::Dotted),
];
const MARKERS: &str = "os^vDd<>ph*+x|_.";

fn spaced(letters: impl Iterator<Item = char>) -> String {
    letters.map(String::from).collect::<Vec<_>>().join(" ")
}

fn is_nothing(text: &str) -> bool {
    matches!(text, "" | " " | "none" | "None")
}

impl Dash {
    pub fn parse(text: &str) -> Result<Dash> {
        match DASHES.iter().find(|(sign, name, _)| [*sign, *name].contains(&text)) {
            Some(&(.., dash)) => Ok(dash),
            None if is_nothing(text) => Ok(Dash::Blank),
            None => bail!("unknown line style {:?}", printable(text);
                "write one of: - -- -. : solid dashed dashdot dotted none"),
        }
    }
}

impl Marker {
    pub const NONE: Marker = Marker(' ');
    pub const CIRCLE: Marker = Marker('o');

    /// Filled markers that are easy to tell apart, in turn.
    pub fn nth(index: usize) -> Marker {
        Marker(['o', 's', '^', 'D', 'v', '*', '<', '>'][index % 8])
    }

    pub fn parse(text: &str) -> Result<Marker> {
        match MARKERS.chars().find(|&sign| text.chars().eq([sign])) {
            Some(sign) => Ok(Marker(sign)),
            None if is_nothing(text) => Ok(Marker::NONE),
            None => bail!("unknown marker {:?}", printable(text); "write one of: {} none", spaced(MARKERS.chars())),
        }
    }

    /// Adds the marker's shapes. With a `face`, it is an outline in `color`.
    pub fn stamp(self, center: Point, radius: f64, color: Color, face: Option<Color>, shapes: &mut Vec<Shape>) {
        let pen = Pen::solid((0.36 * radius).clamp(0.7, 1.6), color);
        let (color, edge) = face.map_or((color, None), |face| (face, Some(pen)));
        let at = |(x, y): Point| (center.0 + radius * x, center.1 + radius * y);
        // A regular polygon or a star, with a corner `turn` of a circle clockwise from the top.
        let regular = |corners: usize, turn: f64, reach: [f64; 2]| {
            let corner = |k: usize| {
                let (sin, cos) = (TAU * (turn + k as f64 / corners as f64)).sin_cos();
                at((reach[k % 2] * sin, -reach[k % 2] * cos))
            };
            Shape::Polygon { rings: vec![(0..corners).map(corner).collect()], color, edge }
        };
        let stroke = |(x, y): Point| Shape::line(at((x, y)), at((-x, -y)), pen);
        match self.0 {
            'o' => shapes.push(Shape::Dot { center, radius, color, edge }),
            '.' => shapes.push(Shape::Dot { center, radius: 0.58 * radius, color, edge }),
            's' => shapes.push(regular(4, 0.125, [0.92 * SQRT_2; 2])),
            'D' => shapes.push(regular(4, 0.0, [1.3; 2])),
            'd' => shapes.push(regular(4, 0.0, [1.4, 0.85])),
            '^' => shapes.push(regular(3, 0.0, [1.3; 2])),
            '>' => shapes.push(regular(3, 0.25, [1.3; 2])),
            'v' => shapes.push(regular(3, 0.5, [1.3; 2])),
            '<' => shapes.push(regular(3, 0.75, [1.3; 2])),
            'p' => shapes.push(regular(5, 0.0, [1.15; 2])),
            'h' => shapes.push(regular(6, 0.0, [1.1; 2])),
            '*' => shapes.push(regular(10, 0.0, [1.45, 0.6])),
            '+' => shapes.extend([(1.0, 0.0), (0.0, 1.0)].map(stroke)),
            'x' => shapes.extend([(0.85, 0.85), (0.85, -0.85)].map(stroke)),
            '|' => shapes.push(stroke((0.0, 1.0))),
            '_' => shapes.push(stroke((1.0, 0.0))),
            _ => {}
        }
    }
}

impl Pen {
    pub fn solid(width: f64, color: Color) -> Pen {
        Pen { width, color, dash: Dash::Solid }
    }

    /// The lengths that are on and off in turn, before round ends lengthen each dash by the pen's width.
    pub fn pattern(self) -> Vec<f64> {
        let widths: &[f64] = match self.dash {
            Dash::Solid | Dash::Blank => &[],
            Dash::Dashed => &[2.9, 2.9],
            Dash::Dotted => &[0.05, 2.3],
            Dash::Mixed => &[4.6, 2.5, 0.05, 2.5],
        };
        widths.iter().map(|widths| widths * self.width.max(1.0)).collect()
    }
}

impl Style {
    /// Reads a format string such as `"r--o"`. A marker without a line style means no line.
    pub fn parse(format: &str) -> Result<Style> {
        if format == "none" {
            return Ok(Style { dash: Some(Dash::Blank), marker: Some(Marker::NONE), ..Style::default() });
        } else if let Ok(color) = Color::parse(format) {
            return Ok(Style { color: Some(color), ..Style::default() });
        }
        let (mut style, mut rest) = (Style::default(), format);
        while let Some(letter) = rest.chars().next() {
            let color_length = if letter == 'C' { 2 } else { usize::from(LETTERS.iter().any(|pair| pair.0 == letter)) };
            let (length, is_repeated) = if let Some((sign, _, dash)) = DASHES.iter().find(|d| rest.starts_with(d.0)) {
                (sign.len(), style.dash.replace(*dash).is_some())
            } else if MARKERS.contains(letter) {
                (1, style.marker.replace(Marker(letter)).is_some())
            } else if let Some(Ok(color)) = rest.get(..color_length).map(Color::parse) {
                (color_length, style.color.replace(color).is_some())
            } else {
                (0, true)
            };
            if is_repeated {
                bail!("cannot read the format string {:?} from {:?} on", printable(format), printable(rest);
                    "it has at most one colour ({}, or C0 to C7), one line style (- -- -. :) and one marker ({})",
                    spaced(LETTERS.iter().map(|pair| pair.0)), spaced(MARKERS.chars()));
            }
            rest = &rest[length..];
        }
        if style.marker.is_some() {
            style.dash = style.dash.or(Some(Dash::Blank));
        } else if style.dash.is_some() {
            style.marker = Some(Marker::NONE);
        }
        Ok(style)
    }

    /// The layer's colour, at the user's opacity or else at `usual`.
    pub fn ink(self, usual: f64) -> Color {
        self.color.unwrap_or(color::CLEAR).faded(self.alpha.unwrap_or(usual))
    }

    /// None if no line is to be drawn.
    pub fn pen(self, usual_width: f64) -> Option<Pen> {
        let pen = Pen {
            width: self.width.unwrap_or(usual_width),
            color: self.ink(1.0),
            dash: self.dash.unwrap_or(Dash::Solid),
        };
        (pen.dash != Dash::Blank && pen.width > 0.0).then_some(pen)
    }

    pub fn has_marker(self) -> bool {
        self.marker.is_some_and(|marker| marker != Marker::NONE)
    }
}
