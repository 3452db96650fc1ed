//! Elementwise work: written out for tiny arrays, and for the others as [vector loops](super::vectors), plain loops or
//! engine calls.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};
use rustc_hash::FxHashMap;
use sumac_array::{Result, View};
use sumac_engine::{Func, Reducer};

use super::Emitter;
use super::values::{Count, Counts, Held, Memory, Number};
use crate::ir::{Access, Op, Statement, TINY, Var};
use crate::passes::{Way, way};
use crate::routines;

/// Rows of up to this many elements are written out, since vectors would be mostly empty.
pub const SHORT: i64 = 4;

/// Elementwise statements, what they read, and the variable whose elements are wanted.
pub struct Group<'g> {
    pub members: &'g [Statement],
    pub leaves: Vec<(Var, Held)>,
    pub result: Var,
}

/// Whether a part is a block that takes up most of an array of this shape, so that the rest is less to copy.
fn is_most(part: &Access, whole: &[usize]) -> bool {
    let Access::View(view) = part else { return false };
    view.shape.len() == whole.len()
        && view.moving().eq(View::identity(&view.shape).moving())
        && 2 * view.shape.iter().product::<usize>() > whole.iter().product()
}

/// Drops the unit axes of arrays of one shape, and joins the axes that make one run in all of them.
fn merge_axes(emitter: &mut Emitter, arrays: &mut [Memory]) {
    for axis in (0..arrays[0].shape.len()).rev() {
        let (length, next) = (arrays[0].shape[axis], arrays[0].shape.get(axis + 1).copied());
        let continues = |array: &Memory| match (array.strides[axis], array.strides[axis + 1], next) {
            (Count::Fixed(outer), Count::Fixed(inner), Some(Count::Fixed(length))) => outer == inner * length,
            (outer, inner, _) => (Some(outer), inner) == (next, Count::Fixed(1)),
        };
        if length == Count::Fixed(1) || (next.is_some() && arrays.iter().all(continues)) {
            let joined = next.map(|next| emitter.times(length, next));
            for array in arrays.iter_mut() {
                array.shape.remove(axis);
                array.strides.remove(axis);
                joined.into_iter().for_each(|joined| array.shape[axis] = joined);
            }
        }
    }
}

impl Emitter<'_, '_> {
    /// Emits `body` for every position of `shape`.
    pub fn nest(&mut self, shape: &[Count], body: &mut dyn FnMut(&mut Self, &[Count])) {
        if let [outer @ .., Count::Fixed(length @ ..=SHORT)] = shape {
            return self.plain_nest(outer, &mut |this, index| {
                (0..*length).for_each(|at| body(this, &[index, &[Count::Fixed(at)]].concat()));
            });
        }
        self.plain_nest(shape, body);
    }

    fn plain_nest(&mut self, shape: &[Count], body: &mut dyn FnMut(&mut Self, &[Count])) {
        let mut loops = Vec::new();
        let mut index = Counts::new();
        for &length in shape {
            let (again, done) = (self.builder.create_block(), self.builder.create_block());
            let (zero, length) = (self.integer(0), self.value(length));
            let counter = self.builder.append_block_param(again, types::I64);
            self.builder.ins().brif(length, again, &[zero.into()], done, &[]);
            self.builder.switch_to_block(again);
            index.push(Count::Varying(counter));
            loops.push((again, done, counter, length));
        }
        body(self, &index);
        for (again, done, counter, length) in loops.into_iter().rev() {
            let next = self.offset(counter, 1);
            let goes_on = self.builder.ins().icmp(IntCC::UnsignedLessThan, next, length);
            self.builder.ins().brif(goes_on, again, &[next.into()], done, &[]);
            self.builder.switch_to_block(done);
        }
    }

    pub fn copy(&mut self, target: &Memory, source: &Held) -> Result<()> {
        let size = Count::fixed(&target.shape).map(|shape| shape.iter().product::<isize>() as usize);
        match source {
            Held::Elements(elements) => self.store_all(target, elements),
            Held::Memory(source) if size.is_some_and(|size| size <= TINY) => {
                let elements = self.load_all(source);
                self.store_all(target, &elements);
            }
            Held::Memory(_) => {
                self.fill(target, &Group { members: &[], leaves: vec![(0, source.clone())], result: 0 })?
            }
        }
        Ok(())
    }

