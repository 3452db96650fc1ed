//! The gradient tape, and the walk back over what it has recorded.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;
use sumac_array::{Error, Result, bail, interrupt, shape, site};

use super::nan_origin::{self, Search};
use super::pullback;
use super::sums::Cotangents;
use crate::dispatch::level::{Level, Transform};
use crate::dispatch::recording::{Applied, Entry, Input, Recording, within_rule};
use crate::dispatch::tensor::Repr;
use crate::dispatch::warnings;
use crate::{Cotangent, Prim, Pullback, Tensor};

/// Records what is computed from the values that it watches, until it is closed or dropped.
/// After that, those values behave as plain ones.
pub struct Tape {
    pub(crate) recording: Rc<Recording>,
    pub(crate) level: Cell<Option<Level>>,
}

/// The ways to walk back over a tape.
pub(crate) enum Walk<'a> {
    /// With no masks, so that a NaN may come of what was not used. It notes whether one has been left out.
    Unmasked(&'a Cell<bool>),
    /// Compiled code takes its own way back, which keeps no masks. That matters only where a NaN comes out.
    Quick,
    Careful(Option<&'a mut Search>),
    /// With masks for the inputs, whose cotangents go on beyond this tape.
    Onward(Option<&'a mut Search>),
}

/// For each id, whether its cotangent can meet a slope on its way to the inputs, or `beyond` them.
fn needs_masks(entries: &[Entry], beyond: bool) -> Vec<bool> {
    let mut needs = Vec::with_capacity(entries.len());
    for entry in entries {
        let has_slope = match entry {
            Entry::Watched(_) => beyond,
            Entry::Applied(applied) => pullback::has_slope(&applied.prim),
            Entry::Result => true,
        };
        needs.push(has_slope || entry.inputs().any(|id| needs[id as usize]));
    }
    needs
}

impl Default for Tape {
    fn default() -> Tape {
        Tape::new()
    }
}

impl Tape {
    pub fn new() -> Tape {
        let level = Level::open(|_| Transform::Tape);
        let recording = Rc::new(Recording { level: level.0, open: Cell::new(true), entries: RefCell::default() });
        crate::dispatch::open_tapes::enrol(&recording);
        Tape { recording, level: Cell::new(Some(level)) }
    }

    /// The same value, marked so that derivatives can be taken with respect to it. Integers count as `f64`.
    pub fn watch(&self, tensor: &Tensor) -> Result<Tensor> {
        if tensor.dtype().is_bool() {
            bail!("cannot differentiate with respect to a bool"; "convert it with `f64(…)`");
        }
        let value = tensor.inexact()?;
        if let Repr::Taped { tape, id, primal } = value.live().repr()
            && tape.level > self.recording.level
        {
            // A loop inside this tape's body has a tape of its own, which must stay outermost.
            let inner = Repr::Taped { tape: tape.clone(), id: *id, primal: self.watch(primal)? };
            return Ok(Tensor::new(inner).with_weak(value.is_weak()));
        }
        let (id, primal) = self.recording.split(&value);
        if primal.level() > self.recording.level {
            bail!(
                "cannot differentiate with respect to this value here: it belongs to an inner `grad`, `vmap` or index"
            );
        }
        Ok(self.recording.push(Entry::Watched(id), primal.clone())?.with_weak(value.is_weak()))
    }

    /// Stops recording. What was recorded can still be pulled.
    pub fn close(&self) {
        self.recording.open.set(false);
        self.level.take();
    }

    /// The gradient of the real scalar `y`; `None` for an input that it does not depend on.
    pub fn gradient(&self, y: &Tensor, inputs: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        check_objective(y)?;
        self.pull(&[(y, &Tensor::from(1.0))], inputs)
    }

    /// The cotangents of the watched `inputs`, given (output, cotangent) pairs; `None` stands for zero. A NaN among them
    /// warns.
    pub fn pull(&self, seeds: &[(&Tensor, &Tensor)], inputs: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        let seed = |&(output, seed)| Ok((output, Cotangent::seed(self.recording.split(seed).1)?));
        let seeds: Vec<(&Tensor, Cotangent)> = seeds.iter().map(seed).collect::<Result<_>>()?;
        let spared = Cell::new(false);
        let way = if crate::dispatch::ambient::is_hopeful() { Walk::Unmasked(&spared) } else { Walk::Quick };
        let mut pulled = self.walk(&seeds, inputs, way)?;
        let has_compiled = self.recording.entries.borrow().iter().filter_map(Entry::applied).any(Applied::is_compiled);
        if has_compiled || crate::is_compiling() || spared.get() {
            let mut values = pulled.iter().flatten().map(|cotangent| &cotangent.value);
            if !values.try_fold(true, |all, value| Ok::<_, Error>(all && nan_origin::has_no_nan(value)?))? {
                pulled = self.walk(&seeds, inputs, Walk::Careful(None))?;
            }
        }
        for (input, cotangent) in inputs.iter().zip(&pulled) {
            if let Some((id, cotangent)) = self.recording.id_beneath(input).zip(cotangent.as_ref())
                && nan_origin::deserves_warning(&cotangent.value)?
            {
                let mut search = Search::new(self.recording.entries.borrow().len());
                self.walk(&seeds, inputs, Walk::Careful(Some(&mut search)))?;
                warnings::raise(search.warning(&self.recording.entries.borrow(), id)?);
                break;
            }
        }
        Ok(pulled.into_iter().map(|cotangent| Some(cotangent?.value)).collect())
    }

    /// The same for a part of a derivative, whose NaNs are looked for at the end of the whole.
    pub fn pull_part(&self, seeds: &[(&Tensor, &Tensor)], inputs: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        let seeds: Vec<(&Tensor, Cotangent)> =
            seeds.iter().map(|&(output, seed)| (output, seed.clone().into())).collect();
        Ok(self.walk(&seeds, inputs, Walk::Quick)?.into_iter().map(|cotangent| Some(cotangent?.value)).collect())
    }

    /// The walk over what compiled code has done, on behalf of the tape that holds that code.
    pub(crate) fn walk_inside(
        &self,
        seeds: &[(&Tensor, Cotangent)],
        inputs: &[Tensor],
    ) -> Result<Vec<Option<Cotangent>>> {
        let id = |tensor: &Tensor| self.recording.id_beneath(tensor);
        let ends = [seeds.iter().map(|seed| id(seed.0)).collect(), inputs.iter().map(id).collect()];
        Search::go_inside(&self.recording.entries.borrow(), ends, |search| {
            self.walk(seeds, inputs, Walk::Onward(search))
        })
    }

    pub(crate) fn walk(
        &self,
        seeds: &[(&Tensor, Cotangent)],
        inputs: &[Tensor],
        mut way: Walk,
    ) -> Result<Vec<Option<Cotangent>>> {
        let (beyond, is_quick) = (matches!(way, Walk::Onward(_)), matches!(way, Walk::Quick));
        let recording = &self.recording;
        let ids: Vec<Option<u32>> = inputs.iter().map(|input| recording.id_beneath(input)).collect();
        let first = ids.iter().flatten().min().map_or(usize::MAX, |&id| id as usize);
        let spared = if let Walk::Unmasked(spared) = way { Some(spared) } else { None };
        let mut cotangents = Cotangents::new(needs_masks(&recording.entries.borrow(), beyond), spared);
        for (output, Cotangent { value: seed, used }) in seeds {
            if seed.shape() != output.shape() {
                let (found, expected) = (shape::format(seed.shape()), shape::format(output.shape()));
                bail!("a tangent or cotangent of shape {found} was given for a value of shape {expected}");
            }
            if let Some(id) = recording.id_beneath(output) {
                cotangents.add(id, Cotangent { value: seed.cast(output.dtype())?, used: used.clone() })?;
            }
        }
        // A program's own rule may read what this tape watches, which on the way back is a constant.
        let _paused = Paused(recording, recording.open.replace(false));
        let (entries, caller) = (recording.entries.borrow(), site::current());
        let mut found: Vec<(u32, Cotangent)> = Vec::new();
        for (id, entry) in entries.iter().enumerate().skip(first).rev() {
            if id % 256 == 0 {
                interrupt::check()?;
            }
            if let Walk::Careful(Some(search)) | Walk::Onward(Some(search)) = &way {
                search.approach(&entries, id);
            }
            match entry {
                Entry::Watched(earlier) if let Some(cotangent) = cotangents.take(id) => {
                    earlier.map_or(Ok(()), |earlier| cotangents.add(earlier, cotangent.clone()))?;
                    found.push((id as u32, cotangent));
                }
                Entry::Applied(applied) => {
                    site::set(applied.site);
                    within_rule(Some(applied.name.clone()), || step_back(applied, id, &mut cotangents, is_quick))
                        .map_err(|error| error.at(applied.site))?;
                }
                _ => {}
            }
            if let Walk::Careful(Some(search)) | Walk::Onward(Some(search)) = &mut way {
                search.follow(&entries, id, &cotangents)?;
            }
        }
        site::set(caller);
        let cotangent_of =
            |id: u32| found.binary_search_by(|entry| id.cmp(&entry.0)).ok().map(|at| found[at].1.clone());
        Ok(ids.iter().map(|&id| cotangent_of(id?)).collect())
    }
}

/// Puts back whether a tape was recording.
struct Paused<'a>(&'a Recording, bool);

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.0.open.set(self.1);
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        self.close();
        // Values that outlive the tape must not keep what it saved alive.
        self.recording.entries.take();
    }
}

