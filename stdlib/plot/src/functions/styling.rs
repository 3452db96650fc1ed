//! The options of a layer: its label, colour, lines and markers, or how its values become colours.

use sumac_array::{Result, bail};
use sumac_runtime::{Args, Value};

use super::options::{self, within};
use crate::color::Color;
use crate::colormap::{Colormap, Shading};
use crate::figure::MAX_LAYERS;
use crate::layer::{Layer, Mark};
use crate::style::{Dash, Marker, PIXELS_PER_POINT, Style};
use crate::text::Label;

/// Whether the function has the option, and it is set.
fn is_given(args: &Args, name: &str) -> bool {
    args.signature().position(name).is_some() && !args.is_none(name)
}

/// An option's one value for all of `count` series, or its value for each. Empty if it is not given.
fn each<T>(args: &Args, name: &str, count: usize, read: impl Fn(&Value) -> Result<T>) -> Result<Vec<T>> {
    if !is_given(args, name) {
        return Ok(Vec::new());
    }
    args.read(name, |value| match value.walk_length() {
        Ok(found) if value.as_text().is_none() && !(name.ends_with("color") && is_channels(value)) => match count {
            _ if found == 1 || found == count => value.to_items()?.iter().map(read).collect(),
            1 => bail!("found {found} for one series, so give one"),
            _ => bail!("found {found} for {count} series, so give one or {count}"),
        },
        _ => Ok(vec![read(value)?]),
    })
}

fn set<T: Copy>(
    args: &Args,
    name: &str,
    layers: &mut [Layer],
    read: impl Fn(&Value) -> Result<T>,
    field: impl Fn(&mut Style) -> &mut Option<T>,
) -> Result<()> {
    let values = each(args, name, layers.len(), read)?;
    layers.iter_mut().zip(values.iter().cycle()).for_each(|(layer, &value)| *field(&mut layer.style) = Some(value));
    Ok(())
}

/// As in Matplotlib, numbers from 0 to 1 give the channels, and one such number as text gives a grey.
pub(super) fn color(value: &Value) -> Result<Color> {
    let channel = |share: f64| (255.0 * share).round() as u8;
    if is_channels(value) {
        let mut channels = [255; 4];
        for (at, share) in value.to_items()?.iter().enumerate() {
            channels[at] = channel(within(share, 0.0..=1.0)?);
        }
        return Ok(Color(channels));
    }
    match value.to_text()?.parse() {
        Ok(grey @ 0.0..=1.0) => Ok(Color([channel(grey), channel(grey), channel(grey), 255])),
        _ => Color::parse(value.to_text()?),
    }
}

fn is_channels(value: &Value) -> bool {
    matches!(value.walk_length(), Ok(3 | 4)) && value.item_at(0).is_ok_and(|first| first.as_scalar().is_some())
}

/// Applies all the options. Lone bars may have a colour each.
pub(super) fn apply(args: &Args, layers: &mut [Layer]) -> Result<()> {
    shape(args, layers)?;
    label(args, layers)?;
    if let [Layer { mark: Mark::Bars(bars), y, style, .. }] = layers
        && (2..=MAX_LAYERS).contains(&y.len())
        && args.value("color").as_text().is_none()
        && !is_channels(args.value("color"))
        && args.value("color").walk_length().is_ok_and(|count| count == y.len())
    {
        let colors = each(args, "color", y.len(), color)?;
        (style.color, bars.colors) = (colors.first().copied(), Some(colors));
        return Ok(());
    }
    set(args, "color", layers, color, |style| &mut style.color)
}

/// Applies the format string, and over it the options for lines, markers and opacity.
pub(super) fn shape(args: &Args, layers: &mut [Layer]) -> Result<()> {
    let formats = each(args, "fmt", layers.len(), |value| Style::parse(value.to_text()?))?;
    layers.iter_mut().zip(formats.iter().cycle()).for_each(|(layer, &style)| layer.style = style);
    let length = |value: &Value| Ok(PIXELS_PER_POINT * within(value, 0.0..=100.0)?);
    set(args, "linestyle", layers, |value| Dash::parse(value.to_text()?), |style| &mut style.dash)?;
    set(args, "linewidth", layers, length, |style| &mut style.width)?;
    set(args, "marker", layers, |value| Marker::parse(value.to_text()?), |style| &mut style.marker)?;
    set(args, "markersize", layers, length, |style| &mut style.marker_size)?;
    set(args, "markerfacecolor", layers, color, |style| &mut style.marker_face)?;
    set(args, "alpha", layers, |value| within(value, 0.0..=1.0), |style| &mut style.alpha)
}

/// For a call without data, whose style would be lost.
pub(super) fn refuse(args: &Args) -> Result<()> {
    let names = ["fmt", "linestyle", "linewidth", "marker", "markersize", "markerfacecolor", "alpha"];
    match names.into_iter().find(|name| is_given(args, name)) {
        Some(name) => {
            bail!("{name}= styles a series, and this call has no data"; "give it to the call that has the data")
        }
        None => Ok(()),
    }
}

fn label(args: &Args, layers: &mut [Layer]) -> Result<()> {
    let labels =
        each(args, "label", layers.len(), |value| (!value.is_none()).then(|| options::label(value)).transpose())?;
    let is_shared = labels.len() < layers.len();
    // Lines of one colour are one family, with one entry in the legend.
    let is_family = args.value("color").as_text().is_some()
        || is_channels(args.value("color"))
        || layers.iter().all(|layer| layer.style.color.is_some());
    for (at, (layer, label)) in layers.iter_mut().zip(labels.iter().cycle()).enumerate() {
        layer.label = match label {
            _ if !is_shared => label.clone(),
            _ if is_family => label.clone().filter(|_| at == 0),
            Some(Label::Math(formula)) => Some(Label::Math(formula.followed_by(&format!(" {at}")).into())),
            _ => label.as_ref().map(|label| Label::Plain(format!("{} {at}", label.plain()))),
        };
    }
    Ok(())
}

/// Styles a layer that takes its colours from its values. Its label is the colour bar's.
pub(super) fn shaded(args: &Args, mut layer: Layer) -> Result<Layer> {
    if !args.is_none("color") {
        bail!("`{}` takes its colours from the values", args.name(); "choose them with cmap=");
    }
    shape(args, std::slice::from_mut(&mut layer))?;
    Ok(Layer { label: options::caption(args, "label")?, ..layer })
}

pub(super) fn shading(args: &Args) -> Result<Shading> {
    let colormap = args.optional("cmap", |args, name| args.read(name, |value| Colormap::parse(value.to_text()?)))?;
    let limits = [args.optional("vmin", Args::float)?, args.optional("vmax", Args::float)?];
    if limits.iter().flatten().any(|end| !end.is_finite()) || matches!(limits, [Some(low), Some(high)] if low >= high) {
        bail!("vmin= and vmax= must be finite, with vmin below vmax");
    }
    let is_log = options::is_log(args, "norm")? == Some(true);
    if is_log && limits.iter().flatten().any(|&end| end <= 0.0) {
        bail!("vmin= and vmax= must be positive with norm=\"log\"");
    }
    Ok(Shading { colormap, limits, is_log, has_bar: args.optional("colorbar", Args::flag)? })
}

pub(super) fn has_shading(args: &Args) -> bool {
    ["cmap", "vmin", "vmax", "norm", "colorbar"].iter().any(|&name| !args.is_none(name))
}
