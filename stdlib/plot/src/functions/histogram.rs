//! `hist`, and its arguments.

use sumac_array::{Result, bail, error};
use sumac_runtime::{Args, Host, Value};

use super::data::{self, Columns};
use super::options;
use crate::axis::Extent;
use crate::bins::{self, Sample};
use crate::figure::{Layer, MAX_LAYERS, Mark, Panel, Series};

const MAX_BINS: usize = 1_000_000;
/// Matplotlib's, for a `range` without `bins`.
const BINS_IN_RANGE: usize = 10;

pub(super) fn hist(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let is_log = options::is_log(args, "xscale")? == Some(true);
    let data = samples(args)?;
    let is_binned = !args.is_none("bins") || !args.is_none("range");
    let edges = match &data.categories {
        Some(_) if is_binned => bail!("bins= and range= do not apply to text, which gets a bar for each name"),
        Some(names) => Series::from_fn(names.len() + 1, |at| at as f64 - 0.5)?,
        None => edges(args, &data.series, is_log)?,
    };
    let (mut layers, mut left_out) = (Vec::new(), 0);
    for series in &data.series {
        let weights = args.optional("weights", |args, name| data::per_point_of(args, name, series.len()))?;
        if weights.as_ref().is_some_and(|weights| weights.iter().any(|weight| !weight.is_finite())) {
            bail!("the `weights` of `hist` must be finite");
        }
        let sample = Sample { values: series.clone(), weights, is_density: args.flag("density")? };
        let heights = sample.heights(&edges)?;
        left_out += series.iter().filter(|&&value| !Extent::new(is_log).admits(value)).count();
        let is_automatic = !is_binned && data.categories.is_none();
        layers.push(Layer::new(Mark::Histogram(is_automatic.then_some(sample)), edges.clone(), heights));
    }
    if left_out > 0 {
        let what = if is_log { "NaN, infinite or not positive" } else { "NaN or infinite" };
        host.warn(error!("`hist` leaves out the values that are {what} ({left_out} of them)"));
    }
    options::style(args, &mut layers)?;
    let mut panel = Panel { layers, ..Panel::default() };
    panel.x.categories = data.categories;
    options::finish(host, args, panel)
}

/// As in Matplotlib, each array of a list is a sample, and so is each column of a matrix.
fn samples(args: &Args) -> Result<Columns> {
    let is_sample = |item: &Value| item.as_tuple().is_some() || item.shape().is_some_and(|shape| !shape.is_empty());
    let Some(items) = args.value("x").as_tuple().filter(|items| items.first().is_some_and(is_sample)) else {
        return Columns::read(args, "x");
    };
    let sample = |item: &Value| match item.to_tensor()?.peek()? {
        array if array.rank() == 1 && !array.dtype().is_complex() && items.len() <= MAX_LAYERS => Series::new(&array),
        _ => bail!("expected up to {MAX_LAYERS} vectors of real numbers, found {}", item.describe()),
    };
    let series = args.read("x", |_| items.iter().map(sample).collect())?;
    Ok(Columns { series, categories: None, shape: Vec::new() })
}

fn edges(args: &Args, data: &[Series], is_log: bool) -> Result<Series> {
    let count = match args.value("bins") {
        Value::None => None,
        Value::Text(_) => args.choice("bins", &["auto"]).map(|_| None)?,
        bins if bins.as_scalar().is_some() => Some(args.size("bins")?),
        _ => return given_edges(args),
    };
    if count.is_some_and(|count| !(1..=MAX_BINS).contains(&count)) {
        bail!("there can be 1 to {MAX_BINS} bins");
    }
    if args.is_none("range") {
        return bins::edges(data, count, is_log);
    }
    match args.read("range", options::pair)? {
        [Some(low), Some(high)] if low < high && [low, high].iter().all(|&end| Extent::new(is_log).admits(end)) => {
            bins::edges(&[Series::of(&[low, high])?], count.or(Some(BINS_IN_RANGE)), is_log)
        }
        _ => bail!("the `range` of `hist` is two finite numbers that rise, and on a log scale are positive"),
    }
}

fn given_edges(args: &Args) -> Result<Series> {
    let given = data::real(args, "bins")?;
    let edges = Series::new(&given)?;
    let rise = edges.is_sorted_by(|a, b| a < b) && edges.iter().all(|edge| edge.is_finite());
    if given.rank() != 1 || edges.len() < 2 || !rise || !args.is_none("range") {
        bail!("the `bins` of `hist` are a count, or at least two finite edges that rise and go without a `range`");
    }
    Ok(edges)
}
