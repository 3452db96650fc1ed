//! What comments on a plot: `axhline`, `axvline`, `axhspan`, `axvspan` and `annotate`.

use sumac_array::{Result, bail};
use sumac_runtime::{Args, Host, Value};

use super::{data, options, styling};
use crate::figure::Panel;
use crate::geometry::Align;
use crate::layer::{Layer, Mark, Note, Place, Series};
use crate::scale::{AxisOptions, Kind};
use crate::style::PIXELS_PER_POINT;

/// Places on one axis, each from a value of its own, and what kind of axis they need.
fn places(values: &[(&str, Value)], args: &Args) -> Result<(Series, Kind)> {
    let (mut axis, mut all) = (AxisOptions::default(), Vec::new());
    for (name, value) in values {
        let (mut place, kind) = args.read(*name, |_| match value.shape() {
            Some([]) => data::marks_on_axis(value),
            _ => bail!("expected a number, a date or a name, found {}", value.describe()),
        })?;
        axis = axis.merge(&AxisOptions::of(kind), [(&Mark::Line(None), &mut place)].into_iter())?;
        all.push(place[0]);
    }
    Ok((Series::of(&all)?, axis.kind))
}

/// A guide whose places lie along the x axis, if it is upright, or else the y axis.
fn guide(
    host: &mut dyn Host,
    args: &Args,
    mark: fn([f64; 2]) -> Mark,
    (places, kind): (Series, Kind),
) -> Result<Value> {
    let is_upright = args.name().starts_with("axv");
    let share = |name| options::number(args, name, 0.0..=1.0);
    let [from, to] = if is_upright { ["ymin", "ymax"] } else { ["xmin", "xmax"] };
    let (mark, nothing) = (mark([share(from)?.unwrap_or(0.0), share(to)?.unwrap_or(1.0)]), Series::of(&[])?);
    let mut panel = match is_upright {
        true => Panel::of(vec![Layer::new(mark, places, nothing)], kind, Kind::Open),
        false => Panel::of(vec![Layer::new(mark, nothing, places)], Kind::Open, kind),
    };
    styling::apply(args, &mut panel.layers)?;
    options::finish(host, args, panel)
}

pub(super) fn rule(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    guide(host, args, |reach| Mark::Rules { reach }, args.read(0, data::marks_on_axis)?)
}

pub(super) fn span(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let ends = [0, 1].map(|at| (&*args.signature().params[at].name, args.value(at).clone()));
    guide(host, args, |reach| Mark::Span { reach }, places(&ends, args)?)
}

pub(super) fn annotate(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    const SYSTEMS: [&str; 3] = ["data", "axes fraction", "offset points"];
    let (mut xs, mut ys) = (Vec::new(), Vec::new());
    let mut place = |name: &'static str, system: usize| {
        let [x, y] = args.read(name, options::two)?;
        let pair = |most: f64| {
            args.read(name, |_| Ok((options::within(&x, -most..=most)?, options::within(&y, -most..=most)?)))
        };
        match system {
            0 => {
                xs.push((name, x));
                ys.push((name, y));
                Ok(Place::Data(xs.len() - 1))
            }
            1 => pair(10.0).map(Place::Shares),
            _ => pair(10_000.0).map(|(x, y)| Place::Offset((x * PIXELS_PER_POINT, y * PIXELS_PER_POINT))),
        }
    };
    let system = args.choice("xycoords", &SYSTEMS[..2])?;
    let text_system = args.optional("textcoords", |args, name| args.choice(name, &SYSTEMS))?.unwrap_or(system);
    let (target, place) = (place("xy", system)?, args.optional("xytext", |_, name| place(name, text_system))?);
    let align = |name, choices: [&str; 3]| {
        args.optional(name, |args, name| Ok([Align::Start, Align::Middle, Align::End][args.choice(name, &choices)?]))
    };
    let note = Note {
        text: args.read("text", options::label)?,
        target,
        place,
        has_arrow: place.is_some() && args.flag("arrow")?,
        align: [align("ha", ["left", "center", "right"])?, align("va", ["top", "center", "bottom"])?],
        angle: options::number(args, "rotation", -360.0..=360.0)?.unwrap_or(0.0),
        size: options::font_size(args)?,
    };
    let ((x, x_kind), (y, y_kind)) = (places(&xs, args)?, places(&ys, args)?);
    let mut layers = vec![Layer::new(Mark::Note(Box::new(note)), x, y)];
    styling::apply(args, &mut layers)?;
    options::finish(host, args, Panel::of(layers, x_kind, y_kind))
}
