//! A matrix or image to be drawn, and resampling it to a display's pixels.

use std::ops::Range;

use sumac_array::{Result, interrupt};

use crate::color::{self, Color};
use crate::geometry::Bitmap;
use crate::layer::Series;

/// A value this many standard deviations from the mean is a spike, and is never averaged away.
const SPIKE: f64 = 6.0;

#[derive(Clone)]
pub(crate) struct Grid {
    pub rows: usize,
    pub cols: usize,
    /// 1 for values; 3 or 4 for colours with channels from 0 to 1.
    pub channels: usize,
    pub values: Series,
}

impl Grid {
    /// Gives one value for a block of cells: the mean of its finite values, or a spike among them.
    pub fn reducer(&self) -> impl Fn(Range<usize>, Range<usize>, usize) -> f64 {
        let finite = || self.values.iter().filter(|value| value.is_finite());
        let count = finite().count() as f64;
        let mean: f64 = finite().map(|value| value / count).sum();
        let spread = (finite().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        let (values, usual): (&[f64], _) =
            (&self.values, if self.channels == 1 { SPIKE * spread } else { f64::INFINITY });
        move |rows, cols, channel| {
            let size = (rows.len() * cols.len()) as f64;
            let (mut sum, mut count, mut farthest) = (0.0, 0.0, mean);
            for (row, col) in rows.flat_map(|row| cols.clone().map(move |col| (row, col))) {
                let value = values[(row * self.cols + col) * self.channels + channel];
                if value.is_finite() {
                    (sum, count) = (sum + value / size, count + 1.0);
                    farthest = if (value - mean).abs() > (farthest - mean).abs() { value } else { farthest };
                }
            }
            if (farthest - mean).abs() > usual { farthest } else { sum * (size / count) }
        }
    }

    /// `across` and `down` give the cells' edges in pixels of the bitmap; `shade` colours a value.
    pub fn resample(
        &self,
        (width, height): (usize, usize),
        across: &[f64],
        down: &[f64],
        shade: &dyn Fn(f64) -> Color,
    ) -> Result<Bitmap> {
        let (columns, rows, reduce) = (cells_by_pixel(across, width), cells_by_pixel(down, height), self.reducer());
        let mut pixels: Vec<Color> = Vec::with_capacity(width * height);
        for (y, rows_here) in rows.iter().enumerate() {
            interrupt::check()?;
            if y > 0 && rows[y - 1] == *rows_here {
                pixels.extend_from_within(pixels.len() - width..);
                continue;
            }
            pixels.extend(columns.iter().map(|cols| {
                let channel = |channel| reduce(rows_here.clone(), cols.clone(), channel);
                if self.channels == 1 {
                    return shade(channel(0));
                }
                let channels = [0, 1, 2, 3].map(|at| if at < self.channels { channel(at) } else { 1.0 });
                let is_gap = channels.iter().any(|value| value.is_nan());
                if is_gap { color::CLEAR } else { Color(channels.map(|value| (255.0 * value).round() as u8)) }
            }));
        }
        Ok(Bitmap { width, height, pixels })
    }
}

/// The edges of the cells around the nodes: half way to each neighbour, on the axis's scale.
pub(crate) fn edges(nodes: &[f64], is_log: bool) -> Result<Series> {
    let is_log = is_log && nodes.iter().all(|&node| node > 0.0);
    let node = |at: usize| if is_log { nodes[at].ln() } else { nodes[at] };
    let beyond =
        |end: usize, inner: usize| (node(end) + (node(end) / 2.0 - node(inner) / 2.0)).clamp(f64::MIN, f64::MAX);
    Series::from_fn(if nodes.is_empty() { 0 } else { nodes.len() + 1 }, |at| {
        let edge = match at {
            _ if nodes.len() == 1 => node(0) + at as f64 - 0.5,
            0 => beyond(0, 1),
            _ if at == nodes.len() => beyond(at - 1, at - 2),
            _ => node(at - 1).midpoint(node(at)),
        };
        if is_log { edge.exp() } else { edge }
    })
}

/// For each pixel, the cell under its centre and the cells whose centres it covers, so that no cell is lost.
fn cells_by_pixel(edges: &[f64], pixels: usize) -> Vec<Range<usize>> {
    let mut cells = vec![0..0; pixels];
    for (cell, pair) in edges.windows(2).enumerate().filter(|(_, pair)| !pair[0].is_nan() && !pair[1].is_nan()) {
        let (low, high) = (pair[0].min(pair[1]), pair[0].max(pair[1]));
        let mut covered = (low.round().max(0.0) as usize).min(pixels)..(high.round().max(0.0) as usize).min(pixels);
        if covered.is_empty() && (0.0..pixels as f64).contains(&low.midpoint(high)) {
            covered.start = low.midpoint(high) as usize;
            covered.end = covered.start + 1;
        }
        for range in &mut cells[covered] {
            *range = if Range::is_empty(range) { cell } else { range.start }..cell + 1;
        }
    }
    cells
}
