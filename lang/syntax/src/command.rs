//! Commands, such as `:why y` and `name?`.

use crate::ast::{Command, ExprKind, Ident, Stmt, StmtKind};
use crate::lexical::{NEWLINE, at_statement_end, is_name_start, space, word};
use crate::parser::{Failure, Parsed, Parser, error, hinted};
use crate::string::opening;

/// A command as help and completion list it.
#[derive(Clone, Copy, Debug)]
pub struct CommandHelp {
    pub name: &'static str,
    pub arguments: &'static str,
    pub summary: &'static str,
}

const fn entry(name: &'static str, arguments: &'static str, summary: &'static str) -> CommandHelp {
    CommandHelp { name, arguments, summary }
}

pub const COMMANDS: &[CommandHelp] = &[
    entry("help", "[name]", "Explains a function, name or command; also `name?`."),
    entry("vars", "", "Lists the names with dtype, shape and size."),
    entry("digits", "3…17", "Sets the fewest significant digits that arrays and tables show."),
    entry("time", "STATEMENT", "Runs a statement and says how long it took."),
    entry("explain", "STATEMENT", "Prints a statement's plan, and assigns nothing."),
    entry("mute", "STATEMENT", "Runs a statement, but prints nothing and writes no file."),
    entry("why", "name", "Prints the smallest script that reproduces a value."),
    entry("graph", "[name]", "Draws what a name was made from."),
    entry("stale", "", "Lists names made from one that has changed since."),
    entry("refresh", "", "Runs the statements of the stale names again."),
    entry("load", "FILE", "Runs a script in this session."),
    entry("save", "FILE.sm", "Writes a script that rebuilds this session."),
    entry("del", "name…", "Forgets names."),
    entry("reset", "", "Forgets everything."),
    entry("rust", "[in…] [-> out…]", "Runs the lines below as Rust, up to an `:end`."),
    entry("quit", "", "Leaves."),
];

impl<'a> Parser<'a> {
    /// A command, if the statement is one.
    pub(crate) fn command(self, input: &'a str) -> Parsed<'a, Option<Command>> {
        let (rest, command) = if let Some((rest, topic)) = self.question(input) {
            (rest, Command::Help(Some(topic)))
        } else {
            let marked = input.strip_prefix("%%").or_else(|| input.strip_prefix([':', '%']));
            let Some((after, name)) = marked.and_then(|rest| word(rest).ok()) else { return Ok((input, None)) };
            self.named_command(input, name, after)?
        };
        if self.depth > 0 {
            return Err(error(self.span(input, rest), "a command cannot stand inside a block or another command"));
        }
        Ok((rest, Some(command)))
    }

    /// `name?` or `?name`.
    fn question(self, input: &'a str) -> Option<(&'a str, Ident)> {
        let start = input.strip_prefix('?').unwrap_or(input);
        let (after, name) = word(start).ok()?;
        let rest = after.trim_start_matches('?');
        let asked = start.len() < input.len() || rest.len() < after.len();
        (asked && at_statement_end(rest)).then(|| (rest, Ident { name: name.into(), span: self.span(start, after) }))
    }

    fn named_command(self, start: &'a str, name: &str, after: &'a str) -> Parsed<'a, Command> {
        let Some(help) = COMMANDS.iter().find(|help| help.name == name) else {
            return Err(self.unknown_command(start, name, after));
        };
        let (input, bare) = (space(after), at_statement_end(after));
        let misused = || {
            let usage = format!(":{name} {}", help.arguments);
            let line = &input[input.find(NEWLINE).unwrap_or(input.len())..];
            hinted(
                self.span(start, line),
                format!("this is not how `:{name}` is used"),
                format!("write `{}`", usage.trim_end()),
            )
        };
        let (rest, command) = match name {
            "vars" => (after, Command::Vars),
            "reset" => (after, Command::Reset),
            "quit" => (after, Command::Quit),
            "stale" => (after, Command::Stale),
            "refresh" => (after, Command::Refresh),
            "rust" => return self.rust(after),
            "help" if bare => (after, Command::Help(None)),
            "graph" if bare => (after, Command::Graph(None)),
            _ if bare => return Err(misused()),
            "help" => {
                let (rest, topic) =
                    self.label(input.trim_start_matches([':', '%']), "a name").map_err(|_| misused())?;
                (rest, Command::Help(Some(topic)))
            }
            "why" | "graph" => {
                let (rest, subject) = self.name(input, "a name").map_err(|_| misused())?;
                (rest, if name == "why" { Command::Why(subject) } else { Command::Graph(Some(subject)) })
            }
            "digits" => {
                let rest = input.trim_start_matches(|c: char| c.is_ascii_digit());
                let count = input[..input.len() - rest.len()].parse().ok().filter(|count| (3..=17).contains(count));
                (rest, Command::Digits(count.ok_or_else(misused)?))
            }
            "del" => self.names(input).map(|(rest, names)| (rest, Command::Del(names)))?,
            "load" => self.path(input).map(|(rest, path)| (rest, Command::Load(path)))?,
            "save" => self.path(input).map(|(rest, path)| (rest, Command::Save(path)))?,
            _ => {
                let (rest, stmt) = self.plain_statement(input)?;
                let command = match name {
                    "time" => Command::Time,
                    "mute" => Command::Mute,
                    _ => Command::Explain,
                };
                return Ok((rest, command(stmt)));
            }
        };
        if at_statement_end(rest) { Ok((rest, command)) } else { Err(misused()) }
    }

