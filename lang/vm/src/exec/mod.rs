//! Running bytecode: frames, registers and top-level statements.
//!
//! `dispatch` holds the fast paths, and hands all else to `step`, which can run any instruction.
//!
//! Only a bare tensor is ever pending: whatever goes into a tuple, record or closure is computed first. So finishing
//! a value never has to search it.

mod attempt;
mod branch;
mod by_name;
mod call;
mod comprehension;
mod dispatch;
mod elements;
mod host;
mod indices;
mod library;
mod loans;
mod loops;
mod paths;
mod quick;
mod registers;
mod step;
mod trace;
mod unshare;
mod watch;

use smallvec::SmallVec;
use sumac_array::{Error, Result, site};
use sumac_runtime::Value;
use sumac_syntax::ast::Stmt;

pub(crate) use self::branch::Paths;
pub(crate) use self::call::proto_of;
pub(crate) use self::loans::Loan;
pub(crate) use self::loops::Progress;
pub(crate) use self::trace::{Sites, Tracer};
pub(crate) use self::watch::Watch;
use crate::bytecode::{Group, Instr, Proto, Reg, last};
use crate::compile::Compiler;
use crate::globals::is_set;
use crate::{Globals, Location, Outcome, Position, SourceId, Vm, World, report};

pub(crate) struct Machine<'a> {
    pub vm: &'a mut Vm,
    pub world: &'a mut dyn World,
}

/// One running function, whose registers start at `base` on the stack.
#[derive(Clone, Copy)]
struct Frame<'p> {
    proto: &'p Proto,
    base: usize,
}

impl Frame<'_> {
    fn at(self, reg: Reg) -> usize {
        self.base + reg as usize
    }

    fn registers(self) -> std::ops::Range<usize> {
        self.base..self.base + self.proto.template.len()
    }
}

type Values = SmallVec<[Value; 4]>;

/// The value with nothing pending in it, given that containers hold nothing that is.
#[inline]
fn finished(value: Value) -> Result<Value> {
    match &value {
        Value::Tensor(tensor) => Ok(tensor.computed()?.into()),
        _ => Ok(value),
    }
}

impl Machine<'_> {
    pub fn statement(
        &mut self,
        stmt: &Stmt,
        source: Option<SourceId>,
        globals: &Globals,
        position: Position,
    ) -> Outcome {
        let compiled = Compiler::new(globals, source).top_level(stmt, position == Position::Inner);
        let compiled = match compiled {
            Ok(compiled) => compiled,
            Err(error) => return Outcome { result: Err(error), reads: Vec::new(), writes: Vec::new() },
        };
        compiled.warnings.into_iter().for_each(|warning| self.warn_once(warning));
        let frame = Frame { proto: &compiled.proto, base: self.vm.stack.len() };
        self.vm.stack.extend_from_slice(&frame.proto.template);
        let outer_written = std::mem::replace(&mut self.vm.written, vec![false; frame.proto.template.len()]);
        let (outer_log, outer_site) = (globals.begin_log(), site::current());
        self.vm.running.push(globals.clone());
        // A trace may come to a part of the library that has yet to be loaded.
        let outer_tracer = self.vm.tracer.take();

        let result = self.dispatch(frame).and_then(|reg| finished(self.get(frame, reg).clone()));
        let result = result.and_then(|value| sumac_graph::flush().map(|()| value));
        if result.is_err() {
            sumac_graph::discard_pending();
        }

        self.vm.running.pop();
        self.vm.tracer = outer_tracer;
        if frame.base == 0 {
            self.vm.sites.forget();
        }
        self.leave_loops(frame);
        let written = std::mem::replace(&mut self.vm.written, outer_written);
        // Temporaries go first: one may be a tape, which the names' values must not stay tied to.
        let held = |reg: usize| frame.proto.slots[reg].filter(|&slot| globals.is_held_at(slot, frame.base + reg));
        let registers = self.vm.stack.drain(frame.base..).enumerate();
        let kept: Vec<_> = registers.filter_map(|(reg, value)| Some((reg, held(reg)?, value))).collect();
        let mut writes = Vec::new();
        for (reg, slot, value) in kept {
            let value = if let Value::Tensor(tensor) = &value { tensor.settled().into() } else { value };
            globals.put(slot, value);
            writes.extend(written[reg].then(|| globals.name(slot)));
        }
        compiled.left.iter().for_each(|name| globals.leave_by_loop(name));
        site::set(outer_site);
        let whole = source.map(|source| Location { source, span: stmt.span });
        Outcome {
            result: result.map_err(|error| report::place(error, whole)),
            reads: globals.end_log(outer_log),
            writes,
        }
    }

    fn warn_once(&mut self, warning: Error) {
        let warning = warning.at(site::current());
        let key = (warning.site().unwrap_or_default(), warning.message().to_owned());
        if self.is_tracing() && !self.vm.warned.contains(&key) {
            self.defer_warning();
        } else if !self.world.is_replaying() && self.vm.warned.insert(key) {
            self.world.warn(warning);
        }
    }

    fn get(&self, frame: Frame, reg: Reg) -> &Value {
        &self.vm.stack[frame.at(reg)]
    }

    fn set(&mut self, frame: Frame, reg: Reg, value: Value) {
        self.vm.stack[frame.at(reg)] = value;
    }

    /// An operand's value: moved out if this is its last use, and shared if not.
    #[inline]
    fn operand(&mut self, frame: Frame, reg: Reg, is_last: bool) -> Value {
        let slot = &mut self.vm.stack[frame.at(reg)];
        if is_last && slot.owns_memory() { slot.take() } else { slot.clone() }
    }

    #[inline]
    fn b(&mut self, frame: Frame, instr: &Instr) -> Value {
        self.operand(frame, instr.b, instr.last & last::B != 0)
    }

    #[inline]
    fn c(&mut self, frame: Frame, instr: &Instr) -> Value {
        self.operand(frame, instr.c, instr.last & last::C != 0)
    }

    #[inline]
    fn operands(&mut self, frame: Frame, group: &Group) -> Values {
        group.operands.iter().map(|operand| self.operand(frame, operand.reg, operand.last)).collect()
    }

    /// Makes the register the only home of the top-level name that it stands for, until the statement ends.
    fn hold(&mut self, frame: Frame, reg: Reg) {
        let is_new = !self.vm.written[reg as usize] && is_set(self.get(frame, reg));
        if let Some(slot) = frame.proto.slots[reg as usize].filter(|_| is_new) {
            frame.proto.globals.hold(slot, frame.at(reg));
        }
    }

    /// Assigns a top-level name.
    fn store(&mut self, frame: Frame, reg: Reg, value: Value) {
        self.set(frame, reg, value);
        self.hold(frame, reg);
        self.vm.written[reg as usize] = true;
    }

    /// Computes what is pending in the frame's registers.
    fn finish_frame(&mut self, frame: Frame) -> Result<()> {
        for slot in &mut self.vm.stack[frame.registers()] {
            if let Value::Tensor(tensor) = slot
                && (tensor.ready().is_none() || tensor.rank() == 0)
            {
                *slot = tensor.computed()?.into();
            }
        }
        Ok(())
    }
}
