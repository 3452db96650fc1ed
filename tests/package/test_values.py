"""Values on their way between Python and a session."""

import collections
import datetime
import gc
import pathlib
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sumac
from numpy.testing import assert_array_equal

DTYPES = [*"?bBhHiIlLqQefdFD", ">i2", ">i8", ">f8", ">c16"]


def through(s, value):
    s["value"] = value
    return s["value"]


def loaded(s, path):
    s["path"] = path
    return s.eval("load(path)")


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_widen_as_in_load(s, dtype, tmp_path):
    whole = np.arange(24).astype(dtype).reshape(2, 3, 4)
    np.save(tmp_path / "a.npy", whole)
    expected = loaded(s, tmp_path / "a.npy").dtype
    unaligned = np.frombuffer(b"\0" + whole.tobytes(), whole.dtype, offset=1)
    stretched = np.broadcast_to(whole[0, 1], (2, 4))
    for array in (whole, whole.T, whole[::-1, :, ::2], whole[:, :0], whole[1, 1, 1], unaligned, stretched):
        back = through(s, array)
        assert np.asarray(back).dtype.type is expected.type
        assert_array_equal(back, array.astype(expected), strict=True)
    assert through(s, np.dtype(dtype)) == through(s, np.dtype(dtype).type) == expected


def test_any_byte_is_a_bool(s):
    s["b"] = np.array([0, 2, 255], "u1").view(bool)
    assert s.eval("sum(b)") == 2


def test_python_numbers_are_weak_and_numpy_numbers_are_not(s):
    scale = s.eval("k => k * f32([1, 2])")
    assert [scale(k).dtype for k in (2, 0.5, True, np.float64(0.5))] == ["f4", "f4", "f4", "f8"]
    for value in (1, -(2**63), 0.5, 1j, True, None, "é\0", np.float64(2), np.int64(2), np.float32(2), np.complex128(2)):
        back = through(s, value)
        assert back == value and type(back) is type(value)
    assert through(s, 2**64 - 1) == 2**64 - 1


def test_lists_are_arrays_if_they_can_be(s):
    assert_array_equal(through(s, [[1, 2.5], [True, 4]]), np.array([[1, 2.5], [1, 4]]), strict=True)
    assert through(s, [2**63 + 1, 1]).tolist() == [2**63 + 1, 1]
    assert through(s, [["a", "bc"]]).tolist() == [["a", "bc"]]
    assert through(s, []).shape == (0,) and through(s, range(3)).tolist() == [0, 1, 2]
    assert through(s, [1, "a", None]) == (1, "a", None)
    assert [part.tolist() for part in through(s, [[1], [2, 3]])] == [[1], [2, 3]]
    assert type(through(s, [np.ones(2), np.ones(2)])) is tuple


def test_containers(s):
    point = collections.namedtuple("point", "x y")
    value = {
        "b": (1, {"two words": ()}),
        "a": point(1, 2),
        "c": collections.OrderedDict(z=pathlib.PurePosixPath("a/b")),
    }
    assert list(through(s, value).items()) == [("b", (1, {"two words": ()})), ("a", (1, 2)), ("c", {"z": "a/b"})]


def test_what_is_missing_stays_missing(s):
    assert_array_equal(through(s, np.ma.array([1, 2], mask=[0, 1])), [1, np.nan])
    assert_array_equal(through(s, np.array([1, None], object)), [1, np.nan])
    assert through(s, np.array(["a", None], np.dtypes.StringDType(na_object=None))).tolist() == ["a", ""]
    assert_array_equal(through(s, pd.Series([True, None], dtype="boolean")), [1, np.nan])


def test_text_dates_and_structures_are_as_in_load(s, tmp_path):
    times = np.array(["2024-02-29T12:30:00.250", "1969-12-31T00:00:10", "NaT"], "M8[ms]")
    arrays = [times.astype(f"M8[{unit}]") for unit in [*"YMDhms", "ms", "ns"]]
    for array in [*arrays, np.array([["a", "é"]]), np.array([b"ab", b""]), np.array([], "U1")]:
        np.save(tmp_path / "a.npy", array)
        assert_array_equal(through(s, array), loaded(s, tmp_path / "a.npy"), strict=True)
    records = np.array([(1, "a"), (2, "b")], [("n", "i2"), ("s", "U1")])
    np.save(tmp_path / "a.npy", records)
    pd.testing.assert_frame_equal(through(s, records), loaded(s, tmp_path / "a.npy"))
    assert through(s, datetime.date(2024, 2, 29)) == "2024-02-29"


