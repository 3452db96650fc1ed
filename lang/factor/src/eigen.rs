//! Eigenvalues and eigenvectors, of Hermitian and of general matrices.

use faer::diag::{DiagMut, DiagRef};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams};
use faer::linalg::svd::ComputeSvdVectors;
use faer::{Auto, Mat, MatMut, MatRef};
use num_complex::Complex64;

use crate::dense::{self, Left, check_finite, decomposes, largest_size, length, one_norm, orient, row_major, store};
use crate::hermitian::copy_lower;
use crate::number::{Number, exponent, power_of_two, unit_scale};
use crate::parallel::wakefully;
use crate::svd::Svd;
use crate::tridiagonal::Tridiagonal;
use crate::{Failure, Symmetry, threads_for};

fn wanted(vectors: bool) -> ComputeEigenvectors {
    if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No }
}

/// The power of two that brings `size` to between one and about `2^most`. Shrinking a matrix no further than it takes
/// to rule out overflow keeps its small entries from underflowing.
fn gentle_scale(size: f64, most: i64) -> f64 {
    unit_scale(size) * power_of_two(if size > 1.0 { exponent(size).min(most) } else { 0 })
}

pub(crate) fn hermitian<T: Number>(
    n: usize,
    a: &[T],
    values: &mut [f64],
    vectors: Option<&mut [T]>,
) -> Result<Symmetry, Failure> {
    if n == 0 {
        return Ok(Symmetry::Consistent);
    }
    let scale = gentle_scale((0..n).map(|i| largest_size(&a[i * n..][..=i])).fold(0.0, f64::max), 480);
    let mut work = vec![T::ZERO; n * n];
    let symmetry = copy_lower(n, a, 0, scale, &mut work).verdict(a)?;
    // Column `j` above the diagonal is row `j` of the lower triangle.
    for (j, column) in work.chunks_exact_mut(n).enumerate() {
        column[..j].iter_mut().zip(&a[j * n..]).for_each(|(target, x)| *target = x.conjugate().times(scale));
    }
    let matrix = MatRef::from_column_major_slice(&work, n, n);
    let threads = threads_for(n, n, 4 * n);
    let basis = wakefully(threads, || {
        let reduced = Tridiagonal::new(n, &work, threads);
        let quick = <SelfAdjointEvdParams as Auto<f64>>::auto();
        // Should divide and conquer fail, the slower QR iteration gets a turn.
        [quick, SelfAdjointEvdParams { recursion_threshold: n + 2, ..quick }].into_iter().find_map(|params| {
            let mut basis = attempt(&reduced, values, vectors.is_some(), params)?;
            if vectors.is_some() {
                reduced.apply(basis.as_mut());
                decomposes(matrix, basis.as_ref(), values, basis.as_ref()).then_some(())?;
            }
            Some(basis)
        })
    });
    let mut basis = basis.ok_or(Failure::NoConvergence)?;
    values.iter_mut().for_each(|value| *value = *value / scale + 0.0);
    if let Some(vectors) = vectors {
        (0..n).for_each(|j| _ = orient(basis.col_as_slice_mut(j)));
        store(vectors, basis.as_ref(), 1.0);
    }
    Ok(symmetry)
}

/// Writes the tridiagonal matrix's eigenvalues, and gives its eigenvectors, or an empty matrix if they are not wanted.
fn attempt<T: Number>(
    reduced: &Tridiagonal<T>,
    values: &mut [f64],
    vectors: bool,
    params: SelfAdjointEvdParams,
) -> Option<Mat<T>> {
    let Tridiagonal { diagonal, beside, .. } = reduced;
    let (n, size) = (values.len(), if vectors { values.len() } else { 0 });
    let (mut basis, mut start) = (Mat::<f64>::zeros(size, size), 0);
    // Where it falls apart, each block is solved at its own scale, so that a small one keeps its digits.
    let root = |k: usize| diagonal[k].abs().sqrt();
    for end in (1..=n).filter(|&k| k == n || beside[k - 1].abs() <= f64::EPSILON * root(k - 1) * root(k)) {
        let block = std::mem::replace(&mut start, end)..end;
        let own = vectors.then(|| basis.get_mut(block.clone(), block.clone()));
        solve_block(&diagonal[block.clone()], &beside[block.start..end - 1], &mut values[block], own, params)?;
    }
    if !values.is_sorted() {
        let mut order: Vec<usize> = (0..n).collect();
        order.sort_by(|&i, &j| values[i].total_cmp(&values[j]));
        values.sort_by(f64::total_cmp);
        basis = Mat::from_fn(size, size, |i, j| basis[(i, order[j])]);
    }
    Some(T::from_real(basis))
}

