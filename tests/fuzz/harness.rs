//! A session for the targets to share, and the verdict on what it does with an input.

use std::cell::RefCell;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use sumac_session::array::interrupt::Flag;
use sumac_session::array::{memory, threads};
use sumac_session::{Diagnostic, Session};

const MEMORY_LIMIT: usize = 4 << 20;
/// A module may rightly loop for ever. Only an input that ignores the interrupt reaches libFuzzer's timeout.
const PATIENCE: Duration = Duration::from_millis(50);

static INPUTS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static SESSION: RefCell<Session> = RefCell::new(start());
}

fn start() -> Session {
    memory::set_limit(MEMORY_LIMIT);
    threads::start(Some(1));
    let session = Session::new(sumac_stdlib::library());
    let flag = session.interrupt_flag();
    std::thread::spawn(move || interrupt_slow_inputs(&flag));
    session
}

fn interrupt_slow_inputs(flag: &Flag) {
    loop {
        let input = INPUTS.load(Ordering::Relaxed);
        std::thread::sleep(PATIENCE);
        if input == INPUTS.load(Ordering::Relaxed) {
            flag.raise();
        }
    }
}

/// A value or a clear error is fine. A session reports a panic as an internal error, which is not.
pub fn check(work: impl FnOnce(&mut Session) -> Result<(), Diagnostic>) {
    SESSION.with_borrow_mut(|session| {
        INPUTS.fetch_add(1, Ordering::Relaxed);
        session.interrupt_flag().clear();
        if let Err(error) = work(session) {
            let text = error.render(false);
            assert!(!error.message().starts_with("internal error"), "{text}");
        }
    });
}

/// As [`check`], with the input in a file.
pub fn check_file(extension: &str, bytes: &[u8], work: impl FnOnce(&mut Session, &Path) -> Result<(), Diagnostic>) {
    let name = format!("sumac-fuzz-{}.{extension}", std::process::id());
    let path = std::env::temp_dir().join(name);
    std::fs::write(&path, bytes).expect("the temporary folder can be written");
    check(|session| work(session, &path));
    // Overwriting a file makes some file systems wait for the disk.
    std::fs::remove_file(&path).expect("the file is still there");
}

/// Loads the file and shows its value.
pub fn load(session: &mut Session, path: &Path) -> Result<(), Diagnostic> {
    session.evaluate(&format!("load({path:?})")).map(|shown| drop(shown.summary()))
}
