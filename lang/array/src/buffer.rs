//! Shared blocks of memory. Large ones come from a bounded pool, since fresh pages cost more than most loops.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering, fence};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Result, memory};

/// Below this many bytes a block is neither counted nor aligned for SIMD, which keeps tiny arrays cheap.
const TINY: usize = 512;
const POOLED: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;
const POOL_BLOCKS: usize = 256;
const POOL_BYTES: usize = 1 << 30;
const POOL_TRIES: usize = 1000;

/// Set in the count of references while the block's stamp holds. Whoever writes has first asked whether the block is
/// unique, and this bit makes that take the slow way, which clears it.
const STAMPED: usize = 1 << (usize::BITS - 1);

/// Stands at the start of a block, before the data.
#[repr(C, align(16))]
struct Header {
    references: AtomicUsize,
    capacity: usize,
}

/// Follows the header, except in a tiny block.
#[derive(Default)]
struct Notes {
    stamp: AtomicU64,
    /// In a block that is being appended to, the bytes beyond which no array sees anything; otherwise zero.
    filled: AtomicUsize,
}

/// A reference-counted block, in one allocation.
pub(crate) struct Buffer(NonNull<Header>);

// SAFETY: the count is atomic, and the data is written only through a unique reference, or where no reference sees it
// yet, by whoever has won that stretch from `claim`.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

/// Free blocks as (address, capacity), oldest first.
static POOL: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

/// The pool, unless another thread keeps it. In the child of a `fork` that thread may be gone for good.
fn pool() -> Option<MutexGuard<'static, Vec<(usize, usize)>>> {
    (0..POOL_TRIES).find_map(|_| POOL.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}

/// The distance from a block's start to its data.
#[inline]
fn margin(capacity: usize) -> usize {
    if capacity < TINY { size_of::<Header>() } else { 64 }
}

#[inline]
fn layout(capacity: usize) -> Option<Layout> {
    let alignment = if capacity >= 2 * HUGE_PAGE { HUGE_PAGE } else { margin(capacity) };
    Layout::from_size_align(capacity.checked_add(margin(capacity))?, alignment).ok()
}

/// # Safety
/// `address` must be a block of this capacity that nothing uses.
unsafe fn free(address: usize, capacity: usize) {
    if let Some(layout) = layout(capacity) {
        // SAFETY: the block was allocated with the layout that its capacity gives.
        unsafe { alloc::dealloc(address as *mut u8, layout) }
    }
}

/// Frees the oldest pooled blocks until at most `blocks` of them, and `bytes` in all, remain.
fn trim(pool: &mut Vec<(usize, usize)>, blocks: usize, bytes: usize) {
    let mut pooled: usize = pool.iter().map(|block| block.1).sum();
    while pool.len() > blocks || pooled > bytes {
        let (address, capacity) = pool.remove(0);
        pooled -= capacity;
        // SAFETY: pooled blocks are unused.
        unsafe { free(address, capacity) }
    }
}

pub(crate) fn empty_pool() {
    if let Some(mut pool) = pool() {
        trim(&mut pool, 0, 0);
    }
}

/// A free block of `bytes` or a little more. If there is none, makes room for a new one.
fn take_pooled(bytes: usize) -> Option<(usize, usize)> {
    let mut pool = pool()?;
    if let Some(position) = pool.iter().rposition(|&(_, capacity)| bytes <= capacity && capacity - bytes <= bytes / 8) {
        return Some(pool.remove(position));
    }
    if !pool.is_empty() {
        // Giving back as much as is about to be taken keeps the pool from raising the peak by much.
        let pooled: usize = pool.iter().map(|block| block.1).sum();
        let room = memory::limit().saturating_sub(memory::live() + bytes);
        trim(&mut pool, POOL_BLOCKS, room.min(pooled.saturating_sub(bytes).max(POOL_BYTES / 4)));
    }
    None
}

fn allocate(capacity: usize) -> Option<usize> {
    let layout = layout(capacity)?;
    // SAFETY: the layout is never empty, as it holds a header.
    let address = NonNull::new(unsafe { alloc::alloc(layout) })?.as_ptr();
    if layout.align() == HUGE_PAGE {
        sumac_system::memory::prefer_huge_pages(address, layout.size());
    }
    Some(address as usize)
}

