"""What fusion, index notation, gradients and history cost, each beside a baseline. Prints a Markdown table."""

import statistics
from collections.abc import Iterator

from measure import ratio, run, timed

Row = tuple[str, str]
VECTORS = "a = rand(10000000); b = rand(10000000); c = rand(10000000); d = rand(10000000)"
UPDATES = "fn f(x) { for k in 1..len(x) { x[k] = 0.5 * sin(x[k - 1]) + x[k] }; sum(x) }; x = rand(100001)"
NETWORK = "x = randn(2048, 256); w = randn(256, 512); u = randn(512, 10); f(w) = sum((tanh(x @ w / 16) @ u)^2)"
TABLE = (
    "fn f(a) { d = zeros(1001, 1001); for i in 0..1000 { for j in 0..1000 {"
    " d[i + 1, j + 1] = (a[i] - a[j] / 2)^2 + 0.3 * (d[i, j] + d[i, j + 1] + d[i + 1, j]) } }; d[-1, -1] }; a = randn(1000)"
)
TRAINING = (
    "X = randn(64, 8); y = randn(64); w = zeros(8)\n"
    "for k in 0..{} {{ loss = mean((X @ w - y)^2); w -= 0.01 * grad(loss, w) }}"
)
STATEMENTS = "x = ones(16); y = zeros(16)\nfor k in 0..{} {{ y = 0.5 * y + x }}"


def extra_mib(setup: str, statement: str) -> float:
    return max(0, run(f"{setup}\n{statement}").peak_mib - run(setup).peak_mib)


def memory() -> Iterator[Row]:
    yield "`2*a + 3*b*c - d`, whose result is 76 MiB", f"{extra_mib(VECTORS, 'r = 2*a + 3*b*c - d'):.0f} MiB more"
    yield "`sum(a * b + exp(c))` on the same vectors", f"{extra_mib(VECTORS, 'r = sum(a * b + exp(c))'):.0f} MiB more"
    search = "n[i] := argmin[c](sum[d]((p[i, d] - m[c, d])^2))"
    extra = extra_mib("p = randn(200000, 16); m = randn(500, 16)", search)
    yield (
        "Nearest of 500 centres for 200,000 points in 16 dimensions (all differences: 12 GiB)",
        f"{extra:.0f} MiB more",
    )
    yield (
        "The gradient of a loop that fills a 1,000 × 1,000 table (8 MiB)",
        f"{extra_mib(TABLE, 'grad(f)(a)'):.0f} MiB more",
    )
    for name, loop, few, many in (
        ("Array statements", STATEMENTS, 1000, 10**7),
        ("Training steps", TRAINING, 100, 10**5),
    ):
        peaks = [run(loop.format(count)).peak_mib for count in (few, many)]
        yield f"{name} in a loop: {few:,} against {many:,}", f"peak {peaks[0]:.0f} MiB against {peaks[1]:.0f} MiB"


def time() -> Iterator[Row]:
    matrices = "a = randn(1024, 1024); b = randn(1024, 1024); fn f() { c[i, j] := sum[k](a[i, k] * b[k, j]); c }"
    yield (
        "A matrix product written with indices, against `@`",
        f"{ratio(matrices, 'f()', 'a @ b'):.2f}×",
    )
    for name, setup, at in (
        ("a two-layer network", NETWORK, "w"),
        ("a loop of 100,000 element updates", UPDATES, "x"),
        ("the table's loop", TABLE, "a"),
    ):
        yield (
            f"The gradient of {name}, against its value",
            f"{ratio(setup, f'grad(f)({at})', f'f({at})'):.1f}×",
        )
    seconds = statistics.median(run(f"{UPDATES}\n{timed('grad(f)(x)', 7)}").numbers)
    yield "The gradient of the loop of updates, for each", f"{seconds * 1e4:.0f} ns"
    blocks = [
        "began = clock()\n"
        + "".join(f"v{k + 1} = v{k} * 0.5 + 1\n" for k in range(start, start + 10))
        + "print(clock() - began)"
        for start in range(0, 10_050, 10)
    ]
    times = run("v0 = ones(8)\n" + "\n".join(blocks)).numbers
    early, late = statistics.median(times[1:6]) / 10, statistics.median(times[-5:]) / 10
    yield "A session's 10th statement against its 10,000th", f"{early * 1e6:.1f} µs against {late * 1e6:.1f} µs"


if __name__ == "__main__":
    print("| Case | Cost |\n|---|---|")
    for rows in (memory(), time()):
        for case, cost in rows:
            print(f"| {case} | {cost} |", flush=True)
