//! The samplers. Element `k` of a draw depends only on the seed, the stream and `k`.
//!
//! Released draws must never change, so everything here is integer arithmetic, IEEE operations or the `libm` crate.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};
use std::sync::LazyLock;

use sumac_array::{Array, Element, Result, threads};
use sumac_runtime::RandomStream;

use crate::philox::{BATCH, block, blocks, first_word, philox};

/// The random words of one element. Most samplers need only the first, which four elements get from one block.
pub(crate) struct Words {
    first: u64,
    key: [u64; 2],
    pub position: usize,
    retries: u64,
}

#[inline(always)]
fn unit_interval(word: u64) -> f64 {
    (word >> 11) as i64 as f64 / (1u64 << 53) as f64
}

impl Words {
    #[inline(always)]
    pub fn at(stream: RandomStream, position: usize) -> Words {
        let key = [stream.seed, stream.stream];
        Words { first: block(key, position / 4)[position % 4], key, position, retries: 0 }
    }

    /// Those of a draw of one element.
    #[inline(always)]
    pub fn only(stream: RandomStream) -> Words {
        let key = [stream.seed, stream.stream];
        Words { first: first_word(key), key, position: 0, retries: 0 }
    }

    pub fn stream(&self) -> RandomStream {
        RandomStream { seed: self.key[0], stream: self.key[1] }
    }

    #[cold]
    fn another(&mut self) -> u64 {
        self.retries += 1;
        philox([self.position as u64, self.retries, 0, 0], self.key)[0]
    }

    /// In `[0, 1)`, from the top 53 bits.
    #[inline(always)]
    pub fn uniform(&self) -> f64 {
        unit_interval(self.first)
    }

    /// In `[0, 1)`, from the top 24 bits.
    #[inline(always)]
    pub fn uniform_f32(&self) -> f32 {
        (self.first >> 40) as i32 as f32 / (1 << 24) as f32
    }

    /// In `0..count`, with no bias, by Lemire's multiplication and rejection.
    #[inline(always)]
    pub fn below(&mut self, count: u64) -> u64 {
        let mut product = u128::from(self.first) * u128::from(count);
        while (product as u64) < count && (product as u64) < count.wrapping_neg() % count {
            product = u128::from(self.another()) * u128::from(count);
        }
        (product >> 64) as u64
    }

    /// A standard normal, by Marsaglia and Tsang's ziggurat. A word's low 8 bits pick the layer, the next is the sign,
    /// and the top 53 are the position.
    #[inline(always)]
    pub fn normal(&mut self, ziggurat: &Ziggurat) -> f64 {
        let mut word = self.first;
        loop {
            let layer = (word & 255) as usize;
            let x = unit_interval(word) * ziggurat.widths[layer];
            let size = if x < ziggurat.widths[layer + 1] { Some(x) } else { self.beyond_core(ziggurat, layer, x) };
            if let Some(size) = size {
                return f64::from_bits(size.to_bits() | (word & 256) << 55);
            }
            word = self.another();
        }
    }

    #[cold]
    fn beyond_core(&mut self, ziggurat: &Ziggurat, layer: usize, x: f64) -> Option<f64> {
        if layer > 0 {
            let (bottom, top) = (ziggurat.heights[layer], ziggurat.heights[layer + 1]);
            return (bottom + unit_interval(self.another()) * (top - bottom) < density(x)).then_some(x);
        }
        loop {
            let mut exponential = || -libm::log(1.0 - unit_interval(self.another()));
            let excess = exponential() / TAIL;
            if 2.0 * exponential() > excess * excess {
                return Some(TAIL + excess);
            }
        }
    }
}

/// Where the tail starts when 256 layers of equal area cover the curve exactly.
pub(crate) const TAIL: f64 = 3.654152885361009;

fn density(x: f64) -> f64 {
    libm::exp(-0.5 * x * x)
}

/// Layer `k` spans `0..widths[k]` and `heights[k]..heights[k + 1]`. Layer 0 is widened to have the tail's area too.
pub(crate) struct Ziggurat {
    pub widths: [f64; 257],
    pub heights: [f64; 257],
}

pub(crate) static ZIGGURAT: LazyLock<Ziggurat> = LazyLock::new(|| {
    let area = TAIL * density(TAIL) + FRAC_PI_2.sqrt() * libm::erfc(TAIL * FRAC_1_SQRT_2);
    let mut widths = [0.0; 257];
    (widths[0], widths[1]) = (area / density(TAIL), TAIL);
    for layer in 1..255 {
        widths[layer + 1] = (-2.0 * libm::log(density(widths[layer]) + area / widths[layer])).sqrt();
    }
    Ziggurat { widths, heights: widths.map(density) }
});

/// Samples the elements from position `start`, which is a multiple of four.
#[inline(always)]
pub(crate) fn fill_from<T>(start: usize, values: &mut [T], stream: RandomStream, sample: impl Fn(&mut Words) -> T) {
    let key = [stream.seed, stream.stream];
    for (start, values) in (start..).step_by(4 * BATCH).zip(values.chunks_mut(4 * BATCH)) {
        let mut firsts = [[0; 4]; BATCH];
        match values.len().div_ceil(4) {
            few @ ..=6 => (0..few).for_each(|at| firsts[at] = block(key, start / 4 + at)),
            _ => firsts = blocks(key, start / 4),
        }
        for ((value, &first), position) in values.iter_mut().zip(firsts.as_flattened()).zip(start..) {
            *value = sample(&mut Words { first, key, position, retries: 0 });
        }
    }
}

/// An array whose every element is sampled from its own words.
pub(crate) fn fill<T: Element>(
    shape: &[usize],
    stream: RandomStream,
    sample: impl Fn(&mut Words) -> T + Sync,
) -> Result<Array> {
    const CHUNK: usize = 1 << 14;
    let mut array = Array::zeros(shape, T::DTYPE)?;
    threads::for_each_item(array.values_mut::<T>()?.chunks_mut(CHUNK), &|chunk, values| {
        fill_from(chunk * CHUNK, values, stream, &sample);
        Ok(())
    })?;
    Ok(array)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_layer_has_the_same_area_as_the_others() {
        let area = |layer: usize| ZIGGURAT.widths[layer] * (ZIGGURAT.heights[layer + 1] - ZIGGURAT.heights[layer]);
        assert!((area(255) / area(1) - 1.0).abs() < 1e-10);
    }

    #[test]
    fn an_element_does_not_depend_on_the_size_of_the_draw() {
        let stream = RandomStream { seed: 7, stream: 3 };
        let large = fill(&[50_001], stream, |words| words.normal(&ZIGGURAT)).unwrap();
        for (position, &value) in large.values::<f64>().unwrap().iter().enumerate() {
            assert_eq!(value, Words::at(stream, position).normal(&ZIGGURAT));
        }
    }
}
