//! A region of bytecode compiled for one set of forms: tracing it, and running it.

use std::ops::Range;
use std::rc::Rc;

use sumac_array::{DType, Error, Result, Scalar, bail, error};
use sumac_compiler::{Copies, Datum, Executable, Input, Prepared, Whole};
use sumac_graph::{Program, Recorder, Tensor, Type, derivative_order, ops, values_wanted};
use sumac_runtime::{Function, RandomStream, Value};

use super::entry::{Constants, Given, Source, Usage};
use super::flow::{DRAWS, GOES_ON, RESULT, RETURNED, Slots, Stretch, live_before};
use super::form::Form;
use super::step::is_staged;
use super::{Exit, Frame, Lack, Machine, Root, Tracer};
use crate::bytecode::{Detail, Instr, LoopExtent, Op, Proto, ProtoKind, Reg};
use crate::flow;
use crate::globals::is_set;

/// The inputs that come before those of the sources: the seed, the first stream and the most passes.
const FIRST_LEAF: usize = 3;
/// A call cannot give up its arguments, since it may have to be made again. Copying more elements than this, in
/// order to write them, could change how the time grows.
const MOST_COPIED: usize = 1024;
/// Code runs once for each item of a batch, which beats the interpreter's whole arrays only for so many.
const MOST_ITEMS: usize = 128;
/// Rows to spare in a history whose derivative is taken. When they are used up, the loop is compiled again with more.
const LEAST_ROOM: usize = 256;
const MOST_ROOM: usize = 1 << 17;
/// Nanoseconds that entering and leaving take, and more for each input.
const ENTRY_COST: [u64; 2] = [150, 30];
/// What a loop takes besides, to put its registers back and to report its progress.
const RETURN_COST: u64 = 400;

#[derive(Clone, Copy)]
pub enum Region<'a> {
    /// From a loop's turn until it ends.
    Loop(LoopExtent),
    /// From this instruction to the end of the pass.
    Rest(LoopExtent, usize),
    Call(&'a Rc<Function>),
}

impl Region<'_> {
    fn start(self) -> usize {
        match self {
            Region::Loop(extent) => extent.exit - 1,
            Region::Rest(_, pc) => pc,
            Region::Call(_) => 0,
        }
    }

    pub fn instructions(self, proto: &Proto) -> Range<usize> {
        match self {
            Region::Loop(extent) | Region::Rest(extent, _) => extent.head..extent.exit,
            Region::Call(_) => 0..proto.code.len(),
        }
    }
}

#[allow(clippy::large_enum_variant, reason = "there is one for each trace")]
enum Code {
    Plain(Executable),
    /// For when a transform is running. It has no exits but its end.
    Whole(Whole),
}

/// A trace that can be judged before the cost of compiling it.
pub struct Draft {
    prepared: Rc<Prepared>,
    whole: Option<Whole>,
    tracer: Box<Tracer>,
    changed: Vec<Reg>,
    /// About how many nanoseconds the interpreter takes for a pass, or for the whole of a region that is no loop.
    cost: u64,
}

pub struct Version {
    code: Code,
    fetches: Vec<usize>,
    pub forms: Vec<(Source, Form)>,
    inputs: Vec<Input>,
    changed: Vec<Reg>,
    exits: Vec<Exit>,
    lacks: Vec<Lack>,
    draws: bool,
    /// How many derivatives were being taken, which a solver may have asked.
    order: usize,
    cost: u64,
    /// Whether an earlier statement compiled it.
    is_inherited: bool,
}

impl Version {
    /// Gives whether later statements may use it: no result can show that, and it keeps no data alive.
    pub fn bequeath(&mut self) -> bool {
        let holds_data = |form: &Form| match form {
            Form::Fixed(value) => value.owns_memory() && !value.is_callable() && !matches!(value, Value::Text(_)),
            _ => false,
        };
        self.is_inherited = true;
        matches!(&self.code, Code::Plain(executable) if executable.is_exact())
            && !self.forms.iter().any(|(_, form)| form.any(&holds_data))
    }
}

/// How a run ended.
pub struct Run {
    /// The next instruction; `None` after a return, whose value is in the spare register.
    pub pc: Option<usize>,
    pub how: How,
    pub passes: usize,
    /// About how many nanoseconds it has saved.
    pub gain: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum How {
    Ended,
    /// It came to an instruction that it lacks.
    Left,
    Failed,
}

pub fn is_transforming() -> bool {
    derivative_order() > 0 || sumac_graph::is_batching()
}

fn written(code: &[Instr]) -> Vec<Reg> {
    let mut regs: Vec<Reg> = code.iter().flat_map(flow::writes).collect();
    regs.sort_unstable();
    regs.dedup();
    regs
}

impl Draft {
    pub fn size(&self) -> usize {
        // A derivative takes a forward and a backward program.
        self.prepared.size() * if self.whole.is_some() { 3 } else { 1 }
    }

