//! Runs a plan by halving its iteration space: first into blocks, which threads share out, and then into leaves.
//!
//! The halves of a reduced loop are accumulated apart and then merged. Where the cuts fall depends only on the plan, so
//! sums are pairwise and do not depend on the number of threads.

mod tiles;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;
use sumac_array::interrupt::{self, Flag};
use sumac_array::{Error, Result, threads};

use crate::eager::overflow;
use crate::plan::{Nest, Plan};
use crate::scratch::Scratch;
use crate::strided::{self, Axis, Shared};
use crate::tuning::PARALLEL_WORK;
use tiles::{Sink, Workspace};

/// A stretch of one loop.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    length: usize,
}

/// A box of iterations: a span for each loop.
type Region = SmallVec<[Span; 6]>;

thread_local! {
    static SCRATCH: Cell<Scratch> = const { Cell::new(Scratch::new()) };
}

/// One run of a plan.
struct Job<'a> {
    plan: &'a Plan,
    flag: Flag,
    is_parallel: bool,
    has_failed: AtomicBool,
}

/// A nest being run: on blocks until it has a workspace, and from then on, on leaves.
#[derive(Clone, Copy)]
struct Pass<'a> {
    job: &'a Job<'a>,
    nest: &'a Nest,
    /// Where the element at index zero goes, if anywhere.
    output: Option<Shared>,
    workspace: Option<&'a Workspace<'a>>,
}

/// # Safety
/// The plan's addresses must be valid, and the output must have room for the result and be seen by nothing else.
pub(crate) unsafe fn run(plan: &Plan, output: Option<*const u8>) -> Result<()> {
    let nest = &plan.nests[0];
    let whole: Region = nest.lengths.iter().map(|&length| Span { start: 0, length }).collect();
    let attempt = |is_parallel| {
        let job = Job { plan, flag: interrupt::current(), is_parallel, has_failed: AtomicBool::new(false) };
        Pass { job: &job, nest, output: output.map(Shared::new), workspace: None }.produce(&whole)
    };
    threads::spread();
    // Threads stop at whichever error comes first in time. Running again finds the one that comes first in order.
    if plan.work >= PARALLEL_WORK && threads::count() > 1 && attempt(true).is_ok() { Ok(()) } else { attempt(false) }
}

