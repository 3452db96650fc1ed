"""Every exportable function, exported: XLA runs the StableHLO, IREE the linalg, and Sumac both, against Sumac's own answer."""

import re
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import ROOT, run
from mlir_engines import assert_same, results_of, run_iree, run_xla, save_inputs

rng = np.random.default_rng(4)
ARRAYS: dict[str, Any] = {
    "x": rng.normal(size=6),
    "y": rng.normal(size=6) * 3,
    "p": rng.uniform(0.1, 0.9, size=6),
    "odd": np.array([np.nan, np.inf, -np.inf, -0.0, 2.5, -1.5]),
    "gaps": np.array([1.5, np.nan, -2.0, 0.25, np.nan, 4.0]),
    "s": np.float32(rng.normal(size=6)),
    # IREE has most special functions for f32 only.
    "q": np.float32([0.15, 0.3, 0.45, 0.6, 0.75, 0.9]),
    "A": rng.normal(size=(4, 6)),
    "S": rng.normal(size=(3, 3)) + 3 * np.eye(3),
    "T": rng.normal(size=(2, 3, 4)),
    "image": rng.normal(size=(2, 7, 6, 4)),
    "kernel": rng.normal(size=(3, 2, 4, 2)),
    "n": np.array([7, -7, 0, 12, -1, 2**40]),
    "k": np.array([2, 3, 0, 5, 3, 1]),
    "u": np.uint32([0, 1, 2**31, 2**32 - 1, 77, 4096]),
    "b": np.array([True, False, True, True, False, False]),
}
PRELUDE = """
fn halve(t) { while max(abs(t)) > 0.1 { t = t / 2 }; t }
fn decay(t, w) { for step in 0..40 { t = tanh(t * w) + 0.01 * step }; t }
fn choose(t) { if sum(t) > 0 { t * 2 } else if t[0] > 5 { t } else { -t } }
fn filled(t) { for j in 1..6 { t[j] = t[j - 1] + t[j] }; t }
fn stored(t, where, value) { t[where] = value; t }
fn added(t, where, value) { t[where] += value; t }
fn strided(t) { t[::2, 4:0:-2] = t[:2, :2] * 3; t }
fn windowed(t, w) { r[i] := sum[j](t[i + j] * w[j]); r }
fn backwards(t, w) { r[i in 0..4] := sum[j](t[i + 2 - j] * w[j]); r }
fn distances(t) { r[i, j] := sqrt(sum[c]((t[i, c] - t[j, c])^2)); r }
fn numbered(t) { r[i, j] := if i > j { t[i, j] } else { i / (j + 1) }; r }
fn rolled(t) { r[i in 0..6] := t[(i + 1) % 6]; r }
"""


def each(names: str, arguments: str) -> str:
    return "; ".join(f"{name}({arguments})" for name in names.split())


