//! Plots of a field over the plane: `quiver`, `tripcolor` and `surface`.

use sumac_array::{Result, aside, bail, memory, shape};
use sumac_runtime::{Args, Host, Value};

use super::{data, matrices, options, styling};
use crate::axis::Extent;
use crate::figure::{Panel, Space};
use crate::layer::{Arrows, Layer, Mark, Mesh, Series};
use crate::scale::{AxisOptions, Kind};

fn panel(layer: Layer) -> Panel {
    Panel::of(vec![layer], Kind::Numbers, Kind::Numbers)
}

/// Styles a layer that has values for its colours, or else one colour.
fn styled(args: &Args, layer: Layer, is_shaded: bool) -> Result<Layer> {
    if is_shaded {
        return styling::shaded(args, layer);
    } else if styling::has_shading(args) {
        bail!("cmap=, vmin=, vmax=, norm= and colorbar= apply only where values give the colours");
    }
    let mut layers = [layer];
    styling::apply(args, &mut layers)?;
    let [layer] = layers;
    Ok(layer)
}

pub(super) fn quiver(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    // Without positions, the components and colours move up by two places.
    let has_positions = !args.is_none("v");
    let [u, v, c] = if has_positions { ["u", "v", "c"] } else { ["x", "y", if args.is_none("u") { "c" } else { "u" }] };
    let first = data::real(args, u)?;
    let alike = |name: &str| match data::real(args, name)? {
        array if array.shape() == first.shape() => Series::new(&array),
        array => bail!(
            "`quiver`: the components and colours need one shape, and have {} and {}",
            shape::format(first.shape()),
            shape::format(array.shape())
        ),
    };
    let (u, v, shades) =
        (alike(u)?, alike(v)?, args.optional(c, |_, name| Ok((alike(name)?, styling::shading(args)?)))?);
    let [x, y] = match *first.shape() {
        [rows, cols] => data::mesh(args, has_positions.then_some(["x", "y"]), [rows, cols])?,
        [] | [_] if has_positions => [data::per_point_of(args, "x", u.len())?, data::per_point_of(args, "y", u.len())?],
        _ => {
            bail!("`quiver` takes two matrices of components, or x, y and the components"; "write `quiver(x, y, u, v)`")
        }
    };
    let factor =
        options::number(args, "scale", 1e-300..=1e300)?.map_or_else(|| arrow_factor([&x, &y], [&u, &v]), f64::recip);
    let tip = |tails: &Series, parts: &Series| Series::from_fn(parts.len(), |at| tails[at] + factor * parts[at]);
    let (is_shaded, tips) = (shades.is_some(), [tip(&x, &u)?, tip(&y, &v)?]);
    options::finish(
        host,
        args,
        panel(styled(args, Layer::new(Mark::Arrows(Arrows { tips, shades }), x, y), is_shaded)?),
    )
}

/// What makes the longer arrows about as long as the distance between their tails.
fn arrow_factor(tails: [&[f64]; 2], [u, v]: [&[f64]; 2]) -> f64 {
    let spans = tails.map(|values| Extent::of(values, false)).map(|extent| extent.high - extent.low);
    let spans =
        spans.map(|span| [span, spans[0].max(spans[1]), 1.0].into_iter().find(|&span| span > 0.0).unwrap_or(1.0));
    let lengths = u.iter().zip(v).map(|(u, v)| (u / spans[0]).hypot(v / spans[1])).filter(|length| length.is_finite());
    let (count, longest) = (lengths.clone().count() as f64, lengths.clone().fold(0.0, f64::max));
    // A few long ones, as near a pole, may reach over three neighbours before they shrink the rest.
    let usual = longest.min(2.0 * lengths.sum::<f64>() / count).max(longest / 3.0);
    Some(0.95 / count.sqrt().max(4.0) / usual).filter(|factor| factor.is_finite()).unwrap_or(1.0)
}

