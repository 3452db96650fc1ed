//! Sums of products: `@`, `einsum` and their kin all build one primitive.

use sumac_array::{Result, Shape, Step, View, bail, shape};
use sumac_engine::Reducer;

use crate::dispatch::bind::bind;
use crate::{Contraction, Labels, Prim, ScalarOp, Tensor, Typing, ops};

impl Tensor {
    /// Multiplies the operands, matching axes by label, and sums over the labels that `output` lacks.
    /// A label repeated within an operand takes its diagonal, and a unit axis broadcasts.
    pub fn contract(operands: &[(&Tensor, &[u32])], output: &[u32]) -> Result<Tensor> {
        Tensor::contract_with(operands, output, false)
    }

    /// As [`Tensor::contract`]; with `wrapping`, signed integers wrap rather than fail.
    pub fn contract_with(operands: &[(&Tensor, &[u32])], output: &[u32], wrapping: bool) -> Result<Tensor> {
        let dtype = Typing::Arithmetic.resolve("@", operands.iter().map(|(x, _)| x.kind()))?;
        let lengths = label_lengths(operands)?;
        let length = |label: &u32| lengths.iter().find(|known| known.0 == *label).map(|known| known.1);
        let repeats = (0..output.len()).any(|k| output[..k].contains(&output[k]));
        let Some(result) =
            output.iter().map(length).collect::<Option<Shape>>().filter(|_| !repeats && !operands.is_empty())
        else {
            bail!("each axis of a contraction's result must appear once there, and in an operand");
        };
        shape::check_rank(result.len())?;
        shape::checked_size(&result)?;
        let (mut tensors, mut inputs) = (Vec::new(), Vec::new());
        for &(tensor, labels) in operands {
            let mut view = View { starts: labels.iter().map(|_| 0).collect(), ..View::default() };
            let mut kept = Labels::new();
            for (source, label) in
                labels.iter().enumerate().filter(|&(k, label)| length(label) == Some(tensor.shape()[k]))
            {
                let axis = kept.iter().position(|seen| seen == label).unwrap_or(kept.len());
                if axis == kept.len() {
                    kept.push(*label);
                    view.shape.push(tensor.shape()[source]);
                }
                view.steps.push(Step { axis, source, by: 1 });
            }
            tensors.push(tensor.cast(dtype)?.view_unchecked(view)?);
            inputs.push(kept);
        }
        let contraction = Contraction { inputs, output: Labels::from_slice(output), wrapping };
        Ok(contraction.bind(&tensors.iter().collect::<Vec<_>>())?.made_of(operands.iter().map(|operand| operand.0)))
    }

    /// NumPy's `matmul`.
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        let (left, right) = (self.shape(), other.shape());
        let shapes = || format!("{} and {}", shape::format(left), shape::format(right));
        let (Some(inner), Some(outer)) = (left.last(), right.get(right.len().saturating_sub(2))) else {
            bail!("`@` needs arrays with at least one axis, but the shapes are {}", shapes(); "to scale, write `*`");
        };
        if inner != outer {
            bail!("cannot multiply shapes {} with `@`: the inner lengths, {inner} and {outer}, differ", shapes();
                "the last axis on the left must match the first matrix axis on the right; `.T` transposes");
        }
        if let (Some(a), Some(b), ..=2) = (self.ready(), other.ready(), left.len().max(right.len()))
            && a.dtype() == b.dtype()
            && a.dtype().is_inexact()
        {
            return Ok(Tensor::from(sumac_engine::matmul(a, b)?).made_of([self, other]));
        }
        let stack = |shape: &[usize]| Shape::from_slice(&shape[..shape.len().saturating_sub(2)]);
        let Ok(batch) = shape::broadcast(&stack(left), &stack(right)) else {
            bail!("cannot multiply shapes {} with `@`: the axes before the matrices do not broadcast", shapes());
        };
        let count = batch.len() as u32;
        let (row, sum, column) = (count, count + 1, count + 2);
        let labels = |rank: usize, matrix: [u32; 2]| -> Labels {
            if rank == 1 {
                [sum].into_iter().collect()
            } else {
                (count + 2 - rank as u32..count).chain(matrix).collect()
            }
        };
        let output: Labels =
            (0..count).chain((left.len() > 1).then_some(row)).chain((right.len() > 1).then_some(column)).collect();
        Tensor::contract(
            &[(self, &labels(left.len(), [row, sum])), (other, &labels(right.len(), [sum, column]))],
            &output,
        )
    }
}

