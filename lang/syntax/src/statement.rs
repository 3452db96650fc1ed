//! Statements and blocks.

use std::rc::Rc;

use crate::ast::*;
use crate::brackets::parameters;
use crate::expression::{Level, binary_operator};
use crate::lexical::{at_statement_end, blank, equals_sign, is_keyword, keyword, space, word};
use crate::parser::{Failure, Layout, Parsed, Parser, error, hinted};
use crate::postfix::{Bound, binders, distinct, misplaced_binder};

/// `+=` or one of its kin, and what follows it.
fn update_operator(input: &str) -> Option<(BinaryOp, &str)> {
    let (op, length) = binary_operator(input)?;
    Some((op, input[length..].strip_prefix('=')?))
}

fn place(value: Expr) -> Result<Place, Failure> {
    let span = value.span;
    let (base, suffixes) = match value.kind {
        ExprKind::Postfix(base, suffixes) => (*base, suffixes),
        _ => (value, Vec::new()),
    };
    let ExprKind::Name(name) = base.kind else {
        let hint = "only a name, an element or a field can be assigned; to compare, write `==`";
        return Err(hinted(span, "this cannot be assigned to", hint));
    };
    let step = |suffix: Suffix| match suffix.kind {
        SuffixKind::Field(field) => Ok(Step::Field(field)),
        SuffixKind::Index(subscripts) => Ok(Step::Index(subscripts, suffix.span)),
        _ => Err(hinted(span, "a call cannot be assigned to", format!("index with brackets, from 0: `{name}[i] = …`"))),
    };
    let path = suffixes.into_iter().map(step).collect::<Result<_, _>>()?;
    Ok(Place { name: Ident { name, span: base.span }, path, span })
}

fn target(value: Expr) -> Result<Target, Failure> {
    let (ExprKind::Tuple(items) | ExprKind::List(items)) = value.kind else { return place(value).map(Target::Place) };
    let part = |item: Item| match item.spread {
        true => Err(hinted(item.value.span, "unpacking cannot collect the rest", "slice the value instead: `t[1:]`")),
        false => target(item.value),
    };
    Ok(Target::Tuple(items.into_iter().map(part).collect::<Result<_, _>>()?, value.span))
}

/// Refuses a loop's target that holds more than names.
fn names_only(target: &Target) -> Result<(), Failure> {
    match target {
        Target::Place(place) if place.path.is_empty() => Ok(()),
        Target::Place(place) => Err(error(place.span, "a loop's variable must be a plain name")),
        Target::Tuple(parts, _) => parts.iter().try_for_each(names_only),
    }
}

