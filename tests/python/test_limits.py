"""Every stated limit, at it and past it, with the process's memory and processor time capped."""

import resource
import subprocess

import pytest
from harness import BINARY


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def run_capped(source, *flags):
    return subprocess.run(
        [BINARY, *flags], input=source, capture_output=True, text=True, preexec_fn=capped, check=False
    )


DEPTH = "fn f(n) { if n == 0 { 0 } else { f(n - 1) + 1 } }\n"
WITHIN = {
    "nesting": ("(" * 190 + "7" + ")" * 190, "7"),
    "call depth": (DEPTH + "f(9990)", "9990"),
    "rank": ("zeros((1 for k in 0..32)).ndim", "32"),
    "a long sum": (" + ".join(["1"] * 100_000), "100000"),
    "a long sum of arrays": ("x = ones(5000)\n(" + " + ".join(["x"] * 3000) + ")[0]", "3000.0"),
    "a long literal": ("len([" + "1.5, " * 300_000 + "])", "300000"),
    "a long gradient": ("grad(t => " + " + ".join(["t"] * 50_000) + ")(1.0)", "50000.0"),
    "a huge view": ("broadcast_to(2, (10^6, 10^6))[5, 5]", "2"),
}
PAST = {
    "nesting": ("(" * 100_000 + "7" + ")" * 100_000, "nest"),
    "nested blocks": ("if true { " * 100_000 + "1" + " }" * 100_000, "nest"),
    "nested signs": ("-" * 100_000 + "1", "nest"),
    "call depth": (DEPTH + "f(10001)", "depth"),
    "depth through grad": ("f(t) = grad(f)(t)\nf(1.0)", "deep"),
    "depth through vmap": ("f(t) = vmap(f)([t])[0]\nf(1.0)", "deep"),
    "depth through an index": ("f(t) = sum[i in 0..1](f(t + i))\nf(1.0)", "deep"),
    "rank": ("zeros((1 for k in 0..33))", "32"),
    "rank by indexing": ("x = 1\nwhile true { x = x[none] }", "32"),
    "rank by brackets": ("x = 1\nwhile true { x = [x] }", "32"),
    "one array": ("rand(10^12)", "memory"),
    "a size that overflows": ("zeros(2^40, 2^40)", "memory"),
    "a growing array": ("x = [1.0]\nwhile true { x = concat((x, x)) }", "memory"),
    "growing text": ('s = "ab"\nwhile true { s = s + s }', "memory"),
    "a growing tuple": ("t = (1, 2)\nwhile true { t = (...t, ...t) }", "memory"),
    "many small arrays": ("t = (); x = ones(40)\nwhile true { t = append(t, x + 1) }", "memory"),
    "many texts": ('t = ()\nwhile true { t = append(t, "abc" * 10000) }', "memory"),
    "a chain of tuples": ('t = ()\nwhile true { t = (t, "x" * 2000) }', "memory"),
    "an endless tape": ("grad(t => { while true { t = t * 1.0001 }; t })(1.0)", "memory"),
    "an index space": ("H[i in 0..10^6, j in 0..10^6] := i + j", "memory"),
    "a Jacobian": ("jacobian(sin)(rand(10^5))", "memory"),
}


@pytest.mark.parametrize("name", WITHIN)
def test_within_the_limit(name):
    source, expected = WITHIN[name]
    done = run_capped(source)
    assert (done.returncode, done.stdout.strip()) == (0, expected), done.stderr[:500]


@pytest.mark.parametrize("name", PAST)
def test_past_the_limit(name):
    source, expected = PAST[name]
    done = run_capped(source, "--max-memory", "16M")
    assert done.returncode == 1 and expected in done.stderr and len(done.stderr) < 5000, done.stderr[:500]


def test_an_allocation_that_the_system_refuses_is_an_error():
    done = run_capped("rand(10^9)", "--max-memory", "100G")
    assert done.returncode == 1 and "memory" in done.stderr, done.stderr[:500]


def test_deep_calls_do_not_count_against_memory():
    done = run_capped(DEPTH + "n = f(9990)\nlen([str(k) for k in 0..20000])", "--max-memory", "16M")
    assert (done.returncode, done.stdout.strip()) == (0, "20000"), done.stderr[:500]


def run_under_ulimit(source, megabytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))

    return subprocess.run([BINARY], input=source, capture_output=True, text=True, preexec_fn=limit, check=False)


def test_most_of_a_cap_on_address_space_is_left_for_arrays():
    done = run_under_ulimit("x = zeros(110_000_000); x[5] = 1; x[5]", 1300)
    assert (done.returncode, done.stdout) == (0, "1.0\n"), done.stderr[:500]


@pytest.mark.parametrize(
    "work", ["inv(eye(60))", "svd(eye(60))", "(1j * eye(60)) @ (1j * eye(60))", "[str(k) * 9999 for k in 0..10^8]"]
)
def test_work_that_meets_a_cap_on_address_space_is_an_error(work):
    """Each round takes more of the cap, until the work has no room."""
    for held in range(0, 400, 80):
        done = run_under_ulimit(f"x = zeros({held} << 17); x[:1] = 1; y = {work}", 450)
        assert done.returncode == 0 or (done.returncode == 1 and "memory" in done.stderr), done.stderr[:500]
