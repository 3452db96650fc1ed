//! Plots of a matrix: `heatmap`, `imshow` and `contour`.

use sumac_array::{Array, Result, View, bail, error, shape};
use sumac_runtime::{Args, Host, Value};

use super::{data, options};
use crate::axis::Extent;
use crate::contour::coarsen;
use crate::figure::{AxisOptions, Layer, Mark, Panel, Series};
use crate::font::printable;
use crate::grid::Grid;
use crate::ticks::round_values;

const MAX_LEVELS: usize = 100;

/// A matrix with the positions of its columns and rows, and the panel that holds any names for them.
struct Surface {
    grid: Grid,
    x: Series,
    y: Series,
    panel: Panel,
}

fn matrix(args: &Args, name: &str) -> Result<Grid> {
    let array = data::real(args, name)?;
    let &[rows, cols] = array.shape() else {
        bail!("`{}` needs a matrix, and this array has shape {}", args.name(), shape::format(array.shape()));
    };
    Ok(Grid { rows, cols, channels: 1, values: Series::new(&array)? })
}

fn surface(args: &Args) -> Result<Surface> {
    let mut panel = Panel::default();
    if args.is_none("y") != args.is_none("z") {
        bail!("`{}` takes a matrix, or x, y and a matrix", args.name());
    }
    if args.is_none("z") {
        let grid = matrix(args, "x")?;
        return Ok(Surface { x: Series::positions(grid.cols)?, y: Series::positions(grid.rows)?, grid, panel });
    }
    let grid = matrix(args, "z")?;
    let positions = |name: &str, axis: usize, options: &mut AxisOptions| {
        let series = match data::texts(args.value(name)) {
            Some(names) => {
                options.categories = Some(names.iter().map(|name| printable(name)).collect());
                Series::positions(names.len())?
            }
            None => nodes(&data::real(args, name)?, axis).map_err(|error| args.blame(name, error))?,
        };
        let (count, what) = if axis == 1 { (grid.cols, "columns") } else { (grid.rows, "rows") };
        if series.len() != count {
            bail!("`{}`: {name} has {} values, but z has {count} {what}", args.name(), series.len();
                "x runs along the columns and y along the rows; `.T` swaps them");
        }
        Ok(series)
    };
    let (x, y) = (positions("x", 1, &mut panel.x)?, positions("y", 0, &mut panel.y)?);
    Ok(Surface { grid, x, y, panel })
}

/// Positions along one axis, from a vector or from `meshgrid`'s matrix.
fn nodes(array: &Array, axis: usize) -> Result<Series> {
    let nodes = match *array.shape() {
        [_] => Series::new(array)?,
        [_, cols] if array.size() > 0 => {
            let (nodes, all) =
                (Series::new(&array.view(&View::pick(array.shape(), 1 - axis, 0))?)?, Series::new(array)?);
            if all.iter().enumerate().any(|(at, &value)| value != nodes[if axis == 1 { at % cols } else { at / cols }])
            {
                bail!("the grid must be rectangular, as `meshgrid(x, y)` makes it");
            }
            nodes
        }
        _ => bail!("expected a vector, found shape {}", shape::format(array.shape())),
    };
    let is_monotone = nodes.is_sorted_by(|a, b| a < b) || nodes.is_sorted_by(|a, b| a > b);
    if !is_monotone || nodes.iter().any(|node| !node.is_finite()) {
        bail!("the positions must be finite, and all rise or all fall");
    }
    Ok(nodes)
}

/// The edges of the cells around the nodes: half way to each neighbour, on the axis's scale.
fn edges(nodes: &[f64], is_log: bool) -> Result<Series> {
    let is_log = is_log && nodes.iter().all(|&node| node > 0.0);
    let node = |at: usize| if is_log { nodes[at].ln() } else { nodes[at] };
    let beyond =
        |end: usize, inner: usize| (node(end) + (node(end) / 2.0 - node(inner) / 2.0)).clamp(f64::MIN, f64::MAX);
    Series::from_fn(if nodes.is_empty() { 0 } else { nodes.len() + 1 }, |at| {
        let edge = match at {
            _ if nodes.len() == 1 => node(0) + at as f64 - 0.5,
            0 => beyond(0, 1),
            _ if at == nodes.len() => beyond(at - 1, at - 2),
            _ => node(at - 1).midpoint(node(at)),
        };
        if is_log { edge.exp() } else { edge }
    })
}

