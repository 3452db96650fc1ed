//! How factorisations use threads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use faer::Par;
use rayon::prelude::*;

/// The columns in one panel of a pipeline.
pub(crate) const WIDTH: usize = 72;
/// A pipeline keeps this many threads busy. With more, faer's splitting of each step does better.
const PIPELINE_THREADS: usize = 4;
/// How long a thread with nothing to do stays awake.
const PATIENCE: Duration = Duration::from_millis(2);

/// The current rayon pool if the work is `large` and the pool has more than one thread.
pub(crate) fn threads_if(large: bool) -> Par {
    if large && rayon::current_num_threads() > 1 { Par::rayon(0) } else { Par::Seq }
}

/// Threads for a factorisation or solve of about `m * n * k` multiply-adds.
pub(crate) fn threads_for(m: usize, n: usize, k: usize) -> Par {
    threads_if(m.saturating_mul(n).saturating_mul(k) >= 320 * 320 * 320)
}

/// Runs work that shares out many short steps. The other threads stay awake between those, as waking them would take
/// longer than a step.
pub(crate) fn wakefully<R>(threads: Par, work: impl FnOnce() -> R) -> R {
    let (leader, is_done) = (std::thread::current().id(), AtomicBool::new(false));
    let help = || {
        let mut busy = Instant::now();
        // The time limit also rules out a deadlock, should this thread hold up something that the work waits for.
        while !is_done.load(Relaxed) && std::thread::current().id() != leader && busy.elapsed() < PATIENCE {
            match rayon::yield_now() {
                Some(rayon::Yield::Executed) => busy = Instant::now(),
                _ => std::hint::spin_loop(),
            }
        }
    };
    if threads.degree() == 1 {
        return work();
    }
    rayon::in_place_scope(|scope| {
        (1..threads.degree()).for_each(|_| scope.spawn(|_| help()));
        let result = work();
        is_done.store(true, Relaxed);
        result
    })
}

pub(crate) fn suits_pipeline(threads: Par) -> bool {
    (2..=PIPELINE_THREADS).contains(&threads.degree())
}

/// A panel's columns and what was found there; `None` if its thread panicked.
pub(crate) struct Finished<'a, T, R>(OnceLock<Option<(&'a [T], R)>>);

impl<T, R> Finished<'_, T, R> {
    pub fn wait(&self) -> (&[T], &R) {
        // Most waits are shorter than a sleep and a wake-up.
        (0..20_000).take_while(|_| self.0.get().is_none()).for_each(|_| std::hint::spin_loop());
        let (columns, found) = self.0.wait().as_ref().expect("an earlier panel's thread panicked");
        (columns, found)
    }
}

/// Releases the threads that wait for a panel, should its own thread panic.
struct Release<'a, 'b, T, R>(&'b Finished<'a, T, R>);

impl<T, R> Drop for Release<'_, '_, T, R> {
    fn drop(&mut self) {
        self.0.0.get_or_init(|| None);
    }
}

/// Each thread takes the next panel of a column-major matrix, and calls `finish` with it and the panels before it. So a
/// panel stays in one core's cache while the earlier ones are subtracted, as they become ready. Panels are taken in
/// order, so the earliest unfinished one never waits, and the arithmetic does not depend on timing.
pub(crate) fn pipeline<T: Send + Sync, R: Send + Sync>(
    threads: Par,
    rows: usize,
    matrix: &mut [T],
    finish: impl Fn(&mut [T], &[Finished<T, R>]) -> R + Sync,
) -> Vec<R> {
    let panels = matrix.chunks_mut(rows * WIDTH);
    let finished: Vec<Finished<T, R>> = (0..panels.len()).map(|_| Finished(OnceLock::new())).collect();
    let queue = Mutex::new(panels.enumerate());
    (0..threads.degree()).into_par_iter().for_each(|_| {
        while let Some((index, panel)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            let release = Release(&finished[index]);
            let found = finish(panel, &finished[..index]);
            release.0.0.get_or_init(|| Some((panel, found)));
        }
    });
    finished.into_iter().filter_map(|panel| Some(panel.0.into_inner()??.1)).collect()
}
