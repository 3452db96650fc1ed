//! The table of predefined names.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use crate::{Def, Family, LibraryFunction, SparseMethod, Value};

/// Finds library functions by name. A signature is parsed only when its function is first used.
pub struct Library {
    families: Vec<Family>,
    sparse_methods: &'static [SparseMethod],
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
        Library { families, sparse_methods: &[], entries }
    }

    pub fn with_sparse_methods(self, sparse_methods: &'static [SparseMethod]) -> Library {
        Library { sparse_methods, ..self }
    }

    pub fn sparse_methods(&self) -> &[SparseMethod] {
        self.sparse_methods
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
        let Entry { def, value } = self.entries.get(name)?;
        let serves = |method: &SparseMethod| method.names.split(' ').any(|name| name == def.name);
        Some(value.get_or_init(|| LibraryFunction::value(def, self.sparse_methods.iter().copied().find(serves))))
    }
}
