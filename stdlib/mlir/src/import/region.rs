//! Regions over scalars: running them on whole arrays at once, and seeing when they are a known fold.

use super::machine::Machine;
use super::table;
use crate::arithmetic::Fold;
use crate::ir::{Op, Region, ValueId};
use sumac_array::{DType, Result, bail, shape};
use sumac_graph::{Tensor, TensorFn, vmap};

/// Maps a function of scalars over arrays of one shape.
pub fn elementwise(arrays: &[Tensor], f: TensorFn) -> Result<Vec<Tensor>> {
    let Some(first) = arrays.first().filter(|first| first.rank() > 0) else { return f(arrays) };
    if let Some(odd) = arrays.iter().find(|array| array.shape() != first.shape()) {
        bail!("operands have the shapes {} and {}", shape::format(first.shape()), shape::format(odd.shape()));
    }
    vmap(arrays, &vec![true; arrays.len()], &mut |items| elementwise(items, f))
}

impl<'a> Machine<'a> {
    /// Runs a region on every element of the arrays; it must give `count` scalars.
    pub fn map(&mut self, region: &'a Region, arrays: &[Tensor], count: usize) -> Result<Vec<Tensor>> {
        elementwise(arrays, &mut |scalars| scalar_results(self.apply(region, scalars)?, count))
    }

    /// The dtype of a region's argument, to which a reduction converts its operands.
    pub fn argument_dtype(&self, region: &Region, position: usize) -> Result<DType> {
        match region.arguments.get(position).and_then(|&value| self.type_of(value).shaped()) {
            Some(shaped) => Ok(shaped.dtype()),
            None => bail!("the region lacks argument {}", position + 1),
        }
    }

    /// The fold that an op is, on its own dtype.
    pub fn fold_of(&self, op: &Op) -> Option<Fold> {
        let dtype = self.type_of(*op.operands.first()?).shaped()?.dtype();
        let fold = table::definition(op.id).fold?;
        let holds = match op.name.rsplit('.').next()? {
            "and" | "or" | "andi" | "ori" => dtype.is_bool(),
            "addi" | "maxsi" | "minsi" => dtype.is_signed(),
            _ => matches!(fold, Fold::Sum | Fold::Product) || !dtype.is_complex(),
        };
        holds.then_some(fold)
    }

    /// If `result` is a fold of `accumulator` with another value, and nothing else reads either: the fold and that value.
    pub fn accumulation(&self, region: &Region, result: ValueId, accumulator: ValueId) -> Option<(Fold, ValueId)> {
        let op = region.definition(result)?;
        let term = match op.operands[..] {
            [a, b] if a == accumulator => b,
            [a, b] if b == accumulator => a,
            _ => return None,
        };
        (region.reads(accumulator) == 1 && region.reads(result) == 1).then_some((self.fold_of(op)?, term))
    }

    /// For a region over `(accumulators…, terms…)` that folds each term into its own accumulator: those folds.
    pub fn folds(&self, region: &Region) -> Option<Vec<Fold>> {
        let (accumulators, terms) = region.arguments.split_at_checked(region.yields.len())?;
        let fold = |(position, &result): (usize, &ValueId)| {
            let (fold, term) = self.accumulation(region, result, accumulators[position])?;
            (terms.get(position) == Some(&term)).then_some(fold)
        };
        region.yields.iter().enumerate().map(fold).collect()
    }
}

pub fn scalar_results(results: Vec<Tensor>, count: usize) -> Result<Vec<Tensor>> {
    if results.len() != count || results.iter().any(|result| result.rank() != 0) {
        bail!("the region must give {count} scalars");
    }
    Ok(results)
}