impl<'a> Parser<'a> {
    pub(crate) fn program(self, input: &'a str) -> Parsed<'a, Block> {
        let (rest, stmts) = self.statements(input)?;
        if !rest.is_empty() {
            return Err(error(self.span_of(rest, 1), "this `}` closes nothing"));
        }
        Ok((rest, Block { stmts, span: self.span(input, rest) }))
    }

    /// Statements, up to a `}` or the end of the input.
    fn statements(self, mut input: &'a str) -> Parsed<'a, Vec<Stmt>> {
        let mut stmts = Vec::new();
        loop {
            input = blank(input);
            if let Some(rest) = input.strip_prefix(';') {
                input = rest;
            } else if input.is_empty() || input.starts_with('}') {
                return Ok((input, stmts));
            } else {
                let (rest, stmt) = self.statement(input)?;
                if !at_statement_end(rest) {
                    return Err(self.unexpected(space(rest), "the end of the statement"));
                }
                if let Some(previous) = stmts.last_mut() {
                    self.check_continuation(previous, &stmt, rest)?;
                }
                stmts.push(stmt);
                input = rest;
            }
        }
    }

    pub(crate) fn block(self, open: &'a str) -> Parsed<'a, Block> {
        let (rest, stmts) = Parser { layout: Layout::Lines, ..self.deeper(open)? }.statements(&open[1..])?;
        let rest = self.close(rest, open, '}', "`}`")?;
        Ok((rest, Block { stmts, span: self.span(open, rest) }))
    }

    /// The block of a `fn`, `if`, `else`, `for` or `while`.
    pub(crate) fn body(self, input: &'a str) -> Parsed<'a, Block> {
        match blank(input) {
            open if open.starts_with('{') => self.block(open),
            "" => Err(self.unexpected("", "`{`")),
            _ => Err(self.unexpected(self.skip(input), "`{`")),
        }
    }

    pub(crate) fn statement(self, input: &'a str) -> Parsed<'a, Stmt> {
        let (rest, kind) = match self.command(input)? {
            (rest, Some(command)) => (rest, StmtKind::Command(command)),
            (_, None) => self.statement_kind(input)?,
        };
        Ok((
            rest,
            Stmt { kind, span: self.span(input, rest), semicolon: space(rest).starts_with(';'), before_sign: false },
        ))
    }

    fn statement_kind(self, input: &'a str) -> Parsed<'a, StmtKind> {
        let (after, first) = word(input).unwrap_or((input, ""));
        let span = self.span(input, after);
        match first {
            "fn" => self.function(input, after),
            "for" => {
                let (rest, (target, iterable)) = self.deeper(input)?.loop_header(after)?;
                let (rest, body) = Parser { in_loop: true, ..self }.body(rest)?;
                Ok((rest, StmtKind::For { target, iterable, body }))
            }
            "while" => {
                let (rest, condition) = Parser { in_loop: false, ..self.deeper(input)? }.expression(space(after))?;
                let (rest, body) = Parser { in_loop: true, ..self }.body(rest)?;
                Ok((rest, StmtKind::While { condition, body }))
            }
            "return" if !self.in_function => Err(error(span, "`return` must stand directly in a function")),
            "return" if at_statement_end(after) => Ok((after, StmtKind::Return(None))),
            "return" => self.values(space(after)).map(|(rest, value)| (rest, StmtKind::Return(Some(value)))),
            "break" | "continue" if !self.in_loop => {
                Err(error(span, format!("`{first}` must stand directly in a loop")))
            }
            "break" => Ok((after, StmtKind::Break)),
            "continue" => Ok((after, StmtKind::Continue)),
            _ if first.is_empty() || is_keyword(first) => {
                let (rest, value) = self.values(input)?;
                self.assignment(input, value, rest)
            }
            _ => {
                self.foreign_statement(input, first, after)?;
                self.starting_with_name(input)
            }
        }
    }

    /// Only what follows the first value tells an expression from an assignment or a definition.
    fn starting_with_name(self, input: &'a str) -> Parsed<'a, StmtKind> {
        let (rest, (head, bound)) = self.postfix_or_bound(input)?;
        if let Some(after) = space(rest).strip_prefix(":=") {
            return self.definition(head, bound, after);
        }
        if let Some(bound) = bound {
            return self.partial_update(head, bound, space(rest));
        }
        let (rest, first) = self.operators(head, rest, Level::Or)?;
        let (rest, value) = self.more_values(first, rest)?;
        self.assignment(input, value, rest)
    }

    /// An expression, or several that commas make a tuple.
    fn values(self, input: &'a str) -> Parsed<'a, Expr> {
        let (rest, first) = self.expression(input)?;
        self.more_values(first, rest)
    }

    fn more_values(self, first: Expr, input: &'a str) -> Parsed<'a, Expr> {
        self.more_items(first, input, |input| self.item(input))
    }

    fn more_items(
        self,
        first: Expr,
        mut input: &'a str,
        item: impl Fn(&'a str) -> Parsed<'a, Item>,
    ) -> Parsed<'a, Expr> {
        if !space(input).starts_with(',') {
            return Ok((input, first));
        }
        let start = first.span;
        let mut items = vec![Item { value: first, spread: false }];
        while let Some(after) = space(input).strip_prefix(',') {
            input = after;
            if at_statement_end(after) || equals_sign(space(after)).is_some() {
                break;
            }
            let (rest, next) = item(space(after))?;
            items.push(next);
            input = rest;
        }
        Ok((input, Expr { kind: ExprKind::Tuple(items), span: start.to(self.span(input, input)) }))
    }

    /// What follows the values that a statement starts with.
    fn assignment(self, start: &'a str, mut value: Expr, mut input: &'a str) -> Parsed<'a, StmtKind> {
        if let Some((op, after)) = update_operator(space(input)) {
            let (place, op_span) = (place(value)?, self.span(space(input), after));
            let (rest, value) = self.values(blank(after))?;
            return Ok((rest, StmtKind::Update { place, op, op_span, value }));
        }
        let mut targets = Vec::new();
        while let Some(after) = equals_sign(space(input)) {
            if let (ExprKind::Postfix(callee, suffixes), true) = (&mut value.kind, targets.is_empty())
                && let (ExprKind::Name(name), [Suffix { kind: SuffixKind::Call(args), .. }]) =
                    (&callee.kind, &mut suffixes[..])
            {
                let hint = format!(
                    "`{name}(x) = …` defines a function; to set an element, write `{name}[i] = …`, counting from 0"
                );
                let params = parameters(std::mem::take(args), &hint)?;
                let (rest, body) = self.function_value(after)?;
                let name = Some(Ident { name: name.clone(), span: callee.span });
                return Ok((
                    rest,
                    StmtKind::Function(Rc::new(Function { name, params, body, span: self.span(start, rest) })),
                ));
            }
            targets.push(target(value)?);
            (input, value) = self.values(blank(after))?;
        }
        Ok((input, if targets.is_empty() { StmtKind::Expr(value) } else { StmtKind::Assign { targets, value } }))
    }

    /// The rest of `C[i, j] := …`, from after the `:=`.
    fn definition(self, head: Expr, bound: Option<Bound>, input: &'a str) -> Parsed<'a, StmtKind> {
        let span = head.span;
        let Place { name, mut path, .. } = place(head)?;
        let subscripts = match (bound, path.pop(), path.is_empty()) {
            (Some(bound), None, _) => bound.subscripts,
            (None, Some(Step::Index(subscripts, _)), true) => {
                subscripts.into_iter().map(PartSubscript::Plain).collect()
            }
            (None, None, _) => {
                let hint = format!("write `{0} = …`, or give indices: `{0}[i] := …`", name.name);
                return Err(hinted(span, "`:=` defines an array by its elements", hint));
            }
            _ => return Err(hinted(span, "`:=` defines a whole name", "define a new name, then assign it here")),
        };
        let hint = format!("`:=` defines the whole array; to update a part, write `{}[i in a..b] = …`", name.name);
        let indices = binders(subscripts, &hint)?;
        let (rest, body) = self.sealed().expression(blank(input))?;
        Ok((rest, StmtKind::Define { name, indices, body }))
    }

    /// The rest of `u[i in a..b] = …`, from after the brackets.
    fn partial_update(self, head: Expr, bound: Bound, input: &'a str) -> Parsed<'a, StmtKind> {
        let (op, after) = match (equals_sign(input), update_operator(input)) {
            (Some(after), _) => (None, after),
            (_, Some((op, after))) => (Some(op), after),
            _ => return Err(misplaced_binder(&bound)),
        };
        let names = bound.subscripts.iter().filter_map(|subscript| match subscript {
            PartSubscript::Bound(binder) => Some(&binder.name),
            PartSubscript::Plain(_) => None,
        });
        distinct(names, "the index")?;
        let place = place(head)?;
        let (rest, body) = self.sealed().expression(blank(after))?;
        Ok((rest, StmtKind::UpdatePart { place, subscripts: bound.subscripts, op, body }))
    }

    fn function(self, start: &'a str, input: &'a str) -> Parsed<'a, StmtKind> {
        if space(input).starts_with('(') {
            return Err(self.missing_value(start));
        }
        let (rest, name) = self.name(space(input), "the function's name")?;
        if !space(rest).starts_with('(') {
            return Err(self.unexpected(space(rest), "`(`"));
        }
        let (rest, (args, _)) = self.round_items(space(rest))?;
        let params = parameters(args, "a function is written `fn f(x, n=2) { … }`")?;
        let (rest, body) = Parser { in_loop: false, in_function: true, ..self }.body(rest)?;
        Ok((
            rest,
            StmtKind::Function(Rc::new(Function { name: Some(name), params, body, span: self.span(start, rest) })),
        ))
    }

    /// `k, x in xs`, from after the `for`.
    pub(crate) fn loop_header(self, input: &'a str) -> Parsed<'a, (Target, Expr)> {
        if space(input).starts_with('(') && input.chars().find(|c| matches!(c, ')' | ';')) == Some(';') {
            return Err(hinted(
                self.span_of(space(input), 1),
                "a loop has no counter clause",
                "write `for i in 0..n { … }`",
            ));
        }
        let (rest, first) = self.postfix(self.skip(input))?;
        // Without operators, since `in` is one.
        let (rest, names) = self.more_items(first, rest, |input| {
            self.postfix(input).map(|(rest, value)| (rest, Item { value, spread: false }))
        })?;
        let target = target(names)?;
        names_only(&target)?;
        let after = keyword(self.skip(rest), "in").ok_or_else(|| self.unexpected(self.skip(rest), "`in`"))?;
        let (rest, iterable) = self.expression(blank(after))?;
        Ok((rest, (target, iterable)))
    }
}
