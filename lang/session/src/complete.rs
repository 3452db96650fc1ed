//! What an editor asks while the user types: completions, help at the cursor, and the signature of the open call.
//!
//! Nothing here runs the user's code.

use std::ops::Range;

use sumac_array::DType;
use sumac_runtime::{ParamKind, Value};
use sumac_syntax::{COMMANDS, Token, TokenClass, is_name, is_name_char, tokenize};

use crate::evaluator::guarded;
use crate::world::resolve;
use crate::{Session, help};

const MOST_ITEMS: usize = 1000;
const MOST_LINKS: usize = 32;

/// Texts that could each replace `range`.
#[derive(Clone, Debug, Default)]
pub struct Completions {
    pub range: Range<usize>,
    pub items: Vec<Completion>,
}

#[derive(Clone, Debug)]
pub struct Completion {
    pub text: String,
    pub kind: CompletionKind,
}

/// In the order in which they are offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CompletionKind {
    Parameter,
    Field,
    Variable,
    Function,
    Keyword,
    Command,
    Path,
}

impl CompletionKind {
    /// As Jupyter's front ends name it.
    pub fn name(self) -> &'static str {
        match self {
            CompletionKind::Parameter => "param",
            CompletionKind::Field => "property",
            CompletionKind::Variable => "instance",
            CompletionKind::Function => "function",
            CompletionKind::Keyword => "keyword",
            CompletionKind::Command => "magic",
            CompletionKind::Path => "path",
        }
    }
}

type Candidates = Vec<(CompletionKind, String)>;

fn of_kind<T: ToString>(kind: CompletionKind, texts: impl IntoIterator<Item = T>) -> Candidates {
    texts.into_iter().map(|text| (kind, text.to_string())).collect()
}

/// The text before the cursor, in tokens.
struct Typed<'a> {
    text: &'a str,
    tokens: Vec<Token>,
}

impl<'a> Typed<'a> {
    fn new(code: &'a str, position: usize) -> Typed<'a> {
        let text = &code[..code.floor_char_boundary(position)];
        Typed { text, tokens: tokenize(text) }
    }

    fn token(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| &self.text[token.range.clone()])
    }

    /// The token that the cursor touches.
    fn touched(&self) -> Option<&Token> {
        self.tokens.last().filter(|token| token.range.end == self.text.len())
    }

    /// The names and subscripts of the chain `a.b[0].c` that ends just before token `end`. It is empty if the chain
    /// starts otherwise.
    fn chain(&self, mut end: usize) -> Vec<&'a str> {
        let mut links = Vec::new();
        while let Some(last) = end.checked_sub(1).filter(|_| links.len() < MOST_LINKS) {
            if self.token(last) == "]" {
                let Some(&open) = self.brackets_open_at(last).first() else { break };
                links.insert(0, &self.text[self.tokens[open].range.start..self.tokens[last].range.end]);
                end = open;
            } else if is_name(self.token(last)) {
                links.insert(0, self.token(last));
                if last == 0 || self.token(last - 1) != "." {
                    return links;
                }
                end -= 2;
            } else {
                break;
            }
        }
        Vec::new()
    }

    /// The positions of the brackets that are open at the cursor, innermost first.
    fn open_brackets(&self) -> Vec<usize> {
        self.brackets_open_at(self.tokens.len())
    }

    fn brackets_open_at(&self, token: usize) -> Vec<usize> {
        let mut open = Vec::new();
        for at in 0..token {
            match self.token(at) {
                "(" | "[" | "{" => open.push(at),
                ")" | "]" | "}" => _ = open.pop(),
                _ => {}
            }
        }
        open.reverse();
        open
    }

    /// The command that the cursor's line starts with, and where its argument starts.
    fn command(&self) -> Option<(&'a str, usize)> {
        let token = self.tokens.iter().rfind(|token| token.class == TokenClass::Command)?;
        let rest = &self.text[token.range.end..];
        let name = self.text[token.range.clone()].trim_start_matches([':', '%']);
        (!rest.contains(['\n', ';'])).then_some((name, self.text.len() - rest.trim_start().len()))
    }
}

impl Session {
    /// What could go on from the byte `position` of `code`.
    pub fn complete(&self, code: &str, position: usize) -> Completions {
        let typed = Typed::new(code, position);
        let (start, mut found) = guarded(|| self.candidates(&typed)).unwrap_or((typed.text.len(), Vec::new()));
        found.retain(|(_, text)| text.starts_with(&typed.text[start..]));
        found.sort();
        let mut seen = rustc_hash::FxHashSet::default();
        let distinct = found.into_iter().filter(|(_, text)| seen.insert(text.clone()));
        let items = distinct.take(MOST_ITEMS).map(|(kind, text)| Completion { text, kind }).collect();
        Completions { range: start..typed.text.len(), items }
    }

