//! Running the body of a `try`, and cleaning up after it fails.

use sumac_array::{ErrorKind, Result};
use sumac_graph::{discard_pending, flush, require_unbatched};
use sumac_runtime::Value;

use super::step::Flow;
use super::{Frame, Machine, finished};
use crate::bytecode::{Instr, Op};

impl Machine<'_> {
    /// The body runs in a dispatch loop of its own, which an [`Op::TryEnd`] or a return ends.
    pub(super) fn attempt(&mut self, frame: Frame, pc: usize) -> Result<Flow> {
        // Whether the body fails is a question about each item of a batch.
        require_unbatched("try")?;
        flush()?;
        let (instr, was_following) = (&frame.proto.code[pc], self.vm.progress.is_some());
        let outcome = self.dispatch_from(frame, pc + 1).and_then(|reg| match self.vm.after_try.take() {
            Some(next) => Ok(Flow::Jump(next)),
            None => {
                let value = finished(self.get(frame, reg).clone())?;
                flush().map(|()| Flow::Return(value))
            }
        });
        let error = match outcome {
            Err(error) if error.is_failure() => error,
            other => return other,
        };
        discard_pending();
        if !was_following {
            self.leave_loops(frame);
        }
        let body = &frame.proto.code[pc..instr.d as usize];
        for start in body.iter().rev().filter(|inner| inner.op == Op::TapeStart) {
            self.end_tape(frame, &Instr { b: start.a, ..*start });
        }
        // No name holds what cannot be computed, but a temporary may.
        for slot in &mut self.vm.stack[frame.registers()] {
            match slot.force() {
                Err(other) if other.kind() == ErrorKind::Interrupted => return Err(other),
                Err(_) => *slot = Value::Unset,
                Ok(()) => {}
            }
        }
        self.set(frame, instr.a, error.message().into());
        Ok(Flow::Jump(instr.d as usize))
    }

    pub(super) fn end_attempt(&mut self, frame: Frame, pc: usize) -> Result<Flow> {
        self.finish_frame(frame)?;
        flush()?;
        self.vm.after_try = Some(pc + 1);
        Ok(Flow::Return(Value::None))
    }
}
