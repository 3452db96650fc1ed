//! What a panel's data implies, whatever it is drawn on: its axes, each layer's colour, the legend and the colour scale.

use sumac_array::{Result, bail};

use crate::axis::{Axis, Extent};
use crate::color::{self, Color, Colormap};
use crate::figure::{AxisOptions, Dots, Layer, Mark, Panel};
use crate::ticks::{self, Ticks};

const MARGIN: f64 = 0.04;

pub(crate) struct Frame<'a> {
    pub panel: &'a Panel,
    pub x: Scale<'a>,
    pub y: Scale<'a>,
    pub colors: Vec<Color>,
    /// How values become colours. All the layers that do so share it.
    pub shading: Option<(Axis, Colormap)>,
    /// The room for one group of bars, in data units.
    pub bar_width: f64,
}

pub(crate) struct Scale<'a> {
    pub axis: Axis,
    pub options: &'a AxisOptions,
    /// The data is positions or counts, so ticks belong at integers.
    is_whole: bool,
}

impl Scale<'_> {
    pub fn ticks(&self, most: usize, most_names: usize) -> Ticks {
        match &self.options.categories {
            Some(names) => ticks::categorical(self.axis, names, most_names),
            None => ticks::numeric(self.axis, most, self.is_whole),
        }
    }
}

/// A log axis needs something to show.
pub(crate) fn check_log_axes(panel: &Panel) -> Result<()> {
    let coordinates: [fn(&Layer) -> &[f64]; 2] = [|layer| &layer.x, |layer| &layer.y];
    for ((name, options), values) in [("x", &panel.x), ("y", &panel.y)].into_iter().zip(coordinates) {
        if options.is_log != Some(true) {
            continue;
        }
        let all = || panel.layers.iter().flat_map(values).filter(|value| value.is_finite());
        if options.categories.is_some() {
            bail!("an axis of text cannot have a log scale");
        }
        if options.limits.iter().flatten().any(|&limit| limit <= 0.0) {
            bail!("{name}lim must be positive on a log scale");
        }
        if all().next().is_some() && !all().any(|&value| value > 0.0) {
            bail!("{name}scale=\"log\" needs positive values, and there are none"; "plot their `abs`, or use a linear scale");
        }
    }
    Ok(())
}

impl<'a> Frame<'a> {
    pub fn new(panel: &'a Panel) -> Frame<'a> {
        let layers = &panel.layers;
        let has = |is: fn(&Mark) -> bool| layers.iter().any(|layer| is(&layer.mark));
        let bar_width = bar_width(layers);
        let (mut x, mut y) = (Extent::new(panel.x.is_log == Some(true)), Extent::new(panel.y.is_log == Some(true)));
        for layer in layers {
            measure(layer, bar_width, panel.x.limits, &mut x, &mut y);
        }
        let is_filled = has(|mark| matches!(mark, Mark::Cells { .. } | Mark::Contour { .. }));
        let stands = has(|mark| matches!(mark, Mark::Bars(_) | Mark::Histogram(_)));
        let margin = if is_filled { 0.0 } else { MARGIN };
        let margins = [y.low, y.high].map(|end| if stands && end == 0.0 { 0.0 } else { margin });
        if stands && panel.y.is_log == Some(true) {
            // On a log axis bars rise from the bottom, and the shortest must still show.
            y.include(y.low / 2.0);
        }
        let x_margin = if panel.x.categories.is_some() && !is_filled && !stands { 0.08 } else { margin };
        let x_axis = Axis::new(x, [x_margin; 2], panel.x.limits);
        let mut y_axis = Axis::new(y, margins, panel.y.limits);
        let is_matrix = has(|mark| matches!(mark, Mark::Cells { is_matrix: true, .. }));
        if is_matrix && panel.y.limits.contains(&None) {
            y_axis = y_axis.reversed();
        }
        let is_whole = |values: fn(&Layer) -> &[f64]| {
            is_matrix || (x.low < x.high && layers.iter().all(|layer| values(layer).iter().all(|v| v.fract() == 0.0)))
        };
        let is_positions = is_whole(|layer| &layer.x) && panel.x.limits == [None; 2];
        let is_counts = is_matrix || (has(|mark| matches!(mark, Mark::Histogram(_))) && is_whole(|layer| &layer.y));
        Frame {
            panel,
            x: Scale { axis: x_axis, options: &panel.x, is_whole: is_positions || is_matrix },
            y: Scale { axis: y_axis, options: &panel.y, is_whole: is_counts },
            colors: colors(layers),
            shading: shading(layers),
            bar_width,
        }
    }

    /// The labelled layers, with their colours.
    pub fn legend(&self) -> impl Iterator<Item = (&'a str, &'a Mark, Color)> {
        let layers = self.panel.layers.iter().zip(&self.colors).filter(|(layer, _)| !is_shaded(layer));
        layers.filter_map(|(layer, &color)| Some((layer.label.as_deref()?, &layer.mark, color)))
    }

    /// The label of a layer that has a colour bar in place of a legend entry.
    pub fn shading_label(&self) -> Option<&'a str> {
        self.panel.layers.iter().filter(|layer| is_shaded(layer)).find_map(|layer| layer.label.as_deref())
    }

    /// Whether cells cover the panel, which leaves no room for grid lines.
    pub fn is_covered(&self) -> bool {
        self.panel.layers.iter().any(|layer| matches!(layer.mark, Mark::Cells { .. } | Mark::Contour { .. }))
    }

