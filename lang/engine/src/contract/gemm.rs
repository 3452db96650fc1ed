//! Stacks of matrix products whose rows, columns and summed axis may each be several strided axes.
//!
//! A job takes a rectangle of the result. For each stretch of the summed axis it copies a block of the right operand
//! into panels that stay in the second-level cache, and runs strips of rows across them.

use std::cell::Cell;
use std::ops::Range;

use smallvec::SmallVec;
use sumac_array::interrupt::{self, Flag};
use sumac_array::{Array, DType, Result, threads};
use sumac_simd::moves::{Block, Moves};
use sumac_simd::products::{Blend, CHAINED, Dots, Products, ROWS, Run, Strip};

use crate::func::kind;
use crate::scratch::Scratch;
use crate::strided::{self, Axes, Axis, Shared};
use crate::tuning::{DEPTH, MIRRORED_DEPTH, PANEL_BYTES, PARALLEL_PRODUCT, RECTANGLE, UNPACKED_BYTES};
use crate::{Lazy, Reducer};

const A: usize = 0;
const B: usize = 1;
const C: usize = 2;
/// The rows of a symmetric result that are mirrored together.
const BAND: usize = 32;

thread_local! {
    static PANELS: Cell<Scratch> = const { Cell::new(Scratch::new()) };
}

/// The strides are in (left operand, right operand, result). The result's columns must be neighbours.
pub(super) struct Gemm {
    pub batch: Axes<3>,
    pub rows: Axes<3>,
    pub columns: Axes<3>,
    pub summed: Axes<3>,
}

fn inner(axes: &[Axis<3>]) -> Axis<3> {
    axes.last().copied().unwrap_or(Axis::UNIT)
}

/// Cuts a range of row-major positions into stretches of the innermost axis: (position in the range, offsets, length).
fn stretches(axes: &[Axis<3>], range: Range<usize>) -> impl Iterator<Item = (usize, [isize; 3], usize)> + Clone {
    let (last, mut position) = (inner(axes), range.start);
    std::iter::from_fn(move || {
        let start = position;
        if start >= range.end {
            return None;
        }
        if axes.len() <= 1 {
            position = range.end;
            return Some((0, last.strides.map(|stride| stride * start as isize), range.len()));
        }
        position = range.end.min(start + last.length - start % last.length);
        Some((start - range.start, strided::offsets_at(axes, start), position - start))
    })
}

fn pieces(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(length).map(move |start| start..range.end.min(start + length))
}

/// How one product is run.
struct Method<'a> {
    gemm: &'a Gemm,
    products: &'static Products,
    size: usize,
    /// Whether each element of the result is a dot product of neighbours.
    is_dots: bool,
    /// Whether the result equals its transpose, as `x.T @ x` does, so that its upper triangle is enough.
    is_symmetric: bool,
    packs_a: bool,
    packs_b: bool,
    /// Of the summed axis, and of the columns, in one block of the right operand.
    depth: usize,
    width: usize,
}

