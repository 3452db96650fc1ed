//! Scatter without a range: `h[bin[i]] += w[i]`, where a name that means nothing else is an index.

use sumac_array::{Result, error};
use sumac_syntax::ast::*;

use super::Compiler;
use super::expr::binary_instr;
use super::walk::{Node, subscript_children};
use crate::affine::Affine;
use crate::bytecode::{Instr, Op, Selector, Sub, flag};
use crate::hints;

impl Compiler<'_> {
    /// Compiles a write into `place`: as a scatter if it is one, and else by `plain`.
    pub fn write_or_scatter(
        &mut self,
        place: &Place,
        op: Option<BinaryOp>,
        value: &Expr,
        plain: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(Step::Index(subscripts, _)) = place.path.last() else { return plain(self) };
        let mut indices: Vec<Ident> = Vec::new();
        for subscript in subscripts {
            subscript_children(subscript, &mut |child| {
                child.walk(&mut |node| {
                    if let Node::Expr(Expr { kind: ExprKind::Postfix(_, suffixes), .. }) = node {
                        for suffix in suffixes {
                            if let SuffixKind::Index(inner) = &suffix.kind {
                                self.collect_unknown(inner, &mut indices);
                            }
                        }
                    }
                    !node.has_own_frame() && !matches!(node, Node::Expr(Expr { kind: ExprKind::Comprehension(_), .. }))
                })
            });
        }
        if indices.is_empty() {
            return plain(self);
        }
        self.collect_unknown(subscripts, &mut indices);
        if self.outer.is_empty() {
            return self.scatter(place, subscripts, &indices, op, value);
        }
        // A function looks top-level names up when it runs, and by then this one may have a value.
        let (mark, span) = (self.code.mark(), indices[0].span);
        let (name, is_defined) = (self.fetch(&indices[0].name, span, flag::SOFT), self.code.temporary());
        self.code.emit(Instr::new(Op::IsSet, is_defined, name, 0, 0), span);
        self.code.release(is_defined);
        let skip = self.code.emit(Instr::new(Op::If, 0, is_defined, 0, 0).flagged(flag::SENSE), span);
        if self.scatter_has_ranges(subscripts, &indices, value) {
            self.scatter(place, subscripts, &indices, op, value)?;
            self.code.forget(mark);
            let end = self.code.jump(span);
            self.code.land([skip]);
            plain(self)?;
            self.code.land([end]);
        } else {
            self.code.land([skip]);
            plain(self)?;
        }
        self.code.forget(mark);
        Ok(())
    }

    /// Adds the names that stand in these subscripts, bare or in a sum, and have no meaning here.
    fn collect_unknown(&self, subscripts: &[Subscript], found: &mut Vec<Ident>) {
        let mut leaves = Vec::new();
        for subscript in subscripts {
            if let Subscript::Expr(expr) = subscript {
                Affine::of(expr, &|_| true, &mut leaves);
            }
        }
        for leaf in leaves {
            if let ExprKind::Name(name) = &leaf.kind
                && !(self.is_local(name) || self.globals.defines(name) || self.assigned.contains(name))
                && hints::predefined(name).is_none()
                && !found.iter().any(|index| index.name == *name)
            {
                found.push(Ident { name: name.clone(), span: leaf.span });
            }
        }
    }

    fn scatter_has_ranges(&self, subscripts: &[Subscript], indices: &[Ident], value: &Expr) -> bool {
        let (binders, whole) = gathered(subscripts, indices, value);
        let scan = super::scan::Scan::new(&binders.iter().collect::<Vec<_>>(), &whole);
        subscripts.iter().all(|subscript| matches!(subscript, Subscript::Expr(_)))
            && scan.indices[..indices.len()].iter().all(|index| index.early)
    }

    fn scatter(
        &mut self,
        place: &Place,
        subscripts: &[Subscript],
        indices: &[Ident],
        op: Option<BinaryOp>,
        value: &Expr,
    ) -> Result<()> {
        if !self.scatter_has_ranges(subscripts, indices, value) {
            let error = error!("`{}` is not defined, and this is not a scatter over it", indices[0].name;
                "in `h[bin[i]] += w[i]`, each index subscripts an array, and no slice stands on the left");
            return Err(self.fail(error, indices[0].span));
        }
        let (binders, whole) = gathered(subscripts, indices, value);
        let ExprKind::Tuple(parts) = &whole.kind else { unreachable!("the parts were gathered in a tuple") };
        let varies = |part: &Expr| Node::Expr(part).mentions(&|name| indices.iter().any(|index| index.name == *name));
        let scattered = parts.iter().enumerate().filter(|(at, part)| *at == 0 || varies(&part.value));
        let bodies: Vec<&Expr> = scattered.map(|(_, part)| &part.value).collect();
        // What is hoisted is known by its address, which must not outlive this copy of the tree.
        let hoisted = self.hoisted.clone();
        let mut arrays = self.tabulate_together(&binders, &whole, &bodies, place.span)?.into_iter();
        self.hoisted = hoisted;

        let values = arrays.next().expect("the value comes first");
        let container = Place { path: place.path[..place.path.len() - 1].to_vec(), ..place.clone() };
        let (mut operands, mut subs) = (Vec::new(), Vec::new());
        let mut path = self.path(&container, &mut operands)?;
        for (subscript, part) in subscripts.iter().zip(&parts[1..]) {
            subs.push(if varies(&part.value) {
                operands.extend(arrays.next());
                Sub::Scattered(indices.len())
            } else {
                self.subscript(subscript, &mut operands)?
            });
        }
        path.push(Selector::Subscripts(subs));
        let update = flag::UPDATE | flag::RIGHT_COLUMN | flag::LEFT_COLUMN;
        self.write_along(place, path, &operands, values, op.map_or(0, |op| binary_instr(op, value).flags | update));
        self.code.release(values);
        Ok(())
    }
}

/// The indices, and a tuple of the value and the subscripts, from all of which their ranges are inferred.
fn gathered(subscripts: &[Subscript], indices: &[Ident], value: &Expr) -> (Vec<Binder>, Expr) {
    let written = subscripts.iter().filter_map(|part| if let Subscript::Expr(expr) = part { Some(expr) } else { None });
    let items = [value].into_iter().chain(written).map(|expr| Item { value: expr.clone(), spread: false });
    let binders = indices.iter().map(|name| Binder { name: name.clone(), range: None });
    (binders.collect(), Expr { kind: ExprKind::Tuple(items.collect()), span: value.span })
}
