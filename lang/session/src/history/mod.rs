//! The session graph: which statement made each name, and from what.
//!
//! A name points to a [`Version`], a version to the [`Step`] that wrote it, and a step to the versions it read.
//! Whatever no name leads to is dropped. History shares no buffer with a name, so it never makes a write copy.

pub mod drawing;
mod files;
mod literal;
mod mentions;
mod picture;
pub mod script;
mod snapshot;
pub mod stale;
mod step;
mod turns;

use std::collections::{BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::{Rc, Weak};
use std::time::Duration;

use rustc_hash::FxHashMap;
use sumac_runtime::{Name, Value};

pub use self::files::{Files, Saved};
pub use self::mentions::Mentions;
use self::snapshot::Snapshots;
pub use self::snapshot::may_hold_function;
pub use self::step::{Draws, Form, Key, Obstacle, Run, Step, Version, ancestors};
use self::step::{Inputs, Rank};
use self::turns::Turns;

/// The name of the last value shown.
pub const LAST_SHOWN: &str = "_";

/// Beyond this many statements whose results have all been overwritten, the oldest are forgotten.
const MOST_STEPS: usize = 20_000;

/// A statement that takes this long is worth a snapshot of its small results.
const SLOW: Duration = Duration::from_millis(250);

/// Library functions that give another answer each time.
const CLOCKS: [&str; 2] = ["clock", "timeit"];

#[derive(Default)]
pub struct History {
    current: FxHashMap<Name, Rc<Version>>,
    /// Every step in order, with some dropped ones until the next sweep.
    steps: Vec<Weak<Step>>,
    sweep_at: usize,
    /// The steps that read each version.
    readers: FxHashMap<Key, Vec<Weak<Step>>>,
    /// Rust cells without results, whose items later cells may use.
    rust_items: Vec<Rc<Step>>,
    /// The statements that wrote no name but could have made new ones, with those names.
    idle: VecDeque<(Rc<Step>, BTreeSet<Name>)>,
    pub turns: Turns,
    /// The place of the statement that `:refresh` is running again.
    pub rerunning: Option<u64>,
    /// For each name written since [`History::newly_stale`], the version it had before.
    overwritten: FxHashMap<Name, Option<Key>>,
    snapshots: Snapshots,
    count: u64,
}

/// What a statement touched.
pub struct Touched<'a> {
    pub reads: &'a [Name],
    pub writes: &'a [Name],
    pub mentions: &'a Mentions,
    /// Whether a library function of this name draws.
    pub draws: &'a dyn Fn(&str) -> bool,
}

impl History {
    pub fn get(&self, name: &str) -> Option<&Rc<Version>> {
        self.current.get(name)
    }

    /// The versions that names hold, oldest first, without `_`.
    pub fn live(&self) -> Vec<Rc<Version>> {
        let named = self.current.values().filter(|version| &*version.name != LAST_SHOWN);
        let mut live: Vec<_> = named.map(Version::real).cloned().collect();
        live.sort_by_key(|version| (version.step.order, version.name.clone()));
        live
    }

    /// Whether the name still holds this version, or one made in the same way from the same inputs.
    pub fn is_current(&self, version: &Rc<Version>) -> bool {
        self.get(&version.name).is_some_and(|current| current.identity() == version.identity())
    }

    /// Whether the name holds something else now. Neither deleting a name nor showing a value changes anything.
    pub fn has_changed(&self, version: &Rc<Version>) -> bool {
        &*version.name != LAST_SHOWN && self.current.contains_key(&version.name) && !self.is_current(version)
    }

    pub fn remove(&mut self, name: &str) {
        self.current.remove(name);
    }

    /// Keeps `:refresh` from making a name that has been deleted.
    pub fn renounce(&mut self, name: &str) {
        self.idle.iter_mut().for_each(|(_, names)| _ = names.remove(name));
    }

    /// Gives a name back a version that it held.
    pub fn restore(&mut self, version: Rc<Version>) {
        self.current.insert(version.name.clone(), version);
    }

