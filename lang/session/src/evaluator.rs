//! The thread that sessions run on: its stack, its limits, and what becomes of a panic.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use sumac_array::{memory, threads};

use crate::diagnostic::{Diagnostic, Kind};

/// Reserved, not used: pages are touched only as deep calls need them.
const STACK_SIZES: [usize; 3] = [1 << 30, 128 << 20, 16 << 20];

/// What Rust gives a thread unless asked for more.
const ORDINARY_STACK: usize = 2 << 20;

thread_local! {
    static STACK_SIZE: Cell<usize> = const { Cell::new(ORDINARY_STACK) };
    static GUARDS: Cell<usize> = const { Cell::new(0) };
    static PANIC_PLACE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Limits for the whole process. `None` means what the machine has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Only the first evaluator of a process decides this.
    pub threads: Option<usize>,
    /// In bytes.
    pub max_memory: Option<usize>,
}

/// Runs `work` on a thread fit for sessions, and waits for it.
///
/// The thread has a stack for the deepest program allowed, and is one of the workers that parallel loops run on.
pub fn on_evaluator<R: Send>(limits: Limits, work: impl FnOnce() -> R + Send) -> Result<R, Diagnostic> {
    if let Some(bytes) = limits.max_memory {
        memory::set_limit(bytes);
    }
    threads::suit_cap();
    on_big_stack(|| {
        threads::start(limits.threads);
        work()
    })
}

/// As [`on_evaluator`], but leaves the process's worker threads and limits to the program that embeds Sumac.
pub fn on_big_stack<R: Send>(work: impl FnOnce() -> R + Send) -> Result<R, Diagnostic> {
    let mut work = Some(work);
    let mut refusal = String::new();
    // A stack counts in full against a cap on address space, and the system may refuse the largest anyway.
    // Unoptimised code has far larger frames.
    let share = if cfg!(debug_assertions) { 8 } else { 16 };
    let affordable = memory::address_cap().map_or(usize::MAX, |cap| (cap / share).max(ORDINARY_STACK));
    for size in STACK_SIZES.map(|size| size.min(affordable)) {
        let body = || {
            STACK_SIZE.set(size);
            guarded(|| work.take().map(|work| work()))
        };
        let builder = std::thread::Builder::new().name("evaluator".to_owned()).stack_size(size);
        match std::thread::scope(|scope| builder.spawn_scoped(scope, body).map(|thread| thread.join())) {
            Ok(Ok(Ok(Some(result)))) => return Ok(result),
            Ok(Ok(Err(fault))) => return Err(fault),
            Ok(_) => break,
            Err(error) => refusal = error.to_string(),
        }
    }
    Err(Diagnostic::new(Kind::Internal, format!("cannot start the evaluator's thread: {refusal}"), None))
}

/// The size of this thread's stack, as far as it is known.
pub(crate) fn stack_size() -> usize {
    STACK_SIZE.get()
}

/// Runs `work`, and turns a panic into an internal error.
pub(crate) fn guarded<R>(work: impl FnOnce() -> R) -> Result<R, Diagnostic> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| match GUARDS.get() {
            0 => previous(info),
            _ => PANIC_PLACE.set(info.location().map(ToString::to_string)),
        }));
    });
    GUARDS.set(GUARDS.get() + 1);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    GUARDS.set(GUARDS.get() - 1);
    result.map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let place = PANIC_PLACE.take().map(|place| format!(" ({place})")).unwrap_or_default();
        let hint = "this is a bug in Sumac, not in your program; please report it".to_owned();
        Diagnostic::new(Kind::Internal, format!("internal error: {}{place}", text.unwrap_or("a panic")), Some(hint))
    })
}

/// Reads a number of bytes such as `4G`, `512MiB` or `1000000`. The units are powers of 1024.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let lower = text.trim().to_ascii_lowercase();
    let bare = lower.strip_suffix("ib").or_else(|| lower.strip_suffix('b')).unwrap_or(&lower);
    let power = ['k', 'm', 'g', 't'].iter().position(|&unit| bare.ends_with(unit)).map_or(0, |at| at + 1);
    let number = bare[..bare.len() - power.min(1)].trim().parse::<f64>().ok();
    match number.map(|number| number * 1024f64.powi(power as i32)) {
        Some(bytes) if bytes >= 1.0 && bytes.is_finite() => Ok(bytes as usize),
        _ => Err(format!("`{}` is not a size; write one such as 512M or 4G", text.escape_debug())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_units() {
        assert_eq!(["4G", "1.5 kb", "2MiB", "100"].map(parse_size), [Ok(4 << 30), Ok(1536), Ok(2 << 20), Ok(100)]);
        assert!(["", "G", "-1M", "0", "inf", "4X"].iter().all(|text| parse_size(text).is_err()));
    }

    #[test]
    fn a_panic_becomes_an_error_with_its_place() {
        let fault = on_big_stack::<()>(|| panic!("lost {}", 7)).unwrap_err();
        assert!(fault.message().contains("lost 7") && fault.message().contains("evaluator.rs"), "{fault}");
    }
}
