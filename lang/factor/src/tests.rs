//! Every routine judged by its residual, computed with plain loops, over sizes, scales and awkward structures.

use num_complex::Complex64;

use crate::number::Number;
use crate::{Failure, Field, Gemm, Symmetry, Triangle};

const SCALES: [f64; 5] = [1e-150, 1e-15, 1.0, 1e10, 1e150];

#[derive(Clone)]
struct Matrix<T> {
    m: usize,
    n: usize,
    data: Vec<T>,
}

impl<T: Number + Field> Matrix<T> {
    fn from_fn(m: usize, n: usize, mut entry: impl FnMut(usize, usize) -> T) -> Self {
        Matrix { m, n, data: (0..m * n).map(|k| entry(k / n, k % n)).collect() }
    }

    fn real(m: usize, n: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self::from_fn(m, n, |i, j| T::from_parts(entry(i, j), 0.0))
    }

    fn random(m: usize, n: usize) -> Self {
        let mut state = (1000 * m + n) as u64 * 0x9e37_79b9 + 1;
        let mut draw = || {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            (state % 2_000_001) as f64 / 1e6 - 1.0
        };
        Self::from_fn(m, n, |_, _| T::from_parts(draw(), draw()))
    }

    /// Filled with NaN, to show up an entry that a routine does not write.
    fn blank(m: usize, n: usize) -> Self {
        Self::real(m, n, |_, _| f64::NAN)
    }

    fn diagonal(m: usize, n: usize, values: &[f64]) -> Self {
        Self::real(m, n, |i, j| if i == j { values[i] } else { 0.0 })
    }

    fn at(&self, i: usize, j: usize) -> T {
        self.data[i * self.n + j]
    }

    fn scaled(&self, scale: f64) -> Self {
        Self::from_fn(self.m, self.n, |i, j| self.at(i, j).times(scale))
    }

    fn adjoint(&self) -> Self {
        Self::from_fn(self.n, self.m, |i, j| self.at(j, i).conjugate())
    }

    fn dot(&self, other: &Self) -> Self {
        Self::from_fn(self.m, other.n, |i, j| (0..self.n).fold(T::ZERO, |sum, k| sum + self.at(i, k) * other.at(k, j)))
    }

    #[track_caller]
    fn assert_near(&self, expected: &Self, tolerance: f64) {
        assert_eq!((self.m, self.n), (expected.m, expected.n));
        let bound = tolerance * crate::dense::largest_size(&expected.data);
        for (&got, &want) in self.data.iter().zip(&expected.data) {
            assert!((got - want).size() <= bound, "{} by {}: {got:?} is not {want:?}", self.m, self.n);
        }
    }

    /// Checks that the product of `factors` is `self`, on two probe vectors so that large cases stay quick.
    #[track_caller]
    fn assert_product(&self, factors: &[&Self]) {
        let probe = Self::random(self.n, 2);
        factors.iter().rev().fold(probe.clone(), |x, factor| factor.dot(&x)).assert_near(&self.dot(&probe), 1e-12);
    }

    #[track_caller]
    fn assert_orthonormal(&self) {
        Self::diagonal(self.n, self.n, &vec![1.0; self.n]).assert_product(&[&self.adjoint(), self]);
    }
}

/// Random matrices of each shape at every scale (the large ones at the extremes), then awkward ones.
fn specimens<T: Number + Field>(shapes: &[(usize, usize)]) -> Vec<Matrix<T>> {
    let mut all = Vec::new();
    for &(m, n) in shapes {
        let large = m.min(n) > 100;
        all.extend(SCALES.iter().step_by(if large { 4 } else { 1 }).map(|&scale| Matrix::random(m, n).scaled(scale)));
        all.push(Matrix::real(m, n, |_, _| 1.0));
        if !large {
            all.push(Matrix::real(m, n, |_, _| 0.0));
            all.push(Matrix::real(m, n, |i, j| f64::from(i == j)));
            all.push(Matrix::real(m, n, |i, j| f64::from(i + 1 == j)));
            all.push(Matrix::real(m, n, |i, j| if i >= j { (2 * i + j) as f64 } else { 0.0 }));
            all.push(Matrix::real(m, n, |i, j| f64::from((i + 1) % m == j)));
            all.push(Matrix::real(m, n, |i, j| 1.0 / (i + j + 1) as f64));
        }
    }
    all
}

