//! The linear systems of an implicit step, `shift - J` for four shifts, where J is small or has a narrow band.
//!
//! The four are eliminated side by side with the same pivots, which lets the processor overlap them.

use std::array::from_fn;

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;
use sumac_array::{Array, DType, Result, Shape};
use sumac_graph::{Opaque, Pullback, Tensor, Type};
use sumac_runtime::{Args, Host, Value};

use crate::vectors::Fields;

/// The real parts of four numbers, and their imaginary parts.
pub(crate) type Lanes = [[f64; 4]; 2];

fn times([a, b]: Lanes, [c, d]: Lanes) -> Lanes {
    [from_fn(|k| a[k] * c[k] - b[k] * d[k]), from_fn(|k| a[k] * d[k] + b[k] * c[k])]
}

/// `from - a * b`.
fn less(from: Lanes, a: Lanes, b: Lanes) -> Lanes {
    let product = times(a, b);
    from_fn(|part| from_fn(|k| from[part][k] - product[part][k]))
}

fn squares([a, b]: Lanes) -> [f64; 4] {
    from_fn(|k| a[k] * a[k] + b[k] * b[k])
}

/// Row `i` of the factors holds the columns from `i - below` on, and last the row that it was swapped with. The
/// diagonal holds the inverse of each pivot.
#[derive(Clone, Copy)]
pub(crate) struct Band {
    n: usize,
    below: usize,
    /// Swaps widen this by `below`.
    above: usize,
}

impl Band {
    /// From `{order, below, above}`.
    pub fn read(band: &Value) -> Result<Band> {
        let size = |name| band.field(name)?.to_size();
        Ok(Band { n: band.field("order")?.count()?, below: size("below")?, above: size("above")? })
    }

    fn shape(self) -> Shape {
        Shape::from_slice(&[self.n, self.width(), 2, 4])
    }

    /// `places` has the row and the column of each value.
    pub fn factors(self, values: &[f64], places: &[i64], shifts: Lanes) -> Result<Array> {
        let mut lu = Array::zeros(&self.shape(), DType::F64)?;
        self.factorise(values, cast_slice(places), shifts, cast_slice_mut(lu.values_mut::<f64>()?));
        Ok(lu)
    }

    /// Solves for any number of vectors, one after another and each in the unknowns' order, of so many `rows`.
    pub fn solve_each(self, lu: &[f64], order: &[i64], rows: usize, is_adjoint: bool, sides: &mut [[f64; 8]]) {
        let (lu, mut x) = (cast_slice(lu), SmallVec::<[Lanes; 8]>::new());
        for own in cast_slice_mut::<_, Lanes>(sides).chunks_mut(self.n) {
            x.clear();
            x.extend(order.iter().map(|&unknown| own[unknown as usize]));
            match rows {
                7 => self.solve(lu, |entry| entry, is_adjoint, &mut x),
                _ => self.solve(lu, |entry| [[entry[0][0]; 4], [0.0; 4]], is_adjoint, &mut x),
            }
            x.iter().zip(order).for_each(|(solved, &unknown)| own[unknown as usize] = *solved);
        }
    }

    fn width(self) -> usize {
        2 * self.below + self.above + 2
    }

    fn at(self, row: usize, column: usize) -> usize {
        row * self.width() + self.below + column - row
    }

    fn swap_of(self, row: usize) -> usize {
        (row + 1) * self.width() - 1
    }

    fn rows_below(self, k: usize) -> std::ops::Range<usize> {
        k + 1..self.n.min(k + self.below + 1)
    }

    fn columns_after(self, k: usize) -> std::ops::Range<usize> {
        k + 1..self.n.min(k + self.below + self.above + 1)
    }

    fn factorise(self, values: &[f64], places: &[[i64; 2]], shifts: Lanes, lu: &mut [Lanes]) {
        (0..self.n).for_each(|k| lu[self.at(k, k)] = shifts);
        for (&value, &[row, column]) in values.iter().zip(places) {
            lu[self.at(row as usize, column as usize)][0].iter_mut().for_each(|part| *part -= value);
        }
        for k in 0..self.n {
            let least = |row: usize| squares(lu[self.at(row, k)]).into_iter().fold(f64::INFINITY, f64::min);
            let pivot = self.rows_below(k).fold(k, |best, row| if least(row) > least(best) { row } else { best });
            lu[self.swap_of(k)][0][0] = pivot as f64;
            (k..self.columns_after(k).end).for_each(|column| lu.swap(self.at(k, column), self.at(pivot, column)));
            let ([a, b], sizes) = (lu[self.at(k, k)], squares(lu[self.at(k, k)]));
            let inverse = [from_fn(|k| a[k] / sizes[k]), from_fn(|k| -b[k] / sizes[k])];
            lu[self.at(k, k)] = inverse;
            for row in self.rows_below(k) {
                let share = times(lu[self.at(row, k)], inverse);
                lu[self.at(row, k)] = share;
                for column in self.columns_after(k) {
                    lu[self.at(row, column)] = less(lu[self.at(row, column)], share, lu[self.at(k, column)]);
                }
            }
        }
    }

