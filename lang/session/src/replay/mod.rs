//! Runs statements of history again: for a what-if, for a derivative, or to get an overwritten value back.
//!
//! Each statement runs on a scratch table that holds just the versions it had, so a replay changes no name.

mod lift;

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use sumac_array::{ErrorKind, Result, bail};
use sumac_graph::{is_batching, require_unbatched};
use sumac_runtime::{Name, Value};
use sumac_syntax::ast::Stmt;
use sumac_vm::{Vm, World};

pub use self::lift::Lifted;
use crate::context::{Context, Fate, Mode, Scope};
use crate::history::{Form, Key, Mentions, Step, Version, ancestors};

/// What a `lift` inside replayed code must see in place of the session's names and values.
pub struct Replay {
    /// The statement, unless this is the expression that was lifted.
    pub step: Option<Rc<Step>>,
    inputs: Vec<Rc<Version>>,
    values: Rc<Values>,
}

/// Names a version within a plan: by its step's order, or as a parameter.
type Slot = (Option<u64>, Name);

fn slot(params: &[Key], version: &Rc<Version>) -> Slot {
    ((!params.contains(&version.key())).then_some(version.step.order), version.name.clone())
}

/// The values of versions in one run of a plan.
struct Values {
    params: Vec<Key>,
    by_slot: RefCell<FxHashMap<Slot, Value>>,
    /// Those of the replay in which the plan was made.
    outer: Option<Rc<Values>>,
}

impl Values {
    fn get(&self, version: &Rc<Version>) -> Option<Value> {
        let own = self.by_slot.borrow().get(&slot(&self.params, version)).cloned();
        own.or_else(|| self.outer.as_ref()?.get(version))
    }
}

/// Statements to run in order, with the values that they take from outside.
struct Plan {
    context: Rc<Context>,
    scope: Rc<Scope>,
    params: Vec<Key>,
    steps: Vec<(Rc<Step>, Stmt)>,
    constants: FxHashMap<Slot, Value>,
    /// For each value, the position of the last step that needs it. Those needed at the end have `usize::MAX`.
    last_use: FxHashMap<Slot, usize>,
    /// Whether its code may ask history in turn, and so needs every value to stay.
    nests: bool,
    outer: Option<Rc<Values>>,
}

/// The value of a version, computed again if it has been overwritten.
pub fn recall(
    context: &Rc<Context>,
    scope: &Rc<Scope>,
    vm: &mut Vm,
    world: &mut dyn World,
    version: &Rc<Version>,
) -> Result<Value> {
    Finder { context, scope, outer: None }.value(vm, world, version)
}

/// Finds the values of versions without changing any name.
struct Finder<'a> {
    context: &'a Rc<Context>,
    scope: &'a Rc<Scope>,
    outer: Option<Rc<Values>>,
}

