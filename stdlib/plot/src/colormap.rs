//! Colour maps, under Matplotlib's names, and the scale by which a panel's values become colours.

use colorous::Gradient;
use sumac_array::{Result, bail};

use crate::axis::{Axis, Extent};
use crate::color::{CLEAR, Color, WHITE, rgb};
use crate::layer::{Layer, Mark};
use crate::text::{Label, printable};
use crate::ticks::{self, Tick, Ticks};

#[derive(Clone, Copy)]
enum Ramp {
    Curve(Gradient),
    /// Evenly spaced.
    Stops(&'static [Color]),
}

const DIVERGING: &str = "diverging";
const RAMPS: [(&str, Ramp); 24] = [
    ("viridis", Ramp::Curve(colorous::VIRIDIS)),
    ("plasma", Ramp::Curve(colorous::PLASMA)),
    ("inferno", Ramp::Curve(colorous::INFERNO)),
    ("magma", Ramp::Curve(colorous::MAGMA)),
    ("cividis", Ramp::Curve(colorous::CIVIDIS)),
    ("turbo", Ramp::Curve(colorous::TURBO)),
    ("cubehelix", Ramp::Curve(colorous::CUBEHELIX)),
    ("gray", Ramp::Stops(&[rgb(0), WHITE])),
    ("Greys", Ramp::Curve(colorous::GREYS)),
    ("Blues", Ramp::Curve(colorous::BLUES)),
    ("Greens", Ramp::Curve(colorous::GREENS)),
    ("Oranges", Ramp::Curve(colorous::ORANGES)),
    ("Purples", Ramp::Curve(colorous::PURPLES)),
    ("Reds", Ramp::Curve(colorous::REDS)),
    ("YlGnBu", Ramp::Curve(colorous::YELLOW_GREEN_BLUE)),
    ("YlOrRd", Ramp::Curve(colorous::YELLOW_ORANGE_RED)),
    (DIVERGING, Ramp::Stops(&[rgb(0x1f5fa6), rgb(0x86b8d9), rgb(0xf6f6f4), rgb(0xf0a07c), rgb(0xb01c2e)])),
    ("coolwarm", Ramp::Stops(COOLWARM)),
    ("bwr", Ramp::Stops(&[rgb(0x0000ff), WHITE, rgb(0xff0000)])),
    ("RdBu", Ramp::Curve(colorous::RED_BLUE)),
    ("RdYlBu", Ramp::Curve(colorous::RED_YELLOW_BLUE)),
    ("BrBG", Ramp::Curve(colorous::BROWN_GREEN)),
    ("PiYG", Ramp::Curve(colorous::PINK_GREEN)),
    ("Spectral", Ramp::Curve(colorous::SPECTRAL)),
];

/// Moreland's map, at each eighth.
const COOLWARM: &[Color] = &[
    rgb(0x3b4cc0),
    rgb(0x6282ea),
    rgb(0x8db0fe),
    rgb(0xb8d0f9),
    rgb(0xdddddd),
    rgb(0xf5c4ad),
    rgb(0xf49a7b),
    rgb(0xde604d),
    rgb(0xb40426),
];

#[derive(Clone, Copy, Default)]
pub(crate) struct Colormap {
    ramp: usize,
    is_reversed: bool,
}

impl Colormap {
    pub fn parse(text: &str) -> Result<Colormap> {
        let name = text.strip_suffix("_r").unwrap_or(text);
        let Some(ramp) = RAMPS.iter().position(|(known, _)| known.eq_ignore_ascii_case(name)) else {
            bail!("unknown colour map {:?}", printable(text);
                "write one of these, with `_r` after it to reverse it: {}", RAMPS.map(|(name, _)| name).join(" "));
        };
        Ok(Colormap { ramp, is_reversed: name != text })
    }

    /// The colour at `share` of the way from the lowest value to the highest.
    pub fn at(self, share: f64) -> Color {
        let share = if self.is_reversed { 1.0 - share } else { share }.clamp(0.0, 1.0);
        match RAMPS[self.ramp].1 {
            Ramp::Curve(gradient) => gradient.eval_continuous(share).into(),
            Ramp::Stops(stops) => {
                let position = share * (stops.len() - 1) as f64;
                let below = (position as usize).min(stops.len() - 2);
                stops[below].mixed(stops[below + 1], position - below as f64)
            }
        }
    }
}

/// How a layer asks for its values to become colours.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shading {
    pub colormap: Option<Colormap>,
    /// The values at the ends of the colour map, where the data does not decide them.
    pub limits: [Option<f64>; 2],
    pub is_log: bool,
    pub has_bar: Option<bool>,
}

