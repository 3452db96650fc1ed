//! Subscripts as sums and products of leaves, and the linear forms that they reduce to.

use smallvec::SmallVec;
use sumac_syntax::ast::{BinaryOp, Expr, ExprKind, UnaryOp};

/// The shape of an expression made of `+`, `-` and `*`. Its leaves are numbered from left to right.
#[derive(Clone, Debug)]
pub enum Affine {
    Leaf,
    Negated(Box<Affine>),
    /// The first operand, then each operator with its right operand.
    Chain(Box<Affine>, Vec<(BinaryOp, Affine)>),
}

/// `constant + Σ coefficient * index`. The indices differ, and no coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Linear {
    pub constant: i64,
    pub terms: SmallVec<[(usize, i64); 2]>,
}

impl Affine {
    /// Splits `expr` down to the parts that are not arithmetic on something `varying`, and lists those in `leaves`.
    pub fn of<'a>(expr: &'a Expr, varying: &dyn Fn(&Expr) -> bool, leaves: &mut Vec<&'a Expr>) -> Affine {
        let is_linear = |op: BinaryOp| matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul);
        match &expr.kind {
            ExprKind::Unary(UnaryOp::Neg, operand) if varying(expr) => {
                Affine::Negated(Box::new(Affine::of(operand, varying, leaves)))
            }
            ExprKind::Unary(UnaryOp::Plus, operand) if varying(expr) => Affine::of(operand, varying, leaves),
            ExprKind::Binary(first, rest) if rest.iter().all(|next| is_linear(next.op)) && varying(expr) => {
                let first = Box::new(Affine::of(first, varying, leaves));
                Affine::Chain(
                    first,
                    rest.iter().map(|next| (next.op, Affine::of(&next.operand, varying, leaves))).collect(),
                )
            }
            _ => {
                leaves.push(expr);
                Affine::Leaf
            }
        }
    }

    pub fn leaves(&self) -> usize {
        match self {
            Affine::Leaf => 1,
            Affine::Negated(operand) => operand.leaves(),
            Affine::Chain(first, rest) => first.leaves() + rest.iter().map(|(_, next)| next.leaves()).sum::<usize>(),
        }
    }

    /// `None` if a leaf has no linear form, two indices are multiplied, or a number overflows.
    pub fn linear(&self, leaves: &mut dyn Iterator<Item = Option<Linear>>) -> Option<Linear> {
        match self {
            Affine::Leaf => leaves.next()?,
            Affine::Negated(operand) => operand.linear(leaves)?.scaled(-1),
            Affine::Chain(first, rest) => rest.iter().try_fold(first.linear(leaves)?, |left, (op, next)| {
                let right = next.linear(leaves)?;
                match op {
                    BinaryOp::Add => left.plus(&right),
                    BinaryOp::Sub => left.plus(&right.scaled(-1)?),
                    _ if left.terms.is_empty() => right.scaled(left.constant),
                    _ if right.terms.is_empty() => left.scaled(right.constant),
                    _ => None,
                }
            }),
        }
    }
}

impl Linear {
    pub fn constant(constant: i64) -> Linear {
        Linear { constant, terms: SmallVec::new() }
    }

    pub fn index(index: usize) -> Linear {
        Linear { constant: 0, terms: [(index, 1)].into_iter().collect() }
    }

    fn scaled(mut self, factor: i64) -> Option<Linear> {
        self.constant = self.constant.checked_mul(factor)?;
        for (_, coefficient) in &mut self.terms {
            *coefficient = coefficient.checked_mul(factor)?;
        }
        self.terms.retain(|term| term.1 != 0);
        Some(self)
    }

    fn plus(mut self, other: &Linear) -> Option<Linear> {
        self.constant = self.constant.checked_add(other.constant)?;
        for &(index, more) in &other.terms {
            match self.terms.iter_mut().find(|term| term.0 == index) {
                Some((_, coefficient)) => *coefficient = coefficient.checked_add(more)?,
                None => self.terms.push((index, more)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        Some(self)
    }
}
