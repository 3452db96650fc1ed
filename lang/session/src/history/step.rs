//! The nodes of the session graph.

use std::cell::{Cell, Ref, RefCell};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::FxHashSet;
use sumac_array::{Result, error};
use sumac_runtime::{Name, RandomStream, Value};
use sumac_syntax::ast::{Span, Stmt};

use super::Files;
use crate::escape::one_line;
use crate::source::Source;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Statement,
    Loop,
    /// It makes a function and calls nothing.
    Definition,
    /// An expression whose value went to `_`.
    Shown,
    Rust,
}

/// Why a statement cannot be run again for the same results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    Unfinished,
    Clock,
    Given,
    Forgotten,
}

impl Obstacle {
    /// Completes "the value …".
    pub fn reason(self) -> &'static str {
        match self {
            Obstacle::Unfinished => "was left by a statement that did not finish",
            Obstacle::Clock => "came from a statement that reads the clock",
            Obstacle::Given => "was set from outside the session",
            Obstacle::Forgotten => "was made too many statements ago",
        }
    }
}

/// What a statement did with random numbers.
#[derive(Clone, Copy)]
pub struct Draws {
    pub before: RandomStream,
    /// Whether it drew from `before`, without setting a seed of its own first.
    pub used: bool,
    /// Where it left the generator, if it drew or set a seed.
    pub after: Option<RandomStream>,
    pub seeds: bool,
    /// Whether it sets a seed on any path.
    pub may_seed: bool,
    /// Whether `before` came from a seed that the program set.
    pub followed_seed: bool,
}

impl Draws {
    pub fn none(before: RandomStream) -> Draws {
        Draws { before, used: false, after: None, seeds: false, may_seed: false, followed_seed: false }
    }
}

/// One run of a statement, apart from the names it touched.
pub struct Run {
    pub source: Rc<Source>,
    pub span: Span,
    pub form: Form,
    pub obstacle: Option<Obstacle>,
    pub draws: Draws,
    pub files: Files,
    pub is_writer: bool,
    pub duration: Duration,
}

#[derive(Default)]
pub struct Inputs {
    pub reads: Vec<Rc<Version>>,
    /// What other branches would have read or left alone.
    pub possible: Vec<Rc<Version>>,
    /// What the names held that it writes only in a branch or a loop, and would hold still without that.
    pub priors: Vec<Rc<Version>>,
}

impl Inputs {
    pub fn all(&self) -> impl Iterator<Item = &Rc<Version>> {
        self.reads.iter().chain(&self.possible)
    }
}

/// See [`Step::order`] and [`Step::place`].
pub(super) struct Rank {
    pub order: u64,
    pub place: u64,
}

/// A statement in history. It keeps its text, not its tree or any value.
pub struct Step {
    /// Later steps have larger numbers, so this order is topological.
    pub order: u64,
    /// Where it stands in a run from scratch: `:refresh` gives a statement the place of its first run.
    pub place: u64,
    pub identity: u64,
    /// Whether its inputs can change which of its parts run, or how often.
    pub is_steered: bool,
    pub source: Rc<Source>,
    pub span: Span,
    pub form: Form,
    pub draws: Draws,
    pub files: Files,
    /// Whether it writes files that it does not need itself. They may be newer by the time that a script repeats it.
    pub is_writer: bool,
    /// Those of its files that another program had changed when history last looked.
    pub(super) edited: RefCell<Vec<Name>>,
    pub writes: Vec<Name>,
    inputs: RefCell<Inputs>,
    obstacle: Cell<Option<Obstacle>>,
}

impl Step {
    pub(super) fn new(
        rank: Rank,
        identity: u64,
        is_steered: bool,
        run: Run,
        inputs: Inputs,
        writes: Vec<Name>,
    ) -> Step {
        let (Rank { order, place }, Run { source, span, form, obstacle, draws, files, is_writer, .. }) = (rank, run);
        let (edited, inputs, obstacle) = (RefCell::default(), RefCell::new(inputs), Cell::new(obstacle));
        Step {
            order,
            place,
            identity,
            is_steered,
            source,
            span,
            form,
            draws,
            files,
            is_writer,
            edited,
            writes,
            inputs,
            obstacle,
        }
    }

    pub fn prior(&self, name: &str) -> Option<Rc<Version>> {
        self.inputs().priors.iter().find(|prior| &*prior.name == name).cloned()
    }

    pub fn text(&self) -> &str {
        self.source.slice(self.span)
    }

    /// The start of the text, for messages.
    pub fn outline(&self) -> String {
        if self.text().is_empty() {
            return self.obstacle().map_or("", Obstacle::reason).to_owned();
        }
        let words: Vec<_> = self.text().split_whitespace().take(40).collect();
        one_line(&words.join(" "), 60)
    }

    pub fn parse(&self) -> Result<Stmt> {
        let stmt = sumac_syntax::parse_part(&self.source.text, self.span).ok().and_then(|mut block| block.stmts.pop());
        stmt.ok_or_else(|| error!("`{}` cannot be run again", self.outline()))
    }

