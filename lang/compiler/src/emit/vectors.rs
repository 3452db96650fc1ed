//! A group of elementwise statements as one vector loop, or as sweeps that pass tiles to one another.

use cranelift_codegen::ir::{self, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use rustc_hash::FxHashMap;
use sumac_array::{DType, Result, Shape};
use sumac_engine::simd::LaneType;
use sumac_engine::simd::fold::Folds;
use sumac_engine::{Func, Reducer, funcs};

use super::loops::{Group, SHORT};
use super::values::{Count, Held, Memory};
use super::{Emitter, signature};
use crate::code::Code;
use crate::ir::{Op, Statement, Var};
use crate::passes::{Way, way};
use crate::routines;
use crate::tiled::{self, LARGE, LEAST_TILE, Place, Sweep, Tiled, Work};
use crate::wide::{self, Step, opcode, predicate};

/// The sweeps of a group as they are being made.
struct Plan<'g> {
    members: &'g [Statement],
    /// All of one shape. The first is the target.
    arrays: Vec<Memory>,
    /// Where each value is that need not be computed.
    places: FxHashMap<Var, Place>,
    sweeps: Vec<Sweep>,
    scratches: usize,
}

impl Plan<'_> {
    fn scratch(&mut self) -> Place {
        self.scratches += 1;
        Place::Scratch(self.scratches - 1)
    }

    /// Between the elements of a row.
    fn step(&self, place: Place) -> Count {
        match place {
            Place::Array(at) => self.arrays[at].strides[self.arrays[at].strides.len() - 1],
            Place::Scratch(_) => Count::Fixed(1),
        }
    }

    fn copy(&mut self, to: Place, from: Place) -> Place {
        self.sweeps.push(Sweep { work: Work::Copy, places: vec![to, from] });
        to
    }
}

/// One vector loop as it is being made.
#[derive(Default)]
struct Steps {
    steps: Vec<Step>,
    leaves: Vec<Place>,
    values: FxHashMap<Var, usize>,
    constants: Vec<(u64, usize)>,
}

impl Steps {
    fn add(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }
}

impl Emitter<'_, '_> {
    /// Emits the group with vectors, if it can. `arrays` has the target, and then the leaves in memory. With a reducer,
    /// the target is the one number that it gives.
    pub fn vector_loop(&mut self, arrays: &[Memory], group: &Group, reducer: Option<Reducer>) -> Result<Option<()>> {
        let (unit, dtype, mut arrays) = (self.unit, arrays[0].dtype, arrays.to_vec());
        // A copy only moves bits, so it takes integers too.
        let takes_dtype = dtype.is_float() || (dtype.is_integer() && group.members.is_empty());
        if !(wide::is_available() && takes_dtype && !arrays[0].shape.is_empty())
            || arrays.iter().any(|array| array.dtype != dtype)
            || !group.members.iter().all(|member| way(unit, member).is_some_and(|way| way.suits(dtype)))
        {
            return Ok(None);
        }
        for array in arrays.iter_mut().filter(|array| array.shape.len() == 1) {
            array.shape.insert(0, Count::Fixed(1));
            array.strides.insert(0, Count::Fixed(0));
        }
        let shape: Option<Shape> =
            Count::fixed(&arrays[0].shape).map(|shape| shape.iter().map(|&length| length as usize).collect());
        let cost = |member: &Statement| if let Op::Map(func) = member.op { func.cost() as usize } else { 1 };
        let shape = shape.filter(|shape| tiled::is_tiled(shape));
        let is_parallel =
            shape.as_ref().is_some_and(|own| tiled::is_parallel(own, group.members.iter().map(cost).sum()));

        let (members, places, leaves) = (group.members, FxHashMap::default(), 1..arrays.len());
        let mut plan = Plan { members, arrays, places, sweeps: Vec::new(), scratches: 0 };
        let is_staged = |member: &&Statement| matches!(way(unit, member), Some(Way::Staged(_)));
        let is_plain = |plan: &Plan, at: usize| matches!(plan.step(Place::Array(at)), Count::Fixed(0 | 1));
        let is_one_loop = plan.step(Place::Array(0)) == Count::Fixed(1) && leaves.clone().all(|at| is_plain(&plan, at));
        let is_short = matches!(plan.arrays[0].shape.last(), Some(Count::Fixed(..=SHORT)));
        let is_large = shape.as_ref().is_some_and(|own| own.iter().product::<usize>() > LARGE);
        let shape = shape.filter(|own| !is_short && own[own.len() - 2..].iter().product::<usize>() >= LEAST_TILE);
        let has_stages = reducer.is_some() || members.iter().any(|member| is_staged(&member));
        let is_across = leaves.clone().any(|at| !is_plain(&plan, at));
        self.common.layout.is_unsuited |=
            is_large && (has_stages || !members.is_empty()) && (shape.is_none() || is_across);
        if shape.is_none() && (is_short || has_stages || !is_one_loop) {
            return Ok(None);
        }
        let mut leaves = leaves;
        for (var, held) in &group.leaves {
            let place = match held {
                Held::Elements(elements) if unit.types[*var].dtype.is_bool() => {
                    let mask = self.builder.ins().bmask(types::I64, elements[0].0);
                    self.repeated(&mut plan, mask)
                }
                Held::Elements(elements) => self.repeated(&mut plan, elements[0].0),
                Held::Memory(_) => match leaves.next().unwrap_or_default() {
                    at if is_plain(&plan, at) => Place::Array(at),
                    at => {
                        let scratch = plan.scratch();
                        plan.copy(scratch, Place::Array(at))
                    }
                },
            };
            plan.places.insert(*var, place);
        }
        let Some(shape) = shape.filter(|_| is_parallel || has_stages || !is_one_loop) else {
            let made = self.sweep(&mut plan, group.result, Place::Array(0))?;
            return made.map(|_| self.call_loop(plan)).transpose();
        };

        for member in members.iter().filter(is_staged) {
            let mut places = vec![plan.scratch()];
            for &var in &member.inputs {
                let Some(operand) = self.row_major_tile(&mut plan, var, &shape)? else { return Ok(None) };
                places.push(operand);
            }
            let Op::Map(func) = member.op else { continue };
            plan.places.insert(member.outputs[0], places[0]);
            plan.sweeps.extend(func.loop_for(dtype).map(|routine| Sweep { work: Work::Own(routine), places }));
        }
        let last = match (reducer, plan.step(Place::Array(0))) {
            (Some(_), _) => self.row_major_tile(&mut plan, group.result, &shape)?,
            (None, Count::Fixed(1)) => self.sweep(&mut plan, group.result, Place::Array(0))?,
            (None, _) => {
                self.row_major_tile(&mut plan, group.result, &shape)?.map(|own| plan.copy(Place::Array(0), own))
            }
        };
        let Some(last) = last else { return Ok(None) };
        let fold = reducer.and_then(|reducer| Some((Folds::find(reducer, LaneType::ALL[dtype as usize])?, last)));
        let mut words = Vec::new();
        for array in &plan.arrays {
            words.push(array.address);
            words.extend(array.strides.iter().map(|&stride| self.value(stride)));
        }
        let Plan { sweeps, scratches, .. } = plan;
        self.run(
            routines::tiled(Tiled { shape, element_size: dtype.size(), sweeps, scratches, fold, is_parallel }),
            &words,
        );
        Ok(Some(()))
    }

