//! Running totals, differences and numerical calculus along an axis.

use sumac_array::{Result, bail, interrupt, shape};
use sumac_graph::{Class, Reducer, Tensor};
use sumac_runtime::{Args, Def, Value};

use crate::reduce::computed_in;
use crate::shaping::{along, axis_or_ravel, resized};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "cumsum(a, *, axis=none, dtype=none)",
        "The running sum along an axis, or of all the elements.",
        |_, a| running(a, Reducer::Sum),
    )
    .examples(&[("cumsum([1.0, 2.0, 3.0])", "[1.0, 3.0, 6.0]")]),
    Def::native(
        "cumprod(a, *, axis=none, dtype=none)",
        "The running product along an axis, or of all the elements.",
        |_, a| running(a, Reducer::Prod),
    )
    .examples(&[("cumprod([1.0, 2.0, 3.0])", "[1.0, 2.0, 6.0]")]),
    Def::native(
        "cummax(a, *, axis=none, dtype=none)",
        "The running maximum along an axis, or of all the elements.",
        |_, a| running(a, Reducer::Max),
    )
    .examples(&[("cummax([1.0, 3.0, 2.0])", "[1.0, 3.0, 3.0]")]),
    Def::native(
        "cummin(a, *, axis=none, dtype=none)",
        "The running minimum along an axis, or of all the elements.",
        |_, a| running(a, Reducer::Min),
    )
    .examples(&[("cummin([2.0, 3.0, 1.0])", "[2.0, 2.0, 1.0]")]),
    Def::native(
        "diff(a, n=1, *, axis=-1, prepend=none, append=none)",
        "The differences of neighbours, `n` times over.",
        |_, a| Ok(diff(a)?.into()),
    )
    .examples(&[("diff([1.0, 4.0, 9.0])", "[3.0, 5.0]")]),
    Def::native(
        "gradient(f, *spacing, axis=none, edge_order=1)",
        "The slope of sampled values, by central differences: one array for each axis. A spacing is a step or the \
         coordinates. For the derivative of a function, see `grad`.",
        |_, a| gradient(a),
    )
    .examples(&[("gradient([1.0, 4.0, 9.0], 0.5)", "[6.0, 8.0, 10.0]")]),
    Def::native(
        "trapezoid(y, x=none, dx=1.0, *, axis=-1)",
        "The integral of sampled values, by the trapezoid rule.",
        |_, a| Ok(trapezoid(a)?.into()),
    )
    .examples(&[("trapezoid([1.0, 3.0, 2.0], [0.0, 1.0, 3.0])", "7.0")]),
];

fn running(a: &Args, reducer: Reducer) -> Result<Value> {
    let (x, axis) = axis_or_ravel(&a.tensor(0)?, a)?;
    if matches!(reducer, Reducer::Max | Reducer::Min) {
        Class::Ordered.check(a.name(), x.dtype())?;
    }
    Ok(computed_in(&x, a.optional("dtype", Args::dtype)?, |x| x.scan(reducer, axis, false))?.into())
}

/// All but the last position of an axis, and all but the first.
fn neighbours(x: &Tensor, axis: usize) -> Result<(Tensor, Tensor)> {
    let length = x.shape()[axis];
    Ok((x.slice(axis, 0, length.saturating_sub(1))?, x.slice(axis, length.min(1), length)?))
}

/// Each element less the one before it; of bools, whether they differ.
pub(crate) fn difference(x: &Tensor, axis: usize) -> Result<Tensor> {
    let (earlier, later) = neighbours(x, axis)?;
    if x.dtype().is_bool() { later.ne(earlier) } else { later.sub(earlier) }
}

fn diff(a: &Args) -> Result<Tensor> {
    let x = a.tensor(0)?;
    let (axis, times) = (a.axis("axis", x.rank())?, a.size("n")?);
    if times == 0 {
        return Ok(x);
    }
    let mut parts = vec![x.clone()];
    for (side, name) in ["prepend", "append"].into_iter().enumerate() {
        if let Some(end) = a.optional(name, Args::tensor)? {
            parts.insert(
                side * parts.len(),
                if end.rank() == 0 { end.broadcast_to(&resized(x.shape(), axis, 1))? } else { end },
            );
        }
    }
    let mut x = Tensor::concat(&parts, axis)?;
    if times >= x.shape()[axis] || x.size() == 0 {
        return x.slice(axis, 0, x.shape()[axis].saturating_sub(times));
    }
    for _ in 1..times {
        interrupt::check()?;
        // Left pending, each round would read the one before it twice.
        x = difference(&x, axis)?.computed()?;
    }
    difference(&x, axis)
}

