//! Lets functions that only move or compare elements work on text: each text stands as its rank among all of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use sumac_array::{Array, DType, Result, bail, interrupt, memory};
use sumac_graph::Tensor;
use sumac_runtime::{Args, Text, Value, stack};

/// How many texts go by between looks at the interrupt flag.
const RUN: usize = 1 << 16;

/// Sorts runs and merges them, since one long sort cannot be interrupted.
fn sorted<T: Ord + Copy>(mut items: Vec<T>) -> Result<Vec<T>> {
    items.chunks_mut(RUN).try_for_each(|run| interrupt::check().map(|()| run.sort_unstable()))?;
    let mut heads: BinaryHeap<_> = (0..items.len()).step_by(RUN).map(|at| Reverse((items[at], at + 1))).collect();
    let mut merged = Vec::with_capacity(items.len());
    while let Some(Reverse((item, next))) = heads.pop() {
        if merged.len() % RUN == 0 {
            interrupt::check()?;
        }
        merged.push(item);
        heads.extend(items.get(next).filter(|_| next % RUN != 0).map(|&item| Reverse((item, next + 1))));
    }
    Ok(merged)
}

/// The distinct texts of some arrays, in order; or nothing, if the arrays hold numbers.
pub(crate) struct Alphabet(Option<Vec<Text>>);

impl Alphabet {
    /// The values as tensors that compare as they do. They must be all numbers or all text.
    pub fn encode(values: &[Value]) -> Result<(Alphabet, Vec<Tensor>)> {
        let as_array = |value: &Value| value.as_tuple().map_or_else(|| Ok(value.clone()), stack);
        let values: Vec<Value> = values.iter().map(as_array).collect::<Result<_>>()?;
        if values.iter().all(|value| value.as_texts().is_none()) {
            return Ok((Alphabet(None), values.into_iter().map(Value::into_tensor).collect::<Result<_>>()?));
        }
        let is_empty = |value: &Value| value.shape().is_some_and(|shape| shape.contains(&0));
        if let Some(other) = values.iter().find(|value| value.as_texts().is_none() && !is_empty(value)) {
            bail!("cannot mix text and {}", other.describe(); "`str(x)` makes text of a number");
        }
        // Each text is first known by the order in which they appear.
        let mut appearances = FxHashMap::<&Text, usize>::default();
        let mut codes = Vec::new();
        for value in &values {
            let mut array = Array::zeros(value.shape().unwrap_or(&[]), DType::I64)?;
            for (codes, texts) in
                array.values_mut::<i64>()?.chunks_mut(RUN).zip(value.as_texts().unwrap_or(&[]).chunks(RUN))
            {
                interrupt::check()?;
                for (code, text) in codes.iter_mut().zip(texts) {
                    let next = appearances.len();
                    *code = *appearances.entry(text).or_insert(next) as i64;
                }
            }
            codes.push(array);
        }
        let sorted = sorted(appearances.into_iter().collect())?;
        let mut ranks = vec![0; sorted.len()];
        sorted.iter().zip(0..).for_each(|(&(_, appearance), rank)| ranks[appearance] = rank);
        for array in &mut codes {
            for codes in array.values_mut::<i64>()?.chunks_mut(RUN) {
                interrupt::check()?;
                codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
            }
        }
        let distinct = sorted.into_iter().map(|(text, _)| text.clone()).collect();
        Ok((Alphabet(Some(distinct)), codes.into_iter().map(Tensor::from).collect()))
    }

    /// [`Alphabet::encode`] of the arguments at these positions.
    #[inline]
    pub fn arguments<const N: usize>(a: &Args, positions: [usize; N]) -> Result<(Alphabet, [Tensor; N])> {
        for at in positions {
            let value = a.value(at);
            if value.shape().is_none() && value.as_tuple().is_none() {
                a.tensor(at)?;
            }
        }
        let (alphabet, tensors) = Alphabet::encode(&positions.map(|at| a.value(at).clone()))?;
        Ok((alphabet, std::array::from_fn(|k| tensors[k].clone())))
    }

    pub fn is_text(&self) -> bool {
        self.0.is_some()
    }

    /// The value that a tensor of these codes stands for.
    pub fn decode(&self, codes: Tensor) -> Result<Value> {
        let Some(texts) = &self.0 else { return Ok(codes.into()) };
        memory::check(codes.size().saturating_mul(2 * size_of::<Text>()))?;
        let codes = codes.array()?;
        let items = codes.values::<i64>()?.iter().map(|&code| texts[code as usize].clone()).collect();
        Ok(Value::from_texts(codes.shape(), items))
    }
}

/// Applies a function that only moves or picks elements to the first argument, which may hold numbers or text.
#[inline]
pub(crate) fn rearranged(a: &Args, rearrange: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Value> {
    if let Value::Tensor(tensor) = a.value(0) {
        return Ok(rearrange(tensor)?.into());
    }
    let (alphabet, [codes]) = Alphabet::arguments(a, [0])?;
    alphabet.decode(rearrange(&codes)?.typed())
}
