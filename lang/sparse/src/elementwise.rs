//! Elementwise functions whose result is sparse too.

use std::rc::Rc;

use sumac_array::{Result, shape};
use sumac_graph::{ScalarOp, Tensor, ops};

use crate::matrix::varies;
use crate::{Pattern, Sparse};

/// An argument that is stored in either way.
#[derive(Clone)]
pub enum Operand {
    Sparse(Sparse),
    Dense(Tensor),
}

impl Operand {
    pub fn shape(&self) -> &[usize] {
        match self {
            Operand::Sparse(matrix) => matrix.shape(),
            Operand::Dense(tensor) => tensor.shape(),
        }
    }

    pub fn dense(&self) -> Result<Tensor> {
        match self {
            Operand::Sparse(matrix) => matrix.dense(),
            Operand::Dense(tensor) => Ok(tensor.clone()),
        }
    }
}

impl Pattern {
    /// The elements at the entries, of an array that broadcasts to the pattern's shape. A scalar stays one.
    pub fn sample(&self, array: &Tensor) -> Result<Tensor> {
        let axes = (2 - array.rank()..2).zip(array.shape());
        let indices = axes.map(|(axis, &length)| if length == 1 { Ok(0.into()) } else { self.indices(axis) });
        if array.rank() == 0 { Ok(array.clone()) } else { array.gather(&indices.collect::<Result<Vec<_>>>()?) }
    }
}

/// One pattern for all the matrices, and the values of each on it.
fn aligned(matrices: &[&Sparse], needs_all: bool) -> Result<(Rc<Pattern>, Vec<Tensor>)> {
    let (mut pattern, mut values) = (matrices[0].pattern.clone(), Vec::new());
    for matrix in matrices {
        if *matrix.pattern == *pattern {
            values.push(matrix.values.clone());
            continue;
        }
        let (merged, [earlier, own]) = pattern.merged(&matrix.pattern, needs_all)?;
        values = values.iter().map(|values| earlier.apply(values)).collect::<Result<_>>()?;
        values.push(own.apply(&matrix.values)?);
        pattern = merged;
    }
    Ok((pattern, values))
}

impl Sparse {
    /// Two matrices of one shape, each with an entry wherever either has one.
    pub fn side_by_side(&self, other: &Sparse) -> Result<[Sparse; 2]> {
        let (pattern, values) = aligned(&[self, other], false)?;
        Ok([0, 1].map(|k| Sparse { pattern: pattern.clone(), values: values[k].clone() }))
    }

    /// `op` of the operands, if that is sparse.
    pub fn map(op: &'static ScalarOp, operands: &[Operand]) -> Result<Option<Sparse>> {
        let is_quotient = op.is(&ops::DIV)
            && matches!(operands, [Operand::Sparse(a), b] if match b {
                Operand::Sparse(b) => b.size() < a.size(),
                Operand::Dense(_) => true,
            });
        let is_product = op.is(&ops::MUL) || op.is(&ops::AND) || is_quotient;
        Sparse::map_with(operands, is_product, &mut |args| Tensor::map(op, &args.iter().collect::<Vec<_>>()))
    }

    /// The elementwise function `f` of the operands, if that is sparse. A product is zero wherever any sparse operand
    /// has no entry. Any other function must give zero there, which only known scalars can promise.
    pub fn map_with(
        operands: &[Operand],
        is_product: bool,
        f: &mut dyn FnMut(&[Tensor]) -> Result<Tensor>,
    ) -> Result<Option<Sparse>> {
        let whole = operands.iter().try_fold(Default::default(), |so_far: sumac_array::Shape, operand| {
            shape::broadcast(&so_far, operand.shape())
        })?;
        // A sparse row or column that is broadcast counts as dense.
        let spanning: Vec<Option<&Sparse>> = (operands.iter())
            .map(|operand| match operand {
                Operand::Sparse(matrix) if matrix.shape()[..] == whole[..] => Some(matrix),
                _ => None,
            })
            .collect();
        let matrices: Vec<&Sparse> = spanning.iter().flatten().copied().collect();
        if matrices.is_empty() {
            return Ok(None);
        }
        if !is_product {
            let at_absent = operands.iter().zip(&spanning).map(|pair| match pair {
                (_, Some(matrix)) => Tensor::zeros(&[], matrix.dtype()).ok(),
                (Operand::Dense(scalar), _) if scalar.rank() == 0 && !varies(scalar) => Some(scalar.clone()),
                _ => None,
            });
            let Some(args) = at_absent.collect::<Option<Vec<_>>>() else { return Ok(None) };
            // The interpreter's result may be sparse, so code that is being compiled must ask for the scalars' values.
            args.iter().try_for_each(|arg| arg.array().map(drop))?;
            if !f(&args).and_then(|result| result.item()).is_ok_and(|result| !result.is_true()) {
                return Ok(None);
            }
        }
        let (pattern, values) = aligned(&matrices, is_product)?;
        let mut values = values.into_iter();
        let args = operands.iter().zip(&spanning).map(|(operand, matrix)| match matrix.and_then(|_| values.next()) {
            Some(values) => Ok(values),
            None => pattern.sample(&operand.dense()?),
        });
        let values = f(&args.collect::<Result<Vec<_>>>()?)?;
        let result = Sparse::new(pattern, values)?;
        Ok(Some(if result.dtype().is_bool() { result.pruned()? } else { result }))
    }
}
