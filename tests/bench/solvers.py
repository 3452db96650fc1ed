"""The solvers beside SciPy's: how many published problems each solves with no options, and how long some jobs take.

`solvers.py solved` and `solvers.py times` print one of the two Markdown tables.
"""

import statistics
import sys
import timeit
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import solver_problems as problems
from measure import run, timed
from scipy import integrate, optimize
from solver_problems import in_python, in_sumac


@dataclass
class Case:
    name: str
    call: str
    peer: Callable[[], Any]
    answer: float = np.nan


def constrained(problem: problems.Constrained) -> float:
    kinds = (("eq", problem.eq), ("ineq", problem.ineq))
    constraints = [{"type": kind, "fun": in_python(f"[{text}]")} for kind, text in kinds if text]
    bounds = optimize.Bounds(problem.low, problem.high)
    found = optimize.minimize(in_python(problem.f), problem.start, bounds=bounds, constraints=constraints)
    return float(found.fun) if found.success else np.nan


def squares(residuals: str, start: list[float]) -> float:
    return float(2 * optimize.least_squares(in_python(residuals), start).cost)


def stiff(slope: str, start: list[float], end: float) -> float:
    return float(integrate.odeint(in_python(slope, "x, t"), start, [0, end], mxstep=100_000)[-1, 0])


def integral(f: str, a: float, b: float) -> float:
    return float(integrate.quad(in_python(f), a, b)[0])


def problem_sets() -> Iterator[tuple[str, list[Case], float, float]]:
    """Each with the relative and the absolute error that count as solved."""
    cases = [Case(str(k), p.call(), partial(constrained, p), p.best) for k, p in problems.HOCK_SCHITTKOWSKI.items()]
    yield "Hock and Schittkowski, `minimize`", cases, 1e-6, 1e-6
    cases = [
        Case(name, f"2 * least_squares(x => {in_sumac(f)}, {start}).cost", partial(squares, f, start), best)
        for name, (f, start, best) in problems.MORE_GARBOW_HILLSTROM.items()
    ]
    yield "Moré, Garbow and Hillstrom, `least_squares`", cases, 1e-6, 1e-12
    cases = [
        Case(name, f"odeint((x, t) => {in_sumac(f)}, {y0}, [0, {end}])[-1, 0]", partial(stiff, f, y0, end), last)
        for name, (f, y0, end, last) in problems.STIFF.items()
    ]
    yield "Stiff equations, `odeint`", cases, 1e-6, 0
    cases = [Case(f, f"quad(x => {f}, {a}, {b})", partial(integral, f, a, b), v) for f, a, b, v in problems.KAHANER]
    yield "Kahaner, `quad`", cases, 1e-8, 0


def solved() -> None:
    print("| Problems | Count | Sumac | SciPy | Sumac misses |\n|---|---|---|---|---|")
    for title, cases, rtol, atol in problem_sets():
        ours = run("\n".join(f"print(try {{ {case.call} }} catch {{ nan }})" for case in cases)).numbers
        found, answers = [ours, [case.peer() for case in cases]], [case.answer for case in cases]
        right = np.isclose(found, answers, rtol=rtol, atol=atol)
        missed = ", ".join(case.name for case, is_right in zip(cases, right[0]) if not is_right)
        print(f"| {title} | {len(cases)} | {right[0].sum()} | {right[1].sum()} | {missed} |", flush=True)


def heat() -> Any:
    def slope(u: np.ndarray, _: float) -> Any:
        return 1e6 * np.diff(u, 2, prepend=0.0, append=0.0) - u**3

    start = np.sin(np.arange(2000.0) ** 2) + 1
    return integrate.odeint(slope, start, [0, 0.1], ml=1, mu=1, rtol=1e-8, atol=1e-10, mxstep=100_000)[-1, 1000]


def predators() -> Any:
    def model(t: np.ndarray, a: float, b: float) -> Any:
        slope = in_python(f"[x1 * ({a} - x2), x2 * (x1 - {b})]", "x, t")
        return integrate.odeint(slope, [1.0, 0.5], t, rtol=1e-8, atol=1e-10)[:, 0]

    t = np.linspace(0, 10, 40)
    return optimize.curve_fit(model, t, model(t, 1.1, 0.9) + 0.01 * np.sin(t**2), [1.0, 1.0])[0][0]


def oscillator() -> Any:
    slope = in_python("[x2, 1000 * (1 - x1^2) * x2 - x1]", "x, t")
    return integrate.odeint(slope, [2.0, 0], [0, 3000], rtol=1e-8, atol=1e-10, mxstep=100_000)[-1, 0]


def valley() -> Any:
    options = {"ftol": 1e-15, "gtol": 1e-10}
    bounds = [(-0.8, 0.8)] * 200
    return optimize.minimize(optimize.rosen, np.zeros(200), jac=optimize.rosen_der, bounds=bounds, options=options).fun


JOBS = [
    Case(
        "Heat equation, 2,000 unknowns",
        "odeint((u, t) => 1e6 * diff(pad(u, 1), 2) - u^3, sin(arange(2000.0)^2) + 1, [0, 0.1])[-1, 1000]",
        heat,
    ),
    Case(
        "Fit through `odeint`",
        """{
        model = (t, p) => odeint((x, t) => [x[0] * (p[0] - x[1]), x[1] * (x[0] - p[1])], [1, 0.5], t)[:, 0]
        t = linspace(0, 10, 40)
        curve_fit(model, t, model(t, [1.1, 0.9]) + 0.01 * sin(t^2), [1, 1]).p[0] }""",
        predators,
    ),
    Case(
        "van der Pol, μ = 1000",
        "odeint((x, t) => [x[1], 1000 * (1 - x[0]^2) * x[1] - x[0]], [2, 0], [0, 3000])[-1, 0]",
        oscillator,
    ),
    Case(
        "Triple integral",
        "quad(x => quad(y => quad(z => cos(x + y * z), 0, 1), 0, 1), 0, 1)",
        lambda: integrate.tplquad(lambda z, y, x: np.cos(x + y * z), 0, 1, 0, 1, 0, 1)[0],
    ),
    Case(
        "Rosenbrock in a box, 200 unknowns",
        "minimize(x => sum(100 * (x[1:] - x[:-1]^2)^2 + (1 - x[:-1])^2), zeros(200), bounds=(-0.8, 0.8)).fun",
        valley,
    ),
]


def one_round(job: Case) -> tuple[float, float, float]:
    """The seconds of Sumac's first call, of a warm one, and of the peer's."""
    ours = run(f"work() = {job.call}\n{timed('work()', 8)}", keep="result")
    np.testing.assert_allclose(np.asarray(ours.result), job.peer(), rtol=1e-4)
    peer = timeit.repeat(job.peer, number=1, repeat=7)
    return ours.numbers[0], statistics.median(ours.numbers[1:]), statistics.median(peer)


def times() -> None:
    print("| Job | First call, ms | Sumac, ms | SciPy, ms | Ratio |\n|---|---:|---:|---:|---:|")
    for job in JOBS:
        # The jobs are short, so the two sides take turns, to meet the same noise.
        first, warm, peer = np.median([one_round(job) for _ in range(9)], axis=0)
        cells = " | ".join(f"{seconds * 1e3:.1f}" for seconds in (first, warm, peer))
        print(f"| {job.name} | {cells} | **{warm / peer:.2f}** |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in (solved, times):
        if sys.argv[1:] in ([], [table.__name__]):
            table()
