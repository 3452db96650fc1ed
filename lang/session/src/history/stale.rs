//! Which names were made from something that has changed since, and in what order to mend them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use sumac_runtime::Name;

use super::{Form, History, LAST_SHOWN, Saved, Step, Version, has_results};

/// Naming more causes than this helps nobody, and would make long chains quadratic.
const MOST_CAUSES: usize = 32;

/// The cause when a run from scratch would draw other numbers.
const OTHER_DRAWS: &str = "the random stream";

pub struct Stale {
    pub version: Rc<Version>,
    /// The names and files that have changed.
    pub causes: Vec<Name>,
}

/// A statement that may have to run again.
pub struct Due {
    pub step: Rc<Step>,
    /// A name that it overwrites although, directly or not, it was made from it.
    pub own_input: Option<Name>,
}

#[derive(Clone, Default)]
struct Finding {
    causes: BTreeSet<Name>,
    /// Changes that reach it only through values that have themselves been overwritten.
    remote: BTreeSet<Name>,
    /// Why the stale names or draws that it came from are so, which nothing that it read later makes up for.
    firm: BTreeSet<Name>,
    own_input: Option<Name>,
    /// The changed names whose present values it was made from.
    informed: BTreeSet<Name>,
}

impl Finding {
    fn reasons(&self) -> Option<&BTreeSet<Name>> {
        [&self.causes, &self.remote, &self.firm].into_iter().find(|names| !names.is_empty())
    }

    fn inherit(&mut self, from: &Finding, is_overwritten: bool) {
        let extend =
            |into: &mut BTreeSet<Name>, from: &BTreeSet<Name>| into.extend(from.iter().take(MOST_CAUSES).cloned());
        extend(if is_overwritten { &mut self.remote } else { &mut self.causes }, &from.causes);
        extend(&mut self.remote, &from.remote);
        extend(&mut self.firm, from.reasons().filter(|_| !is_overwritten).unwrap_or(&from.firm));
        extend(&mut self.informed, &from.informed);
    }
}

#[derive(Default)]
struct Findings {
    /// By order.
    steps: FxHashMap<u64, Finding>,
    spared: FxHashMap<*const Version, Finding>,
    /// By place: the changes that may give a statement other draws.
    shifts: BTreeMap<u64, BTreeSet<Name>>,
}

impl Findings {
    /// A spared version is stale if the one below it is, or if its statement might not spare it now.
    fn of(&mut self, version: &Rc<Version>) -> Finding {
        let known = |findings: &Findings, version: &Rc<Version>| match version.below() {
            Some(_) => findings.spared.get(&Rc::as_ptr(version)).cloned(),
            None => Some(findings.steps.get(&version.step.order).cloned().unwrap_or_default()),
        };
        let (mut unknown, mut finding) = (Vec::new(), Finding::default());
        for layer in version.pile() {
            match known(self, layer) {
                Some(found) => {
                    finding = found;
                    break;
                }
                None => unknown.push(layer),
            }
        }
        for layer in unknown.into_iter().rev() {
            self.steps.get(&layer.step.order).inspect(|own| finding.inherit(own, false));
            finding.causes.extend(layer.is_unseated().then(|| layer.name.clone()));
            self.spared.insert(Rc::as_ptr(layer), finding.clone());
        }
        finding
    }

    fn is_stale(&self, step: &Step) -> bool {
        self.steps.get(&step.order).is_some_and(|finding| finding.reasons().is_some())
    }
}

/// Steps by order, with all that they came from.
#[derive(Default)]
struct Lineages {
    steps: BTreeMap<u64, Rc<Step>>,
    seen: FxHashSet<*const Version>,
}

impl Lineages {
    fn add(&mut self, mut versions: Vec<Rc<Version>>, mut steps: Vec<Rc<Step>>) {
        while !(versions.is_empty() && steps.is_empty()) {
            for step in steps.drain(..).filter(|step| self.steps.insert(step.order, step.clone()).is_none()) {
                let inputs = step.inputs();
                // What a branch or loop overwrote is still part of the program, unless this is that statement typed again.
                let is_kept = |prior: &&Rc<Version>| {
                    let is_same = prior.step.text() == step.text() || [prior.step.form, step.form] == [Form::Loop; 2];
                    !is_same || Rc::ptr_eq(&prior.step.source, &step.source)
                };
                versions.extend(inputs.reads.iter().chain(inputs.priors.iter().filter(is_kept)).cloned());
            }
            while let Some(version) = versions.pop() {
                if self.seen.insert(Rc::as_ptr(&version)) {
                    versions.extend(version.below().cloned());
                    steps.push(version.step.clone());
                }
            }
        }
    }
}

impl History {
    /// The versions that names hold, with whatever has spared them, in the order of [`History::live`].
    fn tops(&self) -> Vec<Rc<Version>> {
        self.live().iter().filter_map(|version| self.get(&version.name).cloned()).collect()
    }

