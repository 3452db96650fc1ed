//! Sorting words in place with AVX-512: partitions a vector at a time, down to bitonic networks in registers.

use std::arch::x86_64::*;

use crate::Isa;

/// The most words that one network sorts.
const NETWORK: usize = 128;
/// The words that a partition reads from one end at a time.
const BLOCK: usize = 64;

/// For each mask, the lanes that it has and then the others.
static ORDERS: [[u8; 8]; 256] = {
    let (mut orders, mut mask) = ([[0; 8]; 256], 0usize);
    while mask < 256 {
        let (mut next, mut lane) = ([mask.count_ones() as usize, 0], 0);
        while lane < 8 {
            let side = mask >> lane & 1;
            orders[mask][next[side]] = lane as u8;
            (next[side], lane) = (next[side] + 1, lane + 1);
        }
        mask += 1;
    }
    orders
};

/// Shows that the processor has the instructions.
#[derive(Clone, Copy)]
pub struct Quicksort(());

impl Quicksort {
    pub fn available() -> Option<Quicksort> {
        (Isa::current() == Isa::Avx512).then_some(Quicksort(()))
    }

    /// How often words may be split before they are taken to be arranged against the choice of pivots.
    pub fn depth_for(words: &[u64]) -> u32 {
        2 * words.len().max(1).ilog2()
    }

    pub fn sort(self, words: &mut [u64], depth: u32) {
        if let Some(parts) = self.split(words, depth) {
            parts.into_iter().for_each(|part| self.sort(part, depth - 1));
        }
    }

    /// Sorts the words, or else gives two parts of them that remain to be sorted.
    pub fn split(self, words: &mut [u64], depth: u32) -> Option<[&mut [u64]; 2]> {
        // SAFETY: `self` vouches for the instructions, and each network is given no more words than it holds.
        unsafe {
            match words.len() {
                ..=16 => network::<2>(words),
                17..=32 => network::<4>(words),
                33..=64 => network::<8>(words),
                65..=NETWORK => network::<16>(words),
                _ if depth == 0 => words.sort_unstable(),
                length => {
                    let mut sample: [u64; 16] = std::array::from_fn(|at| words[length / 32 * (2 * at + 1)]);
                    network::<2>(&mut sample);
                    let below = partition(words, sample[8]);
                    // A pivot that is the least of all takes its equals with it.
                    let equal = match sample[8].checked_add(1) {
                        _ if below > 0 => 0,
                        Some(next) => partition(words, next),
                        None => length,
                    };
                    let (low, high) = words.split_at_mut(below);
                    return Some([low, &mut high[equal..]]);
                }
            }
        }
        None
    }
}

fn first_lanes(count: usize) -> u8 {
    ((1u32 << count.min(8)) - 1) as u8
}

/// Puts the words below `pivot` first, and gives their number.
///
/// # Safety
/// The processor must have the instructions that are enabled here.
#[target_feature(enable = "avx512f,popcnt")]
fn partition(words: &mut [u64], pivot: u64) -> usize {
    assert!(words.len() >= 2 * BLOCK);
    let (start, pivot) = (words.as_mut_ptr().cast::<i64>(), _mm512_set1_epi64(pivot as i64));
    // What lies below `low` or from `high` is placed, and what lies from `left` to `right` is unread.
    let (mut low, mut left, mut right, mut high) = (0, BLOCK, words.len() - BLOCK, words.len());
    // SAFETY: two blocks are set aside, and reading from the end with less room leaves a block of room at both.
    unsafe {
        let block = |at: usize| [0, 8, 16, 24, 32, 40, 48, 56].map(|lane| _mm512_loadu_epi64(start.add(at + lane)));
        let aside = [block(0), block(right)];
        while (right - left) % BLOCK > 0 {
            let count = ((right - left) % BLOCK).min(8);
            let (lanes, vector) = (first_lanes(count), _mm512_loadu_epi64(start.add(left)));
            let is_below = _mm512_mask_cmplt_epu64_mask(lanes, vector, pivot);
            let (below, others) = (is_below.count_ones() as usize, lanes & !is_below);
            high -= count - below;
            _mm512_mask_storeu_epi64(start.add(low), first_lanes(below), _mm512_maskz_compress_epi64(is_below, vector));
            _mm512_mask_storeu_epi64(
                start.add(high),
                first_lanes(count - below),
                _mm512_maskz_compress_epi64(others, vector),
            );
            (low, left) = (low + below, left + count);
        }
        let place = |vectors: [__m512i; 8], low: &mut usize, high: &mut usize| {
            for vector in vectors {
                let is_below = _mm512_cmplt_epu64_mask(vector, pivot);
                let order = _mm512_cvtepu8_epi64(_mm_loadl_epi64(ORDERS[usize::from(is_below)].as_ptr().cast()));
                let (ordered, below) = (_mm512_permutexvar_epi64(order, vector), is_below.count_ones() as usize);
                _mm512_storeu_epi64(start.add(*low), ordered);
                _mm512_storeu_epi64(start.add(*high - 8), ordered);
                (*low, *high) = (*low + below, *high + below - 8);
            }
        };
        while left < right {
            let is_left = left - low <= high - right;
            let at = std::hint::select_unpredictable(is_left, left, right - BLOCK);
            (left, right) = (left + BLOCK * usize::from(is_left), right - BLOCK * usize::from(!is_left));
            let ahead = std::hint::select_unpredictable(is_left, at + 4 * BLOCK, at.wrapping_sub(4 * BLOCK));
            (0..BLOCK).step_by(8).for_each(|lane| crate::prefetch(start.wrapping_add(ahead).wrapping_add(lane).cast()));
            place(block(at), &mut low, &mut high);
        }
        aside.into_iter().for_each(|vectors| place(vectors, &mut low, &mut high));
    }
    low
}

