//! The linear systems of an implicit step, `shift - J` for four shifts, where J is small or has a narrow band.
//!
//! The four are eliminated side by side with the same pivots, which lets the processor overlap them.

use std::array::from_fn;
use std::slice::from_raw_parts_mut;

use bytemuck::{cast_slice, cast_slice_mut};
use sumac_array::{Array, DType, Result, Shape};
use sumac_graph::{Opaque, Pullback, Shortcut, Tensor, Type};
use sumac_runtime::{Args, Host, Value};

/// The real parts of four numbers, and their imaginary parts.
type Lanes = [[f64; 4]; 2];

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
struct Band {
    n: usize,
    below: usize,
    /// Swaps widen this by `below`.
    above: usize,
}

impl Band {
    fn read(args: &Args) -> Result<Band> {
        Ok(Band { n: args.value("order").count()?, below: args.size("below")?, above: args.size("above")? })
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

    /// `places` has the row and the column of each value.
    fn factorise(self, values: &[f64], places: &[[i64; 2]], shifts: Lanes, lu: &mut [Lanes]) {
        lu.fill(Lanes::default());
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

/// The `count` elements at an address that compiled code has given.
///
/// # Safety
/// They must be there, and nothing may write them.
unsafe fn elements<'a, T>(address: *mut u8, count: usize) -> &'a [T] {
    // SAFETY: passed on from the caller.
    unsafe { std::slice::from_raw_parts(address.cast(), count) }
}

/// Of (values, places, shifts): the factors.
struct Factorise(Band);

impl Factorise {
    fn shape(&self) -> Shape {
        Shape::from_slice(&[self.0.n, self.0.width(), 2, 4])
    }
}

impl Opaque for Factorise {
    fn name(&self) -> &str {
        "band_factors"
    }

    fn types(&self, _: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&self.shape(), DType::F64)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let (mut lu, shifts) =
            (Array::zeros(&self.shape(), DType::F64)?, cast_slice::<f64, Lanes>(&inputs[2].values::<f64>()?)[0]);
        let (values, places) = (inputs[0].values::<f64>()?, inputs[1].values::<i64>()?);
        self.0.factorise(&values, cast_slice(&places), shifts, cast_slice_mut(lu.values_mut::<f64>()?));
        Ok(vec![lu])
    }

    fn shortcut(&self, inputs: &[Type]) -> Option<Shortcut> {
        let (band, count) = (self.0, inputs[0].shape[0]);
        Some(Shortcut::new(move |at| {
            // SAFETY: the addresses are those of the three inputs and of the result, which lies apart.
            unsafe {
                let lu = from_raw_parts_mut(at[3].cast(), band.n * band.width());
                band.factorise(elements(at[0], count), elements(at[1], count), elements::<Lanes>(at[2], 1)[0], lu);
            }
            true
        }))
    }
}

/// Of (factors, order, rows). Seven rows are the side for the first shift, which is real, and then the two parts of
/// each other one. Up to four are sides for the first. A row holds any number of vectors, each in the unknowns' order.
#[derive(Clone, Copy)]
struct Solve {
    band: Band,
    is_adjoint: bool,
}

impl Solve {
    fn apply(self, lu: &[Lanes], order: &[i64], rows: &[f64], count: usize, solved: &mut [f64]) {
        let (length, mut x) =
            (rows.len() / count, smallvec::SmallVec::<[Lanes; 8]>::from_elem(Lanes::default(), order.len()));
        let place = |row: usize| {
            if count == 7 { (usize::from(row > 0 && row.is_multiple_of(2)), row.div_ceil(2)) } else { (0, row) }
        };
        for first in (0..length).step_by(order.len()) {
            for (row, (part, lane)) in (0..count).map(|row| (&rows[row * length + first..], place(row))) {
                x.iter_mut().zip(order).for_each(|(own, &unknown)| own[part][lane] = row[unknown as usize]);
            }
            match count {
                7 => self.band.solve(lu, |entry| entry, self.is_adjoint, &mut x),
                _ => self.band.solve(lu, |entry| [[entry[0][0]; 4], [0.0; 4]], self.is_adjoint, &mut x),
            }
            for row in 0..count {
                let (row, (part, lane)) = (&mut solved[row * length + first..], place(row));
                x.iter().zip(order).for_each(|(own, &unknown)| row[unknown as usize] = own[part][lane]);
            }
        }
    }
}

impl Opaque for Solve {
    fn name(&self) -> &str {
        "band_solve"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![inputs[2].clone()])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let (lu, order, rows) = (inputs[0].values::<f64>()?, inputs[1].values::<i64>()?, inputs[2].values::<f64>()?);
        let mut solved = Array::zeros(inputs[2].shape(), DType::F64)?;
        self.apply(cast_slice(&lu), &order, &rows, inputs[2].shape()[0], solved.values_mut()?);
        Ok(vec![solved])
    }

    fn shortcut(&self, inputs: &[Type]) -> Option<Shortcut> {
        let (solve, band, count, size) = (*self, self.band, inputs[2].shape[0], inputs[2].shape.iter().product());
        Some(Shortcut::new(move |at| {
            // SAFETY: the addresses are those of the three inputs and of the result, which lies apart.
            unsafe {
                let (lu, solved) = (elements(at[0], band.n * band.width()), from_raw_parts_mut(at[3].cast(), size));
                solve.apply(lu, elements(at[1], band.n), elements(at[2], size), count, solved);
            }
            true
        }))
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let inputs = [at.inputs[0].clone(), at.inputs[1].clone(), at.cotangent(0)?];
        Ok(vec![None, None, Some(Tensor::call_one(Solve { is_adjoint: !self.is_adjoint, ..*self }, &inputs)?)])
    }
}

pub(super) fn factors(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let inputs = [args.tensor("values")?, args.tensor("places")?, args.tensor("shifts")?];
    Ok(Tensor::call_one(Factorise(Band::read(args)?), &inputs)?.into())
}

pub(super) fn solve(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let inputs = [args.tensor("factors")?, args.tensor("order")?, args.tensor("rows")?];
    Ok(Tensor::call_one(Solve { band: Band::read(args)?, is_adjoint: false }, &inputs)?.into())
}
