"""Times the GPT-2 of `examples/gpt2` beside warm `jax.jit`, with random `f32` weights of distilgpt2's sizes."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from measure import ROOT, run, timed
from safetensors.numpy import save_file
from speed import REPEATS, time_peer

LAYERS, WIDTH, HEADS, WORDS, SEEN = 6, 768, 12, 50257, 64
PARTS = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}


def make_weights() -> dict[str, np.ndarray]:
    shapes: dict[str, tuple[int, ...]] = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (1024, WIDTH)}
    for name in ["ln_f", *(f"h.{k}.ln_{n}" for k in range(LAYERS) for n in (1, 2))]:
        shapes |= {f"{name}.weight": (WIDTH,), f"{name}.bias": (WIDTH,)}
    for k in range(LAYERS):
        for name, (rows, columns) in PARTS.items():
            shapes |= {
                f"h.{k}.{name}.weight": (rows * WIDTH, columns * WIDTH),
                f"h.{k}.{name}.bias": (columns * WIDTH,),
            }
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(shape, np.float32) / 32 + ("ln_" in name) for name, shape in shapes.items()}


def next_logits(weights: Any, ids: Any, cache: Any) -> Any:
    def dense(x: Any, name: str) -> Any:
        return x @ weights[name + ".weight"] + weights[name + ".bias"]

    def normed(x: Any, name: str) -> Any:
        standard = (x - x.mean(axis=-1, keepdims=True)) / jnp.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
        return standard * weights[name + ".weight"] + weights[name + ".bias"]

    places, longer = cache[0][0].shape[1] + np.arange(len(ids)), []
    x = weights["wte.weight"][ids] + weights["wpe.weight"][places]
    for k, earlier in enumerate(cache):
        mixed = dense(normed(x, f"h.{k}.ln_1"), f"h.{k}.attn.c_attn")
        queries, *new = mixed.reshape(len(ids), 3, HEADS, -1).transpose(1, 2, 0, 3)
        keys, values = (jnp.concatenate(pair, axis=1) for pair in zip(earlier, new, strict=True))
        scores = jnp.where(np.arange(keys.shape[1]) <= places[:, None], queries @ keys.mT / 8, -jnp.inf)
        x += dense((jax.nn.softmax(scores) @ values).transpose(1, 0, 2).reshape(x.shape), f"h.{k}.attn.c_proj")
        x += dense(jax.nn.gelu(dense(normed(x, f"h.{k}.ln_2"), f"h.{k}.mlp.c_fc")), f"h.{k}.mlp.c_proj")
        longer.append((keys, values))
    return weights["wte.weight"] @ normed(x[-1], "ln_f"), longer


def main() -> None:
    arrays, ids = make_weights(), jnp.arange(SEEN)
    weights = jax.tree.map(jnp.asarray, arrays)
    empty = [(jnp.zeros((HEADS, 0, WIDTH // HEADS), np.float32),) * 2] * LAYERS
    step = jax.jit(next_logits)
    cache = step(weights, ids, empty)[1]
    slope = jax.jit(jax.grad(lambda weights: jax.nn.logsumexp(next_logits(weights, ids, empty)[0])))
    cases = {
        f"A token after {SEEN}": ("next_logits(model, [7], cache)[0]", lambda: step(weights, jnp.array([7]), cache)[0]),
        f"The gradient over {SEEN} tokens": ("grad(loss)(weights).norm.w", lambda: slope(weights)["ln_f.weight"]),
    }
    print("| Case | Sumac ms | JAX ms | Ratio |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        save_file(arrays, Path(folder, "model.safetensors"))
        Path(folder, "config.json").write_text(f'{{"n_layer": {LAYERS}, "n_head": {HEADS}, "eos_token_id": 0}}')
        setup = f"""{(ROOT / "examples/gpt2/model.sm").read_text()}
            model = load_model("{folder}"); cache = next_logits(model, 0..{SEEN}, empty_cache(model))[1]
            weights = {{tokens: model.tokens, places: model.places, layers: model.layers, norm: model.norm}}
            fn loss(w) {{ w.heads = {HEADS}; logsumexp(next_logits(w, 0..{SEEN}, empty_cache(model))[0]) }}
        """
        for name, (call, peer) in cases.items():
            theirs = time_peer(lambda peer=peer: peer().block_until_ready())[0]
            ours = run(setup + timed(call, REPEATS), keep="result")
            assert ours.result is not None
            np.testing.assert_allclose(ours.result, peer(), atol=2e-3 * np.abs(ours.result).max())
            seconds = statistics.median(ours.numbers[2:])
            print(f"| {name} | {seconds * 1e3:.1f} | {theirs * 1e3:.1f} | **{seconds / theirs:.2f}** |", flush=True)


if __name__ == "__main__":
    main()
