//! Derivatives of branches and loops.
//!
//! Each becomes two operations. The forward one does the work, and puts what the backward one will read in a record:
//! one for each pass, linked to that of the pass before. What a pass can get from the loop's own inputs is not saved,
//! and a write saves only its position, so the memory grows with the work and not with the size of the state.

use std::rc::Rc;

use sumac_array::{Array, Result, bail};
use sumac_graph::{
    Equation, Opaque, Prim, Program, Pullback, Recorded, Recorder, ScalarOp, Tape, Tensor, Type, Var, ops,
};

use crate::control::{Control, integer, varies};

/// An array of up to this many elements costs less to keep than to think about.
const FEW: usize = 64;

pub(crate) fn marked<T: Clone>(items: &[T], marks: &[bool]) -> Vec<T> {
    items.iter().zip(marks).filter(|(_, marked)| **marked).map(|(item, _)| item.clone()).collect()
}

pub(crate) fn input_types(program: &Program) -> Vec<Type> {
    program.inputs.iter().map(|&var| program.types[var].clone()).collect()
}

/// Records `work` on parameters of these types.
pub(crate) fn program(types: &[Type], work: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>) -> Result<Program> {
    let recorder = Recorder::default();
    let parameters: Vec<Tensor> = types.iter().map(|ty| recorder.parameter(ty.clone())).collect();
    Ok(recorder.finish(&recorder.enter(|| work(&parameters))?)?.0)
}

/// Which outputs depend on the `active` inputs in a way that has a derivative.
fn activity(program: &Program, active: &[bool]) -> Vec<bool> {
    let mut is_active = vec![false; program.types.len()];
    program.inputs.iter().zip(active).for_each(|(&var, &active)| is_active[var] = active);
    for equation in &program.equations {
        let inputs: Vec<bool> = equation.inputs.iter().map(|&var| is_active[var]).collect();
        if !inputs.contains(&true) || matches!(equation.prim, Prim::StopGradient) {
            continue;
        }
        let known = Control::of(&equation.prim).and_then(|control| results_activity(control, &inputs));
        for (at, &var) in equation.outputs.iter().enumerate() {
            is_active[var] = program.types[var].dtype.is_inexact() && known.as_ref().is_none_or(|known| known[at]);
        }
    }
    program.outputs.iter().map(|&var| is_active[var]).collect()
}

pub(crate) fn results_activity(control: &Control, active: &[bool]) -> Option<Vec<bool>> {
    Some(match control {
        Control::Block(body) => activity(body, active),
        Control::Branch([yes, no]) => {
            activity(yes, &active[1..]).into_iter().zip(activity(no, &active[1..])).map(|(a, b)| a || b).collect()
        }
        Control::Loop { body, .. } => {
            let (mut inputs, count) = (active[1..].to_vec(), body.outputs.len());
            while let outputs = activity(body, &inputs)
                && (0..count).any(|at| outputs[at] && !inputs[at])
            {
                (0..count).for_each(|at| inputs[at] |= outputs[at]);
            }
            inputs[..count].to_vec()
        }
        _ => return None,
    })
}

/// Whether one of the program's loops starts from this value.
fn is_state(program: &Program, var: Var) -> bool {
    program.equations.iter().any(|equation| match Control::of(&equation.prim) {
        Some(Control::Loop { body, .. }) => equation.inputs[2..=body.outputs.len()].contains(&var),
        _ => false,
    })
}

/// One program, split for its derivative.
struct Split {
    /// Gives the program's outputs, and then the values to save.
    forward: Program,
    saved: Vec<Type>,
    /// The inputs that the way back reads.
    needed: Vec<bool>,
    /// From the needed inputs and the saved values to the last inputs of `backward`.
    recall: Program,
    /// From the cotangents of the active outputs, the sums so far and what `recall` gives, to the cotangents of the
    /// active inputs.
    backward: Program,
}