    /// What so many runs would save, given a count of what they take in the interpreter.
    pub fn saving(&self, runs: u64, counted: u64) -> u64 {
        if self.tracer.is_guess && self.failures().is_empty() {
            counted
        } else {
            counted.min(self.cost.saturating_mul(runs))
        }
    }

    /// Why parts of it are left to the interpreter.
    pub fn failures(&self) -> &[Error] {
        &self.tracer.failures
    }

    pub fn compile(self, proto: &Proto, region: Region) -> Result<Version> {
        let Tracer { sources, exits, lacks, .. } = *self.tracer;
        Ok(Version {
            code: match self.whole {
                Some(whole) => Code::Whole(whole),
                None => Code::Plain(self.prepared.compile()?.require_suited()?),
            },
            fetches: region.instructions(proto).filter(|&pc| proto.code[pc].op == Op::Fetch).collect(),
            forms: sources.forms,
            inputs: sources.inputs,
            changed: self.changed,
            exits,
            lacks,
            draws: sources.has_drawn,
            order: derivative_order(),
            cost: self.cost,
            is_inherited: false,
        })
    }
}

impl Machine<'_> {
    /// `earlier` has the forms of the last trace from this place, which show what changes. The `budget` is in steps.
    pub(super) fn draft(
        &mut self,
        frame: Frame,
        region: Region,
        earlier: &mut Vec<(Source, Form)>,
        budget: usize,
    ) -> Result<Draft> {
        self.fetch_early(frame, region.instructions(frame.proto));
        let changed = match region {
            Region::Call(_) => Vec::new(),
            _ => written(&frame.proto.code[region.instructions(frame.proto)]),
        };
        let (has_exits, mut refused) = (!is_transforming() && !matches!(region, Region::Call(_)), Vec::new());
        loop {
            let mut best: Option<(usize, Result<Program>, Box<Tracer>)> = None;
            for constants in [Constants::Few, Constants::Exact, Constants::All] {
                let mut tracer = Tracer { budget: Some(budget), ..Tracer::default() };
                (tracer.sources.constants, tracer.sources.earlier) = (constants, earlier.clone());
                let root =
                    || Root { base: frame.base, changed: changed.clone(), refused: refused.clone(), ..Root::default() };
                (tracer.root, tracer.saved) =
                    (has_exits.then(root), (frame.base, self.vm.stack[frame.registers()].to_vec()));
                let before = values_wanted();
                let (program, tracer) = self.tracing(tracer, |this| this.record(frame, region, &changed));
                let wanted = values_wanted() - before;
                let is_over = tracer.steps > budget;
                if best.as_ref().is_none_or(|best| wanted < best.0 && !is_over) {
                    best = Some((wanted, program, tracer));
                }
                if wanted == 0 || is_over {
                    break;
                }
            }
            let (_, program, mut tracer) = best.expect("there was a trace");
            earlier.clone_from(&tracer.sources.forms);
            let program = program?;
            let is_large = |&var: &usize| program.types[var].shape.iter().product::<usize>() > MOST_COPIED;
            if matches!(region, Region::Call(_)) && tracer.writes > 0 && program.inputs.iter().any(is_large) {
                bail!("it may write into a large argument");
            }
            let whole = is_transforming().then(|| Whole::new(program.clone(), self.vm.stack_floor));
            let prepared =
                whole.as_ref().map_or_else(|| Prepared::new(&program, tracer.sources.inputs.clone()), Whole::prepare);
            match (prepared, tracer.root.take()) {
                (Ok(prepared), _) => {
                    match (region, &whole) {
                        (Region::Loop(_), None) => prepared.require_small_or_tiled()?,
                        _ => prepared.require_small()?,
                    }
                    let cost = if let Region::Loop(_) = region { tracer.sources.pass_cost } else { tracer.cost };
                    return Ok(Draft { prepared, whole, tracer, changed, cost });
                }
                (Err(error), root) => {
                    let is_blamed = |write: &&(_, usize)| error.payload().is_some_and(|Copies(site)| *site == write.0);
                    let blamed = root.and_then(|root| Some(root.writes.iter().find(is_blamed)?.1));
                    refused.push(blamed.filter(|pc| !refused.contains(pc) && refused.len() < 4).ok_or(error)?);
                }
            }
        }
    }

