//! Branching on a condition that is not one known bool: it varies along an index, or is being exported.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use sumac_array::{Array, Error, ErrorKind, Result, bail, error, shape};

use crate::dispatch::ambient::{self, Ambient};
use crate::dispatch::guard::Guard;
use crate::dispatch::stage::Builder;
use crate::{Cotangent, Linearized, Opaque, Program, Pullback, Tensor, Type, common_dtype, vmap};

/// Runs both branches of an `if`, then merges their results.
pub struct Fork {
    condition: Tensor,
    /// For the branches that are staged: (false, true).
    builders: Option<[Rc<Builder>; 2]>,
    /// The ambient values that each of those has left.
    left: RefCell<[Ambient; 2]>,
    has_failed: [Cell<bool>; 2],
}

impl Fork {
    /// `condition` is a scalar bool that is batched or staged.
    pub fn new(condition: &Tensor) -> Result<Fork> {
        let builders = if condition.is_batched() { None } else { Some([Builder::nested()?, Builder::nested()?]) };
        Ok(Fork { condition: condition.clone(), builders, left: RefCell::default(), has_failed: Default::default() })
    }

    /// Runs the branch for when the condition is `taken`. If it fails for some items, the loops decide whether it matters.
    pub fn branch<T>(&self, taken: bool, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let body = || body().inspect_err(|_| self.has_failed[usize::from(taken)].set(ambient::take_failure()));
        if let Some(builders) = &self.builders {
            let _outer = Ambient::current().install();
            let result = builders[usize::from(taken)].enter(body);
            self.left.borrow_mut()[usize::from(taken)] = Ambient::current();
            return result;
        }
        let own = if taken { self.condition.clone() } else { self.condition.not()? };
        let Some(_guard) = Guard::enter(own)? else {
            return Err(self.give_up(error!("branches are nested too deeply to vectorise")));
        };
        body().map_err(|error| if error.kind() == ErrorKind::Program { self.give_up(error) } else { error })
    }

    /// Whether that branch has [marked a failure](crate::mark_failure), so that any values can stand for its results.
    pub fn has_failed(&self, taken: bool) -> bool {
        self.has_failed[usize::from(taken)].get()
    }

    /// The error for branches that cannot be merged: it asks for loops, or, while exporting, is `reason` itself.
    pub fn give_up(&self, reason: Error) -> Error {
        match self.condition.batch_level() {
            Some(level) if !self.condition.is_staged() || crate::is_compiling() => {
                reason.with_kind(ErrorKind::NeedsLoop(level))
            }
            _ => reason,
        }
    }

    /// For each pair of results, the one from the branch taken.
    pub fn join(self, yes: &[Tensor], no: &[Tensor]) -> Result<Vec<Tensor>> {
        if yes.len() != no.len() {
            return Err(self.give_up(error!("the branches of this `if` give values of different structure")));
        }
        if let Some((a, b)) = yes.iter().zip(no).find(|(a, b)| a.shape() != b.shape()) {
            let (a, b) = (shape::format(a.shape()), shape::format(b.shape()));
            return Err(self.give_up(error!("the branches of this `if` give different shapes, {a} and {b}")));
        }
        let Some([no_builder, yes_builder]) = &self.builders else {
            return yes
                .iter()
                .zip(no)
                .map(|(a, b)| if a.same(b) { Ok(a.clone()) } else { self.condition.select(a, b) })
                .collect();
        };
        let (own, [left_by_no, left_by_yes]) = (yes.len(), self.left.take());
        let (yes, no) = ([yes, left_by_yes.values()].concat(), [no, left_by_no.values()].concat());
        let differing: Vec<usize> = (0..yes.len()).filter(|&k| !yes[k].same(&no[k])).collect();
        let finish = |builder: &Rc<Builder>, results: &[Tensor]| {
            let convert = |&k: &usize| results[k].cast(common_dtype("if", [&yes[k], &no[k]])?);
            let converted = || ambient::unchecked(|| differing.iter().map(convert).collect::<Result<Vec<_>>>());
            builder.finish(&builder.enter(converted)?)
        };
        let ((yes_program, yes_captured), (no_program, no_captured)) =
            (finish(yes_builder, &yes)?, finish(no_builder, &no)?);
        let inputs = [vec![self.condition.clone()], yes_captured, no_captured].concat();
        let mut merged = yes.to_vec();
        for (&k, result) in differing.iter().zip(Tensor::call(Cond { yes: yes_program, no: no_program }, &inputs)?) {
            match k.checked_sub(own) {
                Some(at) => ambient::adopt(&[at], &[result])?,
                None => merged[k] = result.made_of([&yes[k], &no[k]]),
            }
        }
        merged.truncate(own);
        Ok(merged)
    }
}