impl Split {
    /// The way back may read the inputs that are `lasting`. Those that are `summed` come with a sum so far.
    fn new(body: &Program, active: &[bool], results: &[bool], lasting: &[bool], summed: &[bool]) -> Result<Split> {
        if body.types.iter().any(|ty| varies(&ty.shape)) {
            bail!("it takes a derivative through an array whose length varies");
        }
        let recorder = Recorder::default();
        let parameters: Vec<Tensor> = input_types(body).into_iter().map(|ty| recorder.parameter(ty)).collect();
        let (outputs, mut backward, residuals) = recorder.enter(|| {
            let tape = Tape::new();
            let watch = |(input, &active): (&Tensor, &bool)| if active { tape.watch(input) } else { Ok(input.clone()) };
            let inputs: Vec<Tensor> = parameters.iter().zip(active).map(watch).collect::<Result<_>>()?;
            let outputs = body.eval(&inputs)?;
            tape.close();
            let (back, ends, sums) = (Recorder::default(), marked(&outputs, results), marked(&inputs, summed));
            let given: Vec<Tensor> = ends.iter().chain(&sums).map(|value| back.parameter(value.ty())).collect();
            let pulled = back.enter(|| {
                let mut seeds: Vec<(&Tensor, &Tensor)> = ends.iter().chain(&sums).zip(&given).collect();
                // The sums come first, so that terms are added in the order in which a tape would add them.
                seeds.rotate_left(ends.len());
                let wanted = marked(&inputs, active);
                let pulled = tape.pull_part(&seeds, &wanted)?.into_iter().zip(&wanted);
                pulled.map(|(cotangent, input)| or_nothing(cotangent, input.ty())).collect::<Result<Vec<_>>>()
            })?;
            let (backward, residuals) = back.finish(&pulled)?;
            Ok::<_, sumac_array::Error>((outputs.iter().map(Tensor::settled).collect::<Vec<_>>(), backward, residuals))
        })?;
        let is_read = prune(&mut backward, residuals.len());
        let (mut forward, _) = recorder.finish(&[&outputs[..], &marked(&residuals, &is_read)].concat())?;
        let wanted = forward.outputs.split_off(outputs.len());
        let (recall, saved, needed) = recall(&forward, wanted, lasting);
        forward.outputs.extend(&saved);
        let saved = saved.iter().map(|&var| forward.types[var].clone()).collect();
        Ok(Split { forward, saved, needed, recall, backward })
    }

    /// The outputs, and then the address of a record that starts with `link`.
    fn run_forward(&self, inputs: &[Tensor], link: Option<&Tensor>) -> Result<Vec<Tensor>> {
        let mut outputs = self.forward.eval(inputs)?;
        let saved = outputs.split_off(outputs.len() - self.saved.len());
        let record: Vec<Tensor> = link.cloned().into_iter().chain(saved).collect();
        outputs.push(if record.is_empty() { 0.into() } else { Control::Save.apply_one(&record)? });
        Ok(outputs)
    }

    /// `inputs` has the needed ones in their places, and `given` is the cotangents and the sums.
    fn run_backward(&self, inputs: &[Option<Tensor>], saved: &[Tensor], given: &[Tensor]) -> Result<Vec<Tensor>> {
        let needed: Vec<Tensor> = marked(inputs, &self.needed).into_iter().flatten().collect();
        self.backward.eval(&[given, &self.recall.eval(&[&needed[..], saved].concat())?].concat())
    }
}

/// Drops what a pullback computes for nothing, and those of its last `count` inputs that only that reads. Gives
/// which of them remain.
fn prune(program: &mut Program, count: usize) -> Vec<bool> {
    let mut used = vec![false; program.types.len()];
    program.outputs.iter().for_each(|&var| used[var] = true);
    let mut kept = Vec::new();
    for equation in program.equations.drain(..).rev() {
        if equation.outputs.is_empty() || equation.outputs.iter().any(|&var| used[var]) {
            equation.inputs.iter().for_each(|&var| used[var] = true);
            kept.push(equation);
        }
    }
    program.equations = kept.into_iter().rev().collect();
    let last = program.inputs.split_off(program.inputs.len() - count);
    program.inputs.extend(last.iter().filter(|&&var| used[var]));
    last.iter().map(|&var| used[var]).collect()
}