impl Gemm {
    /// The result must be row-major, of a shape that is not empty, with each element reached once.
    ///
    /// # Safety
    /// The axes must describe the two operands, which have one float or complex dtype, and the result.
    pub unsafe fn run(&self, a: &Array, b: &Array, shape: &[usize]) -> Result<Array> {
        let (dtype, method) = (a.dtype(), Method::new(self, a.dtype(), a.as_ptr() == b.as_ptr()));
        let [items, m, n, k] = [&self.batch, &self.rows, &self.columns, &self.summed].map(|axes| strided::volume(axes));
        // A product with a thin side is bound by memory, where each multiplication takes far longer.
        let work = (items * m.max(8)).saturating_mul(n.max(8)).saturating_mul(k) / if m * n == 1 { 8 } else { 1 };
        // A small result of a long sum is added up from slabs, of a number that does not depend on the threads.
        let is_long = work >= PARALLEL_PRODUCT && !(method.is_dots && m >= 64);
        let slabs = match items * m * n {
            // Each job then reads whole rows of the right operand, which lie together.
            results if is_long && results == n && n <= RECTANGLE * 4 => (k / DEPTH.div_ceil(8)).clamp(1, 8),
            results if is_long && results <= RECTANGLE * 16 => (k / DEPTH).clamp(1, 16),
            results if is_long && results <= RECTANGLE * 256 && items == 1 => (k / DEPTH.max(m).max(n)).clamp(1, 8),
            _ => 1,
        };
        // SAFETY: the jobs write every element of every slab.
        let result = unsafe { Array::uninit(&[&[slabs][..usize::from(slabs > 1)], shape].concat(), dtype)? };
        let starts = [a, b, &result].map(|array| Shared::new(array.as_ptr()));
        let wanted =
            if work < PARALLEL_PRODUCT { 1 } else { (4 * threads::count()).min(work / (PARALLEL_PRODUCT / 2)) };
        let (height, width) = method.rectangle(m, n, wanted.div_ceil(items * slabs));
        let (down, across) = (m.div_ceil(height), n.div_ceil(width));
        let (tasks, flag) = (items * down * across, interrupt::current());
        let per_job = (tasks * slabs / (wanted * wanted.min(4)).max(work / (64 * PARALLEL_PRODUCT))).max(1);
        let is_tiny = down * across * slabs == 1 && method.needs_no_copy() && m * n * k <= PARALLEL_PRODUCT / 8;
        let per_slab = tasks.div_ceil(per_job);
        threads::for_each(per_slab * slabs, &|job| {
            let (slab, first) = (job / per_slab, job % per_slab * per_job);
            if is_tiny {
                // SAFETY: these items are this job's alone.
                unsafe { method.run_tiny(starts, first..tasks.min(first + per_job), [m, n, k]) };
                return Ok(());
            }
            let mut scratch = PANELS.take();
            for task in first..tasks.min(first + per_job) {
                let (item, place) =
                    if down * across == 1 { (task, 0) } else { (task / (down * across), task % (down * across)) };
                let (top, left) = if place == 0 { (0, 0) } else { (place / across * height, place % across * width) };
                let mut offsets = strided::offsets_at(&self.batch, item);
                offsets[C] += (slab * items * m * n) as isize;
                let starts = [A, B, C].map(|side| Shared::new(starts[side].at(offsets[side], dtype.size())));
                let summed = if slabs == 1 { 0..k } else { slab * k / slabs..(slab + 1) * k / slabs };
                // SAFETY: the rectangle is inside this item, and no other job has any of it.
                unsafe {
                    method.run(
                        starts,
                        top..m.min(top + height),
                        left..n.min(left + width),
                        summed,
                        &mut scratch,
                        &flag,
                    )?
                };
            }
            PANELS.set(scratch);
            Ok(())
        })?;
        if method.is_symmetric {
            let bands = m.div_ceil(BAND);
            threads::for_each(slabs * items * bands, &|job| {
                let (slab, item, top) = (job / bands / items, job / bands % items, job % bands * BAND);
                let offset = strided::offsets_at(&self.batch, item)[C] + (slab * items * m * n) as isize;
                // SAFETY: the upper triangle is finished, and these rows of the lower one are this job's alone.
                unsafe { method.mirror(Shared::new(starts[C].at(offset, dtype.size())), top..m.min(top + BAND)) };
                Ok(())
            })?;
        }
        if slabs == 1 { Ok(result) } else { Lazy::from(result).reduce(Reducer::Sum, &[0])?.into_array() }
    }
}

