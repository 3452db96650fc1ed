//! PNG encoding, with a palette where the colours are few enough.

use std::collections::HashMap;

use png::{ColorType, Compression, Encoder, Filter, PixelDimensions, Unit};
use sumac_array::{Result, error, interrupt};

use crate::color::Color;
use crate::geometry::Bitmap;

/// A figure's file. Its resolution is recorded, so that a word processor gives it the size it has on screen.
pub(super) fn encode_figure(bitmap: &Bitmap, scale: f64) -> Result<Vec<u8>> {
    // Under a megabyte at the default size and resolution, and in proportion above that.
    let target = (bitmap.pixels.len() * 3 / 4).max(950_000);
    let per_metre = Some((96.0 * scale / 0.0254).round() as u32);
    let exact = encode(bitmap, per_metre)?;
    if exact.len() <= target {
        return Ok(exact);
    }
    // Only noise is this large, and in noise a coarser palette cannot be seen.
    let coarse = (2..=5).map(|bits| {
        let round = |channel: u8| (channel >> bits << bits) | (channel >> (8 - bits));
        Bitmap { pixels: bitmap.pixels.iter().map(|pixel| Color(pixel.0.map(round))).collect(), ..*bitmap }
    });
    coarse.into_iter().find(|coarse| indexed(coarse).is_some()).map_or(Ok(exact), |coarse| encode(&coarse, per_metre))
}

/// An embedded image, at the finest resolution that fits in `room` bytes.
pub(super) fn encode_within(bitmap: &Bitmap, room: usize) -> Result<Vec<u8>> {
    let (mut bytes, mut shrink) = (encode(bitmap, None)?, 2);
    while bytes.len() > room && shrink <= 64 {
        let (width, height) = (bitmap.width.div_ceil(shrink), bitmap.height.div_ceil(shrink));
        // The most opaque pixel of each block stands for it, so that no outlier is lost.
        let smaller = Bitmap::from_fn(width, height, |x, y| {
            let rows = bitmap.pixels.chunks(bitmap.width).skip(y * shrink).take(shrink);
            let block = rows.flat_map(|row| &row[x * shrink..((x + 1) * shrink).min(row.len())]);
            block.copied().max_by_key(|pixel| pixel.0[3]).unwrap_or(crate::color::CLEAR)
        });
        (bytes, shrink) = (encode(&smaller, None)?, shrink + shrink.div_ceil(2));
    }
    Ok(bytes)
}

fn encode(bitmap: &Bitmap, per_metre: Option<u32>) -> Result<Vec<u8>> {
    interrupt::check()?;
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, bitmap.width as u32, bitmap.height as u32);
    encoder.set_compression(Compression::Balanced);
    // Flat areas and repeated colours pack better as they are than as differences.
    encoder.set_filter(Filter::NoFilter);
    encoder.set_pixel_dims(per_metre.map(|dots| PixelDimensions { xppu: dots, yppu: dots, unit: Unit::Meter }));
    let data = if let Some((palette, indices)) = indexed(bitmap) {
        encoder.set_color(ColorType::Indexed);
        encoder.set_palette(opaque_bytes(&palette));
        if palette.iter().any(|color| color.0[3] < 255) {
            encoder.set_trns(palette.iter().map(|color| color.0[3]).collect::<Vec<u8>>());
        }
        indices
    } else if bitmap.pixels.iter().all(|pixel| pixel.0[3] == 255) {
        encoder.set_color(ColorType::Rgb);
        opaque_bytes(&bitmap.pixels)
    } else {
        encoder.set_color(ColorType::Rgba);
        bitmap.pixels.iter().flat_map(|pixel| pixel.0).collect()
    };
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(&data)?;
        writer.finish()
    });
    written.map_err(|failure| error!("cannot encode the plot: {failure}"))?;
    Ok(bytes)
}

fn opaque_bytes(colors: &[Color]) -> Vec<u8> {
    colors.iter().flat_map(|&Color([red, green, blue, _])| [red, green, blue]).collect()
}

/// The palette and each pixel's place in it, if there are at most 256 colours.
fn indexed(bitmap: &Bitmap) -> Option<(Vec<Color>, Vec<u8>)> {
    let (mut palette, mut places, mut indices) = (Vec::new(), HashMap::new(), Vec::with_capacity(bitmap.pixels.len()));
    for run in bitmap.pixels.chunk_by(|a, b| a == b) {
        let place = *places.entry(u32::from_ne_bytes(run[0].0)).or_insert_with(|| {
            palette.push(run[0]);
            palette.len() - 1
        });
        indices.resize(indices.len() + run.len(), u8::try_from(place).ok()?);
    }
    Some((palette, indices))
}
