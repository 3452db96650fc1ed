//! A run from start to exit status: the script, then the REPL if it is wanted.

use std::io::Read;
use std::path::Path;

use signal_hook::consts::SIGINT;
use sumac_session::array::interrupt::Flag;
use sumac_session::{Diagnostic, Flow, Session};

use crate::Status;
use crate::arguments::{Colour, Run, Script};
use crate::console::Console;

pub fn run(run: Run, colour: Colour) -> Status {
    let interrupt = Flag::default();
    if !run.interactive {
        // A second Ctrl-C ends a script that is stuck where it cannot poll. The REPL has a session to keep.
        let _ =
            signal_hook::flag::register_conditional_shutdown(SIGINT, Status::Interrupted as i32, interrupt.atomic());
    }
    let _ = signal_hook::flag::register(SIGINT, interrupt.atomic());
    let mut console = Console::new(colour, &interrupt);
    let mut session = sumac_kernel::new_session(sumac_stdlib::library(), &interrupt);
    session.set_args(run.arguments);

    let outcome = match &run.script {
        Some(script) => run_script(script, &mut session, &mut console, &interrupt),
        None => Ok(Flow::Continue),
    };
    let status = match console.conclude(&outcome) {
        Some(output_failed) => output_failed,
        None if run.interactive && !matches!(outcome, Ok(Flow::Quit)) => {
            return crate::repl::run(session, console, &interrupt, run.script.is_none());
        }
        None => match outcome {
            Ok(_) if interrupt.is_raised() => Status::Interrupted,
            Ok(_) => Status::Success,
            Err(diagnostic) if diagnostic.is_interrupt() => Status::Interrupted,
            Err(_) => Status::ProgramError,
        },
    };
    status.exit()
}

fn run_script(
    script: &Script,
    session: &mut Session,
    console: &mut Console,
    interrupt: &Flag,
) -> Result<Flow, Diagnostic> {
    match script {
        Script::Code(code) => session.run("-e", code, &mut |event| console.report(event)),
        Script::File(path) => {
            require_script(path);
            session.run_file(path, &mut |event| console.report(event))
        }
        Script::Stdin => {
            // Reading cannot poll, so here the first Ctrl-C already counts as the second.
            interrupt.raise();
            let mut code = String::new();
            if let Err(why) = std::io::stdin().read_to_string(&mut code) {
                Status::ProgramError.exit_saying(&format!("cannot read the script from standard input: {why}"));
            }
            interrupt.clear();
            session.run("stdin", &code, &mut |event| console.report(event))
        }
    }
}

/// A script that is not there is a fault of the call, not of the program.
fn require_script(path: &Path) {
    let why = match std::fs::metadata(path) {
        Ok(file) if file.is_dir() => "it is a folder".to_owned(),
        Ok(_) => return,
        Err(why) => why.to_string(),
    };
    let looks_like_code = path.to_string_lossy().contains(['(', '+', '*', '=', '[']);
    let hint = if looks_like_code { "\nhint: to run code, put -e before it" } else { "" };
    Status::WrongCall.exit_saying(&format!("cannot run {path:?}: {why}{hint}"));
}
