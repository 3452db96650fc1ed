//! From the syntax tree to bytecode: functions, and what each name means.
//!
//! Every name gets a register. One that may be read before it is assigned is filled by a `Fetch` from the top level,
//! or on entry from the closure's captures. That one rule gives outer values, captures and late lookup.

mod assign;
mod attempt;
mod builder;
mod by_name;
mod call;
mod expr;
mod hoist;
mod indices;
mod names;
mod scan;
mod scatter;
mod stmt;
mod walk;
mod zipping;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use sumac_array::{Error, Result, error};
use sumac_compiler::{POLICY, Policy};
use sumac_runtime::{Listing, Name, Param, ParamKind, Signature, Value};
use sumac_syntax::ast::{Expr, Function, Reduce, Span, Stmt};

use self::builder::{Builder, Role, Scoped};
use self::stmt::Use;
use self::walk::Node;
use crate::bytecode::{Detail, Instr, Op, Proto, ProtoKind, Reg, flag};
use crate::report::{self, SourceId};
use crate::{Globals, flow};

pub struct Compiler<'a> {
    globals: &'a Globals,
    source: Option<SourceId>,
    /// The function being compiled, and those around it, outermost first.
    code: Builder,
    outer: Vec<Builder>,
    hoisted: FxHashMap<*const Expr, hoist::Hoisted>,
    /// Reducers whose ranges an enclosing nest infers: the name of its ranges, and their first position there.
    joined: FxHashMap<*const Reduce, (Name, usize)>,
    /// The top-level names that the statement assigns.
    assigned: FxHashSet<Name>,
    hidden_names: usize,
    /// Whether the fixed parts of an index body's subscripts are being compiled, ahead of that body.
    infers: bool,
    /// Whether the first indices of an update are running as plain loops, outside any index body.
    is_in_ragged_update: bool,
    /// How many subscripts enclose the code being compiled.
    in_subscript: usize,
    warnings: Vec<Error>,
}

pub struct Compiled {
    pub proto: Proto,
    pub warnings: Vec<Error>,
    /// The top-level names that its loops leave unreadable: see [`Globals::was_left_by_loop`].
    pub left: Vec<Name>,
}

