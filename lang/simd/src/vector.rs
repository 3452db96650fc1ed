//! Explicit vector registers, for the loops that must control which values stay in them.

use std::ops::{Add, Mul};

/// A register of `LANES` elements.
pub(crate) trait Vector: Copy {
    type Element: Copy + Default + Add<Output = Self::Element>;
    const LANES: usize;
    /// How many such registers the processor has.
    const REGISTERS: usize;

    /// # Safety
    /// The processor must have the register's instructions.
    unsafe fn splat(element: Self::Element) -> Self;
    /// # Safety
    /// The processor must have the register's instructions, and `from` must hold `LANES` elements.
    unsafe fn load(from: *const Self::Element) -> Self;
    /// Reads only `count` elements, and gives zero in the other lanes.
    ///
    /// # Safety
    /// The processor must have the register's instructions, and `from` must hold `count` elements, at most `LANES`.
    unsafe fn load_first(from: *const Self::Element, count: usize) -> Self;
    /// # Safety
    /// The processor must have the register's instructions, and `to` must have room for `LANES` elements.
    unsafe fn store(self, to: *mut Self::Element);
    /// # Safety
    /// The processor must have the register's instructions, and `to` must have room for `count` elements, at most
    /// `LANES`.
    unsafe fn store_first(self, to: *mut Self::Element, count: usize);
    /// `self + a * b`, rounded once or twice.
    ///
    /// # Safety
    /// The processor must have the register's instructions.
    unsafe fn add_product(self, a: Self, b: Self) -> Self;
    /// # Safety
    /// The processor must have the register's instructions.
    unsafe fn add(self, other: Self) -> Self;

    /// # Safety
    /// The processor must have the register's instructions.
    #[inline(always)]
    unsafe fn sum(self) -> Self::Element {
        let mut lanes = [Self::Element::default(); 16];
        // SAFETY: no register has more than 16 lanes.
        unsafe { self.store(lanes.as_mut_ptr()) };
        let mut width = Self::LANES;
        while width > 1 {
            width /= 2;
            for k in 0..width {
                lanes[k] = lanes[k] + lanes[k + width];
            }
        }
        lanes[0]
    }
}

/// Left to the compiler, for any processor.
impl<T: Copy + Default + Add<Output = T> + Mul<Output = T>, const N: usize> Vector for [T; N] {
    type Element = T;
    const LANES: usize = N;
    // The widest stand in for AVX-512 in tests.
    const REGISTERS: usize = if N >= 8 { 32 } else { 16 };

    #[inline(always)]
    unsafe fn splat(element: T) -> Self {
        [element; N]
    }

