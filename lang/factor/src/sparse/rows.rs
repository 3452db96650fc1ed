//! Square matrices in compressed rows, and what needs no factorisation: products, norms and triangular solves.

use faer::MatMut;
use faer::reborrow::ReborrowMut;
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};

use super::{Inverse, SINGULAR, SparseFailure};
use crate::dense::Left;
use crate::number::Number;

/// Row `i` has the entries `starts[i]..starts[i + 1]`, and their columns ascend.
#[derive(Clone, Copy)]
pub struct Rows<'a, T> {
    pub starts: &'a [u32],
    pub columns: &'a [u32],
    pub values: &'a [T],
}

/// A matrix's own copy of its rows.
pub(super) struct Owned<T>(Vec<u32>, Vec<u32>, Vec<T>);

impl<T: Copy> Owned<T> {
    pub fn new(a: Rows<T>) -> Owned<T> {
        Owned(a.starts.to_vec(), a.columns.to_vec(), a.values.to_vec())
    }

    pub fn rows(&self) -> Rows<'_, T> {
        Rows { starts: &self.0, columns: &self.1, values: &self.2 }
    }
}

/// The pattern of the transpose, in faer's compressed columns.
pub(super) fn transposed_pattern<'a>(starts: &'a [u32], columns: &'a [u32]) -> SymbolicSparseColMatRef<'a, u32> {
    SymbolicSparseColMatRef::new_checked(starts.len() - 1, starts.len() - 1, starts, None, columns)
}

#[expect(private_bounds, reason = "none of these methods is public")]
impl<'a, T: Number> Rows<'a, T> {
    pub(super) fn order(self) -> usize {
        self.starts.len() - 1
    }

    /// The column and value of each entry of a row.
    #[inline]
    pub(super) fn row(self, i: usize) -> impl DoubleEndedIterator<Item = (usize, T)> {
        let span = self.starts[i] as usize..self.starts[i + 1] as usize;
        self.columns[span.clone()].iter().zip(&self.values[span]).map(|(&j, &value)| (j as usize, value))
    }

    pub(super) fn entries(self) -> impl Iterator<Item = (usize, usize, T)> {
        (0..self.order()).flat_map(move |i| self.row(i).map(move |(j, value)| (i, j, value)))
    }

    pub(super) fn diagonal(self) -> Vec<T> {
        (0..self.order()).map(|i| self.row(i).find(|entry| entry.0 == i).map_or(T::ZERO, |entry| entry.1)).collect()
    }

    pub(super) fn transposed(self) -> SparseColMatRef<'a, u32, T> {
        SparseColMatRef::new(transposed_pattern(self.starts, self.columns), self.values)
    }

    pub(super) fn one_norm(self) -> f64 {
        let mut sums = vec![0.0; self.order()];
        self.columns.iter().zip(self.values).for_each(|(&j, value)| sums[j as usize] += value.size());
        sums.into_iter().fold(0.0, f64::max)
    }

    /// Whether the pattern is symmetric, and the values are Hermitian to within the rounding of an assembly.
    pub(super) fn is_hermitian(self) -> bool {
        let roots: Vec<f64> = self.diagonal().iter().map(|value| value.size().sqrt()).collect();
        // Going along the rows meets the entries of each column in the order of that row's.
        let mut next = self.starts.to_vec();
        self.entries().all(|(i, j, value)| {
            let at = next[j] as usize;
            next[j] += 1;
            next[j] <= self.starts[j + 1]
                && self.columns[at] as usize == i
                && (value - self.values[at].conjugate()).size()
                    <= 8.0 * f64::EPSILON * value.size().max(roots[i] * roots[j])
        })
    }
}

pub(super) struct Triangular<T> {
    matrix: Owned<T>,
    diagonal: Vec<T>,
    lower: bool,
}

impl<T: Number> Triangular<T> {
    /// Whether the matrix is lower triangular, if it is triangular at all.
    pub fn side(a: Rows<T>) -> Option<bool> {
        [true, false].into_iter().find(|&lower| a.entries().all(|(i, j, _)| i == j || (j < i) == lower))
    }

    pub fn inverse(a: Rows<T>, lower: bool) -> Result<Box<dyn Inverse<T>>, SparseFailure> {
        let diagonal = a.diagonal();
        if diagonal.contains(&T::ZERO) {
            Err(SINGULAR)
        } else {
            Ok(Box::new(Triangular { matrix: Owned::new(a), diagonal, lower }))
        }
    }
}

impl<T: Number> Inverse<T> for Triangular<T> {
    fn apply(&self, left: Left, mut b: MatMut<T>) {
        let (a, n) = (self.matrix.rows(), self.diagonal.len());
        for column in 0..b.ncols() {
            let mut x = b.rb_mut().col_mut(column);
            for step in 0..n {
                let i = if self.lower == (left == Left::Plain) { step } else { n - 1 - step };
                let beside = a.row(i).filter(|entry| entry.0 != i);
                if left == Left::Plain {
                    x[i] = beside.fold(x[i], |rest, (j, value)| rest - value * x[j]).over(self.diagonal[i]);
                } else {
                    let known = x[i].over(self.diagonal[i].conjugate());
                    x[i] = known;
                    beside.for_each(|(j, value)| x[j] -= value.conjugate() * known);
                }
            }
        }
    }
}
