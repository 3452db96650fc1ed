//! Guards: which items take the vectorised branch that is running, so that the others cannot make it fail.

use std::cell::RefCell;

use sumac_array::{Result, Scalar};

use crate::Tensor;

/// Recursion that depends on the data would never end if both branches always ran, so past this depth loops take over.
const MAX_GUARDS: usize = 48;

thread_local! {
    /// For each vectorised branch now running, the items that take it and all those around it.
    static GUARDS: RefCell<Vec<Tensor>> = const { RefCell::new(Vec::new()) };
}

/// Keeps a vectorised branch running until it is dropped.
pub(crate) struct Guard(());

impl Guard {
    /// For the items of the running branch for which `taken` holds. `None` if branches are nested too deeply.
    pub fn enter(taken: Tensor) -> Result<Option<Guard>> {
        let guard = match GUARDS.with_borrow(|guards| (guards.len(), guards.last().cloned())) {
            (MAX_GUARDS.., _) => return Ok(None),
            (_, Some(outer)) => outer.and(taken)?,
            (_, None) => taken,
        };
        GUARDS.with_borrow_mut(|guards| guards.push(guard));
        Ok(Some(Guard(())))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _guard = GUARDS.with_borrow_mut(Vec::pop);
    }
}

/// Whether a vectorised branch is running, which only some items take.
#[inline]
pub fn is_guarded() -> bool {
    GUARDS.with_borrow(|guards| !guards.is_empty())
}

/// Whether an item does not take the running branch.
pub(crate) fn is_skipped() -> Result<Tensor> {
    GUARDS.with_borrow(|guards| guards.last().cloned()).map_or(Ok(false.into()), |guard| guard.not())
}

/// An operand of something that can fail, made harmless for the items that do not take the running branch.
pub(crate) fn guarded(operand: &Tensor) -> Result<Tensor> {
    guarded_by(operand, 1)
}

pub(crate) fn guarded_by(operand: &Tensor, harmless: i64) -> Result<Tensor> {
    match GUARDS.with_borrow(|guards| guards.last().cloned()) {
        Some(guard) if operand.is_batched() => {
            guard.select(operand, Tensor::scalar(Scalar::I64(harmless).wrapping_cast(operand.dtype())))
        }
        _ => Ok(operand.clone()),
    }
}

/// The result of something that can fail. If it is the same for all items, no guard can make it harmless. So it is
/// computed inside the running branch, where a failure leaves it to the loops whether any item gets there.
#[inline]
pub(crate) fn checked_in_branch(result: Result<Tensor>) -> Result<Tensor> {
    if let Some(value) = result.as_ref().ok().filter(|_| is_guarded()).and_then(Tensor::lazy) {
        value.check_now()?;
    }
    result
}

/// Runs a rule on whole stacks, which the guards of single items do not describe.
pub(crate) fn unguarded<T>(rule: impl FnOnce() -> T) -> T {
    let guards = GUARDS.take();
    let result = rule();
    GUARDS.set(guards);
    result
}
