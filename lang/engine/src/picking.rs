//! Gathering a few elements of a huge pending array by computing only those, as a product with a sparse matrix needs.

use sumac_array::{Array, Result, Scalar, Shape, View};

use crate::lazy::common_shape;
use crate::node::Op;
use crate::{Lazy, funcs};

/// A pending array is worth picking from if it has this many elements, and this many for each that is wanted.
const HUGE: usize = 1 << 20;
const SPARSITY: usize = 16;
/// Work that is shared within the graph is done once for each use, so the graph must be cheap even then.
const COSTLIEST: u32 = 1000;

fn constant(value: isize) -> Lazy {
    Array::scalar(Scalar::I64(value as i64)).into()
}

impl Lazy {
    /// What [`Lazy::gather`] gives, if this is a map or a view that is better left pending.
    pub(crate) fn picked(&self, indices: &[&Lazy]) -> Result<Option<Lazy>> {
        let is_whole = indices.len() == self.shape().len();
        let Some(node) = self.pending().filter(|node| is_whole && node.size() >= HUGE && node.cost <= COSTLIEST) else {
            return Ok(None);
        };
        let positions: Shape = common_shape(indices)?;
        if node.is_unchecked.get() || positions.iter().product::<usize>() > node.size() / SPARSITY {
            return Ok(None);
        }
        let through = |operand: &Lazy, view: &View| {
            let mut own: Vec<Lazy> = view.starts.iter().map(|&start| constant(start as isize)).collect();
            for step in &view.steps {
                let moved = Lazy::map(&funcs::WRAPPING_MUL, &[indices[step.axis], &constant(step.by)])?;
                own[step.source] = Lazy::map(&funcs::WRAPPING_ADD, &[&own[step.source], &moved])?;
            }
            operand.gather(&own.iter().collect::<Vec<_>>())
        };
        let (op, operands, views): (_, Vec<Lazy>, Vec<View>) = match &*node.op.borrow() {
            Some(Op::Map(op, operands)) => {
                let views = operands.iter().map(|operand| View::broadcast(operand.shape(), &node.shape));
                (Some(*op), operands.to_vec(), views.collect())
            }
            Some(Op::View(view, operand)) => (None, vec![operand.clone()], vec![view.clone()]),
            _ => return Ok(None),
        };
        let mut parts =
            operands.iter().zip(&views).map(|(operand, view)| through(operand, view)).collect::<Result<Vec<_>>>()?;
        let result = match op {
            Some(op) => {
                let parts: Vec<&Lazy> = parts.iter().collect();
                Lazy::scalarwise(op, &parts, common_shape(&parts)?, node.dtype, false)?
            }
            None => parts.swap_remove(0),
        };
        result.view(&View::broadcast(result.shape(), &positions)).map(Some)
    }
}