impl Buffer {
    /// A block of at least `bytes`, with arbitrary contents.
    #[inline]
    pub fn new(bytes: usize) -> Result<Buffer> {
        if bytes >= TINY {
            memory::check(bytes)?;
        }
        let pooled = if bytes >= POOLED { take_pooled(bytes) } else { None };
        let block = pooled.or_else(|| Some((allocate(bytes)?, bytes))).or_else(|| {
            empty_pool();
            Some((allocate(bytes)?, bytes))
        });
        let (address, capacity) = block.ok_or_else(|| memory::exhausted(bytes as f64))?;
        if capacity >= TINY {
            memory::claim(capacity);
        }
        let header = address as *mut Header;
        // SAFETY: the block is ours, not null, and starts with room for an aligned header and any notes.
        unsafe {
            header.write(Header { references: AtomicUsize::new(1), capacity });
            if capacity >= TINY {
                header.add(1).cast::<Notes>().write(Notes::default());
            }
            Ok(Buffer(NonNull::new_unchecked(header)))
        }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the header lives as long as any reference to the block.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.header().capacity
    }

    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.0.as_ptr().cast::<u8>().wrapping_add(margin(self.capacity()))
    }

    /// Whether nothing else sees the block, so that it may be written. A yes ends its stamp.
    #[inline]
    pub fn is_unique(&self) -> bool {
        let references = &self.header().references;
        match references.load(Ordering::Acquire) {
            1 => true,
            count => count == STAMPED | 1 && references.fetch_and(!STAMPED, Ordering::AcqRel) & !STAMPED == 1,
        }
    }

    /// A number that no other contents have had. A tiny block has no room for one.
    pub fn stamp(&self) -> Option<u64> {
        static LAST: Mutex<u64> = Mutex::new(0);
        let (notes, mut last) = (self.notes()?, LAST.lock().unwrap_or_else(PoisonError::into_inner));
        if self.header().references.fetch_or(STAMPED, Ordering::AcqRel) & STAMPED == 0 {
            *last += 1;
            notes.stamp.store(*last, Ordering::Relaxed);
        }
        Some(notes.stamp.load(Ordering::Relaxed))
    }

    fn notes(&self) -> Option<&Notes> {
        // SAFETY: `new` wrote them after the header of every block that is not tiny.
        (self.capacity() >= TINY).then(|| unsafe { self.0.add(1).cast().as_ref() })
    }

    /// Whether the block is being appended to, and has been filled up to just this byte.
    pub fn is_filled_to(&self, end: usize) -> bool {
        end > 0 && self.notes().is_some_and(|notes| notes.filled.load(Ordering::Acquire) == end)
    }

    /// # Safety
    /// No array may see the block beyond this byte.
    pub unsafe fn set_filled(&self, end: usize) {
        self.notes().inspect(|notes| notes.filled.store(end, Ordering::Release));
    }

    /// Takes the bytes from `start` to `end` for the caller to write, if they are the first that nothing sees.
    pub fn claim(&self, start: usize, end: usize) -> bool {
        let take =
            |notes: &Notes| notes.filled.compare_exchange(start, end, Ordering::AcqRel, Ordering::Relaxed).is_ok();
        0 < start && end <= self.capacity() && self.notes().is_some_and(take)
    }
}

impl Clone for Buffer {
    #[inline]
    fn clone(&self) -> Buffer {
        self.header().references.fetch_add(1, Ordering::Relaxed);
        Buffer(self.0)
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if !self.is_unique() && self.header().references.fetch_sub(1, Ordering::Release) & !STAMPED != 1 {
            return;
        }
        fence(Ordering::Acquire);
        let (address, capacity) = (self.0.as_ptr() as usize, self.capacity());
        if capacity >= TINY {
            memory::release(capacity);
        }
        if capacity >= POOLED
            && let Some(mut pool) = pool()
        {
            pool.push((address, capacity));
            trim(&mut pool, POOL_BLOCKS, POOL_BYTES);
        } else {
            // SAFETY: this was the last reference.
            unsafe { free(address, capacity) }
        }
    }
}
