//! Conjugate gradients and GMRES, on vectors of `f64` or `c128` whose right-hand side has length one.

use sumac_array::{Array, C128, Result, interrupt};
use sumac_graph::{Combine, Index, Tensor};

pub(super) type Operator<'a> = &'a mut dyn FnMut(&Tensor) -> Result<Tensor>;

#[derive(Clone, Copy)]
pub(super) enum Method {
    ConjugateGradients,
    /// With the most vectors between restarts; by default that grows when progress is slow.
    Gmres(Option<usize>),
}

pub(super) struct Iteration<'a> {
    pub matrix: Operator<'a>,
    /// Applies something like the matrix's inverse.
    pub preconditioner: Option<Operator<'a>>,
    /// The length of a residual that is short enough.
    pub tolerance: f64,
    /// How many more products with the matrix may be taken.
    pub budget: usize,
    /// The most that the matrix has been seen to stretch a vector.
    pub stretch: f64,
}

/// A step that shortens the residual, or why there is none.
type Step = Result<Tensor, &'static str>;

const FIRST_RESTART: usize = 30;
/// Restarts grow no further than this, nor beyond a basis of [`LARGEST_BASIS`] numbers.
const LAST_RESTART: usize = 480;
const LARGEST_BASIS: usize = 1 << 26;
/// The longest residual that is put down to rounding.
const ROUNDING_LIMIT: f64 = 1e-5;
const NOT_FINITE: &str = "it met NaN or infinity";

fn dot(a: &Tensor, b: &Tensor) -> Result<C128> {
    Ok(a.conj()?.matmul(b)?.item()?.to_c128())
}

pub(super) fn length(x: &Tensor) -> Result<f64> {
    Ok(sumac_math::squared_size(x)?.sum(&[0])?.item()?.to_f64().sqrt())
}

