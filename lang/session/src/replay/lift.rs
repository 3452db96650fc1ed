//! `lift(y, a)` and `grad(y, a)`: finds the statements between some names and a result.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumac_array::{Error, Result, bail, error};
use sumac_graph::{Tape, check_objective};
use sumac_runtime::{Tree, Value};
use sumac_syntax::ast::{Expr, ExprKind, Ident};
use sumac_vm::{SourceId, Vm, World, native_with_vm};

use super::{Finder, Plan, Replay, slot};
use crate::context::{Context, Mode};
use crate::escape::one_line;
use crate::history::{History, Key, Mentions, Obstacle, Step, Version, ancestors};
use crate::source::Source;

/// The function from some names to an expression, by the statements of history.
pub struct Lifted {
    plan: Plan,
    result: Expr,
    source: Rc<Source>,
    /// The versions that the expression could read.
    roots: Vec<Rc<Version>>,
    names: Vec<Ident>,
    /// The values that the names have now.
    present: Vec<Value>,
}

/// For each step, the positions of the parameters that it derives from.
struct Dependence<'a> {
    params: &'a [Key],
    of_step: FxHashMap<u64, BTreeSet<usize>>,
}

impl Dependence<'_> {
    fn of(&self, versions: &[Rc<Version>]) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        for version in versions {
            match self.params.iter().position(|param| *param == version.key()) {
                Some(position) => _ = reached.insert(position),
                None => reached.extend(self.of_step.get(&version.step.order).into_iter().flatten()),
            }
        }
        reached
    }
}

impl Lifted {
    pub fn new(
        context: &Rc<Context>,
        vm: &mut Vm,
        world: &mut dyn World,
        result: &Expr,
        source: SourceId,
        names: &[Ident],
        gradient: bool,
    ) -> Result<Lifted> {
        let mut frames = context.frames.borrow_mut();
        let (Some(frame), Some(source)) = (frames.last_mut(), context.sources.borrow().get(source.0)) else {
            bail!("there is no history to lift from here");
        };
        let (scope, replay) =
            (frame.scope.clone(), if let Mode::Replay(replay) = &frame.mode { Some(replay) } else { None });
        let lookup = |name: &str| match replay {
            Some(replay) => replay.inputs.iter().find(|input| &*input.name == name).cloned(),
            None => scope.history.borrow().get(name).cloned(),
        };
        let mentions = Mentions::of_expression(result);
        let roots: Vec<_> = History::reachable(mentions.direct.union(&mentions.latent), lookup)
            .into_iter()
            .filter_map(|(_, version)| version)
            .collect();
        let params = parameters(names, &source, lookup)?;
        // History hears of a statement's writes only when it ends.
        let is_outdated =
            |version: &&Rc<Version>| scope.globals.get(&version.name).is_none() && scope.globals.defines(&version.name);
        let is_root = |version: &&Rc<Version>| !names.iter().any(|name| name.name == version.name);
        if let Some(version) = roots
            .iter()
            .filter(is_root)
            .chain(params.iter().filter(|_| gradient))
            .find(is_outdated)
            .filter(|_| replay.is_none())
        {
            bail!("`{}` was assigned by the statement that is running, which is not in history yet", version.name; "ask in a statement of its own, afterwards");
        }
        let finder = Finder { context, scope: &scope, outer: replay.map(|replay| replay.values.clone()) };
        frame.lifted.extend(roots.iter().chain(&params).map(|version| version.name.clone()));
        drop(frames);

        let keys: Vec<Key> = params.iter().map(Version::key).collect();
        let outside = |versions: Vec<Rc<Version>>| {
            versions.into_iter().filter(|version| !keys.contains(&version.key())).collect::<Vec<_>>()
        };
        let mut steps = ancestors(&outside(roots.clone()), |step| outside(step.all_inputs()));
        let mut dependence = Dependence { params: &keys, of_step: FxHashMap::default() };
        for step in &steps {
            dependence.of_step.insert(step.order, dependence.of(&step.all_inputs()));
        }
        let plan = finder.plan(keys.clone(), Vec::new(), &[], Step::all_inputs)?;
        let mut lifted =
            Lifted { plan, result: result.clone(), source, roots, names: names.to_vec(), present: Vec::new() };
        lifted.check(world, &params, &steps, &dependence)?;
        steps.retain(|step| !dependence.of_step[&step.order].is_empty());

        let firm = steps.iter().flat_map(|step| step.inputs().reads.clone());
        let firm: FxHashSet<_> =
            firm.chain(lifted.roots.iter().cloned()).map(|version| slot(&keys, &version)).collect();
        let mut plan = finder.plan(keys.clone(), steps.clone(), &lifted.roots, Step::all_inputs)?;
        for input in steps.iter().flat_map(|step| step.all_inputs()).chain(lifted.roots.iter().cloned()) {
            let slot = slot(&keys, &input);
            if plan.constants.contains_key(&slot) || !dependence.of(std::slice::from_ref(&input)).is_empty() {
                continue;
            }
            let value = if firm.contains(&slot) {
                Some(finder.value(vm, world, &input)?)
            } else {
                finder.value_if_possible(vm, world, &input)?
            };
            plan.constants.extend(value.map(|value| (slot, value)));
        }
        plan.nests |= mentions.asks_history;
        lifted.present = params.iter().map(|param| finder.value(vm, world, param)).collect::<Result<_>>()?;
        Ok(Lifted { plan, ..lifted })
    }

