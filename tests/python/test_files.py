"""Files that NumPy, SciPy, pandas, openpyxl and safetensors write load exactly, and they read ours."""

import datetime
import gzip
import io
import json
import os
import struct
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse
from harness import SLOWDOWN, run
from PIL import Image

RNG = np.random.default_rng(4)
WIDER = {"i1": "i4", "u1": "i4", "i2": "i4", "u2": "i4", "f2": "f4", "c8": "c16"}
CODES = ["b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
AWKWARD = np.array([0.1, -0.0, 1 / 3, 1.234, 5e-324, 1.7976931348623157e308, 1e22, 123456.0, np.inf, -np.inf, np.nan])
FRAME = pd.DataFrame(
    {
        "name": ["Größe", "b, c; d", 'say "x"', "two\nlines"],
        "count": [1, -20, 300, 4000],
        "mass (g)": [0.5, np.nan, -1234.25, 1e-7],
        "ok": [True, False, True, True],
    }
)


def sample(code, shape=(2, 3, 4)):
    dtype = np.dtype(code)
    if dtype.kind in "iu":
        return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = RNG.normal(size=shape) + (1j * RNG.normal(size=shape) if dtype.kind == "c" else 0)
    return np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)


def assert_same(got, want, name=""):
    want = np.asarray(want)
    code = want.dtype.str[1:]
    np.testing.assert_array_equal(got, want.astype(WIDER.get(code, code)), strict=True, err_msg=str(name))


def values(folder, expressions, setup="", warns=None):
    """What the expressions give, through one archive."""
    fields = ", ".join(f"v{number}: {code}" for number, code in enumerate(expressions))
    done = run(f'{setup}\nsave("values.npz", {{{fields}}})', folder)
    assert warns in done.stderr if warns else done.stderr == "", done.stderr
    return list(np.load(folder / "values.npz").values())


def loaded(folder, names):
    return values(folder, [f'load("{name}")' for name in names])


def assert_frames(folder, calls):
    got = iter(values(folder, [f'{call}["{column}"]' for call in calls for column in FRAME]))
    for call in calls:
        for column in FRAME:
            assert_same(next(got), np.array(FRAME[column].tolist()), (call, column))


def failure(folder, source, *flags):
    done = run(source, folder, *flags, may_fail=True, timeout=20)
    assert done.returncode == 1
    return done.stderr


def npy_header(descr, shape):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": descr, "fortran_order": False, "shape": shape})
    return buffer.getvalue()


def test_npy_of_every_type_order_and_shape(tmp_path):
    arrays = [sample(code).astype(end + code, order=order) for code in CODES for end in "<>" for order in "CF"]
    arrays += [sample("f8", shape) for shape in [(), (0,), (3, 0, 2), (1,) * 32, (300, 200)]]
    arrays += [AWKWARD, np.array(["a", "Größe", ""]), np.asfortranarray([["a", "b", "c"], ["d", "e", "𝄞"]])]
    for number, array in enumerate(arrays):
        with open(tmp_path / f"{number}.NPY", "wb") as file:
            np.lib.format.write_array(file, array, version=(number % 3 + 1, 0))
    for got, want in zip(loaded(tmp_path, [f"{number}.NPY" for number in range(len(arrays))]), arrays, strict=True):
        assert_same(got, want, want.dtype)


def test_views_are_saved_in_row_major_order(tmp_path):
    big = sample("i4", (1500, 900))
    np.save(tmp_path / "big.npy", big)
    got = values(tmp_path, ["a.T", "a[::-1, ::7]", "broadcast_to(a[0], (2, 900))"], 'a = load("big.npy")')
    for view, want in zip(got, [big.T, big[::-1, ::7], np.broadcast_to(big[0], (2, 900))], strict=True):
        assert_same(view, want)


def test_structured_npy_is_a_table(tmp_path):
    dtype = np.dtype([("id", "u1"), ("x", ">f8"), ("tag", "U3")], align=True)
    records = np.array([(1, 0.5, "ab"), (200, -2, "xyz")], dtype)
    np.save(tmp_path / "r.npy", records)
    for got, name in zip(values(tmp_path, ["t.id", "t.x", "t.tag"], 't = load("r.npy")'), dtype.names, strict=True):
        assert_same(got, records[name])


