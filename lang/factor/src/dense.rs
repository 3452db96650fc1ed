//! Passes over dense matrices and vectors: checking, scaling, copying between layouts, products and norms.

use faer::linalg::triangular_solve as substitution;
use faer::{Accum, Conj, Mat, MatMut, MatRef};

use crate::number::{Number, unit_scale};
use crate::{Failure, Triangle, threads_for};

/// The side of the squares in which a transposing pass walks, so that both layouts stay in cache.
const TILE: usize = 16;

pub(crate) fn row_major<T>(m: usize, n: usize, a: &[T]) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(a, m, n)
}

pub(crate) fn row_major_mut<T>(m: usize, n: usize, a: &mut [T]) -> MatMut<'_, T> {
    MatMut::from_column_major_slice_mut(a, n, m).transpose_mut()
}

/// The sum of the entries' sizes, in independent lanes so that it vectorises.
pub(crate) fn total_size<T: Number>(x: &[T]) -> f64 {
    let (chunks, rest) = x.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for chunk in chunks {
        for (lane, value) in lanes.iter_mut().zip(chunk) {
            *lane += value.size();
        }
    }
    lanes.iter().sum::<f64>() + rest.iter().map(|value| value.size()).sum::<f64>()
}

pub(crate) fn check_finite<T: Number>(a: &[T]) -> Result<(), Failure> {
    // The sum is the quick test; finite entries can still overflow it.
    if total_size(a).is_finite() || a.iter().all(|x| x.finite()) { Ok(()) } else { Err(Failure::NotFinite) }
}

pub(crate) fn largest_size<T: Number>(a: &[T]) -> f64 {
    a.iter().fold(0.0, |largest, x| if x.size() > largest { x.size() } else { largest })
}

/// Calls `visit(i, j)` for every entry of an `m` by `n` matrix, tile by tile.
#[inline(always)]
fn for_each_tiled(m: usize, n: usize, mut visit: impl FnMut(usize, usize)) {
    for top in (0..m).step_by(TILE) {
        for left in (0..n).step_by(TILE) {
            for j in left..n.min(left + TILE) {
                for i in top..m.min(top + TILE) {
                    visit(i, j);
                }
            }
        }
    }
}

/// Copies `scale * source` between matrices of any layouts.
pub(crate) fn copy_scaled<T: Number>(mut target: MatMut<T>, source: MatRef<T>, scale: f64) {
    for_each_tiled(source.nrows(), source.ncols(), |i, j| target[(i, j)] = source[(i, j)].times(scale));
}

/// `scale * source` as a new column-major matrix.
pub(crate) fn scaled<T: Number>(source: MatRef<T>, scale: f64) -> Mat<T> {
    let mut copy = Mat::zeros(source.nrows(), source.ncols());
    copy_scaled(copy.as_mut(), source, scale);
    copy
}

/// The conjugate transpose, as a new matrix.
pub(crate) fn adjoint<T: Number>(a: MatRef<T>) -> Mat<T> {
    Mat::from_fn(a.ncols(), a.nrows(), |i, j| a[(j, i)].conjugate())
}

/// Writes `scale * source` to a row-major slice.
pub(crate) fn store<T: Number>(target: &mut [T], source: MatRef<T>, scale: f64) {
    copy_scaled(row_major_mut(source.nrows(), source.ncols(), target), source, scale);
}

/// A column-major copy of a finite row-major matrix, with its largest entry near one, and the factor applied.
pub(crate) fn normalised<T: Number>(m: usize, n: usize, a: &[T]) -> Result<(Mat<T>, f64), Failure> {
    check_finite(a)?;
    let scale = unit_scale(largest_size(a));
    Ok((scaled(row_major(m, n, a), scale), scale))
}

/// How a product reads its left operand.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Left {
    Plain,
    Adjoint,
}

impl Left {
    fn apply<T>(self, a: MatRef<'_, T>) -> (MatRef<'_, T>, Conj) {
        if self == Left::Adjoint { (a.transpose(), Conj::Yes) } else { (a, Conj::No) }
    }
}

fn multiply<T: Number>(c: MatMut<T>, mode: Accum, left: Left, a: MatRef<T>, b: MatRef<T>, factor: T) {
    let (a, conj) = left.apply(a);
    let threads = threads_for(a.nrows(), a.ncols(), 8 * b.ncols());
    faer::linalg::matmul::matmul_with_conj(c, mode, a, conj, b, Conj::No, factor, threads);
}

