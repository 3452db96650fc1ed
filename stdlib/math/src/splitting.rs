//! Cutting arrays and text into parts.

use sumac_array::{Result, bail, memory};
use sumac_graph::Index;
use sumac_runtime::{Args, Def, Text, TextArray, Value};

use crate::text::Alphabet;

pub(crate) const DEFS: &[Def] = &[Def::native(
    "split(ary, indices_or_sections=none, maxsplit=-1, *, axis=0)",
    "Cuts an array into a number of equal parts, or at the positions given. Cuts text at a separator, or else at white \
     space, at most `maxsplit` times; a vector of text gives a tuple with the parts of each element.",
    |_, a| if a.is_none(1) || a.value(1).as_text().is_some() { split_texts(a) } else { split_array(a) },
)
.examples(&[
    ("split([1.0, 2.0, 3.0, 4.0], 2)", "([1.0, 2.0], [3.0, 4.0])"),
    ("\"a,b,,c\".split(\",\")", "[\"a\", \"b\", \"\", \"c\"]"),
])];

fn split_texts(a: &Args) -> Result<Value> {
    let (separator, most) = (a.optional(1, Args::text)?, usize::try_from(a.int("maxsplit")?).unwrap_or(usize::MAX));
    if separator == Some("") {
        bail!("the separator of `split` cannot be empty"; "for the characters, write `[c for c in text]`");
    }
    let parts = |text: &Text| {
        let pieces: Vec<&str> = match separator {
            Some(separator) => text.splitn(most.saturating_add(1), separator).collect(),
            None => words(text, most),
        };
        memory::check(pieces.len() * 80 + text.len())?;
        Ok(TextArray::vector(pieces.into_iter().map(Text::from).collect()).into())
    };
    match a.value(0) {
        Value::Text(text) => parts(text),
        Value::TextArray(texts) if texts.shape().len() == 1 => {
            Value::tuple_of(texts.items().len(), |at| parts(&texts.items()[at]))
        }
        other => bail!("`split` cuts {} into a number of parts, or at positions", other.describe();
            "write `split(x, 2)` or `split(x, [2, 5])`"),
    }
}

/// After `most` words, the rest is one more.
fn words(text: &str, most: usize) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let (word, after) = rest.split_once(char::is_whitespace).filter(|_| words.len() < most).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

fn split_array(a: &Args) -> Result<Value> {
    if a.was_passed("maxsplit") {
        bail!("`maxsplit` is for text that is cut at a separator"; "pass `axis=` by name");
    }
    let (alphabet, [x]) = Alphabet::arguments(a, [0])?;
    let (x, axis) = (x.computed()?, a.axis("axis", x.rank())?);
    let length = x.shape()[axis];
    if a.value(1).shape() == Some(&[]) {
        let parts = a.size(1)?;
        if parts == 0 || !length.is_multiple_of(parts) {
            bail!("cannot split an axis of length {length} into {parts} equal parts"; "give the positions: `split(x, [2, 5])`");
        }
        let each = length / parts;
        return Value::tuple_of(parts, |k| alphabet.decode(x.slice(axis, k * each, (k + 1) * each)?));
    }
    let cuts = a.ints(1)?;
    Value::tuple_of(cuts.len() + 1, |k| {
        let mut indices = vec![Index::ALL; axis];
        indices.push(Index::Slice { start: k.checked_sub(1).map(|k| cuts[k]), stop: cuts.get(k).copied(), step: None });
        alphabet.decode(x.get(&indices)?)
    })
}
