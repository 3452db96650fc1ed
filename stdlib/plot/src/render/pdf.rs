//! A PDF file of one page, which is as large as the figure. Shapes stay vectors, and text stays text.

use std::collections::BTreeSet;
use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use pdf_writer::types::{LineCapStyle, LineJoinStyle};
use pdf_writer::{Content, Filter, Finish, Name, Pdf, Ref, TextStr};
use sumac_array::{Result, error, interrupt};

use super::pdf_fonts::Fonts;
use crate::color::{CLEAR, Color, rgb};
use crate::geometry::{Bitmap, Point, Rect, Shape};
use crate::style::{PIXELS_PER_POINT, Pen};

/// How far the control points of a cubic quarter circle lie from its ends, in radii.
const KAPPA: f64 = 0.552_284_75;

struct Page {
    pdf: Pdf,
    next: Ref,
    content: Content,
    fonts: Fonts,
    images: Vec<Ref>,
    /// The pairs of fill and stroke opacities in use.
    opacities: BTreeSet<[u8; 2]>,
    /// What the content has set last.
    fill: Color,
    pen: Pen,
}

pub(super) fn document((width, height): (u32, u32), shapes: &[Shape]) -> Result<Vec<u8>> {
    let mut page = Page {
        pdf: Pdf::new(),
        next: Ref::new(1),
        content: Content::new(),
        fonts: Fonts::default(),
        images: Vec::new(),
        opacities: BTreeSet::new(),
        fill: rgb(0),
        pen: Pen::solid(1.0, rgb(0)),
    };
    let scale = 1.0 / PIXELS_PER_POINT as f32;
    let (width, height) = (width as f32 * scale, height as f32 * scale);
    page.content.transform([scale, 0.0, 0.0, -scale, 0.0, height]);
    page.content.set_line_cap(LineCapStyle::RoundCap).set_line_join(LineJoinStyle::RoundJoin);
    for shape in shapes {
        interrupt::check()?;
        page.draw(shape)?;
    }
    let Page { mut pdf, mut next, content, fonts, images, opacities, .. } = page;
    let [catalog, tree, leaf, stream, info] = [(); 5].map(|()| next.bump());
    let fonts = fonts.embed(&mut pdf, &mut next)?;
    // Some journals' checks refuse later versions, and this one has all that is needed.
    pdf.set_version(1, 4);
    pdf.catalog(catalog).pages(tree);
    pdf.pages(tree).kids([leaf]).count(1);
    pdf.document_info(info).producer(TextStr("Sumac"));
    pdf.stream(stream, &deflate(&content.finish())?).filter(Filter::FlateDecode);
    let mut leaf = pdf.page(leaf);
    leaf.parent(tree).media_box(pdf_writer::Rect::new(0.0, 0.0, width, height)).contents(stream);
    let mut resources = leaf.resources();
    resources.fonts().pairs(fonts);
    let image_names: Vec<String> = (0..images.len()).map(image_name).collect();
    resources.x_objects().pairs(image_names.iter().map(|name| Name(name.as_bytes())).zip(images));
    let mut states = resources.ext_g_states();
    for pair in opacities {
        let [fill, stroke] = pair.map(|alpha| f32::from(alpha) / 255.0);
        let name = opacity_name(pair);
        states.insert(Name(name.as_bytes())).dict().pair(Name(b"ca"), fill).pair(Name(b"CA"), stroke);
    }
    states.finish();
    resources.finish();
    leaf.finish();
    Ok(pdf.finish())
}

fn image_name(number: usize) -> String {
    format!("I{number}")
}

fn opacity_name([fill, stroke]: [u8; 2]) -> String {
    format!("A{fill}_{stroke}")
}

pub(super) fn deflate(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(4));
    encoder
        .write_all(bytes)
        .and_then(|()| encoder.finish())
        .map_err(|failure| error!("cannot encode the plot: {failure}"))
}

/// To a hundredth of a pixel, which prints in few digits.
pub(super) fn short(length: f64) -> f32 {
    ((length * 100.0).round() / 100.0) as f32
}