/// `a b` or `a^H b`.
pub(crate) fn product<T: Number>(left: Left, a: MatRef<T>, b: MatRef<T>) -> Mat<T> {
    let mut c = Mat::zeros(left.apply(a).0.nrows(), b.ncols());
    multiply(c.as_mut(), Accum::Replace, left, a, b, T::ONE);
    c
}

/// `c -= a b`.
pub(crate) fn subtract_product<T: Number>(c: MatMut<T>, a: MatRef<T>, b: MatRef<T>) {
    multiply(c, Accum::Add, Left::Plain, a, b, -T::ONE);
}

pub(crate) const UPPER: Triangle = Triangle { lower: false, unit: false };

/// Replaces `b` with `inv(t) b` or `inv(t^H) b`, where `t` is a triangle of `a`.
pub(crate) fn substitute<T: Number>(left: Left, a: MatRef<T>, triangle: Triangle, b: MatMut<T>) {
    let threads = threads_for(b.nrows(), b.nrows(), b.ncols());
    let (a, conj) = left.apply(a);
    match (triangle.lower != (left == Left::Adjoint), triangle.unit) {
        (true, false) => substitution::solve_lower_triangular_in_place_with_conj(a, conj, b, threads),
        (true, true) => substitution::solve_unit_lower_triangular_in_place_with_conj(a, conj, b, threads),
        (false, false) => substitution::solve_upper_triangular_in_place_with_conj(a, conj, b, threads),
        (false, true) => substitution::solve_unit_upper_triangular_in_place_with_conj(a, conj, b, threads),
    }
}

/// The Frobenius norm, safe from overflow and underflow.
pub(crate) fn length<T: Number>(a: MatRef<T>) -> f64 {
    a.norm_l2()
}

/// The largest column sum of sizes.
pub(crate) fn one_norm<T: Number>(a: &Mat<T>) -> f64 {
    (0..a.ncols()).map(|j| total_size(a.col_as_slice(j))).fold(0.0, f64::max)
}

/// A fixed vector with no structure, entries of either sign and sizes from a half to one.
pub(crate) fn probe<T: Number>(n: usize) -> Mat<T> {
    let mut state = 1u64;
    Mat::from_fn(n, 1, |_, _| {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        let uniform = (state >> 11) as f64 / (1u64 << 53) as f64 - 0.5;
        T::from_parts(uniform + 0.5f64.copysign(uniform), 0.0)
    })
}

/// Turns a vector so that its largest component is real and positive, and returns the factor applied.
/// The first of several that agree to rounding counts as the largest, so that ties do not fall by chance.
pub(crate) fn orient<T: Number>(vector: &mut [T]) -> T {
    let largest = vector.iter().fold(0.0, |largest: f64, x| largest.max(x.modulus()));
    let Some(index) = vector.iter().position(|x| x.modulus() >= largest * (1.0 - 1e-13)) else { return T::ONE };
    let turn = vector[index].phase().conjugate();
    // Adding zero keeps -0.0 out of the result.
    vector.iter_mut().for_each(|x| *x = *x * turn + T::ZERO);
    vector[index] = T::from_parts(largest, 0.0);
    turn
}

/// Whether `a v = u diag(values)` and `u` and `v` have orthonormal columns, judged by one probe. This costs a few
/// matrix-vector products, and catches a divide-and-conquer iteration that went wrong without saying so.
pub(crate) fn decomposes<T: Number>(a: MatRef<T>, u: MatRef<T>, values: &[f64], v: MatRef<T>) -> bool {
    let x = probe::<T>(values.len());
    let tolerance = 64.0 * f64::EPSILON * (a.nrows().max(a.ncols()) as f64).sqrt() * length(x.as_ref());
    let largest = values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    let stretched = Mat::from_fn(values.len(), 1, |i, _| x[(i, 0)].times(values[i]));
    let mut residual = product(Left::Plain, a, product(Left::Plain, v, x.as_ref()).as_ref());
    subtract_product(residual.as_mut(), u, stretched.as_ref());
    let orthonormal = |q: MatRef<T>| {
        let back = product(Left::Adjoint, q, product(Left::Plain, q, x.as_ref()).as_ref());
        length(Mat::from_fn(values.len(), 1, |i, _| back[(i, 0)] - x[(i, 0)]).as_ref()) <= tolerance
    };
    length(residual.as_ref()) <= tolerance * largest && orthonormal(u) && orthonormal(v)
}