/// Fails unless `y` is what a gradient can be taken of: one real number.
pub fn check_objective(y: &Tensor) -> Result<()> {
    if y.rank() != 0 {
        bail!("a gradient is of one number, but this value has shape {}", shape::format(y.shape());
                "reduce it with `sum(…)`, or use `jacobian` or `vmap(grad(f))`");
    }
    if y.dtype().is_complex() {
        bail!("a gradient is of a real number, but this value is c128"; "take `real(…)` or `abs(…)` of it");
    }
    Ok(())
}

fn step_back(applied: &Applied, id: usize, cotangents: &mut Cotangents, is_quick: bool) -> Result<()> {
    let Prim::Call(op) = &applied.prim else {
        return cotangents.take(id).map_or(Ok(()), |cotangent| pullback::apply(applied, cotangent, cotangents));
    };
    let (inputs, outputs) = applied.saved.split_at(applied.inputs.len());
    let parts = |id| cotangents.take(id).map_or((None, None), |Cotangent { value, used }| (Some(value), used));
    let (given, used): (Vec<_>, Vec<_>) = (id + 1 - outputs.len()..=id).map(parts).unzip();
    if given.iter().all(Option::is_none) {
        return Ok(());
    }
    let wanted: Vec<bool> = applied.inputs.iter().map(|input| input.id.is_some()).collect();
    let adds = is_quick && op.accumulates();
    let so_far =
        |input: &Input| Cell::new(input.id.filter(|_| adds).and_then(|id| Some(cotangents.take(id as usize)?.value)));
    let sums: SmallVec<[_; 4]> = applied.inputs.iter().map(so_far).collect();
    let needs_mask: Vec<bool> = applied.inputs.iter().map(|input| cotangents.needs_mask(input)).collect();
    let at = Pullback {
        inputs,
        outputs,
        cotangents: &given,
        used: &used,
        wanted: &wanted,
        needs_mask: &needs_mask,
        sums: &sums,
    };
    let pulled =
        if adds { op.pullback(&at)?.into_iter().map(|sum| sum.map(Cotangent::from)).collect() } else { op.pull(&at)? };
    for (input, cotangent) in applied.inputs.iter().zip(pulled) {
        if let Some(cotangent) = cotangent {
            cotangents.give(input, || Ok(cotangent))?;
        }
    }
    Ok(())
}
