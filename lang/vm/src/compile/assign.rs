//! Assignments and updates, of names and of their parts.

use sumac_array::Result;
use sumac_syntax::ast::*;

use super::Compiler;
use super::expr::{binary_instr, column_flag};
use super::walk::Node;
use crate::bytecode::{Detail, Home, HomeStep, Instr, Op, Reg, Selector, Sub, flag};

impl Compiler<'_> {
    pub fn assignment(&mut self, targets: &[Target], value: &Expr) -> Result<()> {
        match (targets, &value.kind) {
            ([Target::Place(place @ Place { name, path, .. })], _) if path.is_empty() => {
                let variable = self.variable(&name.name);
                let direct = self.direct(variable);
                let reg = self.expr_to(value, direct)?;
                if direct.is_none() {
                    self.note_home(place, value);
                }
                self.assign_name(name, reg);
                self.code.release(reg);
            }
            ([Target::Tuple(targets, _)], ExprKind::Tuple(items))
                if targets.len() == items.len() && !items.iter().any(|item| item.spread) =>
            {
                let mut regs = Vec::new();
                for item in items {
                    let reg = self.expr(&item.value)?;
                    regs.push(self.code.detach(reg, item.value.span));
                }
                for (target, reg) in targets.iter().zip(regs) {
                    self.assign(target, reg)?;
                    self.code.release(reg);
                }
            }
            _ => {
                let mut reg = self.expr(value)?;
                match targets {
                    [Target::Place(place)] => self.note_home(place, value),
                    [_] => {}
                    _ => reg = self.code.detach(reg, value.span),
                }
                targets.iter().try_for_each(|target| self.assign(target, reg))?;
                self.code.release(reg);
            }
        }
        Ok(())
    }

    /// The variable's register, if a value may be computed straight into it. Where the variable outlives a failure,
    /// it must get nothing that can still fail.
    fn direct(&self, variable: Reg) -> Option<Reg> {
        (!self.is_global(variable) && self.code.tries.is_empty()).then_some(variable)
    }

    /// To be called when `value` has just been compiled. If it is `f(place, …)`, tells the call where its result goes,
    /// so that the argument which came from there can be written in place.
    fn note_home(&mut self, place: &Place, value: &Expr) {
        let name = &place.name.name;
        let is_passed = matches!(value.kind, ExprKind::Postfix(..)) && Node::Expr(value).mentions(&|read| read == name);
        let (Some(&Instr { op: Op::Call, d, .. }), true) = (self.code.proto.code.last(), is_passed) else { return };
        let mut step = |step: &Step| match step {
            Step::Field(field) => Some(HomeStep::Field((*field.name).into())),
            Step::Index(subscripts, _) => match &subscripts[..] {
                [Subscript::Expr(Expr { kind: ExprKind::Text(key), .. })] => Some(HomeStep::Field((**key).into())),
                [Subscript::Expr(Expr { kind: ExprKind::Name(key), .. })] if key != name => {
                    Some(HomeStep::Item(self.variable(key)))
                }
                _ => None,
            },
        };
        let Some(path) = place.path.iter().map(&mut step).collect() else { return };
        let variable = self.variable(name);
        if let (Detail::Call(site), false) =
            (&mut self.code.proto.groups[d as usize].detail, self.code.volatile.contains(name))
        {
            site.home = Some(Home { variable, path });
        }
    }

    /// Leaves `value` for the caller to release.
    pub fn assign(&mut self, target: &Target, value: Reg) -> Result<()> {
        match target {
            Target::Place(place) if place.path.is_empty() => self.assign_name(&place.name, value),
            Target::Place(place) => self.write_into(place, value, 0)?,
            Target::Tuple(targets, span) => {
                let items = self.code.temporary();
                self.code.emit(Instr::new(Op::Unpack, items, value, 0, targets.len() as u32), *span);
                for (at, target) in (0..).zip(targets) {
                    let item = self.code.temporary();
                    self.code.emit(Instr::new(Op::Item, item, items, 0, at), *span);
                    self.assign(target, item)?;
                    self.code.release(item);
                }
                self.code.release(items);
            }
        }
        Ok(())
    }

    pub fn assign_name(&mut self, name: &Ident, value: Reg) {
        let variable = self.variable(&name.name);
        if self.is_global(variable) {
            self.code.emit(Instr::new(Op::Store, variable, value, 0, 0), name.span);
        } else if variable != value {
            if !self.code.tries.is_empty() {
                self.code.emit(Instr::new(Op::Discard, 0, value, 0, 0), name.span);
            }
            self.code.emit(Instr::new(Op::Move, variable, value, 0, 0), name.span);
        }
        self.code.know(variable);
        self.code.note_assignment(&name.name);
        self.watch_again(name);
    }

    pub fn update(&mut self, place: &Place, op: BinaryOp, op_span: Span, value: &Expr) -> Result<()> {
        self.check_not_left(&place.name.name, place.name.span)?;
        let right = column_flag(value, flag::RIGHT_COLUMN);
        let extends = op == BinaryOp::Add && matches!(value.kind, ExprKind::List(_) | ExprKind::Tuple(_));
        let pattern = binary_instr(op, value).flagged(right | if extends { flag::EXTENDS } else { 0 });
        if !place.path.is_empty() {
            let reg = self.expr(value)?;
            self.write_into(place, reg, pattern.flags | flag::UPDATE)?;
            self.code.release(reg);
            return Ok(());
        }
        let (b, c) = (self.read(&place.name.name, place.span), self.expr(value)?);
        let variable = self.variable(&place.name.name);
        let a = self.code.result(&[b, c], self.direct(variable));
        self.code.emit(Instr { a, b, c, ..pattern }, op_span);
        self.assign_name(&place.name, a);
        self.code.release(a);
        Ok(())
    }

    fn write_into(&mut self, place: &Place, value: Reg, flags: u16) -> Result<()> {
        let mut operands = Vec::new();
        let path = self.path(place, &mut operands)?;
        self.write_along(place, path, &operands, value, flags);
        Ok(())
    }

    pub fn path(&mut self, place: &Place, operands: &mut Vec<Reg>) -> Result<Vec<Selector>> {
        let selectors = place.path.iter().map(|step| match step {
            Step::Field(field) => Ok(Selector::Field(field.name.clone())),
            Step::Index(subscripts, _) => self.subscripts(subscripts, operands).map(Selector::Subscripts),
        });
        selectors.collect()
    }

    pub fn write_along(&mut self, place: &Place, path: Vec<Selector>, operands: &[Reg], value: Reg, flags: u16) {
        let variable = self.fetch(&place.name.name, place.name.span, 0);
        let subscripts = if let [Selector::Subscripts(subscripts)] = &path[..] { &subscripts[..] } else { &[] };
        let instr = match subscripts {
            [Sub::Value] => Instr::new(Op::Set1, variable, value, operands[0], 0),
            [Sub::Value, Sub::Value] => Instr::new(Op::Set2, variable, value, operands[0], operands[1]),
            _ => Instr::new(Op::Set, variable, value, 0, self.code.group(operands, Detail::Path(path))),
        };
        let global = if self.is_global(variable) { flag::GLOBAL } else { 0 };
        self.code.emit(instr.flagged(flags | global), place.span);
        operands.iter().for_each(|&reg| self.code.release(reg));
        self.watch_again(&place.name);
    }
}
