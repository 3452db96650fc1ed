//! Control and data flow in bytecode: which values are still needed where, and where branches meet.

use std::collections::BTreeSet;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::bytecode::{Group, Instr, Op, Proto, ProtoKind, Reg, last};

/// What an instruction does with its register `a`.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    None,
    Written,
    Changed,
}

/// What an instruction's field `d` is.
#[derive(Clone, Copy, PartialEq)]
enum Last {
    Other,
    Register,
    Group,
    Jump,
}

struct Form {
    a: Target,
    reads_b: bool,
    reads_c: bool,
    d: Last,
}

fn form(op: Op) -> Form {
    use Op::*;
    let (a, reads_b, reads_c, d) = match op {
        Constant | TapeStart => (Target::Written, false, false, Last::Other),
        Fetch => (Target::Changed, false, false, Last::Other),
        Move | Store | Negate | Unary | Unpack | Item | Hoist | IsSet => (Target::Written, true, false, Last::Other),
        Discard | CheckBool | Return | TapeEnd => (Target::None, true, false, Last::Other),
        Add | Sub | Mul | Div | FloorDiv | Mod | Binary | Compare | In | Range | Get1 | LoopEnd => {
            (Target::Written, true, true, Last::Other)
        }
        Try => (Target::Written, false, false, Last::Jump),
        TryEnd => (Target::None, false, false, Last::Other),
        Jump | Loop => (Target::None, false, false, Last::Jump),
        If => (Target::None, true, false, Last::Jump),
        IfEq | IfNe | IfLt | IfLe | IfGt | IfGe | RangeStart => (Target::None, true, true, Last::Jump),
        RangeNext | EachNext => (Target::Written, true, true, Last::Jump),
        EachStart => (Target::Written, false, true, Last::Jump),
        Get2 | Steps | InRange => (Target::Written, true, true, Last::Register),
        Get | List | Method | Call => (Target::Written, true, false, Last::Group),
        Set1 => (Target::Changed, true, true, Last::Other),
        Set2 => (Target::Changed, true, true, Last::Register),
        Set | Watch => (Target::Changed, true, false, Last::Group),
        Push => (Target::Changed, true, false, Last::Other),
        Tuple | Record | Format | Closure | Infer | Lift => (Target::Written, false, false, Last::Group),
        Over | Gradient => (Target::Written, true, true, Last::Group),
        KeepShape => (Target::None, true, true, Last::Group),
    };
    Form { a, reads_b, reads_c, d }
}

fn is_write_into(op: Op) -> bool {
    matches!(op, Op::Set1 | Op::Set2 | Op::Set)
}

/// Whether an instruction does nothing but give its register `a` a value.
fn only_computes(op: Op) -> bool {
    use Op::*;
    is_write_into(op)
        || matches!(op, Move | Add | Sub | Mul | Div | FloorDiv | Mod | Binary | Negate | Get1 | Get2 | Get)
}

/// The registers that an instruction reads, in the order in which it reads them.
fn reads<'a>(instr: &Instr, groups: &'a [Group]) -> impl Iterator<Item = Reg> + 'a {
    let form = form(instr.op);
    let fields = [(form.reads_b, instr.b), (form.reads_c, instr.c), (form.d == Last::Register, instr.d)];
    let group = if form.d == Last::Group { &groups[instr.d as usize].operands[..] } else { &[] };
    fields.into_iter().filter(|field| field.0).map(|field| field.1).chain(group.iter().map(|operand| operand.reg))
}

/// The registers to which an instruction gives a new value. A fetch only fills in what a name already meant.
pub fn writes(instr: &Instr) -> impl Iterator<Item = Reg> {
    let target = (form(instr.op).a != Target::None && instr.op != Op::Fetch).then_some(instr.a);
    target.into_iter().chain(matches!(instr.op, Op::RangeNext | Op::EachNext).then_some(instr.b))
}

/// The registers that an instruction writes or fills in.
pub fn changes(instr: &Instr) -> impl Iterator<Item = Reg> {
    writes(instr).chain((instr.op == Op::Fetch).then_some(instr.a))
}

/// The registers whose values an instruction looks at.
pub fn operands<'a>(instr: &'a Instr, groups: &'a [Group]) -> impl Iterator<Item = Reg> + 'a {
    reads(instr, groups).chain((form(instr.op).a == Target::Changed).then_some(instr.a))
}

pub fn mentions<'a>(instr: &'a Instr, groups: &'a [Group]) -> impl Iterator<Item = Reg> + 'a {
    reads(instr, groups).chain(changes(instr))
}

