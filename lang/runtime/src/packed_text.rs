//! The pointer in a [`Text`]: to storage of its own, or into a block that it shares with short texts made beside it.
//! A column of a million texts then takes a few thousand allocations, and any thread can make it.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::rc::Rc;

use crate::text::{Storage, Text};

/// One text keeps its whole block alive, so blocks stay small.
const LARGEST_BLOCK: usize = 8 << 10;
/// An entry is its distance from the block's start in two bytes, its length in one, and then its UTF-8.
const ENTRY_HEAD: usize = 3;

/// An even address comes from `Rc::<Storage>::into_raw`. An odd one is that of an entry, which never changes, in a
/// block that counts this handle among its references.
pub(crate) struct Handle(NonNull<u8>);

/// Stands before the entries.
struct Block {
    references: Cell<usize>,
    size: usize,
}

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, align_of::<Block>()).expect("blocks are small")
}

impl Handle {
    pub fn new(storage: Storage) -> Handle {
        const { assert!(align_of::<Storage>() > 1) };
        // SAFETY: an `Rc` is never null.
        Handle(unsafe { NonNull::new_unchecked(Rc::into_raw(Rc::new(storage)).cast_mut().cast()) })
    }

    #[inline]
    fn block(&self) -> Option<NonNull<Block>> {
        // SAFETY: an entry starts with its distance from the start of its block.
        (self.0.addr().get() % 2 == 1)
            .then(|| unsafe { self.0.sub(self.0.cast::<u16>().read_unaligned().into()).cast() })
    }

    /// Its own storage, or else the text of its entry.
    #[inline]
    pub fn get(&self) -> Result<&Storage, &str> {
        // SAFETY: by the invariant. The handle keeps either alive.
        unsafe {
            if self.block().is_none() {
                return Ok(self.0.cast().as_ref());
            }
            let bytes = std::slice::from_raw_parts(self.0.add(ENTRY_HEAD).as_ptr(), self.0.add(2).read().into());
            Err(str::from_utf8_unchecked(bytes))
        }
    }

    /// Its storage, copied first if anything else sees it.
    pub fn make_mut(&mut self) -> &mut Storage {
        // SAFETY: `get` has shown that the address comes from `into_raw`, and this `Rc` is never dropped.
        let count = || Rc::strong_count(&ManuallyDrop::new(unsafe { Rc::<Storage>::from_raw(self.0.cast().as_ptr()) }));
        match self.get() {
            Ok(_) if count() == 1 => {}
            Ok(shared) => *self = Handle::new(shared.clone()),
            Err(entry) => *self = Handle::new(Storage::Short(entry.to_owned())),
        }
        // SAFETY: this is now the only handle of the storage, and there are no weak ones.
        unsafe { self.0.cast().as_mut() }
    }
}

impl Clone for Handle {
    #[inline]
    fn clone(&self) -> Handle {
        // SAFETY: by the invariant.
        unsafe {
            match self.block() {
                Some(block) => block.as_ref().references.update(|count| count + 1),
                None => Rc::<Storage>::increment_strong_count(self.0.cast().as_ptr()),
            }
        }
        Handle(self.0)
    }
}

impl Drop for Handle {
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: by the invariant. A block is freed with its last reference, in the layout that it was made with.
        unsafe {
            let Some(block) = self.block() else {
                return Rc::<Storage>::decrement_strong_count(self.0.cast().as_ptr());
            };
            let Block { references, size } = block.as_ref();
            references.update(|count| count - 1);
            if references.get() == 0 {
                alloc::dealloc(block.cast().as_ptr(), layout(*size));
            }
        }
    }
}

/// Texts that are made together. It gives out none until it is finished, so unlike them it can cross threads.
#[derive(Default)]
pub struct TextBatch {
    texts: Vec<Text>,
    /// The block being filled, which one of `texts` keeps alive, and how many of its bytes are used.
    open: Option<(NonNull<Block>, usize)>,
}

// SAFETY: every handle that shares a count with one of the batch's texts is in the batch, so they all move together.
unsafe impl Send for TextBatch {}

impl TextBatch {
    pub fn with_capacity(count: usize) -> TextBatch {
        TextBatch { texts: Vec::with_capacity(count), open: None }
    }

