"""Imported StableHLO and CHLO against XLA: what JAX prints, and the ops that it never prints."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special
from mlir_engines import assert_same, results_of, run_sumac, run_xla, save_inputs, tensor_type

rng = np.random.default_rng(6)
A, B, T = rng.normal(size=(4, 5)), rng.normal(size=(5, 3)), rng.normal(size=(3, 4, 5))
v = rng.normal(size=12)
unit = rng.uniform(0.05, 0.95, size=12)
Z = A + 1j * A[::-1]
image, kernel = rng.normal(size=(2, 7, 6, 4)), rng.normal(size=(3, 2, 4, 6))
square = rng.normal(size=(2, 4, 4)) + 4 * np.eye(4)
odd = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1.5, -2.5, 0.75, 1e300, -1e-300, 3.0, -3.0])
N = np.array([0, 1, -1, 7, -7, 31, 32, 33, 64, 2**31 - 1, -(2**31), 12345], np.int32)
INTEGERS = [N, N.astype(np.int64) << 32 | N.view(np.uint32), N.view(np.uint32), N.astype(np.uint64)]
where = np.array([[0, 4], [3, 1], [9, -2], [3, 1]])
NHWC = ("NHWC", "HWIO", "NHWC")
conv: Any = partial(lax.conv_general_dilated, dimension_numbers=NHWC)


def each(*functions: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays: [function(*arrays) for function in functions]


def all_pairs(*functions: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: each(*functions)(*jnp.broadcast_arrays(x[:, None], x[None, :]))


def pool(x: Any, initial: Any, combine: Any, **options: Any) -> Any:
    return lax.reduce_window(
        x, initial, combine, (1, 3, 2, 1), (1, 2, 1, 1), ((0, 0), (1, 2), (0, 1), (0, 0)), **options
    )


def bits(algorithm: Any, state: Any) -> Any:
    shapes = [(), (5,), (3, 4), (3, 5), (2, 3, 7)]
    return [lax.rng_bit_generator(state, s, t, algorithm) for s in shapes for t in (np.uint32, np.uint64)]


COMPARISONS = (lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge)
SHIFTS = (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic)
ANALYTIC = (lax.exp, lax.expm1, lax.log, lax.log1p, lax.sqrt, lax.rsqrt, lax.sin, lax.cos, lax.tan, lax.tanh)
INVERSES = (lax.sinh, lax.cosh, lax.asin, lax.acos, lax.atan, lax.asinh, lax.atanh, lambda x: lax.acosh(x + 1))
PROGRAMS: dict[str, tuple[Any, ...]] = {
    **{
        f"integers {n.dtype}": (
            all_pairs(lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, *SHIFTS, *COMPARISONS),
            n,
        )
        for n in INTEGERS
    },
    **{
        f"bits {n.dtype}": (each(lax.neg, lax.sign, lax.population_count, lax.clz, jnp.invert, jnp.abs, jnp.cumprod), n)
        for n in INTEGERS
    },
    **{
        f"wrapping {n.dtype}": (
            each(lambda x: x @ x, lambda x: x.sum(dtype=x.dtype), jnp.cumsum, jnp.argmin, jnp.sort),
            n,
        )
        for n in INTEGERS
    },
    "bools": (all_pairs(jnp.add, jnp.multiply, jnp.logical_xor, lax.max, lax.min, *COMPARISONS), N > 0),
    "special values": (all_pairs(lax.max, lax.min, lax.rem, lax.atan2, lax.pow, lax.nextafter, *COMPARISONS), odd),
    "rounding": (each(lax.floor, lax.ceil, lax.round, jnp.round, lax.sign, lax.is_finite, jnp.signbit, jnp.isinf), odd),
    "casts": (lambda x: [x.astype(t) for t in (bool, "i4", "i8", "u4", "u8", "f4", "c16")], odd),
    "integer casts": (lambda n: [n.astype(t) for t in (bool, "i4", "u4", "u8", "f4", "f8")], INTEGERS[1]),
    "bitcasts": (lambda x: [lax.bitcast_convert_type(x, t) for t in ("i8", "u4", "f4")], v),
    "widening bitcast": (lambda n: lax.bitcast_convert_type(n.reshape(6, 2), "u8"), N),
    "precision": (
        lambda x: [lax.reduce_precision(x, e, m) for e, m in ((5, 10), (8, 7), (3, 0), (11, 52))],
        v * 1e4**v,
    ),
    "analytic": (each(*ANALYTIC, *INVERSES, lax.logistic, lax.cbrt, lax.square), unit),
    "special": (each(lax.erf, lax.erfc, lax.erf_inv, lax.lgamma, lax.digamma, lax.bessel_i0e, lax.bessel_i1e), unit),
    "series": (lambda x: (special.zeta(x + 1.5, x), special.polygamma(2, 3 * x), special.gammainc(x, 2 * x)), unit),
    "complex": (each(*ANALYTIC, *INVERSES, lax.abs, lax.sign, lax.conj, lax.real, lax.imag, lambda z: z**z / z), Z),
    "complex order": (lambda z: (jnp.sort(z), lax.max(z, z[::-1]), z @ z.T.conj(), z.sum(0), z == z[0]), Z),
    "fft": (lambda t: (jnp.fft.fftn(t), jnp.fft.ifft2(t), jnp.fft.rfftn(t), jnp.fft.irfft2(t + 1j, (4, 8))), T),
    "layout": (lambda t: (t.transpose(2, 0, 1)[::-1, 1:, ::2], jnp.tile(t, 2), t.ravel(), jnp.triu(t)), T),
    "pad": (lambda a: [lax.pad(a, 7.0, p) for p in (((1, 2, 1), (0, 0, 2)), ((-2, 1, 1), (3, -6, 0)))], A),
    "dynamic slices": (
        lambda a, w: [(lax.dynamic_slice(a, i, (2, 3)), lax.dynamic_update_slice(a, -a[:2, :2], i)) for i in w],
        A,
        where,
    ),
    "gather": (lambda t, w: (t[w[:, 0], :, w[:, 1]], jnp.take(t, w, axis=1), t[:, 1:3, w]), T, where),
    "batched gather": (lambda a, w: (jnp.take_along_axis(a, w, 1), jax.vmap(lambda r, i: r[i])(a, w)), A, where),
    "gather of windows": (lambda a, w: jax.vmap(lambda i: lax.dynamic_slice(a, i, (2, 3)))(w), A, where),
    "scatter": (
        lambda a, w: [getattr(a.at[w[:, 0]], how)(a[::-1]) for how in ("add", "multiply", "min", "max", "subtract")],
        A,
        where,
    ),
    "batched scatter": (lambda a, w: jax.vmap(lambda r, i: r.at[i].add(1.0))(a, w), A, where),
    "scatter of windows": (
        lambda a, w: jax.vmap(lambda i: lax.dynamic_update_slice(a, -a[:2, :2], i))(w) + a.at[w[1]].set(0),
        A,
        where,
    ),
    "scatter of a function": (lambda a, w: a.at[w[:, 0], w[:, 1]].apply(jnp.sin), A, where),
    "reductions": (lambda t: (t.sum((0, 2)), t.prod(1), t.max(), t.argmax(1), (t > 0).all(2), t[:0].sum(0)), T),
    "argmax with NaN": (each(jnp.argmax, jnp.argmin, jnp.nanargmax), odd),
    "own reducer": (lambda t: lax.reduce(t, -np.inf, jnp.logaddexp, (0, 2)), T),
    "scans": (each(lax.cumsum, partial(lax.cummax, reverse=True), lax.cumlogsumexp, partial(lax.cumprod, axis=2)), T),
    "pooling": (lambda x: (pool(x, 0.0, lax.add, base_dilation=(1, 2, 1, 1)), pool(x, -np.inf, lax.max)), image),
    "dilated pooling": (lambda x: pool(x, np.inf, lax.min, window_dilation=(1, 2, 3, 1)), image),
    "pooling's gradient": (jax.grad(lambda x: (pool(x, -np.inf, lax.max) ** 2).sum()), image),
    "sort": (lambda x: (jnp.sort(x), jnp.argsort(x, descending=True), lax.top_k(x[5:], 3)), odd),
    "sort by keys": (lambda t: lax.sort((jnp.round(t), -t, t * 2), dimension=1, num_keys=2), T),
    "products": (lambda t, b: (t @ b, jnp.einsum("nij,nkj->kni", t, t), jnp.outer(b[0], b[1])), T, B),
    "wider product": (lambda n: jnp.dot(n, n, preferred_element_type="i8"), N),
    "convolution": (lambda x, k: conv(x, k, (2, 1), ((2, -1), (0, 3)), (1, 2), (2, 1)), image, kernel),
    "feature groups": (lambda x, k: conv(x, k[:, :, :2], (1, 1), "SAME", feature_group_count=2), image, kernel),
    "batch groups": (lambda x, k: conv(x, k, (1, 1), "VALID", batch_group_count=2), image, kernel),
    "convolution's gradient": (jax.grad(lambda x, k: jnp.sin(conv(x, k, (2, 2), "SAME")).sum(), (0, 1)), image, kernel),
    "loops": (lambda x: lax.scan(lambda c, e: (0.9 * c + e, c), 0.0, x), v),
    "branches": (lambda x: [lax.switch(k, (jnp.sin, jnp.cos, jnp.exp), x) for k in jnp.int32(3 * x[:4])], v),
    "solves": (each(jnp.linalg.inv, jnp.linalg.det, lambda a: jnp.linalg.solve(a, a.mT + 1)), square),
    "narrow and complex solves": (
        lambda a: (jnp.linalg.inv(jnp.float32(a)), jnp.linalg.slogdet(a + 1j * a.mT)),
        square,
    ),
    "singular": (
        each(jnp.linalg.det, jnp.linalg.cholesky, lambda a: jnp.isfinite(jnp.linalg.inv(a)).all((1, 2))),
        np.stack([np.ones((4, 4)), square[0] @ square[0].T, np.zeros((4, 4))]),
    ),
    "spectra": (
        lambda a: (jnp.linalg.eigvalsh(a), abs(jnp.linalg.eigh(a + 1j * a.mT)[1]), jnp.linalg.pinv(a[0, :3])),
        square,
    ),
    "not finite": (each(jnp.linalg.det, jnp.linalg.eigvalsh), np.stack([np.full((4, 4), np.nan), square[0]])),
    "gradient of a solve": (jax.grad(lambda a: jnp.linalg.solve(a, a[0]).sum() + jnp.linalg.slogdet(a)[1]), square[0]),
    "narrow transforms": (
        lambda x: (abs(jnp.fft.fft(x) * 2j), jnp.fft.irfft(jnp.fft.rfft(x) * np.exp(np.complex64(1j * v[:7])))),
        np.float32(v),
    ),
    "long narrow constant": (lambda x: (x[0] * np.complex64(np.arange(200) * (1 + 2j))).imag, np.float32(v)),
    "barrier": (lambda a, b: lax.optimization_barrier((a, b)), A, B),
    "composite": (lax.composite(lambda x: x * 2, "test.double"), v),
    "random": (lambda k: jax.random.normal(jax.random.wrap_key_data(k), (3, 5)), np.array([1, 2], np.uint32)),
    "threefry": (partial(bits, lax.RandomAlgorithm.RNG_THREE_FRY), np.array([3, 2**63 + 5], np.uint64)),
    "philox": (partial(bits, lax.RandomAlgorithm.RNG_PHILOX), np.array([2**40 + 3, 2**64 - 2], np.uint64)),
    "default bits": (partial(bits, lax.RandomAlgorithm.RNG_DEFAULT), np.array([3, 5], np.uint64)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_what_jax_prints(name: str, tmp_path: Path) -> None:
    function, *arrays = PROGRAMS[name]
    lowered = jax.jit(function, keep_unused=True).lower(*arrays)
    want = jax.tree.leaves(lowered.compile()(*arrays))
    module: Any = lowered.compiler_ir()
    generic = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    for text in (lowered.as_text(debug_info=True), generic):
        assert_same(run_sumac(text, arrays, len(want), tmp_path), want)


def triangular(left: bool, lower: bool, unit_diagonal: bool, transpose: str) -> str:
    return f""""stablehlo.triangular_solve"(%a, %b) {{left_side = {left}, lower = {lower}, unit_diagonal = {unit_diagonal},
        transpose_a = #stablehlo<transpose {transpose}>}} : (A, B) -> B""".replace("True", "true").replace(
        "False", "false"
    )


SCALAR_PAIR = "^bb0(%x: tensor<f64>, %y: tensor<f64>):"
FEATURES = "{epsilon = 0.001 : f32, feature_index = 1 : i64}"
# The text that defines %r from %a, %b and so on, whose types are A, B and so on; the results' types; the arguments.
TEXTS: dict[str, tuple[Any, ...]] = {
    "dot": ("stablehlo.dot %a, %b : (A, B) -> R", "tensor<4x3xf64>", A, B),
    "einsum": ('stablehlo.einsum %a, %b, config = "nij,jk->kn" : (A, B) -> R', "tensor<3x3xf64>", T[:, 0:1], B),
    "broadcast": ("stablehlo.broadcast %a, sizes = [2] : (A) -> R", "tensor<2x12xf64>", v),
    "dimension": ("stablehlo.get_dimension_size %a, dim = 1 : (A) -> R", "tensor<i32>", A),
    "total order": ("stablehlo.compare LT, %a, %b, TOTALORDER : (A, B) -> R", "tensor<12xi1>", odd, np.roll(odd, -1)),
    "integer powers": ("stablehlo.power %a, %b : A", "A", N, N % 7),
    "negative powers": ("stablehlo.power %a, %b : A", "A", N[:5], np.int32([-1, -2, -3, -1, 0])),
    "cholesky": (
        "stablehlo.cholesky %a, lower = false : A",
        "A",
        np.triu(square @ square.mT),
    ),
    **{
        f"triangular {options}": (triangular(*options), "B", square + 1j * square.mT, square[::-1] + 0j)
        for options in [
            (True, True, False, "NO_TRANSPOSE"),
            (True, False, True, "ADJOINT"),
            (False, True, False, "TRANSPOSE"),
            (False, False, False, "NO_TRANSPOSE"),
        ]
    },
    "no cholesky factor": ("stablehlo.cholesky %a, lower = true : A", "A", np.stack([4 * np.eye(4), -np.eye(4)])),
    "map": (
        f""""stablehlo.map"(%a, %b) ({{ {SCALAR_PAIR} %z = stablehlo.atan2 %x, %y : tensor<f64>
            stablehlo.return %z : tensor<f64> }}) {{dimensions = array<i64: 0>}} : (A, B) -> A""",
        "A",
        v,
        unit,
    ),
    "if": (
        """"stablehlo.if"(%a) ({ stablehlo.return %b : B }, { %n = stablehlo.negate %b : B
            stablehlo.return %n : B }) : (A) -> B""",
        "B",
        np.array(False),
        v,
    ),
    "own comparator": (
        f""""stablehlo.sort"(%a) ({{ {SCALAR_PAIR} %d = stablehlo.subtract %y, %x : tensor<f64>
            %zero = stablehlo.constant dense<0.0> : tensor<f64>
            %z = stablehlo.compare LT, %d, %zero : (tensor<f64>, tensor<f64>) -> tensor<i1>
            stablehlo.return %z : tensor<i1> }}) {{dimension = -1 : i64, is_stable = true}} : (A) -> A""",
        "A",
        T,
    ),
    "own selector": (
        f""""stablehlo.select_and_scatter"(%a, %b, %c) ({{ {SCALAR_PAIR}
            %p = stablehlo.abs %x : tensor<f64>
            %q = stablehlo.abs %y : tensor<f64>
            %z = stablehlo.compare LT, %p, %q : (tensor<f64>, tensor<f64>) -> tensor<i1>
            stablehlo.return %z : tensor<i1> }}, {{ {SCALAR_PAIR} %z = stablehlo.maximum %x, %y : tensor<f64>
            stablehlo.return %z : tensor<f64> }}) {{window_dimensions = array<i64: 3>, window_strides = array<i64: 2>,
            padding = dense<[[2, 1]]> : tensor<1x2xi64>}} : (A, B, C) -> A""",
        "A",
        v,
        unit[:7],
        np.array(0.25),
    ),
    "reversed window": (
        """stablehlo.convolution(%a, %b) dim_numbers = [b, 1, 0, f]x[0, 1, i, o]->[f, 0, b, 1],
            window = {reverse = [true, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
            : (A, B) -> R""",
        "tensor<6x4x2x6xf64>",
        image,
        kernel,
    ),
    "index select": (
        '"stablehlo.torch_index_select"(%a, %b) {dim = 1 : i64, batch_dims = 1 : i64} : (A, B) -> R',
        "tensor<4x2xf64>",
        A,
        np.int32(where % 5),
    ),
    "batch norm": (
        f'"stablehlo.batch_norm_inference"(%a, %b, %c, %d, %e) {FEATURES} : (A, B, C, D, E) -> A',
        "A",
        *(T, v[:4], v[4:8], v[8:], unit[:4]),
    ),
    "batch norm training": (
        f'"stablehlo.batch_norm_training"(%a, %b, %c) {FEATURES} : (A, B, C) -> (A, B, B)',
        "A, B, B",
        *(T, v[:4], v[4:8]),
    ),
    "batch norm gradient": (
        f'"stablehlo.batch_norm_grad"(%a, %b, %c, %d, %e) {FEATURES} : (A, B, C, D, E) -> (A, B, B)',
        "A, B, B",
        *(T, v[:4], v[4:8], unit[:4], T[::-1]),
    ),
}


def module(op: str, results: str, *arrays: Any) -> str:
    count = results.count(", ") + 1
    parameters = ", ".join(f"%{letter}: {letter.upper()}" for letter in "abcde"[: len(arrays)])
    returned = ", ".join(f"%r#{position}" for position in range(count))
    text = (
        f"func.func public @main({parameters}) -> ({results}) {{\n%r:{count} = {op}\nreturn {returned} : {results}\n}}"
    )
    types = dict(zip("ABCDE", map(tensor_type, arrays), strict=False), R=results)
    return re.sub(r"\b[A-ER]\b", lambda letter: types[letter[0]], text)


@pytest.mark.parametrize("name", TEXTS)
def test_what_jax_never_prints(name: str, tmp_path: Path) -> None:
    text, arrays = module(*TEXTS[name]), TEXTS[name][2:]
    want = run_xla(text, arrays)
    assert_same(run_sumac(text, arrays, len(want), tmp_path), want)


ZEROS = np.array([[0.0, -0.0], [-0.0, 0.0], [-0.0, -0.0], [0.0, 0.0]])
REDUCE = "stablehlo.reduce(%a init: %b) applies stablehlo.{} across dimensions = [1] : (A, B) -> R"
# Where the specification says more than XLA keeps to: the op, its results' type, its arguments, and its result.
SPECIFIED: list[tuple[Any, ...]] = [
    ("stablehlo.convert %a : (A) -> R", "tensor<3xi1>", np.array([1j, 1, 0]), [False, True, False]),
    ("stablehlo.maximum %a, %b : A", "A", *ZEROS.T, [0.0, 0.0, -0.0, 0.0]),
    ("stablehlo.minimum %a, %b : A", "A", *ZEROS.T, [-0.0, -0.0, -0.0, 0.0]),
    (REDUCE.format("maximum"), "tensor<4xf64>", ZEROS, np.array(-np.inf), [0.0, 0.0, -0.0, 0.0]),
    (REDUCE.format("minimum"), "tensor<4xf64>", ZEROS, np.array(np.inf), [-0.0, -0.0, -0.0, 0.0]),
    ("stablehlo.reduce_precision %a, format = e11m0 : A", "A", np.array([np.nan, 1.25]), [np.inf, 1.0]),
]


@pytest.mark.parametrize("case", SPECIFIED, ids=lambda case: case[0])
def test_what_the_specification_says(case: tuple[Any, ...], tmp_path: Path) -> None:
    (got,) = run_sumac(module(*case[:-1]), case[2:-1], 1, tmp_path)
    assert got.tobytes() == np.array(case[-1]).tobytes(), got


@pytest.mark.parametrize("lower", [True, False])
def test_triangular_solves_never_fail(lower: bool, tmp_path: Path) -> None:
    """XLA's own way of solving turns more elements into NaN, so only the others can be compared."""
    arrays = [np.stack([np.diag([4.0, 0, 5]), A[:3, :3]]), np.stack([np.eye(3), np.diag([np.nan, np.inf, 1])])]
    text = module(triangular(True, lower, False, "NO_TRANSPOSE"), "B", *arrays)
    (got,), (want,) = run_sumac(text, arrays, 1, tmp_path), run_xla(text, arrays)
    assert_same([got[~np.isnan(want)]], [want[~np.isnan(want)]])
    assert not np.isfinite(got).all((1, 2)).any()


def test_imports_are_ordinary_functions(tmp_path: Path) -> None:
    def network(x: Any, k: Any) -> Any:
        hidden = pool(jax.nn.relu(conv(x, k, (1, 1), "SAME")), -np.inf, lax.max)
        total = lax.fori_loop(0, 3, lambda step, t: jnp.tanh(t) + step, jnp.sort(hidden.ravel())[::7])
        return lax.cond(total[0] > 0, jnp.sum, jnp.mean, jax.nn.softmax(total) * jnp.cumsum(total))

    (tmp_path / "m.mlir").write_text(jax.jit(network).lower(image, kernel).as_text())
    prelude = f'f = load("m.mlir").main\nx, k = {save_inputs([image, kernel], tmp_path)}'
    got = results_of("grad(f, argnums=1)(x, k), vmap(f, in_axes=(0, none))(stack([x, -x]), k)", 2, tmp_path, prelude)
    assert_same(
        got, [jax.grad(network, 1)(image, kernel), jnp.stack([network(image, kernel), network(-image, kernel)])]
    )
    for dialect in ("stablehlo", "linalg"):
        convert = f'{prelude}\nwrite_text("again.mlir", to_{dialect}(f, x, k))'
        assert_same(results_of('load("again.mlir").main(x, k)', 1, tmp_path, convert), [network(image, kernel)])