impl Pass<'_> {
    /// Halves the outermost loop, among the reduced ones or among the others, that is longer than a block or leaf.
    fn split(&self, region: &Region, reduced: bool) -> Option<(Region, Region)> {
        let pieces = if self.workspace.is_some() { &self.nest.tiling.leaf } else { &self.job.plan.block };
        let mut vars = self.nest.tiling.order.iter().map(|&(var, _)| var);
        let var = vars.find(|&var| region[var].length > pieces[var] && self.reduces(var) == reduced)?;
        let Span { start, length } = region[var];
        let half = length.div_ceil(pieces[var]) / 2 * pieces[var];
        let (mut first, mut second) = (region.clone(), region.clone());
        first[var].length = half;
        second[var] = Span { start: start + half, length: length - half };
        Some((first, second))
    }

    fn reduces(&self, var: usize) -> bool {
        self.nest.reduction.as_ref().is_some_and(|reduction| reduction.vars.contains(&var))
    }

    fn both(
        &self,
        first: impl FnOnce() -> Result<()> + Send,
        second: impl FnOnce() -> Result<()> + Send,
    ) -> Result<()> {
        if !self.job.is_parallel || self.workspace.is_some() {
            return first().and_then(|()| second());
        }
        if self.job.has_failed.load(Relaxed) {
            return Err(Error::interrupted());
        }
        let (first, second) = rayon::join(first, second);
        first.and(second).inspect_err(|_| self.job.has_failed.store(true, Relaxed))
    }

    /// Writes the outputs of a region that covers the whole of every reduced loop.
    fn produce(&self, region: &Region) -> Result<()> {
        if let Some((first, second)) = self.split(region, false) {
            return self.both(|| self.produce(&first), || self.produce(&second));
        }
        let is_block = self.workspace.is_none() && self.split(region, true).is_none();
        match (&self.nest.reduction, self.workspace) {
            _ if is_block => self.in_block(region, |pass| pass.produce(region)),
            (None, Some(workspace)) => {
                // SAFETY: `run`'s caller vouches for the plan, and no other job has any of this region.
                unsafe { workspace.run(self.nest, region, self.output.map_or(Sink::Discard, Sink::Store)) }
            }
            _ => self.reduce(region),
        }
    }

    /// Computes one block of every other nest, and then calls `work` to use them.
    fn in_block(&self, block: &Region, work: impl FnOnce(Pass) -> Result<()>) -> Result<()> {
        let nests = &self.job.plan.nests;
        let registers = nests.iter().map(|nest| nest.code.registers * nest.code.register_bytes).max();
        let mut used = registers.unwrap_or(0);
        let bytes = used + nests.iter().map(|nest| nest.block_bytes).sum::<usize>();
        let mut scratch = SCRATCH.take();
        let start = Shared::new(scratch.reserve(bytes)?);
        let local = |nest: &Nest| -> Region {
            let link = |var: usize| nest.links.get(var).copied().flatten();
            let span = |(var, &length)| link(var).map_or(Span { start: 0, length }, |outer| block[outer]);
            nest.lengths.iter().enumerate().map(span).collect()
        };
        let mut workspace = Workspace { registers: start, stages: SmallVec::new(), flag: &self.job.flag };
        for nest in nests {
            let spans = nest.links.iter().map(|link| link.map_or(0, |outer| block[outer].start as isize));
            let origin: isize = spans.zip(&nest.output_strides).map(|(start, stride)| start * stride).sum();
            workspace.stages.push(Shared::new(Shared::new(start.at(used as isize, 1)).at(-origin, nest.output_size)));
            used += nest.block_bytes;
        }
        for (nest, &output) in nests.iter().zip(&workspace.stages).skip(1).rev() {
            Pass { job: self.job, nest, output: Some(output), workspace: Some(&workspace) }.produce(&local(nest))?;
        }
        let outcome = work(Pass { workspace: Some(&workspace), ..*self });
        if !scratch.is_large() {
            SCRATCH.set(scratch);
        }
        outcome
    }

    /// The loops that are not reduced, in the order of the accumulators: the tile's own come last.
    fn kept_loops(&self) -> impl Iterator<Item = usize> {
        let tiling = &self.nest.tiling;
        let outer = tiling.order.iter().map(|&(var, _)| var).filter(|&var| var != tiling.row && var != tiling.column);
        outer.chain([tiling.row, tiling.column]).filter(|&var| !self.reduces(var))
    }

    fn reduce(&self, region: &Region) -> Result<()> {
        let (Some(reduction), Some(output)) = (&self.nest.reduction, self.output) else { return Ok(()) };
        let (folds, strides) = (reduction.folds, &self.nest.output_strides);
        let mut steps: SmallVec<[usize; 6]> = SmallVec::from_elem(0, region.len());
        let mut count = 1;
        for &var in self.kept_loops().collect::<SmallVec<[usize; 6]>>().iter().rev() {
            steps[var] = count;
            count *= region[var].length;
        }
        let mut room = Scratch::new();
        let accumulators = Shared::new(room.reserve(count * folds.accumulator_size)?);
        self.accumulate(region, accumulators, &steps, count)?;

        let origin: isize = region.iter().zip(strides).map(|(span, stride)| span.start as isize * stride).sum();
        let axis = |var: usize| Axis { length: region[var].length, strides: [strides[var], steps[var] as isize] };
        let mut axes = strided::merged(self.kept_loops().map(axis));
        let (row, mut fits) = (axes.pop().unwrap_or(Axis::UNIT), true);
        strided::walk(&axes, |[to, from]| {
            let (to, from) =
                (output.at(origin + to, self.nest.output_size), accumulators.at(from, folds.accumulator_size));
            // SAFETY: the accumulators are dense along the last loop, and these outputs belong to this region alone.
            fits &= unsafe { (folds.finish)(to, row.strides[0], from, row.length) };
        });
        if fits { Ok(()) } else { Err(overflow(reduction.reducer.name(), reduction.dtype).at(reduction.site)) }
    }

    /// Sets `count` accumulators, `steps` apart along each loop, to the reduction of a region.
    fn accumulate(&self, region: &Region, accumulators: Shared, steps: &[usize], count: usize) -> Result<()> {
        let Some(folds) = self.nest.reduction.as_ref().map(|reduction| reduction.folds) else { return Ok(()) };
        if let Some((first, second)) = self.split(region, true) {
            let mut room = Scratch::new();
            let later = Shared::new(room.reserve(count * folds.accumulator_size)?);
            self.both(
                || self.accumulate(&first, accumulators, steps, count),
                || self.accumulate(&second, later, steps, count),
            )?;
            // SAFETY: both halves have set their accumulators.
            unsafe { (folds.merge)(accumulators.at(0, 0), later.at(0, 0), count) };
            return Ok(());
        }
        let Some(workspace) = self.workspace else {
            return self.in_block(region, |pass| pass.accumulate(region, accumulators, steps, count));
        };
        // SAFETY: `run`'s caller vouches for the plan, and the accumulators are this call's alone.
        unsafe {
            (folds.start)(accumulators.at(0, 0), count);
            workspace.run(self.nest, region, Sink::Accumulate(accumulators, steps))
        }
    }
}
