//! The commands, such as `:vars` and `:why`.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use sumac_array::{Result, bail, error, memory, shape};
use sumac_runtime::{Environment, Name, Value};
use sumac_syntax::ast::{Command, Ident, Stmt};

use unicode_width::UnicodeWidthStr;

use crate::context::{Fate, Mode, fresh_stream};
use crate::escape::{one_line, printable};
use crate::history::stale::Stale;
use crate::history::{History, Version};
use crate::session::listed;
use crate::show::{Column, Grid, Sheet, brief};
use crate::source::Source;
use crate::world::{DEEPEST_FILES, Outside, is_same_file, read_source, resolve};
use crate::{Diagnostic, Event, Flow, Session, Shown, help};

fn say(world: &mut Outside, text: &str) -> Result<()> {
    world.print(&format!("{}\n", printable(text)))
}

impl Session {
    pub(crate) fn command(
        &mut self,
        source: &Rc<Source>,
        stmt: &Stmt,
        command: &Command,
        fate: Fate,
        world: &mut Outside,
    ) -> Result<()> {
        if matches!(command, Command::Vars | Command::Stale | Command::Refresh | Command::Graph(_)) {
            self.scope.history.borrow().look_at_files(&self.context.saved.borrow());
        }
        match command {
            Command::Help(None) => say(world, &help::overview(self.library())),
            Command::Help(Some(topic)) => say(world, &self.help(&topic.name)?),
            Command::Digits(digits) => {
                self.context.digits.set(*digits);
                Ok(())
            }
            Command::Vars => self.vars(world),
            Command::Time(timed) => {
                let started = Instant::now();
                let value =
                    self.statement(source, timed, if fate == Fate::Dropped { Fate::Returned } else { fate }, world)?;
                say(world, &format!("time: {}", duration(started.elapsed())))?;
                world.result(value, fate);
                Ok(())
            }
            Command::Mute(muted) => {
                let (context, scope) = (self.context.clone(), self.scope.clone());
                let run = || self.statement(source, muted, Fate::Returned, world);
                context.framed(&scope, source, Mode::Muted, run).0.map(drop)
            }
            Command::Explain(explained) => {
                let (result, plan) = sumac_graph::explain(|| self.rehearse(source, explained, world));
                result?;
                say(world, &plan_text(&plan))
            }
            Command::Save(path) => self.save(path, world),
            Command::Del(names) => {
                names.iter().try_for_each(|ident| self.version(source, ident).map(drop))?;
                for Ident { name, .. } in names {
                    self.scope.remove(name);
                    self.scope.history.borrow_mut().renounce(name);
                }
                Ok(())
            }
            Command::Reset => {
                self.scope.clear();
                self.context.random.set(fresh_stream());
                self.context.rust.borrow_mut().iter_mut().for_each(|rust| rust.reset());
                Ok(())
            }
            Command::Why(ident) => self.why(self.version(source, ident)?, world),
            Command::Stale => self.stale(world),
            Command::Refresh => self.refresh_and_confirm(world),
            Command::Graph(ident) => {
                self.graph(ident.as_ref().map(|ident| self.version(source, ident)).transpose()?, world)
            }
            Command::Rust { .. } => self.statement(source, stmt, Fate::Returned, world).map(drop),
            Command::Load(_) | Command::Quit => unreachable!("these steer the run, so its loop handles them"),
        }
    }

    /// Says what a command did, if a person is there to read it.
    fn confirm(&self, world: &mut Outside, text: &str) -> Result<()> {
        if self.interactive { say(world, text) } else { Ok(()) }
    }

    fn version(&self, source: &Source, Ident { name, span }: &Ident) -> Result<Rc<Version>> {
        let missing = || source.blame(error!("the session has no name `{name}`"; "`:vars` lists its names"), *span);
        self.scope.history.borrow().get(name).cloned().ok_or_else(missing)
    }

