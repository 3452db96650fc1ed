//! Fingerprints of the files that a statement read, so that a replay never sees other contents, and an edit makes
//! the statement stale.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustc_hash::{FxBuildHasher, FxHasher};
use sumac_array::{Result, bail};
use sumac_runtime::Name;

/// A larger file is known by its length and time of change, as reading it twice would slow every load.
const LARGEST_HASHED: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fingerprint {
    Contents(u64),
    Metadata(u64, SystemTime),
    /// The names in a folder.
    Listing(u64),
    Absent,
    /// A pipe or device, or a file that changed between two reads. It matches nothing.
    Unrepeatable,
}

#[derive(Clone, Default, Hash)]
pub struct Files(BTreeMap<PathBuf, Fingerprint>);

/// The files that the session has written and their folders, each with the length and time of change that it left.
#[derive(Default)]
pub struct Saved(BTreeMap<PathBuf, (u64, SystemTime)>);

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

impl Saved {
    pub fn note(&mut self, path: &Path) {
        let Ok(path) = path.canonicalize() else { return };
        self.0.extend(path.ancestors().take(2).filter_map(|path| Some((path.to_owned(), stamp(path)?))));
    }

    /// Whether the file is there, and something other than the session wrote it last.
    fn is_foreign(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.0.get(&path).copied() != stamp(&path))
    }
}

fn fingerprint(path: &Path) -> Fingerprint {
    if let Ok(entries) = fs::read_dir(path) {
        let names = entries.flatten().map(|entry| FxBuildHasher.hash_one(entry.file_name()));
        return Fingerprint::Listing(names.fold(0, u64::wrapping_add));
    } else if !path.exists() {
        return Fingerprint::Absent;
    }
    let known = fs::metadata(path).ok().filter(fs::Metadata::is_file).and_then(|metadata| {
        if metadata.len() > LARGEST_HASHED {
            return Some(Fingerprint::Metadata(metadata.len(), metadata.modified().ok()?));
        }
        let mut hasher = FxHasher::default();
        fs::read(path).ok()?.hash(&mut hasher);
        Some(Fingerprint::Contents(hasher.finish()))
    });
    known.unwrap_or(Fingerprint::Unrepeatable)
}

impl Files {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// One file, as it is now.
    pub fn of(path: &Path) -> Files {
        Files(BTreeMap::from([(path.to_owned(), fingerprint(path))]))
    }

    pub fn merge(&mut self, other: &Files) {
        for (path, &print) in &other.0 {
            let known = self.0.entry(path.clone()).or_insert(print);
            if *known != print {
                *known = Fingerprint::Unrepeatable;
            }
        }
    }

    /// Whether reading them again could give anything else without their changing, as a pipe does.
    pub fn are_unrepeatable(&self) -> bool {
        self.0.values().any(|&print| print == Fingerprint::Unrepeatable)
    }

    /// Fails if the file was noted and is not as it was.
    pub fn check(&self, path: &Path) -> Result<()> {
        match self.0.get(path) {
            Some(&then) if then == Fingerprint::Unrepeatable || then != fingerprint(path) => bail!(
                "`{}` has changed since this statement read it, and its earlier contents are gone", path.display();
                "run the statement again, or load the file into a name of its own first"
            ),
            _ => Ok(()),
        }
    }

    /// Those that another program has changed; like deleting a name, deleting a file changes nothing. `seen` keeps
    /// what files are now, so that each is read once.
    pub fn edited(&self, saved: &Saved, seen: &mut Files) -> Vec<Name> {
        let differs = |&(path, &then): &(&PathBuf, &Fingerprint)| {
            then != Fingerprint::Unrepeatable
                && saved.is_foreign(path)
                && then != *seen.0.entry(path.clone()).or_insert_with(|| fingerprint(path))
        };
        self.0.iter().filter(differs).map(|(path, _)| path.to_string_lossy().as_ref().into()).collect()
    }

    pub fn check_all(&self) -> Result<()> {
        self.0.keys().try_for_each(|path| self.check(path))
    }
}
