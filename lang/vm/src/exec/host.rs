//! The VM as library functions see it.

use std::path::Path;
use std::rc::Rc;

use sumac_array::{Error, Result};
use sumac_graph::Tensor;
use sumac_runtime::{Environment, Global, Host, ItemBody, Library, Name, RandomStream, Reads, Value};

use super::Machine;

impl Host for Machine<'_> {
    fn call_named(&mut self, function: &Value, mut args: Vec<Value>, names: &[Name]) -> Result<Value> {
        self.call_value(function, &mut args, names)
    }

    fn call_often(&mut self, function: &Value, args: Vec<Value>, calls: u64) -> Result<Value> {
        let own =
            if let Value::Function(function) = function { Some((Rc::as_ptr(function).addr(), calls)) } else { None };
        let outer = std::mem::replace(&mut self.vm.foreseen, own);
        let result = self.call(function, args);
        self.vm.foreseen = outer;
        result
    }

    fn library(&self) -> &Library {
        &self.vm.library
    }

    fn next_traced_stream(&mut self) -> Result<[Tensor; 2]> {
        self.traced_stream()
    }

    fn compile_items(&mut self, count: usize, done: usize, body: ItemBody) -> Result<Option<Vec<Tensor>>> {
        self.trace_items(count, done, &mut |this, position| body(this, position))
    }

    fn watch(&mut self, reads: &mut Reads, work: &mut dyn FnMut(&mut dyn Host) -> Result<()>) -> Result<()> {
        self.run_watched(reads, work)
    }

    fn read_global(&mut self, global: &Global) -> Result<Value> {
        self.read_watched(global)
    }

    fn import(&mut self, path: &str) -> Result<Value> {
        let caller = sumac_array::site::current();
        self.world.import(self.vm, path).map_err(|error| crate::report::unwind(error, "import", Some(caller)))
    }
}

impl Environment for Machine<'_> {
    fn print(&mut self, text: &str) -> Result<()> {
        self.world.print(text)
    }

    fn show(&mut self, value: &Value, is_update: bool) -> Result<()> {
        self.world.show(value, is_update)
    }

    fn warn(&mut self, warning: Error) {
        self.warn_once(warning);
    }

    fn progress(&mut self, label: &str, done: u64, total: Option<u64>) {
        self.world.progress(label, done, total);
    }

    fn next_stream(&mut self) -> RandomStream {
        self.world.next_stream()
    }

    fn upcoming_stream(&self) -> RandomStream {
        self.world.upcoming_stream()
    }

    fn wind(&mut self, next: RandomStream) {
        self.world.wind(next);
    }

    fn seed(&mut self, next: RandomStream) {
        self.world.seed(next);
    }

    fn note_read(&mut self, path: &Path) -> Result<()> {
        self.world.note_read(path)
    }

    fn note_write(&mut self, path: &Path) {
        self.world.note_write(path);
    }

    fn is_replaying(&self) -> bool {
        self.world.is_replaying()
    }

    fn script_args(&self) -> Vec<String> {
        self.world.script_args()
    }
}
