"""Schur forms, functions of matrices and matrix equations, against SciPy and finite differences."""

import numpy as np
import pytest
import scipy.linalg
from harness import evaluate, run
from test_algebra import agree


def arrays(is_complex):
    rng = np.random.default_rng(4)
    shapes = {"M": (5, 5), "N": (5, 5), "B": (5, 2), "C": (2, 2), "G": (40, 40), "x": (4,), "y": (3,)}
    made = {
        name: rng.normal(size=shape) + (1j * rng.normal(size=shape) if is_complex else 0)
        for name, shape in shapes.items()
    }
    return {**made, "S": made["N"] @ made["N"].conj().T + np.eye(5), "H": made["M"] + made["M"].conj().T}


AS_SCIPY = """
sqrtm(S)
sqrtm(G)
sqrtm(M + 4 * eye(5))
sqrtm(1e-200 * S) * 1e100
sqrtm([[4.0, 1], [0, 4]])
sqrtm([[-1.0, 2], [2, -1]])
logm(S)
logm(G)
logm(1e200 * S) ==> logm(S) + log(1e200) * eye(5)
logm([[0.0, 1], [-1, 0]])
hessenberg(G)
hessenberg(M, true)[1]
hessenberg(triu(M))
solve_sylvester(M, C, B)
solve_continuous_lyapunov(M, N)
solve_discrete_lyapunov(G / 9, G.T)
solve_continuous_are(M, B, S, eye(2))
solve_continuous_are(M, 1e-3 * B, 1e4 * S, 3 * eye(2), S, B / 9)
solve_continuous_are([[0, 1], [0, 0]], [[0], [1]], [[1, 0], [0, 0]], 1)
solve_discrete_are(M, B, S, eye(2))
solve_discrete_are(M, B, S, 0 * eye(2))
solve_discrete_are(triu(M, 1), B, S, eye(2), S, B / 9)
eigh(H, S)[0] ==> scipy.linalg.eigh(H, S)[0]
abs(eigh(H, S)[1]) ==> abs(scipy.linalg.eigh(H, S)[1])
eigvalsh(triu(H), triu(S), "U") ==> scipy.linalg.eigvalsh(H, S)
eigh([H, 2 * H], S)[0][1] ==> scipy.linalg.eigh(2 * H, S)[0]
sort(abs(eig(M, N)[0])) ==> sort(abs(scipy.linalg.eig(M, N)[0]))
sort(1 / abs(eigvals(M, N * [1, 1, 0, 1, 0]))) ==> sort(1 / abs(scipy.linalg.eigvals(M, N * [1, 1, 0, 1, 0])))
null_space(B.T) @ conj(null_space(B.T).T)
null_space(M).shape[1] ==> 0
orth(M[:, [0, 1, 1]]) @ conj(orth(M[:, [0, 1, 1]]).T)
toeplitz(x)
toeplitz(x, y)
hankel(x)
hankel(y, x)
circulant(x)
hilbert(4)
block_diag(B, x, 2, zeros((0, 2)))
eps(abs(x)) ==> spacing(abs(x))
"""


@pytest.mark.parametrize("is_complex", [False, True])
def test_results_are_scipys(is_complex):
    agree(AS_SCIPY, arrays(is_complex), 1e-8)


def test_a_semidefinite_matrix_has_a_real_root():
    b, root = evaluate(["B", "sqrtm(B @ B.T)"], **arrays(False))
    assert root.dtype == np.float64
    np.testing.assert_allclose(root @ root, b @ b.T, atol=1e-13)


