//! Sets a formula: TeX's rules for spaces, scripts, fractions, roots and accents, with measures that suit the font.

use super::block::{self, ASCENT, Block, DESCENT};
use super::symbols::Class;
use super::tex::Node;
use super::{Face, Formula};

/// In ems: the height of a fraction's bar, and the thickness of all strokes.
const AXIS: f64 = 0.31;
const STROKE: f64 = 0.062;

impl Formula {
    pub(super) fn set(&self, size: f64) -> Block {
        let block = Setter { size, least: 0.55 * size, is_tight: false }.node(&self.root);
        Block { above: block.above.max(ASCENT * size), below: block.below.max(DESCENT * size), ..block }
    }
}

#[derive(Clone, Copy)]
struct Setter {
    size: f64,
    least: f64,
    /// In scripts and fractions, signs get little room.
    is_tight: bool,
}

impl Setter {
    fn smaller(self, by: f64) -> Setter {
        Setter { size: (by * self.size).max(self.least), is_tight: true, ..self }
    }

    fn node(self, node: &Node) -> Block {
        match node {
            Node::Letters(text, face, _) => letters(text, *face, self.size),
            Node::Space(width) => Block { width: width * self.size, ..Block::default() },
            Node::Row(nodes) => self.row(nodes),
            Node::Scripts(base, scripts) => self.scripts(base, scripts),
            Node::Fraction(parts) => self.fraction(parts),
            Node::Root(index, body) => self.root(index.as_deref(), body),
            Node::Accent(mark, body) => self.accent(*mark, body),
            Node::Fenced(signs, body) => self.fenced(*signs, body),
        }
    }

    fn row(self, nodes: &[Node]) -> Block {
        use Class::*;
        let (mut row, mut x, mut before) = (Block::default(), 0.0, None);
        for (at, node) in nodes.iter().enumerate() {
            // A sign with nothing on one side, as in −x, is not an operation.
            let class = match (node.class(), before) {
                (Binary, Some(Ordinary | Close)) if at + 1 < nodes.len() => Binary,
                (Binary, _) => Ordinary,
                (class, _) => class,
            };
            let ems = match (before.unwrap_or(Open), class) {
                (Open, _) | (_, Close | Punctuation) | (Relation, Relation) => 0.0,
                (Operator, Ordinary | Operator) | (Ordinary | Close, Operator) => 0.15,
                _ if self.is_tight => 0.0,
                (Relation, _) | (_, Relation) => 0.22,
                (Binary, _) | (_, Binary) | (Punctuation, _) => 0.16,
                _ => 0.0,
            };
            let part = self.node(node);
            x += ems * self.size;
            let next = x + part.width;
            row.add(part, (x, 0.0));
            (x, before) = (next, Some(class));
        }
        Block { width: x.max(0.0), ..row }
    }

    fn scripts(self, base: &Node, scripts: &[Option<Box<Node>>; 2]) -> Block {
        let (mut block, em) = (self.node(base), self.size);
        let [low, high] = scripts.each_ref().map(|script| script.as_ref().map(|node| self.smaller(0.7).node(node)));
        let mut drop =
            low.as_ref().map_or(0.0, |low| (0.19 * em).max(block.below - 0.05 * em).max(low.above - 0.42 * em));
        let rise =
            high.as_ref().map_or(0.0, |high| (0.39 * em).max(block.above - 0.36 * em).max(high.below + 0.15 * em));
        if let (Some(low), Some(high)) = (&low, &high) {
            drop = drop.max(low.above + high.below - rise + 0.12 * em);
        }
        // A subscript tucks in under the slope of an italic letter.
        let tuck = if let Node::Letters(text, face, _) = base { block.width - face.width(text, em) } else { 0.0 };
        let end = block.width;
        for (script, at) in [(low, (end - tuck, drop)), (high, (end + 0.02 * em, -rise))] {
            block.add(script.unwrap_or_default(), at);
        }
        Block { width: block.width + 0.03 * em, ..block }
    }

    fn fraction(self, parts: &[Node; 2]) -> Block {
        let ([top, bottom], em) = (parts.each_ref().map(|part| self.smaller(0.78).node(part)), self.size);
        let (width, bar, gap) = (top.width.max(bottom.width) + 0.3 * em, -AXIS * em, 0.15 * em);
        let strokes = vec![(vec![(0.1 * em, bar), (width - 0.1 * em, bar)], STROKE * em)];
        let mut block = Block { strokes, width, ..Block::default() };
        let heights = [bar - gap - top.below, bar + gap + bottom.above.max(0.5 * em)];
        for (part, y) in [top, bottom].into_iter().zip(heights) {
            let x = (width - part.width) / 2.0;
            block.add(part, (x, y));
        }
        block
    }

