"""The one-pass variance against exact arithmetic, on data that defeats the textbook formula."""

import numpy as np
import pytest
from harness import evaluate

NOISE = np.random.default_rng(0).normal(size=(700, 3, 130))
SPIKED = NOISE.copy()
SPIKED[0] = SPIKED[:, :, 0] = 1e9
CASES = {"plain": NOISE, "offset": 1e12 + NOISE, "first is an outlier": SPIKED, "trend": NOISE.cumsum(0).cumsum(2)}
AXES = [0, 2, (0, 1), (0, 2), (0, 1, 2)]


def exact(x, axis):
    # Subtracting a nearby number is exact, and the second pass removes what rounding left of the mean.
    centred = x.astype(np.longdouble) - x.mean(axis=axis, keepdims=True)
    return ((centred - centred.mean(axis=axis, keepdims=True)) ** 2).mean(axis=axis).astype(float)


@pytest.mark.parametrize("name", CASES)
def test_no_digits_are_lost(name):
    x = CASES[name]
    calls = [f"var({form}, axis={axis})" for form in ("x", "x * 1", "f32(x)") for axis in AXES]
    results = evaluate([*calls, "var(wide, axis=0)"], "wide = tile(x[:70].reshape(70, -1), (1, 9))", x=x)
    for got, axis in zip(results, AXES * 2):
        np.testing.assert_allclose(got, exact(x, axis), rtol=1e-13)
    for got, axis in zip(results[2 * len(AXES) :], AXES):
        np.testing.assert_allclose(got, exact(x.astype(np.float32).astype(float), axis), rtol=1e-6)
    np.testing.assert_allclose(results[-1], exact(np.tile(x[:70].reshape(70, -1), 9), 0), rtol=1e-13)


def test_extreme_values_give_what_numpy_gives():
    x = np.full((300, 7), 0.125)
    x[:, 1] = 2.0**700
    x[0, 2], x[200, 3], x[70, 4], x[0, 5], x[150, 6] = np.inf, -np.inf, np.nan, 1e200, 1e200
    down, across = evaluate(["var(x, axis=0)", "var(y, axis=1)"], x=x, y=np.ascontiguousarray(x.T))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(down, x.var(axis=0))
        np.testing.assert_array_equal(across, x.var(axis=0))
