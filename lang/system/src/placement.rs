//! Which cores the threads of a pool run on, and how urgently. Only Linux needs to be told.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The threads of the pool that a thread leads.
pub struct Team {
    leader: i32,
    workers: Mutex<Vec<i32>>,
    /// The core that the workers now avoid.
    avoided: AtomicI32,
}

thread_local! {
    static TEAM: Arc<Team> =
        Arc::new(Team { leader: scheduler::this_thread(), workers: Mutex::default(), avoided: AtomicI32::new(-1) });
}

impl Team {
    /// The team that this thread leads.
    pub fn own() -> Arc<Team> {
        TEAM.with(Arc::clone)
    }

    /// Makes this thread one of the workers.
    pub fn enrol(&self) {
        self.workers().push(scheduler::this_thread());
        self.avoided.store(-1, Relaxed);
    }

    /// Lets the workers and their leader run only on cores that nothing else wants.
    pub fn demote(&self) {
        self.workers().iter().chain([&self.leader]).copied().for_each(scheduler::demote);
    }

    fn workers(&self) -> MutexGuard<'_, Vec<i32>> {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps the workers of this thread's team off the core that it is on.
#[inline]
pub fn avoid_this_core() {
    let core = scheduler::this_core();
    TEAM.with(|team| {
        if core != team.avoided.load(Relaxed) {
            let workers = team.workers();
            team.avoided.store(core, Relaxed);
            scheduler::keep_off(&workers, core);
        }
    });
}

#[cfg(target_os = "linux")]
mod scheduler {
    pub fn this_thread() -> i32 {
        // SAFETY: the call takes nothing and cannot fail. Old C libraries have no wrapper for it.
        unsafe { libc::syscall(libc::SYS_gettid) as i32 }
    }

    #[inline]
    pub fn this_core() -> i32 {
        // SAFETY: the call takes nothing.
        unsafe { libc::sched_getcpu() }
    }

    pub fn demote(thread: i32) {
        // SAFETY: the parameters are all zeros, as this policy wants them, and the thread is this process's.
        unsafe { libc::sched_setscheduler(thread, libc::SCHED_IDLE, &std::mem::zeroed()) };
    }

    #[cold]
    pub fn keep_off(threads: &[i32], core: i32) {
        let size = size_of::<libc::cpu_set_t>();
        // SAFETY: an empty set is all zeros, the calls get its true size, and the core is within it.
        unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            let is_known =
                (0..libc::CPU_SETSIZE).contains(&core) && libc::sched_getaffinity(0, size, &mut allowed) == 0;
            if is_known && libc::CPU_COUNT(&allowed) as usize > threads.len() {
                libc::CPU_CLR(core as usize, &mut allowed);
                // A refusal only leaves the placing to the system.
                threads.iter().for_each(|&thread| _ = libc::sched_setaffinity(thread, size, &allowed));
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod scheduler {
    pub fn this_thread() -> i32 {
        0
    }

    #[inline]
    pub fn this_core() -> i32 {
        -1
    }

    pub fn demote(_thread: i32) {}

    pub fn keep_off(_threads: &[i32], _core: i32) {}
}
