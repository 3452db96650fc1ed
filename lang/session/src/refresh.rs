//! `:refresh`: runs stale statements again, each as it would stand in a run from scratch.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumac_array::{ErrorKind, Result, error};
use sumac_runtime::{Environment, Name, Value};

use crate::context::{Fate, Mode, fresh_stream};
use crate::history::stale::Due;
use crate::history::{History, LAST_SHOWN, Mentions, Obstacle, Step, Version, ancestors};
use crate::session::listed;
use crate::world::Outside;
use crate::{Session, replay};

struct Refresh<'a, 'w> {
    session: &'a mut Session,
    world: &'a mut Outside<'w>,
    refreshed: Vec<Name>,
    /// The statements that could not run again, and why.
    refused: Vec<(Rc<Step>, String)>,
    /// By a statement's order: the places of all that it came from.
    origins: FxHashMap<u64, FxHashSet<u64>>,
}

/// A name that a statement can write, as it was before that statement ran again.
struct Held {
    name: Name,
    was: Option<(Rc<Version>, Value)>,
    /// Whether it is still the statement's to write: nothing has overwritten or deleted it since.
    is_own: bool,
    /// The later statements that spared it, last first.
    above: Vec<Rc<Step>>,
}

impl Session {
    /// Gives the names that were computed again.
    pub(crate) fn refresh(&mut self, world: &mut Outside) -> Result<Vec<Name>> {
        let stale_names = |session: &Session| -> Vec<Name> {
            session.scope.history.borrow().stale().iter().map(|stale| stale.version.name.clone()).collect()
        };
        let (order, before) = (self.scope.history.borrow().refresh_order(), stale_names(self));
        let mut refresh =
            Refresh { session: self, world, refreshed: Vec::new(), refused: Vec::new(), origins: FxHashMap::default() };
        let globals = refresh.session.scope.globals.clone();
        let outcome = globals.apart_from_loops(|| order.iter().try_for_each(|due| refresh.visit(due)));
        let Refresh { mut refreshed, mut refused, .. } = refresh;
        let history = self.scope.history.borrow();
        self.context.random.set(history.turns.start_at(u64::MAX).unwrap_or_else(fresh_stream));
        outcome?;

        // One that was stale only because its draws might have moved is not, if they did not.
        let still_due = if refused.is_empty() { Vec::new() } else { history.refresh_order() };
        refused.retain(|(step, _)| still_due.iter().any(|due| due.step.place == step.place));
        for (step, reason) in &refused {
            let names =
                step.writes.iter().cloned().chain(step.inputs().priors.iter().map(|p| p.name.clone())).collect();
            let subject = match &quoted(names, |name| layer_of(&history, name, step).is_some())[..] {
                [] => "what follows from this statement was".to_owned(),
                [name] => format!("{name} was"),
                names => format!("{} were", listed(names)),
            };
            let warning =
                error!("{subject} not refreshed: {reason}"; "run the statement again yourself if you mean to");
            world.warn(step.source.blame(warning, step.span));
        }
        let left = quoted(stale_names(self), |name| before.contains(name));
        if refused.is_empty() && !left.is_empty() {
            world.warn(error!("still stale: {}", listed(&left); "`:stale` says why"));
        }
        let mut seen = FxHashSet::default();
        refreshed.retain(|name| seen.insert(name.clone()));
        Ok(refreshed)
    }
}

fn quoted(mut names: Vec<Name>, keep: impl Fn(&Name) -> bool) -> Vec<Name> {
    names.sort();
    names.dedup();
    names.into_iter().filter(keep).map(|name| format!("`{name}`").into()).collect()
}

/// The version that the step gave the name, by writing or sparing it, if nothing has overwritten that.
fn layer_of(history: &History, name: &str, step: &Step) -> Option<Rc<Version>> {
    history.get(name)?.pile().find(|layer| layer.step.place == step.place).cloned()
}

