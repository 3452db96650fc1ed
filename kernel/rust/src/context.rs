//! Running cells in evcxr, and turning the many ways in which one can end into a verdict.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use evcxr::{CommandContext, Error, EvalContextOutputs, EvalOutputs};
use serde_json::json;

use crate::cell::{Cell, FINISHED, PRELUDE};
use crate::{Failure, answer, check_interrupt, compiler_errors};

const OUTPUT_POLL: Duration = Duration::from_millis(2);
const LINES_PER_ANSWER: usize = 1000;
/// evcxr reports these two troubles only as text. Each is followed by the variable's name.
const UNKEEPABLE: [&str; 2] = ["Couldn't automatically determine type of variable `", "The variable `"];
/// How the names of the files that pass between Sumac, the helper and a cell begin.
const TRANSIT_FILES: [&str; 4] = ["out-", "in-", "panic", "fault"];

pub struct Context {
    evcxr: CommandContext,
    outputs: EvalContextOutputs,
    folder: PathBuf,
    has_rust_src: bool,
    /// Variables of earlier cells that could not be kept.
    forgotten: Vec<String>,
}

impl Context {
    pub fn new(folder: &Path, has_rust_src: bool) -> Result<Context, Failure> {
        let (evcxr, outputs) = CommandContext::new().map_err(|why| {
            Failure::new(format!("cannot start evcxr: {why}"))
                .with_hint("Rust cells need `cargo` and `rustc` on the PATH")
        })?;
        Ok(Context { evcxr, outputs, folder: folder.to_owned(), has_rust_src, forgotten: Vec::new() })
    }

    pub fn run(&mut self, cell: &Cell) -> Result<(), Failure> {
        let verdict = self.check(cell).and_then(|()| self.make_ready()).and_then(|()| self.run_checked(cell));
        // After a success, the outputs are Sumac's to take.
        remove_files(&self.folder, if verdict.is_ok() { &TRANSIT_FILES[1..] } else { &TRANSIT_FILES });
        verdict
    }

    /// Broken syntax would otherwise be blamed on the code that is put after the cell's.
    fn check(&self, cell: &Cell) -> Result<(), Failure> {
        if let Some(name) = cell.unusable_name() {
            let failure = Failure::new(format!("`{name}` cannot name a variable in Rust"));
            return Err(failure.with_hint("give the value another name"));
        }
        let Some((problem, offset)) = cell.syntax_error() else { return Ok(()) };
        let place = compiler_errors::marked_line(&cell.code, offset, 1, "");
        Err(Failure::new(format!("the Rust cell does not compile: {problem}{place}")))
    }

    fn make_ready(&mut self) -> Result<(), Failure> {
        check_interrupt()?;
        // An interrupt during compilation also ends the idle process that runs the cells. evcxr replaces that
        // process only on finding it dead, which must not happen in the user's cell.
        let is_dead = self.evcxr.process_handle().lock().is_ok_and(|mut child| !matches!(child.try_wait(), Ok(None)));
        if is_dead {
            let _ = self.evcxr.execute("();");
        }
        if !self.evcxr.defined_item_names().any(|name| name == "sumac") {
            self.evcxr.execute(PRELUDE).map_err(|why| Failure::new(format!("cannot prepare Rust cells: {why}")))?;
        }
        Ok(())
    }

