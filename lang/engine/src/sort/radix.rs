//! A stable radix sort that adapts to the range of the keys at every level.
//!
//! A long slice is dealt into buckets that fit in cache. A short one is ordered by the leading bits of its range in two
//! counting passes, which leaves only short runs of ties to finish.

use std::ops::AddAssign;

use sumac_array::interrupt::Flag;
use sumac_array::{Result, threads};

use super::key_float;
use crate::strided::Shared;
use crate::tuning::{SORT_BUCKET, SORT_COMPARED, SORT_IN_CACHE};

/// The bits of the histogram from which buckets are formed. Floats use up to 12 of them on the sign and exponent.
const HISTOGRAM_BITS: u32 = if cfg!(test) { 6 } else { 16 };
/// More places to write to at once than this would thrash the cache.
const MOST_BUCKETS: usize = 256;
const MOST_DIGIT_BITS: u32 = 10;
/// Runs of ties up to this long are finished by insertion.
const SHORT: usize = 20;

pub(super) trait Item: Copy + Send + Sync {
    fn key(self) -> u64;
}

impl Item for u64 {
    #[inline(always)]
    fn key(self) -> u64 {
        self
    }
}

/// A key and what goes with it.
impl Item for [u64; 2] {
    #[inline(always)]
    fn key(self) -> u64 {
        self[0]
    }
}

/// Maps keys, in order, to the bins `0..2^bits`, by the leading bits of their range. The ends get different bins.
fn by_bits((low, high): (u64, u64), bits: u32) -> impl Fn(u64) -> usize + Copy + Sync {
    let shift = (high - low).ilog2().saturating_sub(bits - 1);
    move |key| ((key - low) >> shift) as usize
}

/// The same for the keys of floats, by value, if a sample shows that this spreads them better. Most data takes few of
/// the exponents in its range.
fn by_value<I: Item>(
    items: &[I],
    range: (u64, u64),
    bits: u32,
) -> Option<impl Fn(u64) -> usize + Copy + Sync + use<I>> {
    const WHOLE: f64 = (1u64 << 52) as f64;
    let (low, last) = (key_float(range.0), (1usize << bits) - 1);
    let scale = last as f64 / (key_float(range.1) - low);
    let bin = move |key| ((key_float(key) - low) * scale + WHOLE).to_bits() as usize & last;
    let spread = |bin: &dyn Fn(u64) -> usize| {
        let sample = items.iter().step_by(items.len().div_ceil(32));
        sample.fold(0u128, |seen, item| seen | 1 << (bin(item.key()) << 7 >> bits)).count_ones()
    };
    (scale.is_normal() && spread(&bin) > spread(&by_bits(range, bits))).then_some(bin)
}

/// `spare` must be as long as `items`.
pub(super) fn sort<I: Item>(items: &mut [I], spare: &mut [I], are_floats: bool, flag: &Flag) -> Result<()> {
    if items.len() <= SORT_IN_CACHE {
        sort_in_cache(items, spare, are_floats);
        return Ok(());
    }
    flag.check()?;
    if items.is_sorted_by_key(|item| item.key()) {
        return Ok(());
    }
    let chunk = items.len().div_ceil(2 * threads::count()).clamp(SORT_IN_CACHE, u32::MAX as usize);
    let ranges = threads::map(items.chunks(chunk), range);
    let range = ranges.into_iter().fold((u64::MAX, 0), |a, b| (a.0.min(b.0), a.1.max(b.1)));
    let bits = HISTOGRAM_BITS.min(items.len().ilog2() - 3);
    let sizes = match are_floats.then(|| by_value(items, range, bits.min(12))).flatten() {
        Some(bin) => deal(items, spare, chunk, 1 << bits.min(12), bin)?,
        None => deal(items, spare, chunk, 1 << bits, by_bits(range, bits))?,
    };

    let (mut buckets, mut rest) = (Vec::with_capacity(sizes.len()), (items, spare));
    for size in sizes {
        let ((home, later_homes), (dealt, later_dealt)) = (rest.0.split_at_mut(size), rest.1.split_at_mut(size));
        buckets.push((home, dealt));
        rest = (later_homes, later_dealt);
    }
    threads::for_each_item(buckets, &|_, (home, dealt)| {
        flag.check()?;
        sort(dealt, home, are_floats, flag)?;
        home.copy_from_slice(dealt);
        Ok(())
    })
}

fn range<I: Item>(items: &[I]) -> (u64, u64) {
    items.iter().fold((u64::MAX, 0), |(low, high), item| (low.min(item.key()), high.max(item.key())))
}

