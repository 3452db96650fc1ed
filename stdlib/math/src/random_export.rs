//! The generator and its samplers as tensor operations, for exported code. They give the numbers of `random_bits`.

use std::f64::consts::FRAC_1_SQRT_2;
use std::slice::from_ref;

use sumac_array::{Array, DType, Result, Scalar, shape};
use sumac_graph::{CastMode, Combine, Reducer, Tensor, for_loop, is_batching, per_element, unchecked, while_loop};

use crate::philox::{KEY_STEPS, MULTIPLIERS, ROUNDS};
use crate::random_bits::{TAIL, ZIGGURAT};
use crate::search::searchsorted;
use crate::sorting::{argsort, sort};

/// In a normal draw of so many elements, those that need more words are picked out first.
const WORTH_PICKING: usize = 4096;

/// The seed and the stream's number, as `u64` scalars.
pub(crate) struct Key(pub [Tensor; 2]);

fn word(value: u64) -> Tensor {
    Tensor::scalar(Scalar::U64(value))
}

fn convert(x: &Tensor, dtype: DType) -> Result<Tensor> {
    x.cast_with(dtype, CastMode::Wrapping)
}

/// The upper half of the product of two `u64`, from the products of their halves.
fn high_product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let low = |x: &Tensor| x.and(word(u32::MAX.into()));
    let ((a1, a0), (b1, b0)) = ((a.shr(32)?, low(a)?), (b.shr(32)?, low(b)?));
    let middle = a1.mul(&b0)?.add(a0.mul(&b0)?.shr(32)?)?;
    a1.mul(&b1)?.add(middle.shr(32)?)?.add(a0.mul(&b1)?.add(low(&middle)?)?.shr(32)?)
}

fn unit_interval(words: &Tensor) -> Result<Tensor> {
    convert(&convert(&words.shr(11)?, DType::I64)?, DType::F64)?.mul(0.5f64.powi(53))
}

fn table(values: &[f64], places: &Tensor) -> Result<Tensor> {
    Tensor::from(Array::vector(values)?).gather(from_ref(places))
}

/// A word's layer of the ziggurat, its distance from zero, and whether that lies under the layer above.
fn candidate(words: &Tensor) -> Result<[Tensor; 3]> {
    let layer = convert(&words.and(255)?, DType::I64)?;
    let x = unit_interval(words)?.mul(table(&ZIGGURAT.widths, &layer)?)?;
    let is_core = x.lt(table(&ZIGGURAT.widths[1..], &layer)?)?;
    Ok([layer, x, is_core])
}

fn signed(size: &Tensor, words: &Tensor) -> Result<Tensor> {
    words.and(256)?.ne(0)?.select(size.neg()?, size)
}

impl Key {
    /// `x` as a value of the module, so that what is made of it is not computed now and kept as a constant.
    fn staged(&self, x: Tensor) -> Result<Tensor> {
        convert(&self.0[1].and(0)?, x.dtype())?.add(x)
    }

    fn iota(&self, length: usize) -> Result<Tensor> {
        self.staged(Tensor::iota(length)?)
    }

    /// The four words for a counter that starts with these two.
    fn philox(&self, first: &Tensor, second: &Tensor) -> Result<Vec<Tensor>> {
        let lengths = shape::broadcast(first.shape(), second.shape())?;
        let counter = [first, second, &word(0), &word(0)].map(|part| part.broadcast_to(&lengths));
        for_loop(ROUNDS, &counter.into_iter().collect::<Result<Vec<_>>>()?, &mut |round, counter| {
            let mixed = |half: usize, other: &Tensor, key: usize| {
                let key = self.0[key].add(convert(round, DType::U64)?.mul(word(KEY_STEPS[key]))?)?;
                let (a, b) = (&counter[2 * half], word(MULTIPLIERS[half]));
                Ok::<_, sumac_array::Error>([high_product(a, &b)?.xor(other)?.xor(key)?, a.mul(b)?])
            };
            Ok([mixed(1, &counter[1], 0)?, mixed(0, &counter[3], 1)?].concat())
        })
    }

