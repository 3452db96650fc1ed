//! The session: runs input, statement by statement, for any front end.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use sumac_array::interrupt::{self, Flag};
use sumac_array::{Error, error};
use sumac_runtime::{Family, Library, Name, Value};
use sumac_syntax::ast::{Command, Stmt, StmtKind};
use sumac_vm::{Vm, World};

use crate::context::{Context, Fate, Frame, Mode, Scope};
use crate::diagnostic::Kind;
use crate::evaluator::{guarded, stack_size};
use crate::history::{Form, Mentions, Obstacle};
use crate::source::Source;
use crate::world::{Outside, read_source};
use crate::{Diagnostic, Event, Flow, RunOptions, RustCells, Shown, Sink, functions, help};

/// The most names that a note lists.
const MOST_NAMES: usize = 8;

/// Names, their history, and the machine that runs statements on them. It does no terminal or socket I/O.
///
/// It stays on the thread that made it, which should come from [`crate::on_evaluator`].
pub struct Session {
    pub(crate) vm: Vm,
    pub(crate) context: Rc<Context>,
    pub(crate) scope: Rc<Scope>,
    pub(crate) interactive: bool,
    /// The files that are being run, outermost first.
    pub(crate) loading: Vec<PathBuf>,
    interrupt: Flag,
}

/// Functions hold the table that they were defined in, and it holds them.
impl Drop for Session {
    fn drop(&mut self) {
        self.scope.clear();
    }
}

/// `a, b and 3 more`.
pub(crate) fn listed(names: &[Name]) -> String {
    let shown = names[..names.len().min(MOST_NAMES)].join(", ");
    if names.len() > MOST_NAMES { format!("{shown} and {} more", names.len() - MOST_NAMES) } else { shown }
}

impl Session {
    pub fn new(library: Library) -> Session {
        let mut vm = Vm::new(Rc::new(library.with_family(Family::new("Session", functions::DEFS))));
        vm.set_stack_size(stack_size());
        let (context, scope) = (Context::new(), Scope::new());
        Session { vm, context, scope, interactive: false, loading: Vec::new(), interrupt: Flag::default() }
    }

    /// Raising it, from any thread or a signal handler, stops the running code. The session lowers it once it has
    /// reported that.
    pub fn interrupt_flag(&self) -> Flag {
        self.interrupt.clone()
    }

    pub fn set_interrupt_flag(&mut self, flag: Flag) {
        self.interrupt = flag;
    }

    /// What `args` gives.
    pub fn set_args(&mut self, args: Vec<String>) {
        self.context.args.replace(args);
    }

    pub fn set_rust(&mut self, rust: Box<dyn RustCells>) {
        self.context.rust.replace(Some(rust));
    }

    /// Whether a person is watching, who gets notes on stale names and confirmations of commands.
    pub fn set_interactive(&mut self, interactive: bool) {
        self.interactive = interactive;
    }

    pub fn library(&self) -> &Library {
        self.vm.library()
    }

    /// The reference manual in Markdown, as (path, text).
    pub fn reference(&self) -> Vec<(String, String)> {
        help::reference(self.library())
    }

    /// Runs `code`, which errors call `name`. After an error, the assignments that had finished stay.
    pub fn run(&mut self, name: &str, code: &str, sink: Sink<'_>) -> Result<Flow, Diagnostic> {
        self.run_with(name, code, RunOptions::default(), sink)
    }

    pub fn run_with(
        &mut self,
        name: &str,
        code: &str,
        options: RunOptions,
        sink: Sink<'_>,
    ) -> Result<Flow, Diagnostic> {
        let source = self.context.sources.borrow_mut().add(name, code, None);
        self.enter(sink, options, |session, world| session.run_source(&source, !options.silent, world))
    }

    /// Runs a script, or the `@main` of a `.mlir` module.
    pub fn run_file(&mut self, path: &Path, sink: Sink<'_>) -> Result<Flow, Diagnostic> {
        self.enter(sink, RunOptions::default(), |session, world| {
            let text = read_source(path)?;
            session.run_text_of(path, &text, true, world)
        })
    }

    /// The value of one expression. It changes no name, prints nothing and uses up no random numbers.
    pub fn evaluate(&mut self, code: &str) -> Result<Shown, Diagnostic> {
        let source = self.context.sources.borrow_mut().add("expression", code, None);
        self.enter(&mut |_| {}, RunOptions { silent: true }, |session, world| match &session.parse(&source)?[..] {
            [stmt @ Stmt { kind: StmtKind::Expr(_), .. }] => {
                session.rehearse(&source, stmt, world).map(Shown::value).map_err(|error| session.diagnose(error))
            }
            _ => Err(error!("expected one expression").into()),
        })
    }

    /// Gives a name a value from outside.
    pub fn define(&mut self, name: &str, value: impl Into<Value>) -> Result<(), Diagnostic> {
        if !sumac_syntax::is_name(name) {
            return Err(error!("`{name}` is not a name").into());
        }
        let (source, name) = (self.context.sources.borrow_mut().add(name, "", None), Name::from(name));
        self.scope.globals.set(&name, value.into());
        self.context.adopt(&self.scope, source, &[name], Obstacle::Given);
        Ok(())
    }

