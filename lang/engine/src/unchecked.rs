//! The pending nodes that can fail. They are remembered so that an error is never lost or late, even if the node's
//! value is dropped or only partly used.

use std::cell::RefCell;
use std::rc::Rc;

use sumac_array::Result;

use crate::node::Node;
use crate::plan;

/// Each keeps its operands alive, so a program with no effects must not gather them without end.
const MAX_UNCHECKED: usize = 96;

thread_local! {
    /// Oldest first.
    static UNCHECKED: RefCell<Vec<Rc<Node>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn remember(node: &Rc<Node>) -> Result<()> {
    if UNCHECKED.with_borrow(Vec::len) >= MAX_UNCHECKED {
        flush()?;
    }
    node.is_unchecked.set(true);
    UNCHECKED.with_borrow_mut(|nodes| nodes.push(node.clone()));
    Ok(())
}

#[inline]
pub(crate) fn is_empty() -> bool {
    UNCHECKED.with_borrow(Vec::is_empty)
}

/// Lets go of the nodes that a nest has since computed.
pub(crate) fn prune() {
    UNCHECKED.with_borrow_mut(|nodes| nodes.retain(|node| node.is_unchecked.get()));
}

/// Computes every pending operation that can fail and has not run yet. Call it before any effect.
#[inline]
pub fn flush() -> Result<()> {
    if is_empty() { Ok(()) } else { check_all() }
}

fn check_all() -> Result<()> {
    // The newest go first, since they fuse with the older ones that they use. The oldest error is the one to report.
    let mut outcome = Ok(());
    while let Some(node) = UNCHECKED.with_borrow_mut(Vec::pop) {
        if !node.is_unchecked.get() {
            continue;
        }
        let keep = Rc::strong_count(&node) > 1 && !node.is_virtual();
        let checked = if keep || node.is_reduction() { plan::force(&node).map(drop) } else { plan::check(&node) };
        if let Err(error) = checked {
            if error.kind() != sumac_array::ErrorKind::Program {
                discard_pending();
                return Err(error);
            }
            outcome = Err(error);
        }
    }
    outcome
}

/// Forgets the operations that [`flush`] would compute, after the statement that made them has failed.
pub fn discard_pending() {
    UNCHECKED.take();
}
