"""Runs the sumac binary for the tests: $SUMAC, or the workspace's debug build."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SUMAC", ROOT / "target" / "debug" / "sumac")).resolve()
# How many times longer than usual it may take, as under Valgrind.
SLOWDOWN = int(os.environ.get("SUMAC_SLOWDOWN", "1"))
# `xla` takes its plugin from the environment that runs the tests.
os.environ["VIRTUAL_ENV"] = sys.prefix


def run(source, folder=None, *flags, may_fail=False, timeout=120):
    """Runs `source` as a script in `folder` and returns the finished process. A panic or a signal always fails."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(folder or scratch)
        (folder / "case.sm").write_text(source + "\n", encoding="utf-8")
        done = subprocess.run(
            [BINARY, *flags, "case.sm"],
            cwd=folder,
            timeout=timeout * SLOWDOWN,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, "NO_COLOR": "1"},
            check=False,
        )
    assert done.returncode in ((0, 1) if may_fail else (0,)), f"exit {done.returncode}: {done.stderr[:2000]}"
    assert "panicked" not in done.stderr and "internal error" not in done.stderr, done.stderr[:2000]
    return done


def evaluate(expressions, setup="", **arrays):
    """The values of Sumac expressions (or of one) as NumPy arrays, from one process in which `arrays` are names."""
    single = isinstance(expressions, str)
    expressions = [expressions] if single else list(expressions)
    with tempfile.TemporaryDirectory() as folder:
        for number, array in enumerate(arrays.values()):
            np.save(Path(folder, f"in{number}.npy"), array)
        lines = [f'{name} = load("in{number}.npy")' for number, name in enumerate(arrays)] + [setup]
        lines += [f'save("out{number}.npy", {code})' for number, code in enumerate(expressions)]
        run("\n".join(lines), folder)
        values = [np.load(Path(folder, f"out{number}.npy")) for number in range(len(expressions))]
    return values[0] if single else values