impl<'a> Compiler<'a> {
    pub fn new(globals: &'a Globals, source: Option<SourceId>) -> Compiler<'a> {
        Compiler {
            globals,
            source,
            code: builder(Signature::new("".into(), Vec::new()), ProtoKind::Statement, globals, source),
            outer: Vec::new(),
            hoisted: FxHashMap::default(),
            joined: FxHashMap::default(),
            assigned: FxHashSet::default(),
            hidden_names: 0,
            infers: false,
            is_in_ragged_update: false,
            in_subscript: 0,
            warnings: Vec::new(),
        }
    }

    /// Code that runs a top-level statement and, unless it is dropped, returns its value.
    pub fn top_level(mut self, stmt: &Stmt, dropped: bool) -> Result<Compiled> {
        Node::Stmt(stmt).collect_volatile(&mut self.code.volatile);
        Node::Stmt(stmt).collect_assigned(&mut self.assigned);
        self.top_level_body(stmt, if dropped { Use::Dropped } else { Use::Returned })?;
        if dropped {
            self.no_value(Use::Returned, stmt.span);
        }
        let left = self.code.left.drain().filter(|(_, hidden)| hidden.is_none()).map(|(name, _)| name).collect();
        let proto = finish(self.code, &mut self.warnings);
        Ok(Compiled { proto, warnings: self.warnings, left })
    }

    fn fail(&self, error: Error, span: Span) -> Error {
        report::place(error, self.code.proto.locate(span))
    }

    fn frames(&self) -> impl DoubleEndedIterator<Item = &Builder> {
        self.outer.iter().chain([&self.code])
    }

    /// Whether the name belongs to this function or one around it, rather than to the top level.
    fn is_local(&self, name: &Name) -> bool {
        self.frames().any(|frame| frame.binds(name))
    }

    /// Whether the name means the library's function here.
    fn is_unshadowed(&self, name: &Name) -> bool {
        let runs_later = self.frames().any(|frame| frame.proto.kind == ProtoKind::Function);
        !(self.is_local(name) || self.globals.defines(name) || (runs_later && self.globals.is_announced(name)))
    }

    /// What a name stands for, if it exists only in a loop or an index body.
    fn role(&self, name: &Name) -> Option<&Role> {
        Some(&self.frames().rev().find(|frame| frame.binds(name))?.scoped(name)?.role)
    }

    fn is_global(&self, reg: Reg) -> bool {
        self.code.proto.kind == ProtoKind::Statement && self.code.proto.slots[reg as usize].is_some()
    }

    /// A name for a value that the compiler keeps, and that index bodies can capture.
    fn hide(&mut self, reg: Reg) -> Name {
        self.hidden_names += 1;
        let name: Name = format!("#{}", self.hidden_names).into();
        self.code.scoped.push(Scoped { name: name.clone(), reg, role: Role::Hidden });
        name
    }

    /// The register that an assignment to the name writes.
    fn variable(&mut self, name: &Name) -> Reg {
        self.code.variable(name)
    }

    /// The register of a name, filled if it might be empty.
    fn fetch(&mut self, name: &Name, span: Span, flags: u16) -> Reg {
        let reg = self.variable(name);
        let Some(slot) = self.code.proto.slots[reg as usize].filter(|_| !self.code.is_known(reg)) else { return reg };
        capture(&mut self.code, &mut self.outer, name);
        let pc = self.code.emit(Instr::new(Op::Fetch, reg, 0, 0, slot).flagged(flags), span);
        if self.in_subscript > 0 {
            let hint = if self.is_in_index_body() || self.infers {
                format!("nothing is summed implicitly; to sum over `{name}`, write `sum[{name}](…)`")
            } else {
                format!("if it is an index, bind it: `y[{name}] := …`, `y[{name} in a..b] = …` or `sum[{name}](…)`")
            };
            self.code.proto.hints.push((pc, hint));
        }
        if flags & flag::SOFT == 0 {
            self.code.know(reg);
            self.code.early_reads.extend(self.code.locals.contains(name).then_some(pc));
        }
        reg
    }

    fn read(&mut self, name: &Name, span: Span) -> Reg {
        let reg = self.fetch(name, span, 0);
        if self.code.volatile.contains(name) { self.code.detach(reg, span) } else { reg }
    }

    /// Compiles a function or lambda, and emits the instruction that makes its closure.
    fn function(&mut self, function: &Function, wanted: Option<Reg>) -> Result<Reg> {
        let mut defaults = Vec::new();
        let mut params = Vec::new();
        for param in &function.params {
            let mut default = None;
            if let Some(expr) = &param.default {
                defaults.push(self.expr(expr)?);
                let text = expr::literal(expr).and_then(|value| value.to_repr().ok());
                default = Some((text.as_deref().unwrap_or("…").into(), Value::None));
            }
            params.push(Param {
                name: param.name.name.clone(),
                kind: ParamKind::Positional,
                listing: Listing::None,
                default,
            });
        }
        self.check_idle_assignments(function);
        let name = function.name.as_ref().map(|name| name.name.clone());
        let is_nested = name.as_ref().is_some_and(|name| self.code.binds(name));
        self.enter(Signature::new(name.clone().unwrap_or("lambda".into()), params), ProtoKind::Function);
        self.code.own_name = name.filter(|_| is_nested);
        for param in &function.params {
            let reg = self.variable(&param.name.name);
            self.code.know(reg);
            self.code.locals.insert(param.name.name.clone());
        }
        for stmt in &function.body.stmts {
            self.declare(Node::Stmt(stmt));
        }
        let inside = std::mem::take(&mut self.in_subscript);
        self.body(&function.body, None, Use::Returned)?;
        self.in_subscript = inside;
        Ok(self.leave(defaults, wanted, function.span))
    }

    /// Notes the names that a part of the current function assigns.
    fn declare(&mut self, node: Node) {
        node.collect_assigned(&mut self.code.locals);
        node.collect_volatile(&mut self.code.volatile);
    }

    fn enter(&mut self, signature: Signature, kind: ProtoKind) {
        let inner = builder(signature, kind, self.globals, self.source);
        self.outer.push(std::mem::replace(&mut self.code, inner));
    }

    fn leave(&mut self, mut operands: Vec<Reg>, wanted: Option<Reg>, span: Span) -> Reg {
        let outer = self.outer.pop().expect("a function was entered");
        let mut inner = std::mem::replace(&mut self.code, outer);
        inner.proto.span = span;
        self.guard_outer_names(&mut inner);
        operands.extend(&inner.captured);
        let proto = Rc::new(finish(inner, &mut self.warnings));
        self.code.collect(Op::Closure, &operands, Detail::Closure(proto), wanted, span)
    }
}

impl Builder {
    fn binds(&self, name: &Name) -> bool {
        self.scoped(name).is_some() || self.locals.contains(name) || self.own_name.as_ref() == Some(name)
    }

