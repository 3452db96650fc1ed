//! The options of a panel, which all plotting functions share: its titles, axes, legend and size.

use std::ops::RangeInclusive;
use std::sync::Arc;

use sumac_array::{Result, bail, error};
use sumac_calendar::read_all;
use sumac_runtime::{Args, Host, Value};

use super::data;
use crate::Plot;
use crate::figure::LegendPlace;
use crate::figure::{Aspect, Body, MAX_SIDE, Panel};
use crate::layer::{Layer, Mark, Series};
use crate::scale::{AxisOptions, Kind};
use crate::style::PIXELS_PER_POINT;
use crate::text::{Formula, Label};

const MIN_SIDE: u32 = 120;
const MAX_TICKS: usize = 1000;

/// The plot of a panel's layers, with the remaining options applied.
pub(super) fn finish(host: &mut dyn Host, args: &Args, mut panel: Panel) -> Result<Value> {
    panel.title = caption(args, "title")?;
    read_axis(args, "x", &mut panel.x)?;
    read_axis(args, "y", &mut panel.y)?;
    panel.aspect = args.optional("aspect", aspect)?;
    panel.is_boxed = args.optional("box", Args::flag)?;
    panel.grid = args.optional("grid", |args, name| match args.value(name) {
        &Value::Bool(is_on) => Ok([is_on; 2]),
        _ => Ok([[true, false], [false, true], [true; 2]][choice(args, name, &["x", "y", "both"], "true or false")?]),
    })?;
    panel.legend = args.optional("legend", |args, name| match args.value(name) {
        &Value::Bool(is_shown) => Ok(if is_shown { LegendPlace::Above } else { LegendPlace::Hidden }),
        _ => Ok(LegendPlace::NAMED[choice(args, name, &LegendPlace::NAMED.map(|place| place.0), "false")?].1),
    })?;
    let warnings = warnings(&panel);
    // A note's `fontsize` is its own.
    let em = if panel.has(|mark| matches!(mark, Mark::Note(_))) { None } else { font_size(args)? };
    let plot = Plot::new(Body::Panel(Box::new(panel)), size(args)?, em)?;
    warnings.into_iter().for_each(|warning| host.warn(warning));
    Ok(Value::object(plot))
}

/// What the panel cannot show as the user may expect.
fn warnings(panel: &Panel) -> Vec<sumac_array::Error> {
    let mut warnings = Vec::new();
    let coordinates: [fn(&Layer) -> &[f64]; 2] = [|layer| &layer.x, |layer| &layer.y];
    let points = || panel.layers.iter().filter(|layer| !matches!(layer.mark, Mark::Histogram { .. } | Mark::Band(_)));
    let mut count_hidden =
        |what: &str, values: &mut dyn Iterator<Item = &f64>| match values.filter(|&&v| v <= 0.0).count() {
            0 => {}
            count => warnings
                .push(error!("the log scale leaves out the {what} values that are not positive ({count} of them)")),
        };
    let axes = [("x", &panel.x), ("y", &panel.y)];
    for ((name, _), values) in axes.into_iter().zip(coordinates).filter(|((_, axis), _)| axis.is_log == Some(true)) {
        count_hidden(name, &mut points().flat_map(values));
    }
    if panel.space.as_ref().is_some_and(|space| space.z.is_log == Some(true)) {
        count_hidden("z", &mut points().flat_map(Layer::heights));
    }
    count_hidden(
        "colour",
        &mut points().filter_map(Layer::shades).filter(|shades| shades.1.is_log).flat_map(|shades| shades.0),
    );
    for names in axes.into_iter().filter_map(|(_, axis)| axis.kind.names()) {
        // Beside a date that has its day first, one that could be either way can be read too.
        let is_date = |name: &&String| {
            !name.trim().is_empty() && (read_all(&[name]).is_ok() || read_all(&[name, "31/12/2000"]).is_ok())
        };
        if 2 * names.iter().take(20).filter(is_date).count() > names.len().min(20)
            && let Err(error) = read_all(names)
        {
            warnings.push(error.context("these dates are spaced evenly, as names"));
        }
    }
    warnings
}

/// As [`Args::choice`], for an option that also takes something other than text.
pub(super) fn choice(args: &Args, name: &str, choices: &[&str], other: &str) -> Result<usize> {
    args.read(name, |value| {
        let found =
            value.as_text().map_or_else(|| value.describe(), |text| format!("{:?}", crate::text::printable(text)));
        let at = choices.iter().position(|&choice| Some(choice) == value.as_text());
        at.ok_or_else(|| error!("expected {other}, or one of \"{}\", found {found}", choices.join("\", \"")))
    })
}

fn aspect(args: &Args, name: &str) -> Result<Aspect> {
    if args.value(name).is_numeric() {
        return args.read(name, |value| within(value, 1e-300..=1e300)).map(Aspect::Ratio);
    }
    Ok([Aspect::Ratio(1.0), Aspect::Auto][choice(args, name, &["equal", "auto"], "a ratio")?])
}

pub(super) fn within(value: &Value, range: RangeInclusive<f64>) -> Result<f64> {
    match (value.to_float()?, range.start(), range.end()) {
        (number, ..) if range.contains(&number) => Ok(number),
        (number, &f64::MIN, _) => bail!("expected a finite number, found {number}"),
        (number, &low, &high) if high >= 1e300 => {
            bail!(
                "expected a finite number that is {}, found {number:?}",
                if low > 0.0 { "positive" } else { "not negative" }
            )
        }
        (number, low, high) => bail!("expected a number from {low} to {high}, found {number:?}"),
    }
}

