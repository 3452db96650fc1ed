//! Giving arrays their buffers. A slot is used again once nothing needs what is in it, and an array that nothing else
//! needs hands its slot on, which is how writes come to be in place.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder};
use sumac_array::{DType, Result, bail};

use super::values::{Count, Held, Memory};
use super::{Emitter, Slot};
use crate::ir::{Var, Vars};
use crate::routines;

impl Emitter<'_, '_> {
    /// The size of a value with the type of `var`, unless it varies.
    pub fn bytes(&self, var: Var) -> Option<usize> {
        Some(self.unit.size(var)? * self.unit.types[var].dtype.size())
    }

    pub fn is_in_memory(&self, var: Var) -> bool {
        if self.procedure.is_some() { !self.unit.is_tiny(var) } else { self.storage.is_in_memory(self.unit, var) }
    }

    pub fn own(&mut self, slot: usize, var: Option<Var>) {
        self.owners.resize(self.owners.len().max(slot + 1), None);
        self.owners[slot] = var;
    }

    /// `var`, which fills this slot.
    pub fn in_slot(&mut self, slot: usize, var: Var) -> Memory {
        self.own(slot, Some(var));
        let address = self.load_word(self.common.layout.slots[slot].word);
        Memory { slot: Some(slot), ..Memory::dense(self, address, var) }
    }

    /// A slot of this size that nothing needs.
    pub fn vacant_slot(&mut self, bytes: Option<usize>, dtype: DType) -> Result<usize> {
        if self.procedure.is_some() {
            bail!("it is recursive and makes arrays of more than {} elements", crate::ir::TINY);
        }
        let is_vacant = |(position, slot): (usize, &Slot)| {
            let is_needed = |owner: &Var| self.storage.is_live(*owner, &self.busy);
            (slot.bytes == bytes
                && (bytes.is_some() || slot.dtype == dtype)
                && slot.input.is_none()
                && !self.pinned.contains(&position))
                && !self.owners.get(position).and_then(Option::as_ref).is_some_and(is_needed)
        };
        let slot = self.common.layout.slots.iter().enumerate().position(is_vacant).unwrap_or_else(|| {
            let word = self.words(2);
            self.common.layout.slots.push(Slot { word, bytes, dtype, input: None });
            self.common.layout.slots.len() - 1
        });
        self.pinned.push(slot);
        self.own(slot, None);
        Ok(slot)
    }

    /// Makes a slot that grows hold this many bytes, of which the first `kept` stay as they are.
    pub fn reserve(&mut self, slot: usize, bytes: ir::Value, kept: ir::Value) -> Result<()> {
        self.reserve_times(2, slot, bytes, kept)
    }

    /// The same. A new buffer is `factor` times as large as it must be, if there is memory for that.
    fn reserve_times(&mut self, factor: usize, slot: usize, bytes: ir::Value, kept: ir::Value) -> Result<()> {
        if self.exit.is_none() {
            bail!("it could not be resumed if memory ran out");
        }
        let word = self.common.layout.slots[slot].word;
        let room = self.load_word(word + 1);
        let is_short = self.builder.ins().icmp(IntCC::UnsignedLessThan, room, bytes);
        self.when(is_short, true, |this| {
            this.run(routines::grow(word, factor), &[bytes, kept]);
            Ok(())
        })
    }

    /// Row-major room for this statement alone.
    pub fn temporary(&mut self, like: &Memory) -> Result<Memory> {
        let size = self.product(&like.shape);
        let bytes = if let Count::Fixed(size) = size { Some(size as usize * like.dtype.size()) } else { None };
        let slot = self.vacant_slot(bytes, like.dtype)?;
        if bytes.is_none() {
            let (bytes, kept) = (self.in_bytes(size, like.dtype), self.integer(0));
            self.reserve(slot, bytes, kept)?;
        }
        let (address, strides) = (self.load_word(self.common.layout.slots[slot].word), self.row_major(&like.shape));
        Ok(Memory { address, strides, slot: Some(slot), ..like.clone() })
    }

    /// Room for the value of `var`.
    pub fn allocate(&mut self, var: Var) -> Result<Memory> {
        if self.unit.is_room(var) {
            let slot = self.vacant_slot(None, self.unit.types[var].dtype)?;
            return Ok(self.in_slot(slot, var));
        }
        let like = Memory::dense(self, self.frame, var);
        let memory = self.temporary(&like)?;
        memory.slot.into_iter().for_each(|slot| self.own(slot, Some(var)));
        Ok(memory)
    }

