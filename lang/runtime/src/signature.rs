//! Signatures, and how a call's arguments are matched to parameters.

use std::fmt;

use sumac_array::{DType, Error, Result, bail};

use crate::{Name, Record, Value};

/// A function's name and parameters, written as in Python: `sum(x, *, axis=none)`.
///
/// Parameters after `*` or `*rest` are passed by name only. `*rest` arrives as a tuple and `**options` as a record.
/// `[arrays]` marks a parameter that takes brackets written in place as a tuple, and `[[blocks]]` one that takes nested
/// brackets as nested tuples. A default is a literal or a dtype; any other (`stride=size`) is only shown, and arrives
/// as `none`.
#[derive(Clone, Debug)]
pub struct Signature {
    pub name: Name,
    pub params: Vec<Param>,
    /// See [`crate::Def::advice`].
    pub(crate) advice: Option<&'static str>,
    /// How many parameters come before any `*`.
    positional: usize,
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: Name,
    pub kind: ParamKind,
    pub listing: Listing,
    /// The default as it was written, and its value.
    pub default: Option<(Name, Value)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamKind {
    Positional,
    Rest,
    Named,
    Options,
}

/// How many levels of brackets written in place stay a list instead of being stacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    None,
    Outer,
    Nested,
}

impl Signature {
    pub fn new(name: Name, params: Vec<Param>) -> Signature {
        let positional = params.iter().take_while(|param| param.kind == ParamKind::Positional).count();
        Signature { name, params, advice: None, positional }
    }

    pub fn parse(text: &str) -> Signature {
        let (name, list) = text.split_once('(').unwrap_or((text, ""));
        let mut kind = ParamKind::Positional;
        let mut params = Vec::new();
        for piece in split_commas(list.strip_suffix(')').unwrap_or(list)) {
            let (name, default) = piece.split_once('=').map_or((piece, None), |(name, text)| (name, Some(text.trim())));
            let own_kind = match name.bytes().take_while(|&byte| byte == b'*').count() {
                0 => kind,
                1 => ParamKind::Rest,
                _ => ParamKind::Options,
            };
            if own_kind == ParamKind::Rest {
                kind = ParamKind::Named;
            }
            let listing = match name.matches('[').count() {
                0 => Listing::None,
                1 => Listing::Outer,
                _ => Listing::Nested,
            };
            let name = name.trim_matches(['*', '[', ']', ' ']);
            if !name.is_empty() && name != "/" {
                let default = default.map(|text| (text.into(), literal(text)));
                params.push(Param { name: name.into(), kind: own_kind, listing, default });
            }
        }
        Signature::new(name.into(), params)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.params.iter().position(|param| *param.name == *name)
    }

    /// The parameter that takes the argument at this position, or with this name.
    pub fn receiver(&self, position: usize, name: Option<&str>) -> Option<&Param> {
        match name {
            Some(name) => self.position(name).map(|at| &self.params[at]),
            None if position < self.positional => self.params.get(position),
            None => self.params.get(self.positional).filter(|param| param.kind == ParamKind::Rest),
        }
    }

    /// Moves `args`, the last of which go by `names`, into `slots`: one for each parameter, all [`Value::Unset`].
    /// A parameter left to its default stays unset. On an error no argument has moved.
    pub fn bind(&self, args: &mut [Value], names: &[Name], slots: &mut [Value]) -> Result<()> {
        let (unnamed, named) = args.split_at_mut(args.len() - names.len());
        self.check(unnamed.len(), names)?;
        let (fixed, extra) = unnamed.split_at_mut(unnamed.len().min(self.positional));
        for (slot, arg) in slots.iter_mut().zip(fixed) {
            *slot = arg.take();
        }
        for (slot, param) in slots.iter_mut().zip(&self.params).skip(self.positional) {
            match param.kind {
                ParamKind::Rest => *slot = Value::tuple(extra.iter_mut().map(Value::take)),
                ParamKind::Options => *slot = Record::new().into(),
                _ => {}
            }
        }
        for (name, arg) in names.iter().zip(named) {
            match (self.named_position(name), slots.last_mut()) {
                (Some(at), _) if self.params[at].kind == ParamKind::Rest => slots[at] = Value::tuple([arg.take()]),
                (Some(at), _) => slots[at] = arg.take(),
                (None, Some(Value::Record(options))) => std::rc::Rc::make_mut(options).set(name.clone(), arg.take()),
                (None, _) => unreachable!("the names were checked"),
            }
        }
        Ok(())
    }

