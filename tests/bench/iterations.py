"""The programs that iterate, in Sumac and as an expert would write them for Numba and for `lax.scan`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
from jax import lax


@dataclass
class Program:
    name: str
    inputs: dict[str, int | tuple[int, ...]]  # the shapes of normal draws
    body: str  # its last line is the result
    numba: Callable[..., Any] | None = None
    jax: Callable[..., Any] | None = None
    tolerance: float = 1e-7


def repeat(step: Any, state: Any, count: Any) -> Any:
    return lax.scan(lambda carry, _: (step(carry), None), state, length=count)[0]


def pendulums_numba(start: Any) -> Any:
    def slope(a: Any, b: Any, p: Any, q: Any) -> Any:
        return p, q, -np.sin(a) - 0.3 * (a - b), -np.sin(b) + 0.3 * (a - b)

    a, b, p, q = 0.1 * start[0], 0.1 * start[1], 0.1 * start[2], 0.1 * start[3]
    h = 0.001
    for _ in range(100_000):
        k = slope(a, b, p, q)
        m = slope(a + h / 2 * k[0], b + h / 2 * k[1], p + h / 2 * k[2], q + h / 2 * k[3])
        n = slope(a + h / 2 * m[0], b + h / 2 * m[1], p + h / 2 * m[2], q + h / 2 * m[3])
        r = slope(a + h * n[0], b + h * n[1], p + h * n[2], q + h * n[3])
        a, b = a + h / 6 * (k[0] + 2 * m[0] + 2 * n[0] + r[0]), b + h / 6 * (k[1] + 2 * m[1] + 2 * n[1] + r[1])
        p, q = p + h / 6 * (k[2] + 2 * m[2] + 2 * n[2] + r[2]), q + h / 6 * (k[3] + 2 * m[3] + 2 * n[3] + r[3])
    return np.array([a, b, p, q])


def pendulums_jax(start: Any) -> Any:
    def slope(y: Any) -> Any:
        return jnp.array([y[2], y[3], -jnp.sin(y[0]) - 0.3 * (y[0] - y[1]), -jnp.sin(y[1]) + 0.3 * (y[0] - y[1])])

    def step(y: Any, h: Any = 0.001) -> Any:
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3))

    return repeat(step, 0.1 * start, 100_000)


def kalman_numba(f: Any, z: Any) -> Any:
    g, h, p, x = f / 8, np.eye(4)[:2].copy(), np.eye(4), np.zeros(4)
    for row in z:
        x, p = g @ x, g @ p @ g.T + 0.1 * np.eye(4)
        gain = np.linalg.solve(h @ p @ h.T + 0.25 * np.eye(2), h @ p).T
        x, p = x + gain @ (row - h @ x), p - gain @ h @ p
    return x


def kalman_jax(f: Any, z: Any) -> Any:
    g, h = f / 8, jnp.eye(4)[:2]

    def step(state: Any, row: Any) -> Any:
        x, p = g @ state[0], g @ state[1] @ g.T + 0.1 * jnp.eye(4)
        gain = jnp.linalg.solve(h @ p @ h.T + 0.25 * jnp.eye(2), h @ p).T
        return (x + gain @ (row - h @ x), p - gain @ h @ p), None

    return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), z)[0][0]


def hamiltonian_jax(x: Any, s: Any, noise: Any) -> Any:
    y = (s > 0) * 1.0

    def energy(w: Any) -> Any:
        z = x @ w
        return jnp.sum(jnp.log1p(jnp.exp(z)) - y * z) + jnp.sum(w**2) / 2

    def leap(state: Any) -> Any:
        q, p = state
        p = p - 0.01 * jax.grad(energy)(q)
        q = q + 0.02 * p
        return q, p - 0.01 * jax.grad(energy)(q)

    def draw(w: Any, p0: Any) -> Any:
        q, p = repeat(leap, (w, p0), 10)
        return jnp.where(energy(w) + p0 @ p0 / 2 - energy(q) - p @ p / 2 > -0.02, q, w), None

    return lax.scan(draw, jnp.zeros(8), noise)[0]


def adam_jax(x: Any, y: Any, a: Any, b: Any, c: Any) -> Any:
    def loss(p: Any) -> Any:
        return jnp.mean((jnp.tanh(jnp.tanh(x @ p["a"] + p["u"]) @ p["b"] + p["v"]) @ p["c"] - y) ** 2)

    def step(state: Any, t: Any) -> Any:
        p, m, v = state
        g = jax.grad(loss)(p)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g**2, v, g)
        rate = 0.0003 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        return (jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), p, m, v), m, v), None

    p = {"a": a / 2, "u": jnp.zeros(16), "b": b / 4, "v": jnp.zeros(16), "c": c / 4}
    zero = jax.tree.map(jnp.zeros_like, p)
    return loss(lax.scan(step, (p, zero, zero), jnp.arange(1.0, 3001))[0][0])


def heat_numba(start: Any) -> Any:
    u, new = start.copy(), start.copy()
    for _ in range(3000):
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                new[i, j] = u[i, j] + 0.2 * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j])
        u, new = new, u
    return u


def heat_jax(start: Any) -> Any:
    return repeat(
        lambda u: u.at[1:-1, 1:-1].add(
            0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        ),
        start,
        3000,
    )


def waves_numba(start: Any) -> Any:
    u, v = start.copy(), np.zeros((len(start) - 2, len(start) - 2))
    for _ in range(100):
        for i in numba.prange(len(v)):
            for j in range(len(v)):
                around = u[i + 2, j + 1] + u[i, j + 1] + u[i + 1, j + 2] + u[i + 1, j]
                v[i, j] += 0.1 * (around - 4 * u[i + 1, j + 1] - np.sin(u[i + 1, j + 1]))
        u[1:-1, 1:-1] += 0.1 * v
    return u


def waves_jax(start: Any) -> Any:
    def step(state: Any) -> Any:
        u, v = state
        v += 0.1 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1] - jnp.sin(u[1:-1, 1:-1])
        )
        return u.at[1:-1, 1:-1].add(0.1 * v), v

    return repeat(step, (start, jnp.zeros_like(start[2:, 2:])), 100)[0]


def gillespie_numba() -> Any:
    np.random.seed(1)
    a, b, t = 1000, 100, 0.0
    for _ in range(300_000):
        total = 10 + 0.01 * a + 0.1 * b
        t -= np.log(np.random.random()) / total
        pick = np.random.random() * total
        if pick < 10:
            a += 1
        elif pick < 10 + 0.01 * a:
            a, b = a - 1, b + 1
        else:
            b -= 1
    return t


def conjugate_jax(b: Any) -> Any:
    def apply(p: Any) -> Any:
        return 2.001 * p - jnp.roll(p, 1) - jnp.roll(p, -1)

    def step(state: Any) -> Any:
        x, r, p, rr = state
        q = apply(p)
        alpha = rr / (p @ q)
        r = r - alpha * q
        return x + alpha * p, r, r + (r @ r) / rr * p, r @ r

    return repeat(step, (jnp.zeros_like(b), b, b, b @ b), 600)[0]


def eliminate_numba(m: Any) -> Any:
    a = m + 300 * np.eye(300)
    for c in range(300):
        for r in range(c + 1, 300):
            factor = a[r, c] / a[c, c]
            for k in range(c, 300):
                a[r, k] -= factor * a[c, k]
    return np.diag(a).copy()


def ising_numba(start: Any) -> Any:
    np.random.seed(1)
    s = np.where(start > -2, 1, -1)
    for _ in range(1_000_000):
        i, j = np.random.randint(0, 64), np.random.randint(0, 64)
        cost = 2 * s[i, j] * (s[(i + 1) % 64, j] + s[i - 1, j] + s[i, (j + 1) % 64] + s[i, j - 1])
        if cost <= 0 or np.random.random() < np.exp(-cost / 1.5):
            s[i, j] = -s[i, j]
    return s.mean()


def sensitivity_jax(k: Any) -> Any:
    def final(k: Any) -> Any:
        def step(state: Any) -> Any:
            x, v = state
            v = v - 0.001 * (k[0] ** 2 * jnp.sin(x) + 0.01 * k[1] ** 2 * v)
            return x + 0.001 * v, v

        return repeat(step, (1.0, 0.0), 100_000)[0]

    return jax.grad(final)(k)


def recurrent_jax(w: Any, u: Any, xs: Any) -> Any:
    def loss(w: Any) -> Any:
        def step(h: Any, x: Any) -> Any:
            h = jnp.tanh(h @ w / 8 + x @ u)
            return h, jnp.sum(h**2)

        return jnp.sum(lax.scan(step, jnp.zeros(32), xs)[1])

    return jax.grad(loss)(w)


def warping_numba(a: Any, b: Any) -> Any:
    d = np.full((len(a) + 1, len(b) + 1), np.inf)
    d[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            d[i + 1, j + 1] = abs(a[i] - b[j]) + min(d[i, j], d[i, j + 1], d[i + 1, j])
    return d[-1, -1]


def planets_numba(start: Any) -> Any:
    p, v = 5 * start, np.zeros((6, 3))
    for _ in range(10_000):
        for i in range(6):
            for j in range(i + 1, 6):
                x, y, z = p[i, 0] - p[j, 0], p[i, 1] - p[j, 1], p[i, 2] - p[j, 2]
                pull = 0.0001 / (1 + x * x + y * y + z * z) ** 1.5
                for k, d in enumerate((x, y, z)):
                    v[i, k] -= pull * d
                    v[j, k] += pull * d
        for i in range(6):
            for k in range(3):
                p[i, k] += 0.01 * v[i, k]
    return p


def escape_numba(c: Any) -> Any:
    counts = np.zeros(len(c), np.int64)
    for n in numba.prange(len(c)):
        z, k = 0j, 0
        while k < 200 and z.real**2 + z.imag**2 < 4:
            z = z * z + complex(0.5 * c[n, 0] - 0.5, 0.5 * c[n, 1])
            k += 1
        counts[n] = k
    return counts.mean()


PROGRAMS = [
    Program(
        "runge-kutta",
        {"start": 4},
        """
