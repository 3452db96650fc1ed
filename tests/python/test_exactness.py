"""Library results that rounding or scaling can spoil, against exact arithmetic."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from harness import evaluate, run


def exact_expm(matrix):
    """Taylor's series with squaring, in 150 digits."""
    with localcontext(prec=150):
        small = np.array([[Decimal(x) for x in row] for row in matrix.tolist()]) / 2**120
        total = term = np.array([[Decimal(x) for x in row] for row in np.eye(len(matrix)).tolist()])
        for k in range(1, 12):
            term = term @ small / k
            total = total + term
        for _ in range(120):
            total = total @ total
        return total.astype(float)


def test_expm_keeps_zeros_and_digits_however_it_is_scaled_or_ordered():
    rng, matrices = np.random.default_rng(0), []
    for n, growth in [(3, 1e3), (4, 1e5), (6, 1e4), (5, 1e-4)]:
        scales = growth ** np.arange(n)
        full = rng.uniform(0.5, 1, (n, n)) - 2 * np.eye(n)
        blocks, order = np.triu(full), rng.permutation(n)
        blocks[1, 0] = 0.7
        for shape in (np.triu(full), np.tril(full), blocks, blocks[order][:, order], full):
            matrices.append(shape * scales / scales[:, None])
    matrices.append(np.array([[-1e-9, 0, 0], [1e-9, -1e6, 0], [0, 1e6, -1.0]]))
    names = {f"a{k}": matrix for k, matrix in enumerate(matrices)}
    for matrix, got in zip(matrices, evaluate([f"expm({name})" for name in names], **names), strict=True):
        np.testing.assert_allclose(got, exact_expm(matrix), rtol=1e-12, atol=0)


def test_constants_have_no_covariance_or_correlation():
    r, c = evaluate(["corrcoef(full(3, 0.1), [0.7, 0.7, 0.8])", "cov(full(7, 0.1), full(7, 0.7))"])
    np.testing.assert_array_equal(r, [[np.nan, np.nan], [np.nan, 1]])
    assert not c.any()


@pytest.mark.parametrize("call", ["interp(x, xp, fp)", "vmap(t => interp(t, xp, fp))(x)"])
def test_interp_beside_infinite_and_huge_knots(call):
    x, fp = np.array([-np.inf, -5, 0.2, 1, 3, 9, 9.5, np.inf]), np.array([0, 0.1, 0.9, 1])
    xp = np.array([-np.inf, 1, 9, np.inf])
    np.testing.assert_allclose(evaluate(call, x=x, xp=xp, fp=fp), np.interp(x, xp, fp), rtol=1e-15)
    assert evaluate(call, x=np.array([0.0]), xp=np.array([-1e308, 1e308]), fp=np.array([0.0, 1])) == 0.5


@pytest.mark.parametrize(
    "change",
    ["x[777] = 0", "for k in 0..3000 { x[777] = 3000 - k - 2999 }", "x = append(x, 0)", "x = x[::-1]", "x *= -1"],
)
def test_order_is_checked_everywhere_and_again_after_a_write(change):
    done = run(f"x = arange(100000.0); print(searchsorted(x, 5)); {change}; interp(5, x, x)", may_fail=True)
    assert done.stdout == "5\n" and "increasing" in done.stderr


def test_arange_stops_before_its_stop():
    cases = [
        (a, a + n * s + extra, s)
        for a in (0, 100, -730, 10**9)
        for s in (1, 10, 7, -30)
        for n in range(12)
        for extra in (0, 3)
    ]
    literal = ", ".join(f"len(arange({a / 100}, {b / 100}, {s / 100}))" for a, b, s in cases)
    assert evaluate(f"[{literal}]").tolist() == [len(range(*case)) for case in cases]
    assert evaluate("[len(arange(0, 1e-20, 1)), len(arange(1e15, 1e15 + 2.25, 1))]").tolist() == [1, 3]


def test_percentiles_take_the_exact_rank():
    rules = {
        "lower": lambda q, n: math.floor(q * (n - 1)),
        "higher": lambda q, n: math.ceil(q * (n - 1)),
        "nearest": lambda q, n: round(q * (n - 1)),
        "inverted_cdf": lambda q, n: max(math.ceil(q * n) - 1, 0),
        "closest_observation": lambda q, n: max(round(q * n) - 1, 0),
    }
    cases = [(method, n, "") for method in rules for n in (25, 26, 50, 51, 100, 101)]
    cases += [("inverted_cdf", n, f", weights=full({n}, 0.1)") for n in (25, 100)]
    results = evaluate(f'percentile(0..{n}, 0..101, method="{method}"{more})' for method, n, more in cases)
    for (method, n, _), got in zip(cases, results, strict=True):
        assert got.tolist() == [rules[method](Fraction(q, 100), n) for q in range(101)], (method, n)


def test_integer_spacings_are_exact():
    cases = [
        (0, 30, 23),
        (-7, 42, 50),
        (5, -93, 99),
        (1, 2**62 + 1, 8),
        (3, 9, 1),
        (0.0, 30.0, 23),
        (0, 0.29 * 100, 30),
    ]
    for (a, b, n), got in zip(cases, evaluate(f"linspace({a}, {b}, {n}, dtype=i64)" for a, b, n in cases), strict=True):
        assert got.tolist() == [round(a) + k * (round(b) - round(a)) // max(n - 1, 1) for k in range(n)]
    assert evaluate("logspace(0, 10, 31, base=8, dtype=i64)").tolist() == [2**k for k in range(31)]


@pytest.mark.parametrize(("left", "right"), [(1e-41, 1.0), (1e-41, 1e30), (1e-21, 1e-21)])
def test_products_of_subnormals_keep_their_value(left, right):
    rng = np.random.default_rng(0)
    a, b = (np.float32(scale * rng.normal(size=(90, 90))) for scale in (left, right))
    expected = np.float64(a) @ np.float64(b)
    got = evaluate("a @ b", a=a, b=b)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, expected, rtol=1e-6, atol=2e-45)
