//! Printing, sequences, clocks and files of code.

use std::sync::LazyLock;
use std::time::Instant;

use sumac_array::{Result, bail, error, interrupt, memory, shape};
use sumac_graph::{flush, require_unbatched};
use sumac_math::integer_range;
use sumac_runtime::{Args, Def, Host, Value, tree_map};

pub(crate) const DEFS: &[Def] = &[
    Def::native("print(*values, sep=\" \", end=\"\\n\")", "Writes the values on one line.", print)
        .output()
        .examples(&[("print(\"mass\", [1.5, 2])", "mass [1.5, 2.0]")]),
    Def::native("len(x)", "The length of an array's first axis, or of a tuple, text, record or table.", |_, a| {
        Ok(a.read(0, Value::count)?.into())
    })
    .shortcut(|args| if let [x] = args { x.count().ok().map(Value::from) } else { None })
    .examples(&[("len([1.0, 2.0; 3.0, 4.0; 5.0, 6.0])", "3")]),
    Def::native(
        "range(start, stop=none, step=1)",
        "The integers from `start` up to, but not including, `stop`.",
        |_, a| {
            let (start, stop) = if a.is_none(1) { (0, a.int(0)?) } else { (a.int(0)?, a.int(1)?) };
            Ok(integer_range(start, stop, a.int(2)?)?.into())
        },
    )
    .examples(&[("range(3)", "[0, 1, 2]"), ("range(10, 0, -4)", "[10, 6, 2]")]),
    Def::native("enumerate(items, start=0)", "Pairs each item with its position.", |_, a| {
        let (start, items) = (a.int(1)?, a.value(0).clone().computed()?);
        Value::tuple_of(a.read(0, Value::walk_length)?, |at| {
            let position = start.checked_add(at as i64).ok_or_else(|| error!("integer overflow in `enumerate`"))?;
            Ok(Value::tuple([Value::weak_int(position), items.item_at(at)?]))
        })
    })
    .examples(&[
        ("enumerate([0.5, 1.5], start=1)", "((1, 0.5), (2, 1.5))"),
        ("enumerate([\"a\", \"b\"])", "((0, \"a\"), (1, \"b\"))"),
    ]),
    Def::native(
        "zip(*sequences, strict=false)",
        "Groups the items at each position. It stops with the shortest sequence; if `strict`, the lengths must agree.",
        |_, a| zip(a),
    )
    .examples(&[
        ("zip([1, 2], [0.5, 1.5])", "((1, 0.5), (2, 1.5))"),
        ("zip([1, 2], [\"a\", \"b\"])", "((1, \"a\"), (2, \"b\"))"),
    ]),
    Def::native("str(x)", "The text that `print` would write.", |_, a| Ok(a.value(0).to_display()?.into()))
        .not_exportable()
        .examples(&[("str(12) + \" cm\"", "12 cm")]),
    Def::native("fields(x)", "The names of a record's fields or a table's columns.", |_, a| {
        let names = match a.value(0) {
            Value::Table(table) => table.names(),
            _ => a.record(0)?.names(),
        };
        Ok(Value::from_texts(&[names.len()], names.iter().map(|name| (**name).into()).collect()))
    })
    .examples(&[("fields({w: 1, b: 2})", "[\"w\", \"b\"]")]),
    Def::native(
        "tree_map(f, tree, *others)",
        "Applies `f` to the corresponding arrays of tuples and records that are nested alike.",
        |host, a| {
            let (function, trees) = (a.function(0)?, [&[a.value(1).clone()], a.rest()].concat());
            tree_map(&trees, &mut |leaves| host.call(&function, leaves))
        },
    )
    .examples(&[("tree_map((p, g) => p - g, {w: 3.0, b: 1.0}, {w: 0.5, b: 2.0})", "{w: 2.5, b: -1.0}")]),
    Def::native("clock()", "Seconds since an arbitrary start, once all earlier work is done.", |_, _| {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        require_unbatched("clock")?;
        flush()?;
        Ok(START.elapsed().as_secs_f64().into())
    })
    .input()
    .examples(&[("clock() <= clock()", "true")]),
    Def::native("timeit(f)", "The median time of `f()` in seconds, with its result computed.", timeit)
        .input()
        .examples(&[("timeit(() => sum(0..1000)) < 10", "true")]),
    Def::native(
        "import(path)",
        "Runs a file, named relative to this one, and gives its names as a record.",
        |host, a| {
            require_unbatched("import")?;
            host.import(a.text(0)?)
        },
    )
    .input()
    .examples(&[("write_text(\"units.sm\", \"inch = 2.54\"); import(\"units.sm\").inch", "2.54")]),
    Def::constant("args", "The script's command-line arguments, as a tuple of text.", |host, _| {
        Ok(Value::tuple(host.script_args()))
    })
    .examples(&[("args", "()")]),
];

fn print(host: &mut dyn Host, a: &mut Args) -> Result<Value> {
    require_unbatched("print")?;
    let separator = a.text("sep")?;
    let end = if a.was_passed("end") { a.text("end")? } else { "\n" };
    let parts: Vec<String> = a.rest().iter().map(Value::to_display).collect::<Result<_>>()?;
    memory::check(parts.len().saturating_mul(separator.len()))?;
    flush()?;
    host.print(&(parts.join(separator) + end))?;
    Ok(Value::None)
}

fn zip(a: &Args) -> Result<Value> {
    let lengths: Vec<usize> = a.rest().iter().map(Value::walk_length).collect::<Result<_>>()?;
    let shortest = lengths.iter().copied().min().unwrap_or(0);
    if a.flag("strict")? && lengths.iter().any(|&length| length != shortest) {
        bail!("`zip` was given sequences of different lengths: {}", shape::format(&lengths));
    }
    let sequences: Vec<Value> = a.rest().iter().cloned().map(Value::computed).collect::<Result<_>>()?;
    Value::tuple_of(shortest, |at| {
        Ok(sequences.iter().map(|sequence| sequence.item_at(at)).collect::<Result<Vec<_>>>()?.into())
    })
}

fn timeit(host: &mut dyn Host, a: &mut Args) -> Result<Value> {
    const ENOUGH_SECONDS: f64 = 0.2;
    const RUNS: std::ops::Range<usize> = 3..10_001;
    require_unbatched("timeit")?;
    let function = a.function(0)?;
    flush()?;
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < RUNS.start || (times.len() < RUNS.end && began.elapsed().as_secs_f64() < ENOUGH_SECONDS) {
        interrupt::check()?;
        let start = Instant::now();
        host.call(&function, Vec::new())?.force()?;
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2].into())
}