    fn record(&mut self, frame: Frame, region: Region, changed: &[Reg]) -> Result<Program> {
        let counts_up =
            matches!(region, Region::Loop(extent) if matches!(self.bounds(frame, extent)?[0], Value::Int(_, 0..)));
        let passes = if let Region::Loop(extent) = region { self.remaining(frame, extent) as usize } else { 0 };
        let recorder = Recorder::default();
        let tracer = self.tracer();
        tracer.sources.room = is_transforming().then_some(passes.clamp(LEAST_ROOM, MOST_ROOM));
        tracer.sources.recorder = Some(recorder.clone());
        let [seed, stream, most] =
            [(); FIRST_LEAF].map(|()| tracer.sources.parameter(Type::new(&[], DType::I64), Input::default()));
        (tracer.seed, tracer.draws) = (Some([seed, stream]), Value::weak_int(0));
        let outputs = self.within(&recorder, |this| {
            this.take_registers(frame, region, changed)?;
            this.mark(frame, region.start())?;
            let ending = match region {
                Region::Loop(extent) => {
                    let [start, end] = this.bounds(frame, extent)?;
                    // A counter that is known not to be negative spares the code checks.
                    let start = if counts_up && is_staged(&start) {
                        start.to_tensor()?.ge(0)?.holds_everywhere()?;
                        start.to_tensor()?.maximum(0)?.into()
                    } else {
                        start
                    };
                    let end =
                        Tensor::map(&ops::WRAPPING_ADD, &[&start.to_tensor()?, &most])?.minimum(end.to_tensor()?)?;
                    this.whole_loop(frame, extent, [start, end.into()])?
                }
                Region::Rest(extent, pc) => this.trace(frame, pc, Stretch { within: Some(extent), until: None })?,
                Region::Call(function) => {
                    let result = this.trace_activation(frame, function)?;
                    Some(
                        Slots::empty(frame)
                            .with(RETURNED, true)
                            .with(RESULT, result)
                            .with(DRAWS, this.tracer().draws.clone()),
                    )
                }
            };
            let tracer = this.tracer();
            if tracer.root.is_none() && ending.is_none() {
                return Err(tracer.failures.drain(..).next().unwrap_or_else(|| error!("it always fails")));
            }
            let Some(mut slots) = ending else { return Ok(Vec::new()) };
            let kept: Vec<usize> =
                changed.iter().map(|&reg| reg as usize).chain(slots.position(0)..slots.0.len()).collect();
            let (number, mut leaves) =
                tracer.exit(0, kept.into_iter().filter_map(|at| Some((at, slots.0[at].take()?))).collect(), None)?;
            tracer.exits.swap(0, number);
            leaves.extend(tracer.count.take().filter(|_| matches!(region, Region::Loop(_))));
            Ok(leaves)
        })?;
        match recorder.finish(&outputs)? {
            (program, captured) if captured.is_empty() => Ok(program),
            _ => bail!("it calls a function that holds a value which is being differentiated or mapped"),
        }
    }

    /// Puts inputs in place of the values that the region can read.
    fn take_registers(&mut self, frame: Frame, region: Region, changed: &[Reg]) -> Result<()> {
        let (proto, instructions) = (frame.proto, region.instructions(frame.proto));
        let mut used = vec![false; proto.template.len()];
        proto.code[instructions.clone()]
            .iter()
            .flat_map(|instr| flow::mentions(instr, &proto.groups))
            .for_each(|reg| used[reg as usize] = true);
        let outermost =
            proto.loops.iter().rfind(|outer| outer.head <= instructions.start && instructions.end <= outer.exit);
        let changing = outermost.map_or(Vec::new(), |outer| written(&proto.code[outer.head..outer.exit]));
        let appended = |instr: &Instr| match (instr.op, proto.groups.get(instr.d as usize)) {
            (Op::Call, Some(group)) if matches!(&group.detail, Detail::Call(site) if site.callee.as_deref().or(site.method.as_deref()) == Some("append")) => {
                group.operands.first().map(|operand| operand.reg)
            }
            (Op::Push, _) => Some(instr.a),
            _ => None,
        };
        let appended: Vec<Reg> = proto.code[instructions].iter().filter_map(appended).collect();
        let live = live_before(frame, region.start());
        for reg in (0..proto.spare()).filter(|&reg| live.contains(reg)) {
            // A function that is called may read a top-level name from its register.
            let is_name = proto.kind == ProtoKind::Statement && proto.slots[reg as usize].is_some();
            let is_written = changed.contains(&reg);
            if (is_set(&proto.template[reg as usize]) && !is_written) || !(used[reg as usize] || is_name) {
                continue;
            }
            let usage = Usage {
                is_written,
                changes: changing.contains(&reg)
                    || matches!(region, Region::Call(_) if (reg as usize) < proto.signature.params.len()),
                is_appended_to: is_written && appended.contains(&reg),
                may_grow: is_written && !appended.is_empty(),
            };
            let value = self.get(frame, reg).clone();
            let traced = self.tracer().sources.take(Source::Register(reg), &value, usage)?;
            self.set(frame, reg, traced);
        }
        Ok(())
    }

