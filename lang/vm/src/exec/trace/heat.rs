//! When to compile: as soon as the time that the interpreter has spent, or is about to, would pay for it.
//!
//! Costs are counted from instructions, and start anew with each statement. So what gets compiled depends neither on
//! the clock nor on what ran earlier, but for loops of the library whose code is sure to give the interpreter's bits.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use sumac_array::{Error, Result};
use sumac_compiler::{POLICY, Policy};
use sumac_runtime::{Function, Value};

use super::calls::{MOST_NESTED, MOST_RECURSIVE};
use super::entry::Source;
use super::form::Form;
use super::step::QUICK;
use super::version::{How, Region, Run, Version, is_transforming};
use super::{Frame, Machine, loops};
use crate::bytecode::{Instr, LoopExtent, Op, ProtoKind};
use crate::exec::call::MAX_CALL_DEPTH;
use crate::flow;
use crate::report::Location;

/// Nanoseconds for tracing the smallest region, and for compiling each unit of a draft's size.
const LEAST_COST: u64 = 300_000;
const COST_OF_SIZE: u64 = 7000;
/// Nanoseconds that must be at stake for each instruction that is traced.
const COST_OF_STEP: u64 = 1500;
/// A region that runs fewer times is never traced, since a trace takes as long as several runs.
const FEWEST_RUNS: u64 = 12;
/// A loop of this many passes hardly gains from having the one around it compiled, so it counts on being run again, up
/// to so many times.
const LONG_LOOP: u64 = 64;
const MOST_FORESEEN: u64 = 32;
const MOST_VERSIONS: usize = 8;
/// How often a region is traced when the cost does not count.
const MOST_TRACES: u32 = 16;
const LONGEST_WAIT: u32 = 1 << 14;
/// A loop whose progress is reported comes back about this often.
const TURN: Duration = Duration::from_millis(30);
/// After an instruction that compiled code lacks, so many more may lead up to a call that it lacks too.
const MOST_STEPPED: usize = 8;

/// The places that the running statement has looked at, and the library's loops that earlier ones have compiled.
#[derive(Default)]
pub struct Sites(FxHashMap<(usize, usize), Box<Site>>);

impl Sites {
    pub fn forget(&mut self) {
        self.0.retain(|&(_, position), site| {
            site.waits[position].set(0);
            let Site { waits, mut versions, is_kept, .. } = std::mem::take(&mut **site);
            versions.retain_mut(|version| is_kept && version.bequeath());
            **site = Site { waits, versions, is_kept, ..Site::default() };
            !site.versions.is_empty()
        });
    }
}

#[derive(Default)]
struct Site {
    waits: Rc<[Cell<u32>]>,
    /// Whether it is a loop of the library. Only there can earlier code be used with no effect on what else is compiled,
    /// since a call of the library counts as a fixed amount of work.
    is_kept: bool,
    /// The latest is last.
    versions: Vec<Version>,
    forms: Vec<(Source, Form)>,
    /// The last wait. It doubles with each look that gains nothing.
    patience: u32,
    /// The count of work at the last look.
    seen: Option<u64>,
    /// The visits that were interpreted since the last trace, and what they cost.
    missed: (u64, u64),
    /// How many runs must be at stake before it is traced again.
    fewest_runs: u64,
    traces: u32,
    /// How often the code has ended early since the last trace.
    exits: u32,
    /// The most passes in one run of a loop whose progress is reported.
    budget: i64,
}

