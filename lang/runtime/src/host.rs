//! What a library function can ask of the program that calls it, and of the session around that.

use std::any::Any;
use std::path::Path;
use std::rc::Rc;

use sumac_array::{Error, Result, bail};
use sumac_graph::Tensor;

use crate::{Library, Name, Value};

/// Names the random numbers of one call that draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RandomStream {
    pub seed: u64,
    pub stream: u64,
}

/// Output, random streams and files. The session provides them, and the VM passes them on to library functions.
pub trait Environment {
    /// Writes to standard output, and adds no newline.
    fn print(&mut self, text: &str) -> Result<()>;

    /// Displays a value as a statement's result is displayed. An update takes the place of the one before.
    fn show(&mut self, value: &Value, is_update: bool) -> Result<()>;

    /// Reports a warning. The VM places it at the running call, and gives it only once for that place.
    fn warn(&mut self, warning: Error);

    /// Reports on long work. `done == total` ends the report, also when the work stopped early.
    fn progress(&mut self, label: &str, done: u64, total: Option<u64>);

    /// Takes the next stream. Each call that draws takes exactly one.
    fn next_stream(&mut self) -> RandomStream;

    /// What [`Environment::next_stream`] would give, without taking it.
    fn upcoming_stream(&self) -> RandomStream;

    /// Sets that, so that later draws no longer depend on earlier ones.
    fn seed(&mut self, next: RandomStream);

    /// Sets it for the sake of repeating some draws, or back afterwards. Later draws still depend on earlier ones.
    fn wind(&mut self, next: RandomStream);

    /// To be called before a file is read. In a replay it fails if the file has changed.
    fn note_read(&mut self, path: &Path) -> Result<()>;

    /// To be called after a file is written, so that the change is known as the program's own.
    fn note_write(&mut self, path: &Path);

    /// Whether statements are being run again. The VM then skips functions that only give output, and all warnings.
    fn is_replaying(&self) -> bool;

    fn script_args(&self) -> Vec<String>;
}

/// Gives the results for the item at a position.
pub type ItemBody<'a> = &'a mut dyn FnMut(&mut dyn Host, &Tensor) -> Result<Vec<Tensor>>;

/// A top-level name: a slot in a table that only the VM can read.
#[derive(Clone)]
pub struct Global {
    pub table: Rc<dyn Any>,
    pub slot: u32,
}

impl PartialEq for Global {
    fn eq(&self, other: &Global) -> bool {
        Rc::ptr_eq(&self.table, &other.table) && self.slot == other.slot
    }
}

/// What code has taken from outside its arguments and captures.
#[derive(Clone, Default)]
pub struct Reads {
    pub globals: Vec<(Global, Value)>,
    /// Whether it has asked the world too, as by reading a file.
    pub has_input: bool,
}

/// The VM, as a library function sees it.
pub trait Host: Environment {
    /// Calls a function or a dtype. The last of `args` go by `names`.
    fn call_named(&mut self, function: &Value, args: Vec<Value>, names: &[Name]) -> Result<Value>;

    fn call(&mut self, function: &Value, args: Vec<Value>) -> Result<Value> {
        self.call_named(function, args, &[])
    }

    /// One of about `calls` calls of this function, which may therefore be worth compiling early.
    fn call_often(&mut self, function: &Value, args: Vec<Value>, calls: u64) -> Result<Value>;

    /// Calls the library's function of that name, even while a program shadows it.
    fn call_library(&mut self, name: &str, args: Vec<Value>) -> Result<Value> {
        let Some(function) = self.library().function(name).cloned() else {
            bail!("the library has no function `{name}`");
        };
        self.call(&function, args)
    }

    fn library(&self) -> &Library;

    /// While code is being compiled, this takes the place of [`Environment::next_stream`]: it gives the seed and the
    /// stream's number, as `i64` scalars.
    fn next_traced_stream(&mut self) -> Result<[Tensor; 2]>;

    /// For a `body` that has had to run on single items, `done` times so far: its results for all of `count` positions,
    /// stacked, if that can and should be done by compiled code.
    fn compile_items(&mut self, count: usize, done: usize, body: ItemBody) -> Result<Option<Vec<Tensor>>>;

    /// Runs `work`, and adds what that reads to `reads`. A name that is there already has the value that it has there.
    fn watch(&mut self, reads: &mut Reads, work: &mut dyn FnMut(&mut dyn Host) -> Result<()>) -> Result<()>;

    /// Reads a name as a program does. It is `Unset` if it is not defined.
    fn read_global(&mut self, global: &Global) -> Result<Value>;

    /// Runs a file, and gives its names as a record.
    fn import(&mut self, path: &str) -> Result<Value>;
}
