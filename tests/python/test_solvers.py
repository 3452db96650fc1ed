"""The solvers against closed forms, published answers and SciPy. `tests/transcripts/solvers.txt` has their errors."""

import math
import sys

import numpy as np
from harness import ROOT, evaluate, run
from numpy import arccos, cos, exp, log, pi, sin, sqrt
from scipy import optimize

sys.path.append(str(ROOT / "tests" / "bench"))
import solver_problems as problems

RNG = np.random.default_rng(5)
P, Q = RNG.normal(size=(8, 3)), RNG.normal(size=8)


def check(cases, rtol, atol=0):
    found = evaluate(list(cases), P=P, Q=Q)
    for (code, expected), value in zip(cases.items(), found):
        np.testing.assert_allclose(value, expected, rtol=rtol, atol=atol, err_msg=code)


def test_constraints_of_hock_and_schittkowski():
    chosen = [problems.HOCK_SCHITTKOWSKI[number] for number in (4, 8, 15, 33, 61)]
    check({problem.call(): problem.best for problem in chosen}, 1e-8)


def test_kinks_bounds_and_fits():
    chebyshev = optimize.linprog([0, 0, 0, 1], np.c_[np.r_[P, -P], -np.ones(16)], np.r_[Q, -Q], bounds=(None, None))
    cases = {
        "minimize(z => max(abs(P @ z - Q)), zeros(3)).fun": chebyshev.fun,
        "minimize(z => z + 1 / z, 1500, bounds=(1e-9, inf)).x": 1,
        "minimize(sqrt, 0.5, bounds=(0, 1)).x": 0,
        'minimize(z => floor(10 * (z - 3)^2), 0, method="nelder-mead").fun': 0,
        "nnls(P, Q)": optimize.nnls(P, Q)[0],
        "least_squares(z => P @ z - Q, zeros(3), bounds=(-0.1, 0.2)).x": optimize.lsq_linear(
            P, Q, (-0.1, 0.2), "bvls"
        ).x,
        "curve_fit((t, p) => p[0] * exp(p[1] * t), 2011..2016, 3 * exp(0.2 * (0..5)), [1, 0]).p[1]": 0.2,
    }
    check(cases, 1e-8, 1e-12)


def test_models_whose_slope_meets_zero_times_infinity():
    x, rise = np.array([0, 1, 2, 4, 8, 16.0]), np.array([0, 0.21, 0.48, 0.8, 0.93, 0.99])
    fits = [
        ("p[0] / (1 + (p[1] / x)^p[2])", rise, [1, 1, 1]),
        ("p[0] * exp(-(x / p[1])^p[2])", 1 - rise, [1, 1, 0.5]),
        ("sqrt(p[0] * x)", rise, [1]),
    ]
    cases = {"root(p => sqrt(p * [0, 1]) + [p[0] - 1, -2], [2, 1])": [1, 4]}
    for model, y, start in fits:
        peer = eval(f"lambda x, *p: {model.replace('^', '**')}")
        with np.errstate(divide="ignore"):
            p, cov = optimize.curve_fit(peer, x, y, start, ftol=1e-14, xtol=1e-14)
        call = f"curve_fit((x, p) => {model}, {x.tolist()}, {y.tolist()}, {start})"
        cases |= {f"{call}.p": p, f"{call}.stderr": sqrt(np.diag(cov))}
    check(cases, 1e-5)
    assert run("\n".join(f"print({code})" for code in cases)).stderr == ""


def test_linear_and_quadratic_programs():
    expected = optimize.linprog(Q[:3], P, abs(Q), [[1, 1, 1]], [0.1], (-1, 1))
    rest = "abs(Q), [[1, 1, 1], [2, 2, 2]], [0.1, 0.2], (-1, 1)"
    cases = {
        f"linprog(Q[:3], sparse(P), {rest}).x": expected.x,
        f"grad(c => linprog(c, P, {rest}).fun)(Q[:3])": expected.x,
        "quadprog(P.T @ P, -Q @ P, bounds=(0, none)).x": optimize.nnls(P, Q)[0],
        "linprog([1e-6, 1e6], [[-1e-6, -2e6]], [-1]).fun": 0.5,
    }
    check(cases, 1e-9, 1e-12)


