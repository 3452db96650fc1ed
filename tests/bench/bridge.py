"""What a call from Python costs, beside NumPy and warm `jax.jit`. Run `.venv/bin/pip install .` first."""

import statistics
import timeit
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import sumac

jax.config.update("jax_enable_x64", True)


def microseconds(call: Callable[[], object]) -> float:
    """The median over batches of about 20 ms."""
    call()
    count = max(1, int(0.02 / (timeit.timeit(call, number=10) / 10)))
    return statistics.median(timeit.repeat(call, number=count, repeat=15)) / count * 1e6


def through_jax(function: Callable[..., object], *arguments: object) -> Callable[[], object]:
    """From NumPy's arrays and back to them, as Sumac's calls are."""
    compiled = jax.jit(function)
    return lambda: jax.tree.map(np.asarray, compiled(*arguments))


if __name__ == "__main__":
    s, rng = sumac.Session(), np.random.default_rng(0)
    A, b, w, large = rng.random((3, 3)), rng.random(3), rng.random(3), rng.random(10**7)
    s["A"], s["b"], s["large"], s["same"] = A, b, large, lambda k: k
    both, loop = s.eval("value_and_grad(w => sum((A @ w - b)^2))"), s.eval("n => sum([same(k) for k in 0..n])")
    jax_both = through_jax(jax.value_and_grad(lambda w: ((A @ w - b) ** 2).sum()), w)
    assert np.allclose(both(w)[1], 2 * A.T @ (A @ w - b))
    cases: dict[str, list[Callable[[], object] | None]] = {
        "`x => x + 1` on a number": [partial(s.eval("x => x + 1"), 1.0), None, through_jax(lambda x: x + 1, 1.0)],
        "`x => 2 * x + 1` on 3 elements": [
            partial(s.eval("x => 2 * x + 1"), w),
            lambda: 2 * w + 1,
            through_jax(lambda x: 2 * x + 1, w),
        ],
        "A 3 × 3 least-squares loss and its gradient": [partial(both, w), None, jax_both],
        '`s.eval("b + 1")`': [partial(s.eval, "b + 1"), None, None],
        "1,000 calls of a Python function from Sumac": [partial(loop, 1000), None, None],
        "76 MiB out": [partial(s.__getitem__, "large"), None, None],
        "76 MiB in, beside a copy": [partial(s.__setitem__, "large", large), large.copy, None],
        "A new session": [sumac.Session, None, None],
    }
    print("| Call | Sumac µs | NumPy µs | JAX µs |\n|---|---:|---:|---:|")
    for case, calls in cases.items():
        times = [f"{microseconds(call):,.1f}" if call else "" for call in calls]
        print(f"| {case} | {' | '.join(times)} |", flush=True)