fn solve_block(
    diagonal: &[f64],
    beside: &[f64],
    values: &mut [f64],
    vectors: Option<MatMut<f64>>,
    params: SelfAdjointEvdParams,
) -> Option<()> {
    // faer's deflation thresholds assume entries near one; far from that its results are wrong.
    let (n, scale) = (values.len(), unit_scale(largest_size(diagonal).max(largest_size(beside))));
    let scaled = |entries: &[f64]| entries.iter().map(|x| x * scale).chain([0.0]).take(n).collect::<Vec<_>>();
    let threads = threads_for(n, n, n);
    let needs = evd::self_adjoint_evd_scratch::<f64>(n, wanted(vectors.is_some()), threads, params.into());
    evd::tridiagonal_self_adjoint_evd(
        DiagRef::from_slice(&scaled(diagonal)),
        DiagRef::from_slice(&scaled(beside)),
        DiagMut::from_slice_mut(values),
        vectors,
        threads,
        MemStack::new(&mut MemBuffer::new(needs)),
        params.into(),
    )
    .ok()?;
    values.iter_mut().for_each(|value| *value /= scale);
    check_finite(values).ok()
}

/// Replaces `a` with `inv(d) a d`, for the diagonal `d` of powers of two that gives each row about its column's norm,
/// and returns `d`. Without this, a companion matrix's small eigenvalues drown in the rounding of its large entries.
fn balance<T: Number>(a: &mut Mat<T>) -> Vec<f64> {
    let n = a.nrows();
    let mut scales = vec![1.0; n];
    for _ in 0..100 {
        let mut settled = true;
        for (i, scale) in scales.iter_mut().enumerate() {
            let (column, row) = (length(a.get(.., i..i + 1)), length(a.get(i..i + 1, ..)));
            let factor = power_of_two((exponent(row) - exponent(column)) / 2);
            let helps = column * factor + row / factor < 0.95 * (column + row);
            if column > 0.0 && row > 0.0 && helps && exponent(*scale * factor).abs() < 900 {
                for j in (0..n).filter(|&j| j != i) {
                    a[(j, i)] = a[(j, i)].times(factor);
                    a[(i, j)] = a[(i, j)].times(1.0 / factor);
                }
                *scale *= factor;
                settled = false;
            }
        }
        if settled {
            break;
        }
    }
    scales
}

/// Gives each eigenvector a largest entry near one, and checks its residual. For a defective matrix faer's back
/// substitution can overflow or give zeros, and such a vector is replaced with the null vector of `a - λ`.
fn repair<T: Number>(a: &Mat<T>, values: &[Complex64], basis: &mut Mat<Complex64>) -> Result<(), Failure> {
    let n = a.nrows();
    let tolerance = 1000.0 * f64::EPSILON * (n as f64).sqrt() * one_norm(a);
    if tolerance == 0.0 {
        *basis = Mat::identity(n, n);
    }
    for j in 0..n {
        let scale = unit_scale(largest_size(basis.col_as_slice(j)));
        basis.col_as_slice_mut(j).iter_mut().for_each(|x| *x *= scale);
    }
    let a = Mat::from_fn(n, n, |i, j| Complex64::new(a[(i, j)].re(), a[(i, j)].im()));
    let images = dense::product(Left::Plain, a.as_ref(), basis.as_ref());
    for (j, &value) in values.iter().enumerate() {
        let mut entries = basis.col_as_slice(j).iter().zip(images.col_as_slice(j));
        if largest_size(basis.col_as_slice(j)) >= 0.5
            && entries.all(|(x, image)| (image - x * value).size() <= tolerance)
        {
            continue;
        }
        let vector = match values[..j].iter().position(|&earlier| earlier == value) {
            Some(earlier) => basis.col_as_slice(earlier).to_vec(),
            None => {
                let shifted = Mat::from_fn(n, n, |row, column| a[(row, column)] - value * f64::from(row == column));
                let svd = Svd::new(shifted, ComputeSvdVectors::Thin)?;
                if svd.values[n - 1] > tolerance {
                    return Err(Failure::NoConvergence);
                }
                svd.v.col_as_slice(n - 1).to_vec()
            }
        };
        basis.col_as_slice_mut(j).copy_from_slice(&vector);
    }
    Ok(())
}

