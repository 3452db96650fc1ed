//! The instruction sets, and the choice among them at run time.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// An instruction set that loops are compiled for. Off x86-64 there is only the baseline, which on Arm has NEON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Baseline,
    Avx2,
    Avx512,
}

const UNKNOWN: u8 = u8::MAX;
static CURRENT: AtomicU8 = AtomicU8::new(UNKNOWN);

impl Level {
    const ALL: [Level; 3] = [Level::Baseline, Level::Avx2, Level::Avx512];

    pub fn name(self) -> &'static str {
        ["baseline", "avx2", "avx512"][self as usize]
    }

    /// The levels that this processor has, lowest first.
    pub fn available() -> impl Iterator<Item = Level> {
        Level::ALL.into_iter().filter(|&level| level <= Level::best())
    }

    fn best() -> Level {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("bmi2") && has!("popcnt") {
                let wide = has!("avx512f") && has!("avx512dq") && has!("avx512vl") && has!("avx512bw");
                return if wide { Level::Avx512 } else { Level::Avx2 };
            }
        }
        Level::Baseline
    }

    /// Whether the processor has fused multiply-adds, whatever the level in use.
    #[inline]
    pub(crate) fn can_fuse() -> bool {
        #[cfg(target_arch = "x86_64")]
        return std::arch::is_x86_feature_detected!("fma");
        #[cfg(not(target_arch = "x86_64"))]
        cfg!(target_arch = "aarch64")
    }

    /// The level in use: the best available, unless `SUMAC_ISA` or [`Level::select`] names a lower one.
    #[inline]
    pub fn current() -> Level {
        match CURRENT.load(Relaxed) {
            0 => Level::Baseline,
            1 => Level::Avx2,
            2 => Level::Avx512,
            _ => Level::detect(),
        }
    }

    #[cold]
    fn detect() -> Level {
        let wanted = std::env::var("SUMAC_ISA").unwrap_or_default();
        Level::ALL.into_iter().find(|level| level.name() == wanted).unwrap_or(Level::Avx512).select()
    }

    /// Uses this level in the whole process, or the best available if that is lower. Gives the level now in use.
    pub fn select(self) -> Level {
        let level = self.min(Level::best());
        CURRENT.store(level as u8, Relaxed);
        level
    }
}

/// A loop to compile for each level. `run`, and all that it calls, must be `#[inline(always)]`.
pub trait Body {
    type Args;

    /// Gives false if some element needs more attention.
    ///
    /// # Safety
    /// As `Args` documents.
    unsafe fn run(args: &Self::Args) -> bool;
}

/// One [`Body`], compiled for each level.
pub struct Versions<Args>([unsafe fn(&Args) -> bool; 3]);

impl<Args> Clone for Versions<Args> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Args> Copy for Versions<Args> {}

impl<Args> Versions<Args> {
    pub const fn of<B: Body<Args = Args>>() -> Self {
        #[cfg(target_arch = "x86_64")]
        return Versions([B::run, avx2::<B>, avx512::<B>]);
        #[cfg(not(target_arch = "x86_64"))]
        Versions([B::run; 3])
    }

    /// From a loop for each level, lowest first.
    pub(crate) const fn new(loops: [unsafe fn(&Args) -> bool; 3]) -> Self {
        Versions(loops)
    }

    /// Runs the version for the current level.
    ///
    /// # Safety
    /// As `Args` documents.
    #[inline]
    pub unsafe fn run(&self, args: &Args) -> bool {
        // SAFETY: the current level is one that the processor has, and the caller vouches for the arguments.
        unsafe { self.0[Level::current() as usize](args) }
    }
}

/// # Safety
/// As for [`Body::run`], and the processor must have these instructions.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,bmi2,popcnt")]
unsafe fn avx2<B: Body>(args: &B::Args) -> bool {
    // SAFETY: passed on from the caller.
    unsafe { B::run(args) }
}

/// # Safety
/// As for [`Body::run`], and the processor must have these instructions.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512dq,avx512vl,avx512bw,bmi2,popcnt")]
unsafe fn avx512<B: Body>(args: &B::Args) -> bool {
    // SAFETY: passed on from the caller.
    unsafe { B::run(args) }
}