impl Method<'_> {
    fn new(gemm: &Gemm, dtype: DType, is_one_array: bool) -> Method<'_> {
        let (products, size) = (Products::find(kind(dtype)), dtype.size());
        let [m, n, k] = [&gemm.rows, &gemm.columns, &gemm.summed].map(|axes| strided::volume(axes));
        let (row, column, summed) = (inner(&gemm.rows), inner(&gemm.columns), inner(&gemm.summed));
        let is_dots = n == 1 && gemm.summed.len() == 1 && summed.strides[..C] == [1, 1];
        let is_matrix = gemm.columns.len() <= 1 && (n == 1 || column.strides[B] == 1);
        let is_compact =
            gemm.summed.len() <= 1 && (k * summed.strides[B].unsigned_abs()).saturating_mul(size) <= UNPACKED_BYTES;
        let packs_b = !(is_matrix && (is_compact || (m <= ROWS && (gemm.summed.len() <= 1 || n >= 32))));
        let spreads = summed.strides[A].unsigned_abs() * size > 32 && row.strides[A].abs() < summed.strides[A].abs();
        let packs_a =
            spreads && m > ROWS && (k * summed.strides[A].unsigned_abs()).saturating_mul(size) > UNPACKED_BYTES;
        // Reading in place streams a few rows of the right operand at a time.
        let in_place = (UNPACKED_BYTES / 4 / (summed.strides[B].unsigned_abs() * size).max(1)).clamp(8, DEPTH.max(8));
        let deepest = if packs_b || is_compact { DEPTH } else { in_place };
        let depth = if k <= deepest { k } else { k.div_ceil(k.div_ceil(deepest)) };
        let width = if packs_b { PANEL_BYTES / (depth * size) } else { RECTANGLE * 4 };
        let width = width.min(RECTANGLE * 4).next_multiple_of(products.panel_width).max(products.panel_width);
        let is_symmetric = is_one_array
            && (gemm.rows.len(), gemm.columns.len(), m, row.strides[A]) == (1, 1, n, column.strides[B])
            && gemm.batch.iter().chain(&gemm.summed).all(|axis| axis.strides[A] == axis.strides[B])
            && (m >= 2 * products.panel_width && k >= MIRRORED_DEPTH);
        Method { gemm, products, size, is_dots, is_symmetric, packs_a, packs_b, depth, width }
    }

    fn needs_no_copy(&self) -> bool {
        let is_plain = self.gemm.rows.len() <= 1 && matches!(self.gemm.summed[..], [axis] if axis.length == self.depth);
        is_plain && !(self.is_dots || self.packs_a || self.packs_b)
    }

    /// Whole items, with less setting up than [`Method::run`] does for each.
    ///
    /// # Safety
    /// The method must need no copy, and these items of the result must be this call's alone.
    unsafe fn run_tiny(&self, starts: [Shared; 3], items: Range<usize>, [m, n, k]: [usize; 3]) {
        let [item, row, step] = [&self.gemm.batch, &self.gemm.rows, &self.gemm.summed].map(|axes| inner(axes).strides);
        let mut strip = Strip {
            rows: 0,
            columns: n,
            a: [std::ptr::null(); ROWS],
            runs: &[Run { offset: 0, length: k }],
            a_step: step[A],
            a_ahead: 2 * item[A],
            b: std::ptr::null(),
            b_step: step[B],
            panel_step: self.products.panel_width as isize,
            c: [std::ptr::null_mut(); ROWS],
            accumulate: false,
        };
        for (_, at, length) in stretches(&self.gemm.batch, items) {
            for position in 0..length as isize {
                let start = |side: usize, top: usize| {
                    starts[side].at(at[side] + position * item[side] + top as isize * row[side], self.size)
                };
                strip.b = start(B, 0);
                for top in (0..m).step_by(ROWS) {
                    strip.rows = ROWS.min(m - top);
                    for slot in 0..ROWS {
                        let own = (top + slot).min(m - 1);
                        (strip.a[slot], strip.c[slot]) = (start(A, own), start(C, own));
                    }
                    // SAFETY: the strip is inside this item.
                    unsafe { (self.products.strip)(&strip) };
                }
            }
        }
    }

    /// The rows and columns of a job's rectangle, such that there are at least `wanted` if that is worthwhile.
    fn rectangle(&self, m: usize, n: usize, wanted: usize) -> (usize, usize) {
        let (mut down, mut across) = (m.div_ceil(RECTANGLE), n.div_ceil(RECTANGLE * 4));
        while down * across < wanted && (m / down).max(n / across) >= 4 * ROWS {
            // Each cut across the rows repeats the packing of the right operand, and the other way round.
            let bias = if self.packs_b && !self.packs_a && n / across >= 2 * self.width { 4 } else { 1 };
            if m / down >= bias * (n / across) { down *= 2 } else { across *= 2 }
        }
        (m.div_ceil(down).next_multiple_of(2 * ROWS), n.div_ceil(across).next_multiple_of(self.products.panel_width))
    }

    /// # Safety
    /// The ranges must be inside one item, which `starts` point to, and that part of the result must be this call's
    /// alone.
    unsafe fn run(
        &self,
        starts: [Shared; 3],
        rows: Range<usize>,
        columns: Range<usize>,
        summed: Range<usize>,
        scratch: &mut Scratch,
        flag: &Flag,
    ) -> Result<()> {
        if self.is_symmetric && columns.end <= rows.start {
            return Ok(());
        }
        let (gemm, size, panel_width) = (self.gemm, self.size, self.products.panel_width);
        let (row, step) = (inner(&gemm.rows).strides, inner(&gemm.summed).strides);
        if self.is_dots {
            for (_, at, rows) in stretches(&gemm.rows, rows) {
                let (a, x) =
                    (starts[A].at(at[A] + summed.start as isize, size), starts[B].at(summed.start as isize, size));
                let y = starts[C].at(at[C], size);
                // SAFETY: the rows are inside the item.
                unsafe {
                    (self.products.dots)(&Dots { rows, length: summed.len(), a, a_pitch: row[A], x, y, y_step: row[C] })
                };
            }
            return flag.check();
        }
        if gemm.rows.is_empty() && gemm.summed.len() == 1 && !self.packs_b {
            // Rows that lie far apart make a few long streams, which memory serves best.
            let gap = summed.len() / CHAINED;
            let spread = (0..gap).map(|first| (first, CHAINED, gap as isize));
            for (first, rows, gap) in spread.chain([(gap * CHAINED, summed.len() % CHAINED, 1)]) {
                let at = (summed.start + first) as isize;
                let blend = Blend {
                    rows,
                    columns: columns.len(),
                    x: starts[A].at(at * step[A], size),
                    x_step: gap * step[A],
                    b: starts[B].at(at * step[B] + columns.start as isize, size),
                    b_pitch: gap * step[B],
                    y: starts[C].at(columns.start as isize, size),
                    accumulate: first > 0,
                };
                // SAFETY: the rows and columns are inside the item.
                unsafe { (self.products.blend)(&blend) };
                flag.check()?;
            }
            return Ok(());
        }
        // The extra line keeps the panels from all starting in the same set of the cache.
        let panel = self.depth * panel_width + 64 / size;
        let a_panel = self.depth * ROWS + 64 / size;
        let b_room = if self.packs_b { columns.len().min(self.width).div_ceil(panel_width) * panel } else { 0 };
        let a_room = if self.packs_a { rows.len().div_ceil(ROWS) * a_panel } else { 0 };
        let packed_b = Shared::new(scratch.reserve((a_room + b_room) * size)?);
        let packed_a = Shared::new(packed_b.at(b_room as isize, size));
        // In place, the right operand has one stride along the summed axis only within a stretch.
        let whole = [Axis { length: summed.end, strides: [0; 3] }];
        let spans = stretches(if self.packs_b { &whole } else { &gemm.summed }, summed.clone());
        let spans = spans.map(|(before, _, length)| summed.start + before..summed.start + before + length);
        for part in spans.flat_map(|span| pieces(span, self.depth)) {
            let mut runs = SmallVec::<[Run; 4]>::new();
            if self.packs_a {
                runs.push(Run { offset: 0, length: part.len() });
                // SAFETY: the scratch has room for these rows, in panels of `ROWS`.
                unsafe { self.pack(A, starts[A], packed_a, (ROWS, a_panel), rows.clone(), part.clone()) };
            } else {
                runs.extend(stretches(&gemm.summed, part.clone()).map(|(_, at, length)| Run { offset: at[A], length }));
            }
            for block in pieces(columns.clone(), self.width) {
                let rows = if self.is_symmetric { rows.start..rows.end.min(block.end) } else { rows.clone() };
                if rows.is_empty() {
                    continue;
                }
                flag.check()?;
                let mut strip = Strip {
                    rows: 0,
                    columns: block.len(),
                    a: [std::ptr::null(); ROWS],
                    runs: &runs,
                    a_step: if self.packs_a { ROWS as isize } else { step[A] },
                    a_ahead: if self.packs_a { a_panel as isize } else { ROWS as isize * row[A] },
                    b: starts[B].at(strided::offsets_at(&gemm.summed, part.start)[B] + block.start as isize, size),
                    b_step: step[B],
                    panel_step: panel_width as isize,
                    c: [std::ptr::null_mut(); ROWS],
                    accumulate: part.start > summed.start,
                };
                if self.packs_b {
                    (strip.b, strip.b_step, strip.panel_step) =
                        (packed_b.at(0, 0), panel_width as isize, panel as isize);
                    // SAFETY: the scratch has room for this block.
                    unsafe { self.pack(B, starts[B], packed_b, (panel_width, panel), block.clone(), part.clone()) };
                }
                for (before, at, length) in stretches(&gemm.rows, rows.clone()) {
                    for k in 0..length {
                        let (done, slot) = (before + k - strip.rows, strip.rows);
                        strip.a[slot] = match self.packs_a {
                            true => packed_a.at((done / ROWS * a_panel + slot) as isize, size),
                            false => starts[A].at(at[A] + k as isize * row[A], size),
                        };
                        strip.c[slot] = starts[C].at(at[C] + k as isize * row[C] + block.start as isize, size);
                        strip.rows += 1;
                        if strip.rows == ROWS || before + k + 1 == rows.len() {
                            strip.a[(slot + 1).min(ROWS - 1)] = strip.a[slot];
                            let below =
                                if self.is_symmetric { (rows.start + done).saturating_sub(block.start) } else { 0 };
                            // SAFETY: the strip is inside the rectangle, and its operands are in place or packed.
                            unsafe { (self.products.strip)(&self.without_panels(&strip, below / panel_width)) };
                            strip.rows = 0;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// The strip, less its first few panels of columns.
    #[inline]
    fn without_panels<'s>(&self, strip: &Strip<'s>, panels: usize) -> Strip<'s> {
        let columns = panels * self.products.panel_width;
        let b = Shared::new(strip.b).at(panels as isize * strip.panel_step, self.size);
        let c = strip.c.map(|row| row.wrapping_add(columns * self.size));
        Strip { columns: strip.columns - columns, b, c, ..*strip }
    }

    /// Fills these rows of one item, up to the diagonal, from the columns above it.
    ///
    /// # Safety
    /// Those columns must be finished, and nothing else may use the elements that are filled.
    unsafe fn mirror(&self, item: Shared, rows: Range<usize>) {
        let pitch = inner(&self.gemm.rows).strides[C];
        let at = |row: usize, column: usize| item.at(row as isize * pitch + column as isize, self.size);
        let copy = |rows: Range<usize>, columns: Range<usize>| {
            let block = Block {
                target: at(rows.start, columns.start),
                target_strides: [pitch, 1],
                source: at(columns.start, rows.start),
                source_strides: [1, pitch],
                rows: rows.len(),
                columns: columns.len(),
            };
            // SAFETY: the target is below the diagonal, and the source above it.
            unsafe { Moves::for_size(self.size).copy.run(&block) };
        };
        pieces(0..rows.start, 4 * BAND).for_each(|columns| copy(rows.clone(), columns));
        rows.clone().skip(1).for_each(|row| copy(row..row + 1, rows.start..row));
    }

    /// Copies some of one side's free positions into panels, `pitch` apart, that have `width` of them side by side for
    /// each summed position.
    ///
    /// # Safety
    /// `source` must be one item of that side's operand, which has these positions. `target` must have room for their
    /// panels, and nothing else may use it meanwhile.
    unsafe fn pack(
        &self,
        side: usize,
        source: Shared,
        target: Shared,
        (width, pitch): (usize, usize),
        free: Range<usize>,
        summed: Range<usize>,
    ) {
        let axes = if side == A { &self.gemm.rows } else { &self.gemm.columns };
        let (across, down) = (inner(axes).strides[side], inner(&self.gemm.summed).strides[side]);
        let copy = |to: usize, to_pitch: usize, from: isize, from_pitch: isize, rows: usize, columns: usize| {
            let block = Block {
                target: target.at(to as isize, self.size),
                target_strides: [to_pitch as isize, 1],
                source: source.at(from, self.size),
                source_strides: [from_pitch, across],
                rows,
                columns,
            };
            // SAFETY: the caller has room for these positions, which are inside the operand.
            unsafe { Moves::for_size(self.size).copy.run(&block) };
        };
        for (top, summed_at, depth) in stretches(&self.gemm.summed, summed) {
            for (left, free_at, length) in stretches(axes, free.clone()) {
                let mut done = 0;
                while done < length {
                    let (panel, lane) = ((left + done) / width, (left + done) % width);
                    let (to, from) =
                        (panel * pitch + top * width + lane, summed_at[side] + free_at[side] + done as isize * across);
                    let panels = if lane == 0 && across == 1 { (length - done) / width } else { 0 };
                    if panels >= 4 {
                        // Going along the source's rows lets it stream from memory.
                        (0..depth).for_each(|k| {
                            copy(to + k * width, pitch, from + k as isize * down, width as isize, panels, width)
                        });
                        done += panels * width;
                    } else {
                        let count = (width - lane).min(length - done);
                        copy(to, width, from, down, depth, count);
                        done += count;
                    }
                }
            }
        }
    }
}
