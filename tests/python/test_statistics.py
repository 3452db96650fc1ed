"""Special functions, distributions, tests and regression, against SciPy, and in the far tails against mpmath."""

import mpmath
import numpy as np
import scipy.special
from harness import evaluate
from peers import compare, lines, refused
from scipy import stats

rng = np.random.default_rng(11)
SPECIAL = {name: getattr(scipy.special, name) for name in scipy.special.__all__}


def test_special_functions_match_scipy():
    cases = """
        gammainc(a[:, none], x) ;; gammaincc(a[:, none], x) ;; gammainc(big[:, none], big[:, none] * near) ;; gammaincc(big[:, none], big[:, none] * near)
        gammainc([0, 0, -1, 1, inf, nan], [0, 1, 1, -1, 1, 1]) ;; betainc(a[:, none, none], a[:, none], u) ;; betainc([1, -1, 1], 2, [1.5, 0.5, nan])
        betaln(a[:, none], a) ;; ndtr(-x) ;; ndtr(x) ;; ndtri(u) ;; ndtri([-1, 2, 0.5, 0.5000001, nan])
        sinc([0, 1e-9, 0.03, 0.04, 0.5, -7.25]) ==> np.sinc([0, 1e-9, 0.03, 0.04, 0.5, -7.25])
        factorial([-1, 0, 1, 20, 170, 171]) ;; factorial(4.5) ;; factorial([-1, 0, 20], exact=true)
        comb([10, 10, 3, 100, 1000, 7.5, -1], [3, 11, 0, 50, 500, 2, 1]) ;; comb(66, 33, exact=true) ;; comb([5, 1, 3], [2, 4, 0], repetition=true)
    """
    a = np.array([1e-8, 0.01, 0.5, 1, 2.5, 9.9, 10, 40, 1000])
    x = np.array([0, 1e-300, 1e-9, 0.3, 1.4, 1.6, 3, 10, 37, 600, 990, 1200, np.inf])
    u = np.array([0, 1e-300, 1e-12, 0.01, 0.3, 0.5, 0.7, 0.97, 1 - 1e-12, 1])
    near = np.array([0.89, 0.91, 0.99, 1, 1.001, 1.09, 1.11])
    compare(lines(cases), SPECIAL, rtol=1e-10, floor=0, a=a, x=x, u=u, big=np.array([9000.0, 1.1e4, 5e4]), near=near)


def test_bessel_functions_match_scipy():
    cases = [
        f"{name}({arguments})"
        for name in ("jv", "yv", "iv", "kv")
        for arguments in ("v[:, none], x", "[0, 1, 2, 2.5], -3.0")
    ]
    cases += lines(
        "jv([0, 1], 0) ;; iv([0, 1], 0) ;; yv(1, 0) ;; kv(1, 0) ;; jv(300, [250.0, 300, 5e4]) ;; kv(900, 700.0) ;; iv(900, 700.0)"
    )
    v, x = np.array([-7.3, -2, -0.5, 0, 1e-9, 0.3, 0.5, 1, 2.5, 20]), np.array([1e-10, 0.1, 1.9, 2.1, 7, 19, 33, 600])
    compare([case for case in cases if not case.startswith("yv([0")], SPECIAL, rtol=1e-11, floor=0, v=v, x=x)