/// The first argument. `for_functions` is the call that does the same job on a function.
fn samples(a: &Args, for_functions: &str) -> Result<Tensor> {
    if a.value(0).is_callable() {
        bail!("`{}` takes sampled values, not a function", a.name(); "write `{for_functions}`");
    }
    a.tensor(0)?.inexact()
}

fn gradient(a: &Args) -> Result<Value> {
    let values = samples(a, "grad(f)")?;
    let (axes, order) = (a.axes("axis", values.rank())?, a.size("edge_order")?);
    if values.rank() == 0 {
        bail!("`gradient` takes an array of sampled values, not a scalar");
    }
    if !(1..=2).contains(&order) {
        bail!("the `edge_order` of `gradient` is 1 or 2, not {order}");
    }
    let spacings: Vec<Tensor> = match a.rest() {
        [] => vec![1.0.into(); axes.len()],
        [step] if step.shape() == Some(&[]) => vec![step.to_tensor()?; axes.len()],
        each if each.len() == axes.len() => each.iter().map(Value::to_tensor).collect::<Result<_>>()?,
        other => bail!("`gradient` was given {} spacings for {} axes", other.len(), axes.len()),
    };
    let slopes = axes.iter().zip(&spacings).map(|(&axis, spacing)| slope(&values, axis, &spacing.inexact()?, order));
    let mut slopes: Vec<Tensor> = slopes.collect::<Result<_>>()?;
    Ok(if slopes.len() == 1 { slopes.remove(0).into() } else { Value::tuple(slopes) })
}

/// The slope of the parabola through each three neighbouring points, and of a line or parabola at the ends.
fn slope(values: &Tensor, axis: usize, spacing: &Tensor, edge_order: usize) -> Result<Tensor> {
    let length = values.shape()[axis];
    Class::Ordered.check("gradient", spacing.dtype())?;
    if length <= edge_order {
        bail!(
            "`gradient` needs at least {} points along axis {axis}, but the shape is {}",
            edge_order + 1,
            shape::format(values.shape())
        );
    }
    let steps = match spacing.shape() {
        [] => spacing.broadcast_to(&[length - 1])?,
        [count] if *count == length => difference(spacing, 0)?,
        other => bail!("`gradient` needs one step or {length} coordinates, not shape {}", shape::format(other)),
    };
    let steps = along(&steps.cast(values.dtype().real())?, axis, values.rank())?;
    let chords = difference(values, axis)?.div(&steps)?;
    let ((left, right), (before, after)) = (neighbours(&chords, axis)?, neighbours(&steps, axis)?);
    let width = before.add(&after)?;
    let inner = match spacing.rank() {
        0 => values.slice(axis, 2.min(length), length)?.sub(values.slice(axis, 0, length - 2)?)?.div(&width)?,
        _ => left.mul(&after)?.add(right.mul(&before)?)?.div(&width)?,
    };
    let end = |x: &Tensor, last: bool| {
        let position = if last { x.shape()[axis] - 1 } else { 0 };
        x.slice(axis, position, position + 1)
    };
    let (mut first, mut last) = (end(&chords, false)?, end(&chords, true)?);
    if edge_order == 2 {
        let bend = right.sub(left)?.div(width)?;
        first = first.sub(end(&bend, false)?.mul(end(&steps, false)?)?)?;
        last = last.add(end(&bend, true)?.mul(end(&steps, true)?)?)?;
    }
    Tensor::concat(&[first, inner, last], axis)
}

fn trapezoid(a: &Args) -> Result<Tensor> {
    let heights = samples(a, "quad(f, a, b)")?;
    let axis = a.axis("axis", heights.rank())?;
    let widths = match a.optional("x", Args::tensor)? {
        None => a.tensor("dx")?,
        Some(_) if a.was_passed("dx") => bail!("`trapezoid` takes `x` or `dx`, not both"),
        Some(x) => {
            let x = if x.rank() == 1 { along(&x, axis, heights.rank())? } else { x };
            if x.rank() != heights.rank() || x.shape()[axis] != heights.shape()[axis] {
                let (own, given) = (shape::format(heights.shape()), a.value("x").describe());
                bail!("`trapezoid` needs a coordinate for each point along axis {axis} of shape {own}, but `x` is {given}";
                    "for an even spacing, write `dx=`");
            }
            difference(&x.inexact()?, axis)?
        }
    };
    let (earlier, later) = neighbours(&heights, axis)?;
    let areas = widths.mul(earlier.add(later)?)?.div(2)?;
    areas.sum(&[axis + areas.rank() - heights.rank()])
}
