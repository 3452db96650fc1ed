//! What a running program needs from the session around it.

use sumac_array::Result;
use sumac_runtime::{Environment, Value};
use sumac_syntax::ast::{Expr, Ident};

use crate::{Location, SourceId, Vm};

/// What only the session can do, because it knows the sources and their history.
pub trait World: Environment {
    /// `sumac_array::site::current()` is the call, which tells the importing file.
    fn import(&mut self, vm: &mut Vm, path: &str) -> Result<Value>;

    /// Counting from 1.
    fn line_of(&self, location: Location) -> Option<usize>;

    /// The function that computes `result` from `names`, by the statements that did; or, for `grad`, its gradient.
    fn lift(&mut self, vm: &mut Vm, result: &Expr, source: SourceId, names: &[Ident], gradient: bool) -> Result<Value>;
}