    fn unknown_command(self, start: &'a str, name: &str, after: &'a str) -> Failure {
        let meant = match name {
            "exit" => Some("quit"),
            "who" | "whos" | "ls" => Some("vars"),
            "run" => Some("load"),
            _ => COMMANDS.iter().map(|help| help.name).find(|known| known.starts_with(name) || name.starts_with(known)),
        };
        let names: Vec<_> = COMMANDS.iter().map(|help| format!(":{}", help.name)).collect();
        let hint = match (name, meant) {
            ("timeit", _) => "write `:time statement`, or `timeit(() => …)` for a median".to_owned(),
            ("clear" | "res" | "re" | "r", _) => {
                "`:del name` forgets one name and `:reset` all; `:refresh` computes stale ones again".to_owned()
            }
            ("matplotlib", _) => "plots appear inline without it".to_owned(),
            (_, Some(meant)) => format!("did you mean `:{meant}`?"),
            _ => format!("the commands are {}; a comment starts with `#`", names.join(" ")),
        };
        hinted(self.span(start, after), format!("there is no command `:{name}`"), hint)
    }

    /// The statement after `:time` or `:explain`.
    fn plain_statement(self, input: &'a str) -> Parsed<'a, Box<Stmt>> {
        let (rest, stmt) = self.deeper(input)?.statement(input)?;
        debug_assert!(!matches!(stmt.kind, StmtKind::Command(_)));
        Ok((rest, Box::new(stmt)))
    }

    /// Names separated by commas or spaces.
    fn names(self, mut input: &'a str) -> Parsed<'a, Vec<Ident>> {
        let mut names = Vec::new();
        while space(input).starts_with(is_name_start) {
            let (rest, name) = self.name(space(input), "a name")?;
            names.push(name);
            input = space(rest).strip_prefix(',').unwrap_or(rest);
        }
        Ok((input, names))
    }

    /// A quoted path, or the rest of the statement.
    fn path(self, input: &'a str) -> Parsed<'a, String> {
        if opening(input).is_ok() {
            let (rest, value) = self.string(input)?;
            let ExprKind::Text(path) = value.kind else {
                return Err(error(value.span, "this path must be fixed text"));
            };
            return Ok((rest, path.to_string()));
        }
        let line = &input[..input.find(['\n', '\r', ';']).unwrap_or(input.len())];
        let path = line[..line.find(" #").unwrap_or(line.len())].trim_end();
        Ok((&input[path.len()..], path.to_owned()))
    }

    /// The header's names, then the lines up to `:end` or the end of the input.
    fn rust(self, input: &'a str) -> Parsed<'a, Command> {
        let (rest, inputs) = self.names(input)?;
        let (rest, outputs) = match space(rest).strip_prefix("->") {
            Some(after) => self.names(after)?,
            None => (rest, Vec::new()),
        };
        let rest = space(rest);
        let body = match rest.strip_prefix("\r\n").or_else(|| rest.strip_prefix(['\n', '\r', ';'])) {
            Some(body) => body,
            None if rest.is_empty() => rest,
            None => {
                let hint =
                    "the first line names what goes in and comes out, `:rust x -> y`; the Rust starts on the next";
                return Err(hinted(
                    self.span(rest, &rest[rest.find(NEWLINE).unwrap_or(rest.len())..]),
                    "expected names",
                    hint,
                ));
            }
        };
        let length: usize = body.split_inclusive('\n').take_while(|line| line.trim() != ":end").map(str::len).sum();
        let (code, end) = body.split_at(length);
        let rest = end.trim_start().strip_prefix(":end").unwrap_or(end);
        Ok((rest, Command::Rust { inputs, outputs, code: code.to_owned() }))
    }
}
