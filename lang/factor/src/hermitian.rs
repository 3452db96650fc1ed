//! Reads the lower triangle of a Hermitian matrix, and checks the whole matrix on the way.

use crate::dense::{check_finite, total_size};
use crate::number::Number;
use crate::{Failure, Symmetry};

/// How many columns are copied together: enough of each row for the processor to fetch ahead.
const STRIP: usize = 72;
/// How many rows are copied together: a cache line of each column.
const LINE: usize = 8;

/// Sums of sizes over the entries seen.
#[derive(Clone, Copy, Default)]
pub(crate) struct Survey {
    below: f64,
    above: f64,
    /// Of the differences between entries and their mirror images.
    mismatch: f64,
}

impl Survey {
    pub(crate) fn and(self, other: Survey) -> Survey {
        Survey {
            below: self.below + other.below,
            above: self.above + other.above,
            mismatch: self.mismatch + other.mismatch,
        }
    }

    /// What a survey of all of `a` shows.
    pub(crate) fn verdict<T: Number>(self, a: &[T]) -> Result<Symmetry, Failure> {
        if !(self.below + self.above).is_finite() {
            check_finite(a)?;
        }
        Ok(if self.above > 0.0 && self.mismatch > 1e-4 * self.below {
            Symmetry::Contradicted
        } else {
            Symmetry::Consistent
        })
    }
}

/// Fills the column-major `columns` with `scale` times those of the row-major `a` from `first` on, but with zeros above
/// the diagonal and only its real part.
pub(crate) fn copy_lower<T: Number>(n: usize, a: &[T], first: usize, scale: f64, columns: &mut [T]) -> Survey {
    let mut survey = Survey::default();
    for (left, strip) in (first..).step_by(STRIP).zip(columns.chunks_mut(n.max(1) * STRIP)) {
        for top in (left..n).step_by(LINE) {
            let rows = &a[top * n..n.min(top + LINE) * n];
            for (j, column) in (left..).zip(strip.chunks_exact_mut(n)) {
                match column[top..].first_chunk_mut::<LINE>() {
                    Some(line) => *line = std::array::from_fn(|i| rows[i * n + j]),
                    None => {
                        column[top..].iter_mut().zip(rows[j..].iter().step_by(n)).for_each(|(x, &entry)| *x = entry)
                    }
                }
            }
        }
        for (j, column) in (left..).zip(strip.chunks_exact_mut(n)) {
            let mirror = &a[j * n..][j + 1..n];
            let mismatch = column[j].im().abs() + distance(&column[j + 1..], mirror);
            survey = survey.and(Survey { below: total_size(&column[j..]), above: total_size(mirror), mismatch });
            column[..j].fill(T::ZERO);
            column[j] = T::from_parts(column[j].re(), 0.0);
            if scale != 1.0 {
                column[j..].iter_mut().for_each(|x| *x = x.times(scale));
            }
        }
    }
    survey
}

/// The total size of `x - conj(y)`, in independent lanes so that it vectorises.
fn distance<T: Number>(x: &[T], y: &[T]) -> f64 {
    let mut lanes = [0.0; 8];
    let mut add = |x: &[T], y: &[T]| {
        lanes.iter_mut().zip(x.iter().zip(y)).for_each(|(lane, (&x, y))| *lane += (x - y.conjugate()).size());
    };
    let ((x_chunks, x_rest), (y_chunks, y_rest)) = (x.as_chunks::<8>(), y.as_chunks::<8>());
    x_chunks.iter().zip(y_chunks).for_each(|(x, y)| add(x, y));
    add(x_rest, y_rest);
    lanes.iter().sum()
}
