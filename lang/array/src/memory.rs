//! The memory limit. Arrays are counted against it as they are made; all else is seen in the size of the process.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use std::time::{Duration, Instant};

pub use sumac_system::memory::address_cap;
use sumac_system::memory::{give_back, last_cache, machine_limit, resident, resident_stack};

use crate::{Error, ErrorKind, Result};

/// Zero until it is set or first needed: reading the machine's limit would slow start-up.
static LIMIT: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static TOTAL: AtomicUsize = AtomicUsize::new(0);

/// No machine is asked about its limit for less than this.
const ALWAYS_AVAILABLE: usize = 16 << 20;

/// What the process held when its limit was set, as a program that embeds Sumac may.
static BASELINE: AtomicUsize = AtomicUsize::new(0);

/// The most that a stack has been seen to hold. Call depth has a limit of its own.
static STACK: AtomicUsize = AtomicUsize::new(0);

/// How far the process may pass the limit, for the code being run and the allocator's waste.
const ALLOWANCE: usize = 64 << 20;
const WATCH_EVERY: Duration = Duration::from_millis(10);
/// An allocation of this size costs far more than a look at the clock.
const WATCHED: usize = 256 << 10;

pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes.max(1), Relaxed);
    BASELINE.store(resident(), Relaxed);
}

/// The limit in bytes: by default, what the machine or its container allows.
pub fn limit() -> usize {
    if LIMIT.load(Relaxed) == 0 {
        LIMIT.store(machine_limit(), Relaxed);
    }
    LIMIT.load(Relaxed)
}

/// Bytes now held by arrays. Tiny arrays are not counted.
pub fn live() -> usize {
    LIVE.load(Relaxed)
}

/// The most bytes that arrays have held since [`reset_peak`].
pub fn peak() -> usize {
    PEAK.load(Relaxed)
}

pub fn reset_peak() {
    PEAK.store(live(), Relaxed);
}

/// Bytes ever given to arrays, from the pool or not.
pub fn total() -> usize {
    TOTAL.load(Relaxed)
}

/// Fails if `bytes` more would pass the limit. Call it before making any large allocation that is not an array.
pub fn check(bytes: usize) -> Result<()> {
    let wanted = live().saturating_add(bytes);
    if (wanted > ALWAYS_AVAILABLE || LIMIT.load(Relaxed) != 0) && wanted > limit() {
        return Err(exhausted(bytes as f64));
    }
    if bytes >= WATCHED { check_cap(bytes).and_then(|()| watch()) } else { Ok(()) }
}

/// Under a cap on address space, fails unless the system would give this much now and still have some for small
/// allocations. One that it refuses later would end the process.
fn check_cap(bytes: usize) -> Result<()> {
    let Some(cap) = address_cap() else { return Ok(()) };
    let is_available = || {
        let mut trial = Vec::<u8>::new();
        let outcome = trial.try_reserve_exact(bytes.saturating_add((cap / 16).min(ALLOWANCE)));
        std::hint::black_box(trial);
        outcome.is_ok()
    };
    if !is_available() {
        crate::buffer::empty_pool();
        if !is_available() {
            let needed = if bytes == 0 { String::new() } else { format!(" for {} more", format_bytes(bytes as f64)) };
            let message = format!(
                "not enough memory: `ulimit` allows {}, which leaves no room{needed}",
                format_bytes(cap as f64)
            );
            return Err(shortage(message).with_hint("use smaller arrays, free some with `:del`, or raise the `ulimit`"));
        }
    }
    Ok(())
}

/// What faer's matrix product reserves on each thread that runs one.
pub(crate) fn product_scratch() -> usize {
    2 * last_cache()
}

/// To be called before faer's products. Under a cap, it has each thread take its scratch by running `product`, now
/// that there is known to be room.
pub fn reserve_product_scratch(product: fn()) -> Result<()> {
    thread_local!(static IS_RESERVED: Cell<bool> = const { Cell::new(false) });
    if address_cap().is_some() && !IS_RESERVED.get() {
        check_cap(product_scratch() * crate::threads::count())?;
        rayon::broadcast(|_| {
            product();
            IS_RESERVED.set(true);
        });
        IS_RESERVED.set(true);
    }
    Ok(())
}

/// Fails if the process has outgrown the limit, as it can by many texts, tuples or tiny arrays. It measures only now
/// and then, so a call costs little more than reading the clock.
pub fn watch() -> Result<()> {
    thread_local! {
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
    }
    let now = Instant::now();
    if DUE.get().is_some_and(|due| now < due) {
        return Ok(());
    }
    DUE.set(Some(now + WATCH_EVERY));
    check_cap(0)?;
    let used = || resident().saturating_sub(BASELINE.load(Relaxed) + STACK.load(Relaxed));
    let is_over = |used: usize| used > ALLOWANCE && used - ALLOWANCE > limit();
    if !is_over(used()) {
        return Ok(());
    }
    crate::buffer::empty_pool();
    give_back();
    STACK.fetch_max(resident_stack().unwrap_or(0), Relaxed);
    match used() {
        used if is_over(used) => {
            let (used, limit) = (format_bytes(used as f64), format_bytes(limit() as f64));
            Err(shortage(format!("not enough memory: the program holds {used}, and the limit is {limit}")))
        }
        _ => Ok(()),
    }
}

#[cold]
pub(crate) fn exhausted(bytes: f64) -> Error {
    let (needed, limit, live) = (format_bytes(bytes), format_bytes(limit() as f64), format_bytes(live() as f64));
    shortage(format!("not enough memory: this needs {needed}, and arrays hold {live} of the {limit} limit"))
}

fn shortage(message: String) -> Error {
    Error::new(message)
        .with_hint("use smaller arrays, free some with `:del`, or raise the limit with `--max-memory`")
        .with_kind(ErrorKind::Memory)
}

pub(crate) fn claim(bytes: usize) {
    PEAK.fetch_max(LIVE.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    TOTAL.fetch_add(bytes, Relaxed);
}

pub(crate) fn release(bytes: usize) {
    LIVE.fetch_sub(bytes, Relaxed);
}

/// A size for people: `512 B`, `7.6 MiB`.
pub fn format_bytes(bytes: f64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = ((bytes.max(1.0).log2() / 10.0) as usize).min(UNITS.len() - 1);
    let scaled = bytes / 1024f64.powi(power as i32);
    match power {
        0 => format!("{bytes} B"),
        _ if scaled >= 1e4 => format!("{bytes:.1e} B"),
        _ => format!("{scaled:.1} {}", UNITS[power]),
    }
}