impl Page {
    fn draw(&mut self, shape: &Shape) -> Result<()> {
        match shape {
            Shape::Path { points, pen } => self.paint(CLEAR, Some(*pen), |content| trace(content, points)),
            Shape::Polygon { rings, color, edge } => self.paint(*color, *edge, |content| {
                for ring in rings {
                    trace(content, ring);
                    content.close_path();
                }
            }),
            Shape::Box { rect, color } => self.paint(*color, None, |content| trace(content, &rect.corners())),
            Shape::Dot { center, radius, color, edge } => {
                self.paint(*color, *edge, |content| circle(content, *center, *radius))
            }
            Shape::Text(run) => {
                self.choose(run.color, self.pen);
                self.fonts.show(&mut self.content, run);
            }
            Shape::Image { rect, bitmap } => self.image(*rect, bitmap)?,
        }
        Ok(())
    }

    fn paint(&mut self, fill: Color, edge: Option<Pen>, outline: impl FnOnce(&mut Content)) {
        let is_filled = fill.0[3] > 0;
        self.choose(if is_filled { fill } else { self.fill }, edge.unwrap_or(self.pen));
        outline(&mut self.content);
        match (is_filled, edge.is_some()) {
            (true, true) => self.content.fill_nonzero_and_stroke(),
            (true, false) => self.content.fill_nonzero(),
            (false, true) => self.content.stroke(),
            (false, false) => self.content.end_path(),
        };
    }

    /// Sets whatever differs from the last shape's.
    fn choose(&mut self, fill: Color, pen: Pen) {
        let channels = |color: Color| color.0.map(|channel| (f32::from(channel) / 0.0255).round() / 1e4);
        let opacities = [fill.0[3], pen.color.0[3]];
        if opacities != [self.fill.0[3], self.pen.color.0[3]] {
            self.opacities.insert(opacities);
            self.content.set_parameters(Name(opacity_name(opacities).as_bytes()));
        }
        if fill != self.fill {
            let [red, green, blue, _] = channels(fill);
            self.content.set_fill_rgb(red, green, blue);
        }
        if pen != self.pen {
            let [red, green, blue, _] = channels(pen.color);
            self.content.set_stroke_rgb(red, green, blue).set_line_width(short(pen.width));
            self.content.set_dash_pattern(pen.pattern().into_iter().map(short), 0.0);
        }
        (self.fill, self.pen) = (fill, pen);
    }

    fn image(&mut self, rect: Rect, bitmap: &Bitmap) -> Result<()> {
        let mut write = |bytes: Vec<u8>, space: &[u8], mask: Option<Ref>| {
            let (id, data) = (self.next.bump(), deflate(&bytes)?);
            let mut image = self.pdf.image_xobject(id, &data);
            image.width(bitmap.width as i32).height(bitmap.height as i32).bits_per_component(8);
            image.color_space_name(Name(space));
            mask.into_iter().for_each(|mask| _ = image.s_mask(mask));
            image.filter(Filter::FlateDecode);
            Ok::<_, sumac_array::Error>(id)
        };
        let alphas: Vec<u8> = bitmap.pixels.iter().map(|pixel| pixel.0[3]).collect();
        let mask =
            if alphas.iter().all(|&alpha| alpha == 255) { None } else { Some(write(alphas, b"DeviceGray", None)?) };
        // A viewer that smooths the picture mixes in the colour of clear pixels, so they are white like the page.
        let hue = |&Color([red, green, blue, alpha]): &Color| if alpha == 0 { [255; 3] } else { [red, green, blue] };
        let id = write(bitmap.pixels.iter().flat_map(hue).collect(), b"DeviceRGB", mask)?;
        self.choose(rgb(0), self.pen);
        let matrix = [rect.width(), 0.0, 0.0, -rect.height(), rect.left, rect.bottom].map(short);
        let name = image_name(self.images.len());
        self.content.save_state().transform(matrix).x_object(Name(name.as_bytes())).restore_state();
        self.images.push(id);
        Ok(())
    }
}

fn trace(content: &mut Content, points: &[Point]) {
    for (at, &(x, y)) in points.iter().enumerate() {
        if at == 0 {
            content.move_to(short(x), short(y))
        } else {
            content.line_to(short(x), short(y))
        };
    }
}

fn circle(content: &mut Content, (x, y): Point, radius: f64) {
    content.move_to(short(x + radius), short(y));
    for (dx, dy) in [(radius, 0.0), (0.0, radius), (-radius, 0.0), (0.0, -radius)] {
        let [a, b, c] = [(1.0, KAPPA), (KAPPA, 1.0), (0.0, 1.0)]
            .map(|(along, across)| (short(x + along * dx - across * dy), short(y + along * dy + across * dx)));
        content.cubic_to(a.0, a.1, b.0, b.1, c.0, c.1);
    }
    content.close_path();
}
