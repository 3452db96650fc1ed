//! The instruction sets, and the choice among them at run time.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// An instruction set that loops are compiled for. Off x86-64 there is only the baseline, which on Arm has NEON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    Baseline,
    Avx2,
    Avx512,
}

const UNKNOWN: u8 = u8::MAX;
static CURRENT: AtomicU8 = AtomicU8::new(UNKNOWN);

impl Isa {
    const ALL: [Isa; 3] = [Isa::Baseline, Isa::Avx2, Isa::Avx512];

    pub fn name(self) -> &'static str {
        ["baseline", "avx2", "avx512"][self as usize]
    }

    /// The instruction sets that this processor has, lowest first.
    pub fn available() -> impl Iterator<Item = Isa> {
        Isa::ALL.into_iter().filter(|&isa| isa <= Isa::best())
    }

    fn best() -> Isa {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("bmi2") && has!("popcnt") {
                let wide = has!("avx512f") && has!("avx512dq") && has!("avx512vl") && has!("avx512bw");
                return if wide { Isa::Avx512 } else { Isa::Avx2 };
            }
        }
        Isa::Baseline
    }

    /// Whether the processor has fused multiply-adds, whatever the instruction set in use.
    #[inline]
    pub(crate) fn can_fuse() -> bool {
        #[cfg(target_arch = "x86_64")]
        return std::arch::is_x86_feature_detected!("fma");
        #[cfg(not(target_arch = "x86_64"))]
        cfg!(target_arch = "aarch64")
    }

    /// The instruction set in use: the best available, unless `SUMAC_ISA` or [`Isa::select`] names a lower one.
    #[inline]
    pub fn current() -> Isa {
        match CURRENT.load(Relaxed) {
            0 => Isa::Baseline,
            1 => Isa::Avx2,
            2 => Isa::Avx512,
            _ => Isa::detect(),
        }
    }

    #[cold]
    fn detect() -> Isa {
        let wanted = std::env::var("SUMAC_ISA").unwrap_or_default();
        Isa::ALL.into_iter().find(|isa| isa.name() == wanted).unwrap_or(Isa::Avx512).select()
    }

    /// Uses this instruction set in the whole process, or the best available if that is lower. Gives the one now in use.
    pub fn select(self) -> Isa {
        let isa = self.min(Isa::best());
        CURRENT.store(isa as u8, Relaxed);
        isa
    }
}

/// A loop to compile for each instruction set. `run`, and all that it calls, must be `#[inline(always)]`.
pub trait Body {
    type Args;

    /// Gives false if some element needs more attention.
    ///
    /// # Safety
    /// As `Args` documents.
    unsafe fn run(args: &Self::Args) -> bool;
}

/// One [`Body`], compiled for each instruction set.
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

    /// From a loop for each instruction set, lowest first.
    pub(crate) const fn new(loops: [unsafe fn(&Args) -> bool; 3]) -> Self {
        Versions(loops)
    }

    /// Runs the version for the current instruction set.
    ///
    /// # Safety
    /// As `Args` documents.
    #[inline]
    pub unsafe fn run(&self, args: &Args) -> bool {
        // SAFETY: the current instruction set is one that the processor has, and the caller vouches for the arguments.
        unsafe { self.0[Isa::current() as usize](args) }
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
