"""Whole programs give the same bits, draws, warnings and errors whether they are compiled or interpreted."""

import math
import os
import random
from pathlib import Path
from unittest import mock

import pytest
from both_ways import assert_alike, transcript
from harness import run

SEEDS = int(os.environ.get("SUMAC_SEEDS", "40"))
FIRST = int(os.environ.get("SUMAC_FIRST_SEED", "0"))
# Without them, loops over large arrays are not compiled.
HAS_VECTORS = "avx2" in Path("/proc/cpuinfo").read_text() and "QEMU_CPU" not in os.environ
TOO_LARGE = "no machine code for the loop at line 2: its arrays are so large"
SETUP = """
fn bits(v) { tree_map(x => print(f"{x!r}", x.dtype, (x * f32(1)).dtype, sum(x * 1.0) * 1e15), v) }
fn damp(v, by=0.5) { v * by / (1 + abs(v)) }
fn put(v, at, x) { v[at % len(v)] = x; v }
fn first_above(v, level) { for i in 0..len(v) { if v[i] > level { return i } }; -1 }
fn settle(x) { n = 0; while abs(x) > 0.1 and n < 20 { x = x * x / (1 + abs(x)); n += 1 }; x + n }
fn energy(v) { t = 0; for i in 1..len(v) { t += (v[i] - v[i - 1])^2 * (if v[i] > 0 { 2 } else { 1 }) }; t / 10 }
fn walk(v, depth) { if depth == 0 { v[0] } else { walk(v, depth - 1) / 2 + v[depth % 3] } }
scaled(by) = v => v * by
"""


