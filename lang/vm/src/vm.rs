//! The VM as a session sees it: one statement at a time.

use std::any::Any;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use sumac_array::interrupt::{self, Flag};
use sumac_array::{Result, Site, site};
use sumac_graph::{Axis, Tensor};
use sumac_runtime::{Args, Closure, Code, Function, Host, Library, Module, Name, Signature, Tuple, Value};
use sumac_syntax::ast::{Expr, Stmt};

use crate::bytecode::Proto;
use crate::exec::{Loan, Machine, Paths, Progress, Sites, Tracer, Watch};
use crate::{Globals, Location, SourceId, World};

/// What Rust gives a thread unless asked for more.
const DEFAULT_STACK: usize = 2 << 20;

/// Whether a statement's value is wanted. Dropping that of an operator or a pure call warns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Last,
    Inner,
}

/// What a statement did, whether or not it got to its end.
pub struct Outcome {
    /// `none`, unless the statement is an expression in the last position. Nothing in it is pending.
    pub result: Result<Value>,
    /// The top-level names whose earlier values it read, itself or through the functions that it called.
    pub reads: Vec<Name>,
    pub writes: Vec<Name>,
}

pub struct Vm {
    pub(crate) library: Rc<Library>,
    /// The top-level names of each part of the library's Sumac code that has been used.
    pub(crate) modules: Vec<(&'static Module, Globals)>,
    /// The registers of all running frames.
    pub(crate) stack: Vec<Value>,
    pub(crate) depth: usize,
    /// The names of each statement that is running.
    pub(crate) running: Vec<Globals>,
    /// Sumac's calls are Rust's, so they stop before the thread's stack falls below this address.
    pub(crate) stack_floor: usize,
    pub(crate) interrupt: Flag,
    /// For each register of the running statement, whether it has assigned the top-level name there.
    pub(crate) written: Vec<bool>,
    /// The vectorised indices now running, and the tensor that stands for each.
    pub(crate) axes: Vec<(Tensor, Axis)>,
    /// Counts general steps, round and round.
    pub(crate) steps: u8,
    /// While an index body's fixed part is being computed: whether it has drawn or given output.
    pub(crate) hoisting: Option<bool>,
    /// Where to go on, while the dispatch loop of a `try` that succeeded is being left.
    pub(crate) after_try: Option<usize>,
    /// One for each running call that was lent a value, innermost last; empty once it has been recalled.
    pub(crate) loans: Vec<Option<Loan>>,
    /// Innermost last.
    pub(crate) watches: Vec<Watch>,
    pub(crate) paths: Option<Paths>,
    pub(crate) progress: Option<Progress>,
    /// About how many nanoseconds have gone into what compiling would spare.
    pub(crate) work: u64,
    pub(crate) sites: Sites,
    /// The address of a function that the library is calling, and how many calls of it that expects to make.
    pub(crate) foreseen: Option<(usize, u64)>,
    pub(crate) tracer: Option<Box<Tracer>>,
    pub(crate) warned: FxHashSet<(Site, String)>,
}

#[inline(always)]
pub(crate) fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(&marker).addr()
}

impl Vm {
    pub fn new(library: Rc<Library>) -> Vm {
        let mut vm = Vm {
            library,
            modules: Vec::new(),
            stack: Vec::new(),
            depth: 0,
            running: Vec::new(),
            stack_floor: 0,
            interrupt: interrupt::current(),
            written: Vec::new(),
            axes: Vec::new(),
            steps: 0,
            hoisting: None,
            after_try: None,
            loans: Vec::new(),
            watches: Vec::new(),
            paths: None,
            progress: None,
            work: 0,
            sites: Sites::default(),
            foreseen: None,
            tracer: None,
            warned: FxHashSet::default(),
        };
        vm.set_stack_size(DEFAULT_STACK);
        vm
    }

