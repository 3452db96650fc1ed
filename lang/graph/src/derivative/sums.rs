//! The running sums of cotangents in the walk back over a tape.

use std::cell::Cell;

use sumac_array::{Result, Scalar, View};
use sumac_engine::{Combine, Reducer};

use crate::dispatch::recording::Input;
use crate::{Cotangent, Tensor};

/// What was read or written.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    View(&'a View),
    Indices(&'a [Tensor]),
}

impl Place<'_> {
    pub fn read(self, tensor: &Tensor) -> Result<Tensor> {
        match self {
            Place::View(view) => tensor.view_unchecked(view.clone()),
            Place::Indices(indices) => tensor.gather(indices),
        }
    }

    pub fn write(self, tensor: &mut Tensor, value: &Tensor, combine: Combine) -> Result<()> {
        match self {
            Place::View(view) => tensor.update(view, value, combine),
            Place::Indices(indices) => tensor.scatter(indices, value, combine),
        }
    }

    /// This part of a cotangent. It is a copy, so that the next write finds the whole unshared.
    pub fn copy(self, cotangent: &Cotangent) -> Result<Cotangent> {
        cotangent.rearranged(|x, merge| {
            let part = self.read(x)?;
            if merge == Reducer::Any { part.and(true) } else { part.mul(1) }?.computed()
        })
    }

    /// Takes this part out of a cotangent, as what was overwritten there is not used.
    pub fn clear(self, cotangent: &mut Cotangent, needs_mask: bool) -> Result<()> {
        self.write(&mut cotangent.value, &0.0.into(), Combine::Set)?;
        if needs_mask { cotangent.mark(self, &false.into(), Combine::Set) } else { Ok(()) }
    }
}

impl Cotangent {
    /// Writes into the mask, in place from the second time on.
    pub(crate) fn mark(&mut self, place: Place, marks: &Tensor, combine: Combine) -> Result<()> {
        if self.used.as_ref().is_none_or(|used| used.shape() != self.value.shape()) {
            self.used = Some(self.mask()?);
        }
        self.used.iter_mut().try_for_each(|used| place.write(used, marks, combine))
    }
}

/// One sum for each id.
pub(crate) struct Cotangents<'a> {
    sums: Vec<Option<Cotangent>>,
    /// For each id, whether any slope lies between it and the inputs. If none does, a mask would change nothing.
    needs_mask: Vec<bool>,
    /// If masks are to be left out all the same: whether one has been.
    spared: Option<&'a Cell<bool>>,
}

impl<'a> Cotangents<'a> {
    pub fn new(needs_mask: Vec<bool>, spared: Option<&'a Cell<bool>>) -> Cotangents<'a> {
        Cotangents { sums: vec![None; needs_mask.len()], needs_mask, spared }
    }

    fn keeps_mask(&self, id: u32) -> bool {
        self.needs_mask[id as usize] && self.spared.inspect(|spared| spared.set(true)).is_none()
    }

    pub fn needs_mask(&self, input: &Input) -> bool {
        input.id.is_some_and(|id| self.keeps_mask(id))
    }

    pub fn get(&self, id: u32) -> Option<Cotangent> {
        self.sums[id as usize].clone()
    }

    pub fn take(&mut self, id: usize) -> Option<Cotangent> {
        self.sums[id].take()
    }

    pub fn add(&mut self, id: u32, mut cotangent: Cotangent) -> Result<()> {
        cotangent.used.take_if(|used| used.known_scalar().is_some_and(Scalar::is_true) || !self.keeps_mask(id));
        let sum = self.take(id as usize);
        self.sums[id as usize] = Some(match sum {
            Some(sum) => sum.add(&cotangent)?,
            None => cotangent,
        });
        Ok(())
    }

    /// Adds to an operand's cotangent, unless it is a constant. Undoes the operand's broadcast and promotion.
    pub fn give(&mut self, input: &Input, cotangent: impl FnOnce() -> Result<Cotangent>) -> Result<()> {
        let Some(id) = input.id else { return Ok(()) };
        let mut cotangent = cotangent()?;
        cotangent.used.take_if(|_| !self.needs_mask(input));
        let Cotangent { value, used } = cotangent.sum_to(&input.ty.shape)?;
        self.add(id, Cotangent { value: value.cast(input.ty.dtype)?, used })
    }

    /// Adds to a part of an operand's cotangent in place, so that reading one element costs O(1) on the way back.
    pub fn accumulate(&mut self, input: &Input, place: Place, part: &Cotangent) -> Result<()> {
        let Some(id) = input.id else { return Ok(()) };
        let mut sum = self.take(id as usize).map_or_else(|| Cotangent::unused(&input.ty), Ok)?;
        place.write(&mut sum.value, &part.value, Combine::Add)?;
        if sum.used.is_some() && self.needs_mask(input) {
            sum.mark(place, &part.used.clone().unwrap_or_else(|| true.into()), Combine::Max)?;
        }
        self.add(id, sum)
    }
}
