//! Values written as source that gives them back bit for bit, for what no statement can make again.

use sumac_array::{Array, Scalar};
use sumac_runtime::{Record, Value, quote, show_scalar};

const LONGEST: usize = 4 << 20;
const DEEPEST: usize = 16;

/// The source of `value`, if it is plain data of a moderate size.
pub fn literal(value: &Value) -> Option<String> {
    let mut room = LONGEST;
    write(value, &mut room, DEEPEST)
}

fn write(value: &Value, room: &mut usize, depth: usize) -> Option<String> {
    let depth = depth.checked_sub(1)?;
    let text = match value {
        Value::Tuple(items) => {
            let items = items.iter().map(|item| write(item, room, depth)).collect::<Option<Vec<_>>>()?;
            format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
        }
        Value::Record(record) => fields(record, room, depth)?,
        Value::Table(table) => format!("table({})", fields(table.columns(), room, depth)?),
        Value::Sparse(matrix) => {
            let parts = [matrix.pattern().indices(0), matrix.pattern().indices(1), Ok(matrix.values().clone())];
            let parts =
                parts.into_iter().map(|part| array(&part.ok()?.array().ok()?, room)).collect::<Option<Vec<_>>>()?;
            format!("sparse({}, shape={})", parts.join(", "), sumac_array::shape::format(matrix.shape()))
        }
        Value::Text(text) => quote(text),
        Value::TextArray(texts) if !texts.items().is_empty() => {
            shaped(texts.items().iter().map(|text| quote(text)), texts.shape(), "", room)?
        }
        Value::None | Value::DType(_) | Value::Bool(_) => value.to_repr().ok()?,
        _ if value.is_weak() && value.shape() == Some(&[]) => number(value.to_scalar().ok()?),
        _ if value.is_numeric() => array(&value.to_array().ok()?, room)?,
        _ => return None,
    };
    *room = room.checked_sub(text.len())?;
    Some(text)
}

fn fields(record: &Record, room: &mut usize, depth: usize) -> Option<String> {
    let fields = record.iter().map(|(name, value)| Some(format!("{}: {}", quote(name), write(value, room, depth)?)));
    Some(format!("{{{}}}", fields.collect::<Option<Vec<_>>>()?.join(", ")))
}

fn number(scalar: Scalar) -> String {
    match scalar {
        // Its shortest digits could round otherwise on the way through an `f64` literal.
        Scalar::F32(x) => show_scalar(Scalar::F64(x.into())),
        Scalar::C128(z) => format!("complex({}, {})", number(Scalar::F64(z.re)), number(Scalar::F64(z.im))),
        Scalar::U64(n) => format!("u64({n})"),
        _ => show_scalar(scalar),
    }
}

fn array(array: &Array, room: &usize) -> Option<String> {
    let dtype = array.dtype().name();
    match array.get(&[]) {
        Some(scalar) => Some(format!("{dtype}({})", number(scalar))),
        None => shaped(array.scalars().map(number), array.shape(), dtype, room),
    }
}

fn shaped(items: impl Iterator<Item = String>, shape: &[usize], dtype: &str, room: &usize) -> Option<String> {
    let mut list = String::new();
    for item in items {
        list += if list.is_empty() { "" } else { ", " };
        list += &item;
        room.checked_sub(list.len())?;
    }
    let flat = if dtype.is_empty() { format!("[{list}]") } else { format!("{dtype}([{list}])") };
    Some(if shape.len() == 1 { flat } else { format!("{flat}.reshape{}", sumac_array::shape::format(shape)) })
}