def test_huge_parameters_match_mpmath():
    cases = """
        Poisson(1e12).logpdf(1e12 + 3e6) ==> float(m(1e12 + 3e6) * mp.log(1e12) - 1e12 - mp.loggamma(1e12 + 3e6 + 1))
        Binomial(10^10, 0.25).logpdf(2500100000) ==> float(mp.log(mp.binomial(10^10, 2500100000) * m(0.25)^2500100000 * m(0.75)^7499900000))
        StudentT(1).sf(1e200) ==> 1e-200 / pi ;; StudentT(1).isf(1e-200) ==> 1e200 / pi ;; StudentT(1).logpdf(1e200) ==> -np.log(pi) - 400 * np.log(10)
        betaln(1e12, 0.5) ==> float(mp.log(mp.beta(1e12, 0.5)))
        StudentT(1e15).sf([0.5, 2, 30]) ==> [float(mp.ncdf(-t)) * (1 + t^4 / 4e15) for t in (0.5, 2, 30)]
        gammaincc(1e7, 1.01e7) ==> float(mp.gammainc(1e7, 1.01e7, regularized=True))
        grad(a => gammainc(a, 1e-20))(3.0) ==> float(mp.diff(lambda a: mp.gammainc(a, 0, 1e-20, regularized=True), 3))
        grad(a => gammainc(a, 200.0))(0.1) ==> -float(mp.diff(lambda a: mp.gammainc(a, 200, regularized=True), 0.1))
        grad(b => betainc(30, b, 0.2))(4.0) ==> float(mp.diff(lambda b: mp.betainc(30, b, 0, 0.2, regularized=True), 4))
        grad(v => kv(v, 0.01))(2.5) ==> float(mp.diff(lambda v: mp.besselk(v, 0.01), 2.5))
    """
    with mpmath.workdps(40):
        compare(lines(cases), {"mp": mpmath, "m": mpmath.mpf}, rtol=1e-10, floor=0)


CONTINUOUS = {
    "Normal(1, 2)": "norm(1, 2)",
    "LogNormal(0.5, 1.5)": "lognorm(1.5, scale=np.exp(0.5))",
    "StudentT(7)": "t(7)",
    "StudentT(2.5, 1, 3)": "t(2.5, 1, 3)",
    "ChiSquared(3)": "chi2(3)",
    "FisherF(5, 12)": "f(5, 12)",
    "Gamma(2.5, 3)": "gamma(2.5, scale=3)",
    "Gamma(0.2)": "gamma(0.2)",
    "Beta(0.7, 3)": "beta(0.7, 3)",
    "Beta(200, 30)": "beta(200, 30)",
    "Exponential(4)": "expon(scale=4)",
    "Uniform(-1, 3)": "uniform(-1, 4)",
}
DISCRETE = {
    "Poisson(3.5)": "poisson(3.5)",
    "Poisson(400)": "poisson(400)",
    "Binomial(12, 0.8)": "binom(12, 0.8)",
    "Binomial(1000, 0.3)": "binom(1000, 0.3)",
    "Bernoulli(0.3)": "bernoulli(0.3)",
    "Categorical([0.1, 0, 0.6, 0.3])": "rv_discrete(values=(range(4), [0.1, 0, 0.6, 0.3]))",
}


def test_distributions_match_scipy():
    uses = ["pdf(x)", "logpdf(x)", "cdf(x)", "sf(x)", "ppf(q)", "isf(q)"]
    cases = [
        f"{own}.{use} ==> stats.{peer}.{use}"
        for own, peer in CONTINUOUS.items()
        for use in uses
        if (own, use) != ("FisherF(5, 12)", "isf(q)")
    ]
    uses = ["pmf(k)", "logpmf(k)", "cdf(k)", "sf(k)", "ppf(q[2:])", "isf(q[2:])"]
    cases += [f"{own}.{use} ==> stats.{peer}.{use}" for own, peer in DISCRETE.items() for use in uses]
    cases += lines("""
        FisherF(5, 12).sf(FisherF(5, 12).isf(q[:-2])) ==> q[:-2]
        Binomial(5, [0.0, 1])[["family", "n", "p"]].pdf((0..6)[:, none]) ==> stats.binom(5, [0, 1]).pmf(np.arange(6)[:, None])
        Poisson(0).cdf([-1, 0, 3]) ==> [0, 1, 1] ;; Poisson(7).ppf(Poisson(7).cdf(0..20)) ==> np.arange(20)
        Categorical(logits=S).logpdf([2, 0, 1]) ==> scipy.special.log_softmax(S, axis=1)[range(3), [2, 0, 1]]
        MultivariateNormal(S[0], S).logpdf(S[none]) ==> stats.multivariate_normal(S[0], S).logpdf(S)[None]
        MultivariateNormal([0, 1], [2, 3]).pdf([1, 1]) ==> stats.multivariate_normal([0, 1], [2, 3]).pdf([1, 1])
        Dirichlet([0.5, 2, 1]).logpdf([0.2, 0.8, 0; 0.1, 0.3, 0.6]) ==> stats.dirichlet([0.5, 2, 1]).logpdf([[0.2, 0.1], [0.8, 0.3], [0, 0.6]])
        Dirichlet([2, 2]).pdf([0.5, 0.6]) ==> 0 ;; Normal(0, 1).pdf(f32([1])).dtype == f32 ==> True
        Normal(f32(0), 1).sample([2, 1]).dtype == f32 ==> True
    """)
    x = np.array([-40, -1, 0, 1e-30, 1e-4, 0.3, 0.9, 1, 1.0001, 2.5, 40, 600, np.nan])
    q = np.array([1e-40, 1e-17, 1e-9, 0.025, 0.4999, 0.5, 0.8, 1 - 1e-9, 0, 1, 1.5, np.nan])
    k = np.array([-1, 0, 1, 2, 2.5, 3, 12, 13, 100, 250, 300, 700, np.nan])
    S = np.array([[2, 0.5, 0.1], [0.5, 1, -0.3], [0.1, -0.3, 3]])
    compare(cases, {"stats": stats, "scipy": scipy}, rtol=1e-9, floor=0, x=x, q=q, k=k, S=S)


