//! The solvers that search from a starting point: `minimize`, `curve_fit` and `root`.

use sumac_array::{DType, Result, bail, error, shape};
use sumac_graph::{Reducer, Tensor};
use sumac_runtime::{Args, Function, Host, ParamKind, Tree, Value};

use super::algorithms::{Algorithm, converged, field};
use super::is_finite;
use super::packing::{Packing, join};
use crate::matrix::Matrices;

const ADVICE: &str = "try another starting point";

/// The layout of the unknowns, and their first values. A solution does not depend on those smoothly, if at all.
fn start(args: &Args, name: &str) -> Result<(Packing, Value)> {
    args.read(name, |value| {
        let (packing, vector) = Packing::new(value)?;
        if vector.dtype().is_complex() {
            bail!("the unknowns must be real"; "use two, for the real and imaginary parts");
        } else if !is_finite(&vector)? {
            bail!("a starting point cannot hold NaN or infinity");
        }
        Ok((packing, vector.stop_gradient().into()))
    })
}

/// `body` as a function of the packed unknowns.
fn of_vector(packing: &Packing, body: impl Fn(&mut dyn Host, Value) -> Result<Tensor> + 'static) -> Value {
    let packing = packing.clone();
    Function::native("f(x)", move |host, args| Ok(body(host, packing.unpack(&args.tensor(0)?)?)?.into()))
}

fn evaluate(host: &mut dyn Host, f: &Value, x: &Value) -> Result<Tensor> {
    host.call(f, vec![x.clone()])?.into_tensor()
}

fn check_start(host: &mut dyn Host, args: &Args, f: &Value, x0: &Value) -> Result<Tensor> {
    let value = evaluate(host, f, x0)?;
    if !is_finite(&value)? {
        bail!("the function given to `{}` is not finite at the starting point", args.name(); "{ADVICE}");
    }
    Ok(value)
}

fn one_number(function: &str, value: Value) -> Result<Tensor> {
    let number = value.to_tensor().ok().filter(|x| x.size() == 1 && !x.dtype().is_complex());
    let Some(number) = number else {
        bail!("the function given to `{function}` must return one number, and a real one, not {}", value.describe());
    };
    number.cast(DType::F64)?.reshape(&[])
}

fn sum_of_squares(vector: &Tensor) -> Result<Tensor> {
    vector.mul(vector)?.sum(&[0])
}

/// The minimum `x` of `objective`, with its derivatives if the objective captures anything that is being differentiated.
fn with_derivatives(host: &mut dyn Host, objective: &Value, x: Value) -> Result<Value> {
    if !evaluate(host, objective, &x)?.is_taped() {
        return Ok(x);
    }
    let gradient = host.call_library("grad", vec![objective.clone()])?;
    Algorithm::Implicit.run(host, vec![gradient, x])
}

pub(super) fn minimize(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (f, (packing, x0)) = (args.function("f")?, start(args, "x0")?);
    let objective = of_vector(&packing, move |host, x| one_number("minimize", host.call(&f, vec![x])?));
    check_start(host, args, &objective, &x0)?;
    let outcome = Algorithm::Lbfgs.run(host, vec![objective.clone(), x0, args.size("max_iterations")?.into()])?;
    let converged = converged(host, args, &field(&outcome, "failure")?, ADVICE)?;
    let x = with_derivatives(host, &objective, field(&outcome, "x")?)?;
    Ok(Value::record([
        ("x", packing.unpack(&x.to_tensor()?)?),
        ("fun", evaluate(host, &objective, &x)?.into()),
        ("iterations", field(&outcome, "iterations")?),
        ("converged", converged.into()),
    ]))
}

/// A vector of real numbers with the same sum of squares.
fn real_vector(x: &Tensor) -> Result<Tensor> {
    if x.dtype().is_complex() { join(&[x.real()?, x.imag()?]) } else { join(std::slice::from_ref(x)) }
}

fn deviations(args: &Args, y: &Tensor) -> Result<Option<Tensor>> {
    args.optional("sigma", |args, name| {
        args.read(name, |value| {
            let sigma = value.to_tensor()?.broadcast_to(y.shape())?;
            if !is_finite(&sigma)? || !sigma.gt(0)?.reduce_all(Reducer::All)?.item()?.is_true() {
                bail!("standard deviations must be positive and finite");
            }
            Ok(sigma)
        })
    })
}

