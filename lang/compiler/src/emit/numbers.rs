//! Operations on single elements. The commonest are written out, to give what the engine's loops give; any other
//! calls the engine's own.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use sumac_array::DType;
use sumac_engine::{CastMode, Func, funcs};

use super::Emitter;
use super::values::{Number, register};
use crate::ir::{Op, Statement};
use crate::routines;

fn comparison(func: &Func) -> Option<(IntCC, FloatCC)> {
    Some(match func {
        _ if *func == funcs::EQ => (IntCC::Equal, FloatCC::Equal),
        _ if *func == funcs::NE => (IntCC::NotEqual, FloatCC::NotEqual),
        _ if *func == funcs::LT => (IntCC::SignedLessThan, FloatCC::LessThan),
        _ if *func == funcs::LE => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
        _ => return None,
    })
}

impl Emitter<'_, '_> {
    /// One element of an elementwise statement's result.
    pub fn element(&mut self, statement: &Statement, operands: &[Number]) -> Number {
        let from = self.unit.types[statement.inputs[0]].dtype;
        match statement.op {
            Op::Map(func) => self.apply(&func, from, operands),
            Op::Cast(mode) => self.convert(operands[0], from, self.unit.types[statement.outputs[0]].dtype, mode),
            _ => self.choose(operands[0].0, operands[1], operands[2]),
        }
    }

    pub fn choose(&mut self, condition: ir::Value, yes: Number, no: Number) -> Number {
        let mut part = |yes: ir::Value, no: ir::Value| match self.builder.func.dfg.value_type(yes) {
            // On x86 a plain selection between floats is a branch, which data may not let the processor predict.
            float if float.is_float() && cfg!(target_arch = "x86_64") => {
                let mask = self.builder.ins().bmask(float.as_int(), condition);
                let mask = self.builder.ins().bitcast(float, MemFlagsData::new(), mask);
                self.builder.ins().bitselect(mask, yes, no)
            }
            _ => self.builder.ins().select(condition, yes, no),
        };
        Number(part(yes.0, no.0), yes.1.zip(no.1).map(|(yes, no)| part(yes, no)))
    }

    pub fn apply(&mut self, func: &Func, dtype: DType, operands: &[Number]) -> Number {
        let (x, y) = (operands[0], operands[operands.len() - 1]);
        let written_out = match dtype {
            _ if *func == funcs::MUL_OR_ZERO => {
                let zero = self.number(0.0, dtype);
                let (is_zero, product) =
                    (self.apply(&funcs::EQ, dtype, &[x, zero]), self.apply(&funcs::MUL, dtype, operands));
                let mut part = |zero, product| self.builder.ins().select(is_zero.0, zero, product);
                Some(Number(part(zero.0, product.0), zero.1.zip(product.1).map(|(zero, product)| part(zero, product))))
            }
            _ if *func == funcs::COMPLEX => Some(Number(x.0, Some(y.0))),
            DType::C128 => self.of_complex(func, x, y),
            _ if dtype.is_float() => self.of_floats(func, x.0, y.0).map(Number::from),
            _ => self.of_integers(func, dtype, x.0, y.0).map(Number::from),
        };
        written_out.unwrap_or_else(|| self.call_engine(func, dtype, operands))
    }

    fn call_engine(&mut self, func: &Func, dtype: DType, operands: &[Number]) -> Number {
        let (routine, output) = func.loop_for(dtype).zip(func.output(dtype)).expect("the function takes this dtype");
        if let Some(direct) = routine.direct {
            let address = self.integer(direct.address() as i64);
            let args: Vec<ir::Value> = operands.iter().map(|operand| operand.0).collect();
            return self.call(address, &args, Some(register(output))).unwrap_or(address).into();
        }
        let first = self.words(2 * operands.len() + 2);
        let places: Vec<ir::Value> =
            (0..=operands.len()).map(|at| self.offset(self.frame, 8 * (first + 2 * at) as i64)).collect();
        places[1..].iter().zip(operands).for_each(|(&place, &operand)| self.store(place, 0, operand));
        self.run(routines::one_element(routine), &places);
        self.load(places[0], 0, output)
    }