/// A return leads to the position past the last instruction.
pub fn successors(code: &[Instr], pc: usize) -> SmallVec<[usize; 2]> {
    let instr = &code[pc];
    match instr.op {
        Op::Return => smallvec![code.len()],
        Op::Jump | Op::Loop | Op::RangeStart | Op::EachStart => smallvec![instr.d as usize],
        op if form(op).d == Last::Jump => smallvec![pc + 1, instr.d as usize],
        _ => smallvec![pc + 1],
    }
}

/// Whether every register, group and jump target lies inside its table, and no path runs off the end.
/// The dispatch loop relies on this instead of checking bounds.
pub fn is_well_formed(proto: &Proto) -> bool {
    let inside = |reg: Reg| (reg as usize) < proto.template.len();
    let sound = |instr: &Instr| {
        let form = form(instr.op);
        (form.d != Last::Group || (instr.d as usize) < proto.groups.len())
            && (form.d != Last::Jump || (instr.d as usize) < proto.code.len())
            && (form.a == Target::None || inside(instr.a))
            && reads(instr, &proto.groups).all(inside)
    };
    proto.code.iter().all(sound)
        && proto.code.last().is_some_and(|instr| instr.op == Op::Return)
        && proto.captures.iter().copied().chain(proto.own).all(inside)
        && proto.signature.params.len() <= proto.template.len()
        && !proto.template.iter().any(|value| value.owns_memory())
}

/// A set of registers.
#[derive(Clone, PartialEq)]
pub struct RegisterSet(Vec<u64>);

impl RegisterSet {
    fn new(count: usize) -> RegisterSet {
        RegisterSet(vec![0; count.div_ceil(64)])
    }

    pub fn contains(&self, reg: Reg) -> bool {
        self.0[reg as usize / 64] >> (reg % 64) & 1 == 1
    }

    /// Gives whether it was absent.
    fn insert(&mut self, reg: Reg) -> bool {
        let absent = !self.contains(reg);
        self.0[reg as usize / 64] |= 1 << (reg % 64);
        absent
    }

    fn remove(&mut self, reg: Reg) {
        self.0[reg as usize / 64] &= !(1 << (reg % 64));
    }

    fn extend(&mut self, other: &RegisterSet) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, more)| *word |= more);
    }
}

/// The registers whose values may still be read, at the start of each basic block.
pub struct Liveness {
    starts: Vec<usize>,
    live: Vec<RegisterSet>,
    /// The registers of top-level names, which outlive the code.
    pinned: RegisterSet,
    /// The body of each `try`. Any of its instructions may lead to the handler, which follows it.
    tries: Vec<Range<usize>>,
    /// Whether writing into a value counts as a use of it.
    writes_count: bool,
}

impl Liveness {
    pub fn new(proto: &Proto) -> Liveness {
        Liveness::solve(proto, true)
    }

