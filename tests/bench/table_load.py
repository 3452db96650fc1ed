"""Loads CSV and Parquet files beside pandas: `table_load.py [MEGABYTES]`. Prints a Markdown table."""

import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from measure import run, timed

rng = np.random.default_rng(0)


def numbers(rows: int) -> pd.DataFrame:
    """Ten columns of full-precision floats, short decimals and integers."""
    parts = [rng.normal(size=(4, rows)), rng.uniform(0, 500, (4, rows)).round(2), rng.integers(0, 10**6, (2, rows))]
    return pd.DataFrame({f"c{k}": column for k, column in enumerate(column for part in parts for column in part)})


def log(rows: int) -> pd.DataFrame:
    """The same with a day, one of 50 sites, and gaps in one column."""
    frame = numbers(rows)
    frame["day"] = pd.Series(np.sort(rng.integers(18_000, 20_000, rows)).astype("M8[D]")).astype("date32[pyarrow]")
    frame["site"] = pd.Index([f"site {k}" for k in range(50)])[rng.integers(0, 50, rows)]
    frame["c1"] = frame.c1.mask(rng.random(rows) < 0.1)
    return frame


def events(rows: int) -> pd.DataFrame:
    """The same with a time that differs in every row."""
    return log(rows).assign(time=pd.to_datetime(1.7e9 + np.arange(rows), unit="s"))


def write(path: Path, make: Callable[[int], pd.DataFrame], megabytes: float) -> pd.DataFrame:
    """Writes as many rows as give a file of about this size."""
    frame = make(200_000)
    if path.suffix == ".csv":
        header, _, block = frame[:100_000].to_csv(index=False).partition("\n")
        repeats = max(round(megabytes * 1e6 / len(block)), 1)
        path.write_text(f"{header}\n{block * repeats}")
        return pd.concat([frame[:100_000]] * repeats)
    frame.to_parquet(path, compression=path.stem)
    frame = make(round(len(frame) * megabytes * 1e6 / path.stat().st_size))
    frame.to_parquet(path, compression=path.stem)
    return frame


FILES = {
    "CSV, numbers": ("t.csv", numbers),
    "CSV, log": ("t.csv", log),
    "CSV, events": ("t.csv", events),
    "Parquet, numbers": ("snappy.parquet", numbers),
    "Parquet, log": ("snappy.parquet", log),
    "Parquet, events": ("snappy.parquet", events),
    "Parquet with zstd, numbers": ("zstd.parquet", numbers),
}


def measure(path: Path, frame: pd.DataFrame) -> tuple[float, float, float]:
    """Sumac's seconds, pandas' seconds, and Sumac's peak MiB."""
    peer = pd.read_csv if path.suffix == ".csv" else pd.read_parquet
    theirs = statistics.median(timeit.repeat(lambda: peer(path), number=1, repeat=5))
    ours = statistics.median(run(timed(f'load("{path}")', 5)).numbers)
    once = run(f't = load("{path}")', keep="t.c1")
    np.testing.assert_array_equal(once.result, frame.c1)
    return ours, theirs, once.peak_mib


def main(megabytes: float) -> None:
    print("| File | Sumac, s | pandas, s | Ratio | Sumac's peak, MiB |\n|---|---:|---:|---:|---:|")
    slower = []
    for label, (name, make) in FILES.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            ours, theirs, peak = measure(path, write(path, make, megabytes))
        print(f"| {label} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} | {peak:.0f} |", flush=True)
        slower += [label] * (ours > theirs)
    if slower:
        sys.exit(f"slower than pandas: {'; '.join(slower)}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 100)
