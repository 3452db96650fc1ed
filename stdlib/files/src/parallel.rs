//! Shares work among the threads. Rayon's machinery is compiled once, here, and not for each type of item.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

/// The result of `work` on each item. The items are begun in their order.
pub(crate) fn map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
    run(slots.len(), &|job| {
        let mut slot = slots[job].lock().unwrap_or_else(PoisonError::into_inner);
        slot.1 = slot.0.take().map(&work);
    });
    slots.into_iter().filter_map(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner).1).collect()
}

fn run(jobs: usize, job: &(dyn Fn(usize) + Sync)) {
    if jobs <= 1 {
        return (0..jobs).for_each(job);
    }
    sumac_array::threads::spread();
    let next = AtomicUsize::new(0);
    (0..jobs).into_par_iter().with_max_len(1).for_each(|_| job(next.fetch_add(1, Relaxed)));
}
