//! `lift(y, a)` and `grad(y, a)`, which take names.
//!
//! At the top level the session answers them from its history. In a loop or function, the body keeps a tape that
//! watches `a` from the start, and again after each assignment to it, until its last `grad` has run. A `grad` of an
//! earlier one's result gets a tape around that one's.

use rustc_hash::{FxHashMap, FxHashSet};
use sumac_array::{Result, error};
use sumac_runtime::Name;
use sumac_syntax::ast::*;

use super::Compiler;
use super::builder::{Role, Scoped};
use super::stmt::Use;
use super::walk::Node;
use crate::bytecode::{Detail, Instr, Op, Reg, flag};

/// Each tape around another multiplies the work.
const HIGHEST_ORDER: usize = 4;

pub struct TapeSite {
    tape: Reg,
    /// The `grad`s that are still to be compiled, and the names that each takes.
    waiting: Vec<(*const Expr, Vec<Ident>)>,
    /// How many loops enclose the body.
    loops: usize,
}

/// The result and the names of `grad(y, a, …)` or `lift(y, a, …)`.
fn split(args: &[Arg]) -> Option<(&Expr, Vec<Ident>)> {
    let (result, rest) = args.split_first()?;
    let name = |arg: &Arg| match &arg.value.kind {
        ExprKind::Name(name) => Some(Ident { name: name.clone(), span: arg.value.span }),
        _ => None,
    };
    Some((&result.value, rest.iter().map(name).collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())?))
}

/// Whether `grad(y, a)` asks only about names that a loop leaves alone, and so belongs to the body around that loop.
fn is_fixed_in(the_loop: Node, (result, names): &(&Expr, Vec<Ident>)) -> bool {
    let ExprKind::Name(result) = &result.kind else { return false };
    let mut bound = FxHashSet::default();
    the_loop.collect_bound(&mut bound);
    !bound.contains(result) && !names.iter().any(|name| bound.contains(&name.name))
}

/// For each `grad`, how many others its result may have come through, one after another. Guessing too many only costs
/// time, and too few is an error when it runs.
fn orders(stmts: &[Stmt], sites: &[(&Expr, Vec<Ident>)]) -> Vec<usize> {
    let mut orders: Vec<usize> = Vec::new();
    for (result, names) in sites {
        let order_of = |node: Node, span: Span, of_names: &FxHashMap<Name, usize>| {
            let inside =
                sites.iter().zip(&orders).filter(|((other, _), _)| (span.start..span.end).contains(&other.span.start));
            let mut order = inside.map(|(_, order)| order + 1).max().unwrap_or(0);
            node.walk(&mut |node| {
                if let Node::Expr(Expr { kind: ExprKind::Name(name), .. }) = node {
                    order = order.max(of_names.get(name).copied().unwrap_or(0));
                }
                true
            });
            order
        };
        let mut of_names = FxHashMap::default();
        for stmt in stmts.iter().filter(|_| !orders.is_empty()) {
            Node::Stmt(stmt).walk(&mut |node| {
                if let Node::Stmt(earlier) = node
                    && earlier.span.end <= result.span.start
                {
                    node.assigns(&mut |assigned| {
                        // A name that this `grad` takes starts afresh with each assignment.
                        if !names.iter().any(|name| name.name == assigned.name) {
                            let order = order_of(node, earlier.span, &of_names);
                            let known = of_names.entry(assigned.name.clone()).or_insert(0);
                            *known = order.max(*known);
                        }
                    });
                }
                !node.has_own_frame()
            });
        }
        orders.push(order_of(Node::Expr(result), result.span, &of_names).min(HIGHEST_ORDER));
    }
    orders
}

