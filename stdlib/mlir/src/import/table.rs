//! The definition of an op, and the lookup over every dialect's table.

use super::machine::{Call, Item};
use super::{arith, check, chlo, control, memref, named, spirv, stablehlo, tensor, tiling};
use crate::arithmetic::{Fold, splat_of};
use crate::parse::{Grammar, Typing};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use sumac_array::Result;
use sumac_graph::{Class, Tensor};

/// No limit on the number of operands.
pub const MANY: usize = usize::MAX;

#[derive(Clone, Copy)]
pub enum Rule {
    /// The library's function of this name, applied to all the operands.
    Library(&'static str),
    Unary(fn(&Tensor) -> Result<Tensor>),
    Binary(fn(&Tensor, &Tensor) -> Result<Tensor>),
    /// One result.
    One(fn(&mut Call) -> Result<Tensor>),
    Many(fn(&mut Call) -> Result<Vec<Item>>),
    /// A named linalg op that reduces: see [`named::reduction`].
    Structured(&'static str, named::Body),
}

#[derive(Clone, Copy)]
pub struct OpDef {
    /// Ops that mean the same, with spaces between.
    pub names: &'static str,
    grammar: Grammar,
    pub rule: Rule,
    /// What a region that holds only this op amounts to.
    pub fold: Option<Fold>,
}

pub const fn op(names: &'static str, operands: usize, typing: Typing, rule: Rule) -> OpDef {
    let grammar =
        Grammar { name: "", id: 0, typing, operands: (operands, operands), class: Class::Any, attributes: "" };
    OpDef { names, grammar, rule, fold: None }
}

pub const fn unary(names: &'static str, class: Class, rule: fn(&Tensor) -> Result<Tensor>) -> OpDef {
    op(names, 1, Typing::Same, Rule::Unary(rule)).on(class)
}

pub const fn binary(names: &'static str, class: Class, rule: fn(&Tensor, &Tensor) -> Result<Tensor>) -> OpDef {
    op(names, 2, Typing::Same, Rule::Binary(rule)).on(class)
}

pub const fn test(names: &'static str, class: Class, rule: fn(&Tensor, &Tensor) -> Result<Tensor>) -> OpDef {
    op(names, 2, Typing::Predicate, Rule::Binary(rule)).on(class)
}

/// An elementwise function of floats, or of complex numbers, that the library has.
pub const fn library(names: &'static str, operands: usize, function: &'static str) -> OpDef {
    op(names, operands, Typing::Same, Rule::Library(function)).on(Class::Inexact)
}

pub const fn one(names: &'static str, operands: usize, typing: Typing, rule: fn(&mut Call) -> Result<Tensor>) -> OpDef {
    op(names, operands, typing, Rule::One(rule))
}

pub const fn many(
    names: &'static str,
    operands: usize,
    typing: Typing,
    rule: fn(&mut Call) -> Result<Vec<Item>>,
) -> OpDef {
    op(names, operands, typing, Rule::Many(rule))
}

impl OpDef {
    pub const fn on(mut self, class: Class) -> OpDef {
        self.grammar.class = class;
        self
    }

    /// Allows more operands, up to `most`.
    pub const fn up_to(mut self, most: usize) -> OpDef {
        self.grammar.operands.1 = most;
        self
    }

    /// See [`Grammar::attributes`].
    pub const fn with(mut self, attributes: &'static str) -> OpDef {
        self.grammar.attributes = attributes;
        self
    }

    pub const fn typed(mut self, typing: Typing) -> OpDef {
        self.grammar.typing = typing;
        self
    }

    pub const fn folds(mut self, fold: Fold) -> OpDef {
        self.fold = Some(fold);
        self
    }

    pub fn run(&self, call: &mut Call) -> Result<Vec<Item>> {
        let result = match self.rule {
            Rule::Library(function) => call.library(function, &call.tensors(0..)?.iter().collect::<Vec<_>>())?,
            Rule::Unary(rule) => rule(&call.tensor(0)?)?,
            Rule::Binary(rule) => {
                let (a, b) = (call.tensor(0)?, call.tensor(1)?);
                // These dialects write every broadcast out, but the loops have quicker forms for a scalar.
                match (splat_of(&a), splat_of(&b)) {
                    _ if a.shape() != b.shape() => rule(&a, &b)?,
                    (_, Some(b)) => rule(&a, &Tensor::scalar(b))?,
                    (Some(a), _) => rule(&Tensor::scalar(a), &b)?,
                    _ => rule(&a, &b)?,
                }
            }
            Rule::One(rule) => rule(call)?,
            Rule::Many(rule) => return rule(call),
            Rule::Structured(axes, body) => return named::reduction(call, axes, body),
        };
        Ok(vec![Item::Tensor(result)])
    }
}

static DEFINITIONS: LazyLock<Vec<&'static OpDef>> = LazyLock::new(|| {
    let tables = [
        stablehlo::OPS,
        chlo::OPS,
        check::OPS,
        control::OPS,
        arith::OPS,
        tensor::OPS,
        tiling::OPS,
        memref::OPS,
        named::OPS,
        spirv::OPS,
    ];
    tables.into_iter().flatten().collect()
});

static GRAMMARS: LazyLock<FxHashMap<&'static str, Grammar>> = LazyLock::new(|| {
    let named =
        DEFINITIONS.iter().enumerate().flat_map(|(id, def)| def.names.split(' ').map(move |name| (id, def, name)));
    named.map(|(id, def, name)| (name, Grammar { name, id, ..def.grammar })).collect()
});

pub fn grammar(name: &str) -> Option<Grammar> {
    GRAMMARS.get(name).copied()
}

pub fn definition(id: usize) -> &'static OpDef {
    DEFINITIONS[id]
}

#[cfg(test)]
mod tests {
    use super::{DEFINITIONS, GRAMMARS};

    #[test]
    fn no_op_is_defined_twice() {
        assert_eq!(DEFINITIONS.iter().map(|def| def.names.split(' ').count()).sum::<usize>(), GRAMMARS.len());
    }
}
