//! The loops that write into part of an array, in order, so that repeated positions accumulate.

use crate::{C128, LaneType};

/// How a new value meets the one already in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combine {
    Set,
    Add,
    WrappingAdd,
    Mul,
    Max,
    Min,
}

/// Row `k` of the target starts at `offsets[k]`, and row `k` of the values at `k * value_pitch`. All distances are in
/// elements. Every element that they reach must be valid, and the values must not overlap the target.
pub struct Rows<'a> {
    pub target: *mut u8,
    pub offsets: &'a [isize],
    pub target_stride: isize,
    pub values: *const u8,
    pub value_pitch: isize,
    pub value_stride: isize,
    pub columns: usize,
}

/// Gives false if a signed result overflowed, and the target then holds wrapped values.
pub type CombineRows = unsafe fn(&Rows) -> bool;

/// # Safety
/// As [`Rows`] documents, for elements of type `T`.
#[inline(always)]
unsafe fn apply<T: Copy>(rows: &Rows, combine: impl Fn(T, T) -> (T, bool)) -> bool {
    let mut overflowed = false;
    let mut row = |target: *mut T, target_stride: isize, values: *const T, value_stride: isize, columns: usize| {
        for column in 0..columns as isize {
            // SAFETY: the column is inside the row, on both sides.
            unsafe {
                let slot = target.offset(column * target_stride);
                let (value, overflow) = combine(*slot, *values.offset(column * value_stride));
                *slot = value;
                overflowed |= overflow;
            }
        }
    };
    for (k, &offset) in rows.offsets.iter().enumerate() {
        let target = rows.target.cast::<T>().wrapping_offset(offset);
        let values = rows.values.cast::<T>().wrapping_offset(k as isize * rows.value_pitch);
        // Constant strides let these cases vectorise.
        match (rows.columns, rows.target_stride, rows.value_stride) {
            (1, ..) => row(target, 0, values, 0, 1),
            (columns, 1, 1) => row(target, 1, values, 1, columns),
            (columns, 1, 0) => row(target, 1, values, 0, columns),
            (columns, target_stride, value_stride) => row(target, target_stride, values, value_stride, columns),
        }
    }
    !overflowed
}

impl Combine {
    /// The loop, if this way of combining takes this kind of element.
    #[allow(clippy::eq_op, clippy::bool_comparison)]
    pub fn find(self, kind: LaneType) -> Option<CombineRows> {
        macro_rules! by_kind {
            (|$old:pat_param, $new:ident| $combine:expr; $($kind:ident $element:ty),+) => {
                match kind {
                    // SAFETY: passed on from the caller of the loop.
                    $(LaneType::$kind => Some((|rows| unsafe {
                        apply(rows, |$old: $element, $new: $element| $combine)
                    }) as CombineRows),)+
                    #[allow(unreachable_patterns)]
                    _ => None,
                }
            };
        }
        macro_rules! ordered {
            (|$old:ident, $new:ident| $keep:expr) => {
                by_kind!(|$old, $new| (if $keep | ($old != $old) { $old } else { $new }, false);
                    Bool bool, I32 i32, I64 i64, U32 u32, U64 u64, F32 f32, F64 f64)
            };
        }
        match (self, kind) {
            (Combine::Set, _) => by_kind!(|_, new| (new, false);
                Bool u8, I32 u32, I64 u64, U32 u32, U64 u64, F32 u32, F64 u64, C128 C128),
            (Combine::Add, LaneType::I32 | LaneType::I64) => {
                by_kind!(|old, new| old.overflowing_add(new); I32 i32, I64 i64)
            }
            (Combine::Mul, LaneType::I32 | LaneType::I64) => {
                by_kind!(|old, new| old.overflowing_mul(new); I32 i32, I64 i64)
            }
            (Combine::Add | Combine::WrappingAdd, _) => {
                by_kind!(|old, new| (old + new, false); F32 f32, F64 f64, C128 C128)
                    .or(by_kind!(|old, new| (old.wrapping_add(new), false); I32 u32, I64 u64, U32 u32, U64 u64))
            }
            (Combine::Mul, _) => by_kind!(|old, new| (old * new, false); F32 f32, F64 f64, C128 C128)
                .or(by_kind!(|old, new| (old.wrapping_mul(new), false); U32 u32, U64 u64)),
            (Combine::Max, _) => ordered!(|old, new| old > new),
            (Combine::Min, _) => ordered!(|old, new| old < new),
        }
    }
}
