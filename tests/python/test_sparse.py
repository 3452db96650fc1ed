"""Sparse matrices against the dense ones that they stand for, and against SciPy and finite differences."""

import re

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from harness import evaluate, run

# Each must give the same for sparse A, B, C and S as for dense ones. A mark in front says that the result is sparse.
SAME = """
*A + B; *A - B; *A * B; *-A; *2 * A; *A / 4; *A * x; *b[:, none] * A; *A * dense(B); *A / (1 + abs(x)); *A^2; A + 1; A + x
*A * B[:1]; A + B[:1]; A * ones(2, 5, 4); A^0; *A != B; A == B; *abs(A); *sin(A); cos(A); *conj(A); *A.real; *A.imag; *real(A)
*square(A); *sqrt(abs(A)); *round(A / 3, 1); *nan_to_num(A); *c128(A); *astype(A, c128); *copy(A); *zeros_like(A); *isnan(A)
*where(A != 0, B, 0); where(A != 0, B, 1); *A.T; *transpose(A); *transpose(A, 0, 1); *swapaxes(A, 0, 1); *flip(A); *flip(A, axis=0)
*tril(A); *triu(A, 1); *tril(A, -9); diag(A, 1); diagonal(A, -1); diagonal(A, 1, 1, 0); diagonal(A, 7); trace(A); trace(S, 1)
A @ x; b @ A; A @ dense(C); dense(B).T @ A; *A @ C; *A.T @ A; A @ ones(2, 4, 3); ones(2, 3, 5) @ A; *dot(A, C); dot(A, x); *dot(2, A)
*matrix_power(S, 3); *matrix_power(S, 0); *kron(A, C); *kron(eye(2), A); *kron(A, x); *concat([A, B]); *concat([A, dense(B)], axis=1)
*hstack([A, B]); *vstack([A, x]); *column_stack([A, b]); *block([[A, B], [S, eye(4)]]); *block([A, B]); *block_diag(A, 2, C); ravel(A)
A[1, 2]; A[-1, -1]; A[1]; A[:, 2]; A[3, ::-1]; *A[1:4]; *A[::-2, 1:]; *A[[3, 0, 3]]; *A[:, [2, 2, -1]]; *A[..., 1:]; *A[:0]; A[none]
*A[[[4], [0]], [1, 3, 1]]; A[[0, 1, 4], [3, 3, 0]]; A[2, [1, 0]]; *A[[true, false, true, true, false]]; A[A != 0]; A[dense(B) != 0]
A[[[0, 1]], :]; dense(B)[A != 0]; [row for row in A]; nonzero(A)[0]; nonzero(A)[1]; nnz(A - A); len(A); allclose(A, B); array_equal(A, A * 1)
sum(A); sum(A, axis=0); sum(A, axis=-1, keepdims=true); sum(A, initial=3); prod(A); prod(A, axis=1); mean(A); mean(A, axis=0); var(A)
std(A, axis=1, ddof=1); any(A, axis=0); all(A, axis=1); all(A); count_nonzero(A, axis=0); nansum(A, axis=1); nanmean(A, axis=0); nanstd(A)
norm(A); norm(A, 1); norm(A, -inf); norm(A, "fro"); norm(A, 2); norm(A, axis=0); norm(A, 3, axis=1); norm(A, 0, axis=1); cumsum(A, axis=0)
solve(S, x); solve(S, dense(C)); solve(S, ones(2, 4, 3)); solve(S, 1j * x); solve(tril(S), x); solve(S + conj(S.T), x); solve(S @ conj(S.T), x)
solve(S + conj(S.T) - 18 * eye(4), x); solve(sparse_like(S, S + conj(S.T) - 18 * eye(4)), x); solve_triangular(triu(S), x, trans=2)
solve_triangular(S, x, lower=true, unit_diagonal=true); lu_solve(lu_factor(S), x, trans=1); lu_solve(lu_factor(S), x, trans=2); lu_factor(S)[0]
slogdet(S)[0]; slogdet(S[::-1][[1, 0, 2, 3]])[0]; slogdet(S[[1, 0, 2, 3]])[0]; slogdet(S)[1]; slogdet(S @ conj(S.T))[1]; slogdet(S * [1, 0, 1, 1])[0]
lstsq(vstack([A, S]), ones(9)); lstsq(hstack([S, C]), x); lstsq(S, x); lstsq(hstack([S, S]).T[:, [0, 1, 1]], ones(8)); inv(S); det(S)
{ y[i] := sum[j](A[i, j] * x[j]); y }; { y[j] := sum[i](b[i] * A[i, j] * x[j]); y }; sum[i, j](A[i, j] * B[i, j]); sum[j](A[2, j] * x[j])
{ Y[i, k] := sum[j](A[i, j] * dense(C)[j, k]); Y }; *{ Y[i, k] := sum[j](A[i, j] * x[j] * C[j, k]); Y }; *{ Y[j, i] := 2 * A[i, j] * x[j]; Y }
{ y[i] := sum[j, k](A[i, j] * C[j, k] * x[k]); y }; { y[i] := sum[j](A[i, j] * (b[i] - x[j])); y }; { y[i] := mean[j](abs(A[i, j])); y }
{ y[i] := sum[j](A[i, j] + 1); y }; { y[i] := S[i, i]; y }; { y[i] := max[j](abs(A[i, j])); y }; { y[i] := argmax[j in 1..4](abs(A[i, j])); y }
{ y[i in 0..4] := sum[j in 0..3](A[i + 1, 3 - j] * x[j]); y }; sum[i, j, k](S[i, j] * S[j, k] * S[k, i]); { y[i] := sum[j](A[i, j] * dense(C)[j]); y }
{ y[i] := sum[j](if A[i, j] != 0 { x[j] } else { 0 }); y }; sum[i, j](S[i, j] * S[j, i]); { Y[i, j] := A[i, j] + B[i, j] + b[i]; Y }
vmap(v => A @ v)(dense(B)); vmap((m, v) => m @ v, in_axes=(none, 0))(A, dense(B)); vmap(row => sum(row))(A); vmap(t => solve(S * t, x))([1, 2])
"""