slope(y) = [y[2], y[3], -sin(y[0]) - 0.3 * (y[0] - y[1]), -sin(y[1]) + 0.3 * (y[0] - y[1])]
y = 0.1 * start; h = 0.001
for step in 0..100000 {
  k1 = slope(y); k2 = slope(y + h / 2 * k1); k3 = slope(y + h / 2 * k2); k4 = slope(y + h * k3)
  y += h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
}
y""",
        pendulums_numba,
        pendulums_jax,
    ),
    Program(
        "kalman",
        {"f": (4, 4), "z": (20000, 2)},
        """
g = f / 8; h = eye(4)[:2]; p = eye(4); x = zeros(4)
for row in z {
  x, p = g @ x, g @ p @ g.T + 0.1 * eye(4)
  gain = solve(h @ p @ h.T + 0.25 * eye(2), h @ p).T
  x, p = x + gain @ (row - h @ x), p - gain @ h @ p
}
x""",
        kalman_numba,
        kalman_jax,
    ),
    Program(
        "hamiltonian",
        {"x": (100, 8), "s": 100, "noise": (1000, 8)},
        """
y = s > 0
fn energy(w) { z = x @ w; sum(log1p(exp(z)) - y * z) + sum(w^2) / 2 }
w = zeros(8)
for p0 in noise {
  q, p = w, p0
  for leap in 0..10 { p -= 0.01 * grad(energy)(q); q += 0.02 * p; p -= 0.01 * grad(energy)(q) }
  if energy(w) + p0 @ p0 / 2 - energy(q) - p @ p / 2 > -0.02 { w = q }
}
w""",
        jax=hamiltonian_jax,
    ),
    Program(
        "adam",
        {"x": (32, 4), "y": 32, "a": (4, 16), "b": (16, 16), "c": 16},
        """
