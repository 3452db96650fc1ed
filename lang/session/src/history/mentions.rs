//! The top-level names that a statement could read or write, whichever way its branches go.
//!
//! The VM reports what a run did touch. A what-if may take other branches, so history needs this too.

use std::collections::BTreeSet;

use sumac_runtime::Name;
use sumac_syntax::ast::*;

#[derive(Default)]
pub struct Mentions {
    /// Read outside any function body.
    pub direct: BTreeSet<Name>,
    /// Read by a function that the statement makes, when that is called.
    pub latent: BTreeSet<Name>,
    pub writes: BTreeSet<Name>,
    /// The writes that no branch avoids, taking each loop to run at least once.
    pub certain: BTreeSet<Name>,
    /// The writes that stand in a branch or a loop.
    pub avoidable: BTreeSet<Name>,
    /// Whether it holds a branch, a loop, an index or a function.
    pub steers: bool,
    /// Whether it holds a `lift(y, a)` or `grad(y, a)` that history may have to answer.
    pub asks_history: bool,
}

impl Mentions {
    pub fn of_statement(stmt: &Stmt) -> Mentions {
        let mut walk = Walk::default();
        walk.stmt(stmt);
        Mentions { certain: walk.bound, ..walk.found }
    }

    pub fn of_expression(expr: &Expr) -> Mentions {
        let mut walk = Walk::default();
        walk.expr(expr);
        walk.found
    }
}

#[derive(Default)]
struct Walk {
    found: Mentions,
    /// Names that here mean something other than the session's earlier value.
    bound: BTreeSet<Name>,
    /// `bound` in the order it grew, to undo it by.
    trail: Vec<Name>,
    /// Loop variables and indices in scope, whose assignment writes no top-level name.
    loop_names: Vec<Name>,
    in_function: bool,
    /// How many branches and loops enclose the code.
    depth: usize,
}

impl Walk {
    fn read(&mut self, name: &Name) {
        if !self.bound.contains(name) {
            if self.in_function { &mut self.found.latent } else { &mut self.found.direct }.insert(name.clone());
        }
    }

    fn bind(&mut self, name: &Name) {
        if self.bound.insert(name.clone()) {
            self.trail.push(name.clone());
        }
    }

    fn write(&mut self, name: &Name) {
        if !self.in_function && !self.loop_names.contains(name) {
            self.found.writes.insert(name.clone());
            self.found.avoidable.extend((self.depth > 0).then(|| name.clone()));
        }
        self.bind(name);
    }

    /// Walks code that may run any number of times.
    fn steered(&mut self, walk: impl FnOnce(&mut Walk)) {
        self.found.steers = true;
        self.depth += 1;
        walk(self);
        self.depth -= 1;
    }

    /// Walks code whose bindings do not outlast it, and gives those bindings.
    fn scoped(&mut self, walk: impl FnOnce(&mut Walk)) -> Vec<Name> {
        let (mark, loop_names) = (self.trail.len(), self.loop_names.len());
        self.steered(walk);
        self.loop_names.truncate(loop_names);
        let undone = self.trail.split_off(mark);
        undone.iter().for_each(|name| _ = self.bound.remove(name));
        undone
    }

