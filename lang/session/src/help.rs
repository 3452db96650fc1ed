//! Help texts and the reference manual, all made from the registry.

use sumac_array::{DType, Result, bail};
use sumac_runtime::{Body, Def, Library, Value};
use sumac_syntax::{COMMANDS, CommandHelp};

use crate::escape::one_line;
use crate::show::{Shown, Window, brief};

const WIDTH: usize = 80;

/// The language's own words, each with what it means.
const LANGUAGE: &[(&[&str], &str)] = &[
    (
        &["fn", "return"],
        "Defines a function: `fn f(x, n=2) { … }`, `f(x) = x^2` or `x => x^2`. Its value is its last expression, or that of a `return`.",
    ),
    (
        &["if", "else"],
        "`if c { … } else if d { … } else { … }` is an expression. A condition is one bool; for arrays, use `where`.",
    ),
    (
        &["for", "in"],
        "`for x in xs { … }` walks a range, a tuple or an array's first axis. `[f(x) for x in xs if c]` collects. \
         Elsewhere, `x in xs` tells whether an item is in an array or tuple, text in text, or a name in a record.",
    ),
    (&["while"], "`while c { … }` repeats for as long as the one bool `c` is true."),
    (
        &["try", "catch"],
        "`try { … } catch message { … }` gives its first block's value, or if that fails, its second's. It does not catch Ctrl-C.",
    ),
    (&["break", "continue"], "`break` leaves the innermost loop; `continue` goes on to its next turn."),
    (&["and", "or", "not"], "Logic on one bool each, with short-circuiting. For arrays, use `&`, `|` and `~`."),
    (&["true", "false", "True", "False"], "The two bools."),
    (&["none", "None"], "No value. As a subscript it adds an axis: `x[:, none]`."),
    (&["pi", "inf", "nan"], "A predefined number. Like a literal, it takes the float type of what it meets."),
];

/// Every word of the language that is not in the library.
pub fn language_words() -> impl Iterator<Item = &'static str> {
    LANGUAGE.iter().flat_map(|(words, _)| words.iter().copied()).chain(DType::ALL.map(DType::name))
}

