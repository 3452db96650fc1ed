"""Jobs on tables and signals, beside pandas and SciPy. Prints a Markdown table.

Arguments narrow the run to those jobs: `everyday.py merge`.
"""

import statistics
import sys
import timeit

import numpy as np
import pandas as pd
from measure import run, timed
from scipy import ndimage, signal, stats

rng = np.random.default_rng(0)
ROWS = 2_000_000
ARRAYS = {"x": rng.normal(size=ROWS), "key": rng.integers(0, 5000, ROWS), "ids": rng.integers(0, 200_000, ROWS)}
SETUP = "t = table({key: key, id: ids, x: x}); u = table({id: 2 * (0..100000), y: x[:100000]})"
JOBS = {
    "summarize": ('summarize(t, "key", g => {m: mean(g.x), s: std(g.x)})', 't.groupby("key").x.agg(["mean", "std"])'),
    "merge": ('merge(t, u, on="id")', 't.merge(u, on="id")'),
    "rolling": ("rolling(x, 100, mean)", "t.x.rolling(100).mean()"),
    "sosfiltfilt": (
        'sosfiltfilt(butter(8, 0.1, output="sos"), x)',
        'signal.sosfiltfilt(signal.butter(8, 0.1, output="sos"), x)',
    ),
    "welch": ("welch(x, nperseg=1024)", "signal.welch(x, nperseg=1024)"),
    "median_filter": ("median_filter(x, 21)", "ndimage.median_filter(x, 21)"),
    "find_peaks": ("find_peaks(x, prominence=2)", "signal.find_peaks(x, prominence=2)"),
    "cdf": ("StudentT(7).cdf(x)", "stats.t(7).cdf(x)"),
}

if __name__ == "__main__":
    t = pd.DataFrame({"key": ARRAYS["key"], "id": ARRAYS["ids"], "x": ARRAYS["x"]})
    u = pd.DataFrame({"id": 2 * np.arange(100_000), "y": ARRAYS["x"][:100_000]})
    names = {**ARRAYS, "t": t, "u": u, "signal": signal, "ndimage": ndimage, "stats": stats}
    print("| Job | Sumac, ms | pandas or SciPy, ms | Ratio |\n|---|---|---|---|")
    for name in sys.argv[1:] or JOBS:
        own, peer = JOBS[name]
        theirs = statistics.median(timeit.repeat(peer, number=1, repeat=4, globals=names)[1:])
        ours = statistics.median(run(f"{SETUP}\n{timed(own, 4)}", ARRAYS).numbers[1:])
        print(f"| `{own}` | {ours * 1e3:.0f} | {theirs * 1e3:.0f} | {ours / theirs:.2f} |", flush=True)