    /// The array if it is row-major, and otherwise a copy that is.
    pub fn dense(&mut self, memory: Memory) -> Result<Memory> {
        if self.is_dense(&memory) {
            return Ok(memory);
        }
        let target = self.temporary(&memory)?;
        self.copy(&target, &Held::Memory(memory))?;
        Ok(target)
    }

    /// A statement that is not fused: it is tiny, or it has a loop of its own in the engine.
    pub fn elementwise(&mut self, statement: &Statement) -> Result<Held> {
        let (result, unit) = (statement.outputs[0], self.unit);
        let (dtype, shape) = (unit.types[statement.inputs[0]].dtype, &unit.types[result].shape);
        let function =
            if let Op::Map(func) = statement.op { func.loop_for(dtype).map(|own| (func, own)) } else { None };
        // A vector's worth of calls of a costly function takes longer than one vector of it.
        let is_long = |(func, _): &(Func, _)| {
            unit.size(result).is_none_or(|size| size > TINY || (size >= 8 && func.cost() >= 10 && dtype.is_float()))
        };
        let Some((_, routine)) = function.filter(is_long).filter(|_| self.procedure.is_none() || !unit.is_tiny(result))
        else {
            let operands: Vec<Vec<Number>> =
                statement.inputs.iter().map(|&var| self.spread_elements(var, shape)).collect();
            let element =
                |at: usize| self.element(statement, &operands.iter().map(|operand| operand[at]).collect::<Vec<_>>());
            return Ok(Held::Elements((0..operands[0].len()).map(element).collect()));
        };
        let target = self.room_for(result)?;
        let size = self.product(&target.shape);
        let mut args = vec![self.value(size), target.address];
        for &var in &statement.inputs {
            let operand = self.memory(var).spread(&target.shape);
            args.push(self.dense(operand)?.address);
        }
        self.run(routines::elements(routine), &args);
        Ok(self.settle(target, result))
    }

    pub fn fused(&mut self, statement: &Statement) -> Result<Held> {
        let (all, result, storage) = (&statement.blocks[0].statements[..], statement.outputs[0], self.storage);
        let (members, value) = match statement.last() {
            Statement { op: Op::Write(..), inputs, .. } => (&all[..all.len() - 1], inputs[1]),
            Statement { op: Op::Reduce(..), inputs, .. } => (&all[..all.len() - 1], inputs[0]),
            _ => (all, result),
        };
        let is_leaf = |var: &&Var| **var == value || members.iter().any(|member| member.inputs.contains(var));
        let leaves: Vec<(Var, Held)> =
            statement.inputs.iter().filter(is_leaf).map(|&var| (var, self.leaf(var))).collect();
        if let Op::Reduce(reducer, _) = statement.last().op {
            let total = self.scratch(result);
            self.fold_group(&total, reducer, &Group { members, leaves, result: value })?;
            return Ok(self.settle(total, result));
        }
        let sharing = |var: Var| {
            leaves.iter().filter(|leaf| storage.root(leaf.0) == storage.root(var)).cloned().collect::<Vec<_>>()
        };
        let Statement { op: Op::Write(access, _), inputs, .. } = statement.last() else {
            // An operand that ends here gives its buffer to the result.
            let fits = |var: &Var| self.unit.types[*var] == self.unit.types[result] && sharing(*var).len() == 1;
            let spent: Vec<Var> = leaves.iter().map(|leaf| leaf.0).filter(fits).collect();
            let target = match spent.into_iter().find_map(|var| self.claim(var, &statement.live)) {
                Some(slot) => self.in_slot(slot, result),
                None => self.allocate(result)?,
            };
            self.fill(&target, &Group { members, leaves, result })?;
            return Ok(Held::Memory(target));
        };

        let claimed = self.claim(inputs[0], &statement.live);
        let slot = claimed.map_or_else(|| self.copy_to_slot(inputs[0]), Ok)?;
        let whole = self.in_slot(slot, result);
        let (part, mut clash) = (self.part(&whole, access, &inputs[2..], value), None);
        for (_, held) in sharing(inputs[0]).iter().filter(|_| claimed.is_some()) {
            if let Held::Memory(leaf) = held {
                let own = self.clashes(&part, &leaf.spread(&part.shape));
                clash = Some(clash.map_or(own, |other| self.builder.ins().bor(own, other)));
            }
        }
        let group = Group { members, leaves, result: value };
        let Some(clash) = clash else { return self.fill(&part, &group).map(|()| Held::Memory(whole)) };
        let [careful, direct, done] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().brif(clash, careful, &[], direct, &[]);
        for block in [careful, direct] {
            self.builder.switch_to_block(block);
            if block == careful && is_most(access, &self.unit.types[result].shape) {
                let fresh = self.temporary(&whole)?;
                let inner = self.part(&fresh, access, &[], value);
                self.fill(&inner, &group)?;
                self.copy_border(&fresh, &whole, access)?;
                self.trade(fresh.slot.into_iter().collect(), &[slot]);
            } else if block == careful {
                let aside = self.temporary(&part)?;
                self.fill(&aside, &group)?;
                self.copy(&part, &Held::Memory(aside))?;
            } else {
                self.fill(&part, &group)?;
            }
            self.builder.ins().jump(done, &[]);
        }
        self.builder.switch_to_block(done);
        Ok(Held::Memory(self.in_slot(slot, result)))
    }

