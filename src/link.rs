//! The way from a caller to a session's thread and back.
//!
//! A caller takes its turn, sends a job, and then serves what comes back: events, calls of its own functions, and last
//! the result. Each side polls for a moment before it sleeps, since waking a thread costs more than a small call.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender, TryRecvError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use sumac_session::Diagnostic;
use sumac_session::array::interrupt::Flag;
use sumac_session::array::{self, error, threads};

use crate::evaluator::Evaluator;
use crate::{Error, Event};

/// How long a thread polls before it sleeps.
const POLLING: Duration = Duration::from_micros(100);
/// How often a listener hears [`Event::Waiting`].
const WAITING: Duration = Duration::from_millis(50);
/// How many events the session may be ahead of its listener.
const BACKLOG: usize = 16;

type Job = Box<dyn FnOnce(&mut Evaluator) + Send>;
pub type Listener = Arc<dyn Fn(Event) -> ControlFlow<()> + Send + Sync>;

/// Where a session's parallel loops run.
pub enum Workers {
    Global,
    Own(Option<usize>),
}

enum Message {
    Event(Box<Event>),
    /// Work for the caller's thread.
    Errand(Box<dyn FnOnce() + Send>),
    Done(Box<dyn std::any::Any + Send>),
}

pub struct Link {
    /// In the child of a `fork` it is never touched, since the session's thread may have held its lock.
    jobs: ManuallyDrop<Sender<Job>>,
    pub interrupt: Flag,
    process: u32,
    shared: Mutex<Shared>,
    turn_ended: Condvar,
}

#[derive(Default)]
struct Shared {
    /// The thread whose turn it is.
    caller: Option<ThreadId>,
    queued: usize,
    listener: Option<Listener>,
}

impl Link {
    /// If the thread cannot start, each call reports that.
    pub fn start(workers: Workers) -> Arc<Link> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let link = Arc::new(Link {
            jobs: ManuallyDrop::new(jobs),
            interrupt: Flag::default(),
            process: std::process::id(),
            shared: Mutex::default(),
            turn_ended: Condvar::new(),
        });
        let (own, flag) = (Arc::downgrade(&link), link.interrupt.clone());
        let serve = move || {
            let mut evaluator = Evaluator::new(own, flag);
            while let Some(job) = receive(&queue) {
                job(&mut evaluator);
            }
        };
        let lead = move || match workers {
            Workers::Global => serve(),
            Workers::Own(count) => threads::with_own_pool(count, serve),
        };
        if let Ok(_running) = Running::enter(link.process) {
            let _ = thread::Builder::new().spawn(move || sumac_session::on_big_stack(lead));
            let _ = link.ask(|_| Ok(()));
        }
        link
    }

    pub fn set_listener(&self, listener: Listener) -> Result<(), Error> {
        let _running = self.enter()?;
        let _earlier = self.shared().listener.replace(listener);
        Ok(())
    }

    /// Has the session do something small, and does not wait for it.
    pub fn tell(&self, job: impl FnOnce(&mut Evaluator) + Send + 'static) {
        if self.process == std::process::id() {
            let _ = self.jobs.send(Box::new(job));
        }
    }

    pub fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Evaluator) -> Result<T, Diagnostic> + Send + 'static,
    ) -> Result<T, Error> {
        let _running = self.enter()?;
        let turn = self.take_turn()?;
        let (reply, messages) = mpsc::sync_channel(BACKLOG);
        let caller = Caller { reply, is_listening: turn.listener.is_some() };
        self.interrupt.clear();
        let _ = self.jobs.send(Box::new(move |evaluator| {
            let result = evaluator.serving(caller.clone(), job);
            let _ = caller.reply.send(Message::Done(Box::new(result)));
        }));
        let hear = |event| {
            if turn.listener.as_ref().is_some_and(|listener| listener(event).is_break()) {
                self.interrupt.raise();
            }
        };
        let gone = || Error::new("the session's thread is not running");
        let mut due = Instant::now() + WAITING;
        loop {
            match poll(&messages).map_or_else(|| messages.recv_timeout(WAITING), Ok) {
                Ok(Message::Event(event)) => hear(*event),
                Ok(Message::Errand(errand)) => errand(),
                Ok(Message::Done(result)) => {
                    return result.downcast::<Result<T, Diagnostic>>().map_err(|_| gone())?.map_err(Error);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(gone()),
            }
            if Instant::now() >= due {
                hear(Event::Waiting);
                due = Instant::now() + WAITING;
            }
            // What has just run here may have forked.
            self.check_process()?;
        }
    }

    fn enter(&self) -> Result<Running, Error> {
        self.check_process()?;
        Running::enter(self.process)
    }

    fn check_process(&self) -> Result<(), Error> {
        if self.process == std::process::id() {
            return Ok(());
        }
        Err(Error::of(error!("this session belongs to the process that this one was forked from";
            "make a new session in each process")))
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_turn(&self) -> Result<Turn<'_>, Error> {
        let (me, mut shared) = (thread::current().id(), self.shared());
        while let Some(caller) = shared.caller {
            if caller == me {
                return Err(Error::of(error!("the session is waiting for the code that made this call";
                    "pass the function what it needs as arguments, or use a second session")));
            }
            shared.queued += 1;
            shared = self.turn_ended.wait_timeout(shared, WAITING).unwrap_or_else(PoisonError::into_inner).0;
            shared.queued -= 1;
            if let (Some(_), Some(listener)) = (shared.caller, shared.listener.clone()) {
                drop(shared);
                if listener(Event::Waiting).is_break() {
                    return Err(Error::interrupted());
                }
                shared = self.shared();
            }
        }
        shared.caller = Some(me);
        Ok(Turn { link: self, listener: shared.listener.clone() })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            // SAFETY: nothing uses the field after this.
            unsafe { ManuallyDrop::drop(&mut self.jobs) };
        }
    }
}

