//! Warnings that arise inside operations, and wait here until the program that runs them collects them.

use std::cell::{Cell, RefCell};

use sumac_array::{Error, Scoped, site};

/// One operation of a program gives few, and a caller that never collects them must not fill the memory.
const MOST_WAITING: usize = 8;

thread_local! {
    static WAITING: RefCell<Vec<Error>> = const { RefCell::new(Vec::new()) };
    static MUTED: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_muted() -> bool {
    MUTED.get()
}

/// A warning that has no place gets that of the running operation.
#[cold]
pub(crate) fn raise(warning: Error) {
    WAITING.with_borrow_mut(|waiting| {
        if !is_muted() && waiting.len() < MOST_WAITING {
            waiting.push(warning.at(site::current()));
        }
    });
}

/// The warnings since the last call.
#[inline]
pub fn take_warnings() -> Vec<Error> {
    WAITING.take()
}

/// Runs `work` with none of these warnings, as suits a solver that probes points and judges the results itself.
pub fn without_warnings<T>(work: impl FnOnce() -> T) -> T {
    let _muted = Scoped::set(&MUTED, true);
    work()
}
