//! The special functions of statistics and physics.

mod bessel;
mod counting;
mod densities;
pub(crate) mod ops;
mod tails;

use sumac_runtime::{Def, Module};

static ELEMENTARY: Module = Module::new(&[include_str!("elementary.sm")])
    .with(&[Def::scalar("float_comb(N, k)", "", &ops::COMB), Def::scalar("exact_comb(N, k)", "", &ops::EXACT_COMB)]);

pub(crate) const DEFS: &[Def] = &[
    Def::scalar(
        "gammainc(a, x)",
        "The regularised incomplete gamma function: the share of `gamma(a)`'s integral below `x`.",
        &ops::GAMMAINC,
    )
    .not_exportable()
    .examples(&[("round(gammainc(2.0, 1.5), 6)", "0.442175")]),
    Def::scalar("gammaincc(a, x)", "`1 - gammainc(a, x)`, accurate where that is small.", &ops::GAMMAINCC)
        .not_exportable()
        .examples(&[("round(gammaincc(2.0, 3.5), 6)", "0.135888")]),
    Def::scalar(
        "betainc(a, b, x)",
        "The regularised incomplete beta function: the share of its integral below `x`.",
        &ops::BETAINC,
    )
    .not_exportable()
    .examples(&[("round(betainc(2.0, 3.0, 0.5), 6)", "0.6875")]),
    Def::scalar(
        "betaln(a, b)",
        "`log(abs(gamma(a) * gamma(b) / gamma(a + b)))`, accurate for large arguments too.",
        &ops::BETALN,
    )
    .examples(&[("round(betaln(2.0, 3.0), 6)", "-2.484907")]),
    Def::scalar("ndtr(x)", "The probability that a standard normal is below `x`.", &ops::NDTR)
        .examples(&[("round(ndtr(1.96), 4)", "0.975")]),
    Def::scalar("ndtri(p)", "The inverse of `ndtr`.", &ops::NDTRI).examples(&[("round(ndtri(0.75), 4)", "0.6745")]),
    Def::scalar("jv(v, z)", "The Bessel function of the first kind, of real order `v` and real argument.", &ops::JV)
        .not_exportable()
        .examples(&[("round(jv(0.0, 1.0), 6)", "0.765198")]),
    Def::scalar("yv(v, z)", "The Bessel function of the second kind.", &ops::YV)
        .not_exportable()
        .examples(&[("round(yv(0.0, 1.0), 6)", "0.088257")]),
    Def::scalar("iv(v, z)", "The modified Bessel function of the first kind.", &ops::IV)
        .not_exportable()
        .examples(&[("round(iv(0.0, 1.0), 6)", "1.266066")]),
    Def::scalar("kv(v, z)", "The modified Bessel function of the second kind.", &ops::KV)
        .not_exportable()
        .examples(&[("round(kv(0.0, 1.0), 6)", "0.421024")]),
    Def::source("sinc(x)", "`sin(pi * x) / (pi * x)`, which is 1 at 0.", &ELEMENTARY)
        .examples(&[("round(sinc([0.0, 0.5]), 6)", "[1.0, 0.63662]")]),
    Def::source(
        "factorial(n, exact=false)",
        "`gamma(n + 1)`, and 0 for a negative `n`. With `exact` it is an integer.",
        &ELEMENTARY,
    )
    .examples(&[("factorial(5.0)", "120.0"), ("factorial(20, exact=true)", "2432902008176640000")]),
    Def::source(
        "comb(N, k, *, exact=false, repetition=false)",
        "The number of ways to choose `k` of `N` things, with `repetition` or without. With `exact` it is an integer.",
        &ELEMENTARY,
    )
    .not_exportable()
    .examples(&[("comb(5.0, 2.0)", "10.0"), ("comb(60, 30, exact=true)", "118264581564861424")]),
];
