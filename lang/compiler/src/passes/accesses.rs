//! Reads and writes at positions, each in the simplest form that describes it.

use sumac_array::{Result, Scalar, Shape, View, bail};
use sumac_engine::{Combine, Func, funcs};
use sumac_graph::Type;

use super::rewrite::failing;
use super::scopes::{Conduct, Scopes};
use crate::control::{ROOM, is_placeholder};
use crate::ir::{Access, Op, Var};

impl Scopes {
    /// The positions, checked against the first axes of `array`.
    fn positions(&mut self, array: Var, positions: &[Var]) -> Result<Vec<Var>> {
        let shape = self.ty(array).shape;
        let check = |(&position, length): (&Var, usize)| {
            if is_placeholder(length) {
                bail!("it picks from an array whose length varies");
            }
            let length = self.scalar(Scalar::I64(length as i64));
            Ok(self.map(&funcs::INDEX, &[position, length]))
        };
        positions.iter().zip(shape).map(check).collect()
    }

    pub fn are_scalars(&self, vars: &[Var]) -> bool {
        vars.iter().all(|&var| self.unit.types[var].shape.is_empty())
    }

    /// The access to one item, as a view if its position is known.
    fn item(&self, array: Var, positions: Vec<Var>) -> (Access, Vec<Var>) {
        let known = |&var: &Var| Some(self.unit.scalar(var)?.to_integer()? as usize);
        let shape = &self.unit.types[array].shape;
        let Some(starts) = positions.iter().map(known).collect::<Option<Vec<_>>>() else {
            return (Access::Item, positions);
        };
        if starts.iter().zip(shape).any(|(start, length)| start >= length) {
            return (Access::Item, positions);
        }
        let mut view = View::permute(shape, &(starts.len()..shape.len()).collect::<Shape>());
        view.starts[..starts.len()].copy_from_slice(&starts);
        (Access::View(view), Vec::new())
    }

    pub fn gather(&mut self, source: Var, positions: &[Var], ty: Type) -> Result<Var> {
        let positions = self.positions(source, positions)?;
        let (op, positions) = match self.are_scalars(&positions) {
            true => match self.item(source, positions) {
                (Access::View(view), _) => return Ok(self.view(source, &view, &ty.shape)),
                (access, positions) => (Op::Read(access), positions),
            },
            false => (Op::Gather, positions),
        };
        let var = self.emit(op, [vec![source], positions].concat(), ty, Conduct::Free);
        self.ranges[var] = self.ranges[source];
        Ok(var)
    }

    pub fn scatter(&mut self, combine: Combine, target: Var, value: Var, positions: &[Var]) -> Result<Var> {
        let (positions, ty) = (self.positions(target, positions)?, self.ty(target));
        if self.are_scalars(&positions) {
            let (access, positions) = self.item(target, positions);
            return Ok(self.write(access, combine, target, value, &positions));
        }
        let fails = combiner(combine).is_some_and(|func| func.can_fail(ty.dtype));
        Ok(self.emit(Op::Scatter(combine), [vec![target, value], positions].concat(), ty, Conduct::Stays { fails }))
    }

    /// The array to which `value` only adds unit axes, so that computing it can be fused with a write, and the axes
    /// of `value` that it has.
    pub fn without_new_axes(&self, value: Var) -> (Var, Shape) {
        let shape = &self.unit.types[value].shape;
        let narrower = || {
            let (op, inputs) = self.definitions.get(&value)?;
            let own = &self.unit.types[*inputs.first()?].shape;
            let axes: Shape = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
            let is_in_order = match op {
                Op::Read(Access::View(view)) => view
                    .moving()
                    .map(|step| (step.source, step.axis, step.by))
                    .eq((0..).zip(&axes).map(|(at, &axis)| (at, axis, 1))),
                op => *op == Op::Reshape,
            };
            (is_in_order && axes.iter().map(|&axis| shape[axis]).eq(own.iter().copied())).then_some((inputs[0], axes))
        };
        narrower().unwrap_or_else(|| (value, (0..shape.len()).collect()))
    }

    pub fn write(
        &mut self,
        access: Access,
        mut combine: Combine,
        target: Var,
        mut value: Var,
        positions: &[Var],
    ) -> Var {
        let repeats = |view: &View| {
            let is_still = |axis: usize| view.shape[axis] > 1 && view.moving().all(|step| step.axis != axis);
            view.is_window() || (0..view.shape.len()).any(is_still)
        };
        if let Some(func) = combiner(combine).filter(|_| !matches!(&access, Access::View(view) if repeats(view))) {
            let old =
                self.emit(Op::Read(access.clone()), [&[target], positions].concat(), self.ty(value), Conduct::Free);
            (value, combine) = (self.map(func, &[old, value]), Combine::Set);
        }
        let ty = self.ty(target);
        let fails = combiner(combine).is_some_and(|func| func.can_fail(ty.dtype));
        self.emit(Op::Write(access, combine), [&[target, value], positions].concat(), ty, Conduct::Stays { fails })
    }

    pub fn resize(&mut self, source: Var, ty: Type) -> Var {
        match self.ty(source) {
            old if old == ty => source,
            old => self.emit(Op::Resize, vec![source], ty, failing(old.shape[0] != ROOM)),
        }
    }

    pub fn pack(&mut self, source: Var, ty: Type) -> Var {
        match self.definitions.get(&source) {
            Some((Op::Resize, inputs)) if self.unit.is_room(inputs[0]) => inputs[0],
            // These fill a slot that can grow, so nothing is copied.
            Some((Op::Append | Op::Write(..) | Op::Scatter(_), _)) if self.unit.size(source).is_none() => {
                self.emit(Op::Pack, vec![source], ty, Conduct::Free)
            }
            _ => self.emit(Op::Pack, vec![source], ty, Conduct::Stays { fails: false }),
        }
    }
}

/// The function of the old value and the new one that a write stores.
pub fn combiner(combine: Combine) -> Option<&'static Func> {
    match combine {
        Combine::Set => None,
        Combine::Add => Some(&funcs::ADD),
        Combine::WrappingAdd => Some(&funcs::WRAPPING_ADD),
        Combine::Mul => Some(&funcs::MUL),
        Combine::Max => Some(&funcs::MAXIMUM),
        Combine::Min => Some(&funcs::MINIMUM),
    }
}
