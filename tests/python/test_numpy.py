"""The array library against NumPy and SciPy, over dtypes, axes, strides, empty shapes and special values.

A case is text that means the same in both languages, or `sumac ==> python`. `$name` stands for each array of that
group in turn. Where NumPy raises, Sumac must give an error; `==> error` marks an error that only Sumac gives.
"""

import itertools
import re
import subprocess
import warnings

import numpy as np
import pytest
import scipy.signal
import scipy.special
from harness import BINARY, ROOT

rng = np.random.default_rng(5)
nan, inf = np.nan, np.inf
SPECIAL = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    -0.5,
    2.5,
    -3,
    1e-310,
    1e-20,
    1e-5,
    30,
    -30.5,
    171,
    710,
    -745,
    1e22,
    1.7e308,
    inf,
    -inf,
    nan,
]
ARRAYS = {
    "T": rng.normal(size=(3, 4, 5)),
    "A": rng.normal(size=(4, 6)),
    "M": rng.normal(size=(3, 3)),
    "x": rng.normal(size=7),
    "k": rng.normal(size=4),
    "P": rng.uniform(0.05, 0.95, size=(4, 6)),
    "N": rng.integers(-9, 10, size=(4, 6)),
    "Z": rng.normal(size=(4, 6)) + 1j * rng.normal(size=(4, 6)),
    "S": np.array(SPECIAL),
    "W": np.concatenate([rng.normal(size=300) * 10.0 ** rng.uniform(-12, 3, size=300), rng.uniform(-8, 8, size=300)]),
    "H": np.array([[1, nan, 3, -2], [nan, nan, nan, nan], [inf, 2, -inf, 2], [0.0, -0.0, 5, 5]]),
    "L": np.round(rng.normal(size=70_000), 2),
    "I": rng.normal(size=(2, 7, 6, 4)),
    "K": rng.normal(size=(3, 2, 4, 6)),
}
parts = np.array([-1e200, -3, -1, -0.6, -1e-9, -0.0, 0.0, 1e-9, 0.4, 2, 25, 1e200])
ARRAYS["C"] = np.array([complex(re, im) for re in parts for im in parts if abs(complex(re, im)) != 1])

SETUP = {
    "B": "N > 0",
    "N32": "i32(N)",
    "U32": "u32(abs(N))",
    "U64": "u64(abs(N))",
    "A32": "f32(A)",
    "V": "T[::-1, 1, ::2].T",
}
GROUPS = {
    "real": ["A", "A32", "N", "N32", "U32", "U64", "V"],
    "ordered": ["A", "A32", "N", "N32", "U32", "U64", "B", "V", "H"],
    "any": ["A", "A32", "N", "N32", "U32", "B", "Z", "V", "H", "zeros((0, 3))", "zeros((3, 0))"],
    "number": ["A", "A32", "N", "U32", "Z", "V", "H", "zeros((0, 3))"],
    "floats": ["W", "f32(W)", "S", "f32(S)", "N", "U32", "V", "0.3", "zeros((0, 3))"],
    "ints": ["N", "N32", "U32", "U64"],
    "axis": ["", ", axis=0", ", axis=-1"],
    "axes": ["", ", axis=0", ", axis=-1, keepdims=true", ", axis=(1, 0)", ", keepdims=true"],
    "mode": ['"full"', '"same"', '"valid"'],
    "vector": ["x", "k", "x[:1]", "x[:2]", "N[0]", "Z[0]", "f32(k)", "array([1, inf, 2])"],
}


def each(template, names):
    return [template.replace("FN", name) for name in names.split()]


def correlate_images(x, w, stride=1, padding=0, dilation=1, groups=1):
    """Convolution layer by SciPy's correlation, one pair of channels at a time."""
    rank = x.ndim - 2
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    spread = np.zeros((*((np.array(w.shape[:rank]) - 1) * dilation + 1), *w.shape[rank:]))
    spread[tuple(slice(None, None, d) for d in dilation)] = w
    x = np.pad(x, [(0, 0), *np.broadcast_to(padding, (rank, 2)), (0, 0)])
    inputs, outputs = w.shape[-2:]

    def plane(image, f):
        first = f // (outputs // groups) * inputs
        total = sum(scipy.signal.correlate(image[..., first + c], spread[..., c, f], "valid") for c in range(inputs))
        return total[tuple(slice(None, None, s) for s in stride)]

    return np.array([np.stack([plane(image, f) for f in range(outputs)], axis=-1) for image in x])


