//! Lends the running program to derivative rules, which the graph calls without it.

use std::cell::Cell;
use std::ptr::NonNull;

use sumac_array::{Result, Scoped, bail};

use crate::Host;

thread_local! {
    /// Points at a `&mut dyn Host` that nothing else is using.
    static LENT: Cell<Option<NonNull<()>>> = const { Cell::new(None) };
}

/// Runs `work`, in which [`with_lent_host`] gives this host. Wrap each walk back over a tape in it.
pub fn lending<T>(mut host: &mut dyn Host, work: impl FnOnce() -> T) -> T {
    let _lent = Scoped::set(&LENT, Some(NonNull::from(&mut host).cast()));
    work()
}

/// `function` names what needs the host, for the error if none is lent.
pub fn with_lent_host<T>(function: &str, work: impl FnOnce(&mut dyn Host) -> Result<T>) -> Result<T> {
    let taken = Scoped::set(&LENT, None);
    let Some(lent) = taken.earlier else { bail!("`{function}` has no derivative here") };
    // SAFETY: the call of `lending` that stored the pointer is still running, and has the only other access to the
    // host, which it does not use. The pointer is taken out meanwhile, so no second reference is made from it.
    work(unsafe { &mut **lent.cast::<&mut dyn Host>().as_ptr() })
}
