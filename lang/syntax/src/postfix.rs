//! What follows a value: calls, subscripts and fields, and the reducers that look like them.

use std::collections::HashSet;

use crate::ast::*;
use crate::expression::Level;
use crate::lexical::{blank, equals_sign, is_keyword, is_name_start, keyword, word};
use crate::parser::{Failure, Layout, Parsed, Parser, error, hinted};

/// Brackets with at least one `i in a..b`, which only a definition or a partial update may have.
pub(crate) struct Bound {
    pub subscripts: Vec<PartSubscript>,
    pub span: Span,
}

/// Refuses the second use of a name.
pub(crate) fn distinct<'n>(names: impl Iterator<Item = &'n Ident>, what: &str) -> Result<(), Failure> {
    let mut seen = HashSet::new();
    for ident in names {
        if !seen.insert(&ident.name) {
            return Err(error(ident.span, format!("{what} `{}` is given twice", ident.name.escape_debug())));
        }
    }
    Ok(())
}

/// The indices that brackets bind, left of `:=` or after a reducer.
pub(crate) fn binders(subscripts: Vec<PartSubscript>, hint: &str) -> Result<Vec<Binder>, Failure> {
    let binder = |subscript| match subscript {
        PartSubscript::Bound(binder) => Ok(binder),
        PartSubscript::Plain(Subscript::Expr(Expr { kind: ExprKind::Name(name), span })) => {
            Ok(Binder { name: Ident { name, span }, range: None })
        }
        PartSubscript::Plain(Subscript::Expr(Expr { kind: ExprKind::In { container, .. }, .. })) => {
            Err(hinted(container.span, "an index runs over a range", "write `i in a..b`, which leaves `b` out"))
        }
        PartSubscript::Plain(
            Subscript::Expr(Expr { span, .. }) | Subscript::Slice { span, .. } | Subscript::Ellipsis(span),
        ) => Err(hinted(span, "expected the name of an index", hint)),
    };
    let binders = subscripts.into_iter().map(binder).collect::<Result<Vec<_>, _>>()?;
    distinct(binders.iter().map(|binder| &binder.name), "the index")?;
    Ok(binders)
}

fn apply(base: Expr, suffixes: Vec<Suffix>) -> Expr {
    match suffixes.last() {
        Some(last) => Expr { span: base.span.to(last.span), kind: ExprKind::Postfix(Box::new(base), suffixes) },
        None => base,
    }
}

pub(crate) fn misplaced_binder(bound: &Bound) -> Failure {
    let hint = "write `y[i in a..b] := …`, `y[i in a..b] = …` or `sum[k in a..b](…)`; a slice is `x[a:b]`";
    hinted(bound.span, "an index can be bound only left of `:=` or `=`, or by a reducer", hint)
}