    fn of_floats(&mut self, func: &Func, x: ir::Value, y: ir::Value) -> Option<ir::Value> {
        if *func == funcs::MAXIMUM || *func == funcs::MINIMUM {
            // In this form the first selection is one instruction, and the second is easy to predict.
            let (low, high) = if *func == funcs::MAXIMUM { (y, x) } else { (x, y) };
            let wins = self.builder.ins().fcmp(FloatCC::LessThan, low, high);
            let (better, is_nan) =
                (self.builder.ins().select(wins, x, y), self.builder.ins().fcmp(FloatCC::Unordered, x, x));
            return Some(self.builder.ins().select(is_nan, x, better));
        }
        let (emit, is) = (self.builder.ins(), |others: &[Func]| others.contains(func));
        Some(match func.name() {
            _ if let Some((_, condition)) = comparison(func) => emit.fcmp(condition, x, y),
            _ if is(&[funcs::ADD, funcs::WRAPPING_ADD]) => emit.fadd(x, y),
            _ if is(&[funcs::SUB, funcs::WRAPPING_SUB]) => emit.fsub(x, y),
            _ if is(&[funcs::MUL, funcs::WRAPPING_MUL]) => emit.fmul(x, y),
            _ if is(&[funcs::DIV]) => emit.fdiv(x, y),
            _ if is(&[funcs::NEG]) => emit.fneg(x),
            _ if is(&[funcs::ABS]) => emit.fabs(x),
            _ if is(&[funcs::SQRT]) => emit.sqrt(x),
            "floor" => emit.floor(x),
            "ceil" => emit.ceil(x),
            "trunc" => emit.trunc(x),
            "rint" => emit.nearest(x),
            "copysign" => emit.fcopysign(x, y),
            _ => return None,
        })
    }

    fn of_complex(&mut self, func: &Func, x: Number, y: Number) -> Option<Number> {
        let ((a, b), (c, d), is) = ((x.0, x.1?), (y.0, y.1?), |others: &[Func]| others.contains(func));
        Some(match () {
            _ if is(&[funcs::ADD, funcs::SUB, funcs::NEG, funcs::WRAPPING_ADD, funcs::WRAPPING_SUB]) => {
                Number(self.of_floats(func, a, c)?, Some(self.of_floats(func, b, d)?))
            }
            _ if is(&[funcs::MUL, funcs::WRAPPING_MUL]) => {
                let [ac, bd, ad, bc] = [(a, c), (b, d), (a, d), (b, c)].map(|(x, y)| self.builder.ins().fmul(x, y));
                Number(self.builder.ins().fsub(ac, bd), Some(self.builder.ins().fadd(ad, bc)))
            }
            _ if is(&[funcs::EQ, funcs::NE]) => {
                let (first, second) = (self.of_floats(func, a, c)?, self.of_floats(func, b, d)?);
                let emit = self.builder.ins();
                (if is(&[funcs::EQ]) { emit.band(first, second) } else { emit.bor(first, second) }).into()
            }
            _ if is(&[funcs::ABS]) => self.modulus(x, a, b).into(),
            _ if is(&[funcs::REAL]) => a.into(),
            _ if is(&[funcs::IMAG]) => b.into(),
            _ if is(&[funcs::CONJ]) => Number(a, Some(self.builder.ins().fneg(b))),
            _ => return None,
        })
    }

    /// The plain root, unless the squares may overflow or vanish.
    fn modulus(&mut self, z: Number, re: ir::Value, im: ir::Value) -> ir::Value {
        let [first, second] = [re, im].map(|part| self.builder.ins().fmul(part, part));
        let (square, rare, done) =
            (self.builder.ins().fadd(first, second), self.builder.create_block(), self.builder.create_block());
        let [low, high] = [1e-270, 1e290].map(|limit| self.builder.ins().f64const(limit));
        let [above, below] =
            [(low, square), (square, high)].map(|(a, b)| self.builder.ins().fcmp(FloatCC::LessThan, a, b));
        let (is_plain, root) = (self.builder.ins().band(above, below), self.builder.ins().sqrt(square));
        self.builder.ins().brif(is_plain, done, &[root.into()], rare, &[]);
        self.builder.set_cold_block(rare);
        self.builder.switch_to_block(rare);
        let careful = self.call_engine(&funcs::ABS, DType::C128, &[z]).0;
        self.builder.ins().jump(done, &[careful.into()]);
        self.builder.switch_to_block(done);
        self.builder.append_block_param(done, types::F64)
    }

