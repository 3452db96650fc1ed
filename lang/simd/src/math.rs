//! Transcendental functions written without branches, so that a loop over them vectorises. Each is within 3 ULP.
//!
//! The plain functions are for building others. The loops in [`transcendental`](crate::transcendental) are quicker, as
//! they use fused multiply-adds where the machine has them, and so may differ from these in the last bit.

use std::f64::consts::{FRAC_2_PI, LOG2_E};

use crate::Real;
use crate::pack::Pack;

/// π/2 in parts of 30 bits, so that each times a quadrant number is exact.
const HALF_PI: [f64; 4] = [1.570796325802803, 9.920935791635221e-10, 5.17018297889025e-19, 2.9038559739793605e-28];

/// Keeps NaN, unlike `min` and `max`, and compiles to two instructions.
#[inline(always)]
pub(crate) fn clamp<T: Real>(x: T, low: T, high: T) -> T {
    at_most(if low > x { low } else { x }, high)
}

#[inline(always)]
fn at_most<T: Real>(x: T, high: T) -> T {
    if high < x { high } else { x }
}

impl<T: Real, const FUSED: bool, const N: usize> Pack<T, FUSED, N> {
    /// `(large, small, k + ROUNDER)`, where `e^x = (1 + large + small) 2^k`.
    #[inline(always)]
    fn reduced_exp(self) -> (Self, Self, Self) {
        let rounded = self.times_plus(Self::of(LOG2_E), Self::all(T::ROUNDER));
        let k = rounded - Self::all(T::ROUNDER);
        let (high, low) = (k.times_plus(Self::all(-T::LN_2[0]), self), k * Self::all(-T::LN_2[1]));
        let r = high + low;
        (high, (r * r).times_plus(r.polynomial(T::EXP_TAIL), low), rounded)
    }

    #[inline(always)]
    pub fn exp(self) -> Self {
        let (large, small, rounded) = self.map(|x| clamp(x, T::EXP_RANGE[0], T::EXP_RANGE[1])).reduced_exp();
        let sum = Self::of(1.0) + large;
        (sum + (small + (large - (sum - Self::of(1.0))))).zip(rounded, |mantissa, rounded| {
            let (first, second) = T::powers_of_two(rounded);
            mantissa * first * second
        })
    }

    /// `e^x - 1`, for `x` that is not positive and not far below -40.
    #[inline(always)]
    fn expm1_negative(self) -> Self {
        let (large, small, rounded) = self.reduced_exp();
        let scale = rounded.map(T::power_of_two);
        scale.times_plus(large + small, scale - Self::of(1.0))
    }

    #[inline(always)]
    pub fn expm1(self) -> Self {
        let (large, small, rounded) = self.map(|x| clamp(x, T::of(-40.0), T::EXP_RANGE[1])).reduced_exp();
        // Half of the scale is finite even where the scale itself is not.
        let half = (rounded - Self::of(1.0)).map(T::power_of_two);
        let result = half.times_plus(large + small, half - Self::of(0.5)) * Self::of(2.0);
        self.zip(result, |x, result| if x.abs() < T::of(1e-18) { x } else { result })
    }

    /// `ln(m 2^k) + correction`, where the correction is below one ULP of 1.
    #[inline(always)]
    fn log_of_parts(mantissa: Self, k: Self, correction: Self) -> Self {
        let f = mantissa - Self::of(1.0);
        let s = f / (f + Self::of(2.0));
        let (z, half_square) = (s * s, Self::of(0.5) * f * f);
        let series = z.times_plus(z.polynomial(T::LOG_TAIL), half_square);
        let small = s.times_plus(series, k.times_plus(Self::all(T::LN_2[1]), correction));
        k.times_plus(Self::all(T::LN_2[0]), f - (half_square - small))
    }

    /// For a positive, normal number.
    #[inline(always)]
    pub fn log_normal(self) -> Self {
        Self::log_of_parts(self.map(|x| x.split_normal().0), self.map(|x| x.split_normal().1), Self::of(-0.0))
    }

    #[inline(always)]
    fn corrected_log(self, correction: Self) -> Self {
        self.zip(Self::log_of_parts(self.map(|x| x.split().0), self.map(|x| x.split().1), correction), |x, result| {
            let result = if x < T::of(f64::INFINITY) { result } else { x };
            let result = if x < T::of(0.0) { T::of(f64::NAN) } else { result };
            if x == T::of(0.0) { T::of(f64::NEG_INFINITY) } else { result }
        })
    }

    #[inline(always)]
    pub fn log(self) -> Self {
        self.corrected_log(Self::of(-0.0))
    }

    #[inline(always)]
    pub fn log1p(self) -> Self {
        let sum = self + Self::of(1.0);
        let result = sum.corrected_log((self - (sum - Self::of(1.0))) / sum);
        self.zip(result, |x, result| if x == T::of(0.0) { x } else { result })
    }