def test_archives_both_ways(tmp_path):
    arrays = {f"layer.{code}": sample(code) for code in CODES if code != "c16"} | {"none": np.zeros((0, 2))}
    np.savez(tmp_path / "a.npz", **arrays)
    np.savez_compressed(tmp_path / "b.npz", **arrays)
    safetensors.numpy.save_file(arrays, tmp_path / "c.safetensors", metadata={"format": "np"})
    real = {name: array for name, array in arrays.items() if array.dtype.kind != "c"}
    np.savez(tmp_path / "real.npz", **real)
    source = """
        save("a2.npz", load("a.npz")); save("b2.npz", load("b.npz"), compress=true)
        save("c2.npz", load("c.safetensors")); save("d.safetensors", load("real.npz"))
        assert(str(fields(load("d.safetensors"))) == str(fields(load("real.npz"))))
    """
    run(source, tmp_path)
    ours = [(np.load(tmp_path / f"{name}2.npz"), arrays) for name in "abc"]
    for got, want in ours + [(safetensors.numpy.load_file(tmp_path / "d.safetensors"), real)]:
        assert set(got) == set(want)
        for name in want:
            assert_same(got[name], want[name], name)
    assert zipfile.ZipFile(tmp_path / "b2.npz").infolist()[0].compress_type == zipfile.ZIP_DEFLATED


def test_bfloat16_widens_exactly(tmp_path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    (tmp_path / "w.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes([0xC0, 0x3F, 0x49, 0xC0]))
    assert_same(values(tmp_path, ['load("w.safetensors").w'])[0], np.float32([1.5, -3.140625]))


def test_pandas_csv_in_every_dialect(tmp_path):
    dialects = [
        {"sep": sep, "decimal": decimal, "encoding": encoding, "lineterminator": end, "quoting": quoting}
        for sep, decimal in [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", "."), (",", ",")]
        for encoding, end, quoting in [
            ("utf-8", "\n", 0),
            ("utf-8-sig", "\r\n", 1),
            ("utf-16", "\r\n", 0),
            ("cp1252", "\r", 1),
        ]
    ]
    for number, dialect in enumerate(dialects):
        FRAME.to_csv(tmp_path / f"{number}.csv", index=False, **dialect)
    assert_frames(tmp_path, [f'load("{number}.csv")' for number in range(len(dialects))])


def test_pandas_and_json_read_our_tables(tmp_path):
    FRAME.to_csv(tmp_path / "in.csv", index=False)
    FRAME.to_json(tmp_path / "in.json", orient="records")
    FRAME.to_json(tmp_path / "lines.json", orient="records", lines=True)
    run('t = load("in.csv")\nfor name in ("t.csv", "t.tsv", "t.txt", "t.json") { save(name, t) }', tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv"), FRAME)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.tsv", sep="\t"), FRAME)
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads((tmp_path / "t.json").read_text("utf-8"))), FRAME)
    assert_frames(tmp_path, [f'load("{name}")' for name in ["t.csv", "t.txt", "t.json", "in.json", "lines.json"]])


def test_floats_round_trip_through_text(tmp_path):
    bits = RNG.integers(0, 2**64, 2000, np.uint64).view(np.float64)
    matrix = np.concatenate([AWKWARD, [2.0], bits]).reshape(-1, 2)
    np.save(tmp_path / "m.npy", matrix)
    np.savetxt(tmp_path / "numpy.txt", matrix, header="a b")
    names = ["m.csv", "m.tsv", "m.dat", "m.json", "m.mtx"]
    run("\n".join(f'save("{name}", load("m.npy"))' for name in names), tmp_path)
    theirs = [np.loadtxt(tmp_path / "m.csv", delimiter=","), np.loadtxt(tmp_path / "m.dat")]
    theirs += [np.array(json.loads((tmp_path / "m.json").read_text()), float), scipy.io.mmread(tmp_path / "m.mtx")]
    for got in loaded(tmp_path, [*names, "numpy.txt"]) + theirs:
        assert_same(got, matrix)