def test_a_frame_is_as_its_parquet_file(s, tmp_path):
    times = pd.to_datetime(["2024-02-29 12:30:00.5", None, "2024-03-01 00:00:00.0"])
    frame = pd.DataFrame(
        {
            "small": np.array([1, 2, 3], "i1"),
            "gaps": pd.array([1, None, 3], "Int64"),
            "whole": pd.array([1, 2, 2**62 + 1], "Int64"),
            "text": ["a", None, "é"],
            "kind": pd.Categorical(["p", None, "p"]),
            "when": times,
            "zoned": times.tz_localize("+01:00"),
            "day": [datetime.date(2024, 2, 29), None, datetime.date(1999, 1, 1)],
            "arrow": pd.array([0.5, None, 2], "float32[pyarrow]"),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(through(s, frame), loaded(s, tmp_path / "t.parquet"))
    pd.testing.assert_frame_equal(through(s, frame[:0]), through(s, frame)[:0], check_dtype=False)


def test_an_index_that_says_something_becomes_columns(s):
    frame = pd.DataFrame({"k": ["p", "q", "p"], 7: [1.0, 2, 3]})
    assert through(s, frame[frame.k == "p"]).to_dict("list") == {"k": ["p", "p"], "7": [1, 3]}
    assert through(s, frame.groupby("k").agg(["sum"])).to_dict("list") == {"k": ["p", "q"], "7.sum": [4, 2]}


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "lil", "dok", "bsr"])
@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", "f8", "c8"])
def test_sparse_matrices(s, layout, dtype):
    dense = (np.random.default_rng(0).integers(0, 9, (5, 7)) // 6 * 3).astype(dtype)
    back = through(s, sp.coo_matrix(dense).asformat(layout))
    back.check_format()
    assert isinstance(back, sp.csr_array)
    assert_array_equal(back.toarray(), through(s, dense), strict=True)


def test_sparse_entries_for_one_place_add_up(s):
    repeated = sp.coo_array((np.array([100, 100], "i1"), ([0, 0], [1, 1])), shape=(1, 2))
    assert through(s, repeated).toarray().tolist() == [[0, 200]]
    unsorted = sp.csr_array(([1.0, 2, 3], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    assert through(s, unsorted).toarray().tolist() == [[2, 0, 4], [0, 0, 0]]
    assert unsorted.indices.tolist() == [2, 0, 2]
    assert through(s, sp.csr_array((0, 3))).shape == (0, 3)
    unsorted.indices[0] = 3
    with pytest.raises(sumac.Error, match="out of range"):
        s["K"] = unsorted


def test_what_cannot_cross_is_refused(s):
    endless = []
    endless.append(endless)
    s["x"] = 1
    for value, error, words in [
        ({1, 2}, TypeError, "set"),
        ({1: 2}, TypeError, "keys"),
        (2**64, OverflowError, "64 bits"),
        ([2**64], OverflowError, "64 bits"),
        ([2**63, -1], OverflowError, None),
        (endless, ValueError, "200 deep"),
        (np.array([1], "m8[s]"), TypeError, "timedelta"),
        (np.array([1, "a"], object), TypeError, "int, str"),
        (np.zeros((1,) * 33), sumac.Error, "32"),
        (pd.DataFrame({"n": pd.array([2**62 + 1, None], "Int64")}), ValueError, "column 'n'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), ValueError, "two are called"),
        (sp.coo_array(np.ones(3)), TypeError, "matrix"),
    ]:
        with pytest.raises(error, match=words):
            s["x"] = value
    assert s["x"] == 1
    s.run("t = (); for k in 0..1000 { t = (t,) }")
    with pytest.raises(sumac.Error, match="200 deep"):
        s["t"]


@pytest.mark.parametrize("length", [3, 100_000])
def test_nothing_aliases(s, length):
    given = np.zeros(length)
    s["x"] = given
    given[0] = 1
    seen, again = s["x"], s.eval("x[::-1]")
    assert np.shares_memory(seen, again)
    with pytest.raises(ValueError):
        seen.flags.writeable = True
    s.run("x[1] = 2; x = append(x, 3)")
    assert not seen.any() and not again.any() and s.eval("x[0]") == 0

    fresh = s.eval("x + 1")
    assert not fresh.flags.owndata
    fresh[:] = 7
    assert s.eval("sum(x + 1)") == length + 6
    twins = s.eval("(y => (y, y))(x + 1)")
    assert not any(twin.flags.writeable for twin in twins)
    assert not s.eval("broadcast_to(x + 1, (2, len(x)))").flags.writeable
    assert s.eval("(ones(2, 3) + 1).T").flags.writeable


def test_results_outlive_their_session():
    s = sumac.Session()
    s.run("x = arange(100000.0); f(k) = x[k]")
    x, f = s["x"], s["f"]
    del s
    gc.collect()
    assert f(7) == 7
    del f
    sumac.Session().run("y = ones(100000) * 3;")
    assert_array_equal(x, np.arange(100_000))


def test_pandas_and_scipy_are_needed_only_for_their_own_types(s, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    s["x"] = [1, 2]
    s.run("t = table({x: x})")
    assert s.eval("t.x").tolist() == [1, 2]
    for expression, package in (("t", "pandas"), ("sparse(eye(2))", "scipy")):
        with pytest.raises(ImportError, match=f"install {package}"):
            s.eval(expression)
