//! Derivatives of a compiled program's derivative.
//!
//! What a forward program saves has no derivative. So under a second tape the pullback is one operation, and since
//! `u · pullback(x, c) = tangent(x, u) · c`, its own pullback is a first derivative of the program's tangents.

use std::rc::Rc;

use sumac_array::{Array, Result, error};
use sumac_graph::{Cotangent, Linearized, Opaque, Pullback, Recorded, Tensor, Type};

use crate::evaluate::evaluate;
use crate::reverse::{marked, spread, with_replaced, with_sums};
use crate::run::{Whole, pull_by_steps};

/// From the program's inputs and the cotangents of its `results`, to those of its `active` inputs.
#[derive(Clone)]
struct Pulled {
    whole: Whole,
    active: Vec<bool>,
    results: Vec<bool>,
}

pub(crate) fn record(whole: &Whole, inputs: &[Tensor], active: &[bool], results: &[bool]) -> Result<Recorded> {
    let pulled = Pulled { whole: whole.clone(), active: active.to_vec(), results: results.to_vec() };
    Ok(Recorded { results: whole.apply(inputs)?, active: results.to_vec(), rule: Rc::new(Rule(pulled)) })
}

impl Pulled {
    fn by(&self, operands: &[Tensor], run: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>>) -> Result<Vec<Tensor>> {
        let (inputs, cotangents) = operands.split_at(self.active.len());
        let mut work = |own: &[Tensor]| Ok(marked(&run(with_replaced(inputs, &self.active, own))?, &self.results));
        sumac_graph::without_warnings(|| Linearized::new(&marked(inputs, &self.active), &mut work)?.pull(cotangents))
    }

    fn by_steps(&self, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        self.by(operands, |inputs| evaluate(self.whole.program(), inputs))
    }

    fn through_tangents(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let (inputs, cotangents) = at.inputs.split_at(self.active.len());
        let directions: Vec<Tensor> = (0..at.outputs.len()).map(|own| at.cotangent(own)).collect::<Result<_>>()?;
        let (tangents, wanted) = (self.whole.tangents(&self.active, &self.results)?, &at.wanted[..inputs.len()]);
        let linear = Linearized::new(&marked(inputs, wanted), &mut |own| {
            let operands = [with_replaced(inputs, wanted, own), directions.clone()].concat();
            Ok(tangents.apply(&operands)?.split_off(self.results.len()))
        })?;
        let pulled = sumac_graph::without_warnings(|| linear.pull(cotangents))?;
        Ok(spread(wanted, &pulled).into_iter().chain(linear.outputs().into_iter().map(Some)).collect())
    }
}

impl Opaque for Pulled {
    fn name(&self) -> &str {
        "for"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(marked(inputs, &self.active))
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let operands: Vec<Tensor> = inputs.iter().cloned().map(Tensor::from).collect();
        self.by(&operands, |inputs| self.whole.apply(&inputs))?.iter().map(Tensor::array).collect()
    }

    fn accumulates(&self) -> bool {
        true
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let terms = match self.through_tangents(at) {
            Err(error) if error.is_failure() => self.pull(at)?.into_iter().map(|own| Some(own?.value)).collect(),
            terms => terms?,
        };
        with_sums(at, terms)
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        pull_by_steps(at, |operands| self.by_steps(&operands))
    }
}

/// The derivative rule of a run whose inputs another tape is watching.
struct Rule(Pulled);

impl Opaque for Rule {
    fn name(&self) -> &str {
        "for"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        self.0.whole.types(inputs)
    }

    fn run(&self, _inputs: &[Array]) -> Result<Vec<Array>> {
        Err(error!("internal error: a derivative rule was applied"))
    }

    fn accumulates(&self) -> bool {
        true
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let given = (0..at.outputs.len()).filter(|&result| self.0.results[result]).map(|result| at.cotangent(result));
        let operands: Vec<Tensor> = at.inputs.iter().cloned().map(Ok).chain(given).collect::<Result<_>>()?;
        with_sums(at, spread(&self.0.active, &Tensor::call(self.0.clone(), &operands)?))
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        pull_by_steps(at, |inputs| evaluate(self.0.whole.program(), inputs))
    }
}
