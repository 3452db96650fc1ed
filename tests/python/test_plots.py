"""Plots, judged by what a PNG decoder and an XML parser find in their files."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from figures import SVG, boxes, image, lines, reader, saved, svgs, texts
from harness import run
from PIL import Image

BLUE, VERMILION = (0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00)
SMALL = "size=(240, 180)"


def test_points_lie_where_the_axes_say(tmp_path):
    (svg,) = svgs(tmp_path, "plot([-3, 10, 42], [0.25, -1, 2.5])")
    (line,) = lines(svg)
    np.testing.assert_allclose(reader(svg, "middle", "x")(line[:, 0]), [-3, 10, 42], atol=0.1)
    np.testing.assert_allclose(reader(svg, "end", "y")(line[:, 1]), [0.25, -1, 2.5], atol=0.03)


@pytest.mark.parametrize("options", ["bins=7", "range=(-1, 2)", "5, (-2, 2), True, x**2"])
def test_histogram_heights_are_numpys(tmp_path, options):
    x = np.random.default_rng(1).normal(size=300)
    np.save(tmp_path / "x.npy", x)
    (svg,) = svgs(tmp_path, f"hist(x, {options})", setup='x = load("x.npy")')
    heights = eval(f"np.histogram(x, {options})")[0]
    np.testing.assert_allclose(boxes(svg)[:, 3], heights, atol=0.005 * heights.max())


def test_bars_stack_and_take_widths_and_colours(tmp_path):
    stacked, placed = svgs(
        tmp_path,
        "bar([0, 1], [1, 2]) + bar([0, 1], 3, bottom=[1, 2])",
        'bar([0, 2], [1, 2], 0.5, color=("vermilion", "blue"))',
    )
    np.testing.assert_allclose(boxes(stacked), [[-0.4, 0.4, 0, 1], [0.6, 1.4, 0, 2]], atol=0.03)
    np.testing.assert_allclose(boxes(stacked, "#D55E00"), [[-0.4, 0.4, 1, 4], [0.6, 1.4, 2, 5]], atol=0.03)
    np.testing.assert_allclose(boxes(placed), [[1.75, 2.25, 0, 2]], atol=0.03)


def test_dots_take_matplotlibs_sizes(tmp_path):
    (svg,) = svgs(tmp_path, 'scatter(0..4, 0..4, [36, 144, nan, 9], ["red", "blue", "red", "blue"])')
    pixel = float(svg.get("viewBox").split()[2]) / float(svg.get("width"))
    dots = [dot for dot in svg.iter(SVG + "circle") if dot.get("fill") == "#0072B2"]
    assert [float(dot.get("r")) / pixel for dot in dots[:2]] == [8, 2]


def test_a_band_fills_only_where_it_is_asked_to(tmp_path):
    (svg,) = svgs(tmp_path, "fill_between(0..6, 1, where=[true, true, false, true, true, true])")
    spans = [re.findall(r"(\d+),", band.get("points")) for band in svg.iter(SVG + "polygon")]
    ends = [[min(map(int, span)), max(map(int, span))] for span in spans]
    np.testing.assert_allclose(reader(svg, "middle", "x")(np.ravel(ends)), [0, 1, 3, 5], atol=0.03)


def test_contours_lie_at_their_levels(tmp_path):
    setup = "t = linspace(-3, 3, 61); X, Y = meshgrid(t, t)"
    (svg,) = svgs(tmp_path, 'contour(X, Y, hypot(X, Y), [1, 2.5], color="blue")', setup=setup)
    across, up = reader(svg, "middle", "x"), reader(svg, "end", "y")
    for ring, radius in zip(lines(svg), [1, 2.5], strict=True):
        np.testing.assert_allclose(np.hypot(across(ring[:, 0]), up(ring[:, 1])), radius, atol=0.04)


def test_colour_limits_set_the_ends_of_the_map(tmp_path):
    (svg,) = svgs(tmp_path, 'heatmap([[-5, 1, 9]], cmap="gray", vmin=0, vmax=4)')
    row = image(svg)[0, :, 0]
    np.testing.assert_allclose(row[[0, len(row) // 2, -1]], [0, 64, 255], atol=1)


def test_overlaid_histograms_share_their_bins(tmp_path):
    (svg,) = svgs(tmp_path, "hist(linspace(0, 10, 500)) + hist(linspace(2, 4, 500))")
    widths = [int(bar.get("width")) for bar in svg.iter(SVG + "rect") if bar.get("fill") in ("#0072B2", "#D55E00")]
    assert len(widths) > 10 and max(widths) - min(widths) <= 1


def test_gaps_break_the_line_and_lone_points_show(tmp_path):
    (svg,) = svgs(tmp_path, "plot([1, nan, 2, 3, inf, 4, 5, 6])")
    assert [len(line) for line in lines(svg)] == [2, 3]
    assert len(list(svg.iter(SVG + "circle"))) == 1


def test_overlaid_categories_share_an_axis(tmp_path):
    (svg,) = svgs(tmp_path, 'scatter(["p", "q"], [1, 2]) + scatter(["r", "p"], [3, 4])')
    places = {text.text.strip(): float(text.get("x")) for text in svg.iter(SVG + "text")}
    dots = [float(dot.get("cx")) for dot in svg.iter(SVG + "circle")]
    np.testing.assert_allclose(dots, [places[name] for name in "pqrp"], atol=10)


def test_a_heat_map_has_its_first_row_on_top(tmp_path):
    heat, colours = svgs(tmp_path, 'heatmap([0, 1; nan, 0], cmap="gray")', "imshow([[[255, 0, 0]], [[0, 0, 255]]])")
    corners = image(heat)[[0, 0, -1], [0, -1, 0]]
    assert corners.tolist() == [[0, 0, 0, 255], [255, 255, 255, 255], [0, 0, 0, 0]]
    assert image(colours)[[0, -1], 0, :3].tolist() == [[255, 0, 0], [0, 0, 255]]


def test_labels_stay_text(tmp_path):
    label = "</text><script>&\\\"' \x1b[31m\x07"
    (tmp_path / "label.txt").write_text(label)
    plot = "bar([s], [1], title=s, xlabel=s, ylabel=s, label=s)"
    (svg,) = svgs(tmp_path, plot, setup='s = read_text("label.txt")')
    assert texts(svg).count(re.sub("[\x1b\x07]", "\ufffd", label)) == 5
    assert not re.search("[\x1b\x07]", run(f's = read_text("label.txt")\n{plot}', tmp_path).stdout)


def test_awkward_data_draws_inside_the_figure(tmp_path):
    data = ["[]", "[3]", "[2, 2, 2]", "[0, 0]", "[nan, inf]", "[-1e308, 1.7e308]", "[5e-324, 1e-320]", "[1, 1 + 1e-15]"]
    kinds = ["plot(v)", "plot(v, v)", "scatter(v, v, color=v)", "bar(v, v)", "hist(v)", "hist(v, bins=3)"]
    kinds += ["errorbar(v, v, abs(v))", "fill_between(v, v)", "heatmap(v[none])", "imshow(v[none])"]
    kinds += ["step(v, v)", "stem(v)", "boxplot(v)", "axhline(v) + axvline(v)", "quiver(v, v, v, v)", "spy(v[none])"]
    kinds += ['plot(v, v, aspect="equal")', 'heatmap(abs(v[none]) + 5e-324, norm="log")']
    kinds += ["plot(v, xlim=(0, 1e-300), ylim=(1e308, none))", 'plot(abs(v) + 5e-324, yscale="log")']
    plots = [f"(v => {kind})(f64({values}))" for values in data for kind in kinds]
    plots += [f"{kind}(square({values}))" for values in data[1:] for kind in ("contourf", "surface")]
    setup = "square(v) = [v[0], v[-1]; v[-1], v[0]]"
    for plot, path in zip(plots, saved(tmp_path, plots, "svg", setup), strict=True):
        geometry = re.findall(r' (?:points|c?x|c?y)="([^"]*)"', path.read_text())
        assert all(0 <= int(number) <= 7200 for number in re.split("[ ,]+", " ".join(geometry).strip())), plot
        assert not re.search("nan|inf", " ".join(texts(ElementTree.parse(path).getroot())), re.IGNORECASE), plot
    run("\n".join([setup] + [f"show({plot})" for plot in plots]))


def test_a_million_points_stay_small_and_keep_their_spikes(tmp_path):
    x = np.random.default_rng(2).normal(size=1_000_000)
    x[654_321] = 40
    np.save(tmp_path / "x.npy", x)
    plots = ["plot(x)", "scatter(x[::-1], x)", "heatmap(reshape(x, 1000, 1000))"]
    paths = saved(tmp_path, plots, "svg", 'x = load("x.npy")')
    assert all(path.stat().st_size < 1_000_000 for path in paths)
    line, scatter, heat = (ElementTree.parse(path).getroot() for path in paths)
    assert reader(line, "end", "y")(lines(line)[0][:, 1].min()) == pytest.approx(40, abs=0.3)
    dots = image(scatter)
    assert dots[: len(dots) // 10, :, 3].max() > 100
    assert (image(heat)[..., :3] == (253, 231, 37)).all(axis=2).any()


def test_small_layers_stay_shapes_beside_large_ones(tmp_path):
    panel = 'scatter(randn(20000), randn(20000)) + errorbar(0..24, 0..24, 1, color="vermilion")'
    (path,) = saved(tmp_path, [f"subplots(({panel} for _ in 0..9))"], "svg")
    assert path.stat().st_size < 1_000_000
    assert len(lines(ElementTree.parse(path).getroot(), "#D55E00")) >= 9 * 24


def test_png_shows_what_svg_holds(tmp_path):
    plot = f"bar([0], [1], xlim=(-1, 1), {SMALL}) + plot([-1, 1], [1.5, 1.5])"
    picture = Image.open(saved(tmp_path, [plot], "png")[0])
    assert picture.size == (480, 360) and picture.info["dpi"][0] == pytest.approx(192, abs=0.1)
    (svg,) = svgs(tmp_path, plot)
    pixels = np.asarray(picture.convert("RGB"))
    bar = next(rect for rect in svg.iter(SVG + "rect") if rect.get("fill") == "#0072B2")
    assert (pixels == BLUE).all(axis=2).sum() == pytest.approx(
        int(bar.get("width")) * int(bar.get("height")) / 25, 0.03
    )
    x, y = lines(svg, "#D55E00")[0].mean(axis=0) / 5
    assert tuple(pixels[int(y), int(x)]) == VERMILION


def test_braille_has_axes_and_a_legend():
    shown = run('plot([0, 10], [0, 10], label="rise", title="Ramp")').stdout.splitlines()
    assert shown[0].strip() == "Ramp" and "rise" in shown[-1] and shown[-2].split()[::5] == ["0", "10"]
    starts = [found.start() for line in shown[1:-3] if (found := re.search("[\u2801-\u28ff]", line))]
    assert len(starts) > 8 and starts == sorted(starts, reverse=True)
