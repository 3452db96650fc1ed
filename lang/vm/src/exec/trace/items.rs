//! Bodies under an index or `vmap` that cannot be vectorised, or whose ranges vary: compiled loops over the items, on
//! all cores unless they are part of a larger trace.

use std::ops::Range;

use sumac_array::{Result, Shape, bail};
use sumac_compiler::{POLICY, Policy};
use sumac_graph::{Reducer, Tensor, ops, sum_of_products};
use sumac_runtime::Value;
use sumac_syntax::ast::Reducer as Written;

use super::form::{Either, array_type};
use super::step::{find, is_special};
use super::{Machine, SLOW, Tracer, lengths};
use crate::bytecode::Over;

/// For fewer items, the loops inside the body are compiled if they deserve it.
const FEWEST_ITEMS: usize = 500;
/// After so many items have been interpreted, the paths that they take can be traced.
const TRIES: [usize; 3] = [1, 32, 1024];

/// The number as the widest of its kinds, to which stacking would bring it, and whether it was of that kind.
fn widest(value: &Value) -> Result<[Tensor; 2]> {
    let Some(Either { tag, variants }) = value.as_object() else { return Ok([value.to_tensor()?, true.into()]) };
    let tensors: Vec<Tensor> = variants.iter().map(Value::to_tensor).collect::<Result<_>>()?;
    let dtype = sumac_graph::common_dtype("stack", &tensors)?;
    let rank = |(_, tensor): &(usize, &Tensor)| (tensor.dtype() == dtype, !tensor.is_weak());
    let (at, usual) = tensors.iter().enumerate().max_by_key(rank).expect("there is a variant");
    let mut chosen = usual.clone();
    for (other, tensor) in tensors.iter().enumerate().filter(|other| other.0 != at) {
        if (tensor.shape(), usual.dtype()) != (usual.shape(), dtype) {
            bail!("its result varies in kind");
        }
        chosen = tag.eq(other as i64)?.select(tensor.cast(dtype)?, chosen)?;
    }
    Ok([chosen.with_weak(usual.is_weak()), tag.eq(at as i64)?])
}