    /// Where the unfinished word starts, and everything that could stand there.
    fn candidates(&self, typed: &Typed) -> (usize, Candidates) {
        use CompletionKind::*;
        let start = typed.text.trim_end_matches(is_name_char).len();
        let before = typed.tokens.iter().take_while(|token| token.range.end <= start).count();
        let previous = typed.token(before.wrapping_sub(1));
        match (typed.touched().map(|token| (token.class, token.range.start)), typed.command()) {
            (Some((TokenClass::Text, open)), _) => self.inside_string(typed, open, start),
            (Some((TokenClass::Command, open)), _) => {
                let mark = &typed.text[open..start];
                (open, of_kind(Command, COMMANDS.iter().map(|command| format!("{mark}{}", command.name))))
            }
            (_, Some(("load" | "save", argument))) => (argument, paths(&typed.text[argument..])),
            (Some((TokenClass::Comment | TokenClass::Number, _)), _) => (start, Vec::new()),
            (_, Some(("why" | "graph" | "del" | "rust", _))) => (start, of_kind(Variable, self.names())),
            _ if previous == "." => (start, self.members(&typed.chain(before - 1), start < typed.text.len())),
            _ => {
                let mut found = self.every_name();
                let call = typed.open_brackets().first().filter(|_| matches!(previous, "(" | ",")).copied();
                if let Some(Value::Function(function)) = call.and_then(|open| self.callee(typed, open)) {
                    let named = |kind| matches!(kind, ParamKind::Positional | ParamKind::Named);
                    let params = function.signature().params.iter().filter(|param| named(param.kind));
                    found.extend(of_kind(Parameter, params.map(|param| format!("{}=", param.name))));
                }
                (start, found)
            }
        }
    }

    fn every_name(&self) -> Candidates {
        let own = self.names().into_iter().map(|name| {
            let is_function = self.value_of(&name).is_some_and(|value| value.as_function().is_some());
            (if is_function { CompletionKind::Function } else { CompletionKind::Variable }, name)
        });
        let words = of_kind(CompletionKind::Keyword, help::language_words());
        own.chain(of_kind(CompletionKind::Function, self.library().names())).chain(words).collect()
    }

    /// The fields of the value that `chain` names. Any library function can follow a dot too.
    fn members(&self, chain: &[&str], with_methods: bool) -> Candidates {
        let mut found = match self.resolve(chain) {
            Some(value) if value.shape().is_none() => {
                of_kind(CompletionKind::Field, fields(&value).filter(|name| is_name(name)))
            }
            _ => of_kind(CompletionKind::Field, sumac_vm::ARRAY_PROPERTIES),
        };
        found.extend(of_kind(CompletionKind::Function, self.library().names().filter(|_| with_methods)));
        found
    }

    /// Names in a field of a formatted string, a column after `t["`, or else a path.
    fn inside_string(&self, typed: &Typed, open: usize, word: usize) -> (usize, Candidates) {
        let literal = &typed.text[open..];
        let quote = literal.find(['"', '\'']).unwrap_or(0);
        let (start, content) = (open + quote + 1, &literal[quote + 1..]);
        if literal[..quote].contains('f') && content.rfind('{') > content.rfind('}') {
            return (word, self.every_name());
        }
        let bracket = typed.open_brackets().first().copied().filter(|&at| typed.token(at) == "[");
        let outermost = bracket.map(|at| if typed.token(at.wrapping_sub(1)) == "[" { at - 1 } else { at });
        match outermost.and_then(|at| self.resolve(&typed.chain(at))) {
            _ if content.ends_with(&literal[quote..=quote]) => (typed.text.len(), Vec::new()),
            Some(value) => (start, of_kind(CompletionKind::Field, fields(&value))),
            None => (start, paths(content)),
        }
    }

    fn resolve(&self, chain: &[&str]) -> Option<Value> {
        let (first, rest) = chain.split_first()?;
        let value = self.value_of(first).or_else(|| self.library().function(first).cloned());
        rest.iter().try_fold(value.or(DType::from_name(first).map(Value::DType))?, |value, name| match &value {
            _ if name.starts_with('[') => self.item(&value, name[1..name.len() - 1].trim()),
            _ => field(&value, name),
        })
    }

