//! What running statements share, and how one is run and entered in history.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use sumac_array::{Array, Result, bail};
use sumac_runtime::{Effect, Name, RandomStream, Value};
use sumac_syntax::ast::{Command, ExprKind, Ident, Span, Stmt, StmtKind};
use sumac_vm::{Globals, Outcome, Position, SourceId, Vm, World};

use crate::RustCells;
use crate::history::{Draws, Files, Form, History, LAST_SHOWN, Mentions, Obstacle, Run, Saved, Touched, Version};
use crate::replay::Replay;
use crate::source::{Source, Sources};

/// The top-level names of a session or of an imported file.
pub struct Scope {
    pub globals: Globals,
    pub history: RefCell<History>,
}

impl Scope {
    pub fn new() -> Rc<Scope> {
        Rc::new(Scope { globals: Globals::new(), history: RefCell::default() })
    }

    pub fn remove(&self, name: &str) {
        self.globals.remove(name);
        self.history.borrow_mut().remove(name);
    }

    pub fn clear(&self) {
        self.globals.clear();
        self.history.take();
    }

    /// The value of a version, if its name still holds it or history kept a copy.
    pub fn value_at_hand(&self, version: &Rc<Version>) -> Option<Value> {
        let is_current = self.history.borrow().is_current(version);
        version.snapshot().or_else(|| self.globals.get(&version.name).filter(|_| is_current))
    }

    /// A table of its own with these names, which stands in for this scope's until it is dropped.
    pub fn scratch(&self, entries: impl IntoIterator<Item = (Name, Value)>) -> Scratch<'_> {
        let globals = Globals::new();
        entries.into_iter().for_each(|(name, value)| globals.set(&name, value));
        Scratch { outer: self.globals.redirect(Some(globals.clone())), globals, scope: self }
    }
}

/// While it lives, functions of the scope read their top-level names from it.
pub struct Scratch<'a> {
    pub globals: Globals,
    scope: &'a Scope,
    outer: Option<Globals>,
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        self.scope.globals.redirect(self.outer.take());
        // Functions that were made here go on as if the scope had made them.
        self.globals.clear();
        self.globals.redirect(Some(self.scope.globals.clone()));
    }
}

pub enum Mode {
    /// The statement at this place in the frame's source.
    Live(Span),
    /// Beneath a statement that is to give no output.
    Muted,
    /// For its value or its plan only: it has no effects, and leaves the random generator as it was.
    Dry,
    /// A statement of history, run again.
    Replay(Replay),
}

/// A statement that is running. Imports and replays put others on top of it.
pub struct Frame {
    pub scope: Rc<Scope>,
    pub source: Rc<Source>,
    pub mode: Mode,
    pub draws: Draws,
    pub files: Files,
    pub written: BTreeSet<PathBuf>,
    /// The names that it has asked history about.
    pub lifted: Vec<Name>,
}

pub struct Context {
    pub sources: RefCell<Sources>,
    pub frames: RefCell<Vec<Frame>>,
    pub random: Cell<RandomStream>,
    /// What `:digits` has set.
    pub digits: Cell<usize>,
    pub saved: RefCell<Saved>,
    pub args: RefCell<Vec<String>>,
    pub rust: RefCell<Option<Box<dyn RustCells>>>,
}

/// A seed short enough to read in a script.
pub fn fresh_stream() -> RandomStream {
    RandomStream { seed: RandomState::new().hash_one(0) >> 16, stream: 0 }
}

/// What is done with a statement's value.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// Nothing, which deserves a warning if the statement has no other effect.
    Dropped,
    Returned,
    /// It is returned, and unless it is `none`, kept in `_`.
    Shown,
}

impl Context {
    pub fn new() -> Rc<Context> {
        Rc::new(Context {
            sources: RefCell::default(),
            frames: RefCell::default(),
            random: Cell::new(fresh_stream()),
            digits: Cell::new(crate::show::FEWEST_DIGITS),
            saved: RefCell::default(),
            args: RefCell::default(),
            rust: RefCell::default(),
        })
    }

    pub fn is_muted(&self) -> bool {
        self.frames.borrow().iter().any(|frame| !matches!(frame.mode, Mode::Live(_)))
    }

    /// Tells the running statements of a draw or a read. Those beneath a replay do not hear of what it repeats.
    pub fn note(&self, mut note: impl FnMut(&mut Frame)) {
        for frame in self.frames.borrow_mut().iter_mut().rev() {
            if matches!(&frame.mode, Mode::Replay(replay) if replay.step.is_some()) {
                break;
            }
            note(frame);
        }
    }

    /// Runs `work` with a frame on top, and gives the frame back.
    pub fn framed<T>(
        &self,
        scope: &Rc<Scope>,
        source: &Rc<Source>,
        mode: Mode,
        work: impl FnOnce() -> T,
    ) -> (T, Frame) {
        let before = self.random.get();
        let own_stream = match &mode {
            Mode::Live(_) | Mode::Muted => None,
            Mode::Dry => Some(before),
            Mode::Replay(replay) => replay.step.as_ref().map(|step| step.draws.before),
        };
        let (scope, source, draws) = (scope.clone(), source.clone(), Draws::none(before));
        self.frames.borrow_mut().push(Frame {
            scope,
            source,
            mode,
            draws,
            files: Files::default(),
            written: BTreeSet::new(),
            lifted: Vec::new(),
        });
        self.random.set(own_stream.unwrap_or(before));
        let words = |own: RandomStream| [own.seed, own.stream].map(|word| sumac_array::Scalar::U64(word).into());
        let result = sumac_graph::drawing_from(|| own_stream.map(words), work);
        self.random.set(own_stream.map_or(self.random.get(), |_| before));
        (result, self.frames.borrow_mut().pop().expect("the frame was pushed above"))
    }

