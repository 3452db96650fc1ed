//! The helper that runs a Sumac session's Rust cells: `sumac-rust PROTOCOL FOLDER`.
//!
//! Sumac starts it and talks to it in lines of JSON.
//!
//! - A cell is `{"code", "inputs": [{"name", "dtype", "shape"}], "outputs": [name]}`. The elements of input `k` lie
//!   in the file `in-k` of the folder, and output `k` is left in `out-k`.
//! - Its answer is any number of `{"print"}`, then one verdict: `{}`, or `{"error", "hint"}`.
//! - `{"interrupt": true}` stops the cell, which still gets its verdict. The end of the input ends the helper.

mod cell;
mod compiler_errors;
mod context;

// Compiled by evcxr, as text. It is a module here only so that rustfmt and clippy see it.
#[cfg(test)]
#[allow(dead_code)]
mod prelude;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};

use serde_json::{Value, json};

use cell::Cell;
use context::Context;

const PROTOCOL: &str = "1";
const INSTALL: &str = "in a checkout of Sumac, run `cargo install --locked --path kernel/rust`";

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Why a cell failed.
struct Failure {
    message: String,
    hint: Option<String>,
}

impl Failure {
    fn new(message: impl Into<String>) -> Failure {
        Failure { message: message.into(), hint: None }
    }

    fn with_hint(self, hint: impl Into<String>) -> Failure {
        Failure { hint: Some(hint.into()), ..self }
    }
}

fn main() -> ExitCode {
    // evcxr runs this executable again, as the process that holds the cells and as a wrapper of rustc.
    evcxr::runtime_hook();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [protocol, folder] = &arguments[..] else {
        eprintln!("sumac-rust {} runs Rust cells for sumac, which starts it when needed.", env!("CARGO_PKG_VERSION"));
        return ExitCode::from(2);
    };
    // A folder of our own inside the given one is all that is ever deleted recursively.
    let folder = PathBuf::from(folder);
    let has_rust_src = prepare_process(&folder.join("work"));

    let (sender, cells) = mpsc::channel();
    let reader_folder = folder.clone();
    std::thread::spawn(move || read_requests(&sender, &reader_folder));
    let mut context = None;
    for request in cells {
        let outcome = match Cell::parse(&request).filter(|_| protocol == PROTOCOL) {
            Some(cell) => run(&mut context, &cell, &folder, has_rust_src),
            None => Err(Failure::new("this `sumac-rust` belongs to another version of Sumac").with_hint(INSTALL)),
        };
        answer(&outcome.map_or_else(|failure| json!({"error": failure.message, "hint": failure.hint}), |()| json!({})));
    }
    ExitCode::SUCCESS
}

fn run(context: &mut Option<Context>, cell: &Cell, folder: &Path, has_rust_src: bool) -> Result<(), Failure> {
    match context {
        Some(context) => context,
        none => none.insert(Context::new(folder, has_rust_src)?),
    }
    .run(cell)
}

fn answer(line: &Value) {
    // If Sumac has gone, `read_requests` ends the process.
    let _ = writeln!(std::io::stdout().lock(), "{line}");
}

fn check_interrupt() -> Result<(), Failure> {
    if INTERRUPTED.load(Ordering::SeqCst) { Err(Failure::new("interrupted")) } else { Ok(()) }
}

fn read_requests(cells: &Sender<Value>, folder: &Path) -> ! {
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap_or_default();
        let is_interrupt = request["interrupt"] == true;
        INTERRUPTED.store(is_interrupt, Ordering::SeqCst);
        if is_interrupt {
            stop_children();
        } else {
            let _ = cells.send(request);
        }
    }
    INTERRUPTED.store(true, Ordering::SeqCst);
    stop_children();
    // A compiler that is still dying can write one more file.
    for _ in 0..10 {
        let _ = std::fs::remove_dir_all(folder.join("work"));
        context::remove_transit_files(folder);
        if std::fs::remove_dir(folder).is_ok() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    std::process::exit(0)
}

/// Ends cargo, rustc and the process that runs the cells, all of which are in this helper's own group.
fn stop_children() {
    // SAFETY: sends a signal. The group named by this process's id exists only if this process leads it.
    unsafe { libc::killpg(libc::getpid(), libc::SIGINT) };
}

/// Sets up signals and evcxr's environment, before there are threads. Returns whether `rust-src` is installed.
fn prepare_process(work: &Path) -> bool {
    // Unlike `SIG_IGN`, a handler is not inherited, so SIGINT still ends the children.
    extern "C" fn survive(_signal: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGINT, survive as extern "C" fn(libc::c_int) as libc::sighandler_t) };

    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output();
    let sysroot = sysroot.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()).unwrap_or_default();
    let installed = Path::new(&sysroot).join("lib/rustlib/src/rust/library");
    let chosen = std::env::var_os("RUST_SRC_PATH").map(PathBuf::from).filter(|path| path.is_absolute());
    let sources = chosen.into_iter().chain([installed]).find(|path| path.join("core").is_dir());
    let has_rust_src = sources.is_some();
    // Finding no sources, rust-analyzer would run `rustup component add` unasked. An empty stand-in prevents that.
    let stand_in = work.join("no-rust-src");
    let _ = std::fs::create_dir_all(stand_in.join("core"));
    let _ = std::fs::create_dir_all(work.join("evcxr"));
    // SAFETY: the process has one thread.
    unsafe {
        std::env::set_var("RUST_SRC_PATH", sources.unwrap_or(stand_in));
        std::env::set_var("EVCXR_TMPDIR", work.join("evcxr"));
        std::env::set_var("RUSTUP_AUTO_INSTALL", "0");
    }
    has_rust_src
}
