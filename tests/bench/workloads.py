"""The programs of the speed benchmark, in Sumac and for the peers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numba
import numpy as np
import scipy.special

Shape = tuple[int, ...]


@dataclass
class Workload:
    name: str
    inputs: dict[str, Shape]  # of normal draws
    body: str
    peer: Callable[..., Any]  # of the array module and the inputs: for NumPy, and for JAX if `jit`
    jit: bool = True
    loop: Callable[..., None] | None = None  # of the output and the inputs, for Numba
    scalar: Callable[..., Any] | None = None  # of the inputs, for Numba; `peer` is then plain Python
    dtype: type = np.float64
    definite: bool = False  # the first input is made positive definite
    grows: str = ""  # the inputs whose first axis makes the work grow in proportion


def arithmetic_loop(out: Any, a: Any, b: Any, c: Any, d: Any) -> None:
    for i in numba.prange(len(a)):
        out[i] = 2 * a[i] + 3 * b[i] * c[i] - d[i]


def stencil(xp: Any, u: Any) -> Any:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def stencil_loop(out: Any, u: Any) -> None:
    for i in numba.prange(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2] - 4 * u[i + 1, j + 1]


def softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Any, g: Any) -> Any:
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / xp.sqrt((centred**2).mean(axis=1, keepdims=True) + 1e-5) * g


def forces(xp: Any, p: Any) -> Any:
    d = p[None] - p[:, None]
    r = (d * d).sum(axis=2, keepdims=True) + 0.01
    return (d / (r * xp.sqrt(r))).sum(axis=1)


def option_prices(xp: Any, s: Any, t: Any) -> Any:
    erf = scipy.special.erf if xp is np else jax.scipy.special.erf
    price, root = 100 * xp.exp(0.1 * s), 0.2 * xp.sqrt(1 + t * t)
    d = xp.log(price / 100) / root + root / 2
    return price * (1 + erf(d / 2**0.5)) / 2 - 50 * (1 + erf((d - root) / 2**0.5))


def network_gradient(xp: Any, x: Any, w: Any, u: Any) -> Any:
    h = xp.tanh(x @ w / 16)
    return x.T @ ((2 * (h @ u) @ u.T) * (1 - h * h)) / 16


def convolution(xp: Any, x: Any, w: Any) -> Any:
    if xp is np:
        return np.tensordot(np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(1, 2)), w, ((4, 5, 3), (0, 1, 2)))
    return jax.lax.conv_general_dilated(x, w, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def logistic_map() -> float:
    x, total = 0.3, 0.0
    for k in range(3_000_000):
        x = 3.2 * x * (1 - x)
        if k % 3 == 0:
            total += x
    return total


def collatz() -> int:
    steps = 0
    for start in range(1, 20_000):
        n = start
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
    return steps


def recurrence(v: Any) -> Any:
    y = v.copy()
    for k in range(1, len(y)):
        y[k] = 0.5 * y[k - 1] + y[k]
    return y[-1]


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@numba.njit
def compiled_fibonacci(n: int) -> Any:
    return n if n < 2 else compiled_fibonacci(n - 1) + compiled_fibonacci(n - 2)


def small_matrices(xp: Any, f: Any, z: Any) -> Any:
    f, p, s = f / 8, np.eye(4), np.zeros(4)
    for row in z:
        p = f @ p @ f.T + 0.1 * np.eye(4)
        s = f @ s + np.linalg.solve(p, row - s) * 0.01
    return s


BIG, SQUARE = (10_000_000,), (1024, 1024)
WORKLOADS = [
    Workload(
        "arithmetic",
        dict.fromkeys("abcd", BIG),
        "2*a + 3*b*c - d",
        lambda xp, a, b, c, d: 2 * a + 3 * b * c - d,
        loop=arithmetic_loop,
        grows="abcd",
    ),
    Workload(
        "exp-sin-sum",
        {"x": BIG},
        "sum(exp(-x*x) * sin(x) + 1)",
        lambda xp, x: xp.sum(xp.exp(-x * x) * xp.sin(x) + 1),
        grows="x",
    ),
    Workload(
        "polynomial-f32",
        {"x": BIG},
        "(((0.1*x - 0.3)*x + 0.5)*x - 2)*x + 1",
        lambda xp, x: (((0.1 * x - 0.3) * x + 0.5) * x - 2) * x + 1,
        dtype=np.float32,
        grows="x",
    ),
    Workload(
        "masked-mean",
        {"x": BIG},
        "mean(where(x > 0 & x < 1, x * x, 0))",
        lambda xp, x: xp.where((x > 0) & (x < 1), x * x, 0).mean(),
        grows="x",
    ),
    Workload(
        "named-steps",
        dict.fromkeys("st", (4_000_000,)),
        "price = 100 * exp(0.1 * s); r = 0.2 * sqrt(1 + t * t); d = log(price / 100) / r + r / 2\n"
        "price * (1 + erf(d / sqrt(2))) / 2 - 50 * (1 + erf((d - r) / sqrt(2)))",
        option_prices,
        grows="st",
    ),
    Workload("softmax", {"x": (4096, 2048)}, "softmax(x)", softmax, grows="x"),
    Workload(
        "layer-norm-f32",
        {"x": (16384, 768), "g": (768,)},
        "c = x - mean(x, axis=1, keepdims=true); c / sqrt(mean(c^2, axis=1, keepdims=true) + 1e-5) * g",
        layer_norm,
        dtype=np.float32,
        grows="x",
    ),
    Workload("column-variance", {"x": (100_000, 100)}, "var(x, axis=0)", lambda xp, x: xp.var(x, axis=0), grows="x"),
    Workload("transpose-add", {"x": (3000, 3000)}, "x + x.T", lambda xp, x: x + x.T),
    Workload(
        "stencil",
        {"u": (2000, 2000)},
        "r[i in 1..len(u)-1, j in 1..1999] := u[i-1, j] + u[i+1, j] + u[i, j-1] + u[i, j+1] - 4 * u[i, j]; r",
        stencil,
        loop=stencil_loop,
        grows="u",
    ),
    Workload(
        "nearest",
        {"p": (100_000, 8), "m": (32, 8)},
        "n[i] := argmin[c](sum[d]((p[i, d] - m[c, d])^2)); n",
        lambda xp, p, m: xp.argmin(((p[:, None] - m) ** 2).sum(-1), axis=1),
        grows="p",
    ),
    Workload(
        "pairwise-forces",
        {"p": (2000, 3)},
        "d = p[none] - p[:, none]; r = sum(d * d, axis=2, keepdims=true) + 0.01; sum(d / (r * sqrt(r)), axis=1)",
        forces,
    ),
    Workload("sort", {"x": (5_000_000,)}, "sort(x)", lambda xp, x: xp.sort(x), jit=False, grows="x"),
    Workload("matmul", dict.fromkeys("ab", SQUARE), "a @ b", lambda xp, a, b: a @ b, grows="a"),
    Workload("matmul-f32", dict.fromkeys("ab", SQUARE), "a @ b", lambda xp, a, b: a @ b, dtype=np.float32, grows="a"),
    Workload("gram", {"x": (100_000, 64)}, "x.T @ x", lambda xp, x: x.T @ x, grows="x"),
    Workload("matvec", {"a": (4096, 4096), "x": (4096,)}, "a @ x", lambda xp, a, x: a @ x, grows="a"),
    Workload(
        "batched",
        dict.fromkeys("ab", (4000, 16, 16)),
        "c[n, i, j] := sum[k](a[n, i, k] * b[n, k, j]); c",
        lambda xp, a, b: a @ b,
        grows="ab",
    ),
    Workload(
        "contraction",
        {"t": (48,) * 4, "c": (48, 48)},
        "r[p, q, u, s] := sum[i, j, k, l](c[i, p] * c[j, q] * t[i, j, k, l] * c[k, u] * c[l, s]); r",
        lambda xp, t, c: xp.einsum("ip,jq,ijkl,ku,ls->pqus", c, c, t, c, c, optimize="optimal"),
    ),
    Workload(
        "convolution-f32",
        {"x": (16, 58, 58, 32), "w": (3, 3, 32, 64)},
        "conv(x, w)",
        convolution,
        dtype=np.float32,
        grows="x",
    ),
    Workload(
        "attention-f32",
        dict.fromkeys("qkv", (16, 512, 64)),
        "softmax(q @ k.mT / 8) @ v",
        lambda xp, q, k, v: softmax(xp, q @ k.mT / 8) @ v,
        dtype=np.float32,
        grows="qkv",
    ),
    Workload(
        "gradient",
        {"x": (2048, 256), "w": (256, 512), "u": (512, 10)},
        "grad(m => sum((tanh(x @ m / 16) @ u)^2))(w)",
        network_gradient,
        grows="x",
    ),
    Workload(
        "solve", {"a": (1000, 1000), "b": (1000,)}, "solve(a, b)", lambda xp, a, b: xp.linalg.solve(a, b), definite=True
    ),
    Workload("cholesky", {"a": (1000, 1000)}, "cholesky(a)", lambda xp, a: xp.linalg.cholesky(a), definite=True),
    Workload("svd", {"a": (600, 600)}, "svd(a)[1]", lambda xp, a: xp.linalg.svd(a)[1], jit=False),
    Workload("eigh", {"a": (1000, 1000)}, "eigh(a)[0]", lambda xp, a: xp.linalg.eigh(a)[0], jit=False, definite=True),
    Workload(
        "scalar-loop",
        {},
        "x = 0.3; t = 0.0\nfor k in 0..3000000 { x = 3.2 * x * (1 - x); if k % 3 == 0 { t += x } }\nt",
        lambda xp: logistic_map(),
        jit=False,
        scalar=logistic_map,
    ),
    Workload(
        "integer-while",
        {},
        "steps = 0\nfor start in 1..20000 { n = start; while n != 1 { n = if n % 2 == 0 { n // 2 } else { 3 * n + 1 }; steps += 1 } }\nsteps",
        lambda xp: collatz(),
        jit=False,
        scalar=collatz,
    ),
    Workload(
        "element-loop",
        {"v": (2_000_000,)},
        "y = v\nfor k in 1..len(y) { y[k] = 0.5 * y[k - 1] + y[k] }\ny[-1]",
        lambda xp, v: recurrence(v.tolist()),
        jit=False,
        scalar=recurrence,
        grows="v",
    ),
    Workload(
        "recursion",
        {},
        "fn fib(n) { if n < 2 { n } else { fib(n - 1) + fib(n - 2) } }\nfib(30)",
        lambda xp: fibonacci(30),
        jit=False,
        scalar=lambda: compiled_fibonacci(30),
    ),
    Workload(
        "small-matrices",
        {"f": (4, 4), "z": (20_000, 4)},
        "g = f / 8; p = eye(4); s = zeros(4)\n"
        "for row in z { p = g @ p @ g.T + 0.1 * eye(4); s = g @ s + solve(p, row - s) * 0.01 }\ns",
        small_matrices,
        jit=False,
        grows="z",
    ),
]
