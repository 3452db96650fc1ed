//! The library's plotting functions.

mod arranging;
mod boxplot;
mod data;
mod fields;
mod guides;
mod histogram;
mod matrices;
mod options;
mod series;
mod styling;

use sumac_array::Result;
use sumac_runtime::{Args, Def, Host, Value};

use crate::text::Formula;

/// The options that several functions have.
macro_rules! group {
    (line) => {
        ", linestyle=none, linewidth=none"
    };
    (marker) => {
        ", marker=none, markersize=none, markerfacecolor=none"
    };
    (shading) => {
        ", cmap=none, vmin=none, vmax=none, norm=none, colorbar=none"
    };
}

/// A function that makes one panel. All take the same options after their own parameters and groups.
macro_rules! panel_function {
    ($start:literal, [$($group:ident),*], $help:literal, $body:expr, $example:literal => $printed:literal) => {
        Def::native(
            concat!(
                $start,
                $(group!($group),)*
                ", [label]=none, color=none, alpha=none, title=none, xlabel=none, ylabel=none, xlim=none, ylim=none, \
                 xscale=none, yscale=none, xticks=none, yticks=none, [xticklabels]=none, [yticklabels]=none, \
                 aspect=none, grid=none, box=none, legend=none, fontsize=none, size=none)"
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
        "plot(x=none, y=none, b=none, fmt=none, *, f=none, a=none",
        [line, marker],
        "A line plot: `plot(y)`, `plot(x, y)`, a line for each column of a matrix, or `plot(f, a, b)` for a \
         function from `a` to `b`. A format string such as \"r--o\" may follow the data. Dates get a time axis, and NaN \
         and infinity leave gaps. `p + q` overlays plots, and `save` writes one as svg, pdf or png. `xlim` and `ylim` \
         are pairs, the scales are \"linear\" or \"log\", `legend` is a place such as \"best\" or false, widths and \
         `fontsize` are in points, and `size` is (width, height) in pixels, 96 to the inch.",
        series::plot,
        "plot(sin, 0, 2 * pi, title=\"Sine\") + plot([0, 6], [0, 0], \"k--\")" => "<plot \"Sine\": 2 × line>"
    ),
    panel_function!(
        "step(x, y=none, fmt=none, *, where=\"pre\"",
        [line, marker],
        "A staircase. Each height holds up to its x, or from its x on if `where` is \"post\", or around it if \"mid\".",
        series::step,
        "step([0, 1, 3], [1, 0.8, 0.5], where=\"post\")" => "<plot: steps>"
    ),
    panel_function!(
        "stem(x, y=none, fmt=none, *, bottom=0",
        [line, marker],
        "A marker at each point, on a line that rises from `bottom`.",
        series::stem,
        "stem([1, -0.5, 0.25])" => "<plot: stems>"
    ),
    panel_function!(
        "scatter(x, y, s=none, c=none, *",
        [marker, shading],
        "A dot at each (x, y). `color` (or `c`) may be an array of numbers, which gets a colour bar, or of text, \
         which gets a legend. `s` gives the dots' sizes in square points.",
        series::scatter,
        "scatter([1, 2, 3], [2, 1, 3], color=[\"a\", \"b\", \"a\"])" => "<plot: 2 × scatter>"
    ),
    panel_function!(
        "bar(x, height=none, width=none, bottom=none, *, yerr=none",
        [],
        "A bar at each number, date or name in `x`. The columns of a matrix, and overlaid bar charts, stand side by \
         side; `bar(x, a) + bar(x, b, bottom=a)` stacks them. `color` may have one name for each bar, and `yerr` adds error bars.",
        series::bar,
        "bar([\"ash\", \"elm\"], [12, 7])" => "<plot: bar chart>"
    ),
    panel_function!(
        "hist([x], bins=none, range=none, density=false, weights=none, *, histtype=\"bar\"",
        [line],
        "A histogram, or one for each array of a list or column of a matrix. `bins` is a count or the edges; by \
         default they are round numbers that suit the data. `range` is the pair that they span. `density=true` scales \
         the area to 1, and `histtype=\"step\"` draws only the outline.",
        histogram::hist,
        "hist([1, 2, 2, 3], bins=3)" => "<plot: histogram>"
    ),
    panel_function!(
        "boxplot([x], *, by=none, [tick_labels]=none, positions=none, widths=none, whis=1.5, showfliers=true, linewidth=none",
        [],
        "A box from the first to the third quartile, for each array of a list, column of a matrix or group of `by`. \
         Whiskers reach the farthest values within `whis` times its height, and those beyond are circles.",
        boxplot::boxplot,
        "boxplot([1, 2, 9, 4], by=[\"a\", \"a\", \"b\", \"b\"])" => "<plot: box plot>"
    ),
    panel_function!(
        "errorbar(x, y, yerr=none, xerr=none, fmt=none, *, capsize=none",
        [line, marker],
        "Points with error bars. An error is one number, one for each point, or two rows: below and above. \
         `fmt=\"o-\"` joins the points.",
        series::errorbar,
        "errorbar([1, 2], [3, 5], [0.2, 0.4])" => "<plot: error bars>"
    ),
    panel_function!(
        "fill_between(x, y1, y2=0, where=none, *",
        [],
        "A band between two curves, at the points `where` is true. In an overlay, the nth band takes the colour of the nth line.",
        series::fill_between,
        "fill_between([0, 1], [1, 2], [2, 4])" => "<plot: band>"
    ),
    panel_function!(
        "axhline(y=0, xmin=0, xmax=1, *",
        [line],
        "A level line at `y`, or at each of several. It runs from `xmin` to `xmax`, as shares of the axes' width.",
        guides::rule,
        "plot([1, 3, 2]) + axhline(2, linestyle=\"--\")" => "<plot: line, rule>"
    ),
    panel_function!(
        "axvline(x=0, ymin=0, ymax=1, *",
        [line],
        "An upright line at `x`, or at each of several. It runs from `ymin` to `ymax`, as shares of the axes' height.",
        guides::rule,
        "axvline(\"2024-03-01\", label=\"launch\")" => "<plot: rule>"
    ),
    panel_function!(
        "axhspan(ymin, ymax, xmin=0, xmax=1, *",
        [],
        "A level stripe from `ymin` to `ymax`, behind the data.",
        guides::span,
        "axhspan(-1, 1)" => "<plot: span>"
    ),
    panel_function!(
        "axvspan(xmin, xmax, ymin=0, ymax=1, *",
        [],
        "An upright stripe from `xmin` to `xmax`, behind the data.",
        guides::span,
        "axvspan(2, 3, color=\"orange\")" => "<plot: span>"
    ),
    panel_function!(
        "annotate(text, xy, xytext=none, *, xycoords=\"data\", textcoords=none, arrow=true, ha=none, va=none, rotation=0",
        [],
        "Text beside the point `xy`, or at `xytext` with an arrow to that point. Places are in \"data\" or \
         \"axes fraction\", and `textcoords` may also be \"offset points\". `ha` and `va` align the text, and `fontsize` is its own.",
        guides::annotate,
        "annotate(\"peak\", (1, 3), (1.5, 3.5))" => "<plot: note>"
    ),
    panel_function!(
        "heatmap(x, y=none, z=none, *",
        [shading],
        "A matrix as colours, with a colour bar: `heatmap(z)`, with the first row on top, or `heatmap(x, y, z)`, with \
         a number, date or name for each column and row. `cmap` names a colour map, such as \"magma\" or \"RdBu_r\", \
         `vmin` and `vmax` are the values at its ends, and `norm` may be \"log\".",
        matrices::heatmap,
        "heatmap(eye(3))" => "<plot: heat map>"
    ),
    panel_function!(
        "imshow(image, *",
        [shading],
        "An image with square pixels: a matrix, or rows by columns by 3 or 4 channels, as floats from 0 to 1 or \
         integers from 0 to 255.",
        matrices::imshow,
        "imshow(ones(4, 4, 3))" => "<plot: image>"
    ),
    panel_function!(
        "contour(x, y=none, z=none, levels=none, *",
        [line, shading],
        "Contour lines: `contour(z)` or `contour(x, y, z)`, with `x` along the columns. `levels` is a rough count or \
         the values.",
        matrices::contour,
        "contour(eye(3), levels=[0.5])" => "<plot: contours>"
    ),
    panel_function!(
        "contourf(x, y=none, z=none, levels=none, *",
        [shading],
        "As `contour`, but with a colour between each two levels. What lies outside the levels stays blank.",
        matrices::contour,
        "contourf(eye(3), levels=[0, 0.5, 1])" => "<plot: filled contours>"
    ),
    panel_function!(
        "spy(matrix, *, precision=0",
        [marker],
        "Where a matrix, dense or sparse, has entries larger in size than `precision`.",
        matrices::spy,
        "spy(eye(3))" => "<plot: sparsity pattern>"
    ),
    panel_function!(
        "quiver(x, y, u=none, v=none, c=none, *, scale=none, linewidth=none",
        [shading],
        "Arrows: `quiver(x, y, u, v)`, or `quiver(u, v)` at the columns and rows, coloured by `c` if it is given. Each \
         reaches to (x + u / scale, y + v / scale); by default the longer ones about reach their neighbours.",
        fields::quiver,
        "quiver([0, 1], [0, 0], [1, 0], [1, 1])" => "<plot: arrows>"
    ),
    panel_function!(
        "tripcolor(x, y, triangles=none, c=none, *, facecolors=none, shading=\"flat\", edgecolors=none, linewidth=none",
        [shading],
        "Values on a mesh. Each row of `triangles` numbers three points; `tripcolor(x, y, c)` finds Delaunay's. `c` has \
         a value for each point or each triangle, and `shading=\"gouraud\"` blends those of the points.",
        fields::tripcolor,
        "tripcolor([0, 1, 0], [0, 0, 1], [[0, 1, 2]], [1, 2, 3])" => "<plot: triangles>"
    ),
    panel_function!(
        "surface(x, y=none, z=none, *, elev=none, azim=none, zlabel=none, zlim=none, zscale=none, zticks=none, \
         [zticklabels]=none, edgecolor=none, linewidth=none",
        [shading],
        "A surface in three dimensions: `surface(z)` or `surface(x, y, z)`, where `x` and `y` are vectors or matrices. \
         It is seen from `elev` degrees above and `azim` around, by default 30 and -60.",
        fields::surface,
        "surface(eye(3), zlabel=\"height\")" => "<plot: surface>"
    ),
    Def::native(
        "twinx(plot)",
        "The plot with its y axis on the right, so that `p + twinx(q)` has one for each.",
        arranging::twinx,
    )
    .not_exportable()
    .examples(&[("plot([1, 2]) + twinx(bar([30, 20], ylabel=\"rain\"))", "<plot: line, bar chart>")]),
    Def::native(
        "subplots([plots], *, cols=none, sharex=false, sharey=false, width_ratios=none, height_ratios=none, title=none, \
         fontsize=none, size=none)",
        "Arranges plots in a grid, row by row. By default up to three stand in a row. `sharex` and `sharey` are true, \
         \"row\" or \"col\".",
        arranging::subplots,
    )
    .not_exportable()
    .examples(&[("subplots((plot([1, 2]), hist([1, 2])), cols=2)", "<plot: 2 panels>")]),
    Def::native(
        "tex(source)",
        "Maths for a plot's labels, in TeX: Greek letters and common symbols, `_`, `^`, `\\frac`, `\\sqrt`, accents, \
         `\\mathrm` and `\\text`. If the source has dollar signs, only what is between them is maths.",
        |_, args| args.read("source", |value| Formula::parse(value.to_text()?)).map(Value::object),
    )
    .not_exportable()
    .examples(&[("plot([1, 2], title=tex(r\"\\omega_0 t^2\"))", "<plot \"ω₀t²\": line>")]),
    Def::native("show(value, *, update=false)", "Displays a plot, or any other value, in the middle of a script or loop. With `update=true` it takes the place \
         of the last value shown so, at most ten times a second: a live loss curve, say.", show)
        .output()
        .not_exportable()
        .examples(&[("show(none)", "none")]),
];

fn show(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    if !args.is_none("value") {
        host.show(args.value("value"), args.flag("update")?)?;
    }
    Ok(Value::None)
}