    pub(crate) fn load(
        &mut self,
        source: &Source,
        stmt: &Stmt,
        path: &str,
        shows: bool,
        world: &mut Outside,
    ) -> Result<Flow, Diagnostic> {
        let path = resolve(path, source.path.as_deref());
        let text =
            match self.loading.len() > DEEPEST_FILES || self.loading.iter().any(|outer| is_same_file(outer, &path)) {
                true => Err(error!("`{}` loads itself, directly or not", path.display())),
                false => read_source(&path),
            };
        let text = text.map_err(|error| self.diagnose(source.blame(error, stmt.span)))?;
        self.run_text_of(&path, &text, shows, world)
    }

    fn vars(&self, world: &mut Outside) -> Result<()> {
        let history = self.scope.history.borrow();
        let stale: BTreeSet<Name> = history.stale().into_iter().map(|entry| entry.version.name.clone()).collect();
        let names: BTreeSet<Name> = history.live().iter().map(|version| version.name.clone()).collect();
        if names.is_empty() {
            return self.confirm(world, "There are no names.");
        }
        let column =
            |heading: &str| Column { heading: heading.to_owned(), cells: Vec::new(), is_text: heading != "bytes" };
        let mut columns = ["name", "dtype", "shape", "bytes", "value", ""].map(column).to_vec();
        for name in &names {
            let value = self.value_of(name).unwrap_or_default();
            let (kind, lengths) = kind_and_shape(&value);
            let is_small = value
                .shape()
                .map_or(value.as_table().is_none(), |lengths| lengths.len() < 2 && lengths.iter().sum::<usize>() < 9);
            let preview = if is_small { brief(&value, 28) } else { String::new() };
            let mark = if stale.contains(name) { "stale" } else { "" };
            let cells = [
                one_line(name, 32),
                kind.to_owned(),
                lengths,
                memory::format_bytes(bytes(&value)),
                preview,
                mark.to_owned(),
            ];
            columns.iter_mut().zip(cells).for_each(|(column, cell)| column.cells.push(cell));
        }
        columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
        let sheets = vec![Sheet { label: String::new(), index: None, columns }];
        world.emit(Event::Show(&Shown::grid(Grid { caption: String::new(), sheets })));
        Ok(())
    }

    fn why(&self, version: Rc<Version>, world: &mut Outside) -> Result<()> {
        let history = self.scope.history.borrow();
        // A function is of no use without the names that it reads.
        let roots = History::reachable([&version.name], |name| history.get(name).cloned());
        let roots: Vec<_> = roots.into_iter().filter_map(|(_, version)| version).collect();
        let script = history.script(&roots, &|version| self.scope.value_at_hand(version))?;
        script.warnings.into_iter().for_each(|warning| world.warn(warning));
        world.print(&script.text)
    }

    fn save(&self, path: &str, world: &mut Outside) -> Result<()> {
        let path = resolve(path, None);
        if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("sm")) {
            bail!("`:save` writes a script, whose name must end in `.sm`"; "to keep an array, write `save(\"x.npy\", x)`");
        }
        let history = self.scope.history.borrow();
        let mut script = history.script(&history.live(), &|version| self.scope.value_at_hand(version))?;
        script.warnings.into_iter().for_each(|warning| world.warn(warning));
        if !script.extra_names.is_empty() {
            script.text += &format!(":del {}\n", script.extra_names.join(", "));
        }
        replace_file(&path, &script.text).map_err(|why| error!("cannot write `{}`: {why}", path.display()))?;
        world.note_write(&path);
        self.confirm(world, &format!("Wrote {}.", path.display()))
    }

    fn stale(&self, world: &mut Outside) -> Result<()> {
        let stale = self.scope.history.borrow().stale();
        if stale.is_empty() {
            return self.confirm(world, "Nothing is stale.");
        }
        let width = stale.iter().map(|entry| entry.version.name.width()).max().unwrap_or(0).min(32);
        let line = |Stale { version, causes }: &Stale| {
            format!(
                "{:width$}  ({} {} changed)",
                version.name,
                listed(causes),
                if causes.len() == 1 { "has" } else { "have" }
            )
        };
        say(world, &stale.iter().map(line).collect::<Vec<_>>().join("\n"))
    }

    fn refresh_and_confirm(&mut self, world: &mut Outside) -> Result<()> {
        let was_fresh = self.scope.history.borrow().stale().is_empty();
        match &self.refresh(world)?[..] {
            [] if was_fresh => self.confirm(world, "Nothing is stale."),
            [] => Ok(()),
            refreshed => self.confirm(world, &format!("Refreshed {}.", listed(refreshed))),
        }
    }

    fn graph(&self, root: Option<Rc<Version>>, world: &mut Outside) -> Result<()> {
        let history = self.scope.history.borrow();
        let roots = root.map_or_else(|| history.results(), |root| vec![root]);
        if roots.is_empty() {
            return self.confirm(world, "There are no names.");
        }
        let drawing = history.drawing(&roots);
        world.emit(Event::Show(&Shown::drawing(drawing.tree(), drawing.svg())));
        Ok(())
    }
}

