"""A few eigenvalues of a large matrix, and its exponential, against the dense functions and finite differences."""

import numpy as np
import pytest
import scipy.linalg
from harness import evaluate, run

SETUP = """
line(n) = diags([-1.0, 2, -1], [-1, 0, 1], shape=(n, n))
grid(m, n) = kron(line(m), speye(n)) + kron(speye(m), line(n))
n = 144; i = arange(n); I = speye(n); L = grid(12, 12); D = diags(1 + sin(i)^2)
F = line(n); F[0, 0] = 1; F[-1, -1] = 1
R = sparse(i, (7 * i + 3) % n, sin(i + 1)) + sparse(i, (i * i) % n, cos(i), shape=(n, n)) + diags(3 * sin(5 * i)^3)
"""


def pick(values, k, which, sigma=None):
    ranked = values if sigma is None else 1 / (values - sigma)
    if which == "BE":
        return np.r_[values[: k // 2], values[len(values) - (k - k // 2) :]]
    key = {"M": abs(ranked), "A": ranked.real, "R": ranked.real, "I": abs(ranked.imag)}[which[1]]
    return values[np.argsort(-key if which[0] == "L" else key, kind="stable")[:k]]


@pytest.mark.parametrize(
    "a, m, k, which, sigma",
    [
        ("L", "none", 6, "SA", None),
        ("L", "none", 5, "BE", None),
        ("L - 3.9 * I", "none", 4, "SM", None),
        ("L", "none", 6, "LM", 4),
        ("L", "D", 3, "LA", 1.1),
        ("L + 1000 * I", "none", 4, "SA", None),
        ("1e-120 * (L - 5 * D)", "1e30 * D", 4, "SA", None),
        ("F", "D", 4, "LM", 0),
        ("kron(speye(6), F[:24, :24] - sparse([23], [23], 1))", "none", 8, "SA", None),
        ("diags(i // 5)", "none", 8, "LA", None),
        ("0 * I", "none", 3, "SA", None),
        ("R + R.T + 1j * (R - R.T)", "none", 4, "LM", None),
        ("line(9)", "none", 9, "LM", None),
    ],
)
def test_eigsh_finds_every_wanted_value_and_orthonormal_vectors(a, m, k, which, sigma):
    setup = SETUP + f'A = {a}; M = {m}; w, V = eigsh(A, {k}, M, {str(sigma).lower()}, "{which}")'
    a, m, w, v = evaluate(["dense(A)", "eye(len(A))" if m == "none" else "dense(M)", "w", "V"], setup)
    values = scipy.linalg.eigvalsh(a, m)
    scale = abs(values).max() or 1
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(w, np.sort(pick(values, k, which, sigma)), rtol=0, atol=1e-11 * scale)
    np.testing.assert_allclose(v.conj().T @ m @ v, np.eye(k), atol=1e-10)
    assert abs(a @ v - m @ v * w).max() <= 1e-9 * (abs(a).max() or 1) * abs(v).max()


def test_a_shift_may_be_an_eigenvalue_with_more_copies_than_the_basis_holds():
    setup = (
        "C = sparse(roll(eye(22), 1, axis=0)); C += C.T; T = 4 * speye(484) - kron(C, speye(22)) - kron(speye(22), C)"
    )
    np.testing.assert_allclose(evaluate("eigsh(T, 7, sigma=4, maxiter=9)[0]", setup), 4, rtol=1e-13)


def test_eigsh_takes_a_singular_mass_matrix():
    a, m, w, v = evaluate(["dense(L)", "dense(M)", "w", "V"], SETUP + "M = diags(i % 3); w, V = eigsh(L, 4, M, 0)")
    np.testing.assert_allclose(w, 1 / scipy.linalg.eigvalsh(m, a)[:-5:-1], rtol=1e-10)
    np.testing.assert_allclose(a @ v, m @ v * w, atol=1e-9)


@pytest.mark.parametrize(
    "a, m, which, sigma",
    [
        ("R", "I", "LI", None),
        ("R + 1j * D", "I", "LR", None),
        ("R", "D", "LM", 0.4 + 0.1j),
        ("R + 0.1 * I", "I", "SM", None),
        ("kron(speye(3), R[:48, :48])", "I", "LM", None),
    ],
)
def test_eigs_finds_the_wanted_values(a, m, which, sigma):
    mass = "none" if m == "I" else m
    setup = SETUP + f'w, V = eigs({a}, 4, {mass}, {str(sigma).lower()}, "{which}")'
    a, m, w, v = evaluate([f"dense({a})", f"dense({m})", "w", "V"], setup)
    want = pick(scipy.linalg.eigvals(a, m), 4, which, sigma)
    np.testing.assert_allclose([w.real, abs(w.imag)], [want.real, abs(want.imag)], atol=1e-9)
    np.testing.assert_allclose(a @ v, m @ v * w, atol=1e-9)
    assert scipy.linalg.svdvals(v).min() > 1e-3


@pytest.mark.parametrize("a, which", [("R[:, 9:]", "LM"), ("(R + 1j * D)[20:]", "LM"), ("vstack([R, D])", "SM")])
def test_svds_gives_the_largest_first(a, which):
    a, u, s, vh = evaluate([f"dense({a})", "U", "s", "Vh"], SETUP + f'U, s, Vh = svds({a}, 3, "{which}")')
    values = scipy.linalg.svdvals(a)
    np.testing.assert_allclose(s, values[:3] if which == "LM" else values[-3:], rtol=1e-10)
    np.testing.assert_allclose(u.conj().T @ a, s[:, None] * vh, atol=1e-9)
    np.testing.assert_allclose(u.conj().T @ u, np.eye(3), atol=1e-10)


def test_expm_multiply_agrees_with_expm():
    codes = ["dense(R)", "dense(L)", "expm_multiply(R, sin(i))", "expm_multiply(-5j * L, dense(R[:, :2]))"]
    r, grid, *got = evaluate([*codes, "expm_multiply(-L, sin(i), 0, 8, 3)"], SETUP)
    b, expm = np.sin(np.arange(144)), scipy.linalg.expm
    want = [expm(r) @ b, expm(-5j * grid) @ r[:, :2], [expm(-t * grid) @ b for t in (0, 4, 8)]]
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


@pytest.mark.parametrize(
    "function",
    [
        'sum(eigsh(line(n) + t * D, 2, D + t * I, which="SA")[0]^2)',
        "imag(cos(i) @ eigsh(R + R.T + 1j * t * (R - R.T), 1, D)[1][:, 0])",
        "{ w, V = eigs(R + t * L, 1, sigma=6); abs(w[0]) + real(cos(i) @ V[:, 0]) }",
        "{ U, s, Vh = svds((R + t * L)[9:], 1); s[0] + cos(i) @ Vh[0] + sum(U) }",
        "cos(i) @ expm_multiply((t - 0.3) * R, t * sin(i))",
    ],
)
def test_derivatives_match_finite_differences(function):
    setup = SETUP + f"f(t) = {function}\nslope(g) = (g(0.3 + 1e-5) - g(0.3 - 1e-5)) / 2e-5"
    got, want = evaluate(["[grad(f)(0.3), grad(grad(f))(0.3)]", "[slope(f), slope(grad(f))]"], setup)
    np.testing.assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize("call", ["eigsh(%s, 1, D, v0=i)", "eigs(%s, 1, v0=i)"])
def test_a_function_stands_for_its_matrix(call):
    setup = SETUP + "S = R + R.T; fn f(a) { w, V = " + call % "a" + "; abs(w[0] + cos(i) @ V[:, 0]) }"
    cases = [f"stack(value_and_grad(t => f({a}))(0.3))" for a in ("S + t * L", "v => S @ v + t * (L @ v)")]
    np.testing.assert_allclose(*evaluate(cases, setup), rtol=1e-7)


def test_a_sum_over_a_repeated_value_has_a_derivative():
    got, vectors = evaluate(["grad(t => sum(eigsh(L + t * D, 3, sigma=0)[0]))(0.0)", "eigh(dense(L))[1][:, :3]"], SETUP)
    np.testing.assert_allclose(got, (1 + np.sin(np.arange(144)) ** 2) @ (vectors**2).sum(axis=1), rtol=1e-9)
    setup = SETUP + "K = kron(speye(2), diags([1, 1 + arange(72), 0.2], [-1, 0, 1], (72, 72)))"
    setup += "; f(t) = real(sum(eigs(K + t * R, 2, sigma=0)[0]))"
    np.testing.assert_allclose(*evaluate(["grad(f)(0.0)", "(f(1e-6) - f(-1e-6)) / 2e-6"], setup), rtol=1e-6)


@pytest.mark.parametrize(
    "code, message",
    [
        ("eigsh(R, 2)", "symmetric"),
        ("eigsh(L, 200)", "only 144"),
        ("eigsh(L, 2, -D)", "positive definite"),
        ('eigs(line(400), 2, which="LR", maxiter=1)', "did not converge"),
        ("svds(L * nan)", "NaN"),
        ("expm_multiply(900 * I, ones(n))", "overflow"),
    ],
)
def test_errors_say_why(code, message):
    assert message in run(SETUP + code, may_fail=True).stderr.splitlines()[0]