/// Copies the items into `spare` as at least two buckets of neighbouring bins, and gives the buckets' sizes.
fn deal<I: Item>(
    items: &[I],
    spare: &mut [I],
    chunk: usize,
    bins: usize,
    bin: impl Fn(u64) -> usize + Copy + Sync,
) -> Result<Vec<usize>> {
    let count = |part: &[I]| {
        let mut counts = vec![0u32; bins];
        part.iter().for_each(|item| counts[bin(item.key())] += 1);
        counts
    };
    let histograms = threads::map(items.chunks(chunk), count);
    let wanted = SORT_BUCKET.max(items.len() / MOST_BUCKETS);
    // For each bucket, how many items each chunk gives it, and then where that chunk's go.
    let (mut bucket_of, mut sizes, mut places) = (Vec::with_capacity(bins), vec![0], vec![vec![0]; histograms.len()]);
    for bin in 0..bins {
        let (size, filled) =
            (histograms.iter().map(|counts| counts[bin] as usize).sum::<usize>(), sizes[sizes.len() - 1]);
        if size > 0 && filled > 0 && filled + size > wanted {
            sizes.push(0);
            places.iter_mut().for_each(|places| places.push(0));
        }
        let bucket = sizes.len() - 1;
        bucket_of.push(bucket as u16);
        sizes[bucket] += size;
        places.iter_mut().zip(&histograms).for_each(|(places, counts)| places[bucket] += counts[bin] as usize);
    }
    let mut next = 0;
    for bucket in 0..sizes.len() {
        for places in &mut places {
            next += std::mem::replace(&mut places[bucket], next);
        }
    }
    assert_eq!(next, spare.len());
    let target = Shared::new(spare.as_mut_ptr().cast());
    threads::for_each_item(items.chunks(chunk).zip(places), &|_, (part, mut places)| {
        let (bucket_of, places, target) = (&bucket_of[..], &mut places[..], target);
        let next_place = move |item: I| take(&mut places[usize::from(bucket_of[bin(item.key())])]);
        distribute(part, next_place, move |place, item| {
            let address = target.at(place as isize, size_of::<I>());
            sumac_simd::prefetch(address.wrapping_add(64));
            // SAFETY: the counts gave this chunk its own stretch of each bucket, with room for just these items.
            unsafe { address.cast::<I>().write(item) };
        });
        Ok(())
    })?;
    Ok(sizes)
}

/// The next place of a bin.
#[inline(always)]
fn take<N: Copy + AddAssign + From<u8>>(next: &mut N) -> N {
    let place = *next;
    *next += N::from(1);
    place
}

/// Finds the places of several items before writing any. Otherwise each look-up waits to learn where the last write
/// went.
#[inline(always)]
fn distribute<I: Item>(items: &[I], mut place_of: impl FnMut(I) -> usize, mut write: impl FnMut(usize, I)) {
    let (groups, rest) = items.as_chunks::<8>();
    for &group in groups {
        let mut places = [0; 8];
        places.iter_mut().zip(group).for_each(|(place, item)| *place = place_of(item));
        places.into_iter().zip(group).for_each(|(place, item)| write(place, item));
    }
    rest.iter().for_each(|&item| write(place_of(item), item));
}

fn insertion_sort<I: Item>(items: &mut [I]) {
    for next in 1..items.len() {
        let (item, mut place) = (items[next], next);
        while place > 0 && items[place - 1].key() > item.key() {
            items[place] = items[place - 1];
            place -= 1;
        }
        items[place] = item;
    }
}

fn sort_in_cache<I: Item>(items: &mut [I], spare: &mut [I], are_floats: bool) {
    if items.len() <= SORT_COMPARED {
        return items.sort_by_key(|item| item.key());
    }
    let range = range(items);
    if range.0 == range.1 {
        return;
    }
    let digit_bits = (items.len().ilog2() / 2 + 3).min(MOST_DIGIT_BITS);
    let spans_exponents = are_floats && (range.1 - range.0) >> 53 > 0;
    match spans_exponents.then(|| by_value(items, range, 2 * digit_bits)).flatten() {
        Some(bin) => sort_by_bins(items, spare, digit_bits, bin),
        None => sort_by_bins(items, spare, digit_bits, by_bits(range, 2 * digit_bits)),
    }
}

/// Each bin is two digits.
fn sort_by_bins<I: Item>(items: &mut [I], spare: &mut [I], digit_bits: u32, bin: impl Fn(u64) -> usize + Copy) {
    let (prefix, mask) = (move |item: I| bin(item.key()), ((1 << digit_bits) - 1) % (1 << MOST_DIGIT_BITS));
    let digits = move |item: I| [prefix(item) & mask, prefix(item) >> digit_bits & mask];
    let mut places = [[0u32; 1 << MOST_DIGIT_BITS]; 2];
    for &item in items.iter() {
        let [lower, upper] = digits(item);
        places[0][lower] += 1;
        places[1][upper] += 1;
    }
    for places in &mut places {
        places[..=mask].iter_mut().fold(0, |next, place| next + std::mem::replace(place, next));
    }
    distribute(items, |item| take(&mut places[0][digits(item)[0]]) as usize, |place, item| spare[place] = item);
    distribute(spare, |item| take(&mut places[1][digits(item)[1]]) as usize, |place, item| items[place] = item);
    // Only items with the same prefix can still be out of order.
    let mut next = 1;
    while let Some(ahead) = items[next - 1..].windows(2).position(|pair| pair[0].key() > pair[1].key()) {
        let (at, tied) = (next + ahead, prefix(items[next + ahead]));
        let start = at - items[..at].iter().rev().take_while(|&&item| prefix(item) == tied).count();
        next = at + items[at..].iter().take_while(|&&item| prefix(item) == tied).count();
        match next - start {
            ..=SHORT => insertion_sort(&mut items[start..next]),
            _ => sort_in_cache(&mut items[start..next], &mut spare[start..next], false),
        }
    }
}
