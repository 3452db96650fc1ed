//! Expressions other than calls and index notation.

use sumac_array::{C128, Result, Scalar, error};
use sumac_runtime::{Value, stack};
use sumac_syntax::ast::*;

use super::Compiler;
use super::stmt::Use;
use super::walk::makes_column;
use crate::bytecode::{Detail, Instr, ListArgument, Op, Reg, flag};

/// Longer brackets of literals are an array wherever they stand, so that they take no registers.
const LONGEST_LISTED_LITERAL: usize = 64;

/// The value of a number, text or `none` as it is written, sign included.
pub fn literal(expr: &Expr) -> Option<Value> {
    Some(match &expr.kind {
        ExprKind::Int(value) => {
            Value::from_scalar(i64::try_from(*value).map_or(Scalar::U64(*value), Scalar::I64), true)
        }
        ExprKind::Float(value) => Value::weak_float(*value),
        ExprKind::Imaginary(value) => Value::from_scalar(Scalar::C128(C128::new(0.0, *value)), true),
        ExprKind::Bool(value) => Value::Bool(*value),
        ExprKind::None => Value::None,
        ExprKind::Text(text) => Value::from(&**text),
        ExprKind::Unary(UnaryOp::Neg, operand) => match operand.kind {
            ExprKind::Int(value) => Value::weak_int(0i64.checked_sub_unsigned(value)?),
            ExprKind::Float(value) => Value::weak_float(-value),
            _ => return None,
        },
        _ => return None,
    })
}

/// The array that brackets of nothing but literals make. Ragged ones are left to fail when they run.
fn literal_array(expr: &Expr) -> Option<Value> {
    let items: Option<Vec<Value>> = match &expr.kind {
        ExprKind::List(items) => items.iter().map(|item| literal_array(&item.value).filter(|_| !item.spread)).collect(),
        ExprKind::Matrix(rows) => {
            rows.iter().map(|row| stack(&row.iter().map(literal).collect::<Option<Vec<_>>>()?).ok()).collect()
        }
        _ => return literal(expr),
    };
    stack(&items?).and_then(Value::computed).ok()
}

pub fn column_flag(operand: &Expr, flag: u16) -> u16 {
    if makes_column(operand) { flag } else { 0 }
}

/// The instruction for an operator, without its registers.
pub fn binary_instr(op: BinaryOp, right: &Expr) -> Instr {
    let code = match op {
        BinaryOp::Add => Op::Add,
        BinaryOp::Sub => Op::Sub,
        BinaryOp::Mul => Op::Mul,
        BinaryOp::Div => Op::Div,
        BinaryOp::FloorDiv => Op::FloorDiv,
        BinaryOp::Mod => Op::Mod,
        _ => Op::Binary,
    };
    let negated = op == BinaryOp::Pow && matches!(right.kind, ExprKind::Unary(UnaryOp::Neg, _));
    Instr::new(code, 0, 0, 0, 0).flagged(op as u16 | if negated { flag::NEGATED } else { 0 })
}

/// Empty if nothing is spread.
pub fn spread_marks(marks: impl Iterator<Item = bool>) -> Vec<bool> {
    let marks: Vec<bool> = marks.collect();
    if marks.contains(&true) { marks } else { Vec::new() }
}