    /// What a subscript gives, or where that would take running code, something with the same fields.
    fn item(&self, value: &Value, subscript: &str) -> Option<Value> {
        let quoted = subscript.strip_prefix(['"', '\'']).and_then(|rest| rest.strip_suffix(['"', '\'']));
        let number = || subscript.parse().ok().map(Value::weak_int);
        let key = quoted.map(Value::from).or_else(number).or_else(|| self.value_of(subscript)).unwrap_or_default();
        match (value, key.as_text()) {
            (Value::Tuple(items), _) if !subscript.contains(':') => {
                let at = key.as_scalar().and_then(|_| key.to_int().ok()).unwrap_or(0);
                items
                    .get(if at < 0 { items.len().checked_sub(at.unsigned_abs() as usize)? } else { at as usize })
                    .cloned()
            }
            (_, Some(name)) => field(value, name),
            _ => Some(value.clone()),
        }
    }

    /// The value of the name or field that ends just before token `end`, or the library function that it calls.
    fn named(&self, typed: &Typed, end: usize) -> Option<Value> {
        let method = || self.library().function(typed.token(end.checked_sub(1)?)).cloned();
        self.resolve(&typed.chain(end)).or_else(method)
    }

    fn callee(&self, typed: &Typed, open: usize) -> Option<Value> {
        let is_call = typed.token(open) == "(" && typed.token(open.wrapping_sub(2)) != "fn";
        self.named(typed, open).filter(|value| is_call && value.is_callable())
    }

    /// The innermost function whose arguments the cursor is in.
    fn open_call(&self, typed: &Typed) -> Option<Value> {
        let brackets = typed.open_brackets().into_iter();
        brackets.take_while(|&open| typed.token(open) != "{").find_map(|open| self.callee(typed, open))
    }

    /// The signature of the call that the byte `position` of `code` is inside.
    pub fn signature_hint(&self, code: &str, position: usize) -> Option<String> {
        let callee = guarded(|| self.open_call(&Typed::new(code, position))).ok()??;
        Some(callee.as_function()?.signature().to_string())
    }

    /// Help on the name at the byte `position` of `code`, or else on the call that it is inside.
    pub fn inspect(&self, code: &str, position: usize) -> Option<String> {
        let after = code[code.floor_char_boundary(position)..].trim_start_matches(is_name_char);
        let typed = Typed::new(code, code.len() - after.len());
        let help = || {
            let last = typed.tokens.len().wrapping_sub(1);
            let (word, is_member) = (typed.token(last), typed.token(last.wrapping_sub(1)) == ".");
            let on_word = match typed.touched().map(|token| token.class) {
                Some(TokenClass::Name | TokenClass::Function) if is_member => {
                    self.named(&typed, last + 1).map(|value| help::value(self.library(), Some(word), &value))
                }
                Some(
                    TokenClass::Name
                    | TokenClass::Function
                    | TokenClass::Keyword
                    | TokenClass::Constant
                    | TokenClass::Command,
                ) => self.help(word).ok(),
                _ => None,
            };
            on_word.or_else(|| {
                let callee = self.open_call(&typed)?;
                let own = callee
                    .as_function()
                    .and_then(|function| self.help(function.name()).ok().filter(|_| function.def().is_none()));
                own.or_else(|| Some(help::value(self.library(), None, &callee)))
            })
        };
        guarded(help).ok()?
    }
}

fn field(value: &Value, name: &str) -> Option<Value> {
    value.as_table().map_or_else(|| value.as_record()?.get(name), |table| table.column(name)).cloned()
}

fn fields(value: &Value) -> impl Iterator<Item = &str> {
    let names = value.as_table().map(|table| table.names()).or(value.as_record().map(|record| record.names()));
    names.unwrap_or_default().iter().map(|name| &**name)
}

/// The entries of the folder that `typed` names so far, each written as `typed` would go on.
fn paths(typed: &str) -> Candidates {
    let (folder, stem) = typed.split_at(typed.rfind('/').map_or(0, |at| at + 1));
    let path = resolve(if folder.is_empty() { "." } else { folder }, None);
    let entry = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let wanted = name.starts_with(stem) && (stem.starts_with('.') || !name.starts_with('.'));
        wanted.then(|| format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    };
    of_kind(
        CompletionKind::Path,
        std::fs::read_dir(path).into_iter().flatten().flatten().filter_map(entry).take(MOST_ITEMS),
    )
}
