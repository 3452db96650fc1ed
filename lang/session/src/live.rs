//! The pace of `show(value, update=true)`: values that come too fast are passed over, but never the last.

use std::time::{Duration, Instant};

use sumac_array::interrupt;
use sumac_runtime::Value;

const INTERVAL: Duration = Duration::from_millis(100);
/// A display that is slow to draw rests this many times as long, so that the work keeps most of the time.
const REST: u32 = 4;

#[derive(Default)]
pub struct Live {
    pub waiting: Option<Value>,
    next: Option<Instant>,
}

impl Live {
    /// Draws the value that waits, if its time has come or `is_urgent`.
    pub fn catch_up(&mut self, is_urgent: bool, draw: impl FnOnce(&Value)) {
        let Some(value) = &self.waiting else { return };
        let start = Instant::now();
        if (is_urgent || self.next.is_none_or(|next| next <= start)) && interrupt::check().is_ok() {
            draw(value);
            self.next = Some(Instant::now() + INTERVAL.max(REST * start.elapsed()));
            // An interrupt may have cut the drawing short.
            self.waiting.take_if(|_| interrupt::check().is_ok());
        }
    }
}
