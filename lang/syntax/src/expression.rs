//! Operators by precedence, and the values that they join.

use std::rc::Rc;

use crate::ast::*;
use crate::lexical::{RESERVED, at_statement_end, blank, is_keyword, keyword, space, word};
use crate::parser::{Failure, Layout, Parsed, Parser, hinted};
use crate::string::opening;

/// Precedence, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Level {
    Or,
    And,
    Not,
    BitOr,
    BitAnd,
    Compare,
    Range,
    Shift,
    Sum,
    Product,
    Prefix,
    Power,
}

#[derive(Clone, Copy)]
enum Infix {
    Or,
    And,
    Compare(CompareOp),
    /// Says whether it is `not in`.
    In(bool),
    Range,
    Binary(BinaryOp),
}

impl Infix {
    /// The operator's own level, and that of its right operand.
    fn levels(self) -> (Level, Level) {
        use BinaryOp::*;
        match self {
            Infix::Or => (Level::Or, Level::And),
            Infix::And => (Level::And, Level::Not),
            Infix::Binary(BitOr) => (Level::BitOr, Level::BitAnd),
            Infix::Binary(BitAnd) => (Level::BitAnd, Level::Compare),
            Infix::Compare(_) | Infix::In(_) => (Level::Compare, Level::Range),
            Infix::Range => (Level::Range, Level::Shift),
            Infix::Binary(Shl | Shr) => (Level::Shift, Level::Sum),
            Infix::Binary(Add | Sub) => (Level::Sum, Level::Product),
            Infix::Binary(Mul | Div | FloorDiv | Mod | MatMul) => (Level::Product, Level::Prefix),
            Infix::Binary(Pow) => (Level::Power, Level::Prefix),
        }
    }
}

/// The arithmetic operator that the input starts with, and its length.
pub(crate) fn binary_operator(input: &str) -> Option<(BinaryOp, usize)> {
    [2, 1].into_iter().find_map(|length| match input.get(..length)? {
        "**" => Some((BinaryOp::Pow, 2)),
        text => Some((BinaryOp::from_spelling(text)?, length)),
    })
}

/// Updates (`+=`) and other languages' operators (`&&`, `->`) do not match, so that the caller sees them whole.
fn infix(input: &str) -> Option<(Infix, usize)> {
    match input.as_bytes() {
        [] | [b',' | b')' | b']' | b'}' | b';' | b'\n', ..] => None,
        [b'o', ..] => keyword(input, "or").map(|_| (Infix::Or, 2)),
        [b'a', ..] => keyword(input, "and").map(|_| (Infix::And, 3)),
        [b'i', ..] => keyword(input, "in").map(|_| (Infix::In(false), 2)),
        [b'n', ..] => {
            keyword(space(keyword(input, "not")?), "in").map(|rest| (Infix::In(true), input.len() - rest.len()))
        }
        [b'.', b'.', b'.' | b'=', ..] | [b'=' | b'!', b'=', b'=', ..] => None,
        [b'&', b'&', ..] | [b'|', b'|' | b'>', ..] | [b'-' | b'<', b'>', ..] => None,
        [b'+', b'+', ..] | [b'-', b'-', ..] if at_statement_end(&input[2..]) => None,
        [b'.', b'.', ..] => Some((Infix::Range, 2)),
        _ => match binary_operator(input) {
            Some((op, length)) => (!input[length..].starts_with('=')).then_some((Infix::Binary(op), length)),
            None => {
                [2, 1].into_iter().find_map(|n| Some((Infix::Compare(CompareOp::from_spelling(input.get(..n)?)?), n)))
            }
        },
    }
}

