//! The Schur decomposition, by Francis's QR iteration. faer has one, but keeps it private.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::hessenberg::{hessenberg_in_place, hessenberg_in_place_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_right_in_place_scratch as product_scratch,
    apply_block_householder_sequence_on_the_right_in_place_with_conj as multiply_out,
};
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::{Conj, Mat, MatRef};
use num_complex::Complex64;

use crate::dense::{normalised, scaled, store};
use crate::number::Number;
use crate::{Failure, threads_for};

/// `a = z t z^H`, with `z` unitary. While the iteration runs, `t` is a Hessenberg matrix with entries near one.
pub(crate) struct Schur<T> {
    pub t: Mat<T>,
    pub z: Mat<T>,
}

impl<T: Number> Schur<T> {
    fn hessenberg(mut t: Mat<T>) -> Schur<T> {
        let n = t.nrows();
        let mut z = Mat::identity(n, n);
        if (0..n).any(|j| (j + 2..n).any(|i| t[(i, j)] != T::ZERO)) {
            let (block, threads) = (recommended_block_size::<T>(n - 1, n - 1), threads_for(n, n, n));
            let needs = hessenberg_in_place_scratch::<T>(n, block, threads, Default::default());
            let mut scratch = MemBuffer::new(needs.or(product_scratch::<T>(n - 1, block, n)));
            let (stack, mut factors) = (MemStack::new(&mut scratch), Mat::zeros(block, n - 1));
            hessenberg_in_place(t.as_mut(), factors.as_mut(), threads, stack, Default::default());
            multiply_out(t.get(1.., ..n - 1), factors.as_ref(), Conj::No, z.get_mut(1.., 1..), threads, stack);
            (0..n - 2).for_each(|j| t.col_as_slice_mut(j)[j + 2..].fill(T::ZERO));
        }
        Schur { t, z }
    }

    /// The similarity by the rotation of the plane `(k, k + 1)` that takes `(f, g)` to its first axis. Those rows of
    /// `t` are zero left of the column `left`, and those columns from the row `bottom` down.
    fn rotate(&mut self, k: usize, f: T, g: T, left: usize, bottom: usize) {
        let length = f.modulus().hypot(g.modulus());
        if g == T::ZERO || !length.is_normal() {
            return;
        }
        let (c, s, n) = (f.times(1.0 / length), g.times(1.0 / length), self.t.nrows());
        for j in left..n {
            let pair = &mut self.t.col_as_slice_mut(j)[k..k + 2];
            (pair[0], pair[1]) = (c.conjugate() * pair[0] + s.conjugate() * pair[1], c * pair[1] - s * pair[0]);
        }
        for (matrix, rows) in [(&mut self.t, bottom), (&mut self.z, n)] {
            let (first, second) = matrix.get_mut(..rows, ..).two_cols_mut(k, k + 1);
            let Some((first, second)) = first.try_as_col_major_mut().zip(second.try_as_col_major_mut()) else {
                continue;
            };
            for (x, y) in first.as_slice_mut().iter_mut().zip(second.as_slice_mut()) {
                (*x, *y) = (*x * c + *y * s, *y * c.conjugate() - *x * s.conjugate());
            }
        }
    }

    /// Rotates the entry at `(row, column)`, below the subdiagonal, into the one above it.
    fn chase(&mut self, row: usize, column: usize, bottom: usize) {
        self.rotate(row - 1, self.t[(row - 1, column)], self.t[(row, column)], column, bottom);
        self.t[(row, column)] = T::ZERO;
    }

    /// Calls `sweep(first, end, count)` on the last block that has no negligible subdiagonal entry, where `count` is
    /// how often it has been tried, until that says that the block is finished; and so on upwards.
    fn iterate(&mut self, sweep: fn(&mut Self, usize, usize, usize) -> bool) -> Result<(), Failure> {
        let (mut end, mut count) = (self.t.nrows(), 0);
        while end > 0 {
            let t = &self.t;
            let is_negligible = |&k: &usize| {
                let mut beside = t[(k - 1, k - 1)].size() + t[(k, k)].size();
                // A block that has stalled is judged against the whole matrix.
                if beside == 0.0 || count > 40 {
                    beside = beside.max(1.0);
                }
                t[(k, k - 1)].size() <= (f64::EPSILON * beside).max(1e-290)
            };
            let first = (1..end).rev().find(is_negligible).unwrap_or(0);
            if first > 0 {
                self.t[(first, first - 1)] = T::ZERO;
            }
            count += 1;
            if first + 1 == end || sweep(self, first, end, count) {
                (end, count) = (first, 0);
            } else if count > 300 {
                return Err(Failure::NoConvergence);
            }
        }
        Ok(())
    }

    fn unscaled(self, scale: f64) -> Schur<T> {
        Schur { t: scaled(self.t.as_ref(), 1.0 / scale), z: self.z }
    }
}