/// Breaks `text` into indented lines that fit.
fn wrapped(text: &str, indent: usize) -> String {
    let mut lines = Vec::new();
    for paragraph in text.lines() {
        let mut line = String::new();
        for word in paragraph.split(' ') {
            if !line.is_empty() && indent + line.chars().count() + word.chars().count() >= WIDTH {
                lines.push(std::mem::take(&mut line));
            }
            line = line + word + " ";
        }
        lines.push(line);
    }
    lines.iter().map(|line| format!("{:indent$}{line}", "").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// The families by heading, in the order of first appearance.
fn families(library: &Library) -> Vec<(&'static str, Vec<&'static Def>)> {
    let mut merged: Vec<(&str, Vec<&Def>)> = Vec::new();
    for family in library.families() {
        match merged.iter_mut().find(|(name, _)| *name == family.name) {
            Some((_, defs)) => defs.extend(family.defs),
            None => merged.push((family.name, family.defs.iter().collect())),
        }
    }
    merged
}

fn usage(command: &CommandHelp) -> String {
    format!(":{} {}", command.name, command.arguments).trim_end().to_owned()
}

pub fn overview(library: &Library) -> String {
    let commands: String =
        COMMANDS.iter().map(|command| format!("  {:<22}{}\n", usage(command), command.summary)).collect();
    let headings: Vec<_> = families(library).into_iter().map(|(name, _)| name).collect();
    format!(
        "Sumac is an array language.\n\n  \
         A = [1, 2; 3, 4]; solve(A, [5, 6])      arrays, as in NumPy\n  \
         f(x) = sum(x^2); grad(f)([1.0, 2])      functions and their derivatives\n  \
         C[i, j] := sum[k](A[i, k] * A[k, j])    index notation\n\n\
         Commands (`%` works in place of `:`)\n{commands}\n\
         Families of functions (list one with `:help {}`)\n{}",
        headings.first().unwrap_or(&"Basics"),
        wrapped(&headings.join(" "), 2)
    )
}

/// Help on a library function, a family, a command or a word of the language.
pub fn topic(library: &Library, name: &str) -> Result<String> {
    let mut texts: Vec<String> = library.def(name).map(function).into_iter().collect();
    if let Some(command) = COMMANDS.iter().find(|command| command.name == name.trim_start_matches([':', '%'])) {
        texts.push(format!("{}\n{}", usage(command), wrapped(command.summary, 2)));
    }
    if let Some((_, text)) = LANGUAGE.iter().find(|(words, _)| words.contains(&name)) {
        texts.push(format!("{name}\n{}", wrapped(text, 2)));
    }
    texts.extend(DType::from_name(name).map(dtype));
    let family = families(library).into_iter().find(|(heading, _)| heading.eq_ignore_ascii_case(name));
    if let Some((heading, defs)) = family.filter(|_| texts.is_empty()) {
        texts
            .push(format!("{heading}\n{}", wrapped(&defs.iter().map(|def| def.name).collect::<Vec<_>>().join(" "), 2)));
    }
    if texts.is_empty() {
        match sumac_vm::closest_predefined(name, library) {
            Some(nearest) => bail!("there is no help on `{name}`"; "did you mean `{nearest}`?"),
            None => bail!("there is no help on `{name}`"; "`:help` lists the commands and the families of functions"),
        }
    }
    Ok(texts.join("\n\n"))
}

fn dtype(dtype: DType) -> String {
    format!("{dtype}(x)\n  An element type. Calling it converts, and `dtype={dtype}` asks a function for it.")
}

fn transcript(code: &str, output: &str) -> String {
    format!("> {}\n{output}", code.replace('\n', "\n. "))
}

fn function(def: &Def) -> String {
    let mut text = format!("{}\n{}", wrapped(&def.usage(), 4).trim_start(), wrapped(def.help, 2));
    if !def.aliases.is_empty() {
        text += &format!("\n  Also spelt {}.", def.aliases.join(", "));
    }
    text += if def.examples.is_empty() { "" } else { "\n" };
    for (code, output) in def.examples {
        text.extend(transcript(code, output).lines().map(|line| format!("\n  {line}")));
    }
    text
}

/// Help on a value, under the name that holds it.
pub fn value(library: &Library, name: Option<&str>, value: &Value) -> String {
    match (value, value.as_function().and_then(|function| library.def(function.def()?.name))) {
        (_, Some(def)) => function(def),
        (Value::Function(function), _) => function.signature().to_string(),
        (Value::DType(element), _) => dtype(*element),
        _ => {
            let shown = Shown::value(value.clone()).text(Window { width: WIDTH, height: 14, color: false });
            let shown = if value.as_text().is_some() { brief(value, WIDTH) } else { shown };
            format!("{} is {}\n{shown}", name.unwrap_or("this"), value.describe())
        }
    }
}

/// Help on a function of the user's: its text, after the comment lines that end what stands `before` it.
pub fn definition(before: &str, text: &str) -> String {
    const MOST_LINES: usize = 30;
    let mut lines: Vec<&str> =
        before.lines().rev().take_while(|line| line.starts_with('#') && !line.starts_with("#!")).collect();
    lines.reverse();
    lines.extend(text.lines().take(MOST_LINES).chain(text.lines().nth(MOST_LINES).map(|_| "…")));
    lines.iter().map(|line| one_line(&line.replace('\t', "    "), 2 * WIDTH)).collect::<Vec<_>>().join("\n")
}

/// The reference manual in Markdown, as (path, text): an index, and then a page for each family.
pub fn reference(library: &Library) -> Vec<(String, String)> {
    let families = families(library);
    let path = |heading: &str| format!("reference/{}.md", heading.to_lowercase());
    let mut index = String::from(
        "# Reference\n\nEvery library function, by family. `:help name` gives the same text. Parameters after `*` are \
         passed by name only.\nBelow each example is what `print` gives for its value.\n\n| Family | Names |\n|---|---|\n",
    );
    for (heading, defs) in &families {
        index += &format!("| [{heading}]({}) | {} |\n", path(heading), names(defs.iter().copied()));
    }
    let refused = families.iter().flat_map(|(_, defs)| defs).copied();
    index += &format!(
        "\n## What cannot be exported\n\n`to_stablehlo` and `to_linalg` have no form for these functions, where what they \
         compute (for tables, which rows they pick) depends on the arguments. Nor have they one for the p-values of tests, or for \
         the tails and draws of distributions that rest on such functions, as `StudentT` and `Gamma` do.\n\n{}\n",
        names(refused.filter(|def| !def.exportable && !matches!(def.body, Body::Constant(_))))
    );
    let pages = families.iter().map(|(heading, defs)| (path(heading), family_page(heading, defs)));
    let note = "<!-- Made from the registry by `SUMAC_REWRITE=1 cargo test reference`. -->\n\n";
    [("reference.md".to_owned(), index)]
        .into_iter()
        .chain(pages)
        .map(|(path, text)| (path, note.to_owned() + &text))
        .collect()
}

fn names<'a>(defs: impl Iterator<Item = &'a Def>) -> String {
    defs.map(|def| format!("`{}`", def.name)).collect::<Vec<_>>().join(" ")
}

fn family_page(heading: &str, defs: &[&Def]) -> String {
    let mut page = format!("# {heading}\n\nA family of [the reference](../reference.md).\n");
    for def in defs {
        page += &format!("\n## `{}`\n\n{}", def.usage(), def.help);
        if !def.aliases.is_empty() {
            page += &format!(" Also spelt `{}`.", def.aliases.join("`, `"));
        }
        let examples: Vec<_> = def.examples.iter().map(|(code, output)| transcript(code, output)).collect();
        page += &format!("\n\n```text\n{}\n```\n", examples.join("\n"));
    }
    page
}