pub(super) fn curve_fit(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (f, x, y, (packing, p0)) =
        (args.function("f")?, args.value("x").clone(), args.tensor("y")?, start(args, "p0")?);
    let required = |f: &Function| {
        f.signature()
            .params
            .iter()
            .filter(|param| param.kind == ParamKind::Positional && param.default.is_none())
            .count()
    };
    if f.as_function().is_some_and(|f| required(f) > 2) {
        bail!("the model given to `curve_fit` takes all its parameters as one argument";
            "write `(x, p) => p[0] * x + p[1]`, or `(x, p) => p.a * x + p.b` with a record for `p0`");
    }
    if !is_finite(&y)? {
        bail!("`curve_fit` cannot fit a `y` that holds NaN or infinity"; "keep the others: `ok = isfinite(y)`, then `x[ok]` and `y[ok]`");
    }
    let sigma = deviations(args, &y)?;
    let is_absolute = sigma.is_some();
    let weighted = move |x: Tensor| real_vector(&sigma.as_ref().map_or(Ok(x.clone()), |sigma| x.div(sigma))?);
    let height = host.call_library("norm", vec![weighted(y.clone())?.stop_gradient().into()])?.to_float()?;
    let residual = of_vector(&packing, move |host, p| {
        let model = host.call(&f, vec![x.clone(), p])?.into_tensor()?;
        if shape::broadcast(model.shape(), y.shape()).ok().as_deref() != Some(y.shape()) {
            bail!(
                "the model given to `curve_fit` returns shape {}, but `y` has shape {}",
                shape::format(model.shape()),
                shape::format(y.shape())
            );
        }
        weighted(model.inexact()?.sub(&y)?)
    });
    let (points, unknowns) = (check_start(host, args, &residual, &p0)?.size(), p0.count()?);
    if points < unknowns {
        bail!("`curve_fit` cannot determine {unknowns} parameters from {points} values");
    }

    let (noise, budget) = (4.0 * f64::EPSILON * height, args.size("max_iterations")?);
    let outcome = Algorithm::LeastSquares.run(host, vec![residual.clone(), p0, noise.into(), budget.into()])?;
    let converged = converged(host, args, &field(&outcome, "failure")?, ADVICE)?;
    let inner = residual.clone();
    let objective = Function::native("rss(p)", move |host, args| {
        Ok(sum_of_squares(&evaluate(host, &inner, args.value(0))?)?.into())
    });
    let p = with_derivatives(host, &objective, field(&outcome, "x")?)?;
    let rss = evaluate(host, &objective, &p)?;

    let mut cov = Algorithm::Covariance.run(host, vec![residual, p.clone()])?.into_tensor()?;
    if converged && !is_finite(&cov)? {
        host.warn(error!("the data do not determine every parameter of this fit, so some errors are infinite";
            "a parameter is redundant, or has no effect near these values; simplify the model, or {ADVICE}"));
    }
    if !is_absolute && points == unknowns {
        host.warn(error!("with as many parameters as points, the errors of the fit are unknown"; "pass `sigma`"));
        cov = Tensor::full(cov.shape(), f64::INFINITY.into())?;
    } else if !is_absolute {
        cov = cov.eq(f64::INFINITY)?.select(&cov, cov.mul(rss.div((points - unknowns) as f64)?)?)?;
    }
    Ok(Value::record([
        ("p", packing.unpack(&p.to_tensor()?)?),
        ("stderr", packing.unpack(&cov.only_diagonal()?.sum(&[1])?.sqrt()?)?),
        ("cov", cov.into()),
        ("rss", rss.into()),
        ("converged", converged.into()),
    ]))
}

pub(super) fn root(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let f = args.function("f")?;
    let (packing, x0) = match (args.is_none("x0"), args.is_none("bracket")) {
        (false, true) => start(args, "x0")?,
        (true, false) => Packing::new(&0.0.into()).map(|(packing, _)| (packing, Value::None))?,
        _ => {
            bail!("`root` needs either a starting point or a bracket"; "write `root(f, x0)` or `root(f, bracket=(a, b))`")
        }
    };
    let inner = f.clone();
    let equations =
        of_vector(&packing, move |host, x| match join(&Tree::flatten_dense(&host.call(&inner, vec![x])?)?.1)? {
            complex if complex.dtype().is_complex() => {
                bail!("the function given to `root` must be real"; "return `[z.real, z.imag]`")
            }
            real => Ok(real),
        });
    let mut x = if x0.is_none() { between(host, args, f)? } else { near(host, args, &equations, x0)? };
    if evaluate(host, &equations, &x)?.is_taped() {
        x = Algorithm::Implicit.run(host, vec![equations, x])?;
    }
    packing.unpack(&x.to_tensor()?)
}

fn near(host: &mut dyn Host, args: &Args, equations: &Value, x0: Value) -> Result<Value> {
    let (count, unknowns) = (check_start(host, args, equations, &x0)?.size(), x0.count()?);
    if count != unknowns {
        bail!("`root` needs as many equations as unknowns, but it has {count} and {unknowns}";
            "for a best fit, use `curve_fit` or `minimize`");
    }
    let budget = args.size("max_iterations")?;
    let outcome = Algorithm::LeastSquares.run(host, vec![equations.clone(), x0, Value::None, budget.into()])?;
    converged(host, args, &field(&outcome, "failure")?, "try another starting point, or a `bracket=(a, b)`")?;
    field(&outcome, "x")
}

fn between(host: &mut dyn Host, args: &Args, f: Value) -> Result<Value> {
    let ends = args.tensor("bracket")?.stop_gradient();
    if ends.shape() != [2] || ends.dtype().is_complex() || !is_finite(&ends)? {
        bail!("a bracket is two finite real numbers"; "write `bracket=(a, b)`");
    }
    let f = Function::native("f(x)", move |host, args| {
        Ok(one_number("root", host.call(&f, vec![args.take(0)])?)?.stop_gradient().into())
    });
    let (a, b) = (ends.pick(0, 0)?.item()?.to_f64(), ends.pick(0, 1)?.item()?.to_f64());
    let (fa, fb) = (evaluate(host, &f, &a.into())?.item()?.to_f64(), evaluate(host, &f, &b.into())?.item()?.to_f64());
    let x = if fa == 0.0 || fb == 0.0 {
        if fa == 0.0 { a } else { b }
    } else if fa.is_nan() || fb.is_nan() {
        bail!("the function is NaN at the bracket's end {}", if fa.is_nan() { a } else { b });
    } else if (fa > 0.0) == (fb > 0.0) {
        bail!("the function has the same sign at both ends of the bracket: {fa:.3e} at {a} and {fb:.3e} at {b}";
            "`plot(f, a, b)` shows where it crosses zero");
    } else {
        let outcome = Algorithm::Bracketed
            .run(host, vec![f, a.into(), b.into(), fa.into(), fb.into(), args.size("max_iterations")?.into()])?;
        converged(host, args, &field(&outcome, "failure")?, "try a bracket in which the function is continuous")?;
        field(&outcome, "x")?.to_float()?
    };
    Ok(Tensor::full(&[1], x.into())?.into())
}
