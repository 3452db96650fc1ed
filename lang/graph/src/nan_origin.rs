//! The warning for a derivative that is NaN, which marks the operation where that arose.

use std::borrow::Cow;
use std::cell::RefCell;

use sumac_array::{Error, Result, error};
use sumac_engine::Reducer;

use crate::branch::guarded;
use crate::cotangents::Cotangents;
use crate::tape::{Applied, Entry};
use crate::{Prim, Tensor, warnings};

pub(crate) type Name = Cow<'static, str>;

thread_local! {
    /// The operation whose derivative rule is running, if one is.
    static RULE: RefCell<Option<Name>> = const { RefCell::new(None) };
}

/// What a warning calls an operation that is being recorded: within a rule, the operation that the rule is of.
pub(crate) fn name_of(prim: &Prim) -> Name {
    RULE.with_borrow(Clone::clone).unwrap_or_else(|| match prim {
        Prim::Map(op) => op.name.into(),
        Prim::Reduce(reducer, _) | Prim::Scan { reducer, .. } => reducer.name().into(),
        Prim::Contract(_) => "@".into(),
        Prim::Call(op) => op.name().to_owned().into(),
        _ => "=".into(),
    })
}

pub(crate) fn within_rule<T>(name: &Name, rule: impl FnOnce() -> T) -> T {
    let outer = RULE.replace(Some(name.clone()));
    let result = rule();
    RULE.set(outer);
    result
}

/// Whether any element, of any item, is known to be NaN.
fn has_nan(tensor: &Tensor) -> Result<bool> {
    let Some(values) = tensor.layers().last().filter(|values| values.lazy().is_some()) else { return Ok(false) };
    fn scan<T: PartialOrd>(values: &[T]) -> bool {
        values.iter().fold(false, |found, value| found | value.partial_cmp(value).is_none())
    }
    let scanned =
        values.ready().and_then(|array| array.as_slice::<f64>().map(scan).or(array.as_slice::<f32>().map(scan)));
    scanned.map_or_else(|| Ok(values.ne(values)?.reduce_all(Reducer::Any)?.item()?.is_true()), Ok)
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

/// The entries at which a cotangent stopped being finite, and became NaN.
#[derive(Clone, Copy, Default)]
struct Origin {
    infinite: Option<usize>,
    nan: Option<usize>,
}

impl Origin {
    fn or(self, other: Origin) -> Origin {
        Origin { infinite: self.infinite.or(other.infinite), nan: self.nan.or(other.nan) }
    }
}

/// Follows a second walk back over a tape, which is made only when the first gave NaN.
pub(crate) struct Search(Vec<Origin>);

impl Search {
    pub fn new(entries: usize) -> Search {
        Search(vec![Origin::default(); entries])
    }

    /// Call this after the step back over entry `id`.
    pub fn follow(&mut self, entries: &[Entry], id: usize, sums: &Cotangents) -> Result<()> {
        let results = 1 + entries[..id].iter().rev().take_while(|entry| matches!(entry, Entry::Result)).count();
        let incoming = self.0[id + 1 - results..=id].iter().copied().fold(Origin::default(), Origin::or);
        // Reading one element must not cost a look at the whole array's cotangent.
        let has_slope = matches!(&entries[id], Entry::Applied(applied) if applied.has_slope());
        for input in entries[id].inputs() {
            let own = match has_slope.then(|| sums.get(input)).flatten().map(|sum| sum.value) {
                None => incoming,
                Some(sum) if has_nan(&sum)? => incoming.or(Origin { infinite: None, nan: Some(id) }),
                Some(sum) if has_nan(&sum.mul(0)?)? => Origin { infinite: incoming.infinite.or(Some(id)), nan: None },
                Some(_) => Origin::default(),
            };
            self.0[input as usize] = self.0[input as usize].or(own);
        }
        Ok(())
    }

    /// The warning for the NaN in the cotangent of `id`.
    pub fn warning(&self, entries: &[Entry], id: u32) -> Result<Error> {
        let Origin { infinite, nan } = self.0[id as usize];
        let guard = "keep such points out with `where` or `if`, or use a stable form such as `logaddexp`";
        let Some((at, applied)) = nan.or(infinite).and_then(|at| Some((at, entries[at].applied()?))) else {
            return Ok(error!("this derivative is NaN"; "{guard}"));
        };
        let warning = match (nan_before(entries, at)?, infinite.and_then(|at| entries[at].applied())) {
            (Some(source), _) => {
                error!("the derivative is NaN, because `{}` gives NaN here", source.name).at(source.site)
            }
            (None, Some(steep)) => error!(
                "the derivative is NaN, because the infinite slope of `{}` here is cancelled in `{}`",
                steep.name, applied.name
            )
            .at(steep.site),
            (None, None) if matches!(applied.prim, Prim::Call(_)) => {
                let warning = error!("the derivative becomes NaN here, in `{}`", applied.name;
                    "there is none at some points, as where the vectors of repeated eigenvalues or singular values are used");
                return Ok(warning.at(applied.site));
            }
            (None, None) => error!("the derivative becomes NaN here, in `{}`", applied.name).at(applied.site),
        };
        Ok(warning.with_hint(guard))
    }
}

/// If entry `id` met or gave a NaN on the way forward: the last operation before it that made one out of numbers.
fn nan_before(entries: &[Entry], id: usize) -> Result<Option<&Applied>> {
    let any_nan = |tensors: &[Tensor]| tensors.iter().try_fold(false, |found, x| Ok::<_, Error>(found || has_nan(x)?));
    let mut is_suspect = vec![false; id + 1];
    is_suspect[id] = true;
    for at in (0..=id).rev() {
        if !is_suspect[at] {
            continue;
        }
        if let Some(applied) = entries[at].applied().filter(|applied| applied.has_slope()) {
            let (operands, results) = applied.saved.split_at(applied.inputs.len().min(applied.saved.len()));
            match any_nan(operands)? {
                false if any_nan(results)? => return Ok(Some(applied)),
                false => continue,
                true => {}
            }
        }
        entries[at].inputs().for_each(|input| is_suspect[input as usize] = true);
    }
    Ok(None)
}
