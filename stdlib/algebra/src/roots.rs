//! The roots of a polynomial, and their derivatives.

use sumac_array::{Array, DType, Result, bail, memory, shape};
use sumac_graph::{Opaque, Pullback, Reducer, Tensor, Type};
use sumac_runtime::{Args, Host, Value};

use crate::factorise::eigen::eigenvalues;
use crate::matrix::{Matrices, as_column, as_row, identity};

pub(crate) fn roots(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let p = args.tensor("p")?;
    if p.rank() > 1 {
        bail!("`roots` needs a vector of coefficients, but the shape is {}", shape::format(p.shape()));
    }
    let p = p.ravel()?.cast(p.dtype().promote(DType::F64))?;
    // A broadcast can be far too long to scan.
    memory::check(p.size().saturating_mul(p.dtype().size()))?;
    let known = p.peek()?;
    if !known.scalars().all(|c| c.to_c128().is_finite()) {
        bail!("`roots` needs finite coefficients, but one is NaN or infinite");
    }
    let degree = known.scalars().position(|c| c.is_true()).map_or(0, |first| p.size() - first - 1);
    Ok(if degree == 0 { Tensor::zeros(&[0], DType::C128) } else { Tensor::call_one(Roots { degree }, &[p]) }?.into())
}

/// The roots of finite coefficients, which may start with zeros.
struct Roots {
    degree: usize,
}

impl Opaque for Roots {
    fn name(&self) -> &str {
        "roots"
    }

    fn types(&self, _: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&[self.degree], DType::C128)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let present = inputs[0].scalars().map(|c| c.to_c128()).map(|c| c.re.abs().max(c.im.abs())).enumerate();
        let sizes: Vec<_> = present.filter(|&(_, size)| size > 0.0).map(|(at, size)| (at, size.log2())).collect();
        let (p, cuts) = (Tensor::from(inputs[0].clone()), separate_scales(&sizes));
        let mut parts = Vec::new();
        for &[from, to] in cuts.array_windows().filter(|[from, to]| from < to) {
            let top = as_row(&p.slice(0, from + 1, to + 1)?.div(p.pick(0, from)?)?.neg()?)?;
            parts.push(eigenvalues("roots", &top.above(&identity(to - from - 1, to - from, p.dtype())?)?)?);
        }
        // Trailing zeros are exact roots.
        parts.push(Tensor::zeros(&[self.degree - parts.iter().map(Tensor::size).sum::<usize>()], DType::C128)?);
        Ok(vec![Tensor::concat(&parts, 0)?.array()?])
    }

    /// A root `r` moves by `-r^j / p'(r)` with the coefficient of `r^j`.
    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let (p, r) = (&at.inputs[0], as_column(&at.outputs[0])?);
        let (n, ones) = (p.size() - 1, Tensor::ones(r.shape(), DType::C128)?);
        // For a large root, both sides of the quotient are divided by `r^(n - 1)`, so that neither overflows.
        let is_large = r.stop_gradient().abs()?.gt(1)?;
        let base = is_large.select(ones.div(&r)?, &r)?;
        let rising = ones.beside(&base.broadcast_to(&[self.degree, n - 1])?)?.scan(Reducer::Prod, 1, false)?;
        let lower = is_large.select(&rising, rising.flip(1)?)?;
        let powers = lower.slice(1, 0, 1)?.mul(&r)?.beside(&lower)?;
        let slopes = lower.matmul(&as_column(&p.slice(0, 0, n)?.mul(Tensor::iota(n)?.flip(0)?.add(1)?)?)?)?;

        // A multiple root has no derivative. Rounding splits it by about as much as it can move each part.
        let size = |x: &Tensor| x.stop_gradient().abs();
        let rounding = size(&powers)?.matmul(&as_column(&size(p)?)?)?.mul(64.0 * f64::EPSILON)?;
        let reach = slopes.eq(0)?.select(f64::INFINITY, rounding.div(size(&slopes)?)?)?;
        let blends = size(&r.sub(r.matrix_transpose()?)?)?.le(reach.minimum(reach.matrix_transpose()?)?)?;
        let is_multiple = blends.cast(DType::I64)?.reduce_keeping(Reducer::Sum, &[1])?.gt(1)?;

        let moves = powers.div(slopes.mul(is_multiple.select(f64::NAN, -1.0)?)?)?;
        let used = as_column(&at.masked(0)?.mask()?)?;
        let gradient = at.cotangent(0)?.matmul(&used.select(moves, 0)?)?;
        Ok(vec![Some(if p.dtype().is_complex() { gradient } else { gradient.real()? })])
    }
}

/// Where a polynomial falls apart, to working precision, into factors whose roots have very different sizes. One
/// companion matrix would lose the small roots in the rounding of the large.
///
/// `sizes` has the position and the logarithm of each coefficient that is not zero. The slopes of their upper convex
/// hull, Newton's polygon, are about the logarithms of the roots.
fn separate_scales(sizes: &[(usize, f64)]) -> Vec<usize> {
    const GAP_BITS: f64 = 56.0;
    let slope = |a: (usize, f64), b: (usize, f64)| (b.1 - a.1) / (b.0 - a.0) as f64;
    let mut hull: Vec<(usize, f64)> = Vec::new();
    for &point in sizes {
        while matches!(hull[..], [.., a, b] if slope(a, b) <= slope(b, point)) {
            hull.pop();
        }
        hull.push(point);
    }
    let gaps = hull.windows(3).filter(|around| slope(around[0], around[1]) - slope(around[1], around[2]) > GAP_BITS);
    hull.first().into_iter().chain(gaps.map(|around| &around[1])).chain(hull.last()).map(|corner| corner.0).collect()
}