    fn of_integers(&mut self, func: &Func, dtype: DType, x: ir::Value, y: ir::Value) -> Option<ir::Value> {
        let (is_signed, is) = (dtype.is_signed(), |others: &[Func]| others.contains(func));
        if is(&[funcs::INDEX, funcs::INDEX_WRAP]) {
            return Some(self.index(x, y, is(&[funcs::INDEX_WRAP])));
        }
        if is(&[funcs::SHL, funcs::SHR]) {
            return Some(self.shifted(x, y, is(&[funcs::SHL]), dtype));
        }
        if is(&[funcs::FLOOR_DIV, funcs::MOD]) {
            return Some(self.divided(x, y, is(&[funcs::MOD]), dtype));
        }
        let zero = self.number(0.0, dtype).0;
        let emit = self.builder.ins();
        let (value, overflows) = match () {
            _ if let Some((signed, _)) = comparison(func) => {
                return Some(emit.icmp(if is_signed { signed } else { signed.unsigned() }, x, y));
            }
            _ if is(&[funcs::AND]) => return Some(emit.band(x, y)),
            _ if is(&[funcs::OR]) => return Some(emit.bor(x, y)),
            _ if is(&[funcs::XOR]) => return Some(emit.bxor(x, y)),
            _ if is(&[funcs::NOT]) => {
                return Some(if dtype.is_bool() { emit.icmp(IntCC::Equal, x, zero) } else { emit.bnot(x) });
            }
            _ if is(&[funcs::MAXIMUM]) => return Some(if is_signed { emit.smax(x, y) } else { emit.umax(x, y) }),
            _ if is(&[funcs::MINIMUM]) => return Some(if is_signed { emit.smin(x, y) } else { emit.umin(x, y) }),
            _ if is(&[funcs::WRAPPING_ADD]) || (is(&[funcs::ADD]) && !is_signed) => return Some(emit.iadd(x, y)),
            _ if is(&[funcs::WRAPPING_SUB]) || (is(&[funcs::SUB]) && !is_signed) => return Some(emit.isub(x, y)),
            _ if is(&[funcs::WRAPPING_MUL]) || (is(&[funcs::MUL]) && !is_signed) => return Some(emit.imul(x, y)),
            _ if !is_signed => return None,
            _ if is(&[funcs::ADD]) => emit.sadd_overflow(x, y),
            _ if is(&[funcs::SUB]) => emit.ssub_overflow(x, y),
            _ if is(&[funcs::MUL]) => emit.smul_overflow(x, y),
            _ if is(&[funcs::NEG]) => emit.ssub_overflow(zero, x),
            _ if is(&[funcs::ABS]) => {
                let (negated, overflows) = emit.ssub_overflow(zero, x);
                (self.builder.ins().smax(x, negated), overflows)
            }
            _ => return None,
        };
        self.leave_if(overflows);
        Some(value)
    }