    fn variable(&mut self, name: &Name) -> Reg {
        if let Some(reg) = self.scoped(name).map(|scoped| scoped.reg).or(self.variables.get(name).copied()) {
            return reg;
        }
        let reg = self.fresh();
        self.variables.insert(name.clone(), reg);
        self.proto.slots[reg as usize] = Some(self.proto.globals.slot(name));
        reg
    }
}

/// Arranges that `name` starts out in `frame` with the value that it has around it, and gives its register there.
fn capture(frame: &mut Builder, outer: &mut [Builder], name: &Name) -> Reg {
    let reg = frame.variable(name);
    if frame.scoped(name).is_some() || frame.is_known(reg) || frame.proto.captures.contains(&reg) {
        return reg;
    }
    if frame.own_name.as_ref() == Some(name) {
        frame.proto.own = Some(reg);
    } else if outer.iter().any(|frame| frame.binds(name))
        && let Some((parent, further)) = outer.split_last_mut()
    {
        frame.captured.push(capture(parent, further, name));
        frame.proto.captures.push(reg);
    }
    reg
}

fn builder(signature: Signature, kind: ProtoKind, globals: &Globals, source: Option<SourceId>) -> Builder {
    Builder::new(Proto {
        signature,
        code: Vec::new(),
        spans: Vec::new(),
        groups: Vec::new(),
        constants: Vec::new(),
        template: Vec::new(),
        captures: Vec::new(),
        own: None,
        slots: Vec::new(),
        loops: Vec::new(),
        liveness: Default::default(),
        heat: Default::default(),
        hints: Vec::new(),
        globals: globals.clone(),
        source,
        span: Span::default(),
        kind,
    })
}

fn finish(mut builder: Builder, warnings: &mut Vec<Error>) -> Proto {
    let _spare = builder.fresh();
    let mut proto = builder.proto;
    assert!(flow::is_well_formed(&proto), "the compiler wrote malformed bytecode");
    let mut dead = flow::dead_writes(&proto);
    dead.dedup_by_key(|pc| proto.code[*pc].a);
    for pc in dead {
        let variable = builder.variables.iter().find(|(_, reg)| **reg == proto.code[pc].a);
        let warning = match variable {
            Some((name, _)) => error!("this write has no effect: `{name}` is never read afterwards";
                "a function changes only its own copy; return `{name}`, and assign the result"),
            None => error!("this write has no effect: the loop's variable is never read afterwards";
                "the variable is a copy; write into the array itself, as in `A[i, 0] = v`"),
        };
        warnings.push(report::place(warning, proto.locate(proto.spans[pc])));
    }
    flow::mark_last_uses(&mut proto);
    proto.heat = crate::bytecode::Heat::new(&proto.loops, *POLICY != Policy::Never);
    proto
}
