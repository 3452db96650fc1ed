//! What running code reports: as it happens, or gathered.

use sumac_session::Window;

/// What a [listener](crate::Session::set_listener) hears.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// Text for standard output, with its own newlines.
    Print(String),
    /// A value displayed by `show` or a command, or that of the last statement.
    Show(Shown),
    /// A value displayed by `show(value, update=true)`, which takes the place of this call's last such value.
    Update(Shown),
    /// A warning, with its marked source.
    Warning(String),
    /// The call is still running. This comes about twenty times a second, so that the listener can stop it.
    Waiting,
}

/// A value as it is displayed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shown {
    /// For a terminal, without a final newline. A plot is drawn in braille characters.
    pub text: String,
    /// The plain text to go beside a richer form. For a plot it is one line.
    pub summary: String,
    /// For a notebook, if there is a grid to show.
    pub html: Option<String>,
    /// The picture of a plot.
    pub svg: Option<String>,
}

impl Shown {
    pub(crate) fn of(shown: &sumac_session::Shown) -> Shown {
        Shown { text: shown.text(Window::default()), summary: shown.summary(), html: shown.html(), svg: shown.svg() }
    }
}

/// What a piece of code wrote.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// What a script would write to standard output, the last statement's value included.
    pub text: String,
    /// Each warning, with its marked source.
    pub warnings: Vec<String>,
}

impl Output {
    pub(crate) fn gather(&mut self, event: sumac_session::Event) {
        use sumac_session::Event::*;
        match event {
            Print(text) => self.text += text,
            Show(shown) | Update(shown) | Result(shown) => self.text += &(shown.text(Window::default()) + "\n"),
            Warning(warning) => self.warnings.push(warning.to_string()),
            Progress { .. } | ProgressEnd | Stale(_) => {}
        }
    }
}

impl Event {
    pub(crate) fn of(event: sumac_session::Event) -> Option<Event> {
        use sumac_session::Event::*;
        match event {
            Print(text) => Some(Event::Print(text.to_owned())),
            Show(shown) | Result(shown) => Some(Event::Show(Shown::of(shown))),
            Update(shown) => Some(Event::Update(Shown::of(shown))),
            Warning(warning) => Some(Event::Warning(warning.to_string())),
            Progress { .. } | ProgressEnd | Stale(_) => None,
        }
    }
}