class Programs:
    """Random loops over vectors, matrices, records and histories, of a size that is drawn too."""

    def __init__(self, seed, is_smooth=False):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.size = self.pick([3, 4, 5, 9, 20, 37])
        self.is_smooth = is_smooth
        self.dtype = "f64" if is_smooth else self.pick(["f64", "f64", "f64", "f32"])

    def position(self):
        return self.pick(["k % n", "k % n", "(2 * k + 1) % n", "-1 - k % n", "1"])

    def scalar(self, depth=2):
        if depth == 0:
            at = self.position()
            plain = ["s", "t", "0.5", "2", "k / 7", "r.gain", f"u[{at}]", f"v[{at}]", f"m[{at}, {self.position()}]"]
            return self.pick(plain + ([] if self.is_smooth else ["randn()", "randint(0, k + 1)", "len(history)"]))
        x, y, u, v = self.scalar(depth - 1), self.scalar(0), self.vector(depth - 1), self.vector(0)
        forms = [f"({x} {self.pick('+-*')} {y})"] * 4
        forms += [
            f"{self.pick(['sin', 'tanh', 'damp', 'settle'])}({x})",
            f"(if {self.truth()} {{ {x} }} else {{ {y} }})",
        ]
        forms += [f"{self.pick(['sum', 'max', 'mean', 'norm', 'energy', 'logsumexp', 'var'])}({u})", f"({u} @ {v})"]
        forms += [f"sum({v}[k % 2:k % 2 + 2])", "sum[i](u[i] * v[i])", "trace(m)", f"max({x}, {y}, 0)"]
        if not self.is_smooth:
            forms += [f"sum({v}[:k % n])", "(u[k % n:] @ v[k % n:])", f"first_above({v}, {y})", f"argmax({u})"]
            forms += ["walk(u[:3], k % 4)", f"abs(exp(1j * {x}) + {y})", "sum(history)", f"max({v}[k % n:])"]
            forms += [
                f"sum({v}[k % n::k % 3 + 1])",
                f"sum(cumsum({v}[k - 4:k % 2 - 1:-2]))",
                f"sum(cumsum(flip({v}[:k])))",
            ]
            forms += [f"grad(settle)({x} * 1.0)", f"jvp(energy, ({v},), (u,))[1]"]
        return self.pick(forms)

    def vector(self, depth=2):
        if depth == 0:
            return self.pick(["u", "v", "r.state", f"m[{self.position()}]", f"m[:, {self.position()}]"])
        u, v, x = self.vector(depth - 1), self.vector(0), self.scalar(0)
        forms = [f"({u} {self.pick('+-*')} {self.pick([v, x])})"] * 4
        forms += [f"{self.pick(['sin', 'tanh', 'damp', 'softmax', 'cumsum', 'scaled(s)'])}({u})", f"(m @ {u})"]
        forms += [f"({u} @ m.T)", f"roll({u}, 1)", f"{u}[::-1]", f"where({u} > {x}, {v}, 0)", f"put({u}, k, {x})"]
        forms += [f"solve(m @ m.T + eye(n), {u})", f"concat([{u}[1:], [{x}]])", f"sum(m * {u}, axis=0)"]
        forms += [f"vmap(damp)({u})", f"(if {self.truth()} {{ {u} }} else {{ {v} }})", f"{u}[order]"]
        if not self.is_smooth:
            forms += [f"grad(energy)({u})", f"grad(w => sum(tanh(m @ w)^2))({u})", f"({u} + rand(n))", f"sort({u})"]
            forms += [f"{v}[argsort({u}, descending=true)]", f"({u} / (1 + searchsorted(sort({v}), {u})))"]
            forms += [f"{v}[choice(n, n, p=softmax({u}))]", f"({u} + choice({v}))"]
            forms += [f"vmap(settle)({v})", f"vmap(c => c * randn() + randint(3))({u})"]
            forms += [f"vmap(c => {self.pick(['if c > s { rand() } else { c }', 'settle(c + rand())'])})({v})"]
        return self.pick(forms)

    def truth(self):
        test = f"{self.scalar(0)} {self.pick('<>')} {self.scalar(0)}"
        return self.pick([test, test, "k % 3 == 0", f"{test} and k > 2", f"any(u > {self.scalar(0)})"])

    def statement(self, depth=1):
        x, u, update = f"damp({self.scalar()})", f"damp({self.vector()})", self.pick(["=", "+=", "-="])
        forms = [f"{self.pick('st')} {update} {x}", f"{self.pick('uv')} {update} {u}"] * 3
        forms += [f"{self.pick('uv')}[{self.position()}] {update} {x}", f"m[{self.position()}] {update} {u}"]
        forms += [f"m[:, {self.position()}] {update} {u}", f"r.state {update} {u}", f"r.gain = {x}", "u, v = v, u"]
        forms += [f"u[1:] {update} {u}[:-1]", f"m = damp(m + outer(u, {u}))", "r = tree_map(damp, r)"]
        forms += [f"w = {u}; w[::-1] {update} {self.pick(['w', 'w * w - v', 'where(w > v, w, s)'])}; v = damp(w)"]
        forms += [f"v = put(v, k, {x})", "w[i] := v[i] + s * u[(i + 1) % n]; v = damp(w)"]
        if not self.is_smooth:
            forms += [f"history = append(history, {x})", f"m[k % n, k % n:] {update} damp(v[k % n:])"]
            forms += [f"v[:k % n] {update} {x}", "if k % 4 == 3 { print(k, s) }", 'label = f"{k}: {t:.3f}"']
            forms += [f"v[k % n::-1 - {self.pick('01')}] {update} {x}", "u[k % 3:k] = flip(u[k % 3:k])"]
            forms += [
                "assert(s < 0.45 or k < 7)",
                "notes = append(notes, k)",
                "y = sum(u^2) * s; u -= damp(grad(y, u))",
            ]
        if depth:
            inner = [self.statement(depth - 1) for _ in range(2)]
            forms += [f"if {self.truth()} {{ {inner[0]} }} else {{ {inner[1]} }}"] * 3
            forms += [f"if {self.truth()} {{ {inner[0]}; {self.pick(['break', 'continue', 'continue'])} }}"] * 2
            forms += [f"for j in 0..{self.pick(['k % 3', '2', 'n'])} {{ t += j / 9; {inner[0]} }}"] * 2
            forms += [
                f"for row in m {{ s = damp(s + row[0]); {inner[0]} }}",
                f"for c in (1, 0.5) {{ t *= c; {inner[0]} }}",
            ]
            forms += [f"for j, (c, row) in enumerate(zip(u[1:], m)) {{ s = damp(s + c * row[j]); {inner[0]} }}"]
            forms += [f"left = k % 4; while left > 0 {{ left -= 1; {inner[0]} }}"]
        return self.pick(forms)

    def start(self):
        return (
            f"n = {self.size}; u = {self.dtype}(sin(x * (1..n + 1))); v = cos(u * 3); m = outer(u, v) + eye(n, dtype={self.dtype}); "
            "s = x / 3; t = 0; r = {gain: 0.3, state: u * v}; order = (0..n) * 2 % n; history = []; notes = (); label = none"
        )

    def loop(self):
        return f"for k in 0..10 {{ {'; '.join(self.statement() for _ in range(3))} }}"

    def cells(self):
        start, loop = f"seed(1); x = 0.7; {self.start()}", self.loop()
        shown = "bits((s, t, u, v, m, r, history, notes, rand())); print(label)"
        return [start, loop, shown, f"fn work() {{ {start}; {loop}; {shown} }}", "work()"]


