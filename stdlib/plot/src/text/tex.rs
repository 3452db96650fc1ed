//! Reads the part of TeX's maths that labels need, and spells it for a terminal.

use sumac_array::{Error, Result, bail, error};
use sumac_runtime::{Object, quote};

use super::symbols::{self, Class, FUNCTIONS};
use super::{Face, harmless};

const MAX_LENGTH: usize = 2000;
const MAX_DEPTH: usize = 40;
/// The commands that take arguments, as the hint for an unknown one lists them.
const COMMANDS: &str = "frac sqrt text mathrm mathit mathbf mathbb mathcal operatorname hat bar overline tilde vec dot \
                        ddot left right quad";

/// What `tex` gives.
#[derive(Clone)]
pub(crate) struct Formula {
    source: String,
    pub(super) root: Node,
}

#[derive(Clone)]
pub(super) enum Node {
    Letters(String, Face, Class),
    /// In ems.
    Space(f64),
    Row(Vec<Node>),
    /// The base, and what stands below and above after it.
    Scripts(Box<Node>, [Option<Box<Node>>; 2]),
    Fraction(Box<[Node; 2]>),
    /// The index, if any, and what is under the sign.
    Root(Option<Box<Node>>, Box<Node>),
    /// The accent, as a combining character.
    Accent(char, Box<Node>),
    /// Between delimiters that grow with it.
    Fenced([Option<char>; 2], Box<Node>),
}

impl Formula {
    /// All of the source is maths, unless it has dollar signs: then what is outside them is plain text.
    pub fn parse(source: &str) -> Result<Formula> {
        if source.len() > MAX_LENGTH {
            bail!("a formula has at most {MAX_LENGTH} bytes");
        }
        if source.contains(['\t', '\r', '\n', '\x07', '\x08', '\x0b', '\x0c']) {
            bail!("the formula holds a control character, such as the tab in \"\\theta\"";
                "write a raw string, in which a backslash is kept: r\"\\theta\"");
        }
        let source: String = source.chars().map(harmless).collect();
        let mut parser = Parser { rest: &source, depth: 0 };
        let is_mixed = source.replace("\\$", "").contains('$');
        let root = if is_mixed { parser.text(Face::Regular, "")? } else { parser.row(None, "")? };
        Ok(Formula { source, root })
    }

    pub fn followed_by(&self, text: &str) -> Formula {
        let root = Node::Row(vec![self.root.clone(), Node::Letters(text.to_owned(), Face::Regular, Class::Ordinary)]);
        Formula { source: self.source.clone(), root }
    }

    pub fn plain(&self) -> String {
        self.root.plain()
    }
}

