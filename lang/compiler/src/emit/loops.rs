//! Elementwise work: written out for tiny arrays, and for the others as vector loops, plain loops or engine calls.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use rustc_hash::FxHashMap;
use sumac_array::{DType, Result, View};
use sumac_engine::{Func, funcs};

use super::values::{Count, Counts, Held, Memory, Number};
use super::{Emitter, signature};
use crate::code::Code;
use crate::ir::{Access, Op, Statement, TINY, Var};
use crate::passes::{Way, way};
use crate::routines;
use crate::wide::{self, Step, opcode, predicate};

/// Rows of up to this many elements are written out, since vectors would be mostly empty.
const SHORT: i64 = 4;

/// Elementwise statements, what they read, and the variable whose elements are wanted.
struct Group<'g> {
    members: &'g [Statement],
    leaves: Vec<(Var, Held)>,
    result: Var,
}

/// The steps of a vector loop as it is being made.
struct Steps {
    steps: Vec<Step>,
    leaves: Vec<Memory>,
    constants: Vec<(u64, usize)>,
    dtype: DType,
}

impl Steps {
    fn add(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }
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
        let write = Some(statement.last()).filter(|last| matches!(last.op, Op::Write(..)));
        let (members, value) = write.map_or((all, result), |write| (&all[..all.len() - 1], write.inputs[1]));
        let is_leaf = |var: &&Var| **var == value || members.iter().any(|member| member.inputs.contains(var));
        let leaves: Vec<(Var, Held)> =
            statement.inputs.iter().filter(is_leaf).map(|&var| (var, self.leaf(var))).collect();
        let sharing = |var: Var| {
            leaves.iter().filter(|leaf| storage.root(leaf.0) == storage.root(var)).cloned().collect::<Vec<_>>()
        };
        let Some(Statement { op: Op::Write(access, _), inputs, .. }) = write else {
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

    fn fill(&mut self, target: &Memory, group: &Group) -> Result<()> {
        let in_memory =
            group.leaves.iter().filter_map(|leaf| if let Held::Memory(own) = &leaf.1 { Some(own) } else { None });
        let mut arrays: Vec<Memory> =
            [target].into_iter().chain(in_memory).map(|own| own.spread(&target.shape)).collect();
        merge_axes(self, &mut arrays);
        if self.vector_loop(&arrays, group)?.is_some() {
            return Ok(());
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

    /// Emits the group as a vector loop, if it can be one. `arrays` has the target, and then the leaves in memory.
    fn vector_loop(&mut self, arrays: &[Memory], group: &Group) -> Result<Option<()>> {
        let (target, unit) = (&arrays[0], self.unit);
        let (dtype, step_of) = (target.dtype, |array: &Memory| array.strides.last().copied());
        let is_plain = |array: &Memory| array.dtype == dtype && matches!(step_of(array), Some(Count::Fixed(0 | 1)));
        let is_wide = |member: &Statement| matches!(way(unit, member), Some(Way::Wide(own)) if own.is_none_or(|own| own == dtype));
        // A copy only moves bits, so it takes integers too.
        let takes_dtype = dtype.is_float() || (dtype.is_integer() && group.members.is_empty());
        if matches!(target.shape.last(), Some(Count::Fixed(..=SHORT)))
            || !(wide::is_available() && takes_dtype && step_of(target) == Some(Count::Fixed(1)))
            || !(arrays.iter().all(is_plain) && group.members.iter().all(is_wide))
        {
            return Ok(None);
        }
        let mut steps = Steps { steps: Vec::new(), leaves: vec![target.clone()], constants: Vec::new(), dtype };
        let (mut values, mut sources) = (FxHashMap::default(), arrays[1..].iter());
        for (var, held) in &group.leaves {
            let value = match held {
                Held::Elements(elements) if unit.types[*var].dtype.is_bool() => {
                    let mask = self.builder.ins().bmask(types::I64, elements[0].0);
                    self.repeated(&mut steps, mask)
                }
                Held::Elements(elements) => self.repeated(&mut steps, elements[0].0),
                Held::Memory(_) => {
                    steps.leaves.extend(sources.next().cloned());
                    let is_stream = steps.leaves.last().and_then(step_of) == Some(Count::Fixed(1));
                    steps.add(if is_stream { Step::Stream } else { Step::Repeated })
                }
            };
            values.insert(*var, value);
        }
        for member in group.members {
            let operands: Vec<usize> = member.inputs.iter().map(|var| values[var]).collect();
            values.insert(member.outputs[0], self.vector_steps(&mut steps, &member.op, &operands));
        }
        let Some(bytes) = wide::assemble(&steps.steps, values[&group.result], dtype.size() == 8) else {
            return Ok(None);
        };
        let code = Code::assembled(bytes)?;

        // The loop does the last two axes.
        let (outer, rank) = (target.shape.len().saturating_sub(2), target.shape.len());
        let (rows, size) = (if rank > 1 { target.shape[outer] } else { Count::Fixed(1) }, self.product(&target.shape));
        let has_elements = self.value(size);
        self.when(has_elements, false, |this| {
            this.nest(&target.shape[..outer], &mut |this, index| {
                let mut words = vec![this.value(rows), this.in_bytes(target.shape[rank - 1], dtype)];
                for leaf in &steps.leaves {
                    let pitch = if rank > 1 { leaf.strides[outer] } else { Count::Fixed(0) };
                    words.extend([this.locate(leaf, index), this.in_bytes(pitch, dtype)]);
                }
                let (words, address) = (this.arguments(&words), this.integer(code.address() as i64));
                let system_v = ir::Signature {
                    call_conv: CallConv::SystemV,
                    ..signature(this.common.target, &[types::I64], None)
                };
                let signature = this.builder.import_signature(system_v);
                this.builder.ins().call_indirect(signature, address, &[words]);
            });
            Ok(())
        })?;
        self.callees.push(code);
        Ok(Some(()))
    }

    /// A leaf that is one value throughout.
    fn repeated(&mut self, steps: &mut Steps, value: ir::Value) -> usize {
        let strides = steps.leaves[0].shape.iter().map(|_| Count::Fixed(0)).collect();
        let leaf = Memory { address: self.arguments(&[value]), strides, ..steps.leaves[0].clone() };
        steps.leaves.push(leaf);
        steps.add(Step::Repeated)
    }

    fn vector_steps(&mut self, steps: &mut Steps, op: &Op, operands: &[usize]) -> usize {
        let (a, b, is_double) = (operands[0], operands[operands.len() - 1], steps.dtype == DType::F64);
        let mut constant = |steps: &mut Steps, double: u64, single: u32| {
            let bits = if is_double { double } else { single.into() };
            steps.constants.iter().find(|known| known.0 == bits).map(|known| known.1).unwrap_or_else(|| {
                let value = self.integer(bits as i64);
                let leaf = self.repeated(steps, value);
                steps.constants.push((bits, leaf));
                leaf
            })
        };
        let is = |others: &[Func]| matches!(op, Op::Map(func) if others.contains(func));
        let step = match op {
            Op::Select => Step::Select(a, operands[1], b),
            Op::Cast(_) => Step::Binary(opcode::AND, a, constant(steps, 1f64.to_bits(), 1f32.to_bits())),
            _ if is(&[funcs::ADD, funcs::WRAPPING_ADD]) => Step::Binary(opcode::ADD, a, b),
            _ if is(&[funcs::SUB, funcs::WRAPPING_SUB]) => Step::Binary(opcode::SUB, a, b),
            _ if is(&[funcs::MUL, funcs::WRAPPING_MUL]) => Step::Binary(opcode::MUL, a, b),
            _ if is(&[funcs::DIV]) => Step::Binary(opcode::DIV, a, b),
            _ if is(&[funcs::SQRT]) => Step::Binary(opcode::SQRT, a, a),
            _ if is(&[funcs::NEG]) => Step::Binary(opcode::XOR, constant(steps, 1 << 63, 1 << 31), a),
            _ if is(&[funcs::ABS]) => Step::Binary(opcode::AND_NOT, constant(steps, 1 << 63, 1 << 31), a),
            _ if is(&[funcs::AND]) => Step::Binary(opcode::AND, a, b),
            _ if is(&[funcs::OR]) => Step::Binary(opcode::OR, a, b),
            _ if is(&[funcs::XOR]) => Step::Binary(opcode::XOR, a, b),
            _ if is(&[funcs::NOT]) => Step::Binary(opcode::XOR, a, constant(steps, !0, !0)),
            _ if is(&[funcs::EQ]) => Step::Compare(predicate::EQ, a, b),
            _ if is(&[funcs::NE]) => Step::Compare(predicate::NE, a, b),
            _ if is(&[funcs::LT]) => Step::Compare(predicate::LT, a, b),
            _ if is(&[funcs::LE]) => Step::Compare(predicate::LE, a, b),
            _ if is(&[funcs::MUL_OR_ZERO]) => {
                let zero = constant(steps, 0, 0);
                let counts = steps.add(Step::Compare(predicate::NE, a, zero));
                Step::Binary(opcode::AND, counts, steps.add(Step::Binary(opcode::MUL, a, b)))
            }
            _ => {
                let (low, high) = if is(&[funcs::MAXIMUM]) { (b, a) } else { (a, b) };
                let (wins, is_nan) =
                    (steps.add(Step::Compare(predicate::LT, low, high)), steps.add(Step::Compare(predicate::NE, a, a)));
                Step::Select(steps.add(Step::Binary(opcode::OR, wins, is_nan)), a, b)
            }
        };
        steps.add(step)
    }
}