def test_random_programs_leave_what_the_interpreter_leaves():
    cells = [SETUP, *(cell for seed in range(FIRST, FIRST + SEEDS) for cell in Programs(seed).cells())]
    errors = [error for _, error in assert_alike(cells)[2::5]]
    assert errors.count(None) / SEEDS > 0.6, "most loops should finish"


def queue_loop(seed):
    """A start and a loop, in which two arrays grow and shrink at both ends, and pass from name to name."""
    pick = random.Random(seed).choice
    item = pick(["k", "k * 0.5", "k % 3 == 0", "f32(k)", "k * 1j", "[k, 1]", "k * (0..20)"])

    def statement(depth):
        q, other = pick([("q", "r.q"), ("q", "r.q"), ("r.q", "q")])
        part = pick(["1:", "1:", ":-1", ":-1", "2:-1", "k % 3:", ":k % 9", "::2", "::-1", "9:3"])
        forms = [f"{q} = append({q}, {item})"] * 5 + [f"{q} = {q}[{part}]"] * 3
        forms += [f"{q} = {other}", f"{q} = {other}[{part}]", f"{q} = rest({q})", f"s += sum({q}[{part}] * 1.0)"]
        forms += [
            f"if len({q}) > 0 {{ head = {q}[0]; {q} = {q}[1:]; {q} = append({q}, {item}); s += sum(head * 2.0) }}"
        ]
        forms += [
            f"if len({q}) > 1 {{ {q}[1] = {item} }}",
            f"s += sum({q}[-1] * 1.0)",
            "if k % 16 == 15 { print(len(q)) }",
        ]
        forms += [f"while len({q}) > k % 5 + 1 {{ {q} = {q}[{pick(['1:', ':-1'])}] }}"]
        if depth:
            forms += [f"if k % {pick('235')} == 0 {{ {statement(0)} }} else {{ {statement(0)} }}"] * 3
            forms += [f"if len({q}) > {pick('037')} {{ {statement(0)}; {pick(['continue', 's += 1'])} }}"] * 3
            forms += [f"for j in 0..k % 3 {{ {statement(0)} }}"]
        return pick(forms)

    body = "; ".join([f"q = append(q, {item})", *(statement(1) for _ in range(4))])
    return f"q = [{item} for k in 1..4]; r = {{q: q[1:]}}; s = 0.0", f"for k in 0..40 {{ {body} }}"


