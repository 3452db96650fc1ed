//! Moving elements about: views, writes, joins, index arrays, and arrays that grow.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;
use sumac_array::shape::contiguous_strides;
use sumac_array::{Result, View, bail};
use sumac_engine::Combine;

use super::Emitter;
use super::values::{Count, Counts, Held, Memory, Number, distances};
use crate::ir::{Access, Op, Statement, Var};
use crate::passes::combiner;

/// The row-major positions that a view picks from an array of this shape.
fn picked(view: &View, source: &[usize]) -> Vec<usize> {
    let (strides, first) = view.layout(&contiguous_strides(source));
    distances(&view.shape, &strides).into_iter().map(|distance| (first + distance) as usize).collect()
}

impl Emitter<'_, '_> {
    /// The part of `whole` that has the type of `like`.
    pub fn part(&mut self, whole: &Memory, access: &Access, positions: &[Var], like: Var) -> Memory {
        let (shape, mut starts): (Counts, Counts) =
            (self.shape(like), positions.iter().map(|&var| self.count(var)).collect());
        let strides = match access {
            Access::Item => whole.strides[starts.len()..].into(),
            Access::Window(axes) => {
                let steps: Counts = starts.drain(whole.shape.len()..).collect();
                let step = |axis: usize| steps.get(axis).copied().unwrap_or(Count::Fixed(1));
                axes.iter().map(|&axis| self.times(step(axis), whole.strides[axis])).collect()
            }
            Access::View(view) => {
                starts = view.starts.iter().map(|&start| Count::Fixed(start as i64)).collect();
                let mut strides: Counts = shape.iter().map(|_| Count::Fixed(0)).collect();
                for step in view.moving() {
                    let distance = self.times(Count::Fixed(step.by as i64), whole.strides[step.source]);
                    strides[step.axis] = self.plus(strides[step.axis], distance);
                }
                strides
            }
        };
        Memory { address: self.locate(whole, &starts), shape, strides, dtype: whole.dtype, slot: None }
    }

    /// How to hold a view: as it is, unless it is tiny or is to be copied out.
    fn view(&mut self, memory: Memory, var: Var) -> Result<Held> {
        if self.unit.is_tiny(var) || !self.storage.detached.contains(var) {
            return Ok(self.settle(memory, var));
        }
        let copy = self.allocate(var)?;
        self.copy(&copy, &Held::Memory(memory))?;
        Ok(Held::Memory(copy))
    }

    pub fn movement(&mut self, statement: &Statement) -> Result<Held> {
        let (Statement { op, inputs, .. }, result, unit) = (statement, statement.outputs[0], self.unit);
        let in_registers = inputs.first().filter(|_| unit.is_tiny(result)).and_then(|&var| match self.held(var) {
            Held::Elements(elements) => Some(elements),
            Held::Memory(_) => None,
        });
        if self.procedure.is_some() && !unit.is_tiny(result) && inputs.first().is_none_or(|&var| unit.is_tiny(var)) {
            bail!("it is recursive and makes arrays of more than {} elements", crate::ir::TINY);
        }
        Ok(match (op, in_registers) {
            (Op::Read(Access::View(view)), Some(elements)) => {
                Held::Elements(picked(view, &unit.types[inputs[0]].shape).into_iter().map(|at| elements[at]).collect())
            }
            (Op::Reshape | Op::Dense, Some(elements)) => Held::Elements(elements),
            (Op::Read(access), _) => {
                let whole = self.memory(inputs[0]);
                let part = self.part(&whole, access, &inputs[1..], result);
                self.parents.insert(result, inputs[0]);
                self.view(part, result)?
            }
            (Op::Reshape | Op::Dense, _) if unit.is_tiny(result) => Held::Elements(self.elements(inputs[0])),
            (Op::Reshape | Op::Dense, _) => {
                let memory = self.reshape(inputs[0], result, *op == Op::Reshape)?;
                self.view(memory, result)?
            }
            (Op::Resize, _) => {
                let (source, shape) = (self.memory(inputs[0]), self.shape(result));
                for (&old, &new) in
                    source.shape.iter().zip(&shape).filter(|(old, new)| old != new && !unit.is_room(inputs[0]))
                {
                    let (old, new) = (self.value(old), self.value(new));
                    let is_equal = self.builder.ins().icmp(IntCC::Equal, old, new);
                    self.require(is_equal);
                }
                self.view(Memory { shape, ..source }, result)?
            }
            (Op::Undefined, _) if unit.is_tiny(result) => {
                Held::Elements(vec![self.number(0.0, unit.types[result].dtype); unit.size(result).unwrap_or(0)])
            }
            (Op::Undefined, _) => Held::Memory(self.allocate(result)?),
            (Op::Pack | Op::Trim | Op::Append, _) => Held::Memory(self.grown(statement)?),
            (&Op::Concat(axis), _) => self.concat(axis, inputs, result)?,
            (Op::Gather, _) => {
                let (source, target) = (self.memory(inputs[0]), self.room_for(result)?);
                self.each_picked(&source, &inputs[1..], &target, &mut |this, from, to| {
                    let element = this.load(from, 0, source.dtype);
                    this.store(to, 0, element);
                });
                self.settle(target, result)
            }
            _ => self.write(statement)?,
        })
    }