const SQUARE: [(usize, usize); 7] = [(0, 0), (1, 1), (2, 2), (4, 4), (9, 9), (33, 33), (131, 131)];
const OBLONG: [(usize, usize); 8] = [(0, 3), (3, 0), (1, 1), (5, 4), (3, 7), (70, 20), (20, 70), (140, 131)];

fn systems<T: Number + Field>() {
    for (n, _) in SQUARE {
        for scale in SCALES {
            let (a, x) = (Matrix::<T>::random(n, n).scaled(scale), Matrix::random(n, 3));
            let mut b = a.dot(&x);
            T::solve(n, 3, &a.data, &mut b.data, &mut vec![T::ZERO; T::solve_workspace(n)], f64::EPSILON).unwrap();
            b.assert_near(&x, 1e-10);
        }
        for (lower, unit) in [(true, true), (true, false), (false, true), (false, false)] {
            let (full, x) = (Matrix::<T>::random(n, n).scaled(0.1), Matrix::random(n, 2));
            let stored = Matrix::from_fn(n, n, |i, j| full.at(i, j) + T::ONE.times(2.0 * f64::from(i == j)));
            let meant = Matrix::from_fn(n, n, |i, j| match i == j {
                true if unit => T::ONE,
                false if lower != (i > j) => T::ZERO,
                _ => stored.at(i, j),
            });
            let mut b = meant.dot(&x);
            T::solve_triangular(n, 2, &stored.data, Triangle { lower, unit }, &mut b.data).unwrap();
            b.assert_near(&x, 1e-12);
        }
    }
}

fn eliminations<T: Number + Field>() {
    for mut a in specimens::<T>(&OBLONG) {
        let (m, n, k) = (a.m, a.n, a.m.min(a.n));
        let (mut packed, mut swaps) = (Matrix::blank(m, n), vec![0; k]);
        T::lu(m, n, &a.data, &mut packed.data, &mut swaps).unwrap();
        for (i, &other) in swaps.iter().enumerate() {
            (0..n).for_each(|j| a.data.swap(i * n + j, other * n + j));
        }
        let l = Matrix::from_fn(m, k, |i, j| if i > j { packed.at(i, j) } else { T::ONE.times(f64::from(i == j)) });
        a.assert_product(&[&l, &Matrix::from_fn(k, n, |i, j| if i <= j { packed.at(i, j) } else { T::ZERO })]);
    }
    for (n, _) in SQUARE {
        let noise = Matrix::<T>::random(n, n);
        let entry =
            |i, j| noise.at(i, j) + noise.at(j, i).conjugate() + T::ONE.times(f64::from(i == j) * 4.0 * n as f64);
        for scale in SCALES.into_iter().chain([1e-290, 1e290]) {
            let (a, mut transposed) = (Matrix::from_fn(n, n, entry).scaled(scale), Matrix::blank(n, n));
            assert_eq!(T::cholesky(n, &a.data, &mut transposed.data), Ok(Symmetry::Consistent));
            let l = Matrix::from_fn(n, n, |i, j| transposed.at(j, i));
            a.assert_product(&[&l, &l.adjoint()]);
        }
    }
}