    /// Says how much of this thread's stack is left. With too little, calls fail before the depth of 10,000.
    pub fn set_stack_size(&mut self, bytes: usize) {
        self.stack_floor = stack_position().saturating_sub(bytes - (bytes / 2).min(32 << 20));
    }

    pub fn library(&self) -> &Rc<Library> {
        &self.library
    }

    pub fn run(
        &mut self,
        stmt: &Stmt,
        source: SourceId,
        globals: &Globals,
        position: Position,
        world: &mut dyn World,
    ) -> Outcome {
        self.machine(world).statement(stmt, Some(source), globals, position)
    }

    pub fn eval(&mut self, expr: &Expr, source: SourceId, globals: &Globals, world: &mut dyn World) -> Outcome {
        self.run(&Stmt::of(expr.clone()), source, globals, Position::Last, world)
    }

    /// Calls a function, and computes its result.
    pub fn call(&mut self, function: &Value, args: Vec<Value>, world: &mut dyn World) -> Result<Value> {
        let outer = site::current();
        let result = self.machine(world).call(function, args).and_then(Value::computed);
        site::set(outer);
        result
    }

    /// As [`Vm::call`], but in place of a statement, and so leaves nothing pending. The last of `args` go by `names`.
    pub fn call_alone(
        &mut self,
        function: &Value,
        args: Vec<Value>,
        names: &[Name],
        globals: &Globals,
        world: &mut dyn World,
    ) -> Result<Value> {
        let outer_log = globals.begin_log();
        let result = self.machine(world).call_named(function, args, names).and_then(Value::computed);
        let result = result.and_then(|value| sumac_graph::flush().map(|()| value));
        if result.is_err() {
            sumac_graph::discard_pending();
        }
        self.sites.forget();
        site::set(Site::default());
        globals.end_log(outer_log);
        result
    }

    /// Runs native code that takes a [`Host`].
    pub fn with_host<T>(&mut self, world: &mut dyn World, work: impl FnOnce(&mut dyn Host) -> T) -> T {
        work(&mut self.machine(world))
    }

    /// Forgets the frames that a caught panic left behind, and gives their top-level names back.
    /// Call it only while nothing is running.
    pub fn recover(&mut self) {
        self.tracer.take().iter_mut().for_each(|tracer| tracer.restore(&mut self.stack));
        self.loans.drain(..).flatten().for_each(|loan| _ = loan.repay(&mut self.stack));
        self.running.drain(..).for_each(|globals| globals.reclaim(&mut self.stack));
        self.stack.clear();
        self.axes.clear();
        self.watches.clear();
        (self.depth, self.hoisting, self.paths, self.progress) = (0, None, None, None);
        sumac_graph::discard_pending();
    }

    fn machine<'a>(&'a mut self, world: &'a mut dyn World) -> Machine<'a> {
        self.interrupt = interrupt::current();
        if self.stack.is_empty() {
            self.sites.forget();
        }
        Machine { vm: self, world }
    }
}

type ReentrantBody = dyn Fn(&mut Vm, &mut dyn World, &mut Args) -> Result<Value>;

/// A function that runs statements itself.
pub(crate) struct Reentrant {
    signature: Signature,
    pub body: Box<ReentrantBody>,
}

impl Code for Reentrant {
    fn signature(&self) -> &Signature {
        &self.signature
    }
}

/// As [`Function::native`], for a body that needs the VM, as the result of `lift` does.
pub fn native_with_vm(
    signature: &str,
    body: impl Fn(&mut Vm, &mut dyn World, &mut Args) -> Result<Value> + 'static,
) -> Value {
    let code = Rc::new(Reentrant { signature: Signature::parse(signature), body: Box::new(body) });
    Value::Function(Rc::new(Function::Closure(Closure { code, captures: Tuple::default() })))
}

/// Where a function that a program defined is written.
pub fn definition(function: &Function) -> Option<Location> {
    let Function::Closure(closure) = function else { return None };
    let proto: &Proto = (&*closure.code as &dyn Any).downcast_ref()?;
    proto.locate(proto.span)
}