    /// What surrounds every request: the interrupt flag, the guard against panics, and the note on stale names.
    pub(crate) fn enter<T>(
        &mut self,
        sink: Sink<'_>,
        options: RunOptions,
        work: impl FnOnce(&mut Session, &mut Outside) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        interrupt::install(self.interrupt.clone());
        let mut world = Outside::new(&self.context, sink);
        let result = guarded(|| work(self, &mut world)).unwrap_or_else(|fault| {
            self.recover();
            Err(fault)
        });
        world.end_progress();
        if result.as_ref().is_err_and(Diagnostic::is_interrupt) {
            self.interrupt.clear();
        }
        world.catch_up(true);
        let stale = self.scope.history.borrow_mut().newly_stale(self.interactive && !options.silent);
        if !stale.is_empty() {
            world.emit(Event::Stale(&format!("Now stale: {} (see :refresh)", listed(&stale))));
        }
        result
    }

    /// Puts the session in order after a panic.
    fn recover(&mut self) {
        self.vm.recover();
        self.loading.clear();
        self.scope.history.borrow_mut().rerunning = None;
        let Some(Frame { source, mode: Mode::Live(span), .. }) = self.context.frames.take().into_iter().next() else {
            return;
        };
        // Any name that the statement could have written may no longer be what history says.
        let stmts = sumac_syntax::parse_part(&source.text, span).map(|block| block.stmts).unwrap_or_default();
        let written = stmts.iter().flat_map(|stmt| Mentions::of_statement(stmt).writes);
        let written: Vec<_> = written.filter(|name| self.scope.globals.defines(name)).collect();
        self.context.adopt(&self.scope, source, &written, Obstacle::Unfinished);
    }

    pub(crate) fn diagnose(&self, error: Error) -> Diagnostic {
        self.context.sources.borrow().diagnose(error)
    }

    pub(crate) fn parse(&self, source: &Source) -> Result<Vec<Stmt>, Diagnostic> {
        source.parse().map(|block| block.stmts).map_err(|fault| {
            let mut diagnostic = self.diagnose(source.syntax_error(fault));
            diagnostic.0.kind = Kind::Syntax;
            diagnostic
        })
    }

    pub(crate) fn run_text_of(
        &mut self,
        path: &Path,
        text: &str,
        shows: bool,
        world: &mut Outside,
    ) -> Result<Flow, Diagnostic> {
        let name = path.to_string_lossy();
        if let Some(run) = self.library().runner(path) {
            let value = self.vm.with_host(world, |host| run(host, &name, text))?;
            world.result(value, Fate::Shown);
            return Ok(Flow::Continue);
        }
        let source = self.context.sources.borrow_mut().add(&name, text, Some(path.to_owned()));
        self.loading.push(path.to_owned());
        let flow = self.run_source(&source, shows, world);
        self.loading.pop();
        flow
    }

    fn run_source(&mut self, source: &Rc<Source>, shows: bool, world: &mut Outside) -> Result<Flow, Diagnostic> {
        let stmts = self.parse(source)?;
        self.scope.globals.announce(&stmts);
        let count = stmts.len();
        for (position, stmt) in (1..).zip(stmts) {
            interrupt::check().map_err(|error| self.diagnose(source.blame(error, stmt.span)))?;
            let fate = match position == count {
                true if shows && !stmt.semicolon => Fate::Shown,
                true => Fate::Returned,
                false => Fate::Dropped,
            };
            match &stmt.kind {
                StmtKind::Command(Command::Quit) => return Ok(Flow::Quit),
                StmtKind::Command(Command::Load(path)) => {
                    if self.load(source, &stmt, path, fate == Fate::Shown, world)? == Flow::Quit {
                        return Ok(Flow::Quit);
                    }
                }
                StmtKind::Command(command) => self
                    .command(source, &stmt, command, fate, world)
                    .map_err(|error| self.diagnose(source.blame(error, stmt.span)))?,
                _ => {
                    let value = self.statement(source, &stmt, fate, world).map_err(|error| self.diagnose(error))?;
                    world.result(value, fate);
                }
            }
        }
        Ok(Flow::Continue)
    }

    /// Runs a statement that is not a command, or a Rust cell.
    pub(crate) fn statement(
        &mut self,
        source: &Rc<Source>,
        stmt: &Stmt,
        fate: Fate,
        world: &mut Outside,
    ) -> Result<Value, Error> {
        let result = self.context.run(&mut self.vm, world, &self.scope, source, stmt, fate);
        world.end_progress();
        world.catch_up(true);
        result
    }

    /// Runs a statement with no effect on names, files, output or the random generator.
    pub(crate) fn rehearse(&mut self, source: &Rc<Source>, stmt: &Stmt, world: &mut dyn World) -> Result<Value, Error> {
        let scratch = self.scope.scratch(self.scope.globals.entries());
        let work = || self.context.execute(&mut self.vm, world, &scratch.globals, source, stmt, Fate::Returned).result;
        self.context.framed(&self.scope, source, Mode::Dry, work).0
    }

    /// The session's own names, oldest first.
    pub fn names(&self) -> Vec<String> {
        self.scope.history.borrow().live().iter().map(|version| version.name.to_string()).collect()
    }

    pub(crate) fn value_of(&self, name: &str) -> Option<Value> {
        self.scope.globals.get(name)
    }

    /// Help on a name of the session, or else on what the library or the language calls so.
    pub(crate) fn help(&self, name: &str) -> Result<String, Error> {
        let Some((value, version)) = self.value_of(name).zip(self.scope.history.borrow().get(name).cloned()) else {
            return help::topic(self.library(), name);
        };
        let step = &version.real().step;
        Ok(match step.form {
            Form::Definition => help::definition(&step.source.text[..step.span.start as usize], step.text()),
            _ => help::value(self.library(), Some(name), &value),
        })
    }
}
