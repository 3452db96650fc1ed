"""Calls in both directions: output, errors, interrupts, threads and forks."""

import _thread
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import sumac
from scipy.optimize import minimize, rosen, rosen_der

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
ENDLESS = "k = 0.0; started(); while true { k += 1 }"


@pytest.fixture(autouse=True)
def heeding_ctrl_c():
    """A shell's background job starts out ignoring it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def soon(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_names(s):
    s["b"] = 1
    s.run("a = 2")
    assert dict(s) == {"b": 1, "a": 2} and list(s) == ["b", "a"] and "a" in s and "sum" not in s
    del s["a"]
    for use in (s.__getitem__, s.__delitem__):
        with pytest.raises(KeyError, match="no name `a`"):
            use("a")
    with pytest.raises(sumac.Error, match="not a name"):
        s["a b"] = 1
    with pytest.raises(sumac.Error, match="one expression"):
        s.eval("c = 1")


def test_functions_serve_scipy(s):
    s.run("rosen(x, a=100) = sum(a * (x[1:] - x[:-1]^2)^2 + (1 - x[:-1])^2)")
    both, x = s.eval("value_and_grad(rosen)"), np.linspace(0.5, 2, 5)
    assert np.allclose(both(x)[0], rosen(x)) and np.allclose(both(x)[1], rosen_der(x))
    assert np.allclose(minimize(both, x, jac=True).x, 1, atol=1e-4)
    assert s["rosen"](x, a=0) == sum((1 - x[:-1]) ** 2)
    assert s["rosen"].__name__ == "rosen" and "rosen(x" in repr(s["rosen"])


def test_functions_come_back_as_themselves_and_read_names_late(s):
    s.run("c = 2; scale(x) = c * x^2")
    slope = s.eval("grad")(s["scale"])
    s["c"], s["slope"] = 5, slope
    assert slope(1.0) == 10 and s.eval("grad(slope)(1.0)") == 10
    other = sumac.Session()
    other["f"] = slope
    assert other.eval("f(2.0)") == 20


def test_draws_go_on(s):
    draw = s.eval("() => rand(2)")
    draws = lambda: [*s.eval("rand(2)"), *s.eval("rand(2)"), *draw(), *draw()]
    s.run("seed(1)")
    first = draws()
    s.run("seed(1)")
    assert len(set(first)) == 8 and draws() == first


def test_errors_mark_their_source(s):
    s.run("fn inner(x) {\n  solve(x, [1, 1])\n}")
    f = s.eval("x => inner(x) + 1")
    for k in range(200):
        s.run(f"unrelated = {k}")
    with pytest.raises(sumac.Error, match=r"(?s)singular.*solve\(x, \[1, 1\]\).*\^\^\^.*expression:1") as caught:
        f(np.zeros((2, 2)))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.message) == (str(caught.value), caught.value.message) and "\n" not in copy.message
    with pytest.raises(sumac.Error, match="argument"):
        f(1, 2)
    assert f(np.eye(2)).tolist() == [2, 2]


def test_a_failure_in_an_unused_value_belongs_to_its_own_call(s):
    f = s.eval("x => (x * x, 1)[1]")
    with pytest.raises(sumac.Error, match="overflow"):
        f(np.full(100_000, 2**40))
    assert f(np.ones(100_000, int)) == 1


def test_output_and_warnings(s, capsys, tmp_path):
    s.run('print("a"); for k in 0..5 { show(k, update=true) }')
    s.eval("x => print(x)")("b")
    s.run("6 * 7")
    assert capsys.readouterr().out == "a\n4\nb\n42\n"
    s["path"] = tmp_path / "odd.csv"
    (tmp_path / "odd.csv").write_text("t,v\n1,2.5\n2,n.d.\n3,4\n")
    with pytest.warns(sumac.Warning, match="n.d.") as warned:
        s.eval("load(path)")
    assert warned[0].filename == __file__


def test_plots(s, tmp_path):
    plot = s.eval("plot([1, 2], [3, 4])")
    assert "<svg" in plot._repr_svg_() and str(plot).count("\n") > 5
    s.eval("save")(tmp_path / "p.png", plot)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(sumac.Error, match="another session"):
        sumac.Session()["p"] = plot


def test_python_functions_run_here_and_as_often_as_written(s):
    calls = []
    s["note"] = lambda *args, **named: calls.append((args, named, threading.get_ident())) or len(calls)
    assert s.eval('note(1, "a", k=(2,))') == 1 and calls == [((1, "a"), {"k": (2,)}, threading.get_ident())]
    s.run("total = 0; for k in 0..3000 { total += note() }")
    assert s["total"] == sum(range(2, 3002))
    s["root"] = np.sqrt
    s.run("x = [1.0, 4, 9]; y[i] := root(x[i])")
    assert s["y"].tolist() == s.eval("vmap(root)(x)").tolist() == [1, 2, 3]
    assert s.eval("quad(t => root(t), 0, 4)") == pytest.approx(16 / 3)
    with pytest.raises(sumac.Error, match="`sqrt` is not Sumac code"):
        s.eval("grad(root)(4.0)")


def test_python_functions_may_fail(s):
    s["divide"], s["again"] = (lambda x: 1 / x), (lambda: s.eval("1"))
    with pytest.raises(sumac.Error, match=r"(?s)ZeroDivisionError.*divide\(0\)") as caught:
        s.run("y = divide(0)")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(sumac.Error, match="session is waiting"):
        s.eval("again()")
    s["leave"] = lambda: sys.exit(3)
    with pytest.raises(SystemExit):
        s.run("while true { try { leave() } catch { } }")


@pytest.mark.parametrize("loop", ["k += 1", "k += absolute(1)", "k += 1; print(k)"])
def test_ctrl_c(s, loop, capsys):
    s["absolute"], s["started"] = abs, threading.Timer(0.1, _thread.interrupt_main).start
    with pytest.raises(KeyboardInterrupt):
        s.run(ENDLESS.replace("k += 1", loop))
    assert s["k"] > 0 and s.eval("sum(ones(3))") == 3


def test_ctrl_c_while_waiting_for_a_turn_spares_the_running_call(s):
    started, released = threading.Event(), threading.Event()
    s["hold"] = lambda: started.set() or released.wait(30)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(s.eval, "(hold(), [k for k in 0..3])[0]")
        assert started.wait(30)
        threading.Timer(0.1, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            s.eval("1")
        released.set()
        assert running.result() is True


def test_python_runs_while_sumac_does(s, tmp_path):
    s["path"], started = tmp_path / "stop", threading.Event()
    s["started"] = started.set
    with ThreadPoolExecutor() as pool:
        running = pool.submit(s.run, "started(); while not exists(path) {}")
        assert started.wait(30)
        time.sleep(0.1)
        (tmp_path / "stop").touch()
        running.result()


def test_threads_take_turns(s):
    square = s.eval("k => k * k")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(square, range(2000))) == [k * k for k in range(2000)]


def test_a_session_lets_go_of_threads_and_callables():
    gc.collect()
    before, s = psutil.Process().num_threads(), sumac.Session(threads=5)
    s["f"] = callable_ = lambda: 1
    alive, held = weakref.ref(callable_), s["f"]
    del s["f"], callable_
    assert held() == 1
    del held
    soon(lambda: s.eval("1") and alive() is None)
    s = None
    soon(lambda: psutil.Process().num_threads() <= before)


def in_child(work):
    """What `work` gives or raises in a forked child."""
    ours, theirs = multiprocessing.Pipe()

    def main():
        try:
            theirs.send(work())
        except sumac.Error as error:
            theirs.send(error)

    child = multiprocessing.get_context("fork").Process(target=main)
    child.start()
    try:
        assert ours.poll(60), "the child hangs"
        return ours.recv()
    finally:
        child.kill()


def in_parallel():
    s = sumac.Session(threads=2)
    s["x"] = np.ones((2000, 1000)).T
    return s.eval("sum(x + x) + sum(solve(eye(300), ones(300)))")


@forks
def test_a_forked_child_makes_its_own_sessions(s):
    f, expected = s.eval("x => x"), in_parallel()
    assert in_child(in_parallel) == expected == 4_000_300
    for inherited in (lambda: s.eval("1"), lambda: f(1)):
        assert "make a new session" in str(in_child(inherited))
    assert f(1) == 1


@forks
def test_a_child_of_a_busy_parent_is_told_so(s):
    s["fork"] = lambda: str(in_child(in_parallel))
    assert "forked while Sumac was running" in s.eval("fork()")
