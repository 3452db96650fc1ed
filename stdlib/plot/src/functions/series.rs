//! Plots of points: `plot`, `step`, `stem`, `scatter`, `bar`, `errorbar` and `fill_between`.

use sumac_array::{Array, Result, View, bail, error};
use sumac_runtime::{Args, Host, Text, Value};

use super::data::{self, Columns, per_point};
use super::{options, styling};
use crate::color::Color;
use crate::dates::DAY;
use crate::figure::Panel;
use crate::layer::{Bars, Dots, Layer, Mark, Series, Steps};
use crate::scale::{Kind, categorize};
use crate::style::{Dash, Marker, PIXELS_PER_POINT, Style};
use crate::text::Label;

/// More than a plot is wide, and odd so that the middle of the range is among them.
const SAMPLES: usize = 1001;
const MAX_GROUPS: usize = 64;
/// A dot of this size is 400 pixels wide.
const MAX_DOT_SIZE: f64 = 90_000.0;

/// One layer for each pair of series.
fn layers(args: &Args, mark: Mark, (x, y): (Columns, Columns), second: &str) -> Result<Panel> {
    let pairs = x.pair(&y, args, ["x", second])?;
    let mut layers: Vec<Layer> = pairs.into_iter().map(|(x, y)| Layer::new(mark.clone(), x, y)).collect();
    styling::apply(args, &mut layers)?;
    Ok(Panel::of(layers, x.kind, y.kind))
}

/// As in Matplotlib, a format string may stand where the data ends.
fn find_format(args: &mut Args, places: &[&str]) -> Result<()> {
    // After x and y, there may be one for each column.
    let is_format = |args: &Args, place| match place {
        "b" => data::texts(args.value(place)).is_some(),
        _ => args.value(place).as_text().is_some(),
    };
    if let Some(&place) = places.iter().find(|&&place| is_format(args, place)) {
        if !args.is_none("fmt") {
            bail!("`{}` got two format strings", args.name());
        }
        *args.value_mut("fmt") = args.take(place);
    }
    Ok(())
}

/// Both coordinates, where a lone argument gives the heights at 0, 1, 2…
fn coordinates(args: &Args, second: &str) -> Result<(Columns, Columns)> {
    if !args.is_none("x") && !args.is_none(second) {
        return Ok((Columns::read(args, "x")?, Columns::read(args, second)?));
    }
    let y = Columns::read(args, if args.is_none(second) { "x" } else { second })?;
    Ok((Columns::positions(y.len())?, y))
}

pub(super) fn plot(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let is_function = args.value("x").is_callable() || !args.is_none("f");
    if !is_function {
        find_format(args, &["y", "b"])?;
    }
    let data = match (args.value("x"), args.value("y")) {
        _ if is_function => sample(host, args)?,
        _ if !args.is_none("a") => bail!("`plot` takes `a` only with a function"; "write `plot(f, a, b)`"),
        _ if !args.is_none("b") => bail!("after x and y, `plot` takes a format string, such as \"r--o\"";
            "write `plot(x, y) + plot(x, z)` for several lines"),
        // Options alone, to add to another plot: `p + plot(title="…")`.
        (Value::None, Value::None) => {
            styling::refuse(args)?;
            return options::finish(host, args, Panel::default());
        }
        _ => coordinates(args, "y")?,
    };
    options::finish(host, args, layers(args, Mark::Line(None), data, "y")?)
}

pub(super) fn step(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    find_format(args, &["y"])?;
    let steps = [Steps::Pre, Steps::Post, Steps::Mid][args.choice("where", &["pre", "post", "mid"])?];
    options::finish(host, args, layers(args, Mark::Line(Some(steps)), coordinates(args, "y")?, "y")?)
}

pub(super) fn stem(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    find_format(args, &["y"])?;
    let bottom = options::number(args, "bottom", f64::MIN..=f64::MAX)?.unwrap_or(0.0);
    let mut panel = layers(args, Mark::Stems { bottom }, coordinates(args, "y")?, "y")?;
    for Layer { style, .. } in &mut panel.layers {
        // In a format string, a line style or a marker alone does not take the other away.
        style.dash = style.dash.filter(|&dash| dash != Dash::Blank || !args.is_none("linestyle"));
        style.marker = style.marker.filter(|_| style.has_marker() || !args.is_none("marker")).or(Some(Marker::CIRCLE));
    }
    options::finish(host, args, panel)
}

