"""Sparse matrices in files, against SciPy's readers and writers."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from harness import run


def sample(dtype):
    rng = np.random.default_rng(3)
    values = rng.integers(-9, 10, (6, 4)) * (rng.random((6, 4)) < 0.5)
    return (values * (1 + 0.5j) if dtype == "complex128" else values).astype(dtype)


def assert_same(got, want):
    assert scipy.sparse.issparse(got) and got.dtype == want.dtype
    np.testing.assert_array_equal(got.toarray(), want)


def test_every_layout_of_scipys_npz(tmp_path):
    matrices = [
        scipy.sparse.coo_array(sample(dtype)).asformat(layout)
        for dtype in ("float64", "complex128", "int64", "float32", "bool")
        for layout in ("csr", "csc", "coo", "dia")
    ]
    matrices += [
        scipy.sparse.bsr_matrix(sample("float64"), blocksize=(3, 2)),
        scipy.sparse.dia_array((np.arange(1.0, 16).reshape(3, 5), [-4, 0, 2]), shape=(5, 4)),
        scipy.sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3, 3]), shape=(2, 3)),
        scipy.sparse.csc_array((3, 2)),
    ]
    for number, matrix in enumerate(matrices):
        scipy.sparse.save_npz(tmp_path / f"{number}.npz", matrix)
    run(f'for k in 0..{len(matrices)} {{ save(f"ours{{k}}.npz", load(f"{{k}}.npz")) }}', tmp_path)
    for number, matrix in enumerate(matrices):
        assert_same(scipy.sparse.load_npz(tmp_path / f"ours{number}.npz"), matrix.toarray())


def test_matlab_and_checkpoints_keep_matrices_sparse(tmp_path):
    matrices = {dtype: sample(dtype) for dtype in ("float64", "complex128", "bool")} | {"empty": np.zeros((2, 3))}
    scipy.io.savemat(tmp_path / "in.mat", {name: scipy.sparse.csc_array(a) for name, a in matrices.items()})
    source = """
    d = load("in.mat")
    for name in ("a.npz", "a.safetensors", "a.h5") { save(name, {all: (d,)}); d = load(name).all[0] }
    save("out.mat", d); save("counts.mat", {n: i64(d.float64)}, compress=true)
    alike = {format: "csr", shape: [1, 1], data: [1.0], indices: [0], indptr: [0, 1]}
    save("record.npz", alike); assert(load("record.npz").format == "csr")"""
    run(source, tmp_path)
    ours, theirs = scipy.io.loadmat(tmp_path / "out.mat"), scipy.io.loadmat(tmp_path / "in.mat")
    for name in matrices:
        assert_same(ours[name], theirs[name].toarray())
    assert_same(scipy.io.loadmat(tmp_path / "counts.mat")["n"], matrices["float64"])


def test_no_format_makes_a_dense_copy(tmp_path):
    source = """
    A = sparse([0, 99999], [99998, 5], [0.1, -2e300], shape=(100000, 100000))
    for name in ("a.mtx", "a.mtx.gz", "a.npz", "a.h5") { save(name, A); assert(array_equal(load(name), A)) }
    save("a.mat", {A: A}); assert(array_equal(load("a.mat").A, A))"""
    run(source, tmp_path)
    assert scipy.io.mmread(tmp_path / "a.mtx").data.tolist() == [0.1, -2e300]


@pytest.mark.parametrize(
    "change",
    [{"indices": [0, 2]}, {"indices": [0, -1]}, {"indptr": [0, 2, 1]}, {"indptr": [0, 1, 3]}, {"data": [1.0]}],
)
def test_a_damaged_npz_is_refused(tmp_path, change):
    parts = {"format": b"csr", "shape": [2, 2], "data": [1.0, 2], "indices": [0, 1], "indptr": [0, 1, 2]}
    np.savez(tmp_path / "a.npz", **(parts | change))
    assert "damaged" in run('load("a.npz")', tmp_path, may_fail=True).stderr
