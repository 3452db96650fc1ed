//! The warning for a derivative that is NaN, which marks the operation where that arose.

use std::cell::RefCell;
use std::rc::Rc;

use sumac_array::{Error, Result, Site, error};
use sumac_engine::Reducer;

use super::pullback::has_slope;
use super::sums::Cotangents;
use crate::dispatch::guard::guarded;
use crate::dispatch::recording::{Applied, Entry, Name, within_rule};
use crate::dispatch::warnings;
use crate::{Prim, Tensor};

thread_local! {
    static CROSSING: RefCell<Option<Crossing>> = const { RefCell::new(None) };
}

/// Runs `work` that is the program's own, though a rule has asked for it.
pub(crate) fn outside_rules<T>(work: impl FnOnce() -> T) -> T {
    let outer = CROSSING.take();
    let result = within_rule(None, work);
    CROSSING.set(outer);
    result
}

/// Whether any element, of any item, is known to be NaN.
fn has_nan(tensor: &Tensor) -> Result<bool> {
    let Some(values) = tensor.layers().last().filter(|values| values.lazy().is_some()) else { return Ok(false) };
    fn scan<T: PartialOrd>(values: &[T]) -> bool {
        values.iter().fold(false, |found, value| found | value.partial_cmp(value).is_none())
    }
    // The engine reads a large array on all cores.
    let small = values.ready().filter(|array| array.size() < 1 << 16);
    let scanned = small.and_then(|array| array.as_slice::<f64>().map(scan).or(array.as_slice::<f32>().map(scan)));
    // A sum is the quickest way to read it, but infinities of both signs make a NaN too.
    let may_have = || Ok::<_, Error>(values.reduce_all(Reducer::WrappingSum)?.item()?.to_c128().is_nan());
    scanned.map_or_else(|| Ok(may_have()? && values.ne(values)?.reduce_all(Reducer::Any)?.item()?.is_true()), Ok)
}

/// Compiled code takes it that there is none, and checks.
pub(crate) fn has_no_nan(derivative: &Tensor) -> Result<bool> {
    if derivative.is_staged() {
        derivative.eq(derivative)?.holds_everywhere()
    } else {
        Ok(!has_nan(&derivative.computed()?)?)
    }
}

/// Whether a finished derivative calls for the warning. This is the one place where differentiation looks at values, and
/// it never changes a result.
pub(crate) fn deserves_warning(derivative: &Tensor) -> Result<bool> {
    if warnings::is_muted() || derivative.is_staged() {
        return Ok(false);
    }
    // The items of a batch may be too many to store, and some may not take the running branch.
    has_nan(&if derivative.is_batched() { guarded(derivative)? } else { derivative.computed()? })
}

/// An operation that a warning may name.
#[derive(Clone)]
struct Culprit {
    /// Its entry, or that of the compiled code that it is part of.
    id: usize,
    name: Name,
    site: Site,
    is_call: bool,
    /// What made a NaN that it met on the way forward, if that is known yet.
    source: Option<(Name, Site)>,
}

/// Where a cotangent stopped being finite, and where it became NaN.
#[derive(Clone, Default)]
struct Origin {
    infinite: Option<Rc<Culprit>>,
    nan: Option<Rc<Culprit>>,
}

impl Origin {
    fn or(self, other: Origin) -> Origin {
        Origin { infinite: self.infinite.or(other.infinite), nan: self.nan.or(other.nan) }
    }
}

/// What a search hands to the rule of compiled code, which walks a tape of its own, and what it gets back.
enum Crossing {
    Entering(Origin, usize),
    /// An origin for each input, and what made a NaN among the results.
    Left(Vec<Origin>, Option<(Name, Site)>),
}

/// Follows a second walk back over a tape, which is made only when the first gave NaN.
pub(crate) struct Search {
    origins: Vec<Origin>,
    /// For entries of compiled code, what inside them made a NaN on the way forward.
    sources: Vec<(usize, (Name, Site))>,
}

impl Search {
    pub fn new(entries: usize) -> Search {
        Search { origins: vec![Origin::default(); entries], sources: Vec::new() }
    }

    fn incoming(&self, entries: &[Entry], id: usize) -> Origin {
        let results = 1 + entries[..id].iter().rev().take_while(|entry| matches!(entry, Entry::Result)).count();
        self.origins[id + 1 - results..=id].iter().cloned().fold(Origin::default(), Origin::or)
    }

    /// Call this before the step back over entry `id`.
    pub fn approach(&self, entries: &[Entry], id: usize) {
        let is_compiled = entries[id].applied().is_some_and(Applied::is_compiled);
        CROSSING.set(is_compiled.then(|| Crossing::Entering(self.incoming(entries, id), id)));
    }

