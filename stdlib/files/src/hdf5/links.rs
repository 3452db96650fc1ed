//! Finds a group's soft and external links. `hdf5-pure` follows a link that is named to it, but lists only hard ones.
//! So the bytes that it reads in a search of the group are scanned for names, and it is then asked about each.

use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hdf5_pure::{Dataset, Error, FormatError, Group};

use crate::input::{Input, Source};

/// A file that can keep what is read from it.
#[derive(Clone)]
pub(super) struct Tapped {
    state: Arc<Mutex<State>>,
    len: u64,
}

struct State {
    source: Box<dyn Source>,
    reads: Option<Vec<Vec<u8>>>,
}

impl hdf5_pure::Source for Tapped {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), FormatError> {
        if offset.saturating_add(buffer.len() as u64) > self.len {
            let expected = offset.saturating_add(buffer.len() as u64);
            return Err(FormatError::UnexpectedSourceEof { expected, available: self.len });
        }
        let State { source, reads } = &mut *self.lock();
        let read = source.seek(SeekFrom::Start(offset)).and_then(|_| source.read_exact(buffer));
        reads.iter_mut().for_each(|reads| reads.push(buffer.to_vec()));
        read.map_err(|error| FormatError::Source(error.to_string()))
    }
}

impl Tapped {
    pub fn new(input: &mut Input) -> Tapped {
        Tapped { state: Arc::new(Mutex::new(State { source: input.take_source(), reads: None })), len: input.len() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Names among which are those of all the group's links that are not hard.
    pub fn candidates(&self, group: &Group) -> BTreeSet<String> {
        self.lock().reads = Some(Vec::new());
        // No index can find a name with this character, so every link is read.
        _ = group.dataset("\u{fffd}");
        let reads = self.lock().reads.take().unwrap_or_default();
        // An old group has its names in a local heap, whose header is read just before them.
        let names: Vec<&[u8]> = match reads.windows(2).find(|pair| pair[0].starts_with(b"HEAP")) {
            Some(pair) => pair[1].split(|&byte| byte == 0).collect(),
            None => reads.iter().flat_map(|read| (0..read.len()).filter_map(|at| link_name(&read[at..]))).collect(),
        };
        let is_name = |name: &&str| !matches!(*name, "" | ".") && !name.contains(['/', '\0']);
        names.into_iter().filter_map(|name| str::from_utf8(name).ok()).filter(is_name).map(String::from).collect()
    }
}

/// The name in a link message of version 1, if the link is soft or external.
fn link_name(bytes: &[u8]) -> Option<&[u8]> {
    let &[1, flags @ ..32, 1 | 64, ref rest @ ..] = bytes else { return None };
    let has = |bit: u8| usize::from(flags >> bit & 1);
    // A creation order and a character set may come before the name's length.
    let (length, rest) = rest.get(8 * has(2) + has(4)..).filter(|_| has(3) == 1)?.split_at_checked(1 << (flags & 3))?;
    rest.get(..length.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte)))
        .filter(|name| name.len() < 1 << 16)
}

/// The dataset that a link leads to, or why it is not followed; nothing if there is no link of this name.
pub(super) fn follow(group: &Group, name: &str) -> Option<Result<Dataset, String>> {
    Some(Err(match group.dataset(name) {
        Ok(dataset) => return Some(Ok(dataset)),
        Err(Error::Format(FormatError::PathNotFound(_))) => return None,
        // Such links often make circles.
        Err(Error::NotADataset(_)) => {
            group.group(name).ok().map(|_| "it is a link to a group, which is under its own name")?.into()
        }
        Err(Error::Format(FormatError::ExternalLinkUnsupported { filename, object_path, .. })) => {
            format!("it is a link to {object_path:?} in the file {filename:?}")
        }
        Err(_) => "it is a link that leads nowhere".into(),
    }))
}