impl Machine<'_> {
    fn among_items<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        // Each item would need the count of draws before it.
        let tracer = self.tracer();
        let (seed, scope) = (tracer.seed.take(), std::mem::replace(&mut tracer.scope, usize::MAX));
        let result = work(self);
        (self.tracer().seed, self.tracer().scope) = (seed, scope);
        result
    }

    /// An index expression, if any of its ranges varies. `all` has the ranges of its nest.
    pub(in crate::exec) fn over_varying(&mut self, over: &Over, all: &Value, body: &Value) -> Result<Option<Value>> {
        let bound = |part: usize| over.indices.iter().map(move |index| all.item_at(3 * index + part)?.into_tensor());
        let (starts, ends) = (bound(0).collect::<Result<Vec<_>>>()?, bound(1).collect::<Result<Vec<_>>>()?);
        if !starts.iter().chain(&ends).any(Tensor::is_staged) {
            return Ok(None);
        }
        if over.ragged || over.inner || (over.factors && starts.len() > 1) || sumac_graph::is_batching() {
            bail!("it nests indices whose ranges vary");
        }
        let counts: Vec<Tensor> = starts.iter().zip(&ends).map(|(start, end)| end.sub(start)).collect::<Result<_>>()?;
        let length = |(start, end): (&Tensor, &Tensor)| {
            super::slices::fixed_width(start, end).map_or_else(|| lengths::declare(&end.sub(start)?), Ok)
        };
        let shape: Shape = starts.iter().zip(&ends).map(length).collect::<Result<_>>()?;
        // A factor from outside the body is left out of the stacks.
        let mut factors: Vec<Option<Tensor>> = Vec::new();
        let stacks = self.among_items(|this| {
            sumac_compiler::record_nest(&counts, &shape, &mut |counters| {
                let index = |(counter, start)| Ok(Tensor::map(&ops::WRAPPING_ADD, &[counter, start])?.weak().into());
                let mut indices: Vec<Value> = counters.iter().zip(&starts).map(index).collect::<Result<_>>()?;
                let value = this.call_value(body, &mut indices, &[])?;
                let terms = if over.factors { value.children() } else { std::slice::from_ref(&value) };
                if terms.iter().any(|term| array_type(term).is_none() || is_special(term)) {
                    bail!("it gives no array of a fixed shape");
                }
                let terms: Vec<Tensor> = terms.iter().map(Value::to_tensor).collect::<Result<_>>()?;
                let program = |tensor: &Tensor| tensor.identity().map(|identity| identity.0);
                let is_own =
                    |term: &Tensor| !over.factors || !term.is_plain() || program(term) == program(&counters[0]);
                factors = terms.iter().map(|term| (!is_own(term)).then(|| term.clone())).collect();
                Ok(terms.into_iter().filter(is_own).collect())
            })
        })?;
        self.tracer().cost += 8 * SLOW;
        let ranges: Vec<Range<i64>> = shape.iter().map(|&length| 0..length as i64).collect();
        let Some(first) = stacks.first() else { bail!("its terms do not depend on its index") };
        let terms = first.clone().with_weak(first.is_weak() && first.dtype().is_inexact());
        let sum = || {
            sum_of_products(&ranges, &mut |axes| {
                let mut stacks = stacks.iter();
                let item = |stack: &Tensor| {
                    Ok(axes.iter().try_fold(stack.clone(), |rest, axis| axis.item_of(&rest))?.made_of([stack]))
                };
                factors
                    .iter()
                    .map(|factor| factor.clone().map_or_else(|| item(stacks.next().unwrap_or(first)), Ok))
                    .collect()
            })
        };
        if !matches!(over.reducer, None | Some(Written::Sum)) {
            counts.iter().try_for_each(|count| count.gt(0)?.holds_everywhere().map(drop))?;
        }
        Ok(Some(match over.reducer {
            None => terms.into(),
            Some(Written::Sum) => sum()?.into(),
            Some(Written::Mean) if terms.dtype().is_inexact() => {
                sum()?.div(counts[1..].iter().try_fold(counts[0].clone(), |all, count| all.mul(count))?)?.into()
            }
            Some(Written::Mean) => bail!("it takes a mean of integers over a range that varies"),
            Some(reducer @ (Written::ArgMax | Written::ArgMin)) => {
                self.reduce(reducer, terms, &ranges)?.into_tensor()?.add(&starts[0])?.into()
            }
            Some(reducer) => self.reduce(reducer, terms, &ranges)?,
        }))
    }

    /// The results of `body` for all of `count` positions, stacked, if it is worth compiling now that `done` of them
    /// have been interpreted.
    pub(in crate::exec) fn trace_items(
        &mut self,
        count: usize,
        done: usize,
        body: &mut dyn FnMut(&mut Self, &Tensor) -> Result<Vec<Tensor>>,
    ) -> Result<Option<Vec<Tensor>>> {
        let floor = self.vm.stack_floor;
        let mut run = |this: &mut Self| {
            this.among_items(|this| sumac_compiler::tabulate(count, floor, &mut |position| body(this, position)))
        };
        let is_worthwhile = match *POLICY {
            Policy::Never => false,
            Policy::WhenHot => count >= FEWEST_ITEMS.max(4 * done),
            Policy::Always => true,
        };
        let outcome = match self.is_tracing() {
            true if done == 0 => self.tentatively(run),
            false if is_worthwhile && TRIES.contains(&done) && !self.is_observed() && !sumac_graph::is_guarded() => {
                sumac_graph::flush()?;
                let outcome = self.tracing(Tracer::default(), &mut run).0;
                sumac_graph::note_compiling(|| match &outcome {
                    Ok(_) => format!("machine code for {count} items"),
                    Err(error) => format!("no machine code for {count} items: {}", error.message()),
                });
                outcome
            }
            _ => return Ok(None),
        };
        match outcome {
            Err(error) if error.is_failure() && !self.vm.tracer.as_ref().is_some_and(|tracer| tracer.is_unwinding) => {
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// The same for the body of an index expression, which gives a number or else factors to be multiplied.
    pub(in crate::exec) fn compile_body(
        &mut self,
        body: &Value,
        ranges: &[Range<i64>],
        factors: bool,
        done: usize,
    ) -> Result<Option<Tensor>> {
        let lengths: Shape = ranges.iter().map(|range| range.end.abs_diff(range.start) as usize).collect();
        let stacks = self.trace_items(lengths.iter().product(), done, &mut |this, position| {
            let (mut indices, mut rest) = (Vec::new(), position.clone());
            for (axis, (range, &length)) in ranges.iter().zip(&lengths).enumerate().rev() {
                let own = if axis == 0 { rest.clone() } else { rest.modulo(length as i64)? };
                indices.insert(0, Tensor::map(&ops::WRAPPING_ADD, &[&own, &range.start.into()])?.weak().into());
                rest = rest.floor_div(length as i64)?;
            }
            this.tracer().is_direct = !factors;
            let value = this.call_value(body, &mut indices, &[])?;
            let variants = value.as_object::<Either>().map_or(std::slice::from_ref(&value), |either| &either.variants);
            let terms = if factors { value.children() } else { variants };
            if terms.iter().any(|term| array_type(term).is_none() || find(term, &is_special).is_some()) {
                bail!("it gives no array of a fixed shape");
            }
            if !factors {
                return widest(&value).map(Vec::from);
            }
            let product =
                terms[1..].iter().try_fold(terms[0].to_tensor()?, |product, term| product.mul(term.to_tensor()?))?;
            Ok(vec![product, true.into()])
        })?;
        let Some([items, are_widest]) = stacks.as_deref() else { return Ok(None) };
        let whole = items
            .reshape(&[&lengths, &items.shape()[1..]].concat())?
            .with_weak(items.is_weak() && items.dtype().is_inexact());
        Ok(are_widest.reduce_all(Reducer::Any)?.holds_everywhere()?.then_some(whole))
    }
}
