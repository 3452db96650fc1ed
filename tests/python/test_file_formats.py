"""HDF5, MAT-files, images, sound and checkpoints agree with h5py, SciPy, Pillow and safetensors, both ways."""

import json
import wave

import h5py
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse
from harness import run
from PIL import Image
from test_files import CODES, FRAME, assert_frames, assert_same, failure, loaded, sample, values

OURS = ["b1", "i4", "u4", "i8", "u8", "f4", "f8", "c16"]


def assert_all(folder, setup, cases, **options):
    for got, (code, want) in zip(values(folder, cases, setup, **options), cases.items(), strict=True):
        assert_same(got, want, code)


@pytest.mark.parametrize("libver", ["earliest", "v114"])
def test_h5py_files(tmp_path, libver):
    cases = {}
    with h5py.File(tmp_path / "d.h5", "w", libver=libver) as file:
        for number, code in enumerate(CODES):
            filters = [{}, {"compression": "gzip", "shuffle": True}, {"compression": "lzf", "chunks": (1, 2, 3)}]
            array = cases[f"d.run.{code}_"] = sample(code).astype("<>"[number % 2] + code)
            file.create_dataset(f"run/{code}_", data=array, **filters[number % 3])
        file["one"], file["none"], file["note"], file["tags"] = 2.5, np.zeros((0, 3)), "Größe", np.array([b"a", b"bc"])
        file["rows"] = np.array([(1, 0.5, b"x"), (2, 1.5, b"yz")], [("n", "i2"), ("v", "f8"), ("tag", "S2")])
        file["alias"] = file["one"]
        file.create_dataset("ragged", (1,), h5py.vlen_dtype("i4"))
        file["run"].attrs["rate"], file["one"].attrs["unit"], file.attrs["sizes"] = 50.5, "kg", [3]
    cases |= {"d.one": 2.5, 'd["none"]': np.zeros((0, 3)), "d.note": "Größe", "d.tags": ["a", "bc"], "d.alias": 2.5}
    cases |= {"d.rows[1].v": 1.5, "d.rows.tag": ["x", "yz"], "d.run.attrs.rate": 50.5}
    cases |= {"d.attrs.one.unit": "kg", "d.attrs.sizes": [3]}
    assert_all(tmp_path, 'd = load("d.h5")', cases, warns='"ragged" was left out')


@pytest.mark.parametrize(("libver", "others"), [("earliest", 0), ("earliest", 40), ("v114", 0), ("v114", 40)])
def test_hdf5_links_are_followed_or_named(tmp_path, libver, others):
    with h5py.File(tmp_path / "d.h5", "w", libver=libver) as file:
        file["x"], file["kind"] = [1.5, 2.5], np.dtype("f4")
        old, new = file.create_group("old"), file.create_group("new", track_order=True)
        for group in old, new:
            group.update({f"n{k}": k for k in range(others)})
            group["soft"], group["near"] = h5py.SoftLink("/x"), h5py.SoftLink("soft")
            group["up"], group["lost"], group["gone"] = (h5py.SoftLink(path) for path in ["/", "/y", "/x"])
            del group["gone"]
        new["Größe" * 60], file["far"] = h5py.SoftLink("/x"), h5py.ExternalLink("other.h5", "/z")
        file["x"].attrs.update(valid=True, phase=1j)
    cases = {
        f"d.{path}": [1.5, 2.5] for path in ["old.soft", "old.near", "new.soft", "new.near", "new." + "Größe" * 60]
    }
    cases |= {"len(fields(d.old))": others + 3, "d.old.attrs.soft.valid": True}
    assert_all(tmp_path, 'd = load("d.h5")', cases, warns='"far" was left out: it is a link to "/z" in the file')
    warnings = run('load("d.h5");', tmp_path).stderr
    assert all(f'"{path}" was left out' in warnings for path in ["old/up", "old/lost", "new/up", "new/lost"])
    assert 'attribute "phase" of' in warnings and warnings.count("was left out") == 6


