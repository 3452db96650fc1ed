//! Checks of values, which compiled code makes as it runs.

use sumac_array::{Array, Result, bail};

use crate::dispatch::guard::is_skipped;
use crate::{Opaque, Reducer, Tensor, Type, check, is_checking, is_compiling};

impl Tensor {
    /// Whether these bools are all true. Compiled code takes it that they are, and hands over to the interpreter when
    /// they are not. An export takes it so too, and lowers its flag if it has one.
    pub fn holds_everywhere(&self) -> Result<bool> {
        if !self.is_staged() {
            return Ok(self.reduce_all(Reducer::All)?.item()?.is_true());
        }
        if is_compiling() {
            let all_items = self.layers().last().unwrap_or(self);
            Tensor::call(Check, &[all_items.reduce_all(Reducer::All)?])?;
        } else if is_checking() {
            check(&self.or(is_skipped()?)?)?;
        }
        Ok(true)
    }
}

/// Takes one bool, and fails unless it is true.
pub struct Check;

impl Opaque for Check {
    fn name(&self) -> &str {
        "check"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(Vec::new())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        if !inputs[0].scalars().all(|holds| holds.is_true()) {
            bail!("a check failed");
        }
        Ok(Vec::new())
    }
}