/// `if condition { yes() } else { no() }`, for any scalar bool.
pub fn cond(condition: &Tensor, branch: &mut dyn FnMut(bool) -> Result<Vec<Tensor>>) -> Result<Vec<Tensor>> {
    if !condition.is_traced() {
        return branch(condition.item()?.is_true());
    }
    let fork = Fork::new(condition)?;
    let (yes, no) = (fork.branch(true, || branch(true))?, fork.branch(false, || branch(false))?);
    fork.join(&yes, &no)
}

type Way<'a> = &'a dyn Fn() -> Result<Tensor>;

impl Tensor {
    /// Whether its values can choose between two ways of computing at less cost than doing the careful one.
    pub fn can_branch(&self) -> bool {
        !self.is_batched() && (!self.is_staged() || self.is_plain())
    }

    /// The `usual` result if all of these floats are finite and at least `least`, and else the `careful` one.
    pub fn if_within(&self, least: f64, usual: Way, careful: Way) -> Result<Tensor> {
        if !self.is_staged() {
            let is_usual = self.peek()?.scalars().all(|value| (least..f64::INFINITY).contains(&value.to_f64()));
            return if is_usual { usual() } else { careful() };
        }
        let is_usual = self.ge(least)?.and(self.lt(f64::INFINITY)?)?.reduce_all(crate::Reducer::All)?;
        Ok(cond(&is_usual, &mut |taken| Ok(vec![if taken { usual() } else { careful() }?]))?.swap_remove(0))
    }
}

/// A staged `if`. Its operands are the condition, then the inputs of `yes`, then those of `no`.
pub struct Cond {
    pub yes: Program,
    pub no: Program,
}

impl Cond {
    fn eval(&self, taken: bool, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (for_yes, for_no) = inputs[1..].split_at(self.yes.inputs.len());
        if taken { self.yes.eval(for_yes) } else { self.no.eval(for_no) }
    }
}

impl Opaque for Cond {
    fn name(&self) -> &str {
        "if"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(self.yes.output_types())
    }

    fn run(&self, _inputs: &[Array]) -> Result<Vec<Array>> {
        bail!("internal error: a staged `if` was run")
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let cotangents: Vec<Cotangent> = (0..at.outputs.len()).map(|k| at.masked(k)).collect::<Result<_>>()?;
        let masked: Vec<bool> = (0..at.inputs.len()).filter(|&k| at.wanted[k]).map(|k| at.needs_mask[k]).collect();
        let pulled = cond(&at.inputs[0], &mut |taken| {
            pack(&pull_wanted(at.inputs, at.wanted, &cotangents, &|inputs| self.eval(taken, inputs))?, &masked)
        })?;
        Ok(spread_wanted(at.wanted, unpack(&pulled, &masked)))
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool], _length: usize) -> Option<Result<Vec<Tensor>>> {
        Some(match batched[0] {
            true => vmap(inputs, batched, &mut |items| cond(&items[0], &mut |taken| self.eval(taken, items))),
            false => cond(&inputs[0], &mut |taken| vmap(inputs, batched, &mut |items| self.eval(taken, items))),
        })
    }
}

/// The cotangents of the `wanted` inputs of `f`.
pub(crate) fn pull_wanted(
    inputs: &[Tensor],
    wanted: &[bool],
    cotangents: &[Cotangent],
    f: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Cotangent>> {
    let chosen: Vec<Tensor> =
        inputs.iter().zip(wanted).filter(|(_, wanted)| **wanted).map(|(input, _)| input.clone()).collect();
    let mut with_the_rest = |watched: &[Tensor]| {
        let all = spread_wanted(wanted, watched.to_vec()).into_iter().zip(inputs);
        f(&all.map(|(watched, input)| watched.unwrap_or_else(|| input.clone())).collect::<Vec<_>>())
    };
    Linearized::new(&chosen, &mut with_the_rest)?.pull_in_rule(cotangents)
}

/// Cotangents as the results of a branch or the state of a loop: the values, then the masks of those marked in `masked`.
pub(crate) fn pack(cotangents: &[Cotangent], masked: &[bool]) -> Result<Vec<Tensor>> {
    let masks = cotangents.iter().zip(masked).filter(|(_, masked)| **masked).map(|(cotangent, _)| cotangent.mask());
    cotangents.iter().map(|cotangent| Ok(cotangent.value.clone())).chain(masks).collect()
}

pub(crate) fn unpack(packed: &[Tensor], masked: &[bool]) -> Vec<Cotangent> {
    let (values, masks) = packed.split_at(masked.len());
    let used = spread_wanted(masked, masks.to_vec());
    values.iter().cloned().zip(used).map(|(value, used)| Cotangent { value, used }).collect()
}

/// Puts `values` at the places marked in `wanted`.
pub(crate) fn spread_wanted<T>(wanted: &[bool], values: Vec<T>) -> Vec<Option<T>> {
    let mut values = values.into_iter();
    wanted.iter().map(|&wanted| if wanted { values.next() } else { None }).collect()
}
