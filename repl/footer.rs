//! What stays under a run's output on a terminal while it changes: the live display, and the progress bar.

use std::io::{self, IsTerminal, Write};

use sumac_kernel::LastLine;
use sumac_session::one_line;

use crate::terminal;

#[derive(Default)]
pub struct Footer {
    pub live: Option<String>,
    pub bar: Option<String>,
    /// The output's unfinished line, which the footer must leave as it found it.
    pub last_line: LastLine,
    /// How many lines are on the screen.
    drawn: usize,
}

impl Footer {
    /// In a log it would only be noise.
    pub fn is_possible() -> bool {
        io::stderr().is_terminal() && !terminal::is_dumb()
    }

    pub fn window() -> terminal::Window {
        terminal::window(terminal::Stream::Errors).unwrap_or(crate::console::PIPE_WINDOW)
    }

    /// Takes it off the screen, and puts the cursor back where the output left it.
    pub fn hide(&mut self) {
        write(&self.erasure());
    }

    /// Draws it, in place of what was drawn before.
    pub fn draw(&mut self) {
        let mut text = self.erasure();
        let is_wanted = self.live.is_some() || self.bar.is_some();
        // From a line that wraps, the way back is not known.
        let fits = |window: &terminal::Window| {
            self.last_line.text().is_some_and(|line| one_line(line, window.columns) == one_line(line, 8 * line.len()))
        };
        if let Some(window) = is_wanted.then(Footer::window).filter(fits) {
            let live = self.live.iter().flat_map(|live| live.lines()).take(window.rows.saturating_sub(2));
            let lines: Vec<&str> = live.chain(self.bar.as_deref()).collect();
            if !lines.is_empty() {
                // Wrapping is off meanwhile, so that the lines can be counted.
                let start = if self.last_line.is_empty() { "\r" } else { "\r\n" };
                text += &format!("{start}\x1b[?7l{}\x1b[?7h", lines.join("\r\n"));
            }
            self.drawn = lines.len();
        }
        write(&text);
    }

    fn erasure(&mut self) -> String {
        let Some(above) = std::mem::take(&mut self.drawn).checked_sub(1) else { return String::new() };
        let back = self.last_line.text().filter(|line| !line.is_empty()).map(|line| format!("\x1b[A{line}"));
        format!("\r{}\x1b[J{}", "\x1b[A".repeat(above), back.unwrap_or_default())
    }
}

fn write(text: &str) {
    if !text.is_empty() {
        let _ = io::stderr().write_all(text.as_bytes());
    }
}
