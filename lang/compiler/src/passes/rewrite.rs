//! Cheaper forms of single operations. Each gives the same bits, and fails in the same cases.

use sumac_array::{DType, Result, Scalar, Shape, View, bail, shape};
use sumac_engine::{CastMode, Combine, Func, Reducer, SmallProduct, funcs};
use sumac_graph::{Contraction, Labels, Type};

use super::fuse::{Way, way_of};
use super::ranges::{Decided, Range};
use super::scopes::{Conduct, Scopes};
use crate::control::{ROOM, is_placeholder, varies};
use crate::ir::{Access, Op, TINY, Var};

fn failing(fails: bool) -> Conduct {
    if fails { Conduct::Fails } else { Conduct::Free }
}

impl Scopes {
    pub fn range(&self, var: Var) -> Range {
        self.ranges[var].unwrap_or(Range::ANY)
    }

    fn common_shape(&self, vars: &[Var]) -> Shape {
        let widen =
            |so_far: Shape, &var: &Var| shape::broadcast(&so_far, &self.unit.types[var].shape).unwrap_or(so_far);
        vars.iter().fold(Shape::new(), widen)
    }

    /// The one number that `var` repeats, or else `var`.
    fn unspread(&self, var: Var) -> Var {
        match self.definitions.get(&var) {
            Some((Op::Read(Access::View(_)), source)) if self.unit.types[source[0]].shape.is_empty() => source[0],
            _ => var,
        }
    }

    pub fn spread(&mut self, var: Var, shape: &[usize]) -> Var {
        let ty = self.ty(var);
        if *ty.shape == *shape { var } else { self.view(var, &View::broadcast(&ty.shape, shape), shape) }
    }

    pub fn view(&mut self, source: Var, view: &View, shape: &[usize]) -> Var {
        let (ty, only) = (Type::new(shape, self.unit.types[source].dtype), self.unspread(source));
        if self.unit.types[only].shape.is_empty() && (only != source || shape.is_empty()) {
            return self.spread(only, shape);
        }
        let var = self.emit(Op::Read(Access::View(view.clone())), vec![source], ty, Conduct::Free);
        self.ranges[var] = self.ranges[source];
        var
    }

    pub fn reshape(&mut self, source: Var, ty: Type) -> Var {
        if self.unit.types[self.unspread(source)].shape.is_empty() {
            return self.spread(self.unspread(source), &ty.shape);
        }
        let var = self.emit(Op::Reshape, vec![source], ty, Conduct::Free);
        self.ranges[var] = self.ranges[source];
        var
    }

    /// Runs an elementwise operation on operands that are not spread out first, and spreads its result.
    fn narrowly(&mut self, operands: &[Var], apply: impl FnOnce(&mut Self, &[Var]) -> Var) -> Var {
        let narrow: Vec<Var> = operands.iter().map(|&var| self.unspread(var)).collect();
        let shape = self.common_shape(operands);
        // With no elements there is nothing to fail.
        let result = apply(self, if shape.contains(&0) { operands } else { &narrow });
        self.spread(result, &shape)
    }

    pub fn map(&mut self, func: &'static Func, operands: &[Var]) -> Var {
        if let [a, b] = *operands
            && *func == funcs::ADD
            && self.unit.types[a] == self.unit.types[b]
            && let Some(at) = operands.iter().position(|var| self.nothings.contains(var))
        {
            return operands[1 - at];
        }
        self.narrowly(operands, |this, operands| {
            this.cheaper(func, operands).unwrap_or_else(|| this.plain_map(func, operands))
        })
    }

