//! Colours: the palette, colour maps, and the names that `color=` takes.

use plotters::style::colors::colormaps::ViridisRGB;
use sumac_array::{Result, error};

/// Red, green, blue and opacity, not premultiplied.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct Color(pub [u8; 4]);

const fn rgb(hex: u32) -> Color {
    Color([(hex >> 16) as u8, (hex >> 8) as u8, hex as u8, 255])
}

pub(crate) const CLEAR: Color = Color([0; 4]);
pub(crate) const WHITE: Color = rgb(0xffffff);
pub(crate) const INK: Color = rgb(0x222222);
pub(crate) const TICK_INK: Color = rgb(0x4d4d4d);
pub(crate) const AXIS_LINE: Color = rgb(0x8c8c8c);
pub(crate) const GRID_LINE: Color = rgb(0xe8e8e8);

/// Okabe and Ito's colours, which colour-blind readers can tell apart, with a darker yellow that shows on white.
const PALETTE: [(&str, Color); 8] = [
    ("blue", rgb(0x0072b2)),
    ("vermilion", rgb(0xd55e00)),
    ("green", rgb(0x009e73)),
    ("orange", rgb(0xe69f00)),
    ("pink", rgb(0xcc79a7)),
    ("sky", rgb(0x56b4e9)),
    ("black", rgb(0x000000)),
    ("olive", rgb(0xb0a620)),
];

const OTHERS: [(&str, Color); 11] = [
    ("red", rgb(0xd62728)),
    ("purple", rgb(0x7b4fa3)),
    ("brown", rgb(0x8c564b)),
    ("yellow", rgb(0xf0e442)),
    ("cyan", rgb(0x17becf)),
    ("magenta", rgb(0xc72fa5)),
    ("teal", rgb(0x008080)),
    ("navy", rgb(0x000080)),
    ("gray", rgb(0x808080)),
    ("grey", rgb(0x808080)),
    ("white", WHITE),
];

impl Color {
    pub fn nth(index: usize) -> Color {
        PALETTE[index % PALETTE.len()].1
    }

    /// Scales the opacity.
    pub fn faded(self, by: f64) -> Color {
        let [red, green, blue, alpha] = self.0;
        Color([red, green, blue, (f64::from(alpha) * by).round() as u8])
    }

    pub fn parse(text: &str) -> Result<Color> {
        let lower = text.trim().to_ascii_lowercase();
        let letters = ["b", "blue", "g", "green", "r", "red", "c", "cyan", "m", "magenta", "y", "yellow", "k", "black"];
        let name = letters.chunks(2).find(|pair| pair[0] == lower).map_or(lower.as_str(), |pair| pair[1]);
        let all = || PALETTE.iter().chain(&OTHERS);
        let named = all().find(|(known, _)| *known == name).map(|&(_, color)| color);
        let numbered = || name.strip_prefix('c')?.parse().ok().filter(|_| name.len() == 2).map(Color::nth);
        named.or_else(numbered).or_else(|| Color::from_hex(name)).ok_or_else(|| {
            let names = all().map(|(name, _)| *name).collect::<Vec<_>>().join(" ");
            error!("unknown colour {:?}", crate::font::printable(text); "write \"#rrggbb\", or one of: {names}")
        })
    }

    fn from_hex(text: &str) -> Option<Color> {
        let digits: Vec<u32> =
            text.strip_prefix('#')?.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
        let mut channels = [255; 4];
        match digits.len() {
            3 => channels.iter_mut().zip(&digits).for_each(|(channel, digit)| *channel = (17 * digit) as u8),
            6 | 8 => {
                channels.iter_mut().zip(digits.chunks(2)).for_each(|(c, pair)| *c = (16 * pair[0] + pair[1]) as u8)
            }
            _ => return None,
        }
        Some(Color(channels))
    }

    /// Brightness from 0 to 1.
    pub fn luminance(self) -> f64 {
        let [red, green, blue, _] = self.0.map(f64::from);
        (0.2126 * red + 0.7152 * green + 0.0722 * blue) / 255.0
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Colormap {
    Viridis,
    Gray,
    /// Blue through white to red, with white at zero.
    Diverging,
}

/// How a layer's values become colours.
#[derive(Clone, Copy)]
pub(crate) struct Shading {
    pub colormap: Colormap,
    /// The values at the ends of the colour map, where the data does not decide them.
    pub limits: [Option<f64>; 2],
}

impl Colormap {
    pub const NAMES: [&str; 3] = ["viridis", "gray", "diverging"];
    pub const ALL: [Colormap; 3] = [Colormap::Viridis, Colormap::Gray, Colormap::Diverging];

    /// The colour at `share` of the way from the lowest value to the highest; clear for NaN.
    pub fn at(self, share: f64) -> Color {
        if share.is_nan() {
            return CLEAR;
        }
        // With the clear colour, 255 levels fit a PNG's palette.
        let share = (share.clamp(0.0, 1.0) * 254.0).round() / 254.0;
        let stops: &[Color] = match self {
            Colormap::Viridis => {
                let color = ViridisRGB::get_color(share);
                return Color([color.0, color.1, color.2, 255]);
            }
            Colormap::Gray => &[rgb(0), WHITE],
            Colormap::Diverging => &[rgb(0x1f5fa6), rgb(0x86b8d9), rgb(0xf6f6f4), rgb(0xf0a07c), rgb(0xb01c2e)],
        };
        let position = share * (stops.len() - 1) as f64;
        let below = (position as usize).min(stops.len() - 2);
        let (from, to, part) =
            (stops[below].0.map(f64::from), stops[below + 1].0.map(f64::from), position - below as f64);
        Color(std::array::from_fn(|channel| (from[channel] + part * (to[channel] - from[channel])).round() as u8))
    }

    /// [`Colormap::at`] as a table, for many look-ups.
    pub fn table(self) -> impl Fn(f64) -> Color {
        let table: Vec<Color> = (0..255).map(|level| self.at(f64::from(level) / 254.0)).collect();
        move |share| if share.is_nan() { CLEAR } else { table[(share.clamp(0.0, 1.0) * 254.0 + 0.5) as usize] }
    }
}
