//! The options that all plotting functions share.

use sumac_array::{Result, bail, error};
use sumac_runtime::{Args, Host, Value};

use super::data;
use crate::Plot;
use crate::color::{Color, Colormap, Shading};
use crate::figure::{AxisOptions, Layer, MAX_LAYERS, MAX_SIDE, Mark, Panel};
use crate::font::printable;

const MIN_SIDE: u32 = 120;

/// Applies `label=` and `color=`: one for all the layers, or one for each. Lone bars may have a colour each.
pub(super) fn style(args: &Args, layers: &mut [Layer]) -> Result<()> {
    label(args, layers)?;
    if let [Layer { mark: Mark::Bars(bars), y, color, .. }] = layers
        && let Some(names) = data::texts(args.value("color"))
            .filter(|names| names.len() == y.len() && (2..=MAX_LAYERS).contains(&y.len()))
    {
        let colors: Vec<Color> = names.iter().map(|name| Color::parse(name)).collect::<Result<_>>()?;
        (*color, bars.colors) = (Some(colors[0]), Some(colors));
    } else if let Some(names) = each(args, "color", layers.len())? {
        for (layer, name) in layers.iter_mut().zip(names.iter().cycle()) {
            layer.color = Some(Color::parse(name)?);
        }
    }
    Ok(())
}

fn label(args: &Args, layers: &mut [Layer]) -> Result<()> {
    if let Some(labels) = each(args, "label", layers.len())? {
        let is_shared = labels.len() < layers.len();
        for (at, (layer, label)) in layers.iter_mut().zip(labels.iter().cycle()).enumerate() {
            layer.label = match is_shared {
                // Lines of one colour are one family, with one entry in the legend.
                true if args.value("color").as_text().is_some() => (at == 0).then(|| printable(label)),
                true => Some(printable(&format!("{label} {at}"))),
                false => Some(printable(label)),
            };
        }
    }
    Ok(())
}

fn each(args: &Args, name: &str, count: usize) -> Result<Option<Vec<String>>> {
    let value = args.value(name);
    let texts: Vec<String> = match data::texts(value) {
        _ if value.is_none() => return Ok(None),
        Some(texts) => texts.iter().map(ToString::to_string).collect(),
        None if name == "label" && value.is_numeric() => {
            args.tensor(name)?.peek()?.scalars().take(count + 1).map(|n| n.to_string()).collect()
        }
        None => return Err(args.blame(name, error!("expected text, found {}", value.describe()))),
    };
    if texts.len() != 1 && texts.len() != count {
        let wanted = if count == 1 {
            "one series, so give one".to_owned()
        } else {
            format!("{count} series, so give one or {count}")
        };
        return Err(args.blame(name, error!("found {} for {wanted}", texts.len())));
    }
    Ok(Some(texts))
}

/// The plot of a panel's layers and categories, with the remaining options applied.
pub(super) fn finish(host: &mut dyn Host, args: &Args, mut panel: Panel) -> Result<Value> {
    panel.title = caption(args, "title")?;
    read_axis(args, ["xlabel", "xlim", "xscale"], &mut panel.x)?;
    read_axis(args, ["ylabel", "ylim", "yscale"], &mut panel.y)?;
    let hidden = |options: &AxisOptions, values: fn(&Layer) -> &[f64]| {
        let points = panel.layers.iter().filter(|layer| !matches!(layer.mark, Mark::Histogram(_) | Mark::Band(_)));
        if options.is_log == Some(true) { points.flat_map(values).filter(|&&value| value <= 0.0).count() } else { 0 }
    };
    let hidden = [("x", hidden(&panel.x, |layer| &layer.x)), ("y", hidden(&panel.y, |layer| &layer.y))];
    let plot = Plot::of_panel(panel, size(args)?)?;
    for (axis, count) in hidden.into_iter().filter(|&(_, count)| count > 0) {
        host.warn(error!("the log scale leaves out the {axis} values that are not positive ({count} of them)"));
    }
    Ok(Value::object(plot))
}

pub(super) fn caption(args: &Args, name: &str) -> Result<Option<String>> {
    Ok(args.optional(name, Args::text)?.map(printable))
}

pub(super) fn is_log(args: &Args, name: &str) -> Result<Option<bool>> {
    args.optional(name, |args, name| Ok(args.choice(name, &["linear", "log"])? == 1))
}

pub(super) fn shading(args: &Args) -> Result<Shading> {
    let chosen = args.optional("cmap", |args, name| args.choice(name, &Colormap::NAMES))?;
    let limits = [args.optional("vmin", Args::float)?, args.optional("vmax", Args::float)?];
    if limits.iter().flatten().any(|end| !end.is_finite()) || matches!(limits, [Some(low), Some(high)] if low >= high) {
        bail!("vmin= and vmax= must be finite, with vmin below vmax");
    }
    Ok(Shading { colormap: Colormap::ALL[chosen.unwrap_or(0)], limits })
}

pub(super) fn has_shading(args: &Args) -> bool {
    ["cmap", "vmin", "vmax"].iter().any(|&name| !args.is_none(name))
}

fn read_axis(args: &Args, [label, limits, scale]: [&str; 3], options: &mut AxisOptions) -> Result<()> {
    options.label = caption(args, label)?;
    options.is_log = is_log(args, scale)?;
    if !args.is_none(limits) {
        options.limits = args.read(limits, |value| match pair(value)? {
            [Some(low), Some(high)] if low == high => bail!("the two limits are both {low}"),
            ends if ends.iter().flatten().any(|end| !end.is_finite()) => {
                bail!("limits must be finite"; "`none` leaves one end to the data")
            }
            ends => Ok(ends),
        })?;
    }
    Ok(())
}

pub(super) fn pair(value: &Value) -> Result<[Option<f64>; 2]> {
    if value.walk_length().ok() != Some(2) {
        bail!("expected two numbers, found {}", value.describe());
    }
    let end = |at| value.item_at(at).and_then(|end| if end.is_none() { Ok(None) } else { end.to_float().map(Some) });
    Ok([end(0)?, end(1)?])
}

pub(super) fn size(args: &Args) -> Result<Option<(u32, u32)>> {
    let fits = |side: f64| (f64::from(MIN_SIDE)..=f64::from(MAX_SIDE)).contains(&side);
    args.optional("size", |args, name| {
        args.read(name, |value| match pair(value)? {
            [Some(width), Some(height)] if fits(width) && fits(height) => Ok((width as u32, height as u32)),
            _ => bail!("the width and height are in pixels, from {MIN_SIDE} to {MAX_SIDE}"; "write `size=(720, 440)`"),
        })
    })
}