impl Compiler<'_> {
    /// The `grad(y, a)`s that run directly in this statement's body, in source order.
    fn gradients<'e>(&self, stmt: &'e Stmt) -> Vec<(&'e Expr, Vec<Ident>)> {
        let (mut found, mut inner) = (Vec::new(), FxHashSet::default());
        Node::Stmt(stmt).walk(&mut |node| {
            match node {
                Node::Stmt(Stmt { kind: StmtKind::For { body, .. } | StmtKind::While { body, .. }, .. }) => {
                    let sites = body.stmts.iter().flat_map(|stmt| self.gradients(stmt));
                    let outer: Vec<_> = sites.filter(|site| is_fixed_in(node, site)).collect();
                    found.extend(outer);
                    return false;
                }
                Node::Expr(Expr { kind: ExprKind::Comprehension(_), .. }) => node.collect_bound(&mut inner),
                Node::Expr(Expr { kind: ExprKind::Postfix(head, suffixes), .. }) => {
                    if let Some(("grad", args)) = self.library_call(head, &suffixes[0]) {
                        found.extend(
                            split(args).filter(|(_, names)| !names.iter().any(|name| inner.contains(&name.name))),
                        );
                    }
                }
                _ => {}
            }
            !node.has_own_frame()
        });
        found
    }

    /// A statement needs a tape only for a `grad` of something that the statement itself has assigned by then.
    pub fn top_level_body(&mut self, stmt: &Stmt, usage: Use) -> Result<()> {
        let mut sites = self.gradients(stmt);
        sites.retain(|(result, names)| {
            let mut assigned = FxHashSet::default();
            Node::Stmt(stmt).walk(&mut |node| {
                if matches!(node, Node::Stmt(earlier) if earlier.span.end <= result.span.start) {
                    node.collect_assigned(&mut assigned);
                }
                !node.has_own_frame()
            });
            names.iter().any(|name| assigned.contains(&name.name))
                || Node::Expr(result).mentions(&|name| assigned.contains(name))
        });
        self.taped(std::slice::from_ref(stmt), sites, usage)
    }

    /// The body of a function, or of the loop `own`.
    pub fn body(&mut self, block: &Block, own: Option<&Stmt>, usage: Use) -> Result<()> {
        let sites = block.stmts.iter().flat_map(|stmt| self.gradients(stmt));
        let sites: Vec<_> = sites.filter(|site| !own.is_some_and(|own| is_fixed_in(Node::Stmt(own), site))).collect();
        if sites.is_empty() { self.block(block, usage) } else { self.taped(&block.stmts, sites, usage) }
    }

    fn taped(&mut self, stmts: &[Stmt], mut sites: Vec<(&Expr, Vec<Ident>)>, usage: Use) -> Result<()> {
        self.check_final_sign(stmts, usage)?;
        // In the order in which they run.
        sites.sort_by_key(|(result, _)| result.span.end);
        let (depth, orders) = (self.code.tapes.len(), orders(stmts, &sites));
        for order in (0..=HIGHEST_ORDER).rev() {
            let own = sites.iter().zip(&orders).filter(|&(_, &own)| own == order);
            self.start_tape(stmts, own.map(|(site, _)| site.clone()).collect())?;
        }
        for (at, stmt) in stmts.iter().enumerate() {
            let is_last = at + 1 == stmts.len();
            self.stmt(stmt, if is_last { usage } else { Use::Dropped })?;
            while self.code.tapes.len() > depth
                && let Some(site) = self.code.tapes.pop_if(|site| site.waiting.is_empty() || is_last)
            {
                if !is_last || usage != Use::Returned {
                    self.code.emit(Instr::new(Op::TapeEnd, 0, site.tape, 0, 0), stmt.span);
                }
            }
        }
        Ok(())
    }

    fn start_tape(&mut self, stmts: &[Stmt], sites: Vec<(&Expr, Vec<Ident>)>) -> Result<()> {
        if let Some((first, _)) = sites.first() {
            let tape = self.code.fresh();
            self.code.emit(Instr::new(Op::TapeStart, tape, 0, 0, 0), first.span);
            let mut watched: FxHashSet<Name> = FxHashSet::default();
            for (_, names) in &sites {
                for name in names {
                    self.check_own(name)?;
                    let mut earlier = stmts.iter().take_while(|stmt| stmt.span.end <= first.span.start);
                    if !earlier.any(|stmt| replaces(stmt, &name.name)) && watched.insert(name.name.clone()) {
                        let reg = self.fetch(&name.name, name.span, flag::SOFT);
                        self.watch(tape, reg, name);
                    }
                }
            }
            let waiting = sites.into_iter().map(|(result, names)| (std::ptr::from_ref(result), names)).collect();
            self.code.tapes.push(TapeSite { tape, waiting, loops: self.code.exits.len() });
        }
        Ok(())
    }

    /// Functions that a body calls would read a top-level name past the tape, and so give a wrong gradient.
    fn check_own(&self, name: &Ident) -> Result<()> {
        if self.outer.is_empty() || self.is_local(&name.name) {
            return Ok(());
        }
        let error = error!("`{}` is a top-level name, and `grad(y, a)` in a function takes one of its own", name.name;
            "pass `{}` to the function as an argument", name.name);
        Err(self.fail(error, name.span))
    }

    fn watch(&mut self, tape: Reg, variable: Reg, name: &Ident) {
        let group = self.code.group(&[], Detail::Name(name.name.clone()));
        let flags = if self.is_global(variable) { flag::GLOBAL } else { 0 };
        self.code.emit(Instr::new(Op::Watch, variable, tape, 0, group).flagged(flags), name.span);
    }

    /// To be called after each assignment.
    pub fn watch_again(&mut self, name: &Ident) {
        let takes =
            |site: &&TapeSite| site.waiting.iter().any(|(_, names)| names.iter().any(|own| own.name == name.name));
        for tape in self.code.tapes.iter().filter(takes).map(|site| site.tape).collect::<Vec<_>>() {
            let variable = self.variable(&name.name);
            self.watch(tape, variable, name);
        }
    }

    /// To be called before a `break` or `continue`.
    pub fn leave_tape(&mut self, span: Span) {
        let own = self.code.tapes.iter().rev().take_while(|site| site.loops == self.code.exits.len());
        for tape in own.map(|site| site.tape).collect::<Vec<_>>() {
            self.code.emit(Instr::new(Op::TapeEnd, 0, tape, 0, 0), span);
        }
    }

    /// Whether a `lift` or `grad` with names stands anywhere in it. Those need the frame that they are written in.
    pub fn takes_names(&self, expr: &Expr) -> bool {
        Node::Expr(expr).any(&|node| match node {
            Node::Expr(Expr { kind: ExprKind::Postfix(head, suffixes), .. }) => {
                matches!(self.library_call(head, &suffixes[0]), Some(("lift" | "grad", [_, _, ..])))
            }
            _ => false,
        })
    }

    /// Compiles the call if it is `lift` or `grad` with names.
    pub fn by_names(&mut self, head: &Expr, suffix: &Suffix) -> Result<Option<Reg>> {
        let Some((function @ ("lift" | "grad"), args)) = self.library_call(head, suffix) else { return Ok(None) };
        let (span, gradient) = (head.span.to(suffix.span), function == "grad");
        let Some((result, names)) = split(args) else {
            let misuse = error!("`lift` takes a result, then the names to compute it from"; "write `lift(y, a, b)`");
            if let (true, [_, Arg { value: Expr { kind: ExprKind::Postfix(..), span }, .. }, ..]) = (gradient, args) {
                let error = error!("`grad(y, a)` takes whole names after its result"; "take the part from the gradient: `grad(y, p).w` or `grad(y, x)[0]`");
                return Err(self.fail(error, *span));
            }
            return if gradient { Ok(None) } else { Err(self.fail(misuse, span)) };
        };
        if let Some(twice) =
            names.iter().enumerate().find(|(at, name)| names[..*at].iter().any(|other| other.name == name.name))
        {
            return Err(self.fail(error!("`{}` is named twice", twice.1.name), twice.1.span));
        }
        let is_mine = |waiting: &(*const Expr, Vec<Ident>)| std::ptr::eq(waiting.0, result);
        if let Some(at) = self.code.tapes.iter().position(|site| site.waiting.iter().any(is_mine)) {
            let value = self.expr(result)?;
            let site = &mut self.code.tapes[at];
            site.waiting.retain(|waiting| !is_mine(waiting));
            let (tape, is_last) = (site.tape, site.waiting.is_empty());
            let gradient = self.gradient(tape, value, names, is_last, span);
            // The body's inner tapes did not see it computed, so they must notice if they are asked to go through it.
            let loops = self.code.tapes[at].loops;
            let inner = self.code.tapes[at + 1..].iter().filter(|site| site.loops == loops && !site.waiting.is_empty());
            for tape in inner.map(|site| site.tape).collect::<Vec<_>>() {
                let group = self.code.group(&[], Detail::None);
                self.code.emit(Instr::new(Op::Watch, gradient, tape, 0, group), span);
            }
            return Ok(Some(gradient));
        }
        let is_local = |name: &Name| self.is_local(name);
        let of_session = self.outer.is_empty()
            && !names.iter().any(|name| is_local(&name.name))
            && !Node::Expr(result).mentions(&is_local);
        if gradient && (!of_session || self.code.in_loop_condition) {
            return self.gradient_of_expression(result, names, span).map(Some);
        }
        if !of_session {
            let error = error!("`lift` works on the session's names, at the top level"; "in a function, write a lambda: `a => …`");
            return Err(self.fail(error, span));
        }
        let mut operands = Vec::new();
        if gradient {
            operands.extend(names.iter().map(|name| self.read(&name.name, name.span)));
            operands.extend(matches!(result.kind, ExprKind::Name(_)).then(|| self.expr(result)).transpose()?);
        }
        Ok(Some(self.code.collect(
            Op::Lift,
            &operands,
            Detail::Lift { result: result.clone(), names, gradient },
            None,
            span,
        )))
    }

    /// In a comprehension or an index body, the expression is all the body that there is.
    fn gradient_of_expression(&mut self, result: &Expr, names: Vec<Ident>, span: Span) -> Result<Reg> {
        let (tape, depth) = (self.code.fresh(), self.code.scoped.len());
        self.code.emit(Instr::new(Op::TapeStart, tape, 0, 0, 0), span);
        for name in &names {
            self.check_own(name)?;
            let mut watched = self.fetch(&name.name, name.span, 0);
            // A top-level name is watched where it is, since the functions that the expression calls may read it.
            if !self.is_global(watched) {
                let copy = self.code.fresh();
                watched = self.code.deliver(watched, Some(copy), span);
                self.code.scoped.push(Scoped { name: name.name.clone(), reg: copy, role: Role::Hidden });
            }
            self.watch(tape, watched, name);
        }
        let value = self.expr(result)?;
        self.code.scoped.truncate(depth);
        let gradient = self.gradient(tape, value, names, true, span);
        self.code.emit(Instr::new(Op::TapeEnd, 0, tape, 0, 0), span);
        Ok(gradient)
    }

    fn gradient(&mut self, tape: Reg, value: Reg, names: Vec<Ident>, is_last: bool, span: Span) -> Reg {
        let (group, result) = (self.code.group(&[], Detail::Names(names)), self.code.result(&[value], None));
        self.code.emit(
            Instr::new(Op::Gradient, result, tape, value, group).flagged(if is_last { flag::FINAL } else { 0 }),
            span,
        );
        result
    }
}

/// Whether the statement certainly gives the name a whole new value.
fn replaces(stmt: &Stmt, name: &Name) -> bool {
    let mut found = false;
    if matches!(stmt.kind, StmtKind::Assign { .. } | StmtKind::Define { .. }) {
        Node::Stmt(stmt).assigns(&mut |assigned| found |= assigned.name == *name);
    }
    found
}
