//! A record of the fused loops and library calls that run, for `:explain`.

use std::cell::{Cell, RefCell};

use sumac_array::{Array, View};

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(false) };
    static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    /// The latest sliding windows. Strides do not show one that skips elements or slides over a constant.
    static WINDOWS: RefCell<Vec<Array>> = const { RefCell::new(Vec::new()) };
}

const MAX_WINDOWS: usize = 8;

/// A loop may run millions of them, and nobody reads that far.
const MAX_LINES: usize = 1000;

/// Runs `work`, and gives a line for each fused loop and library call that this thread ran inside it.
pub fn explain<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    struct Restore(bool, Vec<String>);
    impl Drop for Restore {
        fn drop(&mut self) {
            RECORDING.set(self.0);
            LINES.set(std::mem::take(&mut self.1));
            WINDOWS.take();
        }
    }
    let _outer = Restore(RECORDING.replace(true), LINES.take());
    let result = work();
    (result, LINES.take())
}

/// Adds a line, if an [`explain`] is running.
#[inline]
pub fn note(line: impl FnOnce() -> String) {
    if RECORDING.get() {
        match LINES.with_borrow(Vec::len) {
            ..MAX_LINES => record(line()),
            MAX_LINES => record("… and more".to_owned()),
            _ => {}
        }
    }
}

/// Adds a line on what was compiled, for which there is room even after a loop has used up that of [`note`].
pub fn note_compiling(line: impl FnOnce() -> String) {
    if RECORDING.get() && LINES.with_borrow(Vec::len) < 2 * MAX_LINES {
        record(line());
    }
}

/// Adds one line for `work`, in place of those for the steps that it takes.
#[inline]
pub(crate) fn note_whole<T>(line: impl FnOnce() -> String, work: impl FnOnce() -> T) -> T {
    note(line);
    silently(work)
}

/// Adds no line for `work`.
#[inline]
pub(crate) fn silently<T>(work: impl FnOnce() -> T) -> T {
    let was_recording = RECORDING.replace(false);
    let result = work();
    RECORDING.set(was_recording);
    result
}

/// Remembers `array`, which `view` has made, if it is a window.
#[inline]
pub(crate) fn note_view(view: &View, array: &Array) {
    if RECORDING.get() && view.is_window() {
        WINDOWS.with_borrow_mut(|windows| {
            windows.insert(0, array.clone());
            windows.truncate(MAX_WINDOWS);
        });
    }
}

/// Whether `array` is a window, with its axes in any order.
pub(crate) fn is_window(array: &Array) -> bool {
    WINDOWS.with_borrow(|windows| {
        windows.iter().any(|window| window.as_ptr() == array.as_ptr() && window.size() == array.size())
    })
}

#[cold]
fn record(line: String) {
    LINES.with_borrow_mut(|lines| lines.push(line));
}