def test_an_unknown_codec_costs_only_its_dataset(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["kept"] = [1, 2]
        file.create_dataset("packed", (4,), "f8", compression=32015, allow_unknown_filter=True)
    assert_all(tmp_path, "", {'load("d.h5").kept': [1, 2]}, warns='"packed" was left out')


def test_hdf5_text_that_is_not_utf_8(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["unit"] = np.array([b"\xb5m"], h5py.string_dtype("ascii"))
    assert_all(tmp_path, "", {'load("d.h5").unit': ["\ufffdm"]}, warns="not UTF-8")


def test_a_group_that_contains_itself(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        group = file.create_group("g")
        group["again"] = group
    assert "contains itself" in failure(tmp_path, 'load("d.h5")')


@pytest.mark.parametrize("compress", ["false", "true"])
def test_h5py_and_scipy_read_ours(tmp_path, compress):
    arrays = {f"a_{code}": sample(code) for code in OURS}
    np.savez(tmp_path / "in.npz", **arrays)
    value = '{run: load("in.npz"), note: "Größe", tags: ["a", "b"; "c", "d"], parts: (1.5, [1, 2]), e: zeros(0, 2)}'
    run(f'for name in ("d.h5", "d.mat") {{ save(name, {value}, compress={compress}) }}', tmp_path)
    mat = scipy.io.loadmat(tmp_path / "d.mat")
    with h5py.File(tmp_path / "d.h5") as file:
        for name, array in arrays.items():
            assert_same(file["run"][name][()], array, name)
            assert (file["run"][name].compression == "gzip") == (compress == "true")
        assert (file["note"].asstr()[()], file["tags"].asstr()[0, 1], file["parts/0"][()]) == ("Größe", "b", 1.5)
    for name, array in arrays.items():
        got = mat["run"][name].item()
        assert_same(got.view(bool) if got.dtype == np.uint8 else got, array, name)
    assert (mat["note"], mat["tags"][0, 1], mat["e"].shape) == (["Größe"], ["b"], (0, 2))
    assert_same(mat["parts"][0, 1], [[1, 2]])


def test_checkpoints_come_back_whole(tmp_path):
    source = """
        model = {layers: ({w: f32([1, 2; 3, 4]), bias: none}, ()), z: [1j, 2], lr: 0.5, step: i32(7), "a.b": true,
                 a: {b: u64([1]), "c/d": {}, "": "é"}, names: ["x", "y"], log: table({n: [1], s: ["t"]}), kind: f32}
        long = load("many.json")
        for name in ("m.npz", "m.safetensors", "m.h5") {
            for value in (long, (1, ("a",)), {lr: 0.5}, model) { save(name, value); assert(str(load(name)) == str(value)) }
            back = load(name)
            print((back.lr * back.layers[0].w).dtype, back.step.dtype, back.a.b.dtype)
        }
    """
    (tmp_path / "many.json").write_text(json.dumps([{"a long name, to fill the outline" * 2: [k]} for k in range(600)]))
    done = run(source, tmp_path)
    assert (done.stdout, done.stderr) == ("f32 i32 u64\n" * 3, "")
    for arrays in (dict(np.load(tmp_path / "m.npz")), safetensors.numpy.load_file(tmp_path / "m.safetensors")):
        assert_same(arrays["layers.0.w"], np.float32([[1, 2], [3, 4]]))
    with h5py.File(tmp_path / "m.h5", "a") as file:
        file["added"] = 3
    assert_all(
        tmp_path, 'm = load("m.h5")', {"m.added": 3, 'm.layers["0"].w[0, 1]': np.float32(2)}, warns="as they are"
    )


def test_level_4_matlab(tmp_path):
    sparse = scipy.sparse.csc_array([[0, 1.5j, 0], [2, 0, 0]])
    arrays = {"m": sample("f8", (2, 3)), "z": sample("c16", (3, 1)), "n": np.int16([[1, -2]])}
    scipy.io.savemat(tmp_path / "d.mat", arrays | {"t": np.array(["ab", "cd"]), "s": sparse}, format="4")
    cases = {"d.m": arrays["m"], "d.z": arrays["z"], "d.n": [[1.0, -2]], "d.t": ["ab", "cd"], "d.s[0, 1]": 1.5j}
    assert_all(tmp_path, 'd = load("d.mat")', cases)


def test_matlab_tags_sparse_logicals_as_doubles(tmp_path):
    scipy.io.savemat(tmp_path / "d.mat", {"m": scipy.sparse.csc_array(np.eye(9, dtype=bool))})
    data, tag = (tmp_path / "d.mat").read_bytes(), b"\0\0\0\x09\0\0\0\1\1"
    assert b"\2" + tag in data
    (tmp_path / "d.mat").write_bytes(data.replace(b"\2" + tag, b"\x09" + tag))
    assert_all(tmp_path, 'm = load("d.mat").m', {"m[8, 8]": True, "m[0, 1]": False})


def write_matlab_7_3(path, matrix):
    with h5py.File(path, "w", userblock_size=512) as file:

        def put(name, kind, data=None, **attributes):
            made = file.create_group(name) if data is None else file.create_dataset(name, data=np.transpose(data))
            made.attrs.update(MATLAB_class=np.bytes_(kind), **attributes)
            return made.ref

        put("m", "double", matrix)
        put("ok", "logical", np.uint8([[1, 0]]))
        put("z", "double", np.array([[(1.0, 2.0)]], [("real", "f8"), ("imag", "f8")]))
        put("e", "double", np.uint64([0, 3]), MATLAB_empty=np.uint8(1))
        put("when", "datetime", np.uint32([[1, 2]]))
        text = put("#refs#/a", "char", np.frombuffer("é𝄞".encode("utf-16-le"), "u2")[None])
        parts = np.array([[text, put("#refs#/b", "single", np.float32([[4]]))]], h5py.ref_dtype)
        put("c", "cell", parts)
        put("runs", "struct")
        file["runs/v"] = parts.T
        put("s", "struct")
        put("s/n", "int64", [[7]])
        put("sp", "double", MATLAB_sparse=np.uint64(3))
        file["sp/data"], file["sp/ir"], file["sp/jc"] = [1.5], np.uint64([2]), np.uint64([0, 0, 1])
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def test_matlab_7_3(tmp_path):
    matrix = sample("f8")
    write_matlab_7_3(tmp_path / "d.mat", matrix)
    cases = {"d.m": matrix, "d.ok": [[True, False]], "d.z": [[1 + 2j]], "d.e": np.zeros((0, 3)), "d.c[0]": "é𝄞"}
    cases |= {"d.runs[1].v": np.float32([[4]]), "d.s.n": [[7]], "d.sp[2, 1]": 1.5}
    assert_all(tmp_path, 'd = load("d.mat")', cases, warns='in "when" was left out')


def test_images_both_ways(tmp_path):
    arrays = [sample("u1", shape) for shape in [(5, 7), (5, 7, 2), (5, 7, 3), (5, 7, 4)]] + [sample("u2", (5, 7))]
    for number, array in enumerate(arrays):
        Image.fromarray(array).save(tmp_path / f"{number}.png")
    palette = Image.fromarray(arrays[2]).quantize(8)
    palette.save(tmp_path / "5.png")
    for got, want in zip(
        loaded(tmp_path, [f"{k}.png" for k in range(6)]), [*arrays, palette.convert("RGB")], strict=True
    ):
        assert_same(got, want)
    run('for k in 0..4 { save(f"i{k}.png", load(f"{k}.png")); save(f"f{k}.png", load(f"{k}.png") / 255) }', tmp_path)
    for number, array in enumerate(arrays[:4]):
        assert all(np.array_equal(Image.open(tmp_path / f"{kind}{number}.png"), array) for kind in "if")
    palette.save(tmp_path / "moving.png", save_all=True, append_images=[palette.rotate(180)])
    assert "2 frames" in run('load("moving.png");', tmp_path).stderr
    assert "clipped" in run('save("c.png", [-1, 2.0; 0, 1])', tmp_path).stderr
    assert np.array_equal(Image.open(tmp_path / "c.png"), [[0, 255], [0, 255]])


@pytest.mark.parametrize(("mode", "progressive"), [("L", False), ("RGB", False), ("RGB", True), ("CMYK", False)])
def test_jpeg_both_ways(tmp_path, mode, progressive):
    rows, columns = np.mgrid[:21, :35]
    smooth = Image.fromarray(np.uint8(np.stack([5 * rows, 4 * columns, 200 - rows - columns], -1))).convert(mode)
    smooth.save(tmp_path / "p.jpg", quality=95, progressive=progressive)
    got = values(tmp_path, ["p"], 'p = load("p.jpg"); save("ours.jpeg", p)')[0]
    for name in ("p.jpg", "ours.jpeg"):
        want = np.asarray(Image.open(tmp_path / name).convert("L" if mode == "L" else "RGB"))
        assert got.shape == want.shape and abs(got - want).max() <= 5


def test_sound_both_ways(tmp_path):
    cases = {}
    for code, zero, full in [("u1", 128, 128), ("i2", 0, 2**15), ("i4", 0, 2**31), ("f4", 0, 1), ("f8", 0, 1)]:
        data = sample(code, (9,) if code == "u1" else (9, 3))
        scipy.io.wavfile.write(tmp_path / f"{code}.wav", 22050, data)
        cases[f'load("{code}.wav").data'] = (data.astype(float) - zero) / full
    with wave.open(str(tmp_path / "i3.wav"), "wb") as file:
        file.setparams((1, 3, 8000, 0, "NONE", ""))
        file.writeframes(b"\0\0\x80\1\0\x40")
    cases |= {'load("i3.wav").data': [-1, 0.5 + 2**-23], 'load("i3.wav").rate': 8000}
    setup = 'save("ours.wav", load("i2.wav")); save("loud.wav", {rate: 8e3, data: [1, -3, 0.5]})'
    assert_all(tmp_path, setup, cases, warns="clipped")
    assert (tmp_path / "ours.wav").read_bytes() == (tmp_path / "i2.wav").read_bytes()
    assert scipy.io.wavfile.read(tmp_path / "loud.wav")[1].tolist() == [32767, -32768, 16384]


def test_lines_of_json_and_gzip(tmp_path):
    FRAME.to_json(tmp_path / "in.jsonl.gz", orient="records", lines=True)
    run('t = load("in.jsonl.gz"); save("t.jsonl", t); save("t.csv.GZ", t); save("one.jsonl", t[:1])', tmp_path)
    pd.testing.assert_frame_equal(pd.read_json(tmp_path / "t.jsonl", lines=True), FRAME)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv.GZ", compression="gzip"), FRAME)
    assert_frames(tmp_path, ['load("t.jsonl")', 'load("t.csv.GZ")'])
    assert_all(tmp_path, "", {'load("one.jsonl").count': [1]})