def test_small_terms_count_beside_large_ones():
    cases = {
        "minimize(z => (z[0] - 1e7)^2 + z[1]^2, [1e7, 0], ineq=z => z[0] - 1e7 + z[1] - 2).x - [1e7, 0]": [1, 1],
        "minimize(z => (z[0] * 1e15 - 2)^2 + (z[1] - 2)^2, [0, 0], eq=z => 2 - z[0] * 1e15 - z[1]).x": [1e-15, 1],
        "quadprog(eye(2), [-1e6, -0.5], [[1, 1]], [1e6]).x": [1e6 - 0.25, 0.25],
        "quadprog(eye(2), [-1e9, -0.5], bounds=(0, 1)).x": [1, 0.5],
        "linprog([1e9, -1, -2], [-1, 1, 1; 0, 1, 3], [4, 6]).x": [0, 3, 1],
        "linprog([-1, -2, -1], [1, 1, 0; 1, 3, 0; 0, 0, 1], [4, 6, 1e12]).x": [3, 1, 1e12],
        "linprog([-1e12, -1e12, -1], eye(3), [1, 1, 1]).x": [1, 1, 1],
    }
    check(cases, 1e-6)
    assert "unbounded" in run("linprog([1e12, -1], [-1, -1; 1, 0], [-1, 2])", may_fail=True).stderr


def test_derivatives_at_active_bounds_and_constraints():
    cases = {
        "jacobian(c => minimize(z => sum((z - [2, c])^2), [0, 0], bounds=(0, [c, 9])).x)(0.5)": [1, 1],
        "grad(grad(r => minimize(z => sum(z), [1, 0], eq=z => z @ z - r).fun))(2.0)": sqrt(2) / 4 * 2**-1.5,
        "grad(c => least_squares(z => [z[0] - c, z[1] + c, z[0] - z[1]], [1, 1], bounds=(0, none)).x[0])(1.0)": 0.5,
    }
    check(cases, 1e-8)


def test_integrals_see_switches_and_narrow_lines():
    cases = {
        "quad(w => 1e-3 + exp(-(w - 656.28)^2 / 0.005) / sqrt(0.005 * pi), 400, 800)": 1.4,
        "quad(x => f64((x - 0.3)^2 < 1e-12), 0, 1)": 2e-6,
        "quad(x => 500 * (abs(x - 1234.5) < 1e-3), -inf, inf)": 1,
        "quad(floor, 0, 10.5)": 50,
        "quad(x => exp(-x^2 / 2), 38, inf) < 1e-300": True,
        "quad(x => if 0.3 < x < 0.30001 { quad(y => y, 0, 1) } else { 0 }, 0, 1)": 5e-6,
        "grad(k => quad(x => 1 + k * sin(2000 * x), 0, 3))(0.0)": (1 - cos(6000)) / 2000,
        "grad(c => quad(x => f64(x < c), -1, 1))(0.0)": 1,
        "grad(grad(c => quad(x => abs(x - c), 0, 1)))(0.3)": 2,
        "grad(k => quad(x => quad(y => exp(k * x * y), 0, x), 0, 1))(0.0)": 1 / 8,
    }
    check(cases, 1e-8)


def test_equations_do_not_depend_on_units():
    cases = {
        "odeint((y, t) => [-y[0], y[2], -y[1]], [1e9, 1e-12, 0], [0, 6])[1]": [
            1e9 * exp(-6),
            1e-12 * cos(6),
            -1e-12 * sin(6),
        ],
        "odeint((y, t) => 1e9 * (1 - y), 0, 1.7e9 + [0, 1])[1]": 1,
    }
    check(cases, 1e-7)


def test_equations_stop_at_switches():
    cases = {
        "odeint((y, t) => where(t % 1 < 1e-6, 1e6, 0), 0, [0.5, 3.5])[1]": 3,
        "odeint((y, t) => f64(sin(t) > 0.99999999), 0, [0, -10])[1]": -2 * arccos(0.99999999),
        "odeint((y, t) => [y[1], -y[0], f64(y[0] > 0.999)], [0, 1, 0], [0, 3])[1, 2]": 2 * arccos(0.999),
        "grad(p => odeint((y, t) => (t < p[0]) + 5 * (t > p[1]), 0, [0, 1])[1])([0.5, 0.5])": [1, -5],
        "grad(k => odeint((y, t) => if y < 2 { k * y } else { y / 2 }, 1, [0, 1])[1])(1.0)": sqrt(np.e / 2) * log(2),
        "grad(grad(c => odeint((y, t) => y * (t < c), 1, [0, 1])[1]))(0.3)": exp(0.3),
    }
    check(cases, 1e-6)


