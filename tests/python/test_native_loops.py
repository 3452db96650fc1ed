"""Loops in machine code give what the interpreter gives, errors included, and what CPython gives."""

import os
import random
import time
from unittest import mock

import numpy as np
import pytest
from both_ways import assert_alike
from harness import evaluate, run
from kernels import running_kernel

SEEDS = int(os.environ.get("SUMAC_SEEDS", "150"))
SETUP = """
fn report(v) { print(v, v.dtype, (v * f32(1)).dtype) }
fn ramp(v) { if v < 0 { 0 } else { v * gain } }
fn digits(n) { c = 0; while n > 0 { n = n // 10; c += 1 }; c }
fn halved(v, n) { if n <= 0 { v } else if n == 3 { 1 } else { halved(v, n - 1) + halved(v, n - 2) // 2 } }
fn scaler(by) { v => v * by }
fn pick(a, at) { a[at % len(a)] }
gain = 1.5; third = scaler(1 / 3); settings = {step: 0.25, table: [3, -1, 4]}
"""
ARRAYS = {
    "xs": "[0.5, -1.5, 2.0, nan, -0.0]",
    "ns": "[3, -7, 0, 4611686018427387904, 1]",
    "fs": "f32([0.1, 2.0, -3.0, 4.0, 5.0])",
    "us": "u32([1, 4294967295, 7, 0, 9])",
    "hs": "i32([-2, 2147483647, 5, 1, 0])",
    "bs": "[true, false, true, true, false]",
}
STARTS = ["0", "1", "-5", "0.5", "-2.25", "i64(7)", "f64(3)", "f32(1.5)", "i32(-9)", "u32(11)", "u64(13)", "true"]
RARE = ["9223372036854775807", "-9223372036854775807 - 1", "u64(2)^63", "1e308", "nan", "-inf", "2147483647", "64", "0"]
NAMES = list("abcd")


