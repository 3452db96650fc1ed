//! Suffixes: calls, methods, fields and subscripts.

use sumac_array::Result;
use sumac_syntax::ast::*;

use super::Compiler;
use super::expr::{column_flag, spread_marks};
use crate::bytecode::{CallSite, Detail, Instr, ListArgument, Op, Reg, Selector, Sub, flag};

impl Compiler<'_> {
    /// The name and arguments of a call, with plain positional arguments, of a name that nothing shadows.
    pub fn library_call<'e>(&self, head: &'e Expr, suffix: &'e Suffix) -> Option<(&'e str, &'e [Arg])> {
        let (ExprKind::Name(name), SuffixKind::Call(args)) = (&head.kind, &suffix.kind) else { return None };
        let is_plain = args.iter().all(|arg| arg.name.is_none() && !arg.spread);
        (is_plain && self.is_unshadowed(name)).then_some((name, args))
    }

    pub fn postfix(&mut self, head: &Expr, suffixes: &[Suffix], wanted: Option<Reg>) -> Result<Reg> {
        let (start, done) = match suffixes.first().and_then(|suffix| self.by_names(head, suffix).transpose()) {
            Some(start) => (start?, 1),
            None => {
                let (reads, start) = (self.code.early_reads.len(), self.expr(head)?);
                // `norm = norm(x)` hides a function, and updates nothing.
                if let (ExprKind::Name(_), [Suffix { kind: SuffixKind::Call(_), .. }, ..]) = (&head.kind, suffixes) {
                    self.code.early_reads.truncate(reads);
                }
                (start, 0)
            }
        };
        self.suffixes(start, head, suffixes, done, wanted)
    }

    /// Applies the suffixes after the first `done`, whose result is in `value`.
    pub fn suffixes(
        &mut self,
        mut value: Reg,
        head: &Expr,
        suffixes: &[Suffix],
        done: usize,
        wanted: Option<Reg>,
    ) -> Result<Reg> {
        for (at, suffix) in suffixes.iter().enumerate().skip(done) {
            let (span, wanted) = (head.span.to(suffix.span), wanted.filter(|_| at + 1 == suffixes.len()));
            value = match &suffix.kind {
                SuffixKind::Call(args) => {
                    let name = if let (0, ExprKind::Name(name)) = (at, &head.kind) { Some(name.clone()) } else { None };
                    self.call(value, Vec::new(), args, CallSite { callee: name, ..CallSite::default() }, wanted, span)?
                }
                SuffixKind::Method(name, args) => {
                    let (callee, group) =
                        (self.code.temporary(), self.code.group(&[], Detail::Method(name.name.clone())));
                    self.code.emit(Instr::new(Op::Method, callee, value, 0, group), name.span);
                    let site = CallSite { method: Some(name.name.clone()), ..CallSite::default() };
                    self.call(callee, vec![value], args, site, wanted, span)?
                }
                SuffixKind::Field(name) => {
                    self.select(value, Selector::Field(name.name.clone()), &[], wanted, name.span)
                }
                SuffixKind::Index(subscripts) => {
                    let mut operands = Vec::new();
                    let subscripts = self.subscripts(subscripts, &mut operands)?;
                    self.select(value, Selector::Subscripts(subscripts), &operands, wanted, span)
                }
            };
        }
        Ok(self.code.deliver(value, wanted, head.span))
    }

    pub fn call(
        &mut self,
        callee: Reg,
        mut operands: Vec<Reg>,
        args: &[Arg],
        mut site: CallSite,
        wanted: Option<Reg>,
        span: Span,
    ) -> Result<Reg> {
        site.spread = spread_marks(operands.iter().map(|_| false).chain(args.iter().map(|arg| arg.spread)));
        site.names = args.iter().flat_map(|arg| &arg.name).map(|name| name.name.clone()).collect();
        site.plain = site.spread.is_empty() && site.names.is_empty() && site.method.is_none();
        for arg in args {
            let name = arg.name.as_ref().map(|name| name.name.clone());
            let place = ListArgument { position: operands.len(), name, nested: false };
            operands.push(self.brackets(&arg.value, Some((callee, place)), None)?);
        }
        let columns = match args {
            [left, right] if site.method.is_none() => {
                column_flag(&left.value, flag::LEFT_COLUMN) | column_flag(&right.value, flag::RIGHT_COLUMN)
            }
            _ => flag::LEFT_COLUMN | flag::RIGHT_COLUMN,
        };
        let group = self.code.group(&operands, Detail::Call(site));
        self.code.release(callee);
        let result = self.code.result(&operands, wanted);
        self.code.emit(Instr::new(Op::Call, result, callee, 0, group).flagged(columns), span);
        Ok(result)
    }

    fn select(&mut self, base: Reg, selector: Selector, operands: &[Reg], wanted: Option<Reg>, span: Span) -> Reg {
        self.code.release(base);
        let result = self.code.result(operands, wanted);
        let subscripts = if let Selector::Subscripts(subscripts) = &selector { &subscripts[..] } else { &[] };
        let instr = match subscripts {
            [Sub::Value] => Instr::new(Op::Get1, result, base, operands[0], 0),
            [Sub::Value, Sub::Value] => Instr::new(Op::Get2, result, base, operands[0], operands[1]),
            _ => Instr::new(Op::Get, result, base, 0, self.code.group(operands, Detail::Path(vec![selector]))),
        };
        self.code.emit(instr, span);
        result
    }

    /// Adds the subscripts' registers to `operands`.
    pub fn subscripts(&mut self, subscripts: &[Subscript], operands: &mut Vec<Reg>) -> Result<Vec<Sub>> {
        self.in_subscript += 1;
        let subscripts = subscripts.iter().map(|subscript| self.subscript(subscript, operands)).collect();
        self.in_subscript -= 1;
        subscripts
    }

    pub fn subscript(&mut self, subscript: &Subscript, operands: &mut Vec<Reg>) -> Result<Sub> {
        Ok(match subscript {
            Subscript::Expr(expr) if self.depends_on_index(expr) => self.index_subscript(expr, operands)?,
            Subscript::Expr(expr) => {
                operands.push(self.expr(expr)?);
                Sub::Value
            }
            Subscript::Slice { start, stop, step, .. } => {
                let written = [start, stop, step].into_iter().flatten().map(|part| &**part);
                operands.extend(self.exprs(written.clone())?);
                let strict = written.into_iter().any(|part| self.depends_on_index(part));
                Sub::Slice { parts: [start, stop, step].map(Option::is_some), strict }
            }
            Subscript::Ellipsis(_) => Sub::Ellipsis,
        })
    }
}
