//! Minimisation, fitting, roots, integrals and differential equations.
//!
//! The Rust here checks arguments and packs structures into vectors; the algorithms are the `.sm` files beside it.

mod algorithms;
mod calculus;
mod packing;
mod search;

use sumac_array::{Result, memory};
use sumac_graph::Tensor;
use sumac_runtime::Def;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "minimize(f, x0, *, max_iterations=20000, strict=true)",
        "A local minimum of `f`, by L-BFGS from `x0`, which may be a record: `{x, fun, iterations, converged}`. \
         Not converging is an error, or with `strict=false` a warning.",
        search::minimize,
    )
    .examples(&[("round(minimize(p => sum((p - [1, 2])^2), [0, 0]).x, 9)", "[1.0, 2.0]")])
    .not_exportable(),
    Def::native(
        "curve_fit(f, x, y, p0, sigma=none, *, max_iterations=5000, strict=true)",
        "Fits `f(x, p)` to `y` by Levenberg-Marquardt from `p0`, which may be a record: \
         `{p, stderr, cov, rss, converged}`. `sigma` is the absolute standard deviation of each `y`; without it, \
         the residuals estimate one. Not converging is an error, or with `strict=false` a warning.",
        search::curve_fit,
    )
    .examples(&[("round(curve_fit((x, p) => p^x, [1, 2, 3], [2, 4, 8], 1).p, 9)", "2.0")])
    .not_exportable(),
    Def::native(
        "root(f, x0=none, *, bracket=none, max_iterations=5000, strict=true)",
        "Where `f` is zero: near `x0`, which may be an array or a record with as many numbers as `f` returns; \
         or within `bracket=(a, b)`, at whose ends `f` has opposite signs.",
        search::root,
    )
    .examples(&[("f\"{root(x => x^2 - 2, bracket=(0, 2)):.6f}\"", "1.414214")])
    .not_exportable(),
    Def::native(
        "quad(f, a, b, *, points=none, rtol=1e-8, atol=0.0, strict=true)",
        "The integral of `f` from `a` to `b`, either of which may be infinite. `f` may be singular at the ends, and \
         may return an array. `points` lists any narrow peaks, jumps and singularities within the range. Missing the \
         tolerance is an error, or with `strict=false` a warning.",
        calculus::quad,
    )
    .examples(&[("f\"{quad(x => exp(-x^2), -inf, inf)^2:.6f}\"", "3.141593")])
    .not_exportable(),
    Def::native(
        "odeint(f, y0, t, rtol=1e-8, atol=1e-10, *, hmax=none, max_steps=1000000, strict=true)",
        "Solves y' = f(y, t) from y = y0 at the first time in `t`, and gives one row for each time. `y0` may be a \
         record. Steps adapt, and stiff problems are recognised. `hmax` limits a step's length, so that none \
         passes over a short pulse. With `strict=false`, times not reached get NaN.",
        calculus::odeint,
    )
    .examples(&[("round(odeint((y, t) => 2 * t, 0, [0, 1, 3]), 6)", "[0.0, 1.0, 9.0]")])
    .not_exportable(),
];

/// Whether every element is finite. Under `vmap` this asks for a loop, which is how solvers must run anyway.
fn is_finite(x: &Tensor) -> Result<bool> {
    // A broadcast can be far too long to scan.
    memory::check(x.size().saturating_mul(x.dtype().size()))?;
    Ok(x.peek()?.scalars().all(|value| value.to_c128().is_finite()))
}