def test_queues_and_stacks_leave_what_the_interpreter_leaves():
    cells = [SETUP, "rest(q) = q[1:]"]
    for start, loop in map(queue_loop, range(FIRST, FIRST + SEEDS)):
        cells += [start, loop, "bits((q, r, s))", f"fn work() {{ {start}; {loop}; bits((q, r, s)) }}", "work()"]
    errors = [error for _, error in assert_alike(cells)[3::5]]
    assert errors.count(None) / SEEDS > 0.6, "most loops should finish"


def test_a_sliding_maximum_fits_in_little_memory():
    loop = """for k in 1..5000 {
        while len(q) > 0 and x[q[-1]] <= x[k] { q = q[:-1] }
        q = append(q, k)
        if q[0] <= k - 5 { q = q[1:] }
        s += x[q[0]]
    }"""
    source = f"x = sin(0..5000); q = [0]; s = 0.0\n:explain {loop}\n{loop}\nprint(s)"
    *explained, total = run(source, None, "--max-memory", "20M").stdout.splitlines()
    assert "machine code for the loop at line 2" in explained
    assert float(total) == pytest.approx(sum(max(map(math.sin, range(max(k - 4, 0), k + 1))) for k in range(1, 5000)))


def test_a_search_stays_compiled_on_a_graph_of_another_size():
    search = """fn reach(n) {
        seen = zeros(n, dtype=bool); seen[0] = true; q = [0]
        while len(q) > 0 {
            v = q[0]; q = q[1:]
            for j in 1..3 { w = (2 * v + j) % n; if not seen[w] { seen[w] = true; q = append(q, w) } }
        }
        sum(seen)
    }"""
    printed = run(f"{search}\n:explain t = (reach(9000), reach(9001))\nprint(reach(9000), reach(9001))").stdout
    assert "machine code for the loop at line 3" in printed and "but for" not in printed and "no machine" not in printed
    assert printed.endswith("9000 9001\n")


@pytest.mark.parametrize("step", ["q = q[1:]", "old = q; q = q[1:]", "old = q", "q[1:] = q[:-1]"])
def test_a_loop_that_runs_out_of_memory_keeps_its_names(step):
    source = f"""
        q = old = [ones(2^12)]; passes = 0
        try {{ for k in 1..5000 {{ q = append(q, q[0]); if k % 4 == 0 {{ {step} }}; passes = k }} }} catch why {{ print(why) }}
        assert(passes > 50 and passes * 0.7 < len(q) <= passes + 2 and min(q) == 1 and max(q) == 1 and min(old) == 1)
    """
    with mock.patch.dict(os.environ, SUMAC_NATIVE="always"):
        assert "not enough memory" in run(source, None, "--max-memory", "12M").stdout


