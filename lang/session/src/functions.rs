//! The functions that are about the session itself.

use sumac_array::bail;
use sumac_runtime::{Def, Value};

use crate::help;

pub(crate) const DEFS: &[Def] = &[
    Def::native("help(topic=none)", "Explains a function, given itself or its name; alone, it gives an overview.", |host, args| {
        let text = match args.value("topic") {
            Value::None => help::overview(host.library()),
            Value::Text(name) => help::topic(host.library(), name)?,
            value => help::value(host.library(), None, value),
        };
        host.print(&(text + "\n")).map(Value::from)
    })
    .examples(&[("help(\"quit\")", ":quit\n  Leaves.")])
    .output(),
    Def::native(
        "lift(y, *names)",
        "The function that computes `y` from the given names, by the statements of this session that did. Calling it changes no name.",
        |_, _| bail!("`lift` takes names, so it works only at top level and under its own name"; "write `f = lift(y, a)`"),
    )
    .examples(&[("a = 2; y = a^2 + 1; lift(y, a)(3)", "10")])
    .not_exportable(),
];