    /// Whether the interpreter has since done something for lack of which the trace was cut short.
    pub(super) fn is_outdated(&self, version: &Version) -> bool {
        version.lacks.iter().any(|lack| match lack {
            Lack::Read(globals, slot) => self.look_up(globals, *slot).is_some_and(|value| is_set(&value)),
            Lack::Written(reg) => self.vm.written.get(*reg as usize) == Some(&true),
            Lack::Rows(position) => matches!(self.vm.stack.get(*position), Some(Value::Tensor(_))),
            Lack::Warning(given) => self.vm.warned.len() > *given,
        })
    }

    /// Whether code that is traced or entered now can take its own streams.
    pub(super) fn may_draw(&self) -> bool {
        self.vm.hoisting.is_none() && !sumac_graph::is_batching() && !sumac_graph::is_compiling_singly()
    }

    /// The version's inputs, if the sources have its forms.
    pub(super) fn gather(&mut self, frame: Frame, version: &Version) -> Option<Given> {
        let is_whole = matches!(version.code, Code::Whole(_));
        ((is_whole, version.order) == (is_transforming(), derivative_order()) && (!version.draws || self.may_draw()))
            .then_some(())?;
        self.fetch_early(frame, version.fetches.iter().copied());
        let mut given = Given { leaves: Vec::with_capacity(version.inputs.len()), foreign: Vec::new() };
        given.leaves.resize(FIRST_LEAF, Value::weak_int(0));
        for (source, form) in &version.forms {
            match source {
                Source::Register(reg) => given.add(form, self.get(frame, *reg)),
                Source::Global(globals, slot) => given.add(form, &self.look_up(globals, *slot)?),
            }
            .then_some(())?;
        }
        let fits = |(leaf, input): (&Value, &Input)| match leaf {
            Value::Tensor(tensor) if is_whole => {
                !tensor.is_batched() || (!sumac_graph::is_guarded() && tensor.items() <= MOST_ITEMS)
            }
            Value::Tensor(tensor) => tensor.ready().is_some_and(|array| match &input.strides {
                Some(strides) => array.strides() == &strides[..],
                None => array.is_contiguous() || (input.is_movable && (array.rank() < 2 || !version.is_inherited)),
            }),
            _ => true,
        };
        given.leaves.iter().zip(&version.inputs).all(fits).then_some(given)
    }