    fn solve(proto: &Proto, writes_count: bool) -> Liveness {
        let code = &proto.code;
        let mut starts = vec![0, code.len()];
        for pc in (0..code.len()).filter(|&pc| successors(code, pc)[..] != [pc + 1]) {
            starts.extend(successors(code, pc).into_iter().chain([pc + 1]));
        }
        starts.sort_unstable();
        starts.dedup();
        let mut pinned = RegisterSet::new(proto.template.len());
        if proto.kind == ProtoKind::Statement {
            (0..).zip(&proto.slots).filter(|(_, slot)| slot.is_some()).for_each(|(reg, _)| _ = pinned.insert(reg));
        }
        let tries = (1..)
            .zip(code)
            .filter(|(_, instr)| instr.op == Op::Try)
            .map(|(next, instr)| next..instr.d as usize)
            .collect();
        let mut this = Liveness { live: vec![pinned.clone(); starts.len()], starts, pinned, tries, writes_count };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in (0..this.starts.len() - 1).rev() {
                let live = this.walk_back(proto, block, this.starts[block], |_, _| {});
                changed |= live != this.live[block] && !proto.loops.is_empty();
                this.live[block] = live;
            }
        }
        this
    }

    fn block_of(&self, pc: usize) -> usize {
        self.starts.partition_point(|&start| start <= pc) - 1
    }

    /// What is live before `until`. `visit` sees each instruction with what stays live once its result is set aside.
    fn walk_back(
        &self,
        proto: &Proto,
        block: usize,
        until: usize,
        mut visit: impl FnMut(usize, &RegisterSet),
    ) -> RegisterSet {
        let end = self.starts[block + 1];
        let mut live = self.pinned.clone();
        successors(&proto.code, end - 1).iter().for_each(|&next| live.extend(&self.live[self.block_of(next)]));
        for pc in (until..end).rev() {
            let instr = &proto.code[pc];
            let handlers =
                self.tries.iter().filter(|body| body.contains(&pc)).map(|body| &self.live[self.block_of(body.end)]);
            handlers.clone().for_each(|needed| live.extend(needed));
            // For dead writes, a read that only feeds them is no use either, as in `a[i] = 2 * a[i]`.
            let is_idle = !self.writes_count && only_computes(instr.op) && !live.contains(instr.a);
            let is_use = self.writes_count || !(is_write_into(instr.op) || instr.op == Op::Fetch);
            match form(instr.op).a {
                Target::Written if !self.pinned.contains(instr.a) => live.remove(instr.a),
                Target::Changed if is_use => _ = live.insert(instr.a),
                _ => {}
            }
            handlers.for_each(|needed| live.extend(needed));
            visit(pc, &live);
            if !is_idle {
                reads(instr, &proto.groups).for_each(|reg| _ = live.insert(reg));
            }
        }
        live
    }

    /// What is live just before the instruction at `pc`, or at the end of the code.
    pub fn before(&self, proto: &Proto, pc: usize) -> RegisterSet {
        let block = self.block_of(pc);
        if self.starts[block] == pc { self.live[block].clone() } else { self.walk_back(proto, block, pc, |_, _| {}) }
    }

    fn each_instruction(&self, proto: &Proto, mut visit: impl FnMut(usize, &RegisterSet)) {
        for block in 0..self.starts.len() - 1 {
            self.walk_back(proto, block, self.starts[block], &mut visit);
        }
    }
}

/// Marks each operand that is read for the last time, so that its value moves and stays unshared.
pub fn mark_last_uses(proto: &mut Proto) {
    let mut marks = Vec::new();
    let mut seen = RegisterSet::new(proto.template.len());
    Liveness::new(proto).each_instruction(proto, |pc, live| {
        let regs: SmallVec<[Reg; 4]> = reads(&proto.code[pc], &proto.groups).collect();
        let dying = regs.iter().enumerate().rev().filter(|&(_, &reg)| !live.contains(reg) && seen.insert(reg));
        marks.extend(dying.map(|(position, _)| (pc, position)));
        regs.iter().for_each(|&reg| seen.remove(reg));
    });
    for (pc, position) in marks {
        let instr = &mut proto.code[pc];
        let form = form(instr.op);
        let fields = [(form.reads_b, last::B), (form.reads_c, last::C), (form.d == Last::Register, last::D)];
        let bits: SmallVec<[u8; 3]> = fields.iter().filter(|field| field.0).map(|field| field.1).collect();
        match bits.get(position) {
            Some(bit) => instr.last |= bit,
            None => proto.groups[instr.d as usize].operands[position - bits.len()].last = true,
        }
    }
}

/// The writes into a value that nothing reads afterwards.
pub fn dead_writes(proto: &Proto) -> Vec<usize> {
    let mut dead = Vec::new();
    if proto.code.iter().any(|instr| is_write_into(instr.op)) {
        Liveness::solve(proto, false).each_instruction(proto, |pc, live| {
            if is_write_into(proto.code[pc].op) && !live.contains(proto.code[pc].a) {
                dead.push(pc);
            }
        });
    }
    dead.sort_unstable();
    dead
}

/// Where the two ways out of the branch at `pc` first meet; past the last instruction, if only in returning.
/// `None` if one of them goes round the enclosing loop first, so that the branch decides whether the loop goes on.
pub fn meeting_point(proto: &Proto, pc: usize) -> Option<usize> {
    let mut frontier = BTreeSet::from([pc]);
    loop {
        let at = frontier.pop_first()?;
        if at != pc && frontier.is_empty() {
            return Some(at);
        }
        let instr = &proto.code[at];
        let starts_loop = matches!(instr.op, Op::RangeStart | Op::EachStart).then_some(at + 1);
        let leaves_loop = (instr.op == Op::Loop).then_some(at + 1);
        for next in successors(&proto.code, at).into_iter().chain(starts_loop).chain(leaves_loop) {
            if next <= pc {
                return None;
            }
            if next > at {
                frontier.insert(next);
            }
        }
    }
}