    /// The same, in the frame if it is tiny and only to be [settled](Emitter::settle).
    pub fn room_for(&mut self, var: Var) -> Result<Memory> {
        if self.unit.is_tiny(var) { Ok(self.scratch(var)) } else { self.allocate(var) }
    }

    /// How to hold `var`, which lies in this memory.
    pub fn settle(&mut self, memory: Memory, var: Var) -> Held {
        if self.unit.is_tiny(var) { Held::Elements(self.load_all(&memory)) } else { Held::Memory(memory) }
    }

    /// The slot of `var` for someone else to write, if nothing `live` needs what is in it.
    pub fn claim(&mut self, var: Var, live: &Vars) -> Option<usize> {
        let Some(Held::Memory(Memory { slot: Some(slot), .. })) = self.held[var] else { return None };
        let is_free = !self.storage.is_live(var, live) && !self.storage.lent.contains(self.storage.root(var));
        if !is_free || self.common.layout.slots[slot].bytes != self.bytes(var) || self.pinned.contains(&slot) {
            return None;
        }
        self.common.layout.slots[slot].input.iter_mut().for_each(|input| input.1 = true);
        self.pinned.push(slot);
        Some(slot)
    }

    /// The slot that a row-major part lies in, made to start with that part, if nothing `live` needs the rest.
    pub fn claim_from(&mut self, part: Var, live: &Vars) -> Option<usize> {
        let Some(Held::Memory(memory)) = self.held[part].clone() else { return None };
        let fills_slot = |var: &Var| matches!(self.held[*var], Some(Held::Memory(Memory { slot: Some(_), .. })));
        let whole = std::iter::successors(Some(part), |var| self.parents.get(var).copied()).find(fills_slot)?;
        if self.bytes(whole).is_some() || !self.is_dense(&memory) {
            return None;
        }
        let slot = self.claim(whole, live)?;
        let word = self.common.layout.slots[slot].word;
        let (start, room) = (self.load_word(word), self.load_word(word + 1));
        let dropped = self.builder.ins().isub(memory.address, start);
        // A part with no elements may start anywhere.
        let dropped = self.builder.ins().umin(dropped, room);
        let (start, room) = (self.builder.ins().iadd(start, dropped), self.builder.ins().isub(room, dropped));
        self.store_word(word, start);
        self.store_word(word + 1, room);
        Some(slot)
    }

    /// A slot that holds a copy of `var`.
    pub fn copy_to_slot(&mut self, var: Var) -> Result<usize> {
        let (source, slot) = (self.held(var), self.vacant_slot(self.bytes(var), self.unit.types[var].dtype)?);
        let word = self.common.layout.slots[slot].word;
        if let (Held::Memory(Memory { address, slot: Some(own), .. }), true) = (&source, self.unit.is_room(var)) {
            // Its length is not known here, so all of its room is copied. Room to spare would double at each copy.
            let (bytes, kept) = (self.load_word(self.common.layout.slots[*own].word + 1), self.integer(0));
            self.reserve_times(1, slot, bytes, kept)?;
            let target = self.load_word(word);
            self.run(routines::copy_bytes(), &[target, *address, bytes]);
            return Ok(slot);
        }
        if self.bytes(var).is_none() {
            let shape = self.shape(var);
            let size = self.product(&shape);
            let (bytes, kept) = (self.in_bytes(size, self.unit.types[var].dtype), self.integer(0));
            self.reserve(slot, bytes, kept)?;
        }
        let address = self.load_word(word);
        let target = Memory::dense(self, address, var);
        self.copy(&target, &source)?;
        Ok(slot)
    }

    /// A slot with the value of `var` that may be written: its own if nothing `live` needs that, or else a copy.
    pub fn take(&mut self, var: Var, live: &Vars) -> Result<usize> {
        self.claim(var, live).map_or_else(|| self.copy_to_slot(var), Ok)
    }

    /// Gives each slot of `to` the buffer that the same one of `from` has.
    pub fn trade(&mut self, mut from: Vec<usize>, to: &[usize]) {
        for (at, &target) in to.iter().enumerate() {
            let source = from[at];
            if source == target {
                continue;
            }
            let [a, b] = [source, target].map(|slot| self.common.layout.slots[slot].word);
            for extra in 0..=usize::from(self.common.layout.slots[source].bytes.is_none()) {
                let (first, second) = (self.load_word(a + extra), self.load_word(b + extra));
                self.store_word(a + extra, second);
                self.store_word(b + extra, first);
            }
            from[at + 1..].iter_mut().filter(|slot| **slot == target).for_each(|slot| *slot = source);
        }
    }
}
