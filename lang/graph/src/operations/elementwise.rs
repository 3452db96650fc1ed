//! Elementwise operations: promotion, broadcasting and casts.

use smallvec::SmallVec;
use sumac_array::{DType, Result, Scalar, bail};
use sumac_engine::CastMode;

use crate::dispatch::bind::bind;
use crate::dispatch::guard::{checked_in_branch, guarded, is_guarded};
use crate::dispatch::prim::broadcast_shape;
use crate::dispatch::promote::note_widening;
use crate::dispatch::tensor::Repr;
use crate::{Prim, ScalarOp, Tensor, Typing, common_dtype, ops};

macro_rules! binary {
    ($($method:ident => $op:ident),* $(,)?) => {$(
        pub fn $method(&self, other: impl Into<Tensor>) -> Result<Tensor> {
            Tensor::map(&ops::$op, &[self, &other.into()])
        }
    )*};
}

macro_rules! unary {
    ($($method:ident => $op:ident),* $(,)?) => {$(
        pub fn $method(&self) -> Result<Tensor> {
            Tensor::map(&ops::$op, &[self])
        }
    )*};
}

/// Fails unless the shapes broadcast, at no cost when they are equal or scalar.
#[inline]
fn check_shapes(args: &[&Tensor]) -> Result<()> {
    match args {
        [_] => Ok(()),
        [a, b] if a.rank() == 0 || b.rank() == 0 || a.shape() == b.shape() => Ok(()),
        _ => broadcast_shape(args).map(drop),
    }
}

impl Tensor {
    /// Applies a scalar function, with promotion and broadcasting.
    pub fn map(op: &'static ScalarOp, args: &[&Tensor]) -> Result<Tensor> {
        let dtype = op.typing.resolve(op.name, args.iter().map(|arg| arg.kind()))?;
        op.output(dtype)?;
        check_shapes(args)?;
        let result = if args.iter().all(|arg| arg.dtype() == dtype) {
            apply(op, args)?
        } else if op.typing == Typing::Compare && args.iter().all(|arg| arg.dtype().is_integer()) {
            compare_integers(op, args[0], args[1])?
        } else {
            note_widening(args, dtype);
            let cast: SmallVec<[Tensor; 3]> = args.iter().map(|arg| arg.cast(dtype)).collect::<Result<_>>()?;
            apply(op, &cast.iter().collect::<SmallVec<[&Tensor; 3]>>())?
        };
        Ok(super::kink::smoothed(op, args, result)?.made_of(args.iter().copied()))
    }

    binary!(
        add => ADD, sub => SUB, mul => MUL, div => DIV, floor_div => FLOOR_DIV, modulo => MOD, pow => POW,
        mul_or_zero => MUL_OR_ZERO, eq => EQ, ne => NE, lt => LT, le => LE, and => AND, or => OR, xor => XOR,
        shl => SHL, shr => SHR, maximum => MAXIMUM, minimum => MINIMUM,
    );

    unary!(neg => NEG, not => NOT, sqrt => SQRT, exp => EXP, log => LOG);

    pub fn gt(&self, other: impl Into<Tensor>) -> Result<Tensor> {
        other.into().lt(self)
    }

    pub fn ge(&self, other: impl Into<Tensor>) -> Result<Tensor> {
        other.into().le(self)
    }

    pub fn abs(&self) -> Result<Tensor> {
        let unsigned = self.dtype().is_unsigned() || self.dtype().is_bool();
        if unsigned { Ok(self.clone()) } else { Tensor::map(&ops::ABS, &[self]) }
    }

    pub fn conj(&self) -> Result<Tensor> {
        if self.dtype().is_complex() { Tensor::map(&ops::CONJ, &[self]) } else { Ok(self.clone()) }
    }

    pub fn real(&self) -> Result<Tensor> {
        if self.dtype().is_complex() { Tensor::map(&ops::REAL, &[self]) } else { Ok(self.clone()) }
    }

    pub fn imag(&self) -> Result<Tensor> {
        if self.dtype().is_complex() { Tensor::map(&ops::IMAG, &[self]) } else { self.zeros_like() }
    }

    /// The complex number with this real part and that imaginary part.
    pub fn complex(&self, imaginary: impl Into<Tensor>) -> Result<Tensor> {
        let widen = |part: &Tensor| match part.dtype().is_complex() {
            true => Ok(part.clone()),
            false => part.cast(DType::F64).map(|wide| wide.made_of([part])),
        };
        Tensor::map(&ops::COMPLEX, &[&widen(self)?, &widen(&imaginary.into())?])
    }