impl Iteration<'_> {
    fn apply(&mut self, x: &Tensor) -> Result<Tensor> {
        interrupt::check()?;
        self.budget = self.budget.saturating_sub(1);
        (self.matrix)(x)?.computed()
    }

    fn precondition(&mut self, r: &Tensor) -> Result<Tensor> {
        self.preconditioner.as_mut().map_or_else(|| Ok(r.clone()), |preconditioner| preconditioner(r)?.computed())
    }

    /// Improves `x` until its own residual is short enough, or is only rounding. If it cannot, it says why.
    pub fn solve(&mut self, method: Method, b: &Tensor, mut x: Tensor) -> Result<(Tensor, Option<String>)> {
        let (n, limit, mut before) = (b.size(), self.budget, f64::INFINITY);
        let (mut restart, longest) = match method {
            Method::Gmres(Some(restart)) => (restart.min(n), restart.min(n)),
            _ => (FIRST_RESTART.min(n), LAST_RESTART.min(LARGEST_BASIS / n).max(FIRST_RESTART).min(n)),
        };
        loop {
            let residual = b.sub((self.matrix)(&x)?)?.computed()?;
            let size = length(&residual)?;
            let rounding = (8.0 * f64::EPSILON * self.stretch * length(&x)?).min(ROUNDING_LIMIT);
            let has_stalled =
                size > 0.999 * before && (restart == longest || matches!(method, Method::ConjugateGradients));
            let step = match method {
                _ if size <= self.tolerance || (size <= rounding && size > before / 2.0) => return Ok((x, None)),
                _ if !size.is_finite() => Err(NOT_FINITE),
                _ if self.budget == 0 => Err("it reached `maxiter`"),
                _ if has_stalled => Err("the residual has stopped falling, so the matrix may be singular"),
                Method::ConjugateGradients => self.conjugate_gradients(residual)?,
                Method::Gmres(_) => {
                    restart = if size > before / 10.0 { longest.min(2 * restart) } else { restart };
                    self.gmres(&residual, size, restart)?
                }
            };
            match step {
                Ok(step) => (x, before) = (x.add(step)?.computed()?, size),
                Err(reason) => {
                    let steps = limit - self.budget;
                    return Ok((x, Some(format!("{reason} (the residual is {size:.1e} of `b` after {steps} steps)"))));
                }
            }
        }
    }

    fn conjugate_gradients(&mut self, mut r: Tensor) -> Result<Step> {
        let (mut x, mut p) = (r.zeros_like()?, self.precondition(&r)?);
        let (mut rho, mut first) = (dot(&r, &p)?.re, None::<[Tensor; 2]>);
        for step in 0..self.budget {
            let q = self.apply(&p)?;
            let curvature = dot(&p, &q)?.re;
            match () {
                _ if !(rho + curvature).is_finite() => return Ok(Err(NOT_FINITE)),
                _ if rho <= 0.0 => return Ok(Err("the preconditioner `M` is not positive definite")),
                _ if curvature <= 0.0 => return Ok(Err("the matrix is not positive definite")),
                _ if step < 2 || step % 16 == 0 => self.stretch = self.stretch.max(length(&q)? / length(&p)?),
                _ => {}
            }
            match first.take() {
                // The first two products show whether the matrix is Hermitian.
                Some([u, v])
                    if (dot(&u, &q)? - dot(&v, &p)?).norm() > 1e-6 * self.stretch * length(&u)? * length(&p)? =>
                {
                    return Ok(Err("the matrix is not symmetric, let alone positive definite"));
                }
                _ => first = (step == 0).then(|| [p.clone(), q.clone()]),
            }
            x = x.add(p.mul(rho / curvature)?)?.computed()?;
            r = r.sub(q.mul(rho / curvature)?)?.computed()?;
            let square = dot(&r, &r)?.re;
            if square.sqrt() <= self.tolerance.max(f64::EPSILON / 16.0) {
                break;
            }
            let z = self.precondition(&r)?;
            let next = if self.preconditioner.is_some() { dot(&r, &z)?.re } else { square };
            p = z.add(p.mul(next / std::mem::replace(&mut rho, next))?)?.computed()?;
        }
        Ok(Ok(x))
    }

    /// One cycle, preconditioned on the right so that what it minimises is the true residual.
    fn gmres(&mut self, r: &Tensor, size: f64, most: usize) -> Result<Step> {
        let (mut basis, mut next) = (Tensor::zeros(&[most, r.size()], r.dtype())?, r.div(size)?.computed()?);
        // The triangle that rotations make of the Hessenberg matrix, by columns, and the residual rotated alike.
        let (mut triangle, mut rotations, mut rest) = (Vec::<Vec<C128>>::new(), Vec::new(), vec![C128::from(size)]);
        for j in 0..most.min(self.budget) {
            basis.set(&[Index::At(j as i64)], &next, Combine::Set)?;
            let direction = self.precondition(&next)?;
            let mut w = self.apply(&direction)?;
            let (mut column, mut height) = (vec![C128::ZERO; j + 1], length(&w)?);
            if !height.is_finite() {
                return Ok(Err(NOT_FINITE));
            }
            self.stretch = self.stretch.max(height / length(&direction)?);
            let (known, whole) = (basis.slice(0, 0, j + 1)?, height);
            // A second pass is needed only if the first cancelled much.
            for _ in 0..2 {
                let parts = known.matmul(&w.conj()?.computed()?)?.conj()?.computed()?;
                column.iter_mut().zip(parts.array()?.scalars()).for_each(|(sum, part)| *sum += part.to_c128());
                w = w.sub(parts.matmul(&known)?)?.computed()?;
                if std::mem::replace(&mut height, length(&w)?) < 16.0 * height {
                    break;
                }
            }
            for (i, &(c, s)) in rotations.iter().enumerate() {
                (column[i], column[i + 1]) =
                    (C128::conj(&c) * column[i] + s * column[i + 1], c * column[i + 1] - s * column[i]);
            }
            let pivot = column[j].norm().hypot(height);
            if pivot <= f64::EPSILON * whole {
                break;
            }
            let (c, s) = (column[j] / pivot, height / pivot);
            column[j] = pivot.into();
            rotations.push((c, s));
            triangle.push(column);
            rest.push(-s * rest[j]);
            rest[j] *= c.conj();
            if rest[j + 1].norm() <= self.tolerance || height <= f64::EPSILON * whole {
                break;
            }
            next = w.div(height)?.computed()?;
        }
        for (j, column) in triangle.iter().enumerate().rev() {
            rest[j] /= column[j];
            (0..j).for_each(|i| rest[i] = rest[i] - column[i] * rest[j]);
        }
        let weights = Tensor::from(Array::vector(&rest[..triangle.len()])?);
        let weights = if r.dtype().is_complex() { weights } else { weights.real()?.computed()? };
        self.precondition(&weights.matmul(&basis.slice(0, 0, triangle.len())?)?).map(Ok)
    }
}