    /// The width over the height that gives an image square pixels.
    pub fn aspect(&self) -> Option<f64> {
        let is_image = self.panel.layers.iter().any(|layer| matches!(layer.mark, Mark::Cells { is_square: true, .. }));
        let span = |axis: Axis| (axis.end - axis.start).abs();
        is_image.then(|| span(self.x.axis) / span(self.y.axis)).filter(|aspect| (0.05..20.0).contains(aspect))
    }
}

fn is_shaded(layer: &Layer) -> bool {
    layer.color.is_none()
        && matches!(layer.mark, Mark::Scatter(Dots { shades: Some(_), .. }) | Mark::Cells { .. } | Mark::Contour { .. })
}

fn measure(layer: &Layer, bar_width: f64, x_limits: [Option<f64>; 2], x: &mut Extent, y: &mut Extent) {
    let (from, to) = (x_limits[0].unwrap_or(f64::NEG_INFINITY), x_limits[1].unwrap_or(f64::INFINITY));
    let window = from.min(to)..=from.max(to);
    // A point that is a gap on one axis does not stretch the other, and `xlim` zooms in on y too.
    let mut include_points = |xs: &[f64], ys: &[f64]| {
        for (&across, &up) in xs.iter().zip(ys) {
            if x.admits(across) && (y.admits(up) || matches!(layer.mark, Mark::Line)) {
                x.include(across);
                if window.contains(&across) {
                    y.include(up);
                }
            }
        }
    };
    match &layer.mark {
        Mark::Line | Mark::Scatter(_) => include_points(&layer.x, &layer.y),
        Mark::Band(other) => [&layer.y, other].into_iter().for_each(|ys| include_points(&layer.x, ys)),
        Mark::ErrorBars { x: across, y: up } => {
            include_points(&layer.x, &layer.y);
            across.as_deref().into_iter().flatten().for_each(|xs| include_points(xs, &layer.y));
            up.as_deref().into_iter().flatten().for_each(|ys| include_points(&layer.x, ys));
        }
        Mark::Bars(bars) => {
            let half = bars.width.unwrap_or(bar_width) / 2.0;
            layer.x.iter().for_each(|center| x.include_all(&[center - half, *center, center + half]));
            y.include_all(&layer.y);
            y.include_all(bars.bottoms.as_deref().unwrap_or(&[0.0]));
        }
        Mark::Histogram(_) | Mark::Cells { .. } | Mark::Contour { .. } => {
            x.include_all(&layer.x);
            y.include_all(&layer.y);
            if matches!(layer.mark, Mark::Histogram(_)) {
                y.include_all(&[0.0, if layer.y.iter().all(|&count| count == 0.0) { 1.0 } else { 0.0 }]);
            }
        }
    }
}

/// Four fifths of the least distance between bars.
fn bar_width(layers: &[Layer]) -> f64 {
    let bars = layers.iter().filter(|layer| matches!(layer.mark, Mark::Bars(_)));
    let mut centers: Vec<f64> = bars.flat_map(|layer| layer.x.iter().copied()).filter(|x| x.is_finite()).collect();
    centers.sort_unstable_by(f64::total_cmp);
    let gaps = centers.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 0.0 && gap.is_finite());
    0.8 * gaps.reduce(f64::min).unwrap_or(1.0)
}

/// Layers take the palette's colours in turn, except that the nth band matches the nth line.
fn colors(layers: &[Layer]) -> Vec<Color> {
    let on_cells = layers.iter().any(|layer| matches!(layer.mark, Mark::Cells { .. }));
    // The first colour, blue, is lost on a colour map.
    let mut turns = usize::from(on_cells)..;
    let mut next = || Color::nth(turns.next().unwrap_or(0));
    let mut colors: Vec<Option<Color>> = Vec::new();
    for layer in layers {
        colors.push(layer.color.or_else(|| match layer.mark {
            Mark::Band(_) => None,
            Mark::Contour { .. } if on_cells => Some(color::WHITE),
            _ if is_shaded(layer) => Some(color::CLEAR),
            _ => Some(next()),
        }));
    }
    let mut lines = layers.iter().zip(&colors).filter(|(layer, _)| matches!(layer.mark, Mark::Line));
    colors.iter().map(|color| color.or_else(|| *lines.next()?.1).unwrap_or_else(&mut next)).collect()
}

fn shading(layers: &[Layer]) -> Option<(Axis, Colormap)> {
    let on_cells = layers.iter().any(|layer| matches!(layer.mark, Mark::Cells { .. }));
    let (mut extent, mut chosen, mut limits) = (Extent::new(false), None, [None; 2]);
    for layer in layers.iter().filter(|layer| is_shaded(layer)) {
        let (values, shading): (&[f64], _) = match &layer.mark {
            Mark::Scatter(Dots { shades: Some((values, shading)), .. }) => (values, shading),
            Mark::Cells { grid, shading, .. } if grid.channels == 1 => (&grid.values, shading),
            Mark::Contour { levels, shading, .. } if !on_cells && !levels.is_empty() => (levels, shading),
            _ => continue,
        };
        extent.include_all(values);
        chosen = chosen.or(Some(shading.colormap));
        limits = [0, 1].map(|end| shading.limits[end].or(limits[end]));
    }
    if chosen == Some(Colormap::Diverging) {
        extent.include_all(&[-extent.low, -extent.high]);
    }
    // Thin lines in the brightest colour would be lost on white.
    let is_lines =
        layers.iter().filter(|layer| is_shaded(layer)).all(|layer| matches!(layer.mark, Mark::Contour { .. }));
    let headroom = if is_lines && chosen != Some(Colormap::Diverging) { 0.15 } else { 0.0 };
    Some((Axis::new(extent, [0.0, headroom], limits), chosen?))
}
