//! Cheaper forms of single operations. Each gives the same bits, and fails in the same cases.

use sumac_array::{DType, Scalar, Shape, View, shape};
use sumac_engine::{CastMode, Func, Reducer, funcs};
use sumac_graph::Type;

use super::fuse::{Way, way_of};
use super::ranges::{Decided, Range};
use super::scopes::{Conduct, Scopes};
use crate::control::varies;
use crate::ir::{Access, Op, TINY, Var};

pub fn failing(fails: bool) -> Conduct {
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
        if !varies(&ty.shape) && ty.shape.iter().product::<usize>() > TINY && way_of(func, dtype, &ty) == Way::Own {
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
                _ if no == condition => this.map(&funcs::AND, &[condition, yes]),
                _ if yes == condition => this.map(&funcs::OR, &[condition, no]),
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
}
