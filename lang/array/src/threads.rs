//! The worker threads.

use rayon::prelude::*;

use crate::{Result, interrupt, memory, process};

/// Under a cap on address space, keeps threads from reserving more than they use. Call it before starting any.
pub fn suit_cap() {
    if memory::address_cap().is_some() {
        process::share_one_heap();
    }
}

/// One thread per core, or as many as leave most of a cap on address space to arrays.
fn usual_count() -> usize {
    let affordable = memory::address_cap().map_or(usize::MAX, |cap| cap / 8 / memory::product_scratch());
    std::thread::available_parallelism().map_or(1, usize::from).min(affordable)
}

/// A pool that has the calling thread as one of its workers, which spares every parallel loop a hand-over.
pub(crate) fn pool_led_from_here(threads: usize) -> rayon::ThreadPoolBuilder {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.max(1)).use_current_thread();
    #[cfg(target_os = "linux")]
    let pool = {
        let team = placement::own_team();
        pool.start_handler(move |_| team.enrol())
    };
    pool
}

/// Starts the process's pool, led by the calling thread. Only the first call has an effect.
pub fn start(threads: Option<usize>) {
    // It fails only if the pool exists already, and then that pool serves.
    let _ = pool_led_from_here(threads.unwrap_or_else(usual_count)).build_global();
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
pub(crate) mod placement {
    use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
    use std::sync::{Arc, Mutex, PoisonError};

    /// The other threads of the pool that a thread leads.
    pub struct Team {
        workers: Mutex<Vec<libc::pid_t>>,
        /// The core that they now avoid.
        avoided: AtomicI32,
    }

    thread_local!(static TEAM: Arc<Team> = Arc::new(Team { workers: Mutex::default(), avoided: AtomicI32::new(-1) }));

    pub fn own_team() -> Arc<Team> {
        TEAM.with(Arc::clone)
    }

    impl Team {
        pub fn enrol(&self) {
            // SAFETY: the call takes nothing and cannot fail.
            self.workers.lock().unwrap_or_else(PoisonError::into_inner).push(unsafe { libc::gettid() });
            self.avoided.store(-1, Relaxed);
        }

        /// Lets the team and its `leader` run only on cores that nothing else wants.
        pub fn demote(&self, leader: libc::pid_t) {
            for &thread in self.workers.lock().unwrap_or_else(PoisonError::into_inner).iter().chain([&leader]) {
                // SAFETY: the parameters are all zeros, as this policy wants them, and the thread is this process's.
                unsafe { libc::sched_setscheduler(thread, libc::SCHED_IDLE, &std::mem::zeroed()) };
            }
        }
    }

    #[inline]
    pub fn avoid_this_core() {
        // SAFETY: the call takes nothing.
        let core = unsafe { libc::sched_getcpu() };
        TEAM.with(|team| {
            if core != team.avoided.load(Relaxed) {
                avoid(team, core);
            }
        });
    }

    #[cold]
    fn avoid(team: &Team, core: i32) {
        let (workers, size) =
            (team.workers.lock().unwrap_or_else(PoisonError::into_inner), size_of::<libc::cpu_set_t>());
        team.avoided.store(core, Relaxed);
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
