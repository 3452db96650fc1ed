//! The table of predefined names.

use std::cell::OnceCell;
use std::path::Path;

use rustc_hash::FxHashMap;
use sumac_array::Result;

use crate::{Def, Family, Host, LibraryFunction, SparseMethod, Value};

/// Runs a program in another language, given its path and its text.
pub type Runner = fn(&mut dyn Host, &str, &str) -> Result<Value>;

/// Finds library functions by name. A signature is parsed only when its function is first used.
pub struct Library {
    families: Vec<Family>,
    sparse_methods: &'static [SparseMethod],
    runners: Vec<(&'static str, Runner)>,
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
        let empty = Library { families: Vec::new(), sparse_methods: &[], runners: Vec::new(), entries };
        families.into_iter().fold(empty, Library::with_family)
    }

    pub fn with_family(mut self, family: Family) -> Library {
        for def in family.defs {
            for &name in [def.name].iter().chain(def.aliases) {
                self.entries.insert(name, Entry { def, value: OnceCell::new() });
            }
        }
        self.families.push(family);
        self
    }

    /// Has `runner` run the files with this extension.
    pub fn with_runner(mut self, extension: &'static str, runner: Runner) -> Library {
        self.runners.push((extension, runner));
        self
    }

    pub fn runner(&self, path: &Path) -> Option<Runner> {
        let found = path.extension()?;
        self.runners.iter().find(|(extension, _)| found.eq_ignore_ascii_case(extension)).map(|&(_, runner)| runner)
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
