//! Lines that start with `+` or `-`, which would drop a part of a formula that was meant to go on.

use crate::ast::*;
use crate::lexical::{NEWLINE, blank};
use crate::parser::{Failure, Parser, hinted};

/// What to write when a line starts with a sign.
pub const CONTINUATION_HINT: &str = "to go on with a formula, end the line before with the operator, or put all of it \
     in parentheses; for a statement of its own, write `(-x)`";

/// What a statement ends in, as far as an operator could follow it.
#[derive(PartialEq)]
enum Ending {
    /// Nothing that has a value.
    Closed,
    /// A value that the statement keeps, or that may be there only for its effects.
    Open,
    /// A value that would be lost, or a `return` that would leave the next line unreached.
    Dangling,
}

fn ending(stmt: &Stmt) -> Ending {
    match &stmt.kind {
        StmtKind::Expr(value) => match &value.kind {
            ExprKind::If(choice) if choice.otherwise.is_none() => Ending::Closed,
            ExprKind::If(_) | ExprKind::Try(_) | ExprKind::Block(_) | ExprKind::And(_) | ExprKind::Or(_) => {
                Ending::Open
            }
            _ if ends_in_call(value) => Ending::Open,
            _ => Ending::Dangling,
        },
        StmtKind::Return(_) => Ending::Dangling,
        StmtKind::Assign { .. } | StmtKind::Update { .. } | StmtKind::Define { .. } | StmtKind::UpdatePart { .. } => {
            Ending::Open
        }
        // `f(x) = …` starts with its name.
        StmtKind::Function(function) if function.name.iter().any(|name| name.span.start == stmt.span.start) => {
            Ending::Open
        }
        StmtKind::Command(Command::Time(inner) | Command::Mute(inner) | Command::Explain(inner)) => ending(inner),
        _ => Ending::Closed,
    }
}

fn ends_in_call(value: &Expr) -> bool {
    let ExprKind::Postfix(_, suffixes) = &value.kind else { return false };
    matches!(suffixes.last(), Some(Suffix { kind: SuffixKind::Call(_) | SuffixKind::Method(..), .. }))
}

impl Parser<'_> {
    /// Looks at the statement `next`, which `rest` follows. `-x` may be a block's result; what is spaced or indented as
    /// an operator, or would have no use, is refused. After a call, only running it tells whether a value is lost.
    pub(crate) fn check_continuation(self, previous: &mut Stmt, next: &Stmt, rest: &str) -> Result<(), Failure> {
        let text = &self.source[next.span.range()];
        if !text.starts_with(['+', '-']) || previous.semicolon || ending(previous) == Ending::Closed {
            return Ok(());
        }
        let rest = blank(blank(rest).trim_start_matches(';'));
        let is_result = text.starts_with('-')
            && blank(&text[1..]).len() + 1 == text.len()
            && (rest.is_empty() || rest.starts_with('}'))
            && self.column(next) <= self.column(previous);
        if !is_result || ending(previous) == Ending::Dangling {
            let sign = Span { start: next.span.start, end: next.span.start + 1 };
            let message = format!("this `{}` starts a new statement, so the line before does not go on", &text[..1]);
            return Err(hinted(sign, message, CONTINUATION_HINT));
        }
        previous.before_sign = true;
        Ok(())
    }

    fn column(self, stmt: &Stmt) -> usize {
        self.source[..stmt.span.start as usize].rsplit(NEWLINE).next().map_or(0, |line| line.chars().count())
    }
}
