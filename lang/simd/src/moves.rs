//! Loops that only move elements, and so depend on nothing but an element's size.

use std::marker::PhantomData;

use crate::{Body, Operands, Versions, prefetch};

/// A copy of `rows` by `columns` elements. Strides are (row, column), in elements. Every element that they reach must
/// be valid, and the two sides must not overlap.
#[derive(Clone, Copy)]
pub struct Block {
    pub target: *mut u8,
    pub target_strides: [isize; 2],
    pub source: *const u8,
    pub source_strides: [isize; 2],
    pub rows: usize,
    pub columns: usize,
}

/// A [`Block`] with a dense target, in which each element's source lies further on by its entry of `offsets`.
pub struct Take {
    pub block: Block,
    pub offsets: *const i64,
}

/// The loops for one size of element.
pub struct Moves {
    pub copy: Versions<Block>,
    pub take: Versions<Take>,
    /// The inputs are a `bool`, the value where it is true, and the value where it is false.
    pub select: Versions<Operands>,
}

impl Moves {
    const fn of<T: Copy>() -> Moves {
        Moves {
            copy: Versions::of::<Copying<T>>(),
            take: Versions::of::<Taking<T>>(),
            select: Versions::of::<Selecting<T>>(),
        }
    }

    /// Panics unless elements have 1, 4, 8 or 16 bytes.
    #[inline]
    pub const fn for_size(bytes: usize) -> &'static Moves {
        match bytes {
            1 => &MOVES[0],
            4 => &MOVES[1],
            8 => &MOVES[2],
            16 => &MOVES[3],
            _ => panic!("no loops move elements of this size"),
        }
    }
}

static MOVES: [Moves; 4] = [Moves::of::<u8>(), Moves::of::<u32>(), Moves::of::<u64>(), Moves::of::<[u64; 2]>()];

struct Copying<T>(PhantomData<T>);

/// Copies `count` neighbours, or repeats one element, in pieces of `PIECE` of which the last may overlap the others.
/// Short rows would otherwise spend their time in a library call or a loop's remainder.
///
/// # Safety
/// `count` must be at least `PIECE`. The target must have room for `count` elements, and the source must hold as many,
/// or one if `REPEAT`. They must not overlap.
#[inline(always)]
unsafe fn copy_row<T: Copy, const PIECE: usize, const REPEAT: bool>(target: *mut T, source: *const T, count: usize) {
    // SAFETY: the caller vouches for `count` elements, which are at least `PIECE`.
    unsafe {
        let repeated = [*source; PIECE];
        let mut start = 0;
        loop {
            let at = start.min(count - PIECE);
            let piece = if REPEAT { repeated } else { source.add(at).cast::<[T; PIECE]>().read() };
            target.add(at).cast::<[T; PIECE]>().write(piece);
            start += PIECE;
            if start >= count {
                return;
            }
        }
    }
}

#[inline(always)]
fn turned<T: Copy>(square: [[T; 4]; 4]) -> [[T; 4]; 4] {
    // The compiler does not find these shuffles.
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() == 4 {
        // SAFETY: every x86-64 processor has the instructions, which only move the elements.
        unsafe {
            let [mut a, mut b, mut c, mut d] = std::mem::transmute_copy(&square);
            std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            return std::mem::transmute_copy(&[a, b, c, d]);
        }
    }
    let [a, b, c, d] = square;
    [[a[0], b[0], c[0], d[0]], [a[1], b[1], c[1], d[1]], [a[2], b[2], c[2], d[2]], [a[3], b[3], c[3], d[3]]]
}

impl<T: Copy> Copying<T> {
    /// # Safety
    /// As [`Block`] documents. The target's column stride must be 1, and the source's too, or 0 if `REPEAT`.
    #[inline(always)]
    unsafe fn rows<const REPEAT: bool>(block: &Block) {
        let &Block { target, target_strides, source, source_strides, rows, columns } = block;
        macro_rules! in_pieces {
            ($piece:literal) => {
                for row in 0..rows as isize {
                    // SAFETY: the row is inside the block, and has at least a piece of columns.
                    unsafe {
                        let to = target.cast::<T>().offset(row * target_strides[0]);
                        copy_row::<T, $piece, REPEAT>(to, source.cast::<T>().offset(row * source_strides[0]), columns);
                    }
                }
            };
        }
        let bytes = columns * size_of::<T>();
        if !REPEAT && rows > 2 && bytes >= 256 && source_strides[0].max(target_strides[0]) > 2 * columns as isize {
            // Rows this far apart are too short for the processor to see them coming.
            for row in 0..rows as isize {
                let to = |row: isize| target.cast::<T>().wrapping_offset(row * target_strides[0]);
                let from = |row: isize| source.cast::<T>().wrapping_offset(row * source_strides[0]);
                for line in (0..bytes.min(2048)).step_by(64) {
                    prefetch(from(row + 2).cast::<u8>().wrapping_add(line));
                    prefetch(to(row + 2).cast::<u8>().wrapping_add(line));
                }
                // SAFETY: the row is inside the block, and has at least 16 columns.
                unsafe { copy_row::<T, 16, false>(to(row), from(row), columns) };
            }
            return;
        }
        match columns {
            0 => {}
            1 => in_pieces!(1),
            2..4 => in_pieces!(2),
            4..8 => in_pieces!(4),
            8..32 => in_pieces!(8),
            _ => in_pieces!(16),
        }
    }

