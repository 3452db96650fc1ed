//! Exact similarities that bring a matrix's structure out and its scaling in, so that rounding disturbs neither.

use faer::Mat;

use crate::dense::one_norm;
use crate::number::{Number, exponent, power_of_two, times_power_of_two};

const MOST_SWEEPS: usize = 64;

/// `matrix[(i, j)]` is the given matrix's entry `(order[i], order[j])`, times two to the `shifts[j] - shifts[i]`.
pub(crate) struct Balanced<T> {
    /// Block lower triangular, with blocks as small as its zeros allow.
    pub matrix: Mat<T>,
    /// Which diagonal entries are blocks of their own, and so eigenvalues.
    pub is_alone: Vec<bool>,
    order: Vec<usize>,
    shifts: Vec<i64>,
}

pub(crate) fn shifted<T: Number>(x: T, shift: i64) -> T {
    T::from_parts(times_power_of_two(x.re(), shift), times_power_of_two(x.im(), shift))
}

/// For each row, how many indices a path of nonzero entries leads to, and whether one leads back by way of another.
fn reach<T: Number>(n: usize, a: &[T]) -> Vec<(u32, bool)> {
    let has = |set: &[u64], j: usize| set[j / 64] >> (j % 64) & 1 == 1;
    let mut sets = vec![vec![0u64; n.div_ceil(64)]; n];
    for (i, set) in sets.iter_mut().enumerate() {
        (0..n).filter(|&j| j != i && a[i * n + j] != T::ZERO).for_each(|j| set[j / 64] |= 1 << (j % 64));
    }
    for k in 0..n {
        let further = sets[k].clone();
        for set in sets.iter_mut().filter(|set| has(set, k)) {
            set.iter_mut().zip(&further).for_each(|(word, more)| *word |= more);
        }
    }
    let count = |set: &[u64]| set.iter().map(|word| word.count_ones()).sum::<u32>();
    sets.iter().enumerate().map(|(i, set)| (count(set) + u32::from(!has(set, i)), has(set, i))).collect()
}

/// Osborne's iteration, which scales each row against its column. Entries no larger than the diagonal's, or than one,
/// count as small enough, which makes it end on triangular matrices too.
fn even_out<T: Number>(a: &mut Mat<T>) -> Vec<i64> {
    let (n, mut shifts) = (a.nrows(), vec![0; a.nrows()]);
    for _ in 0..MOST_SWEEPS {
        let mut is_settled = true;
        for i in 0..n {
            let others = || (0..n).filter(move |&j| j != i);
            let (column, row): (f64, f64) =
                (others().map(|j| a[(j, i)].size()).sum(), others().map(|j| a[(i, j)].size()).sum());
            let floor = a[(i, i)].size().max(1.0);
            let shift = (exponent(row + floor) - exponent(column + floor)) / 2;
            if column * power_of_two(shift) + row * power_of_two(-shift) < 0.9 * (column + row) {
                others().for_each(|j| (a[(j, i)], a[(i, j)]) = (shifted(a[(j, i)], shift), shifted(a[(i, j)], -shift)));
                (shifts[i], is_settled) = (shifts[i] + shift, false);
            }
        }
        if is_settled {
            break;
        }
    }
    shifts
}

impl<T: Number> Balanced<T> {
    /// Of a finite row-major matrix.
    pub fn new(n: usize, a: &[T]) -> Self {
        let reach = if a.contains(&T::ZERO) { reach(n, a) } else { vec![(0, n > 1); n] };
        let mut order: Vec<usize> = (0..n).collect();
        order.sort_by_key(|&i| reach[i].0);
        let is_alone = order.iter().map(|&i| !reach[i].1).collect();
        let permuted = Mat::from_fn(n, n, |i, j| a[order[i] * n + order[j]]);
        let mut scaled = permuted.clone();
        let shifts = even_out(&mut scaled);
        // Scaling that gains little can cost accuracy.
        match one_norm(&scaled) < one_norm(&permuted) / 8.0 {
            true => Balanced { matrix: scaled, is_alone, order, shifts },
            false => Balanced { matrix: permuted, is_alone, order, shifts: vec![0; n] },
        }
    }

    /// Given a function's value at `matrix`, writes its value at the given matrix, row-major.
    pub fn undo(&self, value: &Mat<T>, result: &mut [T]) {
        let (n, Balanced { order, shifts, .. }) = (value.nrows(), self);
        for (i, j) in (0..n).flat_map(|i| (0..n).map(move |j| (i, j))) {
            result[order[i] * n + order[j]] = shifted(value[(i, j)], shifts[i] - shifts[j]) + T::ZERO;
        }
    }
}