pub(super) fn number(args: &Args, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>> {
    args.optional(name, |args, name| args.read(name, |value| within(value, range)))
}

/// In pixels.
pub(super) fn font_size(args: &Args) -> Result<Option<f64>> {
    Ok(number(args, "fontsize", 3.0..=72.0)?.map(|points| points * PIXELS_PER_POINT))
}

pub(super) fn label(value: &Value) -> Result<Label> {
    match (value.as_text(), value.as_object::<Formula>(), value.shape()) {
        (Some(text), ..) => Ok(Label::of_text(text)),
        (_, Some(formula), _) => Ok(Label::Math(Arc::new(formula.clone()))),
        (.., Some([])) => Ok(Label::of_text(&value.to_display()?)),
        _ => bail!("expected text or `tex(…)`, found {}", value.describe()),
    }
}

pub(super) fn caption(args: &Args, name: &str) -> Result<Option<Label>> {
    args.optional(name, |args, name| args.read(name, label))
}

pub(super) fn is_log(args: &Args, name: &str) -> Result<Option<bool>> {
    args.optional(name, |args, name| Ok(args.choice(name, &["linear", "log"])? == 1))
}

/// `axis` is the letter that the options' names start with.
pub(super) fn read_axis(args: &Args, axis: &str, options: &mut AxisOptions) -> Result<()> {
    let [title, limits, scale, ticks, tick_labels] =
        ["label", "lim", "scale", "ticks", "ticklabels"].map(|rest| format!("{axis}{rest}"));
    options.label = caption(args, &title)?;
    options.is_log = is_log(args, &scale)?;
    if !args.is_none(&*limits) {
        options.limits = args.read(&*limits, |value| read_limits(value, &mut options.kind))?;
    }
    let few = |value: &Value| match value.walk_length() {
        Ok(count) if value.as_text().is_none() && count <= MAX_TICKS => value.to_items(),
        _ => bail!("expected a list of at most {MAX_TICKS} items, found {}", value.describe()),
    };
    if !args.is_none(&*ticks) {
        let read = |value| few(value).and_then(|_| on_axis(value, &mut options.kind));
        (options.ticks, options.tick_labels) = (Some(Arc::from(&*args.read(&*ticks, read)?)), None);
    }
    if !args.is_none(&*tick_labels) {
        options.tick_labels = Some(args.read(&*tick_labels, |value| few(value)?.iter().map(label).collect())?);
    }
    Ok(())
}

/// Finite places on an axis: numbers, dates, or some of its names.
fn on_axis(value: &Value, kind: &mut Kind) -> Result<Series> {
    let (places, own) = data::marks_on_axis(value)?;
    let places = match (&own, &*kind) {
        (Kind::Open, _) | (Kind::Dates { .. }, Kind::Dates { .. }) => places,
        (Kind::Dates { .. }, Kind::Open) => {
            *kind = own;
            places
        }
        (Kind::Names(wanted), Kind::Names(names)) if wanted.iter().all(|name| names.contains(name)) => {
            let place = |at: usize| names.iter().position(|name| *name == wanted[places[at] as usize]);
            Series::from_fn(places.len(), |at| place(at).unwrap_or(0) as f64)?
        }
        _ => bail!("this text is no place on the axis"; "give numbers, or on an axis of dates or names, some of those"),
    };
    if places.iter().any(|place| !place.is_finite()) {
        bail!("ticks and limits must be finite"; "`none` leaves one end of the limits to the data");
    }
    Ok(places)
}

fn read_limits(value: &Value, kind: &mut Kind) -> Result<[Option<f64>; 2]> {
    let mut end = |end: Value| match end.shape() {
        _ if end.is_none() => Ok(None),
        Some([]) => Ok(Some(on_axis(&end, kind)?[0])),
        _ => bail!("expected a number, a date or none at each end, found {}", end.describe()),
    };
    let [low, high] = two(value)?;
    match [end(low)?, end(high)?] {
        [Some(low), Some(high)] if low == high => bail!("the two limits are both {low}"),
        ends => Ok(ends),
    }
}

pub(super) fn two(value: &Value) -> Result<[Value; 2]> {
    if value.walk_length().ok() != Some(2) || value.as_text().is_some() {
        bail!("expected two numbers, found {}", value.describe());
    }
    Ok([value.item_at(0)?, value.item_at(1)?])
}

pub(super) fn pair(value: &Value) -> Result<[f64; 2]> {
    let [first, second] = two(value)?;
    Ok([first.to_float()?, second.to_float()?])
}

pub(super) fn size(args: &Args) -> Result<Option<(u32, u32)>> {
    let fits = |side: f64| (f64::from(MIN_SIDE)..=f64::from(MAX_SIDE)).contains(&side);
    args.optional("size", |args, name| {
        args.read(name, |value| match pair(value)? {
            [width, height] if fits(width) && fits(height) => Ok((width.round() as u32, height.round() as u32)),
            _ => bail!("the width and height are in pixels, from {MIN_SIDE} to {MAX_SIDE}";
                "write `size=(720, 440)`; an inch is 96 pixels"),
        })
    })
}
