//! Checks on values: a program's assertions and errors, and the library's own.

use sumac_array::{Array, Error, Result, bail, error, shape};
use sumac_graph::{Reducer, Tensor, is_checking, mark_failure, require_unbatched};
use sumac_math::isclose;
use sumac_runtime::{Args, Def, MAX_DEPTH, Value, show_scalar};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "assert(c, message=none)",
        "An error unless `c` is true. Of an array, it names the first false element.",
        |_, a| assert(a).map(Value::from),
    )
    .input()
    .examples(&[("assert(1 < 2, \"order\")", "none")]),
    Def::native(
        "assert_close(a, b, rtol=1e-7, atol=0)",
        "An error that shows the first difference, unless `abs(a - b) <= atol + rtol * abs(b)` everywhere. \
         NaN equals NaN. Tuples, records and tables are compared part by part.",
        |_, a| Ok(assert_close(a.value(0), a.value(1), &[a.tensor("rtol")?, a.tensor("atol")?], "", 0)?.into()),
    )
    .input()
    .examples(&[("assert_close(0.1 + 0.2, 0.3)", "none")]),
    Def::native("error(message)", "Stops the program with this message.", |_, a| {
        before_failing("error")?;
        Err(Error::new(a.value(0).to_display()?))
    })
    .input()
    .examples(&[("if 1 > 2 { error(\"impossible\") } else { \"fine\" }", "fine")]),
];

/// Vectorised code runs again as loops, to find the item at fault. Exported code can only lower its flag.
fn before_failing(function: &str) -> Result<()> {
    if is_checking() { mark_failure() } else { require_unbatched(function) }
}

/// The row-major position of the first false element, and how many there are.
fn failures(holds: &Tensor) -> Result<Option<(usize, usize)>> {
    let count = |tensor: Tensor| Ok::<_, Error>(tensor.item()?.to_integer().unwrap_or(0) as usize);
    match count(holds.not()?.reduce_all(Reducer::Sum)?)? {
        0 => Ok(None),
        total => Ok(Some((count(holds.not()?.reduce_all(Reducer::ArgMax)?)?, total))),
    }
}

/// `[1, 2]` for a row-major position; nothing for a scalar.
fn subscript(mut position: usize, shape: &[usize]) -> String {
    let mut index = Vec::new();
    for length in shape.iter().rev() {
        index.insert(0, (position % length).to_string());
        position /= length;
    }
    if shape.is_empty() { String::new() } else { format!("[{}]", index.join(", ")) }
}

fn assert(a: &Args) -> Result<()> {
    if matches!(a.value(0), Value::Bool(true)) {
        return Ok(());
    }
    let holds = a.tensor(0)?;
    if !holds.dtype().is_bool() {
        bail!("`assert` takes bool values, not {}", holds.dtype(); "write a comparison, such as `x != 0`");
    }
    if (sumac_graph::is_compiling() || is_checking()) && holds.holds_everywhere()? {
        return Ok(());
    }
    let Some((first, count)) = failures(&holds)? else { return Ok(()) };
    before_failing("assert")?;
    let mut message = "assertion failed".to_owned();
    if holds.rank() > 0 {
        message += &format!(" at {} ({count} of {} elements are false)", subscript(first, holds.shape()), holds.size());
    }
    if !a.is_none(1) {
        message += &format!(": {}", a.value(1).to_display()?);
    }
    Err(Error::new(message))
}

fn assert_close(a: &Value, b: &Value, tolerances: &[Tensor; 2], path: &str, depth: usize) -> Result<()> {
    let at = |place: &str| if place.is_empty() { String::new() } else { format!(" at {place}") };
    let unlike = || error!("values differ{}: {} and {}", at(path), a.describe(), b.describe());
    if depth > MAX_DEPTH {
        bail!("these values are nested too deeply to compare");
    }
    sumac_array::interrupt::check()?;
    fn fields(value: &Value) -> Option<&sumac_runtime::Record> {
        value.as_record().or(value.as_table().map(|table| table.columns()))
    }
    if let (Some(left), Some(right)) = (a.as_tuple(), b.as_tuple()) {
        if left.len() != right.len() {
            return Err(unlike());
        }
        let mut pairs = left.iter().zip(right).enumerate();
        return pairs.try_for_each(|(k, (a, b))| assert_close(a, b, tolerances, &format!("{path}[{k}]"), depth + 1));
    }
    if let (Some(left), Some(right)) = (fields(a), fields(b)) {
        let mut names = left.names().iter().chain(right.names());
        if let Some(name) = names.find(|name| left.get(name).is_none() || right.get(name).is_none()) {
            bail!("values differ{}: only one has the field `{name}`", at(path));
        }
        let mut pairs = left.iter().filter_map(|(name, a)| Some((name, a, right.get(name)?)));
        return pairs.try_for_each(|(name, a, b)| assert_close(a, b, tolerances, &format!("{path}.{name}"), depth + 1));
    }
    if let (Some(left), Some(right), true) = (a.as_texts(), b.as_texts(), a.shape() == b.shape()) {
        let Some(first) = left.iter().zip(right).position(|(a, b)| a != b) else { return Ok(()) };
        let place = format!("{path}{}", subscript(first, a.shape().unwrap_or(&[])));
        bail!("values differ{}: {:?} and {:?}", at(&place), left[first], right[first]);
    }
    if a.is_none() && b.is_none() {
        return Ok(());
    }
    let both_sparse = a.as_sparse().zip(b.as_sparse()).filter(|_| a.shape() == b.shape());
    let entries = both_sparse.map(|(a, b)| a.side_by_side(b)).transpose()?;
    let [x, y] = match &entries {
        Some(pair) => pair.each_ref().map(|matrix| matrix.values().clone()),
        None if a.is_numeric() && b.is_numeric() => [a.to_tensor()?, b.to_tensor()?],
        None => [a.to_tensor().map_err(|_| unlike())?, b.to_tensor().map_err(|_| unlike())?],
    };
    if x.shape() != y.shape() && x.rank() > 0 && y.rank() > 0 {
        bail!("shapes differ{}: {} and {}", at(path), shape::format(x.shape()), shape::format(y.shape()));
    }
    let close = isclose(&x, &y, &tolerances[0], &tolerances[1], true)?;
    if is_checking() && close.holds_everywhere()? {
        return Ok(());
    }
    let Some((first, count)) = failures(&close)? else { return Ok(()) };
    before_failing("assert_close")?;
    let shown = |array: Array| array.get_flat(first).map(show_scalar).unwrap_or_default();
    let [left, right] = [x, y].map(|side| side.broadcast_to(close.shape())?.peek().map(shown));
    let (first, lengths) = match &entries {
        Some([matrix, _]) => {
            let (row, column) = matrix.pattern().place(first);
            (row * matrix.shape()[1] + column, &matrix.shape()[..])
        }
        None => (first, close.shape()),
    };
    let (place, size) = (format!("{path}{}", subscript(first, lengths)), lengths.iter().product::<usize>());
    let tally = if close.rank() == 0 { String::new() } else { format!(" ({count} of {size} elements differ)") };
    bail!("values are not close{}: {} and {}{tally}", at(&place), left?, right?)
}
