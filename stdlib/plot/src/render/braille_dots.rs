//! Draws shapes in braille dots, two by four to a character.

use std::collections::HashMap;

use unicode_width::UnicodeWidthChar;

use crate::color::{self, Color};
use crate::geometry::{Point, Rect, Shape, dashes};
use crate::style::Pen;

/// The bit of each dot of a character, by row and column.
const DOTS: [[u8; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
/// Bayer's order for turning brightness into dots.
const DITHER: [[u8; 4]; 4] = [[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]];

/// The nearest of the 216 colours that every colour terminal has. Black and white follow the terminal's theme.
pub(super) fn tinted(text: &str, color: Option<Color>) -> String {
    let Some(Color([red, green, blue, _])) = color else { return text.to_owned() };
    let level = |channel: u8| if channel < 48 { 0 } else { (channel.max(75) - 35) / 40 };
    format!("\x1b[38;5;{}m{text}\x1b[39m", 16 + 36 * level(red) + 6 * level(green) + level(blue))
}

/// Black would vanish on a dark terminal, so it becomes the colour of text.
pub(super) fn visible(color: Color) -> Option<Color> {
    (color.luminance() > 0.02).then_some(color)
}

pub(super) struct Dots {
    width: usize,
    height: usize,
    /// Each character's dots, and the colour of the last mark on it.
    cells: Vec<(u8, Option<Color>)>,
    /// What notes write over the dots, by the position of the character.
    letters: HashMap<usize, char>,
    use_color: bool,
}

impl Dots {
    /// `width` by `height` characters.
    pub fn new(width: usize, height: usize, use_color: bool) -> Dots {
        Dots { width, height, cells: vec![(0, None); width * height], letters: HashMap::new(), use_color }
    }

    /// In dots.
    pub fn area(&self) -> Rect {
        Rect::sized(2.0 * self.width as f64 - 1e-3, 4.0 * self.height as f64 - 1e-3)
    }

    fn set(&mut self, (x, y): Point, color: Color) {
        let (x, y) = ((x as usize).min(2 * self.width - 1), (y as usize).min(4 * self.height - 1));
        let cell = &mut self.cells[y / 4 * self.width + x / 2];
        *cell = (cell.0 | DOTS[y % 4][x % 2], visible(color));
    }

    /// A heat map's dot: always on where colour can show the value, else on as often as the colour is bright.
    pub fn shade(&mut self, x: usize, y: usize, color: Color) {
        if self.use_color {
            self.set((x as f64, y as f64), color);
            self.cells[y / 4 * self.width + x / 2].1 = Some(color);
        } else if 17.0 * color.luminance() > f64::from(DITHER[y % 4][x % 4]) + 0.5 {
            self.set((x as f64, y as f64), color);
        }
    }

    /// If `is_shaded`, images and polygons show values by their colours.
    pub fn draw(&mut self, shape: &Shape, is_shaded: bool) {
        let (across, down) = (2 * self.width, 4 * self.height);
        let all = (0..down).flat_map(|y| (0..across).map(move |x| (x, y)));
        match shape {
            // The layout makes dots large when they are few, and then one braille dot is too faint.
            Shape::Dot { center: (x, y), radius, color, .. } if *radius > 2.9 => {
                [(-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5), (0.5, 0.5)]
                    .into_iter()
                    .for_each(|(dx, dy)| self.set((x + dx, y + dy), *color));
            }
            Shape::Dot { center, color, .. } => self.set(*center, *color),
            Shape::Path { points, pen } => {
                let pieces = dashes(points, &Pen { width: 1.3, ..*pen }.pattern());
                for pair in pieces.iter().flat_map(|piece| piece.windows(2)) {
                    let (dx, dy) = (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1);
                    let steps = dx.abs().max(dy.abs()).ceil().max(1.0);
                    for share in (0..=steps as usize).map(|step| step as f64 / steps) {
                        self.set((pair[0].0 + share * dx, pair[0].1 + share * dy), pen.color);
                    }
                }
            }
            Shape::Box { rect, color } => {
                let dots =
                    |low: f64, high: f64| low.round() as usize..(high.round() as usize).max(low.round() as usize + 1);
                for y in dots(rect.top, rect.bottom) {
                    dots(rect.left, rect.right).for_each(|x| self.set((x as f64, y as f64), *color));
                }
            }
            Shape::Polygon { rings, color, .. } => {
                // A band is dotted thinly, so that the lines over it can be seen.
                let stride = if color.0[3] < 100 { 2 } else { 1 };
                for x in (0..across).step_by(stride).map(|x| x as f64 + 0.5) {
                    let sides = rings.iter().flat_map(|ring| ring.iter().zip(ring.iter().cycle().skip(1)));
                    let sides = sides.filter(|(a, b)| (a.0 <= x) != (b.0 <= x));
                    let mut heights: Vec<f64> =
                        sides.map(|(a, b)| a.1 + (x - a.0) / (b.0 - a.0) * (b.1 - a.1)).collect();
                    heights.sort_by(f64::total_cmp);
                    let inside = heights.chunks_exact(2).flat_map(|pair| pair[0] as usize..=pair[1] as usize);
                    for y in inside.filter(|y| y % stride == 0 && *y < down) {
                        match color {
                            // A nearer face of a surface hides the mesh behind it.
                            &color::WHITE => {
                                self.cells[y / 4 * self.width + x as usize / 2].0 &= !DOTS[y % 4][x as usize % 2]
                            }
                            _ => self.set((x, y as f64), *color),
                        }
                    }
                }
            }
            Shape::Image { bitmap, .. } => {
                for (x, y) in all {
                    match bitmap.sample((x as f64 + 0.5) / across as f64, (y as f64 + 0.5) / down as f64) {
                        Color([.., 0]) => {}
                        color if is_shaded => self.shade(x, y, color),
                        color => self.set((x as f64, y as f64), color),
                    }
                }
            }
            Shape::Text(run) => {
                let letters: Vec<char> = run.text.chars().filter(|letter| letter.width() == Some(1)).collect();
                let start = (run.at.0 / 2.0 - run.align.share() * letters.len() as f64).round() as usize;
                let (start, row) = (start.min(self.width.saturating_sub(letters.len())), run.at.1 as usize / 4);
                let first = row.min(self.height - 1) * self.width;
                self.letters.extend((first + start..first + self.width).zip(letters));
            }
        }
    }

    pub fn row(&self, row: usize) -> String {
        let character = |at: usize| match (self.letters.get(&at), self.cells[at]) {
            (Some(&letter), _) => (letter, None),
            (None, (0, _)) => (' ', None),
            (None, (dots, color)) => {
                (char::from_u32(0x2800 + u32::from(dots)).unwrap_or(' '), color.filter(|_| self.use_color))
            }
        };
        let characters: Vec<_> = (row * self.width..(row + 1) * self.width).map(character).collect();
        let runs = characters.chunk_by(|a, b| a.1 == b.1);
        runs.map(|run| tinted(&run.iter().map(|character| character.0).collect::<String>(), run[0].1)).collect()
    }
}
