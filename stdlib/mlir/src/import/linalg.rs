//! `linalg.generic`: operands become views of the iteration space, and the body runs on all of it at once.

use super::arith::evaluate;
use super::control::{repeat_on, unravel};
use super::layout::{iota, other_axes, picked, ramp};
use super::machine::Machine;
use super::products::contract;
use super::region::{elementwise, scalar_results};
use crate::affine::AffineMap;
use crate::arithmetic::Fold;
use crate::ir::{Region, ValueId};
use sumac_array::{DType, Result, Step, View, bail, error, shape};
use sumac_graph::{Combine, Reducer, Tensor};

/// An operand with its indexing map.
#[derive(Clone)]
pub struct Mapped<'m> {
    pub tensor: Tensor,
    pub map: &'m AffineMap,
}

/// The loops' lengths, from the axes that a loop indexes alone.
pub fn loop_lengths(operands: &[Mapped]) -> Result<Vec<usize>> {
    let count = operands.first().map_or(0, |first| first.map.dimensions);
    shape::check_rank(count)?;
    let mut lengths = vec![None; count];
    for Mapped { tensor, map } in operands {
        if (map.dimensions, map.symbols, map.results.len()) != (count, 0, tensor.rank()) {
            bail!(
                "an indexing map does not lead from {count} loops to an operand of shape {}",
                shape::format(tensor.shape())
            );
        }
        for (result, &length) in map.results.iter().zip(tensor.shape()) {
            let Some(dimension) = result.as_input(count) else { continue };
            let known = *lengths[dimension].get_or_insert(length);
            if known != length {
                bail!("loop d{dimension} has two lengths, {known} and {length}");
            }
        }
    }
    let known = |(dimension, length): (usize, Option<usize>)| {
        length.ok_or_else(|| error!("no operand gives the length of loop d{dimension}"))
    };
    let lengths: Vec<usize> = lengths.into_iter().enumerate().map(known).collect::<Result<_>>()?;
    shape::checked_size(&lengths).map(|_| lengths)
}

impl Mapped<'_> {
    /// The loop of each axis, if the map only picks distinct loops.
    pub fn loops(&self) -> Option<Vec<usize>> {
        let loops: Vec<usize> =
            self.map.results.iter().map(|result| result.as_input(self.map.dimensions)).collect::<Option<_>>()?;
        super::layout::check_axes(&loops, self.map.dimensions).ok().map(|()| loops)
    }

    /// The index along each axis, as arrays that broadcast to the iteration space.
    fn indices(&self, lengths: &[usize]) -> Result<Vec<Tensor>> {
        let loops: Vec<Tensor> =
            (0..lengths.len()).map(|d| ramp(lengths[d], d, lengths.len())).collect::<Result<_>>()?;
        let index = |(result, &length): (_, &usize)| {
            let index = evaluate(result, &loops)?.computed()?;
            if index.lt(0)?.or(index.ge(length as i64)?)?.reduce_all(Reducer::Any)?.item()?.is_true() {
                bail!("an indexing map reaches outside shape {}", shape::format(self.tensor.shape()));
            }
            Ok(index)
        };
        self.map.results.iter().zip(self.tensor.shape()).map(index).collect()
    }

    /// The element at every point of the iteration space.
    pub fn spread(&self, lengths: &[usize]) -> Result<Tensor> {
        let mut view = View { shape: lengths.into(), ..View::default() };
        for (source, result) in self.map.results.iter().enumerate() {
            let Some(linear) = result.linear(lengths.len()).filter(|linear| linear.offset >= 0) else {
                return self.tensor.gather(&self.indices(lengths)?)?.broadcast_to(lengths);
            };
            view.starts.push(linear.offset as usize);
            let moving = linear.coefficients.iter().enumerate().filter(|(axis, by)| **by != 0 && lengths[*axis] > 1);
            view.steps.extend(moving.map(|(axis, &by)| Step { axis, source, by: by as isize }));
        }
        self.tensor.view(&view)
    }

    /// As [`Mapped::spread`], but only along the loops that the map uses, which are returned as labels.
    fn factor(&self, lengths: &[usize]) -> Result<(Tensor, Vec<u32>)> {
        if let Some(loops) = self.loops() {
            return Ok((self.tensor.clone(), labels(&loops)));
        }
        let used: Vec<usize> =
            (0..lengths.len()).filter(|&d| self.map.results.iter().any(|result| result.uses(d))).collect();
        Ok((self.spread(lengths)?.view(&View::permute(lengths, &used))?, labels(&used)))
    }

    /// Folds a term for every point of the iteration space into this output.
    pub fn fold(&self, fold: Fold, terms: &Tensor) -> Result<Tensor> {
        let Some(loops) = self.loops() else {
            let indices = self
                .indices(terms.shape())?
                .iter()
                .map(|index| index.broadcast_to(terms.shape()))
                .collect::<Result<Vec<_>>>()?;
            return fold.scatter(self.tensor.clone(), &indices, terms);
        };
        let reduced = fold.reduce(terms, &other_axes(&loops, terms.rank()))?;
        fold.onto(&self.tensor, &reduced.permute(&ranks(&loops))?)
    }

    /// Adds the products of two inputs into this output, as one contraction if the maps allow it.
    pub fn add_products(&self, a: &Mapped, b: &Mapped, lengths: &[usize]) -> Result<Tensor> {
        let ((left, left_labels), (right, right_labels)) = (a.factor(lengths)?, b.factor(lengths)?);
        let covered =
            (0..lengths.len() as u32).all(|label| left_labels.contains(&label) || right_labels.contains(&label));
        let Some(loops) = self.loops().filter(|_| covered) else {
            return self.fold(Fold::Sum, &Fold::Product.apply(&a.spread(lengths)?, &b.spread(lengths)?)?);
        };
        Fold::Sum.onto(
            &self.tensor,
            &contract(&[(&left, &left_labels), (&right, &right_labels)], &labels(&loops), self.tensor.dtype())?,
        )
    }
}

