//! Lengths that are known only when the code runs. Each stands in shapes as a placeholder.

use std::cell::RefCell;

use sumac_array::{Result, Shape, bail};
pub use sumac_compiler::varies;
use sumac_compiler::{Control, placeholder};
use sumac_graph::Tensor;

thread_local! {
    /// The placeholders of the running trace, each with the integer that it stands for.
    static LENGTHS: RefCell<Vec<(usize, Tensor)>> = const { RefCell::new(Vec::new()) };
}

pub fn forget() {
    LENGTHS.take();
}

pub fn any_vary() -> bool {
    LENGTHS.with_borrow(|lengths| !lengths.is_empty())
}

/// A new placeholder for this integer.
pub fn declare(length: &Tensor) -> Result<usize> {
    let Some(stand_in) = placeholder(LENGTHS.with_borrow(Vec::len)) else { bail!("too many of its lengths vary") };
    if length.is_batched() {
        length.item()?;
    }
    Control::Length(stand_in).apply(std::slice::from_ref(length))?;
    LENGTHS.with_borrow_mut(|lengths| lengths.push((stand_in, length.clone().weak())));
    Ok(stand_in)
}

/// The weak integer that a length in a shape means.
pub fn of(length: usize) -> Tensor {
    let found = LENGTHS.with_borrow(|lengths| lengths.iter().find(|entry| entry.0 == length).cloned());
    found.map_or_else(|| (length as i64).into(), |entry| entry.1)
}

/// The array under another shape. The code fails unless the lengths are equal.
pub fn resized(array: &Tensor, shape: Shape) -> Result<Tensor> {
    if array.shape() == &shape[..] {
        return Ok(array.clone());
    }
    Ok(Control::Resize(shape).apply_one(std::slice::from_ref(array))?.with_weak(array.is_weak()))
}

/// An array that crossed without its first length, and has it back.
pub fn unpacked(rows: &Tensor, length: &Tensor) -> Result<Tensor> {
    resized(rows, [declare(length)?].into_iter().chain(rows.shape()[1..].iter().copied()).collect())
}
