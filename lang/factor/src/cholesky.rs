//! The Cholesky factorisation.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{self, LltError};
use faer::linalg::matmul::matmul_with_conj;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place_with_conj;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, MatMut, MatRef, Par};

use crate::hermitian::{Survey, copy_lower};
use crate::number::{Number, exponent, power_of_two};
use crate::parallel::{Finished, WIDTH, pipeline, suits_pipeline};
use crate::{Failure, Symmetry, small, threads_for};

/// `factor` is the lower factor in column-major order.
pub(crate) fn cholesky<T: Number>(n: usize, a: &[T], factor: &mut [T]) -> Result<Symmetry, Failure> {
    // No intermediate exceeds the diagonal, so only the very ends of the range need scaling.
    let largest = (0..n).fold(0.0, |largest: f64, i| largest.max(a[i * n + i].re()));
    let half = if exponent(largest).abs() > 800 { exponent(largest) / 2 } else { 0 };
    let (scale, threads) = (power_of_two(-2 * half), threads_for(n, n, n));
    let outcome = if suits_pipeline(threads) {
        let surveys = pipeline(threads, n, factor, |panel, earlier| {
            let survey = copy_lower(n, a, earlier.len() * WIDTH, scale, panel);
            finish_panel(n, panel, earlier).map(|()| survey)
        });
        surveys.into_iter().try_fold(Survey::default(), |all, survey| Ok(all.and(survey?)))
    } else {
        let survey = copy_lower(n, a, 0, scale, factor);
        let whole = |factor| blocked(MatMut::from_column_major_slice_mut(factor, n, n), threads);
        if n <= small::LIMIT { unblocked(n, factor) } else { whole(factor) }.map(|()| survey)
    };
    let symmetry = match outcome {
        Ok(survey) => survey.verdict(a)?,
        Err(pivot) => return crate::dense::check_finite(a).and(Err(Failure::NotPositiveDefinite { pivot })),
    };
    if half != 0 {
        factor.iter_mut().for_each(|x| *x = x.times(power_of_two(half)));
    }
    Ok(symmetry)
}

fn unblocked<T: Number>(n: usize, a: &mut [T]) -> Result<(), usize> {
    for j in 0..n {
        let (column, right) = a[j * n..].split_at_mut(n);
        let root = column[j].re().sqrt();
        if root.is_nan() || root == 0.0 {
            return Err(j);
        }
        column[j] = T::from_parts(root, 0.0);
        column[j + 1..].iter_mut().for_each(|x| *x = T::from_parts(x.re() / root, x.im() / root));
        for (c, other) in (j + 1..).zip(right.chunks_exact_mut(n)) {
            let head = column[c].conjugate();
            other[c..].iter_mut().zip(&column[c..]).for_each(|(x, &entry)| *x -= entry * head);
        }
    }
    Ok(())
}

fn blocked<T: Number>(mut a: MatMut<T>, threads: Par) -> Result<(), usize> {
    let n = a.nrows();
    let mut scratch = MemBuffer::new(factor::cholesky_in_place_scratch::<T>(n, threads, Default::default()));
    factor::cholesky_in_place(a.rb_mut(), Default::default(), threads, MemStack::new(&mut scratch), Default::default())
        .map_err(|LltError::NonPositivePivot { index }| index)?;
    // Updates leave scraps just above the diagonal, and rounding in the diagonal's imaginary part.
    for j in 0..n {
        a.rb_mut().get_mut(j.saturating_sub(WIDTH)..j, j).fill(T::ZERO);
        a[(j, j)] = T::from_parts(a[(j, j)].re(), 0.0);
    }
    Ok(())
}

/// What a panel's part of the matrix showed, or the pivot at which the factorisation stopped.
type Outcome = Result<Survey, usize>;

fn finish_panel<T: Number>(n: usize, panel: &mut [T], earlier: &[Finished<T, Outcome>]) -> Result<(), usize> {
    let (start, width) = (earlier.len() * WIDTH, panel.len() / n);
    let mut panel = MatMut::from_column_major_slice_mut(panel, n, width).get_mut(start.., ..);
    for (columns, outcome) in earlier.iter().map(Finished::wait) {
        let left = MatRef::from_column_major_slice(outcome.map(|_| columns)?, n, WIDTH).get(start.., ..);
        let right = left.get(..width, ..).transpose();
        matmul_with_conj(panel.rb_mut(), Accum::Add, left, Conj::No, right, Conj::Yes, -T::ONE, Par::Seq);
    }
    let (mut corner, below) = panel.split_at_row_mut(width);
    blocked(corner.rb_mut(), Par::Seq).map_err(|pivot| start + pivot)?;
    solve_lower_triangular_in_place_with_conj(corner.rb(), Conj::Yes, below.transpose_mut(), Par::Seq);
    Ok(())
}
