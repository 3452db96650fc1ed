//! Statements: blocks, branches and loops.

use sumac_array::{Result, error};
use sumac_runtime::Value;
use sumac_syntax::ast::*;

use super::Compiler;
use super::builder::{Exits, Role, Scoped};
use super::walk::target_names;
use super::zipping::Walk;
use crate::bytecode::{Detail, Instr, LoopExtent, Op, Reg, flag};

/// What becomes of a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Dropped,
    Returned,
    Into(Reg),
}

impl Compiler<'_> {
    pub fn block(&mut self, block: &Block, usage: Use) -> Result<()> {
        let Some((last, others)) = block.stmts.split_last() else {
            self.no_value(usage, block.span);
            return Ok(());
        };
        self.check_final_sign(&block.stmts, usage)?;
        others.iter().try_for_each(|stmt| self.stmt(stmt, Use::Dropped))?;
        self.stmt(last, usage)
    }

    /// Gives `none` where a value is wanted.
    pub fn no_value(&mut self, usage: Use, span: Span) {
        match usage {
            Use::Dropped => {}
            Use::Into(reg) => _ = self.code.constant(Value::None, Some(reg), span),
            Use::Returned => {
                let none = self.code.constant(Value::None, None, span);
                self.return_from(none, span);
            }
        }
    }

    pub fn return_from(&mut self, reg: Reg, span: Span) {
        self.code.release(reg);
        self.code.emit(Instr::new(Op::Return, 0, reg, 0, 0), span);
    }

    pub fn stmt(&mut self, stmt: &Stmt, usage: Use) -> Result<()> {
        let span = stmt.span;
        match &stmt.kind {
            StmtKind::Expr(expr) if stmt.before_sign && usage == Use::Dropped => {
                let reg = self.expr(expr)?;
                self.code.release(reg);
                self.code.emit(Instr::new(Op::Discard, 0, reg, 0, 0).flagged(flag::BEFORE_SIGN), expr.span);
            }
            StmtKind::Expr(expr) => return self.expr_for(expr, usage),
            StmtKind::Return(Some(expr)) => return self.expr_for(expr, Use::Returned),
            StmtKind::Return(None) => self.no_value(Use::Returned, span),
            StmtKind::Assign { targets, value } => match &targets[..] {
                [Target::Place(place)] => {
                    self.write_or_scatter(place, None, value, |this| this.assignment(targets, value))?
                }
                _ => self.assignment(targets, value)?,
            },
            StmtKind::Update { place, op, op_span, value } => {
                self.write_or_scatter(place, Some(*op), value, |this| this.update(place, *op, *op_span, value))?;
            }
            StmtKind::Function(function) => {
                let name = function.name.as_ref().expect("a function statement has a name");
                self.check_element_habit(name, function);
                let closure = self.function(function, None)?;
                self.assign_name(name, closure);
                self.code.release(closure);
            }
            StmtKind::Define { name, indices, body } => self.define(name, indices, body)?,
            StmtKind::UpdatePart { place, subscripts, op, body } => self.update_part(place, subscripts, *op, body)?,
            StmtKind::For { target, iterable, body } => {
                self.for_loop(target, iterable, &mut |this| this.body(body, Some(stmt), Use::Dropped))?;
            }
            StmtKind::While { condition, body } => self.while_loop(stmt, condition, body)?,
            StmtKind::Break | StmtKind::Continue => {
                self.leave_tries(span);
                self.leave_tape(span);
                let jump = self.code.jump(span);
                let Some(exits) = self.code.exits.last_mut() else {
                    return Err(self.fail(error!("there is no loop to leave here"), span));
                };
                if stmt.kind == StmtKind::Break { &mut exits.breaks } else { &mut exits.continues }.push(jump);
            }
            StmtKind::Command(_) => return Err(self.fail(error!("a command can stand only at the top level"), span)),
        }
        self.no_value(usage, span);
        Ok(())
    }

    /// `x(i) = v` in a loop over `i` is MATLAB's way to set an element.
    fn check_element_habit(&mut self, name: &Ident, function: &Function) {
        let is_loop_variable = |param: &Param| matches!(self.role(&param.name.name), Some(Role::LoopVariable));
        if name.span.start == function.span.start
            && !function.params.is_empty()
            && function.params.iter().all(is_loop_variable)
        {
            let warning = error!("this defines `{}` as a function", name.name; "to set an element, write brackets: `{}[i] = …`, counting from 0", name.name);
            self.warnings.push(self.fail(warning, name.span));
        }
    }

    pub fn expr_for(&mut self, expr: &Expr, usage: Use) -> Result<()> {
        match (&expr.kind, usage) {
            (ExprKind::If(choice), _) => self.choice(choice, usage, expr.span)?,
            (ExprKind::Try(attempt), _) => self.attempt(attempt, usage, expr.span)?,
            (ExprKind::Block(block), _) => self.block(block, usage)?,
            (_, Use::Into(reg)) => _ = self.expr_to(expr, Some(reg))?,
            (_, Use::Returned) => {
                let reg = self.expr(expr)?;
                self.return_from(reg, expr.span);
            }
            (kind, Use::Dropped) => {
                // A `try` may compute a value only to see whether that fails.
                let (reg, is_idle) = (self.expr(expr)?, self.code.tries.is_empty());
                if let (ExprKind::Postfix(..), Some(instr)) = (kind, self.code.proto.code.last_mut())
                    && instr.op == Op::Call
                    && is_idle
                {
                    instr.flags |= flag::DROPPED;
                }
                use ExprKind::{Binary, Compare, Range, Reduce, Unary};
                let is_operator = matches!(kind, Unary(..) | Binary(..) | Compare(..) | Range(..) | Reduce(_));
                self.code.release(reg);
                let flags = if is_operator && is_idle { flag::DROPPED } else { 0 };
                self.code.emit(Instr::new(Op::Discard, 0, reg, 0, 0).flagged(flags), expr.span);
            }
        }
        Ok(())
    }

    pub fn choice(&mut self, choice: &If, usage: Use, span: Span) -> Result<()> {
        let mut ends = Vec::new();
        let mut after_first_test = None;
        // The variables that every branch so far leaves assigned.
        let mut common: Option<Vec<Reg>> = None;
        let mut meet = |this: &Self| match &mut common {
            Some(common) => common.retain(|&reg| this.code.is_known(reg)),
            None => {
                common = Some(this.code.variables.values().copied().filter(|&reg| this.code.is_known(reg)).collect())
            }
        };
        // Each branch starts with the loop variables that were left before, and any may leave more.
        let (left_before, mut left_after) = (self.code.left.clone(), Vec::new());
        for (at, (condition, block)) in choice.branches.iter().enumerate() {
            let skips = self.jump_if(condition, false)?;
            let mark = self.code.mark();
            after_first_test.get_or_insert(mark);
            self.block(block, usage)?;
            if choice.otherwise.is_some() {
                meet(self);
            }
            self.code.forget(mark);
            left_after.extend(std::mem::replace(&mut self.code.left, left_before.clone()));
            let falls_to_end = usage == Use::Dropped && choice.otherwise.is_none() && at + 1 == choice.branches.len();
            if usage != Use::Returned && !falls_to_end {
                ends.push(self.code.jump(span));
            }
            self.code.land(skips);
        }
        match &choice.otherwise {
            Some(block) => {
                self.block(block, usage)?;
                meet(self);
            }
            None => self.no_value(usage, span),
        }
        self.code.forget(after_first_test.unwrap_or(self.code.mark()));
        common.into_iter().flatten().for_each(|reg| self.code.know(reg));
        self.code.left.extend(left_after);
        self.code.land(ends);
        Ok(())
    }

    /// Emits jumps that are taken when the condition equals `sense`; their target is left open.
    pub fn jump_if(&mut self, condition: &Expr, sense: bool) -> Result<Vec<usize>> {
        let sense_flag = if sense { flag::SENSE } else { 0 };
        match &condition.kind {
            ExprKind::Bool(value) => {
                Ok((*value == sense).then(|| self.code.jump(condition.span)).into_iter().collect())
            }
            ExprKind::Unary(UnaryOp::Not, operand) => self.jump_if(operand, !sense),
            ExprKind::And(operands) | ExprKind::Or(operands) => {
                let (reg, span) = self.short_circuit(operands, matches!(condition.kind, ExprKind::Or(_)))?;
                self.code.release(reg);
                Ok(vec![self.code.emit(Instr::new(Op::If, 0, reg, 0, 0).flagged(sense_flag), span)])
            }
            ExprKind::Compare(left, rest) if rest.len() == 1 => {
                let (b, c) = (self.expr(left)?, self.expr(&rest[0].operand)?);
                [b, c].into_iter().for_each(|reg| self.code.release(reg));
                let op = [Op::IfEq, Op::IfNe, Op::IfLt, Op::IfLe, Op::IfGt, Op::IfGe][rest[0].op as usize];
                let instr = Instr::new(op, 0, b, c, 0).flagged(rest[0].op as u16 | sense_flag);
                Ok(vec![self.code.emit(instr, condition.span)])
            }
            _ => {
                let reg = self.expr(condition)?;
                self.code.release(reg);
                Ok(vec![self.code.emit(Instr::new(Op::If, 0, reg, 0, 0).flagged(sense_flag), condition.span)])
            }
        }
    }

    /// Evaluates operands until one equals `deciding`. Gives the last one evaluated, which is yet to be checked as a
    /// condition, and the place to blame if it is none.
    ///
    /// Jumping straight to a branch would be quicker, but vectorised code would then run it once for each operand.
    pub fn short_circuit(&mut self, operands: &[Expr], deciding: bool) -> Result<(Reg, Span)> {
        let (result, mut decided, mut mark, mut span) = (self.code.temporary(), Vec::new(), None, Span::default());
        for (at, operand) in operands.iter().enumerate() {
            if at > 0 {
                let test = Instr::new(Op::If, 0, result, 0, 0).flagged(if deciding { flag::SENSE } else { 0 });
                decided.push(self.code.emit(test, span));
                mark.get_or_insert(self.code.mark());
            }
            self.expr_to(operand, Some(result))?;
            span = operand.span;
        }
        self.code.forget(mark.unwrap_or(self.code.mark()));
        self.code.land(decided);
        Ok((result, span))
    }

    fn while_loop(&mut self, stmt: &Stmt, condition: &Expr, body: &Block) -> Result<()> {
        let head = self.code.here();
        let outer = std::mem::replace(&mut self.code.in_loop_condition, true);
        let leaves = self.jump_if(condition, false)?;
        self.code.in_loop_condition = outer;
        let (start, mark) = (self.code.here(), self.code.mark());
        self.code.exits.push(Exits::default());
        self.body(body, Some(stmt), Use::Dropped)?;
        let exits = self.code.exits.pop().unwrap_or_default();
        self.code.land(exits.continues);
        self.code.emit(Instr::new(Op::Loop, 0, 0, 0, head as u32), condition.span);
        self.code.land(leaves.into_iter().chain(exits.breaks));
        self.code.forget(mark);
        self.code.proto.loops.push(LoopExtent { head, body: start, exit: self.code.here() });
        Ok(())
    }

    pub fn for_loop(
        &mut self,
        target: &Target,
        over: &Expr,
        body: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let span = over.span;
        let (counter, limit, item) = (self.code.temporary(), self.code.temporary(), self.code.fresh());
        let (mut stepping, mut sequences) = (None, Vec::new());
        let walk = Some(self.walk_of(over, &mut sequences)).filter(|walk| matches!(walk, Walk::Tuple(_)));
        let flags = if walk.is_some() { flag::ZIPPED } else { 0 };
        let counting = (Instr::new(Op::RangeStart, 0, counter, limit, 0), Op::RangeNext);
        let (start, next) = match self.range_bounds(over) {
            Some((first, end)) => {
                match first {
                    Some(first) => self.expr_to(first, Some(counter))?,
                    None => self.code.constant(Value::weak_int(0), Some(counter), span),
                };
                self.expr_to(end, Some(limit))?;
                counting
            }
            None if let Some(arguments @ [_, _, _]) = self.range_arguments(over) => {
                stepping = Some(self.count_steps(arguments, counter, limit, span)?);
                counting
            }
            None => {
                if walk.is_some() {
                    let sequences = self.exprs(sequences)?;
                    self.code.collect(Op::Tuple, &sequences, Detail::None, Some(limit), span);
                } else {
                    self.expr_to(over, Some(limit))?;
                }
                (Instr::new(Op::EachStart, counter, 0, limit, 0).flagged(flags), Op::EachNext)
            }
        };
        let entry = self.code.emit(start, span);
        let (head, mark, depth) = (self.code.here(), self.code.mark(), self.code.scoped.len());
        if let Some([first, step]) = stepping {
            self.code.emit(Instr::new(Op::Mul, item, item, step, 0).flagged(BinaryOp::Mul as u16), span);
            self.code.emit(Instr::new(Op::Add, item, item, first, 0).flagged(BinaryOp::Add as u16), span);
        }
        if let Some(walk) = &walk {
            self.walked(walk, [item, counter], Some(item), span)?;
        }
        let is_name = matches!(target, Target::Place(_));
        target_names(target, &mut |name| {
            let reg = if is_name { item } else { self.code.fresh() };
            self.code.scoped.push(Scoped { name: name.name.clone(), reg, role: Role::LoopVariable });
        });
        if !is_name {
            self.assign(target, item)?;
        }
        self.code.exits.push(Exits::default());
        body(self)?;
        let exits = self.code.exits.pop().unwrap_or_default();
        self.code.land(exits.continues.into_iter().chain([entry]));
        self.code.emit(Instr::new(next, item, counter, limit, head as u32).flagged(flags), span);
        let can_break = !exits.breaks.is_empty();
        self.code.land(exits.breaks);
        self.code.proto.loops.push(LoopExtent { head, body: head, exit: self.code.here() });
        self.code.emit(Instr::new(Op::LoopEnd, item, counter, limit, 0), span);
        self.code.scoped.truncate(depth);
        if can_break {
            self.code.leave_variables(target);
        }
        self.code.forget(mark);
        [counter, limit].into_iter().for_each(|reg| self.code.release(reg));
        Ok(())
    }

    /// Sets a loop up to count the steps of `range(a, b, step)`, and gives the registers of `a` and `step`.
    fn count_steps(&mut self, arguments: &[Arg], counter: Reg, limit: Reg, span: Span) -> Result<[Reg; 2]> {
        let operands = self.exprs(arguments.iter().map(|argument| &argument.value))?;
        let (steps, first, step) = (self.code.result(&operands, None), self.code.fresh(), self.code.fresh());
        self.code.emit(Instr::new(Op::Steps, steps, operands[0], operands[1], operands[2]), span);
        for (at, part) in (0..).zip([first, step, limit]) {
            self.code.emit(Instr::new(Op::Item, part, steps, 0, at), span);
        }
        self.code.release(steps);
        self.code.constant(Value::weak_int(0), Some(counter), span);
        Ok([first, step])
    }

    /// The start, if it is written, and the end of `a..b`, `range(b)` or `range(a, b)`.
    fn range_bounds<'e>(&self, over: &'e Expr) -> Option<(Option<&'e Expr>, &'e Expr)> {
        match (&over.kind, self.range_arguments(over)) {
            (ExprKind::Range(first, end), _) => Some((Some(first), end)),
            (_, Some([end])) => Some((None, &end.value)),
            (_, Some([first, end])) => Some((Some(&first.value), &end.value)),
            _ => None,
        }
    }

    fn range_arguments<'e>(&self, over: &'e Expr) -> Option<&'e [Arg]> {
        let ExprKind::Postfix(head, suffixes) = &over.kind else { return None };
        let [suffix] = &suffixes[..] else { return None };
        self.library_call(head, suffix).filter(|(name, _)| *name == "range").map(|(_, args)| args)
    }
}
