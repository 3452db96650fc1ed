//! Plots of a matrix: `heatmap`, `imshow`, `contour`, `contourf` and `spy`.

use sumac_array::{Array, Result, View, bail, error, memory, shape};
use sumac_runtime::{Args, Host, Value};

use super::{data, options, styling};
use crate::axis::{Axis, Extent};
use crate::contour::coarsen;
use crate::figure::Panel;
use crate::grid::{Grid, edges};
use crate::layer::{Layer, Mark, Series};
use crate::scale::{AxisOptions, Kind};
use crate::text::printable;
use crate::ticks::{round_step, round_values};

const MAX_LEVELS: usize = 100;

/// A matrix with the positions of its columns and rows, and the panel that holds any names for them.
struct Surface {
    grid: Grid,
    x: Series,
    y: Series,
    panel: Panel,
}

pub(super) fn matrix(args: &Args, name: &str) -> Result<Grid> {
    let array = data::real(args, name)?;
    let &[rows, cols] = array.shape() else {
        bail!("`{}` needs a matrix, and this array has shape {}", args.name(), shape::format(array.shape()));
    };
    Ok(Grid { rows, cols, channels: 1, values: Series::new(&array)? })
}

fn surface(args: &Args) -> Result<Surface> {
    let mut panel = Panel::of(Vec::new(), Kind::Numbers, Kind::Numbers);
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
                let series;
                (series, options.kind) = match data::dates(&names)?.filter(|(dates, _)| is_monotone(dates)) {
                    Some(dates) => dates,
                    None => (
                        Series::positions(names.len())?,
                        Kind::Names(names.iter().map(|name| printable(name)).collect()),
                    ),
                };
                series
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
    if !is_monotone(&nodes) || nodes.iter().any(|node| !node.is_finite()) {
        bail!("the positions must be finite, and all rise or all fall");
    }
    Ok(nodes)
}

fn is_monotone(nodes: &[f64]) -> bool {
    nodes.is_sorted_by(|a, b| a < b) || nodes.is_sorted_by(|a, b| a > b)
}

fn cells(host: &mut dyn Host, args: &Args, surface: Surface, is_matrix: bool, is_square: bool) -> Result<Value> {
    let Surface { grid, x, y, mut panel } = surface;
    let is_log = |name| Ok::<_, sumac_array::Error>(options::is_log(args, name)? == Some(true));
    let (x, y) = (edges(&x, is_log("xscale")?)?, edges(&y, is_log("yscale")?)?);
    let is_empty = grid.values.is_empty();
    let layer = Layer::new(Mark::Cells { grid, shading: styling::shading(args)?, is_matrix, is_square }, x, y);
    panel.layers.extend(Some(styling::shaded(args, layer)?).filter(|_| !is_empty));
    options::finish(host, args, panel)
}

pub(super) fn heatmap(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let surface = surface(args)?;
    let is_matrix = args.is_none("z") || !matches!(surface.panel.y.kind, Kind::Numbers);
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
        if styling::has_shading(args) || !args.is_none("label") {
            bail!("cmap=, label= and the like do not apply to an image that has its own colours");
        }
        let full = if image.dtype().is_integer() { 255.0 } else { 1.0 };
        if values.iter().any(|&value| value < 0.0 || value > full) {
            host.warn(error!("`imshow` clips the channels to the range from 0 to {full}"; "scale the image first"));
        }
        values = Series::from_fn(values.len(), |at| (values[at] / full).clamp(0.0, 1.0))?;
    }
    let (grid, x, y) = (Grid { rows, cols, channels, values }, Series::positions(cols)?, Series::positions(rows)?);
    cells(host, args, Surface { grid, x, y, panel: Panel::of(Vec::new(), Kind::Numbers, Kind::Numbers) }, true, true)
}

pub(super) fn contour(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let is_filled = args.name() == "contourf";
    // As in Matplotlib, the levels may follow a lone matrix.
    if args.is_none("z") && args.is_none("levels") {
        *args.value_mut("levels") = args.take("y");
        *args.value_mut("y") = Value::None;
    }
    let Surface { grid, x, y, mut panel } = surface(args)?;
    if grid.rows < 2 || grid.cols < 2 {
        bail!(
            "`{}` needs at least 2 rows and 2 columns, and this matrix is {} by {}",
            args.name(),
            grid.rows,
            grid.cols
        );
    }
    let (grid, x, y) = coarsen(grid, x, y)?;
    let shading = styling::shading(args)?;
    let levels = levels(args, Extent::of(&grid.values, shading.is_log), shading.is_log, is_filled)?;
    if levels.is_empty() {
        host.warn(error!("`{}` has no lines to draw: the values are all the same, or not finite", args.name()));
    }
    let layer = Layer::new(Mark::Contour { grid, levels, shading, is_filled }, x, y);
    if is_filled {
        panel.layers.push(styling::shaded(args, layer)?);
    } else {
        panel.layers.push(layer);
        styling::apply(args, &mut panel.layers)?;
    }
    options::finish(host, args, panel)
}

