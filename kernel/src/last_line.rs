//! The printed line that has not ended yet, which a `\r` may be writing over and over.

/// Of a longer line, nothing is kept.
const MOST_BYTES: usize = 1000;

#[derive(Default)]
pub struct LastLine {
    /// From the line's start or its last `\r` that has text after it.
    text: String,
    is_too_long: bool,
    /// The most characters that a `\r` has gone back over, if there was one.
    rewritten: Option<usize>,
}

impl LastLine {
    pub fn note(&mut self, mut printed: &str) {
        if let Some((_, rest)) = printed.rsplit_once('\n') {
            (*self, printed) = (LastLine::default(), rest);
        }
        for piece in printed.split_inclusive('\r') {
            if self.text.ends_with('\r') && piece != "\r" {
                self.text.clear();
            }
            self.is_too_long |= self.text.len() + piece.len() > MOST_BYTES;
            if !self.is_too_long {
                self.text += piece;
            }
            if piece.ends_with('\r') || self.rewritten.is_some() {
                self.rewritten = self.rewritten.max(Some(self.text.chars().count()));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && !self.is_too_long
    }

    /// What, printed from the start of the line, shows it as it is and leaves the cursor where it is.
    pub fn text(&self) -> Option<&str> {
        (!self.is_too_long).then_some(&self.text)
    }

    /// What blanks the line, if it is being written over.
    pub fn eraser(&self) -> Option<String> {
        self.rewritten.filter(|_| !self.is_too_long).map(|width| format!("\r{}\r", " ".repeat(width)))
    }
}
