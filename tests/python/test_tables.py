"""Tables, text and dates, against pandas and Python's own methods."""

import numpy as np
import pandas as pd
from harness import run
from peers import compare, lines, refused

rng = np.random.default_rng(3)
SETUP = """
names = ["p", "q", "r", "é"]
t = table({site: names[site], k: k, far: k * 10^15, gappy: gappy, v: v})
u = table({k: k[:12] + 2, site: names[site[:12]], gappy: gappy[5:17], w: 0..12})
"""
ARRAYS = {
    "site": rng.integers(0, 4, 40),
    "k": rng.integers(-2, 4, 40),
    "gappy": rng.choice([0.5, -1, 0, np.nan], 40),
    "v": rng.normal(size=40),
}
SITES = np.array(["p", "q", "r", "é"])[ARRAYS["site"]]
T = pd.DataFrame(
    {"site": SITES, "k": ARRAYS["k"], "far": ARRAYS["k"] * 10**15, "gappy": ARRAYS["gappy"], "v": ARRAYS["v"]}
)
U = pd.DataFrame({"k": T.k[:12] + 2, "site": T.site[:12], "gappy": ARRAYS["gappy"][5:17], "w": range(12)})


def test_tables_match_pandas():
    keys = ['["site"]', '["k", "site"]', '["far", "gappy"]']
    cases = [
        f'summarize(t, {key}, g => {{n: len(g), m: mean(g.v), s: g.site[0]}}) ==> t.groupby({key}, dropna=False).agg(n=("v", "size"), m=("v", "mean"), s=("site", "first")).reset_index()'
        for key in keys
    ]
    cases += [
        f'merge(t, u, on={on}, how="{how}") ==> t.merge(u, on={on}, how="{how}")'
        for on in ('"k"', '["site", "gappy"]')
        for how in ("inner", "left", "right", "outer")
    ]
    cases += [
        f"rolling(holed, {size}, {f}) ==> holed.rolling({size}).{f}()"
        for size in (1, 4, 5, 50)
        for f in ("sum", "mean", "max", "min", "median")
    ]
    cases += lines("""
        merge(t, u) ==> t.merge(u) ;; merge(t, u[:0], on="k", how="left") ==> t.merge(u[:0], on="k", how="left")
        merge(t, u, left_on="k", right_on="w", how="outer", suffixes=("", "2")) ==> t.merge(u, left_on="k", right_on="w", how="outer", suffixes=("", "2"))
        fields(merge(t, u, on="k")) ==> list(t.merge(u, on="k")) ;; fields(summarize(t[:0], "k", g => {n: len(g)})) ==> ["k", "n"]
        sort(t, by=["gappy", "site"], descending=[true, false]) ==> t.sort_values(["gappy", "site"], ascending=[False, True])
        t.dropna().drop(["far", "k"]).head(-3).tail(4) ==> t.dropna().drop(columns=["far", "k"]).head(-3).tail(4) ;; t.dropna("v") ==> t ;; t.tail(0) ==> t.tail(0)
        describe(t) ==> t.describe().reset_index() ;; concat([t, t[:2]]) ==> pd.concat([t, t[:2]])
        pivot(t, "k", "site", "v", mean) ==> t.pivot_table("v", "k", "site").reset_index()
        pivot(u, ["w", "site"], "k", "site") ==> u.assign(s=u.site).pivot(index=["w", "site"], columns="k", values="s").reset_index()
        value_counts(t.site) ==> t.site.value_counts().reset_index() ;; value_counts(t.gappy, normalize=true) ==> t.gappy.value_counts(normalize=True).reset_index()
        rolling(holed, 6, x => std(x, ddof=1), center=true, min_periods=3) ==> holed.rolling(6, center=True, min_periods=3).std()
        rolling(holed, 99, mean, min_periods=1) ==> holed.rolling(99, min_periods=1).mean() ;; rolling([1e20, 1, 2, 3], 2, sum)[2:] ==> [3, 5]
        grad(v => sum(summarize(table({k: k, v: v}), "k", g => {m: mean(g.v)}).m))(v) ==> 1 / t.groupby("k").v.transform("size")
    """)
    holed = T.v.mask(T.index.isin([9, 30]))
    compare(
        cases, {"t": T, "u": U, "pd": pd, "holed": holed}, SETUP + "holed = where((0..40) in [9, 30], nan, v)", **ARRAYS
    )


