//! Runs of equal elements: `unique` and `groupby`.

use sumac_array::{DType, Result, Scalar, bail, interrupt, shape};
use sumac_graph::{Combine, Reducer, Tensor};
use sumac_runtime::{Args, Def, Host, Record, Table, Value};

use crate::scalar::logic::isnan;
use crate::scan::difference;
use crate::shaping::axis_or_ravel;
use crate::sorting::{argsort, sort};
use crate::take::{take, take_items};
use crate::text::Alphabet;

pub(crate) const ORDER: &[Def] = &[Def::native(
    "unique(ar, return_index=false, return_inverse=false, return_counts=false, *, axis=none, equal_nan=true)",
    "The distinct elements, sorted. It can also give where each first occurs, the positions that rebuild the array, \
         and how often each occurs.",
    |_, a| unique(a),
)
.not_exportable()
.examples(&[
    ("unique([3.0, 1.0, 2.0])", "[1.0, 2.0, 3.0]"),
    ("unique([\"b\", \"a\", \"b\"], return_counts=true)", "([\"a\", \"b\"], [1, 2])"),
])];

pub(crate) const STATISTICS: &[Def] = &[Def::native(
    "groupby(keys, values, f)",
    "A table `{key, value}` of `f` over each group of values that share a key, sorted by key. For a table, see `summarize`.",
    groupby,
)
.advice("for a table, write `summarize(t, \"key\", g => {x: mean(g.x)})`")
.not_exportable()
.examples(&[
    ("groupby([7, 3, 7], [1.0, 5.0, 2.0], sum).value", "[5.0, 3.0]"),
    ("groupby([\"b\", \"a\", \"b\"], [1.0, 5.0, 2.0], mean).value", "[5.0, 1.5]"),
])];

/// The runs of equal rows of a matrix, once sorted.
struct Groups {
    /// The positions that sort the rows.
    order: Tensor,
    /// For each sorted row, whether it differs from the one before.
    is_first: Tensor,
    /// Where in `order` each run starts, and then the number of rows.
    bounds: Tensor,
}

impl Groups {
    fn new(rows: &Tensor, equal_nan: bool) -> Result<Groups> {
        let rows = Tensor::from(rows.peek()?);
        let (count, mut order) = (rows.shape()[0], Tensor::iota(rows.shape()[0])?);
        for column in (0..rows.shape()[1]).rev().filter(|_| count > 1) {
            interrupt::check()?;
            let keys = rows.pick(1, column)?.gather(std::slice::from_ref(&order))?;
            order = order.gather(&[argsort(&keys, 0, false)?])?.computed()?;
        }
        let is_first = run_starts(&rows.gather(std::slice::from_ref(&order))?.computed()?, equal_nan)?;
        Ok(Groups { order, bounds: run_bounds(&is_first)?, is_first })
    }

    fn count(&self) -> usize {
        self.bounds.size() - 1
    }

    /// The original position of each run's first row.
    fn firsts(&self) -> Result<Tensor> {
        self.order.gather(&[self.bounds.slice(0, 0, self.count())?])
    }
}

fn run_starts(sorted: &Tensor, equal_nan: bool) -> Result<Tensor> {
    let count = sorted.shape()[0];
    let (earlier, later) = (sorted.slice(0, 0, count.saturating_sub(1))?, sorted.slice(0, count.min(1), count)?);
    let differs = if equal_nan {
        earlier.ne(&later)?.and(isnan(&earlier)?.and(isnan(&later)?)?.not()?)?
    } else {
        earlier.ne(&later)?
    };
    Tensor::concat(&[Tensor::ones(&[count.min(1)], DType::Bool)?, differs.reduce(Reducer::Any, &[1])?], 0)
}

fn run_bounds(is_first: &Tensor) -> Result<Tensor> {
    Tensor::concat(&[is_first.nonzero()?.remove(0), Tensor::full(&[1], Scalar::I64(is_first.size() as i64))?], 0)
}

fn unique(a: &Args) -> Result<Value> {
    let (alphabet, [given]) = Alphabet::arguments(a, [0])?;
    let ((x, axis), equal_nan) = (axis_or_ravel(&given, a)?, a.flag("equal_nan")?);
    let wanted = [a.flag("return_index")?, a.flag("return_inverse")?, a.flag("return_counts")?];
    let count = x.shape()[axis];
    // Sorting the values is several times quicker than sorting their positions.
    if let (1, [false, false, counts]) = (x.rank(), wanted) {
        let sorted = sort(&x, 0, false)?;
        let bounds = run_bounds(&run_starts(&sorted.expand_dims(1)?, equal_nan)?)?;
        let distinct = alphabet.decode(sorted.gather(&[bounds.slice(0, 0, bounds.size() - 1)?])?)?;
        return Ok(if counts { Value::tuple([distinct, difference(&bounds, 0)?.into()]) } else { distinct });
    }
    let groups = Groups::new(&x.move_axis(axis, 0)?.reshape(&[count, x.size() / count.max(1)])?, equal_nan)?;
    let mut results = vec![alphabet.decode(take(&x, &groups.firsts()?, axis)?)?];
    if wanted[0] {
        results.push(groups.firsts()?.into());
    }
    if wanted[1] {
        let mut inverse = Tensor::zeros(&[count], DType::I64)?;
        let numbers = groups.is_first.scan(Reducer::Sum, 0, false)?.sub(1)?;
        inverse.scatter(std::slice::from_ref(&groups.order), &numbers, Combine::Set)?;
        results.push(if a.is_none("axis") { inverse.reshape(given.shape())? } else { inverse }.into());
    }
    if wanted[2] {
        results.push(difference(&groups.bounds, 0)?.into());
    }
    Ok(if results.len() == 1 { results.remove(0) } else { results.into() })
}

fn groupby(host: &mut dyn Host, a: &mut Args) -> Result<Value> {
    let ((alphabet, [keys]), function) = (Alphabet::arguments(a, [0])?, a.function(2)?);
    let (values, count) = (a.value(1).clone().computed()?, a.read(1, Value::walk_length)?);
    if keys.shape() != [count] {
        bail!(
            "`groupby` needs a key for each of {count} values, but the keys have shape {}",
            shape::format(keys.shape())
        );
    }
    let groups = Groups::new(&keys.expand_dims(1)?, true)?;
    let mut results = Vec::new();
    for bounds in groups.bounds.array()?.values::<i64>()?.windows(2) {
        interrupt::check()?;
        let members = take_items(&values, &groups.order.slice(0, bounds[0] as usize, bounds[1] as usize)?)?;
        let result = host.call(&function, vec![members])?.computed()?;
        if result.shape() != Some(&[]) {
            bail!("the function of `groupby` must give one number or text for each group, not {}", result.describe());
        }
        results.push(result);
    }
    let key = alphabet.decode(keys.gather(&[groups.firsts()?])?)?;
    Ok(Table::new(Record::from_iter([("key", key), ("value", results.into())]))?.into())
}