def test_derivatives_by_parameters_match_differences():
    setup = """
    fn slopes(d, use) {
        names = [name for name in fields(d)[1:] if name != "n"]
        moved = (name, by) => { e = d; e[name] += by; sum(use(e)) }
        exact = grad(e => sum(use(e)))(d)
        [[exact[name] for name in names], [(moved(name, 1e-6) - moved(name, -1e-6)) / 2e-6 for name in names]]
    }"""
    uses = ["logpdf([0.6, 0.9])", "cdf([-2, 0.6, 0.9])", "sf([0.6, 0.9])", "ppf([0.1, 0.5])", "isf([0.3])"]
    codes = [f"slopes({own}, d => d.{use})" for own in CONTINUOUS for use in uses]
    codes += [
        f"slopes({own}, d => d.{use}([0, 1]))"
        for own in ("Poisson(3.5)", "Binomial(5, 0.4)", "Bernoulli(0.3)")
        for use in ("logpdf", "cdf", "sf")
    ]
    codes += [f"[vmap(grad({own}.cdf))([1e-5, 0.6, 1]), {own}.pdf([1e-5, 0.6, 1])]" for own in CONTINUOUS]
    codes += [
        "[grad(StudentT(3).cdf)(0.0), StudentT(3).pdf(0)]",
        "[grad(StudentT(3).ppf)(0.5), 1 / StudentT(3).pdf(0)]",
    ]
    for code, (exact, estimate) in zip(codes, evaluate(codes, setup), strict=True):
        np.testing.assert_allclose(exact, estimate, rtol=1e-6, atol=1e-8, err_msg=code)


def test_draws_follow_their_distributions():
    counts = {
        **DISCRETE,
        "Poisson(3e10)": "norm(3e10 - 0.5, 3e10**0.5)",
        "Binomial(10^11, 0.5)": "norm(5e10 - 0.5, 2.5e10**0.5)",
    }
    peers = {**CONTINUOUS, **counts}
    extra = [
        "Dirichlet([0.5, 2, 1]).sample(4000)[:, 0]",
        "cov(MultivariateNormal([1, 2], [2, -1; -1, 1]).sample(8000), rowvar=false)",
        "grad(a => mean(Gamma(a, 2).sample(500)))(1.5)",
        "vmap(mu => Poisson(mu).sample())(full(50, 1e6))",
        "Beta(2, [1, 2]).sample(3, 2, dtype=f32)",
    ]
    *draws, share, covariance, slope, mapped, single = evaluate(
        [f"{own}.sample(4000)" for own in peers] + extra, "seed(3)"
    )
    for (own, peer), drawn in zip(peers.items(), draws, strict=True):
        cdf = eval(f"stats.{peer}").cdf
        # Spreading a count evenly over its step of the distribution makes it uniform too.
        below = cdf(drawn - 1) if own in counts else cdf(drawn)
        assert stats.kstest(below + rng.random(4000) * (cdf(drawn) - below), "uniform").pvalue > 1e-3, own
        assert (drawn.dtype == np.int64) == (own in counts)
    assert stats.kstest(share, stats.beta(0.5, 3).cdf).pvalue > 1e-3
    np.testing.assert_allclose(covariance, [[2, -1], [-1, 1]], atol=0.1)
    assert abs(slope - 2) < 0.15 and len(set(mapped)) > 45 and (single.dtype, single.shape) == (np.float32, (3, 2))


