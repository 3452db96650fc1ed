//! Integrals and differential equations: `quad` and `odeint`.

use sumac_array::{DType, Result, bail, error, shape};
use sumac_graph::Tensor;
use sumac_runtime::{Args, Function, Host, Value};

use super::algorithms::{Algorithm, converged, field};
use super::is_finite;
use super::packing::Packing;
use crate::matrix::Matrices;

fn tolerances(args: &Args) -> Result<[f64; 2]> {
    let (rtol, atol) = (args.float("rtol")?, args.float("atol")?);
    if !(0.0..1.0).contains(&rtol) || !(0.0..f64::INFINITY).contains(&atol) || rtol + atol == 0.0 {
        bail!("`{}` needs `rtol` from 0 to 1 and a finite `atol` of at least 0, not both zero", args.name());
    }
    Ok([rtol, atol])
}

/// A limit of integration, and its value.
fn limit(args: &Args, name: &str) -> Result<(Tensor, f64)> {
    args.read(name, |value| {
        let limit = value.to_tensor()?;
        if limit.rank() != 0 || limit.dtype().is_complex() {
            bail!("expected one real number, found {}", value.describe());
        }
        match limit.stop_gradient().item()?.to_f64() {
            known if known.is_nan() => Err(error!("a limit cannot be NaN")),
            known => Ok((limit.cast(DType::F64)?, known)),
        }
    })
}

fn break_points(args: &Args) -> Result<Tensor> {
    args.read("points", |value| match value {
        Value::None => Tensor::zeros(&[0], DType::F64),
        _ => match value.to_tensor()? {
            points if points.dtype().is_complex() || !is_finite(&points)? => bail!("expected finite real numbers"),
            points => points.cast(DType::F64)?.ravel(),
        },
    })
}

pub(super) fn quad(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (f, [rtol, atol], a, b) = (args.function("f")?, tolerances(args)?, limit(args, "a")?, limit(args, "b")?);
    if a.1 == b.1 && (a.1.is_infinite() || !(a.0.is_taped() || b.0.is_taped())) {
        // The function is called only for the shape of its result.
        let sample = host.call(&f, vec![a.1.into()])?.into_tensor()?;
        return Ok(Tensor::zeros(sample.shape(), sample.dtype().promote(DType::F64))?.into());
    }
    let reversed = a.1 > b.1;
    let (low, high) = if reversed { (b.0, a.0) } else { (a.0, b.0) };
    // The values at all the nodes of a panel. Under `vmap`, peeking asks for the loop that adaptivity needs.
    let sampled = Function::native("f(nodes)", move |host, args| {
        let values = args.items(0)?.into_iter().map(|x| host.call(&f, vec![x])).collect::<Result<Vec<_>>>()?;
        let stacked = sumac_runtime::stack(&values).map_err(|error| error.context("the results of the integrand"))?;
        stacked.to_tensor()?.peek()?;
        Ok(stacked)
    });
    let inputs = vec![sampled, low.into(), high.into(), break_points(args)?.into(), rtol.into(), atol.into()];
    let outcome = Algorithm::Quadrature.run(host, inputs)?;
    let advice = "the integral may diverge; if not, list any singular points in `points=`";
    converged(host, args, &field(&outcome, "failure")?, advice)?;
    if field(&outcome, "doubtful")?.to_bool()? {
        host.warn(error!("`quad` found the integrand zero wherever it looked in this wide range";
            "if it has a narrow peak, say where with `points=`"));
    }
    let value = field(&outcome, "value")?.into_tensor()?;
    Ok(if reversed { value.neg()? } else { value }.into())
}

fn times(args: &Args) -> Result<Tensor> {
    args.read("t", |value| {
        let times = value.to_tensor()?;
        if times.rank() != 1 || times.size() == 0 || times.dtype().is_complex() {
            bail!("expected a vector of real times, found shape {}", shape::format(times.shape());
                "the first is the time of `y0`: write `[0, 10]` or `linspace(0, 10, 100)`");
        }
        let times = times.cast(DType::F64)?;
        let known = times.peek()?;
        let known = known.values::<f64>()?;
        if !is_finite(&times)? || !(known.is_sorted() || known.is_sorted_by(|a, b| a >= b)) {
            bail!("the times must be finite, and either increasing or decreasing");
        }
        Ok(times)
    })
}

/// Refuses `(t, y) => …`, as MATLAB and `solve_ivp` order the parameters: it would solve another equation.
fn check_order(f: &Value) -> Result<()> {
    let Some([first, second, ..]) = f.as_function().map(|f| &f.signature().params[..]) else { return Ok(()) };
    let [a, b] = [first, second].map(|param| param.name.trim_matches('_'));
    let is_time = |name: &str| matches!(name, "t" | "time");
    if (is_time(a) && !is_time(b)) || (matches!(a, "x" | "") && b == "y") {
        let (first, second) = (&first.name, &second.name);
        bail!("`odeint` calls `f(y, t)`, the state first, but this function takes `({first}, {second})`";
            "write `({second}, {first})`; if `{first}` is the state, call the parameters `(state, t)`");
    }
    Ok(())
}

pub(super) fn odeint(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (f, times, [rtol, atol]) = (args.function("f")?, times(args)?, tolerances(args)?);
    check_order(&f)?;
    let (packing, mut y0) = args.read("y0", Packing::new)?;
    let layout = packing.clone();
    let slope = Function::native("f(y, t)", move |host, args| {
        let change = host.call(&f, vec![layout.unpack(&args.tensor(0)?)?, args.take(1)])?;
        let packed = layout
            .pack(&change)
            .map_err(|error| error.context("the function given to `odeint` must return the shape of `y0`"));
        Ok(packed?.into())
    });
    let first = host.call(&slope, vec![y0.clone().into(), times.pick(0, 0)?.into()])?.into_tensor()?;
    if !is_finite(&y0)? || !is_finite(&first)? {
        bail!("`odeint` cannot start where `y0` or its slope is not finite");
    }
    y0 = y0.cast(y0.dtype().promote(first.dtype()))?;
    let (traced, budget) = (y0.is_taped() || first.is_taped(), args.size("max_steps")?);
    // Below this, rounding alone would fail every step.
    let rtol = if rtol > 0.0 { rtol.max(4.0 * f64::EPSILON) } else { rtol };
    let longest = args.optional("hmax", Args::float)?.unwrap_or(f64::INFINITY);
    if longest.is_nan() || longest <= 0.0 {
        bail!("the `hmax` of `odeint` must be positive, not {longest}");
    }
    let limits = Value::record([
        ("rtol", rtol.into()),
        ("atol", atol.into()),
        ("step", longest.into()),
        ("steps", budget.into()),
    ]);
    let inputs = vec![slope, y0.into(), times.clone().into(), limits, traced.into()];
    let outcome = Algorithm::Integrate.run(host, inputs)?;
    converged(
        host,
        args,
        &field(&outcome, "failure")?,
        "the solution may blow up there, or the function may jump or be NaN",
    )?;
    let reached = field(&outcome, "rows")?.into_tensor()?;
    let missing = Tensor::full(&[times.size() - reached.rows(), reached.columns()], f64::NAN.into())?;
    packing.unpack(&if missing.size() == 0 { reached } else { reached.above(&missing)? })
}
