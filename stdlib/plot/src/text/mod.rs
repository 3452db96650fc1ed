//! A figure's text: labels, plain or in TeX, measured and set as shapes.

mod block;
pub(crate) mod font;
mod formula;
mod symbols;
mod tex;

use std::sync::Arc;

pub(crate) use self::block::Block;
pub(crate) use self::font::Face;
pub(crate) use self::tex::Formula;

const MAX_CHARACTERS: usize = 300;

#[derive(Clone)]
pub(crate) enum Label {
    /// Printable, but for the line breaks.
    Plain(String),
    Math(Arc<Formula>),
}

impl Label {
    pub fn of_text(text: &str) -> Label {
        let text = &text[..text.floor_char_boundary(4 * MAX_CHARACTERS)];
        Label::Plain(text.lines().map(printable).collect::<Vec<_>>().join("\n"))
    }

    /// As near as one line of a terminal comes.
    pub fn plain(&self) -> String {
        match self {
            Label::Plain(text) => text.replace('\n', " "),
            Label::Math(formula) => formula.plain(),
        }
    }

    /// At `size` pixels to the em.
    pub fn set(&self, size: f64) -> Block {
        self.fit(size, f64::MAX, 1)
    }

    /// Within `room`, if it can be: a plain line wraps into at most `most_lines` and is then cut, and maths shrinks.
    pub fn fit(&self, size: f64, room: f64, most_lines: usize) -> Block {
        match self {
            Label::Plain(text) => {
                let measure = |text: &str| Face::Regular.width(text, size);
                Block::of_lines(text.lines().flat_map(|line| wrap(line, room, most_lines, measure)), size)
            }
            Label::Math(formula) => match formula.set(size) {
                block if block.width <= room => block,
                block => formula.set(size * (room / block.width).max(0.6)),
            },
        }
    }
}

fn wrap(mut text: &str, room: f64, most_lines: usize, measure: impl Fn(&str) -> f64) -> Vec<String> {
    let mut lines = Vec::new();
    while lines.len() + 1 < most_lines && measure(text) > room {
        let spaces = text.match_indices(' ').map(|(at, _)| at);
        let Some(end) = spaces.take_while(|&end| measure(&text[..end]) <= room).last() else { break };
        lines.push(text[..end].to_owned());
        text = &text[end + 1..];
    }
    lines.push(elide(text, room, measure));
    lines
}

/// As much of the text as fits in `room` by `measure`, with an ellipsis if that is not all.
pub(crate) fn elide(text: &str, room: f64, measure: impl Fn(&str) -> f64) -> String {
    if measure(text) <= room {
        return text.to_owned();
    }
    let ends: Vec<usize> = text.char_indices().map(|(at, _)| at).collect();
    let cut = |end: usize| format!("{}…", text[..end].trim_end());
    let fitting = ends.partition_point(|&end| measure(&cut(end)) <= room);
    fitting.checked_sub(1).map_or(String::new(), |last| cut(ends[last]))
}

/// One line of bounded length, without what XML forbids or a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    text.chars().take(MAX_CHARACTERS).map(harmless).collect()
}

fn harmless(character: char) -> char {
    match character {
        '\t' | '\n' | '\r' | '\u{2028}' | '\u{2029}' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ if character.is_control() => '\u{fffd}',
        _ => character,
    }
}