impl Machine<'_> {
    /// Goes on from the turn of a loop that is due. Gives the next instruction; `None` after a return.
    #[inline(never)]
    pub(in crate::exec) fn run_hot_loop(&mut self, frame: Frame, pc: usize) -> Result<Option<usize>> {
        let extent = frame.proto.loops.iter().copied().find(|extent| extent.exit == pc + 1);
        let Some(extent) = extent.filter(|_| self.may_compile()) else { return self.step_slowly(frame, pc) };
        self.end_pass(frame, pc)?;
        self.at_site(frame, pc + 1, |this, site| {
            let remaining = this.remaining(frame, extent);
            let encloses = |outer: &&LoopExtent| outer.head <= extent.head && outer.exit > extent.exit;
            let remaining = match frame.proto.loops.iter().find(encloses).filter(|_| remaining >= LONG_LOOP) {
                Some(&outer) => remaining.saturating_mul(1 + this.remaining(frame, outer).min(MOST_FORESEEN)),
                None => remaining,
            };
            let Some(mut run) = this.visit(frame, Region::Loop(extent), site, remaining)? else {
                return Ok((this.step_slowly(frame, pc)?, 0));
            };
            while run.how == How::Ended && run.pc == Some(pc) && run.passes > 0 && this.remaining(frame, extent) > 0 {
                this.end_pass(frame, pc)?;
                let Some(next) = this.visit(frame, Region::Loop(extent), site, remaining)? else { break };
                run = Run { gain: run.gain.saturating_add(next.gain), ..next };
            }
            let expected = remaining / (run.passes as u64 + 1);
            this.go_on(frame, run, expected)
        })
    }

    /// Makes a call that is due in machine code, and gives whether it did.
    #[inline(never)]
    pub(in crate::exec) fn run_hot_call(&mut self, frame: Frame, function: &Rc<Function>) -> Result<bool> {
        // Index bodies are called with whole ranges, which the engine does best.
        if !self.may_compile() || sumac_graph::is_batching() {
            return Ok(false);
        }
        let is_foreseen = |(own, _): &(usize, u64)| *own == Rc::as_ptr(function).addr();
        let expected = self.vm.foreseen.filter(is_foreseen).map_or(0, |(_, calls)| calls);
        self.at_site(frame, 0, |this, site| {
            let run = this.visit(frame, Region::Call(function), site, expected)?;
            Ok(run.map_or((false, 0), |run| (run.pc.is_none(), run.gain)))
        })
    }

    /// Whether something has to see each step that the interpreter takes.
    pub(super) fn is_observed(&self) -> bool {
        sumac_graph::is_observed() || !self.vm.watches.is_empty()
    }

    fn may_compile(&self) -> bool {
        !self.is_observed() && self.vm.depth + MOST_NESTED + MOST_RECURSIVE < MAX_CALL_DEPTH
    }

    /// `work` gives its result, and what compiled code has gained.
    fn at_site<T>(
        &mut self,
        frame: Frame,
        position: usize,
        work: impl FnOnce(&mut Self, &mut Site) -> Result<(T, i64)>,
    ) -> Result<T> {
        let waits = &frame.proto.heat.0;
        let key = (waits.as_ptr().addr(), position);
        let mut site = self.vm.sites.0.remove(&key).unwrap_or_else(|| {
            Box::new(Site {
                waits: waits.clone(),
                is_kept: position > 0 && frame.proto.source.is_none(),
                ..Site::default()
            })
        });
        // The first look only starts the count, and one pass of an outer loop may be long.
        let is_first = site.missed.0 == 0 && site.traces == 0 && site.versions.is_empty();
        let outcome = work(self, &mut site);
        let has_gained = *POLICY == Policy::Always || outcome.as_ref().is_ok_and(|outcome| outcome.1 > 0);
        site.patience = if has_gained || is_first { 0 } else { (2 * site.patience).clamp(1, LONGEST_WAIT) };
        waits[position].set(site.patience);
        self.vm.sites.0.insert(key, site);
        outcome.map(|outcome| outcome.0)
    }

    /// Takes the step that compiled code has stopped at, and if it lacks that, tries the rest of the pass.
    fn go_on(&mut self, frame: Frame, run: Run, expected: u64) -> Result<(Option<usize>, i64)> {
        let Some(mut pc) = run.pc else { return Ok((None, run.gain)) };
        let is_turn = |pc: usize| matches!(frame.proto.code[pc].op, Op::Loop | Op::RangeNext | Op::EachNext);
        for _ in 0..MOST_STEPPED {
            let op = frame.proto.code[pc].op;
            let Some(next) = self.step_slowly(frame, pc)? else { return Ok((None, run.gain)) };
            pc = next;
            if run.how != How::Left || is_turn(pc) || op == Op::TryEnd {
                return Ok((Some(pc), run.gain));
            }
            if matches!(op, Op::Call | Op::Try | Op::Over) {
                break;
            }
        }
        let extent = frame.proto.loops.iter().copied().find(|extent| (extent.head..extent.exit).contains(&pc));
        let Some(extent) = extent.filter(|_| frame.proto.heat.is_due(Some(pc))) else {
            return Ok((Some(pc), run.gain));
        };
        self.finish_frame(frame)?;
        let (next, gain) = self.at_site(frame, pc + 1, |this, site| {
            let (next, gain) = match this.visit(frame, Region::Rest(extent, pc), site, expected)? {
                Some(rest) if rest.how == How::Ended => (rest.pc, rest.gain),
                Some(rest) if rest.pc > Some(pc) => this.go_on(frame, rest, expected)?,
                Some(rest) => (rest.pc, rest.gain),
                None => (Some(pc), 0),
            };
            Ok(((next, gain), gain))
        })?;
        Ok((next, run.gain.saturating_add(gain)))
    }

    /// The passes that a `for` has yet to make.
    pub(super) fn remaining(&mut self, frame: Frame, extent: LoopExtent) -> u64 {
        match self.bounds(frame, extent) {
            Ok([Value::Int(_, next), Value::Int(_, end)])
                if loops::turn(frame.proto, extent).op != Op::Loop && end > next =>
            {
                end.abs_diff(next)
            }
            _ => 0,
        }
    }

    /// Runs the region if it has been compiled for the values at hand, or is now worth it.
    fn visit(&mut self, frame: Frame, region: Region, site: &mut Site, expected: u64) -> Result<Option<Run>> {
        if site.exits > 8 << site.traces.min(20) || (*POLICY == Policy::Always && site.exits > 0) {
            site.exits = 0;
            site.versions.retain(|version| !self.is_outdated(version));
        }
        let mut found =
            site.versions.iter().enumerate().rev().find_map(|(at, version)| Some((at, self.gather(frame, version)?)));
        if found.is_none() && self.compile_if_worthwhile(frame, region, site, expected)? {
            found =
                site.versions.last().and_then(|version| Some((site.versions.len() - 1, self.gather(frame, version)?)));
        }
        let Some((at, given)) = found else { return Ok(None) };
        sumac_graph::flush()?;
        // The clock only decides where a run pauses, and a transform would notice that.
        let is_followed = |turn: Instr| turn.op != Op::Loop && self.is_followed(frame.at(turn.b));
        let pauses = matches!(region, Region::Loop(extent) if is_followed(loops::turn(frame.proto, extent)))
            && !is_transforming();
        let (began, most) = if pauses { (Some(Instant::now()), site.budget.max(1)) } else { (None, i64::MAX) };
        let run = self.enter(frame, region, &site.versions[at], given, most)?;
        (site.exits, site.seen) = (site.exits.saturating_add(u32::from(run.how != How::Ended)), None);
        if let Some(began) = began.filter(|_| run.passes as i64 == most) {
            site.budget = (most as f64 * (TURN.as_secs_f64() / began.elapsed().as_secs_f64()).min(256.0)) as i64;
        }
        Ok(Some(run))
    }

    fn compile_if_worthwhile(&mut self, frame: Frame, region: Region, site: &mut Site, expected: u64) -> Result<bool> {
        let (visits, is_forced) = (u64::from(site.patience) + 1, *POLICY == Policy::Always);
        let seen = site.seen.replace(self.vm.work);
        let each = QUICK * region.instructions(frame.proto).len() as u64
            + seen.map_or(0, |seen| self.vm.work.saturating_sub(seen) / visits);
        site.missed = (site.missed.0 + visits, site.missed.1 + visits * each);
        let (code, instructions) = (&frame.proto.code, region.instructions(frame.proto));
        let may_break = |pc: usize| flow::successors(code, pc).iter().any(|&next| next >= instructions.end);
        let ends_early =
            || !matches!(region, Region::Call(_)) && (instructions.start..instructions.end - 1).any(may_break);
        let expected = if expected > 2 * site.missed.0 && ends_early() { 2 * site.missed.0 } else { expected };
        let runs = site.missed.0.max(expected);
        let at_stake = site.missed.1.max(each.saturating_mul(expected));
        let is_hot =
            runs >= FEWEST_RUNS.max(site.fewest_runs) && at_stake >= LEAST_COST * u64::from(site.traces.max(1));
        // The first passes make the reads and assignments that the interpreter must log.
        let has_run = seen.is_some() || site.traces > 0;
        if !has_run || if is_forced { site.traces >= MOST_TRACES } else { !is_hot } {
            return Ok(false);
        }
        self.finish_frame(frame)?;
        sumac_graph::flush()?;
        site.traces += 1;
        let budget = if is_forced { usize::MAX } else { (at_stake / COST_OF_STEP) as usize };
        let version = self.draft(frame, region, &mut site.forms, budget).and_then(|draft| {
            let (cost, saving) = (COST_OF_SIZE * draft.size() as u64, draft.saving(runs, at_stake));
            if saving < cost && !is_forced {
                site.fewest_runs = runs.saturating_mul((cost / saving.max(1)).clamp(2, 8));
                return Ok(None);
            }
            let failures = draft.failures().to_vec();
            draft.compile(frame.proto, region).inspect(|_| self.explain(frame, region, Ok(&failures))).map(Some)
        });
        match version {
            Ok(None) => return Ok(false),
            Ok(Some(version)) => {
                site.versions.drain(..usize::from(site.versions.len() == MOST_VERSIONS));
                site.versions.push(version);
            }
            Err(error) if !error.is_failure() && !matches!(error.kind(), sumac_array::ErrorKind::NeedsLoop(_)) => {
                return Err(error);
            }
            Err(error) => {
                self.explain(frame, region, Err(&error));
                site.fewest_runs = runs.saturating_mul(4);
                return Ok(false);
            }
        }
        (site.missed, site.fewest_runs) = ((0, 0), 0);
        Ok(true)
    }

    /// Tells `:explain` what was compiled and what was left out of it, or why nothing was.
    fn explain(&self, frame: Frame, region: Region, outcome: Result<&[Error], &Error>) {
        let place = |location: Option<Location>| location.and_then(|location| self.world.line_of(location));
        let at = |pc: usize| {
            place(frame.proto.locate(frame.proto.spans[pc])).map_or(String::new(), |line| format!(" at line {line}"))
        };
        let name = || match (region, frame.proto.source) {
            (Region::Call(_), _) if frame.proto.kind == ProtoKind::IndexBody => format!("an index body{}", at(0)),
            (Region::Call(function), _) => format!("`{}`", function.name()),
            (_, None) => format!("a loop of `{}`", frame.proto.signature.name),
            (Region::Loop(extent), _) => format!("the loop{}", at(extent.exit - 1)),
            (Region::Rest(_, pc), _) => format!("the rest of the pass{}", at(pc)),
        };
        let reason = |error: &Error| match place(error.site().and_then(Location::of)) {
            Some(line) => format!("line {line}: {}", error.message()),
            None => error.message().to_owned(),
        };
        match outcome {
            Err(error) => sumac_graph::note_compiling(|| format!("no machine code for {}: {}", name(), reason(error))),
            Ok(failures) => sumac_graph::note_compiling(|| {
                let mut reasons: Vec<String> =
                    failures.iter().map(|error| format!(", but for {}", reason(error))).collect();
                reasons.dedup();
                format!("machine code for {}{}", name(), reasons[..reasons.len().min(3)].concat())
            }),
        }
    }
}
