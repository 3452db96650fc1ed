//! Small matrix products, which are planned in a few steps and need no memory but their result.
//!
//! Each element is one chain of multiply-adds in order, except in a long product with a vector, which runs in
//! several. So every way of writing such a product gives the same bits, in the interpreter and in compiled code.

use std::mem::MaybeUninit;

use sumac_array::{C128, DType};
use sumac_simd::moves::{Block, Moves};
use sumac_simd::products::{self, Blend, Dots, Products, ROWS, Run, Strip};

use crate::func::kind;
use crate::tuning::{SMALL_FACTOR, SMALL_PRODUCT};

/// The most elements of a right operand that is copied so that its columns are neighbours.
const PACKED: usize = 1024;

/// An operand: its lengths, its strides in elements, and a label for each axis.
pub type Described<'a> = (&'a [usize], &'a [isize], &'a [u32]);

/// An `m` by `k` matrix times a `k` by `n` one, into a row-major result.
#[derive(Clone, Copy)]
pub struct SmallProduct {
    m: usize,
    n: usize,
    k: usize,
    /// Between rows, and along the summed axis.
    left: [isize; 2],
    /// Along the summed axis, and between columns.
    right: [isize; 2],
    is_swapped: bool,
    is_dots: bool,
    products: &'static Products,
    size: usize,
}

/// The free axis as (label, length, stride), if there is one, and the summed axis likewise.
type Sides = (Option<(u32, usize, isize)>, (u32, usize, isize));

#[inline]
fn sides((shape, strides, labels): Described, output: &[u32]) -> Option<Sides> {
    let (mut free, mut summed) = (None, None);
    for ((&length, &stride), &label) in shape.iter().zip(strides).zip(labels).filter(|axis| *axis.0.0 != 1) {
        let place = if output.contains(&label) { &mut free } else { &mut summed };
        if length == 0 || place.replace((label, length, stride)).is_some() {
            return None;
        }
    }
    Some((free, summed?))
}

impl SmallProduct {
    /// With a summed axis of at most this length, the order of additions does not depend on the operands' strides.
    pub const CHAINED: usize = products::CHAINED;
    /// A longer dot product of two vectors is an elementwise product, and then a sum.
    pub const LONGEST_DOT: usize = PACKED;

    /// The plan for a contraction of two inexact arrays, if it is a small product of matrices or vectors.
    #[inline]
    pub fn plan(dtype: DType, [a, b]: [Described; 2], output: &[u32]) -> Option<SmallProduct> {
        let (a, b) = (sides(a, output)?, sides(b, output)?);
        let ((label, k, _), is_inexact) = (a.1, dtype.is_inexact());
        if !is_inexact || label != b.1.0 || a.0.zip(b.0).is_some_and(|(a, b)| a.0 == b.0) {
            return None;
        }
        // A vector is copied if need be, so that its stride has no say in the order of additions.
        let has_neighbours = |side: &Sides| side.1.2 == 1 || (side.0.is_none() && k <= PACKED / 2);
        let is_dots =
            (a.0.is_none() || b.0.is_none()) && k > SmallProduct::CHAINED && has_neighbours(&a) && has_neighbours(&b);
        let place = |label: u32| output.iter().position(|&own| own == label);
        // Vectors run along the columns, so a lone matrix goes on the right if its free axis is the dense one.
        let is_swapped = match (a.0, b.0) {
            (Some(a), Some(b)) => place(a.0) > place(b.0),
            (Some(free), None) => !is_dots && free.2 == 1,
            (None, Some(free)) => is_dots || free.2 != 1,
            (None, None) => false,
        };
        let (a, b) = if is_swapped { (b, a) } else { (a, b) };
        let [(m, pitch), (n, across)] = [a.0, b.0].map(|free| free.map_or((1, 1), |free| (free.1, free.2)));
        let most = if across == 1 && n > 1 && k <= PACKED / 2 { SMALL_FACTOR } else { PACKED };
        let is_small = k.checked_mul(n)? <= most.min(SMALL_FACTOR)
            && m.checked_mul(k)? <= if n == 1 && !is_dots { SMALL_FACTOR } else { 8 * SMALL_FACTOR }
            && m * n * k <= SMALL_PRODUCT;
        let (products, size) = (Products::find(kind(dtype)), dtype.size());
        let (left, right) = ([pitch, a.1.2], [b.1.2, across]);
        is_small.then_some(SmallProduct { m, n, k, left, right, is_swapped, is_dots, products, size })
    }

    /// # Safety
    /// The operands must be as they were described, and `result` must have room for the product apart from them.
    #[inline]
    pub unsafe fn run(&self, [a, b]: [*const u8; 2], result: *mut u8) {
        let &SmallProduct { m, n, k, left: [a_pitch, a_step], right: [mut b_step, b_across], products, size, .. } =
            self;
        let (a, mut b) = if self.is_swapped { (b, a) } else { (a, b) };
        let mut room = MaybeUninit::<[C128; PACKED]>::uninit();
        // SAFETY: the strides are the operands' own, the room holds all of `b`, and the loops write the whole result.
        unsafe {
            if self.is_dots {
                let [a, x] = [(a, a_step, 0), (b, b_step, k)].map(|(source, step, start)| {
                    if step == 1 {
                        return source;
                    }
                    let (target, target_strides) = (room.as_mut_ptr().cast::<u8>().add(start * size), [0, 1]);
                    let block =
                        Block { target, target_strides, source, source_strides: [0, step], rows: 1, columns: k };
                    Moves::for_size(size).copy.run(&block);
                    target.cast_const()
                });
                return (products.dots)(&Dots { rows: m, length: k, a, a_pitch, x, y: result, y_step: 1 });
            }
            if b_across != 1 {
                let (target, target_strides) = (room.as_mut_ptr().cast(), [n as isize, 1]);
                let source_strides = [b_step, b_across];
                let block = Block { target, target_strides, source: b, source_strides, rows: k, columns: n };
                Moves::for_size(size).copy.run(&block);
                (b, b_step) = (target.cast_const(), n as isize);
            }
            if m == 1 {
                let blend = Blend {
                    rows: k,
                    columns: n,
                    x: a,
                    x_step: a_step,
                    b,
                    b_pitch: b_step,
                    y: result,
                    accumulate: false,
                };
                return (products.blend)(&blend);
            }
            for top in (0..m).step_by(ROWS) {
                let row = |k: usize| (top + k).min(m - 1) * size;
                (products.strip)(&Strip {
                    rows: ROWS.min(m - top),
                    columns: n,
                    a: std::array::from_fn(|k| a.offset(row(k) as isize * a_pitch)),
                    runs: &[Run { offset: 0, length: k }],
                    a_step,
                    a_ahead: 0,
                    b,
                    b_step,
                    panel_step: products.panel_width as isize,
                    c: std::array::from_fn(|k| result.add(row(k) * n)),
                    accumulate: false,
                });
            }
        }
    }
}
