//! What holds for every entry of the registry: its name is its own, its examples are true, and the manual has it.

use std::collections::BTreeSet;
use std::fs;

use sumac_session::{Event, Session};

use super::sandbox::{is_rewriting, root, sandboxed};

/// `tests/python/test_xla.py` runs their examples.
const NEED_A_PLUGIN: [&str; 2] = ["xla", "devices"];

#[test]
fn every_function_has_its_own_name_help_and_an_example() {
    let session = Session::new(sumac_stdlib::library());
    let (mut names, mut faults) = (BTreeSet::new(), Vec::new());
    for def in session.library().defs() {
        let repeated = [def.name].into_iter().chain(def.aliases.iter().copied()).filter(|&name| !names.insert(name));
        faults.extend(repeated.map(|name| format!("{name} is defined twice")));
        if def.help.is_empty() || def.examples.is_empty() {
            faults.push(format!("{} lacks help or an example", def.name));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_sparse_method_serves_functions_that_exist_and_have_no_other() {
    let (session, mut seen) = (Session::new(sumac_stdlib::library()), BTreeSet::new());
    for name in session.library().sparse_methods().iter().flat_map(|method| method.names.split(' ')) {
        assert!(session.library().def(name).is_some_and(|def| def.name == name) && seen.insert(name), "{name}");
    }
}

/// What the code prints, then what `print` gives for its value.
fn printed(code: &str) -> String {
    let mut text = String::new();
    let outcome = Session::new(sumac_stdlib::library()).run("example", code, &mut |event| match event {
        Event::Print(more) => text += more,
        Event::Show(shown) | Event::Result(shown) => text += &(shown.printed() + "\n"),
        _ => {}
    });
    outcome.map_or_else(|error| format!("error: {}", error.message()), |_| text.trim_end().to_owned())
}

#[test]
fn examples_give_what_they_say() {
    let session = Session::new(sumac_stdlib::library());
    let defs = session.library().defs().filter(|def| !NEED_A_PLUGIN.contains(&def.name));
    let examples: Vec<_> = defs.flat_map(|def| def.examples).collect();
    let failure = |&&(code, expected): &&(&str, &str)| {
        let got = sandboxed(|| printed(code));
        let agrees = got == expected.trim_end() || expected == format!("{got}\nnone").trim_start();
        (!agrees).then(|| format!("> {code}\n  expected {expected}\n  got      {got}"))
    };
    let failures: Vec<String> = examples.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} examples are wrong:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn reference_is_current() {
    let (docs, pages) = (root().join("docs"), Session::new(sumac_stdlib::library()).reference());
    if is_rewriting() {
        fs::remove_dir_all(docs.join("reference")).unwrap();
        fs::create_dir(docs.join("reference")).unwrap();
        pages.iter().for_each(|(path, page)| fs::write(docs.join(path), page).unwrap());
    }
    let is_current =
        |(path, page): &(String, String)| fs::read_to_string(docs.join(path)).is_ok_and(|text| text == *page);
    let count = 1 + fs::read_dir(docs.join("reference")).unwrap().count();
    assert!(pages.iter().all(is_current) && count == pages.len(), "run `SUMAC_REWRITE=1 cargo test reference`");
}
