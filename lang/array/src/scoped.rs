//! A thread-local setting that lasts for a scope.

use std::cell::Cell;
use std::thread::LocalKey;

/// Puts the earlier value back when it is dropped, also after a panic.
#[must_use]
pub struct Scoped<T: Copy + 'static> {
    key: &'static LocalKey<Cell<T>>,
    pub earlier: T,
}

impl<T: Copy> Scoped<T> {
    #[inline]
    pub fn set(key: &'static LocalKey<Cell<T>>, value: T) -> Scoped<T> {
        Scoped { key, earlier: key.replace(value) }
    }
}

impl<T: Copy> Drop for Scoped<T> {
    #[inline]
    fn drop(&mut self) {
        self.key.set(self.earlier);
    }
}