    /// The first word of each element of a draw, and the element's position.
    fn words(&self, lengths: &[usize]) -> Result<(Tensor, Tensor)> {
        if is_batching() {
            let positions = self.staged(per_element(lengths, |whole| Array::from_fn(whole, |at| at as u64))?)?;
            let (block, lane) = (self.philox(&positions.shr(2)?.add(1)?, &word(0))?, positions.and(3)?);
            let first = (1..4).try_fold(block[0].clone(), |own, at| lane.eq(at as i64)?.select(&block[at], own))?;
            return Ok((first, positions));
        }
        let size = shape::checked_size(lengths)?;
        let blocks = self.philox(&convert(&self.iota(size.div_ceil(4))?, DType::U64)?.add(1)?, &word(0))?;
        let first = Tensor::stack(&blocks, 1)?.ravel()?.slice(0, 0, size)?;
        Ok((first.reshape(lengths)?, convert(&self.iota(size)?, DType::U64)?.reshape(lengths)?))
    }

    pub fn uniform(&self, lengths: &[usize], dtype: DType) -> Result<Tensor> {
        let words = unchecked(|| self.words(lengths))?.0;
        match dtype {
            DType::F32 => convert(&convert(&words.shr(40)?, DType::I32)?, dtype)?.mul(0.5f64.powi(24)),
            _ => unit_interval(&words),
        }
    }

    /// `i64` with the bits of numbers below `counts`, which are `u64` that broadcast to the shape.
    pub fn below(&self, lengths: &[usize], counts: &Tensor) -> Result<Tensor> {
        let (first, positions) = unchecked(|| self.words(lengths))?;
        let least = unchecked(|| word(0).sub(counts)?.modulo(counts.maximum(1)?))?;
        let is_biased = |words: &Tensor| words.mul(counts)?.lt(&least);
        let retry = &mut |state: &[Tensor]| {
            let again = self.philox(&positions, &state[1])?.swap_remove(0);
            Ok(vec![is_biased(&state[0])?.select(again, &state[0])?, state[1].add(1)?])
        };
        let last = while_loop(&[first, word(1)], &mut |state| is_biased(&state[0])?.reduce_all(Reducer::Any), retry)?;
        convert(&high_product(&last[0], counts)?, DType::I64)
    }

    pub fn normal(&self, lengths: &[usize], dtype: DType) -> Result<Tensor> {
        if dtype.is_complex() {
            let parts = self.normal(&[lengths, &[2]].concat(), DType::F64)?.mul(FRAC_1_SQRT_2)?;
            return parts.pick(lengths.len(), 0)?.complex(parts.pick(lengths.len(), 1)?);
        }
        unchecked(|| {
            let (words, positions) = self.words(lengths)?;
            if words.size() < WORTH_PICKING {
                return self.settle(&words, &positions);
            }
            // One element in 67 lies outside the core. Room for one in 32 is too little less than once in 10^40 draws.
            let (words, positions, room) = (words.ravel()?, positions.ravel()?, words.size() / 32 + 64);
            let [_, x, is_core] = candidate(&words)?;
            let counted = convert(&is_core.not()?, DType::I64)?.scan(Reducer::Sum, 0, false)?;
            let slots = is_core.select(0, counted.minimum(room as i64)?)?;
            let mut places = Tensor::zeros(&[room + 1], DType::I64)?;
            places.scatter(from_ref(&slots), &self.iota(words.size())?, Combine::Max)?;
            let settled = self.settle(&words.gather(from_ref(&places))?, &positions.gather(from_ref(&places))?)?;
            is_core.select(signed(&x, &words)?, settled.gather(&[slots])?)?.reshape(lengths)
        })?
        .cast(dtype)
    }

