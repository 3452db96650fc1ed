//! The transcript format.
//!
//! A line that starts with `> ` is input, and `. ` continues it. The lines below are its exact output, less blank
//! lines and trailing spaces. `error: text` or `warning: text` expects a diagnostic that contains the text outside its
//! source lines; the whole diagnostic may be written instead. Lines that start with `#` are comments.
//!
//! In a plain file, a blank line starts a fresh session in a fresh folder. In Markdown, the `sumac` blocks of a page
//! share one, and a block with no `> ` line is a script that must not fail.

use std::ops::Range;

use sumac_session::{Diagnostic, Session};

use super::sandbox::{Reported, report, sandboxed};

#[derive(Clone, Copy)]
pub enum Format {
    Plain,
    Markdown,
}

pub struct Checked {
    pub failures: Vec<String>,
    /// The text with each failed expectation replaced by what came out.
    pub rewritten: String,
}

struct Exchange {
    line: usize,
    code: String,
    /// The lines that hold its output; a script has none.
    expected: Option<Range<usize>>,
}

fn is_significant(line: &str) -> bool {
    !line.trim().is_empty() && !line.starts_with('#')
}

fn exchanges(lines: &[&str], range: Range<usize>) -> Vec<Exchange> {
    let starts: Vec<usize> = range.clone().filter(|&at| lines[at].starts_with("> ")).collect();
    let stray = (range.start..*starts.first().unwrap_or(&range.end)).find(|&at| is_significant(lines[at]));
    assert!(stray.is_none(), "line {} is output with no input above it", stray.unwrap_or(0) + 1);
    let exchange = |(&line, &next): (&usize, &usize)| {
        let output = (line + 1..next).find(|&at| !lines[at].starts_with(". ") && lines[at] != ".").unwrap_or(next);
        let end = (output..next).rfind(|&at| is_significant(lines[at])).map_or(output, |at| at + 1);
        let code: Vec<_> = lines[line..output].iter().map(|line| line.get(2..).unwrap_or("")).collect();
        Exchange { line, code: code.join("\n"), expected: Some(output..end) }
    };
    starts.iter().zip(starts.iter().skip(1).chain([&range.end])).map(exchange).collect()
}

fn sessions(lines: &[&str], format: Format) -> Vec<Vec<Exchange>> {
    let end_of = |start: usize, is_end: fn(&str) -> bool| {
        (start..lines.len()).find(|&at| is_end(lines[at])).unwrap_or(lines.len())
    };
    match format {
        Format::Plain => {
            let starts = (0..lines.len()).filter(|&at| at == 0 || lines[at - 1].trim().is_empty());
            starts.map(|start| exchanges(lines, start..end_of(start, |line| line.trim().is_empty()))).collect()
        }
        Format::Markdown => {
            let block = |fence: usize| {
                let range = fence + 1..end_of(fence + 1, |line| line.starts_with("```"));
                if lines[range.clone()].iter().any(|line| line.starts_with("> ")) {
                    return exchanges(lines, range);
                }
                vec![Exchange { line: range.start, code: lines[range].join("\n"), expected: None }]
            };
            vec![(0..lines.len()).filter(|&at| lines[at].trim_end() == "```sumac").flat_map(block).collect()]
        }
    }
}

fn prefix(diagnostic: &Diagnostic) -> &'static str {
    if diagnostic.kind_name() == "Warning" { "warning: " } else { "error: " }
}

fn significant_lines(text: &str) -> Vec<&str> {
    text.lines().filter(|line| is_significant(line)).map(str::trim_end).collect()
}

