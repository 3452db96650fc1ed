"""Figures for papers: styles, time axes, the newer marks, maths and PDF, against NumPy, SciPy and PDFium."""

import re
from datetime import datetime

import numpy as np
import pypdfium2
import pytest
from figures import SVG, image, in_data, lines, reader, saved, svgs, texts
from harness import run
from PIL import Image
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial import Delaunay


def vertices(element):
    return np.array(re.findall(r"(-?\d+),(-?\d+)", element.get("points")), float)


def places(svg, coordinate="x"):
    return {text.text: float(text.get(coordinate)) for text in svg.iter(SVG + "text")}


def picture(path):
    return np.asarray(Image.open(path).convert("RGB")).astype(int)


def test_dates_lie_at_their_times_whatever_their_spelling_and_order(tmp_path):
    (svg,) = svgs(tmp_path, 'plot(["2004-03-01", "2008-07-15"], [1, 2]) + plot(["31/12/2001", "", "1 Feb 2003"], 0..3)')
    years = {int(text): x for text, x in places(svg).items() if re.fullmatch(r"20\d\d", text)}
    assert sorted(years, key=years.get) == list(range(2002, 2009))
    day = np.poly1d(np.polyfit(list(years.values()), [datetime(year, 1, 1).toordinal() for year in years], 1))
    drawn = [*lines(svg)[0][:, 0], *(float(dot.get("cx")) for dot in svg.iter(SVG + "circle"))]
    dates = [(2004, 3, 1), (2008, 7, 15), (2001, 12, 31), (2003, 2, 1)]
    np.testing.assert_allclose(day(drawn), [datetime(*date).toordinal() for date in dates], atol=1)


def test_limits_and_guides_take_dates(tmp_path):
    line = 'plot(["2020-01-01", "2021-01-01"], [0, 1], xlim=("2020-02-15", "2020-07-15"))'
    (svg,) = svgs(tmp_path, f'{line} + axvline("1 May 2020", color="red")')
    assert {"Mar", "Jul", "2020"} <= set(texts(svg)) and "Feb" not in texts(svg)
    assert lines(svg, "#D62728")[0][0, 0] == pytest.approx(places(svg)["May"], abs=1)


def test_no_two_of_many_lines_look_alike(tmp_path):
    (svg,) = svgs(tmp_path, "plot(0..3, (0..3)[:, none] * (1..33))")
    drawn = [line for line in svg.iter(SVG + "polyline") if len(vertices(line)) == 3]
    assert len({(line.get("stroke"), line.get("stroke-dasharray")) for line in drawn}) == 32


def test_a_format_string_is_short_for_options(tmp_path):
    options = 'plot(0..3, color="red", linestyle="dashed", marker="s")'
    short, long, markers, sized = saved(
        tmp_path, ['plot(0..3, "r--s")', options, 'plot(0..3, "o")', "plot(0..3, linewidth=3, alpha=0.5)"], "svg"
    )
    assert short.read_text() == long.read_text() and "stroke-dasharray" in short.read_text()
    assert markers.read_text().count("<circle") == 3 and 'stroke="#0072B2"' not in markers.read_text()
    assert re.search(r'stroke-opacity="0\.50\d" stroke-width="40"', sized.read_text())


def test_colours_are_written_as_in_matplotlib(tmp_path):
    colours = ['"steelblue"', '"tab:orange"', '"0.2"', "(1, 0, 0.6)"]
    (svg,) = svgs(tmp_path, " + ".join(f"plot(0..3, color={colour})" for colour in colours))
    assert all(lines(svg, code) for code in ("#4682B4", "#FF7F0E", "#333333", "#FF0099"))


@pytest.mark.parametrize("height", [1, 1e-3, 40])
def test_an_equal_aspect_keeps_a_slope(tmp_path, height):
    (svg,) = svgs(tmp_path, f'plot([0, 1], [0, {height}], aspect="equal", size=(2000, 2000))')
    across, up = np.ptp(lines(svg)[0], axis=0)
    assert up / across == pytest.approx(height, rel=0.04)


