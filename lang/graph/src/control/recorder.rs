//! Recording programs for the compiler, and what code that is being recorded can ask of it.

use std::rc::Rc;

use sumac_array::{Array, Result};

use crate::dispatch::stage::Builder;
use crate::dispatch::tensor::Repr;
use crate::{Opaque, Prim, Program, Tensor, Type, Var};

/// Runs `work`, and if that fails, takes what it has recorded out of the innermost program again.
pub fn record_unless_failed<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(builder) = crate::dispatch::level::innermost_builder() else { return work() };
    let before = builder.extent();
    work().inspect_err(|_| builder.rewind(before))
}

/// Records one [`Program`], with the meaning that its operations have when they run at once: checks included.
#[derive(Clone)]
pub struct Recorder(Rc<Builder>);

impl Default for Recorder {
    /// It takes the next level, so it must be entered from where it was made.
    fn default() -> Recorder {
        Recorder(Builder::new(None))
    }
}

impl Recorder {
    /// Adds an input, which may be done at any time before [`Recorder::finish`].
    pub fn parameter(&self, ty: Type) -> Tensor {
        self.0.parameter(ty)
    }

    /// Runs `work` with its operations on tracers going to this program.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.enter(work)
    }

    /// The program, and the tracers from outside that its last inputs stand for.
    pub fn finish(&self, outputs: &[Tensor]) -> Result<(Program, Vec<Tensor>)> {
        self.0.finish(outputs)
    }
}

impl Tensor {
    /// For a value of a program that is being recorded: what tells it from all others, whatever tensor holds it.
    pub fn identity(&self) -> Option<(usize, Var)> {
        let Repr::Staged { builder, var, .. } = self.live().repr() else { return None };
        Some((Rc::as_ptr(builder).addr(), *var))
    }

    /// Whether no transform sees it: it is a value, or stands for one in code that is being compiled.
    pub fn is_plain(&self) -> bool {
        match self.live().repr() {
            Repr::Staged { builder, .. } => builder.dialect.is_none() && !self.is_taped(),
            repr => matches!(repr, Repr::Value(_)),
        }
    }

    /// What `run` makes of the arrays of [plain](Tensor::is_plain) inputs, now or when the compiled code runs.
    pub fn from_plain(
        inputs: &[Tensor],
        ty: Type,
        run: impl Fn(&[Array]) -> Result<Array> + 'static,
    ) -> Result<Tensor> {
        Tensor::call_one(Plain(ty, Box::new(run)), inputs)
    }

    /// How many items of running batches it stands for.
    pub fn items(&self) -> usize {
        self.layers()
            .map(|layer| if let Repr::Batched { stack, .. } = layer.repr() { stack.shape()[0] } else { 1 })
            .product()
    }

    /// For such a value, the primitive that gave it and the operands, unless it is an input.
    pub fn definition(&self) -> Option<(Prim, Vec<Tensor>)> {
        let Repr::Staged { builder, var, .. } = self.live().repr() else { return None };
        builder.definition(*var)
    }
}

type Run = Box<dyn Fn(&[Array]) -> Result<Array>>;

/// An operation with a result of this type, and no rules.
struct Plain(Type, Run);

impl Opaque for Plain {
    fn name(&self) -> &str {
        "a library call"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![self.0.clone()])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![(self.1)(inputs)?])
    }
}
