//! What the parser must know about an op, and the result types that follow from a short type list.

use crate::ir::Attributes;
use crate::types::{Element, Type};
use sumac_array::DType;
use sumac_graph::Class;

#[derive(Clone, Copy)]
pub struct Grammar {
    pub name: &'static str,
    /// Copied into each parsed op.
    pub id: usize,
    pub typing: Typing,
    /// The fewest and the most operands.
    pub operands: (usize, usize),
    /// What the first operand's elements must be.
    pub class: Class,
    /// The attributes of the custom form, with spaces between. `dims=permutation` is written `dims = …` and means
    /// `permutation`; a bare name is the next attribute that is written without a key.
    pub attributes: &'static str,
}

impl Grammar {
    pub fn keyed(&self, key: &str) -> Option<&'static str> {
        let mut pairs = self.attributes.split(' ').filter_map(|entry| entry.split_once('='));
        pairs.find(|(written, _)| *written == key).map(|(written, name)| if name.is_empty() { written } else { name })
    }

    pub fn positional(&self, index: usize) -> Option<&'static str> {
        self.attributes.split(' ').filter(|entry| !entry.is_empty() && !entry.contains('=')).nth(index)
    }

    /// What is wrong with these types, whichever form gave them.
    pub fn objection(&self, operands: &[&Type], results: &[Type]) -> Option<String> {
        let (fewest, most) = self.operands;
        if !(fewest..=most).contains(&operands.len()) {
            let bound = if fewest == most {
                ""
            } else if operands.len() < fewest {
                "at least "
            } else {
                "at most "
            };
            return Some(format!(
                "takes {bound}{} operands, not {}",
                operands.len().clamp(fewest, most),
                operands.len()
            ));
        }
        if let Some(first) = operands.first().and_then(|ty| ty.shaped()).filter(|ty| !self.class.accepts(ty.dtype())) {
            return Some(format!("takes {} values, not {first}", self.class.name()));
        }
        let agreeing: Vec<&Type> = match self.typing {
            Typing::Same => operands.iter().copied().chain(results).collect(),
            Typing::Predicate | Typing::Pair => operands.to_vec(),
            Typing::Select => operands.iter().skip(1).copied().chain(results).collect(),
            _ => return None,
        };
        let (first, others) = agreeing.split_first()?;
        let other = others.iter().find(|other| !compatible(first, other))?;
        Some(format!("needs one type throughout, but has {first} and {other}"))
    }
}

/// What a type list without a function type says about operands and results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Typing {
    /// Operands and result have one type, in every form.
    Same,
    /// The operands have one type, and the result is bools of that shape.
    Predicate,
    /// One type is that of the operands and the result, but the op also allows different ones.
    Free,
    /// The condition's type, if it is given, then that of both branches and the result.
    Select,
    /// The types of the leading operands; the result has the first.
    First,
    /// The type of the result alone, or `operand to result`.
    Result,
    /// The type of the first operand; the result is one of its elements.
    Element,
    /// The type of the first operand; the result is the part of it at `indices`.
    Part,
    /// The type of the operand, a complex number; the result is real.
    Real,
    /// The type of the first operand; the result is an `index`.
    Index,
    /// One type for each operand and its result.
    Each,
    /// The operands have one type, and there are two results: one of that type, and one of it or of the next.
    Pair,
    /// There is no result.
    Effect,
}

/// The operand types that the text states, from the first operand on, and the result types.
pub struct Signature {
    pub operands: Vec<Type>,
    pub results: Vec<Type>,
}

impl Typing {
    /// `given` stood after the colon, and `target` after `->`, `to` or `into`.
    pub fn signature(
        self,
        given: Vec<Type>,
        target: Option<Vec<Type>>,
        operands: usize,
        attributes: &Attributes,
    ) -> Option<Signature> {
        let (first, last) = (given.first()?.clone(), given.last()?.clone());
        let all = |ty: &Type| if given.len() == 1 { vec![ty.clone(); operands] } else { given.clone() };
        let (operands, results) = match (self, target) {
            (Typing::Effect, Some(target)) => ([given, target].concat(), vec![]),
            (Typing::Effect, None) => (if given.len() == operands { given } else { vec![] }, vec![]),
            (Typing::Same | Typing::Predicate, Some(target)) => (all(&first), target),
            (_, Some(target)) => (given, target),
            (Typing::Same | Typing::Free, None) => (all(&first), vec![last]),
            (Typing::Predicate, None) => (all(&first), vec![first.with_element(Element::Number(DType::Bool))?]),
            (Typing::Select, None) if given.len() == 1 => (vec![], vec![last]),
            (Typing::Select, None) => (vec![first, last.clone(), last.clone()], vec![last]),
            (Typing::First, None) => (given, vec![first]),
            (Typing::Result, None) => (vec![], vec![first]),
            (Typing::Element, None) => (given, vec![Type::scalar(first.shaped()?.element)]),
            (Typing::Part, None) => {
                let indices = attributes.sizes("indices").ok()?;
                (given, vec![indices.into_iter().try_fold(first, |ty, index| ty.part(index))?])
            }
            (Typing::Real, None) => {
                let part = if first.shaped()?.element == Element::NarrowComplex { DType::F32 } else { DType::F64 };
                (given, vec![Type::scalar(Element::Number(part))])
            }
            (Typing::Index, None) => (given, vec![Type::scalar(Element::Index)]),
            (Typing::Each, None) => (given.clone(), given),
            (Typing::Pair, None) => (vec![first.clone(); operands], vec![first, last]),
        };
        Some(Signature { operands, results })
    }
}

/// Equal, but for lengths that one side leaves dynamic.
pub fn compatible(a: &Type, b: &Type) -> bool {
    let (Some(a), Some(b)) = (a.shaped(), b.shaped()) else { return a == b };
    let agree = |(m, n): (&Option<usize>, &Option<usize>)| m == n || m.is_none() || n.is_none();
    (a.container, a.element, a.shape.len()) == (b.container, b.element, b.shape.len())
        && a.shape.iter().zip(b.shape.iter()).all(agree)
}
