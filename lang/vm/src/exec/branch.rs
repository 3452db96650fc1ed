//! Control flow on values that are not known: both sides of a vectorised branch, and loops that are being exported.
//!
//! Each works on a stretch of one frame's bytecode. It runs the stretch on a copy of the registers, and merges or
//! carries those that the stretch writes and something later reads.

use std::ops::Range;

use sumac_array::{Error, Result, error};
use sumac_graph::{Tensor, try_stage_for, while_loop};
use sumac_runtime::{Tree, Value};

use super::step::{Flow, Fork};
use super::{Frame, Machine};
use crate::bytecode::{LoopExtent, Op, ProtoKind, Reg};
use crate::flow::{self, Liveness};
use crate::globals::{Found, is_set};
use crate::report;

/// Code after an early `return` runs once for each path that reaches it, and paths can multiply.
const MOST_FORKS: usize = 256;

/// The forks inside one another that all meet at one instruction of one frame.
pub struct Paths {
    meet_at: (usize, usize),
    forks: usize,
}

/// Where a stretch ends.
#[derive(Clone, Copy)]
enum Until {
    /// At this instruction; past the last one, at a return.
    Point(usize),
    /// Where the loop's body starts again, or where the loop is left.
    Pass(LoopExtent),
}

/// The registers that the instructions in `range` write and that are live at one of the `points`.
fn changed(frame: Frame, range: Range<usize>, points: &[usize]) -> Vec<Reg> {
    let liveness = frame.proto.liveness.get_or_init(|| Liveness::new(frame.proto));
    let live: Vec<_> = points.iter().map(|&point| liveness.before(frame.proto, point)).collect();
    let written = frame.proto.code[range].iter().flat_map(flow::writes);
    let mut regs: Vec<Reg> = written.filter(|&reg| live.iter().any(|live| live.contains(reg))).collect();
    regs.sort_unstable();
    regs.dedup();
    regs
}

fn carried(frame: Frame, extent: LoopExtent) -> Vec<Reg> {
    changed(frame, extent.head..extent.exit, &[extent.body, extent.exit])
}

fn flatten(values: Vec<Value>) -> Result<(Tree, Vec<Tensor>)> {
    Tree::flatten(&values.into())
}

fn zeros_like(value: &Value) -> Result<Value> {
    let (tree, leaves) = Tree::flatten(value)?;
    let zeros = leaves.iter().map(|leaf| Ok(leaf.zeros_like()?.with_weak(leaf.is_weak())));
    Ok(tree.rebuild(zeros.collect::<Result<Vec<_>>>()?))
}

/// The results of a side that fails, given the other side's, whose tracers cannot leave it.
fn stand_ins(values: &[Value]) -> Result<Vec<Value>> {
    values.iter().map(|value| if is_staged(value, 0) { zeros_like(value) } else { Ok(value.clone()) }).collect()
}

fn is_staged(value: &Value, depth: usize) -> bool {
    match value {
        Value::Tensor(tensor) => tensor.is_staged(),
        _ => depth > 8 || value.children().iter().any(|child| is_staged(child, depth + 1)),
    }
}

#[cold]
fn changes_structure() -> Error {
    error!("cannot export a loop in which a name changes its kind of value, or is first assigned";
        "give each name that outlives the loop a value of its final shape before the loop")
}

