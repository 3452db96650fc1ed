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

/// The rest of the names of CSS, which Matplotlib knows too.
const CSS: &str = "\
    aliceblue#f0f8ff antiquewhite#faebd7 aqua#00ffff aquamarine#7fffd4 azure#f0ffff beige#f5f5dc bisque#ffe4c4 \
    blanchedalmond#ffebcd blueviolet#8a2be2 burlywood#deb887 cadetblue#5f9ea0 chartreuse#7fff00 chocolate#d2691e \
    coral#ff7f50 cornflowerblue#6495ed cornsilk#fff8dc crimson#dc143c darkblue#00008b darkcyan#008b8b \
    darkgoldenrod#b8860b darkgray#a9a9a9 darkgreen#006400 darkgrey#a9a9a9 darkkhaki#bdb76b darkmagenta#8b008b \
    darkolivegreen#556b2f darkorange#ff8c00 darkorchid#9932cc darkred#8b0000 darksalmon#e9967a darkseagreen#8fbc8f \
    darkslateblue#483d8b darkslategray#2f4f4f darkslategrey#2f4f4f darkturquoise#00ced1 darkviolet#9400d3 \
    deeppink#ff1493 deepskyblue#00bfff dimgray#696969 dimgrey#696969 dodgerblue#1e90ff firebrick#b22222 \
    floralwhite#fffaf0 forestgreen#228b22 fuchsia#ff00ff gainsboro#dcdcdc ghostwhite#f8f8ff gold#ffd700 \
    goldenrod#daa520 greenyellow#adff2f honeydew#f0fff0 hotpink#ff69b4 indianred#cd5c5c indigo#4b0082 ivory#fffff0 \
    khaki#f0e68c lavender#e6e6fa lavenderblush#fff0f5 lawngreen#7cfc00 lemonchiffon#fffacd lightblue#add8e6 \
    lightcoral#f08080 lightcyan#e0ffff lightgoldenrodyellow#fafad2 lightgray#d3d3d3 lightgreen#90ee90 \
    lightgrey#d3d3d3 lightpink#ffb6c1 lightsalmon#ffa07a lightseagreen#20b2aa lightskyblue#87cefa \
    lightslategray#778899 lightslategrey#778899 lightsteelblue#b0c4de lightyellow#ffffe0 lime#00ff00 \
    limegreen#32cd32 linen#faf0e6 maroon#800000 mediumaquamarine#66cdaa mediumblue#0000cd mediumorchid#ba55d3 \
    mediumpurple#9370db mediumseagreen#3cb371 mediumslateblue#7b68ee mediumspringgreen#00fa9a mediumturquoise#48d1cc \
    mediumvioletred#c71585 midnightblue#191970 mintcream#f5fffa mistyrose#ffe4e1 moccasin#ffe4b5 navajowhite#ffdead \
    oldlace#fdf5e6 olivedrab#6b8e23 orangered#ff4500 orchid#da70d6 palegoldenrod#eee8aa palegreen#98fb98 \
    paleturquoise#afeeee palevioletred#db7093 papayawhip#ffefd5 peachpuff#ffdab9 peru#cd853f plum#dda0dd \
    powderblue#b0e0e6 rebeccapurple#663399 rosybrown#bc8f8f royalblue#4169e1 saddlebrown#8b4513 salmon#fa8072 \
    sandybrown#f4a460 seagreen#2e8b57 seashell#fff5ee sienna#a0522d silver#c0c0c0 skyblue#87ceeb slateblue#6a5acd \
    slategray#708090 slategrey#708090 snow#fffafa springgreen#00ff7f steelblue#4682b4 tan#d2b48c thistle#d8bfd8 \
    tomato#ff6347 turquoise#40e0d0 violet#ee82ee wheat#f5deb3 whitesmoke#f5f5f5 yellowgreen#9acd32";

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
        let css = || CSS.split(' ').find_map(|entry| Color::from_hex(entry.strip_prefix(name)?));
        named.or_else(numbered).or_else(tableau).or_else(css).or_else(|| Color::from_hex(name)).ok_or_else(|| {
            let names = all().map(|(name, _)| *name).collect::<Vec<_>>().join(" ");
            error!("unknown colour {:?}", crate::text::printable(text);
                "write \"#rrggbb\", \"C0\" to \"C7\", a name of CSS, or one of: {names}")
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
