//! What a panel's data implies, whatever it is drawn on: its axes, each layer's style, the legend and the colour scale.

use crate::axis::{Axis, Extent};
use crate::color::{self, Color, PALETTE_SIZE};
use crate::colormap::ColorScale;
use crate::figure::{Aspect, Panel};
use crate::layer::{Layer, Mark};
use crate::scale::{AxisOptions, Scale};
use crate::style::{Dash, Marker, Style};
use crate::text::Label;
use crate::{dates, extents};

const MARGIN: f64 = 0.04;
/// The most that one side of the axes may be longer than the other for the sake of an aspect.
const SLIMMEST: f64 = 20.0;
/// What tells lines apart each time that the palette starts again.
const DASHES: [Dash; 4] = [Dash::Solid, Dash::Dashed, Dash::Dotted, Dash::Mixed];

pub(crate) struct Frame<'a> {
    pub panel: &'a Panel,
    pub x: Scale<'a>,
    pub y: Scale<'a>,
    pub twin: Option<Scale<'a>>,
    /// Each layer's style, with what the user left open filled in. A shaded layer has no colour.
    pub styles: Vec<Style>,
    pub colors: Option<ColorScale<'a>>,
    /// The room for one group of bars, in data units.
    pub bar_width: f64,
    /// The width of the axes over their height, if that is fixed.
    pub shape: Option<f64>,
}

impl<'a> Frame<'a> {
    pub fn new(panel: &'a Panel) -> Frame<'a> {
        let layers = &panel.layers;
        let x_unit = if panel.x.kind.is_dates() { dates::DAY } else { 1.0 };
        let bar_width = extents::bar_width(layers, x_unit);
        let extent = |options: &AxisOptions| Extent::new(options.is_log == Some(true));
        let (mut x, mut ys) = (extent(&panel.x), [&panel.y, panel.twin.as_ref().unwrap_or(&panel.y)].map(extent));
        for layer in layers {
            extents::measure(layer, bar_width, panel.x.limits, &mut x, &mut ys[usize::from(layer.is_twin)]);
        }
        let is_matrix = panel.has(|mark| matches!(mark, Mark::Cells { is_matrix: true, .. } | Mark::Pattern { .. }));
        let is_filled = is_matrix || is_covered(panel);
        let margin = if is_filled { 0.0 } else { MARGIN };
        let is_whole = |values: fn(&Layer) -> &[f64], unit: f64| {
            let mut data = layers.iter().filter(|layer| !layer.mark.is_guide());
            (x.low < x.high || unit > 1.0)
                && data.all(|layer| values(layer).iter().all(|value| (value / unit).fract() == 0.0))
        };
        let upright = |options: &'a AxisOptions, is_twin: bool| {
            let (mut y, stands) = (ys[usize::from(is_twin)], panel.side(is_twin).any(|layer| layer.mark.stands()));
            let margins = [y.low, y.high].map(|end| if stands && end == 0.0 { 0.0 } else { margin });
            if stands && options.is_log == Some(true) {
                // On a log axis bars rise from the bottom, and the shortest must still show.
                y.include(y.low / 2.0);
            }
            let is_matrix = is_matrix && !is_twin;
            let is_counts = panel.has(|mark| matches!(mark, Mark::Histogram { .. })) && is_whole(|layer| &layer.y, 1.0);
            let mut scale = settle(options, y, margins, (is_matrix || is_counts) && !options.kind.is_dates());
            if is_matrix && options.limits.contains(&None) && options.shared.is_none() {
                scale.axis = scale.axis.reversed();
            }
            scale
        };
        let is_spaced = panel.x.kind.names().is_some() && !is_filled && !panel.has(Mark::stands);
        let is_positions =
            (is_matrix && x_unit == 1.0) || (panel.x.limits == [None; 2] && is_whole(|layer| &layer.x, x_unit));
        let mut frame = Frame {
            panel,
            x: settle(&panel.x, x, [if is_spaced { 0.08 } else { margin }; 2], is_positions),
            y: upright(&panel.y, false),
            twin: panel.twin.as_ref().map(|options| upright(options, true)),
            styles: styles(layers),
            colors: ColorScale::of(layers),
            bar_width,
            shape: None,
        };
        frame.shape = frame.fix_shape();
        frame
    }

    /// An image has square pixels unless that leaves a sliver. A chosen aspect always holds: the short axis widens.
    fn fix_shape(&mut self) -> Option<f64> {
        let natural = self.x.axis.half_span() / self.y.axis.half_span();
        let shape = match self.panel.aspect {
            Some(Aspect::Ratio(ratio)) => natural / ratio,
            None if self
                .panel
                .has(|mark| matches!(mark, Mark::Cells { is_square: true, .. } | Mark::Pattern { .. })) =>
            {
                return Some(natural).filter(|shape| (1.0 / SLIMMEST..SLIMMEST).contains(shape));
            }
            _ => return None,
        };
        let kept = shape.clamp(2.0 / SLIMMEST, SLIMMEST / 2.0);
        let (axis, by) = if shape > kept { (&mut self.y.axis, shape / kept) } else { (&mut self.x.axis, kept / shape) };
        let more = (axis.end / 2.0 - axis.start / 2.0) * (by - 1.0);
        let (start, end) = (axis.start - more, axis.end + more);
        (start.is_finite() && end.is_finite()).then(|| {
            (axis.start, axis.end) = (start, end);
            kept
        })
    }

    /// The labelled layers that have one colour, with their styles.
    pub fn legend(&self) -> impl Iterator<Item = (&'a Label, &'a Mark, Style)> {
        let layers = self.panel.layers.iter().zip(&self.styles).filter(|(_, style)| style.color.is_some());
        layers.filter_map(|(layer, &style)| Some((layer.label.as_ref()?, &layer.mark, style)))
    }

