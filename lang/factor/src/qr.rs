//! Blocked Householder QR with LAPACK's conventions.
//!
//! faer's own QR drops what is left of a column once that is below `16 m ε` of its norm, which costs a tall matrix
//! most of its small singular values. This one drops nothing.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Mat, MatMut, MatRef};

use crate::dense::{Left, length, normalised, product, store, subtract_product};
use crate::number::{Number, unit_scale};
use crate::{Failure, small};

/// How many reflections are applied together.
const BLOCK: usize = 64;
/// Panels of at most this many columns are reduced one reflection at a time.
const NARROW: usize = 8;

/// The product of consecutive reflections, `I - v t v^H`, with `t` upper triangular.
struct Reflections<T> {
    v: Mat<T>,
    t: Mat<T>,
}

/// Replaces `b` with `(I - v t v^H) b`, or applies the adjoint.
fn reflect<T: Number>(left: Left, v: MatRef<T>, t: MatRef<T>, b: MatMut<T>) {
    if b.ncols() > 0 {
        let weights = product(left, t, product(Left::Adjoint, v, b.rb()).as_ref());
        subtract_product(b, v, weights.as_ref());
    }
}

/// Multiplies `b` by the product of all the reflections with these weights, whose vectors are the columns of the
/// lower triangular `vectors`.
pub(crate) fn reflect_in_turn<T: Number>(vectors: MatRef<T>, weights: &[T], mut b: MatMut<T>) {
    for (index, weights) in weights.chunks(BLOCK).enumerate().rev() {
        let (start, width) = (index * BLOCK, weights.len());
        let v = vectors.get(start.., start..start + width);
        let (overlaps, mut t) = (product(Left::Adjoint, v, v), Mat::<T>::zeros(width, width));
        for (j, &weight) in weights.iter().enumerate() {
            for i in 0..j {
                t[(i, j)] = -weight * (i..j).fold(T::ZERO, |sum, k| sum + t[(i, k)] * overlaps[(k, j)]);
            }
            t[(j, j)] = weight;
        }
        reflect(Left::Plain, v, t.as_ref(), b.rb_mut().get_mut(start.., ..));
    }
}

/// Turns the column `x` into a multiple of the first unit vector; writes the reflection's vector and returns its weight.
pub(crate) fn householder<T: Number>(mut x: MatMut<T>, mut v: MatMut<T>) -> T {
    v[(0, 0)] = T::ONE;
    let (head, tail) = (x[(0, 0)], length(x.rb().get(1.., ..)));
    if tail == 0.0 && head.im() == 0.0 {
        return T::ZERO;
    }
    // Working at unit scale keeps the reflection orthogonal even if the column is subnormal.
    let scale = unit_scale(head.size().max(tail));
    for i in 1..x.nrows() {
        v[(i, 0)] = std::mem::replace(&mut x[(i, 0)], T::ZERO).times(scale);
    }
    let tail = if tail > 1e-290 { tail * scale } else { length(v.rb().get(1.., ..)) };
    let head = head.times(scale);
    let diagonal = T::from_parts(-head.modulus().hypot(tail).copysign(head.re()), 0.0);
    let factor = T::ONE.over(head - diagonal);
    v.get_mut(1.., 0).iter_mut().for_each(|entry| *entry *= factor);
    x[(0, 0)] = diagonal.times(1.0 / scale);
    (diagonal - head).over(diagonal)
}

/// Makes a tall panel upper triangular, and fills the zeroed `v` and `t`. Splitting it in two, recursively, turns
/// most of the work into matrix products.
fn reduce<T: Number>(panel: MatMut<T>, mut v: MatMut<T>, mut t: MatMut<T>) {
    let width = panel.ncols();
    if width == 1 {
        t[(0, 0)] = householder(panel, v);
        return;
    }
    let half = if width <= NARROW { 1 } else { width / 2 };
    let (first, mut second) = panel.split_at_col_mut(half);
    reduce(first, v.rb_mut().get_mut(.., ..half), t.rb_mut().get_mut(..half, ..half));
    reflect(Left::Adjoint, v.rb().get(.., ..half), t.rb().get(..half, ..half), second.rb_mut());
    reduce(second.get_mut(half.., ..), v.rb_mut().get_mut(half.., half..), t.rb_mut().get_mut(half.., half..));
    let overlap = product(Left::Adjoint, v.rb().get(half.., ..half), v.rb().get(half.., half..));
    let (t_first, corner, _, t_second) = t.split_at_mut(half, half);
    subtract_product(corner, t_first.rb(), product(Left::Plain, overlap.as_ref(), t_second.rb()).as_ref());
}

