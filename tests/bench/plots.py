"""Time and file size of plots of a million points. Prints a Markdown table."""

import sys
import tempfile
from pathlib import Path

from measure import run, timed

SETUP = "seed(1); n = 1000000; x = randn(n); y = randn(n); u = rand(n); v = rand(n); Z = reshape(x, 1000, 1000)"
PLOTS = [
    "plot(x)",
    "plot(u, v)",
    "plot(Z)",
    "scatter(x, y)",
    "scatter(u, v, color=x)",
    "bar(x)",
    "hist(x)",
    "errorbar(x, y, u)",
    "fill_between(0..n, x, y)",
    "heatmap(Z)",
    "contour(Z)",
    "contourf(Z)",
    "step(x)",
    "stem(x)",
    "boxplot(x)",
    "quiver(u, v, x, y)",
    "spy(Z > 1)",
    "surface(Z)",
]


def main() -> None:
    print("| Plot | SVG | PNG | PDF |\n|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for plot in PLOTS:
            paths = [Path(folder, f"plot.{extension}") for extension in ("svg", "png", "pdf")]
            times = run(SETUP + "\n" + "".join(timed(f'save("{path}", {plot})', 1) for path in paths)).numbers
            results = [(seconds, path.stat().st_size) for seconds, path in zip(times, paths, strict=True)]
            print(f"| `{plot}` |", *(f"{seconds:.2f} s, {size / 1000:.0f} kB |" for seconds, size in results))
            missed |= any(seconds >= 1 or size >= 1e6 for seconds, size in results)
    if missed:
        sys.exit("a target was missed: under a second and under 1 MB")


if __name__ == "__main__":
    main()
