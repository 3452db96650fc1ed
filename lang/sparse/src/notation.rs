//! Sparse matrices in index notation: `A[i, j]` stays the whole sparse matrix until it is summed or defines another.

use sumac_array::Result;
use sumac_graph::{Affine, Axis, Index, ScalarOp, Tensor, Typing, ops};

use crate::{Operand, Sparse};

/// The number `matrix[i, j]`, while two different indices run over all the rows and all the columns.
#[derive(Clone, Debug)]
pub struct Entry {
    pub matrix: Sparse,
    pub axes: [Axis; 2],
}

fn product(factors: &[Tensor]) -> Result<Tensor> {
    factors.iter().try_fold(1.into(), |product: Tensor, factor| product.mul(factor))
}

impl Entry {
    /// `matrix[indices]`, if each of two subscripts follows a running index of its own.
    pub fn new(matrix: &Sparse, indices: &[Index]) -> Result<Option<Entry>> {
        let running = |index: &Index| match index {
            Index::Affine(Affine { terms, .. }) => {
                let mut moving = terms.iter().filter(|term| term.0.fixed().is_none());
                moving.next().filter(|_| moving.next().is_none()).map(|term| term.0)
            }
            _ => None,
        };
        let [row, column] = indices else { return Ok(None) };
        let Some((i, j)) = running(row).zip(running(column)) else { return Ok(None) };
        if i == j || [i, j].iter().any(|axis| axis.varies(&matrix.values)) {
            return Ok(None);
        }
        let positions = |axis: Axis, index: &Index, length: usize| -> Result<Option<Vec<i64>>> {
            let all = axis.items(&Tensor::iota(length)?.get(std::slice::from_ref(index))?)?;
            all.filter(|all| !crate::matrix::varies(all)).map(|all| crate::subscripts::listed(&all)).transpose()
        };
        match (positions(i, row, matrix.shape()[0])?, positions(j, column, matrix.shape()[1])?) {
            (Some(rows), Some(columns)) => Ok(Some(Entry { matrix: matrix.block(&rows, &columns)?, axes: [i, j] })),
            _ => Ok(None),
        }
    }

    /// The number as any other is held, which takes a dense copy.
    pub fn dense(&self) -> Result<Tensor> {
        self.axes[1].item_of(&self.axes[0].item_of(&self.matrix.dense()?)?)
    }

    /// The matrix whose rows and columns go with `axes`, if those are this entry's in either order.
    pub fn along(&self, axes: [Axis; 2]) -> Result<Option<Sparse>> {
        match axes {
            _ if axes == self.axes => Ok(Some(self.matrix.clone())),
            [j, i] if [i, j] == self.axes => self.matrix.transpose().map(Some),
            _ => Ok(None),
        }
    }

    /// A number as what it is for the whole matrix: a scalar, a row, a column or a matrix.
    pub fn spread(&self, number: &Tensor) -> Result<Option<Operand>> {
        let [i, j] = self.axes;
        let whole = match (number.rank(), i.varies(number), j.varies(number)) {
            (0, false, false) => Some(number.clone()),
            (0, false, true) => j.items(number)?,
            (0, true, false) => i.items(number)?.map(|column| column.expand_dims(1)).transpose()?,
            (0, true, true) => j.items(number)?.map(|row| i.items(&row)).transpose()?.flatten(),
            _ => None,
        };
        Ok(whole.map(Operand::Dense))
    }

    /// `op` of operands that [`Entry::along`] and [`Entry::spread`] gave, if that is sparse.
    pub fn map(&self, op: &'static ScalarOp, operands: &[Operand]) -> Result<Option<Entry>> {
        Ok(Sparse::map(op, operands)?.map(|matrix| Entry { matrix, axes: self.axes }))
    }

    fn times(&self, factor: Option<Operand>) -> Result<Option<Entry>> {
        factor.map_or(Ok(None), |factor| self.map(&ops::MUL, &[Operand::Sparse(self.matrix.clone()), factor]))
    }

    /// The entry times each of the numbers.
    fn times_all(self, factors: &[Tensor]) -> Result<Option<Entry>> {
        factors.iter().try_fold(Some(self), |entry, factor| match entry {
            Some(entry) => entry.times(entry.spread(factor)?),
            None => Ok(None),
        })
    }

    /// The index that is not `axis`.
    fn other(&self, axis: Axis) -> Axis {
        self.axes[usize::from(self.axes[0] == axis)]
    }