    /// `(r, k + ROUNDER)` such that `x = r + k π/2`, with `|r| <= π/4`. The subtraction is in `f64` for either type.
    #[inline(always)]
    fn quadrant(self) -> (Self, Self) {
        let rounded = self.times_plus(Self::of(FRAC_2_PI), Self::all(T::ROUNDER));
        let k = (rounded - Self::all(T::ROUNDER)).map(T::to_f64);
        let less = |r: Pack<f64, FUSED, N>, part: f64| k.times_plus(Pack::all(-part), r);
        let r = less(self.map(T::to_f64), HALF_PI[0]);
        let r = match size_of::<T>() {
            4 => less(r, HALF_PI[1] + HALF_PI[2]),
            _ => less(less(less(r, HALF_PI[1]), HALF_PI[2]), HALF_PI[3]),
        };
        (r.map(T::of), rounded)
    }

    /// For `|x| <= π/4`.
    #[inline(always)]
    pub fn sin_small(self) -> Self {
        let z = self * self;
        // The sum loses the sign of a zero.
        (self * z).times_plus(z.polynomial(T::SIN_TAIL), self).zip(self, T::copysign)
    }

    /// For `|x| <= π/4`.
    #[inline(always)]
    pub fn cos_small(self) -> Self {
        let z = self * self;
        z.times_plus(z.times_plus(z.polynomial(T::COS_TAIL), Self::of(-0.5)), Self::of(1.0))
    }

    /// The sine of `x + quadrants π/2`.
    #[inline(always)]
    fn shifted_sine(self, quadrants: f64) -> Self {
        let (r, rounded) = self.quadrant();
        let rounded = if quadrants == 0.0 { rounded } else { rounded + Self::of(quadrants) };
        let (sine, cosine) = (r.sin_small(), r.cos_small());
        Pack::from_fn(|k| T::by_quadrant(rounded.0[k], sine.0[k], cosine.0[k]))
    }

    #[inline(always)]
    pub fn sin_near(self) -> Self {
        self.shifted_sine(0.0)
    }

    #[inline(always)]
    pub fn cos_near(self) -> Self {
        self.shifted_sine(1.0)
    }

    #[inline(always)]
    pub fn tanh(self) -> Self {
        let shortfall = (self.map(|x| at_most(x.abs(), T::of(20.0))) * Self::of(-2.0)).expm1_negative();
        (shortfall / (shortfall + Self::of(2.0))).zip(self, T::copysign)
    }

    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        let small = self.map(|x| -x.abs()).exp();
        self.zip(small, |x, small| if x > T::of(0.0) { T::of(1.0) } else { small }) / (Self::of(1.0) + small)
    }

    /// For `|x| <= 2`.
    #[inline(always)]
    pub fn erf_near(self) -> Self {
        let excess = self.times_plus(self, Self::of(-2.0)).polynomial(T::ERF_NEAR);
        self.times_plus(excess, self * Self::of(0.5))
    }

    #[inline(always)]
    pub fn erf(self) -> Self {
        let beyond = self.map(|x| at_most(x.abs(), T::ERF_END)) - Self::of(2.0);
        let (near, far) = (self.erf_near(), beyond.polynomial(T::ERF_FAR).expm1_negative().zip(self, T::copysign));
        Pack::from_fn(|k| if beyond.0[k] > T::of(0.0) { far.0[k] } else { near.0[k] })
    }
}

macro_rules! plain {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T: Real>(x: T) -> T {
            Pack::<T, false>::all(x).$name().0[0]
        }
    )*};
}

plain! {
    exp tanh erf
    /// `e^x - 1`.
    expm1
    /// The natural logarithm.
    log
    /// `ln(1 + x)`.
    log1p
    /// `1 / (1 + e^-x)`.
    sigmoid
    /// The sine, unless [`is_far`].
    sin_near
    /// The cosine, unless [`is_far`].
    cos_near
}

/// Whether [`sin_near`] and [`cos_near`] cannot take `x`. NaN is not far.
#[inline(always)]
pub fn is_far<T: Real>(x: T) -> bool {
    x.abs() > T::NEAR
}

/// The sine of any number. It branches, so a vector loop should use [`sin_near`] and fall back on this.
#[inline]
pub fn sin<T: Real>(x: T) -> T {
    if is_far(x) { T::of(libm::sin(x.to_f64())) } else { sin_near(x) }
}

/// The cosine of any number. It branches, so a vector loop should use [`cos_near`] and fall back on this.
#[inline]
pub fn cos<T: Real>(x: T) -> T {
    if is_far(x) { T::of(libm::cos(x.to_f64())) } else { cos_near(x) }
}
