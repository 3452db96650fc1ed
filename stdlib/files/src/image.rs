//! PNG and JPEG images, as arrays of pixels: rows by columns, with any channels last.

use std::io::{Cursor, Write};

use sumac_array::{Array, DType, Error, Result, bail, error, interrupt, memory, shape};
use sumac_runtime::Value;
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::elements::{Endian, Stored, cast};
use crate::input::{Input, io_error};
use crate::npz::MAX_EXPANSION;

const JPEG_QUALITY: u8 = 95;

/// The first bytes choose the decoder, since downloads often have the other extension.
pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let bytes = input.contents()?;
    let pixels = match *bytes {
        [0x89, b'P', b'N', ..] => read_png(&bytes, &mut input.warnings),
        [0xff, 0xd8, ..] => read_jpeg(&bytes),
        _ => bail!("it is neither a PNG nor a JPEG image"),
    };
    pixels.map(Value::from)
}

fn shape_of(rows: usize, columns: usize, channels: usize) -> Vec<usize> {
    [rows, columns].into_iter().chain((channels > 1).then_some(channels)).collect()
}

/// Refuses a size that does not fit in memory: decoded, in the decoder's own buffers, and as `i32`.
fn check_claim(lengths: &[usize]) -> Result<()> {
    memory::check(lengths.iter().fold(8, |bytes: usize, &length| bytes.saturating_mul(length)))
        .map_err(|error| error.context(format_args!("its pixels have shape {}", shape::format(lengths))))
}

fn read_png(bytes: &[u8], warnings: &mut Vec<Error>) -> Result<Array> {
    let damaged = |error| match error {
        png::DecodingError::IoError(error) => io_error(error),
        _ => error!("the image is truncated or damaged: {error}"),
    };
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    let mut reader = decoder.read_info().map_err(damaged)?;
    let ((colour, depth), (columns, rows)) = (reader.output_color_type(), reader.info().size());
    if u64::from(rows) * u64::from(columns) / 8 / MAX_EXPANSION > bytes.len() as u64 {
        bail!("the image is truncated or damaged: {} bytes cannot hold {rows} by {columns} pixels", bytes.len());
    }
    let lengths = shape_of(rows as usize, columns as usize, colour.samples());
    check_claim(&lengths)?;
    if let Some(frames @ 2..) = reader.info().animation_control.map(|animation| animation.num_frames) {
        warnings.push(error!("it is an animation of {frames} frames, and only its first image was read"));
    }
    let mut samples = vec![0; reader.output_buffer_size().unwrap_or(0)];
    reader.next_frame(&mut samples).map_err(damaged)?;
    let stored = if depth == png::BitDepth::Sixteen { Stored::U16 } else { Stored::U8 };
    stored.read(&mut samples.as_slice(), Endian::Big, &lengths)
}

fn read_jpeg(bytes: &[u8]) -> Result<Array> {
    let damaged = |error: DecodeErrors| {
        let reason = error.to_string();
        interrupt::check().err().unwrap_or_else(|| error!("the image is truncated or damaged: {}", reason.trim()))
    };
    // A lenient decoder fills in what a truncated file lacks with grey.
    let options = DecoderOptions::default().set_strict_mode(true).set_max_width(1 << 16).set_max_height(1 << 16);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers().map_err(damaged)?;
    let colours = if decoder.input_colorspace() == Some(ColorSpace::Luma) { ColorSpace::Luma } else { ColorSpace::RGB };
    let (columns, rows) = decoder.output_dimensions().unwrap_or_default();
    // Each block of 8 by 8 takes a bit at the least.
    if rows * columns / 512 > bytes.len() {
        bail!("the image is truncated or damaged: {} bytes cannot hold {rows} by {columns} pixels", bytes.len());
    }
    let lengths = shape_of(rows, columns, colours.num_components());
    check_claim(&lengths)?;
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options.jpeg_set_out_colorspace(colours));
    Stored::U8.read(&mut decoder.decode().map_err(damaged)?.as_slice(), Endian::Big, &lengths)
}

struct Pixels {
    rows: usize,
    columns: usize,
    channels: usize,
    samples: Vec<u8>,
}

impl Pixels {
    /// Floats and bools run from 0 to 1, and integers from 0 to 255.
    fn new(value: &Value, longest: usize, warnings: &mut Vec<Error>) -> Result<Pixels> {
        let (rows, columns, channels) = match (value.dtype(), value.shape()) {
            (Some(dtype), Some(&[rows, columns])) if !dtype.is_complex() => (rows, columns, 1),
            (Some(dtype), Some(&[rows, columns, channels @ 1..=4])) if !dtype.is_complex() => (rows, columns, channels),
            _ => bail!(
                "an image is real numbers in rows and columns, with up to 4 channels last, not {}",
                value.describe()
            ),
        };
        if rows.min(columns) == 0 || rows.max(columns) > longest {
            bail!("this format holds from 1 to {longest} rows and columns, not {rows} by {columns}");
        }
        let array = value.to_array()?;
        let full = if array.dtype().is_integer() { 255.0 } else { 1.0 };
        let array = cast(array, DType::F64)?;
        let levels = array.values::<f64>()?;
        if let Some(level) = levels.iter().find(|level| !(0.0..=full).contains(*level)) {
            warnings.push(error!("values such as {level} were clipped to the range from 0 to {full}";
                "floats run from 0 to 1, and integers from 0 to 255"));
        }
        let samples = levels.iter().map(|level| (level * (255.0 / full)).round() as u8).collect();
        Ok(Pixels { rows, columns, channels, samples })
    }
}

pub(crate) fn write_png(out: &mut dyn Write, value: &Value, warnings: &mut Vec<Error>) -> Result<()> {
    use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let pixels = Pixels::new(value, i32::MAX as usize, warnings)?;
    let mut encoder = png::Encoder::new(out, pixels.columns as u32, pixels.rows as u32);
    encoder.set_color([Grayscale, GrayscaleAlpha, Rgb, Rgba][pixels.channels - 1]);
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(&pixels.samples)?;
        writer.finish()
    });
    written.map_err(|error| io_error(error.into()))
}

pub(crate) fn write_jpeg(out: &mut dyn Write, value: &Value, warnings: &mut Vec<Error>) -> Result<()> {
    let pixels = Pixels::new(value, u16::MAX.into(), warnings)?;
    let colours = match pixels.channels {
        1 => jpeg_encoder::ColorType::Luma,
        3 => jpeg_encoder::ColorType::Rgb,
        _ => bail!("JPEG has no transparency"; "save it as .png, or leave out the last channel: `image[:, :, :-1]`"),
    };
    jpeg_encoder::Encoder::new(out, JPEG_QUALITY)
        .encode(&pixels.samples, pixels.columns as u16, pixels.rows as u16, colours)
        .map_err(|error| io_error(std::io::Error::other(error)))
}
