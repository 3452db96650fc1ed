//! Putting the diagonal blocks of a Schur form in order, by exchanges of neighbours, as Bai and Demmel do it.

use sumac_array::{Array, C128, DType, Result, bail, interrupt};
use sumac_graph::Tensor;
use sumac_runtime::{Args, Host, Value};

use super::routine::explain;

/// `t` and `z` are row-major. Those of a real form have no imaginary parts, and gain none.
struct Form {
    n: usize,
    t: Vec<C128>,
    z: Vec<C128>,
}

/// Multiplies two neighbours by a matrix of order two, which is on their right.
fn mix(pair: [C128; 2], u: [C128; 4]) -> [C128; 2] {
    [pair[0] * u[0] + pair[1] * u[2], pair[0] * u[1] + pair[1] * u[3]]
}

impl Form {
    fn block_size(&self, k: usize) -> usize {
        1 + usize::from(k + 1 < self.n && self.t[(k + 1) * self.n + k] != C128::ZERO)
    }

    fn part(&self, (top, height): (usize, usize), (left, width): (usize, usize)) -> Vec<C128> {
        (0..height * width).map(|at| self.t[(top + at / width) * self.n + left + at % width]).collect()
    }

    /// The similarity by the unitary `u` in the plane `(k, k + 1)`, within the block of rows from `first` to `end`.
    fn turn(&mut self, k: usize, u: [C128; 4], first: usize, end: usize) {
        let (n, conjugate) = (self.n, u.map(|x| x.conj()));
        for at in k * n + first..(k + 1) * n {
            [self.t[at], self.t[at + n]] = mix([self.t[at], self.t[at + n]], conjugate);
        }
        for row in self.t.chunks_exact_mut(n).take(end).chain(self.z.chunks_exact_mut(n)) {
            [row[k], row[k + 1]] = mix([row[k], row[k + 1]], u);
        }
    }

    /// Exchanges the block of `p` rows at `first` with that of `q` rows below it.
    fn exchange(&mut self, first: usize, p: usize, q: usize) -> Result<()> {
        let (upper, lower, end) = ((first, p), (first + p, q), first + p + q);
        // Its columns span the lower block's invariant subspace.
        let mut basis = self.part(upper, lower);
        if p + q == 2 {
            basis.push(self.part(lower, lower)[0] - self.part(upper, upper)[0]);
        } else {
            let negated: Vec<C128> = self.part(upper, upper).iter().map(|x| -x).collect();
            sumac_factor::sylvester((p, &negated), (q, &self.part(lower, lower)), &mut basis, false)
                .map_err(|failure| explain("schur", failure))?;
            basis.extend((0..q * q).map(|at| C128::from(f64::from(at / q == at % q))));
            basis.iter_mut().for_each(|x| x.im = 0.0);
        }
        for (j, k) in (0..q).flat_map(|j| (j..p + q - 1).rev().map(move |k| (j, k))) {
            let (f, g) = (basis[k * q + j], basis[(k + 1) * q + j]);
            let length = f.norm().hypot(g.norm());
            if g != C128::ZERO {
                let u = [f, -g.conj(), g, f.conj()].map(|x| x / length);
                for at in k * q..(k + 1) * q {
                    [basis[at], basis[at + q]] = mix([basis[at], basis[at + q]], u.map(|x| x.conj()));
                }
                self.turn(first + k, u, first, end);
            }
        }
        (first + q..end).for_each(|i| self.t[i * self.n + first..][..q].fill(C128::ZERO));
        [(first, q), (first + q, p)]
            .into_iter()
            .filter(|block| block.1 == 2)
            .try_for_each(|block| self.standardise(block.0))
    }

    /// Gives a block of two rows equal diagonal entries, or splits it if its eigenvalues have become real.
    fn standardise(&mut self, k: usize) -> Result<()> {
        let (block, mut t, mut u) = (self.part((k, 2), (k, 2)), [0.0; 4], [0.0; 4]);
        sumac_factor::real_schur(2, &[0, 1, 2, 3].map(|at| block[at].re), &mut t, &mut u)
            .map_err(|failure| explain("schur", failure))?;
        self.turn(k, u.map(C128::from), k, k + 2);
        (0..4).for_each(|at| self.t[(k + at / 2) * self.n + k + at % 2] = t[at].into());
        Ok(())
    }
}

/// Of `(t, z, priority, count, slack)`: moves the blocks of the highest priority to the top, until `count` rows are
/// settled. Priorities within `slack` of each other keep their order, so equal eigenvalues never have to pass each other.
pub(crate) fn reordered(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let read =
        |name| Ok::<_, sumac_array::Error>(args.tensor(name)?.cast(DType::C128)?.array()?.values()?.into_owned());
    let mut priority = args.tensor("priority")?.cast(DType::F64)?.array()?.values::<f64>()?.into_owned();
    let (n, count, slack, mut top) = (priority.len(), args.size("count")?, args.float("slack")?, 0);
    let mut form = Form { n, t: read("t")?, z: read("z")? };
    if form.t.len() != n * n || form.z.len() != n * n {
        bail!("internal error: a Schur form needs a priority for each row");
    }
    while top < count.min(n) {
        interrupt::check()?;
        let least = priority[top..].iter().copied().fold(f64::NEG_INFINITY, f64::max) - slack;
        let mut at = top + priority[top..].iter().position(|&own| own >= least).unwrap_or(0);
        at -= usize::from(at > top && form.block_size(at - 1) == 2);
        let size = form.block_size(at);
        while at > top {
            let above = if at >= top + 2 { form.block_size(at - 2) } else { 1 };
            at -= above;
            form.exchange(at, above, size)?;
            priority[at..at + above + size].rotate_right(size);
        }
        top += size;
    }
    let is_complex = args.tensor("t")?.dtype().is_complex();
    let matrix = |values: &[C128]| {
        let matrix = Tensor::from(Array::from_slice(&[n, n], values)?);
        if is_complex { Ok(matrix) } else { matrix.real()?.computed() }
    };
    Ok(Value::tuple([matrix(&form.t)?, matrix(&form.z)?]))
}
