//! Reductions, contractions and opaque operations. Tiny ones are written out in the engine's own order of operations,
//! small ones run the engine's plans, and the rest go to the engine whole.

use std::rc::Rc;

use cranelift_codegen::ir::InstBuilder;
use sumac_array::shape::contiguous_strides;
use sumac_array::{DType, Result, Shape};
use sumac_engine::simd::Isa;
use sumac_engine::{Func, Lazy, Reducer, SmallProduct, SmallReduction, SmallScan, funcs};
use sumac_graph::{Contraction, Labels, Opaque, Type};

use super::Emitter;
use super::values::{Count, Held, Memory, Number, distances};
use crate::ir::Var;
use crate::routines::{self, Operation, Routine};

/// The most multiplications that are written out for one product.
const WRITTEN_OUT: usize = 128;

impl Emitter<'_, '_> {
    /// Hands arrays to the engine, and copies what it gives.
    fn in_engine(&mut self, operation: Operation, inputs: &[Var], outputs: &[Var]) -> Result<Vec<Held>> {
        self.in_engine_unless(operation, inputs, outputs, |routine| routine)
    }

    /// The same, with a routine that may do the work itself.
    fn in_engine_unless(
        &mut self,
        operation: Operation,
        inputs: &[Var],
        outputs: &[Var],
        before: impl FnOnce(Routine) -> Routine,
    ) -> Result<Vec<Held>> {
        let mut memories: Vec<Memory> = inputs.iter().map(|&var| self.memory(var)).collect();
        for &var in outputs {
            memories.push(self.room_for(var)?);
        }
        let args: Vec<_> = memories.iter().flat_map(|memory| self.description(memory)).collect();
        let kinds = memories.iter().map(|memory| (memory.dtype, memory.shape.len())).collect();
        self.run(before(routines::in_engine(operation, kinds, inputs.len())), &args);
        Ok(memories.drain(inputs.len()..).zip(outputs).map(|(memory, &var)| self.settle(memory, var)).collect())
    }

    pub fn opaque(&mut self, op: &Rc<dyn Opaque>, inputs: &[Var], outputs: &[Var]) -> Result<()> {
        let types: Vec<Type> = inputs.iter().map(|&var| self.unit.types[var].clone()).collect();
        let results = match op.shortcut(&types) {
            Some(shortcut) => {
                let mut memories = Vec::new();
                for &var in inputs {
                    let memory = self.memory(var);
                    memories.push(self.dense(memory)?);
                }
                for &var in outputs {
                    memories.push(self.room_for(var)?);
                }
                self.run(
                    routines::shortcut(shortcut),
                    &memories.iter().map(|memory| memory.address).collect::<Vec<_>>(),
                );
                memories.drain(inputs.len()..).zip(outputs).map(|(memory, &var)| self.settle(memory, var)).collect()
            }
            None => {
                self.common.calls.push(op.clone());
                self.in_engine(Operation::Call(self.common.calls.len() - 1), inputs, outputs)?
            }
        };
        outputs.iter().zip(results).for_each(|(&var, held)| self.held[var] = Some(held));
        Ok(())
    }

    pub fn scan(&mut self, reducer: Reducer, axis: usize, reverse: bool, operand: Var, result: Var) -> Result<Held> {
        let Type { shape, dtype } = &self.unit.types[operand];
        let plan = self.unit.size(operand).and_then(|_| SmallScan::plan(reducer, *dtype, shape, axis, reverse));
        if let Some(plan) = plan {
            let source = self.memory(operand);
            let (source, target) = (self.dense(source)?, self.room_for(result)?);
            self.run(routines::scan(plan), &[source.address, target.address]);
            return Ok(self.settle(target, result));
        }
        let scan = Operation::Plain(Box::new(move |arrays| sumac_engine::scan(&arrays[0], reducer, axis, reverse)));
        Ok(self.in_engine(scan, &[operand], &[result])?.swap_remove(0))
    }

    pub fn reduce(&mut self, reducer: Reducer, axes: &Shape, operand: Var, result: Var) -> Result<Held> {
        let Type { shape, dtype } = &self.unit.types[operand];
        if let Some(func) = merger(reducer, *dtype).filter(|_| self.unit.is_tiny(operand) && !shape.contains(&0)) {
            let order = (0..shape.len()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied());
            let (lengths, strides): (Shape, Vec<isize>) =
                order.map(|axis| (shape[axis], contiguous_strides(shape)[axis])).unzip();
            let elements = self.elements(operand);
            let terms: Vec<Number> =
                distances(&lengths, &strides).into_iter().map(|at| elements[at as usize]).collect();
            let rows = terms.chunks(axes.iter().map(|&axis| shape[axis]).product());
            return Ok(Held::Elements(rows.map(|row| self.fold(func, *dtype, row)).collect()));
        }
        let source = self.memory(operand);
        let plan = Count::fixed(&source.strides)
            .filter(|_| self.unit.size(operand).is_some())
            .and_then(|strides| SmallReduction::plan(reducer, *dtype, shape, &strides, axes));
        if let Some(plan) = plan {
            let target = self.room_for(result)?;
            self.run(routines::reduction(plan), &[source.address, target.address]);
            return Ok(self.settle(target, result));
        }
        let ty = &self.unit.types[operand];
        let if_small = |routine| routines::reduction_if_small(reducer, ty, axes.clone(), routine);
        let axes = axes.clone();
        let reduce = Operation::Plain(Box::new(move |arrays| {
            Lazy::from(arrays[0].clone()).reduce(reducer, &axes)?.into_array()
        }));
        Ok(self.in_engine_unless(reduce, &[operand], &[result], if_small)?.swap_remove(0))
    }