fn labels(loops: &[usize]) -> Vec<u32> {
    loops.iter().map(|&dimension| dimension as u32).collect()
}

/// Where each of `loops` stands once they are sorted.
fn ranks(loops: &[usize]) -> Vec<usize> {
    loops.iter().map(|own| loops.iter().filter(|other| *other < own).count()).collect()
}

/// A structured op with a body.
pub struct Generic<'m, 'a> {
    pub inputs: Vec<Mapped<'m>>,
    pub outputs: Vec<Mapped<'m>>,
    pub body: &'a Region,
}

impl<'a> Generic<'_, 'a> {
    /// The outputs' new contents.
    pub fn run(&self, machine: &mut Machine<'a>) -> Result<Vec<Tensor>> {
        let lengths = loop_lengths(&[&self.inputs[..], &self.outputs].concat())?;
        if self.body.yields.len() != self.outputs.len() {
            bail!("the body yields {} values for {} outputs", self.body.yields.len(), self.outputs.len());
        }
        if lengths.contains(&0) {
            return Ok(self.outputs.iter().map(|output| output.tensor.clone()).collect());
        }
        let mut kept: Vec<Option<Vec<usize>>> = self.outputs.iter().map(Mapped::loops).collect();
        kept.iter_mut().flatten().for_each(|loops| loops.sort_unstable());
        let shared =
            kept.first().cloned().flatten().filter(|first| kept.iter().all(|loops| loops.as_ref() == Some(first)));
        if shared.as_ref().is_none_or(|loops| loops.len() < lengths.len())
            && let Some(accumulations) = self.accumulations(machine)
        {
            return self.accumulate(machine, &lengths, &accumulations);
        }
        match shared {
            Some(parallel) => self.step_through_reductions(machine, &lengths, &parallel),
            None => self.step_through_points(machine, &lengths),
        }
    }

    /// The inputs over the iteration space, then the loops' indices if the body asks for any.
    fn spread_inputs(&self, lengths: &[usize]) -> Result<Vec<Tensor>> {
        let asks = self.body.walk(&mut |op| if op.name == "linalg.index" { Err(error!("")) } else { Ok(()) }).is_err();
        let indices = (0..if asks { lengths.len() } else { 0 }).map(|axis| iota(lengths, axis, DType::I64));
        self.inputs.iter().map(|input| input.spread(lengths)).chain(indices).collect()
    }

    /// Values of the body at every element of `inputs`, as `spread_inputs` orders them, and of `outputs`.
    fn evaluate(
        &self,
        machine: &mut Machine<'a>,
        inputs: &[Tensor],
        outputs: &[Tensor],
        wanted: &[ValueId],
    ) -> Result<Vec<Tensor>> {
        elementwise(&[outputs, inputs].concat(), &mut |scalars| {
            let (outputs, inputs) = scalars.split_at(outputs.len());
            let (inputs, indices) = inputs.split_at(self.inputs.len());
            // `linalg.map` leaves the outputs out of its body's arguments.
            let arguments =
                if self.body.arguments.len() == inputs.len() { inputs.to_vec() } else { [inputs, outputs].concat() };
            let outer = std::mem::replace(&mut machine.indices, indices.to_vec());
            let values = machine.probe(self.body, &arguments, wanted);
            machine.indices = outer;
            scalar_results(values?, wanted.len())
        })
    }

    fn accumulations(&self, machine: &Machine) -> Option<Vec<(Fold, ValueId)>> {
        let accumulators =
            self.body.arguments.get(self.inputs.len()..).filter(|rest| rest.len() == self.outputs.len())?;
        self.body
            .yields
            .iter()
            .zip(accumulators)
            .map(|(&result, &accumulator)| machine.accumulation(self.body, result, accumulator))
            .collect()
    }

    /// Each output gathers terms that do not depend on it.
    fn accumulate(
        &self,
        machine: &mut Machine<'a>,
        lengths: &[usize],
        accumulations: &[(Fold, ValueId)],
    ) -> Result<Vec<Tensor>> {
        let input =
            |value: &ValueId| self.inputs.get(self.body.arguments.iter().position(|argument| argument == value)?);
        if let [(Fold::Sum, term)] = accumulations
            && let Some(product) = self.body.definition(*term).filter(|op| machine.fold_of(op) == Some(Fold::Product))
            && let (Some(a), Some(b)) = (input(&product.operands[0]), input(&product.operands[1]))
        {
            return Ok(vec![self.outputs[0].add_products(a, b, lengths)?]);
        }
        let unread = self
            .outputs
            .iter()
            .map(|output| Tensor::zeros(lengths, output.tensor.dtype()))
            .collect::<Result<Vec<_>>>()?;
        let wanted: Vec<ValueId> = accumulations.iter().map(|accumulation| accumulation.1).collect();
        let terms = self.evaluate(machine, &self.spread_inputs(lengths)?, &unread, &wanted)?;
        self.outputs
            .iter()
            .zip(accumulations)
            .zip(terms)
            .map(|((output, (fold, _)), terms)| output.fold(*fold, &terms))
            .collect()
    }

    /// The loops that the outputs lack run in order; the others run at once.
    fn step_through_reductions(
        &self,
        machine: &mut Machine<'a>,
        lengths: &[usize],
        parallel: &[usize],
    ) -> Result<Vec<Tensor>> {
        let sequential = other_axes(parallel, lengths.len());
        let counts = picked(lengths, &sequential);
        let inputs = self.spread_inputs(lengths)?;
        let inputs: Vec<Tensor> =
            inputs.iter().map(|x| x.permute(&[&sequential[..], parallel].concat())).collect::<Result<_>>()?;
        let first = self.outputs.iter().map(|output| output.spread(lengths)?.view(&View::permute(lengths, parallel)));
        let first: Vec<Tensor> = first.collect::<Result<_>>()?;
        let last = if sequential.is_empty() {
            self.evaluate(machine, &inputs, &first, &self.body.yields)?
        } else {
            repeat_on(machine, counts.iter().product(), first, &mut |machine, counter, state| {
                let position = unravel(counter, &counts)?;
                let items: Vec<Tensor> = inputs.iter().map(|input| input.gather(&position)).collect::<Result<_>>()?;
                self.evaluate(machine, &items, &state, &self.body.yields)
            })?
        };
        last.iter()
            .zip(&self.outputs)
            .map(|(result, output)| result.permute(&ranks(&output.loops().unwrap_or_default())))
            .collect()
    }

    /// The loops as they are written, for outputs whose maps overlap in any way.
    fn step_through_points(&self, machine: &mut Machine<'a>, lengths: &[usize]) -> Result<Vec<Tensor>> {
        let inputs = self.spread_inputs(lengths)?;
        let spread = |output: &Mapped| {
            output.indices(lengths)?.iter().map(|index| index.broadcast_to(lengths)).collect::<Result<Vec<_>>>()
        };
        let places: Vec<Vec<Tensor>> = self.outputs.iter().map(spread).collect::<Result<_>>()?;
        let first = self.outputs.iter().map(|output| output.tensor.clone()).collect();
        repeat_on(machine, lengths.iter().product(), first, &mut |machine, counter, mut state| {
            let position = unravel(counter, lengths)?;
            let here =
                |arrays: &[Tensor]| arrays.iter().map(|array| array.gather(&position)).collect::<Result<Vec<_>>>();
            let places: Vec<Vec<Tensor>> = places.iter().map(|place| here(place)).collect::<Result<_>>()?;
            let old: Vec<Tensor> = state
                .iter()
                .zip(&places)
                .map(|(output, place)| output.gather(place)?.computed())
                .collect::<Result<_>>()?;
            let new = self.evaluate(machine, &here(&inputs)?, &old, &self.body.yields)?;
            for ((output, place), value) in state.iter_mut().zip(&places).zip(&new) {
                output.scatter(place, value, Combine::Set)?;
            }
            Ok(state)
        })
    }
}
