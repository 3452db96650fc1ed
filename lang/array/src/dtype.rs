//! The eight element types, and the one place that dispatches on them.

use std::fmt;

use crate::Scalar;

/// The complex element type.
pub type C128 = num_complex::Complex64;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum DType {
    Bool,
    I32,
    I64,
    U32,
    U64,
    F32,
    F64,
    C128,
}

impl DType {
    pub const ALL: [DType; 8] =
        [DType::Bool, DType::I32, DType::I64, DType::U32, DType::U64, DType::F32, DType::F64, DType::C128];

    pub const fn name(self) -> &'static str {
        match self {
            DType::Bool => "bool",
            DType::I32 => "i32",
            DType::I64 => "i64",
            DType::U32 => "u32",
            DType::U64 => "u64",
            DType::F32 => "f32",
            DType::F64 => "f64",
            DType::C128 => "c128",
        }
    }

    pub fn from_name(name: &str) -> Option<DType> {
        DType::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    /// Bytes per element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            DType::Bool => 1,
            DType::I32 | DType::U32 | DType::F32 => 4,
            DType::I64 | DType::U64 | DType::F64 => 8,
            DType::C128 => 16,
        }
    }

    #[inline]
    pub const fn is_bool(self) -> bool {
        matches!(self, DType::Bool)
    }

    /// A signed integer type.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, DType::I32 | DType::I64)
    }

    #[inline]
    pub const fn is_unsigned(self) -> bool {
        matches!(self, DType::U32 | DType::U64)
    }

    #[inline]
    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// `f32` or `f64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, DType::F32 | DType::F64)
    }

    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self, DType::C128)
    }

    /// Float or complex: the types that have derivatives.
    #[inline]
    pub const fn is_inexact(self) -> bool {
        self.is_float() || self.is_complex()
    }

    /// The type in which a float function computes: bools and integers become `f64`.
    #[inline]
    pub const fn inexact(self) -> DType {
        if self.is_inexact() { self } else { DType::F64 }
    }

    /// The type of this type's real part.
    #[inline]
    pub const fn real(self) -> DType {
        if self.is_complex() { DType::F64 } else { self }
    }

    /// NumPy's common type of two typed operands. `u64` with a signed type gives `f64`, which arithmetic refuses.
    #[inline]
    pub const fn promote(self, other: DType) -> DType {
        use DType::*;
        match (self, other) {
            (Bool, t) | (t, Bool) => t,
            (C128, _) | (_, C128) => C128,
            (I32, I32) => I32,
            (U32, U32) => U32,
            (F32, F32) => F32,
            (I32 | I64 | U32, I32 | I64 | U32) => I64,
            (U32 | U64, U32 | U64) => U64,
            (I32 | I64, U64) | (U64, I32 | I64) => F64,
            (F32 | F64, I32 | I64 | U32 | U64 | F32 | F64) | (I32 | I64 | U32 | U64, F32 | F64) => F64,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that arrays hold. Sealed, since buffers are reinterpreted by `DTYPE`.
pub trait Element: sealed::Sealed + Copy + Default + PartialEq + fmt::Debug + Send + Sync + 'static {
    const DTYPE: DType;

    fn to_scalar(self) -> Scalar;

    /// Converts as [`Scalar::wrapping_cast`] does.
    fn from_scalar(scalar: Scalar) -> Self;
}

macro_rules! elements {
    ($($rust:ty => $variant:ident),*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$variant;

            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::$variant(self)
            }

            #[inline]
            fn from_scalar(scalar: Scalar) -> Self {
                match scalar {
                    Scalar::$variant(value) => value,
                    other => Self::from_scalar(other.wrapping_cast(DType::$variant)),
                }
            }
        }

        impl From<$rust> for Scalar {
            #[inline]
            fn from(value: $rust) -> Scalar {
                Scalar::$variant(value)
            }
        }
    )*};
}

elements!(bool => Bool, i32 => I32, i64 => I64, u32 => U32, u64 => U64, f32 => F32, f64 => F64, C128 => C128);

/// `with_dtype!(dtype, T => expression)` evaluates the expression with `T` as the dtype's Rust type.
#[macro_export]
macro_rules! with_dtype {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_dtype!(@arms $dtype, $T, $body,
            Bool bool, I32 i32, I64 i64, U32 u32, U64 u64, F32 f32, F64 f64, C128 $crate::C128)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $rust;
                $body
            })*
        }
    };
}
