"""Sparse jobs beside SciPy, with the answers checked. Prints a Markdown table. Arguments narrow the run to those jobs."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import run, timed

SUMAC = """
line(n) = diags([-1, 2, -1], [-1, 0, 1], shape=(n, n))
grid(m, n) = kron(line(m), speye(n)) + kron(speye(m), line(n))
fn ranks(targets, sources, n) {
    links = sparse(targets, sources, 1 / bincount(sources, minlength=n)[sources], shape=(n, n))
    rank = full(n, 1 / n)
    for step in 0..30 { rank = 0.85 * (links @ rank) + 0.15 / n }
    rank
}
"""
SCIPY = """
import sys, time
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg, eigsh, expm_multiply, splu
line = lambda n: sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n))
grid = lambda m, n: sparse.kronsum(line(n), line(m), format="csc")
def ranks(targets, sources, n):
    links = sparse.csr_array((1 / np.bincount(sources, minlength=n)[sources], (targets, sources)), shape=(n, n))
    rank = np.full(n, 1 / n)
    for _ in range(30):
        rank = 0.85 * (links @ rank) + 0.15 / n
    return rank
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
globals().update(np.load("inputs.npz"))
before = peak()
for repeat in range(3):
    result, began = None, time.perf_counter()
    result = eval(sys.argv[1])
    print(time.perf_counter() - began, peak() - before)
np.save("result.npy", result)
"""
# Sumac's code, then SciPy's with the options that suit it best.
JOBS = {
    "solve": (
        "solve(grid(500, 500), b)",
        "splu(grid(500, 500), permc_spec='MMD_AT_PLUS_A', options=dict(SymmetricMode=True)).solve(b)",
    ),
    "cg": ("cg(grid(200, 300), b[:60000])", "cg(grid(200, 300).tocsr(), b[:60000], rtol=1e-10)[0]"),
    "modes": (
        'eigsh(grid(200, 300), 6, M=diags(1 + b[:60000]^2), which="SA")[0]',
        "np.sort(eigsh(grid(200, 300), 6, M=sparse.diags_array(1 + b[:60000] ** 2), sigma=0)[0])",
    ),
    "expm_multiply": ("expm_multiply(-10 * grid(500, 500), b)", "expm_multiply(-10 * grid(500, 500).tocsr(), b)"),
    "pagerank": ("ranks(targets, sources, 1000000)", "ranks(targets, sources, 1000000)"),
}


def row(job: str) -> str:
    rng = np.random.default_rng(1)
    arrays: dict[str, np.ndarray] = {"b": rng.normal(size=250_000)}
    if job == "pagerank":
        arrays = {name: rng.integers(0, 1_000_000, 5_000_000) for name in ("targets", "sources")}
    ours, theirs = JOBS[job]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "inputs.npz"), allow_pickle=False, **arrays)
        printed = subprocess.check_output([sys.executable, "-c", SCIPY, theirs], cwd=folder, text=True)
        want, peer = np.load(Path(folder, "result.npy")), np.array(printed.split(), float).reshape(-1, 2)
    done = run(SUMAC + timed(ours, 3), arrays, keep="result")
    assert done.result is not None
    np.testing.assert_allclose(done.result, want, rtol=0, atol=1e-7 * abs(want).max())
    seconds, other = statistics.median(done.numbers), statistics.median(peer[:, 0])
    extra = done.peak_mib - run(SUMAC, arrays).peak_mib
    return f"| {job} | {seconds * 1e3:.0f} | {other * 1e3:.0f} | **{seconds / other:.2f}** | {extra:.0f} | {peer[-1, 1]:.0f} |"


if __name__ == "__main__":
    print("| Job | Sumac ms | SciPy ms | Ratio | Extra MiB | SciPy's MiB |\n|---|---:|---:|---:|---:|---:|")
    for name in sys.argv[1:] or JOBS:
        print(row(name), flush=True)