pub(super) fn tripcolor(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    if args.is_none("c") && args.is_none("facecolors") {
        *args.value_mut("c") = args.take("triangles");
    }
    let x = Series::new(&data::real(args, "x")?)?;
    let y = data::per_point_of(args, "y", x.len())?;
    memory::check(200 * x.len())?;
    let corners = if args.is_none("triangles") {
        triangulate(&x, &y)?
    } else {
        args.read("triangles", |value| triangles(value, x.len()))?
    };
    let is_smooth = args.choice("shading", &["flat", "gouraud"])? == 1;
    let is_by_face = !args.is_none("facecolors");
    if is_by_face != args.is_none("c") {
        bail!("`tripcolor` needs values, as `c` or as `facecolors`"; "write `tripcolor(x, y, triangles, c)`");
    }
    let given = Series::new(&data::real(args, if is_by_face { "facecolors" } else { "c" })?)?;
    let values = match (!is_by_face && given.len() == x.len(), is_smooth) {
        (true, true) => given,
        (true, false) => {
            Series::from_fn(corners.len(), |at| corners[at].iter().map(|&point| given[point] / 3.0).sum())?
        }
        (false, false) if given.len() == corners.len() => given,
        (false, true) => bail!("shading=\"gouraud\" needs a value for each of the {} points", x.len()),
        _ => bail!("`tripcolor` has {} values for {} points and {} triangles", given.len(), x.len(), corners.len()),
    };
    let edge = args.optional("edgecolors", |args, name| args.read(name, styling::color))?.filter(|edge| edge.0[3] > 0);
    let mesh = Mesh { corners: corners.into(), values, is_smooth, shading: styling::shading(args)?, edge };
    options::finish(host, args, panel(styling::shaded(args, Layer::new(Mark::Triangles(mesh), x, y))?))
}

fn triangles(value: &Value, points: usize) -> Result<Vec<[usize; 3]>> {
    let Some(&[_, 3]) = value.shape() else {
        bail!("expected a row of three corners for each triangle, found {}", value.describe());
    };
    let corners = Series::new(&value.to_array()?)?;
    if let Some(corner) =
        corners.iter().find(|&&corner| corner.fract() != 0.0 || !(0.0..points as f64).contains(&corner))
    {
        bail!("the corner {corner} is not one of the {points} points"; "they are numbered from 0");
    }
    Ok(corners.chunks_exact(3).map(|row| [0, 1, 2].map(|at| row[at] as usize)).collect())
}

/// Delaunay's triangles.
fn triangulate(x: &[f64], y: &[f64]) -> Result<Vec<[usize; 3]>> {
    if x.iter().chain(y).any(|value| !value.is_finite()) {
        bail!("`tripcolor` needs finite points to find their triangles");
    }
    // The library takes points closer than a fixed distance for one, so it gets them in the unit square.
    let [across, up] = [x, y].map(|values| Extent::of(values, false));
    let half = (across.high / 2.0 - across.low / 2.0).max(up.high / 2.0 - up.low / 2.0).max(f64::MIN_POSITIVE);
    let point = |(x, y): (&f64, &f64)| delaunator::Point {
        x: (x / 2.0 - across.low / 2.0) / half,
        y: (y / 2.0 - up.low / 2.0) / half,
    };
    let points: Vec<_> = x.iter().zip(y).map(point).collect();
    let found = aside(move || Ok(delaunator::triangulate(&points).triangles))?;
    if found.is_empty() {
        bail!("`tripcolor` needs at least three points that do not lie on one line");
    }
    Ok(found.as_chunks().0.to_vec())
}

pub(super) fn surface(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let has_positions = !args.is_none("z");
    if has_positions == args.is_none("y") {
        bail!("`surface` takes a matrix, or x, y and a matrix");
    }
    let heights = matrices::matrix(args, if has_positions { "z" } else { "x" })?;
    if heights.rows < 2 || heights.cols < 2 {
        bail!("`surface` needs at least 2 rows and 2 columns, and this matrix is {} by {}", heights.rows, heights.cols);
    }
    let [x, y] = data::mesh(args, has_positions.then_some(["x", "y"]), [heights.rows, heights.cols])?;
    let edge = args.optional("edgecolor", |args, name| args.read(name, styling::color))?.filter(|edge| edge.0[3] > 0);
    let layer = Layer::new(Mark::Surface { heights, shading: styling::shading(args)?, edge }, x, y);
    let mut panel = panel(styled(args, layer, args.is_none("color"))?);
    let mut z = AxisOptions::of(Kind::Numbers);
    options::read_axis(args, "z", &mut z)?;
    let view = [options::number(args, "elev", -90.0..=90.0)?, options::number(args, "azim", -360.0..=360.0)?];
    panel.space = Some(Space { z, view });
    options::finish(host, args, panel)
}