    /// One row, in lanes as `fold_row` does it.
    fn fold(&mut self, func: &Func, dtype: DType, row: &[Number]) -> Number {
        let width = match row.len() {
            16.. if dtype.size() == 8 => 16,
            4.. => 4,
            _ => 1,
        };
        let mut merge = |a: Number, b: Number| self.apply(func, dtype, &[a, b]);
        let (mut lanes, whole) = (row[..width].to_vec(), row.len() / width * width);
        (width..whole).for_each(|at| lanes[at % width] = merge(lanes[at % width], row[at]));
        while lanes.len() > 1 {
            let upper = lanes.split_off(lanes.len() / 2);
            lanes.iter_mut().zip(upper).for_each(|(lane, other)| *lane = merge(*lane, other));
        }
        let total = row[whole..].iter().fold(lanes[0], |total, &next| merge(total, next));
        if !dtype.is_inexact() || *func == funcs::MAXIMUM || *func == funcs::MINIMUM {
            return total;
        }
        // The accumulator starts as a positive zero, or as one.
        let start = self.number(if *func == funcs::MUL { 1.0 } else { 0.0 }, dtype);
        self.apply(func, dtype, &[start, total])
    }

    pub fn contract(
        &mut self,
        labels: &[Labels],
        output: &Labels,
        wrapping: bool,
        inputs: &[Var],
        result: Var,
    ) -> Result<Held> {
        let (unit, dtype) = (self.unit, self.unit.types[result].dtype);
        let shapes: Vec<&[usize]> = inputs.iter().map(|&var| &unit.types[var].shape[..]).collect();
        let contraction = Contraction { inputs: labels.to_vec(), output: output.clone(), wrapping };
        let (all, lengths) = contraction.space(&shapes);
        let [results, terms] = [&lengths[..output.len()], &lengths[output.len()..]]
            .map(|part| part.iter().fold(1usize, |all, &length| all.saturating_mul(length)));
        let plan = |strides: [&[isize]; 2]| {
            SmallProduct::plan(dtype, [0, 1].map(|at| (shapes[at], strides[at], &labels[at][..])), output)
        };
        if let [left, right] = *inputs {
            let is_chain = terms <= SmallProduct::CHAINED
                && (dtype.is_integer()
                    || dtype.is_float()
                        && plan([0, 1].map(|at| contiguous_strides(shapes[at])).each_ref().map(|own| &own[..]))
                            .is_some());
            if is_chain && unit.is_tiny(result) && (1..=WRITTEN_OUT).contains(&results.saturating_mul(terms)) {
                let [a, b] = [0, 1].map(|at| {
                    let (strides, elements) = (contiguous_strides(shapes[at]), self.elements(inputs[at]));
                    let stride =
                        |label: &u32| labels[at].iter().position(|own| own == label).map_or(0, |axis| strides[axis]);
                    let places = distances(&lengths, &all.iter().map(stride).collect::<Vec<_>>());
                    places.into_iter().map(|at| elements[at as usize]).collect::<Vec<Number>>()
                });
                let sums = a.chunks(terms).zip(b.chunks(terms)).map(|(a, b)| self.chain(a, b, dtype, wrapping));
                return Ok(Held::Elements(sums.collect()));
            }
            let (a, b) = (self.memory(left), self.memory(right));
            if let Some(plan) = Count::fixed(&a.strides).zip(Count::fixed(&b.strides)).and_then(|(a, b)| plan([&a, &b]))
            {
                let target = self.room_for(result)?;
                self.run(routines::product(plan), &[a.address, b.address, target.address]);
                return Ok(self.settle(target, result));
            }
        }
        let contract = Operation::Plain(Box::new(move |arrays| {
            let operands: Vec<_> = arrays.iter().zip(contraction.inputs.iter().map(|labels| &labels[..])).collect();
            sumac_engine::contract(&operands, &contraction.output, wrapping)
        }));
        let if_small = |routine| match labels {
            [a, b] => routines::product_if_small(dtype, [a.clone(), b.clone()], output.clone(), routine),
            _ => routine,
        };
        Ok(self.in_engine_unless(contract, inputs, &[result], if_small)?.swap_remove(0))
    }

    /// The sum of products in order, rounded as the engine's strips round it.
    fn chain(&mut self, a: &[Number], b: &[Number], dtype: DType, wrapping: bool) -> Number {
        let is_fused = dtype.is_float() && Isa::current() > Isa::Baseline;
        let (times, plus) =
            if wrapping { (&funcs::WRAPPING_MUL, &funcs::WRAPPING_ADD) } else { (&funcs::MUL, &funcs::ADD) };
        let zero = self.number(0.0, dtype);
        a.iter().zip(b).fold(zero, |sum, (&a, &b)| {
            if is_fused {
                return self.builder.ins().fma(a.0, b.0, sum.0).into();
            }
            let product = self.apply(times, dtype, &[a, b]);
            self.apply(plus, dtype, &[sum, product])
        })
    }
}

/// The function that merges two terms, if that is all there is to the reducer.
fn merger(reducer: Reducer, dtype: DType) -> Option<&'static Func> {
    Some(match reducer {
        Reducer::Sum => &funcs::ADD,
        Reducer::Prod => &funcs::MUL,
        Reducer::WrappingSum => &funcs::WRAPPING_ADD,
        Reducer::WrappingProd if dtype.is_integer() => &funcs::WRAPPING_MUL,
        Reducer::Max | Reducer::Any => &funcs::MAXIMUM,
        Reducer::Min | Reducer::All => &funcs::MINIMUM,
        _ => return None,
    })
}
