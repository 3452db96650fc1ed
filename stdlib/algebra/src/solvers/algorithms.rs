//! The algorithms, which are written in Sumac and compiled on first use. Programs cannot name them.

use std::cell::OnceCell;

use sumac_array::{Result, error};
use sumac_runtime::{Args, Def, Host, Module, Value};

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    Bracketed,
    Covariance,
    Implicit,
    Integrate,
    Lbfgs,
    LeastSquares,
    Quadrature,
}

/// In the order of [`Algorithm`].
static SOURCES: [Def; 7] = [
    Def::source("bracketed(f, a, b, fa, fb, budget)", "", &Module::new(&[include_str!("bracketed.sm")])),
    Def::source("covariance(f, x)", "", &Module::new(&[include_str!("covariance.sm")])),
    Def::source("implicit(f, x)", "", &Module::new(&[include_str!("implicit.sm")])),
    Def::source("integrate(f, y0, times, limits, traced)", "", &Module::new(&[include_str!("integrate.sm")])),
    Def::source("lbfgs(f, x0, budget)", "", &Module::new(&[include_str!("lbfgs.sm")])),
    Def::source("least_squares(f, x0, noise, budget)", "", &Module::new(&[include_str!("least_squares.sm")])),
    Def::source("quadrature(f, a, b, points, rtol, atol)", "", &Module::new(&[include_str!("quadrature.sm")])),
];

thread_local! {
    static FUNCTIONS: [OnceCell<Value>; SOURCES.len()] = Default::default();
}

impl Algorithm {
    pub fn run(self, host: &mut dyn Host, args: Vec<Value>) -> Result<Value> {
        let function =
            FUNCTIONS.with(|all| all[self as usize].get_or_init(|| (&SOURCES[self as usize]).into()).clone());
        sumac_graph::without_warnings(|| host.call(&function, args))
    }
}

/// A field of the record that an algorithm returned.
pub(super) fn field(outcome: &Value, name: &str) -> Result<Value> {
    let found = outcome.as_record().and_then(|record| record.get(name));
    found.cloned().ok_or_else(|| error!("internal error: a solver gave no `{name}`"))
}

/// Whether the algorithm converged. If not, that is an error, or a warning when the call has `strict=false`.
pub(super) fn converged(host: &mut dyn Host, args: &Args, failure: &Value, advice: &str) -> Result<bool> {
    let strict = args.flag("strict")?;
    let Some(reason) = failure.as_text() else { return Ok(true) };
    let problem = error!("`{}` did not converge: {reason}", args.name());
    if strict {
        return Err(problem.with_hint(format!("{advice}; `strict=false` returns what it has")));
    }
    host.warn(problem.with_hint(advice));
    Ok(false)
}
