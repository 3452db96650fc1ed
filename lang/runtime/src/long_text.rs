//! Long text, which grows and is indexed in time that does not depend on its length.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// The position of one letter in this many is remembered.
const SPACING: usize = 32;

/// The start of a block. Texts that differ only in what was added at the end share one.
#[derive(Clone)]
pub struct LongText {
    block: Rc<Block>,
    length: usize,
}

/// Invariant: the first `filled` bytes are UTF-8 and never change, and each text's length is a letter's end among them.
struct Block {
    /// Owns the memory, which is reached only through `start`.
    bytes: Vec<u8>,
    start: *mut u8,
    filled: Cell<usize>,
    /// Where letters `0`, `SPACING`, `2 * SPACING`, … start, as far as anyone has asked.
    marks: RefCell<Vec<usize>>,
}

impl LongText {
    pub fn new(text: String) -> LongText {
        let (length, mut bytes) = (text.len(), text.into_bytes());
        let block = Block { start: bytes.as_mut_ptr(), bytes, filled: Cell::new(length), marks: RefCell::default() };
        LongText { block: Rc::new(block), length }
    }

    pub fn as_str(&self) -> &str {
        // SAFETY: by the invariant.
        unsafe { std::str::from_utf8_unchecked(std::slice::from_raw_parts(self.block.start, self.length)) }
    }

    /// This text and `more`. It is copied only if its block is full, or something else has been added to it.
    pub fn joined(&self, more: &str) -> LongText {
        let (block, length) = (&self.block, self.length + more.len());
        if block.filled.get() != self.length || length > block.bytes.capacity() {
            let mut text = String::with_capacity(length + self.length / 2);
            text.extend([self.as_str(), more]);
            return LongText::new(text);
        }
        // SAFETY: the bytes lie within the capacity and beyond `filled`, so no text sees them, nor does `more`.
        unsafe { block.start.add(self.length).copy_from_nonoverlapping(more.as_ptr(), more.len()) };
        block.filled.set(length);
        LongText { block: block.clone(), length }
    }

    /// Gives `read` the marks that lie in this text or at its end.
    fn with_marks<T>(&self, read: impl FnOnce(&[usize]) -> T) -> T {
        let mut marks = self.block.marks.borrow_mut();
        let last = marks.last().copied().unwrap_or_else(|| *marks.push_mut(0));
        let rest = self.as_str().get(last..).unwrap_or_default();
        marks.extend(rest.char_indices().step_by(SPACING).skip(1).map(|(at, _)| last + at));
        read(&marks[..marks.partition_point(|&mark| mark <= self.length)])
    }

    pub fn letters(&self) -> usize {
        self.with_marks(|marks| (marks.len() - 1) * SPACING + self.as_str()[marks[marks.len() - 1]..].chars().count())
    }

    pub fn letter(&self, at: usize) -> Option<char> {
        self.with_marks(|marks| self.as_str()[*marks.get(at / SPACING)?..].chars().nth(at % SPACING))
    }
}
