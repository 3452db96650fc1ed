//! Gathers elementwise statements on arrays in memory into single loops.

use rustc_hash::FxHashMap;
use sumac_array::DType;
use sumac_engine::{Combine, Func, Reducer, funcs};
use sumac_graph::Type;

use crate::control::varies;
use crate::ir::{Block, Op, Statement, Unit, Var};
use crate::tiled::{LARGE, is_tiled};
use crate::wide;

/// The most arrays and numbers that one loop reads or computes for several uses, so that each has a register.
const MOST_LEAVES: usize = 9;
/// The most statements that are done again for each use of their result.
const FEW_STEPS: usize = 4;
/// From this many integers, a vector loop for each operation beats one plain loop for all.
const LONG: usize = 64;

/// How an elementwise statement runs on many elements.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// In the vector loop that is written for its group, on floats of this type or on the masks made from them.
    Wide(Option<DType>),
    /// By the function's own loop, so in a group by itself.
    Own,
    /// By that loop on each tile of its group, which has floats of this type only.
    Staged(DType),
    /// An element at a time.
    Narrow,
}

impl Way {
    /// Whether it can be part of a group that runs on vectors of this type.
    pub fn suits(self, dtype: DType) -> bool {
        [Way::Wide(None), Way::Wide(Some(dtype)), Way::Staged(dtype)].contains(&self)
    }
}

pub fn way_of(func: &Func, from: DType, result: &Type) -> Way {
    let is_long = !varies(&result.shape) && result.shape.iter().product::<usize>() >= LONG;
    match () {
        _ if from.is_float() && wide::takes(func) => Way::Wide(Some(from)),
        _ if from.is_bool() && [funcs::AND, funcs::OR, funcs::XOR, funcs::NOT].contains(func) => Way::Wide(None),
        _ if from.is_float() && result.dtype == from && !func.can_fail(from) && is_tiled(&result.shape) => {
            Way::Staged(from)
        }
        _ if func.cost() > 1 || from.is_float() || (from.is_integer() && is_long) => Way::Own,
        _ => Way::Narrow,
    }
}

pub fn way(unit: &Unit, statement: &Statement) -> Option<Way> {
    let from = || unit.types[statement.inputs[statement.inputs.len() - 1]].dtype;
    let to = || unit.types[statement.outputs[0]].dtype;
    Some(match &statement.op {
        Op::Map(func) => way_of(func, from(), &unit.types[statement.outputs[0]]),
        Op::Select if to().is_float() => Way::Wide(Some(to())),
        Op::Cast(_) if from().is_bool() && to().is_float() => Way::Wide(Some(to())),
        Op::Select | Op::Cast(_) => Way::Narrow,
        _ => return None,
    })
}

pub fn fuse(unit: &mut Unit) {
    let (mut body, mut uses) = (std::mem::take(&mut unit.body), vec![0; unit.types.len()]);
    count(unit, &body, &mut uses);
    fuse_block(unit, &mut body, &uses);
    unit.body = body;
    super::prune::prune(unit);
}

fn count(unit: &Unit, block: &Block, uses: &mut [usize]) {
    block.results.iter().copied().chain(unit.exit_values(block.exit)).for_each(|var| uses[var] += 1);
    for statement in &block.statements {
        let inputs = statement.inputs.iter().enumerate().filter(|&(at, var)| !statement.inputs[..at].contains(var));
        inputs.map(|input| *input.1).chain(unit.exit_values(statement.exit)).for_each(|var| uses[var] += 1);
        statement.blocks.iter().for_each(|inner| count(unit, inner, uses));
    }
}

/// What the members read and do not compute.
fn leaves(members: &[Statement]) -> Vec<Var> {
    let mut leaves = Vec::new();
    for &var in members.iter().flat_map(|member| &member.inputs) {
        if !leaves.contains(&var) && !members.iter().any(|member| member.outputs[0] == var) {
            leaves.push(var);
        }
    }
    leaves
}

/// Whether it is a reduction of floats to one number, which can take them a tile at a time.
fn is_fold(unit: &Unit, statement: &Statement) -> bool {
    let Op::Reduce(Reducer::Sum | Reducer::Max | Reducer::Min, axes) = &statement.op else { return false };
    let Type { shape, dtype } = &unit.types[statement.inputs[0]];
    dtype.is_float() && axes.len() == shape.len() && is_tiled(shape)
}

/// Whether a group reads and gives floats of one type only, and does nothing that vector loops cannot.
pub fn takes_vectors(unit: &Unit, members: &[Statement]) -> bool {
    let (last, others) = members.split_last().expect("a group has a member");
    let (members, dtype) =
        (if way(unit, last).is_some() { members } else { others }, unit.types[last.outputs[0]].dtype);
    dtype.is_float()
        && members.iter().all(|member| way(unit, member).is_some_and(|way| way.suits(dtype)))
        && leaves(members).iter().all(|&var| unit.types[var].dtype == dtype || unit.types[var].shape.is_empty())
}

