//! Gathers a column of text, in which equal values mostly share their memory.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use sumac_runtime::TextBatch;

const MOST_REMEMBERED: usize = 1 << 12;

pub(crate) struct Texts {
    pub batch: TextBatch,
    /// The key and the position of the latest new value with each remainder of its hash.
    recent: Vec<Option<(u64, u32)>>,
}

impl Texts {
    pub fn with_capacity(rows: usize) -> Texts {
        Texts::remembering((rows / 4).min(MOST_REMEMBERED), rows)
    }

    pub fn remembering(values: usize, rows: usize) -> Texts {
        Texts { batch: TextBatch::with_capacity(rows), recent: vec![None; values.next_power_of_two()] }
    }

    /// False if the bytes are not UTF-8.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        let key = FxBuildHasher.hash_one(bytes);
        let slot = key as usize & (self.recent.len() - 1);
        match self.recent[slot] {
            Some((known, at)) if known == key && self.batch.get(at as usize).as_bytes() == bytes => {
                self.batch.repeat(at as usize);
            }
            _ => {
                let Some(at) = self.batch.push_bytes(bytes) else { return false };
                self.recent[slot] = u32::try_from(at).ok().map(|at| (key, at));
            }
        }
        true
    }

    /// Adds the text that `key` stands for. False if it is new, and `spell` has none.
    #[inline]
    pub fn push_keyed<'a>(&mut self, key: u64, spell: impl FnOnce() -> Option<&'a [u8]>) -> bool {
        let slot = FxBuildHasher.hash_one(key) as usize & (self.recent.len() - 1);
        match self.recent[slot] {
            Some((known, at)) if known == key => self.batch.repeat(at as usize),
            _ => {
                let Some(at) = spell().and_then(|bytes| self.batch.push_bytes(bytes)) else { return false };
                self.recent[slot] = u32::try_from(at).ok().map(|at| (key, at));
            }
        }
        true
    }
}