/// Why running a stale statement again would not be what a run from scratch does.
fn refusal(history: &History, Due { step, own_input }: &Due, mentions: &Mentions) -> Option<String> {
    let reads = step.real_reads();
    let is_gone = |read: &&Rc<Version>| !history.has_changed(read) && !history.is_current(read);
    let is_lost = |name: &&Name| step.prior(name).is_some() && layer_of(history, name, step).is_none();
    let mut updated = mentions.avoidable.intersection(&mentions.direct);
    if let Some(name) = own_input.as_ref().or_else(|| updated.find(is_lost)) {
        Some(format!("its statement overwrites its own input, `{name}`"))
    } else if step.obstacle() == Some(Obstacle::Unfinished) {
        Some("its statement did not finish".to_owned())
    } else if history.turns.has_forgotten(step) {
        Some("its draws were made too many statements ago".to_owned())
    } else if let Some(read) = reads.iter().find(|read| &*read.name == LAST_SHOWN) {
        Some(format!("its statement reads `{}`", read.name))
    } else {
        reads.iter().find(is_gone).map(|read| format!("its input `{}` has been deleted", read.name))
    }
}

impl Refresh<'_, '_> {
    fn visit(&mut self, due: &Due) -> Result<()> {
        let (step, scope) = (&due.step, self.session.scope.clone());
        let mut mentions = Mentions::of_statement(&step.parse()?);
        mentions.writes.extend(step.writes.iter().filter(|name| &***name != LAST_SHOWN).cloned());
        let history = scope.history.borrow();
        let reason = refusal(&history, due, &mentions).or_else(|| self.circle(&history, step));
        drop(history);
        if let Some(reason) = reason {
            self.refused.push((step.clone(), reason));
            return Ok(());
        }
        // It may be stale only through a name that could not be refreshed.
        if !scope.history.borrow().has_other_inputs(step) {
            return Ok(());
        }
        let held: Vec<Held> = mentions.writes.iter().map(|name| self.hold(name, step)).collect();
        let outcome = self.run_again(step, &mentions, &held);
        let is_done = matches!(outcome, Ok(None));
        for Held { name, was, is_own, above } in held {
            let now = scope.history.borrow().get(&name).cloned();
            let is_new = now.as_ref().is_some_and(|now| now.step.place == step.place && now.step.order > step.order);
            if is_own && (is_done || is_new) {
                let is_written = now.as_ref().is_some_and(|now| now.below().is_none());
                self.refreshed.extend((is_written || step.writes.contains(&name)).then_some(name));
                let top = now.map(|now| above.iter().rev().fold(now, |below, later| below.spared_by(later)));
                top.into_iter().for_each(|top| scope.history.borrow_mut().restore(top));
            } else {
                self.put(&name, was);
            }
        }
        self.refused.extend(outcome?.map(|reason| (step.clone(), reason)));
        Ok(())
    }

    /// After `mu = mean(x); x -= mu`, the new `x` is no edit that the first statement could have read.
    fn circle(&mut self, history: &History, step: &Step) -> Option<String> {
        let (reads, origins) = (step.real_reads(), &mut self.origins);
        let mut later = reads.iter().filter_map(|read| history.get(&read.name)).map(Version::real);
        let found = later.find(|&now| {
            let places =
                || ancestors(std::slice::from_ref(now), |own| own.real_reads()).iter().map(|own| own.place).collect();
            now.step.place > step.place && origins.entry(now.step.order).or_insert_with(places).contains(&step.place)
        })?;
        Some(format!("its input `{}` has since been made from it", found.name))
    }

    fn hold(&self, name: &Name, step: &Step) -> Held {
        let history = self.session.scope.history.borrow();
        let (top, own) = (history.get(name), layer_of(&history, name, step));
        let is_above = |layer: &&Rc<Version>| own.as_ref().is_some_and(|own| !Rc::ptr_eq(layer, own));
        let above = top.into_iter().flat_map(Version::pile).take_while(is_above).map(|layer| layer.step.clone());
        let is_unborn = top.is_none() && !step.writes.contains(name) && step.prior(name).is_none();
        let was = top.cloned().zip(self.session.value_of(name));
        Held { name: name.clone(), was, is_own: own.is_some() || is_unborn, above: above.collect() }
    }