    /// Runs at most `most` passes.
    pub(super) fn enter(
        &mut self,
        frame: Frame,
        region: Region,
        version: &Version,
        given: Given,
        most: i64,
    ) -> Result<Run> {
        let Given { mut leaves, foreign } = given;
        let stream = self.world.upcoming_stream();
        let mut entry_cost = ENTRY_COST[0] + ENTRY_COST[1] * leaves.len() as u64;
        entry_cost += if let Region::Call(_) = region { 0 } else { RETURN_COST };
        let before = if let Region::Loop(extent) = region { self.bounds(frame, extent)?[0].to_int()? } else { 0 };
        let most = most.min(i64::MAX - before.max(0));
        leaves[..FIRST_LEAF].clone_from_slice(&[stream.seed as i64, stream.stream as i64, most].map(Value::weak_int));
        let outcome = match &version.code {
            Code::Plain(executable) => self.run_plain(frame, version, executable, leaves, &foreign)?,
            Code::Whole(whole) => {
                let sizes = leaves.iter().zip(&version.inputs).filter(|(_, input)| input.is_movable);
                entry_cost = 8 * entry_cost
                    + sizes.map(|(leaf, _)| leaf.shape().unwrap_or(&[]).iter().product::<usize>() as u64).sum::<u64>();
                run_whole(whole, &leaves)?
            }
        };
        self.vm.work += entry_cost;
        let Some((number, values, passes)) = outcome else {
            return Ok(Run { pc: Some(region.start()), how: How::Failed, passes: 0, gain: -(entry_cost as i64) });
        };

        let (exit, mut values, registers) = (&version.exits[number], values.into_iter(), frame.proto.template.len());
        version.changed.iter().for_each(|&reg| self.set(frame, reg, Value::Unset));
        let mut extras: [Value; 4] = Default::default();
        for (slot, form) in &exit.values {
            let value = form.build(&mut values, &foreign)?;
            match slot.checked_sub(registers) {
                Some(extra) => extras[extra] = value,
                None => self.set(frame, *slot as Reg, value),
            }
        }
        if let Value::Int(_, draws @ 1..) = extras[DRAWS] {
            self.world.next_stream();
            self.world.seed(RandomStream { stream: stream.stream.wrapping_add(draws as u64), ..stream });
        }
        let is_true = |extra: usize| matches!(extras[extra], Value::Bool(true));
        let (pc, how) = match region {
            _ if number > 0 => (Some(exit.pc), if exit.cost.is_some() { How::Left } else { How::Failed }),
            Region::Loop(extent) | Region::Rest(extent, _) if !is_true(RETURNED) => {
                (Some(extent.exit - usize::from(is_true(GOES_ON))), How::Ended)
            }
            _ => (None, How::Ended),
        };
        let passes = match (region, values.next()) {
            (Region::Loop(_), Some(count)) => count.to_int()?.abs_diff(before) as usize,
            (Region::Loop(_), None) => passes,
            _ => usize::from(how == How::Ended),
        };
        if pc.is_none() {
            self.set(frame, frame.proto.spare(), extras[RESULT].take());
        }
        let spared = version.cost.saturating_mul(passes as u64).saturating_add(exit.cost.unwrap_or(0));
        Ok(Run { pc, how, passes, gain: spared.min(1 << 60) as i64 - entry_cost as i64 })
    }

    /// The exit's number, its values and the passes; nothing if the registers are as they were.
    fn run_plain(
        &mut self,
        frame: Frame,
        version: &Version,
        executable: &Executable,
        leaves: Vec<Value>,
        foreign: &[Value],
    ) -> Result<Outcome> {
        let datum = |leaf: Value| {
            leaf.as_scalar().map_or_else(|| leaf.to_array().map(Datum::Array), |own| Ok(Datum::Scalar(own)))
        };
        let mut inputs: Vec<Datum> = leaves.into_iter().map(datum).collect::<Result<_>>()?;
        let value = |datum: Datum| match datum {
            Datum::Scalar(scalar) => Value::from(scalar),
            Datum::Array(array) => array.into(),
        };
        // Now nothing else holds the arrays that it writes.
        version.changed.iter().for_each(|&reg| self.set(frame, reg, Value::Unset));
        match executable.run(&mut inputs, self.vm.stack_floor) {
            Ok(left) => Ok(left.exit.map(|exit| (exit, left.values.into_iter().map(value).collect(), left.passes))),
            Err(error) => {
                let mut leaves = inputs.into_iter().skip(FIRST_LEAF).map(value);
                for (source, form) in &version.forms {
                    if let (Source::Register(reg), value) = (source, form.build(&mut leaves, foreign)?) {
                        self.set(frame, *reg, value);
                    }
                }
                if error.is_failure() { Ok(None) } else { Err(error) }
            }
        }
    }
}

type Outcome = Option<(usize, Vec<Value>, usize)>;

/// After a failure it runs again, up to the pass that failed.
fn run_whole(whole: &Whole, leaves: &[Value]) -> Result<Outcome> {
    let mut inputs: Vec<Tensor> = leaves.iter().map(|leaf| Ok(leaf.to_tensor()?.settled())).collect::<Result<_>>()?;
    let outputs = whole.apply(&inputs).or_else(|error| match Whole::passes_before(&error) {
        Some(passes @ 1..) if !sumac_graph::is_batching() => {
            inputs[FIRST_LEAF - 1] = Tensor::scalar(Scalar::I64(passes as i64));
            whole.apply(&inputs)
        }
        _ => Err(error),
    });
    match outputs {
        Ok(outputs) => Ok(Some((0, outputs.into_iter().map(Value::from).collect(), 0))),
        Err(error) if error.is_failure() => Ok(None),
        Err(error) => Err(error),
    }
}
