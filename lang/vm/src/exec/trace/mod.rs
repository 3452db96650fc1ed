//! Compiling hot loops and functions, by running their bytecode on values that stand for any of their type.
//!
//! A trace takes the interpreter's own steps, so every operation means what it means there; only branches, loops and
//! recursion need code of their own. It yields a graph program, which `sumac_compiler` turns into machine code.
//!
//! That code has no errors or effects. Where it fails, or comes to something that was not traced, it hands the
//! interpreter the registers as they were at the last mark, and the interpreter does the rest again. So nothing but
//! the time depends on what was compiled.

mod calls;
mod entry;
mod filling;
mod flow;
mod form;
mod heat;
mod items;
mod lengths;
mod loops;
mod ragged;
mod slices;
mod step;
mod version;

use sumac_array::{Error, Result, Site, bail, error, site};
use sumac_compiler::Control;
use sumac_graph::Tensor;
use sumac_runtime::{Function, Value};

use self::calls::Activation;
use self::entry::Sources;
use self::form::{Either, Form, identical};
pub use self::heat::Sites;
pub use self::step::{SLOW, cost_of_elements};
pub use self::version::is_transforming;
use super::{Frame, Machine};
use crate::Globals;
use crate::bytecode::Reg;

/// The most instructions in one trace, those that are traced again included.
const MOST_STEPS: usize = 200_000;

/// The state of a running trace.
#[derive(Default)]
pub struct Tracer {
    steps: usize,
    /// How many it may take, if fewer than [`MOST_STEPS`].
    budget: Option<usize>,
    /// About how many nanoseconds the interpreter would take for the path so far.
    cost: u64,
    /// Whether that is only a guess, since it takes in a loop of unknown length.
    is_guess: bool,
    /// The frame whose registers an exit gives back, if the code has exits.
    root: Option<Root>,
    exits: Vec<Exit>,
    /// Whether anything has been overwritten that the last mark holds.
    needs_mark: bool,
    writes: usize,
    /// Arrays whose first length varies, each with a slice of it that may come to take its place, and its scope.
    slices: Vec<([Value; 2], usize)>,
    /// The counter at the end of the loop that was traced last.
    count: Option<Tensor>,
    sources: Sources,
    /// The seed, and how many streams have been taken. A trace without a seed cannot draw.
    seed: Option<[Tensor; 2]>,
    draws: Value,
    /// Whether the running step has come to a draw under an index or `vmap`, on any path.
    has_refused_draw: bool,
    calls: Vec<Activation>,
    /// Whether the next frame is called by an instruction, which can take a result of any kind.
    is_direct: bool,
    has_variants: bool,
    /// The tapes that were started, each with the number of the branch or loop that it was started in.
    tapes: Vec<(Value, usize)>,
    scope: usize,
    scopes: usize,
    /// The error that is on its way out must not become an exit.
    is_unwinding: bool,
    has_warned: bool,
    /// What would let the trace go further.
    lacks: Vec<Lack>,
    /// Why paths leave.
    failures: Vec<Error>,
    /// The registers of a frame that is being traced in place, from this position on the stack.
    saved: (usize, Vec<Value>),
}

#[derive(Default)]
struct Root {
    base: usize,
    /// The registers that the region writes.
    changed: Vec<Reg>,
    /// The instruction being traced.
    pc: usize,
    /// For the site of each write, the instruction that led to it.
    writes: Vec<(Site, usize)>,
    /// Those that are left to the interpreter, since it would cost a copy to be able to repeat them.
    refused: Vec<usize>,
}

/// A place where the interpreter takes over.
#[derive(Default)]
struct Exit {
    pc: usize,
    /// By position among the slots.
    values: Vec<(usize, Form)>,
    /// For an instruction that was not traced: the cost of the path to it.
    cost: Option<u64>,
}

/// Something that the interpreter has to do once, since doing it is an effect.
#[derive(Clone)]
enum Lack {
    Read(Globals, u32),
    Written(Reg),
    /// The items of a comprehension, at this position on the stack, have yet to become an array.
    Rows(usize),
    /// A warning after this many.
    Warning(usize),
}

/// The count of such draws depends on whether the items run at once or in turn, and a trace may choose otherwise.
fn refused_draw() -> Error {
    error!("it draws random numbers under an index or `vmap`")
}

impl Tracer {
    /// Gives a frame its registers back.
    pub fn restore(&mut self, stack: &mut [Value]) {
        let (base, saved) = std::mem::take(&mut self.saved);
        stack.iter_mut().skip(base).zip(saved).for_each(|(slot, value)| *slot = value);
    }

    /// Whether a value that is not taken apart can outlive the trace: it holds nothing that was traced.
    fn is_lasting(&self, value: &Value) -> bool {
        match (value, value.as_function()) {
            (Value::Tensor(tensor), _) => !tensor.is_traced(),
            (_, Some(Function::Library(_))) => true,
            (_, Some(Function::Closure(closure))) if closure.captures.is_empty() => true,
            (Value::Text(_) | Value::TextArray(_), _) => true,
            _ => !value.owns_memory() || self.sources.fixed.iter().any(|known| identical(known, value)),
        }
    }

    /// The form in which a value leaves the code.
    fn outgoing(&self, value: &Value) -> Result<Form> {
        let forms = |values: &[Value]| values.iter().map(|value| self.outgoing(value)).collect::<Result<_>>();
        if let Some(number) = self.sources.stand_ins.iter().position(|stand_in| identical(stand_in, value)) {
            return Ok(Form::Foreign(number));
        }
        Ok(match (value.as_object::<Either>(), Form::keeping(value, &|value| self.is_lasting(value))?) {
            (Some(either), _) => Form::Either(forms(&either.variants)?),
            (_, Form::Tree(container, _)) => Form::Tree(container, forms(value.children())?),
            (_, Form::Fixed(value)) if !self.is_lasting(&value) => bail!("it keeps {} that it makes", value.describe()),
            (_, form) => form,
        })
    }

