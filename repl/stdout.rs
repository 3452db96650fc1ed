//! Standard output that is cheap for a million short lines, yet never holds a line back for long.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sumac_session::array::interrupt::Flag;

/// This many writes go out at once, so that a short script starts no thread.
const DIRECT_WRITES: usize = 100;
const FLUSH_INTERVAL: Duration = Duration::from_millis(20);
const CAPACITY: usize = 32 << 10;

pub struct Stdout {
    buffer: Arc<Mutex<Buffer>>,
    is_terminal: bool,
    writes: usize,
    has_flusher: bool,
}

struct Buffer {
    bytes: Vec<u8>,
    failure: Option<io::Error>,
    /// Raised when output fails, since there is then no point in going on.
    interrupt: Flag,
}

impl Buffer {
    fn flush(&mut self) {
        if self.failure.is_none() && !self.bytes.is_empty() {
            let mut stdout = io::stdout().lock();
            self.failure = stdout.write_all(&self.bytes).and_then(|()| stdout.flush()).err();
            if self.failure.is_some() {
                self.interrupt.raise();
            }
        }
        self.bytes.clear();
    }
}

impl Stdout {
    pub fn new(interrupt: &Flag) -> Stdout {
        let buffer = Buffer { bytes: Vec::new(), failure: None, interrupt: interrupt.clone() };
        Stdout {
            buffer: Arc::new(Mutex::new(buffer)),
            is_terminal: io::stdout().is_terminal(),
            writes: 0,
            has_flusher: false,
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// Empty text sends on all that waits, as `save` needs before it writes to `/dev/stdout`.
    pub fn write(&mut self, text: &str) {
        self.writes += 1;
        if self.writes == DIRECT_WRITES && !self.is_terminal {
            let buffer = self.buffer.clone();
            let flush_for_ever = move || {
                loop {
                    std::thread::sleep(FLUSH_INTERVAL);
                    lock(&buffer).flush();
                }
            };
            self.has_flusher = std::thread::Builder::new().spawn(flush_for_ever).is_ok();
        }
        let mut buffer = lock(&self.buffer);
        buffer.bytes.extend_from_slice(text.as_bytes());
        if !self.has_flusher || text.is_empty() || buffer.bytes.len() >= CAPACITY {
            buffer.flush();
        }
    }

    pub fn flush(&mut self) {
        lock(&self.buffer).flush();
    }

    /// Why output stopped, if it has.
    pub fn take_failure(&mut self) -> Option<io::Error> {
        lock(&self.buffer).failure.take()
    }
}

fn lock(buffer: &Mutex<Buffer>) -> MutexGuard<'_, Buffer> {
    buffer.lock().unwrap_or_else(PoisonError::into_inner)
}
