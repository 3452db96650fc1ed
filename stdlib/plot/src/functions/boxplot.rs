//! `boxplot`: the samples, their summaries, and where the boxes stand.

use sumac_array::{Result, aside, bail, error, interrupt, memory};
use sumac_runtime::{Args, Host, Text, Value};

use super::data::{self, Columns};
use super::{options, styling};
use crate::extents::least_gap;
use crate::figure::{MAX_LAYERS, Panel};
use crate::layer::{Boxes, Layer, Mark, Series, Summary};
use crate::scale::{Kind, categorize};
use crate::text::Label;

pub(super) fn boxplot(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (samples, group_names) = samples(args)?;
    let count = samples.len();
    let labels: Option<Vec<Label>> = args.optional("tick_labels", |args, name| {
        args.read(name, |value| match value.walk_length() {
            Ok(found) if found == count => value.to_items()?.iter().map(options::label).collect(),
            _ => bail!("expected {count} labels, one for each box, found {}", value.describe()),
        })
    })?;
    let names = labels.as_ref().map(|labels| labels.iter().map(Label::plain).collect()).or(group_names);
    let positions = match &names {
        _ if !args.is_none("positions") => data::per_point_of(args, "positions", count)?,
        Some(_) => Series::positions(count)?,
        None => Series::from_fn(count, |at| at as f64 + 1.0)?,
    };
    let (reach, shows_outliers) =
        (options::number(args, "whis", 0.0..=f64::MAX)?.unwrap_or(1.5), args.flag("showfliers")?);
    let (mut medians, mut summaries, mut left_out) = (Vec::new(), Vec::new(), 0);
    for sample in &samples {
        interrupt::check()?;
        memory::check(16 * sample.len())?;
        let mut values: Vec<f64> = sample.iter().copied().filter(|value| value.is_finite()).collect();
        left_out += sample.len() - values.len();
        let (median, mut summary) = aside(move || Ok(summarize(&mut values, reach)))?;
        summary.outliers.retain(|_| shows_outliers);
        medians.push(median);
        summaries.push(summary);
    }
    if left_out > 0 {
        host.warn(error!("`boxplot` leaves out the values that are NaN or infinite ({left_out} of them)"));
    }
    let usual = 0.55 * least_gap(positions.iter().copied()).unwrap_or(1.0);
    let boxes =
        Boxes { summaries: summaries.into(), width: options::number(args, "widths", 1e-300..=1e300)?.unwrap_or(usual) };
    let mut layers = vec![Layer::new(Mark::Boxes(boxes), positions.clone(), Series::of(&medians)?)];
    styling::apply(args, &mut layers)?;
    let mut panel = Panel::of(layers, Kind::Numbers, Kind::Numbers);
    let is_plain = labels.iter().flatten().all(|label| matches!(label, Label::Plain(_)));
    match names {
        Some(names) if args.is_none("positions") && is_plain => panel.x.kind = Kind::Names(names.into()),
        Some(names) => {
            panel.x.tick_labels = Some(labels.unwrap_or_else(|| names.into_iter().map(Label::Plain).collect()).into());
            panel.x.ticks = Some((*positions).into());
        }
        None => {}
    }
    options::finish(host, args, panel)
}

/// Each box's values, and with `by`, the names of the groups.
fn samples(args: &Args) -> Result<(Vec<Series>, Option<Vec<String>>)> {
    let data = Columns::samples(args)?;
    if !matches!(data.kind, Kind::Numbers | Kind::Open) {
        bail!("`boxplot` needs numbers"; "write `boxplot(values, by=names)` for a box for each name");
    }
    if args.is_none("by") {
        return Ok((data.series, None));
    }
    let (names, groups) = match data::texts(args.value("by")) {
        Some(texts) => categorize(texts.iter().map(Text::as_str)),
        None => {
            let keys = Series::new(&data::real(args, "by")?)?;
            memory::check(16 * keys.len())?;
            let mut distinct = keys.to_vec();
            distinct.sort_unstable_by(f64::total_cmp);
            distinct.dedup_by(|a, b| a.total_cmp(b).is_eq());
            let group = |key: &f64| distinct.partition_point(|other| other.total_cmp(key).is_lt());
            (distinct.iter().take(MAX_LAYERS + 1).map(f64::to_string).collect(), keys.iter().map(group).collect())
        }
    };
    let values = match &data.series[..] {
        [values] if values.len() == groups.len() && names.len() <= MAX_LAYERS => values,
        _ => bail!("by= goes with one vector, and puts each of its values in one of at most {MAX_LAYERS} groups"),
    };
    let mut members = vec![Vec::new(); names.len()];
    groups.iter().zip(values.iter()).for_each(|(&group, &value)| members[group].push(value));
    Ok((members.iter().map(|values| Series::of(values)).collect::<Result<_>>()?, Some(names)))
}

/// The median and Tukey's summary: whiskers end at the farthest values within `reach` times the box's height of it.
fn summarize(values: &mut [f64], reach: f64) -> (f64, Summary) {
    values.sort_unstable_by(f64::total_cmp);
    let [low, median, high] = [0.25, 0.5, 0.75].map(|share| {
        let at = share * values.len().saturating_sub(1) as f64;
        let between = |below: &f64| below * (1.0 - at.fract()) + values[at.ceil() as usize] * at.fract();
        values.get(at as usize).map_or(f64::NAN, between)
    });
    let first = values.partition_point(|&value| value < low - reach * (high - low));
    let end = values.partition_point(|&value| value <= high + reach * (high - low)).max(first);
    let inside = &values[first..end];
    let whiskers = [inside.first().map_or(low, |end| end.min(low)), inside.last().map_or(high, |end| end.max(high))];
    (median, Summary { quartiles: [low, high], whiskers, outliers: [&values[..first], &values[end..]].concat() })
}
