//! Derivatives of functions on flat lists of tensors.
//!
//! Each operation states only its pullback. A pullback is linear, so differentiating it in turn gives forward mode.

use sumac_array::{Result, bail};

use super::tape::Walk;
use crate::{Cotangent, Tape, Tensor, TensorFn, without_warnings};

/// A function's results at one point, and its derivative there.
pub struct Linearized {
    tape: Tape,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

impl Linearized {
    /// Runs `f` on a tape. Integer inputs count as `f64`.
    pub fn new(inputs: &[Tensor], f: TensorFn) -> Result<Linearized> {
        crate::dispatch::level::check_depth()?;
        let tape = Tape::new();
        let inputs: Vec<Tensor> = inputs.iter().map(|input| tape.watch(input)).collect::<Result<_>>()?;
        let outputs = f(&inputs)?;
        tape.close();
        Ok(Linearized { tape, inputs, outputs })
    }

    pub fn inputs(&self) -> Vec<Tensor> {
        self.inputs.iter().map(Tensor::settled).collect()
    }

    pub fn outputs(&self) -> Vec<Tensor> {
        self.outputs.iter().map(Tensor::settled).collect()
    }

    /// The inputs' cotangents, given the outputs'.
    pub fn pull(&self, cotangents: &[Tensor]) -> Result<Vec<Tensor>> {
        if cotangents.len() != self.outputs.len() {
            bail!(
                "expected {} arrays, one for each of the function's, but got {}",
                self.outputs.len(),
                cotangents.len()
            );
        }
        let seeds: Vec<(&Tensor, &Tensor)> = self.outputs.iter().zip(cotangents).collect();
        let pulled = self.tape.pull(&seeds, &self.inputs)?.into_iter().zip(&self.inputs);
        pulled
            .map(|(cotangent, input)| Ok(cotangent.map_or_else(|| input.zeros_like(), Ok)?.with_weak(input.is_weak())))
            .collect()
    }

    /// The same within a derivative rule: masks go in and come out, and nothing warns.
    pub fn pull_in_rule(&self, cotangents: &[Cotangent]) -> Result<Vec<Cotangent>> {
        let seeds: Vec<(&Tensor, Cotangent)> = self.outputs.iter().zip(cotangents.iter().cloned()).collect();
        self.or_unused(self.tape.walk(&seeds, &self.inputs, Walk::Onward(None))?)
    }

    /// The rule of compiled code, for which `f` does the same work an operation at a time. A warning names those.
    pub fn pull_through(inputs: &[Tensor], f: TensorFn, cotangents: &[Cotangent]) -> Result<Vec<Cotangent>> {
        let linear = super::nan_origin::outside_rules(|| Linearized::new(inputs, f))?;
        let seeds: Vec<(&Tensor, Cotangent)> = linear.outputs.iter().zip(cotangents.iter().cloned()).collect();
        linear.or_unused(linear.tape.walk_inside(&seeds, &linear.inputs)?)
    }

    fn or_unused(&self, pulled: Vec<Option<Cotangent>>) -> Result<Vec<Cotangent>> {
        let pulled = pulled.into_iter().zip(&self.inputs);
        pulled.map(|(cotangent, input)| cotangent.map_or_else(|| Cotangent::unused(&input.ty()), Ok)).collect()
    }

    /// The transposed derivative: its `pull` takes the inputs' tangents and gives the outputs'.
    pub fn transposed(&self) -> Result<Linearized> {
        let zeros: Vec<Tensor> = self.outputs.iter().map(Tensor::zeros_like).collect::<Result<_>>()?;
        without_warnings(|| Linearized::new(&zeros, &mut |cotangents| self.pull(cotangents)))
    }
}

/// The results of `f`, and their tangents.
pub fn jvp(inputs: &[Tensor], tangents: &[Tensor], f: TensorFn) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let linear = Linearized::new(inputs, f)?;
    Ok((linear.outputs(), linear.transposed()?.pull(tangents)?))
}
