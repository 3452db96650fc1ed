//! Scalars in machine code: their representation, conversions and arithmetic.
//!
//! Types come from the op's own promotion rule. The commonest ops are written out; any other calls the engine's loop.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use sumac_array::{DType, Scalar};
use sumac_graph::{ScalarOp, Typing, ops};
use sumac_runtime::Value;

use super::executable::signature;
use super::translate::Translator;

/// The type of an unboxed scalar.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind {
    pub dtype: DType,
    weak: bool,
}

impl Kind {
    pub const COUNTER: Kind = Kind { dtype: DType::I64, weak: true };

    /// Of the unboxed scalars, only `i64` and `f64` are ever weak.
    pub fn new(dtype: DType, weak: bool) -> Kind {
        Kind { dtype, weak: weak && matches!(dtype, DType::I64 | DType::F64) }
    }

    pub fn of(value: &Value) -> Option<Kind> {
        Some(Kind::new(value.dtype().filter(|_| !value.owns_memory() && value.is_numeric())?, value.is_weak()))
    }

    pub fn value(self, word: u64) -> Value {
        Value::from_scalar(scalar(self.dtype, word), self.weak)
    }

    /// Integers and bools are all held in 64 bits, extended as their sign demands.
    pub fn register(self) -> ir::Type {
        match self.dtype {
            DType::F64 => types::F64,
            DType::F32 => types::F32,
            _ => types::I64,
        }
    }
}

/// A real scalar as the word that machine code loads it from.
pub fn word(scalar: Scalar) -> u64 {
    match scalar {
        Scalar::F64(x) => x.to_bits(),
        Scalar::F32(x) => x.to_bits().into(),
        _ => scalar.to_integer().unwrap_or(0) as u64,
    }
}

fn scalar(dtype: DType, word: u64) -> Scalar {
    match dtype {
        DType::Bool => Scalar::Bool(word != 0),
        DType::I32 => Scalar::I32(word as i32),
        DType::I64 => Scalar::I64(word as i64),
        DType::U32 => Scalar::U32(word as u32),
        DType::U64 => Scalar::U64(word),
        DType::F32 => Scalar::F32(f32::from_bits(word as u32)),
        DType::F64 | DType::C128 => Scalar::F64(f64::from_bits(word)),
    }
}

/// Replaces the first of the operands with the op's result. Gives 0 if it fails.
extern "C" fn apply_in_engine(op: &ScalarOp, dtype: usize, words: &mut [u64; 3]) -> usize {
    let operands = words.map(|word| scalar(DType::ALL[dtype], word));
    op.func.apply(&operands[..op.func.arity()]).map(|result| words[0] = word(result)).is_ok().into()
}

#[derive(Clone, Copy)]
pub struct Number {
    pub kind: Kind,
    pub value: ir::Value,
    /// Its value, if that is a literal integer.
    pub literal: Option<i64>,
}

impl Number {
    pub fn new(kind: Kind, value: ir::Value) -> Number {
        Number { kind, value, literal: None }
    }
}