fn orthogonal<T: Number + Field>() {
    for (case, a) in specimens::<T>(&OBLONG).into_iter().enumerate() {
        let (m, n, full) = (a.m, a.n, case % 2 == 0);
        let (left, right) = if full { (m, n) } else { (m.min(n), m.min(n)) };
        let (mut q, mut r) = (Matrix::blank(m, left), Matrix::blank(left, n));
        T::qr(m, n, left, &a.data, Some(&mut q.data), &mut r.data).unwrap();
        a.assert_product(&[&q, &r]);
        q.assert_orthonormal();
        assert!((0..left).all(|i| (0..i.min(n)).all(|j| r.at(i, j) == T::ZERO)));

        let (mut u, mut vh) = (Matrix::blank(m, left), Matrix::blank(right, n));
        let (mut values, mut alone) = (vec![0.0; m.min(n)], vec![0.0; m.min(n)]);
        T::svd(m, n, &a.data, full, &mut values, Some((&mut u.data, &mut vh.data))).unwrap();
        T::svd(m, n, &a.data, full, &mut alone, None).unwrap();
        let sigma = Matrix::diagonal(left, right, &values);
        a.assert_product(&[&u, &sigma, &vh]);
        u.assert_orthonormal();
        vh.adjoint().assert_orthonormal();
        assert!(values.is_sorted_by(|a, b| a >= b));
        Matrix::diagonal(left, right, &alone).assert_near(&sigma, 1e-13);
    }
}

fn spectra<T: Number + Field>() {
    for a in specimens::<T>(&SQUARE) {
        let n = a.n;
        let hermitian = Matrix::from_fn(n, n, |i, j| a.at(i, j) + a.at(j, i).conjugate());
        let (mut values, mut v) = (vec![0.0; n], Matrix::blank(n, n));
        T::eigh(n, &hermitian.data, &mut values, Some(&mut v.data)).unwrap();
        hermitian.assert_product(&[&v, &Matrix::diagonal(n, n, &values), &v.adjoint()]);
        v.assert_orthonormal();
        assert!(values.is_sorted());

        let (mut values, mut v) = (vec![Complex64::ZERO; n], Matrix::<Complex64>::blank(n, n));
        T::eig(n, &a.data, &mut values, Some(&mut v.data)).unwrap();
        let a = Matrix::from_fn(n, n, |i, j| Complex64::new(a.at(i, j).re(), a.at(i, j).im()));
        let x = Matrix::<Complex64>::random(n, 1);
        let (left, right) = (a.dot(&v.dot(&x)), v.dot(&Matrix::from_fn(n, 1, |i, _| values[i] * x.at(i, 0))));
        let bound = 1e-11 * crate::dense::largest_size(&a.data);
        assert!((0..n).all(|i| (left.at(i, 0) - right.at(i, 0)).size() <= bound), "order {n}");
    }
}

fn fits<T: Number + Field>() {
    for (m, n, rank) in [(9, 4, 4), (4, 9, 4), (9, 5, 3), (4, 9, 2), (200, 70, 70), (3, 3, 0)] {
        for scale in SCALES {
            let a = Matrix::<T>::random(m, rank).dot(&Matrix::random(rank, n)).scaled(scale);
            let (b, mut x, mut inverse) = (Matrix::random(m, 2), Matrix::blank(n, 2), Matrix::blank(n, m));
            assert_eq!(T::least_squares(m, n, 2, &a.data, &b.data, 1e-13, &mut x.data), Ok(rank));
            T::pseudo_inverse(m, n, &a.data, 1e-13, &mut inverse.data).unwrap();
            a.assert_product(&[&a, &inverse, &a]);
            x.assert_near(&inverse.dot(&b), 1e-10);
        }
    }
}

fn exponentials<T: Number + Field>() {
    for (n, scale) in [(1, 3.0), (3, 0.01), (5, 4.0), (20, 1.0)] {
        let (a, mut result) = (Matrix::<T>::random(n, n).scaled(scale), Matrix::blank(n, n));
        T::exponential(n, &a.data, &mut result.data).unwrap();
        let mut term = Matrix::diagonal(n, n, &vec![1.0; n]);
        let mut sum = term.clone();
        for k in 1..70 {
            term = term.dot(&a).scaled(1.0 / f64::from(k));
            sum = Matrix::from_fn(n, n, |i, j| sum.at(i, j) + term.at(i, j));
        }
        result.assert_near(&sum, 1e-11);
    }
}

