"""`xla(f)` on the real CPU plugin, on one device and on four, against what `f` gives in the interpreter."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import test_mlir_export
import xla_plugins.xla_cpu_pjrt
from harness import BINARY, ROOT, evaluate, run
from mlir_engines import assert_same, results_of, run_iree, run_xla, save_inputs

PLUGIN = next(Path(xla_plugins.xla_cpu_pjrt.__file__).parent.glob("xla_cpu_pjrt.*"))
FALLBACK = "without XLA"
SAME = """fn same(a, b) {
    assert(a.dtype == b.dtype and a.shape == b.shape, "types")
    assert_close(a, b, rtol=if a.dtype == f32 { 1e-5 } else { 1e-11 }, atol=1e-13)
}"""


def explained(setup: str, *statements: str) -> list[str]:
    """What `:explain` says of each statement, which is then run. None may have been left to the interpreter."""
    source = setup + "".join(f'\nprint("@@")\n:explain {statement}\n{statement}' for statement in statements)
    parts = run(source).stdout.split("@@")[1:]
    assert not any(FALLBACK in part for part in parts), parts
    return parts


def assert_agrees(setup: str, calls: list[str], options: str = "") -> None:
    """Each call has `F(f)` for a function, which is `xla(f)` and then `f`. The draws after it must agree too."""
    lines = [setup, SAME]
    for call in calls:
        lines += [f"F = f => xla(f{options})", f":explain got = {call}", f"seed(3); got = ({call}, rand())"]
        lines += ["F = f => f", f"seed(3); tree_map(same, got, ({call}, rand()))"]
    printed = run("\n".join(lines)).stdout
    assert FALLBACK not in printed and printed.count("run on") >= len(calls), printed


@pytest.mark.parametrize("group", ["operators", "indexing", "gradients of control flow", "factorise", "bits"])
def test_checks_pass_on_good_input(group: str, tmp_path: Path) -> None:
    names, expressions = ", ".join(test_mlir_export.ARRAYS), test_mlir_export.GROUPS[group].replace(";", ",")
    inputs = save_inputs(list(test_mlir_export.ARRAYS.values()), tmp_path).replace('"in', f'"{tmp_path.as_posix()}/in')
    assert_agrees(f"{test_mlir_export.PRELUDE}\n{names} = {inputs}\nf({names}) = ({expressions})", [f"F(f)({names})"])


def test_structures_go_in_and_out() -> None:
    setup = """
        fn f(p, pair, scale=2, how="plain") {
            {total: sum(p.w) * scale + pair[0], z: pair[1] * 1j, how: how, nothing: none, flags: p.w > 1, same: p.w, empty: p.w[:0]}
        }
        p, pair = {w: f32([[1, 2], [3, 4]]).T, name: "first"}, (0.5, u32([7]))
        assert_close(xla(f)(p, pair, how="other", scale=3), f(p, pair, how="other", scale=3))
        assert(xla(f)(p, pair).total.dtype == f32)
        assert(xla(() => none)() == none and xla(t => t.a * 2)(table({a: [1, 2]}))[1] == 4)
        assert_close(xla(m => m @ [1.0, 2])(sparse([1, 0; 0, 3.0])), [1, 6])
        assert_close(xla(x => 1 + xla(sin)(x))(2.0), 1 + sin(2.0))
    """
    run(setup)


DRAWS = """
fn walk(x) { for k in 0..20 { x += randn(3); if x[0] > 0 { x *= rand() } }; x }
fn until(x) { while x < 3 { x += rand() }; x }
fn total() { s = 0; for k in 0..5000 { s += rand() }; s }
fn noisy(x) { for k in 0..4 { x = sin(x) * rand(2) }; sum(x) }
dropout(x) = where(rand(x.shape) < 0.5, 2 * x, 0)
"""


def test_draws_give_the_same_numbers() -> None:
    calls = [
        "F(() => (rand(), rand(2, 3), rand(5, dtype=f32), rand(0), uniform(1, [2, 3])))()",
        # So many reach the tail, and need several tries.
        "F(() => (randn(), randn(3, dtype=c128), randn(50000), normal(1, 2, 4, dtype=f32)))()",
        "F(n => (randint(7, size=9), randint(-2^62, 2^62 + 2^61, 40), randint(2, n, 5, dtype=i32), randint([1, 50], 60)))(9)",
        "F(p => (permutation(9), choice(10^12, 5, false), choice(4, 6), choice(3, 8, p=p), choice(3, 2, false, p)))([0.2, 0.5, 0.3])",
        "F(() => (walk(zeros(3)), until(0.0), total(), Normal(1, 2).sample(3)))()",
        "F(x => (vmap(dropout)(x), vmap(noisy)(x), grad(noisy)(x[0]), grad(t => checkpoint(noisy)(t))(x[0])))(ones(3, 2))",
        "grad(x => sum(F(dropout)(x)^2) + rand())(ones(8))",
    ]
    assert_agrees(DRAWS, calls)


@pytest.mark.parametrize("dialect", ["stablehlo", "linalg"])
def test_a_module_takes_its_stream_and_gives_the_next(dialect: str, tmp_path: Path) -> None:
    export = f'f(x) = x + rand(5) + rand(5)\nwrite_text("m.mlir", to_{dialect}(f, 1.0))\nm = load("m.mlir")\nseed(5, 2)'
    streams = [np.random.Generator(np.random.Philox(key=[5, stream])).random(5) for stream in range(2, 6)]
    want = [1 + streams[0] + streams[1], 1 + streams[2] + streams[3], np.uint64([5, 4])]
    assert_same(results_of("m.main(1.0), m.main(1.0), m.main(1.0, u64([5, 2]))[1]", 3, tmp_path, export), want)
    text = (tmp_path / "m.mlir").read_text()
    if dialect == "stablehlo":
        assert_same(run_xla(text, [np.array(1.0), np.uint64([5, 2])]), want[::2])
    else:
        assert_same(run_iree(text, [np.array(1.0), np.int64([5, 2])]), [want[0], np.int64([5, 4])])


MOST = 2**63 - 1
# A function, an argument for which it fails, and one of the same type, close to that, for which it does not.
FAILURES = [
    ("k => [1.0, 2, 3][k]", "3", "-3"),
    ("k => { y[i] := [1.0, 2, 3][i + k] * [1, 1][i]; y }", "-1", "1"),
    ("k => { x = zeros(3); x[k] = 1; x }", "[0, -4]", "[0, 2]"),
    ("k => (k + 1, 0)[1]", f"{MOST}", f"{MOST - 1}"),
    ("k => -2 - k", f"{MOST}", f"{MOST - 1}"),
    ("k => k * k", "i32(46341)", "i32(46340)"),
    ("k => 2^k", "63", "62"),
    ("k => 2^k", "-1", "0"),
    ("k => abs(k)", f"-{MOST} - 1", f"-{MOST}"),
    ("k => 7 // k + 7 % k + fmod(7, k)", "0", "-1"),
    ("k => 1 << k", "-1", "70"),
    ("k => sum(k)", "[2^62, 2^62]", "[2^61, 2^62]"),
    ("k => cumprod(k)", "[2^32, 2^31]", "[2^31, 2^31]"),
    ("k => k @ k", "[2^31, 2^31]", "[2^31, 2^30]"),
    ("k => { h = full(40, 2^62); h[[1, 1]] += k; h }", "2^61", "2^60"),
    ("x => i32(x)", "2.0^31", "-2.0^31 - 0.5"),
    ("k => u32(k)", "-1", "2^32 - 1"),
    ("x => { n = [0]; n[0] = x; n }", "0.5", "5.0"),
    ("m => solve(m, [1.0, 0, 0])", "[1.0, 2, 3; 4, 5, 6; 7, 8, 9]", "[1e-30, 2e-30, 3e-30; 4, 5, 6; 7, 8, 9.001]"),
    ("m => inv(m) * det(m)", "[1, nan; 0, 1]", "[1, 1e9; 0, 1]"),
    ("m => cholesky(m)", "[1.0, 1; 1, 1]", "[1, 1; 1, 1.000001]"),
    ("m => solve_triangular(m, [1.0, 2])", "[1.0, 0; 1, 0]", "[1.0, 5; 0, 1]"),
    ("k => one_hot(k, 3)", "[3]", "[2]"),
    ("e => layer_norm([1.0, 2], eps=e)", "-1.0", "0.0"),
    ("n => randint(2, n) * 0", "2", "3"),
    ('x => { assert(x > 0, "sign"); assert_close(x, 1); x }', "[1.0, 2]", "[1.0, 1]"),
    ('x => if x < 0 { error("negative") } else { sqrt(x) }', "-1.0", "4.0"),
    ('vmap(x => { if x < 0 { error("negative") }; x })', "[1.0, -1]", "[1.0, 0]"),
    ("vmap(k => if k != 0 { 6 // k } else { 0 } + [1, 2][k])", "[0, 2]", "[0, 1]"),
    ("n => { s = 0.0; for k in 0..9 { if k < n { s += [1.0, 2, 3][k] } }; s }", "4", "3"),
    # With its index clamped, this would never end.
    ("x => { k = 0; while x[k] > 0 { k += 1 }; k }", "[1, 1]", "[1, 0]"),
    ("k => grad(x => { for j in 0..3 { x = x * x[j + k] }; sum(x) })(ones(3))", "1", "0"),
]


def test_failures_are_the_interpreters() -> None:
    lines = []
    for number, (function, bad, good) in enumerate(FAILURES):
        header, _, body = function.partition(" => { ")
        lines += [
            f"fn f({header}) {{ {body}" if body and header.isalpha() else f"f = {function}",
            f'g = xla(f); want = try {{ f({bad}); "" }} catch why {{ why }}; got = try {{ g({bad}); "" }} catch why {{ why }}',
            f'assert(want != "" and got == want, f"case {number}: {{got}}, not {{want}}")',
            f"print({number})\n:explain y = g({good})\nassert_close(g({good}), f({good}), rtol=1e-9)",
        ]
    printed = run("\n".join(lines)).stdout
    assert FALLBACK not in printed and printed.count("run on") == len(FAILURES), printed


def test_a_failure_has_its_place_and_a_near_miss_its_answer() -> None:
    source = "fn f(x, k) {\n  rand() + x[k]\n}\ny = F(f)([1.0], 1)"
    plain, offloaded = (run(f"F = {wrapper}\n{source}", may_fail=True).stderr for wrapper in ("f => f", "xla"))
    assert offloaded == plain and "case.sm:3" in plain
    near = "f(k) = (sum(k), rand())\nk = [2^62, 2^62, -2^62]\n:explain xla(f)(k)\nseed(1); y = (xla(f)(k), rand()); seed(1); assert_close(y, (f(k), rand()))"
    assert FALLBACK in run(near).stdout


TRAINING = """
seed(0); X = randn(64, 8); y = randn(64); rate = 0.1; p = {w: randn(8, 4), v: randn(4)}
loss(p, X) = mean((tanh(X @ p.w) @ p.v - y)^2)
update(p, X) = tree_map((leaf, slope) => leaf - rate * slope, p, grad(loss)(p, X))
"""


@pytest.mark.parametrize("options", ["", ", devices=4, shard=(none, 0)"])
def test_training_moves_no_weights(options: str) -> None:
    setup = f"{TRAINING}\nq = p; step = xla(update{options})\nfor k in 0..303 {{ q = update(q, X) }}"
    once, loop = "p = step(p, X)", "for k in 0..300 { p = step(p, X) }"
    first, _, loop, read, again, _ = explained(
        setup, once, once, loop, "sum(p.w) + sum(p.w)", once, "assert_close(p, q)"
    )
    assert (first.count("compile for"), first.count("upload f64 (64,)"), first.count("download")) == (1, 1, 0), first
    assert not re.search("compile for|upload|download", loop + again), loop + again
    assert read.count("download") == 1


def test_changed_names_are_noticed() -> None:
    setup = """
        W = ones(40); scale = 1.0; n = 2; act = sin
        f(x) = act(x * scale * W)[:n]
        g = xla(f)
        same() = assert_close(g(1.5), f(1.5))
        same(); W[1] = 5; same(); scale = 2.0; same(); n = 3; same(); act = cos; same(); W = f32(W); same()
        write_text("k.csv", "1\\n2\\n"); read = xla(x => x * load("k.csv")); read(1.0)
        write_text("k.csv", "3\\n4\\n"); assert_close(read(1.0), [3, 4])
        r = g(1.5); kept = r + 0; r[0] = 9; assert_close(xla(t => t)(r), [9, kept[1], kept[2]], rtol=1e-6)
    """
    (loop,) = explained(setup, "for k in 0..20 { scale = 0.1 * k; W[0] = k; assert_close(g(1.5), f(1.5), atol=1e-5) }")
    assert "compile for" not in loop


def test_history_sees_through() -> None:
    source = """
        seed(1); w = [1.0, 2]; g = xla(x => sum(x * w) + rand())
        first = g([3.0, 4])
        y = g([3.0, 4])
        assert_close(grad(y, w), [3, 4]); assert_close(lift(y, w)(w), y); assert(g([3.0, 4]) != y)
        assert_close(xla(lift(y, w))(w + 1), y + 7)
        w = [0.0, 0]
        :stale
    """
    assert re.search(r"\by\b", run(source).stdout)


def test_transforms_run_on_the_devices() -> None:
    setup = """
        seed(0); A = randn(8, 3); w = randn(3); scale = 2.0
        f(p, rows) = {loss: sum(tanh(rows @ p.w)) * scale, count: len(rows), roots: sqrt(p.w - p.w[0])[0]}
        doubled = custom_vjp(sin, (x, out, g) => 2 * g)
        fn looped(x) { for k in 0..3 { x = if x[0] > 0 { doubled(x) } else { x } }; sum(x) }
    """
    calls = [
        "grad(p => F(f)(p, A).loss)({w: w})",
        "hessian(v => F(f)({w: v}, A).loss)(w)",
        "vmap(grad(v => F(f)({w: v}, A).loss))(A[:2])",
        "vmap(F((v, rows) => rows @ v), in_axes=(0, none))(A[:2], A)",
        "jvp(v => F((v, rows) => rows @ sin(v))(v, A), (w,), (w,))",
        "grad(v => sum(F((v, rows) => doubled(rows @ v))(v, A)))(w)",
        "grad(v => F((v, rows) => sqrt(v * rows[0]^2))(v, A)[1])([0.0, 1, 0])",
        "F(grad(looped))([1.0, 2])",
        "F(grad(v => sum(where([true, false], [1, 2; nan, nan] @ v, 0)) + max(v)))(zeros(2))",
    ]
    assert_agrees(setup, calls)
    assert_agrees(setup, calls[2:4], ", devices=4, shard=(none, 0)")


def test_transforms_that_cannot_be_exported_still_work() -> None:
    setup = """
        fn halve(t) { while t > 1 { t = t / 2 }; t }
        scale = 2.0; _, back = vjp(xla(x => x * scale), 1.0); scale = 5.0
        seed(1); drawn = vmap(xla(x => x + rand()))(zeros(3)); seed(1)
    """
    cases = ["drawn - rand(3)", "grad(xla(halve))(5.0)", "grad(w => xla(x => x * w)(3.0))(1.0)", "back(1.0)[0]"]
    assert_same(evaluate(cases, setup), [np.zeros(3), 0.125, 3.0, 2.0])


def test_sharding() -> None:
    setup = "seed(0); A = randn(8, 16); B = randn(16, 4); f(p, b) = (p.a @ b + rand(4), sum(p.a[:, p.k]))"
    assert_agrees(setup, ["F(f)({a: A, k: 3}, B)"], ", devices=4, shard=({a: 1, k: none}, 0)")
    assert_agrees(setup, ["F(sin)(F(cos)(xla(abs)(A)))"], ", devices=8, shard=0")
    _, chained = explained(f"{setup}; g = xla(sin, devices=4, shard=0)", "C = g(A)", "C = g(C)")
    assert "load" not in chained


def test_memory_is_freed_and_caches_are_bounded() -> None:
    source = """
        resident() = f64(split(split(read_text("/proc/self/status"), "VmRSS:")[1])[0])
        # XLA's threads let go of a run's arrays a moment after it ends, and compiling takes longer than that.
        grow = xla(x => x + 1); x = grow(grow(zeros(2^23))); _ = grow(1.0); before = resident()
        for k in 0..30 { x = grow(x) }
        _ = grow(1)
        print(resident() - before)
        x = none
        print(resident() - before)
    """
    if sys.platform == "linux":
        during, after = map(float, run(source).stdout.split())
        assert during < 20_000 and after < during - 60_000
    setup = "g = xla(x => x)\nfor n in 1..70 { g(zeros(n)) }"
    assert ["compile for" in part for part in explained(setup, "y = g(zeros(69))", "y = g(zeros(1))")] == [False, True]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ('xla(sin, platform="no-such")', "no PJRT plugin has the platform `no-such`"),
        ("xla(sin, devices=1000)", "64 devices at most"),
        ("xla(sin, shard=0)", "how many devices"),
        ("xla(sin, devices=4, shard=0)(ones(6))", "does not divide among 4"),
        ("xla(x => print(x))(1)", "cannot export `print`"),
        ("xla(svdvals)(eye(2))", "cannot be exported"),
        ("xla(x => x * ones(2^20, 2^20))(1.0)", "memory"),
        ("xla(x => sum(sort(x + x[:, none])[:, 1]))(rand(2^20))", "XLA could not"),
    ],
)
def test_an_error_leaves_the_session_whole(code: str, message: str) -> None:
    printed = run(
        f"kept = xla(cos)([0.0])\nprint(try {{ {code} }} catch why {{ why }})\nprint(xla(exp)(kept - 1))"
    ).stdout
    assert message in printed and printed.endswith("[1.0]\n")


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal")
def test_the_session_outlives_an_endless_loop() -> None:
    import pexpect

    with pexpect.spawn(str(BINARY), encoding="utf-8", timeout=60, env={**os.environ, "TERM": "dumb"}) as child:
        child.sendline("fn f(x) { while sum(x) > 0 { x = abs(x) }; x }")
        child.sendline("g = xla(f, devices=2, shard=0); kept = g(-ones(2000)); print(40 + 2); g(ones(2000))")
        child.expect("42")
        time.sleep(0.5)
        child.sendintr()
        child.expect("interrupted")
        child.sendline("print(sum(g(kept)))")
        child.expect("-2000")


def probe(folder: Path, **environment: Any) -> str:
    cleared = {
        name: value for name, value in os.environ.items() if name not in ("SUMAC_PJRT", "VIRTUAL_ENV", "CONDA_PREFIX")
    }
    environment = {name: str(value) for name, value in {**cleared, "PATH": "", **environment}.items()}
    (folder / "probe.sm").write_text("print(devices().platform[0], xla(abs)(-2))")
    done = subprocess.run(
        [BINARY, "probe.sm"], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode in (0, 1)
    return done.stdout + done.stderr


@pytest.mark.skipif(os.name != "posix", reason="lays an environment out")
def test_where_plugins_are_found(tmp_path: Path) -> None:
    packages = tmp_path / "lib/python3.99/site-packages"
    for folder in (tmp_path, packages):
        (folder / "xla_plugins/xla_cpu_pjrt").mkdir(parents=True)
        (folder / "xla_plugins/xla_cpu_pjrt" / PLUGIN.name).symlink_to(PLUGIN)
    (tmp_path / "python3").symlink_to(sys.executable)
    for found in ({"PATH": Path(sys.executable).parent}, {"CONDA_PREFIX": tmp_path}, {"SUMAC_PJRT": PLUGIN}):
        assert probe(tmp_path, **found) == "cpu 2\n"
    assert "pip install xla-cpu-pjrt" in probe(tmp_path, PATH=".:", VIRTUAL_ENV=".", PYTHONPATH=".")
    assert "absolute path" in probe(tmp_path, SUMAC_PJRT=f"xla_plugins/xla_cpu_pjrt/{PLUGIN.name}")

    broken = packages / "jax_plugins/xla_cuda12/xla_cuda_plugin.so"
    broken.parent.mkdir(parents=True)
    broken.write_text("not a library")
    assert re.match(
        r"cpu 2\nwarning: the plugin .*xla_cuda_plugin.so` did not start", probe(tmp_path, VIRTUAL_ENV=tmp_path)
    )
    assert "did not start" in probe(tmp_path, SUMAC_PJRT=np.random.mtrand.__file__)


def test_the_manual() -> None:
    """These examples need a plugin, so the other tests of the manual leave them out."""
    pages = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs").rglob("*.md"))
    blocks = [
        block
        for block in re.findall(r"```text\n(> .*?)```", pages, re.DOTALL)
        if re.search(r"\b(xla|devices)\(", block)
    ]
    assert len(blocks) >= 3
    for block in blocks:
        code = [line[2:] for line in block.splitlines() if line.startswith("> ")]
        if len(code) == 1:
            before, _, last = code[0].rpartition("; ")
            code = [before, f"print({last})"]
        assert run("\n".join(code)).stdout.splitlines() == [
            line for line in block.splitlines() if not line.startswith("> ")
        ]