    fn subject(&self) -> String {
        one_line(self.source.slice(self.result.span), 40)
    }

    fn unrelated(&self, ident: &Ident) -> Error {
        let (subject, name) = (self.subject(), &ident.name);
        let hint = match self.result.kind {
            ExprKind::Name(_) => format!("`:graph {subject}` shows what it was made from"),
            _ => "`:graph` shows what each name was made from".to_owned(),
        };
        self.source.blame(error!("`{subject}` does not depend on `{name}`").with_hint(hint), ident.span)
    }

    /// Refuses what would give a wrong or empty answer. `steps` are all that the result derives from.
    fn check(
        &self,
        world: &mut dyn World,
        params: &[Rc<Version>],
        steps: &[Rc<Step>],
        dependence: &Dependence,
    ) -> Result<()> {
        let (subject, reached) = (self.subject(), dependence.of(&self.roots));
        let reads: Vec<_> = steps.iter().flat_map(|step| step.real_reads()).collect();
        for (position, (param, ident)) in params.iter().zip(&self.names).enumerate() {
            let (name, written) = (&param.name, &param.real().step);
            let blame = |error| self.source.blame(error, ident.span);
            if steps.iter().any(|step| step.obstacle() == Some(Obstacle::Forgotten) && step.order > written.order) {
                return Err(blame(
                    error!("the statements between `{name}` and `{subject}` are gone: there were too many"; "write them as a loop, which is one statement"),
                ));
            }
            let earlier = reads.iter().any(|read| read.name == *name && read.key() != param.key());
            let again = format!("run the statements that make `{subject}` again, or `:refresh`");
            match (reached.contains(&position), earlier) {
                (true, false) => {}
                (true, true) => world.warn(blame(
                    error!("`{subject}` also came from an earlier `{name}`, which counts as a constant")
                        .with_hint(again),
                )),
                (false, true) => {
                    return Err(blame(
                        error!("`{subject}` came from an earlier `{name}`, which has changed since").with_hint(again),
                    ));
                }
                (false, false) if steps.iter().any(|step| step.order == written.order) => {
                    return Err(blame(
                        error!("`{subject}` does not depend on this `{name}` in history, where one statement set both"; "set `{name}` in a statement of its own, or ask inside that statement"),
                    ));
                }
                (false, false) if let Some(other) = params.iter().find(|other| derives_from(other, param)) => {
                    return Err(blame(
                        error!("`{subject}` does not depend on `{name}` once `{}`, which was made from it, is given", other.name; "name only one of the two"),
                    ));
                }
                (false, false) => return Err(self.unrelated(ident)),
            }
        }
        let broken = |step: &&Rc<Step>| {
            step.obstacle() == Some(Obstacle::Unfinished) && !dependence.of_step[&step.order].is_empty()
        };
        match steps.iter().find(broken) {
            Some(step) => {
                bail!("`{subject}` came from `{}`, which did not finish and so cannot be run again", step.outline())
            }
            None => Ok(()),
        }
    }

