//! Questions about a syntax tree that need a walk over it.

use rustc_hash::FxHashSet;
use sumac_runtime::Name;
use sumac_syntax::ast::*;

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Expr(&'a Expr),
    Stmt(&'a Stmt),
}

type Visit<'a, 'v> = &'v mut dyn FnMut(Node<'a>);

impl<'a> Node<'a> {
    /// Visits the expressions and statements directly inside this one, in source order.
    pub fn children(self, visit: Visit<'a, '_>) {
        match self {
            Node::Expr(expr) => expr_children(expr, visit),
            Node::Stmt(stmt) => stmt_children(stmt, visit),
        }
    }

    /// Visits this node and, where `enter` says so, those inside it.
    pub fn walk(self, enter: &mut dyn FnMut(Node<'a>) -> bool) {
        if enter(self) {
            self.children(&mut |child| child.walk(enter));
        }
    }

    pub fn any(self, test: &dyn Fn(Node<'a>) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |node| {
            found = found || test(node);
            !found
        });
        found
    }

    /// Whether it reads a name that passes the test, even one that is bound inside it.
    pub fn mentions(self, test: &dyn Fn(&Name) -> bool) -> bool {
        self.any(&|node| matches!(node, Node::Expr(Expr { kind: ExprKind::Name(name), .. }) if test(name)))
    }

    /// Whether its inside is compiled as a function of its own.
    pub fn has_own_frame(self) -> bool {
        match self {
            Node::Expr(expr) => matches!(expr.kind, ExprKind::Lambda(_) | ExprKind::Reduce(_)),
            Node::Stmt(stmt) => {
                matches!(stmt.kind, StmtKind::Function(_) | StmtKind::Define { .. } | StmtKind::UpdatePart { .. })
            }
        }
    }