    fn plain_map(&mut self, mut func: &'static Func, operands: &[Var]) -> Var {
        let dtype = self.unit.types[operands[0]].dtype;
        let (mut fails, mut range) = (func.can_fail(dtype), None);
        if let (&[a, b], DType::I64) = (operands, dtype) {
            let (a, b) = (self.range(a), self.range(b));
            match a.decides(func, b) {
                Some(Decided::Operand(at)) if self.are_scalars(operands) => return operands[at],
                Some(Decided::Truth(holds)) if self.are_scalars(operands) => return self.scalar(Scalar::Bool(holds)),
                _ => {}
            }
            let unchecked = [
                (&funcs::ADD, &funcs::WRAPPING_ADD),
                (&funcs::SUB, &funcs::WRAPPING_SUB),
                (&funcs::MUL, &funcs::WRAPPING_MUL),
            ];
            range = Range::after(func, a, b);
            match range {
                Some(exact) if !exact.fits() => {
                    range = fails.then_some(Range(exact.0.max(Range::ANY.0), exact.1.min(Range::ANY.1)));
                }
                Some(_) if let Some(pair) = unchecked.iter().find(|pair| pair.0 == func) => {
                    (func, fails) = (pair.1, false)
                }
                _ if *func == funcs::INDEX_WRAP && a.0 >= 0 => func = &funcs::INDEX,
                _ => {}
            }
            if *func == funcs::INDEX && a.0 >= 0 && a.1 < b.0 {
                return operands[0];
            }
            if let Some(position) = self.steady_position(func, operands) {
                return position;
            }
            fails &= !((*func == funcs::MOD || *func == funcs::FLOOR_DIV) && b.0 > 0);
        }
        let ty = Type::new(&self.common_shape(operands), func.output(dtype).unwrap_or(dtype));
        let mut operands = operands.to_vec();
        // The function's own loop takes whole arrays, and those that stay the same are made once.
        if !varies(&ty) && ty.shape.iter().product::<usize>() > TINY && way_of(func, dtype, &ty) == Way::Own {
            for var in operands.iter_mut() {
                if self.unit.types[*var].shape != ty.shape {
                    let spread = self.spread(*var, &ty.shape);
                    *var = self.emit(Op::Dense, vec![spread], self.ty(spread), Conduct::Free);
                }
            }
        }
        let var = self.emit(Op::Map(*func), operands, ty, failing(fails));
        self.ranges[var] = range;
        var
    }

    /// A position that a loop does not change is brought into range before it, so that what is read there can move
    /// out too. Only the check that it needed no such help stays.
    fn steady_position(&mut self, func: &Func, operands: &[Var]) -> Option<Var> {
        let (given, length) = (operands[0], self.unit.scalar(operands[1])?.to_integer()? as i64);
        let is_index = *func == funcs::INDEX || *func == funcs::INDEX_WRAP;
        (is_index && length > 0 && self.are_scalars(&[given]) && self.is_invariant(given)).then_some(())?;
        let [zero, last] = [0, length - 1].map(|value| self.scalar(Scalar::I64(value)));
        let mut position = given;
        if *func == funcs::INDEX_WRAP {
            let (is_negative, turned) =
                (self.map(&funcs::LT, &[given, zero]), self.map(&funcs::WRAPPING_ADD, operands));
            position = self.select(&[is_negative, turned, given]);
        }
        let above = self.map(&funcs::MAXIMUM, &[position, zero]);
        let inside = self.map(&funcs::MINIMUM, &[above, last]);
        let holds = self.map(&funcs::EQ, &[inside, position]);
        self.emit(Op::Check, vec![holds], self.ty(holds), Conduct::Fails);
        Some(inside)
    }

    fn cheaper(&mut self, func: &'static Func, operands: &[Var]) -> Option<Var> {
        if let Some(values) = operands.iter().map(|&var| self.unit.scalar(var)).collect::<Option<Vec<_>>>() {
            return func.apply(&values).ok().map(|value| self.scalar(value));
        }
        let (x, dtype) = (operands[0], self.unit.types[operands[0]].dtype);
        let known = |at: usize| self.unit.scalar(*operands.get(at)?).map(Scalar::to_f64);
        let (left, right) = (known(0), known(1));
        let zero = self.number(0.0, dtype);
        if dtype.is_complex() {
            (*func == funcs::POW && self.unit.scalar(operands[1]) == Some(Scalar::C128(2.0.into()))).then_some(())?;
            let (is_zero, square) = (self.map(&funcs::EQ, &[x, zero]), self.map(&funcs::MUL, &[x, x]));
            return Some(self.select(&[is_zero, zero, square]));
        }
        let is_sum = [&funcs::ADD, &funcs::WRAPPING_ADD].contains(&func);
        let is_product = [&funcs::MUL, &funcs::WRAPPING_MUL].contains(&func);
        let is_unit = |value: Option<f64>| {
            (is_product && value == Some(1.0)) || (is_sum && dtype.is_integer() && value == Some(0.0))
        };
        Some(match (func.name(), right) {
            _ if is_unit(right) => x,
            _ if is_unit(left) => operands[1],
            (_, Some(2.0)) if *func == funcs::POW => self.map(&funcs::MUL, &[x, x]),
            _ if !dtype.is_float() => return None,
            (_, Some(exponent)) if *func == funcs::POW => self.power(x, exponent, dtype)?,
            (_, Some(by)) if *func == funcs::DIV && by.to_bits() << 12 == 0 && (1e-30..1e30).contains(&by.abs()) => {
                let factor = self.number(1.0 / by, dtype);
                self.map(&funcs::MUL, &[x, factor])
            }
            ("isnan", _) => self.map(&funcs::NE, &[x, x]),
            (name @ ("isfinite" | "isinf"), _) => {
                let (size, infinity) = (self.map(&funcs::ABS, &[x]), self.number(f64::INFINITY, dtype));
                self.map(if name == "isinf" { &funcs::EQ } else { &funcs::LT }, &[size, infinity])
            }
            ("relu", _) => {
                let is_cut = self.map(&funcs::LE, &[x, zero]);
                self.select(&[is_cut, zero, x])
            }
            _ => return None,
        })
    }

