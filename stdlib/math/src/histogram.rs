//! Counting elements into bins.

use sumac_array::{Array, DType, Result, Scalar, bail, interrupt, shape};
use sumac_graph::{Class, Combine, Reducer, Tensor};
use sumac_runtime::{Args, Def, Value, show_float};

use crate::create::linspace;
use crate::quantiles::interquartile_range;
use crate::reduce::{mean, var};
use crate::scan::difference;
use crate::search::searchsorted;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "histogram(a, bins=10, range=none, density=false, weights=none)",
        "How many elements fall in each bin, and the bins' edges. `bins` is a count, the edges, or one of the rules \
         auto, doane, fd, rice, scott, sqrt and sturges. The last bin includes its right edge.",
        |_, a| histogram(a),
    )
    .examples(&[("histogram([1.0, 1.5, 2.5, 3.0], bins=2)", "([2, 2], [1.0, 2.0, 3.0])")]),
    Def::native(
        "bincount(x, weights=none, minlength=0)",
        "How often each of 0, 1, 2, … occurs in a vector; with `weights`, their sum at each.",
        |_, a| Ok(bincount(a)?.into()),
    )
    .not_exportable()
    .examples(&[("bincount([0, 2, 2], [0.5, 1.0, 2.0])", "[0.5, 0.0, 3.0]"), ("bincount([0, 2, 2])", "[1, 0, 2]")]),
];

fn known(x: &Tensor) -> Result<f64> {
    Ok(x.stop_gradient().item()?.to_f64())
}

/// The interval that evenly spaced bins cover.
fn histogram_range(x: &Tensor, a: &Args) -> Result<(Tensor, Tensor)> {
    let (low, high) = match a.optional("range", Args::tensor)? {
        Some(range) if range.shape() == [2] => (range.pick(0, 0)?.inexact()?, range.pick(0, 1)?.inexact()?),
        Some(_) => bail!("the `range` of `histogram` is a pair, `(low, high)`"),
        None if x.size() == 0 => (0.0.into(), 1.0.into()),
        None => (x.reduce_all(Reducer::Min)?, x.reduce_all(Reducer::Max)?),
    };
    let span = high.sub(&low)?;
    if !span.ge(0)?.and(span.lt(f64::INFINITY)?)?.holds_everywhere()? {
        bail!("`histogram` needs a finite, increasing range, not {} to {}", show_float(known(&low)?), show_float(known(&high)?);
            "give `range=(low, high)`, or leave such values out with `x[isfinite(x)]`");
    }
    let widened = |end: &Tensor, by: f64| span.eq(0)?.select(end.add(by)?, end);
    Ok((widened(&low, -0.5)?, widened(&high, 0.5)?))
}

fn bins_by_rule(x: &Tensor, low: &Tensor, high: &Tensor, a: &Args) -> Result<usize> {
    const RULES: [&str; 7] = ["auto", "doane", "fd", "rice", "scott", "sqrt", "sturges"];
    let rule = RULES[a.choice("bins", &RULES)?];
    let x = x.stop_gradient().gather(&x.ge(low)?.and(x.le(high)?)?.nonzero()?)?.cast(DType::F64)?;
    if x.size() == 0 {
        return Ok(1);
    }
    let (n, spread) = (x.size() as f64, known(&x.reduce_all(Reducer::Max)?.sub(x.reduce_all(Reducer::Min)?)?)?);
    let (sqrt, sturges) = (spread / n.sqrt(), spread / (n.log2() + 1.0));
    let fd = || known(&interquartile_range(&x)?).map(|range| 2.0 * range / n.cbrt());
    let deviation = || known(&var(&x, &[0], 0.0)?).map(f64::sqrt);
    let width = match rule {
        "auto" => fd()?.max(sqrt / 2.0).min(sturges),
        "doane" if n <= 2.0 || spread == 0.0 => 0.0,
        "doane" => {
            let skewness = known(&mean(&x.sub(mean(&x, &[0])?)?.div(deviation()?)?.pow(3)?, &[0])?)?;
            let chance = (6.0 * (n - 2.0) / ((n + 1.0) * (n + 3.0))).sqrt();
            spread / (1.0 + n.log2() + (1.0 + skewness.abs() / chance).log2())
        }
        "fd" => fd()?,
        "rice" => spread / (2.0 * n.cbrt()),
        "scott" => (24.0 * std::f64::consts::PI.sqrt() / n).cbrt() * deviation()?,
        "sqrt" => sqrt,
        _ => sturges,
    };
    let width = if a.tensor(0)?.dtype().is_inexact() || width == 0.0 { width } else { width.max(1.0) };
    Ok(if width == 0.0 { 1 } else { ((known(high)? - known(low)?) / width).ceil() as usize })
}

fn has_given_edges(a: &Args) -> Result<bool> {
    Ok(a.value("bins").as_text().is_none() && a.tensor("bins")?.rank() > 0)
}

