//! Interruption: a flag that another thread or a signal handler raises, and that long loops poll.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result, Scoped};

/// One session's flag.
#[derive(Clone, Debug, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    /// Safe to call in a signal handler.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn clear(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_raised() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// The flag itself, for registering with a signal handler.
    pub fn atomic(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }
}

thread_local! {
    static INSTALLED: RefCell<Flag> = RefCell::default();
    static SHIELDED: Cell<bool> = const { Cell::new(false) };
}

/// Makes `flag` the one that this thread polls.
pub fn install(flag: Flag) {
    INSTALLED.set(flag);
}

/// This thread's flag, to hand to worker threads.
pub fn current() -> Flag {
    if SHIELDED.get() { Flag::default() } else { INSTALLED.with_borrow(Flag::clone) }
}

/// Fails if this thread's flag is raised.
#[inline]
pub fn check() -> Result<()> {
    if SHIELDED.get() { Ok(()) } else { INSTALLED.with_borrow(Flag::check) }
}

/// Runs `work` to its end even if the flag is raised, as a write in place must.
pub fn shielded<T>(work: impl FnOnce() -> T) -> T {
    let _shielded = Scoped::set(&SHIELDED, true);
    work()
}
