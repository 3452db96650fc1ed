//! A compiled program as one operation of the graph, so that transforms which are already running can go through it.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use sumac_array::{Array, Error, Result, error, interrupt};
use sumac_graph::{Cotangent, Linearized, Opaque, Program, Pullback, Recorded, Recorder, Tensor, TensorFn, Type};

use crate::evaluate::evaluate;
use crate::executable::{Datum, Executable, Input};
use crate::prepared::Prepared;
use crate::reverse::{Reversed, input_types, marked, spread, with_replaced};
use crate::tangent::with_tangents;
use crate::{Control, higher};

/// The program of a [`Whole`], with what has been made from it.
struct Source {
    program: Program,
    executable: OnceCell<Executable>,
    /// By the inputs that are active: the rule, and its forward and backward programs.
    derivatives: RefCell<Vec<(Vec<bool>, Rc<Derivative>)>>,
}

struct Derivative {
    reversed: Reversed,
    forward: Rc<Source>,
    backward: Rc<Source>,
    tangents: OnceCell<Rc<Source>>,
}

/// A program with no marks, which either gives its outputs or fails. It is compiled when it is first run.
#[derive(Clone)]
pub struct Whole {
    source: Rc<Source>,
    /// What a forward program has saved for a backward one.
    records: Rc<RefCell<Vec<Array>>>,
    /// Those that a backward program reads besides, when it has been differentiated in turn.
    earlier: Vec<Array>,
    stack_floor: usize,
}

impl Source {
    fn new(program: Program) -> Rc<Source> {
        Rc::new(Source { program, executable: OnceCell::new(), derivatives: RefCell::default() })
    }

    fn prepare(&self) -> Result<Rc<Prepared>> {
        Prepared::new(&self.program, vec![Input { is_movable: true, strides: None }; self.program.inputs.len()])
    }

    fn derivative(&self, active: &[bool]) -> Result<Rc<Derivative>> {
        if let Some((_, known)) = self.derivatives.borrow().iter().find(|known| known.0 == active) {
            return Ok(known.clone());
        }
        let types = input_types(&self.program);
        let mut reversed = Reversed::new(&Control::Block(self.program.clone()), &types, active)?;
        let [forward, backward] =
            [&mut reversed.forward, &mut reversed.backward].map(|own| Source::new(std::mem::take(own)));
        let derivative = Rc::new(Derivative { reversed, forward, backward, tangents: OnceCell::new() });
        self.derivatives.borrow_mut().push((active.to_vec(), derivative.clone()));
        Ok(derivative)
    }
}

impl Whole {
    pub fn new(program: Program, stack_floor: usize) -> Whole {
        Whole { source: Source::new(program), records: Rc::default(), earlier: Vec::new(), stack_floor }
    }

    /// For judging whether it is worth compiling.
    pub fn prepare(&self) -> Result<Rc<Prepared>> {
        self.source.prepare()
    }

    pub fn apply(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Tensor::call(Whole { records: Rc::default(), ..self.clone() }, inputs)
    }

    pub(crate) fn program(&self) -> &Program {
        &self.source.program
    }

    /// The program that also takes tangents of the `active` inputs, and gives those of the `results`.
    pub(crate) fn tangents(&self, active: &[bool], results: &[bool]) -> Result<Whole> {
        let known = &self.source.derivative(active)?.tangents;
        let source = match known.get() {
            Some(source) => source,
            None => with_tangents(self.program(), active, results).map(|new| known.get_or_init(|| Source::new(new)))?,
        };
        Ok(Whole { source: source.clone(), ..self.clone() })
    }

    /// If this is the error of a run that failed: how many passes of the outermost loop it had finished.
    pub fn passes_before(error: &Error) -> Option<usize> {
        error.payload::<Failed>().map(|failed| failed.0)
    }
}

