//! A PDF file's text, and the fonts that it embeds: only the glyphs in use, each mapped back to its character.

use std::hash::{DefaultHasher, Hash, Hasher};

use ab_glyph::Font;
use pdf_writer::types::{CidFontType, FontFlags, SystemInfo, UnicodeCmap};
use pdf_writer::{Content, Filter, Finish, Name, Pdf, Rect, Ref, Str};
use subsetter::GlyphRemapper;
use sumac_array::{Result, error};

use super::pdf::{deflate, short};
use crate::geometry::{Run, turned};
use crate::text::Face;

const NAMES: [Name; 3] = [Name(b"F0"), Name(b"F1"), Name(b"F2")];
const IDENTITY: SystemInfo = SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };

/// The characters in use in each face. A character's code is its position plus one, so that even one that the font
/// lacks can be searched for and copied.
#[derive(Default)]
pub(super) struct Fonts([Vec<char>; 3]);

impl Fonts {
    pub fn show(&mut self, content: &mut Content, run: &Run) {
        let (letters, width) = run.face.typeset(&run.text);
        let (x, y) = turned(run.at, (-run.align.share() * width * run.size, 0.0), run.angle);
        let (sin, cos) = run.angle.to_radians().sin_cos();
        let [sin, cos] = [sin, cos].map(|part| short(100.0 * part) / 100.0);
        content.begin_text().set_font(NAMES[run.face as usize], short(run.size));
        content.set_text_matrix([cos, -sin, -sin, -cos, short(x), short(y)]);
        let mut operation = content.show_positioned();
        let (mut items, mut pen, used) = (operation.items(), 0.0, &mut self.0[run.face as usize]);
        for placed in letters {
            let at = used.iter().position(|&letter| letter == placed.letter).unwrap_or(used.len());
            if at == used.len() && at < usize::from(u16::MAX) {
                used.push(placed.letter);
            }
            let kerning = short(1000.0 * (pen - placed.offset));
            if kerning != 0.0 {
                items.adjust(kerning);
            }
            items.show(Str(&u16::try_from(at + 1).unwrap_or(0).to_be_bytes()));
            pen = placed.offset + run.face.advance(placed.glyph);
        }
        items.finish();
        operation.finish();
        content.end_text();
    }

    /// Gives the name and the object of each font.
    pub fn embed(&self, pdf: &mut Pdf, next: &mut Ref) -> Result<Vec<(Name<'static>, Ref)>> {
        let used = Face::ALL.into_iter().zip(&self.0).filter(|(_, letters)| !letters.is_empty());
        used.map(|(face, letters)| Ok((NAMES[face as usize], embed(pdf, next, face, letters)?))).collect()
    }
}

fn embed(pdf: &mut Pdf, next: &mut Ref, face: Face, letters: &[char]) -> Result<Ref> {
    let [font, descendant, descriptor, program, glyph_map, unicode_map] = [(); 6].map(|()| next.bump());
    let ((family, file), glyphs) = (face.file(), letters.iter().map(|&letter| face.font().glyph_id(letter)));
    let mut kept = GlyphRemapper::new();
    let map: Vec<u8> =
        [0].into_iter().chain(glyphs.clone().map(|glyph| kept.remap(glyph.0))).flat_map(u16::to_be_bytes).collect();
    let subset = subsetter::subset(file, 0, &kept).map_err(|failure| error!("cannot embed the font: {failure}"))?;
    // Six capitals tell one subset from another when figures meet in one document.
    let mut hasher = DefaultHasher::new();
    letters.hash(&mut hasher);
    let tag: String =
        Hasher::finish(&hasher).to_le_bytes()[..6].iter().map(|byte| char::from(b'A' + byte % 26)).collect();
    let name = format!("{tag}+{family}");
    let name = Name(name.as_bytes());

    pdf.type0_font(font)
        .base_font(name)
        .encoding_predefined(Name(b"Identity-H"))
        .descendant_font(descendant)
        .to_unicode(unicode_map);
    pdf.cid_font(descendant)
        .subtype(CidFontType::Type2)
        .base_font(name)
        .system_info(IDENTITY)
        .font_descriptor(descriptor)
        .cid_to_gid_map_stream(glyph_map)
        .widths()
        .consecutive(1, glyphs.map(|glyph| short(1000.0 * face.advance(glyph))));
    let is_italic = face == Face::Italic;
    pdf.font_descriptor(descriptor)
        .name(name)
        .flags(FontFlags::SYMBOLIC | if is_italic { FontFlags::ITALIC } else { FontFlags::empty() })
        .bbox(Rect::new(-1070.0, -463.0, 1976.0, 1233.0))
        .italic_angle(if is_italic { -11.0 } else { 0.0 })
        .ascent(760.0)
        .descent(-240.0)
        .cap_height(729.0)
        .stem_v(if face == Face::Bold { 165.0 } else { 87.0 })
        .font_file2(program);
    pdf.stream(program, &deflate(&subset)?).filter(Filter::FlateDecode).pair(Name(b"Length1"), subset.len() as i32);
    pdf.stream(glyph_map, &map);
    let mut characters = UnicodeCmap::new(Name(b"Custom"), IDENTITY);
    (1..=u16::MAX).zip(letters).for_each(|(code, &letter)| characters.pair(code, letter));
    pdf.cmap(unicode_map, &characters.finish());
    Ok(font)
}
