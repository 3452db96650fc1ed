//! Linear interpolation.

use sumac_array::{Array, DType, Result, bail};
use sumac_graph::{Class, Tensor};
use sumac_runtime::{Args, Def};

use crate::scalar::logic::{isfinite, isnan};
use crate::search::searchsorted;
use crate::signal::vector;
use crate::sorting::argsort;

pub(crate) const DEFS: &[Def] = &[Def::native(
    "interp(x, xp, fp, left=none, right=none, period=none)",
    "Linear interpolation at `x` between the points `(xp, fp)`. `xp` must increase. Outside them, the end values.",
    |_, a| Ok(interp(a)?.into()),
)
.examples(&[("interp([0.5, 2.0], [0.0, 1.0, 3.0], [10.0, 20.0, 60.0])", "[15.0, 40.0]")])];

fn interp(a: &Args) -> Result<Tensor> {
    let (x, knots, values) = (a.tensor(0)?, vector(a, 1)?, vector(a, 2)?);
    [&x, &knots].iter().try_for_each(|real| Class::Ordered.check("interp", real.dtype()))?;
    if knots.size() != values.size() {
        bail!("`interp` needs a value for each point, but `xp` has {} and `fp` has {}", knots.size(), values.size());
    }
    let (mut x, mut knots) = (x.cast(DType::F64)?, knots.cast(DType::F64)?);
    let mut values = values.cast(values.dtype().promote(DType::F64))?;
    if let Some(period) = a.optional("period", Args::tensor)? {
        let period = period.abs()?;
        if period.rank() > 0 || !period.gt(0)?.holds_everywhere()? || !a.is_none("left") || !a.is_none("right") {
            bail!("the `period` of `interp` is one number other than zero, and goes without `left` and `right`");
        }
        (x, knots) = (x.modulo(&period)?, knots.modulo(&period)?);
        let (order, count) = ([argsort(&knots, 0, false)?], knots.size());
        let wrapped = |y: Tensor, shift: &Tensor| {
            Tensor::concat(&[y.slice(0, count - 1, count)?.sub(shift)?, y.clone(), y.slice(0, 0, 1)?.add(shift)?], 0)
        };
        (knots, values) = (wrapped(knots.gather(&order)?, &period)?, wrapped(values.gather(&order)?, &0.into())?);
    }
    let (x, knots, values, last) = (x.computed()?, knots.computed()?, values.computed()?, knots.size() - 1);
    let outside = |name: &str, end: usize| match a.optional(name, Args::tensor)? {
        Some(value) if value.rank() > 0 => bail!("the `{name}` of `interp` must be a scalar"),
        Some(value) => Ok(value),
        None => values.pick(0, end),
    };
    let line = Polyline { beyond: [outside("left", 0)?, outside("right", last)?], knots, values };
    if !isnan(&line.knots.pick(0, last)?)?.not()?.holds_everywhere()? {
        bail!("the points `xp` of `interp` cannot be NaN");
    }
    let after = searchsorted(&line.knots, &x, true, "the points `xp` of `interp`")?;
    let is_plain = |part: &Tensor| !part.is_traced() && !part.dtype().is_complex();
    if [&x, &line.knots, &line.values].into_iter().chain(&line.beyond).all(is_plain) {
        Ok(line.in_one_pass(&x.array()?, &after.array()?)?.into())
    } else {
        line.by_gathering(&x, &after)
    }
}

/// The function that `interp` samples. Its two methods take each `x` with the number of knots up to it, and agree to
/// the bit.
struct Polyline {
    knots: Tensor,
    values: Tensor,
    /// The values left of the first knot, and right of the last.
    beyond: [Tensor; 2],
}

impl Polyline {
    fn in_one_pass(&self, x: &Array, after: &Array) -> Result<Array> {
        let (knots, values) = (self.knots.array()?, self.values.array()?);
        let (knots, values, points, after) =
            (knots.values::<f64>()?, values.values::<f64>()?, x.values::<f64>()?, after.values::<i64>()?);
        let (left, right, last) = (self.beyond[0].item()?.to_f64(), self.beyond[1].item()?.to_f64(), knots.len() - 1);
        let share = |weight: f64, value: f64| if weight == 0.0 { 0.0 } else { weight * value };
        Array::from_fn(x.shape(), |at| match (points[at], after[at] as usize) {
            (x, _) if x.is_nan() => x,
            (_, 0) => left,
            (x, _) if x > knots[last] => right,
            (_, end) if end > last => values[last],
            (x, end) => {
                let (low, high, from, to) = (values[end - 1], values[end], knots[end - 1], knots[end]);
                let weight = match to - from {
                    width if width.is_finite() => (x - from) / width,
                    _ if x == from || low == high => 0.0,
                    _ if x == to || (from.is_infinite() && to.is_finite()) => 1.0,
                    _ => (x * 0.5 - from * 0.5) / (to * 0.5 - from * 0.5),
                };
                match high - low {
                    rise if !rise.is_finite() => share(1.0 - weight, low) + share(weight, high),
                    _ if weight == 1.0 => high,
                    rise => low + rise * weight,
                }
            }
        })
    }

    /// In tensor operations, which every transform can follow.
    fn by_gathering(&self, x: &Tensor, after: &Tensor) -> Result<Tensor> {
        let (Polyline { knots, values, beyond: [left, right] }, last) = (self, self.knots.size() - 1);
        let after = after.minimum(last as i64)?;
        let (start, end) = ([after.sub(1)?.maximum(0)?], [after]);
        let (from, low, high) = (knots.gather(&start)?, values.gather(&start)?, values.gather(&end)?);
        let to = knots.gather(&end)?;
        let width = to.sub(&from)?;
        let weight = width.eq(0)?.select(1, x.sub(&from)?.div(&width)?)?;
        // Beside an infinite knot the line is flat, and halves keep a huge width finite.
        let (is_at_end, half) = (x.eq(&to)?.or(isfinite(&from)?.not()?.and(isfinite(&to)?)?)?, from.mul(0.5)?);
        let wide = is_at_end.select(1, x.mul(0.5)?.sub(&half)?.div(to.mul(0.5)?.sub(&half)?)?)?;
        let weight = isfinite(&width)?.select(weight, x.eq(&from)?.or(low.eq(&high)?)?.select(0, wide)?)?;
        let (rest, rise) = (Tensor::from(1).sub(&weight)?, high.sub(&low)?);
        let usual = weight.eq(1)?.select(high.sub(rise.mul(&rest)?)?, low.add(rise.mul(&weight)?)?)?;
        let inside = isfinite(&rise)?.select(usual, rest.mul_or_zero(low)?.add(weight.mul_or_zero(high)?)?)?;
        let result = x.gt(knots.pick(0, last)?)?.select(right, inside)?;
        isnan(x)?.select(x, x.lt(knots.pick(0, 0)?)?.select(left, result)?)
    }
}
