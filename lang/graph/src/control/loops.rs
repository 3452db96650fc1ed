//! Loops over tensors: plain ones when values are known, and staged ones while exporting.

use std::slice;

use sumac_array::{Array, DType, ErrorKind, Result, bail, interrupt};
use sumac_engine::{Combine, Reducer};

use super::branch::{pack, pull_wanted, spread_wanted, unpack};
use crate::dispatch::ambient::{self, Ambient};
use crate::dispatch::stage::{Builder, Closure};
use crate::{
    Cotangent, Opaque, Program, Pullback, Tensor, TensorFn, Type, common_dtype, is_differentiating, is_staging, vmap,
};

/// Gives the next state from the pass's number, counted from 0, and the state.
type CountedBody<'a> = &'a mut dyn FnMut(&Tensor, &[Tensor]) -> Result<Vec<Tensor>>;
type Condition<'a> = &'a mut dyn FnMut(&[Tensor]) -> Result<Tensor>;

fn computed(state: &[Tensor]) -> Result<Vec<Tensor>> {
    interrupt::check()?;
    state.iter().map(Tensor::computed).collect()
}

/// A loop's first state, then the ambient values that its body changes.
struct State {
    values: Vec<Tensor>,
    ambient: Vec<usize>,
}

impl State {
    fn new(values: &[Tensor]) -> State {
        State { values: values.to_vec(), ambient: Vec::new() }
    }

    /// Runs a part of the loop on tracers of this state. Also gives the ambient values that it leaves.
    fn within<T>(&self, tracers: &[Tensor], part: impl FnOnce(&[Tensor]) -> Result<T>) -> Result<(T, Ambient)> {
        let (own, carried) = tracers.split_at(tracers.len() - self.ambient.len());
        let _outer = Ambient::current().with(&self.ambient, carried).install();
        Ok((part(own)?, Ambient::current()))
    }

    /// Records the body, widening the state until the body gives back the types that it takes.
    fn stage_body(&mut self, counted: bool, body: TensorFn) -> Result<Closure> {
        let outer = Ambient::current();
        for _ in 0..=self.values.len() + outer.values().len() + 1 {
            let counter = counted.then(|| (Type::new(&[], DType::I64), true));
            let parameters = counter.into_iter().chain(self.values.iter().map(|value| (value.ty(), value.is_weak())));
            let mut changed = Vec::new();
            // A result that is weak, or narrower than the state, takes the state's dtype.
            let mut conforming = |inputs: &[Tensor]| {
                let (mut results, left) = self.within(inputs, &mut *body)?;
                changed = left.changed_since(&outer);
                results.extend(self.ambient.iter().map(|&at| left.values()[at].clone()));
                if results.len() != self.values.len() {
                    bail!("cannot export a loop whose state changes its structure");
                }
                let conform = |(new, old): (&Tensor, &Tensor)| {
                    Ok(ambient::unchecked(|| new.cast(common_dtype("a loop", [new, old])?))?.made_of([new]))
                };
                results.iter().zip(&self.values).map(conform).collect()
            };
            let (closure, weak) = Builder::nested()?.record(parameters, &mut conforming)?;
            changed.retain(|at| !self.ambient.contains(at));
            let mut settled = changed.is_empty();
            for ((value, ty), weak) in self.values.iter_mut().zip(closure.0.output_types()).zip(weak) {
                if value.ty() != ty || (value.is_weak() && !weak) {
                    if value.rank() != 0 && *value.shape() != *ty.shape {
                        bail!("cannot export a loop that changes a value from {} to {ty}", value.ty());
                    }
                    let widened = value.cast(ty.dtype)?.broadcast_to(&ty.shape)?.made_of([&*value]);
                    *value = if weak { widened } else { widened.typed() };
                    settled = false;
                }
            }
            if settled {
                return Ok(closure);
            }
            self.values.extend(changed.iter().map(|&at| outer.values()[at].clone()));
            self.ambient.extend(changed);
        }
        bail!("cannot export a loop whose values keep changing their shape or dtype")
    }

    /// The last state, from the loop's results.
    fn finish(&self, mut results: Vec<Tensor>) -> Result<Vec<Tensor>> {
        ambient::adopt(&self.ambient, &results.split_off(results.len() - self.ambient.len()))?;
        Ok(results.into_iter().zip(&self.values).map(|(result, first)| result.with_weak(first.is_weak())).collect())
    }
}

