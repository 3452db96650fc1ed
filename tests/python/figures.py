"""Saves plots, and reads their SVG files back as a person would."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
from harness import run
from PIL import Image

SVG = "{http://www.w3.org/2000/svg}"


def saved(folder, plots, extension, setup=""):
    run("\n".join([setup] + [f'save("{number}.{extension}", {plot})' for number, plot in enumerate(plots)]), folder)
    return [folder / f"{number}.{extension}" for number in range(len(plots))]


def svgs(folder, *plots, setup=""):
    return [ElementTree.parse(path).getroot() for path in saved(folder, plots, "svg", setup)]


def texts(svg):
    return [element.text.strip() for element in svg.iter(SVG + "text")]


def lines(svg, color="#0072B2"):
    """The vertices of each line of one colour."""
    found = [line.get("points") for line in svg.iter(SVG + "polyline") if line.get("stroke") == color]
    return [np.array(re.findall(r"(-?\d+),(-?\d+)", points), float) for points in found]


def image(svg):
    data = next(svg.iter(SVG + "image")).get("{http://www.w3.org/1999/xlink}href")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data.partition(",")[2]))).convert("RGBA"))


def reader(svg, anchor, coordinate):
    """Maps a coordinate back to data, as a person would: by the tick labels."""
    labels = [text for text in svg.iter(SVG + "text") if text.get("text-anchor") == anchor and "×" not in text.text]
    # A label's y is its baseline, and its tick is level with the middle of the digits.
    places = [
        float(text.get(coordinate)) - 0.36 * float(text.get("font-size")) * (coordinate == "y") for text in labels
    ]
    return np.poly1d(np.polyfit(places, [float(text.text.replace("−", "-")) for text in labels], 1))


def boxes(svg, color="#0072B2"):
    """The left, right, foot and top of each bar of one colour, as the axes give them."""
    across, up = reader(svg, "middle", "x"), reader(svg, "end", "y")
    found = [bar for bar in svg.iter(SVG + "rect") if bar.get("fill") == color]
    x, y, width, height = np.array([[float(bar.get(key)) for key in ("x", "y", "width", "height")] for bar in found]).T
    return np.column_stack([across(x), across(x + width), up(y + height), up(y)])


def in_data(svg, points):
    """Points of the drawing, as the axes give them."""
    points = np.asarray(points, float)
    return np.column_stack([reader(svg, "middle", "x")(points[:, 0]), reader(svg, "end", "y")(points[:, 1])])
