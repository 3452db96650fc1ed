//! Puts the library together from each crate's tables.

use sumac_array::bail;
use sumac_runtime::{Def, Family, Library, Value};

use crate::help;

/// Functions that are about the session itself.
const DEFS: &[Def] = &[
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

pub fn assemble() -> Library {
    Library::new(&[
        sumac_math::FAMILIES,
        sumac_training::FAMILIES,
        sumac_stats::FAMILIES,
        sumac_signal::FAMILIES,
        sumac_tables::FAMILIES,
        sumac_text::FAMILIES,
        sumac_algebra::FAMILIES,
        sumac_mlir::FAMILIES,
        sumac_files::FAMILIES,
        sumac_plot::FAMILIES,
        &[Family::new("Session", DEFS)],
    ])
    .with_sparse_methods(sumac_algebra::SPARSE_METHODS)
}