/// While exporting, records `count` passes of `body` as one loop. `None` means that it must be unrolled, as when the
/// body needs to know the counter's value.
pub fn try_stage_for(count: usize, state: &[Tensor], body: CountedBody) -> Result<Option<Vec<Tensor>>> {
    if !is_staging() || count == 0 {
        return Ok(None);
    }
    let mut state = State::new(state);
    let (body, captured) = match state.stage_body(true, &mut |inputs| body(&inputs[0], &inputs[1..])) {
        Ok(closure) => closure,
        Err(error) if error.kind() == ErrorKind::Program => return Ok(None),
        Err(error) => return Err(error),
    };
    state.finish(Tensor::call(For { count, body }, &[&state.values[..], &captured].concat())?).map(Some)
}

/// `count` passes of `body`.
pub fn for_loop(count: usize, state: &[Tensor], body: CountedBody) -> Result<Vec<Tensor>> {
    match try_stage_for(count, state, body)? {
        Some(results) => Ok(results),
        None => unrolled(count, state, body),
    }
}

fn unrolled(count: usize, state: &[Tensor], body: CountedBody) -> Result<Vec<Tensor>> {
    (0..count as i64).try_fold(state.to_vec(), |state, pass| computed(&body(&pass.into(), &state)?))
}

/// Passes of `body` for as long as `condition`, a scalar bool, holds.
pub fn while_loop(state: &[Tensor], condition: Condition, body: TensorFn) -> Result<Vec<Tensor>> {
    let mut state = state.to_vec();
    // A staged `while` has no derivative, so under a tape it is unrolled for as long as its condition is known.
    while !is_staging() || is_differentiating() {
        let holds = condition(&state)?;
        if holds.is_staged() {
            break;
        }
        if !holds.item()?.is_true() {
            return Ok(state);
        }
        state = computed(&body(&state)?)?;
    }
    let mut state = State::new(&state);
    let (body, body_captured) = state.stage_body(false, body)?;
    // After a failure the values mean nothing, and the loop might never end.
    let mut goes_on = |tracers: &[Tensor]| {
        let (holds, left) = state.within(tracers, &mut *condition)?;
        Ok(vec![left.flag().map_or(Ok(holds.clone()), |flag| holds.and(flag))?])
    };
    let parameters = state.values.iter().map(|value| (value.ty(), value.is_weak()));
    let ((condition, condition_captured), _) = Builder::nested()?.record(parameters, &mut goes_on)?;
    let inputs = [&state.values[..], &condition_captured, &body_captured].concat();
    state.finish(Tensor::call(While { condition, body }, &inputs)?)
}

fn tensors(arrays: &[Array]) -> Vec<Tensor> {
    arrays.iter().cloned().map(Tensor::from).collect()
}

/// The state, with the batch axis on every value.
fn whole_state(inputs: &[Tensor], batched: &[bool], carried: usize) -> Result<Vec<Tensor>> {
    vmap(inputs, batched, &mut |items| Ok(items[..carried].to_vec()))
}

/// Maps `program` over a whole state, and over the captures marked in `batched`.
fn eval_batched(
    program: &Program,
    leading: &[Tensor],
    state: &[Tensor],
    captured: &[Tensor],
    batched: &[bool],
) -> Result<Vec<Tensor>> {
    let mapped = [&vec![false; leading.len()], &vec![true; state.len()], batched].concat();
    vmap(&[leading, state, captured].concat(), &mapped, &mut |items| program.eval(items))
}

/// A staged counted loop. Its operands are the state, then the body's captures; the body takes an `i64` counter
/// from 0 before those, and gives the next state.
pub struct For {
    pub count: usize,
    pub body: Program,
}

impl For {
    fn pass(&self, counter: &Tensor, state: &[Tensor], captured: &[Tensor]) -> Result<Vec<Tensor>> {
        self.body.eval(&[slice::from_ref(counter), state, captured].concat())
    }

    /// The state before each pass, stacked.
    fn history(&self, first: &[Tensor], captured: &[Tensor]) -> Result<Vec<Tensor>> {
        let blank = first.iter().map(|value| Tensor::zeros(&[&[self.count], value.shape()].concat(), value.dtype()));
        let start = [first, &blank.collect::<Result<Vec<_>>>()?].concat();
        let end = for_loop(self.count, &start, &mut |counter, values| {
            let (state, mut history) = (&values[..first.len()], values[first.len()..].to_vec());
            for (stack, value) in history.iter_mut().zip(state) {
                stack.scatter(slice::from_ref(counter), value, Combine::Set)?;
            }
            Ok([self.pass(counter, state, captured)?, history].concat())
        })?;
        Ok(end[first.len()..].to_vec())
    }
}

impl Opaque for For {
    fn name(&self) -> &str {
        "for"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(self.body.output_types())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let inputs = tensors(inputs);
        let (state, captured) = inputs.split_at(self.body.outputs.len());
        unrolled(self.count, state, &mut |counter, state| self.pass(counter, state, captured))?
            .iter()
            .map(Tensor::array)
            .collect()
    }

