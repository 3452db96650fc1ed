//! The singular value decomposition and the pseudo-inverse.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::svd::{self as inner, ComputeSvdVectors as Vectors, SvdParams};
use faer::{Auto, Mat, MatRef};

use crate::dense::{Left, adjoint, check_finite, decomposes, normalised, orient, product, store};
use crate::number::Number;
use crate::parallel::wakefully;
use crate::qr::Qr;
use crate::{Failure, threads_for};

/// `a = u diag(values) v^H`. Vectors that were not asked for have no columns.
pub(crate) struct Svd<T> {
    pub u: Mat<T>,
    pub values: Vec<f64>,
    pub v: Mat<T>,
}

impl<T: Number> Svd<T> {
    /// Decomposes a matrix whose largest entry is near one: faer's thresholds assume that.
    pub(crate) fn new(a: Mat<T>, vectors: Vectors) -> Result<Self, Failure> {
        let (m, n) = a.shape();
        if m < n {
            let Svd { u, values, v } = Svd::new(adjoint(a.as_ref()), vectors)?;
            return Ok(Svd { u: v, values, v: u });
        }
        let columns = match vectors {
            Vectors::No => 0,
            Vectors::Thin => n,
            Vectors::Full => m,
        };
        if n == 0 {
            return Ok(Svd { u: Mat::identity(m, columns), values: Vec::new(), v: Mat::new() });
        }
        if 2 * m > 3 * n {
            let mut factors = Qr::new(a);
            let square = Svd::new(std::mem::replace(&mut factors.r, Mat::new()), vectors)?;
            return Ok(Svd { u: factors.expand(m, columns, square.u.as_ref()), ..square });
        }
        let quick = SvdParams { qr_ratio_threshold: f64::INFINITY, ..<SvdParams as Auto<T>>::auto() };
        let sound = |svd: &Self| {
            vectors == Vectors::No || decomposes(a.as_ref(), svd.u.get(.., ..n), &svd.values, svd.v.as_ref())
        };
        // Should divide and conquer fail, the QR iteration gets a turn. Without vectors it is quick anyway.
        [quick, SvdParams { recursion_threshold: n + 2, ..quick }]
            .into_iter()
            .skip(usize::from(vectors == Vectors::No))
            .find_map(|params| Self::attempt(a.as_ref(), vectors, columns, params).filter(sound))
            .ok_or(Failure::NoConvergence)
    }

    fn attempt(a: MatRef<T>, vectors: Vectors, columns: usize, params: SvdParams) -> Option<Self> {
        let (m, n) = a.shape();
        let (threads, wanted) = (threads_for(m, n, 2 * n), vectors != Vectors::No);
        let (mut u, mut v, mut values) = (Mat::zeros(m, columns), Mat::zeros(n, columns.min(n)), vec![T::ZERO; n]);
        let mut scratch = MemBuffer::new(inner::svd_scratch::<T>(m, n, vectors, vectors, threads, params.into()));
        let (diagonal, stack) = (DiagMut::from_slice_mut(&mut values), MemStack::new(&mut scratch));
        let (u_out, v_out) = (wanted.then(|| u.as_mut()), wanted.then(|| v.as_mut()));
        wakefully(threads, || inner::svd(a, diagonal, u_out, v_out, threads, stack, params.into())).ok()?;
        check_finite(&values).ok()?;
        Some(Svd { u, values: values.iter().map(|x| x.re().abs()).collect(), v }.sorted())
    }

    /// faer can leave values that are zero to rounding out of order.
    fn sorted(self) -> Self {
        if self.values.is_sorted_by(|a, b| a >= b) {
            return self;
        }
        let mut order: Vec<usize> = (0..self.values.len()).collect();
        order.sort_by(|&i, &j| self.values[j].total_cmp(&self.values[i]));
        let arrange = |q: &Mat<T>| Mat::from_fn(q.nrows(), q.ncols(), |i, j| q[(i, *order.get(j).unwrap_or(&j))]);
        Svd { u: arrange(&self.u), values: order.iter().map(|&j| self.values[j]).collect(), v: arrange(&self.v) }
    }

    /// How many singular values exceed `cutoff` times the largest.
    pub(crate) fn rank(&self, cutoff: f64) -> usize {
        self.values.iter().take_while(|&&value| value > cutoff * self.values[0]).count()
    }
}

pub(crate) fn svd<T: Number>(
    m: usize,
    n: usize,
    a: &[T],
    full: bool,
    values: &mut [f64],
    vectors: Option<(&mut [T], &mut [T])>,
) -> Result<(), Failure> {
    let (a, scale) = normalised(m, n, a)?;
    let wanted = match (&vectors, full) {
        (None, _) => Vectors::No,
        (Some(_), false) => Vectors::Thin,
        (Some(_), true) => Vectors::Full,
    };
    let mut svd = Svd::new(a, wanted)?;
    values.iter_mut().zip(&svd.values).for_each(|(target, value)| *target = value / scale);
    if let Some((u, vh)) = vectors {
        let turns: Vec<T> = (0..svd.u.ncols()).map(|j| orient(svd.u.col_as_slice_mut(j))).collect();
        store(u, svd.u.as_ref(), 1.0);
        for (j, row) in vh.chunks_exact_mut(n.max(1)).enumerate() {
            let turn = turns.get(j).copied().unwrap_or(T::ONE);
            row.iter_mut()
                .zip(svd.v.col_as_slice(j))
                .for_each(|(target, &x)| *target = (x * turn).conjugate() + T::ZERO);
        }
    }
    Ok(())
}

pub(crate) fn pseudo_inverse<T: Number>(
    m: usize,
    n: usize,
    a: &[T],
    cutoff: f64,
    inverse: &mut [T],
) -> Result<(), Failure> {
    let (a, scale) = normalised(m, n, a)?;
    let svd = Svd::new(a, Vectors::Thin)?;
    let rank = svd.rank(cutoff);
    let right = Mat::from_fn(rank, m, |i, j| svd.u[(j, i)].conjugate().times(1.0 / svd.values[i]));
    store(inverse, product(Left::Plain, svd.v.get(.., ..rank), right.as_ref()).as_ref(), scale);
    Ok(())
}
