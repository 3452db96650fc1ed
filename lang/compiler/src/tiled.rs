//! Elementwise work on arrays that outgrow the first-level cache, and a reduction at its end: planned when it is
//! compiled, and run a tile at a time, on all cores if there is enough.

use std::mem::MaybeUninit;
use std::sync::Arc;

use smallvec::SmallVec;
use sumac_array::{Shape, interrupt, threads};
use sumac_engine::SMALL;
use sumac_engine::simd::fold::{Folds, Tile};
use sumac_engine::simd::moves::{Block, Moves};
use sumac_engine::simd::{Loop, Operands};

use crate::code::Code;
use crate::control::varies;
use crate::wide;

/// The most elements in a tile, and in one of a single loop, which need not stay in cache.
const TILE: usize = 1024;
const STREAMED_TILE: usize = 8 * TILE;
/// From so many elements, or so many additions, threads gain more than it costs to share the work out.
const PARALLEL: [usize; 2] = [1 << 16, 1 << 19];
const JOBS_PER_THREAD: usize = 4;
/// A tile covers the last two axes only, and with fewer elements than this takes longer to set up than to run.
pub const LEAST_TILE: usize = 256;
/// An array of more elements does not stay in cache.
pub const LARGE: usize = 1 << 17;

/// Whether costly functions and reductions of arrays of this shape join the loops that make their operands.
pub fn is_tiled(shape: &[usize]) -> bool {
    wide::is_available() && !varies(shape) && shape.iter().product::<usize>() > SMALL
}

/// `cost` is in additions for each element.
pub fn is_parallel(shape: &[usize], cost: usize) -> bool {
    let size: usize = shape.iter().product();
    size >= PARALLEL[0] || size * cost >= PARALLEL[1]
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// The part of this array that the tile covers.
    Array(usize),
    /// Row-major room for one tile.
    Scratch(usize),
}