impl Translator<'_> {
    pub fn integer(&mut self, value: i64) -> ir::Value {
        self.builder.ins().iconst(types::I64, value)
    }

    pub fn compare(&mut self, condition: IntCC, value: ir::Value, with: i64) -> ir::Value {
        let with = self.integer(with);
        self.builder.ins().icmp(condition, value, with)
    }

    pub fn constant(&mut self, constant: &Value) -> Option<Number> {
        let kind = Kind::of(constant)?;
        Some(match constant.as_scalar()? {
            Scalar::F64(x) => Number::new(kind, self.builder.ins().f64const(x)),
            Scalar::F32(x) => Number::new(kind, self.builder.ins().f32const(x)),
            Scalar::I64(x) => Number { kind, value: self.integer(x), literal: Some(x) },
            other => Number::new(kind, self.integer(word(other) as i64)),
        })
    }

    /// As [`Scalar::cast`], which leaves on what does not fit.
    pub fn convert(&mut self, number: Number, to: DType) -> Option<ir::Value> {
        use DType::*;
        let value = number.value;
        Some(match (number.kind.dtype, to) {
            (from, _) if from == to => value,
            (_, Bool | C128) => return None,
            (F32, F64) => self.builder.ins().fpromote(types::F64, value),
            (F64, F32) => self.builder.ins().fdemote(types::F32, value),
            (F32 | F64, I64) => {
                let value = self.convert(number, F64)?;
                let (size, limit) = (self.builder.ins().fabs(value), self.builder.ins().f64const(i64::MAX as f64));
                let is_outside = self.builder.ins().fcmp(FloatCC::UnorderedOrGreaterThanOrEqual, size, limit);
                self.leave_if(is_outside);
                self.builder.ins().fcvt_to_sint_sat(types::I64, value)
            }
            (F32 | F64, _) => return None,
            (U64, F32 | F64) => self.builder.ins().fcvt_from_uint(Kind::new(to, false).register(), value),
            (_, F32 | F64) => self.builder.ins().fcvt_from_sint(Kind::new(to, false).register(), value),
            (from, _) => {
                if from == U64 || to == U64 {
                    let is_outside = self.compare(IntCC::SignedLessThan, value, 0);
                    self.leave_if(is_outside);
                }
                self.fitted(value, to)
            }
        })
    }

    /// The low bits of an integer that a 32-bit type keeps, extended again.
    fn wrapped(&mut self, value: ir::Value, dtype: DType) -> ir::Value {
        if !matches!(dtype, DType::I32 | DType::U32) {
            return value;
        }
        let low = self.builder.ins().ireduce(types::I32, value);
        match dtype {
            DType::I32 => self.builder.ins().sextend(types::I64, low),
            _ => self.builder.ins().uextend(types::I64, low),
        }
    }

    fn fitted(&mut self, value: ir::Value, dtype: DType) -> ir::Value {
        let wrapped = self.wrapped(value, dtype);
        if wrapped != value {
            let is_outside = self.builder.ins().icmp(IntCC::NotEqual, wrapped, value);
            self.leave_if(is_outside);
        }
        value
    }

    /// As [`ScalarOp::apply`].
    pub fn apply(&mut self, op: &'static ScalarOp, args: &[Number]) -> Option<Number> {
        let kinds = args.iter().map(|arg| sumac_graph::Kind::scalar(arg.kind.dtype, arg.kind.weak));
        let dtype = op.typing.resolve(op.name, kinds.clone()).ok()?;
        let output = op.output(dtype).ok().filter(|output| !output.is_complex() && args.len() == op.func.arity())?;
        // A `u64` and a signed integer compare exactly, which they would not as floats.
        if op.typing == Typing::Compare && dtype.is_float() && args.iter().all(|arg| !arg.kind.dtype.is_float()) {
            return None;
        }
        let operands = args.iter().map(|&arg| self.convert(arg, dtype)).collect::<Option<Vec<_>>>()?;
        let kind = Kind::new(output, sumac_graph::Kind::of_result(output, true, kinds).weak);
        let literal = args.get(1).and_then(|right| right.literal);
        let (op_or_square, x, y) = match operands[..] {
            [x, _] if op.is(&ops::POW) && literal == Some(2) => (&ops::MUL, x, x),
            _ => (op, operands[0], operands[operands.len() - 1]),
        };
        let written_out = match dtype.is_float() {
            true => self.of_floats(op_or_square, x, y),
            false => self.of_integers(op_or_square, dtype, x, y, literal),
        };
        Some(Number::new(kind, written_out.unwrap_or_else(|| self.call_engine(op, dtype, &operands, kind))))
    }

    fn of_floats(&mut self, op: &ScalarOp, x: ir::Value, y: ir::Value) -> Option<ir::Value> {
        if let Some((_, condition)) = comparison(op) {
            let holds = self.builder.ins().fcmp(condition, x, y);
            return Some(self.builder.ins().uextend(types::I64, holds));
        }
        if op.is(&ops::MAXIMUM) || op.is(&ops::MINIMUM) {
            let condition = if op.is(&ops::MAXIMUM) { FloatCC::GreaterThan } else { FloatCC::LessThan };
            let wins = self.builder.ins().fcmp(condition, x, y);
            let is_nan = self.builder.ins().fcmp(FloatCC::NotEqual, x, x);
            let better = self.builder.ins().select(wins, x, y);
            return Some(self.builder.ins().select(is_nan, x, better));
        }
        let emit = self.builder.ins();
        Some(match op {
            _ if op.is(&ops::ADD) => emit.fadd(x, y),
            _ if op.is(&ops::SUB) => emit.fsub(x, y),
            _ if op.is(&ops::MUL) => emit.fmul(x, y),
            _ if op.is(&ops::DIV) => emit.fdiv(x, y),
            _ if op.is(&ops::NEG) => emit.fneg(x),
            _ if op.is(&ops::ABS) => emit.fabs(x),
            _ if op.is(&ops::SQRT) => emit.sqrt(x),
            _ => return None,
        })
    }

    /// `literal` is `y`, if that is known.
    fn of_integers(
        &mut self,
        op: &ScalarOp,
        dtype: DType,
        x: ir::Value,
        y: ir::Value,
        literal: Option<i64>,
    ) -> Option<ir::Value> {
        let is_signed = matches!(dtype, DType::I32 | DType::I64);
        if let Some((condition, _)) = comparison(op) {
            let holds = self.builder.ins().icmp(if is_signed { condition } else { condition.unsigned() }, x, y);
            return Some(self.builder.ins().uextend(types::I64, holds));
        }
        let zero = self.integer(0);
        let emit = self.builder.ins();
        let (value, overflows) = match op {
            _ if op.is(&ops::AND) => return Some(emit.band(x, y)),
            _ if op.is(&ops::OR) => return Some(emit.bor(x, y)),
            _ if op.is(&ops::XOR) => return Some(emit.bxor(x, y)),
            _ if op.is(&ops::NOT) && dtype.is_bool() => {
                let holds = emit.icmp(IntCC::Equal, x, zero);
                return Some(self.builder.ins().uextend(types::I64, holds));
            }
            _ if op.is(&ops::MAXIMUM) && is_signed => return Some(emit.smax(x, y)),
            _ if op.is(&ops::MINIMUM) && is_signed => return Some(emit.smin(x, y)),
            _ if op.is(&ops::SHL) || op.is(&ops::SHR) => return Some(self.shifted(op, dtype, x, y)),
            _ if (op.is(&ops::FLOOR_DIV) || op.is(&ops::MOD)) && dtype != DType::U64 => {
                let (quotient, remainder) = self.divided(x, y, literal);
                return Some(if op.is(&ops::MOD) { remainder } else { quotient });
            }
            _ if op.is(&ops::ADD) => emit.sadd_overflow(x, y),
            _ if op.is(&ops::SUB) => emit.ssub_overflow(x, y),
            _ if op.is(&ops::MUL) => emit.smul_overflow(x, y),
            _ if op.is(&ops::NEG) && is_signed => emit.ssub_overflow(zero, x),
            _ if op.is(&ops::ABS) && is_signed => {
                let (negated, overflows) = emit.ssub_overflow(zero, x);
                (self.builder.ins().smax(x, negated), overflows)
            }
            _ => return None,
        };
        if !is_signed {
            return Some(self.wrapped(value, dtype));
        }
        self.leave_if(overflows);
        Some(self.fitted(value, dtype))
    }

    fn shifted(&mut self, op: &ScalarOp, dtype: DType, x: ir::Value, y: ir::Value) -> ir::Value {
        let is_unusual = self.compare(IntCC::UnsignedGreaterThanOrEqual, y, 8 * dtype.size() as i64);
        self.leave_if(is_unusual);
        let value = match dtype {
            _ if op.is(&ops::SHL) => self.builder.ins().ishl(x, y),
            DType::U64 => self.builder.ins().ushr(x, y),
            _ => self.builder.ins().sshr(x, y),
        };
        self.wrapped(value, dtype)
    }

    /// The floored quotient and its remainder. It leaves unless the divisor is positive.
    fn divided(&mut self, x: ir::Value, y: ir::Value, literal: Option<i64>) -> (ir::Value, ir::Value) {
        if let Some(divisor) = literal.filter(|&divisor| divisor > 0 && divisor.count_ones() == 1) {
            let (bits, mask) = (self.integer(divisor.trailing_zeros().into()), self.integer(divisor - 1));
            return (self.builder.ins().sshr(x, bits), self.builder.ins().band(x, mask));
        }
        let is_unusual = self.compare(IntCC::SignedLessThanOrEqual, y, 0);
        self.leave_if(is_unusual);
        // For negative `x`, the floor of `x / y` is `!(!x / y)`, and `!x` is not negative.
        let top = self.integer(63);
        let sign = self.builder.ins().sshr(x, top);
        let size = self.builder.ins().bxor(x, sign);
        let quotient = self.builder.ins().udiv(size, y);
        let quotient = self.builder.ins().bxor(quotient, sign);
        let whole = self.builder.ins().imul(quotient, y);
        (quotient, self.builder.ins().isub(x, whole))
    }

    /// The first output words, which no exit has filled yet, carry the operands and the result.
    fn call_engine(&mut self, op: &'static ScalarOp, dtype: DType, operands: &[ir::Value], result: Kind) -> ir::Value {
        operands.iter().enumerate().for_each(|(position, &operand)| self.output(position, operand));
        let function = self.integer((apply_in_engine as *const ()).expose_provenance() as i64);
        let op = self.integer(std::ptr::from_ref(op).expose_provenance() as i64);
        let (dtype, signature) = (self.integer(dtype as i64), self.builder.import_signature(signature(self.target, 3)));
        let call = self.builder.ins().call_indirect(signature, function, &[op, dtype, self.outputs]);
        let has_failed = self.compare(IntCC::Equal, self.builder.inst_results(call)[0], 0);
        self.leave_if(has_failed);
        self.builder.ins().load(result.register(), MemFlagsData::trusted(), self.outputs, 0)
    }
}

fn comparison(op: &ScalarOp) -> Option<(IntCC, FloatCC)> {
    Some(match op {
        _ if op.is(&ops::EQ) => (IntCC::Equal, FloatCC::Equal),
        _ if op.is(&ops::NE) => (IntCC::NotEqual, FloatCC::NotEqual),
        _ if op.is(&ops::LT) => (IntCC::SignedLessThan, FloatCC::LessThan),
        _ if op.is(&ops::LE) => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
        _ => return None,
    })
}