/// Adds an operation to `left`. `extend` says that `left` is the run of this level that is being collected.
fn join(mut left: Expr, extend: bool, op: Infix, op_span: Span, operand: Expr) -> Expr {
    let span = left.span.to(operand.span);
    if !extend {
        let kind = match op {
            Infix::Or => ExprKind::Or(vec![left, operand]),
            Infix::And => ExprKind::And(vec![left, operand]),
            Infix::In(negated) => ExprKind::In { item: Box::new(left), container: Box::new(operand), negated },
            Infix::Range => ExprKind::Range(Box::new(left), Box::new(operand)),
            Infix::Compare(op) => ExprKind::Compare(Box::new(left), vec![Operation { op, op_span, operand }]),
            Infix::Binary(op) => ExprKind::Binary(Box::new(left), vec![Operation { op, op_span, operand }]),
        };
        return Expr { kind, span };
    }
    match (&mut left.kind, op) {
        (ExprKind::Or(operands) | ExprKind::And(operands), _) => operands.push(operand),
        (ExprKind::Compare(_, run), Infix::Compare(op)) => run.push(Operation { op, op_span, operand }),
        (ExprKind::Binary(_, run), Infix::Binary(op)) => run.push(Operation { op, op_span, operand }),
        _ => unreachable!("a run holds operators of one level"),
    }
    Expr { span, ..left }
}