fn cells(host: &mut dyn Host, args: &Args, surface: Surface, is_matrix: bool, is_square: bool) -> Result<Value> {
    let Surface { grid, x, y, mut panel } = surface;
    if !args.is_none("color") {
        bail!("`{}` takes its colours from the values", args.name(); "choose them with cmap=");
    }
    let is_log = |name| Ok::<_, sumac_array::Error>(options::is_log(args, name)? == Some(true));
    let (x, y) = (edges(&x, is_log("xscale")?)?, edges(&y, is_log("yscale")?)?);
    let (shading, label) = (options::shading(args)?, options::caption(args, "label")?);
    if !grid.values.is_empty() {
        panel.layers.push(Layer { label, ..Layer::new(Mark::Cells { grid, shading, is_matrix, is_square }, x, y) });
    }
    options::finish(host, args, panel)
}

pub(super) fn heatmap(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let surface = surface(args)?;
    let is_matrix = args.is_none("z") || surface.panel.y.categories.is_some();
    cells(host, args, surface, is_matrix, false)
}

pub(super) fn imshow(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let image = data::real(args, "image")?;
    let mut values = Series::new(&image)?;
    let (rows, cols, channels) = match *image.shape() {
        [rows, cols] => (rows, cols, 1),
        [rows, cols, channels @ (1 | 3 | 4)] => (rows, cols, channels),
        _ => bail!(
            "`imshow` needs rows by columns, with 3 or 4 channels last if any; found shape {}",
            shape::format(image.shape())
        ),
    };
    if channels > 1 {
        if options::has_shading(args) || !args.is_none("label") {
            bail!("cmap=, vmin=, vmax= and label= do not apply to an image that has its own colours");
        }
        let full = if image.dtype().is_integer() { 255.0 } else { 1.0 };
        if values.iter().any(|&value| value < 0.0 || value > full) {
            host.warn(error!("`imshow` clips the channels to the range from 0 to {full}"; "scale the image first"));
        }
        values = Series::from_fn(values.len(), |at| (values[at] / full).clamp(0.0, 1.0))?;
    }
    let (grid, x, y) = (Grid { rows, cols, channels, values }, Series::positions(cols)?, Series::positions(rows)?);
    cells(host, args, Surface { grid, x, y, panel: Panel::default() }, true, true)
}

pub(super) fn contour(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    // As in Matplotlib, the levels may follow a lone matrix.
    if args.is_none("z") && args.is_none("levels") {
        *args.value_mut("levels") = args.take("y");
        *args.value_mut("y") = Value::None;
    }
    let Surface { grid, x, y, mut panel } = surface(args)?;
    if grid.rows < 2 || grid.cols < 2 {
        bail!("`contour` needs at least 2 rows and 2 columns, and this matrix is {} by {}", grid.rows, grid.cols);
    }
    let (grid, x, y) = coarsen(grid, x, y)?;
    let levels = levels(args, Extent::of(&grid.values, false))?;
    if levels.is_empty() {
        host.warn(error!("`contour` has no lines to draw: the values are all the same, or not finite"));
    }
    panel.layers.push(Layer::new(Mark::Contour { grid, levels, shading: options::shading(args)? }, x, y));
    options::style(args, &mut panel.layers)?;
    options::finish(host, args, panel)
}

fn levels(args: &Args, extent: Extent) -> Result<Vec<f64>> {
    let count = match args.value("levels") {
        Value::None => 12,
        count if count.as_scalar().is_some() => args.size("levels")?,
        _ => {
            let levels = Series::new(&data::real(args, "levels")?)?;
            if !(1..=MAX_LEVELS).contains(&levels.len()) || levels.iter().any(|level| !level.is_finite()) {
                bail!("`levels` takes 1 to {MAX_LEVELS} finite values");
            }
            return Ok(levels.to_vec());
        }
    };
    if !(1..=MAX_LEVELS).contains(&count) {
        bail!("there can be 1 to {MAX_LEVELS} levels");
    }
    let inside = |most: usize| {
        let levels = if extent.low < extent.high { round_values(extent.low, extent.high, most) } else { Vec::new() };
        levels.into_iter().filter(|&level| extent.low < level && level < extent.high).collect::<Vec<_>>()
    };
    let nearest = [count + 1, 2 * count + 3].map(inside).into_iter().min_by_key(|levels| levels.len().abs_diff(count));
    Ok(nearest.unwrap_or_default())
}