    fn run_checked(&mut self, cell: &Cell) -> Result<(), Failure> {
        let mut unkept = Vec::new();
        loop {
            check_interrupt()?;
            let source = cell.source(&self.folder, &unkept);
            let (outcome, finished) = self.execute(&source.text);
            match outcome {
                Ok(outputs) => {
                    if let Some(text) = outputs.get("text/plain").filter(|text| !text.is_empty()) {
                        answer(&json!({"print": format!("{}\n", text.trim_end())}));
                    }
                    self.forgotten.append(&mut unkept);
                    return self.verdict(finished);
                }
                // The cell has not run yet, and can do so without keeping that variable.
                Err(Error::Message(message)) => match unkeepable_variable(&message) {
                    Some(name) if !unkept.contains(&name) => unkept.push(name),
                    _ => return Err(Failure::new(message)),
                },
                Err(Error::CompilationErrors(errors)) => {
                    return Err(self.explain_forgotten(compiler_errors::describe(&errors, cell, &source)));
                }
                Err(Error::SubprocessTerminated(how)) => {
                    let how = how.rsplit_once("status: ").map_or(how.as_str(), |(_, status)| status);
                    let failure = Failure::new(format!("the Rust cell ended its process ({how})"));
                    return Err(
                        failure.with_hint("Rust variables are gone; Rust items and the session's names are intact")
                    );
                }
                Err(other) => return Err(Failure::new(other.to_string())),
            }
        }
    }

    fn verdict(&self, finished: bool) -> Result<(), Failure> {
        let note = |name: &str| std::fs::read_to_string(self.folder.join(name)).ok();
        match (finished, note("fault"), note("panic")) {
            (true, None, _) => Ok(()),
            (_, Some(fault), _) => Err(Failure::new(fault)),
            (false, _, Some(panic)) => Err(Failure::new(format!("the Rust cell panicked: {panic}"))),
            (false, _, None) => Err(Failure::new("the Rust cell returned an error before its end")),
        }
    }

    fn explain_forgotten(&self, failure: Failure) -> Failure {
        let is_missed = |name: &&String| {
            ["value", "function"].iter().any(|kind| failure.message.contains(&format!("cannot find {kind} `{name}`")))
        };
        let Some(name) = self.forgotten.iter().find(is_missed) else { return failure };
        let otherwise =
            if self.has_rust_src { "" } else { ", or run `rustup component add rust-src` and start Sumac again" };
        failure.with_hint(format!("`{name}` was not kept from its cell: write out its type there{otherwise}"))
    }

    /// Runs source, passing on what it prints. Also says whether it ran to its end.
    fn execute(&mut self, source: &str) -> (Result<EvalOutputs, Error>, bool) {
        let running = AtomicBool::new(true);
        let Context { evcxr, outputs, .. } = self;
        std::thread::scope(|scope| {
            let forwarder = scope.spawn(|| forward(outputs, &running));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| evcxr.execute(source)));
            running.store(false, Ordering::SeqCst);
            let outcome = outcome.unwrap_or_else(|_| Err(Error::Message("evcxr failed on this cell".into())));
            (outcome, forwarder.join().unwrap_or(false))
        })
    }
}

/// Passes printed lines on until the cell has ended and none is left. Returns whether `FINISHED` was among them.
fn forward(outputs: &EvalContextOutputs, running: &AtomicBool) -> bool {
    let mut finished = false;
    loop {
        let had_ended = !running.load(Ordering::SeqCst);
        // This also gives the last lines of standard error, which come by another way, time to arrive.
        std::thread::sleep(OUTPUT_POLL);
        let mut text = String::new();
        for line in outputs.stdout.try_iter().chain(outputs.stderr.try_iter()).take(LINES_PER_ANSWER) {
            let last = line.strip_suffix(FINISHED);
            finished |= last.is_some();
            if last != Some("") {
                text += last.unwrap_or(&line);
                text.push('\n');
            }
        }
        if text.is_empty() && had_ended {
            return finished;
        }
        if !text.is_empty() && check_interrupt().is_ok() {
            answer(&json!({"print": text}));
        }
    }
}

fn unkeepable_variable(message: &str) -> Option<String> {
    let rest = UNKEEPABLE.iter().find_map(|start| message.strip_prefix(start))?;
    Some(rest.split_once('`')?.0.trim_start_matches("r#").to_owned())
}

pub fn remove_transit_files(folder: &Path) {
    remove_files(folder, &TRANSIT_FILES);
}

fn remove_files(folder: &Path, stems: &[&str]) {
    for file in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if stems.contains(&file.file_name().to_string_lossy().trim_end_matches(|c: char| c.is_ascii_digit())) {
            let _ = std::fs::remove_file(file.path());
        }
    }
}