def test_derivatives_through_random_loops_agree_with_the_interpreter():
    cells = [SETUP]
    for seed in range(FIRST, FIRST + SEEDS // 2):
        program = Programs(seed, is_smooth=True)
        total = "s + t + sum(u * v) + sum(m) + r.gain + sum(r.state)"
        cells += [f"fn work(x) {{ {program.start()}; {program.loop()}; {total} }}"]
        first = "...value_and_grad(work)(0.7), jvp(work, (0.6,), (1.0,))[1]"
        cells += [f"print({first}, ...vmap(work)([0.5, 0.8]), grad(grad(work))(0.7), sep=',')"]
    interpreted, compiled = transcript(cells, "never"), transcript(cells, "always")
    for at in range(2, len(cells), 2):
        assert compiled[at][1] == interpreted[at][1] is None, cells[at - 1]
        expected, got = (
            [float(part) for part in way[at][0].splitlines()[0].split(",")] for way in (interpreted, compiled)
        )
        assert got == pytest.approx(expected, rel=1e-11, abs=1e-13, nan_ok=True), cells[at - 1]


PROGRAMS = {
    "a warning late in a loop": "c = ones(3, 1); t = 0.0; for k in 0..9 { t += sum(if k > 5 { c + ones(3) } else { c }) }; t",
    "no warning for a short slice that varies": """
        v = zeros(9, dtype=f32); for k in 0..9 { v[:k] += f64(k) }
        v""",
    "a derivative that becomes NaN": "t = 0.0; for k in 0..9 { t += grad(x => sqrt(x * x))(6.0 - k) }; t",
    "an unused infinite slope": """
        fn f(x) { y = x; for k in 0..9 { y = sqrt(y) + 0 * k }; y[1] }
        grad(f)([0.0, 2.0])""",
    "a write that fails half way": """
        x = zeros(2000); fn fill(x, k) { x[k] = 1; x[k * 300] = 2; x }
        try { for k in 0..9 { x = fill(x, k) } } catch message { print(message) }
        sum(x)""",
    "a function that is defined anew": "f(x) = x; g(x) = f(x); t = 0; for k in 0..9 { t += g(k); f(x) = t + x }; t",
    "a name that a callee reads while the loop writes it": "t = 1; g() = t + 1; for k in 0..9 { t += g() }; t",
    "a shape that changes": "x = ones(1); for k in 0..9 { x = concat([x, x[-1:] * 2]) }; x",
    "rows appended to nothing": "h = []; for k in 0..9 { if k % 2 == 0 { h = append(h, [k, k / 2]) } }; h",
    "a history made in a callee": """
        fn run(n) { h = []; for k in 0..n { h = append(h, k * 0.5) }; sum(h) + len(h) }
        [run(n) for n in 0..9]""",
    "a window that is clipped at the end": "x = 1.0 * (0..8); [sum(x[k:k + 3]) for k in 0..9]",
    "a sieve": "p = ones(90, dtype=bool); for i in 2..90 { if p[i] { for j in range(i * i, 90, i) { p[j] = false } } }; sum(p)",
    "a while under an index": """
        fn steps(n) { c = 0; while n > 1 { n = if n % 2 == 0 { n // 2 } else { 3 * n + 1 }; c += 1 }; c }
        t[i in 1..9, j in 0..5] := steps(i + j); (t, sum[i in 1..40](steps(i) * 0.5), vmap(steps)(1..20))""",
    "a failure in one item": "fn f(n) { while n < 40 { n *= 2 }; [1, 2][n // 70] }; t[i in 1..150] := f(i); t",
    "higher derivatives through a loop": """
        fn f(x) { for k in 0..9 { x[k % 2] = if x[0] > 1 { sin(x[1]) * x[0] } else { x[0]^2 + 1 } }; x[0] * x[1] }
        g(t) = f([t, 2 * t]); (round(hessian(f)([0.3, 0.4]), 9), round(grad(grad(grad(g)))(0.3), 8))""",
    "a second derivative past an unused infinite slope": """
        fn f(x) { y = x; for k in 0..9 { y = sqrt(y) + 0 * k }; y[1] }
        round(hessian(f)([0.0, 2.0]), 12)""",
    "comprehensions": """
        kinds(t) = [f"{x.dtype} {(x * f32(1)).dtype} {(x * i32(1)).dtype}" for x in t]
        print([k * k for k in 0..40 if k % 7 > 4], [[k, k / 2] for k in 0..9], [if k < 6 { k } else { k / 2 } for k in 0..9])
        print(kinds((k for k in 0..6)), kinds((if k < 4 { 0.5 * k } else { f32(k) } for k in 0..6)), (k > 3 for k in 0..6))
        print(concat([[k, 1] for k in 0..6]), grad(a => sum([if k > 3 { a * k } else { 1.0 * k } for k in 0..9]))(2.0))
        try { [[k, 1][:2 - k // 7] for k in 0..9] } catch message { message }""",
    "draws for a batch": """
        seed(1); x = zeros(4); m = zeros(2, 4)
        for k in 0..9 { x = vmap(a => if rand() < 0.5 { a } else { a + 1 })(x); m[i, j] := m[i, j] + x[j] * randn() + rand(2)[i] }
        for k in 0..9 { x += vmap(a => { for j in 0..k { a += rand() }; a + choice(3) + randint(k + 1) })(x) / 9 }
        (x, m, rand())""",
    "sequences side by side": """
        t = []; x = 1.5 * (0..9)
        for k, (a, b) in enumerate(zip(x, 0..7)) { if k == 2 { continue }; t = append(t, k * a + b); x[k + 1] = 0 }
        for pair in zip(t, enumerate(flip(t))) { print(pair) }
        for c, k in zip("sumac", (1, 2.5, 3, 4)) { print(c, k) }
        for n in 0..9 { for a, b in zip(t[:n], x[n:]) { x[0] += a * b } }
        (t, x)""",
    "a derivative through a history": """
        fn f(a) { h = [[a, 1]]; for k in 0..700 { if k % 3 > 0 { h = append(h, sin(h[-1]) + a / len(h)) } }; sum(h^2) }
        round(grad(f)(0.3), 6)""",
    "ranges that vary": """
        a = sin(outer(1..13, 2..14)); t = []
        for k in 0..11 {
          a[i in k + 1..12, j in k..12] -= a[i, k] * a[k, j] / 9; x[i in k..12] := a[i, k]; row = a[k]
          t = append(t, [sum[i in 0..k](a[k, i] * 2 * row[i]), argmax[i in k..12](row[i]), mean[i in 0..k + 1](row[i]), norm(x)])
        }
        t""",
    "a filter whose window is cut short": "x = 1.0 * (0..9); w = [1, 2, 3]; t = 0; for k in 0..9 { t += sum[j](w[j] * x[k + j]) }; t",
    "reflections": """
        a = cos(outer(1..21, 1..21)) + eye(20)
        for k in 0..19 { v = a[k:, k]; v[0] += norm(v); a[k:, k:] -= v[:, none] * (a[k:, k:].T @ softmax(v)) * mean(v) }
        a""",
    "a new array that is written with itself": """
        a = linspace(0, 1, 40); t = 0
        for k in 0..9 { b = a * 1.01 + k; b[::-1] = b; a = b; b = a / 3; b[::-1] = b * b - b; a += b; b = 0 }
        for k in 0..9 { m = a > 9 * k; m[::-1] = m & (a < 500); t += sum(m * (0..40)) }
        (a, t)""",
    "a stencil in place": "u = sin(outer(0..9, 0..20)); for k in 0..9 { u[1:-1, 2:] += u[2:, :-2] / 2 - u[:-2, 1:-1] }; u",
    "choices and shuffles": "seed(1); t = zeros(4); for k in 0..20 { t[choice(4, p=softmax(t))] += permutation(5)[k % 5] / 9 }; t",
    "lengths at every scale": "t = []; for e in range(-300, 300, 50) { x = 10.0^e * (0..70); t = append(t, [norm(x), std(x), std(0 * x)]) }; t",
    "a message that is formatted": 'try { for k in 0..9 { assert(k < 7, f"{k} is too much") } } catch message { message }',
    "two histories, one of which is kept": """
        a = [1.0]; b = [2]
        for k in 0..9 { old = a; a, b = append(a, k / 2), append(b, k); old = append(old, -1); b[-1] += i64(sum(old) + sum(a)) }
        (a, b, old)""",
    "recurrences": """
        d = sin(outer(1..10, 1..31)); x = 1.0 * (0..30)
        for i in 1..9 { for j in -5..29 { d[i, j + 1] = d[i, j] / 2 + d[i - 1, j]; x[j] += x[j - 1]; if j == 7 { x[j] = 0 } } }
        for j in 1..9 { d[j, j] = d[j - 1, j - 1] + d[j - 1, j] }
        (d, x)""",
    "long rows at every alignment": """
        a = sin(outer(1..4, 1..251)); b = f32(a)
        for k in 0..40 { a[1, k:-1 - k // 3] += a[2, k + 1:250 - k // 3] / 3; b[0, k:] *= b[2, k:] + 1 }
        (sum(a * a), sum(b * b), a[1, ::7])""",
    "short sorts and searches at zeros, ties and NaN": """
        x = [0.0, -0.0, nan, 1.0, -inf, 1.0, -0.0, inf]; seen = []
        for k in 0..9 {
            x = roll(x, 3); y = sort(x); places = [argsort(x), argsort(x, descending=true), argsort(i64(x > 0))]
            found = [searchsorted(y, x), searchsorted(y[:-1], nan_to_num(x), side="right"), searchsorted(y[:-1], y[-2] * x)]
            seen = append(seen, concat([1 / y, 1 / sort(x, descending=true), ravel(places), ravel(found)]))
        }
        print(f"{seen!r}", sum(nan_to_num(seen, posinf=9, neginf=-7) * (1..seen.shape[1] + 1)))
        try { for k in 0..9 { searchsorted([1.0, 6 - k], 2.0) + choice(2, p=[k / 9, 0.5]) } } catch message { message }""",
    "running sums that overflow": """
        m = [1, 2; 3, 4]; try { for k in 0..999 { m = cumsum(m, axis=1) + m.T } } catch message { print(message) }
        m""",
    "a row times a transposed matrix": """
        w = sin(outer(1..21, 2..22)).T; h = ones(1, 20); for k in 0..9 { h = tanh(h @ w) }
        sum(h) * 1e15""",
    "an overflow on one side of a branch": """
        n = 1; try { for k in 0..99 { n = if n < 2^61 or k > 90 { 3 * n + 1 } else { n - n // 2^60 } } } catch message { print(message) }
        n""",
    "mutual recursion": """
        even(n) = if n == 0 { true } else { odd(n - 1) }; odd(n) = if n == 0 { false } else { even(n - 1) }
        [even(n) for n in 0..12]""",
    "recursion over nested tuples": """
        fn total(t, depth) { if depth == 0 { t } else { total(t[0], depth - 1) + total(t[1], depth - 1) } }
        [total(((k, 1), (2, k / 2)), 2) for k in 0..9]""",
    "the solvers": """
        print(minimize(p => (1 - p[0])^2 + 100 * (p[1] - p[0]^2)^2, [-1.0, 1.0]).x)
        odeint((y, t) => [y[1], -sin(y[0])], [1.0, 0.0], linspace(0, 9, 4))""",
}


LARGE = [
    "u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])",
    "u = tanh(u + sin(v) * exp(-u * u)) / (1 + abs(v)^1.7); v = where(u > v, log1p(abs(u)), v[::-1, ::-1])",
    "u[:, ::2] = cos(u[:, ::2] + v[0, ::2]); v[1:] = sigmoid(v[:-1] * u[1:, :1]); u = roll(u, 3, axis=1)",
    "w = sin(u.T) + v.T; u = (w * w).T; t += max(abs(u - v)) + min(u)",
    "mask = u > 0.3; u = where(mask, exp(-u), v); v = where(mask, u, -v); t += sum(mask)",
    "c = reshape(u, 2, len(u) // 2, -1); c[:, 1:, 1:] = erf(c[::-1, :-1, :-1]); u = reshape(c, u.shape)",
    "c = reshape(u, -1, 2, 1); c = atan2(sin(c * 2), c[:, ::-1]) + c[:, :1]; u = reshape(c, u.shape); t += max(exp(c) * c[:, 1:])",
    "d = u - v; s = d^2 + 1; e = exp(-s); u = d / s + e * sin(s * e) - e; v[1:] = u[1:]^2 / (1 + u[1:]^2); d, s, e = 0, 0, 0",
    "s = u^2 + v^2; u, v = u - v / (2 + s), v + u / (2 + s); d = u - v; u[1:] = (d * u * v)[:-1]; v = d * v - u; s, d = 0, 0",
    "u = softmax(u * 9, axis=1) + cumsum(v, axis=0) / 99; t += max(sin(u - v) * (u - v) + cos(u - v))",
    "u = atan2(u, v) + f64(exp(f32(v))); assert(k < 7); v = u / 2",
]


@pytest.mark.parametrize(
    ("shape", "dtype"), [((70, 61), "f64"), ((4, 1100), "f32"), ((2000, 3), "f64"), ((40, 3400), "f64")]
)
def test_loops_over_large_arrays_leave_what_the_interpreter_leaves(shape, dtype):
    start = f"seed(2); u = rand({shape}, dtype={dtype}); v = u * u - 0.5; t = 0"
    # A running sum has one order, however the elements lie.
    shown = "print(t, ...(cumsum(ravel(f64(x) * rand(x.shape)))[-1] * 1e15 for x in (u, v)))"
    assert_alike([cell for body in LARGE for cell in (start, f"for k in 0..9 {{ {body} }}", shown)])


def test_a_large_sum_in_a_compiled_loop_is_accurate_and_ignores_the_threads():
    source = """
        seed(3); x = rand(300001); y = f32(x); sums = []
        for k in 1..41 { sums = append(sums, [x @ x * k, sum(exp(x / k)), sum(y * k)]) }
        print(max(abs(sums[-1] / [sum(x * x) * 40, sum(exp(x / 40)), sum(x) * 40] - 1) / [1e-15, 1e-15, 3e-7]) < 1)
        print(sum(sums * 1e15, axis=0)[0], f"{sums[-1, 1]:.17e} {sums[-1, 2]:.17e}")"""
    outputs = {run(source, None, "--threads", str(threads)).stdout for threads in (1, 2, 3)}
    assert len(outputs) == 1
    assert outputs.pop().startswith("true")


def test_chosen_programs_leave_what_the_interpreter_leaves():
    answers = assert_alike([f"print({{{source}}})" if "\n" not in source else source for source in PROGRAMS.values()])
    assert [name for name, (_, error) in zip(PROGRAMS, answers, strict=True) if error] == ["a failure in one item"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x = tanh(m @ x) + randn(3)", "machine code for the loop at line 2\n"),
        (
            "x += 1; if k % 50000 == 0 { print(k) }",
            "machine code for the loop at line 2, but for line 2: `print` has an effect",
        ),
        ("x[k % 3::2] = flip(x[k % 3::2])", "machine code for the loop at line 2\n"),
        ("for j, y in enumerate(x) { x[j] = y / 2 }", "machine code for the loop at line 2\n"),
        ("y = [j / 2 for j in 0..100000]; break", "machine code for the loop at line 2\n"),
        (
            "big = sin(big + 1) / max(abs(big - 2))",
            "machine code for the loop at line 2\n" if HAS_VECTORS else TOO_LARGE,
        ),
        ("x += sum(reshape(big * k, -1, 3), axis=0); big += 1", TOO_LARGE),
        ("x += (big * k)[5]", TOO_LARGE),
        ("big = ravel(reshape(big, -1, 3) / 2 + [1, 2, 3])", TOO_LARGE),
        ("x += sum(reshape(big, 500, -1).T * k)", TOO_LARGE),
    ],
)
def test_explain_says_what_was_compiled_and_why_not(body, expected):
    passes = 100 if "big" in body else 100_000
    assert (
        expected
        in run(f"m = eye(3); x = ones(3); big = zeros(135000)\n:explain for k in 0..{passes} {{ {body} }}").stdout
    )


@pytest.mark.parametrize("dialect", ["stablehlo", "linalg"])
def test_an_imported_loop_is_compiled(dialect):
    source = f"""
        fn f(x) {{ n = 0; while x[0] < 900 {{ x = if n % 3 == 0 {{ x + 1 }} else {{ sin(x) / 9 + x }}; n += 1 }}; x * n }}
        write_text("m.mlir", to_{dialect}(f, zeros(3))); g = load("m.mlir").main
        :explain g([0.0, 1, 2])
        assert(allclose(g([0.0, 1, 2]), f([0.0, 1, 2])))"""
    assert "\nmachine code for a module's loop" in run(source).stdout
