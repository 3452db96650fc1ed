//! Factorisations of Hermitian matrices, which share one ordering and one pattern of fill.

use std::sync::{Arc, OnceLock};

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::sparse::linalg::cholesky::supernodal::SupernodalLltRef;
use faer::sparse::linalg::cholesky::{
    LdltRef, LltRef, SymbolicCholesky, SymbolicCholeskyRaw, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::{Conj, Mat, MatMut, MatRef, Par, Side};

use super::rows::{Owned, transposed_pattern};
use super::{Inverse, Method, Rows, SINGULAR, SparseFailure};
use crate::dense::{Left, largest_size, probe};
use crate::number::Number;
use crate::threads_if;

/// The ordering and the fill of a symmetric pattern, once they have been needed.
#[derive(Default)]
pub struct Analysis(OnceLock<Arc<SymbolicCholesky<u32>>>);

impl Analysis {
    fn of(&self, starts: &[u32], columns: &[u32]) -> Result<&Arc<SymbolicCholesky<u32>>, SparseFailure> {
        if let Some(known) = self.0.get() {
            return Ok(known);
        }
        let pattern = transposed_pattern(starts, columns);
        let symbolic = factorize_symbolic_cholesky(pattern, Side::Lower, SymmetricOrdering::Amd, Default::default())?;
        Ok(self.0.get_or_init(|| Arc::new(symbolic)))
    }

    /// How many numbers the factor of a matrix with this symmetric pattern holds, if they can be counted.
    pub fn fill(&self, starts: &[u32], columns: &[u32]) -> Option<usize> {
        self.of(starts, columns).ok().map(|symbolic| symbolic.len_val())
    }
}

/// The factor of the transpose, which is the conjugate.
struct Factor<T> {
    symbolic: Arc<SymbolicCholesky<u32>>,
    values: Vec<T>,
}

pub(super) fn scratch(needs: StackReq) -> Result<MemBuffer, SparseFailure> {
    MemBuffer::try_new(needs).map_err(|_| SparseFailure::TooLarge)
}

impl<T: Number> Factor<T> {
    fn room(a: Rows<T>, method: Method) -> Result<Factor<T>, SparseFailure> {
        let symbolic = method.analysis.of(a.starts, a.columns)?.clone();
        if !(method.has_room)((symbolic.len_val() + 2 * a.values.len()) * size_of::<T>()) {
            return Err(SparseFailure::TooLarge);
        }
        Ok(Factor { values: vec![T::ZERO; symbolic.len_val()], symbolic })
    }

    /// Threads pay only where the factor has large dense blocks.
    fn threads(&self) -> Par {
        threads_if(self.values.len() > 200 * self.symbolic.nrows())
    }

    fn cholesky(a: Rows<T>, method: Method) -> Result<Factor<T>, SparseFailure> {
        let mut factor = Factor::room(a, method)?;
        let (threads, Factor { symbolic, values }) = (factor.threads(), &mut factor);
        let mut scratch = scratch(symbolic.factorize_numeric_llt_scratch::<T>(threads, Default::default()))?;
        let stack = MemStack::new(&mut scratch);
        symbolic
            .factorize_numeric_llt(
                values,
                a.transposed(),
                Side::Lower,
                Default::default(),
                threads,
                stack,
                Default::default(),
            )
            .map_err(|_| SparseFailure::Indefinite)?;
        Ok(factor)
    }

    fn solve_scratch(&self, columns: usize) -> MemBuffer {
        MemBuffer::new(self.symbolic.solve_in_place_scratch::<T>(columns, Par::Seq))
    }
}

/// The sum of products, in four independent parts so that it vectorises.
fn dot<T: Number>(a: &[T], b: &[T]) -> T {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [T::ZERO; 4];
    a.iter().zip(b).for_each(|(a, b)| (0..4).for_each(|k| sums[k] += a[k] * b[k]));
    a_rest.iter().zip(b_rest).fold((sums[0] + sums[2]) + (sums[1] + sums[3]), |sum, (&a, &b)| sum + a * b)
}

/// Solves `conj(L) L^T x = b` in place for one vector. Most blocks are small, and faer's calls cost more than they do.
fn substitute<T: Number>(factor: SupernodalLltRef<u32, T>, x: &mut [T]) {
    let (count, mut local) = (factor.symbolic().n_supernodes(), Vec::new());
    for (node, is_forward) in (0..count).map(|node| (node, true)).chain((0..count).rev().map(|node| (node, false))) {
        let node = factor.supernode(node);
        let (block, own, below) = (node.val(), node.start()..node.start() + node.val().ncols(), node.pattern());
        let column = |j: usize| &block.col(j).try_as_col_major().map_or(&[][..], |column| column.as_slice())[j..];
        local.clear();
        local.extend_from_slice(&x[own.clone()]);
        local.extend(below.iter().map(|&i| x[i as usize]));
        if is_forward {
            for j in 0..own.len() {
                let column = column(j);
                let known = local[j].times(1.0 / column[0].re());
                local[j] = known;
                local[j + 1..]
                    .iter_mut()
                    .zip(&column[1..])
                    .for_each(|(rest, &value)| *rest -= value.conjugate() * known);
            }
            below.iter().zip(&local[own.len()..]).for_each(|(&i, &rest)| x[i as usize] = rest);
        } else {
            for j in (0..own.len()).rev() {
                let column = column(j);
                local[j] = (local[j] - dot(&column[1..], &local[j + 1..])).times(1.0 / column[0].re());
            }
        }
        x[own.clone()].copy_from_slice(&local[..own.len()]);
    }
}

impl<T: Number> Inverse<T> for Factor<T> {
    fn apply(&self, _: Left, mut b: MatMut<T>) {
        if let (SymbolicCholeskyRaw::Supernodal(own), Some(order), 1) =
            (self.symbolic.raw(), self.symbolic.perm(), b.ncols())
        {
            let (forward, backward) = order.arrays();
            let mut x: Vec<T> = forward.iter().map(|&i| b[(i as usize, 0)]).collect();
            substitute(SupernodalLltRef::new(own, &self.values), &mut x);
            backward.iter().enumerate().for_each(|(i, &at)| b[(i, 0)] = x[at as usize]);
            return;
        }
        let mut scratch = self.solve_scratch(b.ncols());
        LltRef::new(&self.symbolic, &self.values).solve_in_place_with_conj(
            Conj::Yes,
            b,
            Par::Seq,
            MemStack::new(&mut scratch),
        );
    }
}

pub(super) fn definite<T: Number>(a: Rows<T>, method: Method) -> Result<Box<dyn Inverse<T>>, SparseFailure> {
    Ok(Box::new(Factor::cholesky(a, method)?))
}

/// Numbers whose product is the determinant of a positive definite matrix.
pub(super) fn pivots<T: Number>(a: Rows<T>, method: Method) -> Result<Vec<T>, SparseFailure> {
    let Factor { symbolic, values } = Factor::cholesky(a, method)?;
    let roots: Vec<T> = match symbolic.raw() {
        SymbolicCholeskyRaw::Simplicial(own) => {
            own.col_ptr()[..a.order()].iter().map(|&at| values[at as usize]).collect()
        }
        SymbolicCholeskyRaw::Supernodal(own) => {
            let blocks = (0..own.n_supernodes()).map(|node| SupernodalLltRef::new(own, &values).supernode(node).val());
            blocks.flat_map(|block| (0..block.ncols()).map(move |j| block[(j, j)])).collect()
        }
    };
    Ok(roots.into_iter().map(|root| root * root).collect())
}

/// LDLᴴ with no pivoting, whose answers are refined against the matrix.
struct Refined<T> {
    factor: Factor<T>,
    matrix: Owned<T>,
    norm: f64,
}

impl<T: Number> Refined<T> {
    /// Replaces `x`, which holds `b`, with the solution. Gives the backward error of the last one that it checked.
    fn solve(&self, b: MatRef<T>, mut x: MatMut<T>, most_checks: usize) -> f64 {
        let (a, mut scratch) = (self.matrix.rows(), self.factor.solve_scratch(b.ncols()));
        let mut substitute = |x: MatMut<T>| {
            let factor = LdltRef::new(&self.factor.symbolic, &self.factor.values);
            factor.solve_in_place_with_conj(Conj::Yes, x, Par::Seq, MemStack::new(&mut scratch));
        };
        substitute(x.rb_mut());
        let mut error = f64::INFINITY;
        for _ in 0..most_checks {
            let rest = |i: usize, k: usize| a.row(i).fold(b[(i, k)], |rest, (j, value)| rest - value * x[(j, k)]);
            let mut residual = Mat::from_fn(b.nrows(), b.ncols(), rest);
            let sizes = |k: usize| (largest_size(residual.col_as_slice(k)), self.norm * x.rb().col(k).norm_max());
            error = (0..b.ncols()).map(sizes).fold(0.0, |worst, (rest, size)| f64::max(worst, rest / size));
            if error <= 4.0 * f64::EPSILON {
                break;
            }
            substitute(residual.as_mut());
            (0..b.ncols()).for_each(|k| (0..b.nrows()).for_each(|i| x[(i, k)] += residual[(i, k)]));
        }
        error
    }
}

impl<T: Number> Inverse<T> for Refined<T> {
    fn apply(&self, _: Left, x: MatMut<T>) {
        self.solve(x.to_owned().as_ref(), x, 4);
    }
}

/// Fails unless the factorisation solves a probe to rounding with one step of refinement.
pub(super) fn indefinite<T: Number>(a: Rows<T>, method: Method) -> Result<Box<dyn Inverse<T>>, SparseFailure> {
    let mut factor = Factor::room(a, method)?;
    let (threads, Factor { symbolic, values }) = (factor.threads(), &mut factor);
    let mut scratch = scratch(symbolic.factorize_numeric_ldlt_scratch::<T>(threads, Default::default()))?;
    let stack = MemStack::new(&mut scratch);
    symbolic
        .factorize_numeric_ldlt(
            values,
            a.transposed(),
            Side::Lower,
            Default::default(),
            threads,
            stack,
            Default::default(),
        )
        .map_err(|_| SINGULAR)?;
    let (refined, b) = (Refined { factor, matrix: Owned::new(a), norm: a.one_norm() }, probe::<T>(a.order()));
    let mut x = b.clone();
    let is_stable = refined.solve(b.as_ref(), x.as_mut(), 2) <= 16.0 * f64::EPSILON && x.is_all_finite();
    if is_stable { Ok(Box::new(refined)) } else { Err(SINGULAR) }
}