    /// `taken` gives what to use of an entry of the factors.
    fn solve(self, lu: &[Lanes], taken: impl Fn(Lanes) -> Lanes, is_adjoint: bool, x: &mut [Lanes]) {
        let (entry, swap) = (|row, column| taken(lu[self.at(row, column)]), |k| lu[self.swap_of(k)][0][0] as usize);
        if is_adjoint {
            let entry = |row, column| [entry(row, column)[0], entry(row, column)[1].map(|part| -part)];
            for k in 0..self.n {
                x[k] = times(x[k], entry(k, k));
                self.columns_after(k).for_each(|column| x[column] = less(x[column], entry(k, column), x[k]));
            }
            for k in (0..self.n).rev() {
                x[k] = self.rows_below(k).fold(x[k], |rest, row| less(rest, entry(row, k), x[row]));
                x.swap(k, swap(k));
            }
            return;
        }
        for k in 0..self.n {
            x.swap(k, swap(k));
            self.rows_below(k).for_each(|row| x[row] = less(x[row], entry(row, k), x[k]));
        }
        for k in (0..self.n).rev() {
            let rest = self.columns_after(k).rev().fold(x[k], |rest, column| less(rest, entry(k, column), x[column]));
            x[k] = times(rest, entry(k, k));
        }
    }
}

/// Where each of so many rows lies among the eight numbers of [`Lanes`]. Seven rows are the side for the first shift,
/// which is real, and then the two parts of each other one. Up to four are sides for the first.
pub(crate) fn lanes_of(rows: usize) -> &'static [usize] {
    if rows == 7 { &[0, 1, 5, 2, 6, 3, 7] } else { &[0, 1, 2, 3][..rows] }
}

/// The rows of a matrix side by side.
pub(crate) fn interleaved(rows: &Array) -> Result<Vec<[f64; 8]>> {
    let (values, length) = (rows.values::<f64>()?, rows.shape()[1]);
    let mut sides = vec![[0.0; 8]; length];
    for (row, &lane) in values.chunks(length.max(1)).zip(lanes_of(rows.shape()[0])) {
        sides.iter_mut().zip(row).for_each(|(side, &value)| side[lane] = value);
    }
    Ok(sides)
}

pub(crate) fn as_rows(sides: &[[f64; 8]], rows: usize) -> Result<Array> {
    Array::from_fn(&[rows, sides.len()], |at| sides[at % sides.len()][lanes_of(rows)[at / sides.len()]])
}

/// Of (values, places, shifts): the factors.
struct Factorise(Band);

impl Opaque for Factorise {
    fn name(&self) -> &str {
        "band_factors"
    }

    fn types(&self, _: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&self.0.shape(), DType::F64)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let (values, places) = (inputs[0].values::<f64>()?, inputs[1].values::<i64>()?);
        Ok(vec![self.0.factors(&values, &places, cast_slice::<f64, Lanes>(&inputs[2].values::<f64>()?)[0])?])
    }
}

/// Of (factors, order, rows).
#[derive(Clone, Copy)]
struct Solve {
    band: Band,
    is_adjoint: bool,
}

impl Opaque for Solve {
    fn name(&self) -> &str {
        "band_solve"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![inputs[2].clone()])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let (lu, order, rows) = (inputs[0].values::<f64>()?, inputs[1].values::<i64>()?, inputs[2].shape()[0]);
        let mut sides = interleaved(&inputs[2])?;
        self.band.solve_each(&lu, &order, rows, self.is_adjoint, &mut sides);
        Ok(vec![as_rows(&sides, rows)?])
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let inputs = [at.inputs[0].clone(), at.inputs[1].clone(), at.cotangent(0)?];
        Ok(vec![None, None, Some(Tensor::call_one(Solve { is_adjoint: !self.is_adjoint, ..*self }, &inputs)?)])
    }
}

pub(super) fn factors(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let band = args.value("band");
    let inputs = [args.tensor("values")?, band.field("places")?.to_tensor()?, args.tensor("shifts")?];
    Ok(Tensor::call_one(Factorise(Band::read(band)?), &inputs)?.into())
}

pub(super) fn solve(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let band = args.value("band");
    let inputs = [args.tensor("factors")?, band.field("order")?.to_tensor()?, args.tensor("rows")?];
    Ok(Tensor::call_one(Solve { band: Band::read(band)?, is_adjoint: false }, &inputs)?.into())
}
