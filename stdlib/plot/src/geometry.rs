//! Shapes in pixels, with y pointing down, and clipping them to a rectangle.

use crate::color::Color;
use crate::style::Pen;
use crate::text::Face;

pub(crate) type Point = (f64, f64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rect {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

/// Along a line of text, or from its top to its bottom.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Align {
    Start,
    Middle,
    End,
}

pub(crate) struct Bitmap {
    pub width: usize,
    pub height: usize,
    pub pixels: Vec<Color>,
}

pub(crate) enum Shape {
    /// Its ends and joints are round.
    Path {
        points: Vec<Point>,
        pen: Pen,
    },
    /// A ring that turns the other way is a hole.
    Polygon {
        rings: Vec<Vec<Point>>,
        color: Color,
        edge: Option<Pen>,
    },
    Box {
        rect: Rect,
        color: Color,
    },
    Dot {
        center: Point,
        radius: f64,
        color: Color,
        edge: Option<Pen>,
    },
    Image {
        rect: Rect,
        bitmap: Bitmap,
    },
    Text(Run),
}

/// Letters of one face and size, on one line.
#[derive(Clone)]
pub(crate) struct Run {
    pub text: String,
    pub face: Face,
    pub size: f64,
    pub color: Color,
    /// On the baseline, at the place that `align` names.
    pub at: Point,
    pub align: Align,
    /// In degrees, anticlockwise.
    pub angle: f64,
}

impl Shape {
    pub fn line(from: Point, to: Point, pen: Pen) -> Shape {
        Shape::Path { points: vec![from, to], pen }
    }

    pub fn polygon(points: Vec<Point>, color: Color) -> Shape {
        Shape::Polygon { rings: vec![points], color, edge: None }
    }
}

impl Align {
    /// How much of a length lies before the place.
    pub fn share(self) -> f64 {
        f64::from(self as u8) / 2.0
    }
}

/// `origin` plus an offset that is turned anticlockwise by `angle` degrees.
pub(crate) fn turned(origin: Point, (x, y): Point, angle: f64) -> Point {
    let (sin, cos) = angle.to_radians().sin_cos();
    (origin.0 + x * cos + y * sin, origin.1 - x * sin + y * cos)
}

pub(crate) fn is_gap(point: &Point) -> bool {
    point.0.is_nan() || point.1.is_nan()
}

/// The pieces of a path that a pattern of lengths, on and off in turn, leaves. An empty pattern leaves it whole.
pub(crate) fn dashes(points: &[Point], pattern: &[f64]) -> Vec<Vec<Point>> {
    let (Some(&first), Some(&(mut left))) = (points.first(), pattern.first()) else { return vec![points.to_vec()] };
    let (mut pieces, mut piece, mut turn) = (Vec::new(), vec![first], 0);
    for pair in points.windows(2) {
        let (dx, dy) = (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1);
        let (length, mut along) = (dx.hypot(dy), 0.0);
        while length - along > left {
            along += left;
            let here = (pair[0].0 + dx * along / length, pair[0].1 + dy * along / length);
            piece.push(here);
            pieces.extend(Some(std::mem::replace(&mut piece, vec![here])).filter(|_| turn % 2 == 0));
            turn += 1;
            left = pattern[turn % pattern.len()];
        }
        left -= length - along;
        piece.push(pair[1]);
    }
    pieces.extend((turn % 2 == 0).then_some(piece));
    pieces
}

impl Rect {
    pub fn sized(width: f64, height: f64) -> Rect {
        Rect { left: 0.0, top: 0.0, right: width, bottom: height }
    }

    pub fn between(a: Point, b: Point) -> Rect {
        Rect { left: a.0.min(b.0), top: a.1.min(b.1), right: a.0.max(b.0), bottom: a.1.max(b.1) }
    }

    /// The least rectangle that holds the points.
    pub fn around(points: impl IntoIterator<Item = Point>) -> Rect {
        let nothing = Rect { left: f64::MAX, top: f64::MAX, right: f64::MIN, bottom: f64::MIN };
        points.into_iter().fold(nothing, |rect, (x, y)| Rect {
            left: rect.left.min(x),
            top: rect.top.min(y),
            right: rect.right.max(x),
            bottom: rect.bottom.max(y),
        })
    }

    pub fn corners(self) -> [Point; 4] {
        [(self.left, self.top), (self.right, self.top), (self.right, self.bottom), (self.left, self.bottom)]
    }

    pub fn grown(self, by: f64) -> Rect {
        Rect { left: self.left - by, top: self.top - by, right: self.right + by, bottom: self.bottom + by }
    }

    pub fn width(self) -> f64 {
        self.right - self.left
    }

    pub fn height(self) -> f64 {
        self.bottom - self.top
    }

    pub fn center(self) -> Point {
        (self.left.midpoint(self.right), self.top.midpoint(self.bottom))
    }

    /// False for NaN.
    pub fn contains(self, (x, y): Point) -> bool {
        const SLACK: f64 = 1e-6;
        (self.left - SLACK..=self.right + SLACK).contains(&x) && (self.top - SLACK..=self.bottom + SLACK).contains(&y)
    }

    pub fn clamp(self, (x, y): Point) -> Point {
        (x.max(self.left).min(self.right), y.max(self.top).min(self.bottom))
    }

    /// The part of a segment that is inside, by Liang and Barsky's method.
    pub fn clip_segment(self, from: Point, to: Point) -> Option<(Point, Point)> {
        if self.contains(from) && self.contains(to) {
            return Some((from, to));
        }
        let (dx, dy) = (to.0 - from.0, to.1 - from.1);
        let (mut enter, mut leave) = (0f64, 1f64);
        let sides = [
            (-dx, from.0 - self.left),
            (dx, self.right - from.0),
            (-dy, from.1 - self.top),
            (dy, self.bottom - from.1),
        ];
        for (outward, room) in sides {
            if outward > 0.0 {
                leave = leave.min(room / outward);
            } else if outward < 0.0 {
                enter = enter.max(room / outward);
            } else if room < 0.0 {
                return None;
            }
        }
        let at = |share: f64| if share == 1.0 { to } else { self.clamp((from.0 + share * dx, from.1 + share * dy)) };
        (enter <= leave).then(|| (at(enter), at(leave)))
    }

    /// The part of a polygon that is inside, by Sutherland and Hodgman's method.
    pub fn clip_polygon(self, mut points: Vec<Point>) -> Vec<Point> {
        if points.iter().all(|&point| self.contains(point)) {
            return points;
        }
        let depths: [&dyn Fn(Point) -> f64; 4] =
            [&|p| p.0 - self.left, &|p| self.right - p.0, &|p| p.1 - self.top, &|p| self.bottom - p.1];
        for depth in depths {
            let mut kept = Vec::with_capacity(points.len());
            for (&from, &to) in points.iter().zip(points.iter().cycle().skip(1)) {
                let (before, after) = (depth(from), depth(to));
                kept.extend((before >= 0.0).then_some(from));
                if (before >= 0.0) != (after >= 0.0) {
                    let share = before / (before - after);
                    kept.push((from.0 + share * (to.0 - from.0), from.1 + share * (to.1 - from.1)));
                }
            }
            points = kept;
        }
        points.into_iter().map(|point| self.clamp(point)).collect()
    }
}

impl Bitmap {
    pub fn from_fn(width: usize, height: usize, mut pixel: impl FnMut(usize, usize) -> Color) -> Bitmap {
        Bitmap { width, height, pixels: (0..width * height).map(|at| pixel(at % width, at / width)).collect() }
    }

    /// The pixel at these shares of the width and height.
    pub fn sample(&self, across: f64, down: f64) -> Color {
        let column = ((across * self.width as f64) as usize).min(self.width - 1);
        self.pixels[((down * self.height as f64) as usize).min(self.height - 1) * self.width + column]
    }
}
