//! Names that would not mean what they seem to: an outer name that a function updates, a loop's variable after
//! a `break`, and a name whose formula was meant to go on.

use rustc_hash::{FxHashMap, FxHashSet};
use sumac_array::{Result, error};
use sumac_runtime::Name;
use sumac_syntax::ast::*;

use super::Compiler;
use super::builder::Builder;
use super::stmt::Use;
use super::walk::{Node, target_names};
use crate::bytecode::{Op, Proto, ProtoKind, Reg};
use crate::globals::{OUTER_LOCAL, OUTER_TOP_LEVEL};
use crate::{flow, hints};

/// The variable of a loop that can `break`, and the register of the loop's variable that it hid, if any.
pub type LeftVariable = (Name, Option<Reg>);

/// Whether an instruction that assigns `reg` can run after one of those at `starts`.
fn is_assigned_after(proto: &Proto, reg: Reg, mut starts: Vec<usize>) -> bool {
    let mut seen = FxHashSet::default();
    while let Some(pc) = starts.pop() {
        let Some(instr) = proto.code.get(pc).filter(|_| seen.insert(pc)) else { continue };
        if instr.op != Op::Watch && flow::writes(instr).any(|written| written == reg) {
            return true;
        }
        starts.extend(flow::successors(&proto.code, pc));
    }
    false
}

impl Builder {
    fn left_variable(&self, name: &Name) -> LeftVariable {
        (name.clone(), self.scoped(name).map(|scoped| scoped.reg))
    }

    /// To be called when a loop that can `break` has ended.
    pub fn leave_variables(&mut self, target: &Target) {
        target_names(target, &mut |name| _ = self.left.insert(self.left_variable(&name.name)));
    }

    pub fn note_assignment(&mut self, name: &Name) {
        self.left.remove(&self.left_variable(name));
        if self.scoped(name).is_none() {
            self.assigned.insert(name.clone());
        }
    }
}

impl Compiler<'_> {
    /// Refuses a read of a name that was last a variable of a loop that can `break`.
    pub fn check_not_left(&self, name: &Name, span: Span) -> Result<()> {
        let refusal = || Err(self.fail(hints::read_after_loop(name), span));
        for frame in self.frames().rev() {
            if frame.left.contains(&frame.left_variable(name)) {
                return refusal();
            }
            if frame.binds(name) || frame.assigned.contains(name) {
                return Ok(());
            }
        }
        if self.globals.was_left_by_loop(name) { refusal() } else { Ok(()) }
    }

    /// Refuses `y = a` and then `-b` at the end of a block, where `-b` has no use, or is the result and leaves `y` none.
    pub fn check_final_sign(&self, stmts: &[Stmt], usage: Use) -> Result<()> {
        let [.., previous @ Stmt { before_sign: true, .. }, last] = stmts else { return Ok(()) };
        let place = match &previous.kind {
            StmtKind::Assign { targets, .. } if let [Target::Place(place)] = &targets[..] => Some(place),
            StmtKind::Update { place, .. } => Some(place),
            _ => None,
        };
        let is_unread = |place: &Place| !Node::Stmt(last).mentions(&|name| *name == place.name.name);
        let ends_function = usage == Use::Returned && self.code.proto.kind == ProtoKind::Function;
        if usage != Use::Dropped && !(ends_function && place.is_some_and(is_unread)) {
            return Ok(());
        }
        let error = error!("this `-` starts a new statement, so the line before does not go on");
        Err(self.fail(error.with_hint(sumac_syntax::CONTINUATION_HINT), last.span))
    }

    /// Redirects the fetches of each name that the finished function `inner` reads and then assigns.
    pub fn guard_outer_names(&self, inner: &mut Builder) {
        let mut fetches: FxHashMap<Reg, Vec<usize>> = FxHashMap::default();
        inner.early_reads.iter().for_each(|&pc| fetches.entry(inner.proto.code[pc].a).or_default().push(pc));
        let mut guarded = FxHashMap::default();
        for (name, &reg) in &inner.variables {
            if fetches.remove(&reg).is_some_and(|starts| is_assigned_after(&inner.proto, reg, starts)) {
                guarded.insert(reg, self.globals.slot(if self.is_local(name) { OUTER_LOCAL } else { OUTER_TOP_LEVEL }));
            }
        }
        for instr in inner.proto.code.iter_mut().filter(|instr| instr.op == Op::Fetch) {
            instr.d = guarded.get(&instr.a).copied().unwrap_or(instr.d);
        }
        let captures = inner.proto.captures.iter().copied().zip(inner.captured.iter().copied());
        (inner.proto.captures, inner.captured) = captures.filter(|(reg, _)| !guarded.contains_key(reg)).unzip();
    }

    /// Warns of `total = 0` in a function that never reads `total`, when there is an outer name that it could mean.
    pub fn check_idle_assignments(&mut self, function: &Function) {
        let mut read: FxHashSet<&Name> = function.params.iter().map(|param| &param.name.name).collect();
        let mut assigned = Vec::new();
        for stmt in &function.body.stmts {
            Node::Stmt(stmt).walk(&mut |node| {
                if let Node::Expr(Expr { kind: ExprKind::Name(name), .. }) = node {
                    read.insert(name);
                }
                true
            });
            Node::Stmt(stmt).walk(&mut |node| {
                if let Node::Stmt(Stmt { kind: StmtKind::Assign { targets, .. }, .. }) = node
                    && let [Target::Place(place)] = &targets[..]
                {
                    assigned.extend(place.path.is_empty().then_some(&place.name));
                }
                !node.has_own_frame()
            });
        }
        for Ident { name, span } in assigned {
            if !name.starts_with('_') && (self.is_local(name) || self.globals.defines(name)) && read.insert(name) {
                let warning = error!("this sets the function's own `{name}`, which it never reads, and not the outer one";
                    "return the value, and assign it where the function is called");
                self.warnings.push(self.fail(warning, *span));
            }
        }
    }
}