ORDERED = """
*A > 0; A >= 0; *maximum(A, B); *minimum(A, 0); *clip(A, -1, 1); clip(A, 1, 2); *(A > 0) & (B > 0); *(A > 0) | (B > 0); ~(A > 0); *sign(A)
max(A); min(A, axis=0); max(-abs(A), axis=1); argmax(A); argmin(abs(A), axis=1); argmax(-abs(A), axis=0); argmin(abs(A)); nanmax(A, axis=1)
logsumexp(A); logsumexp(A, axis=0); median(A); (A > 0) @ x; sum(A > 0, axis=0); *(A > 0) @ (C > 0); max(A, initial=50)
median(A, axis=0); median(-abs(A), axis=1); nan_to_num(median(where(A > 3, nan, A), axis=1), nan=9); nanmedian(where(A > 3, nan, A), axis=0)
"""

WRITES = """
W[1, 2] = 7; W[0, 0] = 0; W[4, 3] += 2; W[1] = 0; W[:, 1] = b; W[1:3, ::2] = 5; W[1:, :] = S; W[[0, 0, 2], [1, 1, 3]] = [1, 2, 3]
W[[0, 0, 2], [1, 1, 3]] += 1; W[[3, 3]] = B[:2]; W[[3, 3]] -= B[:2]; W[[[0], [4]], [1, 2]] = 0; W[W != 0] = 1; W[dense(B) != 0] *= 3
W[2] *= 2; W[:, [1, 1]] *= 2; W[none, 0] = 4; W[i in 0..4, 0] = x[i]; W[1][2] = 3; W[...] = 0; W += B; W[:2] += x
"""


