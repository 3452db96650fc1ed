//! The methods of `Tensor`: each promotes and checks its operands, and then binds primitives.

pub mod assign;
pub mod axis;
pub mod check;
pub mod contract;
pub mod elementwise;
pub mod index;
pub mod kink;
pub mod ops;
pub mod reduce;
pub mod requirements;
pub mod shaping;