    /// Visits the names that this very statement assigns or writes into.
    pub fn assigns(self, visit: &mut dyn FnMut(&'a Ident)) {
        let Node::Stmt(stmt) = self else { return };
        match &stmt.kind {
            StmtKind::Assign { targets, .. } => targets.iter().for_each(|target| target_names(target, visit)),
            StmtKind::Update { place, .. } | StmtKind::UpdatePart { place, .. } => visit(&place.name),
            StmtKind::Define { name, .. } => visit(name),
            StmtKind::Function(function) => function.name.iter().for_each(visit),
            _ => {}
        }
    }

    /// Adds the names that it assigns, at any depth, in the frame in which it runs.
    pub fn collect_assigned(self, names: &mut FxHashSet<Name>) {
        self.walk(&mut |node| {
            node.assigns(&mut |name| _ = names.insert(name.name.clone()));
            !node.has_own_frame()
        });
    }

    /// Adds every name that is bound anywhere inside it, other than as an index.
    pub fn collect_bound(self, names: &mut FxHashSet<Name>) {
        self.walk(&mut |node| {
            let mut add = |name: &Ident| _ = names.insert(name.name.clone());
            node.assigns(&mut add);
            match node {
                Node::Stmt(Stmt { kind: StmtKind::For { target, .. }, .. }) => target_names(target, &mut add),
                Node::Stmt(Stmt { kind: StmtKind::Function(function), .. })
                | Node::Expr(Expr { kind: ExprKind::Lambda(function), .. }) => {
                    function.params.iter().for_each(|param| add(&param.name));
                }
                Node::Expr(Expr { kind: ExprKind::Try(attempt), .. }) => attempt.message.iter().for_each(add),
                Node::Expr(Expr { kind: ExprKind::Comprehension(comprehension), .. }) => {
                    for clause in &comprehension.clauses {
                        if let Clause::For(target, _) = clause {
                            target_names(target, &mut add);
                        }
                    }
                }
                _ => {}
            }
            true
        });
    }

    /// Adds the names that are assigned in the middle of an expression, as in `x + if c { x = 2; 3 } else { 4 }`.
    /// An operand that is such a name must be copied when it is read.
    pub fn collect_volatile(self, names: &mut FxHashSet<Name>) {
        match self {
            _ if self.has_own_frame() => {}
            Node::Expr(Expr { kind: ExprKind::If(_) | ExprKind::Try(_) | ExprKind::Block(_), .. })
            | Node::Stmt(Stmt {
                kind:
                    StmtKind::Expr(_)
                    | StmtKind::Return(_)
                    | StmtKind::Assign { .. }
                    | StmtKind::For { .. }
                    | StmtKind::While { .. },
                ..
            }) => self.children(&mut |child| child.collect_volatile(names)),
            _ => self.children(&mut |child| child.collect_assigned(names)),
        }
    }
}

pub fn target_names<'a>(target: &'a Target, visit: &mut dyn FnMut(&'a Ident)) {
    match target {
        Target::Place(place) => visit(&place.name),
        Target::Tuple(targets, _) => targets.iter().for_each(|target| target_names(target, visit)),
    }
}

/// Whether the expression visibly makes an axis of length 1: `x[:, none]`, `keepdims=true`, `reshape`.
pub fn makes_column(expr: &Expr) -> bool {
    let reshapes = |name: &str| matches!(name, "reshape" | "expand_dims");
    let is_none = |subscript: &Subscript| match subscript {
        Subscript::Expr(Expr { kind: ExprKind::Name(name), .. }) => &**name == "None",
        other => matches!(other, Subscript::Expr(Expr { kind: ExprKind::None, .. })),
    };
    let keeps = |args: &[Arg]| args.iter().any(|arg| arg.name.as_ref().is_some_and(|name| &*name.name == "keepdims"));
    Node::Expr(expr).any(&|node| match node {
        Node::Expr(Expr { kind: ExprKind::Name(name), .. }) => reshapes(name),
        Node::Expr(Expr { kind: ExprKind::Postfix(_, suffixes), .. }) => {
            suffixes.iter().any(|suffix| match &suffix.kind {
                SuffixKind::Index(subscripts) => subscripts.iter().any(is_none),
                SuffixKind::Call(args) => keeps(args),
                SuffixKind::Method(name, args) => reshapes(&name.name) || keeps(args),
                SuffixKind::Field(_) => false,
            })
        }
        _ => false,
    })
}

fn exprs<'a>(exprs: impl IntoIterator<Item = &'a Expr>, visit: Visit<'a, '_>) {
    exprs.into_iter().for_each(|expr| visit(Node::Expr(expr)));
}

pub fn block_children<'a>(block: &'a Block, visit: Visit<'a, '_>) {
    block.stmts.iter().for_each(|stmt| visit(Node::Stmt(stmt)));
}

pub fn subscript_children<'a>(subscript: &'a Subscript, visit: Visit<'a, '_>) {
    match subscript {
        Subscript::Expr(expr) => visit(Node::Expr(expr)),
        Subscript::Slice { start, stop, step, .. } => {
            exprs([start, stop, step].into_iter().flatten().map(|e| &**e), visit)
        }
        Subscript::Ellipsis(_) => {}
    }
}

pub fn suffix_children<'a>(suffix: &'a Suffix, visit: Visit<'a, '_>) {
    match &suffix.kind {
        SuffixKind::Call(args) | SuffixKind::Method(_, args) => exprs(args.iter().map(|arg| &arg.value), visit),
        SuffixKind::Index(subscripts) => subscripts.iter().for_each(|subscript| subscript_children(subscript, visit)),
        SuffixKind::Field(_) => {}
    }
}

pub fn binder_children<'a>(binder: &'a Binder, visit: Visit<'a, '_>) {
    exprs(binder.range.iter().flat_map(|range| [&range.0, &range.1]), visit);
}

fn place_children<'a>(place: &'a Place, visit: Visit<'a, '_>) {
    for step in &place.path {
        if let Step::Index(subscripts, _) = step {
            subscripts.iter().for_each(|subscript| subscript_children(subscript, visit));
        }
    }
}

