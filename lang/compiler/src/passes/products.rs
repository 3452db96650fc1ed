//! Cheaper forms of contractions, which add their terms in the engine's order.

use sumac_array::View;
use sumac_engine::{Reducer, SMALL, SmallProduct, funcs};
use sumac_graph::{Contraction, Labels, Type};

use super::rewrite::failing;
use super::scopes::{Conduct, Scopes};
use crate::ir::{Op, Var};
use crate::tiled::is_tiled;

impl Scopes {
    /// An outer product, a long dot product, or a small stack of thin products, as the engine does it.
    fn as_product_and_sum(&mut self, contraction: &Contraction, operands: &[Var], ty: &Type) -> Option<Var> {
        let (&[left, right], [a, b]) = (operands, &contraction.inputs[..]) else { return None };
        (ty.dtype.is_inexact() && self.unit.size(left)? > 0 && self.unit.size(right)? > 0).then_some(())?;
        let shapes = [left, right].map(|var| self.ty(var).shape);
        let (labels, lengths) = contraction.space(&[&shapes[0], &shapes[1]]);
        let (rank, size) = (ty.shape.len(), lengths.iter().product::<usize>());
        let count = |axes: std::ops::Range<usize>, among: [bool; 2]| -> usize {
            let is_among = |&axis: &usize| [a, b].map(|own| own.contains(&labels[axis])) == among;
            axes.filter(is_among).map(|axis| lengths[axis]).product()
        };
        let [batch, rows, columns] = [[true, true], [true, false], [false, true]].map(|among| count(0..rank, among));
        let terms = count(rank..labels.len(), [true, true]);
        let is_thin = rows.max(columns) == 1 || (rows.min(columns) == 1 && size / batch < 64);
        let is_long_dot = terms == size && terms > SmallProduct::LONGEST_DOT && (size <= SMALL || is_tiled(&[size]));
        let is_stack = batch > 1 && is_thin && size <= SMALL;
        (batch * rows * columns * terms == size && (terms == 1 || is_stack || is_long_dot)).then_some(())?;
        let factors = [(left, a), (right, b)].map(|(var, own)| {
            let places = own.iter().filter_map(|label| labels.iter().position(|other| other == label));
            self.view(var, &View::spread(&self.ty(var).shape, &lengths, places), &lengths)
        });
        let product = self.map(&funcs::MUL, &factors);
        Some(match terms {
            1 => self.reshape(product, ty.clone()),
            _ => self.reduce(Reducer::Sum, &(rank..labels.len()).collect(), product, ty.clone()),
        })
    }

    pub fn contract(&mut self, contraction: &Contraction, mut operands: Vec<Var>, ty: Type) -> Var {
        if let Some(result) = self.as_product_and_sum(contraction, &operands, &ty) {
            return result;
        }
        let Contraction { mut inputs, output, wrapping } = contraction.clone();
        // A matrix that a loop uses again and again is laid out for the product once.
        let columns = output.last().and_then(|last| inputs.iter().position(|labels| labels.contains(last)));
        if let (Some(at), 2, true) = (columns, operands.len(), ty.dtype.is_float())
            && let (matrix, &[first, second]) = (operands[at], &inputs[at][..])
            && self.is_invariant(matrix)
            && self.unit.size(matrix).is_some_and(|size| size <= SMALL)
            && !self.unit.is_tiny(matrix)
        {
            let (order, lengths) =
                (if Some(&second) == output.last() { [0, 1] } else { [1, 0] }, self.ty(matrix).shape);
            if (output.len() == 2 && !ty.shape.contains(&1)) || lengths[order[0]] <= SmallProduct::CHAINED {
                let view = View::permute(&lengths, &order);
                let turned = self.view(matrix, &view, &view.shape);
                operands[at] = self.emit(Op::Dense, vec![turned], self.ty(turned), Conduct::Free);
                inputs[at] = Labels::from_slice(&order.map(|axis| [first, second][axis]));
            }
        }
        // Whatever is not a product of two small arrays of floats goes to the engine, which can be interrupted.
        let fails = !ty.dtype.is_float() || operands.len() != 2;
        self.emit(Op::Contract(inputs, output, wrapping), operands, ty, failing(fails))
    }
}