def test_formulas_stay_text_and_come_back(tmp_path):
    notes = ["=1+1", "+x", "-y", "@z", "'=q", "\tt", "-5", "# not a comment", " padded ", "", "NA", "plain"]
    np.save(tmp_path / "notes.npy", notes)
    setup = 'save("t.csv", table({"=h": load("notes.npy")}))'
    assert values(tmp_path, ['load("t.csv")["=h"]'], setup)[0].tolist() == notes
    cells = pd.read_csv(tmp_path / "t.csv", header=None, keep_default_na=False)[0]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@\t"))] == ["-5"]


def test_python_json(tmp_path):
    document = {"a": [[1, 2], [3, 4]], "b": [1.5, None, np.nan, -np.inf], "c": {"d": 'NaN \\"', "e": None}}
    document |= {"f": [1, "x", [True]], "g": [2**64 - 1], "h": ["x", "y"], "i": [], "j": [[1], [2, 3]]}
    (tmp_path / "d.json").write_text(json.dumps(document), "utf-16")
    got = values(tmp_path, ["d.a", "d.b", "d.g", "d.h", "d.j[1]"], 'd = load("d.json"); save("back.json", d)')
    want = [[[1, 2], [3, 4]], [1.5, np.nan, np.nan, -np.inf], np.uint64([2**64 - 1]), ["x", "y"], [2, 3]]
    for pair in zip(got, want, strict=True):
        assert_same(*pair)
    back = json.loads((tmp_path / "back.json").read_text(), parse_constant=pytest.fail)
    assert back == document | {"b": [1.5, None, None, -np.inf]}


def test_matrix_market_of_every_field_and_symmetry(tmp_path):
    matrices = []
    for square in (sample("f8", (4, 4)), sample("i2", (4, 4)).astype(int), sample("c16", (4, 4))):
        kinds = {"general": square[:3], "symmetric": square + square.T, "skew-symmetric": square - square.T}
        kinds |= {"hermitian": square + square.conj().T} if square.dtype.kind == "c" else {}
        for symmetry, matrix in kinds.items():
            for layout in (np.asarray, scipy.sparse.coo_array):
                scipy.io.mmwrite(tmp_path / f"{len(matrices)}.mtx", layout(matrix), symmetry=symmetry)
                matrices.append(matrix)
    scipy.io.mmwrite(tmp_path / f"{len(matrices)}.mtx", scipy.sparse.coo_array(np.eye(3)[::-1]), field="pattern")
    matrices.append(np.eye(3)[::-1])
    run(f'for k in 0..{len(matrices)} {{ save(f"ours{{k}}.mtx", load(f"{{k}}.mtx")) }}', tmp_path)
    for number, want in enumerate(matrices):
        ours, theirs = (scipy.io.mmread(tmp_path / f"{maker}{number}.mtx") for maker in ("ours", ""))
        assert scipy.sparse.issparse(ours) == scipy.sparse.issparse(theirs)
        assert_same(ours.toarray() if scipy.sparse.issparse(ours) else ours, want, number)


@pytest.mark.parametrize("compress", [False, True])
def test_matlab(tmp_path, compress):
    arrays = {f"a_{code}": sample(code) for code in CODES if code != "f2"}
    sparse = scipy.sparse.random_array((5, 4), density=0.4, rng=RNG)
    others = {"one": 2.5, "sp": sparse, "text": "Größe", "s": {"w": np.eye(2), "empty": np.zeros((0, 0))}}
    others |= {"rows": np.array(["ab", "c"]), "cells": np.array([[1, "x", 2], [3, "y", "z"]], object)}
    others |= {"pages": np.array([["ab", "cd", "e"], ["fg", "hi", "jk"]])}
    others |= {"runs": np.array([(1.5, "a"), (2.5, "b")], [("t", object), ("tag", object)])}
    scipy.io.savemat(tmp_path / "d.mat", arrays | others, do_compression=compress)
    names = [
        *arrays,
        "one",
        "sp.dense()",
        "text",
        "s.w",
        "s.empty",
        "rows",
        "cells[1][0]",
        "cells[0][1]",
        "runs[1].tag",
        "pages",
    ]
    want = [*arrays.values(), [[2.5]], sparse.toarray(), "Größe", np.eye(2), np.zeros((0, 0)), ["ab", "c"]]
    want += [[[3]], "x", "b", others["pages"]]
    got = values(tmp_path, [f"d.{name}" for name in names], 'd = load("d.mat")')
    for case in zip(got, want, names, strict=True):
        assert_same(*case)


