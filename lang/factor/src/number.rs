//! The scalar arithmetic that real and complex algorithms share, and exact scaling by powers of two.

use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{self, EvdError};
use faer::traits::ComplexField;
use faer::{Mat, MatMut, MatRef, Par};
use num_complex::Complex64;

pub(crate) trait Number:
    ComplexField<Real = f64, Canonical = Self>
    + Copy
    + 'static
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
{
    const ZERO: Self;
    const ONE: Self;

    /// A real type drops `im`.
    fn from_parts(re: f64, im: f64) -> Self;
    fn from_real(matrix: Mat<f64>) -> Mat<Self>;
    fn re(self) -> f64;
    fn im(self) -> f64;
    /// `|re| + |im|`: within a factor of √2 of the modulus, and much cheaper.
    fn size(self) -> f64;
    fn modulus(self) -> f64;
    /// Division that squares nothing, so that it cannot overflow on the way.
    fn over(self, divisor: Self) -> Self;
    /// faer's unsymmetric eigensolver, which has one form for each type.
    fn eigen(
        a: MatRef<Self>,
        values: &mut [Complex64],
        vectors: Option<MatMut<Complex64>>,
        threads: Par,
        stack: &mut MemStack,
    ) -> Result<(), EvdError>;

    #[inline(always)]
    fn times(self, factor: f64) -> Self {
        Self::from_parts(self.re() * factor, self.im() * factor)
    }

    #[inline(always)]
    fn conjugate(self) -> Self {
        Self::from_parts(self.re(), -self.im())
    }

    #[inline(always)]
    fn finite(self) -> bool {
        self.re().is_finite() & self.im().is_finite()
    }

    /// The number of modulus one that points the same way; one for zero.
    fn phase(self) -> Self {
        let modulus = self.modulus();
        if modulus == 0.0 { Self::ONE } else { Self::from_parts(self.re() / modulus, self.im() / modulus) }
    }
}

impl Number for f64 {
    const ZERO: f64 = 0.0;
    const ONE: f64 = 1.0;

    #[inline(always)]
    fn from_parts(re: f64, _: f64) -> f64 {
        re
    }

    fn from_real(matrix: Mat<f64>) -> Mat<f64> {
        matrix
    }

    #[inline(always)]
    fn re(self) -> f64 {
        self
    }

    #[inline(always)]
    fn im(self) -> f64 {
        0.0
    }

    #[inline(always)]
    fn size(self) -> f64 {
        self.abs()
    }

    #[inline(always)]
    fn modulus(self) -> f64 {
        self.abs()
    }

    #[inline(always)]
    fn over(self, divisor: f64) -> f64 {
        self / divisor
    }

    fn eigen(
        a: MatRef<f64>,
        values: &mut [Complex64],
        vectors: Option<MatMut<Complex64>>,
        threads: Par,
        stack: &mut MemStack,
    ) -> Result<(), EvdError> {
        let n = a.nrows();
        let (mut re, mut im) = (vec![f64::NAN; n], vec![0.0; n]);
        let mut packed = vectors.is_some().then(|| Mat::zeros(n, n));
        let (re_out, im_out) = (DiagMut::from_slice_mut(&mut re), DiagMut::from_slice_mut(&mut im));
        evd::evd_real(a, re_out, im_out, None, packed.as_mut().map(Mat::as_mut), threads, stack, Default::default())?;
        // A conjugate pair is adjacent, and its two columns hold the real and imaginary parts of the first vector.
        let mut output = vectors.zip(packed);
        let mut j = 0;
        while j < n {
            let paired = im[j] != 0.0 && j + 1 < n;
            values[j] = Complex64::new(re[j], im[j]);
            if paired {
                values[j + 1] = values[j].conj();
            }
            if let Some((vectors, packed)) = &mut output {
                for i in 0..n {
                    vectors[(i, j)] = Complex64::new(packed[(i, j)], if paired { packed[(i, j + 1)] } else { 0.0 });
                    if paired {
                        vectors[(i, j + 1)] = vectors[(i, j)].conj();
                    }
                }
            }
            j += 1 + usize::from(paired);
        }
        Ok(())
    }
}

impl Number for Complex64 {
    const ZERO: Self = Complex64::new(0.0, 0.0);
    const ONE: Self = Complex64::new(1.0, 0.0);

    #[inline(always)]
    fn from_parts(re: f64, im: f64) -> Self {
        Complex64::new(re, im)
    }

    fn from_real(matrix: Mat<f64>) -> Mat<Self> {
        Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)].into())
    }

    #[inline(always)]
    fn re(self) -> f64 {
        self.re
    }

    #[inline(always)]
    fn im(self) -> f64 {
        self.im
    }

    #[inline(always)]
    fn size(self) -> f64 {
        self.re.abs() + self.im.abs()
    }

    fn modulus(self) -> f64 {
        self.re.hypot(self.im)
    }

    fn over(self, divisor: Self) -> Self {
        let scale = unit_scale(divisor.size());
        self.times(scale) / divisor.times(scale)
    }

    fn eigen(
        a: MatRef<Self>,
        values: &mut [Complex64],
        vectors: Option<MatMut<Complex64>>,
        threads: Par,
        stack: &mut MemStack,
    ) -> Result<(), EvdError> {
        evd::evd_cplx(a, DiagMut::from_slice_mut(values), None, vectors, threads, stack, Default::default())
    }
}

/// `floor(log2(x))` for a positive number, kept within the exponents whose reciprocals are normal too.
#[inline]
pub(crate) fn exponent(x: f64) -> i64 {
    (((x.to_bits() >> 52) & 0x7ff) as i64 - 1023).clamp(-1022, 1022)
}

/// `2^exponent`, for an exponent of a normal number.
#[inline]
pub(crate) fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent.clamp(-1022, 1023) + 1023) as u64) << 52)
}

/// The power of two that brings `size` to between one and two; one for zero.
#[inline]
pub(crate) fn unit_scale(size: f64) -> f64 {
    if size == 0.0 { 1.0 } else { power_of_two(-exponent(size)) }
}

/// `x * 2^exponent` for any exponent.
pub(crate) fn times_power_of_two(x: f64, exponent: i64) -> f64 {
    let exponent = exponent.clamp(-3000, 3000);
    let third = exponent / 3;
    x * power_of_two(third) * power_of_two(third) * power_of_two(exponent - 2 * third)
}
