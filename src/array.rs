//! Arrays of numbers, and their element types.

use std::fmt;

use sumac_session::{Shown, array};

use crate::Error;

/// A complex number: `Complex<f64>` of the `num-complex` crate, version 0.4.
pub type C128 = array::C128;

/// A Rust type that arrays can hold. Only Sumac can implement it.
pub trait Element: sealed::Stored {}

/// Keeps the array crate's own trait out of the interface.
mod sealed {
    use sumac_session::array::{self, Array, Result};

    pub trait Stored: Copy {
        fn store(shape: &[usize], values: &[Self]) -> Result<Array>;
        fn fetch(array: &Array) -> Result<Vec<Self>>;
        fn borrow(array: &Array) -> Option<&[Self]>;
    }

    impl<T: array::Element> Stored for T {
        fn store(shape: &[usize], values: &[T]) -> Result<Array> {
            Array::from_slice(shape, values)
        }

        fn fetch(array: &Array) -> Result<Vec<T>> {
            array.values().map(|values| values.into_owned())
        }

        fn borrow(array: &Array) -> Option<&[T]> {
            array.as_slice()
        }
    }
}

macro_rules! dtypes {
    ($($variant:ident = $element:ty),*) => {
        /// The type of an array's elements. `Display` gives its name in Sumac.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("[`", stringify!($element), "`]")] $variant),*
        }

        impl DType {
            pub(crate) fn of(dtype: array::DType) -> DType {
                match dtype {
                    $(array::DType::$variant => DType::$variant),*
                }
            }

            pub(crate) fn inner(self) -> array::DType {
                match self {
                    $(DType::$variant => array::DType::$variant),*
                }
            }

            /// The bytes in one element.
            pub fn size(self) -> usize {
                self.inner().size()
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.inner().name())
            }
        }

        $(impl Element for $element {})*
    };
}

dtypes!(Bool = bool, I32 = i32, I64 = i64, U32 = u32, U64 = u64, F32 = f32, F64 = f64, C128 = C128);

/// An array of numbers or bools, of any rank. Cloning it, or passing it to a session, copies no elements.
#[derive(Clone, Debug)]
pub struct Array(pub(crate) array::Array);

impl Array {
    /// Copies `values`, which are in row-major order. The shape `&[]` makes a scalar.
    pub fn new<T: Element>(shape: &[usize], values: &[T]) -> Result<Array, Error> {
        array::shape::check_rank(shape.len()).and_then(|()| T::store(shape, values)).map(Array).map_err(Error::of)
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        DType::of(self.0.dtype())
    }

    /// The elements in row-major order. `T` must be the element type: nothing is converted.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>, Error> {
        T::fetch(&self.0).map_err(Error::of)
    }

    /// The elements without a copy, if they are of type `T` and lie in row-major order.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        T::borrow(&self.0)
    }

    /// The distance, in elements, from one item of each axis to the next. It may be negative or zero.
    pub fn strides(&self) -> &[isize] {
        self.0.strides()
    }

    /// The address of the element at index zero. Nothing changes the elements while this array lives.
    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr()
    }

    /// The same address for writing, if nothing else sees the elements and no two indices share one.
    pub fn as_mut_ptr(&mut self) -> Option<*mut u8> {
        let axes = || self.strides().iter().map(|stride| stride.unsigned_abs()).zip(self.shape()).enumerate();
        let clears_the_finer = |(axis, (stride, &length)): (usize, (usize, &usize))| {
            let finer = axes().filter(|&(other, (own, _))| other != axis && own <= stride);
            length < 2 || stride > finer.map(|(_, (own, length))| own * length.saturating_sub(1)).sum()
        };
        let is_own = self.0.is_unique() && (self.0.is_contiguous() || axes().all(clears_the_finer));
        is_own.then(|| self.as_ptr().cast_mut())
    }

    /// Prints the array in the form that evcxr's REPL and notebooks show as a table.
    pub fn evcxr_display(&self) {
        let html = Shown::from(self.0.clone()).html().map(|html| ("text/html", html));
        for (mime_type, content) in html.into_iter().chain([("text/plain", self.to_string())]) {
            println!("EVCXR_BEGIN_CONTENT {mime_type}\n{content}\nEVCXR_END_CONTENT");
        }
    }
}

/// The grid that the REPL shows.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Shown::from(self.0.clone()).summary())
    }
}