/// How to get the `wanted` values of `forward` again: a program, the values that it needs saved, and the inputs that
/// it needs.
fn recall(forward: &Program, wanted: Vec<Var>, lasting: &[bool]) -> (Program, Vec<Var>, Vec<bool>) {
    let size = |var: Var| forward.types[var].shape.iter().product::<usize>();
    let mut is_free = vec![false; forward.types.len()];
    forward.inputs.iter().zip(lasting).for_each(|(&var, &lasts)| is_free[var] = lasts);
    forward.constants.iter().for_each(|(var, _)| is_free[*var] = true);
    let mut is_redone = vec![false; forward.equations.len()];
    for (equation, is_redone) in forward.equations.iter().zip(&mut is_redone) {
        let (&[result], Some(&first)) = (&equation.outputs[..], equation.inputs.first()) else { continue };
        // A part of a large array is saved, since an outer loop may change the whole and would have to save that.
        let is_part = size(first) > FEW && size(result) < size(first);
        let is_plain = !matches!(equation.prim, Prim::Call(_) | Prim::Update(..) | Prim::Scatter(_));
        is_free[result] = is_plain && !is_part && equation.inputs.iter().all(|&var| is_free[var]);
        let is_view = matches!(equation.prim, Prim::View(_) | Prim::Reshape(_)) && size(result) >= size(first);
        *is_redone = is_free[result] || is_view;
    }
    let mut used = vec![false; forward.types.len()];
    wanted.iter().for_each(|&var| used[var] = true);
    let mut equations = Vec::new();
    for (equation, _) in forward.equations.iter().zip(is_redone).rev().filter(|(_, is_redone)| *is_redone) {
        if std::mem::take(&mut used[equation.outputs[0]]) {
            equation.inputs.iter().for_each(|&var| used[var] = true);
            // It did not overflow the first time, and without the check it can move out of loops.
            let unchecked = [(&ops::ADD, &ops::WRAPPING_ADD), (&ops::SUB, &ops::WRAPPING_SUB)];
            let is_it = |pair: &(&ScalarOp, _)| matches!(equation.prim, Prim::Map(op) if op.is(pair.0));
            let prim = unchecked.into_iter().find(is_it).filter(|_| forward.types[equation.outputs[0]] == integer());
            equations.push(Equation {
                prim: prim.map_or(equation.prim.clone(), |pair| Prim::Map(pair.1)),
                ..equation.clone()
            });
        }
    }
    equations.reverse();
    let saved: Vec<Var> = (0..used.len()).filter(|&var| used[var] && !is_free[var]).collect();
    let needed: Vec<bool> = forward.inputs.iter().map(|&var| used[var] && is_free[var]).collect();
    let inputs = [marked(&forward.inputs, &needed), saved.clone()].concat();
    let constants = forward.constants.iter().filter(|constant| used[constant.0]).cloned().collect();
    (Program { types: forward.types.clone(), inputs, constants, equations, outputs: wanted }, saved, needed)
}

fn or_nothing(cotangent: Option<Tensor>, ty: Type) -> Result<Tensor> {
    match cotangent {
        Some(cotangent) => Ok(cotangent),
        None if sumac_graph::is_compiling() => Control::Nothing(ty).apply_one(&[]),
        None => Tensor::zeros(&ty.shape, ty.dtype),
    }
}

/// The places marked in `needed`, filled from `values`.
pub(crate) fn spread<T: Clone>(needed: &[bool], values: &[T]) -> Vec<Option<T>> {
    let mut values = values.iter().cloned();
    needed.iter().map(|&needed| if needed { values.next() } else { None }).collect()
}

/// The inputs, with `others` in the marked places.
pub(crate) fn with_replaced(inputs: &[Tensor], marks: &[bool], others: &[Tensor]) -> Vec<Tensor> {
    inputs.iter().zip(spread(marks, others)).map(|(input, other)| other.unwrap_or_else(|| input.clone())).collect()
}

fn load(types: Vec<Type>, address: &Tensor) -> Result<Vec<Tensor>> {
    if types.is_empty() { Ok(Vec::new()) } else { Control::Load(types).apply(std::slice::from_ref(address)) }
}