/// How many of the expected lines stand for this diagnostic.
fn lines_matched(diagnostic: &Diagnostic, expected: &[&str]) -> Option<usize> {
    let whole = diagnostic.to_string();
    if expected.starts_with(&significant_lines(&whole)) {
        return Some(significant_lines(&whole).len());
    }
    let is_source =
        |line: &&str| line.split_once('|').is_some_and(|(margin, _)| margin.trim().parse::<usize>().is_ok());
    let said = whole.lines().filter(|line| !is_source(line)).collect::<Vec<_>>().join("\n");
    let holds = |line: &&&str| line.strip_prefix(prefix(diagnostic)).is_some_and(|text| said.contains(text));
    // An input has one error at most, so several lines may describe it.
    let most = if prefix(diagnostic) == "error: " { expected.len() } else { 1 };
    Some(expected.iter().take(most).take_while(holds).count())
        .filter(|&count| count > 0 && diagnostic.kind_name() != "InternalError")
}

fn agrees(reported: &[Reported], mut expected: &[&str]) -> bool {
    for item in reported {
        let matched = match item {
            Reported::Text(text) => {
                Some(significant_lines(text)).filter(|lines| expected.starts_with(lines)).map(|lines| lines.len())
            }
            Reported::Diagnostic(diagnostic) => lines_matched(diagnostic, expected),
        };
        let Some(count) = matched else { return false };
        expected = &expected[count..];
    }
    expected.is_empty()
}

fn written(reported: &[Reported], in_full: bool) -> Vec<String> {
    let text = |item: &Reported| match item {
        Reported::Text(text) => text.clone(),
        Reported::Diagnostic(diagnostic) if in_full => diagnostic.to_string(),
        Reported::Diagnostic(diagnostic) => {
            format!("{}{}", prefix(diagnostic), diagnostic.message().lines().next().unwrap_or(""))
        }
    };
    reported
        .iter()
        .flat_map(|item| significant_lines(&text(item)).into_iter().map(str::to_owned).collect::<Vec<_>>())
        .collect()
}

pub fn check(name: &str, text: &str, format: Format) -> Checked {
    let lines: Vec<&str> = text.lines().collect();
    let (mut failures, mut replacements) = (Vec::new(), Vec::new());
    for exchanges in sessions(&lines, format).into_iter().filter(|exchanges| !exchanges.is_empty()) {
        sandboxed(|| {
            let mut session = Session::new(sumac_stdlib::library());
            for Exchange { line, code, expected } in exchanges {
                let reported = report(&mut session, &code);
                let wanted = expected.clone().map(|range| lines[range].join("\n")).unwrap_or_default();
                let failed =
                    |item: &Reported| matches!(item, Reported::Diagnostic(found) if prefix(found) == "error: ");
                if expected
                    .as_ref()
                    .map_or(!reported.iter().any(failed), |_| agrees(&reported, &significant_lines(&wanted)))
                {
                    continue;
                }
                let got = written(&reported, true).join("\n");
                failures.push(format!("{name}:{}\n> {code}\n--- expected\n{wanted}\n--- got\n{got}", line + 1));
                replacements.extend(expected.map(|range| (range, written(&reported, wanted.contains(" --> ")))));
            }
        });
    }
    let mut rewritten: Vec<String> = lines.iter().map(|&line| line.to_owned()).collect();
    for (range, replacement) in replacements.into_iter().rev() {
        rewritten.splice(range, replacement);
    }
    Checked { failures, rewritten: rewritten.join("\n") + "\n" }
}

#[test]
fn a_wrong_expectation_fails_and_is_rewritten() {
    let right = "# why\n> x = 1 +\n. 1; x\n2\n> y\nerror: y\n\n> print(3)\n3\n";
    assert_eq!(check("right", right, Format::Plain).failures, [""; 0]);
    let wrong = check("wrong", &right.replace("\n2\n", "\n5\n").replace("\n3\n", "\n"), Format::Plain);
    assert_eq!((wrong.failures.len(), wrong.rewritten.as_str()), (2, right));
    assert_eq!(check("echo", "> 1 + unknown # marker\nerror: marker\n", Format::Plain).failures.len(), 1);
    assert_eq!(check("script", "```sumac\nx = 1\n```\n```sumac\nx + y\n```\n", Format::Markdown).failures.len(), 1);
}