    /// Copies all that lies outside a block.
    fn copy_border(&mut self, target: &Memory, source: &Memory, block: &Access) -> Result<()> {
        let Access::View(View { starts, shape: lengths, .. }) = block else { return Ok(()) };
        let fixed = |counts: &[usize]| counts.iter().map(|&count| Count::Fixed(count as i64)).collect::<Counts>();
        let whole: Vec<usize> =
            Count::fixed(&source.shape).into_iter().flatten().map(|length| length as usize).collect();
        for axis in 0..whole.len() {
            let end = starts[axis] + lengths[axis];
            for (start, length) in [(0, starts[axis]), (end, whole[axis] - end)].into_iter().filter(|slab| slab.1 > 0) {
                let first = fixed(&[&starts[..axis], &[start]].concat());
                let shape = fixed(&[&lengths[..axis], &[length], &whole[axis + 1..]].concat());
                let [to, from] = [target, source].map(|array| Memory {
                    address: self.locate(array, &first),
                    shape: shape.clone(),
                    slot: None,
                    ..array.clone()
                });
                self.copy(&to, &Held::Memory(from))?;
            }
        }
        Ok(())
    }

    fn leaf(&mut self, var: Var) -> Held {
        if self.unit.types[var].shape.is_empty() { self.held(var) } else { Held::Memory(self.memory(var)) }
    }