@pytest.mark.parametrize("is_complex", [False, True])
def test_schur_forms_are_standard(is_complex):
    matrices = [
        "G",
        "1e-150 * M",
        "1e150 * M",
        "roll(eye(6), 1, axis=0)",
        "zeros(3, 3)",
        "ones(7, 7)",
        "kron(eye(3), C)",
    ]
    matrices += ["eye(6, k=-1)", "[0, 1; 1, 0]", "M - M.T", "[[2.0]]"]
    calls = [(a, options) for a in matrices for options in ("", ', "complex"', ', sort="lhp"')]
    parts = [part for a, options in calls for part in (a, f"schur({a}{options})[0]", f"schur({a}{options})[1]")]
    results = evaluate(parts, **arrays(is_complex))
    for call, a, t, z in zip(calls, results[::3], results[1::3], results[2::3], strict=True):
        size = max(abs(a).max(), 1e-300)
        np.testing.assert_allclose(z @ t @ z.conj().T / size, a / size, atol=1e-13, err_msg=str(call))
        np.testing.assert_allclose(z @ z.conj().T, np.eye(len(a)), atol=1e-13)
        assert not np.tril(t, -1 if t.dtype.kind == "c" else -2).any()
        for k in np.flatnonzero(np.diag(t, -1)):
            assert t[k, k] == t[k + 1, k + 1] and np.sign(t[k, k + 1]) == -np.sign(t[k + 1, k]), call
        if "sort" in call[1]:
            assert (np.diff(np.sign([x for x in np.diag(t).real if abs(x) > 1e-13 * size])) >= 0).all(), call


SLOPES = """
sqrtm(eye(5) + (t - 0.3) * M); logm(2 * eye(5) + (t - 0.3) * M); sqrtm(M + t * N); logm(M + t * N); schur(M + t * N)[0]
schur(M + t * N, sort="lhp")[1]; hessenberg(M + t * N, true)[1]; hessenberg(triu(M, -1) + (t - 0.3) * N)^2 * eye(5)
solve_sylvester(M * t, C + t, t * B); solve_discrete_lyapunov(t * M, N); solve_continuous_are(M + t, B * t, S * t, t * eye(2))
solve_discrete_are(M * t, B, S, t * eye(2)); eigh(t * H, S + t * eye(5))[1]; sort(abs(eig(M, N + t)[0])); orth(B + t)
null_space(B.T + t) @ conj(null_space(B.T + t).T)
"""


@pytest.mark.parametrize("is_complex", [False, True])
def test_derivatives_match_finite_differences(is_complex):
    setup = """
    slope(g) = (g(0.3 + 1e-6) - g(0.3 - 1e-6)) / 2e-6
    fn both(g) {
        f = t => { y = ravel(g(t)); real(y @ exp(1j * arange(len(y)))) }
        [grad(f)(0.3), grad(grad(f))(0.3); slope(f), slope(grad(f))]
    }"""
    cases = SLOPES.strip().replace("\n", "; ").split("; ")
    results = evaluate([f"both(t => {case})" for case in cases], setup, **arrays(is_complex))
    assert not [case for case, (got, want) in zip(cases, results, strict=True) if not np.allclose(got, want, rtol=1e-5)]


@pytest.mark.parametrize(
    "code, message",
    [
        ("sqrtm([0, 1; 0, 0])", "no principal square root"),
        ("logm([1, 1; 1, 1])", "no logarithm"),
        ("solve_sylvester(eye(2), -eye(2), eye(2))", "add up to zero"),
        ("solve_discrete_lyapunov(eye(2), eye(2))", "multiply to one"),
        ("solve_continuous_are(eye(2), [[1], [0]], eye(2), 1)", "no stabilising solution"),
        ("solve_discrete_are(2 * eye(2), [[1], [0]], eye(2), 1)", "no stabilising solution"),
        ("eigh(eye(2), -eye(2))", "positive definite"),
        ("eig([1, 0; 0, 0], [1, 0; 0, 0])", "singular"),
    ],
)
def test_errors_say_why(code, message):
    assert message in run(code, may_fail=True).stderr.splitlines()[0]


@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_a_singular_system_only_warns_when_not_strict(storage):
    done = run(f"A = hilbert(14); x = solve({storage}(A), A[0], strict=false); print(norm(A @ x - A[0]) < 1e-13)")
    assert done.stdout == "true\n" and "singular" in done.stderr
    assert np.isinf(evaluate("inv(ones(2, 2), strict=false)")).all()
    np.testing.assert_allclose(evaluate("inv(hilbert(3), strict=false)"), scipy.linalg.invhilbert(3))
