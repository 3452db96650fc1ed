//! Real powers, without branches.

use std::f64::consts::LOG2_E;

use crate::pack::Plain;
use crate::{Real, exp, log, split};

/// `x^y` in two parts: a form that vectorises, and the cases that it leaves out.
pub trait Power: Real {
    /// The power, unless [`Power::is_special_power`].
    fn common_power(self, y: Self) -> Self;

    fn special_power(self, y: Self) -> Self;

    /// Exponents that have a cheaper formula are special, so that the planner may use the formula when the exponent is
    /// a constant. So are whole powers of whole numbers, which people expect to be rounded correctly.
    #[inline(always)]
    fn is_special_power(self, y: Self) -> bool {
        let (x, y) = (self.to_f64(), y.to_f64());
        let has_formula = (y != 0.0) & ((is_whole(2.0 * y) & (y.abs() <= 2.0)) | (y == 3.0) | (y == 4.0));
        let ordinary = (x.abs() < f64::INFINITY) & (y.abs() < 1e15);
        has_formula | !ordinary | (is_whole(y) & is_whole(x) & (x != 0.0))
    }

    /// The power of any numbers.
    #[inline]
    fn power(self, y: Self) -> Self {
        if self.is_special_power(y) { self.special_power(y) } else { self.common_power(y) }
    }
}

#[inline(always)]
pub(crate) fn has_normal_square<T: Real>(x: T) -> bool {
    (x * x >= T::MIN_POSITIVE) & (x * x < T::of(f64::INFINITY))
}

/// Exact below 2^51.
#[inline(always)]
fn is_whole(x: f64) -> bool {
    (x + f64::ROUNDER) - f64::ROUNDER == x
}

/// Completes `|x|^y` for a base that is negative or zero.
#[inline(always)]
fn signed(magnitude: f64, x: f64, y: f64) -> f64 {
    let of_zero = if y > 0.0 { 0.0 } else { f64::INFINITY };
    let magnitude = if (x == 0.0) & (y != 0.0) { of_zero } else { magnitude };
    let odd = if is_whole(y) { (y + f64::ROUNDER).to_bits() << 63 } else { 0 };
    let result = f64::from_bits(magnitude.to_bits() | (x.to_bits() & odd));
    if (x < 0.0) & !is_whole(y) { f64::NAN } else { result }
}

/// The leading bits of `x`, so that products of such numbers are exact.
#[inline(always)]
fn leading(x: f64, bits: u32) -> f64 {
    f64::from_bits(x.to_bits() & (u64::MAX << (53 - bits)))
}

/// The rounded sum and its error, where `a` is zero or the larger.
#[inline(always)]
fn exact_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    (sum, b - (sum - a))
}

/// `(2 atanh(s) / s - 2 - 2z/3) / z²` with `z = s²`, for `|s| <= 3 - √8`.
#[rustfmt::skip]
const ATANH_TAIL: [f64; 7] = [
    0.4000000000000238, 0.2857142857005021, 0.22222222527608884, 0.1818178376734398, 0.15386782366749516,
    0.13256283117249743, 0.13200922083654448,
];

/// `ln x` to about 64 bits, as a number of 26 bits and a remainder.
#[inline(always)]
fn precise_log(x: f64) -> (f64, f64) {
    // ln m = 2 atanh((m - 1) / (m + 1)) = 2 atanh(s) + 2 atanh(d), where s is so short that its cube is exact.
    let (mantissa, k) = split(x);
    let f = mantissa - 1.0;
    let s = leading(f / (2.0 + f), 17);
    let f_high = leading(f, 26);
    let d = (f - 2.0 * s - s * f_high - s * (f - f_high)) / (2.0 + f - f * s);
    let (z, cube) = (s * s, s * s * s);
    let term = leading(cube * (2.0 / 3.0), 26);
    let tail = Plain::single(z).polynomial(&ATANH_TAIL).value();
    let (series, first_error) = exact_sum(2.0 * s, term);
    let (high, second_error) = exact_sum(k * f64::LN_2[0], series);
    let small = (2.0 * cube - 3.0 * term + 2.0 * d * d * d) * (1.0 / 3.0) + k * f64::LN_2[1];
    let low = cube * z * tail + (2.0 * d + (small + (first_error + second_error)));
    let short = leading(high + low, 26);
    (short, (high - short) + low)
}

macro_rules! special_power {
    ($float:ty) => {
        #[inline(always)]
        fn special_power(self, y: $float) -> $float {
            // A fractional power ignores the sign of a zero or an infinity.
            let base = if self == <$float>::NEG_INFINITY { -self } else { self + 0.0 };
            match y {
                -2.0 if has_normal_square(self) => 1.0 / (self * self),
                -1.5 => 1.0 / base / base.sqrt(),
                -0.5 => 1.0 / base.sqrt(),
                1.5 => base * base.sqrt(),
                0.5 => base.sqrt(),
                -1.0 => 1.0 / self,
                1.0 => self,
                2.0 => self * self,
                3.0 => self * self * self,
                4.0 => (self * self) * (self * self),
                _ => self.powf(y),
            }
        }
    };
}

impl Power for f64 {
    special_power!(f64);

    #[inline(always)]
    fn common_power(self, y: f64) -> f64 {
        let (log_high, log_low) = precise_log(self.abs());
        let y_high = leading(y, 26);
        let (high, low) = (y_high * log_high, (y - y_high) * log_high + y * log_low);
        let limited = Plain::single(high).clamp(-750.0, 712.0).value();
        let low = if limited == high { low } else { 0.0 };
        let rounded = limited * LOG2_E + f64::ROUNDER;
        let k = rounded - f64::ROUNDER;
        let (r_high, r_low) = (limited - k * f64::LN_2[0], low - k * f64::LN_2[1]);
        let r = r_high + r_low;
        // Only the last addition rounds by much, so a result that a float can hold comes out exact.
        let (sum, error) = exact_sum(1.0, r);
        let lost = error + ((r_high - r) + r_low) * sum;
        let tail = Plain::single(r).polynomial(f64::EXP_TAIL).value();
        signed(Plain::single(sum + (r * r * tail + lost)).scaled(Plain::single(rounded)).value(), self, y)
    }
}

impl Power for f32 {
    special_power!(f32);

    #[inline(always)]
    fn common_power(self, y: f32) -> f32 {
        let (x, y) = (f64::from(self), f64::from(y));
        signed(exp(y * log(if x == 0.0 { 1.0 } else { x.abs() })), x, y) as f32
    }
}
