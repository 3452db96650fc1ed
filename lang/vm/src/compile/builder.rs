//! The bytecode of one function while it is being written: its registers, names and jumps.

use rustc_hash::{FxHashMap, FxHashSet};
use sumac_runtime::{Name, Value};
use sumac_syntax::ast::Span;

use super::by_name::TapeSite;
use super::names::LeftVariable;
use crate::bytecode::{Detail, Group, Instr, Op, Operand, Proto, Reg};

/// Each call copies the constants that live in registers, so a function keeps only this many there.
const MOST_CONSTANT_REGISTERS: usize = 64;

/// A name that exists only inside a loop or an index body.
pub struct Scoped {
    pub name: Name,
    pub reg: Reg,
    pub role: Role,
}

#[derive(Clone)]
pub enum Role {
    LoopVariable,
    /// With an inferred range: the name that holds its nest's ranges, and its position there.
    Index(Option<(Name, usize)>),
    /// Made by the compiler.
    Hidden,
}

/// The jumps out of a loop's body that still need their target.
#[derive(Default)]
pub struct Exits {
    pub breaks: Vec<usize>,
    pub continues: Vec<usize>,
}

pub struct Builder {
    pub proto: Proto,
    /// The function's parameters and what it assigns. A statement has none: its names are top-level ones.
    pub locals: FxHashSet<Name>,
    pub volatile: FxHashSet<Name>,
    pub variables: FxHashMap<Name, Reg>,
    pub scoped: Vec<Scoped>,
    /// The name by which a nested `fn` sees itself.
    pub own_name: Option<Name>,
    /// For each of `proto.captures`, the enclosing function's register.
    pub captured: Vec<Reg>,
    /// The fetches of the function's own names, other than to call them, which may come before any assignment.
    pub early_reads: Vec<usize>,
    /// The variables of finished loops that can `break`, until their names are assigned again.
    pub left: FxHashSet<LeftVariable>,
    /// The names that the code so far assigns.
    pub assigned: FxHashSet<Name>,
    pub exits: Vec<Exits>,
    /// For each `try` whose body is being compiled, how many loops enclose it.
    pub tries: Vec<usize>,
    pub tapes: Vec<TapeSite>,
    /// History knows nothing of a running loop, so it cannot answer a `grad(y, a)` in its condition.
    pub in_loop_condition: bool,
    /// The variables that certainly hold a value here, in the order in which they came to.
    known: Vec<Reg>,
    is_known: Vec<bool>,
    is_temporary: Vec<bool>,
    free: Vec<Reg>,
    constant_registers: FxHashMap<(u8, u64), Reg>,
}

impl Builder {
    pub fn new(proto: Proto) -> Builder {
        Builder {
            proto,
            locals: FxHashSet::default(),
            volatile: FxHashSet::default(),
            variables: FxHashMap::default(),
            scoped: Vec::new(),
            own_name: None,
            captured: Vec::new(),
            early_reads: Vec::new(),
            left: FxHashSet::default(),
            assigned: FxHashSet::default(),
            exits: Vec::new(),
            tries: Vec::new(),
            tapes: Vec::new(),
            in_loop_condition: false,
            known: Vec::new(),
            is_known: Vec::new(),
            is_temporary: Vec::new(),
            free: Vec::new(),
            constant_registers: FxHashMap::default(),
        }
    }

    /// A register that nothing else ever uses.
    pub fn fresh(&mut self) -> Reg {
        self.proto.template.push(Value::Unset);
        self.proto.slots.push(None);
        self.is_known.push(false);
        self.is_temporary.push(false);
        self.proto.template.len() as Reg - 1
    }

    pub fn temporary(&mut self) -> Reg {
        let reg = self.free.pop().unwrap_or_else(|| self.fresh());
        self.is_temporary[reg as usize] = true;
        reg
    }

    /// Lets a temporary be used again; does nothing to another register.
    pub fn release(&mut self, reg: Reg) {
        if std::mem::take(&mut self.is_temporary[reg as usize]) {
            self.free.push(reg);
        }
    }

