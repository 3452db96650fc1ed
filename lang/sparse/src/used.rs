//! Which values a derivative used. Only one that it did not use gets an exact zero, as does one that only absent entries
//! multiply.

use sumac_array::{DType, Result};
use sumac_graph::{Cotangent, Pullback, Reducer, Tensor};

/// The mask, unless it is known to leave nothing out.
pub(crate) fn unless_whole(used: Tensor) -> Result<Option<Tensor>> {
    let is_whole = !used.is_traced() && used.reduce_all(Reducer::All)?.item()?.is_true();
    Ok((!is_whole).then_some(used))
}

fn is_known_finite(x: &Tensor) -> Result<bool> {
    Ok(!x.is_traced() && x.reduce_all(Reducer::Sum)?.item()?.to_c128().is_finite())
}

/// The rule of a sum of products of two inputs. `back(k, cotangent, other)` gives the cotangent of input `k`, and
/// `has_all[k]` says that each element of that input is in some product.
pub(crate) fn pull_products(
    at: &Pullback,
    has_all: [bool; 2],
    back: &dyn Fn(usize, &Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Vec<Option<Cotangent>>> {
    let given = at.masked(0)?;
    let used = |own: usize| {
        if given.used.is_none() && has_all[own] {
            return Ok(None);
        }
        let ones = Tensor::ones(at.inputs[1 - own].shape(), DType::F32)?;
        unless_whole(back(own, &given.mask()?.cast(DType::F32)?, &ones)?.gt(0)?)
    };
    let by = |own: usize| {
        let other = &at.inputs[1 - own];
        if given.used.is_none() || is_known_finite(other)? {
            let used = if at.needs_mask[own] { used(own)? } else { None };
            return Ok(Cotangent { value: back(own, &given.value, other)?, used });
        }
        // An element that is not used may be NaN, and would spoil the sums that it enters with weight zero.
        let guarded = Cotangent::masked(other.clone(), used(1 - own)?)?.value;
        Cotangent::masked(back(own, &given.value, &guarded)?, used(own)?)
    };
    (0..2).map(|own| at.wanted[own].then(|| by(own)).transpose()).collect()
}
