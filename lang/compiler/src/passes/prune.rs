//! Drops what nothing needs: statements, the results of branches, and the state of loops.

use crate::ir::{Block, Op, Statement, Unit, Vars};

pub fn prune(unit: &mut Unit) {
    let (mut body, mut needed) = (std::mem::take(&mut unit.body), Vars::default());
    loop {
        let before = needed.clone();
        mark(unit, &body, &mut needed);
        if needed == before {
            break;
        }
    }
    sweep(&mut body, &needed);
    unit.body = body;
}

/// Whether it has to run for what it does, apart from its results. A loop might never end.
fn acts(statement: &Statement) -> bool {
    let is_last = statement.op == Op::If
        && statement.outputs.is_empty()
        && statement.blocks.iter().any(|side| !side.results.is_empty() || side.ends_in_branch);
    is_last || statement.is_check || statement.inner().iter().flat_map(|block| &block.statements).any(acts)
}

fn is_kept(statement: &Statement, needed: &Vars) -> bool {
    statement.outputs.iter().any(|&var| needed.contains(var)) || acts(statement)
}

/// The positions among the results of a statement's blocks that are needed.
fn passed(statement: &Statement, needed: &Vars) -> Vec<bool> {
    let is_needed = |at: usize| match statement.op {
        Op::If => needed.contains(statement.outputs[at]),
        Op::Loop(_) => {
            at == 0
                || statement.blocks[0].ends_in_branch
                || needed.contains(statement.outputs[at])
                || needed.contains(statement.blocks[0].params[at])
        }
        _ => true,
    };
    (0..statement.outputs.len()).map(is_needed).collect()
}

fn retain(vars: &mut Vec<usize>, kept: &[bool]) {
    let mut kept = kept.iter();
    vars.retain(|_| kept.next() != Some(&false));
}

fn mark(unit: &Unit, block: &Block, needed: &mut Vars) {
    needed.extend(unit.exit_values(block.exit));
    for statement in block.statements.iter().rev() {
        if !is_kept(statement, needed) {
            continue;
        }
        needed.extend(unit.exit_values(statement.exit));
        let passed = passed(statement, needed);
        for inner in statement.inner() {
            let results = inner.results.iter().enumerate().filter(|&(at, _)| passed.get(at) != Some(&false));
            needed.extend(results.map(|(_, &var)| var));
            mark(unit, inner, needed);
        }
        match statement.op {
            Op::Loop(_) => {
                let inputs = statement.inputs.iter().zip([true].iter().chain(&passed));
                needed.extend(inputs.filter(|(_, passed)| **passed).map(|(&var, _)| var));
            }
            _ => needed.extend(unit.reads(statement)),
        }
    }
}

fn sweep(block: &mut Block, needed: &Vars) {
    block.statements.retain(|statement| is_kept(statement, needed));
    for statement in &mut block.statements {
        let passed = passed(statement, needed);
        retain(&mut statement.outputs, &passed);
        for inner in statement.blocks.iter_mut().filter(|_| statement.op != Op::Fused) {
            retain(&mut inner.results, &passed);
            sweep(inner, needed);
        }
        if let Op::Loop(_) = statement.op {
            retain(&mut statement.inputs, &[&[true], &passed[..]].concat());
            retain(&mut statement.blocks[0].params, &passed);
            end_in_branch(&mut statement.blocks[0]);
        }
    }
}

/// If a loop's body ends in the branch that decides whether to go on, lets each side give all of the body's results,
/// so that it can jump straight to where they go.
fn end_in_branch(block: &mut Block) {
    let Some(last) = block.statements.last_mut().filter(|last| last.op == Op::If) else { return };
    if block.exit.is_some() || !block.results.first().is_some_and(|goes_on| last.outputs.contains(goes_on)) {
        return;
    }
    for side in last.blocks.iter_mut().filter(|side| !side.leaves()) {
        let own =
            |var: &usize| last.outputs.iter().position(|output| output == var).map_or(*var, |at| side.results[at]);
        side.results = block.results.iter().map(own).collect();
        end_in_branch(side);
    }
    last.outputs.clear();
    block.results.clear();
    block.ends_in_branch = true;
}
