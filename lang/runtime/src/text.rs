//! Text, and arrays of text.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use crate::long_text::LongText;
use crate::packed_text::Handle;

/// The name of a variable, field, column or parameter.
pub type Name = Rc<str>;

/// Shared, immutable text. The pointer is thin, so that a value stays at 16 bytes.
#[derive(Clone)]
pub struct Text(pub(crate) Handle);

#[derive(Clone)]
pub(crate) enum Storage {
    Short(String),
    Long(LongText),
}

/// The bytes from which copying or scanning a text costs more than a [`LongText`] does.
const LONG: usize = 512;

impl Text {
    #[inline]
    pub fn as_str(&self) -> &str {
        match self.0.get() {
            Ok(Storage::Short(text)) => text,
            Ok(Storage::Long(text)) => text.as_str(),
            Err(packed) => packed,
        }
    }

    /// Appends, in amortised time proportional to `more`.
    pub fn push_str(&mut self, more: &str) {
        let storage = self.0.make_mut();
        match storage {
            Storage::Short(text) if text.len() + more.len() < LONG => text.push_str(more),
            Storage::Short(text) => *storage = Storage::Long(LongText::new(std::mem::take(text) + more)),
            Storage::Long(text) => *text = text.joined(more),
        }
    }

    /// How many code points it has.
    pub fn letters(&self) -> usize {
        if let Ok(Storage::Long(text)) = self.0.get() { text.letters() } else { self.chars().count() }
    }

    pub fn letter(&self, at: usize) -> Option<char> {
        if let Ok(Storage::Long(text)) = self.0.get() { text.letter(at) } else { self.chars().nth(at) }
    }
}

impl Default for Text {
    fn default() -> Text {
        String::new().into()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Text) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Text {}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Text) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Text) -> Ordering {
        self.as_str().cmp(other)
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl From<String> for Text {
    fn from(text: String) -> Text {
        Text(Handle::new(if text.len() < LONG { Storage::Short(text) } else { Storage::Long(LongText::new(text)) }))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Text {
        text.to_owned().into()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// An array of text with at least one axis, in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct TextArray {
    shape: Vec<usize>,
    items: Vec<Text>,
}

impl TextArray {
    pub fn vector(items: Vec<Text>) -> TextArray {
        TextArray { shape: vec![items.len()], items }
    }

    /// `shape` must count exactly the items.
    pub fn new(shape: &[usize], items: Vec<Text>) -> TextArray {
        assert!(!shape.is_empty() && shape.iter().product::<usize>() == items.len(), "the shape must fit the items");
        TextArray { shape: shape.to_vec(), items }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn items(&self) -> &[Text] {
        &self.items
    }

    pub fn items_mut(&mut self) -> &mut [Text] {
        &mut self.items
    }

    /// Adds one item to the first axis. `row` holds as many texts as the other axes span.
    pub fn push_row(&mut self, row: &[Text]) {
        assert_eq!(row.len(), self.shape[1..].iter().product::<usize>(), "the row must fit the shape");
        self.items.extend_from_slice(row);
        self.shape[0] += 1;
    }
}