    /// Adds a text, and gives its position.
    #[inline]
    pub fn push(&mut self, text: &str) -> usize {
        // Nothing may fail between the making of a block and the storing of its first text.
        self.texts.reserve(1);
        let text = match u8::try_from(text.len()) {
            Ok(_) => Text(self.pack(text)),
            Err(_) => text.into(),
        };
        self.texts.push(text);
        self.texts.len() - 1
    }

    /// As [`TextBatch::push`], if the bytes are UTF-8.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Option<usize> {
        let text = match bytes.is_ascii() {
            // SAFETY: ASCII is UTF-8. For a short text it is much the quicker to check.
            true => unsafe { str::from_utf8_unchecked(bytes) },
            false => str::from_utf8(bytes).ok()?,
        };
        Some(self.push(text))
    }

    /// Adds the text at `position` again, without a copy.
    #[inline]
    pub fn repeat(&mut self, position: usize) {
        self.texts.push(self.texts[position].clone());
    }

    #[inline]
    pub fn get(&self, position: usize) -> &str {
        self.texts[position].as_str()
    }

    /// The texts of all the batches, in order.
    pub fn join(batches: Vec<TextBatch>) -> Vec<Text> {
        let count: usize = batches.iter().map(|batch| batch.texts.len()).sum();
        let mut parts = batches.into_iter().map(|batch| batch.texts);
        let mut texts = parts.next().unwrap_or_default();
        texts.reserve_exact(count - texts.len());
        parts.for_each(|mut part| texts.append(&mut part));
        texts
    }

    /// The caller has checked that the length fits in a byte, and stores the handle in `texts`.
    #[inline]
    fn pack(&mut self, text: &str) -> Handle {
        // An entry may need a byte before it to start at an odd address.
        let needed = 1 + ENTRY_HEAD + text.len();
        // SAFETY: the block is alive, or new. The entry lies within its size, in bytes that no handle sees yet.
        unsafe {
            let (block, used) = match self.open {
                Some((block, used)) if used + needed <= block.as_ref().size => (block, used),
                full => {
                    let grown = full.map_or(0, |(block, _)| LARGEST_BLOCK.min(2 * block.as_ref().size));
                    (new_block(grown.max(size_of::<Block>() + needed)), size_of::<Block>())
                }
            };
            let entry = block.cast::<u8>().add(used | 1);
            entry.cast::<u16>().write_unaligned((used | 1) as u16);
            entry.add(2).write(text.len() as u8);
            entry.add(ENTRY_HEAD).as_ptr().copy_from_nonoverlapping(text.as_ptr(), text.len());
            block.as_ref().references.update(|count| count + 1);
            self.open = Some((block, (used | 1) + ENTRY_HEAD + text.len()));
            Handle(entry)
        }
    }
}

#[cold]
fn new_block(size: usize) -> NonNull<Block> {
    let size = size.max(size_of::<Block>());
    // SAFETY: the layout is not empty, and has the size and the alignment that the header needs.
    unsafe {
        let Some(block) = NonNull::new(alloc::alloc(layout(size)).cast()) else {
            alloc::handle_alloc_error(layout(size))
        };
        block.write(Block { references: Cell::new(0), size });
        block
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_of_a_batch_behave_as_any_others() {
        let wanted: Vec<String> = (0..1500).map(|k| "aé".repeat(k * 7 % 200) + &"x".repeat(k % 3)).collect();
        let make = |part: &[String]| {
            let mut batch = TextBatch::default();
            for text in part {
                let position = batch.push_bytes(text.as_bytes()).unwrap();
                assert_eq!(batch.get(position), text);
                assert_eq!(batch.push_bytes(b"\xe9"), None);
                batch.repeat(position);
            }
            batch
        };
        let batches = std::thread::scope(|scope| {
            vec![scope.spawn(|| make(&wanted[..900])).join().unwrap(), make(&wanted[900..])]
        });
        let mut texts = TextBatch::join(batches);
        texts.iter_mut().step_by(2).for_each(|text| text.push_str("!"));
        let kept: Vec<Text> = texts.iter().skip(1).step_by(200).cloned().collect();
        for (pair, text) in texts.chunks(2).zip(&wanted) {
            assert_eq!((pair[0].as_str(), pair[1].as_str()), (format!("{text}!").as_str(), text.as_str()));
            assert_eq!((pair[1].letters(), pair[1].letter(1)), (text.chars().count(), text.chars().nth(1)));
        }
        drop(texts);
        assert!(kept.iter().map(Text::as_str).eq(wanted.iter().step_by(100)));
    }
}
