"""Times whole programs beside Numba and `lax.scan`, checks their answers, and prints a Markdown table.

Usage: programs.py [NAME...]
"""

import statistics
import sys

import jax
import jax.numpy as jnp
import numba
import numpy as np
from iterations import PROGRAMS, Program
from measure import run, timed
from speed import REPEATS, time_peer

HEADER = "Program|Sumac ms|Best peer ms|Ratio|At top level|First call ms|Peer's first ms"


def measure(program: Program) -> tuple[list[float], list[str]]:
    """The ratios of warm calls, of the same at the top level and of first calls, and the table's cells."""
    rng = np.random.default_rng(1)
    arrays: dict[str, np.ndarray] = {name: rng.normal(size=shape) for name, shape in program.inputs.items()}
    names, (statements, _, last) = ", ".join(arrays), program.body.rpartition("\n")
    ours = run(f"fn work({names}) {{{program.body}\n}}\n{timed(f'work({names})', REPEATS)}", arrays, keep="result")
    top = run(
        f"began = clock()\n{statements}\nresult = {last}\nprint(clock() - began)\n" * REPEATS, arrays, keep="result"
    )

    calls = {}
    if program.numba:
        compiled = numba.njit(program.numba, parallel="prange" in program.numba.__code__.co_names)
        calls["Numba"] = lambda: compiled(*arrays.values())
    if program.jax:
        jitted, inputs = jax.jit(program.jax), list(map(jnp.asarray, arrays.values()))
        calls["JAX"] = lambda: jitted(*inputs).block_until_ready()
    peers = {name: time_peer(call) for name, call in calls.items()}
    for want in (np.asarray(call()) for call in calls.values()):
        for got in (ours.result, top.result):
            assert got is not None
            np.testing.assert_allclose(got, want, rtol=program.tolerance, atol=program.tolerance * np.abs(want).max())

    best, first = min(peers, key=lambda name: peers[name][0]), min(cold for _, cold in peers.values())
    warm, warm_top = (statistics.median(way.numbers[2:]) for way in (ours, top))
    ratios = [warm / peers[best][0], warm_top / peers[best][0], ours.numbers[0] / first]
    cells = [f"{warm * 1e3:.1f}", f"{peers[best][0] * 1e3:.1f} {best}", f"**{ratios[0]:.2f}**", f"{ratios[1]:.2f}"]
    return ratios, [*cells, f"{ours.numbers[0] * 1e3:.1f}", f"{first * 1e3:.0f}"]


def main(names: list[str]) -> None:
    print("| " + " | ".join(HEADER.split("|")) + " |\n|---" + "|---:" * HEADER.count("|") + "|")
    rows = []
    for program in (program for program in PROGRAMS if program.name in names or not names):
        ratios, cells = measure(program)
        rows.append(ratios)
        print("| " + " | ".join([program.name, *cells]) + " |", flush=True)
    warm, top, first = map(statistics.geometric_mean, zip(*rows, strict=True))
    print(f"\nGeometric means: {warm:.2f}, {top:.2f} at the top level, and {first:.3f} for first calls")


if __name__ == "__main__":
    main(sys.argv[1:])
