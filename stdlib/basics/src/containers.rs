//! Counting, pairing and walking the parts of sequences, records and trees.

use sumac_array::{Result, bail, error, shape};
use sumac_math::integer_range;
use sumac_runtime::{Args, Def, Value, tree_map};

pub(crate) const DEFS: &[Def] = &[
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
];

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