macro_rules! on_both_types {
    ($($name:ident),*) => {
        mod real { $(#[test] fn $name() { super::$name::<f64>() })* }
        mod complex { $(#[test] fn $name() { super::$name::<num_complex::Complex64>() })* }
    };
}

on_both_types!(systems, eliminations, orthogonal, spectra, fits, exponentials);

fn solved(a: &Matrix<f64>, b: &[f64]) -> Result<Vec<f64>, Failure> {
    let mut x = b.to_vec();
    f64::solve(a.n, 1, &a.data, &mut x, &mut vec![0.0; f64::solve_workspace(a.n)], f64::EPSILON).map(|()| x)
}

#[test]
fn singular_matrices_are_reported() {
    for n in [3, 4, 12, 40] {
        let counting = Matrix::real(n, n, |i, j| (i * n + j + 1) as f64);
        let low_rank = Matrix::random(n, n - 1).dot(&Matrix::random(n - 1, n));
        for a in [counting, low_rank, Matrix::real(n, n, |_, _| 0.0)] {
            assert!(matches!(solved(&a, &vec![1.0; n]), Err(Failure::Singular { .. })), "order {n}");
        }
        assert_eq!(f64::determinant(n, &vec![1.0; n * n]).unwrap().value(), 0.0);
    }
}

#[test]
fn bad_scaling_is_not_singularity() {
    let plain = [[1.0, 1.0, 1.0], [1.0, 2.0, 1.0], [0.0, 1.0, 3.0]];
    let choices = [[1.0, 1.0, 1.0], [1e20, 1.0, 1.0], [1.0, 1e-40, 1e30], [1e-25, 1.0, 1e60]];
    for (rows, columns) in choices.iter().flat_map(|rows| choices.iter().map(move |columns| (rows, columns))) {
        let a = Matrix::real(3, 3, |i, j| rows[i] * plain[i][j] * columns[j]);
        let x = solved(&a, &[3.0 * rows[0], 4.0 * rows[1], 4.0 * rows[2]]).unwrap();
        assert!((0..3).all(|j| (x[j] * columns[j] - 1.0).abs() < 1e-12), "{rows:?} {columns:?} {x:?}");
    }
}

#[test]
fn determinants_do_not_overflow_on_the_way() {
    let a = Matrix::<f64>::diagonal(4, 4, &[1e200, -1e200, 1e-200, 3e-200]);
    assert!((f64::determinant(4, &a.data).unwrap().value() + 3.0).abs() < 1e-14);
    for a in [[1e200, 1e-200, 1e200, 2e-200], [1e200, 1e200, 1e-200, 2e-200]] {
        assert!((f64::determinant(2, &a).unwrap().value() - 1.0).abs() < 1e-14);
    }
}

#[test]
fn the_failing_pivot_is_named() {
    for (n, pivot) in [(3, 1), (150, 140)] {
        let a = Matrix::<f64>::real(n, n, |i, j| f64::from(i == j) * if i == pivot { -1.0 } else { 1.0 });
        assert_eq!(f64::cholesky(n, &a.data, &mut vec![0.0; n * n]), Err(Failure::NotPositiveDefinite { pivot }));
    }
}

#[test]
fn small_integer_matrices_have_unit_eigenvectors() {
    for code in 0..625usize {
        let a = Matrix::<f64>::real(2, 2, |i, j| (code / 5usize.pow((2 * i + j) as u32) % 5) as f64 - 2.0);
        let (mut values, mut v) = ([Complex64::ZERO; 2], Matrix::<Complex64>::blank(2, 2));
        f64::eig(2, &a.data, &mut values, Some(&mut v.data)).unwrap();
        for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let residual = v.at(0, j) * a.at(i, 0) + v.at(1, j) * a.at(i, 1) - v.at(i, j) * values[j];
            assert!(residual.norm() < 1e-14 && (v.at(0, j).norm().hypot(v.at(1, j).norm()) - 1.0).abs() < 1e-14);
        }
    }
}

#[test]
fn cholesky_on_threads() {
    let n = 333;
    let noise = Matrix::<Complex64>::random(n, n);
    let mut a = Matrix::from_fn(n, n, |i, j| noise.at(i, j) + noise.at(j, i).conj() + f64::from(i == j) * 900.0);
    let (pool, mut transposed) = (rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap(), Matrix::blank(n, n));
    let mut run = |a: &Matrix<Complex64>| {
        pool.install(|| Complex64::cholesky(n, &a.data, &mut transposed.data)).map(|found| (found, transposed.clone()))
    };
    let (symmetry, upper) = run(&a).unwrap();
    let l = Matrix::from_fn(n, n, |i, j| upper.at(j, i));
    a.assert_product(&[&l, &l.adjoint()]);
    assert_eq!(symmetry, Symmetry::Consistent);
    a.data[100 * n + 300] += 1000.0;
    assert_eq!(run(&a).unwrap().0, Symmetry::Contradicted);
    a.data[200 * n + 200] *= -1.0;
    assert_eq!(run(&a).err(), Some(Failure::NotPositiveDefinite { pivot: 200 }));
    a.data[300 * n + 330] *= f64::NAN;
    assert_eq!(run(&a).err(), Some(Failure::NotFinite));
}

#[test]
fn lu_on_threads() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for (m, n) in [(333, 333), (400, 300), (300, 400)] {
        let (mut a, k) = (Matrix::<f64>::random(m, n), m.min(n));
        let (mut packed, mut swaps) = (Matrix::<f64>::blank(m, n), vec![0; k]);
        pool.install(|| f64::lu(m, n, &a.data, &mut packed.data, &mut swaps)).unwrap();
        for (row, &other) in swaps.iter().enumerate() {
            (0..n).for_each(|j| a.data.swap(row * n + j, other * n + j));
        }
        let l = Matrix::from_fn(m, k, |i, j| if i > j { packed.at(i, j) } else { f64::from(i == j) });
        assert!(l.data.iter().all(|x| x.abs() <= 1.0));
        a.assert_product(&[&l, &Matrix::from_fn(k, n, |i, j| if i <= j { packed.at(i, j) } else { 0.0 })]);
    }
}

#[test]
fn eigh_on_threads() {
    let (n, pool) = (263, rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    let noise = Matrix::<Complex64>::random(n, n);
    let a = Matrix::from_fn(n, n, |i, j| noise.at(i, j) + noise.at(j, i).conj());
    let (mut values, mut v) = (vec![0.0; n], Matrix::blank(n, n));
    pool.install(|| Complex64::eigh(n, &a.data, &mut values, Some(&mut v.data))).unwrap();
    a.assert_product(&[&v, &Matrix::diagonal(n, n, &values), &v.adjoint()]);
}

#[test]
fn products_follow_any_strides() {
    for (m, n, k) in [(1, 1, 5), (3, 4, 0), (3, 1, 4), (1, 6, 4), (5, 7, 3), (40, 30, 20)] {
        let (a, b) = (Matrix::<f64>::random(k, m), Matrix::<f64>::random(k + 1, n));
        // `a` is read transposed, and `b` from its last row upwards.
        let strides = Gemm { a_strides: [1, m as isize], b_strides: [-(n as isize), 1], ..Gemm::row_major(m, n, k) };
        let expected = a.adjoint().dot(&Matrix::from_fn(k, n, |i, j| b.at(k - i, j)));
        let mut c = Matrix::<f64>::blank(m, n);
        for (accumulate, factor) in [(false, 1.0), (true, 2.0)] {
            let (target, last_row) = (c.data.as_mut_ptr(), b.data.as_ptr().wrapping_add(k * n));
            // SAFETY: the strides stay inside the three vectors, which are distinct.
            unsafe { crate::gemm_f64(&Gemm { accumulate, ..strides }, target, a.data.as_ptr(), last_row) };
            c.assert_near(&expected.scaled(factor), 1e-14);
        }
    }
}
