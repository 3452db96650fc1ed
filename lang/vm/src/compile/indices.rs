//! Index notation: `:=`, partial updates and reducers.
//!
//! The outermost of these computes the arrays that its body subscripts, and infers the ranges of all the indices in
//! it at once. Each body becomes a function of its own indices.

use sumac_array::{Error, Result, error};
use sumac_runtime::{Listing, Name, ParamKind, Signature};
use sumac_syntax::ast::*;

use super::Compiler;
use super::builder::{Role, Scoped};
use super::expr::binary_instr;
use super::scan::Scan;
use super::stmt::Use;
use super::walk::Node;
use crate::affine::Affine;
use crate::bytecode::{Detail, Indexing, Instr, LoopIndex, Op, Over, ProtoKind, Reg, Selector, Sub, flag};
use crate::hints;

/// Ordering a contraction takes time that grows steeply with its factors, so a longer product is just multiplied.
const MOST_FACTORS: usize = 32;

/// A body, the indices that it runs over, and how its values are combined.
#[derive(Clone, Copy)]
struct Loops<'e> {
    binders: &'e [&'e Binder],
    reducer: Option<Reducer>,
    body: &'e Expr,
    span: Span,
    /// See [`Over::inner`].
    inner: bool,
}

impl Compiler<'_> {
    pub fn is_in_index_body(&self) -> bool {
        self.is_in_ragged_update || self.frames().any(|frame| frame.proto.kind == ProtoKind::IndexBody)
    }

    /// Whether it mentions an index, or a name that an index body assigns.
    pub fn depends_on_index(&self, expr: &Expr) -> bool {
        let is_index = |name: &Name| match self.frames().rev().find(|frame| frame.binds(name)) {
            Some(frame) => match frame.scoped(name) {
                Some(scoped) => matches!(scoped.role, Role::Index(_)),
                None => frame.proto.kind == ProtoKind::IndexBody,
            },
            None => false,
        };
        self.is_in_index_body() && Node::Expr(expr).mentions(&is_index)
    }

    pub fn index_subscript(&mut self, expr: &Expr, operands: &mut Vec<Reg>) -> Result<Sub> {
        if let ExprKind::Name(name) = &expr.kind
            && let Some(Role::Index(Some((ranges, position)))) = self.role(name).cloned()
        {
            operands.extend([self.read(name, expr.span), self.read(&ranges, expr.span)]);
            return Ok(Sub::Inferred { name: name.clone(), position });
        }
        let mut leaves = Vec::new();
        let form = Affine::of(expr, &|part| self.depends_on_index(part), &mut leaves);
        operands.extend(self.exprs(leaves)?);
        Ok(Sub::Affine(form))
    }

    pub fn define(&mut self, name: &Ident, indices: &[Binder], body: &Expr) -> Result<()> {
        let binders: Vec<&Binder> = indices.iter().collect();
        let (value, _) =
            self.indexing(Loops { binders: &binders, reducer: None, body, span: name.span, inner: false }, None)?;
        let is_index = binders.iter().any(|binder| binder.name.name == name.name);
        if !is_index && Node::Expr(body).mentions(&|read| *read == name.name) {
            let old = self.fetch(&name.name, name.span, flag::SOFT);
            let group = self.code.group(&[], Detail::Name(name.name.clone()));
            self.code.emit(Instr::new(Op::KeepShape, 0, old, value, group), name.span);
        }
        self.assign_name(name, value);
        self.code.release(value);
        Ok(())
    }

    pub fn reduction(&mut self, reduce: &Reduce, wanted: Option<Reg>, span: Span) -> Result<Reg> {
        let binders: Vec<&Binder> = reduce.indices.iter().collect();
        let loops = Loops { binders: &binders, reducer: Some(reduce.reducer), body: &reduce.body, span, inner: false };
        match self.joined.remove(&std::ptr::from_ref(reduce)) {
            Some((ranges, first)) => self.over(loops, binders.len(), &ranges, first, wanted),
            None => Ok(self.indexing(loops, wanted)?.0),
        }
    }

    pub fn update_part(
        &mut self,
        place: &Place,
        written: &[PartSubscript],
        op: Option<BinaryOp>,
        body: &Expr,
    ) -> Result<()> {
        if !is_ragged(written, body) {
            return self.update_block(place, written, op, body);
        }
        // The writes go to a copy, so that the body reads the old value throughout, and a failure changes nothing.
        let (old, copy) = (self.read(&place.name.name, place.name.span), self.code.fresh());
        self.code.deliver(old, Some(copy), place.span);
        let (depth, outer) = (self.code.scoped.len(), std::mem::replace(&mut self.is_in_ragged_update, true));
        let name = Ident { name: self.hide(copy), span: place.name.span };
        self.update_rows(&Place { name, ..place.clone() }, written, op, body)?;
        self.code.scoped.truncate(depth);
        self.is_in_ragged_update = outer;
        self.assign_name(&place.name, copy);
        Ok(())
    }

    /// Runs the first indices as plain loops, until the others span a block.
    fn update_rows(
        &mut self,
        place: &Place,
        written: &[PartSubscript],
        op: Option<BinaryOp>,
        body: &Expr,
    ) -> Result<()> {
        let mut rest = written.to_vec();
        let first = rest.iter_mut().find(|part| matches!(part, PartSubscript::Bound(_)));
        let Some(first) = first.filter(|_| is_ragged(written, body)) else {
            return self.update_block(place, written, op, body);
        };
        let PartSubscript::Bound(Binder { name, range: Some(range) }) = first.clone() else {
            unreachable!("an update's index has a range")
        };
        self.check_hiding(&name)?;
        let span = name.span;
        *first = PartSubscript::Plain(Subscript::Expr(Expr { kind: ExprKind::Name(name.name.clone()), span }));
        let over = Expr { kind: ExprKind::Range(range.0.into(), range.1.into()), span };
        self.for_loop(&Target::Place(Place { name, path: Vec::new(), span }), &over, &mut |this| {
            this.code.scoped.last_mut().expect("the loop has a variable").role = Role::Index(None);
            this.update_rows(place, &rest, op, body)
        })
    }

    fn update_block(
        &mut self,
        place: &Place,
        written: &[PartSubscript],
        op: Option<BinaryOp>,
        body: &Expr,
    ) -> Result<()> {
        let binders = bound_indices(written);
        let loops = Loops { binders: &binders, reducer: None, body, span: place.span, inner: false };
        let (value, ranges) = self.indexing(loops, None)?;
        let varies = |node: Node| node.mentions(&|name| binders.iter().any(|binder| binder.name.name == *name));
        let plain = |part| if let &PartSubscript::Plain(Subscript::Expr(ref expr)) = part { Some(expr) } else { None };
        let scatters = written.iter().filter_map(plain).any(|expr| varies(Node::Expr(expr)));
        let mut operands = Vec::new();
        let mut path = self.path(place, &mut operands)?;
        let mut subscripts = Vec::new();
        let mut bounds = (0..).filter(|at| at % 3 != 2);
        for part in written {
            let as_expr;
            let scattered = match part {
                PartSubscript::Bound(Binder { name, .. }) if scatters => {
                    as_expr = Expr { kind: ExprKind::Name(name.name.clone()), span: name.span };
                    &as_expr
                }
                PartSubscript::Plain(Subscript::Expr(expr)) if varies(Node::Expr(expr)) => expr,
                PartSubscript::Bound(_) => {
                    for at in bounds.by_ref().take(2) {
                        let bound = self.code.temporary();
                        self.code.emit(Instr::new(Op::Item, bound, ranges, 0, at), place.span);
                        operands.push(bound);
                    }
                    subscripts.push(Sub::Bound);
                    continue;
                }
                PartSubscript::Plain(Subscript::Slice { span, .. } | Subscript::Ellipsis(span)) if scatters => {
                    let error = error!("a slice cannot stand beside a subscript that depends on an index";
                        "give its axis an index too, as in `j in 0..n`");
                    return Err(self.fail(error, *span));
                }
                PartSubscript::Plain(subscript) => {
                    subscripts.push(self.subscript(subscript, &mut operands)?);
                    continue;
                }
            };
            let depth = self.code.scoped.len();
            let name = self.hide(ranges);
            operands.push(self.over(Loops { body: scattered, ..loops }, binders.len(), &name, 0, None)?);
            self.code.scoped.truncate(depth);
            subscripts.push(Sub::Scattered(binders.len()));
        }
        path.push(Selector::Subscripts(subscripts));
        let flags =
            op.map_or(0, |op| binary_instr(op, body).flags | flag::UPDATE | flag::RIGHT_COLUMN | flag::LEFT_COLUMN);
        self.write_along(place, path, &operands, value, flags);
        self.code.release(value);
        Ok(())
    }

    /// Infers ranges, and runs the loops. Gives the registers of the result and of the ranges.
    fn indexing(&mut self, loops: Loops, wanted: Option<Reg>) -> Result<(Reg, Reg)> {
        let depth = self.code.scoped.len();
        let (ranges, name, early) = self.infer_ranges(loops)?;
        let result = self.over(loops, early, &name, 0, wanted)?;
        self.code.scoped.truncate(depth);
        Ok((result, ranges))
    }

    /// The array of each of the `bodies`, which are parts of `whole`, over the ranges that `whole` gives.
    pub fn tabulate_together(
        &mut self,
        binders: &[Binder],
        whole: &Expr,
        bodies: &[&Expr],
        span: Span,
    ) -> Result<Vec<Reg>> {
        let (depth, binders) = (self.code.scoped.len(), binders.iter().collect::<Vec<_>>());
        let loops = Loops { binders: &binders, reducer: None, body: whole, span, inner: false };
        let (_, name, early) = self.infer_ranges(loops)?;
        let arrays = bodies.iter().map(|body| self.over(Loops { body, ..loops }, early, &name, 0, None)).collect();
        self.code.scoped.truncate(depth);
        arrays
    }

    /// Gives the register of the ranges, the hidden name that it leaves in scope, and how many indices they cover.
    fn infer_ranges(&mut self, loops: Loops) -> Result<(Reg, Name, usize)> {
        let scan = Scan::new(loops.binders, loops.body);
        let early = scan.indices.iter().take(loops.binders.len()).take_while(|index| index.early).count();
        for index in &scan.indices[..loops.binders.len()] {
            self.check_hiding(&index.binder.name)?;
        }
        if let (0, [first, ..]) = (early, loops.binders) {
            let hidden =
                scan.indices[1..].iter().map(|index| &index.binder.name).find(|name| name.name == first.name.name);
            return Err(match hidden {
                Some(name) => self.hides(name, "index"),
                None => self.fail(hints::unbounded_index(&first.name.name), first.name.span),
            });
        }
        let mut operands = Vec::new();
        // Late indices are left out of the nest, so the others get new positions.
        let (mut indices, mut positions) = (Vec::new(), Vec::new());
        for index in &scan.indices {
            positions.push(indices.len());
            if index.early {
                let given = index.binder.range.as_ref().map(|_| operands.len());
                operands.extend(self.exprs(index.binder.range.iter().flat_map(|range| [&range.0, &range.1]))?);
                indices.push(LoopIndex { name: index.binder.name.clone(), given });
            }
        }
        let accesses = scan.accesses.iter().map(|access| self.hoist(access, &positions, &mut operands));
        let indexing = Indexing { accesses: accesses.collect::<Result<_>>()?, indices };
        let ranges = self.code.fresh();
        self.code.collect(Op::Infer, &operands, Detail::Indexing(indexing), Some(ranges), loops.span);
        let name = self.hide(ranges);
        for &(reduce, first) in &scan.reducers {
            self.joined.insert(reduce, (name.clone(), positions[first]));
        }
        Ok((ranges, name, early))
    }

    fn check_hiding(&self, index: &Ident) -> Result<()> {
        match self.role(&index.name) {
            Some(Role::LoopVariable) => Err(self.hides(index, "loop's variable")),
            Some(Role::Index(_)) => Err(self.hides(index, "index")),
            _ => Ok(()),
        }
    }

    fn hides(&self, index: &Ident, what: &str) -> Error {
        self.fail(error!("the index `{}` hides an enclosing {what}", index.name; "give it another name"), index.span)
    }

    /// Runs the first `count` indices, whose ranges lie from `first` on in `ranges`. The others form a nest inside.
    fn over(&mut self, loops: Loops, count: usize, ranges: &Name, first: usize, wanted: Option<Reg>) -> Result<Reg> {
        let (own, inner) = loops.binders.split_at(count);
        let mut params = Vec::new();
        for Binder { name, .. } in own {
            self.check_hiding(name)?;
            let name = name.name.clone();
            params.push(sumac_runtime::Param {
                name,
                kind: ParamKind::Positional,
                listing: Listing::None,
                default: None,
            });
        }
        self.enter(Signature::new("".into(), params), ProtoKind::IndexBody);
        for (position, binder) in (first..).zip(own) {
            let role = Role::Index(binder.range.is_none().then(|| (ranges.clone(), position)));
            let reg = self.code.fresh();
            self.code.scoped.push(Scoped { name: binder.name.name.clone(), reg, role });
        }
        let inside = std::mem::take(&mut self.in_subscript);
        // The other reducers have a value for no terms, and give the same when they are nested.
        let ragged = matches!(loops.reducer, Some(Reducer::Max | Reducer::Min | Reducer::Mean))
            && (inner.iter().any(|binder| binder.range.is_some()) || (loops.inner && !inner.is_empty()));
        let mut factors = Vec::new();
        if inner.is_empty() {
            self.declare(Node::Expr(loops.body));
            if matches!(loops.reducer, Some(Reducer::Sum | Reducer::Mean)) && !loops.inner {
                factors = factors_of(loops.body);
            }
            if factors.len() > MOST_FACTORS {
                factors.clear();
            }
        }
        if !inner.is_empty() {
            let (value, _) = self.indexing(Loops { binders: inner, inner: ragged, ..loops }, None)?;
            self.return_from(value, loops.span);
        } else if factors.len() > 1 {
            let operands = self.exprs(factors.iter().copied())?;
            let tuple = self.code.collect(Op::Tuple, &operands, Detail::Factors, None, loops.body.span);
            self.return_from(tuple, loops.span);
        } else {
            self.expr_for(loops.body, Use::Returned)?;
        }
        self.in_subscript = inside;
        let body = self.leave(Vec::new(), None, loops.span);
        let ranges = self.read(ranges, loops.span);
        let over = Over {
            indices: (first..first + count).collect(),
            reducer: loops.reducer,
            factors: factors.len() > 1,
            ragged,
            inner: loops.inner,
        };
        let (group, result) = (self.code.group(&[], Detail::Over(over)), self.code.result(&[body], wanted));
        self.code.emit(Instr::new(Op::Over, result, ranges, body, group), loops.span);
        Ok(result)
    }
}

fn bound_indices(written: &[PartSubscript]) -> Vec<&Binder> {
    written
        .iter()
        .filter_map(|part| if let PartSubscript::Bound(binder) = part { Some(binder) } else { None })
        .collect()
}

/// Whether an update has an index whose range depends on another.
fn is_ragged(written: &[PartSubscript], body: &Expr) -> bool {
    let binders = bound_indices(written);
    Scan::new(&binders, body).indices[..binders.len()].iter().any(|index| !index.early)
}

/// The factors, in an order in which multiplying from the left rounds and overflows as `expr` does.
fn factors_of(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Binary(first, rest) if rest.iter().all(|next| next.op == BinaryOp::Mul) => {
            rest.iter().fold(factors_of(first), |before, next| match factors_of(&next.operand) {
                group if before.len() == 1 && group.len() > 1 => [group, before].concat(),
                _ => [before, vec![&next.operand]].concat(),
            })
        }
        _ => vec![expr],
    }
}
