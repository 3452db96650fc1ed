//! The sum of squared deviations from the mean, in one pass over memory.
//!
//! Squares are taken about a centre close to the data, so a large offset costs no digits. The centre starts as the first
//! element and moves to the mean at every merge, which comes after at most one chain of additions.

use std::marker::PhantomData;

use crate::fold::{Fold, Folds, Tile};
use crate::{Body, Lane, Real, Versions};

#[derive(Clone, Copy)]
pub(crate) struct Moments {
    count: f64,
    centre: f64,
    /// Of the differences from the centre, and of their squares.
    sum: f64,
    squares: f64,
}

impl Moments {
    #[inline(always)]
    fn push(&mut self, x: f64) {
        if self.count == 0.0 {
            std::hint::cold_path();
            self.centre = x;
        }
        let difference = x - self.centre;
        self.count += 1.0;
        self.sum += difference;
        self.squares += difference * difference;
    }

    #[inline(always)]
    fn about(self, centre: f64) -> Moments {
        let shift = self.centre - centre;
        let sum = self.sum + self.count * shift;
        let squares =
            if self.squares == f64::INFINITY { self.squares } else { self.squares + shift * (self.sum + sum) };
        Moments { count: self.count, centre, sum, squares }
    }
}

/// How many columns are summed side by side.
const STRETCH: usize = 128;

/// Adds rows that start `pitch` apart to an accumulator for each of at most [`STRETCH`] columns.
#[inline(always)]
fn add_rows<T: Real>(moments: &mut [Moments], elements: &[T], pitch: usize) {
    // Vectors need each part of the moments on its own.
    let (mut centres, mut sums, mut squares) = ([0.0; STRETCH], [0.0; STRETCH], [0.0; STRETCH]);
    for ((centre, moments), x) in centres.iter_mut().zip(&*moments).zip(elements) {
        *centre = if moments.count == 0.0 { x.to_f64() } else { moments.centre };
    }
    let width = moments.len().min(STRETCH);
    for row in elements.chunks(pitch) {
        for (k, x) in row[..width].iter().enumerate() {
            let difference = x.to_f64() - centres[k];
            sums[k] += difference;
            squares[k] += difference * difference;
        }
    }
    let rows = elements.len().div_ceil(pitch) as f64;
    for (k, moments) in moments[..width].iter_mut().enumerate() {
        let Moments { count, sum, squares: earlier, .. } = *moments;
        *moments =
            Moments { count: count + rows, centre: centres[k], sum: sum + sums[k], squares: earlier + squares[k] };
    }
}

pub(crate) struct Deviations<T>(PhantomData<T>);

impl<T: Real + Lane> Deviations<T> {
    pub const FOLDS: Folds = Folds { down: Versions::of::<Self>(), ..Folds::of::<Self>() };
}

impl<T: Real + Lane> Fold for Deviations<T> {
    type In = T;
    type Acc = Moments;
    type Out = T;
    const START: Moments = Moments { count: 0.0, centre: 0.0, sum: 0.0, squares: 0.0 };

    #[inline(always)]
    fn lift(x: T, _: i64) -> Moments {
        Moments { count: 1.0, centre: x.to_f64(), sum: x.to_f64() * 0.0, squares: 0.0 }
    }

    #[inline(always)]
    fn merge(earlier: Moments, later: Moments) -> Moments {
        if earlier.count == 0.0 {
            return later;
        }
        let count = earlier.count + later.count;
        let centre = earlier.centre + (earlier.sum + later.about(earlier.centre).sum) / count;
        let (a, b) = (earlier.about(centre), later.about(centre));
        Moments { count, centre, sum: a.sum + b.sum, squares: a.squares + b.squares }
    }

    #[inline(always)]
    fn finish(moments: Moments) -> Option<T> {
        let squares = moments.about(moments.centre + moments.sum / moments.count);
        let squares = squares.squares - squares.sum * (squares.sum / squares.count);
        Some(T::of(if !moments.sum.is_finite() {
            f64::NAN
        } else if squares < 0.0 {
            0.0
        } else {
            squares
        }))
    }

    #[inline(always)]
    fn row(row: &[T], _: i64) -> Moments {
        let rough = about(row, row[0].to_f64());
        let offset = rough.sum / rough.count;
        // A first element far from the others would cost digits.
        if rough.sum * offset > 0.9 * rough.squares { about(row, rough.centre + offset) } else { rough }
    }
}

#[inline(always)]
fn about<T: Real>(row: &[T], centre: f64) -> Moments {
    const LANES: usize = 16;
    let (chunks, rest) = row.as_chunks::<LANES>();
    let (mut sums, mut squares) = ([0.0; LANES], [0.0; LANES]);
    for chunk in chunks {
        for k in 0..LANES {
            let difference = chunk[k].to_f64() - centre;
            sums[k] += difference;
            squares[k] += difference * difference;
        }
    }
    for width in [8, 4, 2, 1] {
        for k in 0..width {
            sums[k] += sums[k + width];
            squares[k] += squares[k + width];
        }
    }
    let differences = rest.iter().map(|x| x.to_f64() - centre);
    let (sum, squares) = differences.fold((sums[0], squares[0]), |(sum, squares), x| (sum + x, squares + x * x));
    Moments { count: row.len() as f64, centre, sum, squares }
}

/// Folds each element of a row into its own accumulator.
impl<T: Real + Lane> Body for Deviations<T> {
    type Args = Tile;

    #[inline(always)]
    unsafe fn run(&Tile { accumulators, row_step, elements, rows, columns, .. }: &Tile) -> bool {
        let (groups, height) = if row_step == 0 { (1, rows) } else { (rows, 1) };
        for group in 0..groups {
            // SAFETY: the rows are inside the tile, and each of their columns has an accumulator.
            let (moments, elements) = unsafe {
                (
                    std::slice::from_raw_parts_mut(accumulators.cast::<Moments>().add(group * row_step), columns),
                    std::slice::from_raw_parts(elements.cast::<T>().add(group * columns), height * columns),
                )
            };
            if height == 1 {
                moments.iter_mut().zip(elements).for_each(|(moments, x)| moments.push(x.to_f64()));
                continue;
            }
            for (left, moments) in (0..).step_by(STRETCH).zip(moments.chunks_mut(STRETCH)) {
                add_rows(moments, &elements[left..], columns);
            }
        }
        true
    }
}