/// Sorts up to `8 * N` words. Lane `l` of vector `v` counts as position `l * N + v`, so most steps move no lanes.
///
/// # Safety
/// The processor must have the instructions that are enabled here.
#[target_feature(enable = "avx512f")]
fn network<const N: usize>(words: &mut [u64]) {
    let (start, length) = (words.as_mut_ptr().cast::<i64>(), words.len());
    let place = |vector: usize| (start.wrapping_add(8 * vector), first_lanes(length.saturating_sub(8 * vector)));
    let mut vectors = [_mm512_set1_epi64(-1); N];
    for (at, vector) in vectors.iter_mut().enumerate() {
        // SAFETY: the mask leaves out what lies beyond the words.
        *vector = unsafe { _mm512_mask_loadu_epi64(*vector, place(at).1, place(at).0) };
    }
    macro_rules! merges {
        ($($size:literal: $($distance:literal)*;)*) => {$(
            if $size <= 8 * N {
                exchange::<N, { $size - 1 }>(&mut vectors);
                $(exchange::<N, $distance>(&mut vectors);)*
            }
        )*};
    }
    merges! { 2:; 4: 1; 8: 2 1; 16: 4 2 1; 32: 8 4 2 1; 64: 16 8 4 2 1; 128: 32 16 8 4 2 1; }
    let halves = [_mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15)];
    for _ in 0..N.ilog2() {
        let before = vectors;
        for (at, vector) in vectors.iter_mut().enumerate() {
            *vector = _mm512_permutex2var_epi64(before[at / 2], halves[at % 2], before[(N + at) / 2]);
        }
    }
    for (at, vector) in vectors.into_iter().enumerate() {
        // SAFETY: as above.
        unsafe { _mm512_mask_storeu_epi64(place(at).0, place(at).1, vector) };
    }
}

/// Orders each pair of positions that differ in these `BITS`.
///
/// # Safety
/// The processor must have the instructions that are enabled here.
#[inline]
#[target_feature(enable = "avx512f")]
fn exchange<const N: usize, const BITS: usize>(vectors: &mut [__m512i; N]) {
    let partners = _mm512_xor_si512(_mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7), _mm512_set1_epi64((BITS / N) as i64));
    let (before, later_lanes) = (*vectors, [0, 0xaa, 0xcc, 0xcc, 0xf0, 0xf0, 0xf0, 0xf0][BITS / N % 8]);
    for (at, vector) in vectors.iter_mut().enumerate() {
        let partner = at ^ (BITS % N);
        *vector = match BITS / N {
            0 if at < partner => _mm512_min_epu64(*vector, before[partner]),
            0 => _mm512_max_epu64(*vector, before[partner]),
            _ => {
                let other = _mm512_permutexvar_epi64(partners, before[partner]);
                _mm512_mask_max_epu64(_mm512_min_epu64(*vector, other), later_lanes, *vector, other)
            }
        };
    }
}
