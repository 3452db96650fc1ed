//! Seeing what a function does with values whose derivatives are recorded, as it runs: for one that cannot be listed.

use std::cell::RefCell;

use super::level::{is_listing, is_staging};
use crate::{Prim, Tensor};

/// Primitives with their operands.
type Seen = Vec<(Prim, Vec<Tensor>)>;
type Filter = fn(&Prim, &Tensor) -> bool;

thread_local! {
    static OBSERVER: RefCell<Option<(Filter, Seen)>> = const { RefCell::new(None) };
}

/// Runs `work`, and gives those primitives that reached a tape and passed the filter, which gets the first operand.
pub fn observe<T>(filter: Filter, work: impl FnOnce() -> T) -> (T, Seen) {
    struct Restore(Option<(Filter, Seen)>);
    impl Drop for Restore {
        fn drop(&mut self) {
            OBSERVER.set(self.0.take());
        }
    }
    let _outer = Restore(OBSERVER.replace(Some((filter, Vec::new()))));
    (work(), OBSERVER.take().map_or(Vec::new(), |observer| observer.1))
}

pub(super) fn notice<'a>(prim: &Prim, mut operands: impl Iterator<Item = &'a Tensor>) {
    OBSERVER.with_borrow_mut(|observer| {
        if let Some((filter, seen)) = observer
            && let Some(first) = operands.next().filter(|first| filter(prim, first))
        {
            seen.push((prim.clone(), [first].into_iter().chain(operands).cloned().collect()));
        }
    });
}

/// Whether something has to see each primitive, so that machine code may not do their work.
pub fn is_observed() -> bool {
    is_staging() || is_listing() || OBSERVER.with_borrow(Option::is_some)
}