    fn put(&self, name: &str, version: Option<(Rc<Version>, Value)>) {
        let scope = &self.session.scope;
        match version {
            Some((version, value)) => {
                scope.globals.set(name, value);
                scope.history.borrow_mut().restore(version);
            }
            None => scope.remove(name),
        }
    }

    /// Runs the statement with its own names as they were before it. Gives the reason if that cannot be done.
    fn run_again(&mut self, step: &Rc<Step>, mentions: &Mentions, held: &[Held]) -> Result<Option<String>> {
        let scope = self.session.scope.clone();
        let own: Vec<&Held> = held.iter().filter(|held| held.is_own).collect();
        // An earlier value may be costly to get back, so it is fetched only if this run could read it, or does spare it.
        let mut needed: Vec<&Name> =
            own.iter().map(|held| &held.name).filter(|&n| mentions.direct.contains(n)).collect();
        loop {
            let mut leftovers = Vec::new();
            for Held { name, was, .. } in &own {
                was.iter().for_each(|was| self.put(name, Some(was.clone())));
                let layer = layer_of(&scope.history.borrow(), name, step);
                match layer.as_ref().map(|layer| (layer, layer.below())) {
                    None => self.put(name, None),
                    Some((_, Some(below))) => scope.history.borrow_mut().restore(below.clone()),
                    Some(_) if needed.contains(&name) && mentions.avoidable.contains(name) => {
                        if let Some(reason) = self.roll_back(name, step)? {
                            return Ok(Some(reason));
                        }
                    }
                    Some((layer, None)) => {
                        scope.history.borrow_mut().restore(layer.clone());
                        leftovers.push(name);
                    }
                }
            }
            self.run(step, own.is_empty())?;
            let is_spared = |name: &&Name| scope.history.borrow().get(name).is_some_and(|top| top.below().is_some());
            leftovers.retain(|name| is_spared(name) && !needed.contains(name));
            if leftovers.is_empty() {
                return Ok(None);
            }
            needed.extend(leftovers);
        }
    }

    /// Gives a name what it held before the step wrote it, brought up to date.
    fn roll_back(&mut self, name: &Name, step: &Step) -> Result<Option<String>> {
        let Session { vm, context, scope, .. } = &mut *self.session;
        let scope = scope.clone();
        let recalled =
            |prior: Rc<Version>| Ok((prior.clone(), replay::recall(context, &scope, vm, self.world, &prior)?));
        let prior: Result<_> = step.prior(name).map(recalled).transpose();
        match prior {
            Ok(prior) => self.put(name, prior),
            Err(error) if error.kind() == ErrorKind::Program => return Ok(Some(error.message().to_owned())),
            Err(error) => return Err(error),
        }
        let order = scope.history.borrow().refresh_order();
        for due in order.iter().filter(|due| due.step.place < step.place) {
            let is_idle = scope.history.borrow().get(name).is_none() && due.step.writes.is_empty();
            if is_idle || layer_of(&scope.history.borrow(), name, &due.step).is_some() {
                self.visit(due)?;
            }
        }
        Ok(None)
    }

    /// A statement that has no name left to write runs only to move the generator, so it gives no output.
    fn run(&mut self, step: &Rc<Step>, is_muted: bool) -> Result<()> {
        let (context, scope, stmt) = (self.session.context.clone(), self.session.scope.clone(), step.parse()?);
        let own_stream = (step.draws.used && !step.draws.followed_seed).then_some(step.draws.before);
        let start = scope.history.borrow().turns.start_at(step.place);
        context.random.set(start.or(own_stream).unwrap_or_else(fresh_stream));
        scope.history.borrow_mut().rerunning = Some(step.place);
        let mut run = || self.session.statement(&step.source, &stmt, Fate::Returned, self.world).map(drop);
        if is_muted { context.framed(&scope, &step.source, Mode::Dry, run).0 } else { run() }
    }
}