# Expressions, with semicolons between. Each group is one module.
GROUPS = {
    "operators": """x + y; x - 2; x * y; x / y; x // p; y % p; p ^ x; x ^ 2; -x; -n; n // 3; n % -3; k ^ 3; k ^ k; n << k;
        n >> k; u >> 3; u + u; u // 7; u ^ u; u < 5; n & k; n | k; ~n; ~b; b & ~b; x < y; x <= 0; n == k; odd != odd; s * 2.5;
        s + n; b + b; i32(y); f32(u); u64(k); f64(b); bool(odd); i64(u); A @ x; x @ y; A @ A.T; T @ A; T.mT @ T; k @ n""",
    "indexing": """A[1]; A[1:, ::2]; A[::-1, 4:0:-2]; A[:, none, 2]; x[k]; A[k % 4, k]; A[:, k]; x[k[0]]; A[-k[1]]; x[0:0];
        stored(x, k[:4], y[:4]); added(x, k, y); added(A, k % 4, x); stored(x, b, 0); stored(A, k[0], x); strided(A);
        windowed(x, y[:3]); backwards(x, y[:3]); distances(A); numbered(A); rolled(x)""",
    "control flow": """halve(y); decay(x, y); choose(x); choose(-x); filled(x); vmap(choose)(A)""",
    # IREE 3.14's compiler crashes if this `while` shares a module with the one above.
    "mapped while": "vmap(halve)(A)",
    "gradients of control flow": """grad(w => sum(decay(x, w)))(y); grad(t => sum(choose(t)^2))(x); grad(t => sum(filled(t)^2))(x)""",
    "transforms": """grad(t => sum(sin(A @ t)))(x); value_and_grad(norm)(x)[0]; jacobian(softmax)(x); hessian(logsumexp)(x);
        jvp(sin, (x,), (y,))[1]; vjp(cumsum, x)[1](y)[0]; stop_gradient(x); tree_map(sin, {a: x}).a; grad(t => sum(t[k]^2))(x);
        grad(t => sum(windowed(t, y[:3])^2))(x); grad(t => sum(diagonal(t)^2))(A); grad(t => prod(t) + max(t))(x)""",
    "gradients at special points": """grad(w => sum(where(b, log(b)[:, none] * A[0] @ w + x @ w, 0)))(y);
        grad(t => sum(where(b, sqrt(t), 0)))(p * b); grad(t => sqrt(t)[0] + sum(sqrt(t)[2:4]))(p * b); grad(det)(S);
        grad(t => sum(filled(sqrt(t))[:1]))(p * b); grad(t => choose(sqrt(t))[0])(p * b); grad(std)(0 * x);
        hessian(t => norm(t)^2)(0 * x); grad(t => sum(tanh(t) + sigmoid(t)))(20 * x); s * b[0] / sum(b)""",
    "create": """array([x, y]); zeros(2) + x[0]; ones(2) * x[0]; full(3, x[0]); eye(6) * x; zeros_like(x); ones_like(n);
        full_like(x, y[0]); arange(200) * x[0]; linspace(x[0], x[1], 5); logspace(x[0], x[1], 3); meshgrid(x, y)[1]; diag(x);
        diag(A, 1); tril(A); triu(A, 1); vander(p, 3); sin(arange(300)) * x[0]; len(x) * x; append(x, y[0]);
        block_diag(S, A); eps(x); toeplitz(x, y); hankel(x, y); circulant(x); hilbert(6) @ x""",
    "shape": """reshape(T, 4, 6); ravel(A); flatten(A.T); transpose(T); permute_dims(T, (1, 2, 0)); swapaxes(T, 0, 1);
        moveaxis(T, 0, 2); squeeze(A[:1]); expand_dims(x, 1); broadcast_to(x, (2, 6)); concat([x, y]); stack([x, y], axis=1);
        hstack([A, A]); vstack([A, x]); column_stack([x, y]); block([[A, A]]); split(x, 2)[1]; flip(T); roll(A, 2, axis=1);
        tile(x, 2); repeat(x, 2); pad(A, 1); pad(x, 2, mode="reflect"); diagonal(A); astype(x, f32); copy(x); shape(x)[0] * x""",
    "arithmetic": each("abs sign floor ceil trunc round rint isnan isinf isfinite nan_to_num", "odd")
    + "; "
    + each("maximum minimum fmax fmin copysign nextafter hypot", "odd, y")
    + """; fract(y); clip(y, -1, 1); fmod(y, p); fmod(n, 5); pow(p, y); square(y); sqrt(p); rsqrt(p); cbrt(s); abs(n); sign(n);
        round(y, 2); maximum(u, 100); where(b, x, y); isclose(x, y); allclose(x, x); array_equal(x, y); xor(n, k)""",
    "transcendental": each(
        "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh deg2rad rad2deg "
        "erf gamma gammaln digamma sigmoid",
        "q",
    )
    + "; acosh(q + 1); logaddexp(s, q); atan2(s, q); gamma(y); exp(x); log(p)",
    "error functions": "erfc(q); erfinv(q)",
    "complex": """real(complex(x, y) * complex(y, p)); imag(conj(complex(x, y)) / complex(p, x)); angle(complex(x, y));
        abs(complex(x, y)); real(exp(x * 1j)); imag(sum(x * 2j + y))""",
    "bits": each("popcount bit_reverse find_lsb find_msb", "n")
    + "; find_msb(u); bitcast(x, i64); bitcast(u, i32); round_bf16(s); round_tf32(s)",
    "reduce": each("sum prod max min mean var std argmax argmin logsumexp median", "T, axis=1")
    + "; "
    + each("nansum nanmean nanvar nanstd nanmax nanmin nanmedian argmax max", "gaps")
    + "; "
    + each("cumsum cumprod cummax cummin diff gradient trapezoid", "A, axis=1")
    + "; any(b); all(b); count_nonzero(n); sum(u); max(u); min(n); max(b); sum(A[:0], axis=0); cumsum(k)",
    "order": """sort(gaps); sort(A, axis=0, descending=true); argsort(k); searchsorted(sort(x), y); isin(k, n); take(A, k, axis=1);
        take_along_axis(x, k, 0); quantile(x, 0.3); percentile(A, 40, axis=1); cov(x, y); corrcoef(x, y); histogram(x, 3, (-2, 2))[0]""",
    "products": """matmul(A, x); dot(x, y); outer(x, y); kron(S, S); trace(S); tensordot(T, T, ((1, 2), (1, 2))); matrix_power(S, 3);
        einsum("ij,j,ik->k", A, x, A); einsum("ii->i", S); dot_general(T, T, ((2,), (2,)), ((0,), (0,))); norm(A); norm(x, 1);
        cross(x[:3], y[:3]); distance(x, y); normalize(A); reflect(x, y); polyval(x, p)""",
    "factorise": """solve(S, x[:3]); inv(S); det(S); slogdet(S)[1]; cholesky(S @ S.T); solve_triangular(S, x[:3], lower=true);
        cho_solve(tril(S), x[:3])""",
    "signal": """real(fft(x)); imag(ifft(x)); abs(rfft(x)); irfft(x * 1j + y); abs(fft2(A)); abs(ifft2(A)); fftfreq(6) * x;
        rfftfreq(10) * x; fftshift(x); ifftshift(x); hanning(6) * x; convolve(x, y[:3]); correlate(x, y[:3]); interp(x, sort(y), p)""",
    "distributions": """Normal(x, p).logpdf(y); LogNormal(x, p).pdf(p); StudentT(p).logpdf(x); ChiSquared(p).pdf(p); Gamma(p, 2).logpdf(y);
        FisherF(p, 3).pdf(p); Beta(p, 2).pdf(p); Exponential(p).pdf(y); Uniform(-p, p).pdf(x); Poisson(p).pdf(k); Binomial(5, p).pdf(k);
        Bernoulli(p).pdf(b); Categorical(logits=x).logpdf(k); Dirichlet(p).logpdf(softmax(x)); MultivariateNormal(x[:3], S @ S.T).pdf(y[:3]);
        betaln(p, 2); sinc(x)""",
    "normal tails": "ndtr(q); ndtri(q)",
    "tails": each("cdf sf ppf isf", "Exponential(p), p"),
    "statistics": """ttest_1samp(x, 0).statistic; ttest_ind(x, y).statistic; ttest_rel(x, y).statistic; f_oneway(x, y, p).statistic;
        chi2_contingency(abs(A)).statistic; pearsonr(x, y).statistic; spearmanr(x, y).statistic; rankdata(x); factorial(k)""",
    "filters": """gaussian_filter(x, 0.5); median_filter(x, 3); savgol_filter(x, 5, 2); rolling(x, 3, mean); get_window("hann", 6) * x;
        firwin(6, 0.3) * x; butter(5, 0.3)[0] * x; cheby1(5, 1, 0.3)[0] * x; lu_solve(lu_factor([[1.0, 3], [2, 4]]), x[:2]);
        interpn((0..4, 0..6), A, reshape(p, 3, 2))""",
    "spectra": "welch(x, nperseg=4)[1]; spectrogram(x, nperseg=4)[2]",
    "more signal": """abs(fftn(T)); abs(ifftn(T)); abs(freqz(x, y, 4)[1]); convolve2d(A, S); resample(x, 5); unwrap(y); dct(A);
        CubicSpline(0..6, x)(p); PchipInterpolator(0..6, x)(p); head(x, 2); tail(x, 2); drop({a: x, c: y}, "c").a""",
    "sparse": "speye(6) @ x; diags(x) @ y; dense(sparse(A)); nnz(speye(2)) * x; issparse(x) * x",
    "complex padding": "resample(x, 9); idct(x)",
    "training": """silu(x); softplus(s); layer_norm(A, x, y); top_k(A, 2)[0]; conv_transpose(image, kernel, 2); resize(A, (3, 8));
        max_pool(image, 3, 2, padding=1); gelu(x, approximate=true); tree_leaves({a: x})[0]; tree_map_with_path((at, t) => t, (x,))[0];
        grad(t => sum(custom_vjp(sin, (z, out, g) => g * z)(t)))(x); grad(t => sum(checkpoint(cumsum)(t)^2))(x)""",
    "networks": """softmax(A); log_softmax(A); relu(x); gelu(s); one_hot(k, 6); conv(image, kernel); max_pool(image, 2);
        conv(image, kernel, stride=2, padding="same"); conv(image, kernel[:, :, :2], dilation=2, groups=2); avg_pool(image, 3, 2);
        grad(w => sum(conv(image, w, stride=2)^2))(kernel); grad(t => sum(max_pool(conv(t, kernel), 2)))(image)""",
}
# They take or give no arrays, so there is nothing of them in a module.
TEXTUAL = """join strip replace upper lower startswith endswith contains isalpha isnumeric isspace ord timestamp year
    month day weekday hour minute"""