    /// Whether writing `target` an element at a time might change what is yet to be read of `source`.
    fn clashes(&mut self, target: &Memory, source: &Memory) -> ir::Value {
        let [(low, high), (other_low, other_high)] = [target, source].map(|memory| {
            let (zero, mut ends) = (self.integer(0), (memory.address, memory.address));
            for (&length, &stride) in memory.shape.iter().zip(&memory.strides) {
                let last = self.plus(length, Count::Fixed(-1));
                let span = self.times(last, stride);
                let span = self.in_bytes(span, memory.dtype);
                let (down, up) = (self.builder.ins().smin(span, zero), self.builder.ins().smax(span, zero));
                ends = (self.builder.ins().iadd(ends.0, down), self.builder.ins().iadd(ends.1, up));
            }
            ends
        });
        let [first, second] = [(low, other_high), (other_low, high)]
            .map(|(a, b)| self.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, a, b));
        let overlaps = self.builder.ins().band(first, second);
        let is_alike =
            |axis: usize| target.shape[axis] == Count::Fixed(1) || target.strides[axis] == source.strides[axis];
        if !(0..target.shape.len()).all(is_alike) {
            return overlaps;
        }
        let is_shifted = self.builder.ins().icmp(IntCC::NotEqual, target.address, source.address);
        self.builder.ins().band(overlaps, is_shifted)
    }

    /// The target and the leaves that are in memory, spread out to this shape, with as few axes as will do.
    fn arrays_of(&mut self, target: &Memory, shape: &[Count], group: &Group) -> Vec<Memory> {
        let in_memory =
            group.leaves.iter().filter_map(|leaf| if let Held::Memory(own) = &leaf.1 { Some(own) } else { None });
        let mut arrays: Vec<Memory> = [target].into_iter().chain(in_memory).map(|own| own.spread(shape)).collect();
        merge_axes(self, &mut arrays);
        arrays
    }

    fn fold_group(&mut self, total: &Memory, reducer: Reducer, group: &Group) -> Result<()> {
        let shape = self.shape(group.result);
        let arrays = self.arrays_of(total, &shape, group);
        if self.vector_loop(&arrays, group, Some(reducer))?.is_some() {
            return Ok(());
        }
        let whole = self.temporary(&total.spread(&shape))?;
        self.fill(&whole, group)?;
        let leaves = vec![(group.result, Held::Memory(whole))];
        self.fold_group(total, reducer, &Group { members: &[], leaves, result: group.result })
    }

    /// Where tiles do not suit, the first costly function gets row-major arrays of its own, which make one long row.
    fn fill_around(&mut self, target: &Memory, group: &Group, staged: &Statement) -> Result<()> {
        let (mut operands, result) = (Vec::new(), staged.outputs[0]);
        for &var in &staged.inputs {
            let operand = self.temporary(target)?;
            self.fill_part(&operand, group.members, &group.leaves, var)?;
            operands.push((var, Held::Memory(operand)));
        }
        let own = self.temporary(target)?;
        self.fill(&own, &Group { members: std::slice::from_ref(staged), leaves: operands, result })?;
        self.fill_part(
            target,
            group.members,
            &[&group.leaves[..], &[(result, Held::Memory(own))]].concat(),
            group.result,
        )
    }

    /// With only the members and the leaves that `result` needs.
    fn fill_part(&mut self, target: &Memory, members: &[Statement], leaves: &[(Var, Held)], result: Var) -> Result<()> {
        let (mut needed, mut own) = (vec![result], Vec::new());
        for member in members.iter().rev().filter(|member| leaves.iter().all(|leaf| leaf.0 != member.outputs[0])) {
            if needed.contains(&member.outputs[0]) {
                needed.extend(&member.inputs);
                own.insert(0, member.clone());
            }
        }
        let leaves = leaves.iter().filter(|leaf| needed.contains(&leaf.0)).cloned().collect();
        self.fill(target, &Group { members: &own, leaves, result })
    }

    fn fill(&mut self, target: &Memory, group: &Group) -> Result<()> {
        let arrays = self.arrays_of(target, &target.shape, group);
        if self.vector_loop(&arrays, group, None)?.is_some() {
            return Ok(());
        }
        if let Some(staged) = group.members.iter().find(|member| matches!(way(self.unit, member), Some(Way::Staged(_))))
        {
            return self.fill_around(target, group, staged);
        }
        self.nest(&arrays[0].shape, &mut |this, index| {
            let (mut values, mut sources) = (FxHashMap::default(), arrays[1..].iter());
            for (var, held) in &group.leaves {
                let number = match held {
                    Held::Elements(elements) => Some(elements[0]),
                    Held::Memory(_) => sources.next().map(|source| {
                        let address = this.locate(source, index);
                        this.load(address, 0, source.dtype)
                    }),
                };
                values.extend(number.map(|number| (*var, number)));
            }
            for member in group.members {
                let operands: Vec<Number> = member.inputs.iter().map(|var| values[var]).collect();
                values.insert(member.outputs[0], this.element(member, &operands));
            }
            let address = this.locate(&arrays[0], index);
            this.store(address, 0, values[&group.result]);
        });
        Ok(())
    }
}
