//! Keeping writes in place: whatever shares an array's buffer needlessly lets go of it first.

use sumac_array::{Result, interrupt};
use sumac_runtime::{Args, Name, NativeFn, Value};

use super::{Frame, Machine, finished};
use crate::bytecode::{ProtoKind, Reg};
use crate::store;

/// A smaller array is copied sooner than its slices are found.
const WORTH_A_SEARCH: usize = 1024;

impl Machine<'_> {
    /// To be called before `target` is written. After `row = A[k]`, the write `A[k + 1] = …` would copy all of `A`, so
    /// the slice is copied instead, and what is pending is computed.
    pub(super) fn detach_slices(&mut self, frame: Frame, target: &Value) -> Result<()> {
        let storage = if let Value::Tensor(tensor) = target { tensor.storage() } else { None };
        let Some(whole) = storage.filter(|whole| !whole.is_unique() && whole.size() >= WORTH_A_SEARCH) else {
            return Ok(());
        };
        self.finish_frame(frame)?;
        for slot in self.vm.stack.iter_mut().rev().take(whole.size()) {
            if let Value::Tensor(tensor) = slot
                && tensor
                    .storage()
                    .is_some_and(|part| part.buffer_id() == whole.buffer_id() && part.size() <= whole.size() / 4)
            {
                *tensor = tensor.copied()?;
            }
        }
        Ok(())
    }

    /// The place that holds the first argument gives up its share for the call. It gets the result, or if the call
    /// fails, the argument back.
    pub(super) fn call_in_place(
        &mut self,
        frame: Frame,
        reg: Reg,
        fields: &[Name],
        body: NativeFn,
        args: &mut Args,
    ) -> Result<Value> {
        let is_global = frame.proto.kind == ProtoKind::Statement && frame.proto.slots[reg as usize].is_some();
        if is_global {
            self.hold(frame, reg);
        }
        let swap = |this: &mut Self, value| {
            store::field_mut(&mut this.vm.stack[frame.at(reg)], fields).map(|place| *place = value)
        };
        if swap(self, Value::None).is_none() {
            return body(self, args);
        }
        let result = body(self, args).and_then(|value| interrupt::shielded(|| finished(value)));
        swap(self, result.as_ref().map_or_else(|_| args.take(0), Value::clone));
        if is_global && result.is_ok() {
            self.vm.written[reg as usize] = true;
        }
        result
    }
}