    /// The normal numbers that start from these words. Each try outside the core takes two more: a height and the next
    /// candidate, or in the tail, two exponential numbers.
    fn settle(&self, words: &Tensor, positions: &Tensor) -> Result<Tensor> {
        let retry = &mut |state: &[Tensor]| {
            let [words, size, is_done, retries] = [0, 1, 2, 3].map(|at| &state[at]);
            let steps = Tensor::from(Array::vector(&[1u64, 2])?).add(retries)?;
            let more = self.philox(&positions.expand_dims(positions.rank())?, &steps)?.swap_remove(0);
            let (first, second) = (more.pick(words.rank(), 0)?, more.pick(words.rank(), 1)?);
            let ([layer, x, _], [_, next_x, is_next_core]) = (candidate(words)?, candidate(&second)?);

            let (bottom, top) = (table(&ZIGGURAT.heights, &layer)?, table(&ZIGGURAT.heights[1..], &layer)?);
            let is_under =
                unit_interval(&first)?.mul(top.sub(&bottom)?)?.add(bottom)?.lt(x.mul(-0.5)?.mul(&x)?.exp()?)?;
            let exponential = |words: &Tensor| Tensor::from(1).sub(unit_interval(words)?)?.log()?.neg();
            let (excess, is_tail) = (exponential(&first)?.div(TAIL)?, layer.eq(0)?);
            let is_in_tail = exponential(&second)?.mul(2)?.gt(excess.mul(&excess)?)?;
            Ok(vec![
                is_done.or(&is_tail)?.or(&is_under)?.select(words, &second)?,
                is_done.select(size, is_tail.select(excess.add(TAIL)?, is_under.select(x, next_x)?)?)?,
                is_done.or(is_tail.select(is_in_tail, is_under.or(is_next_core)?)?)?,
                retries.add(2)?,
            ])
        };
        let [_, x, is_core] = candidate(words)?;
        let first = [words.clone(), x, is_core, word(0)];
        let last = while_loop(&first, &mut |state| state[2].not()?.reduce_all(Reducer::Any), retry)?;
        signed(&last[1], &last[0])
    }

    /// The first `wanted` places of a Fisher-Yates shuffle of `0..count`.
    pub fn distinct(&self, count: usize, wanted: usize) -> Result<Tensor> {
        unchecked(|| {
            let places = self.iota(wanted)?;
            let left = word(count as u64).sub(convert(&places, DType::U64)?)?;
            let partners = self.below(&[wanted], &left)?.add(&places)?;
            // A large deck is cut down to the cards that are touched.
            let (deck, partners) = if count <= 2 * wanted {
                (self.iota(count)?, partners)
            } else {
                let far = sort(&partners, 0, false)?;
                let among_far = searchsorted(&far, &partners, false, "choice")?.add(wanted as i64)?;
                (Tensor::concat(&[places, far], 0)?, partners.lt(wanted as i64)?.select(&partners, among_far)?)
            };
            let shuffled = for_loop(wanted, &[deck], &mut |place, state| {
                let (mut deck, pair) =
                    (state[0].clone(), Tensor::stack(&[place.clone(), partners.gather(from_ref(place))?], 0)?);
                deck.scatter(from_ref(&pair), &state[0].gather(&[pair.flip(0)?])?, Combine::Set).map(|()| vec![deck])
            })?;
            shuffled[0].slice(0, 0, wanted)
        })
    }

    /// Positions in `weights`, which are `f64`.
    pub fn weighted(&self, weights: &Tensor, lengths: &[usize], replace: bool) -> Result<Tensor> {
        if replace {
            let running = weights.scan(Reducer::Sum, 0, false)?;
            let shares = running.div(running.pick(0, weights.size() - 1)?)?;
            return searchsorted(&shares, &self.uniform(lengths, DType::F64)?, true, "choice");
        }
        let times = Tensor::from(1).sub(self.uniform(weights.shape(), DType::F64)?)?.log()?.neg()?.div(weights)?;
        argsort(&times, 0, false)?.slice(0, 0, lengths.iter().product())?.reshape(lengths)
    }
}
