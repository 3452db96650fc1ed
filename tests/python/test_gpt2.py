"""The GPT-2 example, on a tiny model that is made here, against a forward pass in NumPy."""

import json
import subprocess

import numpy as np
from harness import BINARY, ROOT
from safetensors.numpy import save_file
from scipy.special import softmax

VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
HIDDEN = [byte for byte in range(256) if byte not in VISIBLE]
BYTES = [chr(byte if byte in VISIBLE else 256 + HIDDEN.index(byte)) for byte in range(256)]
MERGES = ["h e", "Ġ t", "Ġt he", "' s", "Ã ©"]
TOKENS = BYTES + [merge.replace(" ", "") for merge in MERGES]
WIDTH, HEADS = 8, 2


def logits_after(ids, weights):
    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def normed(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][ids] + weights["wpe.weight"][: len(ids)]
    for at in ("h.0.", "h.1."):
        parts = np.split(dense(normed(x, at + "ln_1"), at + "attn.c_attn"), 3 * HEADS, axis=1)
        future = np.triu(np.full((len(ids), len(ids)), -np.inf), 1)
        heads = [softmax(q @ k.T / 2 + future, axis=1) @ v for q, k, v in (parts[h::HEADS] for h in range(HEADS))]
        x = x + dense(np.hstack(heads), at + "attn.c_proj")
        h = dense(normed(x, at + "ln_2"), at + "mlp.c_fc")
        x = x + dense(h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))) / 2, at + "mlp.c_proj")
    return weights["wte.weight"] @ normed(x[-1], "ln_f")


def test_greedy_text_matches_numpy(tmp_path):
    rng = np.random.default_rng(1)
    shapes = {
        "ln_1": (),
        "ln_2": (),
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    shapes = {f"h.{k}.{name}": shape for k in range(2) for name, shape in shapes.items()} | {"ln_f": ()}
    weights = {"wte.weight": rng.normal(size=(len(TOKENS), WIDTH)), "wpe.weight": 4 * rng.normal(size=(32, WIDTH))}
    for name, shape in shapes.items():
        size = WIDTH * np.array(shape or [1])
        weights |= {f"{name}.weight": rng.normal(size=size) / 2, f"{name}.bias": rng.normal(size=size[-1]) / 9}
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"n_layer": 2, "n_head": HEADS, "eos_token_id": 0}))
    (tmp_path / "vocab.json").write_text(json.dumps({token: k for k, token in enumerate(TOKENS)}, sort_keys=True))
    (tmp_path / "merges.txt").write_text("#version: 0.2\n" + "\n".join(MERGES) + "\n", encoding="utf-8")

    ids = [TOKENS.index(token) for token in ["he", "'s", "Ġ", "Ġthe", "Ġ", "Ã©", "â", "Ĥ", "¬", "4"]]
    for _ in range(8):
        ids.append(int(np.argmax(logits_after(ids, weights))))
    expected = bytes(BYTES.index(letter) for k in ids for letter in TOKENS[k]).decode(errors="replace")
    command = [BINARY, ROOT / "examples/gpt2/generate.sm", tmp_path, "he's  the é€4", "8", "1"]
    done = subprocess.run(command, capture_output=True, check=False, timeout=120)
    assert (done.stderr, done.stdout.decode()) == (b"", expected + "\n")
    assert len(set(ids[10:])) > 3