    /// Adds an exit with these slots, and gives its number and the tensors that it takes.
    fn exit(&mut self, pc: usize, slots: Vec<(usize, Value)>, cost: Option<u64>) -> Result<(usize, Vec<Tensor>)> {
        let (mut values, mut leaves) = (Vec::new(), Vec::new());
        for (slot, value) in slots {
            let form = self.outgoing(&value)?;
            form.take_apart(Some(&value), &mut leaves)?;
            values.push((slot, form));
        }
        self.exits.push(Exit { pc, values, cost });
        Ok((self.exits.len() - 1, leaves))
    }
}

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn is_tracing(&self) -> bool {
        self.vm.tracer.is_some()
    }

    fn tracer(&mut self) -> &mut Tracer {
        self.vm.tracer.as_mut().expect("a trace is running")
    }

    /// Runs `work` as a trace, and gives the tracer back.
    fn tracing<T>(&mut self, tracer: Tracer, work: impl FnOnce(&mut Self) -> Result<T>) -> (Result<T>, Box<Tracer>) {
        let outer_site = site::current();
        self.vm.tracer = Some(Box::new(Tracer { exits: vec![Exit::default()], ..tracer }));
        let result = work(self);
        let mut tracer = self.vm.tracer.take().unwrap_or_default();
        tracer.restore(&mut self.vm.stack);
        lengths::forget();
        sumac_graph::discard_pending();
        site::set(outer_site);
        (result, tracer)
    }

    fn is_root(&mut self, frame: Frame) -> bool {
        self.tracer().root.as_ref().is_some_and(|root| root.base == frame.base)
    }

    /// An exit to the instruction at `pc`, if the registers can be given back there.
    fn exit_to(&mut self, frame: Frame, pc: usize, cost: Option<u64>) -> Option<(usize, Vec<Tensor>)> {
        let mut slots = self.slots_at(frame, pc);
        let tracer = self.tracer();
        let kept = tracer.root.as_ref()?.changed.iter().map(|&reg| reg as usize).chain([slots.position(flow::DRAWS)]);
        let values = kept.collect::<Vec<_>>().into_iter().filter_map(|at| Some((at, slots.0[at].take()?))).collect();
        tracer.exit(pc, values, cost).ok()
    }

    /// From here on, a failure makes the interpreter go on at `pc`.
    fn mark(&mut self, frame: Frame, pc: usize) -> Result<()> {
        if self.is_root(frame)
            && let Some((number, leaves)) = self.exit_to(frame, pc, None)
        {
            Control::Mark(number).apply(&leaves)?;
            self.tracer().needs_mark = false;
        }
        Ok(())
    }

    /// Ends the path because of an error, unless that has to end more. `at` is an instruction that can be resumed.
    fn leave(&mut self, error: Error, at: Option<(Frame, usize)>) -> Result<()> {
        if self.tracer().is_unwinding || !error.is_failure() {
            return Err(error);
        }
        sumac_graph::discard_pending();
        let cost = Some(self.tracer().cost);
        self.tracer().failures.push(error.at(site::current()));
        match at.and_then(|(frame, pc)| self.exit_to(frame, pc, cost)) {
            Some((number, leaves)) => Control::Leave(Some(number)).apply(&leaves),
            None => Control::Leave(None).apply(&[]),
        }
        .map(drop)
    }

    /// Runs `work`, and if that fails, takes back all that it has recorded.
    fn tentatively<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let tracer = self.tracer();
        let before = (tracer.draws.clone(), tracer.needs_mark, tracer.cost, tracer.failures.len());
        sumac_graph::record_unless_failed(|| work(self)).inspect_err(|_| {
            let tracer = self.tracer();
            (tracer.draws, tracer.needs_mark, tracer.cost) = (before.0, before.1, before.2);
            tracer.failures.truncate(before.3);
        })
    }

    /// Runs `work` inside a branch or a loop.
    fn within<T>(&mut self, recorder: &sumac_graph::Recorder, work: impl FnOnce(&mut Self) -> T) -> T {
        let tracer = self.tracer();
        tracer.scopes += 1;
        let outer = std::mem::replace(&mut tracer.scope, tracer.scopes);
        let result = recorder.enter(|| work(self));
        self.tracer().scope = outer;
        result
    }

    fn build_traced(&mut self, form: &Form, leaves: &mut dyn Iterator<Item = Tensor>) -> Result<Value> {
        self.tracer().has_variants |= form.any(&|form| matches!(form, Form::Either(_)));
        form.build(&mut leaves.map(Value::Tensor), &[])
    }

    /// In a trace, a warning that has not been given yet is left for the interpreter to give.
    pub(super) fn defer_warning(&mut self) {
        let given = self.vm.warned.len();
        self.tracer().lacks.push(Lack::Warning(given));
        self.tracer().has_warned = true;
    }

    /// The seed and the number of the next stream, as values of the trace.
    pub(super) fn traced_stream(&mut self) -> Result<[Tensor; 2]> {
        let is_plain = self.may_draw();
        let tracer = self.tracer();
        let Some([seed, first]) = tracer.seed.clone().filter(|_| is_plain) else {
            tracer.has_refused_draw = true;
            return Err(refused_draw());
        };
        let taken = tracer.draws.to_tensor()?;
        tracer.draws = loops::successor(&taken)?.into();
        tracer.sources.has_drawn = true;
        Ok([seed, Tensor::map(&sumac_graph::ops::WRAPPING_ADD, &[&first, &taken])?])
    }
}