pub enum Work {
    Wide(Arc<Code>),
    /// Each of its places must be row-major.
    Own(&'static Loop),
    Copy,
}

pub struct Sweep {
    pub work: Work,
    /// The result, and then the operands.
    pub places: Vec<Place>,
}

pub struct Tiled {
    /// Of at least two axes, none of them empty.
    pub shape: Shape,
    pub element_size: usize,
    pub sweeps: Vec<Sweep>,
    pub scratches: usize,
    /// A reduction of all that comes to this row-major place. Its result is the first array.
    pub fold: Option<(&'static Folds, Place)>,
    pub is_parallel: bool,
}

#[repr(align(64))]
struct Scratch(#[allow(dead_code, reason = "it is used by its address")] [u64; TILE]);

fn tile_shape(shape: &[usize], most: usize) -> [usize; 2] {
    let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    let width = columns.div_ceil(columns.div_ceil(most)).next_multiple_of(16).min(columns);
    [(most / columns).clamp(1, rows), width]
}

impl Tiled {
    /// Whether the tiles of an array with these last two strides are row-major, if any sweep needs that.
    pub fn are_tiles_dense(shape: &[usize], strides: [Option<isize>; 2]) -> bool {
        let [height, width] = tile_shape(shape, TILE);
        strides[1] == Some(1) && (height == 1 || strides[0] == Some(width as isize))
    }

    /// # Safety
    /// For each array the words must be its address and its strides, and it must have this shape and the sweeps' types.
    /// An array that is written must not overlap any other, unless they are the same.
    pub unsafe fn run(&self, words: &[usize]) {
        let most = if self.scratches == 0 && self.fold.is_none() { STREAMED_TILE } else { TILE };
        let ([height, width], rank) = (tile_shape(&self.shape, most), self.shape.len());
        let mut counts = self.shape.clone();
        (counts[rank - 2], counts[rank - 1]) = (counts[rank - 2].div_ceil(height), counts[rank - 1].div_ceil(width));
        let tiles: usize = counts.iter().product();
        // Each tile has its own sum, so that the threads have no say in the order of additions.
        let mut sums = SmallVec::<[u128; 64]>::with_capacity(if self.fold.is_some() { tiles } else { 0 });
        let first_sum = sums.as_mut_ptr().expose_provenance();
        let sum = |tile: usize| std::ptr::with_exposed_provenance_mut::<u8>(first_sum + tile * size_of::<u128>());
        let jobs = if self.is_parallel { tiles.min(JOBS_PER_THREAD * threads::count()) } else { 1 };
        let job = |job: usize| {
            let mut scratch = SmallVec::<[MaybeUninit<Scratch>; 3]>::with_capacity(self.scratches);
            let (first, mut at) = (job * tiles / jobs, counts.clone());
            at.iter_mut().rfold(first, |rest, count| (rest / *count, *count = rest % *count).0);
            for tile in first..(job + 1) * tiles / jobs {
                let mut corner = at.clone();
                (corner[rank - 2], corner[rank - 1]) = (at[rank - 2] * height, at[rank - 1] * width);
                let left = |axis: usize| self.shape[axis] - corner[axis];
                let lengths = [left(rank - 2).min(height), left(rank - 1).min(width)];
                // SAFETY: the tile is inside the arrays, and it and its sum are this job's alone.
                unsafe { self.run_tile(words, &corner, lengths, scratch.as_mut_ptr().cast(), sum(tile)) };
                sumac_array::shape::advance(&mut at, &counts);
            }
            Ok(())
        };
        // Nothing may be left half written, and so the jobs cannot fail.
        let _ = interrupt::shielded(|| threads::for_each(jobs, &job));
        let Some((folds, _)) = self.fold else { return };
        // SAFETY: every tile has left its sum, and the first array has room for the result.
        unsafe {
            for gap in (0..).map(|power| 1 << power).take_while(|&gap| gap < tiles) {
                (0..tiles - gap).step_by(2 * gap).for_each(|tile| (folds.merge)(sum(tile), sum(tile + gap), 1));
            }
            (folds.finish)(std::ptr::with_exposed_provenance_mut(words[0]), 1, sum(0), 1);
        }
    }

    /// # Safety
    /// As for [`Tiled::run`], with the tile inside the arrays, and room for the scratches and the sum.
    unsafe fn run_tile(
        &self,
        words: &[usize],
        corner: &[usize],
        lengths: [usize; 2],
        room: *mut Scratch,
        sum: *mut u8,
    ) {
        let ([rows, columns], size, rank) = (lengths, self.element_size, corner.len());
        // The first element, and the strides in elements.
        let find = |place: Place| match place {
            Place::Scratch(number) => (room.wrapping_add(number).cast::<u8>(), [columns as isize, 1]),
            Place::Array(number) => {
                let (address, strides) = (words[number * (rank + 1)], &words[number * (rank + 1) + 1..][..rank]);
                let distance: isize = corner.iter().zip(strides).map(|(&at, &by)| at as isize * by as isize).sum();
                let first =
                    std::ptr::with_exposed_provenance_mut::<u8>(address).wrapping_offset(distance * size as isize);
                (first, [strides[rank - 2] as isize, strides[rank - 1] as isize])
            }
        };
        // SAFETY: each sweep was made for its places, and reads only scratches that earlier ones have filled.
        unsafe {
            for Sweep { work, places } in &self.sweeps {
                match work {
                    Work::Wide(code) => {
                        let mut own = SmallVec::<[usize; 40]>::from_slice(&[rows, columns * size]);
                        for (first, [pitch, _]) in places.iter().copied().map(find) {
                            own.extend_from_slice(&[first.expose_provenance(), (pitch * size as isize) as usize]);
                        }
                        wide::call(code.address(), &mut own);
                    }
                    Work::Own(routine) => {
                        let inputs =
                            std::array::from_fn(|at| find(places[(at + 1).min(places.len() - 1)]).0.cast_const());
                        // Only functions that cannot fail are staged.
                        let _ = routine.run(&Operands { output: find(places[0]).0, inputs, count: rows * columns });
                    }
                    Work::Copy => {
                        let ((target, target_strides), (source, source_strides)) = (find(places[0]), find(places[1]));
                        let block = Block { target, target_strides, source, source_strides, rows, columns };
                        Moves::for_size(size).copy.run(&block);
                    }
                }
            }
            if let Some((folds, place)) = self.fold {
                let (elements, columns) = (find(place).0, rows * columns);
                (folds.start)(sum, 1);
                folds.across.run(&Tile { accumulators: sum, row_step: 1, elements, rows: 1, columns, position: 0 });
            }
        }
    }
}
