//! One element of any dtype, and conversions between them.

use std::fmt;

use crate::{C128, DType, Result, bail};

/// One element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    I32(i32),
    I64(i64),
    U32(u32),
    U64(u64),
    F32(f32),
    F64(f64),
    C128(C128),
}

macro_rules! cast_as {
    ($scalar:expr, $rust:ty) => {
        match $scalar {
            Scalar::Bool(v) => u8::from(v) as $rust,
            Scalar::I32(v) => v as $rust,
            Scalar::I64(v) => v as $rust,
            Scalar::U32(v) => v as $rust,
            Scalar::U64(v) => v as $rust,
            Scalar::F32(v) => v as $rust,
            Scalar::F64(v) => v as $rust,
            Scalar::C128(v) => v.re as $rust,
        }
    };
}

impl Scalar {
    pub fn zero(dtype: DType) -> Scalar {
        Scalar::Bool(false).wrapping_cast(dtype)
    }

    pub fn one(dtype: DType) -> Scalar {
        Scalar::Bool(true).wrapping_cast(dtype)
    }

    #[inline]
    pub fn dtype(self) -> DType {
        match self {
            Scalar::Bool(_) => DType::Bool,
            Scalar::I32(_) => DType::I32,
            Scalar::I64(_) => DType::I64,
            Scalar::U32(_) => DType::U32,
            Scalar::U64(_) => DType::U64,
            Scalar::F32(_) => DType::F32,
            Scalar::F64(_) => DType::F64,
            Scalar::C128(_) => DType::C128,
        }
    }

    /// The nearest `f64`; of a complex number, its real part.
    #[inline]
    pub fn to_f64(self) -> f64 {
        cast_as!(self, f64)
    }

    pub fn to_c128(self) -> C128 {
        match self {
            Scalar::C128(z) => z,
            real => C128::new(real.to_f64(), 0.0),
        }
    }

    /// The exact value of a bool or an integer.
    #[inline]
    pub fn to_integer(self) -> Option<i128> {
        (!self.dtype().is_inexact()).then(|| cast_as!(self, i128))
    }

    /// Whether the value is not zero. NaN counts as true.
    pub fn is_true(self) -> bool {
        self.to_c128() != C128::new(0.0, 0.0)
    }

    /// Converts without failing: integers wrap, floats saturate, NaN gives 0, and an imaginary part is dropped.
    #[inline]
    pub fn wrapping_cast(self, dtype: DType) -> Scalar {
        match dtype {
            DType::Bool => Scalar::Bool(self.is_true()),
            DType::I32 => Scalar::I32(cast_as!(self, i32)),
            DType::I64 => Scalar::I64(cast_as!(self, i64)),
            DType::U32 => Scalar::U32(cast_as!(self, u32)),
            DType::U64 => Scalar::U64(cast_as!(self, u64)),
            DType::F32 => Scalar::F32(cast_as!(self, f32)),
            DType::F64 => Scalar::F64(self.to_f64()),
            DType::C128 => Scalar::C128(self.to_c128()),
        }
    }

    /// What to do about a NaN that is to become an integer.
    pub const NAN_HINT: &str = "make the array float with `f64(…)`, or replace the NaN with `nan_to_num`";

    /// Converts, truncating a fraction. NaN, or a number that the integer type cannot hold, is an error.
    pub fn cast(self, dtype: DType) -> Result<Scalar> {
        let result = self.wrapping_cast(dtype);
        if dtype.is_integer() && self.dtype() != dtype {
            if self.to_f64().is_nan() {
                bail!("cannot convert NaN to {dtype}"; "{}", Scalar::NAN_HINT);
            }
            if result.to_integer() != Some(cast_as!(self, i128)) {
                bail!("{self} is out of range for {dtype}");
            }
        }
        Ok(result)
    }

    /// Converts for storing into an array: as [`Scalar::cast`], but dropping a fraction is an error too.
    pub fn exact_cast(self, dtype: DType) -> Result<Scalar> {
        let result = self.cast(dtype)?;
        if self.dtype().is_complex() && !dtype.is_complex() {
            bail!("cannot store the complex number {self} in an array of {dtype}"; "convert the array with `c128(…)`");
        }
        if dtype.is_bool() && result.to_f64() != self.to_f64() {
            bail!("cannot store {self} in an array of bool"; "convert the array with `i64(…)` or `f64(…)`");
        }
        if dtype.is_integer() && self.dtype().is_float() && self.to_f64().fract() != 0.0 {
            bail!("cannot store the fraction {self} in an integer array ({dtype})";
                "make the array float with `f64(…)`, or round the value");
        }
        Ok(result)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Scalar::Bool(v) => write!(f, "{v}"),
            Scalar::I32(v) => write!(f, "{v}"),
            Scalar::I64(v) => write!(f, "{v}"),
            Scalar::U32(v) => write!(f, "{v}"),
            Scalar::U64(v) => write!(f, "{v}"),
            Scalar::F32(v) => write!(f, "{v:?}"),
            Scalar::F64(v) => write!(f, "{v:?}"),
            Scalar::C128(v) => write!(f, "({:?}{:+?}j)", v.re, v.im),
        }
    }
}
