//! Decides where arrays live: which are views of which, which must be in memory, and how long each is needed.
//! An array whose buffer nothing needs afterwards is written in place.

use sumac_array::{Result, Site, error};

use crate::ir::{Access, Block, Op, Statement, Unit, Var, Vars};

/// Copying an array of more elements, to write a small part of it, can change how the time grows.
const COSTLY: usize = 1024;

/// Marks the refusal of a program in which the write or loop at this site would copy a large array, only so that a
/// later failure could give the interpreter the old one.
pub struct Copies(pub Site);

pub struct Storage {
    /// For each variable, the one whose buffer it lies in.
    roots: Vec<Var>,
    /// For each such root, all that lie in its buffer.
    members: Vec<Vec<Var>>,
    /// Tiny arrays that stay in memory, since they are read or written at varying positions as they change.
    addressed: Vars,
    /// Parts that are copied out, so that the whole can be written while they are needed.
    pub detached: Vars,
    /// Inputs that the caller keeps.
    pub lent: Vars,
}

impl Storage {
    pub fn new(unit: &mut Unit, movable: &[bool]) -> Result<Storage> {
        let (mut body, mut lent) = (std::mem::take(&mut unit.body), Vars::default());
        lent.extend(body.params.iter().zip(movable).filter(|(_, movable)| !**movable).map(|(&var, _)| var));
        let addressed = addressed(unit, &body);
        let mut storage =
            Storage { roots: Vec::new(), members: Vec::new(), addressed, detached: Vars::default(), lent };
        let mut without_exits = body.clone();
        find_live(unit, &mut without_exits, Vars::default(), false);
        find_live(unit, &mut body, Vars::default(), true);
        storage.find_roots(unit, &body);
        // A copy whose size varies may find no memory, and then needs a way out.
        let mut may_stop = Vars::default();
        body.visit(&mut |statement| may_stop.extend(statement.exit.and(statement.outputs.first().copied())));
        body.visit(&mut |statement| {
            for target in consumed(statement).iter().filter(|&&target| !statement.live.contains(target)) {
                let is_part = |&var: &Var| match unit.size(var) {
                    Some(own) => unit.size(*target).is_none_or(|size| own < size),
                    None => may_stop.contains(var),
                };
                let parts = storage.members[storage.roots[*target]].iter().copied().filter(is_part);
                storage.detached.extend(parts.filter(|&var| var != storage.roots[var] && is_needed(statement, var)));
            }
        });
        storage.find_roots(unit, &body);

        let (mut plain, mut costly) = (Vec::new(), None);
        without_exits.visit(&mut |statement| plain.push(statement));
        let mut plain = plain.into_iter();
        body.visit(&mut |statement| {
            let plain = plain.next().unwrap_or(statement);
            for &target in consumed(statement).iter().filter(|&&var| unit.size(var).is_none_or(|size| size > COSTLY)) {
                let is_held = |statement: &Statement| storage.sharing(target).any(|var| is_needed(statement, var));
                let is_little = match statement.last() {
                    Statement { op: Op::Write(..) | Op::Scatter(_), inputs, .. } => {
                        unit.size(inputs[1]).zip(unit.size(target)).is_none_or(|(part, whole)| part < whole / 8)
                    }
                    Statement { op: Op::Loop(_), blocks, .. } => writes(&blocks[0]),
                    _ => true,
                };
                if is_little && is_held(statement) && !is_held(plain) {
                    costly = Some(statement.site);
                }
            }
        });
        unit.body = body;
        match costly {
            Some(site) => Err(error!("it would copy a large array at each pass").at(site).with_payload(Copies(site))),
            None => Ok(storage),
        }
    }

    fn find_roots(&mut self, unit: &Unit, body: &Block) {
        self.roots = (0..unit.types.len()).collect();
        body.visit(&mut |statement| {
            if let (true, &[result]) = (statement.op.is_view(unit, &statement.inputs), &statement.outputs[..])
                && !unit.is_tiny(result)
                && !self.detached.contains(result)
            {
                self.roots[result] = self.roots[statement.inputs[0]];
            }
        });
        self.members = vec![Vec::new(); unit.types.len()];
        (0..unit.types.len()).for_each(|var| self.members[self.roots[var]].push(var));
    }

    pub fn root(&self, var: Var) -> Var {
        self.roots[var]
    }

    /// All that lie in the buffer of `var`.
    pub fn sharing(&self, var: Var) -> impl Iterator<Item = Var> {
        self.members[self.roots[var]].iter().copied()
    }

    /// Whether anything in the buffer of `var` is among the `live`.
    pub fn is_live(&self, var: Var, live: &Vars) -> bool {
        self.sharing(var).any(|var| live.contains(var))
    }

