//! The session's events on a terminal or in a pipe: results to standard output, the rest to standard error.

use std::any::Any;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use sumac_kernel::{Meter, Reading};
use sumac_plot::Plot;
use sumac_session::array::interrupt::Flag;
use sumac_session::{Diagnostic, Event, Flow, Shown, Window, one_line};

use crate::arguments::Colour;
use crate::footer::Footer;
use crate::stdout::Stdout;
use crate::terminal::{self, Graphics};
use crate::{Status, graphics, syntax_colours};

/// The window that output to a pipe is fitted to.
pub const PIPE_WINDOW: terminal::Window = terminal::Window { columns: 100, rows: 30, cell_width: None };
/// The width of a terminal's cell in a plot's own pixels, by which its text is about as large as the terminal's.
const NOMINAL_CELL_WIDTH: usize = 9;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const LABEL_WIDTH: usize = 30;
const BAR_WIDTH: usize = 20;

pub struct Console {
    stdout: Stdout,
    pub colour_stdout: bool,
    colour_stderr: bool,
    /// Unknown until the first plot, so that start-up never waits for the terminal.
    graphics: Option<Graphics>,
    meter: Meter,
    footer: Footer,
    /// The latest update. It joins the output when the run ends.
    live: Option<Shown>,
}

impl Console {
    pub fn new(colour: Colour, interrupt: &Flag) -> Console {
        Console {
            stdout: Stdout::new(interrupt),
            colour_stdout: colour.suits(&io::stdout()),
            colour_stderr: colour.suits(&io::stderr()),
            graphics: Graphics::chosen().unwrap_or_else(|problem| Status::WrongCall.exit_saying(&problem)),
            meter: Meter::new(PROGRESS_INTERVAL),
            footer: Footer::default(),
            live: None,
        }
    }

    pub fn report(&mut self, event: Event) {
        match event {
            Event::Print(text) => self.print(text),
            Event::Show(shown) => self.show(shown),
            Event::Update(shown) => self.update(shown),
            Event::Result(shown) => {
                self.settle();
                self.show(shown);
            }
            Event::Warning(warning) => self.remark(&warning.render(self.colour_stderr)),
            Event::Stale(note) if self.colour_stderr => self.remark(&syntax_colours::faint(note)),
            Event::Stale(note) => self.remark(note),
            Event::Progress { label, done, total } => {
                if let Some(reading) = self.meter.update(label, done, total) {
                    self.draw_bar(label, &reading);
                }
            }
            Event::ProgressEnd => {
                if self.footer.bar.take().is_some() {
                    self.footer.draw();
                }
                self.meter.end();
            }
        }
    }

    /// Ends the output of a run with its error, if any. Gives the status to exit with if output has failed.
    pub fn conclude(&mut self, outcome: &Result<Flow, Diagnostic>) -> Option<Status> {
        self.settle();
        self.meter.reset();
        self.stdout.flush();
        match self.stdout.take_failure() {
            Some(why) if why.kind() != ErrorKind::BrokenPipe => {
                self.remark(&format!("error: cannot write to standard output: {why}"));
                Some(Status::ProgramError)
            }
            // The closed pipe interrupted the run, which is no news. An error of the program's own still is.
            Some(_) => match outcome {
                Err(diagnostic) if !diagnostic.is_interrupt() => {
                    self.remark(&diagnostic.render(self.colour_stderr));
                    Some(Status::ProgramError)
                }
                _ => Some(Status::PipeClosed),
            },
            None => {
                if let Err(diagnostic) = outcome {
                    // The terminal has echoed `^C`.
                    if diagnostic.is_interrupt() && self.stdout.is_terminal() {
                        self.footer.last_line.note("^C");
                    }
                    self.remark(&diagnostic.render(self.colour_stderr));
                }
                self.end_line();
                None
            }
        }
    }

    pub fn print(&mut self, text: &str) {
        if !self.stdout.is_terminal() {
            return self.stdout.write(text);
        }
        self.footer.hide();
        self.footer.last_line.note(text);
        self.stdout.write(text);
        self.footer.draw();
    }

    /// Writes lines to standard error, after all that has been printed.
    pub fn remark(&mut self, text: &str) {
        self.end_line();
        self.footer.hide();
        self.stdout.flush();
        let _ = io::stderr().write_all(format!("{}\n", text.trim_end()).as_bytes());
        self.footer.draw();
    }

    fn end_line(&mut self) {
        if !self.footer.last_line.is_empty() {
            self.print("\n");
        }
    }

    /// While it changes it is text, which every terminal can erase.
    fn update(&mut self, shown: &Shown) {
        self.live = Some(shown.clone());
        if let Some(window) = terminal::window(terminal::Stream::Output).filter(|_| Footer::is_possible()) {
            let room = Window { width: window.columns, height: window.rows, color: self.colour_stdout };
            self.footer.live = Some(shown.text(room));
            self.footer.draw();
        }
    }

    /// Takes the footer away, and shows the last update for good.
    fn settle(&mut self) {
        (self.footer.live, self.footer.bar) = (None, None);
        self.footer.hide();
        if let Some(shown) = self.live.take() {
            self.show(&shown);
        }
    }

    fn show(&mut self, shown: &Shown) {
        self.end_line();
        let window = terminal::window(terminal::Stream::Output).unwrap_or(PIPE_WINDOW);
        let mut text = self.picture(shown, window).unwrap_or_else(|| {
            shown.text(Window { width: window.columns, height: window.rows, color: self.colour_stdout })
        });
        if !text.ends_with('\n') {
            text.push('\n');
        }
        self.print(&text);
    }

    /// A plot as an image, if the terminal can show one.
    fn picture(&mut self, shown: &Shown, window: terminal::Window) -> Option<String> {
        let plot = (shown.object()? as &dyn Any).downcast_ref::<Plot>()?;
        self.graphics = self.graphics.or_else(Graphics::detect);
        let width = plot.size().0 as usize;
        let columns = width.div_ceil(NOMINAL_CELL_WIDTH).min(window.columns);
        match self.graphics? {
            Graphics::Kitty => Some(graphics::kitty(&plot.png(2.0).ok()?, columns)),
            Graphics::Iterm => Some(graphics::iterm(&plot.png(2.0).ok()?, columns)),
            Graphics::Sixel => {
                let scale = (columns * window.cell_width.unwrap_or(NOMINAL_CELL_WIDTH)) as f64 / width as f64;
                let pixels = plot.pixels(scale).ok()?;
                Some(graphics::sixel(&pixels.rgba, pixels.width as usize))
            }
            Graphics::Braille => None,
        }
    }

    fn draw_bar(&mut self, label: &str, reading: &Reading) {
        if !Footer::is_possible() {
            return;
        }
        // The line must never wrap, not even after an echoed `^C`, or it could not be erased.
        let room = Footer::window().columns.saturating_sub(3);
        let width = BAR_WIDTH.min(room / 5);
        let bar = reading.fraction.map_or(String::new(), |fraction| {
            let filled = (fraction * width as f64) as usize;
            format!("{}{} ", "█".repeat(filled), "░".repeat(width.saturating_sub(filled)))
        });
        let line = one_line(&format!("{bar}{}: {}", one_line(label, LABEL_WIDTH), reading.words), room);
        self.footer.bar = Some(line);
        self.footer.draw();
    }
}
