"""The values that the compiled module leaves to Python: lists, other dtypes, DataFrames and sparse matrices."""

from __future__ import annotations

import datetime
import importlib
import os
import sys
from collections.abc import Mapping
from itertools import chain
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Parts = tuple[str, Any]
"""A kind that the compiled module knows, and what it makes that of."""

OWN_DTYPES = frozenset(map(np.dtype, ["bool", "i4", "i8", "u4", "u8", "f4", "f8", "c16"]))
NUMBERS = (int, float, complex, np.number, np.bool_)
MOST_AXES = 32
# Up to here, f64 holds every integer.
EXACT = 2**53


def simplify(value: Any) -> Parts:
    # A value can be one of theirs only if the program has imported them.
    pandas, sparse = sys.modules.get("pandas"), sys.modules.get("scipy.sparse")
    if isinstance(value, np.ndarray | np.generic):
        return from_array(value)
    if isinstance(value, list):
        return from_list(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return "dtype", np.empty(0, widened(np.dtype(value)))
    if pandas and isinstance(value, pandas.DataFrame):
        return from_frame(value)
    if pandas and isinstance(value, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return from_array(column(pandas.Series(value)))
    if sparse and sparse.issparse(value):
        return from_sparse(value)
    if isinstance(value, Mapping):
        return "value", dict(value)
    if isinstance(value, float | complex):
        return "value", float(value) if isinstance(value, float) else complex(value)
    if isinstance(value, range):
        return "array", np.arange(value.start, value.stop, value.step, dtype=np.int64)
    if isinstance(value, os.PathLike):
        return "value", os.fsdecode(value)
    if isinstance(value, datetime.date | datetime.time):
        return "value", spelled(value)
    if hasattr(type(value), "__array__"):
        return from_array(np.asanyarray(value))
    if callable(value):
        return "function", (str(getattr(value, "__name__", type(value).__name__)), value)
    raise TypeError(f"a value of type {type(value).__name__} has no counterpart in Sumac")


def widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest of Sumac's dtypes that holds every value exactly, as `load` chooses it."""
    if (native := dtype.newbyteorder("=")) in OWN_DTYPES:
        return native
    for wider in (np.int32, np.float32, np.complex128):
        if np.can_cast(dtype, wider) and (wider != np.complex128 or dtype.kind == "c"):
            return np.dtype(wider)
    raise TypeError(f"the dtype {dtype} has no counterpart in Sumac; convert it with astype")


def from_array(array: Any) -> Parts:
    if array.dtype.names is not None:
        columns = {name: array[name] for name in array.dtype.names}
        return "table" if array.ndim == 1 and all(part.ndim == 1 for part in columns.values()) else "value", columns
    if isinstance(array, np.ma.MaskedArray):
        array = with_missing(array.data, np.ma.getmaskarray(array))
    array = np.asarray(array)
    if array.dtype.kind == "O":
        array = from_objects(array)
    if array.dtype.kind == "M":
        array = from_times(array)
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8")
    if array.dtype.kind == "T":
        array = from_objects(array.astype(object))
    if array.dtype.kind in "OU":
        return "texts", (array.shape, array.ravel().tolist())
    return "array", np.require(array, widened(array.dtype), ["C", "A"])


def from_list(items: list[Any]) -> Parts:
    """Evenly nested lists of numbers, or of text, are an array, and any other list is a tuple."""
    shape, level = [len(items)], items
    while (kinds := set(map(type, level))) == {list} and len(set(map(len, level))) == 1 and len(shape) < MOST_AXES:
        shape.append(len(level[0]))
        level = list(chain.from_iterable(level))
    if all(issubclass(kind, NUMBERS) for kind in kinds):
        return from_array(numbers(level, kinds).reshape(shape))
    if all(issubclass(kind, str) for kind in kinds):
        return "texts", (shape, level)
    return "value", tuple(items)


def numbers(items: list[Any], kinds: set[type]) -> NDArray[Any]:
    array = np.array(items)
    are_whole = bool(kinds) and all(issubclass(kind, int | np.integer | np.bool_) for kind in kinds)
    if are_whole and array.dtype.kind == "f":
        # NumPy would round them, for want of a signed type that holds them all.
        return np.array([int(item) for item in items], np.uint64 if min(items) >= 0 else np.int64)
    if array.dtype.kind == "O":
        raise OverflowError("Sumac's integers have 64 bits; convert these with float()")
    return array


def is_missing(item: object) -> bool:
    pandas = sys.modules.get("pandas")
    is_nan = isinstance(item, float | np.floating) and bool(np.isnan(item))
    return item is None or is_nan or bool(pandas and (item is pandas.NA or item is pandas.NaT))


def from_objects(array: NDArray[Any]) -> NDArray[Any]:
    """An array of numbers, or one whose objects are all text."""
    items = array.ravel().tolist()
    if set(map(type, items)) <= {str}:
        return array
    missing = np.fromiter(map(is_missing, items), bool, len(items))
    present = array.ravel()[~missing].tolist()
    kinds = set(map(type, present))
    if all(issubclass(kind, NUMBERS) for kind in kinds):
        known = numbers(present, kinds)
    elif all(issubclass(kind, str | datetime.date | datetime.time) for kind in kinds):
        known = np.array([item if isinstance(item, str) else spelled(item) for item in present], object)
    else:
        names = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise TypeError(f"an array for Sumac holds numbers or text, but this one holds {names}")
    whole = np.zeros(len(items), known.dtype)
    whole[~missing] = known
    return with_missing(whole, missing).reshape(array.shape)


def with_missing(array: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    """Marks what is missing as Sumac does: with NaN, or among text with an empty one."""
    if not missing.any():
        return array
    if array.dtype.kind in "iu" and ((array > EXACT) | (array < -EXACT))[~missing].any():
        raise ValueError("integers with missing values become f64, which would round some of these")
    marked = array.astype(np.float64 if array.dtype.kind in "biu" else array.dtype)
    marked[missing] = "NaT" if array.dtype.kind in "mM" else "" if array.dtype.kind in "OSTU" else np.nan
    return marked


def spelled(moment: datetime.date | datetime.time) -> str:
    if not isinstance(moment, datetime.datetime):
        return moment.isoformat()
    is_zoned = moment.utcoffset() is not None
    plain = moment.astimezone(datetime.UTC).replace(tzinfo=None) if is_zoned else moment
    return str(from_times(np.array(plain.isoformat(), "M8"), "+00:00" if is_zoned else "").item())


def from_times(times: NDArray[Any], zone: str = "") -> NDArray[Any]:
    """ISO 8601 text, as `load` gives it."""
    unit: Any = np.datetime_data(times.dtype)[0]
    unit = "D" if unit in ("Y", "M", "W", "D", "generic") else "s" if unit in ("h", "m") else unit
    texts = np.datetime_as_string(times.ravel(), unit)
    if unit not in ("D", "s"):
        texts = np.strings.rstrip(np.strings.rstrip(texts, "0"), ".")
    return np.where(np.isnat(times.ravel()), "", texts + zone).reshape(times.shape)


def column(series: Any) -> NDArray[Any]:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return np.asarray(series)
    if getattr(dtype, "tz", None) is not None:
        return from_times(np.asarray(series.dt.tz_convert(None)), "+00:00")
    stored = getattr(dtype, "numpy_dtype", None)
    if stored is not None and stored.kind in "biuf":
        return with_missing(series.to_numpy(stored, na_value=stored.type(0)), series.isna().to_numpy())
    return np.asarray(series.astype(object))


def from_frame(frame: Any) -> Parts:
    # A table has no index, so one that says more than the rows' numbers becomes columns.
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index()
    columns = {}
    for label, series in frame.items():
        name = ".".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)
        if name in columns:
            raise ValueError(f"a table's columns need different names, but two are called {name!r}")
        try:
            kind, parts = from_array(column(series))
        except (TypeError, ValueError, OverflowError) as error:
            error.add_note(f"in the column {name!r}")
            raise
        columns[name] = parts if kind == "array" else texts(*parts)
    return "table", columns


def from_sparse(matrix: Any) -> Parts:
    if matrix.ndim != 2:
        raise TypeError("only a matrix can be sparse in Sumac; use toarray() or reshape()")
    # Widened first, so that entries for one place do not overflow as they add up.
    rows = matrix.astype(widened(matrix.dtype), copy=False).tocsr()
    count = rows.nnz
    if max(*rows.shape, count) >= 2**31:
        raise ValueError("a sparse matrix in Sumac has fewer than 2^31 rows, columns and entries")
    starts, columns = rows.indptr.astype(np.uint32), rows.indices[:count].astype(np.uint32)
    return "sparse", (rows.shape, starts, columns, np.require(rows.data[:count], None, ["C", "A"]))


def optional(module: str, need: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(need, name=module) from error


def texts(shape: list[int], items: list[str]) -> NDArray[np.object_]:
    return np.array(items, object).reshape(shape)


def frame(columns: dict[str, NDArray[Any]]) -> Any:
    pandas = optional("pandas", "a table comes out as a DataFrame: install pandas, or take single columns, as `t.name`")
    return pandas.DataFrame(columns, copy=False)


def sparse(shape: list[int], starts: NDArray[Any], columns: NDArray[Any], values: NDArray[Any]) -> Any:
    module = optional("scipy.sparse", "a sparse matrix comes out as SciPy's: install scipy, or take `dense(A)`")
    matrix = module.csr_array((values, columns.view(np.int32), starts.view(np.int32)), shape=tuple(shape))
    matrix.has_canonical_format = True
    return matrix
