//! Collecting results: tables of rows, and `append`.

use std::rc::Rc;

use sumac_array::{DType, Result, bail, error, interrupt, memory, shape};
use sumac_graph::{Tensor, common_dtype};
use sumac_math::take_items;
use sumac_runtime::{Def, Name, Record, Table, Value, stack};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "table(columns)",
        "A table from a record of columns, or from a tuple of records, one per row.",
        |_, a| match a.value(0) {
            Value::Table(_) => Ok(a.take(0)),
            Value::Tuple(rows) => table_of_rows(rows),
            _ => Ok(Table::new(a.record(0)?.clone())?.into()),
        },
    )
    .examples(&[("table({x: [1, 2], y: [0.5, 1.5]}).y", "[0.5, 1.5]")]),
    Def::native(
        "append(xs, x)",
        "Adds `x` as the last item of a tuple, as a table's last row, or along an array's first axis; `[]` takes \
         any shape. `xs = append(xs, x)` takes constant time on average.",
        |_, a| {
            let item = a.value(1).clone();
            append(a.value_mut(0), item)?;
            Ok(a.take(0))
        },
    )
    .in_place()
    .examples(&[("append([1.0, 2.0], 3.0)", "[1.0, 2.0, 3.0]"), ("append([], [1, 2])", "[[1, 2]]")]),
];

/// The value of each of `names` in a row, which must have no other fields.
fn cells(row: &Value, names: &[Name]) -> Result<Vec<Value>> {
    let record = row.as_record().filter(|record| record.len() == names.len());
    let cells = record.and_then(|record| names.iter().map(|name| record.get(name).cloned()).collect());
    cells.ok_or_else(|| error!("each row of this table must be a record with just the fields {}", names.join(", ")))
}

fn table_of_rows(rows: &[Value]) -> Result<Value> {
    let names = match rows.first() {
        Some(Value::Record(first)) => first.names().to_vec(),
        Some(other) => {
            bail!("a table's rows must be records, not {}", other.describe(); "write `table({{x: xs, y: ys}})`")
        }
        None => Vec::new(),
    };
    let mut columns = vec![Vec::with_capacity(rows.len()); names.len()];
    for row in rows {
        columns.iter_mut().zip(cells(row, &names)?).for_each(|(column, cell)| column.push(cell));
    }
    Ok(Table::new(Record::from_parts(names, columns.into_iter().map(Value::from).collect()))?.into())
}

/// Leaves `list` as it was if it fails.
fn append(list: &mut Value, item: Value) -> Result<()> {
    match list {
        Value::Tuple(items) => {
            memory::check(2 * items.len() * size_of::<Value>())?;
            Rc::make_mut(items).push(item);
        }
        Value::Table(table) => append_row(table, &item)?,
        _ if list.shape() == Some(&[0]) && list.dtype() == Some(DType::F64) => {
            if item.shape().is_none() && item.as_tuple().is_none() {
                bail!("an array cannot hold {}", item.describe(); "collect such values in a tuple: start with `()`");
            }
            *list = stack(&[item])?;
        }
        _ => append_to_array(list, item.as_tuple().map_or_else(|| Ok(item.clone()), stack)?)?,
    }
    Ok(())
}

fn append_to_array(list: &mut Value, item: Value) -> Result<()> {
    let Some([_, each @ ..]) = list.shape() else {
        bail!("cannot append to {}", list.describe(); "start with `[]` for an array, or `()` for a tuple");
    };
    if item.shape() != Some(each) || item.is_numeric() != list.is_numeric() {
        bail!("cannot append {} to {}: it adds one item, of shape {}", item.describe(), list.describe(), shape::format(each);
            "`concat([a, b])` joins arrays, and a tuple holds items of any kinds");
    }
    if list.is_sparse() {
        *list = list.densified()?;
    }
    match list {
        Value::TextArray(texts) => Rc::make_mut(texts).push_row(item.as_texts().unwrap_or(&[])),
        Value::Tensor(tensor) => {
            let item = item.into_tensor()?;
            let item = item.cast(common_dtype("append", [&*tensor, &item])?)?;
            if tensor.is_traced() || item.is_traced() || item.dtype() != tensor.dtype() {
                *tensor = Tensor::concat(&[tensor.clone(), item.expand_dims(0)?], 0)?;
            } else {
                let item = item.array()?;
                tensor.array_mut()?.push(&item)?;
            }
        }
        _ => bail!("cannot append to {}", list.describe()),
    }
    Ok(())
}

/// Columns grow in place only once the old table has let go of them. If no column changes its type, a failure can be
/// undone without it.
fn append_row(table: &mut Rc<Table>, row: &Value) -> Result<()> {
    let (names, rows) = (table.names().to_vec(), table.rows());
    let (mut columns, cells) = (table.columns().values().to_vec(), cells(row, &names)?);
    let keeps_type = |(column, cell): (&Value, &Value)| match (column, cell.to_tensor()) {
        (Value::Tensor(column), Ok(cell)) => {
            common_dtype("append", [column, &cell]).is_ok_and(|dtype| dtype == column.dtype())
        }
        _ => true,
    };
    let is_in_place = rows > 0 && columns.iter().zip(&cells).all(keeps_type);
    if is_in_place {
        *table = Rc::default();
    }
    let grown = columns.iter_mut().zip(cells).try_for_each(|(column, cell)| append(column, cell));
    if grown.is_err() && is_in_place {
        let shortened = |column: &Value| match column {
            Value::Tensor(column) => column.slice(0, 0, rows).map(Value::from),
            texts => take_items(texts, &Tensor::iota(rows)?),
        };
        columns = interrupt::shielded(|| columns.iter().map(shortened).collect::<Result<_>>())?;
    }
    if grown.is_ok() || is_in_place {
        *table = Rc::new(Table::new(Record::from_parts(names, columns))?);
    }
    grown
}
