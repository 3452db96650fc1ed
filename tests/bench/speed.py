"""Times Sumac beside NumPy, warm `jax.jit` and parallel Numba, checks its answers, and prints a Markdown table.

Usage: speed.py [--csv FILE] [NAME...]
"""

import os

for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold NumPy back
    os.environ.pop(variable, None)
os.environ["JAX_PLATFORMS"] = "cpu"

import argparse
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
from measure import BINARY, run, timed
from workloads import WORKLOADS, Workload

jax.config.update("jax_enable_x64", True)
REPEATS = 7
HEADER = (
    "Workload|Sumac ms|Best peer ms|Ratio|Over NumPy|First call ms|Peer's first ms"
    "|Extra MiB|NumPy's MiB|1 thread|10× size"
)


def time_peer(function: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    """The median time of a warm call, and the time of the first."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    time.sleep(0.15)  # lets the peer's threads stop spinning
    return statistics.median(times[2:]), times[0]


def time_peers(work: Workload, arrays: list[np.ndarray]) -> dict[str, tuple[float, float]]:
    times = {"CPython" if work.scalar else "NumPy": time_peer(work.peer, np, *arrays)}
    if work.jit:
        jitted = jax.jit(lambda *inputs: work.peer(jnp, *inputs))
        times["JAX"] = time_peer(lambda *inputs: jitted(*inputs).block_until_ready(), *map(jnp.asarray, arrays))
    if work.loop:
        times["Numba"] = time_peer(numba.njit(work.loop, parallel=True), work.peer(np, *arrays), *arrays)
    if work.scalar:
        times["Numba"] = time_peer(numba.njit(work.scalar), *arrays)
    return times


def make_inputs(work: Workload) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    arrays: dict[str, np.ndarray] = {
        name: rng.normal(size=shape).astype(work.dtype) for name, shape in work.inputs.items()
    }
    if work.definite:
        arrays["a"] = arrays["a"] @ arrays["a"].T + 1000 * np.eye(len(arrays["a"]))
    return arrays


def measure(work: Workload) -> tuple[float, list[str]]:
    arrays = make_inputs(work)
    names = ", ".join(arrays)
    source = f"fn work({names}) {{\n{work.body}\n}}\n{timed(f'work({names})', REPEATS)}"
    peers = time_peers(work, list(arrays.values()))
    ours = run(source, arrays, keep="result")
    warm = statistics.median(ours.numbers[2:])

    tracemalloc.start()
    want = np.asarray(work.peer(np, *arrays.values()))
    numpy_mib = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    tolerance = 1e-4 if work.dtype is np.float32 else 1e-8
    assert ours.result is not None
    np.testing.assert_allclose(ours.result, want, rtol=tolerance, atol=tolerance * np.abs(want).max())

    alone = statistics.median(run(source, arrays, ["--threads", "1"]).numbers[2:])
    grow = "".join(f"{name} = concat(({name} for copy in 0..10))\n" for name in work.grows)
    growth = f"{statistics.median(run(grow + source, arrays).numbers[2:]) / warm:.1f}×" if grow else ""
    best = min(peers, key=lambda peer: peers[peer][0])
    ratio = warm / peers[best][0]
    return ratio, [
        f"{warm * 1e3:.1f}",
        f"{peers[best][0] * 1e3:.1f} {best}",
        f"**{ratio:.2f}**",
        f"{warm / next(iter(peers.values()))[0]:.2f}",
        f"{ours.numbers[0] * 1e3:.1f}",
        f"{peers[best][1] * 1e3:.1f}",
        f"{max(0, ours.peak_mib - run('', arrays).peak_mib):.0f}",
        f"{numpy_mib:.0f}",
        f"{alone / warm:.1f}×",
        growth,
    ]


def measure_start_up() -> tuple[float, list[str]]:
    def start(*command: str | Path) -> float:
        return time_peer(lambda: subprocess.run(command, check=True, capture_output=True))[0]

    peer = start(sys.executable, "-c", "import numpy as n; print(n.ones((3, 3)) @ n.ones(3))")
    ours = start(BINARY, "-e", "ones(3, 3) @ ones(3)")
    ratio = ours / peer
    return ratio, [f"{ours * 1e3:.1f}", f"{peer * 1e3:.1f} NumPy", f"**{ratio:.2f}**", f"{ratio:.2f}", *[""] * 6]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--csv", type=Path, help="also write each workload's ratio here")
    parser.add_argument("names", nargs="*", help="the workloads to run; all by default")
    options = parser.parse_args()
    print("| " + " | ".join(HEADER.split("|")) + " |\n|---" + "|---:" * HEADER.count("|") + "|")
    ratios = {}
    for work in [None, *WORKLOADS]:
        name = work.name if work else "start-up"
        if name in options.names or not options.names:
            ratios[name], cells = measure(work) if work else measure_start_up()
            print("| " + " | ".join([name, *cells]) + " |", flush=True)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios.values()):.2f}")
    if options.csv:
        options.csv.write_text("workload,ratio\n" + "".join(f"{name},{ratio:.3f}\n" for name, ratio in ratios.items()))


if __name__ == "__main__":
    main()
