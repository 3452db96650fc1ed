//! Whole Jacobians, as batches of pullbacks.

use sumac_array::{Result, bail};

use super::vmap::vmap;
use crate::{Linearized, Tensor};

/// A Jacobian is computed in blocks of rows whose seeds and results have about this many elements.
const BLOCK_ELEMENTS: usize = 1 << 23;

impl Linearized {
    /// Pulls each element of output `k` in turn: per input, the output's axes and then the input's.
    fn rows(&self, k: usize) -> Result<Vec<Tensor>> {
        let (inputs, outputs) = (self.inputs(), self.outputs());
        let (count, shape) = (outputs[k].size(), outputs[k].shape());
        let per_row: usize = inputs.iter().chain(&outputs).map(Tensor::size).sum();
        let block = (BLOCK_ELEMENTS / per_row.max(1)).max(1);
        let positions = Tensor::iota(count)?;
        let mut blocks = vec![Vec::new(); inputs.len()];
        for start in (0..count.max(1)).step_by(block) {
            let pulled = vmap(&[positions.slice(0, start, count.min(start + block))?], &[true], &mut |position| {
                let mut seeds: Vec<Tensor> = outputs.iter().map(Tensor::zeros_like).collect::<Result<_>>()?;
                seeds[k] = positions.eq(&position[0])?.reshape(shape)?;
                self.pull(&seeds)
            })?;
            for (parts, part) in blocks.iter_mut().zip(pulled) {
                parts.push(part.computed()?);
            }
        }
        let join = |(parts, input): (&Vec<Tensor>, &Tensor)| {
            Tensor::concat(parts, 0)?.reshape(&[shape, input.shape()].concat())
        };
        blocks.iter().zip(&inputs).map(join).collect()
    }

    /// For each output, its derivative by each input.
    pub fn partials(&self) -> Result<Vec<Vec<Tensor>>> {
        let (inputs, outputs) = (self.inputs(), self.outputs());
        let size = |tensors: &[Tensor]| tensors.iter().map(Tensor::size).sum::<usize>();
        let complex = |tensors: &[Tensor]| tensors.iter().any(|tensor| tensor.dtype().is_complex());
        if complex(&inputs) && complex(&outputs) {
            bail!("a Jacobian needs real arguments or real results"; "use `jvp`, or split into real and imaginary parts");
        }
        // A forward pass costs about two backward ones.
        if !complex(&outputs) && (complex(&inputs) || size(&outputs) <= 2 * size(&inputs)) {
            return (0..outputs.len()).map(|k| self.rows(k)).collect();
        }
        let transposed = self.transposed()?;
        let mut table = vec![Vec::new(); outputs.len()];
        for (k, input) in inputs.iter().enumerate() {
            for (row, columns) in table.iter_mut().zip(transposed.rows(k)?) {
                row.push(columns.permute(&(input.rank()..columns.rank()).chain(0..input.rank()).collect::<Vec<_>>())?);
            }
        }
        Ok(table)
    }
}
