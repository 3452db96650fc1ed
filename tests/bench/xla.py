"""A training step under `xla(…)` beside the same step under `jax.jit`, on the same platform: xla.py [PLATFORM].

On the CPU, jaxlib has an XLA of its own, so JAX is also timed on the plugin that Sumac runs on.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import xla_bridge
from measure import run

ALLOWED_RATIO = 1.1
PLATFORM = sys.argv[1] if len(sys.argv) > 1 else "cpu"
TURNS, ROUNDS = 2, 5
os.environ["VIRTUAL_ENV"] = sys.prefix
PEERS = ["cpu", "plugin"] if PLATFORM == "cpu" else [PLATFORM]
if "plugin" in PEERS:
    xla_bridge.register_plugin("plugin", library_path=str(files("xla_plugins.xla_cpu_pjrt") / "xla_cpu_pjrt.so"))
jax.config.update("jax_platforms", ",".join(PEERS))
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_default_matmul_precision", "highest")

SOURCE = """
fn loss(p, x, labels) {
    hidden = relu(relu(x @ p.w1 + p.b1) @ p.w2 + p.b2)
    if dropout > 0 { hidden = where(rand(hidden.shape, dtype=f32) >= dropout, hidden / (1 - dropout), 0) }
    -mean(take_along_axis(log_softmax(hidden @ p.w3), labels[:, none], 1))
}
fn step(p, x, labels) { tree_map((w, g) => w - 0.01 * g, p, grad(loss)(p, x, labels)) }
fast = xla(step, platform=platform, devices=count, shard=(none, 0, 0))
p = fast({w1: w1, b1: b1, w2: w2, b2: b2, w3: w3}, x, labels)
first = p.w3
for round in 0..rounds + 1 {
    began = clock()
    for k in 0..steps { p = fast(p, x, labels) }
    print((clock() - began) / steps)
}
"""
# Name: (batch, width, dropout, devices, steps in a round).
CASES = {
    "tiny": (32, 32, 0.0, 1, 1000),
    "medium": (256, 256, 0.0, 1, 50),
    "large": (1024, 1024, 0.0, 1, 3),
    "medium, dropout": (256, 256, 0.1, 1, 50),
    "medium, 4 devices": (256, 256, 0.0, 4, 30),
}


def jax_step(dropout: float) -> Callable[..., Any]:
    def loss(p: Any, x: jax.Array, labels: jax.Array, key: jax.Array) -> jax.Array:
        hidden = jax.nn.relu(jax.nn.relu(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"])
        if dropout > 0:
            hidden = jnp.where(jax.random.uniform(key, hidden.shape) >= dropout, hidden / (1 - dropout), 0)
        return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(hidden @ p["w3"]), labels[:, None], 1))

    def step(p: Any, key: Any, x: jax.Array, labels: jax.Array) -> Any:
        key, own = jax.random.split(key) if dropout > 0 else (None, None)
        return jax.tree.map(lambda w, g: w - 0.01 * g, p, jax.grad(loss)(p, x, labels, own)), key

    return jax.jit(step)


def time_jax(peer: str, weights: Any, data: Any, dropout: float, count: int, steps: int) -> tuple[list[float], Any]:
    """The seconds that a step took in each round, and the last layer after the first step."""
    mesh = jax.sharding.Mesh(np.array(jax.devices(peer)[:count]), ("x",))
    whole, split = (jax.NamedSharding(mesh, spec) for spec in (jax.P(), jax.P("x")))
    step, (x, labels) = jax_step(dropout), jax.device_put(list(data.values()), split)
    p, key = step(*jax.device_put((weights, jax.random.key(0) if dropout > 0 else None), whole), x, labels)
    first, times = np.asarray(p["w3"]), []
    for _ in range(ROUNDS + 1):
        began = time.perf_counter()
        for _ in range(steps):
            p, key = step(p, key, x, labels)
        jax.block_until_ready(p)
        times.append((time.perf_counter() - began) / steps)
    return times[1:], first


def compare(name: str, batch: int, width: int, dropout: float, count: int, steps: int) -> bool:
    rng = np.random.default_rng(0)
    shapes = {"w1": (width, width), "b1": (width,), "w2": (width, width), "b2": (width,), "w3": (width, 10)}
    weights = {key: (rng.normal(size=shape) / np.sqrt(width)).astype(np.float32) for key, shape in shapes.items()}
    data = {"x": rng.normal(size=(batch, width)).astype(np.float32), "labels": rng.integers(0, 10, batch, np.int32)}
    settings = f'dropout = {dropout}; count = {count}; steps = {steps}; rounds = {ROUNDS}; platform = "{PLATFORM}"'
    ours: list[float] = []
    theirs: dict[str, list[float]] = {peer: [] for peer in PEERS}
    for _ in range(TURNS):
        done = run(settings + SOURCE, weights | data, keep="first")
        ours += done.numbers[1:]
        for peer in PEERS:
            times, first = time_jax(peer, weights, data, dropout, count, steps)
            theirs[peer] += times
            if dropout == 0:
                np.testing.assert_allclose(np.asarray(done.result), first, atol=1e-5)
    mine, peers = statistics.median(ours), {peer: statistics.median(times) for peer, times in theirs.items()}
    columns = "".join(f"   JAX on {peer} {took * 1e3:8.3f} ms, ratio {mine / took:.2f}" for peer, took in peers.items())
    print(f"{name:18} Sumac {mine * 1e3:8.3f} ms{columns}", flush=True)
    return mine <= ALLOWED_RATIO * min(peers.values())


if __name__ == "__main__":
    verdicts = [compare(name, *case) for name, case in CASES.items() if case[3] <= jax.device_count()]
    sys.exit(0 if all(verdicts) else 1)