# test_xla.py has these.
ELSEWHERE = {"rand", "randn", "randint", "uniform", "normal", "choice", "permutation", "sample", "xla"}
STRUCTURAL = {"range", "enumerate", "zip", "fields", "table", *TEXTUAL.split()}


def test_every_exportable_function_has_a_case() -> None:
    reference, refused = (ROOT / "docs/reference.md").read_text(encoding="utf-8").split("## What cannot be exported")
    functions = set(re.findall(r"`(\w+)`", reference.split("| Family |")[1])) - set(re.findall(r"`(\w+)`", refused))
    assert len(functions) > 150
    assert functions - STRUCTURAL - ELSEWHERE - set(re.findall(r"(\w+)\(", " ".join(GROUPS.values()))) <= {"args"}


def signless(array: Any) -> Any:
    return array.view(array.dtype.name[1:]) if array.dtype.kind == "u" else array


@pytest.mark.parametrize("dialect", ["stablehlo", "linalg"])
@pytest.mark.parametrize("group", GROUPS)
def test_exports_agree(group: str, dialect: str, tmp_path: Path) -> None:
    expressions = [expression.strip() for expression in GROUPS[group].split(";")]
    names, arrays = ", ".join(ARRAYS), list(ARRAYS.values())
    prelude = f"{PRELUDE}\n{names} = {save_inputs(arrays, tmp_path)}\nf({names}) = ({', '.join(expressions)})"
    want = results_of(f"f({names})", len(expressions), tmp_path, prelude)
    export = f'{prelude}\nwrite_text("m.mlir", to_{dialect}(f, {names}))'
    again = results_of(f'load("m.mlir").main({names})', len(expressions), tmp_path, export)
    text = (tmp_path / "m.mlir").read_text()
    if dialect == "stablehlo":
        outside = run_xla(text, arrays)
    elif group == "complex padding":
        # IREE 3.14 cannot fill a buffer with elements of 128 bits.
        outside = again
    else:
        # These two work in f64, for which IREE has no `math.erf`.
        results = run_iree(
            text, [signless(array) for array in arrays], demote=group in ("error functions", "normal tails")
        )
        outside = [result.view(wanted.dtype) for result, wanted in zip(results, want, strict=True)]
    wrong = []
    for engine, results in (("Sumac", again), ("the outside engine", outside)):
        for expression, got, wanted in zip(expressions, results, want, strict=True):
            try:
                assert_same([got], [wanted], slack=10)
            except AssertionError:
                wrong.append(f"{expression} on {engine}: {got!r}, not {wanted!r}")
    assert not wrong, "\n".join(wrong)