impl Compiler<'_> {
    /// The register that holds the value. The caller releases it.
    pub fn expr(&mut self, expr: &Expr) -> Result<Reg> {
        self.expr_to(expr, None)
    }

    pub fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Reg>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// A wanted register is written last, so the expression may read it.
    pub fn expr_to(&mut self, expr: &Expr, wanted: Option<Reg>) -> Result<Reg> {
        let span = expr.span;
        if let Some(reg) = self.reuse_hoisted(expr)? {
            return Ok(self.code.deliver(reg, wanted, span));
        }
        if let Some(value) = literal(expr) {
            return Ok(self.code.constant(value, wanted, span));
        }
        Ok(match &expr.kind {
            ExprKind::Name(name) => {
                self.check_not_left(name, span)?;
                let reg = self.read(name, span);
                self.code.deliver(reg, wanted, span)
            }
            ExprKind::Format(parts) => self.format(parts, wanted, span)?,
            ExprKind::List(_) | ExprKind::Matrix(_) | ExprKind::Comprehension(_) => {
                self.brackets(expr, None, wanted)?
            }
            ExprKind::Tuple(items) => {
                let operands = self.exprs(items.iter().map(|item| &item.value))?;
                let spread = spread_marks(items.iter().map(|item| item.spread));
                self.code.collect(Op::Tuple, &operands, Detail::Items { spread, argument: None }, wanted, span)
            }
            ExprKind::Record(fields) => {
                let operands = self.exprs(fields.iter().map(|field| &field.1))?;
                let names = fields.iter().map(|field| field.0.name.clone()).collect();
                self.code.collect(Op::Record, &operands, Detail::Fields(names), wanted, span)
            }
            ExprKind::Lambda(function) => self.function(function, wanted)?,
            ExprKind::Unary(op, operand) => {
                if *op == UnaryOp::Neg && matches!(operand.kind, ExprKind::Int(_)) {
                    return Err(self.fail(error!("this integer does not fit in i64"; "write it as a float"), span));
                }
                let b = self.expr(operand)?;
                let a = self.code.result(&[b], wanted);
                let code = if *op == UnaryOp::Neg { Op::Negate } else { Op::Unary };
                self.code.emit(Instr::new(code, a, b, 0, 0).flagged(*op as u16), span);
                a
            }
            ExprKind::Binary(first, rest) => self.binary(first, rest, wanted)?,
            ExprKind::Compare(first, rest) => self.comparisons(first, rest, wanted)?,
            ExprKind::In { item, container, negated } => {
                let (op, operands) = match &container.kind {
                    ExprKind::Range(start, end) => (Op::InRange, self.exprs([&**item, start, end])?),
                    _ => (Op::In, self.exprs([&**item, container])?),
                };
                let (a, end) = (self.code.result(&operands, wanted), operands.get(2).copied().unwrap_or(0));
                let flags = if *negated { flag::NEGATED } else { 0 };
                self.code.emit(Instr::new(op, a, operands[0], operands[1], end).flagged(flags), span);
                a
            }
            ExprKind::And(operands) | ExprKind::Or(operands) => {
                let (result, last) = self.short_circuit(operands, matches!(expr.kind, ExprKind::Or(_)))?;
                self.code.emit(Instr::new(Op::CheckBool, 0, result, 0, 0), last);
                self.code.deliver(result, wanted, span)
            }
            ExprKind::Range(start, end) => {
                let (b, c) = (self.expr(start)?, self.expr(end)?);
                let a = self.code.result(&[b, c], wanted);
                self.code.emit(Instr::new(Op::Range, a, b, c, 0), span);
                a
            }
            ExprKind::Postfix(head, suffixes) => self.postfix(head, suffixes, wanted)?,
            ExprKind::If(_) | ExprKind::Try(_) | ExprKind::Block(_) => {
                let result = self.code.result(&[], wanted);
                self.expr_for(expr, Use::Into(result))?;
                result
            }
            ExprKind::Reduce(reduce) => self.reduction(reduce, wanted, span)?,
            _ => unreachable!("literals are handled above"),
        })
    }

    fn binary(&mut self, first: &Expr, rest: &[Operation<BinaryOp>], wanted: Option<Reg>) -> Result<Reg> {
        let mut left = self.expr(first)?;
        let mut left_column = column_flag(first, flag::LEFT_COLUMN);
        for (at, next) in rest.iter().enumerate() {
            let (right, right_column) = (self.expr(&next.operand)?, column_flag(&next.operand, flag::RIGHT_COLUMN));
            let a = self.code.result(&[left, right], wanted.filter(|_| at + 1 == rest.len()));
            let pattern = binary_instr(next.op, &next.operand).flagged(left_column | right_column);
            self.code.emit(Instr { a, b: left, c: right, ..pattern }, next.op_span);
            left = a;
            if right_column != 0 {
                left_column = flag::LEFT_COLUMN;
            }
        }
        Ok(left)
    }

    fn comparisons(&mut self, first: &Expr, rest: &[Operation<CompareOp>], wanted: Option<Reg>) -> Result<Reg> {
        let (mut left, mut left_expr) = (self.expr(first)?, first);
        let mut all = None;
        for (at, next) in rest.iter().enumerate() {
            let is_last = at + 1 == rest.len();
            let right = self.expr(&next.operand)?;
            let columns = column_flag(left_expr, flag::LEFT_COLUMN) | column_flag(&next.operand, flag::RIGHT_COLUMN);
            let mut result = self.code.result(&[left], wanted.filter(|_| rest.len() == 1));
            let compare = Instr::new(Op::Compare, result, left, right, 0).flagged(next.op as u16 | columns);
            self.code.emit(compare, next.op_span);
            if let Some(earlier) = all {
                let both = self.code.result(&[earlier, result], wanted.filter(|_| is_last));
                let flags = BinaryOp::BitAnd as u16 | flag::LEFT_COLUMN | flag::RIGHT_COLUMN;
                self.code.emit(Instr::new(Op::Binary, both, earlier, result, 0).flagged(flags), next.op_span);
                result = both;
            }
            (all, left, left_expr) = (Some(result), right, &next.operand);
        }
        self.code.release(left);
        Ok(all.unwrap_or(left))
    }

    fn format(&mut self, parts: &[FormatPart], wanted: Option<Reg>, span: Span) -> Result<Reg> {
        let (mut operands, mut reprs) = (Vec::new(), Vec::new());
        for part in parts {
            let (value, spec, repr) = match part {
                FormatPart::Text(text) => (self.code.constant(Value::from(&**text), None, span), &[][..], false),
                FormatPart::Field { value, spec, repr } => (self.expr(value)?, &spec[..], *repr),
            };
            let spec = match spec {
                [] => self.code.constant(Value::None, None, span),
                [FormatPart::Text(text)] => self.code.constant(Value::from(&**text), None, span),
                _ => self.format(spec, None, span)?,
            };
            operands.extend([value, spec]);
            reprs.push(repr);
        }
        Ok(self.code.collect(Op::Format, &operands, Detail::Format(reprs), wanted, span))
    }

    /// An expression that, if it is brackets, may stay a list because of the function that it is passed to.
    pub fn brackets(&mut self, expr: &Expr, passed: Option<(Reg, ListArgument)>, wanted: Option<Reg>) -> Result<Reg> {
        let span = expr.span;
        let may_be_listed = match &expr.kind {
            ExprKind::List(items) => passed.is_some() && items.len() <= LONGEST_LISTED_LITERAL,
            ExprKind::Matrix(_) | ExprKind::Comprehension(_) => false,
            _ => return self.expr_to(expr, wanted),
        };
        if !may_be_listed && let Some(array) = literal_array(expr) {
            return Ok(self.code.constant(array, wanted, span));
        }
        let (operands, spread): (Vec<Reg>, _) = match &expr.kind {
            ExprKind::List(items) => {
                let inner = passed.clone().map(|(callee, place)| (callee, ListArgument { nested: true, ..place }));
                let regs = items.iter().map(|item| self.brackets(&item.value, inner.clone(), None));
                (regs.collect::<Result<_>>()?, spread_marks(items.iter().map(|item| item.spread)))
            }
            ExprKind::Matrix(rows) => (rows.iter().map(|row| self.matrix_row(row)).collect::<Result<_>>()?, Vec::new()),
            ExprKind::Comprehension(comprehension) => {
                let items = self.code.collect(Op::Tuple, &[], Detail::None, None, span);
                let flags = if comprehension.tuple { 0 } else { flag::GATHERED };
                let push = Instr::new(Op::Push, items, 0, 0, 0).flagged(flags);
                self.clauses(&comprehension.clauses, &comprehension.element, push)?;
                let result = match comprehension.tuple {
                    true => self.code.collect(Op::Tuple, &[items], Detail::None, wanted, span),
                    false => self.list(&[items], Vec::new(), passed, wanted, span),
                };
                let pc = self.code.here() - 1;
                self.code.proto.code[pc].flags |= flag::GATHERED;
                return Ok(result);
            }
            _ => unreachable!("only brackets come this far"),
        };
        let passed = passed.filter(|_| !matches!(expr.kind, ExprKind::Matrix(_)));
        Ok(self.list(&operands, spread, passed, wanted, span))
    }

    fn list(
        &mut self,
        items: &[Reg],
        spread: Vec<bool>,
        passed: Option<(Reg, ListArgument)>,
        wanted: Option<Reg>,
        span: Span,
    ) -> Reg {
        let (callee, argument) = passed.unzip();
        let callee = callee.unwrap_or_else(|| self.code.constant(Value::None, None, span));
        let group = self.code.group(items, Detail::Items { spread, argument });
        let result = self.code.result(items, wanted);
        self.code.emit(Instr::new(Op::List, result, callee, 0, group), span);
        result
    }

    fn matrix_row(&mut self, row: &[Expr]) -> Result<Reg> {
        let operands = self.exprs(row)?;
        let span = row.first().zip(row.last()).map_or(Span::default(), |(first, last)| first.span.to(last.span));
        let result = self.list(&operands, Vec::new(), None, None, span);
        let pc = self.code.here() - 1;
        self.code.proto.code[pc].flags |= flag::ROW;
        Ok(result)
    }

    fn clauses(&mut self, clauses: &[Clause], element: &Expr, push: Instr) -> Result<()> {
        match clauses.split_first() {
            Some((Clause::For(target, over), rest)) => {
                self.for_loop(target, over, &mut |this| this.clauses(rest, element, push))
            }
            Some((Clause::If(condition), rest)) => {
                let skips = self.jump_if(condition, false)?;
                self.clauses(rest, element, push)?;
                self.code.land(skips);
                Ok(())
            }
            None => {
                let item = self.expr(element)?;
                self.code.release(item);
                self.code.emit(Instr { b: item, ..push }, element.span);
                Ok(())
            }
        }
    }
}