    /// Finds the files that have been edited since statements read them. That reads them all, so only commands do it.
    pub fn look_at_files(&self, saved: &Saved) {
        let mut seen = Default::default();
        for step in self.steps.iter().filter_map(Weak::upgrade) {
            step.edited.replace(step.files.edited(saved, &mut seen));
        }
    }

    /// Every stale name, oldest first.
    pub fn stale(&self) -> Vec<Stale> {
        let mut findings = self.findings(false);
        let stale = |top: Rc<Version>| {
            Some(Stale { causes: findings.of(&top).reasons()?.iter().cloned().collect(), version: top.real().clone() })
        };
        self.tops().into_iter().filter_map(stale).collect()
    }

    /// The statements that could make a name which does not exist.
    fn idle_steps(&self) -> impl Iterator<Item = &Rc<Step>> {
        self.idle.iter().filter(|(_, names)| names.iter().any(|name| self.get(name).is_none())).map(|(step, _)| step)
    }

    /// A statement that only shows its draws seldom changes their number, so it counts only if `is_wary`.
    fn findings(&self, is_wary: bool) -> Findings {
        let mut lineages = Lineages::default();
        lineages.add(self.tops(), self.idle_steps().cloned().collect());
        // A statement whose results were all replaced unread counts as edited away, and keeps its draws.
        let places: FxHashSet<u64> = lineages.steps.values().map(|step| step.place).collect();
        let counts = |step: &&Rc<Step>| match has_results(step) {
            true => places.contains(&step.place),
            false => is_wary || step.draws.may_seed,
        };
        lineages.add(Vec::new(), self.turns.iter().map(|turn| &turn.step).filter(counts).cloned().collect());
        let reads = lineages.steps.values().flat_map(|step| step.real_reads());
        let changed: FxHashSet<Name> =
            reads.filter(|read| self.has_changed(read)).map(|read| read.name.clone()).collect();
        let mut findings = Findings::default();
        loop {
            for step in lineages.steps.values() {
                let finding = self.examine(step, &mut findings, &changed);
                findings.steps.insert(step.order, finding);
            }
            let shifts = self.shifts(&findings);
            if shifts.len() <= findings.shifts.len() {
                return findings;
            }
            findings = Findings { shifts, ..Findings::default() };
        }
    }

    /// A stale statement that sets the seed, or may now draw more or less often, moves the draws up to the next seed.
    fn shifts(&self, findings: &Findings) -> BTreeMap<u64, BTreeSet<Name>> {
        let (mut carried, mut shifts) = (BTreeSet::new(), BTreeMap::new());
        for turn in self.turns.iter() {
            let step = &turn.step;
            if step.draws.used && !carried.is_empty() {
                shifts.insert(step.place, carried.clone());
            }
            if step.draws.seeds {
                carried.clear();
            }
            if step.draws.may_seed || (step.is_steered && turn.start.is_some()) {
                let found = findings.steps.get(&step.order).into_iter();
                let reasons = found.flat_map(|found| found.causes.iter().chain(&found.remote).chain(&found.firm));
                let is_own = |name: &Name| step.writes.contains(name) || step.prior(name).is_some();
                let room = MOST_CAUSES.saturating_sub(carried.len());
                carried.extend(reasons.filter(|name| !is_own(name)).take(room).cloned());
            }
        }
        // The draws that are yet to come.
        shifts.extend((!carried.is_empty()).then_some((u64::MAX, carried)));
        shifts
    }

    /// A remote change does not count if the step was also made from what the name changed to. So a turn of an
    /// iteration is not stale for having come from the turn before.
    fn examine(&self, step: &Step, findings: &mut Findings, changed: &FxHashSet<Name>) -> Finding {
        let mut finding = Finding::default();
        for read in &step.inputs().reads {
            let has_changed = self.has_changed(read);
            if changed.contains(&read.name) {
                if has_changed { &mut finding.causes } else { &mut finding.informed }.insert(read.name.clone());
            }
            finding.inherit(&findings.of(read), has_changed);
        }
        finding.own_input = step.writes.iter().find(|&name| finding.causes.contains(name)).cloned();
        finding.causes.extend(step.edited.borrow().iter().cloned());
        let shifts = findings.shifts.get(&step.place).into_iter().flatten().cloned();
        for cause in shifts.chain(self.turns.displace(step).then(|| OTHER_DRAWS.into())) {
            finding.firm.insert(cause.clone());
            finding.causes.insert(cause);
        }
        finding.causes.retain(|name| !self.was_last_written_by(name, step));
        finding.firm.retain(|name| !self.was_last_written_by(name, step));
        finding.remote.retain(|name| !self.was_last_written_by(name, step) && !finding.informed.contains(name));
        finding
    }

    pub fn was_last_written_by(&self, name: &str, step: &Step) -> bool {
        self.get(name).is_some_and(|current| current.identity() == step.identity)
    }