    fn index(&mut self, mut index: ir::Value, length: ir::Value, wraps: bool) -> ir::Value {
        if wraps {
            let top = self.integer(63);
            let sign = self.builder.ins().sshr(index, top);
            let turn = self.builder.ins().band(sign, length);
            index = self.builder.ins().iadd(index, turn);
        }
        let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, length);
        self.require(is_inside);
        index
    }

    fn shifted(&mut self, x: ir::Value, count: ir::Value, is_left: bool, dtype: DType) -> ir::Value {
        if dtype.is_signed() && self.exit.is_some() {
            let is_negative = self.compare(IntCC::SignedLessThan, count, 0);
            self.leave_if(is_negative);
        }
        let bits = 8 * dtype.size() as i64;
        if dtype.is_signed() && !is_left {
            let most = self.builder.ins().iconst(register(dtype), bits - 1);
            let count = self.builder.ins().smin(count, most);
            return self.builder.ins().sshr(x, count);
        }
        let (is_within, zero) = (self.compare(IntCC::UnsignedLessThan, count, bits), self.number(0.0, dtype).0);
        let value = if is_left { self.builder.ins().ishl(x, count) } else { self.builder.ins().ushr(x, count) };
        self.builder.ins().select(is_within, value, zero)
    }

    /// The floored quotient, or its remainder.
    fn divided(&mut self, x: ir::Value, y: ir::Value, wants_remainder: bool, dtype: DType) -> ir::Value {
        let (dfg, ty) = (&self.builder.func.dfg, register(dtype));
        let literal = match dfg.value_def(y).inst().map(|inst| dfg.insts[inst]) {
            Some(ir::InstructionData::UnaryImm { imm, .. }) => {
                Some(imm.bits()).filter(|&by| (1..1 << 31).contains(&by))
            }
            _ => None,
        };
        if let Some(divisor) = literal.filter(|divisor| divisor.count_ones() == 1) {
            let [bits, mask] =
                [divisor.trailing_zeros().into(), divisor - 1].map(|value| self.builder.ins().iconst(ty, value));
            return match (wants_remainder, dtype.is_signed()) {
                (true, _) => self.builder.ins().band(x, mask),
                (false, true) => self.builder.ins().sshr(x, bits),
                (false, false) => self.builder.ins().ushr(x, bits),
            };
        }
        // A statement with no exit is known to have a positive divisor.
        let is_positive = literal.is_some() || self.exit.is_none();
        let (mut top, mut bottom) = (x, y);
        if !is_positive {
            self.require(y);
        }
        if dtype.is_signed() && !is_positive {
            // The floor of `x / y` is that of `-x / -y`.
            let (is_negative, zero) = (self.compare(IntCC::SignedLessThan, y, 0), self.number(0.0, dtype).0);
            let [(minus_x, first), (minus_y, second)] =
                [x, y].map(|value| self.builder.ins().ssub_overflow(zero, value));
            let overflows = self.builder.ins().bor(first, second);
            let fails = self.builder.ins().band(overflows, is_negative);
            self.leave_if(fails);
            [top, bottom] =
                [(minus_x, x), (minus_y, y)].map(|(minus, plain)| self.builder.ins().select(is_negative, minus, plain));
        }
        let quotient = if dtype.is_signed() {
            // For negative `x`, the floor of `x / y` is `!(!x / y)`, and `!x` is not negative.
            let last = self.integer(8 * dtype.size() as i64 - 1);
            let sign = self.builder.ins().sshr(top, last);
            let size = self.builder.ins().bxor(top, sign);
            let quotient = self.builder.ins().udiv(size, bottom);
            self.builder.ins().bxor(quotient, sign)
        } else {
            self.builder.ins().udiv(top, bottom)
        };
        let whole = self.builder.ins().imul(quotient, y);
        if wants_remainder { self.builder.ins().isub(x, whole) } else { quotient }
    }

    pub fn convert(&mut self, number: Number, from: DType, to: DType, mode: CastMode) -> Number {
        let (x, target) = (number.0, register(to));
        let value = match (from, to) {
            _ if from == to => return number,
            (_, DType::Bool) => {
                let zero = self.number(0.0, from);
                self.apply(&funcs::NE, from, &[number, zero]).0
            }
            (_, DType::C128) => {
                return Number(self.convert(number, from, DType::F64, mode).0, Some(self.number(0.0, DType::F64).0));
            }
            (DType::C128, _) => return self.convert(x.into(), DType::F64, to, mode),
            (DType::F32, DType::F64) => self.builder.ins().fpromote(target, x),
            (DType::F64, DType::F32) => self.builder.ins().fdemote(target, x),
            _ if from.is_float() => return self.truncate(x, from, to, mode).into(),
            (DType::U64, _) if to.is_float() => self.builder.ins().fcvt_from_uint(target, x),
            _ => {
                let wide = self.widen(x, from);
                let value = match target {
                    _ if to.is_float() => return self.builder.ins().fcvt_from_sint(target, wide).into(),
                    types::I32 => self.builder.ins().ireduce(target, wide),
                    _ => wide,
                };
                if mode != CastMode::Wrapping {
                    let again = self.widen(value, to);
                    let is_kept = self.builder.ins().icmp(IntCC::Equal, again, wide);
                    self.require(is_kept);
                    if from == DType::U64 || to == DType::U64 {
                        let is_negative = self.compare(IntCC::SignedLessThan, wide, 0);
                        self.leave_if(is_negative);
                    }
                }
                return value.into();
            }
        };
        if to.is_bool() && mode == CastMode::Exact {
            let again = self.convert(value.into(), to, from, CastMode::Wrapping);
            let is_kept = self.apply(&funcs::EQ, from, &[again, number]).0;
            self.require(is_kept);
        }
        value.into()
    }

    fn widen(&mut self, x: ir::Value, from: DType) -> ir::Value {
        match from {
            DType::I32 => self.builder.ins().sextend(types::I64, x),
            DType::Bool | DType::U32 => self.builder.ins().uextend(types::I64, x),
            _ => x,
        }
    }

    /// A float as an integer.
    fn truncate(&mut self, x: ir::Value, from: DType, to: DType, mode: CastMode) -> ir::Value {
        if mode != CastMode::Wrapping {
            let (whole, bits) = (self.builder.ins().trunc(x), 8 * to.size() as i32);
            let (low, end) =
                if to.is_signed() { (-(2f64.powi(bits - 1)), 2f64.powi(bits - 1)) } else { (0.0, 2f64.powi(bits)) };
            let (low, end) = (self.number(low, from).0, self.number(end, from).0);
            let exact = (mode == CastMode::Exact).then_some((FloatCC::Equal, whole, x));
            for (condition, a, b) in
                [(FloatCC::LessThanOrEqual, low, whole), (FloatCC::LessThan, whole, end)].into_iter().chain(exact)
            {
                let holds = self.builder.ins().fcmp(condition, a, b);
                self.require(holds);
            }
        }
        let (emit, target) = (self.builder.ins(), register(to));
        if to.is_signed() { emit.fcvt_to_sint_sat(target, x) } else { emit.fcvt_to_uint_sat(target, x) }
    }
}
