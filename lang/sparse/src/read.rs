//! Reading a part of a sparse matrix. A block is sparse, and anything else is dense.

use std::rc::Rc;

use sumac_array::{Array, DType, Result};
use sumac_graph::{Batching, Combine, Dialect, Index, Opaque, Tensor, Type};

use crate::moves::Moves;
use crate::pattern::Builder;
use crate::subscripts::Selection;
use crate::{Operand, Pattern, Sparse};

impl Sparse {
    /// `self[indices]`.
    pub fn get(&self, indices: &[Index]) -> Result<Operand> {
        Ok(match Selection::new(*self.shape(), indices)? {
            Some(Selection::Block { rows, columns, shape }) => match self.block(&rows, &columns)? {
                block if shape.len() == 2 => Operand::Sparse(block),
                block => Operand::Dense(block.dense()?.reshape(&shape)?),
            },
            Some(Selection::Places { rows, columns }) => Operand::Dense(self.at(rows, columns)?),
            None => Operand::Dense(self.dense()?.get(indices)?),
        })
    }

    fn at(&self, rows: Tensor, columns: Tensor) -> Result<Tensor> {
        if self.pattern.is_empty() {
            return Tensor::zeros(rows.shape(), self.dtype());
        }
        let positions = Tensor::call_one(Find(self.pattern.clone()), &[rows, columns])?;
        let found = self.values.gather(&[positions.maximum(0)?])?;
        Ok(positions.lt(0)?.select(Tensor::zeros(&[], self.dtype())?, &found)?.made_of([&found]))
    }

    /// The rows and columns must be in range, and may repeat.
    pub(crate) fn block(&self, rows: &[i64], columns: &[i64]) -> Result<Sparse> {
        let is_all = |list: &[i64], axis: usize| list.iter().copied().eq(0..self.shape()[axis] as i64);
        if is_all(rows, 0) && is_all(columns, 1) {
            return Ok(self.clone());
        }
        // The places in `columns` of each column from the lowest to the highest, as compressed lists.
        let low = columns.iter().min().map_or(0, |&low| low as usize);
        let reach = columns.iter().max().map_or(0, |&high| high as usize + 1 - low);
        crate::pattern::check_room([rows.len(), columns.len().max(reach)], 0)?;
        let (mut starts, mut places) = (vec![0u32; reach + 2], vec![0; columns.len()]);
        columns.iter().for_each(|&column| starts[column as usize - low + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        for (place, &column) in (0u32..).zip(columns) {
            let next = &mut starts[column as usize - low + 1];
            places[*next as usize] = place;
            *next += 1;
        }
        let places_of = |at: usize| match (self.pattern.columns()[at] as usize).wrapping_sub(low) {
            column if column < reach => &places[starts[column] as usize..starts[column + 1] as usize],
            _ => &[],
        };
        let spans = || rows.iter().map(|&row| self.pattern.span(row as usize));
        let count = spans().flatten().map(|at| places_of(at).len()).sum();
        let mut builder = Builder::new([rows.len(), columns.len()], count)?;
        let (mut from, mut found) = (Vec::with_capacity(count), Vec::new());
        for span in spans() {
            found.extend(span.flat_map(|at| places_of(at).iter().map(move |&place| (place, at as u32))));
            found.sort_unstable();
            for (place, at) in found.drain(..) {
                builder.push(place);
                from.push(at);
            }
            builder.end_row()?;
        }
        self.moved(&(builder.finish(), Moves::picking(from, self.pattern.len())))
    }
}

/// Of rows and columns in range: the position of each entry, or -1.
struct Find(Rc<Pattern>);

impl Opaque for Find {
    fn name(&self) -> &str {
        "sparse []"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![inputs[0].clone()])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let (rows, columns) = (inputs[0].values::<i64>()?, inputs[1].values::<i64>()?);
        let find = |k: usize| self.0.find(rows[k] as usize, columns[k] as usize).map_or(-1, |at| at as i64);
        Ok(vec![Array::from_fn(inputs[0].shape(), find)?])
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        let looked_up = || {
            let mut table = Tensor::ones(self.0.shape(), DType::I64)?.neg()?;
            table.scatter(&[self.0.indices(0)?, self.0.indices(1)?], &Tensor::iota(self.0.len())?, Combine::Set)?;
            Ok(vec![table.gather(inputs)?])
        };
        Some(looked_up())
    }
}
