//! Writes a file so that a failure, an interrupt or the end of the process leaves the old one whole.
//!
//! The new contents go to a draft first. The draft then takes the file's name or, where a new file would not be the
//! same file to others, is copied into it.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use sumac_array::{Result, bail, interrupt};
use sumac_runtime::Host;
use sumac_system::files::{self as system, Draft, folder_of};

use crate::format::is_gzip;
use crate::input::io_error;

/// The most that one `write` takes, which bounds the time between polls for an interrupt.
const STEP: usize = 4 << 20;

pub(crate) type Output<'a> = BufWriter<Polling<'a>>;

pub(crate) struct Polling<'a>(&'a File);

impl Write for Polling<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        interrupt::check().map_err(|_| io::Error::other("interrupted"))?;
        self.0.write(&bytes[..bytes.len().min(STEP)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Seek for Polling<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

/// Gives `path` the contents that `write` makes, packed if its name ends in `.gz`.
pub(crate) fn replace(host: &mut dyn Host, path: &Path, write: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let plain = is_gzip(path).then(tempfile::tempfile).transpose().map_err(io_error)?;
        let mut out = BufWriter::with_capacity(64 << 10, Polling(plain.as_ref().unwrap_or(file)));
        write(&mut out)?;
        out.flush().and_then(|()| plain.iter().try_for_each(|plain| pack(plain, file))).map_err(io_error)
    };
    let old = match fs::metadata(path) {
        Ok(old) if old.is_dir() => bail!("it is a folder"),
        Ok(old) => match system::stream(links(path), &old).map_err(io_error)? {
            Some(stream) => {
                // What has been printed goes out first.
                host.print("")?;
                return copy(&spool(fill)?, 0, &mut Polling(&stream)).map_err(io_error);
            }
            // Renaming would get round a file's write protection, so this asks for it first.
            None => Some((File::options().write(true).open(path).map_err(io_error)?, old)),
        },
        Err(_) => None,
    };
    let target = links(path).last().unwrap_or_default();
    let folder = folder_of(&target);
    if !folder.is_dir() {
        bail!("the folder {} does not exist", folder.display());
    }
    let draft = match (Draft::new(folder), &old) {
        (draft, None) => draft.map_err(io_error)?,
        (Ok(draft), Some((_, metadata))) if system::stands_in_for(draft.file(), metadata) => draft,
        (_, Some((file, metadata))) => return overwrite(&spool(fill)?, file, metadata.len()).map_err(io_error),
    };
    fill(draft.file())?;
    if old.is_some() {
        draft.file().sync_data().map_err(io_error)?;
    }
    draft.persist(&target).map_err(io_error)
}

/// A draft that is only to be copied.
fn spool(fill: impl FnOnce(&File) -> Result<()>) -> Result<File> {
    let draft = tempfile::tempfile().map_err(io_error)?;
    fill(&draft).map(|()| draft)
}

/// The path, and each that it links to in turn. The last need not exist.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let next = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(40)
}

fn copy(mut draft: &File, start: u64, out: &mut dyn Write) -> io::Result<()> {
    draft.seek(SeekFrom::Start(start))?;
    io::copy(&mut io::BufReader::with_capacity(256 << 10, draft), out).map(drop)
}

fn pack(plain: &File, file: &File) -> io::Result<()> {
    let mut encoder = GzEncoder::new(Polling(file), Compression::default());
    copy(plain, 0, &mut encoder)?;
    encoder.try_finish()
}

/// What lies past the old end goes first, so that a full disk is met before any old byte is lost.
fn overwrite(mut draft: &File, mut file: &File, old_len: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(old_len))?;
    if let Err(error) = copy(draft, old_len, &mut Polling(file)) {
        return file.set_len(old_len).and(Err(error));
    }
    draft.rewind()?;
    file.rewind()?;
    io::copy(&mut draft.take(old_len), &mut file)?;
    file.set_len(draft.metadata()?.len())
}