/// Records `work`, and runs it as machine code. Gives nothing if it is to be interpreted instead, as after a failure.
pub fn run_once(inputs: &[Tensor], work: TensorFn) -> Result<Option<Vec<Tensor>>> {
    sumac_graph::flush()?;
    let recorder = Recorder::default();
    let parameters: Vec<Tensor> = inputs.iter().map(|input| recorder.parameter(input.ty())).collect();
    let outcome = recorder.enter(|| work(&parameters)).and_then(|outputs| {
        let (program, captured) = recorder.finish(&outputs)?;
        let whole = Whole::new(program, 0);
        whole.prepare()?.require_small()?;
        whole.apply(&[inputs, &captured].concat())
    });
    match outcome {
        Err(error) if error.is_failure() => {
            sumac_graph::discard_pending();
            sumac_graph::note_compiling(|| format!("no machine code for a module's loop: {}", error.message()));
            Ok(None)
        }
        outcome => {
            outcome.inspect(|_| sumac_graph::note_compiling(|| "machine code for a module's loop".to_owned())).map(Some)
        }
    }
}

struct Failed(usize);

impl Opaque for Whole {
    fn name(&self) -> &str {
        "machine code"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(self.source.program.output_types())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let source = &self.source;
        let executable = match source.executable.get() {
            Some(known) => known,
            None => source.prepare()?.compile().map(|new| source.executable.get_or_init(|| new))?,
        };
        let mut inputs: Vec<Datum> = inputs.iter().cloned().map(Datum::Array).collect();
        let mut records = self.records.borrow_mut();
        if records.is_empty() {
            records.extend_from_slice(&self.earlier);
        }
        let left = executable.run_with(&mut inputs, &mut records, self.stack_floor)?;
        if left.exit.is_none() {
            interrupt::check()?;
            return Err(error!("compiled code has failed").with_payload(Failed(left.passes)));
        }
        Ok(left.values.into_iter().map(Datum::into_array).collect())
    }

    fn record(&self, inputs: &[Tensor], active: &[bool]) -> Option<Result<Recorded>> {
        Some(self.source.derivative(active).and_then(|derivative| {
            if inputs.iter().any(Tensor::is_taped) && self.earlier.is_empty() {
                return higher::record(self, inputs, active, &derivative.reversed.active);
            }
            let earlier = [&self.earlier[..], &self.records.borrow()].concat();
            let forward = Whole { source: derivative.forward.clone(), records: Rc::default(), earlier, ..self.clone() };
            let mut results = Tensor::call(forward.clone(), inputs)?;
            let (address, active) = (results.remove(results.len() - 1), derivative.reversed.active.clone());
            let rule = Rule { source: self.source.clone(), derivative, forward, address };
            Ok(Recorded { results, active, rule: Rc::new(rule) })
        }))
    }
}

/// The derivative rule of one run.
struct Rule {
    source: Rc<Source>,
    derivative: Rc<Derivative>,
    forward: Whole,
    address: Tensor,
}

impl Opaque for Rule {
    fn name(&self) -> &str {
        "for"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(self.source.program.output_types())
    }

    fn run(&self, _inputs: &[Array]) -> Result<Vec<Array>> {
        Err(error!("internal error: a derivative rule was applied"))
    }

    fn accumulates(&self) -> bool {
        true
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let (reversed, earlier) = (&self.derivative.reversed, self.forward.records.borrow().clone());
        let backward =
            Whole { source: self.derivative.backward.clone(), records: Rc::default(), earlier, ..self.forward };
        reversed.cotangents(at, &Tensor::call(backward, &reversed.operands(at, &self.address)?)?)
    }

    /// The cotangents from a tape that sees every operation, as it does in the interpreter.
    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        if !self.forward.earlier.is_empty() {
            // A program that reads records has no other way to run.
            return at.by_problem(0, self.pullback(at)?);
        }
        pull_by_steps(at, |inputs| evaluate(&self.source.program, inputs))
    }
}

/// The cotangents of an operation, from a tape that sees every step of what `run` does in its place.
pub(crate) fn pull_by_steps(
    at: &Pullback,
    run: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>>,
) -> Result<Vec<Option<Cotangent>>> {
    let given: Vec<bool> = at.cotangents.iter().map(Option::is_some).collect();
    let mut work = |watched: &[Tensor]| Ok(marked(&run(with_replaced(at.inputs, at.wanted, watched))?, &given));
    let seeds = (0..given.len()).filter(|&output| given[output]).map(|output| at.masked(output));
    let seeds: Vec<Cotangent> = seeds.collect::<Result<_>>()?;
    Ok(spread(at.wanted, &Linearized::pull_through(&marked(at.inputs, at.wanted), &mut work, &seeds)?))
}