    /// The names that writes since the last call have made stale, other than those written; none unless `wanted`.
    ///
    /// It follows readers forwards, so its cost is that of what derives from the changes, not of the whole history,
    /// unless they reach a seed or a statement that spared a name or drew.
    pub fn newly_stale(&mut self, wanted: bool) -> Vec<Name> {
        let overwritten = std::mem::take(&mut self.overwritten);
        let (mut found, mut far_reaching) = (BTreeSet::new(), BTreeSet::new());
        for key in overwritten.values().flatten().filter(|_| wanted) {
            let (identity, changed) = key;
            if &**changed == LAST_SHOWN || self.get(changed).is_none_or(|current| current.identity() == *identity) {
                continue;
            }
            let (mut queue, mut seen) = (vec![key.clone()], FxHashSet::default());
            while let Some(key) = queue.pop() {
                for step in self.readers.get(&key).into_iter().flatten().filter_map(Weak::upgrade) {
                    if self.was_last_written_by(changed, &step) || !seen.insert(step.identity) {
                        continue;
                    }
                    let spares = step.inputs().priors.iter().any(|prior| !step.writes.contains(&prior.name));
                    if spares || step.draws.may_seed || (step.is_steered && step.draws.followed_seed) {
                        far_reaching.insert(changed.clone());
                    }
                    let live = step.writes.iter().filter(|name| self.was_last_written_by(name, &step));
                    found.extend(live.filter_map(|name| Some((self.get(name)?.real().step.order, name.clone()))));
                    queue.extend(step.writes.iter().map(|name| (step.identity, name.clone())));
                }
            }
        }
        if !far_reaching.is_empty() {
            let reached =
                self.stale().into_iter().filter(|stale| stale.causes.iter().any(|c| far_reaching.contains(c)));
            found.extend(reached.map(|stale| (stale.version.step.order, stale.version.name.clone())));
        }
        let names = found.into_iter().map(|(_, name)| name);
        names.filter(|name| &**name != LAST_SHOWN && !overwritten.contains_key(name)).collect()
    }

    /// What the name now holds in place of a version: the same, perhaps with more above it, or else its top.
    fn counterpart(&self, version: &Version) -> Option<&Rc<Version>> {
        let top = self.get(&version.name)?;
        Some(top.pile().find(|layer| layer.lineage == version.lineage).unwrap_or(top))
    }

    /// Whether running the step now would give it other inputs, files or draws than it had.
    pub fn has_other_inputs(&self, step: &Step) -> bool {
        let differs = |read: &Rc<Version>| self.counterpart(read).is_some_and(|now| now.lineage != read.lineage);
        let is_unseated = |prior: &Rc<Version>| {
            let mut pile = self.get(&prior.name).into_iter().flat_map(Version::pile);
            pile.any(|layer| layer.step.order == step.order && layer.is_unseated())
        };
        let inputs = step.inputs();
        !step.edited.borrow().is_empty()
            || inputs.reads.iter().any(differs)
            || inputs.priors.iter().any(is_unseated)
            || self.turns.displace(step)
    }

    /// The statements that may have to run again: in their order, but each after those that it needs.
    pub fn refresh_order(&self) -> Vec<Due> {
        let mut findings = self.findings(true);
        let mut due: Vec<&Rc<Step>> = self.idle_steps().filter(|step| findings.is_stale(step)).collect();
        let tops = self.tops();
        let layers = tops.iter().flat_map(Version::pile);
        due.extend(layers.filter(|layer| findings.of(layer).reasons().is_some()).map(|layer| &layer.step));
        // Those that may move the draws of others, whether or not a name still holds their results.
        let last_shifted = findings.shifts.keys().next_back().copied().unwrap_or(0);
        let movers = self.turns.iter().map(|turn| &turn.step).filter(|step| {
            (step.draws.may_seed || step.is_steered) && step.place < last_shifted && findings.is_stale(step)
        });
        let movers: BTreeMap<u64, &Rc<Step>> = movers.map(|step| (step.place, step)).collect();
        let mut waiting = movers.clone();
        waiting.extend(due.into_iter().map(|step| (step.place, step)));

        let mut queue: Vec<(u64, bool)> = waiting.keys().rev().map(|&place| (place, false)).collect();
        let (mut entered, mut ordered) = (FxHashSet::default(), Vec::new());
        while let Some((place, inputs_done)) = queue.pop() {
            let Some(&step) = waiting.get(&place) else { continue };
            if inputs_done {
                let own_input = findings.steps.get(&step.order).and_then(|finding| finding.own_input.clone());
                ordered.push(Due { step: step.clone(), own_input });
            } else if entered.insert(place) {
                queue.push((place, true));
                let inputs = step.inputs();
                let unchanged = inputs
                    .possible
                    .iter()
                    .chain(&inputs.priors)
                    .filter(|input| input.step.place < place && self.is_current(input));
                let needed = inputs.reads.iter().chain(unchanged).filter_map(|input| self.counterpart(input));
                let mut places: BTreeSet<u64> = needed.map(|version| version.step.place).collect();
                if step.draws.followed_seed || findings.shifts.contains_key(&place) {
                    places.extend(movers.range(..place).next_back().map(|(&place, _)| place));
                }
                queue.extend(places.into_iter().rev().map(|place| (place, false)));
            }
        }
        ordered
    }
}
