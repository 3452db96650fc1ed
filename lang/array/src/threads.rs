//! The worker threads.

use rayon::prelude::*;

use crate::{Result, interrupt};

/// Starts the process's pool with the calling thread as one of its workers, which spares every parallel loop a
/// hand-over. `None` means one thread per core. Only the first call has an effect.
pub fn start(threads: Option<usize>) {
    let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.max(1)).use_current_thread();
    #[cfg(target_os = "linux")]
    let pool = pool.start_handler(|_| placement::enrol());
    // It fails only if the pool exists already, and then that pool serves.
    let _ = pool.build_global();
}

/// Keeps the workers off the core that this thread is on. Call it before work that may be shared out.
///
/// Linux often wakes a worker on its waker's core, above all in virtual machines, and takes longer to part the two than
/// most operations last. The calling thread stays free to move, so several processes still spread over the machine.
#[inline]
pub fn spread() {
    #[cfg(target_os = "linux")]
    placement::avoid_this_core();
}

#[cfg(target_os = "linux")]
mod placement {
    use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
    use std::sync::{Mutex, PoisonError};

    static WORKERS: Mutex<Vec<libc::pid_t>> = Mutex::new(Vec::new());
    /// The core that the workers now avoid.
    static AVOIDED: AtomicI32 = AtomicI32::new(-1);

    pub fn enrol() {
        // SAFETY: the call takes nothing and cannot fail.
        WORKERS.lock().unwrap_or_else(PoisonError::into_inner).push(unsafe { libc::gettid() });
        AVOIDED.store(-1, Relaxed);
    }

    #[inline]
    pub fn avoid_this_core() {
        // SAFETY: the call takes nothing.
        let core = unsafe { libc::sched_getcpu() };
        if core != AVOIDED.load(Relaxed) && rayon::current_thread_index() == Some(0) {
            avoid(core);
        }
    }

    #[cold]
    fn avoid(core: i32) {
        let (workers, size) = (WORKERS.lock().unwrap_or_else(PoisonError::into_inner), size_of::<libc::cpu_set_t>());
        AVOIDED.store(core, Relaxed);
        // SAFETY: an empty set is all zeros, the calls get its true size, and the core is within it.
        unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            let is_known =
                (0..libc::CPU_SETSIZE).contains(&core) && libc::sched_getaffinity(0, size, &mut allowed) == 0;
            if is_known && libc::CPU_COUNT(&allowed) as usize > workers.len() {
                libc::CPU_CLR(core as usize, &mut allowed);
                // A refusal only leaves the placing to the system.
                workers.iter().for_each(|&worker| _ = libc::sched_setaffinity(worker, size, &allowed));
            }
        }
    }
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