def test_the_legend_goes_where_it_is_told_or_where_there_is_room(tmp_path):
    rising, falling, told, hidden = svgs(
        tmp_path,
        'plot([0, 1], label="a", legend="best")',
        'plot([1, 0], label="a", legend="best")',
        'plot([0, 1], label="a", legend="lower right")',
        'plot([0, 1], label="a", legend=false)',
    )
    corners = [(places(svg)["a"] > 3600, places(svg, "y")["a"] > 2200) for svg in (rising, falling, told)]
    assert corners == [(False, False), (True, False), (True, True)] and "a" not in texts(hidden)


def test_chosen_ticks_and_font_size(tmp_path):
    (svg,) = svgs(tmp_path, 'plot([0, 1], xticks=[0, 0.25, 2], yticks=[0, 1], yticklabels=["off", "on"], fontsize=6)')
    assert texts(svg) == ["0.00", "0.25", "2.00", "off", "on"]
    assert {text.get("font-size") for text in svg.iter(SVG + "text")} == {"80"}
    assert lines(svg)[0][1, 0] == pytest.approx((places(svg)["0.00"] + places(svg)["2.00"]) / 2, abs=1)


def test_each_y_axis_measures_its_own_line(tmp_path):
    (svg,) = svgs(tmp_path, "plot([1, 3, 2]) + twinx(plot([700, 100, 400]))")
    np.testing.assert_allclose(reader(svg, "end", "y")(lines(svg)[0][:, 1]), [1, 3, 2], atol=0.01)
    np.testing.assert_allclose(reader(svg, "start", "y")(lines(svg, "#D55E00")[0][:, 1]), [700, 100, 400], atol=2)


def test_shared_axes_have_one_range_and_one_set_of_labels(tmp_path):
    panels = 'plot([0, 4], [0, 1], yticks=[]), plot([3, 9], [0, 1000], color="red", yticks=[])'
    (svg,) = svgs(tmp_path, f"subplots(({panels}), cols=1, sharex=true)")
    assert len(set(texts(svg))) == len(texts(svg))
    drawn = np.concatenate([lines(svg)[0][:, 0], lines(svg, "#D62728")[0][:, 0]])
    np.testing.assert_allclose(reader(svg, "middle", "x")(drawn), [0, 4, 3, 9], atol=0.01)