    /// `names`, and those that the functions among them could read, each with its version if it has one.
    pub fn reachable<'a>(
        names: impl IntoIterator<Item = &'a Name>,
        lookup: impl Fn(&str) -> Option<Rc<Version>>,
    ) -> Vec<(Name, Option<Rc<Version>>)> {
        let mut seen: BTreeSet<Name> = names.into_iter().cloned().collect();
        let mut queue: Vec<Name> = seen.iter().rev().cloned().collect();
        let mut found = Vec::new();
        while let Some(name) = queue.pop() {
            let version = lookup(&name);
            let latent = version.iter().flat_map(|version| &version.latent);
            queue.extend(latent.filter(|&name| seen.insert(name.clone())).cloned());
            found.push((name, version));
        }
        found
    }

    /// Adds a statement that has run; `value_of` gives the values that names now have.
    pub fn record(&mut self, mut run: Run, touched: &Touched, value_of: &dyn Fn(&str) -> Option<Value>) {
        let Touched { writes, mentions, .. } = *touched;
        let rerunning = self.rerunning.take();
        // Another run may take a branch that writes these.
        let unwritten = mentions.writes.iter().filter(|&name| !writes.contains(name) && run.obstacle.is_none());
        let spared: Vec<_> = unwritten.filter_map(|name| self.get(name).cloned()).collect();
        let holds_function = |name: &Name| self.get(name).is_some_and(|version| version.holds_function);
        let is_steered = mentions.steers || touched.reads.iter().any(holds_function);
        let is_of_note = match run.obstacle {
            Some(_) => run.draws.after.is_some() && rerunning.is_none(),
            None => run.draws.after.is_some() || is_steered || run.form == Form::Rust,
        };
        if writes.is_empty() && !is_of_note {
            return;
        }
        self.count += 1;
        let rank = Rank { order: self.count, place: rerunning.unwrap_or(self.count) };
        let (inputs, library) = self.inputs(touched, &spared, run.form, rank.place);
        let reads_clock = library.iter().any(|name| CLOCKS.contains(&&**name));
        run.obstacle = run.obstacle.or(reads_clock.then_some(Obstacle::Clock));
        run.draws.may_seed = run.draws.seeds || (is_steered && library.iter().any(|name| &**name == "seed"));
        run.draws.followed_seed = self.turns.start_at(rank.place).is_some();
        let identity = identity(&run, &inputs, self.count);
        let most_bytes = match run.obstacle.is_some() || !run.files.is_empty() || run.form == Form::Rust {
            true => snapshot::IRREPLACEABLE,
            false if run.duration > SLOW => snapshot::COSTLY,
            false => 0,
        };
        let inherited = inputs.reads.iter().flat_map(|version| &version.latent);
        let latent: BTreeSet<Name> = mentions.latent.iter().chain(inherited).cloned().collect();
        let step = Rc::new(Step::new(rank, identity, is_steered, run, inputs, writes.to_vec()));
        for name in writes {
            let value = value_of(name).unwrap_or_default();
            let latent = snapshot::may_hold_function(&value).then(|| latent.iter().cloned().collect());
            let version = Rc::new(Version::new(name.clone(), step.clone(), latent));
            self.snapshots.take(&version, &value, most_bytes);
            let before = self.current.insert(name.clone(), version);
            self.overwritten.entry(name.clone()).or_insert_with(|| before.as_ref().map(|before| before.key()));
        }
        spared.iter().for_each(|old| self.restore(old.spared_by(&step)));
        self.turns.enter(&step, is_steered && library.iter().any(|name| (touched.draws)(name)));
        if rerunning.is_some() {
            self.idle.retain(|(earlier, _)| earlier.place != step.place);
        }
        if !has_results(&step) && spared.is_empty() && !mentions.writes.is_empty() {
            self.idle.drain(..self.idle.len().saturating_sub(MOST_STEPS));
            self.idle.push_back((step.clone(), mentions.writes.clone()));
        }
        if step.form == Form::Rust && writes.is_empty() && step.inputs().reads.is_empty() && step.obstacle().is_none() {
            self.rust_items.retain(|earlier| earlier.text() != step.text());
            self.rust_items.push(step.clone());
        }
        self.enlist(&step);
        if self.steps.len() >= self.sweep_at {
            self.sweep();
        }
    }

    /// The name's version for the statement at `place`, which does not see later statements that only spared it.
    fn seen_from(&self, name: &str, place: u64) -> Option<Rc<Version>> {
        let current = self.get(name)?;
        Some(current.pile().find(|version| version.step.place < place).unwrap_or(current).clone())
    }

    /// The versions that a statement read and those it might have, and the library's names that it could have read.
    fn inputs(&self, touched: &Touched, spared: &[Rc<Version>], form: Form, place: u64) -> (Inputs, Vec<Name>) {
        let Touched { reads, mentions, .. } = *touched;
        let seen = |name: &str| self.seen_from(name, place);
        let mut read: Vec<_> = reads.iter().filter_map(|name| seen(name)).collect();
        read.sort_by(|a, b| a.name.cmp(&b.name));
        read.dedup_by(|a, b| a.name == b.name);
        let called = mentions.latent.iter().filter(|_| form != Form::Definition);
        let named = mentions.direct.iter().chain(called).chain(mentions.writes.difference(&mentions.certain));
        let (mut possible, mut library) = (Vec::new(), Vec::new());
        for (name, version) in History::reachable(named.chain(spared.iter().map(|old| &old.name)), seen) {
            match version {
                None => library.push(name),
                Some(version) if read.binary_search_by(|other| other.name.cmp(&name)).is_err() => {
                    possible.push(version)
                }
                Some(_) => {}
            }
        }
        // A statement that runs again finds its own earlier result, which stands for what that one found.
        let before = |version: Rc<Version>| {
            if version.step.place == place { version.step.prior(&version.name) } else { Some(version) }
        };
        let possible = possible.into_iter().filter_map(before).collect();
        let priors = mentions.avoidable.iter().filter_map(|name| before(self.get(name)?.clone())).collect();
        (Inputs { reads: read, possible, priors }, library)
    }

    fn enlist(&mut self, step: &Rc<Step>) {
        self.steps.push(Rc::downgrade(step));
        for version in &step.inputs().reads {
            self.readers.entry(version.key()).or_default().push(Rc::downgrade(step));
        }
    }

    /// Clears out dropped steps and forgets the oldest. Sweeps grow rarer as they grow longer.
    fn sweep(&mut self) {
        let is_live = |step: &Step| {
            step.writes.iter().any(|name| self.get(name).is_some_and(|version| version.real().step.order == step.order))
        };
        let alive = self.steps.iter().filter_map(Weak::upgrade);
        let past: Vec<_> = alive.filter(|step| !is_live(step) && !step.writes.is_empty()).collect();
        past[..past.len().saturating_sub(MOST_STEPS)].iter().for_each(|step| step.forget());
        drop(past);
        self.readers = FxHashMap::default();
        std::mem::take(&mut self.steps).iter().filter_map(Weak::upgrade).for_each(|step| self.enlist(&step));
        self.sweep_at = self.steps.len() * 5 / 4 + 256;
    }
}

/// Whether the statement assigned a name other than `_`.
fn has_results(step: &Step) -> bool {
    step.writes.iter().any(|name| &**name != LAST_SHOWN)
}

/// Equal for statements that must give equal results.
fn identity(run: &Run, inputs: &Inputs, order: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    run.source.slice(run.span).hash(&mut hasher);
    inputs.reads.iter().for_each(|version| (version.lineage, &version.name).hash(&mut hasher));
    run.draws.used.then_some((run.draws.before.seed, run.draws.before.stream)).hash(&mut hasher);
    run.files.hash(&mut hasher);
    // Rust code may keep state between cells.
    (run.obstacle.is_some() || run.form == Form::Rust || run.files.are_unrepeatable())
        .then_some(order)
        .hash(&mut hasher);
    hasher.finish()
}
