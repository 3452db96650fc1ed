//! NumPy's `.npz` format: a zip archive of `.npy` files, as a record or as SciPy's sparse matrix.

use std::io::{self, Read, Seek, Write};

use sumac_array::{Error, Result, bail, error, interrupt, memory};
use sumac_runtime::Value;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::checkpoint::{self, Style};
use crate::input::{Input, io_error, quote};
use crate::output::Output;
use crate::{npy, sparse};

/// Deflate cannot pack tighter than this.
pub(crate) const MAX_EXPANSION: u64 = 1032;

/// A checkpoint's outline follows this in the archive's comment, where NumPy does not see it.
const OUTLINE: &str = "sumac.outline ";
/// The member for an outline that is too long for a comment.
const OUTLINE_MEMBER: &str = "sumac.outline.json";

pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let mut archive = open_archive(&mut *input)?;
    let comment = String::from_utf8_lossy(archive.comment());
    let mut outline = comment.strip_prefix(OUTLINE).map(String::from);
    let (mut fields, mut warnings) = (Vec::new(), Vec::new());
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(zip_error)?;
        let name = entry.name().map_err(zip_error)?.into_owned();
        let size = entry.size();
        if name == OUTLINE_MEMBER {
            outline = Some(io::read_to_string(entry.take(size)).map_err(io_error)?);
            continue;
        } else if entry.is_dir() {
            continue;
        }
        let field = name.strip_suffix(".npy").unwrap_or(&name);
        let (inside, mut notes) = (|error: Error| error.context(format_args!("in {}", quote(&name))), Vec::new());
        match npy::read_stream(&mut entry, size, &mut notes) {
            Ok(value) => fields.push((field.to_owned(), value)),
            Err(error) if error.payload::<npy::Foreign>().is_some() => {
                warnings.push(error.context(format_args!("{} was left out", quote(field))));
            }
            Err(error) => return Err(inside(error)),
        }
        // The checksum is compared when the entry's end is reached.
        io::copy(&mut entry.take(1 << 20), &mut io::sink()).map_err(|error| inside(io_error(error)))?;
        warnings.extend(notes.into_iter().map(inside));
    }
    input.warnings = warnings;
    if let Some(value) = checkpoint::rebuild(outline.as_deref(), &fields, &mut input.warnings) {
        return Ok(value);
    }
    let record = Value::record(fields);
    Ok(sparse::from_scipy(&record)?.unwrap_or(record))
}

/// Opens a zip archive, once the sizes that its entries claim are known to be possible and to fit in memory.
pub(crate) fn open_archive<'a, 'b>(input: &'a mut Input<'b>) -> Result<ZipArchive<&'a mut Input<'b>>> {
    let mut archive = ZipArchive::new(input).map_err(zip_error)?;
    let mut total = 0u64;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(zip_error)?;
        let name = quote(&entry.name().map_err(zip_error)?);
        total = total.saturating_add(entry.size());
        memory::check(usize::try_from(total).unwrap_or(usize::MAX))
            .map_err(|error| error.context(format_args!("expanding {name}")))?;
        if entry.size() / MAX_EXPANSION > entry.compressed_size() {
            let (claimed, stored) = (memory::format_bytes(entry.size() as f64), entry.compressed_size());
            bail!("the archive is damaged: {name} claims to expand from {stored} bytes to {claimed}");
        }
    }
    Ok(archive)
}

/// What an archive is written to. `ZipWriter` is a great deal of code, so it is compiled for this type alone.
pub(crate) trait Sink: Write + Seek {}
impl<T: Write + Seek> Sink for T {}

pub(crate) fn zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => io_error(error),
        _ if interrupt::check().is_err() => Error::interrupted(),
        ZipError::InvalidArchive(_) => error!("it is truncated, or not a zip archive ({error})"),
        _ => error!("{error}"),
    }
}

pub(crate) fn write(out: &mut Output, value: &Value, compress: bool) -> Result<()> {
    let flat = checkpoint::flatten(value, Style::Npz)?;
    let method = if compress { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    // A `ZipWriter` that is dropped after a failure tries to finish, and prints to standard error if it cannot.
    let mut archive = ZipWriter::new(out as &mut dyn Sink);
    let written = flat.leaves.iter().try_for_each(|(name, value)| {
        archive.start_file(format!("{name}.npy"), options).map_err(zip_error)?;
        npy::write(&mut archive, value).map_err(|error| error.context(format_args!("in the field {}", quote(name))))
    });
    let written = written.and_then(|()| match &flat.outline {
        None => Ok(()),
        Some(outline) if OUTLINE.len() + outline.len() <= u16::MAX.into() => {
            archive.set_comment(format!("{OUTLINE}{outline}")).map_err(zip_error)
        }
        Some(outline) => {
            archive.start_file(OUTLINE_MEMBER, options).map_err(zip_error)?;
            archive.write_all(outline.as_bytes()).map_err(io_error)
        }
    });
    let finished = interrupt::shielded(|| archive.finish().map(drop).map_err(zip_error));
    written.and(finished)
}