/// A block, a branch or a loop, as a forward and a backward program.
pub(crate) struct Reversed {
    /// From the inputs to the results, and then the address of the last record.
    pub forward: Program,
    /// From the needed inputs, the first result if `needs_count`, the address, the cotangents of the active results
    /// and the sums so far, to the cotangents of the inputs in `pulled`.
    pub backward: Program,
    pub active: Vec<bool>,
    needed: Vec<bool>,
    needs_count: bool,
    /// The inputs whose cotangents the backward program adds to. For the others in `pulled` it gives one term.
    summed: Vec<bool>,
    pulled: Vec<bool>,
}

impl Reversed {
    pub fn new(control: &Control, types: &[Type], active: &[bool]) -> Result<Reversed> {
        let Some(results) = results_activity(control, active) else { bail!("it takes a derivative through recursion") };
        match control {
            Control::Loop { body, .. } => Reversed::of_loop(body, types, active, results),
            _ => Reversed::of_choice(control.programs(), types, active, results),
        }
    }

    /// One program, or two with a condition as the first input.
    fn of_choice(sides: &[Program], types: &[Type], active: &[bool], results: Vec<bool>) -> Result<Reversed> {
        let first = sides.len() - 1;
        let (own, lasting) = (&active[first..], vec![true; types.len() - first]);
        // What a block's loop overwrites has a cotangent of its own anyway, and a sum of zeros would be a second.
        let is_summed = |at: usize| active[at] && (first > 0 || !is_state(&sides[0], sides[0].inputs[at]));
        let summed: Vec<bool> = (0..types.len()).map(is_summed).collect();
        let splits = sides.iter().map(|side| Split::new(side, own, &results, &lasting, &summed[first..]));
        let splits: Vec<Split> = splits.collect::<Result<_>>()?;
        let is_needed = |at: usize| at < first || splits.iter().any(|split| split.needed[at - first]);
        let needed: Vec<bool> = (0..types.len()).map(is_needed).collect();
        type Side<'a> = dyn Fn(&Split, &[Tensor]) -> Result<Vec<Tensor>> + 'a;
        let choose = |inputs: &[Tensor], side: &Side| {
            let [yes, no] = &splits[..] else { return side(&splits[0], inputs) };
            let types: Vec<Type> = inputs[1..].iter().map(Tensor::ty).collect();
            let [yes, no] = [yes, no].map(|split| program(&types, |inputs| side(split, inputs)));
            Control::Branch([yes?, no?]).apply(inputs)
        };
        let forward = program(types, |inputs| choose(inputs, &|split, inputs| split.run_forward(inputs, None)))?;
        let given = [marked(&sides[0].output_types(), &results), marked(types, &summed)].concat();
        let backward = program(&[marked(types, &needed), vec![integer()], given.clone()].concat(), |inputs| {
            choose(inputs, &|split, inputs| {
                let (known, rest) = inputs.split_at(inputs.len() - given.len() - 1);
                split.run_backward(&spread(&needed[first..], known), &load(split.saved.clone(), &rest[0])?, &rest[1..])
            })
        })?;
        let pulled = active.to_vec();
        Ok(Reversed { forward, backward, active: results, needed, needs_count: false, summed, pulled })
    }