def split(table):
    """The cases of a table, which `; ` parts outside braces."""
    return [case for line in table.strip().splitlines() for case in re.split(r"; (?![^{]*})", line)]


def operands(dtype):
    rng = np.random.default_rng(5)

    def draw(*shape):
        values = rng.integers(-5, 6, size=shape) + (
            1j * rng.integers(-5, 6, size=shape) if dtype == "complex128" else 0
        )
        return values.astype(dtype)

    holes = {
        name: draw(*shape) * (rng.random(shape) < 0.5)
        for name, shape in {"A": (5, 4), "B": (5, 4), "C": (4, 4), "S": (4, 4)}.items()
    }
    holes["A"][2], holes["A"][3] = 0, [1, 2, 3, 4]
    holes["S"] += 9 * np.eye(4, dtype=dtype)
    return {**holes, "x": draw(4), "b": draw(5)}


@pytest.mark.parametrize("dtype", ["float64", "complex128", "int64", "float32"])
def test_functions_give_what_they_give_for_the_dense_matrix(dtype):
    cases = split(SAME) + (split(ORDERED) if dtype != "complex128" else [])
    cases += ["*{ W = A; " + write + "; W }" for write in split(WRITES)] + ["*A"]
    codes = [case.lstrip("*") for case in cases]
    setup = "sparse_like(model, a) = if issparse(model) { sparse(a) } else { a }\n"
    want = evaluate(codes, setup, **operands(dtype))
    setup += "A = sparse(A); B = sparse(B); C = sparse(C); S = sparse(S)"
    *got, kinds = evaluate(
        [f"dense({code})" for code in codes] + ["[" + ", ".join(f"issparse({code})" for code in codes) + "]"],
        setup,
        **operands(dtype),
    )
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    wrong = [
        case
        for case, ours, theirs, is_sparse in zip(cases, got, want, kinds, strict=True)
        if (ours.shape, ours.dtype, is_sparse) != (theirs.shape, theirs.dtype, case.startswith("*"))
        or not np.allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    ]
    assert not wrong


def test_making_matrices_agrees_with_scipy():
    rng = np.random.default_rng(1)
    rows, cols, values = rng.integers(0, 300, 70_000), rng.integers(0, 200, 70_000), rng.normal(size=70_000)
    cases = {
        "sparse(r, c, v)": scipy.sparse.coo_array((values, (rows, cols))),
        "sparse([[0], [2]], [1, 1, 0], 2, shape=(4, 3))": scipy.sparse.coo_array(
            [[2, 4, 0], [0] * 3, [2, 4, 0], [0] * 3]
        ),
        "sparse([], [], [], shape=(2, 0))": scipy.sparse.coo_array((2, 0)),
        "speye(3, 5, -1)": scipy.sparse.eye_array(3, 5, k=-1),
        "diags([1, 2.0], 1)": scipy.sparse.diags_array([1, 2.0], offsets=1),
        "diags([v[:4], [7], v[:2]], [-1, 0, 3])": scipy.sparse.diags_array(
            [values[:4], [7], values[:2]], offsets=[-1, 0, 3]
        ),
        "diags([1j, 2], [0, 2], (2, 5))": scipy.sparse.diags_array([1j, 2], offsets=[0, 2], shape=(2, 5)),
        "block([[speye(2), ones(2, 1)], [none, 3.0]])": scipy.sparse.block_array(
            [[scipy.sparse.eye_array(2), np.ones((2, 1))], [None, np.array([[3.0]])]]
        ),
    }
    for got, want in zip(
        evaluate([f"dense({code})" for code in cases], r=rows, c=cols, v=values), cases.values(), strict=True
    ):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want.toarray(), atol=1e-13)


