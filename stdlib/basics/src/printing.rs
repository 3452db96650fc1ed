//! Values as text.

use sumac_array::{Result, memory};
use sumac_graph::{flush, require_unbatched};
use sumac_runtime::{Args, Def, Host, Value};

pub(crate) const DEFS: &[Def] = &[
    Def::native("print(*values, sep=\" \", end=\"\\n\")", "Writes the values on one line.", print)
        .output()
        .examples(&[("print(\"mass\", [1.5, 2])", "mass [1.5, 2.0]")]),
    Def::native("str(x)", "The text that `print` would write.", |_, a| Ok(a.value(0).to_display()?.into()))
        .not_exportable()
        .examples(&[("str(12) + \" cm\"", "12 cm")]),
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