/// The members with those of an earlier group, if one loop can hold them all.
fn join(unit: &Unit, members: &[Statement], theirs: &[Statement], uses: &[usize]) -> Option<Vec<Statement>> {
    let (last, others) = members.split_last()?;
    let is_write = matches!(last.op, Op::Write(..));
    // A write needs its target in memory.
    if is_write && theirs.iter().any(|member| member.outputs[0] == last.inputs[0]) {
        return None;
    }
    let is_new = |new: &&Statement| members.iter().all(|member| member.outputs != new.outputs);
    let mut joined: Vec<Statement> = others.iter().chain(theirs.iter().filter(is_new)).chain([last]).cloned().collect();
    joined.sort_by_key(|member| member.outputs[0]);
    let is_shared = |var: Var| uses[var] > 1 && !unit.types[var].dtype.is_bool();
    let shared = joined[..joined.len() - 1].iter().filter(|member| is_shared(member.outputs[0])).count();
    (leaves(&joined[..joined.len() - usize::from(is_write)]).len() + shared <= MOST_LEAVES).then_some(joined)
}

/// Whether a group's result is too large for the cache, and a few quick steps from what these members read anyway.
fn is_quicker_again(unit: &Unit, group: &Statement, members: &[Statement]) -> bool {
    let (theirs, read) = (&group.blocks[0].statements, leaves(members));
    let is_quick = |member: &Statement| matches!(member.op, Op::Map(func) if func.cost() == 1);
    unit.size(group.outputs[0]).is_some_and(|size| size > LARGE)
        && theirs.len() <= FEW_STEPS
        && theirs.iter().all(is_quick)
        && group.inputs.iter().all(|var| read.contains(var) || unit.types[*var].shape.is_empty())
}

fn fuse_block(unit: &Unit, block: &mut Block, uses: &[usize]) {
    // The groups that a later statement may take in, by their result. Nothing moves past a write or a block.
    let mut open: FxHashMap<Var, usize> = FxHashMap::default();
    let mut fused: Vec<Option<Statement>> = Vec::new();
    for mut statement in block.statements.drain(..) {
        statement.blocks.iter_mut().for_each(|inner| fuse_block(unit, inner, uses));
        let is_write = matches!(statement.op, Op::Write(_, Combine::Set));
        let own = way(unit, &statement);
        let is_fold = is_fold(unit, &statement);
        let extent = match own {
            Some(_) => Some(statement.outputs[0]),
            None => (is_write || is_fold).then(|| statement.inputs[usize::from(is_write)]),
        };
        let Some(extent) = extent.filter(|&var| !unit.is_tiny(var) && own != Some(Way::Own)) else {
            if !statement.blocks.is_empty()
                || matches!(statement.op, Op::Write(..) | Op::Scatter(_) | Op::Append | Op::Trim)
            {
                open.clear();
            }
            fused.push(Some(statement));
            continue;
        };
        let operands = if is_write { vec![extent] } else { statement.inputs.clone() };
        let mut members = vec![statement.clone()];
        let maker = |var: Var| open.get(&var).copied().filter(|_| unit.types[var].shape == unit.types[extent].shape);
        for (_, &var) in operands.iter().enumerate().filter(|&(at, var)| !operands[..at].contains(var)) {
            let Some((position, Some(group))) = maker(var).map(|position| (position, &fused[position])) else {
                continue;
            };
            let theirs = &group.blocks[0].statements;
            // A mask is quicker to make again than to store and load.
            let is_mask = unit.types[var].dtype.is_bool() && !group.is_check && theirs.len() <= FEW_STEPS;
            let is_narrow = |member: &Statement| way(unit, member) == Some(Way::Narrow);
            let agrees = is_write || theirs.iter().any(is_narrow) == (own == Some(Way::Narrow));
            let fails_alike = !group.is_check || (!is_write && group.exit == statement.exit && statement.is_check);
            let Some(joined) = join(unit, &members, theirs, uses) else { continue };
            let is_staged = |member: &Statement| matches!(way(unit, member), Some(Way::Staged(_)));
            let agrees = agrees && (!(is_fold || joined.iter().any(is_staged)) || takes_vectors(unit, &joined));
            if (uses[var] == 1 || is_mask) && agrees && fails_alike {
                members = joined;
                if group.is_check {
                    fused[position] = None;
                }
            }
        }
        // A value with several uses need not be stored once they are all in the group, or each has made it again.
        while let Some(joined) = leaves(&members).into_iter().find_map(|var| {
            let group = fused[maker(var).filter(|_| uses[var] > 1)?].as_ref().filter(|group| !group.is_check)?;
            let readers = members.iter().filter(|member| member.inputs.contains(&var)).count();
            let is_wanted = readers == uses[var] || is_quicker_again(unit, group, &members);
            let joined = is_wanted.then(|| join(unit, &members, &group.blocks[0].statements, uses))?;
            joined.filter(|joined| takes_vectors(unit, joined))
        }) {
            members = joined;
        }
        if is_write {
            open.clear();
        } else if !is_fold {
            open.insert(statement.outputs[0], fused.len());
        }
        let (inputs, blocks) = (leaves(&members), vec![Block { statements: members, ..Block::default() }]);
        fused.push(Some(Statement { op: Op::Fused, inputs, blocks, ..statement }));
    }
    block.statements = fused.into_iter().flatten().collect();
}
