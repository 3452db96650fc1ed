//! The tile interpreter: runs a nest's code over a region, one tile at a time.

use smallvec::SmallVec;
use sumac_array::interrupt::Flag;
use sumac_array::{DType, Error, Result};
use sumac_simd::fold::Tile;
use sumac_simd::linear::{MAX_TERMS, Terms};
use sumac_simd::moves::{Block, LOCATE, Locate, Moves, Take};
use sumac_simd::{Operands, finish_streaming, prefetch, stream, tables};

use super::Region;
use crate::func::failure;
use crate::plan::code::{Action, Scale, Step, Sum, read_float};
use crate::plan::{Address, Index, Nest, Source};
use crate::strided::Shared;

/// One thread's memory for one block.
pub(super) struct Workspace<'a> {
    pub registers: Shared,
    /// For each nest, where its element at index zero would lie if its scratch held more than this block.
    pub stages: SmallVec<[Shared; 8]>,
    pub flag: &'a Flag,
}

/// What becomes of each tile of the body.
#[derive(Clone, Copy)]
pub(super) enum Sink<'a> {
    Discard,
    /// Given the address of the element at index zero.
    Store(Shared),
    /// Given the region's first accumulator, and the distance between accumulators along each loop.
    Accumulate(Shared, &'a [usize]),
}

/// What a step last gave.
#[derive(Clone, Copy)]
struct Slot {
    tile: *const u8,
    /// The source and shape of the tile that its register holds, if it owns the register.
    loaded: (*const u8, usize, usize),
}

/// The state of the interpreter at one tile.
struct Cursor<'a> {
    workspace: &'a Workspace<'a>,
    nest: &'a Nest,
    /// Of the tile's first element.
    index: SmallVec<[usize; 6]>,
    rows: usize,
    columns: usize,
    /// How many elements of each stream to fetch before each step.
    fetch_share: usize,
    slots: SmallVec<[Slot; 16]>,
}

impl Workspace<'_> {
    /// # Safety
    /// The nest's addresses and the sink must be valid over the region, the stages that it reads must have been
    /// computed, and there must be room for its registers.
    pub unsafe fn run(&self, nest: &Nest, region: &Region, sink: Sink) -> Result<()> {
        let (tiling, empty) = (&nest.tiling, Slot { tile: std::ptr::null(), loaded: (std::ptr::null(), 0, 0) });
        let mut cursor = Cursor {
            workspace: self,
            nest,
            index: region.iter().map(|span| span.start).collect(),
            rows: 0,
            columns: 0,
            fetch_share: match nest.code.streams_output || !nest.code.streams.is_empty() {
                true => (tiling.rows * tiling.columns).div_ceil(nest.code.pauses).next_multiple_of(8),
                false => 0,
            },
            slots: SmallVec::from_elem(empty, nest.code.steps.len()),
        };
        let left = |index: &[usize], var: usize| region[var].start + region[var].length - index[var];
        'tiles: loop {
            self.flag.check()?;
            cursor.rows = tiling.rows.min(left(&cursor.index, tiling.row));
            cursor.columns = tiling.columns.min(left(&cursor.index, tiling.column));
            // SAFETY: the tile is inside the region.
            unsafe { cursor.run_tile(region, sink)? };
            for &(var, step) in tiling.order.iter().rev() {
                if step < left(&cursor.index, var) {
                    cursor.index[var] += step;
                    continue 'tiles;
                }
                cursor.index[var] = region[var].start;
            }
            if nest.code.bypasses_cache {
                finish_streaming();
            }
            return Ok(());
        }
    }
}

