"""Linear algebra against NumPy and SciPy, by residuals, and against finite differences."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pytest
import scipy.linalg
from harness import evaluate

Arrays = Mapping[str, Any]

ORACLE = {name: getattr(module, name) for module in (scipy.linalg, np.linalg, np) for name in module.__all__}
ORACLE.update(true=True, false=False, none=None, scipy=scipy)


def differs(got: Any, want: Any, tolerance: float) -> bool:
    want = np.asarray(want)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return True
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    return not np.allclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True)


def agree(table: str, arrays: Arrays, tolerance: float) -> None:
    """Each line means the same in both languages, or is `sumac ==> python`."""
    cases = [line.strip().partition(" ==> ") for line in table.strip().splitlines()]
    results = evaluate([source for source, _, _ in cases], **arrays)
    wrong = []
    for (source, _, oracle), got in zip(cases, results, strict=True):
        want = np.asarray(eval(oracle or source, {**ORACLE, **arrays}))
        if differs(got, want, tolerance):
            wrong.append(
                f"{source}: {got.dtype}{got.shape} {got.ravel()[:4]}, not {want.dtype}{want.shape} {want.ravel()[:4]}"
            )
    assert not wrong, "\n".join(wrong)


def draw(rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Any:
    if dtype == "int64":
        return rng.integers(-9, 10, size=shape)
    values = rng.normal(size=shape)
    return values + 1j * rng.normal(size=shape) if dtype == "complex128" else values.astype(dtype)


def fixtures(dtype: str) -> Arrays:
    rng = np.random.default_rng(3)
    shapes = {"A": (5, 4), "B": (4, 3), "M": (4, 4), "T": (2, 3, 4), "U": (2, 4, 5), "Q": (2, 3, 4, 4)}
    shapes.update(x=(4,), y=(4,), b=(5,), v=(3,), E=(0, 0), F=(0, 3), Z=(0, 2, 2))
    arrays = {name: draw(rng, shape, dtype) for name, shape in shapes.items()}
    for name, source in (("S", arrays["M"]), ("P", arrays["Q"])):
        arrays[name] = source @ source.conj().mT + np.eye(4, dtype=dtype)
    return arrays


PRODUCTS = """
matmul(T, U)
matmul(x, U)
dot(x, y)
dot(A, x)
dot(T, U)
dot(x, U)
dot(M[0, 0], A)
dot(F.T, F)
outer(A, x[::-1])
kron(B, M)
kron(x, B)
kron(T, v)
kron(F, B)
trace(A)
trace(A, 1)
trace(A, -2)
trace(A, 9)
trace(Q, 0, 3, 1)
trace(E)
tensordot(T, B, 1)
tensordot(x, v, 0)
tensordot(Q, M)
tensordot(T, U, ((0, 2), (0, 1)))
tensordot(T, U, (-1, 1))
tensordot(T, U, [[2, 0], [1, 0]])
einsum("ij,jk", A, B)
einsum("ba", A)
einsum("ii", M)
einsum("ii->i", M)
einsum("ij->", A)
einsum("i, j -> ji", x, v)
einsum("...ij,...jk->...ik", Q, M)
einsum("...ii->...", Q)
einsum("i...,i...", U[:, :1], U)
einsum("aB,Bc,cd,d", A, M, B, v)
einsum("ij,ij,ij->j", A, A, A)
einsum("ij,jk->ik", A[:, :1], B)
einsum("abii,ij,k->kj", Q, B, v)
einsum(",i", x[0], v)
einsum("ij,ik", F, F)
einsum(A, [0, 1], B, [1, 30])
einsum(T, [2, 1, 0], x, (0,), [1, 2])
dot_general(T, U, contract=((2,), (1,)), batch=((0,), (0,))) ==> T @ U
dot_general(U, T, contract=((1,), (2,))) ==> einsum("akb,cdk->abcd", U, T)
dot_general(A, B) ==> A @ B
matrix_power(Q, 5)
matrix_power(Q, 0)
matrix_power(M, 1)
matrix_power(M, -2)
cross(B, v)
cross(B.T, B[::-1].T, axis=0)
cross(T, B, 1, 1, 0)
cross(B[:, :2], v[:2]) ==> B[:, 0] * v[1] - B[:, 1] * v[0]
cross(B[:, :2], v) ==> cross(pad(B[:, :2], ((0, 0), (0, 1))), v)
polyval(x, A)
polyval(v, x[0])
"""

NORMS = """
norm(x)
norm(T)
norm(F)
[norm(x, p) for p in (0, 1, 2, 3, 0.5, -1, inf, -inf)]
[norm(A, p) for p in ("fro", "nuc", 1, -1, 2, -2, inf, -inf)]
norm(T, axis=1)
norm(T, 1, axis=-1, keepdims=true)
norm(T, inf, axis=(2, 0))
norm(T, 2, axis=(2, 0), keepdims=true)
norm(T, "nuc", axis=(0, 1))
norm(T, keepdims=true)
norm(F, inf, axis=0)
distance(A, x) ==> norm(A - x, axis=-1)
normalize(A) ==> A / norm(A, axis=-1, keepdims=true)
[cond(M, p) for p in (none, "fro", 1, -1, 2, -2, inf, -inf)]
cond(T)
matrix_rank(A)
matrix_rank(outer(x, b))
matrix_rank(Q)
matrix_rank(x)
matrix_rank(0 * A)
matrix_rank(A, 2.0)
matrix_rank(A, rtol=0.5)
matrix_rank(triu(M) - diag(diag(M)), none, true)
"""

FACTORS = """
solve(M, x)
solve(M.T, B[::-1])
solve(Q, x)
solve(Q, B)
solve(M, U)
solve(Q[:, :1], Q[0])
solve(E, F)
solve(M, B[:, :0])
inv(Q)
inv(Z)
inv(E)
det(Q)
det(E)
det(Z)
slogdet(Q)[0]
slogdet(Q)[1]
slogdet(0 * M)[1]
pinv(A)
pinv(T)
pinv(tril(S), hermitian=true)
pinv(outer(x, b), 1e-5)
pinv(F * 1.0)
lstsq(A, b) ==> lstsq(A, b)[0]
lstsq(A.T, B) ==> lstsq(A.T, B)[0]
lstsq(U.mT, b) ==> stack([lstsq(u, b)[0] for u in U.mT])
lstsq(F, F[:, 0]) ==> lstsq(F, F[:, 0])[0]
cholesky(P)
cholesky(S, upper=true)
cholesky(E)
cho_solve(cholesky(S), B) ==> solve(S, B)
cho_solve(cholesky(P), x) ==> solve(P, x)
solve_triangular(tril(S), x) ==> solve(tril(S), x)
solve_triangular(triu(P), B) ==> solve(triu(P), B)
solve_triangular(S, B, lower=true)
solve_triangular(S, B, "T", false)
solve_triangular(S, x, 2, true, true)
lu(A)[0].real ==> lu(A)[0].real
lu(A)[1]
lu(A.T)[2]
lu(Q, true)[0]
lu(A, p_indices=true)[0]
lu_factor(M)[0]
lu_factor(M)[1]
lu_solve(lu_factor(M), B)
lu_solve(lu_factor(M), x, 1)
lu_solve(lu_factor(M), x, 2)
lu_solve(lu_factor(Q), B) ==> solve(Q, B)
qr(A)[0]
qr(T)[1]
qr(A, "complete")[0]
qr(A, mode="complete")[1]
qr(A, "r")
qr(F)[1]
svd(T)[1]
svd(Q, false, true, true)[1]
svd(A, compute_uv=false)
abs(svd(A)[0]) ==> abs(svd(A, false)[0])
abs(svd(T)[2]) ==> abs(svd(T, false)[2])
svd(F, true)[2]
svdvals(Q)
eigvalsh(P)
eigvalsh(triu(S), "U")
abs(eigh(P)[1])
eigh(Z)[1]
sort(abs(eigvals(Q))) ==> sort(abs(eigvals(Q))).astype(float)
sort(abs(roots(b))) ==> sort(abs(roots(b))).astype(float)
expm(Q / 4)
expm(E)
"""


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128", "int64"])
@pytest.mark.parametrize("table", [PRODUCTS, NORMS, FACTORS], ids=["products", "norms", "factors"])
def test_agrees_with_numpy(table: str, dtype: str) -> None:
    agree(table, fixtures(dtype), 1e-4 if dtype == "float32" else 1e-10)


def test_polynomial_fits() -> None:
    table = """
    polyfit(b, A[:, 0], 2)
    polyfit(b, A, 3)
    polyfit(b, A, 0)
    polyfit(b, A, 1, w=abs(A[:, 0]))
    polyfit(b, A[:, 0], 2, cov=true)[1]
    polyfit(b, A, 2, w=abs(A[:, 0]), cov="unscaled")[1]
    polyfit(b, A[:, 0], 2, full=true)[1]
    polyfit(b, A, 2, none, true, abs(A[:, 0]))[1]
    polyfit(b, A, 4, full=true)[1]
    polyfit(b, A, 2, full=true)[2] == 3
    polyfit(b, A, 2, full=true)[3]
    polyfit(b, A, 2, full=true)[4] * 1e15
    polyval([], b)
    sort(roots([0, 1, -3, 2, 0, 0]).real)
    sort(roots([1, -1e8, 1]).real) * [1e8, 1e-8]
    roots([3.0]).real
    """
    agree(table, fixtures("float64"), 1e-10)


RESIDUALS = {
    "solve": "norm(a @ solve(a, g) - g) / norm(g) / cond(a)",
    "inv": "norm(inv(a) @ a - eye(n)) / cond(a)",
    "lu": "((p, l, u) => norm(p @ l @ u - a))(...lu(a)) / norm(a)",
    "cholesky": "(l => norm(l @ conj(l.T) - s))(cholesky(s)) / norm(s)",
    "qr": "((q, r) => norm(q @ r - a) / norm(a) + norm(conj(q.T) @ q - eye(n)) / n)(...qr(a))",
    "svd": "((u, w, vh) => norm((u * w) @ vh - a) / norm(a) + norm(vh @ conj(vh.T) - eye(n)) / n)(...svd(a))",
    "eigh": "((w, v) => norm((v * w) @ conj(v.T) - s) / norm(s))(...eigh(s))",
    "eig": "((w, v) => norm(a @ v - v * w) / norm(a))(...eig(a))",
    "lstsq": "norm(lstsq(a[:, :2], a[:, :2]) - eye(2))",
}


@pytest.mark.parametrize(
    ("dtype", "n", "scales"),
    [
        ("float64", 7, (1e-150, 1e-20, 1e10, 1e150)),
        ("complex128", 20, (1e-150, 1e150)),
        ("float32", 20, (1e-15, 1e15)),
        ("float32", 130, (1e-15,)),
        ("float64", 130, (1e150,)),
    ],
)
def test_residuals_at_every_scale(dtype: str, n: int, scales: tuple[float, ...]) -> None:
    g = draw(np.random.default_rng(n), (n, n), dtype)
    definite = g @ g.conj().T + np.eye(n, dtype=dtype)
    for scale in scales:
        residuals = evaluate(list(RESIDUALS.values()), f"n = {n}", a=g * scale, s=definite * scale, g=g)
        bound = 100 * np.finfo(dtype).eps
        assert not {name: value for name, value in zip(RESIDUALS, residuals, strict=True) if not value < bound}


def test_tall_matrices_keep_their_small_singular_values() -> None:
    left, _ = np.linalg.qr(np.random.default_rng(1).normal(size=(20000, 2)))
    a = left @ np.array([[1, 1], [0, 1e-12]])
    values, r = evaluate(["svdvals(a)", 'qr(a, "r")'], a=a)
    assert values[1] == pytest.approx(1e-12 / np.sqrt(2), rel=1e-3, abs=0)
    assert abs(r[1, 1]) == pytest.approx(1e-12, rel=1e-3, abs=0)


def test_least_squares_is_exact_on_an_ill_conditioned_fit_with_a_large_residual() -> None:
    # A tenth difference annihilates every polynomial of lower degree, so adding it leaves the solution all ones.
    design = np.vander(np.arange(21.0), 9)
    misfit = np.diff(np.eye(21), 10, axis=0)[3] * 1e6
    (solution,) = evaluate(["lstsq(a, b)"], a=design, b=design.sum(axis=1) + misfit)
    np.testing.assert_allclose(solution, 1, rtol=1e-13)


# Each is a function of `W`, which starts as the fixture named first.
DIFFERENTIABLE = """
M solve(W, x)
B solve(Q, W)
Q solve(W, B)
M inv(W)
Q det(W)
M slogdet(W)[1]
S cholesky(W)
S cholesky(W, upper=true)
S solve_triangular(W, B, lower=true)
S solve_triangular(W, W[0], "T", false, true)
S cho_solve(tril(W), x)
A lstsq(W, b)
B lstsq(W.T, W[0])
A pinv(W)
B pinv(W.T)
A qr(W)[0]
A qr(W)[1]
B qr(W.T)[0]
B qr(W.T)[1]
M lu(W)[1]
A lu(W)[1]
A lu(W.T)[2]
M lu_solve(lu_factor(W), x)
S eigh(W)[0]
S eigh(W, "U")[1]
S eigvalsh(W)
A svd(W)[0]
A svd(W)[2]
T svd(W)[0]
T svd(W)[2]
A svdvals(W)
M abs(eigvals(W))
M abs(eig(W)[1])
M expm(W)
M matrix_power(W, -2)
M cond(W)
A norm(W)
A norm(W, 3, axis=0)
A norm(W, 2) + norm(W, "nuc") + norm(W, 1)
A normalize(W)
B cross(W, W[::-1] * W)
B reflect(W, W[0])
M einsum("ii,ij,jk", W, W, B)
b polyfit(W, A, 2)
b polyval(W, W)
b abs(roots(W))
"""


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_derivatives_and_batching(dtype: str) -> None:
    """Along a real curve: first and second derivatives in both modes against differences, and `vmap` against a loop."""
    arrays = dict(fixtures(dtype))
    rng = np.random.default_rng(5)
    arrays.update({f"d{name}": draw(rng, value.shape, dtype) for name, value in list(arrays.items())})
    cases = [line.split(" ", 1) for line in DIFFERENTIABLE.strip().splitlines()]
    template = """(f => [
        [grad(f)(0.0), (f(1e-6) - f(-1e-6)) / 2e-6],
        [jvp(f, (0.0,), (1.0,))[1], grad(f)(0.0)],
        [grad(grad(f))(0.0), (grad(f)(1e-6) - grad(f)(-1e-6)) / 2e-6],
        [vmap(f)([0.0, 1e-6])[1], f(1e-6)],
        [vmap(grad(f))([0.0, 1e-6])[1], grad(f)(1e-6)],
    ])(t => (r => sum(sin(ravel(real(r) + 2 * imag(r)) + arange(r.size))))(BODY))"""
    bodies = [re.sub(r"\bW\b", f"({name} + t * d{name})", body) for name, body in cases]
    results = evaluate([template.replace("BODY", body) for body in bodies], **arrays)
    pairs = zip(cases, results, strict=True)
    wrong = [f"{case}: {got.tolist()}" for case, got in pairs if not np.allclose(*got.T, rtol=1e-5, atol=1e-6)]
    assert not wrong, "\n".join(wrong)