def bits(function):
    def apply(x):
        width = 8 * x.itemsize
        return np.int32([function(int(n), format(int(n) % 2**width, f"0{width}b")) for n in x.ravel()]).reshape(x.shape)

    return apply


def rounded_to(x, digits):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(np.ldexp(fraction, digits)), exponent - digits)


CASES = {
    "create": [
        *each("FN((2, 0, 3), dtype=u32)", "zeros ones"),
        *each("FN($any)", "zeros_like ones_like array copy"),
        *["zeros(3)", "ones([2, 3])", "zeros(())", "zeros(-1)", "ones(2.5)", "ones_like(N, dtype=f32, shape=(2,))"],
        *["full((2, 3), 7)", "full((2, 4), k)", "full(2, 1j)", "full(2, 1, dtype=f32)", "full_like(A32, 2)"],
        *["full_like(N, 0.5) ==> error", "array(((1, 2), (3, 4.5)))", "array(A, dtype=i32)"],
        *["asarray(N, dtype=f32)", 'array(["1.5", "nan"], dtype=f64)'],
        *["eye(3)", "eye(0)", "eye(2, 4, 1, dtype=i32)", "eye(4, 2, -1)"],
        *["eye(3, k=5)", "eye(3, 0)", "eye(2, dtype=bool)"],
        *["arange(5)", "arange(2, 11, 3)", "arange(5, -5, -3)", "arange(3, 1)", "arange(0, 1, 0.1)", "arange(2.5)"],
        *["arange(1, 0, -0.3)", "arange(stop=3)", "arange(4, dtype=f32)"],
        *["arange(0, 1, 0)", "arange(inf)", "arange(nan)"],
        *["arange(i32(3))", "arange(f32(3))", "range(7, 0, -2) ==> arange(7, 0, -2)"],
        *["linspace(0, 1)", "linspace(2, -3, 4, endpoint=false)", "linspace(0, 1, 1)", "linspace(0, 1, 0)"],
        *["linspace(k, 1, 3, axis=1)", "linspace(0, 1j, 3)", "linspace(-5, 5, 4, dtype=i64)", "linspace(f32(0), 1, 4)"],
        *["linspace(0, 1, 5, retstep=true)[1]", "linspace(0, 1, -1)"],
        *["logspace(-3, 3, 7)", "logspace(0, 4, 3, base=2, endpoint=false)", "logspace(0, 1, 3, base=[2, 3])"],
        *["meshgrid(x, k)[0]", "meshgrid(x, k, N[0])[1]", 'meshgrid(x, k, N[0], indexing="ij")[2]', "meshgrid(x)[0]"],
        *["meshgrid(x, k, sparse=true)[0]", "meshgrid(x, k, sparse=true)[1]"],
        *each("FN($any, 1)", "diag tril triu"),
        *each("FN($any, -2)", "diag tril triu"),
        *["diag($vector, -1)", "diag(x[:0], 2)", "diag(T)", "tril(T)", "triu(k)", "diag(A, 9)"],
        *["vander($vector)", "vander(k, 2, increasing=true)", "vander(k, 0)", "vander(A)"],
    ],
    "shape": [
        *each("FN($any)", "shape ravel transpose squeeze flip diagonal"),
        *["reshape(T, (6, -1))", "reshape(V, -1)", 'reshape(T, (5, 12), order="F")', 'ravel(V, "F")', "T.flatten()"],
        *["reshape(T, (7, -1))", "reshape(T, (-1, -1))", "reshape(x[:0], (-1, 0))", "reshape(x[:0], (3, -1))"],
        *["transpose(T, (1, 2, 0))", "permute_dims(T, (-1, 0, 1))"],
        *["transpose(T, axes=(0, 2, 1))", "transpose(T, (0, 1))"],
        *["swapaxes(T, 0, -1)", "moveaxis(T, 0, -1)", "moveaxis(T, (0, 1), (2, 0))", "moveaxis(T, (0, 1), 2)"],
        *["squeeze(T[:1, :, :1], axis=-1)", "squeeze(T, axis=0)", "expand_dims(A, (0, -1))", "expand_dims(A, 3)"],
        *["broadcast_to(k, (2, 4))", "broadcast_to(k, (4, 2))", "flip(T, axis=(0, 2))", "flip(3)"],
        *["diagonal(T, 1, 2, 0)", "diagonal(T, -1, -1, 1)", "diagonal(x)", "diagonal(T, 0, 1, 1)"],
        *["astype($real, f32)", "astype(A, i32)", "astype(Z, bool)", "astype(H, i64) ==> error"],
        *each("FN([$any, $any[::-1]])", "concatenate hstack vstack column_stack stack"),
        *each("FN([$real, A])", "concatenate hstack vstack column_stack stack"),
        *each("FN([x, k])", "concat hstack vstack column_stack stack"),
        *each("FN((k, N[:, 0], 2 * k))", "concat hstack vstack column_stack stack"),
        *each("FN([1, 2.5])", "concat hstack vstack column_stack stack"),
        *["concat([A, N], axis=-1)", "concat([A, x], axis=none)", "concat([B, Z])"],
        *["concat(T)", "concat(())", "stack([A, N], axis=-1)"],
        *["concat([N, N32], dtype=f32)", "block([[M, M[:, :1]], [k]])", "block([x, 1, k])"],
        *["block([[[M]], [[M]]])", "block([M, [M]])"],
        *["split(A, 3, axis=1)[2]", "split(x, [2, 5])[1]", "split(x, [5, 2, 99])[2]"],
        *["split(x, [-2])[1]", "split(x, 2)[0]"],
        *["roll($any, 2$axis)", "roll(T, (1, -7), axis=(0, 2))", "roll(T, 1, axis=(0, 1))", "roll(x, (1, 2))"],
        *["tile($any, 2)", "tile($any, (2, 0, 3))", "tile(T, (2, 1))", "tile(3, 2)"],
        *["repeat($any, 2$axis)", "repeat(A, [1, 0, 3, 2], axis=0)", "repeat(x, [1, 2])"],
        *["repeat(x, -1)", "repeat(2, 3)"],
        *each('pad($real, ((1, 9), (0, 2)), mode="FN")', "constant edge reflect symmetric wrap maximum minimum mean median"),
        *each('pad(x[:1], 2, mode="FN")', "edge reflect symmetric wrap"),
        *["pad(A, 2, constant_values=((1, 2), (3, 4)))", "pad($any, (1, 2))", "pad(x, -1)", 'pad(x[:0], 1, "edge")'],
        *['pad(A, 3, "linear_ramp", end_values=(1, 2))', 'pad(N, 3, "linear_ramp")', "pad(A, [[1], [2]])"],
    ],
    "arithmetic": [
        *each("FN($floats)", "abs sign floor ceil trunc round rint square sqrt cbrt"),
        *["absolute(Z)", "power(P, A)", "conjugate(Z)", "radians(A)", "degrees(A)", "expit(A)"],
        *each("FN(Z * 3)", "abs sign round rint square sqrt floor"),
        *["rsqrt($floats) ==> 1 / sqrt($floats)", "rsqrt(Z) ==> 1 / sqrt(Z)"],
        "fract($floats) ==> $floats - floor($floats)",
        *["round(W, 3)", "round(A32, 2)", "round(W, -1)", "round(N * 5, -1)"],
        *["round(U32 * 25, -2)", "round(N, 2)", "round(Z, 1)"],
        "round(1.7e308, 2) ==> 1.7e308",
        *each("FN(S[:, none], S)", "maximum minimum fmax fmin fmod copysign nextafter hypot logaddexp atan2"),
        "pow(S[:, none], S)",
        *each("FN(f32(S)[:, none], f32(S))", "fmod copysign nextafter hypot logaddexp atan2"),
        *each("FN($real, 3)", "maximum minimum fmax fmin fmod copysign nextafter hypot pow logaddexp"),
        *each("FN($ints, 6)", "gcd lcm"),
        *["gcd(N, N[::-1])", "lcm(N, N[::-1])", "gcd(A, 2)", "lcm(2 ** 62, 3) ==> error", "fmod(N, 0) ==> error"],
        *["clip($real, 1, 3)", "clip(H, none, 2)", "clip(A, min=P)", "clip(N, -0.5, 2.5)", "clip(A, 1, -1)", "clip(A)"],
    ],
    "transcendental": [
        *each("FN($floats)", "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
        *each("FN($floats)", "deg2rad rad2deg erf erfc erfinv gamma digamma"),
        *["gammaln(W)", "gammaln(f32(W))", "gammaln(N)", "gammaln(S[S != 1e-310])", "gammaln(1e-310) ==> -log(1e-310)"],
        *each("FN(P)", "arcsin arccos arctan arcsinh arctanh erfinv"),
        *each("FN(C)", "exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sqrt"),
        *each("FN(Z)", "exp2 expm1 log1p erfinv gammaln"),
        *["sigmoid($floats) ==> expit($floats)", "erfinv(1 - 10.0 ** -arange(16))", "digamma(1.4616 + A / 200)"],
        *["log2(2.0 ** arange(-1074, 1024)) == arange(-1074, 1024)", "log10(10.0 ** arange(23)) == arange(23)"],
        *["exp2(arange(-9, 60)) == 2.0 ** arange(-9, 60)", "log1p(Z * 1e-12) ==> Z * 1e-12 - (Z * 1e-12) ** 2 / 2"],
        "vmap(grad(digamma))(W) ==> polygamma(1, W)",
        "vmap(grad(grad(digamma)))(x) ==> polygamma(2, x)",
    ],
    "logic": [
        *each("FN($number)", "real imag conj angle"),
        *each("FN($any)", "isnan isinf isfinite nan_to_num"),
        *["angle(C, deg=true)", "angle(S)", "complex(A, N) ==> A + 1j * N"],
        *["complex(2)", "complex(Z, Z) ==> Z + 1j * Z"],
        *["where(B, $real[0, 0], 2)", "where(N, A32, 0.5)", "where(B)[1]"],
        *["where(B, 1)", "where(k[:, none] > 0, Z, N)"],
        *["isclose(S[:, none], S)", "isclose(S[:, none], S, equal_nan=true)", "isclose(N, A, rtol=0.5, atol=1)"],
        *["isclose(U32, U32 + 1)", "allclose(A, A32)", "allclose(A, A32, rtol=1e-12, atol=0)", "allclose(x[:0], 1)"],
        *["array_equal(H, H)", "array_equal(H, H, equal_nan=true)", "array_equal(N, N32)", "array_equal(x, k)"],
        *["nan_to_num(f32(H))", "nan_to_num(H, nan=1, posinf=2, neginf=3)"],
        *["xor(N, 5) ==> N ^ 5", "xor(B, A > 0) ==> B ^ (A > 0)"],
    ],
    "bits": [
        "popcount($ints) ==> bits(lambda n, text: text.count('1'))($ints)",
        "find_lsb($ints) ==> bits(lambda n, text: text[::-1].find('1'))($ints)",
        "find_msb($ints) ==> bits(lambda n, text: (~n if n < 0 else n).bit_length() - 1)($ints)",
        "bit_reverse(U32) ==> u32([[int(f'{n:032b}'[::-1], 2) for n in row] for row in U32])",
        *["bitcast(S, u64) ==> S.view(u64)", "bitcast(A32, i32) ==> A32.view(i32)"],
        "bitcast(N32, u32) ==> N32.view(u32)",
        *["bitcast(U64, f64) ==> U64.view(f64)", "bitcast(A, u32) ==> error", "popcount(A) ==> error"],
        *["round_bf16(f32(W)) ==> rounded_to(f32(W), 8)", "round_tf32(f32(W)) ==> rounded_to(f32(W), 11)"],
        *["round_bf16(W) ==> rounded_to(W, 8)", "round_bf16(1 + 2.0 ** -8 + 2.0 ** -40) ==> 1 + 2.0 ** -7"],
    ],
    "reduce": [
        *each("FN($any$axes)", "sum mean var std any all count_nonzero nansum nanmean nanstd"),
        *each("FN($number$axis)", "prod nanvar"),
        *each("FN($ordered$axes)", "max min nanmax nanmin"),
        *each("FN($ordered$axis)", "argmax argmin"),
        *each("FN(zeros((0, 3))$axis)", "max min argmax nanmax"),
        *each("FN(T, axis=(0, 2), keepdims=true)", "sum prod max mean var logsumexp nanmedian count_nonzero"),
        *each("FN(T, axis=3)", "sum max argmax"),
        *each("FN(2.5)", "sum max mean var argmax logsumexp"),
        *["argmax(T, keepdims=true)", "argmin(T, axis=1, keepdims=true)", "sum(T, axis=(1, 1))", "sum(T, axis=())"],
        *["sum(N, dtype=f32)", "sum(N, dtype=i32)", "mean(A32, dtype=f64)"],
        *["prod(U32 + 9, dtype=u32)", "max(Z) ==> error"],
        *["var(A, ddof=1$axis)", "std(k, ddof=4)", "nanstd(H, ddof=1$axis)", "var(1e9 + arange(4))"],
        *["std(1e200 * A$axis) ==> 1e200 * std(A$axis)", "std(A32 * 2.0 ** -90) ==> std(A32) * 2.0 ** -90"],
        *["nanstd(1e-200 * H[0]) ==> 1e-200 * nanstd(H[0])", "std([1.7e308, -1.7e308]) ==> 1.7e308", "std(0 * A)"],
        *["sum(x, initial=3)", "sum(N, axis=0, initial=-4)", "prod(x[:0], initial=2.5)", "prod(N, axis=1, initial=2)"],
        *["max(x[:0], initial=3)", "min(N, initial=-4, axis=0)", "max(2, 3.5, 1) ==> 3.5", "min(f32(2), 1) ==> f32(1)"],
        *["logsumexp($real$axes)", "logsumexp(H$axis)", "logsumexp(1000 * A, axis=0)", "logsumexp([0, -50])"],
        *["logsumexp([-inf, -inf])", "logsumexp(zeros((0, 3)), axis=0)", "logsumexp(A, b=P$axis)", "exp(logsumexp(Z))"],
    ],
    "scan": [
        *each("FN($any$axis)", "cumsum cumprod"),
        "cummax($ordered, axis=0) ==> np.maximum.accumulate($ordered)",
        "cummin(A) ==> np.minimum.accumulate(A.ravel())",
        *["cumsum(N, dtype=f32)", "diff($any$axis)", "diff($number, 2)", "diff(x, 0)"],
        *["diff(x, 9)", "diff(x, -1)", "diff(3)"],
        *["diff(A, prepend=0, append=P)", "diff(A, 3, axis=0, prepend=P[:1])"],
        *["gradient($real)[0]", "gradient(Z, 0.5)[1]", "gradient(A, 2, axis=1, edge_order=2)"],
        *["gradient(k[:2])", "gradient(k[:1])"],
        *["gradient(x, cumsum(abs(x)))", "gradient(x, cumsum(abs(x)), edge_order=2)"],
        *["gradient(A, k, 3)[0]", "gradient(x, k)"],
        *["trapezoid($number$axis)", "trapezoid(A, k, axis=0)", "trapezoid(A, P)"],
        *["trapezoid(x, dx=0.1)", "trapezoid(x, k)"],
    ],
    "order": [
        *["sort($any$axis)", "sort(T, axis=none)", "sort(S)", "sort(-S)"],
        *["sort(L)", "sort(f32(L))", "sort(i64(L * 100))", "sort(3)"],
        "1 / sort(L * 0) < 0 ==> signbit(sort(L * 0, stable=True))",
        *["argsort($any$axis) ==> argsort($any$axis, stable=True)", "argsort(L) ==> argsort(L, stable=True)"],
        *["sort(H, descending=true) ==> -sort(-H)", "sort(L, descending=true) ==> -sort(-L)"],
        "argsort(N, descending=true) ==> argsort(-N, stable=True)",
        "argsort(H, descending=true) ==> argsort(-H, stable=True)",
        *["searchsorted(sort(x), $ordered)", 'searchsorted(sort(S), H, side="right")', "searchsorted(sort(S), S)"],
        *["searchsorted(x, k, sorter=argsort(x))", "searchsorted(x[:0], 1)"],
        *["searchsorted(sort(L), L)", "searchsorted(A, 1)"],
        *each('searchsorted(sort(L)[::7], sort(L), "FN")', "left right"),
        *each('searchsorted(sort(L), sort(S), "FN")', "left right"),
        *[f"unique($ordered, return_counts=true)[{k}]" for k in range(2)],
        *["unique(L, return_counts=true)[1]", "unique(x[:0], return_counts=true)[1]"],
        *["searchsorted(sort(N32[0]), 2 ** 40)", "searchsorted([3, 1, 2], 2) ==> error"],
        *["unique($any)", "unique(H, equal_nan=false)", "unique(L)", "unique(B, axis=0)", "unique(N[:2] // 5, axis=1)"],
        *[f"unique($ordered, true, true, true)[{k}]" for k in range(4)],
        *[f"unique(N[:2] // 5, true, true, true, axis=1)[{k}]" for k in (1, 3)],
        *["isin($ordered, [1, 2, 5])", "isin($ordered, N)", "isin(H, S)"],
        *["isin(N, x[:0])", "isin(N, arange(20), invert=true)"],
        *["nonzero($any)[0]", "nonzero(T > 0)[2]", "nonzero(3)"],
        *["take($any, [[0, -1]]$axis)", "take(T, 2, axis=1)", 'take(x, N, mode="wrap")'],
        *['take(x, N, mode="clip")', "take(x, 7)"],
        *["take_along_axis(T, argsort(T, axis=1), axis=1)", "take_along_axis(A, array([[0, -1]]), 1)"],
        "take_along_axis(A, N[0], 0)",
    ],
    "statistics": [
        *each("FN($real$axes)", "median nanmedian"),
        *each("FN(H$axis)", "median nanmedian"),
        *["median(x[:0])", "median(B)", "median([1.7e308, 1.7e308]) ==> 1.7e308", "median(zeros((0, 3)), axis=1)"],
        *["quantile($real, 0.3$axes)", "percentile(A, [[0, 10], [62.5, 100]]$axes)", "quantile(H[:2], 0.5, axis=1)"],
        *["quantile(x, 1.5)", "quantile(x, nan)", "quantile(A32, [0.5])", "quantile([1, inf], [0, 0.5]) ==> [1, inf]"],
        *each(
            'quantile(N, linspace(0, 1, 17), axis=0, method="FN")',
            "linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation "
            "interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased",
        ),
        *each('FN($real, [0, 0.3, 1], method="inverted_cdf", weights=abs($real)$axes)', "quantile percentile"),
        *[f'quantile({arguments}, method="inverted_cdf")' for arguments in [
            "T, 0.5, axis=1, weights=[0, 1, 2, 0]", "T, [[0, 1]], axis=(2, 0), weights=abs(T[:, 0].T)",
            "H, 0.5, axis=1, weights=ones(4)", "x, 0.5, weights=x", "x, 0.5, weights=0 * x", "A, 0.5, weights=P[0]",
        ]],
        "quantile(x, 0.5, weights=abs(x))",
        *each("FN($real, rowvar=false)", "cov corrcoef"),
        *each("FN(Z, rowvar=true)", "cov corrcoef"),
        *each("FN(A[0], N[1])", "cov corrcoef"),
        *each("FN(A, P, rowvar=false)", "cov corrcoef"),
        *each("FN(x)", "cov corrcoef"),
        *each("FN(A) ==> error", "cov corrcoef"),
        *["cov(x, bias=true)", "cov(x, ddof=3)", "cov(x, k)", "cov(A, rowvar=true, fweights=abs(N[0]), aweights=P[0])"],
        *["cov(table({a: k, b: N[:, 0]})) ==> cov(k, N[:, 0])", "corrcoef(1e200 * x, x ** 3) ==> corrcoef(x, x ** 3)"],
        *[f"histogram({arguments})[{k}]" for k in (0, 1) for arguments in [
            "$real", "L, 37", "L, 40, (-2, 2)", "f32(L), 30, (-1.5, 1.5)", "x[:0]", "ones(3), 2", "H", "H, 3, (-2, 3)", "N, [-5, 0, 1, 9]", "A, weights=P", "A, 4, weights=N",
            "A, [-1, 0, 3], density=true", "x, 0", "x, [2, 1]", "x, range=(1, 0)",
            *(f'{data}, "{rule}"' for data in ("W", "N") for rule in ("auto", "doane", "fd", "rice", "scott", "sqrt", "sturges")),
        ]],
        *["bincount(abs(N).ravel())", "bincount(U32[0], P[0])", "bincount(B[0], minlength=4)", "bincount(N[0, :0])"],
        *["bincount([1, -1])", "bincount(x)", "bincount(U32)", "bincount(U32[0], N[0])"],
        "groupby(N[0] // 5, A[0], sum).value ==> [A[0][N[0] // 5 == key].sum() for key in unique(N[0] // 5)]",
    ],
    "signal": [
        *each("FN(A$axis)", "fft ifft rfft irfft"),
        *each("FN(Z, 5$axis)", "fft ifft rfft irfft"),
        *each('FN(N, 9, norm="ortho")', "fft ifft rfft irfft"),
        *each('FN(V, 4, norm="forward")', "fft ifft rfft irfft"),
        *each("FN(zeros((0, 3))$axis)", "fft rfft irfft"),
        *each("FN(L[:10007])", "fft rfft"),
        *each("FN(L)", "rfft irfft"),
        *["rfft(L.reshape(70, -1)$axis)", "rfft(x, 66)", "rfft(N, 64, axis=0)"],
        *["irfft(Z, 66$axis)", "irfft(C[:65] / (1 + abs(C[:65])))", "irfft(f32(W))", "irfft(L.reshape(70, -1)$axis)"],
        *each("FN(L.reshape(-1, 14))", "ifft rfft"),
        *each("FN(x[:1])", "fft rfft irfft"),
        *each("FN(x[:2])", "fft rfft irfft"),
        *each("FN(T)", "fft2 ifft2 fftn ifftn fftshift ifftshift"),
        *each("FN(T, axes=(2, 0))", "fft2 ifft2 fftn ifftn fftshift ifftshift"),
        *["fftn(T, (2, 7))", "fft2(Z, (3, 8), (0, 1))", "fft2(x)", "fft(x, 0)", "fft(A32) ==> fft(f64(A32))"],
        *each("FN(7, 0.1)", "fftfreq rfftfreq"),
        *each("FN(6)", "fftfreq rfftfreq hanning"),
        *["fftfreq(1)", "fftfreq(0)", "hanning(0)", "hanning(1)", "hanning(7)"],
        *each("FN($vector, k, $mode)", "convolve correlate"),
        *each("FN(N[1, :5], $vector, $mode)", "convolve correlate"),
        *["convolve(x, x[:0])", "convolve(A, x)", "correlate(x, k)"],
        *["convolve(U32[0], U32[1])", "convolve(N32[0], N32[1])"],
        *["interp($real, sort(k), k)", "interp(S, sort(k), Z[0, :4], -5, 5)"],
        *["interp(sort(k), sort(k), k)", "interp(A, [1], [2])"],
        *["interp(N, k, k ** 2, period=2.5)", "interp([0, 1, 1.5, 2], [0, 1, 1, 2], [5, 6, 7, 8])", "interp(1, x, k)"],
        "vmap(t => interp(t, sort(k), k, -5))(S) ==> interp(S, sort(k), k, -5)",
        "vmap(t => interp(t, sort(k), k))(W) == interp(W, sort(k), k) ==> W == W",
        "vmap(v => convolve(x, v))(A) ==> [convolve(x, v) for v in A]",
        *["interp([0, 0.5, 1], [0, 1], [1, inf])", "interp(0, [3, 2, 1], [1, 2, 3]) ==> error"],
    ],
    "networks": [
        *each("FN($real) ==> FN(1.0 * $real, axis=-1)", "softmax log_softmax"),
        *each("FN(1000 * T, axis=(0, 2))", "softmax log_softmax"),
        *each("FN([0, -inf, 1], axis=none)", "softmax log_softmax"),
        *["log_softmax([0, -50]) ==> [-exp(-50), -50]", "relu($floats) ==> maximum($floats, 0)"],
        *["gelu(W) ==> W * ndtr(W)", "gelu([-inf, inf]) ==> [0, inf]"],
        *["one_hot(U32, 10) ==> eye(10)[U32]", "one_hot(N, 10) ==> error"],
        *["conv(I, K)", "conv(I, K, stride=(2, 3), padding=1)", "conv(I, K, dilation=2, padding=((0, 2), (1, 0)))"],
        *['conv(I, K, padding="same") ==> conv(I, K, padding=((1, 1), (0, 1)))', "conv(I, K[:, :, :2], groups=2)"],
        *['conv(I, K, 2, "same") ==> conv(I, K, 2, ((1, 1), (0, 0)))', "conv(I, K[:, :, :1, :4], groups=4)"],
        *["conv(I[0], K[0])", "conv(I[none], K[none, :2])"],
        *["conv(I, K[:, :, :3]) ==> error", "conv(I[:, :2], K) ==> error"],
        "max_pool(I, 2) ==> windows(I, (2, 2), (1, 2))[:, ::2, ::2].max((4, 5))",
        "avg_pool(I, (3, 2), stride=(1, 3)) ==> windows(I, (3, 2), (1, 2))[:, :, ::3].mean((4, 5))",
    ],
}  # fmt: skip

ORACLE = {name: getattr(module, name) for module in (scipy.special, np, np.fft) for name in module.__all__}
ORACLE.update(ARRAYS, np=np, true=True, false=False, none=None, conv=correlate_images, bits=bits, rounded_to=rounded_to)
ORACLE.update(i32=np.int32, i64=np.int64, u32=np.uint32, u64=np.uint64, f32=np.float32, f64=np.float64)
ORACLE.update(windows=np.lib.stride_tricks.sliding_window_view)
for name, code in SETUP.items():
    ORACLE[name] = eval(code, ORACLE)


def expanded(case):
    groups = sorted(set(re.findall(r"\$(\w+)", case)))
    for choice in itertools.product(*(GROUPS[group] for group in groups)):
        text = re.sub(r"\$(\w+)", lambda found, choice=choice: choice[groups.index(found[1])], case)
        ours, _, theirs = text.partition(" ==> ")
        yield ours, theirs or ours


def expected(code):
    """NumPy's answer, or None where it refuses."""
    if code == "error":
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return np.asarray(eval(code, ORACLE))
        except (ValueError, TypeError, IndexError, ZeroDivisionError, np.exceptions.AxisError):
            return None


def answers(cases, folder):
    """Sumac's answers, or None for an error, from one interactive session, which carries on after errors."""
    np.savez(folder / "arrays.npz", **ARRAYS)
    lines = ['given = load("arrays.npz")', *(f"{name} = given.{name}" for name in ARRAYS)]
    lines += [f"{name} = {code}" for name, code in SETUP.items()]
    lines += [f'save("{number}.npy", array({code}))' for number, code in enumerate(cases)]
    done = subprocess.run(
        [BINARY, "-i"], input="\n".join(lines) + "\n", cwd=folder, capture_output=True, encoding="utf-8", timeout=600,
        env={"HOME": str(folder), "NO_COLOR": "1"}, check=True,
    )  # fmt: skip
    assert "internal error" not in done.stderr and "panicked" not in done.stderr, done.stderr
    paths = [folder / f"{number}.npy" for number in range(len(cases))]
    return [np.load(path) if path.exists() else None for path in paths]


def difference(got, want, elementwise):
    if got is None or want is None:
        return None if got is want else "Sumac refuses" if got is None else "only NumPy refuses"
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"{got.dtype} {got.shape} should be {want.dtype} {want.shape}"
    if got.dtype.kind in "fc":
        precision = np.finfo(got.dtype)
        tolerance = 3e-6 if got.dtype == np.float32 else 3e-13
        # Sums cancel, so their error is relative to the data; an elementwise result's is relative to itself.
        floor = precision.tiny if elementwise else tolerance * np.abs(want[np.isfinite(want)]).max(initial=0)
        with np.errstate(all="ignore"):
            same = np.isclose(got, want, tolerance, floor, equal_nan=True)
            same |= ~np.isfinite(want) & np.isclose(got.real, want.real) & np.isclose(got.imag, want.imag)
    else:
        same = got == want
    if not np.all(same):
        at = np.unravel_index(np.argmin(same), got.shape)
        return f"{np.sum(~same)} differ; at {tuple(map(int, at))}, {got[at]} should be {want[at]}"
    return None


@pytest.mark.parametrize("family", CASES)
def test_answers_match_numpy(family, tmp_path):
    pairs = [pair for case in CASES[family] for pair in expanded(case)]
    elementwise = family in ("arithmetic", "transcendental", "bits")
    faults = [
        f"{ours}: {fault}"
        for (ours, theirs), got in zip(pairs, answers([ours for ours, _ in pairs], tmp_path))
        if (fault := difference(got, expected(theirs), elementwise))
    ]
    assert not faults, f"{len(faults)} of {len(pairs)} cases:\n" + "\n".join(faults)


def test_every_function_that_numpy_has_is_compared():
    paths = [path for family in ("basics", "math") for path in (ROOT / "stdlib" / family / "src").rglob("*.rs")]
    sources = [path.read_text(encoding="utf-8") for path in paths]
    defined = {name for text in sources for name in re.findall(r'Def::(?:native|scalar)\(\s*"(\w+)\(', text)}
    called = {
        name for cases in CASES.values() for case in cases for name in re.findall(r"(\w+)\(", case.split(" ==> ")[0])
    }
    assert len(defined) > 150
    # These two are other functions than their namesakes.
    assert (defined & set(ORACLE)) - called == {"append", "jvp"}
