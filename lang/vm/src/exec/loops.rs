//! `for` loops, and what happens between the passes of any loop.

use std::time::{Duration, Instant};

use sumac_array::Result;
use sumac_runtime::Value;
use sumac_syntax::ast::{BinaryOp, CompareOp};

use super::step::{Flow, branch};
use super::{Frame, Machine, finished};
use crate::bytecode::{Instr, flag};
use crate::{operators, report};

const REPORT_EVERY: Duration = Duration::from_millis(50);

/// The outermost `for` that is running.
pub struct Progress {
    /// Its counter's position on the stack.
    counter: usize,
    first: i64,
    total: u64,
    /// When it was last reported, or first seen to take more than a moment.
    seen: Option<Instant>,
    reported: bool,
    /// The library's own loops mean nothing to a program.
    is_shown: bool,
}

/// The sequences that a `for` walks, given what it has in its register.
pub(super) fn sequences<'v>(instr: &Instr, items: &'v Value) -> &'v [Value] {
    if instr.has(flag::ZIPPED) && items.as_tuple().is_some() { items.children() } else { std::slice::from_ref(items) }
}

/// What `part` gives for its sequence, or the tuple of that for each of them.
pub(super) fn each_walked(instr: &Instr, items: &Value, part: impl Fn(&Value) -> Result<Value>) -> Result<Value> {
    match instr.has(flag::ZIPPED) {
        true => Ok(sequences(instr, items).iter().map(part).collect::<Result<Vec<_>>>()?.into()),
        false => part(items),
    }
}

fn shortest(instr: &Instr, items: &Value) -> Result<usize> {
    sequences(instr, items).iter().try_fold(usize::MAX, |least, sequence| Ok(least.min(sequence.count()?)))
}

impl Machine<'_> {
    fn follow(&mut self, frame: Frame, counter: usize, first: i64, total: u64) {
        if self.vm.progress.is_none() && !self.is_tracing() {
            let is_shown = frame.proto.source.is_some();
            self.vm.progress = Some(Progress { counter, first, total, seen: None, reported: false, is_shown });
        }
    }

    #[inline(always)]
    pub(super) fn is_followed(&self, counter: usize) -> bool {
        self.vm.progress.as_ref().is_some_and(|progress| progress.counter == counter)
    }

    /// Ends the report on a loop of this frame.
    #[inline(always)]
    pub(super) fn leave_loops(&mut self, frame: Frame) {
        if self.vm.progress.as_ref().is_some_and(|progress| progress.counter >= frame.base) && !self.is_tracing() {
            self.end_report();
        }
    }

    #[inline(never)]
    fn end_report(&mut self) {
        if let Some(Progress { total, reported: true, .. }) = self.vm.progress.take() {
            self.world.progress("for", total, Some(total));
        }
    }

    /// Computes what the pass left pending, so that no graph grows with the number of passes.
    #[inline(never)]
    pub(super) fn end_pass(&mut self, frame: Frame, pc: usize) -> Result<()> {
        self.vm
            .interrupt
            .check()
            .and_then(|()| self.finish_frame(frame))
            .map_err(|error| report::place(error, frame.proto.locate(frame.proto.spans[pc])))?;
        if let (Some(progress), None) = (&mut self.vm.progress, &self.vm.tracer) {
            let now = Instant::now();
            if progress.is_shown
                && now - *progress.seen.get_or_insert(now) >= REPORT_EVERY
                && let Value::Int(_, next) = self.vm.stack[progress.counter]
            {
                (progress.seen, progress.reported) = (Some(now), true);
                self.world.progress("for", next.abs_diff(progress.first).saturating_sub(1), Some(progress.total));
            }
        }
        Ok(())
    }

    pub(super) fn start_range(&mut self, frame: Frame, pc: usize) -> Result<Flow> {
        let instr = &frame.proto.code[pc];
        for reg in [instr.b, instr.c] {
            let bound = match self.get(frame, reg) {
                Value::Int(..) => continue,
                bound => operators::check_bound(bound).map(|()| bound)?,
            };
            let bound = match bound {
                Value::Tensor(bound) if bound.is_staged() && (!bound.is_batched() || !self.is_tracing()) => {
                    bound.cast(sumac_array::DType::I64)?.weak().into()
                }
                _ => Value::weak_int(bound.to_int()?),
            };
            self.set(frame, reg, bound);
        }
        if let (&Value::Int(_, first), &Value::Int(_, end)) = (self.get(frame, instr.b), self.get(frame, instr.c)) {
            self.follow(frame, frame.at(instr.b), first, if end > first { end.abs_diff(first) } else { 0 });
            if end > first && sumac_graph::is_exporting() {
                return self.stage_for(frame, pc, first..end);
            }
        }
        Ok(Flow::Jump(instr.d as usize))
    }

    /// While a function is exported, the counter and the end may be staged values.
    pub(super) fn next_in_range(&mut self, frame: Frame, pc: usize) -> Result<Flow> {
        let instr = &frame.proto.code[pc];
        let (counter, end) = (self.get(frame, instr.b).clone(), self.get(frame, instr.c).clone());
        let goes_on = operators::compare(CompareOp::Lt, counter.clone(), end)?;
        if !matches!(goes_on, Value::Bool(false)) {
            let weak = if let Value::Int(_, at) = counter { Value::weak_int(at) } else { counter };
            self.set(frame, instr.b, operators::binary(BinaryOp::Add, weak.clone(), Value::weak_int(1))?);
            self.set(frame, instr.a, weak);
        }
        branch(&goes_on, &instr.flagged(flag::SENSE), pc)
    }

    pub(super) fn start_each(&mut self, frame: Frame, instr: &Instr) -> Result<Flow> {
        let walkable = |sequence: &Value| match sequence {
            Value::Text(text) => {
                sumac_array::memory::check(text.len() * 80)?;
                Ok(Value::tuple(text.chars().map(String::from)))
            }
            other => other.walk_length().and_then(|_| finished(other.clone())),
        };
        let items = each_walked(instr, self.get(frame, instr.c), walkable)?;
        self.follow(frame, frame.at(instr.a), 0, shortest(instr, &items)? as u64);
        self.set(frame, instr.c, items);
        self.set(frame, instr.a, Value::weak_int(0));
        Ok(Flow::Jump(instr.d as usize))
    }

    pub(super) fn next_item(&mut self, frame: Frame, instr: &Instr) -> Result<Flow> {
        let (at, items) = (self.get(frame, instr.b).to_size()?, self.get(frame, instr.c));
        if at >= shortest(instr, items)? {
            return Ok(Flow::Next);
        }
        let item = each_walked(instr, items, |sequence| sequence.item_at(at))?;
        self.set(frame, instr.a, item);
        self.set(frame, instr.b, Value::length(at + 1));
        Ok(Flow::Jump(instr.d as usize))
    }

    /// Gives what is left in the loop's variable.
    pub(super) fn end_loop(&mut self, frame: Frame, instr: &Instr) -> Value {
        if self.is_followed(frame.at(instr.b)) && !self.is_tracing() {
            self.end_report();
        }
        self.set(frame, instr.c, Value::Unset);
        Value::Unset
    }
}