    /// Runs the loop again to collect its states, then a second loop walks them backwards.
    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let carried = at.outputs.len();
        let (first, captured) = at.inputs.split_at(carried);
        let history = self.history(first, captured)?;
        let wanted: Vec<bool> = (0..at.inputs.len())
            .map(|k| if k < carried { first[k].dtype().is_inexact() } else { at.wanted[k] })
            .collect();
        let initial = |k: usize| if k < carried { at.masked(k) } else { Cotangent::unused(&at.inputs[k].ty()) };
        let places = || (0..wanted.len()).filter(|&k| wanted[k]);
        let start: Vec<Cotangent> = places().map(initial).collect::<Result<_>>()?;
        let moving = wanted[..carried].iter().filter(|&&wanted| wanted).count();
        let has_mask = |(k, first): (usize, &Cotangent)| first.used.is_some() && (k < carried || at.needs_mask[k]);
        let mut masked: Vec<bool> = places().zip(&start).map(has_mask).collect();
        // The loop is staged again, with more masks in its state, for as long as its body makes new ones.
        loop {
            let assumed = masked.clone();
            let end = for_loop(self.count, &pack(&start, &assumed)?, &mut |counter, packed| {
                let (pass, sums) = (Tensor::from(self.count as i64 - 1).sub(counter)?, unpack(packed, &assumed));
                let state: Vec<Tensor> =
                    history.iter().map(|stack| stack.gather(slice::from_ref(&pass))).collect::<Result<_>>()?;
                let mut pulled = pull_wanted(&[&state, captured].concat(), &wanted, &sums[..moving], &|inputs| {
                    let next = self.pass(&pass, &inputs[..carried], &inputs[carried..])?;
                    Ok(next.into_iter().filter(|value| value.dtype().is_inexact()).collect())
                })?;
                masked[..moving].iter_mut().zip(&pulled).for_each(|(masked, term)| *masked |= term.used.is_some());
                for (term, sum) in pulled.iter_mut().zip(&sums).skip(moving) {
                    *term = sum.add(term)?;
                }
                pack(&pulled, &assumed)
            })?;
            if masked == assumed {
                return Ok(spread_wanted(&wanted, unpack(&end, &masked)));
            }
        }
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool], _length: usize) -> Option<Result<Vec<Tensor>>> {
        let carried = self.body.outputs.len();
        let pass = &mut |counter: &Tensor, state: &[Tensor]| {
            eval_batched(&self.body, slice::from_ref(counter), state, &inputs[carried..], &batched[carried..])
        };
        Some(whole_state(inputs, batched, carried).and_then(|state| for_loop(self.count, &state, pass)))
    }
}

/// A staged `while`. Its operands are the state, the condition's captures, then the body's; each program takes the
/// state and its own captures.
pub struct While {
    pub condition: Program,
    pub body: Program,
}

impl Opaque for While {
    fn name(&self) -> &str {
        "while"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(self.body.output_types())
    }

    /// Nothing depends on the exported function's arguments, so the programs capture nothing.
    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let mut state = tensors(inputs);
        while self.condition.eval(&state)?[0].item()?.is_true() {
            state = computed(&self.body.eval(&state)?)?;
        }
        state.iter().map(Tensor::array).collect()
    }

    fn pullback(&self, _at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        bail!("cannot export the gradient of a `while` that depends on data"; "a `for` over a range can be exported with its gradient")
    }

    /// Runs while any item goes on; the others keep their state.
    fn batch(&self, inputs: &[Tensor], batched: &[bool], _length: usize) -> Option<Result<Vec<Tensor>>> {
        let (carried, split) = (self.body.outputs.len(), self.condition.inputs.len());
        let going = |state: &[Tensor]| {
            eval_batched(&self.condition, &[], state, &inputs[carried..split], &batched[carried..split])
                .map(|mut flags| flags.remove(0))
        };
        let pass = &mut |state: &[Tensor]| {
            let (going, next) =
                (going(state)?, eval_batched(&self.body, &[], state, &inputs[split..], &batched[split..])?);
            let choose = |(new, old): (Tensor, &Tensor)| {
                vmap(&[going.clone(), new, old.clone()], &[true; 3], &mut |item| {
                    Ok(vec![item[0].select(&item[1], &item[2])?])
                })
            };
            Ok(next.into_iter().zip(state).map(choose).collect::<Result<Vec<_>>>()?.concat())
        };
        let any_going = &mut |state: &[Tensor]| going(state)?.reduce_all(Reducer::Any);
        Some(whole_state(inputs, batched, carried).and_then(|state| while_loop(&state, any_going, pass)))
    }
}