/// `a = q r`, with `q` kept as reflections.
pub(crate) struct Qr<T> {
    blocks: Vec<Reflections<T>>,
    /// `min(m, n)` by `n`.
    pub r: Mat<T>,
}

impl<T: Number> Qr<T> {
    pub(crate) fn new(mut a: Mat<T>) -> Self {
        let (m, n) = a.shape();
        let mut blocks = Vec::new();
        for start in (0..m.min(n)).step_by(BLOCK) {
            let width = BLOCK.min(m.min(n) - start);
            let mut block = Reflections { v: Mat::zeros(m - start, width), t: Mat::zeros(width, width) };
            let (panel, rest) = a.get_mut(start.., start..).split_at_col_mut(width);
            reduce(panel, block.v.as_mut(), block.t.as_mut());
            reflect(Left::Adjoint, block.v.as_ref(), block.t.as_ref(), rest);
            blocks.push(block);
        }
        Qr { blocks, r: Mat::from_fn(m.min(n), n, |i, j| a[(i, j)]) }
    }

    /// Replaces `b` with `q b` or `q^H b`, for the square `q`.
    pub(crate) fn apply(&self, left: Left, mut b: MatMut<T>) {
        for step in 0..self.blocks.len() {
            let index = if left == Left::Adjoint { step } else { self.blocks.len() - 1 - step };
            let Reflections { v, t } = &self.blocks[index];
            reflect(left, v.as_ref(), t.as_ref(), b.rb_mut().get_mut(index * BLOCK.., ..));
        }
    }

    /// `q` times the `m` by `k` matrix that has `corner` at its top left and continues as the identity.
    pub(crate) fn expand(&self, m: usize, k: usize, corner: MatRef<T>) -> Mat<T> {
        let mut result = Mat::from_fn(m, k, |i, j| match (j < corner.ncols(), i < corner.nrows()) {
            (true, true) => corner[(i, j)],
            (false, _) if i == j => T::ONE,
            _ => T::ZERO,
        });
        self.apply(Left::Plain, result.as_mut());
        result
    }
}

pub(crate) fn qr<T: Number>(
    m: usize,
    n: usize,
    k: usize,
    a: &[T],
    q: Option<&mut [T]>,
    r: &mut [T],
) -> Result<(), Failure> {
    let (mut a, scale) = normalised(m, n, a)?;
    let (triangle, below) = r.split_at_mut(m.min(n) * n);
    below.fill(T::ZERO);
    if m.max(n) <= small::LIMIT {
        unblocked(&mut a, k, q);
        store(triangle, a.get(..m.min(n), ..), 1.0 / scale);
        return Ok(());
    }
    let factors = Qr::new(a);
    store(triangle, factors.r.as_ref(), 1.0 / scale);
    if let Some(q) = q {
        store(q, factors.expand(m, k, Mat::new().as_ref()).as_ref(), 1.0);
    }
    Ok(())
}

/// Makes `a` upper triangular one reflection at a time, and writes the `k` columns of the row-major `q`. For a small
/// matrix, setting blocks up would take longer than the arithmetic.
fn unblocked<T: Number>(a: &mut Mat<T>, k: usize, q: Option<&mut [T]>) {
    let (m, n) = a.shape();
    let (mut vectors, mut weights) = (Mat::zeros(m, m.min(n)), [T::ZERO; small::LIMIT]);
    let apply = |v: &[T], weight: T, x: &mut [T]| {
        let share = weight * v.iter().zip(&*x).fold(T::ZERO, |sum, (v, &x)| sum + v.conjugate() * x);
        x.iter_mut().zip(v).for_each(|(x, &v)| *x -= share * v);
    };
    for (j, weight) in weights[..m.min(n)].iter_mut().enumerate() {
        *weight = householder(a.get_mut(j.., j..j + 1), vectors.get_mut(j.., j..j + 1));
        (j + 1..n)
            .for_each(|c| apply(&vectors.col_as_slice(j)[j..], weight.conjugate(), &mut a.col_as_slice_mut(c)[j..]));
    }
    let Some(q) = q else { return };
    for c in 0..k {
        let mut column: [T; small::LIMIT] = std::array::from_fn(|i| if i == c { T::ONE } else { T::ZERO });
        (0..m.min(n).min(c + 1))
            .rev()
            .for_each(|j| apply(&vectors.col_as_slice(j)[j..], weights[j], &mut column[j..m]));
        (0..m).for_each(|i| q[i * k + c] = column[i]);
    }
}