    /// The same elements under the shape of `result`: row-major, or if `may_stride`, wherever they already lie.
    fn reshape(&mut self, source: Var, result: Var, may_stride: bool) -> Result<Memory> {
        let (memory, shape) = (self.memory(source), self.shape(result));
        let long =
            |shape: &[Count]| shape.iter().copied().filter(|&length| length != Count::Fixed(1)).collect::<Counts>();
        if may_stride && long(&memory.shape) == long(&shape) {
            let own = memory.strides.iter().zip(&memory.shape).filter(|axis| *axis.1 != Count::Fixed(1));
            let mut own = own.map(|axis| *axis.0);
            let stride = |&length: &Count| if length == Count::Fixed(1) { None } else { own.next() };
            let strides = shape.iter().map(stride).map(|stride| stride.unwrap_or(Count::Fixed(1))).collect();
            return Ok(Memory { shape, strides, ..memory });
        }
        let dense = self.dense(memory.clone())?;
        if dense.address != memory.address {
            dense.slot.into_iter().for_each(|slot| self.own(slot, Some(result)));
        }
        Ok(Memory { strides: self.row_major(&shape), shape, ..dense })
    }

    /// The operand in a slot that can grow, with the item after it if this is an append.
    fn grown(&mut self, Statement { op, inputs, outputs, live, .. }: &Statement) -> Result<Memory> {
        let (source, item) = (self.memory(inputs[0]), inputs.get(1).map(|&var| self.held(var)));
        let can_grow = source.slot.filter(|&slot| self.common.layout.slots[slot].bytes.is_none());
        if *op == Op::Pack && can_grow.is_some() && self.storage.root(outputs[0]) != outputs[0] {
            return Ok(Memory { shape: self.shape(outputs[0]), ..source });
        }
        if *op == Op::Trim
            && let Some(slot) = self.claim_from(inputs[0], live)
        {
            return Ok(self.in_slot(slot, outputs[0]));
        }
        let own = can_grow.filter(|_| *op == Op::Append).and_then(|_| self.claim(inputs[0], live));
        let slot = own.map_or_else(|| self.vacant_slot(None, source.dtype), Ok)?;
        let (each, rows) =
            (self.product(&source.shape[1..]), self.plus(source.shape[0], Count::Fixed(item.is_some().into())));
        let [needed, kept] = [rows, if own.is_some() { source.shape[0] } else { Count::Fixed(0) }].map(|rows| {
            let size = self.times(rows, each);
            self.in_bytes(size, source.dtype)
        });
        self.reserve(slot, needed, kept)?;
        let whole = self.in_slot(slot, outputs[0]);
        if own.is_none() {
            self.copy(&Memory { shape: source.shape.clone(), ..whole.clone() }, &Held::Memory(source.clone()))?;
        }
        if let Some(item) = item {
            let address = self.locate(&whole, &source.shape[..1]);
            let last = Memory::dense(self, address, inputs[1]);
            self.copy(&last, &item)?;
        }
        Ok(whole)
    }

