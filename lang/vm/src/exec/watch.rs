//! Telling a library function which top-level names its callback reads, so that it can tell when those have changed.

use sumac_array::{Result, error};
use sumac_runtime::{Global, Host, Reads, Value};

use super::{Frame, Machine};
use crate::Globals;
use crate::globals::{Found, is_set};
use crate::hints;

pub struct Watch {
    /// How many statements were running. One that starts later, as in a replay, has names of its own.
    statements: usize,
    reads: Reads,
}

impl Machine<'_> {
    pub(super) fn run_watched(
        &mut self,
        reads: &mut Reads,
        work: &mut dyn FnMut(&mut dyn Host) -> Result<()>,
    ) -> Result<()> {
        self.vm.watches.push(Watch { statements: self.vm.running.len(), reads: std::mem::take(reads) });
        let outcome = work(self);
        *reads = self.vm.watches.pop().map(|watch| watch.reads).unwrap_or_default();
        outcome
    }

    pub(super) fn note_input(&mut self) {
        self.vm.watches.iter_mut().for_each(|watch| watch.reads.has_input = true);
    }

    /// The value that the innermost watch to know the name has for it, or else what `read` gives.
    fn through_watches(&mut self, global: &Global, read: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        let first = self.vm.watches.partition_point(|watch| watch.statements < self.vm.running.len());
        let known = self.vm.watches.iter().enumerate().skip(first).rev().find_map(|(at, watch)| {
            watch.reads.globals.iter().find(|known| known.0 == *global).map(|known| (at + 1, known.1.clone()))
        });
        let (first, value) = known.map_or_else(|| read(self).map(|value| (first, value)), Ok)?;
        self.vm.watches[first..].iter_mut().for_each(|watch| watch.reads.globals.push((global.clone(), value.clone())));
        Ok(value)
    }

    #[cold]
    pub(super) fn fetch_watched(&mut self, frame: Frame, pc: usize) -> Result<Value> {
        // The library's own names never change.
        if frame.proto.source.is_none() {
            return self.fetch_plainly(frame, pc);
        }
        let global = frame.proto.globals.global(frame.proto.code[pc].d);
        let value = self.through_watches(&global, |this| this.fetch_plainly(frame, pc))?;
        if is_set(&value) { Ok(value) } else { self.fetch_plainly(frame, pc) }
    }

    pub(super) fn read_watched(&mut self, global: &Global) -> Result<Value> {
        let globals = Globals::of(global).ok_or_else(|| error!("this name belongs to another virtual machine"))?;
        self.through_watches(global, |this| match globals.read(global.slot) {
            Found::Value(value) => Ok(value),
            Found::Held(position) => {
                this.recall(position).map(|()| this.vm.stack.get(position).cloned().unwrap_or(Value::Unset))
            }
            Found::Nothing => {
                let name = globals.name(global.slot);
                Ok(hints::predefined(&name)
                    .or_else(|| this.vm.library.function(&name).cloned())
                    .unwrap_or(Value::Unset))
            }
        })
    }
}
