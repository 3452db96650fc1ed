//! Gathers elementwise statements on arrays in memory into single loops.

use rustc_hash::FxHashMap;
use sumac_array::DType;
use sumac_engine::{Combine, Func, Reducer, funcs};
use sumac_graph::Type;

use crate::control::varies;
use crate::ir::{Block, Op, Statement, Unit, Var};
use crate::tiled::is_tiled;
use crate::wide;

/// The most arrays and numbers that one loop reads, so that each has a register.
const MOST_LEAVES: usize = 9;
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
            if !statement.blocks.is_empty() || matches!(statement.op, Op::Write(..) | Op::Scatter(_) | Op::Append) {
                open.clear();
            }
            fused.push(Some(statement));
            continue;
        };
        let operands = if is_write { vec![extent] } else { statement.inputs.clone() };
        let mut members = vec![statement.clone()];
        for (at, &var) in operands.iter().enumerate().filter(|&(at, var)| !operands[..at].contains(var)) {
            let Some(&position) = open.get(&var) else { continue };
            let Some(group) = fused[position].as_ref().filter(|_| unit.types[var].shape == unit.types[extent].shape)
            else {
                continue;
            };
            let theirs = &group.blocks[0].statements;
            // A mask is quicker to make again than to store and load.
            let is_mask = unit.types[var].dtype.is_bool() && !group.is_check && theirs.len() <= 4;
            let is_narrow = |member: &Statement| way(unit, member) == Some(Way::Narrow);
            let agrees = is_write || theirs.iter().any(is_narrow) == (own == Some(Way::Narrow));
            let fails_alike = !group.is_check || (!is_write && group.exit == statement.exit && statement.is_check);
            let is_new = |new: &&Statement| members.iter().all(|member| member.outputs != new.outputs);
            let mut joined: Vec<Statement> = members[..members.len() - 1]
                .iter()
                .chain(theirs.iter().filter(is_new))
                .chain([&statement])
                .cloned()
                .collect();
            joined.sort_by_key(|member| member.outputs[0]);
            let count = leaves(&joined[..joined.len() - usize::from(is_write)]).len();
            let is_staged = |member: &Statement| matches!(way(unit, member), Some(Way::Staged(_)));
            let agrees = agrees && (!(is_fold || joined.iter().any(is_staged)) || takes_vectors(unit, &joined));
            if (uses[operands[at]] == 1 || is_mask) && agrees && fails_alike && count <= MOST_LEAVES {
                members = joined;
                if group.is_check {
                    fused[position] = None;
                }
            }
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
