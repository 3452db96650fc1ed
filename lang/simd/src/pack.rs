//! A few registers that go through the same arithmetic side by side.
//!
//! A long chain of dependent operations leaves the processor waiting. Written on a pack, several chains interleave.

use std::ops::{Add, Div, Mul, Sub};

use crate::Real;
use crate::register::{Register, Single};

/// There is one only if the processor has the register's instructions. So constants are made from another pack.
#[derive(Clone, Copy)]
pub(crate) struct Pack<R, const N: usize = 1>([R; N]);

impl<T: Real, const FUSED: bool> Pack<Single<T, FUSED>> {
    #[inline(always)]
    pub fn single(value: T) -> Self {
        Pack([Single(value)])
    }

    #[inline(always)]
    pub fn value(self) -> T {
        self.0[0].0
    }
}

/// One number, with no fused multiply-adds.
pub(crate) type Plain<T> = Pack<Single<T, false>>;

/// Applies a register's method to each, with the same register of each other pack and then any plain arguments.
macro_rules! each {
    ($first:ident.$method:ident($($pack:ident),* $(; $plain:ident)?)) => {{
        let (mut result, mut k) = ($first.0, 0);
        while k < N {
            // SAFETY: there is a pack.
            result[k] = unsafe { $first.0[k].$method($($pack.0[k],)* $($plain)?) };
            k += 1;
        }
        Pack(result)
    }};
}

macro_rules! methods {
    ($($method:ident($($pack:ident),* $(; $plain:ident: $type:ty)?))*) => {$(
        #[inline(always)]
        pub fn $method(self, $($pack: Self,)* $($plain: $type)?) -> Self {
            each!(self.$method($($pack),* $(; $plain)?))
        }
    )*};
}

impl<R: Register, const N: usize> Pack<R, N> {
    /// # Safety
    /// The processor must have the register's instructions.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub unsafe fn new(registers: [R; N]) -> Self {
        Pack(registers)
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn registers(self) -> [R; N] {
        self.0
    }

    #[inline(always)]
    pub fn all(self, value: R::Float) -> Self {
        // SAFETY: there is a pack.
        Pack([unsafe { R::all(value) }; N])
    }

    #[inline(always)]
    pub fn of(self, value: f64) -> Self {
        self.all(R::Float::of(value))
    }

    #[inline(always)]
    pub fn of_bits(self, word: u64) -> Self {
        self.all(R::Float::from_word(word))
    }

    methods! {
        and(other) or(other) xor(other) plus_bits(other) minus_bits(other) least(other) greatest(other)
        times_plus(factor, addend) shifted_up(; bits: u32) shifted_down(; bits: u32)
        if_less(other, yes, no) if_equal(other, yes, no) less_multiples(count; parts: [f64; 2])
    }

    /// Whether any is beyond `limit` in size. NaN is not.
    #[inline(always)]
    pub fn exceeds(self, limit: R::Float) -> bool {
        let (sizes, mut does) = (self.abs().0, false);
        for size in sizes {
            // SAFETY: there is a pack.
            does |= unsafe { R::all(limit).is_any_less(size) };
        }
        does
    }

    #[inline(always)]
    pub fn is_at_most(self, other: Self) -> bool {
        let mut is = true;
        for k in 0..N {
            // SAFETY: there is a pack.
            is &= unsafe { self.0[k].is_all_at_most(other.0[k]) };
        }
        is
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.and(self.of_bits(R::Float::of(-0.0).word() - 1))
    }

    #[inline(always)]
    pub fn copysign(self, sign: Self) -> Self {
        self.abs().or(sign.and(self.of(-0.0)))
    }

    /// Keeps NaN, unlike `min` and `max`.
    #[inline(always)]
    pub fn clamp(self, low: R::Float, high: R::Float) -> Self {
        self.all(high).least(self.all(low).greatest(self))
    }

    /// Horner's rule on the even and the odd powers apart, lowest power first. There must be at least three.
    #[inline(always)]
    pub fn polynomial(self, coefficients: &[R::Float]) -> Self {
        let (square, mut k) = (self * self, coefficients.len() - 2);
        let (mut lower, mut upper) = (self.all(coefficients[k]), self.all(coefficients[k + 1]));
        while k > 0 {
            k -= 1;
            (lower, upper) = (upper.times_plus(square, self.all(coefficients[k])), lower);
        }
        upper.times_plus(self, lower)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $own:ident)*) => {$(
        impl<R: Register, const N: usize> $operator for Pack<R, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self.$own(other))
            }
        }
    )*};
}

operators!(Add add plus Sub sub minus Mul mul times Div div over);