/// Lines lie inside the range of the values, and bands cover it.
fn levels(args: &Args, extent: Extent, is_log: bool, is_filled: bool) -> Result<Vec<f64>> {
    let count = match args.value("levels") {
        Value::None => 12,
        count if count.as_scalar().is_some() => args.size("levels")?,
        _ => {
            let levels = Series::new(&data::real(args, "levels")?)?;
            if !(1..=MAX_LEVELS).contains(&levels.len()) || levels.iter().any(|level| !level.is_finite()) {
                bail!("`levels` takes 1 to {MAX_LEVELS} finite values");
            }
            if is_filled && (levels.len() < 2 || !levels.is_sorted_by(|a, b| a < b)) {
                bail!("the `levels` of `contourf` are at least two values that rise");
            }
            return Ok(levels.to_vec());
        }
    };
    if !(1..=MAX_LEVELS).contains(&count) {
        bail!("there can be 1 to {MAX_LEVELS} levels");
    }
    if extent.is_empty() {
        return Ok(Vec::new());
    }
    let (low, high) = Axis::new(extent, [0.0; 2], [None; 2]).bounds();
    let round = |most: usize| {
        let mut levels = if is_log && high - low >= 1.0 {
            let step = round_step(low, high, most).max(1.0) as i32;
            let digits: &[i32] = if 3.0 * (high - low) <= most as f64 { &[1, 2, 5] } else { &[1] };
            let decades = (low.floor() as i32).div_euclid(step)..=(high.ceil() as i32).div_euclid(step) + 1;
            decades
                .flat_map(|at| digits.iter().filter_map(move |digit| format!("{digit}e{}", at * step).parse().ok()))
                .collect()
        } else {
            let [low, high] = [low, high].map(|end| if is_log { 10f64.powf(end).min(f64::MAX) } else { end });
            let (inner, step) = (round_values(low, high, most), round_step(low, high, most));
            let (first, last) =
                (inner.first().map_or(low, |first| first - step), inner.last().map_or(high, |last| last + step));
            [vec![first.max(f64::MIN)], inner, vec![last.min(f64::MAX)]].concat()
        };
        levels.retain(|&level| extent.admits(level));
        let first = levels.partition_point(|&level| level <= extent.low);
        let last = levels.partition_point(|&level| level < extent.high).max(first);
        if is_filled { &levels[first.saturating_sub(1)..(last + 1).min(levels.len())] } else { &levels[first..last] }
            .to_vec()
    };
    Ok([count + 1, 2 * count + 3]
        .map(round)
        .into_iter()
        .min_by_key(|levels| levels.len().abs_diff(count))
        .unwrap_or_default())
}

pub(super) fn spy(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let precision = options::number(args, "precision", 0.0..=f64::MAX)?.unwrap_or(0.0);
    let Some(&[rows, cols]) = args.value("matrix").shape() else {
        bail!("`spy` needs a matrix, not {}", args.value("matrix").describe());
    };
    let sparse = args.value("matrix").as_sparse();
    let array = sparse.map_or_else(|| args.tensor("matrix"), |matrix| Ok(matrix.values().clone()))?.peek()?;
    let sizes = match array.dtype().is_complex() {
        true => {
            let values = array.values::<sumac_array::C128>()?;
            Series::from_fn(values.len(), |at| values[at].norm())?
        }
        false => Series::new(&array)?,
    };
    let entries = || (0..sizes.len()).filter(|&at| sizes[at].abs() > precision || sizes[at].is_nan());
    memory::check(32 * entries().count())?;
    let place = |at: usize| sparse.map_or_else(|| (at / cols, at % cols), |matrix| matrix.pattern().place(at));
    let entries: Vec<(usize, usize)> = entries().map(place).collect();
    let x = Series::from_fn(entries.len(), |at| entries[at].1 as f64)?;
    let y = Series::from_fn(entries.len(), |at| entries[at].0 as f64)?;
    let mut layers = vec![Layer::new(Mark::Pattern { rows, cols }, x, y)];
    styling::apply(args, &mut layers)?;
    options::finish(host, args, Panel::of(layers, Kind::Numbers, Kind::Numbers))
}