pub(crate) fn general<T: Number>(
    n: usize,
    a: &[T],
    values: &mut [Complex64],
    vectors: Option<&mut [Complex64]>,
) -> Result<(), Failure> {
    check_finite(a)?;
    if n == 0 {
        return Ok(());
    }
    // A lower triangular matrix is an upper one read backwards, and in that form its eigenvalues come out exactly.
    let given = row_major(n, n, a);
    let reversed = (0..n).all(|i| (i + 1..n).all(|j| given[(i, j)] == T::ZERO))
        && (0..n).any(|i| (0..i).any(|j| given[(i, j)] != T::ZERO));
    let mut balanced = dense::scaled(if reversed { given.reverse_rows_and_cols() } else { given }, 1.0);
    let scales = balance(&mut balanced);
    let largest = (0..n).map(|j| largest_size(balanced.col_as_slice(j))).fold(0.0, f64::max);
    // faer takes fourth powers of complex entries.
    let scale = gentle_scale(largest, 200);
    let matrix = dense::scaled(balanced.as_ref(), scale);

    let threads = threads_for(n, n, n);
    let mut basis = vectors.is_some().then(|| Mat::zeros(n, n));
    let needs = evd::evd_scratch::<T>(n, wanted(false), wanted(basis.is_some()), threads, Default::default());
    let mut scratch = MemBuffer::new(needs);
    // faer does not say when its iteration gives up, but it leaves eigenvalues unwritten.
    values.fill(Complex64::new(f64::NAN, 0.0));
    let (output, stack) = (basis.as_mut().map(Mat::as_mut), MemStack::new(&mut scratch));
    wakefully(threads, || T::eigen(matrix.as_ref(), values, output, threads, stack))
        .map_err(|_| Failure::NoConvergence)?;
    check_finite(values).map_err(|_| Failure::NoConvergence)?;
    if let Some(basis) = &mut basis {
        let unit = unit_scale(largest * scale);
        let small: Vec<Complex64> = values.iter().map(|value| value.times(unit)).collect();
        repair(&dense::scaled(matrix.as_ref(), unit), &small, basis)?;
    }
    values.iter_mut().for_each(|value| *value = value.times(1.0 / scale) + Complex64::ZERO);
    // Scaling may have flushed the least of a triangular matrix's eigenvalues, which are its diagonal.
    if (0..n).all(|j| (j + 1..n).all(|i| balanced[(i, j)] == T::ZERO)) {
        (0..n).for_each(|j| values[j] = Complex64::new(balanced[(j, j)].re(), balanced[(j, j)].im()) + Complex64::ZERO);
    }

    if let Some((vectors, mut basis)) = vectors.zip(basis) {
        for j in 0..n {
            basis.col_as_slice_mut(j).iter_mut().zip(&scales).for_each(|(x, &scale)| *x = x.times(scale));
            let norm = length(basis.get(.., j..j + 1));
            let column = basis.col_as_slice_mut(j);
            column.iter_mut().for_each(|x| *x /= norm);
            if reversed {
                column.reverse();
            }
            orient(column);
        }
        store(vectors, basis.as_ref(), 1.0);
    }
    Ok(())
}
