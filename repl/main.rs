//! Sumac's command line: scripts, the REPL, and the way in to the Jupyter kernel.

mod arguments;
mod assistant;
mod console;
mod footer;
mod graphics;
mod keys;
mod repl;
mod script;
mod stdout;
mod syntax_colours;
mod terminal;

use std::io::Write;

use arguments::{Call, Task};

/// XLA's plugins have no other setting that keeps their progress notes off the terminal.
const XLA_LOG_LEVEL: &str = "TF_CPP_MIN_LOG_LEVEL";

/// How the process ends.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Success = 0,
    ProgramError = 1,
    WrongCall = 2,
    Interrupted = 130,
    /// The process ends by SIGPIPE, which shells report as this.
    PipeClosed = 141,
}

impl Status {
    /// Exits without freeing the session, which for a large one would only waste time.
    fn exit(self) -> ! {
        if self == Status::PipeClosed {
            sumac_system::process::end_by_closed_pipe();
        }
        std::process::exit(self as i32)
    }

    fn exit_saying(self, problem: &str) -> ! {
        let _ = writeln!(std::io::stderr(), "error: {problem}");
        self.exit()
    }
}

/// Does what the process's arguments ask for, and exits.
fn main() -> ! {
    if std::env::var_os(XLA_LOG_LEVEL).is_none() {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(XLA_LOG_LEVEL, "2") };
    }
    sumac_system::terminal::enable_escapes();
    let Call { task, limits, colour } = arguments::parse();
    let outcome = match task {
        Task::Run(run) => {
            let never = sumac_session::on_evaluator(limits, move || script::run(run, colour).exit());
            never.map_err(|diagnostic| diagnostic.message().to_owned())
        }
        Task::Kernel(connection_file) => {
            sumac_kernel::run(&connection_file, sumac_stdlib::library, limits, colour.suits_notebook())
        }
        Task::InstallKernel { prefix, options } => sumac_kernel::install(prefix.as_deref(), &options).map(|folder| {
            let _ = writeln!(std::io::stdout(), "Installed the Jupyter kernel `sumac` in {}", folder.display());
        }),
    };
    match outcome {
        Ok(()) => Status::Success.exit(),
        Err(problem) => Status::ProgramError.exit_saying(&problem),
    }
}