def test_jumps_move_in_functions_that_cannot_be_listed():
    """The `while` hides the comparisons. A choice by `argmax` is a switch too."""
    hidden = "{ n = 0; while n < 1.5 + t / 9 { n += 1 }; 0 * n }"
    cases = {
        f"grad(c => quad(t => {hidden} + if t < c {{ exp(t) }} else {{ 0 }}, 0.1, 0.9))(0.3)": exp(0.3),
        f"grad(c => quad(t => {hidden} + (t > c) + (t > 0.5), -0.9, 0.9))(0.0)": -1,
        f"grad(c => quad(t => {hidden} + abs(t - c), 0.1, 0.9))(0.3)": -0.4,
        f"grad(c => odeint((y, t) => {hidden} + y * (t < c), 1, [0.1, 0.9])[1])(0.3)": exp(0.2),
        f"grad(k => odeint((y, t) => {hidden} + if y < 2 {{ k * y }} else {{ y / 2 }}, 1, [0, 1])[1])(1.0)": (
            sqrt(np.e / 2) * log(2)
        ),
        f"grad(b => quad(t => {hidden} + (t > 0.4), 0, b))(0.9)": 1,
        f"grad(c => quad(t => {hidden} + (t > c), 0, 0.9, points=c))(0.4)": -1,
        "grad(c => quad(t => [1, 5, 2][argmax([c, t, 0])], 0, 1))(0.3)": -4,
        "grad(c => odeint((y, t) => [1, 5][argmin([y, c])], 0, [0, 1])[1])(0.3)": -4,
    }
    check(cases, 1e-6)
    tie = run(f"grad(c => quad(t => {hidden} + (t > c) + (t > 0.5), 0, 1))(0.5)", may_fail=True)
    assert "several comparisons switch" in tie.stderr


def test_jumps_move_where_nothing_is_compared():
    """Friction reverses once, at `turn`. Before and after, the motion is harmonic about -c and c."""
    c = 0.05

    def slid(c):
        turn, reach = np.arctan2(0.5, 1 + c), np.hypot(0.5, 1 + c) - c
        return c + (reach - c) * cos(1 - turn)

    slope = (slid(c + 1e-6) - slid(c - 1e-6)) / 2e-6
    cases = {
        f"grad(c => odeint((y, t) => [y[1], -y[0] - {friction}], [1, 0.5], [0, 1])[1, 0])({c})": slope
        for friction in ("c * y[1] / abs(y[1])", "copysign(c, y[1])")
    }
    cases |= {
        "grad(c => odeint((y, t) => angle(exp(3j * (t + c))), 0, [0, 1.5])[1])(0.3)": 4.5 - 2 * pi,
        "grad(c => quad(t => angle(exp(3j * (t + c))), 0, 1.5))(0.3)": 4.5 - 2 * pi,
        "grad(c => quad(t => log(exp(3j * (t + c))).imag, 0, 1.5))(0.3)": 4.5 - 2 * pi,
        "grad(c => quad(t => atan(1 / (t - c)), -1, 1))(0.0)": -pi / 2,
        "grad(c => quad(t => (t - c) / hypot(t - c, 0) + (t > c + 0.2), -1, 1))(0.3)": -3,
        "grad(c => quad(t => interp(t, [c, c + 1], [1, 2], left=0, right=0), 0, 3))(0.3)": 0,
        "grad(c => quad(z => (z > c) * exp(-z^2), -inf, inf))(0.0)": -1,
    }
    check(cases, 1e-6, 1e-12)


def test_derivatives_count_moving_kinks():
    cases = {
        "hessian(c => quad(t => interp(t, [0, c, 2], [0, 1, 0]), 0, 1.5))(0.5)": -2 / 27,
        "hessian(k => quad(z => maximum(100 * exp(z / 5) - k, 0) * exp(-z^2), -9, 9))(100.0)": 0.05,
        "hessian(k => odeint((y, t) => -min(k * y, 1), 3, [0, 4])[1])(1.0)": 5 * exp(-2),
        "hessian(c => odeint((y, t) => maximum(y - c, 0) + 1, 0, [0, 1])[1])(0.5)": exp(0.5),
        "grad(k => odeint((y, t) => [-1, clip(k * y[0], -1, 1)], [3, 0], [0, 3])[1, 1])(2.0)": 1 / 8,
        "odeint((y, t) => sqrt(max(1 - t, 0)), 0, [0, 2])[1]": 2 / 3,
    }
    check(cases, 1e-6)


