//! The linear operation that takes values from one pattern to another: it picks, places and adds them.

use std::rc::Rc;

use sumac_array::{Array, Result, Shape, with_dtype};
use sumac_graph::{Batching, Combine, Cotangent, Dialect, Opaque, Pullback, Tensor, Type};

use crate::bands::{JOB, for_each_part};
use crate::term::{Term, overflow};
use crate::used::unless_whole;

/// As a position: nowhere.
pub(crate) const ABSENT: u32 = u32::MAX;

/// `result[to[k]] += source[from[k]]` for each `k`, along the last axis. A list that is missing is `0, 1, 2, …`.
#[derive(Clone)]
pub(crate) struct Moves {
    from: Option<Rc<Vec<u32>>>,
    to: Option<Rc<Vec<u32>>>,
    sources: usize,
    results: usize,
}

impl Moves {
    /// Result `k` is the value at `from[k]`, or zero where that is [`ABSENT`].
    pub fn picking(from: Vec<u32>, sources: usize) -> Moves {
        Moves { results: from.len(), from: Some(Rc::new(from)), to: None, sources }
    }

    /// The same picks, each added to the result at `to[k]`.
    pub fn adding(self, to: Vec<u32>, results: usize) -> Moves {
        Moves { to: Some(Rc::new(to)), results, ..self }
    }

    pub fn apply(&self, values: &Tensor) -> Result<Tensor> {
        Ok(Tensor::call_one(self.clone(), std::slice::from_ref(values))?.made_of([values]))
    }

    fn result_shape(&self, source: &[usize]) -> Shape {
        source[..source.len() - 1].iter().copied().chain([self.results]).collect()
    }

    fn run_as<T: Term>(&self, input: &Array) -> Result<Array> {
        let (sources, mut output) = (input.values::<T>()?, Array::zeros(&self.result_shape(input.shape()), T::DTYPE)?);
        let (from, to) = (self.from.as_deref(), self.to.as_deref());
        let results = output.values_mut::<T>()?.chunks_exact_mut(self.results.max(1));
        for (source, result) in sources.chunks_exact(self.sources.max(1)).zip(results) {
            let pick = |at: u32| source.get(at as usize).copied().unwrap_or_default();
            match (from, to) {
                (Some(from), None) => {
                    let cuts: Vec<usize> = (0..from.len()).step_by(JOB).chain([from.len()]).collect();
                    for_each_part(result, &cuts, &|job, part| {
                        part.iter_mut().zip(&from[cuts[job]..]).for_each(|(slot, &at)| *slot = pick(at));
                        Ok(())
                    })?;
                }
                (_, Some(to)) => {
                    for (k, &place) in to.iter().enumerate() {
                        if let Some(slot) = result.get_mut(place as usize) {
                            let value = pick(from.map_or(k as u32, |from| from[k]));
                            *slot = slot.plus(value).ok_or_else(|| overflow(T::DTYPE))?;
                        }
                    }
                }
                (None, None) => result.copy_from_slice(source),
            }
        }
        Ok(output)
    }

    fn by_gather_and_scatter(&self, source: &Tensor) -> Result<Tensor> {
        let count = self.from.as_ref().or(self.to.as_ref()).map_or(self.sources, |list| list.len());
        let at = |list: &Option<Rc<Vec<u32>>>, k: usize| list.as_ref().map_or(k as u32, |list| list[k]);
        let made: Vec<usize> = (0..count).filter(|&k| at(&self.from, k).max(at(&self.to, k)) != ABSENT).collect();
        let positions = |list| Array::from_fn(&[made.len()], |k| i64::from(at(list, made[k]))).map(Tensor::from);
        let picked = source.transpose()?.gather(&[positions(&self.from)?])?;
        let mut result = Tensor::zeros(&self.result_shape(source.shape()), source.dtype())?.transpose()?;
        let combine = if source.dtype().is_bool() { Combine::Max } else { Combine::Add };
        result.scatter(&[positions(&self.to)?], &picked, combine)?;
        result.transpose()
    }
}

impl Opaque for Moves {
    fn name(&self) -> &str {
        "sparse"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&self.result_shape(&inputs[0].shape), inputs[0].dtype)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![with_dtype!(inputs[0].dtype(), T => self.run_as::<T>(&inputs[0]))?])
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let back = Moves { from: self.to.clone(), to: self.from.clone(), sources: self.results, results: self.sources };
        let given = at.masked(0)?;
        let used = if at.needs_mask[0] { unless_whole(back.apply(&given.mask()?)?)? } else { None };
        Ok(vec![Some(Cotangent { value: back.apply(&given.value)?, used })])
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(self.by_gather_and_scatter(&inputs[0]).map(|result| vec![result]))
    }
}
