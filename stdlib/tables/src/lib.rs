//! Sumac's functions of tables: grouping, joining, reshaping and describing.
//!
//! Rust finds the rows that share a key, and the rest is written in Sumac. A missing value is NaN, or blank text.

mod keys;

use sumac_runtime::{Def, Family, Module};

pub static FAMILIES: &[Family] = &[Family::new("Tables", DEFS)];

static CODE: Module = Module::new(&[include_str!("columns.sm"), include_str!("groups.sm"), include_str!("merge.sm")])
    .with(&[
        Def::native("grouped([keys])", "", |_, a| keys::grouped(a)),
        Def::native("matching([left], [right], keep_left, keep_right)", "", |_, a| keys::matching(a)),
    ]);

static ROLLING: Module = Module::new(&[include_str!("rolling.sm")]);

const DEFS: &[Def] = &[
    Def::source(
        "summarize(t, keys, f)",
        "A row for each group of rows that share the columns named in `keys`, sorted by them. `f` gets a group as a table, \
         and gives a record of that row's other columns. Rows with a missing key form a group too.",
        &CODE,
    )
    .aliases(&["summarise"])
    .not_exportable()
    .examples(&[("summarize(table({k: [2, 1, 2], v: [1.0, 5, 3]}), \"k\", g => {n: len(g), v: mean(g.v)}).v", "[5.0, 2.0]")]),
    Def::source(
        "merge(left, right, on=none, how=\"inner\", *, left_on=none, right_on=none, suffixes=(\"_x\", \"_y\"))",
        "A row for each pair of rows that agree in the columns `on`, which by default are all that both tables have. `how` \
         is \"inner\", \"left\", \"right\" or \"outer\", and says whose rows stay without a partner. Rows keep the left \
         table's order; for \"right\" the right one's, and for \"outer\" they are sorted by key. Missing keys match each other.",
        &CODE,
    )
    .not_exportable()
    .examples(&[("merge(table({id: [3, 1, 2]}), table({id: [1, 3], v: [0.5, 2]}), on=\"id\", how=\"left\").v", "[2.0, 0.5, nan]")]),
    Def::source(
        "pivot(t, index, columns, values, aggfunc=none)",
        "A row for each key in `index`, and a column for each value in `columns`, filled from `values`. Two rows for one \
         cell are an error, unless `aggfunc`, such as `mean`, combines them.",
        &CODE,
    )
    .not_exportable()
    .examples(&[("pivot(table({day: [1, 1, 2], site: [\"p\", \"q\", \"q\"], v: [1, 2, 3]}), \"day\", \"site\", \"v\").p", "[1.0, nan]")]),
    Def::source(
        "value_counts(x, *, normalize=false, dropna=true)",
        "A table of each distinct `value` and its `count`, or with `normalize` its `proportion`, the most frequent first. \
         Of a table, it counts the distinct rows.",
        &CODE,
    )
    .not_exportable()
    .examples(&[("value_counts([\"a\", \"b\", \"b\"]).value", "[\"b\", \"a\"]")]),
    Def::source(
        "describe(t)",
        "A table of the count, mean, sample standard deviation, extremes and quartiles of each column of numbers, with \
         missing values left out.",
        &CODE,
    )
    .not_exportable()
    .examples(&[("describe(table({v: [1, 2, 3, nan]})).v", "[3.0, 2.0, 1.0, 1.0, 1.5, 2.0, 2.5, 3.0]")]),
    Def::source("drop(t, columns)", "A table or record without the columns that are named.", &CODE)
        .examples(&[("fields(drop(table({a: [1], b: [2]}), \"a\"))", "[\"b\"]")]),
    Def::source(
        "dropna(t, subset=none, *, how=\"any\")",
        "The rows of a table or an array without those that miss \"any\" value, or \"all\", of the columns in `subset`.",
        &CODE,
    )
    .not_exportable()
    .examples(&[("dropna([1.0, nan, 2.0])", "[1.0, 2.0]"), ("dropna(table({a: [1, 2], b: [\"\", \"x\"]})).a", "[2]")]),
    Def::source("head(t, n=5)", "The first `n` rows, or all but the last `-n`.", &CODE)
        .examples(&[("head([1.0, 2.0, 3.0], 2)", "[1.0, 2.0]")]),
    Def::source("tail(t, n=5)", "The last `n` rows, or all but the first `-n`.", &CODE)
        .examples(&[("tail([1.0, 2.0, 3.0], 2)", "[2.0, 3.0]")]),
    Def::source(
        "rolling(x, window, f=mean, *, center=false, min_periods=window)",
        "`f` of each run of `window` elements of a vector or column, placed at its end or its centre. NaNs are left out, \
         and a run with fewer than `min_periods` numbers gives NaN.",
        &ROLLING,
    )
    .examples(&[("rolling([1.0, 2.0, 4.0, 8.0], 2, mean)", "[nan, 1.5, 3.0, 6.0]")]),
];
