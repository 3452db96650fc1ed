"""Writes each fuzz target's first corpus and its dictionary, from the tests' own inputs and from exported modules."""

import io
import re
import tempfile
from decimal import Decimal
from json import dumps
from pathlib import Path

import h5py
import jax
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse
import test_files
import test_mlir_export
import test_mlir_linalg
import test_mlir_spirv
import test_mlir_stablehlo
from harness import ROOT, run
from mlir_engines import generic_form

CORPUS = Path(__file__).parent / "corpus"
LONGEST = 4096


def source():
    for path in ROOT.glob("tests/transcripts/*.txt"):
        for paragraph in path.read_text(encoding="utf-8").split("\n\n"):
            yield "\n".join(line[2:] for line in paragraph.split("\n") if line.startswith("> "))
    for path in ROOT.glob("examples/**/*.sm"):
        yield from path.read_text(encoding="utf-8").split("\n\n")


def closed(text):
    """The module with `@main`'s parameters made constants, so that it runs by itself."""
    header = re.search(r"@main\((.*?)\)( ->.*\{\n)", text)
    aliases = dict(re.findall(r"^(!\w+) = (.*)", text, re.MULTILINE))
    constants = ""
    for name, ty in re.findall(r"(%\w+): (.*?)(?=, %| \{|$)", header[1]):
        spelt = aliases.get(ty, ty)
        one = "(1.0, 2.0)" if "complex" in spelt else "2.0" if re.search(r"f\d\d", spelt) else "1"
        constants += f"{name} = arith.constant {f'dense<{one}>' if '<' in spelt else one} : {ty}\n"
    return f"{text[: header.start()]}@main(){header[2]}{constants}{text[header.end() :]}"


def exported():
    tests = test_mlir_export
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "arrays.npz"), **tests.ARRAYS)
        lines = [tests.PRELUDE, *(f'{name} = load("arrays.npz").{name}' for name in tests.ARRAYS)]
        for expression in ";".join(tests.GROUPS.values()).split(";"):
            names = ", ".join(sorted(set(re.findall(r"\w+", expression)) & set(tests.ARRAYS)))
            for dialect in ("stablehlo", "linalg"):
                lines.append(
                    f'write_text("{len(lines)}.mlir", to_{dialect}(({names}) => {expression.strip()}, {names}))'
                )
        run("\n".join(lines), folder)
        return [path.read_text() for path in Path(folder).glob("*.mlir")]


def mlir():
    linalg = [closed(test_mlir_linalg.function(*case)) for case in test_mlir_linalg.CASES.values()]
    yield from linalg + [generic_form(text) for text in linalg] + [closed(text) for text in exported()]
    yield from (closed(test_mlir_spirv.module(*case[:3])) for case in test_mlir_spirv.OPS)
    yield from (closed(test_mlir_stablehlo.module(*case)) for case in test_mlir_stablehlo.TEXTS.values())
    for function, *arrays in test_mlir_stablehlo.PROGRAMS.values():
        yield closed(jax.jit(function).lower(*arrays).as_text())


