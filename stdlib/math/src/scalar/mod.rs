//! The elementwise functions. Each entry holds its loops, derivative, export names, help and example.

/// The loops of one function, written as in [`sumac_engine::func!`].
macro_rules! loops {
    ($($definition:tt)*) => {{
        sumac_engine::func! { static FUNC = $($definition)* }
        &FUNC
    }};
}

/// A [`sumac_graph::ScalarOp::float`] with its loops.
macro_rules! float_op {
    ($name:literal, $($definition:tt)*) => {
        sumac_graph::ScalarOp::float($name, loops!($name, $($definition)*))
    };
}

/// Any [`sumac_graph::ScalarOp`] with its loops.
macro_rules! op {
    ($name:literal, $typing:ident, $class:ident, $($definition:tt)*) => {
        sumac_graph::ScalarOp::new(
            $name,
            loops!($name, $($definition)*),
            sumac_graph::Typing::$typing,
            sumac_graph::Class::$class,
        )
    };
}

/// Declares each op as a static, and lists the entries after `=>` as the module's `OPS`.
macro_rules! entries {
    ($($(#[$doc:meta])* $name:ident = $op:expr $(=> $def:expr)?;)*) => {
        $($(#[$doc])* pub static $name: sumac_graph::ScalarOp = $op;)*
        pub(crate) const OPS: &[sumac_runtime::Def] = &[$($($def,)?)*];
    };
}

pub(crate) mod activation;
pub(crate) mod arithmetic;
pub(crate) mod bits;
pub(crate) mod complex;
mod complex_math;
pub(crate) mod exponential;
pub(crate) mod logic;
pub(crate) mod special;
pub mod special_math;
pub(crate) mod trigonometric;

use sumac_array::Result;
use sumac_graph::{ScalarOp, Tensor};

/// Applies a function of one argument.
pub(crate) fn map1(op: &'static ScalarOp, x: &Tensor) -> Result<Tensor> {
    Tensor::map(op, &[x])
}

/// Applies a function of two arguments.
pub(crate) fn map2(op: &'static ScalarOp, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    Tensor::map(op, &[x, y])
}

/// `numerator / x`.
pub(crate) fn over(numerator: f64, x: &Tensor) -> Result<Tensor> {
    Tensor::from(numerator).div(x)
}

/// `1 - x`.
pub(crate) fn complement(x: &Tensor) -> Result<Tensor> {
    Tensor::from(1).sub(x)
}
