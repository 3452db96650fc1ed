//! The outside world as running code sees it: output, random streams, files and imports.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use sumac_array::{Error, Result, bail, error, interrupt, memory, site};
use sumac_runtime::{Environment, RandomStream, Value};
use sumac_syntax::ast::{Command, Expr, Ident, StmtKind};
use sumac_vm::{Location, SourceId, Vm, World};

use crate::context::{Context, Fate, Mode, Scope};
use crate::diagnostic::Kind;
use crate::history::Files;
use crate::live::Live;
use crate::{Event, Shown, Sink, replay};

/// How deep files may import or load one another.
pub const DEEPEST_FILES: usize = 64;

pub struct Outside<'a> {
    pub context: Rc<Context>,
    sink: Sink<'a>,
    in_progress: bool,
    live: Live,
}

impl<'a> Outside<'a> {
    pub fn new(context: &Rc<Context>, sink: Sink<'a>) -> Outside<'a> {
        Outside { context: context.clone(), sink, in_progress: false, live: Live::default() }
    }

    pub fn emit(&mut self, event: Event<'_>) {
        if !self.context.is_muted() {
            (self.sink)(event);
        }
    }

    /// Shows a statement's value, if that is its fate.
    pub fn result(&mut self, value: Value, fate: Fate) {
        if fate == Fate::Shown && !value.is_none() {
            self.catch_up(true);
            self.emit(Event::Result(&Shown::with_digits(value, self.context.digits.get())));
        }
    }

    /// Reports the update that waits, if its time has come or `is_urgent`.
    pub fn catch_up(&mut self, is_urgent: bool) {
        let Outside { live, sink, .. } = self;
        live.catch_up(is_urgent, |value| {
            sink(Event::Update(&Shown::with_digits(value.clone(), self.context.digits.get())))
        });
    }

    pub fn end_progress(&mut self) {
        if std::mem::take(&mut self.in_progress) {
            (self.sink)(Event::ProgressEnd);
        }
    }
}

/// `path` with `~` expanded, or else from the folder of `beside`.
pub fn resolve(path: &str, beside: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => beside.and_then(Path::parent).unwrap_or(Path::new("")).join(path),
    }
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// Reads in pieces, so that a file without an end meets the memory limit or an interrupt.
pub fn read_source(path: &Path) -> Result<String> {
    use std::io::Read;
    const PIECE: u64 = 16 << 20;
    let unreadable = |why: std::io::Error| error!("cannot read `{}`: {why}", path.display());
    let (mut file, mut bytes) = (std::fs::File::open(path).map_err(unreadable)?, Vec::new());
    while file.by_ref().take(PIECE).read_to_end(&mut bytes).map_err(unreadable)? as u64 == PIECE {
        memory::check(4 * bytes.len())?;
        interrupt::check()?;
    }
    String::from_utf8(bytes).map_err(|fault| {
        let line = fault.as_bytes()[..fault.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        error!("{}:{line}: this is not UTF-8 text", path.display(); "save the file as UTF-8")
    })
}

impl Environment for Outside<'_> {
    fn print(&mut self, text: &str) -> Result<()> {
        self.emit(Event::Print(text));
        self.catch_up(false);
        interrupt::check()
    }

    fn show(&mut self, value: &Value, is_update: bool) -> Result<()> {
        value.force()?;
        if !is_update {
            self.emit(Event::Show(&Shown::with_digits(value.clone(), self.context.digits.get())));
        } else if !self.context.is_muted() {
            self.live.waiting = Some(value.clone());
            self.catch_up(false);
        }
        interrupt::check()
    }

    fn warn(&mut self, warning: Error) {
        let mut diagnostic = self.context.sources.borrow().diagnose(warning);
        diagnostic.0.kind = Kind::Warning;
        self.emit(Event::Warning(&diagnostic));
    }

    fn progress(&mut self, label: &str, done: u64, total: Option<u64>) {
        self.catch_up(false);
        if total == Some(done) {
            return self.end_progress();
        }
        self.in_progress = true;
        (self.sink)(Event::Progress { label, done, total });
    }

    fn next_stream(&mut self) -> RandomStream {
        let taken = self.context.random.get();
        let next = RandomStream { stream: taken.stream.wrapping_add(1), ..taken };
        self.context.random.set(next);
        self.context.note(|frame| {
            frame.draws.used |= frame.draws.after.is_none();
            frame.draws.after = Some(next);
        });
        taken
    }

    fn upcoming_stream(&self) -> RandomStream {
        self.context.random.get()
    }

    fn wind(&mut self, next: RandomStream) {
        self.context.random.set(next);
        self.context.note(|frame| frame.draws.after = frame.draws.after.and(Some(next)));
    }

    fn seed(&mut self, next: RandomStream) {
        self.context.random.set(next);
        self.context.note(|frame| (frame.draws.after, frame.draws.seeds) = (Some(next), true));
    }

    fn note_read(&mut self, path: &Path) -> Result<()> {
        for frame in self.context.frames.borrow().iter() {
            if let Mode::Replay(replay) = &frame.mode {
                replay.step.iter().try_for_each(|step| step.files.check(path))?;
            }
        }
        let read = Files::of(path);
        self.context.note(|frame| frame.files.merge(&read));
        Ok(())
    }

    fn note_write(&mut self, path: &Path) {
        self.context.saved.borrow_mut().note(path);
        self.context.note(|frame| _ = frame.written.insert(path.to_owned()));
    }

    fn is_replaying(&self) -> bool {
        self.context.is_muted()
    }

    fn script_args(&self) -> Vec<String> {
        self.context.args.borrow().clone()
    }
}

impl World for Outside<'_> {
    fn line_of(&self, location: Location) -> Option<usize> {
        Some(self.context.sources.borrow().get(location.source.0)?.line_of(location.span))
    }

    fn import(&mut self, vm: &mut Vm, path: &str) -> Result<Value> {
        let context = self.context.clone();
        let running: Vec<_> = context.frames.borrow().iter().map(|frame| frame.source.path.clone()).collect();
        let importer = Location::of(site::current()).and_then(|call| context.sources.borrow().get(call.source.0));
        let path = resolve(path, importer.as_ref().and_then(|source| source.path.as_deref()));
        if running.len() > DEEPEST_FILES || running.iter().flatten().any(|outer| is_same_file(outer, &path)) {
            bail!("`{}` imports itself, directly or not", path.display(); "move what the files share into another");
        }
        self.note_read(&path)?;
        let text = read_source(&path)?;
        let source = context.sources.borrow_mut().keep(&path, &text);
        let scope = Scope::new();
        let stmts = source.parse().map_err(|fault| source.syntax_error(fault))?.stmts;
        scope.globals.announce(&stmts);
        for stmt in &stmts {
            if matches!(&stmt.kind, StmtKind::Command(command) if !matches!(command, Command::Rust { .. })) {
                let error = error!("an imported file cannot hold commands"; "run it with `:load`");
                return Err(source.blame(error, stmt.span));
            }
            context.run(vm, self, &scope, &source, stmt, Fate::Dropped)?;
        }
        let names = scope.history.borrow().live().into_iter().map(|version| version.name.clone());
        Ok(Value::record(names.filter_map(|name| Some((name.clone(), scope.globals.get(&name)?)))))
    }

    fn lift(&mut self, vm: &mut Vm, result: &Expr, source: SourceId, names: &[Ident], gradient: bool) -> Result<Value> {
        let context = self.context.clone();
        let lifted = replay::Lifted::new(&context, vm, self, result, source, names, gradient)?;
        if gradient { lifted.gradient(vm, self) } else { Ok(lifted.into_function()) }
    }
}