/// A failure leaves the old file whole.
fn replace_file(path: &Path, text: &str) -> std::io::Result<()> {
    let temporary = path.with_extension(format!("{}.tmp", std::process::id()));
    let written = std::fs::write(&temporary, text).and_then(|()| std::fs::rename(&temporary, path));
    written.inspect_err(|_| _ = std::fs::remove_file(&temporary))
}

fn duration(elapsed: Duration) -> String {
    match elapsed.as_secs_f64() {
        seconds if seconds >= 1.0 => format!("{seconds:.2} s"),
        seconds if seconds >= 1e-3 => format!("{:.2} ms", seconds * 1e3),
        seconds => format!("{:.0} µs", seconds * 1e6),
    }
}

/// One line for each different operation, in the order of first use, so that a loop's plan stays short.
fn plan_text(plan: &[String]) -> String {
    let (mut counts, mut distinct) = (rustc_hash::FxHashMap::default(), Vec::new());
    // Arithmetic on scalars is left out.
    for step in plan.iter().filter(|line| !line.starts_with("generic () ")) {
        *counts.entry(step).or_insert_with(|| {
            distinct.push(step);
            0
        }) += 1;
    }
    let line = |step: &&String| match counts[step] {
        1 => step.to_string(),
        count => format!("{step}  ({count} times)"),
    };
    match distinct.is_empty() {
        true => "No array operation runs.".to_owned(),
        false => distinct.iter().map(line).collect::<Vec<_>>().join("\n"),
    }
}

fn kind_and_shape(value: &Value) -> (&'static str, String) {
    match value {
        Value::Table(table) => ("table", shape::format(&[table.rows(), table.names().len()])),
        Value::Tuple(items) => ("tuple", shape::format(&[items.len()])),
        Value::Record(_) => ("record", String::new()),
        Value::Function(_) => ("function", String::new()),
        Value::Object(object) => (object.kind(), String::new()),
        Value::Sparse(matrix) => (matrix.dtype().name(), shape::format(matrix.shape()) + " sparse"),
        Value::DType(_) => ("dtype", String::new()),
        Value::None | Value::Unset => ("none", String::new()),
        _ => (value.dtype().map_or("text", |dtype| dtype.name()), shape::format(value.shape().unwrap_or_default())),
    }
}

/// The size of the elements in a value. A container that it holds twice counts once.
fn bytes(value: &Value) -> f64 {
    let (mut queue, mut seen, mut total) = (vec![value], rustc_hash::FxHashSet::default(), 0.0);
    while let Some(value) = queue.pop() {
        let count: f64 = value.shape().unwrap_or_default().iter().map(|&length| length as f64).product();
        let dense = value.dtype().map_or(0.0, |dtype| count * dtype.size() as f64);
        total += value.as_sparse().map_or(dense, |matrix| matrix.bytes() as f64);
        total += value.as_texts().unwrap_or_default().iter().map(|text| text.len() as f64).sum::<f64>();
        if seen.insert(value.children().as_ptr()) {
            queue.extend(value.children());
        }
    }
    total
}
