//! WAV sound, as `{rate, data}` with samples from -1 to 1.

use std::io::{Read, Seek, SeekFrom, Write};

use sumac_array::{Array, DType, Error, Result, bail, error, shape};
use sumac_runtime::Value;

use crate::elements::{Endian, Stored, cast};
use crate::input::{Input, io_error};

const PCM: u64 = 1;
const FLOAT: u64 = 3;
/// The true tag then opens an identifier later in the chunk.
const EXTENSIBLE: u64 = 0xfffe;

struct Encoding {
    tag: u64,
    channels: usize,
    rate: u64,
    /// The bytes of one sample.
    width: usize,
}

fn unsigned(bytes: &[u8], endian: Endian) -> u64 {
    let push = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    if endian == Endian::Big { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
}

pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let mut header = [0; 12];
    input.read_exact(&mut header).map_err(io_error)?;
    let endian = match (&header[..4], &header[8..]) {
        (b"RIFF" | b"RF64", b"WAVE") => Endian::Little,
        (b"RIFX", b"WAVE") => Endian::Big,
        _ => bail!("it is not a WAV file: it does not start with RIFF and WAVE"),
    };
    let (mut encoding, mut long_size) = (None, None);
    loop {
        let mut chunk = [0; 8];
        input.read_exact(&mut chunk).map_err(io_error)?;
        let size = unsigned(&chunk[4..], endian);
        if &chunk[..4] == b"data" {
            let encoding =
                encoding.ok_or_else(|| error!("the file is damaged: its samples come before their format"))?;
            // A program that writes to a pipe cannot go back to fill in the size.
            let size = if size == u64::from(u32::MAX) { long_size.unwrap_or(input.remaining()) } else { size };
            return samples(input, &encoding, size, endian);
        }
        let mut start = Vec::new();
        input.by_ref().take(size.min(28)).read_to_end(&mut start).map_err(io_error)?;
        input.seek(SeekFrom::Current((size.next_multiple_of(2) - start.len() as u64) as i64)).map_err(io_error)?;
        let field = |at: usize, len: usize| start.get(at..at + len).map(|bytes| unsigned(bytes, endian));
        match (&chunk[..4], field(0, 2), field(2, 2), field(4, 4), field(12, 2)) {
            (b"fmt ", Some(tag), Some(channels @ 1..), Some(rate), Some(frame)) => {
                let tag = if tag == EXTENSIBLE { field(24, 4).unwrap_or(tag) } else { tag };
                encoding =
                    Some(Encoding { tag, channels: channels as usize, rate, width: (frame / channels) as usize });
            }
            (b"fmt ", ..) => bail!("the file is truncated or damaged: its format is incomplete"),
            (b"ds64", ..) => long_size = field(8, 8),
            _ => {}
        }
    }
}

fn samples(input: &mut Input, encoding: &Encoding, size: u64, endian: Endian) -> Result<Value> {
    let &Encoding { tag, channels, rate, width } = encoding;
    if !matches!((tag, width), (PCM, 1..=8) | (FLOAT, 4 | 8)) {
        bail!("its samples are neither integers nor floats (format {tag}, {width} bytes each)"; "convert it to PCM");
    } else if size > input.remaining() {
        bail!("the data is truncated: it claims {size} bytes of samples, but only {} follow", input.remaining());
    }
    let frames = size as usize / (width * channels);
    let lengths = &[frames, channels][..channels.min(2)];
    let data = match (tag, width) {
        (FLOAT, 4) => cast(Stored::F32.read(input, endian, lengths)?, DType::F64)?,
        (FLOAT, _) => Stored::F64.read(input, endian, lengths)?,
        _ => {
            // Bytes are unsigned, and wider samples are signed.
            let (bytes, sign) = (input.contents()?, if width == 1 { 1 << 63 } else { 0 });
            let sample = |at: usize| unsigned(&bytes[at * width..][..width], endian) << (64 - 8 * width) ^ sign;
            Array::from_fn(lengths, |at| sample(at) as i64 as f64 / 2f64.powi(63))?
        }
    };
    Ok(Value::record([("rate", Value::length(rate as usize)), ("data", data.into())]))
}

/// Writes 16-bit PCM, which every program plays.
pub(crate) fn write(out: &mut dyn Write, value: &Value, warnings: &mut Vec<Error>) -> Result<()> {
    let field = |name| value.as_record().and_then(|record| record.get(name));
    let (Some(rate), Some(data)) = (field("rate"), field("data")) else {
        bail!("a wav file holds a record of `rate` and `data`"; "write `save(path, {{rate: 44100, data: samples}})`");
    };
    let (rate, data) = (rate.to_float().map_err(|error| error.context("`rate`"))?, data.to_array()?);
    let channels = match *data.shape() {
        [_] => 1,
        [_, channels @ 1..=256] => channels,
        _ => bail!(
            "`data` must be a vector, or have a column for each of up to 256 channels; found shape {}",
            shape::format(data.shape())
        ),
    };
    if !data.dtype().is_float() {
        bail!("`data` must be floats from -1 to 1, not {}", data.dtype(); "divide 16-bit samples by 32768");
    } else if rate.fract() != 0.0 || !(1.0..=8e6).contains(&rate) {
        bail!("`rate` must be a whole number of samples a second, up to 8 million, not {rate}");
    }
    let Some(size) =
        data.size().checked_mul(2).and_then(|size| u32::try_from(size).ok()).filter(|&size| size < u32::MAX - 36)
    else {
        bail!("a wav file holds at most 4 GiB");
    };
    let (rate, frame) = (rate as u32, 2 * channels as u32);
    let format = [16, PCM as u32 | (channels as u32) << 16, rate, rate * frame, frame | 16 << 16].map(u32::to_le_bytes);
    let header =
        [b"RIFF", &(size + 36).to_le_bytes()[..], b"WAVEfmt ", format.as_flattened(), b"data", &size.to_le_bytes()];
    out.write_all(&header.concat()).map_err(io_error)?;
    let data = cast(data, DType::F64)?;
    let samples = data.values::<f64>()?;
    if let Some(loud) = samples.iter().find(|sample| !(-1.0..=1.0).contains(*sample)) {
        warnings.push(error!("samples such as {loud} were clipped to the range from -1 to 1";
            "scale them first: `data / max(abs(data))`"));
    }
    samples
        .iter()
        .try_for_each(|sample| out.write_all(&((sample * 32768.0).round() as i16).to_le_bytes()))
        .map_err(io_error)
}