    fn call(&self, vm: &mut Vm, world: &mut dyn World, arguments: Vec<Value>) -> Result<Value> {
        let Plan { context, scope, .. } = &self.plan;
        let values = self.plan.run(vm, world, arguments, Step::all_inputs)?;
        let scratch = scope.scratch(self.plan.entries(&values, &self.roots, usize::MAX));
        let mode = Mode::Replay(Replay { step: None, inputs: self.roots.clone(), values });
        let work = || vm.eval(&self.result, SourceId(self.source.id), &scratch.globals, world).result;
        context.framed(scope, &self.source, mode, work).0
    }

    pub fn into_function(mut self) -> Value {
        self.present.clear();
        let name = if let ExprKind::Name(name) = &self.result.kind { name } else { "lifted" };
        let params: Vec<&str> = self.names.iter().map(|ident| &*ident.name).collect();
        let signature = format!("{name}({})", params.join(", "));
        native_with_vm(&signature, move |vm, world, args| {
            self.call(vm, world, (0..self.names.len()).map(|at| args.take(at)).collect())
        })
    }

    /// The gradient at the names' present values; for several names, a tuple.
    pub fn gradient(&self, vm: &mut Vm, world: &mut dyn World) -> Result<Value> {
        let tape = Tape::new();
        let (mut trees, mut leaves, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for (value, ident) in self.present.iter().zip(&self.names) {
            let blame = |error: Error| {
                self.source.blame(error.context(format_args!("cannot differentiate by `{}`", ident.name)), ident.span)
            };
            let (tree, tensors) = Tree::flatten_dense(value).map_err(blame)?;
            let watched = tensors.iter().map(|tensor| tape.watch(tensor)).collect::<Result<Vec<_>>>().map_err(blame)?;
            arguments.push(tree.rebuild(watched.iter().cloned()));
            leaves.extend(watched);
            trees.push(tree);
        }
        let objective = self.call(vm, world, arguments)?.into_tensor()?;
        check_objective(&objective).map_err(|error| self.source.blame(error, self.result.span))?;
        tape.close();
        let found = vm.with_host(world, |host| sumac_runtime::lending(host, || tape.gradient(&objective, &leaves)))?;
        let mut found = found.into_iter().zip(&leaves);
        let mut gradients = Vec::new();
        for (tree, ident) in trees.iter().zip(&self.names) {
            let own: Vec<_> = found.by_ref().take(tree.leaves()).collect();
            // Statements are coarser than values: one may read a name that this result never touched.
            if own.iter().all(|(gradient, _)| gradient.is_none()) {
                let hint = "the statements read it, but at most its shape or a comparison reached the result";
                return Err(self.unrelated(ident).with_hint(hint));
            }
            let filled = own.into_iter().map(|(gradient, leaf)| gradient.map_or_else(|| leaf.zeros_like(), Ok));
            gradients.push(tree.rebuild(filled.collect::<Result<Vec<_>>>()?));
        }
        Ok(if gradients.len() == 1 { gradients.remove(0) } else { gradients.into() })
    }
}

fn derives_from(version: &Rc<Version>, earlier: &Rc<Version>) -> bool {
    let steps = ancestors(std::slice::from_ref(version), |step| step.real_reads());
    steps.iter().flat_map(|step| step.real_reads()).any(|read| read.key() == earlier.key())
}

/// The versions that the names hold.
fn parameters(
    names: &[Ident],
    source: &Source,
    lookup: impl Fn(&str) -> Option<Rc<Version>>,
) -> Result<Vec<Rc<Version>>> {
    let version = |Ident { name, span }: &Ident| {
        lookup(name).ok_or_else(|| source.blame(error!("the session has no name `{name}`"), *span))
    };
    names.iter().map(version).collect()
}