    /// The source's rows are adjacent in memory, so four at a time are read together.
    ///
    /// # Safety
    /// As [`Block`] documents. It must have at least four rows and four columns, and the source's row stride and the
    /// target's column stride must be 1.
    #[inline(always)]
    unsafe fn transposed(block: &Block) {
        let (step, pitch) = (block.source_strides[1], block.target_strides[0]);
        let (source, target, rows) = (block.source.cast::<T>(), block.target.cast::<T>(), block.rows);
        for column in (0..block.columns).step_by(4) {
            let column = column.min(block.columns - 4) as isize;
            for row in (0..rows).step_by(4) {
                if (row * size_of::<T>()).is_multiple_of(64) {
                    for k in 8..12 {
                        prefetch(source.wrapping_offset((column + k) * step + row as isize).cast());
                    }
                }
                let row = row.min(rows - 4) as isize;
                // SAFETY: the square of four rows and four columns from here is inside the block.
                unsafe {
                    let read = |k: isize| source.offset((column + k) * step + row).cast::<[T; 4]>().read();
                    let (a, b, c, d) = (read(0), read(1), read(2), read(3));
                    let turned = turned([a, b, c, d]);
                    for (k, own) in (0..).zip(turned) {
                        target.offset((row + k) * pitch + column).cast::<[T; 4]>().write(own);
                    }
                }
            }
        }
    }
}

impl<T: Copy> Body for Copying<T> {
    type Args = Block;

    #[inline(always)]
    unsafe fn run(block: &Block) -> bool {
        let &Block { target, target_strides: to, source, source_strides: from, rows, columns } = block;
        // SAFETY: each case visits only elements of the block.
        unsafe {
            match (to[1], from) {
                (1, [_, 1]) => Self::rows::<false>(block),
                (1, [_, 0]) => Self::rows::<true>(block),
                (1, [1, _]) if rows >= 4 && columns >= 4 => Self::transposed(block),
                _ => {
                    for row in 0..rows as isize {
                        let (target, source) =
                            (target.cast::<T>().offset(row * to[0]), source.cast::<T>().offset(row * from[0]));
                        for column in 0..columns as isize {
                            target.offset(column * to[1]).write(*source.offset(column * from[1]));
                        }
                    }
                }
            }
        }
        true
    }
}

struct Taking<T>(PhantomData<T>);

impl<T: Copy> Body for Taking<T> {
    type Args = Take;

    #[inline(always)]
    unsafe fn run(&Take { block, offsets }: &Take) -> bool {
        let [row_stride, column_stride] = block.source_strides;
        for row in 0..block.rows {
            for column in 0..block.columns {
                let position = row * block.columns + column;
                let distance = row as isize * row_stride + column as isize * column_stride;
                // SAFETY: the caller vouches for each offset.
                unsafe {
                    let element = *block.source.cast::<T>().offset(*offsets.add(position) as isize + distance);
                    block.target.cast::<T>().add(position).write(element);
                }
            }
        }
        true
    }
}

struct Selecting<T>(PhantomData<T>);

impl<T: Copy> Body for Selecting<T> {
    type Args = Operands;

    #[inline(always)]
    unsafe fn run(&Operands { output, inputs: [condition, yes, no], count }: &Operands) -> bool {
        for k in 0..count {
            // SAFETY: every operand has `count` elements.
            unsafe {
                let (yes, no) = (*yes.cast::<T>().add(k), *no.cast::<T>().add(k));
                output.cast::<T>().add(k).write(std::hint::select_unpredictable(*condition.add(k) != 0, yes, no));
            }
        }
        true
    }
}

/// Adds `index * stride` to each of `count` offsets, which start from zero if `first`.
pub struct Locate {
    pub offsets: *mut i64,
    pub indices: *const i64,
    pub count: usize,
    pub length: usize,
    pub stride: isize,
    pub first: bool,
}

/// Gives false if an index is outside `0..length`.
pub static LOCATE: Versions<Locate> = Versions::of::<Locate>();

impl Body for Locate {
    type Args = Locate;

    #[inline(always)]
    unsafe fn run(&Locate { offsets, indices, count, length, stride, first }: &Locate) -> bool {
        let mut inside = true;
        for k in 0..count {
            // SAFETY: there are `count` indices and offsets.
            unsafe {
                let index = *indices.add(k);
                inside &= (index as u64) < length as u64;
                let before = if first { 0 } else { *offsets.add(k) };
                offsets.add(k).write(before.wrapping_add(index.wrapping_mul(stride as i64)));
            }
        }
        inside
    }
}