    fn root(self, index: Option<&Node>, body: &Node) -> Block {
        let (body, em) = (self.node(body), self.size);
        let index = index.map(|index| self.smaller(0.5).node(index)).unwrap_or_default();
        let (top, foot) = (-body.above.max(0.55 * em) - 0.17 * em, body.below + 0.03 * em);
        let (x, knee) = ((index.width - 0.25 * em).max(0.0), foot - 0.42 * (foot - top).min(1.2 * em));
        let (start, end) = (x + 0.62 * em, x + 0.68 * em + body.width);
        let sign = [(0.04, knee + 0.06 * em), (0.15, knee), (0.31, foot), (0.56, top)].map(|(dx, y)| (x + dx * em, y));
        let strokes = vec![([&sign[..], &[(end, top)]].concat(), STROKE * em)];
        let mut block =
            Block { strokes, width: end + 0.08 * em, above: STROKE * em - top, below: foot, ..Block::default() };
        block.add(index, (0.05 * em, knee - 0.14 * em));
        block.add(body, (start, 0.0));
        block
    }

    fn accent(self, mark: char, body: &Node) -> Block {
        let (mut block, em) = (self.node(body), self.size);
        let is_italic = block.runs.first().is_some_and(|run| run.face == Face::Italic);
        let middle = block.width / 2.0 + if is_italic { 0.1 * block.above } else { 0.0 };
        let (half, y) = ((block.width / 2.0 - 0.1 * em).max(0.16 * em), -block.above - 0.14 * em);
        // Each path runs from −1 to 1 across, and in ems upwards.
        let path = |points: &[(f64, f64)]| {
            (points.iter().map(|(across, up)| (middle + across * half, y - up * em)).collect(), STROKE * em)
        };
        let dot = |across: f64| {
            (vec![(middle + across * em, y - 0.03 * em), (middle + across * em, y - 0.035 * em)], 0.12 * em)
        };
        let barb = 1.0 - 0.11 * em / half;
        let wave: Vec<_> = (-6..=6).map(|k| f64::from(k) / 6.0).map(|t| (t, 0.05 - 0.045 * (3.0 * t).sin())).collect();
        block.strokes.extend(match mark {
            '\u{302}' => vec![path(&[(-0.85, 0.0), (0.0, 0.14), (0.85, 0.0)])],
            '\u{303}' => vec![path(&wave)],
            '\u{307}' => vec![dot(0.0)],
            '\u{308}' => vec![dot(-0.1), dot(0.1)],
            '\u{20d7}' => vec![path(&[(-1.0, 0.06), (1.0, 0.06)]), path(&[(barb, 0.14), (1.0, 0.06), (barb, -0.02)])],
            _ => vec![path(&[(-1.0, 0.0), (1.0, 0.0)])],
        });
        Block { above: block.above + 0.3 * em, ..block }
    }

    fn fenced(self, signs: [Option<char>; 2], body: &Node) -> Block {
        let (body, axis) = (self.node(body), AXIS * self.size);
        // A bracket is about nine tenths of an em tall, and its middle is on the axis.
        let size = (2.0 * (body.above - axis).max(body.below + axis) / 0.95).max(self.size);
        let [left, right] = signs.map(|sign| letters(&String::from_iter(sign), Face::Regular, size));
        let mut block = Block::default();
        for (part, y) in [(left, AXIS * size - axis), (body, 0.0), (right, AXIS * size - axis)] {
            let x = block.width;
            block.add(part, (x, y));
        }
        block
    }
}

/// As wide as their ink, where an italic letter leans past its place.
fn letters(text: &str, face: Face, size: f64) -> Block {
    let ink = face.ink(text);
    let runs = Some(block::run(text.to_owned(), face, size, (0.0, 0.0))).filter(|_| !text.trim().is_empty());
    Block {
        runs: runs.into_iter().collect(),
        width: face.width(text, size).max(ink.right * size),
        above: -ink.top * size,
        below: ink.bottom * size,
        ..Block::default()
    }
}