fn label_lengths(operands: &[(&Tensor, &[u32])]) -> Result<Vec<(u32, usize)>> {
    let mut lengths: Vec<(u32, usize)> = Vec::new();
    for (tensor, labels) in operands {
        if labels.len() != tensor.rank() {
            bail!("{} axes are named for an array of shape {}", labels.len(), shape::format(tensor.shape()));
        }
        for (&label, &length) in labels.iter().zip(tensor.shape()) {
            match lengths.iter_mut().find(|known| known.0 == label) {
                None => lengths.push((label, length)),
                Some(known) if known.1 == 1 => known.1 = length,
                Some(known) if known.1 == length || length == 1 => {}
                Some(known) => {
                    let shapes: Vec<String> = operands.iter().map(|(x, _)| shape::format(x.shape())).collect();
                    bail!(
                        "axes that go together have lengths {} and {length}, in shapes {}",
                        known.1,
                        shapes.join(", ")
                    );
                }
            }
        }
    }
    Ok(lengths)
}

impl Contraction {
    /// Every label with its length: the output's first, then the summed ones.
    pub fn space(&self, shapes: &[&[usize]]) -> (Labels, Shape) {
        let mut labels = self.output.clone();
        let mut lengths: Shape = labels.iter().map(|_| 1).collect();
        for (label, &length) in self.inputs.iter().zip(shapes).flat_map(|(labels, shape)| labels.iter().zip(*shape)) {
            match labels.iter().position(|known| known == label) {
                Some(axis) => lengths[axis] = length,
                None => {
                    labels.push(*label);
                    lengths.push(length);
                }
            }
        }
        (labels, lengths)
    }

    pub(crate) fn space_of(&self, operands: &[&Tensor]) -> (Labels, Shape) {
        self.space(&operands.iter().map(|x| x.shape()).collect::<Vec<_>>())
    }

    /// Whether a library call has nothing to offer over a fused product and sum.
    fn is_better_fused(&self, operands: &[&Tensor]) -> bool {
        let rank = self.space_of(operands).0.len();
        // Signed products are checked one by one when fused, but only their sum has to fit.
        let exact = !operands[0].dtype().is_signed() || self.wrapping;
        // Computing a pending operand that spans every label would make a temporary the size of the iteration space.
        let spans = |x: &&Tensor| x.rank() == rank && x.lazy().is_some_and(|value| value.ready().is_none());
        rank == self.output.len() || exact && (operands.len() == 1 || operands.iter().any(spans))
    }

    pub(crate) fn bind(self, operands: &[&Tensor]) -> Result<Tensor> {
        match self.is_better_fused(operands) {
            true => self.fused(operands, if self.wrapping { &ops::WRAPPING_MUL } else { &ops::MUL }),
            false => bind(&Prim::Contract(self), operands),
        }
    }

    fn fused(&self, operands: &[&Tensor], multiply: &'static ScalarOp) -> Result<Tensor> {
        let (labels, lengths) = self.space_of(operands);
        shape::checked_size(&lengths)?;
        let mut product: Option<Tensor> = None;
        for (operand, own) in operands.iter().zip(&self.inputs) {
            let axes = own.iter().filter_map(|label| labels.iter().position(|known| known == label));
            let mut shape: Shape = labels.iter().map(|_| 1).collect();
            axes.clone().for_each(|axis| shape[axis] = lengths[axis]);
            let factor = operand.view_unchecked(View::spread(operand.shape(), &shape, axes))?;
            product = Some(match product {
                Some(so_far) => bind(&Prim::Map(multiply), &[&so_far, &factor])?,
                None => factor,
            });
        }
        let Some(product) = product else { bail!("a contraction needs an operand") };
        let reducer = if product.dtype().is_inexact() { Reducer::Sum } else { Reducer::WrappingSum };
        match labels.len() == self.output.len() {
            true => Ok(product),
            false => bind(&Prim::Reduce(reducer, (self.output.len()..labels.len()).collect()), &[&product]),
        }
    }
}
