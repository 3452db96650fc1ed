//! `hist`, and its arguments.

use sumac_array::{Result, bail, error};
use sumac_runtime::{Args, Host, Value};

use super::data::{self, Columns};
use super::{options, styling};
use crate::axis::Extent;
use crate::bins::{self, Sample};
use crate::dates;
use crate::figure::Panel;
use crate::layer::{Layer, Mark, Series};
use crate::scale::Kind;

const MAX_BINS: usize = 1_000_000;
/// Matplotlib's, for a `range` without `bins`.
const BINS_IN_RANGE: usize = 10;

pub(super) fn hist(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let is_log = options::is_log(args, "xscale")? == Some(true);
    let data = Columns::samples(args)?;
    let is_binned = !args.is_none("bins") || !args.is_none("range");
    let is_outline = args.choice("histtype", &["bar", "step"])? == 1;
    let edges = match &data.kind {
        Kind::Names(_) if is_binned => bail!("bins= and range= do not apply to text, which gets a bar for each name"),
        Kind::Names(names) => Series::from_fn(names.len() + 1, |at| at as f64 - 0.5)?,
        Kind::Dates { .. } if !is_binned => {
            let (extent, mut times) = (Extent::of(&data.series[0], false), data.series[0].iter());
            let is_daily = times.all(|seconds| seconds.is_nan() || seconds % dates::DAY == 0.0);
            Series::of(&dates::edges(extent.low, extent.high, (2 * data.len().isqrt()).clamp(8, 60), is_daily))?
        }
        _ => edges(args, &data.series, is_log)?,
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
        let is_automatic = !is_binned && matches!(data.kind, Kind::Numbers | Kind::Open);
        layers.push(Layer::new(
            Mark::Histogram { sample: is_automatic.then_some(sample), is_outline },
            edges.clone(),
            heights,
        ));
    }
    if left_out > 0 {
        let what = if is_log { "NaN, infinite or not positive" } else { "NaN or infinite" };
        host.warn(error!("`hist` leaves out the values that are {what} ({left_out} of them)"));
    }
    styling::apply(args, &mut layers)?;
    options::finish(host, args, Panel::of(layers, data.kind, Kind::Numbers))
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
        [low, high] if low < high && [low, high].iter().all(|&end| Extent::new(is_log).admits(end)) => {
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
