//! The sizes at which the engine changes strategy, all in elements unless they say otherwise.
//!
//! The crate's unit tests use far smaller ones, so that tiny arrays take every path that huge ones do.

const fn tuned(measured: usize, in_unit_tests: usize) -> usize {
    if cfg!(test) { in_unit_tests } else { measured }
}

/// Up to this size, planning costs more than fusion saves, so operations run at once.
pub const SMALL: usize = tuned(4096, 6);
/// An array of this size is never worth avoiding.
pub const AFFORDABLE: usize = tuned(1 << 16, 24);
/// The iterations of one block, which should keep a few arrays of that size in the second-level cache.
pub const BLOCK: usize = tuned(1 << 14, 40);
/// If the smallest possible block is larger than this, blocking gains nothing.
pub const LARGEST_USEFUL_BLOCK: usize = tuned(1 << 18, 400);
/// A block should read memory in runs at least this long.
pub const SHORTEST_RUN: usize = tuned(128, 4);
/// Of one register. Several must fit in the first-level cache.
pub const TILE_BYTES: usize = tuned(4096, 128);
/// The side of a tile that reads an operand across its rows: enough for runs that the memory system can stream, and
/// not a power of two, so that the tile's rows spread over the cache's sets.
pub const TRANSPOSING_SIDE: usize = tuned(136, 9);
/// The most additions in a row into one accumulator. Longer sums are split and added pairwise.
pub const LONGEST_CHAIN: usize = tuned(64, 3);
/// The most iterations in a leaf, whose body is cheap.
pub const LEAF: usize = tuned(1 << 15, 64);
/// A larger operand is taken to come from memory, not cache.
pub const CACHED: usize = tuned(1 << 15, 100);
/// Below this much work, in additions, waking another thread costs more than it saves.
pub const PARALLEL_WORK: usize = tuned(1 << 19, 200);
/// The elements that one job of a simple parallel loop covers.
pub const JOB: usize = tuned(1 << 16, 32);
/// The most elements of a right operand in a product that is not cut into blocks.
pub const SMALL_FACTOR: usize = tuned(4096, 16);
/// The most multiplications in such a product.
pub const SMALL_PRODUCT: usize = tuned(1 << 20, 100);
/// Of the summed axis in one block of a matrix product.
pub const DEPTH: usize = tuned(512, 5);
/// With a shorter summed axis, computing half of a symmetric product is quicker than mirroring it.
pub const MIRRORED_DEPTH: usize = tuned(64, 2);
/// Of one packed block of a product's right operand, which must stay in the second-level cache.
pub const PANEL_BYTES: usize = tuned(256 << 10, 640);
/// An operand of a product that spans no more than this is read where it lies.
pub const UNPACKED_BYTES: usize = tuned(32 << 10, 256);
/// The most rows in one job of a product.
pub const RECTANGLE: usize = tuned(1032, 12);
/// Below this many multiplications, a product stays on one thread.
pub const PARALLEL_PRODUCT: usize = tuned(1 << 21, 600);
/// Up to this many items are sorted by comparing them.
pub const SORT_COMPARED: usize = tuned(96, 24);
/// The most items that are sorted without first being dealt into buckets.
pub const SORT_IN_CACHE: usize = tuned(1 << 16, 150);
/// The items in a bucket, unless there would be too many buckets or its keys are too alike.
pub const SORT_BUCKET: usize = tuned(1 << 11, 60);
/// A larger operand is fetched ahead of its use.
pub const STREAMED: usize = tuned(1 << 17, 100);
/// From this size, a float sum over a short axis is written out as additions.
pub const UNROLLED: usize = tuned(1 << 16, 200);
/// A result of this size would push everything else out of the last-level cache, and not fit in it either.
pub const UNCACHED_BYTES: usize = tuned(40 << 20, 1000);