/// How values become colours. All the layers of a panel share it.
pub(crate) struct ColorScale<'a> {
    pub axis: Axis,
    pub label: Option<&'a Label>,
    pub has_bar: bool,
    /// The levels of filled contours, between which the colour is constant.
    pub levels: Option<&'a [f64]>,
    /// With the clear colour, these 255 fit a PNG's palette.
    table: Vec<Color>,
}

impl<'a> ColorScale<'a> {
    pub fn of(layers: &'a [Layer]) -> Option<ColorScale<'a>> {
        let is_lines = |layer: &Layer| matches!(layer.mark, Mark::Contour { is_filled: false, .. });
        let has_ground = layers.iter().any(|layer| layer.mark.is_ground());
        let shaded = layers.iter().filter(|layer| !(has_ground && is_lines(layer)));
        let shaded: Vec<_> = shaded.filter_map(|layer| Some((layer, layer.shades()?))).collect();
        let asked = || shaded.iter().map(|(_, (_, shading))| shading);
        if shaded.iter().all(|(layer, (levels, _))| matches!(layer.mark, Mark::Contour { .. }) && levels.is_empty()) {
            return None;
        }
        let colormap = asked().find_map(|shading| shading.colormap).unwrap_or_default();
        let limits = [0, 1].map(|end| asked().rev().find_map(|shading| shading.limits[end]));
        let is_log = asked().any(|shading| shading.is_log);
        let mut extent = Extent::new(is_log);
        shaded.iter().for_each(|(_, (values, _))| extent.include_all(values));
        if RAMPS[colormap.ramp].0 == DIVERGING {
            extent.include_all(&[-extent.low, -extent.high]);
        }
        // Thin lines in the brightest colour would be lost on white.
        let is_thin = shaded.iter().all(|(layer, _)| is_lines(layer) || matches!(layer.mark, Mark::Arrows(_)));
        let headroom = if is_thin && colormap.at(1.0).luminance() > 0.8 { 0.15 } else { 0.0 };
        let label = shaded.iter().find_map(|(layer, _)| layer.label.as_ref());
        // The z axis already tells a surface's heights.
        let is_needed = label.is_some() || !matches!(shaded[0].0.mark, Mark::Surface { .. });
        let levels = shaded.iter().find_map(|(layer, (levels, _))| {
            matches!(layer.mark, Mark::Contour { is_filled: true, .. }).then_some(*levels)
        });
        Some(ColorScale {
            axis: Axis::new(extent, [0.0, headroom], limits),
            label,
            has_bar: asked().rev().find_map(|shading| shading.has_bar).unwrap_or(is_needed),
            levels,
            table: (0..255).map(|level| colormap.at(f64::from(level) / 254.0)).collect(),
        })
    }

    #[inline]
    pub fn at_share(&self, share: f64) -> Color {
        if share.is_nan() { CLEAR } else { self.table[(share.clamp(0.0, 1.0) * 254.0 + 0.5) as usize] }
    }

    /// Clear for a value that has no place on the scale.
    #[inline]
    pub fn color(&self, value: f64) -> Color {
        self.at_share(self.axis.share(value))
    }

    /// The colour of all the values between two levels.
    pub fn band(&self, low: f64, high: f64) -> Color {
        self.at_share(self.axis.share(low).midpoint(self.axis.share(high)))
    }

    pub fn ticks(&self, most: usize) -> Ticks {
        let is_plain = |levels: &&[f64]| levels.iter().all(|&v| v == 0.0 || (1e-4..1e6).contains(&v.abs()));
        let Some(levels) = self.levels.filter(|levels| !self.axis.is_log && is_plain(levels)) else {
            return ticks::numeric(self.axis, most, false);
        };
        let stride = levels.len().div_ceil(most.max(2) + 2).max(1);
        let first = levels.iter().position(|&level| level == 0.0).unwrap_or(0) % stride;
        let values: Vec<f64> = levels.iter().copied().skip(first).step_by(stride).collect();
        let named = values.iter().zip(ticks::spell_all(&values, false));
        Ticks::new(named.map(|(&value, label)| Tick::named(self.axis.share(value), label)), None)
    }
}
