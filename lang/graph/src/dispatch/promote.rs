//! Dtype classes, promotion, and which results are weak. Types alone decide all three.

use sumac_array::{DType, Result, bail, error};

use super::warnings;
use crate::Tensor;

/// From this many elements on, it deserves a warning when one `f64` number widens an `f32` array.
const LARGE: usize = 1000;

/// All that promotion knows of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub dtype: DType,
    pub weak: bool,
    /// Whether its rank is 0.
    pub scalar: bool,
}

impl Kind {
    #[inline]
    pub fn scalar(dtype: DType, weak: bool) -> Kind {
        Kind { dtype, weak, scalar: true }
    }

    /// Whether it takes the type of a float that it meets.
    #[inline]
    fn yields(self) -> bool {
        self.weak || self.dtype.is_bool() || (self.scalar && self.dtype.is_integer())
    }

    /// Whether it takes the type of an integer too.
    #[inline]
    fn is_literal(self) -> bool {
        self.weak && self.scalar
    }

    /// The kind of a result with this dtype that is made of `operands` alone.
    #[inline]
    pub fn of_result(dtype: DType, scalar: bool, mut operands: impl Iterator<Item = Kind> + Clone) -> Kind {
        let weak = match dtype {
            DType::Bool => false,
            _ if dtype.is_inexact() => operands.all(Kind::yields),
            _ if scalar => operands.all(Kind::is_literal),
            // An array of integers is weak only if it comes from a mask, as `1 - mask` does.
            _ => operands.clone().all(Kind::yields) && !operands.all(|operand| operand.scalar),
        };
        Kind { dtype, weak, scalar }
    }
}

impl Tensor {
    #[inline]
    pub fn kind(&self) -> Kind {
        Kind { dtype: self.dtype(), weak: self.is_weak(), scalar: self.rank() == 0 }
    }

    /// This tensor, weak or typed as a result is that is made of `operands` alone.
    #[inline]
    pub fn made_of<'a>(self, operands: impl IntoIterator<Item = &'a Tensor, IntoIter: Clone>) -> Tensor {
        let weak = Kind::of_result(self.dtype(), self.rank() == 0, operands.into_iter().map(Tensor::kind)).weak;
        self.with_weak(weak)
    }
}

/// The dtypes that a function accepts, after promotion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Any,
    Bool,
    Integer,
    /// Bool or integer.
    Bits,
    /// Signed integer, float or complex.
    Signed,
    Float,
    /// Float or complex.
    Inexact,
    /// Anything but complex.
    Ordered,
}

impl Class {
    #[inline]
    pub fn accepts(self, dtype: DType) -> bool {
        match self {
            Class::Any => true,
            Class::Bool => dtype.is_bool(),
            Class::Integer => dtype.is_integer(),
            Class::Bits => !dtype.is_inexact(),
            Class::Signed => dtype.is_signed() || dtype.is_inexact(),
            Class::Float => dtype.is_float(),
            Class::Inexact => dtype.is_inexact(),
            Class::Ordered => !dtype.is_complex(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Class::Any => "any",
            Class::Bool => "bool",
            Class::Integer => "integer",
            Class::Bits => "integer or bool",
            Class::Signed => "signed",
            Class::Float => "float (real)",
            Class::Inexact => "float or complex",
            Class::Ordered => "ordered (not complex)",
        }
    }

    /// Fails, naming the function and this class, unless it accepts `dtype`.
    #[inline]
    pub fn check(self, function: &str, dtype: DType) -> Result<()> {
        if !self.accepts(dtype) {
            bail!("`{function}` takes {} values, not {dtype}", self.name());
        }
        Ok(())
    }
}

/// How a function chooses the one dtype that its operands are converted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    /// The common dtype.
    Same,
    /// The common dtype, with bools counting in `i64`.
    Arithmetic,
    /// The common dtype, with bools and integers as `f64`.
    Inexact,
    /// The common dtype, where bools and integers do not mix.
    Bitwise,
    /// The common dtype, with integers of any two types compared exactly.
    Compare,
}

