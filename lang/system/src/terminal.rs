//! The terminal: its size, and what it says of itself.

pub use console::{device_attributes, enable_escapes, window};

#[derive(Clone, Copy)]
pub struct Window {
    pub columns: usize,
    pub rows: usize,
    /// The width of one cell in pixels, where the terminal tells.
    pub cell_width: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Output,
    Errors,
}

#[cfg(unix)]
mod console {
    use std::io::Write;
    use std::time::{Duration, Instant};

    use super::{Stream, Window};

    /// How long the terminal gets to answer.
    const ANSWER_TIME: Duration = Duration::from_millis(300);

    /// The window behind a stream, or `None` for a pipe or file.
    pub fn window(stream: Stream) -> Option<Window> {
        let fd = if stream == Stream::Output { libc::STDOUT_FILENO } else { libc::STDERR_FILENO };
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: TIOCGWINSZ writes one `winsize`, and is given one.
        let known = unsafe { libc::ioctl(fd, libc::TIOCGWINSZ, &mut size) } == 0 && size.ws_col > 0 && size.ws_row > 0;
        known.then(|| Window {
            columns: size.ws_col.into(),
            rows: size.ws_row.into(),
            cell_width: Some(usize::from(size.ws_xpixel / size.ws_col)).filter(|&width| width > 0),
        })
    }

    /// Terminals here obey escape sequences unasked.
    pub fn enable_escapes() {}

    /// Asks the terminal for its features, such as `?62;4;22`; a silent one has none. `None` means that now is a bad time.
    pub fn device_attributes() -> Option<String> {
        let _mode = Unbuffered::enter()?;
        // Reading the answer would swallow what the user has typed ahead.
        if input_arrives_within(Duration::ZERO) {
            return None;
        }
        let mut stdout = std::io::stdout();
        stdout.write_all(b"\x1b[c").and_then(|()| stdout.flush()).ok()?;
        let deadline = Instant::now() + ANSWER_TIME;
        let mut answer = String::new();
        while input_arrives_within(deadline.saturating_duration_since(Instant::now())) && answer.len() < 256 {
            let mut byte = 0u8;
            // SAFETY: reads at most one byte into a one-byte buffer.
            if unsafe { libc::read(libc::STDIN_FILENO, (&raw mut byte).cast(), 1) } != 1 {
                break;
            }
            if let (b'c', Some((_, features))) = (byte, answer.split_once("\x1b[")) {
                return Some(features.to_owned());
            }
            answer.push(char::from(byte));
        }
        Some(String::new())
    }

    fn input_arrives_within(time: Duration) -> bool {
        let mut input = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
        // SAFETY: polls the one `pollfd` that it is given.
        unsafe { libc::poll(&mut input, 1, time.as_millis() as libc::c_int) > 0 }
    }

    /// While this lives, the terminal's input is neither echoed nor held until the end of a line.
    struct Unbuffered(libc::termios);

    impl Unbuffered {
        fn enter() -> Option<Unbuffered> {
            // SAFETY: `termios` is plain integers, so zeroes are valid, and each call gets a live one.
            unsafe {
                let mut before: libc::termios = std::mem::zeroed();
                // A background job that changed the mode would be stopped.
                let in_foreground = libc::tcgetpgrp(libc::STDIN_FILENO) == libc::getpgrp();
                if !in_foreground || libc::tcgetattr(libc::STDIN_FILENO, &mut before) != 0 {
                    return None;
                }
                let mut mode = before;
                mode.c_lflag &= !(libc::ICANON | libc::ECHO);
                mode.c_cc[libc::VMIN] = 1;
                (libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &mode) == 0).then(|| Unbuffered(before))
            }
        }
    }

    impl Drop for Unbuffered {
        fn drop(&mut self) {
            // SAFETY: passes back the `termios` that `tcgetattr` filled in.
            unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &self.0) };
        }
    }
}

#[cfg(windows)]
mod console {
    use windows_sys::Win32::Foundation::HANDLE;
    use windows_sys::Win32::System::Console::*;

    use super::{Stream, Window};

    fn handle(stream: Stream) -> HANDLE {
        // SAFETY: the call only looks a handle up.
        unsafe { GetStdHandle(if stream == Stream::Output { STD_OUTPUT_HANDLE } else { STD_ERROR_HANDLE }) }
    }

    pub fn window(stream: Stream) -> Option<Window> {
        let mut screen = CONSOLE_SCREEN_BUFFER_INFO::default();
        // SAFETY: the call only fills in `screen`, and fails on a handle that is no console's.
        let is_known = unsafe { GetConsoleScreenBufferInfo(handle(stream), &mut screen) } != 0;
        let (view, span) = (screen.srWindow, |first: i16, last: i16| usize::from(last.abs_diff(first)) + 1);
        is_known.then(|| Window {
            columns: span(view.Left, view.Right),
            rows: span(view.Top, view.Bottom),
            cell_width: None,
        })
    }

    pub fn enable_escapes() {
        for console in [Stream::Output, Stream::Errors].map(handle) {
            let mut mode = 0;
            // SAFETY: the calls only read and set the mode, and fail on a handle that is no console's.
            unsafe {
                if GetConsoleMode(console, &mut mode) != 0 {
                    SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
                }
            }
        }
    }

    /// The console is not asked, and so counts as having no features.
    pub fn device_attributes() -> Option<String> {
        Some(String::new())
    }
}
