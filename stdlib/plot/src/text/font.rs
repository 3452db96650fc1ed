//! The embedded faces of DejaVu Sans, each parsed on first use, and their measures.

use std::sync::OnceLock;

use ab_glyph::{Font, FontRef, GlyphId};

use crate::geometry::Rect;

/// The font's units to the em.
pub(crate) const UNITS: f64 = 2048.0;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Face {
    Regular,
    Italic,
    Bold,
}

/// A letter of a line, with its distance from the start in ems.
pub(crate) struct Placed {
    pub letter: char,
    pub glyph: GlyphId,
    pub offset: f64,
}

impl Face {
    pub const ALL: [Face; 3] = [Face::Regular, Face::Italic, Face::Bold];

    /// The PostScript name, and the TrueType file.
    pub fn file(self) -> (&'static str, &'static [u8]) {
        match self {
            Face::Regular => ("DejaVuSans", dejavu::sans::regular()),
            Face::Italic => ("DejaVuSans-Oblique", dejavu::sans::oblique()),
            Face::Bold => ("DejaVuSans-Bold", dejavu::sans::bold()),
        }
    }

    pub fn font(self) -> &'static FontRef<'static> {
        static FONTS: [OnceLock<FontRef<'static>>; 3] = [const { OnceLock::new() }; 3];
        FONTS[self as usize].get_or_init(|| FontRef::try_from_slice(self.file().1).expect("the embedded font is valid"))
    }

    pub fn has(self, letter: char) -> bool {
        self.font().glyph_id(letter).0 != 0
    }

    /// In ems. An SVG viewer finds a missing glyph in another font, and those are mostly a full em wide.
    pub fn advance(self, glyph: GlyphId) -> f64 {
        if glyph.0 == 0 { 1.0 } else { f64::from(self.font().h_advance_unscaled(glyph)) / UNITS }
    }

    /// The kerned letters of a line, and its width in ems.
    pub fn typeset(self, text: &str) -> (Vec<Placed>, f64) {
        let (font, mut placed, mut offset) = (self.font(), Vec::<Placed>::new(), 0.0);
        for letter in text.chars() {
            let glyph = font.glyph_id(letter);
            offset += placed.last().map_or(0.0, |before| f64::from(font.kern_unscaled(before.glyph, glyph)) / UNITS);
            placed.push(Placed { letter, glyph, offset });
            offset += self.advance(glyph);
        }
        (placed, offset)
    }

    pub fn width(self, text: &str, size: f64) -> f64 {
        self.typeset(text).1 * size
    }

    /// What the letters' ink covers, in ems from the start of the baseline, which it always includes.
    pub fn ink(self, text: &str) -> Rect {
        let corners = self.typeset(text).0.into_iter().filter_map(|Placed { glyph, offset, .. }| {
            let bounds = self.font().outline(glyph)?.bounds;
            Some([bounds.min, bounds.max].map(|p| (offset + f64::from(p.x) / UNITS, -f64::from(p.y) / UNITS)))
        });
        Rect::around(corners.flatten().chain([(0.0, 0.0)]))
    }
}