/// Calls the function on one number at a time, so that it may branch and loop.
fn sample(host: &mut dyn Host, args: &Args) -> Result<(Columns, Columns)> {
    // By position, the function and its start stand where `x` and `y` do.
    let given = |name, position| match (args.is_none(name), args.is_none(position)) {
        (false, false) => bail!("`plot` got `{name}` twice"; "write `plot(f, a, b)` or `plot(f, a=0, b=1)`"),
        (is_absent, _) => Ok(if is_absent { position } else { name }),
    };
    let (function, start) = (args.value(given("f", "x")?), given("a", "y")?);
    if args.is_none(start) || args.is_none("b") {
        bail!("`plot` of a function needs a range"; "write `plot(f, 0, 1)`");
    }
    let (start, stop, is_log) = (args.float(start)?, args.float("b")?, options::is_log(args, "xscale")? == Some(true));
    if !start.is_finite() || !stop.is_finite() || (is_log && start.min(stop) <= 0.0) {
        bail!("`plot` of a function needs a finite range, which on a log scale is positive; found {start} to {stop}");
    }
    let x = Array::from_fn(&[SAMPLES], |at| {
        let share = at as f64 / (SAMPLES - 1) as f64;
        let between = |from: f64, to: f64| from * (1.0 - share) + to * share;
        let x = if is_log { between(start.ln(), stop.ln()).exp() } else { between(start, stop) };
        x.clamp(start.min(stop), start.max(stop))
    })?;
    let heights = x.scalars().map(|x| host.call(function, vec![x.into()])).collect::<Result<Vec<_>>>()?;
    let in_result = |error: sumac_array::Error| error.context("the result of the function given to `plot`");
    let heights = sumac_runtime::stack(&heights).and_then(|heights| heights.to_tensor()?.peek()).map_err(in_result)?;
    if heights.dtype().is_complex() {
        return Err(in_result(error!("complex numbers cannot be drawn"; "return `abs(z)`, `z.real` or `z.imag`")));
    }
    Ok((Columns::of(&x)?, Columns::of(&heights).map_err(in_result)?))
}

pub(super) fn bar(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (x, mut heights) = coordinates(args, "height")?;
    if let ([], [height]) = (&heights.shape[..], &heights.series[..]) {
        heights = Columns { series: vec![Series::from_fn(x.len(), |_| height[0])?], shape: vec![x.len()], ..heights };
    }
    if matches!(heights.kind, Kind::Names(_) | Kind::Dates { .. }) {
        bail!("`bar` needs numbers for its heights"; "write `bar(names, heights)`, or `hist(names)` to count them");
    }
    if x.kind.names().is_some_and(|names| names.len() < x.len()) {
        host.warn(error!("some names repeat, so their bars hide each other"; "combine them first with `groupby`"));
    }
    let width = args.optional("width", Args::float)?;
    if width.is_some_and(|width| !(width > 0.0 && width.is_finite())) {
        bail!("the `width` of `bar` must be positive and finite");
    }
    let width = width.map(|width| width * if x.kind.is_dates() { DAY } else { 1.0 });
    let bottoms = args.optional("bottom", |args, name| data::per_point_of(args, name, heights.len()))?;
    match (&mut heights.series[..], &bottoms) {
        ([tops], Some(bottoms)) => *tops = Series::from_fn(tops.len(), |at| bottoms[at] + tops[at])?,
        ([_, _, ..], _) if width.is_some() || bottoms.is_some() => {
            bail!("`width` and `bottom` go with one series of bars"; "overlay the columns: `bar(x, a) + bar(x, b, bottom=a)`")
        }
        _ => {}
    }
    let mut panel =
        layers(args, Mark::Bars(Bars { width, bottoms, colors: None, errors: None }), (x, heights), "height")?;
    if let Some(errors) = args.optional("yerr", data::real)? {
        let count = panel.layers.len();
        for (column, layer) in panel.layers.iter_mut().enumerate() {
            let own = match errors.shape() {
                shape @ &[_, cols] if count > 1 && cols == count => errors.view(&View::pick(shape, 1, column))?,
                _ => errors.clone(),
            };
            if let Mark::Bars(bars) = &mut layer.mark {
                bars.errors = Some(Box::new(error_ends(&own, &layer.y).map_err(|error| args.blame("yerr", error))?));
            }
        }
    }
    options::finish(host, args, panel)
}

/// Every element of `x` with that of `y`.
fn points(args: &Args, second: &str) -> Result<(Columns, Columns, Layer)> {
    let (x, y) = (Columns::read_flat(args, "x")?, Columns::read_flat(args, second)?);
    let (across, up) = x.pair(&y, args, ["x", second])?.swap_remove(0);
    Ok((x, y, Layer::new(Mark::Scatter(Dots::default()), across, up)))
}