impl Schur<f64> {
    /// Makes the block at `k` triangular if its eigenvalues are real, and else gives it equal diagonal entries.
    fn standardise(&mut self, k: usize) {
        for is_first_look in [true, false] {
            let [a, b, c, d] = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| self.t[(k + i, k + j)]);
            let size = (a - d).abs().max(b.abs()).max(c.abs());
            let [half, b, c] = [(a - d) / 2.0, b, c].map(|x| x / size.max(f64::MIN_POSITIVE));
            let discriminant = half * half + b * c;
            if discriminant >= 0.0 {
                self.rotate(k, half + discriminant.sqrt().copysign(half), c, k, k + 2);
                self.t[(k + 1, k)] = 0.0;
                return;
            }
            if is_first_look && half != 0.0 {
                let angle = (-2.0 * half / (b + c)).atan() / 2.0;
                self.rotate(k, angle.cos(), angle.sin(), k, k + 2);
                let mean = (self.t[(k, k)] + self.t[(k + 1, k + 1)]) / 2.0;
                (self.t[(k, k)], self.t[(k + 1, k + 1)]) = (mean, mean);
            }
        }
    }

    /// One step with the two eigenvalues of the last two rows as shifts, which keeps the arithmetic real.
    fn double_sweep(&mut self, first: usize, end: usize, count: usize) -> bool {
        if first + 2 == end {
            self.standardise(first);
            return true;
        }
        let (t, last) = (&self.t, end - 1);
        let (mut x, mut y, mut across) =
            (t[(last, last)], t[(last - 1, last - 1)], [t[(last, last - 1)], t[(last - 1, last)]]);
        if count.is_multiple_of(10) {
            // Shifts with no pattern break a cycle.
            let size = t[(last, last - 1)].abs() + t[(last - 1, last - 2)].abs();
            (x, y, across) = (x + 0.75 * size, x + 0.75 * size, [size, -0.4375 * size]);
        }
        let (r, s, below) = (x - t[(first, first)], y - t[(first, first)], t[(first + 1, first)]);
        let size = r.abs() + s.abs() + below.abs() + across[0].abs();
        let p = r / size * s - across[0] / size * across[1] + below / size * t[(first, first + 1)];
        let q = below / size * (t[(first + 1, first + 1)] - t[(first, first)] - r - s);
        let u = below / size * t[(first + 2, first + 1)];
        self.rotate(first + 1, q, u, first, end.min(first + 4));
        self.rotate(first, p, if u == 0.0 { q } else { q.hypot(u) }, first, end.min(first + 4));
        for column in first..end - 2 {
            for row in (column + 2..end.min(column + 4)).rev() {
                self.chase(row, column, end.min(column + 5));
            }
        }
        false
    }

    fn real(n: usize, a: &[f64]) -> Result<(Schur<f64>, f64), Failure> {
        let (matrix, scale) = normalised(n, n, a)?;
        let mut schur = Schur::hessenberg(matrix);
        schur.iterate(Schur::double_sweep)?;
        Ok((schur, scale))
    }
}

impl Schur<Complex64> {
    /// One step with Wilkinson's shift.
    fn single_sweep(&mut self, first: usize, end: usize, count: usize) -> bool {
        let [a, b, c, d] = [(2, 2), (2, 1), (1, 2), (1, 1)].map(|(i, j)| self.t[(end - i, end - j)]);
        let size = (a - d).size() + b.size() + c.size();
        let (half, product) = ((a - d) / (2.0 * size), (b / size) * (c / size));
        let root = (half * half + product).sqrt();
        let far = if (half + root).size() >= (half - root).size() { half + root } else { half - root };
        let shift = match far {
            _ if count.is_multiple_of(10) => d + 0.75 * c.size(),
            Complex64::ZERO => d,
            _ => d - product.over(far) * size,
        };
        self.rotate(first, self.t[(first, first)] - shift, self.t[(first + 1, first)], first, end.min(first + 3));
        (first..end - 2).for_each(|column| self.chase(column + 2, column, end.min(column + 4)));
        false
    }

    /// A matrix with no imaginary parts goes by way of its real form, so that its real eigenvalues come out real.
    pub fn complex(n: usize, a: &[Complex64]) -> Result<Schur<Complex64>, Failure> {
        let (mut schur, scale) = if a.iter().all(|x| x.im == 0.0) {
            let (Schur { t, z }, scale) = Schur::real(n, &a.iter().map(|x| x.re).collect::<Vec<_>>())?;
            (Schur { t: Complex64::from_real(t), z: Complex64::from_real(z) }, scale)
        } else {
            normalised(n, n, a).map(|(matrix, scale)| (Schur::hessenberg(matrix), scale))?
        };
        schur.iterate(Schur::single_sweep)?;
        Ok(schur.unscaled(scale))
    }

    /// The decomposition of the adjoint, whose triangle is turned over by reading it backwards.
    pub fn adjoint(&self) -> Schur<Complex64> {
        let reversed: MatRef<Complex64> = self.t.as_ref().reverse_rows_and_cols();
        Schur { t: crate::dense::adjoint(reversed), z: self.z.as_ref().reverse_cols().to_owned() }
    }
}

fn write<T: Number>(schur: Schur<T>, t: &mut [T], z: &mut [T]) {
    store(t, schur.t.as_ref(), 1.0);
    store(z, schur.z.as_ref(), 1.0);
}

/// Writes `t` and `z` with `a = z t z^T`, where `z` is orthogonal. `t` is upper triangular but for a block of two rows,
/// with equal diagonal entries, for each pair of complex eigenvalues. All are row-major and `n` by `n`.
pub fn real_schur(n: usize, a: &[f64], t: &mut [f64], z: &mut [f64]) -> Result<(), Failure> {
    Schur::real(n, a).map(|(schur, scale)| write(schur.unscaled(scale), t, z))
}

/// As [`real_schur`], with `z` unitary and `t` triangular.
pub fn complex_schur(n: usize, a: &[Complex64], t: &mut [Complex64], z: &mut [Complex64]) -> Result<(), Failure> {
    Schur::complex(n, a).map(|schur| write(schur, t, z))
}