impl<'a> Parser<'a> {
    pub(crate) fn expression(self, input: &'a str) -> Parsed<'a, Expr> {
        self.operand(input, Level::Or)
    }

    /// An expression whose operators are all at `least` or tighter.
    pub(crate) fn operand(self, input: &'a str, least: Level) -> Parsed<'a, Expr> {
        let prefix = match input.as_bytes() {
            [b'-', ..] => Some((UnaryOp::Neg, Level::Prefix)),
            [b'+', ..] => Some((UnaryOp::Plus, Level::Prefix)),
            [b'~', ..] => Some((UnaryOp::Invert, Level::Prefix)),
            [b'n', ..] if least <= Level::Not && keyword(input, "not").is_some() => Some((UnaryOp::Not, Level::Not)),
            _ => None,
        };
        let (rest, left) = match prefix {
            Some((op, level)) => {
                let (rest, operand) = self.deeper(input)?.operand(blank(&input[op.spelling().len()..]), level)?;
                (rest, Expr { kind: ExprKind::Unary(op, Box::new(operand)), span: self.span(input, rest) })
            }
            None => self.postfix(input)?,
        };
        self.operators(left, rest, least)
    }

    /// The operators that follow `left`.
    pub(crate) fn operators(self, mut left: Expr, mut input: &'a str, least: Level) -> Parsed<'a, Expr> {
        let mut run = None;
        loop {
            let at = self.skip(input);
            let Some((op, length)) = infix(at).filter(|(op, _)| op.levels().0 >= least) else {
                return Ok((input, left));
            };
            let (level, operand_level) = op.levels();
            let (op_span, after) = (self.span_of(at, length), &at[length..]);
            let spaced_as_sign = at.len() < input.len() && blank(after).len() == after.len() && !after.is_empty();
            if level == Level::Sum && self.layout == Layout::Brackets && spaced_as_sign {
                return Err(ambiguous_sign(op_span, &at[..1]));
            }
            if run == Some(Level::Compare)
                && level == Level::Compare
                && (matches!(op, Infix::In(_)) || matches!(left.kind, ExprKind::In { .. }))
            {
                return Err(hinted(
                    op_span,
                    "`in` does not chain with other comparisons",
                    "put one of them in parentheses",
                ));
            }
            if level == Level::Range {
                self.check_range(op_span, after, run == Some(level))?;
            }
            let inner = if level == Level::Power { self.deeper(at)? } else { self };
            let (rest, operand) = inner.operand(blank(after), operand_level)?;
            left = join(left, run == Some(level), op, op_span, operand);
            (input, run) = (rest, Some(level));
        }
    }

    fn check_range(self, op_span: Span, after: &'a str, second: bool) -> Result<(), Failure> {
        if second {
            return Err(hinted(op_span, "a range has no step", "write `range(start, stop, step)`"));
        }
        if blank(after).starts_with([']', ',']) {
            return Err(hinted(op_span, "this range has no end", "a slice to the end is written `x[a:]`"));
        }
        Ok(())
    }

    /// A value without prefix or suffix.
    pub(crate) fn atom(self, input: &'a str) -> Parsed<'a, Expr> {
        match input.as_bytes() {
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(input),
            [b'(', ..] => self.parenthesised(input),
            [b'[', ..] => self.list(input),
            [b'{', ..] => self.braced(input),
            [b'"' | b'\'' | b'f' | b'r', ..] if opening(input).is_ok() => self.string(input),
            _ => self.worded(input),
        }
    }

    /// A name, a constant, an `if`, a `try` or a lambda of one parameter.
    fn worded(self, input: &'a str) -> Parsed<'a, Expr> {
        let (rest, name) = word(input).map_err(|_| self.missing_value(input))?;
        let span = self.span(input, rest);
        let kind = match name {
            "true" => ExprKind::Bool(true),
            "false" => ExprKind::Bool(false),
            "none" => ExprKind::None,
            "if" => return self.conditional(input),
            "try" => return self.attempt(input, rest),
            _ if RESERVED.contains(&name) => {
                return Err(hinted(
                    span,
                    format!("`{name}` is reserved, and has no meaning yet"),
                    "use `if … else if …`",
                ));
            }
            _ if is_keyword(name) => return Err(self.missing_value(input)),
            _ if self.skip(rest).starts_with("=>") => {
                let param = Param { name: Ident { name: name.into(), span }, default: None };
                return self.lambda(input, vec![param], self.skip(rest));
            }
            _ => ExprKind::Name(name.into()),
        };
        Ok((rest, Expr { kind, span }))
    }

    /// The rest of a lambda that began at `start`, from its arrow.
    pub(crate) fn lambda(self, start: &'a str, params: Vec<Param>, arrow: &'a str) -> Parsed<'a, Expr> {
        let (rest, body) = self.deeper(arrow)?.function_value(&arrow[2..])?;
        let span = self.span(start, rest);
        Ok((rest, Expr { kind: ExprKind::Lambda(Rc::new(Function { name: None, params, body, span })), span }))
    }

    /// The body after `=>`, or after the `=` of `f(x) =`.
    pub(crate) fn function_value(self, input: &'a str) -> Parsed<'a, Block> {
        let (rest, value) = Parser { in_loop: false, in_function: true, ..self }.expression(blank(input))?;
        let span = value.span;
        Ok(match value.kind {
            ExprKind::Block(block) => (rest, block),
            _ => (rest, Block { stmts: vec![Stmt::of(value)], span }),
        })
    }

    /// The rest of a `try` that began at `start`.
    fn attempt(self, start: &'a str, input: &'a str) -> Parsed<'a, Expr> {
        let (rest, body) = self.body(input)?;
        let after = keyword(blank(rest), "catch").ok_or_else(|| self.unexpected(blank(rest), "`catch`"))?;
        let (after, message) = match word(space(after)) {
            Ok(_) => self.name(space(after), "a name for the message").map(|(rest, name)| (rest, Some(name)))?,
            Err(_) => (after, None),
        };
        let (rest, handler) = self.body(after)?;
        Ok((rest, Expr { kind: ExprKind::Try(Box::new(Try { body, message, handler })), span: self.span(start, rest) }))
    }

    fn conditional(self, start: &'a str) -> Parsed<'a, Expr> {
        let mut branches = Vec::new();
        let mut input = start;
        let (rest, otherwise) = loop {
            let (rest, condition) = self.deeper(input)?.expression(self.skip(&input["if".len()..]))?;
            let (rest, block) = self.body(rest)?;
            branches.push((condition, block));
            let Some(after) = keyword(blank(rest), "else") else { break (rest, None) };
            input = blank(after);
            if keyword(input, "if").is_none() {
                let (rest, block) = self.body(after)?;
                break (rest, Some(block));
            }
        };
        Ok((rest, Expr { kind: ExprKind::If(Box::new(If { branches, otherwise })), span: self.span(start, rest) }))
    }
}

fn ambiguous_sign(span: Span, sign: &str) -> Failure {
    let message = format!("this `{sign}` could be a sign or an operator: is a comma missing?");
    hinted(span, message, format!("write `[a, {sign}b]` for two items, or `[a {sign} b]` for one"))
}
