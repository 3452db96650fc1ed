//! Sums and products of single elements, by the language's rules: signed integers fail, and unsigned ones wrap.

use sumac_array::{C128, DType, Element, Error, error};

pub(crate) trait Term: Element {
    fn plus(self, other: Self) -> Option<Self>;
    fn times(self, other: Self) -> Option<Self>;

    /// Adds `a * b`.
    #[inline(always)]
    fn add_product(&mut self, a: Self, b: Self) -> Result<(), Error> {
        *self = a.times(b).and_then(|product| self.plus(product)).ok_or_else(|| overflow(Self::DTYPE))?;
        Ok(())
    }
}

macro_rules! terms {
    ($($($rust:ty),*: |$a:ident, $b:ident| $plus:expr, $times:expr;)*) => {$($(
        impl Term for $rust {
            #[inline(always)]
            fn plus(self, $b: Self) -> Option<Self> {
                let $a = self;
                $plus
            }

            #[inline(always)]
            fn times(self, $b: Self) -> Option<Self> {
                let $a = self;
                $times
            }
        }
    )*)*};
}

terms! {
    bool: |a, b| Some(a | b), Some(a & b);
    i32, i64: |a, b| a.checked_add(b), a.checked_mul(b);
    u32, u64: |a, b| Some(a.wrapping_add(b)), Some(a.wrapping_mul(b));
    f32, f64, C128: |a, b| Some(a + b), Some(a * b);
}

#[cold]
pub(crate) fn overflow(dtype: DType) -> Error {
    error!("integer overflow: an entry does not fit in {dtype}"; "convert the matrix with `f64(…)`")
}