fn histogram_edges(x: &Tensor, a: &Args) -> Result<Tensor> {
    if has_given_edges(a)? {
        let edges = a.tensor("bins")?;
        Class::Ordered.check("histogram", edges.dtype())?;
        if edges.rank() != 1 || edges.size() < 2 || !a.is_none("range") {
            bail!("edges given as `bins` must be a vector of at least two numbers, and go without a `range`");
        }
        if !edges.slice(0, 0, edges.size() - 1)?.le(edges.slice(0, 1, edges.size())?)?.holds_everywhere()? {
            bail!("edges given as `bins` must be in increasing order");
        }
        return Ok(edges);
    }
    let x = x.inexact()?;
    let (low, high) = histogram_range(&x, a)?;
    let count = if a.value("bins").as_text().is_some() { bins_by_rule(&x, &low, &high, a)? } else { a.size("bins")? };
    if count == 0 {
        bail!("`histogram` needs at least one bin");
    }
    let edges = linspace(&low, &high, count.saturating_add(1), true)?.0.cast(x.dtype())?.computed()?;
    if !difference(&edges, 0)?.gt(0)?.holds_everywhere()? {
        bail!("the range of this histogram is too narrow for {count} bins in {}", x.dtype());
    }
    Ok(edges)
}

/// The sum of the weights, or else the count, at each of `length` positions.
fn tally(positions: &Tensor, weights: Option<Tensor>, length: usize) -> Result<Tensor> {
    if weights.is_none() && !positions.is_traced() {
        let (mut totals, positions) = (Array::zeros(&[length], DType::I64)?, positions.array()?);
        let counts = totals.values_mut::<i64>()?;
        for chunk in positions.values::<i64>()?.chunks(1 << 20) {
            interrupt::check()?;
            chunk.iter().for_each(|&position| counts[position as usize] += 1);
        }
        return Ok(totals.into());
    }
    let weights = weights.unwrap_or_else(|| Tensor::scalar(Scalar::I64(1)));
    let mut totals = Tensor::zeros(&[length], weights.dtype())?;
    totals.scatter(std::slice::from_ref(positions), &weights, Combine::Add)?;
    Ok(totals)
}

/// The `weights` argument, as a vector in a type that can be added up accurately.
fn element_weights(a: &Args, x: &Tensor) -> Result<Option<Tensor>> {
    let Some(weights) = a.optional("weights", Args::tensor)? else { return Ok(None) };
    if weights.shape() != x.shape() {
        bail!(
            "`weights` must have the data's shape, {}, not {}",
            shape::format(x.shape()),
            shape::format(weights.shape())
        );
    }
    let wide = if weights.dtype().is_unsigned() { DType::U64 } else { weights.dtype().promote(DType::I64) };
    weights.cast(wide)?.ravel().map(Some)
}

/// Each element's bin, counting from 1. Places 0 and `bins + 1` collect what lies outside.
fn places(x: &Tensor, edges: &Tensor) -> Result<Tensor> {
    let (bins, after) = (edges.size() - 1, searchsorted(edges, x, true, "the edges of `histogram`")?);
    x.eq(edges.pick(0, bins)?)?.select(bins as i64, after)
}

/// [`places`] among evenly spaced edges, without a search.
fn even_places(x: &Tensor, edges: &Tensor) -> Result<Tensor> {
    let (x, edges) = (x.cast(DType::F64)?.array()?, edges.cast(DType::F64)?.array()?);
    let (x, edges) = (x.values::<f64>()?, edges.values::<f64>()?);
    let bins = edges.len() - 1;
    let (range, density) = (edges[0]..=edges[bins], bins as f64 / (edges[bins] - edges[0]));
    let place = |value: f64| {
        // Rounding can put the estimate on the wrong side of an edge.
        let mut bin = (((value - edges[0]) * density) as usize).min(bins - 1);
        while value < edges[bin] {
            bin -= 1;
        }
        while bin + 1 < bins && value >= edges[bin + 1] {
            bin += 1;
        }
        bin as i64 + 1
    };
    Ok(Array::from_fn(&[x.len()], |at| if range.contains(&x[at]) { place(x[at]) } else { 0 })?.into())
}

fn histogram(a: &Args) -> Result<Value> {
    let given = a.tensor(0)?;
    Class::Ordered.check("histogram", given.dtype())?;
    let x = given.ravel()?.computed()?;
    let edges = histogram_edges(&x, a)?;
    let bins = edges.size() - 1;
    let needs_search = has_given_edges(a)? || x.is_traced() || edges.is_traced();
    let places = if needs_search { places(&x, &edges)? } else { even_places(&x, &edges)? };
    let mut totals = tally(&places, element_weights(a, &given)?, bins + 2)?.slice(0, 1, bins + 1)?;
    if a.optional("density", Args::flag)? == Some(true) {
        totals = totals.div(difference(&edges, 0)?.cast(DType::F64)?)?.div(totals.sum(&[0])?)?;
    } else if let Some(weights) = a.optional("weights", Args::tensor)?.filter(|weights| !weights.dtype().is_bool()) {
        totals = totals.cast(weights.dtype())?;
    }
    Ok(Value::tuple([totals, edges]))
}

fn bincount(a: &Args) -> Result<Tensor> {
    let x = a.tensor(0)?;
    if x.rank() != 1 {
        bail!("`bincount` takes a vector, not shape {}", shape::format(x.shape()); "flatten it with `ravel`");
    }
    let weights = element_weights(a, &x)?.map(|weights| weights.inexact()).transpose()?;
    let mut length = a.size("minlength")?;
    if x.size() > 0 {
        Class::Bits.check("bincount", x.dtype())?;
        let extreme = |reducer| Value::from(x.reduce_all(reducer)?.item()?.cast(DType::I64)?).to_int();
        if extreme(Reducer::Min)? < 0 {
            bail!("`bincount` cannot count the negative number {}", extreme(Reducer::Min)?; "`unique(x, return_counts=true)` counts any values");
        }
        length = length.max(extreme(Reducer::Max)? as usize + 1);
    }
    tally(&x.cast(DType::I64)?, weights, length)
}