    #[inline(always)]
    unsafe fn load(from: *const T) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { from.cast::<Self>().read() }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const T, count: usize) -> Self {
        // SAFETY: passed on from the caller.
        std::array::from_fn(|k| if k < count { unsafe { *from.add(k) } } else { T::default() })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T) {
        // SAFETY: passed on from the caller.
        unsafe { to.cast::<Self>().write(self) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut T, count: usize) {
        // SAFETY: passed on from the caller.
        (0..N).filter(|&k| k < count).for_each(|k| unsafe { to.add(k).write(self[k]) });
    }

    #[inline(always)]
    unsafe fn add_product(self, a: Self, b: Self) -> Self {
        std::array::from_fn(|k| self[k] + a[k] * b[k])
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        std::array::from_fn(|k| self[k] + other[k])
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Vector;

    macro_rules! vector {
        ($register:ty, $element:ty, $registers:literal, $splat:ident, $load:ident, $store:ident, $fma:ident, $add:ident,
            |$value:ident, $address:ident, $count:ident| $load_first:expr, $store_first:expr) => {
            impl Vector for $register {
                type Element = $element;
                const LANES: usize = size_of::<$register>() / size_of::<$element>();
                const REGISTERS: usize = $registers;

                vector!(@forward splat(element: $element) -> Self { $splat(element) });
                vector!(@forward load(from: *const $element) -> Self { $load(from) });
                vector!(@forward load_first($address: *const $element, $count: usize) -> Self { $load_first });

                #[inline(always)]
                unsafe fn store(self, to: *mut $element) {
                    // SAFETY: passed on from the caller.
                    unsafe { $store(to, self) }
                }

                #[inline(always)]
                unsafe fn store_first(self, $address: *mut $element, $count: usize) {
                    let $value = self;
                    // SAFETY: passed on from the caller.
                    unsafe { $store_first }
                }

                #[inline(always)]
                unsafe fn add_product(self, a: Self, b: Self) -> Self {
                    // SAFETY: passed on from the caller.
                    unsafe { $fma(a, b, self) }
                }

                #[inline(always)]
                unsafe fn add(self, other: Self) -> Self {
                    // SAFETY: passed on from the caller.
                    unsafe { $add(self, other) }
                }
            }
        };
        (@forward $name:ident $parameters:tt -> Self $body:block) => {
            #[inline(always)]
            unsafe fn $name $parameters -> Self {
                // SAFETY: passed on from the caller.
                unsafe { $body }
            }
        };
    }

    /// A mask of the first `words` 32-bit words.
    ///
    /// # Safety
    /// The processor must have AVX2.
    #[inline(always)]
    unsafe fn mask(words: usize) -> __m256i {
        // SAFETY: passed on from the caller.
        unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(words as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
    }

    vector!(
        __m256d,
        f64,
        16,
        _mm256_set1_pd,
        _mm256_loadu_pd,
        _mm256_storeu_pd,
        _mm256_fmadd_pd,
        _mm256_add_pd,
        |value, address, count| _mm256_maskload_pd(address, mask(2 * count)),
        _mm256_maskstore_pd(address, mask(2 * count), value)
    );
    vector!(
        __m256,
        f32,
        16,
        _mm256_set1_ps,
        _mm256_loadu_ps,
        _mm256_storeu_ps,
        _mm256_fmadd_ps,
        _mm256_add_ps,
        |value, address, count| _mm256_maskload_ps(address, mask(count)),
        _mm256_maskstore_ps(address, mask(count), value)
    );
    vector!(
        __m512d,
        f64,
        32,
        _mm512_set1_pd,
        _mm512_loadu_pd,
        _mm512_storeu_pd,
        _mm512_fmadd_pd,
        _mm512_add_pd,
        |value, address, count| _mm512_maskz_loadu_pd(((1u32 << count) - 1) as u8, address),
        _mm512_mask_storeu_pd(address, ((1u32 << count) - 1) as u8, value)
    );
    vector!(
        __m512,
        f32,
        32,
        _mm512_set1_ps,
        _mm512_loadu_ps,
        _mm512_storeu_ps,
        _mm512_fmadd_ps,
        _mm512_add_ps,
        |value, address, count| _mm512_maskz_loadu_ps(((1u32 << count) - 1) as u16, address),
        _mm512_mask_storeu_ps(address, ((1u32 << count) - 1) as u16, value)
    );
}

/// Asks for the cache line at any address, valid or not.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Copies bytes to memory without first reading the target's cache lines, and without keeping them. Other threads may
/// not see the bytes until this one calls [`finish_streaming`].
///
/// # Safety
/// Both ranges must be valid, and must not overlap.
#[inline]
pub unsafe fn stream(target: *mut u8, source: *const u8, bytes: usize) {
    let head = if cfg!(target_arch = "x86_64") { target.align_offset(64).min(bytes) } else { bytes };
    let tail = head + (bytes - head) / 64 * 64;
    // SAFETY: the three parts make up the ranges, and the middle one is whole lines of the target.
    unsafe {
        target.copy_from_nonoverlapping(source, head);
        #[cfg(target_arch = "x86_64")]
        for line in (head..tail).step_by(64) {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
            for at in [line, line + 16, line + 32, line + 48] {
                _mm_stream_si128(target.add(at).cast(), _mm_loadu_si128(source.add(at).cast()));
            }
        }
        target.add(tail).copy_from_nonoverlapping(source.add(tail), bytes - tail);
    }
}

#[inline]
pub fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
