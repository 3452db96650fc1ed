//! Colours: the palette, and the names that `color=` takes.

use sumac_array::{Result, error};

/// Red, green, blue and opacity, not premultiplied.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct Color(pub [u8; 4]);

pub(crate) const fn rgb(hex: u32) -> Color {
    Color([(hex >> 16) as u8, (hex >> 8) as u8, hex as u8, 255])
}

pub(crate) const CLEAR: Color = Color([0; 4]);
pub(crate) const WHITE: Color = rgb(0xffffff);
pub(crate) const INK: Color = rgb(0x222222);
pub(crate) const TICK_INK: Color = rgb(0x3c3c3c);
pub(crate) const AXIS_LINE: Color = rgb(0x6e6e6e);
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

pub(crate) const PALETTE_SIZE: usize = PALETTE.len();

/// Matplotlib's names for the colours of its own cycle, after `tab:`.
const TABLEAU: [&str; 10] = ["blue", "orange", "green", "red", "purple", "brown", "pink", "gray", "olive", "cyan"];
/// What the letters of a format string stand for.
pub(crate) const LETTERS: [(char, &str); 8] = [
    ('b', "blue"),
    ('g', "green"),
    ('r', "red"),
    ('c', "cyan"),
    ('m', "magenta"),
    ('y', "yellow"),
    ('k', "black"),
    ('w', "white"),
];

const OTHERS: [(&str, Color); 12] = [
    ("none", CLEAR),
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

    /// `share` of the way to another colour.
    pub fn mixed(self, other: Color, share: f64) -> Color {
        let (from, to) = (self.0.map(f64::from), other.0.map(f64::from));
        Color(std::array::from_fn(|channel| (from[channel] + share * (to[channel] - from[channel])).round() as u8))
    }

    pub fn opacity(self) -> f64 {
        f64::from(self.0[3]) / 255.0
    }

    pub fn parse(text: &str) -> Result<Color> {
        let lower = text.trim().to_ascii_lowercase();
        let name = LETTERS.iter().find(|(letter, _)| lower.chars().eq([*letter])).map_or(lower.as_str(), |pair| pair.1);
        let all = || PALETTE.iter().chain(&OTHERS);
        let named = all().find(|(known, _)| *known == name).map(|&(_, color)| color);
        let numbered = || name.strip_prefix('c')?.parse().ok().filter(|_| name.len() == 2).map(Color::nth);
        let tableau = || {
            let at = TABLEAU.iter().position(|&known| Some(known) == name.strip_prefix("tab:"))?;
            Some(colorous::CATEGORY10[at].into())
        };
        named.or_else(numbered).or_else(tableau).or_else(|| Color::from_hex(name)).ok_or_else(|| {
            let names = all().map(|(name, _)| *name).collect::<Vec<_>>().join(" ");
            error!("unknown colour {:?}", crate::text::printable(text);
                "write \"#rrggbb\", \"C0\" to \"C7\", \"tab:blue\" and the like, or one of: {names}")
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

impl From<colorous::Color> for Color {
    fn from(color: colorous::Color) -> Color {
        Color([color.r, color.g, color.b, 255])
    }
}
