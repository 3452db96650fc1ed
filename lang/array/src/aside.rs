//! Long work that cannot poll for interruption, such as one factorisation, on threads that can be left to it.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use sumac_system::placement::Team;

use crate::interrupt::{self, Flag};
use crate::{Result, error, threads};

const POLL: Duration = Duration::from_millis(10);
/// For work that recurses, as divide and conquer does.
const STACK: usize = 8 << 20;

type Job = Box<dyn FnOnce() + Send>;

/// A thread that leads a pool of its own, so that work which was left holds up no other.
struct Crew {
    jobs: Sender<Job>,
    flag: Flag,
    team: Arc<Team>,
}

thread_local!(static CREW: RefCell<Option<Crew>> = const { RefCell::new(None) });

impl Crew {
    fn start() -> Option<Crew> {
        let (count, (started, has_started)) = (threads::count(), mpsc::channel());
        let lead = move || {
            let Ok(_pool) = threads::pool_led_from_here(count).build() else { return };
            let ((jobs, queue), flag) = (mpsc::channel::<Job>(), Flag::default());
            interrupt::install(flag.clone());
            let _ = started.send(Crew { jobs, flag, team: Team::own() });
            for job in queue {
                threads::spread();
                job();
            }
        };
        std::thread::Builder::new().name("aside".to_owned()).stack_size(STACK).spawn(lead).ok()?;
        has_started.recv().ok()
    }
}

/// Runs `work`, but returns as soon as there is an interrupt. The work then goes on, on idle cores,
/// until it polls or ends, and its result is dropped. The hand-over takes some 50 µs.
pub fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let Some(crew) = CREW.take().or_else(Crew::start) else { return work() };
    let (finished, outcome) = mpsc::channel();
    let _ = crew.jobs.send(Box::new(move || _ = finished.send(panic::catch_unwind(AssertUnwindSafe(work)))));
    loop {
        match outcome.recv_timeout(POLL) {
            Ok(result) => {
                CREW.set(Some(crew));
                return result.unwrap_or_else(|payload| panic::resume_unwind(payload));
            }
            Err(RecvTimeoutError::Disconnected) => return Err(error!("internal error: a worker thread has gone")),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(interrupted) = interrupt::check() {
            crew.flag.raise();
            crew.team.demote();
            return Err(interrupted);
        }
    }
}
