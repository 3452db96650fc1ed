//! Dtype classes and promotion.

use sumac_array::{DType, Result, bail};

use crate::Tensor;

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

    /// The dtype for operands given as (dtype, weak).
    pub fn resolve(self, function: &str, operands: impl Iterator<Item = (DType, bool)> + Clone) -> Result<DType> {
        let common = promote(operands.clone());
        let has = |test: fn(DType) -> bool| operands.clone().any(|(dtype, _)| test(dtype));
        if self == Typing::Bitwise && has(DType::is_bool) && has(DType::is_integer) {
            bail!("`{function}` cannot mix bool and integer values";
                "comparisons bind tighter than `&` and `|`, so write `(n & 1) == 0`; or convert with `i64(…)`");
        }
        if has(|dtype| dtype == DType::U64) && !has(DType::is_inexact) && operands.clone().all(|(_, weak)| weak) {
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

/// NumPy 2's promotion: a weak scalar only raises the kind (bool, integer, float, complex) of the typed operands.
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
    Typing::Same.resolve(function, tensors.into_iter().map(|tensor| (tensor.dtype(), tensor.is_weak())))
}