def test_big_endian_matlab_doubles_stored_as_bytes(tmp_path):
    body = struct.pack(">4I", 6, 8, 6, 0) + struct.pack(">4I", 5, 8, 1, 3)
    body += struct.pack(">HH4s", 1, 1, b"v") + struct.pack(">HH4B", 3, 2, 1, 2, 250, 0)
    (tmp_path / "d.mat").write_bytes(b"MATLAB 5.0".ljust(124) + b"\1\0MI" + struct.pack(">2I", 14, len(body)) + body)
    assert scipy.io.loadmat(tmp_path / "d.mat")["v"].tolist() == [[1, 2, 250]]
    assert_same(values(tmp_path, ['load("d.mat").v'])[0], [[1.0, 2.0, 250.0]])


def test_workbooks(tmp_path):
    with pd.ExcelWriter(tmp_path / "w.xlsx") as writer:
        FRAME.to_excel(writer, sheet_name="First", index=False)
        FRAME.to_excel(writer, sheet_name="Offset", index=False, startrow=3, startcol=2)
        writer.sheets["Offset"]["A1"] = "A title"
        sheet = writer.book.create_sheet("Odd")
        sheet.append(["when", "x", "y"])
        sheet.append([datetime.date(2024, 2, 29), 1.234, "2,5"])
        sheet.append([datetime.datetime(2024, 3, 1, 12, 30), "#N/A", "3,5"])
    assert_frames(tmp_path, ['load("w.xlsx")', 'load("w.xlsx", sheet="offset")', 'load("w.xlsx", sheet=1)'])
    when, x, y = values(tmp_path, ["t.when", "t.x", "t.y"], 't = load("w.xlsx", sheet=-1)')
    assert when.tolist() == ["2024-02-29", "2024-03-01 12:30:00"]
    assert_same([x, y], [[1.234, np.nan], [2.5, 3.5]])
    assert '"First", "Offset", "Odd"' in failure(tmp_path, 'load("w.xlsx", sheet="Other")')


def test_a_formula_without_a_value_is_not_taken_for_missing_data(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, None], [2, "=A3*2"]):
        book.active.append(row)
    book.active["B2"].number_format = "0.00"
    book.save(tmp_path / "fresh.xlsx")
    assert 'line 3: the formula "=A3*2" was saved without a value' in run('load("fresh.xlsx")', tmp_path).stderr


def test_workbooks_follow_the_rules_of_csv(tmp_path):
    book = openpyxl.Workbook()
    rows = [["zip", None, "n", "time"], ["02134", None, 1.5, 0.9999999999999996], [], ["#2", None, 2, -1.5]]
    for row in [*rows, ["Total", None, 3.5]]:
        book.active.append(row)
    book.active["D2"].number_format = book.active["D4"].number_format = "[h]:mm:ss"
    book.save(tmp_path / "w.xlsx")
    # Some programs give a part one time in the directory and another in its own header.
    data = bytearray((tmp_path / "w.xlsx").read_bytes())
    for part in zipfile.ZipFile(tmp_path / "w.xlsx").infolist():
        data[part.header_offset + 10 : part.header_offset + 14] = b"\x21\x08\x21\x50"
    (tmp_path / "w.xlsx").write_bytes(data)
    setup = 't = load("w.xlsx", types={n: f32})'
    got = values(tmp_path, ["t.zip", "t.column2", "t.n", "t.time"], setup, warns='line 5, "Total", holds the sums')
    want = [["02134", "", "#2"], [np.nan] * 3, np.float32([1.5, np.nan, 2]), ["24:00:00", "", "-36:00:00"]]
    for pair in zip(got, want, strict=True):
        assert_same(*pair)


