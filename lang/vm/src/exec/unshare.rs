//! Keeping writes in place: whatever shares an array's buffer needlessly lets go of it first.

use sumac_array::{Result, interrupt};
use sumac_runtime::{Args, NativeFn, Value};

use super::{Frame, Machine, finished};
use crate::bytecode::{Home, HomeStep, ProtoKind};
use crate::select::Key;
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

    /// The path from a call's variable to its home, if what is there passes the test. The variable's register is then
    /// all that holds it.
    pub(super) fn leave_home(
        &mut self,
        frame: Frame,
        home: &Home,
        test: &dyn Fn(&Value) -> bool,
    ) -> Option<Vec<Key<'static>>> {
        let key = |step: &HomeStep| match step {
            HomeStep::Field(name) => Some(Key::Name(name.clone())),
            HomeStep::Item(reg) => Key::of(self.get(frame, *reg).clone()).ok(),
        };
        let path: Vec<_> = home.path.iter().map(key).collect::<Option<_>>()?;
        let variable = self.get(frame, home.variable);
        if !variable.owns_memory() || variable.is_callable() {
            return None;
        }
        if is_global(frame, home) {
            self.hold(frame, home.variable);
        }
        let part = store::part_mut(&mut self.vm.stack[frame.at(home.variable)], &path)?;
        test(part).then_some(path)
    }

    /// To be called when a call's result has been put in its home.
    pub(super) fn note_return(&mut self, frame: Frame, home: &Home) {
        if is_global(frame, home) {
            self.vm.written[home.variable as usize] = true;
        }
    }

    /// If the call's home holds the first argument, it gives up its share for the call. It gets the result, or if the
    /// call fails, the argument back.
    pub(super) fn call_in_place(
        &mut self,
        frame: Frame,
        home: &Home,
        body: NativeFn,
        args: &mut Args,
    ) -> Result<Value> {
        let Some(path) = self.leave_home(frame, home, &|part| store::is_same(part, args.value(0))) else {
            return body(self, args);
        };
        let put = |this: &mut Self, value| {
            store::part_mut(&mut this.vm.stack[frame.at(home.variable)], &path).map(|place| *place = value)
        };
        put(self, Value::None);
        let result = body(self, args).and_then(|value| interrupt::shielded(|| finished(value)));
        put(self, result.as_ref().map_or_else(|_| args.take(0), Value::clone));
        result.inspect(|_| self.note_return(frame, home))
    }
}

fn is_global(frame: Frame, home: &Home) -> bool {
    frame.proto.kind == ProtoKind::Statement && frame.proto.slots[home.variable as usize].is_some()
}