    fn concat(&mut self, axis: usize, parts: &[Var], result: Var) -> Result<Held> {
        if self.unit.is_tiny(result) {
            let runs: usize = self.unit.types[result].shape[..axis].iter().product();
            let parts: Vec<Vec<Number>> = parts.iter().map(|&var| self.elements(var)).collect();
            let run =
                |at: usize| parts.iter().flat_map(move |part| &part[at * part.len() / runs..][..part.len() / runs]);
            return Ok(Held::Elements((0..runs).flat_map(run).copied().collect()));
        }
        let target = self.allocate(result)?;
        let mut starts: Counts = (0..=axis).map(|_| Count::Fixed(0)).collect();
        for &var in parts {
            let (address, shape, source) = (self.locate(&target, &starts), self.shape(var), self.held(var));
            starts[axis] = self.plus(starts[axis], shape[axis]);
            self.copy(&Memory { address, shape, ..target.clone() }, &source)?;
        }
        Ok(Held::Memory(target))
    }

    /// Visits, in order, the address in `array` of each element that the index arrays pick, and its address in `other`.
    fn each_picked(
        &mut self,
        array: &Memory,
        positions: &[Var],
        other: &Memory,
        visit: &mut dyn FnMut(&mut Self, cranelift_codegen::ir::Value, cranelift_codegen::ir::Value),
    ) {
        let outer = other.shape.len() + positions.len() - array.shape.len();
        let positions: Vec<Memory> =
            positions.iter().map(|&var| self.memory(var).spread(&other.shape[..outer])).collect();
        self.nest(&other.shape, &mut |this, index| {
            let position = |memory: &Memory| {
                let address = this.locate(memory, &index[..outer]);
                Count::Varying(this.load(address, 0, memory.dtype).0)
            };
            let own: Counts = positions.iter().map(position).chain(index[outer..].iter().copied()).collect();
            let (from, to) = (this.locate(array, &own), this.locate(other, index));
            visit(this, from, to);
        });
    }

    /// A write that is not fused: of a tiny value, or one that goes an element at a time.
    fn write(&mut self, Statement { op, inputs, outputs, live, .. }: &Statement) -> Result<Held> {
        let (target, value, result, unit) = (inputs[0], inputs[1], outputs[0], self.unit);
        let is_set = matches!(op, Op::Write(_, Combine::Set));
        let elements = if is_set { self.elements(value) } else { Vec::new() };
        let whole = match (op, self.is_in_memory(result)) {
            (Op::Write(Access::View(view), Combine::Set), false) => {
                let mut all = self.elements(target);
                picked(view, &unit.types[target].shape).into_iter().zip(elements).for_each(|(at, new)| all[at] = new);
                return Ok(Held::Elements(all));
            }
            (_, false) => {
                let (room, all) = (self.scratch(result), self.held(target));
                self.copy(&room, &all).map(|()| room)?
            }
            (_, true) => {
                let is_read =
                    !is_set && inputs[1..].iter().any(|&var| self.storage.root(var) == self.storage.root(target));
                let slot = if is_read { self.copy_to_slot(target)? } else { self.take(target, live)? };
                self.in_slot(slot, result)
            }
        };
        let (&Op::Write(_, combine) | &Op::Scatter(combine)) = op else {
            bail!("internal error: {op:?} has no emitter")
        };
        let combine_into = &mut |this: &mut Self, place, from| {
            let mut new = this.load(from, 0, whole.dtype);
            if let Some(func) = combiner(combine) {
                let old = this.load(place, 0, whole.dtype);
                new = this.apply(func, whole.dtype, &[old, new]);
            }
            this.store(place, 0, new);
        };
        match op {
            Op::Write(access, _) if is_set => {
                let part = self.part(&whole, access, &inputs[2..], value);
                self.store_all(&part, &elements);
            }
            Op::Write(access, _) => {
                let (part, values) = (self.part(&whole, access, &inputs[2..], value), self.memory(value));
                self.each_picked(&part, &[], &values, combine_into);
            }
            _ => {
                let values = self.memory(value);
                self.each_picked(&whole, &inputs[2..], &values, combine_into);
            }
        }
        Ok(if self.is_in_memory(result) { Held::Memory(whole) } else { self.settle(whole, result) })
    }
}
