//! Sumac's Jupyter kernel, and the link to the helper that runs Rust cells.
//!
//! The session has a thread to itself and takes shell requests in order. The calling thread owns the sockets, so
//! heartbeat, control and interruption work while a cell runs.

mod cell;
mod connection;
#[cfg(unix)]
mod gate;
mod highlighting;
mod history;
mod kernelspec;
mod last_line;
mod message;
mod outbox;
mod progress;
mod quota;
mod rust_cells;
mod shell;
mod sockets;

use std::io::Write;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};

use sumac_session::array::interrupt::Flag;
use sumac_session::{Library, Limits, Session, on_evaluator};

pub use kernelspec::install;
pub use last_line::LastLine;
pub use progress::{Meter, Reading};

use connection::Connection;
use message::Codec;
use outbox::Outbox;
use shell::Shell;

/// A session for this thread that stops when `interrupt` is raised and can run Rust cells.
pub fn new_session(library: Library, interrupt: &Flag) -> Session {
    let mut session = Session::new(library);
    session.set_interrupt_flag(interrupt.clone());
    session.set_rust(Box::new(rust_cells::Evcxr::default()));
    session
}

/// Runs the kernel until it is shut down. The process should then exit, since a cell may still be running.
/// `colour` is that of tracebacks.
pub fn run(connection_file: &Path, library: fn() -> Library, limits: Limits, colour: bool) -> Result<(), String> {
    let connection = Connection::read(connection_file)?;
    let (outbox, parcels) = Outbox::new(Codec::new(connection.key.as_bytes()));
    let outbox = Arc::new(outbox);
    let (requests, queue) = mpsc::channel();
    let (session_lives, session_ended) = tokio::sync::oneshot::channel();
    let (interrupt, stopping) = (Flag::default(), Arc::new(AtomicBool::new(false)));
    let links =
        sockets::Links { requests, parcels, interrupt: interrupt.clone(), stopping: stopping.clone(), session_ended };

    let session_outbox = outbox.clone();
    let session_thread = std::thread::Builder::new().spawn(move || {
        let _lives = session_lives;
        on_evaluator(limits, move || Shell::new(library(), &session_outbox, queue, interrupt, colour).serve(&stopping))
    });
    let session_thread = session_thread.map_err(|error| format!("cannot start a thread: {error}"))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| format!("cannot start the event loop: {error}"))?;
    runtime.block_on(sockets::serve(&connection, &outbox, links))?;

    match session_thread.is_finished().then(|| session_thread.join()) {
        None | Some(Ok(Ok(()))) => Ok(()),
        Some(Ok(Err(diagnostic))) => Err(diagnostic.message().to_owned()),
        Some(Err(_)) => Err("the session's thread failed".into()),
    }
}

/// Writes to the kernel's standard error, which Jupyter keeps in its own log, and which may be closed.
fn log(line: &str) {
    let _ = writeln!(std::io::stderr(), "sumac kernel: {line}");
}
