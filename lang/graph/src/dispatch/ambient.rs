//! What an exported function carries along unseen: its place among the random streams, and whether its checks hold.
//!
//! Both are ordinary values of the program. A loop that changes one takes it into its state, and a branch gives it as a
//! result, so derivatives and maps of those need no rules for them.

use std::cell::RefCell;

use sumac_array::{Result, Scalar};
use sumac_engine::Reducer;

use super::guard::is_skipped;
use super::tensor::Repr;
use crate::{Tensor, is_listing};

const SEED: usize = 0;
const STREAM: usize = 1;
const HOLDS: usize = 2;

/// What an export does about operations that can fail.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Checks {
    #[default]
    Dropped,
    Kept,
    /// As `Kept`, and a gradient spares itself the masks of what was not used. That can only make it NaN, which then
    /// lowers the flag too.
    Hopeful,
}

/// The seed and the next stream's number, as `u64` scalars, then a bool. Outside an export there are none.
#[derive(Clone, Default)]
pub(crate) struct Ambient {
    values: Vec<Tensor>,
    checks: Checks,
    /// Whether the error now on its way is one that the flag stands for.
    has_failed: bool,
}

thread_local! {
    static CURRENT: RefCell<Ambient> = RefCell::default();
}

/// Puts these values back when it is dropped.
pub(crate) struct Restore(Ambient);

impl Drop for Restore {
    fn drop(&mut self) {
        CURRENT.set(std::mem::take(&mut self.0));
    }
}

impl Ambient {
    pub fn new([seed, stream]: [Tensor; 2], checks: Checks) -> Ambient {
        Ambient { values: vec![seed, stream, Tensor::scalar(Scalar::Bool(true))], checks, has_failed: false }
    }

    pub fn current() -> Ambient {
        CURRENT.with_borrow(Ambient::clone)
    }

    pub fn install(self) -> Restore {
        Restore(CURRENT.replace(self))
    }

    pub fn values(&self) -> &[Tensor] {
        &self.values
    }

    /// The positions of the values that differ from those of `earlier`.
    pub fn changed_since(&self, earlier: &Ambient) -> Vec<usize> {
        (0..self.values.len()).filter(|&at| !self.values[at].same(&earlier.values[at])).collect()
    }

    /// With `values` at these positions.
    pub fn with(mut self, positions: &[usize], values: &[Tensor]) -> Ambient {
        positions.iter().zip(values).for_each(|(&at, value)| self.values[at] = value.clone());
        self
    }

    /// The seed and the stream, if there has been a draw since `earlier`.
    pub fn stream_since(&self, earlier: &Ambient) -> Option<&[Tensor]> {
        self.changed_since(earlier).contains(&STREAM).then(|| &self.values[SEED..=STREAM])
    }

    /// Whether all checks have held, unless that is certain.
    pub fn flag(&self) -> Option<&Tensor> {
        self.values.get(HOLDS).filter(|holds| !holds.known_scalar().is_some_and(Scalar::is_true))
    }
}

/// One value for all items of the running batches. It is `None` if there are no items.
fn for_all_items(value: &Tensor, merge: Reducer) -> Result<Option<Tensor>> {
    match value.repr() {
        Repr::Batched { stack, .. } if stack.size() == 0 => Ok(None),
        Repr::Batched { stack, .. } => for_all_items(&stack.reduce(merge, &[0])?, merge),
        Repr::Taped { primal, .. } => for_all_items(primal, merge),
        _ => Ok(Some(value.clone())),
    }
}

/// Takes the results of a loop or branch as the values at these positions.
pub(crate) fn adopt(positions: &[usize], results: &[Tensor]) -> Result<()> {
    for (&at, result) in positions.iter().zip(results) {
        if let Some(value) = for_all_items(result, if at == HOLDS { Reducer::All } else { Reducer::Max })? {
            CURRENT.with_borrow_mut(|current| current.values[at] = value);
        }
    }
    Ok(())
}

/// Whether the code being exported carries its checks out as a flag. Otherwise it has none.
pub fn is_checking() -> bool {
    CURRENT.with_borrow(|current| current.checks != Checks::Dropped) && !is_listing()
}

pub(crate) fn is_hopeful() -> bool {
    is_checking() && CURRENT.with_borrow(|current| current.checks == Checks::Hopeful)
}

/// Lowers the flag unless all of these bools are true. Call it only if [`is_checking`].
pub fn check(holds: &Tensor) -> Result<()> {
    let Some(holds) = for_all_items(&holds.reduce_all(Reducer::All)?, Reducer::All)? else { return Ok(()) };
    let before = Ambient::current();
    let both = match (holds.ready().and_then(|known| known.get(&[])), before.flag()) {
        (Some(known), _) if known.is_true() => return Ok(()),
        (None, Some(earlier)) => earlier.and(holds)?,
        _ => holds,
    };
    adopt(&[HOLDS], &[both])
}

/// Says that the code being exported fails wherever it gets here, and will now raise its error. A branch on data can
/// then go on with its other side.
pub fn mark_failure() -> Result<()> {
    check(&is_skipped()?)?;
    CURRENT.with_borrow_mut(|current| current.has_failed = true);
    Ok(())
}

/// Whether a failure has been marked. Asking forgets it.
pub(crate) fn take_failure() -> bool {
    CURRENT.with_borrow_mut(|current| std::mem::take(&mut current.has_failed))
}

/// Runs `work` without checks: it cannot fail, or it has had them.
pub fn unchecked<T>(work: impl FnOnce() -> T) -> T {
    struct Resume(Checks);
    impl Drop for Resume {
        fn drop(&mut self) {
            CURRENT.with_borrow_mut(|current| current.checks = self.0);
        }
    }
    let _resume = Resume(CURRENT.with_borrow_mut(|current| std::mem::take(&mut current.checks)));
    work()
}

/// The seed and the number of the stream that the code being exported takes next.
pub fn upcoming_stream() -> Option<[Tensor; 2]> {
    CURRENT.with_borrow(|current| current.values.first_chunk().cloned())
}

/// Takes that stream.
pub fn take_stream() -> Result<Option<[Tensor; 2]>> {
    let Some(taken) = upcoming_stream() else { return Ok(None) };
    adopt(&[STREAM], &[taken[STREAM].add(1)?.computed()?]).map(|()| Some(taken))
}

/// Runs `work` with the draws of any export starting from this stream. Later draws go on as if it had not run.
pub fn drawing_from<T>(stream: impl FnOnce() -> Option<[Tensor; 2]>, work: impl FnOnce() -> T) -> T {
    let set = |stream: [Tensor; 2]| CURRENT.with_borrow_mut(|current| current.values[..2].clone_from_slice(&stream));
    let Some((before, own)) = upcoming_stream().and_then(|before| Some((before, stream()?))) else { return work() };
    set(own);
    let result = work();
    set(before);
    result
}
