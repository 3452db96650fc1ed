//! Sumac's functions of text and of dates, which are text too. Each applies to every element of an array of text.

mod dates;
mod letters;

use sumac_array::{Array, Element, Result, bail, interrupt, memory};
use sumac_runtime::{Args, Family, Text, Value, stack};

pub static FAMILIES: &[Family] = &[Family::new("Text", letters::DEFS), Family::new("Dates", dates::DEFS)];

/// An argument as text or an array of it. A tuple is stacked, and an empty array of numbers holds no texts.
fn texts_of(a: &Args, at: usize) -> Result<Value> {
    a.read(at, |value| {
        let value = value.as_tuple().map_or_else(|| Ok(value.clone()), stack)?;
        match value.shape() {
            _ if value.as_texts().is_some() => Ok(value),
            Some(shape) if shape.contains(&0) => Ok(Value::from_texts(shape, Vec::new())),
            _ => bail!("expected text, found {}", value.describe(); "`str(x)` makes text of a number"),
        }
    })
}

fn items(texts: &Value) -> &[Text] {
    texts.as_texts().unwrap_or(&[])
}

/// Texts in the shape of `like`.
fn texts_like(like: &Value, texts: impl Iterator<Item = Result<Text>>) -> Result<Value> {
    let mut made = Vec::new();
    for text in texts {
        if made.len() % 4096 == 0 {
            interrupt::check().and_then(|()| memory::watch())?;
        }
        made.push(text?);
    }
    Ok(Value::from_texts(like.shape().unwrap_or(&[]), made))
}

/// Numbers in the shape of `like`.
fn numbers_like<T: Element>(like: &Value, numbers: impl Iterator<Item = T>) -> Result<Value> {
    Ok(Array::from_slice(like.shape().unwrap_or(&[]), &numbers.collect::<Vec<_>>())?.into())
}
