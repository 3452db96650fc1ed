//! Operations that the graph cannot see into: a sort, an FFT, a factorisation.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

use sumac_array::{Array, Error, Result, Shape, error};
use sumac_engine::Reducer;

use crate::{Cotangent, Dialect, Tensor, Type};

/// An operation with its own implementation and rules. Apply it with [`Tensor::call`].
pub trait Opaque: Any {
    /// As users write it.
    fn name(&self) -> &str;

    /// The results' shapes and dtypes. Asked only while transforming.
    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>>;

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>>;

    /// The inputs' cotangents, `None` for zero. Write it with tensor operations, linear in the results' cotangents:
    /// forward mode and higher derivatives come from differentiating it. Complex cotangents follow JAX, so the
    /// pullback of a holomorphic map is its plain transpose, not conjugated.
    fn pullback(&self, _at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        Err(no_rule(self.name()))
    }

    /// For an operation that keeps what its derivative needs while it runs. A tape calls this in place of the
    /// operation, with the `active` inputs being those that it watches.
    fn record(&self, _inputs: &[Tensor], _active: &[bool]) -> Option<Result<Recorded>> {
        None
    }

    /// Whether [`Opaque::pullback`] adds to [`Pullback::sums`] and gives those, so that reading a part of a large
    /// input costs only that part on the way back.
    fn accumulates(&self) -> bool {
        false
    }

    /// Whether it belongs in a program that is being recorded even when all its inputs are known.
    fn is_control(&self) -> bool {
        false
    }

    /// A quicker way for compiled code to run it on row-major inputs of these types.
    fn shortcut(&self, _inputs: &[Type]) -> Option<Shortcut> {
        None
    }

    /// Whether the last run has left a warning, which only the interpreter can give. Asking forgets it.
    fn has_warned(&self) -> bool {
        false
    }

    /// The inputs' cotangents, with which of their elements are used: by default, all if any result is.
    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        at.by_problem(0, self.pullback(at)?)
    }

    fn batching(&self) -> Batching {
        Batching::Loop
    }

    /// A better way than [`Opaque::batching`] for these inputs, if there is one. Those marked in `batched` have an
    /// extra first axis of `length`, and every result must have it.
    fn batch(&self, _inputs: &[Tensor], _batched: &[bool], _length: usize) -> Option<Result<Vec<Tensor>>> {
        None
    }

    /// For export: the same results from other tensor operations, if that is how to say it in this dialect.
    fn expand(&self, _dialect: Dialect, _inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        None
    }

    /// For export, when it does not expand: one operation's text, from after its `=`. `results` are their types.
    fn spell(&self, _dialect: Dialect, _operands: &[Operand], _results: &[String]) -> Option<String> {
        None
    }
}

/// Takes the addresses of the inputs and then of the results, and gives false where [`Opaque::run`] has to decide.
pub struct Shortcut(Box<OnAddresses>);

type OnAddresses = dyn Fn(&[*mut u8]) -> bool + Send + Sync;

impl Shortcut {
    /// `body` may rely on what [`Shortcut::run`] demands.
    pub fn new(body: impl Fn(&[*mut u8]) -> bool + Send + Sync + 'static) -> Shortcut {
        Shortcut(Box::new(body))
    }

    /// # Safety
    /// The addresses must be those of row-major arrays of the types that it was made for, and nothing else may refer to
    /// the results.
    #[inline]
    pub unsafe fn run(&self, addresses: &[*mut u8]) -> bool {
        (self.0)(addresses)
    }
}

/// What [`Opaque::record`] gives.
pub struct Recorded {
    pub results: Vec<Tensor>,
    /// For each result, whether it depends on an active input.
    pub active: Vec<bool>,
    /// The operation whose pullback the tape is to call.
    pub rule: Rc<dyn Opaque>,
}

/// How an opaque operation runs on a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Batching {
    /// Once per item.
    Loop,
    /// It treats extra leading axes, the same on all inputs, as a stack of problems.
    Leading,
}

/// What a derivative rule may use.
pub struct Pullback<'a> {
    pub inputs: &'a [Tensor],
    pub outputs: &'a [Tensor],
    /// One per output, `None` for zero. At least one is there.
    pub cotangents: &'a [Option<Tensor>],
    /// One per input: whether its cotangent is needed.
    pub wanted: &'a [bool],
    /// One per input if the operation [accumulates](Opaque::accumulates): its cotangent so far, for the rule to take.
    pub sums: &'a [Cell<Option<Tensor>>],
    /// One per output: see [`Cotangent::used`].
    pub used: &'a [Option<Tensor>],
    /// One per input: whether its cotangent's mask is needed.
    pub needs_mask: &'a [bool],
}

impl Pullback<'_> {
    /// The cotangent of output `k`, with zeros written out.
    pub fn cotangent(&self, k: usize) -> Result<Tensor> {
        self.cotangents[k].clone().map_or_else(|| self.outputs[k].zeros_like(), Ok)
    }

    /// The same, with its mask.
    pub fn masked(&self, k: usize) -> Result<Cotangent> {
        match &self.cotangents[k] {
            Some(value) => Ok(Cotangent { value: value.clone(), used: self.used[k].clone() }),
            None => Cotangent::unused(&self.outputs[k].ty()),
        }
    }

    /// Masks the inputs' cotangents, for an operation whose first `leading` axes, on all inputs and results, count
    /// separate problems. A problem is used if any of its results is.
    pub fn by_problem(&self, leading: usize, pulled: Vec<Option<Tensor>>) -> Result<Vec<Option<Cotangent>>> {
        let mut used = Tensor::from(false);
        for k in (0..self.outputs.len()).filter(|&k| self.cotangents[k].is_some()) {
            if self.used[k].is_none() {
                return Ok(pulled.into_iter().map(|value| value.map(Cotangent::from)).collect());
            }
            let within: Shape = (leading..self.outputs[k].rank()).collect();
            used = used.or(self.masked(k)?.mask()?.reduce(Reducer::Any, &within)?)?;
        }
        let masked = |value: Tensor| {
            let shape: Shape = used.shape().iter().copied().chain((leading..value.rank()).map(|_| 1)).collect();
            Cotangent::masked(value, Some(used.reshape(&shape)?))
        };
        pulled.into_iter().map(|value| value.map(masked).transpose()).collect()
    }
}

/// A value in exported text.
pub struct Operand {
    /// Such as `%3`.
    pub name: String,
    /// Such as `tensor<4x4xf64>`.
    pub type_text: String,
    pub ty: Type,
}

pub(crate) fn no_rule(function: &str) -> Error {
    error!("`{function}` has no derivative rule"; "if its argument should count as a constant, wrap it in `stop_gradient(…)`")
}
