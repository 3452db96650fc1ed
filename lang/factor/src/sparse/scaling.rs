//! Scaling rows and columns by powers of two, so that a matrix in mixed units does not seem singular.

use super::Rows;
use crate::number::{Number, exponent, power_of_two, unit_scale};

/// Entries that are all within this factor of each other get the same verdict from any scaling.
const EVEN: f64 = 1024.0;

pub(super) struct Scaling {
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
}

/// The power of two nearest to `1 / sqrt(size)`.
fn root_scale(size: f64) -> f64 {
    if size == 0.0 { 1.0 } else { power_of_two(-exponent(size).div_euclid(2)) }
}

impl Scaling {
    pub fn apply<T: Number>(&self, a: Rows<T>) -> Vec<T> {
        let mut values = Vec::with_capacity(a.values.len());
        a.entries().for_each(|(i, j, value)| values.push(value.times(self.columns[j]).times(self.rows[i])));
        values
    }

    /// Brings the diagonal near one, if it is positive: close to the best scaling of a positive definite matrix.
    pub fn by_diagonal<T: Number>(a: Rows<T>) -> Option<Scaling> {
        let scale = |value: T| (value.re() > 0.0).then(|| root_scale(value.re()));
        let rows: Vec<f64> = a.diagonal().into_iter().map(scale).collect::<Option<_>>()?;
        Some(Scaling { columns: rows.clone(), rows })
    }

    /// Ruiz's iteration, which keeps a matrix Hermitian and brings the largest entry of each row near one.
    pub fn symmetric<T: Number>(a: Rows<T>) -> Scaling {
        let mut rows = vec![1.0; a.order()];
        for _ in 0..12 {
            let largest =
                |i: usize| a.row(i).fold(0.0, |largest: f64, (j, x)| largest.max(x.size() * rows[j])) * rows[i];
            let next: Vec<f64> = (0..a.order()).map(|i| rows[i] * root_scale(largest(i))).collect();
            if std::mem::replace(&mut rows, next) == rows {
                break;
            }
        }
        Scaling { columns: rows.clone(), rows }
    }

    /// From these column scales, brings the largest entry of each row near one, and then that of each column.
    pub fn by_rows<T: Number>(a: Rows<T>, mut columns: Vec<f64>) -> Scaling {
        let largest = |i: usize| a.row(i).fold(0.0, |largest: f64, (j, x)| largest.max(x.size() * columns[j]));
        let rows: Vec<f64> = (0..a.order()).map(|i| unit_scale(largest(i))).collect();
        let mut largest = vec![0.0f64; a.order()];
        a.entries().for_each(|(i, j, x)| largest[j] = largest[j].max(x.size() * columns[j] * rows[i]));
        columns.iter_mut().zip(largest).for_each(|(scale, largest)| *scale *= unit_scale(largest));
        Scaling { rows, columns }
    }

    /// The scalings that are worth a try, the cheapest first.
    pub fn starts<T: Number>(a: Rows<T>) -> impl Iterator<Item = Scaling> {
        let sizes = || a.values.iter().map(|value| value.size()).filter(|&size| size > 0.0);
        let is_even = sizes().fold(0.0, f64::max) <= EVEN * sizes().fold(f64::INFINITY, f64::min);
        let columns = [|a: Rows<T>| vec![1.0; a.order()], arithmetic_columns, geometric_columns];
        columns.into_iter().take(if is_even { 1 } else { 3 }).map(move |columns| Scaling::by_rows(a, columns(a)))
    }
}

fn arithmetic_columns<T: Number>(a: Rows<T>) -> Vec<f64> {
    let mut largest = vec![0.0f64; a.order()];
    a.entries().for_each(|(_, j, value)| largest[j] = largest[j].max(value.size()));
    largest.into_iter().map(unit_scale).collect()
}

/// Column scales that make the entries along a spanning forest of the matrix near one. Whatever scaling of rows and
/// columns a matrix has had, this undoes it; iterating towards a fit would take as many sweeps as a path is long.
fn geometric_columns<T: Number>(a: Rows<T>) -> Vec<f64> {
    // A union-find forest of columns, each with its exponent relative to its parent's.
    let mut parents: Vec<(usize, i64)> = (0..a.order()).map(|j| (j, 0)).collect();
    let root = |parents: &mut [(usize, i64)], mut j: usize| {
        let mut shift = 0;
        while parents[j].0 != j {
            let (parent, step) = parents[j];
            parents[j] = (parents[parent].0, step + parents[parent].1);
            shift += parents[j].1;
            j = parents[j].0;
        }
        (j, shift)
    };
    for i in 0..a.order() {
        let mut entries = a.row(i).filter(|entry| entry.1 != T::ZERO).map(|(j, value)| (j, exponent(value.size())));
        let Some((first, level)) = entries.next() else { continue };
        for (j, own) in entries {
            let ((top, known), (other, shift)) = (root(&mut parents, first), root(&mut parents, j));
            if top != other {
                parents[other] = (top, known + level - own - shift);
            }
        }
    }
    let shifts: Vec<i64> = (0..a.order()).map(|j| root(&mut parents, j).1).collect();
    // No scale above one, so that nothing overflows.
    let most = shifts.iter().copied().max().unwrap_or(0);
    shifts.into_iter().map(|shift| power_of_two(shift - most)).collect()
}
