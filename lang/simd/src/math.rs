//! Transcendental functions written without branches, so that a loop over them vectorises. Each is within 3 ULP.
//!
//! The plain functions are for building others. The loops in [`transcendental`](crate::transcendental) are quicker, as
//! they use fused multiply-adds where the machine has them, and so may differ from these in the last bit.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2, LOG2_E};

use crate::Real;
use crate::pack::{Pack, Plain};
use crate::register::Register;

/// π/2 in parts of 30 bits, so that each times a quadrant number is exact.
const HALF_PI: [f64; 4] = [1.570796325802803, 9.920935791635221e-10, 5.17018297889025e-19, 2.9038559739793605e-28];

impl<T: Real, R: Register<Float = T>, const N: usize> Pack<R, N> {
    /// `2^k`, from `k + ROUNDER`. It must be a normal number.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        self.shifted_up(T::FRACTION_BITS).plus_bits(self.of(1.0))
    }

    /// `self 2^k`, from `k + ROUNDER`, in two steps so that each factor is normal.
    #[inline(always)]
    pub fn scaled(self, rounded: Self) -> Self {
        let both = rounded.plus_bits(self.of_bits(2 * T::BIAS));
        let half = both.shifted_down(1);
        self * half.shifted_up(T::FRACTION_BITS) * both.minus_bits(half).shifted_up(T::FRACTION_BITS)
    }

    /// `(m, k)` such that a positive, normal number is `m 2^k`, with `m` in `[√½, √2)`.
    #[inline(always)]
    fn split_normal(self) -> (Self, Self) {
        let (lowest, rounder) = (self.of(FRAC_1_SQRT_2), self.all(T::ROUNDER));
        let bits = self.plus_bits(self.of(1.0).minus_bits(lowest));
        let exponent = bits.shifted_down(T::FRACTION_BITS).or(rounder) - (rounder + self.of(T::BIAS as f64));
        (bits.and(self.of_bits((1 << T::FRACTION_BITS) - 1)).plus_bits(lowest), exponent)
    }

    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let (least, scale) = (self.all(T::MIN_POSITIVE), self.of((1u64 << T::FRACTION_BITS) as f64));
        let (mantissa, exponent) = self.if_less(least, self * scale, self).split_normal();
        (mantissa, exponent - self.if_less(least, self.of(T::FRACTION_BITS as f64), self.of(0.0)))
    }

    /// `(large, small, k + ROUNDER)`, where `e^x = (1 + large + small) 2^k`.
    #[inline(always)]
    fn reduced_exp(self) -> (Self, Self, Self) {
        let rounded = self.times_plus(self.of(LOG2_E), self.all(T::ROUNDER));
        let k = rounded - self.all(T::ROUNDER);
        let (high, low) = (k.times_plus(self.all(-T::LN_2[0]), self), k * self.all(-T::LN_2[1]));
        let r = high + low;
        (high, (r * r).times_plus(r.polynomial(T::EXP_TAIL), low), rounded)
    }

    /// `(m, k + ROUNDER)`, where `e^x = m 2^k`.
    #[inline(always)]
    fn exp_parts(self) -> (Self, Self) {
        let (large, small, rounded) = self.reduced_exp();
        let sum = self.of(1.0) + large;
        (sum + (small + (large - (sum - self.of(1.0)))), rounded)
    }

    #[inline(always)]
    pub fn exp(self) -> Self {
        let (mantissa, rounded) = self.clamp(T::EXP_RANGE[0], T::EXP_RANGE[1]).exp_parts();
        mantissa.scaled(rounded)
    }

    /// Whether the exponential is sure to be a normal number.
    #[inline(always)]
    pub fn has_normal_exp(self) -> bool {
        self.abs().is_at_most(self.of((T::BIAS - 2) as f64 * LN_2))
    }

    #[inline(always)]
    pub fn exp_normal(self) -> Self {
        let (mantissa, rounded) = self.exp_parts();
        mantissa * rounded.power_of_two()
    }

    /// `e^x - 1`, for `x` that is not positive and not far below -40.
    #[inline(always)]
    fn expm1_negative(self) -> Self {
        let (large, small, rounded) = self.reduced_exp();
        let scale = rounded.power_of_two();
        scale.times_plus(large + small, scale - self.of(1.0))
    }

    #[inline(always)]
    pub fn expm1(self) -> Self {
        let (large, small, rounded) = self.clamp(T::of(-40.0), T::EXP_RANGE[1]).reduced_exp();
        // Half of the scale is finite even where the scale itself is not.
        let half = (rounded - self.of(1.0)).power_of_two();
        self.abs().if_less(self.of(1e-18), self, half.times_plus(large + small, half - self.of(0.5)) * self.of(2.0))
    }

    /// `ln(m 2^k) + correction`, where the correction is below one ULP of 1.
    #[inline(always)]
    fn log_of_parts((mantissa, k): (Self, Self), correction: Self) -> Self {
        let f = mantissa - k.of(1.0);
        let s = f / (f + k.of(2.0));
        let (z, half_square) = (s * s, k.of(0.5) * f * f);
        let series = z.times_plus(z.polynomial(T::LOG_TAIL), half_square);
        let small = s.times_plus(series, k.times_plus(k.all(T::LN_2[1]), correction));
        k.times_plus(k.all(T::LN_2[0]), f - (half_square - small))
    }

    /// For a positive, normal number.
    #[inline(always)]
    pub fn log_normal(self) -> Self {
        Self::log_of_parts(self.split_normal(), self.of(-0.0))
    }

    #[inline(always)]
    fn corrected_log(self, correction: Self) -> Self {
        let result = self.if_less(self.of(f64::INFINITY), Self::log_of_parts(self.split(), correction), self);
        self.if_equal(self.of(0.0), self.of(f64::NEG_INFINITY), self.if_less(self.of(0.0), self.of(f64::NAN), result))
    }

    #[inline(always)]
    pub fn log(self) -> Self {
        self.corrected_log(self.of(-0.0))
    }

    #[inline(always)]
    pub fn log1p(self) -> Self {
        let sum = self + self.of(1.0);
        self.if_equal(self.of(0.0), self, sum.corrected_log((self - (sum - self.of(1.0))) / sum))
    }

    /// `(r, k + ROUNDER)` such that `x = r + k π/2`, with `|r| <= π/4`.
    #[inline(always)]
    fn quadrant(self) -> (Self, Self) {
        let rounded = self.times_plus(self.of(FRAC_2_PI), self.all(T::ROUNDER));
        let (k, [a, b, c, d]) = (rounded - self.all(T::ROUNDER), HALF_PI);
        match size_of::<T>() {
            4 => (self.less_multiples(k, [a, b + c]), rounded),
            _ => (self.less_multiples(k, [a, b]).less_multiples(k, [c, d]), rounded),
        }
    }

    /// For `|x| <= π/4`.
    #[inline(always)]
    pub fn sin_small(self) -> Self {
        let z = self * self;
        // The sum loses the sign of a zero.
        (self * z).times_plus(z.polynomial(T::SIN_TAIL), self).or(self.and(self.of(-0.0)))
    }

    /// For `|x| <= π/4`.
    #[inline(always)]
    pub fn cos_small(self) -> Self {
        let z = self * self;
        z.times_plus(z.times_plus(z.polynomial(T::COS_TAIL), self.of(-0.5)), self.of(1.0))
    }

    /// The sine of `x + quadrants π/2`.
    #[inline(always)]
    fn shifted_sine(self, quadrants: f64) -> Self {
        let (r, rounded) = self.quadrant();
        let rounded = if quadrants == 0.0 { rounded } else { rounded + self.of(quadrants) };
        let (odd, sign) = (rounded.and(self.of_bits(1)).or(self.of(1.0)), rounded.and(self.of_bits(2)));
        odd.if_equal(self.of(1.0), r.sin_small(), r.cos_small()).xor(sign.shifted_up(8 * size_of::<T>() as u32 - 2))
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
        let shortfall = (self.of(20.0).least(self.abs()) * self.of(-2.0)).expm1_negative();
        (shortfall / (shortfall + self.of(2.0))).copysign(self)
    }

    /// `1 / cosh(x)^2`, which keeps its digits where `1 - tanh(x)^2` has none left.
    #[inline(always)]
    pub fn tanh_slope(self) -> Self {
        let small = (self.abs() * self.of(-2.0)).exp();
        small * self.of(4.0) / small.times_plus(small + self.of(2.0), self.of(1.0))
    }

    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        let small = self.or(self.of(-0.0)).exp();
        self.of(0.0).if_less(self, self.of(1.0), small) / (self.of(1.0) + small)
    }

    /// For `|x| <= 2`.
    #[inline(always)]
    pub fn erf_near(self) -> Self {
        let excess = self.times_plus(self, self.of(-2.0)).polynomial(T::ERF_NEAR);
        self.times_plus(excess, self * self.of(0.5))
    }

    #[inline(always)]
    pub fn erf(self) -> Self {
        let beyond = self.all(T::ERF_END).least(self.abs()) - self.of(2.0);
        self.of(0.0).if_less(beyond, beyond.polynomial(T::ERF_FAR).expm1_negative().copysign(self), self.erf_near())
    }
}

/// `(m, k)` such that a positive, finite `x` is `m 2^k`, with `m` in `[√½, √2)`.
#[inline(always)]
pub fn split<T: Real>(x: T) -> (T, T) {
    let (mantissa, exponent) = Plain::single(x).split();
    (mantissa.value(), exponent.value())
}

macro_rules! plain {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T: Real>(x: T) -> T {
            Plain::single(x).$name().value()
        }
    )*};
}

plain! {
    exp tanh erf
    /// `2^k`, from `k + ROUNDER`. It must be a normal number.
    power_of_two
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