pub(super) fn scatter(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    match (args.is_none("c"), args.is_none("color")) {
        (false, false) => bail!("`scatter` takes `c` or `color`, not both"),
        (false, true) => *args.value_mut("color") = args.take("c"),
        _ => {}
    }
    let (x, y, mut layer) = points(args, "y")?;
    let sizes = args.optional("s", |args, name| data::per_point_of(args, name, x.len()))?;
    if sizes
        .as_ref()
        .is_some_and(|sizes| sizes.iter().any(|size| !size.is_nan() && !(0.0..=MAX_DOT_SIZE).contains(size)))
    {
        bail!("the sizes `s` of `scatter` are areas in square points, from 0 to {MAX_DOT_SIZE}"; "an ordinary dot is about 25");
    }
    let color = args.value("color");
    let is_shaded = color.is_numeric() && !color.dtype().is_some_and(|dtype| dtype.is_bool());
    if !is_shaded && styling::has_shading(args) {
        bail!("cmap=, vmin=, vmax=, norm= and colorbar= apply only when color= is an array of numbers");
    }
    if color.is_none() || color.as_text().is_some() {
        return options::finish(host, args, layers(args, Mark::Scatter(Dots { shades: None, sizes }), (x, y), "y")?);
    }
    let colors = Columns::read_flat(args, "color")?;
    let values = x.pair(&colors, args, ["x", "color"])?.swap_remove(0).1;
    layer.label = options::caption(args, "label")?;
    styling::shape(args, std::slice::from_mut(&mut layer))?;
    let layers = match data::texts(color) {
        Some(names) => groups(&layer, sizes, &names)?,
        None if is_shaded => vec![Layer {
            mark: Mark::Scatter(Dots { shades: Some((values, styling::shading(args)?)), sizes }),
            ..layer
        }],
        None => {
            groups(&layer, sizes, &values.iter().map(|&truth| (truth != 0.0).to_string().into()).collect::<Vec<_>>())?
        }
    };
    options::finish(host, args, Panel::of(layers, x.kind, y.kind))
}

/// A layer for each name. Names that are all colours are used as such; others go in the legend.
fn groups(all: &Layer, sizes: Option<Series>, names: &[Text]) -> Result<Vec<Layer>> {
    let (names, positions) = categorize(names.iter().map(Text::as_str));
    if names.len() > MAX_GROUPS {
        bail!("color= has {} different texts, and at most {MAX_GROUPS} can be told apart", names.len();
            "pass numbers to get a colour bar");
    }
    // One or two letters, as in groups "b" and "c", are not taken for colours.
    let colors: Option<Vec<Color>> =
        names.iter().map(|name| Color::parse(name).ok().filter(|_| name.len() > 2 && name != "none")).collect();
    let layer = |(group, name): (usize, &String)| {
        let members = |values: &Series| {
            let members = values.iter().zip(&positions).filter(|&(_, &position)| position == group);
            Series::of(&members.map(|(&value, _)| value).collect::<Vec<_>>())
        };
        let label =
            Some(Label::Plain(all.label.as_ref().map_or(name.clone(), |label| format!("{}: {name}", label.plain()))));
        let color = colors.as_ref().map(|colors| colors[group]);
        let label = label.filter(|_| color.is_none() || !name.starts_with('#'));
        let dots = Dots { shades: None, sizes: sizes.as_ref().map(members).transpose()? };
        Ok(Layer {
            label,
            style: Style { color, ..all.style },
            ..Layer::new(Mark::Scatter(dots), members(&all.x)?, members(&all.y)?)
        })
    };
    names.iter().enumerate().map(layer).collect()
}

pub(super) fn errorbar(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (x, y, layer) = points(args, "y")?;
    let ends = |name: &str, centers: &Series| {
        args.optional(name, |args, name| {
            let errors = data::real(args, name)?;
            error_ends(&errors, centers).map(Box::new).map_err(|error| args.blame(name, error))
        })
    };
    let cap = options::number(args, "capsize", 0.0..=50.0)?.map(|points| points * PIXELS_PER_POINT);
    let mark = Mark::ErrorBars { x: ends("xerr", &layer.x)?, y: ends("yerr", &layer.y)?, cap };
    let mut panel = layers(args, mark, (x, y), "y")?;
    for Layer { style, .. } in &mut panel.layers {
        (style.dash, style.marker) = (style.dash.or(Some(Dash::Blank)), style.marker.or(Some(Marker::CIRCLE)));
    }
    options::finish(host, args, panel)
}

fn error_ends(errors: &Array, centers: &Series) -> Result<[Series; 2]> {
    let end = |row: usize, sign: f64| {
        let errors = match errors.shape() {
            shape @ [2, _] => per_point(&errors.view(&View::pick(shape, 0, row))?, centers.len())?,
            _ => per_point(errors, centers.len())?,
        };
        if let Some(negative) = errors.iter().find(|&&error| error < 0.0) {
            bail!("an error is a distance, and {negative} is negative");
        }
        Series::from_fn(centers.len(), |at| centers[at] + sign * errors[at])
    };
    Ok([end(0, -1.0)?, end(1, 1.0)?])
}

pub(super) fn fill_between(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let x = Columns::read_flat(args, "x")?;
    let (mut first, second) = (data::per_point_of(args, "y1", x.len())?, data::per_point_of(args, "y2", x.len())?);
    if !args.is_none("where") {
        let is_filled = data::per_point_of(args, "where", x.len())?;
        first = Series::from_fn(x.len(), |at| if is_filled[at] == 0.0 { f64::NAN } else { first[at] })?;
    }
    options::finish(host, args, layers(args, Mark::Band(second), (x, Columns::single(first, Kind::Numbers)), "y1")?)
}