def test_nothing_makes_a_dense_copy():
    """A dense copy would take 20 GB."""
    setup = "n = 50000; x = arange(n) / n; A = diags([1, 4, 2], [-1, 0, 1], shape=(n, n))"
    n = 50_000
    a, x = scipy.sparse.diags_array([1.0, 4, 2], offsets=[-1, 0, 1], shape=(n, n)).tocsr(), np.arange(n) / n
    cases = {
        "(sin(A) * x + A.T @ A)[5:, ::-1] @ x": (a.sin() * x + a.T @ a).tocsr()[5:, ::-1] @ x,
        "[max(A), min(A), norm(A, inf), trace(A), var(A) * n, argmin(A)]": [
            4,
            0,
            7,
            4 * n,
            (21 * n - 5) / n - (7 * n - 3) ** 2 / n**3,
            2,
        ],
        "{ y[i] := sum[j](A[i, j] * A[j, i] * x[j]); y }": a.multiply(a.T) @ x,
        "{ y[i] := sum[j](A[i, j] * (x[i] - x[j])^2); y }": np.r_[2, np.full(n - 2, 3), 1] / n**2,
        "{ W = A; W[W > 3] = 0; W[0] = 0; W[:, 1] = 0; W[7, 9] = 1; nnz(W) }": 2 * n - 3,
        "grad(k => sum(solve(A + diags(k), x)))(x)": -scipy.sparse.linalg.spsolve(
            (shifted := a + scipy.sparse.diags_array(x)).T.tocsc(), np.ones(n)
        )
        * scipy.sparse.linalg.spsolve(shifted.tocsc(), x),
    }
    for got, (code, want) in zip(evaluate(cases, setup), cases.items(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-18, err_msg=code)


GRID = """
line(n) = diags([-1.0, 2, -1], [-1, 0, 1], shape=(n, n))
grid(n) = kron(line(n), speye(n)) + kron(speye(n), line(n))
"""


def test_each_kind_of_factorisation_leaves_a_small_residual():
    setup = (
        GRID
        + """
    L = grid(24); n = len(L); b = sin(arange(n)); units = 10^(60 * cos(arange(n)))
    tie = sparse(0..12, 3 * (0..12), 1.0, shape=(12, n))
    error_of(a, x, b) = max(abs(a @ x - b) / (abs(a) @ abs(x) + abs(b)))
    miss(a) = { c = a @ sin(arange(len(a)) + 1); error_of(a, solve(a, c), c) }"""
    )
    cases = [
        "L",
        "L - 1.3 * speye(n)",
        "L - 4 * speye(n) + 1e-13 * speye(n) + diags(0.3 * (arange(n) > 5))",
        "L + speye(n, k=2)",
    ]
    cases += [
        "block([[L, tie.T], [tie, none]])",
        "L + 0.2j * (speye(n, k=1) - speye(n, k=-1))",
        "L + 1j * speye(n)",
        "kron(line(4), sparse(eye(60) + 0.01))",
        "kron(line(4), sparse(eye(60) + 0.01j * (tril(ones(60, 60)) - triu(ones(60, 60)))))",
        "1e-150 * L",
        "1e150 * triu(L)",
    ]
    scaled = ["max(abs(solve(units[:, none] * a * scales, units * (a @ b)) * scales - b))" for _ in range(2)]
    scaled = [
        "{ a = L; scales = units; " + scaled[0] + " }",
        "{ a = L + speye(n, k=2); scales = flip(units); " + scaled[1] + " }",
    ]
    errors = evaluate([f"miss({case})" for case in cases] + scaled, setup)
    assert max(errors) < 1e-10, errors


@pytest.mark.parametrize(
    "code, message",
    [
        ("F = line(300); F[0, 0] = 1; F[-1, -1] = 1; solve(kron(F[:, :], speye(1)), ones(300))", "singular"),
        (
            "F = line(20); F[0, 0] = 1; F[-1, -1] = 1; solve(0.1 * kron(F, speye(20)) + 0.7 * kron(speye(20), F), ones(400))",
            "singular",
        ),
        ("solve(sparse([1, 2, 3; 4, 5, 6; 7, 8, 9]), ones(3))", "singular"),
        ("solve(sparse([1, 1, 1; 1, 0, 0; 2, 0, 0]), ones(3))", "singular"),
        ("lu_solve(lu_factor(sparse([1, 2; 2, 4])), ones(2))", "singular"),
        ("solve(speye(2) * nan, ones(2))", "NaN"),
        ("solve(speye(2), ones(3))", "2 rows"),
        ("cumsum(speye(1000000))", "`cumsum` needs a dense matrix"),
        ("null_space(speye(1000000))", "`null_space` needs a dense matrix"),
        ("quad(t => cumsum(speye(1000000))[0], 0, 1)", "`cumsum` needs a dense matrix"),
        ("speye(1000000) + 1", "`+` needs a dense matrix"),
        ("sparse([0, 2], [0, 0], 1.0, shape=(2, 2))", "row 2 is out of range"),
        ("sparse([0], [-1], 1.0)", "column -1 is out of range"),
        ("sparse([0, 0], [0, 0], 9223372036854775807)", "overflow"),
        ("assert_close(speye(10^5), speye(10^5) + speye(10^5, k=-2))", "at [2, 0]: 0.0 and 1.0"),
        ("speye(2^40)", "at most"),
        ("A = speye(2, dtype=i64); A[0, 1] = 0.5", "0.5"),
        ("speye(2)[2, 0]", "out of range"),
        ("cg(sparse([2.0, 1; -1, 2]), [1, 2])", "not symmetric"),
        ("cg(grid(9), ones(81), maxiter=3)", "`maxiter`"),
        ("gmres([1, 0; 0, 0], [1, 1])", "singular"),
        ("cg(v => v[1:], ones(3))", "shape"),
    ],
)
def test_errors_say_why(code, message):
    done = run(GRID + code, may_fail=True)
    assert done.returncode == 1 and message in done.stderr.splitlines()[0]


def test_an_absent_zero_times_infinity_is_zero():
    assert evaluate("[speye(2) @ [inf, 1], dense(speye(2) * inf)[0]]").tolist() == [[np.inf, 1], [np.inf, 0]]
    assert evaluate("sum[i, j](A[i, j] * x[j])", "A = speye(2, k=1); x = [inf, 3]") == 3


def test_iterative_solvers_agree_with_the_direct_one():
    setup = GRID + "L = grid(12); b = sin(arange(144)); N = L + 3 * speye(144, k=1); H = L + 0.01j * (N - N.T)"
    cases = {
        "cg(L, b)": "solve(L, b)",
        "cg(v => reshape(L @ ravel(v), 12, 12), reshape(b, 12, 12), M=r => r / 4)": "reshape(solve(L, b), 12, 12)",
        "cg(H, b, M=lu_factor(L))": "solve(H, b)",
        "cg(L, 1e-200 * b, ones(144) * 1e-200) * 1e200": "solve(L, b)",
        "cg(L, 0 * b)": "0 * b",
        "gmres(N, b)": "solve(N, b)",
        "gmres(v => N @ v + 1j * v, b, M=r => solve(triu(N), r), restart=10)": "solve(N + 1j * speye(144), b)",
        "gmres(roll(eye(40), 1, axis=0), eye(40)[0])": "eye(40)[-1]",
    }
    for got, want in zip(evaluate(cases, setup), evaluate(cases.values(), setup), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-8)


SLOPES = """
sum(sin(A @ x)); sum((x @ A)^2); sum((A @ A.T)^2 * x); sum(kron(A, A)[3:9, ::2]^2); sum(solve(A, x)^2); sum(solve(A + A.T, k)^2)
abs(sum(solve(A + 1j * speye(4), x))); abs(sum(solve(A, x * k * 1j + 1))); slogdet(A)[1]; imag(slogdet(A + 1j * triu(A, 1))[0]); max(A, axis=0) @ x
sum(lstsq(vstack([A, A^2]), concat([x, k]))^2); sum(lstsq(hstack([A, A^2]), x)^2); sum(lu_solve(lu_factor(A), x, trans=1)^2); norm(A) + std(A)
sum(cg(A + A.T, k)^2); sum(gmres(v => A @ v, x, M=r => r / k)^2); abs(sum(gmres(A + 1j * speye(4), x))); sum(cg(v => v + k[0] * k * v - k[0] * k_at * v, x)^2)
{ W = A; W[0, 3] = k[1]; W[2] = 0; W[1:, 0] *= k[0]; sum(sin(W) @ x) }; sum[i, j](k[i] * A[i, j]^2 * x[j]); sum(sparse(diag(k - k_at)) @ x * k)
"""


def test_derivatives_match_finite_differences():
    setup = """
    x = [1.0, -2, 0.5, 3]; k_at = [1.3, 2.1, 1.7, 2.6]; v = [0.3, -1, 0.7, 0.4]
    assemble(k) = sparse([0, 1, 2, 3, 0, 0, 2, 3], [0, 1, 2, 3, 0, 2, 1, 0], concat([3 * k, sin(k)]))
    slope(f) = (f(k_at + 1e-5 * v) - f(k_at - 1e-5 * v)) / 2e-5
    fn both(g) {
        f = k => g(assemble(k), k)
        [grad(f)(k_at) @ v, jvp(f, (k_at,), (v,))[1], v @ hessian(f)(k_at) @ v; slope(f), slope(f), slope(grad(f)) @ v]
    }"""
    cases = split(SLOPES)
    for case, (got, want) in zip(cases, evaluate([f"both((A, k) => {case})" for case in cases], setup), strict=True):
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=1e-7, err_msg=case)


