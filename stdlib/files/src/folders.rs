//! `glob`, `listdir` and `exists`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use sumac_array::{Result, error, interrupt, memory};
use sumac_runtime::{Args, Def, Host, Text, TextArray, Value};
use sumac_system::files::folder_of;

use crate::input::{expand_home, io_error};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "glob(pattern)",
        "The paths that match, sorted. `*` is any part of a name, `?` one character, `[0-9]` one of a set, and `**` any \
         depth of folders. Only a pattern that spells a name's leading dot matches it.",
        glob,
    )
    .input()
    .not_exportable()
    .examples(&[(r#"save("run2.npy", 2); save("run1.npy", 1); glob("run?.npy")"#, r#"["run1.npy", "run2.npy"]"#)]),
    Def::native("listdir(path=\".\")", "The names in a folder, sorted.", listdir).input().not_exportable().examples(&[(
        r#"write_text("note.txt", ""); any(listdir(".") == "note.txt")"#,
        "true",
    )]),
    Def::native("exists(path)", "Whether there is a file or a folder at `path`.", exists)
        .input()
        .not_exportable()
        .examples(&[(r#"exists("no such file.csv")"#, "false")]),
];

fn glob(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let given = args.text("pattern")?;
    let pattern = match given.strip_prefix("~/") {
        Some(rest) => Path::new(&Pattern::escape(&expand_home("~").to_string_lossy())).join(rest),
        None => PathBuf::from(given),
    };
    // The crate's own rule for dots hides such names even from `.*`, so it is applied to what the crate finds.
    let visible = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let invalid = |fault: glob::PatternError| error!("{given:?} is not a valid pattern: {}", fault.msg);
    let spelt = pattern.to_string_lossy();
    let matcher = Pattern::new(spelt.trim_start_matches("./").trim_end_matches('/')).map_err(invalid)?;
    let mut paths = Vec::new();
    for found in glob::glob(&spelt).map_err(invalid)? {
        interrupt::check()?;
        let path = found.map_err(|fault| error!("cannot list {}: {}", fault.path().display(), fault.error()))?;
        if !matcher.matches_path(&path) || matcher.matches_path_with(&path, visible) {
            paths.push(path);
        }
    }
    let fixed: PathBuf =
        folder_of(&pattern).iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '['])).collect();
    let top = if fixed.as_os_str().is_empty() { Path::new(".") } else { &fixed };
    for folder in paths.iter().map(|path| folder_of(path)).chain([top]).collect::<BTreeSet<_>>() {
        host.note_read(folder)?;
    }
    sorted(paths)
}

fn listdir(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let name = args.text("path")?;
    let path = expand_home(name);
    host.note_read(&path)?;
    let names = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.file_name().into())).collect());
    sorted(names.map_err(|error| io_error(error).context(format_args!("cannot list {name}")))?)
}

fn exists(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let path = expand_home(args.text("path")?);
    host.note_read(&path)?;
    Ok(path.exists().into())
}

fn sorted(paths: Vec<PathBuf>) -> Result<Value> {
    memory::check(128 * paths.len())?;
    let text = |path: &PathBuf| path.to_str().map(Text::from).ok_or_else(|| error!("the name {path:?} is not UTF-8"));
    let mut texts = paths.iter().map(text).collect::<Result<Vec<_>>>()?;
    texts.sort();
    Ok(TextArray::vector(texts).into())
}