def test_sharded_example_on_one_process_and_on_two(tmp_path: Path) -> None:
    export = """
        write_text("step.mlir", to_stablehlo(step, params, X, y, devices=4, shard=(none, 0, 0)))
        for name in fields(params) { save(name + ".npy", params[name]) }
        save("X.npy", X); save("y.npy", y); save("stream.npy", u64([1, 0]))
        seed(1); p, l = step(params, X, y); save("want.npz", {w1: p.w1, b1: p.b1, w2: p.w2, l: l})
    """
    run((ROOT / "examples/data_parallel.sm").read_text(encoding="utf-8").split("fast_step =")[0] + export, tmp_path)
    inputs = [f"{name}.npy" for name in ("w1", "b1", "w2", "X", "y", "stream")]
    launch = [sys.executable, ROOT / "examples/run_xla.py", "step.mlir", *inputs]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    shared = ["--out", "two", "--processes", "2", "--coordinator", coordinator, "--address", "127.0.0.1"]
    commands = [["--out", "one"], [*shared, "--rank", "0"], [*shared, "--rank", "1"]]
    processes = [subprocess.Popen([*launch, *options], cwd=tmp_path) for options in commands]
    try:
        assert [process.wait(timeout=120) for process in processes] == [0, 0, 0]
    finally:
        for process in processes:
            process.kill()
    want = np.load(tmp_path / "want.npz")
    for prefix in ("one", "two"):
        assert_same(
            [np.load(tmp_path / f"{prefix}{k}.npy") for k in range(4)], [want[n] for n in ("w1", "b1", "w2", "l")]
        )