def test_the_gradient_by_a_sparse_matrix_is_that_by_the_dense_one():
    assert evaluate("grad(A => sum(A @ [1, 2]))(speye(2))").tolist() == [[1, 2], [1, 2]]


LOOPS = """
{ y = x; for k in 0..40 { y = tanh(A @ y + y @ A / 3) }; y }
{ y = x; for k in 0..40 { z[i] := sum[j](A[i, j] * y[j]); y = sin(z) }; y }
{ y = x; for k in 0..40 { y = solve(A + k * speye(9), y) + x }; y }
{ y = x; F = lu_factor(A); for k in 0..40 { y = lu_solve(F, y) + x }; y }
{ W = A; y = x; for k in 0..40 { W[k % 9, 0] = y[1]; y = cos(W @ y) }; y }
{ y = x; for k in 0..40 { y = sin(diags(y) @ A @ y) + x }; y }
grad(v => { W = A * v; y = x; for k in 0..40 { y = sin(W @ y / 9) + v }; sum(y) })(x)
{ y = x; for k in 0..40 { y += A[k % 9] / 9 * A[1, k % 9] }; y }
{ y = x; for k in 0..40 { y = cos(sparse(diag(y * (y > 0.5))) @ where(y > 0.5, y, inf)) }; y }
{ y = x; for k in 0..40 { y = cos((diags(y) > 0.5) @ where(y > 0.5, y, inf)) }; y }
{ y = x; for k in 0..40 { y = cos((speye(9) > y[0]^2 / 2) @ y) + issparse(A > y[0]^2) }; y }
{ y = x; for k in 0..40 { y = cos(y) + issparse(A[[k % 9, 0]]) }; y }
{ y = x; for k in 0..40 { y = cg(A, y) + x }; y }
"""


def test_compiled_loops_give_what_the_interpreter_gives(monkeypatch):
    cases, results = LOOPS.strip().splitlines(), []
    for mode in ("always", "never"):
        monkeypatch.setenv("SUMAC_NATIVE", mode)
        results.append(evaluate(cases, GRID + "A = grid(3); x = cos(arange(9))"))
    for case, got, want in zip(cases, *results, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-9, equal_nan=False, err_msg=case)
