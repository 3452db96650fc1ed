//! Working memory that a thread keeps from one job to the next.

use std::mem::MaybeUninit;

use sumac_array::{Error, ErrorKind, Result, memory};

/// More bytes than this count against the memory limit, and are not worth keeping.
const LARGE: usize = 4 << 20;

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only its size and alignment matter")] MaybeUninit<[u8; 64]>);

#[derive(Default)]
pub(crate) struct Scratch(Vec<Line>);

impl Scratch {
    pub const fn new() -> Scratch {
        Scratch(Vec::new())
    }

    /// Room for `bytes`, aligned to a cache line, with arbitrary contents.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        if bytes > self.0.capacity() * size_of::<Line>() {
            if bytes > LARGE {
                memory::check(bytes)?;
            }
            self.0 = Vec::new();
            let failed = |_| Error::new("not enough memory for a fused loop's scratch").with_kind(ErrorKind::Memory);
            self.0.try_reserve_exact(bytes.div_ceil(size_of::<Line>())).map_err(failed)?;
        }
        Ok(self.0.as_mut_ptr().cast())
    }

    pub fn is_large(&self) -> bool {
        self.0.capacity() * size_of::<Line>() > LARGE
    }
}
