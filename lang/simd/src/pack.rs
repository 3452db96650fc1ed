//! A few numbers that go through the same arithmetic side by side.
//!
//! A long chain of dependent operations leaves the processor waiting. Written on a pack, several chains interleave, and
//! the compiler still vectorises the loop around them.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::Real;

/// `FUSED` says whether [`Pack::times_plus`] rounds once, which is quick only with hardware for it.
#[derive(Clone, Copy)]
pub(crate) struct Pack<T, const FUSED: bool, const N: usize = 1>(pub [T; N]);

impl<T: Real, const FUSED: bool, const N: usize> Pack<T, FUSED, N> {
    /// Unlike `array::from_fn`, this is sure to be inlined, and so compiled for the caller's instruction set.
    #[inline(always)]
    pub fn from_fn(element: impl Fn(usize) -> T) -> Self {
        let (mut elements, mut k) = ([element(0); N], 1);
        while k < N {
            elements[k] = element(k);
            k += 1;
        }
        Pack(elements)
    }

    #[inline(always)]
    pub fn all(value: T) -> Self {
        Pack([value; N])
    }

    #[inline(always)]
    pub fn of(value: f64) -> Self {
        Self::all(T::of(value))
    }

    #[inline(always)]
    pub fn map<U: Real>(self, f: impl Fn(T) -> U) -> Pack<U, FUSED, N> {
        Pack::from_fn(
            #[inline(always)]
            |k| f(self.0[k]),
        )
    }

    #[inline(always)]
    pub fn zip(self, other: Self, f: impl Fn(T, T) -> T) -> Self {
        Pack::from_fn(
            #[inline(always)]
            |k| f(self.0[k], other.0[k]),
        )
    }

    #[inline(always)]
    pub fn times_plus(self, factor: Self, addend: Self) -> Self {
        if FUSED {
            Pack::from_fn(
                #[inline(always)]
                |k| self.0[k].mul_add(factor.0[k], addend.0[k]),
            )
        } else {
            self * factor + addend
        }
    }

    /// Horner's rule on the even and the odd powers apart, lowest power first. There must be at least three.
    #[inline(always)]
    pub fn polynomial(self, coefficients: &[T]) -> Self {
        let (square, mut k) = (self * self, coefficients.len() - 2);
        let (mut lower, mut upper) = (Self::all(coefficients[k]), Self::all(coefficients[k + 1]));
        while k > 0 {
            k -= 1;
            (lower, upper) = (upper.times_plus(square, Self::all(coefficients[k])), lower);
        }
        upper.times_plus(self, lower)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident)*) => {$(
        impl<T: Real, const FUSED: bool, const N: usize> $operator for Pack<T, FUSED, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, T::$method)
            }
        }
    )*};
}

operators!(Add add Sub sub Mul mul Div div);

impl<T: Real, const FUSED: bool, const N: usize> Neg for Pack<T, FUSED, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.map(T::neg)
    }
}
