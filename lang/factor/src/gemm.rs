//! Matrix products on raw strided memory, one non-generic entry point per element type.

use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use num_complex::Complex64;

/// The sizes and options of `C = A B` or `C += A B`. Strides are `[row, column]`, in elements; those of `A` and `B`
/// may be zero or negative.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    /// Rows of `A` and `C`.
    pub m: usize,
    /// Columns of `B` and `C`.
    pub n: usize,
    /// Columns of `A` and rows of `B`.
    pub k: usize,
    pub c_strides: [isize; 2],
    pub a_strides: [isize; 2],
    pub b_strides: [isize; 2],
    /// Add to `C` rather than overwrite it. When overwritten, `C` need not be initialised.
    pub accumulate: bool,
    /// Allow the current rayon pool. Small products stay on one thread regardless.
    pub parallel: bool,
}

/// Multiply-adds below which a second thread costs more than it saves.
const PARALLEL_WORK: usize = 128 * 128 * 128;

impl Gemm {
    /// `C = A B` on one thread, with all three dense and row-major.
    pub fn row_major(m: usize, n: usize, k: usize) -> Self {
        let (wide, deep) = ([n as isize, 1], [k as isize, 1]);
        Gemm { m, n, k, c_strides: wide, a_strides: deep, b_strides: wide, accumulate: false, parallel: false }
    }

    fn threads(&self) -> Par {
        // A matrix-vector product is bound by memory, so each of its multiply-adds takes far longer.
        let weight = if self.m == 1 || self.n == 1 { 8 } else { 1 };
        let work = self.m.saturating_mul(self.n).saturating_mul(self.k).saturating_mul(weight);
        crate::threads_if(self.parallel && work >= PARALLEL_WORK)
    }

    /// # Safety
    /// As for [`gemm_f64`].
    unsafe fn run<T: ComplexField>(&self, c: *mut T, a: *const T, b: *const T) {
        let Gemm { m, n, k, c_strides, a_strides, b_strides, .. } = *self;
        if m == 0 || n == 0 {
            return;
        }
        // SAFETY: the caller vouches for every element that these shapes and strides reach.
        let (mut c, mut a, mut b) = unsafe {
            (
                MatMut::from_raw_parts_mut(c, m, n, c_strides[0], c_strides[1]),
                MatRef::from_raw_parts(a, m, k, a_strides[0], a_strides[1]),
                MatRef::from_raw_parts(b, k, n, b_strides[0], b_strides[1]),
            )
        };
        // faer's inner loops write columns, so a row-major product runs as its transpose.
        if c_strides[1] == 1 && n > 1 {
            (c, a, b) = (c.transpose_mut(), b.transpose(), a.transpose());
        }
        let mode = if self.accumulate { Accum::Add } else { Accum::Replace };
        faer::linalg::matmul::matmul(c, mode, a, b, T::one_impl(), self.threads());
    }
}

/// Runs a product just large enough that faer reserves this thread's scratch.
pub fn warm_up() {
    let a = faer::Mat::<f64>::zeros(32, 32);
    faer::linalg::matmul::matmul(a.clone(), Accum::Replace, &a, &a, 1.0, Par::Seq);
}

/// The product that `product` describes, of `f64` matrices given by pointers to their elements `(0, 0)`.
///
/// # Safety
/// The pointers are aligned and not null. Every element of `A` and `B` is readable. Every element of `C` is writable,
/// distinct from the others and from those of `A` and `B`, and not in use by another thread.
pub unsafe fn gemm_f64(product: &Gemm, c: *mut f64, a: *const f64, b: *const f64) {
    // SAFETY: the caller's promise is the one that `run` needs.
    unsafe { product.run(c, a, b) }
}

/// [`gemm_f64`] for `f32`.
///
/// # Safety
/// As for [`gemm_f64`].
pub unsafe fn gemm_f32(product: &Gemm, c: *mut f32, a: *const f32, b: *const f32) {
    // SAFETY: the caller's promise is the one that `run` needs.
    unsafe { product.run(c, a, b) }
}

/// [`gemm_f64`] for complex numbers. Nothing is conjugated.
///
/// # Safety
/// As for [`gemm_f64`].
pub unsafe fn gemm_c128(product: &Gemm, c: *mut Complex64, a: *const Complex64, b: *const Complex64) {
    // SAFETY: the caller's promise is the one that `run` needs.
    unsafe { product.run(c, a, b) }
}
