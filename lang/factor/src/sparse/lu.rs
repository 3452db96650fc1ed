//! LU factorisation with row pivoting, of a matrix with no symmetry to use.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::perm::PermRef;
use faer::sparse::linalg::lu::simplicial::{self, SimplicialLu};
use faer::sparse::linalg::lu::{LuRef, NumericLu, SymbolicLu, factorize_symbolic_lu};
use faer::sparse::linalg::{LuError, colamd};
use faer::{Conj, MatMut, Par};

use super::cholesky::scratch;
use super::{Inverse, Rows, SINGULAR, SparseFailure};
use crate::dense::Left;
use crate::number::Number;
use crate::threads_if;

impl From<LuError> for SparseFailure {
    fn from(error: LuError) -> SparseFailure {
        if matches!(error, LuError::SymbolicSingular { .. }) { SINGULAR } else { SparseFailure::TooLarge }
    }
}

/// The factors of the transpose.
struct Lu<T>(SymbolicLu<u32>, NumericLu<u32, T>);

impl<T: Number> Inverse<T> for Lu<T> {
    fn apply(&self, left: Left, b: MatMut<T>) {
        let Lu(symbolic, numeric) = self;
        let needs = symbolic.solve_in_place_scratch::<T>(b.ncols(), Par::Seq);
        let mut scratch = MemBuffer::new(needs.or(symbolic.solve_transpose_in_place_scratch::<T>(b.ncols(), Par::Seq)));
        let (factors, stack) = (LuRef::new_unchecked(symbolic, numeric), MemStack::new(&mut scratch));
        match left {
            Left::Plain => factors.solve_transpose_in_place_with_conj(Conj::No, b, Par::Seq, stack),
            Left::Adjoint => factors.solve_in_place_with_conj(Conj::Yes, b, Par::Seq, stack),
        }
    }
}

/// Fails if a row or a column has only zeros, which is the commonest way to be singular and the cheapest to see.
fn check_filled<T: Number>(a: Rows<T>) -> Result<(), SparseFailure> {
    let mut is_filled = vec![[false; 2]; a.order()];
    for (i, j, _) in a.entries().filter(|entry| entry.2 != T::ZERO) {
        (is_filled[i][0], is_filled[j][1]) = (true, true);
    }
    if is_filled.iter().all(|pair| *pair == [true; 2]) { Ok(()) } else { Err(SINGULAR) }
}

/// A zero pivot is no error to faer: the solves then give infinities, which the condition estimate finds.
pub(super) fn general<T: Number>(a: Rows<T>) -> Result<Box<dyn Inverse<T>>, SparseFailure> {
    check_filled(a)?;
    let (matrix, mut numeric, threads) = (a.transposed(), NumericLu::new(), threads_if(a.order() > 20_000));
    let symbolic = factorize_symbolic_lu(matrix.symbolic(), Default::default())?;
    let mut scratch = scratch(symbolic.factorize_numeric_lu_scratch::<T>(threads, Default::default()))?;
    symbolic.factorize_numeric_lu(&mut numeric, matrix, threads, MemStack::new(&mut scratch), Default::default())?;
    Ok(Box::new(Lu(symbolic, numeric)))
}

fn is_odd(permutation: &[u32]) -> bool {
    let (mut rest, mut is_odd) = (permutation.to_vec(), false);
    for at in 0..rest.len() {
        while let other = rest[at] as usize
            && other != at
        {
            rest.swap(at, other);
            is_odd = !is_odd;
        }
    }
    is_odd
}

/// Numbers whose product is the determinant. Only faer's column-by-column factorisation shows its pivots.
pub(super) fn pivots<T: Number>(a: Rows<T>) -> Result<Vec<T>, SparseFailure> {
    check_filled(a)?;
    let (matrix, n, mut factors) = (a.transposed(), a.order(), SimplicialLu::new());
    let [mut rows, mut row_places, mut columns, mut column_places] = [(); 4].map(|()| vec![0u32; n]);
    let needs = simplicial::factorize_simplicial_numeric_lu_scratch::<u32, T>(n, n);
    let mut scratch = scratch(needs.or(colamd::order_scratch::<u32>(n, n, a.values.len())))?;
    let stack = MemStack::new(&mut scratch);
    colamd::order(&mut columns, &mut column_places, matrix.symbolic(), Default::default(), stack)?;
    let order = PermRef::new_checked(&columns, &column_places, n);
    simplicial::factorize_simplicial_numeric_lu(&mut rows, &mut row_places, &mut factors, matrix, order, stack)?;
    // Each column of U ends with its pivot.
    let upper = factors.u_factor_unsorted();
    let sign = if is_odd(&rows) == is_odd(&columns) { T::ONE } else { -T::ONE };
    Ok(upper.col_ptr()[1..].iter().map(|&end| upper.val()[end as usize - 1]).chain([sign]).collect())
}
