//! Sumac, an array language, embedded in Rust.
//!
//! ```
//! use sumac::{Array, Session};
//!
//! let mut session = Session::new();
//! session.set("x", Array::new(&[3], &[1.0, 2.0, 3.0])?)?;
//! session.run("loss = sum(x^2)")?;
//! assert_eq!(session.eval("grad(loss, x)")?.to_vec::<f64>()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), sumac::Error>(())
//! ```
//!
//! This crate is the whole stable interface. The `sumac-*` crates under it may change in any release, and so may the
//! wording of errors and the layout of shown values.

#![warn(missing_docs)]

mod array;
mod error;
mod evaluator;
mod event;
mod handles;
mod link;
mod session;
mod value;

pub use array::{Array, C128, DType, Element};
pub use error::Error;
pub use event::{Event, Output, Shown};
pub use handles::{Function, Object};
pub use session::{Interrupter, Session};
pub use value::{Record, Sparse, TextArray, Value};

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;