    /// Whether a result, a loop's state or a write's target lives in memory.
    pub fn is_in_memory(&self, unit: &Unit, var: Var) -> bool {
        !unit.is_tiny(var) || self.addressed.contains(var)
    }
}

/// Whether a variable must keep its value while a statement writes.
fn is_needed(statement: &Statement, var: Var) -> bool {
    statement.live.contains(var) || statement.inner().iter().any(|block| block.live.contains(var))
}

fn writes(block: &Block) -> bool {
    let mut writes = false;
    block.visit(&mut |statement| writes |= statement.op != Op::Loop(false) && !consumed(statement).is_empty());
    writes
}

/// The operands whose buffers a statement takes over, if it can.
fn consumed(statement: &Statement) -> &[Var] {
    match statement.last() {
        Statement { op: Op::Write(..) | Op::Scatter(_) | Op::Append | Op::Trim, inputs, .. } => &inputs[..1],
        Statement { op: Op::Loop(_), inputs, .. } => &inputs[2..],
        _ => &[],
    }
}

/// Fills in what is live after each statement, given what is after the block. Gives what is live before it.
fn find_live(unit: &Unit, block: &mut Block, after: Vars, with_exits: bool) -> Vars {
    let exit_values = |exit: Option<usize>| unit.exit_values(exit.filter(|_| with_exits));
    let mut live = after.clone();
    live.extend(unit.with_lengths(&block.results).chain(exit_values(block.exit)));
    block.live = after;
    for statement in block.statements.iter_mut().rev() {
        if statement.op == Op::Leave {
            live = Vars::default();
        }
        // These can fail when they have written a part.
        if statement.is_check && matches!(statement.op, Op::Write(..) | Op::Scatter(_) | Op::Fused) {
            live.extend(exit_values(statement.exit));
        }
        statement.live = live.clone();
        statement.outputs.iter().for_each(|&var| live.remove(var));
        match statement.op {
            Op::If => {
                let after = std::mem::take(&mut live);
                statement
                    .blocks
                    .iter_mut()
                    .for_each(|side| live.add(&find_live(unit, side, after.clone(), with_exits)));
            }
            Op::Loop(_) | Op::Procedure(_) => {
                let body = &mut statement.blocks[0];
                let mut read = Vars::default();
                outer_reads(unit, body, with_exits, &mut read);
                live.add(&read);
                find_live(unit, body, live.clone(), with_exits);
            }
            _ => {}
        }
        live.extend(unit.reads(statement).chain(exit_values(statement.exit)));
    }
    live
}

/// Adds what a block reads from outside.
pub fn outer_reads(unit: &Unit, block: &Block, with_exits: bool, read: &mut Vars) {
    let exit_values = |exit: Option<usize>| unit.exit_values(exit.filter(|_| with_exits));
    read.extend(unit.with_lengths(&block.results).chain(exit_values(block.exit)));
    for statement in block.statements.iter().rev() {
        statement.outputs.iter().for_each(|&var| read.remove(var));
        statement.inner().iter().for_each(|inner| outer_reads(unit, inner, with_exits, read));
        read.extend(unit.reads(statement).chain(exit_values(statement.exit)));
    }
    block.params.iter().for_each(|&var| read.remove(var));
}

/// The tiny arrays that are better in memory, with all the values that they take in turn.
fn addressed(unit: &Unit, body: &Block) -> Vars {
    fn link(block: &Block, to: &[Var], pairs: &mut Vec<(Var, Var)>) {
        match block.statements.last().filter(|_| block.ends_in_branch) {
            Some(last) => last.blocks.iter().for_each(|side| link(side, to, pairs)),
            None => pairs.extend(block.results.iter().copied().zip(to.iter().copied())),
        }
    }
    let (mut pairs, mut addressed) = (Vec::new(), Vars::default());
    body.visit(&mut |Statement { op, inputs, outputs, blocks, .. }| match op {
        Op::Write(..) | Op::Scatter(_) => {
            pairs.push((inputs[0], outputs[0]));
            if !matches!(op, Op::Write(Access::View(_), sumac_engine::Combine::Set)) {
                addressed.insert(outputs[0]);
            }
        }
        Op::Read(Access::Item | Access::Window(_)) | Op::Gather => _ = addressed.insert(inputs[0]),
        Op::If => blocks.iter().for_each(|side| link(side, outputs, &mut pairs)),
        Op::Loop(_) => {
            link(&blocks[0], &blocks[0].params, &mut pairs);
            pairs.extend(blocks[0].params.iter().copied().zip(outputs.iter().copied()));
        }
        _ => {}
    });
    pairs.retain(|pair| !unit.types[pair.0].shape.is_empty());
    while pairs.iter().fold(false, |has_grown, &(a, b)| {
        let is_either = addressed.contains(a) || addressed.contains(b);
        has_grown | (is_either && (addressed.insert(a) | addressed.insert(b)))
    }) {}
    addressed
}