def test_underflow_and_overflow_give_no_false_answers():
    cases = {
        "quad(x => x^2 * StudentT(2.02).pdf(x), -inf, inf)": 101,
        "quad(x => exp(-(x / 5)^50), 0, inf)": 5 * math.gamma(1.02),
        "quad(x => exp(-x), 717, inf)": exp(-717),
        "root(x => (x - 2) * exp(-x^2), bracket=(-100, 1000))": 2,
        "root(x => x^50, bracket=(0, 3))": 0,
        "root(relu, bracket=(-1, 3))": -1,
        "curve_fit((t, p) => p[0] * exp(-t / p[1]), (0..9) / 1e3, 2 * exp(-(0..9)), [1, 1]).p": [2, 1e-3],
    }
    check(cases, 1e-8)


def test_equations_see_smooth_pulses_and_control_their_derivatives():
    cases = {
        "odeint((y, t) => 1 + exp(-((t - 61.3) / 0.025)^2), 0, [0, 100])[1] - 100": 0.025 * sqrt(pi),
        "grad(k => odeint((y, t) => [y[1], -y[0], k * y[0]^8], [0, 1, 0], [0, 2 * pi])[1, 2])(0.0)": 35 * pi / 64,
    }
    check(cases, 1e-5)


def test_events_that_jump_or_come_at_the_end():
    cases = {
        "grad(c => solve_ivp((t, y) => 1, (0, 5), 0, until=(t, y) => if y > c { 1 } else { -1 }).t[-1])(1.0)": 1,
        "grad(c => solve_ivp((t, y) => c, (0, 5), 0, events=(t, y) => sign(1 - y)).t_events[0])(2.0)": -0.25,
        "solve_ivp((t, y) => 1, (0, 1), 0, events=(t, y) => t - 1).t_events[0]": 1,
    }
    check(cases, 1e-8)


def test_events_and_boundary_values():
    ball = "solve_ivp((t, y) => [y[1], -9.8], (0, 100), [0, v], until=(t, y) => y[0]).t[-1]"
    wave = "(t, y, k) => [y[1], -k^2 * y[0]], (a, b, k) => [a[0], b[0], a[1] - k], [0, 0.5, 1], [0, 3; 1, 0; 0, -3], 3"
    load = "(t, y) => [y[1], f64(t < c)], (a, b) => [a[0], b[1]], [0, 1], zeros(2, 2)"
    cases = {
        f"array(value_and_grad(v => {ball})(9.8))": [2, 2 / 9.8],
        "solve_ivp((t, y) => 1, (0, 100), 0, events=(t, y) => (y - 50)^2 - 1e-6).t_events": [49.999, 50.001],
        "solve_ivp((t, s) => {x: s.v, v: -s.x}, (0, -2), {x: 1, v: 0}, events=(t, s) => s.x).y_events.v": [1],
        "solve_ivp((t, y) => -y, (0, 5), [1, 2]).sol([0.37, 4.2])": np.outer(exp([-0.37, -4.2]), [1, 2]),
        f"solve_bvp({wave}).p": pi,
        f"grad(c => solve_bvp({load}).y[-1, 0])(0.3)": -0.3,
    }
    check(cases, 1e-7)


def test_stiff_systems_of_each_pattern():
    """A ring has a band once it is reordered, and one unknown that drives all the others has none."""
    n, ring = 42, "1e7 * (roll(u, 1) - 2 * u + roll(u, -1))"
    start = f"cos(2 * pi * arange({n}) / {n})"
    cases = {
        f"odeint((u, t) => {ring} - u, 1 + 1e-6 * {start}, [0, 1])[1, 0]": exp(-1),
        f"odeint((u, t) => {ring} - u[0], 1 + 1e-9 * {start}, [0, 1])[1, 0]": exp(-1),
        "grad(grad(k => odeint((y, t) => [-1e9 * (y[0] - y[1]), -k * y[0]], [1, 1], [0, 1])[1, 0]))(1.0)": exp(-1),
        f"sum(grad(v => odeint((u, t) => {ring} - u^2, v, [0, 1])[1, 0])(ones({n})))": 1 / 4,
    }
    check(cases, 1e-6)
