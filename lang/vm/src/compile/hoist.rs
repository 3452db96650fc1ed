//! The parts of an index body that are the same for all indices, and that range inference needs before the loops.
//!
//! The body reuses them. But a call may turn out to draw or print, and the body must then make it for each element.

use sumac_array::Result;
use sumac_runtime::{Name, Signature, Value};
use sumac_syntax::ast::*;

use super::Compiler;
use super::expr::literal;
use super::scan::{self, Slot, Term};
use super::walk::{Node, suffix_children};
use crate::bytecode::{Access, Bounding, CallSite, Instr, Leaf, Op, ProtoKind, Reg, flag};

/// An expression, or the start of a chain of suffixes, that has been computed.
#[derive(Clone)]
pub struct Hoisted {
    /// The hidden name that holds it.
    value: Name,
    /// If it holds a call, the hidden names of a bool that says it had no effects, and of the function that computes it.
    call: Option<(Name, Name)>,
    /// How many of the chain's suffixes it includes.
    suffixes: usize,
}

fn suffixes_of(expr: &Expr) -> &[Suffix] {
    if let ExprKind::Postfix(_, suffixes) = &expr.kind { suffixes } else { &[] }
}

fn head_of(expr: &Expr) -> &Expr {
    if let ExprKind::Postfix(head, _) = &expr.kind { head } else { expr }
}

/// Whether computing `expr` up to `count` suffixes calls anything.
fn calls(expr: &Expr, count: usize) -> bool {
    let is_call = |suffix: &Suffix| matches!(suffix.kind, SuffixKind::Call(_) | SuffixKind::Method(..));
    let holds_call =
        |node: Node| node.any(&|node| matches!(node, Node::Expr(inner) if suffixes_of(inner).iter().any(is_call)));
    let mut found = holds_call(Node::Expr(head_of(expr)));
    for suffix in &suffixes_of(expr)[..count] {
        found |= is_call(suffix);
        suffix_children(suffix, &mut |child| found |= holds_call(child));
    }
    found
}

impl Compiler<'_> {
    /// Computes an array that the body subscripts and the fixed parts of its subscripts, and adds them to `operands`.
    pub fn hoist(&mut self, access: &scan::Access, positions: &[usize], operands: &mut Vec<Reg>) -> Result<Access> {
        let name = match (access.prefix, &head_of(access.chain).kind) {
            (0, ExprKind::Name(name)) => Some(name.clone()),
            _ => None,
        };
        let array = operands.len();
        operands.push(self.hoist_part(access.chain, access.prefix)?.0);
        let mut subscripts = Vec::new();
        let outer = std::mem::replace(&mut self.infers, true);
        self.in_subscript += 1;
        for slot in &access.subscripts {
            subscripts.push(match slot {
                Slot::Other => Bounding::Other,
                Slot::NewAxis => Bounding::NewAxis,
                Slot::Ellipsis => Bounding::Ellipsis,
                Slot::Named(name) => {
                    operands.push(self.expr(name)?);
                    Bounding::Named(operands.len() - 1)
                }
                Slot::Affine(form, terms, span) => {
                    let leaves = terms.iter().map(|term| match *term {
                        Term::Index(index) => Ok(Leaf::Index(positions[index])),
                        Term::Fixed(expr) => {
                            operands.push(self.hoist_term(expr)?);
                            Ok(Leaf::Operand(operands.len() - 1))
                        }
                    });
                    Bounding::Affine(form.clone(), leaves.collect::<Result<_>>()?, *span)
                }
            });
        }
        self.in_subscript -= 1;
        self.infers = outer;
        Ok(Access { array, name, subscripts })
    }

    /// A term that differs each time is `none` for inference, so that its subscript bounds nothing.
    fn hoist_term(&mut self, expr: &Expr) -> Result<Reg> {
        match self.hoist_part(expr, suffixes_of(expr).len())? {
            (value, None) => Ok(value),
            (value, Some(is_pure)) => {
                self.either(is_pure, value, expr.span, |this| Ok(this.code.constant(Value::None, None, expr.span)))
            }
        }
    }

    /// Computes `expr` up to `count` suffixes. Gives the registers of its value and, for a call, of whether it was pure.
    fn hoist_part(&mut self, expr: &Expr, count: usize) -> Result<(Reg, Option<Reg>)> {
        let head = head_of(expr);
        if count == 0 && (matches!(head.kind, ExprKind::Name(_)) || literal(head).is_some()) {
            return Ok((self.expr(head)?, None));
        }
        let (value, span) = (self.code.fresh(), expr.span);
        let call = (calls(expr, count) && !self.takes_names(expr)).then(|| (self.code.fresh(), self.code.fresh()));
        if let Some((is_pure, function)) = call {
            self.enter(Signature::new("".into(), Vec::new()), ProtoKind::IndexBody);
            self.declare(Node::Expr(expr));
            let result = self.part(expr, count)?;
            self.return_from(result, span);
            self.leave(Vec::new(), Some(function), span);
            self.code.emit(Instr::new(Op::Hoist, value, function, 0, 0), span);
            self.code.emit(Instr::new(Op::Item, is_pure, value, 0, 1), span);
            self.code.emit(Instr::new(Op::Item, value, value, 0, 0), span);
        } else {
            let result = self.part(expr, count)?;
            self.code.deliver(result, Some(value), span);
        }
        let names = call.map(|(is_pure, function)| (self.hide(is_pure), self.hide(function)));
        let hoisted = Hoisted { value: self.hide(value), call: names, suffixes: count };
        self.hoisted.insert(expr, hoisted);
        Ok((value, call.map(|(is_pure, _)| is_pure)))
    }

    /// `expr`, if any of it has been hoisted.
    pub fn reuse_hoisted(&mut self, expr: &Expr) -> Result<Option<Reg>> {
        let is_hoisted = self.hoisted.contains_key(&std::ptr::from_ref(expr));
        is_hoisted.then(|| self.part(expr, suffixes_of(expr).len())).transpose()
    }

    /// `expr` up to `count` suffixes, from as much of it as has been hoisted.
    fn part(&mut self, expr: &Expr, count: usize) -> Result<Reg> {
        let suffixes = &suffixes_of(expr)[..count];
        let key = std::ptr::from_ref(expr);
        let Some(hoisted) = self.hoisted.get(&key).filter(|hoisted| hoisted.suffixes <= count).cloned() else {
            return self.postfix(head_of(expr), suffixes, None);
        };
        let mut start = self.read(&hoisted.value, expr.span);
        if let Some((is_pure, function)) = &hoisted.call {
            let is_pure = self.read(is_pure, expr.span);
            start = self.either(is_pure, start, expr.span, |this| {
                let function = this.read(function, expr.span);
                this.call(function, Vec::new(), &[], CallSite::default(), None, expr.span)
            })?;
        }
        self.suffixes(start, head_of(expr), suffixes, hoisted.suffixes, None)
    }

    /// `if condition { value } else { otherwise }`.
    fn either(
        &mut self,
        condition: Reg,
        value: Reg,
        span: Span,
        otherwise: impl FnOnce(&mut Self) -> Result<Reg>,
    ) -> Result<Reg> {
        let result = self.code.temporary();
        self.code.deliver(value, Some(result), span);
        let skip = self.code.emit(Instr::new(Op::If, 0, condition, 0, 0).flagged(flag::SENSE), span);
        let (mark, other) = (self.code.mark(), otherwise(self)?);
        self.code.deliver(other, Some(result), span);
        self.code.forget(mark);
        self.code.land([skip]);
        Ok(result)
    }
}
