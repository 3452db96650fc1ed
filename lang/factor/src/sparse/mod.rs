//! Sparse square systems: the choice of a factorisation, and the verdict on singularity that faer does not give.

mod cholesky;
mod lu;
mod rows;
mod scaling;

use faer::sparse::FaerError;
use faer::{Mat, MatMut};
use num_complex::Complex64;

pub use self::cholesky::Analysis;
pub use self::rows::Rows;
use self::rows::Triangular;
use self::scaling::Scaling;
use crate::dense::{Left, check_finite};
use crate::number::{Number, exponent, power_of_two};
use crate::{Determinant, condition};

/// Why a sparse factorisation has no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SparseFailure {
    NotFinite,
    /// The condition estimate, after scaling, is beyond the limit. It may be infinite.
    Singular {
        condition: f64,
    },
    /// [`Method::definite`] was asked for, and the matrix is not Hermitian and positive definite.
    Indefinite,
    /// The factors do not fit in memory.
    TooLarge,
}

impl From<FaerError> for SparseFailure {
    fn from(_: FaerError) -> SparseFailure {
        SparseFailure::TooLarge
    }
}

const SINGULAR: SparseFailure = SparseFailure::Singular { condition: f64::INFINITY };

/// What is asked of a factorisation.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    /// The matrix is singular if its condition estimate exceeds `1 / epsilon`. With zero, only if that is infinite.
    pub epsilon: f64,
    /// Whether only Cholesky's will do.
    pub definite: bool,
    /// What is known of the matrix's pattern, which gains what is found out.
    pub analysis: &'a Analysis,
    /// Whether this many more bytes may be taken.
    pub has_room: &'a dyn Fn(usize) -> bool,
}

/// Applies the inverse of a matrix that has been scaled.
trait Inverse<T>: Send {
    /// Replaces `b` with `inv(a) b` or `inv(a^H) b`.
    fn apply(&self, left: Left, b: MatMut<T>);
}

/// A matrix in a form that solves systems.
pub trait Factors<T>: Send {
    /// Replaces the row-major `b`, of `k` columns, with `inv(a) b`, or with `inv(a^T) b`.
    fn solve(&self, transposed: bool, k: usize, b: &mut [T]);
}

struct Scaled<T> {
    scaling: Scaling,
    inverse: Box<dyn Inverse<T>>,
}

/// The columns that are solved at once, which bounds the workspace.
const BLOCK: usize = 32;

impl<T: Number> Factors<T> for Scaled<T> {
    fn solve(&self, transposed: bool, k: usize, b: &mut [T]) {
        let Scaling { rows, columns } = &self.scaling;
        let (before, after, left) =
            if transposed { (columns, rows, Left::Adjoint) } else { (rows, columns, Left::Plain) };
        let turned = |x: T| if transposed { x.conjugate() } else { x };
        for first in (0..k).step_by(BLOCK) {
            let width = BLOCK.min(k - first);
            let mut x = Mat::from_fn(rows.len(), width, |i, j| turned(b[i * k + first + j]).times(before[i]));
            self.inverse.apply(left, x.as_mut());
            for j in 0..width {
                let slots = b[first + j..].iter_mut().step_by(k);
                slots.zip(x.col_as_slice(j)).zip(after).for_each(|((slot, &x), &scale)| *slot = turned(x).times(scale));
            }
        }
    }
}

/// What is done with a matrix once it is scaled.
type Step<'a, T, R> = &'a dyn Fn(Rows<T>) -> Result<R, SparseFailure>;

/// Factorises `a`, scaled, by `attempt`, and accepts that unless it is too ill conditioned.
fn judged<T: Number>(
    a: Rows<T>,
    scaling: Scaling,
    epsilon: f64,
    attempt: Step<T, Box<dyn Inverse<T>>>,
) -> Result<Box<dyn Factors<T>>, SparseFailure> {
    let values = scaling.apply(a);
    let scaled = Rows { values: &values, ..a };
    let inverse = attempt(scaled)?;
    let ample = if epsilon > 0.0 { 1e-4 / epsilon } else { f64::INFINITY };
    let condition = condition::estimate(a.order(), scaled.one_norm(), ample, &|left, x| inverse.apply(left, x));
    if !condition.is_finite() || condition * epsilon >= 1.0 {
        return Err(SparseFailure::Singular { condition });
    }
    Ok(Box::new(Scaled { scaling, inverse }))
}

