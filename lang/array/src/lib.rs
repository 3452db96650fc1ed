//! Sumac's dtypes, pooled buffers and strided arrays, and the services that every layer above them shares.

mod array;
mod aside;
mod buffer;
mod copy;
mod dtype;
mod error;
pub mod interrupt;
pub mod memory;
mod scalar;
mod scoped;
pub mod shape;
pub mod site;
pub mod threads;
mod view;

pub use array::{Array, Stamp};
pub use aside::aside;
pub use dtype::{C128, DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use scalar::Scalar;
pub use scoped::Scoped;
pub use shape::{Shape, Strides};
pub use site::Site;
pub use view::{Step, View};