impl Object for Formula {
    fn kind(&self) -> &'static str {
        "formula"
    }

    fn summary(&self) -> String {
        format!("tex({})", quote(&self.source))
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, sign: &str) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    /// The name after a backslash: letters, or one other character.
    fn name(&mut self) -> &'a str {
        let letters = self.rest.find(|letter: char| !letter.is_ascii_alphabetic()).unwrap_or(self.rest.len());
        let name;
        (name, self.rest) = self.rest.split_at(letters.max(self.rest.chars().next().map_or(0, char::len_utf8)));
        name
    }

    /// Whether `end` comes next, which is then passed. An empty `end` is that of the source.
    fn ends(&mut self, end: &str) -> Result<bool> {
        if self.rest.is_empty() && !end.is_empty() {
            bail!("the formula ends before its `{end}`");
        }
        let is_longer_name = end == "\\right" && self.rest.starts_with("\\rightarrow");
        Ok(if end.is_empty() { self.rest.is_empty() } else { !is_longer_name && self.eat(end) })
    }

    /// Plain text up to `end`, with maths between dollar signs.
    fn text(&mut self, face: Face, end: &str) -> Result<Node> {
        let (mut nodes, mut text) = (Vec::new(), String::new());
        while !self.ends(end)? {
            if self.eat("$") {
                nodes.extend([Node::Letters(std::mem::take(&mut text), face, Class::Ordinary), self.row(None, "$")?]);
                continue;
            }
            if self.rest.starts_with('\\') && self.rest[1..].starts_with(['$', '%', '{', '}', '_', '#', '&', ' ']) {
                self.next();
            }
            text.extend(self.next());
        }
        nodes.push(Node::Letters(text, face, Class::Ordinary));
        Ok(Node::Row(nodes))
    }

    /// Maths up to `end`. Without a `face`, letters are italic and all else is upright.
    fn row(&mut self, mut face: Option<Face>, end: &str) -> Result<Node> {
        let mut nodes = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            if self.ends(end)? {
                return Ok(Node::Row(nodes));
            }
            let name = self.rest.strip_prefix('\\').map(|rest| Parser { rest, depth: 0 }.name());
            if let Some(at) = ["rm", "it", "bf"].iter().position(|&switch| Some(switch) == name) {
                (face, self.rest) = (Some(Face::ALL[at]), &self.rest[3..]);
            } else if self.eat("'") {
                nodes.push(symbol(('′', Class::Ordinary), None));
            } else if let Some(side) = ["_", "^"].iter().position(|sign| self.eat(sign)) {
                let (base, mut scripts) = match nodes.pop().unwrap_or(Node::Space(0.0)) {
                    Node::Scripts(base, scripts) => (base, scripts),
                    base => (Box::new(base), [None, None]),
                };
                if scripts[side].replace(Box::new(self.atom(face)?)).is_some() {
                    bail!("two {} follow each other", ["subscripts", "superscripts"][side]; "group them: x_{{ij}}");
                }
                nodes.push(Node::Scripts(base, scripts));
            } else {
                nodes.push(self.atom(face)?);
            }
        }
    }

    /// One symbol, command or group.
    fn atom(&mut self, face: Option<Face>) -> Result<Node> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            bail!("a formula nests at most {MAX_DEPTH} deep");
        }
        self.rest = self.rest.trim_start();
        let node = match self.next() {
            Some('{') => self.row(face, "}")?,
            Some('\\') => self.command(face)?,
            Some('~') => Node::Space(0.32),
            Some(sign @ ('}' | '$' | '_' | '^')) => bail!("the formula has a stray `{sign}`"),
            Some(letter) => symbol(symbols::typed(letter), face),
            None => bail!("the formula ends where something must follow"),
        };
        self.depth -= 1;
        Ok(node)
    }

    fn command(&mut self, face: Option<Face>) -> Result<Node> {
        let name = self.name();
        let mut accent = |mark: char| Ok(Node::Accent(mark, Box::new(self.atom(face)?)));
        match name {
            "hat" | "widehat" => accent('\u{302}'),
            "tilde" | "widetilde" => accent('\u{303}'),
            "bar" | "overline" => accent('\u{304}'),
            "dot" => accent('\u{307}'),
            "ddot" => accent('\u{308}'),
            "vec" => accent('\u{20d7}'),
            "frac" | "dfrac" | "tfrac" => Ok(Node::Fraction(Box::new([self.atom(face)?, self.atom(face)?]))),
            "sqrt" => {
                let index = if self.eat("[") { Some(Box::new(self.row(face, "]")?)) } else { None };
                Ok(Node::Root(index, Box::new(self.atom(face)?)))
            }
            "mathrm" | "mathsf" => self.atom(Some(Face::Regular)),
            "mathit" => self.atom(Some(Face::Italic)),
            "mathbf" | "boldsymbol" | "bm" => self.atom(Some(Face::Bold)),
            "operatorname" => Ok(Node::Letters(self.atom(face)?.plain(), Face::Regular, Class::Operator)),
            "mathbb" | "mathcal" => {
                let letters = self.atom(face)?.plain();
                let fancy = letters.chars().map(|letter| symbol((symbols::fancy(name, letter), Class::Ordinary), face));
                Ok(Node::Row(fancy.collect()))
            }
            "text" | "textrm" | "mbox" | "textit" | "textbf" if self.eat("{") => {
                let faces = [("textit", Face::Italic), ("textbf", Face::Bold)];
                self.text(faces.iter().find(|pair| pair.0 == name).map_or(Face::Regular, |pair| pair.1), "}")
            }
            "left" => {
                let (left, body) = (self.delimiter()?, self.row(face, "\\right")?);
                Ok(Node::Fenced([left, self.delimiter()?], Box::new(body)))
            }
            "right" => bail!("`\\right` has no `\\left`"),
            "," => Ok(Node::Space(0.17)),
            ":" | ";" => Ok(Node::Space(0.25)),
            " " => Ok(Node::Space(0.32)),
            "!" => Ok(Node::Space(-0.12)),
            "quad" => Ok(Node::Space(1.0)),
            "qquad" => Ok(Node::Space(2.0)),
            _ if FUNCTIONS.split(' ').any(|known| known == name) => {
                Ok(Node::Letters(name.to_owned(), Face::Regular, Class::Operator))
            }
            _ => match symbols::all().find(|symbol| symbol.0 == name) {
                Some((_, letter, class)) => Ok(symbol((letter, class), face)),
                None => Err(unknown(name)),
            },
        }
    }

    fn delimiter(&mut self) -> Result<Option<char>> {
        match self.atom(None)? {
            Node::Letters(text, ..) if text.chars().count() == 1 => Ok(text.chars().find(|&sign| sign != '.')),
            _ => bail!("`\\left` and `\\right` take a bracket, or `.` for none"),
        }
    }
}