    /// The sum over `axis` of the entry times the factors.
    fn contract(self, axis: Axis, factors: Vec<Tensor>) -> Result<Option<Tensor>> {
        let (other, transposed) = (self.other(axis), self.axes[0] == axis);
        let (on_both, own): (Vec<Tensor>, Vec<Tensor>) = factors.into_iter().partition(|factor| other.varies(factor));
        let factor = product(&own)?;
        let (Some(Entry { matrix, .. }), Some(x)) = (self.times_all(&on_both)?, axis.items(&factor)?) else {
            return Ok(None);
        };
        let dtype = Typing::Arithmetic.resolve("*", [matrix.values.kind(), factor.kind()].into_iter())?;
        let dtype = if dtype.is_signed() { sumac_array::DType::I64 } else { dtype };
        Ok(Some(other.item_of(&matrix.along(&x, 0, dtype, transposed)?)?.made_of([&matrix.values, &factor])))
    }

    /// The sum over `axis` of the product of two entries that share only that index, and of the factors.
    fn chain(self, next: Entry, axis: Axis, factors: Vec<Tensor>) -> Result<Option<Entry>> {
        let axes = [self.other(axis), next.other(axis)];
        let (late, early): (Vec<Tensor>, Vec<Tensor>) = factors.into_iter().partition(|factor| axes[1].varies(factor));
        if late.iter().any(|factor| axes[0].varies(factor)) {
            return Ok(None);
        }
        let (Some(first), Some(second)) = (self.times_all(&early)?, next.times_all(&late)?) else { return Ok(None) };
        match (first.along([axes[0], axis])?, second.along([axis, axes[1]])?) {
            (Some(a), Some(b)) => Ok(Some(Entry { matrix: a.times_sparse(&b)?, axes })),
            _ => Ok(None),
        }
    }

    /// The sum over the indices `summed` of the product of all the entries and factors, as a number or as an entry.
    /// `None` if that cannot be done one index at a time.
    pub fn sum_of_products(
        entries: Vec<Entry>,
        mut factors: Vec<Tensor>,
        summed: &[Axis],
    ) -> Result<Option<Result<Entry, Tensor>>> {
        let (mut unmerged, mut entries, mut summed) = (entries, Vec::<Entry>::new(), summed.to_vec());
        loop {
            while let Some(entry) = unmerged.pop() {
                match entries.iter().position(|earlier| entry.axes.iter().all(|axis| earlier.axes.contains(axis))) {
                    Some(at) => match entries[at].times(entry.along(entries[at].axes)?.map(Operand::Sparse))? {
                        Some(merged) => entries[at] = merged,
                        None => return Ok(None),
                    },
                    None => entries.push(entry),
                }
            }
            let uses = |axis: Axis| entries.iter().filter(|entry| entry.axes.contains(&axis)).count();
            // A product with a vector is the cheapest step, and an index of no matrix is left to the end. A plain sum
            // waits too: its zeros would no longer be absent when they met the other index's factors.
            let cost = |axis: Axis| (uses(axis).wrapping_sub(1), !factors.iter().any(|factor| axis.varies(factor)));
            let Some(at) = (0..summed.len()).min_by_key(|&at| cost(summed[at])) else { break };
            let axis = summed.remove(at);
            if entries.iter().any(|entry| axis.varies(&entry.matrix.values)) {
                return Ok(None);
            }
            let mut sharing =
                entries.extract_if(.., |entry| entry.axes.contains(&axis)).collect::<Vec<_>>().into_iter();
            let own: Vec<Tensor> = factors.extract_if(.., |factor| axis.varies(factor)).collect();
            let sum = match (sharing.next(), sharing.next(), sharing.next()) {
                (Some(entry), None, _) => entry.contract(axis, own)?,
                (Some(first), Some(second), None) => match first.chain(second, axis, own)? {
                    Some(entry) => {
                        unmerged.push(entry);
                        continue;
                    }
                    None => None,
                },
                (None, ..) => axis.items(&product(&own)?)?.map(|terms| terms.sum(&[0])).transpose()?,
                _ => None,
            };
            let Some(sum) = sum else { return Ok(None) };
            factors.push(sum);
        }
        let is_number = factors.iter().all(|factor| factor.rank() == 0);
        if let (true, [entry]) = (is_number, &entries[..]) {
            return Ok(entry.clone().times_all(&factors)?.map(Ok));
        }
        factors.extend(entries.iter().map(Entry::dense).collect::<Result<Vec<_>>>()?);
        Ok(Some(Err(product(&factors)?)))
    }
}