    /// Releases an instruction's operands, and picks the register for its result.
    pub fn result(&mut self, operands: &[Reg], wanted: Option<Reg>) -> Reg {
        operands.iter().for_each(|&reg| self.release(reg));
        wanted.unwrap_or_else(|| self.temporary())
    }

    pub fn here(&self) -> usize {
        self.proto.code.len()
    }

    pub fn emit(&mut self, instr: Instr, span: Span) -> usize {
        self.proto.code.push(instr);
        self.proto.spans.push(span);
        self.here() - 1
    }

    pub fn group(&mut self, operands: &[Reg], detail: Detail) -> u32 {
        let operands = operands.iter().map(|&reg| Operand { reg, last: false }).collect();
        self.proto.groups.push(Group { operands, detail });
        self.proto.groups.len() as u32 - 1
    }

    /// Emits an instruction whose only operands are a group's.
    pub fn collect(&mut self, op: Op, operands: &[Reg], detail: Detail, wanted: Option<Reg>, span: Span) -> Reg {
        let (group, result) = (self.group(operands, detail), self.result(operands, wanted));
        self.emit(Instr::new(op, result, 0, 0, group), span);
        result
    }

    pub fn jump(&mut self, span: Span) -> usize {
        self.emit(Instr::new(Op::Jump, 0, 0, 0, 0), span)
    }

    /// Makes these jumps lead to the next instruction.
    pub fn land(&mut self, jumps: impl IntoIterator<Item = usize>) {
        let here = self.here() as u32;
        jumps.into_iter().for_each(|jump| self.proto.code[jump].d = here);
    }

    /// Gives `from`, or if another register is wanted, moves it there.
    pub fn deliver(&mut self, from: Reg, wanted: Option<Reg>, span: Span) -> Reg {
        match wanted {
            Some(to) if to != from => {
                self.release(from);
                self.emit(Instr::new(Op::Move, to, from, 0, 0), span);
                to
            }
            _ => from,
        }
    }

    /// The value in a temporary of its own, which later assignments leave alone.
    pub fn detach(&mut self, from: Reg, span: Span) -> Reg {
        let to = (!self.is_temporary[from as usize]).then(|| self.temporary());
        self.deliver(from, to, span)
    }

    pub fn constant(&mut self, value: Value, wanted: Option<Reg>, span: Span) -> Reg {
        let key = match value {
            Value::None => Some((0, 0)),
            Value::Bool(value) => Some((1, value.into())),
            Value::Int(true, value) => Some((2, value as u64)),
            Value::Float(true, value) => Some((3, value.to_bits())),
            _ => None,
        };
        let has_room = self.constant_registers.len() < MOST_CONSTANT_REGISTERS;
        if let Some(key) = key.filter(|key| has_room || self.constant_registers.contains_key(key)) {
            let reg = self.constant_registers.get(&key).copied().unwrap_or_else(|| self.fresh());
            self.constant_registers.insert(key, reg);
            self.proto.template[reg as usize] = value;
            return self.deliver(reg, wanted, span);
        }
        let result = self.result(&[], wanted);
        self.emit(Instr::new(Op::Constant, result, 0, 0, self.proto.constants.len() as u32), span);
        self.proto.constants.push(value);
        result
    }

    pub fn scoped(&self, name: &str) -> Option<&Scoped> {
        self.scoped.iter().rev().find(|scoped| *scoped.name == *name)
    }

    pub fn is_known(&self, reg: Reg) -> bool {
        self.is_known[reg as usize]
    }

    pub fn know(&mut self, reg: Reg) {
        if !std::mem::replace(&mut self.is_known[reg as usize], true) {
            self.known.push(reg);
        }
    }

    /// Marks the start of code that may not run.
    pub fn mark(&self) -> usize {
        self.known.len()
    }

    /// Forgets, and gives, the variables that came to be known since the mark.
    pub fn forget(&mut self, mark: usize) -> Vec<Reg> {
        let forgotten = self.known.split_off(mark);
        forgotten.iter().for_each(|&reg| self.is_known[reg as usize] = false);
        forgotten
    }
}
