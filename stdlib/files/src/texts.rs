//! Lets the equal cells of a column share one text, as categories repeat.

use rustc_hash::FxHashSet;
use sumac_runtime::Text;

/// A column with more different texts than this is taken to have no repeats.
pub(crate) const MOST_SHARED: usize = 1 << 14;

#[derive(Default)]
pub(crate) struct SharedTexts(FxHashSet<Text>);

impl SharedTexts {
    pub fn get(&mut self, text: &str) -> Text {
        if self.0.len() == MOST_SHARED {
            return text.into();
        } else if let Some(known) = self.0.get(text) {
            return known.clone();
        }
        let text = Text::from(text);
        self.0.insert(text.clone());
        text
    }
}
