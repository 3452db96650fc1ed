//! A file being read: seekable bytes that report progress and notice interrupts, and the warnings about them.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use sumac_array::{Array, DType, Error, Result, interrupt, memory};
use sumac_system::files::folder_of;

use crate::format::is_gzip;

/// The most that one `read` takes, which bounds the time between polls for an interrupt.
const STEP: usize = 4 << 20;

pub(crate) trait Source: Read + Seek + Send {}
impl<T: Read + Seek + Send> Source for T {}

pub(crate) struct Input<'a> {
    source: Box<dyn Source>,
    len: u64,
    position: u64,
    reported: u64,
    progress: Option<&'a mut dyn FnMut(u64, u64)>,
    pub warnings: Vec<Error>,
}

/// A file's bytes, in an array: its memory counts against the limit, and comes in huge pages.
pub(crate) struct Contents {
    words: Array,
    len: usize,
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.words.as_bytes().expect("a new array is row-major")[..self.len]
    }
}

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<'a> Input<'a> {
    /// Opens a file, and unpacks it if it is a `.gz`.
    pub fn open(path: &Path, progress: &'a mut dyn FnMut(u64, u64)) -> Result<Self> {
        let file = File::open(path).map_err(io_error)?;
        let metadata = file.metadata().map_err(io_error)?;
        if metadata.is_dir() {
            return Err(Error::new("it is a folder, not a file").with_hint(format!(
                "to join the tables in it, write `concat([load(path) for path in glob({:?})])`",
                path.join("*.*")
            )));
        }
        // Pipes cannot seek, and the kernel's own files claim to be empty.
        let mut input = if metadata.is_file() && metadata.len() > 0 {
            Input::new(Box::new(BufReader::new(file)), metadata.len())
        } else {
            Input::from_bytes(drain(file)?)
        };
        input.progress = Some(progress);
        // Browsers unpack what they download, and leave its name.
        if is_gzip(path) && input.head(2)? == [0x1f, 0x8b] {
            return Ok(Input::from_bytes(drain(MultiGzDecoder::new(input))?));
        }
        Ok(input)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        let len = bytes.len() as u64;
        Input::new(Box::new(Cursor::new(bytes)), len)
    }

    fn new(source: Box<dyn Source>, len: u64) -> Self {
        Input { source, len, position: 0, reported: 0, progress: None, warnings: Vec::new() }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn remaining(&self) -> u64 {
        self.len.saturating_sub(self.position)
    }

    /// Gives up the bytes, for a library that must own them.
    pub fn take_source(&mut self) -> Box<dyn Source> {
        std::mem::replace(&mut self.source, Box::new(io::empty()))
    }

    /// All that is left to read.
    pub fn contents(&mut self) -> Result<Contents> {
        let len = usize::try_from(self.remaining()).unwrap_or(usize::MAX);
        let mut words = Array::zeros(&[len.div_ceil(8)], DType::U64)?;
        self.read_exact(&mut bytemuck::cast_slice_mut(words.values_mut::<u64>()?)[..len]).map_err(io_error)?;
        Ok(Contents { words, len })
    }

    /// Up to `count` bytes from the start of the file, leaving the position there.
    pub fn head(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.rewind().map_err(io_error)?;
        self.by_ref().take(count as u64).read_to_end(&mut bytes).map_err(io_error)?;
        self.rewind().map_err(io_error)?;
        Ok(bytes)
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        interrupt::check().map_err(|_| io::Error::other("interrupted"))?;
        let step = buffer.len().min(STEP);
        let count = self.source.read(&mut buffer[..step])?;
        self.position += count as u64;
        if self.position.abs_diff(self.reported) >= STEP as u64 {
            self.reported = self.position;
            if let Some(progress) = &mut self.progress {
                progress(self.position, self.len);
            }
        }
        Ok(count)
    }
}

impl Seek for Input<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.source.seek(to)?;
        Ok(self.position)
    }
}

/// All that a stream of unknown length holds, within the memory limit.
pub(crate) fn drain(mut stream: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        interrupt::check()?;
        memory::check(2 * bytes.len())?;
        if stream.by_ref().take(STEP as u64).read_to_end(&mut bytes).map_err(io_error)? == 0 {
            return Ok(bytes);
        }
    }
}

pub(crate) fn io_error(error: io::Error) -> Error {
    if let Err(interrupted) = interrupt::check() {
        return interrupted;
    }
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::new("the file is truncated: it ends in the middle of its data"),
        io::ErrorKind::NotFound => Error::new("no such file or folder"),
        _ => {
            let text = error.to_string();
            Error::new(text.split(" (os error").next().unwrap_or(&text))
        }
    }
}

/// Text from a file, shortened and escaped to go in a message.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}", format!("{}…", &text[..end])),
        None => format!("{text:?}"),
    }
}

/// Says that a file is missing, and what the user may have meant.
pub(crate) fn not_found(path: &Path) -> Error {
    let error = Error::new("no such file");
    let folder = folder_of(path);
    let wanted = path.file_name().unwrap_or_default().to_string_lossy();
    let names = folder.read_dir().into_iter().flatten().flatten().take(10_000).map(|entry| entry.file_name());
    let distances =
        names.map(|name| (strsim::osa_distance(&name.to_string_lossy().to_lowercase(), &wanted.to_lowercase()), name));
    match (distances.min(), std::env::current_dir()) {
        (Some((distance, name)), _) if distance <= 2 && 3 * distance < wanted.len() => {
            error.with_hint(format!("did you mean {:?}?", path.with_file_name(name)))
        }
        (_, Ok(current)) if path.is_relative() => {
            error.with_hint(format!("the current folder is {}", current.display()))
        }
        _ => error,
    }
}

/// The path that a user's name means: `~` is the home folder.
pub(crate) fn expand_home(name: &str) -> PathBuf {
    match (Path::new(name).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(name),
    }
}
