//! The table of predefined names.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use crate::{Def, Family, Value};

/// Finds library functions by name. A signature is parsed only when its function is first used.
pub struct Library {
    families: Vec<Family>,
    entries: FxHashMap<&'static str, Entry>,
}

struct Entry {
    def: &'static Def,

    value: OnceCell<Value>,
}

impl Library {
    /// Takes each library crate's `FAMILIES`. Several may have the same heading.
    pub fn new(crates: &[&[Family]]) -> Library {
        let families = crates.concat();
        let mut entries = FxHashMap::default();
        entries.reserve(families.iter().map(|family| family.defs.len()).sum());
        for family in &families {
            for def in family.defs {
                for &name in [def.name].iter().chain(def.aliases) {
                    entries.insert(name, Entry { def, value: OnceCell::new() });
                }
            }
        }
        Library { families, entries }
    }

    pub fn families(&self) -> &[Family] {
        &self.families
    }

    pub fn defs(&self) -> impl Iterator<Item = &'static Def> {
        self.families.iter().flat_map(|family| family.defs)
    }

    /// Every name and alias, in no order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.entries.keys().copied()
    }

    pub fn def(&self, name: &str) -> Option<&'static Def> {
        self.entries.get(name).map(|entry| entry.def)
    }

    pub fn function(&self, name: &str) -> Option<&Value> {
        self.entries.get(name).map(|entry| entry.value.get_or_init(|| entry.def.into()))
    }
}