    /// The formulas of `Power::special_power`.
    fn power(&mut self, x: Var, exponent: f64, dtype: DType) -> Option<Var> {
        let one = self.number(1.0, dtype);
        Some(match exponent {
            1.0 => x,
            -1.0 => self.map(&funcs::DIV, &[one, x]),
            3.0 | 4.0 => {
                let square = self.map(&funcs::MUL, &[x, x]);
                self.map(&funcs::MUL, &[square, if exponent == 3.0 { x } else { square }])
            }
            0.5 | 1.5 | -0.5 | -1.5 => {
                let [zero, lowest, highest] = [0.0, f64::NEG_INFINITY, f64::INFINITY].map(|x| self.number(x, dtype));
                let (is_lowest, unsigned) = (self.map(&funcs::EQ, &[x, lowest]), self.map(&funcs::ADD, &[x, zero]));
                let base = self.select(&[is_lowest, highest, unsigned]);
                let root = self.map(&funcs::SQRT, &[base]);
                match exponent {
                    0.5 => root,
                    1.5 => self.map(&funcs::MUL, &[base, root]),
                    -0.5 => self.map(&funcs::DIV, &[one, root]),
                    _ => {
                        let inverse = self.map(&funcs::DIV, &[one, base]);
                        self.map(&funcs::DIV, &[inverse, root])
                    }
                }
            }
            _ => return None,
        })
    }

    pub fn select(&mut self, operands: &[Var]) -> Var {
        self.narrowly(operands, |this, operands| {
            let [condition, yes, no] = [operands[0], operands[1], operands[2]];
            match [condition, yes, no].map(|var| this.unit.scalar(var)) {
                _ if yes == no => yes,
                [Some(holds), ..] => operands[if holds.is_true() { 1 } else { 2 }],
                [_, Some(Scalar::Bool(true)), Some(Scalar::Bool(false))] => condition,
                _ => {
                    let ty = Type::new(&this.common_shape(operands), this.unit.types[yes].dtype);
                    let var = this.emit(Op::Select, operands.to_vec(), ty, Conduct::Free);
                    this.ranges[var] = this.ranges[yes].zip(this.ranges[no]).map(|(a, b)| a.or(b));
                    var
                }
            }
        })
    }

    pub fn cast(&mut self, operand: Var, to: DType, mode: CastMode) -> Var {
        self.narrowly(&[operand], |this, operands| {
            let (x, from) = (operands[0], this.unit.types[operands[0]].dtype);
            let may_fail = !to.is_inexact() && from.promote(to) != to && (to.is_integer() || mode == CastMode::Exact);
            let mode = if may_fail { mode } else { CastMode::Wrapping };
            if let (Some(value), CastMode::Wrapping) = (this.unit.scalar(x), mode) {
                return this.scalar(value.wrapping_cast(to));
            }
            let ty = Type::new(&this.unit.types[x].shape, to);
            let var = this.emit(Op::Cast(mode), vec![x], ty, failing(mode != CastMode::Wrapping));
            if to == DType::I64 && from.size() <= 4 && !from.is_inexact() {
                this.ranges[var] = Some(if from.is_bool() { Range(0, 1) } else { Range(-1 << 31, 1 << 32) });
            }
            var
        })
    }

