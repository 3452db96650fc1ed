"""Layers, trees and derivative rules for training, against JAX."""

import jax
import numpy as np
from harness import run
from jax import lax, nn
from peers import compare, lines, refused

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(9)
ARRAYS = {
    "x": np.array([-800, -30, -1, 0, 0.5, 30, 800]),
    "image": rng.normal(size=(2, 5, 4, 3)),
    "w": rng.normal(size=(3, 2, 3, 3)),
    "v": rng.normal(size=4),
}


def pooled(combine, start, padding):
    return lax.reduce_window(ARRAYS["image"], start, combine, (1, 3, 3, 1), (1, 2, 2, 1), padding)


def test_layers_match_jax():
    methods = ("nearest", "linear", "cubic", "lanczos3")
    cases = [
        f'resize(image, (2, 12, 3, 3), "{method}") ==> jax.image.resize(image, (2, 12, 3, 3), "{method}")'
        for method in methods
    ]
    cases += [
        f'conv_transpose(image, w, {stride}, "{padding}") ==> lax.conv_transpose(image, w, {stride}, "{padding}")'
        for stride in ((1, 2), (3, 4))
        for padding in ("SAME", "VALID")
    ]
    cases += lines("""
        silu(x) ==> nn.silu(x) ;; softplus(x) ==> nn.softplus(x) ;; gelu(x, approximate=true) ==> nn.gelu(x) ;; grad(softplus)(0.0) ==> 0.5
        layer_norm(image, v[:3], 2) ==> nn.standardize(image) * v[:3] + 2 ;; layer_norm(image, axis=(1, 2), eps=0.1) ==> nn.standardize(image, (1, 2), epsilon=0.1)
        top_k(round(image), 2) ==> tuple(lax.top_k(image.round() + 0, 2)) ;; resize(v, [2], antialias=false) ==> jax.image.resize(v, [2], "linear", False)
        conv_transpose(image, w, 2, [1, 0; 2, 2], 2, transpose_kernel=true) ==> lax.conv_transpose(image, w, (2, 2), ((1, 0), (2, 2)), (2, 2), transpose_kernel=True)
        max_pool(image, 3, 2, "same") ==> pooled(lax.max, -inf, "SAME") ;; avg_pool(image, 3, 2, padding=1) ==> pooled(lax.add, 0.0, ((0, 0), (1, 1), (1, 1), (0, 0))) / 9
        max_pool([[[-5], [-7]]], 2, padding=1) ==> [[[-5], [-7]]] ;; tree_leaves({a: (v, none), b: {c: 2}}) ==> (v, 2)
        [own.dtype == f32 for own in (normal(1, 2, 3, dtype=f32), uniform(dtype=f32), resize(f32(v), [7]), layer_norm(f32(v)), silu(f32(v)))] ==> [True] * 5
    """)
    compare(cases, {"jax": jax, "lax": lax, "nn": nn, "pooled": pooled}, **ARRAYS)


RULES = """
clipped = custom_vjp(z => z, (z, y, g) => clip(g, -1, 1))
product = custom_vjp((a, p) => {out: a * p.w}, (a, p, y, g) => (none, {w: 10 * a * g.out}))
cube = custom_vjp(z => z^3, (z, y, g) => 3 * y / z * g)
block(h, w) = tanh(h * w) * (rand(4) > 0.3)
fn network(w, wrap) { seed(1); h = v; for k in 0..3 { h = wrap(h => block(h, w))(h) }; sum(h^2) + rand() }
fn descend(wrap) {
    w = v
    for step in 0..3 { scaled = wrap(h => h * w); loss = sum(scaled(w)^2); w -= 0.01 * grad(loss, w) }
    w
}
top = v
for step in 0..2 { loss = sum(checkpoint(h => h * top)(top)); top -= 0.1 * grad(loss, top) }
a = 3.0; y = clipped(a)^2
"""


def test_rules_and_checkpoints_give_their_derivatives():
    cases = """
        grad(z => sum(vmap(t => clipped(t)^2)(z)))(v) ==> np.clip(2 * v, -1, 1) ;; vmap(grad(t => clipped(t)^2))(v) ==> np.clip(2 * v, -1, 1)
        grad((a, p) => sum(product(a, p).out), argnums=(0, 1))(v, {w: v}) ==> (0 * v, 10 * v)
        grad(w => sum(vmap(a => product(a, {w: w}).out)(v)))(2.0) ==> 10 * v.sum() ;; grad(y, a) ==> 1
        grad(grad(cube))(2.0) ==> 12 ;; jvp(cube, (v,), (v,))[1] ==> 3 * v^3 ;; jacobian(cube)(v) ==> np.diag(3 * v^2)
        grad(w => custom_vjp(z => z * w, (z, y, g) => 100 * g)(w))(3.0) ==> 103
        grad(z => sum(vmap((t, k) => custom_vjp(s => s, (s, y, g) => k * g)(t))(z, v)))(v) ==> v
        grad(network)(v, checkpoint) - grad(network)(v, f => f) + 1 ==> np.ones(4) ;; descend(checkpoint) - descend(f => f) + 1 ==> np.ones(4)
        hessian(z => sum(checkpoint(sin)(z)))(v) ==> np.diag(-np.sin(v)) ;; vmap(grad(checkpoint(sin)))(v) ==> np.cos(v) ;; top ==> 0.64 * v
    """
    compare(lines(cases), {}, RULES, **ARRAYS)


def test_checkpoints_fit_where_the_whole_tape_does_not():
    source = """
    fn stage(h) { for k in 0..60 { h = 1 / (1 + h) }; h }
    fn loss(h, wrap) { for k in 0..12 { h = wrap(stage)(h) }; sum(h) }
    for wrap in (checkpoint, f => f) { print(try { grad(loss)(ones(9000), wrap).size } catch m { m }) }"""
    fits, fails = run(source, None, "--max-memory", "30M").stdout.splitlines()
    assert fits == "9000" and "memory" in fails


def test_mismatches_give_the_path():
    cases = r"""
        tree_map(add, p, {layers: ({w: 1}, {v: 1})}) ==> at .layers\[1\]: only one record has the field `w`
        tree_map(add, p, {layers: ({w: 1}, {w: [1, 2, 3]})}) ==> at .layers\[1\].w: .*shape
        jvp(p => p, (p,), ({layers: ({w: 1},)},)) ==> at \[0\].layers: a tuple of 2 items against
        grad(custom_vjp(sum, (z, y, g) => g))([1.0, 2]) ==> rule of `custom_vjp` gave an f64 scalar ;; top_k([1, 2], 3) ==> `k`
        back(1.0) ==> another result ;; resize([1, 2], (2, 2)) ==> `shape` ;; normal(dtype=i64) ==> `dtype` ;; max_pool(ones(1, 4, 1), 2, padding=-1) ==> `padding`
    """
    refused(
        lines(cases),
        "add(a, b) = a + b; p = {layers: ({w: 1}, {w: [1, 2]})}; k = 2; back = vjp(checkpoint(z => k * z), 1.0)[1]; k = 3",
    )
