//! Hypothesis tests and regression.

use sumac_runtime::{Def, Module};

static CODE: Module = Module::new(&[include_str!("means.sm"), include_str!("ranks.sm"), include_str!("regression.sm")]);

const fn entry(signature: &'static str, help: &'static str, examples: &'static [(&'static str, &'static str)]) -> Def {
    Def::source(signature, help, &CODE).examples(examples)
}

pub(crate) const DEFS: &[Def] = &[
    entry(
        "ttest_1samp(a, popmean, axis=0, *, alternative=\"two-sided\")",
        "Tests whether the mean of `a` is `popmean`: `{statistic, pvalue, df}`. As in every test, `alternative` is \
         \"two-sided\", \"less\" or \"greater\", and a NaN among the observations gives NaN.",
        &[("round(ttest_1samp([5.1, 4.9, 5.6, 5.8], 5.0).pvalue, 4)", "0.1944")],
    ),
    entry(
        "ttest_ind(a, b, axis=0, equal_var=true, *, alternative=\"two-sided\")",
        "Tests whether two independent samples have one mean. With `equal_var=false` it is Welch's test.",
        &[("round(ttest_ind([1.0, 2.0, 3.0], [3.0, 5.0, 7.0]).pvalue, 4)", "0.0808")],
    ),
    entry(
        "ttest_rel(a, b, axis=0, *, alternative=\"two-sided\")",
        "Tests whether paired observations have one mean.",
        &[("round(ttest_rel([1.0, 2.0, 3.0], [3.0, 5.0, 7.0]).pvalue, 4)", "0.0351")],
    ),
    entry(
        "f_oneway(*samples, axis=0)",
        "One-way analysis of variance: tests whether several samples have one mean.",
        &[("round(f_oneway([1.0, 2.0, 3.0], [3.0, 5.0, 7.0]).statistic, 4)", "5.4")],
    ),
    entry(
        "mannwhitneyu(x, y, use_continuity=true, alternative=\"two-sided\", *, method=\"auto\")",
        "Tests by ranks whether one sample tends to be the larger. The p-value is \"exact\" if a sample has at most 8 \
         observations and none tie, and else \"asymptotic\".",
        &[("round(mannwhitneyu([1.0, 2.0, 3.0], [4.0, 5.0, 6.0]).pvalue, 4)", "0.1")],
    ).not_exportable(),
    entry(
        "ks_2samp(data1, data2, alternative=\"two-sided\")",
        "Kolmogorov and Smirnov's test of whether two samples have one distribution. It is exact up to 10,000 \
         observations in each.",
        &[("round(ks_2samp([1.0, 2.0, 3.0], [4.0, 5.0, 6.0]).pvalue, 4)", "0.1")],
    ).not_exportable(),
    entry(
        "chi2_contingency(observed, correction=true)",
        "Tests whether the axes of an array of counts are independent: `{statistic, pvalue, dof, expected_freq}`. \
         `correction` is Yates's, for one degree of freedom.",
        &[("round(chi2_contingency([12.0, 5.0; 7.0, 15.0]).pvalue, 4)", "0.0376")],
    ),
    entry(
        "pearsonr(x, y, *, alternative=\"two-sided\", axis=0)",
        "The correlation of two samples, and the test of whether it is zero.",
        &[("round(pearsonr([1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 4.0]).statistic, 4)", "0.8")],
    ),
    entry(
        "spearmanr(a, b, axis=0, *, alternative=\"two-sided\")",
        "`pearsonr` of the ranks.",
        &[("round(spearmanr([1.0, 2.0, 3.0, 4.0], [1.0, 30.0, 2.0, 400.0]).statistic, 4)", "0.8")],
    ),
    entry(
        "rankdata(a, method=\"average\", *, axis=none)",
        "Ranks from 1. Ties get their \"average\", \"min\" or \"max\" rank, or are ranked \"dense\" or \"ordinal\".",
        &[("rankdata([0.5, 3.0, 2.0])", "[1.0, 3.0, 2.0]"), ("rankdata([\"b\", \"a\", \"b\"])", "[2.5, 1.0, 2.5]")],
    ),
    entry(
        "regress(table, y, x, *, confidence=0.95)",
        "Fits the column named `y` to those named in `x` by least squares: `{coefficients, r2, residuals, n}`. The \
         coefficients are a table, intercept first, of `term`, `estimate`, `stderr`, `statistic`, `pvalue`, and the \
         confidence interval from `low` to `high`. A text column becomes contrasts with its first level in sorted order. \
         The `n` rows that miss no value are fitted, and the others' residuals are NaN.",
        &[("round(regress(table({y: [1, 3, 5, 8], t: 0..4}), \"y\", [\"t\"]).coefficients.estimate, 4)", "[0.8, 2.3]")],
    ).not_exportable(),
];