def test_hypothesis_tests_match_scipy():
    calls = [
        "ttest_1samp(a, 0.2",
        "ttest_ind(a, b",
        "ttest_ind(a, b, equal_var=false",
        "ttest_rel(a, c",
        "pearsonr(a, c",
        "spearmanr(tied, c",
    ]
    calls += [
        f"{test}({samples}"
        for test in ("mannwhitneyu", "ks_2samp")
        for samples in ("a, b", "a, c", "tied, b", "a + 9, c", "big[:300], b")
    ]
    calls = [f'{call}, alternative="{side}")' for call in calls for side in ("two-sided", "less", "greater")]
    calls += lines("""
        ttest_ind(A, A[:4] + 1) ;; ttest_1samp(A, 0, axis=1) ;; ttest_ind([1, nan, 2], b) ;; ttest_ind([1, 1], [2, 2], equal_var=false)
        mannwhitneyu(a, c, use_continuity=false) ;; mannwhitneyu(big[:40], big[40:90] + 0.3, method="exact") ;; mannwhitneyu([nan, 1], b)
        ks_2samp(big, big[:900] + 0.03) ;; ks_2samp(big, big[:900] + 0.2) ;; ks_2samp(big, a, alternative="less") ;; ks_2samp(a, a)
        f_oneway(a, b, c + 1) ;; f_oneway(A, A[:3] * 2) ;; pearsonr(a, 2 * a + 0.01 * c) ;; pearsonr([1, 2], [5, 3]) ;; pearsonr(0 * a + 0.1, c)
        chi2_contingency([[12, 5], [7, 15]]) ;; chi2_contingency([[12, 5], [7, 15]], correction=false) ;; chi2_contingency(abs(A).reshape(3, 2, 3))
    """)
    cases = [f'{call}[["statistic", "pvalue"]] ==> tuple(stats.{call})[:2]' for call in calls]
    cases += [
        f'rankdata(tied, "{method}") ==> stats.rankdata(tied, "{method}")'
        for method in ("average", "min", "max", "dense", "ordinal")
    ]
    cases += [
        f"{test.replace('#', scale)}.pvalue ==> stats.{test.replace('#', '1')}.pvalue"
        for test in ("ttest_1samp(# * a, 0)", "ttest_ind(# * a, # * b)", "f_oneway(# * a, # * b)")
        for scale in ("1e-170", "1e170")
    ]
    cases += [f"{call} ==> stats.{call}" for call in ("rankdata(A, axis=0)", "rankdata([1, nan])", "rankdata([])")]
    arrays = {
        name: rng.normal(size=size) for name, size in {"a": 14, "b": 6, "c": 14, "A": (6, 3), "big": 10_050}.items()
    }
    compare(cases, {"stats": stats}, rtol=1e-9, floor=0, tied=rng.integers(0, 5, 14), **arrays)


