//! Running the body of an index expression over its ranges.

use std::ops::Range;

use sumac_array::{DType, ErrorKind, Result, Shape, bail, memory, shape};
use sumac_graph::{Axis, Tensor, mean_of_products, sum_of_products, tabulate};
use sumac_runtime::{Host, Value};
use sumac_syntax::ast::Reducer;

use super::{Frame, Machine, finished};
use crate::bytecode::{Detail, Instr};
use crate::inference;

fn lengths(ranges: &[Range<i64>]) -> Shape {
    ranges.iter().map(|range| range.end.abs_diff(range.start) as usize).collect()
}

impl Machine<'_> {
    pub(super) fn infer(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let group = frame.proto.group(instr);
        let Detail::Indexing(indexing) = &group.detail else { unreachable!("inference has its indexing") };
        let ranges = inference::infer(indexing, &self.operands(frame, group), frame.proto)?;
        Ok(Value::tuple(ranges.into_iter().flatten()))
    }

    pub(super) fn hoist(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let (part, outer) = (self.b(frame, instr), self.vm.hoisting.replace(false));
        let value = self.call_value(&part, &mut [], &[]);
        let has_effects = self.vm.hoisting == Some(true);
        self.vm.hoisting = outer.map(|earlier| earlier || has_effects);
        Ok(Value::tuple([value?, (!has_effects).into()]))
    }

    pub(super) fn over(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let Detail::Over(over) = &frame.proto.group(instr).detail else { unreachable!("loops have indices") };
        let (all, body) = (self.b(frame, instr), self.c(frame, instr));
        if self.is_tracing()
            && let Some(value) = self.over_varying(over, &all, &body)?
        {
            return Ok(value);
        }
        let range = |&index: &usize| Ok(all.item_at(3 * index)?.to_int()?..all.item_at(3 * index + 1)?.to_int()?);
        let ranges: Vec<Range<i64>> = over.indices.iter().map(range).collect::<Result<_>>()?;
        if let (true, Some(reducer)) = (over.ragged, over.reducer) {
            let terms = self.ragged_terms(&body, &ranges)?;
            return self.finish_reduction(reducer, terms, &ranges[..1], over.inner);
        }
        // An empty axis is another matter, since the body may be what checks it against the other axes of its index.
        let has_empty_axis = |index: usize| {
            all.item_at(3 * index + 2).and_then(|length| length.to_int()).is_ok_and(|length| length == 0)
        };
        let is_empty =
            over.indices.iter().zip(&ranges).any(|(&index, range)| range.is_empty() && !has_empty_axis(index));
        let (mut gives_text, mut looped, known) = (false, 0, std::cell::Cell::new(None));
        let may_compile = !over.factors || over.reducer == Some(Reducer::Sum);
        let mut run = |axes: &[Axis]| {
            if may_compile && axes.iter().any(|axis| axis.fixed().is_some()) {
                if let Some(terms) = self.compile_body(&body, &ranges, over.factors, looped)? {
                    known.set(Some(match over.reducer {
                        None => terms.into(),
                        Some(Reducer::Sum) => terms.sum(&(0..ranges.len()).collect::<Shape>())?.into(),
                        Some(reducer) => self.finish_reduction(reducer, terms, &ranges, over.inner)?,
                    }));
                    bail!("the value is known");
                }
                looped += 1;
            }
            let value = match self.run_body(&body, axes) {
                // The loops would not run the body at all. It ran only to show its type.
                Err(error) if is_empty && error.kind() == ErrorKind::Program => return Ok(vec![0_i64.into()]),
                result => result?,
            };
            gives_text = over.reducer.is_none() && value.as_texts().is_some();
            let terms = if over.factors { value.children() } else { std::slice::from_ref(&value) };
            if let Some(odd) = terms.iter().find(|term| !term.is_numeric()) {
                bail!("the body of an index expression must give numbers, but this gives {}", odd.describe();
                    "for other values, write a comprehension: `(f(i) for i in 0..n)`");
            }
            // A value that needs no term for each absent entry leaves by the side, and cuts the loops short.
            if !over.inner
                && let Some(whole) = crate::sparse::over(self, over.reducer, terms, axes)?
            {
                known.set(Some(whole));
                bail!("the value is known");
            }
            terms.iter().map(Value::to_tensor).collect()
        };
        let or_known = |error| known.take().ok_or(error);
        let Some(reducer) = over.reducer else {
            return match tabulate(&ranges, &mut run) {
                Err(_) if gives_text => self.tabulate_text(&body, &ranges),
                result => result.map(|mut all| all.swap_remove(0).into()).or_else(or_known),
            };
        };
        if reducer == Reducer::Sum {
            return sum_of_products(&ranges, &mut run).map(Value::from).or_else(or_known);
        }
        if over.factors {
            return mean_of_products(&ranges, &mut run).map(Value::from).or_else(or_known);
        }
        match tabulate(&ranges, &mut run) {
            Ok(mut terms) => self.finish_reduction(reducer, terms.swap_remove(0), &ranges, over.inner),
            Err(error) => or_known(error),
        }
    }

    /// The terms that `body` gives for each value of the indices, which differ in number, along one axis.
    fn ragged_terms(&mut self, body: &Value, ranges: &[Range<i64>]) -> Result<Tensor> {
        let mut parts =
            self.loop_over(body, ranges)?.into_iter().map(Value::into_tensor).collect::<Result<Vec<_>>>()?;
        // Without a term, a part cannot know the shape and dtype of one.
        parts.retain(|part| part.shape().first() != Some(&0));
        if parts.iter().any(|part| part.dtype().is_inexact()) {
            // The terms of such a part are single integers, which widen no float.
            let are_integers = |part: &&mut Tensor| part.rank() == 1 && part.dtype().is_integer();
            parts.iter_mut().filter(are_integers).for_each(|part| *part = part.clone().weak());
        }
        if parts.is_empty() { Tensor::zeros(&[0], DType::F64) } else { Tensor::concat(&parts, 0) }
    }

    /// An `inner` reduction gives terms for the outer one: all of them for a mean, and else its result, if it has one.
    fn finish_reduction(
        &mut self,
        reducer: Reducer,
        terms: Tensor,
        ranges: &[Range<i64>],
        inner: bool,
    ) -> Result<Value> {
        if !inner {
            return self.reduce(reducer, terms, ranges);
        }
        let (lengths, own) = terms.shape().split_at(ranges.len());
        let count = lengths.iter().product();
        if reducer == Reducer::Mean || count == 0 {
            return Ok(terms.reshape(&[&[count], own].concat())?.into());
        }
        Ok(self.reduce(reducer, terms, ranges)?.into_tensor()?.expand_dims(0)?.into())
    }

    /// The body's values, from plain loops.
    fn loop_over(&mut self, body: &Value, ranges: &[Range<i64>]) -> Result<Vec<Value>> {
        let lengths = lengths(ranges);
        let count = shape::checked_size(&lengths)?;
        memory::check(count.saturating_mul(64))?;
        let (mut at, mut items) = (vec![0; ranges.len()], Vec::with_capacity(count));
        for _ in 0..count {
            let mut indices: Vec<Value> =
                ranges.iter().zip(&at).map(|(range, &at)| Value::weak_int(range.start + at as i64)).collect();
            items.push(finished(self.call_value(body, &mut indices, &[])?)?);
            shape::advance(&mut at, &lengths);
        }
        Ok(items)
    }

    fn run_body(&mut self, body: &Value, axes: &[Axis]) -> Result<Value> {
        let depth = self.vm.axes.len();
        let mut index = |axis: &Axis| match axis.fixed() {
            Some(value) => Ok(Value::weak_int(value)),
            None => {
                let index = axis.index()?;
                self.vm.axes.push((index.clone(), *axis));
                Ok(Value::Tensor(index))
            }
        };
        let indices: Result<super::Values> = axes.iter().map(&mut index).collect();
        let result = indices.and_then(|mut indices| self.call_value(body, &mut indices, &[]));
        self.vm.axes.truncate(depth);
        result
    }

    /// The library's function of the same name does the work, so that both agree on every edge case.
    pub(super) fn reduce(&mut self, reducer: Reducer, terms: Tensor, ranges: &[Range<i64>]) -> Result<Value> {
        let Some(function) = self.library().function(reducer.spelling()).cloned() else {
            bail!("the library has no function `{}`", reducer.spelling());
        };
        let axis = if ranges.len() == 1 { Value::length(0) } else { Value::tuple(0..ranges.len()) };
        let result = self.call_value(&function, &mut [Value::Tensor(terms), axis], &["axis".into()])?;
        match reducer {
            Reducer::ArgMax | Reducer::ArgMin if ranges[0].start != 0 => {
                Ok(result.into_tensor()?.add(ranges[0].start)?.into())
            }
            _ => Ok(result),
        }
    }

    /// Tensors hold no text, so a body that gives it runs as plain loops.
    fn tabulate_text(&mut self, body: &Value, ranges: &[Range<i64>]) -> Result<Value> {
        let (mut lengths, stacked) = (lengths(ranges), sumac_runtime::stack(&self.loop_over(body, ranges)?)?);
        lengths.extend_from_slice(&stacked.shape().unwrap_or(&[0])[1..]);
        match stacked.as_texts() {
            Some(texts) => Ok(Value::from_texts(&lengths, texts.to_vec())),
            None => Ok(stacked.into_tensor()?.reshape(&lengths)?.into()),
        }
    }

    pub(super) fn keep_shape(&mut self, frame: Frame, instr: &Instr) -> Result<()> {
        let Detail::Name(name) = &frame.proto.group(instr).detail else { unreachable!("a definition has a name") };
        let (old, new) = (self.b(frame, instr), self.c(frame, instr));
        if let (Some(before), Some(after)) = (old.shape(), new.shape())
            && before != after
        {
            bail!("`{name}` is defined from itself, so it must keep its shape {}, but this gives {}", shape::format(before), shape::format(after);
                "to update a part, write `=` with ranges: `{name}[i in a..b] = …`; or give the result a new name");
        }
        Ok(())
    }
}