    /// Call this after it.
    pub fn follow(&mut self, entries: &[Entry], id: usize, sums: &Cotangents) -> Result<()> {
        let incoming = self.incoming(entries, id);
        let mut found = Vec::new().into_iter();
        if let Some(Crossing::Left(origins, source)) = CROSSING.take() {
            found = origins.into_iter();
            self.sources.extend(source.map(|source| (id, source)));
        }
        // Reading one element must not cost a look at the whole array's cotangent.
        let applied = entries[id].applied().filter(|applied| has_slope(&applied.prim));
        let here = || {
            let Applied { name, site, prim, .. } = applied?;
            let is_call = matches!(prim, Prim::Call(_));
            Some(Rc::new(Culprit { id, name: name.clone(), site: *site, is_call, source: None }))
        };
        for input in entries[id].inputs() {
            let Origin { infinite, nan } = incoming.clone();
            let own = match (found.next(), applied.and_then(|_| sums.get(input)).map(|sum| sum.value)) {
                (Some(found), _) => found,
                (_, None) => Origin { infinite, nan },
                (_, Some(sum)) if has_nan(&sum)? => Origin { infinite, nan: nan.or_else(here) },
                (_, Some(sum)) if has_nan(&sum.mul(0)?)? => Origin { infinite: infinite.or_else(here), nan: None },
                _ => Origin::default(),
            };
            self.origins[input as usize] = std::mem::take(&mut self.origins[input as usize]).or(own);
        }
        Ok(())
    }

    /// Runs the `walk` of compiled code's own tape, as part of the search that has come to that code, if one has.
    pub fn go_inside<T>(
        entries: &[Entry],
        [outputs, inputs]: [Vec<Option<u32>>; 2],
        walk: impl FnOnce(Option<&mut Search>) -> Result<T>,
    ) -> Result<T> {
        let Some(Crossing::Entering(incoming, id)) = CROSSING.take() else { return walk(None) };
        let mut inner = Search::new(entries.len());
        outputs.iter().flatten().for_each(|&output| inner.origins[output as usize] = incoming.clone());
        let result = walk(Some(&mut inner))?;
        let outward = |culprit: Option<Rc<Culprit>>| match culprit {
            Some(own)
                if [&incoming.infinite, &incoming.nan].into_iter().flatten().all(|old| !Rc::ptr_eq(old, &own)) =>
            {
                Ok::<_, Error>(Some(Rc::new(Culprit { id, source: inner.source_of(entries, &own)?, ..(*own).clone() })))
            }
            earlier => Ok(earlier),
        };
        let found = inputs.into_iter().map(|input| {
            let Origin { infinite, nan } = input.map(|input| inner.origins[input as usize].clone()).unwrap_or_default();
            Ok(Origin { infinite: outward(infinite)?, nan: outward(nan)? })
        });
        let source = outputs.iter().flatten().find_map(|&output| inner.source(entries, output as usize).transpose());
        CROSSING.set(Some(Crossing::Left(found.collect::<Result<_>>()?, source.transpose()?)));
        Ok(result)
    }

    /// The warning for the NaN in the cotangent of `id`.
    pub fn warning(&self, entries: &[Entry], id: u32) -> Result<Error> {
        let Origin { infinite, nan } = &self.origins[id as usize];
        let guard = "keep such points out with `where` or `if`, or use a stable form such as `logaddexp`";
        let Some(culprit) = nan.as_ref().or(infinite.as_ref()) else {
            return Ok(error!("this derivative is NaN"; "{guard}"));
        };
        let warning = match (self.source_of(entries, culprit)?, infinite) {
            (Some((name, site)), _) => error!("the derivative is NaN, because `{name}` gives NaN here").at(site),
            (None, Some(steep)) => error!(
                "the derivative is NaN, because the infinite slope of `{}` here is cancelled in `{}`",
                steep.name, culprit.name
            )
            .at(steep.site),
            (None, None) if culprit.is_call => {
                let warning = error!("the derivative becomes NaN here, in `{}`", culprit.name;
                    "there is none at some points, as where the vectors of repeated eigenvalues or singular values are used");
                return Ok(warning.at(culprit.site));
            }
            (None, None) => error!("the derivative becomes NaN here, in `{}`", culprit.name).at(culprit.site),
        };
        Ok(warning.with_hint(guard))
    }

    fn source_of(&self, entries: &[Entry], culprit: &Culprit) -> Result<Option<(Name, Site)>> {
        culprit.source.clone().map_or_else(|| self.source(entries, culprit.id), |known| Ok(Some(known)))
    }

    fn source(&self, entries: &[Entry], id: usize) -> Result<Option<(Name, Site)>> {
        Ok(nan_before(entries, id)?.map(|(at, applied)| match self.sources.iter().find(|inside| inside.0 == at) {
            Some(inside) => inside.1.clone(),
            None => (applied.name.clone(), applied.site),
        }))
    }
}

/// If entry `id` met or gave a NaN on the way forward: the last operation before it that made one out of numbers.
fn nan_before(entries: &[Entry], id: usize) -> Result<Option<(usize, &Applied)>> {
    let any_nan = |tensors: &[Tensor]| tensors.iter().try_fold(false, |found, x| Ok::<_, Error>(found || has_nan(x)?));
    let mut is_suspect = vec![false; id + 1];
    is_suspect[id] = true;
    for at in (0..=id).rev() {
        if !is_suspect[at] {
            continue;
        }
        if let Some(applied) = entries[at].applied().filter(|applied| has_slope(&applied.prim)) {
            let (operands, results) = applied.saved.split_at(applied.inputs.len().min(applied.saved.len()));
            match any_nan(operands)? {
                false if any_nan(results)? => return Ok(Some((at, applied))),
                false => continue,
                true => {}
            }
        }
        entries[at].inputs().for_each(|input| is_suspect[input as usize] = true);
    }
    Ok(None)
}
