//! Reduces a Hermitian matrix to a real tridiagonal one, by Householder reflections.
//!
//! Each step sweeps the remaining triangle once: it applies the last reflection, and multiplies by the next.

use std::marker::PhantomData;

use faer::{Mat, MatMut, Par};
use rayon::prelude::*;
use sumac_simd::{Body, Versions};

use crate::number::Number;
use crate::qr::{householder, reflect_in_turn};

/// With fewer rows left, a sweep is too short to share.
const SHARED_ROWS: usize = 160;
const LANES: usize = 4;

/// `a = q t q^H`, where `q` leaves the first row alone.
pub(crate) struct Tridiagonal<T> {
    pub diagonal: Vec<f64>,
    /// Its last entry is zero.
    pub beside: Vec<f64>,
    /// Column `k` holds the vector of reflection `k`, below the diagonal.
    vectors: Mat<T>,
    weights: Vec<T>,
}

impl<T: Number> Tridiagonal<T> {
    /// Reads the lower triangle of the column-major `a`.
    pub fn new(n: usize, a: &[T], threads: Par) -> Self {
        // Columns and vectors are padded with zeros and aligned, since a store across two cache lines costs double.
        let (pitch, parts) = (n.next_multiple_of(LANES), threads.degree());
        let mut room = vec![T::ZERO; pitch * (n + 3 + parts) + LANES];
        let margin = room.as_ptr().align_offset(LANES * size_of::<f64>()).min(LANES);
        let mut room = &mut room[margin..];
        // The rest of the matrix has yet to lose `v w^H + w v^H`. `u` is the next `v`.
        let [matrix, mut v, w, mut u, products] =
            [n, 1, 1, 1, parts].map(|count| room.split_off_mut(..count * pitch).unwrap_or_default());
        for (j, (column, source)) in matrix.chunks_exact_mut(pitch).zip(a.chunks_exact(n)).enumerate() {
            column[j..n].copy_from_slice(&source[j..]);
        }
        let (mut diagonal, mut beside, mut weights) = (vec![0.0; n], vec![0.0; n], vec![T::ZERO; n - 1]);
        let mut vectors = Mat::zeros(n, n - 1);
        for k in 0..n {
            let (column, rest) = matrix[k * pitch..].split_at_mut(pitch);
            (k..n).for_each(|i| column[i] -= v[i] * w[k].conjugate() + w[i] * v[k].conjugate());
            diagonal[k] = column[k].re();
            let Some(weight) = weights.get_mut(k) else { break };
            let below = MatMut::from_column_major_slice_mut(&mut column[k + 1..n], n - k - 1, 1);
            *weight = householder(below, vectors.get_mut(k + 1.., k..k + 1));
            beside[k] = column[k + 1].re();
            u[k + 1..n].copy_from_slice(&vectors.col_as_slice(k)[k + 1..]);

            let products = &mut products[..pitch * if n - k < SHARED_ROWS { 1 } else { parts }];
            sweep(k + 1, rest, [v, w, u], products);
            std::mem::swap(&mut v, &mut u);
            let (v, w, weight) = (&v[k + 1..], &mut w[k + 1..], *weight);
            w.fill(T::ZERO);
            for part in products.chunks_exact(pitch) {
                w.iter_mut().zip(&part[k + 1..]).for_each(|(w, &product)| *w += weight * product);
            }
            let overlap = w.iter().zip(v).fold(T::ZERO, |sum, (w, &v)| sum + w.conjugate() * v);
            let excess = (weight * overlap).times(0.5);
            w.iter_mut().zip(v).for_each(|(w, &v)| *w -= excess * v);
        }
        Tridiagonal { diagonal, beside, vectors, weights }
    }

    /// Replaces `b` with `q b`.
    pub fn apply(&self, b: MatMut<T>) {
        reflect_in_turn(self.vectors.get(1.., ..), &self.weights, b.get_mut(1.., ..));
    }
}

