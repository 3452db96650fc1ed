//! The terms in which factorisations are asked for and answered.

/// Why a factorisation has no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// The matrix holds NaN or an infinity.
    NotFinite,
    /// The condition estimate, after equilibration, is beyond the working precision. It may be infinite.
    Singular { condition: f64 },
    /// This diagonal entry of a triangular matrix is zero.
    ZeroDiagonal { index: usize },
    /// This pivot of a Cholesky factorisation is not positive.
    NotPositiveDefinite { pivot: usize },
    /// An iteration did not converge.
    NoConvergence,
}

/// What a routine that reads only the lower triangle found in the upper one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symmetry {
    /// The lower triangle's conjugate to about four digits, or zeros.
    Consistent,
    /// Something else, which was ignored.
    Contradicted,
}

/// Which part of a square matrix a triangular solve reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Triangle {
    pub lower: bool,
    /// Take the diagonal to be ones, whatever is stored there.
    pub unit: bool,
}

/// A determinant, `mantissa * 2^exponent`, in a form that cannot overflow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Determinant<T> {
    pub mantissa: T,
    pub exponent: i64,
}

impl Determinant<f64> {
    /// The determinant as one number, which may overflow or underflow.
    pub fn value(self) -> f64 {
        crate::number::times_power_of_two(self.mantissa, self.exponent)
    }
}