fn symbol((letter, class): (char, Class), face: Option<Face>) -> Node {
    let is_variable = letter.is_ascii_alphabetic() || ('α'..='ϵ').contains(&letter);
    let face = face.unwrap_or(if is_variable { Face::Italic } else { Face::Regular });
    Node::Letters(letter.to_string(), if face.has(letter) { face } else { Face::Regular }, class)
}

fn unknown(name: &str) -> Error {
    let known = symbols::all().map(|symbol| symbol.0).chain(FUNCTIONS.split(' ')).chain(COMMANDS.split(' '));
    let nearest = known.map(|known| (strsim::damerau_levenshtein(known, name), known)).min();
    match nearest.filter(|&(distance, _)| (1..=name.len() / 3).contains(&distance)) {
        Some((_, known)) => error!("unknown TeX command `\\{name}`"; "did you mean `\\{known}`?"),
        None => error!("unknown TeX command `\\{name}`";
            "there are Greek letters, common symbols, functions such as \\sin, and: \\{}", COMMANDS.replace(' ', " \\")),
    }
}

impl Node {
    fn plain(&self) -> String {
        let grouped = |node: &Node| match node.plain() {
            text if text.chars().count() == 1 || text.chars().all(char::is_alphanumeric) => text,
            text => format!("({text})"),
        };
        match self {
            Node::Letters(text, _, Class::Relation) => format!(" {text} "),
            Node::Letters(text, ..) => text.clone(),
            Node::Space(width) => if *width > 0.0 { " " } else { "" }.to_owned(),
            Node::Row(nodes) => {
                let spaced = |(at, node): (usize, &Node)| {
                    let is_applied = node.class() == Class::Operator
                        && nodes.get(at + 1).is_some_and(|next| next.class() == Class::Ordinary);
                    node.plain() + if is_applied { " " } else { "" }
                };
                nodes.iter().enumerate().map(spaced).collect()
            }
            Node::Scripts(base, scripts) => {
                let forms = [
                    ('_', "0123456789+−()aeijkmnoptx", "₀₁₂₃₄₅₆₇₈₉₊₋₍₎ₐₑᵢⱼₖₘₙₒₚₜₓ"),
                    ('^', "0123456789+−()inT∘′", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁱⁿᵀ°′"),
                ];
                let script = |(node, (sign, from, to)): (&Option<Box<Node>>, (char, &str, &str))| {
                    let node = node.as_ref()?;
                    let small =
                        |letter: char| from.chars().zip(to.chars()).find(|pair| pair.0 == letter).map(|pair| pair.1);
                    let text = node.plain();
                    Some(text.chars().map(small).collect::<Option<String>>().unwrap_or_else(|| {
                        match text.chars().count() {
                            1 => format!("{sign}{text}"),
                            _ => format!("{sign}({text})"),
                        }
                    }))
                };
                base.plain() + &scripts.iter().zip(forms).filter_map(script).collect::<String>()
            }
            Node::Fraction(parts) => format!("{}/{}", grouped(&parts[0]), grouped(&parts[1])),
            Node::Root(None, body) => format!("√{}", grouped(body)),
            Node::Root(Some(index), body) => format!("{}^(1/{})", grouped(body), index.plain()),
            Node::Accent(mark, body) => format!("{}{mark}", grouped(body)),
            Node::Fenced([left, right], body) => {
                left.iter().copied().chain(body.plain().chars()).chain(*right).collect()
            }
        }
    }

    pub(super) fn class(&self) -> Class {
        match self {
            Node::Letters(.., class) => *class,
            Node::Scripts(base, _) => base.class(),
            _ => Class::Ordinary,
        }
    }
}