fn target_children<'a>(target: &'a Target, visit: Visit<'a, '_>) {
    match target {
        Target::Place(place) => place_children(place, visit),
        Target::Tuple(targets, _) => targets.iter().for_each(|target| target_children(target, visit)),
    }
}

fn function_children<'a>(function: &'a Function, visit: Visit<'a, '_>) {
    exprs(function.params.iter().flat_map(|param| &param.default), visit);
    block_children(&function.body, visit);
}

fn format_children<'a>(parts: &'a [FormatPart], visit: Visit<'a, '_>) {
    for part in parts {
        if let FormatPart::Field { value, spec, .. } = part {
            visit(Node::Expr(value));
            format_children(spec, visit);
        }
    }
}

fn stmt_children<'a>(stmt: &'a Stmt, visit: Visit<'a, '_>) {
    match &stmt.kind {
        StmtKind::Expr(expr) => visit(Node::Expr(expr)),
        StmtKind::Assign { targets, value } => {
            targets.iter().for_each(|target| target_children(target, visit));
            visit(Node::Expr(value));
        }
        StmtKind::Update { place, value, .. } => {
            place_children(place, visit);
            visit(Node::Expr(value));
        }
        StmtKind::Function(function) => function_children(function, visit),
        StmtKind::Define { indices, body, .. } => {
            indices.iter().for_each(|binder| binder_children(binder, visit));
            visit(Node::Expr(body));
        }
        StmtKind::UpdatePart { place, subscripts, body, .. } => {
            place_children(place, visit);
            for subscript in subscripts {
                match subscript {
                    PartSubscript::Bound(binder) => binder_children(binder, visit),
                    PartSubscript::Plain(subscript) => subscript_children(subscript, visit),
                }
            }
            visit(Node::Expr(body));
        }
        StmtKind::For { iterable: head, body, .. } | StmtKind::While { condition: head, body } => {
            visit(Node::Expr(head));
            block_children(body, visit);
        }
        StmtKind::Return(value) => exprs(value, visit),
        StmtKind::Break | StmtKind::Continue | StmtKind::Command(_) => {}
    }
}

fn expr_children<'a>(expr: &'a Expr, visit: Visit<'a, '_>) {
    use ExprKind::*;
    match &expr.kind {
        Int(_) | Float(_) | Imaginary(_) | Bool(_) | None | Text(_) | Name(_) => {}
        Format(parts) => format_children(parts, visit),
        List(items) | Tuple(items) => exprs(items.iter().map(|item| &item.value), visit),
        Matrix(rows) => exprs(rows.iter().flatten(), visit),
        Record(fields) => exprs(fields.iter().map(|field| &field.1), visit),
        Comprehension(comprehension) => {
            let heads = comprehension.clauses.iter().map(|(Clause::For(_, head) | Clause::If(head))| head);
            exprs(heads.chain([&comprehension.element]), visit);
        }
        Lambda(function) => function_children(function, visit),
        Unary(_, operand) => visit(Node::Expr(operand)),
        Binary(first, rest) => exprs([&**first].into_iter().chain(rest.iter().map(|next| &next.operand)), visit),
        Compare(first, rest) => exprs([&**first].into_iter().chain(rest.iter().map(|next| &next.operand)), visit),
        And(operands) | Or(operands) => exprs(operands, visit),
        Range(start, end) | In { item: start, container: end, .. } => exprs([&**start, &**end], visit),
        Postfix(head, suffixes) => {
            visit(Node::Expr(head));
            suffixes.iter().for_each(|suffix| suffix_children(suffix, visit));
        }
        If(choice) => {
            for (condition, block) in &choice.branches {
                visit(Node::Expr(condition));
                block_children(block, visit);
            }
            choice.otherwise.iter().for_each(|block| block_children(block, visit));
        }
        Try(attempt) => [&attempt.body, &attempt.handler].into_iter().for_each(|block| block_children(block, visit)),
        Block(block) => block_children(block, visit),
        Reduce(reduce) => {
            reduce.indices.iter().for_each(|binder| binder_children(binder, visit));
            visit(Node::Expr(&reduce.body));
        }
    }
}