impl<'a> Parser<'a> {
    pub(crate) fn postfix(self, input: &'a str) -> Parsed<'a, Expr> {
        match self.postfix_or_bound(input)? {
            (rest, (value, None)) => Ok((rest, value)),
            (rest, (value, Some(bound))) if rest.starts_with('(') => {
                let names: Vec<_> = Reducer::ALL.iter().map(|reducer| reducer.spelling()).collect();
                let span = value.span.to(bound.span);
                Err(hinted(span, "this is not a reducer", format!("the reducers are {}", names.join(", "))))
            }
            (_, (_, Some(bound))) => Err(misplaced_binder(&bound)),
        }
    }

    /// A value with its suffixes. It stops after brackets that bind an index, and returns those apart.
    pub(crate) fn postfix_or_bound(self, start: &'a str) -> Parsed<'a, (Expr, Option<Bound>)> {
        let (mut input, mut base) = self.atom(start)?;
        let mut suffixes = Vec::new();
        loop {
            let at = self.skip(input);
            let spaced = at.len() < input.len();
            let (rest, kind) = match at.as_bytes() {
                [b'(' | b'[', ..] if spaced && suffixes.is_empty() && self.stands_alone(&base) => break,
                [b'(', ..] => {
                    let (rest, args) = self.arguments(at)?;
                    (rest, SuffixKind::Call(args))
                }
                [b'[', ..] => {
                    let (rest, subscripts) = self.subscripts(at)?;
                    let reducer = Reducer::from_spelling(&start[..start.len() - input.len()]);
                    if let Some(reducer) = reducer.filter(|_| self.skip(rest).starts_with('(')) {
                        (input, base) = self.reduction(start, reducer, subscripts, self.skip(rest))?;
                        continue;
                    }
                    if subscripts.iter().any(|subscript| matches!(subscript, PartSubscript::Bound(_))) {
                        let bound = Bound { subscripts, span: self.span(at, rest) };
                        return Ok((rest, (apply(base, suffixes), Some(bound))));
                    }
                    let plain = subscripts.into_iter().filter_map(|subscript| match subscript {
                        PartSubscript::Plain(subscript) => Some(subscript),
                        PartSubscript::Bound(_) => None,
                    });
                    (rest, SuffixKind::Index(plain.collect()))
                }
                [b'.', ..] if blank(&at[1..]).is_empty() || blank(&at[1..]).starts_with(is_name_start) => {
                    self.member(at)?
                }
                _ => break,
            };
            suffixes.push(Suffix { kind, span: self.span(at, rest) });
            input = rest;
        }
        Ok((input, (apply(base, suffixes), None)))
    }

    /// Whether a bracket after a space starts something new, as in `[[1, 2] [3, 4]]`, where a comma is missing.
    fn stands_alone(self, value: &Expr) -> bool {
        self.layout == Layout::Brackets && !matches!(value.kind, ExprKind::Name(_))
    }

    /// `.field` or `.method(…)`, from the dot.
    fn member(self, dot: &'a str) -> Parsed<'a, SuffixKind> {
        let (rest, name) = self.label(blank(&dot[1..]), "a field's name")?;
        if !self.skip(rest).starts_with('(') {
            return Ok((rest, SuffixKind::Field(name)));
        }
        let (rest, args) = self.arguments(self.skip(rest))?;
        Ok((rest, SuffixKind::Method(name, args)))
    }

    fn reduction(
        self,
        start: &'a str,
        reducer: Reducer,
        indices: Vec<PartSubscript>,
        open: &'a str,
    ) -> Parsed<'a, Expr> {
        let name = reducer.spelling();
        let indices = binders(indices, &format!("write `{name}[k](…)`, or with a range, `{name}[k in a..b](…)`"))?;
        if let (Reducer::ArgMax | Reducer::ArgMin, Some(second)) = (reducer, indices.get(1)) {
            return Err(error(second.name.span, format!("`{name}` takes one index")));
        }
        let (rest, body) = self.inside(open, Layout::Parentheses)?.expression(blank(&open[1..]))?;
        let rest = self.close(
            blank(rest).strip_prefix(',').filter(|r| blank(r).starts_with(')')).unwrap_or(rest),
            open,
            ')',
            "`)`",
        )?;
        Ok((
            rest,
            Expr { kind: ExprKind::Reduce(Box::new(Reduce { reducer, indices, body })), span: self.span(start, rest) },
        ))
    }

    /// The arguments of a call, from its `(`.
    pub(crate) fn arguments(self, open: &'a str) -> Parsed<'a, Vec<Arg>> {
        let (rest, (args, _)) = self.round_items(open)?;
        if let Some(pair) = args.windows(2).find(|pair| pair[0].name.is_some() && pair[1].name.is_none()) {
            let hint = "move it before the named ones, or give its name too";
            return Err(hinted(pair[1].value.span, "an argument without a name follows a named one", hint));
        }
        distinct(args.iter().filter_map(|arg| arg.name.as_ref()), "the argument")?;
        Ok((rest, args))
    }

    /// What stands in `( )`, be it arguments, parameters or a tuple, and whether it has a comma.
    pub(crate) fn round_items(self, open: &'a str) -> Parsed<'a, (Vec<Arg>, bool)> {
        let inner = self.inside(open, Layout::Parentheses)?;
        let (mut rest, (mut args, comma)) = inner.separated(&open[1..], &[')'], |input| inner.argument(input))?;
        if keyword(rest, "for").is_some() {
            let (Some(Arg { name: None, value: element, spread: false }), false) = (args.pop(), comma) else {
                let message = "this comprehension needs parentheses of its own";
                return Err(hinted(self.span_of(rest, 3), message, "write `f(a, (g(k) for k in xs))`"));
            };
            let (after, clauses) = inner.clauses(rest)?;
            let span = element.span.to(self.span(after, after));
            let kind = ExprKind::Comprehension(Box::new(Comprehension { tuple: true, element, clauses }));
            args.push(Arg { name: None, value: Expr { kind, span }, spread: false });
            rest = after;
        }
        Ok((self.close(rest, open, ')', "`,` or `)`")?, (args, comma)))
    }

    fn argument(self, input: &'a str) -> Parsed<'a, Arg> {
        if let Ok((rest, name)) = word(input)
            && let Some(after) = equals_sign(blank(rest)).filter(|_| !is_keyword(name))
        {
            let name = Some(Ident { name: name.into(), span: self.span(input, rest) });
            let (rest, value) = self.expression(blank(after))?;
            return Ok((rest, Arg { name, value, spread: false }));
        }
        let (rest, Item { value, spread }) = self.item(input)?;
        Ok((rest, Arg { name: None, value, spread }))
    }

    fn subscripts(self, open: &'a str) -> Parsed<'a, Vec<PartSubscript>> {
        let inner = self.inside(open, Layout::Brackets)?;
        let (rest, (subscripts, _)) = inner.separated(&open[1..], &[']'], |input| inner.part_subscript(input))?;
        let rest = self.close(rest, open, ']', "`,` or `]`")?;
        if subscripts.is_empty() {
            return Err(hinted(self.span(open, rest), "these brackets hold no subscript", "`x[:]` selects everything"));
        }
        Ok((rest, subscripts))
    }

    fn part_subscript(self, input: &'a str) -> Parsed<'a, PartSubscript> {
        let Some(after) = word(input).ok().and_then(|(rest, _)| keyword(blank(rest), "in")) else {
            let (rest, subscript) = self.subscript(input)?;
            return Ok((rest, PartSubscript::Plain(subscript)));
        };
        let (_, name) = self.name(input, "the name of an index")?;
        let (rest, range) = self.operand(blank(after), Level::Range)?;
        let ExprKind::Range(start, end) = range.kind else {
            // A mask, as in `x[x in wanted]`.
            let (span, item) =
                (name.span.to(range.span), Box::new(Expr { kind: ExprKind::Name(name.name), span: name.span }));
            let test = Expr { kind: ExprKind::In { item, container: Box::new(range), negated: false }, span };
            let (rest, mask) = self.operators(test, rest, Level::Or)?;
            return Ok((rest, PartSubscript::Plain(Subscript::Expr(mask))));
        };
        Ok((rest, PartSubscript::Bound(Binder { name, range: Some(Box::new((*start, *end))) })))
    }

    fn subscript(self, input: &'a str) -> Parsed<'a, Subscript> {
        if let Some(rest) = input.strip_prefix("...") {
            return Ok((rest, Subscript::Ellipsis(self.span(input, rest))));
        }
        let (rest, start) =
            if input.starts_with(':') { (input, None) } else { self.expression(input).map(|(r, e)| (r, Some(e)))? };
        let start = match (blank(rest).starts_with(':'), start) {
            (false, Some(index)) => return Ok((rest, Subscript::Expr(index))),
            (_, start) => start.map(Box::new),
        };
        let (rest, stop) = self.slice_part(rest)?;
        let (rest, step) = self.slice_part(rest)?;
        Ok((rest, Subscript::Slice { start, stop, step, span: self.span(input, rest) }))
    }

    /// A `:` and the bound after it; either may be absent.
    fn slice_part(self, input: &'a str) -> Parsed<'a, Option<Box<Expr>>> {
        let Some(rest) = blank(input).strip_prefix(':') else { return Ok((input, None)) };
        if blank(rest).is_empty() || blank(rest).starts_with([':', ',', ']']) {
            return Ok((rest, None));
        }
        let (rest, bound) = self.expression(blank(rest))?;
        Ok((rest, Some(Box::new(bound))))
    }
}
