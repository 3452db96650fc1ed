//! Matrices made of others: Kronecker products, blocks and diagonals.

use sumac_array::{Result, bail, shape};
use sumac_graph::Tensor;

use crate::Sparse;
use crate::moves::{ABSENT, Moves};
use crate::pattern::{Builder, check_room};

/// The first row and column of a diagonal, and its length.
fn diagonal_span(shape: [usize; 2], offset: i64) -> (usize, usize, usize) {
    let distance = offset.unsigned_abs() as usize;
    let (row, column) = if offset < 0 { (distance, 0) } else { (0, distance) };
    (row, column, shape[0].saturating_sub(row).min(shape[1].saturating_sub(column)))
}

impl Sparse {
    pub fn kron(&self, other: &Sparse) -> Result<Sparse> {
        let (a, b) = (&self.pattern, &other.pattern);
        let count = a.len() * b.len();
        let mut builder = Builder::new([0, 1].map(|axis| a.shape()[axis] * b.shape()[axis]), count)?;
        let (mut outer, mut inner) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (i, k) in (0..a.shape()[0]).flat_map(|i| (0..b.shape()[0]).map(move |k| (i, k))) {
            for p in a.span(i) {
                for q in b.span(k) {
                    builder.push(a.columns()[p] * b.shape()[1] as u32 + b.columns()[q]);
                    outer.push(p as u32);
                    inner.push(q as u32);
                }
            }
            builder.end_row()?;
        }
        let (outer, inner) = (Moves::picking(outer, a.len()), Moves::picking(inner, b.len()));
        Sparse::new(builder.finish(), outer.apply(&self.values)?.mul(inner.apply(&other.values)?)?)
    }

    /// The sum of the parts, each with its first element at the row and column beside it.
    pub fn from_blocks(shape: [usize; 2], parts: &[([usize; 2], Sparse)]) -> Result<Sparse> {
        check_room(shape, parts.iter().map(|part| part.1.pattern.len()).sum())?;
        let entries = |([top, left], part): &([usize; 2], Sparse)| -> Vec<_> {
            part.pattern.entries().map(|(row, column)| ((top + row) as i64, (left + column) as i64)).collect()
        };
        let (rows, columns): (Vec<i64>, Vec<i64>) = parts.iter().flat_map(entries).unzip();
        let values: Vec<Tensor> = parts.iter().map(|part| part.1.values.clone()).collect();
        Sparse::assemble(shape, &rows, &columns, &Tensor::concat(&values, 0)?)
    }

    /// Joins along an axis. There must be a part.
    pub fn concat(parts: &[Sparse], axis: usize) -> Result<Sparse> {
        let (mut shape, mut placed) = (*parts[0].shape(), Vec::new());
        shape[axis] = 0;
        for part in parts {
            if part.shape()[1 - axis] != shape[1 - axis] {
                let (a, b) = (shape::format(parts[0].shape()), shape::format(part.shape()));
                bail!("cannot join shapes {a} and {b} along axis {axis}: the other axis must have the same length");
            }
            placed.push((if axis == 0 { [shape[0], 0] } else { [0, shape[1]] }, part.clone()));
            shape[axis] += part.shape()[axis];
        }
        Sparse::from_blocks(shape, &placed)
    }

    /// The matrix with these diagonals, each with its offset. One of a single value repeats it, and one that is too
    /// long is cut. There must be a diagonal.
    pub fn from_diagonals(shape: [usize; 2], diagonals: &[(i64, Tensor)]) -> Result<Sparse> {
        check_room(shape, 0)?;
        check_room(shape, diagonals.iter().map(|diagonal| diagonal_span(shape, diagonal.0).2).sum())?;
        let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (offset, diagonal) in diagonals {
            let (row, column, length) = diagonal_span(shape, *offset);
            values.push(match diagonal.shape() {
                [] | [1] => diagonal.broadcast_to(&[length])?,
                &[given] if given >= length => diagonal.slice(0, 0, length)?,
                given => bail!(
                    "diagonal {offset} of a matrix of shape {} has {length} entries, but its values have shape {}",
                    shape::format(&shape),
                    shape::format(given)
                ),
            });
            rows.extend((0..length).map(|k| (row + k) as i64));
            columns.extend((0..length).map(|k| (column + k) as i64));
        }
        Sparse::assemble(shape, &rows, &columns, &Tensor::concat(&values, 0)?)
    }

    /// The diagonal that lies `offset` places right of the main one.
    pub fn diagonal(&self, offset: i64) -> Result<Tensor> {
        let (row, column, length) = diagonal_span(*self.shape(), offset);
        let from = (0..length).map(|k| self.pattern.find(row + k, column + k).map_or(ABSENT, |at| at as u32));
        Moves::picking(from.collect(), self.pattern.len()).apply(&self.values)
    }
}
