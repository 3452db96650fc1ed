//! What the vector maths needs of a register of floats, for single numbers and for x86's wide registers.
//!
//! Left to vectorise such long formulas itself, the compiler does so only for some lengths and some releases.

use crate::Real;

/// # Safety
/// Each function needs a processor that has the register's instructions.
#[allow(clippy::missing_safety_doc, reason = "they all have the one above")]
pub(crate) trait Register: Copy {
    type Float: Real;

    unsafe fn plus(self, other: Self) -> Self;
    unsafe fn minus(self, other: Self) -> Self;
    unsafe fn times(self, other: Self) -> Self;
    unsafe fn over(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    /// Adds the bits as integers.
    unsafe fn plus_bits(self, other: Self) -> Self;
    unsafe fn minus_bits(self, other: Self) -> Self;
    /// Gives `other` if either is NaN.
    unsafe fn least(self, other: Self) -> Self;
    unsafe fn greatest(self, other: Self) -> Self;
    unsafe fn all(value: Self::Float) -> Self;
    unsafe fn times_plus(self, factor: Self, addend: Self) -> Self;
    unsafe fn shifted_up(self, bits: u32) -> Self;
    unsafe fn shifted_down(self, bits: u32) -> Self;
    unsafe fn if_less(self, other: Self, yes: Self, no: Self) -> Self;
    unsafe fn if_equal(self, other: Self, yes: Self, no: Self) -> Self;
    unsafe fn is_any_less(self, other: Self) -> bool;
    unsafe fn is_all_at_most(self, other: Self) -> bool;
    /// Subtracts `count` times each of the two parts in turn. For `f32`, that is done in `f64`.
    unsafe fn less_multiples(self, count: Self, parts: [f64; 2]) -> Self;
}

/// One number. `FUSED` says whether `times_plus` rounds once, which is quick only with hardware for it.
#[derive(Clone, Copy)]
pub(crate) struct Single<T, const FUSED: bool>(pub T);

macro_rules! methods {
    ($($name:ident($($parameter:tt)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        unsafe fn $name($($parameter)*) -> $result {
            // SAFETY: passed on from the caller.
            unsafe { $body }
        }
    )*};
}

impl<T: Real, const FUSED: bool> Register for Single<T, FUSED> {
    type Float = T;

    methods! {
        all(value: T) -> Self { Single(value) }
        plus(self, other: Self) -> Self { Single(self.0 + other.0) }
        minus(self, other: Self) -> Self { Single(self.0 - other.0) }
        times(self, other: Self) -> Self { Single(self.0 * other.0) }
        over(self, other: Self) -> Self { Single(self.0 / other.0) }
        and(self, other: Self) -> Self { Single(T::from_word(self.0.word() & other.0.word())) }
        or(self, other: Self) -> Self { Single(T::from_word(self.0.word() | other.0.word())) }
        xor(self, other: Self) -> Self { Single(T::from_word(self.0.word() ^ other.0.word())) }
        plus_bits(self, other: Self) -> Self { Single(T::from_word(self.0.word().wrapping_add(other.0.word()))) }
        minus_bits(self, other: Self) -> Self { Single(T::from_word(self.0.word().wrapping_sub(other.0.word()))) }
        least(self, other: Self) -> Self { self.if_less(other, self, other) }
        greatest(self, other: Self) -> Self { other.if_less(self, self, other) }
        times_plus(self, factor: Self, addend: Self) -> Self {
            Single(if FUSED { self.0.mul_add(factor.0, addend.0) } else { self.0 * factor.0 + addend.0 })
        }
        shifted_up(self, bits: u32) -> Self { Single(T::from_word(self.0.word() << bits)) }
        shifted_down(self, bits: u32) -> Self { Single(T::from_word(self.0.word() >> bits)) }
        if_less(self, other: Self, yes: Self, no: Self) -> Self { if self.0 < other.0 { yes } else { no } }
        if_equal(self, other: Self, yes: Self, no: Self) -> Self { if self.0 == other.0 { yes } else { no } }
        is_any_less(self, other: Self) -> bool { self.0 < other.0 }
        is_all_at_most(self, other: Self) -> bool { self.0 <= other.0 }
        less_multiples(self, count: Self, parts: [f64; 2]) -> Self {
            Single(T::of(less_in_turn(Single::<_, FUSED>(self.0.to_f64()), Single(count.0.to_f64()), parts).0))
        }
    }
}

/// # Safety
/// As for [`Register`].
#[inline(always)]
unsafe fn less_in_turn<R: Register<Float = f64>>(x: R, count: R, [first, second]: [f64; 2]) -> R {
    // SAFETY: passed on from the caller.
    unsafe { count.times_plus(R::all(-second), count.times_plus(R::all(-first), x)) }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Register, less_in_turn};

    macro_rules! register {
        ($register:ty, $float:ty, $integers:ty, $all:ident, $fma:ident, [$($name:ident $instruction:ident)*],
            [$add:ident $sub:ident $up:ident $down:ident], $compare:ident,
            |$mask:ident, $yes:ident, $no:ident| $choose:expr, $bits:expr,
            |$x:ident, $count:ident, $parts:ident| $less:expr) => {
            impl Register for $register {
                type Float = $float;

                methods! {
                    $($name(self, other: Self) -> Self { $instruction(self, other) })*
                    all(value: $float) -> Self { $all(value) }
                    times_plus(self, factor: Self, addend: Self) -> Self { $fma(self, factor, addend) }
                    plus_bits(self, other: Self) -> Self {
                        let [a, b] = transmute::<[Self; 2], [$integers; 2]>([self, other]);
                        transmute::<$integers, Self>($add(a, b))
                    }
                    minus_bits(self, other: Self) -> Self {
                        let [a, b] = transmute::<[Self; 2], [$integers; 2]>([self, other]);
                        transmute::<$integers, Self>($sub(a, b))
                    }
                    shifted_up(self, bits: u32) -> Self {
                        let own = transmute::<Self, $integers>(self);
                        transmute::<$integers, Self>($up(own, _mm_cvtsi32_si128(bits as i32)))
                    }
                    shifted_down(self, bits: u32) -> Self {
                        let own = transmute::<Self, $integers>(self);
                        transmute::<$integers, Self>($down(own, _mm_cvtsi32_si128(bits as i32)))
                    }
                    if_less(self, other: Self, $yes: Self, $no: Self) -> Self {
                        let $mask = $compare::<_CMP_LT_OQ>(self, other);
                        $choose
                    }
                    if_equal(self, other: Self, $yes: Self, $no: Self) -> Self {
                        let $mask = $compare::<_CMP_EQ_OQ>(self, other);
                        $choose
                    }
                    is_any_less(self, other: Self) -> bool {
                        let $mask = $compare::<_CMP_LT_OQ>(self, other);
                        $bits != 0
                    }
                    is_all_at_most(self, other: Self) -> bool {
                        let $mask = $compare::<_CMP_NLE_UQ>(self, other);
                        $bits == 0
                    }
                    less_multiples(self, $count: Self, $parts: [f64; 2]) -> Self {
                        let $x = self;
                        $less
                    }
                }
            }
        };
    }

    register! {
        __m256d, f64, __m256i, _mm256_set1_pd, _mm256_fmadd_pd,
        [plus _mm256_add_pd minus _mm256_sub_pd times _mm256_mul_pd over _mm256_div_pd and _mm256_and_pd
            or _mm256_or_pd xor _mm256_xor_pd least _mm256_min_pd greatest _mm256_max_pd],
        [_mm256_add_epi64 _mm256_sub_epi64 _mm256_sll_epi64 _mm256_srl_epi64], _mm256_cmp_pd,
        |mask, yes, no| _mm256_blendv_pd(no, yes, mask), _mm256_movemask_pd(mask),
        |x, count, parts| less_in_turn(x, count, parts)
    }
    register! {
        __m256, f32, __m256i, _mm256_set1_ps, _mm256_fmadd_ps,
        [plus _mm256_add_ps minus _mm256_sub_ps times _mm256_mul_ps over _mm256_div_ps and _mm256_and_ps
            or _mm256_or_ps xor _mm256_xor_ps least _mm256_min_ps greatest _mm256_max_ps],
        [_mm256_add_epi32 _mm256_sub_epi32 _mm256_sll_epi32 _mm256_srl_epi32], _mm256_cmp_ps,
        |mask, yes, no| _mm256_blendv_ps(no, yes, mask), _mm256_movemask_ps(mask),
        |x, count, parts| {
            let [a, b, c, d] = transmute::<[Self; 2], [__m128; 4]>([x, count]);
            let low = less_in_turn(_mm256_cvtps_pd(a), _mm256_cvtps_pd(c), parts);
            let high = less_in_turn(_mm256_cvtps_pd(b), _mm256_cvtps_pd(d), parts);
            _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low))
        }
    }
    register! {
        __m512d, f64, __m512i, _mm512_set1_pd, _mm512_fmadd_pd,
        [plus _mm512_add_pd minus _mm512_sub_pd times _mm512_mul_pd over _mm512_div_pd and _mm512_and_pd
            or _mm512_or_pd xor _mm512_xor_pd least _mm512_min_pd greatest _mm512_max_pd],
        [_mm512_add_epi64 _mm512_sub_epi64 _mm512_sll_epi64 _mm512_srl_epi64], _mm512_cmp_pd_mask,
        |mask, yes, no| _mm512_mask_blend_pd(mask, no, yes), mask,
        |x, count, parts| less_in_turn(x, count, parts)
    }
    register! {
        __m512, f32, __m512i, _mm512_set1_ps, _mm512_fmadd_ps,
        [plus _mm512_add_ps minus _mm512_sub_ps times _mm512_mul_ps over _mm512_div_ps and _mm512_and_ps
            or _mm512_or_ps xor _mm512_xor_ps least _mm512_min_ps greatest _mm512_max_ps],
        [_mm512_add_epi32 _mm512_sub_epi32 _mm512_sll_epi32 _mm512_srl_epi32], _mm512_cmp_ps_mask,
        |mask, yes, no| _mm512_mask_blend_ps(mask, no, yes), mask,
        |x, count, parts| {
            let [a, b, c, d] = transmute::<[Self; 2], [__m256; 4]>([x, count]);
            let low = less_in_turn(_mm512_cvtps_pd(a), _mm512_cvtps_pd(c), parts);
            let high = less_in_turn(_mm512_cvtps_pd(b), _mm512_cvtps_pd(d), parts);
            _mm512_insertf32x8::<1>(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high))
        }
    }
}
