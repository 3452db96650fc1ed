//! Writes the script that makes given versions again, for `:why` and `:save`.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumac_array::{Error, Result, bail, error};
use sumac_runtime::{Name, RandomStream, Value};

use super::literal::literal;
use super::{Form, History, Key, Mentions, Obstacle, Step, Version, ancestors};

pub struct Script {
    pub text: String,
    /// Reasons why it may not give the same values.
    pub warnings: Vec<Error>,
    /// The names that it leaves defined although they were not asked for.
    pub extra_names: Vec<Name>,
}

/// Gives the value of a version, if it is at hand.
pub type ValueOf<'a> = &'a dyn Fn(&Rc<Version>) -> Option<Value>;

impl History {
    /// The smallest script after which each of `roots` is its name's value.
    pub fn script(&self, roots: &[Rc<Version>], value_of: ValueOf) -> Result<Script> {
        let roots: Vec<_> = roots.iter().map(Version::real).cloned().collect();
        let mut needed: FxHashMap<u64, BTreeMap<Name, Rc<Version>>> = FxHashMap::default();
        let mut need = |versions: &[Rc<Version>]| {
            for version in versions {
                needed.entry(version.step.order).or_default().insert(version.name.clone(), version.clone());
            }
        };
        need(&roots);
        let mut steps = ancestors(&roots, |step| {
            let reads = if step.obstacle().is_some() { Vec::new() } else { step.real_reads() };
            need(&reads);
            reads
        });
        if let Some(last) = steps.iter().rfind(|step| step.form == Form::Rust).map(|step| step.order) {
            steps.extend(self.rust_items.iter().filter(|items| items.order < last).cloned());
            steps.sort_by_key(|step| step.order);
        }
        // A first pass finds the values that are overwritten before their last use, so that the second saves them.
        let mut writer = Writer::default();
        loop {
            let saved = writer.saved.len();
            for step in &steps {
                writer.step(step, needed.get(&step.order), value_of)?;
            }
            roots.iter().for_each(|root| writer.require(root));
            if writer.saved.len() == saved {
                let asked: FxHashSet<&Name> = roots.iter().map(|root| &root.name).collect();
                let extra_names = writer.defined.into_keys().filter(|name| !asked.contains(name)).collect();
                return Ok(Script { text: writer.text, warnings: writer.warnings, extra_names });
            }
            writer = Writer { saved: writer.saved, ..Writer::default() };
        }
    }
}

/// Writes statements, and follows what running them would do.
#[derive(Default)]
struct Writer {
    text: String,
    warnings: Vec<Error>,
    /// The identity of each name's value at this point.
    defined: BTreeMap<Name, u64>,
    random: Option<RandomStream>,
    saved: BTreeSet<Key>,
}

fn spare_name((identity, name): &Key) -> Name {
    format!("{name}_{:06x}", identity >> 40).into()
}

impl Writer {
    fn line(&mut self, line: &str) {
        self.text += line;
        self.text.push('\n');
    }

    fn holds(&self, version: &Rc<Version>) -> bool {
        self.defined.get(&version.name) == Some(&version.identity())
    }

    /// Makes the name hold this version. Only after `:refresh` can it hold another.
    fn require(&mut self, version: &Rc<Version>) {
        if !self.holds(version) {
            self.line(&format!("{} = {}", version.name, spare_name(&version.key())));
            self.saved.insert(version.key());
            self.defined.insert(version.name.clone(), version.identity());
        }
    }

    fn step(&mut self, step: &Rc<Step>, needed: Option<&BTreeMap<Name, Rc<Version>>>, value_of: ValueOf) -> Result<()> {
        let results = || needed.into_iter().flat_map(BTreeMap::values);
        if needed.is_some() && results().all(|version| self.holds(version)) {
            return Ok(());
        }
        match step.obstacle() {
            Some(obstacle) => results().try_for_each(|version| self.literal(version, obstacle, value_of))?,
            None => self.statement(step)?,
        }
        for version in results() {
            if self.saved.contains(&version.key()) {
                self.line(&format!("{} = {}", spare_name(&version.key()), version.name));
                self.defined.insert(spare_name(&version.key()), version.identity());
            }
        }
        Ok(())
    }

    fn literal(&mut self, version: &Rc<Version>, obstacle: Obstacle, value_of: ValueOf) -> Result<()> {
        let (name, reason) = (&version.name, obstacle.reason());
        let Some(value) = value_of(version) else {
            bail!("an earlier value of `{name}` is gone: it {reason}"; "to keep the values themselves, use `save`");
        };
        let Some(text) = literal(&value) else {
            bail!("no script can make `{name}`: it {reason}, and cannot be written out"; "keep it in a file with `save`, and `load` it");
        };
        self.line(&format!("{name} = {text}  # {reason}"));
        self.defined.insert(name.clone(), version.identity());
        Ok(())
    }

    fn statement(&mut self, step: &Rc<Step>) -> Result<()> {
        step.real_reads().iter().for_each(|read| self.require(read));
        // A name that was deleted before the statement ran must not hide the library's.
        for name in Mentions::of_statement(&step.parse()?).direct {
            if !step.inputs().all().any(|input| input.name == name) && self.defined.remove(&name).is_some() {
                self.line(&format!(":del {name}"));
            }
        }
        if step.draws.used && self.random != Some(step.draws.before) {
            let RandomStream { seed, stream } = step.draws.before;
            let hidden = self.defined.contains_key("seed");
            self.line(&if hidden {
                format!("({seed}).seed(stream={stream})")
            } else {
                format!("seed({seed}, stream={stream})")
            });
        }
        self.random = step.draws.after.or(self.random);
        if let Err(change) = step.files.check_all() {
            self.warnings.push(error!("the script may give other values: {change}"));
        }
        let text = step.text().trim_end().replace("\r\n", "\n");
        if step.is_writer {
            self.text += ":mute ";
        }
        self.line(&match step.form {
            Form::Shown => format!("_ = {text}"),
            Form::Rust if !text.ends_with(":end") => text + "\n:end",
            _ => text,
        });
        self.defined.extend(step.writes.iter().map(|name| (name.clone(), step.identity)));
        Ok(())
    }
}