impl Cursor<'_> {
    #[inline]
    fn distance(&self, strides: &[isize]) -> isize {
        self.index.iter().zip(strides).map(|(&index, stride)| index as isize * stride).sum()
    }

    #[inline]
    fn tile_strides(&self, strides: &[isize]) -> [isize; 2] {
        [strides[self.nest.tiling.row], strides[self.nest.tiling.column]]
    }

    #[inline]
    fn is_dense(&self, [down, across]: [isize; 2]) -> bool {
        (across == 1 || self.columns == 1) && (down == self.columns as isize || self.rows == 1)
    }

    #[inline]
    fn first_element(&self, address: &Address) -> *const u8 {
        let start = match address.source {
            Source::Memory(start) => start,
            Source::Stage(stage, _) => self.workspace.stages[stage],
            Source::Position => Shared::new(std::ptr::null()),
        };
        start.at(address.offset + self.distance(&address.strides), address.dtype.size())
    }

    /// The copy of this tile from an operand into a register.
    #[inline(always)]
    fn block(&self, address: &Address, target: *mut u8) -> Block {
        Block {
            target,
            target_strides: [self.columns as isize, 1],
            source: self.first_element(address),
            source_strides: self.tile_strides(&address.strides),
            rows: self.rows,
            columns: self.columns,
        }
    }

    /// # Safety
    /// As for [`Workspace::run`], and the cursor's tile must lie inside the region.
    #[inline]
    unsafe fn run_tile(&mut self, region: &Region, sink: Sink) -> Result<()> {
        let nest = self.nest;
        let (code, target_strides) = (&nest.code, self.tile_strides(&nest.output_strides));
        let target = match sink {
            Sink::Store(output) => output.at(self.distance(&nest.output_strides), nest.output_size),
            _ => std::ptr::null_mut(),
        };
        let (last, is_dense) = (code.steps.len() - 1, !target.is_null() && self.is_dense(target_strides));
        let mut fetched = 0;
        for (k, step) in code.steps.iter().enumerate() {
            if self.fetch_share > 0 && !step.action.is_load() {
                self.fetch_ahead(fetched, k, target);
                fetched += self.fetch_share;
            }
            let is_direct = k == last && is_dense && !step.owns_register && !code.bypasses_cache;
            let register = self.workspace.registers.at(step.register as isize, code.register_bytes);
            // SAFETY: a register has room for a tile, and so has the output where the tile lies densely in it.
            self.slots[k].tile = unsafe { self.run_step(k, step, if is_direct { target } else { register })? };
        }
        let (source, rows, columns) = (self.slots[last].tile, self.rows, self.columns);
        // SAFETY: the body is a dense tile, and the sink is valid over it.
        unsafe {
            match sink {
                Sink::Store(_) if is_dense && code.bypasses_cache => {
                    stream(target, source, rows * columns * nest.output_size);
                }
                Sink::Store(_) if source != target => {
                    let block =
                        Block { target, target_strides, source, source_strides: [columns as isize, 1], rows, columns };
                    Moves::for_size(nest.output_size).copy.run(&block);
                }
                Sink::Accumulate(accumulators, steps) => self.accumulate(source, region, accumulators, steps),
                _ => {}
            }
        }
        Ok(())
    }

    /// Asks for part of the next tile of each stream, before the step at `position`, so that memory is not idle while
    /// the steps work in cache.
    #[inline]
    fn fetch_ahead(&self, fetched: usize, position: usize, target: *const u8) {
        let (code, count) = (&self.nest.code, self.rows * self.columns);
        let fetch = |tile: *const u8, size: usize| {
            let (first, end) = ((count + fetched) * size, (count + count.min(fetched + self.fetch_share)) * size);
            (first..end).step_by(64).for_each(|distance| prefetch(tile.wrapping_add(distance)));
        };
        for &k in &code.streams {
            // A load that comes later in the code still points at the tile before.
            let size = code.steps[k].dtype.size();
            fetch(self.slots[k].tile.wrapping_add(if k > position { count * size } else { 0 }), size);
        }
        if code.streams_output {
            fetch(target, self.nest.output_size);
        }
    }

    /// # Safety
    /// `elements` must be a dense tile of the reduction's input type. From `first`, `steps` must lead to a started
    /// accumulator for each position of the region.
    #[inline]
    unsafe fn accumulate(&self, elements: *const u8, region: &Region, first: Shared, steps: &[usize]) {
        let (Some(reduction), tiling) = (&self.nest.reduction, &self.nest.tiling) else { return };
        let moved = self.index.iter().zip(region).map(|(index, span)| index - span.start);
        let distance: usize = moved.zip(steps).map(|(moved, step)| moved * step).sum();
        let mut tile = Tile {
            accumulators: first.at(distance as isize, reduction.folds.accumulator_size),
            row_step: steps[tiling.row],
            elements,
            rows: self.rows,
            columns: self.columns,
            position: self.index[reduction.vars[0]] as i64,
        };
        let reduces_columns = steps[tiling.column] == 0;
        if reduces_columns && tile.row_step == 0 {
            (tile.rows, tile.columns) = (1, tile.rows * tile.columns);
        }
        // SAFETY: the accumulators are dense along the tile's loops that are not reduced.
        unsafe { if reduces_columns { reduction.folds.across.run(&tile) } else { reduction.folds.down.run(&tile) } };
    }

    /// Gives the address of the step's tile, which is `output` unless the tile lies in memory already.
    ///
    /// # Safety
    /// The nest's addresses must be valid over the tile, and the steps before `position` must have run on it. `output`
    /// must have room for a tile of the step's dtype, and must overlap no operand.
    #[inline]
    unsafe fn run_step(&mut self, position: usize, step: &Step, output: *mut u8) -> Result<*const u8> {
        let (count, moves) = (self.rows * self.columns, Moves::for_size(step.dtype.size()));
        let operands = |steps: &[usize]| {
            let inputs = std::array::from_fn(|k| steps.get(k).map_or(std::ptr::null(), |&step| self.slots[step].tile));
            Operands { output, inputs, count }
        };
        // SAFETY: operands are tiles of earlier steps, of the types that the planner matched with each loop, and in
        // other registers than the output. Addresses are valid over the tile; a gather's offsets were checked by
        // `locate`.
        unsafe {
            match &step.action {
                Action::Point(address) => return Ok(self.first_element(address)),
                Action::Load(address) => {
                    let mut block = self.block(address, output);
                    if self.is_dense(block.source_strides) {
                        return Ok(block.source);
                    }
                    let loaded = (block.source, self.rows, self.columns);
                    if !step.owns_register || std::mem::replace(&mut self.slots[position].loaded, loaded) != loaded {
                        if block.source_strides == [0, 0] {
                            (block.rows, block.columns) = (1, count);
                        }
                        moves.copy.run(&block);
                    }
                }
                Action::Iota(address) => self.iota(address, output.cast()),
                Action::Func(routine, steps, site) => {
                    routine.run(&operands(steps)).map_err(|message| failure(message).at(*site))?;
                }
                Action::Select(steps) => _ = moves.select.run(&operands(steps)),
                Action::Linear(routine, sum) => _ = routine.run(&self.terms(sum, step.dtype, output)),
                Action::Locate(indices, site) => {
                    self.locate(indices, output.cast()).map_err(|error| error.at(*site))?
                }
                Action::TakeRows(address, indices, site) => {
                    self.take_rows(address, indices, output).map_err(|error| error.at(*site))?;
                }
                Action::Take(address, offsets) => {
                    let offsets = self.slots[*offsets].tile.cast();
                    moves.take.run(&Take { block: self.block(address, output), offsets });
                }
            }
        }
        Ok(output)
    }

    /// # Safety
    /// `output` must have room for a tile.
    unsafe fn iota(&self, address: &Address, output: *mut i64) {
        let (first, [down, across]) =
            (address.offset + self.distance(&address.strides), self.tile_strides(&address.strides));
        for row in 0..self.rows {
            let mut value = first + row as isize * down;
            for column in 0..self.columns {
                // SAFETY: the output has room for the tile.
                unsafe { output.add(row * self.columns + column).write(value as i64) };
                value += across;
            }
        }
    }

    /// # Safety
    /// The steps that the sum names must have run on this tile, and must have this `dtype`.
    #[inline]
    unsafe fn terms(&self, sum: &Sum, dtype: DType, output: *mut u8) -> Terms {
        let number = |scale: Scale| match scale.step {
            // SAFETY: the step points at one element of the sum's type.
            Some(step) => scale.factor * unsafe { read_float(self.slots[step].tile, dtype) },
            None => scale.factor,
        };
        let mut terms = Terms {
            output,
            count: self.rows * self.columns,
            scales: [0.0; MAX_TERMS],
            factors: [[std::ptr::null(); 2]; MAX_TERMS],
            constant: sum.constant.map_or(-0.0, number),
        };
        for (k, term) in sum.terms.iter().enumerate() {
            terms.scales[k] = number(term.scale);
            terms.factors[k] = [self.slots[term.first].tile, self.slots[term.second.unwrap_or(term.first)].tile];
        }
        terms
    }

    /// # Safety
    /// Each index's address must be of `i64`s, and valid over the tile. `address` must be valid for all indices within
    /// their lengths, and `output` must have room for a tile.
    unsafe fn take_rows(&self, address: &Address, indices: &[(Index, Address)], output: *mut u8) -> Result<()> {
        let (tile, size) = (self.block(address, output), address.dtype.size());
        for row in 0..self.rows as isize {
            let mut offset = row * tile.source_strides[0];
            for (index, place) in indices {
                // SAFETY: the index is an `i64` operand, valid over the tile.
                let position = unsafe {
                    *self.first_element(place).cast::<i64>().offset(row * self.tile_strides(&place.strides)[0])
                };
                if position as u64 >= index.length as u64 {
                    return Err(Error::new(tables::out_of_range(position, index.length as i64)));
                }
                offset += position as isize * index.stride;
            }
            let (target, source) =
                (Shared::new(output).at(row * self.columns as isize, size), Shared::new(tile.source).at(offset, size));
            // SAFETY: the indices are in range, so the row is inside the source.
            unsafe { Moves::for_size(size).copy.run(&Block { target, source, rows: 1, ..tile }) };
        }
        Ok(())
    }

    /// # Safety
    /// Each index's step must have given a tile of `i64`s, and `offsets` must have room for another.
    unsafe fn locate(&self, indices: &[Index], offsets: *mut i64) -> Result<()> {
        let count = self.rows * self.columns;
        for (k, &Index { value, length, stride }) in indices.iter().enumerate() {
            // SAFETY: the index is a tile of `i64`.
            let positions = unsafe { std::slice::from_raw_parts(self.slots[value].tile.cast::<i64>(), count) };
            // SAFETY: the offsets have room for the tile.
            if !unsafe {
                LOCATE.run(&Locate { offsets, indices: positions.as_ptr(), count, length, stride, first: k == 0 })
            } {
                let outside = positions.iter().find(|&&position| position as u64 >= length as u64);
                return Err(Error::new(tables::out_of_range(outside.copied().unwrap_or(0), length as i64)));
            }
        }
        Ok(())
    }
}