impl Machine<'_> {
    /// Gives the returned value, or for a pass, whether another follows. `is_start` says that a pass is yet to be run.
    fn run_until(&mut self, frame: Frame, mut pc: usize, until: Until, mut is_start: bool) -> Result<Value> {
        loop {
            match until {
                Until::Point(end) if pc == end => return Ok(Value::None),
                Until::Pass(extent) if pc == extent.exit => return Ok(Value::Bool(false)),
                Until::Pass(extent) if pc == extent.body && !is_start => return Ok(Value::Bool(true)),
                _ => is_start = false,
            }
            if matches!(frame.proto.code[pc].op, Op::Loop | Op::RangeNext | Op::EachNext) {
                self.end_pass(frame, pc)?;
            }
            let passing = if let Until::Pass(extent) = until { Some(extent) } else { None };
            let flow = match self.step(frame, pc)? {
                Flow::Fork(fork) => self.fork(frame, pc, &fork, passing)?,
                flow => flow,
            };
            match flow {
                Flow::Jump(target) => pc = target,
                Flow::Return(_) if passing.is_some() => {
                    let error = error!("cannot export a `return` from a loop that depends on data"; "assign the result, and `break`");
                    return Err(report::place(error, frame.proto.locate(frame.proto.spans[pc])));
                }
                Flow::Return(value) | Flow::Passed(value) => return Ok(value),
                _ => pc += 1,
            }
        }
    }

    /// `passing` is the loop whose pass is being staged, if the branch lies directly in one.
    #[inline(never)]
    pub(super) fn fork(&mut self, frame: Frame, pc: usize, fork: &Fork, passing: Option<LoopExtent>) -> Result<Flow> {
        let proto = frame.proto;
        let enclosing = proto.loops.iter().find(|extent| (extent.head..extent.exit).contains(&pc));
        let flow = match (flow::meeting_point(proto, pc), enclosing) {
            (Some(point), _) if passing.is_none_or(|extent| point <= extent.exit) => {
                let regs = if point == proto.code.len() && proto.kind != ProtoKind::Statement {
                    Vec::new()
                } else {
                    changed(frame, pc..point, &[point])
                };
                self.fetch_ahead(frame, pc..point);
                let outer = self.vm.paths.take_if(|paths| paths.meet_at != (frame.base, point));
                let is_first = self.vm.paths.is_none();
                self.vm.paths.get_or_insert(Paths { meet_at: (frame.base, point), forks: 0 }).forks += 1;
                let merged = self.merge(frame, fork, Until::Point(point), &regs, false);
                if is_first {
                    self.vm.paths = outer;
                }
                merged.map(|value| if point == proto.code.len() { Flow::Return(value) } else { Flow::Jump(point) })
            }
            // Items would leave the loop at different times, so the error that this gives asks for plain loops.
            _ if fork.condition.is_batched() => fork.condition.item().map(|_| Flow::Next),
            (_, Some(&extent))
                if passing.is_none_or(|passing| passing.head != extent.head || passing.exit != extent.exit) =>
            {
                self.stage_while(frame, fork, extent).map(|()| Flow::Jump(extent.exit))
            }
            (_, Some(&extent)) => {
                self.merge(frame, fork, Until::Pass(extent), &carried(frame, extent), false).map(Flow::Passed)
            }
            (_, None) => Err(error!("cannot export this branch")),
        };
        flow.map_err(|error| report::place(error, proto.locate(proto.spans[pc])))
    }

    fn save(&self, frame: Frame) -> Vec<Value> {
        self.vm.stack[frame.registers()].to_vec()
    }

    fn restore(&mut self, frame: Frame, saved: &[Value]) {
        for (at, value) in frame.registers().zip(saved) {
            // A top-level name that the stretch came to hold has no other home, so it cannot be emptied.
            let is_name = frame.proto.kind == ProtoKind::Statement && frame.proto.slots[at - frame.base].is_some();
            if is_set(value) || !is_name {
                self.vm.stack[at] = value.clone();
            }
        }
    }

    /// Fills the registers of the names that a stretch may fetch, and of the top-level names that it may assign,
    /// so that every run of it starts from their outer values and leaves them in place.
    fn fetch_ahead(&mut self, frame: Frame, range: Range<usize>) {
        for pc in range {
            let instr = &frame.proto.code[pc];
            let found = match (instr.op, frame.proto.slots[instr.a as usize]) {
                _ if is_set(self.get(frame, instr.a)) => continue,
                // A name that is not defined fails when the stretch comes to it.
                (Op::Fetch, _) => self.fetch(frame, pc).ok(),
                (Op::Store, Some(slot)) => match frame.proto.globals.read(slot) {
                    Found::Value(value) if !value.is_callable() => Some(value),
                    _ => None,
                },
                _ => None,
            };
            self.set(frame, instr.a, found.unwrap_or(Value::Unset));
        }
    }

    fn values(&self, frame: Frame, regs: &[Reg]) -> Vec<Value> {
        regs.iter().map(|&reg| self.get(frame, reg).clone()).collect()
    }

    fn set_all(&mut self, frame: Frame, regs: &[Reg], values: &[Value]) {
        regs.iter().zip(values).for_each(|(&reg, value)| self.set(frame, reg, value.clone()));
    }

    /// Runs both sides, and leaves in `regs` what the condition selects. Gives the merged result of the stretches.
    fn merge(&mut self, frame: Frame, fork: &Fork, until: Until, regs: &[Reg], is_start: bool) -> Result<Value> {
        let (split, saved) = (sumac_graph::Fork::new(&fork.condition)?, self.save(frame));
        if self.vm.paths.as_ref().is_some_and(|paths| paths.forks > MOST_FORKS) {
            return Err(split.give_up(error!("cannot export this: too many paths lead through its branches";
                "assign a result in place of an early `return` or `continue`")));
        }
        let mut side = |taken: bool| {
            let result =
                split.branch(taken, || self.run_until(frame, fork.targets[usize::from(taken)], until, is_start));
            let mut values = self.values(frame, regs);
            self.restore(frame, &saved);
            values.push(result?);
            Ok::<_, Error>(values)
        };
        let (mut yes, mut no) = match side(true) {
            Err(error) if !split.has_failed(true) => return Err(error),
            yes => match (yes, side(false)) {
                (Ok(yes), Err(_)) if split.has_failed(false) => stand_ins(&yes).map(|no| (yes, no))?,
                (Err(_), Ok(no)) => (stand_ins(&no)?, no),
                (Err(_), Err(error)) if split.has_failed(false) => return sumac_graph::mark_failure().and(Err(error)),
                (yes, no) => no.and_then(|no| Ok((yes?, no)))?,
            },
        };
        let mut merged = Vec::new();
        for (a, b) in yes.iter_mut().zip(&mut no) {
            // A pass that ends one way leaves empty the registers that only the other way needs.
            if matches!(until, Until::Pass(_)) && is_set(a) != is_set(b) {
                let (empty, full) = if is_set(a) { (&mut *b, &*a) } else { (&mut *a, &*b) };
                *empty = zeros_like(full)?;
            }
            let is_same = a.as_scalar().is_some_and(|scalar| scalar.dtype().is_integer() || scalar.dtype().is_bool())
                && (a.as_scalar(), a.is_weak()) == (b.as_scalar(), b.is_weak());
            merged.push(is_same.then(|| (std::mem::take(a), std::mem::take(b)).0));
        }
        let ((tree, yes), (other, no)) = (flatten(yes)?, flatten(no)?);
        if tree != other {
            return Err(split.give_up(error!("the branches of this `if` give or assign values of different kinds";
                "give each name that one branch assigns a value before the `if`")));
        }
        let joined = tree.rebuild(split.join(&yes, &no)?);
        let mut values: Vec<Value> =
            merged.into_iter().zip(joined.children()).map(|(same, joined)| same.unwrap_or(joined.clone())).collect();
        self.set_all(frame, regs, &values);
        Ok(values.pop().unwrap_or_default())
    }

    /// Finishes the pass in which a staged condition first decided about leaving, then stages all further passes.
    fn stage_while(&mut self, frame: Frame, fork: &Fork, extent: LoopExtent) -> Result<()> {
        let regs = carried(frame, extent);
        self.fetch_ahead(frame, extent.head..extent.exit);
        let mut goes_on = self.merge(frame, fork, Until::Pass(extent), &regs, false)?;
        if regs.iter().any(|&reg| !is_set(self.get(frame, reg))) && is_staged(&goes_on, 0) {
            // One more pass shows what the names that the body introduces will hold.
            let again = Fork { condition: goes_on.to_tensor()?, targets: [extent.exit, extent.body] };
            goes_on = self.merge(frame, &again, Until::Pass(extent), &regs, true)?;
        }
        let saved = self.save(frame);
        let (tree, state) = flatten([vec![goes_on], self.values(frame, &regs)].concat())?;
        let mut pass = |state: &[Tensor]| {
            let before = tree.rebuild(state.iter().cloned());
            self.restore(frame, &saved);
            self.set_all(frame, &regs, &before.children()[1..]);
            let goes_on = self.run_until(frame, extent.body, Until::Pass(extent), true)?;
            let after = self.values(frame, &regs).into_iter().zip(&before.children()[1..]);
            let kept = after.map(|(after, before)| if is_set(&after) { after } else { before.clone() });
            let (after, state) = flatten([goes_on].into_iter().chain(kept).collect())?;
            if after == tree { Ok(state) } else { Err(changes_structure()) }
        };
        let last = while_loop(&state, &mut |state| Ok(state[0].clone()), &mut pass);
        self.restore(frame, &saved);
        self.set_all(frame, &regs, &tree.rebuild(last?).children()[1..]);
        Ok(())
    }

    /// Stages a `for` over a known range as one loop. Where that cannot be, it leaves the loop to run, unrolled.
    pub(super) fn stage_for(&mut self, frame: Frame, pc: usize, mut range: Range<i64>) -> Result<Flow> {
        let (proto, turn) = (frame.proto, frame.proto.code[pc].d as usize);
        let (next, body) = (proto.code[turn], &proto.code[pc + 1..turn]);
        let leaves =
            body.iter().any(|instr| instr.op == Op::Return || (instr.op == Op::Jump && instr.d as usize > turn));
        let is_constant = |this: &Self| {
            proto.kind != ProtoKind::Statement
                && !this.vm.stack[frame.registers()].iter().any(|value| is_staged(value, 0))
        };
        if leaves {
            return Ok(Flow::Jump(turn));
        }
        let regs = changed(frame, pc + 1..turn, &[turn]);
        self.fetch_ahead(frame, pc + 1..turn);
        if is_constant(self) || regs.iter().any(|&reg| !is_set(self.get(frame, reg))) {
            // The first pass shows what the names that the body introduces will hold, and whether it draws.
            self.set(frame, next.a, Value::weak_int(range.start));
            self.run_until(frame, pc + 1, Until::Point(turn), true)?;
            range.start += 1;
            self.set(frame, next.b, Value::weak_int(range.start));
        }
        if is_constant(self) {
            return Ok(Flow::Jump(turn));
        }
        let saved = self.save(frame);
        let (tree, state) = flatten(self.values(frame, &regs))?;
        let staged = try_stage_for(range.end.abs_diff(range.start) as usize, &state, &mut |counter, state| {
            self.restore(frame, &saved);
            self.set_all(frame, &regs, tree.rebuild(state.iter().cloned()).children());
            self.set(frame, next.a, if range.start == 0 { counter.clone() } else { counter.add(range.start)? }.into());
            self.run_until(frame, pc + 1, Until::Point(turn), true)?;
            let (after, state) = flatten(self.values(frame, &regs))?;
            if after == tree { Ok(state) } else { Err(changes_structure()) }
        });
        self.restore(frame, &saved);
        let Some(last) = staged? else { return Ok(Flow::Jump(turn)) };
        self.set_all(frame, &regs, tree.rebuild(last).children());
        Ok(Flow::Jump(turn + 1))
    }
}