/// For the `columns` from `first` on, subtracts `v w^H + w v^H` and multiplies by `u`. The product is the sum of the
/// vectors in `products`, each of which gets a thread and an equal share of the triangle.
fn sweep<T: Number>(first: usize, mut columns: &mut [T], vectors: [&[T]; 3], products: &mut [T]) {
    let pitch = vectors[0].len();
    let (parts, count, mut start) = (products.len() / pitch, columns.len() / pitch, first);
    let shares = products.chunks_exact_mut(pitch).enumerate().map(|(part, product)| {
        let end = first + count - (count as f64 * (1.0 - (part + 1) as f64 / parts as f64).sqrt()) as usize;
        let own = columns.split_off_mut(..(end - start) * pitch).unwrap_or_default();
        (std::mem::replace(&mut start, end), own, product)
    });
    let run = |(start, columns, product): (usize, &mut [T], &mut [T])| {
        product[first..].fill(T::ZERO);
        // SAFETY: the pointers are made from unique references, for this call alone.
        unsafe {
            Versions::of::<Sweep<T>>().run(&Share { start, columns, vectors: vectors.map(std::ptr::from_ref), product })
        };
    };
    if parts == 1 { shares.for_each(run) } else { shares.collect::<Vec<_>>().into_par_iter().for_each(run) }
}

/// Whole columns from `start` on, `[v, w, u]`, and the vector that takes their part of the product.
struct Share<T> {
    start: usize,
    columns: *mut [T],
    vectors: [*const [T]; 3],
    product: *mut [T],
}

struct Sweep<T>(PhantomData<T>);

impl<T: Number> Body for Sweep<T> {
    type Args = Share<T>;

    #[inline(always)]
    unsafe fn run(share: &Share<T>) -> bool {
        // SAFETY: the caller vouches for the share's pointers.
        let (columns, vectors, y) = unsafe { (&mut *share.columns, share.vectors.map(|x| &*x), &mut *share.product) };
        let n = y.len();
        for (j, pair) in (share.start..).step_by(2).zip(columns.chunks_mut(2 * n)) {
            let (left, right) = pair.split_at_mut(n);
            // Vector loops go over whole groups of rows that lie below both diagonals.
            let top = if right.is_empty() { n } else { (j + 2).next_multiple_of(LANES) };
            corner(j, &mut left[..top], vectors, y);
            if !right.is_empty() {
                corner(j + 1, &mut right[..top], vectors, y);
                let heads = [j, j + 1].map(|j| [vectors[0][j].conjugate(), vectors[1][j].conjugate(), vectors[2][j]]);
                let [v, w, u] = vectors.map(|x| &x[top..]);
                let dots = two_columns(&mut left[top..], &mut right[top..], heads, v, w, u, &mut y[top..]);
                y[j] += dots[0];
                y[j + 1] += dots[1];
            }
        }
        true
    }
}

/// Column `j`, from its diagonal to the end of the slice.
#[inline(always)]
fn corner<T: Number>(j: usize, column: &mut [T], [v, w, u]: [&[T]; 3], y: &mut [T]) {
    for i in j..column.len() {
        column[i] -= v[i] * w[j].conjugate() + w[i] * v[j].conjugate();
        y[i] += column[i] * u[j];
        if i > j {
            y[j] += column[i].conjugate() * u[i];
        }
    }
}

/// `heads` has each column's own entries of `conj(v)`, `conj(w)` and `u`. Gives each column's product with `u`.
#[inline(always)]
fn two_columns<T: Number>(
    left: &mut [T],
    right: &mut [T],
    heads: [[T; 3]; 2],
    v: &[T],
    w: &[T],
    u: &[T],
    y: &mut [T],
) -> [T; 2] {
    let (left, right, y) =
        (left.as_chunks_mut::<LANES>().0, right.as_chunks_mut::<LANES>().0, y.as_chunks_mut::<LANES>().0);
    let (v, w, u) = (v.as_chunks::<LANES>().0, w.as_chunks::<LANES>().0, u.as_chunks::<LANES>().0);
    let ([[v0, w0, u0], [v1, w1, u1]], mut dots) = (heads, [[T::ZERO; LANES]; 2]);
    for ((((left, right), y), (v, w)), u) in left.iter_mut().zip(right).zip(y).zip(v.iter().zip(w)).zip(u) {
        let (mut a, mut b, mut sum) = (*left, *right, *y);
        for k in 0..LANES {
            a[k] -= v[k] * w0 + w[k] * v0;
            b[k] -= v[k] * w1 + w[k] * v1;
            sum[k] += a[k] * u0 + b[k] * u1;
            dots[0][k] += a[k].conjugate() * u[k];
            dots[1][k] += b[k].conjugate() * u[k];
        }
        (*left, *right, *y) = (a, b, sum);
    }
    // Hiding the lanes from their sum keeps the compiler from vectorising across the two columns instead.
    std::hint::black_box(dots).map(|lanes| lanes.into_iter().fold(T::ZERO, |sum, lane| sum + lane))
}