loss(p) = mean((tanh(tanh(x @ p.a + p.u) @ p.b + p.v) @ p.c - y)^2)
p = {a: a / 2, u: zeros(16), b: b / 4, v: zeros(16), c: c / 4}
m = tree_map(zeros_like, p); v = m
for t in 1..3001 {
  g = grad(loss)(p)
  m = tree_map((m, g) => 0.9 * m + 0.1 * g, m, g)
  v = tree_map((v, g) => 0.999 * v + 0.001 * g^2, v, g)
  rate = 0.0003 * sqrt(1 - 0.999^t) / (1 - 0.9^t)
  p = tree_map((p, m, v) => p - rate * m / (sqrt(v) + 1e-8), p, m, v)
}
loss(p)""",
        jax=adam_jax,
        tolerance=1e-4,
    ),
    Program(
        "heat",
        {"start": (128, 128)},
        """
u = start
for step in 0..3000 {
  u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
}
u""",
        heat_numba,
        heat_jax,
    ),
    Program(
        "large-waves",
        {"start": (700, 700)},
        """
u, v = start, zeros(698, 698)
for step in 0..100 {
  v += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1] - sin(u[1:-1, 1:-1]))
  u[1:-1, 1:-1] += 0.1 * v
}
u""",
        waves_numba,
        waves_jax,
    ),
    Program(
        "gillespie",
        {},
        """
