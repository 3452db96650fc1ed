"""Compares many Sumac expressions with their peers' answers, in one process.

A case is `SUMAC ==> PYTHON`, or one text that means the same in both. Tuples, records and tables are compared leaf by leaf.
"""

import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import run

KEEP = """
fn keep(number, value) {
    for k, leaf in enumerate(tree_leaves(value)) {
        parts = try { leaf.ndim; (leaf,) } catch { (leaf[name] for name in fields(leaf)) }
        for j, part in enumerate(parts) {
            if (try { part.dtype } catch { none }) != none { save(f"{number}_{k:03}_{j:03}.npy", part) } else {
                write_text(f"{number}_{k:03}_{j:03}.txt", "".join([f"{text}|" for text in ravel(part)]))
            }
        }
    }
}
"""


def lines(text):
    """The cases of a block of text: one for each line, or for each part between ` ;; `."""
    return [case.strip() for line in text.splitlines() for case in line.split(" ;; ") if case.strip()]


def leaves(value):
    if isinstance(value, pd.DataFrame):
        return [
            value[name].fillna("").to_numpy(str) if value[name].dtype == "str" else value[name].to_numpy()
            for name in value
        ]
    if isinstance(value, (tuple, dict)):
        return [leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in leaves(part)]
    return [np.asarray(value)]


def difference(path, want, rtol, floor):
    if path.suffix == ".txt":
        got = path.read_text(encoding="utf-8").split("|")[:-1]
        return None if got == want.ravel().tolist() else f"got {got}, want {want}"
    got = np.load(path)
    if got.shape != want.shape:
        return f"got shape {got.shape}, want {want.shape}"
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    close = np.isclose(
        got, want, rtol=max(rtol, 1e-4 * (got.dtype == np.float32)), atol=floor * scale + 1e-305, equal_nan=True
    )
    return (
        None if close.all() else f"at {np.argwhere(~close)[:4].tolist()} got {got[~close][:4]}, want {want[~close][:4]}"
    )


def compare(cases, names, setup="", rtol=1e-10, floor=1e-12, **arrays):
    """`names` and `arrays` are what the Python sees. `floor` is the absolute tolerance, as a share of the largest value."""
    scope = {
        "true": True,
        "false": False,
        "none": None,
        "nan": np.nan,
        "inf": np.inf,
        "pi": np.pi,
        "np": np,
        **names,
        **arrays,
    }
    faults = []
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        folder = Path(scratch)
        source = [KEEP]
        for name, array in arrays.items():
            np.save(folder / f"in_{name}.npy", array)
            source.append(f'{name} = load("in_{name}.npy")')
        source.append(setup)
        for number, case in enumerate(cases):
            code = case.split(" ==> ")[0]
            source.append(f'try {{ keep({number}, {code}) }} catch m {{ write_text("{number}.error", m) }}')
        faults += run("\n".join(source), folder).stderr.splitlines()
        for number, case in enumerate(cases):
            failure, paths = folder / f"{number}.error", sorted(folder.glob(f"{number}_*"))
            wanted = leaves(eval(case.split(" ==> ")[-1].replace("^", "**"), scope))
            if failure.exists() or len(paths) != len(wanted):
                faults.append(
                    f"{case}: {failure.read_text() if failure.exists() else f'{len(paths)} leaves, want {len(wanted)}'}"
                )
                continue
            found = (difference(path, want, rtol, floor) for path, want in zip(paths, wanted, strict=True))
            faults += [f"{case}, leaf {k}: {fault}" for k, fault in enumerate(found) if fault]
    assert not faults, "\n".join(faults)


def refused(cases, setup=""):
    """Each case is `SUMAC ==> PATTERN`, and must fail with a message that the pattern is found in."""
    codes, patterns = zip(*(case.split(" ==> ") for case in cases), strict=True)
    attempts = [f'print(try {{ result = {code}; "no error" }} catch m {{ m }})' for code in codes]
    messages = run("\n".join([setup, *attempts])).stdout.splitlines()
    faults = [
        f"{code}: {said}"
        for code, pattern, said in zip(codes, patterns, messages, strict=True)
        if not re.search(pattern, said)
    ]
    assert not faults, "\n".join(faults)
