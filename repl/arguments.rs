//! The command line's grammar.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use sumac_session::Limits;

use crate::{Status, terminal};

const MOST_THREADS: i64 = 1024;

pub struct Call {
    pub task: Task,
    pub limits: Limits,
    pub colour: Colour,
}

pub enum Task {
    Run(Run),
    Kernel(PathBuf),
    InstallKernel { prefix: Option<PathBuf>, options: Vec<String> },
}

pub struct Run {
    pub script: Option<Script>,
    pub arguments: Vec<String>,
    /// Whether the REPL follows the script.
    pub interactive: bool,
}

pub enum Script {
    File(PathBuf),
    Code(String),
    Stdin,
}

#[derive(Clone, Copy)]
pub enum Colour {
    Auto,
    Always,
    Never,
}

impl Colour {
    pub fn suits(self, stream: &impl IsTerminal) -> bool {
        self.is_wanted(stream.is_terminal() && !terminal::is_dumb())
    }

    pub fn suits_notebook(self) -> bool {
        self.is_wanted(true)
    }

    fn is_wanted(self, can_be_shown: bool) -> bool {
        match self {
            Colour::Always => true,
            Colour::Never => false,
            Colour::Auto => can_be_shown && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        }
    }
}

/// Exits after `--help` or `--version`, and on a wrong call.
pub fn parse() -> Call {
    let matches = grammar().get_matches();
    let limits = Limits {
        threads: matches.get_one::<u16>("threads").map(|&count| count.into()),
        max_memory: matches.get_one::<usize>("max-memory").copied(),
    };
    let colour = match matches.get_one::<String>("color").map(String::as_str) {
        Some("always") => Colour::Always,
        Some("never") => Colour::Never,
        _ => Colour::Auto,
    };
    let task = match matches.subcommand().and_then(|(_, kernel)| kernel.subcommand()) {
        Some(_) if matches.contains_id("code") || matches.get_flag("interactive") => {
            Status::WrongCall.exit_saying("`-e` and `-i` do not go with `kernel`")
        }
        Some(("install", install)) => Task::InstallKernel {
            prefix: install.get_one::<PathBuf>("prefix").cloned(),
            options: given_options(&matches),
        },
        Some((_, run)) => Task::Kernel(run.get_one::<PathBuf>("connection").cloned().unwrap_or_default()),
        None => Task::Run(run(&matches)),
    };
    Call { task, limits, colour }
}

/// The options of this call, as words for another.
fn given_options(matches: &ArgMatches) -> Vec<String> {
    let given = |name| Some(format!("--{name}={}", matches.get_raw(name)?.next()?.display()));
    ["threads", "max-memory", "color"].into_iter().filter_map(given).collect()
}

fn run(matches: &ArgMatches) -> Run {
    let mut words = matches.get_many::<OsString>("words").into_iter().flatten();
    let interactive = matches.get_flag("interactive");
    let script = match matches.get_one::<String>("code") {
        Some(code) => Some(Script::Code(code.clone())),
        None => match words.next() {
            Some(word) if word == "-" => Some(Script::Stdin),
            Some(word) => Some(Script::File(word.into())),
            None => (!interactive && !std::io::stdin().is_terminal()).then_some(Script::Stdin),
        },
    };
    let text = |word: &OsString| match word.to_str() {
        Some(text) => text.to_owned(),
        None => Status::WrongCall.exit_saying(&format!("the argument {word:?} is not UTF-8")),
    };
    Run { interactive: interactive || script.is_none(), script, arguments: words.map(text).collect() }
}

fn grammar() -> Command {
    let option = |name: &'static str, value: &'static str| Arg::new(name).long(name).value_name(value).global(true);
    Command::new("sumac")
        .version(env!("CARGO_PKG_VERSION"))
        .about("An array language for linear algebra and tensor maths. With no arguments, opens the REPL.")
        .override_usage(
            "sumac [OPTIONS] [FILE [ARG]...]\n       sumac [OPTIONS] -e CODE [ARG]...\n       sumac kernel install [--prefix DIR]",
        )
        .after_help("Exit status: 0 on success, 1 for an error in the program, 2 for a wrong call, 130 for Ctrl-C, 141 for a closed pipe.")
        .disable_help_subcommand(true)
        .args([
            Arg::new("words")
                .value_name("FILE")
                .num_args(1..)
                .trailing_var_arg(true)
                .allow_negative_numbers(true)
                .value_parser(value_parser!(OsString))
                .help("A script (.sm), an MLIR module (.mlir) or - for standard input, then the script's arguments"),
            Arg::new("code").short('e').value_name("CODE").allow_hyphen_values(true).help("Runs CODE as a script"),
            Arg::new("interactive").short('i').action(ArgAction::SetTrue).help("Stays in the REPL after the script"),
            option("threads", "N")
                .value_parser(value_parser!(u16).range(1..=MOST_THREADS))
                .help("Computes on N threads [default: one per core]"),
            option("max-memory", "SIZE")
                .value_parser(sumac_session::parse_size)
                .help("Limits the memory of arrays, as in 512M or 4G [default: nine tenths of what the machine allows]"),
            option("color", "WHEN").value_parser(["auto", "always", "never"]).help("Colours the output"),
        ])
        .subcommand(kernel_grammar())
}

fn kernel_grammar() -> Command {
    let path =
        |name: &'static str, value: &'static str| Arg::new(name).value_name(value).value_parser(value_parser!(PathBuf));
    let install = Command::new("install")
        .about("Makes Sumac a kernel that Jupyter offers; it will run with the options given here")
        .arg(path("prefix", "DIR").long("prefix").help("Installs in DIR/share/jupyter, as for a virtual environment"));
    let run = Command::new("run")
        .about("Runs the kernel; Jupyter calls this")
        .arg(path("connection", "CONNECTION_FILE").required(true))
        // `jupyter run FILE` passes its own arguments on to the kernel.
        .arg(Arg::new("from-jupyter").num_args(1..).trailing_var_arg(true).hide(true));
    Command::new("kernel")
        .about("Installs or runs the Jupyter kernel")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([install, run])
}