seed(1)
s, t = [1000, 100], 0.0
for step in 0..300000 {
  rates = [10, 0.01 * s[0], 0.1 * s[1]]
  t -= log(rand()) / sum(rates)
  s += [1, 0; -1, 1; 0, -1][choice(3, p=rates / sum(rates))]
}
t""",
        gillespie_numba,
        tolerance=0.03,
    ),
    Program(
        "conjugate-gradient",
        {"b": 20000},
        """
apply(p) = 2.001 * p - roll(p, 1) - roll(p, -1)
x, r, p, rr = zeros_like(b), b, b, b @ b
for step in 0..600 {
  q = apply(p); alpha = rr / (p @ q)
  x += alpha * p; r -= alpha * q
  p = r + (r @ r) / rr * p; rr = r @ r
}
x""",
        jax=conjugate_jax,
        tolerance=1e-5,
    ),
    Program(
        "row-elimination",
        {"m": (300, 300)},
        """
a = m + 300 * eye(300)
for c in 0..300 { for r in c + 1..300 { a[r, c:] -= a[r, c] / a[c, c] * a[c, c:] } }
diagonal(a)""",
        eliminate_numba,
    ),
    Program(
        "ising",
        {"start": (64, 64)},
        """
seed(1)
s = where(start > -2, 1, -1)
for flip in 0..1000000 {
  i, j = randint(0, 64), randint(0, 64)
  cost = 2 * s[i, j] * (s[(i + 1) % 64, j] + s[i - 1, j] + s[i, (j + 1) % 64] + s[i, j - 1])
  if cost <= 0 or rand() < exp(-cost / 1.5) { s[i, j] = -s[i, j] }
}
mean(s)""",
        ising_numba,
        tolerance=0.02,
    ),
    Program(
        "sensitivity",
        {"k": 2},
        """
fn final(k) {
  x, v = 1.0, 0.0
  for step in 0..100000 { v -= 0.001 * (k[0]^2 * sin(x) + 0.01 * k[1]^2 * v); x += 0.001 * v }
  x
}
grad(final)(k)""",
        jax=sensitivity_jax,
    ),
    Program(
        "recurrent",
        {"w": (32, 32), "u": (4, 32), "xs": (5000, 4)},
        """
fn loss(w) {
  h, total = zeros(32), 0.0
  for x in xs { h = tanh(h @ w / 8 + x @ u); total += sum(h^2) }
  total
}
grad(loss)(w)""",
        jax=recurrent_jax,
    ),
    Program(
        "time-warping",
        {"a": 1500, "b": 1500},
        """
d = full((len(a) + 1, len(b) + 1), inf); d[0, 0] = 0
for i in 0..len(a) { for j in 0..len(b) { d[i + 1, j + 1] = abs(a[i] - b[j]) + min(d[i, j], d[i, j + 1], d[i + 1, j]) } }
d[-1, -1]""",
        warping_numba,
    ),
    Program(
        "planets",
        {"start": (6, 3)},
        """
p, v = 5 * start, zeros(6, 3)
for step in 0..10000 {
  for i in 0..6 { for j in i + 1..6 {
    d = p[i] - p[j]; pull = 0.0001 / (1 + d @ d)^1.5
    v[i] -= pull * d; v[j] += pull * d
  } }
  p += 0.01 * v
}
p""",
        planets_numba,
    ),
    Program(
        "escape-time",
        {"c": (100000, 2)},
        """
fn escape(point) {
  z, k = 0j, 0
  while k < 200 and z.real^2 + z.imag^2 < 4 { z = z * z + point; k += 1 }
  k
}
counts[n] := escape(complex(0.5 * c[n, 0] - 0.5, 0.5 * c[n, 1]))
mean(counts)""",
        escape_numba,
        tolerance=1e-3,
    ),
]