def test_a_far_cell_is_refused_at_once(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([1, 2])
    book.active["XFD1048576"] = 3
    book.save(tmp_path / "far.xlsx")
    assert "span 1048576 rows and 16384 columns" in failure(tmp_path, 'load("far.xlsx")', "--max-memory", "64M")


def whole_files(folder):
    array = sample("f8", (6, 5))
    np.save(folder / "a.npy", array)
    np.savez_compressed(folder / "a.npz", a=array)
    safetensors.numpy.save_file({"a": array}, folder / "a.safetensors")
    scipy.io.savemat(folder / "a.mat", {"a": {"b": array, "c": scipy.sparse.eye_array(3), "d": "text"}})
    scipy.io.savemat(folder / "z.mat", {"a": array}, do_compression=True)
    scipy.io.mmwrite(folder / "a.mtx", scipy.sparse.coo_array(array))
    FRAME.to_json(folder / "a.json", orient="records")
    FRAME.to_excel(folder / "a.xlsx")
    FRAME.to_csv(folder / "a.csv.gz")
    FRAME.to_parquet(folder / "a.parquet")
    scipy.io.savemat(folder / "v4.mat", {"s": scipy.sparse.eye_array(3), "t": "text", "a": array}, format="4")
    scipy.io.wavfile.write(folder / "a.wav", 8000, sample("i2", (40, 2)))
    for name in ("a.png", "a.jpg"):
        Image.fromarray(sample("u1", (16, 16, 3))).save(folder / name)
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("g/a", data=array, compression="gzip")
    return sorted(folder.iterdir())


def load_each(path, versions, *flags):
    """For each version of a file: its name, and the error of loading it or else ""."""
    names = [f"{number}-{path.name}" for number in range(len(versions))]
    for name, data in zip(names, versions, strict=True):
        (path.parent / name).write_bytes(data)
    source = "".join(f'print(try {{ load("{name}"); "" }} catch why {{ why }} + "@@")\n' for name in names)
    return zip(names, run(source, path.parent, *flags, timeout=60).stdout.split("@@\n")[:-1], strict=True)


def test_truncated_files_are_errors(tmp_path):
    for path in whole_files(tmp_path):
        data = path.read_bytes()
        for name, message in load_each(path, [data[:3], data[: len(data) // 2], data[:-40]]):
            assert f"cannot read {name}" in message
            assert any(word in message for word in ("truncated", "line")), message


def test_damaged_files_never_crash(tmp_path):
    # Valgrind's own memory counts against the limit.
    limit = "256M" if SLOWDOWN == 1 else "1G"
    for path in whole_files(tmp_path):
        versions = np.tile(np.fromfile(path, np.uint8), (int(os.environ.get("SUMAC_TEST_DAMAGES", "40")), 1))
        for damaged in versions:
            damaged[RNG.integers(0, len(damaged), 2)] = RNG.choice([0, 1, 57, 127, 255], 2)
        for name, message in load_each(path, versions, "--max-memory", limit):
            assert not message or (name in message and "internal error" not in message), message


def test_false_claims_fail_before_allocating(tmp_path):
    (tmp_path / "tera.npy").write_bytes(npy_header("<f8", (10**6, 10**6)))
    (tmp_path / "overflow.npy").write_bytes(npy_header("<f8", (2**62, 2**62)))
    (tmp_path / "tera.safetensors").write_bytes(struct.pack("<Q", 2**40) + b"{}")
    (tmp_path / "tera.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n9 9 {10**12}\n1 1 1\n")
    (tmp_path / "deep.json").write_text("[" * 100_000)
    np.save(tmp_path / "pickle.npy", np.array([{}], object))
    np.savez_compressed(tmp_path / "bomb.npz", zeros=np.zeros(2**24))
    scipy.io.savemat(tmp_path / "bomb.mat", {"zeros": np.zeros(2**24)}, do_compression=True)
    (tmp_path / "bomb.xlsx").write_bytes((tmp_path / "bomb.npz").read_bytes())
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"1\n" * 2**20, 9) * 64)
    Image.new("1", (8000, 8000)).save(tmp_path / "bomb.png")
    with h5py.File(tmp_path / "bomb.h5", "w") as file:
        file.create_dataset("x", (10**6, 10**6), "f8", compression="gzip")
    pd.DataFrame({"zeros": np.zeros(10**7)}).to_parquet(tmp_path / "bomb.parquet")
    expected = {"tera.npy": "7.3 TiB", "overflow.npy": "truncated", "tera.safetensors": "1.0 TiB", "tera.mtx": "line 2"}
    expected |= {"deep.json": "recursion", "pickle.npy": "pickle"}
    expected |= dict.fromkeys(
        ["bomb.npz", "bomb.mat", "bomb.xlsx", "bomb.csv.gz", "bomb.png", "bomb.h5", "bomb.parquet"], "not enough memory"
    )
    for name, part in expected.items():
        message = failure(tmp_path, f'load("{name}")', "--max-memory", "64M")
        assert f"cannot read {name}" in message and part in message


def test_home_and_named_encodings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "t.csv").write_bytes("名前,値\n日本語,1\n".encode("shift_jis"))
    assert run('print(load("~/t.csv", encoding="shift_jis")["名前"][0])').stdout == "日本語\n"
    assert "encoding=" in run('load("~/t.csv");').stderr


@pytest.mark.parametrize("text", ["Größe;n\n", "t;T (°C)\n", "d (µm);n\n", "Année;Prix (€)\n", "a;±b;m²\n", "£;n\n"])
def test_excel_on_windows(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode("cp1252"))
    done = run('print(read_text("t.csv"))', tmp_path)
    assert (done.stdout, done.stderr) == (text + "\n", "")


def test_what_cannot_be_kept_is_named(tmp_path):
    (tmp_path / "d.json").write_text('{"exact": 100000000000000000000,\n"id": 123456789012345678901234567890}')
    assert 'line 2: the integer "123456789012345678901234567890"' in run('load("d.json");', tmp_path).stderr
    (tmp_path / "d.json").write_text('{"a": {"b": ":"}, "b": {"b": 1},\n"\\u0061": 2}')
    assert "line 2: the key" in run('load("d.json");', tmp_path).stderr
    np.save(tmp_path / "b.npy", np.array([b"ok", b"Gr\xf6\xdfe"]))
    assert values(tmp_path, ['load("b.npy")'], warns="text 1 is not UTF-8")[0].tolist() == ["ok", "Größe"]
    np.savez(tmp_path / "a.npz", names=np.array([{}], object), span=np.timedelta64(1, "s"), kept=[1, 2])
    done = run('print(load("a.npz"))', tmp_path)
    assert done.stdout == "{kept: [1, 2]}\n" and '"names" was left out' in done.stderr


def short(time):
    return str(time).rstrip("0").rstrip(".") if "." in str(time) else str(time)


def test_numpy_times_are_iso_text(tmp_path):
    counts = np.concatenate([[0, -1, 11016, 11017, -25508], RNG.integers(-700_000, 2_900_000, 500)])
    times = {
        "D": counts.astype("M8[D]"),
        "s": (counts * 86399).astype("M8[s]"),
        "ns": (counts * 7**14).astype("M8[ns]"),
    }
    np.savez(tmp_path / "t.npz", **times, gap=np.array(["1969-12", "NaT"], "M8[M]"))
    *got, gap = values(tmp_path, [f'load("t.npz").{name}' for name in [*times, "gap"]])
    assert [texts.tolist() for texts in got] == [[short(t) for t in each] for each in times.values()]
    assert gap.tolist() == ["1969-12-01", ""]