    pub fn inputs(&self) -> Ref<'_, Inputs> {
        self.inputs.borrow()
    }

    pub fn all_inputs(&self) -> Vec<Rc<Version>> {
        self.inputs().all().cloned().collect()
    }

    /// The versions read, each as the statement that really wrote it left it.
    pub fn real_reads(&self) -> Vec<Rc<Version>> {
        self.inputs().reads.iter().map(Version::real).cloned().collect()
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        self.obstacle.get()
    }

    /// Cuts the step off from what it read, which lets all that go.
    pub(super) fn forget(&self) {
        let inputs = self.inputs.take();
        if inputs.all().chain(&inputs.priors).next().is_some() {
            self.obstacle.set(Some(Obstacle::Forgotten));
        }
    }
}

/// A chain of steps can be as long as the session, so it is taken apart in a loop.
impl Drop for Step {
    fn drop(&mut self) {
        let parts = |Inputs { reads, possible, priors }| reads.into_iter().chain(possible).chain(priors);
        let mut queue: Vec<_> = parts(self.inputs.take()).collect();
        while let Some(version) = queue.pop() {
            let Some(Version { step, origin, mut below, .. }) = Rc::into_inner(version) else { continue };
            queue.extend(origin.into_iter().chain(below.0.take()));
            if let Some(step) = Rc::into_inner(step) {
                queue.extend(parts(step.inputs.take()));
            }
        }
    }
}

/// The version under one that a statement spared. Such a pile, too, is taken apart in a loop.
struct Below(Option<Rc<Version>>);

impl Drop for Below {
    fn drop(&mut self) {
        while let Some(mut version) = self.0.take().and_then(Rc::into_inner) {
            self.0 = version.below.0.take();
        }
    }
}

/// Equal for versions that must have equal values.
pub type Key = (u64, Name);

/// One value that a name has had.
pub struct Version {
    pub name: Name,
    pub step: Rc<Step>,
    /// The top-level names that functions inside the value could read.
    pub latent: Vec<Name>,
    pub holds_function: bool,
    /// Set where `step` spared the name, which it could have written: the version whose value this one has.
    origin: Option<Rc<Version>>,
    below: Below,
    /// Equal for versions that the same statements wrote and then spared, on the same inputs.
    pub lineage: u64,
    pub(super) snapshot: RefCell<Option<Value>>,
}

impl Version {
    /// A value that holds a function has `latent` names.
    pub(super) fn new(name: Name, step: Rc<Step>, latent: Option<Vec<Name>>) -> Version {
        let (holds_function, latent, lineage) = (latent.is_some(), latent.unwrap_or_default(), step.identity);
        let (origin, below, snapshot) = (None, Below(None), RefCell::new(None));
        Version { name, step, latent, holds_function, origin, below, lineage, snapshot }
    }

    /// This version, after `step` could have written its name but did not.
    pub fn spared_by(self: &Rc<Self>, step: &Rc<Step>) -> Rc<Version> {
        let mut hasher = DefaultHasher::new();
        (self.lineage, step.identity).hash(&mut hasher);
        let latent = self.holds_function.then(|| self.latent.clone());
        let (origin, below) = (Some(self.real().clone()), Below(Some(self.clone())));
        Rc::new(Version {
            origin,
            below,
            lineage: hasher.finish(),
            ..Version::new(self.name.clone(), step.clone(), latent)
        })
    }

    /// The version that this one's statement spared, if it did.
    pub fn below(&self) -> Option<&Rc<Version>> {
        self.below.0.as_ref()
    }

    /// This version and those below it, down to the real one.
    pub fn pile(self: &Rc<Self>) -> impl Iterator<Item = &Rc<Version>> {
        std::iter::successors(Some(self), |version| version.below())
    }

    /// Whether what its statement spared has since been made anew.
    pub fn is_unseated(&self) -> bool {
        self.below().zip(self.step.prior(&self.name)).is_some_and(|(now, then)| now.lineage != then.lineage)
    }

    /// The version that was really written.
    pub fn real(self: &Rc<Self>) -> &Rc<Version> {
        self.origin.as_ref().unwrap_or(self)
    }

    pub fn identity(self: &Rc<Self>) -> u64 {
        self.real().step.identity
    }

    pub fn key(self: &Rc<Self>) -> Key {
        (self.identity(), self.name.clone())
    }

    /// History's own copy of the value, if it kept one.
    pub fn snapshot(self: &Rc<Self>) -> Option<Value> {
        self.real().snapshot.borrow().clone()
    }
}

/// The steps that wrote `roots` and, as `inputs` leads from each step, those before them. Oldest first.
pub fn ancestors(roots: &[Rc<Version>], mut inputs: impl FnMut(&Rc<Step>) -> Vec<Rc<Version>>) -> Vec<Rc<Step>> {
    let (mut queue, mut seen, mut steps) = (roots.to_vec(), FxHashSet::default(), Vec::new());
    while let Some(version) = queue.pop() {
        if seen.insert(version.step.order) {
            queue.extend(inputs(&version.step));
            steps.push(version.step.clone());
        }
    }
    steps.sort_by_key(|step| step.order);
    steps
}
