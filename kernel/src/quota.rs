//! How much printed text one cell sends. A notebook keeps all that it gets, and a browser stalls on hundreds of megabytes.

/// The start of a cell's text, and the end, that are sent.
const HEAD_BYTES: usize = 8 << 20;
const TAIL_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Quota {
    /// All that was printed.
    bytes: usize,
    /// The latest text beyond the head.
    tail: String,
}

impl Quota {
    /// The part of `text` to send now, and a notice if this is where the rest begins to be held back.
    pub fn admit<'t>(&mut self, text: &'t str) -> (&'t str, Option<&'static str>) {
        let (head, rest) = text.split_at(text.floor_char_boundary(HEAD_BYTES.saturating_sub(self.bytes)));
        let notice =
            "\n… this cell has printed over 8 MiB, so only the end of the rest is shown; `write_text` keeps all\n";
        let is_first = self.tail.is_empty() && !rest.is_empty();
        self.bytes += text.len();
        self.tail += ending(rest);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail = ending(&self.tail).to_owned();
        }
        (head, is_first.then_some(notice))
    }

    pub fn into_tail(self) -> String {
        self.tail
    }
}

fn ending(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..]
}

/// A value's text, within the same bounds.
pub fn bounded(text: &str) -> String {
    let mut quota = Quota::default();
    let (head, notice) = quota.admit(text);
    [head, notice.unwrap_or_default(), &quota.tail].concat()
}
