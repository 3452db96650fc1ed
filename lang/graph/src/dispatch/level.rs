//! The transforms now running on this thread, each with its level.

use std::cell::RefCell;
use std::rc::Rc;

use sumac_array::{ErrorKind, Result, bail, error};

use super::stage::Builder;

const MAX_LEVELS: usize = 200;

#[derive(Clone)]
pub(crate) enum Transform {
    Tape,
    Batch { length: usize },
    Stage(Rc<Builder>),
    Listing,
}

thread_local! {
    /// In rising order of level.
    static RUNNING: RefCell<Vec<(u32, Transform)>> = const { RefCell::new(Vec::new()) };
}

/// Keeps a transform running until it is dropped.
pub(crate) struct Level(pub u32);

impl Level {
    /// Starts the transform that `make` builds for the next level.
    pub fn open(make: impl FnOnce(u32) -> Transform) -> Level {
        let level = RUNNING.with_borrow(|running| running.last().map_or(1, |top| top.0 + 1));
        let transform = make(level);
        RUNNING.with_borrow_mut(|running| running.push((level, transform)));
        Level(level)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        // The entry is dropped after the borrow ends, since it may own tensors that own levels.
        let _entry = RUNNING.try_with(|running| {
            let mut running = running.borrow_mut();
            running.iter().rposition(|entry| entry.0 == self.0).map(|position| running.remove(position))
        });
    }
}

/// Fails if no further transform may start. Each one makes every operation inside it dearer.
pub(crate) fn check_depth() -> Result<()> {
    if RUNNING.with_borrow(Vec::len) >= MAX_LEVELS {
        bail!("derivatives, maps and indices are nested too deep: the limit is {MAX_LEVELS}";
            "check that the recursion reaches its base case");
    }
    Ok(())
}

fn innermost<T>(find: impl Fn(u32, &Transform) -> Option<T>) -> Option<T> {
    RUNNING.with_borrow(|running| running.iter().rev().find_map(|(level, transform)| find(*level, transform)))
}

pub(crate) fn innermost_builder() -> Option<Rc<Builder>> {
    innermost(|_, transform| if let Transform::Stage(builder) = transform { Some(builder.clone()) } else { None })
}

/// The batch levels as (level, length), outermost first.
pub(crate) fn batch_levels() -> Vec<(u32, usize)> {
    let as_batch = |(level, transform): &(u32, Transform)| match transform {
        Transform::Batch { length } => Some((*level, *length)),
        _ => None,
    };
    RUNNING.with_borrow(|running| running.iter().filter_map(as_batch).collect())
}

/// Whether code is being recorded, for export or for the compiler, and so must have no effects.
pub fn is_staging() -> bool {
    innermost_builder().is_some()
}

pub fn is_exporting() -> bool {
    innermost_builder().is_some_and(|builder| builder.dialect.is_some())
}

pub fn is_compiling() -> bool {
    innermost_builder().is_some_and(|builder| builder.dialect.is_none())
}

/// Whether a tape outside the builder of this level is recording, and so may yet differentiate what that stages.
pub(crate) fn is_under_tape(level: u32) -> bool {
    innermost(|own, transform| (own < level && matches!(transform, Transform::Tape)).then_some(())).is_some()
}

/// Whether the code being exported lies in a loop or branch of the module, which may run it any number of times.
pub fn is_staging_control_flow() -> bool {
    RUNNING.with_borrow(|running| running.iter().filter(|entry| matches!(entry.1, Transform::Stage(_))).count() > 1)
}

/// Whether code is running once for many items, under `vmap` or an index.
pub fn is_batching() -> bool {
    innermost(|_, transform| matches!(transform, Transform::Batch { .. }).then_some(())).is_some()
}

/// Whether a function is being [listed](crate::list).
pub fn is_listing() -> bool {
    innermost(|_, transform| matches!(transform, Transform::Listing).then_some(())).is_some()
}

/// Whether any tape is recording.
pub fn is_differentiating() -> bool {
    innermost(|_, transform| matches!(transform, Transform::Tape).then_some(())).is_some()
}

/// Call this before an effect such as `print`: it makes vectorised code run again as loops, so that the effect
/// happens once per item, and it fails while exporting.
pub fn require_unbatched(effect: &str) -> Result<()> {
    if is_compiling() {
        bail!("`{effect}` has an effect");
    }
    if is_staging() {
        bail!("cannot export `{effect}`: an exported function can only compute");
    }
    match batch_levels().first() {
        Some(&(level, _)) => Err(error!("`{effect}` cannot run vectorised").with_kind(ErrorKind::NeedsLoop(level))),
        None => Ok(()),
    }
}
