//! Probability distributions, as records of their parameters.

mod samplers;

use sumac_array::ErrorKind;
use sumac_runtime::{Def, Module};

use crate::special::ops;

static CODE: Module = Module::new(&[
    include_str!("interface.sm"),
    include_str!("continuous.sm"),
    include_str!("discrete.sm"),
    include_str!("multivariate.sm"),
])
.with(&[
    Def::scalar("gamma_logpdf(a, x)", "", &ops::GAMMA_LOGPDF),
    Def::scalar("gamma_ppf(a, q)", "", &ops::GAMMA_PPF),
    Def::scalar("gamma_isf(a, q)", "", &ops::GAMMA_ISF),
    Def::scalar("beta_logpdf(a, b, x)", "", &ops::BETA_LOGPDF),
    Def::scalar("odds_cdf(a, b, odds)", "", &ops::ODDS_CDF),
    Def::scalar("odds_ppf(a, b, q)", "", &ops::ODDS_PPF),
    Def::scalar("gamma_draw(a, seed)", "", &samplers::GAMMA),
    Def::scalar("poisson_draw(mu, seed)", "", &samplers::POISSON),
    Def::scalar("binomial_draw(n, p, seed)", "", &samplers::BINOMIAL),
    // Unlike `try`, it stays vectorised.
    Def::native("blaming(culprit, f)", "", |host, a| {
        let culprit = a.text(0)?;
        let outcome = host.call(a.value(1), Vec::new());
        outcome
            .map(|_| ().into())
            .map_err(|error| if error.kind() == ErrorKind::Program { error.context(culprit) } else { error })
    }),
]);

pub(crate) const DEFS: &[Def] = &[
    Def::source("pdf(distribution, x)", "The density at `x`, or of a discrete distribution, the probability.", &CODE)
        .aliases(&["pmf"])
        .method_of("family")
        .examples(&[("round(pdf(Normal(), [0.0, 1.0]), 4)", "[0.3989, 0.242]"), ("round(quad(Gamma(2).pdf, 0, inf), 6)", "1.0")]),
    Def::source("logpdf(distribution, x)", "The logarithm of `pdf`, which does not underflow.", &CODE)
        .aliases(&["logpmf"])
        .method_of("family")
        .examples(&[("round(logpdf(Normal(), 50.0), 4)", "-1250.9189")]),
    Def::source("cdf(distribution, x)", "The probability of at most `x`.", &CODE)
        .method_of("family")
        .examples(&[("round(cdf(StudentT(3), 1.0), 4)", "0.8045")]),
    Def::source("sf(distribution, x)", "The probability of more than `x`, accurate where `1 - cdf` is not.", &CODE)
        .method_of("family")
        .examples(&[("round(sf(ChiSquared(2), 6.0), 4)", "0.0498")]),
    Def::source("ppf(distribution, q)", "The quantile: the least `x` whose `cdf` is at least `q`.", &CODE)
        .method_of("family")
        .examples(&[("round(ppf(StudentT(10), 0.9), 4)", "1.3722")]),
    Def::source("isf(distribution, q)", "The least `x` whose `sf` is at most `q`.", &CODE)
        .method_of("family")
        .examples(&[("round(isf(ChiSquared(1), 0.05), 4)", "3.8415")]),
    Def::source(
        "sample(distribution, *size, dtype=none)",
        "Random draws, in an array of this shape; by default, one for each set of parameters. A continuous draw has \
         derivatives by its parameters, and a discrete one is an `i64`.",
        &CODE,
    )
    .method_of("family")
    .random()
    .examples(&[("seed(0); round(sample(Normal(100, 15), 2), 1)", "[100.2, 95.7]")]),
    Def::source(
        "Normal(mu=0.0, sigma=1.0)",
        "The normal distribution of this mean and standard deviation. Like every distribution, it is a record of its \
         parameters, which may be arrays, and has `pdf`, `logpdf`, `cdf`, `sf`, `ppf`, `isf` and `sample`.",
        &CODE,
    )
    .examples(&[("round(Normal(1, 2).cdf(3), 4)", "0.8413"), ("Normal()", "{family: \"Normal\", mu: 0.0, sigma: 1.0}")]),
    Def::source("LogNormal(mu=0.0, sigma=1.0)", "The distribution of `exp` of a `Normal(mu, sigma)`.", &CODE)
        .examples(&[("LogNormal(0, 2).ppf(0.5)", "1.0")]),
    Def::source("StudentT(df, loc=0.0, scale=1.0)", "Student's t distribution with `df` degrees of freedom.", &CODE)
        .examples(&[("round(StudentT(1).cdf(1), 6)", "0.75")]),
    Def::source("ChiSquared(df)", "The distribution of the sum of `df` squared standard normals.", &CODE)
        .examples(&[("round(ChiSquared(3).sf(7.815), 4)", "0.05")]),
    Def::source("FisherF(dfn, dfd)", "The F distribution, with the degrees of freedom of its numerator and denominator.", &CODE)
        .examples(&[("round(FisherF(2, 10).sf(4.103), 4)", "0.05")]),
    Def::source("Gamma(shape, scale=1.0)", "The gamma distribution, whose mean is `shape * scale`.", &CODE)
        .examples(&[("round(Gamma(2, 3).pdf(3), 4)", "0.1226")]),
    Def::source("Beta(a, b)", "The beta distribution, from 0 to 1, whose mean is `a / (a + b)`.", &CODE)
        .examples(&[("round(Beta(2, 2).pdf(0.5), 6)", "1.5")]),
    Def::source("Exponential(scale=1.0)", "The exponential distribution whose mean is `scale`, which is one over its rate.", &CODE)
        .examples(&[("Exponential(2).pdf(0)", "0.5")]),
    Def::source("Uniform(low=0.0, high=1.0)", "The uniform distribution from `low` to `high`.", &CODE)
        .examples(&[("Uniform(2, 6).cdf(3)", "0.25")]),
    Def::source("Poisson(mu)", "The distribution of a count of independent events, with mean `mu`.", &CODE)
        .examples(&[("round(Poisson(2).pdf(0..3), 4)", "[0.1353, 0.2707, 0.2707]")]),
    Def::source("Binomial(n, p)", "The distribution of the successes in `n` trials, each of probability `p`.", &CODE)
        .examples(&[("round(Binomial(4, 0.5).pdf(2), 6)", "0.375")]),
    Def::source("Bernoulli(p)", "The distribution that gives 1 with probability `p`, and else 0.", &CODE)
        .examples(&[("Bernoulli(0.25).pdf([0, 1])", "[0.75, 0.25]")]),
    Def::source(
        "Categorical(p=none, *, logits=none)",
        "The distribution of a position along the last axis of `p`, which holds the probabilities, or of `softmax(logits)`.",
        &CODE,
    )
    .examples(&[("Categorical([0.25, 0.25, 0.5]).cdf(1)", "0.5")]),
    Def::source("Dirichlet(alpha)", "The distribution of vectors that add up to 1. It has `pdf`, `logpdf` and `sample`.", &CODE)
        .examples(&[("round(Dirichlet([1, 1, 1]).pdf([0.25, 0.25, 0.5]), 6)", "2.0")]),
    Def::source(
        "MultivariateNormal(mean, cov=1.0)",
        "The normal distribution of vectors. `cov` is a positive definite matrix, or its diagonal. It has `pdf`, `logpdf` \
         and `sample`.",
        &CODE,
    )
    .examples(&[("round(MultivariateNormal([0, 0], eye(2)).pdf([0, 0]), 4)", "0.1592")]),
];