    fn named_position(&self, name: &str) -> Option<usize> {
        self.position(name).filter(|&at| self.params[at].kind != ParamKind::Options)
    }

    fn has(&self, kind: ParamKind) -> bool {
        self.params[self.positional..].iter().any(|param| param.kind == kind)
    }

    fn check(&self, count: usize, names: &[Name]) -> Result<()> {
        let function = &self.name;
        if count > self.positional && !self.has(ParamKind::Rest) {
            return Err(self.too_many(count));
        }
        for name in names {
            match self.named_position(name) {
                Some(at) if at < count && at <= self.positional && self.params[at].kind != ParamKind::Named => {
                    bail!("`{function}` got two values for `{name}`")
                }
                None if !self.has(ParamKind::Options) => {
                    return Err(self.misuse(format!("`{function}` has no parameter `{name}`")));
                }
                _ => {}
            }
        }
        for param in &self.params[count.min(self.positional)..] {
            let required = param.default.is_none() && matches!(param.kind, ParamKind::Positional | ParamKind::Named);
            if required && !names.contains(&param.name) {
                return Err(self.misuse(format!("`{function}` is missing the argument `{}`", param.name)));
            }
        }
        Ok(())
    }

    #[cold]
    fn too_many(&self, count: usize) -> Error {
        let (function, most) = (&self.name, self.positional);
        let plural = if most == 1 { "" } else { "s" };
        match self.params.get(most).filter(|param| param.kind == ParamKind::Named) {
            Some(Param { name, .. }) => {
                let takes_one_list = most == 1 && self.params[0].listing != Listing::None;
                let list =
                    if takes_one_list { format!("write one list, `{function}([a, b])`, and ") } else { String::new() };
                Error::new(format!("`{function}` takes {most} argument{plural} by position, but got {count}"))
                    .with_hint(format!("{list}pass `{name}=` by name: {self}"))
            }
            None => self.misuse(format!("`{function}` takes {most} argument{plural}, but got {count}")),
        }
    }

    #[cold]
    fn misuse(&self, message: String) -> Error {
        let advice = self.advice.map_or_else(String::new, |advice| format!("; {advice}"));
        Error::new(message).with_hint(format!("call it as {self}{advice}"))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(", self.name)?;
        for (at, param) in self.params.iter().enumerate() {
            let prefix = match param.kind {
                ParamKind::Rest => "*",
                ParamKind::Options => "**",
                ParamKind::Named if at == self.positional => "*, ",
                _ => "",
            };
            write!(f, "{}{prefix}{}", if at == 0 { "" } else { ", " }, param.name)?;
            if let Some((text, _)) = &param.default {
                write!(f, "={text}")?;
            }
        }
        f.write_str(")")
    }
}

/// Splits at the commas outside brackets and quotes.
fn split_commas(text: &str) -> Vec<&str> {
    let (mut depth, mut quoted) = (0, false);
    let is_separator = |c: char| {
        match c {
            '"' | '\'' => quoted = !quoted,
            '(' | '[' if !quoted => depth += 1,
            ')' | ']' if !quoted => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && !quoted
    };
    text.split(is_separator).map(str::trim).filter(|piece| !piece.is_empty()).collect()
}

fn literal(text: &str) -> Value {
    if let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        return Value::tuple(split_commas(inner).into_iter().map(literal));
    }
    if text.starts_with(['"', '\'']) {
        return text[1..text.len() - 1].replace("\\n", "\n").into();
    }
    let flag = text.parse().map(Value::Bool).ok();
    flag.or_else(|| text.parse().map(Value::weak_int).ok())
        .or_else(|| text.parse().map(Value::weak_float).ok())
        .or_else(|| DType::from_name(text).map(Value::DType))
        .unwrap_or(Value::None)
}
