//! rustc's errors, marked in the lines of the cell as the user wrote them.

use evcxr::CompilationError;

use crate::Failure;
use crate::cell::{Cell, Source};

const MOST_ERRORS: usize = 5;

pub fn describe(errors: &[CompilationError], cell: &Cell, source: &Source) -> Failure {
    let mut descriptions: Vec<String> = Vec::new();
    for error in errors {
        let mut text = error.message();
        if let Some(code) = error.code() {
            text += &format!(" [{code}]");
        }
        for message in error.spanned_messages() {
            let Some(span) = message.span else { continue };
            let Some(start) = source.offset_in_cell(span.start_line, span.start_column) else { continue };
            let on_one_line = span.end_line == span.start_line;
            let width = if on_one_line { span.end_column.saturating_sub(span.start_column) } else { usize::MAX };
            // A mark without a label of its own comes with the whole message again.
            let label = if message.label.starts_with("error: ") { "" } else { &message.label };
            text += &marked_line(&cell.code, start, width, label);
        }
        for help in error.help() {
            text += &format!("\n     = help: {}", one_line(&help));
        }
        if !descriptions.contains(&text) {
            descriptions.push(text);
        }
    }
    let hidden = descriptions.len().saturating_sub(MOST_ERRORS);
    descriptions.truncate(MOST_ERRORS);
    if hidden > 0 {
        descriptions.push(format!("and {hidden} more"));
    }
    Failure::new(format!("the Rust cell does not compile: {}", descriptions.join("\n")))
}

/// rustc's suggested code follows its advice after an empty line.
fn one_line(help: &str) -> String {
    help.replacen("\n\n", ": ", 1).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The line of `code` that holds the offset `start`, with up to `width` characters from there marked.
pub fn marked_line(code: &str, start: usize, width: usize, label: &str) -> String {
    let Some((before, after)) = code.split_at_checked(start) else { return String::new() };
    let number = before.matches('\n').count() + 1;
    let (head, tail) = (before.rsplit('\n').next().unwrap_or(""), after.lines().next().unwrap_or(""));
    let (indent, marks) = (" ".repeat(head.chars().count()), "^".repeat(width.min(tail.chars().count()).max(1)));
    format!("\n{number:>4} | {head}{tail}\n     | {indent}{marks} {label}").replace('\t', " ").trim_end().to_owned()
}
