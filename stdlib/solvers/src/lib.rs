//! Minimisation, fitting, roots, linear and quadratic programs, integrals and differential equations.
//!
//! The solvers are the `.sm` files beside this one. The Rust gives them what the language cannot see, and the inner
//! loops of small problems, which would be over before they could be compiled.

mod bands;
mod constants;
mod descent;
mod evaluator;
mod kinds;
mod modules;
mod packing;
mod patterns;
mod stepping;
mod switches;
mod vectors;

use sumac_runtime::{Def, Family};

use self::modules::{equation, integral, search};

pub static FAMILIES: &[Family] = &[Family::new("Solvers", DEFS)];

const DEFS: &[Def] = &[
    Def::native(
        "minimize(f, x0, *, bounds=none, eq=none, ineq=none, method=none, max_iterations=20000, strict=true)",
        "A local minimum of `f` from `x0`, which may be a record: `{x, fun, iterations, converged, history}`. \
         `bounds=(low, high)` are numbers, `none`, or of the form of `x0`. `eq(x)` must be zero and `ineq(x)` at least \
         zero. `method=\"nelder-mead\"` needs no derivative. Not converging is an error, or with `strict=false` a warning.",
        search,
    )
    .examples(&[
        ("round(minimize(p => sum((p - [1, 2])^2), [0, 0]).x, 9)", "[1.0, 2.0]"),
        ("round(minimize(p => sum(p^2), [1, 0], ineq=p => sum(p) - 3).x, 9)", "[1.5, 1.5]"),
    ])
    .not_exportable(),
    Def::native(
        "curve_fit(f, x, y, p0, sigma=none, *, bounds=none, max_iterations=5000, strict=true)",
        "Fits `f(x, p)` to `y` by Levenberg-Marquardt from `p0`, which may be a record: \
         `{p, stderr, cov, rss, converged}`. `sigma` is the absolute standard deviation of each `y`; without it, \
         the residuals estimate one. `bounds` are as for `minimize`. Not converging is an error, or with \
         `strict=false` a warning.",
        search,
    )
    .examples(&[("round(curve_fit((x, p) => p^x, [1, 2, 3], [2, 4, 8], 1).p, 9)", "2.0")])
    .not_exportable(),
    Def::native(
        "least_squares(f, x0, *, bounds=none, max_iterations=5000, strict=true)",
        "Where the sum of the squares of `f(x)` is least, near `x0`: `{x, fun, cost, iterations, converged}`. `fun` is \
         `f(x)`, and `cost` is half that sum. `bounds` are as for `minimize`.",
        search,
    )
    .examples(&[("round(least_squares(x => [x - 1, x - 2], 0).x, 9)", "1.5")])
    .not_exportable(),
    Def::native("nnls(A, b)", "The `x` with no negative element for which `A @ x` is nearest to `b`.", search)
        .examples(&[("round(nnls([2.0, 0; 0, 1; 1, 1], [4.0, -3, 2]), 9)", "[2.0, 0.0]")])
        .not_exportable(),
    Def::native(
        "linprog(c, A_ub=none, b_ub=none, A_eq=none, b_eq=none, bounds=none)",
        "Minimises `c @ x` where `A_ub @ x <= b_ub` and `A_eq @ x == b_eq`: `{x, fun, iterations}`. The matrices may \
         be sparse. `bounds=(low, high)` is by default `(0, none)`. An infeasible or unbounded problem is an error.",
        search,
    )
    .examples(&[("round(linprog([-1, -2], [1, 1; 1, 3], [4, 6]).x, 9)", "[3.0, 1.0]")])
    .not_exportable(),
    Def::native(
        "quadprog(H, c, A_ub=none, b_ub=none, A_eq=none, b_eq=none, bounds=none)",
        "Minimises `x @ H @ x / 2 + c @ x` for a positive semidefinite `H`, with the constraints and the result of \
         `linprog`, but no bounds by default.",
        search,
    )
    .examples(&[("round(quadprog([2, 0; 0, 2], [-2, -6], [[1, 1]], [3]).x, 9)", "[0.5, 2.5]")])
    .not_exportable(),
    Def::native(
        "root(f, x0=none, *, bracket=none, max_iterations=5000, strict=true)",
        "Where `f` is zero: near `x0`, which may be an array or a record with as many numbers as `f` returns; \
         or within `bracket=(a, b)`, at whose ends `f` has opposite signs.",
        search,
    )
    .examples(&[("f\"{root(x => x^2 - 2, bracket=(0, 2)):.6f}\"", "1.414214")])
    .not_exportable(),
    Def::native(
        "quad(f, a, b, *, points=none, rtol=1e-8, atol=0.0, strict=true)",
        "The integral of `f` from `a` to `b`, either of which may be infinite. `f` may be singular at the ends, and \
         may return an array. The jumps that its comparisons make are found; `points` lists any singularities, and \
         peaks narrower than 1/2000 of the range. Missing the tolerance is an error, or with `strict=false` a warning.",
        integral,
    )
    .examples(&[("f\"{quad(x => exp(-x^2), -inf, inf)^2:.6f}\"", "3.141593")])
    .not_exportable(),
    Def::native(
        "odeint(f, y0, t, rtol=1e-8, atol=none, *, hmax=none, max_steps=1000000, strict=true)",
        "Solves y' = f(y, t) from y = y0 at the first time in `t`, and gives one row for each time. `y0` may be a \
         record. Steps adapt, stop where a comparison in `f` switches, and turn implicit if the problem is stiff. \
         Without `atol`, errors are relative, whatever the units. `hmax` limits a step's length. With \
         `strict=false`, times not reached get NaN.",
        equation,
    )
    .examples(&[("round(odeint((y, t) => -y, 1, [0, 1, 3]), 6)", "[1.0, 0.367879, 0.049787]")])
    .not_exportable(),
    Def::native(
        "solve_ivp(f, span, y0, *, t_eval=none, events=none, until=none, rtol=1e-8, atol=none, max_step=none, \
         max_steps=1000000, strict=true)",
        "Solves y' = f(t, y) over `span=(t0, t1)` as `odeint` does: `{t, y, sol, t_events, y_events, converged}`, with \
         time on the first axis. `t` is `t_eval`, or else the steps, and `sol(t)` gives the solution at any time. \
         `events` is a function of `(t, y)`, or a tuple of them, whose changes of sign are all found. `until` is one \
         that ends the run.",
        equation,
    )
    .examples(&[("round(solve_ivp((t, y) => -y, (0, 9), 1, until=(t, y) => y - 0.5).t_events[0], 6)", "0.693147")])
    .not_exportable(),
    Def::native(
        "solve_bvp(f, bc, t, y, p=none, *, rtol=1e-8, max_nodes=10000, strict=true)",
        "Solves y' = f(t, y) where `bc(first, last)` of the two ends is zero: `{t, y, p, sol, converged}`. `y` is a \
         first guess with one row for each time in `t`. With a guess `p` for unknown parameters, both functions \
         take those as a third argument.",
        equation,
    )
    .examples(&[("round(solve_bvp((t, y) => y, (a, b) => a + b - 1, [0, 1], [0, 0]).sol(0.0), 6)", "0.268941")])
    .not_exportable(),
];
