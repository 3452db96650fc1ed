//! A figure as terminal text: marks in braille dots, two by four to a character, inside ruled axes.

use sumac_array::Result;
use unicode_width::UnicodeWidthStr;

use crate::budget;
use crate::color::Color;
use crate::figure::{Body, Mark, Panel, Plot};
use crate::font::elide;
use crate::frame::Frame;
use crate::geometry::{Point, Rect, Shape};
use crate::marks::{self, Medium};
use crate::ticks::{self, Ticks};

/// The bit of each dot of a character, by row and column.
const DOTS: [[u8; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
/// Bayer's order for turning brightness into dots.
const DITHER: [[u8; 4]; 4] = [[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]];

pub(super) fn figure(plot: &Plot, cols: usize, rows: usize, color: bool) -> Result<String> {
    let (cols, rows) = (cols.clamp(24, 400), rows.clamp(8, 200));
    match &plot.body {
        Body::Panel(one) => panel(one, cols, rows, color),
        Body::Cells { plots, title, .. } => {
            let rows = if plots.len() > 1 { (rows * 2 / 3).max(12).min(rows) } else { rows };
            let title = title.iter().map(|title| Ok(centered(title, 0, cols)));
            let parts = title.chain(plots.iter().map(|plot| figure(plot, cols, rows, color)));
            Ok(parts.collect::<Result<Vec<_>>>()?.join("\n\n"))
        }
    }
}

fn fit(text: &str, room: usize) -> String {
    elide(text, room as f64, |text| text.width() as f64)
}

fn centered(text: &str, indent: usize, room: usize) -> String {
    let text = fit(text, room);
    " ".repeat(indent + (room - text.width()) / 2) + &text
}

fn panel(panel: &Panel, cols: usize, rows: usize, use_color: bool) -> Result<String> {
    let frame = Frame::new(panel);
    let mut footer = legend(&frame, cols, use_color);
    footer.extend(color_scale(&frame, cols, use_color));
    let captions = [&panel.title, &panel.x.label, &panel.y.label].into_iter().flatten().count();
    let mut height = rows.saturating_sub(2 + captions + footer.len()).max(4);
    let y_ticks = frame.y.ticks(height / 2, height);
    let y_caption = caption(&panel.y.label, &y_ticks);
    height -= usize::from(y_caption.is_some() && panel.y.label.is_none());
    let gutter = y_ticks.marks.iter().map(|tick| tick.label.width()).max().unwrap_or(0).min(cols / 3);
    let mut width = cols - gutter - 2;
    if let Some(aspect) = frame.aspect() {
        width = width.min((2.0 * height as f64 * aspect).round() as usize).max(4);
    }
    let longest = panel.x.categories.iter().flat_map(|names| names.iter()).map(|name| name.width()).max();
    let x_ticks = frame.x.ticks(width / 10, width / (longest.unwrap_or(0).min(6) + 1));
    let x_caption = caption(&panel.x.label, &x_ticks);
    height -= usize::from(x_caption.is_some() && panel.x.label.is_none());

    let mut dots = Dots { width, height, cells: vec![(0, None); width * height], use_color };
    let area = Rect::sized(2.0 * width as f64 - 1e-3, 4.0 * height as f64 - 1e-3);
    for shape in marks::draw(&frame, area, Medium::Braille, budget::per_layer(&[frame.panel]))? {
        dots.draw(&shape, frame.is_covered() && frame.panel.layers.iter().any(is_cells));
    }

    let mut lines: Vec<String> =
        panel.title.iter().map(|title| centered(title, gutter + 2, cols - gutter - 2)).collect();
    lines.extend(y_caption.map(|caption| fit(&caption, cols)));
    let cell_at = |share: f64, count: usize| ((share * count as f64) as usize).min(count - 1);
    for row in 0..height {
        let tick = y_ticks.marks.iter().find(|tick| !tick.label.is_empty() && cell_at(1.0 - tick.share, height) == row);
        let label = tick.map_or(String::new(), |tick| fit(&tick.label, gutter));
        let rule = if tick.is_some() { '┤' } else { '│' };
        lines.push(format!("{}{label} {rule}{}", " ".repeat(gutter - label.width()), dots.row(row)));
    }
    let (mut rule, mut labels) = (vec!['─'; width], String::new());
    let mut placed: Vec<_> = x_ticks.marks.iter().filter(|tick| !tick.label.is_empty()).collect();
    placed.sort_by(|a, b| a.share.total_cmp(&b.share));
    for tick in &placed {
        let at = cell_at(tick.share, width);
        let label = if longest.is_some() {
            fit(&tick.label, (width / placed.len()).max(2) - 1)
        } else {
            fit(&tick.label, cols)
        };
        let start = (gutter + 2 + at).saturating_sub(label.width() / 2).min(cols - label.width());
        if labels.is_empty() || start > labels.width() {
            rule[at] = '┬';
            labels += &(" ".repeat(start - labels.width()) + &label);
        }
    }
    lines.extend([format!("{} └{}", " ".repeat(gutter), String::from_iter(rule)), labels]);
    lines.extend(x_caption.map(|caption| centered(&caption, gutter + 2, cols - gutter - 2)));
    lines.extend(footer);
    Ok(lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n"))
}

fn is_cells(layer: &crate::figure::Layer) -> bool {
    matches!(layer.mark, Mark::Cells { .. })
}

/// An axis's label, with the offset of its ticks.
fn caption(label: &Option<String>, ticks: &Ticks) -> Option<String> {
    match (label, &ticks.offset) {
        (Some(label), Some(offset)) => Some(format!("({offset}) {label}")),
        (label, offset) => label.clone().or(offset.clone()),
    }
}

/// The nearest of the 216 colours that every colour terminal has. Black and white follow the terminal's theme.
fn tinted(text: &str, color: Option<Color>) -> String {
    let Some(Color([red, green, blue, _])) = color else { return text.to_owned() };
    let level = |channel: u8| if channel < 48 { 0 } else { (channel.max(75) - 35) / 40 };
    format!("\x1b[38;5;{}m{text}\x1b[39m", 16 + 36 * level(red) + 6 * level(green) + level(blue))
}

/// Black would vanish on a dark terminal, so it becomes the colour of text.
fn visible(color: Color) -> Option<Color> {
    (color.luminance() > 0.02).then_some(color)
}

fn legend(frame: &Frame, cols: usize, use_color: bool) -> Vec<String> {
    let (mut lines, mut used) = (Vec::<String>::new(), cols);
    for (shown, (label, mark, color)) in frame.legend().enumerate() {
        let swatch = match mark {
            Mark::Line | Mark::Contour { .. } => "⠒⠒",
            Mark::Scatter(_) => "⠰⠆",
            Mark::ErrorBars { .. } => "⠀⡇",
            Mark::Band(_) => "⠅⠅",
            _ => "⣿⣿",
        };
        let label = fit(label, cols - 5);
        if used + label.width() + 5 > cols {
            if lines.len() == 2 {
                lines.push(format!("  +{} more", frame.legend().count() - shown));
                break;
            }
            lines.push(String::new());
            used = 0;
        }
        used += label.width() + 5;
        let last = lines.len() - 1;
        lines[last] += &format!("  {} {label}", tinted(swatch, visible(color).filter(|_| use_color)));
    }
    lines
}

/// The colour bar, from one round value to another.
fn color_scale(frame: &Frame, cols: usize, use_color: bool) -> Option<String> {
    const STEPS: usize = 12;
    let (axis, colormap) = frame.shading.filter(|_| use_color || frame.panel.layers.iter().any(is_cells))?;
    let ticks = ticks::numeric(axis, 8, false);
    let (low, high) = (ticks.marks.first()?, ticks.marks.last()?);
    let mut ramp = Dots { width: STEPS, height: 1, cells: vec![(0, None); STEPS], use_color };
    for (x, y) in (0..2 * STEPS).flat_map(|x| (0..4).map(move |y| (x, y))) {
        ramp.shade(x, y, colormap.at(low.share + (high.share - low.share) * x as f64 / (2 * STEPS - 1) as f64));
    }
    let caption = caption(&frame.shading_label().map(String::from), &ticks).unwrap_or_default();
    let room = cols.checked_sub(low.label.width() + high.label.width() + STEPS + 6)?;
    Some(format!("  {} {} {}  {}", low.label, ramp.row(0), high.label, fit(&caption, room)))
}

struct Dots {
    width: usize,
    height: usize,
    /// Each character's dots, and the colour of the last mark on it.
    cells: Vec<(u8, Option<Color>)>,
    use_color: bool,
}

impl Dots {
    fn set(&mut self, (x, y): Point, color: Color) {
        let (x, y) = ((x as usize).min(2 * self.width - 1), (y as usize).min(4 * self.height - 1));
        let cell = &mut self.cells[y / 4 * self.width + x / 2];
        *cell = (cell.0 | DOTS[y % 4][x % 2], visible(color));
    }

    /// A heat map's dot: always on where colour can show the value, else on as often as the colour is bright.
    fn shade(&mut self, x: usize, y: usize, color: Color) {
        if self.use_color {
            self.set((x as f64, y as f64), color);
            self.cells[y / 4 * self.width + x / 2].1 = Some(color);
        } else if 17.0 * color.luminance() > f64::from(DITHER[y % 4][x % 4]) + 0.5 {
            self.set((x as f64, y as f64), color);
        }
    }

    fn draw(&mut self, shape: &Shape, images_are_cells: bool) {
        let (across, down) = (2 * self.width, 4 * self.height);
        let all = (0..down).flat_map(|y| (0..across).map(move |x| (x, y)));
        match shape {
            // The layout makes dots large when they are few, and then one braille dot is too faint.
            Shape::Dot { center: (x, y), radius, color } if *radius > 3.0 => {
                [(-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5), (0.5, 0.5)]
                    .into_iter()
                    .for_each(|(dx, dy)| self.set((x + dx, y + dy), *color));
            }
            Shape::Dot { center, color, .. } => self.set(*center, *color),
            Shape::Path { points, color, .. } => {
                for pair in points.windows(2) {
                    let (dx, dy) = (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1);
                    let steps = dx.abs().max(dy.abs()).ceil().max(1.0);
                    for share in (0..=steps as usize).map(|step| step as f64 / steps) {
                        self.set((pair[0].0 + share * dx, pair[0].1 + share * dy), *color);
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
            Shape::Polygon { points, color } => {
                // A band is dotted thinly, so that the lines over it can be seen.
                let stride = if color.0[3] < 100 { 2 } else { 1 };
                for x in (0..across).step_by(stride).map(|x| x as f64 + 0.5) {
                    let sides =
                        points.iter().zip(points.iter().cycle().skip(1)).filter(|(a, b)| (a.0 <= x) != (b.0 <= x));
                    let mut heights: Vec<f64> =
                        sides.map(|(a, b)| a.1 + (x - a.0) / (b.0 - a.0) * (b.1 - a.1)).collect();
                    heights.sort_by(f64::total_cmp);
                    let inside = heights.chunks_exact(2).flat_map(|pair| pair[0] as usize..=pair[1] as usize);
                    inside.filter(|y| y % stride == 0).for_each(|y| self.set((x, y as f64), *color));
                }
            }
            Shape::Image { bitmap, .. } => {
                for (x, y) in all {
                    match bitmap.sample((x as f64 + 0.5) / across as f64, (y as f64 + 0.5) / down as f64) {
                        Color([.., 0]) => {}
                        color if images_are_cells => self.shade(x, y, color),
                        color => self.set((x as f64, y as f64), color),
                    }
                }
            }
            Shape::Text { .. } => {}
        }
    }

    fn row(&self, row: usize) -> String {
        let hue = |&(dots, color): &(u8, Option<Color>)| color.filter(|_| self.use_color && dots != 0);
        let glyph =
            |&(dots, _): &(u8, _)| char::from_u32(0x2800 + u32::from(dots)).filter(|_| dots != 0).unwrap_or(' ');
        let runs = self.cells[row * self.width..][..self.width].chunk_by(|a, b| hue(a) == hue(b));
        runs.map(|run| tinted(&run.iter().map(glyph).collect::<String>(), hue(&run[0]))).collect()
    }
}
