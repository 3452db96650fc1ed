//! The library's plotting functions.

mod data;
mod histogram;
mod options;
mod series;
mod surfaces;

use sumac_array::{Result, bail};
use sumac_runtime::{Args, Def, Host, Value};

use crate::Plot;

/// A function that makes one panel. All take the same options after their own parameters.
macro_rules! panel_function {
    ($start:literal, $help:literal, $body:expr, $example:literal => $printed:literal) => {
        Def::native(
            concat!(
                $start,
                ", title=none, xlabel=none, ylabel=none, label=none, color=none, xlim=none, ylim=none, \
                 xscale=none, yscale=none, size=none)"
            ),
            $help,
            $body,
        )
        .not_exportable()
        .examples(&[($example, $printed)])
    };
}

pub(crate) const DEFS: &[Def] = &[
    panel_function!(
        "plot(x=none, y=none, b=none, *, f=none, a=none",
        "A line plot: `plot(y)`, `plot(x, y)`, a line for each column of a matrix, or `plot(f, a, b)` for a \
         function from `a` to `b`. NaN and infinity leave gaps. `p + q` overlays plots, and `save` writes one as svg or png. `xlim` \
         and `ylim` are pairs, the scales are \"linear\" or \"log\", and `size` is (width, height) in pixels.",
        series::plot,
        "plot(sin, 0, 2 * pi, title=\"Sine\") + plot([0, 6], [0, 0])" => "<plot \"Sine\": 2 × line>"
    ),
    panel_function!(
        "scatter(x, y, s=none, c=none, *, cmap=none, vmin=none, vmax=none",
        "A dot at each (x, y). `color` (or `c`) may be an array of numbers, which gets a colour bar, or of text, \
         which gets a legend. `s` gives the dots' sizes in square points.",
        series::scatter,
        "scatter([1, 2, 3], [2, 1, 3], color=[\"a\", \"b\", \"a\"])" => "<plot: 2 × scatter>"
    ),
    panel_function!(
        "bar(x, height=none, width=none, bottom=none, *",
        "A bar at each number or name in `x`. The columns of a matrix, and overlaid bar charts, stand side by side; \
         `bar(x, a) + bar(x, b, bottom=a)` stacks them. `color` may have one name for each bar.",
        series::bar,
        "bar([\"ash\", \"elm\"], [12, 7])" => "<plot: bar chart>"
    ),
    panel_function!(
        "hist([x], bins=none, range=none, density=false, weights=none, *",
        "A histogram, or one for each array of a list or column of a matrix. `bins` is a count or the edges; by \
         default they are round numbers that suit the data. `range` is the pair that they span. `density=true` scales the area to 1.",
        histogram::hist,
        "hist([1, 2, 2, 3], bins=3)" => "<plot: histogram>"
    ),
    panel_function!(
        "errorbar(x, y, yerr=none, xerr=none, *",
        "Points with error bars. An error is one number, one for each point, or two rows: below and above.",
        series::errorbar,
        "errorbar([1, 2], [3, 5], [0.2, 0.4])" => "<plot: error bars>"
    ),
    panel_function!(
        "fill_between(x, y1, y2=0, where=none, *",
        "A band between two curves, at the points `where` is true. In an overlay, the nth band takes the colour of the nth line.",
        series::fill_between,
        "fill_between([0, 1], [1, 2], [2, 4])" => "<plot: band>"
    ),
    panel_function!(
        "heatmap(x, y=none, z=none, *, cmap=none, vmin=none, vmax=none",
        "A matrix as colours, with a colour bar: `heatmap(z)`, with the first row on top, or `heatmap(x, y, z)`, with \
         a number or name for each column and row. `cmap` is \"viridis\", \"gray\" or \"diverging\", and \
         `vmin` and `vmax` are the values at its ends.",
        surfaces::heatmap,
        "heatmap(eye(3))" => "<plot: heat map>"
    ),
    panel_function!(
        "imshow(image, *, cmap=none, vmin=none, vmax=none",
        "An image with square pixels: a matrix, or rows by columns by 3 or 4 channels, as floats from 0 to 1 or \
         integers from 0 to 255.",
        surfaces::imshow,
        "imshow(ones(4, 4, 3))" => "<plot: image>"
    ),
    panel_function!(
        "contour(x, y=none, z=none, levels=none, *, cmap=none, vmin=none, vmax=none",
        "Contour lines: `contour(z)` or `contour(x, y, z)`, with `x` along the columns. `levels` is a rough count or \
         the values.",
        surfaces::contour,
        "contour(eye(3), levels=[0.5])" => "<plot: contours>"
    ),
    Def::native(
        "subplots([plots], *, cols=none, title=none, size=none)",
        "Arranges plots in a grid, row by row. By default up to three stand in a row.",
        subplots,
    )
    .not_exportable()
    .examples(&[("subplots((plot([1, 2]), hist([1, 2])), cols=2)", "<plot: 2 panels>")]),
    Def::native("show(value)", "Displays a plot, or any other value, in the middle of a script or loop.", show)
        .output()
        .not_exportable()
        .examples(&[("show(none)", "none")]),
];

fn subplots(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let items = match args.value("plots") {
        Value::Tuple(items) => items.to_vec(),
        other => vec![other.clone()],
    };
    let as_plot = |item: &Value| match item.as_object::<Plot>() {
        Some(plot) => Ok(plot.clone()),
        None => bail!("`subplots` arranges plots, not {}", item.describe(); "write `subplots((p, q), cols=2)`"),
    };
    let plots = items.iter().map(as_plot).collect::<Result<Vec<_>>>()?;
    let squarish = if plots.len() <= 3 { plots.len() } else { (plots.len() - 1).isqrt() + 1 };
    let cols = args.optional("cols", Args::size)?.unwrap_or(squarish).min(plots.len());
    if cols == 0 {
        bail!("`subplots` needs at least one plot and one column");
    }
    Plot::of_cells(plots, cols, options::caption(args, "title")?, options::size(args)?).map(Value::object)
}

fn show(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    if !args.is_none("value") {
        host.show(args.value("value"))?;
    }
    Ok(Value::None)
}