fn factorise<T: Number>(a: Rows<T>, method: Method) -> Result<Box<dyn Factors<T>>, SparseFailure> {
    check_finite(a.values).map_err(|_| SparseFailure::NotFinite)?;
    let triangular = Triangular::side(a).filter(|_| !method.definite);
    if triangular.is_none() && a.is_hermitian() {
        if let Some(scaling) = Scaling::by_diagonal(a) {
            match judged(a, scaling, method.epsilon, &|a| cholesky::definite(a, method)) {
                Err(SparseFailure::Indefinite) => {}
                outcome => return outcome,
            }
        }
        if !method.definite
            && let Ok(factors) = judged(a, Scaling::symmetric(a), method.epsilon, &|a| cholesky::indefinite(a, method))
        {
            return Ok(factors);
        }
    }
    if method.definite {
        return Err(SparseFailure::Indefinite);
    }
    // Scaling rows first can hide bad column scaling, so a matrix is singular only if every start agrees.
    let mut lowest = f64::INFINITY;
    for scaling in Scaling::starts(a) {
        let attempt = |a: Rows<T>| match triangular {
            Some(lower) => Triangular::inverse(a, lower),
            None => lu::general(a),
        };
        match judged(a, scaling, method.epsilon, &attempt) {
            Err(SparseFailure::Singular { condition }) => lowest = lowest.min(condition),
            outcome => return outcome,
        }
    }
    Err(SparseFailure::Singular { condition: lowest })
}

fn determinant<T: Number>(a: Rows<T>, method: Method) -> Result<Determinant<T>, SparseFailure> {
    check_finite(a.values).map_err(|_| SparseFailure::NotFinite)?;
    let by = |scaling: Scaling, pivots: Step<T, Vec<T>>| {
        let shift: i64 = scaling.rows.iter().chain(&scaling.columns).map(|&scale| exponent(scale)).sum();
        let mut result = Determinant { mantissa: T::ONE, exponent: -shift };
        for pivot in pivots(Rows { values: &scaling.apply(a), ..a })? {
            if pivot == T::ZERO || !pivot.finite() {
                return Err(SINGULAR);
            }
            let (product, before) = (result.mantissa * pivot, result.exponent);
            let shift = exponent(product.size());
            result = Determinant { mantissa: product.times(power_of_two(-shift)), exponent: before + shift };
        }
        Ok(result)
    };
    let scaling = Scaling::by_diagonal(a).filter(|_| a.is_hermitian());
    match scaling.map_or(Err(SparseFailure::Indefinite), |scaling| by(scaling, &|a| cholesky::pivots(a, method))) {
        Err(SparseFailure::Indefinite) => by(Scaling::by_rows(a, vec![1.0; a.order()]), &lu::pivots),
        outcome => outcome,
    }
    .or_else(
        |failure| if failure == SINGULAR { Ok(Determinant { mantissa: T::ZERO, exponent: 0 }) } else { Err(failure) },
    )
}

/// A number type that sparse matrices can be factorised over. The matrix is square, and has a row at least.
pub trait SparseField: Sized {
    /// Substitution if the matrix is triangular; else Cholesky's method if it is positive definite; else LDLᴴ if it is
    /// Hermitian and that proves stable; else LU with row pivoting.
    fn factorise_sparse(a: Rows<Self>, method: Method) -> Result<Box<dyn Factors<Self>>, SparseFailure>;
    /// The determinant, which is exactly zero if elimination meets a zero pivot.
    fn sparse_determinant(a: Rows<Self>, method: Method) -> Result<Determinant<Self>, SparseFailure>;
}

macro_rules! fields {
    ($($field:ty),*) => {$(
        impl SparseField for $field {
            #[inline(never)]
            fn factorise_sparse(a: Rows<Self>, method: Method) -> Result<Box<dyn Factors<Self>>, SparseFailure> {
                factorise(a, method)
            }

            #[inline(never)]
            fn sparse_determinant(a: Rows<Self>, method: Method) -> Result<Determinant<Self>, SparseFailure> {
                determinant(a, method)
            }
        }
    )*};
}

fields!(f64, Complex64);
