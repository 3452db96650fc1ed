//! The tapes that are recording, as a solver that supplies its own derivative needs to know them.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::recording::Recording;

thread_local! {
    /// Every open tape, and some that have closed since.
    static STARTED: RefCell<Vec<Weak<Recording>>> = const { RefCell::new(Vec::new()) };
}

fn if_open(tape: &Weak<Recording>) -> Option<Rc<Recording>> {
    tape.upgrade().filter(|tape| tape.is_open())
}

pub(crate) fn enrol(tape: &Rc<Recording>) {
    STARTED.with_borrow_mut(|tapes| {
        tapes.retain(|tape| if_open(tape).is_some());
        tapes.push(Rc::downgrade(tape));
    });
}

pub(crate) fn open_tapes() -> Vec<Rc<Recording>> {
    STARTED.with_borrow(|tapes| tapes.iter().filter_map(if_open).collect())
}

/// How many tapes are recording: no derivative of a higher order can be taken of what is computed now.
pub fn derivative_order() -> usize {
    STARTED.with_borrow(|tapes| tapes.iter().filter_map(if_open).count())
}

/// Runs `work` with the tapes paused, so that all that they trace counts as plain. A value that `work` hands back
/// unchanged is traced again afterwards.
pub fn without_derivatives<T>(work: impl FnOnce() -> T) -> T {
    struct Paused(Vec<Rc<Recording>>);
    impl Drop for Paused {
        fn drop(&mut self) {
            for tape in &self.0 {
                tape.open.set(true);
                enrol(tape);
            }
        }
    }
    let paused = Paused(STARTED.take().iter().filter_map(if_open).collect());
    paused.0.iter().for_each(|tape| tape.open.set(false));
    work()
}
