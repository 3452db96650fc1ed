//! Turns a pending node into loop nests, and runs them.

mod blocks;
pub(crate) mod code;
mod lower;
pub(crate) mod tiling;

use std::rc::Rc;

use sumac_array::shape::{self, contiguous_strides};
use sumac_array::{Array, Result, Shape, Strides};

use crate::node::{Node, Op};
use crate::{note, run, unchecked};
use blocks::{Blocking, Verdict};
use code::TileCode;
pub(crate) use lower::{Address, Index, Source};
use lower::{Graph, Lowered, Stage};
use tiling::Tiling;

/// One stage, ready to run.
pub(crate) struct Nest {
    /// The length of each loop.
    pub lengths: Shape,
    /// For each loop, the loop of the last nest that it is blocked with.
    pub links: lower::Links,
    pub tiling: Tiling,
    pub code: TileCode,
    pub reduction: Option<lower::Reduction>,
    /// Along each loop; zero for those that are reduced.
    pub output_strides: Strides,
    pub output_size: usize,
    /// Of the scratch that holds one block of its output, unless it is the last nest.
    pub block_bytes: usize,
}

/// Nests that run together, block by block, so that what one passes to the next stays in cache.
pub(crate) struct Plan {
    /// Each reads only those after it; the first makes the result.
    pub nests: Vec<Nest>,
    /// How much of each of the first nest's loops one job covers.
    pub block: Shape,
    /// Roughly, in additions.
    pub work: usize,
}

/// Computes a node, and keeps the result in it.
#[inline]
pub(crate) fn force(node: &Rc<Node>) -> Result<&Array> {
    match node.result.get() {
        Some(array) => Ok(array),
        None => {
            let array = node.finish(compute(node)?);
            unchecked::prune();
            Ok(array)
        }
    }
}

fn compute(node: &Rc<Node>) -> Result<Array> {
    match &*node.op.borrow() {
        Some(Op::Reshape(base)) => return base.array()?.reshape(&node.shape),
        Some(Op::View(view, base)) if base.ready().is_some() || base.size() <= node.size() => {
            return base.array()?.view(view);
        }
        _ => {}
    }
    // An impossible result should fail before any work is done for it.
    sumac_array::memory::check(node.size() * node.dtype.size()).map_err(|error| error.at(node.site))?;
    let (mut graph, blocking) = prepare(node)?;
    // SAFETY: the plan writes every element, or fails.
    let result = unsafe { Array::uninit(&node.shape, node.dtype).map_err(|error| error.at(node.site))? };
    execute(&mut graph, &blocking, Some(&result))?;
    Ok(result)
}

/// Computes an elementwise node only to see whether it fails.
pub(crate) fn check(node: &Rc<Node>) -> Result<()> {
    let (mut graph, blocking) = prepare(node)?;
    execute(&mut graph, &blocking, None)
}

/// Lowers the node, first computing whatever cannot share its loops.
fn prepare(node: &Rc<Node>) -> Result<(Graph, Blocking)> {
    let mut inlined = Vec::new();
    loop {
        let graph = lower::lower(node, &inlined);
        match blocks::choose(&graph) {
            Verdict::Run(blocking) => return Ok((graph, blocking)),
            Verdict::Inline(nodes) => inlined.extend(nodes),
            Verdict::ComputeFirst(nodes) => {
                drop(graph);
                nodes.into_iter().try_for_each(|node| force(&node).map(drop))?;
            }
        }
    }
}

fn execute(graph: &mut Graph, blocking: &Blocking, output: Option<&Array>) -> Result<()> {
    note(|| describe(&graph.stages, blocking));
    let plan = compile(&mut graph.stages, blocking)?;
    // SAFETY: the graph keeps alive every array that the plan reads, and the output is new and of the node's shape.
    unsafe { run::run(&plan, output.map(Array::as_ptr))? };
    graph.mark_computed();
    Ok(())
}

fn compile(stages: &mut [Stage], blocking: &Blocking) -> Result<Plan> {
    let extents: Vec<Shape> = stages.iter().zip(&blocking.links).map(|(s, links)| blocking.extents(s, links)).collect();
    // The first stage writes the whole result; the others, one block of theirs.
    let stored = |k: usize| stages[k].kept(if k == 0 { &stages[0].lengths } else { &extents[k] });
    let layouts: Vec<(Strides, usize)> =
        (0..stages.len()).map(stored).map(|shape| (contiguous_strides(&shape), shape.iter().product())).collect();
    let mut plan = Plan { nests: Vec::with_capacity(stages.len()), block: extents[0].clone(), work: 0 };
    let is_alone = stages.len() == 1;
    for (k, (stage, mut extents)) in stages.iter_mut().zip(extents).enumerate() {
        for value in &mut stage.values {
            if let Lowered::Load(address) = value
                && let Source::Stage(producer, access) = &address.source
            {
                (address.strides, address.offset) = access.layout(&layouts[*producer].0);
            }
        }
        let mut kept = layouts[k].0.iter().copied();
        let mut output_strides: Strides =
            (0..extents.len()).map(|var| if stage.reduces(var) { 0 } else { kept.next().unwrap_or(0) }).collect();
        let links = blocking.links[k].clone();
        tiling::merge_loops(stage, &mut extents, &mut output_strides, &links);
        let mut tiling = tiling::choose(stage, &extents, &output_strides)?;
        if k == 0 {
            plan.block = if is_alone { tiling.leaf.clone() } else { extents };
        }
        plan.work = plan.work.saturating_add(stage.volume().saturating_mul(stage.cost()));
        plan.nests.push(Nest {
            lengths: stage.lengths.clone(),
            links,
            code: code::compile(stage, &mut tiling, &output_strides),
            tiling,
            reduction: stage.reduction.clone(),
            output_strides,
            output_size: stage.node.dtype.size(),
            block_bytes: if k == 0 { 0 } else { (layouts[k].1 * stage.node.dtype.size()).next_multiple_of(64) },
        });
    }
    Ok(plan)
}

fn describe(stages: &[Stage], blocking: &Blocking) -> String {
    let steps = |stage: &Stage| {
        let maps = stage.values.iter().rev().filter_map(|value| match value {
            Lowered::Map { op, .. } => Some(op.name()),
            Lowered::Gather { .. } => Some("gather"),
            Lowered::Iota(_) => Some("iota"),
            Lowered::Load(_) | Lowered::Unknown => None,
        });
        let names: Vec<&str> = maps.chain(stage.reduction.as_ref().map(|reduction| reduction.reducer.name())).collect();
        let result = stage.reduction.as_ref().map(|_| format!(" -> {}", shape::format(&stage.node.shape)));
        let names = if names.is_empty() { "copy".to_owned() } else { names.join(" ") };
        format!("{}{} {}: {names}", shape::format(&stage.lengths), result.unwrap_or_default(), stage.node.dtype)
    };
    match stages {
        [stage] if stage.reduction.is_none() && stage.addresses().all(|address| address.is_constant()) => {
            format!("fill {}", steps(stage))
        }
        [stage] => format!("generic {}", steps(stage)),
        _ => {
            let block = shape::format(&blocking.extents(&stages[0], &blocking.links[0]));
            let steps: Vec<String> = stages.iter().rev().map(steps).collect();
            format!("generic in blocks of {block}: {}", steps.join("; then "))
        }
    }
}