struct Turn<'a> {
    link: &'a Link,
    listener: Option<Listener>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.link.interrupt.raise();
        }
        let mut shared = self.link.shared();
        shared.caller = None;
        if shared.queued > 0 {
            self.link.turn_ended.notify_one();
        }
    }
}

/// The thread that waits for the running job, as the session sees it.
#[derive(Clone)]
pub struct Caller {
    reply: SyncSender<Message>,
    pub is_listening: bool,
}

impl Caller {
    pub fn report(&self, event: Event) {
        let _ = self.reply.send(Message::Event(Box::new(event)));
    }

    /// Runs `work` on the caller's thread, and waits for it.
    pub fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> array::Result<T> {
        let (done, result) = mpsc::sync_channel(1);
        let _ = self.reply.send(Message::Errand(Box::new(move || _ = done.send(work()))));
        receive(&result).ok_or_else(array::Error::interrupted)
    }
}

/// The next message, if it comes within [`POLLING`].
///
/// A thread that polls in vain may be keeping the other from their one core, so it then polls only now and then.
fn poll<T>(channel: &Receiver<T>) -> Option<T> {
    thread_local!(static MISSES: Cell<u8> = const { Cell::new(0) });
    let (began, misses) = (Instant::now(), MISSES.get());
    if misses < 2 || misses.is_multiple_of(16) {
        while began.elapsed() < POLLING {
            match channel.try_recv() {
                Err(TryRecvError::Empty) => std::hint::spin_loop(),
                outcome => return outcome.ok().inspect(|_| MISSES.set(0)),
            }
        }
    }
    MISSES.set(misses.wrapping_add(1));
    None
}

fn receive<T>(channel: &Receiver<T>) -> Option<T> {
    poll(channel).or_else(|| channel.recv().ok())
}

/// A call that is running in this process.
///
/// A `fork` copies the locks that such a call may hold, but not the threads that would release them. So a child that
/// finds calls counted for its parent runs nothing.
struct Running;

/// The number of a process, above the count of its running calls.
static RUNNING: AtomicU64 = AtomicU64::new(0);

impl Running {
    fn enter(process: u32) -> Result<Running, Error> {
        let own = u64::from(process) << 32;
        let counted = |state: u64| match (state >> 32 == own >> 32, state as u32) {
            (false, 1..) => None,
            (_, count) => Some(own | u64::from(count + 1)),
        };
        RUNNING.fetch_update(Ordering::AcqRel, Ordering::Acquire, counted).map(|_| Running).map_err(|_| {
            Error::of(error!("this process was forked while Sumac was running, so it cannot use Sumac";
                "fork while no session is busy, or start the process afresh, as Python's \"spawn\" method does"))
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let own = u64::from(std::process::id());
        let _ =
            RUNNING.fetch_update(Ordering::AcqRel, Ordering::Acquire, |state| (state >> 32 == own).then(|| state - 1));
    }
}
