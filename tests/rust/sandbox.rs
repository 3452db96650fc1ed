//! Runs test code on a big stack, in a fresh folder, and collects what a session reports.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use sumac_session::{Diagnostic, Event, Session, Window, on_big_stack};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn is_rewriting() -> bool {
    std::env::var_os("SUMAC_REWRITE").is_some()
}

/// Runs one test at a time, because the working folder and the memory counters belong to the whole process.
pub fn sandboxed<R: Send>(test: impl FnOnce() -> R + Send) -> R {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(folder.path()).unwrap();
    let result = on_big_stack(test);
    std::env::set_current_dir(root()).unwrap();
    result.unwrap_or_else(|failure| panic!("{}", failure.message().trim_start_matches("internal error: ")))
}

/// What one input gave, in order.
pub enum Reported {
    Text(String),
    Diagnostic(Diagnostic),
}

pub fn report(session: &mut Session, code: &str) -> Vec<Reported> {
    let mut reported = Vec::new();
    let outcome = session.run("input", code, &mut |event| {
        let text = match event {
            Event::Print(text) => text.to_owned(),
            Event::Show(shown) | Event::Update(shown) | Event::Result(shown) => shown.text(Window::default()) + "\n",
            Event::Stale(note) => format!("{note}\n"),
            Event::Warning(warning) => return reported.push(Reported::Diagnostic(warning.clone())),
            Event::Progress { .. } | Event::ProgressEnd => return,
        };
        match reported.last_mut() {
            Some(Reported::Text(earlier)) => *earlier += &text,
            _ => reported.push(Reported::Text(text)),
        }
    });
    reported.extend(outcome.err().map(Reported::Diagnostic));
    reported
}

/// The output of code that must give no error or warning.
#[track_caller]
pub fn output(session: &mut Session, code: &str) -> String {
    let mut output = String::new();
    for reported in report(session, code) {
        match reported {
            Reported::Text(text) => output += &text,
            Reported::Diagnostic(diagnostic) => panic!("{code}\n{diagnostic}"),
        }
    }
    output
}
