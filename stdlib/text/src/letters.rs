//! Searching, cleaning and joining text, as Python's methods do.

use sumac_array::{Result, bail, error, memory};
use sumac_runtime::{Args, Def, Text, Value, quote};

use crate::{items, numbers_like, texts_like, texts_of};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "join(separator, [parts])",
        "The parts with `separator` between them: `\", \".join(names)`, or `names.join(\", \")`. It undoes `split`, so a matrix of text, or a \
         tuple of vectors, gives a text for each row.",
        |_, a| join(a),
    )
    .examples(&[("join(\"-\", [\"a\", \"b\"])", "a-b")]),
    Def::native("strip(text, chars=none)", "Removes white space, or any of `chars`, from both ends.", |_, a| {
        let chars = a.optional(1, Args::text)?;
        changed(a, |text| Ok(chars.map_or(text.trim(), |chars| text.trim_matches(|c| chars.contains(c))).into()))
    })
    .examples(&[("strip([\" a \", \"b\\n\"])", "[\"a\", \"b\"]")]),
    Def::native("replace(text, old, new, count=-1)", "Replaces every `old` by `new`, or the first `count`.", |_, a| {
        let (old, new, count) = (a.text(1)?, a.text(2)?, usize::try_from(a.int(3)?).unwrap_or(usize::MAX));
        changed(a, |text| {
            memory::check(text.matches(old).take(count).count().saturating_mul(2 * new.len()))?;
            Ok(text.replacen(old, new, count).into())
        })
    })
    .examples(&[("replace(\"1,5\", \",\", \".\")", "1.5")]),
    Def::native("upper(text)", "In capital letters.", |_, a| changed(a, |text| Ok(text.to_uppercase().into())))
        .examples(&[("upper(\"straße\")", "STRASSE")]),
    Def::native("lower(text)", "In small letters.", |_, a| changed(a, |text| Ok(text.to_lowercase().into())))
        .examples(&[("lower([\"Ab\", \"É\"])", "[\"ab\", \"é\"]")]),
    Def::native("startswith(text, prefix)", "Whether it starts with `prefix`, or with any of several.", |_, a| {
        matched(a, |text, prefix| text.starts_with(prefix))
    })
    .examples(&[("startswith([\"run1\", \"cal\"], \"run\")", "[true, false]")]),
    Def::native("endswith(text, suffix)", "Whether it ends with `suffix`, or with any of several.", |_, a| {
        matched(a, |text, suffix| text.ends_with(suffix))
    })
    .examples(&[("endswith(\"a.csv\", (\".csv\", \".tsv\"))", "true")]),
    Def::native(
        "contains(text, part)",
        "Whether it holds `part`, or any of several. A part is plain text, not a pattern.",
        |_, a| matched(a, |text, part| text.contains(part)),
    )
    .examples(&[("contains([\"a.b\", \"ab\"], \".\")", "[true, false]")]),
    Def::native("isalpha(text)", "Whether it is letters, of any script, and not empty.", |_, a| {
        all_are(a, char::is_alphabetic)
    })
    .examples(&[("isalpha([\"é\", \"a1\"])", "[true, false]")]),
    Def::native("isnumeric(text)", "Whether it is numerals, of any script, and not empty.", |_, a| {
        all_are(a, char::is_numeric)
    })
    .examples(&[("isnumeric([\"12\", \"1.5\"])", "[true, false]")]),
    Def::native("isspace(text)", "Whether it is white space, and not empty.", |_, a| all_are(a, char::is_whitespace))
        .examples(&[("isspace([\" \\n\", \"\"])", "[true, false]")]),
    Def::native("ord(c)", "The Unicode code point of a character.", |_, a| {
        let texts = texts_of(a, 0)?;
        let code = |text: &Text| match text.parse::<char>() {
            Ok(letter) => Ok(i64::from(u32::from(letter))),
            Err(_) => bail!("`ord` takes one character, not {}", quote(text); "write `[ord(c) for c in text]`"),
        };
        numbers_like(&texts, items(&texts).iter().map(code).collect::<Result<Vec<_>>>()?.into_iter())
    })
    .examples(&[("ord([\"a\", \"€\"])", "[97, 8364]")]),
    Def::native("chr(i)", "The character of a Unicode code point.", |_, a| {
        let codes = a.array(0)?;
        let letter = |code| {
            let code = Value::from(code).to_int().map_err(|error| a.blame(0, error))?;
            let letter = u32::try_from(code).ok().and_then(char::from_u32);
            Ok(letter
                .ok_or_else(|| error!("`chr` takes a Unicode code point, which {code} is not"))?
                .to_string()
                .into())
        };
        memory::check(codes.size().saturating_mul(64))?;
        texts_like(&codes.clone().into(), codes.scalars().map(letter))
    })
    .not_exportable()
    .examples(&[("chr([97, 8364])", "[\"a\", \"€\"]")]),
];

fn changed(a: &Args, change: impl Fn(&str) -> Result<Text>) -> Result<Value> {
    let texts = texts_of(a, 0)?;
    texts_like(&texts, items(&texts).iter().map(|text| change(text)))
}

fn matched(a: &Args, matches: fn(&str, &str) -> bool) -> Result<Value> {
    let (texts, parts) = (texts_of(a, 0)?, texts_of(a, 1)?);
    numbers_like(&texts, items(&texts).iter().map(|text| items(&parts).iter().any(|part| matches(text, part))))
}

fn all_are(a: &Args, test: fn(char) -> bool) -> Result<Value> {
    let texts = texts_of(a, 0)?;
    numbers_like(&texts, items(&texts).iter().map(|text| !text.is_empty() && text.chars().all(test)))
}

fn join(a: &Args) -> Result<Value> {
    let (own, rest) = if a.value(0).as_text().is_none() && a.value(1).as_text().is_some() { (1, 0) } else { (0, 1) };
    let separator =
        a.text(own).map_err(|error| error.with_hint("write `\", \".join(parts)`; tables are joined by `merge`"))?;
    let joined = |parts: &[Text]| {
        memory::check(parts.iter().map(|part| 2 * (part.len() + separator.len())).sum())?;
        Ok(Text::from(parts.join(separator)))
    };
    let is_vector = |row: &Value| matches!(row, Value::TextArray(texts) if texts.shape().len() == 1);
    if let Some(rows) = a.value(rest).as_tuple().filter(|rows| !rows.is_empty() && rows.iter().all(is_vector)) {
        return Ok(Value::from_texts(&[rows.len()], rows.iter().map(|row| joined(items(row))).collect::<Result<_>>()?));
    }
    let parts = texts_of(a, rest)?;
    let Some((&length, outer)) = parts.shape().and_then(<[usize]>::split_last) else {
        return joined(&items(&parts)[0].chars().map(|letter| letter.to_string().into()).collect::<Vec<_>>())
            .map(Value::from);
    };
    let rows: usize = outer.iter().product();
    memory::check(rows.saturating_mul(64))?;
    Ok(Value::from_texts(
        outer,
        (0..rows).map(|row| joined(&items(&parts)[row * length..][..length])).collect::<Result<_>>()?,
    ))
}