impl Typing {
    /// The dtype for operands that all have `dtype`.
    #[inline]
    pub fn lift(self, dtype: DType) -> DType {
        match self {
            Typing::Arithmetic if dtype.is_bool() => DType::I64,
            Typing::Inexact => dtype.inexact(),
            _ => dtype,
        }
    }

    /// The dtype that the operands are converted to.
    pub fn resolve(self, function: &str, operands: impl Iterator<Item = Kind> + Clone) -> Result<DType> {
        let has = |test: fn(DType) -> bool| operands.clone().any(|operand| test(operand.dtype));
        let gives_way: fn(Kind) -> bool = match self {
            _ if !has(DType::is_inexact) => Kind::is_literal,
            // A comparison widens no result, so it need not round a typed integer to `f32`.
            Typing::Compare => |operand| operand.weak,
            _ => Kind::yields,
        };
        let common = promote(operands.clone().map(|operand| (operand.dtype, gives_way(operand))));
        if self == Typing::Bitwise && has(DType::is_bool) && has(DType::is_integer) {
            bail!("`{function}` cannot mix bool and integer values";
                "comparisons bind tighter than `&` and `|`, so write `(n & 1) == 0`; or convert with `i64(…)`");
        }
        if has(|dtype| dtype == DType::U64) && !has(DType::is_inexact) && operands.clone().all(Kind::is_literal) {
            match self {
                Typing::Inexact | Typing::Compare => return Ok(self.lift(common)),
                _ => {
                    bail!("integer overflow: an operand of `{function}` is too large for i64"; "write it as a float; for bit patterns, whose arithmetic wraps, as `u64(…)`")
                }
            }
        }
        if common.is_float() && !has(DType::is_inexact) && self != Typing::Compare {
            bail!("`{function}` cannot mix u64 with a signed integer type, as no integer type holds both";
                "convert one side with `i64(…)`, `u64(…)` or `f64(…)`");
        }
        Ok(self.lift(common))
    }
}

/// NumPy 2's promotion of (dtype, gives way): what gives way only raises the others from bool to integer, float or complex.
fn promote(operands: impl Iterator<Item = (DType, bool)> + Clone) -> DType {
    let join = |weak: bool| {
        operands.clone().filter(|operand| operand.1 == weak).map(|operand| operand.0).reduce(DType::promote)
    };
    let kind = |dtype: DType| u8::from(!dtype.is_bool()) + u8::from(dtype.is_inexact()) + u8::from(dtype.is_complex());
    match (join(false), join(true)) {
        (Some(typed), Some(weak)) if kind(weak) > kind(typed) => weak,
        (Some(dtype), _) | (None, Some(dtype)) => dtype,
        (None, None) => DType::F64,
    }
}

/// The dtype that holds all of `tensors`, as when they are stacked or selected between; `f64` if there are none.
pub fn common_dtype<'a>(
    function: &str,
    tensors: impl IntoIterator<Item = &'a Tensor, IntoIter: Clone>,
) -> Result<DType> {
    Typing::Same.resolve(function, tensors.into_iter().map(Tensor::kind))
}

/// Warns if `operands` are being converted to `f64` only because of single numbers, and one is a large `f32` array.
#[inline]
pub(crate) fn note_widening(operands: &[&Tensor], dtype: DType) {
    let elements = |operand: &Tensor| operand.layers().last().map_or(0, Tensor::size);
    let is_large = |operand: &&Tensor| operand.dtype() == DType::F32 && elements(operand) >= LARGE;
    let is_narrow = |operand: &&Tensor| operand.dtype() == DType::F32 || operand.kind().yields();
    let is_number = |operand: &&Tensor| operand.rank() == 0 && !operand.is_batched();
    if dtype == DType::F64 && operands.iter().any(is_large) && operands.iter().all(|x| is_narrow(x) || is_number(x)) {
        warnings::raise(error!("one f64 number widens this f32 array to f64, which takes twice the memory and time";
            "convert the number with `f32(…)`; if f64 is meant, convert the array with `f64(…)`"));
    }
}
