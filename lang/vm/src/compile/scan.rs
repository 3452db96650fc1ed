//! Finds what can bound the indices of an index expression: its subscripts, and the reducers nested in it.

use rustc_hash::FxHashSet;
use sumac_runtime::Name;
use sumac_syntax::ast::*;

use super::walk::{Node, binder_children, block_children, suffix_children};
use crate::affine::Affine;

pub struct Index<'a> {
    pub binder: &'a Binder,
    /// Whether its range can be found before any loop runs. If not, it is found when its own loop is reached.
    pub early: bool,
}

/// An array that is the same for all indices, and the subscripts applied to it.
pub struct Access<'a> {
    /// The chain of suffixes, of which the first `prefix` give the array.
    pub chain: &'a Expr,
    pub prefix: usize,
    pub subscripts: Vec<Slot<'a>>,
}

pub enum Slot<'a> {
    Other,
    NewAxis,
    Ellipsis,
    /// A name that is the same for all indices. It may be a mask or `None`, which do not take one axis.
    Named(&'a Expr),
    Affine(Affine, Vec<Term<'a>>, Span),
}

pub enum Term<'a> {
    Index(usize),
    /// The same for all indices.
    Fixed(&'a Expr),
}

pub struct Scan<'a> {
    /// The names that the body binds for itself.
    bound: FxHashSet<Name>,
    /// The indices in scope, as positions in `indices`.
    scope: Vec<usize>,
    pub indices: Vec<Index<'a>>,
    pub accesses: Vec<Access<'a>>,
    /// The nested reducers whose ranges are found early, and the position of each one's first index.
    pub reducers: Vec<(&'a Reduce, usize)>,
}

impl<'a> Scan<'a> {
    /// The first positions go to `binders`, of which the early ones come first.
    pub fn new(binders: &[&'a Binder], body: &'a Expr) -> Scan<'a> {
        let mut bound = FxHashSet::default();
        Node::Expr(body).collect_bound(&mut bound);
        let mut scan =
            Scan { bound, scope: Vec::new(), indices: Vec::new(), accesses: Vec::new(), reducers: Vec::new() };
        scan.bind(binders.iter().copied(), body, false);
        let late = scan.indices.iter().take(binders.len()).position(|index| !index.early).unwrap_or(binders.len());
        scan.indices[late..binders.len()].iter_mut().for_each(|index| index.early = false);
        for slot in scan.accesses.iter_mut().flat_map(|access| &mut access.subscripts) {
            if slot.indices().any(|index| !scan.indices[index].early) {
                *slot = Slot::Other;
            }
        }
        scan.accesses.retain(|access| access.subscripts.iter().any(|slot| matches!(slot, Slot::Affine(..))));
        scan
    }

    fn bind(&mut self, binders: impl Iterator<Item = &'a Binder>, body: &'a Expr, guarded: bool) {
        let (depth, first, seen) = (self.scope.len(), self.indices.len(), self.accesses.len());
        let binders: Vec<&Binder> = binders.collect();
        self.indices.extend(binders.iter().map(|binder| Index { binder, early: true }));
        for (index, binder) in (first..).zip(&binders) {
            let mut varies = false;
            binder_children(binder, &mut |bound| varies |= self.varies(bound));
            if varies && (depth > 0 || index > first) {
                self.indices[index].early = false;
                binder_children(binder, &mut |bound| self.visit(bound, guarded));
            }
            self.scope.push(index);
        }
        self.visit(Node::Expr(body), guarded);
        for (index, binder) in (first..).zip(&binders) {
            let slots = self.accesses[seen..].iter().flat_map(|access| &access.subscripts);
            self.indices[index].early &=
                binder.range.is_some() || slots.flat_map(Slot::indices).any(|used| used == index);
        }
        self.scope.truncate(depth);
    }

    fn index(&self, name: &Name) -> Option<usize> {
        self.scope.iter().rev().copied().find(|&index| self.indices[index].binder.name.name == *name)
    }

    /// Whether its value may differ from one element to the next.
    fn varies(&self, node: Node) -> bool {
        node.mentions(&|name| self.bound.contains(name) || self.index(name).is_some())
    }

    fn visit(&mut self, node: Node<'a>, guarded: bool) {
        let Node::Expr(expr) = node else { return node.children(&mut |child| self.visit(child, guarded)) };
        match &expr.kind {
            ExprKind::Reduce(reduce) => {
                let first = self.indices.len();
                self.bind(reduce.indices.iter(), &reduce.body, guarded);
                let own = &mut self.indices[first..][..reduce.indices.len()];
                if own.iter().all(|index| index.early) {
                    self.reducers.push((reduce, first));
                } else {
                    own.iter_mut().for_each(|index| index.early = false);
                }
            }
            ExprKind::If(choice) => {
                for (at, (condition, block)) in choice.branches.iter().enumerate() {
                    self.visit(Node::Expr(condition), guarded || at > 0);
                    block_children(block, &mut |child| self.visit(child, true));
                }
                choice.otherwise.iter().for_each(|block| block_children(block, &mut |child| self.visit(child, true)));
            }
            ExprKind::And(operands) | ExprKind::Or(operands) => {
                operands
                    .iter()
                    .enumerate()
                    .for_each(|(at, operand)| self.visit(Node::Expr(operand), guarded || at > 0));
            }
            ExprKind::Try(_) => node.children(&mut |child| self.visit(child, true)),
            ExprKind::Postfix(head, suffixes) => self.chain(expr, head, suffixes, guarded),
            _ => node.children(&mut |child| self.visit(child, guarded)),
        }
    }

    fn chain(&mut self, chain: &'a Expr, head: &'a Expr, suffixes: &'a [Suffix], guarded: bool) {
        let suffix_varies = |suffix: &Suffix| {
            let mut varies = false;
            suffix_children(suffix, &mut |child| varies |= self.varies(child));
            varies
        };
        let prefix = suffixes.iter().position(suffix_varies).unwrap_or(suffixes.len());
        let is_fixed = !self.varies(Node::Expr(head));
        // Under a guard the array might be one that must not be computed.
        let is_plain = matches!(head.kind, ExprKind::Name(_))
            && suffixes[..prefix].iter().all(|suffix| match &suffix.kind {
                SuffixKind::Index(subscripts) => subscripts.iter().all(is_literal),
                kind => matches!(kind, SuffixKind::Field(_)),
            });
        let mut subscripts = Vec::new();
        for suffix in suffixes[prefix..].iter().take_while(|_| is_fixed && (is_plain || !guarded)) {
            let SuffixKind::Index(written) = &suffix.kind else { break };
            subscripts.extend(written.iter().map(|subscript| self.slot(subscript, guarded)));
            // `A[i][j]` goes on to the next axis only after subscripts that each pick one position.
            if !written
                .iter()
                .all(|subscript| matches!(subscript, Subscript::Expr(expr) if expr.kind != ExprKind::None))
            {
                break;
            }
        }
        if !is_fixed {
            self.visit(Node::Expr(head), guarded);
        }
        if !subscripts.is_empty() {
            self.accesses.push(Access { chain, prefix, subscripts });
        }
        let varying = &suffixes[if is_fixed { prefix } else { 0 }..];
        for suffix in varying {
            suffix_children(suffix, &mut |child| {
                if self.varies(child) {
                    self.visit(child, guarded);
                }
            });
        }
    }

    fn slot(&self, subscript: &'a Subscript, guarded: bool) -> Slot<'a> {
        let expr = match subscript {
            Subscript::Expr(Expr { kind: ExprKind::None, .. }) => return Slot::NewAxis,
            Subscript::Expr(expr @ Expr { kind: ExprKind::Name(_), .. })
                if !guarded && !self.varies(Node::Expr(expr)) =>
            {
                return Slot::Named(expr);
            }
            Subscript::Expr(expr) => expr,
            Subscript::Ellipsis(_) => return Slot::Ellipsis,
            Subscript::Slice { .. } => return Slot::Other,
        };
        let mut leaves = Vec::new();
        let form = Affine::of(expr, &|part| self.varies(Node::Expr(part)), &mut leaves);
        let term = |leaf: &'a Expr| match &leaf.kind {
            _ if !self.varies(Node::Expr(leaf)) => Some(Term::Fixed(leaf)),
            ExprKind::Name(name) if !self.bound.contains(name) => self.index(name).map(Term::Index),
            _ => None,
        };
        match leaves.into_iter().map(term).collect::<Option<Vec<_>>>() {
            Some(terms) if terms.iter().any(|term| matches!(term, Term::Index(_))) => match form {
                Affine::Negated(_) | Affine::Chain(..) if guarded => Slot::Other,
                _ => Slot::Affine(form, terms, expr.span),
            },
            _ => Slot::Other,
        }
    }
}

fn is_literal(subscript: &Subscript) -> bool {
    matches!(subscript, Subscript::Expr(expr) if super::expr::literal(expr).is_some())
}

impl Slot<'_> {
    fn indices(&self) -> impl Iterator<Item = usize> {
        let terms = if let Slot::Affine(_, terms, _) = self { &terms[..] } else { &[] };
        terms.iter().filter_map(|term| if let Term::Index(index) = term { Some(*index) } else { None })
    }
}