    /// A place in which the elements of each tile of `var` make one run.
    fn row_major_tile(&mut self, plan: &mut Plan, var: Var, shape: &[usize]) -> Result<Option<Place>> {
        let is_dense = |place: &&Place| match **place {
            Place::Array(at) => {
                let stride =
                    |back: usize| Count::fixed(&plan.arrays[at].strides[shape.len() - back..][..1]).map(|own| own[0]);
                Tiled::are_tiles_dense(shape, [stride(2), stride(1)])
            }
            Place::Scratch(_) => true,
        };
        if let Some(&place) = plan.places.get(&var).filter(is_dense) {
            return Ok(Some(place));
        }
        let scratch = plan.scratch();
        Ok(self.sweep(plan, var, scratch)?.inspect(|&place| _ = plan.places.insert(var, place)))
    }

    /// Adds the loop that puts `var` in this place, unless it needs too many registers.
    fn sweep(&mut self, plan: &mut Plan, var: Var, to: Place) -> Result<Option<Place>> {
        let mut steps = Steps { leaves: vec![to], ..Steps::default() };
        let result = self.steps_for(plan, &mut steps, var);
        let Some(bytes) = wide::assemble(&steps.steps, result, plan.arrays[0].dtype.size() == 8) else {
            return Ok(None);
        };
        plan.sweeps.push(Sweep { work: Work::Wide(Code::assembled(bytes)?), places: steps.leaves });
        Ok(Some(to))
    }

    fn steps_for(&mut self, plan: &mut Plan, steps: &mut Steps, var: Var) -> usize {
        if let Some(&known) = steps.values.get(&var) {
            return known;
        }
        let value = if let Some(&place) = plan.places.get(&var) {
            steps.leaves.push(place);
            steps.add(if plan.step(place) == Count::Fixed(1) { Step::Stream } else { Step::Repeated })
        } else {
            let member = &plan.members[plan.members.partition_point(|member| member.outputs[0] < var)];
            let operands: Vec<usize> = member.inputs.iter().map(|&var| self.steps_for(plan, steps, var)).collect();
            self.vector_steps(plan, steps, &member.op, &operands)
        };
        steps.values.insert(var, value);
        value
    }

    /// Calls the plan's one loop, which does the last two axes.
    fn call_loop(&mut self, Plan { arrays, mut sweeps, .. }: Plan) -> Result<()> {
        let Some(Sweep { work: Work::Wide(code), places }) = sweeps.pop() else { return Ok(()) };
        let Memory { shape, dtype, .. } = &arrays[0];
        let (outer, size) = (shape.len() - 2, self.product(shape));
        let has_elements = self.value(size);
        self.when(has_elements, false, |this| {
            this.nest(&shape[..outer], &mut |this, index| {
                let mut words = vec![this.value(shape[outer]), this.in_bytes(shape[outer + 1], *dtype)];
                for Place::Array(at) | Place::Scratch(at) in &places {
                    words.extend([this.locate(&arrays[*at], index), this.in_bytes(arrays[*at].strides[outer], *dtype)]);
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
        Ok(())
    }

    /// An array that is one value throughout.
    fn repeated(&mut self, plan: &mut Plan, value: ir::Value) -> Place {
        let strides = plan.arrays[0].shape.iter().map(|_| Count::Fixed(0)).collect();
        plan.arrays.push(Memory { address: self.arguments(&[value]), strides, ..plan.arrays[0].clone() });
        Place::Array(plan.arrays.len() - 1)
    }

    fn vector_steps(&mut self, plan: &mut Plan, steps: &mut Steps, op: &Op, operands: &[usize]) -> usize {
        let (a, b, is_double) = (operands[0], operands[operands.len() - 1], plan.arrays[0].dtype == DType::F64);
        let mut constant = |steps: &mut Steps, double: u64, single: u32| {
            let bits = if is_double { double } else { single.into() };
            steps.constants.iter().find(|known| known.0 == bits).map(|known| known.1).unwrap_or_else(|| {
                let value = self.integer(bits as i64);
                steps.leaves.push(self.repeated(plan, value));
                let leaf = steps.add(Step::Repeated);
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