    fn of_loop(body: &Program, types: &[Type], active: &[bool], results: Vec<bool>) -> Result<Reversed> {
        // Among the body's inputs, the captures start here. The loop's own inputs are one further on.
        let captures = body.outputs.len();
        let own = [&results[..], &active[captures + 1..]].concat();
        let lasting: Vec<bool> = (0..own.len()).map(|at| at == 0 || at >= captures).collect();
        let summed: Vec<bool> = (0..own.len()).map(|at| at >= captures && own[at]).collect();
        let split = Split::new(body, &own, &results, &lasting, &summed)?;

        let mut linked = types[1..].to_vec();
        linked.insert(captures, integer());
        let pass = program(&linked, |inputs| {
            split.run_forward(&[&inputs[..captures], &inputs[captures + 1..]].concat(), Some(&inputs[captures]))
        })?;
        let forward = program(types, |inputs| {
            let inputs = [&inputs[..=captures], &[0.into()], &inputs[captures + 1..]].concat();
            Control::Loop { body: pass, keeps_records: true }.apply(&inputs)
        })?;

        let needed: Vec<bool> = (0..types.len()).map(|at| at == 0 || (at > captures && split.needed[at - 1])).collect();
        let (known, carried) = (marked(types, &needed), marked(&types[1..], &own));
        let pass = program(&[&[integer(), integer()], &carried[..], &known[1..], &[integer()]].concat(), |inputs| {
            Control::Poll.apply(&[])?;
            let (given, rest) = inputs[2..].split_at(carried.len());
            let record = load([&[integer()], &split.saved[..]].concat(), &inputs[1])?;
            let mut places = spread(&needed[captures + 1..], rest);
            let counter = Tensor::map(&ops::WRAPPING_SUB, &[&rest[rest.len() - 1], &inputs[0]])?;
            places.splice(0..0, (0..captures).map(|at| (at == 0).then(|| counter.clone())));
            Ok([vec![true.into(), record[0].clone()], split.run_backward(&places, &record[1..], given)?].concat())
        })?;
        let backward = program(&[&known[..], &[integer(), integer()], &carried[..]].concat(), |inputs| {
            let (known, rest) = inputs.split_at(known.len());
            let less = |a: &Tensor, b: &Tensor| Tensor::map(&ops::WRAPPING_SUB, &[a, b]);
            let (count, last) = (less(&rest[0], &known[0])?, less(&rest[0], &1.into())?);
            let inputs = [&[0.into(), count], &rest[1..], &known[1..], &[last]].concat();
            Ok(Control::Loop { body: pass, keeps_records: true }.apply(&inputs)?.split_off(2))
        })?;
        let [summed, pulled] = [summed, own].map(|marks| [&[false], &marks[..]].concat());
        Ok(Reversed { forward, backward, active: results, needed, needs_count: true, summed, pulled })
    }

    /// The operands of the backward program, which takes the sums that it adds to.
    pub fn operands(&self, at: &Pullback, address: &Tensor) -> Result<Vec<Tensor>> {
        let mut operands = marked(at.inputs, &self.needed);
        operands.extend(self.needs_count.then(|| at.outputs[0].clone()));
        operands.push(address.clone());
        for result in (0..at.outputs.len()).filter(|&result| self.active[result]) {
            operands.push(or_nothing(at.cotangents[result].clone(), at.outputs[result].ty())?);
        }
        for input in (0..at.inputs.len()).filter(|&input| self.summed[input]) {
            operands.push(or_nothing(at.sums[input].take(), at.inputs[input].ty())?);
        }
        Ok(operands)
    }

    /// The inputs' cotangents, from what the backward program gave and the sums that it did not take.
    pub fn cotangents(&self, at: &Pullback, pulled: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        with_sums(at, spread(&self.pulled, pulled))
    }
}

/// A term for each input, added to whatever sum that has so far.
pub(crate) fn with_sums(at: &Pullback, terms: Vec<Option<Tensor>>) -> Result<Vec<Option<Tensor>>> {
    let add = |(term, sum): (Option<Tensor>, &std::cell::Cell<Option<Tensor>>)| match (sum.take(), term) {
        (Some(sum), Some(term)) => sum.add(term).map(Some),
        (sum, term) => Ok(sum.or(term)),
    };
    terms.into_iter().zip(at.sums).map(add).collect()
}

/// The derivative rule of a branch or loop inside a program that is being recorded.
struct Inline {
    reversed: Reversed,
    address: Tensor,
}

pub(crate) fn record_inline(control: &Control, inputs: &[Tensor], active: &[bool]) -> Result<Recorded> {
    let reversed = Reversed::new(control, &inputs.iter().map(Tensor::ty).collect::<Vec<_>>(), active)?;
    let mut results = reversed.forward.eval(inputs)?;
    let address = results.remove(reversed.active.len());
    Ok(Recorded { results, active: reversed.active.clone(), rule: Rc::new(Inline { reversed, address }) })
}

impl Opaque for Inline {
    fn name(&self) -> &str {
        "for"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        bail!("internal error: a derivative rule was applied")
    }

    fn run(&self, _inputs: &[Array]) -> Result<Vec<Array>> {
        bail!("internal error: a derivative rule was applied")
    }

    fn accumulates(&self) -> bool {
        true
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let pulled = self.reversed.backward.eval(&self.reversed.operands(at, &self.address)?)?;
        self.reversed.cotangents(at, &pulled)
    }
}
