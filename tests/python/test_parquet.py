"""Parquet files agree with pyarrow and pandas, both ways."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import run
from test_file_formats import OURS, assert_all
from test_files import CODES, RNG, failure, sample, short

ROWS = 5000


def test_every_codec_page_and_encoding(tmp_path):
    gaps = RNG.random(ROWS) < 0.3
    columns = {"x": RNG.normal(size=ROWS).round(1), "n": np.arange(ROWS) ** 2, "s": RNG.choice(["a", "Größe"], ROWS)}
    table = pa.table(columns | {"gaps": pa.array(columns["n"], mask=gaps), "t": pa.array(columns["s"], mask=gaps)})
    columns |= {"gaps": np.where(gaps, np.nan, columns["n"]), "t": np.where(gaps, "", columns["s"])}
    encodings = {"x": "BYTE_STREAM_SPLIT", "n": "DELTA_BINARY_PACKED", "s": "DELTA_BYTE_ARRAY"}
    setup, cases = "", {}
    for codec in ["none", "snappy", "gzip", "zstd", "brotli", "lz4"]:
        other = {"data_page_version": "2.0", "use_dictionary": False, "column_encoding": encodings}
        for name, options in [(f"{codec}_1", {"data_page_size": 2000}), (f"{codec}_2", other)]:
            pq.write_table(table, tmp_path / f"{name}.parquet", compression=codec, row_group_size=4500, **options)
            setup += f'{name} = load("{name}.parquet")\n'
            cases |= {f"{name}.{column}": want for column, want in columns.items()}
    assert_all(tmp_path, setup, cases)


def test_every_type(tmp_path):
    numbers = {f"{code}_": sample(code, (2,)) for code in CODES if code[0] != "c"}
    when = datetime.datetime(1969, 12, 31, 23, 59, 58, 250000)
    zoned = when.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=-2)))
    others = {
        "day": ([datetime.date(2024, 2, 29), None], ["2024-02-29", ""]),
        "when": (pa.array([when, None], pa.timestamp("ns")), ["1969-12-31T23:59:58.25", ""]),
        "zoned": (pa.array([zoned, None], pa.timestamp("ms", "-02:00")), ["1970-01-01T01:59:58.25+00:00", ""]),
        "clock": ([when.time(), None], ["23:59:58.25", ""]),
        "price": ([decimal.Decimal("-12.10"), None], [-12.1, np.nan]),
        "kind": (pa.array(["b", "a"]).dictionary_encode(), ["b", "a"]),
        "ok": ([True, None], [1, np.nan]),
        "nothing": ([None, None], [np.nan, np.nan]),
        "id": (pa.array([uuid.UUID(int=7**45).bytes, None], pa.uuid()), [str(uuid.UUID(int=7**45)), ""]),
    }
    nested = {"point": [{"x": 1.5}, None], "lists": [[1], []], "bytes": [b"\xff", b""], "long": [2**53 + 1, None]}
    nested["never"] = pa.array([0, 2**31 - 1], pa.date32())
    table = pa.table(numbers | nested | {name: given for name, (given, _) in others.items()})
    pq.write_table(table, tmp_path / "t.parquet")
    pq.write_table(table.select(["when"]), tmp_path / "spark.parquet", use_deprecated_int96_timestamps=True)
    pq.write_table(table.select(["i4_"]).slice(0, 0), tmp_path / "empty.parquet")
    cases = {f"t.{name}": want for name, want in (numbers | {name: pair[1] for name, pair in others.items()}).items()}
    cases |= {'t["point.x"]': [1.5, np.nan], 'load("spark.parquet").when': others["when"][1]}
    cases |= {'load("empty.parquet").i4_': np.int32([])}
    assert_all(tmp_path, 't = load("t.parquet")', cases, warns='"lists" was left out')
    warnings = run('load("t.parquet");', tmp_path).stderr
    assert '"bytes" was left out' in warnings and '"long" has too many digits' in warnings
    assert '"never" was left out: it holds times outside' in warnings


def test_times_are_spelt_as_numpy_does(tmp_path):
    counts = RNG.integers(-(2**62), 2**62, ROWS)
    columns = {"ns": counts.astype("M8[ns]"), "ms": np.sort(counts // 10**9).repeat(2)[:ROWS].astype("M8[ms]")}
    columns |= {"day": (counts % 3000).astype("M8[D]")}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=3000)
    assert_all(tmp_path, 't = load("t.parquet")', {f"t.{name}": list(map(short, columns[name])) for name in columns})


def test_a_duration_comes_with_its_unit(tmp_path):
    pd.DataFrame({"wait": np.array([1500], "m8[ms]")}).to_parquet(tmp_path / "t.parquet")
    assert_all(tmp_path, "", {'load("t.parquet").wait': [1500]}, warns="timedelta64[ms]")


def test_a_range_index_is_a_column_as_others_are(tmp_path):
    frame = pd.DataFrame({"v": [1.5, 2.5, 3]})
    ranges = [(2020, 2023, 1, "year"), (0, 3, 1, "n"), (9, 2, -3, None), (1, 6, 2, "v"), (0, 3, 1, None)]
    for *ends, name in ranges:
        frame.index = pd.RangeIndex(*ends, name=name)
        frame.to_parquet(tmp_path / "t.parquet")
        want = pa.Table.from_pandas(frame, preserve_index=(*ends, name) != ranges[-1]).to_pydict()
        cases = {f't["{column}"]': values for column, values in want.items()} | {"fields(t)": list(want)}
        assert_all(tmp_path, 't = load("t.parquet")', cases)
    pq.write_table(pa.Table.from_pandas(frame.rename_axis("n")).slice(1), tmp_path / "t.parquet")
    assert_all(tmp_path, "", {'fields(load("t.parquet"))': ["v"]}, warns="there are 2 rows")


def test_more_texts_than_are_shared(tmp_path):
    names = [f"n{k % 17_000}" for k in range(18_000)]
    pq.write_table(pa.table({"name": names}), tmp_path / "t.parquet")
    assert_all(tmp_path, "", {'load("t.parquet").name': names})


def test_a_length_past_the_end_of_its_page(tmp_path):
    table = pa.table({name: [True, False] for name in "abcd"})
    options = {"compression": "none", "use_dictionary": False, "column_encoding": "RLE"}
    pq.write_table(table, tmp_path / "t.parquet", **options)
    # The runs of two bools take two bytes.
    whole = (tmp_path / "t.parquet").read_bytes()
    (tmp_path / "t.parquet").write_bytes(whole.replace(b"\2\0\0\0\3\1", b"\77\0\0\0\3\1"))
    message = failure(tmp_path, 'load("t.parquet")')
    assert "damaged" in message and "panicked" not in message


def test_pandas_reads_ours(tmp_path):
    frame = pd.DataFrame({code: sample(code, (50,)) for code in OURS[:-1]} | {"a b": ["007", "", "é", "=1", "x"] * 10})
    frame.loc[3, "f8"] = np.nan
    frame.to_parquet(tmp_path / "in.parquet")
    run('t = load("in.parquet"); save("t.parquet", t[::-1]); save("empty.parquet", t[:0])', tmp_path)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), frame[::-1].reset_index(drop=True))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "empty.parquet"), frame[:0])
