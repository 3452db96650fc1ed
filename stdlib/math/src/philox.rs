//! Philox4x64-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".

use std::cell::Cell;

pub(crate) const ROUNDS: usize = 10;
pub(crate) const MULTIPLIERS: [u64; 2] = [0xD2E7_470E_E14C_6C93, 0xCA5A_8263_9512_1157];
pub(crate) const KEY_STEPS: [u64; 2] = [0x9E37_79B9_7F4A_7C15, 0xBB67_AE85_84CA_A73B];
/// How many blocks are made at once.
pub(crate) const BATCH: usize = 16;

#[inline(always)]
pub(crate) fn philox(mut counter: [u64; 4], mut key: [u64; 2]) -> [u64; 4] {
    for _ in 0..ROUNDS {
        let first = u128::from(counter[0]) * u128::from(MULTIPLIERS[0]);
        let second = u128::from(counter[2]) * u128::from(MULTIPLIERS[1]);
        let mixed = |product: u128, word: u64, key: u64| (product >> 64) as u64 ^ word ^ key;
        counter = [mixed(second, counter[1], key[0]), second as u64, mixed(first, counter[3], key[1]), first as u64];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    counter
}

/// Counters start at 1, so that first words are those of NumPy's `Philox` with this key.
#[inline(always)]
pub(crate) fn block(key: [u64; 2], number: usize) -> [u64; 4] {
    philox([number as u64 + 1, 0, 0, 0], key)
}

/// The blocks from this number on.
pub(crate) fn blocks(key: [u64; 2], first: usize) -> [[u64; 4]; BATCH] {
    #[cfg(target_arch = "x86_64")]
    if wide::is_available() {
        // SAFETY: the processor has AVX-512.
        return unsafe { wide::blocks(key, first) };
    }
    std::array::from_fn(|at| block(key, first + at))
}

/// The first words of a batch of streams, and the key of the first.
struct Upcoming {
    key: Cell<[u64; 2]>,
    words: Cell<[u64; BATCH]>,
}

thread_local! {
    /// No batch starts at stream 1.
    static UPCOMING: Upcoming = const { Upcoming { key: Cell::new([0, 1]), words: Cell::new([0; BATCH]) } };
}

impl Upcoming {
    #[inline(never)]
    fn start_at(&self, key: [u64; 2]) {
        self.key.set(key);
        #[cfg(target_arch = "x86_64")]
        if wide::is_available() {
            // SAFETY: the processor has AVX-512.
            return self.words.set(unsafe { wide::first_words(key) });
        }
        self.words.set(std::array::from_fn(|at| block([key[0], key[1] + at as u64], 0)[0]));
    }
}

/// The first word of a stream. Single draws take one stream after another, so those that follow are made with it.
#[inline(always)]
pub(crate) fn first_word([seed, stream]: [u64; 2]) -> u64 {
    let place = stream % BATCH as u64;
    if UPCOMING.with(|upcoming| upcoming.key.get()) != [seed, stream - place] {
        UPCOMING.with(|upcoming| upcoming.start_at([seed, stream - place]));
    }
    UPCOMING.with(|upcoming| upcoming.words.as_array_of_cells()[place as usize].get())
}

/// # Safety
/// All but `is_available` need a processor with AVX-512.
#[cfg(target_arch = "x86_64")]
#[allow(clippy::missing_safety_doc, reason = "they all have the one above")]
mod wide {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use sumac_engine::simd::Isa;

    use super::{BATCH, KEY_STEPS, MULTIPLIERS, ROUNDS};

    pub fn is_available() -> bool {
        Isa::current() == Isa::Avx512
    }

    #[target_feature(enable = "avx512f")]
    #[inline]
    fn all(word: u64) -> __m512i {
        _mm512_set1_epi64(word as i64)
    }

    #[target_feature(enable = "avx512f")]
    #[inline]
    fn counting_from(first: u64) -> __m512i {
        _mm512_add_epi64(all(first), _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7))
    }

    /// The upper and the lower half of each product, from the products of the factors' halves.
    #[target_feature(enable = "avx512f")]
    #[inline]
    fn product(x: __m512i, by: u64) -> [__m512i; 2] {
        let (upper, plus) = (|x| _mm512_srli_epi64::<32>(x), |a, b| _mm512_add_epi64(a, b));
        let (times, lower_words) = (|x, by| _mm512_mul_epu32(x, all(by)), 0x5555);
        let lowest = times(x, by);
        let first = plus(times(upper(x), by), upper(lowest));
        let second = plus(times(x, by >> 32), _mm512_maskz_mov_epi32(lower_words, first));
        let high = plus(plus(times(upper(x), by >> 32), upper(first)), upper(second));
        [high, _mm512_mask_shuffle_epi32::<0xa0>(lowest, !lower_words, second)]
    }

    /// Two registers side by side keep the multipliers busy. The rounds are written out, so that what the first have
    /// in common and what the last need not give are left out.
    macro_rules! rounds {
        ($seed:expr, $numbers:expr, $streams:expr) => {
            rounds!($seed, $numbers, $streams, 0 1 2 3 4 5 6 7 8 9)
        };
        ($seed:expr, $numbers:expr, $streams:expr, $($round:literal)*) => {{
            const { assert!([$($round),*].len() == ROUNDS) };
            let (numbers, streams): ([__m512i; 2], [__m512i; 2]) = ($numbers, $streams);
            let mut counters = [[numbers[0], all(0), all(0), all(0)], [numbers[1], all(0), all(0), all(0)]];
            $(for (counter, stream) in counters.iter_mut().zip(streams) {
                let (first, second) = (product(counter[0], MULTIPLIERS[0]), product(counter[2], MULTIPLIERS[1]));
                let seed = all($seed.wrapping_add(KEY_STEPS[0].wrapping_mul($round)));
                let stream = _mm512_add_epi64(stream, all(KEY_STEPS[1].wrapping_mul($round)));
                let mixed = |a, b, c| _mm512_xor_si512(_mm512_xor_si512(a, b), c);
                *counter = [mixed(second[0], counter[1], seed), second[1], mixed(first[0], counter[3], stream), first[1]];
            })*
            // SAFETY: any bits are words.
            unsafe { transmute::<[[__m512i; 4]; 2], [[[u64; 8]; 4]; 2]>(counters) }
        }};
    }

    #[target_feature(enable = "avx512f")]
    pub fn blocks([seed, stream]: [u64; 2], first: usize) -> [[u64; 4]; BATCH] {
        let words = rounds!(seed, [counting_from(first as u64 + 1), counting_from(first as u64 + 9)], [all(stream); 2]);
        let mut blocks = [[0; 4]; BATCH];
        for (at, block) in blocks.iter_mut().enumerate() {
            let [a, b, c, d] = &words[at / 8];
            *block = [a[at % 8], b[at % 8], c[at % 8], d[at % 8]];
        }
        blocks
    }

    #[target_feature(enable = "avx512f")]
    pub fn first_words([seed, stream]: [u64; 2]) -> [u64; BATCH] {
        let [low, high] = rounds!(seed, [all(1); 2], [counting_from(stream), counting_from(stream + 8)]);
        // SAFETY: the same words, in one array.
        unsafe { transmute::<[[u64; 8]; 2], [u64; BATCH]>([low[0], high[0]]) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_are_made_together_are_those_made_singly() {
        for key in [[0, 0], [7, 3], [u64::MAX, u64::MAX - 20], [1 << 63, u32::MAX.into()]] {
            for first in [0, 5, u32::MAX as usize - 8] {
                assert_eq!(blocks(key, first), std::array::from_fn(|at| block(key, first + at)));
            }
            for key in (0..40).map(|later| [key[0], key[1].wrapping_add(later)]) {
                assert_eq!(first_word(key), block(key, 0)[0]);
            }
        }
    }
}
