//! Lets functions that only move or compare elements work on text: each text stands as its rank among all of them.

use sumac_array::{Array, Result, bail, interrupt, memory};
use sumac_graph::Tensor;
use sumac_runtime::{Args, Text, Value, stack};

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
        let texts = || values.iter().filter_map(Value::as_texts).flatten();
        let mut ranks: rustc_hash::FxHashMap<&Text, i64> = texts().map(|text| (text, 0)).collect();
        let mut distinct: Vec<&Text> = ranks.keys().copied().collect();
        interrupt::check()?;
        distinct.sort_unstable();
        ranks.extend(distinct.iter().copied().zip(0..));
        let codes = values.iter().map(|value| {
            let own = value.as_texts().unwrap_or(&[]);
            Ok(Array::from_fn(value.shape().unwrap_or(&[]), |at| ranks[&own[at]])?.into())
        });
        Ok((Alphabet(Some(distinct.iter().map(|&text| text.clone()).collect())), codes.collect::<Result<_>>()?))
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