def test_constant_data_is_not_judged_by_its_rounding():
    # SciPy is given eighths, whose means are exact.
    calls = ["ttest_1samp(a, a[0])", "ttest_ind(a, b)", "ttest_ind(a, b, equal_var=false)", "ttest_ind(a, 2 * b)"]
    calls += ["ttest_rel(b, 0 * b)", "f_oneway(a, a[:2], b)", "f_oneway(a, 2 * b)", "pearsonr(a, [1, 2, 4])"]
    cases = [f"{call}.{field} ==> stats.{call}.{field}" for call in calls for field in ("statistic", "pvalue")]
    cases += ["fit.r2 ==> nan", "fit.coefficients.pvalue ==> [0, nan]"]
    setup = 'a, b = full(3, 0.1), full(7, 0.1); fit = regress(table({y: b, x: (0..7)^2}), "y", "x")'
    compare(cases, {"stats": stats, "a": np.full(3, 0.125), "b": np.full(7, 0.125)}, setup)


def test_regression_matches_the_normal_equations():
    x, group = rng.normal(size=30), rng.integers(0, 3, 30)
    y = 2 * x + group + rng.normal(size=30)
    y[4] = np.nan
    rows = ~np.isnan(y)
    design = np.column_stack([np.ones(30), x, group == 0, group == 2])
    estimate, (rss,), *_ = np.linalg.lstsq(design[rows], y[rows])
    stderr = np.sqrt(np.diag(np.linalg.inv(design[rows].T @ design[rows])) * rss / 25)
    t, margin = estimate / stderr, stats.t(25).ppf(0.95) * stderr
    terms = ["intercept", "x", "site[b]", "site[c]"]
    table = (terms, estimate, stderr, t, 2 * stats.t(25).sf(abs(t)), estimate - margin, estimate + margin)
    expected = (table, 1 - rss / 29 / np.nanvar(y), y - design @ estimate, 29)
    cases = [
        'regress(t, "y", ["x", "site"], confidence=0.9) ==> expected',
        'regress(t, "y", ("late", "site")).coefficients.stderr[1:] ==> expected[0][2][1:]',
        'regress(t, "y", []).coefficients.estimate ==> [np.nanmean(y)]',
    ]
    setup = 't = table({x: x, y: y, late: x + 1e6, site: ["b", "a", "c"][group]})'
    compare(cases, {"expected": expected}, setup, rtol=1e-8, x=x, y=y, group=group)


def test_bad_parameters_are_named():
    cases = """
        Normal(0, -1) ==> `sigma` must be positive ;; Normal(nan) ==> `mu` ;; Normal([1, 2], [1, 2, 3]) ==> parameters ;; Normal("a") ==> `mu`
        vmap(s => Normal(0, s).pdf(0))([1, 0]) ==> `sigma` ;; StudentT(0) ==> `df` ;; Gamma(1, 0) ==> `scale` ;; Uniform(2, 1) ==> `low`
        Binomial(2.5, 0.5) ==> `n` ;; Bernoulli(1.5) ==> `p` ;; Poisson(-1) ==> `mu` ;; Categorical([1, 2]) ==> `p` ;; Dirichlet([1, 0]) ==> `alpha`
        MultivariateNormal([0, 0], [1, 2; 2, 1]) ==> `cov` ;; MultivariateNormal([0, 0], [1, 0.5; 0, 1]) ==> `cov` must be symmetric
        Dirichlet([1, 1]).cdf([0.5, 0.5]) ==> Dirichlet has no ;; pdf(3, 1) ==> distribution ;; Normal([1, 2]).sample(3) ==> `size`
        ttest_1samp([1], 0) ==> `a` needs at least 2 ;; ttest_rel([1, 2], [1, 2, 3]) ==> pair ;; ks_2samp([1], [2], "up") ==> `alternative`
        chi2_contingency([1, 0; 2, 0]) ==> `observed` ;; jv(1e9, 1) ==> order `v` ;; comb(70, 35, exact=true) ==> overflow
        regress(t, "y", ["x", "twice"]) ==> `twice` is constant, or a combination ;; regress(t, "y", "z") ==> no column `z`
        regress(t[:2], "y", "x") ==> complete rows ;; regress(t, "y", "tenth") ==> `tenth` is constant
    """
    refused(lines(cases), "t = table({x: 0..6, twice: 2 * (0..6), tenth: full(6, 0.1), y: [1, 3, 2, 5, 4, 7]})")
