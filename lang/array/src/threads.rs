//! The worker threads. Jobs are passed as `dyn`, so that rayon's machinery is compiled here and not for each caller.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use sumac_system::placement::{self, Team};

use crate::{Result, interrupt, memory};

/// Under a cap on address space, keeps threads from reserving more than they use. Call it before starting any.
pub fn suit_cap() {
    if memory::address_cap().is_some() {
        sumac_system::memory::share_one_heap();
    }
}

/// One thread per core, or as many as leave most of a cap on address space to arrays.
fn usual_count() -> usize {
    let affordable = memory::address_cap().map_or(usize::MAX, |cap| cap / 8 / memory::product_scratch());
    std::thread::available_parallelism().map_or(1, usize::from).min(affordable)
}

/// A pool that has the calling thread as one of its workers, which spares every parallel loop a hand-over.
pub(crate) fn pool_led_from_here(threads: usize) -> rayon::ThreadPoolBuilder {
    let team = Team::own();
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads.max(1))
        .use_current_thread()
        .start_handler(move |_| team.enrol())
}

/// Starts the process's pool, led by the calling thread. Only the first call has an effect.
pub fn start(threads: Option<usize>) {
    // It fails only if the pool exists already, and then that pool serves.
    let _ = pool_led_from_here(threads.unwrap_or_else(usual_count)).build_global();
}

/// Runs `work` on this thread, as the leader of a pool that ends with it. If the pool cannot start, it does not run.
pub fn with_own_pool(threads: Option<usize>, work: impl FnOnce() + Send + 'static) {
    // With `use_current_thread`, rayon would never free the pool. So this thread is its first worker instead.
    let (team, mut first) = (Team::own(), None);
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or_else(usual_count).max(1));
    let builder = builder.panic_handler(drop).spawn_handler(|worker| {
        if worker.index() == 0 {
            first = Some(worker);
            return Ok(());
        }
        let team = team.clone();
        let serve = move || {
            team.enrol();
            worker.run();
        };
        std::thread::Builder::new().spawn(serve).map(drop)
    });
    let (Ok(pool), Some(first)) = (builder.build().map(Arc::new), first) else { return };
    let task = Mutex::new(Some((work, pool.clone())));
    pool.spawn_broadcast(move |worker| {
        let task = task.lock().ok().filter(|_| worker.index() == 0).and_then(|mut task| task.take());
        if let Some((work, _pool)) = task {
            // Once every worker has answered, none is still setting up what a `fork` could catch half done.
            rayon::broadcast(|_| ());
            work();
        }
    });
    drop(pool);
    first.run();
}

/// Keeps the workers off the core that this thread is on. Call it before work that may be shared out.
///
/// Linux often wakes a worker on its waker's core, above all in virtual machines, and takes longer to part the two than
/// most operations last. The calling thread stays free to move, so several processes still spread over the machine.
#[inline]
pub fn spread() {
    placement::avoid_this_core();
}

pub fn count() -> usize {
    rayon::current_num_threads()
}

/// Runs `job(0..jobs)` on the pool, polling for interruption between jobs. Of several errors, the first job's wins.
pub fn for_each(jobs: usize, job: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    if jobs <= 1 {
        return (0..jobs).try_for_each(job);
    }
    spread();
    let flag = interrupt::current();
    (0..jobs).into_par_iter().find_map_first(|k| flag.check().and_then(|()| job(k)).err()).map_or(Ok(()), Err)
}

/// As [`for_each`], but each job gets one of the `items` too, such as its own part of an output.
pub fn for_each_item<T: Send>(
    items: impl IntoIterator<Item = T>,
    job: &(dyn Fn(usize, T) -> Result<()> + Sync),
) -> Result<()> {
    let mut items = items.into_iter().peekable();
    let Some(first) = items.next() else { return Ok(()) };
    if items.peek().is_none() {
        return job(0, first);
    }
    let slots: Vec<_> = std::iter::once(first).chain(items).map(|item| Mutex::new(Some(item))).collect();
    for_each(slots.len(), &|k| {
        slots[k].lock().ok().and_then(|mut slot| slot.take()).map_or(Ok(()), |item| job(k, item))
    })
}

/// The result of `work` on each item. The items are begun in their order, and no interrupt is heeded.
pub fn map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
    in_order(slots.len(), &|job| {
        let mut slot = slots[job].lock().unwrap_or_else(PoisonError::into_inner);
        slot.1 = slot.0.take().map(&work);
    });
    slots.into_iter().filter_map(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner).1).collect()
}

fn in_order(jobs: usize, job: &(dyn Fn(usize) + Sync)) {
    if jobs <= 1 {
        return (0..jobs).for_each(job);
    }
    spread();
    let next = AtomicUsize::new(0);
    (0..jobs).into_par_iter().with_max_len(1).for_each(|_| job(next.fetch_add(1, Relaxed)));
}