class Programs:
    """Random loops over a few variables and arrays of every real dtype."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        # Mixing everything fails in the first pass, so a program keeps to a few types and operators.
        self.starts = self.random.sample(STARTS, 2)
        self.arrays = self.random.sample(list(ARRAYS), 2)
        self.operators = ["+", "-", "*", *self.random.sample(["/", "//", "%", "^", "&", "|", "<<", ">>"], 2)]

    def index(self):
        return self.pick(["k % 5", "k % 5", "k % 5", "-1", "k % 5 - 5", "2", "k // 2"])

    def number(self, depth=2):
        if depth == 0:
            element = f"{self.pick(self.arrays)}[{self.index()}]"
            if self.random.random() < 0.05:
                return f"({self.pick(RARE)})"
            return self.pick([*NAMES, "k", "2", "3", "4", f"({self.pick(self.starts)})", element])
        x, y = self.number(depth - 1), self.number(self.random.randrange(depth))
        if self.random.random() < 0.55:
            return f"({x} {self.pick(self.operators)} {y})"
        unary = self.pick(["abs", "sqrt", "sin", "floor", "sign", "-", "f64", "f32", "i64", "i32", "ramp", "third"])
        others = [f"digits(k * {y})", f"pick({self.pick(self.arrays)}, k)", "settings.step", "settings.table[k % 3]"]
        forms = [
            f"({unary}({x}))",
            f"({unary}({x}))",
            f"halved({x}, k % 7)",
            f"{self.pick(['max', 'min', 'maximum'])}({x}, {y})",
        ]
        forms += [f"(if {self.truth()} {{ {x} }} else {{ {y} }})", f"({self.truth()})", f"({x} ^ 2)"]
        return self.pick([*forms, self.pick([*others, "grid[k % 2, -1]", "cube[1, k % 2, 0]"])])

    def truth(self):
        test = f"{self.number(0)} {self.pick(['<', '<=', '==', '!=', '>', '>='])} {self.number(0)}"
        return self.pick([test, test, f"not {test}", f"{test} and k % 2 == 0", f"{test} or bs[k % 5]", "0 < k < 4"])

    def statement(self, depth=1):
        name, update = self.pick(NAMES), self.pick(["=", "=", "+=", "-=", "*="])
        forms = [f"{name} {update} {self.number()}"] * 4 + [f"{name}, a = a, {name}"]
        forms += [f"{self.pick(self.arrays)}[{self.index()}] {update} {self.number(1)}"] * 2
        forms += [f"grid[k % 2, 1] {update} {self.number(1)}", f"cube[1, k % 2, 0] {update} {self.number(1)}"]
        forms += [self.pick([f"kept = {self.arrays[0]}", f"if k == 5 {{ print({name}) }}", "grid = grid.T"])]
        if depth:
            forms += [f"if {self.truth()} {{ {self.statement(0)} }} else {{ {self.statement(0)} }}"]
            forms += [f"if {self.truth()} {{ {self.pick(['break', 'continue', 'continue'])} }}"]
            forms += [f"for j in 0..k % 3 {{ {name} += j; {self.statement(0)} }}"]
            forms += [f"for j in range(k, 0, -2) {{ {name} += j }}"]
            forms += [f"for item in {self.pick(self.arrays)} {{ {name} += item }}"]
            forms += [f"n = k; while n > 0 {{ n -= 2; {self.statement(0)} }}"]
        return self.pick(forms)

    def lines(self):
        start = [f"{name} = {self.pick(self.starts)}" for name in NAMES] + [f"{k} = {v}" for k, v in ARRAYS.items()]
        start += ["grid = [1.0, 2.0; 3.0, 4.0]; cube = ones(2, 2, 2); kept = 0"]
        loop = f"for k in 0..{self.pick([9, 12])} {{ {'; '.join(self.statement() for _ in range(3))} }}"
        shown = "; ".join(f"report({name})" for name in NAMES) + f"; print({', '.join(ARRAYS)}, grid, cube[1], kept)"
        start = "; ".join(start)
        return [start, loop, shown, f"fn work() {{ {start}; {loop}; {shown} }}", "work()"]


def test_random_loops_leave_what_the_interpreter_leaves():
    cells = [SETUP, *(line for seed in range(SEEDS) for line in Programs(seed).lines())]
    errors = [error for _, error in assert_alike(cells)[2::5]]
    assert 0.2 < errors.count(None) / SEEDS < 0.9, "some loops should finish, and some fail"


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a):
        corner, row[0] = row[0], i + 1
        for j, y in enumerate(b):
            corner, row[j + 1] = row[j + 1], min(row[j + 1] + 1, row[j] + 1, corner + int(x != y))
    return row[-1]


def xorshift(count):
    state = 88172645463325252
    for _ in range(count):
        state ^= (state << 13) % 2**64
        state ^= state >> 7
        state ^= (state << 17) % 2**64
    return state


A, B = np.random.default_rng(0).integers(0, 4, (2, 300))
LOOPS = {
    "edit distance": (
        """row = 0..len(b) + 1
        for i in 0..len(a) {
            corner, row[0] = row[0], i + 1
            for j in 0..len(b) {
                corner, row[j + 1] = row[j + 1], min(min(row[j + 1], row[j]) + 1, corner + (a[i] != b[j]))
            }
        }
        row[-1]""",
        edit_distance(A, B),
    ),
    "floored division": (
        "t = 0; for k in -30000..30000 { t += k // 7 * 3 + k % 8 - k % (a[k % 300] + 1) + k // -5 }; t",
        sum(k // 7 * 3 + k % 8 - k % (int(A[k % 300]) + 1) + k // -5 for k in range(-30000, 30000)),
    ),
    "wrapping": (
        "s = u64(88172645463325252); for k in 0..50000 { s = xor(s, s << 13); s = xor(s, s >> 7); s = xor(s, s << 17) }; s",
        xorshift(50000),
    ),
    "a sum that changes type": (
        "t = 0; for k in 0..60000 { t += if k < 50000 { k } else { k / 4 } }; t",
        sum(k if k < 50000 else k / 4 for k in range(60000)),
    ),
    "recursion": ("fn fib(n) { if n < 2 { n } else { fib(n - 1) + fib(n - 2) } }; fib(25)", 75025),
    "recursion over an array, with two result types": (
        """fn total(x, i, j) {
            if j - i > 1 { return total(x, i, (i + j) // 2) + total(x, (i + j) // 2, j) }
            if x[i % 300] == 0 { 0.5 } else { x[i % 300] }
        }
        total(a, 0, 60000)""",
        200 * np.where(A == 0, 0.5, A).sum(),
    ),
    "no aliasing": (
        "x = zeros(3); for k in 0..50000 { old = x; x[0] += 1; x[1] += x[0] - old[0] }; x[1]",
        50000,
    ),
}


@pytest.mark.parametrize("name", LOOPS)
def test_long_loops_agree_with_cpython(name):
    body, expected = LOOPS[name]
    assert evaluate("work(a, b)", f"fn work(a, b) {{\n{body}\n}}", a=A, b=B) == expected


def test_an_overflow_late_in_a_loop_is_an_error_at_its_place():
    done = run("t = 0\nfor k in 0..10000000 { t += k * k * k }", may_fail=True)
    assert done.returncode == 1 and "overflow" in done.stderr and "case.sm:2:26" in done.stderr


def test_compiled_recursion_stops_at_the_limit_on_depth():
    source = (
        "fn down(n) { if n == 1 { 1 } else { 1 + down(n - 1) } }\nfor k in 0..6 { print(down(10000)) }\ndown(10001)"
    )
    done = run(source, may_fail=True)
    assert done.stdout == "10000\n" * 6 and "nested too deep" in done.stderr


def test_a_closure_that_calls_its_twin_is_not_taken_to_call_itself():
    source = """
    fn make(step) { n => if n == 0 { 0 } else { step + f(n - 1) } }
    f = make(1); g = make(100)
    print(sum([f(5000) for k in 0..9]), sum([g(10) for k in 0..9]))"""
    assert run(source).stdout == "45000 981\n"


@pytest.mark.parametrize(
    "loop",
    [
        "pair = (1, 2); k = 0; while true { k += 1; if k % 6 == 0 { item = pair[0] } }",
        f"fn long(x) {{ {'x = gamma(x)^0.7; ' * 400} x }}; x = 1.5; while true {{ x = long(x) }}",
    ],
    ids=["one that keeps leaving its machine code", "one that calls a long function"],
)
def test_a_compiled_loop_can_be_interrupted(loop):
    with mock.patch.dict(os.environ, SUMAC_NATIVE="always"), running_kernel() as kernel:
        request = kernel.start_cell(f"print(1); {loop}")
        time.sleep(0.5)
        kernel.control("interrupt_request")
        assert "interrupted" in kernel.answer(request).reply["evalue"]


def test_hot_loops_are_compiled_and_short_ones_are_not():
    plan = "f(v) = v / 2; t = 0.0; x = ones(5)\n:explain for k in 0..{} {{ t += f(x[k % 5]) }}"
    assert "machine code" in run(plan.format(100_000)).stdout
    fib = "fib(n) = if n < 2 { n } else { fib(n - 1) + fib(n - 2) }\n:explain fib(25)"
    assert "machine code for `fib`" in run(fib).stdout
    assert "machine code" not in run(plan.format(100)).stdout