impl Finder<'_> {
    fn at_hand(&self, version: &Rc<Version>) -> Option<Value> {
        self.outer.as_ref().and_then(|outer| outer.get(version)).or_else(|| self.scope.value_at_hand(version))
    }

    /// The value, computed again if it has been overwritten.
    fn value(&self, vm: &mut Vm, world: &mut dyn World, version: &Rc<Version>) -> Result<Value> {
        if let Some(value) = self.at_hand(version) {
            return Ok(value);
        }
        let root = [version.real().clone()];
        let mut missing = root.to_vec();
        let steps = ancestors(&root, |step| {
            let reads: Vec<_> = step.real_reads().into_iter().filter(|read| self.at_hand(read).is_none()).collect();
            missing.extend(reads.iter().cloned());
            reads
        });
        if let Some((name, obstacle)) = missing.iter().find_map(|lost| Some((&lost.name, lost.step.obstacle()?))) {
            bail!("an earlier value of `{name}` is needed, and is gone: it {}", obstacle.reason();
                "run the statements that used it again, or keep such a value under a name of its own");
        }
        let mut plan = self.plan(Vec::new(), steps, &root, |step| step.real_reads())?;
        for read in plan.steps.iter().flat_map(|(step, _)| step.real_reads()) {
            plan.constants.extend(self.at_hand(&read).map(|value| (slot(&[], &read), value)));
        }
        let values = plan.run(vm, world, Vec::new(), |step| step.real_reads())?;
        let Some(value) = values.get(&root[0]) else { bail!("an earlier value of `{}` is gone", version.name) };
        Ok(value)
    }

    /// As [`Finder::value`], for a value that only another branch would read: its loss is no error yet.
    fn value_if_possible(&self, vm: &mut Vm, world: &mut dyn World, version: &Rc<Version>) -> Result<Option<Value>> {
        match self.value(vm, world, version) {
            Err(error) if error.kind() == ErrorKind::Program => Ok(None),
            found => found.map(Some),
        }
    }

    /// A plan without its constants.
    fn plan(&self, params: Vec<Key>, steps: Vec<Rc<Step>>, results: &[Rc<Version>], inputs: Inputs) -> Result<Plan> {
        let mut last_use = FxHashMap::default();
        for (at, step) in steps.iter().enumerate() {
            last_use.extend(inputs(step).iter().map(|input| (slot(&params, input), at)));
        }
        last_use.extend(results.iter().map(|result| (slot(&params, result), usize::MAX)));
        let steps: Vec<_> = steps.into_iter().map(|step| Ok((step.clone(), step.parse()?))).collect::<Result<_>>()?;
        Ok(Plan {
            context: self.context.clone(),
            scope: self.scope.clone(),
            params,
            nests: steps.iter().any(|(_, stmt)| Mentions::of_statement(stmt).asks_history),
            steps,
            constants: FxHashMap::default(),
            last_use,
            outer: self.outer.clone(),
        })
    }
}

/// Which versions a step is given.
type Inputs = fn(&Step) -> Vec<Rc<Version>>;

impl Plan {
    fn run(&self, vm: &mut Vm, world: &mut dyn World, arguments: Vec<Value>, inputs: Inputs) -> Result<Rc<Values>> {
        // A batch would draw afresh for each item, and every item must see the statement's own draws.
        if is_batching() && self.steps.iter().any(|(step, _)| step.draws.after.is_some()) {
            require_unbatched("a statement that draws")?;
        }
        let mut by_slot = self.constants.clone();
        by_slot.extend(self.params.iter().map(|(_, name)| (None, name.clone())).zip(arguments));
        let values =
            Rc::new(Values { params: self.params.clone(), by_slot: by_slot.into(), outer: self.outer.clone() });
        for (at, (step, stmt)) in self.steps.iter().enumerate() {
            let scratch = self.scope.scratch(self.entries(&values, &inputs(step), at));
            let replay = Replay { step: Some(step.clone()), inputs: step.all_inputs(), values: values.clone() };
            let fate = if step.form == Form::Shown { Fate::Shown } else { Fate::Returned };
            let work = || self.context.execute(vm, world, &scratch.globals, &step.source, stmt, fate).result;
            self.context.framed(&self.scope, &step.source, Mode::Replay(replay), work).0?;
            let results = scratch.globals.entries().into_iter().map(|(name, value)| ((Some(step.order), name), value));
            values.by_slot.borrow_mut().extend(results.filter(|(slot, _)| self.last_use.contains_key(slot)));
        }
        Ok(values)
    }

    /// The names for the step at `position`. A value moves there at its last use, so that writes need no copy.
    fn entries(&self, values: &Values, inputs: &[Rc<Version>], position: usize) -> Vec<(Name, Value)> {
        let mut by_slot = values.by_slot.borrow_mut();
        let entry = |input: &Rc<Version>| {
            let slot = slot(&self.params, input);
            let is_last = !self.nests && self.last_use.get(&slot) == Some(&position);
            let value = if is_last { by_slot.remove(&slot) } else { by_slot.get(&slot).cloned() };
            Some((input.name.clone(), value?))
        };
        inputs.iter().filter_map(entry).collect()
    }
}