def table():
    yield (ROOT / "examples/data/cooling.csv").read_bytes()[:600]
    for separator, decimal in (",.", ";,", "\t.", "|.", " ."):
        for frame in (test_files.FRAME, test_files.FRAME.select_dtypes("number")):
            text = frame.to_csv(sep=separator, decimal=decimal, index=False)
            for variant in (text, "Title\r\n# note\r\n\r\n" + text.replace("\n", "\r\n"), text.partition("\n")[2]):
                yield from (variant.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"))


def matrix_market():
    real = np.array([[1.5, 0, -2], [0, 3, 4], [5, 0, 0]])
    for matrix in (real, real + real.T, real - real.T, (real + real.T) + 1j * (real - real.T), real.astype(int)):
        for form, field in (
            (matrix, None),
            (scipy.sparse.coo_array(matrix), None),
            (scipy.sparse.coo_array(real), "pattern"),
        ):
            file = io.BytesIO()
            scipy.io.mmwrite(file, form, field=field)
            yield file.getvalue()


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def npy():
    arrays = [test_files.sample(code, (2, 3)) for code in test_files.CODES]
    arrays += [np.array(["a", "é"]), np.array([b"ab"]), np.array([1], "M8[ms]"), np.zeros(2, "i2,f4,U2")]
    return [written(np.save, array) for array in arrays]


def mat():
    plain = [np.eye(2), np.array([1j]), "text", scipy.sparse.eye_array(3)]
    nested = [{"a": {"b": True}}, np.array([1, "x"], object), np.zeros(2, "i2,f4")]
    yield from (written(scipy.io.savemat, {"v": value}, format="4") for value in plain)
    for value in plain + nested:
        yield from (written(scipy.io.savemat, {"v": value}, do_compression=packed) for packed in (False, True))


def wav():
    return [written(scipy.io.wavfile.write, 8000, test_files.sample(code, (4, 2))) for code in ("u1", "i2", "f4")]


def checkpoint():
    with tempfile.TemporaryDirectory() as folder:
        run('save("m.safetensors", ({w: [1j], r: 0.5, k: f32}, none, table({s: ["a"], n: [1]})))', folder)
        yield Path(folder, "m.safetensors").read_bytes()


def hdf5():
    for libver in ("earliest", "v114"):
        for member in ([1.5], "é", np.zeros(1, "i2,f4"), h5py.SoftLink("/"), h5py.ExternalLink("a.h5", "b")):
            data = io.BytesIO()
            with h5py.File(data, "w", libver=libver, meta_block_size=0) as file:
                file["x"], file["link"], file.attrs["on"] = member, h5py.SoftLink("x"), True
            yield data.getvalue()


def parquet():
    columns = [[1.5, None], [7, 7], [True, None], ["é", None], np.array([1, 2], "M8[ms]"), [Decimal("1.5")]]
    for column, codec in zip(columns, ["none", "snappy", "gzip", "zstd", "brotli", "lz4"], strict=True):
        for options in ({"compression": codec}, {"compression": "none", "use_dictionary": False}):
            for version in ("1.0", "2.0"):
                file = io.BytesIO()
                pq.write_table(pa.table({"c": column}), file, store_schema=False, data_page_version=version, **options)
                yield file.getvalue()


def json():
    yield from (test_files.FRAME.to_json(orient="records", lines=lines) for lines in (False, True))
    yield '{"a": [[1, NaN], [-Infinity, null]], "b": [12345678901234567890123, "\\"é", {}]}'


def message():
    for kind in ("execute", "complete", "history", "shutdown"):
        content = {"code": "é = 1", "silent": False, "cursor_pos": 3, "user_expressions": {"a": "1"}}
        parts = [{"msg_id": "1", "msg_type": f"{kind}_request"}, {}, {}, content]
        yield "\0".join(["peer", "<IDS|MSG>", "0f" * 32, *map(dumps, parts)])


def literals(folder):
    """The words in the string literals of a parser's source, which are what it looks for."""
    paths = [ROOT / folder] if folder.endswith(".rs") else (ROOT / folder).rglob("*.rs")
    texts = re.findall(r'"((?:[^"\\\n]|\\.)*)"', "".join(path.read_text(encoding="utf-8") for path in paths))
    return {word for text in texts if text.count(" ") < 4 for word in text.split() if len(word) < 40}


EDGES = {"-1", "2147483648", "4294967296", "9223372036854775807", "-9223372036854775808", "1e999", "é", "\ufeff"}
PARSERS = {
    source: "lang/syntax/src",
    mlir: "stdlib/mlir/src",
    table: "stdlib/files/src/delimited",
    matrix_market: "stdlib/files/src/matrix_market.rs",
    npy: "stdlib/files/src/npy/item.rs",
    mat: "stdlib/files/src/mat",
    wav: "stdlib/files/src/wav.rs",
    checkpoint: "stdlib/files/src/checkpoint.rs",
    hdf5: "stdlib/files/src/hdf5",
    parquet: "stdlib/files/src/parquet",
    json: "stdlib/files/src/json.rs",
    message: "kernel/src/message.rs",
}

for target, parser in PARSERS.items():
    seeds = {seed.encode() if isinstance(seed, str) else seed for seed in target()}
    (CORPUS / target.__name__).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(sorted(seed for seed in seeds if len(seed) <= LONGEST)):
        (CORPUS / target.__name__ / f"seed-{number}").write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in sorted(literals(parser) | EDGES))
    (CORPUS / f"{target.__name__}.dict").write_text("".join(f'"{word}"\n' for word in words))