    /// Whether there are grid lines at the x ticks and at the y ticks.
    pub fn grid(&self) -> [bool; 2] {
        let is_free = !is_covered(self.panel) && !self.panel.has(|mark| matches!(mark, Mark::Pattern { .. }));
        let has_bars = self.panel.has(|mark| mark.stands() || matches!(mark, Mark::Boxes(_)));
        self.panel.grid.unwrap_or([is_free && !has_bars, is_free])
    }

    /// With two y axes, the colour that all the data of one side has, which then tells whose axis it is.
    pub fn side_color(&self, is_twin: bool) -> Option<Color> {
        let layers = self.panel.layers.iter().zip(&self.styles);
        let own = layers.filter(|(layer, _)| layer.is_twin == is_twin && !layer.mark.is_guide());
        let mut colors = own.map(|(_, style)| style.color);
        let Color([red, green, blue, _]) = colors.clone().next()??;
        let color = Color([red, green, blue, 255]);
        let is_alone = colors.all(|other| other.is_some_and(|other| other.0[..3] == color.0[..3]));
        // Text needs more contrast than marks do.
        (self.twin.is_some() && is_alone).then(|| color.mixed(color::rgb(0), (1.0 - 0.45 / color.luminance()).max(0.0)))
    }
}

fn is_covered(panel: &Panel) -> bool {
    panel.has(|mark| mark.is_ground() || matches!(mark, Mark::Contour { .. }))
}

/// The axis over the data and, as in Matplotlib, over any chosen ticks.
pub(crate) fn settle(options: &AxisOptions, mut extent: Extent, margins: [f64; 2], is_whole: bool) -> Scale<'_> {
    if options.kind.is_dates() && extent.low == extent.high {
        extent.include_all(&[extent.low - dates::DAY, extent.low + dates::DAY]);
    }
    let reach = |axis: Axis, &tick: &f64| {
        axis.reaching(if axis.is_log { tick.log10() } else { tick }, options.limits.map(|limit| limit.is_some()))
    };
    let own =
        || options.ticks.iter().flat_map(|ticks| ticks.iter()).fold(Axis::new(extent, margins, options.limits), reach);
    Scale { axis: options.shared.unwrap_or_else(own), options, is_whole }
}

/// Layers take the palette's colours in turn, passing over those already chosen, and the nth band matches the nth line.
/// When the palette starts again, lines change their dashes, points their markers, and fills their tint.
fn styles(layers: &[Layer]) -> Vec<Style> {
    let has_ground = layers.iter().any(|layer| layer.mark.is_ground());
    // The first colour, blue, is lost on a colour map.
    let mut turns = usize::from(has_ground)..;
    // In a bundle of more lines than this, none can be picked out, and dashes would only be noise.
    let is_bundle = layers.len() > PALETTE_SIZE * DASHES.len();
    let mut take_turn = |before: &[Layer], mark: &Mark, style: &mut Style| {
        let is_free = |&turn: &usize| {
            turn >= PALETTE_SIZE || before.iter().all(|layer| layer.style.color != Some(Color::nth(turn)))
        };
        let turn = turns.find(is_free).unwrap_or(0);
        let (color, round) = (Color::nth(turn), turn / PALETTE_SIZE);
        style.color = Some(color);
        match mark {
            _ if round == 0 => {}
            Mark::Line(_) if is_bundle => {}
            Mark::Line(_) if style.dash.is_none() => style.dash = Some(DASHES[round % DASHES.len()]),
            Mark::Scatter(_) if style.marker.is_none() => style.marker = Some(Marker::nth(round)),
            _ if round % 2 == 1 => style.color = Some(color.mixed(color::WHITE, 0.5 / (1 + round / 2) as f64)),
            _ => style.color = Some(color.mixed(color::AXIS_LINE, 0.6 / (round / 2) as f64)),
        }
    };
    let mut styles: Vec<Style> = layers.iter().map(|layer| layer.style).collect();
    for (at, (layer, style)) in
        layers.iter().zip(&mut styles).enumerate().filter(|(_, (_, style))| style.color.is_none())
    {
        match layer.mark {
            Mark::Band(_) | Mark::Cells { .. } => {}
            Mark::Contour { is_filled: false, .. } if has_ground => style.color = Some(ink_on(layers)),
            _ if layer.shades().is_some() => {}
            Mark::Arrows(_) if has_ground => style.color = Some(ink_on(layers)),
            Mark::Rules { .. } | Mark::Span { .. } => style.color = Some(color::AXIS_LINE),
            Mark::Note(_) => style.color = Some(color::INK),
            _ => take_turn(&layers[..at], &layer.mark, style),
        }
    }
    let lines = layers.iter().zip(&styles).filter(|(layer, _)| matches!(layer.mark, Mark::Line(_)));
    let mut lines = lines.map(|(_, style)| style.color).collect::<Vec<_>>().into_iter();
    for (layer, style) in layers.iter().zip(&mut styles) {
        if matches!(layer.mark, Mark::Band(_)) && style.color.is_none() {
            match lines.next() {
                Some(color) => style.color = color,
                None => take_turn(layers, &layer.mark, style),
            }
        }
    }
    styles
}

/// White on a dark colour map, and black on a light one.
fn ink_on(layers: &[Layer]) -> Color {
    let colormap = layers.iter().find_map(|layer| layer.shades()?.1.colormap).unwrap_or_default();
    if colormap.at(0.5).luminance() > 0.6 { color::INK } else { color::WHITE }
}