    /// `where(self, yes, no)`.
    pub fn select(&self, yes: impl Into<Tensor>, no: impl Into<Tensor>) -> Result<Tensor> {
        let (yes, no) = (yes.into(), no.into());
        let dtype = common_dtype("where", [&yes, &no])?;
        check_shapes(&[self, &yes, &no])?;
        note_widening(&[&yes, &no], dtype);
        let mask = self.cast(DType::Bool)?;
        let result = bind(&Prim::Select, &[&mask, &yes.cast(dtype)?, &no.cast(dtype)?])?;
        Ok(if mask.rank() == 0 { result.made_of([&yes, &no]) } else { result.made_of([&mask, &yes, &no]) })
    }

    /// Converts to a typed tensor, truncating fractions. NaN or a number that an integer type cannot hold is an error.
    pub fn cast(&self, dtype: DType) -> Result<Tensor> {
        self.cast_with(dtype, CastMode::Checked)
    }

    pub fn cast_with(&self, dtype: DType, mode: CastMode) -> Result<Tensor> {
        if self.dtype() == dtype {
            return Ok(self.clone().typed());
        }
        let can_fail = !dtype.is_inexact() && mode != CastMode::Wrapping && self.dtype().promote(dtype) != dtype;
        let cast = |operand: &Tensor| bind(&Prim::Cast(dtype, mode), &[operand]);
        if can_fail { checked_in_branch(cast(&guarded(self)?)) } else { cast(self) }
    }

    /// Bools and integers as `f64`; anything else as it is.
    pub fn inexact(&self) -> Result<Tensor> {
        Ok(self.cast(self.dtype().inexact())?.made_of([self]))
    }

    /// Converts a value that is about to be stored in an array of `dtype`, which must lose nothing but precision.
    pub fn cast_for_storing(&self, dtype: DType) -> Result<Tensor> {
        if self.dtype().is_complex() && !dtype.is_complex() {
            bail!("cannot store complex numbers in an array of {dtype}"; "convert the array with `c128(…)`");
        }
        if !dtype.is_inexact() && self.is_taped() {
            bail!("storing this value in an array of {dtype} would lose its derivative";
                "make the array float, as in `zeros(n)` or `[0.0, 0.0]`");
        }
        self.cast_with(dtype, CastMode::Exact)
    }

    /// The value of a scalar that is untraced and already computed.
    pub fn known_scalar(&self) -> Option<Scalar> {
        self.ready()?.get(&[])
    }

    /// The same value, as a constant for every derivative.
    pub fn stop_gradient(&self) -> Tensor {
        let constant = match self.repr() {
            Repr::Value(_) => return self.clone(),
            Repr::Taped { primal, .. } => primal.stop_gradient(),
            Repr::Batched { level, stack } => {
                Tensor::new(Repr::Batched { level: *level, stack: stack.stop_gradient() })
            }
            // A staged loop body may be differentiated later, so the mark has to be part of it.
            Repr::Staged { .. } => bind(&Prim::StopGradient, &[self]).unwrap_or_else(|_| self.clone()),
        };
        constant.with_weak(self.is_weak())
    }
}

/// Binds `op` on operands of one dtype.
#[inline]
fn apply(op: &'static ScalarOp, args: &[&Tensor]) -> Result<Tensor> {
    let can_fail = args[0].dtype().is_integer() && op.typing != Typing::Compare && op.typing != Typing::Bitwise;
    if can_fail && is_guarded() {
        let safe: SmallVec<[Tensor; 3]> = args.iter().map(|arg| guarded(arg)).collect::<Result<_>>()?;
        return checked_in_branch(bind(&Prim::Map(op), &safe.iter().collect::<SmallVec<[&Tensor; 3]>>()));
    }
    bind(&Prim::Map(op), args)
}

/// Compares integers of two different types exactly.
fn compare_integers(op: &'static ScalarOp, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let fits = |x: &Tensor, other: &Tensor| x.known_scalar().is_some_and(|value| value.cast(other.dtype()).is_ok());
    let dtype = if fits(b, a) {
        a.dtype()
    } else if fits(a, b) {
        b.dtype()
    } else {
        a.dtype().promote(b.dtype())
    };
    if dtype.is_integer() {
        return apply(op, &[&a.cast(dtype)?, &b.cast(dtype)?]);
    }
    // One is `u64` and the other is signed: a negative number is below every `u64`.
    let (signed, order) = if a.dtype().is_signed() { (a, -1) } else { (b, 1) };
    let if_negative = op.func.apply(&[Scalar::I64(order), Scalar::I64(0)])?;
    let unsigned = |x: &Tensor| x.cast_with(DType::U64, CastMode::Wrapping);
    signed.lt(0)?.select(Tensor::scalar(if_negative), apply(op, &[&unsigned(a)?, &unsigned(b)?])?)
}