    pub fn reduce(&mut self, reducer: Reducer, axes: &Shape, operand: Var, ty: Type) -> Var {
        let fails = matches!(reducer, Reducer::Sum | Reducer::Prod) && ty.dtype.is_signed();
        let is_empty = !reducer.has_identity() && self.unit.size(operand).is_none();
        self.emit(Op::Reduce(reducer, axes.clone()), vec![operand], ty, failing(fails || is_empty))
    }

    /// An outer product, or a small stack of dot products or of tiny matrix-vector products, as the engine does it.
    fn as_product_and_sum(&mut self, contraction: &Contraction, operands: &[Var], ty: &Type) -> Option<Var> {
        let (&[left, right], [a, b]) = (operands, &contraction.inputs[..]) else { return None };
        (ty.dtype.is_inexact() && self.unit.size(left)? > 0 && self.unit.size(right)? > 0).then_some(())?;
        let shapes = [left, right].map(|var| self.ty(var).shape);
        let (labels, lengths) = contraction.space(&[&shapes[0], &shapes[1]]);
        let (rank, size) = (ty.shape.len(), lengths.iter().product::<usize>());
        let count = |axes: std::ops::Range<usize>, among: [bool; 2]| -> usize {
            let is_among = |&axis: &usize| [a, b].map(|own| own.contains(&labels[axis])) == among;
            axes.filter(is_among).map(|axis| lengths[axis]).product()
        };
        let [batch, rows, columns] = [[true, true], [true, false], [false, true]].map(|among| count(0..rank, among));
        let terms = count(rank..labels.len(), [true, true]);
        let is_thin = rows.max(columns) == 1 || (rows.min(columns) == 1 && size / batch < 64);
        (batch * rows * columns * terms == size && (terms == 1 || (batch > 1 && is_thin && size <= 4096)))
            .then_some(())?;
        let factors = [(left, a), (right, b)].map(|(var, own)| {
            let places = own.iter().filter_map(|label| labels.iter().position(|other| other == label));
            self.view(var, &View::spread(&self.ty(var).shape, &lengths, places), &lengths)
        });
        let product = self.map(&funcs::MUL, &factors);
        Some(match terms {
            1 => self.reshape(product, ty.clone()),
            _ => self.reduce(Reducer::Sum, &(rank..labels.len()).collect(), product, ty.clone()),
        })
    }

    pub fn contract(&mut self, contraction: &Contraction, mut operands: Vec<Var>, ty: Type) -> Var {
        if let Some(result) = self.as_product_and_sum(contraction, &operands, &ty) {
            return result;
        }
        let Contraction { mut inputs, output, wrapping } = contraction.clone();
        // A matrix that a loop uses again and again is laid out for the product once.
        let columns = output.last().and_then(|last| inputs.iter().position(|labels| labels.contains(last)));
        if let (Some(at), 2, true) = (columns, operands.len(), ty.dtype.is_float())
            && let (matrix, &[first, second]) = (operands[at], &inputs[at][..])
            && self.is_invariant(matrix)
            && self.unit.size(matrix).is_some_and(|size| size <= 4096)
            && !self.unit.is_tiny(matrix)
        {
            let (order, lengths) =
                (if Some(&second) == output.last() { [0, 1] } else { [1, 0] }, self.ty(matrix).shape);
            if output.len() == 2 || lengths[order[0]] <= SmallProduct::CHAINED {
                let view = View::permute(&lengths, &order);
                let turned = self.view(matrix, &view, &view.shape);
                operands[at] = self.emit(Op::Dense, vec![turned], self.ty(turned), Conduct::Free);
                inputs[at] = Labels::from_slice(&order.map(|axis| [first, second][axis]));
            }
        }
        // Whatever is not a product of two small arrays of floats goes to the engine, which can be interrupted.
        let fails = !ty.dtype.is_float() || operands.len() != 2;
        self.emit(Op::Contract(inputs, output, wrapping), operands, ty, failing(fails))
    }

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

    fn are_scalars(&self, vars: &[Var]) -> bool {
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
            Some((Op::Append, _)) => self.emit(Op::Pack, vec![source], ty, Conduct::Free),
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