    fn block(&mut self, block: &Block) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::Expr(value) | StmtKind::Return(Some(value)) => self.expr(value),
            StmtKind::Assign { targets, value } => {
                self.expr(value);
                targets.iter().for_each(|target| self.target(target));
            }
            StmtKind::Update { place, value, .. } => {
                self.expr(value);
                self.update(place);
            }
            StmtKind::Function(function) => {
                self.function(function);
                function.name.iter().for_each(|ident| self.write(&ident.name));
            }
            StmtKind::Define { name, indices, body } => {
                self.indexed(indices.iter(), body);
                self.write(&name.name);
            }
            StmtKind::UpdatePart { place, subscripts, body, .. } => {
                let mut indices = Vec::new();
                for subscript in subscripts {
                    match subscript {
                        PartSubscript::Bound(binder) => indices.push(binder),
                        PartSubscript::Plain(subscript) => self.subscript(subscript),
                    }
                }
                self.indexed(indices.into_iter(), body);
                self.update(place);
            }
            StmtKind::For { target, iterable, body } => {
                self.expr(iterable);
                let mut variables = 0;
                let mark = self.trail.len();
                let undone = self.scoped(|walk| {
                    walk.loop_variables(target);
                    variables = walk.trail.len() - mark;
                    walk.block(body);
                });
                undone[variables..].iter().for_each(|name| self.bind(name));
            }
            StmtKind::While { condition, body } => {
                self.expr(condition);
                self.steered(|walk| walk.block(body));
            }
            StmtKind::Return(None) | StmtKind::Break | StmtKind::Continue | StmtKind::Command(_) => {}
        }
    }

    fn target(&mut self, target: &Target) {
        match target {
            Target::Place(place) if place.path.is_empty() => self.write(&place.name.name),
            Target::Place(place) => self.update(place),
            Target::Tuple(parts, _) => parts.iter().for_each(|part| self.target(part)),
        }
    }

    fn update(&mut self, place: &Place) {
        for step in &place.path {
            if let Step::Index(subscripts, _) = step {
                subscripts.iter().for_each(|subscript| self.subscript(subscript));
            }
        }
        self.read(&place.name.name);
        self.write(&place.name.name);
    }

    fn loop_variable(&mut self, name: &Name) {
        self.bind(name);
        self.loop_names.push(name.clone());
    }

    fn loop_variables(&mut self, target: &Target) {
        match target {
            Target::Place(place) => self.loop_variable(&place.name.name),
            Target::Tuple(parts, _) => parts.iter().for_each(|part| self.loop_variables(part)),
        }
    }

    fn indexed<'a>(&mut self, indices: impl Iterator<Item = &'a Binder>, body: &Expr) {
        self.scoped(|walk| {
            for Binder { name, range } in indices {
                if let Some(range) = range {
                    walk.expr(&range.0);
                    walk.expr(&range.1);
                }
                walk.loop_variable(&name.name);
            }
            walk.expr(body);
        });
    }

    fn function(&mut self, function: &Function) {
        let outer = std::mem::replace(&mut self.in_function, true);
        // A top-level name is looked up when the call runs, whatever this statement has assigned to it.
        let hidden = if outer { BTreeSet::new() } else { std::mem::take(&mut self.bound) };
        self.scoped(|walk| {
            for param in &function.params {
                param.default.iter().for_each(|default| walk.expr(default));
                walk.bind(&param.name.name);
            }
            walk.block(&function.body);
        });
        self.bound.extend(hidden);
        self.in_function = outer;
    }

    fn subscript(&mut self, subscript: &Subscript) {
        match subscript {
            Subscript::Expr(index) => self.expr(index),
            Subscript::Slice { start, stop, step, .. } => {
                [start, stop, step].into_iter().flatten().for_each(|part| self.expr(part))
            }
            Subscript::Ellipsis(_) => {}
        }
    }

    fn format(&mut self, parts: &[FormatPart]) {
        for part in parts {
            if let FormatPart::Field { value, spec, .. } = part {
                self.expr(value);
                self.format(spec);
            }
        }
    }

    fn all<'a>(&mut self, values: impl IntoIterator<Item = &'a Expr>) {
        values.into_iter().for_each(|value| self.expr(value));
    }

    fn expr(&mut self, expr: &Expr) {
        use ExprKind::*;
        match &expr.kind {
            Int(_) | Float(_) | Imaginary(_) | Bool(_) | None | Text(_) => {}
            Name(name) => self.read(name),
            Format(parts) => self.format(parts),
            List(items) | Tuple(items) => self.all(items.iter().map(|item| &item.value)),
            Matrix(rows) => self.all(rows.iter().flatten()),
            Record(fields) => self.all(fields.iter().map(|(_, value)| value)),
            Lambda(function) => self.function(function),
            Unary(_, operand) => self.expr(operand),
            Binary(first, run) => self.all([&**first].into_iter().chain(run.iter().map(|next| &next.operand))),
            Compare(first, run) => self.all([&**first].into_iter().chain(run.iter().map(|next| &next.operand))),
            And(operands) | Or(operands) => _ = self.scoped(|walk| walk.all(operands)),
            Range(start, end) | In { item: start, container: end, .. } => self.all([&**start, &**end]),
            Postfix(base, suffixes) => self.postfix(base, suffixes),
            Comprehension(comprehension) => self.comprehension(comprehension),
            If(conditional) => self.conditional(conditional),
            Try(attempt) => {
                self.scoped(|walk| walk.block(&attempt.body));
                self.scoped(|walk| {
                    attempt.message.iter().for_each(|message| walk.loop_variable(&message.name));
                    walk.block(&attempt.handler);
                });
            }
            Block(block) => self.block(block),
            Reduce(reduce) => self.indexed(reduce.indices.iter(), &reduce.body),
        }
    }

    fn postfix(&mut self, base: &Expr, suffixes: &[Suffix]) {
        if let (ExprKind::Name(name), [Suffix { kind: SuffixKind::Call(args), .. }, ..]) = (&base.kind, suffixes) {
            self.found.asks_history |= matches!(&**name, "lift" | "grad") && args.len() > 1 && !self.in_function;
        }
        self.expr(base);
        for suffix in suffixes {
            match &suffix.kind {
                SuffixKind::Call(args) | SuffixKind::Method(_, args) => self.all(args.iter().map(|arg| &arg.value)),
                SuffixKind::Index(subscripts) => subscripts.iter().for_each(|subscript| self.subscript(subscript)),
                SuffixKind::Field(_) => {}
            }
        }
    }

    fn comprehension(&mut self, comprehension: &Comprehension) {
        self.scoped(|walk| {
            for clause in &comprehension.clauses {
                match clause {
                    Clause::For(target, iterable) => {
                        walk.expr(iterable);
                        walk.loop_variables(target);
                    }
                    Clause::If(condition) => walk.expr(condition),
                }
            }
            walk.expr(&comprehension.element);
        });
    }

    /// Afterwards, only what every branch assigns is bound.
    fn conditional(&mut self, conditional: &If) {
        let mut common =
            conditional.otherwise.as_ref().map_or(Vec::new(), |block| self.scoped(|walk| walk.block(block)));
        for (condition, block) in &conditional.branches {
            let assigned = self.scoped(|walk| {
                walk.expr(condition);
                walk.block(block);
            });
            common.retain(|name| assigned.contains(name));
        }
        common.iter().for_each(|name| self.bind(name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_sorted_by_role() {
        for (source, expected) in [
            ("y = if a { b } else { c[k] }", "a b c k / / y / y"),
            ("for k in xs { t = k * a; s += t; if t { u = 1 } }", "a s xs / / s t u / s t"),
            ("fn f(x, n=m) { t = x; norm = norm(t); t + g }", "/ g m norm / f / f"),
            ("C[i in 0..n] := sum[k](A[i, k])", "A n / / C / C"),
            ("if a { p = 1; q = 2 } else { p = q }", "a q / / p q / p"),
        ] {
            let found = Mentions::of_statement(&sumac_syntax::parse(source).unwrap().stmts[0]);
            let sets = [found.direct, found.latent, found.writes, found.certain];
            let text = sets.map(|names| names.iter().map(|name| format!("{name} ")).collect::<String>()).join("/ ");
            assert_eq!(text.trim(), expected, "{source}");
        }
    }
}