def test_text_matches_python():
    calls = 'strip() strip("_a") upper() lower() replace("a","bb") replace("a","",1) startswith(("a","ß")) endswith("") isalpha() isnumeric() isspace()'
    cases = [f"texts.{call} ==> [text.{call} for text in texts]" for call in calls.split()]
    cases += [
        f"texts.{call} ==> tuple(text.{call} for text in texts)"
        for call in ("split()", 'split("a")', "split(none, 1)", 'split("a", 1)')
    ]
    cases += lines("""
        texts.contains("a_") ==> ["a_" in text for text in texts] ;; "a".join(texts.split("a")) ==> texts ;; "-".join("abc") ;; "-".join([]) ;; texts.join("+") ==> "+".join(texts)
        ",".join(["a", "b"; "c", "d"]) ==> ["a,b", "c,d"] ;; chr(ord(["é", "😀"]) + 1) ==> ["ê", "😁"]
    """)
    texts = ["  a_banana  split ", "", "ßaΣ", "_a_", "12", " "]
    compare(cases, {"texts": texts}, "texts = " + str(texts).replace("'", '"'))


def test_dates_match_pandas():
    seconds = np.concatenate([rng.integers(-4e9, 8e9, 40), [0, -1, 951782400]])
    stamps = pd.to_datetime(seconds, unit="s")
    formats = ["%d/%m/%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%Y%m%dT%H%M%S", "%a, %d %B %Y %H:%M:%S"]
    setup = "iso = date(seconds)\n" + "\n".join(
        f"s{k} = {list(stamps.strftime(form))}" for k, form in enumerate(formats)
    )
    cases = [
        f'{call} ==> list(stamps.strftime("%Y-%m-%dT%H:%M:%S"))'
        for k, form in enumerate(formats)
        for call in (f"date(s{k})", f'date(s{k}, "{form}")')
    ]
    cases += [
        f'{part}(iso + "-03:30") ==> stamps.{part}' for part in ("year", "month", "day", "weekday", "hour", "minute")
    ]
    cases += lines("""
        timestamp(iso + "+05:45") - seconds ==> np.full(43, -20700) ;; argsort(iso) ==> np.argsort(seconds)
        date(["2024-03-31T01:30+01:00", "2024-03-31T03:00:00.5+02:00"]) ==> ["2024-03-31T00:30:00+00:00", "2024-03-31T01:00:00.5+00:00"]
        date(["2024-03-04 10Z", "2024-03-04 10+01:00", "NA"], "%F %H%z") ==> ["2024-03-04T10:00:00+00:00", "2024-03-04T09:00:00+00:00", ""]
        date([86400, nan]) ==> ["1970-01-02", ""] ;; date(-0.25) ==> "1969-12-31T23:59:59.75" ;; date(20240229, "%Y%m%d") ==> "2024-02-29"
        month(["2024-03-04", ""]) ==> [3, nan] ;; date("March 2024", "%B %Y") ==> "2024-03-01" ;; date("2024-060", "%Y-%j") ==> "2024-02-29"
    """)
    compare(cases, {"stamps": stamps}, setup, rtol=0, floor=0, seconds=seconds)


def test_numbers_that_are_not_seconds_warn_with_a_fix_that_works():
    for number in ("45365", "20240314"):
        warning = run(f"date([{number}, nan]);").stderr
        fix = warning.split("write `")[1].split("`")[0]
        done = run(f'x = {number}; print({fix}, timestamp(date(x, "%s")) == x)')
        assert (done.stdout, done.stderr) == ("2024-03-14 true\n", "")


def test_bad_input_is_named():
    cases = """
        summarize(t, "place", g => {}) ==> no column `place` ;; summarize(t, "k", g => 1) ==> `f` must give a record ;; summarize(t, "k", g => {v: g.v}) ==> field `v`
        summarize(t, "k", g => {k: 1}) ==> one of the `keys` ;; merge(t, table({k: ["1"]})) ==> key `k` is numbers on the left ;; merge(t, table({z: [1]})) ==> no column in common
        merge(t, t, how="cross") ==> `how` ;; merge(t, t, on="k", suffixes=("", "")) ==> `suffixes` ;; sort(t) ==> `by` ;; drop(t, "z") ==> no column `z`
        pivot(t, "k", "site", "v") ==> two rows have .*k: 1.*aggfunc ;; rolling(t.v, 0) ==> `window` ;; "a".split("") ==> separator ;; upper(1) ==> expected text
        merge(ids, table({id: [0.5]})) ==> too large ;; merge(t, ids, left_on="k", right_on="id", how="left") ==> `id` gains missing values
        date("04/03/24", "%d/%m/%Y") ==> four digits ;; ord("ab") ==> one character ;; chr(55296) ==> code point ;; date("03/04/2024") ==> format ;; date("2023-02-29") ==> not a valid date
        date("2024-01-02", "%d/%m/%Y") ==> does not fit ;; date(1.7e12) ==> outside the years ;; year(["13/01/2024", "01/13/2024"]) ==> no one format
    """
    refused(lines(cases), 't = table({k: [1, 1], site: ["p", "p"], v: [0.5, 2]}); ids = table({id: [2^60 + 1]})')