def test_a_log_colour_scale_and_a_reversed_map(tmp_path):
    (svg,) = svgs(tmp_path, 'heatmap([[1, 10, 10000]], cmap="gray_r", norm="log")')
    row = image(svg)[0, :, 0]
    np.testing.assert_allclose(row[[0, len(row) // 2, -1]], [255, 191, 0], atol=1)


@pytest.mark.parametrize(("where", "x"), [("pre", 0), ("post", 4), ("mid", 2)])
def test_steps_change_height_where_they_are_told(tmp_path, where, x):
    (svg,) = svgs(tmp_path, f'step([0, 4], [1, 2], where="{where}")')
    corners = {tuple(point) for point in in_data(svg, lines(svg)[0]).round(1)}
    assert corners == {(0, 1), (x, 1), (x, 2), (4, 2)}


def test_stems_rules_and_arrows_end_at_their_values(tmp_path):
    stems, rule, arrows = svgs(
        tmp_path,
        "stem([1, 2], [3, -1], bottom=1)",
        "plot([0, 1]) + axhline(5)",
        "quiver([0, 4], 1, [2, 0], [1, -3], scale=1)",
    )
    np.testing.assert_allclose(in_data(stems, np.vstack(lines(stems))), [[1, 1], [1, 3], [2, 1], [2, -1]], atol=0.01)
    heights = [in_data(rule, line)[0, 1] for line in lines(rule, "#6E6E6E") if np.ptp(line[:, 0]) > 3000]
    assert max(heights) == pytest.approx(5, abs=0.01)
    tips = [vertices(arrow)[3] for arrow in arrows.iter(SVG + "polygon")]
    np.testing.assert_allclose(in_data(arrows, tips), [[2, 2], [4, -2]], atol=0.01)


def test_a_box_shows_numpys_quartiles(tmp_path):
    x = np.random.default_rng(4).standard_t(2, size=50)
    np.save(tmp_path / "x.npy", x)
    (svg,) = svgs(tmp_path, 'boxplot(load("x.npy"))')
    low, median, high = np.percentile(x, [25, 50, 75])
    inside = (x >= low - 1.5 * (high - low)) & (x <= high + 1.5 * (high - low))
    up, slack = reader(svg, "end", "y"), 0.002 * np.ptp(x)
    heights = np.unique(np.vstack(lines(svg))[:, 1])[::-1]
    np.testing.assert_allclose(up(heights), [x[inside].min(), low, median, high, x[inside].max()], atol=slack)
    outliers = [float(dot.get("cy")) for dot in svg.iter(SVG + "circle")]
    assert outliers and up(outliers) == pytest.approx(np.sort(x[~inside]), abs=slack)


@pytest.mark.parametrize("alpha", [1, 0.999])
def test_filled_contours_colour_each_place_by_its_band(tmp_path, alpha):
    t = np.linspace(0, 6, 40)
    z = np.sin(t) * np.cos(1.3 * t[:, None])
    z[5:9, 20:26] = np.nan
    np.save(tmp_path / "z.npy", z)
    plot = f'contourf(t, t, load("z.npy"), [-0.8, -0.2, 0.4, 0.7], cmap="gray", alpha={alpha}, colorbar=false)'
    setup = "t = linspace(0, 6, 40)"
    (svg,), pixels = svgs(tmp_path, plot, setup=setup), picture(saved(tmp_path, [plot], "png", setup)[0])
    spots = np.random.default_rng(5).integers([150, 50], [1350, 750], size=(2000, 2))
    x, y = in_data(svg, 5 * (spots + 0.5)).T
    values = RegularGridInterpolator((t, t), z)((y, x))
    levels, greys = np.array([-0.8, -0.2, 0.4, 0.7]), np.array([255, 51, 153, 230, 255])
    is_clear = np.abs(values[:, None] - levels).min(axis=1) > 0.02
    found = pixels[spots[:, 1], spots[:, 0], 0]
    np.testing.assert_allclose(found[is_clear], greys[np.searchsorted(levels, values[is_clear])], atol=2)
    in_gap = (x > t[20]) & (x < t[25]) & (y > t[5]) & (y < t[8])
    assert is_clear.sum() > 1500 and in_gap.any() and (found[in_gap] == 255).all()


def test_triangles_are_scipys_and_blend_their_corners(tmp_path):
    points = np.vstack([np.random.default_rng(6).uniform(size=(12, 2)), [[0, 0], [0, 1], [1, 0], [1, 1]]])
    np.save(tmp_path / "p.npy", points)
    plot = 'tripcolor(p[:, 0], p[:, 1], p[:, 0], cmap="gray", colorbar=false, shading="{}")'
    flat, smooth = svgs(tmp_path, plot.format("flat"), plot.format("gouraud"), setup='p = load("p.npy")')
    found = {}
    for triangle in flat.iter(SVG + "polygon"):
        corners = np.linalg.norm(in_data(flat, vertices(triangle))[:, None] - points, axis=2).argmin(axis=1)
        found[frozenset(corners)] = int(triangle.get("fill")[1:3], 16)
    assert set(found) == {frozenset(corners) for corners in Delaunay(points).simplices}
    means = np.array([points[list(corners), 0].mean() for corners in found])
    np.testing.assert_allclose(list(found.values()), 255 * (means - means.min()) / np.ptp(means), atol=1.5)
    greys = image(smooth)[..., 0].astype(float)
    assert np.abs(greys - np.linspace(0, 255, greys.shape[1])).max() < 2


def test_spy_marks_the_entries_that_are_not_zero(tmp_path):
    (svg,) = svgs(tmp_path, "spy([0, 1j, 0; 1e-9, 0, nan])")
    squares = [[float(rect.get(key)) for key in ("x", "y", "width", "height")] for rect in svg.iter(SVG + "rect")]
    centers = [(x + width / 2, y + height / 2) for x, y, width, height in squares[1:]]
    np.testing.assert_allclose(in_data(svg, centers), [[1, 0], [0, 1], [2, 1]], atol=0.01)
    assert centers[0][1] < centers[1][1]


def test_a_surface_hides_what_is_behind_it(tmp_path):
    sheets = 'surface(ones(2, 2), color="#ff0000") + surface(0.99 * ones(2, 2), color="#0000ff", zlim=(0, 2), size=(240, 240), elev={})'
    above, below = (picture(path) for path in saved(tmp_path, [sheets.format(60), sheets.format(-60)], "png"))
    for pixels, near in ((above, 0), (below, 2)):
        counts = [((pixels[..., channel] > 100) & (pixels[..., 1] == 0)).sum() for channel in (near, 2 - near)]
        assert counts[0] > 20 * counts[1] and counts[0] > 10_000


def test_maths_is_set_and_plain_text_is_left_alone(tmp_path):
    (svg,) = svgs(tmp_path, r'plot(title=tex(r"\omega_a^b \frac{p}{q} {\rm J\,K}"), xlabel=r"$x_1$ \omega")')
    runs = {text.text: text for text in svg.iter(SVG + "text")}
    y, size = ({name: float(text.get(key)) for name, text in runs.items()} for key in ("y", "font-size"))
    assert y["b"] < y["ω"] < y["a"] and y["p"] < y["K"] < y["q"] and size["a"] < size["ω"] == size["K"]
    assert (runs["ω"].get("font-style"), runs["K"].get("font-style")) == ("italic", None)
    assert r"$x_1$ \omega" in runs


def test_a_pdf_has_the_pngs_picture_and_text_that_can_be_read(tmp_path):
    title = r"a) (b \ 漢 é"
    source = rf"""
        t = linspace(0, 6, 40)
        p = plot(t, sin(t), "r--o", label="wave", title=r"{title}", ylabel=tex(r"\sqrt{{\omega}}")) + fill_between(t, cos(t))
        p = subplots((p, heatmap([1, nan; 2, 3]) + annotate("here", (0, 0), (1, 0), rotation=30)), size=(576, 240))
        save("p.pdf", p); save("p.png", p, dpi=288)"""
    run(source, tmp_path)
    (page,) = pypdfium2.PdfDocument(tmp_path / "p.pdf")
    assert page.get_size() == (432, 180)
    text = page.get_textpage().get_text_range()
    assert all(part in text for part in (title, "wave", "ω", "here", "−0.5"))
    assert b"/FontFile2" in (tmp_path / "p.pdf").read_bytes() and (tmp_path / "p.pdf").stat().st_size < 60_000
    pictures = [page.render(scale=4).to_pil().convert("RGB"), Image.open(tmp_path / "p.png").convert("RGB")]
    assert pictures[0].size == pictures[1].size == (1728, 720)
    theirs, ours = (np.asarray(each.reduce(12)).astype(int) for each in pictures)
    assert np.abs(theirs - ours).max() < 50 and np.abs(theirs - ours).mean() < 1


def test_the_terminal_shows_notes_dates_and_both_axes():
    days = '["2020-01-01", "2023-01-01"]'
    source = f'plot({days}, [1, 2]) + twinx(plot({days}, [900, 100])) + annotate(tex(r"\\tau_0"), ("2021-01-01", 1.5))'
    shown = run(source).stdout
    assert "τ₀" in shown and "├ 900" in shown and "2.0 ┤" in shown and "2022" in shown