    /// Runs a statement on `globals`, and records nothing.
    pub fn execute(
        &self,
        vm: &mut Vm,
        world: &mut dyn World,
        globals: &Globals,
        source: &Source,
        stmt: &Stmt,
        fate: Fate,
    ) -> Outcome {
        if let StmtKind::Command(Command::Rust { inputs, outputs, code }) = &stmt.kind {
            let names = |idents: &[Ident]| idents.iter().map(|ident| ident.name.clone()).collect::<Vec<_>>();
            let result = self.rust_cell(world, globals, &names(inputs), &names(outputs), code);
            let writes = if result.is_ok() { names(outputs) } else { Vec::new() };
            return Outcome {
                result: result.map(Value::from).map_err(|error| source.blame(error, stmt.span)),
                reads: names(inputs),
                writes,
            };
        }
        let position = if fate == Fate::Dropped { Position::Inner } else { Position::Last };
        let mut outcome = vm.run(stmt, SourceId(source.id), globals, position, world);
        if let Some(value) = outcome.result.as_ref().ok().filter(|value| fate == Fate::Shown && !value.is_none()) {
            globals.set(LAST_SHOWN, value.clone());
            outcome.writes.push(LAST_SHOWN.into());
        }
        outcome.result = outcome.result.map_err(|error| source.blame(error, stmt.span));
        outcome
    }

    /// Runs a top-level statement, and enters whatever it assigned in history, even if it then failed.
    pub fn run(
        &self,
        vm: &mut Vm,
        world: &mut dyn World,
        scope: &Rc<Scope>,
        source: &Rc<Source>,
        stmt: &Stmt,
        fate: Fate,
    ) -> Result<Value> {
        let started = Instant::now();
        let work = || self.execute(vm, world, &scope.globals, source, stmt, fate);
        let (Outcome { result, mut reads, writes }, frame) = self.framed(scope, source, Mode::Live(stmt.span), work);
        reads.extend(frame.lifted);
        let form = match &stmt.kind {
            StmtKind::Command(_) => Form::Rust,
            StmtKind::For { .. } | StmtKind::While { .. } => Form::Loop,
            StmtKind::Function(_) => Form::Definition,
            StmtKind::Assign { value, .. } if matches!(value.kind, ExprKind::Lambda(_)) => Form::Definition,
            _ if fate == Fate::Shown && result.as_ref().is_ok_and(|value| !value.is_none()) => Form::Shown,
            _ => Form::Statement,
        };
        let obstacle = result.is_err().then_some(Obstacle::Unfinished);
        let Frame { draws, files, written, .. } = frame;
        // One that reads what it writes has to write it again.
        let is_writer = self.frames.borrow().iter().any(|frame| matches!(frame.mode, Mode::Muted))
            || (!written.is_empty() && !written.iter().any(|path| files.has(path)));
        let run = Run {
            source: source.clone(),
            span: stmt.span,
            form,
            obstacle,
            draws,
            files,
            is_writer,
            duration: started.elapsed(),
        };
        let is_random = |name: &str| vm.library().def(name).is_some_and(|def| def.effect == Effect::Random);
        let mentions = &Mentions::of_statement(stmt);
        let mut history = scope.history.borrow_mut();
        history.record(run, &Touched { reads: &reads, writes: &writes, mentions, draws: &is_random }, &|name| {
            scope.globals.get(name)
        });
        // Without a seed, the next statement gets a new one, so that `:refresh` can let this one draw more.
        if draws.used && self.frames.borrow().is_empty() && history.turns.start_at(u64::MAX).is_none() {
            self.random.set(fresh_stream());
        }
        result
    }

    /// Enters in history values that no statement can make again.
    pub fn adopt(&self, scope: &Scope, source: Rc<Source>, names: &[Name], obstacle: Obstacle) {
        let draws = Draws::none(self.random.get());
        let (span, files, duration) = (Default::default(), Files::default(), Default::default());
        let run = Run {
            source,
            span,
            form: Form::Statement,
            obstacle: Some(obstacle),
            draws,
            files,
            is_writer: false,
            duration,
        };
        let touched = Touched { reads: &[], writes: names, mentions: &Mentions::default(), draws: &|_| false };
        scope.history.borrow_mut().record(run, &touched, &|name| scope.globals.get(name));
    }

    fn rust_cell(
        &self,
        world: &mut dyn World,
        globals: &Globals,
        inputs: &[Name],
        outputs: &[Name],
        code: &str,
    ) -> Result<()> {
        let input = |name: &Name| -> Result<(String, Array)> {
            let Some(value) = globals.get(name) else { bail!("there is no name `{name}` to pass to Rust") };
            Ok((
                name.to_string(),
                value.to_array().map_err(|error| error.context(format_args!("`{name}` cannot go to Rust")))?,
            ))
        };
        let inputs = inputs.iter().map(input).collect::<Result<Vec<_>>>()?;
        let mut rust = self.rust.borrow_mut();
        let Some(rust) = rust.as_mut() else { bail!("this session cannot run Rust cells") };
        let names: Vec<String> = outputs.iter().map(ToString::to_string).collect();
        let arrays = rust.run(code, &inputs, &names, &mut |text| _ = world.print(text))?;
        if arrays.len() != outputs.len() {
            bail!("the Rust cell gave {} values for {} names", arrays.len(), outputs.len());
        }
        outputs.iter().zip(arrays).for_each(|(name, array)| globals.set(name, array.into()));
        Ok(())
    }
}
